"""The one loop that runs every solver."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

import numpy as np

from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._gain import remaining_gain
from riemgmm.optimize._lbfgs import LBFGS
from riemgmm.optimize._objective import Evaluation, Objective
from riemgmm.optimize._solver import Evaluator, Solver, StopReason


class Record(NamedTuple):
    """One accepted iterate of a run; iteration 0 is the start."""

    iteration: int
    cost: float
    gradient_norm: float
    evaluations: int
    seconds: float


@dataclass(frozen=True)
class State(Generic[Point]):
    """What a callback is given after each accepted step."""

    point: Point
    cost: float
    gradient_norm: float
    iteration: int
    evaluations: int


@dataclass(frozen=True)
class Run(Generic[Point]):
    """The outcome of `minimize`: its last point, and why it ended there."""

    point: Point
    cost: float
    gradient_norm: float
    iterations: int
    evaluations: int
    reason: StopReason
    history: tuple[Record, ...]

    @property
    def converged(self) -> bool:
        """True if a tolerance was met, and False if the run merely stopped."""
        return self.reason.converged


def minimize(
    problem: Objective[Point],
    x0: Any,
    *,
    solver: Solver | None = None,
    gradient_tolerance: float = 1e-6,
    gain_tolerance: float = 0.0,
    max_iterations: int = 1000,
    max_time: float = math.inf,
    callback: Callable[[State[Point]], bool | None] | None = None,
) -> Run[Point]:
    """Minimise `problem` from the point `x0`, by default with `LBFGS`.

    The run has converged once the gradient norm is at most `gradient_tolerance`, or the cost is
    estimated to be within `gain_tolerance` of its limit. It stops after `max_iterations` accepted
    steps or `max_time` seconds, or when `callback` returns True.
    """
    evaluator, manifold = Evaluator(problem), problem.manifold
    began = time.perf_counter()
    history: list[Record] = []
    costs: list[float] = []

    def reason_to_stop(here: Evaluation[Point]) -> StopReason | None:
        iteration, evaluations = len(history), evaluator.evaluations
        norm, seconds = manifold.norm(here.point, here.gradient), time.perf_counter() - began
        history.append(Record(iteration, here.cost, norm, evaluations, seconds))
        costs.append(here.cost)
        if callback and iteration:
            state = State(here.point, here.cost, norm, iteration, evaluations)
            if callback(state):
                return StopReason.CALLBACK
        if norm <= gradient_tolerance:
            return StopReason.GRADIENT
        if gain_tolerance:
            step = here.precondition(here.gradient)
            gain = 0.5 * manifold.inner_product(here.point, here.gradient, step)
            if remaining_gain(costs, gain) <= gain_tolerance:
                return StopReason.GAIN
        if iteration >= max_iterations:
            return StopReason.MAX_ITERATIONS
        return StopReason.MAX_TIME if seconds >= max_time else None

    # Trial points may leave the cost's domain; they are rejected, so NumPy need not warn.
    with np.errstate(all="ignore"):
        here = evaluator.at(manifold.as_point(x0))
        steps = (solver or LBFGS()).steps(evaluator, here)
        while not (reason := reason_to_stop(here)):
            try:
                here = next(steps)
            except StopIteration as end:
                reason = end.value
                break
    last = history[-1]
    return Run(
        here.point,
        here.cost,
        last.gradient_norm,
        last.iteration,
        evaluator.evaluations,
        reason,
        tuple(history),
    )
