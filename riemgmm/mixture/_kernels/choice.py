"""Choose the cheapest kernel that is accurate enough."""

from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._kernels.features import Basis, FeatureKernel
from riemgmm.mixture._parameters import Parameters

LARGEST_FEATURE_BLOCK = 64


def features_pay(components: int, e: int, kept: bool) -> bool:
    """Whether features beat whitening. Unless `kept`, they must also repay being built."""
    return e <= LARGEST_FEATURE_BLOCK and (kept or 8 * components >= e + 8)


def feature_kernel(
    parameters: Parameters, log_peaks: Array, dtype: Any, limit: float, basis: Basis | None = None
) -> FeatureKernel | None:
    """A kernel whose cancellation is under `limit`, in `basis` if possible, or else None."""
    try:
        if basis is not None and basis.dtype == dtype:
            kernel = FeatureKernel(parameters, log_peaks, basis)
            if kernel.cancellation < limit:
                return kernel
            limit /= 2  # A new basis means new features, so it should last.
        kernel = FeatureKernel(parameters, log_peaks, Basis(parameters, dtype))
    except np.linalg.LinAlgError:
        return None
    return kernel if kernel.cancellation < limit else None
