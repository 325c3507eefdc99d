import dask.array as da
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

from riemgmm import DegeneracyWarning, Mixture, fit, mixture_error
from riemgmm.manifolds import SPD, DotProductManifold, Euclidean, Product, Simplex, Sphere

CIRCLE = Sphere(2)
SOLVERS = ["lbfgs", "rcg", "rgd", "trust-regions"]
TYPES = ["full", "tied", "diag", "spherical"]


class Ring(DotProductManifold):
    """A circle of any centre and radius, with only the methods that a subclass must write."""

    dim = 1

    def __init__(self, centre, radius):
        self.centre, self.radius = np.asarray(centre, float), radius

    def projection(self, point, vector):
        return CIRCLE.projection((point - self.centre) / self.radius, vector)

    def retraction(self, point, vector):
        offset = point - self.centre + vector
        return self.centre + self.radius * offset / np.linalg.norm(offset)

    def random_point(self, rng=None):
        return self.centre + self.radius * CIRCLE.random_point(rng)


def on_circle(angles):
    return np.c_[np.cos(angles), np.sin(angles)]


def around(means, deviation, n=300, rng=0):
    k, d = np.shape(means)
    truth = Mixture(np.full(k, 1 / k), means, [deviation**2 * np.eye(d)] * k)
    return truth, truth.sample(n, rng=rng)


def radii(result):
    return np.linalg.norm(result.mixture.means, axis=1)


def best_by_angles(X, start, covariance_type):
    """The highest log-likelihood near `start`, by SciPy over angles and triangular factors."""
    k = start.n_components

    def cost(theta):
        angles, logits, a, b, c = theta.reshape(5, k)
        b = a if covariance_type == "spherical" else b
        c = c if covariance_type in ("full", "tied") else 0 * c
        roots = np.array([[np.exp(a), 0 * c], [c, np.exp(b)]]).transpose(2, 0, 1)
        roots = roots[[0] * k] if covariance_type == "tied" else roots
        parts = zip(on_circle(angles), roots, strict=True)
        logs = np.array([multivariate_normal(mean, L @ L.T).logpdf(X) for mean, L in parts])
        return -logsumexp(logs, 0, softmax(logits)[:, None]).mean()

    angles = np.arctan2(start.means[:, 1], start.means[:, 0])
    theta = np.r_[angles, np.zeros(k), np.full(2 * k, -1), np.zeros(k)]
    return -len(X) * optimize.minimize(cost, theta, tol=1e-6).fun


@pytest.mark.parametrize("covariance_type", TYPES)
def test_every_solver_reaches_the_optimum_over_angles(covariance_type):
    # The clusters are tilted and off the circle, so projecting free means would not do.
    shapes = [[[0.1, 0.06], [0.06, 0.08]], [[0.05, -0.03], [-0.03, 0.2]]]
    truth = Mixture([0.4, 0.6], on_circle([0.3, 1.6]) * [[1.2], [0.8]], shapes)
    X = truth.sample(200, rng=0)
    expected = best_by_angles(X, truth, covariance_type)
    options = {"covariance_type": covariance_type, "mean_manifold": CIRCLE, "reg_covar": 0}
    for solver in SOLVERS:
        result = fit(X, 2, init=truth, solver=solver, tol=1e-11, rng=0, **options)
        assert result.converged
        assert result.log_likelihood == pytest.approx(expected, abs=1e-6)
        np.testing.assert_allclose(radii(result), 1, rtol=1e-14)
        assert result.mixture.covariance_type == covariance_type


@given(st.integers(0, 2**32 - 1), st.integers(1, 5), st.integers(2, 5), st.sampled_from(TYPES))
def test_fits_on_spheres_are_consistent(seed, k, d, covariance_type):
    truth, X = around(Sphere(d, k).random_point(seed), 0.15, 100 * k, seed)
    options = {"covariance_type": covariance_type, "mean_manifold": Sphere(d), "rng": seed}
    result = fit(X, k, init=truth, **options)
    assert result.converged
    np.testing.assert_allclose(radii(result), 1, rtol=1e-14)
    assert result.log_likelihood == pytest.approx(result.mixture.logpdf(X).sum())
    assert result.log_likelihood > truth.logpdf(X).sum()
    assert (np.diff([at.cost for at in result.history]) <= 0).all()


