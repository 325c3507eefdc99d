"""A run that says it has converged has found the minimum, in any units and from any start."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from riemgmm.manifolds import SPD, Euclidean, Gaussian, Gaussians, Product, Simplex, Sphere, Stiefel
from riemgmm.optimize import (
    LBFGS,
    Problem,
    StopReason,
    TrustRegions,
    check_gradient,
    check_hessian,
    minimize,
)

A = np.diag([1.0, 2.0, 3.0])
TOLERANCES = [{}, {"gradient_tolerance": 1e-8}]


def rayleigh(units=1.0, hessian=False):
    product = (lambda x, v: 2 * units * A @ v) if hessian else None
    cost, gradient = lambda x: units * (x @ A @ x), lambda x: 2 * units * A @ x
    return Problem(Sphere(3), cost, gradient, euclidean_hessian=product)


def nearest(manifold, target):
    return Problem(manifold, lambda x: np.sum((x - target) ** 2), lambda x: 2 * (x - target))


@pytest.mark.parametrize("options", TOLERANCES)
@pytest.mark.parametrize("small", [1e-2, 1e-9, 1e-86])
def test_the_edge_of_the_simplex_hides_nothing(solver, small, options):
    target = np.array([0.2, 0.3, 0.5])
    for start in [1 - 2 * small, small, small], [small, 0.4, 0.6 - small]:
        run = minimize(nearest(Simplex(3), target), start, solver=solver, **options)
        assert run.converged
        assert_allclose(run.point, target, atol=2e-6)


@pytest.mark.parametrize("options", TOLERANCES)
@pytest.mark.parametrize("start", [[1e-12, 2], [1e-12, 1e-12], [50, 1e-3]])
def test_the_edge_of_the_cone_hides_nothing(solver, start, options):
    target = np.diag([1.0, 2.0])
    run = minimize(nearest(SPD(2), target), np.diag(start), solver=solver, **options)
    assert run.converged
    assert_allclose(run.point, target, atol=1e-5)


def test_an_edge_within_a_product_hides_nothing(solver):
    def both(x):
        mean, excess = x[1].mean, x[1].covariance - np.eye(2)
        cost = x[0] @ x[0] + mean @ mean + np.sum(excess**2)
        return cost, (2 * x[0], (2 * mean, 2 * excess))

    problem = Problem(Product([Euclidean(2), Gaussians(2)]), cost_and_gradient=both)
    start = [1, 1], Gaussian.from_covariance([0, 1], np.diag([1e-14, 3]))
    run = minimize(problem, start, solver=solver, gradient_tolerance=1e-7)
    assert run.converged
    assert run.cost < 1e-12


def test_the_run_is_the_same_in_any_units(solver):
    start = Sphere(3).random_point(0)
    runs = [minimize(rayleigh(2.0**power), start, solver=solver) for power in (0, -90, -26, 26, 90)]
    assert_allclose(np.abs(runs[0].point), [1, 0, 0], atol=2e-6)
    for run in runs:
        assert run.reason is StopReason.LOCATED
        assert run.evaluations == runs[0].evaluations
        assert_allclose(run.point, runs[0].point, atol=1e-12)


def test_a_given_tolerance_is_absolute():
    run = minimize(rayleigh(1e-8), Sphere(3).random_point(0), gradient_tolerance=1e-6, verify=False)
    assert (run.reason, run.iterations) == (StopReason.GRADIENT, 0)


@pytest.mark.parametrize("options", TOLERANCES)
@pytest.mark.parametrize("hessian", [False, True])
@pytest.mark.parametrize("start", [[0, 0, 1], [0, 1, 0], [0, 0.6, 0.8]])
def test_a_maximum_or_a_saddle_is_left(solver, start, hessian, options):
    run = minimize(rayleigh(hessian=hessian), start, solver=solver, **options)
    assert run.converged
    assert run.cost == pytest.approx(1, abs=1e-10)


def test_a_saddle_with_one_way_down_among_many_is_left(solver):
    scales = np.arange(1.0, 61)[:, None]
    problem = Problem(Stiefel(60, 2), lambda X: np.sum(scales * X**2), lambda X: 2 * scales * X)
    run = minimize(problem, np.eye(60)[:, [0, 2]], solver=solver)
    assert run.converged
    assert sum(record.gradient_norm < 1e-12 for record in run.history[1:]) < 3
    assert run.cost == pytest.approx(3, abs=1e-9)


@pytest.mark.parametrize("sign", [1, -1])
def test_an_inflection_is_left(solver, sign):
    cost, gradient = lambda x: sign * x**3 + x**4, lambda x: 3 * sign * x**2 + 4 * x**3
    run = minimize(Problem(Euclidean(1), cost, gradient), [0], solver=solver)
    assert_allclose(run.point, -0.75 * sign, atol=2e-6)


def test_a_saddle_is_no_success_when_no_step_is_allowed():
    assert minimize(rayleigh(), [0, 1, 0], max_iterations=0).reason is StopReason.MAX_ITERATIONS


@pytest.mark.parametrize(
    ("cost", "gradient", "start", "end"),
    [
        (np.cosh, np.sinh, 60.0, 0.0),
        (lambda x: (x - 1) ** 4, lambda x: 4 * (x - 1) ** 3, 1e4, 1.0),
        (lambda x: 1e10 + (x - 1) ** 2, lambda x: 2 * (x - 1), 3.0, 1.0),
        (lambda x: np.cosh(x - 1e6), lambda x: np.sinh(x - 1e6), 1e6 + 30, 1e6),
        (lambda x: x - np.log(x), lambda x: 1 - 1 / x, 1 + 1e-15, 1.0),
    ],
    ids=["steep start", "flat minimum", "offset cost", "offset point", "start at the minimum"],
)
def test_the_default_locates_the_minimum(solver, cost, gradient, start, end):
    run = minimize(Problem(Euclidean(1), cost, gradient), [start], solver=solver)
    assert run.converged
    assert abs(run.point - end) < 2e-4


@pytest.mark.parametrize("width", [1e-9, 1, 1e20])
def test_the_default_ignores_the_units_of_a_euclidean_point(width):
    problem = Problem(
        Euclidean(2), lambda x: rosen(x / width), lambda x: rosen_der(x / width) / width
    )
    run = minimize(problem, width * np.array([-1.2, 1]))
    assert run.converged
    assert_allclose(run.point, width, rtol=1e-4)


def test_a_steep_variable_does_not_hide_a_flat_one(solver):
    scales = np.array([1, 1e-8])
    problem = Problem(
        Euclidean(2),
        lambda x: np.sum((scales * x - 1) ** 2),
        lambda x: 2 * scales * (scales * x - 1),
    )
    run = minimize(problem, [0, 0], solver=solver)
    assert run.cost < 1e-10 or not run.converged
    assert run.converged or not isinstance(solver, TrustRegions)


POWERS = np.vander(np.linspace(0, 100, 50), 5)
HEIGHTS = np.random.default_rng(7).normal(size=50)
STEEP = {
    "polynomial": (
        lambda x: np.sum((POWERS @ x - HEIGHTS) ** 2),
        lambda x: 2 * (POWERS @ x - HEIGHTS) @ POWERS,
        np.zeros(5),
        np.linalg.lstsq(POWERS, HEIGHTS)[1].item(),
    ),
    "far start": (rosen, rosen_der, np.full(2, 1e4), 0),
    "small minimiser": (
        lambda x: rosen(x * 1e5),
        lambda x: rosen_der(x * 1e5) * 1e5,
        np.ones(2),
        0,
    ),
    "tiny minimiser": (lambda x: rosen(x * 1e6), lambda x: rosen_der(x * 1e6) * 1e6, np.ones(2), 0),
    "three scales": (lambda x: x**2 @ [1e12, 1e6, 1], lambda x: x * [2e12, 2e6, 2], np.ones(3), 0),
}


@pytest.mark.parametrize("name", STEEP)
def test_a_steep_start_does_not_end_the_run_early(solver, name):
    cost, gradient, start, least = STEEP[name]
    run = minimize(Problem(Euclidean(len(start)), cost, gradient), start, solver=solver)
    assert run.cost < least + 1e-8 or not run.converged
    assert run.converged or solver != LBFGS()


def convex_problem(rng):
    """units·Σ h(B(x − x*)) + ⟨c, x − x*⟩, its manifold, a start and the minimum, which is 0.

    On the simplex some of x* may be 0; c is positive there, as the multipliers of those bounds.
    """
    n = int(rng.integers(2, 7))
    manifold = [Euclidean(n), Simplex(n), SPD(min(n, 3))][rng.integers(3)]
    best, start = manifold.random_point(rng), manifold.random_point(rng)
    tilt = np.zeros_like(best)
    if isinstance(manifold, Simplex):
        tilt[1:] = rng.random(n - 1) * (rng.random(n - 1) < 0.3)
        best, start = best * (tilt == 0), start ** rng.choice([1, 5, 30])
        best, start = best / best.sum(), start / start.sum()
    elif isinstance(manifold, SPD):
        units = 10.0 ** rng.uniform(-rng.choice([0, 1, 5]), 0.5, len(best))
        start = start * np.outer(units, units)
    else:
        start = start * 10 ** rng.uniform(-2, 2)
    size, units = best.size, 10 ** rng.uniform(-10, 10)
    turn = np.linalg.qr(rng.standard_normal((size, size))).Q
    B = np.geomspace(1, 10 ** rng.uniform(0, 1.5), size)[:, None] * turn
    h, slope = [
        (np.square, lambda r: 2 * r),
        (lambda r: np.hypot(1, r) - 1, lambda r: r / np.hypot(1, r)),
        (lambda r: r**2 + r**4, lambda r: 2 * r + 4 * r**3),
    ][rng.integers(3)]

    def both(x):
        residuals = B @ (x - best).ravel()
        cost = h(residuals).sum() + np.vdot(tilt, x)
        return units * cost, units * ((slope(residuals) @ B).reshape(x.shape) + tilt)

    return Problem(manifold, cost_and_gradient=both), start, units


def test_converged_implies_solved_on_random_convex_problems(solver):
    converged = []
    for seed in range(40):
        problem, start, units = convex_problem(np.random.default_rng(seed))
        run = minimize(problem, start, solver=solver)
        assert run.cost < 1e-7 * units or not run.converged, seed
        converged.append(run.converged)
    assert np.mean(converged) > 0.9


@pytest.mark.parametrize("seed", range(5))
def test_derivatives_of_a_single_precision_cost_can_be_checked(seed):
    def problem(error):
        return Problem(
            Sphere(3),
            lambda x: np.float32(x @ A @ x),
            lambda x: (2 * error * A @ x).astype(np.float32),
            euclidean_hessian=lambda x, v: 2 * A @ v,
        )

    assert check_gradient(problem(1), rng=seed)
    assert check_hessian(problem(1), rng=seed)
    assert not check_gradient(problem(1.1), rng=seed)
