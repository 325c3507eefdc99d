import inspect
import os
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from skimage.feature import fisher_vector
from sklearn import mixture as theirs
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from riemgmm.sklearn import GaussianMixture
from tests.mixture.obvious import TYPES, faithful, iris, random_mixture, with_gaps


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
@parametrize_with_checks([GaussianMixture()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_it_has_every_parameter_and_method():
    assert set(theirs.GaussianMixture().get_params()) <= set(GaussianMixture().get_params())
    members = inspect.getmembers(theirs.GaussianMixture, callable)
    assert {name for name, _ in members if name[0] != "_"} <= set(dir(GaussianMixture))


@pytest.mark.parametrize("kind", TYPES)
def test_attributes_and_methods_match_from_one_start(kind):
    X = faithful()
    first = theirs.GaussianMixture(2, covariance_type=kind, random_state=0).fit(X)
    options = first.get_params() | {"tol": 1e-12, "max_iter": 999}
    for name in ("weights", "means", "precisions"):
        options[f"{name}_init"] = getattr(first, f"{name}_")
    peer, ours = theirs.GaussianMixture(**options).fit(X), GaussianMixture(**options).fit(X)
    for name, value in vars(peer).items():
        assert isinstance(value, type(getattr(ours, name)))
        if name.endswith("_") and name not in ("n_iter_", "lower_bounds_", "feature_names_in_"):
            assert_allclose(getattr(ours, name), value, rtol=1e-4, strict=True)
    for name in ("predict", "predict_proba", "score_samples", "score", "bic", "aic", "fit_predict"):
        assert_allclose(getattr(ours, name)(X), getattr(peer, name)(X), atol=1e-4, strict=True)
    for a, b in zip(ours.sample(7), peer.sample(7), strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
    assert ours.lower_bound_ == pytest.approx(ours.score(X), rel=1e-12)
    assert len(ours.lower_bounds_) == ours.n_iter_


def test_pipelines_grid_search_clone_and_pickle():
    pipeline = make_pipeline(StandardScaler(), GaussianMixture(random_state=0))
    search = GridSearchCV(pipeline, {"gaussianmixture__n_components": [1, 2]}, cv=KFold(3))
    best = search.fit(faithful()).best_estimator_
    assert best[-1].n_components == 2
    for copy in (pickle.loads(pickle.dumps(best)), clone(best).fit(faithful())):
        assert (copy.score_samples(faithful()) == best.score_samples(faithful())).all()


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
@pytest.mark.parametrize("kind", TYPES)
def test_a_warm_start_goes_on_from_the_last_fit(kind):
    start = {"means_init": iris()[[0, 1, 2]], "covariance_type": kind}
    model, scores = GaussianMixture(3, max_iter=1, warm_start=True, random_state=0, **start), []
    for _ in range(3):
        with pytest.warns(ConvergenceWarning):
            scores.append(model.fit(iris()).lower_bound_)
    assert scores[0] < scores[1] < scores[2]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("kind", TYPES)
def test_a_loop_of_single_warm_steps_rises_and_converges(kind):
    X = random_mixture(2, 2, kind, spread=0.8).sample(200, rng=0)  # EM alone would crawl.
    options = {"reg_covar": 0, "tol": 1e-7, "max_iter": 1, "warm_start": True, "random_state": 0}
    model = GaussianMixture(2, covariance_type=kind, **options)
    scores = [model.fit(X).score(X)]
    while not model.converged_ and len(scores) < 50:
        scores.append(model.fit(X).score(X))
    assert model.converged_
    assert scores == sorted(scores)


@pytest.mark.parametrize(
    ("name", "value"),
    [("weights", [0.3, 0.7]), ("means", [[4, 80], [2, 55]]), ("precisions", [[1, 0.1], [2, 0.2]])],
)
def test_one_init_parameter_is_enough_and_can_be_held(name, value):
    fixed = ["covariances" if name == "precisions" else name]
    options = {f"{name}_init": value, "covariance_type": "diag", "random_state": 0}
    for extra in ({"max_iter": 0}, {"fixed": fixed}):
        assert_allclose(
            getattr(GaussianMixture(2, **options, **extra).fit(faithful()), name + "_"), value
        )


@pytest.mark.parametrize("init", ["kmeans", "k-means++", "random", "random_from_data"])
def test_each_init_params(init):
    model = GaussianMixture(2, init_params=init, random_state=np.random.RandomState(0))
    assert model.fit(faithful()).score(faithful()) * 272 == pytest.approx(-1130.264, abs=1e-3)


def test_weights_and_missing_cells():
    X, weights = with_gaps(iris(), 0.05), np.arange(150) % 3
    model = GaussianMixture(2, random_state=0).fit(X, sample_weight=weights)
    repeated = X.repeat(weights, 0)
    assert model.lower_bound_ == pytest.approx(model.score(repeated))
    assert model.bic(X, sample_weight=weights) == pytest.approx(model.bic(repeated))


def test_masked_cells_are_missing():
    masked = np.ma.masked_equal(np.nan_to_num(with_gaps(iris(), 0.05), nan=-9999), -9999)
    assert_allclose(GaussianMixture().fit(masked).means_[0], iris().mean(0), atol=0.05)


def test_assigned_attributes_are_used():
    model = GaussianMixture(2, random_state=0).fit(iris())
    before = model.score_samples(iris())
    model.means_ += 1
    assert_allclose(model.score_samples(iris() + 1), before)
    built = GaussianMixture(2)
    with pytest.raises(NotFittedError):
        built.sample()
    built.weights_, built.means_, built.covariances_ = (
        model.weights_,
        model.means_,
        model.covariances_,
    )
    assert built.bic(iris()) == model.bic(iris())


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
def test_spherical_variances_ignore_a_constant_column():
    model = GaussianMixture(2, covariance_type="spherical", random_state=0, warm_start=True)
    expected = clone(model).fit(iris()).covariances_
    for _ in range(2):
        assert_allclose(model.fit(np.c_[np.ones(150), iris()]).covariances_, expected, rtol=1e-4)


def test_columns_in_another_order_are_refused():
    model = GaussianMixture(2).fit(faithful())
    assert model.mixture_.column_names == ("eruptions", "waiting")
    with pytest.raises(ValueError, match="same order"):
        model.predict(faithful()[["waiting", "eruptions"]])


def test_verbose_reports_steps(capsys):
    GaussianMixture(2, verbose=2, verbose_interval=1, random_state=0).fit(faithful())
    assert "Iteration 1, penalised score" in capsys.readouterr().out


def test_imports_stay_light_and_a_missing_extra_is_named():
    program = (
        "import sys, riemgmm; riemgmm.fit([1, 2, 4], 1);"
        "print(sorted({'matplotlib', 'sklearn', 'dask', 'pandas'} & set(sys.modules)));"
        "sys.modules['sklearn'] = None; import riemgmm.sklearn"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "riemgmm[sklearn]" in done.stderr


def test_other_libraries_accept_it():
    model = GaussianMixture(3, covariance_type="diag", random_state=0).fit(iris())
    peer = theirs.GaussianMixture(3, covariance_type="diag")
    vars(peer).update({name: value for name, value in vars(model).items() if name.endswith("_")})
    assert_allclose(fisher_vector(iris(), model), fisher_vector(iris(), peer), atol=1e-10)


def test_without_a_random_state_it_follows_numpys_global_seed():
    X, state, draws = np.random.default_rng(0).random((200, 2)), np.random.get_state(), []  # noqa: NPY002
    for seed in (1, 1, 2):
        np.random.seed(seed)  # noqa: NPY002
        draws.append(GaussianMixture(3).fit(X).sample(2)[0].tolist())
    np.random.set_state(state)  # noqa: NPY002
    assert draws[0] == draws[1] != draws[2]


def test_it_is_silent_on_a_terminal(capsys, monkeypatch):
    monkeypatch.setattr("riemgmm.mixture._progress.DELAY", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    GaussianMixture(2).fit(iris())
    assert capsys.readouterr() == ("", "")


def test_equal_fits_hash_alike_even_after_use():
    a, b, other = (GaussianMixture(k, random_state=0).fit(faithful()) for k in (2, 2, 3))
    a.predict(faithful())
    assert joblib.hash(a) == joblib.hash(b) != joblib.hash(other)


@pytest.mark.parametrize("kind", TYPES)
def test_assigned_attributes_score_as_in_scikit_learn(kind):
    X = iris()
    ours, peer = (
        each(2, covariance_type=kind, random_state=0).fit(X)
        for each in (GaussianMixture, theirs.GaussianMixture)
    )
    built = GaussianMixture(2, covariance_type=kind)
    for model in (ours, built, peer):
        model.weights_, model.means_ = np.array([0.333, 0.666]), peer.means_
        model.precisions_cholesky_ = (
            0.5 * ours.precisions_cholesky_ if model is ours else ours.precisions_cholesky_
        )
    for model in (ours, built):
        assert_allclose(model.score_samples(X), peer.score_samples(X), rtol=1e-10)
        assert_allclose(model.predict_proba(X), peer.predict_proba(X), atol=1e-10)


def test_a_subclass_is_told_that_its_em_steps_are_not_used():
    class Custom(GaussianMixture):
        def _m_step(self, X, log_resp):
            raise AssertionError

    with pytest.warns(UserWarning, match="Custom overrides _m_step"):
        Custom(2).fit(iris())
    assert type("Plain", (GaussianMixture,), {})(2).fit(iris()).converged_


def test_scikit_learns_em_steps_can_still_be_driven_by_hand():
    model = GaussianMixture(2, random_state=0).fit(iris()[::2])
    before = model.score(iris())
    model._m_step(iris(), model._e_step(iris())[1])
    assert model.score(iris()) > before
    assert model.reg_covar is None


# They pin the words of a message, EM's exact steps, or a crash on singular data.
NOT_FOR_US = (
    "check_weights check_means check_precisions fit_convergence_warning test_sample "
    "test_warm_start[1] all_init_does_not_estimate test_regularisation"
)


def test_scikit_learns_own_tests_of_its_class():
    program = (
        "import sys, pytest, sklearn.mixture, riemgmm.sklearn;"
        "sklearn.mixture.GaussianMixture = riemgmm.sklearn.GaussianMixture;"
        "sys.exit(pytest.main(sys.argv[1:]))"
    )
    tests = Path(theirs.__file__).parent / "tests" / "test_gaussian_mixture.py"
    chosen = " and ".join(f"not {name}" for name in NOT_FOR_US.split())
    options = ["-q", "-c", os.devnull, "-p", "no:cacheprovider", "-k", chosen, str(tests)]
    done = subprocess.run([sys.executable, "-c", program, *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:]
