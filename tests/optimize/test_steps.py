"""The parts of each solver against slow, obvious versions."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riemgmm.manifolds import SPD, Euclidean, Sphere
from riemgmm.optimize import (
    LBFGS,
    Armijo,
    ConjugateGradient,
    Evaluation,
    Evaluator,
    Objective,
    Problem,
    StrongWolfe,
    TrustRegions,
    minimize,
)
from riemgmm.optimize._lbfgs import CurvaturePairs
from riemgmm.optimize._trust_regions import finite_difference_hessian, truncated_cg

A = SPD(6).random_point(0) @ np.diag([1, 2, 4, 8, 16, 32]) @ SPD(6).random_point(0)
B = np.arange(6.0)
WEIGHTS = 1 / np.diag(A)


def quadratic(matrix=A, **options):
    return Problem(
        Euclidean(6),
        lambda x: 0.5 * x @ matrix @ x - B @ x,
        lambda x: matrix @ x - B,
        euclidean_hessian=lambda x, v: matrix @ v,
        **options,
    )


def weigh(x, v):
    return WEIGHTS * v


@pytest.mark.parametrize("capacity", [1, 2, 5])
def test_curvature_pairs_match_dense_bfgs(capacity):
    problem, rng = quadratic(preconditioner=weigh), np.random.default_rng(0)
    pairs, steps = CurvaturePairs(problem.manifold, capacity), []
    here = problem.evaluate(np.zeros(6))
    for step in rng.standard_normal((15, 6)):
        there = problem.evaluate(here.point + step)
        assert pairs.update(here, there, step)
        here, steps = there, [*steps, step][-capacity:]
        dense = np.diag(WEIGHTS) * (step @ A @ step) / (step @ A @ (WEIGHTS * (A @ step)))
        for s in steps:
            left = np.eye(6) - np.outer(s, A @ s) / (s @ A @ s)
            dense = left @ dense @ left.T + np.outer(s, s) / (s @ A @ s)
        assert_allclose(pairs.inverse_hessian(here, B), dense @ B, rtol=1e-9)


def test_the_byte_cap_shortens_the_memory():
    def end(method):
        return minimize(quadratic(), B, solver=method, max_iterations=8).point

    assert_allclose(end(LBFGS(max_bytes=2 * 3 * B.nbytes)), end(LBFGS(memory=2)), rtol=0)
    assert not np.allclose(end(LBFGS()), end(LBFGS(memory=2)))


@pytest.mark.parametrize("preconditioner", [None, weigh])
@pytest.mark.parametrize("beta", ["fletcher-reeves", "polak-ribiere", "hestenes-stiefel"])
def test_conjugate_gradient_ends_a_quadratic_in_as_many_steps_as_dimensions(beta, preconditioner):
    method = ConjugateGradient(beta, StrongWolfe(1e-10, curvature=1e-9))
    run = minimize(quadratic(preconditioner=preconditioner), 0 * B, solver=method, max_iterations=6)
    assert_allclose(run.point, np.linalg.solve(A, B), atol=1e-8)


@pytest.mark.parametrize("beta", ["fletcher-reeves", "polak-ribiere", "hestenes-stiefel"])
def test_each_rule_gives_its_own_direction_after_an_inexact_search(beta):
    problem, start, states = quadratic(), 0 * B, []
    g = problem.evaluate(start).gradient

    class NearlyExact(Armijo):
        def search(self, evaluator, here, direction, slope, step):
            step = 0.99 * -slope / (direction @ A @ direction)
            return evaluator.step(here, step * direction), step

    method = ConjugateGradient(beta, NearlyExact())
    minimize(problem, start, solver=method, max_iterations=2, callback=states.append)
    h = problem.evaluate(states[0].point).gradient
    expected = {
        "fletcher-reeves": h @ h / (g @ g),
        "polak-ribiere": h @ (h - g) / (g @ g),
        "hestenes-stiefel": h @ (h - g) / (-g @ (h - g)),
    }[beta]
    shares = np.linalg.lstsq(np.c_[-h, -g], states[1].point - states[0].point)[0]
    assert shares[1] / shares[0] == pytest.approx(expected, rel=1e-9)


@given(start=st.floats(-4, 4), power=st.floats(-6, 6), curvature=st.sampled_from([0.1, 0.9]))
def test_line_searches_meet_their_conditions(start, power, curvature):
    problem = Problem(
        Euclidean(1), lambda x: np.hypot(1, x - 5), lambda x: (x - 5) / np.hypot(1, x - 5)
    )
    here, direction = problem.evaluate(np.array([start])), np.ones(1)
    slope = here.gradient.item()
    for search in Armijo(0.01), StrongWolfe(0.01, curvature):
        there, step = search.search(Evaluator(problem), here, direction, slope, 10**power)
        assert_allclose(there.point, start + step)
        assert there.cost <= here.cost + 0.01 * step * slope
    assert abs(there.gradient.item()) <= -curvature * slope


@pytest.mark.parametrize("shift", [0, 20], ids=["convex", "indefinite"])
@pytest.mark.parametrize("radius", [0.01, 0.5, 1, 1e3])
def test_truncated_cg_reports_its_step_and_keeps_to_the_radius(radius, shift):
    H = A - shift * np.eye(6)
    here = quadratic(H, preconditioner=weigh).evaluate(0 * B)
    step = truncated_cg(Euclidean(6), here, here.hessian, radius, 1e-12, 20)
    eta = step.vector
    assert_allclose(step[1:], [-B @ eta, eta @ H @ eta, math.sqrt(eta @ (eta / WEIGHTS))])
    newton = np.linalg.solve(H, B)
    if not shift and newton @ (newton / WEIGHTS) < radius**2:
        assert_allclose(eta, newton)
    else:
        assert step.length == pytest.approx(radius)
        assert step.slope + step.curvature / 2 < 0


def test_the_finite_difference_matches_the_hessian_on_a_sphere():
    sphere = Sphere(6)
    problem = Problem(sphere, np.sum, lambda x: A @ x, euclidean_hessian=lambda x, v: A @ v)
    here = problem.evaluate(sphere.random_point(0))
    v = sphere.random_tangent_vector(here.point, 1)
    estimate = finite_difference_hessian(Evaluator(problem), here, v)
    assert_allclose(estimate, here.hessian(v), atol=1e-6 * np.linalg.norm(A))


def test_trust_regions_need_only_a_gradient_and_converge_superlinearly():
    D = np.array([1.0, 2, 3])
    problem = Problem(Sphere(3), lambda x: x @ (D * x), lambda x: 2 * D * x)
    run = minimize(problem, np.ones(3) / 3**0.5, solver=TrustRegions(), gradient_tolerance=1e-12)
    assert run.cost == pytest.approx(1, abs=1e-15)
    assert run.converged
    assert sum(1e-12 < record.gradient_norm < 1e-2 for record in run.history) <= 3


class Leashed(Objective):
    """½‖x‖², with no step longer than 0.5."""

    manifold = Euclidean(2)

    def __init__(self):
        self.trials = []

    def evaluate(self, point):
        self.trials.append(point)
        return LeashedEvaluation(point)


class LeashedEvaluation(Evaluation):
    def __init__(self, point):
        self.point, self.cost = point, 0.5 * point @ point

    @property
    def gradient(self):
        return self.point

    def longest_step(self, direction):
        return 0.5 / np.linalg.norm(direction)


def test_no_trial_goes_beyond_the_longest_step(solver):
    objective = Leashed()
    assert minimize(objective, [3, 4], solver=solver).converged
    assert np.linalg.norm(np.diff(objective.trials, axis=0), axis=1).max() <= 0.5 + 1e-6
