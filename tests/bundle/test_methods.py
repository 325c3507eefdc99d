import numpy as np
import pytest
from numpy.testing import assert_allclose

from benchmarks.bundle_functions import rosenbrock, sphere
from riemgmm.bundle import Gaussian, SumOfTerms, minimize_expectation
from riemgmm.optimize import StopReason

NEWTON = ["newton-m", "newton-e", "newton-riemannian"]


def chain(d):
    return SumOfTerms((rosenbrock, np.c_[0 : d - 1, 1:d])), Gaussian(np.zeros(d), np.eye(d) / 2)


@pytest.mark.parametrize("method", ["gradient", *NEWTON])
def test_with_entropy_a_quadratic_gives_its_gibbs_distribution(method):
    curvature = np.array([[2.0, 1.0], [1.0, 3.0]])
    run = minimize_expectation(
        lambda x: (x - 1) @ curvature @ (x - 1) / 2,
        Gaussian([0, 0], [[1, 0], [0, 1]]),
        method=method,
        temperature=0.5,
    )
    assert run.converged
    assert_allclose(run.point.mean, 1, atol=1e-5)
    assert_allclose(run.point.covariance, 0.5 * np.linalg.inv(curvature), atol=1e-5)


def test_newton_needs_a_tenth_of_the_iterations_on_rosenbrock():
    runs = {
        method: minimize_expectation(*chain(10), method=method, temperature=1)
        for method in ["gradient", *NEWTON]
    }
    assert all(run.converged for run in runs.values())
    assert_allclose([run.cost for run in runs.values()], runs["gradient"].cost, atol=1e-8)
    assert 10 * min(runs[method].iterations for method in NEWTON) <= runs["gradient"].iterations


@pytest.mark.parametrize(("method", "d"), [("newton-m", 2), ("newton-m", 20), ("gradient", 5)])
def test_without_entropy_the_mean_reaches_the_minimiser(method, d):
    run = minimize_expectation(*chain(d), method=method)
    assert run.converged
    assert_allclose(run.point.mean, 1, atol=5e-3)


@pytest.mark.parametrize("method", ["newton-e", "newton-riemannian"])
def test_a_collapse_is_not_convergence_and_the_e_geodesic_avoids_it(method):
    problem = SumOfTerms((sphere, np.c_[0:10])), Gaussian(np.full(10, 3.0), np.eye(10))
    collapsed = minimize_expectation(*problem, method=method)
    assert collapsed.cost > 1
    assert not collapsed.converged
    rescued = minimize_expectation(*problem, method=method, curve="e")
    assert rescued.converged
    assert rescued.cost < 1e-5


def test_a_fixed_covariance_smooths_the_function():
    # With σ = 1, E[x⁴ − 10x²] = μ⁴ − 4μ² − 7.
    run = minimize_expectation(
        lambda x: x[0] ** 4 - 10 * x[0] ** 2, Gaussian([1], [[1]]), free=False
    )
    assert run.converged
    assert_allclose([run.point.mean[0], run.point.cholesky[0, 0], run.cost], [2**0.5, 1, -11], 1e-6)


@pytest.mark.parametrize("temperature", [0, 1])
def test_the_callback_stops_a_run(temperature):
    run = minimize_expectation(
        *chain(2), temperature=temperature, callback=lambda state: state.iteration == 3
    )
    assert (run.iterations, run.reason) == (3, StopReason.CALLBACK)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="method must be one of"):
        minimize_expectation(*chain(2), method="newton")
    with pytest.raises(TypeError, match="from_covariance"):
        minimize_expectation(sphere, [0, 0])
