"""Every solver on every problem, against closed-form optima."""

import copy

import numpy as np
import pytest
from numpy.linalg import inv
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import sqrtm
from scipy.optimize import rosen, rosen_der

from riemgmm.manifolds import (
    SPD,
    Euclidean,
    FixedRank,
    FixedRankPSD,
    Gaussians,
    Grassmann,
    Product,
    Simplex,
    SPDBottomRight,
    SpecialOrthogonal,
    Sphere,
    Stiefel,
)
from riemgmm.manifolds._manifold import flatten
from riemgmm.optimize import LBFGS, Armijo, ConjugateGradient, GradientDescent, Problem, minimize

ROWS = np.random.default_rng(0).standard_normal((1000, 2)) @ [[2, 1], [0, 0.5]] + [1, -2]
SQUARE = np.cov(np.random.default_rng(1).standard_normal((12, 40)))


def eigenvector():
    problem = Problem(
        Sphere(12),
        lambda x: x @ SQUARE @ x,
        lambda x: 2 * SQUARE @ x,
        euclidean_hessian=lambda x, v: 2 * SQUARE @ v,
    )
    return problem, np.linalg.eigvalsh(SQUARE)[0]


def rosenbrock():
    return Problem(Euclidean(2), lambda x: 7 + rosen(x), rosen_der), 7


def multinomial():
    counts = np.array([0.01, 1, 2, 30])
    problem = Problem(Simplex(4), lambda w: -counts @ np.log(w), lambda w: -counts / w)
    return problem, -counts @ np.log(counts / counts.sum())


def karcher_mean():
    spd = SPD(3)
    a, b = 5 * spd.random_point(1), SQUARE[:3, :3]
    problem = Problem(
        spd,
        lambda X: spd.dist(X, a) ** 2 + spd.dist(X, b) ** 2,
        riemannian_gradient=lambda X: -2 * (spd.log(X, a) + spd.log(X, b)),
    )
    return problem, problem.cost(a @ sqrtm(inv(a) @ b).real)


def matrix_likelihood(**options):
    lifted = np.c_[ROWS, np.ones(len(ROWS))]
    n, scatter = len(ROWS), lifted.T @ lifted

    def cost_and_gradient(X):
        cost = n * np.linalg.slogdet(X)[1] + np.vdot(inv(X), scatter)
        return cost / 2, (n * inv(X) - inv(X) @ scatter @ inv(X)) / 2

    problem = Problem(SPDBottomRight(2, **options), cost_and_gradient=cost_and_gradient)
    return problem, cost_and_gradient(scatter / n)[0]


def gaussian_likelihood():
    def cost_and_gradient(x):
        precision, offsets = inv(x.covariance), ROWS - x.mean
        scatter = offsets.T @ offsets / len(ROWS)
        cost = np.vdot(precision, scatter) - np.linalg.slogdet(precision)[1]
        return cost, (-2 * precision @ offsets.mean(0), precision - precision @ scatter @ precision)

    optimum = 2 + np.linalg.slogdet(np.cov(ROWS.T, bias=True))[1]
    return Problem(Gaussians(2), cost_and_gradient=cost_and_gradient), optimum


def singular_pair():
    A = SQUARE[:5]
    problem = Problem(
        Product([Sphere(5), Sphere(12)]),
        lambda x: -x[0] @ A @ x[1],
        lambda x: (-A @ x[1], -x[0] @ A),
        euclidean_hessian=lambda x, v: (-A @ v[1], -v[0] @ A),
    )
    return problem, -np.linalg.norm(A, 2)


def ordered_eigenvectors():
    ranks = np.array([1, 2])
    cost, gradient = lambda X: -np.vdot(X, SQUARE @ X * ranks), lambda X: -2 * SQUARE @ X * ranks
    return Problem(Stiefel(12, 2), cost, gradient), -np.linalg.eigvalsh(SQUARE)[-2:] @ ranks


def subspace():
    problem = Problem(Grassmann(12, 3), lambda X: np.vdot(X, SQUARE @ X), lambda X: 2 * SQUARE @ X)
    return problem, np.linalg.eigvalsh(SQUARE)[:3].sum()


def procrustes():
    B = SQUARE[:4, 4:8]
    values = np.linalg.svdvals(B) * [1, 1, 1, np.sign(np.linalg.det(B))]
    return Problem(SpecialOrthogonal(4), lambda R: -np.vdot(R, B), lambda R: -B), -values.sum()


def semidefinite_approximation():
    def both(Y):
        gap = Y @ Y.T - SQUARE
        return np.sum(gap**2), 4 * gap @ Y

    rest = np.linalg.eigvalsh(SQUARE)[:-2]
    return Problem(FixedRankPSD(12, 2), cost_and_gradient=both), rest @ rest


