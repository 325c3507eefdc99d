"""The estimator."""

import dataclasses
import math
import warnings
from typing import Any, Self

import numpy as np
from sklearn import mixture as sklearn_mixture
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from riemgmm._arrays import Array, Seed, invert_lower, symmetrize
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture import FitState, Mixture
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import frames, table
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._distribution.validation import finite
from riemgmm.mixture._fit import fit_quietly
from riemgmm.mixture._given import fixed_names
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import warn_about
from riemgmm.mixture._result import information_criteria
from riemgmm.mixture._search.partitions import STRATEGIES
from riemgmm.sklearn._parameters import as_blocks, initial_mixture, inverses

INIT_PARAMS = {"race": None, "random_from_data": "random-rows"} | {n: n for n in STRATEGIES}
# The private methods through which scikit-learn's class runs EM and scores.
EM_STEPS = (
    "_initialize_parameters",
    "_initialize",
    "_e_step",
    "_m_step",
    "_compute_lower_bound",
    "_estimate_log_prob",
    "_estimate_log_weights",
    "_estimate_weighted_log_prob",
    "_estimate_log_prob_resp",
)
SOURCES = ("weights_", "means_", "covariances_", "precisions_cholesky_")


class GaussianMixture(Versioned, sklearn_mixture.GaussianMixture):  # type: ignore[misc]
    """A subclass of scikit-learn's `GaussianMixture`, with its parameters, methods and attributes.

    `tol`, `max_iter`, `max_time`, `n_init`, `reg_covar`, `solver` and `fixed` are as in
    `riemgmm.fit`; `fixed` holds the `*_init` values. `mixture_` is the fitted `Mixture`, and
    `result_` the `FitResult`.
    """

    _version = 2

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
        """Without timings or caches, so that equal fits hash alike."""
        state = {name: value for name, value in vars(self).items() if name != "_assigned"}
        if "result_" in state:
            history = tuple(each._replace(seconds=math.nan) for each in self.result_.history)
            state["result_"] = dataclasses.replace(self.result_, history=history)
        return state

    def _restore(self, state: Any, version: int) -> None:
        if not version and "_source" in state:
            state["_source"] += (state["precisions_cholesky_"].copy(),)
        super()._restore({"max_time": None} | state, version)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.array_api_support = True, False
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of X, shape (n, d)."""
        k, kind = whole_number("n_components", self.n_components, 1), self._kind()
        whole_number("verbose_interval", self.verbose_interval, 1)
        self._warn_of_overrides()
        warm = self.warm_start and hasattr(self, "converged_")
        X, sample_weight = _together(X, sample_weight)
        X = self._rows(X, reset=not warm)
        options = Options(
            solver=self.solver,
            init=choose("init_params", self.init_params, INIT_PARAMS),
            n_init=self.n_init,
            sample_weight=sample_weight,
            reg_covar=self.reg_covar,
            tol=self.tol,
            max_iter=self.max_iter,
            max_time=self.max_time,
            progress=False,
            rng=_seed(self.random_state),
        )
        start = self.mixture_ if warm else self._start(X, k, kind, options)
        callback = self._print_step if self.verbose else None
        options = dataclasses.replace(options, init=start, fixed=self.fixed, callback=callback)
        self.result_ = result = fit_quietly(X, k, kind, options, self._names())
        self._publish(result.mixture, kind, X)
        self.converged_, self.n_iter_ = result.converged, len(result.history) - 1
        self.lower_bound_ = result.log_likelihood / result.n_observations
        self.lower_bounds_ = [-record.cost for record in result.history[1:]]
        if self.lower_bounds_:
            self.lower_bounds_[-1] = self.lower_bound_
        if self.verbose:
            print(result)
        warn_about(result, ConvergenceWarning)
        return self

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit X, and return the label of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Any:
        """The most probable component of each row, shape (n,)."""
        return self.mixture_.predict(self._rows(X))

    def predict_proba(self, X: Any) -> Any:
        """Responsibilities, shape (n, k)."""
        return self.mixture_.responsibilities(self._rows(X))

    def score_samples(self, X: Any) -> Any:
        """The log density of each row, shape (n,)."""
        return self._log_densities(self._rows(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density."""
        log_likelihood, total_weight, _ = self._totals(X, sample_weight)
        return log_likelihood / total_weight

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """The Bayesian information criterion on X; lower is better."""
        return self._criteria(X, sample_weight)[0]

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Akaike's information criterion on X; lower is better."""
        return self._criteria(X, sample_weight)[1]

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Rows (n, d) in random order, and their labels. `random_state` overrides the model's."""
        mixture, seed = self.mixture_, self.random_state if random_state is None else random_state
        n = whole_number("n_samples", n_samples, 1)
        return mixture.sample(n, _seed(seed), return_labels=True)

    @property
    def mixture_(self) -> Mixture:
        """The `Mixture` of the fitted attributes, even if they were assigned."""
        if not hasattr(self, "means_"):  # The full check is slow beside one row.
            check_is_fitted(self, "means_")
        current: list[Any] = [getattr(self, name, None) for name in SOURCES]
        if all(same := list(map(np.array_equal, current, getattr(self, "_source", [np.nan] * 4)))):
            return self.result_.mixture
        built_from, built = getattr(self, "_assigned", ([np.nan], None))
        if built is None or not all(map(np.array_equal, current, built_from)):
            built = self._from_attributes(by_precisions=current[2] is None or same[2] > same[3])
            self._assigned: tuple[list[Any], Any] = list(map(np.array, current)), built
        mixture: Mixture = built
        return mixture

    def _from_attributes(self, by_precisions: bool) -> Mixture:
        kind, (k, d) = self._kind(), np.shape(self.means_)
        if by_precisions:
            roots = as_blocks("precisions_cholesky_", self.precisions_cholesky_, kind, k, d)
            covariances = inverses(roots @ roots.mT, kind, k, d)
        else:
            covariances = self.covariances_
        weights = finite(self.weights_, "weights_")
        return Mixture(
            weights / (weights.sum() or 1), self.means_, covariances, kind.name, self._names()
        )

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

    def _warn_of_overrides(self) -> None:
        own = type(self)
        if own is not GaussianMixture and (
            names := [
                n
                for n in EM_STEPS
                if getattr(own, n, None) is not getattr(GaussianMixture, n, None)
            ]
        ):
            message = (
                f"{own.__name__} overrides {', '.join(names)}, which riemgmm does not call, as it "
                "does not run scikit-learn's EM. Subclass sklearn.mixture.GaussianMixture instead, "
                "or use fixed= to keep parameters as they are."
            )
            warnings.warn(message, stacklevel=3)

    def _kind(self) -> CovarianceType:
        return choose("covariance_type", self.covariance_type, COVARIANCE_TYPES)

    def _names(self) -> table.Names:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _rows(self, X: Any, reset: bool = False) -> Any:
        # scikit-learn's own conversion would cost more than scoring a few rows does.
        X = table.as_numbers(X, "X") if np.ma.isMaskedArray(X) else X
        if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f" and X.size:
            # So would its search for column names, where there can be none.
            if reset and not hasattr(self, "feature_names_in_"):
                self.n_features_in_ = X.shape[1]
            elif reset or self._names() or X.shape[1] != getattr(self, "n_features_in_", None):
                validate_data(self, X, reset=reset, skip_check_array=True)
            return X
        if frames.labels(X) and not frames.is_dask(X) and len(rows := table.as_matrix(X)):
            validate_data(self, rows if frames.fields(X) else X, reset=reset, skip_check_array=True)
            return rows
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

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

    def _publish(self, mixture: Mixture, kind: CovarianceType, X: Array) -> None:
        blocks, factors = mixture._blocks, mixture._parameters.factors
        if (
            mixture._kind != kind and kind.shape == "I"
        ):  # Spherical but for constant columns, whose variance is common.
            varying = [np.argmax((abs(X - mixture.means[0]) > 0).any(0))]
            blocks, factors = blocks[:, varying], factors[:, varying]
        roots = invert_lower(factors).mT
        self.weights_, self.means_ = mixture.weights.copy(), mixture.means.copy()
        self.covariances_ = kind.compact(blocks)
        self.precisions_cholesky_ = kind.compact(roots)
        self.precisions_ = kind.compact(symmetrize(roots @ roots.mT))
        self._source = tuple(getattr(self, name).copy() for name in SOURCES)

    def _log_densities(self, rows: Array) -> Any:
        densities, total = self.mixture_.logpdf(rows), float(np.sum(self.weights_))
        # Assigned weights count as they are, as in scikit-learn.
        return densities if math.isclose(total, 1) else densities + math.log(total)

    def _totals(self, X: Any, sample_weight: Any) -> tuple[float, float, float]:
        """The log-likelihood, the total weight and Kish's count, of the rows that have a value."""
        X, sample_weight = _together(X, sample_weight)
        rows, weights = self._rows(X), None
        if sample_weight is not None:
            weights = table.as_numbers(sample_weight, "sample_weight")
            table.check_weight_shape(weights.shape, len(rows))
            table.check_weights(weights)
        weights, densities = Part(rows, weights, 0).row_weights(), self._log_densities(rows)
        table.check_total_weight(total := float(weights.sum()))
        effective = table.effective_count(total, table.weight_norm(weights))
        return float(weights @ np.where(weights > 0, densities, 0)), total, effective

    def _criteria(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        log_likelihood, *counts = self._totals(X, sample_weight)
        as_fitted = hasattr(self, "result_") and self.mixture_ is self.result_.mixture
        model = self.result_ if as_fitted else Model(self._kind(), *np.shape(self.means_))
        return information_criteria(log_likelihood, model.n_parameters, *counts)

    def _print_step(self, state: FitState) -> None:
        if state.iteration % self.verbose_interval == 0:
            detail = f", penalised score {-state.cost:.6f}" if self.verbose > 1 else ""
            print(f"  Iteration {state.iteration}{detail}")


def _together(X: Any, weights: Any) -> tuple[Any, Any]:
    """Rows and weights in memory, and in the same order."""
    if weights is not None and frames.is_dask(X):
        from riemgmm.mixture._data.dask_rows import computed_together

        return computed_together(X, weights)
    table.check_same_order(X, weights, "sample_weight")
    return X, weights


def _seed(random_state: Any) -> Seed:
    """As in scikit-learn, None draws from NumPy's global state."""
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    seed: Seed = random_state
    return seed
