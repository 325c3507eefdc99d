"""The Bayesian estimator against scikit-learn's: time to the bound, and default against default.

From scikit-learn's k-means start, riemgmm is charged its whole `fit`. scikit-learn is charged the
iterations that come within 1e-5 nats a row of its limit, at its better thread count. It is followed
only for `--cap` seconds of iterations; where that cuts it short, the ratio is a lower limit (≥).
"""

import copy
import time
from functools import partial

import numpy as np
from sklearn import mixture as theirs

from benchmarks import suite
from riemgmm.sklearn import BayesianGaussianMixture

SAME_BOUND = 1e-4
PRIORS = {"process": "dirichlet_process", "distribution": "dirichlet_distribution"}
# scikit-learn's default stops here at the latest.
DEFAULT_ITERATIONS = 100
TIMED_ITERATIONS = 3


def peer_start(X, options):
    """scikit-learn's estimator at its start, ready to go on from there."""
    return theirs.BayesianGaussianMixture(**options, max_iter=0, warm_start=True).fit(X)


def peer_trace(X, options, cap):
    """Its bounds from its start, for at least its default's iterations; and whether it settled."""

    def follow():
        model, bounds, began = peer_start(X, options), [], time.perf_counter()
        model.set_params(max_iter=DEFAULT_ITERATIONS // 2, tol=min(1e-8 * len(X), 1e-3))
        while len(bounds) < DEFAULT_ITERATIONS or time.perf_counter() < began + cap:
            bounds += model.fit(X).lower_bounds_
            if model.converged_:
                break
        return np.ravel(bounds), model.converged_

    return suite.cached(follow, X, "bayesian", options, cap)


def default_bound(trace):
    """Where scikit-learn's default stops on `trace`."""
    settled = np.flatnonzero(abs(np.diff(trace[:DEFAULT_ITERATIONS])) < 1e-3)
    return trace[settled[0] + 1] if len(settled) else trace[:DEFAULT_ITERATIONS][-1]


def iteration_seconds(X, start):
    def iterate():
        model = copy.deepcopy(start)
        for _ in range(TIMED_ITERATIONS):
            log_norm, log_shares = model._e_step(X)
            model._m_step(X, log_shares)
            model._compute_lower_bound(log_shares, log_norm)

    return suite.at_better_thread_count(iterate, enough=0.2)[0] / TIMED_ITERATIONS


def from_start(X, options, start):
    model = BayesianGaussianMixture(**options, warm_start=True)
    vars(model).update({name: value for name, value in vars(start).items() if name.endswith("_")})
    return model.fit(X)


def compare(data, options, arguments):
    """For each seed: the ratio, whether it is exact, and our lead from the start and by default."""
    X, n, each = data.X, len(data.X), None
    for seed in range(arguments.seeds):
        own = options | {"n_components": data.k, "random_state": seed}
        start, (trace, settled) = peer_start(X, own), peer_trace(X, own, arguments.cap)
        each = each or iteration_seconds(X, start)
        seconds, ours = suite.timed(partial(from_start, X, own, start), enough=0.5)
        iterations = 1 + np.argmax(trace >= trace[-1] - suite.NEAR * n)
        by_default = BayesianGaussianMixture(**own).fit(X).lower_bound_ - default_bound(trace)
        lead = ours.lower_bound_ - trace[-1]
        yield iterations * each / seconds, settled, lead / n, by_default / n


def show(name, runs):
    ratios, settled, leads, by_default = np.transpose(runs)
    print(
        f"{name:20} {'' if settled.all() else '≥'}{suite.geometric_mean(ratios):.1f}× sooner; "
        f"nats a row higher from the start {tally(leads)}, and by default {tally(by_default)}",
        flush=True,
    )


def tally(leads):
    higher, lower = (leads > SAME_BOUND).sum(), (leads < -SAME_BOUND).sum()
    return f"{np.median(leads):+.4f} (least {leads.min():+.4f}; {higher} higher, {lower} lower)"


def main():
    parser = suite.parser(__doc__)
    parser.add_argument("--type", choices=suite.TYPES, default="full")
    parser.add_argument("--prior", choices=PRIORS, default="process")
    parser.add_argument("--cap", type=float, default=8, help="seconds for each of the peer's runs")
    parser.set_defaults(seeds=2)
    arguments, runs = parser.parse_args(), []
    options = {
        "covariance_type": arguments.type,
        "weight_concentration_prior_type": PRIORS[arguments.prior],
    }
    for data in suite.load(arguments):
        show(data.name, found := list(compare(data, options, arguments)))
        runs += found
    show("all", runs)


if __name__ == "__main__":
    main()
