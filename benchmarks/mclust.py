"""`select` and `standard_errors` against mclust, which needs Rscript and the R package.

    python -m benchmarks.mclust [--sets iris wine] [--seeds 1] [--only select|errors|coverage]

Both sides run with their defaults, on the columns as they are. mclust's results are kept between
runs with `--reuse`, and its times are then old ones.
"""

import argparse
import tempfile
import time
import warnings
from functools import partial
from io import StringIO
from pathlib import Path

import numpy as np
from sklearn import datasets

import riemgmm
from benchmarks import suite
from benchmarks.peers import run
from riemgmm.mixture._covariance import COVARIANCE_TYPES, FAMILIES

READ = """
suppressMessages(library(mclust)); set.seed(0); arguments <- commandArgs(TRUE)
X <- matrix(readBin(arguments[1], "double", 1e7), ncol = as.integer(arguments[2]), byrow = TRUE)
"""
# The time, and then for each cell its k, family, log-likelihood, BIC and fewest rows.
SELECT = """
cat(system.time(best <- Mclust(X, verbose = FALSE))[[3]], "0 0 0 0\\n")
for (k in 1:9) for (j in seq_len(ncol(best$BIC))) if (!is.na(best$BIC[k, j])) {
  cell <- summary(best$BIC, X, G = k, modelNames = colnames(best$BIC)[j])
  figures <- format(c(cell$loglik, -best$BIC[k, j]), digits = 15)
  if (length(cell$loglik)) cat(k, j, figures, nrow(X) * min(cell$parameters$pro), "\\n")
}
"""
BOOTSTRAP = """
fit <- Mclust(X, G = as.integer(arguments[3]), modelNames = arguments[4], verbose = FALSE)
cat(system.time(MclustBootstrap(fit, verbose = FALSE))[[3]])
"""


def from_mclust(group, expression):
    script = f"data({group}, package = 'mclust'); write.table({expression}, row.names = FALSE)"
    return np.loadtxt(StringIO(run(["Rscript", "-e", script])), skiprows=1)


SETS = {
    "faithful": partial(suite.table, "datasets", "faithful", "eruptions waiting"),
    "iris": lambda: datasets.load_iris().data,
    "wine": lambda: datasets.load_wine().data,
    "banknote": partial(from_mclust, "banknote", "banknote[, -1]"),
    "diabetes": partial(from_mclust, "diabetes", "diabetes[, -1]"),
    "thyroid": partial(from_mclust, "thyroid", "thyroid[, -1]"),
    "acidity": partial(from_mclust, "acidity", "acidity"),
    "crabs": partial(suite.table, "MASS", "crabs", "FL RW CL CW BD"),
    "quakes": suite.SETS["quakes"][1],
    "gvhd_control": partial(from_mclust, "GvHD", "GvHD.control"),
    "gvhd_pos": partial(from_mclust, "GvHD", "GvHD.pos"),
    "serum": suite.SETS["serum"][1],
    "weather": suite.SETS["weather"][1],
}
BOOTSTRAPPED = [
    ("faithful", 2, "VVV"),
    ("iris", 3, "VEV"),
    ("wine", 3, "VVE"),
    ("quakes", 3, "VVV"),
]


def load(name):
    X = np.asarray(SETS[name](), float)
    X = X.reshape(len(X), -1)
    return np.ascontiguousarray(X[~np.isnan(X).any(1)])


