"""The default tolerance, the time limit, the progress line, and the search on large models."""

import itertools
import re
import weakref

import numpy as np
import pytest

from riemgmm import ConvergenceWarning, Mixture, fit, select
from riemgmm.mixture._job import open_job
from riemgmm.mixture._options import Options
from riemgmm.mixture._search.halving import Candidate, advance
from riemgmm.mixture._search.regroup import regroup
from riemgmm.mixture._search.workspace import Workspace
from riemgmm.optimize import StopReason
from riemgmm.sklearn import GaussianMixture
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, iris, random_mixture


def test_the_default_tolerance_grows_only_on_large_models():
    X = np.random.default_rng(0).normal(size=(3000, 150))
    large = fit(X, 1)
    assert large.tol == pytest.approx(large.n_parameters / 200 / 3000)
    assert fit(X, 1, sample_weight=np.full(3000, 1e-3)).tol == pytest.approx(large.tol)
    assert fit(X, 1, tol=1e-7).tol == 1e-7
    assert fit(X[:, :130], 1).tol == fit(X, 1, covariance_type="diag").tol == 1e-6
    assert fit(X[:400], 1).tol == 1e-6  # These rows cannot determine so many parameters.


def test_less_than_the_default_tolerance_remains_on_a_large_model():
    X = Mixture([0.25] * 4, 3 * np.eye(4, 72), np.ones(4), "spherical").sample(30_000, rng=0)
    result = fit(X, 4, rng=0)
    further = fit(X, 4, init=result.mixture, tol=1e-6)
    assert result.converged
    assert result.tol > 1e-3
    assert further.log_likelihood - result.log_likelihood < result.tol * len(X)


@pytest.fixture
def slow_clock(monkeypatch):
    """Every look at a clock takes a second."""
    seconds = itertools.count()
    for name in ("riemgmm.mixture._estep.meter.time", "riemgmm.optimize._minimize.time"):
        clock = type("Clock", (), dict.fromkeys(["monotonic", "perf_counter"], seconds.__next__))
        monkeypatch.setattr(name, clock)


@pytest.mark.usefixtures("slow_clock")
@pytest.mark.parametrize(("n", "d"), [(20_000, 3), (6000, 30)])
def test_a_fit_out_of_time_returns_its_best_model(n, d):
    X = random_mixture(6, d, spread=0.3).sample(n, rng=0) ** 3
    whole, results = fit(X, 6, rng=0), []
    for max_time in (0, 15, 30):
        with pytest.warns(ConvergenceWarning, match="Raise max_time"):
            results.append(result := fit(X, 6, rng=0, max_time=max_time, n_init=50))
        assert (result.reason, result.converged) == (StopReason.MAX_TIME, False)
        assert result.log_likelihood == pytest.approx(obvious.logpdf(result.mixture, X).sum())
    assert results[0].n_passes < results[2].n_passes
    assert results[0].n_passes < whole.n_passes / 2
    assert results[0].log_likelihood < results[2].log_likelihood


def test_select_and_the_estimator_take_a_time_limit():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        selection = select(iris(), max_time=0, rng=0)
    assert (len(selection.table), selection.best.converged) == (1, False)
    with pytest.warns(UserWarning, match="max_time"):
        assert not GaussianMixture(3, max_time=0, random_state=0).fit(iris()).converged_
    assert fit(iris(), 3, max_time=1e3, rng=0).mixture == fit(iris(), 3, rng=0).mixture


@pytest.mark.usefixtures("slow_clock")
def test_unfinished_folds_give_no_held_out_scores():
    with pytest.warns(ConvergenceWarning, match="max_time"):
        selection = select(
            iris(), range(1, 4), covariance_types="full", criterion="held_out", max_time=100, rng=0
        )
    assert (len(selection.table), selection.criterion) == (3, "bic")
    assert "held_out" not in selection.table[0]


@pytest.mark.parametrize("max_time", [-1, np.nan, "1"])
def test_a_bad_time_limit_is_refused(max_time):
    with pytest.raises(ValueError, match="max_time"):
        fit(iris(), 2, max_time=max_time)


