"""The family of mixtures that a fit searches: what is shared, and what is fixed."""

from dataclasses import dataclass

import numpy as np

from riemgmm._arrays import Array, cholesky, clear_of_rounding
from riemgmm.manifolds import Manifold
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._model import background, student
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters


@dataclass(frozen=True)
class Fixed:
    """Masks (k,) of the weights, means and covariances that stay at their `values`.

    `blocks` has those covariances as they were given, which their factors reproduce only nearly.
    """

    weights: Array
    means: Array
    covariances: Array
    values: Parameters
    blocks: Array


@dataclass(frozen=True)
class Model:
    """k components in d columns, of one covariance type.

    They are Student-t if they have `degrees`: those that they keep, or start from if they
    `fit_degrees`. With a `box` (2, d), there is a uniform background on it.
    """

    kind: CovarianceType
    k: int
    d: int
    fixed: Fixed | None = None
    mean_manifold: Manifold[Array] | None = None
    degrees: float | None = None
    fit_degrees: bool = False
    box: Array | None = None

    @property
    def is_gaussian(self) -> bool:
        """Whether it has Gaussians alone."""
        return self.degrees is None and self.box is None

    @property
    def has_one_optimum(self) -> bool:
        """Whether one start is enough."""
        return self.k == 1 and self.box is None

    @property
    def n_extra(self) -> int:
        """The number of fitted degrees of freedom and background weights."""
        return self.k * self.fit_degrees + (self.box is not None)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters."""
        fixed = self.fixed
        masks = (fixed.weights, fixed.means, fixed.covariances) if fixed else ((), (), ())
        weights, means, covariances = (self.k - int(sum(mask)) for mask in masks)
        mean_size = self.mean_manifold.dim if self.mean_manifold else self.d
        shapes = self.kind.n_parameters(covariances, self.d)
        return max(weights - 1, 0) + means * mean_size + shapes + self.n_extra

    @property
    def free_covariances(self) -> Array:
        """The mask (k,) of the covariances that are fitted."""
        return np.ones(self.k, bool) if self.fixed is None else ~self.fixed.covariances

    def adopt(self, parameters: Parameters, source: CovarianceType) -> Parameters:
        """A start from k components of the type `source`. `conform`, or an M-step, finishes it."""
        weights, means, factors = parameters[:3]
        if source is not self.kind:
            blocks = self.kind.converted(weights, parameters.gaussians.covariance, source)
            factors = cholesky(clear_of_rounding(blocks))
        return self.constrain(
            parameters._replace(means=means.reshape(factors.shape[:-1]), factors=factors)
        )

    def conform(self, parameters: Parameters) -> Parameters:
        """`parameters`, which have been through `share`, with covariances of the model's type."""
        weights, _, factors = parameters[:3]
        return parameters._replace(factors=self.kind.nearest(factors, weights, factors))

    def constrain(self, parameters: Parameters) -> Parameters:
        """`parameters` with the fixed values put back, and weights that sum to 1."""
        weights, fixed = np.maximum(parameters.weights, SMALLEST_WEIGHT), self.fixed
        extra = self._extra(parameters)
        if fixed is None:
            return Parameters(weights / weights.sum(-1, keepdims=True), *parameters[1:3], *extra)
        left = max(1 - fixed.values.weights[fixed.weights].sum(), SMALLEST_WEIGHT)
        free = np.maximum(weights @ ~fixed.weights, SMALLEST_WEIGHT)[..., None]
        return Parameters(
            np.where(fixed.weights, fixed.values.weights, weights / free * left + SMALLEST_WEIGHT),
            np.where(fixed.means[:, None, None], fixed.values.means, parameters.means),
            np.where(
                fixed.covariances[:, None, None, None], fixed.values.factors, parameters.factors
            ),
            *extra,
        )

    def _extra(self, parameters: Parameters) -> tuple[Array | None, Array | None]:
        """The degrees and the background's weight: within their range, or else as at a start."""
        degrees, weight, shape = parameters.degrees, parameters.background, parameters.weights.shape
        if self.fit_degrees and degrees is not None:
            degrees = degrees.clip(student.FEWEST, student.MOST)
        else:
            degrees = None if self.degrees is None else np.full(shape, self.degrees)
        if self.box is None:
            return degrees, None
        first = background.INITIAL_WEIGHT if weight is None else weight[..., :1]
        return degrees, np.full(
            shape, np.clip(first, background.LEAST_WEIGHT, 1 - background.LEAST_WEIGHT)
        )
