"""Optimisation over Gaussians: the statistical bundle, its Newton methods, and black-box search."""

from riemgmm.bundle._ask_tell import AskTell
from riemgmm.bundle._black_box import minimize
from riemgmm.bundle._connections import (
    acceleration,
    as_random_variable,
    covariant_derivative,
    e_transport,
    geodesic,
    m_transport,
    projected_product,
    score,
)
from riemgmm.bundle._expected_cost import Expectation, ExpectedCost
from riemgmm.bundle._family import ExponentialFamily
from riemgmm.bundle._gaussian_fit import GaussianFit
from riemgmm.bundle._methods import minimize_expectation
from riemgmm.bundle._parameters import (
    expectation_parameters,
    fisher_matrix,
    from_expectation_parameters,
    from_exponential_frame,
    from_mixture_frame,
    from_natural_parameters,
    hermite_statistics,
    log_partition,
    natural_parameters,
    to_exponential_frame,
    to_mixture_frame,
)
from riemgmm.bundle._rules import GaussHermite, MonteCarlo, QuasiMonteCarlo, Rule
from riemgmm.bundle._search import Outcome
from riemgmm.bundle._terms import SumOfTerms
from riemgmm.bundle._variational import fit_gaussian
from riemgmm.manifolds import Gaussian

__all__ = [
    "AskTell",
    "Expectation",
    "ExpectedCost",
    "ExponentialFamily",
    "GaussHermite",
    "Gaussian",
    "GaussianFit",
    "MonteCarlo",
    "Outcome",
    "QuasiMonteCarlo",
    "Rule",
    "SumOfTerms",
    "acceleration",
    "as_random_variable",
    "covariant_derivative",
    "e_transport",
    "expectation_parameters",
    "fisher_matrix",
    "fit_gaussian",
    "from_expectation_parameters",
    "from_exponential_frame",
    "from_mixture_frame",
    "from_natural_parameters",
    "geodesic",
    "hermite_statistics",
    "log_partition",
    "m_transport",
    "minimize",
    "minimize_expectation",
    "natural_parameters",
    "projected_product",
    "score",
    "to_exponential_frame",
    "to_mixture_frame",
]
