"""Moves that no descent makes: merging two components, and splitting one (Ueda et al. 2000)."""

from typing import NamedTuple

import numpy as np

from riemgmm._arrays import (
    Array,
    cholesky,
    clear_of_rounding,
    diagonals,
    identity,
    invert_lower,
    matvec,
    outer,
)
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters

SPLIT_DISTANCE = 0.7
# Means this many deviations apart belong to different clusters.
SEPARATE = 4
# Which component to split: the powers of its weight and width that count, and the noise added.
SPLIT_CRITERIA = ((1, 2, 0.3), (1, 0, 1.0), (0, 2, 0.5), (1, 2, 0.5), (0, 0, 1.0))


class Pair(NamedTuple):
    """Components i < j, with their symmetric Kullback-Leibler `divergence`.

    `separation` is the squared distance between their means, in the wider one's deviations.
    """

    divergence: float
    separation: float
    i: int
    j: int


def similar_pairs(parameters: Parameters) -> list[Pair]:
    """Up to 4k pairs, the least divergent first."""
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
    fields = distances / 2, np.minimum(gaps[a, b], gaps[b, a]), a, b
    return sorted(map(Pair, *(field.tolist() for field in fields)))


def merge(parameters: Parameters, kept: int, freed: int, model: Model) -> Parameters:
    """Give `kept` the weight, mean and covariance of both components, and `freed` no weight."""
    merged, pair = parameters.copy(), parameters.take([kept, freed])
    shares = pair.weights / pair.weights.sum()
    merged.weights[[kept, freed]] = pair.weights.sum(), 0
    merged.means[kept] += shares[1] * (pair.means[1] - pair.means[0])
    if model.kind.sharers(model.k) == 1:
        offsets = pair.means - merged.means[kept]
        seconds = model.kind.share(pair.gaussians.covariance + outer(offsets, offsets))
        merged.factors[kept] = cholesky(clear_of_rounding(np.tensordot(shares, seconds, 1)))
    return merged


def split(
    parameters: Parameters,
    source: int,
    target: int,
    variety: int,
    scale: Array,
    model: Model,
    rng: np.random.Generator,
) -> Parameters:
    """Share `source` with the weightless `target`.

    By `variety`, the halves part along the longest axis in units of the columns' `scale`, then
    nest one inside the other, then part in random directions.
    """
    halves, pair, factor = parameters.copy(), [source, target], parameters.factors[source]
    own_shapes = model.kind.sharers(model.k) == 1
    halves.weights[pair] = parameters.weights[source] / 2
    halves.means[target], halves.factors[target] = parameters.means[source], factor
    if variety == 1 and own_shapes:
        halves.factors[pair] = 1.25 * factor, 0.7 * factor
        return model.constrain(halves)
    step = rng.standard_normal(factor.shape[:2])
    standardized = factor / scale.reshape(*step.shape, 1)
    for _ in range(8 if variety == 0 else 0):  # Power iteration.
        step = matvec(standardized.mT, matvec(standardized, step))
        step /= abs(step).max()
    step *= SPLIT_DISTANCE / np.linalg.norm(step)
    halves.means[pair] += np.multiply.outer([1, -1], matvec(factor, step))
    if own_shapes:
        # Halves whose means are fixed can part only by their shapes.
        signs = [1, -1] if model.fixed is not None and model.fixed.means[pair].any() else [1, 1]
        narrowing = model.kind.share(np.multiply.outer(signs, outer(step, step)))
        halves.factors[pair] = factor @ cholesky(identity(factor.shape[-1]) - narrowing)
    return model.constrain(halves)


def spare_pairs(parameters: Parameters, n: float, model: Model) -> list[tuple[int, int]]:
    """Pairs that may share one cluster, given the noise in n rows; the cheapest to merge first.

    Merging distinct clusters can pay, by freeing a component for a few outliers. That is a higher
    optimum but a worse clustering, so the search does not look for it.
    """
    size, costs = model.n_parameters / model.k, []
    for divergence, separation, i, j in similar_pairs(parameters):
        rarity = 1 / parameters.weights[i] + 1 / parameters.weights[j]
        if separation < SEPARATE**2 + 2 * size * rarity / n:
            costs.append((divergence / rarity, i, j))
    return [(i, j) for _, i, j in sorted(costs)]


def propose(
    parameters: Parameters,
    pairs: list[tuple[int, int]],
    count: int,
    scale: Array,
    model: Model,
    rng: np.random.Generator,
) -> list[Parameters]:
    """`count` mixtures, each with one of `pairs` merged and a heavy or wide component split."""
    found = []
    log_widths = np.log(diagonals(parameters.factors)).mean((1, 2))
    for i in range(count):
        kept, freed = pairs[min(len(pairs), rng.geometric(0.3)) - 1]
        merged = merge(parameters, kept, freed, model)
        by_weight, by_width, noise = SPLIT_CRITERIA[i % len(SPLIT_CRITERIA)]
        scores = by_weight * np.log(merged.weights) + by_width * log_widths
        scores[kept] -= 1
        scores[freed] = -np.inf
        source = int((scores + rng.gumbel(0, noise, len(scores))).argmax())
        variety = 0 if by_width else int(rng.integers(3))
        found.append(split(merged, source, freed, variety, scale, model, rng))
    return found
