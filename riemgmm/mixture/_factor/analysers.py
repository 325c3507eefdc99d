"""The parameters of a mixture of factor analysers, and what every pass needs of them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, identity
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI


class Analysers(NamedTuple):
    """x = μ + Λf + Ψ^½·ε for standard normal f (q,) and ε (d,), in each of k components.

    `weights` is (k,), `means` μ and the `noise` variances Ψ are (k, d), and `loadings` Λ (k, d, q).
    """

    weights: Array
    means: Array
    loadings: Array
    noise: Array

    @property
    def variances(self) -> Array:
        """The diagonal of each Σ, shape (k, d)."""
        variances: Array = self.noise + np.vecdot(self.loadings, self.loadings)
        return variances

    @property
    def has_full_rank(self) -> bool:
        """Whether every component uses all its factors."""
        scaled = self.loadings / np.sqrt(self.variances)[..., None]
        return bool((np.linalg.matrix_rank(scaled) == scaled.shape[-1]).all())

    @property
    def unrotated_loadings(self) -> Array:
        """Λ, turned so that ΛᵀΨ⁻¹Λ is diagonal and falling, with each largest entry positive."""
        whitened = self.loadings / np.sqrt(self.noise)[..., None]
        U, _, turn = np.linalg.svd(whitened, full_matrices=False)
        signs = np.sign(np.take_along_axis(U, abs(U).argmax(1, keepdims=True), 1))
        turned: Array = self.loadings @ turn.mT * signs
        return turned

    def take(self, components: Array) -> "Analysers":
        """Some of the components."""
        return Analysers(*(part[components] for part in self))

    def marginal(self, columns: Array) -> "Analysers":
        """The same components in some of the columns."""
        return Analysers(self.weights, *(part[:, columns] for part in self[1:]))


class Basis(NamedTuple):
    """[A; I] = [U; V]·R for A = Ψ^−½·Λ, with U (..., d, q), V (..., q, q), and ½·log det(I + AᵀA).

    At z = Ψ^−½(x − μ), the factors have mean VUᵀz and covariance VVᵀ, and ε has mean z − UUᵀz.
    Forming AᵀA instead would lose most digits where a noise variance is tiny.
    """

    U: Array
    V: Array
    log_volumes: Array

    @classmethod
    def of(cls, A: Array) -> "Basis":
        """For A of shape (..., d, q)."""
        *stack, d, q = A.shape
        Q, R = np.linalg.qr(np.concatenate([A, np.broadcast_to(identity(q), (*stack, q, q))], -2))
        return cls(Q[..., :d, :], Q[..., d:, :], np.log(abs(R.diagonal(0, -2, -1))).sum(-1))

    @property
    def unexplained(self) -> Array:
        """Ψ·diag(Σ⁻¹): the noise's share of a column's variance given the others, (..., d)."""
        shares: Array = np.maximum(1 - np.vecdot(self.U, self.U), np.finfo(float).eps)
        return shares


@dataclass(frozen=True)
class FactorDensities:
    """`log_weights` (k,), `means` and `whiteners` Ψ^−½ (k, d), A (k, d, q) and its `basis`."""

    log_weights: Array
    means: Array
    whiteners: Array
    A: Array
    basis: Basis

    @classmethod
    def of(cls, analysers: Analysers) -> "FactorDensities":
        """Those of `analysers`."""
        whiteners = analysers.noise**-0.5
        A = analysers.loadings * whiteners[..., None]
        with np.errstate(divide="ignore"):
            return cls(np.log(analysers.weights), analysers.means, whiteners, A, Basis.of(A))

    @property
    def log_peaks(self) -> Array:
        """log(w·p(μ)), shape (k,)."""
        noise = (np.log(self.whiteners) - HALF_LOG_TWO_PI).sum(1)
        peaks: Array = self.log_weights + noise - self.basis.log_volumes
        return peaks
