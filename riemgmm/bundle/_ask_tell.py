"""The black-box optimiser, for callers who evaluate F themselves."""

import math
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import check_choice, whole_number
from riemgmm._pickling import Versioned
from riemgmm.bundle._box import Box
from riemgmm.bundle._inputs import as_deviations, as_reals, as_start
from riemgmm.bundle._model_search import ModelSearch
from riemgmm.bundle._schedule import Schedule
from riemgmm.bundle._search import ROUNDING, Outcome, SearchGaussian
from riemgmm.bundle._strategy import Strategy

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

MAX_MODEL_DIMENSION = 50
MAX_DIMENSION = 4000
# By default a descent also ends with this little to gain, or less if F varies by under 1 at first.
GAIN_TOLERANCE = 1e-11


class AskTell(Versioned):
    """Minimise a black box from N(x0, diag(sigma0²)): `ask` for points, `tell` their values.

    - `x0` is (d,). `sigma0`, one number or (d,), is the likely distance to the minimiser.
    - `bounds` is a pair (low, high) for each variable, or SciPy's `Bounds`. No point is outside.
    - `max_evaluations` is never exceeded. The default is 10,000 + 1,000·d².
    - `target` ends the search at the first value that is no larger.
    - `xtol` ends a descent once each variable is located to xtol·min(sigma0, 1). The default is
      1e-9, or sooner once under 1e-11 is left to gain; with a target it is 1e-16.
    - `restarts` is how often the population may double, as further descents follow the first.
      By default they use up a given `max_evaluations`; without one it is 5 with a target, else 0.
    - `method` is "auto", or "rank" to use only the order of the values.
    - `batch_size` is the least number of points in a round, for parallel evaluation.

    An instance can be pickled at any time.
    """

    _version = 2

    def __init__(
        self,
        x0: Any,
        sigma0: Any,
        *,
        bounds: Any = None,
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
        deviations, self._box = as_deviations(sigma0, d), Box.of(bounds, d)
        gain_tolerance = GAIN_TOLERANCE if xtol is None and target is None else 0.0
        if xtol is None:
            xtol = 1e-9 if target is None else 1e-16
        _check_settings(self._x0, deviations, self._box, target, xtol)
        check_choice("method", method, ("auto", "rank"))
        budget = 10_000 + 1_000 * d * d if max_evaluations is None else max_evaluations
        self._budget, self._target = whole_number("max_evaluations", budget), target
        if restarts is None:
            restarts = self._budget if max_evaluations else 0 if target is None else 5
        # The search runs in the variables that their bounds leave free.
        self._free = free = self._box.lower < self._box.upper
        box = Box(self._box.lower[free], self._box.upper[free])
        deviations = np.minimum(deviations[free], 0.5 * (box.upper - box.lower))
        tolerance, rng = xtol * np.minimum(deviations, 1), np.random.default_rng(rng)
        self._schedule = Schedule(
            SearchGaussian(
                self._x0[free], np.diag(deviations), tolerance, rng, box, gain_tolerance
            ),
            use_model=method == "auto" and free.sum() <= MAX_MODEL_DIMENSION,
            batch_size=whole_number("batch_size", batch_size),
            restarts=whole_number("restarts", restarts, 0),
            trusting=target is not None,
        )
        self._points, self._values = np.empty((0, d)), np.empty(0)
        self._waiting = np.empty(0, dtype=bool)
        self._told: set[bytes] = set()
        self._evaluations = self._model_evaluations = self._rounds = 0
        self._outcome: Outcome | None = None

    def _restore(self, state: Any, version: int) -> None:
        vars(self).update(state if version >= 2 else _migrated(dict(state)))

    @property
    def done(self) -> bool:
        """Whether the search has ended; `result.message` says why."""
        return self._outcome is not None

    @property
    def result(self) -> "OptimizeResult[Any]":
        """The best point so far and the state of the search, as `minimize` returns them."""
        from scipy.optimize import OptimizeResult

        outcome, schedule = self._outcome, self._schedule
        success = outcome is not None and outcome.converged
        message = str(outcome or "the search has not ended")
        if success and self._target is not None and outcome is not Outcome.TARGET:
            success, message = False, f"the target was not reached, though {message}"
        gaussian, deviations = schedule.leader.gaussian, np.zeros_like(self._x0)
        deviations[self._free] = gaussian.deviations
        fields = {
            "x": self._whole(schedule.best_point),
            "fun": schedule.best_value,
            "nfev": self._evaluations,
            "nit": self._rounds,
            "success": success,
            "status": 0 if success else 1,
            "message": message,
            "reason": outcome,
            "model_evaluations": self._model_evaluations,
            "mean": self._whole(gaussian.box.clip(gaussian.mean)),
            "deviations": deviations,
        }
        # The stubs omit that it is a dict.
        return OptimizeResult(fields)  # type: ignore[call-arg]

    def ask(self) -> Array:
        """The points (n, d) whose values are wanted; n varies. Asking again repeats them."""
        if self._outcome:
            raise RuntimeError(f"the search has ended ({self._outcome}); check `done` before `ask`")
        if not self._waiting.any():
            proposed = self._schedule.stage.propose()[: self._budget - self._evaluations]
            self._points, self._values = self._whole(proposed), np.empty(len(proposed))
            self._waiting, self._told = np.ones(len(proposed), dtype=bool), set()
        return self._points[self._waiting]

    def tell(self, points: Any, values: Any) -> None:
        """Report the `values` (n,) at `points` (n, d): any of those asked for, in any order.

        Other points are welcome too, such as earlier evaluations. They do not count in `nfev`, and
        if told before the first `ask`, the search starts from the best of them. NaN or infinity
        marks a bad point. A refused call changes nothing.
        """
        points, values = as_reals(points, "points"), as_reals(values, "values").ravel()
        shape = (len(values), len(self._x0))
        if points.shape != shape and (len(values) != 1 or points.shape != shape[1:]):
            raise ValueError(
                f"got points of shape {points.shape} and {len(values)} values; pass rows, "
                f"shape (n, {shape[1]}), and one value for each"
            )
        points, values = points.reshape(shape), np.where(np.isfinite(values), values, math.inf)
        rows = self._rows_of(points)
        asked = rows >= 0
        if not asked.all():
            self._take_unasked(points[~asked], values[~asked])
        self._told.update(point.tobytes() for point in points)
        if asked.any():
            self._take_asked(rows[asked], values[asked])
        if self._target is not None and self._schedule.best_value <= self._target:
            self._outcome = Outcome.TARGET
        if self._outcome is None and asked.any() and not self._waiting.any():
            self._end_round()

    def _whole(self, points: Array) -> Array:
        """Points (..., free) with the fixed variables put back."""
        whole = np.empty((*points.shape[:-1], len(self._x0)))
        whole[...], whole[..., self._free] = self._x0, points
        return whole

    def _rows_of(self, points: Array) -> Array:
        """Each point's row in this round, or −1. Passing through float32 or text is allowed."""
        waiting, rows = np.flatnonzero(self._waiting).tolist(), np.full(len(points), -1)
        for i, point in enumerate(points):
            if waiting and np.array_equal(point, self._points[waiting[0]]):
                rows[i] = waiting.pop(0)
            elif waiting:
                gaps = (np.abs(self._points[waiting] - point) / (np.abs(point) + 1e-30)).max(axis=1)
                rows[i] = waiting.pop(int(gaps.argmin())) if gaps.min() <= 1e-5 else -1
        return rows

    def _take_unasked(self, points: Array, values: Array) -> None:
        if self._outcome:
            raise RuntimeError(f"the search has ended ({self._outcome}); tell a new one instead")
        if not (np.isfinite(points).all() and self._box.holds(points)):
            raise ValueError("a point is NaN, infinite or outside the bounds; leave it out")
        # A caller who alters the points before telling them would be asked for the same for ever.
        if self._waiting.any() and any(point.tobytes() in self._told for point in points):
            raise ValueError(
                "a point has been told already, while others still wait; pass each row from "
                "`ask` once and unchanged, and do any rounding inside F"
            )
        self._schedule.add(points[:, self._free], values)
        self._schedule.leader.inform(points[:, self._free], values, not len(self._points))

    def _take_asked(self, rows: Array, values: Array) -> None:
        self._values[rows], self._waiting[rows] = values, False
        self._evaluations += len(rows)
        stage = self._schedule.stage
        if isinstance(stage, Strategy) and isinstance(stage.search, ModelSearch):
            self._model_evaluations += len(rows)
        self._schedule.add(self._points[rows][:, self._free], values)

    def _end_round(self) -> None:
        schedule = self._schedule
        if self._evaluations == self._budget:
            verdict = schedule.verdict
            self._outcome = verdict if verdict and self._target is None else Outcome.BUDGET
            return
        self._rounds += 1
        # Huge values may overflow in a fit, which is then discarded.
        with np.errstate(all="ignore"):
            schedule.update(self._points[:, self._free], self._values)
        self._outcome = schedule.outcome


def _check_settings(x0: Array, sigma0: Array, box: Box, target: float | None, xtol: float) -> None:
    if len(x0) > MAX_DIMENSION:
        raise ValueError(
            f"x0 has {len(x0)} variables, and a full covariance is kept for at most "
            f"{MAX_DIMENSION}; use fewer, or gradients with riemgmm.optimize"
        )
    if not box.holds(x0):
        raise ValueError("x0 is outside the bounds; start inside them")
    if np.all(box.lower == box.upper):
        raise ValueError("the bounds fix every variable; leave at least one free")
    if np.any(sigma0 <= ROUNDING * np.abs(x0)):
        raise ValueError("sigma0 is lost in the rounding error of x0; raise sigma0")
    if target is not None and not math.isfinite(target):
        raise ValueError(f"target must be finite, not {target}; leave it out to run to convergence")
    if not 0 <= xtol < 1:
        raise ValueError(f"xtol must be at least 0 and below 1, not {xtol}")


def _migrated(state: dict[str, Any]) -> dict[str, Any]:
    """The state of a search that was pickled before it had bounds and a schedule."""
    x0, descent = state["_x0"], state.pop("_strategy")
    sigma0, box = state.pop("_sigma0"), Box.of(None, len(x0))
    descent.gaussian.box = box
    schedule = Schedule(
        SearchGaussian(x0, np.diag(sigma0), descent.gaussian.tolerance, state.pop("_rng"), box),
        use_model=descent.archive is not None,
        batch_size=descent.batch_size,
        restarts=state.pop("_restarts"),
        trusting=state["_target"] is not None,
    )
    descent.best_point, descent.best_value = (
        vars(descent).pop(f"_best_{n}") for n in ("point", "value")
    )
    schedule.stage = schedule.leader = descent
    for name in "best_point", "best_value", "worst_value":
        setattr(schedule, name, state.pop(f"_{name}"))
    del state["_xtol"]
    return state | {
        "_schedule": schedule,
        "_box": box,
        "_free": np.ones(len(x0), bool),
        "_told": set(),
    }
