"""One variance for each component."""

from riemgmm._arrays import Array
from riemgmm.mixture._covariance.diagonal import Diagonal


class Spherical(Diagonal):
    """d blocks of size 1, equal within a component."""

    name = "spherical"
    name_with_constants = Diagonal.name

    def compact_shape(self, k: int, d: int) -> tuple[int, ...]:
        return (k,)

    def n_parameters(self, k: int, d: int) -> int:
        return k

    def distinct(self, blocks: Array) -> Array:
        return blocks[..., :1, :, :]

    def share(self, blocks: Array) -> Array:
        mean: Array = blocks.sum(-3, keepdims=True) / blocks.shape[-3]
        return mean
