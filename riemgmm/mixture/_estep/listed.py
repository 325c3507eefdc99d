"""Blocks whose rows each visit only a list of components, and the two kernels for them.

Their log densities have shape (c, b): a row's lists fill its c slots, and the rest are empty.
"""

from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import TILE, Block, Selection
from riemgmm.mixture._estep.direct import DirectKernel, Whitened
from riemgmm.mixture._estep.features import FeatureKernel, apply_by_tile, sums_by_tile
from riemgmm.mixture._estep.kernel import Kernel
from riemgmm.mixture._estep.scratch import scratch
from riemgmm.mixture._estep.wide import WideKernel, weighted_square
from riemgmm.mixture._model.family import Densities


class ListedBlock(Block):
    """Rows that stay in their source until a kernel asks for them.

    The block's sums are for its `components` alone.
    """

    components: Array

    def __init__(self, selection: Selection, weights: Array | None, n_missing: int = 0) -> None:
        self.selection, self.weights, self.n_missing = selection, weights, n_missing
        self.size = len(selection.positions)

    @property
    def rows(self) -> Array:  # type: ignore[override]
        return self.selection.rows()


class TileBlock(ListedBlock):
    """Whole tiles of complete rows. The rows of a tile share a list: `lists` is (tiles, c)."""

    def __init__(self, selection: Selection, weights: Array, lists: Array, lasts: bool) -> None:
        from scipy.sparse import csc_array

        super().__init__(selection, weights)
        self.lasts = lasts
        self.components, places = np.unique(lists.ravel(), return_inverse=True)
        self.lists, ones = lists, np.ones(lists.size, np.float32)
        self.by_component = csc_array((ones, places, np.arange(lists.size + 1)))


class TileKernel(Kernel[tuple[TileBlock, Array]]):
    """The feature kernel on each tile's list. Use it where a pair costs less than copying a row."""

    def __init__(self, features: FeatureKernel) -> None:
        self.features, self.single, self.error = features, features.single, features.error

    def log_joint(self, block: Any) -> tuple[Array, tuple[TileBlock, Array]]:
        features = self.features.basis.features(block)
        coefficients = self.features.coefficients.take(block.lists, 0)
        return apply_by_tile(coefficients, features, "log joint"), (block, features)

    def by_slot(self, terms: tuple[TileBlock, Array], values: Array) -> Array:
        return values[terms[0].lists.T].repeat(TILE, 1)

    def accumulate(self, terms: tuple[TileBlock, Array], responsibilities: Array) -> Array:
        block, features = terms
        sums = sums_by_tile(features, responsibilities).reshape(block.lists.size, -1)
        total: Array = block.by_component @ sums
        return total

    def moments(self, accumulated: Array) -> Array:
        return self.features.moments(accumulated)

    def rounding_bias(self, accumulated: Array) -> Array:
        return self.features.rounding_bias(accumulated)


class PairBlock(ListedBlock):
    """Rows with a list each, from the mask `listed` (b, k).

    The pairs are in order of component: `members` has their rows, `cells` their flat places in
    (c, b), and `spans` each component that has any, with its range of pairs.
    """

    def __init__(
        self, selection: Selection, weights: Array | None, n_missing: int, listed: Array
    ) -> None:
        super().__init__(selection, weights, n_missing)
        members, components = np.divmod(np.flatnonzero(listed), listed.shape[1])
        lengths = np.bincount(members, minlength=self.size)
        slots = np.arange(len(members)) - (lengths.cumsum() - lengths)[members]
        order = components.astype(np.int16).argsort(kind="stable")
        self.n_slots, self.members = int(lengths.max()), members[order].astype(np.int32)
        self.cells = (slots * self.size + members)[order].astype(np.int32)
        self.counts = np.bincount(components, minlength=listed.shape[1])
        self.components, ends = np.flatnonzero(self.counts), self.counts.cumsum().tolist()
        self.spans = [
            (j, slice(ends[j - 1] if j else 0, ends[j])) for j in self.components.tolist()
        ]

    def in_slots(self, values: Array, empty: float, name: str) -> Array:
        """A value for each pair, as (c, b) in the scratch memory `name`."""
        slots = scratch(name, (self.n_slots, self.size), values.dtype)
        slots.fill(empty)
        slots.ravel()[self.cells] = values
        return slots


class Pairs(NamedTuple):
    """z̃ for each pair, shape (pairs, e + 1), or else each component's rows in the direct kernel."""

    block: PairBlock
    z: Array | list[Whitened]


class PairKernel(Kernel[Pairs]):
    """Each component on its own rows.

    Complete rows go through the `wide` kernel's transforms, if there is one.
    """

    def __init__(self, densities: Densities, wide: WideKernel | None) -> None:
        self.densities, self.wide = densities, wide

    def _direct(self, j: int) -> DirectKernel:
        return DirectKernel(self.densities.take(slice(j, j + 1)))

    def log_joint(self, block: Any) -> tuple[Array, Pairs]:
        wide = None if block.n_missing else self.wide
        values, z = self._at_once(block, wide) if wide else self._one_by_one(block)
        return block.in_slots(values, -np.inf, "log joint"), Pairs(block, z)

    def _at_once(self, block: PairBlock, wide: WideKernel) -> tuple[Array, Array]:
        extended = wide.extend(block)
        z = scratch("whitened", (len(block.members), extended.shape[1]), extended.dtype)
        for j, span in block.spans:
            np.matmul(extended.take(block.members[span], 0), wide.transposed[j], out=z[span])
        values = np.vecdot(z, z)
        values *= -0.5
        values += (wide.log_peaks + 0.5).repeat(block.counts)
        return values, z

    def _one_by_one(self, block: PairBlock) -> tuple[Array, list[Whitened]]:
        rows, values, terms = block.rows, np.empty(len(block.members)), []
        for j, span in block.spans:
            members = block.members[span]
            own = Block(rows.take(members, 0), None, members, block.n_missing)
            values[span], whitened = self._direct(j).log_joint(own)
            terms.append(whitened._replace(z=whitened.z.copy()))
        return values, terms

    def by_slot(self, terms: Pairs, values: Array) -> Array:
        return terms.block.in_slots(values.repeat(terms.block.counts), 0, "by slot")

    def accumulate(self, terms: Pairs, responsibilities: Array) -> Array:
        (block, z), (_, g, e) = terms, self.densities.means.shape
        shares = responsibilities.take(block.cells)
        sums = np.empty((len(block.spans), g, e + 1, e + 1), shares.dtype)
        if isinstance(z, list):
            for out, (j, span), own in zip(sums, block.spans, z, strict=True):
                out[...] = self._direct(j).accumulate(own, shares[None, span])
            return sums
        signed = shares.min() < 0
        for out, (_, span) in zip(sums, block.spans, strict=True):
            weighted_square(z[span], shares[span], signed, out[0])
        return sums

    def moments(self, accumulated: Array) -> Array:
        return accumulated
