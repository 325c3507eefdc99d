"""Criteria and scores, for weights of any scale, empty rows and very distant rows."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import Mixture, fit, select
from riemgmm.mixture._distribution import scoring
from riemgmm.sklearn import GaussianMixture
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, faithful, random_mixture

X = faithful().to_numpy()


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl"])
def test_equal_weights_that_sum_to_one_choose_as_no_weights_do(criterion):
    options = {"covariance_types": "full", "criterion": criterion, "rng": 0}
    plain, tiny = (
        select(X, [1, 2], sample_weight=w, **options) for w in (None, np.full(272, 1 / 272))
    )
    for key in (criterion, "penalty"):
        assert_allclose(*([row[key] for row in each.table] for each in (plain, tiny)), atol=1e-3)


@pytest.mark.parametrize("factor", [1e-200, 1e-3, 1, 10])
def test_criteria_count_at_least_the_effective_rows(factor):
    weights = np.random.default_rng(0).uniform(0.1, 1, 272)
    n = max(factor * weights.sum(), weights.sum() ** 2 / (weights @ weights))
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=factor * weights)
    deviance = -2 * n * np.average(obvious.logpdf(model.mixture_, X), weights=weights)
    for bic, aic in [
        (model.result_.bic, model.result_.aic),
        (model.bic(X, factor * weights), model.aic(X, factor * weights)),
    ]:
        assert (bic, aic) == pytest.approx((deviance + 11 * np.log(n), deviance + 22))


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("n", [60, 8000])
@pytest.mark.parametrize("source", [np.asarray, lambda rows: da.from_array(rows, (5000, 2))])
def test_empty_rows_change_nothing(kind, n, source):
    rows = random_mixture(2, 2, kind).sample(n, rng=0)
    padded = np.insert(rows, np.arange(2 * n) // 3, np.nan, axis=0)
    plain, found = (fit(each, 2, covariance_type=kind, rng=0) for each in (rows, source(padded)))
    assert found.n_observations == n
    assert found.bic == pytest.approx(plain.bic, abs=1e-3)
    assert found.history[-1].cost == pytest.approx(plain.history[-1].cost, abs=1e-6)


def test_empty_rows_change_no_fold():
    options = {"covariance_types": "full", "criterion": "held_out", "rng": 0}
    padded = np.insert(X, np.arange(200), np.nan, axis=0)
    plain, found = (select(rows, 2, **options).table[0]["held_out"] for rows in (X, padded))
    assert found == pytest.approx(plain)


def test_empty_rows_change_no_score_of_the_estimator():
    padded = np.r_[X, np.full((500, 2), np.nan)]
    model = GaussianMixture(2, random_state=0).fit(padded)
    assert (model.bic(padded), model.score(padded)) == pytest.approx((model.bic(X), model.score(X)))
    assert_allclose(model.predict_proba(padded)[-1], model.weights_)
    with pytest.raises(ValueError, match="at least 2 rows"):
        fit(padded[271:], 2)


@pytest.mark.parametrize("copies", [1, 5000])
def test_a_row_whose_squared_distance_overflows(copies):
    mixture = Mixture([0.5, 0.5, 0], [0, 0, 0], [1e-120, 4e-120, 1])
    rows = np.tile([1e99, 0], copies)
    assert mixture.logpdf(rows)[-2] == -np.inf
    assert mixture.responsibilities(rows)[-2].tolist() == [0, 1, 0]
    assert mixture.predict(rows)[-2:].tolist() == [1, 0]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("copies", [1, 3000])
def test_a_distant_row_goes_to_the_nearer_of_equal_components(kind, copies):
    mixture = Mixture([0.5, 0.5], [[0, 0], [3, 1]], [np.eye(2)] * 2, kind)
    rows = np.tile([[1e17, 0], [-1e17, 0], [1e17, np.nan], [1e99, -1e99]], (copies, 1))
    assert mixture.predict(rows)[-4:].tolist() == [1, 0, 1, 1]
    assert mixture.impute(rows)[-2, 1] == mixture.conditional(0, 1e17).mean.item() == 1


@pytest.mark.parametrize("kind", TYPES)
def test_the_formula_for_distant_rows_is_exact_for_near_ones(kind, monkeypatch):
    monkeypatch.setattr(scoring, "DISTANT", 1)
    mixture = random_mixture(4, 3, kind)
    rows = obvious.with_gaps(mixture.sample(200, rng=0), 0.3)
    assert_allclose(
        mixture.responsibilities(rows), obvious.responsibilities(mixture, rows), atol=1e-12
    )
