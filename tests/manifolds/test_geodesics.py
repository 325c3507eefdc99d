"""Geodesics against outside values, differential equations and extreme distances."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.linalg import eigvalsh, expm

from riemgmm.manifolds import (
    SPD,
    Euclidean,
    Gaussian,
    Gaussians,
    Product,
    Simplex,
    SPDBottomRight,
    Sphere,
)
from riemgmm.manifolds._manifold import flatten


def normal(mean, deviation):
    return Gaussian(np.array([mean], dtype=float), np.array([[deviation]], dtype=float))


def hyperbolic_distance(mean_gap, deviation_a, deviation_b):
    chord = math.hypot(mean_gap / math.sqrt(2), deviation_a - deviation_b)
    return 4 * math.asinh(chord / (2 * math.sqrt(deviation_a * deviation_b)))


@pytest.mark.parametrize("angle", [1e-13, 1e-6, 1.0, math.pi - 1e-9])
def test_sphere_keeps_its_digits_near_and_far(angle):
    x, y = np.array([1.0, 0, 0]), np.array([math.cos(angle), math.sin(angle), 0])
    assert Sphere(3).dist(x, y) == pytest.approx(angle, rel=1e-14, abs=0)
    assert_allclose(Sphere(3).log(x, y), [0, angle, 0], rtol=1e-14, atol=1e-15 * angle)


def test_antipodes_have_a_distance_but_no_log():
    x = Sphere(3).random_point(0)
    assert Sphere(3).dist(x, -x) == pytest.approx(math.pi)
    with pytest.raises(ValueError, match="antipodal"):
        Sphere(3).log(x, -x)


def test_simplex_distance_is_the_bhattacharyya_angle():
    simplex = Simplex(3)
    x, y = simplex.random_point(0), simplex.random_point(1)
    assert simplex.dist(x, y) == pytest.approx(math.acos(np.sqrt(x * y).sum()))
    w, tiny = np.array([0.375, 0.375, 0.25]), np.array([1, -1, 0]) * 2.0**-45
    assert simplex.dist(w, w + tiny) == pytest.approx(simplex.norm(w, tiny), rel=1e-12, abs=0)


def test_spd_matches_scipy():
    spd = SPD(4)
    x, y = spd.random_point(0), 3 * spd.random_point(1)
    v = spd.random_tangent_vector(x, 2)
    assert spd.dist(x, y) == pytest.approx(np.linalg.norm(np.log(eigvalsh(y, x))))
    assert_allclose(spd.exp(x, v), x @ expm(np.linalg.solve(x, v)), atol=1e-13)


def test_spd_keeps_its_digits_near_and_far():
    spd, x = SPD(2), np.array([[2.0, 1], [1, 3]])
    tiny = np.array([[1.0, -2], [-2, 0]]) * 2.0**-45
    assert_allclose(spd.log(x, x + tiny), tiny, atol=1e-12 * 2.0**-45)
    # The eigenvalues of X⁻¹Y are 2^±40 to 12 digits.
    far = np.array([[2.0**-39, 1], [1, 2.0**40]])
    assert spd.dist(np.eye(2), far) == pytest.approx(math.sqrt(2) * 40 * math.log(2), rel=1e-12)


@pytest.mark.parametrize(
    "manifold",
    [
        Sphere(4, k=2),
        Simplex(4),
        SPD(3),
        Gaussians(1, k=2),
        SPDBottomRight(1),
        Product([Euclidean(2), SPD(2)]),
    ],
    ids=repr,
)
def test_parallel_transport_matches_schilds_ladder(manifold):
    x, y = manifold.random_point(0), manifold.random_point(1)
    v, way, rungs = manifold.random_tangent_vector(x, 2), manifold.log(x, y), 60
    here, tip = x, manifold.exp(x, 1e-5 * v)
    for rung in range(1, rungs + 1):
        there = manifold.exp(x, rung / rungs * way)
        middle = manifold.exp(tip, 0.5 * manifold.log(tip, there))
        here, tip = there, manifold.exp(here, 2 * manifold.log(here, middle))
    carried = manifold.parallel_transport(x, y, v)
    assert manifold.norm(y, carried - manifold.log(y, tip) / 1e-5) < 0.03
    assert manifold.norm(y, carried) == pytest.approx(1, abs=1e-12)
    assert_allclose(manifold.parallel_transport(x, y, way), -manifold.log(y, x), atol=1e-11)
    assert_allclose(manifold.parallel_transport(x, x, v), v, atol=1e-13)


def test_gaussians_in_more_dimensions_point_to_their_transport():
    x = Gaussians(2).random_point(0)
    with pytest.raises(NotImplementedError, match="use transport"):
        Gaussians(2).parallel_transport(x, x, np.zeros((3, 3)))


@pytest.mark.parametrize("method", ["transport", "parallel_transport"])
def test_a_unit_tangent_on_spd_keeps_its_length_however_far_it_goes(method):
    spd = SPD(3)
    x = spd.random_point(0)
    y = spd.exp(x, 12 * spd.random_tangent_vector(x, 1))
    carried = getattr(spd, method)(x, y, spd.random_tangent_vector(x, 2))
    assert spd.norm(y, carried) == pytest.approx(1, rel=1e-8)


def test_published_values_for_one_dimension():
    line, start = Gaussians(1), normal(0, 1)
    step = line.join(np.ones(1), np.eye(1) / 2)
    ends = [line.coordinates(move(start, step)) for move in (line.exp, line.retraction)]
    assert_allclose(flatten(ends), [1.074315, 0.960081, 0.833333, 1.083333], atol=1e-6)
    assert line.dist(start, normal(1, 2)) == pytest.approx(1.682039, abs=1e-6)
    paper = SPDBottomRight(1, retraction="paper")
    end = paper.phi_inverse(paper.retraction(np.eye(2), step))
    assert_allclose(flatten(end), [0.833333, 0.722222], atol=1e-6)
    # The cone's own geodesic takes a short cut outside the set.
    matrix = paper.from_gaussian(normal(1, 2))
    assert SPD(2).dist(np.eye(2), matrix) == pytest.approx(1.677327, abs=1e-6)


def test_eriksens_exponential_solves_the_geodesic_equation():
    gaussians = Gaussians(3)
    x = gaussians.random_point(0)
    v = 2.5 * gaussians.random_tangent_vector(x, 1)

    def motion(_, state):
        _, S, a, A = np.split(state, [3, 12, 15])
        turn = A.reshape(3, 3) @ np.linalg.inv(S.reshape(3, 3))
        return flatten([a, A, turn @ a, turn @ A.reshape(3, 3) - np.outer(a, a)])

    start = flatten([gaussians.coordinates(x), gaussians.embedding(x, v)])
    path = solve_ivp(motion, (0, 1), start, method="DOP853", rtol=1e-12, atol=1e-12)
    assert_allclose(flatten(gaussians.coordinates(gaussians.exp(x, v))), path.y[:12, -1], atol=1e-9)


@pytest.mark.parametrize("gap", [1e-14, 1e-7, 1e-3, 1, 1e4, 1e12])
@pytest.mark.parametrize("deviation", [1, 1 + 2.0**-40, 1 + 2.0**-18, 1e-9, 1e9])
def test_one_dimensional_gaussians_near_and_far(gap, deviation):
    distance = Gaussians(1).dist(normal(0, 1), normal(gap, deviation))
    assert distance == pytest.approx(hyperbolic_distance(gap, 1, deviation), rel=1e-10, abs=0)


@pytest.mark.parametrize("length", [1e-3, 1, 5, 20])
@pytest.mark.parametrize("d", [2, 5])
def test_shooting_recovers_long_tangents(d, length):
    gaussians = Gaussians(d, k=1)
    x = gaussians.random_point(3)
    v = length * gaussians.random_tangent_vector(x, 4)
    assert_allclose(gaussians.log(x, gaussians.exp(x, v)), v, atol=1e-10 * length)


def test_equal_means_give_the_spd_distance():
    x, y = SPD(3).random_point(0), 50 * SPD(3).random_point(1)
    ends = [Gaussian.from_covariance([1, 2, 3], each) for each in (x, y)]
    assert Gaussians(3).dist(*ends) == pytest.approx(SPD(3).dist(x, y))


@pytest.mark.parametrize("gap", [1, 10, 1000])
def test_shooting_is_no_longer_than_the_geodesic_along_one_axis(gap):
    plane, start = Gaussians(2), Gaussian(np.zeros(2), np.eye(2))
    end = Gaussian(np.array([gap, 0.0]), np.eye(2))
    v = plane.log(start, end)
    assert plane.norm(start, v) <= hyperbolic_distance(gap, 1, 1) * (1 + 1e-12)
    assert_allclose(flatten(plane.exp(start, v)), flatten(end), atol=1e-8 * gap)


def test_shooting_refuses_what_double_precision_cannot_resolve():
    x, y = Gaussians(3).random_point(0), Gaussians(3).random_point(1)
    with pytest.raises(ValueError, match="too many standard deviations apart"):
        Gaussians(3).dist(x, Gaussian(1e9 * y.mean, y.cholesky))
