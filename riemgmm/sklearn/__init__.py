"""Drop-ins for scikit-learn's mixtures, on the solvers of `riemgmm.fit`."""

try:
    from sklearn.utils.validation import validate_data  # noqa: F401
except ImportError as error:
    raise ImportError(
        "riemgmm.sklearn needs scikit-learn 1.6 or later. Install the extra riemgmm[sklearn]."
    ) from error

from riemgmm.sklearn._bayesian_mixture import BayesianGaussianMixture
from riemgmm.sklearn._classifier import MixtureClassifier
from riemgmm.sklearn._gaussian_mixture import GaussianMixture

__all__ = ["BayesianGaussianMixture", "GaussianMixture", "MixtureClassifier"]
