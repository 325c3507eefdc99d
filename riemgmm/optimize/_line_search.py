"""How far to go along a descent direction."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Generic, TypeAlias

from riemgmm._arrays import Array
from riemgmm._checks import whole_number
from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, check_range

Found: TypeAlias = tuple[Evaluation[Point], float] | None

SUFFICIENT_DECREASE = 1e-4
# A search gives up after this many trials whose costs are all lost in rounding.
_MAX_BLIND_TRIALS = 5


class LineSearch(ABC):
    """A rule for the step length t along R(t·direction)."""

    @abstractmethod
    def search(
        self,
        evaluator: Evaluator[Point],
        here: Evaluation[Point],
        direction: Array,
        slope: float,
        step: float,
    ) -> Found[Point]:
        """The accepted point and its t, or None. `slope` is ⟨grad, direction⟩; try `step` first."""


def check_line_search(line_search: object) -> None:
    """Raise unless a solver was given a `LineSearch`."""
    if not isinstance(line_search, LineSearch):
        raise TypeError(
            f"line_search must be an instance such as StrongWolfe(), not {line_search!r}."
        )


@dataclass(frozen=True)
class Armijo(LineSearch):
    """Backtrack until f(R(tη)) ≤ f + c·t·⟨grad, η⟩, where c is `sufficient_decrease`.

    Each failure multiplies t by `contraction`, or by default moves it to the minimum of a parabola.
    The search gives up on steps shorter than `min_length`, and after `max_trials` it settles for
    any decrease. Where rounding hides the decrease, it goes by slopes, as `StrongWolfe` does.
    """

    sufficient_decrease: float = SUFFICIENT_DECREASE
    max_trials: int = 30
    contraction: float | None = None
    min_length: float = 0.0

    def __post_init__(self) -> None:
        check_range("sufficient_decrease", self.sufficient_decrease, 0, 1)
        whole_number("max_trials", self.max_trials)
        if self.contraction is not None:
            check_range("contraction", self.contraction, 0, 1)

    def search(
        self,
        evaluator: Evaluator[Point],
        here: Evaluation[Point],
        direction: Array,
        slope: float,
        step: float,
    ) -> Found[Point]:
        step, noise = min(step, here.longest_step(direction)), evaluator.noise(here)
        shortest = self.min_length and self.min_length / evaluator.manifold.norm(
            here.point, direction
        )
        for trials in range(1, int(self.max_trials) + 1):
            if step < shortest:
                break
            if -step * slope <= noise:
                return _BY_SLOPES.search(evaluator, here, direction, slope, step)
            trial = evaluator.step(here, step * direction)
            change = trial.cost - here.cost if trial else math.inf
            enough = self.sufficient_decrease * step * slope if trials < self.max_trials else -noise
            if trial and change <= enough:
                if evaluator.gradient_norm(trial) < math.inf:
                    return trial, step
                change = math.inf
            elif trial and evaluator.learn_noise(here, trial, step * direction, step * slope):
                noise = evaluator.noise(here)
                continue
            step *= self.contraction or _contraction(step * slope, change, trials)
        return None


def _contraction(predicted: float, change: float, trials: int) -> float:
    """The share of a failed step to try next. It gets bolder, in case the scale is far off."""
    if change == math.inf:
        return 0.25 if trials <= 8 else 0.01
    least, most = 0.1 if trials <= 2 else 1e-3, 0.5 if trials <= 8 else 0.1
    return min(most, max(least, _parabola_minimum(predicted, change)))


def _parabola_minimum(predicted: float, change: float) -> float:
    """The minimiser of the parabola with p(0) = 0, p′(0) = `predicted` and p(1) = `change`."""
    return 0.5 * predicted / (predicted - change) if change > predicted else math.inf


@dataclass(slots=True)
class _Probe(Generic[Point]):
    """A trial's t, its change in cost (infinite if undefined) and its slope (NaN if not taken)."""

    step: float
    change: float
    slope: float = math.nan
    trial: Evaluation[Point] | None = None


class _Ray(Generic[Point]):
    """The cost along R(t·direction)."""

    def __init__(
        self, evaluator: Evaluator[Point], here: Evaluation[Point], direction: Array, slope: float
    ) -> None:
        self.evaluator, self.here, self.direction, self.slope = evaluator, here, direction, slope
        self.noise = evaluator.noise(here)
        self.blind_trials = 0

    def probe(self, step: float) -> _Probe[Point]:
        """The change in cost at `step`: measured, or from the slopes if rounding hides it."""
        vector = step * self.direction
        trial = self.evaluator.step(self.here, vector)
        if trial is None:
            return _Probe(step, math.inf)
        if self.evaluator.learn_noise(self.here, trial, vector, step * self.slope):
            self.noise = self.evaluator.noise(self.here)
        probe = _Probe(step, trial.cost - self.here.cost, math.nan, trial)
        if -step * self.slope <= self.noise and abs(probe.change) <= self.noise:
            self.blind_trials += 1
            if self.take_slope(probe):
                probe.change = 0.5 * step * (self.slope + probe.slope)
        return probe

    def take_slope(self, probe: _Probe[Point]) -> bool:
        """Fill in ⟨grad, transported direction⟩; False, and mark the probe, if it is undefined."""
        if probe.trial and math.isnan(probe.slope):
            probe.slope = self.evaluator.slope(self.here, probe.trial, self.direction)
        if not math.isfinite(probe.slope):
            probe.change = math.inf
        return probe.change < math.inf


