"""Mixtures from parameters in scikit-learn's shapes: the `*_init` ones, and assigned ones."""

import dataclasses
from typing import Any

import numpy as np

from riemgmm._arrays import Array, cholesky, invert_lower, symmetrize
from riemgmm.mixture import Mixture
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import device
from riemgmm.mixture._distribution.validation import check_covariances, finite
from riemgmm.mixture._fit import fit_quietly
from riemgmm.mixture._options import Options


def shaped(name: str, values: Any, shape: tuple[int, ...]) -> Array:
    """`values` as finite numbers of this shape."""
    if np.shape(values) != shape:
        raise ValueError(f"{name} must have shape {shape}; got {np.shape(values)}.")
    return finite(values, name)


def as_blocks(name: str, compact: Any, kind: CovarianceType, k: int, d: int) -> Array:
    """The distinct blocks of covariances, precisions or their factors."""
    return kind.distinct(kind.expand(shaped(name, compact, kind.compact_shape(k, d)), k, d))


def inverses(precisions: Array, kind: CovarianceType, k: int, d: int) -> Array:
    """Compact covariances from the distinct blocks of their inverses."""
    root = invert_lower(cholesky(precisions))
    return symmetrize(root.mT @ root).reshape(kind.compact_shape(k, d))


def initial_mixture(
    X: Array,
    k: int,
    kind: CovarianceType,
    options: Options,
    weights: Any,
    means: Any,
    precisions: Any,
) -> Mixture:
    """The start that the `*_init` parameters give, completed from the data."""
    d, covariances = X.shape[1], None
    weights = None if weights is None else shaped("weights_init", weights, (k,))
    means = None if means is None else shaped("means_init", means, (k, d))
    if precisions is not None:
        blocks = as_blocks("precisions_init", precisions, kind, k, d)
        check_covariances(blocks, "precisions_init")
        covariances = inverses(blocks, kind, k, d)
    if weights is None or means is None or covariances is None:
        drawn = _from_data(X, k, kind, dataclasses.replace(options, max_iter=0), means)
        weights = drawn.weights if weights is None else weights
        means = drawn.means if means is None else means
        if covariances is None:
            covariances, kind = drawn._kind.compact(drawn._blocks), drawn._kind
    return Mixture(weights, means, covariances, kind.name)


def _from_data(
    X: Array, k: int, kind: CovarianceType, options: Options, means: Array | None
) -> Mixture:
    """A start of the usual kind, or one in which each of `means` has the rows nearest to it."""
    if means is not None:
        diagonal = COVARIANCE_TYPES["diag"]
        variances = diagonal.compact(fit_quietly(X, 1, diagonal, options).mixture._blocks)
        cells = Mixture(np.full(k, 1 / k), means, variances.repeat(k, 0), "diag")
        labels = device.to_host(cells.predict(X))
        options = dataclasses.replace(
            options, init=labels if len(np.unique(labels)) == k else cells
        )
    return fit_quietly(X, k, kind, options).mixture
