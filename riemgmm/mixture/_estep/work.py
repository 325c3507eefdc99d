"""Rough costs, in nanoseconds of one core, of the parts of a step. Only their ratios matter.

Choices that change a result go by these and never by a clock, so that a seed fixes the result.
Covariances have g blocks of size e.
"""

from riemgmm.mixture._estep.choice import LARGEST_FEATURE_BLOCK
from riemgmm.mixture._estep.features import feature_count


def dense_pass(k: int, g: int, e: int, n: float) -> float:
    """A pass over n rows and k components."""
    features = feature_count(g, e)
    if e > LARGEST_FEATURE_BLOCK:
        return n * k * (features / 65 + 8) + pairs(g, e, 2 * n)
    return n * (k * (features / 50 + 1) + features / 5)


def tiles(g: int, e: int, n: int, count: int, kept: bool) -> float:
    """A sparse pass over `count` pairs of n rows in tiles, whose features may be `kept`."""
    features = feature_count(g, e)
    return count * (features / 30 + 1) + n * features * (0.15 if kept else 0.6)


def pairs(g: int, e: int, count: float) -> float:
    """A sparse pass over `count` pairs of rows with a list each."""
    return count * (feature_count(g, e) / 30 + 30)


def step(k: int, g: int, e: int) -> float:
    """All but the pass: factorisations, the solver's vectors, and Python itself."""
    return 60 * k * g * (e + 1) ** 2 + 3e5
