"""When a stage in float32 has no more to give."""

import math

from riemgmm.mixture._local.objective import MixtureEvaluation
from riemgmm.optimize._gain import remaining_gain

SHORT, LONG = 4, 16


class Trace:
    """The lowest `costs` so far, and the first-order gains, of the iterates of such a stage."""

    def __init__(self, start: MixtureEvaluation, tol: float) -> None:
        self.costs, self._gains, self._tol = [start.cost], [start.gain], tol
        self._blur, self._alike, self._sparse = 0.0, 0, False

    def add(self, here: MixtureEvaluation) -> None:
        """Record the next iterate."""
        self.costs.append(min(here.cost, self.costs[-1]))
        self._gains.append(here.gain)
        sparse = here.found.moments.sparse
        self._alike = self._alike + 1 if sparse == self._sparse else 1
        self._blur, self._sparse = here.blur, sparse

    def fall(self, steps: int) -> float:
        """How far the cost fell in the last `steps`; infinite if there are not so many."""
        return self.costs[-1 - steps] - self.costs[-1] if len(self.costs) > steps else math.inf

    @property
    def remaining(self) -> float:
        """The estimate of the fall to come."""
        return remaining_gain(self.costs, self._gains[-1])

    @property
    def is_over(self) -> bool:
        """Whether too little remains, or only rounding keeps the gradient up and the steps going.

        That shows as steps that gain less than the gradient promised, or as many steps that lower
        neither the gradient nor, beyond its blur, the cost.
        """
        gains = self._gains
        # A run of rounds needs no such test, as each anchor must measure a lower cost.
        blind = self._alike > LONG and self.fall(LONG) < self._blur
        return (
            self.remaining <= self._tol
            or self.fall(SHORT) < min(self._tol / 20, gains[-1], self._blur)
            or (blind and min(gains[-LONG:]) > min(gains[:-LONG]) / 2)
        )
