"""Fit a run of models to one dataset, each from the one before."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._job import CELLS_PER_PARAMETER, Job
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._report import is_sound
from riemgmm.mixture._result import criterion_scale, information_criteria
from riemgmm.mixture._search.halving import Candidate, advance
from riemgmm.mixture._search.search import find_optima, finish
from riemgmm.mixture._search.split_merge import splits

SCREENING_TOL, SCREENING_STEPS = 0.03, 12


def small_sample_penalty(p: int, cells: float) -> float:
    """Half of Hurvich and Tsai's correction to AIC, faded out as the cells become plenty."""
    lack = max(1 - cells / (CELLS_PER_PARAMETER * p), 0) if p else 0
    return lack * p * (p + 1) / (cells - p - 1) if cells > p + 1 else math.inf


class ModelFit:
    """One k and covariance type: at first only `screened`, to a loose tolerance."""

    def __init__(self, job: Job, kind: CovarianceType, k: int, smaller: Parameters | None) -> None:
        """`smaller` is a fit of this type with k − 1 components, if there is one."""
        self.job, self.search = job, job.search(kind, k)
        self.row: dict[str, Any] = {"k": k, "covariance_type": kind.name}
        self._strategy = job.init if isinstance(job.init, str) else None
        self.screened = True
        search, settings = self.search, job.settings(self.search.model)
        tol, steps = max(settings.tol, SCREENING_TOL), min(settings.max_iter, SCREENING_STEPS)
        loose = dataclasses.replace(settings, tol=tol, max_iter=steps)
        self._announce()
        if isinstance(job.init, Mixture) and k == job.init.n_components:
            given = Candidate("given", job.mixture_start(search.model))
            self.outcome = finish(search, loose, [given])
        elif smaller is None:
            self.outcome = find_optima(search, loose, None, self._strategy)
        else:
            grown = smaller.take([*range(k - 1), 0])
            grown.weights[-1] = 0
            halves = splits(search, grown, k - 1, search.effort(4e5, min(k - 1, 4), 2 * k))
            self.outcome = finish(search, loose, advance(search.sample, halves))
        self._tabulate()

    @property
    def parameters(self) -> Parameters:
        """Those of the best optimum."""
        return self.outcome.best.descent.end.parameters

    def converge(self) -> None:
        """Race fresh starts against the screened fit, and finish the best."""
        search, screen = self.search, self.outcome.best
        own, settings = Candidate(screen.strategy, self.parameters), self.job.settings(search.model)
        self._announce()
        if own.strategy == "given":
            self.outcome = finish(search, settings, [own])
        else:
            self.outcome = find_optima(
                search, settings, self.job.options.n_init, self._strategy, own
            )
            if screen.beats(self.outcome.best) and not self.outcome.interrupted:
                self.outcome = finish(search, settings, [own], self.outcome)  # The sample misled.
        self.screened = False
        self._tabulate()

    def _announce(self) -> None:
        self.job.progress.subject = f"k={self.row['k']}, {self.row['covariance_type']}"

    def _tabulate(self) -> None:
        best, model, survey = self.outcome.best, self.search.model, self.job.data.survey
        self.mixture = self.job.columns.as_mixture(self.parameters, model)
        log_likelihood, doubt = self.job.total(self.mixture, Scorer.logpdf_and_doubt).tolist()
        counts = survey.total_weight, survey.n_effective
        bic, aic = information_criteria(log_likelihood, model.n_parameters, *counts)
        scale = criterion_scale(*counts)
        cells = self.job.data.n_counted * float(self.job.data.observed_shares.mean()) * model.d
        end = best.descent.end
        overlap = end.moments.counts @ self.search.exact.floor.overlap(end.densities.whiteners)
        penalty = end.log_likelihood - end.value + overlap
        self.row |= {
            "log_likelihood": log_likelihood,
            "penalty": float(penalty) * scale * survey.total_weight
            + small_sample_penalty(model.n_parameters, cells),
            "n_parameters": model.n_parameters,
            "bic": bic,
            "aic": aic,
            "icl": bic + 2 * scale * doubt,
            "sound": is_sound(self.search, best),
            "converged": best.descent.run.converged and not self.screened,
        }


def sweep(job: Job, kinds: list[CovarianceType], sizes: list[int]) -> Iterator[ModelFit]:
    """A screened fit for each type and each of the rising `sizes`."""
    for kind in kinds:
        fits: dict[int, Parameters] = {}
        for k in sizes:
            fit = ModelFit(job, kind, k, fits.get(k - 1))
            yield fit
            if fit.outcome.interrupted:
                return
            fits = {k: fit.parameters}
