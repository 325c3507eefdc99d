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
from riemgmm.mixture._distribution.validation import Checked, check_blocks, finite

FORMAT = "riemgmm.Mixture"
VERSIONS = (1, 2)
ARRAYS = ("weights", "means", "covariances")
KEYS = {"format", "version", "covariance_type", "column_names", *ARRAYS}


def write(
    path: str | os.PathLike[str],
    weights: Array,
    means: Array,
    covariances: Array,
    covariance_type: str,
    names: Names,
) -> None:
    """Write beside `path`, then replace it in one step. `covariances` are compact."""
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


def read(path: str | os.PathLike[str]) -> Checked:
    """The checked contents of a file."""
    try:
        record = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"{path} is cut short, or is not a file from Mixture.save: it is not valid JSON."
        ) from error
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ValueError(f"{path} is not a file from Mixture.save: it lacks the format {FORMAT!r}.")
    if type(record.get("version")) is not int or record["version"] not in VERSIONS:
        raise ValueError(
            f"{path} has format version {record.get('version')!r}, and this riemgmm reads "
            f"versions up to {VERSIONS[-1]}. Upgrade riemgmm to open a newer file."
        )
    try:
        if extra := set(record) - KEYS:
            raise ValueError(f"It has the unknown keys {sorted(extra)}")
        kinds = PLAIN_TYPES if record["version"] == 1 else COVARIANCE_TYPES
        kind = choose("covariance_type", record["covariance_type"], kinds)
        weights, means, covariances = (_numbers(record, key) for key in ARRAYS)
        if means.ndim != 2 or covariances.shape != kind.compact_shape(*means.shape):
            raise ValueError(
                f"{kind.name} covariances of shape {covariances.shape} do not suit means of shape "
                f"{means.shape}"
            )
        names = record["column_names"]
        if names is not None and not (type(names) is list and all(type(n) is str for n in names)):
            raise ValueError("column_names must be a list of strings, or null")
        return check_blocks(weights, means, kind.expand(covariances, *means.shape), kind, names)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Restore it, or save it again.") from error


def _numbers(record: dict[str, Any], key: str) -> Array:
    if not set(map(type, np.array(record[key], object).flat)) <= {int, float}:
        raise ValueError(f"{key} must be numbers in rows of one length")
    return finite(record[key], key)
