"""Decide whether a run that has come to rest has found a minimum."""

import math
from typing import Generic

from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, StopReason
from riemgmm.optimize._verify import Verifier

# The default rule: the gradient has shrunk by this factor, and the minimum is within this length.
SHRINKAGE, PRECISION = 1e-7, 1e-6
# A cost whose minimum is 0 falls by more than this while its gradient shrinks a thousandfold.
VANISHING = 1e-4
# A run may also crawl along an edge without coming to rest, so look this often.
EDGE_INTERVAL = 20

_STUCK = (StopReason.STALLED, StopReason.ROUNDING)


class Judge(Generic[Point]):
    """Sets the evaluator's gradient tolerance, and reviews each reason to stop.

    Without a given tolerance, a small gradient only prompts a measurement of the distance that is
    left. If that is too long, the tolerance tightens by as much. That distance is along the
    gradient, where a steep direction can hide a flat one. So the gradient must also be small beside
    the cost, unless the cost is vanishing with it.
    """

    def __init__(
        self,
        evaluator: Evaluator[Point],
        start: Evaluation[Point],
        gradient_tolerance: float | None,
        gain_tolerance: float,
        verify: bool,
    ) -> None:
        self.evaluator, self.gain_tolerance, self.verify = evaluator, gain_tolerance, verify
        self.locates = gradient_tolerance is None
        self.precision = max(PRECISION, 1e3 * start.rounding)
        self._least_extent = PRECISION * evaluator.manifold.extent(start.point)
        self._last_cost = 0.0
        if gradient_tolerance is None:
            gradient_tolerance = SHRINKAGE * evaluator.gradient_norm(start)
        evaluator.gradient_tolerance = gradient_tolerance

    def resume(self, lower: Evaluation[Point]) -> None:
        """Go on from a `lower` point. A start at a saddle had no gradient to set the tolerance."""
        if self.locates:
            own = SHRINKAGE * self.evaluator.gradient_norm(lower)
            self.evaluator.gradient_tolerance = max(self.evaluator.gradient_tolerance, own)

    def shortcut(self, here: Evaluation[Point], steps: int) -> Evaluation[Point] | None:
        """Now and then, a lower point away from an edge."""
        if self.verify and steps % EDGE_INTERVAL == 0:
            return Verifier(self.evaluator, here, self.precision, True).off_edge()
        return None

    def review(
        self, here: Evaluation[Point], reason: StopReason, steps: int
    ) -> StopReason | Evaluation[Point] | None:
        """The true reason to stop at `here`, or a lower point, or None if the solver must go on."""
        stuck = reason in _STUCK
        if not ((stuck or reason.converged) and (self.verify or self.locates)):
            return reason
        extent = max(self.evaluator.manifold.extent(here.point), self._least_extent)
        # If no step helps, ask only for the digits that the point has.
        precision = self.precision * (extent if stuck else min(1.0, extent))
        tests = Verifier(self.evaluator, here, precision, steps > 0)
        if self.verify and (lower := tests.off_edge()):
            return lower
        if self.locates and reason is not StopReason.GAIN:
            distance = tests.distance()
            if stuck and distance > precision:
                return reason
            if not stuck and not self._is_located(here, tests.norm, distance / precision, extent):
                return None
            reason = StopReason.LOCATED
        if not (self.verify and reason.converged):
            return reason
        lower = (
            None
            if reason is StopReason.GRADIENT
            else tests.along_valley(self.gain_tolerance, stuck)
        )
        return lower or tests.off_saddle() or reason

    def _is_located(
        self, here: Evaluation[Point], norm: float, excess: float, extent: float
    ) -> bool:
        """If not, tighten the tolerance. `excess` is the distance left, over the precision."""
        if excess <= 1:
            cost, last, self._last_cost = abs(here.cost), self._last_cost, abs(here.cost)
            if norm * extent <= self.precision * cost or cost < VANISHING * last:
                return True
            excess = norm * extent / (self.precision * cost) if cost else math.inf
        self.evaluator.gradient_tolerance = norm * min(0.5, max(1e-3, 0.5 / excess))
        return False
