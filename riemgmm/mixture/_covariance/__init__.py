"""The covariance types: volume × shape × orientation. Nothing outside tells them apart."""

from riemgmm.mixture._covariance.curved import Proportional
from riemgmm.mixture._covariance.rotated import CommonAxes, OwnAxes
from riemgmm.mixture._covariance.structure import CovarianceType

__all__ = ["COVARIANCE_TYPES", "FAMILIES", "PLAIN_TYPES", "CovarianceType"]

_NAMES = {"VVV": "full", "EEE": "tied", "VVI": "diag", "VII": "spherical"}


def _family(letters: str) -> CovarianceType:
    volume, shape, orientation = list(letters)
    kind = CovarianceType
    if orientation not in (shape, "I"):
        kind = CommonAxes if orientation == "E" else OwnAxes
    elif shape not in (volume, "I"):
        kind = Proportional
    return kind(_NAMES.get(letters, letters), letters)


# By mclust's names, in its order.
FAMILIES = {
    volume + rest: _family(volume + rest)
    for rest in ("II", "EI", "VI", "EE", "VE", "EV", "VV")
    for volume in "EV"
}
# The four that scikit-learn has, by its names.
PLAIN_TYPES = {name: FAMILIES[letters] for letters, name in _NAMES.items()}
COVARIANCE_TYPES = PLAIN_TYPES | FAMILIES
