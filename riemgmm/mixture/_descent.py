"""From one start to its optimum: EM steps, then a public solver."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from riemgmm.manifolds._product import Points
from riemgmm.mixture._objective import MixtureEvaluation, MixtureObjective
from riemgmm.mixture._parameters import Parameters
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
from riemgmm.optimize._gain import WINDOW

SOLVERS: dict[str, Solver | None] = {
    "lbfgs": LBFGS(),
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
                objective.accept(here)
                costs.append(here.cost)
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
        fall = costs[max(0, len(costs) - 1 - WINDOW)] - costs[-1]
        return fall <= self.tol or float(here.gradient @ here.gradient) <= 1e-5 * self.tol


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
    if objective.offset:
        history = tuple(each._replace(cost=each.cost - objective.offset) for each in run.history)
        run = dataclasses.replace(run, cost=history[-1].cost, history=history)
    last = objective.accepted
    if run.reason in (StopReason.STALLED, StopReason.ROUNDING) and last.gain <= tol:
        run = dataclasses.replace(run, reason=StopReason.GAIN)
    if run.converged and max_iter:
        # One more EM step costs no pass and cannot lose. Where the answer has a closed form,
        # as for separate clusters, it lands on it exactly.
        objective.sharpen()
        run = dataclasses.replace(run, point=last.em_point())
    return run
