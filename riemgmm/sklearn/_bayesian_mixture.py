"""The variational estimator."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, Self

import numpy as np
from sklearn import mixture as sklearn_mixture
from sklearn.exceptions import ConvergenceWarning

from riemgmm._arrays import Array
from riemgmm._checks import choose
from riemgmm.mixture import FitState, Mixture
from riemgmm.mixture._bayes.prior import Posterior, Prior, log_discounts
from riemgmm.mixture._bayes.search import BoundSearch, ascend, highest
from riemgmm.mixture._covariance import PLAIN_TYPES, CovarianceType
from riemgmm.mixture._distribution.scoring import Scorer
from riemgmm.mixture._job import open_job
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import warn_unconverged
from riemgmm.mixture._result import criterion_scale
from riemgmm.sklearn._base import MixtureEstimator
from riemgmm.sklearn._inputs import checked_rows, fitted_names, together
from riemgmm.sklearn._priors import completed_prior, weight_prior


class BayesianGaussianMixture(MixtureEstimator, sklearn_mixture.BayesianGaussianMixture):  # type: ignore[misc]
    """A subclass of scikit-learn's class of this name, with its priors, attributes and bound.

    The bound is maximised by the solvers of `riemgmm.fit`, and spare components are emptied where
    that raises it. `tol` limits the gain that remains, in nats in all; by default it is `fit`'s.
    `max_iter`, `max_time`, `n_init` and `solver` are as in `fit`. `mixture_` is the `Mixture` of
    `weights_`, `means_` and `covariances_`.
    """

    def __init__(
        self,
        *,
        n_components: int = 1,
        covariance_type: str = "full",
        tol: float | None = None,
        reg_covar: Any = 1e-6,
        max_iter: int = Options.max_iter,
        n_init: int | None = None,
        init_params: str = "race",
        weight_concentration_prior_type: str = "dirichlet_process",
        weight_concentration_prior: float | None = None,
        mean_precision_prior: float | None = None,
        mean_prior: Any = None,
        degrees_of_freedom_prior: float | None = None,
        covariance_prior: Any = None,
        random_state: Any = None,
        warm_start: bool = False,
        verbose: int = 0,
        verbose_interval: int = 10,
        solver: str = Options.solver,
        max_time: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.tol = tol
        self.reg_covar = reg_covar
        self.max_iter = max_iter
        self.n_init = n_init
        self.init_params = init_params
        self.weight_concentration_prior_type = weight_concentration_prior_type
        self.weight_concentration_prior = weight_concentration_prior
        self.mean_precision_prior = mean_precision_prior
        self.mean_prior = mean_prior
        self.degrees_of_freedom_prior = degrees_of_freedom_prior
        self.covariance_prior = covariance_prior
        self.random_state = random_state
        self.warm_start = warm_start
        self.verbose = verbose
        self.verbose_interval = verbose_interval
        self.solver = solver
        self.max_time = max_time

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the rows of X, shape (n, d). `sample_weight` holds frequencies."""
        k, kind = self._checked_model()
        if self.reg_covar is None:
            raise ValueError("reg_covar cannot be None, as the prior bounds the variances. Pass 0.")
        warm = self.warm_start and hasattr(self, "converged_")
        X, sample_weight = together(X, sample_weight)
        X, options = checked_rows(self, X, reset=not warm), self._options(sample_weight)
        options = replace(
            options,
            init=self._warm_start(k) if warm else options.init,
            callback=partial(self._print_next, count(1)) if self.verbose else None,
            keep_constant=True,
        )
        with open_job(X, k, kind, options, fitted_names(self)) as job:
            plain, survey = job.search(kind, k), job.data.survey
            n = survey.total_weight * criterion_scale(survey.total_weight, survey.n_effective)
            prior, scatter = completed_prior(self, plain, n)
            search, settings = BoundSearch(plain, prior, n), job.settings(plain.model)
            settings = settings if self.tol is None else replace(settings, tol=self.tol / n)
            if warm:
                ascent = ascend(search, job.mixture_start(search.model), settings)
            else:
                ascent = highest(search, settings, options.n_init, options.init)
            end = ascent.end.parameters
            posterior = search.exact.posterior(end := end.take(prior.weights.order(end.weights)))
            end = end._replace(weights=prior.weights.expected(posterior.concentrations))
            self._publish(job.columns.as_mixture(end, search.model), kind, job.data.constant)
        self._publish_prior(prior, scatter)
        self._publish_posterior(posterior, kind)
        self.converged_, self.n_iter_ = ascent.reason.converged, len(ascent.values)
        self.lower_bound_ = n * float(ascent.end.value)
        self.lower_bounds_ = [n * value for value in ascent.values]
        if self.lower_bounds_:
            self.lower_bounds_[-1] = self.lower_bound_
        if self.verbose:
            print(f"Bound {self.lower_bound_:.3f} after {self.n_iter_} steps: {ascent.reason}")
        warn_unconverged(ascent.reason, self.n_iter_, ConvergenceWarning)
        return self

    def predict(self, X: Any) -> Any:
        """The most probable component of each row under the posterior, shape (n,)."""
        return self._scorer().apply(Scorer.predict, checked_rows(self, X), np.empty(0, np.intp))

    def predict_proba(self, X: Any) -> Any:
        """Variational responsibilities, shape (n, k)."""
        scorer = self._scorer()
        return scorer.apply(Scorer.responsibilities, checked_rows(self, X), np.empty((0, scorer.k)))

    def score_samples(self, X: Any) -> Any:
        """log Σ_j exp E[log w_j·p_j(x)] for each row, shape (n,): less than its log density."""
        return super().score_samples(X)

    def _log_densities(self, rows: Array) -> Any:
        return self._scorer().apply(Scorer.logpdf, rows, np.empty(0))

    def _scorer(self) -> Scorer:
        """From the attributes as they stand. The weights stay in logs, as they can underflow."""
        mixture, degrees = self.mixture_, np.asarray(self.degrees_of_freedom_, float)
        scorer = Scorer(mixture._parameters._replace(weights=np.ones(mixture.n_components)), None)
        alpha = np.atleast_2d(np.transpose(self.weight_concentration_))
        scorer.densities.log_peaks[...] += weight_prior(self).expected_logs(alpha)
        scorer.densities.log_peaks[...] += log_discounts(degrees, self.mean_precision_, scorer.d)
        return scorer

    def _initialize_parameters(self, *arguments: Any, **options: Any) -> None:
        """For code that drives scikit-learn's updates by hand, which know of no race."""
        own = self.init_params
        self.init_params = "kmeans" if own == "race" else own
        try:
            super()._initialize_parameters(*arguments, **options)
        finally:
            self.init_params = own

    def _kind(self) -> CovarianceType:
        """mclust's other families have no conjugate prior here."""
        return choose("covariance_type", self.covariance_type, PLAIN_TYPES)

    def _warm_start(self, k: int) -> Mixture:
        """The last posterior, with each component's share of the rows as its weight."""
        mixture = self._warm_mixture(k)
        counts = np.maximum(self.mean_precision_ - self.mean_precision_prior_, 1e-300)
        return Mixture._from_blocks(
            counts / counts.sum(), mixture.means, mixture._blocks, mixture._kind, None
        )

    def _publish_prior(self, prior: Prior, scatter: Array) -> None:
        self.weight_concentration_prior_ = prior.weights.concentration
        self.mean_prior_, self.mean_precision_prior_ = prior.mean.ravel(), prior.mean_precision
        self.degrees_of_freedom_prior_, self.covariance_prior_ = prior.degrees, scatter

    def _publish_posterior(self, posterior: Posterior, kind: CovarianceType) -> None:
        alpha, degrees = posterior.concentrations, posterior.degrees
        by_sticks = self.weight_concentration_prior_type == "dirichlet_process"
        self.weight_concentration_: Any = tuple(alpha.T.copy()) if by_sticks else alpha[0]
        self.mean_precision_: Array = posterior.mean_precisions
        self.degrees_of_freedom_ = degrees[0] if kind.name == "tied" else degrees

    def _print_next(self, numbers: Iterator[int], state: FitState) -> None:
        """A fit has several descents, and their steps are numbered through."""
        self._print_step(replace(state, iteration=next(numbers)))