def test_progress_shows_the_stage_and_the_likelihood(capsys, monkeypatch):
    monkeypatch.setattr("tqdm.std.time", itertools.count().__next__)
    X = np.c_[random_mixture(4, 2, spread=1).sample(20_000, rng=0), np.ones(20_000)]
    with pytest.warns(UserWarning, match="constant"):
        result = fit(X, 4, rng=0, progress=True)
    shown = re.findall(r"riemgmm: ([a-z ]+), (\S+) nats a row, \d+ passes", capsys.readouterr().err)
    stages = [stage for stage, _ in itertools.groupby(stage for stage, _ in shown)]
    assert stages[:2] + stages[-1:] == ["starts", "split and merge", "all rows"]
    assert float(shown[-1][1]) == pytest.approx(result.log_likelihood / len(X), abs=1e-3)


@pytest.mark.parametrize("kind", TYPES)
def test_regrouping_mends_several_faults_at_once(kind):
    truth = random_mixture(12, 5, kind, spread=8)
    X, labels = truth.sample(6000, rng=0, return_labels=True)
    faulty = labels.copy()
    for halved, joined in ((0, 3), (1, 4), (2, 5)):  # Three clusters are cut, and six are joined.
        faulty[labels == joined] = joined + 3
        faulty[(labels == halved) & (X[:, 0] > truth.means[halved, 0])] = joined
    start = fit(X, 12, init=faulty, covariance_type=kind, max_iter=0).mixture
    with open_job(X, 12, start._kind, Options(rng=0)) as job:
        search = job.search(start._kind, 12)
        found = advance(search.sample, [regroup(search, Candidate("", start._parameters))])[0]
        mixture = job.columns.as_mixture(found.parameters, search.model)
    assert obvious.agreement(start.predict(X), labels) < 0.8
    assert obvious.agreement(mixture.predict(X), labels) > 0.99


@pytest.mark.parametrize(("n", "d", "kind"), [(2000, 600, "diag"), (8000, 60, "full")])
def test_plainly_separate_clusters_take_few_passes(n, d, kind):
    truth = Mixture([0.25] * 4, 20 * np.eye(4, d), np.ones(4), "spherical")
    X, labels = truth.sample(n, rng=0, return_labels=True)
    result = fit(X, 4, covariance_type=kind, rng=0)
    assert obvious.agreement(result.mixture.predict(X), labels) == 1
    assert result.n_passes <= 4 * len(result.starts) + 4  # One to draw a start, and three steps.


def test_larger_samples_save_steps_on_all_rows(monkeypatch):
    X = random_mixture(4, 2, spread=1.2).sample(400_000, rng=0)
    grown = fit(X, 4, rng=0)
    monkeypatch.setattr("riemgmm.mixture._search.workspace.GROWTH", 10**6)
    direct = fit(X, 4, rng=0)
    assert grown.n_iterations < direct.n_iterations
    assert grown.log_likelihood > direct.log_likelihood - 2e-6 * len(X)


def test_the_candidates_of_select_share_a_sample_and_then_free_it(monkeypatch):
    monkeypatch.setattr("riemgmm.mixture._data.dataset.sample_size", lambda k, d: 128)
    alive, counts, passes_over = weakref.WeakSet(), [], Workspace.passes_over_sample

    def counted(self, sample):
        alive.add(passes := passes_over(self, sample))
        counts.append(len(alive))
        return passes

    monkeypatch.setattr(Workspace, "passes_over_sample", counted)
    select(random_mixture(3, 2).sample(5000, rng=0), [2, 3, 4], covariance_types=TYPES, rng=0)
    assert max(counts) == 2  # The one that seeds the starts, and the one that they race on.


def test_a_rare_cluster_outlasts_the_samples_of_a_large_model():
    bulk = random_mixture(5, 32, spread=2).sample(120_000, rng=0)
    X = np.r_[bulk, np.random.default_rng(0).normal(size=(70, 32)) + 12]
    labels = fit(X, 6, rng=0).mixture.predict(X)
    assert len(set(labels[-70:])) == 1
    assert (labels == labels[-1]).sum() == 70