def in_r(script, X, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        X.tofile(rows := Path(folder, "rows"))
        Path(folder, "script.R").write_text(READ + script)
        printed = run(["Rscript", Path(folder, "script.R"), rows, X.shape[1], *arguments])
    return np.loadtxt(StringIO(printed), ndmin=2)


def timed(call):
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def compare_select(name, seeds, reuse):
    """Print a row, and return whether each eligible cell is at least as likely as mclust's."""
    X = load(name)
    (n, d), names = X.shape, list(FAMILIES) if X.shape[1] > 1 else ["EEE", "VVV"]
    printed = suite.cached(lambda: [in_r(SELECT, X)], X, "Mclust")[0] if reuse else in_r(SELECT, X)
    theirs, cells = printed[0, 0], printed[1:]
    runs = [timed(partial(riemgmm.select, X, rng=seed)) for seed in range(seeds)]
    selection, reached = runs[0][1], []
    for k, j, log_likelihood, _, fewest in cells:
        if fewest > 2 * d:
            ours = selection.mixture(int(k), names[int(j) - 1]).logpdf(X).sum()
            reached.append(ours > log_likelihood - 1e-3)
    k, j, _, bic, _ = cells[cells[:, 3].argmin()]
    winners = dict.fromkeys(
        f"{COVARIANCE_TYPES[best.mixture.covariance_type].letters} {best.mixture.n_components}"
        for best in (each.best for _, each in runs)
    )
    seconds, gap = np.median([each for each, _ in runs]), max(s.best.bic for _, s in runs) - bic
    print(
        f"| {name} | {n:,} × {d} | {seconds:.2g} | {theirs:.2g} | {', '.join(winners)} | "
        f"{names[int(j) - 1]} {k:.0f} | {gap:+.1f} | {sum(reached)} of {len(reached)} |",
        flush=True,
    )
    return reached


def compare_errors():
    print("\n| fit | standard_errors, ms | MclustBootstrap, ms | sooner by |\n|---|---|---|---|")
    for name, k, family in BOOTSTRAPPED:
        X = load(name)
        result = riemgmm.fit(X, k, covariance_type=family, rng=0)
        ours = suite.timed(partial(riemgmm.standard_errors, result, X))[0]
        theirs = in_r(BOOTSTRAP, X, k, family).item()
        times = f"{1e3 * ours:.0f} | {1e3 * theirs:,.0f} | {theirs / ours:.0f}×"
        print(f"| {name}, {family} {k} | {times} |")


def coverage(draws=300, n=1000):
    """How often 95% intervals hold the truth, which is each family's fit to iris's petals."""
    print("\n| family | missing | method | weights | means | covariances |\n" + "|---" * 6 + "|")
    rng = np.random.default_rng(0)
    for family, gaps, method in [
        *((family, 0, "information") for family in ("EII", "VEI", "VVE", "VEV", "VVV")),
        ("VVV", 0.15, "information"),
        ("VVE", 0.15, "sandwich"),
    ]:
        truth, hits = riemgmm.fit(load("iris")[:, 1:], 3, covariance_type=family, rng=0).mixture, []
        for _ in range(draws):
            X = np.where(rng.random((n, 3)) < gaps, np.nan, truth.sample(n, rng))
            errors = riemgmm.standard_errors(
                result := riemgmm.fit(X, 3, init=truth), X, method=method
            )
            hits.append([])
            for name in "weights", "means", "covariances":
                gap = abs(getattr(result.mixture, name) - getattr(truth, name))
                error = getattr(errors, name)
                hits[-1].append(np.mean((gap < 1.96 * error)[error != 0]))
        shares = " | ".join(f"{share:.1%}" for share in np.mean(hits, 0))
        print(f"| {family} | {gaps:.0%} | {method} | {shares} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--sets", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=["select", "errors", "coverage"])
    parser.add_argument("--reuse", action="store_true", help="keep mclust's results and times")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.only in (None, "select"):
        print(
            "| set | size | ours, s | mclust, s | our winner | its | BIC less its | cells reached |"
        )
        print("|---" * 8 + "|")
        riemgmm.select(load("faithful"), 2)  # Imports are not timed on either side.
        reached = [compare_select(name, options.seeds, options.reuse) for name in options.sets]
        print(f"{np.concatenate(reached).mean():.1%} of the cells")
    if options.only in (None, "errors"):
        compare_errors()
    if options.only in (None, "coverage"):
        coverage()


if __name__ == "__main__":
    main()
