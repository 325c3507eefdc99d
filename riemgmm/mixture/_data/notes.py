"""What the caller knows of each row beside its values: its label, and its measurement errors."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, diagonals, identity, is_symmetric
from riemgmm.mixture._data import frames, table

# Rounding may leave a matrix of errors indefinite by this share of its diagonal.
SLACK = 1e-6


class Notes(NamedTuple):
    """Arrays with one entry for each row, which travel with the rows. Either may be None.

    `labels` is (n,), with −1 for an unknown one, or a mask (n, k) of the possible components.
    `errors` has standard deviations (n, d) or covariances (n, d, d).
    """

    labels: Any = None
    errors: Any = None

    @property
    def given(self) -> list[str]:
        """The names of those that are not None."""
        return ["labels"] * (self.labels is not None) + ["errors"] * (self.errors is not None)

    def map(self, function: Callable[[Any], Any]) -> "Notes":
        """`function` of each array."""
        if self.labels is None and self.errors is None:
            return self
        return Notes(*(None if values is None else function(values) for values in self))

    def take(self, index: slice | Array) -> "Notes":
        """Those of some rows."""
        return self.map(lambda values: values[index])

    @staticmethod
    def join(parts: list["Notes"]) -> "Notes":
        """Those of consecutive sets of rows."""
        fields = zip(*parts, strict=True)
        return Notes(*(None if each[0] is None else np.concatenate(each) for each in fields))

    def read(self, X: Any, names: table.Names) -> "Notes":
        """The caller's values as arrays, or still as Dask collections, for the columns `names`."""
        labels, errors = self
        for name in self.given:
            table.check_same_order(X, getattr(self, name), name)
        if labels is not None and not frames.is_dask(labels):
            try:
                labels = table.as_numbers(labels, "labels")
            except ValueError as error:
                raise ValueError(
                    f"{error} Number the classes from 0, with -1 if unknown."
                ) from None
        if errors is not None:
            by_name = names and set(names) <= set(table.column_names(errors) or ())
            if not by_name and table.matching_labels(X, names):
                raise ValueError(
                    f"X does not have just the columns {list(names or ())} in that order, so those "
                    "of errors are ambiguous. Give errors the same names, or select X's columns."
                )
            if by_name and (columns := table.matching_labels(errors, names)):
                errors = (
                    errors[columns] if frames.is_dask(errors) else table.as_matrix(errors, columns)
                )
            elif frames.labels(errors) and not frames.is_dask(errors):
                errors = table.as_matrix(errors)
            errors = errors if frames.is_dask(errors) else table.as_numbers(errors, "errors")
        return Notes(labels, errors)

    def local(self, n: int, d: int) -> "Notes":
        """`shaped`, for rows that are in this process."""
        return self.map(np.asarray).shaped(n, d)

    def shaped(self, n: int, d: int) -> "Notes":
        """These notes, if their shapes suit n rows of d columns."""
        labels, errors = self
        if labels is not None and labels.shape[: 1 + (labels.dtype != bool)] != (n,):
            raise ValueError(
                f"labels must have shape ({n},), or be True and False in shape ({n}, k); got "
                f"shape {labels.shape}. Mark each unlabelled row with -1."
            )
        if errors is not None and d == 1 and errors.shape == (n,):
            errors = errors[:, None]
        if errors is not None and errors.shape not in ((n, d), (n, d, d)):
            raise ValueError(
                f"errors must be standard deviations of shape ({n}, {d}), or covariances of shape "
                f"({n}, {d}, {d}); got {errors.shape}. numpy.broadcast_to can repeat one row's."
            )
        return Notes(labels, errors)

    def check(self, rows: Array) -> None:
        """Raise unless the values are valid for these rows (b, d)."""
        if self.labels is not None and len(rows):
            _check_labels(self.labels)
        if self.errors is not None and len(rows):
            _check_errors(self.known_errors(rows))

    def known_errors(self, rows: Array) -> Array:
        """`errors` as float64, with 0 for whatever they say of a missing cell of `rows`."""
        errors, gaps = self.errors.astype(float, copy=False), np.isnan(rows)
        if gaps.any():
            errors = np.where(
                gaps if errors.ndim == 2 else gaps[:, None] | gaps[..., None], 0, errors
            )
        known: Array = errors
        return known

    def deviations(self, rows: Array) -> Array:
        """The standard deviations (b, d) of `known_errors`."""
        errors = self.known_errors(rows)
        return errors if errors.ndim == 2 else np.sqrt(diagonals(errors))

    @property
    def n_labels(self) -> int:
        """The number of components that the labels speak of."""
        if self.labels.ndim == 2:
            return int(self.labels.shape[1])
        return int(self.labels.max()) + 1 if len(self.labels) else 0

    @property
    def is_unlabelled(self) -> Array:
        """Whether each row may come from anywhere, a background included: shape (b,)."""
        free: Array = self.labels < 0 if self.labels.ndim == 1 else self.labels.all(1)
        return free

    def possible(self, k: int) -> Array:
        """Whether each row may come from each of k components, shape (k, b)."""
        labels = self.labels
        mask: Array = (
            labels.T if labels.ndim == 2 else (np.arange(k)[:, None] == labels) | (labels < 0)
        )
        return mask


NO_NOTES = Notes()


def check_label_count(labels: Any, count: int, k: int) -> None:
    """Raise unless `labels`, which speak of `count` components, suit a mixture of k."""
    if labels.ndim == 2 and count != k:
        raise ValueError(f"labels has {count} columns, but needs one for each of {k} components.")
    if count > k:
        raise ValueError(
            f"labels go up to {count - 1}, but {k} components are numbered 0 to {k - 1}. Number "
            "the classes from 0, or use more components."
        )


def _check_labels(labels: Array) -> None:
    if labels.ndim > 1 and not (labels.ndim == 2 and labels.any(1).all()):
        raise ValueError(
            "labels, as a mask (n, k), must leave each row some component. Make an unlabelled "
            "row True throughout."
        )
    if labels.dtype.kind in "if" and not (
        -1 <= labels.min() <= labels.max() < np.inf and (labels % 1 == 0).all()
    ):
        raise ValueError("labels must be whole numbers from 0, with -1, not NaN, where unknown.")


def _check_errors(errors: Array) -> None:
    own = errors if errors.ndim == 2 else diagonals(errors)
    if not (own.min() >= 0 and abs(errors).max() <= table.LARGEST_VALUE ** (errors.ndim - 1)):
        raise ValueError(
            "errors must be finite and not negative wherever X has a value. Use 0 for an exact "
            "value, and NaN in X for one that was not measured."
        )
    if errors.ndim == 3:
        try:
            if not is_symmetric(errors):
                raise np.linalg.LinAlgError
            np.linalg.cholesky(errors + (SLACK * own + 1e-300)[..., None] * identity(own.shape[1]))
        except np.linalg.LinAlgError:
            raise ValueError(
                "errors has a matrix that is not symmetric and positive semidefinite. Pass "
                "covariances, or standard deviations of shape (n, d)."
            ) from None
