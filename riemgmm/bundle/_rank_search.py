"""Natural-gradient steps that use only the order of the values."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._search import Outcome, SearchGaussian
from riemgmm.bundle._stopping import Progress


def default_population(d: int) -> int:
    """4 + ⌊3 ln d⌋, and at least 6."""
    return max(6, 4 + int(3 * math.log(d)))


class RankSearch:
    """The natural gradient of E[u(F)], where the utility u depends only on a sample's rank.

    The whitened step is m = Σu⁺z and S = c·Σu(zzᵀ − I) + c₁(ppᵀ − I), with p a running mean of
    past m. The length of another running mean sets the overall size. The utilities, the running
    means and the rates follow CMA-ES. The variables' own scales are only d numbers to estimate,
    so they are learnt faster, which suits variables in different units.
    """

    _median = math.inf

    def __init__(self, gaussian: SearchGaussian, population: int) -> None:
        d = len(gaussian.mean)
        self.gaussian, self.population = gaussian, population
        utilities = np.log((population + 1) / 2 / np.arange(1, population + 1))
        good, bad = np.maximum(utilities, 0), np.minimum(utilities, 0)
        self.mean_weights = good / good.sum()
        selected = 1 / (self.mean_weights**2).sum()
        self.path_rate = 2 / ((d + 1.3) ** 2 + selected)
        self.sample_rate = min(
            1 - self.path_rate,
            2 * (selected + 1 / selected - 1.75) / ((d + 2) ** 2 + selected),
        )
        self.shape_weights = self.mean_weights - bad / bad.sum()
        self.diagonal_boost = max(0.0, min((d - 2) / 3, 0.5 / self.sample_rate - 1))
        self.size_memory = (selected + 2) / (d + selected + 3)
        self.shape_memory = (4 + selected / d) / (d + 4 + 2 * selected / d)
        self.damping = 1 + self.size_memory + 2 * max(0, math.sqrt((selected - 1) / (d + 1)) - 1)
        self._size_path, self._shape_path = np.zeros(d), np.zeros(d)
        self._progress = Progress(10 + 30 * d // population)
        self._correlation: tuple[Array, Array, Array] | None = None
        self.outcome: Outcome | None = None

    def propose(self, suggestion: Array | None = None) -> Array:
        """The next population (n, d). A `suggestion`, shortened if need be, is one of them."""
        self._draws = self.gaussian.draw(self.population)
        if suggestion is not None:
            z = self.gaussian.whiten(suggestion[None])[0]
            self._draws[0] = z * min(1.0, (math.sqrt(len(z)) + 2) / (np.linalg.norm(z) + 1e-300))
        return self.gaussian.box.clip(self.gaussian.points(self._draws))

    def update(self, points: Array, values: Array, measured: Array) -> None:
        """Learn from the `values` at the proposed points; bad points have the value +∞.

        Some may be a model's. Those that were `measured` alone decide when to stop.
        """
        gaussian = self.gaussian
        self.outcome = self._progress.record(measured, gaussian.gain_tolerance)
        values = self._with_penalty(points, values)
        if values.min() == values.max():
            # Nothing to rank: look further afield.
            gaussian.factor *= 1.5
            return
        weights = _by_rank(self.mean_weights, values)
        step = weights @ self._draws
        gaussian.mean = gaussian.points(step)
        normal_step = step / np.linalg.norm(weights)
        d = len(step)
        self._size_path = _blend(self._size_path, normal_step, self.size_memory)
        excess = np.linalg.norm(self._size_path) / (math.sqrt(d) * (1 - 1 / (4 * d))) - 1
        # While the size is far too small, the steps say nothing about the shape.
        steady = excess < 0.4 + 2 / (d + 1)
        self._shape_path = _blend(self._shape_path, steady * normal_step, self.shape_memory)
        self._reshape(_by_rank(self.shape_weights, values))
        growth = min(1.0, excess * self.size_memory / self.damping)
        gaussian.factor *= math.exp(-abs(growth) if self._has_risen(measured) else growth)
        if gaussian.is_negligible(gaussian.deviations):
            self.outcome = Outcome.POINT

    def _has_risen(self, values: Array) -> bool:
        """Whether clearly over half of a whole population is above the last one's median.

        A one-sided cost pushes the mean on however wide the search is, which asks for more width.
        """
        last, count = self._median, len(values)
        self._median = float(np.median(values)) if count == self.population else math.inf
        return bool(np.mean(values > last) > 0.5 + count**-0.5)

    def _with_penalty(self, points: Array, values: Array) -> Array:
        """Ranks that also count how far each draw was moved to bring it within the bounds."""
        outside = self.gaussian.points(self._draws) - points
        if not outside.any():
            return values
        ranks = _by_rank(np.linspace(0, 1, len(values)), values)
        penalised: Array = ranks + ((outside / self.gaussian.deviations) ** 2).mean(axis=1)
        return penalised

    def _reshape(self, weights: Array) -> None:
        """Apply S through its few nonzero eigenvalues, in O(d²) a sample."""
        # A long draw tends to rank badly for its length alone.
        weights = np.where(
            weights < 0, weights / np.maximum(1e-2, (self._draws**2).mean(axis=1)), weights
        )
        directions = np.vstack([self._draws, self._shape_path])
        rates = np.append(self.sample_rate * weights, self.path_rate)
        basis, triangle = np.linalg.qr(directions.T)
        changes, axes = np.linalg.eigh(triangle * rates @ triangle.T)
        logs = np.minimum(changes, 0) + np.log1p(np.maximum(changes, 0))
        units = self._unit_changes(directions, rates)
        self.gaussian.stretch(basis @ axes, logs)
        self.gaussian.factor *= np.exp(units - units.mean() - 0.5 * self.path_rate)[:, None]

    def _unit_changes(self, directions: Array, rates: Array) -> Array:
        """The step (d,) in each variable's log scale: its score over its Fisher information.

        With R the factor of the correlation matrix, those are (Rz)ᵢ(R⁻ᵀz)ᵢ − 1 and 1 + (RRᵀ)⁻¹ᵢᵢ.
        So the step fades as the variables become correlated.
        """
        count, d = directions.shape
        # R changes slowly, and inverting it this rarely keeps the cost at O(d²) a sample.
        if self._progress.rounds % (1 + d // (2 * count)) == 0 or self._correlation is None:
            root = self.gaussian.factor / self.gaussian.deviations[:, None]
            inverse = np.linalg.inv(root)
            self._correlation = root, inverse, 1 + (inverse**2).sum(axis=0)
        root, inverse, information = self._correlation
        scores = (directions @ root.T) * (directions @ inverse) - 1
        changes: Array = self.diagonal_boost * (rates @ scores) / information
        return changes


def _by_rank(weights: Array, values: Array) -> Array:
    """Each value's entry of `weights`, which run from best to worst; ties share equally."""
    ordered, totals = np.sort(values), np.append(0, np.cumsum(weights))
    first, last = ordered.searchsorted(values, "left"), ordered.searchsorted(values, "right")
    shares: Array = (totals[last] - totals[first]) / (last - first)
    return shares


def _blend(path: Array, step: Array, memory: float) -> Array:
    """A running mean, scaled to be standard normal if the steps are independent and so."""
    return (1 - memory) * path + math.sqrt(memory * (2 - memory)) * step
