import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from riemgmm import bundle
from riemgmm.bundle import ExponentialFamily, GaussHermite, Gaussian
from riemgmm.manifolds import Gaussians
from riemgmm.optimize import check_manifold

CONNECTIONS = ["e", "m", "riemannian"]


@st.composite
def sites(draw):
    """Three Gaussians and two unit tangents."""
    manifold = Gaussians(draw(st.integers(1, 4)))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    points = [manifold.random_point(rng) for _ in range(3)]
    return *points, *(manifold.random_tangent_vector(points[0], rng) for _ in range(2))


def quadrature(p):
    z, weights = GaussHermite(5).nodes(len(p.mean))
    return p.mean + z @ p.cholesky.T, weights


def log_density(p, x):
    return multivariate_normal(p.mean, p.covariance).logpdf(x)


def derivative(curve, t=1e-5):
    return (curve(t) - curve(-t)) / (2 * t)


def second_derivative(curve, t=1e-3):
    return (curve(t) - 2 * curve(0) + curve(-t)) / t**2


@given(sites())
def test_the_density_is_an_exponential_family(site):
    p = site[0]
    x, d = quadrature(p)[0], len(p.mean)
    exponent = bundle.hermite_statistics(x) @ bundle.natural_parameters(p)
    relative = log_density(p, x) - log_density(Gaussian(np.zeros(d), np.eye(d)), x)
    assert_allclose(exponent - bundle.log_partition(p), relative, atol=1e-10)


@given(sites())
def test_eta_and_the_fisher_matrix_are_moments_of_the_statistics(site):
    p = site[0]
    x, weights = quadrature(p)
    X = bundle.hermite_statistics(x)
    assert_allclose(bundle.expectation_parameters(p), weights @ X, atol=1e-11)
    assert_allclose(bundle.fisher_matrix(p), np.cov(X.T, aweights=weights, ddof=0), atol=1e-10)


@given(sites())
def test_parameters_round_trip(site):
    p = site[0]
    for back in (
        bundle.from_natural_parameters(bundle.natural_parameters(p)),
        bundle.from_expectation_parameters(bundle.expectation_parameters(p)),
    ):
        assert_allclose(back.mean, p.mean, atol=1e-12)
        assert_allclose(back.cholesky, p.cholesky, atol=1e-12)


@given(sites())
def test_frames_give_the_random_variable_and_its_covariance(site):
    p, _, _, U, _ = site
    x, weights = quadrature(p)
    centred = bundle.hermite_statistics(x) - bundle.expectation_parameters(p)
    values = bundle.as_random_variable(p, U, x)
    alpha, beta = bundle.to_exponential_frame(p, U), bundle.to_mixture_frame(p, U)
    assert_allclose(centred @ alpha, values, atol=1e-11)
    assert_allclose((weights * values) @ centred, beta, atol=1e-11)
    assert_allclose(bundle.fisher_matrix(p) @ alpha, beta, atol=1e-11)
    assert 2 * alpha @ beta == pytest.approx(Gaussians(len(p.mean)).inner_product(p, U, U))
    assert_allclose(bundle.from_exponential_frame(p, alpha), U, atol=1e-12)
    assert_allclose(bundle.from_mixture_frame(p, beta), U, atol=1e-12)


@given(sites())
def test_the_score_is_the_derivative_of_the_log_density(site):
    p, q, r, _, _ = site

    def curve(t):
        moved = Gaussian.from_covariance(p.mean + t * q.mean, p.covariance + t * r.covariance)
        return log_density(moved, x)

    x = quadrature(p)[0]
    values = bundle.as_random_variable(p, bundle.score(p, q.mean, r.covariance), x)
    assert_allclose(values, derivative(curve), atol=1e-6)


@given(sites())
def test_the_projected_product_is_the_third_moment(site):
    p, _, _, U, V = site
    x, weights = quadrature(p)
    centred = bundle.hermite_statistics(x) - bundle.expectation_parameters(p)
    product = bundle.as_random_variable(p, U, x) * bundle.as_random_variable(p, V, x)
    beta = bundle.to_mixture_frame(p, bundle.projected_product(U, V))
    assert_allclose(beta, (weights * product) @ centred, atol=1e-10)


@given(sites())
def test_the_transports_are_dual(site):
    p, q, _, U, V = site
    carried = np.vdot(bundle.e_transport(p, q, U), bundle.m_transport(p, q, V))
    assert carried == pytest.approx(np.vdot(U, V), abs=1e-12)


