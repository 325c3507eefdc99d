"""Figures of mixtures, runs and checks.

Each function draws on `ax`, or else on a new figure, and returns the axes. None calls `show`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from riemgmm._arrays import Array
from riemgmm.mixture import FitResult, Mixture
from riemgmm.mixture._checks import choose, whole_number
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data import table
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._data.dataset import open_rows
from riemgmm.mixture._data.threads import Workers
from riemgmm.mixture._metrics import mixture_of
from riemgmm.mixture._validation import Columns, column_positions
from riemgmm.optimize import CheckReport, Run

__all__ = ["convergence", "error_histogram", "mixture", "selection", "slope_check"]

_MOST_COLUMNS = 5
_RADIUS = 2
_FAINT = 1e-3
# Names are the caller's text, in which a dollar sign is not the start of a formula.
_PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_ACROSS = {name: name for name in ("iteration", "evaluations", "seconds")}
_UP = {"gradient_norm": "gradient norm", "cost": "cost", "gap": "cost above the lowest reached"}
_CRITERIA = {"held_out": "held-out log-likelihood (higher is better)"}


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
        X = table.reorder(X, names)
        rows, names = _some_rows(X, d, max_rows), names or table.column_names(X)
        labels = model.predict(rows)
    shown = _telling_columns(model) if columns is None else column_positions(columns, d, names)
    titles = [names[i] if names else f"column {i}" for i in shown]
    model, rows = model.marginal(shown), rows[:, shown]
    if len(shown) > 2:
        return _pairs(_grid(ax, len(shown)), model, rows, labels, titles)
    ax = _axes(ax)
    if len(shown) == 1:
        _density(ax, model, rows[:, 0])
        return _titled(ax, titles[0], "density")
    _ellipses(ax, model, rows, labels)
    return _titled(ax, titles[0], titles[1])


def convergence(
    runs: Any, ax: Axes | None = None, *, x: str = "iteration", y: str = "gradient_norm"
) -> Axes:
    """The history of a `Run` or `FitResult`, of a list of them, or of either by label in a dict.

    `x` is "iteration", "evaluations" or "seconds". `y` is "gradient_norm", "cost", or "gap": the
    cost less the lowest that any of the runs reached. Runs of one label share a colour.
    """
    titles = choose("x", x, _ACROSS), choose("y", y, _UP)
    groups = {label: _histories(group) for label, group in _by_label(runs).items()}
    lowest = min(history[-1].cost for group in groups.values() for history in group)
    ax, handles = _axes(ax), {}
    for label, group in groups.items():
        style: dict[str, Any] = {"alpha": 1 if len(group) == 1 else 0.6, "linewidth": 1.2}
        for history in group:
            heights = np.array([getattr(at, "cost" if y == "gap" else y) for at in history])
            heights -= lowest if y == "gap" else 0
            if y != "cost":
                heights[heights <= 0] = np.nan
            marker = "." if len(history) < 20 else ""
            (line,) = ax.plot([getattr(at, x) for at in history], heights, marker=marker, **style)
            style["color"], handles[label] = line.get_color(), line
    if y != "cost":
        ax.set_yscale("log")
    if x != "seconds" and ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(_whole_ticks())
    return _titled(ax, *titles, handles)


def slope_check(report: CheckReport, ax: Axes | None = None) -> Axes:
    """A check's Taylor error against the step, beside a line of the slope that it should have."""
    if not isinstance(report, CheckReport):
        raise TypeError(f"report must come from a check, such as check_gradient; got {report!r}.")
    ax, steps, fitted = _axes(ax), report.steps, report.fitted
    errors = np.where(report.errors > 0, report.errors, np.nan)
    handles = {"error": ax.plot(steps, errors, marker=".")[0]}
    if fitted.any():
        marks = ax.plot(steps[fitted], errors[fitted], "o", fillstyle="none")[0]
        ideal = errors[fitted][0] * (steps / steps[fitted][0]) ** report.expected_slope
        ideal[ideal < np.nanmin(errors) / 10] = np.nan
        handles[f"fitted slope {report.slope:.3f}"] = marks
        handles[f"slope {report.expected_slope}"] = ax.plot(steps, ideal, "--", color="0.5")[0]
    ax.set_xscale("log")
    if np.isfinite(errors).any():
        ax.set_yscale("log")
    else:
        ax.plot(steps, report.errors, color=handles["error"].get_color())
    ax.set_title(f"{report.name} check {'passed' if report.passed else 'failed'}", **_PLAIN)
    return _titled(ax, "step t", "error of the Taylor model", handles)


