import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from riemgmm import Mixture, fit
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, faithful, random_mixture

PAIR = Mixture([0.5, 0.5], [-1, 1], [1, 1])


def test_a_mixture_written_by_hand_can_be_scored():
    assert PAIR.logpdf([0]) == pytest.approx([-1.4189385332])
    assert PAIR.pdf([0]) == pytest.approx([stats.norm.pdf(1)])
    assert PAIR.logpdf([]).shape == (0,)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("n", "gaps"), [(1, 0), (5000, 0), (5000, 0.3)])
def test_scoring_matches_scipy(kind, n, gaps):
    mixture = random_mixture(5, 4, kind)
    X = obvious.with_gaps(3 * mixture.sample(n, rng=0), gaps)
    assert_allclose(mixture.logpdf(X), obvious.logpdf(mixture, X), rtol=1e-11, atol=1e-11)
    assert_allclose(mixture.responsibilities(X), obvious.responsibilities(mixture, X), atol=1e-11)
    assert (mixture.predict(X) == obvious.log_joint(mixture, X).argmax(1)).all()


def test_a_component_of_no_weight_takes_no_rows():
    mixture = Mixture([1, 0], [0, 100], [1, 1])
    X = np.linspace(0, 100, 2000)
    assert_allclose(mixture.logpdf(X), stats.norm.logpdf(X))
    assert not mixture.responsibilities(X)[:, 1].any()


@pytest.mark.parametrize("kind", TYPES)
def test_samples_have_the_right_moments_in_any_prefix(kind):
    mixture = random_mixture(3, 2, kind)
    X, labels = mixture.sample(200_000, rng=0, return_labels=True)
    assert_allclose(X.mean(0), mixture.mean, atol=0.02)
    assert_allclose(np.cov(X.T), mixture.covariance, atol=0.04)
    assert_allclose(np.cov(X[labels == 1].T), mixture.covariances[1], atol=0.04)
    assert_allclose(np.bincount(labels[:2000]) / 2000, mixture.weights, atol=0.04)
    assert (mixture.sample(5, rng=1) == mixture.sample(5, rng=1)).all()
    assert (mixture.sample(5) != mixture.sample(5)).all()


@pytest.mark.parametrize("kind", TYPES)
def test_the_joint_is_the_marginal_times_the_conditional(kind):
    mixture = random_mixture(3, 4, kind)
    X = mixture.sample(3, rng=0)
    expected = mixture.regress([3, 1], X[:, [3, 1]])
    for row, mean in zip(X, expected, strict=True):
        conditional = mixture.conditional([3, 1], row[[3, 1]])
        product = mixture.marginal([3, 1]).logpdf([row[[3, 1]]]) + conditional.logpdf([row[[0, 2]]])
        assert product == pytest.approx(obvious.logpdf(mixture, row[None]))
        assert conditional.covariance_type == kind
        assert_allclose(conditional.mean, mean)


@pytest.mark.parametrize("kind", TYPES)
def test_impute_gives_conditional_means(kind):
    mixture = random_mixture(3, 4, kind)
    X = obvious.with_gaps(mixture.sample(200, rng=0), 0.4)
    components = list(zip(mixture.means, mixture.covariances, strict=True))
    expected = [
        shares @ [obvious.completed(*component, row)[0] for component in components]
        for row, shares in zip(X, obvious.responsibilities(mixture, X), strict=True)
    ]
    filled = mixture.impute(X)
    assert_allclose(filled, expected, atol=1e-10)
    assert (filled == X)[~np.isnan(X)].all()
    assert np.isnan(X).any()


def test_waiting_time_given_an_eruption():
    mixture = fit(faithful(), 2, rng=0).mixture
    assert mixture.conditional("eruptions", 3).mean == pytest.approx([71.318], abs=1e-3)
    near, far = mixture.regress(["eruptions"], [3, 1000]).ravel()
    assert near == pytest.approx(71.318, abs=1e-3)
    assert np.isfinite(far)
    assert mixture.conditional([0], {"eruptions": 1000}).mean == pytest.approx([far])
    assert mixture.conditional([0], 3).column_names == ("waiting",)


