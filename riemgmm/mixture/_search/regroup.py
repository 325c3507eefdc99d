"""Split-and-merge in bulk: split every component, fit, and merge back the cheapest pairs."""

from dataclasses import replace

import numpy as np

from riemgmm._arrays import Array, diagonals
from riemgmm.mixture._local.descent import descend
from riemgmm.mixture._local.stepper import SOLVERS, Settings
from riemgmm.mixture._model.family import Densities
from riemgmm.mixture._model.limits import MAX_COMPONENTS
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.halving import Candidate, advance
from riemgmm.mixture._search.split_merge import mean_gaps, merge, split
from riemgmm.mixture._search.workspace import Search

SPLIT_FIT = Settings(SOLVERS["lbfgs"], tol=1e-2, max_iter=12)
PARTNERS = 3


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


def _partners(parameters: Parameters) -> tuple[set[tuple[int, int]], Array]:
    """Each component with the few others that explain its rows best, and the `mean_gaps`."""
    means, _, whiteners, log_volumes = Densities.of(parameters)[:4]
    k, gaps = len(means), mean_gaps(means, whiteners)
    precisions = (whiteners.mT @ whiteners).reshape(k, -1)
    traces = precisions @ parameters.gaussians.covariance.reshape(k, -1).T
    cross_entropies = np.fmin(log_volumes[:, None] + 0.5 * (traces + gaps), 1e300)
    np.fill_diagonal(cross_entropies, np.inf)
    best = cross_entropies.argsort(0)[: min(PARTNERS, k - 1)].T.tolist()
    return {(min(i, j), max(i, j)) for j, own in enumerate(best) for i in own}, gaps


def _merge_cheapest(search: Search, parameters: Parameters, most: int) -> Parameters:
    """Merge up to `most` disjoint pairs: those with too few rows, then those that lose least.

    Runnalls's (2007) bound on the loss is w·log det L after the merge, less its sum before. With a
    shared L, the loss is what the means' distance adds to the mean of ½‖z‖².
    """
    model, weights, options = search.model, parameters.weights, []
    candidates, gaps = _partners(parameters)
    for i, j in candidates:
        pair = parameters.take([i, j])
        before, after = (
            each.weights @ np.log(diagonals(each.factors)).sum((1, 2))
            for each in (pair, merge(model, pair, 0, 1))
        )
        by_means = 0.5 * gaps[i, j] / (1 / weights[i] + 1 / weights[j])
        loss = after - before if model.kind.sharers(2) == 1 else by_means
        options.append((pair.weights.min() > _enough(search), loss, i, j))
    taken: set[int] = set()
    kept = np.ones(len(weights), bool)
    # The dearer pairs wait for the next call, when merged components are among the choices.
    for *_, i, j in sorted(options)[: 2 * most]:
        if len(taken) < 2 * most and taken.isdisjoint((i, j)):
            parameters.put([i, j], merge(model, parameters.take([i, j]), 0, 1))
            taken.update((i, j))
            kept[j] = False
    return parameters.take(kept)
