"""Factor analysers against diagonal components on raw pixels, with 10,000 images held out."""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np

import riemgmm
from benchmarks.heavy_sets import pixels

HELD_OUT = 10_000
MODELS = {
    "factor": {"k": 50, "covariance_type": "factor", "rank": 8},
    "diag": {"k": 100, "covariance_type": "diag"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", choices=MODELS, default=MODELS)
    parser.add_argument("--root", type=Path, default=Path("/"), help="of Debian's packages")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    # The test images' file sorts first.
    held_out, X = np.split(pixels(arguments.root).astype(np.float32).astype(float), [HELD_OUT])
    for name in arguments.models:
        began = time.perf_counter()
        result = riemgmm.fit(X, **MODELS[name], rng=arguments.seed)
        seconds, scores = time.perf_counter() - began, result.mixture.logpdf(held_out)
        print(
            f"{name}: {seconds:.0f} s, {result.n_iterations} steps, {result.n_passes:.0f} passes, "
            f"converged {result.converged}; nats a row: {result.log_likelihood / len(X):.1f} "
            f"fitted, {scores.mean():.1f} held out (median {np.median(scores):.1f})",
            flush=True,
        )


if __name__ == "__main__":
    main()
