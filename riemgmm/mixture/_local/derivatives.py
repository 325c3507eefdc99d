"""Derivatives of the mean negative log-likelihood on sphere × Gaussians^k, from the moments.

Weights are w = u⊙u. `moments` is (k, g, e+1, e+1), as `Moments.products`, and `rates` is its
twin with ṙ for r, from `Likelihood.rates`.
"""

from riemgmm._arrays import Array, identity, symmetrize
from riemgmm.manifolds import Gaussians


def sphere_gradient(u: Array, counts: Array) -> Array:
    """2(nu − N/u), with n = ΣN."""
    gradient: Array = 2 * (counts.sum() * u - counts / u)
    return gradient


def gaussian_gradient(moments: Array) -> Array:
    """(m, S) = (−s/2, ½(NI − M)), which is ½(NI − moments) as one tangent array."""
    gradient: Array = 0.5 * (moments[..., -1:, -1:] * identity(moments.shape[-1]) - moments)
    return gradient


def sphere_hessian(u: Array, v: Array, counts: Array, count_rates: Array) -> Array:
    """P_u(2N⊙v/u² − 2Ṅ/u) + 2nv."""
    ambient = 2 * (counts * v / u - count_rates) / u
    product: Array = ambient - (u @ ambient) * u + 2 * counts.sum() * v
    return product


def gaussian_hessian(vector: Array, moments: Array, rates: Array) -> Array:
    """H_m = ¼(Nm + Mm + Ss) − ½ṡ and H_S = ½sym(SM + msᵀ) + ½(ṄI − Ṁ)."""
    m, S = Gaussians.split(vector)
    s, M = Gaussians.split(moments)
    by_mean = 0.25 * (moments[..., -1, -1:] * m + (M @ m[..., None] + S @ s[..., None])[..., 0])
    by_covariance = 0.5 * symmetrize(S @ M + m[..., None] * s[..., None, :])
    return Gaussians.join(by_mean, by_covariance) + gaussian_gradient(rates)
