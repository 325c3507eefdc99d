"""The covariance types, one to a file. Nothing outside this folder tells them apart."""

from riemgmm.mixture._covariance.diagonal import Diagonal
from riemgmm.mixture._covariance.full import Full
from riemgmm.mixture._covariance.spherical import Spherical
from riemgmm.mixture._covariance.structure import CovarianceType
from riemgmm.mixture._covariance.tied import Tied

__all__ = ["COVARIANCE_TYPES", "CovarianceType"]

COVARIANCE_TYPES: dict[str, CovarianceType] = {
    kind.name: kind for kind in (Full(), Tied(), Diagonal(), Spherical())
}
