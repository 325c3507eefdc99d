"""The result of a variational fit, and how well it serves as the density itself."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed, invert_lower
from riemgmm._checks import whole_number
from riemgmm._pickling import Versioned
from riemgmm.bundle._inputs import as_reals
from riemgmm.manifolds import Gaussian

# Above this tail index, importance sampling from the fit is unreliable (Yao et al., 2018).
POOR_MATCH = 0.7
# With a larger standard error than this, a small gradient proves nothing.
USELESS_ERROR = 0.1


@dataclass(frozen=True)
class GaussianFit(Versioned):
    """The Gaussian q nearest to a density p, in KL(q‖p).

    `elbo` is E_q[log p] + entropy(q), a lower bound on log ∫p up to the rule's error.
    `standard_error` is that of a typical entry of the whitened mean and covariance, from
    the last sample. `evaluations` and `gradient_evaluations` count points.

    `pareto_k` is the tail index of the importance weights p/q: the larger it is, the more of p lies
    where q seldom goes.
    """

    gaussian: Gaussian
    elbo: float
    standard_error: float
    converged: bool
    iterations: int
    evaluations: int
    gradient_evaluations: int = 0
    pareto_k: float = math.nan

    @property
    def mean(self) -> Array:
        """μ, shape (d,)."""
        return self.gaussian.mean

    @property
    def covariance(self) -> Array:
        """Σ, shape (d, d)."""
        return self.gaussian.covariance

    @property
    def is_poor_match(self) -> bool:
        """Whether `pareto_k` is over 0.7, so that q, however well converged, understates p."""
        return self.pareto_k > POOR_MATCH

    def sample(self, n: int, rng: Seed = None) -> Array:
        """n draws from q, shape (n, d)."""
        shape = whole_number("n", n, 0), len(self.mean)
        return points_of(self.gaussian, np.random.default_rng(rng).standard_normal(shape))

    def logpdf(self, x: Any) -> Any:
        """log q at one point (d,), or at rows (..., d)."""
        x = np.atleast_1d(as_reals(x, "x"))
        if x.shape[-1] != len(self.mean):
            raise ValueError(f"x has shape {x.shape}; pass rows of {len(self.mean)} variables")
        whitened = (x - self.mean) @ invert_lower(self.gaussian.cholesky).T
        return own_log_density(self.gaussian, whitened)


def points_of(gaussian: Gaussian, z: Array) -> Array:
    """μ + Lz, for rows z."""
    points: Array = gaussian.mean + z @ gaussian.cholesky.T
    return points


def own_log_density(gaussian: Gaussian, z: Array) -> Any:
    """log q(μ + Lz), for rows z."""
    peak = -np.log(math.sqrt(2 * math.pi) * gaussian.cholesky.diagonal()).sum()
    return peak - 0.5 * np.vecdot(z, z)


def pareto_k(log_weights: Array) -> float:
    """The shape of a generalised Pareto fit to the largest weights (Zhang and Stephens, 2009).

    It is −∞ if they are all but equal, and NaN if there are too few.
    """
    count = int(min(len(log_weights) / 5, 3 * math.sqrt(len(log_weights))))
    tail = np.sort(log_weights[~np.isnan(log_weights)])[-count - 1 :]
    if count < 5 or len(tail) <= count or not np.isfinite(tail).all():
        return math.nan
    if tail[-1] - tail[0] < 1e-6:
        return -math.inf
    # A quartile that underflows beside the largest weight leaves no doubt.
    if tail[-1] - tail[count // 4 + 1] > 600:
        return math.inf
    excess = np.exp(tail[1:] - tail[-1]) - np.exp(tail[0] - tail[-1])
    # With θ = k/σ the likelihood is maximal at k = mean log(1 + θx). Average θ under that profile.
    places = (np.arange(40) + 0.5) / 40
    thetas = (places**-0.5 - 1) / (3 * max(excess[count // 4], 1e-280)) - 1 / excess[-1]
    shapes = np.log1p(np.outer(thetas, excess)).mean(axis=1)
    profile = count * (np.log(thetas / shapes) - shapes)
    theta = np.average(thetas, weights=np.exp(profile - profile.max()))
    return float(np.log1p(theta * excess).mean())
