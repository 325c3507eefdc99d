import os
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riemgmm import DegeneracyWarning, Mixture, fit
from tests.mixture.obvious import TYPES, agreement, faithful, iris, with_gaps


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def flagged(X, k, message, **options):
    with pytest.warns(DegeneracyWarning, match=message) as caught:
        result = fit(X, k, rng=0, **options)
    assert len(caught) == 1
    assert result.converged
    return result


def test_tiny_units_keep_the_clusters():
    X = faithful() * 1e-5
    result = fit(X, 2, rng=0)
    assert np.bincount(result.mixture.predict(X)).tolist() == [97, 175]
    assert result.log_likelihood + X.size * np.log(1e-5) == pytest.approx(-1130.264, abs=1e-3)


@pytest.mark.parametrize("kind", TYPES)
def test_a_change_of_units_only_changes_the_units(kind):
    scale = np.full(4, 1e-8) if kind == "spherical" else np.array([1e-8, 1e8, 1, 1e3])
    shift = scale * [1e4, 0, -1e6, 5]
    options = {"covariance_type": kind, "init": "whitened", "rng": 0}  # Others see the units.
    plain, moved = (fit(X, 3, **options).mixture for X in (iris(), iris() * scale + shift))
    default = fit(iris() * scale + shift, 3, covariance_type=kind, rng=0)
    assert default.log_likelihood > moved.logpdf(iris() * scale + shift).sum() - 0.5
    assert_allclose(moved.weights, plain.weights, atol=1e-6)
    assert_allclose((moved.means - shift) / scale, plain.means, atol=1e-6)
    assert_allclose(moved.covariances / np.outer(scale, scale), plain.covariances, atol=1e-6)


def test_a_loud_noise_column_does_not_hide_the_clusters(rng):
    labels = np.arange(400) % 2
    X = rng.normal(size=(400, 2)) + np.outer(labels, [8, 0])
    assert agreement(fit(X * [1, 1000], 2, rng=0).mixture.predict(X * [1, 1000]), labels) == 1


@pytest.mark.parametrize("kind", TYPES)
def test_a_large_offset_loses_no_digits(kind, rng):
    X = rng.normal(5000, 0.5, (400, 1))
    for shifted in (X.astype(np.float32), X + 1e8):
        variance = fit(shifted, 1, covariance_type=kind).mixture.covariances.item()
        assert variance == pytest.approx(0.24756, abs=1e-5)


@pytest.mark.parametrize("n", [200, 20_000])
@pytest.mark.parametrize(("far", "stray"), [(1e8, None), (10, 999999), (10, 1e20)])
def test_distant_values_do_not_inflate_variances(n, far, stray, rng):
    clusters = rng.normal(size=(2, n)) + np.array([[0], [far]])
    if stray is None:
        result = fit(clusters.ravel(), 2, rng=0)
    else:
        result = flagged(np.append(clusters, stray), 3, r"\[2\] have too few")
        assert result.degenerate.tolist() == [False, False, True]
    assert_allclose(result.mixture.covariances.ravel()[:2], clusters.var(1), rtol=1e-3)


def test_dependent_columns_are_named(rng):
    frame = pd.DataFrame(rng.normal(size=(300, 3)) * 1e6, columns=["a", "free", "b"])
    result = flagged(frame.assign(sum=frame.a + frame.b), 3, "columns 'a', 'b', 'sum':")
    assert result.degenerate.all()
    assert np.isfinite(result.log_likelihood)


def test_components_with_too_few_rows_are_shrunk(rng):
    result = flagged(rng.normal(size=(60, 40)) * 10, 3, "too few")
    assert result.mixture.logpdf(rng.normal(size=(500, 40)) * 10).mean() > -200


def test_shrinking_leaves_other_components_at_their_maximum(rng):
    bulk, few = rng.normal(size=(200, 5)), rng.normal(size=(3, 5)) + 100
    result = flagged(np.r_[bulk, few], 2, r"\[1\] have too few")
    assert_allclose(result.mixture.covariances[0], np.cov(bulk.T, bias=True), atol=1e-6)
    assert np.linalg.eigvalsh(result.mixture.covariances[1]).min() > 0.1


def test_a_rare_flat_cluster_is_judged_on_all_rows(rng):
    rare = rng.normal(size=(12, 3)) * [1, 1, 0] + 100
    X = rng.permutation(np.r_[rng.normal(size=(60_000, 3)), rare])
    result = flagged(X, 2, r"\[1\] collapsed in column 2", tol=1e-12)
    assert_allclose(result.mixture.covariances[1], np.cov(rare.T, bias=True), atol=1e-5)


