"""The candidates of `select`."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from riemgmm._arrays import Array
from riemgmm.plot._axes import MARKERS, axes_or_new, colour, titled, whole_ticks
from riemgmm.plot._legends import legend_beside

_CRITERIA = {"held_out": "held-out log-likelihood (higher is better)"}
# A candidate is hopeless if it is this many times further from the winner than the median one.
_HOPELESS = 4


def selection(selection: Any, ax: Axes | None = None) -> Axes:
    """The criterion of `select` against k, with one line for each model.

    A star marks the winner, a cross each candidate that is not sound, and a hollow marker each
    that was only screened. Candidates that are infinite, or over four times as far from the winner
    as the median one, do not set the scale: an arrowhead on the edge shows their k.
    """
    if not hasattr(selection, "table"):
        raise TypeError(f"selection must be the result of riemgmm.select; got {selection!r}.")
    ax, criterion = axes_or_new(ax, figsize=(7.5, 4.8)), selection.criterion
    rows, handles = sorted(selection.table, key=lambda row: row["k"]), {}
    ks, models = np.array([row["k"] for row in rows]), np.array([_model(row) for row in rows])
    values = np.array([row[criterion] for row in rows], dtype=float)
    screened = np.array([row.get("screened", False) for row in rows], dtype=bool)
    sound, chosen = (np.array([row[key] for row in rows], bool) for key in ("sound", "chosen"))
    heights = np.where(np.isfinite(values), values, np.nan)

    def draw(some: Array, **style: Any) -> Line2D:
        return ax.plot(ks[some], heights[some], **{"linestyle": "", **style})[0]

    for i, name in enumerate(dict.fromkeys(map(_model, selection.table))):
        own = models == name
        style = {"color": colour(i), "marker": MARKERS[i % len(MARKERS)], "markersize": 5.5}
        filled = (~screened[own]).tolist()
        handles[name] = draw(own, linestyle="-", linewidth=1, markevery=filled, **style)
        if (own & screened).any():
            draw(own & screened, markerfacecolor="white", **style)
    if screened.any():
        handles["screened only"] = Line2D([], [], color="0.2", marker="o", ls="", mfc="white")
    if not sound.all():
        handles["not sound"] = draw(~sound, marker="x", color="0.2", markersize=8, mew=0.8)
    handles["chosen"] = draw(chosen, marker="*", color="0.1", markersize=17, fillstyle="none")
    low, high = _limits(heights, sound, chosen)
    if low < high:
        ax.set_ylim(low, high)
    for edge, marker, beyond in (1, 10, values > high), (0, 11, values < low):
        if len(at := np.unique(ks[beyond])):
            where: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "clip_on": False}
            (marks,) = ax.plot(at, [edge] * len(at), color="0.4", marker=marker, ls="", **where)
            handles.setdefault("off the scale", marks)
    for label, handle in handles.items():
        handle.set_label(label)
    ax.xaxis.set_major_locator(whole_ticks())
    title = _CRITERIA.get(criterion, f"{criterion.upper()} (lower is better)")
    titled(ax, "components", title)
    # Markers overlap near the winner, so its entry names it.
    named = {"chosen": f"chosen: {models[chosen][0]}, k = {ks[chosen][0]}"} if chosen.any() else {}
    legend_beside(ax, {named.get(label, label): handle for label, handle in handles.items()})
    return ax


def _model(row: dict[str, Any]) -> str:
    return str(row.get("model", row["covariance_type"]))


def _limits(heights: Array, sound: Array, chosen: Array) -> tuple[float, float]:
    """A range around the winner that holds every candidate that is not hopeless."""
    if not (finite := ~np.isnan(heights)).any():
        return 0, 1
    winner = np.median(heights[finite & chosen if (finite & chosen).any() else finite])
    gaps = abs(heights - winner)
    rivals = gaps[(gaps > 0) & sound] if ((gaps > 0) & sound).any() else gaps[finite]
    near = heights[gaps <= _HOPELESS * np.quantile(rivals, 0.5, method="lower")]
    margin = 0.06 * np.ptp(near) or 1
    return float(near.min() - margin), float(near.max() + margin)
