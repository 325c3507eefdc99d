import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import OptimizeResult

from benchmarks.bundle_functions import HELD_OUT, TUNED, ellipsoid, one_norm, rosenbrock, sphere
from riemgmm.bundle import AskTell, Outcome, minimize
from riemgmm.bundle._quadratic import Quadratic, fit_quadratic

START = np.full(4, 3.0)


@pytest.mark.parametrize(
    ("name", "limit"),
    # The last two are about twice the medians of pycma's CMA-ES.
    [
        ("sphere", 80),
        ("ellipsoid", 80),
        ("Rosenbrock", 1200),
        ("1-norm", 3000),
        ("noisy sphere", 2800),
    ],
)
def test_median_evaluations_in_ten_dimensions(name, limit):
    case = TUNED[name]
    runs = [
        minimize(*case.instance(10, seed), case.sigma0, target=case.target, rng=seed)
        for seed in range(11)
    ]
    assert all(run.success and run.fun <= case.target for run in runs)
    assert np.median([run.nfev for run in runs]) <= limit


SCALES = np.logspace(-6, 6, 4)
AWKWARD = {
    "tiny values": (lambda x: 1e-200 * sphere(x - 1), 1),
    "huge values": (lambda x: 1e300 * float(sphere(x - 1)), 1),
    "no curvature at the minimum": (lambda x: ((x - 1) ** 4).sum(), 1),
    "kinks": (lambda x: one_norm(x - 1), 1),
    "bad scaling": (lambda x: sphere(x / SCALES - 1), SCALES),
    "far away": (lambda x: sphere(x - 1e7), 1e7),
    "NaN nearby": (lambda x: (x - np.log(x)).sum() if x.min() > 0 else math.nan, 1),
    "NaN at the start": (lambda x: sphere(x - 7) if x[0] > 6 else math.nan, 7),
    "minus infinity": (lambda x: sphere(x - 1) if x.max() < 3.5 else -math.inf, 1),
    "on a boundary": (lambda x: sphere(x - 1) if x[0] > 2 else math.inf, [2, 1, 1, 1]),
    "a penalty": (lambda x: sphere(x - 0.5) if x.min() > 0 else 1e30, 0.5),
    "Rosenbrock": (lambda x: rosenbrock(x - 2), 3),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_it_converges_with_no_target_or_budget(name):
    F, minimiser = AWKWARD[name]
    result = minimize(F, START + 0.25, 1, xtol=1e-9, rng=0)
    assert result.success, result.message
    assert_allclose(result.x, minimiser, rtol=1e-6)
    assert result.fun == F(result.x)


@pytest.mark.parametrize("d", [1, 2, 10])
def test_a_quadratic_ends_soon_after_it_is_solved(d):
    result = minimize(lambda x: 5 + ellipsoid(x - 1), [3] * d, 1, rng=0)
    assert isinstance(result, OptimizeResult)
    assert result.success
    assert_allclose(result.x, 1, atol=1e-6)
    assert result.nfev < 2 * (d + 3) ** 2


@pytest.mark.parametrize("method", ["auto", "rank"])
@pytest.mark.parametrize(("d", "seed"), [(5, 3), (10, 0), (10, 1), (10, 8)])
def test_success_on_a_sharp_ridge_is_at_its_minimum(d, seed, method):
    result = minimize(*HELD_OUT["sharp ridge"].instance(d, seed), 1, method=method, rng=seed)
    assert result.success, result.message
    assert result.fun < 1e-10


def test_a_circle_of_minimisers_is_confirmed_by_its_value():
    result = minimize(lambda x: abs(np.linalg.norm(x) - 1), START, 1, rng=0)
    assert result.success, result.message
    assert result.fun < 1e-9


def test_a_huge_offset_is_resolved_to_its_rounding():
    result = minimize(lambda x: 1e12 + sphere(x - 1), START, 1, rng=0)
    assert result.success
    assert sphere(result.x - 1) < 2 * np.spacing(1e12)


def test_plateaus_are_crossed():
    assert minimize(lambda x: sphere(np.round(x)), 3 * START, 0.01, rng=0).fun == 0


def test_additive_noise_ends_the_search_near_the_minimum():
    rng = np.random.default_rng(0)
    result = minimize(lambda x: sphere(x) + 0.01 * rng.standard_normal(), START, 1, rng=1)
    assert result.reason is Outcome.STAGNANT
    assert sphere(result.mean) < 0.02


@pytest.mark.parametrize(
    ("F", "reason"),
    [
        (lambda x: 1, Outcome.FLAT),
        (lambda x: math.nan, Outcome.UNDEFINED),
        (np.sum, Outcome.DIVERGED),
    ],
)
@pytest.mark.parametrize("method", ["auto", "rank"])
def test_hopeless_functions_end_with_their_reason(F, reason, method):
    result = minimize(F, START, 1, method=method, rng=0)
    assert (result.reason, result.success) == (reason, False)
    assert result.nfev < 3000


def test_ranks_take_over_from_the_model_at_kinks_and_in_high_dimensions():
    kinked = minimize(one_norm, np.full(10, 3), 1, target=1e-8, rng=0)
    assert 0 < kinked.model_evaluations < kinked.nfev / 2
    large = minimize(ellipsoid, np.full(100, 3), 1, target=1e-8, max_evaluations=40_000, rng=0)
    assert large.success
    assert large.model_evaluations == 0


def test_ranks_ignore_a_monotone_transformation():
    plain, warped = (
        minimize(F, START, 1, method="rank", max_evaluations=300, rng=0)
        for F in (sphere, lambda x: np.log(sphere(x)))
    )
    assert_array_equal(plain.x, warped.x)


def test_restarts_seek_a_target_beyond_a_local_minimum():
    def ripples(x):
        return sphere(x) + 10 * (1 - np.cos(2 * np.pi * x)).sum()

    once = minimize(ripples, [3, 3], 1, target=1e-8, restarts=0, rng=0)
    assert not once.success
    assert "target was not reached" in once.message
    assert minimize(ripples, [3, 3], 2, target=1e-8, rng=0).success


@pytest.mark.parametrize("budget", [1, 2, 6, 7, 50, 401])
def test_the_budget_is_met_exactly_and_the_best_point_is_returned(budget):
    values = []

    def F(x):
        values.append(one_norm(x))
        x[:] = np.nan
        return values[-1]

    x0 = START.copy()
    result = minimize(F, x0, 1, max_evaluations=budget, rng=0)
    assert result.nfev == len(values) == budget
    assert result.fun == min(values) == one_norm(result.x)
    assert (result.reason, result.success) == (Outcome.BUDGET, False)
    assert_array_equal(x0, START)


@pytest.mark.parametrize("error", [ZeroDivisionError, np.linalg.LinAlgError, StopIteration])
def test_an_exception_reaches_the_caller(error):
    def F(x):
        if sphere(x) < 1:
            raise error
        return sphere(x)

    with pytest.raises(error):
        minimize(F, START, 1, rng=0)


def test_the_callback_stops_the_search():
    result = minimize(one_norm, START, 1, callback=lambda result: result.nit == 3, rng=0)
    assert (result.nit, result.reason, result.success) == (3, Outcome.CALLBACK, False)


@pytest.mark.parametrize(
    ("x0", "sigma0", "settings", "message"),
    [
        ([], 1, {}, "flat vector"),
        ([[1, 2]], 1, {}, "flat vector"),
        ([math.nan], 1, {}, "finite starting point"),
        ([1], 0, {}, "positive"),
        ([1], [1, 2], {}, "one for each variable"),
        ([1e20], 1, {}, "raise sigma0"),
        (np.zeros(10**5), 1, {}, "at most 4000"),
        ([1], 1, {"max_evaluations": 0}, "max_evaluations"),
        ([1], 1, {"target": math.nan}, "target"),
        ([1], 1, {"xtol": -1}, "xtol"),
        ([1], 1, {"method": "cma"}, "method"),
        ([1, 2], 1, {}, "one number for one point"),
    ],
)
def test_bad_input_is_refused(x0, sigma0, settings, message):
    with pytest.raises(ValueError, match=message):
        minimize(np.sin, x0, sigma0, **settings)


@pytest.mark.parametrize("value", [None, "1", 1j])
def test_a_value_that_is_no_real_number_is_refused(value):
    with pytest.raises(TypeError, match="real numbers"):
        minimize(lambda x: value, START, 1)


def test_ask_tell_matches_minimize_in_any_order_and_across_pickling():
    search = AskTell(START.astype(np.float32), 1, max_evaluations=5e2, rng=0)
    while not search.done:
        points = search.ask()[::-1]
        search.tell(points[0].astype(np.float32), one_norm(points[0]))
        search = pickle.loads(pickle.dumps(search))
        if len(points) > 1:
            assert_array_equal(search.ask(), points[:0:-1])
            search.tell(points[1:].tolist(), [one_norm(x) for x in points[1:]])
    direct = minimize(one_norm, START, 1, max_evaluations=500, rng=0)
    assert_array_equal(search.result.x, direct.x)
    assert search.result.nfev == 500


def test_batches_have_the_asked_size():
    search = AskTell(START, 1, batch_size=16, target=1e-6, rng=0)
    while not search.done:
        points = search.ask()
        assert points.shape == (16, 4)
        search.tell(points, np.abs(points).sum(axis=1))
    assert search.result.success


def test_misuse_of_ask_tell_is_refused_and_changes_nothing():
    search = AskTell(START, 1, max_evaluations=6, rng=0)
    points = search.ask()
    with pytest.raises(ValueError, match="one value for each"):
        search.tell(points, [1.0])
    with pytest.raises(ValueError, match="NaN, infinite or outside"):
        search.tell([points[0], np.full(4, np.nan)], [1.0, 2.0])
    assert search.result.nfev == 0
    search.tell(points.round(), sphere(points.round()))
    with pytest.raises(ValueError, match="rounding inside F"):
        search.tell(points[1:].round(), sphere(points[1:].round()))
    points = search.ask()
    search.tell(points, sphere(points))
    with pytest.raises(RuntimeError, match="has ended"):
        search.ask()
    with pytest.raises(RuntimeError, match="has ended"):
        search.tell(START + 9, -5.0)


@pytest.mark.parametrize("n", [4, 10, 25])
def test_the_quadratic_fit_agrees_with_plain_least_squares(n):
    rng = np.random.default_rng(n)
    z, values, weights = rng.standard_normal((n, 3)), rng.standard_normal(n), 1 + rng.random(n)
    design = np.c_[np.ones(n), z, np.einsum("ni,nj->nij", z, z).reshape(n, -1)]
    expected = design @ np.linalg.lstsq(design * weights[:, None], weights * values)[0]
    model = fit_quadratic(z, values, weights)
    turned = z @ model.axes
    assert np.ptp(turned @ model.slopes + turned**2 @ model.curvatures / 2 - expected) < 1e-9


@pytest.mark.parametrize("curvatures", [(1, 4), (0, 1), (-1, 2), (-2, -2), (0, 0)])
@pytest.mark.parametrize("slopes", [(1, 1), (0, 0.1), (0, 0), (30, -2)])
def test_the_trust_region_step_beats_a_dense_grid(slopes, curvatures):
    model = Quadratic(np.array(slopes, float), np.array(curvatures, float), np.eye(2), math.nan)
    step, fall = model.minimum(2.0)
    grid = np.linspace(0, 2, 100)[:, None] * np.exp(1j * np.linspace(0, 2 * np.pi, 400))
    z = np.vstack([step, np.c_[grid.real.ravel(), grid.imag.ravel()]])
    values = z @ model.slopes + z**2 @ model.curvatures / 2
    assert np.linalg.norm(step) <= 2 + 1e-5
    assert values[0] == pytest.approx(-fall)
    assert values[0] <= values[1:].min() + 1e-9
