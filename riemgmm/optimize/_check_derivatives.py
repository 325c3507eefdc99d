"""Check a cost's derivatives against its values."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.manifolds._manifold import Manifold, Point
from riemgmm.optimize._check_report import CheckReport, relative, taylor_report
from riemgmm.optimize._objective import Evaluation, Objective, check_objective


def check_gradient(
    problem: Objective[Point], point: Any = None, direction: Any = None, *, rng: Seed = 0
) -> CheckReport:
    """Test that the gradient is tangent, and that f(R(tv)) − f − t⟨grad, v⟩ has slope 2.

    The `point` and the tangent `direction` v are drawn from `rng` unless they are given.
    """
    check_objective(problem)
    manifold = problem.manifold
    here, vector = _site(problem, point, direction, np.random.default_rng(rng))
    slope = manifold.inner_product(here.point, here.gradient, vector)
    # Near a critical point the gradient is all rounding error, so its own norm is no yardstick.
    size = manifold.norm(here.point, here.gradient) + 1e-5 * abs(here.cost)
    residuals = {"tangency": relative(_normal_part(manifold, here.point, here.gradient), size)}
    return _report("gradient", problem, here, vector, manifold.retraction, [slope], residuals)


def check_hessian(
    problem: Objective[Point], point: Any = None, direction: Any = None, *, rng: Seed = 0
) -> CheckReport:
    """Test that f(R(tv)) − f − t⟨grad, v⟩ − ½t²⟨Hess v, v⟩ has slope 3.

    The Hessian must also be tangent, linear and symmetric. R is the manifold's
    `second_order_retraction`. The arguments are those of `check_gradient`.
    """
    check_objective(problem)
    if not problem.has_hessian:
        raise ValueError("No Hessian to check: give euclidean_hessian or riemannian_hessian.")
    manifold, rng = problem.manifold, np.random.default_rng(rng)
    here, v = _site(problem, point, direction, rng)
    x, inner, norm = here.point, manifold.inner_product, manifold.norm
    w = manifold.random_tangent_vector(x, rng)
    Hv, Hw = here.hessian(v), here.hessian(w)
    size = norm(x, Hv) + norm(x, Hw) + norm(x, here.gradient) / manifold.typical_length(x)
    residuals = {
        "tangency": relative(_normal_part(manifold, x, Hv), size),
        "linearity": relative(norm(x, here.hessian(2 * v - 3 * w) - (2 * Hv - 3 * Hw)), size),
        "symmetry": relative(inner(x, Hv, w) - inner(x, v, Hw), size),
    }
    terms = [inner(x, here.gradient, v), 0.5 * inner(x, Hv, v)]
    return _report("Hessian", problem, here, v, problem.hessian_curve, terms, residuals)


def _site(
    problem: Objective[Point], point: Any, direction: Any, rng: np.random.Generator
) -> tuple[Evaluation[Point], Array]:
    """The evaluation and the unit tangent at which to check."""
    manifold = problem.manifold
    point = manifold.random_point(rng) if point is None else manifold.as_point(point)
    with np.errstate(all="ignore"):
        here = problem.evaluate(point)
        if not math.isfinite(here.cost):
            raise ValueError(f"The cost is {here.cost} at this point. Pass one where it is finite.")
    if direction is None:
        return here, manifold.random_tangent_vector(point, rng)
    vector = manifold.projection(point, manifold.as_tangent(direction, "direction"))
    if not (length := manifold.norm(point, vector)) > 0:
        raise ValueError("The direction has no tangent part. Pass another, or leave it out.")
    return here, vector / length


def _normal_part(manifold: Manifold[Point], point: Point, vector: Array) -> float:
    return manifold.norm(point, vector - manifold.projection(point, vector))


def _report(
    name: str,
    problem: Objective[Point],
    here: Evaluation[Point],
    vector: Array,
    curve: Callable[[Point, Array], Point],
    terms: list[float],
    residuals: dict[str, float],
) -> CheckReport:
    """Compare the cost along the curve with the model whose `terms` multiply t, t², and so on."""

    def error_at(t: float) -> float:
        model = sum(term * t**power for power, term in enumerate(terms, 1))
        return problem.evaluate(curve(here.point, t * vector)).cost - here.cost - model

    length = problem.manifold.typical_length(here.point)
    sizes = [abs(term) * length**power for power, term in enumerate(terms, 1)]

    return taylor_report(
        name,
        error_at,
        len(terms) + 1,
        residuals,
        size=max(abs(here.cost), *sizes),
        signal=sizes[-1],
        length=length,
        rounding=here.rounding,
    )
