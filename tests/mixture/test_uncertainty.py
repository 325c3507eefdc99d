"""Standard errors, the likelihood ratio test and the summary."""

import pickle

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import DegeneracyWarning, Mixture, fit, likelihood_ratio_test, standard_errors
from riemgmm.manifolds import Sphere
from riemgmm.mixture._covariance import FAMILIES
from tests.mixture import obvious
from tests.mixture.obvious import faithful, random_mixture

PARTS = ("weights", "means", "covariances")
TRUTH = random_mixture(2, 2, spread=3, seed=2)
X = TRUTH.sample(500, rng=0)


def assert_same_errors(a, b, tolerance):
    for part in PARTS:
        assert_allclose(getattr(a, part), getattr(b, part), rtol=tolerance, atol=1e-12)


def test_one_gaussian_has_the_textbook_errors():
    result = fit(X, 1)
    errors, (S,) = standard_errors(result, X), result.mixture.covariances
    assert_allclose(errors.means[0], np.sqrt(S.diagonal() / 500), rtol=1e-7)
    assert_allclose(
        errors.covariances[0], np.sqrt((np.outer(*[S.diagonal()] * 2) + S**2) / 500), 1e-7
    )
    assert errors.weights.item() == 0
    sandwich = standard_errors(result, X, method="sandwich")
    centred = X - X.mean(0)
    products = centred[:, :, None] * centred[:, None]
    assert_allclose(sandwich.covariances[0], products.std(0) / 500**0.5, rtol=1e-6)


def plain_errors(build, theta, rows):
    """Both kinds of errors for the mixture build(theta), by differences in those parameters."""
    steps = 1e-4 * np.eye(len(theta))

    def slopes(function, at):
        return np.array([(function(at + step) - function(at - step)) / 2e-4 for step in steps])

    def scores(at):
        return slopes(lambda each: obvious.logpdf(build(each), rows), at)

    inverse = np.linalg.inv(-slopes(lambda at: scores(at).sum(1), theta))
    jacobian = slopes(
        lambda at: np.concatenate([getattr(build(at), p) for p in PARTS], None), theta
    )
    sandwich = inverse @ scores(theta) @ scores(theta).T @ inverse
    return [np.sqrt(np.diag(jacobian.T @ each @ jacobian)) for each in (inverse, sandwich)]


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_common_axes_have_the_errors_of_an_angle_and_variances(gaps):
    rows = obvious.with_gaps(X, gaps)
    result = fit(rows, 2, covariance_type="VVE", tol=1e-13, rng=0)
    found, axis = result.mixture, np.linalg.eigh(result.mixture.covariances[0])[1][:, 0]

    def axes(angle):
        return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])

    def build(theta):
        D, variances = axes(theta[1]), theta[6:].reshape(2, 1, 2)
        return Mixture([theta[0], 1 - theta[0]], theta[2:6].reshape(2, 2), D * variances @ D.T)

    D = axes(angle := np.arctan2(axis[1], axis[0]))
    variances = (D.T @ found.covariances @ D).diagonal(0, 1, 2)
    theta = np.r_[found.weights[0], angle, found.means.ravel(), variances.ravel()]
    for method, expected in zip(
        ["information", "sandwich"], plain_errors(build, theta, rows), strict=True
    ):
        errors = standard_errors(result, rows, method=method)
        assert_allclose(np.concatenate([getattr(errors, p) for p in PARTS], None), expected, 1e-4)


@pytest.mark.parametrize("name", FAMILIES)
def test_information_and_sandwich_agree_where_the_model_is_right(name):
    truth = fit(random_mixture(2, 3, spread=3).sample(300, rng=0), 2, covariance_type=name, rng=0)
    result = fit(rows := truth.mixture.sample(10_000, rng=1), 2, init=truth.mixture)
    errors = [standard_errors(result, rows, method=each) for each in ("information", "sandwich")]
    assert_same_errors(*errors, 0.1)


def test_faithful_has_the_errors_of_mclusts_bootstrap():
    rows = faithful()
    result = fit(rows, 2, rng=0)
    errors = standard_errors(
        result, rows[["waiting", "eruptions"]], method="bootstrap", n_draws=300, rng=0
    )
    assert_allclose(errors.weights, 0.029, rtol=0.12)
    assert_allclose(errors.means, [[0.029, 0.61], [0.033, 0.46]], rtol=0.12)
    assert_same_errors(errors, standard_errors(result, rows, method="sandwich"), 0.25)


