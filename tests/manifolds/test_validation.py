"""Bad input gets an error that names its cause."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import sqrtm, subspace_angles

from riemgmm.manifolds import (
    SPD,
    Euclidean,
    FixedRank,
    FixedRankPSD,
    Gaussian,
    Gaussians,
    Grassmann,
    Product,
    Simplex,
    SPDBottomRight,
    SpecialOrthogonal,
    Sphere,
    Stiefel,
)


@pytest.mark.parametrize(
    ("space", "point", "message"),
    [
        (Sphere(3), [1, 0], r"shape \(2,\), but Sphere\(3\) needs shape \(3,\)"),
        (Sphere(2), [1, 1], "Divide it by its norm"),
        (Sphere(2), [np.nan, 1], "NaN or infinity"),
        (Euclidean(2), [1j, 0], "real numbers"),
        (Euclidean(2), [[1, 2], [3]], "real numbers"),
        (Euclidean(2), None, "real numbers"),
        (Simplex(2), [1, 0], "positive and sum to 1"),
        (Simplex(2), [1, 1], "positive and sum to 1"),
        (SPD(2), [[1, 0.5], [0, 1]], "not symmetric"),
        (SPD(2), [[1, 2], [2, 1]], "not positive definite"),
        (SPD(1), [[0]], "not positive definite"),
        (SPDBottomRight(1), 2 * np.eye(2), "bottom-right entry is not 1"),
        (SPDBottomRight(1), [[1, 2], [2, 1]], "not positive definite"),
        (SPDBottomRight(2), np.eye(2), r"needs shape \(3, 3\)"),
        (Gaussians(2), ([0, 0], [[2, 1], [1, 2]]), "Gaussian.from_covariance"),
        (Gaussians(2), ([0, 0], -np.eye(2)), "positive diagonal"),
        (Gaussians(2, k=3), ([0, 0], np.eye(2)), r"mean has shape \(2,\)"),
        (Product([Sphere(2), SPD(1)]), ([1, 0],), "1 part.*sequence of 2"),
        (Product([Sphere(2), SPD(1)]), ([1, 0], [[-1]]), r"not on SPD\(1\)"),
    ],
)
def test_a_point_off_the_manifold_is_refused(space, point, message):
    with pytest.raises(ValueError, match=message):
        space.as_point(point)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sphere(0), "n must be a whole number"),
        (lambda: SPD(2.5), "d must be a whole number"),
        (lambda: Gaussians(2, k=0), "k must be a whole number"),
        (lambda: Euclidean(-1), "whole number"),
        (lambda: Product([]), "one or more manifolds"),
        (lambda: Product(Sphere(3)), "list of one or more manifolds"),
        (lambda: Gaussian.from_covariance(0, 1), "even for d = 1"),
        (lambda: Gaussian.from_covariance([0, 0], np.eye(3)), r"\(2,\) and the covariance \(3, 3"),
        (lambda: Gaussian.from_covariance([0], [[np.nan]]), "NaN or infinity"),
        (lambda: Gaussian.from_covariance([0, 0], [[1, 5], [0, 1]]), "not symmetric"),
        (lambda: Product([Sphere]), "one or more manifolds"),
        (lambda: SPDBottomRight(2, retraction="exact"), "'second-order', 'paper'"),
    ],
)
def test_bad_settings_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_single_precision_point_is_put_on_the_sphere():
    point = Sphere(50).as_point(Sphere(50).random_point(0).astype(np.float32))
    assert point @ point == pytest.approx(1, abs=1e-15)


def test_a_point_changed_in_place_is_factorised_again():
    spd, x, v = SPD(2), np.eye(2), np.eye(2)
    before = spd.norm(x, v)
    x *= 4
    assert spd.norm(x, v) == pytest.approx(before / 4)


def test_a_stack_acts_as_its_copies_do():
    stack, single = SPDBottomRight(2, k=3), SPDBottomRight(2)
    x = stack.random_point(0)
    v = stack.random_tangent_vector(x, 1)
    assert_allclose(stack.retraction(x, v), list(map(single.retraction, x, v)))
    assert sum(map(single.inner_product, x, v, v)) == pytest.approx(1)


@pytest.mark.parametrize(
    "space", [Euclidean(2), Sphere(3), Simplex(3), SPD(2), SPDBottomRight(1)], ids=repr
)
def test_geodesics_take_lists(space):
    x, y = space.random_point(0), space.random_point(1)
    v = space.log(x, y)
    assert_allclose(space.log(x.tolist(), point_b=y.tolist()), v)
    assert_allclose(space.exp(x.tolist(), v.tolist()), y)
    assert space.dist(x.tolist(), y.tolist()) == space.dist(x, y)
    carried = space.parallel_transport(x.tolist(), y.tolist(), v.tolist())
    assert_allclose(carried, space.parallel_transport(x, y, v))


def test_lists_of_integers_are_added_and_not_joined():
    assert_allclose(Euclidean(2).retraction([1, 0], [0, 1]), [1, 1])
    assert_allclose(Simplex.from_sphere([0, 1]), [0, 1])
    assert_allclose(SPDBottomRight.phi_differential([2], [1], [[3]]), [[7, 1], [1, 0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Stiefel(2, 3), "p must be ≤ n"),
        (lambda: Grassmann(3, 2).as_point(np.ones((3, 2))), "Make its columns orthonormal"),
        (lambda: SpecialOrthogonal(3).as_point(-np.eye(3)), "determinant"),
        (lambda: FixedRank(3, 4, 4), "rank at most 3"),
        (lambda: FixedRank(3, 4, 2).as_point(np.ones((3, 4))), "sequence of 2"),
        (lambda: FixedRank(3, 2, 2).as_point([np.ones((3, 2)), np.eye(2)]), "linearly dependent"),
        (lambda: FixedRankPSD(3, 2).as_point(np.ones((3, 2))), "linearly dependent"),
    ],
)
def test_a_matrix_of_the_wrong_kind_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_distances_between_matrices_have_their_known_values():
    rng = np.random.default_rng(0)
    X, Y = Grassmann(7, 3, k=2).random_point(rng)
    assert Grassmann(7, 3).dist(X, Y) == pytest.approx(np.linalg.norm(subspace_angles(X, Y)))
    half_turn = np.diag([-1.0, 1, -1])
    assert SpecialOrthogonal(3).dist(np.eye(3), half_turn) == pytest.approx(np.pi * 2**0.5)
    A, B = rng.standard_normal((2, 3, 3))
    root = sqrtm(A @ A.T)
    bures = np.trace(A @ A.T + B @ B.T - 2 * sqrtm(root @ B @ B.T @ root)) ** 0.5
    assert FixedRankPSD(3, 3).dist(A, B) == pytest.approx(bures)


def test_the_metric_of_fixed_rank_is_that_of_the_whole_matrices():
    manifold = FixedRank(5, 4, 2)
    x = manifold.random_point(0)
    left, right = manifold.embedding(x, manifold.random_tangent_vector(x, 0))
    assert np.linalg.norm(left @ x.right.T + x.left @ right.T) == pytest.approx(1)
