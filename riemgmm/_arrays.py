"""Array types and small operations on stacks of matrices."""

from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Seed: TypeAlias = int | np.random.Generator | np.random.SeedSequence | None

# A variance this small beside a column's own is rounding error.
ROUNDING = 1e-13
# Loose enough for parameters that were computed in float32.
TOLERANCE = 1e-5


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
    if factors.shape[-1] < 8:
        # LU never pivots an upper triangle, so rows of very different scale lose no digits.
        return np.linalg.inv(factors.mT).mT
    from scipy.linalg.lapack import dtrtri

    # LAPACK's triangular routine is several times faster, which repays a loop.
    inverses = np.array(factors, float, order="C")
    for matrix in inverses.reshape(-1, *factors.shape[-2:]):
        if dtrtri(matrix.T, overwrite_c=1)[1]:
            raise np.linalg.LinAlgError("Singular matrix")
    return inverses


def congruence(transform: Array, matrices: Array) -> Array:
    """TMTᵀ for symmetric M. It is symmetrised only to stop rounding errors from growing."""
    return symmetrize(transform @ matrices @ transform.mT)


def outer(left: Array, right: Array) -> Array:
    """abᵀ over the last axis: (..., p), (..., q) → (..., p, q)."""
    products: Array = left[..., :, None] * right[..., None, :]
    return products


def product(left: Array, right: Array) -> Array:
    """`left @ right`. Long stacks of matrices up to 2 × 2 are far quicker entry by entry."""
    (rows, inner), columns = left.shape[-2:], right.shape[-1]
    if max(rows, inner, columns) > 2 or max(left.size, right.size) < 4096:
        return left @ right
    stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
    products = np.empty((*stack, rows, columns))
    for i, j in np.ndindex(rows, columns):
        entry = np.multiply(left[..., i, 0], right[..., 0, j], out=products[..., i, j])
        if inner == 2:
            entry += left[..., i, 1] * right[..., 1, j]
    return products


def matvec(matrices: Array, vectors: Array) -> Array:
    """Av over the last axes: (..., p, q), (..., q) → (..., p)."""
    products: Array = product(matrices, vectors[..., None])[..., 0]
    return products


def is_symmetric(matrices: Array) -> bool:
    """Whether each of (..., d, d) is symmetric to single precision, in its diagonal's units."""
    roots = np.sqrt(np.abs(diagonals(matrices)))
    return not (np.abs(matrices - matrices.mT) > TOLERANCE * outer(roots, roots)).any()


def from_spectrum(vectors: Array, values: Array) -> Array:
    """Q diag(λ) Qᵀ, for Q (..., p, q) and λ (..., q)."""
    return symmetrize((vectors * values[..., None, :]) @ vectors.mT)


def clear_of_rounding(covariances: Array) -> Array:
    """Covariances (..., e, e), with a ridge on any that rounding could make indefinite."""
    e = covariances.shape[-1]
    if e == 1:
        return covariances
    variances = diagonals(covariances)[..., None] * identity(e)
    try:
        cholesky(covariances - ROUNDING * variances)
    except np.linalg.LinAlgError:
        scales = np.sqrt(diagonals(covariances))
        correlations = covariances / scales[..., None] / scales[..., None, :]
        least = np.linalg.eigvalsh(correlations)[..., :1, None]
        ridges = np.where(least < 2 * ROUNDING, e * ROUNDING - least, 0)
        covariances = covariances + ridges * variances
    return covariances


def safe_cholesky(matrices: Array, least: Array) -> Array:
    """Cholesky factors, with eigenvalues that are lost in rounding raised to `least` (..., 1)."""
    try:
        roots = cholesky(matrices)
        if (diagonals(roots) ** 2 > least).all():
            return roots
    except np.linalg.LinAlgError:
        pass
    values = np.linalg.eigvalsh(matrices)
    least = least + 1e-14 * abs(values).max(-1, keepdims=True)
    deficits = np.maximum(least - values[..., :1], 0)
    return cholesky(matrices + deficits[..., None] * identity(matrices.shape[-1]))


def squared_norms(matrices: Array) -> Array:
    """Squared Frobenius norms, which bound the eigenvalues at a fraction of their cost."""
    squares: Array = np.einsum("...ab,...ab->...", matrices, matrices)
    return squares


def leading_spectra(matrices: Array, limit: float) -> tuple[Array, Array]:
    """Eigenvalues (K, r) and vectors (K, e, r) of semidefinite matrices, with all over `limit`."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0], np.ones_like(matrices)
    traces = matrices.trace(0, -2, -1)
    rest = traces - squared_norms(matrices) / traces
    # Usually one direction stands out, and the 17th power finds it far sooner than LAPACK does.
    if (rest < np.minimum(0.1 * traces, limit)).all():
        power = scaled = matrices / traces[:, None, None]
        for _ in range(4):
            power = power @ power
        top = matvec(power, scaled[np.arange(len(scaled)), diagonals(power).argmax(-1)])
        top /= np.linalg.norm(top, axis=-1, keepdims=True)
        return np.vecdot(top, matvec(matrices, top))[:, None], top[..., None]
    values, vectors = np.linalg.eigh(np.nan_to_num(matrices, posinf=1e300, neginf=-1e300))
    return values, vectors
