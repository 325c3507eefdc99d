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
from riemgmm.mixture._information import Chart
from riemgmm.mixture._job import Job, open_job
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._mixture import Mixture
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
    """

    weights: Array
    means: Array
    covariances: Array
    method: str
    note: str = ""


def standard_errors(
    result: FitResult,
    X: Any,
    *,
    method: str = "information",
    sample_weight: Any = None,
    mean_manifold: Manifold[Array] | None = None,
    n_draws: int = 500,
    rng: Seed = None,
) -> StandardErrors:
    """The standard errors of a fit. Pass its own X, `sample_weight` and `mean_manifold`.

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
        mean_manifold=mean_manifold,
        progress=False,
        **recorded,
    )
    with open_job(X, mixture.n_components, kind, options) as job:
        search = job.search(kind, mixture.n_components)
        _check_same_fit(result, job, search)
        if method == "bootstrap":
            errors = _by_bootstrap(job, search, whole_number("n_draws", n_draws, 2), rng)
        else:
            errors = _by_information(job, search, method)
    if errors.note:
        warnings.warn(errors.note, DegeneracyWarning, stacklevel=2)
    return _in_order_of(mixture, job.init, errors)


def _check_same_fit(result: FitResult, job: Job, search: Search) -> None:
    found = float(job.total(job.init, Scorer.logpdf))
    if not math.isclose(found, result.log_likelihood, abs_tol=1e-8 * result.n_observations):
        raise ValueError(
            f"X has log-likelihood {found:.3f}, and the fit had {result.log_likelihood:.3f}. "
            "Pass the rows and the sample_weight that were fitted."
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
    return np.concatenate([mixture.weights, mixture.means, mixture._blocks], axis=None)


def _shaped(variances: Array, like: Mixture) -> tuple[Array, Array, Array]:
    """The square roots of `variances` from `_flat`, in the mixture's shapes."""
    k, d = like.means.shape
    weights, means, blocks = np.split(np.sqrt(np.maximum(variances, 0)), [k, k + k * d])
    return weights, means.reshape(k, d), like._kind.matrices(blocks.reshape(like._blocks.shape))


def _by_information(job: Job, search: Search, method: str) -> StandardErrors:
    model, survey, objective = search.model, job.data.survey, MixtureObjective(search.exact)
    point = objective.point(job.mixture_start(model))
    held, borrows = search.exact.degeneracy(found := objective.evaluate(point).found)
    if not model.n_parameters:
        return StandardErrors(*_shaped(0 * _flat(job.init), job.init), method)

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
    weights, means, covariances = _shaped(chart.variances(covariance / n, _flat), job.init)
    held = np.asarray(held.any(1))
    bounded = held | borrows
    means[bounded] = covariances[bounded] = np.nan
    return StandardErrors(weights, means, covariances, method, _note(held, borrows))


def _note(held: Array, borrows: Array) -> str:
    causes = {"are at the bound on a variance": held, "have too few rows for a covariance": borrows}
    found = [
        f"components {np.flatnonzero(mask).tolist()} {cause}"
        for cause, mask in causes.items()
        if mask.any()
    ]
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
    return StandardErrors(*_shaped(variances, job.init), "bootstrap")
