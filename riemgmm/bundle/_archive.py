"""The recent evaluations of a black box, and the quadratic that they imply."""

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._quadratic import Quadratic, coefficient_count, fit_quadratic
from riemgmm.bundle._search import SearchGaussian

# Points kept, and points fitted, for each coefficient of the quadratic.
KEPT, FITTED = 5, 1.3


class Archive:
    """The latest points (n, d) at which F was finite, and its values there (n,)."""

    def __init__(self, d: int) -> None:
        self.coefficients = coefficient_count(d)
        self.fitted = int(FITTED * self.coefficients) + 2
        self.points, self.values = np.empty((0, d)), np.empty(0)

    def add(self, points: Array, values: Array) -> None:
        """Keep the finite values, and forget the oldest."""
        finite, kept = np.isfinite(values), KEPT * self.coefficients
        self.points = np.concatenate([self.points, points[finite]])[-kept:]
        self.values = np.concatenate([self.values, values[finite]])[-kept:]

    def fit(self, gaussian: SearchGaussian, smooth: bool = False) -> Quadratic | None:
        """The quadratic in whitened coordinates through the nearest points, if there is one.

        Its coefficients estimate the natural gradient of E[F] at `gaussian`. Each residual is
        scaled by (1 + ‖z‖²/d)⁻², so that distant points count for little. A `smooth` fit, which
        averages over ripples, takes more points and the power −1.
        """
        d = len(gaussian.mean)
        if len(self.values) <= d:
            return None
        count, power = (2 * self.coefficients + 2, 1.0) if smooth else (self.fitted, 2.0)
        try:
            z = gaussian.whiten(self.points)
            distances = (z * z).mean(axis=1)
            order = np.argsort(distances)
            # Near a minimum the steps pile up on the mean; one of them says all that they do.
            repeats = max(1, np.count_nonzero(distances < 1e-6))
            nearest = np.append(order[0], order[repeats:])[:count]
            values = self.values[nearest] - self.values[nearest[0]]
            model = fit_quadratic(z[nearest], values, (1 + distances[nearest]) ** -power)
            model = model._replace(level=model.level + self.values[nearest[0]])
        except np.linalg.LinAlgError:
            return None
        return model if np.isfinite([model.slopes, model.curvatures]).all() else None
