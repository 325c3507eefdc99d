"""Riemannian trust regions."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from riemgmm._arrays import Array
from riemgmm._checks import whole_number
from riemgmm.manifolds._manifold import Manifold, Point
from riemgmm.optimize._line_search import Armijo
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import (
    Evaluator,
    Solver,
    Steps,
    StopReason,
    check_range,
    raise_unless_undefined,
)

_BACKTRACKING = Armijo()


@dataclass(frozen=True)
class TrustRegions(Solver):
    """Minimise the model ⟨grad, η⟩ + ½⟨η, Hess η⟩ within a radius, by truncated CG.

    The radius bounds √⟨η, P⁻¹η⟩, where P is the preconditioner. Without a Hessian, each product
    is a finite difference and counts as an evaluation. A step that fails is shortened, not solved
    for again (Nocedal and Yuan, 1998), so every iteration lowers the cost.

    The inner solve ends after `max_inner` products, by default twice the dimension, or once its
    residual has shrunk by `forcing`. That factor tightens as the gradient falls, which makes
    convergence quadratic.
    """

    initial_radius: float | None = None
    max_radius: float = math.inf
    forcing: float = 0.1
    max_inner: int | None = None

    def __post_init__(self) -> None:
        check_range("forcing", self.forcing, 0, 1)
        if self.initial_radius is not None:
            check_range("initial_radius", self.initial_radius, 0)
        if self.max_radius != math.inf:
            check_range("max_radius", self.max_radius, 0)
        if self.max_inner is not None:
            whole_number("max_inner", self.max_inner)

    def steps(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> Steps[Point]:
        manifold, here = evaluator.manifold, start
        first_norm = evaluator.gradient_norm(start)
        radius = self.initial_radius or _first_radius(evaluator, start)
        max_inner = int(self.max_inner or 2 * manifold.dim)
        # The length over which the model last failed; a finite difference must be well within it.
        detail = math.inf
        while True:
            radius = min(radius, self.max_radius)
            hessian: Callable[[Array], Array] = here.hessian
            if not evaluator.objective.has_hessian:
                hessian = partial(finite_difference_hessian, evaluator, here, max_t=1e-3 * detail)
            target = self._residual_target(evaluator, here, first_norm)
            model = truncated_cg(manifold, here, hessian, radius, target, max_inner)
            found = None
            if model.slope < 0:
                found = _BACKTRACKING.search(evaluator, here, model.vector, model.slope, 1.0)
            if found is None:
                return StopReason.STALLED
            there, share = found
            yield there
            predicted = share * (model.slope + 0.5 * share * model.curvature)
            visible = -predicted > evaluator.noise(here)
            agreement = (there.cost - here.cost) / predicted if visible else 1.0
            radius = _next_radius(radius, model.length, share, agreement)
            taken = share * model.length
            detail = taken if abs(agreement - 1) > 0.25 else max(detail, taken)
            here = there

    def _residual_target(
        self, evaluator: Evaluator[Point], here: Evaluation[Point], first_norm: float
    ) -> float:
        norm = evaluator.gradient_norm(here)
        # Nothing is gained by solving beyond the tolerance, or beyond the gradient's own digits.
        needed = max(norm * (norm / first_norm), 0.5 * evaluator.gradient_tolerance)
        return min(self.forcing * norm, max(needed, 1e-15 * first_norm))


def _first_radius(evaluator: Evaluator[Point], start: Evaluation[Point]) -> float:
    """The length of the first step that gradient descent would try."""
    scaled = start.precondition(start.gradient)
    size = abs(evaluator.manifold.inner_product(start.point, start.gradient, scaled))
    return evaluator.first_step(start, -size) * math.sqrt(size)


def _next_radius(radius: float, length: float, share: float, agreement: float) -> float:
    """The radius after taking `share` of a step of `length`; `agreement` is actual/predicted."""
    taken = share * length
    if agreement < 0.25:
        return 0.5 * taken
    if agreement > 0.75:
        return max(3 * taken, radius if share >= 1 else 0.0)
    return radius if share >= 1 else taken


class ModelStep(NamedTuple):
    """A step η, with ⟨grad, η⟩, ⟨η, Hess η⟩ and √⟨η, P⁻¹η⟩."""

    vector: Array
    slope: float
    curvature: float
    length: float


def truncated_cg(
    manifold: Manifold[Point],
    here: Evaluation[Point],
    hessian: Callable[[Array], Array],
    radius: float,
    target: float,
    max_products: int,
    gradient: Array | None = None,
) -> ModelStep:
    """Steihaug's method: CG on Hess η = −grad, until the residual's norm is `target` or less.

    It goes to the boundary if an iterate would cross it, or if the curvature is not positive.
    A given `gradient` stands in for that of `here`.
    """
    point, inner = here.point, manifold.inner_product
    gradient = here.gradient if gradient is None else gradient
    vector, residual = manifold.zero_vector(point), manifold.projection(point, gradient)
    direction = -here.precondition(residual)
    size = -inner(point, residual, direction)
    # In the metric of P⁻¹: ⟨η, η⟩, ⟨η, d⟩ and ⟨d, d⟩, for the direction d.
    reach, cross, spread, fall = 0.0, 0.0, size, 0.0
    for products in range(1, max_products + 1):
        if not (size > 0 and radius > 0):
            break
        # A unit direction keeps the curvature in range however the cost is scaled.
        length = math.sqrt(spread)
        unit, along = direction / length, cross / length
        product = hessian(unit)
        curvature = inner(point, unit, product)
        if not math.isfinite(curvature):
            if reach:
                break
            curvature = 0.0
        room = math.sqrt(max(along * along + radius * radius - reach, 0.0)) - along
        descent = size / length
        at_boundary = curvature * room <= descent
        t = room if at_boundary else descent / curvature
        vector = vector + t * unit
        fall += t * (descent - 0.5 * t * curvature)
        reach += t * (2 * along + t)
        if at_boundary:
            break
        residual = residual + t * product
        if products % 8 == 0:  # Rounding builds a normal part that no step could remove.
            residual = manifold.projection(point, residual)
        scaled = here.precondition(residual)
        old_size, size = size, inner(point, residual, scaled)
        if (size if scaled is residual else inner(point, residual, residual)) <= target * target:
            break
        beta = size / old_size
        direction = beta * direction - scaled
        cross, spread = beta * (cross + t * length), size + beta * beta * spread
    slope = inner(point, gradient, vector)
    return ModelStep(vector, slope, -2 * (fall + slope), math.sqrt(reach))


def finite_difference_hessian(
    evaluator: Evaluator[Point],
    here: Evaluation[Point],
    vector: Array,
    max_t: float = math.inf,
    length: float | None = None,
) -> Array:
    """(T·grad(R(tv)) − grad)/t, with T the transport back; NaN if undefined.

    The step tv has the given `length`, by default a tiny one, unless t would exceed `max_t`.
    """
    manifold, point = evaluator.manifold, here.point
    length = length or max(1e-7, math.sqrt(here.rounding)) * manifold.typical_length(point)
    t = min(max_t, length / (manifold.norm(point, vector) or 1.0))
    try:
        near = evaluator.at(manifold.retraction(point, t * vector))
        carried = manifold.transport(near.point, point, near.gradient)
    except (ValueError, ArithmeticError) as error:
        raise_unless_undefined(error)
        return vector * math.nan
    product: Array = (carried - here.gradient) / t
    return product
