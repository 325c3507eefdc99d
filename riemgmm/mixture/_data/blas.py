"""Hold BLAS to one thread for a while, and leave it as it was found.

OpenBLAS has one limit for the process, which newer versions of threadpoolctl let only the first
thread to set it change. MKL has a limit for each thread. One rule suits both: a thread lowers the
limit only if it sees it above one, and restores only what it lowered itself.
"""

import os
import threading
from contextlib import ExitStack
from functools import cache
from typing import Any, Self

from threadpoolctl import ThreadpoolController


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  (Only libraries that are loaded can be found.)

    return ThreadpoolController().select(user_api="blas")


def _thread_counts() -> list[int]:
    return [library["num_threads"] for library in _libraries().info() if library["num_threads"]]


def _allowed_threads() -> int:
    """What BLAS would use, where threadpoolctl cannot see it."""
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return (int(asked) if asked.isdecimal() else 0) or cores or 1


class OneBlasThread:
    """A context for one thread. `threads_before` is how many BLAS had on entry."""

    _lock = threading.Lock()
    _restorations = 0

    def __enter__(self) -> Self:
        self._limits = ExitStack()
        self.threads_before = min(self._lower(), default=0) or _allowed_threads()
        return self

    def renew(self) -> None:
        """Take the limit over, if an overlapping call held it and has ended."""
        if self._seen != OneBlasThread._restorations:
            self._lower()

    def _lower(self) -> list[int]:
        libraries = _libraries()
        with self._lock, ExitStack() as attempt:
            self._seen, counts = OneBlasThread._restorations, _thread_counts()
            if max(counts, default=1) > 1:
                attempt.enter_context(libraries.limit(limits=1))
                # If another thread owns the limit, these counts are not ours to restore later.
                if _thread_counts() != counts:
                    self._limits.push(attempt.pop_all())
                    self._limits.callback(self._note_restoration)
        return counts

    @staticmethod
    def _note_restoration() -> None:
        OneBlasThread._restorations += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._limits.close()


if hasattr(os, "register_at_fork"):
    # The thread that held the lock does not exist in the child.
    os.register_at_fork(after_in_child=lambda: setattr(OneBlasThread, "_lock", threading.Lock()))
