"""Moves that no descent makes: merging two components, and splitting one (Ueda et al. 2000)."""

from itertools import product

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
from riemgmm.manifolds import Gaussian
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._local.mean_manifold import place_means
from riemgmm.mixture._local.penalised import EStep
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.clutter import by_density
from riemgmm.mixture._search.halving import Candidate, advance, halve
from riemgmm.mixture._search.workspace import AMPLE, CHEAP, Search

SPLIT_DISTANCE = 0.7
# Means this many deviations apart belong to different clusters.
SEPARATE = 4
# Which component to split: the powers of its weight and width that count, and the noise added.
SPLIT_CRITERIA = ((1, 2, 0.3), (1, 0, 1.0), (0, 2, 0.5), (1, 2, 0.5), (0, 0, 1.0))
# A change of this many nats a row is hardly worth a move.
SLIGHT = 0.01
# Components whose divergence is under this, or that hold fewer rows than this, may mark a saddle.
TWINS, FEWEST_ROWS = 1e-2, 0.5


def mean_gaps(means: Array, whiteners: Array) -> Array:
    """The squared distance (k, k) to each mean j, in the deviations of each component i."""
    gaps, rows = np.empty((len(means),) * 2), max(1, 2**17 // means.size)
    columns = means.transpose(1, 2, 0).copy()
    whiten = np.multiply if means.shape[-1] == 1 else np.matmul
    for i in range(0, len(means), rows):
        shifts = whiten(whiteners[i : i + rows], columns - means[i : i + rows, ..., None])
        gaps[i : i + rows] = np.einsum("igej,igej->ij", shifts, shifts)
    return gaps


def _similar_pairs(parameters: Parameters) -> list[tuple[float, float, int, int]]:
    """Up to 4k pairs as (divergence, separation, i, j), the least divergent first.

    That is the symmetric Kullback-Leibler divergence, and the squared distance between the means
    in the wider one's deviations.
    """
    _, means, factors = parameters[:3]
    k, g, e = means.shape
    whiteners = invert_lower(factors)
    gaps = mean_gaps(means, whiteners)
    a, b = np.less.outer(np.arange(k), np.arange(k)).nonzero()
    by_means = gaps[a, b] + gaps[b, a]
    # Covariances cost more to compare, so only those of the closest means are.
    near = by_means.argsort()[: 4 * k]
    distances, a, b = by_means[near] - 2 * g * e, a[near], b[near]
    for first, second in ((a, b), (b, a)):
        ratios = whiteners[first] @ factors[second]
        distances += np.einsum("pgab,pgab->p", ratios, ratios)
    fields = distances / 2, np.minimum(gaps[a, b], gaps[b, a]), a, b
    return sorted(zip(*(field.tolist() for field in fields), strict=True))


def pooled(model: Model, pairs: Parameters) -> Gaussian:
    """The Gaussians (..., g, e) with the mean and covariance of each of `pairs` (..., 2, g, e)."""
    shares = (pairs.weights / pairs.weights.sum(-1, keepdims=True))[..., None, None]
    first, second = pairs.means[..., 0, :, :], pairs.means[..., 1, :, :]
    means = first + shares[..., 1, :, :] * (second - first)
    if model.kind.sharers(model.k) > 1:
        return Gaussian(means, pairs.factors[..., 0, :, :, :])
    offsets = pairs.means - means[..., None, :, :]
    seconds = model.kind.share(pairs.gaussians.covariance + outer(offsets, offsets))
    factors = cholesky(clear_of_rounding((shares[..., None] * seconds).sum(-4)))
    return Gaussian(means, np.broadcast_to(factors, (*means.shape, means.shape[-1])))


def merge(model: Model, parameters: Parameters, kept: int, freed: int) -> Parameters:
    """Give `kept` the weight, mean and covariance of both components, and `freed` no weight.

    If they are the same one, it is dropped.
    """
    merged, pair = parameters.copy(), parameters.take([kept, freed])
    merged.weights[kept] = pair.weights.sum()
    merged.weights[freed] = 0
    merged.means[kept], merged.factors[kept] = pooled(model, pair)
    return merged


def split(
    search: Search, parameters: Parameters, source: int, target: int, variety: int
) -> Parameters:
    """Share `source` with the weightless `target`.

    By `variety`, the halves part along the longest axis in standardised units, then
    nest one inside the other, then part in random directions.
    """
    halves, pair, factor = parameters.copy(), [source, target], parameters.factors[source]
    model, scale = search.model, search.workspace.views.scale
    own_shapes = model.kind.sharers(model.k) == 1
    halves.weights[pair] = parameters.weights[source] / 2
    halves.means[target], halves.factors[target] = parameters.means[source], factor
    if variety == 1 and own_shapes:
        halves.factors[pair] = 1.25 * factor, 0.7 * factor
        return model.constrain(halves)
    step = search.rng.standard_normal(factor.shape[:2])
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


def spare_pairs(search: Search, parameters: Parameters) -> list[tuple[int, int]]:
    """Pairs that may share one cluster, given the sample's noise; the cheapest to merge first.

    Merging distinct clusters can pay, by freeing a component for a few outliers. That is a higher
    optimum but a worse clustering, so the search does not look for it.
    """
    size, costs = search.model.n_parameters / search.model.k, []
    for divergence, separation, i, j in _similar_pairs(parameters):
        rarity = 1 / parameters.weights[i] + 1 / parameters.weights[j]
        if separation < SEPARATE**2 + 2 * size * rarity / search.n_sampled:
            costs.append((divergence / rarity, i, j))
    pairs, lightest = [(i, j) for _, i, j in sorted(costs)], int(parameters.weights.argmin())
    # Heavy tails or a background can take over the rows of a component that sits on a few strays.
    return (
        pairs if search.model.is_gaussian or search.model.k == 1 else [(lightest, lightest), *pairs]
    )


def _propose(search: Search, best: Candidate, pairs: list[tuple[int, int]], turn: int) -> Candidate:
    """`best`, with one of `pairs` merged and a heavy or wide component split."""
    rng, (by_weight, by_width, noise) = search.rng, SPLIT_CRITERIA[turn % len(SPLIT_CRITERIA)]
    kept, freed = pairs[min(len(pairs), rng.geometric(0.3)) - 1]
    merged = merge(search.model, best.parameters, kept, freed)
    log_widths = np.log(diagonals(best.parameters.factors)).mean((1, 2))
    scores = by_weight * np.log(merged.weights) + by_width * log_widths
    scores[kept] -= 1
    scores[freed] = -np.inf
    source = int((scores + rng.gumbel(0, noise, len(scores))).argmax())
    variety = 0 if by_width else int(rng.integers(3))
    return Candidate(best.strategy, split(search, merged, source, freed, variety))


def _from_background(
    search: Search, best: Candidate, pairs: list[tuple[int, int]]
) -> list[Candidate]:
    """`best`, with each of the first `pairs` merged to put a component where clutter is densest."""
    if (box := search.model.box) is None:
        return []
    views, parameters, found = search.workspace.views, best.parameters, []
    labels = Scorer(parameters, None, box=box).apply(
        Scorer.predict, search.data.sample.X, np.empty(0, int)
    )
    points, weights = views.unscaled.T[labels < 0], views.weights[labels < 0]
    if not len(points):
        return []
    seeds = points[by_density(points / views.scale.T, weights)[[0, len(points) // 200]]]
    for seed, (kept, freed) in product(seeds, pairs[:3]):
        moved = merge(search.model, parameters, kept, freed)
        moved.put(freed, parameters.take(parameters.weights.argmax()))
        moved.means[freed] = (seed + views.centre[:, 0]).reshape(moved.means.shape[1:])
        moved.weights[freed] = 0.5 / search.model.k
        found.append(Candidate(best.strategy, search.model.constrain(moved)))
    return found


def split_and_merge(search: Search, leader: Candidate) -> list[Candidate]:
    """The best three of the leader and its variants on the sample, best first."""
    variants, k, count = [leader], search.model.k, search.effort(AMPLE, 3, 10)
    for _ in range(1 + k // 2 if k + (search.model.box is not None) > 2 else 0):
        best, *others = variants
        if not (search.meter.time_left and (pairs := spare_pairs(search, best.parameters))):
            break
        tried = [_propose(search, best, pairs, turn) for turn in range(count)]
        tried += _from_background(search, best, pairs)
        tried = advance(search.sample, advance(search.sample, tried, steps=4), -(-count // 3))
        variants = advance(search.sample, [best, *tried[:2], *others], 3)[:3]
        if variants[0].merit < best.merit + SLIGHT:
            break
    return variants


def splits(search: Search, parameters: Parameters, target: int, count: int) -> list[Candidate]:
    """`count` ways to give the weightless `target` half of a component, heaviest first."""
    sources = [j for j in np.argsort(-parameters.weights).tolist() if j != target]
    turns = [divmod(i, len(sources)) for i in range(count)]
    found = [split(search, parameters, sources[at], target, variety) for variety, at in turns]
    return [Candidate("split", each) for each in found]


def leave_saddle(search: Search, found: EStep) -> Parameters | None:
    """If a component is empty or a twin, the mixture with the best new use for it."""
    model, counts = search.model, found.moments.counts
    if model.k == 1:
        return None
    divergence, _, kept, freed = _similar_pairs(found.parameters)[0]
    if counts.min() * search.data.n_counted < FEWEST_ROWS:
        kept, freed = int(counts.argmax()), int(counts.argmin())
    elif divergence > TWINS:
        return None
    merged = merge(model, found.parameters, kept, freed)
    best = halve(search.sample, splits(search, merged, freed, search.effort(CHEAP, 6, 12)))[:1]
    return place_means(advance(search.fast, best)[0].parameters, model, search.rng)
