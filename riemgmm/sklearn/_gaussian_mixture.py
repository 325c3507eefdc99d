"""The maximum-likelihood estimator."""

import dataclasses
import math
from typing import Any, Self

import numpy as np
from sklearn import mixture as sklearn_mixture
from sklearn.exceptions import ConvergenceWarning

from riemgmm._arrays import Array
from riemgmm.mixture._covariance import CovarianceType
from riemgmm.mixture._data import device
from riemgmm.mixture._data.dataset import sample_size
from riemgmm.mixture._fit import fit_quietly
from riemgmm.mixture._given import fixed_names, ridge
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import warn_about
from riemgmm.mixture._result import FitResult, information_criteria
from riemgmm.mixture._stream import Batch, Spec, Stream, absorb, at_rest, resume
from riemgmm.sklearn._base import MixtureEstimator
from riemgmm.sklearn._inputs import checked_rows, fitted_names, together, weighted_rows
from riemgmm.sklearn._parameters import initial_mixture


class GaussianMixture(MixtureEstimator, sklearn_mixture.GaussianMixture):  # type: ignore[misc]
    """A subclass of scikit-learn's `GaussianMixture`, with its parameters, methods and attributes.

    `tol`, `max_iter`, `max_time`, `n_init`, `reg_covar`, `solver` and `fixed` are as in
    `riemgmm.fit`; `fixed` holds the `*_init` values. `mixture_` is the fitted `Mixture`, and
    `result_` the `FitResult`.
    """

    _version = 3

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: Any = None,
        max_iter: int = Options.max_iter,
        n_init: int | None = None,
        init_params: str = "race",
        weights_init: Any = None,
        means_init: Any = None,
        precisions_init: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        solver: str = Options.solver,
        fixed: Any = None,
        max_time: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weights_init = weights_init
        self.means_init = means_init
        self.precisions_init = precisions_init
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.solver = solver
        self.fixed = fixed
        self.max_time = max_time

    def _state(self) -> dict[str, Any]:
        """Without timings, so that equal fits hash alike."""
        state = super()._state()
        if "result_" in state:
            history = tuple(each._replace(seconds=math.nan) for each in self.result_.history)
            state["result_"] = dataclasses.replace(self.result_, history=history)
        return state

    def _restore(self, state: Any, version: int) -> None:
        if not version and "_source" in state:
            state["_source"] += (state["precisions_cholesky_"].copy(),)
        if version < 3 and "result_" in state:
            state["_mixture"] = state["result_"].mixture
        super()._restore({"max_time": None} | state, version)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of X, shape (n, d)."""
        k, kind = self._checked_model()
        warm = self.warm_start and hasattr(self, "converged_")
        X, sample_weight = together(X, sample_weight)
        X = checked_rows(self, X, reset=not warm)
        options = self._options(sample_weight)
        self.result_ = result = self._fit_rows(X, k, kind, options, warm)
        self.__dict__.pop("_stream", None)
        assert result._floor is not None
        self._publish(result.mixture, kind, np.isnan(result._floor))
        self.converged_, self.n_iter_ = result.converged, len(result.history) - 1
        self.lower_bound_ = result.log_likelihood / result.n_observations
        self.lower_bounds_ = [-record.cost for record in result.history[1:]]
        if self.lower_bounds_:
            self.lower_bounds_[-1] = self.lower_bound_
        if self.verbose:
            print(result)
        warn_about(result, ConvergenceWarning)
        return self

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Go on with the batch X, shape (b, d), in memory that does not grow. Shuffle the rows.

        `lower_bound_` is then the score of this batch, and `n_iter_` counts the batches.
        """
        k, kind = self._checked_model()
        device.require_host(X, "partial_fit")
        started, options = hasattr(self, "means_"), self._options(None)
        rows, weights = weighted_rows(self, X, sample_weight, reset=not started)
        batch = Batch.of(np.asarray(rows), weights, names := fitted_names(self))
        if not len(batch.rows):
            if started:
                return self
            raise ValueError("X has no row with a value and a weight above zero. Pass some data.")

        def fit(first: Batch) -> FitResult:
            weighted = dataclasses.replace(options, sample_weight=first.weights)
            return self._fit_rows(first.rows, k, kind, weighted, warm=False)

        spec = Spec(kind, ridge(self.reg_covar, rows.shape[1], names), self.fixed)
        batches = self.n_iter_ if hasattr(self, "_stream") else 0
        so_far = self._stream_so_far(k, spec, batch) if started else None
        self._stream: Stream = absorb(so_far, batch, k, spec, fit)
        self.__dict__.pop("result_", None)
        self._publish(self._stream.mixture, kind, self._stream.constant)
        log_likelihood, total_weight, _ = self._sums(*batch)
        self.converged_, self.n_iter_ = False, batches + 1
        self.lower_bound_ = log_likelihood / total_weight
        self.lower_bounds_ = [self.lower_bound_]
        return self

    def _fit_rows(
        self, X: Array, k: int, kind: CovarianceType, options: Options, warm: bool
    ) -> FitResult:
        start = self.mixture_ if warm else self._start(X, k, kind, options)
        callback = self._print_step if self.verbose else None
        options = dataclasses.replace(options, init=start, fixed=self.fixed, callback=callback)
        return fit_quietly(X, k, kind, options, fitted_names(self))

    def _stream_so_far(self, k: int, spec: Spec, batch: Batch) -> Stream:
        """The stream, or one that goes on from a fit or from assigned attributes."""
        mixture = self._warm_mixture(k)
        if hasattr(self, "_stream"):
            stream = self._stream
            if stream.mixture is mixture and stream.covariance_type == spec.kind.name:
                return stream
            return at_rest(dataclasses.replace(stream, mixture=mixture, first=None), spec)
        if hasattr(self, "result_"):
            result = self.result_
            return resume(mixture, spec, result.n_effective, result.n_observations, result)
        # Attributes that no rows gave count as much as the rows from which a stream starts.
        n_rows = sample_size(*mixture.means.shape)
        return resume(mixture, spec, n_rows, n_rows * float(batch.weights.mean()))

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on X; lower is better."""
        return self._criteria(X, sample_weight)[0]

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on X; lower is better."""
        return self._criteria(X, sample_weight)[1]

    def _initialize(self, *arguments: Any, **options: Any) -> None:
        self._as_parent("_initialize", arguments, options)

    def _m_step(self, *arguments: Any, **options: Any) -> None:
        self._as_parent("_m_step", arguments, options)

    def _as_parent(self, name: str, arguments: Any, options: Any) -> None:
        """For code that drives scikit-learn's EM by hand, which needs a number as `reg_covar`."""
        own, self.reg_covar = self.reg_covar, 1e-6 if self.reg_covar is None else self.reg_covar
        try:
            getattr(super(), name)(*arguments, **options)
        finally:
            self.reg_covar = own

    def _start(self, X: Array, k: int, kind: CovarianceType, options: Options) -> Any:
        given = {
            "weights": self.weights_init,
            "means": self.means_init,
            "covariances": self.precisions_init,
        }
        if any(given.get(name, ()) is None for name in fixed_names(self.fixed)):
            raise ValueError(
                f"fixed={self.fixed!r} needs the matching *_init parameters. Set them."
            )
        if all(value is None for value in given.values()):
            return options.init
        return initial_mixture(X, k, kind, options, *given.values())

    def _log_densities(self, rows: Array) -> Any:
        densities, total = self.mixture_.logpdf(rows), float(np.sum(self.weights_))
        # Assigned weights count as they are, as in scikit-learn.
        return densities if math.isclose(total, 1) else densities + math.log(total)

    def _criteria(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        log_likelihood, *counts = self._totals(X, sample_weight)
        as_fitted = hasattr(self, "result_") and self.mixture_ is self.result_.mixture
        model = self.result_ if as_fitted else Model(self._kind(), *np.shape(self.means_))
        return information_criteria(log_likelihood, model.n_parameters, *counts)
