"""An objective made of plain functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds._manifold import Manifold, Point
from riemgmm.optimize._objective import Evaluation, Objective


class Problem(Objective[Point]):
    """A `cost(x)` on a manifold, with one of three forms of its gradient.

    - `euclidean_gradient(x)`: the partial derivatives.
    - `cost_and_gradient(x)`: the cost and the partial derivatives; `cost` is then not needed.
    - `riemannian_gradient(x)`: a tangent vector.

    These are optional:

    - `euclidean_hessian(x, direction)`: the derivative of the Euclidean gradient.
    - `riemannian_hessian(x, vector)`: the Hessian applied to a tangent vector.
    - `preconditioner(x, vector)`: a positive-definite guess at its inverse, applied likewise.

    On a `Product`, x is a tuple, and each gradient, direction and vector has one part per factor.
    """

    def __init__(
        self,
        manifold: Manifold[Point],
        cost: Callable[[Point], Any] | None = None,
        euclidean_gradient: Callable[[Point], Any] | None = None,
        *,
        riemannian_gradient: Callable[[Point], Any] | None = None,
        cost_and_gradient: Callable[[Point], tuple[Any, Any]] | None = None,
        euclidean_hessian: Callable[[Point, Any], Any] | None = None,
        riemannian_hessian: Callable[[Point, Any], Any] | None = None,
        preconditioner: Callable[[Point, Any], Any] | None = None,
    ) -> None:
        if not isinstance(manifold, Manifold):
            raise TypeError(f"Problem takes a manifold first, such as Sphere(3), not {manifold!r}.")
        gradients = euclidean_gradient, riemannian_gradient, cost_and_gradient
        for given in (cost, *gradients, euclidean_hessian, riemannian_hessian, preconditioner):
            if not (given is None or callable(given)):
                raise TypeError(f"Problem takes functions of the point, not {given!r:.60}.")
        if not (cost or cost_and_gradient):
            raise ValueError("Problem has no cost: pass cost or cost_and_gradient.")
        if gradients.count(None) == 3:
            raise ValueError(
                "Problem has no gradient: pass euclidean_gradient, riemannian_gradient or "
                "cost_and_gradient."
            )
        if euclidean_hessian and not (euclidean_gradient or cost_and_gradient):
            raise ValueError(
                "euclidean_hessian needs the Euclidean gradient: pass euclidean_gradient or "
                "cost_and_gradient too, or give riemannian_hessian instead."
            )
        self.manifold = manifold
        self.cost = cost
        self.euclidean_gradient = euclidean_gradient
        self.riemannian_gradient = riemannian_gradient
        self.cost_and_gradient = cost_and_gradient
        self.euclidean_hessian = euclidean_hessian
        self.riemannian_hessian = riemannian_hessian
        self.preconditioner = preconditioner
        self.has_hessian = bool(euclidean_hessian or riemannian_hessian)
        self.has_preconditioner = preconditioner is not None

    def evaluate(self, point: Point) -> Evaluation[Point]:
        return _LazyEvaluation(self, point)


class _LazyEvaluation(Evaluation[Point]):
    """Calls each function at most once, and only if its value is wanted."""

    _cost: float | None = None
    _partials: Any = None
    _gradient: Array | None = None

    def __init__(self, problem: Problem[Point], point: Point) -> None:
        self._problem = problem
        self.point = point
        if problem.cost_and_gradient:
            both = problem.cost_and_gradient(point)
            if not isinstance(both, tuple | list) or len(both) != 2:
                raise ValueError("cost_and_gradient must return a pair: (cost, gradient).")
            self._cost = self._as_number(both[0])
            self._partials = problem.manifold.as_ambient(both[1])

    @property
    def cost(self) -> float:  # type: ignore[override]
        if self._cost is None:
            assert self._problem.cost
            self._cost = self._as_number(self._problem.cost(self.point))
        return self._cost

    def _euclidean_gradient(self) -> Any:
        if self._partials is None:
            problem = self._problem
            assert problem.euclidean_gradient
            self._partials = problem.manifold.as_ambient(problem.euclidean_gradient(self.point))
        return self._partials

    @property
    def gradient(self) -> Array:
        if self._gradient is None:
            manifold, given = self._problem.manifold, self._problem.riemannian_gradient
            self._gradient = (
                manifold.as_tangent(given(self.point), "Riemannian gradient")
                if given
                else manifold.euclidean_to_riemannian_gradient(
                    self.point, self._euclidean_gradient()
                )
            )
        return self._gradient

    def precondition(self, vector: Array) -> Array:
        manifold, given = self._problem.manifold, self._problem.preconditioner
        if given is None:
            return vector
        # L-BFGS's vector may have a normal part. The copy lets a preconditioner work in place.
        result = given(self.point, manifold.unpack(manifold.projection(self.point, vector).copy()))
        return manifold.projection(self.point, manifold.as_tangent(result, "preconditioned vector"))

    def hessian(self, vector: Array) -> Array:
        problem, manifold, point = self._problem, self._problem.manifold, self.point
        if problem.riemannian_hessian:
            product = problem.riemannian_hessian(point, manifold.unpack(vector))
            return manifold.as_tangent(product, "Riemannian Hessian product")
        if problem.euclidean_hessian is None:
            raise ValueError("No Hessian was given: pass euclidean_hessian or riemannian_hessian.")
        product = problem.euclidean_hessian(point, manifold.embedding(point, vector))
        change = manifold.as_ambient(product, "Euclidean Hessian product")
        gradient = self._euclidean_gradient()
        return manifold.euclidean_to_riemannian_hessian(point, gradient, change, vector)

    def _as_number(self, cost: Any) -> float:
        if isinstance(cost, float):
            return float(cost)
        array = np.asarray(cost)
        if array.size != 1 or array.dtype.kind not in "iuf":
            raise ValueError(
                f"The cost must be one real number, but it has shape {array.shape} and type "
                f"{array.dtype}. Return a scalar, such as a sum."
            )
        if array.dtype.kind == "f":
            self.rounding = float(np.finfo(array.dtype).eps)
        return float(array.item())
