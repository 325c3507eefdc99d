"""Each check accepts what is right and rejects what is wrong."""

import math

import numpy as np
import pytest

from riemgmm.manifolds import SPD, Euclidean, Manifold, Product, Sphere
from riemgmm.optimize import Problem, check_gradient, check_hessian, check_manifold, minimize

SPHERE, A = Sphere(4), SPD(4).random_point(1)
SKEW = np.triu(A) - np.tril(A)


def rayleigh(gradient=2.0, hessian=lambda x, v: 2 * A @ v, scale=1.0):
    return Problem(
        SPHERE,
        lambda x: scale * x @ A @ x,
        lambda x: scale * gradient * A @ x,
        euclidean_hessian=lambda x, v: scale * hessian(x, v),
    )


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
@pytest.mark.parametrize("seed", range(10))
def test_the_slope_tells_right_from_slightly_wrong(seed, scale):
    report = check_gradient(rayleigh(scale=scale), rng=seed)
    assert report.passed
    assert report.slope == pytest.approx(2, abs=0.01)
    assert check_hessian(rayleigh(scale=scale), rng=seed).passed
    assert not check_gradient(rayleigh(2.002, scale=scale), rng=seed)
    assert not check_hessian(rayleigh(hessian=lambda x, v: 2.02 * A @ v, scale=scale), rng=seed)


def test_a_gradient_wrong_by_two_has_slope_one():
    report = check_gradient(rayleigh(gradient=4))
    assert not report.passed
    assert (report.slope, report.expected_slope) == (pytest.approx(1, abs=0.01), 2)
    assert report.steps.shape == report.errors.shape == report.fitted.shape == (51,)
    assert str(report) == "gradient check failed: the error has slope 1.000, not 2"


def test_a_gradient_that_is_not_tangent_fails():
    problem = Problem(SPHERE, lambda x: x @ A @ x, riemannian_gradient=lambda x: 2 * A @ x)
    report = check_gradient(problem)
    assert report.slope == pytest.approx(2, abs=0.01)
    assert "tangency" in str(report)


@pytest.mark.parametrize(
    ("hessian", "failure"),
    [
        (lambda x, v: (2 * A + SKEW) @ v, "symmetry"),
        (lambda x, v: 2 * A @ v * np.linalg.norm(v), "linearity"),
    ],
)
def test_a_hessian_with_the_right_slope_can_still_fail(hessian, failure):
    report = check_hessian(rayleigh(hessian=hessian))
    assert report.slope == pytest.approx(3, abs=0.1)
    assert not report.passed
    assert failure in str(report)


def test_checks_pass_at_a_critical_point_and_along_a_given_direction():
    vectors = np.linalg.eigh(A).eigenvectors
    assert check_gradient(rayleigh(), vectors[:, 0], 5 * vectors[:, 1]).passed
    assert check_hessian(rayleigh(), vectors[:, 0]).passed


def test_an_exact_model_passes_with_no_slope():
    report = check_gradient(Problem(Euclidean(3), np.sum, np.ones_like))
    assert report.passed
    assert math.isnan(report.slope)


def test_a_cost_that_rounding_hides_does_not_pass():
    report = check_gradient(Problem(Euclidean(3), lambda x: 1e17 + x.sum(), np.negative))
    assert "rounding hides" in str(report)


def test_steps_outside_the_domain_are_skipped():
    problem = Problem(
        Euclidean(1), lambda x: np.arcsin(9 * x), lambda x: 9 / (1 - 81 * x * x) ** 0.5
    )
    report = check_gradient(problem, [0.05])
    assert report.passed
    assert np.isnan(report.errors[-1])


def test_what_cannot_be_checked_is_refused():
    problem = Problem(Euclidean(1), np.log, np.reciprocal)
    with pytest.raises(ValueError, match="No Hessian"):
        check_hessian(problem, [1])
    with pytest.raises(ValueError, match="cost is nan"):
        check_gradient(problem, [-1])
    with pytest.raises(ValueError, match="no tangent part"):
        check_gradient(problem, [1], [0])


