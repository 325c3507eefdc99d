"""Which search proposes the next points: the model while it works, and ranks otherwise."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._archive import Archive
from riemgmm.bundle._model_search import GOOD_FIT, ModelSearch
from riemgmm.bundle._rank_search import RankSearch, default_population
from riemgmm.bundle._search import Outcome, SearchGaussian
from riemgmm.bundle._stopping import Confirmation

MAX_GROWTH = 1e40


class Strategy:
    """One descent from a starting Gaussian. Its first round is the mean and d + 1 samples.

    With `confirm`, a minimum that ranks find must pass a `Confirmation`.
    """

    def __init__(
        self, gaussian: SearchGaussian, use_model: bool, batch_size: int, confirm: bool
    ) -> None:
        d = len(gaussian.mean)
        self.gaussian, self.batch_size = gaussian, batch_size
        self.archive = Archive(d) if use_model else None
        self.search: ModelSearch | RankSearch | None = None
        self.outcome: Outcome | None = None
        self._limit = min(1e150, MAX_GROWTH * max(1.0, float(gaussian.deviations.max())))
        self._best_point, self._best_value = gaussian.mean, math.inf
        self._failures, self._wait = 0, 0
        self._confirmation = Confirmation(gaussian) if confirm else None

    def propose(self) -> Array:
        """The next points to evaluate, (n, d)."""
        if self.search:
            return self.search.propose()
        mean = self.gaussian.mean
        count = max(self.batch_size - 1, len(mean) + 1 if self.archive else 1)
        return np.vstack([mean, self.gaussian.points(self.gaussian.draw(count))])

    def update(self, points: Array, values: Array) -> None:
        """Learn from the `values` at the proposed points; bad points have the value +∞."""
        if values.min() < self._best_value:
            self._best_point, self._best_value = points[values.argmin()], float(values.min())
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
            self.outcome = self._confirmation.review(self.outcome, values)
            if self.outcome is None:
                self.gaussian.mean, self.search = self._best_point, None
        if self.search is None:
            self._use_ranks()
        if not np.abs(self.gaussian.factor).max() < self._limit:
            self.outcome = Outcome.DIVERGED

    def _use_model(self) -> None:
        if self.archive:
            self.gaussian.mean = self._best_point
            self.search = ModelSearch(
                self.gaussian, self.archive, self._best_value, self.batch_size
            )

    def _use_ranks(self) -> None:
        population = max(self.batch_size, default_population(len(self.gaussian.mean)))
        self.search = RankSearch(self.gaussian, population)
        self._failures += 1
        self._postpone_model()

    def _postpone_model(self) -> None:
        """Each failure doubles the wait, which bounds the evaluations lost to a poor model."""
        if self.archive:
            self._wait = self.archive.fitted * 2 ** (self._failures - 1)

    def _update_ranks(self, search: RankSearch, points: Array, values: Array) -> None:
        if values.min() == values.max() > self._best_value:
            # Every sample is on a plateau or outside the domain: close in on a better point.
            self.gaussian.mean = self._best_point
            self.gaussian.factor *= 0.5
            if self.gaussian.is_negligible(self.gaussian.deviations):
                search.outcome = Outcome.POINT
            return
        try:
            search.update(points, values)
        except np.linalg.LinAlgError:
            # The covariance is singular to working precision.
            search.outcome = Outcome.STAGNANT
        self._wait -= len(values)
        if self.archive and self._wait <= 0 and not search.outcome:
            self._postpone_model()
            model = self.archive.fit(self.gaussian)
            if model and 0 < model.misfit < GOOD_FIT:
                self._use_model()
