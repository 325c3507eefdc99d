"""Array types and small operations on stacks of matrices."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None


@cache
def identity(size: int) -> Array:
    """A shared, read-only identity matrix."""
    matrix = np.eye(size)
    matrix.flags.writeable = False
    return matrix


def symmetrize(matrices: Array) -> Array:
    """(A + Aᵀ)/2 over the last two axes."""
    symmetric: Array = 0.5 * (matrices + matrices.mT)
    return symmetric


def diagonals(matrices: Array) -> Array:
    """A read-only view of each diagonal: (..., d, d) → (..., d)."""
    return matrices.diagonal(0, -2, -1)


def cholesky(matrices: Array) -> Array:
    """Lower Cholesky factors of (..., d, d); raises `LinAlgError` outside the cone."""
    if matrices.shape[-1] == 1 and matrices.min() > 0:
        return np.sqrt(matrices)
    return np.linalg.cholesky(matrices)


def invert_lower(factors: Array) -> Array:
    """Inverses of lower triangular matrices (..., d, d)."""
    if factors.shape[-1] == 1:
        return 1 / factors
    # LU never pivots an upper triangle, so rows of very different scale lose no digits.
    return np.linalg.inv(factors.mT).mT
