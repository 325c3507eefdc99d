"""Gaussian mixtures: the distribution, and its fit."""

from riemgmm.mixture._fit import fit
from riemgmm.mixture._metrics import hellinger, mixture_error
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._result import (
    ConvergenceWarning,
    DegeneracyWarning,
    FitResult,
    FitState,
    Start,
)
from riemgmm.mixture._select import Selection, select

__all__ = [
    "ConvergenceWarning",
    "DegeneracyWarning",
    "FitResult",
    "FitState",
    "Mixture",
    "Selection",
    "Start",
    "fit",
    "hellinger",
    "mixture_error",
    "select",
]
