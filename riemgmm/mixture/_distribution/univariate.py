"""The distribution function of a mixture of one column, and its inverse."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import table
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI
from riemgmm.mixture._model.parameters import Parameters

BLOCK_CELLS = 2**16
# Enough for bisection alone to cross the whole range of float64.
MAX_STEPS = 2200


def cdf(parameters: Parameters, x: Any) -> Array:
    """Σ_j w_j·Φ((x − μ_j)/σ_j)."""
    return _by_block(_cdf, parameters, table.as_numbers(x, "x"))


def quantile(parameters: Parameters, q: Any) -> Array:
    """The x at which `cdf` is q."""
    levels = table.as_numbers(q, "q")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError("q must lie between 0 and 1. Divide percentages by 100.")
    return _by_block(_quantile, parameters, levels)


def _by_block(function: Callable[..., Array], parameters: Parameters, values: Array) -> Array:
    weights, means, deviations = parameters
    if means[0].size != 1:
        raise ValueError(
            f"This needs a mixture of one column, not {means[0].size}. Take a marginal first."
        )
    on_block = partial(function, weights, means.reshape(-1, 1), deviations.reshape(-1, 1))
    flat = values.astype(float).ravel()
    blocks = np.array_split(flat, 1 + flat.size * len(weights) // BLOCK_CELLS)
    with np.errstate(all="ignore"):
        result: Array = np.concatenate(list(map(on_block, blocks))).reshape(values.shape)[()]
    return result


def _cdf(weights: Array, means: Array, deviations: Array, x: Array) -> Array:
    from scipy.special import ndtr

    below: Array = np.minimum(weights @ ndtr((x - means) / deviations), 1)
    return below


def _quantile(weights: Array, means: Array, deviations: Array, q: Array) -> Array:
    """Newton's method on log cdf, kept inside a bracket by bisection."""
    from scipy.special import ndtri

    # Solve the upper half on the mirrored mixture, where a small tail keeps its digits.
    signs, tails = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)
    centres = signs * means
    own = centres + deviations * ndtri(tails)
    low, high = own.min(0), own.max(0)
    x, active = 0.5 * (low + high), np.flatnonzero(low < high)
    for _ in range(MAX_STEPS):
        if not len(active):
            break
        at, centre = x[active], centres[:, active]
        below = _cdf(weights, centre, deviations, at)
        density = weights @ (
            np.exp(-0.5 * ((at - centre) / deviations) ** 2 - HALF_LOG_TWO_PI) / deviations
        )
        excess = np.log(below / tails[active])
        low[active] = left = np.where(excess < 0, at, low[active])
        high[active] = right = np.where(excess < 0, high[active], at)
        newton = at - excess * below / density
        step = np.where((left < newton) & (newton < right), newton, 0.5 * (left + right))
        unsolved = (abs(excess) > 1e-15) & (step != at) & (newton != at)
        active = active[unsolved]
        x[active] = step[unsolved]
    found: Array = signs * x
    return found
