"""From the rows in doubt to the blocks of a sparse pass, and what that pass would cost."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import TILE, Selection
from riemgmm.mixture._estep import work
from riemgmm.mixture._estep.doubts import Doubts, list_lengths
from riemgmm.mixture._estep.features import FEATURE_CELLS, feature_count
from riemgmm.mixture._estep.likelihood import KEPT_BYTES, Likelihood
from riemgmm.mixture._estep.listed import ListedBlock, PairBlock, TileBlock
from riemgmm.mixture._estep.moments import Moments
from riemgmm.mixture._model.family import Densities

WIDEST_TILED = 12
TILE_BLOCK_CELLS, PAIR_BLOCK_CELLS = 2**18, 2**22
# A sparse step must cost less than this share of a dense one.
WORTHWHILE = 0.5
LIST_BYTES = 2**28
# The work of making lists at all, in the units of `work`.
SET_UP = 3e6


def may_pay(dense: Likelihood, densities: Densities) -> bool:
    """Whether lists of all rows would fit in memory, and a dense pass is most of a step's cost."""
    (k, g, e), n = densities.means.shape, dense.rows.n
    # Two copies of a position, a weight, a key and k bits, and the order that sorts them.
    fits = n * (56 + k / 4) <= LIST_BYTES
    return (
        dense.can_be_sparse(densities)
        and fits
        and work.dense_pass(k, g, e, n) > 2 * work.step(k, g, e) + SET_UP
    )


class Lists:
    """The rows that a `dense` pass found in doubt at `anchor`, sorted so that like follows like.

    If there is a `basis` for features, complete rows go in tiles, unless they list a component that
    is narrow in it. The others keep a list each. With no basis, the rows that list a component of
    the mask `small` get blocks of their own, as a gradient's second pass needs only them.
    `pass_work` and `step_work` are shares of the dense costs.
    """

    def __init__(
        self, dense: Likelihood, anchor: Densities, moments: Moments, small: Array
    ) -> None:
        self.dense, self.anchor, self.moments = dense, anchor, moments
        k, g, e = anchor.means.shape
        features = dense.feature_kernel(anchor) if e <= WIDEST_TILED else None
        self.basis = features.basis if features else None
        self._apart = np.isin(np.arange(k), features.narrow) if features else small
        doubts, ranks = Doubts.drain(moments.doubts, self._apart)
        self._tiled = tiled = int(ranks.searchsorted(1)) if features else 0
        self._doubts, self._ranks = doubts, ranks[tiled:]
        self._tile_lists = np.bitwise_or.reduceat(doubts.lists[:tiled], np.arange(0, tiled, TILE))
        self._lengths = list_lengths(doubts.lists[tiled:])
        size = self.basis.dtype.itemsize if self.basis else 0
        self._kept = tiled * size * feature_count(g, e) <= KEPT_BYTES
        in_tiles, pairs = TILE * int(list_lengths(self._tile_lists).sum()), int(self._lengths.sum())
        sparse = 1 + work.tiles(g, e, tiled, in_tiles, self._kept) + work.pairs(g, e, pairs)
        full, rest = work.dense_pass(k, g, e, dense.rows.n), work.step(k, g, e)
        self.pass_work, self.step_work = sparse / full, (sparse + rest) / (full + rest)
        fetched = 0 if dense.rows.is_local else 8 * len(ranks) * dense.rows.width
        self.pay = self.step_work < WORTHWHILE and 8 * pairs + fetched <= LIST_BYTES

    def take_blocks(self) -> list[ListedBlock]:
        """The blocks. Only they hold the lists from now on."""
        doubts, tiled, rest = self._doubts, slice(self._tiled), slice(self._tiled, None)
        selection = self.dense.rows.select(doubts.positions)
        del self._doubts
        return [
            *self._tile_blocks(selection.take(tiled), doubts.weights[tiled]),
            *self._pair_blocks(selection.take(rest), doubts.take(rest)),
        ]

    def _tile_blocks(self, selection: Selection, weights: Array) -> list[TileBlock]:
        """Blocks of tiles with about equally long lists. Other components pad the shorter ones."""
        (k, g, e), lengths = self.anchor.means.shape, list_lengths(self._tile_lists)
        order, blocks = np.argsort(-lengths, kind="stable"), []
        while len(order):
            longest = int(lengths[order[0]])
            count = min(TILE_BLOCK_CELLS // longest, FEATURE_CELLS // feature_count(g, e)) // TILE
            tiles, order = np.split(order, [max(count, 1)])
            rows = (TILE * tiles[:, None] + np.arange(TILE)).ravel()
            present = np.minimum(rows, len(weights) - 1)  # The last tile repeats a row, weightless.
            order_of_use = (~_unpack(self._tile_lists[tiles], k)).view(np.uint8)
            order_of_use[:, self._apart] = 2
            lists = order_of_use.argsort(kind="stable")[:, :longest]
            own = weights[present] * (rows == present)
            blocks.append(TileBlock(selection.take(present), own, lists, self._kept))
        return blocks

    def _pair_blocks(self, selection: Selection, doubts: Doubts) -> list[PairBlock]:
        """Blocks with about equally many pairs, whose rows are of one rank."""
        (k, g, e), ranks, ends = self.anchor.means.shape, self._ranks, self._lengths.cumsum()
        if not len(ends):
            return []
        count = 2 * math.ceil(ends[-1] * max(g * e, k / 8) / (2 * PAIR_BLOCK_CELLS))
        cuts = ends.searchsorted(np.linspace(0, ends[-1], count, endpoint=False))
        starts = np.union1d(cuts, np.flatnonzero(np.diff(ranks)) + 1).tolist()

        def build(span: slice) -> PairBlock:
            listed, n_missing = _unpack(doubts.lists[span], k), int(ranks[span.start]) // 2
            return PairBlock(selection.take(span), doubts.weights[span], n_missing, listed)

        spans = list(map(slice, starts, [*starts[1:], len(ends)]))
        return list(self.dense.rows.workers.map(build, spans))


def _unpack(lists: Array, k: int) -> Array:
    return np.unpackbits(lists, 1, k, "little").view(bool)
