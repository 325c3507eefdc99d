"""How far apart two Gaussians are, and how far a fitted mixture is from the truth."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riemgmm._arrays import Array, cholesky, diagonals, invert_lower, symmetrize
from riemgmm.mixture._distribution.validation import check_covariances, finite
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._result import FitResult

# Log determinants that differ by less than this have lost digits in the subtraction.
NEARLY_EQUAL = 1e-3
PAIR_CELLS = 2**20


def hellinger(mean_a: ArrayLike, cov_a: ArrayLike, mean_b: ArrayLike, cov_b: ArrayLike) -> Any:
    """The Hellinger distance √(1 − e^β) between two Gaussians, from 0 to 1.

    With Σ̄ = (Σ_a + Σ_b)/2 and δ = μ_a − μ_b,
    β = ¼ log det Σ_a + ¼ log det Σ_b − ½ log det Σ̄ − ⅛ δᵀΣ̄⁻¹δ.

    Means are (..., d) and covariances (..., d, d), and the leading axes broadcast. Without any,
    the result is a float. For d = 1, a mean and its variance may be plain numbers.
    """
    first, second = _checked(mean_a, cov_a, "a"), _checked(mean_b, cov_b, "b")
    try:
        if first[0].shape[-1] != second[0].shape[-1]:
            raise ValueError
        np.broadcast_shapes(*(each[1].shape for each in (first, second)))
    except ValueError:
        raise ValueError(
            f"mean_a has shape {first[0].shape} and mean_b {second[0].shape}. They need the same "
            "last axis, and leading axes that broadcast."
        ) from None
    distances = _distance(_log_affinity(*first, *second))
    return distances if distances.ndim else float(distances)


def mixture_error(truth: Mixture | FitResult, estimate: Mixture | FitResult) -> float:
    """The least Σ_j w*_j·H(true j, fitted σ(j)) + ½|w_σ(j) − w*_j| over the relabellings σ.

    H is `hellinger`, and w* the true weights. The error lies in [0, 2] and is not symmetric. A
    linear assignment finds σ in O(k³). Named columns are matched by name.
    """
    from scipy.optimize import linear_sum_assignment

    true, fitted = mixture_of(truth, "truth"), mixture_of(estimate, "estimate")
    if not (true._is_gaussian and fitted._is_gaussian):
        raise ValueError(
            "mixture_error compares Gaussians, with no degrees_of_freedom or background. Compare "
            "the logpdf of held-out rows instead."
        )
    if true.means.shape != fitted.means.shape:
        raise ValueError(
            f"truth has (k, d) = {true.means.shape}, but estimate has {fitted.means.shape}. The "
            "error pairs their components, so fit as many as the truth has, on the same columns."
        )
    if true.column_names and fitted.column_names not in (None, true.column_names):
        if set(true.column_names) != set(fitted.column_names or ()):
            raise ValueError(
                f"truth has the columns {true.column_names}, but estimate has "
                f"{fitted.column_names}. Give both the same names."
            )
        fitted = fitted.marginal(true.column_names)
    costs = true.weights[:, None] * _all_distances(true, fitted)
    costs += 0.5 * abs(true.weights[:, None] - fitted.weights)
    return float(costs[linear_sum_assignment(costs)].sum())


def mixture_of(value: Mixture | FitResult, what: str) -> Mixture:
    """A mixture, or that of a fit. An error calls the value `what`."""
    mixture = value.mixture if isinstance(value, FitResult) else value
    if not isinstance(mixture, Mixture):
        raise TypeError(
            f"{what} must be a Mixture or a fit's result, not {type(value).__name__}. "
            "Build one with Mixture(weights, means, covariances)."
        )
    return mixture


def _all_distances(rows: Mixture, columns: Mixture) -> Array:
    """H for every pair of components, shape (k, k), a few rows at a time to bound the memory."""
    same_blocks = rows._blocks.shape == columns._blocks.shape
    a, b = (m._blocks if same_blocks else m.covariances[:, None] for m in (rows, columns))
    mean_a, mean_b = rows.means.reshape(a.shape[:-1]), columns.means.reshape(b.shape[:-1])
    step = max(1, PAIR_CELLS // b.size)
    spans = [np.s_[i : i + step, None] for i in range(0, len(a), step)]
    # Independent blocks multiply their affinities.
    return _distance(np.vstack([_log_affinity(mean_a[s], a[s], mean_b, b).sum(-1) for s in spans]))


def _distance(log_affinity: Array) -> Array:
    distances: Array = np.sqrt(abs(np.expm1(log_affinity)))
    return distances


def _log_affinity(mean_a: Array, cov_a: Array, mean_b: Array, cov_b: Array) -> Array:
    """β."""
    root = cholesky(0.5 * cov_a + 0.5 * cov_b)
    whitener = invert_lower(root)
    own = _half_log_determinants(cholesky(cov_a)) + _half_log_determinants(cholesky(cov_b))
    by_shape = np.array(0.5 * own - _half_log_determinants(root))
    # Whitened by Σ̄, the covariances are I ± D, so this term is ¼Σ log(1 − λ²) over D's spectrum.
    near = by_shape > -NEARLY_EQUAL
    offsets = whitener[near] @ (0.5 * (cov_a - cov_b))[near] @ whitener[near].mT
    by_shape[near] = 0.25 * np.log1p(-(np.linalg.eigvalsh(offsets) ** 2)).sum(-1)
    with np.errstate(over="ignore"):
        gaps = np.vecdot(whitener, (mean_a - mean_b)[..., None, :])
        logs: Array = by_shape - np.vecdot(gaps, gaps) / 8
    return logs


def _half_log_determinants(factors: Array) -> Array:
    halves: Array = np.log(diagonals(factors)).sum(-1)
    return halves


def _checked(mean: ArrayLike, covariance: ArrayLike, which: str) -> tuple[Array, Array]:
    """Means (..., d) and positive-definite covariances (..., d, d) with the same leading axes."""
    means, matrices = (
        np.atleast_1d(finite(mean, f"mean_{which}")),
        finite(covariance, f"cov_{which}"),
    )
    d = means.shape[-1]
    if d == 1 and matrices.shape in ((), (1,)):
        matrices = matrices.reshape(1, 1)
    try:
        if not d or matrices.shape[-2:] != (d, d):
            raise ValueError
        stack = np.broadcast_shapes(means.shape[:-1], matrices.shape[:-2])
    except ValueError:
        raise ValueError(
            f"mean_{which} must have shape (..., d) and cov_{which} (..., d, d); got "
            f"{means.shape} and {matrices.shape}."
        ) from None
    check_covariances(matrices, f"cov_{which}")
    matrices = symmetrize(matrices)
    return np.broadcast_to(means, (*stack, d)), np.broadcast_to(matrices, (*stack, d, d))
