"""The conjugate prior, and the parts of the posterior that depend on the counts alone."""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, zeta

from riemgmm._arrays import Array, matvec, product
from riemgmm.mixture._bayes.weights import WeightPrior
from riemgmm.mixture._covariance import CovarianceType


@dataclass(frozen=True)
class Prior:
    """Λ ~ Wishart(ν₀, Ψ⁻¹) and μ ~ N(m₀, (β₀Λ)⁻¹) for each component, and `weights`.

    `mean` m₀ is (g, e), `mean_precision` is β₀, `degrees` is ν₀, and `root` (g, e, e) is the
    Cholesky factor of Ψ.
    """

    weights: WeightPrior
    mean: Array
    mean_precision: float
    degrees: float
    root: Array

    def moments(self, means: Array, whiteners: Array) -> Array:
        """Those of β₀ rows at m₀, with L⁻¹ΨL⁻ᵀ added to M: shape (..., k, g, e+1, e+1)."""
        *stack, e = means.shape
        roots = np.zeros((*stack, e + 1, e + 1))
        roots[..., :-1, :-1] = product(whiteners, self.root)
        roots[..., :-1, -1], roots[..., -1, -1] = matvec(whiteners, self.mean - means), 1
        roots[..., -1] *= self.mean_precision**0.5
        return product(roots, roots.mT.copy())


class Posterior:
    """What `counts` c (..., k) of rows make of the prior: α, β = β₀ + c and ν = ν₀ + c.

    Components that share a covariance share ν. `concentrations` α is in the `order` that suits the
    weights' prior, and all else in that of `counts`.
    """

    def __init__(self, prior: Prior, kind: CovarianceType, counts: Array) -> None:
        self._weights, self._kind, self._d = prior.weights, kind, prior.mean.size
        self.counts, self.order = counts, prior.weights.order(counts)
        self.concentrations = prior.weights.posterior(_permuted(counts, self.order))
        self.mean_precisions = prior.mean_precision + counts
        self.degrees = prior.degrees + kind.share_counts(counts)

    def _unordered(self, values: Array) -> Array:
        return _permuted(values, self.order.argsort())

    def log_weights(self) -> Array:
        """a (..., k), for which E[log w + log N(x | μ, Λ⁻¹)] = a + log N(x | m, E[Λ]⁻¹)."""
        by_weight = self._unordered(self._weights.expected_logs(self.concentrations))
        return by_weight + log_discounts(self.degrees, self.mean_precisions, self._d)

    def log_normalizer(self) -> Array:
        """A(c), shape (...), whose slope is `log_weights`.

        A = log B(α) + Σ_j [Σ_a log Γ((ν − a)/2) + ½dν·(1 − log(ν/2)) − ½d·log β].
        """
        d, half = self._d, self.degrees / 2
        own = gammaln(_halves(self.degrees, d)).sum(-1) + d * half * (1 - np.log(half))
        total: Array = (own - 0.5 * d * np.log(self.mean_precisions)).sum(-1)
        return total + self._weights.log_normalizer(self.concentrations)

    def rates(self, change: Array) -> Array:
        """The derivative of `log_weights` as c (k,) moves by `change`: A's Hessian times that."""
        d = self._d
        by_degrees = 0.25 * zeta(2, _halves(self.degrees, d)).sum(-1) - 0.5 * d / self.degrees
        own: Array = (
            by_degrees * self._kind.share_counts(change)
            + 0.5 * d * change / self.mean_precisions**2
        )
        return own + self._unordered(self._weights.rates(self.concentrations, change[self.order]))


def log_discounts(degrees: Array, mean_precisions: Array, d: int) -> Array:
    """What doubt about Λ and μ takes from a log density: ½(E log|Λ| − log|EΛ| − d/β)."""
    by_precision = digamma(_halves(degrees, d)).sum(-1) - d * np.log(degrees / 2)
    discounts: Array = 0.5 * (by_precision - d / mean_precisions)
    return discounts


def _permuted(values: Array, order: Array) -> Array:
    # Every step of a descent has one mixture, for which plain indexing is several times quicker.
    return values[order] if values.ndim == 1 else np.take_along_axis(values, order, -1)


def _halves(degrees: Array, d: int) -> Array:
    return (degrees[..., None] - np.arange(d)) / 2
