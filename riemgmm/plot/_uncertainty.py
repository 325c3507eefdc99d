"""How sure a mixture is of each row's component."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.lines import Line2D

from riemgmm._arrays import Array
from riemgmm.mixture import FitResult, Mixture
from riemgmm.mixture._distribution.validation import Columns
from riemgmm.mixture._metrics import mixture_of
from riemgmm.plot._axes import axes_or_new, colour, grid_of_axes, label_pairs, titled
from riemgmm.plot._columns import shown_columns
from riemgmm.plot._legends import component_entries, component_title, legend_beside, legend_of_grid
from riemgmm.plot._rows import level_gap, shown_rows

_JITTER = 0.35
_KEY = (0, 0.1, 0.25, 0.5)


def uncertainty(
    mixture: Mixture | FitResult,
    X: Any,
    ax: Any = None,
    *,
    columns: Columns | None = None,
    max_rows: int = 5000,
    jitter: bool = True,
    legend: bool | None = None,
) -> Any:
    """The rows of X (n, d), with areas that grow with 1 − their largest responsibility.

    That uncertainty comes from all the columns, whichever are shown. One column is drawn against
    it, two against each other, and more as a grid of pairs. `jitter` spreads the rows of a column
    with few levels, such as an ordinal item, by up to 0.35 of a step and with a fixed seed.

    `ax`, `columns`, `max_rows`, `legend`, the colours and the result are as for `mixture`.
    """
    model = mixture_of(mixture, "The first argument")
    if X is None:
        raise TypeError("X must hold the rows whose uncertainty is to be drawn; got None.")
    rows, _, names = shown_rows(model, X, None, max_rows)
    shown, titles = shown_columns(model, columns, names)
    responsibilities = model.responsibilities(rows)
    # The doubtful rows come last, so that they lie on top.
    order = np.argsort(-responsibilities.max(1), kind="stable")
    doubt, rows = 1 - responsibilities.max(1)[order], rows[:, shown][order]
    palette = to_rgba_array([colour(j) for j in (*range(model.n_components), -1)], 0.55)
    colours = palette[responsibilities.argmax(1)[order]]
    if jitter:
        gaps = np.array([level_gap(column) for column in rows.T])
        rows = rows + gaps * np.random.default_rng(0).uniform(-_JITTER, _JITTER, rows.shape)
    scale = np.clip(600 / len(rows), 0.2, 1)
    least, slope = (scale * area for area in ((5, 100) if len(shown) > 2 else (8, 240)))

    def draw(ax: Axes, x: Array, y: Array) -> None:
        at = ~np.isnan(x + y)
        areas = least + slope * doubt[at]
        ax.scatter(x[at], y[at], areas, colours[at], linewidths=0, rasterized=True)

    dot: dict[str, Any] = {"marker": "o", "linestyle": "", "markeredgewidth": 0}
    entries, title = component_entries(model, legend, **dot), component_title(model, legend)
    for u in _KEY if legend is None or legend else ():
        size = np.sqrt(least + slope * u)
        entries[f"uncertainty {u:g}"] = Line2D([], [], color="0.6", markersize=size, **dot)
    if len(shown) <= 2:
        ax = axes_or_new(ax)
        draw(ax, rows[:, 0], doubt if len(shown) == 1 else rows[:, 1])
        legend_beside(ax, entries, title)
        return titled(ax, titles[0], "uncertainty" if len(shown) == 1 else titles[1])
    grid = grid_of_axes(ax, len(shown))
    for i, j in zip(*np.tril_indices(len(shown)), strict=True):
        draw(grid[i, j], rows[:, j], doubt if i == j else rows[:, i])
    label_pairs(grid, titles)
    for panel in grid.diagonal():
        panel.tick_params(left=False, labelleft=False, right=True, labelright=True)
    grid[0, 0].set_ylabel("uncertainty")
    legend_of_grid(grid, entries, title)
    return grid
