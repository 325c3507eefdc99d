import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import Mixture
from riemgmm.manifolds import SPDBottomRight
from riemgmm.mixture._data.distinct import distinct_rows
from riemgmm.mixture._data.rows import LocalRows
from riemgmm.mixture._data.threads import Workers
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._given import fixed_parameters
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._model.family import Densities
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._model.pseudo_rows import PseudoRows
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, random_mixture


def penalised(X, mixture, weights=None, floor=None, fixed=None, pseudo_rows=None):
    """The objective for mixtures like this one; by default the plain likelihood."""
    rows = LocalRows(X, weights, Workers()).restricted(None, np.isnan(X).any())
    total = len(X) if weights is None else weights.sum()
    kind, (k, d) = mixture._kind, mixture.means.shape
    model = Model(kind, k, d, fixed_parameters(fixed, mixture, kind, k))
    floor = floor or Floor(np.zeros(kind.block_shape(d)))
    return PenalisedLikelihood(Likelihood(rows, total), model, floor, pseudo_rows)


def third_pass(X, weights, mixture, **options):
    """On few rows, float64 features are built only once passes recur."""
    rows, densities = penalised(X, mixture, weights).likelihood, Densities.of(mixture._parameters)
    rows.is_large = lambda k: True
    return [rows.moments(densities, mixture.weights.shape, **options) for _ in range(3)][-1]


def as_blocks(moments, mixture):
    if mixture.covariance_type in ("full", "tied"):
        return moments[:, None]
    return np.stack([moments[:, [a, -1]][..., [a, -1]] for a in range(mixture.n_features)], 1)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("k", "d"), [(1, 1), (3, 4), (30, 9), (2, 30), (2, 70)])
@pytest.mark.parametrize("gaps", [0, 0.2])
def test_every_kernel_gives_the_obvious_value_and_moments(kind, k, d, gaps):
    mixture = random_mixture(k, d, kind, spread=0.5)
    X = obvious.with_gaps(mixture.sample(140 if k < 30 else 40, rng=1), gaps)
    weights = np.random.default_rng(2).integers(0, 4, len(X)).astype(float)
    weights[np.isnan(X).all(1)] = 0
    value = np.average(obvious.logpdf(mixture, X), weights=weights)
    moments = as_blocks(obvious.moments(mixture, X, weights), mixture)
    for options, tolerance in [({"direct": True}, 1e-12), ({}, 1e-11), ({"single": True}, 1e-4)]:
        found = third_pass(X, weights, mixture, **options)
        assert found.log_likelihood == pytest.approx(value, abs=tolerance)
        assert_allclose(found.products, moments, atol=tolerance, rtol=0)


@pytest.mark.parametrize("single", [False, True])
def test_a_narrow_distant_component_keeps_its_digits(single):
    wide = random_mixture(6, 2)
    means, covariances = wide.means.copy(), wide.covariances.copy()
    means[0], covariances[0] = 1e4, 1e-8 * np.eye(2)
    mixture = Mixture(wide.weights, means, covariances)
    X = mixture.sample(300, rng=0)
    found = third_pass(X, None, mixture, single=single)
    expected = obvious.moments(mixture, X, np.ones(300))
    assert found.single == single
    assert_allclose(found.products[0, 0], expected[0], atol=1e-10)
    assert_allclose(found.products[:, 0], expected, atol=1e-4 if single else 1e-10)


def test_a_distant_row_leaks_nothing_into_other_components():
    mixture = Mixture([0.5, 0.5], [0, 1e90], [1e-100, 1])
    found = penalised(np.array([[0], [1e90]]), mixture).e_step(mixture._parameters).moments
    assert (found.products[:, 0] == [[0, 0], [0, 0.5]]).all()


def test_a_stack_of_mixtures_shares_one_pass():
    mixtures = [random_mixture(3, 2, seed=seed)._parameters for seed in range(4)]
    like = random_mixture(3, 2)
    bound, borrowing = Floor(np.full((1, 2), 0.5), 3), PseudoRows(15, lambda: np.ones((1, 2)))
    rows = penalised(like.sample(500, rng=0), like, floor=bound, pseudo_rows=borrowing)
    stacked = rows.e_step(Parameters.stack(mixtures))
    for i, alone in enumerate(map(rows.e_step, mixtures)):
        assert stacked.value[i] == pytest.approx(alone.value, rel=1e-12)
        assert_allclose(stacked.moments.products[i], alone.moments.products, atol=1e-11)


def test_the_gradient_is_the_literal_one_on_spd_bottom_right():
    mixture = random_mixture(3, 2)
    X = random_mixture(3, 2, seed=1).sample(200, rng=0)
    objective = MixtureObjective(penalised(X, mixture))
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
@pytest.mark.parametrize("penalty", ["ridge", "bound", "pseudo-rows"])
def test_derivatives_match_differences_of_the_cost(kind, fixed, gaps, penalty):
    mixture = random_mixture(3, 3, kind, spread=0.7)
    X = obvious.with_gaps(random_mixture(3, 3, seed=5, spread=1).sample(100, rng=0), gaps)
    ones = np.ones(mixture._kind.block_shape(3))
    floor = Floor(0.05 * ones) if penalty == "ridge" else Floor(ones, 3)
    borrowing = PseudoRows(4, lambda: 3 * ones) if penalty == "pseudo-rows" else None
    objective = MixtureObjective(penalised(X, mixture, None, floor, fixed, borrowing))
    manifold, point, t = objective.manifold, objective.point(mixture._parameters), 1e-4
    here, v = objective.evaluate(point), manifold.random_tangent_vector(point, 0)
    ahead, behind = (objective.evaluate(manifold.retraction(point, s * v)).cost for s in (t, -t))
    assert here.gradient @ v == pytest.approx((ahead - behind) / (2 * t), abs=1e-6)
    assert objective.has_hessian == (not gaps)
    assert (here.found.barrier.active is None) == (penalty == "ridge")
    if not gaps and penalty == "ridge":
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
