"""The resolution bound, the pseudo-rows and the marginal likelihood, against their formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import entr
from scipy.stats import invwishart, multivariate_normal

from riemgmm import Mixture, fit, select
from riemgmm.mixture._data.resolution import Resolution
from riemgmm.mixture._model.pseudo_rows import PseudoRows
from riemgmm.mixture._search import evidence
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, assert_same_mixture, iris, random_mixture
from tests.mixture.test_fit import SOLVERS
from tests.mixture.test_pass import penalised

pytestmark = pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
R = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("values", "step"),
    [
        (R.normal(size=500), 0),
        (R.normal(size=250).repeat(2), 0),
        (R.normal(size=500).round(1), 0.1),
        (R.normal(size=500).round(1).astype(np.float32), 0.1),
        (np.r_[np.zeros(99), 5], 5),
        (np.r_[R.integers(2, size=99), 999999], 1),
        (np.r_[R.integers(1, 6, size=190), np.full(10, 2.98)], 1),
        (np.r_[R.integers(5, size=50) * 0.1, 0.1 + 0.2, np.nan], 0.1),
    ],
    ids=["continuous", "pairs", "rounded", "float32", "rare", "stray", "imputed", "inexact"],
)
def test_the_step_of_a_column(values, step):
    found = Resolution(values.astype(float)[:, None], np.full(len(values), 1 / len(values)))
    assert found.steps(len(values)).item() == pytest.approx(step, rel=0.03)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("d", [1, 2, 12])
def test_the_bound_lifts_only_the_variances_near_it(solver, d):
    rng = np.random.default_rng(d)
    X = 3.0 * (rng.random((400, d)) < np.linspace(0.02, 0.5, d)) + 6 * rng.integers(
        2, size=(400, 1)
    ) * (d > 1)
    floor = 9 / (2 * np.pi)
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(X.T, bias=True)))
    start = Mixture([1], [np.ones(d)], [5 * np.eye(d)])
    result = fit(X, 1, init=start, solver=solver, tol=1e-12)
    expected = (axes * np.maximum(values, floor + values / 3)) @ axes.T
    assert_allclose(result.mixture.covariances[0], expected, atol=1e-9)
    assert result.degenerate.all()


@pytest.mark.parametrize("kind", TYPES)
def test_a_fit_that_needs_no_penalty_is_exactly_the_maximum_likelihood_one(kind):
    result = fit(iris(), 3, covariance_type=kind, tol=1e-13, rng=0)
    found = result.mixture
    assert result.history[-1].cost == pytest.approx(-result.log_likelihood / 150, rel=1e-13)
    assert_same_mixture(found, Mixture(*obvious.em_step(found, iris())), 1e-7)


def test_spikes_on_a_grid_gain_nothing_however_many_rows():
    values = np.arange(-4.0, 5)
    counts = np.rint(1e5 * np.exp(-0.5 * (values / 1.2) ** 2))
    selection = select(values, [1, 9], sample_weight=counts, covariance_types="full", rng=0)
    one, spikes = selection.table
    assert spikes["bic"] < one["bic"]
    assert one["chosen"]


@pytest.mark.parametrize("rows", range(1, 9))
def test_a_small_component_borrows_the_rows_that_it_lacks(rows):
    rng = np.random.default_rng(rows)
    bulk, few = rng.normal(size=(400, 3)) * [1, 2, 3], rng.normal(size=(rows, 3)) + 1000
    result = fit(np.r_[bulk, few], 2, rng=0)
    pooled = np.diag(400 * bulk.var(0) + rows * few.var(0)) / (400 + rows)
    scatter, borrowed = (few - few.mean(0)).T @ (few - few.mean(0)), 7 * max(1 - rows / 7, 0) ** 2
    assert_allclose(
        result.mixture.covariances[1], (scatter + borrowed * pooled) / (rows + borrowed), atol=1e-8
    )
    assert result.degenerate.tolist() == [False, rows < 7]


@pytest.mark.parametrize("least", [1, 2])
def test_rows_are_counted_with_repeats_at_any_scale_of_the_weights(least):
    rng = np.random.default_rng(0)
    X = np.r_[rng.normal(size=(100, 4)), rng.normal(size=(2, 4)) + 100]
    counts = least + np.arange(102) % 2
    repeated = fit(X.repeat(counts, 0), 2, rng=0)
    assert repeated.degenerate[1]
    for factor in (1, 1e-7, 1e7):
        assert_same_mixture(
            fit(X, 2, sample_weight=factor * counts, rng=0).mixture, repeated.mixture, 1e-8
        )


@pytest.mark.parametrize("solver", SOLVERS)
def test_solvers_agree_where_a_small_component_shares_its_rows(solver):
    rng = np.random.default_rng(1)
    X = np.r_[rng.normal(size=(100, 3)), 0.5 * rng.normal(size=(3, 3)) + 2.2]
    start = Mixture([0.97, 0.03], [[0, 0, 0], [2.2] * 3], [np.eye(3), np.eye(3) / 2])
    found, default = (fit(X, 2, init=start, solver=name, tol=1e-9) for name in (solver, "lbfgs"))
    assert found.converged
    assert found.degenerate[1]
    assert found.history[-1].cost == pytest.approx(default.history[-1].cost, abs=1e-8)


def test_a_histogram_fits_as_its_rows_even_when_normalised():
    X = Mixture([0.95, 0.05], [0, 8], [2, 1]).sample(5000, rng=0).round()
    values, counts = np.unique(X, return_counts=True)
    expected = fit(X, 2, rng=0)
    assert not expected.degenerate.any()
    for weights in (counts, counts / counts.sum()):
        assert_same_mixture(
            fit(values, 2, sample_weight=weights, rng=0).mixture, expected.mixture, 1e-5
        )


@pytest.mark.parametrize("how", ["tiled", "rounded weights", "one light row"])
def test_duplication_does_not_pass_for_more_rows(how):
    rng = np.random.default_rng(0)
    X, fresh = np.split(10 * rng.normal(size=(560, 40)), [60])
    weights = {
        "rounded weights": rng.uniform(0.5, 2, 60).round(2),
        "one light row": np.r_[0.01, np.ones(59)],
    }
    rows = np.tile(X, (5, 1)) if how == "tiled" else X
    assert fit(rows, 3, sample_weight=weights.get(how), rng=0).mixture.logpdf(fresh).mean() > -200


def test_select_finds_no_spikes_in_a_bootstrap_sample():
    for seed, kinds in enumerate([None, TYPES, TYPES, TYPES]):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 2)) + 8 * (np.arange(300) % 3)[:, None]
        best = select(rng.choice(X, 300), covariance_types=kinds, rng=0).best
        assert best.mixture.covariances.diagonal(0, 1, 2).min() > 0.01


def test_rows_that_lack_a_few_of_many_cells_are_still_rows():
    X = np.random.default_rng(0).multivariate_normal(np.zeros(30), 0.95 + 0.05 * np.eye(30), 450)
    assert not fit(obvious.with_gaps(X, 0.1), 1).degenerate.any()


def test_the_marginal_likelihood_is_that_of_bayes_rule(monkeypatch):
    """p(rows) = p(rows | Σ)·p(Σ)/p(Σ | rows) at any Σ, for contrasts that do not see the mean."""
    monkeypatch.setattr(evidence, "STRENGTHS", np.full((1, 1, 1, 1, 1), 2.0))
    mixture, pooled = random_mixture(2, 3, spread=50), np.array([1.0, 2, 3])
    X, labels = mixture.sample(14, rng=0, return_labels=True)
    objective = penalised(X, mixture, pseudo_rows=PseudoRows(14, lambda: pooled[None]))
    expected = (
        np.log(mixture.weights[labels]).sum() + entr(obvious.responsibilities(mixture, X)).sum()
    )
    for rows in (X[labels == 0], X[labels == 1]):
        contrasts = np.linalg.svd(np.ones((1, len(rows))))[2][1:] @ rows
        prior = invwishart(6, 2 * np.diag(pooled))
        posterior = invwishart(6 + len(contrasts), prior.scale + contrasts.T @ contrasts)
        expected += multivariate_normal(np.zeros(3)).logpdf(contrasts).sum()
        expected += prior.logpdf(np.eye(3)) - posterior.logpdf(np.eye(3))
    found = evidence.log_evidence(objective, objective.e_step(mixture._parameters))
    assert 14 * found == pytest.approx(expected)


def test_reg_covar_takes_one_value_for_each_column():
    frame = pd.DataFrame(iris(), columns=list("abcd")).assign(same=1.0)
    ridge = {"same": 0.5, "d": 0.4, "c": 0.0, "b": 0.2, "a": 0.1}
    expected = np.cov(frame.T, bias=True) + np.diag([0.1, 0.2, 0, 0.4, 0.5])
    for reg_covar in (ridge, pd.Series(ridge), [0.1, 0.2, 0, 0.4, 0.5]):
        assert_allclose(
            fit(frame, 1, reg_covar=reg_covar).mixture.covariances[0], expected, atol=1e-12
        )
    with pytest.raises(ValueError, match="one for each of the 5 columns"):
        fit(frame, 1, reg_covar=[0.1, 0.2])
