"""The density that a variational fit approaches, and the account of its evaluations."""

import math
from collections.abc import Callable

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._gaussian_fit import GaussianFit, own_log_density, points_of
from riemgmm.bundle._inputs import as_reals
from riemgmm.bundle._terms import Function, SumOfTerms, values_at
from riemgmm.manifolds import Gaussian


class StopError(Exception):
    """The budget has run out, or the callback has asked to stop."""


class Target:
    """log p and its gradient, evaluated at no more than `budget` points between them.

    `fit` is the latest state that was reported, which is the result if the descent is stopped.
    """

    def __init__(
        self,
        log_density: Function,
        gradient: Function | None,
        vectorized: bool,
        budget: float,
        callback: Callable[[GaussianFit], bool | None] | None,
        start: Gaussian,
    ) -> None:
        self.log_density, self.gradient, self.vectorized = log_density, gradient, vectorized
        self.budget, self.callback, self.interrupted = budget, callback, False
        self.evaluations = self.gradient_evaluations = 0
        self.fit = GaussianFit(start, math.nan, math.inf, False, 0, 0)

    def spend(self, values: int, gradients: int = 0) -> None:
        """Count evaluations that are about to be made."""
        if self.evaluations + self.gradient_evaluations + values + gradients > self.budget:
            raise StopError
        self.evaluations += values
        self.gradient_evaluations += gradients

    def report(self, point: Gaussian, elbo: float, standard_error: float) -> None:
        """Record a step, and tell the callback."""
        counts = self.fit.iterations + 1, self.evaluations, self.gradient_evaluations
        self.fit = GaussianFit(point, elbo, standard_error, False, *counts)
        if self.callback and self.callback(self.fit):
            self.interrupted = True
            raise StopError

    def log_weights(self, q: Gaussian, z: Array) -> Array:
        """log p − log q at μ + Lz, for rows z (n, d); NaN if log p overflows."""
        self.spend(len(z))
        vectorized = self.vectorized and not isinstance(self.log_density, SumOfTerms)
        try:
            values = values_at(self.log_density, points_of(q, z), vectorized)
        except OverflowError:
            return np.full(len(z), math.nan)
        weights: Array = values - own_log_density(q, z)
        return weights

    def slopes(self, q: Gaussian, z: Array) -> Array:
        """The whitened gradients Lᵀ∇log p at μ + Lz, for rows z (n, d)."""
        assert self.gradient
        self.spend(0, len(z))
        points = points_of(q, z)
        try:
            # The copies allow for a function that returns the same buffer each time.
            found = (
                self.gradient(points)
                if self.vectorized
                else [np.array(self.gradient(x), ndmin=1) for x in points]
            )
        except OverflowError:
            return np.full(z.shape, math.nan)
        gradients = as_reals(found, "the gradient")
        if gradients.shape != z.shape:
            wanted, got = (shape[not self.vectorized :] for shape in (z.shape, gradients.shape))
            raise ValueError(
                f"gradient returned shape {got}; return that of its argument, {wanted}"
            )
        return gradients @ q.cholesky
