"""What one pass measures."""

from typing import NamedTuple

from riemgmm._arrays import Array
from riemgmm.mixture._estep.doubts import Doubts


class Moments(NamedTuple):
    """Means over the rows, for responsibilities r and z = L⁻¹(x − μ). They add over blocks.

    `log_likelihood` is (...). `products`, shape (..., k, g, e+1, e+1), is [[M, s], [sᵀ, N]], the
    mean of r·z̃z̃ᵀ for z̃ = (z, 1). `incomplete` (..., k) is the part of N from rows with missing
    cells, if there are any. The kernel may have put an error of `error`·N in the products, and
    `single` says that it ran in float32. `doubts` has the rows in doubt, by block, if asked for.
    After a `sparse` pass, the likelihood is only a lower bound.
    """

    log_likelihood: Array
    products: Array
    incomplete: Array | None
    error: float
    single: bool
    doubts: list[Doubts]
    sparse: bool = False

    @property
    def counts(self) -> Array:
        """N, shape (..., k)."""
        return self.products[..., 0, -1, -1]

    @property
    def first(self) -> Array:
        """s, as columns (..., k, g, e, 1)."""
        return self.products[..., :-1, -1:]

    @property
    def second(self) -> Array:
        """M, shape (..., k, g, e, e)."""
        return self.products[..., :-1, :-1]
