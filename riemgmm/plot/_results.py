"""Figures of runs, checks and errors."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from riemgmm._checks import choose
from riemgmm.mixture import FitResult
from riemgmm.mixture._data import table
from riemgmm.optimize import CheckReport, Run
from riemgmm.plot._axes import PLAIN, axes_or_new, titled, whole_ticks

_ACROSS = {name: name for name in ("iteration", "evaluations", "seconds")}
_UP = {"gradient_norm": "gradient norm", "cost": "cost", "gap": "cost above the lowest reached"}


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
    ax, handles = axes_or_new(ax), {}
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
        ax.xaxis.set_major_locator(whole_ticks())
    return titled(ax, *titles, handles)


def slope_check(report: CheckReport, ax: Axes | None = None) -> Axes:
    """A check's Taylor error against the step, beside a line of the slope that it should have."""
    if not isinstance(report, CheckReport):
        raise TypeError(f"report must come from a check, such as check_gradient; got {report!r}.")
    ax, steps, fitted = axes_or_new(ax), report.steps, report.fitted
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
    ax.set_title(f"{report.name} check {'passed' if report.passed else 'failed'}", **PLAIN)
    return titled(ax, "step t", "error of the Taylor model", handles)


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
    ax, edges = axes_or_new(ax), np.histogram_bin_edges(pooled, bins, (0, pooled.max() or 1))
    bars: Any = ax.hist(list(sets.values()), edges.tolist(), rwidth=0.9)[2]
    ax.yaxis.set_major_locator(whole_ticks())
    handles = dict(zip(sets, bars if len(sets) > 1 else [bars], strict=True))
    return titled(ax, "mixture error", "fits", handles)


def _by_label(values: Any) -> Mapping[Any, Any]:
    if isinstance(values, Mapping) and not values:
        raise ValueError("The dict is empty, so there is nothing to draw. Give it an entry.")
    return values if isinstance(values, Mapping) else {None: values}


def _histories(runs: Any) -> list[Any]:
    each = runs if isinstance(runs, Sequence) else [runs]
    if not (each and all(isinstance(run, Run | FitResult) for run in each)):
        raise TypeError("runs must be results of minimize or fit: one, a list, or a dict of those.")
    return [run.history for run in each]
