"""Find components whose covariance the data does not determine, and mend those that it can."""

from functools import partial
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, cholesky, diagonals, identity, invert_lower
from riemgmm.mixture._data.blocks import BlockSizes, Part
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._data.distinct import distinct_rows
from riemgmm.mixture._kernels.direct import DirectKernel
from riemgmm.mixture._kernels.kernel import Densities, normalize
from riemgmm.mixture._model import Model
from riemgmm.mixture._parameters import Parameters

# A variance this small beside a column's own is rounding, whatever the floor.
ROUNDING = 1e-13
# A component with less of the weight than this has no rows.
EMPTY = 1e-12


class Collapse(NamedTuple):
    """How many directions (..., k) the floor sets, and the columns (..., k, d) they involve."""

    directions: Array
    columns: Array


def find_collapse(parameters: Parameters, model: Model, floor: Array) -> Collapse:
    """Directions in which the floor D is most of the variance: D^½Σ⁻¹D^½ has an eigenvalue > ½."""
    *stack, g, e = parameters.means.shape
    factors = parameters.factors
    floors = floor.reshape(g, e) + ROUNDING * np.vecdot(factors, factors)
    root = invert_lower(factors) * np.sqrt(model.kind.share(floors[..., None, :]))
    shares = root.mT @ root
    suspect = shares.trace(0, -2, -1) > 0.5
    if model.held is not None:
        suspect &= ~model.held.covariances[:, None]
    directions, columns = np.zeros((*stack, g), int), np.zeros((*stack, g, e), bool)
    if suspect.any():
        values, vectors = np.linalg.eigh(shares[suspect])
        directions[suspect] = (values > 0.5).sum(-1)
        columns[suspect] = (vectors**2 * (values > 0.5)[:, None]).sum(-1) > 1e-4
    return Collapse(directions.sum(-1), columns.reshape(*stack, g * e))


def find_support(
    parameters: Parameters, suspect: Array, data: Dataset, all_rows: bool = False
) -> Array:
    """Each `suspect` component's responsibility summed over distinct rows, shape (k,).

    Only small values matter. The sample gives a lower bound; with `all_rows`, a small one is
    checked against the rows that the component holds most firmly. Others get infinity.
    """
    kernel = DirectKernel(Densities.of(parameters))
    sample = _shares(kernel, Part(data.sample.X, None, 0))
    support = np.where(suspect, sample.sum(1), np.inf)
    enough = len(support) + data.rows.d
    doubtful = np.flatnonzero(support < enough)
    if all_rows and len(doubtful) and not data.survey.sample_is_whole:
        held = data.rows.map(partial(_firmest_rows, kernel, doubtful, 2 * enough))
        rows, _ = distinct_rows(np.concatenate([data.sample.X, *held]))
        support[doubtful] = _shares(kernel, Part(rows, None, 0))[doubtful].sum(1)
    return support


def _shares(kernel: DirectKernel, part: Part) -> Array:
    """Responsibilities (k, n), with zeros for rows of no weight."""
    shares = np.zeros((len(kernel.means), len(part.rows)))
    sizes = BlockSizes(kernel.block_rows, kernel.block_rows)
    with np.errstate(all="ignore"):
        for block in Part(part.rows, part.weights, 0, part.columns).blocks(sizes):
            shares[:, block.index] = normalize(kernel.log_joint(block)[0])
    return shares


def _firmest_rows(kernel: DirectKernel, components: Array, count: int, part: Part) -> Array:
    rows = part.rows if part.columns is None else part.rows[:, part.columns]
    found = [np.empty((0, rows.shape[1]))]
    for shares in _shares(kernel, part)[components]:
        if len(own := np.flatnonzero(shares > 0.01)):
            found.append(distinct_rows(rows[own[np.argsort(-shares[own])]])[0][:count])
    return np.concatenate(found)


def find_thin(support: Array, model: Model) -> Array:
    """Components (k,) with too few distinct rows for a maximum-likelihood covariance."""
    _, e = model.kind.block_shape(model.d)
    if model.kind.tied:
        return np.full(model.k, support.sum() < model.k + e - 0.5)
    thin: Array = support < e + 0.5
    return thin


def shrink(
    parameters: Parameters, thin: Array, support: Array, model: Model, gaps: Array
) -> Parameters:
    """Pull each thin covariance toward the pooled variances T, as if by e + 1 more rows.

    Σ ← (support·Σ + (e+1)·T)/(support + e + 1), where T is at least the columns' squared gaps.
    """
    g, e = parameters.means.shape[-2:]
    covariances = parameters.gaussians.covariance
    pooled = np.tensordot(parameters.weights, diagonals(covariances), 1)
    target = np.maximum(pooled, gaps.reshape(g, e) ** 2)[None, ..., None] * identity(e)
    rows = np.full(thin.sum(), support.sum()) if model.kind.tied else support[thin]
    own = (rows / (rows + e + 1))[:, None, None, None]
    factors = parameters.factors.copy()
    shrunk = own * covariances[thin] + (1 - own) * model.kind.share(target)
    factors[thin] = cholesky(clear_of_rounding(shrunk))
    return parameters._replace(factors=factors)


def clear_of_rounding(covariances: Array) -> Array:
    """Covariances (..., e, e), with a ridge on any that rounding could make indefinite."""
    e = covariances.shape[-1]
    if e == 1:
        return covariances
    variances = diagonals(covariances)[..., None] * identity(e)
    try:
        cholesky(covariances - ROUNDING * variances)
    except np.linalg.LinAlgError:
        scales = np.sqrt(diagonals(covariances))
        correlations = covariances / scales[..., None] / scales[..., None, :]
        least = np.linalg.eigvalsh(correlations)[..., :1, None]
        ridges = np.where(least < 2 * ROUNDING, e * ROUNDING - least, 0)
        covariances = covariances + ridges * variances
    return covariances


class Diagnosis(NamedTuple):
    """One mixture with its `thin` components (k,) shrunk, and what had collapsed before that."""

    parameters: Parameters
    thin: Array
    collapse: Collapse

    @property
    def degenerate(self) -> Array:
        """Components (k,) that are thin or collapsed."""
        flags: Array = self.thin | (self.collapse.directions > 0)
        return flags


def diagnose(
    parameters: Parameters, model: Model, data: Dataset, all_rows: bool = False
) -> Diagnosis:
    """Examine one mixture. Only a collapsed or empty component can be thin."""
    collapse = find_collapse(parameters, model, data.floor)
    suspect = collapse.directions > 0
    if not model.kind.tied:
        suspect |= (parameters.weights < EMPTY) & ~(
            model.held.covariances if model.held else np.False_
        )
    if not suspect.any():
        return Diagnosis(parameters, suspect, collapse)
    support = find_support(parameters, suspect, data, all_rows)
    thin = find_thin(support, model)
    if thin.any():
        parameters = shrink(parameters, thin, support, model, data.gaps)
    return Diagnosis(parameters, thin, collapse)
