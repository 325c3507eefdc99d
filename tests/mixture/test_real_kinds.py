"""The default fit on the kinds of data that people have: flags, point masses, wide and rare."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, load_sample_image, make_blobs
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture

from riemgmm import fit, select
from tests.mixture.obvious import TYPES, iris, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")


@pytest.fixture
def r():
    return np.random.default_rng(0)


def index(X, truth, seed=0, **options):
    """The adjusted Rand index of a default fit, which must converge."""
    result = fit(X, len(set(truth)), rng=seed, **options)
    assert result.converged
    return adjusted_rand_score(truth, result.mixture.predict(X))


def chosen_k(X, *ks, seed=0, **options):
    return select(X, *ks, rng=seed, **options).best.mixture.n_components


@pytest.mark.parametrize("n", [100, 5000])
def test_a_flag_that_follows_the_clusters(n, r):
    z = r.integers(2, size=n)
    X = np.c_[r.normal(size=(n, 2)) + 10 * z[:, None], z]
    for seed in range(8):
        assert index(X, z, seed) == index(X, z, seed, covariance_type="tied") == 1
    assert chosen_k(X) == 2


COINS = {
    "0/1": lambda heads, r: heads,
    "one-hot": lambda heads, r: np.eye(2)[heads],
    "imputed": lambda heads, r: np.where(r.random(len(heads)) < 0.05, heads.mean(), heads),
}


@pytest.mark.parametrize("kind", ["full", "tied", "diag"])
@pytest.mark.parametrize("coin", COINS)
def test_a_coin_flip_does_not_split_the_clusters(kind, coin, r):
    z, heads = r.integers(2, size=(2, 2000))
    X = np.c_[r.normal(size=(2000, 2)) + np.outer(z, [4, 0]), COINS[coin](heads, r)]
    assert min(index(X, z, seed, covariance_type=kind) for seed in range(4)) > 0.88


@pytest.mark.parametrize("kind", ["full", "diag"])
def test_an_amount_that_is_often_zero_does_not_split_distant_clusters(kind, r):
    z, paid = r.integers(2, size=(2, 600))
    X = np.c_[r.normal(size=(600, 2)) + np.outer(z, [6, 0]), paid * r.exponential(size=600)]
    assert min(index(X, z, seed, covariance_type=kind) for seed in range(4)) > 0.95


def test_clusters_that_are_zero_in_a_column_of_their_own(r):
    z = np.arange(300) % 3
    X = (r.normal(size=(300, 3)) + 20 * (1 + z[:, None])) * (1 - np.eye(3)[z])
    assert min(index(X, z, seed) for seed in range(4)) == 1
    assert fit(X, 3, rng=0).degenerate.all()
    assert chosen_k(X, range(1, 5)) == 3


def test_a_point_mass(r):
    X = np.where(r.random(3000) < 0.6, 0, abs(r.normal(50, 20, 3000)))
    result = fit(X, 2, rng=0)
    mixture, deviations = result.mixture, np.sqrt(result.mixture.covariances.ravel())
    assert result.degenerate.tolist() == [True, False]
    assert (mixture.predict(X) == (X > 0)).all()
    assert deviations[0] < 0.01
    assert_allclose([mixture.means[1, 0], deviations[1]], [X[X > 0].mean(), X[X > 0].std()], 1e-3)


def test_blobs_on_their_principal_scores():
    X, z = make_blobs(750, 128, centers=5, random_state=0)
    X = PCA(64, random_state=0).fit_transform(X)
    assert min(index(X, z, seed) for seed in range(3)) == 1
    assert fit(X, 5, rng=0).log_likelihood / 750 == pytest.approx(-93.2, abs=0.1)


@pytest.mark.parametrize("kind", TYPES)
def test_more_columns_than_rows_in_a_cluster(kind, r):
    z = np.arange(150) % 2
    assert index(r.normal(size=(150, 100)) + 1.5 * z[:, None], z, covariance_type=kind) == 1


def test_covariances_that_memorise_their_rows_do_not_win():
    z = np.arange(60) % 2
    for r in map(np.random.default_rng, range(8)):
        assert index(r.normal(size=(60, 14)) + 1.5 * z[:, None], z) > 0.8


def test_blobs_as_wide_as_embeddings():
    assert index(*make_blobs(1000, 384, centers=4, random_state=0)) == 1


@pytest.mark.parametrize(("kind", "least"), [("full", 0.6), ("tied", 0.5), ("diag", 0.5)])
def test_digits(kind, least):
    X, z = load_digits(return_X_y=True)
    assert np.mean([index(X, z, seed, covariance_type=kind) for seed in range(5)]) >= least


def finds_all(sizes, centres, rng, seed):
    z = np.repeat(np.arange(len(sizes)), sizes)
    X = centres[z] + rng.normal(size=(len(z), centres.shape[1]))
    labels = fit(X, len(sizes), rng=seed).mixture.predict(centres)
    return len(set(labels)) == len(sizes)


@pytest.mark.parametrize(("common", "rare", "seeds"), [(20_000, 30, 8), (666_000, 200, 1)])
def test_rare_clusters(common, rare, seeds, r):
    for seed in range(seeds):
        far = r.normal(size=(5, 4))
        centres = np.r_[10 * np.eye(3, 4), 300 * far / np.linalg.norm(far, axis=1)[:, None]]
        assert finds_all([common] * 3 + [rare] * 5, centres, r, seed)


@pytest.mark.parametrize("centres", [10.0 * np.arange(5)[:, None] * [1, 0], 10 * np.eye(5, 4, -1)])
def test_small_clusters_beside_a_large_one(centres, r):
    assert all(finds_all([17_600] + [600] * 4, centres, r, seed) for seed in range(8))


@pytest.mark.parametrize("k", [32, 64])
def test_many_components_on_patches_with_repeats(k, r):
    grey = load_sample_image("china.jpg").mean(2)[:424]
    patches = r.permutation(grey.reshape(53, 8, 80, 8).swapaxes(1, 2).reshape(-1, 64))
    patches[r.choice(4000, 84, replace=False)] = 255
    X, fresh = np.split(PCA(40, random_state=0).fit_transform(patches[:4000]), 2)
    result = fit(X, k, covariance_type="diag", rng=0)
    assert len(set(result.mixture.predict(X))) == k
    assert sum(start.finished for start in result.starts) == 1
    peer = GaussianMixture(k, covariance_type="diag", random_state=0).fit(X)
    assert result.mixture.logpdf(fresh).mean() > peer.score(fresh) - 0.1


@pytest.mark.parametrize("d", [1, 2, 3])
def test_select_on_a_dozen_rows(d):
    z = np.arange(12) % 2
    draws = [np.random.default_rng(seed).normal(size=(12, d)) for seed in range(10)]
    draws = [X + np.outer(z, 8 * np.eye(d)[0]) for X in draws]
    assert chosen_k(draws[0], range(1, 5)) == 2
    choices = [chosen_k(X, covariance_types=TYPES) for X in draws]
    assert choices[0] == max(choices) == 2
    assert choices.count(2) >= 9


def test_select_leaves_out_the_sizes_that_cannot_fit(r):
    assert {row["k"] for row in select(r.normal(size=(8, 2)), rng=0).table} == set(range(1, 9))


def test_select_does_not_reward_memorising(r):
    assert chosen_k(r.normal(size=(30, 10)), [1, 2, 3, 5, 10, 20, 29]) == 1


@pytest.mark.parametrize("noise", ["normal", "uniform"])
def test_nearly_equal_columns_keep_their_least_variance(noise, r):
    x = r.normal(size=5000)
    X = np.c_[x, x + 1e-4 * getattr(r, noise)(size=5000)]
    result = fit(X, 1)
    least = np.linalg.eigvalsh([result.mixture.covariances[0], np.cov(X.T, bias=True)])[:, 0]
    assert least[0] == pytest.approx(least[1], rel=1e-3)
    assert not result.degenerate.any()


@pytest.mark.parametrize("seed", range(4))
def test_few_rows_with_many_missing_cells_take_few_passes(seed):
    X = with_gaps(np.random.default_rng(seed).normal(size=(51, 3)), 0.4, seed + 100)
    result = fit(X, 3, rng=0)
    assert result.converged
    assert result.n_iterations < 300
    assert np.linalg.eigvalsh(result.mixture.covariances).min() > 1e-5


def test_one_missing_cell_changes_no_flag():
    X = iris().copy()
    X[0, 0] = np.nan
    assert not fit(X, 3, rng=0).degenerate.any()


def test_the_order_of_the_rows_does_not_matter(r):
    found = [fit(r.permutation(iris()), 4, rng=0).log_likelihood for _ in range(8)]
    assert np.ptp(found) < 1e-6
