"""A mixture of factor analysers as an immutable distribution."""

import os
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from riemgmm._arrays import Array, Seed, identity, matvec, symmetrize
from riemgmm._caching import cached_property
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data import table
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._distribution import storage
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._distribution.validation import (
    Columns,
    check_blocks,
    check_loadings,
    column_positions,
    finite,
)
from riemgmm.mixture._factor.analysers import Analysers
from riemgmm.mixture._factor.scoring import FactorScorer
from riemgmm.mixture._mixture import Mixture, _frozen


class FactorMixture(Mixture):
    """A `Mixture` with Σ_j = Λ_jΛ_jᵀ + Ψ_j, as `fit` gives for `covariance_type="factor"`.

    `weights` is (k,), `means` is (k, d), `loadings` Λ is (k, d, q), and `noise_variances`, the
    diagonal of Ψ, is (k, d). Only `covariances` and `covariance` form d × d matrices. Marginals
    and conditionals are factor analysers of the same rank.
    """

    _analysers: Analysers
    # Code that needs whole matrices, such as `hellinger`, sees full covariances.
    _kind = COVARIANCE_TYPES["full"]

    def __init__(
        self,
        weights: ArrayLike,
        means: ArrayLike,
        loadings: ArrayLike,
        noise_variances: ArrayLike,
        column_names: Sequence[str] | None = None,
    ) -> None:
        means, noise = finite(means, "means"), finite(noise_variances, "noise_variances")
        if means.ndim != 2 or noise.shape != means.shape or not (noise > 0).all():
            raise ValueError(
                "noise_variances must be positive, and have the shape (k, d) of means; got the "
                f"shapes {noise.shape} and {means.shape}. Raise any zero to a small value."
            )
        blocks, kind = noise[..., None, None], COVARIANCE_TYPES["diag"]
        weights, means, _, _, names = check_blocks(weights, means, blocks, kind, column_names)
        self._restore(
            (weights, means, check_loadings(loadings, means), noise, names), self._version
        )

    @classmethod
    def _of(cls, analysers: Analysers, names: table.Names) -> "FactorMixture":
        """From arrays that are known to be valid."""
        mixture = cls.__new__(cls)
        mixture._restore((*analysers, names), cls._version)
        return mixture

    def _state(self) -> Any:
        return (*self._analysers, self._names)

    def _restore(self, state: Any, version: int) -> None:
        self._analysers, self._names = Analysers(*map(_frozen, state[:4])), state[4]
        self._weights, self._means = self._analysers[:2]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, FactorMixture):
            return False if isinstance(other, Mixture) else NotImplemented
        same = map(np.array_equal, self._analysers, other._analysers)
        return self._names == other._names and all(same)

    __hash__ = Mixture.__hash__

    @property
    def covariance_type(self) -> str:
        """Always "factor"."""
        return "factor"

    @property
    def rank(self) -> int:
        """The number of factors, q."""
        return int(self.loadings.shape[-1])

    @property
    def loadings(self) -> Array:
        """Λ, shape (k, d, q)."""
        return self._analysers.loadings

    @property
    def noise_variances(self) -> Array:
        """The diagonal of Ψ, shape (k, d)."""
        return self._analysers.noise

    @property
    def _structure(self) -> str:
        return f"factor covariances of rank {self.rank}"

    @property
    def _variances(self) -> Array:
        return self._analysers.variances

    @cached_property
    def _blocks(self) -> Array:  # type: ignore[override]
        return self.covariances[:, None]

    @cached_property
    def covariances(self) -> Array:
        """Shape (k, d, d)."""
        noise = self.noise_variances[..., None] * identity(self.n_features)
        return _frozen(symmetrize(self.loadings @ self.loadings.mT) + noise)

    def _diagonal(self, variances: Array) -> Mixture:
        blocks, kind = variances[..., None, None], COVARIANCE_TYPES["diag"]
        return Mixture._from_blocks(self._weights, self._means, blocks, kind, self._names)

    @cached_property
    def _noise(self) -> Mixture:
        """The mixture without its factors."""
        return self._diagonal(self.noise_variances)

    @cached_property
    def mean(self) -> Array:
        return self._noise.mean

    @cached_property
    def covariance(self) -> Array:
        roots = np.hstack(list(self.loadings * np.sqrt(self._weights)[:, None, None]))
        return _frozen(self._noise.covariance + symmetrize(roots @ roots.T))

    @cached_property
    def _scorer(self) -> FactorScorer:
        return self._build_scorer(self._names)

    def _build_scorer(self, names: table.Names, used: Array | None = None) -> FactorScorer:
        weights = self._weights / self._weights.sum()
        return FactorScorer(self._analysers._replace(weights=weights), names, used)

    def _scorer_for(self, notes: Notes, labelling: bool = False) -> Scorer:
        if notes.given:
            name = notes.given[0]
            raise ValueError(f"Factor analysers cannot take {name}. Use another covariance_type.")
        return super()._scorer_for(notes, labelling)

    @property
    def _telling(self) -> Array:
        telling: Array = self._noise._telling | self.loadings.any((0, 2))
        return telling

    def _draw(self, n: int, rng: Seed) -> tuple[Array, Array]:
        rng = np.random.default_rng(rng)
        rows, labels = self._noise._draw(n, rng)
        for j, loadings in enumerate(self.loadings):
            own = np.flatnonzero(labels == j)
            rows[own] += rng.standard_normal((len(own), self.rank)) @ loadings.T
        return rows, labels

    def marginal(self, columns: Columns) -> "FactorMixture":
        kept = column_positions(columns, self.n_features, self._names)
        names = self._names and tuple(self._names[i] for i in kept)
        return self._of(self._analysers.marginal(kept), names)

    def conditional(self, columns: Columns, values: Any) -> "FactorMixture":
        marginal, rest = map(self.marginal, self._split(columns))
        row = table.as_row(values, marginal.n_features, marginal._names)
        weights, (scores, roots) = marginal.responsibilities(row)[0], marginal._scorer.given(row)
        means, loadings = rest._means + matvec(rest.loadings, scores), rest.loadings @ roots
        return self._of(Analysers(weights, means, loadings, rest.noise_variances), rest._names)

    def regress(self, columns: Columns, X: Any) -> Any:
        marginal, rest = map(self.marginal, self._split(columns))
        expected: Any = partial(FactorScorer.predicted, targets=rest._analysers)
        return marginal._scorer.apply(expected, X, np.empty((0, rest.n_features)))

    def cdf(self, x: ArrayLike) -> Array:
        return self._diagonal(self._variances).cdf(x)

    def quantile(self, q: ArrayLike) -> Array:
        return self._diagonal(self._variances).quantile(q)

    def save(self, path: str | os.PathLike[str]) -> None:
        weights, means, loadings, noise = self._analysers
        storage.write(
            path, weights, means, noise, self.covariance_type, self._names, loadings=loadings
        )
