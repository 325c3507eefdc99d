"""Gaussian mixtures: the distribution, and its fit."""

from riemgmm.mixture._errors import StandardErrors, standard_errors
from riemgmm.mixture._factor_mixture import FactorMixture
from riemgmm.mixture._fit import fit
from riemgmm.mixture._metrics import hellinger, mixture_error
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._ratio_test import RatioTest, likelihood_ratio_test
from riemgmm.mixture._result import (
    ConvergenceWarning,
    DegeneracyWarning,
    FitResult,
    FitState,
    Start,
)
from riemgmm.mixture._select import Selection, select
from riemgmm.mixture._summary import Summary

__all__ = [
    "ConvergenceWarning",
    "DegeneracyWarning",
    "FactorMixture",
    "FitResult",
    "FitState",
    "Mixture",
    "RatioTest",
    "Selection",
    "StandardErrors",
    "Start",
    "Summary",
    "fit",
    "hellinger",
    "likelihood_ratio_test",
    "mixture_error",
    "select",
    "standard_errors",
]
