"""Turn what callers pass as data into a numeric matrix and its column names."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import device, frames

Names: TypeAlias = tuple[str, ...] | None

NUMERIC_KINDS = "biuf"
# Squares of larger values, divided by a small variance, would overflow.
LARGEST_VALUE = 1e100


def column_names(X: Any) -> Names:
    """The labels of a table, as text. Arrays, and frames labelled 0, 1, 2, …, have none."""
    if (labels := frames.labels(X)) is None:
        return (name,) if isinstance(name := frames.series_name(X), str) and name else None
    if labels == list(range(len(labels))):
        return None
    names = tuple(map(str, labels))
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(f"X repeats the column names {repeated}. Give each column its own name.")
    return names


def describe_columns(positions: Sequence[int] | Array, names: Names) -> str:
    """A phrase such as "columns 'a', 'b'" or "column 3"."""
    labels = [repr(names[i]) if names else str(i) for i in positions]
    more = f" and {len(labels) - 20} more" if len(labels) > 20 else ""
    return f"column{'s' * (len(labels) > 1)} {', '.join(labels[:20])}{more}"


def as_numbers(values: Any, what: str) -> Array:
    """`values` as an array of real numbers, with missing cells as NaN. Arrays are not copied."""
    if hasattr(values, "toarray"):
        raise ValueError(f"{what} is sparse. Pass a dense array, such as {what}.toarray().")
    if device.is_on_device(values):
        raise ValueError(
            f"{what} is an array that NumPy cannot read ({values.dtype} on {values.device}), and "
            f"is needed on the host. Convert it, as by {what}.cpu().double() or {what}.get()."
        )
    values = frames.plain(device.detached(values))
    try:
        array = np.asarray(values)
        if array.dtype == object and not any(isinstance(v, str | bytes) for v in array.flat):
            array = array.astype(float)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{what} must be real numbers in rows of one length: {error}") from error
    if array.dtype.kind not in NUMERIC_KINDS:
        held = "text" if array.dtype.kind in "OSUT" else f"{array.dtype} values"
        raise ValueError(f"{what} holds {held}. Drop it, or convert it to real numbers.")
    mask = np.ma.getmask(values)
    return np.where(mask, np.nan, array) if mask is not np.ma.nomask else array


def as_matrix(X: Any, labels: list[Any] | None = None) -> Array:
    """X as an (n, d) array of any real type; shape (n,) is one column.

    Of a table, only the columns `labels` are read, in that order. By default all are.
    """
    if not (labels := labels or frames.labels(X)):
        return as_two_dimensional(as_numbers(X, "X"))
    named = zip(labels, frames.columns(X, labels), strict=True)
    columns = [as_numbers(column, f"Column {label!r}") for label, column in named]
    if wide := [label for label, column in zip(labels, columns, strict=True) if column.ndim != 1]:
        raise ValueError(
            f"Column {wide[0]!r} holds an array in each row. Give each entry a column."
        )
    return np.array(columns, dtype=float).T


def as_two_dimensional(array: Array) -> Array:
    """A NumPy or Dask array of shape (n,) or (n, d), as (n, d)."""
    if array.ndim not in (1, 2):
        raise ValueError(
            f"X must have shape (n, d), or (n,) for one column; got {array.shape}. "
            "Reshape it so that each row is one observation."
        )
    return array[:, None] if array.ndim == 1 else array


def matching_labels(X: Any, names: Names) -> list[Any] | None:
    """The labels of a table's columns `names`, in that order; None if X is matched by position."""
    given, labels = column_names(X), frames.labels(X)
    positions = tuple(map(str, range(len(labels or ()))))
    if names is None:
        if given and set(given) == set(positions):
            raise ValueError(
                f"X has its columns in the order {labels}, and the mixture has no names to match "
                "them by. Put them in its order, and pass X.to_numpy()."
            )
        return None
    if given is None and set(names) <= set(positions):
        given = positions
    if given is None or given == names:
        return None
    if labels is None or not set(names) <= set(given):
        raise ValueError(
            f"X has the columns {list(given)}, but the mixture needs {list(names)}. "
            "Add or rename them, or pass an array to match by position."
        )
    label = dict(zip(given, labels, strict=True))
    return [label[name] for name in names]


