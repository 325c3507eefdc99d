import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import riemgmm
from riemgmm import Mixture, mixture_error, study
from riemgmm.manifolds import Sphere
from riemgmm.optimize import (
    LBFGS,
    ConjugateGradient,
    Problem,
    TrustRegions,
    check_gradient,
    check_hessian,
    minimize,
)
from riemgmm.study import EM, MLE1, MLE2, MLE3, MLE4, PAPER_RCG, PAPER_RGD

every_formulation = pytest.mark.parametrize("formulation", [MLE1, MLE2, MLE3, MLE4])
cases = given(st.integers(0, 2**32 - 1), st.integers(1, 4), st.integers(1, 4))
PAPER = {"retraction": "paper", "transport": "projection"}


def rows_and_start(seed, k, d, n=60):
    rng = np.random.default_rng(seed)
    X = study.paper_sample(study.paper_mixture(k, d, scale=0.5, rng=rng), n, rng)
    return X, study.random_start(k, d, rng)


def evaluate(problem, mixture):
    return problem.evaluate(problem.to_point(mixture))


def gradient_norm(problem, mixture):
    here = evaluate(problem, mixture)
    return problem.manifold.norm(here.point, here.gradient)


def weighted_log_densities(X, mixture):
    parts = zip(mixture.weights, mixture.means, mixture.covariances, strict=True)
    return np.array([np.log(w) + multivariate_normal(m, S).logpdf(X) for w, m, S in parts])


def scaled(mixture, factor):
    return Mixture(mixture.weights, factor * mixture.means, factor**2 * mixture.covariances)


@cases
def test_all_four_have_scipys_value(seed, k, d):
    X, start = rows_and_start(seed, k, d)
    expected = -logsumexp(weighted_log_densities(X, start), 0).sum()
    for formulation in (MLE1, MLE2, MLE3, MLE4):
        assert evaluate(formulation(X, k), start).cost == pytest.approx(expected, rel=1e-11)


def test_mle3_is_the_papers_formula_in_augmented_rows():
    X, start = rows_and_start(0, 3, 2)
    problem, Y = MLE3(X, 3), np.c_[X, np.ones(len(X))]
    u, matrices = point = problem.to_point(start)
    np.testing.assert_allclose(matrices, study.phi(start.means, start.covariances))
    np.testing.assert_allclose(study.phi_inverse(matrices)[1], start.covariances)
    q = np.array([np.sqrt(2 * np.pi * np.e) * multivariate_normal(cov=M).pdf(Y) for M in matrices])
    r = u[:, None] ** 2 * q / (u**2 @ q)
    N, here = r.sum(1), problem.evaluate(point)
    on_sphere, on_matrices = problem.manifold.split(here.gradient)
    assert here.cost == pytest.approx(-np.log(u**2 @ q).sum(), rel=1e-12)
    np.testing.assert_allclose(on_sphere, 2 * (len(X) * u - N / u), atol=1e-10)
    expected = (N[:, None, None] * matrices - np.einsum("ji,ia,ib->jab", r, Y, Y)) / 2
    np.testing.assert_allclose(on_matrices, expected, atol=1e-10)


@cases
def test_isometric_formulations_agree_in_gradient_norm_in_any_units(seed, k, d):
    X, start = rows_and_start(seed, k, d)
    norms = [
        gradient_norm(formulation(factor * X, k), scaled(start, factor))
        for formulation in (MLE1, MLE2, MLE3)
        for factor in (1, 1e-3)
    ]
    np.testing.assert_allclose(norms, norms[0], rtol=1e-9)


def test_mle4_depends_on_the_units():
    X, start = rows_and_start(0, 2, 2)
    small = gradient_norm(MLE4(1e-3 * X, 2), scaled(start, 1e-3))
    assert small > 100 * gradient_norm(MLE4(X, 2), start)


@every_formulation
@pytest.mark.parametrize(("k", "d", "reg_covar"), [(1, 1, 0), (5, 2, 0), (2, 4, 0), (3, 2, 0.3)])
def test_derivatives(formulation, k, d, reg_covar):
    problem = formulation(rows_and_start(1, k, d)[0], k, reg_covar=reg_covar)
    assert check_gradient(problem).slope == pytest.approx(2, abs=0.05)
    assert check_gradient(problem)
    assert (report := check_hessian(problem)), report
    assert report.slope == pytest.approx(3, abs=0.15)


