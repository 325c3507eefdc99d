"""The distribution function of a mixture of one column, and its inverse."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import table
from riemgmm.mixture._model import student
from riemgmm.mixture._model.background import with_background
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI
from riemgmm.mixture._model.parameters import Parameters

BLOCK_CELLS = 2**16
# Enough for bisection alone to cross the whole range of float64.
MAX_STEPS = 2200


class _Terms(NamedTuple):
    """k symmetric components, and then any uniform one, as columns of `centres` and `scales`."""

    weights: Array
    centres: Array
    scales: Array
    degrees: Array | None
    k: int

    def below(self, z: Array) -> Array:
        """The mixture's distribution function, from each term's standardised values (·, b)."""
        from scipy.special import ndtr, stdtr

        own, uniform = z[: self.k], z[self.k :]
        own = ndtr(own) if self.degrees is None else stdtr(self.degrees, own)
        total: Array = np.minimum(self.weights @ np.r_[own, (uniform + 0.5).clip(0, 1)], 1)
        return total

    def density(self, z: Array) -> Array:
        """The derivative of `below` by x."""
        own = np.exp(log_standard_density(z[: self.k], self.degrees))
        total: Array = self.weights @ (np.r_[own, abs(z[self.k :]) <= 0.5] / self.scales)
        return total

    def own_quantiles(self, q: Array) -> Array:
        """Each term's, standardised, for q ≤ ½: shape (·, b)."""
        from scipy.special import ndtri, stdtrit

        own = (
            np.tile(ndtri(q), (self.k, 1))
            if self.degrees is None
            else -abs(stdtrit(self.degrees, q))
        )
        found: Array = np.r_[own, np.tile(q - 0.5, (len(self.weights) - self.k, 1))]
        return np.where(q > 0, found, -np.inf)


def log_standard_density(z: Array, degrees: Array | None) -> Array:
    """That of a Gaussian, or of a Student-t with `degrees` that broadcast against z."""
    if degrees is None:
        return np.asarray(-0.5 * z**2 - HALF_LOG_TWO_PI)
    peaks = student.log_peak_ratio(degrees, 1) - HALF_LOG_TWO_PI
    logs: Array = peaks - 0.5 * (degrees + 1) * np.log1p(z**2 / degrees)
    return logs


def cdf(parameters: Parameters, box: Array | None, x: Any) -> Array:
    """Σ_j w_j·F_j((x − μ_j)/σ_j)."""
    return _by_block(_cdf, _terms(parameters, box), table.as_numbers(x, "x"))


def quantile(parameters: Parameters, box: Array | None, q: Any) -> Array:
    """The x at which `cdf` is q."""
    levels = table.as_numbers(q, "q")
    if not ((levels >= 0) & (levels <= 1)).all():
        raise ValueError("q must lie between 0 and 1. Divide percentages by 100.")
    return _by_block(_quantile, _terms(parameters, box), levels)


def _terms(parameters: Parameters, box: Array | None) -> _Terms:
    (weights, means), (scales, degrees) = with_background(parameters, box), parameters[2:4]
    if means[0].size != 1:
        raise ValueError(
            f"This needs a mixture of one column, not {means[0].size}. Take a marginal first."
        )
    scales = scales if box is None else np.append(scales, np.ptp(box))
    degrees = None if degrees is None else degrees[:, None]
    return _Terms(weights, means, scales.reshape(-1, 1), degrees, len(parameters.weights))


def _by_block(function: Callable[[_Terms, Array], Array], terms: _Terms, values: Array) -> Array:
    flat = values.astype(float).ravel()
    blocks = np.array_split(flat, 1 + flat.size * terms.k // BLOCK_CELLS)
    with np.errstate(all="ignore"):
        found = [function(terms, block) for block in blocks]
    result: Array = np.concatenate(found).reshape(values.shape)[()]
    return result


def _cdf(terms: _Terms, x: Array) -> Array:
    return terms.below((x - terms.centres) / terms.scales)


def _quantile(terms: _Terms, q: Array) -> Array:
    """Newton's method on log cdf, kept inside a bracket by bisection."""
    # Solve the upper half on the mirrored mixture, where a small tail keeps its digits.
    signs, tails = np.where(q > 0.5, -1.0, 1.0), np.minimum(q, 1 - q)
    centres = signs * terms.centres
    own = centres + terms.scales * terms.own_quantiles(tails)
    low, high = own.min(0), own.max(0)
    x, active = 0.5 * (low + high), np.flatnonzero(low < high)
    for _ in range(MAX_STEPS):
        if not len(active):
            break
        at = x[active]
        z = (at - centres[:, active]) / terms.scales
        below = terms.below(z)
        excess = np.log(below / tails[active])
        low[active] = left = np.where(excess < 0, at, low[active])
        high[active] = right = np.where(excess < 0, high[active], at)
        newton = at - excess * below / terms.density(z)
        step = np.where((left < newton) & (newton < right), newton, 0.5 * (left + right))
        unsolved = (abs(excess) > 1e-15) & (step != at) & (newton != at)
        active = active[unsolved]
        x[active] = step[unsolved]
    found: Array = signs * x
    return found
