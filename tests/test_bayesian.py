import copy
import importlib.util
import inspect
import pickle
from unittest import mock

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import mixture as theirs
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_limits

from riemgmm.mixture._bayes.search import BoundSearch
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._estep.sparse import SparseLikelihood
from riemgmm.mixture._job import open_job
from riemgmm.mixture._local.objective import objective_of
from riemgmm.mixture._local.stepper import SOLVERS
from riemgmm.mixture._options import Options
from riemgmm.optimize import check_gradient
from riemgmm.sklearn import BayesianGaussianMixture
from riemgmm.sklearn._priors import completed_prior
from tests.mixture.obvious import TYPES, faithful, iris, random_mixture, with_gaps

PRIORS = ["dirichlet_process", "dirichlet_distribution"]
EVERY_MODEL = pytest.mark.parametrize(("kind", "prior"), [(k, p) for k in TYPES for p in PRIORS])
# Two clusters of very unlike sizes that overlap, and one apart.
ROWS = np.random.default_rng(0).normal(size=(300, 2)) @ [[1, 0.5], [0, 2]]
ROWS += np.repeat([[0, 0], [5, 0], [-9, 9]], [170, 90, 40], 0)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """On data this small, scikit-learn's threads only wait for each other."""
    with threadpool_limits(1):
        yield


def model(k=3, **options):
    """With one start, as the race is not on trial."""
    start = {"n_components": k, "random_state": 0, "init_params": "kmeans", "n_init": 1}
    return BayesianGaussianMixture(**start | options)


def own_priors(kind, prior):
    scatter = {"diag": [2, 3], "spherical": 2.5}.get(kind, [[2, 0.5], [0.5, 3]])
    return {
        "covariance_type": kind,
        "weight_concentration_prior_type": prior,
        "weight_concentration_prior": 0.7,
        "mean_precision_prior": 0.3,
        "mean_prior": [1, -1],
        "degrees_of_freedom_prior": 3.5,
        "covariance_prior": scatter,
    }


def with_attributes_of(source, target):
    fitted = {name: value for name, value in vars(source).items() if name.endswith("_")}
    vars(target).update(copy.deepcopy(fitted))
    return target


