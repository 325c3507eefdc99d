"""Factor analysers, against the dense mixture with the same covariances and scikit-learn."""

import json
import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.datasets import load_iris, load_wine
from sklearn.decomposition import FactorAnalysis

import riemgmm
from riemgmm import ConvergenceWarning, DegeneracyWarning, FactorMixture, Mixture
from riemgmm.manifolds import Sphere
from riemgmm.mixture._factor import kernels
from riemgmm.mixture._factor.objective import FactorObjective
from riemgmm.mixture._factor.search import FactorSearch
from riemgmm.mixture._factor_fit import NOISE
from riemgmm.mixture._job import open_job
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._options import Options
from riemgmm.optimize import StopReason, check_gradient


def analysers(k=3, d=7, q=2, spread=2.0, names=None):
    rng = np.random.default_rng(1)
    means, loadings = spread * rng.normal(size=(k, d)), rng.normal(size=(k, d, q))
    weights = np.arange(2, k + 2) / np.arange(2, k + 2).sum()
    return FactorMixture(weights, means, loadings, rng.uniform(0.5, 1.5, (k, d)), names)


def dense(mixture):
    pairs = zip(mixture.loadings, mixture.noise_variances, strict=True)
    return Mixture(mixture.weights, mixture.means, [L @ L.T + np.diag(psi) for L, psi in pairs])


def with_gaps(X, share=0.15):
    return np.where(np.random.default_rng(2).random(X.shape) < share, np.nan, X)


def fit(X, k=3, rank=2, **options):
    return riemgmm.fit(X, k, covariance_type="factor", rank=rank, **{"rng": 0} | options)


TRUTH = analysers()
X, LABELS = TRUTH.sample(900, 0, return_labels=True)


@pytest.mark.parametrize("spread", [1, 8, 1e7])
@pytest.mark.parametrize("kept", [0, kernels.KEPT_CELLS])
def test_it_is_the_dense_distribution(spread, kept, monkeypatch):
    monkeypatch.setattr(kernels, "KEPT_CELLS", kept)
    ours = analysers(spread=spread)
    theirs, rows = dense(ours), with_gaps(ours.sample(300, 0))
    rows[0] = np.nan
    for method in ("logpdf", "responsibilities", "predict", "impute"):
        assert_allclose(getattr(ours, method)(rows), getattr(theirs, method)(rows), 1e-7, 1e-9)
    given, values = [4, 1], ours.means[0, [4, 1]] + 1
    assert_allclose(ours.regress(given, rows[:, given]), theirs.regress(given, rows[:, given]))
    for a, b in [
        (ours, theirs),
        (ours.marginal(given), theirs.marginal(given)),
        (ours.conditional(given, values), theirs.conditional(given, values)),
    ]:
        assert (a.covariance_type, a.rank) == ("factor", 2)
        for name in ("weights", "means", "covariances", "mean", "covariance"):
            assert_allclose(getattr(a, name), getattr(b, name), 1e-7, 1e-12)
    assert_allclose(ours.marginal(3).quantile(0.3), theirs.marginal(3).quantile(0.3))


def test_a_tiny_noise_variance_costs_no_digits():
    noise = np.where(np.arange(7) == 2, 1e-13, TRUTH.noise_variances)
    ours = FactorMixture(TRUTH.weights, TRUTH.means, TRUTH.loadings, noise)
    for rows in (X, with_gaps(X)):
        assert_allclose(ours.logpdf(rows), dense(ours).logpdf(rows), atol=1e-7)


def test_a_distant_row_has_a_component():
    narrow = FactorMixture(
        [0.5, 0.5], [[0, 0]] * 2, np.zeros((2, 2, 1)), [[1e-200] * 2, [1e-190] * 2]
    )
    assert narrow.responsibilities([[1e90, 1e90]]).tolist() == [[0, 1]]


def test_samples_have_its_moments():
    rows, labels = TRUTH.sample(60_000, 0, return_labels=True)
    assert_allclose(rows.mean(0), TRUTH.mean, atol=0.05)
    assert_allclose(np.cov(rows[labels == 2].T), TRUTH.covariances[2], atol=0.15)


def test_it_is_saved_and_pickled_exactly(tmp_path):
    ours, path = analysers(names=list("abcdefg")), tmp_path / "model.json"
    ours.save(path)
    record = json.loads(path.read_text())
    assert (record["version"], record["covariances"]) == (2, ours.noise_variances.tolist())
    assert Mixture.load(path) == ours == pickle.loads(pickle.dumps(ours)) != dense(ours) != ours
    assert "factor covariances of rank 2" in repr(ours)
    for damage in ({"version": 1}, {"loadings": [[1.0]]}, {"covariance_type": "diag"}):
        path.write_text(json.dumps(record | damage))
        with pytest.raises(ValueError, match="damaged"):
            Mixture.load(path)
    dense(ours).save(path)
    assert json.loads(path.read_text())["version"] == 1


