"""The black-box optimiser, for callers who evaluate F themselves."""

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import check_choice, whole_number
from riemgmm._pickling import Versioned
from riemgmm.bundle._inputs import as_deviations, as_reals, as_start
from riemgmm.bundle._model_search import ModelSearch
from riemgmm.bundle._rank_search import default_population
from riemgmm.bundle._search import ROUNDING, Outcome, SearchGaussian
from riemgmm.bundle._strategy import Strategy

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

MAX_MODEL_DIMENSION = 50
MAX_DIMENSION = 4000


class AskTell(Versioned):
    """Minimise a black box from N(x0, diag(sigma0²)): `ask` for points, `tell` their values.

    - `x0` is (d,). `sigma0`, one number or (d,), is the likely distance to the minimiser.
    - `max_evaluations` is never exceeded. The default is 10,000 + 1,000·d².
    - `target` ends the search at the first value that is no larger.
    - `xtol` ends a descent once each variable is located to xtol·min(sigma0, 1).
      The default is 1e-9, or 1e-16 with a target.
    - `restarts` further descents follow the first, each by ranks with twice the population.
      The default is 5 while there is a target still to reach, and otherwise none.
    - `method` is "auto", or "rank" never to fit a model.
    - `batch_size` is the least number of points in a round, for parallel evaluation.

    An instance can be pickled at any time.
    """

    def __init__(
        self,
        x0: Any,
        sigma0: Any,
        *,
        max_evaluations: int | None = None,
        target: float | None = None,
        xtol: float | None = None,
        restarts: int | None = None,
        method: Literal["auto", "rank"] = "auto",
        batch_size: int = 1,
        rng: Seed = None,
    ) -> None:
        self._x0 = as_start(x0)
        d = len(self._x0)
        self._sigma0 = as_deviations(sigma0, d)
        if xtol is None:
            xtol = 1e-9 if target is None else 1e-16
        _check_settings(self._x0, self._sigma0, target, xtol)
        check_choice("method", method, ("auto", "rank"))
        budget = 10_000 + 1_000 * d * d if max_evaluations is None else max_evaluations
        self._budget = whole_number("max_evaluations", budget)
        self._target, self._xtol = target, xtol
        if restarts is None:
            restarts = 0 if target is None else 5
        self._restarts = whole_number("restarts", restarts, 0)
        self._rng = np.random.default_rng(rng)
        self._strategy = self._descent(
            method == "auto" and d <= MAX_MODEL_DIMENSION, whole_number("batch_size", batch_size)
        )
        self._points, self._values = np.empty((0, d)), np.empty(0)
        self._waiting = np.empty(0, dtype=bool)
        self._best_point, self._best_value, self._worst_value = self._x0, math.inf, -math.inf
        self._evaluations = self._model_evaluations = self._rounds = 0
        self._outcome: Outcome | None = None

    @property
    def done(self) -> bool:
        """Whether the search has ended; `result.message` says why."""
        return self._outcome is not None

    @property
    def result(self) -> "OptimizeResult[Any]":
        """The best point so far and the state of the search, as `minimize` returns them."""
        from scipy.optimize import OptimizeResult

        outcome, gaussian = self._outcome, self._strategy.gaussian
        success = outcome is not None and outcome.converged
        message = str(outcome or "the search has not ended")
        if success and self._target is not None and outcome is not Outcome.TARGET:
            success, message = False, f"the target was not reached, though {message}"
        fields = {
            "x": self._best_point.copy(),
            "fun": self._best_value,
            "nfev": self._evaluations,
            "nit": self._rounds,
            "success": success,
            "status": 0 if success else 1,
            "message": message,
            "reason": outcome,
            "model_evaluations": self._model_evaluations,
            "mean": gaussian.mean.copy(),
            "deviations": gaussian.deviations,
        }
        # The stubs omit that it is a dict.
        return OptimizeResult(fields)  # type: ignore[call-arg]

    def ask(self) -> Array:
        """The points (n, d) whose values are wanted; n varies. Asking again repeats them."""
        if self._outcome:
            raise RuntimeError(f"the search has ended ({self._outcome}); check `done` before `ask`")
        if not self._waiting.any():
            self._points = self._strategy.propose()[: self._budget - self._evaluations]
            self._values = np.empty(len(self._points))
            self._waiting = np.ones(len(self._points), dtype=bool)
        return self._points[self._waiting]

    def tell(self, points: Any, values: Any) -> None:
        """Report the `values` (n,) at some or all of the asked `points` (n, d), in any order.

        NaN or infinity marks a bad point. A refused call changes nothing.
        """
        points, values = as_reals(points, "points"), as_reals(values, "values").ravel()
        shape = (len(values), len(self._x0))
        if points.shape != shape and (len(values) != 1 or points.shape != shape[1:]):
            raise ValueError(
                f"got points of shape {points.shape} and {len(values)} values; pass rows from "
                f"`ask`, shape (n, {shape[1]}), and one value for each"
            )
        for row, value in zip(self._rows_of(points.reshape(shape)), values, strict=True):
            self._record(row, float(value) if math.isfinite(value) else math.inf)
        if self._outcome or self._waiting.any() or not len(values):
            return
        if self._evaluations == self._budget:
            self._outcome = Outcome.BUDGET
        else:
            self._end_round()

    def _rows_of(self, points: Array) -> list[int]:
        """Where each point stands in this round. Passing through float32 or text is allowed."""
        waiting, rows = np.flatnonzero(self._waiting).tolist(), []
        for point in points:
            gaps = (np.abs(self._points[waiting] - point) / (np.abs(point) + 1e-30)).max(axis=1)
            if not (waiting and gaps.min() <= 1e-5):
                raise ValueError(
                    "a point was not asked for, or has been told already; "
                    "pass each row from `ask` once, unchanged"
                )
            rows.append(waiting.pop(int(gaps.argmin())))
        return rows

    def _record(self, row: int, value: float) -> None:
        self._values[row], self._waiting[row] = value, False
        self._evaluations += 1
        self._model_evaluations += isinstance(self._strategy.search, ModelSearch)
        self._worst_value = max(self._worst_value, value)
        if value < self._best_value:
            self._best_point, self._best_value = self._points[row], value
        if self._target is not None and value <= self._target:
            self._outcome = Outcome.TARGET

    def _end_round(self) -> None:
        self._rounds += 1
        # Huge values may overflow in a fit, which is then discarded.
        with np.errstate(all="ignore"):
            self._strategy.update(self._points, self._values)
        outcome = self._strategy.outcome
        if outcome is None:
            return
        if self._best_value == math.inf:
            self._outcome = Outcome.UNDEFINED
        elif self._best_value == self._worst_value:
            self._outcome = Outcome.FLAT
        elif self._restarts and outcome is not Outcome.DIVERGED:
            self._restarts -= 1
            population = max(self._strategy.batch_size, default_population(len(self._x0)))
            self._strategy = self._descent(False, 2 * population)
        else:
            self._outcome = outcome

    def _descent(self, use_model: bool, batch_size: int) -> Strategy:
        tolerance = self._xtol * np.minimum(self._sigma0, 1)
        gaussian = SearchGaussian(self._x0, np.diag(self._sigma0), tolerance, self._rng)
        # With a target, only reaching it is a success, and a restart is the better second try.
        return Strategy(gaussian, use_model, batch_size, confirm=self._target is None)


def _check_settings(x0: Array, sigma0: Array, target: float | None, xtol: float) -> None:
    if len(x0) > MAX_DIMENSION:
        raise ValueError(
            f"x0 has {len(x0)} variables, and a full covariance is kept for at most "
            f"{MAX_DIMENSION}; use fewer, or gradients with riemgmm.optimize"
        )
    if np.any(sigma0 <= ROUNDING * np.abs(x0)):
        raise ValueError("sigma0 is lost in the rounding error of x0; raise sigma0")
    if target is not None and not math.isfinite(target):
        raise ValueError(f"target must be finite, not {target}; leave it out to run to convergence")
    if not 0 <= xtol < 1:
        raise ValueError(f"xtol must be at least 0 and below 1, not {xtol}")
