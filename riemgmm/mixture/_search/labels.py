"""Starts that agree with the rows' labels."""

from functools import partial

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._data.rows import Sums
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._model.parameters import Parameters


def labelled_only(members: Array, notes: Notes) -> Array:
    """Memberships (s, k, m), where in every other start a labelled component has only such rows.

    A few labels can show clusters that k-means would not find.
    """
    if notes.labels is not None:
        known = ~notes.is_unlabelled
        has_labels = members[::2] @ known > 0
        members[::2] *= known | ~has_labels[..., None]
    return members


def relabelled(objective: PenalisedLikelihood, parameters: Parameters) -> Parameters:
    """`parameters` in the order in which most labelled rows fall to their own components."""
    rows = objective.likelihood.rows
    if rows.notes.labels is None or objective.model.fixed is not None:
        return parameters
    from scipy.optimize import linear_sum_assignment

    scorer = Scorer(parameters, None)
    (agreement,) = rows.sum(partial(_agreement, scorer), scorer.block_sizes(0))
    return parameters.take(linear_sum_assignment(np.nan_to_num(agreement), maximize=True)[1])


@np.errstate(all="ignore")
def _agreement(scorer: Scorer, block: Block) -> Sums:
    """(k, k): the weight of the rows that may be in component i, and are given to component j."""
    known = np.flatnonzero(~block.notes.is_unlabelled)
    if not len(known):
        return (np.zeros((scorer.k, scorer.k)),)
    shares = scorer.responsibilities(Block(block.rows[known], None, known, block.n_missing))
    weights = 1.0 if block.weights is None else block.weights[known]
    return ((block.notes.take(known).possible(scorer.k) * weights) @ shares,)
