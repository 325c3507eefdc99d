"""A variational fit from the density's values alone."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from riemgmm._arrays import Seed
from riemgmm.bundle._expected_cost import Expectation, ExpectedCost
from riemgmm.bundle._family import ExponentialFamily
from riemgmm.bundle._gaussian_fit import USELESS_ERROR, GaussianFit
from riemgmm.bundle._methods import NEWTON
from riemgmm.bundle._rules import MAX_ENTRIES, QuasiMonteCarlo, Rule
from riemgmm.bundle._target import Target
from riemgmm.bundle._terms import SumOfTerms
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


def fit_by_values(
    target: Target,
    family: ExponentialFamily,
    rule: Rule | None,
    tol: float,
    steps: int,
    rng: np.random.Generator,
) -> GaussianFit:
    """Descend under `rule`, or else on quasi-Monte Carlo points that grow until they meet `tol`."""
    adaptive = rule is None and not isinstance(target.log_density, SumOfTerms)
    samples = QuasiMonteCarlo().count(family.d) if adaptive else 0
    descent, most = _Descent(target, steps), min(MAX_SAMPLES, MAX_ENTRIES // family.d)
    while True:
        rule = QuasiMonteCarlo(samples, rng) if adaptive else rule
        fit = descent.run(_Divergence(target, family, rule, rng))
        if not (adaptive and fit.standard_error > tol and 2 * samples <= most and descent.left):
            return fit
        samples *= 4 if 4 * samples <= most else 2


class _Divergence(ExpectedCost):
    """KL(q‖p) up to a constant, when F is log p and the temperature is 1."""

    sign = -1.0
    typical_cost = 1.0

    def __init__(
        self, target: Target, family: ExponentialFamily, rule: Rule | None, rng: Seed
    ) -> None:
        options: dict[str, Any] = {"rule": rule, "vectorized": target.vectorized, "rng": rng}
        super().__init__(target.log_density, family, temperature=1.0, **options)
        self._target = target

    def _count(self, points: int) -> None:
        self._target.spend(points)


class _Descent:
    """A Gaussian that is improved under one rule after another, within `left` more iterations."""

    def __init__(self, target: Target, max_iterations: int) -> None:
        self.target, self.point, self.max_iterations = target, target.fit.gaussian, max_iterations

    @property
    def left(self) -> int:
        return self.max_iterations - self.target.fit.iterations

    def run(self, cost: _Divergence) -> GaussianFit:
        """Approach by the natural gradient, go on by Newton's method, and then settle."""
        self._narrow(cost)
        if not self.target.fit.iterations:
            self._descend(cost, APPROACH, APPROACH_STEPS)
        self._descend(cost, NEWTON, self.left)
        here = self._settle(cost)
        error = _standard_error(here, cost)
        converged = _is_stationary(here, 0.5, CLOSE_ENOUGH) and error <= USELESS_ERROR
        return GaussianFit(here.point, -here.cost, error, converged, self.target.fit.iterations, 0)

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
            self._advance(here, cost)
            return _is_stationary(here, 0.5) or costs[-2] - costs[-1] < 1e-4

        if not _is_stationary(cost.evaluate(self.point), 0.5):
            minimize(
                cost,
                self.point,
                solver=solver,
                gradient_tolerance=GRADIENT_TOLERANCE,
                max_iterations=min(steps, self.left),
                verify=False,
                callback=is_blind,
            )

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
            self._advance(here, cost)
        return here

    def _advance(self, here: Expectation, cost: _Divergence) -> None:
        self.point = here.point
        self.target.report(here.point, -here.cost, _standard_error(here, cost))


def _standard_error(here: Expectation, cost: _Divergence) -> float:
    """The sampling error of one coefficient of ΠF, in an orthonormal basis of the fibre."""
    return here.gradient_error * math.sqrt(2 / cost.manifold.dim)


def _is_stationary(here: Expectation, errors: float, tolerance: float = GRADIENT_TOLERANCE) -> bool:
    """Whether the gradient is within so many sampling `errors` of zero, or within rounding."""
    floor = max(tolerance, COST_NOISE * abs(here.cost), errors * here.gradient_error)
    return bool(np.linalg.norm(here.gradient) <= floor)
