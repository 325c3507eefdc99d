import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import Mixture, fit
from riemgmm.mixture._search.partitions import STRATEGIES
from tests.mixture.obvious import TYPES, agreement, faithful, iris, random_mixture

GRID = 10.0 * np.indices((6, 6)).reshape(2, -1).T
HARD = {
    "parallel": Mixture([1 / 3] * 3, [[0, 0], [1, -1], [2, -2]], [[[50, 49.9], [49.9, 50]]] * 3),
    "unequal": Mixture([0.98, 0.01, 0.01], [[0, 0], [7, 0], [7, 6]], [np.eye(2)] * 3),
    "nested": Mixture([0.4, 0.3, 0.3], np.zeros((3, 2)), [s * np.eye(2) for s in (0.01, 1, 100)]),
    "many": Mixture(np.full(36, 1 / 36), GRID, [np.eye(2)] * 36),
}


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("seed", range(3))
def test_the_default_finds_the_optimum_near_the_truth(name, seed):
    truth = HARD[name]
    X, k = truth.sample(5000, rng=seed), truth.n_components
    assert fit(X, k, rng=seed).log_likelihood > fit(X, k, init=truth).log_likelihood - 0.05


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_named_strategy_races_alone(strategy):
    result = fit(faithful(), 2, init=strategy, n_init=3, rng=0)
    assert [start.strategy for start in result.starts] == [strategy] * 3
    assert result.starts[0].log_likelihood == result.log_likelihood
    assert result.log_likelihood == pytest.approx(-1130.264, abs=1e-3)


def test_labels_and_responsibilities_start_from_their_own_moments():
    X, labels = iris(), np.repeat([2, 0, 1], 50)
    for init in (labels, np.eye(3)[labels], np.array(["a", "b", "c"])[labels]):
        start = fit(X, 3, init=init, max_iter=0).mixture
        assert_allclose(start.means[2], X[:50].mean(0))
        assert_allclose(start.covariances[2], np.cov(X[:50].T, bias=True), atol=1e-7)
        assert fit(X, 3, init=init).log_likelihood == pytest.approx(-180.1855, abs=1e-3)


def test_labels_keep_clusters_apart_beside_a_huge_gap():
    labels = np.arange(300) % 3
    X = np.random.default_rng(0).normal(size=300) + np.array([0, 10, 1e12])[labels]
    start = fit(X, 3, init=labels, max_iter=0).mixture
    assert_allclose(start.covariances.ravel(), [X[labels == j].var() for j in range(3)], 1e-3)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("solver", ["lbfgs", "em"])
def test_identical_components_are_not_reported_as_an_optimum(kind, solver):
    X, labels = random_mixture(3, 2, kind, spread=9).sample(600, rng=0, return_labels=True)
    saddle = Mixture([1 / 3] * 3, [X.mean(0)] * 3, [X.var() * np.eye(2)] * 3, kind)
    result = fit(X, 3, init=saddle, solver=solver, rng=0)
    assert result.converged
    assert agreement(result.mixture.predict(X), labels) > 0.95
    costs = [record.cost for record in result.history]
    assert costs == sorted(costs, reverse=True)
    assert [record.iteration for record in result.history] == list(range(len(costs)))


@pytest.mark.parametrize(("weight", "mean"), [(0, 3), (0.5, 1e6)])
def test_a_dead_component_is_revived(weight, mean):
    start = Mixture([1 - weight, weight], [[3, 70], [mean, 70]], [np.eye(2)] * 2)
    assert fit(faithful(), 2, init=start, rng=0).log_likelihood == pytest.approx(
        -1130.264, abs=1e-3
    )


def test_twins_with_held_means_are_parted_by_their_shapes():
    shapes = [np.diag([9, 1]), np.diag([1, 9])]
    truth, twins = (Mixture([0.5, 0.5], np.zeros((2, 2)), c) for c in (shapes, [np.eye(2)] * 2))
    X = truth.sample(600, rng=0)
    found, best = (fit(X, 2, init=start, fixed=["means"], rng=0) for start in (twins, truth))
    assert found.log_likelihood == pytest.approx(best.log_likelihood, abs=1e-3)


def test_a_component_of_held_weight_and_no_rows_is_revived():
    start = Mixture([0.64, 0.36], [[3, 70], [1e3, 70]], [np.eye(2)] * 2)
    assert fit(faithful(), 2, init=start, fixed="weights", rng=0).log_likelihood > -1130.4


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("init", [None, "k-means++"])
def test_more_starts_never_do_worse(kind, init):
    counts = [1, 2, 5, 12] if init else [None, 1, 5, 50, 100]
    fits = [fit(iris(), 6, covariance_type=kind, init=init, n_init=n, rng=2) for n in counts]
    values = [each.log_likelihood for each in fits]
    assert values == sorted(values)
    assert len(fits[-1].starts) >= counts[-1]
