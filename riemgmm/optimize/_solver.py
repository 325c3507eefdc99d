"""What a solver supplies to the loop, and what the loop lends it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from enum import StrEnum
from functools import partial
from typing import Any, Generic, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._gain import remaining_gain
from riemgmm.optimize._objective import Evaluation, Objective


class StopReason(StrEnum):
    """Why a run ended."""

    GRADIENT = "the gradient norm is within tolerance"
    GAIN = "the estimated remaining gain is within tolerance"
    LOCATED = "the minimum is located"
    MAX_ITERATIONS = "the iteration limit was reached"
    MAX_TIME = "the time limit was reached"
    CALLBACK = "the callback asked to stop"
    STALLED = "no step lowers the cost"
    ROUNDING = "rounding error hides any further progress"
    UNBOUNDED = "the cost appears to have no lower bound"

    @property
    def converged(self) -> bool:
        """Whether this reason means that an optimum was reached."""
        return self in (StopReason.GRADIENT, StopReason.GAIN, StopReason.LOCATED)


Steps: TypeAlias = Generator[Evaluation[Point], None, StopReason]

# The share of a cost that may be rounding error: a thousand units in the last place.
COST_NOISE = 2e-13
# An ill-conditioned cost has more, and may prove it, up to this share.
MAX_COST_NOISE = 1e-8


class Evaluator(Generic[Point]):
    """One run's access to its objective: it counts evaluations and rejects undefined points."""

    def __init__(self, objective: Objective[Point], gradient_tolerance: float = 0.0) -> None:
        self.objective = objective
        self.manifold = objective.manifold
        self.gradient_tolerance = gradient_tolerance
        self.evaluations = 0
        # A cost near 0 may be a difference of larger terms; this is a guess at their size.
        self.cost_scale = 0.0
        self.noise_share = COST_NOISE
        self.last_step: Array | None = None
        self._measured: Evaluation[Point] | None = None
        self._norm = math.nan

    def at(self, point: Point) -> Evaluation[Point]:
        """The evaluation at `point`."""
        self.evaluations += 1
        return self.objective.evaluate(point)

    def step(self, here: Evaluation[Point], vector: Array) -> Evaluation[Point] | None:
        """The evaluation at the retraction of `vector`, or None where the cost is undefined."""
        self.last_step = vector
        if trial := self.trial(partial(self.manifold.retraction, here.point), vector):
            trial.arrive(here, vector)
        return trial

    def trial(self, curve: Callable[[Any], Point], argument: Any) -> Evaluation[Point] | None:
        """The evaluation at `curve(argument)`, or None where the cost is undefined."""
        try:
            trial = self.at(curve(argument))
            return trial if math.isfinite(trial.cost) else None
        except (ValueError, ArithmeticError) as error:
            raise_unless_undefined(error)
            return None

    def gradient_norm(self, here: Evaluation[Point]) -> float:
        """The norm of the gradient; it is not finite where that is undefined."""
        if here is not self._measured:
            try:
                self._norm = self.manifold.norm(here.point, here.gradient)
            except (ValueError, ArithmeticError) as error:
                raise_unless_undefined(error)
                self._norm = math.nan
            self._measured = here
        return self._norm

    def noise(self, here: Evaluation[Point]) -> float:
        """The size below which a change in the cost may be rounding error."""
        size = abs(here.cost)
        return self.noise_share * (size if size > self.cost_scale else self.cost_scale)

    def slope(self, here: Evaluation[Point], trial: Evaluation[Point], direction: Array) -> float:
        """⟨grad, transported `direction`⟩ at `trial`; NaN where the gradient is undefined."""
        if not self.gradient_norm(trial) < math.inf:
            return math.nan
        carried = self.manifold.transport(here.point, trial.point, direction)
        return self.manifold.inner_product(trial.point, trial.gradient, carried)

    def learn_noise(
        self, here: Evaluation[Point], trial: Evaluation[Point], step: Array, predicted: float
    ) -> bool:
        """Raise `noise`, and say so, if the cost rose more over a short step than its slopes allow.

        `predicted` is ⟨grad, step⟩. Only a rise that is small enough to be noise costs a gradient.
        """
        noise, rise = self.noise(here), trial.cost - here.cost
        size, manifold = noise / self.noise_share, self.manifold
        if not max(noise, -2 * predicted) < rise < MAX_COST_NOISE * size:
            return False
        if manifold.norm(here.point, step) > 1e-3 * manifold.typical_length(here.point):
            return False
        if not rise > 2 * abs(self.slope(here, trial, step)):
            return False
        self.noise_share = min(10 * rise / size, MAX_COST_NOISE)
        return True

    def first_step(self, here: Evaluation[Point], slope: float) -> float:
        """The multiple of −P·grad to try with no history, given `slope` = −⟨grad, P·grad⟩.

        A preconditioner makes 1 natural. Without one, only the manifold knows a scale.
        """
        if self.objective.has_preconditioner or not slope < 0:
            return 1.0
        return self.manifold.typical_length(here.point) / math.sqrt(-slope)


def _math_messages() -> Iterator[str]:
    """How this Python words a domain error, up to the value that it quotes."""
    calls: list[tuple[Any, ...]] = [(math.log, -1.0), (math.sqrt, -1.0), (math.pow, -1.0, 0.5)]
    calls += [(math.acos, 2.0), (math.acosh, 0.0), (math.atanh, 2.0), (math.log1p, -2.0)]
    for function, *values in [*calls, (math.gamma, 0.0), (math.sin, math.inf)]:
        try:
            function(*values)
        except ValueError as error:
            yield str(error).partition(", got")[0]


_DOMAIN_ERRORS = {*_math_messages(), "infs or NaNs"}


def raise_unless_undefined(error: Exception) -> None:
    """Re-raise `error`, unless it says that a point is outside a function's domain."""
    outside = isinstance(error, np.linalg.LinAlgError | ArithmeticError)
    # The math module has no exception of its own for log(−1), nor SciPy for an overflowed input.
    if not (outside or any(sign in str(error) for sign in _DOMAIN_ERRORS)):
        raise error


def check_range(name: str, value: float, low: float, high: float = math.inf) -> None:
    """Raise unless the setting `name` lies strictly between `low` and `high`."""
    if not (isinstance(value, int | float | np.number) and low < value < high):
        limits = f"above {low}" if high == math.inf else f"between {low} and {high}"
        raise ValueError(f"{name} must be a number {limits}, not {value!r}.")


class Solver(ABC):
    """The settings of a method. A run's state lives in `steps`, so a solver can be reused."""

    @abstractmethod
    def steps(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> Steps[Point]:
        """Yield each accepted iterate; return the reason if no further step is possible."""

    def remaining_gain(
        self, evaluator: Evaluator[Point], here: Evaluation[Point], costs: list[float]
    ) -> float:
        """About how much further the cost will fall after `costs`, those accepted so far."""
        step = here.precondition(here.gradient)
        gain = 0.5 * evaluator.manifold.inner_product(here.point, here.gradient, step)
        return remaining_gain(costs, gain)
