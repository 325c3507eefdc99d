"""Every interface against scikit-learn, on synthetic data over a wide range of sizes.

The default fits are timed whole. The other fits share a k-means start, and scikit-learn is charged
the iterations that bring it within 1e-5 nats a row of riemgmm's likelihood, or of its own limit if
that is lower. A ratio marked > is a lower bound: scikit-learn was stopped before it got there.
"""

import argparse
import subprocess
import sys
import warnings
from functools import partial
from typing import NamedTuple

import numpy as np
from sklearn.mixture import GaussianMixture

import riemgmm
from benchmarks import suite
from benchmarks.suite import at_better_thread_count
from riemgmm.sklearn import GaussianMixture as Estimator

PATIENCE = 1.0


class Cell(NamedTuple):
    n: int
    d: int
    k: int
    separation: float
    kind: str = "full"
    solver: str = "lbfgs"
    layout: str = "C"


SIZES = [
    (100, 1, 1),
    (100, 2, 3),
    (1000, 5, 4),
    (30_000, 3, 1),
    (30_000, 8, 6),
    (50_000, 2, 256),
    (20_000, 48, 6),
    (20_000, 100, 4),
    (10_000, 256, 3),
    (500_000, 16, 12),
    (5_000_000, 1, 2),
]
CELLS = [
    *(Cell(*size, separation) for size in SIZES for separation in (2, 12)),
    *(Cell(*size, 3, kind) for size in (SIZES[2], SIZES[4], SIZES[8]) for kind in suite.TYPES[1:]),
    *(Cell(*SIZES[4], 2, solver=solver) for solver in ("rcg", "rgd", "trust-regions", "em")),
    *(Cell(200_000, 12, 5, 3, layout=layout) for layout in ("F", "float32")),
]


def rows_of(cell):
    truth = suite.synthetic(cell.k, cell.d, cell.separation)
    X = truth.sample(cell.n, rng=1)
    return X.astype(np.float32) if cell.layout == "float32" else np.asarray(X, order=cell.layout)


def fit_ratios(cell, X):
    """The ratios of `fit` and of the estimator, as text, and the fitted mixture."""
    data = suite.DataSet("cell", X[:50_000], cell.k)
    data.X = X[:50_000].astype(float)
    start = suite.kmeans_start(data, cell.kind, 0)
    options = suite.start_options(start)
    call = partial(
        riemgmm.fit, X, cell.k, init=start, solver=cell.solver, reg_covar=suite.REG_COVAR
    )
    ours, result = suite.timed(call)
    estimator, _ = suite.timed(partial(Estimator(**options, solver=cell.solver).fit, X))
    one = GaussianMixture(**options, max_iter=1)
    first, _ = suite.timed(partial(one.fit, X), repeats=1)
    most = max(2, int(max(PATIENCE, 6 * ours) / first))
    peer = GaussianMixture(**options, tol=1e-9, max_iter=most).fit(X)
    trace, goal = np.array(peer.lower_bounds_), result.log_likelihood / cell.n
    reached = trace >= (min(goal, trace[-1]) if peer.converged_ else goal) - suite.NEAR
    iterations = max(1, int(reached.argmax())) if reached.any() else len(trace)
    theirs, _ = at_better_thread_count(partial(peer.set_params(tol=0, max_iter=iterations).fit, X))
    sign = "" if reached.any() else ">"
    return f"fit {sign}{theirs / ours:.1f}×, estimator {sign}{theirs / estimator:.1f}×", peer


def default_ratio(cell, X):
    """Default against default: the ratio, our time, and our lead in nats a row."""
    ours, result = suite.timed(partial(riemgmm.fit, X, cell.k, covariance_type=cell.kind, rng=0))
    peer = GaussianMixture(cell.k, covariance_type=cell.kind, random_state=0)
    theirs, _ = at_better_thread_count(partial(peer.fit, X))
    lead = result.log_likelihood / cell.n - peer.score(X)
    return f"default {theirs / ours:.1f}× ({ours * 1e3:.0f} ms, {lead:+.3f})"


def use_ratios(peer, X):
    """Scoring and sampling, through the estimator."""
    ours = Estimator(**peer.get_params() | {"max_iter": 0}).fit(X)
    calls = {
        "score": lambda model: model.score_samples(X),
        "predict": lambda model: model.predict(X),
        "one row": lambda model: model.score_samples(X[:1]),
        "sample": lambda model: model.sample(len(X)),
    }
    times = {
        name: [suite.timed(partial(call, model), 20, 0.2)[0] for model in (peer, ours)]
        for name, call in calls.items()
    }
    return ", ".join(f"{name} {theirs / own:.1f}×" for name, (theirs, own) in times.items())


def import_seconds(module):
    command = [sys.executable, "-c", f"import {module}"]
    return suite.timed(partial(subprocess.run, command, check=True), repeats=3, enough=9)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", nargs="*", type=int, help="positions in the grid; by default all")
    positions = parser.parse_args().cells or range(len(CELLS))
    warnings.simplefilter("ignore")
    for position in positions:
        X = rows_of(cell := CELLS[position])
        fits, peer = fit_ratios(cell, X)
        ratios = default_ratio(cell, X), fits, use_ratios(peer, X)
        print(f"{position:2}", *cell, "|", ", ".join(ratios), flush=True)
    print(f"import {import_seconds('sklearn.mixture') / import_seconds('riemgmm'):.1f}×")


if __name__ == "__main__":
    main()
