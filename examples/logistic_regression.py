"""Bayesian logistic regression by variational inference, checked by importance sampling.

Run it as `python examples/logistic_regression.py`.
"""

import numpy as np
from scipy.special import expit, logsumexp, softmax
from scipy.stats import multivariate_normal, norm

from riemgmm.bundle import fit_gaussian

rng = np.random.default_rng(0)
truth = np.array([-0.5, 2.0, -1.0, 0.0, 0.03])
# An intercept, three standard features, and one in much larger units.
X = np.c_[np.ones(150), rng.standard_normal((150, 4)) * [1, 1, 1, 50]]
signs = np.where(rng.random(150) < expit(X @ truth), 1, -1)


def log_joint(weights):
    """log p(labels, w) under a N(0, 5²I) prior, for rows of weights (N, d)."""
    likelihood = -np.logaddexp(0, -signs * (weights @ X.T)).sum(axis=1)
    return likelihood + norm.logpdf(weights, scale=5).sum(axis=1)


fit = fit_gaussian(log_joint, np.zeros(5), vectorized=True, rng=0)
print(f"converged: {fit.converged}, in {fit.iterations} iterations")

# Reweighting draws from a wider Gaussian gives the exact posterior's moments, to compare with.
proposal = multivariate_normal(fit.mean, 1.5 * fit.covariance)
draws = proposal.rvs(50_000, random_state=rng)
log_ratios = log_joint(draws) - proposal.logpdf(draws)
shares = softmax(log_ratios)
mean = shares @ draws
deviations = np.sqrt(shares @ (draws - mean) ** 2)

print("\n  truth    fitted Gaussian    exact posterior")
for row in zip(truth, fit.mean, fit.covariance.diagonal() ** 0.5, mean, deviations, strict=True):
    print("{:7.3f}   {:7.3f} ± {:.3f}    {:7.3f} ± {:.3f}".format(*row))
evidence = logsumexp(log_ratios) - np.log(len(draws))
print(f"\nlog evidence: at least {fit.elbo:.3f} by the fit, and {evidence:.3f} by sampling")
