"""When a search by ranks has ended, and whether to believe that it found a minimum."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._search import ROUNDING, Outcome, SearchGaussian

WIDENING, MAX_WIDENINGS = 1e3, 30
# Two ends agree if their values are within this many spreads of a last round's values.
AGREEMENT = 3.0
# They are one place within this many deviations.
NEARNESS = 30.0


class Progress:
    """Decides from each round's values whether a search has anything left to gain."""

    def __init__(self, patience: int) -> None:
        self.patience = patience
        self._best, self._ties = math.inf, 0
        self._rounds: list[tuple[float, float]] = []

    @property
    def rounds(self) -> int:
        """The number of rounds recorded."""
        return len(self._rounds)

    def record(self, values: Array, tolerance: float) -> Outcome | None:
        """The reason to stop after these `values`, if there is one."""
        ordered = np.sort(values)
        best, slack = float(ordered[0]), max(tolerance, ROUNDING * abs(ordered[0]))
        if best + slack < self._best:
            self._best, self._ties = best, 0
        elif best <= self._best + slack:
            self._ties += 1
        if self._ties >= self.patience or (len(values) > 3 and 0 < np.ptp(values) <= tolerance):
            return Outcome.VALUE
        self._rounds.append((best, float(ordered[len(values) // 2])))
        window = max(30 + self.patience, len(self._rounds) // 8)
        if len(self._rounds) % 10 or len(self._rounds) < 3 * window:
            return None
        recent = np.median(self._rounds[-window:], axis=0)
        if np.any(recent < np.median(self._rounds[-3 * window : -2 * window], axis=0)):
            return None
        only_rounding = recent[1] - self._best <= 1e3 * ROUNDING * abs(self._best)
        return Outcome.VALUE if only_rounding else Outcome.STAGNANT


class Confirmation:
    """Accepts a minimum once the search, widened again, has come back to it.

    On a sharp ridge the Gaussian shrinks faster than it lengthens, and so closes in on a point
    that is no minimum. Widening keeps the shape learnt so far, so each attempt gets further.
    One return can be luck, so it takes two; or three to the value, if the minimiser is not unique.
    """

    def __init__(self, gaussian: SearchGaussian) -> None:
        self._gaussian, self._widest = gaussian, gaussian.deviations
        self._level, self._spread = math.inf, 0.0
        self._place, self._widenings, self._recurrences = gaussian.mean, 0, 0

    def review(self, outcome: Outcome, values: Array) -> Outcome | None:
        """The verdict on a search that ended at these `values`; None if it has been widened."""
        gaussian = self._gaussian
        # Across a ridge the points run out of digits first, and their ranks turn to noise.
        if outcome is Outcome.STAGNANT and gaussian.is_thinner_than_rounding():
            outcome = Outcome.VALUE
        finite = values[np.isfinite(values)]
        if not (outcome.converged and finite.size):
            return outcome
        level = float(finite.min())
        spread = float(np.ptp(finite)) + gaussian.negligible_gain(level)
        scale = min(WIDENING, float((self._widest / gaussian.deviations).min()))
        agrees = abs(level - self._level) <= AGREEMENT * max(spread, self._spread)
        self._recurrences = (self._recurrences + 1) * agrees
        returned = np.all(np.abs(gaussian.mean - self._place) <= NEARNESS * gaussian.deviations)
        if scale <= 1 or self._recurrences >= (2 if returned else 3):
            return outcome
        if self._widenings == MAX_WIDENINGS:
            return Outcome.STAGNANT
        self._level, self._spread, self._place = level, spread, gaussian.mean
        self._widenings += 1
        gaussian.factor *= scale
        return None
