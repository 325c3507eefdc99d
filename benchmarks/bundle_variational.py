"""Variational fits of a logistic posterior, from values and from gradients.

    python -m benchmarks.bundle_variational [50 200 1000]

Every ELBO is measured afterwards, on the same 20,000 fresh standard normal draws.
"""

import sys
import time

import numpy as np
from scipy.special import expit

from riemgmm.bundle import fit_gaussian


def logistic(d, n):
    """The log joint of d coefficients and n labels under a N(0, I) prior, and its gradient."""
    rng = np.random.default_rng([d, n])
    X = rng.standard_normal((n, d))
    X *= np.where(rng.random(n) < expit(X @ rng.normal(0, 2 / d**0.5, d)), 1, -1)[:, None]
    return (
        lambda w: -np.logaddexp(0, -w @ X.T).sum(axis=1) - (w * w).sum(axis=1) / 2,
        lambda w: expit(-w @ X.T) @ X - w,
    )


def main():
    print("| d | from | values | gradients | seconds | ELBO | Pareto k |\n" + "|---" * 7 + "|")
    for d in map(int, sys.argv[1:] or [50, 200, 1000]):
        log_density, gradient = logistic(d, 10 * d)
        for name, given in [("values", None), ("gradients", gradient)][d > 50 :]:
            began = time.perf_counter()
            fit = fit_gaussian(log_density, np.zeros(d), gradient=given, vectorized=True, rng=0)
            seconds, draws = time.perf_counter() - began, fit.sample(20_000, rng=1)
            elbo = np.mean([log_density(x) - fit.logpdf(x) for x in np.split(draws, 10)])
            print(
                f"| {d} | {name} | {fit.evaluations:,} | {fit.gradient_evaluations:,} | "
                f"{seconds:.2g} | {elbo:.3f} | {fit.pareto_k:.2f} |"
            )


if __name__ == "__main__":
    main()