@pytest.mark.parametrize("reg_covar", [None, 0.3])
@pytest.mark.parametrize(("n", "share"), [(200, 0), (200, 0.15), (14, 0), (14, 0.15)])
def test_the_cost_and_its_gradient(n, share, reg_covar):
    start = analysers(spread=0.5)
    rows = with_gaps(start.sample(n, 0), share)
    with open_job(rows, 3, NOISE, Options(reg_covar=reg_covar)) as job:
        exact = FactorSearch(job.workspace, 3, 2, Floor.of(job.data, NOISE, job.ridge)).exact
        objective = FactorObjective(exact, start._analysers)
        point = objective.point(start._analysers)
        assert check_gradient(objective, point).passed
        here, T = objective.evaluate(point), exact.pooled()
        assert objective.evaluate(here.em_point()).cost < here.cost
    covariances = dense(start).covariances
    precisions = np.linalg.inv(covariances).diagonal(0, 1, 2)
    joint = np.log(start.weights) - 0.5 * (reg_covar or 0) * precisions.sum(1) + np.zeros((n, 1))
    for (i, j), _ in np.ndenumerate(joint):
        seen = ~np.isnan(rows[i])
        mean, covariance = start.means[j, seen], covariances[j][np.ix_(seen, seen)]
        joint[i, j] += multivariate_normal.logpdf(rows[i, seen], mean, covariance)
    densities = logsumexp(joint, 1, keepdims=True)
    borrowed = 7 * np.maximum(1 - np.exp(joint - densities).sum(0) / 7, 0) ** 2
    divergences = 0.5 * (precisions @ T - 7 + np.linalg.slogdet(covariances)[1] - np.log(T).sum())
    assert borrowed.any() == (n == 14)
    assert_allclose(here.cost, (borrowed @ divergences - densities.sum()) / n)


@pytest.mark.parametrize("solver", ["lbfgs", "rcg", "rgd", "trust-regions", "em"])
def test_one_component_is_factor_analysis(solver):
    wine = load_wine().data
    wine = wine / wine.std(0)
    theirs = FactorAnalysis(2, tol=1e-9, svd_method="lapack").fit(wine)
    result = fit(wine, 1, solver=solver, tol=1e-9)
    assert result.converged
    assert result.n_parameters == 13 + 13 * 2 + 13 - 1
    assert_allclose(result.log_likelihood / len(wine), theirs.score(wine), atol=1e-8)
    assert_allclose(result.mixture.noise_variances[0], theirs.noise_variance_, atol=1e-4)
    assert_allclose(abs(result.mixture.loadings[0]), abs(theirs.components_.T), atol=1e-4)


@pytest.mark.parametrize("rows", [X, with_gaps(X)], ids=["complete", "gaps"])
def test_every_kind_of_start_reaches_the_optimum(rows):
    best = fit(rows, rank=None, init=TRUTH, tol=1e-9)
    assert_allclose(best.log_likelihood, dense(best.mixture).logpdf(rows).sum(), rtol=1e-12)
    assert best.log_likelihood > TRUTH.logpdf(rows).sum()
    saddle = FactorMixture(
        TRUTH.weights, TRUTH.means, TRUTH.loadings * [1, 0], TRUTH.noise_variances
    )
    for init in (LABELS, TRUTH.responsibilities(rows), dense(TRUTH), saddle, "kmeans"):
        result = fit(rows, init=init, n_init=2)
        assert result.converged
        assert_allclose(result.log_likelihood, best.log_likelihood, atol=2e-6 * len(rows))


def test_weights_are_frequencies():
    counts = 1 + np.arange(len(X)) % 2
    counts[:10] = 0
    weighted = fit(X, init=TRUTH, sample_weight=counts)
    assert_allclose(weighted.log_likelihood, fit(X.repeat(counts, 0), init=TRUTH).log_likelihood)


