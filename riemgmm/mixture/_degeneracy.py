"""Find components whose covariance the data does not determine, and mend those that it can."""

from functools import partial
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, cholesky, clear_of_rounding, diagonals, identity, invert_lower
from riemgmm.mixture._data.blocks import BlockSizes, Part
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._data.distinct import distinct_rows
from riemgmm.mixture._estep.direct import DirectKernel
from riemgmm.mixture._estep.kernel import Densities, normalize
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters

# A variance this small beside a column's own is rounding, whatever the floor.
ROUNDING = 1e-13
# A component with less of the weight than this has no rows.
EMPTY = 1e-12
SHARE_CELLS = 2**22


class Collapse(NamedTuple):
    """How many directions (..., k) the floor sets, and the columns (..., k, d) they involve."""

    directions: Array
    columns: Array


def find_collapse(parameters: Parameters, model: Model, data: Dataset) -> Collapse:
    """Directions in which the floor D sets the variance: D^½Σ⁻¹D^½ has an eigenvalue over ½.

    If only a share p of the rows observes such a direction, its eigenvalue settles at p.
    """
    most = 0.01 if data.survey.has_missing else 0.5
    *stack, g, e = parameters.means.shape
    factors = parameters.factors
    floors = data.floor.reshape(g, e) + ROUNDING * np.vecdot(factors, factors)
    root = invert_lower(factors) * np.sqrt(model.kind.share(floors[..., None, :]))
    shares = root.mT @ root
    suspect = shares.trace(0, -2, -1) > most
    if model.held is not None:
        suspect &= ~model.held.covariances[:, None]
    directions, columns = np.zeros((*stack, g), int), np.zeros((*stack, g, e), bool)
    if suspect.any():
        values, vectors = np.linalg.eigh(shares[suspect])
        directions[suspect] = (values > most).sum(-1)
        columns[suspect] = (vectors**2 * (values > most)[:, None]).sum(-1) > 1e-4
    return Collapse(directions.sum(-1), columns.reshape(*stack, g * e))


def find_support(
    parameters: Parameters, suspect: Array, columns: Array, data: Dataset, all_rows: bool
) -> Array:
    """Responsibilities summed over distinct rows, shape (2, k); infinite unless `suspect`.

    The second sum takes only rows that observe all of the component's `columns` (k, d). Only small
    values matter. The sample gives a lower bound; with `all_rows`, a small one is checked against
    the rows that the component holds most firmly.
    """
    kernel = DirectKernel(Densities.of(parameters))

    def support_in(rows: Array) -> Array:
        shares = _shares(kernel, np.flatnonzero(suspect), Part(rows, None, 0))
        observing = ~(columns[suspect] @ np.isnan(rows).T) if data.survey.has_missing else True
        sums = np.full((2, len(suspect)), np.inf)
        sums[:, suspect] = shares.sum(1), (shares * observing).sum(1)
        return sums

    support, enough = support_in(data.sample.X), len(suspect) + data.rows.d
    doubtful = np.flatnonzero(support[1] < enough)
    if all_rows and len(doubtful) and not data.survey.sample_is_whole:
        held = data.rows.map(partial(_firmest_rows, kernel, doubtful, 4 * enough))
        support = support_in(distinct_rows(np.concatenate([data.sample.X, *held]))[0])
    return support


def _shares(kernel: DirectKernel, components: Array, part: Part) -> Array:
    """Responsibilities, shape (components, n); zero for rows of no weight."""
    shares = np.zeros((len(components), len(part.rows)))
    sizes = BlockSizes(kernel.block_rows, kernel.block_rows)
    with np.errstate(all="ignore"):
        for block in Part(part.rows, part.weights, 0, part.columns).blocks(sizes):
            shares[:, block.index] = normalize(kernel.log_joint(block)[0])[components]
    return shares


