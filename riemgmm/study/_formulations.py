"""The four ways in which Renard & Müller (2023) pose the maximum-likelihood problem."""

from typing import Any, Literal

from riemgmm.manifolds import SPDBottomRight
from riemgmm.study._charts import (
    BottomRight,
    Components,
    FisherRao,
    ProductMetric,
    SimplexWeights,
    SphereWeights,
)
from riemgmm.study._problem import Formulation


class MLE1(Formulation):
    """ℓ on simplex × Gaussians^k, with the Fisher–Rao metric. See `Formulation` for the options.

    A point is (w, gaussians): weights (k,), and a `Gaussian` of k means and Cholesky factors.
    """

    def _charts(self) -> tuple[SphereWeights, Components]:
        return SimplexWeights(self.k), FisherRao(self.d, self.k)


class _OnMatrices(Formulation):
    """Components X = φ(μ, Σ), with the `retraction` and `transport` of `SPDBottomRight`."""

    def __init__(
        self,
        X: Any,
        k: int,
        *,
        preconditioned: bool = False,
        reg_covar: float = 0.0,
        retraction: Literal["second-order", "paper"] = "second-order",
        transport: Literal["isometric", "projection"] = "isometric",
    ) -> None:
        self._geometry: dict[str, Any] = {"retraction": retraction, "transport": transport}
        super().__init__(X, k, preconditioned=preconditioned, reg_covar=reg_covar)

    def _matrices(self) -> Components:
        return BottomRight(SPDBottomRight(self.d, self.k, **self._geometry))


class MLE2(_OnMatrices):
    """ℓ on simplex × SPDBottomRight^k, isometric to `MLE1`. See `Formulation` for the options.

    A point is (w, X): weights (k,), and matrices X = φ(μ, Σ) of shape (k, d+1, d+1).
    """

    def _charts(self) -> tuple[SphereWeights, Components]:
        return SimplexWeights(self.k), self._matrices()


class MLE3(_OnMatrices):
    """`MLE2` with w = u⊙u for u on the sphere, again an isometry. A point is (u, X).

    The paper's experiments use `retraction="paper"` and `transport="projection"`.
    """

    def _charts(self) -> tuple[SphereWeights, Components]:
        return SphereWeights(self.k), self._matrices()


class MLE4(Formulation):
    """ℓ on sphere × (R^d × SPD)^k, with the product metric. See `Formulation` for the options.

    A point is (u, means, covariances), of shapes (k,), (k, d) and (k, d, d). Unlike the other
    three, its conditioning depends on the units of X.
    """

    def _charts(self) -> tuple[SphereWeights, Components]:
        return SphereWeights(self.k), ProductMetric(self.d, self.k)
