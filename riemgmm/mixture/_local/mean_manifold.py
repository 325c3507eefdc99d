"""Put a start's means on the manifold that constrains them."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds import Manifold
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.optimize import Problem, minimize

GUESSES = 32
EDGE_MARGIN = 0.03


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


def move(manifold: Manifold[Array], mean: Array, step: Array) -> Array:
    """`mean` after `step`. A zero step keeps it exactly, even if it is held off the manifold."""
    if not step.any():
        return mean
    # The simplex's retraction can leap to the very edge, from which its geodesics rebound.
    if manifold.retraction_is_first_order and type(manifold).exp is not Manifold.exp:
        return manifold.exp(mean, step)
    return manifold.retraction(mean, step)


def place_means(start: Parameters, model: Model, rng: Any) -> Parameters:
    """`start`, with each mean at the nearest point of the model's manifold, or just inside it."""
    if (manifold := model.mean_manifold) is None:
        return start
    guesses = [manifold.random_point(rng) for _ in range(GUESSES)]
    means = [_nearest(manifold, mean.reshape(guesses[0].shape), guesses) for mean in start.means]
    return model.constrain(start._replace(means=np.reshape(means, start.means.shape)))


def _nearest(manifold: Manifold[Array], target: Array, guesses: list[Array]) -> Array:
    def distance(point: Array) -> float:
        return 0.5 * float(np.sum((point - target) ** 2))

    problem = Problem(manifold, distance, euclidean_gradient=lambda point: point - target)
    nearest: Array = minimize(
        problem,
        min(guesses, key=distance),
        gradient_tolerance=0.0,
        verify=False,
        max_iterations=50,
        # What remains is small beside the distance to the manifold, in any units.
        callback=lambda state: state.gradient_norm**2 <= 1e-5 * state.cost,
    ).point
    # On an edge the metric is stretched and every gradient vanishes, so a mean would stay there.
    inward = manifold.random_tangent_vector(nearest, 0)
    if np.linalg.norm(inward) < EDGE_MARGIN:
        return move(manifold, nearest, min(EDGE_MARGIN, distance(nearest) ** 0.5) * inward)
    return nearest