@pytest.mark.parametrize("kind", TYPES)
def test_a_constant_column_never_affects_the_labels(kind):
    X = np.insert(iris(), 1, 7e12, axis=1)
    result = flagged(X, 3, "constant in column 1", covariance_type=kind)
    plain = fit(iris(), 3, covariance_type=kind, rng=0).mixture
    assert (result.mixture.covariances[:, 1, 1] == 1e-6).all()
    assert (result.mixture.means[:, 1] == 7e12).all()
    assert result.log_likelihood == pytest.approx(result.mixture.logpdf(X).sum())
    for offset in (0, 3, 1e9):
        X[:, 1] += offset
        assert (result.mixture.predict(X) == plain.predict(iris())).all()


def test_fewer_distinct_rows_than_components():
    X = np.repeat([[0.0, 0], [1, 5]], 50, 0)
    labels = flagged(X, 4, "collapsed").mixture.predict(X)
    assert labels[0] != labels[-1]


@pytest.mark.parametrize("seed", range(5))
def test_a_few_repeats_do_not_outweigh_a_cluster(seed):
    rng = np.random.default_rng(seed)
    X = np.r_[rng.normal(size=200), rng.normal(6, 1, 200), np.full(15, 2.0)]
    spike = flagged(X, 2, "collapsed", init=Mixture([0.96, 0.04], [3, 2], [10, 1e-6]))
    default = fit(X, 2, rng=seed)
    assert not default.degenerate.any()
    assert default.log_likelihood > spike.log_likelihood


def test_a_sentinel_value_gets_its_own_component(rng):
    X = np.r_[rng.normal(size=(500, 2)), rng.normal(size=(500, 2)) + 10]
    X[:5, 0] = -9999
    means = flagged(X, 3, r"\[0\] collapsed in column 0").mixture.means
    assert_allclose(means[:, 0], [-9999, 0, 10], atol=0.2)


def test_missing_cells_do_not_hide_a_collapse(rng):
    X = rng.normal(size=(300, 2))
    flagged(with_gaps(np.c_[X, X.sum(1)], 0.25), 1, "collapsed in columns 0, 1, 2")


def test_few_rows_with_missing_cells_are_mended_promptly(rng):
    result = flagged(with_gaps(rng.normal(size=(30, 5)), 0.2), 3, "too few")
    assert result.n_iterations < 500
    assert np.linalg.eigvalsh(result.mixture.covariances).min() > 1e-6


def test_many_equal_rows_converge():
    assert flagged(np.ones(3000), 3, "constant").degenerate.all()


def test_one_row_gets_the_variance_of_constant_columns():
    assert_allclose(flagged([[3, 4]], 1, "constant").mixture.covariances[0], 1e-6 * np.eye(2))


MISCHIEF = {
    "repeat": lambda X, rng: X[rng.integers(0, 1 + len(X) // 8, len(X))],
    "constant": lambda X, rng: np.c_[X[:, 1:], np.full(len(X), rng.normal() * 1e3)],
    "dependent": lambda X, rng: np.c_[X[:, 1:], X[:, 1:].sum(1)],
    "cap": lambda X, rng: np.minimum(X, rng.normal()),
    "round": lambda X, rng: X.round(),
    "stray cell": lambda X, rng: X + np.eye(*X.shape) * 10.0 ** rng.integers(3, 21),
    "stray row": lambda X, rng: np.r_[X[1:], X[:1] + 10.0 ** rng.integers(3, 21)],
    "units": lambda X, rng: X * 10.0 ** rng.integers(-8, 9, X.shape[1]),
    "shift": lambda X, rng: X + 10.0 ** rng.integers(0, 10),
    "gaps": lambda X, rng: with_gaps(X, 0.15, rng),
}


@settings(max_examples=int(os.environ.get("AWKWARD_EXAMPLES", 150)))
@given(
    n=st.integers(1, 12) | st.integers(1, 200),
    d=st.integers(1, 6),
    k=st.integers(1, 5),
    kind=st.sampled_from(TYPES),
    steps=st.lists(st.sampled_from(sorted(MISCHIEF)), max_size=4),
    weighted=st.booleans(),
    seed=st.integers(0, 2**16),
)
def test_awkward_data_gives_a_valid_mixture_or_a_clear_error(n, d, k, kind, steps, weighted, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + 4 * rng.integers(0, 3, (n, 1))
    for step in steps:
        X = MISCHIEF[step](X, rng)
    weights = rng.integers(0, 4, n) if weighted else np.ones(n)
    counted = X[weights > 0]
    if len(counted) < k or np.isnan(counted).all(0).any():
        with pytest.raises(ValueError, match=r"rows of positive|zero for every|no value at all"):
            fit(X, k, covariance_type=kind, sample_weight=weights)
        return
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = fit(X, k, covariance_type=kind, sample_weight=weights, rng=seed)
    assert {each.category.__module__ for each in caught} <= {DegeneracyWarning.__module__}
    found = result.mixture
    rebuilt = Mixture(found.weights, found.means, found.covariances, found.covariance_type)
    assert np.isfinite(result.log_likelihood)
    assert result.log_likelihood == pytest.approx(rebuilt.logpdf(counted) @ weights[weights > 0])
    assert_allclose(rebuilt.responsibilities(counted).sum(1), 1)
