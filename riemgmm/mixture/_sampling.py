"""Random rows from a mixture."""

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.mixture._parameters import Parameters

BLOCK_CELLS = 2**18


def draw_rows(parameters: Parameters, n: int, rng: Seed) -> tuple[Array, Array]:
    """Independent rows μ_j + L_j·z, shape (n, d), and their components j, shape (n,)."""
    rng = np.random.default_rng(rng)
    weights, means, factors = parameters
    k, g, e = means.shape
    rows, labels = np.empty((n, g * e)), np.empty(n, np.intp)
    step = max(BLOCK_CELLS // (g * e), 256 * k)
    for start in range(0, n, step):
        # Draw a block component by component, then shuffle it.
        size = min(step, n - start)
        counts = rng.multinomial(size, weights / weights.sum())
        z = rng.standard_normal((size, g * e))
        for j, (count, stop) in enumerate(zip(counts, counts.cumsum(), strict=True)):
            if count:
                own = z[stop - count : stop]
                spread = own * factors[j].ravel() if e == 1 else own @ factors[j, 0].T
                np.add(spread, means[j].ravel(), out=own)
        order = rng.permutation(size)
        z.take(order, 0, out=rows[start : start + size], mode="clip")
        labels[start : start + size] = np.arange(k).repeat(counts)[order]
    return rows, labels
