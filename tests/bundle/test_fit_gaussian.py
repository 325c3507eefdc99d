import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.bundle_functions import rosenbrock
from riemgmm.bundle import GaussHermite, SumOfTerms, fit_gaussian


def whitened_error(fit, mean, covariance):
    whitener = np.linalg.inv(np.linalg.cholesky(covariance))
    spread = whitener @ fit.covariance @ whitener.T - np.eye(len(mean))
    return max(np.abs(whitener @ (fit.mean - mean)).max(), np.abs(spread).max())


@pytest.mark.parametrize(
    ("d", "smallest", "largest", "distance"),
    [(1, 1, 1, 1), (5, 1e-2, 10, 1e3), (25, 0.1, 10, 10), (3, 1e6, 1e7, 1e8), (3, 1e-6, 1e-5, 1)],
)
def test_a_gaussian_target_is_recovered_exactly(d, smallest, largest, distance):
    rng = np.random.default_rng(d)
    factor = np.linalg.qr(rng.standard_normal((d, d))).Q * np.geomspace(smallest, largest, d)
    mean, whitener = distance * rng.standard_normal(d), np.linalg.inv(factor)
    fit = fit_gaussian(lambda x: 7 - ((whitener @ (x - mean)) ** 2).sum() / 2, [0] * d, rng=0)
    assert fit.converged
    assert whitened_error(fit, mean, factor @ factor.T) < 1e-8
    evidence = 7 + d / 2 * math.log(2 * math.pi) + np.linalg.slogdet(factor).logabsdet
    assert fit.elbo == pytest.approx(evidence, abs=1e-7)


@pytest.mark.parametrize(
    ("log_density", "mean", "variance"),
    [
        (lambda y: -np.abs(y - 30), 30, math.pi / 2),
        (lambda y: 2 * y - np.exp(y), math.log(2) - 1 / 4, 1 / 2),
        (lambda y: -(y**4), 0, 12**-0.5),
    ],
    ids=["Laplace", "log gamma", "quartic"],
)
@pytest.mark.parametrize("d", [1, 12])
def test_known_optima_are_found_after_mixing_the_variables(log_density, mean, variance, d):
    mixing = np.eye(d) + np.tri(d, k=-1) / 3
    fit = fit_gaussian(
        lambda x: log_density(x @ mixing.T).sum(axis=1), np.zeros(d), vectorized=True, rng=0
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
