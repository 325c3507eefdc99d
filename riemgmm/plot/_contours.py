"""Contours of the density of a mixture of two columns."""

from collections.abc import Iterable

import numpy as np
from contourpy import contour_generator

from riemgmm._arrays import Array
from riemgmm.mixture import Mixture
from riemgmm.mixture._data import table

_SHARES = (0.5, 0.8, 0.95)
_NODES = 121
_DRAWS = 1024
# The share of a level that all the components left out of a sum may add up to.
_NEGLIGIBLE = 0.005


def contour_shares(contours: bool | float | Iterable[float]) -> list[float]:
    """The shares of the mass that the `contours` option asks for, in order."""
    if isinstance(contours, bool | np.bool_):
        return list(_SHARES) if contours else []
    given = list(contours) if isinstance(contours, Iterable) else [contours]
    shares = np.unique(table.as_numbers(given, "contours"))
    if not ((shares > 0) & (shares < 1)).all():
        raise ValueError(
            f"contours must be True, False, or shares of the mass between 0 and 1, such as "
            f"[0.5, 0.9]; got {contours!r}."
        )
    return [float(share) for share in shares]


def contour_lines(model: Mixture, shares: list[float]) -> list[Array]:
    """For each share, the outline (m, 2) of the densest region that holds it. NaN lifts the pen.

    No one grid resolves both broad and narrow components. So each component has a grid in its own
    whitened frame, and draws the stretches on which it is the narrowest that matters.
    """
    factors = np.linalg.cholesky(model.covariances)
    log_areas = np.log(factors[:, 0, 0]) + np.log(factors[:, 1, 1])
    order = [j for j in np.argsort(log_areas) if model.weights[j] > 0]
    weights, means, factors = model.weights[order], model.means[order], factors[order]
    peaks = np.log(weights / (2 * np.pi)) - log_areas[order]

    def log_terms(points: Array, which: slice) -> Array:
        (a, _), (b, c) = factors[which].transpose(1, 2, 0)[..., None]
        u = (points[:, 0] - means[which, :1]) / a
        v = (points[:, 1] - means[which, 1:] - b * u) / c
        terms: Array = peaks[which, None] - 0.5 * (u**2 + v**2)
        return terms

    def log_density(points: Array, first: int = 0) -> Array:
        top = (terms := log_terms(points, slice(first, None))).max(0)
        total: Array = top + np.log(np.exp(terms - top).sum(0))
        return total

    # A sunflower of equally likely normal points integrates far better than random ones.
    steps = np.arange(_DRAWS) + 0.5
    angles, radii = np.pi * (3 - np.sqrt(5)) * steps, np.sqrt(-2 * np.log(steps / _DRAWS))
    normal = np.c_[radii * np.cos(angles), radii * np.sin(angles)]
    heights = np.ravel([log_density(m + normal @ f.T) for m, f in zip(means, factors, strict=True)])
    levels = np.quantile(
        heights, 1 - np.array(shares), weights=weights.repeat(_DRAWS), method="inverted_cdf"
    )
    floors = levels + np.log(_NEGLIGIBLE / len(order))
    pieces: list[list[Array]] = [[np.empty((0, 2))] for _ in shares]
    for j in np.flatnonzero(peaks > floors.min()).tolist():
        z = np.linspace(-1.05, 1.05, _NODES) * np.sqrt(2 * (peaks[j] - floors.min()))
        nodes = means[j] + np.stack(np.meshgrid(z, z), -1).reshape(-1, 2) @ factors[j].T
        tracer = contour_generator(z, z, log_density(nodes, j).reshape(_NODES, _NODES))
        for found, level, floor in zip(pieces, levels, floors, strict=True):
            for line in tracer.lines(level):
                points = means[j] + np.asarray(line) @ factors[j].T
                matters = log_terms(points, slice(j + 1)) > floor
                own = matters[-1] & ~matters[:-1].any(0)
                # One more point at each end closes the seam with the next component's stretch.
                kept = own | np.r_[own[1:], False] | np.r_[False, own[:-1]]
                found += [np.where(kept[:, None], points, np.nan), np.full((1, 2), np.nan)]
    return [np.concatenate(found) for found in pieces]
