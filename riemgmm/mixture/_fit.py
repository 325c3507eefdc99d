"""Fit one mixture."""

import dataclasses
from collections.abc import Callable
from typing import Any

from riemgmm._arrays import Array, Seed
from riemgmm._checks import check_choice, whole_number
from riemgmm.manifolds import Manifold
from riemgmm.mixture import _given as given
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import device, frames, table
from riemgmm.mixture._factor_fit import NOISE, fit_factors
from riemgmm.mixture._job import Job, open_job
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import build_result, warn_about
from riemgmm.mixture._result import FitResult, FitState
from riemgmm.mixture._search.halving import Candidate
from riemgmm.mixture._search.search import find_optima, finish
from riemgmm.mixture._search.workspace import Search


def fit(
    X: Any,
    k: int,
    *,
    covariance_type: str | None = None,
    rank: int | None = None,
    solver: str = Options.solver,
    init: Any = None,
    n_init: int | None = None,
    sample_weight: Any = None,
    degrees_of_freedom: float | str | None = None,
    background: Any = None,
    errors: Any = None,
    labels: Any = None,
    reg_covar: Any = None,
    fixed: given.FixedOption = None,
    mean_manifold: Manifold[Array] | None = None,
    tol: float | None = None,
    max_iter: int = Options.max_iter,
    max_time: float | None = None,
    callback: Callable[[FitState], bool | None] | None = None,
    progress: bool | None = None,
    n_threads: int | None = None,
    rng: Seed = None,
) -> FitResult:
    """Fit k Gaussians to the rows of X by maximum likelihood.

    X is (n, d), or (n,) for one column: an array, list, DataFrame, memory map, Dask collection, or
    an array on a GPU, where it stays. NaN cells are missing at random.

    - `covariance_type`: "full", "tied", "diag", "spherical", one of mclust's 14 names such as
      "VEV", or "factor". By default that of a `Mixture` given as `init`, or else "full".
    - `rank`: with `covariance_type="factor"`, the number of factors q in Σ = ΛΛᵀ + Ψ. The mixture
      is then a `FactorMixture`.
    - `solver`: "lbfgs", "rcg", "rgd", "trust-regions" or "em".
    - `init`: by default, varied starts race. A `Mixture`, labels (n,) or responsibilities (n, k)
      are the only start, and keep their order. "kmeans", "whitened", "k-means++", "random-rows"
      or "random" races starts of that kind alone.
    - `n_init`: the least number of starts. They come in races of 2 on huge models to 40 on small
      ones, and by default there is one race. With a named `init`, exactly this many are each
      finished. A larger `n_init` never gives a worse fit.
    - `sample_weight`: frequencies, shape (n,).
    - `degrees_of_freedom`: a number, or "fit" for each component's own, makes them Student-t.
    - `background`: True adds a uniform density on the data's bounding box, for clutter. A number
      gives its volume, and a pair of corners (lower, upper) its box.
    - `errors`: each row's known noise, as standard deviations (n, d) or covariances (n, d, d). The
      mixture is then that of the true rows.
    - `labels`: each row's component (n,), or −1 if unknown; or a mask (n, k) of its possible ones.
    - `reg_covar`: a variance added to every column, or one for each. By default nothing is added,
      and covariances are only kept from being narrower than the data's resolution.
    - `fixed`: parameters of `init` to hold, as `["means"]` or `{"means": [0]}`.
    - `mean_manifold`: a manifold of arrays with d entries, on which the means must lie.
    - `tol`: stop once the gain that remains is estimated under this, in nats a row. By default
      1e-6, or p/200 nats in all for a model of p > 10,000 parameters.
    - `max_iter`: the most accepted steps on all rows, in the whole fit.
    - `max_time`: after this many seconds, return the best model so far, not converged.
    - `callback`: given a `FitState` after each step; returning True stops the fit.
    - `progress`: force the progress line on or off.
    - `n_threads`: by default, as many as BLAS uses. The result does not depend on it.
    - `rng`: a seed or a `numpy.random.Generator`.
    """
    k = whole_number("k", k, 1)
    if covariance_type is None:
        covariance_type = init.covariance_type if isinstance(init, Mixture) else "full"
    check_choice("covariance_type", covariance_type, [*COVARIANCE_TYPES, "factor"])
    if rank is not None and covariance_type != "factor":
        raise ValueError("rank is for factor analysers. Pass covariance_type='factor', or no rank.")
    options = Options(
        solver=solver,
        init=init,
        n_init=n_init,
        sample_weight=sample_weight,
        degrees_of_freedom=degrees_of_freedom,
        background=background,
        errors=errors,
        labels=labels,
        reg_covar=reg_covar,
        fixed=fixed,
        mean_manifold=mean_manifold,
        tol=tol,
        max_iter=max_iter,
        max_time=max_time,
        callback=callback,
        progress=progress,
        n_threads=n_threads,
        rng=rng,
    )
    if covariance_type == "factor":
        device.require_host(X, "factor analysers")
        _check_init(X, k, init)
        with open_job(X, k, NOISE, options) as job:
            result = fit_factors(job, k, rank)
    else:
        result = fit_quietly(X, k, COVARIANCE_TYPES[covariance_type], options)
    warn_about(result)
    return result


def fit_quietly(
    X: Any, k: int, kind: CovarianceType, options: Options, names: table.Names = None
) -> FitResult:
    """`fit` without its warnings. `names` labels the columns of an array."""
    init = options.init
    raced = init is None or isinstance(init, str)
    _check_init(X, k, init)
    with open_job(X, k, kind, options, names) as job:
        search = job.search(kind, k)
        settings = job.settings(search.model)
        if raced:
            outcome = find_optima(search, settings, options.n_init, init)
        else:
            outcome = finish(search, settings, [Candidate("given", _given_start(job, search))])
        return build_result(job, search, outcome, keep_order=not raced)


def _check_init(X: Any, k: int, init: Any) -> None:
    if isinstance(init, Mixture) and init.n_components != k:
        raise ValueError(f"init has {init.n_components} components, but k is {k}. They must match.")
    if not isinstance(init, str | Mixture | None) and (frames.is_dask(X) or frames.is_dask(init)):
        raise ValueError("With Dask, init cannot be labels or responsibilities. Pass a Mixture.")
    table.check_same_order(X, init, "init")


def _given_start(job: Job, search: Search) -> Parameters:
    if isinstance(job.init, Mixture):
        return job.mixture_start(search.model)
    rows = job.workspace.passes_over(job.data.rows)
    in_order = dataclasses.replace(search.exact, likelihood=rows)
    return given.from_memberships(job.init, in_order, job.workspace.views)
