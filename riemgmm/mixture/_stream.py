"""Fit a mixture to batches of rows that are seen once (Cappé & Moulines 2009).

Running moments mix in each batch's, and an M-step follows. As that step is the natural gradient's,
this is Riemannian stochastic descent in the Fisher metric, with a step of 2b/t after t rows.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import (
    Array,
    from_spectrum,
    identity,
    invert_lower,
    symmetrize,
)
from riemgmm._pickling import Versioned
from riemgmm.mixture import _given as given
from riemgmm.mixture._columns import Columns
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._data import table
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._data.dataset import sample_size
from riemgmm.mixture._data.rows import LocalRows
from riemgmm.mixture._data.threads import workers
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._estep.moments import carried
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.floor import CONSTANT_VARIANCE, Floor, resolution_bound
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._model.pseudo_rows import PseudoRows
from riemgmm.mixture._result import FitResult

# The first s of t rows keep a share (s/t)^this of the moments. Older ones had worse labels.
FORGETTING = 2


class Batch(NamedTuple):
    """Rows (b, d) that each have a value, and their positive weights (b,)."""

    rows: Array
    weights: Array

    @classmethod
    def of(cls, X: Array, weights: Array | None, names: table.Names) -> "Batch":
        """The rows of X that count."""
        weights = Part(X, weights, 0).row_weights()
        batch = cls(X, weights) if weights.all() else cls(X[weights > 0], weights[weights > 0])
        if len(batch.rows):
            extremes = np.array([np.fmin.reduce(batch.rows), np.fmax.reduce(batch.rows)], float)
            table.refuse_huge_values(extremes, names)
            table.check_total_weight(float(weights.sum()))
        return batch


class Spec(NamedTuple):
    """The covariance type, the `ridge` (d,) if there is one, and the parameters to hold."""

    kind: CovarianceType
    ridge: Array | None
    fixed: given.FixedOption


@dataclass(frozen=True, eq=False)
class Stream(Versioned):
    """A `mixture` of this `covariance_type`, which rests on `n_rows` of this total `weight`.

    `floor` (d,) is that of the last fit, or NaN for a column that was constant there. Of such a
    column, `gaps` has the least distance between its values since, and `latest` the last of them.
    `products` has the running `Moments.products`, in the frame of the columns that have varied.
    Until there are enough rows for a good start the `first` are kept, and `n_fitted` were fitted.
    """

    mixture: Mixture
    covariance_type: str
    n_rows: float
    weight: float
    floor: Array
    gaps: Array
    latest: Array
    products: Array
    first: tuple[Array, Array] | None = None
    n_fitted: int = 0

    @property
    def constant(self) -> Array:
        """The mask (d,) of the columns that have never varied."""
        constant: Array = np.isnan(self.floor) & np.isinf(self.gaps)
        return constant


class _Working:
    """A stream as the pass sees it: like `fit`, without the constant columns where it can."""

    def __init__(self, stream: Stream, spec: Spec) -> None:
        mixture, constant, kind = stream.mixture, stream.constant, spec.kind
        stay = constant.all() or not set(given.fixed_names(spec.fixed)) <= {"weights"}
        self.varying = varying = np.flatnonzero(~constant | stay)
        own, k = self._narrowed(mixture), mixture.n_components
        self.model = Model(kind, k, len(varying), given.fixed_parameters(spec.fixed, own, kind, k))
        self.parameters = given.from_mixture(own, kind)
        self.pooled = _pooled(own).reshape(self.parameters.means.shape[1:])
        least = _least_variances(stream, spec.ridge)
        self.columns = Columns(mixture.column_names, varying, stream.latest, least)
        self.floor = Floor.shared(kind, least[varying], is_ridge=spec.ridge is not None)

    def _narrowed(self, mixture: Mixture) -> Mixture:
        whole = len(self.varying) == mixture.n_features
        return mixture if whole else mixture.marginal(self.varying)

    def parameters_of(self, mixture: Mixture) -> Parameters:
        """`mixture`, in these columns and of this type."""
        return given.from_mixture(self._narrowed(mixture), self.model.kind)


def resume(
    mixture: Mixture, spec: Spec, n_rows: float, weight: float, result: FitResult | None = None
) -> Stream:
    """The stream that goes on from `mixture`, under the floor of a `result` if there is one."""
    floor, latest = resolution_bound(0, _pooled(mixture)), mixture.mean
    if result is not None and result._floor is not None and result._lowest is not None:
        floor, latest = result._floor, result._lowest
    gaps = np.full(mixture.n_features, np.inf)
    blank = Stream(mixture, spec.kind.name, n_rows, weight, floor, gaps, latest, np.empty(0))
    return at_rest(blank, spec)


@np.errstate(all="ignore")
def at_rest(stream: Stream, spec: Spec) -> Stream:
    """`stream`, with moments whose optimum is its mixture: N·(I − ψ), for the floor's ψ."""
    working = _Working(stream, spec)
    parameters = working.parameters
    *stack, e = parameters.means.shape
    products = np.tile(identity(e + 1), (*stack, 1, 1))
    if (psi := working.floor.at(invert_lower(parameters.factors)).pseudo_moment) is not None:
        values, vectors = np.linalg.eigh(psi)  # One over 1 is a variance under the floor.
        products[..., :-1, :-1] -= from_spectrum(vectors, np.minimum(values, 1))
    products *= parameters.weights[:, None, None, None]
    return replace(stream, covariance_type=spec.kind.name, products=products)


