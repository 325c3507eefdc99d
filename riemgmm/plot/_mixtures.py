"""A mixture over its data."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.transforms import Affine2D

from riemgmm._arrays import Array
from riemgmm.mixture import FitResult, Mixture
from riemgmm.mixture._distribution.univariate import log_standard_density
from riemgmm.mixture._distribution.validation import Columns
from riemgmm.mixture._metrics import mixture_of
from riemgmm.plot._axes import axes_or_new, colour, grid_of_axes, label_pairs, titled
from riemgmm.plot._columns import shown_columns
from riemgmm.plot._contours import contour_lines, contour_shares
from riemgmm.plot._dots import dots
from riemgmm.plot._legends import (
    component_entries,
    component_title,
    legend_beside,
    legend_of_grid,
    legend_within,
)
from riemgmm.plot._rows import level_gap, shown_rows

_DASHES = ("-", "--", ":", "-.")
_RADIUS = 2
_FAINT = 1e-3


def mixture(
    mixture: Mixture | FitResult,
    X: Any = None,
    ax: Any = None,
    *,
    columns: Columns | None = None,
    max_rows: int = 5000,
    sample_weight: Any = None,
    contours: bool | float | Iterable[float] = False,
    legend: bool | None = None,
) -> Any:
    """A mixture over its data X (n, d), with each row in its most probable component's colour.

    One column gives the density over a histogram. Two give an ellipse for each component, two
    standard deviations out, and dotted if its weight is under 0.001. p > 2 give a grid of pairs
    with densities on its diagonal: `ax` is then a (p, p) array of axes, or one axes to divide,
    and that array is returned.

    `columns` (names or positions) are by default all, or the five that best tell the components
    apart. Of more than `max_rows` rows, a fixed random sample is drawn. A row with NaN cells
    appears wherever its cells are present.

    A dot's area shows how many rows lie on it, each counted `sample_weight` times, as they are in
    the histograms. `contours` outlines the densest regions that hold 50, 80 and 95% of the mass of
    each pair of columns, or the shares that it lists. `legend` gives the components' weights: by
    default, if there are at most ten.
    """
    model, shares = mixture_of(mixture, "The first argument"), contour_shares(contours)
    if shares and not model._is_gaussian:
        raise ValueError(
            "contours needs Gaussians, with no degrees_of_freedom or background. Omit it."
        )
    rows, counts, names = shown_rows(model, X, sample_weight, max_rows)
    labels = model.predict(rows) if len(rows) else np.empty(0, int)
    shown, titles = shown_columns(model, columns, names)
    model, rows = model.marginal(shown), rows[:, shown]
    entries, title = component_entries(model, legend), component_title(model, legend)

    def pair(ax: Axes, both: list[int]) -> None:
        dots(ax, rows[:, both], counts, labels)
        _ellipses(ax, marginal := model.marginal(both))
        if shares:
            handles = _contours(ax, marginal, shares)
            entries.update(handles if legend is None or legend else {})

    if len(shown) > 2:
        grid = grid_of_axes(ax, len(shown))
        for i, panel in enumerate(grid.diagonal()):
            _density(panel, model.marginal(i), rows[:, i], counts)
            panel.set_yticks([])
            for j in range(i):
                pair(grid[i, j], [j, i])
        label_pairs(grid, titles)
        legend_of_grid(grid, entries, title)
        return grid
    ax = axes_or_new(ax)
    if len(shown) == 1:
        _density(ax, model, rows[:, 0], counts)
    else:
        pair(ax, [0, 1])
    # Ordinal items fill the panel, and leave no empty corner.
    full = len(shown) == 2 and all(map(level_gap, rows.T))
    (legend_beside if full else legend_within)(ax, entries, title)
    return titled(ax, titles[0], "density" if len(shown) == 1 else titles[1])


def _density(ax: Axes, model: Mixture, values: Array, counts: Array) -> None:
    """The density of one column and each component's share, over a histogram of `values`."""
    # Each component has its own grid, so that a narrow one is not stepped over.
    degrees, deviations = model._parameters.degrees, np.sqrt(model._variances)
    z = np.linspace(-3.5, 3.5, 71) if degrees is None else np.linspace(-8, 8, 161)
    grids = model.means + deviations * z
    heights = np.exp(log_standard_density(z, None if degrees is None else degrees[:, None]))
    shares = model.weights[:, None] / deviations * heights
    for j, (grid, share) in enumerate(zip(grids, shares, strict=True)):
        ax.plot(grid, share, color=colour(j), linewidth=1)
    ends = grids if model.background_box is None else np.append(grids, model.background_box)
    x = np.unique(np.r_[grids.ravel(), np.linspace(ends.min(), ends.max(), 200)])
    ax.plot(x, density := model.pdf(x), color="0.2", linewidth=1.5)
    top = density.max()
    if (present := ~np.isnan(values)).any():
        values, counts = values[present], counts[present]
        # A table of counts has each level only once.
        size = max(len(values), counts.sum())
        bins = min(60, int(np.sqrt(size)) + 4, len(np.unique(values)))
        if gap := level_gap(values if size == len(values) else np.tile(values, 2)):
            bins = round(np.ptp(values) / gap) + 1
        # The outer bins are centred on the extremes, so whole numbers get a bin each.
        margin = 0.5 * np.ptp(values) / max(bins - 1, 1)
        span = values.min() - margin, values.max() + margin
        bars = ax.hist(values, bins, range=span, weights=counts, density=True, color="0.85")
        tallest = np.max(bars[0])
        # The spike of a collapsed component would flatten everything else.
        top = np.clip(top, tallest, 3 * tallest)
    ax.set_ylim(0, 1.05 * top)


def _ellipses(ax: Axes, model: Mixture) -> None:
    for j, (mean, covariance) in enumerate(zip(model.means, model.covariances, strict=True)):
        # The image of a circle under the Cholesky factor, whatever the units of the two axes.
        frame = np.vstack([np.c_[np.linalg.cholesky(covariance), mean], [0, 0, 1]])
        circle = Circle((0, 0), _RADIUS, fill=False, color=colour(j), linewidth=1.5, zorder=3)
        circle.set_linestyle(":" if model.weights[j] < _FAINT else "-")
        circle.set_transform(Affine2D(frame) + ax.transData)
        ax.add_patch(circle)
    ax.plot(*model.means.T, "+", color="0.2", zorder=4)
    ax.autoscale_view()


def _contours(ax: Axes, model: Mixture, shares: list[float]) -> dict[str, Any]:
    """Draw the outline of each share of the mass, and return the lines by label."""
    handles = {}
    for i, (share, points) in enumerate(zip(shares, contour_lines(model, shares), strict=True)):
        label, dashes = f"{100 * share:g}% of the mass", _DASHES[i % len(_DASHES)]
        (handles[label],) = ax.plot(*points.T, color="0.25", lw=0.8, ls=dashes, label=label)
    return handles
