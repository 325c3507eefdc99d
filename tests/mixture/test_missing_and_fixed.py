import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import Mixture, fit
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, random_mixture

SOLVERS = ["lbfgs", "rcg", "rgd", "trust-regions", "em"]


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_missing_cell_gives_the_closed_form(solver):
    mixture = fit([[0, 0], [1, 2], [2, 2], [3, 4], [9, np.nan]], 1, solver=solver, tol=1e-9).mixture
    assert_allclose(mixture.means[0], [3, 3.8], atol=2e-3)
    assert_allclose(mixture.covariances[0], [[10, 12], [12, 14.6]], rtol=1e-3)


def test_the_default_gives_that_closed_form_too():
    mixture = fit([[0, 0], [1, 2], [2, 2], [3, 4], [9, None]], 1).mixture
    assert_allclose(mixture.means[0], [3, 3.8], atol=1e-3)
    assert_allclose(mixture.covariances[0], [[10, 12], [12, 14.6]], rtol=1e-3)


@pytest.mark.parametrize("kind", TYPES)
def test_the_fit_maximises_the_likelihood_of_the_observed_cells(kind):
    truth = random_mixture(2, 3, kind)
    X = obvious.with_gaps(truth.sample(4000, rng=0), 0.3)
    result = fit(X, 2, covariance_type=kind, rng=0)
    found = result.mixture
    assert result.log_likelihood == pytest.approx(obvious.logpdf(found, X).sum(), rel=1e-12)
    assert result.log_likelihood > obvious.logpdf(truth, X).sum()
    for shift, factor in [(0.02, 1), (-0.02, 1), (0, 1.02), (0, 0.98)]:
        nearby = Mixture(found.weights, found.means + shift, found.covariances * factor)
        assert obvious.logpdf(nearby, X).sum() < result.log_likelihood


def test_a_held_mean_is_exact_and_not_counted():
    result = fit([1, 2, 3], 1, init=Mixture([1], [0], [1]), fixed=["means"])
    assert result.mixture.means.item() == 0
    assert result.mixture.covariances.item() == pytest.approx(14 / 3)
    assert result.n_parameters == 1


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(
    "fixed",
    [
        {"weights": [0, 1, 2]},
        {"weights": [1]},
        {"means": [0, 2]},
        {"covariances": [1]},
        {"weights": [0, 1], "means": [1], "covariances": [0, 1, 2]},
        dict.fromkeys(["weights", "means", "covariances"], (0, 1, 2)),
    ],
)
def test_held_parameters_return_exactly_and_the_rest_are_optimal(kind, fixed):
    start = random_mixture(3, 2, kind, spread=3)
    X = obvious.with_gaps(1.1 * start.sample(400, rng=0), 0.05)
    options = {"init": start, "fixed": fixed, "sample_weight": np.arange(400) % 3}
    results = [fit(X, 3, solver=solver, **options) for solver in ("lbfgs", "em", "trust-regions")]
    for result in results:
        assert result.converged
        assert result.log_likelihood == pytest.approx(results[1].log_likelihood, abs=2e-3)
        assert result.mixture.weights.sum() == pytest.approx(1, abs=1e-12)
        for name in ("weights", "means", "covariances"):
            same = (getattr(result.mixture, name) == getattr(start, name)).reshape(3, -1).all(1)
            assert same[list(fixed.get(name, []))].all()
            assert name in fixed or not same.any()


def test_only_free_parameters_count():
    start = random_mixture(3, 2, spread=5)
    fixed = {"weights": [0], "means": [0, 1], "covariances": [2]}
    assert fit(start.sample(300, rng=0), 3, init=start, fixed=fixed).n_parameters == 1 + 2 + 6


def test_a_held_covariance_must_be_of_the_fitted_type():
    start = random_mixture(2, 2)
    with pytest.raises(ValueError, match="type 'diag'"):
        fit(start.sample(50, rng=0), 2, init=start, fixed="covariances", covariance_type="diag")
