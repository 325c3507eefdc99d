"""How far to go along a descent direction."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from riemgmm._arrays import Array
from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator


class LineSearch(ABC):
    """A rule for the step length t along R(t·direction)."""

    @abstractmethod
    def search(
        self,
        evaluator: Evaluator[Point],
        here: Evaluation[Point],
        direction: Array,
        slope: float,
        step: float,
    ) -> tuple[Evaluation[Point], float] | None:
        """The accepted point and its t, or None. `slope` is ⟨grad, direction⟩; try `step` first."""


@dataclass(frozen=True)
class Armijo(LineSearch):
    """Backtrack until f(R(tη)) ≤ f + c·t·⟨grad, η⟩, where c is `sufficient_decrease`."""

    sufficient_decrease: float = 1e-4
    max_trials: int = 30

    def search(
        self,
        evaluator: Evaluator[Point],
        here: Evaluation[Point],
        direction: Array,
        slope: float,
        step: float,
    ) -> tuple[Evaluation[Point], float] | None:
        step = min(step, here.longest_step(direction))
        for _ in range(self.max_trials):
            trial = evaluator.step(here, step * direction)
            if trial is None:
                step *= 0.25
                continue
            change = trial.cost - here.cost
            if change <= self.sufficient_decrease * step * slope:
                return trial, step
            # The minimum of the parabola through both costs and the slope.
            step *= min(0.5, max(0.1, 0.5 * step * slope / (step * slope - change)))
        return None
