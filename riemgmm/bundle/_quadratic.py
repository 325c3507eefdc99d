"""A quadratic fitted to scattered values, and its minimum within a ball."""

import math
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array

# With too few points the fit has the least norm. Scaling up the terms of a round bowl makes them
# cheap, so the fit departs from one only as far as the values demand.
ROUND_SCALE = 1e4


def coefficient_count(d: int) -> int:
    """The number of coefficients of a quadratic in d variables."""
    return (d + 1) * (d + 2) // 2


class Quadratic(NamedTuple):
    """gᵀz + ½zᵀHz, in the eigenbasis of H: H = V diag(λ)Vᵀ and g = V·slopes.

    `misfit` is the residual's share of the values' standard deviation, and NaN unless there were
    more points than coefficients.
    """

    slopes: Array
    curvatures: Array
    axes: Array
    misfit: float
    level: float = 0.0

    def rise(self, z: Array) -> Any:
        """The value at z (..., d)."""
        turned = z @ self.axes
        return turned @ self.slopes + 0.5 * turned**2 @ self.curvatures

    def minimum_along(self, radius: float, through: Array, normals: Array) -> Array:
        """The minimiser over ‖z‖ ≤ radius among the z with `normals`·(z − `through`) = 0."""
        basis = np.linalg.qr(normals.T, mode="complete").Q[:, len(normals) :]
        foot = through - basis @ (through @ basis)
        room = radius**2 - foot @ foot
        if not (basis.size and room > 0):
            return through
        turn = self.axes.T @ basis
        curvatures, axes = np.linalg.eigh(turn.T * self.curvatures @ turn)
        slopes = (self.slopes + self.curvatures * (foot @ self.axes)) @ turn @ axes
        step, _ = Quadratic(slopes, curvatures, basis @ axes, math.nan).minimum(room**0.5)
        goal: Array = foot + step
        return goal

    def relative_error(self, z: Array, rises: Array) -> float:
        """The root mean square error in the `rises` (n,) at rows z, over the model's own spread."""
        errors = rises - self.rise(z)
        spread = math.hypot(*self.slopes, *self.curvatures / math.sqrt(2))
        return math.hypot(*errors) / math.sqrt(len(z)) / spread if spread else math.inf

    def minimum(self, radius: float) -> tuple[Array, float]:
        """The minimiser over ‖z‖ ≤ radius, and the fall there. It is −(H + νI)⁻¹g, ν ≥ 0."""
        size = max(np.abs(self.curvatures).max(), np.abs(self.slopes).max() / radius)
        if not size > 0:
            return np.zeros_like(self.slopes), 0.0
        slopes, curvatures = self.slopes / size, self.curvatures / size
        shifted = curvatures - min(curvatures[0], 0.0)
        # Start left of the root, from where Newton's method on 1/‖z‖ is monotone.
        shifted = shifted + max((np.abs(slopes) / radius - shifted).max(), 1e-18)
        for _ in range(50):
            step = -slopes / shifted
            length = math.sqrt(step @ step)
            if length <= radius * (1 + 1e-6):
                break
            shifted += (length / radius - 1) * length**2 / (step**2 / shifted).sum()
        if curvatures[0] < 0 and length < radius:
            step[0] = math.copysign(math.sqrt(step[0] ** 2 + radius**2 - length**2), step[0])
        return self.axes @ step, -float(size * (slopes + 0.5 * curvatures * step) @ step)


def fit_quadratic(z: Array, values: Array, weights: Array) -> Quadratic:
    """Fit c + gᵀz + ½zᵀHz to `values` (n,) at rows `z` (n, d); `weights` scale the residuals."""
    n, d = z.shape
    rows, columns = np.triu_indices(d)
    spare = n - coefficient_count(d)
    # The round bowl repeats the diagonal terms, so a determined fit leaves it out.
    bowl = (z * z).mean(axis=1) * (spare < 0)
    leading = ROUND_SCALE * np.vstack([np.ones(n), bowl, z.T])
    design = np.vstack([leading, z.T[rows] * z.T[columns]])
    design *= weights
    size = np.abs(values).max() or 1.0
    targets = weights * (values / size)
    solution = _least_squares(design.T, targets)

    hessian = np.zeros((d, d))
    hessian[rows, columns] = solution[d + 2 :]
    hessian += hessian.T + np.eye(d) * (2 * ROUND_SCALE * solution[1] / d)
    curvatures, axes = np.linalg.eigh(hessian)
    slopes = ROUND_SCALE * solution[2 : d + 2] @ axes
    misfit = math.nan
    if spare > 0:
        centred = targets - weights * (weights @ targets) / (weights @ weights)
        residual = np.linalg.norm(targets - solution @ design) * math.sqrt(n / spare)
        misfit = float(residual / (np.linalg.norm(centred) or 1.0))
    return Quadratic(
        size * slopes, size * curvatures, axes, misfit, size * ROUND_SCALE * solution[0]
    )


def _least_squares(design: Array, targets: Array) -> Array:
    """The least-norm least-squares solution, by the smaller of the two Gram matrices.

    That is several times quicker than QR. A slight ridge keeps the Cholesky factor defined, and
    iterative refinement wins back the digits that both cost.
    """
    from scipy.linalg import cho_solve

    wide = design.shape[0] < design.shape[1] - 1
    gram = design @ design.T if wide else design.T @ design
    np.fill_diagonal(gram, gram.diagonal() * (1 + 1e-13) + 1e-300)
    factor = np.linalg.cholesky(gram).T, False
    solution = np.zeros(design.shape[1])
    for _ in range(4):
        residual = targets - design @ solution
        if wide:
            solution += cho_solve(factor, residual, check_finite=False) @ design
        else:
            solution += cho_solve(factor, residual @ design, check_finite=False)
    return solution
