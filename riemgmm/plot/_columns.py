"""The columns of a mixture that a figure shows."""

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture import Mixture
from riemgmm.mixture._data import table
from riemgmm.mixture._distribution.validation import Columns, column_positions


def centre(model: Mixture) -> Array:
    """The mean of the components' centres, which exists whatever their tails."""
    mean: Array = np.average(model.means, 0, model.weights + 1e-300)
    return mean


def between_and_total(model: Mixture) -> tuple[Array, Array]:
    """Each column's variance between the components, and overall."""
    weights = model.weights + 1e-300
    between = np.average((model.means - centre(model)) ** 2, 0, weights)
    return between, between + np.average(model._variances, 0, weights)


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