def truncated_svd():
    def both(x):
        gap = x.matrix - SQUARE[:7]
        return np.sum(gap**2), (2 * gap @ x.right, 2 * gap.T @ x.left)

    rest = np.linalg.svdvals(SQUARE[:7])[2:]
    return Problem(FixedRank(7, 12, 2), cost_and_gradient=both), rest @ rest


@pytest.mark.parametrize(
    "build",
    [
        eigenvector,
        rosenbrock,
        multinomial,
        karcher_mean,
        matrix_likelihood,
        gaussian_likelihood,
        singular_pair,
        ordered_eigenvectors,
        subspace,
        procrustes,
        semidefinite_approximation,
        truncated_svd,
    ],
)
def test_a_tight_tolerance_is_reached_with_a_history_that_never_rises(solver, build):
    problem, optimum = build()
    start, states = problem.manifold.random_point(7), []
    untouched = copy.deepcopy(start)
    run = minimize(problem, start, solver=solver, gradient_tolerance=1e-10, callback=states.append)

    assert run.converged
    assert run.cost == pytest.approx(optimum, rel=1e-12)
    end = problem.evaluate(run.point)
    assert run.gradient_norm == problem.manifold.norm(run.point, end.gradient) <= 1e-10
    costs = [record.cost for record in run.history]
    assert costs == sorted(costs, reverse=True)
    assert [record.iteration for record in run.history] == list(range(run.iterations + 1))
    assert [state.cost for state in states] == costs[1:]
    assert_array_equal(flatten(start), flatten(untouched))


PAPERS_RGD = GradientDescent(Armijo(contraction=0.5, max_trials=100), initial_step=2.0)
PAPERS_RCG = ConjugateGradient(
    "hestenes-stiefel",
    Armijo(sufficient_decrease=0.5, contraction=0.5, max_trials=10, min_length=1e-10),
    initial_step="doubling",
)


@pytest.mark.parametrize("method", [PAPERS_RGD, PAPERS_RCG])
@pytest.mark.parametrize("seed", range(4))
def test_the_papers_settings_reach_the_sample_moments(method, seed):
    problem, _ = matrix_likelihood(retraction="paper", transport="projection")
    start = problem.manifold.random_point(seed)
    run = minimize(problem, start, solver=method, gradient_tolerance=1e-3)
    mean, covariance = SPDBottomRight.phi_inverse(run.point)
    assert run.converged
    assert_allclose(mean, ROWS.mean(0), atol=1e-4)
    assert_allclose(covariance, np.cov(ROWS.T, bias=True), atol=1e-4)


def test_the_papers_gradient_descent_halves_from_two():
    problem, _ = matrix_likelihood(retraction="paper")
    manifold, x = problem.manifold, np.eye(3)
    for _ in range(5):
        here, step = problem.evaluate(x), 2.0
        slope = manifold.norm(x, here.gradient) ** 2
        while True:
            x = manifold.retraction(here.point, -step * here.gradient)
            if here.cost - problem.evaluate(x).cost >= 1e-4 * step * slope:
                break
            step /= 2
    assert_allclose(minimize(problem, np.eye(3), solver=PAPERS_RGD, max_iterations=5).point, x)


def test_an_exact_preconditioner_gives_the_optimum_in_one_trial(solver):
    scales = np.logspace(-6, 6, 7)
    problem = Problem(
        Euclidean(7),
        lambda x: 0.5 * x @ (scales * x),
        lambda x: scales * x,
        euclidean_hessian=lambda x, v: scales * v,
        preconditioner=lambda x, v: v / scales,
    )
    run = minimize(problem, np.full(7, 30.0), solver=solver)
    assert (run.converged, run.history[1].evaluations) == (True, 2)
    assert run.history[1].cost < 1e-28 * run.history[0].cost


def test_a_rough_preconditioner_undoes_bad_conditioning(solver):
    scales, errors = np.logspace(0, 8, 40), np.random.default_rng(0).uniform(1, 3, 40)
    problem = Problem(
        Euclidean(40),
        lambda x: 0.5 * x @ (scales * x),
        lambda x: scales * x,
        preconditioner=lambda x, v: v / (errors * scales),
    )
    assert minimize(problem, np.ones(40), solver=solver, max_iterations=40).converged


def test_lbfgs_with_corrected_steps_follows_a_curved_valley():
    def gradient(x):
        return np.array(
            [2 * (x[0] - 1) - 400 * x[0] * (x[1] - x[0] ** 2), 200 * (x[1] - x[0] ** 2)]
        )

    problem = Problem(
        Euclidean(2),
        lambda x: (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2,
        euclidean_gradient=gradient,
        preconditioner=lambda x, v: v / 1000,
    )
    run = minimize(problem, [-1.2, 1], solver=LBFGS(correct=True, min_scale=2))
    assert run.converged
    assert run.point == pytest.approx([1, 1], abs=1e-5)
