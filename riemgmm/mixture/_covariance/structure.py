"""What a covariance type supplies."""

import numpy as np

from riemgmm._arrays import Array


class CovarianceType:
    """Block-diagonal covariances, with g blocks of size e, some of which may be equal.

    A component is then g independent Gaussians: means are (..., k, g, e) and covariances are
    (..., k, g, e, e). Equal blocks make a submanifold, and `share` is the projection on it, which
    gives both the gradient and the M-step.
    """

    name: str

    def block_shape(self, d: int) -> tuple[int, int]:
        """(g, e)."""
        raise NotImplementedError

    def blocks(self, covariances: Array) -> Array:
        """The diagonal blocks (k, g, e, e) of full matrices (k, d, d)."""
        raise NotImplementedError

    def matrices(self, blocks: Array) -> Array:
        """Full matrices (k, d, d) from their diagonal blocks."""
        raise NotImplementedError

    def block_index(self, columns: Array) -> tuple[slice | Array, ...]:
        """The index of `columns` in blocks (k, g, e, e)."""
        raise NotImplementedError

    def compact_shape(self, k: int, d: int) -> tuple[int, ...]:
        """The shape in which the distinct entries are stored, as in scikit-learn."""
        raise NotImplementedError

    def n_parameters(self, k: int, d: int) -> int:
        """Free entries in the covariances of k components."""
        raise NotImplementedError

    def distinct(self, blocks: Array) -> Array:
        """One of each set of equal blocks in (..., k, g, e, e); their axis keeps length 1."""
        return blocks

    def share(self, blocks: Array) -> Array:
        """The mean of each set of blocks that must be equal, in the shape of `distinct`."""
        return blocks

    def sharers(self, k: int) -> int:
        """How many of k components have one covariance."""
        return 1

    @property
    def name_with_constants(self) -> str:
        """The type that results when constant columns are added with a variance of their own."""
        return self.name

    def pool(self, weights: Array, blocks: Array) -> Array:
        """The nearest covariances of this type to those of components with `weights` (k,)."""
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
