"""Run blocks on Python threads while BLAS keeps to one."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from typing import TypeVar

from riemgmm.mixture._data.blas import OneBlasThread

T = TypeVar("T")
R = TypeVar("R")

# Results wait in memory until a whole wave is done.
WAVE_PER_THREAD = 16


class Workers:
    """The calling thread and `count` − 1 others."""

    def __init__(self, count: int = 1, blas: OneBlasThread | None = None) -> None:
        self.count, self._blas = count, blas
        self._pool: ThreadPoolExecutor | None = None

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """task(item) for each item, in order whatever the thread count."""
        if self._blas is not None:
            self._blas.renew()
        if self.count == 1 or len(items) == 1:
            yield from map(task, items)
            return
        self._pool = self._pool or ThreadPoolExecutor(self.count - 1, "riemgmm")
        wave = WAVE_PER_THREAD * self.count
        for start in range(0, len(items), wave):
            yield from self._run_wave(self._pool, task, items[start : start + wave])

    def _run_wave(
        self, pool: ThreadPoolExecutor, task: Callable[[T], R], items: Sequence[T]
    ) -> list[R]:
        results: dict[int, R] = {}
        waiting = deque([*range(len(items)), *[None] * self.count])

        def work() -> None:
            try:
                while (i := waiting.popleft()) is not None:
                    results[i] = task(items[i])
            except BaseException:
                # After an error or Ctrl-C, leave the others nothing to start.
                waiting.extendleft([None] * self.count)
                raise

        def help_out() -> None:
            with OneBlasThread():
                work()

        others = []
        # Once the main thread has ended Python starts no others, and this one does all the work.
        with suppress(RuntimeError):
            for _ in range(min(self.count, len(items)) - 1):
                others.append(pool.submit(help_out))
        work()
        for other in others:
            if not other.cancel():
                other.result()
        return [results[i] for i in range(len(items))]

    def close(self) -> None:
        """Wait for the other threads to end."""
        if self._pool is not None:
            self._pool.shutdown(cancel_futures=True)


@contextmanager
def workers(n_threads: int | None) -> Iterator[Workers]:
    """Threads for one call. By default as many as BLAS had, which honours OMP_NUM_THREADS."""
    with OneBlasThread() as blas, closing(Workers(n_threads or blas.threads_before, blas)) as team:
        yield team
