"""Partitions of the sample, many at once along a leading axis."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from riemgmm._arrays import Array, cholesky, identity, invert_lower
from riemgmm._caching import cached_property
from riemgmm.mixture._data.dataset import Dataset

LARGEST_WHITENED = 512
# Standardised values are clipped at this many deviations.
REACH = 3
NEARLY_BEST = 0.9


class Views:
    """The sample as points (d, m) in three frames. A missing cell is at its column's median.

    Rescaling inflates the rare values of sparse or heavy-tailed columns, and k-means would then
    spend its centres on them. So the two frames that ignore the units pull such rows in. It
    also makes any flag look like two clusters, so they fade a column as its values tie more often.
    """

    def __init__(self, data: Dataset) -> None:
        self.weights = np.asarray(data.sample.weights)
        columns = np.ascontiguousarray(data.sample.X.T)
        self.observed = ~np.isnan(columns)
        ranks = np.rint([0.01, 0.5, 0.99] * (self.observed.sum(1, keepdims=True) - 1)).astype(int)
        low, self.centre, high = np.take_along_axis(np.sort(columns), ranks, 1).T[..., None]
        self.unscaled: Array = np.where(self.observed, columns - self.centre, 0)
        # Clipping keeps a stray value from flattening its column.
        self._clipped = self.unscaled.clip(low - self.centre, high - self.centre)
        self._clipped -= (self._clipped @ self.weights)[:, None]
        least = np.maximum(data.resolution.scale, data.resolution.steps(data.n_sampled))
        self.scale = np.maximum(np.sqrt(self._clipped**2 @ self.weights), least / 2)[:, None]
        fading = np.maximum(1 - data.resolution.collisions, 1e-3) ** 4
        self._fading = (fading / fading.max())[:, None]
        self.standardized: Array = self._fading * (self.unscaled / self.scale).clip(-REACH, REACH)

    @cached_property
    def whitened(self) -> Array:
        """Directions of the whitened rows, in which parallel elongated clusters lie apart."""
        if len(self.scale) > LARGEST_WHITENED:
            return self.standardized
        clipped, noise = self._clipped / self.scale, self._fading**-2 - 1 + 1e-4
        covariance = (clipped * self.weights) @ clipped.T + noise * identity(len(clipped))
        points: Array = invert_lower(cholesky(covariance)) @ clipped
        points /= np.sqrt(np.einsum("dm,dm->m", points, points) + 0.5)
        return points

    def means(self, members: Array) -> Array:
        """The means (..., k, d) of the `unscaled` cells in memberships (..., k, m)."""
        sizes = np.maximum(members @ (self.observed * self.weights).T, 1e-300)
        means: Array = members @ (self.unscaled * self.weights).T / sizes
        return means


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
        cumulative = (nearest * weights if j else np.tile(weights, (starts, 1))).cumsum(1)
        marks = rng.random((starts, trials if j else 1)) * cumulative[:, -1:]
        drawn = np.array(list(map(np.searchsorted, cumulative, marks)))
        distances = np.minimum(left[drawn] @ right, nearest[:, None]).clip(0, np.inf)
        best = (distances @ weights).argmin(1)
        seeds[:, j], nearest = drawn[each, best], distances[each, best]
    return seeds


def _lloyd(points: Array, weights: Array, seeds: Array, iterations: int) -> Array:
    """Memberships (s, k, m) after that many k-means steps from the rows `seeds` (s, k)."""
    extended = np.vstack([points, np.ones_like(weights)])
    weighted = (extended * weights).T
    centres, sums = extended.T[seeds], np.empty(0)
    for remaining in range(iterations, -1, -1):
        centres[..., -1] = -0.5 * np.vecdot(centres[..., :-1], centres[..., :-1])
        members: Array = centres @ extended
        np.equal(members, members.max(1, keepdims=True), out=members)
        sums, before = members @ weighted, sums
        if np.array_equal(sums, before):
            break
        if remaining:
            np.divide(sums, sums[..., -1:], out=centres, where=sums[..., -1:] > 0)
    members /= members.sum(1, keepdims=True)  # Rounded values can be equally near two centres.
    if iterations:
        # A partition that cuts through noise would let EM drift to any tied values, so the best
        # takes its place. That is judged by the sum of squares between the cells.
        sums = members @ weighted
        offsets = sums[..., :-1] - sums[..., -1:] * (points @ weights)
        between = (np.vecdot(offsets, offsets) / np.maximum(sums[..., -1], 1e-300)).sum(1)
        members[between < NEARLY_BEST * between.max()] = members[between.argmax()]
    return members


@dataclass(frozen=True)
class KMeans:
    """Cells around seeds in one of the `Views`: by k-means++, or at random if `trials` is 0."""

    view: str
    trials: int
    iterations: int

    def __call__(self, views: Views, shape: tuple[int, int], rng: np.random.Generator) -> Array:
        points, weights = getattr(views, self.view), views.weights
        if self.trials:
            seeds = _seeds(points, weights, shape, self.trials, rng)
        else:
            arrivals = rng.exponential(size=(shape[0], len(weights))) / weights
            seeds = arrivals.argsort(1)[:, np.arange(shape[1]) % len(weights)]
        return _lloyd(points, weights, seeds, self.iterations)


def _at_random(views: Views, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    starts, k = shape
    labels = rng.integers(k, size=(starts, 1, len(views.weights)))
    return np.equal(labels, np.arange(k)[:, None]).astype(float)


Method: TypeAlias = Callable[[Views, tuple[int, int], np.random.Generator], Array]
# Pixels, embeddings and principal scores carry their signal in their scale, and other data does
# not. So the starts of one strategy take its methods in turn.
STRATEGIES: dict[str, list[Method]] = {
    "kmeans": [KMeans("standardized", 4, 10), KMeans("unscaled", 4, 10)],
    "whitened": [KMeans("whitened", 2, 3)],
    "k-means++": [KMeans("standardized", 1, 0), KMeans("unscaled", 1, 0)],
    "random-rows": [KMeans("whitened", 0, 0)],
    "random": [_at_random],
}


def pooled_variances(views: Views, k: int) -> Array:
    """The variances (d,) within the tightest of a few k-means partitions, the same for any rng."""
    rng, found = np.random.default_rng(0), []
    for method in STRATEGIES["kmeans"]:
        members = method(views, (1, k), rng)[0]
        residuals = (views.unscaled - views.means(members).T @ members) * views.observed
        found.append(residuals**2 @ views.weights / (views.observed @ views.weights))
    tightest: Array = min(found, key=lambda each: np.log(each + 1e-2 * views.scale.T**2).sum())
    return tightest
