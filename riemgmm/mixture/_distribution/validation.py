"""Checks of a mixture's parameters, and of the columns that callers name."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from riemgmm._arrays import TOLERANCE, Array, cholesky, diagonals, is_symmetric, outer, symmetrize
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import device, table

Columns: TypeAlias = int | str | Iterable[int] | Iterable[str]
Checked: TypeAlias = tuple[Array, Array, Array, CovarianceType, table.Names]


class Family(NamedTuple):
    """What a mixture has beyond Gaussians: `degrees` (k,), and a background's weight and box."""

    degrees: Array | None = None
    background_weight: float = 0.0
    box: Array | None = None


GAUSSIANS = Family()


def finite(values: Any, what: str) -> Array:
    array = table.as_numbers(device.to_host(values), what).astype(float)
    if not np.isfinite(array).all():
        raise ValueError(f"{what} holds NaN or infinity. Every parameter must be finite.")
    return array


def check_covariances(matrices: Array, what: str) -> None:
    """Raise unless each of (..., d, d) is symmetric and positive definite."""
    if not is_symmetric(matrices):
        raise ValueError(
            f"{what} is not symmetric. Pass the matrix, not a factor of it, or average it with "
            "its transpose."
        )
    try:
        cholesky(symmetrize(matrices))
    except np.linalg.LinAlgError:
        raise ValueError(
            f"{what} is not positive definite. Add a small value to its diagonal."
        ) from None


def check_parameters(
    weights: Any,
    means: Any,
    covariances: Any,
    kind: CovarianceType,
    names: Sequence[str] | None,
    background: float = 0.0,
) -> Checked:
    """Valid weights (k,), means (k, d), covariance blocks, their type, and names."""
    means, covariances = finite(means, "means"), finite(covariances, "covariances")
    if means.ndim == 1:
        means = means[:, None]
    if means.ndim != 2 or not means.size:
        return check_blocks(weights, means, covariances, kind, names)
    k, d = means.shape
    if d == 1 and covariances.shape in ((k,), (k, 1)):
        covariances = covariances.reshape(k, 1, 1)
    if covariances.shape == (k, d, d):
        blocks = conforming_blocks(covariances[:, None], COVARIANCE_TYPES["full"], kind)
    elif covariances.shape == kind.compact_shape(k, d):
        blocks = kind.expand(covariances, k, d)
    else:
        shapes = " or ".join(map(str, dict.fromkeys([(k, d, d), kind.compact_shape(k, d)])))
        raise ValueError(
            f"For means of shape {means.shape}, {kind.name!r} covariances must have shape "
            f"{shapes}; got {covariances.shape}."
        )
    checked = check_blocks(weights, means, blocks, kind, names, background)
    if kind.is_curved:
        factors = cholesky(checked[2])
        nearest = kind.nearest(factors, np.ones(k), factors)
        _check_equal(nearest @ nearest.mT, checked[2], kind)
    return checked


def conforming_blocks(blocks: Array, source: CovarianceType, kind: CovarianceType) -> Array:
    """The `blocks` of type `source` as those of type `kind`, which they must be up to rounding."""
    _, g, e, _ = blocks.shape
    if kind.block_shape(g * e) == (g, e):
        found = rebuilt = np.broadcast_to(kind.distinct(blocks), blocks.shape)
    else:
        blocks = source.matrices(blocks)
        found = np.broadcast_to(kind.distinct(own := kind.blocks(blocks)), own.shape)
        rebuilt = kind.matrices(found)
    _check_equal(rebuilt, blocks, kind)
    return found


def _check_equal(rebuilt: Array, blocks: Array, kind: CovarianceType) -> None:
    scales = np.sqrt(abs(diagonals(blocks)))
    differ = (abs(rebuilt - blocks) > TOLERANCE * outer(scales, scales)).reshape(len(blocks), -1)
    if len(wrong := np.flatnonzero(differ.any(1))):
        raise ValueError(
            f"The covariances of components {wrong.tolist()} are not of type {kind.name!r}. "
            "Pass covariance_type='full', or make them so."
        )


