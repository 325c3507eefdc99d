"""Files and pickles that version 0.1.0 wrote. Each must open, whole, in every later release."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from riemgmm import Mixture
from tests.mixture.obvious import TYPES

FOLDER = Path(__file__).parent / "released"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
NAMES = ("a", "b", "größe")
ROWS = pd.DataFrame(EXPECTED["rows"], columns=NAMES)

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture(params=["as released", "pickled again"])
def objects(request):
    loaded = pickle.loads((FOLDER / "objects.pickle").read_bytes())
    return loaded if request.param == "as released" else pickle.loads(pickle.dumps(loaded))


@pytest.mark.parametrize("kind", TYPES)
def test_mixtures(kind, objects):
    saved = Mixture.load(FOLDER / f"{kind}.json")
    assert (saved.covariance_type, saved.column_names) == (kind, NAMES)
    assert_allclose(saved.logpdf(ROWS), EXPECTED["logpdf"][kind], rtol=1e-12)
    assert objects[kind]["mixture"] == objects[kind]["result"].mixture == saved
    assert hash(objects[kind]["mixture"]) == hash(saved)


@pytest.mark.parametrize("kind", TYPES)
def test_results(kind, objects):
    result = objects[kind]["result"]
    assert "Converged" in repr(result)
    assert result.n_iterations == result.history[-1].iteration > 0
    assert result.history[-1].cost == pytest.approx(-result.log_likelihood / 120)
    assert result.bic == pytest.approx(
        result.n_parameters * np.log(120) - 2 * result.log_likelihood
    )
    assert result.starts[0][1:] == (result.log_likelihood, True, True)
    assert result.degenerate.tolist() == [False, False]


@pytest.mark.parametrize("kind", TYPES)
def test_estimators(kind, objects):
    model = objects[kind]["estimator"]
    assert_allclose(model.score_samples(ROWS), EXPECTED["logpdf"][kind], rtol=1e-12)
    assert model.bic(ROWS) > model.aic(ROWS) - 2 * model.result_.n_parameters
    rows = pd.DataFrame(model.sample(200)[0], columns=NAMES)
    assert model.set_params(warm_start=True).fit(rows).converged_


def test_a_selection(objects):
    selection = objects["selection"]
    assert [row["bic"] for row in selection.table if row["chosen"]] == [
        pytest.approx(selection.best.bic)
    ]
    assert "Best of 8" in repr(selection)
    assert len(selection.plot().lines) == 5


def test_an_unfinished_search_goes_on(objects):
    search = objects["search"]
    while not search.done:
        points = search.ask()
        search.tell(points, np.cosh(points).sum(1))
    assert search.result.fun == pytest.approx(3)


@pytest.mark.parametrize("name", ["mixture", "result", "estimator", "selection", "search"])
def test_a_pickle_from_a_later_release_is_refused(name, objects, monkeypatch):
    thing = (objects | objects["full"])[name]
    with monkeypatch.context() as later:
        later.setattr(type(thing), "_version", 99)
        stored = pickle.dumps(thing)
    with pytest.raises(ValueError, match="later riemgmm"):
        pickle.loads(stored)