@dataclass(frozen=True)
class StrongWolfe(LineSearch):
    """Find a t with Armijo's decrease whose slope is at most `curvature` times the first in size.

    It widens a bracket and then narrows it. Where rounding hides a change in cost, the mean of the
    slopes at both ends stands in for it: the approximate Wolfe test of Hager and Zhang (2005).
    """

    sufficient_decrease: float = SUFFICIENT_DECREASE
    curvature: float = 0.9
    max_trials: int = 30

    def __post_init__(self) -> None:
        check_range("sufficient_decrease", self.sufficient_decrease, 0, 1)
        check_range("curvature", self.curvature, self.sufficient_decrease, 1)
        whole_number("max_trials", self.max_trials)

    def search(
        self,
        evaluator: Evaluator[Point],
        here: Evaluation[Point],
        direction: Array,
        slope: float,
        step: float,
    ) -> Found[Point]:
        ray, longest = _Ray(evaluator, here, direction, slope), here.longest_step(direction)
        while True:
            noise, found = ray.noise, self._bracket(ray, step, longest)
            # A search that noise misled is worth repeating once that noise is known.
            if found or ray.noise == noise:
                return found
            ray.blind_trials = 0

    def _bracket(self, ray: _Ray[Point], step: float, longest: float) -> Found[Point]:
        slope, noise = ray.slope, ray.noise
        low: _Probe[Point] = _Probe(0.0, 0.0, slope)
        high: _Probe[Point] | None = None
        probe = self._aim(ray, min(step, longest), longest)
        for remaining in reversed(range(int(self.max_trials))):
            ceiling = min(self.sufficient_decrease * probe.step * slope, low.change)
            # A secant through clean slopes hits at once, so noisy ones get a laxer target.
            curvature = self.curvature if ray.blind_trials < 2 else max(self.curvature, 0.9)
            if not (probe.trial and probe.change <= ceiling and ray.take_slope(probe)):
                high = probe
            elif abs(probe.slope) <= -curvature * slope or (
                probe.slope < 0 and probe.step >= longest
            ):
                return probe.trial, probe.step
            else:
                if probe.slope * (high.step - probe.step if high else 1) >= 0:
                    high = low
                low = probe
            if ray.noise > noise:
                return None
            if not remaining or ray.blind_trials >= _MAX_BLIND_TRIALS:
                break
            if high and _is_closed(low, high):
                break
            probe = ray.probe(_narrow(low, high) if high else min(_widen(low, slope), longest))
        if low.trial and (low.change < -ray.noise or abs(low.slope) < -0.99 * slope):
            return low.trial, low.step
        return None

    def _aim(self, ray: _Ray[Point], step: float, longest: float) -> _Probe[Point]:
        """The first probe. If its cost alone shows that it misses, try again without a gradient."""
        first = ray.probe(step)
        if first.change < 0 and math.isnan(first.slope):
            share = _parabola_minimum(step * ray.slope, first.change)
            if abs(1 - 1 / share) > self.curvature and (share < 1 or step < longest):
                second = ray.probe(min(step * min(share, 10.0), longest))
                return second if second.change < first.change else first
        return first


_BY_SLOPES = StrongWolfe(max_trials=8)


def _is_closed(low: _Probe[Point], high: _Probe[Point]) -> bool:
    """Whether a bracket is not worth narrowing.

    On a long curved step the slope is only roughly the derivative, so there may be no solution:
    the slope at `low` goes on promising a fall that the cost at `high` denies.
    """
    width = high.step - low.step
    denied = _parabola_minimum(width * low.slope, high.change - low.change) < 0.4
    return abs(width) < (0.1 if denied and math.isnan(high.slope) else 0.001) * low.step


def _widen(low: _Probe[Point], first_slope: float) -> float:
    """A longer step: where the secant through the slopes at 0 and at `low` reaches zero."""
    rise = 1 - low.slope / first_slope
    return low.step * (min(100.0, max(1.1, 1 / rise)) if rise > 0 else 10.0)


def _narrow(low: _Probe[Point], high: _Probe[Point]) -> float:
    """A step inside the bracket: by the secant through two slopes, or by a parabola."""
    width = high.step - low.step
    if high.change == math.inf:
        share = 0.1 if low.trial is None else 0.5
    elif (low.slope < 0 < high.slope) or (high.slope < 0 < low.slope):
        share = low.slope / (low.slope - high.slope)
    else:
        share = _parabola_minimum(width * low.slope, high.change - low.change)
    return low.step + width * min(0.9, max(1e-3 if low.trial is None else 0.1, share))