def test_default_starts_find_the_clusters_and_bic_counts_one_parameter_a_mean():
    truth, X = around(on_circle(np.arange(6)), 0.1, 600)
    result, free = fit(X, 6, mean_manifold=CIRCLE, rng=0), fit(X, 6, rng=0)
    assert mixture_error(truth, result) < 0.15
    assert result.n_parameters == free.n_parameters - 6
    assert result.log_likelihood < free.log_likelihood
    assert result.bic < free.bic


@pytest.mark.parametrize("covariance_type", TYPES)
def test_the_whole_space_is_no_constraint(covariance_type):
    truth, X = around(on_circle([0, 1, 2]), 0.3)
    options = {"init": truth, "covariance_type": covariance_type, "tol": 1e-11}
    free, whole = fit(X, 3, **options), fit(X, 3, mean_manifold=Euclidean(2), **options)
    assert whole.log_likelihood == pytest.approx(free.log_likelihood, abs=1e-7)
    assert whole.n_parameters == free.n_parameters


def test_one_spherical_component_has_a_closed_form():
    X = np.random.default_rng(0).normal([3, -4, 1], 1, (200, 3))
    result = fit(X, 1, covariance_type="spherical", mean_manifold=Sphere(3), tol=1e-13, rng=0)
    mean = X.mean(0) / np.linalg.norm(X.mean(0))
    np.testing.assert_allclose(result.mixture.means[0], mean, atol=1e-6)
    assert result.mixture.covariances[0, 0, 0] == pytest.approx(np.mean((X - mean) ** 2))


@pytest.mark.parametrize(("centre", "radius"), [([3, -1], 2), ([0, 0], 1e-12), ([1e9, 0], 1e7)])
def test_a_users_manifold_in_any_units(centre, radius):
    _, X = around(on_circle([0, 1.5, 4]), 0.2)
    unit = fit(X, 3, mean_manifold=CIRCLE, tol=1e-10, rng=0)
    result = fit(centre + radius * X, 3, mean_manifold=Ring(centre, radius), tol=1e-10, rng=0)
    assert result.converged
    means = (result.mixture.means - centre) / radius
    np.testing.assert_allclose(means, unit.mixture.means, atol=1e-4)


@pytest.mark.parametrize(
    ("manifold", "means"),
    [
        (Simplex(3), [[0.6, 0.2, 0.2], [0.1, 0.3, 0.6]]),
        (SPD(2), [[1, 0.5, 0.5, 1], [2, -1, -1, 1]]),
        (Sphere(2, k=2), [[1, 0, 0, 1], [0, 1, -1, 0]]),
        (Sphere(1), [[-1], [1]]),
    ],
    ids=["simplex", "matrices", "torus", "two points"],
)
def test_other_manifolds(manifold, means):
    truth, X = around(means, 0.05)
    result = fit(X, 2, mean_manifold=manifold, rng=0)
    assert result.converged
    assert result.log_likelihood > truth.logpdf(X).sum()
    for mean in result.mixture.means:
        point = mean.reshape(manifold.tangent_shape)
        np.testing.assert_allclose(manifold.as_point(point), point, atol=1e-14)


def test_a_mean_that_presses_on_a_boundary():
    X = np.random.default_rng(0).normal([1.0, 0.4, -0.4], 0.1, (300, 3))
    result = fit(X, 1, covariance_type="spherical", mean_manifold=Simplex(3), rng=0)
    a, b, _ = X.mean(0)
    assert result.converged
    expected = [(1 + a - b) / 2, (1 - a + b) / 2, 0]
    np.testing.assert_allclose(result.mixture.means[0], expected, atol=1e-3)


def test_a_start_beyond_a_boundary_comes_back():
    truth, X = around([[0.5, 0.3, 0.2]], 0.1)
    outside = Mixture([1], [[2, 0, -1]], truth.covariances)
    result = fit(X, 1, init=outside, mean_manifold=Simplex(3), rng=0)
    assert result.converged
    assert result.log_likelihood > truth.logpdf(X).sum()


@pytest.mark.parametrize("deviation", [1e-2, 1e-5, 1e-9])
def test_tight_clusters(deviation):
    truth, X = around(on_circle([0, 2, 4]), deviation)
    result = fit(X, 3, mean_manifold=CIRCLE, rng=0)
    assert result.converged
    assert result.log_likelihood > truth.logpdf(X).sum()


