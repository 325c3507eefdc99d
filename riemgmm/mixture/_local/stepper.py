"""The steps of a solver on one stage's objective."""

import math
from collections.abc import Callable, Generator, Iterator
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
# On a curved type, a solver's early steps save no time, and more often lead to a worse optimum.
CURVED_EM_GAIN = 1e-3
# After this many failed trials in float32, rounding may be what fails, and not the step.
SINGLE_TRIALS = 5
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

    def steps(
        self, evaluator: StageEvaluator, here: Any, em_first: bool = True
    ) -> Iterator[MixtureEvaluation]:
        """EM while it gains much or moves far, then the solver; EM again wherever that lags."""
        while True:
            reached, em_works = here.cost, True
            if em_first:
                here, em_works = yield from self._by_em(evaluator, here)
            lags = False
            for there in self._by_solver(evaluator, here):
                # L-BFGS keeps its memory, so it loses nothing by giving way to a better step.
                lags = em_works and bool(self._pairs) and here.cost - there.cost < here.gain / 2
                yield (here := there)
                if lags:
                    break
            if em_first and not lags and here.cost >= reached - 1e-3 * self.tol:
                return
            em_first = True

    def _by_em(
        self, evaluator: StageEvaluator, here: Any
    ) -> Generator[MixtureEvaluation, None, tuple[MixtureEvaluation, bool]]:
        """Returns the last iterate, and whether its step gained about what was expected."""
        slack, alone = evaluator.noise(here), self.solver is None or self._is_short
        least = CURVED_EM_GAIN if here.is_curved else EM_GAIN
        while (there := em_step(evaluator, here)).cost <= here.cost + slack:
            gain, expected, here = here.cost - there.cost, here.gain, there
            if self._is_short and gain <= EM_GAIN:
                here = next(NEWTON.steps(evaluator, here), here)
            yield here
            if gain <= 0 or not (alone or gain > least or (gain > expected / 2 and here.is_far())):
                return here, gain > expected / 2
        return here, False

    def _by_solver(self, evaluator: StageEvaluator, here: MixtureEvaluation) -> Iterator[Any]:
        if self.solver is None:
            return iter(()) if here.em_is_exact else GradientDescent().steps(evaluator, here)
        if not isinstance(self.solver, LBFGS):
            return self.solver.steps(evaluator, here)
        self._pairs = self._pairs or self.solver.empty_memory(evaluator, here)
        return self.solver.resume(evaluator, here, self._pairs)

    def falling(
        self, objective: MixtureObjective, here: MixtureEvaluation
    ) -> Iterator[MixtureEvaluation]:
        """`steps` on an approximate `objective`, until its rounding shows."""
        evaluator = StageEvaluator(objective, self.run, SINGLE_TRIALS)
        with suppress(_BlurredError):
            for there in self.steps(evaluator, here, not self._pairs or here.gain > EM_GAIN):
                if there.cost > here.cost:
                    return
                here, evaluator.trials = there, 0
                yield here
