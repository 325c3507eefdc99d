"""What makes the fit faster than EM, and its word "converged" true."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import ConvergenceWarning, Mixture, fit
from riemgmm.mixture._distribution import scoring
from riemgmm.mixture._estep import block_pass
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, random_mixture
from tests.mixture.test_fit import SOLVERS, overlapping
from tests.mixture.test_pass import penalised


def crowded(seed):
    """Overlapping clusters of very unequal weight, and the mixture that they came from."""
    equal = random_mixture(5, 3, seed=seed, spread=0.9)
    truth = Mixture([0.6, 0.25, 0.1, 0.03, 0.02], equal.means, equal.covariances)
    return truth.sample(10_000, rng=seed), truth


def test_the_default_solver_needs_a_fraction_of_the_passes_of_em():
    ratios = []
    for X, start in map(crowded, range(5)):
        ours, em = fit(X, 5, init=start), fit(X, 5, init=start, solver="em")
        assert ours.log_likelihood > em.log_likelihood - 2e-6 * len(X)
        ratios.append(em.n_passes / ours.n_passes)
    assert np.exp(np.log(ratios).mean()) > 5


@pytest.mark.parametrize("kind", TYPES)
def test_a_unit_preconditioned_step_is_the_step_of_em(kind):
    """To first order, so the start is near the optimum."""
    truth = random_mixture(3, 2, kind)
    X = truth.sample(40_000, rng=0)
    objective = MixtureObjective(penalised(X, truth))
    here = objective.evaluate(objective.point(truth._parameters))
    step = objective.manifold.retraction(here.point, -here.precondition(here.gradient))
    weights, means, factors = objective.parameters(step)[:3]
    found = weights, means.reshape(3, 2), truth._kind.matrices(factors @ factors.mT)
    before = truth.weights, truth.means, truth.covariances
    for ours, em, start in zip(found, obvious.em_step(truth, X), before, strict=True):
        assert_allclose(ours, em, rtol=0, atol=0.03 * abs(em - start).max())


@pytest.mark.parametrize(
    ("solver", "tol", "weight", "gap"), [("em", 1e-6, 0.2, 0.4), ("lbfgs", 1e-4, 0.1, 0.6)]
)
def test_a_plateau_is_not_taken_for_the_optimum(solver, tol, weight, gap):
    """Two near twins part very slowly at first, while the gains of the first steps die away."""
    X = overlapping()
    means = X.mean() + gap * np.array([1 - weight, -weight])
    start = Mixture([weight, 1 - weight], means, [X.var() - gap**2 * weight * (1 - weight)] * 2)
    result = fit(X, 2, init=start, solver=solver, tol=tol, rng=0)
    assert result.converged
    assert result.log_likelihood > -8280.997 - tol * len(X)


@pytest.mark.parametrize("solver", SOLVERS)
def test_each_step_raises_the_likelihood_as_the_history_says(solver):
    X, start = crowded(0)
    states = []
    result = fit(X[:1000], 5, init=start, solver=solver, tol=1e-4, callback=states.append)
    costs = [
        -obvious.logpdf(each, X[:1000]).mean() for each in (start, *(s.mixture for s in states))
    ]
    assert (np.diff(costs) < 0).all()
    assert_allclose([record.cost for record in result.history], costs, rtol=0, atol=1e-6)


@pytest.mark.parametrize("given", [True, False])
def test_n_passes_counts_the_rows_that_were_processed(given, monkeypatch):
    X, start = crowded(0)
    rows, exponentiate = [], block_pass.exponentiate

    def counted(log_joint, background=None):
        rows.append(log_joint.size / 5 * (log_joint.shape[-2] == 5))
        return exponentiate(log_joint, background)

    monkeypatch.setattr(block_pass, "exponentiate", counted)
    monkeypatch.setattr(scoring, "exponentiate", counted)
    result = fit(X, 5, init=start if given else None, rng=0)
    assert result.n_passes == pytest.approx(sum(rows) / len(X))


@pytest.mark.parametrize("kind", TYPES)
def test_each_cost_is_as_exact_as_the_result_says(kind):
    X, start = crowded(1)
    states = []
    result = fit(X, 5, init=start, covariance_type=kind, callback=states.append)
    costs, errors = np.array([at.cost for at in result.history]), np.array(result.history_errors)
    excess = costs[1:] + [state.mixture.logpdf(X).mean() for state in states]
    assert (excess > -1e-12).all()
    assert (excess < errors[1:] + 1e-12).all()
    assert errors[-1] == 0 < errors.max() < 1e-4
    assert costs[1:].tolist() == [state.cost for state in states]


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
@pytest.mark.filterwarnings("ignore::riemgmm.ConvergenceWarning")
@pytest.mark.parametrize("options", [{}, {"n_init": 200}, {"init": "random", "n_init": 5}])
@pytest.mark.parametrize("max_iter", [10, 10_000])
def test_one_budget_covers_all_the_steps_of_a_fit(options, max_iter):
    X, steps = obvious.with_gaps(np.random.default_rng(0).normal(size=(40, 4)), 0.25), []
    result = fit(X, 3, max_iter=max_iter, callback=steps.append, rng=0, **options)
    assert result.n_iterations == len(steps) <= max_iter
    assert result.converged or result.n_iterations == max_iter


def test_a_start_reports_its_own_likelihood_or_says_that_it_is_an_estimate():
    X, _ = crowded(0)
    first, several = (fit(X, 5, init="k-means++", n_init=count, rng=0) for count in (1, 4))
    assert pytest.approx(first.log_likelihood, rel=1e-13) in [
        start.log_likelihood for start in several.starts
    ]
    assert not any(start.estimated for start in several.starts)
    winner, *others = fit(X, 5, rng=0).starts
    assert not winner.estimated
    assert all(start.estimated for start in others)
    assert_allclose([start.log_likelihood for start in others], winner.log_likelihood, rtol=0.05)


def test_a_stall_is_not_reported_as_convergence(monkeypatch):
    X, start = crowded(0)
    monkeypatch.setattr(MixtureEvaluation, "em_point", lambda self: self.point)
    with pytest.warns(ConvergenceWarning, match="no step"):
        assert not fit(X[:1000], 5, init=start, solver="em", tol=1).converged


@pytest.mark.parametrize("n", [300, 30_000])
def test_a_start_at_its_optimum_takes_one_step(n):
    truth = random_mixture(3, 4, spread=30)
    X, labels = truth.sample(n, rng=0, return_labels=True)
    result = fit(X, 3, init=fit(X, 3, init=labels).mixture)
    assert (result.converged, result.n_iterations, result.n_passes) == (True, 1, 3)