def check_blocks(
    weights: Any,
    means: Any,
    blocks: Array,
    kind: CovarianceType,
    names: Sequence[str] | None,
    background: float = 0.0,
) -> Checked:
    """As `check_parameters`, for covariances that are already blocks."""
    weights, means = finite(weights, "weights"), finite(means, "means")
    if weights.ndim != 1 or means.ndim != 2 or len(means) != len(weights) or not means.size:
        raise ValueError(
            f"weights must have shape (k,) and means (k, d); got {weights.shape} and {means.shape}."
        )
    total = weights.sum() + background
    if weights.min() < 0 or abs(total - 1) > TOLERANCE:
        raise ValueError(
            f"weights must not be negative and must sum to 1, with any background_weight; the "
            f"least is {weights.min():g} and the sum {total:g}. Divide them by their sum."
        )
    try:
        check_covariances(finite(kind.distinct(blocks), "covariances"), "A covariance")
    except ValueError:  # Find which.
        for j, block in enumerate(finite(blocks, "covariances")):
            check_covariances(block, f"Covariance {j}")
    if names is not None:
        given, names = names, tuple(map(str, names))
        if isinstance(given, str) or not len(set(names)) == len(names) == means.shape[1]:
            raise ValueError(f"column_names must be {means.shape[1]} different names; got {given}.")
    return weights, means, symmetrize(blocks), kind, names


def check_background_weight(weight: Any, box: Any) -> float:
    """A valid weight, for a background on `box` or for none."""
    found = finite(weight, "background_weight")
    if found.shape or not 0 <= found <= 1 or (found and box is None):
        raise ValueError(
            f"background_weight must be one number from 0 to 1, and needs a background_box; got "
            f"{weight!r}."
        )
    return float(found)


def check_family(degrees: Any, weight: float, box: Any, checked: Checked) -> Family:
    """A valid `Family` for a mixture that is otherwise `checked`."""
    k, d = checked[1].shape
    if degrees is not None:
        given, degrees = degrees, table.as_numbers(degrees, "degrees_of_freedom").astype(float)
        if degrees.shape not in ((), (k,)) or not (degrees > 0).all():
            raise ValueError(
                f"degrees_of_freedom must be positive: one number, or one for each of the {k} "
                f"components, with inf for a Gaussian; got {given!r}."
            )
        degrees = np.full(k, degrees) if np.isfinite(degrees).any() else None
    return Family(
        degrees, weight, None if box is None else check_box(box, d, checked[4], "background_box")
    )


def check_box(box: Any, d: int, names: table.Names, what: str) -> Array:
    """Valid lower and upper corners (2, d). Each may be given by column name."""
    is_pair = isinstance(box, list | tuple)
    corners = finite([table.by_name(each, names, what) for each in box] if is_pair else box, what)
    corners = corners[:, None] if d == 1 and corners.shape == (2,) else corners
    if corners.shape != (2, d) or not (corners[0] < corners[1]).all():
        raise ValueError(
            f"{what}, as a box, must be a pair of corners (lower, upper) with {d} values each, "
            f"where every lower one is the less; got {box!r}."
        )
    return corners


def check_loadings(loadings: Any, means: Array) -> Array:
    """Valid loadings (k, d, q) for `means` (k, d)."""
    found = finite(loadings, "loadings")
    if found.shape[:-1] != means.shape or not found.size:
        raise ValueError(
            f"loadings must have shape (k, d, q), with q ≥ 1 and (k, d) = {means.shape} as in "
            f"means; got {found.shape}."
        )
    return found


def column_positions(columns: Columns, d: int, names: table.Names) -> Array:
    """Distinct positions, from positions or names."""
    columns = device.to_host(columns)
    wanted: list[Any] = list(columns) if np.iterable(columns) else [columns]
    positions = []
    for column in [columns] if isinstance(columns, str) else wanted:
        if isinstance(column, Integral) and not isinstance(column, bool) and -d <= int(column) < d:
            positions.append(int(column) % d)
            if names and str(column) in names and names[positions[-1]] != str(column):
                raise ValueError(
                    f"{column} is both a position and a label. Write the name as text."
                )
        elif names and isinstance(column, str) and column in names:
            positions.append(names.index(column))
        else:
            by_name = f", or one of {list(names)}" if names else ""
            raise ValueError(f"There is no column {column!r}. Give 0 to {d - 1}{by_name}.")
    if not positions or len(set(positions)) < len(positions):
        raise ValueError(f"columns must name at least one column, each once; got {columns!r}.")
    return np.array(positions)
