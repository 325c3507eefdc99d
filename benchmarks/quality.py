"""The default fit's labels beside scikit-learn's, on real labelled sets and generated families."""

import argparse
import warnings

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import train_test_split

import riemgmm
from benchmarks import suite
from benchmarks.labelled import FRESH_SETS, SETS

TYPES = ("full", "tied", "diag")
# A fit has found the truth if its adjusted Rand index is this high, and no cluster is lost.
FOUND = 0.95


def theirs(X, k, kind, seed, n_init=1, fresh=None):
    """scikit-learn's labels and log densities of `fresh`; one cluster if it raises."""

    def compute():
        model = GaussianMixture(k, covariance_type=kind, n_init=n_init, random_state=seed)
        try:
            return model.fit(X).predict(X), model.score_samples(X if fresh is None else fresh)
        except ValueError:
            return np.zeros(len(X)), [-np.inf]

    return suite.cached(compute, X, "default", k, kind, seed, n_init)


def ours(X, k, kind, seed):
    return riemgmm.fit(X, k, covariance_type=kind, rng=seed).mixture


def compare_labels(X, y, kind, seeds):
    """The mean adjusted Rand index: ours and theirs."""
    k = len(set(y))
    found = [(ours(X, k, kind, s).predict(X), theirs(X, k, kind, s)[0]) for s in range(seeds)]
    return np.mean([[adjusted_rand_score(y, labels) for labels in pair] for pair in found], 0)


def compare_held_out(X, y, kind):
    """Our mean log density less theirs, on a fifth of the rows that neither saw."""
    k, (fitted, fresh) = len(set(y)), train_test_split(X, test_size=0.2, random_state=0)
    peer = theirs(fitted, k, kind, 0, fresh=fresh)[1]
    return ours(fitted, k, kind, 0).logpdf(fresh).mean() - np.mean(peer)


def real_sets(names, seeds, held_out):
    print("| Set | Kind | n × d, k |", " | ".join(TYPES), "|")
    indices = []
    for name in names:
        what, load = (SETS | FRESH_SETS)[name]
        X, y = load()
        X = np.ascontiguousarray(X, dtype=float)
        indices.append([compare_labels(X, y, kind, seeds) for kind in TYPES])
        cells = ["{:.2f} / {:.2f}".format(*pair) for pair in indices[-1]]
        if held_out:
            gaps = [compare_held_out(X, y, kind) for kind in TYPES]
            cells = [f"{cell} ({gap:+.3g})" for cell, gap in zip(cells, gaps, strict=True)]
        size = f"{len(X):,} × {X.shape[1]}, {len(set(y))}"
        print(f"| {name} | {what} | {size} |", " | ".join(cells), "|", flush=True)
    means = np.mean(indices, 0)
    print("| **Mean** | | |", " | ".join("{:.2f} / {:.2f}".format(*pair) for pair in means), "|")
    print("Mean adjusted Rand index: riemgmm {:.3f}, scikit-learn {:.3f}".format(*means.mean(0)))


def blobs(rng, sizes, d, distance, deviations=1.0):
    """Round clusters whose closest centres are `distance` apart."""
    centres = rng.normal(size=(len(sizes), d))
    gaps = np.linalg.norm(centres[:, None] - centres, axis=2)
    y = np.repeat(np.arange(len(sizes)), sizes)
    spread = np.broadcast_to(deviations, len(sizes))[y, None]
    return centres[y] * distance / gaps[gaps > 0].min() + spread * rng.normal(size=(len(y), d)), y


def point_masses(rng):
    X, y = blobs(rng, [400, 300, 200, 100], 3, 8)
    X[y == 1, 0], X[y == 3] = X[y == 1, 0].mean(), X[y == 3].mean(0)
    return X, y


def with_flags(rng):
    X, y = blobs(rng, [300] * 3, 3, 7)
    return np.c_[X, y == 0, rng.integers(2, size=len(y))], y


FAMILIES = {
    "unequal sizes": lambda rng: blobs(rng, [8000, 1000, 300, 100, 50], 4, 9),
    "unequal spreads": lambda rng: blobs(rng, [500] * 5, 3, 12, [0.1, 0.3, 1, 2, 3]),
    "rare clusters": lambda rng: blobs(rng, [15_000] * 3 + [25] * 4, 5, 40),
    "point masses": point_masses,
    "0/1 columns": with_flags,
    "wide data": lambda rng: blobs(rng, [50] * 4, 150, 12),
    "many clusters": lambda rng: blobs(rng, [100] * 25, 6, 8),
}


def is_truth(labels, y):
    majorities = {np.bincount(labels[y == j].astype(int)).argmax() for j in set(y)}
    return len(majorities) == len(set(y)) and adjusted_rand_score(y, labels) >= FOUND


def generated_families(names, seeds):
    print(f"| Family, of {seeds} |", " | ".join(TYPES), "|")
    for name in names:
        counts = np.zeros((len(TYPES), 2), int)
        for seed in range(seeds):
            X, y = FAMILIES[name](np.random.default_rng(seed))
            for count, kind in zip(counts, TYPES, strict=True):
                k = len(set(y))
                pair = ours(X, k, kind, seed).predict(X), theirs(X, k, kind, seed, n_init=10)[0]
                count += [is_truth(labels, y) for labels in pair]
        print(f"| {name} |", " | ".join(f"{a} / {b}" for a, b in counts), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="*", choices=SETS | FRESH_SETS, default=SETS)
    parser.add_argument("--fresh", action="store_true", help="the sets that were kept for a check")
    parser.add_argument("--families", nargs="*", choices=FAMILIES, default=FAMILIES)
    parser.add_argument("--seeds", type=int, default=5, help="for each real set")
    parser.add_argument("--draws", type=int, default=20, help="from each family")
    parser.add_argument("--held-out", action="store_true", help="add the held-out likelihood")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("Each cell is riemgmm / scikit-learn.")
    if arguments.sets:
        real_sets(
            FRESH_SETS if arguments.fresh else arguments.sets, arguments.seeds, arguments.held_out
        )
    if arguments.families:
        generated_families(arguments.families, arguments.draws)


if __name__ == "__main__":
    main()
