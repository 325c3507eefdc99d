"""The default fit against scikit-learn's default fit, and its converged `n_init=10`."""

from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture

import riemgmm
from benchmarks import suite

MATCH = 1e-4


def collapsed(model):
    """Whether scikit-learn's `reg_covar` sets some variance."""
    is_matrix = model.covariance_type in ("full", "tied")
    variances = np.linalg.eigvalsh(model.covariances_) if is_matrix else model.covariances_
    return variances.min() < 2 * model.reg_covar


def best_of_ten(data):
    """The score of a converged `n_init=10`, and whether it has collapsed."""

    def compute():
        model = GaussianMixture(data.k, n_init=10, tol=1e-6, max_iter=2000, random_state=0)
        return model.fit(data.X).score(data.X), collapsed(model)

    return suite.cached(compute, data.X, "ten, converged", data.k)


def main():
    parser = suite.parser(__doc__)
    parser.add_argument("--n-init", type=int, default=1, help="of the fit that is timed")
    arguments = parser.parse_args()
    ratios, all_gaps = [], []
    for data in suite.load(arguments):
        (score, spiked), gaps, leads = best_of_ten(data), [], []
        for seed in range(arguments.seeds):
            ours, result = suite.timed(partial(riemgmm.fit, data.X, data.k, rng=seed))
            model = GaussianMixture(data.k, n_init=arguments.n_init, random_state=seed)
            ratios.append(suite.at_better_thread_count(partial(model.fit, data.X))[0] / ours)
            gaps.append(result.log_likelihood / len(data.X) - score)
            leads.append(result.log_likelihood / len(data.X) - model.score(data.X))
        print(
            f"{data.name:20} {suite.geometric_mean(ratios[-arguments.seeds :]):.1f}× sooner "
            f"({ours * 1e3:.0f} ms); nats a row over its default {np.round(leads, 3)}, over the "
            f"best of ten {np.round(gaps, 3)}{', which collapsed' if spiked else ''}"
        )
        all_gaps += gaps
    print(
        f"geometric mean {suite.geometric_mean(ratios):.1f}×; matches or beats the best of ten in "
        f"{sum(gap >= -MATCH for gap in all_gaps)} of {len(all_gaps)} runs; median difference "
        f"{np.median(all_gaps):+.4f}"
    )


if __name__ == "__main__":
    main()
