"""The outcome of a numerical check, and the Taylor test that all checks share."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from riemgmm._arrays import Array
from riemgmm._pickling import Versioned
from riemgmm.optimize._solver import raise_unless_undefined

RESIDUAL_TOLERANCE = 1e-7
SLOPE_TOLERANCE = 0.15
# The slope is fitted to this many steps, about one decade.
_WINDOW = 7


@dataclass(frozen=True, eq=False)
class CheckReport(Versioned):
    """What a check measured. It is true if it passed, and prints as a summary.

    `errors` is the error of a Taylor model at each of `steps`, the larger of forwards and back.
    Its log-log `slope` is fitted where `fitted` is true, and should reach `expected_slope`; it is
    NaN if the model is exact to rounding. `residuals` holds each tested identity's relative error.
    """

    name: str
    slope: float
    expected_slope: int
    steps: Array = field(repr=False)
    errors: Array = field(repr=False)
    fitted: Array = field(repr=False)
    residuals: Mapping[str, float]
    failures: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether nothing failed."""
        return not self.failures

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.failures:
            return f"{self.name} check failed: {'; '.join(self.failures)}"
        if math.isnan(self.slope):
            return f"{self.name} check passed: the model is exact to rounding"
        return f"{self.name} check passed: slope {self.slope:.3f}, expected {self.expected_slope}"


def taylor_report(
    name: str,
    error_at: Callable[[float], float],
    expected_slope: int,
    residuals: Mapping[str, float],
    *,
    size: float,
    signal: float,
    length: float,
    rounding: float = 0.0,
) -> CheckReport:
    """Test that `error_at(t)` is O(t^expected_slope), for t from 1e-8 to 1 times `length`.

    `size` is that of the values whose difference is the error, and `signal` that of the term under
    test at t = `length`. A wrong term shows best at the shortest steps above rounding.
    `rounding` is the values' relative error, if they have less than double precision.
    """
    steps = length * np.logspace(-8, 0, 51)
    # On one side two terms may cancel and dent the line; on the other they then add.
    errors = np.fmax(_sample(error_at, steps), _sample(error_at, -steps))
    jitter = np.nanmax(_sample(error_at, length * np.logspace(-15, -13, 5)), initial=0.0)
    # Single precision has few steps above its rounding, and cannot afford as wide a margin.
    floor = max(300 * max(float(np.finfo(float).eps) * size, jitter), 20 * rounding * size)
    fitted = errors > floor
    fitted &= np.cumsum(fitted) <= _WINDOW
    slope, failures = math.nan, []
    if fitted.sum() >= 2:
        slope = float(np.polyfit(np.log(steps[fitted]), np.log(errors[fitted]), 1)[0])
        if slope < expected_slope - SLOPE_TOLERANCE:
            failures.append(f"the error has slope {slope:.3f}, not {expected_slope}")
    elif np.isnan(errors).any():
        failures.append("the values near this point are not finite, so check at another")
    elif 0 < signal < 100 * floor:
        failures.append("rounding hides the term under test, so check at another point")
    failures += [
        f"{identity} is off by {residual:.2g}"
        for identity, residual in residuals.items()
        if not residual <= max(RESIDUAL_TOLERANCE, 100 * rounding)
    ]
    return CheckReport(
        name, slope, expected_slope, steps, errors, fitted, residuals, tuple(failures)
    )


def relative(error: float, size: float) -> float:
    """|error|/size, where 0/0 is 0."""
    return abs(error) / size if size else (math.inf if error else 0.0)


def _sample(error_at: Callable[[float], float], steps: Array) -> Array:
    """|error_at(t)| for each step, NaN where it is undefined."""
    errors = np.full(len(steps), np.nan)
    for index, step in enumerate(steps):
        try:
            with np.errstate(all="ignore"):
                errors[index] = abs(error_at(float(step)))
        except (ValueError, ArithmeticError) as error:
            raise_unless_undefined(error)
    return np.where(np.isfinite(errors), errors, np.nan)
