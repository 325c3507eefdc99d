"""Fit many models to one dataset. Each starts from the others' optima, as well as afresh."""

import dataclasses
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from riemgmm.mixture._covariance import COVARIANCE_TYPES, PLAIN_TYPES, CovarianceType
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._job import CELLS_PER_PARAMETER, Job
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._report import is_sound
from riemgmm.mixture._result import criterion_scale, information_criteria
from riemgmm.mixture._search.halving import Candidate, advance
from riemgmm.mixture._search.search import find_optima, finish
from riemgmm.mixture._search.split_merge import splits
from riemgmm.mixture._search.starts import draw_starts

# A screening is tighter, the cheaper its passes: this tolerance for each multiplication in one.
SCREENING_RATE, SCREENING_TOLS, SCREENING_STEPS = 1e-11, (1e-4, 0.03), 50
# The multiplications in a pass that each of three sources of starts may take, and in a screening.
BUDGET, SCREENING_BUDGET = 6e6, 2e6
# So many of the best starts take so many EM steps, in turn.
LONG_RACE, SHORT_RACE = ((None, 4), (5, 5), (2, 6)), ((None, 4), (2, 3))
# Every candidate is converged on data of up to this many rows, and of rows × columns².
MOST_ROWS, MOST_WORK = 4500, 2**22


def small_sample_penalty(p: int, cells: float) -> float:
    """Half of Hurvich and Tsai's correction to AIC, faded out as the cells become plenty."""
    lack = max(1 - cells / (CELLS_PER_PARAMETER * p), 0) if p else 0
    return lack * p * (p + 1) / (cells - p - 1) if cells > p + 1 else math.inf


def scores(job: Job, mixture: Mixture, p: int, penalty: float) -> dict[str, Any]:
    """A table's figures for a mixture of p parameters, whose fit had this `penalty` a row."""
    data, counts = job.data, (job.data.survey.total_weight, job.data.survey.n_effective)
    log_likelihood, doubt = job.total(mixture, Scorer.logpdf_and_doubt).tolist()
    bic, aic = information_criteria(log_likelihood, p, *counts)
    scale, cells = (
        criterion_scale(*counts),
        data.n_counted * data.observed_shares.mean() * data.rows.d,
    )
    return {
        "log_likelihood": log_likelihood,
        "penalty": penalty * scale * counts[0] + small_sample_penalty(p, float(cells)),
        "n_parameters": p,
        "bic": bic,
        "aic": aic,
        "icl": bic + 2 * scale * doubt,
    }


def is_small(job: Job) -> bool:
    """Whether every candidate can be converged."""
    n = job.data.survey.n_rows
    return n <= MOST_ROWS and n * job.data.rows.d**2 <= MOST_WORK


class _Lead(NamedTuple):
    """A start, and the type of its covariances."""

    kind: CovarianceType
    candidate: Candidate


