"""A covariance type: how it is laid out, counted and stored, and which blocks it shares."""

import numpy as np

from riemgmm._arrays import Array, cholesky, diagonals, identity, product


class CovarianceType:
    """Σ_j = λ_j·D_j·A_j·D_jᵀ. Three `letters` say whether the volume λ, the shape A and the
    orientation D are Equal across the components, Variable, or the Identity.

    A component is g independent Gaussians of size e: d of size 1 if D = I, and else one of size d.
    Means are (..., k, g, e) and covariances (..., k, g, e, e).

    This class serves the types that only make some blocks equal. `share` is then the projection on
    their submanifold, which gives both the gradient and the M-step. The others are `is_curved`.
    """

    is_curved = False

    def __init__(self, name: str, letters: str) -> None:
        self.name, self.letters = name, letters
        self.volume, self.shape, self.orientation = list(letters)
        # The axes of (..., k, g, e, e) along which blocks are equal.
        self._equal = (-4,) * ("V" not in letters) + (-3,) * (self.shape == "I")

    def block_shape(self, d: int) -> tuple[int, int]:
        """(g, e)."""
        return (d, 1) if self.orientation == "I" else (1, d)

    def blocks(self, covariances: Array) -> Array:
        """The diagonal blocks (k, g, e, e) of full matrices (k, d, d)."""
        if self.orientation == "I":
            return diagonals(covariances)[..., None, None]
        return covariances[:, None]

    def matrices(self, blocks: Array) -> Array:
        """Full matrices (k, d, d) from their diagonal blocks."""
        return (
            blocks[..., 0] * identity(blocks.shape[1]) if self.orientation == "I" else blocks[:, 0]
        )

    def block_index(self, columns: Array) -> tuple[slice | Array, ...]:
        """The index of `columns` in blocks (k, g, e, e)."""
        if self.orientation == "I":
            return slice(None), columns
        return slice(None), slice(None), columns[:, None], columns

    def compact_shape(self, k: int, d: int) -> tuple[int, ...]:
        """The shape in which the distinct blocks are stored, as in scikit-learn."""
        own = (d,) * ((self.shape != "I") + (self.orientation != "I"))
        return own if -4 in self._equal else (k, *own)

    def n_parameters(self, k: int, d: int) -> int:
        """Free entries in the covariances of k components."""
        copies = {"I": 0, "E": min(k, 1), "V": k}
        sizes = 1, d - 1, d * (d - 1) // 2
        return sum(copies[letter] * size for letter, size in zip(self.letters, sizes, strict=True))

    def distinct(self, blocks: Array) -> Array:
        """One of each set of equal blocks in (..., k, g, e, e); their axis keeps length 1."""
        if not self._equal:
            return blocks
        along_k, along_g = (slice(1 if axis in self._equal else None) for axis in (-4, -3))
        return blocks[..., along_k, along_g, :, :]

    def share(self, blocks: Array) -> Array:
        """The mean of each set of blocks that must be equal, in the shape of `distinct`."""
        for axis in self._equal:
            blocks = blocks.sum(axis, keepdims=True) / blocks.shape[axis]
        return blocks

    def share_counts(self, counts: Array) -> Array:
        """`share`, for one number for each component: (..., k)."""
        return self.share(counts[..., None, None, None])[..., 0, 0, 0]

    def sharers(self, k: int) -> int:
        """How many of k components have one covariance."""
        return k if -4 in self._equal else 1

    def rows_needed(self, k: int, d: int) -> float:
        """The rows on which each of k covariances should rest: 2e + 1, or a share of them."""
        enough = 2 * self.block_shape(d)[1] + 1
        return max(3, enough / k) if self.letters == "VEE" else enough

    @property
    def name_with_constants(self) -> str:
        """The type that results when constant columns are added with a variance of their own."""
        if self.volume == "V" and self.shape != "V":
            return self.unconstrained
        return "EEI" if self.shape == "I" else self.name

    @property
    def name_of_marginal(self) -> str:
        """The type of the distribution of some columns, given the others or not."""
        return self.unconstrained if self.is_curved else self.name

    @property
    def unconstrained(self) -> str:
        """The type with the same blocks and no constraint."""
        return "diag" if self.orientation == "I" else "full"

    def coinciding(self, k: int, d: int) -> str:
        """The letters of the first type that is the same model as this for k components."""
        letters = self.letters if d > 1 else self.volume + "II"
        return letters if k > 1 else letters.replace("V", "E")

    def converted(self, weights: Array, blocks: Array, source: "CovarianceType") -> Array:
        """`source`'s blocks in this layout, averaged by `weights` (k,) where they must be equal."""
        if (source.orientation == "I") != (self.orientation == "I"):
            blocks = self.blocks(source.matrices(blocks))
        if not self._equal or source is self:
            return blocks
        masses = np.maximum(weights, 1e-200)[:, None, None, None]
        return np.broadcast_to(self.share(masses / self.share(masses) * blocks), blocks.shape)

    def compact(self, blocks: Array) -> Array:
        """The distinct entries of (k, g, e, e), in `compact_shape`."""
        k, g, e, _ = blocks.shape
        return np.array(self.distinct(blocks)).reshape(self.compact_shape(k, g * e))

    def expand(self, compact: Array, k: int, d: int) -> Array:
        """The inverse of `compact`."""
        g, e = self.block_shape(d)
        blocks = np.broadcast_to(0.0, (k, g, e, e))
        return np.broadcast_to(compact.reshape(self.distinct(blocks).shape), blocks.shape)

    # The submanifold. A tangent S is whitened, Σ̇ = LSLᵀ, and has the shape of the factors L.

    def tangents(self, factors: Array) -> "Tangents":
        """The tangent space at the covariances LLᵀ, for L (k, g, e, e)."""
        return Tangents(self, factors)

    def nearest(self, roots: Array, weights: Array, factors: Array) -> Array:
        """The factors of this type that best fit sample covariances with these Cholesky `roots`.

        Those have been through `share`. `weights` is (..., k). Where there is no closed form, it
        improves on the present `factors`.
        """
        return roots


class Tangents:
    """The tangent space of a covariance type at the `factors`."""

    def __init__(self, kind: CovarianceType, factors: Array) -> None:
        self.kind, self.factors = kind, factors

    def project(self, S: Array, weights: Array | None = None) -> Array:
        """The nearest tangent to S, in least squares with a weight for each component (k,)."""
        return self.kind.share(S)

    def retract(self, S: Array) -> Array:
        """The Cholesky factors at the end of a curve in the submanifold with velocity S."""
        # Rounding in a solver's sums must not part the copies of a shared block.
        return product(self.factors, stretch(self.project(S)))


def stretch(S: Array) -> Array:
    """The Cholesky factor of I + S + ½S², which is positive definite for any S."""
    return cholesky(identity(S.shape[-1]) + S + 0.5 * product(S, S))
