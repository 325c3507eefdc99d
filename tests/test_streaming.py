import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

from riemgmm import Mixture
from riemgmm.mixture._covariance import FAMILIES
from riemgmm.sklearn import GaussianMixture
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, assert_same_mixture, iris, random_mixture, with_gaps
from tests.test_released import FOLDER, NAMES

pytestmark = pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")

TRUTH = random_mixture(3, 3, spread=3)
ROWS = TRUTH.sample(6000, rng=0)


@pytest.fixture
def short_start(monkeypatch):
    monkeypatch.setattr("riemgmm.mixture._stream.sample_size", lambda k, d: 200)


def model(k=3, **options):
    """One start for each fit, as the race is not on trial."""
    return GaussianMixture(k, **{"random_state": 0, "init_params": "kmeans", "n_init": 1} | options)


def fed(estimator, X, size, weights=None):
    for first in range(0, len(X), size):
        part = slice(first, first + size)
        estimator.partial_fit(X[part], sample_weight=None if weights is None else weights[part])
    return estimator


def raw_moments(mixture):
    """w·E[(x, 1)(x, 1)ᵀ] for each component."""
    means = np.c_[mixture.means, np.ones(mixture.n_components)]
    padded = np.pad(mixture.covariances, [(0, 0), (0, 1), (0, 1)])
    return mixture.weights[:, None, None] * (padded + means[:, :, None] * means[:, None])


@pytest.mark.parametrize("ridge", [None, 0.1])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_steps_are_online_em_on_plain_sums(ridge, gaps):
    estimator = model(reg_covar=ridge).fit(ROWS[:500])
    mixture, total, added = estimator.mixture_, 500, (ridge or 0) * np.eye(3)
    sums = raw_moments(Mixture(mixture.weights, mixture.means, mixture.covariances - added))
    for seed, X in enumerate(np.split(ROWS[500:600], [1, 40])):
        X, weights = with_gaps(X, gaps, seed), 1.0 + np.arange(len(X)) % 3
        X, weights = X[(some := ~np.isnan(X).all(1))], weights[some]
        # A ridge R charges each row ½tr(RΣ⁻¹).
        charged = mixture.weights * np.exp(
            -0.5 * np.trace(added @ np.linalg.inv(mixture.covariances), 0, 1, 2)
        )
        labeller = Mixture(charged / charged.sum(), mixture.means, mixture.covariances)
        frames = np.tile(np.eye(4), (3, 1, 1))
        frames[:, :3, :3], frames[:, :3, 3] = np.linalg.cholesky(mixture.covariances), mixture.means
        kept, total = (total / (total + weights.sum())) ** 2, total + weights.sum()
        sums = kept * sums + (1 - kept) * frames @ obvious.moments(labeller, X, weights) @ frames.mT
        means = sums[:, 3, :3] / sums[:, 3, 3:]
        spreads = sums[:, :3, :3] / sums[:, 3:, 3:] - means[:, :, None] * means[:, None]
        mixture = Mixture(sums[:, 3, 3], means, spreads + added)
        assert_same_mixture(estimator.partial_fit(X, sample_weight=weights).mixture_, mixture, 1e-9)
        assert estimator.lower_bound_ == pytest.approx(estimator.score(X, sample_weight=weights))
    assert (estimator.n_iter_, estimator.converged_) == (3, False)
    assert not hasattr(estimator, "result_")


@pytest.mark.usefixtures("short_start")
@pytest.mark.parametrize("kind", FAMILIES)
def test_a_sweep_ends_near_the_optimum_of_each_family(kind):
    X = with_gaps(ROWS[:3000], 0.05 * (kind[0] == "V"))
    streamed = fed(model(covariance_type=kind), X, 200)
    mixture, before = streamed.mixture_, streamed.score(X)
    Mixture(mixture.weights, mixture.means, mixture.covariances, kind)  # It checks the family.
    assert streamed.set_params(warm_start=True, tol=1e-3).fit(X).score(X) < before + 0.02


