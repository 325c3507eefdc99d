"""The one loop that runs every solver."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple

import numpy as np

from riemgmm._pickling import Versioned
from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._judge import Judge
from riemgmm.optimize._lbfgs import LBFGS
from riemgmm.optimize._objective import Evaluation, Objective, check_objective
from riemgmm.optimize._progress import Progress
from riemgmm.optimize._solver import Evaluator, Solver, StopReason, raise_unless_undefined


class Record(NamedTuple):
    """One accepted iterate of a run; iteration 0 is the start.

    The cost never rises: a step that rounding makes look uphill repeats the cost before it.
    """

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
class Run(Versioned, Generic[Point]):
    """The outcome of `minimize`: its last point, and why it ended there."""

    point: Point
    cost: float
    gradient_norm: float
    iterations: int
    evaluations: int
    reason: StopReason
    history: tuple[Record, ...] = field(repr=False)

    @property
    def converged(self) -> bool:
        """True if a tolerance was met, and False if the run merely stopped."""
        return self.reason.converged


def minimize(
    problem: Objective[Point],
    x0: Any,
    *,
    solver: Solver | None = None,
    gradient_tolerance: float | None = None,
    gain_tolerance: float = 0.0,
    verify: bool = True,
    max_iterations: int = 1000,
    max_time: float = math.inf,
    callback: Callable[[State[Point]], bool | None] | None = None,
) -> Run[Point]:
    """Minimise `problem` from the point `x0`, by default with `LBFGS`.

    By default the run has converged once the minimum is located to about 1e-6, in any units of the
    cost. A given `gradient_tolerance` replaces that rule by a bound on the gradient's norm. It has
    also converged once the cost is estimated to be within `gain_tolerance` of its limit. With
    `verify`, a few more evaluations first test that the point is no saddle, and that no edge of the
    manifold hides a way down; if they find a lower point, the run goes on from there.

    It stops after `max_iterations` accepted steps or `max_time` seconds, or when `callback`
    returns True.
    """
    check_objective(problem)
    if not (solver is None or isinstance(solver, Solver)):
        raise TypeError(f"solver must be an instance such as LBFGS(), not {solver!r}.")
    limits = _Limits(gradient_tolerance, gain_tolerance, max_iterations, max_time)
    loop = _Loop(Evaluator(problem), solver or LBFGS(), limits, verify, callback)
    # Trial points may leave the cost's domain; they are rejected, so NumPy need not warn.
    with np.errstate(all="ignore"):
        here, reason = loop.run(problem.manifold.as_point(x0))
    iterations, cost, norm, _, _ = loop.history[-1]
    evaluations = loop.evaluator.evaluations
    return Run(here.point, cost, norm, iterations, evaluations, reason, tuple(loop.history))


class _Limits(NamedTuple):
    gradient_tolerance: float | None
    gain_tolerance: float
    max_iterations: int
    max_time: float


class _Loop(Generic[Point]):
    """The history of one run, and its rules for stopping."""

    def __init__(
        self,
        evaluator: Evaluator[Point],
        solver: Solver,
        limits: _Limits,
        verify: bool,
        callback: Callable[[State[Point]], bool | None] | None,
    ) -> None:
        for name, limit in zip(limits._fields, limits, strict=True):
            if limit is None and name == "gradient_tolerance":
                continue
            if not (isinstance(limit, int | float | np.number) and limit >= 0):
                raise ValueError(f"{name} must be a number, zero or more, not {limit!r}.")
        self.evaluator, self.solver, self.limits, self.verify = evaluator, solver, limits, verify
        # The callback runs under the caller's floating-point settings, not the loop's.
        self.callback = np.errstate(**np.geterr())(callback) if callback else None
        self.history: list[Record] = []
        self.costs: list[float] = []
        self.began = time.perf_counter()

    def run(self, point: Point) -> tuple[Evaluation[Point], StopReason]:
        """The last accepted iterate, and the reason that it is the last."""
        here = self._start(point)
        tolerances = self.limits.gradient_tolerance, self.limits.gain_tolerance
        judge = Judge(self.evaluator, here, *tolerances, self.verify)
        while True:
            here, reason = self._descend(here, judge)
            if isinstance(reason, StopReason):
                return here, reason
            if limit := self._limit():
                return here, limit
            judge.resume(here := reason)

    def _descend(
        self, here: Evaluation[Point], judge: Judge[Point]
    ) -> tuple[Evaluation[Point], StopReason | Evaluation[Point]]:
        """The solver's last iterate from `here`, and why it is the last or where to go on."""
        evaluator = self.evaluator
        progress, steps = Progress(evaluator, here), self.solver.steps(evaluator, here)
        # Whatever noise turns up later, the run may not end above its start.
        ceiling = here.cost + evaluator.noise(here)
        reason = self._record(here, here.cost)
        while True:
            if reason and (verdict := judge.review(here, reason, self._steps) or self._limit()):
                return here, verdict
            try:
                there = next(steps)
            except StopIteration as end:
                if end.value is StopReason.STALLED and progress.allow_for_cancellation(here):
                    steps, reason = self.solver.steps(evaluator, here), None
                    continue
                reason = progress.diagnose(here) if end.value is StopReason.STALLED else end.value
                return here, judge.review(here, reason, self._steps) or reason
            cost, lowest = there.cost, self.costs[-1]
            if here.error and not there.error:  # A measured cost overrules the estimates.
                lowest, ceiling = cost, max(cost, ceiling)
            if cost > lowest and (cost > lowest + evaluator.noise(here) or cost > ceiling):
                reason = progress.diagnose(here)
                continue
            progress.note(here, there)
            reason = self._record(there, cost if cost < lowest else lowest)
            reason, here = reason or progress.verdict(here, there, len(self.costs)), there
            if not reason and (lower := judge.shortcut(here, self._steps)):
                return here, lower

    @property
    def _steps(self) -> int:
        return len(self.history) - 1

    def _start(self, point: Point) -> Evaluation[Point]:
        remedy = "Start from a point where the cost and its gradient are finite."
        try:
            here = self.evaluator.at(point)
            cost = here.cost
        except (ValueError, ArithmeticError) as error:
            raise_unless_undefined(error)
            raise ValueError(f"The cost is undefined at the start ({error}). {remedy}") from error
        if not math.isfinite(cost):
            raise ValueError(f"The cost is {cost} at the start. {remedy}")
        if not math.isfinite(norm := self.evaluator.gradient_norm(here)):
            raise ValueError(f"The gradient's norm is {norm} at the start. {remedy}")
        self.evaluator.noise_share = max(self.evaluator.noise_share, 10 * here.rounding)
        return here

    def _record(self, here: Evaluation[Point], cost: float) -> StopReason | None:
        """Add an iterate to the history, and say whether it meets a limit."""
        evaluator, iteration = self.evaluator, len(self.history)
        gain_tolerance = self.limits.gain_tolerance
        norm, seconds = evaluator.gradient_norm(here), time.perf_counter() - self.began
        self.history.append(Record(iteration, cost, norm, evaluator.evaluations, seconds))
        self.costs.append(cost)
        remaining = (
            self.solver.remaining_gain(evaluator, here, self.costs) if gain_tolerance else math.inf
        )
        if self.callback and iteration:
            state = State(here.point, cost, norm, iteration, evaluator.evaluations)
            if self.callback(state):
                return StopReason.CALLBACK
        tolerance = evaluator.gradient_tolerance
        if norm <= tolerance and (tolerance or not gain_tolerance):
            return StopReason.GRADIENT
        return StopReason.GAIN if remaining <= gain_tolerance else self._limit()

    def _limit(self) -> StopReason | None:
        if self._steps >= self.limits.max_iterations:
            return StopReason.MAX_ITERATIONS
        return StopReason.MAX_TIME if self.history[-1].seconds >= self.limits.max_time else None
