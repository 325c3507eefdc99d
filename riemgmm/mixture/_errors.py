"""Standard errors of a fitted mixture."""

import dataclasses
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import check_choice, whole_number
from riemgmm._pickling import Versioned
from riemgmm.manifolds import Manifold
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data import table
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._factor_mixture import FactorMixture
from riemgmm.mixture._fit import fit_quietly
from riemgmm.mixture._given import aligned
from riemgmm.mixture._information import Chart
from riemgmm.mixture._job import Job, open_job
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._options import Options
from riemgmm.mixture._resampling import local_rows
from riemgmm.mixture._result import DegeneracyWarning, FitResult, criterion_scale
from riemgmm.mixture._search.workspace import Search

# An eigenvalue of the information, a row and in whitened units, that is lost in its error.
SINGULAR = 1e-8


@dataclass(frozen=True, eq=False)
class StandardErrors(Versioned):
    """Those of a mixture's `weights` (k,), `means` (k, d) and `covariances` (k, d, d).

    An entry that the model fixes has 0. One that has no standard error is NaN, and `note` says why.
    `degrees_of_freedom` (k,) is there if they were fitted, and `background_weight` if there is one.
    """

    weights: Array
    means: Array
    covariances: Array
    method: str
    note: str = ""
    degrees_of_freedom: Array | None = None
    background_weight: float | None = None


def standard_errors(
    result: FitResult,
    X: Any,
    *,
    method: str = "information",
    sample_weight: Any = None,
    errors: Any = None,
    labels: Any = None,
    mean_manifold: Manifold[Array] | None = None,
    n_draws: int = 500,
    rng: Seed = None,
) -> StandardErrors:
    """The standard errors of a fit. Pass its own X, and its options that are named here.

    - "information": from the inverse of the observed information H, for a model that is right.
    - "sandwich": from H⁻¹(Σ sᵢsᵢᵀ)H⁻¹, for each row's score sᵢ. It holds for a wrong model too.
    - "bootstrap": the spread of `n_draws` fits to resampled rows, each started at the result.

    The first two do not hold for a degenerate component, whose errors are NaN, with a warning.
    """
    if not isinstance(result, FitResult):
        raise TypeError(f"result must come from fit, or be a selection's best; got {result!r:.60}.")
    check_choice("method", method, ("information", "sandwich", "bootstrap"))
    if isinstance(result.mixture, FactorMixture):
        raise ValueError(
            "Factor analysers have no standard errors here, as any rotation of their loadings "
            "fits as well. Use another covariance_type."
        )
    mixture, recorded = result.mixture, dict(result._specification)
    kind = COVARIANCE_TYPES[recorded.pop("covariance_type", mixture.covariance_type)]
    if isinstance(ridge := recorded.get("reg_covar"), dict) and not table.column_names(X):
        recorded["reg_covar"] = list(ridge.values())
    options = Options(
        init=mixture,
        sample_weight=sample_weight,
        errors=errors,
        labels=labels,
        background=_box_for(X, mixture),
        mean_manifold=mean_manifold,
        progress=False,
        **recorded,
    )
    with open_job(X, mixture.n_components, kind, options) as job:
        search = job.search(kind, mixture.n_components)
        _check_same_fit(result, job, search)
        if method == "bootstrap":
            found = _by_bootstrap(job, search, whole_number("n_draws", n_draws, 2), rng)
        else:
            found = _by_information(job, search, method)
    if found.note:
        warnings.warn(found.note, DegeneracyWarning, stacklevel=2)
    return _in_order_of(mixture, job.init, found)


def _box_for(X: Any, mixture: Mixture) -> Array | None:
    """The background's box, in the order of X's columns."""
    names = table.column_names(X)
    return (
        mixture.background_box
        if names is None
        else aligned(mixture, len(names), names).background_box
    )


def _check_same_fit(result: FitResult, job: Job, search: Search) -> None:
    found = float(job.total(job.init, Scorer.logpdf))
    if not math.isclose(found, result.log_likelihood, abs_tol=1e-8 * result.n_observations):
        raise ValueError(
            f"X has log-likelihood {found:.3f}, and the fit had {result.log_likelihood:.3f}. "
            "Pass the rows that were fitted, with any sample_weight, errors and labels."
        )
    if search.model.n_parameters != result.n_parameters:
        raise ValueError(
            f"The fit had {result.n_parameters} free parameters, not {search.model.n_parameters}. "
            "Pass its mean_manifold, or fit it again if it comes from an earlier release."
        )
    if not result.converged:
        raise ValueError(
            f"The fit has not converged ({result.reason}), so it has no errors. Let it finish."
        )


