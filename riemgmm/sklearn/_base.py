"""What the mixture estimators share: their attributes, their scores and their common options."""

import warnings
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from riemgmm._arrays import Array, invert_lower, symmetrize
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture import FitState, Mixture
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import device, table
from riemgmm.mixture._data.blocks import Part
from riemgmm.mixture._distribution.validation import finite
from riemgmm.mixture._options import Options
from riemgmm.mixture._search.partitions import STRATEGIES
from riemgmm.sklearn._inputs import checked_rows, fitted_names, seed_from, weighted_rows
from riemgmm.sklearn._parameters import as_blocks, inverses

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


class MixtureEstimator(Versioned):
    """Comes before a scikit-learn mixture among the bases of a drop-in for it."""

    n_components: int
    covariance_type: str
    tol: float | None
    reg_covar: Any
    max_iter: int
    n_init: int | None
    init_params: str
    random_state: Any
    verbose: int
    verbose_interval: int
    solver: str
    max_time: float | None

    def _state(self) -> dict[str, Any]:
        """Without caches, so that equal fits hash alike."""
        return {name: value for name, value in vars(self).items() if name != "_assigned"}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan, tags.array_api_support = True, False
        return tags

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        raise NotImplementedError

    def _log_densities(self, rows: Array) -> Any:
        raise NotImplementedError

    def fit_predict(self, X: Any, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit X, and return the label of each row."""
        return self.fit(X, y, sample_weight).predict(X)

    def predict(self, X: Any) -> Any:
        """The most probable component of each row, shape (n,)."""
        return self.mixture_.predict(checked_rows(self, X))

    def predict_proba(self, X: Any) -> Any:
        """Responsibilities, shape (n, k)."""
        return self.mixture_.responsibilities(checked_rows(self, X))

    def score_samples(self, X: Any) -> Any:
        """The log density of each row, shape (n,)."""
        return self._log_densities(checked_rows(self, X))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log density."""
        log_likelihood, total_weight, _ = self._totals(X, sample_weight)
        return log_likelihood / total_weight

    def sample(self, n_samples: int = 1, random_state: Any = None) -> tuple[Array, Array]:
        """Rows (n, d) in random order, and their labels. `random_state` overrides the model's."""
        mixture, seed = self.mixture_, self.random_state if random_state is None else random_state
        n = whole_number("n_samples", n_samples, 1)
        return mixture.sample(n, seed_from(seed), return_labels=True)

    @property
    def mixture_(self) -> Mixture:
        """The `Mixture` of the fitted attributes, even if they were assigned."""
        if not hasattr(self, "means_"):  # The full check is slow beside one row.
            check_is_fitted(self, "means_")
        current: list[Any] = [getattr(self, name, None) for name in SOURCES]
        if all(same := list(map(np.array_equal, current, getattr(self, "_source", [np.nan] * 4)))):
            return self._mixture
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
            weights / (weights.sum() or 1), self.means_, covariances, kind.name, fitted_names(self)
        )

    def _kind(self) -> CovarianceType:
        return choose("covariance_type", self.covariance_type, COVARIANCE_TYPES)

    def _checked_model(self) -> tuple[int, CovarianceType]:
        """k and the covariance type, as a fit begins."""
        whole_number("verbose_interval", self.verbose_interval, 1)
        self._warn_of_overrides()
        return whole_number("n_components", self.n_components, 1), self._kind()

    def _warm_mixture(self, k: int) -> Mixture:
        """`mixture_`, for a fit of k components to go on from."""
        if (mixture := self.mixture_).n_components != k:
            raise ValueError(
                f"The last fit has {mixture.n_components} components, but n_components is {k}. "
                "Start afresh with clone, or with fit and warm_start=False."
            )
        return mixture

    def _options(self, sample_weight: Any) -> Options:
        return Options(
            solver=self.solver,
            init=choose("init_params", self.init_params, INIT_PARAMS),
            n_init=self.n_init,
            sample_weight=sample_weight,
            reg_covar=self.reg_covar,
            tol=self.tol,
            max_iter=self.max_iter,
            max_time=self.max_time,
            progress=False,
            rng=seed_from(self.random_state),
        )

    def _print_step(self, state: FitState) -> None:
        if state.iteration % self.verbose_interval == 0:
            detail = f", penalised score {-state.cost:.6f}" if self.verbose > 1 else ""
            print(f"  Iteration {state.iteration}{detail}")

    def _warn_of_overrides(self) -> None:
        own = type(self)
        drop_in = next(each for each in own.__mro__ if MixtureEstimator in each.__bases__)
        if names := [n for n in EM_STEPS if getattr(own, n, None) is not getattr(drop_in, n, None)]:
            message = (
                f"{own.__name__} overrides {', '.join(names)}, which riemgmm does not call, as it "
                f"does not run scikit-learn's EM. Subclass sklearn.mixture.{drop_in.__name__} "
                "instead, or use GaussianMixture's fixed= to keep parameters as they are."
            )
            warnings.warn(message, stacklevel=4)

    def _publish(self, mixture: Mixture, kind: CovarianceType, constant: Array) -> None:
        """Set the attributes. A spherical variance leaves out the `constant` columns (d,)."""
        blocks, factors = mixture._blocks, mixture._parameters.factors
        if mixture._kind != kind and kind.shape == "I":
            varying = [constant.argmin()]
            blocks, factors = blocks[:, varying], factors[:, varying]
        roots = invert_lower(factors).mT
        self.weights_, self.means_ = mixture.weights.copy(), mixture.means.copy()
        self.covariances_ = kind.compact(blocks)
        self.precisions_cholesky_ = kind.compact(roots)
        self.precisions_ = kind.compact(symmetrize(roots @ roots.mT))
        self._mixture = mixture
        self._source = tuple(getattr(self, name).copy() for name in SOURCES)

    def _totals(self, X: Any, sample_weight: Any) -> tuple[float, float, float]:
        """The log-likelihood, the total weight and Kish's count, of the rows that have a value."""
        return self._sums(*weighted_rows(self, X, sample_weight))

    def _sums(self, rows: Array, weights: Any) -> tuple[float, float, float]:
        densities = device.to_host(self._log_densities(rows))
        # No row on a device is empty, so there any column without NaN may stand for them.
        cells = np.zeros((len(densities), 1)) if device.is_on_device(rows) else np.asarray(rows)
        weights = Part(cells, weights, 0).row_weights()
        table.check_total_weight(total := float(weights.sum()))
        effective = table.effective_count(total, table.weight_norm(weights))
        return float(weights @ np.where(weights > 0, densities, 0)), total, effective
