"""A drop-in for scikit-learn's `GaussianMixture`, over `riemgmm.fit`."""

import dataclasses
from typing import Any, Self

import numpy as np

from riemgmm.mixture._distribution.validation import check_covariances

try:
    from sklearn.base import BaseEstimator, DensityMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "riemgmm.sklearn needs scikit-learn 1.6 or later. Install the extra riemgmm[sklearn]."
    ) from error

from riemgmm._arrays import Array, Seed, invert_lower, symmetrize
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture import FitState, Mixture
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import table
from riemgmm.mixture._fit import fit_quietly
from riemgmm.mixture._given import fixed_names
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import warn_about
from riemgmm.mixture._result import information_criteria
from riemgmm.mixture._search.partitions import STRATEGIES

__all__ = ["GaussianMixture"]

INIT_PARAMS = {"race": None, "random_from_data": "random-rows"} | {n: n for n in STRATEGIES}


class GaussianMixture(Versioned, DensityMixin, BaseEstimator):  # type: ignore[misc]
    """scikit-learn's `GaussianMixture`, with its parameters, methods and fitted attributes.

    `tol`, `max_iter`, `n_init`, `reg_covar`, `solver` and `fixed` are as in `riemgmm.fit`; `fixed`
    holds the `*_init` values. `mixture_` is the fitted `Mixture`, and `result_` the `FitResult`.
    """

    def __init__(
        self,
        n_components: int = 1,
        *,
        covariance_type: str = "full",
        tol: float = Options.tol,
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

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of X, shape (n, d)."""
        k, kind = whole_number("n_components", self.n_components, 1), self._kind()
        whole_number("verbose_interval", self.verbose_interval, 1)
        warm = self.warm_start and hasattr(self, "converged_")
        X = self._rows(X, reset=not warm)
        options = Options(
            solver=self.solver,
            init=choose("init_params", self.init_params, INIT_PARAMS),
            n_init=self.n_init,
            sample_weight=sample_weight,
            reg_covar=self.reg_covar,
            tol=self.tol,
            max_iter=self.max_iter,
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
        return self.mixture_.logpdf(self._rows(X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density."""
        total, n = self._log_likelihood(X, sample_weight)
        return total / n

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
        """The `Mixture` of `weights_`, `means_` and `covariances_`, even if they were assigned."""
        if not hasattr(self, "covariances_"):  # The full check is slow beside one row.
            check_is_fitted(self, "covariances_")
        current = self.weights_, self.means_, self.covariances_
        source = getattr(self, "_source", None)
        if source is None or not all(map(np.array_equal, current, source)):
            kind, (k, d) = self._kind(), np.shape(self.means_)
            covariances = _matrices("covariances_", self.covariances_, kind, k, d)
            return Mixture(self.weights_, self.means_, covariances, kind.name, self._names())
        return self.result_.mixture

    def _kind(self) -> CovarianceType:
        return choose("covariance_type", self.covariance_type, COVARIANCE_TYPES)

    def _names(self) -> table.Names:
        return tuple(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None

    def _rows(self, X: Any, reset: bool = False) -> Any:
        # scikit-learn's own conversion would cost more than scoring a few rows does.
        X = table.as_numbers(X, "X") if np.ma.isMaskedArray(X) else X
        plain = type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f"
        if (plain or table.is_frame(X)) and all(X.shape):
            validate_data(self, X, reset=reset, skip_check_array=True)
            return table.as_matrix(X)
        return validate_data(self, X, reset=reset, ensure_all_finite=False)

    def _start(self, X: Array, k: int, kind: CovarianceType, options: Options) -> Any:
        """The start that the `*_init` parameters give, completed from the data."""
        weights, means, covariances, d = self.weights_init, self.means_init, None, X.shape[1]
        given = {"weights": weights, "means": means, "covariances": self.precisions_init}
        if any(given.get(name, ()) is None for name in fixed_names(self.fixed)):
            raise ValueError(
                f"fixed={self.fixed!r} needs the matching *_init parameters. Set them."
            )
        if weights is None and means is None and self.precisions_init is None:
            return options.init
        _check_shape("weights_init", weights, (k,))
        _check_shape("means_init", means, (k, d))
        if self.precisions_init is not None:
            precisions = _matrices("precisions_init", self.precisions_init, kind, k, d)
            check_covariances(precisions, "precisions_init")
            covariances = np.linalg.inv(precisions)
        if weights is None or means is None or covariances is None:
            if means is not None:
                # Each mean's own rows give it a weight and a covariance.
                whole = fit_quietly(X, 1, COVARIANCE_TYPES["diag"], options).mixture
                cells = Mixture(np.full(k, 1 / k), means, whole.covariances.repeat(k, 0), "diag")
                labels = cells.predict(X)
                everyone_has_rows = len(np.unique(labels)) == k
                options = dataclasses.replace(options, init=labels if everyone_has_rows else cells)
            drawn = fit_quietly(X, k, kind, dataclasses.replace(options, max_iter=0)).mixture
            weights = drawn.weights if weights is None else weights
            means = drawn.means if means is None else means
            if covariances is None:
                return Mixture(weights, means, drawn.covariances, drawn.covariance_type)
        return Mixture(weights, means, covariances, kind.name)

    def _publish(self, mixture: Mixture, kind: CovarianceType, X: Array) -> None:
        blocks, factors = mixture._blocks, mixture._parameters.factors
        if mixture._kind != kind:  # Spherical but for constant columns, whose variance is common.
            varying = [np.argmax((abs(X - mixture.means[0]) > 0).any(0))]
            blocks, factors = blocks[:, varying], factors[:, varying]
        roots = invert_lower(factors).mT
        self.weights_, self.means_ = mixture.weights.copy(), mixture.means.copy()
        self.covariances_ = kind.compact(blocks)
        self.precisions_cholesky_ = kind.compact(roots)
        self.precisions_ = kind.compact(symmetrize(roots @ roots.mT))
        self._source = mixture.weights, mixture.means, self.covariances_.copy()

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        densities = self.score_samples(X)
        if sample_weight is None:
            return float(densities.sum()), len(densities)
        weights = table.as_numbers(sample_weight, "sample_weight").astype(float)
        table.check_weight_shape(weights.shape, len(densities))
        table.check_weights(weights)
        table.check_total_weight(weights.sum())
        return float(weights @ densities), float(weights.sum())

    def _criteria(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        total, n = self._log_likelihood(X, sample_weight)
        as_fitted = hasattr(self, "result_") and self.mixture_ is self.result_.mixture
        model = self.result_ if as_fitted else Model(self._kind(), *np.shape(self.means_))
        return information_criteria(total, model.n_parameters, n)

    def _print_step(self, state: FitState) -> None:
        if state.iteration % self.verbose_interval == 0:
            detail = f", penalised score {-state.cost:.6f}" if self.verbose > 1 else ""
            print(f"  Iteration {state.iteration}{detail}")


def _seed(random_state: Any) -> Seed:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    seed: Seed = random_state
    return seed


def _check_shape(name: str, values: Any, shape: tuple[int, ...]) -> None:
    if values is not None and np.shape(values) != shape:
        raise ValueError(f"{name} must have shape {shape}; got {np.shape(values)}.")


def _matrices(name: str, compact: Any, kind: CovarianceType, k: int, d: int) -> Array:
    """(k, d, d) from scikit-learn's shape for this covariance type."""
    _check_shape(name, compact, kind.compact_shape(k, d))
    return kind.matrices(kind.expand(np.asarray(compact, dtype=float), k, d))
