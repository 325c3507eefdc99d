"""The components of a mixture, side by side."""

import numpy as np
from matplotlib.axes import Axes

from riemgmm.mixture import FitResult, Mixture
from riemgmm.mixture._distribution.validation import Columns
from riemgmm.mixture._metrics import mixture_of
from riemgmm.plot._axes import MARKERS, PLAIN, axes_or_new, colour, titled, whole_ticks
from riemgmm.plot._columns import between_and_total, centre, shown_columns
from riemgmm.plot._legends import (
    component_entries,
    component_title,
    legend_beside,
    percent,
    weights_by_label,
)

_MOST_LABELLED = 12
_MOST_COLUMNS = 50
_MOST_BARS = 60


def weights(mixture: Mixture | FitResult, ax: Axes | None = None) -> Axes:
    """The components' weights as bars, in the colours that the other figures give them."""
    model = mixture_of(mixture, "The first argument")
    labels, names, shares = zip(*weights_by_label(model), strict=True)
    ax, k = axes_or_new(ax), len(labels)
    bars = ax.bar(range(k), shares, color=list(map(colour, labels)))
    if k <= _MOST_LABELLED:
        ax.bar_label(bars, list(map(percent, shares)), padding=2, fontsize="small")
        ax.set_xticks(range(k), names)
    else:
        ax.xaxis.set_major_locator(whole_ticks())
    ax.set(xlim=(-0.7, k - 0.3), ylim=(0, 1.1 * max(shares)))
    return titled(ax, "component", "weight")


def profiles(
    mixture: Mixture | FitResult,
    ax: Axes | None = None,
    *,
    columns: Columns | None = None,
    standardize: bool = True,
    spread: bool = True,
    legend: bool | None = None,
) -> Axes:
    """Each component's means across the columns, as in latent profile analysis.

    Each column is measured from the mixture's overall mean in its overall standard deviations, or
    in its own units if not `standardize`. `spread` shows one standard deviation of the component
    on either side (not a standard error): as bars, or as bands where over 60 bars would crowd.

    `columns` (names or positions) are by default all, or the 50 that best tell the components
    apart. `legend` is as for `mixture`.
    """
    model = mixture_of(mixture, "The first argument")
    shown, titles = shown_columns(model, columns, model.column_names, _MOST_COLUMNS)
    means, deviations = model.means[:, shown], np.sqrt(model._variances[:, shown])
    k, p = means.shape
    ax = axes_or_new(ax, figsize=(np.clip(2.5 + 0.2 * p, 7, 13), 4.8))
    if standardize:
        scales = np.sqrt(between_and_total(model)[1][shown])
        means, deviations = (means - centre(model)[shown]) / scales, deviations / scales
        ax.axhline(0, color="0.7", linewidth=0.8, zorder=1)
    bars, lines = spread and (k * p <= _MOST_BARS or p == 1), []
    for j, (mean, deviation) in enumerate(zip(means, deviations, strict=True)):
        x = np.arange(p) + bars * (j - (k - 1) / 2) * min(0.1, 0.5 / k)
        low, high, marker = mean - deviation, mean + deviation, MARKERS[j % len(MARKERS)]
        lines += ax.plot(x, mean, color=colour(j), marker=marker, markersize=5 if p <= 20 else 3.5)
        if bars:
            ax.vlines(x, low, high, color=colour(j), linewidth=1.2, alpha=0.6)
        elif spread:
            ax.fill_between(x, low, high, color=colour(j), linewidth=0, alpha=min(0.15, 0.5 / k))
    ax.set_xticks(range(p), titles, fontsize="medium" if p <= 20 else "small", **PLAIN)
    if p * max(map(len, titles)) > 9 * ax.bbox.width / ax.figure.dpi:
        for label in ax.get_xticklabels():
            label.set(rotation=45 if p <= 20 else 90, ha="right", rotation_mode="anchor")
            label.set_verticalalignment("top" if p <= 20 else "center")
    ax.set_xlim(-0.5, p - 0.5)
    unit = "sd" if np.isinf(model.degrees_of_freedom).all() else "scale"
    entries = dict(zip(component_entries(model, legend), lines, strict=False))
    legend_beside(ax, entries, component_title(model, legend))
    return titled(ax, "", "standardised " * standardize + "mean" + f" ± 1 {unit}" * spread)
