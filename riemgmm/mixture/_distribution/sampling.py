"""Random rows from a mixture."""

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.mixture._data.threads import workers
from riemgmm.mixture._model.parameters import Parameters

BLOCK_CELLS = 2**16


def draw_rows(
    parameters: Parameters, n: int, rng: Seed, box: Array | None = None
) -> tuple[Array, Array]:
    """Independent rows (n, d), and their components (n,), with −1 for a background on `box`."""
    rng = np.random.default_rng(rng)
    rows, labels = _from_components(parameters, n, rng)
    if box is not None and parameters.background is not None:
        own = np.flatnonzero(rng.random(n) < parameters.background[0])
        rows[own], labels[own] = rng.uniform(box[0], box[1], (len(own), box.shape[1])), -1
    return rows, labels


def _from_components(
    parameters: Parameters, n: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Rows μ_j + L_j·z, where z is standard normal, or that over √(χ²/ν) for a Student-t."""
    d = parameters.means[0].size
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
    weights, means, factors, degrees, _ = parameters
    counts, z = rng.multinomial(len(rows), weights), rng.standard_normal(rows.shape)
    for j, (count, stop) in enumerate(zip(counts.tolist(), counts.cumsum().tolist(), strict=True)):
        if count:
            own = z[stop - count : stop]
            if degrees is not None:
                own /= np.sqrt(rng.chisquare(degrees[j], (count, 1)) / degrees[j])
            spread = own * factors[j].ravel() if factors.shape[-1] == 1 else own @ factors[j, 0].T
            np.add(spread, means[j].ravel(), out=own)
    if len(weights) == 1:
        rows[...], labels[...] = z, 0
        return
    order = rng.permutation(len(rows))
    z.take(order, 0, out=rows, mode="clip")
    np.arange(len(weights)).repeat(counts).take(order, out=labels, mode="clip")
