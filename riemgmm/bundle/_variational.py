"""Gaussian variational inference, in one call."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import whole_number
from riemgmm._pickling import Versioned
from riemgmm.bundle._expected_cost import Expectation, ExpectedCost
from riemgmm.bundle._family import ExponentialFamily
from riemgmm.bundle._inputs import as_deviations, as_start
from riemgmm.bundle._methods import NEWTON
from riemgmm.bundle._rules import MAX_ENTRIES, QuasiMonteCarlo, Rule
from riemgmm.bundle._terms import Function, SumOfTerms
from riemgmm.manifolds import Gaussian
from riemgmm.optimize import Armijo, Evaluator, GradientDescent, Solver, State, minimize
from riemgmm.optimize._solver import COST_NOISE
from riemgmm.optimize._trust_regions import truncated_cg

# Twice the gradient, along the e-geodesic, lands on a Gaussian target from anywhere.
APPROACH = GradientDescent(Armijo(max_trials=10), initial_step=2.0)
APPROACH_STEPS = 15
# The gradient norm to aim for, and the one to accept where rounding allows no better.
GRADIENT_TOLERANCE, CLOSE_ENOUGH = 1e-9, 1e-4
MAX_SAMPLES = 2**16
# With a larger standard error than this, a small gradient proves nothing.
USELESS_ERROR = 0.1


@dataclass(frozen=True)
class GaussianFit(Versioned):
    """The Gaussian q nearest to a density p, in KL(q‖p).

    `elbo` is E_q[log p] + entropy(q), a lower bound on log ∫p up to the rule's error.
    `standard_error` is that of a typical entry of the whitened mean and covariance, from
    sampling. `evaluations` counts the points at which the log density was evaluated.
    """

    gaussian: Gaussian
    elbo: float
    standard_error: float
    converged: bool
    iterations: int
    evaluations: int

    @property
    def mean(self) -> Array:
        """μ, shape (d,)."""
        return self.gaussian.mean

    @property
    def covariance(self) -> Array:
        """Σ, shape (d, d)."""
        return self.gaussian.covariance


def fit_gaussian(
    log_density: Function,
    x0: Any,
    sigma0: Any = 1.0,
    *,
    tol: float = 0.01,
    rule: Rule | None = None,
    free: Any = True,
    vectorized: bool = False,
    max_iterations: int = 200,
    rng: Seed = None,
) -> GaussianFit:
    """Fit a Gaussian to an unnormalised `log_density` on R^d, from N(x0, diag(sigma0²)).

    `log_density` maps one point (d,) to a number, or rows (N, d) to (N,) if `vectorized`, or is a
    `SumOfTerms`. No derivatives are needed, and a Gaussian target is recovered exactly.

    By default expectations are quasi-Monte Carlo, for d up to 128, and the sample grows until the
    standard error is at most `tol` or there are 65,536 points. A given `rule` is used as it is.
    `free` restricts the precision as in `ExponentialFamily`. A fit that does not converge warns.
    """
    mean = as_start(x0)
    if not tol > 0:
        raise ValueError(f"tol must be positive, not {tol}")
    d, rng = len(mean), np.random.default_rng(rng)
    adaptive = rule is None and not isinstance(log_density, SumOfTerms)
    samples = QuasiMonteCarlo().count(d) if adaptive else 0
    family = ExponentialFamily(d, "e", free)
    divergence = partial(_Divergence, log_density, family, temperature=1.0)
    start = Gaussian(mean, np.diag(as_deviations(sigma0, d)))
    descent = _Descent(start, whole_number("max_iterations", max_iterations))
    while True:
        rule = QuasiMonteCarlo(samples, rng) if adaptive else rule
        fit = descent.run(divergence(rule=rule, vectorized=vectorized, rng=rng))
        most = min(MAX_SAMPLES, MAX_ENTRIES // d)
        if not (adaptive and fit.standard_error > tol and 2 * samples <= most and descent.left):
            break
        samples *= 4 if 4 * samples <= most else 2
    if not fit.converged:
        warnings.warn(
            f"fit_gaussian did not converge in {fit.iterations} iterations (standard error "
            f"{fit.standard_error:.2g}). Check that the density is integrable and positive on all "
            "of R^d, transforming any bounded variable; or raise max_iterations, or the samples "
            "of the rule.",
            RuntimeWarning,
            stacklevel=2,
        )
    return fit


class _Divergence(ExpectedCost):
    """KL(q‖p) up to a constant, when F is log p and the temperature is 1."""

    sign = -1.0
    typical_cost = 1.0


class _Descent:
    """A Gaussian that is improved under one rule after another, within `left` more iterations."""

    def __init__(self, start: Gaussian, max_iterations: int) -> None:
        self.point, self.left = start, max_iterations
        self.iterations = self.evaluations = 0

    def run(self, cost: _Divergence) -> GaussianFit:
        """Approach by the natural gradient, go on by Newton's method, and then settle."""
        with np.errstate(all="ignore"):
            self._narrow(cost)
            if not self.iterations:
                self._descend(cost, APPROACH, APPROACH_STEPS)
            self._descend(cost, NEWTON, self.left)
            here = self._settle(cost)
        self.evaluations += cost.function_evaluations
        error = _standard_error(here, cost)
        converged = _is_stationary(here, 0.5, CLOSE_ENOUGH) and error <= USELESS_ERROR
        return GaussianFit(
            here.point, -here.cost, error, converged, self.iterations, self.evaluations
        )

    def _narrow(self, cost: _Divergence) -> None:
        """Shrink a start so wide that the density overflows, or that a few nodes outweigh all."""
        finite = None
        for scale in 0.1 ** np.arange(10):
            point = Gaussian(self.point.mean, scale * self.point.cholesky)
            with suppress(OverflowError):
                here = cost.evaluate(point)
                if math.isfinite(here.cost):
                    finite = point
                    if _standard_error(here, cost) <= 1:
                        break
        if finite is None:
            raise ValueError(
                "log_density is NaN or infinite at or next to x0; start inside its support, and "
                "transform any bounded variable to the whole line"
            )
        self.point = finite

    def _descend(self, cost: _Divergence, solver: Solver, steps: int) -> None:
        """Lower the cost for as long as the rule can tell its changes from its own error."""
        costs = [cost.evaluate(self.point).cost]

        def is_blind(state: State[Gaussian]) -> bool:
            here = cost.evaluate(state.point)
            costs.append(here.cost)
            return _is_stationary(here, 0.5) or costs[-2] - costs[-1] < 1e-4

        if not _is_stationary(cost.evaluate(self.point), 0.5):
            run = minimize(
                cost,
                self.point,
                solver=solver,
                gradient_tolerance=GRADIENT_TOLERANCE,
                max_iterations=min(steps, self.left),
                verify=False,
                callback=is_blind,
            )
            self._advance(run.point, run.iterations)

    def _settle(self, cost: _Divergence) -> Expectation:
        """Newton steps judged by the gradient alone.

        An inexact rule's gradient is not quite that of its cost, so no descent reaches its zero.
        """
        here, evaluator = cost.evaluate(self.point), Evaluator(cost)
        while self.left and not _is_stationary(here, 0.1):
            norm, family = evaluator.gradient_norm(here), cost.manifold
            newton = truncated_cg(family, here, here.hessian, 1.0, 0.01 * norm, family.dim).vector
            for step in (newton, 0.3 * newton, -here.gradient, -0.2 * here.gradient):
                trial = evaluator.step(here, step)
                if isinstance(trial, Expectation) and evaluator.gradient_norm(trial) < 0.98 * norm:
                    break
            else:
                break
            here = trial
            self._advance(here.point, 1)
        return here

    def _advance(self, point: Gaussian, iterations: int) -> None:
        self.point = point
        self.iterations += iterations
        self.left -= iterations


def _standard_error(here: Expectation, cost: _Divergence) -> float:
    """The sampling error of one coefficient of ΠF, in an orthonormal basis of the fibre."""
    return here.gradient_error * math.sqrt(2 / cost.manifold.dim)


def _is_stationary(here: Expectation, errors: float, tolerance: float = GRADIENT_TOLERANCE) -> bool:
    """Whether the gradient is within so many sampling `errors` of zero, or within rounding."""
    floor = max(tolerance, COST_NOISE * abs(here.cost), errors * here.gradient_error)
    return bool(np.linalg.norm(here.gradient) <= floor)
