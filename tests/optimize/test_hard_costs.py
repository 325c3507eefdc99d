"""Flat, linear, undefined, noisy and badly scaled costs end with the true reason."""

import math

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import rosen, rosen_der

from riemgmm.manifolds import SPD, Euclidean, Sphere
from riemgmm.optimize import Problem, StopReason, minimize
from riemgmm.optimize._solver import raise_unless_undefined


def solve(solver, cost, gradient, start, **options):
    problem = Problem(Euclidean(*np.shape(start)), cost, gradient)
    run = minimize(problem, start, solver=solver, **options)
    assert np.isfinite([*np.ravel(run.point), run.cost, run.gradient_norm]).all()
    assert run.cost <= run.history[0].cost
    return run


@pytest.mark.parametrize("start", [[5.0], [500.0], [1e-3], 5.0])
@pytest.mark.parametrize(
    "log",
    [
        np.log,
        lambda x: math.log(x.item()),
        lambda x: 2 * np.log(np.linalg.cholesky(x.reshape(1, 1))),
    ],
    ids=["nan", "math", "cholesky"],
)
def test_a_trial_outside_the_domain_is_rejected(solver, log, start):
    run = solve(solver, lambda x: x - log(x), lambda x: 1 - 1 / x, start, gradient_tolerance=1e-10)
    assert run.converged
    assert_allclose(run.point, 1, rtol=1e-9)


def test_a_trial_with_no_gradient_is_rejected(solver):
    # The first trial lands on 0, where the cost is finite and lower.
    def gradient(x):
        return 2 * (x - 0.2) if x > 0.1 else x * np.nan

    assert_allclose(solve(solver, lambda x: (x - 0.2) ** 2, gradient, [1.0]).point, 0.2, atol=1e-6)


def test_a_bug_in_the_cost_is_not_mistaken_for_its_domain(solver):
    def cost(x):
        return x @ x if x[0] == 3 else x @ np.ones(5)

    with pytest.raises(ValueError, match="mismatch"):
        solve(solver, cost, lambda x: 2 * x, [3.0])


def test_a_flat_cost_has_converged(solver):
    run = solve(solver, lambda x: 1, np.zeros_like, [1.0, 2.0], gradient_tolerance=0)
    assert (run.reason, run.iterations) == (StopReason.GRADIENT, 0)
    assert run.evaluations < 6


def test_a_manifold_of_one_point_has_converged(solver):
    assert minimize(Problem(Sphere(1), np.sum, np.ones_like), [1], solver=solver).converged


@pytest.mark.parametrize(
    ("cost", "gradient"),
    [
        (np.sum, np.ones_like),
        (lambda x: -x @ x, lambda x: -2 * x),
        (lambda x: -np.exp(x).sum(), lambda x: -np.exp(x)),
    ],
    ids=["linear", "concave", "overflowing"],
)
def test_an_unbounded_cost_is_called_so(solver, cost, gradient):
    run = solve(solver, cost, gradient, [1.0, 2.0])
    assert run.reason is StopReason.UNBOUNDED
    assert not run.converged


@pytest.mark.parametrize("cost", [lambda x: x @ x, lambda x: 1.0], ids=["uphill", "flat"])
def test_a_wrong_gradient_stalls_at_the_start(solver, cost):
    run = solve(solver, cost, lambda x: -2 * x, [5.0, 1.0])
    assert run.reason is StopReason.STALLED
    assert run.evaluations < 40
    assert_array_equal(run.point, [5, 1])


def test_a_kink_stalls_at_the_kink(solver):
    run = solve(solver, lambda x: abs(x - math.pi), lambda x: np.copysign(1, x - math.pi), [9.0])
    assert run.reason is StopReason.STALLED
    assert_allclose(run.point, math.pi, rtol=1e-9)


@pytest.mark.parametrize(
    ("height", "width", "offset"),
    [(1e-100, 1, 0), (1e100, 1, 0), (1, 1e-9, 0), (1, 1e20, 0), (1, 1, 1e10)],
)
def test_scales_and_offsets_do_not_matter(solver, height, width, offset):
    run = solve(
        solver,
        lambda x: height * rosen(x / width) + offset,
        lambda x: height / width * rosen_der(x / width),
        width * np.array([-1.2, 1]),
        gradient_tolerance=1e-8 * height / width,
    )
    assert run.converged
    assert_allclose(run.point, width, rtol=1e-6)


def test_a_cost_that_cancels_to_zero_reaches_a_tight_tolerance(solver):
    A = np.cov(np.random.default_rng(0).standard_normal((30, 90)))
    A -= np.linalg.eigvalsh(A)[0] * np.eye(30)
    problem = Problem(Sphere(30), lambda x: x @ A @ x, lambda x: 2 * A @ x)
    start = Sphere(30).random_point(1)
    assert minimize(problem, start, solver=solver, gradient_tolerance=1e-11).converged


def test_a_noisy_cost_with_a_clean_gradient_reaches_a_tight_tolerance(solver):
    scales = np.linspace(1, 20, 8)

    def cost(x):
        return 1 + 0.5 * x @ (scales * x) + 1e-10 * math.sin(1e15 * x.sum())

    run = solve(solver, cost, lambda x: scales * x, np.ones(8), gradient_tolerance=1e-9)
    assert run.converged


@pytest.mark.parametrize("condition", [1e1, 1e3, 1e5])
def test_a_run_at_its_noise_floor_stops_promptly(solver, condition):
    rotation = np.linalg.qr(np.random.default_rng(0).standard_normal((4, 4))).Q
    target = (rotation * np.geomspace(1, 1 / condition, 4)) @ rotation.T
    problem = Problem(
        SPD(4),
        lambda X: np.linalg.slogdet(X)[1] + np.vdot(inv(X), target),
        lambda X: inv(X) - inv(X) @ target @ inv(X),
    )
    run = minimize(problem, np.eye(4), solver=solver, gradient_tolerance=0, verify=False)
    # The gradient cancels two inverses, so its error grows as the condition number squared.
    floor = 1e-15 * condition**2
    arrival = next(record for record in run.history if record.gradient_norm < floor)
    assert run.reason is StopReason.ROUNDING
    assert run.evaluations - arrival.evaluations < 36
    assert_allclose(run.point, target, atol=floor)


def test_a_single_precision_cost_is_followed_to_its_gradients_rounding(solver):
    A = np.cov(np.random.default_rng(0).standard_normal((20, 50))).astype(np.float32)

    def both(x):
        x = x.astype(np.float32)
        return x @ A @ x, 2 * A @ x

    problem = Problem(Sphere(20), cost_and_gradient=both)
    run = minimize(problem, Sphere(20).random_point(0), solver=solver, gradient_tolerance=1e-12)
    assert run.reason is StopReason.ROUNDING
    assert run.gradient_norm < 1e-5


@pytest.mark.parametrize(
    "call",
    [
        (math.log, 0),
        (math.sqrt, -2),
        (math.asin, 3),
        (math.atanh, 1),
        (math.log1p, -5),
        (math.lgamma, -1),
    ],
)
def test_a_domain_error_is_known_in_the_words_of_this_python(call):
    with pytest.raises(ValueError, match=r"domain|expected") as caught:
        call[0](call[1])
    raise_unless_undefined(caught.value)
    with pytest.raises(ValueError, match="a bug"):
        raise_unless_undefined(ValueError("expected a bug"))
