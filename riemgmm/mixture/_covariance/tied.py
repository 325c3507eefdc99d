"""One covariance for all components."""

from riemgmm._arrays import Array
from riemgmm.mixture._covariance.full import Full


class Tied(Full):
    """One block of size d, equal across the components."""

    name = "tied"

    def compact_shape(self, k: int, d: int) -> tuple[int, ...]:
        return d, d

    def n_parameters(self, k: int, d: int) -> int:
        return super().n_parameters(min(k, 1), d)

    def distinct(self, blocks: Array) -> Array:
        return blocks[..., :1, :, :, :]

    def share(self, blocks: Array) -> Array:
        mean: Array = blocks.sum(-4, keepdims=True) / blocks.shape[-4]
        return mean

    def sharers(self, k: int) -> int:
        return k
