"""What a fit returns, reports and warns of."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm._pickling import Versioned
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._summary import Summary, summarize
from riemgmm.optimize import Record, StopReason


class DegeneracyWarning(UserWarning):
    """The floor or pseudo-rows, and not the rows alone, set some variance."""


class ConvergenceWarning(UserWarning):
    """A fit stopped before it reached an optimum."""


def criterion_scale(total_weight: float, n_effective: float) -> float:
    """The factor that makes weights sum to max(Σw, (Σw)²/Σw²), the least count they allow."""
    return max(1.0, n_effective / total_weight)


def information_criteria(
    log_likelihood: float, p: int, total_weight: float, n_effective: float
) -> tuple[float, float]:
    """BIC and AIC for p free parameters, with the weights rescaled by `criterion_scale`."""
    scale = criterion_scale(total_weight, n_effective)
    deviance = -2 * scale * log_likelihood
    return deviance + p * math.log(scale * total_weight), deviance + 2 * p


class Start(NamedTuple):
    """One start. It is `sound` if none of its components is degenerate.

    Unless `finished`, it was dropped on the way, and its figures are estimates from the sample.
    """

    strategy: str
    log_likelihood: float
    sound: bool
    finished: bool

    @property
    def estimated(self) -> bool:
        """Whether `log_likelihood` is an estimate, and was not measured on all rows."""
        return not self.finished


@dataclass(frozen=True)
class FitState:
    """What a fit's callback is given. `cost` is the penalised negative log-likelihood per row."""

    iteration: int
    cost: float
    gradient_norm: float
    _build: Callable[[], Mixture] = field(repr=False)

    @cached_property
    def mixture(self) -> Mixture:
        """The current iterate."""
        return self._build()


@dataclass(frozen=True, repr=False, eq=False)
class FitResult(Versioned):
    """A fitted `mixture`, and how the fit went.

    `log_likelihood` is the mixture's own, summed over the rows with their weights, whose total is
    `n_observations`. `n_effective` is (Σw)²/Σw²; if that is more, the criteria rescale the weights
    to sum to it.

    `history` has the winning descent's iterates; each `cost` is the penalised negative
    log-likelihood per row. It is exact where `history_errors` is 0, and elsewhere too high by at
    most that much: a little in float32, and by an unknown amount (inf) in a sparse pass.
    `n_iterations` counts the steps of every descent, and `n_passes` all rows processed, divided by
    n. `tol` is the tolerance that applied. `degenerate` has one flag per component, and
    `degeneracy` says in words what was affected.
    """

    mixture: Mixture
    log_likelihood: float
    reason: StopReason
    history: tuple[Record, ...]
    history_errors: tuple[float, ...]
    n_iterations: int
    n_passes: float
    n_parameters: int
    n_observations: float
    n_effective: float
    degenerate: Array
    degeneracy: str
    starts: tuple[Start, ...]
    tol: float
    # The options that define the model, for `standard_errors`.
    _specification: dict[str, Any] = field(default_factory=dict)
    # For `partial_fit`: each column's floor, or NaN where it is constant, and its lowest value.
    _floor: Array | None = None
    _lowest: Array | None = None

    _version = 3

    def _restore(self, state: Any, version: int) -> None:
        if not version:
            count = len(state["history"])
            state = state | {"history_errors": (math.nan,) * count, "n_iterations": count - 1}
            state["n_effective"] = state[
                "n_observations"
            ]  # So that the criteria stay as they were.
        super()._restore({"tol": math.nan, "_specification": {}} | state, version)

    @property
    def converged(self) -> bool:
        """Whether less than `tol` is estimated to remain."""
        return self.reason.converged

    @property
    def bic(self) -> float:
        """p·log n − 2·log-likelihood; lower is better."""
        return self._criteria()[0]

    @property
    def aic(self) -> float:
        """2p − 2·log-likelihood; lower is better."""
        return self._criteria()[1]

    def summary(self, errors: Any = None) -> Summary:
        """A table of the parameters by column name, with their `standard_errors` if given."""
        k, structure = self.mixture.n_components, self.mixture._structure
        heading = [
            f"{k} components with {structure}, fitted to {self.n_observations:,.10g} rows",
            f"Log-likelihood {self.log_likelihood:.3f}, {self.n_parameters} parameters, "
            f"BIC {self.bic:.3f}" + ("" if self.converged else f"; not converged: {self.reason}"),
            self.degeneracy,
        ]
        if errors is not None:
            method, note = getattr(errors, "method", ""), getattr(errors, "note", "")
            heading += [f"Standard errors ({method}) are in brackets.", note]
        return summarize("\n".join(filter(None, heading)), self.mixture, errors)

    def _criteria(self) -> tuple[float, float]:
        counts = self.n_parameters, self.n_observations, self.n_effective
        return information_criteria(self.log_likelihood, *counts)

    def __repr__(self) -> str:
        outcome = "Converged" if self.converged else "Not converged"
        lines = [
            repr(self.mixture),
            f"Log-likelihood {self.log_likelihood:.3f}, BIC {self.bic:.3f}",
            f"{outcome} after {self.n_iterations} steps: {self.reason}",
        ]
        return "\n".join([*lines, self.degeneracy]).rstrip()
