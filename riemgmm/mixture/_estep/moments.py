"""What one pass measures."""

from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, matvec, product
from riemgmm.mixture._estep.doubts import Doubts


class Moments(NamedTuple):
    """Means over the rows, for responsibilities r and z = L⁻¹(x − μ). They add over blocks.

    `log_likelihood` is (...). `products`, shape (..., k, g, e+1, e+1), is [[M, s], [sᵀ, N]], the
    mean of r·z̃z̃ᵀ for z̃ = (z, 1). `incomplete` (..., k) is the part of N from rows with missing
    cells, if there are any. The kernel may have put an error of `error`·N in the products, and
    `single` says that it ran in float32. `doubts` has the rows in doubt, by block, if asked for.
    After a `sparse` pass, the likelihood is only a lower bound.

    For Student-t components, s and M are weighted by u, and `tails` (..., k, 2) has U, the mean of
    r·u, and the likelihood's slope by ν. `background` (...) is the background's own N.
    """

    log_likelihood: Array
    products: Array
    incomplete: Array | None
    error: float
    single: bool
    doubts: list[Doubts]
    sparse: bool = False
    tails: Array | None = None
    background: Array | None = None

    def rounding(self, sizes: Array) -> Array:
        """The error in whitened covariances from these moments, whose variances reach `sizes`."""
        errors: Array = self.error * (1 + sizes) + 1e-14 * sizes
        return errors

    def less(self, other: "Moments") -> "Moments":
        """With the sums of `other` taken from those that a gradient is linear in."""
        names = [
            name for name in ("products", "tails", "background") if getattr(self, name) is not None
        ]
        return self._replace(**{name: getattr(self, name) - getattr(other, name) for name in names})

    @property
    def counts(self) -> Array:
        """N, shape (..., k)."""
        return self.products[..., 0, -1, -1]

    @property
    def masses(self) -> Array:
        """The total weight in s and M, shape (..., k): U for Student-t, and else N."""
        return self.counts if self.tails is None else self.tails[..., 0]

    @property
    def first(self) -> Array:
        """s, as columns (..., k, g, e, 1)."""
        return self.products[..., :-1, -1:]

    @property
    def second(self) -> Array:
        """M, shape (..., k, g, e, e)."""
        return self.products[..., :-1, :-1]


def carried(products: Array, factors: Array, offsets: Array, whiteners: Array) -> Array:
    """`Moments.products` in another frame, from the old L and μ − μ′, and the new L′⁻¹."""
    change = np.zeros_like(products)
    change[..., :-1, :-1], change[..., -1, -1] = product(whiteners, factors), 1
    change[..., :-1, -1] = matvec(whiteners, offsets)
    return product(product(change, products), change.mT)
