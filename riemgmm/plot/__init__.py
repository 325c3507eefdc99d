"""Figures of mixtures, runs and checks.

Each function draws on `ax`, or else on a new figure, and returns the axes. None calls `show`.
"""

from riemgmm.plot._mixtures import mixture
from riemgmm.plot._results import convergence, error_histogram, selection, slope_check

__all__ = ["convergence", "error_histogram", "mixture", "selection", "slope_check"]
