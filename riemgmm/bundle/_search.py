"""What the two black-box searches share: the Gaussian they move, and the reasons to stop."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._box import Box
from riemgmm.bundle._rules import orthogonal_draws

# Values closer than this, relative to their size, differ only by rounding.
ROUNDING = 4 * float(np.finfo(float).eps)


class Outcome(StrEnum):
    """Why a black-box search ended."""

    TARGET = "the target was reached"
    POINT = "the minimiser is located to within xtol"
    VALUE = "what is left to gain is below the rounding error of F"
    BUDGET = "max_evaluations was reached"
    CALLBACK = "the callback asked to stop"
    STAGNANT = "the values stopped improving; if F is noisy, average it or raise batch_size"
    UNCONFIRMED = "descents ended apart, on a plateau or beside bad points; try bounds"
    FLAT = "F had the same value at every point; try another x0 or a larger sigma0"
    UNDEFINED = "F was NaN or infinite at every point; start from an x0 where it is finite"
    DIVERGED = "the search grew without limit; F seems to have no minimum"

    @property
    def converged(self) -> bool:
        """Whether the search ended at a minimum, or at the target."""
        return self in (Outcome.TARGET, Outcome.POINT, Outcome.VALUE)


@dataclass
class SearchGaussian:
    """N(μ, AAᵀ), for a `mean` μ (d,) and any square `factor` A (d, d).

    A is not kept triangular: multiplying it by symmetric matrices turns the whitened axes as
    little as possible, so whitened directions stay comparable between steps. A descent keeps to
    `box`, and ends within `tolerance` (d,) of the minimiser or `gain_tolerance` of the minimum.
    """

    mean: Array
    factor: Array
    tolerance: Array
    rng: np.random.Generator
    box: Box
    gain_tolerance: float = 0.0

    @property
    def deviations(self) -> Array:
        """The standard deviation of each variable, (d,)."""
        largest = np.abs(self.factor).max(axis=1, initial=1e-300)
        deviations: Array = largest * np.linalg.norm(self.factor / largest[:, None], axis=1)
        return deviations

    def draw(self, count: int) -> Array:
        """Standard normal rows (count, d)."""
        return orthogonal_draws(self.rng, count, len(self.mean))

    def points(self, whitened: Array) -> Array:
        """μ + Az, for rows z."""
        points: Array = self.mean + whitened @ self.factor.T
        return points

    def whiten(self, points: Array) -> Array:
        """A⁻¹(x − μ), for rows x."""
        scale = self.deviations
        inverse = np.linalg.inv(self.factor / scale[:, None])
        whitened: Array = ((points - self.mean) / scale) @ inverse.T
        return whitened

    def stretch(self, axes: Array, log_variances: Array) -> None:
        """Multiply the variance along each orthonormal whitened axis (d, k) by exp(·) (k,)."""
        self.factor = self.factor + (self.factor @ axes * np.expm1(0.5 * log_variances)) @ axes.T

    def is_negligible(self, lengths: Array) -> bool:
        """Whether a move of these `lengths` (d,) is within tolerance, or lost to rounding."""
        return bool(np.all(np.abs(lengths) <= self.tolerance + ROUNDING * np.abs(self.mean)))

    def negligible_gain(self, value: float) -> float:
        """The fall from `value` that is within tolerance, or lost to rounding."""
        return max(self.gain_tolerance, ROUNDING * abs(value))

    def is_thinner_than_rounding(self) -> bool:
        """Whether the spread along some direction is lost in the rounding error of the mean."""
        grain = ROUNDING * np.maximum(np.abs(self.mean), self.deviations)
        return bool(np.linalg.svdvals(self.factor / grain[:, None])[-1] <= 1)
