"""The priors on the weights. Each is a product of Dirichlet distributions."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, gammaln, zeta

from riemgmm._arrays import Array


@dataclass(frozen=True)
class WeightPrior(ABC):
    """After c (..., k) rows in each component, the concentrations are α = α₀ + Bc.

    The last axis of α runs over the outcomes of one Dirichlet distribution.
    """

    concentration: float

    @abstractmethod
    def order(self, counts: Array) -> Array:
        """The order (..., k) of the components that gives the highest bound."""

    @abstractmethod
    def posterior(self, counts: Array) -> Array:
        """α, shape (..., distributions, outcomes)."""

    @abstractmethod
    def _spread(self, counts: Array) -> Array:
        """Bc."""

    @abstractmethod
    def _gather(self, values: Array) -> Array:
        """Bᵀ·values, shape (..., k)."""

    def expected_logs(self, alpha: Array) -> Array:
        """E[log w], shape (..., k)."""
        return self._gather(digamma(alpha) - digamma(alpha.sum(-1, keepdims=True)))

    def expected(self, alpha: Array) -> Array:
        """E[w], scaled to sum to 1."""
        weights: Array = np.exp(self._gather(np.log(alpha / alpha.sum(-1, keepdims=True))))
        weights /= weights.sum(-1, keepdims=True)
        return weights

    def log_normalizer(self, alpha: Array) -> Array:
        """The sum of the log Beta functions, shape (...). Its slope by c is `expected_logs`."""
        logs: Array = (gammaln(alpha).sum(-1) - gammaln(alpha.sum(-1))).sum(-1)
        return logs

    def rates(self, alpha: Array, change: Array) -> Array:
        """The derivative of `expected_logs` as c moves by `change` (k,)."""
        moves = self._spread(change)
        whole = zeta(2, alpha.sum(-1, keepdims=True)) * moves.sum(-1, keepdims=True)
        return self._gather(zeta(2, alpha) * moves - whole)


class Dirichlet(WeightPrior):
    """One symmetric Dirichlet distribution over the k weights."""

    def order(self, counts: Array) -> Array:
        return np.zeros(counts.shape, int) + np.arange(counts.shape[-1])

    def posterior(self, counts: Array) -> Array:
        return self.concentration + self._spread(counts)

    def _spread(self, counts: Array) -> Array:
        return counts[..., None, :]

    def _gather(self, values: Array) -> Array:
        return values[..., 0, :]


class StickBreaking(WeightPrior):
    """A Dirichlet process: each component takes a share Beta(1, γ) of what the earlier ones left.

    The order enters the bound as −Σ_j log(γ + Σ_{l≥j} c_l), so the heaviest should come first.
    """

    def order(self, counts: Array) -> Array:
        return np.argsort(-counts, kind="stable")

    def posterior(self, counts: Array) -> Array:
        alpha: Array = np.array([1, self.concentration]) + self._spread(counts)
        return alpha

    def _spread(self, counts: Array) -> Array:
        pairs = np.zeros((*counts.shape, 2))
        pairs[..., 0], pairs[..., -2::-1, 1] = counts, counts[..., :0:-1].cumsum(-1)
        return pairs

    def _gather(self, values: Array) -> Array:
        sums: Array = values[..., 0].copy()
        sums[..., 1:] += values[..., :-1, 1].cumsum(-1)
        return sums


WEIGHT_PRIORS: dict[str, type[Dirichlet | StickBreaking]] = {
    "dirichlet_process": StickBreaking,
    "dirichlet_distribution": Dirichlet,
}
