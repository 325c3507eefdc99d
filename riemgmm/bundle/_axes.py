"""Searches that move one variable at a time, and then make all the best moves at once.

They see what a Gaussian that has shrunk cannot: the way out of a corner, the next step of a rounded
variable, and a better valley in a variable that acts on its own.
"""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._search import ROUNDING, SearchGaussian

# A scan looks this many starting deviations to each side, at so many places on each axis.
REACH, PLACES = 3.0, 40
# A poll's moves, in starting deviations.
NUDGE = 1e-3


class AxisSearch:
    """F at `centre` with each variable in turn at each of its `places` (d, m)."""

    def __init__(self, centre: Array, value: float, batch_size: int) -> None:
        self.centre, self.value, self.batch_size = centre, value, batch_size
        self.places, self.values = centre[:, None], np.full((len(centre), 1), value)
        self.best_point, self.best_value = centre, value
        self.done = False
        self._next: Array | None = None

    def _choose(self) -> Array | None:
        """More places (d, m), or None if there are enough."""
        raise NotImplementedError

    def propose(self) -> Array:
        """The next points to evaluate, (n, d)."""
        d, self._next = len(self.centre), self._choose()
        if self._next is None:
            # The best moves together: all of them, and then fewer, in case they interfere.
            moves = self.places[np.arange(d), self.values.argmin(axis=1)]
            ranks = self.values.min(axis=1).argsort().argsort()
            counts = np.linspace(d, 1, max(2, self.batch_size), endpoint=False)
            return np.where(ranks < counts[:, None], moves, self.centre)
        points = np.tile(self.centre, (*self._next.shape, 1))
        points[np.arange(d), :, np.arange(d)] = self._next
        return points.reshape(-1, d)

    def update(self, points: Array, values: Array) -> None:
        """Learn from the `values` at the proposed points; bad points have the value +∞."""
        if values.min() < self.best_value:
            self.best_point, self.best_value = points[values.argmin()], float(values.min())
        if self._next is None:
            self.done = True
            return
        self.places = np.hstack([self.places, self._next])
        self.values = np.hstack([self.values, values.reshape(self._next.shape)])

    def _count(self, least: int) -> int:
        """Places on each axis that fill a round."""
        return max(least, math.ceil(self.batch_size / len(self.centre)))


class Poll(AxisSearch):
    """A short move each way. At an isolated minimum all of them are higher."""

    def __init__(self, start: SearchGaussian, centre: Array, value: float, batch_size: int) -> None:
        super().__init__(centre, value, batch_size)
        steps = np.arange(self._count(2))
        nudges = np.maximum(NUDGE * start.deviations, 1e3 * ROUNDING * np.abs(centre))
        moves = np.outer((-1) ** steps * (1 + steps // 2), nudges)
        self._places = start.box.reflect(centre + moves).T
        self._slack = 100 * start.negligible_gain(value)

    def _choose(self) -> Array | None:
        return self._places if self.values.shape[1] == 1 else None

    def update(self, points: Array, values: Array) -> None:
        super().update(points, values)
        self.done |= not self.found_lower

    @property
    def found_lower(self) -> bool:
        """Whether a move gained more than the tolerance."""
        return self.best_value < self.value - self._slack

    @property
    def is_isolated(self) -> bool:
        """Whether F was finite after every move, and never just as before."""
        values = self.values[:, 1:]
        return bool(np.all(np.isfinite(values) & (values != self.value)))


class Scan(AxisSearch):
    """A global search along each axis, by the STEP rule of Swarzberg, Seront and Bersini.

    It halves the gap in which a parabola through both ends needs the least curvature to go below
    the best value on that axis.
    """

    def __init__(self, start: SearchGaussian, centre: Array, value: float, batch_size: int) -> None:
        super().__init__(centre, value, batch_size)
        # An uneven reach keeps a second scan off the places of the first.
        reach = REACH * start.deviations * start.rng.uniform(0.9, 1.1, (2, len(centre)))
        ends = start.box.clip(centre + reach * np.array([[-1], [1]]))
        self._grid = np.linspace(ends[0], ends[1], self._count(4), axis=1)

    def _choose(self) -> Array | None:
        if self.values.shape[1] == 1:
            return self._grid
        if self.values.shape[1] > PLACES:
            return None
        order = self.places.argsort(axis=1)
        places, values = (np.take_along_axis(a, order, 1) for a in (self.places, self.values))
        with np.errstate(all="ignore"):
            heights = values - values.min(axis=1, keepdims=True)
            typical = np.median(np.where(np.isfinite(heights), heights, 0), axis=1, keepdims=True)
            roots = np.sqrt(heights + 0.003 * typical + 1e-300)
            difficulties = (roots[:, 1:] + roots[:, :-1]) / np.diff(places)
        easiest = difficulties.argsort(axis=1)[:, : self._count(1)]
        return np.take_along_axis(0.5 * (places[:, 1:] + places[:, :-1]), easiest, 1)
