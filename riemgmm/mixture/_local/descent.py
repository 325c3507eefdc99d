"""From one start to its optimum: EM steps, then a public solver."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from riemgmm.manifolds._product import Points
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective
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
from riemgmm.optimize._gain import remaining_gain

SOLVERS: dict[str, Solver | None] = {
    "lbfgs": LBFGS(memory=10, min_scale=2.0, correct=True),
    "rcg": ConjugateGradient(line_search=Armijo()),
    "rgd": GradientDescent(),
    "trust-regions": TrustRegions(),
    "em": None,
}
# EM may move any distance in one step, so it leads until a step gains less than this.
EM_GAIN = 0.05


@dataclass(frozen=True)
class _AfterEM(Solver):
    """EM while it gains much, then `solver`; EM again wherever that stalls."""

    objective: MixtureObjective
    solver: Solver | None
    tol: float

    def steps(self, evaluator: Evaluator[Any], start: Evaluation[Any]) -> Steps[Any]:
        assert isinstance(start, MixtureEvaluation)
        objective, here, costs = self.objective, start, [start.cost]
        while True:
            reached = costs[-1]
            for here in self._leg(evaluator, here):  # noqa: B020
                costs.append(here.cost)
                objective.accept(here)
                if objective.rough and self._may_end(here, costs):
                    objective.sharpen()
                yield here
            if objective.rough:
                objective.sharpen()
            elif costs[-1] >= reached - 1e-3 * self.tol:
                return StopReason.STALLED

    def _leg(self, evaluator: Evaluator[Any], here: Any) -> Any:
        while (there := evaluator.at(here.em_point())).cost <= here.cost + evaluator.noise(here):
            gain, here = here.cost - there.cost, there
            yield here
            if gain <= (0 if self.solver is None else EM_GAIN):
                break
        if self.solver is not None:
            yield from self.solver.steps(evaluator, here)

    def _may_end(self, here: MixtureEvaluation, costs: list[float]) -> bool:
        """Whether the stopping rule could accept `here`, which only float64 may decide."""
        near = costs[-2] - costs[-1] <= self.tol or here.gradient @ here.gradient <= 1e-5 * self.tol
        return bool(near) and remaining_gain(costs, here.gain) <= self.tol


def descend(
    objective: MixtureObjective,
    start: Parameters,
    solver: Solver | None,
    tol: float,
    max_iter: int,
    callback: Callable[[State[Points]], bool | None] | None = None,
) -> Run[Points]:
    """Minimise `objective` from `start` until less than `tol` remains to be gained."""
    run = minimize(
        objective,
        objective.point(start),
        solver=_AfterEM(objective, solver, tol),
        gradient_tolerance=0.0,
        gain_tolerance=tol,
        max_iterations=max_iter,
        callback=callback,
    )
    last = objective.accepted
    if last.offset and run.iterations:
        run = _without_drift(run, last.offset)
    if run.reason in (StopReason.STALLED, StopReason.ROUNDING) and last.gain <= tol:
        run = dataclasses.replace(run, reason=StopReason.GAIN)
    if run.converged and max_iter:
        # One more EM step costs no pass and cannot lose. Where the answer has a closed form,
        # as for separate clusters, it lands on it exactly.
        objective.sharpen()
        run = dataclasses.replace(run, point=last.em_point())
    return run


def _without_drift(run: Run[Points], drift: float) -> Run[Points]:
    """The run with its falls rescaled, so that its last cost is as measured, like its first."""
    first = run.history[0].cost
    scale = max(0.0, 1 + drift / (first - run.cost)) if run.cost < first else 1.0
    history = tuple(each._replace(cost=first - scale * (first - each.cost)) for each in run.history)
    return dataclasses.replace(run, cost=history[-1].cost, history=history)
