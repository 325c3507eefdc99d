"""The natural gradient and the three Newton methods."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import check_choice
from riemgmm.bundle._connections import Connection
from riemgmm.bundle._expected_cost import DUAL, Expectation, ExpectedCost
from riemgmm.bundle._family import ExponentialFamily
from riemgmm.bundle._rules import Rule
from riemgmm.bundle._terms import Function
from riemgmm.manifolds import Gaussian, Gaussians
from riemgmm.manifolds._manifold import Point
from riemgmm.optimize import (
    Armijo,
    Evaluation,
    Evaluator,
    GradientDescent,
    LineSearch,
    Run,
    Solver,
    State,
    StopReason,
    TrustRegions,
    minimize,
)
from riemgmm.optimize._line_search import Found
from riemgmm.optimize._solver import COST_NOISE

Method: TypeAlias = Literal["gradient", "newton-m", "newton-e", "newton-riemannian"]

HESSIANS: dict[Method, Connection] = {
    "gradient": "m",
    "newton-m": "m",
    "newton-e": "e",
    "newton-riemannian": "riemannian",
}
# The first radius is 1 in the Fisher metric. It has no cap: once Σ is small, the mean has many
# standard deviations to travel.
NEWTON = TrustRegions(initial_radius=math.sqrt(2), forcing=0.01)


class _Doubling(LineSearch):
    """Armijo backtracking from twice the last accepted t. An instance serves one run.

    Without entropy the gradient fades with Σ, so t must keep growing. The solver's own guess
    does not, and lets Σ collapse before the mean arrives.
    """

    def __init__(self) -> None:
        self._last: float | None = None

    def search(
        self,
        evaluator: Evaluator[Point],
        here: Evaluation[Point],
        direction: Array,
        slope: float,
        step: float,
    ) -> Found[Point]:
        first = 2 * self._last if self._last else step
        found = Armijo(contraction=0.5).search(evaluator, here, direction, slope, first)
        self._last = found[1] if found else None
        return found


def minimize_expectation(
    F: Function,
    start: Gaussian,
    *,
    method: Method = "newton-m",
    curve: Connection | None = None,
    temperature: float = 0.0,
    rule: Rule | None = None,
    free: Any = True,
    vectorized: bool = False,
    rng: Seed = None,
    **limits: Any,
) -> Run[Gaussian]:
    """Minimise E_p[F] − temperature·entropy(p) over Gaussians p, from `start`.

    Each Newton method keeps to a trust region, and by default to the `curve` that matches its
    Hessian: "newton-m" to the e-geodesic, "newton-e" to the m-geodesic, and "newton-riemannian"
    to the Riemannian one. "gradient" searches along the e-geodesic.

    `rule`, `vectorized` and `rng` are as for `ExpectedCost`, `free` as for `ExponentialFamily`,
    and the `limits` are the tolerances, limits and callback of `riemgmm.optimize.minimize`.
    """
    check_choice("method", method, HESSIANS)
    if not isinstance(start, Gaussian):
        raise TypeError("start must be a Gaussian; use Gaussian.from_covariance(mean, covariance)")
    hessian = HESSIANS[method]
    family = ExponentialFamily(np.size(start.mean), curve or DUAL[hessian], free)
    cost = ExpectedCost(
        F,
        family,
        temperature=temperature,
        hessian=hessian,
        rule=rule,
        vectorized=vectorized,
        rng=rng,
    )
    solver: Solver = GradientDescent(_Doubling()) if method == "gradient" else NEWTON
    # Entropy, or a fixed covariance, stops Σ from vanishing.
    if temperature or not np.any(free):
        return minimize(cost, start, solver=solver, **limits)
    return _minimize_without_entropy(cost, start, solver, **limits)


def _minimize_without_entropy(
    cost: ExpectedCost,
    start: Gaussian,
    solver: Solver,
    gradient_tolerance: float | None = None,
    callback: Callable[[State[Gaussian]], bool | None] | None = None,
    **limits: Any,
) -> Run[Gaussian]:
    """The infimum is at Σ = 0, where every gradient vanishes: so also ask that μ has arrived."""
    tolerance = gradient_tolerance
    if tolerance is None:
        # A cost in small units must not pass at the start.
        first = cost.evaluate(cost.manifold.as_point(start))
        size = float(np.linalg.norm(first.gradient)) if math.isfinite(first.cost) else 1.0
        tolerance = 1e-6 * min(1.0, size)

    def has_arrived(at: State[Gaussian] | Run[Gaussian]) -> bool:
        if at.gradient_norm > tolerance:
            return False
        # Σ may have collapsed in one direction only, so look again in the shape of the start.
        shape = np.asarray(start.cholesky, dtype=float)
        size = np.clip(np.linalg.norm(np.linalg.solve(shape, at.point.cholesky)), 1e-100, 1e-3)
        probe = cost.evaluate(Gaussian(at.point.mean, size * shape))
        return math.isfinite(probe.cost) and _newton_gain(probe) <= tolerance

    def should_stop(state: State[Gaussian]) -> bool:
        return bool(callback and callback(state)) or has_arrived(state)

    run = minimize(cost, start, solver=solver, gradient_tolerance=0, callback=should_stop, **limits)
    if has_arrived(run):
        return dataclasses.replace(run, reason=StopReason.GRADIENT)
    return dataclasses.replace(run, reason=StopReason.STALLED) if run.converged else run


def _newton_gain(here: Expectation) -> float:
    """½gᵀ|H|⁻¹g, the gain of a Newton step in x. Unlike the gradient, it does not fade with Σ."""
    slope, curvature = Gaussians.split(2 * here.full_gradient)
    curvatures, axes = np.linalg.eigh(curvature)
    sizes = np.abs(curvatures)
    if sizes.max() <= COST_NOISE * abs(here.cost):
        # Σ is so small that rounding hides the curvature.
        return math.inf
    return 0.5 * float(((slope @ axes) ** 2 / np.maximum(sizes, 1e-14 * sizes.max())).sum())
