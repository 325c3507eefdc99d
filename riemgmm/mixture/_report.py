"""Turn a finished search into the caller's mixture, result and warnings."""

import warnings

import numpy as np

from riemgmm._arrays import Array, clear_of_rounding, identity
from riemgmm.mixture._covariance import BLOCK_AXIS, COVARIANCE_TYPES
from riemgmm.mixture._data import table
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._degeneracy import Diagnosis
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters
from riemgmm.mixture._result import ConvergenceWarning, DegeneracyWarning, FitResult, Start
from riemgmm.mixture._search.search import Outcome, Search
from riemgmm.optimize import StopReason


def as_mixture(parameters: Parameters, search: Search) -> Mixture:
    """`parameters` in the caller's columns, with held values exactly as they were given."""
    data, kind, held = search.data, search.model.kind, search.model.held
    weights, means = parameters.weights.copy(), parameters.means.reshape(search.model.k, -1).copy()
    blocks = clear_of_rounding(parameters.gaussians.covariance)
    if held is not None:
        weights[held.weights & (weights == SMALLEST_WEIGHT)] = 0
        blocks[held.covariances] = held.blocks[held.covariances]
    if len(data.columns) < (d := len(data.constant)):
        means, varying = np.tile(data.survey.lowest, (len(means), 1)), means
        means[:, data.columns] = varying
        g, e = kind.block_shape(d)
        blocks, varying = (
            np.tile(data.constant_variance * identity(e), (len(means), g, 1, 1)),
            blocks,
        )
        if kind.diagonal:
            blocks[:, data.columns] = varying
        else:
            blocks[..., data.columns[:, None], data.columns] = varying
        if kind.shared_axis == BLOCK_AXIS:
            kind = COVARIANCE_TYPES["diag"]
    return Mixture._from_blocks(weights, means, blocks, kind, data.names)


def build_result(outcome: Outcome, search: Search, keep_order: bool) -> FitResult:
    """The result of a search, with components sorted by mean unless `keep_order`."""
    finish = outcome.best
    data, found, k = search.data, finish.found, search.model.k
    means = found.parameters.means.reshape(k, -1)
    order = np.arange(k) if keep_order else np.lexsort(means.T[::-1])
    mixture = as_mixture(found.parameters.take(order), search)
    log_likelihood = float(mixture._scorer.total(Scorer.logpdf, data.all_columns))
    degenerate = found.degenerate[order] | (data.rows.columns is not None)
    starts = []
    for i, entrant in enumerate(outcome.entrants):
        latest = outcome.finishes.get(i, entrant)
        # Relative to the winner, so that it counts constant columns as the winner's does.
        behind = (finish.log_likelihood - latest.log_likelihood) * data.survey.total_weight
        sound = latest.sound and data.rows.columns is None
        starts.append(
            Start(entrant.strategy, log_likelihood - behind, sound, latest is not entrant)
        )
    return FitResult(
        mixture=mixture,
        log_likelihood=log_likelihood,
        reason=finish.run.reason,
        history=finish.run.history,
        n_passes=search.full.passes + search.passes_on_sample + 1,
        n_parameters=search.model.n_parameters,
        n_observations=data.survey.total_weight,
        degenerate=degenerate,
        degeneracy=_describe(found, order, data),
        starts=tuple(starts),
    )


def _describe(found: Diagnosis, order: Array, data: Dataset) -> str:
    sentences = []
    thin, columns = found.thin[order], found.collapse.columns[order]
    collapsed = (found.collapse.directions[order] > 0) & ~thin
    if data.constant.any():
        where = table.describe_columns(np.flatnonzero(data.constant), data.names)
        sentences.append(f"X is constant in {where}, so no component has any spread there.")
    if collapsed.any():
        where = table.describe_columns(data.columns[columns[collapsed].any(0)], data.names)
        sentences.append(
            f"Components {np.flatnonzero(collapsed).tolist()} collapsed in {where}: their rows "
            "are equal or linearly dependent there, so the floor sets the variance. Drop "
            "redundant columns, or raise reg_covar."
        )
    if thin.any():
        sentences.append(
            f"Components {np.flatnonzero(thin).tolist()} have too few distinct rows for a "
            "covariance, so theirs are shrunk toward the pooled variances. Look for stray rows, "
            "or use fewer components."
        )
    return " ".join(sentences)


def warn_about(result: FitResult, unconverged: type[Warning] = ConvergenceWarning) -> None:
    """Warn the caller of a public function about degeneracy, and about an unasked-for stop."""
    if result.degeneracy:
        warnings.warn(result.degeneracy, DegeneracyWarning, stacklevel=3)
    if not result.converged and result.reason is not StopReason.CALLBACK and result.n_iterations:
        remedy = "max_iter" if result.reason is StopReason.MAX_ITERATIONS else "tol or reg_covar"
        message = f"The fit did not converge: {result.reason}. Raise {remedy}."
        warnings.warn(message, unconverged, stacklevel=3)
