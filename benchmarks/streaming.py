"""One sweep of `partial_fit` over shuffled batches, against scikit-learn's default batch fit.

Both have the ridge 1e-6, and are scored on all the rows, in nats a row. "Kept" is the share of the
rows that the stream holds for its start.
"""

import time
from functools import partial

import numpy as np
from sklearn import mixture as theirs

from benchmarks import suite
from riemgmm.mixture._data.dataset import sample_size
from riemgmm.sklearn import GaussianMixture

NEAR = 0.05


def batch_score(X, options):
    return [theirs.GaussianMixture(**options).fit(X).score(X)]


def sweep(X, options, size):
    model, order = GaussianMixture(**options), np.random.default_rng(options["random_state"])
    rows, began = order.permutation(X), time.perf_counter()
    for first in range(0, len(rows), size):
        model.partial_fit(rows[first : first + size])
    return time.perf_counter() - began, model.score(X)


def main():
    parser = suite.parser(__doc__)
    parser.add_argument("--type", choices=suite.TYPES, default="full")
    parser.add_argument("--batch", type=int, default=256, help="rows in a batch")
    arguments, by_set = parser.parse_args(), []
    for data in suite.load(arguments):
        X, leads, times = data.X, [], []
        for seed in range(arguments.seeds):
            options = {
                "n_components": data.k,
                "covariance_type": arguments.type,
                "reg_covar": suite.REG_COVAR,
                "random_state": seed,
            }
            (peer,) = suite.cached(partial(batch_score, X, options), X, "batch", options)
            seconds, score = sweep(X, options, arguments.batch)
            leads.append(score - float(peer))
            times.append(seconds)
        by_set.append(leads)
        kept = min(1, sample_size(data.k, X.shape[1]) / len(X))
        print(
            f"{data.name:20} {np.mean(leads):+.3f} nats a row (least {min(leads):+.3f}), "
            f"{np.median(times):.2f} s, kept {kept:.0%}",
            flush=True,
        )
    leads = np.array(by_set)
    print(
        f"median {np.median(leads):+.3f}; no more than {NEAR} behind on "
        f"{(leads.mean(1) > -NEAR).sum()} of {len(leads)} sets, and in "
        f"{(leads > -NEAR).sum()} of {leads.size} runs"
    )


if __name__ == "__main__":
    main()
