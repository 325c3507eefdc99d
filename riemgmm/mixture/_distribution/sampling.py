"""Random rows from a mixture."""

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.mixture._data.threads import workers
from riemgmm.mixture._model.parameters import Parameters

BLOCK_CELLS = 2**16


def draw_rows(parameters: Parameters, n: int, rng: Seed) -> tuple[Array, Array]:
    """Independent rows μ_j + L_j·z, shape (n, d), and their components j, shape (n,)."""
    rng, d = np.random.default_rng(rng), parameters.means[0].size
    rows, labels = np.empty((n, d)), np.empty(n, np.intp)
    step = max(BLOCK_CELLS // d, 256 * len(parameters.weights))
    if n <= step:
        _fill(parameters, rows, labels, rng)
        return rows, labels
    # Each block has its own stream, so the thread count changes nothing.
    seeds = rng.integers(2**63, size=(-(-n // step), 2))

    def fill_block(i: int) -> None:
        span = slice(i * step, (i + 1) * step)
        _fill(parameters, rows[span], labels[span], np.random.default_rng(seeds[i]))

    with workers(None) as team:
        list(team.map(fill_block, range(len(seeds))))
    return rows, labels


def _fill(parameters: Parameters, rows: Array, labels: Array, rng: np.random.Generator) -> None:
    """Draw component by component, then shuffle."""
    weights, means, factors = parameters
    counts, z = rng.multinomial(len(rows), weights), rng.standard_normal(rows.shape)
    for j, (count, stop) in enumerate(zip(counts.tolist(), counts.cumsum().tolist(), strict=True)):
        if count:
            own = z[stop - count : stop]
            spread = own * factors[j].ravel() if factors.shape[-1] == 1 else own @ factors[j, 0].T
            np.add(spread, means[j].ravel(), out=own)
    if len(weights) == 1:
        rows[...], labels[...] = z, 0
        return
    order = rng.permutation(len(rows))
    z.take(order, 0, out=rows, mode="clip")
    np.arange(len(weights)).repeat(counts).take(order, out=labels, mode="clip")
