"""The observed information at a fit, and the variances of the parameters that follow from it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from riemgmm._arrays import Array, symmetrize
from riemgmm.mixture._data.rows import Rows
from riemgmm.mixture._distribution.reductions import Reductions
from riemgmm.mixture._mixture import Mixture
from riemgmm.optimize import Objective

# In whitened units, where a central difference then has about nine digits.
STEP = 1e-5
MAX_PARAMETERS = 4000


class Chart:
    """An orthonormal basis (p, …) of the tangents at `point`, with the mixtures a step each way."""

    def __init__(
        self, objective: Objective[Any], point: Any, p: int, mixture_at: Callable[[Any], Mixture]
    ) -> None:
        if p > MAX_PARAMETERS:
            raise ValueError(
                f"The information matrix of {p:,} parameters is past the limit of "
                f"{MAX_PARAMETERS:,}. Use method='bootstrap'."
            )
        self.objective, self.point, self.mixture_at = objective, point, mixture_at
        manifold = objective.manifold
        draws = np.random.default_rng(0).standard_normal((p, *manifold.tangent_shape))
        spanning = np.array([manifold.projection(point, each) for each in draws]).reshape(
            draws.shape
        )
        # Projecting again removes what rounding added to a nearly dependent draw.
        self.basis = [manifold.projection(point, each) for each in np.linalg.qr(spanning.T).Q.T]
        self.ends = [[manifold.retraction(point, t * v) for t in (STEP, -STEP)] for v in self.basis]

    def information(self, exact: bool) -> Array:
        """The cost's Hessian (p, p): `exact`, or else from differences of the gradient."""
        evaluate = self.objective.evaluate
        if exact:
            products = list(map(evaluate(self.point).hessian, self.basis))
        else:
            products = [
                (evaluate(a).gradient - evaluate(b).gradient) / (2 * STEP) for a, b in self.ends
            ]
        return symmetrize(np.array(self.basis) @ np.array(products).T)

    def score_products(self, rows: Rows) -> Array:
        """Σ w·ssᵀ (p, p), for each row's derivative s of its log density."""
        scorers = [[self.mixture_at(end)._scorer for end in ends] for ends in self.ends]
        return Reductions.over(rows).difference_products(scorers) / (2 * STEP) ** 2

    def variances(self, covariance: Array, read: Callable[[Mixture], Array]) -> Array:
        """Those of the entries of read(mixture), given the `covariance` (p, p) in the basis."""
        pairs = [[read(self.mixture_at(end)) for end in ends] for ends in self.ends]
        slopes = np.array([(ahead - behind) / (2 * STEP) for ahead, behind in pairs])
        variances: Array = (np.tensordot(covariance, slopes, 1) * slopes).sum(0)
        return variances