def error_histogram(
    errors: ArrayLike | Mapping[Any, ArrayLike], ax: Axes | None = None, *, bins: Any = 10
) -> Axes:
    """Values of `mixture_error`, or several sets of them by label, as bars side by side.

    `bins` is a count, from 0 to the largest error, or the edges.
    """
    sets = {name: table.as_numbers(e, "errors").ravel() for name, e in _by_label(errors).items()}
    pooled = np.concatenate(list(sets.values()))
    if not (pooled.size and pooled.min() >= 0 and pooled.max() < np.inf):
        raise ValueError("errors must hold finite values of 0 or more, as mixture_error gives.")
    ax, edges = _axes(ax), np.histogram_bin_edges(pooled, bins, (0, pooled.max() or 1))
    bars: Any = ax.hist(list(sets.values()), edges.tolist(), rwidth=0.9)[2]
    ax.yaxis.set_major_locator(_whole_ticks())
    handles = dict(zip(sets, bars if len(sets) > 1 else [bars], strict=True))
    return _titled(ax, "mixture error", "fits", handles)


def selection(selection: Any, ax: Axes | None = None) -> Axes:
    """The criterion of `select` against k, with one line for each covariance type.

    A star marks the winner, and a cross each candidate that is not sound.
    """
    if not hasattr(selection, "table"):
        raise TypeError(f"selection must be the result of riemgmm.select; got {selection!r}.")
    ax, criterion, handles = _axes(ax), selection.criterion, {}
    rows = sorted(selection.table, key=lambda row: row["k"])

    def draw(some: list[dict[str, Any]], *style: str, **options: Any) -> Any:
        across, up = [row["k"] for row in some], [row[criterion] for row in some]
        return ax.plot(across, up, *style, **options)[0]

    for kind in dict.fromkeys(row["covariance_type"] for row in selection.table):
        handles[kind] = draw([row for row in rows if row["covariance_type"] == kind], ".-")
    if unsound := [row for row in rows if not row["sound"]]:
        handles["not sound"] = draw(unsound, "x", color="0.2", markersize=8)
    chosen = [row for row in rows if row["chosen"]]
    handles["chosen"] = draw(chosen, "*", color="0.2", markersize=15, fillstyle="none")
    ax.xaxis.set_major_locator(_whole_ticks())
    title = _CRITERIA.get(criterion, f"{criterion.upper()} (lower is better)")
    return _titled(ax, "components", title, handles)


def _figure(**options: Any) -> Any:
    # Only a new figure needs pyplot, which chooses a backend.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained", **options)


def _axes(ax: Any) -> Axes:
    ax = _figure().add_subplot() if ax is None else ax
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None for a new figure; got {ax!r}.")
    return ax


def _grid(ax: Any, size: int) -> Array:
    """(size, size) axes: the caller's, parts of the caller's one, or those of a new figure."""
    if ax is None:
        ax = _figure(figsize=(1.7 * size + 0.5,) * 2).subplots(size, size)
    elif isinstance(ax, Axes):
        ax.set_axis_off()
        side, corners = 0.94 / size, np.arange(size) / size
        ax = [[ax.inset_axes((x, y, side, side)) for x in corners] for y in corners[::-1]]
    grid = np.asarray(ax, dtype=object)
    if grid.shape != (size, size):
        raise ValueError(
            f"{size} columns need one axes or a {size} × {size} array of them; got shape "
            f"{grid.shape}. Use plt.subplots({size}, {size}), or choose fewer columns."
        )
    return grid


def _titled(ax: Axes, across: str, up: str, handles: Mapping[Any, Any] | None = None) -> Axes:
    ax.set_xlabel(across, **_PLAIN)
    ax.set_ylabel(up, **_PLAIN)
    if handles and None not in handles:
        for label, handle in handles.items():
            handle.set_label(str(label))
        for text in ax.legend().get_texts():
            text.update(_PLAIN)
    return ax


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])


def _by_label(values: Any) -> Mapping[Any, Any]:
    if isinstance(values, Mapping) and not values:
        raise ValueError("The dict is empty, so there is nothing to draw. Give it an entry.")
    return values if isinstance(values, Mapping) else {None: values}


def _histories(runs: Any) -> list[Any]:
    each = runs if isinstance(runs, Sequence) else [runs]
    if not (each and all(isinstance(run, Run | FitResult) for run in each)):
        raise TypeError("runs must be results of minimize or fit: one, a list, or a dict of those.")
    return [run.history for run in each]


def _some_rows(X: Any, d: int, most: int) -> Array:
    """At most `most` rows (m, d), read part by part. The seed makes a figure repeatable."""
    rows = open_rows(X, None, Workers(), 1, COVARIANCE_TYPES["diag"])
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
    shares = between / model.covariance.diagonal()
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
        _titled(ax, titles[j] if i == last else "", titles[i] if i > j == 0 else "")
    return grid
