import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist

from riemgmm import Mixture, fit
from riemgmm.study import paper_mixture, paper_sample, random_start, separated_mixture


def follows(values, distribution):
    return stats.kstest(np.ravel(values), distribution.cdf).pvalue > 1e-3


def test_paper_mixture_has_the_stated_distributions():
    mixture = paper_mixture(1000, 3, scale=0.3, rng=0)
    assert follows(mixture.weights, stats.beta(1, 999))
    assert follows(mixture.means, stats.norm())
    assert follows(mixture.covariances.diagonal(0, 1, 2), stats.chi2(3, scale=0.09))


def test_inflating_adds_the_trace():
    plain, inflated = (paper_mixture(3, 2, inflate=i, rng=0).covariances for i in (False, True))
    np.testing.assert_allclose(inflated, [S + np.trace(S) * np.eye(2) for S in plain])


def test_paper_sample_rounds_each_count():
    thirds = Mixture(np.ones(3) / 3, [0, 100, 200], [1, 1, 1])
    assert np.bincount(thirds.predict(paper_sample(thirds, 100, rng=0))).tolist() == [33] * 3
    assert paper_sample(Mixture([1, 0], [0, 1], [1, 1]), 5, rng=0).shape == (5, 1)


def test_paper_sample_has_the_components_moments():
    mixture = Mixture([1], [[1, -2]], [[[2, 1.2], [1.2, 1]]])
    X = paper_sample(mixture, 40_000, rng=0)
    np.testing.assert_allclose(X.mean(0), mixture.mean, atol=0.03)
    np.testing.assert_allclose(np.cov(X.T), mixture.covariance, atol=0.05)


def test_random_start_has_the_stated_distributions():
    start = random_start(1000, 3, rng=0)
    assert follows(start.weights, stats.beta(0.5, 999 / 2))
    assert follows(start.means, stats.norm())
    assert follows(np.linalg.eigvalsh(start.covariances), stats.uniform(1, 1))


@given(st.integers(2, 6), st.integers(2, 6), st.floats(0, 10), st.floats(1, 100))
def test_separation_and_eccentricity_are_exact(k, d, separation, eccentricity):
    mixture = separated_mixture(k, d, separation=separation, eccentricity=eccentricity, rng=0)
    variances = np.linalg.eigvalsh(mixture.covariances)
    np.testing.assert_allclose(variances.sum(1), d)
    np.testing.assert_allclose(np.sqrt(variances[:, -1] / variances[:, 0]), eccentricity)
    assert pdist(mixture.means).min() == pytest.approx(separation * np.sqrt(d))


def test_a_seed_repeats_a_draw_and_a_generator_moves_on():
    rng = np.random.default_rng(0)
    for draw in (
        lambda rng: paper_mixture(2, 2, rng=rng),
        lambda rng: random_start(2, 2, rng),
        lambda rng: separated_mixture(1, 1, separation=1, rng=rng),
    ):
        assert draw(5) == draw(5)
        assert draw(rng) != draw(rng)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: paper_mixture(0, 2), "k must be"),
        (lambda: paper_mixture(2, 2, scale=0), "scale must be"),
        (lambda: paper_sample(random_start(1, 1, 0), -1), "n must be"),
        (lambda: random_start(2, 1.5), "d must be"),
        (lambda: separated_mixture(2, 2, separation=-1), "separation must be"),
        (lambda: separated_mixture(2, 2, separation=1, eccentricity=0.5), "longest axis"),
        (lambda: separated_mixture(2, 1, separation=1, eccentricity=2), "1 when d is 1"),
    ],
)
def test_bad_input_is_refused(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()


def test_a_fit_can_be_sampled_like_its_mixture():
    result = fit(np.random.default_rng(0).standard_normal((50, 2)), 1)
    assert np.array_equal(paper_sample(result, 9, rng=0), paper_sample(result.mixture, 9, rng=0))