@parametrize_with_checks([BayesianGaussianMixture()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def their_tests():
    """Those of a private copy of scikit-learn's module, in which the class is ours."""
    spec = importlib.util.find_spec("sklearn.mixture.tests.test_bayesian_mixture")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.BayesianGaussianMixture = BayesianGaussianMixture
    return {name: test for name, test in vars(module).items() if name.startswith("test_")}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("test", (tests := their_tests()).values(), ids=list(tests))
def test_scikit_learns_own_tests_of_its_class(test):
    marks = [mark for mark in getattr(test, "pytestmark", ()) if mark.name == "parametrize"]
    for arguments in marks[0].args[1] if marks else [()]:
        test(*arguments)


def test_it_has_every_parameter_and_method():
    peer, ours = theirs.BayesianGaussianMixture, BayesianGaussianMixture
    assert set(peer().get_params()) <= set(ours().get_params())
    assert {name for name, _ in inspect.getmembers(peer, callable)} <= set(dir(ours))


@EVERY_MODEL
@pytest.mark.parametrize("given", [False, True])
def test_the_optimum_is_a_fixed_point_of_scikit_learns_with_its_bound(kind, prior, given):
    options = {"covariance_type": kind, "weight_concentration_prior_type": prior, "tol": 1e-12}
    options |= {"reg_covar": 1e-9} | (own_priors(kind, prior) if given else {})
    ours = model(4, **options).fit(ROWS)
    peer = theirs.BayesianGaussianMixture(n_components=4, warm_start=True, **options)
    with_attributes_of(ours, peer).set_params(tol=np.finfo(float).max).fit(ROWS)
    assert ours.lower_bound_ == pytest.approx(np.ravel(peer.lower_bound_)[0], abs=1e-7)
    for name, value in vars(peer).items():
        if name.endswith("_") and name not in ("n_iter_", "lower_bound_", "lower_bounds_"):
            assert isinstance(getattr(ours, name), tuple) == isinstance(value, tuple)
            assert np.shape(getattr(ours, name)) == np.shape(value)
            assert_allclose(getattr(ours, name), value, 1e-5, 1e-5, err_msg=name)
    assert len(ours.lower_bounds_) == ours.n_iter_
    assert ours.lower_bounds_[-1] == ours.lower_bound_


@EVERY_MODEL
def test_scores_are_scikit_learns_even_where_weights_underflow(kind, prior):
    options = own_priors(kind, prior) | {"weight_concentration_prior": 1e-3, "n_components": 9}
    peer = theirs.BayesianGaussianMixture(**options, random_state=0, tol=0.1).fit(ROWS[:170] / 9)
    ours, X = with_attributes_of(peer, model(**options)), np.r_[ROWS, 100 * ROWS[:9]]
    for name in ("predict", "predict_proba", "score_samples", "score"):
        assert_allclose(getattr(ours, name)(X), getattr(peer, name)(X), 1e-9, 1e-9, strict=True)


@EVERY_MODEL
def test_the_gradient(kind, prior):
    X, start = with_gaps(ROWS[::8], 0.1), random_mixture(3, 2, kind)._parameters
    with open_job(X, 3, COVARIANCE_TYPES[kind], Options(reg_covar=0.2)) as job:
        plain = job.search(COVARIANCE_TYPES[kind], 3)
        found, _ = completed_prior(model(**own_priors(kind, prior)), plain, 20)
        objective = objective_of(BoundSearch(plain, found, 20).exact)
        assert check_gradient(objective, objective.point(start), rng=0)


@pytest.mark.parametrize("solver", SOLVERS)
def test_every_solver_reaches_the_same_bound(solver):
    expected = model(tol=1e-8).fit(ROWS).lower_bound_
    assert model(solver=solver, tol=1e-6).fit(ROWS).lower_bound_ == pytest.approx(
        expected, abs=1e-5
    )


@pytest.mark.parametrize("prior", PRIORS)
def test_spare_components_are_emptied(prior):
    X = random_mixture(3, 2, spread=4).sample(4000, rng=0)
    ours = model(8, weight_concentration_prior_type=prior, max_iter=0, warm_start=True).fit(X)
    # Updates alone would take hundreds of steps.
    ours.set_params(solver="em", max_iter=70).fit(X)
    assert (ours.weights_ > 1e-3).sum() == 3
    assert ours.lower_bounds_ == sorted(ours.lower_bounds_)


def test_float32_and_sparse_steps_end_at_the_same_bound(monkeypatch):
    X = random_mixture(6, 3, spread=3).sample(6000, rng=0)
    start = model(6, max_iter=0, warm_start=True).fit(X).set_params(max_iter=999, tol=1e-5)
    monkeypatch.setattr("riemgmm.mixture._estep.lists.SET_UP", -np.inf)
    monkeypatch.setattr("riemgmm.mixture._estep.lists.WORTHWHILE", np.inf)
    spy = mock.Mock(wraps=SparseLikelihood)
    monkeypatch.setattr("riemgmm.mixture._local.rounds.SparseLikelihood", spy)
    staged = copy.deepcopy(start).fit(X)
    assert spy.called
    monkeypatch.setattr("riemgmm.mixture._estep.likelihood.SINGLE_FROM", np.inf)
    assert staged.lower_bound_ == pytest.approx(start.fit(X).lower_bound_, abs=1e-4)


def test_the_default_on_a_memory_map_is_no_lower_than_scikit_learns(tmp_path):
    np.save(tmp_path / "X.npy", X := random_mixture(4, 2).sample(4000, rng=0))
    options, mapped = {"n_components": 4, "random_state": 0}, np.load(tmp_path / "X.npy", "r")
    peer = theirs.BayesianGaussianMixture(**options, max_iter=999).fit(X)
    assert BayesianGaussianMixture(**options).fit(mapped).lower_bound_ >= peer.lower_bound_


def test_weights_are_frequencies_with_missing_cells_too():
    X, weights = with_gaps(ROWS, 0.1), np.arange(300) % 3
    ours, repeated = model(tol=1e-10).fit(X, sample_weight=weights), X.repeat(weights, 0)
    expected = model(tol=1e-10).fit(repeated)
    for name in ("lower_bound_", "covariance_prior_", "means_", "covariances_", "mean_precision_"):
        assert_allclose(getattr(ours, name), getattr(expected, name), 1e-5, 1e-5)
    assert ours.score(X, sample_weight=weights) == pytest.approx(ours.score(repeated))
    assert_allclose(ours.covariance_prior_, np.cov(ROWS.repeat(weights, 0).T), rtol=0.1)


def test_weights_that_sum_to_one_still_count_their_rows():
    ours = model().fit(ROWS, sample_weight=np.full(300, 1 / 300))
    assert ours.lower_bound_ == pytest.approx(model().fit(ROWS).lower_bound_)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize("reg_covar", [0, 1e-6])
def test_singular_data_keeps_its_clusters(kind, reg_covar):
    X = np.c_[ROWS, np.full(300, 7), ROWS.sum(1)]
    ours = model(5, covariance_type=kind, reg_covar=reg_covar).fit(X)
    labels = ours.predict(X)
    assert not set(labels[:260]) & set(labels[260:])
    assert_allclose(ours.means_[:, 2], 7)


def test_awkward_units_only_shift_the_bound():
    scales, options = np.array([1e-9, 1e9]), {"reg_covar": 0, "tol": 1e-8}
    expected = model(**options).fit(ROWS).lower_bound_
    assert model(**options).fit(ROWS * scales).lower_bound_ == pytest.approx(expected, abs=1e-6)


def test_the_mixture_pickles_and_hashes(monkeypatch):
    ours = model(2).fit(faithful())
    assert ours.mixture_.column_names == ("eruptions", "waiting")
    assert_allclose(ours.mixture_.covariances, ours.covariances_)
    other = pickle.loads(pickle.dumps(ours))
    assert (other.score_samples(faithful()) == ours.score_samples(faithful())).all()
    assert joblib.hash(ours) == joblib.hash(model(2).fit(faithful()))
    with monkeypatch.context() as later:
        later.setattr(BayesianGaussianMixture, "_version", 99)
        stored = pickle.dumps(ours)
    with pytest.raises(ValueError, match="later riemgmm"):
        pickle.loads(stored)


@pytest.mark.parametrize(("limit", "steps"), [({"max_iter": 3}, 3), ({"max_time": 0}, 0)])
def test_a_limit_is_kept_and_reported(limit, steps, capsys):
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        ours = model(8, verbose=1, verbose_interval=1, **limit).fit(iris())
    assert (ours.converged_, ours.n_iter_) == (False, steps)
    assert capsys.readouterr().out.splitlines()[:-1] == [
        f"  Iteration {i + 1}" for i in range(steps)
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("covariance_type", "VEV"),
        ("weight_concentration_prior_type", "pitman_yor"),
        ("weight_concentration_prior", 0),
        ("mean_precision_prior", -1),
        ("mean_prior", [0, 0, 0]),
        ("mean_prior", [0, np.nan]),
        ("degrees_of_freedom_prior", 1),
        ("covariance_prior", [[1, 2], [2, 1]]),
        ("covariance_prior", 1.0),
        ("reg_covar", None),
    ],
)
def test_a_bad_parameter_is_named(name, value):
    with pytest.raises(ValueError, match=name):
        model(**{name: value}).fit(ROWS)
