"""The rows of a job, for methods that fit them again and again."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._data.device_rows import DeviceRows
from riemgmm.mixture._data.rows import LocalRows
from riemgmm.mixture._job import Job


def local_rows(job: Job, method: str) -> tuple[Any, Array]:
    """The rows (n, d) with all their columns, and their weights (n,), which are 0 if empty.

    Rows on a device stay there.
    """
    rows = job.data.rows
    if not isinstance(rows, LocalRows | DeviceRows):
        raise ValueError(f"{method} needs the rows in memory or in a memory map, not in Dask.")
    return rows.X, np.concatenate(list(rows.map(Part.row_weights)))
