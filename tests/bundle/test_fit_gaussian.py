import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import genpareto, multivariate_normal

from benchmarks.bundle_functions import rosenbrock
from benchmarks.bundle_variational import logistic
from riemgmm.bundle import GaussHermite, SumOfTerms, fit_gaussian
from riemgmm.bundle._gaussian_fit import pareto_k


def whitened_error(fit, mean, covariance):
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    spread = whitener @ fit.covariance @ whitener.T - np.eye(len(mean))
    return max(np.abs(whitener @ (fit.mean - mean)).max(), np.abs(spread).max())


@pytest.mark.parametrize(
    ("d", "smallest", "largest", "distance"),
    [(1, 1, 1, 1), (5, 1e-2, 10, 1e3), (25, 0.1, 10, 10), (3, 1e6, 1e7, 1e8), (3, 1e-6, 1e-5, 1)],
)
@pytest.mark.parametrize("with_gradient", [False, True])
def test_a_gaussian_target_is_recovered_exactly(d, smallest, largest, distance, with_gradient):
    rng = np.random.default_rng(d)
    factor = np.linalg.qr(rng.standard_normal((d, d))).Q * np.geomspace(smallest, largest, d)
    mean, whitener = distance * rng.standard_normal(d), np.linalg.inv(factor)
    gradient = (lambda x: whitener @ (mean - x) @ whitener) if with_gradient else None
    fit = fit_gaussian(
        lambda x: 7 - ((whitener @ (x - mean)) ** 2).sum() / 2, [0] * d, gradient=gradient, rng=0
    )
    assert fit.converged
    assert not fit.is_poor_match
    assert whitened_error(fit, mean, factor @ factor.T) < 1e-8
    evidence = 7 + d / 2 * math.log(2 * math.pi) + np.linalg.slogdet(factor).logabsdet
    assert fit.elbo == pytest.approx(evidence, abs=1e-7)


@pytest.mark.parametrize(
    ("log_density", "slope", "mean", "variance"),
    [
        (lambda y: -np.abs(y - 30), lambda y: np.sign(30 - y), 30, math.pi / 2),
        (lambda y: 2 * y - np.exp(y), lambda y: 2 - np.exp(y), math.log(2) - 1 / 4, 1 / 2),
        (lambda y: -(y**4), lambda y: -4 * y**3, 0, 12**-0.5),
    ],
    ids=["Laplace", "log gamma", "quartic"],
)
@pytest.mark.parametrize("d", [1, 12])
@pytest.mark.parametrize("with_gradient", [False, True])
def test_known_optima_are_found_after_mixing(log_density, slope, mean, variance, d, with_gradient):
    mixing = np.eye(d) + np.tri(d, k=-1) / 3
    fit = fit_gaussian(
        lambda x: log_density(x @ mixing.T).sum(axis=1),
        np.zeros(d),
        gradient=(lambda x: slope(x @ mixing.T) @ mixing) if with_gradient else None,
        vectorized=True,
        rng=0,
    )
    inverse = np.linalg.inv(mixing)
    assert fit.converged
    assert whitened_error(fit, inverse @ np.full(d, mean), variance * inverse @ inverse.T) < 0.05


def test_sampling_agrees_with_exact_expectations_on_rosenbrock():
    exact = fit_gaussian(SumOfTerms((lambda x: -rosenbrock(x), np.c_[0:3, 1:4])), np.zeros(4))
    sampled = fit_gaussian(lambda x: -rosenbrock(x), np.zeros(4), vectorized=True, rng=0)
    assert exact.converged
    assert sampled.converged
    assert whitened_error(sampled, exact.mean, exact.covariance) < 0.1


def test_quadrature_gives_many_digits():
    fit = fit_gaussian(lambda x: 2 * x - np.exp(x), 0, rule=GaussHermite(30))
    assert whitened_error(fit, [math.log(2) - 1 / 4], [[1 / 2]]) < 1e-8


def test_a_start_that_overflows_is_narrowed():
    fit = fit_gaussian(lambda x: 2 * x[0] - math.exp(x[0]), [5], 1000, rng=0)
    assert whitened_error(fit, [math.log(2) - 1 / 4], [[1 / 2]]) < 0.02


def test_a_mean_field_fit_has_the_diagonal_of_the_precision():
    precision = np.array([[2.0, 1.0, 0.5], [1.0, 3.0, 1.0], [0.5, 1.0, 4.0]])
    fit = fit_gaussian(lambda x: (1 - x) @ precision @ (x - 1) / 2, [0] * 3, free=np.eye(3), rng=0)
    assert whitened_error(fit, np.ones(3), np.diag(1 / precision.diagonal())) < 1e-7


def test_evaluations_are_counted_and_a_seed_repeats():
    calls = []

    def log_density(x):
        calls.append(x)
        return -np.cosh(x).sum()

    first = fit_gaussian(log_density, np.ones(2, np.float32), rng=3)
    assert first.evaluations == len(calls)
    assert_allclose(fit_gaussian(log_density, [1, 1], rng=3).covariance, first.covariance, 0)


