"""Figures of mixtures, runs and checks.

Each function draws on `ax`, or else on a new figure, and returns the axes. None calls `show`.
"""

from riemgmm.plot._components import profiles, weights
from riemgmm.plot._mixtures import mixture
from riemgmm.plot._results import convergence, error_histogram, slope_check
from riemgmm.plot._selection import selection
from riemgmm.plot._uncertainty import uncertainty

__all__ = [
    "convergence",
    "error_histogram",
    "mixture",
    "profiles",
    "selection",
    "slope_check",
    "uncertainty",
    "weights",
]
