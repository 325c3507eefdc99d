"""Estimate how much further a cost will fall."""

import math
from collections.abc import Sequence

WINDOW = 3
# Falls also shrink on the way into a plateau. There the gradient stays larger than at an optimum.
PLATEAU = 1e3
# Even at ρ = 1 − 1e-6, the tail is no more than this many times the first-order gain.
SLOWEST = 1e6


def remaining_gain(costs: Sequence[float], first_order_gain: float, noise: float = 0.0) -> float:
    """The fall that remains after `costs`, the accepted costs so far.

    Under linear convergence the falls over successive windows shrink by a ratio ρ, and the tail
    sums to ρ/(1 − ρ) times the last. A small fall alone proves nothing: ρ may be near 1.
    `first_order_gain` is ½⟨grad, P grad⟩, the gain of a preconditioned step. Falls under `noise`
    are rounding, and have no tail.
    """
    bound = SLOWEST * first_order_gain
    window = min(WINDOW, (len(costs) - 1) // 2)
    if not window:
        return bound if len(costs) > 1 or not bound else math.inf
    recent = costs[-1 - window] - costs[-1]
    earlier = costs[-1 - 2 * window] - costs[-1 - window]
    tail = recent * max(1.0, recent / (earlier - recent)) if earlier > recent else math.inf
    return min(bound, max(0.0 if abs(recent) < noise else tail, PLATEAU * first_order_gain))