def absorb(
    stream: Stream | None, batch: Batch, k: int, spec: Spec, fit: Callable[[Batch], FitResult]
) -> Stream:
    """`stream` after `batch`.

    Steps cannot leave a poor start. So the first rows, as many as `fit` draws its starts from, are
    kept, and `fit` runs on them whenever they have doubled.
    """
    if stream is None:
        return _started(batch, k, spec, fit)
    if stream.first is None:
        return step(stream, batch, spec)
    rows, weights = map(np.concatenate, zip(stream.first, batch, strict=True))
    if len(rows) >= min(2 * stream.n_fitted, sample_size(k, rows.shape[1])):
        return _started(Batch(rows, weights), k, spec, fit)
    return replace(step(stream, batch, spec), first=(rows, weights))


def _started(first: Batch, k: int, spec: Spec, fit: Callable[[Batch], FitResult]) -> Stream:
    (rows, weights), (n, d) = first, first.rows.shape
    more_to_come, unseen = n < sample_size(k, d), np.isnan(rows).all(0)
    if more_to_come:
        # Until there are k rows and a value in each column, copies and zeros stand in.
        copies = math.ceil(k / n)
        first = Batch(np.where(unseen, 0, rows).repeat(copies, 0), weights.repeat(copies) / copies)
    result = fit(first)
    stream = resume(result.mixture, spec, n, result.n_observations, result)
    kept = (np.array(rows, float), weights.copy()) if more_to_come else None
    return replace(stream, first=kept, n_fitted=0 if unseen.any() else n)


@np.errstate(all="ignore")
def step(stream: Stream, batch: Batch, spec: Spec) -> Stream:
    """One stochastic step."""
    was_constant, stream = stream.constant, _measured(stream, batch.rows)
    if (begun := was_constant & ~stream.constant).any():
        # The earlier rows had no spread there: their variance was all floor.
        earlier = replace(stream, floor=np.where(begun, CONSTANT_VARIANCE, stream.floor))
        stream = replace(stream, products=at_rest(earlier, spec).products)
    working, added = _Working(stream, spec), float(batch.weights.sum())
    n_rows, weight = stream.n_rows + len(batch.rows), stream.weight + added
    kept = (stream.weight / weight) ** FORGETTING
    with workers(None) as team:
        rows = LocalRows(batch.rows, batch.weights, team)
        if working.model.d < rows.width:
            rows = rows.restricted(working.varying, maybe_missing=True)
        objective = PenalisedLikelihood(Likelihood(rows, added), working.model, working.floor)
        found = objective.e_step(working.parameters)
        products = kept * stream.products + (1 - kept) * found.moments.products
        if not np.isfinite(products.sum()):
            raise ValueError("X is too far from the earlier rows for float64. Check its units.")
        found = found._replace(moments=found.moments._replace(products=products))
        objective = replace(objective, pseudo_rows=PseudoRows(n_rows, lambda: working.pooled))
        # A curved type's M-step is inexact, and heeds the floor only once it has met it.
        for _ in range(2 if spec.kind.is_curved else 1):
            found = _moved(objective, found)
        mixture = working.columns.as_mixture(found.parameters, working.model)
        # The next step's frame comes from the mixture, so that a pickle goes on alike.
        products = _carried(found, working.parameters_of(mixture))
    return replace(stream, mixture=mixture, products=products, n_rows=n_rows, weight=weight)


def _moved(objective: PenalisedLikelihood, found: EStep) -> EStep:
    """`found`, carried to where its M-step leads. Only the parameters and moments are current."""
    model, whiteners = objective.model, invert_lower(found.parameters.factors)
    assert objective.pseudo_rows is not None
    borrowed = objective.pseudo_rows.at(model, whiteners, found.moments.counts, None)
    barrier = objective.floor.at(model.kind.distinct(whiteners))
    after = objective.m_step(found._replace(barrier=barrier, borrowed=borrowed))
    moments = found.moments._replace(products=_carried(found, after))
    return found._replace(parameters=after, moments=moments)


def _carried(found: EStep, new: Parameters) -> Array:
    """The `Moments.products` of `found`, as they are in the frame of `new`."""
    old, products = found.parameters, found.moments.products
    whiteners = invert_lower(new.factors)
    return symmetrize(carried(products, old.factors, old.means - new.means, whiteners))


def _measured(stream: Stream, rows: Array) -> Stream:
    """`stream`, with what `rows` show of the resolution of columns that were constant at first."""
    if not (late := np.isnan(stream.floor)).any():
        return stream
    values = np.vstack([stream.latest[late], rows[:, late]])
    last = len(values) - 1 - np.isnan(values[::-1]).argmin(0)
    ordered, gaps, latest = np.sort(values, 0), stream.gaps.copy(), stream.latest.copy()
    rises = np.diff(ordered, axis=0)
    distinct = rises > 2 * np.spacing(abs(ordered[1:]))
    gaps[late] = np.minimum(gaps[late], rises.min(0, where=distinct, initial=np.inf))
    latest[late] = values[last, np.arange(len(last))]
    return replace(stream, gaps=gaps, latest=latest)


def _least_variances(stream: Stream, ridge: Array | None) -> Array:
    """The floor (d,): that of the last fit, or else from what a column has shown since."""
    late = resolution_bound(stream.gaps if ridge is None else 0, _pooled(stream.mixture))
    floor = np.where(np.isnan(stream.floor), late, stream.floor)
    floor[stream.constant] = CONSTANT_VARIANCE
    return floor if ridge is None else np.where(ridge > 0, ridge, floor)


def _pooled(mixture: Mixture) -> Array:
    """The variances (d,) within the components."""
    variances: Array = mixture.weights @ mixture._variances
    return variances