@pytest.mark.usefixtures("short_start")
@pytest.mark.parametrize("kind", ["full", "spherical"])
def test_single_rows_from_the_first_on(kind):
    X, estimator = ROWS[:300].copy(), model(covariance_type=kind)
    X[:3, 1] = np.nan
    for row in X:
        assert np.isfinite(estimator.partial_fit(row[None]).lower_bound_)
    assert estimator.score(X) > model(covariance_type=kind).fit(X).score(X) - 0.05


def test_memory_does_not_grow_and_no_rows_stay():
    estimator = fed(model(), ROWS[:3000], 1000)
    size = len(pickle.dumps(estimator))
    assert len(pickle.dumps(fed(estimator, ROWS[3000:], 100))) == size < 6000


@pytest.mark.parametrize("cut", [1000, 3000])
def test_a_pickle_goes_on_alike_and_shares_nothing_with_the_caller(cut):
    X = ROWS[:cut].copy()
    estimator = model().partial_fit(X)
    other = pickle.loads(pickle.dumps(estimator))
    X[...] = 0
    assert fed(estimator, ROWS[cut:], 700).mixture_ == fed(other, ROWS[cut:], 700).mixture_


@pytest.mark.usefixtures("short_start")
def test_the_units_of_the_columns_and_of_the_weights_do_not_matter():
    scales, offsets = np.array([1e-9, 1, 1e12]), np.array([0, 1e6, 0])
    start = {"means_init": TRUTH.means, "tol": 1e-12}
    plain = fed(model(**start), ROWS[:1000], 200)
    start["means_init"] = TRUTH.means * scales + offsets
    other = fed(model(**start), ROWS[:1000] * scales + offsets, 200, np.full(1000, 1e-30))
    assert_allclose((other.means_ - offsets) / scales, plain.means_, atol=1e-5)
    assert_allclose(other.covariances_ / np.outer(scales, scales), plain.covariances_, atol=1e-5)


@pytest.mark.usefixtures("short_start")
@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("begin", ["partial_fit", "fit"])
def test_variances_stay_at_the_floor(kind, begin):
    flags = np.random.default_rng(0).integers(2, size=400)
    X = np.c_[1e-5 * flags, ROWS[:400, 0] + 50 * flags]
    estimator = getattr(model(2, covariance_type=kind), begin)(X[:300])
    for size in (1, 50):
        variances = fed(estimator, X[300:350], size).mixture_.covariances[:, 0, 0]
        assert_allclose(variances, 1e-10 / (2 * np.pi), rtol=1e-3)


@pytest.mark.usefixtures("short_start")
def test_a_column_that_was_constant_gets_its_floor_once_it_varies():
    X = np.c_[ROWS[:260, 0], np.zeros((260, 2))]
    X[210, 1], X[200:, 2] = 1, 1e-9 * ROWS[:60, 1]
    estimator = fed(model(1, covariance_type="diag").partial_fit(X[:200]), X[200:], 1)
    assert 1 / (2 * np.pi) <= estimator.covariances_[0, 1] < 0.17
    assert estimator.covariances_[0, 2] < 1e-16


@pytest.mark.parametrize("kind", ["spherical", "full", "VEE"])
def test_a_constant_column_counts_for_nothing_until_it_varies(kind):
    X = np.c_[np.full(400, 7), ROWS[:400]]
    options = {"covariance_type": kind, "tol": 1e-12}
    plain, ours = (fed(model(**options).fit(Y[:300]), Y[300:], 50) for Y in (X[:, 1:], X))
    assert_same_mixture(ours.mixture_.marginal([1, 2, 3]), plain.mixture_, 1e-5)
    assert_allclose(ours.mixture_.covariances[:, 0, 0], 1e-6)
    if kind == "spherical":
        assert_allclose(ours.covariances_, plain.covariances_, 1e-5)
    ours.partial_fit(np.c_[7 + ROWS[400:800, 2], ROWS[:400]])
    assert ours.mixture_.covariances[:, 0, 0].min() > 0.1