class Ball(Manifold):
    """The sphere in R³, as a user would write it."""

    dim = 2

    def inner_product(self, point, vector_a, vector_b):
        return vector_a @ vector_b

    def projection(self, point, vector):
        return vector - (point @ vector) * point

    def retraction(self, point, vector):
        return (point + vector) / np.linalg.norm(point + vector)

    def random_point(self, rng=None):
        return Sphere(3).random_point(rng)


def test_four_methods_make_a_manifold_with_hessians():
    ball, x = Ball(), Ball().random_point(0)
    assert check_manifold(ball).slope == pytest.approx(2, abs=0.01)
    assert check_manifold(ball).passed
    arguments = x, A[0, :3], A[1, :3], ball.random_tangent_vector(x, 1)
    exact = Sphere(3).euclidean_to_riemannian_hessian(*arguments)
    assert ball.euclidean_to_riemannian_hessian(*arguments) == pytest.approx(exact, abs=1e-9)
    with pytest.raises(NotImplementedError, match=r"Ball\(dim=2\) has no log"):
        ball.dist(x, x)


@pytest.mark.parametrize(
    ("flaw", "failure"),
    [
        ({"dim": 3}, "dim"),
        ({"inner_product": lambda _, x, a, b: a @ b + 0.1 * a[0] * b[1]}, "symmetry"),
        ({"inner_product": lambda _, x, a, b: abs(a @ b)}, "linearity"),
        ({"inner_product": lambda _, x, a, b: -a @ b}, "unit length"),
        ({"inner_product": lambda _, x, a, b: 2 * a @ b}, "gradient conversion"),
        ({"projection": lambda _, x, v: v - 0.5 * (x @ v) * x}, "idempotence"),
        ({"projection": lambda _, x, v: v - (x @ v) / x.sum()}, "orthogonality"),
        ({"retraction": lambda _, x, v: x + v}, "landing"),
        ({"retraction": lambda _, x, v: Ball().retraction(x, 2 * v)}, "slope 1.000"),
        ({"retraction": lambda _, x, v: -Ball().retraction(x, v)}, "retraction of zero"),
        ({"transport": lambda _, x, y, v: v}, "tangency of the transport"),
        ({"transport_stack": lambda _, x, y, stack: None}, "transport_stack"),
        ({"transport_is_isometric": True}, "isometry"),
        ({"exp": Sphere(3).exp, "log": lambda _, x, y: y - x}, "log of exp"),
    ],
)
def test_a_flawed_manifold_fails(flaw, failure):
    report = check_manifold(type("Flawed", (Ball,), flaw)())
    assert not report.passed
    assert failure in str(report)


class Crooked(Ball):
    """Its retraction is first order, like QR's on the Stiefel manifold, and it has no `exp`."""

    def retraction(self, point, vector):
        return super().retraction(point, vector + vector @ vector * np.array([1, 0, 0]))


@pytest.mark.parametrize(("factor", "passed"), [(2, True), (2.02, False)])
def test_a_hessian_is_checked_despite_a_first_order_retraction(factor, passed):
    B = A[:3, :3]
    alone = Problem(
        Crooked(),
        lambda x: x @ B @ x,
        lambda x: 2 * B @ x,
        euclidean_hessian=lambda x, v: factor * B @ v,
    )
    paired = Problem(
        Product([Crooked(), Sphere(3)]),
        lambda x: 2 * x[0] @ B @ x[1],
        lambda x: (2 * B @ x[1], 2 * B @ x[0]),
        euclidean_hessian=lambda x, v: (factor * B @ v[1], factor * B @ v[0]),
    )
    assert [check_hessian(alone).passed, check_hessian(paired).passed] == [passed] * 2


@pytest.mark.parametrize("start", [[0, 0, 0], [0.1, 0.1, 0.1]])
def test_a_start_off_a_users_manifold_is_refused(start):
    with pytest.raises(ValueError, match=r"not on Ball\(dim=2\)"):
        minimize(Problem(Ball(), np.sum, np.ones_like), start)


@pytest.mark.parametrize("check", [check_manifold, check_gradient, check_hessian])
def test_a_check_names_what_it_takes(check):
    with pytest.raises(TypeError, match="such as"):
        check(Sphere)
