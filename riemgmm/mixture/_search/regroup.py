"""Split-and-merge in bulk: split every component, fit, and merge back the cheapest pairs."""

from dataclasses import replace

import numpy as np

from riemgmm._arrays import diagonals
from riemgmm.mixture._local.descent import descend
from riemgmm.mixture._local.stepper import SOLVERS, Settings
from riemgmm.mixture._model.limits import MAX_COMPONENTS
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.halving import Candidate, advance
from riemgmm.mixture._search.split_merge import merge, similar_pairs, split
from riemgmm.mixture._search.workspace import Search

SPLIT_FIT = Settings(SOLVERS["lbfgs"], tol=1e-2, max_iter=12)


def regroup(search: Search, leader: Candidate) -> Candidate:
    """The better of `leader` and its regrouping, which costs about as much as a single move."""
    model, sample, (weights, means, _) = search.model, search.sample, leader.parameters
    # Each half needs enough rows for a covariance.
    enough = 2 * (2 * means.shape[-1] + 1) / (search.n_sampled * model.kind.sharers(model.k))
    count = min(int((weights > enough).sum()), MAX_COMPONENTS - model.k)
    if not count:
        return leader
    sources = np.argsort(-weights)[:count].tolist()
    grown = leader.parameters.take([*range(model.k), *sources])
    for target, source in enumerate(sources, model.k):
        _put(grown, [source, target], split(search, leader.parameters.take([source] * 2), 0, 1, 0))
        grown.weights[[source, target]] = weights[source] / 2
    larger = replace(sample, model=replace(model, k=model.k + count))
    merged = descend(larger, grown, SPLIT_FIT).end.parameters.copy()
    while len(merged.weights) > model.k:
        merged = _merge_cheapest(model, merged, len(merged.weights) - model.k)
    return advance(sample, [leader, Candidate(leader.strategy, merged)], steps=2)[0]


def _put(parameters: Parameters, index: list[int], values: Parameters) -> None:
    for part, value in zip(parameters, values, strict=True):
        part[index] = value


def _merge_cheapest(model: Model, parameters: Parameters, most: int) -> Parameters:
    """Merge up to `most` disjoint pairs, by Runnalls's (2007) bound on the loss.

    That is w·log det L after the merge, less its sum before. A shared L is not refitted, and the
    loss is then what the two means' distance adds to the mean of ½‖z‖².
    """
    options, weights = [], parameters.weights
    for _, separation, i, j in similar_pairs(parameters):
        pair = parameters.take([i, j])
        joined = merge(model, pair, 0, 1)
        before, after = (
            p.weights @ np.log(diagonals(p.factors)).sum((1, 2)) for p in (pair, joined)
        )
        by_means = 0.5 * separation / (1 / weights[i] + 1 / weights[j])
        options.append((after - before if model.kind.sharers(2) == 1 else by_means, i, j))
    taken: set[int] = set()
    kept = np.ones(len(weights), bool)
    # The dearer pairs wait for the next call, when merged components are among the choices.
    for _, i, j in sorted(options)[: 2 * most]:
        if len(taken) < 2 * most and taken.isdisjoint((i, j)):
            _put(parameters, [i, j], merge(model, parameters.take([i, j]), 0, 1))
            taken.update((i, j))
            kept[j] = False
    return parameters.take(kept)
