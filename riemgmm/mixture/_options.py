"""The options that `fit`, `select` and the estimator share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from riemgmm._arrays import Array, Seed
from riemgmm._checks import choose, non_negative, whole_number
from riemgmm.manifolds import Manifold
from riemgmm.mixture import _family as family
from riemgmm.mixture._data.notes import Notes
from riemgmm.mixture._given import FixedOption, fixed_names
from riemgmm.mixture._local.stepper import SOLVERS
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model import student
from riemgmm.mixture._result import FitState
from riemgmm.mixture._search.partitions import STRATEGIES


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `fit`, which documents them."""

    solver: str = "lbfgs"
    init: Any = None
    n_init: int | None = None
    sample_weight: Any = None
    degrees_of_freedom: Any = None
    background: Any = None
    errors: Any = None
    labels: Any = None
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
    # Not one of `fit`'s: a prior or later rows may say something of a constant column.
    keep_constant: bool = False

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
        self._check_family()

    @property
    def notes(self) -> Notes:
        """What travels with each row."""
        return Notes(self.labels, self.errors)

    @property
    def beyond_gaussians(self) -> list[str]:
        """The names of the options in use that change the components' family, or a row's."""
        heavy, background = family.degrees(self.degrees_of_freedom)[0], self.background
        names = ["degrees_of_freedom"] * bool(heavy) + ["background"] * family.has_background(
            background
        )
        return names + self.notes.given

    def _check_family(self) -> None:
        used, init = self.beyond_gaussians, self.init
        if {"degrees_of_freedom", "errors"} <= set(used):
            raise ValueError(student.NO_ERRORS)
        if "background" in used and "weights" in fixed_names(self.fixed):
            raise ValueError("fixed cannot hold weights beside a background. Leave them free.")
        if not isinstance(init, Mixture):
            return
        if init._family.degrees is not None and self.degrees_of_freedom is None:
            raise ValueError(
                "init has Student-t components, so say what to fit: degrees_of_freedom='fit', a "
                "number, or inf for Gaussians."
            )
        if init._family.box is not None and self.background is None:
            raise ValueError("init has a background, so say whether to fit one: pass background=.")
