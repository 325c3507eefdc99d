"""The pass's share of this machine's matrix-product peak, on one thread."""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.suite import pass_seconds, synthetic, timed

SIZES = [(100_000, 3, 8), (20_000, 10, 10), (7000, 22, 10), (50_000, 36, 8), (20_000, 128, 8)]


def peak(dtype):
    """Floating-point operations a second in a large matrix product."""
    A = np.ones((2000, 2000), dtype)
    with threadpool_limits(1):
        return 2 * len(A) ** 3 / timed(lambda: A @ A, repeats=3, enough=2)[0]


def main():
    for dtype in (np.float32, np.float64):
        best, shares = peak(dtype), []
        for n, d, k in SIZES:
            mixture = synthetic(k, d, separation=2)
            seconds = pass_seconds(mixture.sample(n, rng=0), mixture, dtype is np.float32, 1)
            # Two products against the (d+1)(d+2)/2 features: the least that a dense pass needs.
            shares.append(f"d={d} {2 * n * k * (d + 1) * (d + 2) / seconds / best:.0%}")
        print(f"{dtype.__name__}: peak {best / 1e9:.0f} GFLOP/s;", ", ".join(shares))


if __name__ == "__main__":
    main()
