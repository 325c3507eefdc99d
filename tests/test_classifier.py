import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.naive_bayes import GaussianNB
from sklearn.utils.estimator_checks import check_estimator

from riemgmm.sklearn import MixtureClassifier
from tests.mixture.obvious import iris

SPECIES = np.repeat(["setosa", "versicolor", "virginica"], 50)


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
def test_scikit_learns_checks():
    expected = {"check_classifiers_classes": "-1 marks an unlabelled row"}
    check_estimator(MixtureClassifier(), expected_failed_checks=expected, on_skip=None)


@pytest.mark.parametrize(
    ("kind", "peer"),
    [("diag", GaussianNB(var_smoothing=0)), ("tied", LinearDiscriminantAnalysis(solver="lsqr"))],
)
def test_one_component_a_class_is_a_classic_classifier(kind, peer):
    X, y = iris()[20:], SPECIES[20:]
    ours = MixtureClassifier(covariance_type=kind).fit(X, y)
    assert_allclose(ours.predict_proba(X), peer.fit(X, y).predict_proba(X), atol=1e-9)


def checkerboard(n, seed):
    rng = np.random.default_rng(seed)
    corners = rng.integers(2, size=(n, 2))
    return 6 * corners + rng.normal(size=(n, 2)), corners.sum(1) % 2


@pytest.mark.parametrize("labelled", [24, 800])
@pytest.mark.parametrize("seed", range(3))
def test_several_components_a_class_learn_from_few_labels(labelled, seed):
    X, y = checkerboard(800, seed)
    y[labelled:] = -1
    model = MixtureClassifier(2, random_state=seed).fit(X, y)
    assert model.score(*checkerboard(2000, 9)) > 0.98
    assert model.component_classes_.tolist() == [0, 0, 1, 1]
    assert (model.transduction_[:labelled] == y[:labelled]).all()


@pytest.mark.parametrize("as_given", [list, lambda y: y, lambda y: y.astype(str).astype(object)])
def test_named_classes_with_unlabelled_rows(as_given):
    y = SPECIES.astype(object)
    y[np.arange(150) % 5 > 0] = -1
    sizes = {"setosa": 1, "versicolor": 1, "virginica": 2}
    model = MixtureClassifier(sizes, covariance_type="tied", random_state=0)
    model = pickle.loads(pickle.dumps(model.fit(iris(), as_given(y))))
    assert model.classes_.tolist() == list(sizes)
    assert (model.predict(iris()) == SPECIES).mean() > 0.95
    assert model.score(iris(), as_given(y)) == model.score(iris()[::5], SPECIES[::5])


def test_minus_one_is_not_taken_for_a_class():
    with pytest.raises(ValueError, match="-1 marks an unlabelled row"):
        MixtureClassifier().fit(iris(), np.where(SPECIES == "setosa", -1, 1))
    with pytest.raises(ValueError, match=r"no entry for the classes \['virginica'\]"):
        MixtureClassifier({"setosa": 1, "versicolor": 2}).fit(iris(), SPECIES)
