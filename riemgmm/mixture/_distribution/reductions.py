"""Scores reduced over all rows, where the rows are, to a result that is small."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._data.device import DeviceArray
from riemgmm.mixture._data.device_rows import DeviceBlock, DeviceRows, sum_blocks
from riemgmm.mixture._data.rows import Rows, Sums
from riemgmm.mixture._distribution.scoring import Operation, Scorer

Pairs: TypeAlias = Sequence[Sequence[Scorer]]


class Reductions:
    """Those of `rows` that NumPy can read, here or on a cluster."""

    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    @staticmethod
    def over(rows: Rows) -> "Reductions":
        """The reductions that can run on `rows`."""
        return DeviceReductions(rows) if isinstance(rows, DeviceRows) else Reductions(rows)

    def total(self, scorer: Scorer, operation: Operation) -> Any:
        """The weighted sum of `operation`, along its last axis."""
        return self._sum(partial(_total, partial(operation, scorer)), scorer, self.rows.n)

    def worst(self, scorer: Scorer, count: int) -> Array:
        """The `count` rows of least density, in order, each as log density, weight and cells."""
        tail: _Tail = self._sum(partial(_Tail.of, scorer, count), scorer, self.rows.n)
        return tail.table[tail.table[:, 0].argsort()]

    def difference_products(self, pairs: Pairs) -> Array:
        """Σ w·ssᵀ (p, p), where s has the difference of log densities within each of p pairs."""
        products: Array = self._sum(partial(_difference_products, pairs), pairs[0][0], 0)
        return products

    def _sum(self, task: Callable[[Block], Sums], scorer: Scorer, n: int) -> Any:
        return self.rows.sum(task, scorer.block_sizes(n, notes=self.rows.notes))[0]


@dataclass(frozen=True)
class _Tail:
    """The `count` worst rows of some blocks. Tails add."""

    table: Array
    count: int

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, scorer: Scorer, count: int, block: Block) -> Sums:
        values = scorer.logpdf(block)
        worst = values.argpartition(min(count, block.size) - 1)[:count]
        weights = np.ones(len(worst)) if block.weights is None else block.weights[worst]
        return (cls(np.c_[values[worst], weights, block.rows[worst]], count),)

    def __add__(self, other: "_Tail") -> "_Tail":
        both = np.concatenate([self.table, other.table])
        return _Tail(both[both[:, 0].argsort()[: self.count]], self.count)


@np.errstate(all="ignore")
def _total(scores: Callable[[Block], Array], block: Block) -> Sums:
    values = scores(block)
    return (values.sum(-1) if block.weights is None else values @ block.weights,)


@np.errstate(all="ignore")
def _difference_products(pairs: Pairs, block: Block) -> Sums:
    gaps = np.array([a.logpdf(block) - b.logpdf(block) for a, b in pairs])
    return (_weighted(gaps, block) @ gaps.T,)


class DeviceReductions(Reductions):
    """The same on a device. Each fetches one array."""

    rows: DeviceRows

    def total(self, scorer: Scorer, operation: Operation) -> Any:
        device, there = self.rows.device, scorer.on(self.rows.device)
        scores = there.method_for(operation)

        def total(block: DeviceBlock) -> Sums:
            values = scores(block.rows)
            return (device.xp.sum(_weighted(values, block), axis=-1),)

        return device.get_all(sum_blocks(total, there.blocks(self.rows)))[0]

    def worst(self, scorer: Scorer, count: int) -> Array:
        device = self.rows.device
        xp, there, tables = device.xp, scorer.on(device), []

        def least(values: DeviceArray) -> DeviceArray:
            return xp.argsort(values)[: min(count, values.shape[0])]

        for block in there.blocks(self.rows):
            values = there.logpdf(block.rows)
            weights = xp.ones_like(values) if block.weights is None else block.weights
            values = xp.where(weights > 0, values, np.inf)
            at, fields = least(values), (values[:, None], weights[:, None], block.rows)
            tables.append(xp.concat([xp.take(each, at, axis=0) for each in fields], axis=1))
            both = xp.concat(tables)
            tables = [xp.take(both, least(both[:, 0]), axis=0)]
        found = device.get(tables[0])
        counted: Array = found[found[:, 1] > 0]
        return counted

    def difference_products(self, pairs: Pairs) -> Array:
        device = self.rows.device
        there = [[each.on(device, whiten=True) for each in pair] for pair in pairs]

        def products(block: DeviceBlock) -> Sums:
            gaps = device.xp.stack([a.logpdf(block.rows) - b.logpdf(block.rows) for a, b in there])
            return (_weighted(gaps, block) @ device.xp.matrix_transpose(gaps),)

        return device.get_all(sum_blocks(products, there[0][0].blocks(self.rows, len(pairs))))[0]


def _weighted(values: Any, block: Block | DeviceBlock) -> Any:
    return values if block.weights is None else values * block.weights
