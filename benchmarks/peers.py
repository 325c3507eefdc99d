"""Seconds per EM iteration of another library, measured in a process of its own.

Run as a script, this file needs only NumPy and the peer, so a peer may have its own environment.
"""

import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

MEMORY_CAP = 12 * 2**30
# Spares a new process the page faults that a long-lived one would not have.
ROOMY_HEAP = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**30)}
MCLUST = """
suppressMessages(library(mclust))
arguments <- commandArgs(TRUE)
X <- matrix(readBin(arguments[1], "double", 1e9), ncol = as.integer(arguments[2]), byrow = TRUE)
z <- unmap(readBin(arguments[3], "integer", nrow(X)))
control <- emControl(itmax = rep(as.integer(arguments[5]), 2), tol = c(0, 0), eps = 0)
seconds <- system.time(fit <- me(X, arguments[4], z, control = control, warn = FALSE))[[3]]
if (is.na(fit$loglik)) stop("a covariance became singular")
cat(seconds)
"""


def stopwatch(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def scikit_learn(problem, iterations, dtype=np.float64):
    from sklearn.mixture import GaussianMixture

    X, weights, means, precisions = (
        problem[name].astype(dtype) for name in ("X", "weights", "means", "precisions")
    )
    model = GaussianMixture(
        len(weights),
        covariance_type=str(problem["kind"]),
        weights_init=weights,
        means_init=means,
        precisions_init=precisions,
        reg_covar=float(problem["ridge"]),
        tol=0,
        max_iter=iterations,
    )
    return stopwatch(lambda: model.fit(X))


def scikit_learn_float32(problem, iterations):
    return scikit_learn(problem, iterations, np.float32)


def with_ridge_as_noise(problem):
    """For a peer that takes no ridge: rows whose every variance is larger by that much."""
    noise = np.random.default_rng(0).normal(size=problem["X"].shape)
    return problem["X"] + np.sqrt(problem["ridge"]) * noise


def require_full(problem):
    if problem["kind"] != "full":
        raise NotImplementedError("only full covariances are compared")


def onedal(problem, iterations):
    import daal4py

    require_full(problem)
    daal4py.daalinit(int(os.environ["OMP_NUM_THREADS"]))
    X, weights = with_ridge_as_noise(problem), problem["weights"]
    start = weights[None].copy(), problem["means"].copy(), list(problem["covariances"].copy())
    method = daal4py.em_gmm(len(weights), maxIterations=iterations, accuracyThreshold=0)
    began = time.perf_counter()
    taken = int(method.compute(X, *start).nIterations[0, 0])
    # It stops by itself if rounding lowers the likelihood.
    return (time.perf_counter() - began) * iterations / taken


def pomegranate(problem, iterations):
    import torch
    from pomegranate.distributions import Normal
    from pomegranate.gmm import GeneralMixtureModel

    require_full(problem)
    X = torch.from_numpy(with_ridge_as_noise(problem))
    weights, means, covariances = (
        torch.from_numpy(problem[name]) for name in ("weights", "means", "covariances")
    )
    parts = [Normal(m, c, check_data=False) for m, c in zip(means, covariances, strict=True)]
    model = GeneralMixtureModel(parts, weights, max_iter=iterations, tol=-np.inf, check_data=False)
    return stopwatch(lambda: model.fit(X))


def mlpack(problem, iterations):
    from mlpack import gmm_train

    require_full(problem)
    # It cannot take a start, and its count of iterations begins at 1.
    options = {"max_iterations": iterations + 1, "kmeans_max_iterations": 5, "tolerance": 1e-300}
    X, k = with_ridge_as_noise(problem), len(problem["weights"])
    return stopwatch(lambda: gmm_train(input_=X, gaussians=k, seed=1, trials=1, **options))


def mclust(problem, iterations):
    if not shutil.which("Rscript"):
        raise ImportError("Rscript is not installed")
    model = {"full": "VVV", "tied": "EEE", "diag": "VVI", "spherical": "VII"}[str(problem["kind"])]
    with tempfile.TemporaryDirectory() as folder:
        rows, labels = Path(folder, "rows"), Path(folder, "labels")
        with_ridge_as_noise(problem).tofile(rows)
        problem["labels"].astype(np.int32).tofile(labels)
        arguments = [rows, problem["X"].shape[1], labels, model, iterations]
        return float(run(["Rscript", "-e", MCLUST, *arguments]))


PEERS = {
    peer.__name__: peer
    for peer in (scikit_learn, scikit_learn_float32, onedal, pomegranate, mlpack, mclust)
}


class SkippedError(Exception):
    """The peer is absent, or failed on this problem."""


def run(command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    if done.returncode:
        lines = [line for line in done.stderr.splitlines() if "halted" not in line]
        raise SkippedError(lines[-1][:120] if lines else f"exit status {done.returncode}")
    return done.stdout


def seconds_per_iteration(peer, problem, python=sys.executable):
    """The better of one thread and all. `problem` maps names to arrays."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "problem.npz")
        np.savez(path, **problem)
        times = []
        for threads in {1, 1 if peer == "mclust" else os.cpu_count()}:
            limits = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads))
            times.append(
                float(
                    run([python, "-P", __file__, peer, path], env=os.environ | limits | ROOMY_HEAP)
                )
            )
        return min(times)


def measure(peer, path):
    """A long run less a short one, so that the peer's set-up is not charged."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    warnings.simplefilter("ignore")
    problem, fit = dict(np.load(path)), PEERS[peer]
    repeats = range(int(problem["repeats"]))
    short = min(fit(problem, 1) for _ in repeats)
    extra = int(np.clip(0.3 / short, 4, 20))
    return (min(fit(problem, 1 + extra) for _ in repeats) - short) / extra


if __name__ == "__main__":
    print(measure(*sys.argv[1:]))
