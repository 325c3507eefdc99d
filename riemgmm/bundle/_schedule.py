"""The order of a black-box search: a descent, the checks of its end, and restarts."""

import dataclasses
import math
from collections import Counter

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._axes import AxisSearch, Poll, Scan
from riemgmm.bundle._rank_search import default_population
from riemgmm.bundle._search import Outcome, SearchGaussian
from riemgmm.bundle._strategy import Strategy

# The most descents that may go on checking one end.
MAX_CHECKS = 6
# The share of the evaluations for each kind of restart.
SHARES = {"scan": 0.25, "local": 0.3, "population": 0.45}


class Schedule:
    """Runs one `stage` after another, and keeps the `verdict` on the best point.

    A descent that converges is followed by a `Poll`. If that finds a lower point, another descent
    starts there. If it finds a plateau or bad points, a descent by ranks from the start must come
    to the same value. With a target (`trusting`), only reaching it counts, so nothing is checked.

    Restarts then take turns, until the population has doubled `restarts` times: a `Scan` through
    the best point, a narrow descent from a random point, and a descent by ranks.
    """

    def __init__(
        self,
        start: SearchGaussian,
        *,
        use_model: bool,
        batch_size: int,
        restarts: float,
        trusting: bool,
    ) -> None:
        self.start, self.use_model, self.batch_size = start, use_model, batch_size
        self.restarts, self.trusting = restarts, trusting
        self.population = max(batch_size, default_population(len(start.mean)))
        self.best_point, self.best_value, self.worst_value = start.mean, math.inf, -math.inf
        self.verdict: Outcome | None = None
        self.outcome: Outcome | None = None
        self._judged_value, self._checks, self._kind = math.inf, 0, "local"
        self._spent: Counter[str] = Counter()
        self._claim, self._doubted_value = Outcome.POINT, math.inf
        self.stage: Strategy | AxisSearch = self._descent(start.mean, 1.0)
        # The descent that found the best point.
        self.leader = self.stage

    def add(self, points: Array, values: Array) -> None:
        """Note any evaluations, whether a stage asked for them or not."""
        self.worst_value = max(self.worst_value, float(values.max()))
        if values.min() < self.best_value:
            self.best_point, self.best_value = points[values.argmin()], float(values.min())
            if self._is_below(self.best_value, self._judged_value):
                self.verdict = None
                self.leader = self.stage if isinstance(self.stage, Strategy) else self.leader

    def update(self, points: Array, values: Array) -> None:
        """Pass a whole round to the stage, and begin the next stage if that ends it."""
        stage = self.stage
        if not self._spent:
            spread = np.ptp(finite) if len(finite := values[np.isfinite(values)]) else 0.0
            self.start.gain_tolerance *= min(1.0, float(spread))
            self.leader.gaussian.gain_tolerance = self.start.gain_tolerance
        self._spent[self._kind] += len(values)
        stage.update(points, values)
        if isinstance(stage, Poll) and stage.done:
            self._after_poll(stage)
        elif isinstance(stage, Scan) and stage.done and self.verdict is None:
            self.stage = self.leader = self._descent(self.best_point, 0.01)
        elif isinstance(stage, Strategy) and stage.outcome:
            self._after_descent(stage, stage.outcome)
        elif stage.done if isinstance(stage, AxisSearch) else self._is_hopeless(stage):
            self._restart()

    def _is_below(self, value: float, other: float) -> bool:
        """Whether two ends differ by more than a descent leaves to gain."""
        return value < other - 100 * self.start.negligible_gain(value)

    def _is_hopeless(self, descent: Strategy) -> bool:
        """Whether a restart is closing in on a worse minimum than the best."""
        return self.verdict is not None and descent.best_value - self.best_value > descent.leeway

    def _after_descent(self, descent: Strategy, outcome: Outcome) -> None:
        if self.best_value == math.inf:
            self.outcome = Outcome.UNDEFINED
        elif self.best_value == self.worst_value:
            self.outcome = Outcome.FLAT
        elif outcome is Outcome.DIVERGED and self.verdict is None:
            self.outcome = outcome
        elif self.verdict is not None:
            self._restart()
        elif self._doubted_value < math.inf and not self._is_below(
            self.best_value, self._doubted_value
        ):
            returned = descent.has_moved and not self._is_below(self.best_value, descent.best_value)
            self._settle(self._claim) if returned else self._check_again()
        elif self._is_below(self.best_value, descent.best_value):
            self.stage = self._descent(self.best_point, 0.1)
        elif outcome.converged and not self.trusting:
            self._claim = outcome
            self.stage = Poll(self.start, self.best_point, self.best_value, self.batch_size)
        else:
            self._settle(outcome)

    def _after_poll(self, poll: Poll) -> None:
        if poll.found_lower or not poll.is_isolated:
            self._doubted_value = math.inf if poll.found_lower else poll.value
            self._check_again(self.best_point if poll.found_lower else None)
        else:
            self._settle(self._claim)

    def _check_again(self, mean: Array | None = None) -> None:
        self._checks += 1
        if self._checks > MAX_CHECKS:
            self._settle(Outcome.UNCONFIRMED)
        elif mean is None:
            self.stage = self._descent(self.start.mean, 1.0, 2 * self.population)
        else:
            self.stage = self.leader = self._descent(mean, 0.1)

    def _settle(self, verdict: Outcome) -> None:
        self.verdict, self._judged_value = verdict, self.best_value
        self._checks, self._doubted_value = 0, math.inf
        self._restart()

    def _restart(self) -> None:
        if self.restarts <= 0:
            self.outcome = self.verdict
            return
        start, rng = self.start, self.start.rng
        kinds = SHARES if self.use_model else ["population"]
        self._kind = min(kinds, key=lambda kind: self._spent[kind] / SHARES[kind])
        if self._kind == "scan":
            self.stage = Scan(start, self.best_point, self.best_value, self.batch_size)
        elif self._kind == "local":
            mean = start.box.reflect(start.points(1.5 * start.draw(1)[0]))
            self.stage = self._descent(mean, 10 ** rng.uniform(-1.5, -0.3))
        else:
            self.restarts, self.population = self.restarts - 1, 2 * self.population
            self.stage = self._descent(start.mean, 1.0, self.population)

    def _descent(self, mean: Array, width: float, population: int = 0) -> Strategy:
        """A descent from `width` times the starting deviations: by ranks, if given a population."""
        gaussian = dataclasses.replace(self.start, mean=mean, factor=width * self.start.factor)
        return Strategy(gaussian, self.use_model, self.batch_size, not self.trusting, population)
