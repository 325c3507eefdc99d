"""The largest models that a fit accepts."""

import math
import os

from riemgmm.mixture._covariance import CovarianceType

MAX_COLUMNS = 8192
MAX_COMPONENTS = 4096
# Iterates, moments, gradients and the solver's own vectors, each the size of the parameters.
WORKING_COPIES = 24


def check_size(kind: CovarianceType, k: int, d: int) -> None:
    """Refuse k components in d columns if past the limits or this machine's memory."""
    g, e = kind.block_shape(d)
    needed = WORKING_COPIES * 8 * k * g * (e + 1) ** 2
    request = f"A fit of {k:,} components in {g * e:,} columns needs about {needed / 1e9:,.1f} GB"
    remedy = "Use fewer components, fewer columns (PCA, say), or covariance_type='diag'."
    if g * e > MAX_COLUMNS or k > MAX_COMPONENTS:
        raise ValueError(
            f"{request}, and is past the limits of {MAX_COMPONENTS:,} components and "
            f"{MAX_COLUMNS:,} columns. Use fewer, and check that X has one row per observation."
        )
    if needed > (memory := _physical_memory()):
        raise ValueError(f"{request}, but this machine has {memory / 1e9:,.1f} GB. {remedy}")


def _physical_memory() -> float:
    """In bytes; infinite where the system does not say."""
    try:
        pages = os.sysconf("SC_PHYS_PAGES")
        return os.sysconf("SC_PAGE_SIZE") * pages if pages > 0 else math.inf
    except (AttributeError, OSError, ValueError):
        return math.inf
