"""The file format: one JSON object, whose floats round-trip exactly."""

import json
import os
import shutil
import uuid
from pathlib import Path

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import choose
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data.table import Names
from riemgmm.mixture._distribution.validation import Checked, check_blocks

FORMAT = "riemgmm.Mixture"
VERSION = 1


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
        "version": VERSION,
        "covariance_type": covariance_type,
        "column_names": names,
        "weights": weights.tolist(),
        "means": means.tolist(),
        "covariances": covariances.tolist(),
    }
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
    if record.get("version") != VERSION:
        raise ValueError(
            f"{path} has format version {record.get('version')!r}, and this riemgmm reads version "
            f"{VERSION}. Upgrade riemgmm to open a newer file."
        )
    try:
        kind = choose("covariance_type", record["covariance_type"], COVARIANCE_TYPES)
        k, d = np.shape(record["means"])
        blocks = kind.expand(np.array(record["covariances"], dtype=float), k, d)
        return check_blocks(
            record["weights"], record["means"], blocks, kind, record["column_names"]
        )
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged ({error!r}). Restore it, or save it again.") from error
