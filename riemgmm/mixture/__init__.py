"""Gaussian mixtures: the distribution, and its fit."""

from riemgmm.mixture._fit import fit
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._result import (
    ConvergenceWarning,
    DegeneracyWarning,
    FitResult,
    FitState,
    Start,
)

__all__ = [
    "ConvergenceWarning",
    "DegeneracyWarning",
    "FitResult",
    "FitState",
    "Mixture",
    "Start",
    "fit",
]
