"""Partitions of the sample, many at once along a leading axis."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from riemgmm._arrays import Array, cholesky, identity, invert_lower
from riemgmm._caching import cached_property
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._estep.kernel import hold_labels
from riemgmm.mixture._search.clutter import by_density

LARGEST_WHITENED = 512
# Standardised values are clipped at this many deviations.
REACH = 3
NEARLY_BEST = 0.9
THREADED_FROM = 2**22


class Views:
    """The sample as points (d, m) in three frames. A missing cell is at its column's median.

    Rescaling inflates the rare values of sparse or heavy-tailed columns, and k-means would then
    spend its centres on them. So the two frames that ignore the units pull such rows in. It
    also makes any flag look like two clusters, so they fade a column as its values tie more often.
    """

    def __init__(self, data: Dataset) -> None:
        self.weights, self._workers = np.asarray(data.sample.weights), data.workers
        self.notes = data.sample.notes
        low, self.centre, high = data.resolution.quantiles[..., None]
        self.unscaled: Array = np.subtract(data.sample.X.T, self.centre, order="C")
        self.observed = ~np.isnan(self.unscaled) if data.survey.has_missing else None
        if self.observed is not None:
            self.unscaled[~self.observed] = 0
        # Clipping keeps a stray value from flattening its column.
        self._clipped = self.unscaled.clip(low - self.centre, high - self.centre)
        self._clipped -= (self._clipped @ self.weights)[:, None]
        least = np.maximum(data.resolution.scale, data.resolution.steps(data.n_sampled))
        self.scale = np.maximum(np.sqrt(self._clipped**2 @ self.weights), least / 2)[:, None]
        fading = np.maximum(1 - data.resolution.collisions, 1e-3) ** 4
        self._fading = (fading / fading.max())[:, None]
        self.standardized: Array = self.unscaled / self.scale
        self.standardized.clip(-REACH, REACH, out=self.standardized)
        self.standardized *= self._fading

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

    @cached_property
    def _isolation(self) -> Array:
        """The share of the weight that lies in denser places than each row, shape (m,)."""
        order, shares = (
            by_density((self.unscaled / self.scale).T, self.weights),
            np.empty(len(self.weights)),
        )
        shares[order] = self.weights[order].cumsum() - self.weights[order]
        return shares

    def densest(self, share: float) -> "Views":
        """The same, but only this `share` in the densest places, and labelled rows, have weight."""
        kept = self._isolation < share
        if self.notes.labels is not None:
            kept |= ~self.notes.is_unlabelled
        views = copy.copy(self)
        views.weights = np.where(kept, self.weights, 0) / self.weights[kept].sum()
        return views

    def seed_chances(self, k: int) -> Array:
        """The weights (k, m) by which seeds are drawn: of a component's labelled rows, if any."""
        chances = np.broadcast_to(self.weights, (k, len(self.weights)))
        if self.notes.labels is None:
            return chances
        own = self.notes.possible(k) & ~self.notes.is_unlabelled
        return np.where(own.any(1, keepdims=True), own * chances, chances)

    def partitions(self, jobs: Sequence["Request"], k: int) -> Iterator[Array]:
        """For each (method, count, seed), that many partitions into k cells: (count, k, m)."""

        def draw(job: Request) -> Array:
            return job[0](self, (job[1], k), np.random.default_rng(job[2]))

        threaded = k * self.unscaled.size > THREADED_FROM
        return self._workers.map(draw, jobs) if threaded else map(draw, jobs)

    def means(self, members: Array) -> Array:
        """The means (..., k, d) of the `unscaled` cells in memberships (..., k, m)."""
        weighted = members * self.weights
        sizes = (
            weighted.sum(-1, keepdims=True) if self.observed is None else weighted @ self.observed.T
        )
        means: Array = weighted @ self.unscaled.T / np.maximum(sizes, 1e-300)
        return means


