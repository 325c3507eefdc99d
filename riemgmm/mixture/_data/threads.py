"""Run blocks on Python threads while BLAS keeps to one."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

# Results wait in memory until a whole wave is done.
WAVE_PER_THREAD = 16


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (Only libraries that are loaded can be found.)

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _SingleThreadedBlas:
    """The limit is process-wide, so concurrent fits share it and the last one restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self.threads_before = 1

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._counts = [library.num_threads for library in _blas()]
                self.threads_before = min(self._counts, default=os.cpu_count() or 1)
                for library in _blas():
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, count in zip(_blas(), self._counts, strict=True):
                    library.set_num_threads(count)


_single_threaded_blas = _SingleThreadedBlas()


class Workers:
    """The calling thread and `count` − 1 others."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool: ThreadPoolExecutor | None = None

    def map(self, task: Callable[[T], R], items: Sequence[T]) -> Iterator[R]:
        """task(item) for each item, in order whatever the thread count."""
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
        waiting = iter(range(len(items)))

        def work() -> None:
            try:
                for i in waiting:
                    results[i] = task(items[i])
            finally:
                # After an error or Ctrl-C, leave the others nothing to start.
                list(waiting)

        others = [pool.submit(work) for _ in range(min(self.count, len(items)) - 1)]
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
    with _single_threaded_blas:
        team = Workers(n_threads or _single_threaded_blas.threads_before)
        try:
            yield team
        finally:
            team.close()