def _firmest_rows(kernel: DirectKernel, components: Array, count: int, part: Part) -> Array:
    rows = part.rows if part.columns is None else part.rows[:, part.columns]
    found = [np.empty((0, rows.shape[1]))]
    for few in np.array_split(components, 1 + len(components) * len(rows) // SHARE_CELLS):
        for shares in _shares(kernel, few, part):
            if len(own := np.flatnonzero(shares > 0.01)):
                found.append(distinct_rows(rows[own[np.argsort(-shares[own])]])[0][:count])
    return np.concatenate(found)


def find_thin(support: Array, columns: Array, model: Model) -> Array:
    """Components (k,) with too few distinct rows for a maximum-likelihood covariance."""
    _, e = model.kind.block_shape(model.d)
    needed = np.array([np.full(model.k, e), np.minimum(columns.sum(1), e)])
    if model.kind.tied:
        return np.full(model.k, (support.sum(1) < model.k + needed[:, 0] - 0.5).any())
    return np.ravel((support < needed + 0.5).any(0))


def shrink(
    parameters: Parameters, thin: Array, support: Array, model: Model, data: Dataset
) -> Parameters:
    """Pull each thin covariance toward the pooled variances T, as if by e + 1 more rows.

    Σ ← (support·Σ + (e+1)·T)/(support + e + 1), where T is at least the columns' squared gaps.
    """
    g, e = parameters.means.shape[-2:]
    covariances = parameters.gaussians.covariance
    pooled = np.tensordot(parameters.weights, diagonals(covariances), 1)
    least = np.where(data.constant[data.columns], data.floor, data.gaps**2)
    target = np.maximum(pooled, least.reshape(g, e))[None, ..., None] * identity(e)
    rows = np.full(thin.sum(), support.sum()) if model.kind.tied else support[thin]
    own = (rows / (rows + e + 1))[:, None, None, None]
    factors = parameters.factors.copy()
    shrunk = own * covariances[thin] + (1 - own) * model.kind.share(target)
    factors[thin] = cholesky(clear_of_rounding(shrunk))
    return parameters._replace(factors=factors)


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

    def spiked(self, flat: int) -> Array:
        """Components (k,) that stay collapsed, beyond the `flat` directions of all the data."""
        flags: Array = (self.collapse.directions > flat) & ~self.thin
        return flags

    def spike_gain(self, spiked: Array) -> float:
        """The most, in nats a row, that `spiked` gain by being narrower than the rest."""
        weights, _, factors = self.parameters
        variances = np.vecdot(factors, factors)
        pooled = np.average(variances[~spiked], 0, weights[~spiked])
        added = pooled * self.collapse.columns[spiked].reshape(-1, *pooled.shape)
        root = invert_lower(factors[spiked]) * np.sqrt(added)[..., None, :]
        widening = np.log1p(np.linalg.svdvals(root) ** 2).sum((1, 2))
        return 0.5 * float(weights[spiked] @ widening)


def diagnose(parameters: Parameters, model: Model, data: Dataset, all_rows: bool) -> Diagnosis:
    """Examine one mixture. Only a collapsed or empty component can be thin."""
    collapse = find_collapse(parameters, model, data)
    suspect = collapse.directions > 0
    if not model.kind.tied:
        suspect |= (parameters.weights < EMPTY) & ~(
            model.held.covariances if model.held else np.False_
        )
    if suspect.any() and model.held is None and not data.survey.has_missing:
        # No distinct row outweighs the heaviest, so a heavy component must have many.
        heaviest = np.asarray(data.sample.weights).max()
        suspect &= parameters.weights < 2 * (model.k + model.d) * heaviest
    if not suspect.any():
        return Diagnosis(parameters, suspect, collapse)
    support = find_support(parameters, suspect, collapse.columns, data, all_rows)
    thin = find_thin(support, collapse.columns, model)
    if thin.any():
        parameters = shrink(parameters, thin, support[0], model, data)
    return Diagnosis(parameters, thin, collapse)
