"""Default against default on jobs that take scikit-learn minutes.

Its count of iterations and its likelihood are cached, as the first run can take an hour.
Its k-means and its iterations are timed afresh, each at its better thread count.
"""

import argparse
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

import riemgmm
from benchmarks import suite
from benchmarks.heavy_sets import JOBS
from benchmarks.large import allocated

STEPS = 40


def their_result(X, k, kind):
    """The iterations and the score of scikit-learn's default fit, and its parameters."""

    def compute():
        model = GaussianMixture(k, covariance_type=kind, random_state=0).fit(X)
        fitted = model.weights_, model.means_, model.precisions_cholesky_
        return model.n_iter_, model.score(X), *fitted

    return suite.cached(compute, X, "default", k, kind)


def their_seconds(X, k, kind, iterations, fitted):
    """k-means, and that many iterations from the `fitted` parameters, in the precision of X."""
    model = GaussianMixture(k, covariance_type=kind)

    def iterate():
        model.weights_, model.means_, model.precisions_cholesky_ = (
            part.astype(X.dtype) for part in fitted
        )
        model._m_step(X, model._e_step(X)[1])

    once = partial(suite.at_better_thread_count, repeats=1)
    k_means = partial(KMeans(k, n_init=1, random_state=0).fit, X)
    return once(k_means)[0] + iterations * once(iterate)[0]


def compare(name, X, k, kind, arguments):
    """Prints the job's line, and returns its ratio for each seed."""
    iterations, score, *fitted = their_result(X, k, kind)
    theirs = their_seconds(X, k, kind, iterations, fitted)
    call = partial(riemgmm.fit, X, k, covariance_type=kind)
    runs = [suite.timed(partial(call, rng=seed), 1) for seed in range(arguments.seeds)]
    ratios = [theirs / seconds for seconds, _ in runs]
    leads = [result.log_likelihood / len(X) - score for _, result in runs]
    line = (
        f"{name:11} {theirs:.0f} s ({iterations} iterations) against "
        f"{np.round([seconds for seconds, _ in runs], 1)}: {suite.geometric_mean(ratios):.1f}×; "
        f"{np.round(leads, 2)} nats a row higher; converged {[r.converged for _, r in runs]}"
    )
    if arguments.float32:
        rows = X.astype(np.float32)
        ours = suite.timed(partial(riemgmm.fit, rows, k, covariance_type=kind, rng=0), 1)[0]
        line += f"; float32 {their_seconds(rows, k, kind, iterations, fitted) / ours:.1f}×"
    if arguments.memory:
        line += f"; {allocated(partial(call, rng=0))[0]:.0f} MB beside {X.nbytes / 1e6:.0f} of data"
    print(line, flush=True)
    return ratios


def seconds_a_step(X, k):
    """Over the first steps from a k-means start, with their dense passes."""
    start = riemgmm.fit(X, k, init="kmeans", n_init=1, max_iter=0, rng=0).mixture
    history = riemgmm.fit(X, k, init=start, max_iter=STEPS).history
    return (history[-1].seconds - history[0].seconds) / (len(history) - 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", nargs="*", choices=JOBS, default=JOBS)
    parser.add_argument("--root", type=Path, default=Path("/"), help="of Debian's packages")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--float32", action="store_true", help="add both libraries on float32")
    parser.add_argument("--memory", action="store_true", help="add the peak of allocated memory")
    parser.add_argument("--steps", nargs="+", type=int, metavar="K", help="time steps on patches")
    arguments, ratios = parser.parse_args(), []
    warnings.simplefilter("ignore")

    def rows_of(name):
        return JOBS[name][2](arguments.root).astype(np.float32).astype(float)

    for name in arguments.jobs:
        ratios += compare(name, rows_of(name), *JOBS[name][:2], arguments)
    if ratios:
        print(f"geometric mean {suite.geometric_mean(ratios):.1f}×, least {min(ratios):.1f}×")
    for k in arguments.steps or ():
        print(f"patches, k = {k}: {seconds_a_step(rows_of('patches'), k):.3f} s a step")


if __name__ == "__main__":
    main()
