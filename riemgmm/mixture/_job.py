"""What `fit` and `select` share: checked options, and the data opened for the length of a call."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm._checks import choose, non_negative, whole_number
from riemgmm.manifolds import Manifold
from riemgmm.mixture import _given as given
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._data import table
from riemgmm.mixture._data.dataset import Dataset, open_rows
from riemgmm.mixture._data.rows import Rows
from riemgmm.mixture._data.threads import workers
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._local.descent import SOLVERS
from riemgmm.mixture._local.mean_manifold import check_mean_manifold
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._progress import Progress
from riemgmm.mixture._report import as_mixture
from riemgmm.mixture._result import FitState
from riemgmm.mixture._search.search import Search, Settings
from riemgmm.mixture._search.starts import STRATEGIES
from riemgmm.optimize import State


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `fit`, which documents them."""

    solver: str = "lbfgs"
    init: Any = None
    n_init: int | None = None
    sample_weight: Any = None
    reg_covar: float | None = None
    fixed: given.Fixed = None
    mean_manifold: Manifold[Array] | None = None
    tol: float = 1e-6
    max_iter: int = 10_000
    callback: Callable[[FitState], bool | None] | None = None
    progress: bool | None = None
    n_threads: int | None = None
    rng: Seed = None

    def __post_init__(self) -> None:
        choose("solver", self.solver, SOLVERS)
        non_negative("tol", self.tol)
        whole_number("max_iter", self.max_iter, 0)
        if isinstance(self.init, str):
            choose("A named init", self.init, STRATEGIES)
        if self.reg_covar is not None:
            non_negative("reg_covar", self.reg_covar)
        for name in ("n_init", "n_threads"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name), 1)
        if self.callback is not None and not callable(self.callback):
            raise ValueError(f"callback must be a function of one state; got {self.callback!r}.")
        if self.mean_manifold is not None and self.solver == "em":
            raise ValueError(
                "EM has no step for mean_manifold. Use another solver, such as 'lbfgs'."
            )


class Job:
    """One call's data, options and random numbers."""

    def __init__(self, data: Dataset, options: Options, progress: Progress) -> None:
        self.data, self.options, self.progress = data, options, progress
        self.rng = np.random.default_rng(options.rng)
        self.init = options.init
        if isinstance(self.init, Mixture):
            self.init = given.aligned(self.init, data.rows.width, data.names)
        if options.mean_manifold is not None:
            check_mean_manifold(options.mean_manifold, data.rows.width)

    def likelihood(self, rows: Rows) -> Likelihood:
        """The likelihood of `rows`, which hold all the data's weight."""
        return Likelihood(rows, self.data.survey.total_weight, self.data.floor, self.progress.tick)

    @cached_property
    def full(self) -> Likelihood:
        """The likelihood of all rows."""
        return self.likelihood(self.data.merged_rows)

    @cached_property
    def varying_init(self) -> Any:
        """`init`, less any constant columns that the fit leaves out."""
        dropped = isinstance(self.init, Mixture) and self.data.rows.columns is not None
        return self.init.marginal(self.data.columns) if dropped else self.init

    def search(self, kind: CovarianceType, k: int) -> Search:
        """The search for k components of one type."""
        held = given.held_parameters(self.options.fixed, self.varying_init, kind, k)
        model = Model(kind, k, self.data.rows.d, held, self.options.mean_manifold)
        return Search(self.data, model, self.full, self.rng)

    def mixture_start(self, model: Model) -> Parameters:
        """The `Mixture` given as `init`, as a start for `model`."""
        return model.hold(given.from_mixture(self.varying_init, model.kind))

    def settings(self, search: Search) -> Settings:
        """How `search` finishes a start."""
        options, callback = self.options, self.options.callback

        def report(state: State[Any], parameters: Parameters) -> bool | None:
            assert callback is not None
            build = partial(as_mixture, parameters, search)
            return callback(FitState(state.iteration, state.cost, state.gradient_norm, build))

        solver = SOLVERS[options.solver]
        return Settings(solver, options.tol, options.max_iter, report if callback else None)


@contextmanager
def open_job(
    X: Any, k: int, kind: CovarianceType, options: Options, names: table.Names = None
) -> Iterator[Job]:
    """A job for models up to k components of type `kind`. Its threads end with the block."""
    with (
        workers(options.n_threads) as team,
        closing(Progress(options.progress)) as progress,
        np.errstate(all="ignore"),
    ):
        names = names or table.column_names(X)
        rows = open_rows(X, options.sample_weight, team, k, kind)
        # Held or constrained parameters may say something of a constant column, so it stays.
        drop_constant = (
            set(given.fixed_names(options.fixed)) <= {"weights"} and options.mean_manifold is None
        )
        yield Job(
            Dataset(rows, names, k, team, options.reg_covar, drop_constant), options, progress
        )
