"""Student's t with ν degrees of freedom in d columns (Peel & McLachlan 2000).

At the squared distance δ = ‖z‖², log p = the Gaussian's log peak + `log_peak_ratio`
− ½(ν + d)·log(1 + δ/ν). A fit moves η = 1/ν, in which the Gaussian is an ordinary point.
"""

from typing import Any

import numpy as np

from riemgmm._arrays import Array

# A fitted ν stays in this range. Under the Cauchy's, a few equal rows would make a spike.
FEWEST, MOST = 1.0, 1000.0
INITIAL = 6.0
# This stands for a Gaussian among heavier tails, and equals one to within rounding.
GAUSSIAN = 1e24
# The most that one step of EM multiplies or divides ν by.
STEP_RATIO = 2.0
NO_ERRORS = (
    "errors cannot be combined with degrees_of_freedom, as a Student-t plus Gaussian noise has no "
    "closed density. Against outliers, use background=True."
)


def log_peak_ratio(degrees: Array, d: int) -> Array:
    """log Γ((ν + d)/2) − log Γ(ν/2) − (d/2)·log(ν/2), by a form that stays exact for huge ν."""
    from scipy.special import betaln, gammaln

    a, m = degrees / 2, d / 2
    ratio: Array = gammaln(m + 1) - betaln(a, m + 1) - np.log(a + m) - m * np.log(a)
    return ratio


def peak_slope(degrees: Array, d: int) -> Array:
    """The derivative of `log_peak_ratio` by ν."""
    from scipy.special import digamma

    slope: Array = 0.5 * (digamma((degrees + d) / 2) - digamma(degrees / 2) - d / degrees)
    return slope


def information(degrees: Array, d: int) -> Array:
    """One row's Fisher information on η (Lange, Little & Taylor 1989)."""
    from scipy.special import zeta

    trigammas = zeta(2, degrees / 2) - zeta(2, (degrees + d) / 2)
    rest = d * (degrees + d + 4) / (2 * degrees * (degrees + d) * (degrees + d + 2))
    found: Array = degrees**4 * (trigammas / 4 - rest)
    return found


def scoring_step(degrees: Array, slopes: Array, counts: Array, d: int) -> Array:
    """ν after a step of Fisher scoring in η, from the likelihood's `slopes` by ν.

    EM's own equation for ν is hundreds of times slower once the tails are light.
    """
    ratios: Any = 1 - degrees**3 * slopes / (counts * information(degrees, d))
    ratios = np.nan_to_num(ratios, nan=1).clip(1 / STEP_RATIO, STEP_RATIO)
    moved: Array = (degrees / ratios).clip(FEWEST, MOST)
    return moved
