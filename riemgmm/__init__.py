"""Gaussian mixtures by Riemannian optimisation, and a toolkit for manifolds."""

from importlib import import_module
from types import ModuleType

from riemgmm import manifolds, optimize
from riemgmm.mixture import (
    ConvergenceWarning,
    DegeneracyWarning,
    FitResult,
    FitState,
    Mixture,
    Selection,
    Start,
    fit,
    hellinger,
    mixture_error,
    select,
)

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
    "manifolds",
    "mixture_error",
    "optimize",
    "select",
]


def __getattr__(name: str) -> ModuleType:
    """Load the parts with heavy imports on first use."""
    if name in ("bundle", "plot", "sklearn", "study"):
        return import_module(f"riemgmm.{name}")
    raise AttributeError(f"module 'riemgmm' has no attribute {name!r}")