def _seeds(
    extended: Array,
    weights: Array,
    shape: tuple[int, int],
    trials: int,
    rng: np.random.Generator,
    chances: Array,
) -> Array:
    """k-means++ (Arthur & Vassilvitskii 2007), keeping the best of `trials`: indices (s, k).

    Seed j is drawn by `chances[j]`, shape (m,), times the squared distance to the nearest seed.
    """
    # ‖x − c‖² as one product; shrunken norms put a point at distance 0 from itself.
    norms = np.einsum("dm,dm->m", extended[:-1], extended[:-1]) * (1 - 1e-14)
    starts, k = shape
    seeds, each = np.empty(shape, int), np.arange(starts)
    nearest = np.full((starts, len(weights)), np.inf)
    for j in range(k):
        cumulative = (nearest * chances[j] if j else np.tile(chances[0], (starts, 1))).cumsum(1)
        marks = rng.random((starts, trials if j else 1)) * cumulative[:, -1:]
        drawn = np.array(list(map(np.searchsorted, cumulative, marks)))
        centres = -2 * extended.T[drawn.ravel()]
        centres[:, -1] = norms[drawn.ravel()]
        distances = (centres @ extended + norms).reshape(*drawn.shape, -1)
        distances = np.minimum(distances, nearest[:, None], out=distances).clip(0, np.inf)
        best = (distances @ weights).argmin(1)
        seeds[:, j], nearest = drawn[each, best], distances[each, best]
    return seeds


def _lloyd(extended: Array, weights: Array, seeds: Array, iterations: int, notes: Notes) -> Array:
    """Memberships (s, k, m) after that many k-means steps from the rows `seeds` (s, k)."""
    points, weighted = extended[:-1], np.multiply(extended.T, weights[:, None], order="C")
    centres = extended.T[seeds]
    sums: Array = np.empty(0)
    for remaining in range(iterations, -1, -1):
        centres[..., -1] = -0.5 * np.vecdot(centres[..., :-1], centres[..., :-1])
        members: Array = (centres.reshape(seeds.size, -1) @ extended).reshape(*seeds.shape, -1)
        hold_labels(members, notes)
        np.equal(members, members.max(1, keepdims=True), out=members)
        sums, before = (members.reshape(seeds.size, -1) @ weighted).reshape(centres.shape), sums
        if np.array_equal(sums, before):
            break
        if remaining:
            np.divide(sums, sums[..., -1:], out=centres, where=sums[..., -1:] > 0)
    members /= members.sum(1, keepdims=True)  # Rounded values can be equally near two centres.
    if iterations:
        # A partition that cuts through noise would let EM drift to any tied values, so the best
        # takes its place. That is judged by the sum of squares between the cells.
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
        weights = views.weights
        points = np.vstack([getattr(views, self.view), np.ones_like(weights)])
        if self.trials:
            seeds = _seeds(points, weights, shape, self.trials, rng, views.seed_chances(shape[1]))
        else:
            arrivals = rng.exponential(size=(shape[0], len(weights))) / weights
            seeds = arrivals.argsort(1)[:, np.arange(shape[1]) % len(weights)]
        return _lloyd(points, weights, seeds, self.iterations, views.notes)


def _at_random(views: Views, shape: tuple[int, int], rng: np.random.Generator) -> Array:
    starts, k = shape
    labels = rng.integers(k, size=(starts, 1, len(views.weights)))
    return np.equal(labels, np.arange(k)[:, None]).astype(float)


Method: TypeAlias = Callable[[Views, tuple[int, int], np.random.Generator], Array]
Request: TypeAlias = tuple[Method, int, int]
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
    found = []
    for (members,) in views.partitions([(method, 1, 0) for method in STRATEGIES["kmeans"]], k):
        squares = (views.unscaled - views.means(members).T @ members) ** 2
        seen = 1 if views.observed is None else views.observed
        found.append(np.average(squares, 1, np.broadcast_to(seen * views.weights, squares.shape)))
    tightest: Array = min(found, key=lambda each: np.log(each + 1e-2 * views.scale.T**2).sum())
    return tightest
