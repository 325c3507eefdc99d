"""Axes to draw on, and their labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from riemgmm._arrays import Array

# Names are the caller's text, in which a dollar sign is not the start of a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
MARKERS = "os^Dv<>pPhXd8H"
# These follow the ten colours of the cycle, and are dark enough for a thin line.
_MORE_COLOURS = (
    "black",
    "navy",
    "gold",
    "magenta",
    "teal",
    "maroon",
    "lime",
    "indigo",
    "tan",
    "salmon",
)


def colour(j: int) -> str:
    """That of component or model j. They repeat after 20. The background, −1, is grey."""
    if j < 0:
        return "0.7"
    return f"C{j % 20}" if j % 20 < 10 else _MORE_COLOURS[j % 10]


def shorter_side(ax: Axes) -> float:
    """In points."""
    box = ax.bbox
    return float(min(box.width, box.height) * 72 / ax.figure.dpi)


def _figure(**options: Any) -> Any:
    # Only a new figure needs pyplot, which chooses a backend.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained", **options)


def axes_or_new(ax: Any, **options: Any) -> Axes:
    ax = _figure(**options).add_subplot() if ax is None else ax
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None for a new figure; got {ax!r}.")
    return ax


def grid_of_axes(ax: Any, size: int) -> Array:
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


def label_pairs(grid: Any, titles: list[str]) -> None:
    """Label the outer panels of a grid, hide its upper half, and give each column one range."""
    last = len(grid) - 1
    for (i, j), ax in np.ndenumerate(grid):
        if j > i:
            ax.set_axis_off()
        elif j < i:
            ax.set(xlim=grid[j, j].get_xlim(), ylim=grid[i, i].get_xlim())
        ax.tick_params(labelbottom=i == last, labelleft=j == 0, labelsize="small")
        titled(ax, titles[j] if i == last else "", titles[i] if i > j == 0 else "")
        for label in ax.xaxis.label, ax.yaxis.label:
            # A long name would run into its neighbour's.
            if (length := len(label.get_text())) > 18:
                label.set_fontsize(max(6, float(label.get_fontsize()) * 18 / length))


def titled(ax: Axes, across: str, up: str, handles: Mapping[Any, Any] | None = None) -> Axes:
    ax.set_xlabel(across, **PLAIN)
    ax.set_ylabel(up, **PLAIN)
    if handles and None not in handles:
        for label, handle in handles.items():
            handle.set_label(str(label))
        # A legend skips a label that starts with "_", so the texts are filled in afterwards.
        entries = dict(zip(*ax.get_legend_handles_labels(), strict=True))
        entries |= {handle: str(label) for label, handle in handles.items()}
        legend = ax.legend(list(entries), [""] * len(entries))
        for text, label in zip(legend.get_texts(), entries.values(), strict=True):
            text.set(text=label, **PLAIN)
    return ax


def whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