def test_reg_covar_is_added_to_the_sample_covariance():
    rows = X[LABELS == 2] - X[LABELS == 2].mean(0)
    covariance = rows.T @ rows / len(rows)
    widen = np.linalg.cholesky(covariance + 0.2 * np.eye(7)) @ np.linalg.inv(
        np.linalg.cholesky(covariance)
    )
    ridged, widened = fit(rows, 1, reg_covar=0.2, tol=1e-10), fit(rows @ widen.T, 1, tol=1e-10)
    assert_allclose(ridged.mixture.covariances, widened.mixture.covariances, atol=1e-4)


def test_a_heywood_case_ends_at_the_resolution_and_is_reported():
    with pytest.warns(DegeneracyWarning, match="Heywood"):
        result = fit(load_iris().data, 1, rank=1)
    assert result.converged
    assert result.degenerate.all()
    assert_allclose(result.mixture.noise_variances.min(), 0.1**2 / (2 * np.pi), rtol=1e-3)


def test_a_stray_row_borrows_its_covariance():
    with pytest.warns(DegeneracyWarning, match="too few rows"):
        result = fit(np.vstack([X, np.full(7, 500.0)]), 4, init=np.append(LABELS, 3))
    assert result.converged
    assert result.degenerate.tolist() == [False, False, False, True]
    assert result.mixture.noise_variances[3].min() > 0.01


def test_a_constant_column_changes_nothing_else():
    with pytest.warns(DegeneracyWarning, match="constant"):
        ours = fit(np.insert(X, 2, 5.0, 1), init=LABELS).mixture
    plain = fit(X, init=LABELS).mixture
    assert_allclose(np.delete(ours.loadings, 2, 1), plain.loadings, atol=1e-9)
    assert not ours.loadings[:, 2].any()
    assert (ours.means[:, 2] == 5).all()
    assert_array_equal(ours.predict(np.insert(X, 2, 1e12, 1)), plain.predict(X))


def test_threads_memory_maps_and_dask_give_one_answer(tmp_path):
    np.save(tmp_path / "rows.npy", rows := analysers(2, 300).sample(4000, 0))
    one = fit(rows, 2, init="kmeans", n_init=1, n_threads=1)
    mapped = np.load(tmp_path / "rows.npy", mmap_mode="r")
    assert fit(mapped, 2, init="kmeans", n_init=1, n_threads=3).mixture == one.mixture
    lazy = pytest.importorskip("dask.array").from_array(with_gaps(X), (400, 7))
    result = fit(lazy, init=TRUTH)
    assert_allclose(result.log_likelihood, fit(with_gaps(X), init=TRUTH).log_likelihood)
    assert_allclose(result.mixture.impute(lazy).compute(), result.mixture.impute(with_gaps(X)))


def test_limits_stop_a_fit_and_say_so():
    seen = []
    result = fit(X, init=LABELS, callback=lambda state: seen.append(state.mixture) or True)
    assert result.reason is StopReason.CALLBACK
    assert seen == [result.mixture]
    for limit in ({"max_iter": 1}, {"max_time": 0}):
        with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
            assert not fit(X, **limit).converged


def test_no_array_is_d_by_d(tmp_path):
    d, truth = 4000, analysers(2, 4000)
    rows = truth.sample(60, 0)
    rows[:3, :50] = np.nan
    tracemalloc.start()
    try:
        mixture = fit(rows, 2, init="kmeans", n_init=1, tol=0.1).mixture
        mixture.impute(rows), mixture.predict(rows), mixture.sample(5), mixture.mean, repr(mixture)
        mixture.conditional([0, 1], [0, 0]).marginal(0).cdf(0), mixture.regress([0], rows[:, :1])
        mixture.save(tmp_path / "wide.json")
        assert pickle.loads(pickle.dumps(mixture)) == Mixture.load(tmp_path / "wide.json")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * d * d


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank": None}, "Pass rank"),
        ({"rank": 0}, "rank"),
        ({"rank": 1.5}, "rank"),
        ({"rank": 7}, "less than the 7 columns"),
        ({"mean_manifold": Sphere(7)}, "cannot take mean_manifold"),
        ({"init": TRUTH, "fixed": ["means"]}, "cannot take fixed"),
        ({"init": analysers(k=2)}, "2 components"),
    ],
)
def test_what_it_cannot_serve_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(X, **options)


def test_bad_parameters_are_refused():
    weights, means, loadings, noise = TRUTH._analysers
    with pytest.raises(ValueError, match="rank is for factor"):
        riemgmm.fit(X, 2, rank=2)
    with pytest.raises(ValueError, match="loadings must have shape"):
        FactorMixture(weights, means, loadings.mT, noise)
    with pytest.raises(ValueError, match="noise_variances must be positive"):
        FactorMixture(weights, means, loadings, 0 * noise)
