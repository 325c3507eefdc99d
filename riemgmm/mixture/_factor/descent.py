"""From one start of factor analysers to its optimum."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from riemgmm.manifolds._product import Points
from riemgmm.mixture._factor.analysers import Analysers
from riemgmm.mixture._factor.objective import FactorEvaluation, FactorObjective
from riemgmm.mixture._factor.penalised import FactorLikelihood
from riemgmm.mixture._local.stepper import Settings, Stepper
from riemgmm.optimize import LBFGS, Evaluator, Run, Solver, State, Steps, StopReason, minimize
from riemgmm.optimize._gain import PLATEAU, remaining_gain

Report = Callable[[State[Points], Analysers], bool | None]


class FactorDescent(NamedTuple):
    """A run, and the evaluation at its last point."""

    run: Run[Points]
    end: FactorEvaluation


def descend(
    likelihood: FactorLikelihood, start: Analysers, settings: Settings, report: Report | None = None
) -> FactorDescent:
    """Maximise `likelihood` from `start` until less than `tol` remains to be gained."""
    objective, steps = FactorObjective(likelihood, start), _Steps(settings)
    run = minimize(
        objective,
        objective.point(start),
        solver=steps,
        gradient_tolerance=0.0,
        gain_tolerance=max(settings.tol, math.ulp(0)),
        verify=False,
        max_iterations=settings.max_iter,
        max_time=likelihood.meter.time_left,
        callback=report and (lambda state: report(state, objective.analysers(state.point))),
    )
    return FactorDescent(run, steps.here)


class _Steps(Solver):
    """`Stepper`'s alternation of EM and the chosen solver. Every cost is exact."""

    here: FactorEvaluation

    def __init__(self, settings: Settings) -> None:
        if isinstance(settings.solver, LBFGS):
            # Unlike EM's step, the natural one is not short, and doubling it would overshoot.
            settings = replace(settings, solver=replace(settings.solver, min_scale=1.0))
        self.settings = settings

    def remaining_gain(self, evaluator: Evaluator[Any], here: Any, costs: list[float]) -> float:
        """The loop asks this once of each iterate that it records."""
        self.here = here
        here.objective.likelihood.meter.log_likelihood = -here.cost
        return remaining_gain(costs, here.gain, evaluator.noise(here))

    def steps(self, evaluator: Any, start: Any) -> Steps[Any]:
        yield from Stepper(evaluator, self.settings).steps(evaluator, start)
        # No step lowers the cost, so only the gradient counts.
        settled = PLATEAU * self.here.gain <= self.settings.tol
        return StopReason.GAIN if settled else StopReason.STALLED
