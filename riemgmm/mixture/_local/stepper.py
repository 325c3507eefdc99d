"""The steps of a solver on one stage's objective."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from riemgmm.manifolds._product import Points
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.optimize import (
    LBFGS,
    Armijo,
    ConjugateGradient,
    Evaluator,
    GradientDescent,
    Solver,
    State,
    TrustRegions,
)

SOLVERS: dict[str, Solver | None] = {
    "lbfgs": LBFGS(memory=10, min_scale=2.0, correct=True),
    "rcg": ConjugateGradient(line_search=Armijo()),
    "rgd": GradientDescent(),
    "trust-regions": TrustRegions(),
    "em": None,
}
# EM may move any distance in one step, so it leads until a step gains less than this.
EM_GAIN = 0.05
# After this many failed trials in float32, rounding may be what fails, and not the step.
SINGLE_TRIALS = 5
IDLE_STEPS = 4
# A smaller budget of steps buys neither a race of starts, nor a memory for L-BFGS. Each step is
# then EM's followed by Newton's, so that a loop of such short fits still converges.
FEW_STEPS = 6
NEWTON = TrustRegions(initial_radius=0.3, max_inner=20)


@dataclass(frozen=True)
class Settings:
    """The solver (None for EM), its limits, and whom to tell of each step."""

    solver: Solver | None
    tol: float
    max_iter: int
    callback: Callable[[State[Points], Parameters], bool | None] | None = None


class _BlurredError(Exception):
    """float32 can take the run no further."""


class StageEvaluator(Evaluator[Points]):
    """Evaluates one stage's objective on the run's account, with up to `patience` trials a step."""

    def __init__(
        self, objective: MixtureObjective, run: Evaluator[Points], patience: float = math.inf
    ) -> None:
        super().__init__(objective)
        self.run, self.cost_scale, self.patience, self.trials = run, run.cost_scale, patience, 0

    def at(self, point: Points) -> Any:
        self.trials += 1
        if self.trials > self.patience:
            raise _BlurredError
        self.run.evaluations += 1
        return super().at(point)


def em_step(evaluator: StageEvaluator, here: MixtureEvaluation) -> MixtureEvaluation:
    """One EM step, or two if a component lost rows in the first and must still borrow others."""
    there: MixtureEvaluation = evaluator.at(here.em_point())
    if there.found.borrowed and there.cost > here.cost + evaluator.noise(here):
        there = evaluator.at(there.em_point())
    return there


class Stepper:
    """Takes the steps of a `run`. The stages' costs curve alike, so L-BFGS keeps one memory."""

    def __init__(self, run: Evaluator[Points], settings: Settings) -> None:
        self.run, self.solver, self.tol = run, settings.solver, settings.tol
        self._is_short = settings.max_iter < FEW_STEPS and isinstance(self.solver, LBFGS)
        self._pairs: Any = None

    def steps(self, evaluator: StageEvaluator, here: Any) -> Iterator[MixtureEvaluation]:
        """EM while it gains much or moves far, then the solver; EM again wherever that lags."""
        slack, resumed = evaluator.noise(here), self._pairs and here.gain <= EM_GAIN
        while True:
            reached = math.inf if resumed else here.cost
            while not resumed and (there := em_step(evaluator, here)).cost <= here.cost + slack:
                gain, here = here.cost - there.cost, there
                if self._is_short and gain <= EM_GAIN:
                    here = next(NEWTON.steps(evaluator, here), here)
                yield here
                em_alone = self.solver is None or self._is_short
                if gain <= 0 or not (em_alone or gain > EM_GAIN or here.is_far()):
                    break
            # EM ignores that ν depends on the parameters, so gradient steps finish its work.
            if self.solver or here.found.borrowed:
                for there in self._by_solver(evaluator, here):
                    before, here = here, there
                    yield here
                    # L-BFGS keeps its memory, so it loses nothing by giving way to a better step.
                    if self._pairs and before.cost - here.cost < before.gain / 2:
                        reached = math.inf
                        break
            if here.cost >= reached - 1e-3 * self.tol:
                return
            resumed = False

    def _by_solver(self, evaluator: StageEvaluator, here: MixtureEvaluation) -> Iterator[Any]:
        if not isinstance(self.solver, LBFGS):
            return (self.solver or GradientDescent()).steps(evaluator, here)
        self._pairs = self._pairs or self.solver.empty_memory(evaluator, here)
        return self.solver.resume(evaluator, here, self._pairs)

    def falling(
        self, objective: MixtureObjective, here: MixtureEvaluation
    ) -> Iterator[MixtureEvaluation]:
        """`steps` on an approximate `objective`, until its rounding shows."""
        evaluator = StageEvaluator(objective, self.run, SINGLE_TRIALS)
        with suppress(_BlurredError):
            for there in self.steps(evaluator, here):
                if there.cost > here.cost:
                    return
                here, evaluator.trials = there, 0
                yield here

    def is_idle(self, costs: list[float], here: MixtureEvaluation) -> bool:
        """Whether rounding keeps the gradient up, and the steps going, though nothing is left."""
        fall = costs[-1 - IDLE_STEPS] - costs[-1] if len(costs) > IDLE_STEPS else math.inf
        return fall < min(self.tol / 20, here.gain)
