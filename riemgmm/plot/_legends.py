"""Legends: their entries and their places."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.legend import Legend
from matplotlib.lines import Line2D

from riemgmm.mixture import Mixture
from riemgmm.plot._axes import PLAIN, colour

_MOST_COMPONENTS = 10
_MOST_LINES = 20


def component_entries(model: Mixture, legend: bool | None, **style: Any) -> dict[str, Any]:
    """Handles by label. By default there are none for more components than can be told apart."""
    if not (model.n_components <= _MOST_COMPONENTS if legend is None else legend):
        return {}
    return {
        f"{name}: {percent(weight)}": Line2D([], [], color=colour(j), **style)
        for j, name, weight in weights_by_label(model)
    }


def weights_by_label(model: Mixture) -> list[tuple[int, str, float]]:
    """The label, name and weight of each component, and then of any background."""
    found = [(j, str(j), weight) for j, weight in enumerate(model.weights.tolist())]
    return found + [(-1, "background", model.background_weight)] * (
        model.background_box is not None
    )


def percent(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


def legend_beside(ax: Axes, entries: Mapping[str, Any], title: str | None = None) -> None:
    """A legend to the right of the axes, clear of the data."""
    if not entries:
        return
    legend = _legend(ax, entries, title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    root = ax.figure.figure
    if root is not None and root.get_layout_engine() is None:
        # Nothing else will make room, so the legend takes it from the axes.
        share = min(legend.get_window_extent().width / ax.bbox.width, 0.5)
        left, bottom, width, height = ax.get_position(original=True).bounds
        ax.set_position((left, bottom, width * (1 - share), height))


def legend_within(ax: Axes, entries: Mapping[str, Any], title: str | None = None) -> None:
    """A legend in the emptiest part of the axes."""
    if entries:
        _legend(ax, entries, title, loc="best")


def legend_of_grid(grid: Any, entries: Mapping[str, Any], title: str | None = None) -> None:
    """One legend in the empty corner of a grid of pairs."""
    if entries:
        _legend(grid[0, -1], entries, title, loc="upper right", frameon=False).set_in_layout(False)


def _legend(ax: Axes, entries: Mapping[str, Any], title: str | None, **place: Any) -> Legend:
    # A legend skips a label that starts with "_", so the texts are filled in afterwards.
    legend = ax.legend(
        list(entries.values()),
        [""] * len(entries),
        title=title,
        ncols=-(-len(entries) // _MOST_LINES),
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        **place,
    )
    for text, label in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)
    return legend


def component_title(model: Mixture, legend: bool | None) -> str | None:
    return "component: weight" if component_entries(model, legend) else None
