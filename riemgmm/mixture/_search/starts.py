"""Starts drawn from the sample: many at once, along a leading axis."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from riemgmm._arrays import Array, cholesky, identity, invert_lower
from riemgmm.mixture._covariance import BLOCK_AXIS
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters

LARGEST_WHITENED = 512


class Cloud:
    """The sample as points (d, m) that do not depend on the units. A missing cell is central."""

    def __init__(self, data: Dataset, model: Model) -> None:
        self.weights = np.asarray(data.sample.weights)
        columns = np.ascontiguousarray(data.sample.X.T)
        ordered, counts = np.sort(columns), (~np.isnan(columns)).sum(1, keepdims=True)
        ranks = np.rint([0.01, 0.5, 0.99] * (counts - 1)).astype(int)
        low, self.centre, high = np.take_along_axis(ordered, ranks, 1).T[..., None]
        self.centred = np.nan_to_num(columns - self.centre)
        # Clipping keeps a stray value from flattening its column.
        self._clipped = self.centred.clip(low - self.centre, high - self.centre)
        self._clipped -= (self._clipped @ self.weights)[:, None]
        variances = np.maximum(self._clipped**2 @ self.weights, data.gaps**2)
        if model.kind.shared_axis == BLOCK_AXIS:
            variances[:] = variances.mean()
        self.scale = np.sqrt(variances)[:, None]
        self.standardized: Array = self.centred / self.scale

    @cached_property
    def whitened(self) -> Array:
        """Points of unit covariance, in which parallel elongated clusters lie apart."""
        if len(self.scale) > LARGEST_WHITENED:
            return self.standardized
        clipped = self._clipped / self.scale
        covariance = (clipped * self.weights) @ clipped.T + 1e-4 * identity(len(clipped))
        points: Array = invert_lower(cholesky(covariance)) @ self.standardized
        return points

    def reference(self, model: Model, means: Array) -> Parameters:
        """Components at `means` (..., k, d), each as wide as the cloud."""
        g, e = model.kind.block_shape(model.d)
        stack = means.shape[:-1]
        factors = np.broadcast_to(self.scale.reshape(g, e, 1) * identity(e), (*stack, g, e, e))
        weights = np.full(stack, 1 / model.k)
        return model.hold(Parameters(weights, means.reshape(*stack, g, e), factors))


def _draw(chances: Array, count: int, rng: np.random.Generator) -> Array:
    """`count` indices for each row of `chances` (s, m), in proportion to it."""
    cumulative = chances.cumsum(1)
    marks = rng.random((len(chances), count)) * cumulative[:, -1:]
    return np.array([row.searchsorted(at) for row, at in zip(cumulative, marks, strict=True)])


def _seeds(
    points: Array, weights: Array, shape: tuple[int, int], trials: int, rng: np.random.Generator
) -> Array:
    """k-means++ (Arthur & Vassilvitskii 2007), keeping the best of `trials`: indices (s, k)."""
    norms = np.einsum("dm,dm->m", points, points) * (1 - 1e-14)
    # ‖x − c‖² as one product; shrunken norms put a point at distance 0 from itself.
    left = np.vstack([-2 * points, np.ones_like(norms), norms]).T
    right = np.vstack([points, norms, np.ones_like(norms)])
    starts, k = shape
    seeds, each = np.empty(shape, int), np.arange(starts)
    nearest = np.full((starts, len(weights)), np.inf)
    for j in range(k):
        chances = nearest * weights if j else np.broadcast_to(weights, nearest.shape)
        drawn = _draw(chances, trials if j else 1, rng)
        distances = np.minimum(left[drawn] @ right, nearest[:, None]).clip(0, np.inf)
        best = (distances @ weights).argmin(1)
        seeds[:, j], nearest = drawn[each, best], distances[each, best]
    return seeds


def _lloyd(points: Array, weights: Array, seeds: Array, iterations: int) -> Array:
    """Memberships (s, k, m) after that many k-means steps from the rows `seeds` (s, k)."""
    extended = np.vstack([points, np.ones_like(weights)])
    weighted = (extended * weights).T
    centres = extended.T[seeds]
    for remaining in range(iterations, -1, -1):
        centres[..., -1] = -0.5 * np.vecdot(centres[..., :-1], centres[..., :-1])
        members: Array = centres @ extended
        np.equal(members, members.max(1, keepdims=True), out=members)
        if remaining:
            sums = members @ weighted
            np.divide(sums, sums[..., -1:], out=centres, where=sums[..., -1:] > 0)
    return members


@dataclass(frozen=True)
class _KMeans:
    """Cells around seeds: k-means++ seeds, or random rows if `trials` is 0."""

    trials: int
    iterations: int
    whiten: bool = False

    def __call__(self, cloud: Cloud, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        points, weights = cloud.whitened if self.whiten else cloud.standardized, cloud.weights
        if self.trials:
            seeds = _seeds(points, weights, shape, self.trials, rng)
        else:
            arrivals = rng.exponential(size=(shape[0], len(weights))) / weights
            seeds = arrivals.argsort(1)[:, np.arange(shape[1]) % len(weights)]
        return _lloyd(points, weights, seeds, self.iterations)


def _random_partition(cloud: Cloud, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    starts, k = shape
    labels = rng.integers(k, size=(starts, 1, len(cloud.weights)))
    return np.equal(labels, np.arange(k)[:, None]).astype(float)


Strategy = Callable[[Cloud, tuple[int, int], np.random.Generator], Array]
STRATEGIES: dict[str, Strategy] = {
    "kmeans": _KMeans(trials=4, iterations=5),
    "whitened": _KMeans(trials=2, iterations=3, whiten=True),
    "k-means++": _KMeans(trials=1, iterations=0),
    "random-rows": _KMeans(trials=0, iterations=0, whiten=True),
    "random": _random_partition,
}


def draw_starts(
    strategy: str,
    count: int,
    cloud: Cloud,
    model: Model,
    sample: Likelihood,
    rng: np.random.Generator,
) -> Parameters:
    """`count` starts of one kind: the M-step of a partition of the sample."""
    members = STRATEGIES[strategy](cloud, (count, model.k), rng)
    sizes = np.maximum(members @ cloud.weights, 1e-300)[..., None]
    means = members @ (cloud.centred * cloud.weights).T / sizes + cloud.centre.T
    reference = cloud.reference(model, means)
    found = sample.statistics(reference, given=lambda block: members[..., block.index], exact=True)
    return model.em_step(reference, found)
