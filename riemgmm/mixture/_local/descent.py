"""From one start to its optimum: one run of a public solver, in stages that end in float64."""

import math
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple, TypeAlias

from riemgmm.manifolds._product import Points
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective, objective_of
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood
from riemgmm.mixture._local.rounds import rounds
from riemgmm.mixture._local.stepper import FEW_STEPS, Settings, StageEvaluator, Stepper
from riemgmm.mixture._local.trace import Trace
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.optimize import (
    Evaluation,
    Evaluator,
    Run,
    Solver,
    Steps,
    StopReason,
    TrustRegions,
    minimize,
)
from riemgmm.optimize._gain import PLATEAU, SLOWEST, remaining_gain

# A start with a smaller first-order gain is too near its optimum for float32 to help.
SINGLE_GAIN = 1e-6

Escape: TypeAlias = Callable[[EStep], Parameters | None]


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
    objective, report = objective_of(penalised), settings.callback
    stages = _Stages(objective, settings, escape)
    run = minimize(
        objective,
        objective.point(penalised.model.conform(start)),
        solver=stages,
        gradient_tolerance=0.0,
        gain_tolerance=max(settings.tol, math.ulp(0)),
        verify=False,
        max_iterations=settings.max_iter,
        max_time=penalised.likelihood.meter.time_left,
        callback=report and (lambda state: report(state, objective.parameters(state.point))),
    )
    return Descent(run, stages.here.found, tuple(stages.errors))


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
        self.here: MixtureEvaluation
        self.errors: list[float] = []
        self.remaining = math.inf

    def remaining_gain(self, evaluator: Evaluator[Any], here: Any, costs: list[float]) -> float:
        """The loop asks this once of each iterate that it records."""
        self.here = here
        self.errors.append(here.error)
        self.exact.penalised.likelihood.meter.log_likelihood = -here.cost
        return self.remaining

    def steps(self, evaluator: Evaluator[Any], start: Evaluation[Any]) -> Steps[Any]:
        here: Any = start
        while True:
            stepper, inherited = Stepper(evaluator, self.settings), math.inf
            if self._may_use_single and here.gain > SINGLE_GAIN:
                here, inherited = yield from self._in_single(stepper, here)
            if (here := (yield from self._in_double(stepper, here, inherited))) is None:
                return (
                    StopReason.GAIN if self.remaining <= self.settings.tol else StopReason.STALLED
                )
            yield here

    def _in_single(
        self, stepper: Stepper, start: MixtureEvaluation
    ) -> Generator[MixtureEvaluation, None, tuple[MixtureEvaluation, float]]:
        """Steps in float32. Returns the last, and the gain that their history says remains."""
        here, trace = start, Trace(start, self.settings.tol)
        for here in rounds(stepper, self.exact.at_stage(single=True), start):
            # A new round's cost may be a little higher, as its allowance for error is its own.
            if here.cost <= trace.costs[-1]:
                yield here
            trace.add(here)
            if here.error < math.inf and trace.is_over:
                break
        return here, trace.remaining

    def _in_double(
        self, stepper: Stepper, here: MixtureEvaluation, inherited: float
    ) -> Generator[MixtureEvaluation, None, MixtureEvaluation | None]:
        """Steps in float64. If they end on a saddle, returns a better point.

        `inherited` is the float32 stage's estimate of the gain that remains. It stands once a
        float64 gradient bears it out.
        """
        evaluator = StageEvaluator(self.exact, stepper.run)
        costs, noise = [] if here.error else [here.cost], evaluator.noise(here)
        for there in _exact_steps(stepper, evaluator, here):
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
        self, evaluator: StageEvaluator, here: MixtureEvaluation, remaining: float
    ) -> MixtureEvaluation | None:
        """Set `remaining`, unless `here` is a saddle: then return a better evaluation."""
        tol = self.settings.tol
        if remaining <= tol and self.escape and (way_out := self.escape(here.found)) is not None:
            jump: MixtureEvaluation = evaluator.at(self.exact.point(way_out))
            if jump.cost < here.cost - tol:
                return jump
        self.remaining = remaining
        return None


def _exact_steps(
    stepper: Stepper, evaluator: StageEvaluator, here: MixtureEvaluation
) -> Iterator[MixtureEvaluation]:
    """The steps from `here`. If its cost is only an estimate, the first of them measures one."""
    if here.error:
        there = evaluator.at(here.em_point())
        yield (here := there if there.cost <= here.cost else evaluator.at(here.point))
    yield from stepper.steps(evaluator, here)
