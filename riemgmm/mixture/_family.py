"""The options that go beyond Gaussians: degrees of freedom, and a background."""

import math
from numbers import Real
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._columns import Columns
from riemgmm.mixture._data import table
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._distribution.validation import check_box
from riemgmm.mixture._model import student
from riemgmm.mixture._model.background import REACH


def degrees(option: Any) -> tuple[float | None, bool]:
    """`Model.degrees` and `Model.fit_degrees`, from the option `degrees_of_freedom`."""
    if isinstance(option, str) and option == "fit":
        return student.INITIAL, True
    if option is not None and not (_is_number(option) and option > 0):
        raise ValueError(
            f"degrees_of_freedom must be 'fit' or one positive number, such as 4; got {option!r}."
        )
    return None if option is None or option >= student.GAUSSIAN else float(option), False


def has_background(option: Any) -> bool:
    """Whether the option `background` asks for one."""
    return bool(option) if isinstance(option, bool | np.bool_) else option is not None


def check_varying(data: Dataset) -> None:
    """Raise if a column is constant. It would count among the d of a Student-t, with no spread."""
    if data.constant.any():
        where = table.describe_columns(np.flatnonzero(data.constant), data.names)
        raise ValueError(
            f"X is constant in {where}, which would distort the degrees_of_freedom and the scales. "
            "Drop what is constant."
        )


def box(option: Any, data: Dataset, columns: Columns) -> Array | None:
    """The corners (2, d) of the option `background`, in all the caller's columns."""
    if not has_background(option):
        return None
    survey, varying = data.survey, np.flatnonzero(~data.constant)
    # A constant column has the same density under the background as under a component.
    margins = np.sqrt(math.pi / 2 * columns.variances) + np.spacing(abs(survey.lowest))
    # A rounded value stands for its whole cell.
    margins[varying] = data.resolution.steps(data.n_sampled)[~data.constant[data.columns]] / 2
    corners: Array = np.array([survey.lowest - margins, survey.highest + margins])
    if isinstance(option, bool | np.bool_):
        return corners
    if not _is_number(option):
        given = check_box(option, data.rows.width, data.names, "background")
        corners[:, data.columns] = given[:, data.columns]
    elif 0 < option < math.inf:
        sides = np.diff(corners[:, data.columns], axis=0)
        growth = np.expm1((math.log(option) - np.log(sides).sum()) / sides.size)
        corners[:, data.columns] += [[-0.5], [0.5]] * sides * growth
    else:
        raise ValueError(f"background, as a volume, must be positive and finite; got {option!r}.")
    corners = check_box(corners, data.rows.width, None, "background")
    _check_holds_rows(corners, data)
    return corners


def _check_holds_rows(corners: Array, data: Dataset) -> None:
    """Raise if most rows are outside, where the background's density is no true one."""
    rows, notes = data.survey.sample, data.survey.sample_notes
    slack = 0 if notes.errors is None else REACH * notes.deviations(rows)
    outside = ((rows + slack < corners[0]) | (rows - slack > corners[1])).any(1)
    if (share := np.average(outside, weights=data.survey.sample_weights)) > 0.5:
        raise ValueError(
            f"{share:.0%} of the rows lie outside the box of background. Pass True for the data's "
            "own box. A number is the box's volume, and not the share of clutter."
        )


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)
