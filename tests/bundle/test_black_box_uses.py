"""Bounds, corners and plateaus, restarts, workers, earlier evaluations and SciPy's interface."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from benchmarks.bundle_functions import attractive_sector, ellipsoid, rosenbrock, sphere
from riemgmm.bundle import AskTell, Outcome, minimize


@pytest.mark.parametrize("settings", [{}, {"method": "rank"}, {"max_evaluations": 1500}])
@pytest.mark.parametrize("seed", range(4))
def test_a_bounded_least_squares_problem_is_solved_from_inside(seed, settings):
    rng, seen = np.random.default_rng(seed), []
    A, b = rng.standard_normal((8, 4)) * [1, 2, 5, 10], 10 * rng.standard_normal(8)
    best = optimize.lsq_linear(A, b, (-0.5, 0.5), method="bvls", tol=1e-15).x

    def F(x):
        seen.append(x)
        return sphere(A @ x - b)

    result = minimize(F, np.zeros(4), 1, bounds=[(-0.5, 0.5)] * 4, rng=seed, **settings)
    assert np.abs(seen).max() == 0.5 == pytest.approx(np.abs(best).max())
    assert result.success
    assert_allclose(result.x, best, atol=1e-5)


@pytest.mark.parametrize("d", [5, 20])
def test_a_sphere_with_active_bounds_takes_few_evaluations(d):
    centre = np.where(np.arange(d) % 2, 0.3, 1.7)
    result = minimize(
        lambda x: sphere(x - centre), np.full(d, 0.5), bounds=optimize.Bounds(0, 1), rng=0
    )
    assert_allclose(result.x, centre.clip(0, 1), atol=1e-6)
    assert result.nfev < 12 * d


def test_bounds_may_be_open_or_fix_a_variable():
    bounds = [(None, 0), (2, 2), (-math.inf, None), (1.5, None)]
    result = minimize(lambda x: sphere(x - 1), [-1, 2, 0, 3], 1, bounds=bounds, rng=0)
    assert_allclose(result.x, [0, 2, 1, 1.5], atol=1e-6)
    assert result.deviations[1] == 0


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ([(0, 1)], "for each of the 2"),
        ([(1, 0), (0, 1)], "above its upper"),
        ([(0, math.nan), (0, 1)], "is NaN"),
        ([(1, 2), (0, 1)], "x0 is outside"),
        ([(0, 0), (0, 0)], "fix every variable"),
    ],
)
def test_bad_bounds_are_refused(bounds, message):
    with pytest.raises(ValueError, match=message):
        minimize(sphere, [0, 0], 1, bounds=bounds)


TRAPS = {
    "corner": (lambda x: sphere(x - 0.3) if x.min() >= 0 else math.nan, np.zeros(10)),
    "constraint": (lambda x: sphere(x) - 1 if x.sum() >= 2 else math.inf, np.full(4, 3.0)),
    "plateaus": (lambda x: ellipsoid(np.r_[x[:5].round(), x[5:]]), np.full(10, 3.0)),
    "a flat variable": (lambda x: sphere(x * [1, 1e-7] - 1), np.full(2, 3.0)),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", TRAPS)
def test_shrinking_onto_a_trap_is_not_the_end(name, seed):
    result = minimize(*TRAPS[name], 1, rng=seed)
    assert result.success, result.message
    assert result.fun < 1e-8


def test_a_search_that_cannot_move_does_not_succeed():
    result = minimize(lambda x: math.nan if x.any() else 1.0, np.zeros(3), 1, rng=0)
    assert (result.success, result.reason) == (False, Outcome.UNCONFIRMED)


def test_a_large_population_does_not_spread_on_a_one_sided_cost():
    spreads = []

    def watch(result):
        spreads.append(result.deviations.max())

    options = {"method": "rank", "batch_size": 200, "max_evaluations": 30_000, "restarts": 0}
    result = minimize(attractive_sector, np.full(40, 3), 1, callback=watch, rng=0, **options)
    assert max(spreads) < 10
    assert result.fun < 10


def test_a_given_budget_goes_to_restarts():
    def ripples(x):
        return sphere(x) + 10 * (1 - np.cos(2 * np.pi * x)).sum()

    once, spent = (
        minimize(ripples, [3] * 3, 1, max_evaluations=3000, restarts=n, rng=0) for n in (0, None)
    )
    assert once.fun > 0.9
    assert once.nfev < 1500
    assert (spent.nfev, spent.success) == (3000, True)
    assert spent.fun < 1e-9
    assert_allclose(spent.mean, 0, atol=1e-4)


def test_the_search_stops_soon_after_it_has_solved_the_problem():
    values = []
    result = minimize(
        lambda x: values.append(rosenbrock(x)) or values[-1], np.zeros(10), 0.5, rng=0
    )
    assert result.success
    assert result.nfev < 1.6 * np.argmax(np.array(values) <= 1e-8)


def test_earlier_evaluations_give_a_head_start():
    earlier = np.random.default_rng(0).normal(1, 0.5, (30, 5))
    search = AskTell(np.full(5, 9), 1, target=1e-8, rng=0)
    search.tell(earlier, ellipsoid(earlier - 1))
    assert (search.result.fun, search.result.nfev) == (ellipsoid(earlier - 1).min(), 0)
    while not search.done:
        points = search.ask()
        search.tell(points, ellipsoid(points - 1))
    assert (
        search.result.nfev
        < 12
        < minimize(lambda x: ellipsoid(x - 1), [9] * 5, 1, target=1e-8, rng=0).nfev
    )


def test_a_better_point_told_midway_is_followed_up():
    def wells(x):
        return np.minimum(1 + sphere(x), sphere(x - 30))

    search = AskTell([1, 1], 1, rng=0)
    while not search.done:
        points = search.ask()
        search.tell(points, wells(points))
        if search.result.nit == 2:
            search.tell([30.5, 30.5], 0.5)
    assert search.result.success
    assert_allclose(search.result.x, 30, atol=1e-5)


def test_workers_and_args_do_not_change_the_search():
    # A function of a library can be sent to another process, and one of a test module cannot.
    options = {"args": (1,), "batch_size": 4, "max_evaluations": 60, "rng": 0}
    alone = minimize(np.linalg.norm, [3, 3], 1, **options)
    assert alone.fun == np.abs(alone.x).sum() < 0.5
    with ThreadPoolExecutor(2) as pool:
        for workers in pool.map, 2:
            assert_array_equal(
                minimize(np.linalg.norm, [3, 3], 1, workers=workers, **options).x, alone.x
            )


def test_it_serves_as_a_method_of_scipy():
    def solve(**arguments):
        options = {"rng": 0, "sigma0": 0.5}
        return optimize.minimize(
            lambda x, a: rosenbrock(x - a), [0, 0], (1,), minimize, options=options, **arguments
        )

    def stop(intermediate_result):
        if intermediate_result.nit == 4:
            raise StopIteration

    seen = []
    assert_allclose(solve(tol=1e-8, callback=seen.append).x, 2, atol=1e-6)
    assert seen[0].shape == (2,)
    assert_allclose(solve(bounds=[(0, 1.5), (0, 3)]).x, [1.5, 1.25], atol=1e-5)
    assert solve(callback=stop).reason is Outcome.CALLBACK
    with pytest.raises(ValueError, match="constraints are not supported"):
        solve(constraints={"type": "ineq", "fun": np.sum})


def test_an_unknown_option_is_refused_by_the_name_that_was_called():
    with pytest.raises(TypeError, match=r"^minimize\(\) .* 'popsize'.*batch_size"):
        minimize(sphere, [1], 1, popsize=3)
    with pytest.raises(TypeError, match=r"AskTell.* 'popsize'"):
        AskTell([1], 1, popsize=3)
