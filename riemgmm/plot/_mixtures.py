"""A mixture over its data."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.transforms import Affine2D

from riemgmm._arrays import Array, diagonals
from riemgmm._checks import whole_number
from riemgmm.mixture import FitResult, Mixture
from riemgmm.mixture._data import frames, table
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._data.dataset import open_rows
from riemgmm.mixture._data.threads import Workers
from riemgmm.mixture._distribution.validation import Columns, column_positions
from riemgmm.mixture._metrics import mixture_of
from riemgmm.plot._axes import axes_or_new, grid_of_axes, titled

_MOST_COLUMNS = 5
_RADIUS = 2
_FAINT = 1e-3


def mixture(
    mixture: Mixture | FitResult,
    X: Any = None,
    ax: Any = None,
    *,
    columns: Columns | None = None,
    max_rows: int = 5000,
) -> Any:
    """A mixture over its data X (n, d), with each row in its most probable component's colour.

    One column gives the density over a histogram. Two give an ellipse for each component, two
    standard deviations out, and dotted if its weight is under 0.001. p > 2 give a grid of pairs
    with densities on its diagonal: `ax` is then a (p, p) array of axes, or one axes to divide,
    and that array is returned.

    `columns` (names or positions) are by default all, or the five that best tell the components
    apart. Of more than `max_rows` rows, a fixed random sample is drawn. A row with NaN cells
    appears wherever its cells are present.
    """
    model = mixture_of(mixture, "The first argument")
    d, names = model.n_features, model.column_names
    rows, labels = np.empty((0, d)), np.empty(0, int)
    if X is not None:
        wanted, names = table.matching_labels(X, names), names or table.column_names(X)
        if wanted:
            X = X[wanted] if frames.is_dask(X) else table.as_matrix(X, wanted)
        rows = _some_rows(X, d, max_rows)
        labels = model.predict(rows)
    shown = _telling_columns(model) if columns is None else column_positions(columns, d, names)
    titles = [names[i] if names else f"column {i}" for i in shown]
    model, rows = model.marginal(shown), rows[:, shown]
    if len(shown) > 2:
        return _pairs(grid_of_axes(ax, len(shown)), model, rows, labels, titles)
    ax = axes_or_new(ax)
    if len(shown) == 1:
        _density(ax, model, rows[:, 0])
        return titled(ax, titles[0], "density")
    _ellipses(ax, model, rows, labels)
    return titled(ax, titles[0], titles[1])


def _some_rows(X: Any, d: int, most: int) -> Array:
    """At most `most` rows (m, d), read part by part. The seed makes a figure repeatable."""
    rows = open_rows(X, None, Workers())
    if rows.d != d:
        raise ValueError(f"X has {rows.d} columns, but the mixture has {d}. Pass all of them.")
    count = min(whole_number("max_rows", most, 1), rows.n)
    wanted = np.sort(np.random.default_rng(0).choice(rows.n, count, replace=False))

    def pick(part: Part) -> Array:
        first, last = wanted.searchsorted([part.start, part.start + len(part.rows)])
        return np.asarray(part.rows[wanted[first:last] - part.start], dtype=float)

    return np.concatenate(list(rows.map(pick)))


def _telling_columns(model: Mixture) -> Array:
    """The columns with the largest share of their variance between the components, in order."""
    between = model.weights @ (model.means - model.mean) ** 2
    shares = between / (
        between + model.weights @ diagonals(model._blocks).reshape(model.means.shape)
    )
    return np.sort(np.argsort(-shares, kind="stable")[:_MOST_COLUMNS])


def _density(ax: Axes, model: Mixture, values: Array) -> None:
    """The density of one column and each component's share, over a histogram of `values`."""
    # Each component has its own grid, so that a narrow one is not stepped over.
    z, deviations = np.linspace(-3.5, 3.5, 71), np.sqrt(model.covariances[:, 0])
    grids = model.means + deviations * z
    shares = model.weights[:, None] / deviations * np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi)
    for j, (grid, share) in enumerate(zip(grids, shares, strict=True)):
        ax.plot(grid, share, color=f"C{j}", linewidth=1)
    x = np.unique(np.r_[grids.ravel(), np.linspace(grids.min(), grids.max(), 200)])
    ax.plot(x, density := model.pdf(x), color="0.2", linewidth=1.5)
    top = density.max()
    if len(values := values[~np.isnan(values)]):
        bins = min(60, int(np.sqrt(len(values))) + 4, len(np.unique(values)))
        # The outer bins are centred on the extremes, so whole numbers get a bin each.
        margin = 0.5 * np.ptp(values) / max(bins - 1, 1)
        span = values.min() - margin, values.max() + margin
        tallest = np.max(ax.hist(values, bins, range=span, density=True, color="0.85")[0])
        # The spike of a collapsed component would flatten everything else.
        top = np.clip(top, tallest, 3 * tallest)
    ax.set_ylim(0, 1.05 * top)


def _ellipses(ax: Axes, model: Mixture, rows: Array, labels: Array) -> None:
    present = ~np.isnan(rows).any(1)
    size = float(np.clip(8000 / (1 + present.sum()), 2, 12))
    for j, (mean, covariance) in enumerate(zip(model.means, model.covariances, strict=True)):
        if len(own := rows[present & (labels == j)]):
            x, y = own.T
            ax.scatter(x, y, size, color=f"C{j}", alpha=0.4, linewidths=0, rasterized=True)
        # The image of a circle under the Cholesky factor, whatever the units of the two axes.
        frame = np.vstack([np.c_[np.linalg.cholesky(covariance), mean], [0, 0, 1]])
        circle = Circle((0, 0), _RADIUS, fill=False, color=f"C{j}", linewidth=1.5, zorder=3)
        circle.set_linestyle(":" if model.weights[j] < _FAINT else "-")
        circle.set_transform(Affine2D(frame) + ax.transData)
        ax.add_patch(circle)
    ax.plot(*model.means.T, "+", color="0.2", zorder=4)
    ax.autoscale_view()


def _pairs(grid: Any, model: Mixture, rows: Array, labels: Array, titles: list[str]) -> Any:
    last = len(grid) - 1
    for i, ax in enumerate(grid.diagonal()):
        _density(ax, model.marginal(i), rows[:, i])
        ax.set_yticks([])
    for (i, j), ax in np.ndenumerate(grid):
        if j > i:
            ax.set_axis_off()
        elif j < i:
            _ellipses(ax, model.marginal([j, i]), rows[:, [j, i]], labels)
            ax.set(xlim=grid[j, j].get_xlim(), ylim=grid[i, i].get_xlim())
        ax.tick_params(labelbottom=i == last, labelleft=j == 0, labelsize="small")
        titled(ax, titles[j] if i == last else "", titles[i] if i > j == 0 else "")
    return grid