def test_frames_are_matched_by_name():
    frame = faithful()
    mixture, swapped = fit(frame, 2, rng=0).mixture, frame[["waiting", "eruptions"]].copy()
    assert (mixture.logpdf(swapped) == mixture.logpdf(frame.to_numpy())).all()
    restarted = fit(swapped, 2, init=mixture, max_iter=0).mixture
    assert_allclose(restarted.logpdf(frame), mixture.logpdf(frame))
    swapped.iloc[0, 0] = np.nan
    filled = mixture.impute(swapped)
    assert filled.iloc[0, 0] == pytest.approx(mixture.regress("eruptions", [3.6]).item())
    pd.testing.assert_frame_equal(filled[1:], swapped[1:])
    with pytest.raises(ValueError, match=r"needs \['eruptions', 'waiting'\]"):
        mixture.predict(frame.rename(columns={"waiting": "wait"}))


def test_frames_without_names_are_matched_by_label_too():
    frame = pd.DataFrame(faithful().to_numpy())
    mixture = fit(frame[[1, 0]], 2, rng=0).mixture
    assert (mixture.logpdf(frame[[1, 0]]) == mixture.logpdf(frame)).all()
    with pytest.raises(ValueError, match="both a position and a label"):
        mixture.marginal(0)
    with pytest.raises(ValueError, match="no names"):
        fit(frame, 2, rng=0).mixture.logpdf(frame[[1, 0]])


def test_a_series_of_another_name_is_refused():
    with pytest.raises(ValueError, match="needs"):
        fit(faithful(), 2, rng=0).mixture.regress("eruptions", faithful().waiting)


@pytest.mark.parametrize("mixture", [PAIR, Mixture([0.2, 0.7, 0.1], [-1e6, 0, 3], [1e-6, 1, 1e4])])
def test_quantiles_invert_the_cdf(mixture):
    x = np.linspace(-3, 3, 7)
    parts = stats.norm.cdf(x[:, None], mixture.means.T, np.sqrt(mixture.covariances.ravel()))
    assert_allclose(mixture.cdf(x), parts @ mixture.weights)
    levels = np.array([[1e-200, 1e-9, 0.1], [0.5, 0.9, 1 - 1e-9]])
    assert_allclose(mixture.cdf(mixture.quantile(levels)), levels, rtol=1e-6)
    assert mixture.quantile([0, 1]).tolist() == [-np.inf, np.inf]
    assert np.ndim(mixture.quantile(0.3)) == 0


def test_a_mixture_is_immutable():
    means = np.array([-1.0, 1.0])
    mixture = Mixture([0.5, 0.5], means, [1, 1])
    means[0] = 5
    for copy in (mixture, pickle.loads(pickle.dumps(mixture))):
        assert copy == PAIR
        with pytest.raises(ValueError, match="read-only"):
            copy.covariances[0] = 1
        with pytest.raises(AttributeError, match="immutable"):
            copy.means = means


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Mixture([0.5, 0.4], [0, 1], [1, 1]), "sum to 1"),
        (lambda: Mixture([1.5, -0.5], [0, 1], [1, 1]), "not be negative"),
        (lambda: Mixture([1], [0, 1], [1, 1]), "weights must have shape"),
        (lambda: Mixture([1], [np.nan], [1]), "means holds NaN"),
        (lambda: Mixture([1], [[0, 0]], [[1, 1]]), r"shape \(1, 2, 2\)"),
        (lambda: Mixture([1], [[0, 0]], [[[1, 2], [2, 1]]]), "0 is not positive definite"),
        (lambda: Mixture([1], [[0, 0]], [[[1, 0.5], [0, 1]]]), "symmetric"),
        (lambda: Mixture([0.5, 0.5], [0, 1], [1, 2], "tied"), "type 'tied'"),
        (lambda: Mixture([1], [0], [1], column_names=["a", "b"]), "1 different names"),
        (lambda: PAIR.logpdf([[1, 2]]), "1 columns, but has 2"),
        (lambda: PAIR.predict([1, np.nan, np.inf]), "infinity"),
        (lambda: PAIR.sample(-1), "n must be"),
        (lambda: PAIR.quantile(95), "between 0 and 1"),
        (lambda: PAIR.conditional(0, 1), "none is left"),
        (lambda: PAIR.marginal("x"), "no column 'x'"),
        (lambda: PAIR.marginal([0, 0]), "each once"),
        (lambda: random_mixture(2, 2).logpdf([1, 2]), "single row"),
        (lambda: random_mixture(2, 2).cdf(0), "marginal"),
        (lambda: random_mixture(2, 2).conditional(0, [1, 2]), "use regress"),
    ],
)
def test_misuse_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
