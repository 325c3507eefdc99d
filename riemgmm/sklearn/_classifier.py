"""A classifier whose classes are mixtures."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from riemgmm._arrays import Array
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data import device, table
from riemgmm.mixture._fit import fit_quietly
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import warn_about
from riemgmm.sklearn._inputs import fitted_names, seed_from

UNLABELLED = -1


class MixtureClassifier(Versioned, ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Bayes's rule on a mixture with `n_components` for each class: one number, or a dict by class.

    Rows whose y is −1 are unlabelled, and still shape the fit. Cells may be NaN. The other
    parameters are as in `riemgmm.fit`. With one component a class, "full" is quadratic and "tied"
    linear discriminant analysis, and "diag" is naive Bayes.

    `mixture_` is the fitted `Mixture`, `component_classes_` the class of each component, and
    `transduction_` that of each training row. `result_` is the `FitResult`.
    """

    def __init__(
        self,
        n_components: int | Mapping[Any, int] = 1,
        *,
        covariance_type: str = "full",
        degrees_of_freedom: float | str | None = None,
        reg_covar: Any = None,
        tol: float | None = None,
        max_iter: int = Options.max_iter,
        n_init: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.degrees_of_freedom = degrees_of_freedom
        self.reg_covar = reg_covar
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the rows of X (n, d) and their classes y (n,)."""
        device.require_host(X, "MixtureClassifier")
        kind = choose("covariance_type", self.covariance_type, COVARIANCE_TYPES)
        for what, values in {"y": y, "sample_weight": sample_weight}.items():
            table.check_same_order(X, values, what)
        X, y = validate_data(self, device.to_host(X), device.to_host(y), ensure_all_finite=False)
        classes, codes = _encoded(y)
        owners = np.arange(len(classes)).repeat(self._sizes(classes))
        is_single = len(owners) == len(classes)
        labels = codes if is_single else (codes[:, None] == owners) | (codes[:, None] == UNLABELLED)
        options = Options(
            init=codes if is_single and codes.min() != UNLABELLED else None,
            labels=labels,
            sample_weight=sample_weight,
            degrees_of_freedom=self.degrees_of_freedom,
            reg_covar=self.reg_covar,
            tol=self.tol,
            max_iter=self.max_iter,
            n_init=self.n_init,
            progress=False,
            rng=seed_from(self.random_state),
        )
        names = fitted_names(self)
        self.result_ = result = fit_quietly(X, len(owners), kind, options, names)
        self.mixture_, self.classes_, self.component_classes_ = (
            result.mixture,
            classes,
            classes[owners],
        )
        self.n_iter_, self.converged_ = result.n_iterations, result.converged
        self.transduction_ = classes[self._by_class(X, labels).argmax(1)]
        warn_about(result, ConvergenceWarning)
        return self

    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`, shape (n, classes)."""
        return self._by_class(self._rows(X))

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            logs: Array = np.log(self.predict_proba(X))
        return logs

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy on the labelled rows."""
        y, sample_weight = column_or_1d(device.to_host(y)), device.to_host(sample_weight)
        known, predicted = _is_labelled(y), self.predict(X)
        check_consistent_length(y, predicted, sample_weight)
        weights = None if sample_weight is None else np.asarray(sample_weight)[known]
        return float(accuracy_score(y[known], predicted[known], sample_weight=weights))

    def predict(self, X: Any) -> Array:
        """The most probable class of each row, shape (n,)."""
        best = self.predict_proba(X).argmax(1)
        found: Array = self.classes_[best]
        return found

    def score_samples(self, X: Any) -> Array:
        """The log density of each row, whatever its class: shape (n,)."""
        rows = self._rows(X)
        densities: Array = self.mixture_.logpdf(rows)
        return densities

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        device.require_host(X, "MixtureClassifier")
        return validate_data(self, device.to_host(X), reset=False, ensure_all_finite=False)

    def _by_class(self, rows: Array, labels: Array | None = None) -> Array:
        firsts = self.component_classes_.searchsorted(self.classes_)
        return np.add.reduceat(self.mixture_.responsibilities(rows, labels=labels), firsts, 1)

    def _sizes(self, classes: Array) -> list[int]:
        sizes, names = self.n_components, classes.tolist()
        if not isinstance(sizes, Mapping):
            sizes = dict.fromkeys(names, sizes)
        if missing := [name for name in names if name not in sizes]:
            raise ValueError(f"n_components has no entry for the classes {missing}. Add them.")
        return [whole_number("n_components", sizes[name]) for name in names]


def _is_labelled(y: Array) -> Array:
    # Among names, −1 has often become text.
    known: Array = y.astype(str) != str(UNLABELLED) if y.dtype.kind in "OU" else y != UNLABELLED
    return known


def _encoded(y: Array) -> tuple[Array, Array]:
    """The sorted classes, and each row's place among them or −1."""
    if y.dtype == object and any(value is None for value in y):
        raise ValueError("y holds None. Mark each unlabelled row with -1.")
    known = _is_labelled(y)
    check_classification_targets(y[known])
    codes = np.full(len(y), UNLABELLED)
    classes, codes[known] = np.unique(y[known], return_inverse=True)
    if len(classes) < 2:
        raise ValueError(
            f"y has {len(classes)} class{'es' * (len(classes) != 1)}, and needs two. -1 marks an "
            "unlabelled row, so if it is a class, give that another name."
        )
    return classes, codes
