"""The estimators on rows that are on a device."""

import array_api_strict as strict
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose

from riemgmm import Mixture
from riemgmm.sklearn import BayesianGaussianMixture, GaussianMixture, MixtureClassifier
from tests.mixture.devices import named

MEANS = np.array([[0.0, 0], [4, 1]])
X = Mixture([0.6, 0.4], MEANS, [np.eye(2)] * 2).sample(300, rng=0).astype(np.float32)
WEIGHTS = np.arange(300) % 3.0


@pytest.fixture(params=["device2", "torch"])
def device(request):
    return named(request.param)


@pytest.mark.parametrize("estimator", [GaussianMixture, BayesianGaussianMixture])
def test_an_estimator_agrees_with_numpy_and_scores_on_the_device(device, estimator):
    ours, theirs = (estimator(n_components=2, random_state=0) for _ in range(2))
    rows, weights = device.put(X), device.put(WEIGHTS)
    labels = ours.fit_predict(rows, sample_weight=weights)
    assert (device.get(labels) == theirs.fit_predict(X, sample_weight=WEIGHTS)).all()
    assert ours.n_features_in_ == 2
    assert type(ours.means_) is np.ndarray
    found = ours.score(rows, sample_weight=weights)
    assert found == pytest.approx(theirs.score(X, sample_weight=WEIGHTS), abs=1e-5)
    for method in (ours.predict_proba, ours.score_samples):
        assert_allclose(device.get(method(rows)), method(X), rtol=0, atol=1e-10)


def test_a_start_on_the_device_is_completed_from_the_rows(device):
    ours = GaussianMixture(2, means_init=device.put(MEANS), max_iter=0).fit(device.put(X))
    theirs = GaussianMixture(2, means_init=MEANS, max_iter=0).fit(X)
    assert ours.bic(device.put(X)) == pytest.approx(theirs.bic(X), rel=1e-10)


def test_what_an_estimator_cannot_do_on_a_device_is_refused(device):
    rows, classes, fitted = device.put(X), X[:, 0] > 2, GaussianMixture().fit(X)
    calls = {
        "partial_fit": lambda: GaussianMixture().partial_fit(rows),
        "MixtureClassifier": lambda: MixtureClassifier().fit(rows, classes),
        "with MixtureClassifier": lambda: MixtureClassifier().fit(X, classes).predict(rows),
        "expecting 2 features": lambda: fitted.predict(device.put(X[:, :1])),
        r"shape \(n, d\)": lambda: GaussianMixture().fit(device.put(X[:, 0])),
    }
    for message, call in calls.items():
        with pytest.raises(ValueError, match=message):
            call()


def test_a_cpu_tensor_gives_numpy_arrays_as_in_scikit_learn():
    rows = named("torch").torch.tensor(X, requires_grad=True)
    assert type(GaussianMixture().fit_predict(rows)) is np.ndarray


def test_the_classifier_takes_classes_from_a_device(device):
    classes = (X[:, 0] > 2).astype(int)
    fitted, there = MixtureClassifier().fit(X, classes), device.put(classes)
    assert MixtureClassifier().fit(X, there).mixture_ == fitted.mixture_
    assert fitted.score(X, there, device.put(WEIGHTS)) == fitted.score(X, classes, WEIGHTS)


def test_the_classifier_reads_host_arrays_under_dispatch(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    classes = (X[:, 0] > 2).astype(int)
    with sklearn.config_context(array_api_dispatch=True):
        rows, y = strict.asarray(X), strict.asarray(classes)
        found = MixtureClassifier().fit(rows, y).score(rows, y)
    assert found == MixtureClassifier().fit(X, classes).score(X, classes)
