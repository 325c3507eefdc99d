"""Gaussian variational inference, in one call."""

import dataclasses
import math
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from riemgmm._arrays import Seed
from riemgmm._checks import whole_number
from riemgmm.bundle._by_gradients import MAX_DIMENSION, fit_by_gradients
from riemgmm.bundle._by_values import fit_by_values
from riemgmm.bundle._family import ExponentialFamily
from riemgmm.bundle._gaussian_fit import GaussianFit, pareto_k  # Stored fits name this module.
from riemgmm.bundle._inputs import as_deviations, as_start
from riemgmm.bundle._rules import QuasiMonteCarlo, Rule
from riemgmm.bundle._target import StopError, Target
from riemgmm.bundle._terms import Function, SumOfTerms
from riemgmm.manifolds import Gaussian

# The draws at which the finished fit is compared with the density.
FINAL_DRAWS = 4000


def fit_gaussian(
    log_density: Function,
    x0: Any,
    sigma0: Any = 1.0,
    *,
    gradient: Function | None = None,
    tol: float = 0.01,
    rule: Rule | None = None,
    free: Any = True,
    vectorized: bool = False,
    max_iterations: int = 200,
    max_evaluations: int | None = None,
    callback: Callable[[GaussianFit], bool | None] | None = None,
    rng: Seed = None,
) -> GaussianFit:
    """Fit a Gaussian to an unnormalised `log_density` on R^d, from N(x0, diag(sigma0²)).

    `log_density` maps one point (d,) to a number, or rows (N, d) to (N,) if `vectorized`, or is a
    `SumOfTerms`. `gradient` maps them to (d,) or (N, d). It saves most of the evaluations, and
    raises the limit on d from 128 to 2,000. Either way a Gaussian target is recovered exactly.

    The sample grows until the standard error is at most `tol` or there are 65,536 points. Without
    a gradient, a given `rule` is used as it is. `free` restricts the precision as in
    `ExponentialFamily`. `max_evaluations` bounds the values and gradients together.
    `callback(fit)` runs after each step, and returning True stops. Any other fit that does not
    converge warns.
    """
    mean, rng = as_start(x0), np.random.default_rng(rng)
    _check_settings(len(mean), log_density, gradient, rule, tol)
    steps, budget = whole_number("max_iterations", max_iterations), math.inf
    if max_evaluations is not None:
        budget = whole_number("max_evaluations", max_evaluations, 4)
    family, draws = ExponentialFamily(len(mean), "e", free), int(min(FINAL_DRAWS, budget / 4))
    start = Gaussian(mean, np.diag(as_deviations(sigma0, len(mean))))
    target = Target(log_density, gradient, vectorized, budget - draws, callback, start)
    with np.errstate(all="ignore"):
        with suppress(StopError):
            if gradient:
                target.fit = fit_by_gradients(target, family, tol, steps, rng)
            else:
                target.fit = fit_by_values(target, family, rule, tol, steps, rng)
        fit, target.budget = target.fit, budget
        half = rng.standard_normal(((draws + 1) // 2, len(mean)))
        weights = target.log_weights(fit.gaussian, np.vstack([half, -half])[:draws])
        fit = dataclasses.replace(
            fit,
            elbo=float(weights.mean()) if gradient or math.isnan(fit.elbo) else fit.elbo,
            evaluations=target.evaluations,
            gradient_evaluations=target.gradient_evaluations,
            pareto_k=pareto_k(weights),
        )
    if not (fit.converged or target.interrupted):
        warnings.warn(
            f"fit_gaussian did not converge in {fit.iterations} iterations (standard error "
            f"{fit.standard_error:.2g}). Check that the density is integrable and positive on all "
            "of R^d, transforming any bounded variable, and that any gradient is its own; or raise "
            "max_iterations, max_evaluations, or the samples of the rule.",
            RuntimeWarning,
            stacklevel=2,
        )
    return fit


def _check_settings(
    d: int, log_density: Function, gradient: Function | None, rule: Rule | None, tol: float
) -> None:
    if not tol > 0:
        raise ValueError(f"tol must be positive, not {tol}")
    if gradient is None:
        if rule is None and not isinstance(log_density, SumOfTerms):
            QuasiMonteCarlo().count(d)  # Refuses too many variables before any d × d array is made.
    elif not callable(gradient):
        raise TypeError(f"gradient must be a function of the point, not {gradient!r:.60}")
    elif rule is not None:
        raise ValueError("a fit with a gradient draws its own points; leave out rule")
    elif d > MAX_DIMENSION:
        raise ValueError(f"x0 has {d} variables, over the limit of {MAX_DIMENSION:,}; use fewer")