@pytest.mark.parametrize(
    ("transport", "frame"),
    [
        (bundle.e_transport, bundle.to_exponential_frame),
        (bundle.m_transport, bundle.to_mixture_frame),
    ],
)
@given(sites())
def test_each_transport_is_path_independent_and_keeps_its_frame(transport, frame, site):
    p, q, r, U, _ = site
    assert_allclose(transport(q, r, transport(p, q, U)), transport(p, r, U), atol=1e-11)
    assert_allclose(frame(q, transport(p, q, U)), frame(p, U), atol=1e-11)


@given(sites())
def test_flat_geodesics_are_lines_in_their_parameters(site):
    p, _, _, U, _ = site
    for connection, parameters, frame in [
        ("e", bundle.natural_parameters, bundle.to_exponential_frame),
        ("m", bundle.expectation_parameters, bundle.to_mixture_frame),
    ]:
        end = bundle.geodesic(p, 0.9 * U, connection)
        assert_allclose(parameters(end), parameters(p) + 0.9 * frame(p, U), atol=1e-10)
        assert not np.triu(end.cholesky, 1).any()


@pytest.mark.parametrize("curve", CONNECTIONS)
@pytest.mark.parametrize("connection", CONNECTIONS)
def test_a_geodesic_has_no_acceleration_in_its_own_connection_only(curve, connection):
    p = Gaussians(3).random_point(0)
    U = Gaussians(3).random_tangent_vector(p, 1)
    paths = [
        lambda t: bundle.geodesic(p, t * U, curve).mean,
        lambda t: bundle.geodesic(p, t * U, curve).covariance,
    ]
    velocity, second = tuple(map(derivative, paths)), tuple(map(second_derivative, paths))
    assert_allclose(bundle.score(p, *velocity), U, atol=1e-8)
    size = np.linalg.norm(bundle.acceleration(p, velocity, second, connection))
    assert size < 1e-5 if curve == connection else size > 0.1


@given(sites())
def test_covariant_derivatives_differentiate_the_frame_coordinates(site):
    p, _, _, U, V = site

    def section(q):
        return np.sin(q.mean.sum()) * V + np.trace(q.covariance) * U

    def along(frame):
        return derivative(lambda t: frame(q := bundle.geodesic(p, t * U, "m"), section(q)))

    e, m, zero = (bundle.covariant_derivative(section, p, U, each) for each in CONNECTIONS)
    for found, frame in [(e, bundle.to_exponential_frame), (m, bundle.to_mixture_frame)]:
        assert_allclose(frame(p, found), along(frame), atol=1e-6)
    assert_allclose(zero, (e + m) / 2, atol=1e-12)


@pytest.mark.parametrize(("connection", "S"), [("e", 1.5), ("m", -1.5)])
def test_leaving_the_cone_is_an_error(connection, S):
    with pytest.raises(np.linalg.LinAlgError, match="shorten the step"):
        bundle.geodesic(Gaussian(np.zeros(1), np.eye(1)), np.diag([S, 0]), connection)


CHAIN = np.abs(np.subtract.outer(range(4), range(4))) <= 1


@pytest.mark.parametrize(
    ("curve", "free", "dim"),
    [("e", True, 14), ("m", True, 14), ("riemannian", True, 14), ("e", CHAIN, 11), ("e", False, 4)],
)
def test_families_are_manifolds_that_keep_their_fixed_entries(curve, free, dim):
    family = ExponentialFamily(4, curve, free)
    report = check_manifold(family)
    assert report, str(report)
    assert family.dim == dim
    p = family.random_point(0)
    q = family.retraction(p, 0.5 * family.random_tangent_vector(p, 1))
    changed = np.abs(np.linalg.inv(q.covariance) - np.linalg.inv(p.covariance)) > 1e-12
    assert (changed == free).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ExponentialFamily(2, "exp"), "curve must be one of"),
        (lambda: ExponentialFamily(2, "m", False), "leaves a subfamily"),
        (lambda: ExponentialFamily(2, free=[[1, 1], [0, 1]]), "symmetric"),
        (lambda: ExponentialFamily(500, free=np.eye(500)), "too many"),
        (lambda: bundle.from_natural_parameters([0, 1]), "positive definite"),
        (lambda: bundle.from_expectation_parameters([1, 2, 3]), r"d\(d\+3\)/2"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_flat_list_is_one_variable_in_one_dimension():
    p, tangent = Gaussian.from_covariance([1], [[4]]), Gaussians.join(np.ones(1), np.zeros((1, 1)))
    assert_allclose(bundle.as_random_variable(p, tangent, [1, 3, 5]), [0, 1, 2])
    assert_allclose(bundle.hermite_statistics(3), [3, 8])
    with pytest.raises(ValueError, match=r"pass rows \(N, 1\)"):
        bundle.as_random_variable(p, tangent, np.ones((3, 2)))