@pytest.mark.parametrize("method", ["information", "sandwich"])
def test_weights_count_as_repeats_in_any_source(method):
    weights = 1 + np.arange(500) % 3
    result = fit(X, 2, sample_weight=weights, init=TRUTH, tol=1e-12)
    repeated = standard_errors(result, X.repeat(weights, 0), method=method)
    for rows in X, da.from_array(X, chunks=300):
        errors = standard_errors(result, rows, sample_weight=weights, method=method)
        assert_same_errors(errors, repeated, 1e-5)


def test_what_a_stored_fit_held_fixed_has_no_error():
    result = fit(X, 2, init=TRUTH, fixed={"means": [1]}, reg_covar=1e-4)
    errors = standard_errors(pickle.loads(pickle.dumps(result)), X)
    assert (errors.means > 0).tolist() == [[True, True], [False, False]]
    assert "(fixed)" in str(result.summary(errors))


def test_a_mean_on_a_circle_has_no_radial_error():
    rows = np.random.default_rng(0).normal([1, 0], 0.1, (400, 2))
    result = fit(rows, 1, mean_manifold=Sphere(2), rng=0)
    assert_allclose(
        standard_errors(result, rows, mean_manifold=Sphere(2)).means, [[0, 0.005]], atol=5e-4
    )
    with pytest.raises(ValueError, match="Pass its mean_manifold"):
        standard_errors(result, rows)


def test_a_component_at_a_bound_has_no_errors_and_says_why():
    rows = np.r_[X.round(1), np.c_[np.full(60, 40), X[:60, 1]]]
    with pytest.warns(DegeneracyWarning):
        result = fit(rows, 3, rng=0)
    with pytest.warns(DegeneracyWarning, match=r"components \[2\] are at the bound"):
        errors = standard_errors(result, rows)
    assert np.isnan(errors.means).any(1).tolist() == [False, False, True]
    assert errors.weights[2] == pytest.approx(np.sqrt(60 * 500 / 560**3), rel=1e-3)


def test_errors_of_another_fit_are_refused():
    result = fit(X, 2, rng=0)
    with pytest.raises(ValueError, match="rows that were fitted"):
        standard_errors(result, X[1:])
    with pytest.raises(ValueError, match="not converged"):
        standard_errors(fit(X, 2, init=TRUTH, max_iter=0), X)
    with pytest.raises(ValueError, match="not in Dask"):
        standard_errors(result, da.from_array(X), method="bootstrap")
    apart = np.where(np.arange(500)[:, None] % 2 == [0, 1], X, np.nan)
    with pytest.raises(ValueError, match="never seen together"):
        standard_errors(fit(apart, 1), apart)


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
def test_the_ratio_test_rejects_too_few_components_and_no_more():
    rows = obvious.with_gaps(Mixture([0.5, 0.5], [0, 5], [1, 1]).sample(200, rng=0).round(1), 0.1)
    few, enough = (
        likelihood_ratio_test(rows, k, covariance_type="tied", n_draws=39, rng=0) for k in (1, 2)
    )
    assert few.p_value == 1 / 40
    assert few.statistic == pytest.approx(
        2
        * (
            fit(rows, 2, covariance_type="tied", rng=0).log_likelihood - fit(rows, 1).log_likelihood
        ),
        abs=1e-3,
    )
    assert enough.p_value > 0.1
    assert 0.5 < few.draws.mean() < 4
    with pytest.raises(ValueError, match="whole numbers"):
        likelihood_ratio_test(rows, 1, sample_weight=np.full(200, 0.5))


def test_the_summary_has_every_parameter_by_name():
    result = fit(rows := faithful(), 2, rng=0)
    errors = standard_errors(result, rows)
    frame = result.summary(errors).to_frame()
    assert len(frame) == 12
    row = frame.query("parameter == 'covariance' and component == 1").iloc[0]
    assert (row.column, row.other_column) == ("eruptions", "waiting")
    assert row.estimate == result.mixture.covariances[1, 0, 1]
    assert row.standard_error == errors.covariances[1, 0, 1]
    line = next(line for line in str(result.summary(errors)).splitlines() if "mean waiting" in line)
    assert line.split()[2:] == ["54.48", "(0.59)", "79.97", "(0.46)"]
    assert "standard_error" not in result.summary().to_frame()
