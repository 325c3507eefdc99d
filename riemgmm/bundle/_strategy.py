"""Which search proposes the next points: the model while it works, and ranks otherwise."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._archive import Archive
from riemgmm.bundle._model_search import ModelSearch
from riemgmm.bundle._rank_search import RankSearch, default_population
from riemgmm.bundle._screening import Screening
from riemgmm.bundle._search import Outcome, SearchGaussian
from riemgmm.bundle._stopping import Confirmation

MAX_GROWTH = 1e40
# The model takes over again once its relative error is below this.
FAIR_FIT = 0.1
# A descent may yet gain this many times the height of its recent samples above its best.
LEEWAY = 5.0


class Strategy:
    """One descent from a starting Gaussian. Its first round is the mean and d + 1 samples.

    With `confirm`, a minimum that ranks find must pass a `Confirmation`. With a `population`, the
    model only screens the ranks, and takes no steps of its own.
    """

    # Whether any sample has been lower than the start, and the most that may be left to gain.
    has_moved, leeway = False, math.inf
    population = 0
    _screening: Screening | None = None
    _recent: tuple[float, ...] = ()

    def __init__(
        self,
        gaussian: SearchGaussian,
        use_model: bool,
        batch_size: int,
        confirm: bool,
        population: int = 0,
    ) -> None:
        d = len(gaussian.mean)
        self.gaussian, self.batch_size = gaussian, batch_size
        self.population = population
        self.archive = Archive(d) if use_model else None
        self.search: ModelSearch | RankSearch | None = None
        self.outcome: Outcome | None = None
        self._limit = min(1e150, MAX_GROWTH * max(1.0, float(gaussian.deviations.max())))
        self.best_point, self.best_value = gaussian.mean, math.inf
        self._failures, self._wait = 0, 0
        self._confirmation = Confirmation(gaussian) if confirm else None

    def propose(self) -> Array:
        """The next points to evaluate, (n, d)."""
        if isinstance(self.search, RankSearch) and self._screening:
            return self._screening.choose(self.search.propose(self._screening.suggestion()))
        if self.search:
            return self.search.propose()
        mean = self.gaussian.mean
        count = max(self.batch_size - 1, len(mean) + 1 if self.archive else 1)
        samples = self.gaussian.points(self.gaussian.draw(count))
        return np.vstack([mean, self.gaussian.box.reflect(samples)])

    def inform(self, points: Array, values: Array, is_fresh: bool) -> None:
        """Learn from points that were not proposed. A fresh descent starts at the best of them."""
        order = np.argsort(-values, kind="stable")  # The archive forgets the first ones first.
        if self.archive:
            self.archive.add(points[order], values[order])
        if values.min() < self.best_value:
            self.best_point, self.best_value = points[order[-1]], float(values.min())
            if is_fresh:
                self.gaussian.mean = self.best_point

    def update(self, points: Array, values: Array) -> None:
        """Learn from the `values` at the proposed points; bad points have the value +∞."""
        if values.min() < self.best_value:
            self.has_moved |= bool(self.search or values.argmin())
            self.best_point, self.best_value = points[values.argmin()], float(values.min())
        self._recent = (*self._recent[-4:], float(np.median(values)))
        self.leeway = LEEWAY * (max(self._recent) - self.best_value) if self.search else math.inf
        if self.archive:
            self.archive.add(points, values)
        if self.search is None:
            self._use_model()
        elif isinstance(self.search, ModelSearch):
            self.search.update(points, values)
        else:
            self._update_ranks(self.search, points, values)
        self.outcome = self.search.outcome if self.search else None
        if isinstance(self.search, ModelSearch) and self.search.has_failed:
            self.search.retreat()
            self.search = None
        elif self.outcome and self._confirmation and isinstance(self.search, RankSearch):
            self.outcome = self._confirmation.review(self.outcome, np.append(values, self._recent))
            if self.outcome is None:
                self.gaussian.mean, self.search = self.best_point, None
        if self.search is None:
            self._use_ranks()
        if not np.abs(self.gaussian.factor).max() < self._limit:
            self.outcome = Outcome.DIVERGED

    def _use_model(self) -> None:
        if self.archive and not self.population:
            self.gaussian.mean = self.best_point
            self.search = ModelSearch(self.gaussian, self.archive, self.best_value, self.batch_size)

    def _use_ranks(self) -> None:
        population = max(
            self.population, self.batch_size, default_population(len(self.gaussian.mean))
        )
        self.search = RankSearch(self.gaussian, population)
        if self.archive and self.batch_size < population:
            self._screening = Screening(self.archive, self.gaussian, self.batch_size)
        self._failures += 1
        self._postpone_model()

    def _postpone_model(self) -> None:
        """Each failure doubles the wait, which bounds the evaluations lost to a poor model."""
        if self.archive:
            self._wait = self.archive.fitted * 2 ** (self._failures - 1)

    def _update_ranks(self, search: RankSearch, points: Array, values: Array) -> None:
        if values.min() == values.max() > self.best_value and len(values) >= search.population:
            # Every sample is on a plateau or outside the domain: close in on a better point.
            self.gaussian.mean = self.best_point
            self.gaussian.factor *= 0.5
            if self.gaussian.is_negligible(self.gaussian.deviations):
                search.outcome = Outcome.POINT
            return
        try:
            if self._screening:
                search.update(self._screening.candidates, self._screening.complete(values), values)
            else:
                search.update(points, values, values)
        except np.linalg.LinAlgError:
            # The covariance is singular to working precision.
            search.outcome = Outcome.STAGNANT
        self._wait -= len(values)
        if self.archive and self._wait <= 0 and not search.outcome:
            self._postpone_model()
            model = self.archive.fit(self.gaussian)
            if model and 0 < model.misfit < FAIR_FIT:
                self._use_model()
