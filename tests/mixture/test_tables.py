"""Every kind of table gives the array's result."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from astropy.table import QTable, Table
from numpy.testing import assert_allclose

from riemgmm import Mixture, fit, plot
from riemgmm.sklearn import GaussianMixture
from tests.mixture.obvious import assert_same_mixture, iris, with_gaps

NAMES = ("a", "b", "c", "d")
X = with_gaps((10 * iris()).round(), 0.03)
FRAME = pd.DataFrame(X, columns=NAMES)
NULLABLE = FRAME.astype("Int64")
EXPECTED = fit(X, 2, rng=0).mixture
NAMED = Mixture(EXPECTED.weights, EXPECTED.means, EXPECTED.covariances, column_names=NAMES)

TABLES = {
    "pandas": lambda frame: frame,
    "polars": pl.from_pandas,
    "arrow": lambda frame: pa.Table.from_pandas(frame, preserve_index=False),
    "arrow batch": lambda frame: pa.RecordBatch.from_pandas(frame, preserve_index=False),
    "astropy": Table.from_pandas,
    "astropy with units": lambda frame: QTable.from_pandas(frame, units={"a": "m"}),
    "dask": lambda frame: dd.from_pandas(frame, npartitions=2),
}


@pytest.mark.parametrize("library", TABLES)
def test_a_table_with_nulls(library):
    table = TABLES[library](NULLABLE)
    found = fit(table, 2, rng=0).mixture
    assert found.column_names == NAMES
    assert_same_mixture(found, EXPECTED, 1e-9)
    assert_allclose(np.asarray(NAMED.impute(table), float), EXPECTED.impute(X))
    if library != "dask":
        model = GaussianMixture(2, random_state=0).fit(table)
        assert_allclose(model.score_samples(table), EXPECTED.logpdf(X))


@pytest.mark.parametrize("library", TABLES)
def test_other_columns_are_ignored_in_scoring(library):
    table = TABLES[library](NULLABLE.assign(id="row")[["d", "id", "a", "c", "b"]])
    assert_allclose(np.asarray(NAMED.logpdf(table)), EXPECTED.logpdf(X))
    assert_allclose(np.asarray(NAMED.regress("b", table)), EXPECTED.regress(1, X[:, 1]))
    with pytest.raises(ValueError, match="needs"):
        NAMED.predict(TABLES[library](NULLABLE[["a", "b", "c"]]))


def test_impute_and_plots_take_a_frame_with_an_id():
    frame = FRAME.assign(id="row")[["d", "id", "a", "c", "b"]].set_axis(range(150, 0, -1))
    filled = NAMED.impute(frame)
    pd.testing.assert_series_equal(filled.id, frame.id)
    assert list(filled) == list(frame)
    assert_allclose(filled[list(NAMES)], EXPECTED.impute(X))
    assert frame.isna().any(axis=None)
    assert plot.mixture(NAMED, frame, columns=["c", "a"]).get_xlabel() == "c"


@pytest.mark.parametrize("chunks", [None, 40])
def test_xarray_in_memory_and_on_dask(chunks):
    array = xr.DataArray(X).chunk(chunks) if chunks else xr.DataArray(X)
    assert_same_mixture(fit(array, 2, rng=0).mixture, EXPECTED, 1e-9)
    assert_allclose(np.asarray(EXPECTED.impute(array)), EXPECTED.impute(X))


def test_series_and_structured_arrays():
    assert fit(FRAME.to_records(index=False), 2, rng=0).mixture == NAMED
    for series in (NULLABLE.a, pl.from_pandas(NULLABLE.a)):
        assert fit(series, 1).mixture == fit(FRAME[["a"]], 1).mixture
    weighted = fit(X, 1, sample_weight=pa.chunked_array([np.arange(150)])).mixture
    assert weighted == fit(X, 1, sample_weight=np.arange(150)).mixture


def test_nulls_in_an_encoded_column_and_labels_that_are_truth_values():
    encoded = pa.table({"a": pa.array([1.0, 5.0, None, 9.0] * 5).dictionary_encode()})
    assert fit(encoded, 1).mixture.means.item() == pytest.approx(5)
    frame = pd.DataFrame(X[:, :2], columns=[False, True])
    assert_allclose((model := fit(frame, 1).mixture).impute(frame), model.impute(X[:, :2]))


def test_a_lazy_frame_must_be_collected():
    for call in (NAMED.predict, lambda rows: fit(rows, 1), GaussianMixture().fit):
        with pytest.raises(ValueError, match="Collect it"):
            call(pl.from_pandas(FRAME).lazy())


@pytest.mark.parametrize("option", ["sample_weight", "init"])
def test_a_series_in_another_order_than_its_frame_is_ambiguous(option):
    shuffled, values = FRAME.sample(frac=1, random_state=0), pd.Series(1 + (np.arange(150) < 50))
    with pytest.raises(ValueError, match=f"{option} has the index of X in another order"):
        fit(shuffled, 2, **{option: values})
    with pytest.raises(ValueError, match="in another order"):
        GaussianMixture().fit(shuffled, sample_weight=values)
    assert fit(shuffled, 2, **{option: values.loc[shuffled.index]}, rng=0).converged
