"""Six classic problems on manifolds. Each function makes its data and returns the `Problem`.

python examples/gallery.py
"""

import numpy as np
from scipy import sparse

from riemgmm.manifolds import SPD, FixedRank, Grassmann, SpecialOrthogonal, Sphere, Stiefel
from riemgmm.optimize import Problem, minimize


def pca(rng, n=30, p=3):
    """The p-dimensional subspace that holds the most variance: −tr(XᵀCX)."""
    C = np.cov(rng.standard_normal((n, 5 * n)) / np.sqrt(np.arange(1, n + 1))[:, None])
    return Problem(
        Grassmann(n, p),
        lambda X: -np.vdot(X, C @ X),
        lambda X: -2 * (C @ X),
        euclidean_hessian=lambda X, V: -2 * (C @ V),
    )


def joint_diagonalisation(rng, n=8, count=10):
    """The axes that make many matrices most nearly diagonal at once: −Σ‖diag(XᵀCX)‖²."""
    axes, noise = Stiefel(n, n).random_point(rng), rng.standard_normal((count, n, n))
    C = axes * rng.standard_normal((count, 1, n)) @ axes.T + 0.01 * (noise + noise.mT)

    def diagonals(X, CY):
        return (X * CY).sum(axis=1, keepdims=True)

    def gradient(X):
        CX = C @ X
        return -4 / count * (CX * diagonals(X, CX)).sum(axis=0)

    def hessian(X, V):
        CX = C @ X
        return -4 / count * (C @ V * diagonals(X, CX) + 2 * CX * diagonals(V, CX)).sum(axis=0)

    def cost(X):
        return -np.sum(diagonals(X, C @ X) ** 2) / count

    return Problem(Stiefel(n, n), cost, gradient, euclidean_hessian=hessian)


def synchronisation(rng, k=20):
    """Rotations from noisy measurements Hᵢⱼ ≈ RᵢRⱼᵀ of half of their pairs: −Σ⟨Hᵢⱼ, RᵢRⱼᵀ⟩."""
    manifold = SpecialOrthogonal(3, k=k)
    truth = manifold.random_point(rng).reshape(-1, 3)
    measured = np.kron(np.triu(rng.random((k, k)) < 0.5, 1), np.ones((3, 3)))
    H = measured * (truth @ truth.T + 0.2 * rng.standard_normal(measured.shape)) / k
    H += H.T

    def times_H(R):
        return (H @ R.reshape(-1, 3)).reshape(R.shape)

    return Problem(
        manifold,
        lambda R: -np.vdot(R, times_H(R)),
        lambda R: -2 * times_H(R),
        euclidean_hessian=lambda R, V: -2 * times_H(V),
    )


def completion(rng, m=60, n=40, rank=3):
    """A matrix LRᵀ of low rank from six of its entries for each unknown, by least squares."""
    manifold = FixedRank(m, n, rank)
    i, j = np.divmod(np.sort(rng.choice(m * n, 6 * manifold.dim, replace=False)), n)
    row_starts = np.searchsorted(i, np.arange(m + 1))

    def entries(L, R):
        return np.einsum("ij,ij->i", L.take(i, axis=0), R.take(j, axis=0))

    def cost(x):
        return 0.5 * np.sum((entries(*x) - known) ** 2)

    def gradient(x):
        errors = sparse.csr_array((entries(*x) - known, j, row_starts), shape=(m, n))
        return errors @ x[1], errors.T @ x[0]

    known = entries(*manifold.random_point(rng))
    return Problem(manifold, cost, gradient)


def nearest_correlation(rng, n=20, rank=4):
    """The correlation matrix YYᵀ of a given rank that is nearest to A. Y has unit rows."""
    manifold, noise = Sphere(rank, k=n), rng.standard_normal((n, n))
    truth = manifold.random_point(rng)
    A = truth @ truth.T + 0.1 * (noise + noise.T)
    return Problem(
        manifold,
        lambda Y: np.sum((Y @ Y.T - A) ** 2) / (4 * n),
        lambda Y: (Y @ (Y.T @ Y) - A @ Y) / n,
        euclidean_hessian=lambda Y, V: (V @ (Y.T @ Y) + Y @ (V.T @ Y + Y.T @ V) - A @ V) / n,
    )


def tyler(rng, d=5, n=200):
    """Tyler's scatter matrix, which heavy tails cannot upset: log det S + d·mean(log xᵀS⁻¹x)."""
    X = rng.standard_normal((n, d)) @ rng.standard_normal((d, d)) / rng.standard_normal((n, 1))

    def cost(S):
        return np.linalg.slogdet(S)[1] + d * np.log(np.vecdot(X @ np.linalg.inv(S), X)).mean()

    def gradient(S):
        inverse = np.linalg.inv(S)
        Y = X @ inverse
        return inverse - d / n * (Y.T / np.vecdot(Y, X)) @ Y

    def hessian(S, V):
        inverse = np.linalg.inv(S)
        Y = X @ inverse
        weighted = Y.T / np.vecdot(Y, X)
        turned = inverse @ V @ (weighted @ Y)
        reweighted = (weighted * np.vecdot(Y @ V, weighted.T)) @ Y
        return d / n * (turned + turned.T - reweighted) - inverse @ V @ inverse

    return Problem(SPD(d), cost, gradient, euclidean_hessian=hessian)


def main():
    rng = np.random.default_rng(0)
    for make in pca, joint_diagonalisation, synchronisation, completion, nearest_correlation, tyler:
        problem = make(rng)
        run = minimize(problem, problem.manifold.random_point(rng))
        print(f"{make.__name__:22}{run.cost:12.6f} in {run.iterations} steps: {run.reason}")
        assert run.converged


if __name__ == "__main__":
    main()
