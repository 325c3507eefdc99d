"""What must hold on every manifold."""

import copy
import pickle
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from riemgmm import manifolds
from riemgmm.manifolds._manifold import flatten
from riemgmm.optimize import Problem, check_gradient, check_hessian, check_manifold

seeds = st.integers(0, 2**32 - 1)
few = settings(max_examples=10)


def draw(manifold, seed, tangents=1):
    rng = np.random.default_rng(seed)
    point = manifold.random_point(rng)
    return point, *(manifold.random_tangent_vector(point, rng) for _ in range(tangents))


def need(manifold, method):
    x = manifold.random_point(0)
    try:
        getattr(manifold, method)(x, x if method == "log" else manifold.zero_vector(x))
    except NotImplementedError:
        pytest.skip(f"it has no {method}")


def invariants(manifold, point):
    """Numbers that are equal for all the arrays that stand for one point."""
    if isinstance(manifold, manifolds.Product):
        return flatten(list(map(invariants, manifold.factors, point)))
    is_quotient = isinstance(manifold, manifolds.Grassmann | manifolds.FixedRankPSD)
    return flatten(point @ point.mT if is_quotient else point)


def coordinates(manifold, point):
    return flatten(manifold.coordinates(point))


@few
@given(seed=seeds, a=st.floats(-10, 10), b=st.floats(-10, 10))
def test_metric_is_symmetric_bilinear_and_positive(manifold, seed, a, b):
    x, u, v, w = draw(manifold, seed, 3)
    inner = manifold.inner_product
    assert inner(x, u, v) == pytest.approx(inner(x, v, u), abs=1e-12)
    combined = a * inner(x, u, w) + b * inner(x, v, w)
    assert inner(x, a * u + b * v, w) == pytest.approx(combined, abs=1e-11)
    assert inner(x, u, u) == pytest.approx(1)
    assert inner(x, u, u.copy()) == pytest.approx(1)
    stacked = manifold.inner_products(x, np.stack([u, v]), w)
    assert_allclose(stacked, [inner(x, u, w), inner(x, v, w)], atol=1e-12)


@few
@given(seed=seeds)
def test_projection_is_idempotent_and_self_adjoint(manifold, seed):
    x, u = draw(manifold, seed)
    y, z = np.random.default_rng([seed, 1]).standard_normal((2, *manifold.tangent_shape))
    Py, Pz = manifold.projection(x, y), manifold.projection(x, z)
    assert_allclose(manifold.projection(x, Py), Py, atol=1e-11)
    assert_allclose(manifold.projection(x, u), u, atol=1e-12)
    expected = pytest.approx(manifold.inner_product(x, y, Pz), rel=1e-9, abs=1e-9)
    assert manifold.inner_product(x, Py, z) == expected


@few
@given(seed=seeds, length=st.floats(0, 50))
def test_retraction_stays_on_the_manifold(manifold, seed, length):
    x, u = draw(manifold, seed)
    y = manifold.retraction(x, length * u)
    assert_allclose(flatten(manifold.as_point(y)), flatten(y), rtol=1e-12, atol=1e-14)


@few
@given(seed=seeds)
def test_retraction_fixes_zero_and_has_the_identity_as_its_differential(manifold, seed):
    x, u = draw(manifold, seed)
    assert_allclose(flatten(manifold.retraction(x, 0 * u)), flatten(x), atol=1e-13)
    ahead, behind = (coordinates(manifold, manifold.retraction(x, t * u)) for t in (1e-6, -1e-6))
    assert_allclose((ahead - behind) / 2e-6, flatten(manifold.embedding(x, u)), atol=1e-7)


@few
@given(seed=seeds)
def test_transport_lands_in_the_tangent_space(manifold, seed):
    x, u, v = draw(manifold, seed, 2)
    y = manifold.random_point([seed, 1])
    Tu, Tv = manifold.transport(x, y, u), manifold.transport(x, y, v)
    assert_allclose(manifold.projection(y, Tu), Tu, atol=1e-11)
    stack = np.stack([u, v])
    manifold.transport_stack(x, y, stack)
    assert_allclose(stack, [Tu, Tv], atol=1e-12)
    if manifold.transport_is_isometric:
        before = manifold.inner_product(x, u, v)
        assert manifold.inner_product(y, Tu, Tv) == pytest.approx(before, abs=1e-10)


