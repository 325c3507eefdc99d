"""Split-and-merge in bulk: split every component, fit, and merge back the cheapest pairs."""

from dataclasses import replace

import numpy as np

from riemgmm._arrays import Array, diagonals
from riemgmm.mixture._local.descent import descend
from riemgmm.mixture._local.stepper import SOLVERS, Settings
from riemgmm.mixture._model.family import Densities
from riemgmm.mixture._model.limits import MAX_COMPONENTS
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.halving import Candidate, advance
from riemgmm.mixture._search.split_merge import mean_gaps, merge, pooled, split
from riemgmm.mixture._search.workspace import Search

SPLIT_FIT = Settings(SOLVERS["lbfgs"], tol=1e-2, max_iter=12)
PARTNERS = 3
MERGED_CELLS = 2**15


def regroup(search: Search, leader: Candidate) -> Candidate:
    """The better of `leader` and its regrouping, which costs about as much as a single move."""
    model, sample, weights = search.model, search.sample, leader.parameters.weights
    count = min(int((weights > 2 * _enough(search)).sum()), MAX_COMPONENTS - model.k)
    if not count:
        return leader
    sources = np.argsort(-weights)[:count].tolist()
    grown = leader.parameters.take([*range(model.k), *sources])
    for target, source in enumerate(sources, model.k):
        grown.put([source, target], split(search, leader.parameters.take([source] * 2), 0, 1, 0))
        grown.weights[[source, target]] = weights[source] / 2
    larger = replace(sample, model=replace(model, k=model.k + count))
    merged = descend(larger, grown, SPLIT_FIT).end.parameters.copy()
    while len(merged.weights) > model.k:
        merged = _merge_cheapest(search, merged, len(merged.weights) - model.k)
    return advance(sample, [leader, Candidate(leader.strategy, merged)], steps=2)[0]


def _enough(search: Search) -> float:
    """The weight from which a component borrows no rows in the sample."""
    kind, k = search.model.kind, search.model.k
    return kind.rows_needed(k, search.model.d) / (search.n_sampled * kind.sharers(k))


def _partners(parameters: Parameters) -> tuple[Array, Array]:
    """Pairs (m, 2), of each component with the few that explain its rows best; and `mean_gaps`."""
    means, _, whiteners, log_volumes = Densities.of(parameters)[:4]
    k, gaps = len(means), mean_gaps(means, whiteners)
    precisions = (whiteners.mT @ whiteners).reshape(k, -1)
    traces = precisions @ parameters.gaussians.covariance.reshape(k, -1).T
    cross_entropies = np.fmin(log_volumes[:, None] + 0.5 * (traces + gaps), 1e300)
    np.fill_diagonal(cross_entropies, np.inf)
    count = min(PARTNERS, k - 1)
    best = cross_entropies.argpartition(count - 1, 0)[:count]
    return np.unique(np.sort(np.c_[best.ravel(), np.tile(np.arange(k), count)]), axis=0), gaps


def _losses(model: Model, parameters: Parameters, pairs: Array, gaps: Array) -> Array:
    """What merging each of `pairs` (m, 2) loses.

    Runnalls's (2007) bound on the loss is w·log det L after the merge, less its sum before. With a
    shared L, the loss is what the means' distance adds to the mean of ½‖z‖².
    """
    weights = parameters.weights[pairs]
    if model.kind.sharers(2) > 1:
        by_means: Array = 0.5 * gaps[*pairs.T] / (1 / weights).sum(1)
        return by_means

    def log_volumes(factors: Array) -> Array:
        logs: Array = np.log(diagonals(factors)).sum((1, 2))
        return logs

    count = min(len(pairs), 1 + len(pairs) * parameters.factors[0].size // MERGED_CELLS)
    merged = (pooled(model, parameters.take(some)) for some in np.array_split(pairs, count))
    after = np.concatenate([log_volumes(factors) for _, factors in merged])
    losses: Array = np.vecdot(weights, after[:, None] - log_volumes(parameters.factors)[pairs])
    return losses


def _merge_cheapest(search: Search, parameters: Parameters, most: int) -> Parameters:
    """Merge up to `most` disjoint pairs: those with too few rows, then those that lose least."""
    model, weights, (pairs, gaps) = search.model, parameters.weights, _partners(parameters)
    have_enough = weights[pairs].min(1) > _enough(search)
    order = np.lexsort((_losses(model, parameters, pairs, gaps), have_enough))
    taken: set[int] = set()
    kept = np.ones(len(weights), bool)
    # The dearer pairs wait for the next call, when merged components are among the choices.
    for i, j in pairs[order[: 2 * most]].tolist():
        if len(taken) < 2 * most and taken.isdisjoint((i, j)):
            parameters.put([i, j], merge(model, parameters.take([i, j]), 0, 1))
            taken.update((i, j))
            kept[j] = False
    return parameters.take(kept)
