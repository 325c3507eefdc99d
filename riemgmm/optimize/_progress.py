"""Notice a run that gets nowhere, or that has nowhere to get to."""

import math
from typing import Any, Generic

import numpy as np

from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, StopReason


class Progress(Generic[Point]):
    """An iterate makes progress if it lowers the cost beyond rounding, or else the gradient norm.

    Gradient norms need not fall at every step, and less so the longer a run takes. So patience
    grows with the run, but ends once steps move only the point's last digits, or the gradient
    proves to be noise.
    """

    def __init__(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> None:
        self._evaluator = evaluator
        self._cost = start.cost
        self._norm = self._first_norm = evaluator.gradient_norm(start)
        self._abyss = -1e50 * max(abs(start.cost), self._norm)
        self._idle = self._motionless = 0
        self._last_norm, self._extent = self._norm, evaluator.manifold.extent(start.point)
        self._terms = self._first_terms = max(abs(start.cost), self._norm * self._extent)
        if typical := evaluator.objective.typical_cost:
            evaluator.cost_scale = self._terms = self._first_terms = min(self._terms, typical)

    def note(self, here: Evaluation[Point], there: Evaluation[Point]) -> None:
        """Guess the size of the cost's terms from its curvature here, about ‖grad‖²/fall."""
        evaluator, fall, slope = (
            self._evaluator,
            here.cost - there.cost,
            self._last_norm * self._extent,
        )
        self._last_norm = evaluator.gradient_norm(there)
        if fall > evaluator.noise(here):
            self._terms = min(self._first_terms, slope * (slope / fall))

    def allow_for_cancellation(self, here: Evaluation[Point]) -> bool:
        """If the cost may be a difference of far larger terms, raise its noise, and say so."""
        evaluator = self._evaluator
        if hidden := self._terms > 100 * max(abs(here.cost), evaluator.cost_scale):
            evaluator.cost_scale = self._terms
        return hidden

    def verdict(
        self, here: Evaluation[Point], there: Evaluation[Point], iteration: int
    ) -> StopReason | None:
        """The reason, if any, to give up after the step from `here` to `there`."""
        cost, norm = there.cost, self._evaluator.gradient_norm(there)
        if norm < self._norm or cost < self._cost - self._evaluator.noise(there):
            self._cost, self._norm = cost, norm
            self._idle = self._motionless = 0
            return StopReason.UNBOUNDED if cost < self._abyss else None
        self._idle += 1
        self._motionless += _same_to_rounding(here.point, there.point)
        if self._idle % 4 == 2 and self._gradient_is_noise(here, norm):
            return StopReason.ROUNDING
        if self._motionless >= 2 or self._idle >= 20 + iteration // 4:
            return self.diagnose(there)
        return None

    def _gradient_is_noise(self, here: Evaluation[Point], next_norm: float) -> bool:
        """Whether a twentieth of the last step changes the gradient as much as all of it might."""
        evaluator, manifold = self._evaluator, self._evaluator.manifold
        norm = max(next_norm, evaluator.gradient_norm(here))
        if evaluator.last_step is None or self.diagnose(here) is StopReason.STALLED:
            return False
        near = evaluator.step(here, evaluator.last_step / 20)
        if near is None or not evaluator.gradient_norm(near) < math.inf:
            return False
        change = near.gradient - manifold.transport(here.point, near.point, here.gradient)
        return manifold.norm(near.point, change) > 0.3 * norm

    def diagnose(self, here: Evaluation[Point]) -> StopReason:
        """Why there is no progress: rounding if the gradient is tiny, and otherwise the cost.

        A large gradient with no way down is a wrong gradient, a kink, or the edge of a domain.
        """
        evaluator = self._evaluator
        norm, size = evaluator.gradient_norm(here), max(abs(here.cost), evaluator.cost_scale)
        fall = norm * evaluator.manifold.typical_length(here.point)
        tiny = fall**2 <= size * evaluator.noise(here) or norm <= 1e-10 * self._first_norm
        return StopReason.ROUNDING if tiny else StopReason.STALLED


def _same_to_rounding(before: Any, after: Any) -> bool:
    """Whether two points agree to about 15 digits. Points of unknown types never do."""
    if isinstance(before, tuple | list):
        return all(map(_same_to_rounding, before, after))
    if not isinstance(before, np.ndarray | float):
        return False
    return bool(np.abs(after - before).max() <= 1e-15 * np.abs(before).max())