@pytest.mark.parametrize("distance", [0, 0.1, 3])
def test_data_far_from_the_manifold(distance):
    _, X = around(distance * on_circle([0, 2]), 0.2)
    result = fit(X, 2, mean_manifold=CIRCLE, rng=0)
    polished = fit(X, 2, init=result.mixture, mean_manifold=CIRCLE, tol=1e-12, rng=0)
    assert result.converged
    assert polished.log_likelihood - result.log_likelihood < 1e-4 * len(X)
    np.testing.assert_allclose(radii(result), 1)


def test_a_start_on_the_manifold_is_used_as_it_is():
    truth, X = around(on_circle([4, 0, 2]), 0.2)
    result = fit(X, 3, init=truth, mean_manifold=CIRCLE, max_iter=0, rng=0)
    np.testing.assert_allclose(result.mixture.means, truth.means, atol=1e-12)


def test_the_callback_sees_only_means_on_the_manifold():
    _, X = around(on_circle([0, 1, 2]), 0.3)
    seen = []
    fit(X, 3, mean_manifold=CIRCLE, callback=lambda state: seen.append(radii(state)), rng=0)
    assert len(seen) > 3
    np.testing.assert_allclose(seen, 1)


@pytest.mark.parametrize(
    "fixed", [{"means": [0]}, ["means"], ["covariances"], ["weights"]], ids=str
)
def test_held_parameters_stay_even_off_the_manifold(fixed):
    truth, X = around(np.r_[[[0, 0]], on_circle([0, 2])], 0.2)
    result = fit(X, 3, init=truth, fixed=fixed, mean_manifold=CIRCLE, rng=0)
    assert result.converged
    for name in fixed:
        np.testing.assert_array_equal(getattr(result.mixture, name)[0], getattr(truth, name)[0])
    np.testing.assert_allclose(radii(result), ["means" not in fixed, 1, 1])


def test_weights_are_repeats_and_dask_is_an_array():
    truth, X = around(on_circle([0, 1.5]), 0.3, 100)
    counts = np.random.default_rng(0).integers(4, size=100)
    options = {"init": truth, "mean_manifold": CIRCLE, "tol": 1e-12, "reg_covar": 1e-6}
    repeated = X.repeat(counts, 0)
    expected = fit(repeated, 2, **options)
    for result in (
        fit(X, 2, sample_weight=counts, **options),
        fit(da.array(repeated), 2, **options),
    ):
        assert mixture_error(expected, result) < 1e-5


@pytest.mark.parametrize("solver", SOLVERS)
def test_missing_cells(solver):
    truth, X = around(on_circle([0, 1.5]), 0.3)
    X[::5, 0] = X[1::7, 1] = np.nan
    result = fit(X, 2, init=truth, mean_manifold=CIRCLE, solver=solver, tol=1e-12, rng=0)
    found = result.mixture
    angles = np.arctan2(found.means[:, 1], found.means[:, 0])
    for turn in 1e-4 * np.r_[np.eye(2), -np.eye(2)]:
        turned = Mixture(found.weights, on_circle(angles + turn), found.covariances)
        assert turned.logpdf(X).sum() < result.log_likelihood


def test_enough_rows_for_single_precision():
    truth, X = around(on_circle([0, 0.7, 2]), 0.3, 20_000)
    result = fit(X, 3, mean_manifold=CIRCLE, rng=0)
    assert result.converged
    assert 0 < result.log_likelihood - truth.logpdf(X).sum() < 25
    np.testing.assert_allclose(radii(result), 1, rtol=1e-14)


def test_a_thin_component_stays_on_the_manifold():
    _, X = around(on_circle([0, 1]), 0.1)
    start, _ = around(on_circle([0, 1, 4]), 0.1)
    with pytest.warns(DegeneracyWarning):
        result = fit(np.r_[X, 1.1 * on_circle([4])], 3, init=start, mean_manifold=CIRCLE, rng=0)
    np.testing.assert_allclose(radii(result), 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean_manifold": Sphere(3)}, "2 columns"),
        ({"mean_manifold": Product([Euclidean(1), Euclidean(1)])}, "one array"),
        ({"mean_manifold": Sphere}, "must be a Manifold"),
        ({"mean_manifold": CIRCLE, "solver": "em"}, "another solver"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(around(on_circle([0, 1]), 0.1)[1], 2, **options)
