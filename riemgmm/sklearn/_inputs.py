"""Rows, weights and seeds, by scikit-learn's conventions."""

from typing import Any

import numpy as np
from sklearn.utils import check_random_state
from sklearn.utils.validation import validate_data

from riemgmm._arrays import Array, Seed
from riemgmm.mixture._data import device, frames, table


def fitted_names(estimator: Any) -> table.Names:
    """The names of the columns that `estimator` was fitted to, if they had any."""
    return tuple(estimator.feature_names_in_) if hasattr(estimator, "feature_names_in_") else None


def checked_rows(estimator: Any, X: Any, reset: bool = False) -> Any:
    """X as a matrix. Its width and names are checked against the estimator's, or `reset` them."""
    if device.is_on_device(X):
        if X.ndim != 2 or not all(X.shape):
            raise ValueError(f"X must have shape (n, d) and not be empty; got {tuple(X.shape)}.")
        validate_data(estimator, X, reset=reset, skip_check_array=True)
        return X
    # scikit-learn's own conversion would cost more than scoring a few rows does.
    X = table.as_numbers(X, "X") if np.ma.isMaskedArray(X) else X
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size:
        # So would its search for column names, where there can be none.
        if reset and not hasattr(estimator, "feature_names_in_"):
            estimator.n_features_in_ = X.shape[1]
        elif (
            reset
            or fitted_names(estimator)
            or X.shape[1] != getattr(estimator, "n_features_in_", None)
        ):
            validate_data(estimator, X, reset=reset, skip_check_array=True)
        return X
    if frames.labels(X) and not frames.is_dask(X) and len(rows := table.as_matrix(X)):
        validate_data(
            estimator, rows if frames.fields(X) else X, reset=reset, skip_check_array=True
        )
        return rows
    return validate_data(estimator, device.detached(X), reset=reset, ensure_all_finite=False)


def together(X: Any, weights: Any) -> tuple[Any, Any]:
    """Rows and weights in memory, and in the same order."""
    if weights is not None and frames.is_dask(X):
        from riemgmm.mixture._data.dask_rows import computed_together

        return computed_together(X, weights)
    table.check_same_order(X, weights, "sample_weight")
    return X, weights


def seed_from(random_state: Any) -> Seed:
    """As in scikit-learn, None draws from NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    seed: Seed = random_state
    return seed


def weighted_rows(estimator: Any, X: Any, weights: Any, reset: bool = False) -> tuple[Array, Any]:
    """`checked_rows`, and their weights (n,) or None."""
    X, weights = together(X, weights)
    rows = checked_rows(estimator, X, reset)
    if weights is not None:
        weights = table.as_numbers(device.to_host(weights), "sample_weight")
        table.check_weight_shape(weights.shape, rows.shape[0])
        table.check_weights(weights)
    return rows, weights
