"""Many fits of 30 rows through the estimator, where only the fixed costs of a call count."""

import warnings
from functools import partial

import numpy as np
from sklearn.mixture import GaussianMixture as Theirs

from benchmarks.suite import timed
from riemgmm.sklearn import GaussianMixture as Ours

FITS, ROWS = 200, 30


def fit_all(estimator, sets, options):
    return [estimator(2, random_state=0, **options).fit(X) for X in sets]


def main():
    warnings.simplefilter("ignore")
    print("scikit-learn's time over ours: each at its default tol / both at 1e-3 / both at 1e-6")
    for d, gap in [(1, 4), (2, 2), (2, 4), (2, 8), (5, 4)]:
        noise = np.random.default_rng(0).normal(size=(FITS, ROWS, d))
        sets = noise + gap * (np.arange(ROWS) % 2)[:, None]
        means = {"means_init": np.outer([0, gap], np.ones(d))}
        whole = means | {"weights_init": [0.5, 0.5], "precisions_init": [np.eye(d)] * 2}
        cells = []
        for name, start in {"all *_init": whole, "means_init": means, "no start": {}}.items():
            ratios = []
            for tol in ({}, {"tol": 1e-3}, {"tol": 1e-6}):
                calls = [partial(fit_all, each, sets, start | tol) for each in (Theirs, Ours)]
                theirs, ours = (timed(call, repeats=2)[0] for call in calls)
                ratios.append(f"{theirs / ours:.1f}×")
            cells.append(f"{name} {' / '.join(ratios)}")
        print(f"d={d}, means {gap} apart in each:", "; ".join(cells), flush=True)


if __name__ == "__main__":
    main()
