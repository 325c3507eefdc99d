import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import Mixture
from riemgmm.manifolds import SPDBottomRight
from riemgmm.mixture._data.distinct import distinct_rows
from riemgmm.mixture._data.rows import LocalRows
from riemgmm.mixture._data.threads import Workers
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._given import held_parameters
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, random_mixture


def likelihood(X, weights=None, floor=0.0):
    rows = LocalRows(X, weights, Workers()).restricted(None, np.isnan(X).any())
    total = len(X) if weights is None else weights.sum()
    return Likelihood(rows, total, np.full(X.shape[1], floor))


def third_pass(rows, mixture, **options):
    """On few rows, float64 features are built only once passes recur."""
    return [rows.statistics(mixture._parameters, **options) for _ in range(3)][-1]


def as_blocks(moments, mixture):
    if not mixture._kind.diagonal:
        return moments[:, None]
    return np.stack([moments[:, [a, -1]][..., [a, -1]] for a in range(mixture.n_features)], 1)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("k", "d"), [(1, 1), (3, 4), (30, 9), (2, 30), (2, 70)])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_every_kernel_gives_the_obvious_value_and_moments(kind, k, d, gaps):
    mixture = random_mixture(k, d, kind, spread=0.5)
    X = obvious.with_gaps(mixture.sample(140 if k < 30 else 40, rng=1), gaps)
    weights = np.random.default_rng(2).integers(0, 4, len(X)).astype(float)
    value = np.average(obvious.logpdf(mixture, X), weights=weights)
    moments = as_blocks(obvious.moments(mixture, X, weights), mixture)
    for options, tolerance in [({"exact": True}, 1e-12), ({}, 1e-11), ({"rough": True}, 1e-4)]:
        found = third_pass(likelihood(X, weights), mixture, **options)
        assert found.log_likelihood == pytest.approx(value, abs=tolerance)
        assert_allclose(found.moments, moments, atol=tolerance, rtol=0)


@pytest.mark.parametrize("rough", [False, True])
def test_a_narrow_distant_component_keeps_its_digits(rough):
    wide = random_mixture(6, 2)
    means, covariances = wide.means.copy(), wide.covariances.copy()
    means[0], covariances[0] = 1e4, 1e-8 * np.eye(2)
    mixture = Mixture(wide.weights, means, covariances)
    X = mixture.sample(300, rng=0)
    found = third_pass(likelihood(X), mixture, rough=rough)
    expected = obvious.moments(mixture, X, np.ones(300))
    assert found.rough == rough
    assert_allclose(found.moments[0, 0], expected[0], atol=1e-10)
    assert_allclose(found.moments[:, 0], expected, atol=1e-4 if rough else 1e-10)


def test_a_distant_row_leaks_nothing_into_other_components():
    mixture = Mixture([0.5, 0.5], [0, 1e90], [1e-100, 1])
    found = likelihood(np.array([[0], [1e90]])).statistics(mixture._parameters)
    assert (found.moments[:, 0] == [[0, 0], [0, 0.5]]).all()


def test_a_stack_of_mixtures_shares_one_pass():
    mixtures = [random_mixture(3, 2, seed=seed)._parameters for seed in range(4)]
    rows = likelihood(random_mixture(3, 2).sample(500, rng=0), floor=0.1)
    stacked = rows.statistics(Parameters.stack(mixtures))
    for i, alone in enumerate(map(rows.statistics, mixtures)):
        assert stacked.log_likelihood[i] == pytest.approx(alone.log_likelihood, rel=1e-12)
        assert_allclose(stacked.moments[i], alone.moments, atol=1e-11)


def test_the_gradient_is_the_literal_one_on_spd_bottom_right():
    mixture = random_mixture(3, 2)
    X = random_mixture(3, 2, seed=1).sample(200, rng=0)
    objective = MixtureObjective(likelihood(X), Model(mixture._kind, 3, 2))
    point = objective.point(mixture._parameters)
    on_sphere, whitened = objective.manifold.split(objective.evaluate(point).gradient * len(X))
    shares, Y = obvious.responsibilities(mixture, X), np.c_[X, np.ones(len(X))]
    counts, u = shares.sum(0), np.sqrt(mixture.weights)
    assert_allclose(on_sphere, 2 * (len(X) * u - counts / u))
    for j, (mean, covariance) in enumerate(zip(mixture.means, mixture.covariances, strict=True)):
        matrix = np.block([[covariance + np.outer(mean, mean), mean[:, None]], [mean, 1]])
        literal = 0.5 * (counts[j] * matrix - (Y.T * shares[:, j]) @ Y)
        frame = np.linalg.cholesky(covariance)
        frame = np.block([[frame, mean[:, None]], [np.zeros(2), 1]])
        assert_allclose(frame @ whitened[j, 0] @ frame.T, literal, atol=1e-9)
        assert_allclose(SPDBottomRight(2).projection(matrix, literal), literal, atol=1e-9)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("fixed", [None, ["covariances"], {"means": [0], "weights": [1]}])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_derivatives_match_differences_of_the_cost(kind, fixed, gaps):
    mixture = random_mixture(3, 3, kind, spread=0.7)
    X = obvious.with_gaps(random_mixture(3, 3, seed=5, spread=1).sample(100, rng=0), gaps)
    model = Model(mixture._kind, 3, 3, held_parameters(fixed, mixture, mixture._kind, 3))
    objective = MixtureObjective(likelihood(X, floor=0.05), model)
    manifold, point, t = objective.manifold, objective.point(mixture._parameters), 1e-4
    here, v = objective.evaluate(point), manifold.random_tangent_vector(point, 0)
    ahead, behind = (objective.evaluate(manifold.retraction(point, s * v)).cost for s in (t, -t))
    assert here.gradient @ v == pytest.approx((ahead - behind) / (2 * t), abs=1e-6)
    assert objective.has_hessian == (not gaps)
    if not gaps:
        # The retraction is first order: its acceleration is (−Sm, mmᵀ), projected.
        m, S = objective.components.split(manifold.split(v)[1])
        bend = objective.components.join(
            -(S @ m[..., None])[..., 0], m[..., None] * m[..., None, :]
        )
        drift = np.vdot(manifold.split(here.gradient)[1], bend)
        second = (ahead - 2 * here.cost + behind) / t**2
        assert here.hessian(v) @ v + drift == pytest.approx(second, abs=1e-5)
        w = manifold.random_tangent_vector(point, 1)
        assert here.hessian(v) @ w == pytest.approx(here.hessian(w) @ v)


def test_distinct_rows_are_those_of_numpy():
    X = np.random.default_rng(0).integers(-2, 3, (500, 3)) * [1, -1.0, 1e-20]
    rows, counts = distinct_rows(X)
    expected, first, expected_counts = np.unique(X + 0, True, False, True, axis=0)
    assert (rows == expected[first.argsort()]).all()
    assert (counts == expected_counts[first.argsort()]).all()
