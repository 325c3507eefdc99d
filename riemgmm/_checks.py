"""Checks of the options that callers pass."""

import math
from collections.abc import Collection, Mapping
from numbers import Real
from typing import Any, TypeVar

T = TypeVar("T")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Raise unless the option `name` is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def choose(name: str, value: Any, choices: Mapping[str, T]) -> T:
    """The entry of `choices` that the option `name` asks for."""
    check_choice(name, value, choices)
    return choices[value]


def whole_number(name: str, value: Any, least: int = 1) -> int:
    """`value` as an int of at least `least`; whole floats such as 1e4 pass."""
    is_number = isinstance(value, int | Real) and not isinstance(value, bool)
    if not (is_number and least <= value < math.inf and value == int(value)):
        raise ValueError(f"{name} must be a whole number of at least {least}; got {value!r}.")
    return int(value)


def non_negative(name: str, value: Any) -> float:
    """`value` as a finite float of at least 0."""
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0; got {value!r}.")
    return float(value)
