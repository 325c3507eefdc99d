"""The prior that the `*_prior` parameters give, completed from the data."""

from typing import Any

from riemgmm._arrays import Array, cholesky, symmetrize
from riemgmm._checks import choose, non_negative
from riemgmm.mixture._bayes.empirical import mean_and_covariance
from riemgmm.mixture._bayes.prior import Prior
from riemgmm.mixture._bayes.weights import WEIGHT_PRIORS, WeightPrior
from riemgmm.mixture._data import table
from riemgmm.mixture._distribution.validation import check_covariances
from riemgmm.mixture._search.workspace import Search
from riemgmm.sklearn._parameters import shaped


def weight_prior(estimator: Any) -> WeightPrior:
    """That of a Bayesian `estimator`."""
    name = "weight_concentration_prior_type"
    family = choose(name, getattr(estimator, name), WEIGHT_PRIORS)
    return family(_positive(estimator, "weight_concentration_prior", 1 / estimator.n_components))


def completed_prior(estimator: Any, search: Search, n: float) -> tuple[Prior, Array]:
    """The prior for the n rows of `search`, and its Ψ in the shape of `covariance_prior`."""
    kind, d = search.model.kind, search.model.d
    degrees = _positive(estimator, "degrees_of_freedom_prior", d)
    if degrees <= d - 1:
        raise ValueError(
            f"The parameter 'degrees_of_freedom_prior' should be greater than {d - 1}, but got "
            f"{degrees:.3f}. A Wishart prior in {d} columns is improper with fewer."
        )
    if estimator.mean_prior is None or estimator.covariance_prior is None:
        mean, scatter = mean_and_covariance(search, n)
    if estimator.mean_prior is not None:
        values = table.by_name(estimator.mean_prior, search.data.names, "mean_prior")
        mean = shaped("mean_prior", values, (d,)).reshape(kind.block_shape(d))
    shape = (d,) * ((kind.shape != "I") + (kind.orientation != "I"))
    if estimator.covariance_prior is not None:
        compact = shaped("covariance_prior", estimator.covariance_prior, shape)
        check_covariances(scatter := kind.expand(compact, 1, d)[0], "covariance_prior")
    precision, root = (
        _positive(estimator, "mean_precision_prior", 1.0),
        cholesky(symmetrize(scatter)),
    )
    prior = Prior(weight_prior(estimator), mean, precision, degrees, root)
    return prior, kind.compact(scatter[None]).reshape(shape)[()]


def _positive(estimator: Any, name: str, default: float) -> Any:
    value = getattr(estimator, name)
    if value is not None and not non_negative(name, value):
        raise ValueError(f"{name} must be more than 0. Pass a positive number, or None.")
    return default if value is None else value
