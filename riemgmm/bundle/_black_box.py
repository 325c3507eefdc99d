"""Minimise a function from its values alone."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from riemgmm._arrays import Array
from riemgmm.bundle._ask_tell import AskTell
from riemgmm.bundle._inputs import as_value
from riemgmm.bundle._search import Outcome

if TYPE_CHECKING:
    from scipy.optimize import OptimizeResult


def minimize(
    F: Callable[[Array], Any],
    x0: Any,
    sigma0: Any,
    *,
    callback: "Callable[[OptimizeResult[Any]], bool | None] | None" = None,
    **settings: Any,
) -> "OptimizeResult[Any]":
    """Minimise F, which maps one point (d,) to a number, by moving N(x0, diag(sigma0²)).

    Steps come from a quadratic fitted to past samples, or from the samples' ranks where that
    model fails or d > 50. NaN or infinity marks a bad point; an exception reaches the caller.

    The `settings` are those of `AskTell`: `max_evaluations`, `target`, `xtol`, `restarts`,
    `method`, `batch_size` and `rng`. `callback(result)` runs after each round, and returning True
    stops the search.

    The result holds the best point `x`, its value `fun`, `nfev`, `nit` (rounds), `success`,
    `message`, `reason` (an `Outcome`), `model_evaluations` (those the model proposed), and the
    `mean` and `deviations` of the last Gaussian. Under noise, trust `mean` rather than `x`.
    """
    search = AskTell(x0, sigma0, **settings)
    while not search.done:
        for point in search.ask():
            search.tell(point, as_value(F(point.copy()), "F"))
            if search.done:
                break
        if callback and callback(search.result) and not search.done:
            result = search.result
            result.update(reason=Outcome.CALLBACK, message=str(Outcome.CALLBACK))
            return result
    return search.result
