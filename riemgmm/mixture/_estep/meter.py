"""What a fit has done so far, and how long it may go on."""

import math
import time


class Meter:
    """Counts `passes` over all the rows. The fit keeps its `stage` and `log_likelihood` current."""

    def __init__(self, max_time: float | None = None) -> None:
        self.passes, self.stage, self.log_likelihood = 0.0, "reading", math.nan
        self._deadline = time.monotonic() + (math.inf if max_time is None else max_time)

    def tick(self, passes: float) -> None:
        """Note more rows processed, as a multiple of all the rows."""
        self.passes += passes

    @property
    def time_left(self) -> float:
        """In seconds, and never negative."""
        return max(self._deadline - time.monotonic(), 0.0)
