"""What a solver sees of a cost."""

import math
from abc import ABC, abstractmethod
from typing import Generic, Self

from riemgmm._arrays import Array
from riemgmm.manifolds._manifold import Manifold, Point


class Evaluation(ABC, Generic[Point]):
    """A cost at one point. Whatever its derivatives share is computed once and kept here."""

    point: Point
    cost: float
    # The relative rounding error of `cost`, if it was computed in less than double precision.
    rounding: float = 0.0
    # If `cost` is only an estimate from above, the most by which it is too high.
    error: float = 0.0

    @property
    @abstractmethod
    def gradient(self) -> Array:
        """The Riemannian gradient."""

    def precondition(self, vector: Array) -> Array:
        """A positive-definite approximation of the inverse Hessian, applied to `vector`."""
        return vector

    def hessian(self, vector: Array) -> Array:
        """The Riemannian Hessian applied to `vector`, where `Objective.has_hessian`."""
        raise NotImplementedError

    def arrive(self, origin: Self, step: Array) -> None:
        """Told of the step that led here, so that a blurred cost can be refined from slopes."""

    def longest_step(self, direction: Array) -> float:
        """The largest multiple of `direction` that a line search should try."""
        return math.inf


class Objective(ABC, Generic[Point]):
    """A cost on a manifold. `Problem` builds one from plain callables."""

    manifold: Manifold[Point]
    has_hessian: bool = False
    has_preconditioner: bool = False
    # The size of the terms whose sum is the cost, where its units fix one. It sets the rounding.
    typical_cost: float | None = None

    @abstractmethod
    def evaluate(self, point: Point) -> Evaluation[Point]:
        """The cost at `point`, with its derivatives on demand."""

    def hessian_curve(self, point: Point, vector: Array) -> Point:
        """The curve along which the Hessian is the cost's second derivative."""
        return self.manifold.second_order_retraction(point, vector)


def check_objective(problem: object) -> None:
    """Raise unless a caller's `problem` is an `Objective`."""
    if not isinstance(problem, Objective):
        raise TypeError(
            f"problem must be such as Problem(manifold, cost, gradient), not {problem!r}."
        )