@every_formulation
def test_points_and_mixtures_convert_both_ways(formulation):
    X, start = rows_and_start(2, 3, 2)
    problem = formulation(X, 3)
    back = problem.to_mixture(problem.to_point(start))
    for name in ("weights", "means", "covariances"):
        np.testing.assert_allclose(getattr(back, name), getattr(start, name), rtol=1e-12)


@every_formulation
def test_an_em_step_is_the_textbooks(formulation):
    X, start = rows_and_start(3, 3, 2)
    problem, logs = formulation(X, 3), weighted_log_densities(X, start)
    run = minimize(problem, problem.to_point(start), solver=EM(), max_iterations=1)
    stepped, r = problem.to_mixture(run.point), np.exp(logs - logsumexp(logs, 0))
    assert run.evaluations == problem.passes == 2
    np.testing.assert_allclose(stepped.weights, r.mean(1))
    np.testing.assert_allclose(stepped.means, r @ X / r.sum(1, keepdims=True))
    np.testing.assert_allclose(stepped.covariances, [np.cov(X.T, aweights=a, ddof=0) for a in r])


def test_a_straight_preconditioned_step_is_em():
    X, start = rows_and_start(3, 3, 2)
    for formulation, parts in ((MLE2, [0, 1]), (MLE4, [1])):
        problem = formulation(X, 3, preconditioned=True)
        here = evaluate(problem, start)
        step = problem.manifold.split(here.precondition(here.gradient))
        for i in parts:
            np.testing.assert_allclose(here.point[i] - step[i], here.em_point()[i], atol=1e-8)


@every_formulation
def test_the_preconditioner_inverts_the_hessian_of_separated_clusters(formulation):
    X = study.separated_mixture(3, 2, separation=20, eccentricity=4, rng=0).sample(300, rng=0)
    problem = formulation(X, 3, preconditioned=True)
    here = evaluate(problem, riemgmm.fit(X, 3, reg_covar=0, tol=1e-14, rng=0))
    vector = problem.manifold.random_tangent_vector(here.point, 0)
    assert (
        problem.manifold.norm(here.point, here.precondition(here.hessian(vector)) - vector) < 1e-6
    )


@pytest.mark.parametrize("solver", [PAPER_RGD, PAPER_RCG], ids=["RGD", "RCG"])
def test_the_papers_solvers_reach_the_closed_form_from_ten_starts(solver):
    rng = np.random.default_rng(0)
    X = study.paper_sample(study.paper_mixture(1, 2, rng=rng), 1000, rng)
    problem, optimum = MLE3(X, 1, **PAPER), Mixture([1], [X.mean(0)], [np.cov(X.T, ddof=0)])
    for _ in range(10):
        start = problem.to_point(study.random_start(1, 2, rng))
        run = minimize(problem, start, solver=solver, gradient_tolerance=1e-3)
        assert run.converged
        # The curvature is n/2, so a gradient of 1e-3 is 2e-6 away, which is 5e-7 by Hellinger.
        assert mixture_error(optimum, problem.to_mixture(run.point)) < 5.1e-7


@every_formulation
@pytest.mark.parametrize("preconditioned", [False, True])
@pytest.mark.parametrize("solver", [LBFGS(), ConjugateGradient(), TrustRegions(), EM()], ids=type)
def test_solvers_reach_the_optimum_of_fit(formulation, preconditioned, solver):
    truth = study.separated_mixture(3, 2, separation=2, eccentricity=2, rng=0)
    X = truth.sample(400, rng=0)
    problem = formulation(X, 3, preconditioned=preconditioned)
    run = minimize(problem, problem.to_point(truth), solver=solver, gradient_tolerance=1e-5)
    assert run.converged
    expected = riemgmm.fit(X, 3, init=truth, reg_covar=0, tol=1e-12)
    assert run.cost == pytest.approx(-expected.log_likelihood, abs=1e-7)


@pytest.mark.parametrize(
    ("k", "d"), [(k, 2) for k in range(1, 6)] + [(k, d) for d in (5, 10, 15) for k in (2, 4)]
)
@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
def test_fit_converges_on_the_papers_configurations(k, d):
    rng = np.random.default_rng(0)
    X = study.paper_sample(study.paper_mixture(k, d, scale=0.3, rng=rng), 1000, rng)
    for init in (None, study.random_start(k, d, rng), study.random_start(k, d, rng)):
        result = riemgmm.fit(X, k, init=init, rng=0)
        assert result.converged
        assert np.linalg.eigvalsh(result.mixture.covariances).min() > 0