def _in_order_of(mixture: Mixture, aligned: Mixture, errors: StandardErrors) -> StandardErrors:
    """`errors`, with the columns in the mixture's order and not in a table's."""
    if not (names := mixture.column_names) or not (given := aligned.column_names):
        return errors
    at = np.array([given.index(name) for name in names])
    covariances = errors.covariances[:, at[:, None], at]
    return dataclasses.replace(errors, means=errors.means[:, at], covariances=covariances)


def _flat(mixture: Mixture) -> Array:
    degrees = np.nan_to_num(mixture.degrees_of_freedom, posinf=0)
    parts = mixture.weights, degrees, mixture.background_weight, mixture.means, mixture._blocks
    return np.concatenate(parts, axis=None)


def _shaped(variances: Array, like: Mixture, model: Model, method: str) -> StandardErrors:
    """The square roots of `variances` from `_flat`, in the mixture's shapes."""
    (k, d), roots = like.means.shape, np.sqrt(np.maximum(variances, 0))
    weights, degrees, rest, means, blocks = np.split(roots, np.cumsum([k, k, 1, k * d]))
    return StandardErrors(
        weights,
        means.reshape(k, d),
        like._kind.matrices(blocks.reshape(like._blocks.shape)),
        method,
        degrees_of_freedom=degrees if model.fit_degrees else None,
        background_weight=None if model.box is None else rest.item(),
    )


def _by_information(job: Job, search: Search, method: str) -> StandardErrors:
    model, survey, objective = search.model, job.data.survey, MixtureObjective(search.exact)
    point = objective.point(job.mixture_start(model))
    held, borrows = search.exact.degeneracy(found := objective.evaluate(point).found)
    if not model.n_parameters:
        return _shaped(0 * _flat(job.init), job.init, model, method)

    def mixture_at(point: Any) -> Mixture:
        return job.columns.as_mixture(objective.parameters(point), model)

    chart = Chart(objective, point, model.n_parameters, mixture_at)
    is_smooth = found.barrier.active is None and found.borrowed is None
    values, axes = np.linalg.eigh(chart.information(objective.has_hessian and is_smooth))
    if not values[0] > SINGULAR:
        raise ValueError(
            "The information is singular: the data do not determine every parameter, as when two "
            "components coincide or two columns are never seen together. Fit a smaller model."
        )
    covariance = (axes / values) @ axes.T
    if method == "sandwich":
        covariance = covariance @ chart.score_products(job.data.all_columns) @ covariance
        covariance /= survey.total_weight
    n = survey.total_weight * criterion_scale(survey.total_weight, survey.n_effective)
    errors = _shaped(chart.variances(covariance / n, _flat), job.init, model, method)
    held = np.asarray(held.any(1))
    errors.means[held | borrows] = errors.covariances[held | borrows] = np.nan
    causes = {"are at the bound on a variance": held, "have too few rows for a covariance": borrows}
    at_end: Array = (
        _at_an_end(point[2], chart, covariance / n) if model.n_extra else np.empty(0, bool)
    )
    if errors.degrees_of_freedom is not None:
        causes["have degrees of freedom at an end of their range"] = at_end[: model.k]
        errors.degrees_of_freedom[at_end[: model.k]] = np.nan
    found_causes = [
        f"components {np.flatnonzero(mask).tolist()} {cause}"
        for cause, mask in causes.items()
        if mask.any()
    ]
    if model.box is not None and at_end[-1]:
        errors = dataclasses.replace(errors, background_weight=math.nan)
        found_causes.append("the background's weight is 0")
    return dataclasses.replace(errors, note=_note(found_causes))


def _at_an_end(angles: Array, chart: Chart, covariance: Array) -> Array:
    """The mask of the `angles` that are within half their own error of an end of their range."""
    slopes = np.array(chart.basis)[:, -len(angles) :]
    near: Array = np.sin(2 * angles) ** 2 < (covariance @ slopes * slopes).sum(0)
    return near


def _note(found: list[str]) -> str:
    return (
        f"Some standard errors are NaN, as {' and '.join(found)}, where the likelihood is not at "
        "a maximum. Use method='bootstrap', or a simpler model."
    ) * bool(found)


def _by_bootstrap(job: Job, search: Search, n_draws: int, rng: Seed) -> StandardErrors:
    (X, weights), survey = local_rows(job, "The bootstrap"), job.data.survey
    n = round(survey.total_weight * criterion_scale(survey.total_weight, survey.n_effective))
    rng, centre, sums = np.random.default_rng(rng), _flat(job.init), np.zeros((2, 1))
    for _ in range(n_draws):
        counts = rng.multinomial(n, weights / weights.sum())
        options = dataclasses.replace(job.options, init=job.init, sample_weight=counts, rng=rng)
        offsets = _flat(fit_quietly(X, search.model.k, search.model.kind, options).mixture) - centre
        sums = sums + np.array([offsets, offsets**2])
    variances = (sums[1] - sums[0] ** 2 / n_draws) / (n_draws - 1)
    return _shaped(variances, job.init, search.model, "bootstrap")
