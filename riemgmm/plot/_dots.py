"""Rows as dots whose areas show their frequencies."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from riemgmm._arrays import Array
from riemgmm.plot._axes import colour, shorter_side
from riemgmm.plot._rows import level_gap

_LARGEST = 400


def dots(ax: Axes, rows: Array, frequencies: Array, labels: Array) -> None:
    """A dot for each distinct complete row of (m, 2), in one collection for each component."""
    present = ~np.isnan(rows).any(1)
    if not present.any():
        return
    rows, frequencies, labels = rows[present], frequencies[present], labels[present]
    spots, first, at = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    # The background's label, −1, is that of the last row.
    counts = np.zeros((labels.max() + 2, len(spots)))
    np.add.at(counts, (labels, at.ravel()), frequencies)
    order = first.argsort()
    spots, counts = spots[order], counts[:, order]
    gaps = np.array([level_gap(column) for column in rows.T])
    if lattice := bool(gaps.all()):
        # Opaque discs, each inside the last, leave every component a ring of its own area.
        stacked = counts[::-1].cumsum(0)[::-1]
        width = 0.9 * shorter_side(ax) / (np.ptp(spots, axis=0) / gaps + 3).max()
        areas = stacked / stacked.max() * width**2
    else:
        typical = np.clip(8000 / (1 + len(spots)), 2, 12)
        areas = np.minimum(counts / counts[counts > 0].mean() * typical, _LARGEST)
    for j in np.unique(labels):
        own, tint = counts[j] > 0, np.array(to_rgb(colour(j)))
        x, y = spots[own].T
        shade = (*(0.45 + 0.55 * tint), 1) if lattice else (*tint, 0.4)
        ax.scatter(x, y, areas[j, own], color=shade, linewidths=0, rasterized=True)
