"""Clusters that the sample missed, found among the rows that a mixture explains worst."""

import numpy as np

from riemgmm.mixture._distribution.reductions import Reductions
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.halving import Candidate, em_steps
from riemgmm.mixture._search.split_merge import SLIGHT, merge, spare_pairs
from riemgmm.mixture._search.workspace import AMPLE, Search

WORST_ROWS, MERGES = 512, 4


def _best_addition(search: Search, parameters: Parameters) -> Parameters:
    """A copy of the heaviest component, on whichever of the worst rows gains most. One pass."""
    table = Reductions.over(search.data.rows).worst(Scorer(parameters, None), WORST_ROWS)
    search.meter.tick(1)
    weights, cells = table[:, 1] / search.survey.total_weight, table[:, 2:]
    seeds = cells[np.arange(int(len(cells) ** 0.5)) ** 2]  # Most are among the very worst.
    copies, shares = (
        parameters.take([parameters.weights.argmax()] * len(seeds)),
        np.ones(len(seeds)),
    )
    means = np.where(np.isnan(seeds := seeds.reshape(copies.means.shape)), copies.means, seeds)
    options = Scorer(copies := copies._replace(weights=shares, means=means), None)
    log_ratios = options.apply(Scorer.log_joint, cells, np.empty((0, len(seeds)))) - table[:, :1]
    for _ in range(4):  # EM on the new weight alone.
        shares = np.maximum(weights @ (1 / (1 + np.exp(-log_ratios) / shares)), 1e-300)
    gains = weights @ np.logaddexp(0, np.log(shares) + log_ratios) - shares
    return copies._replace(weights=shares).take(gains.argmax())


def add_rare_clusters(search: Search, leader: Candidate, steps: int) -> Candidate:
    """Move spare components to the worst rows, for as long as that gains after `steps` EM steps.

    A rare cluster gains far less than the sample's noise, so all rows must judge it.
    """
    model, n = search.model, search.data.n_counted
    for _ in range(search.effort(AMPLE, 2, model.k)):
        pairs = spare_pairs(search, leader.parameters)[: search.effort(AMPLE, 1, MERGES)]
        if not (pairs and search.meter.time_left):
            break
        merged = [model.constrain(merge(model, leader.parameters, *pair)).copy() for pair in pairs]
        own, *values = [search.sample.e_step(each).value for each in (leader.parameters, *merged)]
        if not max(values) > own - SLIGHT:
            break
        moved, (_, freed) = merged[np.argmax(values)], pairs[np.argmax(values)]
        moved.put(freed, _best_addition(search, leader.parameters))
        rival = Candidate(leader.strategy, model.constrain(moved))
        leader, rival = em_steps(search.fast, [leader, rival], steps)
        if not rival.merit > leader.merit + model.d * np.log(n) / n:
            break
        leader = rival
    return leader
