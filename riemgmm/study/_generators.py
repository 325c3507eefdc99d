"""Random mixtures to recover, rows from them, and random starts."""

import numpy as np

from riemgmm._arrays import Array, Seed, cholesky, clear_of_rounding, from_spectrum, identity
from riemgmm._checks import non_negative, whole_number
from riemgmm.manifolds import Gaussians, Simplex, Sphere
from riemgmm.mixture._metrics import mixture_of
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._result import FitResult
from riemgmm.optimize._solver import check_range

# Beyond this, rounding in a covariance matrix swamps its smallest eigenvalue.
LARGEST_ECCENTRICITY = 1e6


def paper_mixture(
    k: int, d: int, *, scale: float = 1.0, inflate: bool = False, rng: Seed = None
) -> Mixture:
    """w uniform on the simplex, μ ~ N(0, I), and Σ = scale²·YᵀY for a standard normal Y (d, d).

    Such Σ are often nearly singular. `inflate` adds tr(Σ)·I, as some of the authors' code does.
    """
    k, d, rng = _sizes_and_rng(k, d, rng)
    check_range("scale", scale, 0)
    weights, means = Simplex(k).random_point(rng), rng.standard_normal((k, d))
    roots = scale * rng.standard_normal((k, d, d))
    covariances = roots.mT @ roots
    if inflate:
        covariances += covariances.trace(0, 1, 2)[:, None, None] * identity(d)
    return Mixture(weights, means, clear_of_rounding(covariances))


def paper_sample(mixture: Mixture | FitResult, n: int, rng: Seed = None) -> Array:
    """round(n·w_j) rows from each component in turn, so the total may miss n by up to k/2."""
    mixture = mixture_of(mixture, "mixture")
    counts = np.floor(whole_number("n", n, 0) * mixture.weights + 0.5).astype(int)
    rng, d = np.random.default_rng(rng), mixture.n_features
    components = zip(counts, mixture.means, cholesky(mixture.covariances), strict=True)
    return np.vstack([mean + rng.standard_normal((m, d)) @ L.T for m, mean, L in components])


def random_start(k: int, d: int, rng: Seed = None) -> Mixture:
    """The paper's start, which ignores the data.

    w = u⊙u for u uniform on the sphere, μ ~ N(0, I), and Σ = Q diag(1 + U) Qᵀ with Q orthogonal
    and U uniform on (0, 1).
    """
    k, d, rng = _sizes_and_rng(k, d, rng)
    unit, gaussians = Sphere(k).random_point(rng), Gaussians(d, k).random_point(rng)
    return Mixture(Simplex.from_sphere(unit), gaussians.mean, gaussians.covariance)


def separated_mixture(
    k: int, d: int, *, separation: float, eccentricity: float = 1.0, rng: Seed = None
) -> Mixture:
    """k equal weights, and randomly turned covariances of trace d.

    The two closest means are `separation`·√d apart, √d being a component's root-mean-square
    radius: 0.5 is heavy overlap, and 5 is next to none. Each component's longest axis is
    `eccentricity` times its shortest, with the others in geometric progression.
    """
    k, d, rng = _sizes_and_rng(k, d, rng)
    separation = non_negative("separation", separation)
    largest = LARGEST_ECCENTRICITY if d > 1 else 1
    if not 1 <= non_negative("eccentricity", eccentricity) <= largest:
        raise ValueError(
            f"eccentricity is the longest axis over the shortest, so it must be from 1 to "
            f"{LARGEST_ECCENTRICITY:g}, and 1 when d is 1; got {eccentricity!r}."
        )
    means = rng.standard_normal((k, d))
    gaps = [np.linalg.norm(means[:j] - means[j], axis=1).min() for j in range(1, k)]
    means *= separation * np.sqrt(d) / min(gaps, default=1.0)
    variances = np.geomspace(1, eccentricity**2, d)
    axes = np.linalg.qr(rng.standard_normal((k, d, d))).Q
    return Mixture(np.full(k, 1 / k), means, from_spectrum(axes, variances / variances.mean()))


def _sizes_and_rng(k: int, d: int, rng: Seed) -> tuple[int, int, np.random.Generator]:
    return whole_number("k", k, 1), whole_number("d", d, 1), np.random.default_rng(rng)
