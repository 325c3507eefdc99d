"""A Gaussian mixture as an immutable distribution."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import ArrayLike

from riemgmm._arrays import Array, Seed, cholesky, clear_of_rounding, symmetrize
from riemgmm._caching import cached_property
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import table
from riemgmm.mixture._distribution import storage, univariate
from riemgmm.mixture._distribution.sampling import draw_rows
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._distribution.validation import Columns, check_parameters, column_positions
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters


class Mixture(Versioned):
    """The density Σ_j w_j·N(μ_j, Σ_j).

    `weights` is (k,), `means` is (k, d), and `covariances` is (k, d, d) for every
    `covariance_type`. They may also be given as (d, d) if tied, (k, d) if diag and (k,) if
    spherical; with one column, means and variances may be (k,). A method that takes rows X accepts
    (n, d), or (n,) for one column. It marginalises NaN cells, picks a table's columns by
    `column_names`, and returns a lazy array for a Dask collection.
    """

    _weights: Array
    _means: Array
    _blocks: Array
    _kind: CovarianceType
    _names: table.Names

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        covariances: ArrayLike,
        covariance_type: str = "full",
        column_names: Sequence[str] | None = None,
    ) -> None:
        kind = choose("covariance_type", covariance_type, COVARIANCE_TYPES)
        self._assign(*check_parameters(weights, means, covariances, kind, column_names))

    @classmethod
    def _from_blocks(
        cls, weights: Array, means: Array, blocks: Array, kind: CovarianceType, names: table.Names
    ) -> "Mixture":
        """From arrays that are known to be valid; `blocks` is (k, g, e, e)."""
        mixture = cls.__new__(cls)
        mixture._assign(weights, means, blocks, kind, names)
        return mixture

    def _assign(
        self, weights: Array, means: Array, blocks: Array, kind: CovarianceType, names: table.Names
    ) -> None:
        self._weights, self._means, self._blocks = map(_frozen, (weights, means, blocks))
        self._kind, self._names = kind, names

    def _state(self) -> tuple[Array, Array, Array, str, table.Names]:
        compact = self._kind.compact(self._blocks)
        return self._weights, self._means, compact, self._kind.name, self._names

    def _restore(self, state: Any, version: int) -> None:
        weights, means, covariances, kind, names = state
        # Version 0 holds every block, and the type as an object.
        kind = COVARIANCE_TYPES[kind if version else kind.name]
        blocks = kind.expand(covariances, *means.shape) if version else covariances
        self._assign(weights, means, blocks, kind, names)

    def __setattr__(self, name: str, value: object) -> None:
        if not name.startswith("_"):
            raise AttributeError(f"A Mixture is immutable. Build a new one to change {name}.")
        super().__setattr__(name, value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mixture):
            return NotImplemented
        ours, theirs = self._state(), other._state()
        return ours[3:] == theirs[3:] and all(map(np.array_equal, ours[:3], theirs[:3]))

    def __hash__(self) -> int:
        return hash((*self._weights.tolist(), self._kind.name, self._names))

    def __repr__(self) -> str:
        k, d = self._means.shape
        columns = table.describe_columns(range(d), self._names) if self._names else f"d={d}"
        lines = [f"Mixture(k={k}, {self._structure}, {columns})"]
        show = partial(np.array2string, formatter={"all": "{:.4g}".format}, threshold=8)
        for j, deviations in enumerate(np.sqrt(self._variances[:12])):
            lines.append(
                f"  {j}: weight {self._weights[j]:.3f}, mean {show(self._means[j])}, "
                f"sd {show(deviations)}"
            )
        return "\n".join(lines + [f"  and {k - 12} more"] * (k > 12))

    @property
    def _structure(self) -> str:
        return f"{self.covariance_type} covariances"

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
        """Shape (k, d, d)."""
        return _frozen(self._kind.matrices(self._blocks))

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
        """The overall mean Σ_j w_j μ_j, shape (d,)."""
        return _frozen(self._parameters.weights @ self._means)

    @cached_property
    def covariance(self) -> Array:
        """The overall covariance Σ_j w_j(Σ_j + (μ_j − μ)(μ_j − μ)ᵀ), shape (d, d)."""
        weights, offsets = self._parameters.weights, self._means - self.mean
        within = self._kind.matrices(np.tensordot(weights, self._blocks, 1)[None])[0]
        return _frozen(within + symmetrize((offsets.T * weights) @ offsets))

    @cached_property
    def _parameters(self) -> Parameters:
        weights = np.maximum(self._weights / self._weights.sum(), SMALLEST_WEIGHT)
        means = self._means.reshape(self._blocks.shape[:-1])
        return Parameters(weights, means, cholesky(self._blocks))

    @cached_property
    def _scorer(self) -> Scorer:
        return self._build_scorer(self._names)

    def _build_scorer(self, names: table.Names, used: Array | None = None) -> Scorer:
        weights = np.where(self._weights > 0, self._parameters.weights, 0)
        with np.errstate(divide="ignore"):
            return Scorer(self._parameters._replace(weights=weights), names, used)

    @cached_property
    def _labeller(self) -> Scorer:
        """The scorer without the columns that are alike, and independent, in every component.

        They cannot tell components apart, and a far value in one would drown those that can.
        """
        used = self._telling
        if used.all() or not used.any():
            return self._scorer
        return self.marginal(np.flatnonzero(used))._build_scorer(self._names, used)

    @property
    def _telling(self) -> Array:
        rows = self._blocks.reshape(*self._means.shape, -1)
        alike = (self._means == self._means[0]).all(0) & (rows == rows[0]).all((0, 2))
        telling: Array = ~alike | (np.count_nonzero(rows[0], axis=1) > 1)
        return telling

    def logpdf(self, X: Any) -> Any:
        """The log density of each row, shape (n,)."""
        return self._scorer.apply(Scorer.logpdf, X, np.empty(0))

    def pdf(self, X: Any) -> Any:
        """The density of each row, shape (n,)."""
        return np.exp(self.logpdf(X))

    def responsibilities(self, X: Any) -> Any:
        """The probability that each row came from each component, shape (n, k)."""
        return self._labeller.apply(Scorer.responsibilities, X, np.empty((0, self.n_components)))

    def predict(self, X: Any) -> Any:
        """The most probable component of each row, shape (n,)."""
        return self._labeller.apply(Scorer.predict, X, np.empty(0, np.intp))

    def uncertainty(self, X: Any) -> Any:
        """The probability that each row's label is wrong, 1 − max_j r_j, shape (n,)."""
        return self._labeller.apply(Scorer.uncertainty, X, np.empty(0))

    def label_entropy(self, X: Any) -> Any:
        """The entropy of each row's label, −Σ_j r_j·log r_j, shape (n,)."""
        return self._labeller.apply(Scorer.label_entropy, X, np.empty(0))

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
        return draw_rows(self._parameters, n, rng)

    def marginal(self, columns: Columns) -> "Mixture":
        """The distribution of `columns` (names or positions), in the order given."""
        kept = column_positions(columns, self.n_features, self._names)
        blocks = self._blocks[self._kind.block_index(kept)]
        names = self._names and tuple(self._names[i] for i in kept)
        whole = len(kept) == self.n_features
        kind = self._kind if whole else COVARIANCE_TYPES[self._kind.name_of_marginal]
        return self._from_blocks(self._weights, self._means[:, kept], blocks, kind, names)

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
        rest = self._from_blocks(rest._weights, rest._means, blocks, rest._kind, rest._names)
        return marginal, rest, factors[:, 0, q:, :q]

    def conditional(self, columns: Columns, values: Any) -> "Mixture":
        """The distribution of the other columns, given that `columns` equal `values`."""
        marginal, rest, loadings = self._given(columns)
        row = table.as_row(values, marginal.n_features, marginal._names)
        means = rest._means
        if loadings is not None:
            kernel = marginal._scorer.direct
            means = means + (loadings @ (kernel.whiteners @ (row.T - kernel.means)))[..., 0]
        weights = marginal.responsibilities(row)[0]
        return self._from_blocks(weights, means, rest._blocks, rest._kind, rest._names)

    def regress(self, columns: Columns, X: Any) -> Any:
        """The conditional mean (n, d − q) of the other columns, for rows X (n, q) of `columns`."""
        marginal, rest, loadings = self._given(columns)
        expected = partial(Scorer.expectation, offsets=rest._means, loadings=loadings)
        return marginal._scorer.apply(expected, X, np.empty((0, rest.n_features)), whiten=True)

    def cdf(self, x: ArrayLike) -> Array:
        """P(X ≤ x) for a mixture of one column, in the shape of x."""
        return univariate.cdf(self._parameters, x)

    def quantile(self, q: ArrayLike) -> Array:
        """The inverse of `cdf`, in the shape of q."""
        return univariate.quantile(self._parameters, q)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a versioned JSON file. If the write fails, an existing file stays whole."""
        storage.write(path, *self._state())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Mixture":
        """Read a file that `save` wrote."""
        from riemgmm.mixture._factor_mixture import FactorMixture  # It imports this module.

        checked, loadings = storage.read(path)
        plain = (Mixture if cls is FactorMixture else cls)._from_blocks(*checked)
        if loadings is None:
            return plain
        return FactorMixture(plain.weights, plain.means, loadings, plain._variances, plain._names)


def _frozen(array: Array) -> Array:
    copy = np.array(array, dtype=float, order="C")
    copy.flags.writeable = False
    return copy
