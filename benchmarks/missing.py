"""What missing cells cost: a pass, `impute` and `regress`, each against its plain counterpart."""

import argparse
from functools import partial

import numpy as np
import pandas as pd

import riemgmm
from benchmarks.suite import pass_seconds, synthetic, timed


def pass_ratio(gappy, complete, k):
    """In float32 and in float64."""
    mixture = riemgmm.fit(complete, k, rng=0, tol=1e-3).mixture
    ratios = [
        pass_seconds(gappy, mixture, single) / pass_seconds(complete, mixture, single)
        for single in (True, False)
    ]
    return "{:.1f}× in float32, {:.1f}× in float64".format(*ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", help="CSV files with empty cells")
    for path in parser.parse_args().files:
        X = pd.read_csv(path).to_numpy(float)
        print(f"pass over {path}:", pass_ratio(X, X[~np.isnan(X).any(1)], 10))
    mixture = synthetic(10, 10, separation=3)
    X = mixture.sample(1_000_000, rng=1)
    gappy = np.where(np.random.default_rng(2).random(X.shape) < 0.1, np.nan, X)
    print("pass over 100,000 × 10, a tenth missing:", pass_ratio(gappy[:100_000], X[:100_000], 10))

    def seconds(method, *arguments):
        return timed(partial(method, *arguments), repeats=5, enough=2)[0]

    whole, given = seconds(mixture.logpdf, X), X[:, :5].copy()
    impute, regress = seconds(mixture.impute, gappy), seconds(mixture.regress, range(5), given)
    print(
        f"impute: {impute / seconds(mixture.logpdf, gappy):.1f}× logpdf of the same rows,", end=" "
    )
    print(f"{impute / whole:.1f}× that of complete rows")
    print(f"regress on 5 of 10 columns: {regress / whole:.1f}× logpdf of whole rows,", end=" ")
    print(f"{regress / seconds(mixture.marginal(range(5)).logpdf, given):.1f}× that of the 5")


if __name__ == "__main__":
    main()
