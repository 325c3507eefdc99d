"""Fit a run of models to one dataset, each from the one before."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np

from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._job import Job
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._report import as_mixture
from riemgmm.mixture._result import information_criteria
from riemgmm.mixture._search.halving import Entrant
from riemgmm.optimize import StopReason

SCREENING_TOL, SCREENING_STEPS = 0.03, 12


class Candidate:
    """One k and covariance type: at first only `screened`, to a loose tolerance."""

    def __init__(self, job: Job, kind: CovarianceType, k: int, smaller: Parameters | None) -> None:
        """`smaller` is a fit of this type with k − 1 components, if there is one."""
        self.job, self.search = job, job.search(kind, k)
        self.row: dict[str, Any] = {"k": k, "covariance_type": kind.name}
        self._strategy = job.init if isinstance(job.init, str) else None
        self.screened = True
        search, settings = self.search, job.settings(self.search)
        self._announce()
        if isinstance(job.init, Mixture) and k == job.init.n_components:
            entrants = [Entrant("given", job.mixture_start(search.model))]
        elif smaller is None:
            entrants = search.explorer.explore(job.options.n_init, self._strategy)
        else:
            grown = smaller.take([*range(k - 1), 0])
            grown.weights[-1] = 0
            count = search.explorer.effort(4e5, min(k - 1, 4), 2 * k)
            entrants = search.explorer.race.sprint(search.explorer.splits(grown, k - 1, count))
        tol, steps = max(settings.tol, SCREENING_TOL), min(settings.max_iter, SCREENING_STEPS)
        loose = dataclasses.replace(settings, tol=tol, max_iter=steps)
        self.outcome = search.best_of(entrants, loose)
        self._tabulate()

    @property
    def interrupted(self) -> bool:
        """Whether the callback stopped this fit."""
        return self.outcome.best.run.reason is StopReason.CALLBACK

    def interrupt(self) -> "Candidate":
        """This candidate, marked as stopped by the callback."""
        self.outcome = self.outcome._replace(best=self.outcome.best.stopped(StopReason.CALLBACK))
        return self

    def converge(self) -> None:
        """Race fresh starts against the screened fit, and finish the best."""
        search, options, best = self.search, self.job.options, self.outcome.best
        self._announce()
        own = Entrant(self.outcome.entrants[0].strategy, best.parameters)
        entrants = [dataclasses.replace(own)]
        if own.strategy != "given":
            entrants = search.explorer.explore(options.n_init, self._strategy, *entrants)
        self.outcome = search.best_of(entrants, self.job.settings(search))
        if self.outcome.best.rank < best.rank and not self.interrupted:  # The sample misled.
            self.outcome = search.best_of([own], self.job.settings(search))
        self.screened = False
        self._tabulate()

    def _announce(self) -> None:
        self.job.progress.stage = f"k={self.row['k']}, {self.row['covariance_type']}"

    def _tabulate(self) -> None:
        finish, data = self.outcome.best, self.job.data
        self.mixture = as_mixture(finish.found.parameters, self.search)
        totals = self.mixture._scorer.total(Scorer.logpdf_and_doubt, data.all_columns)
        log_likelihood, doubt = np.asarray(totals).tolist()
        n_parameters = self.search.model.n_parameters
        bic, aic = information_criteria(log_likelihood, n_parameters, data.survey.total_weight)
        self.row |= {
            "log_likelihood": log_likelihood,
            "n_parameters": n_parameters,
            "bic": bic,
            "aic": aic,
            "icl": bic + 2 * doubt,
            "sound": finish.sound and data.rows.columns is None,
            "converged": finish.run.converged and not self.screened,
        }


def sweep(job: Job, kinds: list[CovarianceType], sizes: list[int]) -> Iterator[Candidate]:
    """A screened candidate for each type and each of the rising `sizes`."""
    for kind in kinds:
        fits: dict[int, Parameters] = {}
        for k in sizes:
            candidate = Candidate(job, kind, k, fits.get(k - 1))
            yield candidate
            if candidate.interrupted:
                return
            fits = {k: candidate.outcome.best.found.parameters}
