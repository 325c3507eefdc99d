import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.bundle_functions import rosenbrock
from riemgmm import bundle
from riemgmm.bundle import (
    ExpectedCost,
    ExponentialFamily,
    GaussHermite,
    Gaussian,
    MonteCarlo,
    QuasiMonteCarlo,
    SumOfTerms,
)
from riemgmm.manifolds import Gaussians
from riemgmm.optimize import check_gradient, check_hessian

MATCHING = {"e": "m", "m": "e", "riemannian": "riemannian"}
PLANE = Gaussian.from_covariance([1, 0], [[1, 1], [1, 2]])
CASES = {
    "square": (lambda x: x[0] ** 2, Gaussian.from_covariance([1], [[4]])),
    "fourth": (lambda x: x[0] ** 4, Gaussian.from_covariance([1], [[1]])),
    "quadratic": (lambda x: x[0] ** 2 + x[0] * x[1] + 2 * x[1] ** 2, PLANE),
    "quartic": (lambda x: x[0] ** 4 + x[0] ** 2 * x[1] ** 2, PLANE),
}


def tangent(*entries):
    """From (m; S), with S by its upper triangle."""
    if len(entries) == 2:
        return Gaussians.join(np.array(entries[:1]), np.array([entries[1:]]))
    a, b, c = entries[2:]
    return Gaussians.join(np.array(entries[:2]), np.array([[a, b], [b, c]]))


def evaluate(F, p, **settings):
    return ExpectedCost(F, ExponentialFamily(len(p.mean)), **settings).evaluate(p)


def smooth(x):
    return np.cos(x[:, 0] - x[:, 1] / 2) + x[:, 0] ** 2 * x[:, 2] ** 2 / 4 + x[:, 1] ** 3 / 3


def smooth_cost(family, **settings):
    return ExpectedCost(smooth, family, rule=GaussHermite(14), vectorized=True, **settings)


@pytest.mark.parametrize(
    ("name", "value", "gradient", "e", "m"),
    [
        ("square", 5, (4, 8), (0, 0), (12, 24)),
        ("fourth", 10, (16, 24), (12, 36), (52, 116)),
        ("quadratic", 7, (3, 1, 8, 5, 4), (0, 0, 0, 0, 0), (6.5, 2.5, 27, 9, 3)),
        ("quartic", 16, (24, 4, 40, 8, 4), (22, 6, 58, 12, 6), (80, 22, 194, 22, 6)),
    ],
)
def test_worked_values(name, value, gradient, e, m):
    # The values are in the Fisher metric, where derivatives are twice ours.
    U = tangent(1, 1) if len(e) == 2 else tangent(1, -1, 1, 0.5, 0)
    for hessian, expected in [("e", e), ("m", m), ("riemannian", np.add(e, m) / 2)]:
        here = evaluate(*CASES[name], hessian=hessian)
        assert here.cost == pytest.approx(value)
        assert_allclose(2 * here.gradient, tangent(*gradient), atol=1e-11)
        assert_allclose(2 * here.hessian(U), tangent(*expected), atol=1e-11)


def newton_step(name, hessian):
    here = evaluate(*CASES[name], hessian=hessian)
    basis = [tangent(*row) for row in np.eye(Gaussians(len(here.point.mean)).dim)]
    matrix = np.array([here.hessian(each).ravel() for each in basis]).T
    return np.tensordot(np.linalg.lstsq(matrix, -here.gradient.ravel())[0], basis, 1)


@pytest.mark.parametrize(
    ("name", "hessian", "expected"),
    [
        ("square", "m", (0.5, 3)),
        ("square", "riemannian", (0.075391, 1.723331)),
        ("fourth", "m", (1.642857, 0.285714)),
        ("fourth", "riemannian", (1.166759, 0.374646)),
        ("quadratic", "m", (1.013254, -0.190813, 0.604641, 0.696562, 1.376783)),
        ("quadratic", "riemannian", (1.006376, -0.348642, 0.284129, 0.412206, 0.767420)),
        ("quartic", "m", (-1.111207, -2.665866, 1.915238, 2.178206, 3.391542)),
        ("quartic", "riemannian", (1.301467, 0.366557, 0.308870, 0.309118, 0.637496)),
    ],
)
def test_worked_newton_steps(name, hessian, expected):
    end = bundle.geodesic(CASES[name][1], newton_step(name, hessian), MATCHING[hessian])
    assert_allclose(Gaussians.join(end.mean, end.covariance), tangent(*expected), atol=1e-6)


@pytest.mark.parametrize("name", ["fourth", "quartic"])
def test_the_full_e_newton_step_leaves_the_cone(name):
    with pytest.raises(np.linalg.LinAlgError, match="cone"):
        bundle.geodesic(CASES[name][1], newton_step(name, "e"), "m")


@pytest.mark.parametrize("temperature", [0, 0.7])
@pytest.mark.parametrize("hessian", MATCHING)
@pytest.mark.parametrize("curve", MATCHING)
def test_each_taylor_formula_has_order_three_on_its_own_curve_only(curve, hessian, temperature):
    family = ExponentialFamily(3, curve)
    cost = smooth_cost(family, hessian=hessian, temperature=temperature)
    p = family.random_point(3)
    here, U = cost.evaluate(p), family.random_tangent_vector(p, 4)

    def remainder(t):
        model = here.cost + np.vdot(here.gradient + here.hessian(t * U) / 2, t * U)
        return abs(cost.evaluate(family.retraction(p, t * U)).cost - model)

    order = np.log2(remainder(2e-3) / remainder(1e-3))
    assert order == pytest.approx(3 if MATCHING[hessian] == curve else 2, abs=0.05)


