"""The options that `fit`, `select` and the estimator share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from riemgmm._arrays import Array, Seed
from riemgmm._checks import choose, non_negative, whole_number
from riemgmm.manifolds import Manifold
from riemgmm.mixture._given import FixedOption
from riemgmm.mixture._local.stepper import SOLVERS
from riemgmm.mixture._result import FitState
from riemgmm.mixture._search.partitions import STRATEGIES


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `fit`, which documents them."""

    solver: str = "lbfgs"
    init: Any = None
    n_init: int | None = None
    sample_weight: Any = None
    reg_covar: Any = None
    fixed: FixedOption = None
    mean_manifold: Manifold[Array] | None = None
    tol: float | None = None
    max_iter: int = 10_000
    max_time: float | None = None
    callback: Callable[[FitState], bool | None] | None = None
    progress: bool | None = None
    n_threads: int | None = None
    rng: Seed = None

    def __post_init__(self) -> None:
        choose("solver", self.solver, SOLVERS)
        if self.tol is not None:
            non_negative("tol", self.tol)
        if self.max_time not in (None, math.inf):
            non_negative("max_time", self.max_time)
        if isinstance(self.init, str):
            choose("A named init", self.init, STRATEGIES)
        object.__setattr__(self, "max_iter", whole_number("max_iter", self.max_iter, 0))
        for name in ("n_init", "n_threads"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, whole_number(name, getattr(self, name)))
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function of one state; got {self.callback!r}.")
        if self.mean_manifold is not None and self.solver == "em":
            raise ValueError(
                "EM has no step for mean_manifold. Use another solver, such as 'lbfgs'."
            )
