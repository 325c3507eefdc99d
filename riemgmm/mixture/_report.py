"""Turn a finished search into the caller's mixture, result and warnings."""

import warnings

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data import table
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._job import Job
from riemgmm.mixture._result import ConvergenceWarning, DegeneracyWarning, FitResult, Start
from riemgmm.mixture._search.search import Optimum, Outcome
from riemgmm.mixture._search.workspace import Search
from riemgmm.optimize import StopReason


def build_result(job: Job, search: Search, outcome: Outcome, keep_order: bool) -> FitResult:
    """The result of a search, with components sorted by mean unless `keep_order` or labelled."""
    keep_order = keep_order or job.options.labels is not None
    data, model, best = job.data, search.model, outcome.best
    run, end, errors = best.descent
    means = end.parameters.means.reshape(model.k, -1)
    order = np.arange(model.k) if keep_order else np.lexsort(means.T[::-1])
    mixture = job.columns.as_mixture(end.parameters.take(order), model)
    log_likelihood = float(job.total(mixture, Scorer.logpdf))
    held, borrows = (flags[order] for flags in search.exact.degeneracy(end))
    has_constants = data.rows.columns is not None
    degenerate = held.any(1) | borrows | has_constants
    starts = [Start(best.strategy, log_likelihood, not degenerate.any(), True)]
    starts += [_finished(job, search, each) for each in outcome.optima if each is not best]
    for each in outcome.dropped:
        estimate = (each.log_likelihood + job.columns.log_density) * data.survey.total_weight
        starts.append(Start(each.strategy, estimate, each.sound and not has_constants, False))
    return FitResult(
        mixture=mixture,
        log_likelihood=log_likelihood,
        reason=outcome.interrupted or run.reason,
        history=run.history,
        history_errors=errors,
        n_iterations=outcome.steps,
        n_passes=job.progress.passes,
        n_parameters=model.n_parameters,
        n_observations=data.survey.total_weight,
        n_effective=data.survey.n_effective,
        degenerate=degenerate,
        degeneracy=describe_degeneracy(held, borrows, data),
        starts=tuple(starts),
        tol=job.settings(model).tol,
        _specification=job.specification(model),
        _floor=_floor_by_column(data, search.exact.floor.variances),
        _lowest=data.survey.lowest,
    )


def _floor_by_column(data: Dataset, variances: Array) -> Array:
    floor = np.empty(data.rows.width)
    floor[data.columns] = variances.ravel()
    return np.where(data.constant, np.nan, floor)


def is_sound(search: Search, optimum: Optimum) -> bool:
    """Whether the rows alone set every variance."""
    held, borrows = search.exact.degeneracy(optimum.descent.end)
    return not (held.any() or borrows.any()) and search.data.rows.columns is None


def _finished(job: Job, search: Search, optimum: Optimum) -> Start:
    mixture = job.columns.as_mixture(optimum.descent.end.parameters, search.model)
    log_likelihood = float(job.total(mixture, Scorer.logpdf))
    return Start(optimum.strategy, log_likelihood, is_sound(search, optimum), True)


def describe_degeneracy(held: Array, borrows: Array, data: Dataset) -> str:
    """In words: the columns (k, d) that the floor holds, and who borrows rows (k,)."""
    sentences = []
    if data.constant.any():
        where = table.describe_columns(np.flatnonzero(data.constant), data.names)
        sentences.append(f"X is constant in {where}, so no component has any spread there.")
    where = table.describe_columns(data.columns[held.any(0)], data.names)
    if held.any() and data.rows.notes.errors is not None:
        sentences.append(
            f"Components {np.flatnonzero(held.any(1)).tolist()} have no spread beyond the errors "
            f"along some direction in {where}, so the data's resolution or reg_covar sets that "
            "variance. If you did not expect that, check that the errors are not overstated."
        )
    elif held.any():
        sentences.append(
            f"Components {np.flatnonzero(held.any(1)).tolist()} collapsed in {where}: their rows "
            "are equal or linearly dependent there, so the data's resolution or reg_covar sets "
            "the variance. If you did not expect that, look for redundant or capped columns."
        )
    if borrows.any():
        sentences.append(
            f"Components {np.flatnonzero(borrows).tolist()} have too few rows for a covariance, "
            "so theirs are shrunk toward the pooled variances. Look for stray rows, or use fewer "
            "components or a simpler covariance type."
        )
    return " ".join(sentences)


def warn_about(result: FitResult, unconverged: type[Warning] = ConvergenceWarning) -> None:
    """Warn the caller of a public function about degeneracy, and about an unasked-for stop."""
    if result.degeneracy:
        warnings.warn(result.degeneracy, DegeneracyWarning, stacklevel=3)
    warn_unconverged(result.reason, result.n_iterations, unconverged, stacklevel=4)


def warn_unconverged(
    reason: StopReason, steps: int, category: type[Warning], stacklevel: int = 3
) -> None:
    """Warn of a stop that the caller did not ask for."""
    no_steps = reason is StopReason.MAX_ITERATIONS and not steps
    if not (reason.converged or no_steps or reason is StopReason.CALLBACK):
        limits = {StopReason.MAX_ITERATIONS: "max_iter", StopReason.MAX_TIME: "max_time"}
        remedy = limits.get(reason, "tol or reg_covar")
        message = f"The fit did not converge: {reason}. Raise {remedy}."
        warnings.warn(message, category, stacklevel=stacklevel)
