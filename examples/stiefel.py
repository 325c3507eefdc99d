"""Write a manifold in four methods, and get every solver and check.

The Stiefel manifold holds the n × p matrices with orthonormal columns. On it, the cost
−tr(XᵀAXN), with N = diag(p, …, 1), is least at the p leading eigenvectors of A, in order.

    python examples/stiefel.py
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
    check_hessian,
    check_manifold,
    minimize,
)


class Stiefel(Manifold[np.ndarray]):
    """Matrices X of shape (n, p) with XᵀX = I. At a tangent V, XᵀV is skew."""

    def __init__(self, n: int, p: int) -> None:
        self.shape = (n, p)
        self.dim = n * p - p * (p + 1) // 2

    def inner_product(self, point: np.ndarray, vector_a: np.ndarray, vector_b: np.ndarray) -> float:
        return float(np.vdot(vector_a, vector_b))

    def projection(self, point: np.ndarray, vector: np.ndarray) -> np.ndarray:
        overlap = point.T @ vector
        return vector - point @ (overlap + overlap.T) / 2

    def retraction(self, point: np.ndarray, vector: np.ndarray) -> np.ndarray:
        return nearest_orthonormal(point + vector)

    def random_point(self, rng: int | np.random.Generator | None = None) -> np.ndarray:
        return nearest_orthonormal(np.random.default_rng(rng).standard_normal(self.shape))


def nearest_orthonormal(matrix: np.ndarray) -> np.ndarray:
    """The polar factor. Going to the nearest point makes a retraction second order."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def leading_eigenvectors(A: np.ndarray, p: int) -> Problem[np.ndarray]:
    """The problem whose solution has the `p` leading eigenvectors of `A` as its columns."""
    ranks = np.arange(p, 0, -1)
    return Problem(
        Stiefel(len(A), p),
        cost=lambda X: -np.vdot(X, A @ X * ranks),
        euclidean_gradient=lambda X: -2 * A @ X * ranks,
        euclidean_hessian=lambda X, V: -2 * A @ V * ranks,
    )


def main() -> None:
    rows = np.random.default_rng(1).standard_normal((200, 20))
    A = np.cov(rows.T)
    problem = leading_eigenvectors(A, 3)
    for report in check_manifold(problem.manifold), check_gradient(problem), check_hessian(problem):
        print(report)

    print(f"{'numpy.linalg.eigvalsh':22}", np.linalg.eigvalsh(A)[:-4:-1])
    start = problem.manifold.random_point(0)
    for solver in GradientDescent(), ConjugateGradient(), LBFGS(), TrustRegions():
        run = minimize(problem, start, solver=solver, gradient_tolerance=1e-8)
        eigenvalues = np.diag(run.point.T @ A @ run.point)
        print(f"{type(solver).__name__:22}", eigenvalues, f"{run.iterations} steps: {run.reason}")


if __name__ == "__main__":
    main()
