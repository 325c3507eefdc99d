"""Write a manifold in a few methods, and get every solver and check.

The hyperboloid is a model of hyperbolic space, in which trees embed with little distortion. This
finds the Fréchet mean of some of its points: the one with the least mean squared distance to them.

    python examples/own_manifold.py
"""

import numpy as np

from riemgmm.manifolds import Manifold
from riemgmm.optimize import (
    LBFGS,
    ConjugateGradient,
    GradientDescent,
    Problem,
    TrustRegions,
    check_gradient,
    check_manifold,
    minimize,
)


class Hyperboloid(Manifold[np.ndarray]):
    """Vectors x of length n + 1 with ⟨x, x⟩ = −1 and x₀ > 0, where ⟨a, b⟩ = −a₀b₀ + Σaᵢbᵢ."""

    def __init__(self, n: int) -> None:
        self.dim = n
        self.signs = np.r_[-1.0, np.ones(n)]

    def inner_product(self, point: np.ndarray, vector_a: np.ndarray, vector_b: np.ndarray) -> float:
        return float(vector_a * self.signs @ vector_b)

    def projection(self, point: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return vector + self.inner_product(point, point, vector) * point

    def retraction(self, point: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return lift((point + vector)[1:])

    def random_point(self, rng: int | np.random.Generator | None = None) -> np.ndarray:
        return lift(np.random.default_rng(rng).standard_normal(self.dim))

    def euclidean_to_riemannian_gradient(
        self, point: np.ndarray, gradient: np.ndarray
    ) -> np.ndarray:
        """Needed only because the metric is not the dot product."""
        return self.projection(point, self.signs * gradient)


def lift(coordinates: np.ndarray) -> np.ndarray:
    """The point of the hyperboloid above n coordinates."""
    return np.r_[np.sqrt(1 + coordinates @ coordinates), coordinates]


def frechet_mean(space: Hyperboloid, points: np.ndarray) -> Problem[np.ndarray]:
    """Half the mean squared distance, where cosh(distance) = −⟨x, y⟩."""
    duals = -points * space.signs

    def cost_and_gradient(x: np.ndarray) -> tuple[float, np.ndarray]:
        distances = np.arccosh(duals @ x)
        return 0.5 * np.mean(distances**2), distances / np.sinh(distances) @ duals / len(duals)

    return Problem(space, cost_and_gradient=cost_and_gradient)


def main() -> None:
    space, rng = Hyperboloid(3), np.random.default_rng(1)
    problem = frechet_mean(space, np.array([space.random_point(rng) for _ in range(20)]))
    for report in check_manifold(space), check_gradient(problem):
        print(report)
        assert report.passed
    for solver in GradientDescent(), ConjugateGradient(), LBFGS(), TrustRegions():
        run = minimize(problem, space.random_point(0), solver=solver)
        print(
            f"{type(solver).__name__:18}",
            run.point.round(5),
            f"{run.iterations} steps: {run.reason}",
        )


if __name__ == "__main__":
    main()
