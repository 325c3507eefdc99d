"""Minimise a function from its values alone."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import whole_number
from riemgmm.bundle._ask_tell import AskTell
from riemgmm.bundle._box import Box
from riemgmm.bundle._inputs import as_start, as_value
from riemgmm.bundle._rank_search import default_population
from riemgmm.bundle._search import Outcome

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult

Map: TypeAlias = Callable[[Any, Any], Any]

SETTINGS = list(inspect.signature(AskTell).parameters)[2:]
# What scipy.optimize.minimize passes to any `method`.
_FROM_SCIPY = ("jac", "hess", "hessp", "constraints")


def minimize(
    F: Callable[..., Any],
    x0: Any,
    sigma0: Any = None,
    *,
    args: Any = (),
    workers: int | Map = 1,
    callback: Callable[..., bool | None] | None = None,
    **settings: Any,
) -> "OptimizeResult[Any]":
    """Minimise F(x, *args), which maps one point (d,) to a number, by moving N(x0, diag(sigma0²)).

    Steps come from a quadratic fitted to past samples, or from the samples' ranks where that
    model fails or d > 50. NaN or infinity marks a bad point; an exception reaches the caller.
    `sigma0` defaults to a quarter of a variable's range, or without one to max(1, |x0|/4).

    The `settings` are those of `AskTell`: `bounds`, `max_evaluations`, `target`, `xtol`,
    `restarts`, `method`, `batch_size` and `rng`. `workers` is a number of processes (−1 for all
    cores) or a function like `map`, and evaluates each round. `callback(result)` runs after each
    round, and returning True stops the search.

    The result holds the best point `x`, its value `fun`, `nfev`, `nit` (rounds), `success`,
    `message`, `reason` (an `Outcome`), `model_evaluations` (those the model proposed), and the
    `mean` and `deviations` of the Gaussian that found `x`. Under noise, trust `mean` instead.

    This function also serves as the `method` of `scipy.optimize.minimize`.
    """
    if all(name in settings for name in _FROM_SCIPY):
        callback = _adapt_to_scipy(settings, callback)
    if unknown := [name for name in settings if name not in SETTINGS]:
        raise TypeError(
            f"minimize() got an unexpected keyword argument {unknown[0]!r}; its options are "
            f"sigma0, args, workers, callback, {', '.join(SETTINGS)}"
        )
    x0 = as_start(x0)
    if sigma0 is None:
        lower, upper = Box.of(settings.get("bounds"), len(x0))
        ranges = upper - lower
        sigma0 = np.where(np.isfinite(ranges) & (ranges > 0), ranges, np.maximum(4, abs(x0))) / 4
    if not callable(workers):
        workers = (os.cpu_count() or 1) if workers == -1 else whole_number("workers", workers)
    settings.setdefault("batch_size", default_population(len(x0)) if callable(workers) else workers)
    search, call = AskTell(x0, sigma0, **settings), _Call(F, args)
    with _mapping(workers) as mapped:
        while not search.done:
            _run_round(search, call, mapped, settings.get("target"))
            if callback and callback(search.result) and not search.done:
                result = search.result
                result.update(reason=Outcome.CALLBACK, message=str(Outcome.CALLBACK))
                return result
    return search.result


@dataclass(frozen=True)
class _Call:
    """F with its arguments, in a form that can be sent to another process."""

    F: Callable[..., Any]
    args: Any

    def __call__(self, point: Array) -> float:
        args = self.args if isinstance(self.args, tuple) else (self.args,)
        return as_value(self.F(point.copy(), *args), "F")


def _run_round(search: AskTell, call: _Call, mapped: Map | None, target: float | None) -> None:
    """Evaluate one round. Without workers, it ends at the target."""
    points = search.ask()
    if mapped:
        search.tell(points, list(mapped(call, list(points))))
        return
    values = []
    for point in points:
        values.append(call(point))
        if target is not None and -np.inf < values[-1] <= target:
            break
    search.tell(points[: len(values)], values)


@contextmanager
def _mapping(workers: int | Map) -> Iterator[Map | None]:
    if callable(workers) or workers == 1:
        yield workers if callable(workers) else None
        return
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    # Forking a process that has threads, as BLAS does, may deadlock.
    with ProcessPoolExecutor(workers, get_context("spawn")) as pool:
        yield pool.map


def _adapt_to_scipy(
    settings: dict[str, Any], callback: Callable[..., Any] | None
) -> Callable[..., bool] | None:
    """Put SciPy's options under our names, and return its kind of callback as ours."""
    *_, constraints = (settings.pop(name) for name in _FROM_SCIPY)
    if constraints:
        raise ValueError("constraints are not supported; use bounds, or let F return NaN outside")
    for theirs, ours in ("tol", "xtol"), ("maxfev", "max_evaluations"):
        if theirs in settings:
            settings.setdefault(ours, settings.pop(theirs))
    if callback is None:
        return None
    wants_result = set(inspect.signature(callback).parameters) == {"intermediate_result"}

    def adapted(result: "OptimizeResult[Any]") -> bool:
        try:
            callback(intermediate_result=result) if wants_result else callback(result.x)
        except StopIteration:
            return True
        return False

    return adapted
