"""A variational fit from the density's gradients.

In whitened variables z, Bonnet's identity gives the ELBO's slope in the mean as m = E[g], where g
is the gradient of log p. Price's gives that in the covariance through P = −E[∇g], which by Stein's
is the slope of a regression of −g on z. At the optimum m = 0 and P = I.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, from_spectrum, identity, symmetrize
from riemgmm.bundle._family import ExponentialFamily
from riemgmm.bundle._gaussian_fit import USELESS_ERROR, GaussianFit
from riemgmm.bundle._rules import orthogonal_draws
from riemgmm.bundle._target import Target
from riemgmm.manifolds import Gaussian, Gaussians

MAX_DIMENSION = 2000
# Pairs ±z in a step: at least, at most, and for each variable beyond which only `tol` counts.
FEWEST_PAIRS, MOST_PAIRS, AMPLE_PAIRS = 32, 2**15, 8
# The pairs at which a step is tested on the density's values.
TEST_PAIRS = 16
# So many short steps in a row, each within the noise, end a fit. They average that noise.
CALM_STEPS, CALM_SHARE = 4, 0.6


class _Estimate(NamedTuple):
    """m (d,) and P (d, d), and the sampling variance of a typical entry of each."""

    slope: Array
    precision: Array
    slope_variance: float
    precision_variance: float


def fit_by_gradients(
    target: Target, family: ExponentialFamily, tol: float, steps: int, rng: np.random.Generator
) -> GaussianFit:
    """Natural-gradient steps on fresh samples, which grow once the gradient is lost in their noise.

    They grow until the standard error is `tol`, and if that is affordable, until the noise costs
    the ELBO no more than `tol` too.
    """
    q, d = target.fit.gaussian, family.d
    pairs, share, last, calm = max(FEWEST_PAIRS, 2 * d), 1.0, None, 0
    for _ in range(steps):
        q, found = _estimate_narrowing(target, q, pairs, rng)
        gradient = family.projection(q, Gaussians.join(found.slope, identity(d) - found.precision))
        noise = 2 * d * found.slope_variance + 2 * (family.dim - d) * found.precision_variance
        size, averaged = float(np.vdot(gradient, gradient)), noise * CALM_SHARE / (2 - CALM_SHARE)
        error = math.sqrt(noise / (2 * family.dim))
        # The last step's noise is this one's signal, and its sample may have been smaller.
        is_calm = size <= 6 * noise + 1e-18 and error < 1
        if is_calm:
            share = CALM_SHARE
        elif last is not None:
            # The secant's step length damps a fixed-point iteration that would swing.
            overlap = float(np.vdot(gradient, last) / np.vdot(last, last))
            share = min(1.0, max(0.05, share / max(1 - overlap, 0.5)))
        if not (moved := _search(target, family, q, found, share, rng)):
            break
        q, elbo, share = moved
        target.report(q, elbo, error)
        last, calm = gradient if size else None, (calm + 1) * is_calm
        wanted = max(pairs * (error / tol) ** 2, min(pairs * averaged / (4 * tol), AMPLE_PAIRS * d))
        if is_calm and min(wanted, MOST_PAIRS) > pairs:
            pairs, calm = math.ceil(min(4 * pairs, max(1.2 * wanted, 1.5 * pairs), MOST_PAIRS)), 0
        elif calm == CALM_STEPS:
            converged = error <= USELESS_ERROR and _gradient_is_true(target, q, rng)
            return dataclasses.replace(target.fit, converged=converged)
    return target.fit


def _gradient_is_true(target: Target, q: Gaussian, rng: np.random.Generator) -> bool:
    """Whether it mostly matches differences of the values, to a tenth of their size."""
    z, directions = rng.standard_normal((2, TEST_PAIRS, len(q.mean)))
    steps = 0.01 * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    ahead, behind = (target.log_weights(q, z + sign * steps) for sign in (1, -1))
    # The weights include −log q, whose slope is z.
    measured = 0.5 * (ahead - behind) - np.vecdot(z, steps)
    errors = measured - np.vecdot(target.slopes(q, z), steps)
    return bool(np.median(np.abs(errors)) <= 0.1 * np.median(np.abs(measured)))


def _estimate_narrowing(
    target: Target, q: Gaussian, pairs: int, rng: np.random.Generator
) -> tuple[Gaussian, _Estimate]:
    """The estimate at `q`, or at a narrower Gaussian if `q` is so wide that it means nothing."""
    for _ in range(12):
        found = _estimate(target, q, pairs, rng)
        spread = found.slope_variance + found.precision_variance
        if spread < (math.inf if target.fit.iterations else 100.0):
            return q, found
        q = Gaussian(q.mean, 0.1 * q.cholesky)
    raise ValueError(
        "gradient is NaN or infinite at or next to x0; start inside the density's support, and "
        "transform any bounded variable to the whole line"
    )


def _estimate(target: Target, q: Gaussian, pairs: int, rng: np.random.Generator) -> _Estimate:
    """The even part of g gives m, and its odd part P. A Gaussian target leaves no error."""
    d = len(q.mean)
    gram, cross, total = np.zeros((d, d)), np.zeros((d, d)), np.zeros(d)
    chunk, evens, odds = max(2 * d, 1024 // d * d), 0.0, 0.0
    for start in range(0, pairs, chunk):
        z = orthogonal_draws(rng, min(chunk, pairs - start), d)
        ahead, behind = np.split(target.slopes(q, np.vstack([z, -z])), 2)
        even, odd = 0.5 * (ahead + behind), 0.5 * (behind - ahead)
        if not start:  # The noise is what the first chunk's fit leaves.
            first, guess = even.mean(axis=0), np.linalg.solve(z.T @ z, z.T @ odd)
        even, odd = even - first, odd - z @ guess
        gram, cross, total = gram + z.T @ z, cross + z.T @ odd, total + even.sum(axis=0)
        evens += float(np.vdot(even, even))
        odds += float(np.vecdot(odd, odd) @ np.vecdot(z, z)) / d
    variances = evens / (d * (pairs - 1) * pairs), odds / (2 * d * (pairs - d) * pairs)
    precision = symmetrize(guess + np.linalg.solve(gram, cross))
    return _Estimate(first + total / pairs, precision, *variances)


def _search(
    target: Target,
    family: ExponentialFamily,
    q: Gaussian,
    found: _Estimate,
    share: float,
    rng: np.random.Generator,
) -> tuple[Gaussian, float, float] | None:
    """Go `share` of the way to the fitted Gaussian, or less if the ELBO would clearly fall.

    Returns the Gaussian, a rough ELBO, and the share that was taken.
    """
    d = family.d
    values, axes = np.linalg.eigh(found.precision)
    # A curvature that is negative, or lost in the noise, must not widen the Gaussian without limit.
    least = np.clip(4 * math.sqrt(d * found.precision_variance), 1e-8, 0.25)
    values = np.maximum(np.abs(values), least)
    shift = axes @ (found.slope @ axes / values)
    change = Gaussians.join(np.zeros(d), from_spectrum(axes, values - 1))
    _, change = Gaussians.split(family.projection(q, change))
    half = rng.standard_normal((TEST_PAIRS, d))
    z = np.vstack([half, -half])
    before = target.log_weights(q, z)
    for cut in 0.3 ** np.arange(25):
        try:
            spread = np.linalg.inv(identity(d) + cut * share * change)
            trial = q.moved(cut * share * shift, symmetrize(spread))
        except np.linalg.LinAlgError:
            continue
        after = target.log_weights(trial, z)
        gains = (after - before).reshape(2, -1).mean(axis=0)
        # A few huge losses would excuse themselves by their own spread.
        slack = min(4 * gains.std() / math.sqrt(TEST_PAIRS), 1 + before.std())
        if gains.mean() + slack >= -1e-12 * np.abs(before).max():
            return trial, float(after.mean()), max(0.05, cut * share)
    return None
