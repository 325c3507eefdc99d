"""A fit's parameters as a table."""

import math
from dataclasses import dataclass
from itertools import combinations, groupby
from typing import Any

import numpy as np

from riemgmm.mixture._factor_mixture import FactorMixture
from riemgmm.mixture._mixture import Mixture

# Correlations and further columns are in `rows`, but would crowd a printed table.
MOST_CORRELATED, MOST_PRINTED = 6, 40


@dataclass(frozen=True, repr=False)
class Summary:
    """It prints as a table. `rows` has a dict for each weight, mean, variance and covariance.

    Their keys are "component", "parameter", "column", "other_column", "estimate" and, if errors
    were given, "standard_error". Covariances are listed unless they are 0 by the model's type;
    factor analysers list their loadings instead. Student-t components have "scale matrix" for both,
    and a background is component −1.
    """

    heading: str
    rows: list[dict[str, Any]]

    def to_frame(self) -> Any:
        """`rows` as a pandas frame."""
        import pandas as pd

        return pd.DataFrame(self.rows)

    def __repr__(self) -> str:
        columns = list(dict.fromkeys(row["column"] for row in self.rows))[1:]
        shown, lines = {None, *columns[:MOST_PRINTED]}, []
        rows = [
            row
            for row in self.rows
            if row["column"] in shown
            and (row["other_column"] is None or len(columns) <= MOST_CORRELATED)
        ]
        for title, group in groupby(rows, _title):
            lines.append([title, *map(_cell, group)])
        components = [row["component"] for row in self.rows[: len(lines[0]) - 1]]
        lines.insert(0, ["", *(f"component {j}" if j >= 0 else "background" for j in components)])
        lines = [line + [""] * (len(lines[0]) - len(line)) for line in lines]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        table = [
            "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
            for line in lines
        ]
        notes = ["to_frame() has the rest."] * (len(rows) < len(self.rows))
        return "\n".join([self.heading, "", *table, *notes])


def _title(row: dict[str, Any]) -> str:
    columns = [str(row[key]) for key in ("column", "other_column") if row[key] is not None]
    return f"{row['parameter']} {', '.join(columns)}".rstrip()


def _cell(row: dict[str, Any]) -> str:
    """An estimate to the second digit of its error, which follows in brackets."""
    estimate, error = row["estimate"], row.get("standard_error")
    if error is None:
        return f"{estimate:.4g}"
    if not error > 0:
        return f"{estimate:.4g} ({'fixed' if error == 0 else 'none'})"
    places = 1 - math.floor(math.log10(error))
    if -3 < places < 8:
        return f"{estimate:.{max(places, 0)}f} ({error:.{max(places, 0)}f})"
    return f"{estimate:.4g} ({error:.2g})"


def summarize(heading: str, mixture: Mixture, errors: Any) -> Summary:
    """The table of `mixture`, with `errors` if they are given."""
    k, d = mixture.means.shape
    if errors is not None and np.shape(getattr(errors, "means", ())) != (k, d):
        raise ValueError("errors must be the standard_errors of this result.")
    names, rows = mixture.column_names or range(d), []

    def add(parameter: str, estimates: Any, part: str, *at: int) -> None:
        column, other = ([names[i] for i in dict.fromkeys(at)] + [None] * 2)[:2]
        for j, estimate in enumerate(estimates.tolist()):
            row = {"component": j, "parameter": parameter, "column": column, "other_column": other}
            row["estimate"] = estimate
            if errors is not None:
                known = getattr(errors, part)
                row["standard_error"] = 0.0 if known is None else float(known[(j, *at)])
            rows.append(row)

    add("weight", mixture.weights, "weights")
    if mixture.background_box is not None:
        rows.append(rows[-1] | {"component": -1, "estimate": mixture.background_weight})
        rows[-1] |= {} if errors is None else {"standard_error": errors.background_weight}
    square, cross = (
        ("variance", "covariance") if mixture._family.degrees is None else ("scale matrix",) * 2
    )
    if mixture._family.degrees is not None:
        add("degrees of freedom", mixture.degrees_of_freedom, "degrees_of_freedom")
    for i in range(d):
        add("mean", mixture.means[:, i], "means", i)
    for i in range(d):
        add(square, mixture._variances[:, i], "covariances", i, i)
    if isinstance(mixture, FactorMixture):
        for i, j in np.ndindex(d, mixture.rank):
            add(f"loading {j}", mixture.loadings[:, i, j], "", i)
        return Summary(heading, rows)
    for i, j in combinations(range(mixture._blocks.shape[-1]), 2):
        add(cross, mixture.covariances[:, i, j], "covariances", i, j)
    return Summary(heading, rows)
