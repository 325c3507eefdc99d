"""What the caller supplies of the answer: a start, and the parameters to fix."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array, cholesky, diagonals
from riemgmm._checks import choose
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._data import device, table
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._distribution.validation import conforming_blocks
from riemgmm.mixture._estep.memberships import Memberships
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.model import Fixed
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters
from riemgmm.mixture._search.partitions import Views
from riemgmm.mixture._search.starts import broad_components

FixedOption: TypeAlias = str | Collection[str] | Mapping[str, Any] | None

# Each round gains seven digits on a cluster that is tiny beside the data's range.
LABEL_ROUNDS = 5


def aligned(init: Mixture, d: int, names: table.Names) -> Mixture:
    """`init`, with its columns in the data's order."""
    if init.n_features != d:
        raise ValueError(f"init has {init.n_features} columns, but X has {d}. They must match.")
    if not names or not init.column_names:
        return init
    if set(names) != set(init.column_names):
        raise ValueError(f"init has the columns {init.column_names}, but X has {names}.")
    return init.marginal(names)


def from_mixture(init: Mixture, kind: CovarianceType) -> Parameters:
    """`init`, with its covariances averaged into the type `kind`."""
    weights = init._parameters.weights
    blocks = kind.converted(weights, init._blocks, init._kind)
    means = init.means.reshape(blocks.shape[:-1])
    background = init._parameters.background if init.background_weight else None
    return init._parameters._replace(means=means, factors=cholesky(blocks), background=background)


def ridge(reg_covar: Any, d: int, names: table.Names) -> Array | None:
    """`reg_covar` as one variance for each column, shape (d,)."""
    if reg_covar is None:
        return None
    reg_covar = table.by_name(device.to_host(reg_covar), names, "reg_covar")
    values = table.as_numbers(reg_covar, "reg_covar")
    if values.shape not in ((), (d,)) or not (values.min() >= 0 and values.max() < np.inf):
        raise ValueError(
            f"reg_covar must be a finite number of at least 0, or one for each of the {d} "
            f"columns; got {reg_covar!r}."
        )
    return np.full(d, values, float)


def fixed_names(fixed: FixedOption) -> list[str]:
    """The kinds of parameter that `fixed` names."""
    # It is read more than once, so an iterator would hold nothing the second time.
    if fixed is not None and not isinstance(fixed, Collection):
        raise ValueError(f"fixed must be like ['means'] or {{'means': [0]}}; got {fixed!r}.")
    return [] if fixed is None else [fixed] if isinstance(fixed, str) else list(fixed)


def fixed_parameters(fixed: FixedOption, init: Any, kind: CovarianceType, k: int) -> Fixed | None:
    """What `fixed` holds of `init`, whose components are the first of k."""
    if not (names := fixed_names(fixed)):
        return None
    if not isinstance(init, Mixture):
        raise ValueError("fixed holds parameters of init, so pass a Mixture as init.")
    masks = {name: np.zeros(k, bool) for name in ("weights", "means", "covariances")}
    if not isinstance(fixed, Mapping):
        fixed = dict.fromkeys(names, range(init.n_components))
    for name, components in fixed.items():
        listed = device.to_host(components)
        chosen = np.array(list(listed) if np.iterable(listed) else [listed])
        if chosen.size and not (
            chosen.dtype.kind in "iu" and set(chosen) <= set(range(init.n_components))
        ):
            raise ValueError(
                f"fixed[{name!r}] must list components from 0 to {init.n_components - 1}; "
                f"got {components!r}."
            )
        choose("Each name in fixed", name, masks)[chosen.astype(int)] = True
    weights, means, covariances = masks.values()
    own = np.minimum(np.arange(k), init.n_components - 1)
    values = from_mixture(init, kind).take(own)
    values.weights[:] = np.maximum(init.weights[own], SMALLEST_WEIGHT)
    blocks = np.zeros(values.factors.shape)
    if covariances.any() and kind.is_curved:
        raise ValueError(
            f"fixed cannot hold covariances of type {kind.name!r}, which share only a part. "
            f"Use covariance_type={kind.unconstrained!r}."
        )
    if covariances.any():
        given = conforming_blocks(init._blocks[own[covariances]], init._kind, kind)
        covariances |= kind.sharers(k) > 1  # Components that share a covariance all have it fixed.
        blocks[covariances] = kind.distinct(given)
        values.factors[covariances] = cholesky(blocks[covariances])
    if not weights.all() and values.weights[weights].sum() > 1 - 1e-9:
        raise ValueError("The fixed weights sum to 1, which leaves none for the other components.")
    return Fixed(weights, means, covariances, values, blocks)


def memberships(init: Any, n: int, k: int) -> Callable[[Block], Array]:
    """From labels (n,) or responsibilities (n, k), a function that gives a block's, (k, b)."""
    values = np.asarray(device.to_host(init))
    if values.shape == (n,):
        if values.dtype == object and not all(isinstance(v, str) for v in values):
            values = table.as_numbers(values, "init, which lacks some labels,")
        classes, values = np.unique(values, return_inverse=True)
        if len(classes) != k or (classes != classes).any():
            raise ValueError(
                f"init has {len(classes)} different labels, but k is {k}. Give every row a label, "
                "and every component some rows."
            )
    elif values.shape == (n, k):
        values = table.as_numbers(values, "init")
        if not (values.min() >= 0 and abs(values.sum(1) - 1).max() < 1e-3):
            raise ValueError(
                "Responsibilities in init must not be negative, and each row must sum to 1."
            )
    else:
        raise ValueError(
            f"init must be a strategy's name, a Mixture, labels of shape ({n},) or "
            f"responsibilities of shape ({n}, {k}); got shape {values.shape}."
        )
    return Memberships(values, k)


def from_memberships(init: Any, in_order: PenalisedLikelihood, views: Views) -> Parameters:
    """The M-step of labels (n,) or responsibilities (n, k), on the rows in the caller's order."""
    k = in_order.model.k
    given = memberships(init, in_order.likelihood.rows.n, k)
    start = broad_components(views, in_order.model, np.tile(views.centre.T, (k, 1)))
    for round_ in range(LABEL_ROUNDS):
        before = diagonals(start.factors)
        start = in_order.of_memberships(start, given, direct=True)
        if round_ and (diagonals(start.factors) > 0.1 * before).all():
            break
    return start
