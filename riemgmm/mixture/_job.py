"""What `fit` and `select` share: the data and the options, open for the length of a call."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from riemgmm._caching import cached_property
from riemgmm.mixture import _family as family
from riemgmm.mixture import _given as given
from riemgmm.mixture._columns import Columns
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._data import device, table
from riemgmm.mixture._data.dataset import Dataset, open_rows
from riemgmm.mixture._data.notes import check_label_count
from riemgmm.mixture._data.threads import workers
from riemgmm.mixture._distribution.reductions import Reductions
from riemgmm.mixture._distribution.scoring import Operation
from riemgmm.mixture._local.mean_manifold import check_mean_manifold
from riemgmm.mixture._local.stepper import SOLVERS, Settings
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.limits import check_size
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._options import Options
from riemgmm.mixture._progress import Progress
from riemgmm.mixture._result import FitState
from riemgmm.mixture._search.workspace import Search, Workspace
from riemgmm.optimize import State

EXACT_TOL, LARGE_MODEL = 1e-6, 10_000
# With fewer cells of data than this for each parameter, a model memorises them.
CELLS_PER_PARAMETER = 10


class Sized(Protocol):
    """A model of some free parameters in d columns."""

    @property
    def n_parameters(self) -> int: ...
    @property
    def d(self) -> int: ...


def default_tolerance(model: Sized, data: Dataset) -> float:
    """1e-6 nats a row, or p/200 nats in all if the data can determine p > 10,000 parameters.

    Such a gain moves each of them by about a tenth of its standard error.
    """
    if model.n_parameters <= LARGE_MODEL:
        return EXACT_TOL
    p = min(model.n_parameters, data.n_counted * model.d / CELLS_PER_PARAMETER)
    return max(EXACT_TOL, p / (200 * data.n_counted)) if p > LARGE_MODEL else EXACT_TOL


class Job:
    """Translates between the caller's terms and the search's, which has no constant columns."""

    def __init__(self, data: Dataset, options: Options, progress: Progress) -> None:
        self.data, self.options, self.progress = data, options, progress
        self.init, width = options.init, data.rows.width
        if isinstance(self.init, Mixture):
            self.init = given.aligned(self.init, width, data.names)
        if options.mean_manifold is not None:
            check_mean_manifold(options.mean_manifold, width)
        self.ridge = ridge = given.ridge(options.reg_covar, width, data.names)
        columns = Columns.of(data, ridge)
        self.columns = replace(columns, box=family.box(options.background, data, columns))
        if "degrees_of_freedom" in options.beyond_gaussians:
            family.check_varying(data)
        self.workspace = Workspace(data, np.random.default_rng(options.rng), progress)
        progress.offset = self.columns.log_density

    @cached_property
    def varying_init(self) -> Any:
        """`init`, less any constant columns that the fit leaves out."""
        dropped = isinstance(self.init, Mixture) and self.data.rows.columns is not None
        return self.init.marginal(self.data.columns) if dropped else self.init

    def search(self, kind: CovarianceType, k: int) -> Search:
        """The search for k components of one type."""
        fixed = given.fixed_parameters(self.options.fixed, self.varying_init, kind, k)
        data, box, options = self.data, self.columns.box, self.options
        if (labels := data.rows.notes.labels) is not None:
            check_label_count(labels, data.survey.n_labels, k)
        extra = (
            *family.degrees(options.degrees_of_freedom),
            None if box is None else box[:, data.columns],
        )
        model = Model(kind, k, data.rows.d, fixed, options.mean_manifold, *extra)
        return Search(self.workspace, model, Floor.of(self.data, kind, self.ridge))

    def mixture_start(self, model: Model) -> Parameters:
        """The `Mixture` given as `init`, as a start for `model`."""
        return model.constrain(given.from_mixture(self.varying_init, model.kind))

    def settings(self, model: Model) -> Settings:
        """How a start of `model` is finished."""
        options, callback = self.options, self.options.callback

        def report(state: State[Any], parameters: Parameters) -> bool | None:
            assert callback is not None
            build = partial(self.columns.as_mixture, parameters, model)
            return callback(FitState(state.iteration, state.cost, state.gradient_norm, build))

        solver, tol = SOLVERS[options.solver], options.tol
        tol = default_tolerance(model, self.data) if tol is None else tol
        return Settings(solver, tol, options.max_iter, report if callback else None)

    def specification(self, model: Model) -> dict[str, Any]:
        """The options of `fit` that define `model`, as plain values."""
        parts = ("weights", "means", "covariances") if model.fixed else ()
        fixed = {name: np.flatnonzero(getattr(model.fixed, name)).tolist() for name in parts}
        ridge: Any = None if self.ridge is None else self.ridge.tolist()
        return {
            "covariance_type": model.kind.name,
            "degrees_of_freedom": "fit" if model.fit_degrees else model.degrees,
            "fixed": {name: which for name, which in fixed.items() if which},
            "reg_covar": dict(zip(self.data.names, ridge, strict=True))
            if ridge and self.data.names
            else ridge,
        }

    def total(self, mixture: Mixture, operation: Operation) -> Any:
        """The weighted sum of a scoring `operation` over the rows, in one pass."""
        self.progress.tick(1)
        return Reductions.over(self.data.all_columns).total(mixture._scorer, operation)


@contextmanager
def open_job(
    X: Any,
    k: int,
    kind: CovarianceType,
    options: Options,
    names: table.Names = None,
    fewest: int | None = None,
) -> Iterator[Job]:
    """A job for models of type `kind` with k components, or from `fewest` to k.

    Its threads end with the block.
    """
    with (
        workers(options.n_threads) as team,
        closing(Progress(options.progress, options.max_time)) as progress,
        np.errstate(all="ignore"),
    ):
        device.require_host(X, *options.beyond_gaussians)
        names = names or table.column_names(X)
        rows = open_rows(
            X, options.sample_weight, team, partial(check_size, kind, k), options.notes
        )
        # Fixed or constrained parameters and errors may speak of a constant column, so it stays.
        drop_constant = (
            set(given.fixed_names(options.fixed)) <= {"weights"}
            and options.mean_manifold is None
            and options.errors is None
        )
        data = Dataset(rows, names, k, team, drop_constant and not options.keep_constant)
        data.require_rows(fewest or k)
        yield Job(data, options, progress)
