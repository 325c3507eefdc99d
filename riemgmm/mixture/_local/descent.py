"""From one start to its optimum: one run of a public solver, in stages that end in float64."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from riemgmm.manifolds._product import Points
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.optimize import (
    LBFGS,
    Armijo,
    ConjugateGradient,
    Evaluation,
    Evaluator,
    GradientDescent,
    Run,
    Solver,
    State,
    Steps,
    StopReason,
    TrustRegions,
    minimize,
)
from riemgmm.optimize._gain import PLATEAU, SLOWEST, remaining_gain

SOLVERS: dict[str, Solver | None] = {
    "lbfgs": LBFGS(memory=10, min_scale=2.0, correct=True),
    "rcg": ConjugateGradient(line_search=Armijo()),
    "rgd": GradientDescent(),
    "trust-regions": TrustRegions(),
    "em": None,
}
# EM may move any distance in one step, so it leads until a step gains less than this.
EM_GAIN = 0.05
# A start with a smaller first-order gain is too near its optimum for float32 to help.
SINGLE_GAIN = 1e-6
# After this many failed trials in float32, rounding may be what fails, and not the step.
SINGLE_TRIALS = 4
IDLE_STEPS = 4
# A smaller budget of steps buys neither a race of starts, nor a memory for L-BFGS. Each step is
# then EM's followed by Newton's, so that a loop of such short fits still converges.
FEW_STEPS = 6
NEWTON = TrustRegions(initial_radius=0.3, max_inner=20)

Escape: TypeAlias = Callable[[EStep], Parameters | None]


@dataclass(frozen=True)
class Settings:
    """The solver (None for EM), its limits, and whom to tell of each step."""

    solver: Solver | None
    tol: float
    max_iter: int
    callback: Callable[[State[Points], Parameters], bool | None] | None = None


class Descent(NamedTuple):
    """A run, the pass at its last point, and the bound on the error of each cost in its history."""

    run: Run[Points]
    end: EStep
    errors: tuple[float, ...]


def descend(
    penalised: PenalisedLikelihood,
    start: Parameters,
    settings: Settings,
    escape: Escape | None = None,
) -> Descent:
    """Maximise `penalised` from `start` until less than `tol` remains to be gained.

    `escape` is asked about each point that would end the run, and may offer a way off a saddle.
    """
    objective, report = MixtureObjective(penalised), settings.callback
    stages = _Stages(objective, settings, escape)
    run = minimize(
        objective,
        objective.point(start),
        solver=stages,
        gradient_tolerance=0.0,
        gain_tolerance=max(settings.tol, math.ulp(0)),
        max_iterations=settings.max_iter,
        callback=report and (lambda state: report(state, objective.parameters(state.point))),
    )
    return Descent(run, stages.here.found, tuple(stages.errors))


class _BlurredError(Exception):
    """float32 can take the run no further."""


class _StageEvaluator(Evaluator[Points]):
    """Evaluates one stage's objective on the run's account, with up to `patience` trials a step."""

    def __init__(
        self, objective: MixtureObjective, run: Evaluator[Points], patience: float
    ) -> None:
        super().__init__(objective)
        self.run, self.cost_scale, self.patience, self.trials = run, run.cost_scale, patience, 0

    def at(self, point: Points) -> Any:
        self.trials += 1
        if self.trials > self.patience:
            raise _BlurredError
        self.run.evaluations += 1
        return super().at(point)


class _Stages(Solver):
    """The steps of one run: in float32 while that serves, then in float64, then off any saddle."""

    def __init__(self, exact: MixtureObjective, settings: Settings, escape: Escape | None) -> None:
        self.exact, self.settings, self.escape = exact, settings, escape
        large = exact.penalised.likelihood.is_large(exact.model.k)
        # Trust regions compare small differences, which float32 would blur.
        self._may_use_single = (
            large
            and settings.max_iter >= FEW_STEPS
            and not isinstance(settings.solver, TrustRegions)
        )
        self._is_short = settings.max_iter < FEW_STEPS and isinstance(settings.solver, LBFGS)
        self.here: MixtureEvaluation
        self.errors: list[float] = []
        self.remaining = math.inf

    def remaining_gain(self, evaluator: Evaluator[Any], here: Any, costs: list[float]) -> float:
        """The loop asks this once of each iterate that it records."""
        self.here = here
        self.errors.append(here.error)
        return self.remaining

    def steps(self, evaluator: Evaluator[Any], start: Evaluation[Any]) -> Steps[Any]:
        here: Any = start
        exact = _StageEvaluator(self.exact, evaluator, math.inf)
        while True:
            inherited = math.inf
            if self._may_use_single and here.gain > SINGLE_GAIN:
                single = _StageEvaluator(self.exact.in_single_precision(), evaluator, SINGLE_TRIALS)
                here, inherited = yield from self._in_single(single, here)
            if (here := (yield from self._in_double(exact, here, inherited))) is None:
                return (
                    StopReason.GAIN if self.remaining <= self.settings.tol else StopReason.STALLED
                )
            yield here

    def _in_single(
        self, evaluator: _StageEvaluator, here: MixtureEvaluation
    ) -> Generator[MixtureEvaluation, None, tuple[MixtureEvaluation, float]]:
        """Steps in float32. Returns the last, and the gain that their history says remains."""
        costs, remaining = [here.cost], math.inf
        with suppress(_BlurredError):
            for there in self._solve(evaluator, here):
                if there.cost > here.cost:
                    break
                here, evaluator.trials = there, 0
                costs.append(here.cost)
                yield here
                remaining, tol = remaining_gain(costs, here.gain), self.settings.tol
                # Rounding can keep the gradient up, and the steps going, when nothing is left.
                idle = len(costs) > IDLE_STEPS and costs[-1 - IDLE_STEPS] - here.cost < tol / 20
                if remaining <= tol or idle:
                    break
        return here, remaining

    def _in_double(
        self, evaluator: _StageEvaluator, here: MixtureEvaluation, inherited: float
    ) -> Generator[MixtureEvaluation, None, MixtureEvaluation | None]:
        """Steps in float64. If they end on a saddle, returns a better point.

        `inherited` is the float32 stage's estimate of the gain that remains. It stands once a
        float64 gradient bears it out.
        """
        costs, noise = [] if here.error else [here.cost], evaluator.noise(here)
        for there in self._solve(evaluator, here):
            if costs and there.cost > min(costs) + noise:  # Its line search has met rounding.
                break
            here = there
            costs.append(here.cost)
            own = min(remaining_gain(costs, here.gain, noise), SLOWEST * here.gain)
            jump = self._judge(evaluator, here, min(own, max(inherited, PLATEAU * here.gain)))
            yield here
            if jump is not None:
                return jump
        # No step lowers the cost, so the recent gains are zero, and only the gradient counts.
        return self._judge(evaluator, here, PLATEAU * here.gain)

    def _judge(
        self, evaluator: _StageEvaluator, here: MixtureEvaluation, remaining: float
    ) -> MixtureEvaluation | None:
        """Set `remaining`, unless `here` is a saddle: then return a better evaluation."""
        tol = self.settings.tol
        if remaining <= tol and self.escape and (way_out := self.escape(here.found)) is not None:
            jump: MixtureEvaluation = evaluator.at(self.exact.point(way_out))
            if jump.cost < here.cost - tol:
                return jump
        self.remaining = remaining
        return None

    def _solve(self, evaluator: _StageEvaluator, here: Any) -> Iterator[Any]:
        """EM while it gains much, then the solver; EM again wherever that stalls."""
        solver, slack = self.settings.solver, evaluator.noise(here)
        if here.error and evaluator.objective is self.exact:
            there = evaluator.at(here.em_point())
            yield (here := there if there.cost <= here.cost else evaluator.at(here.point))
        while True:
            reached = here.cost
            while (there := evaluator.at(here.em_point())).cost <= here.cost + slack:
                gain, here = here.cost - there.cost, there
                if self._is_short and gain <= EM_GAIN:
                    here = next(NEWTON.steps(evaluator, here), here)
                yield here
                if gain <= (0 if solver is None or self._is_short else EM_GAIN):
                    break
            # EM ignores that ν depends on the parameters, so gradient steps finish its work.
            if solver or here.found.borrowed:
                for here in (solver or GradientDescent()).steps(evaluator, here):  # noqa: B020
                    yield here
            if here.cost >= reached - 1e-3 * self.settings.tol:
                return
