"""Gaussian mixtures by Riemannian optimisation, and a toolkit for manifolds."""

from importlib import import_module
from types import ModuleType

from riemgmm import manifolds, optimize
from riemgmm.mixture import (
    ConvergenceWarning,
    DegeneracyWarning,
    FactorMixture,
    FitResult,
    FitState,
    Mixture,
    RatioTest,
    Selection,
    StandardErrors,
    Start,
    Summary,
    fit,
    hellinger,
    likelihood_ratio_test,
    mixture_error,
    select,
    standard_errors,
)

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
    "manifolds",
    "mixture_error",
    "optimize",
    "select",
    "standard_errors",
]


def __getattr__(name: str) -> ModuleType:
    """Load the parts with heavy imports on first use."""
    if name in ("bundle", "plot", "sklearn", "study"):
        return import_module(f"riemgmm.{name}")
    raise AttributeError(f"module 'riemgmm' has no attribute {name!r}")
