"""Fit a mixture of factor analysers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import whole_number
from riemgmm.mixture import _given as given
from riemgmm.mixture._columns import Columns
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._factor.analysers import Analysers
from riemgmm.mixture._factor.descent import FactorDescent, descend
from riemgmm.mixture._factor.search import Entrant, FactorSearch
from riemgmm.mixture._factor_mixture import FactorMixture
from riemgmm.mixture._job import Job, default_tolerance
from riemgmm.mixture._local.stepper import SOLVERS, Settings
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT
from riemgmm.mixture._report import describe_degeneracy
from riemgmm.mixture._result import FitResult, FitState, Start
from riemgmm.optimize import State, StopReason

# The noise's type. It gives a job its size limits, and a fit its floor.
NOISE = COVARIANCE_TYPES["diag"]
HEYWOOD = (
    " A noise variance also falls to its bound where the factors explain a column fully "
    "(a Heywood case); a lower rank may avoid that."
)


class _Optimum(NamedTuple):
    descent: FactorDescent
    start: Start
    held: Array
    borrows: Array


def fit_factors(job: Job, k: int, rank: int | None) -> FitResult:
    """k analysers of this `rank`, by default that of `init`. Open the job with the type `NOISE`."""
    options, data = job.options, job.data
    search = FactorSearch(job.workspace, k, _checked(job, rank), Floor.of(data, NOISE, job.ridge))
    tol = default_tolerance(search, data) if options.tol is None else options.tol
    raced = job.init is None or isinstance(job.init, str)
    optima: list[_Optimum] = []
    dropped: list[Entrant] = []
    steps, interrupted = 0, None
    for leader, *rest in _races(job, search) if raced else [[_given_start(job, search)]]:
        job.progress.stage = "all rows"
        settings = Settings(SOLVERS[options.solver], tol, options.max_iter - steps)
        optima.append(_finish(job, search, leader, settings))
        run, dropped = optima[-1].descent.run, dropped + rest
        steps += run.iterations
        if run.reason in (StopReason.CALLBACK, StopReason.MAX_TIME):
            interrupted = run.reason
            break
    best = optima[0]
    for later in optima[1:]:
        likelier = later.start.log_likelihood > best.start.log_likelihood
        best = later if likelier and later.descent.run.cost < best.descent.run.cost else best
    (run, end), has_constants = best.descent, bool(data.constant.any())
    order = np.lexsort(end.found.analysers.means.T[::-1]) if raced else np.arange(k)
    held, borrows = best.held[order], best.borrows[order]
    starts = [best.start, *(each.start for each in optima if each is not best)]
    for each in dropped:
        estimate = (each.value + job.columns.log_density) * data.survey.total_weight
        starts.append(Start(each.strategy, estimate, each.sound and not has_constants, False))
    return FitResult(
        mixture=_as_mixture(job.columns, end.found.analysers.take(order)),
        log_likelihood=best.start.log_likelihood,
        reason=interrupted or run.reason,
        history=run.history,
        history_errors=(0.0,) * len(run.history),
        n_iterations=steps,
        n_passes=job.progress.passes,
        n_parameters=search.n_parameters,
        n_observations=data.survey.total_weight,
        n_effective=data.survey.n_effective,
        degenerate=held.any(1) | borrows | has_constants,
        degeneracy=describe_degeneracy(held, borrows, data) + HEYWOOD * bool(held.any()),
        starts=tuple(starts),
        tol=tol,
    )


def _checked(job: Job, rank: int | None) -> int:
    """The rank, if the job is one that factor analysers can serve."""
    options, d = job.options, job.data.rows.d
    refused = options.beyond_gaussians + ["fixed"] * bool(given.fixed_names(options.fixed))
    if refused := refused + ["mean_manifold"] * (options.mean_manifold is not None):
        raise ValueError(f"Factor analysers cannot take {refused[0]}. Use another covariance_type.")
    if rank is None and isinstance(job.init, FactorMixture):
        rank = job.init.rank
    if rank is None:
        raise ValueError("covariance_type='factor' needs the number of factors. Pass rank=2, say.")
    if (rank := whole_number("rank", rank, 1)) >= d:
        raise ValueError(
            f"rank must be less than the {d} columns in which X varies; got {rank}. Lower it, or "
            "use covariance_type='full'."
        )
    return rank


def _races(job: Job, search: FactorSearch) -> Iterator[list[Entrant]]:
    """Each race is finished before the next is drawn, so more starts only add optima."""
    n_init, entrants = job.options.n_init, search.entrants(job.init)
    size = 1 if job.init and n_init else search.race_size
    for _ in range(0, n_init or 1, size):
        job.progress.stage = "starts"
        yield search.race(entrants, size)


def _given_start(job: Job, search: FactorSearch) -> Entrant:
    """Analysers of the same rank as they are; anything else through its memberships.

    Loadings whose columns are dependent have a lower rank, which no gradient would raise.
    """
    init, rows = job.varying_init, job.data.rows
    if (
        isinstance(init, FactorMixture)
        and init.rank == search.rank
        and init._analysers.has_full_rank
    ):
        weights, means, loadings, noise = init._analysers
        noise = np.maximum(noise, search.exact.least_noise)
        return Entrant("given", Analysers(weights + SMALLEST_WEIGHT, means, loadings, noise))
    if isinstance(init, Mixture):
        members: Any = partial(_responsibilities, init._scorer)
    else:
        members = given.memberships(init, rows.n, search.k)
    return Entrant("given", search.settle(replace(search.exact, rows=rows), members))


def _responsibilities(scorer: Scorer, block: Block) -> Array:
    return scorer.responsibilities(block).T


def _finish(job: Job, search: FactorSearch, entrant: Entrant, settings: Settings) -> _Optimum:
    callback = job.options.callback

    def report(state: State[Any], analysers: Analysers) -> bool | None:
        assert callback is not None
        build = partial(_as_mixture, job.columns, analysers)
        return callback(FitState(state.iteration, state.cost, state.gradient_norm, build))

    descent = descend(search.exact, entrant.analysers, settings, report if callback else None)
    found, held = descent.end.found, descent.end.held
    borrows = found.borrowed.noticeable if found.borrowed else np.zeros(search.k, bool)
    log_likelihood = float(job.total(_as_mixture(job.columns, found.analysers), Scorer.logpdf))
    sound = not (held.any() or borrows.any() or job.data.constant.any())
    return _Optimum(descent, Start(entrant.strategy, log_likelihood, sound, True), held, borrows)


def _as_mixture(columns: Columns, analysers: Analysers) -> FactorMixture:
    """`analysers` in all the caller's columns, with their factors in a standard rotation."""
    k, _, q = analysers.loadings.shape
    means, noise = np.tile(columns.values, (k, 1)), np.tile(columns.variances, (k, 1))
    loadings = np.zeros((*means.shape, q))
    means[:, columns.varying], noise[:, columns.varying] = analysers.means, analysers.noise
    loadings[:, columns.varying] = analysers.unrotated_loadings
    return FactorMixture._of(Analysers(analysers.weights, means, loadings, noise), columns.names)
