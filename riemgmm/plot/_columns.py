"""The columns of a mixture that a figure shows."""

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture import Mixture
from riemgmm.mixture._data import table
from riemgmm.mixture._distribution.validation import Columns, column_positions


def between_and_total(model: Mixture) -> tuple[Array, Array]:
    """Each column's variance between the components, and overall."""
    between = model.weights @ (model.means - model.mean) ** 2
    return between, between + model.weights @ model._variances


def shown_columns(
    model: Mixture, columns: Columns | None, names: table.Names, most: int = 5
) -> tuple[Array, list[str]]:
    """Positions and titles: of `columns`, or of the `most` that best tell the components apart."""
    if columns is None:
        between, total = between_and_total(model)
        shown = np.sort(np.argsort(-between / total, kind="stable")[:most])
    else:
        shown = column_positions(columns, model.n_features, names)
    return shown, [names[i] if names else f"column {i}" for i in shown]