@pytest.mark.parametrize("connection", MATCHING)
@pytest.mark.parametrize("free", [True, np.eye(3), False])
def test_a_hessian_is_the_covariant_derivative_of_the_gradient(connection, free):
    family = ExponentialFamily(3, free=free)
    cost = smooth_cost(family, hessian=connection, temperature=0.7)
    p = family.random_point(3)
    U = family.random_tangent_vector(p, 4)
    change = bundle.covariant_derivative(lambda q: cost.evaluate(q).gradient, p, U, connection)
    assert_allclose(cost.evaluate(p).hessian(U), family.projection(p, change), atol=1e-6)
    assert check_gradient(cost, p)


def test_the_riemannian_hessian_passes_the_toolkit_check():
    assert check_hessian(smooth_cost(ExponentialFamily(3, "riemannian")))


def test_a_sum_of_terms_agrees_with_the_full_grid():
    terms = SumOfTerms((rosenbrock, [[0, 1], [1, 2], [2, 3]]), (smooth, [3, 0, 2]))

    def whole(x):
        return rosenbrock(x) + smooth(x[:, [3, 0, 2]])

    p = Gaussians(4).random_point(0)
    U = Gaussians(4).random_tangent_vector(p, 1)
    by_terms = evaluate(terms, p, rule=GaussHermite(16))
    on_grid = evaluate(whole, p, rule=GaussHermite(16), vectorized=True)
    assert terms(p.mean) == pytest.approx(whole(p.mean[None])[0])
    assert by_terms.cost == pytest.approx(on_grid.cost, rel=1e-11)
    assert_allclose(by_terms.gradient, on_grid.gradient, atol=1e-7)
    assert_allclose(by_terms.hessian(U), on_grid.hessian(U), atol=1e-6)


def test_rosenbrock_is_exact_in_many_dimensions():
    # Under N(0, I), each term has the mean 100·(1 + 3) + (1 + 1).
    terms = SumOfTerms((rosenbrock, np.c_[0:199, 1:200]))
    assert evaluate(terms, Gaussian(np.zeros(200), np.eye(200))).cost == pytest.approx(199 * 402)


@pytest.mark.parametrize("rule", [MonteCarlo, QuasiMonteCarlo])
def test_sampling_is_exact_for_a_quadratic(rule):
    here = evaluate(*CASES["quadratic"], rule=rule(18, rng=0), hessian="e")
    assert here.cost == pytest.approx(7)
    assert_allclose(2 * here.gradient, tangent(3, 1, 8, 5, 4), atol=1e-10)
    assert_allclose(here.hessian(here.gradient), 0, atol=1e-10)


def test_sampling_errors_are_as_estimated_and_smaller_with_sobol_points():
    p = Gaussians(3).random_point(3)
    U = Gaussians(3).random_tangent_vector(p, 4)
    exact = smooth_cost(ExponentialFamily(3)).evaluate(p)
    errors = {}
    for rule in (MonteCarlo, QuasiMonteCarlo):
        runs = [evaluate(smooth, p, rule=rule(2**13, seed), vectorized=True) for seed in range(9)]
        errors[rule] = np.mean([np.linalg.norm(run.gradient - exact.gradient) for run in runs])
        mean = np.mean([run.hessian(U) for run in runs], axis=0)
        assert np.linalg.norm(mean - exact.hessian(U)) < 0.1 * np.linalg.norm(exact.hessian(U))
    assert 0.5 < errors[MonteCarlo] / runs[0].gradient_error < 2
    assert errors[QuasiMonteCarlo] < errors[MonteCarlo]


@pytest.mark.parametrize(
    ("F", "d", "settings", "message"),
    [
        (rosenbrock, 10, {"rule": GaussHermite()}, "QuasiMonteCarlo, or write F as a SumOfTerms"),
        (rosenbrock, 2, {"rule": GaussHermite(2)}, "at least 3"),
        (rosenbrock, 10, {"rule": MonteCarlo(50)}, "at least 198"),
        (rosenbrock, 129, {}, "over the limit"),
        (rosenbrock, 2, {"temperature": -1}, "temperature"),
        (rosenbrock, 2, {"hessian": "x"}, "hessian must be one of"),
        (np.sum, 2, {"vectorized": True}, "one value for each row"),
        (np.sin, 2, {}, "one number for one point"),
        (SumOfTerms((rosenbrock, [1, 2])), 2, {}, "uses variable 2"),
    ],
)
def test_bad_input_is_refused(F, d, settings, message):
    with pytest.raises(ValueError, match=message):
        evaluate(F, Gaussian(np.zeros(d), np.eye(d)), **settings)


@pytest.mark.parametrize("variables", [[0, 0], [-1], [0.5], []])
def test_bad_variables_are_refused(variables):
    with pytest.raises(ValueError, match="variables"):
        SumOfTerms((rosenbrock, variables))


@pytest.mark.parametrize(
    ("hessian", "free"), [("e", True), ("m", True), ("riemannian", True), ("m", np.eye(2))]
)
def test_each_hessian_is_checked_on_its_own_curve(hessian, free):
    cost = ExpectedCost(CASES["quartic"][0], ExponentialFamily(2, free=free), hessian=hessian)
    report = check_hessian(cost)
    assert report.passed, report
