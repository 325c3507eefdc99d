"""Decide whether a run that has come to rest has found a minimum."""

from typing import Generic

from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, StopReason
from riemgmm.optimize._verify import Verifier

# The default rule: the gradient has shrunk by this factor, and the minimum is within this length.
SHRINKAGE, PRECISION = 1e-7, 1e-6
# A run may also crawl along an edge without coming to rest, so look this often.
EDGE_INTERVAL = 20

_STUCK = (StopReason.STALLED, StopReason.ROUNDING)


class Judge(Generic[Point]):
    """Sets the evaluator's gradient tolerance, and reviews each reason to stop.

    Without a given tolerance, a small gradient only prompts a measurement of the distance that is
    left. If that is too long, the tolerance tightens by as much.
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
        if gradient_tolerance is None:
            gradient_tolerance = SHRINKAGE * evaluator.gradient_norm(start)
        evaluator.gradient_tolerance = gradient_tolerance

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
        precision = self.precision
        if stuck:  # No step helps, so ask only for the digits that the point has.
            precision *= self.evaluator.manifold.extent(here.point)
        tests = Verifier(self.evaluator, here, precision, steps > 0)
        if self.verify and (lower := tests.off_edge()):
            return lower
        if self.locates and reason is not StopReason.GAIN:
            if (distance := tests.distance()) > precision:
                shrinkage = min(0.5, max(1e-3, 0.5 * precision / distance))
                self.evaluator.gradient_tolerance = shrinkage * tests.norm
                return reason if stuck else None
            reason = StopReason.LOCATED
        if not (self.verify and reason.converged):
            return reason
        lower = None if reason is StopReason.GRADIENT else tests.along_valley(self.gain_tolerance)
        return lower or tests.off_saddle() or reason
