"""A mixture of Student-t components, or with a background, as a distribution."""

import json
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from riemgmm import Mixture, fit, plot
from tests.mixture.obvious import random_mixture
from tests.mixture.test_messy_rows import varied

FAMILIES = pytest.mark.parametrize(
    ("degrees", "rest"), [([9, 14], 0), (None, 0.3), ([10, np.inf], 0.1)], ids=["t", "box", "both"]
)


@FAMILIES
@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
def test_a_conditional_is_the_joint_over_the_marginal(degrees, rest, kind):
    mixture = varied(random_mixture(2, 4, kind), degrees, rest)
    X = mixture.sample(8, 0)
    for row in X:
        given = mixture.conditional([3, 1], row[[3, 1]])
        ratio = mixture.logpdf([row]) - mixture.marginal([1, 3]).logpdf([row[[1, 3]]])
        assert_allclose(given.logpdf([row[[0, 2]]]), ratio)
        assert_allclose(mixture.regress([3, 1], [row[[3, 1]]]), [given.mean])
        assert_allclose(mixture.impute([row * [np.nan, 1, np.nan, 1]])[0, ::2], given.mean)


@FAMILIES
def test_samples_have_the_stated_moments_and_law(degrees, rest):
    mixture = varied(random_mixture(2, 3), degrees, rest)
    X, labels = mixture.sample(300_000, 0, return_labels=True)
    assert_allclose(X.mean(0), mixture.mean, atol=0.02)
    assert_allclose(np.cov(X.T), mixture.covariance, rtol=0.015, atol=0.05)
    assert (labels == -1).mean() == pytest.approx(rest, abs=0.003)
    assert stats.kstest(X[:50_000, 1], mixture.marginal(1).cdf).pvalue > 0.01


@FAMILIES
def test_quantiles_invert_the_distribution_function(degrees, rest):
    column = varied(random_mixture(2, 1), degrees, rest)
    q = np.r_[1e-12, np.linspace(0.01, 0.99, 30)]
    assert_allclose(column.cdf(column.quantile(q)), q, rtol=1e-9, atol=1e-16)
    assert column.quantile([0, 1]).tolist() == [-np.inf, np.inf]


def test_moments_that_do_not_exist_are_not_reported():
    cauchy, heavy = (Mixture([1], [0], [1], degrees_of_freedom=degrees) for degrees in (1, 2))
    assert np.isnan(cauchy.mean).all()
    assert (heavy.mean.item(), heavy.covariance.item()) == (0, np.inf)
    assert cauchy.quantile(0.75) == pytest.approx(1)


@FAMILIES
def test_saving_keeps_the_family(degrees, rest, tmp_path):
    mixture, path = varied(random_mixture(2, 3), degrees, rest), tmp_path / "model.json"
    mixture.save(path)
    assert Mixture.load(path) == pickle.loads(pickle.dumps(mixture)) == mixture
    assert mixture != varied(random_mixture(2, 3), 5, rest)
    record = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert record["version"] == 2
    for damage in {"version": 1}, {"degrees_of_freedom": [-1, 2]}, {"background_weight": 0.9}:
        path.write_text(json.dumps(record | damage))
        with pytest.raises(ValueError, match="damaged"):
            Mixture.load(path)


def test_a_table_of_errors_is_matched_by_name():
    rng = np.random.default_rng(0)
    X, errors = (
        pd.DataFrame(rng.random((99, 2)) * size, columns=["a", "b"]) for size in (9, [1, 0])
    )
    mixture = fit(X, 1, errors=errors[["b", "a"]]).mixture
    assert mixture == fit(X, 1, errors=errors.to_numpy()).mixture
    assert mixture.denoise(X[["b", "a"]], errors)["b"].to_numpy() == pytest.approx(X["b"])
    with pytest.raises(ValueError, match="ambiguous"):
        mixture.logpdf(X[["b", "a"]], errors=errors.to_numpy())


@pytest.mark.parametrize("d", [1, 2, 3])
def test_plots_show_the_background(d):
    mixture = varied(random_mixture(2, d), 1, 0.3)
    X = mixture.sample(200, 0)
    for draw in plot.mixture, plot.uncertainty:
        figure = np.ravel(draw(mixture, X))[0].figure
        assert "background: 30.0%" in [text.get_text() for text in figure.findobj(plt.Text)]
    assert [bar.get_height() for bar in plot.weights(mixture).patches][-1] == 0.3
    assert np.isfinite(plot.profiles(mixture).get_ylim()).all()
    plt.close("all")
