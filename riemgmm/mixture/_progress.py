"""A progress line for long fits."""

import math
import sys
import time
from contextlib import suppress
from typing import Any

from riemgmm.mixture._estep.meter import Meter

DELAY = 1.0


def _is_watched() -> bool:
    """Whether this is a notebook, or stderr a terminal. A logger or a closed file is neither."""
    with suppress(AttributeError, ValueError):
        return "ipykernel" in sys.modules or sys.stderr.isatty()
    return False


class Progress(Meter):
    """Unless `shown` says otherwise, a terminal or notebook sees the meter after 1 s.

    `subject` names the model, if there are several. `offset` is added to the log-likelihood.
    """

    def __init__(self, shown: bool | None, max_time: float | None) -> None:
        super().__init__(max_time)
        self._enabled = _is_watched() if shown is None else shown
        self._due = time.monotonic() + (0 if shown else DELAY)
        self._bar: Any = None
        self.subject, self.offset = "", 0.0

    def tick(self, passes: float) -> None:
        super().tick(passes)
        if self._bar is not None:
            self._bar.set_description_str(self._describe(), refresh=False)
            self._bar.update(int(self.passes) - self._bar.n)
        elif self._enabled and time.monotonic() >= self._due:
            from tqdm import tqdm

            class Bar(tqdm):  # type: ignore[type-arg]
                monitor_interval = 0  # tqdm's monitor thread would outlive the fit.

            self._bar = Bar(
                desc=self._describe(),
                bar_format="{desc}, {n} passes [{elapsed}]",
                initial=int(self.passes),
                leave=False,
                miniters=0,
            )

    def _describe(self) -> str:
        value = self.log_likelihood + self.offset
        figure = f"{value:.4f} nats a row" if math.isfinite(value) else ""
        return "riemgmm: " + ", ".join(filter(None, [self.subject, self.stage, figure]))

    def close(self) -> None:
        """Clear the line."""
        if self._bar is not None:
            self._bar.close()
