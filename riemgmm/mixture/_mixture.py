"""A mixture as an immutable distribution."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from riemgmm._arrays import Array, Seed, cholesky, clear_of_rounding, matvec, symmetrize
from riemgmm._caching import cached_property
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import device, table
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._distribution import overall, storage, univariate
from riemgmm.mixture._distribution.sampling import draw_rows
from riemgmm.mixture._distribution.scoring import Operation, Scorer
from riemgmm.mixture._distribution.validation import (
    GAUSSIANS,
    Columns,
    Family,
    check_background_weight,
    check_family,
    check_parameters,
    column_positions,
)
from riemgmm.mixture._model import student
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters


class Mixture(Versioned):
    """The density Σ_j w_j·N(μ_j, Σ_j).

    `weights` is (k,), `means` is (k, d), and `covariances` is (k, d, d) for every
    `covariance_type`. They may also be given as (d, d) if tied, (k, d) if diag and (k,) if
    spherical; with one column, means and variances may be (k,). A method that takes rows X accepts
    (n, d), or (n,) for one column. It marginalises NaN cells, picks a table's columns by
    `column_names`, and returns a lazy array for a Dask collection. For a tensor, or another array
    of the Array API standard, it returns that kind of array on the same device.

    With `degrees_of_freedom`, the components are Student-t, and Σ_j is a scale matrix. With a
    `background_box`, a pair of corners (2, d), a uniform density on it has `background_weight`, and
    `weights` sum to the rest. The methods that take `errors` and `labels` read them as `fit` does.
    """

    _version = 2

    _weights: Array
    _means: Array
    _blocks: Array
    _kind: CovarianceType
    _names: table.Names
    _family = GAUSSIANS

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        column_names: Sequence[str] | None = None,
        *,
        degrees_of_freedom: ArrayLike | None = None,
        background_weight: float = 0.0,
        background_box: ArrayLike | None = None,
    ) -> None:
        kind = choose("covariance_type", covariance_type, COVARIANCE_TYPES)
        rest = check_background_weight(background_weight, background_box)
        checked = check_parameters(weights, means, covariances, kind, column_names, rest)
        self._assign(*checked, check_family(degrees_of_freedom, rest, background_box, checked))

    @classmethod
    def _from_blocks(
        cls,
        weights: Array,
        means: Array,
        blocks: Array,
        kind: CovarianceType,
        names: table.Names,
        family: Family = GAUSSIANS,
    ) -> "Mixture":
        """From arrays that are known to be valid; `blocks` is (k, g, e, e)."""
        mixture = cls.__new__(cls)
        mixture._assign(weights, means, blocks, kind, names, family)
        return mixture

    def _assign(
        self,
        weights: Array,
        means: Array,
        blocks: Array,
        kind: CovarianceType,
        names: table.Names,
        family: Family,
    ) -> None:
        self._weights, self._means, self._blocks = map(_frozen, (weights, means, blocks))
        self._kind, self._names = kind, names
        degrees, box = (None if each is None else _frozen(each) for each in family[::2])
        self._family = Family(degrees, float(family.background_weight), box)

    def _state(self) -> Any:
        compact = self._kind.compact(self._blocks)
        return self._weights, self._means, compact, self._kind.name, self._names, *self._family

    def _restore(self, state: Any, version: int) -> None:
        weights, means, covariances, kind, names, *family = state
        # Version 0 holds every block, and the type as an object.
        kind = COVARIANCE_TYPES[kind if version else kind.name]
        blocks = kind.expand(covariances, *means.shape) if version else covariances
        self._assign(weights, means, blocks, kind, names, Family(*family))

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"A Mixture is immutable. Build a new one to change {name}.")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mixture):
            return NotImplemented
        return all(map(np.array_equal, self._state(), other._state()))

    def __hash__(self) -> int:
        return hash((*self._weights.tolist(), self._kind.name, self._names))

    def __repr__(self) -> str:
        (k, d), (degrees, rest, box) = self._means.shape, self._family
        columns = table.describe_columns(range(d), self._names) if self._names else f"d={d}"
        lines = [f"Mixture(k={k}, {self._structure}, {columns})"]
        show = partial(np.array2string, formatter={"all": "{:.4g}".format}, threshold=8)
        for j, deviations in enumerate(np.sqrt(self._variances[:12])):
            lines.append(
                f"  {j}: weight {self._weights[j]:.3f}, mean {show(self._means[j])}, "
                + (
                    f"sd {show(deviations)}"
                    if degrees is None
                    else f"scale {show(deviations)}, df {degrees[j]:.3g}"
                )
            )
        lines += [f"  and {k - 12} more"] * (k > 12)
        lines += [f"  background: weight {rest:.3f}"] * (box is not None)
        return "\n".join(lines)

    @property
    def _structure(self) -> str:
        matrices = "covariances" if self._family.degrees is None else "Student-t scales"
        return f"{self.covariance_type} {matrices}"

    @property
    def _variances(self) -> Array:
        """The diagonal of each covariance, shape (k, d)."""
        return self._blocks.diagonal(0, -2, -1).reshape(self._means.shape)

    @property
    def weights(self) -> Array:
        """Shape (k,)."""
        return self._weights

    @property
    def means(self) -> Array:
        """Shape (k, d)."""
        return self._means

    @cached_property
    def covariances(self) -> Array:
        """Σ, shape (k, d, d). A Student-t component's covariance is Σ·ν/(ν − 2)."""
        return _frozen(self._kind.matrices(self._blocks))

    @property
    def degrees_of_freedom(self) -> Array:
        """ν, shape (k,), which is inf for a Gaussian."""
        degrees = self._family.degrees
        return _frozen(np.full(self.n_components, np.inf)) if degrees is None else degrees

    @property
    def background_weight(self) -> float:
        """The weight of the uniform background, or 0."""
        return self._family.background_weight

    @property
    def background_box(self) -> Array | None:
        """The background's lower and upper corners, shape (2, d), or None."""
        return self._family.box

    @property
    def covariance_type(self) -> str:
        """One of "full", "tied", "diag" and "spherical", or another of mclust's names."""
        return self._kind.name

    @property
    def column_names(self) -> tuple[str, ...] | None:
        """The columns' names, if it has any."""
        return self._names

    @property
    def n_components(self) -> int:
        """The number of components, k."""
        return len(self._weights)

    @property
    def n_features(self) -> int:
        """The number of columns, d."""
        return int(self._means.shape[1])

    @cached_property
    def mean(self) -> Array:
        """The overall mean Σ_j w_j μ_j, shape (d,). It is NaN if some ν ≤ 1."""
        return _frozen(overall.mean(self._parameters, self._family.box))

    @cached_property
    def covariance(self) -> Array:
        """The overall covariance Σ_j w_j(Σ_j + (μ_j − μ)(μ_j − μ)ᵀ), shape (d, d).

        Heavy tails and a background count too. If some ν ≤ 2, it has inf and NaN for entries.
        """
        return _frozen(
            overall.covariance(self._parameters, self._family.box, self._blocks, self._kind)
        )

    @cached_property
    def _parameters(self) -> Parameters:
        (degrees, rest, box), total = self._family, self._weights.sum()
        weights = np.maximum(self._weights / (total or 1), SMALLEST_WEIGHT)
        return Parameters(
            weights if total else np.full(len(weights), 1 / len(weights)),
            self._means.reshape(self._blocks.shape[:-1]),
            cholesky(self._blocks),
            None if degrees is None else np.minimum(degrees, student.GAUSSIAN),
            None if box is None else np.full(len(weights), rest / (rest + total)),
        )

    @cached_property
    def _scorer(self) -> Scorer:
        return self._build_scorer(self._names)

    def _build_scorer(self, names: table.Names, used: Array | None = None) -> Scorer:
        weights = np.where(self._weights > 0, self._parameters.weights, 0)
        with np.errstate(divide="ignore"):
            return Scorer(self._parameters._replace(weights=weights), names, used, self._family.box)

    @cached_property
    def _labeller(self) -> Scorer:
        """The scorer without the columns that are alike, and independent, in every component.

        They cannot tell components apart, and a far value in one would drown those that can.
        """
        used = self._telling
        if used.all() or not used.any() or not self._is_gaussian:
            return self._scorer
        return self.marginal(np.flatnonzero(used))._build_scorer(self._names, used)

    @property
    def _is_gaussian(self) -> bool:
        return self._family.degrees is None and self._family.box is None

    def _scorer_for(self, notes: Notes, labelling: bool = False) -> Scorer:
        if notes.errors is None:
            return self._labeller if labelling else self._scorer
        if self._family.degrees is not None:
            raise ValueError(student.NO_ERRORS)
        return self._scorer

    def _label(self, operation: Operation, X: Any, example: Array, notes: Notes) -> Any:
        return self._scorer_for(notes, True).apply(operation, X, example, notes=notes)

    @property
    def _telling(self) -> Array:
        rows = self._blocks.reshape(*self._means.shape, -1)
        alike = (self._means == self._means[0]).all(0) & (rows == rows[0]).all((0, 2))
        telling: Array = ~alike | (np.count_nonzero(rows[0], axis=1) > 1)
        return telling

    def logpdf(self, X: Any, *, errors: Any = None, labels: Any = None) -> Any:
        """The log density of each row, shape (n,); with `labels`, that of the row and its label."""
        notes = Notes(labels, errors)
        return self._scorer_for(notes).apply(Scorer.logpdf, X, np.empty(0), notes=notes)

    def pdf(self, X: Any, *, errors: Any = None, labels: Any = None) -> Any:
        """The density of each row, shape (n,)."""
        values = self.logpdf(X, errors=errors, labels=labels)
        return device.namespace(values).exp(values)

    def responsibilities(self, X: Any, *, errors: Any = None, labels: Any = None) -> Any:
        """The probability that each row came from each component, shape (n, k).

        A background adds a last column, so that its label −1 is an index too.
        """
        example = np.empty((0, self.n_components + (self._family.box is not None)))
        return self._label(Scorer.responsibilities, X, example, Notes(labels, errors))

    def predict(self, X: Any, *, errors: Any = None, labels: Any = None) -> Any:
        """The most probable component of each row, shape (n,), with −1 for the background."""
        return self._label(Scorer.predict, X, np.empty(0, np.intp), Notes(labels, errors))

    def uncertainty(self, X: Any, *, errors: Any = None, labels: Any = None) -> Any:
        """The probability that each row's label is wrong, 1 − max_j r_j, shape (n,)."""
        return self._label(Scorer.uncertainty, X, np.empty(0), Notes(labels, errors))

    def label_entropy(self, X: Any, *, errors: Any = None, labels: Any = None) -> Any:
        """The entropy of each row's label, −Σ_j r_j·log r_j, shape (n,)."""
        return self._label(Scorer.label_entropy, X, np.empty(0), Notes(labels, errors))

    def denoise(self, X: Any, errors: Any, *, labels: Any = None) -> Any:
        """The posterior mean of each true row, Σ_j r_j(μ_j + Σ_j(Σ_j + E)⁻¹(x − μ_j)).

        It fills missing cells too, and is laid out as by `impute`.
        """
        if errors is None:
            raise ValueError("denoise needs the rows' errors. To fill NaN cells alone, use impute.")
        notes, example = Notes(labels, errors), np.empty((0, self.n_features))
        found = self._scorer_for(notes).apply(Scorer.denoise, X, example, notes=notes)
        return table.like(X, found, self._names)

    def impute(self, X: Any) -> Any:
        """X with each NaN replaced by its conditional mean, in X's own shape and column order.

        A pandas frame gives a frame, with any other columns as they were. Anything else gives an
        array of the mixture's columns.
        """
        scorer = self._scorer
        filled = scorer.apply(type(scorer).impute, X, np.empty((0, self.n_features)))
        return table.like(X, filled, self._names)

    @overload
    def sample(
        self, n: int, rng: Seed = None, *, return_labels: Literal[False] = False
    ) -> Array: ...
    @overload
    def sample(
        self, n: int, rng: Seed = None, *, return_labels: Literal[True]
    ) -> tuple[Array, Array]: ...
    def sample(
        self, n: int, rng: Seed = None, *, return_labels: bool = False
    ) -> Array | tuple[Array, Array]:
        """n independent rows, shape (n, d), and with `return_labels` their components, (n,)."""
        rows, labels = self._draw(whole_number("n", n, 0), rng)
        return (rows, labels) if return_labels else rows

    def _draw(self, n: int, rng: Seed) -> tuple[Array, Array]:
        return draw_rows(self._parameters, n, rng, self._family.box)

    def marginal(self, columns: Columns) -> "Mixture":
        """The distribution of `columns` (names or positions), in the order given."""
        kept = column_positions(columns, self.n_features, self._names)
        blocks = self._blocks[self._kind.block_index(kept)]
        names = self._names and tuple(self._names[i] for i in kept)
        whole = len(kept) == self.n_features
        kind = self._kind if whole else COVARIANCE_TYPES[self._kind.name_of_marginal]
        box = self._family.box
        family = self._family._replace(box=None if box is None else box[:, kept])
        return self._from_blocks(self._weights, self._means[:, kept], blocks, kind, names, family)

    def _split(self, columns: Columns) -> tuple[Array, Array]:
        """The positions of `columns`, and of the others."""
        given = column_positions(columns, self.n_features, self._names)
        others = np.delete(np.arange(self.n_features), given)
        if not len(others):
            raise ValueError("Every column is given, so none is left to predict. Give fewer.")
        return given, others

    def _given(self, columns: Columns) -> tuple["Mixture", "Mixture", Array | None]:
        """The marginal of `columns`; the rest at z = 0; and the rest's loadings (k, p, q) on z."""
        given, others = self._split(columns)
        marginal, rest, q = self.marginal(given), self.marginal(others), len(given)
        if self._blocks.shape[-1] == 1:  # The columns are independent.
            return marginal, rest, None
        factors = self.marginal(np.concatenate([given, others]))._parameters.factors
        blocks = clear_of_rounding(symmetrize(factors[..., q:, q:] @ factors[..., q:, q:].mT))
        rest = self._from_blocks(
            rest._weights, rest._means, blocks, rest._kind, rest._names, rest._family
        )
        return marginal, rest, factors[:, 0, q:, :q]

    def conditional(self, columns: Columns, values: Any) -> "Mixture":
        """The distribution of the other columns, given that `columns` equal `values`."""
        marginal, rest, loadings = self._given(columns)
        row = table.as_row(values, marginal.n_features, marginal._names)
        k, shares, densities = (
            self.n_components,
            marginal.responsibilities(row)[0],
            marginal._scorer.densities,
        )
        offsets = row.reshape(densities.means.shape[1:]) - densities.means
        z = matvec(densities.whiteners, offsets).reshape(k, -1)
        means = rest._means if loadings is None else rest._means + matvec(loadings, z)
        blocks, kind, (degrees, _, box) = rest._blocks, rest._kind, rest._family
        if (
            degrees is not None
        ):  # ν + q degrees, and a scale that is (ν + δ)/(ν + q) times as large.
            growth = 1 + (np.vecdot(z, z) - row.size) / (degrees := degrees + row.size)
            blocks, kind = (
                blocks * growth[:, None, None, None],
                COVARIANCE_TYPES[kind.unconstrained],
            )
        family = Family(degrees, shares[k:].sum(), box)
        return self._from_blocks(shares[:k], means, blocks, kind, rest._names, family)

    def regress(self, columns: Columns, X: Any) -> Any:
        """The conditional mean (n, d − q) of the other columns, for rows X (n, q) of `columns`."""
        marginal, rest, loadings = self._given(columns)
        expected = partial(Scorer.expectation, offsets=rest._scorer.centres, loadings=loadings)
        return marginal._scorer.apply(expected, X, np.empty((0, rest.n_features)), whiten=True)

    def cdf(self, x: ArrayLike) -> Array:
        """P(X ≤ x) for a mixture of one column, in the shape of x."""
        return univariate.cdf(self._parameters, self._family.box, x)

    def quantile(self, q: ArrayLike) -> Array:
        """The inverse of `cdf`, in the shape of q."""
        return univariate.quantile(self._parameters, self._family.box, q)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned JSON file. If the write fails, an existing file stays whole."""
        weights, means, compact, kind, names = self._state()[:5]
        storage.write(path, weights, means, compact, kind, names, self._family)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Mixture":
        """Read a file that `save` wrote."""
        from riemgmm.mixture._factor_mixture import FactorMixture  # It imports this module.

        checked, family, loadings = storage.read(path)
        plain = (Mixture if cls is FactorMixture else cls)._from_blocks(*checked, family)
        if loadings is None:
            return plain
        return FactorMixture(plain.weights, plain.means, loadings, plain._variances, plain._names)


def _frozen(array: Array) -> Array:
    copy = np.array(array, dtype=float, order="C")
    copy.flags.writeable = False
    return copy
