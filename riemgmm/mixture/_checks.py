"""Checks of the options and sizes that callers pass."""

import math
import os
from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, TypeVar

from riemgmm.manifolds._validation import check_choice

T = TypeVar("T")

MAX_COLUMNS = 8192
MAX_COMPONENTS = 4096
# Iterates, moments, gradients and the solver's own vectors, each the size of the parameters.
WORKING_COPIES = 24


def choose(name: str, value: Any, choices: Mapping[str, T]) -> T:
    """The entry of `choices` that the option `name` asks for."""
    check_choice(name, value, choices)
    return choices[value]


def whole_number(name: str, value: Any, least: int) -> int:
    """`value` as an int of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    """`value` as a finite float of at least 0."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0; got {value!r}.")
    return float(value)


def check_size(k: int, g: int, e: int) -> None:
    """Refuse k components of g blocks of size e if past the limits or this machine's memory."""
    needed = WORKING_COPIES * 8 * k * g * (e + 1) ** 2
    request = f"A fit of {k:,} components in {g * e:,} columns needs about {needed / 1e9:,.1f} GB"
    remedy = "Use fewer components, fewer columns (PCA, say), or covariance_type='diag'."
    if g * e > MAX_COLUMNS or k > MAX_COMPONENTS:
        raise ValueError(
            f"{request}, and is past the limits of {MAX_COMPONENTS:,} components and "
            f"{MAX_COLUMNS:,} columns. Use fewer, and check that X has one row per observation."
        )
    if hasattr(os, "sysconf"):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        if needed > memory:
            raise ValueError(f"{request}, but this machine has {memory / 1e9:,.1f} GB. {remedy}")
