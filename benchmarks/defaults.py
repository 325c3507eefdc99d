"""The default fit against scikit-learn's default fit (time) and its `n_init=10` (likelihood)."""

import os
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import riemgmm
from benchmarks import suite

MATCH = 1e-5


def collapsed(model):
    """Whether scikit-learn's `reg_covar` sets some variance."""
    is_matrix = model.covariance_type in ("full", "tied")
    variances = np.linalg.eigvalsh(model.covariances_) if is_matrix else model.covariances_
    return variances.min() < 2 * model.reg_covar


def best_of_ten(data, seed):
    """The score of `n_init=10`, and whether it has collapsed."""

    def compute():
        model = GaussianMixture(data.k, n_init=10, random_state=seed).fit(data.X)
        return model.score(data.X), collapsed(model)

    return suite.cached(compute, data.X, "ten", data.k, seed)


def at_better_thread_count(call):
    """The least time of `call` on one thread and on all, and a result."""
    runs = []
    for threads in {1, os.cpu_count()}:
        with threadpool_limits(threads):
            runs.append(suite.timed(call, repeats=2))
    return min(runs, key=lambda run: run[0])


def main():
    parser = suite.parser(__doc__)
    parser.add_argument("--n-init", type=int, default=1, help="of the fit that is timed")
    arguments = parser.parse_args()
    ratios, matches, left_out = [], [], 0
    for data in suite.load(arguments):
        gaps = []
        for seed in range(arguments.seeds):
            ours, result = suite.timed(partial(riemgmm.fit, data.X, data.k, rng=seed), repeats=3)
            model = GaussianMixture(data.k, n_init=arguments.n_init, random_state=seed)
            ratios.append(at_better_thread_count(partial(model.fit, data.X))[0] / ours)
            score, spiked = best_of_ten(data, seed)
            gaps.append(result.log_likelihood / len(data.X) - score)
            if spiked and gaps[-1] < -MATCH:
                left_out += 1
            else:
                matches.append(gaps[-1] >= -MATCH)
        sooner = suite.geometric_mean(ratios[-arguments.seeds :])
        print(f"{data.name:20} {sooner:.1f}× sooner; nats a row over n_init=10:", np.round(gaps, 4))
    print(
        f"geometric mean {suite.geometric_mean(ratios):.1f}×; matches or beats n_init=10 in "
        f"{sum(matches)} of {len(matches)} runs; {left_out} left out, won by a collapse"
    )


if __name__ == "__main__":
    main()