@pytest.mark.parametrize(("k", "seed"), [(4, 0), (5, 2)])
@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
def test_a_dying_component_neither_stalls_a_run_nor_runs_away(k, seed):
    # A preconditioner that divides by a count far below one row gives that component every step.
    rng = np.random.default_rng([k, 2, seed])
    X = study.paper_sample(study.paper_mixture(k, 2, scale=0.3, rng=rng), 1000, rng)
    start, problem = study.random_start(k, 2, rng), MLE3(X, k, preconditioned=True)
    run = minimize(problem, problem.to_point(start), gradient_tolerance=1e-3, max_iterations=300)
    assert run.converged
    result = riemgmm.fit(X, k, init=start, max_iter=300, rng=0)
    assert result.converged
    assert abs(result.mixture.means).max() < abs(X).max()


@every_formulation
def test_a_weight_of_zero_is_stationary(formulation):
    X, start = rows_and_start(4, 2, 2)
    dead = Mixture([1, 0], start.means, start.covariances)
    alive = Mixture([1], start.means[:1], start.covariances[:1])
    expected = gradient_norm(formulation(X, 1), alive)
    assert gradient_norm(formulation(X, 2), dead) == pytest.approx(expected)


def test_the_cost_falls_without_bound_unless_there_is_a_floor():
    X, _ = rows_and_start(5, 2, 2)
    spikes = [Mixture([0.5, 0.5], X[:2], [e * np.eye(2), np.eye(2)]) for e in (1e-10, 1e-20)]
    free, floored = (
        [evaluate(MLE1(X, 2, reg_covar=floor), spike).cost for spike in spikes]
        for floor in (0, 1e-6)
    )
    assert free[1] - free[0] == pytest.approx(np.log(1e-10))
    assert floored[1] == pytest.approx(floored[0])


@every_formulation
def test_a_collapse_ends_unconverged_at_a_valid_mixture(formulation):
    X = np.r_[np.random.default_rng(0).normal(size=(50, 2)), [[30.0, 30.0]]]
    problem = formulation(X, 2)
    start = problem.to_point(Mixture([0.5, 0.5], [[0, 0], [29, 29]], [np.eye(2)] * 2))
    for solver in (EM(), LBFGS()):
        run = minimize(problem, start, solver=solver, max_iterations=100)
        assert not run.converged
        assert np.linalg.det(problem.to_mixture(run.point).covariances[1]) < 1e-3


def test_missing_cells_are_marginalised():
    X, start = rows_and_start(6, 2, 3)
    X[::4, 1] = np.nan
    problem = MLE3(X, 2)
    here = evaluate(problem, start)
    assert here.cost == pytest.approx(-start.logpdf(X).sum())
    assert check_gradient(problem)
    with pytest.raises(ValueError, match="NaN cells"):
        here.hessian(here.gradient)


def test_a_problem_keeps_its_own_rows_and_their_names():
    X, start = rows_and_start(7, 2, 2)
    named = Mixture(start.weights, start.means, start.covariances, column_names=["a", "b"])
    by_name, by_position = MLE3(pd.DataFrame(X, columns=["a", "b"]), 2), MLE3(X, 2)
    expected, X[:] = -start.logpdf(X).sum(), 0
    assert evaluate(by_position, start).cost == pytest.approx(expected)
    assert evaluate(by_name, named.marginal(["b", "a"])).cost == pytest.approx(expected)
    assert by_name.to_mixture(by_name.to_point(start)).column_names == ("a", "b")


def test_bad_input_is_refused():
    X, start = rows_and_start(8, 2, 2)
    with pytest.raises(ValueError, match="k must be a whole number"):
        MLE1(X, 0)
    with pytest.raises(ValueError, match="reg_covar"):
        MLE4(X, 2, reg_covar=-1)
    with pytest.raises(ValueError, match="retraction must be one of"):
        MLE3(X, 2, retraction="exact")
    with pytest.raises(ValueError, match="infinity"):
        MLE2(np.r_[X, [[np.inf, 0]]], 2)
    with pytest.raises(ValueError, match=r"\(2, 2\).*\(3, 2\)"):
        MLE3(X, 3).to_point(start)
    with pytest.raises(TypeError, match="only MLE1 to MLE4"):
        minimize(Problem(Sphere(2), np.sum, np.ones_like), [1, 0], solver=EM())
