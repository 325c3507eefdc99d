"""The fast kernel: two matrix products against the quadratic features of the rows.

A log density is linear in the products ỹ_a·ỹ_b, where ỹ = (y, 1) is a row in some fixed basis,
and the moments are weighted sums of the same products.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array, cholesky, identity, invert_lower, product
from riemgmm.mixture._data.blocks import TILE, Block
from riemgmm.mixture._estep.kernel import Kernel, whole_tiles
from riemgmm.mixture._estep.scratch import aligned, scratch
from riemgmm.mixture._model.family import Densities

LOG_JOINT_BYTES = 3 * 2**19
FEATURE_CELLS = 2**20
# OpenBLAS multiplies without packing, several times faster, up to this many entries of the result.
UNPACKED_ENTRIES = 1200
LONG_ROW = 48
NONE = np.empty(0, np.intp)


class Layout(NamedTuple):
    """Features are the upper triangles of g matrices ỹỹᵀ, with one constant for all, the last."""

    feature_at: Array  # (g, e+1, e+1)
    entry_of: Array  # (F,), flat positions in those matrices
    multiplicity: Array  # (F,), of an entry in ½ỹᵀQỹ


def feature_count(g: int, e: int) -> int:
    """F."""
    return g * e * (e + 3) // 2 + 1


@cache
def _layout(g: int, e: int) -> Layout:
    rows, columns = (index[:-1] for index in np.triu_indices(e + 1))
    feature_at = np.full((g, e + 1, e + 1), feature_count(g, e) - 1)
    numbers = np.arange(g * len(rows)).reshape(-1, g).T
    feature_at[:, rows, columns] = feature_at[:, columns, rows] = numbers
    _, entry_of = np.unique(feature_at, return_index=True)
    return Layout(feature_at, entry_of, np.append(np.where(rows == columns, 0.5, 1).repeat(g), 0))


class Basis:
    """Coordinates y = T(x − c) in which the narrowest components are round and central.

    TᵀT is the mean precision and c the precision-weighted mean. That keeps the features' terms
    small where they would cancel most.
    """

    def __init__(self, densities: Densities, dtype: np.dtype[Any]) -> None:
        self.dtype = dtype
        _, self.g, self.e = densities.means.shape
        self.layout = _layout(self.g, self.e)
        precisions = densities.whiteners.mT @ densities.whiteners
        # A reversed Cholesky factorisation makes T lower triangular, as the whiteners are.
        reverse = precisions.mean(0)[:, ::-1, ::-1] * (1 + 1e-12 * identity(self.e))
        self.transform = cholesky(reverse).mT[:, ::-1, ::-1].copy()
        self.inverse = invert_lower(self.transform).copy()
        means = densities.means[..., None]
        pull = (precisions @ (means - means[0])).mean(0)
        self.centre = means[0] + self.inverse @ (self.inverse.mT @ pull)

    def features(self, block: Block) -> Array:
        """The block's features as (tiles, F, TILE), with zeros after its last row."""
        if block.features is not None and block.features[0] is self:
            return block.features[1]
        block.features = None
        tiles, count = -(-block.size // TILE), feature_count(self.g, self.e)
        by_row = self.e == 1 and self.g >= LONG_ROW
        shape = (tiles, TILE, count) if by_row else (tiles, count, TILE)
        lasting = aligned((tiles, count, TILE), self.dtype) if block.lasts else None
        memory = scratch("F", shape, self.dtype) if by_row or lasting is None else lasting
        (self._fill_by_row if by_row else self._fill)(block.rows, memory)
        features = memory.mT if by_row else memory
        features[:, -1] = 1
        features[-1, :, block.size - (tiles - 1) * TILE :] = 0
        if lasting is not None:
            if by_row:  # Products are quicker by tile, which repays turning what is kept.
                lasting[...], features = features, lasting
            block.features = self, features
        return features

    def _fill(self, rows: Array, features: Array) -> None:
        """All but the constant, into (tiles, F, TILE)."""
        g, e, tiles = self.g, self.e, len(features)
        centred = scratch("centred", (g * e, tiles * TILE))
        np.subtract(rows.T, self.centre.reshape(-1, 1), out=centred[:, : len(rows)])
        centred[:, len(rows) :] = 0
        y = scratch("y", (tiles, e + 1, g, TILE), self.dtype)
        by_tile = centred.reshape(g * e, tiles, TILE).swapaxes(0, 1)
        if e == 1:
            np.multiply(by_tile, self.transform[:, 0], out=y[:, 0], casting="same_kind")
        else:
            y[:, :e, 0] = np.matmul(self.transform[0], by_tile, out=scratch("Tx", by_tile.shape))
        y[:, e] = 1
        products, start = features[:, :-1].reshape(tiles, -1, g, TILE), 0
        for a in range(e):
            np.multiply(y[:, a:], y[:, a : a + 1], out=products[:, start : start + e + 1 - a])
            start += e + 1 - a

    def _fill_by_row(self, rows: Array, features: Array) -> None:
        """The same for e = 1, into (tiles, TILE, F): transposing long rows would cost the most."""
        own = features.reshape(-1, features.shape[-1])[: len(rows)]
        for start in range(0, len(rows), step := max(1, 2**14 // self.g)):  # Stay in the cache.
            some, out = rows[start : start + step], own[start : start + step]
            y = np.subtract(some, self.centre.ravel(), out=scratch("centred", some.shape))
            y *= self.transform.ravel()
            out[:, self.g : -1] = y
            np.square(out[:, self.g : -1], out=out[:, : self.g])


class FeatureKernel(Kernel[Array]):
    """Half the arithmetic of the direct kernel, and almost all of it in BLAS.

    Its sums cancel when a component is narrow and far from the basis's centre: a log density
    ½ỹᵀQỹ is off by about Σ_a Q_aa·E[ỹ_a²] roundings. The components for which that passes `limit`
    are listed as `narrow`, and what this kernel says of them must not be used.
    """

    def __init__(self, densities: Densities, basis: Basis, limit: float) -> None:
        self.basis = basis
        count, g, e = densities.means.shape
        # z̃ = whiteners·ỹ, and y = spread·z̃.
        offsets = densities.means[..., None] - basis.centre
        self.whiteners = np.zeros((count, g, e + 1, e + 1))
        self.whiteners[..., e, e] = 1
        upper = self.whiteners[..., :e, :]
        upper[..., :e] = product(densities.whiteners, basis.inverse)
        upper[..., e:] = product(densities.whiteners, -offsets)
        forms = product(upper.mT.copy(), upper)
        spread = product(basis.transform, np.concatenate([densities.factors, offsets], -1))
        by_block = np.einsum("kgab,kgab,kgaa->kg", spread, spread, forms[..., :e, :e])
        sizes = by_block.max(1)
        self.exact_coefficients = -self._coefficients(forms)
        self.exact_coefficients[:, -1] += densities.log_peaks
        self.narrow = NONE
        if not sizes.max() < limit:
            self.narrow = np.flatnonzero(~(sizes < limit))
            self.exact_coefficients[self.narrow], by_block[self.narrow] = 0, 1
        # A moment has the error of its block, and a log density those of all blocks.
        worst = float(max(by_block.max(), by_block.sum() / count))
        self.single = basis.dtype.itemsize == 4
        self.error = 2 * float(np.finfo(basis.dtype).eps) * worst
        self.coefficients = self.exact_coefficients.astype(basis.dtype, copy=False)
        size = basis.dtype.itemsize
        self.block_rows = whole_tiles(
            min(
                max(LOG_JOINT_BYTES / (count * size), 512),
                FEATURE_CELLS / self.coefficients.shape[1],
            )
        )

    def _coefficients(self, forms: Array) -> Array:
        """θ (K, F) such that θ·features = ½ỹᵀQỹ, summed over the g matrices Q."""
        layout = self.basis.layout
        coefficients: Array = forms.reshape(len(forms), -1).take(layout.entry_of, 1)
        coefficients *= layout.multiplicity
        coefficients[:, -1] = 0.5 * forms[..., -1, -1].sum(1)
        return coefficients

    def rounding_bias(self, accumulated: Array) -> Array:
        bias: Array = np.vecdot(self.exact_coefficients - self.coefficients, accumulated)
        return bias

    def log_joint(self, block: Block) -> tuple[Array, Array]:
        features = self.basis.features(block)
        return apply_by_tile(self.coefficients, features, "log joint"), features

    def form_coefficients(self, matrices: Array) -> Array:
        """θ (K, F) such that θ·features = ½z̃ᵀWz̃, summed over the g matrices W."""
        return self._coefficients(self.whiteners.mT @ matrices @ self.whiteners)

    def quadratic(self, terms: Array, matrices: Array) -> Array:
        coefficients = self.form_coefficients(matrices)
        return apply_by_tile(coefficients.astype(terms.dtype), terms, "quadratic")

    def accumulate(self, terms: Array, responsibilities: Array) -> Array:
        total: Array
        if terms.mT.flags.c_contiguous:  # Long rows, which a sparse product reads only as needed.
            from scipy.sparse import csr_array

            few = 16 * np.count_nonzero(responsibilities) < responsibilities.size
            shares: Any = csr_array(responsibilities) if few else responsibilities
            total = shares @ terms.mT.reshape(-1, terms.shape[1])
        else:
            total = sums_by_tile(terms, responsibilities).sum(0, dtype=float)
        return np.asarray(total, float)

    def moments(self, accumulated: Array) -> Array:
        in_basis = accumulated.take(self.basis.layout.feature_at, 1)
        return product(product(self.whiteners, in_basis), self.whiteners.mT)


def apply_by_tile(coefficients: Array, features: Array, name: str) -> Array:
    """coefficients·features as (K, tiles·TILE), for coefficients (K, F) or (tiles, K, F)."""
    count, rows = coefficients.shape[-2], len(features) * TILE
    # The spare columns keep rows from sharing cache sets.
    out = scratch(name, (count, rows + 16), features.dtype)[:, :rows]
    np.matmul(coefficients, features, out=out.reshape(count, -1, TILE).swapaxes(0, 1))
    return out


def sums_by_tile(features: Array, responsibilities: Array) -> Array:
    """Σ r·features within each tile, shape (tiles, K, F), in scratch memory."""
    tiles, n_features, _ = features.shape
    count = len(responsibilities)
    shares = responsibilities.reshape(count, tiles, TILE).swapaxes(0, 1)
    sums = scratch("sums", (tiles, count, n_features), features.dtype)
    if features.mT.flags.c_contiguous:
        np.matmul(shares, features.mT, out=sums)
        return sums
    width = min(n_features, UNPACKED_ENTRIES // min(count, 24))
    # All the panels of one shape go in one call, as each call must wait for the interpreter's lock.
    for j, height in _panels(count, UNPACKED_ENTRIES // width):
        left = shares[:, j].reshape(tiles, -1, 1, height, TILE)
        for f, across in _panels(n_features, width):
            right = features[:, f].reshape(tiles, 1, -1, across, TILE)
            out = sums[:, j, f].reshape(tiles, left.shape[1], height, -1, across)
            np.matmul(left, right.mT, out=out.swapaxes(2, 3))
    return sums


@cache
def _panels(total: int, size: int) -> list[tuple[slice, int]]:
    """range(total) as a span of whole panels and one of the rest, each with its panels' size."""
    rest = total % size
    spans = (slice(total - rest), size), (slice(total - rest, total), rest)
    return [span for span, length in zip(spans, (total - rest, rest), strict=True) if length]