@pytest.mark.parametrize(
    "log_density",
    [lambda x: -(x[0] ** 2), lambda x: x @ x, lambda x: -x[0] - x[1] ** 2 if x[0] > 0 else -np.inf],
    ids=["improper", "wrong sign", "bounded"],
)
def test_a_density_with_no_best_gaussian_warns(log_density):
    with pytest.warns(RuntimeWarning, match="did not converge"):
        fit = fit_gaussian(log_density, [1, 1], max_iterations=20, rng=0)
    assert not fit.converged


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="start inside its support"):
        fit_gaussian(lambda x: math.nan, [0])
    with pytest.raises(ValueError, match="tol must be positive"):
        fit_gaussian(np.sum, [0], tol=0)
    with pytest.raises(ValueError, match="over the limit"):
        fit_gaussian(np.sum, np.zeros(10**5))
    with pytest.raises(KeyError):
        fit_gaussian(lambda x: {}["missing"], [0])


SEQUENCE = np.random.SeedSequence(0)


@pytest.mark.parametrize("seed", [lambda: np.random.RandomState(0), lambda: SEQUENCE])
def test_any_kind_of_seed_repeats(seed):
    if isinstance(seed(), np.random.RandomState) and np.lib.NumpyVersion(np.__version__) < "2.2.0":
        pytest.skip("default_rng takes a RandomState from NumPy 2.2")
    a, b = (fit_gaussian(lambda x: -(x**4).sum(), [0, 1], rng=seed()) for _ in range(2))
    assert (a.covariance == b.covariance).all()


def test_gradients_give_the_same_posterior_from_far_fewer_evaluations():
    log_density, gradient = logistic(12, 100)
    plain, quick = (
        fit_gaussian(log_density, np.zeros(12), gradient=each, vectorized=True, rng=0)
        for each in (None, gradient)
    )
    assert quick.converged
    assert whitened_error(quick, plain.mean, plain.covariance) < 0.06
    assert quick.elbo == pytest.approx(plain.elbo, abs=0.05)
    assert 0 < quick.gradient_evaluations < plain.evaluations / 5


def test_a_mean_field_fit_from_gradients_has_the_diagonal_of_the_precision():
    P = np.array([[2.0, 1.0, 0.5], [1.0, 3.0, 1.0], [0.5, 1.0, 4.0]])
    log_density, gradient = lambda x: (1 - x) @ P @ (x - 1) / 2, lambda x: P @ (1 - x)
    fit = fit_gaussian(log_density, [0] * 3, gradient=gradient, free=np.eye(3), rng=0)
    assert whitened_error(fit, np.ones(3), np.diag(1 / P.diagonal())) < 1e-7


@pytest.mark.parametrize("with_gradient", [False, True])
@pytest.mark.parametrize("budget", [4, 300, 3000])
def test_a_budget_is_kept_and_a_callback_stops(with_gradient, budget):
    calls = []

    def log_density(x):
        calls.append(0)
        return -(x**4).sum()

    gradient = (lambda x: calls.append(1) or -4 * x**3) if with_gradient else None
    with pytest.warns(RuntimeWarning, match="max_evaluations"):
        fit = fit_gaussian(
            log_density, [3, 3], gradient=gradient, tol=1e-4, max_evaluations=budget, rng=0
        )
    assert (fit.evaluations, fit.gradient_evaluations) == (calls.count(0), calls.count(1))
    assert len(calls) <= budget
    stop = lambda fit: fit.iterations == 2  # noqa: E731
    fit = fit_gaussian(log_density, [3, 3], gradient=gradient, callback=stop, rng=0)
    assert (fit.iterations, fit.converged) == (2, False)


def test_a_wrong_gradient_does_not_converge():
    for wrong in lambda x: 2 * x, lambda x: -4 * x, lambda x: 0.5 - 2 * x:
        with pytest.warns(RuntimeWarning, match="gradient is its own"):
            fit_gaussian(lambda x: -x @ x, [1, 1], gradient=wrong, max_iterations=20, rng=0)
    with pytest.raises(ValueError, match=r"returned shape \(1,\).*\(2,\)"):
        fit_gaussian(lambda x: -x @ x, [1, 1], gradient=np.sum)


def test_the_fit_samples_and_scores_as_its_gaussian():
    fit = fit_gaussian(lambda x: -(x[0] ** 2) - (x[1] - x[0] - 3) ** 2, [0, 0], rng=0)
    draws = fit.sample(20_000, rng=0)
    assert whitened_error(fit, draws.mean(axis=0), np.cov(draws.T)) < 0.04
    assert_allclose(fit.logpdf(draws), multivariate_normal(fit.mean, fit.covariance).logpdf(draws))
    assert fit.logpdf(draws[0].tolist()) == pytest.approx(fit.logpdf(draws)[0])


@pytest.mark.parametrize("shape", [-0.3, 0.2, 0.9])
def test_the_tail_index_of_pareto_draws_is_recovered(shape):
    weights = genpareto(shape).rvs(400_000, random_state=0)
    assert pareto_k(np.log(weights)) == pytest.approx(shape, abs=0.1)


def test_a_funnel_is_a_poor_match():
    def log_density(x):
        return -(x[:, 0] ** 2) / 18 - 4.5 * x[:, 0] - (x[:, 1:] ** 2).sum(1) * np.exp(-x[:, 0]) / 2

    def gradient(x):
        pulls = -x[:, 1:] * np.exp(-x[:, :1])
        return np.c_[-x[:, 0] / 9 - 4.5 - (pulls * x[:, 1:]).sum(1) / 2, pulls]

    options = {"gradient": gradient, "vectorized": True}
    fits = [fit_gaussian(log_density, np.zeros(10), rng=seed, **options) for seed in range(5)]
    assert all(fit.converged for fit in fits)
    # The index has a standard error of about 0.1, and a mean of about 0.8 here.
    assert sum(fit.is_poor_match for fit in fits) >= 3
