"""A progress line for long fits."""

import sys
import time
from contextlib import suppress
from typing import Any

DELAY = 1.0


def _is_watched() -> bool:
    """Whether this is a notebook, or stderr a terminal. A logger or a closed file is neither."""
    with suppress(AttributeError, ValueError):
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    return False


class Progress:
    """Counts passes. Unless `shown` says otherwise, a terminal or notebook sees it after 1 s."""

    def __init__(self, shown: bool | None) -> None:
        self._enabled = _is_watched() if shown is None else shown
        self._due = time.monotonic() + (0 if shown else DELAY)
        self.passes = 0.0
        self._bar: Any = None
        self.stage = "fitting"

    def tick(self, passes: float) -> None:
        """Note more rows processed, as a multiple of all the rows."""
        self.passes += passes
        if self._bar is not None:
            self._bar.set_description_str(f"riemgmm: {self.stage}", refresh=False)
            self._bar.update(int(self.passes) - self._bar.n)
        elif self._enabled and time.monotonic() >= self._due:
            from tqdm import tqdm

            class Bar(tqdm):  # type: ignore[type-arg]
                monitor_interval = 0  # tqdm's monitor thread would outlive the fit.

            title = f"riemgmm: {self.stage}"
            self._bar = Bar(
                desc=title, unit=" passes", initial=int(self.passes), leave=False, miniters=1
            )

    def close(self) -> None:
        """Clear the line."""
        if self._bar is not None:
            self._bar.close()