def check_same_order(X: Any, values: Any, what: str) -> None:
    """Raise if X and `values`, one for each row, have the same row labels in different orders."""
    if (ours := frames.row_index(X)) is None or (theirs := frames.row_index(values)) is None:
        return
    if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
        raise ValueError(
            f"{what} has the index of X in another order. Match them by label with "
            f"{what}.loc[X.index], or by position with {what}.to_numpy()."
        )


def refuse_huge_values(rows: Array, names: Names) -> None:
    """Raise if a value in (n, d) is infinite or nearly so."""
    highest = float(rows.max())
    if math.isnan(highest):
        rows = np.where(np.isnan(rows), 0, rows)
        highest = float(rows.max())
    if max(highest, -float(rows.min())) > LARGEST_VALUE:
        huge = np.flatnonzero((abs(rows.astype(float)) > LARGEST_VALUE).any(0))
        raise ValueError(
            f"X has infinity, or values beyond {LARGEST_VALUE:g}, in "
            f"{describe_columns(huge, names)}. Rescale or drop them, or mark them as NaN."
        )


def check_weights(weights: Array) -> None:
    """Raise unless all weights are finite and not negative."""
    if len(weights) and not (weights.min() >= 0 and weights.max() < np.inf):
        raise ValueError("sample_weight must be finite and not negative. Use 0 to leave a row out.")


def check_total_weight(total: float) -> None:
    """Raise if the weights add up to nothing, or to more or less than arithmetic can take."""
    if not total:
        raise ValueError("sample_weight is zero for every row. Give some rows a positive weight.")
    if not 1e-250 < total < 1e250:
        raise ValueError(f"sample_weight sums to {total:g}. Rescale it by a common factor.")


def effective_count(total: float, norm: float) -> float:
    """Kish's (Σw)²/Σw², from the weights' sum and Euclidean norm."""
    return (total / norm) ** 2


def weight_norm(weights: Array) -> float:
    """√Σw², without overflow."""
    top = float(weights.max(initial=0))
    return top and top * float(np.linalg.norm(weights.astype(float) / top))


def check_weight_shape(shape: tuple[int, ...], n: int) -> None:
    """Raise unless there is one weight per row."""
    if shape != (n,):
        raise ValueError(f"sample_weight must have one value per row, shape ({n},); got {shape}.")


def by_name(values: Any, names: Names, what: str) -> Any:
    """A dict, Series or frame as a list in the order of `names`; anything else as it is."""
    if not (names and hasattr(values, "keys")):
        return values
    entries = {str(label): values[label] for label in values.keys()}  # noqa: SIM118
    if missing := [name for name in names if name not in entries]:
        raise ValueError(f"{what} has no entry for {missing}. Label it, or pass a list.")
    return [entries[name] for name in names]


def as_row(values: Any, d: int, names: Names) -> Array:
    """One finite row, shape (1, d). A dict, Series or frame is matched to `names`."""
    values = by_name(values, names, "values")
    row = as_numbers(device.to_host(values), "values").astype(float).reshape(1, -1)
    if row.size != d or not np.isfinite(row).all():
        raise ValueError(
            f"values must be {d} finite numbers, one for each given column; got {values!r}. "
            "For many rows at once, use regress."
        )
    return row


def like(X: Any, rows: Any, names: Names) -> Any:
    """`rows`, whose columns follow `names`, laid out as X is. A pandas frame keeps its others."""
    if (labels := frames.labels(X)) is None:
        return rows[:, 0] if np.ndim(X) == 1 else rows
    position = {label: i for i, label in enumerate(matching_labels(X, names) or labels)}
    filled = [label for label in labels if label in position]
    if filled != list(position):
        rows = rows[:, [position[label] for label in filled]]
    if frames.row_index(X) is None:
        return rows
    frame = X.copy()
    frame.isetitem([i for i, label in enumerate(labels) if label in position], rows)
    return frame