@few
@given(seed=seeds, length=st.floats(1e-4, 0.02))
def test_log_inverts_exp_and_dist_is_its_length(manifold, seed, length):
    need(manifold, "log")
    # A fixed point keeps the simplex's boundary out of reach.
    x = manifold.random_point(1)
    v = length * manifold.random_tangent_vector(x, seed)
    y = manifold.exp(x, v)
    assert_allclose(manifold.log(x, y), v, atol=1e-12)
    assert manifold.dist(x, y) == pytest.approx(length, rel=1e-9)


@few
@given(seed=seeds)
def test_dist_is_a_metric_and_exp_inverts_log(manifold, seed):
    need(manifold, "log")
    x, y, z = (manifold.random_point([seed, i]) for i in range(3))
    whole, v = manifold.dist(x, y), manifold.log(x, y)
    assert manifold.dist(x, x) == 0
    assert manifold.dist(y, x) == pytest.approx(whole, rel=1e-9)
    assert whole <= manifold.dist(x, z) + manifold.dist(z, y) + 1e-12
    assert_allclose(invariants(manifold, manifold.exp(x, v)), invariants(manifold, y), atol=1e-9)
    assert manifold.dist(manifold.exp(x, 0.3 * v), y) == pytest.approx(0.7 * whole, rel=1e-8)


def test_retraction_has_the_order_that_it_declares(manifold):
    need(manifold, "exp")
    x, u = draw(manifold, 0)
    gaps = [
        np.linalg.norm(flatten(manifold.retraction(x, t * u)) - flatten(manifold.exp(x, t * u)))
        for t in (2e-3, 2e-4)
    ]
    if manifold.retraction_is_first_order:
        assert gaps[1] == pytest.approx(gaps[0] / 100, rel=0.2)
    else:
        assert gaps[1] <= gaps[0] / 800


def smooth_problem(manifold):
    """sin(aᵀz) + ½(bᵀz)² in the flattened coordinates z, which couples all of them."""
    x, rng = manifold.random_point(5), np.random.default_rng(6)
    template = manifold.coordinates(x)
    a, b = 0.5 * rng.standard_normal((2, flatten(template).size))

    def like(template, values):
        if not isinstance(template, tuple):
            return values.reshape(template.shape)
        ends = np.cumsum([flatten(part).size for part in template])
        return tuple(map(like, template, np.split(values, ends[:-1])))

    def cost_and_gradient(point):
        z = coordinates(manifold, point)
        return np.sin(a @ z) + 0.5 * (b @ z) ** 2, like(template, np.cos(a @ z) * a + (b @ z) * b)

    def hessian(point, direction):
        z, dz = coordinates(manifold, point), flatten(direction)
        return like(template, -np.sin(a @ z) * (a @ dz) * a + (b @ dz) * b)

    return Problem(manifold, cost_and_gradient=cost_and_gradient, euclidean_hessian=hessian)


def test_every_check_passes(manifold):
    problem, slopes = smooth_problem(manifold), []
    for seed in range(3):
        assert check_manifold(manifold, rng=seed).failures == ()
        gradient, hessian = check_gradient(problem, rng=seed), check_hessian(problem, rng=seed)
        assert gradient.failures == hessian.failures == ()
        assert gradient.slope == pytest.approx(2, abs=0.05)
        slopes.append(hessian.slope)
    # The error is steeper along a direction in which its cubic term happens to be small.
    assert np.median(slopes) == pytest.approx(3, abs=0.1)


def test_no_method_changes_its_arguments(manifold):
    x, u = draw(manifold, 0)
    y, ambient = manifold.random_point(1), manifold.embedding(x, u)
    before = copy.deepcopy((x, y, u, ambient))
    for method in manifold.projection, manifold.retraction:
        method(x, u)
    manifold.transport(x, y, u)
    with suppress(NotImplementedError):
        manifold.exp(x, u)
        manifold.log(x, y)
    manifold.euclidean_to_riemannian_gradient(x, ambient)
    manifold.euclidean_to_riemannian_hessian(x, ambient, ambient, u)
    assert_array_equal(flatten((x, y, u, ambient)), flatten(before))


def test_repr_and_pickle_rebuild_the_manifold(manifold):
    x, u = draw(manifold, 0)
    for twin in eval(repr(manifold), vars(manifolds).copy()), pickle.loads(pickle.dumps(manifold)):
        assert twin.dim == manifold.dim
        assert_array_equal(flatten(twin.retraction(x, u)), flatten(manifold.retraction(x, u)))


def test_one_seed_may_draw_both_a_point_and_its_tangent(manifold):
    x = manifold.random_point(0)
    u = manifold.random_tangent_vector(x, 0)
    assert_allclose(manifold.projection(x, u), u, atol=1e-12)
