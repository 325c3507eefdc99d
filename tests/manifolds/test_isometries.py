"""Maps that keep the metric."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from riemgmm.manifolds import SPD, Gaussian, Gaussians, Simplex, SPDBottomRight
from riemgmm.manifolds._manifold import flatten

seeds = st.integers(0, 2**32 - 1)
sizes = st.integers(1, 4)


def well_conditioned(rng, d):
    return np.linalg.qr(rng.standard_normal((d, d))).Q * rng.uniform(0.2, 5, d)


@given(seeds, sizes)
def test_phi_is_an_isometry_from_the_fisher_rao_metric(seed, d):
    rng, gaussians, matrices = np.random.default_rng(seed), Gaussians(d), SPDBottomRight(d)
    x = gaussians.random_point(rng)
    u, v = (gaussians.random_tangent_vector(x, rng) for _ in range(2))
    (a, A), (b, B) = gaussians.embedding(x, u), gaussians.embedding(x, v)
    precision = np.linalg.inv(x.covariance)
    fisher_rao = np.trace(precision @ A @ precision @ B) + 2 * a @ precision @ b

    X = matrices.phi(x.mean, x.covariance)
    U, V = matrices.phi_differential(x.mean, a, A), matrices.phi_differential(x.mean, b, B)
    assert gaussians.inner_product(x, u, v) == pytest.approx(fisher_rao, abs=1e-12)
    assert matrices.inner_product(X, U, V) == pytest.approx(fisher_rao, abs=1e-11)
    assert_allclose(matrices.tangent_from_gaussian(X, u), U, atol=1e-12)
    assert_allclose(matrices.tangent_to_gaussian(X, U), u, atol=1e-12)
    moved = matrices.from_gaussian(gaussians.retraction(x, u))
    assert_allclose(matrices.retraction(X, U), moved, atol=1e-11)


@given(seeds, sizes)
def test_phi_has_the_inverse_and_differential_that_it_says(seed, d):
    rng, gaussians, phi = np.random.default_rng(seed), Gaussians(d, k=2), SPDBottomRight.phi
    x = gaussians.random_point(rng)
    mean, covariance = gaussians.coordinates(x)
    a, A = gaussians.embedding(x, gaussians.random_tangent_vector(x, rng))
    recovered = SPDBottomRight.phi_inverse(phi(mean, covariance))
    assert_allclose(flatten(recovered), flatten((mean, covariance)), atol=1e-13)
    # φ is quadratic, so a central difference is exact.
    difference = (phi(mean + a, covariance + A) - phi(mean - a, covariance - A)) / 2
    assert_allclose(SPDBottomRight.phi_differential(mean, a, A), difference, atol=1e-13)


@given(seeds, sizes)
def test_affine_maps_are_isometries_of_gaussians(seed, d):
    rng, gaussians = np.random.default_rng(seed), Gaussians(d)
    T, shift = well_conditioned(rng, d), rng.standard_normal(d)
    ends = [gaussians.random_point(rng) for _ in range(2)]
    images = [Gaussian.from_covariance(T @ x.mean + shift, T @ x.covariance @ T.T) for x in ends]
    assert gaussians.dist(*images) == pytest.approx(gaussians.dist(*ends), rel=1e-9)


@given(seeds, sizes)
def test_congruence_and_inversion_are_isometries_of_spd(seed, d):
    rng, spd = np.random.default_rng(seed), SPD(d)
    x, y, T = spd.random_point(rng), spd.random_point(rng), well_conditioned(rng, d)
    distance = pytest.approx(spd.dist(x, y), rel=1e-9)
    assert spd.dist(T @ x @ T.T, T @ y @ T.T) == distance
    assert spd.dist(np.linalg.inv(x), np.linalg.inv(y)) == distance


@given(seeds, st.integers(2, 6))
def test_squaring_is_an_isometry_from_the_sphere_to_the_simplex(seed, n):
    rng, simplex = np.random.default_rng(seed), Simplex(n)
    unit = np.abs(simplex.sphere.random_point(rng))
    u, v = (simplex.sphere.random_tangent_vector(unit, rng) for _ in range(2))
    w, a, b = simplex.from_sphere(unit), *(simplex.tangent_from_sphere(unit, z) for z in (u, v))
    assert simplex.inner_product(w, a, b) == pytest.approx(u @ v, abs=1e-12)
    assert_allclose(simplex.to_sphere(w), unit)
    assert_allclose(simplex.tangent_to_sphere(w, a), u)
