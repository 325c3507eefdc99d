"""Tables with labelled columns. narwhals knows the frame libraries, and Dask its collections."""

import sys
from typing import Any

import numpy as np

from riemgmm._arrays import Array


def is_dask(X: Any) -> bool:
    """Whether X is a Dask collection. It cannot be one unless Dask is already loaded."""
    return "dask.base" in sys.modules and bool(sys.modules["dask.base"].is_dask_collection(X))


def is_dask_frame(X: Any) -> bool:
    """Whether X is a Dask DataFrame or Series."""
    module = sys.modules.get("dask.dataframe")
    return module is not None and isinstance(X, module.DataFrame | module.Series)


def _wrapped(X: Any) -> Any:
    """X, or a Dask frame's empty sample, as a narwhals frame or series; otherwise None."""
    if X is None or isinstance(X, np.ndarray | list | tuple):
        return None
    import narwhals as nw

    try:
        X = sys.modules["dask.dataframe.dispatch"].make_meta(X) if is_dask_frame(X) else X
        if hasattr(type(X), "__arrow_c_array__") and hasattr(type(X), "schema"):  # A record batch.
            return nw.from_arrow(X, backend="pyarrow")
        wrapped = nw.from_native(X, pass_through=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        raise ValueError(f"X repeats a column name. Give each its own. {error}") from None
    if isinstance(wrapped, nw.LazyFrame):
        raise ValueError(f"X is a lazy {type(X).__name__}. Collect it first, as by X.collect().")
    return wrapped if isinstance(wrapped, nw.DataFrame | nw.Series) else None


def fields(X: Any) -> tuple[str, ...] | None:
    """The names in a structured array, or in a table that acts as one, such as astropy's."""
    dtype = X.dtype if hasattr(type(X), "dtype") else None
    return dtype.names if isinstance(dtype, np.dtype) else None


def labels(X: Any) -> list[Any] | None:
    """The column labels of a table; None for anything else."""
    if names := fields(X):
        return list(names)
    return list(wrapped.columns) if hasattr(wrapped := _wrapped(X), "columns") else None


def series_name(X: Any) -> Any:
    """The name of a series; None for anything else."""
    return getattr(_wrapped(X), "name", None)


def columns(X: Any, wanted: list[Any]) -> list[Any]:
    """The `wanted` columns of a table in memory, each as an array."""
    if fields(X):
        return [X[label] for label in wanted]
    frame = _wrapped(X)
    return [_cells(frame.get_column(label)) for label in wanted]


def plain(values: Any) -> Any:
    """A series as an array with NaN for its nulls; anything else as it is."""
    wrapped = None if is_dask(values) else _wrapped(values)
    return _cells(wrapped) if hasattr(wrapped, "name") else values


def _cells(series: Any) -> Array:
    cells: Array = series.to_numpy()
    if cells.dtype.kind in "biufO" and series.null_count():
        return np.where(series.is_null().to_numpy(), np.nan, cells)
    return cells


def row_index(X: Any) -> Any:
    """The index of a pandas frame or series; None for anything else."""
    if is_dask(X) or (wrapped := _wrapped(X)) is None:
        return None
    import narwhals as nw

    return nw.maybe_get_index(wrapped)
