"""The loop's limits, and what `Problem` does with a caller's functions."""

from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

from riemgmm.manifolds import Euclidean, Gaussians, Product, Sphere
from riemgmm.optimize import (
    LBFGS,
    Armijo,
    ConjugateGradient,
    GradientDescent,
    Problem,
    StopReason,
    StrongWolfe,
    TrustRegions,
    minimize,
)

PLANE = Euclidean(2)
VALLEY = Problem(PLANE, rosen, rosen_der)
START = (-1.2, 1.0)


@pytest.mark.parametrize(
    ("options", "reason", "iterations"),
    [
        ({"max_iterations": 3}, StopReason.MAX_ITERATIONS, 3),
        ({"max_iterations": 0}, StopReason.MAX_ITERATIONS, 0),
        ({"max_time": 0}, StopReason.MAX_TIME, 0),
        ({"callback": lambda state: state.iteration == 2}, StopReason.CALLBACK, 2),
    ],
)
def test_a_limit_stops_a_run_without_converging(solver, options, reason, iterations):
    run = minimize(VALLEY, START, solver=solver, **options)
    assert (run.reason, run.iterations, run.converged) == (reason, iterations, False)
    assert run.cost == rosen(run.point) == run.history[-1].cost


def test_a_solver_keeps_nothing_between_runs(solver):
    first, second = (minimize(VALLEY, START, solver=solver) for _ in range(2))
    assert [record[:4] for record in first.history] == [record[:4] for record in second.history]


def test_the_callback_runs_under_the_callers_error_state():
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        minimize(VALLEY, START, callback=lambda state: (state.point / 0).any())


def test_a_joint_function_is_called_once_per_evaluation(solver):
    calls = Counter()

    def both(x):
        calls["both"] += 1
        return rosen(x), rosen_der(x)

    run = minimize(Problem(PLANE, cost_and_gradient=both), START, solver=solver)
    assert run.converged
    assert calls["both"] == run.evaluations


def test_functions_may_reuse_a_buffer_or_precondition_in_place(solver):
    buffer = np.empty(2)

    def gradient(x):
        buffer[:] = rosen_der(x)
        return buffer

    def shrink(x, v):
        v /= 1000
        return v

    frugal = Problem(PLANE, rosen, gradient, preconditioner=shrink)
    plain = Problem(PLANE, rosen, rosen_der, preconditioner=lambda x, v: v / 1000)
    assert minimize(frugal, START, solver=solver).cost == minimize(plain, START, solver=solver).cost


def test_riemannian_functions_on_a_product_take_and_give_parts(solver):
    target = np.arange(4.0).reshape(2, 2)
    problem = Problem(
        Product([Euclidean(2, 2), Euclidean(3)]),
        lambda x: np.sum((x[0] - target) ** 2) + 5 * x[1] @ x[1],
        riemannian_gradient=lambda x: [2 * (x[0] - target), 10 * x[1]],
        riemannian_hessian=lambda x, v: [2 * v[0], 10 * v[1]],
        preconditioner=lambda x, v: [v[0] / 2, v[1] / 10],
    )
    run = minimize(problem, (np.ones((2, 2)), np.ones(3)), solver=solver)
    assert run.iterations == 1
    assert_allclose(run.point[0], target, atol=1e-12)


def zero(x):
    return 0.0


PAIR = Product([Sphere(2), Euclidean(3)])


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        (Problem(Sphere(3), zero, lambda x: np.ones((3, 1))), r"shape \(3, 1\).*shape \(3,\)"),
        (Problem(Sphere(3), zero, riemannian_gradient=zero), r"Riemannian.*\(\).*\(3,\)"),
        (Problem(PAIR, zero, lambda x: (x[0], x[0])), r"\(2,\), but Euclidean\(3\).*\(3,\)"),
        (Problem(PAIR, zero, lambda x: np.ones(5)), "5 part.*sequence of 2"),
        (Problem(Gaussians(2), zero, lambda x: (x.mean, x.mean)), r"covariance has shape \(2,\)"),
        (Problem(PLANE, np.abs, np.sign), "one real number"),
        (Problem(PLANE, lambda x: None, np.sign), "one real number"),
        (Problem(PLANE, cost_and_gradient=zero), "must return a pair"),
        (Problem(PLANE, lambda x: np.nan, np.sign), "cost is nan at the start"),
        (Problem(PLANE, lambda x: 1 / 0, np.sign), "undefined at the start"),
        (Problem(PLANE, zero, lambda x: x / 0), "norm is inf at the start"),
        (Problem(PLANE, zero, np.sign, preconditioner=lambda x, v: v[:1]), "preconditioned"),
    ],
)
def test_a_bad_function_is_named(problem, message):
    with pytest.raises(ValueError, match=message):
        minimize(problem, problem.manifold.random_point(0))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Problem(PLANE, rosen), "no gradient"),
        (lambda: Problem(PLANE, euclidean_gradient=rosen_der), "no cost"),
        (
            lambda: Problem(PLANE, rosen, riemannian_gradient=zero, euclidean_hessian=np.add),
            "needs the Euclidean gradient",
        ),
        (lambda: Problem(rosen, PLANE), "manifold first"),
        (lambda: minimize(VALLEY, START, solver="lbfgs"), r"such as LBFGS\(\)"),
        (lambda: minimize(VALLEY, START, gradient_tolerance=np.nan), "gradient_tolerance"),
        (lambda: minimize(VALLEY, START, max_iterations=-1), "max_iterations"),
        (lambda: ConjugateGradient(beta="FR"), "'fletcher-reeves'"),
        (lambda: GradientDescent(initial_step=0), "initial_step"),
        (lambda: GradientDescent(line_search="wolfe"), r"such as StrongWolfe\(\)"),
        (lambda: minimize(VALLEY, START, max_time=None), "max_time must be a number"),
        (lambda: minimize(rosen, START), "such as Problem"),
        (lambda: Problem(PLANE, rosen, np.ones(2)), "functions of the point"),
        (lambda: LBFGS(memory=0), "memory"),
        (lambda: LBFGS(memory=2.5), "whole number"),
        (lambda: TrustRegions(max_radius=None), "max_radius"),
        (lambda: TrustRegions(initial_radius=-1), "initial_radius"),
        (lambda: Armijo(contraction=1), "between 0 and 1"),
        (lambda: StrongWolfe(0.5, 0.1), "curvature"),
    ],
)
def test_a_bad_setting_is_named(build, message):
    with pytest.raises((ValueError, TypeError), match=message):
        build()


@pytest.mark.parametrize(
    "method",
    [
        LBFGS(memory=5.0, max_bytes=1e2),
        LBFGS(line_search=Armijo(max_trials=1e2)),
        ConjugateGradient(line_search=StrongWolfe(curvature=0.1, max_trials=1e2)),
        TrustRegions(max_inner=1e2),
    ],
)
def test_a_count_may_be_a_whole_float(method):
    assert minimize(VALLEY, START, solver=method).converged
