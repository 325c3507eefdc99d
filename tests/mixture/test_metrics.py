import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import riemgmm
from riemgmm import Mixture, hellinger, mixture_error

seeds = st.integers(0, 2**32 - 1)
TILTED = [[0.5, 0.25], [0.25, 1]]


def random_mixture(k, d, rng):
    roots = rng.standard_normal((k, d, d + 2))
    return Mixture(rng.dirichlet(np.ones(k)), rng.standard_normal((k, d)), roots @ roots.mT)


def test_hellinger_of_plain_numbers():
    distance = hellinger(0, 1, 1, 4)
    assert isinstance(distance, float)
    assert distance == pytest.approx(0.386257, abs=5e-7)


def test_hellinger_matches_the_integral():
    axis = np.linspace(-12, 12, 301)
    grid = np.stack(np.meshgrid(axis, axis), -1)
    a, b = ([1, 0], TILTED), ([-0.5, 1], [[2, -1], [-1, 1.5]])
    overlap = np.sqrt(multivariate_normal(*a).pdf(grid) * multivariate_normal(*b).pdf(grid))
    assert hellinger(*a, *b) == pytest.approx(math.sqrt(1 - overlap.sum() * 0.08**2), rel=1e-9)


@given(seeds, st.integers(1, 5))
def test_hellinger_is_an_affine_invariant_metric(seed, d):
    rng = np.random.default_rng(seed)
    mixture = random_mixture(4, d, rng)
    means, covariances = mixture.means, mixture.covariances
    H = hellinger(means[:, None], covariances[:, None], means, covariances)
    assert H.shape == (4, 4)
    assert not H.diagonal().any()
    assert H.max() <= 1
    np.testing.assert_allclose(H, H.T, atol=1e-14)
    assert (H[:, None] <= H[:, :, None] + H + 1e-12).all()
    T = rng.standard_normal((d, d)) + 3 * np.eye(d)
    moved, spread = means @ T.T + 5, T @ covariances @ T.T
    np.testing.assert_allclose(hellinger(moved[0], spread[0], moved, spread), H[0], atol=1e-8)


def test_hellinger_keeps_its_digits_near_and_far():
    covariance, t = np.array(TILTED), 2.0**-36
    near = hellinger([0, 0], covariance, [0, 0], covariance * (1 + t))
    assert near == pytest.approx(t / math.sqrt(8), rel=1e-9, abs=0)
    assert 1 - hellinger(0, 1, 0, 1e-20) ** 2 == pytest.approx(math.sqrt(2e-10), rel=1e-9)
    assert hellinger(0, 1e-200, 1e200, 1e-200) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0, 0], [1, 1], [0, 0], TILTED), r"cov_a \(\.\.\., d, d\)"),
        ((0, 1, [0, 0], TILTED), "same last axis"),
        ((np.zeros((3, 2)), TILTED, np.zeros((4, 2)), TILTED), "broadcast"),
        ((0, 1, 0, -1), "cov_b is not positive definite"),
        (([0, 0], [[1, 0], [0.5, 1]], [0, 0], TILTED), "cov_a is not symmetric"),
        ((np.nan, 1, 0, 1), "mean_a holds NaN"),
    ],
)
def test_hellinger_refuses_bad_input(arguments, message):
    with pytest.raises(ValueError, match=message):
        hellinger(*arguments)


def test_the_papers_two_examples():
    one = mixture_error(Mixture([1], [[0, 0]], [np.eye(2)]), Mixture([1], [[1, 0]], [TILTED]))
    truth = Mixture([0.5, 0.5], [[0, 0], [-3, 1]], [np.eye(2), [[0.5, -0.25], [-0.25, 1]]])
    estimate = Mixture([0.1, 0.9], [[1, 0], [0, 10]], [TILTED, [[4, 0], [0, 3]]])
    assert one == pytest.approx(0.446651, abs=5e-7)
    assert mixture_error(truth, estimate) == pytest.approx(1.122767, abs=5e-7)


@given(seeds, st.integers(1, 4), st.integers(1, 3))
def test_error_is_the_least_over_all_relabellings(seed, k, d):
    rng = np.random.default_rng(seed)
    a, b = random_mixture(k, d, rng), random_mixture(k, d, rng)

    def cost(i, j):
        H = hellinger(a.means[i], a.covariances[i], b.means[j], b.covariances[j])
        return a.weights[i] * H + abs(a.weights[i] - b.weights[j]) / 2

    least = min(sum(map(cost, range(k), order)) for order in permutations(range(k)))
    assert mixture_error(a, b) == pytest.approx(least, rel=1e-12)


def test_a_relabelling_of_many_components_has_no_error():
    rng = np.random.default_rng(0)
    truth, order = random_mixture(100, 12, rng), rng.permutation(100)
    shuffled = Mixture(truth.weights[order], truth.means[order], truth.covariances[order])
    assert mixture_error(truth, shuffled) == 0


def test_error_takes_a_result_and_matches_columns_by_name():
    truth = Mixture([1], [[0, 5]], [TILTED], column_names=["a", "b"])
    assert mixture_error(truth, truth.marginal(["b", "a"])) == 0
    result = riemgmm.fit(truth.sample(2000, rng=0), 1)
    assert 0 < mixture_error(truth, result) == mixture_error(truth, result.mixture) < 0.05


def test_error_refuses_mixtures_that_cannot_be_paired():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=r"\(2, 2\).*\(3, 2\)"):
        mixture_error(random_mixture(2, 2, rng), random_mixture(3, 2, rng))
    with pytest.raises(ValueError, match="same names"):
        mixture_error(*(Mixture([1], [0], [1], column_names=[name]) for name in "ab"))
    with pytest.raises(TypeError, match="estimate must be a Mixture"):
        mixture_error(random_mixture(2, 2, rng), np.eye(2))
