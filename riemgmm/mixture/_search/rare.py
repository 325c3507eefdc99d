"""Clusters that the sample missed, found among the rows that a mixture explains worst."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._data.rows import Rows, Sums
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._model.parameters import Parameters

WORST_ROWS, SEEDS = 512, 32


@dataclass(frozen=True)
class Tail:
    """Rows (m, d) with their weights and log densities, the lowest first. Tails add."""

    rows: Array
    weights: Array
    log_densities: Array

    def __add__(self, other: "Tail") -> "Tail":
        both = zip(vars(self).values(), vars(other).values(), strict=True)
        return _lowest(*map(np.concatenate, both))


def _lowest(rows: Array, weights: Array, log_densities: Array) -> Tail:
    some = log_densities.argpartition(min(WORST_ROWS, len(rows)) - 1)[:WORST_ROWS]
    kept = some[log_densities[some].argsort()]
    return Tail(rows[kept].astype(float), weights[kept], log_densities[kept])


@np.errstate(all="ignore")
def _tail_of(scorer: Scorer, block: Block) -> Sums:
    weights = np.ones(block.size) if block.weights is None else block.weights
    return (_lowest(block.rows, weights, scorer.logpdf(block)),)


def best_addition(
    parameters: Parameters, rows: Rows, total_weight: float
) -> tuple[Parameters, float]:
    """One more component, and about what it gains in nats a row. This takes one pass.

    It has the heaviest component's covariance, and lies on one of the worst rows.
    """
    scorer = Scorer(parameters, None)
    tail = rows.sum(partial(_tail_of, scorer), scorer.block_sizes(rows.n))[0]
    heaviest = parameters.take([parameters.weights.argmax()])
    seeds = tail.rows[np.linspace(0, len(tail.rows) ** 0.5 - 1, SEEDS).round().astype(int) ** 2]
    weights, options = tail.weights / total_weight, []
    for seed in np.unique(np.where(np.isnan(seeds), heaviest.means.ravel(), seeds), axis=0):
        added = Parameters(np.ones(1), seed.reshape(heaviest.means.shape), heaviest.factors)
        ratios = (
            Scorer(added, None).apply(Scorer.logpdf, tail.rows, np.empty(0)) - tail.log_densities
        )
        share = weights.sum()
        for _ in range(3):  # EM on the new weight alone.
            share = max(weights @ (1 / (1 + np.exp(-ratios) / share)), 1e-300)
        gain = weights @ np.logaddexp(0, np.log(share) + ratios) - share
        options.append((added._replace(weights=np.array([share])), float(gain)))
    return max(options, key=lambda option: option[1])