class ModelFit:
    """One k and covariance type. It is `screened` if only fitted to a loose tolerance."""

    def __init__(self, job: Job, kind: CovarianceType, k: int) -> None:
        self.job, self.kind, self.search = job, kind, job.search(kind, k)
        self.row: dict[str, Any] = {"k": k, "covariance_type": kind.name, "model": kind.letters}
        self.screened, self.raced = True, False
        self.leaders: list[Candidate] = []

    @property
    def parameters(self) -> Parameters:
        """Those of the best optimum."""
        return self.outcome.best.descent.end.parameters

    def splits_of(self, others: list["ModelFit"], budget: float) -> list[_Lead]:
        """Starts from this type's fit with one component fewer, if that is among the `others`."""
        k, d = self.row["k"], self.job.data.rows.width
        for other in others:
            same = other.kind.coinciding(k - 1, d) == self.kind.coinciding(k - 1, d)
            if same and other.row["k"] == k - 1:
                grown = other.parameters.take([*range(k - 1), 0])
                grown.weights[-1] = 0
                grown = self.search.model.adopt(grown, other.kind)
                halves = splits(self.search, grown, k - 1, self.search.effort(budget, 3, 2 * k))
                return [_Lead(self.kind, each) for each in halves]
        return []

    def race(self, leads: list[_Lead], schedule: Iterable[tuple[int | None, int]]) -> None:
        """Let `leads` challenge the leader."""
        self._announce()
        adopt, field = self.search.model.adopt, self.leaders[:1]
        field += [Candidate(each.strategy, adopt(each.parameters, kind)) for kind, each in leads]
        for count, steps in schedule:
            field = advance(self.search.sample, field[:count], steps=steps)
        self.leaders = field

    def descend(self, converge: bool) -> None:
        """Take the leader to its optimum on all rows, or only near it."""
        settings = self.job.settings(self.search.model)
        if not converge:
            work = self.job.data.survey.n_rows * self.search.model.n_parameters
            tol = max(settings.tol, float(np.clip(SCREENING_RATE * work, *SCREENING_TOLS)))
            steps = min(settings.max_iter, SCREENING_STEPS)
            settings = dataclasses.replace(settings, tol=tol, max_iter=steps)
        self.outcome, self.screened = finish(self.search, settings, self.leaders), not converge
        self._tabulate()

    def refit(self) -> None:
        """Race fresh starts against the fit so far, as `fit` would, and finish the best."""
        search, before, init = self.search, self.outcome.best, self.job.init
        own, settings = Candidate(before.strategy, self.parameters), self.job.settings(search.model)
        self._announce()
        if own.strategy == "given":
            self.outcome = finish(search, settings, [own])
        else:
            strategy = init if isinstance(init, str) else None
            self.outcome = find_optima(search, settings, self.job.options.n_init, strategy, own)
            if before.beats(self.outcome.best) and not self.outcome.interrupted:
                self.outcome = finish(search, settings, [own], self.outcome)  # The sample misled.
        self.screened, self.raced = False, True
        self._tabulate()

    def _announce(self) -> None:
        self.job.progress.subject = f"k={self.row['k']}, {self.row['covariance_type']}"

    def _tabulate(self) -> None:
        best, model = self.outcome.best, self.search.model
        self.mixture, end = self.job.columns.as_mixture(self.parameters, model), best.descent.end
        overlap = end.moments.counts @ self.search.exact.floor.overlap(end.densities.whiteners)
        penalty = float(end.log_likelihood - end.value + overlap)
        self.row |= scores(self.job, self.mixture, model.n_parameters, penalty) | {
            "sound": is_sound(self.search, best),
            "converged": best.descent.run.converged and not self.screened,
            "screened": self.screened,
        }


def distinct_models(kinds: list[CovarianceType], k: int, d: int) -> list[CovarianceType]:
    """One of each set of `kinds` that are the same model, by a plain name if there is one."""
    by_preference = [*(kind for kind in PLAIN_TYPES.values() if kind in kinds), *kinds]
    chosen = {kind.coinciding(k, d): kind for kind in reversed(by_preference)}
    return [kind for kind in kinds if kind in chosen.values()]


def sweep(
    job: Job, kinds: list[CovarianceType], sizes: list[int], converge: bool
) -> Iterator[ModelFit]:
    """A fit for each of the rising `sizes` and each type: converged, or else screened."""
    smaller: list[ModelFit] = []
    for k in sizes:
        fits = [ModelFit(job, kind, k) for kind in distinct_models(kinds, k, job.data.rows.width)]
        if isinstance(job.init, Mixture) and k == job.init.n_components:
            for fit in fits:
                fit.leaders = [Candidate("given", job.mixture_start(fit.search.model))]
        else:
            _race_together(job, fits, smaller, converge)
        for fit in fits:
            fit.descend(converge)
            yield fit
            if fit.outcome.interrupted:
                return
        smaller = fits


def _race_together(job: Job, fits: list[ModelFit], smaller: list[ModelFit], thorough: bool) -> None:
    """Each type tries fresh starts, splits of its smaller fit, and the leaders of other types.

    Those are of the simpler types, and then, if `thorough`, of the richer ones.
    """
    k, strategy = fits[0].row["k"], job.init if isinstance(job.init, str) else None
    widest = max((fit.kind for fit in fits), key=lambda kind: kind.block_shape(2)[1])
    free = job.search(COVARIANCE_TYPES[widest.unconstrained], k)
    budget, race = (BUDGET, LONG_RACE) if thorough else (SCREENING_BUDGET, SHORT_RACE)
    count = 1 if free.model.has_one_optimum else free.effort(budget, 3, 13)
    fresh = [_Lead(free.model.kind, each) for each in draw_starts(free, count, strategy, 0)]
    leads: list[_Lead] = []
    for fit in fits:
        fit.race(fresh + leads[-count:] + fit.splits_of(smaller, budget), race)
        leads.append(_Lead(fit.kind, fit.leaders[0]))
    for i, fit in enumerate(fits[:-1] if thorough and k > 1 else ()):
        fit.race(leads[i + 1 :][:count], SHORT_RACE)
