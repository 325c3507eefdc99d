"""Axes to draw on, and their labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from riemgmm._arrays import Array

# Names are the caller's text, in which a dollar sign is not the start of a formula.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def _figure(**options: Any) -> Any:
    # Only a new figure needs pyplot, which chooses a backend.
    from matplotlib import pyplot

    return pyplot.figure(layout="constrained", **options)


def axes_or_new(ax: Any) -> Axes:
    ax = _figure().add_subplot() if ax is None else ax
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
