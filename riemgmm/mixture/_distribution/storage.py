"""The file format: one JSON object, whose floats round-trip exactly."""

import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import choose
from riemgmm.mixture._covariance import COVARIANCE_TYPES, PLAIN_TYPES
from riemgmm.mixture._data.table import Names
from riemgmm.mixture._distribution.validation import (
    GAUSSIANS,
    Checked,
    Family,
    check_background_weight,
    check_blocks,
    check_family,
    check_loadings,
    finite,
)

FORMAT = "riemgmm.Mixture"
VERSION = 2
ARRAYS = ("weights", "means", "covariances")
KEYS = {"format", "version", "covariance_type", "column_names", *ARRAYS}
FAMILY_KEYS = {"degrees_of_freedom", "background_weight", "background_box"}


def write(
    path: str | os.PathLike[str],
    weights: Array,
    means: Array,
    covariances: Array,
    covariance_type: str,
    names: Names,
    family: Family = GAUSSIANS,
    loadings: Array | None = None,
) -> None:
    """Write beside `path`, then replace it in one step. `covariances` are compact.

    With `loadings`, they are the noise variances. The version is the lowest that holds the model.
    """
    record = {
        "format": FORMAT,
        # Older releases can read whatever version 1 can hold.
        "version": 1 if covariance_type in PLAIN_TYPES else 2,
        "covariance_type": covariance_type,
        "column_names": names,
        "weights": weights.tolist(),
        "means": means.tolist(),
        "covariances": covariances.tolist(),
    }
    if loadings is not None:
        record |= {"version": 2, "loadings": loadings.tolist()}
    if family.degrees is not None:  # JSON has no infinity.
        degrees = [each if each < np.inf else None for each in family.degrees.tolist()]
        record |= {"version": 2, "degrees_of_freedom": degrees}
    if family.box is not None:
        background = {
            "background_weight": family.background_weight,
            "background_box": family.box.tolist(),
        }
        record |= {"version": 2, **background}
    if Path(path).exists() and not Path(path).is_file():
        raise ValueError(f"{path} is not a regular file, and saving would replace it. Name a file.")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(json.dumps(record) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> tuple[Checked, Family, Array | None]:
    """The checked contents of a file. With loadings, the covariances are the diagonal noise."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is cut short, or is not a file from Mixture.save: it is not valid JSON."
        ) from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError(f"{path} is not a file from Mixture.save: it lacks the format {FORMAT!r}.")
    if type(record.get("version")) is not int or not 1 <= record["version"] <= VERSION:
        raise ValueError(
            f"{path} has format version {record.get('version')!r}, and this riemgmm reads "
            f"versions 1 to {VERSION}. Upgrade riemgmm to open a newer file."
        )
    try:
        factor = record["version"] > 1 and record["covariance_type"] == "factor"
        further = {"loadings"} if factor else FAMILY_KEYS if record["version"] > 1 else set()
        if extra := set(record) - KEYS - further:
            raise ValueError(f"It has the unknown keys {sorted(extra)}")
        kinds = PLAIN_TYPES if record["version"] == 1 else COVARIANCE_TYPES
        kind = choose("covariance_type", "diag" if factor else record["covariance_type"], kinds)
        weights, means, covariances = (_numbers(record, key) for key in ARRAYS)
        if means.ndim != 2 or covariances.shape != kind.compact_shape(*means.shape):
            raise ValueError(
                f"{kind.name} covariances of shape {covariances.shape} do not suit means of shape "
                f"{means.shape}"
            )
        names = record["column_names"]
        if names is not None and not (type(names) is list and all(type(n) is str for n in names)):
            raise ValueError("column_names must be a list of strings, or null")
        (degrees, weight, box), blocks = _family(record), kind.expand(covariances, *means.shape)
        checked = check_blocks(weights, means, blocks, kind, names, weight)
        family = check_family(degrees, weight, box, checked)
        return (
            checked,
            family,
            check_loadings(_numbers(record, "loadings"), means) if factor else None,
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Restore it, or save it again.") from error


def _family(record: dict[str, Any]) -> Family:
    degrees, weight, box = None, 0.0, None
    if "degrees_of_freedom" in record:
        gaussian = [each is None for each in record["degrees_of_freedom"]]
        known = {
            "degrees_of_freedom": [
                1 if each is None else each for each in record["degrees_of_freedom"]
            ]
        }
        degrees = np.where(gaussian, np.inf, _numbers(known, "degrees_of_freedom"))
    if "background_weight" in record or "background_box" in record:
        box = _numbers(record, "background_box")
        weight = check_background_weight(_numbers(record, "background_weight"), box)
    return Family(degrees, weight, box)


def _numbers(record: dict[str, Any], key: str) -> Array:
    if not set(map(type, np.array(record[key], object).flat)) <= {int, float}:
        raise ValueError(f"{key} must be numbers in rows of one length")
    return finite(record[key], key)
