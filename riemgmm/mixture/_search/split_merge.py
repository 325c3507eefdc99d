"""Changes that no descent makes: merging two components, and splitting one."""

import numpy as np

from riemgmm._arrays import Array, cholesky, clear_of_rounding, identity, invert_lower
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters

SPLIT_DISTANCE = 0.7


def similar_pairs(parameters: Parameters) -> list[tuple[float, int, int]]:
    """Up to 4k pairs (distance, i, j) of components i < j that are most alike, closest first.

    The distance is the symmetric Kullback-Leibler divergence.
    """
    _, means, factors = parameters
    k, g, e = means.shape
    whiteners = invert_lower(factors)
    gaps = np.empty((k, k))
    rows = max(1, 2**20 // means.size)
    for i in range(0, k, rows):
        shifts = whiteners[i : i + rows] @ (means - means[i : i + rows, None]).transpose(0, 2, 3, 1)
        gaps[i : i + rows] = np.einsum("igej,igej->ij", shifts, shifts)
    a, b = np.less.outer(np.arange(k), np.arange(k)).nonzero()
    by_means = gaps[a, b] + gaps[b, a]
    # Covariances cost more to compare, so only those of the closest means are.
    near = by_means.argsort()[: 4 * k]
    distances, a, b = by_means[near] - 2 * g * e, a[near], b[near]
    for first, second in ((a, b), (b, a)):
        ratios = whiteners[first] @ factors[second]
        distances += np.einsum("pgab,pgab->p", ratios, ratios)
    return sorted(zip((distances / 2).tolist(), a.tolist(), b.tolist(), strict=True))


def merge(parameters: Parameters, kept: int, freed: int, model: Model) -> Parameters:
    """Give `kept` the weight, mean and covariance of both components, and `freed` no weight."""
    merged, pair = parameters.copy(), parameters.take([kept, freed])
    shares = pair.weights / pair.weights.sum()
    merged.weights[[kept, freed]] = pair.weights.sum(), 0
    merged.means[kept] += shares[1] * (pair.means[1] - pair.means[0])
    if not model.kind.tied:
        offsets = (pair.means - merged.means[kept])[..., None]
        seconds = model.kind.share(pair.gaussians.covariance + offsets * offsets.mT)
        merged.factors[kept] = cholesky(clear_of_rounding(np.tensordot(shares, seconds, 1)))
    return merged


def split(
    parameters: Parameters, source: int, target: int, direction: Array, model: Model
) -> Parameters:
    """Share `source` with the weightless `target`, apart along a whitened unit `direction` (g, e).

    A zero direction nests one half inside the other.
    """
    halves, pair = parameters.copy(), [source, target]
    factor = parameters.factors[source]
    offset = SPLIT_DISTANCE * (factor @ direction[..., None])[..., 0]
    halves.weights[pair] = parameters.weights[source] / 2
    halves.means[pair] = parameters.means[source] + offset, parameters.means[source] - offset
    halves.factors[target] = factor
    if not direction.any():
        halves.factors[pair] = 1.25 * factor, 0.7 * factor
    elif not model.kind.tied:
        narrowing = SPLIT_DISTANCE**2 * direction[None, ..., None] * direction[..., None, :]
        if model.held is not None and model.held.means[pair].any():
            narrowing = np.concatenate([narrowing, -narrowing])  # Only shapes can part them.
        spread = identity(factor.shape[-1]) - model.kind.share(narrowing)
        halves.factors[pair] = factor @ cholesky(spread)
    return model.hold(halves)


def split_direction(
    factor: Array, scale: Array, variety: int, model: Model, rng: np.random.Generator
) -> Array:
    """A direction for `split`: by `variety`, the longest axis, then nesting, then random ones."""
    direction = rng.standard_normal(factor.shape[:2])
    if variety == 1 and not model.kind.tied:
        return np.zeros_like(direction)
    standardized = factor / scale.reshape(*direction.shape, 1)
    for _ in range(8 if variety == 0 else 0):  # Power iteration.
        direction = (standardized.mT @ (standardized @ direction[..., None]))[..., 0]
        direction /= abs(direction).max()
    unit: Array = direction / np.linalg.norm(direction)
    return unit
