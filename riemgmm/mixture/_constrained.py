"""Put a start's means on the manifold that constrains them."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds import Manifold
from riemgmm.mixture._parameters import Parameters
from riemgmm.optimize import Problem, minimize

GUESSES = 32


def check_mean_manifold(manifold: Any, d: int) -> None:
    """Raise unless the points and tangents of `manifold` are arrays of d entries."""
    if not isinstance(manifold, Manifold):
        raise ValueError(
            f"mean_manifold must be a Manifold, such as Sphere({d}); got {manifold!r}."
        )
    point = manifold.random_point(0)
    if not isinstance(point, np.ndarray) or point.size != d:
        raise ValueError(
            f"X has {d} columns, so each point of mean_manifold must be one array of {d} entries. "
            f"Those of {manifold!r} are not."
        )


def place_means(start: Parameters, manifold: Manifold[Array], rng: Any) -> Parameters:
    """`start`, with each mean moved to the nearest point of `manifold`."""
    guesses = [manifold.random_point(rng) for _ in range(GUESSES)]
    means = [_nearest(manifold, mean.reshape(guesses[0].shape), guesses) for mean in start.means]
    return start._replace(means=np.reshape(means, start.means.shape))


def _nearest(manifold: Manifold[Array], target: Array, guesses: list[Array]) -> Array:
    def distance(point: Array) -> float:
        return 0.5 * float(np.sum((point - target) ** 2))

    problem = Problem(manifold, distance, euclidean_gradient=lambda point: point - target)
    nearest: Array = minimize(problem, min(guesses, key=distance), gradient_tolerance=1e-10).point
    return nearest