def test_fixed_parameters_hold():
    start = {"means_init": TRUTH.means, "weights_init": TRUTH.weights}
    estimator = fed(model(fixed=["means"], **start), ROWS, 1500)
    assert (estimator.means_ == TRUTH.means).all()
    assert_allclose(estimator.covariances_, TRUTH.covariances, atol=0.2)


def test_assigned_attributes_are_where_it_goes_on_from():
    fitted, built = model().partial_fit(ROWS), model()
    for estimator in (fitted, built):
        estimator.weights_, estimator.means_ = TRUTH.weights[::-1], TRUTH.means[::-1]
        estimator.covariances_ = TRUTH.covariances[::-1]
        assert_allclose(estimator.partial_fit(ROWS[:5]).means_, TRUTH.means[::-1], atol=0.05)


def test_equal_rows_keep_the_variance_of_a_constant():
    estimator = GaussianMixture(3, covariance_type="VEV", random_state=0).fit(X := np.ones((20, 2)))
    assert_allclose(np.linalg.eigvalsh(fed(estimator, X, 5).covariances_), 1e-6)


def test_an_equal_shape_does_not_fall_through_the_floor():
    X = np.random.default_rng(0).integers(3, size=(100, 2))
    estimator = model(1, covariance_type="VEI").fit(X)
    estimator.partial_fit(X[:1], sample_weight=[1e9])
    assert estimator.covariances_.min() > 0.99 / (2 * np.pi)


def test_an_assigned_variance_is_raised_to_the_floor():
    estimator = model(1, covariance_type="diag").fit(np.arange(200)[:, None] % 2)
    estimator.covariances_ = np.array([[1e-4]])
    assert estimator.partial_fit([[0]]).covariances_[0, 0] >= 1 / (2 * np.pi)


def test_fit_starts_afresh():
    streamed = model().partial_fit(ROWS[:300] + 9)
    ours, fresh = (each.fit(ROWS[:200]).partial_fit(ROWS[:9]) for each in (streamed, model()))
    assert ours.mixture_ == fresh.mixture_


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("kind", TYPES)
def test_a_released_estimator_goes_on(kind):
    import pandas as pd

    estimator = pickle.loads((FOLDER / "objects.pickle").read_bytes())[kind]["estimator"]
    before, rows = estimator.means_, pd.DataFrame(estimator.sample(5)[0], columns=NAMES)
    assert 0 < abs(estimator.partial_fit(rows).means_ - before).max() < 0.5
    assert estimator.mixture_.column_names == NAMES


def test_rows_that_do_not_count_change_nothing():
    estimator = model().partial_fit(iris())
    before = estimator.mixture_
    estimator.partial_fit(np.full((2, 4), np.nan)).partial_fit(iris(), sample_weight=[0] * 150)
    assert estimator.mixture_ is before
    with pytest.raises(ValueError, match="no row with a value"):
        clone(estimator).partial_fit(np.full((2, 4), np.nan))


@pytest.mark.parametrize(
    ("X", "weights", "changes", "message"),
    [
        ([[np.inf, 0, 0]], None, {}, "infinity"),
        ([[0, 0]], None, {}, "2 features"),
        ([[0, 0, 0]], [-1], {}, "not negative"),
        ([[0, 0, 0]], [1, 1], {}, "sample_weight"),
        ([[0, 0, 0]], None, {"n_components": 2}, "Start afresh"),
    ],
)
def test_a_bad_batch_is_refused_and_leaves_no_trace(X, weights, changes, message):
    estimator = model().partial_fit(ROWS[:100])
    expected = copy.deepcopy(estimator).partial_fit(ROWS[:5]).mixture_
    with pytest.raises(ValueError, match=message):
        estimator.set_params(**changes).partial_fit(X, sample_weight=weights)
    assert estimator.set_params(n_components=3).partial_fit(ROWS[:5]).mixture_ == expected
