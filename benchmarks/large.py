"""Memory, scaling, memory maps and Dask, on ten columns."""

import argparse
import pickle
import tempfile
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import riemgmm
from benchmarks.suite import pass_seconds, synthetic, timed

TRUTH = synthetic(10, 10, separation=3)


def allocated(call):
    """The peak of allocated memory during `call`, in MB, and its result."""
    tracemalloc.start()
    result = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6, result


def in_memory(X):
    rows = synthetic(20, 10, separation=3).sample(len(X) // 5, rng=0)
    peak, _ = allocated(partial(riemgmm.fit, rows, 20, rng=0))
    print(f"fit of {len(rows):,} rows ({rows.nbytes / 1e6:.0f} MB), k=20: {peak:.0f} MB allocated")
    for rows in (X[: len(X) // 10], X[: len(X) // 3], X):
        peak, _ = allocated(partial(riemgmm.fit, rows, 10, init=TRUTH))
        each = pass_seconds(rows, TRUTH) / len(rows)
        print(f"{len(rows):,} rows: {each * 1e9:.1f} ns a row in a pass, {peak:.0f} MB allocated")


def on_disk(X):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rows.npy")
        rows = np.lib.format.open_memmap(path, "w+", float, (5 * len(X), 10))
        for i in range(5):
            rows[i * len(X) : (i + 1) * len(X)] = TRUTH.sample(len(X), rng=i)
        rows.flush()
        rows = np.load(path, mmap_mode="r")
        peak, result = allocated(partial(riemgmm.fit, rows, 10, rng=0))
        speed = 5 * pass_seconds(X, TRUTH) / pass_seconds(rows, TRUTH)
        print(
            f"memory map of {rows.nbytes / 1e9:.1f} GB: {peak:.0f} MB allocated, "
            f"{result.n_passes:.0f} passes, {speed:.0%} of the in-memory rows per second"
        )


def on_cluster(X):
    threads, alone = pass_seconds(X, TRUTH, n_threads=2), pass_seconds(X, TRUTH, n_threads=1)
    local, expected = timed(partial(riemgmm.fit, X, 10, rng=0, n_threads=2))
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster):
        lazy = da.from_array(X, (len(X) // 10, 10)).persist()
        print(f"two workers: a pass at {threads / pass_seconds(lazy, TRUTH):.0%} of two threads")
        seconds, result = timed(partial(riemgmm.fit, lazy, 10, rng=0))
        gap = abs(result.log_likelihood - expected.log_likelihood) / len(X)
        print(
            f"a whole fit at {local / seconds:.0%}; the likelihoods differ by {gap:.0e} nats a row"
        )
        few, many = (pass_seconds(da.from_array(X[:20_000], (n, 10)), TRUTH) for n in (10_000, 100))
    sent = len(pickle.dumps(TRUTH._scorer.fastest)) + len(pickle.dumps(TRUTH._scorer.direct))
    print(
        f"one core: {alone / len(X) * 1e9:.0f} ns a row; Dask: {few * 1e3:.0f} ms a pass and "
        f"{(many - few) / 198 * 1e3:.1f} ms a chunk; about {sent / 1e3:.0f} kB to each worker"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    X = TRUTH.sample(parser.parse_args().rows, rng=0)
    warnings.simplefilter("ignore")
    for section in (in_memory, on_disk, on_cluster):
        section(X)


if __name__ == "__main__":
    main()
