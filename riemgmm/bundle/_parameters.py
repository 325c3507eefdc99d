"""Gaussians as an exponential family: p = exp(θᵀX − ψ) relative to N(0, I).

The n = d(d+3)/2 statistics X are the Hermite polynomials xᵢ, and then xᵢxⱼ − δᵢⱼ for i ≤ j, row by
row. Parameters and frame coordinates are vectors (n,) in that order. The natural parameters are
also written θᵀX = hᵀx + tr Θ(xxᵀ − I), so for i < j the coefficient of xᵢxⱼ is 2Θᵢⱼ.
"""

import math
from typing import Any

import numpy as np

from riemgmm._arrays import Array, congruence, identity, invert_lower, outer
from riemgmm.bundle._connections import score
from riemgmm.bundle._inputs import as_reals
from riemgmm.manifolds import Gaussian, Gaussians


def hermite_statistics(x: Any) -> Array:
    """X(x), from points (..., d) to (..., n)."""
    x = np.atleast_1d(as_reals(x, "x"))
    return _pack(x, outer(x, x) - identity(x.shape[-1]))


def natural_parameters(p: Gaussian) -> Array:
    """θ, from h = Σ⁻¹μ and Θ = ½(I − Σ⁻¹)."""
    whitener = invert_lower(p.cholesky)
    precision = whitener.T @ whitener
    return _pack_natural(precision @ p.mean, 0.5 * (identity(len(p.mean)) - precision))


def from_natural_parameters(theta: Any) -> Gaussian:
    """The Gaussian with Σ = (I − 2Θ)⁻¹ and μ = Σh."""
    h, Theta = _unpack_natural(theta)
    factor = _factor(identity(len(h)) - 2 * Theta, "I − 2Θ")
    whitener = invert_lower(factor)
    covariance = whitener.T @ whitener
    return Gaussian.from_covariance(covariance @ h, covariance)


def expectation_parameters(p: Gaussian) -> Array:
    """η = E[X] = ∇ψ, from μ and Σ + μμᵀ − I."""
    return _pack(p.mean, p.covariance + outer(p.mean, p.mean) - identity(len(p.mean)))


def from_expectation_parameters(eta: Any) -> Gaussian:
    """The Gaussian whose statistics have the mean η."""
    mean, second = _unpack(eta)
    return Gaussian(mean, _factor(second + identity(len(mean)) - outer(mean, mean), "Σ"))


def log_partition(p: Gaussian) -> float:
    """ψ = ½hᵀΣh + ½ log det Σ − tr Θ."""
    whitener = invert_lower(p.cholesky)
    squares = ((whitener @ p.mean) ** 2).sum() + (whitener**2).sum() - len(p.mean)
    return float(0.5 * squares + np.log(p.cholesky.diagonal()).sum())


def fisher_matrix(p: Gaussian) -> Array:
    """Cov(X, X) = ∇²ψ, (n, n). In the exponential frame, the metric of `Gaussians` is twice it."""
    mean, covariance = p.mean, p.covariance
    i, j = np.triu_indices(len(mean))
    # Centred, xᵢxⱼ is (μᵢyⱼ + μⱼyᵢ) + yᵢyⱼ, and those two parts are uncorrelated.
    unit = identity(len(mean))
    linear = np.vstack([unit, mean[i, None] * unit[j] + mean[j, None] * unit[i]])
    fisher = congruence(linear, covariance)
    rows_i, rows_j = covariance[i], covariance[j]
    fisher[-len(i) :, -len(i) :] += rows_i[:, i] * rows_j[:, j] + rows_i[:, j] * rows_j[:, i]
    return fisher


def to_exponential_frame(p: Gaussian, vector: Array) -> Array:
    """α = θ̇, the coordinates in U = αᵀ(X − η) of a tangent (d+1, d+1)."""
    m, S = Gaussians.split(vector)
    transposed = invert_lower(p.cholesky).T
    quadratic = congruence(transposed, S)
    return _pack_natural(transposed @ m - quadratic @ p.mean, 0.5 * quadratic)


def from_exponential_frame(p: Gaussian, alpha: Any) -> Array:
    """The tangent αᵀ(X − η)."""
    h, Theta = _unpack_natural(alpha)
    transposed = p.cholesky.T
    return Gaussians.join(transposed @ (h + 2 * Theta @ p.mean), congruence(transposed, 2 * Theta))


def to_mixture_frame(p: Gaussian, vector: Array) -> Array:
    """β = η̇ = Cov(X, U), for a tangent U (d+1, d+1)."""
    by_mean, by_covariance = Gaussians(len(p.mean)).embedding(p, vector)
    return _pack(by_mean, by_covariance + outer(by_mean, p.mean) + outer(p.mean, by_mean))


def from_mixture_frame(p: Gaussian, beta: Any) -> Array:
    """The tangent U with Cov(X, U) = β."""
    by_mean, by_second = _unpack(beta)
    return score(p, by_mean, by_second - outer(by_mean, p.mean) - outer(p.mean, by_mean))


def _pack(linear: Array, quadratic: Array) -> Array:
    i, j = np.triu_indices(linear.shape[-1])
    return np.concatenate([linear, quadratic[..., i, j]], axis=-1)


def _unpack(coordinates: Any) -> tuple[Array, Array]:
    flat = as_reals(coordinates, "the coordinates")
    d = (math.isqrt(9 + 8 * flat.size) - 3) // 2
    if not d or flat.shape != (d * (d + 3) // 2,):
        raise ValueError(f"got coordinates of shape {flat.shape}; pass a vector of d(d+3)/2")
    i, j = np.triu_indices(d)
    quadratic = np.empty((d, d))
    quadratic[i, j] = quadratic[j, i] = flat[d:]
    return flat[:d], quadratic


def _pack_natural(h: Array, Theta: Array) -> Array:
    return _pack(h, Theta * (2 - identity(len(h))))


def _unpack_natural(coordinates: Any) -> tuple[Array, Array]:
    h, coefficients = _unpack(coordinates)
    return h, coefficients / (2 - identity(len(h)))


def _factor(matrix: Array, name: str) -> Array:
    try:
        return np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        message = f"no Gaussian has these parameters: {name} must be positive definite"
        raise np.linalg.LinAlgError(message) from None
