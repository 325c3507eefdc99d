"""`select` over k = 1…9 and four covariance types, against a grid of scikit-learn fits."""

from functools import partial

from sklearn.mixture import GaussianMixture

import riemgmm
from benchmarks import suite
from benchmarks.defaults import collapsed


def grid(X, seed):
    """The lowest BIC, and the lowest among fits that have not collapsed."""
    models = [
        GaussianMixture(k, covariance_type=kind, random_state=seed).fit(X)
        for kind in suite.TYPES
        for k in range(1, 10)
    ]
    scored = [(model.bic(X), collapsed(model)) for model in models]
    return min(scored)[0], min(bic for bic, spiked in scored if not spiked)


def main():
    arguments = suite.parser(__doc__).parse_args()
    ratios = []
    for data in suite.load(arguments):
        for seed in range(arguments.seeds):
            ours, selection = suite.timed(
                partial(riemgmm.select, data.X, covariance_types=suite.TYPES, rng=seed)
            )
            theirs, (lowest, sound) = suite.at_better_thread_count(partial(grid, data.X, seed))
            ratios.append(theirs / ours)
            best = selection.best
            print(
                f"{data.name:20} {ratios[-1]:.1f}× sooner; k={best.mixture.n_components} "
                f"{best.mixture.covariance_type}; BIC {best.bic - lowest:+.0f} against their best, "
                f"{best.bic - sound:+.0f} against their best sound fit",
                flush=True,
            )
    print(f"geometric mean {suite.geometric_mean(ratios):.1f}×")


if __name__ == "__main__":
    main()
