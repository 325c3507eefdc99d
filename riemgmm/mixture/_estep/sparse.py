"""The sparse pass (Neal & Hinton 1998): only the rows in doubt, and only their likely components.

A dense pass at some mixture, the anchor, lists those pairs. All others keep the responsibilities
that they had there, so their moments stand for them, as in EM. The result is a lower bound on the
likelihood, which has its value and its gradient at the anchor.
"""

import math
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.rows import Sums
from riemgmm.mixture._estep.block_pass import BlockPass
from riemgmm.mixture._estep.choice import wide_kernel
from riemgmm.mixture._estep.features import FeatureKernel, feature_count
from riemgmm.mixture._estep.likelihood import EXACT_LIMIT, SINGLE_LIMIT, Likelihood
from riemgmm.mixture._estep.listed import ListedBlock, PairKernel, TileBlock, TileKernel
from riemgmm.mixture._estep.lists import Lists
from riemgmm.mixture._estep.moments import Moments, carried
from riemgmm.mixture._model.family import Densities


class SparseLikelihood(Likelihood):
    """Sparse passes for one mixture near the anchor of `lists`, with no Hessian.

    `at_anchor` is what such a pass gives there.
    """

    def __init__(self, lists: Lists) -> None:
        dense, anchor, moments = lists.dense, lists.anchor, lists.moments
        super().__init__(dense.rows, dense.n, dense.meter, dense.n, dense.share)
        self._anchor, self._basis, self._blocks = anchor, lists.basis, lists.take_blocks()
        live = self._live(anchor, self._blocks)
        self._frozen = moments.products - live.products
        self._incomplete = moments.incomplete
        if moments.incomplete is not None:
            self._incomplete = moments.incomplete - live.incomplete
        self._offset = moments.log_likelihood - live.log_likelihood - _value(anchor, self._frozen)
        error, single = max(moments.error, live.error), moments.single or live.single
        self.at_anchor = moments._replace(error=error, single=single, sparse=True)

    def close(self) -> None:
        """Free the lists, which an evaluation that refers to this would otherwise keep."""
        del self._blocks

    def moments(self, densities: Densities, shape: tuple[int, ...], **options: Any) -> Moments:
        live, anchor = self._live(densities, self._blocks), self._anchor
        offsets = anchor.means - densities.means
        frozen = carried(self._frozen, anchor.factors, offsets, densities.whiteners)
        # Listed pairs take over the others' share, so a frozen count can be slightly negative.
        # That must not outweigh what a component has left.
        frozen[frozen[:, 0, -1, -1] < -live.counts / 2] = 0
        return self.at_anchor._replace(
            log_likelihood=live.log_likelihood + _value(densities, frozen) + self._offset,
            products=live.products + frozen,
            incomplete=None if self._incomplete is None else self._incomplete + live.incomplete,
        )

    def rates(
        self, densities: Densities, shifts: Array, forms: Array | None = None, single: bool = False
    ) -> Moments:
        # Responsibilities change only where some components' densities do.
        blocks = [block for block in self._blocks if shifts[:, block.components].any()]
        return self._live(densities, blocks, shifts=shifts)

    def _live(self, densities: Densities, blocks: list[ListedBlock], **options: Any) -> Moments:
        """The pass over the listed pairs of `blocks`."""
        k, g, e = densities.means.shape
        wide = tiles = None
        if self._basis is not None:
            tiles = TileKernel(FeatureKernel(densities, self._basis, math.inf))
        elif g == 1:
            wide = wide_kernel(densities, SINGLE_LIMIT, np.float32)
            wide = wide or wide_kernel(densities, EXACT_LIMIT, np.float64)
        pairs, value = PairKernel(densities, wide), 0.0
        in_tiles = np.zeros((k, feature_count(g, e) if tiles else 0))
        products, gappy = np.zeros((2, k, g, e + 1, e + 1))

        def visit(block: ListedBlock) -> Sums:
            kernel = tiles if tiles and isinstance(block, TileBlock) else pairs
            return BlockPass(kernel, kernel, **options)(block)

        results = self.rows.workers.map(visit, blocks)
        for block, (own, whole, part, *_) in zip(blocks, results, strict=True):
            value += own[0]
            if block.n_missing:
                gappy[block.components] += part
            else:
                (in_tiles if isinstance(block, TileBlock) else products)[block.components] += whole
        self.meter.tick(self.share * sum(block.size for block in blocks) / self.rows.n)
        if tiles:
            value += tiles.rounding_bias(in_tiles).sum()
            products += tiles.moments(in_tiles)
        products, incomplete = (products + gappy) / self.n, gappy[:, 0, -1, -1] / self.n
        kernel = tiles or wide or pairs
        return Moments(
            np.array(value / self.n), products, incomplete, kernel.error, kernel.single, []
        )


def _value(densities: Densities, products: Array) -> float:
    """Σ r·log(w·p), from the moments."""
    squares = np.einsum("kgaa->", products[..., :-1, :-1])
    return float(products[:, 0, -1, -1] @ densities.log_peaks - 0.5 * squares)
