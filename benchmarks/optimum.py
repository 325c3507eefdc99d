"""Time to the optimum from a shared k-means start, against other libraries.

riemgmm is charged its whole `fit` call. A peer is charged only the EM iterations that come within
1e-5 nats a row of EM's limit, at its better thread count.
"""

import sys
from collections import defaultdict
from functools import partial
from unittest import mock

import numpy as np

import riemgmm
from benchmarks import peers, suite
from benchmarks.baselines import Squarem, baseline
from benchmarks.suite import geometric_mean
from riemgmm.mixture._local.stepper import SOLVERS

SAME_OPTIMUM = 1e-4
ABLATIONS = {
    "float32 and sparse passes": ("riemgmm.mixture._estep.likelihood.SINGLE_FROM", np.inf),
    "merged rows": ("riemgmm.mixture._data.dataset.MERGE_CELLS", 0),
}


def peer_iterations(data, start, arguments):
    """Seconds per iteration for each peer that runs."""
    problem = {
        "X": data.X,
        "kind": start.covariance_type,
        "weights": start.weights,
        "means": start.means,
        "covariances": start.covariances,
        "precisions": suite.start_options(start)["precisions_init"],
        "ridge": suite.REG_COVAR,
        "repeats": suite.REPEATS,
        "labels": start.predict(data.X),
    }
    seconds = {"scikit_learn": peers.seconds_per_iteration("scikit_learn", problem)}
    for peer in arguments.peers:
        try:
            seconds[peer] = peers.seconds_per_iteration(peer, problem, arguments.peer_python)
        except peers.SkippedError as reason:
            print(f"  {peer} skipped on {data.name}: {reason}")
    return seconds


def compare(data, kind, arguments):
    """Lists of ratios by name, and the differences in likelihood, over the seeds."""
    starts = [suite.kmeans_start(data, kind, seed) for seed in range(arguments.seeds)]
    limits = [suite.sklearn_limit(data, start, seed) for seed, start in enumerate(starts)]
    per_iteration = peer_iterations(data, starts[0], arguments)
    ratios, differences = defaultdict(list), []
    for start, (iterations, limit) in zip(starts, limits, strict=True):
        call = partial(riemgmm.fit, data.X, data.k, init=start, reg_covar=suite.REG_COVAR)
        seconds, result = suite.timed(call)
        differences.append(result.log_likelihood / len(data.X) - limit)
        for peer, each in per_iteration.items():
            ratios[peer].append(iterations * each / seconds)
        if arguments.peers:
            ratios["fastest peer"].append(iterations * min(per_iteration.values()) / seconds)
        ratios["one pass"].append(per_iteration["scikit_learn"] * result.n_passes / seconds)
        ratios["EM/passes"].append(iterations / result.n_passes)
        for name, switch in ABLATIONS.items() if arguments.ablations else ():
            with mock.patch(*switch):
                ratios[f"gain from {name}"].append(suite.timed(call)[0] / seconds)
        near = arguments.baselines and baseline(data, start, SOLVERS["lbfgs"])
        for name, solver in (("EM", None), ("SQUAREM", Squarem())) if arguments.baselines else ():
            theirs = baseline(data, start, solver)
            ratios[f"own {name} passes"].append(theirs.evaluations / near.evaluations)
            ratios[f"own {name} time"].append(theirs.seconds / near.seconds)
    return ratios, differences


def show(name, ratios):
    cells = [f"{label} {geometric_mean(values):.1f}×" for label, values in ratios.items()]
    print(f"{name:20}", ", ".join(cells), flush=True)


def main():
    parser = suite.parser(__doc__)
    parser.add_argument("--types", nargs="+", choices=suite.TYPES, default=["full"])
    parser.add_argument("--peers", nargs="*", choices=list(peers.PEERS)[1:], default=[])
    parser.add_argument("--ablations", action="store_true", help="time riemgmm without its tricks")
    parser.add_argument("--peer-python", default=sys.executable, help="where those are installed")
    parser.add_argument("--baselines", action="store_true", help="add EM and SQUAREM on our pass")
    arguments = parser.parse_args()
    sets = suite.load(arguments)
    for kind in arguments.types:
        print(f"{kind} covariances")
        overall, differences, by_set = defaultdict(list), [], {}
        for data in sets:
            ratios, found = compare(data, kind, arguments)
            show("{} {:,} × {}, {}:".format(data.name, *data.X.shape, data.k), ratios)
            by_set[data.name] = geometric_mean(ratios["scikit_learn"])
            differences += found
            for label, values in ratios.items():
                overall[label] += values
        show("geometric mean", overall)
        worst, gaps = min(by_set, key=by_set.get), np.array(differences)
        print(
            f"worst set {worst}, {by_set[worst]:.1f}×; median difference in likelihood "
            f"{np.median(gaps):+.1e} nats a row; of {len(gaps)} runs "
            f"{(gaps > SAME_OPTIMUM).sum()} higher and {(gaps < -SAME_OPTIMUM).sum()} lower"
        )


if __name__ == "__main__":
    main()
