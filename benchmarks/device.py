"""Rows in a PyTorch tensor: against scikit-learn on the same device, and against our NumPy path.

Every fit is a default one on the same float32 rows, but scikit-learn starts from random rows, as
it has no k-means on a device. CPU tensors are made to take the device's path, which users' do not.
"""

import os

os.environ["SCIPY_ARRAY_API"] = "1"  # scikit-learn requires it before SciPy is imported.

import argparse
import time
import warnings
from contextlib import ExitStack
from unittest.mock import patch

import numpy as np
import sklearn
import torch
from sklearn.mixture import GaussianMixture

import riemgmm
from benchmarks import heavy_sets
from riemgmm.mixture._data import device as devices
from riemgmm.mixture._data.dataset import open_rows
from riemgmm.mixture._data.device_rows import DevicePart
from riemgmm.mixture._data.threads import Workers
from riemgmm.mixture._distribution.reductions import DeviceReductions
from riemgmm.mixture._estep import device_likelihood
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._model.family import Densities

CHECKED_ROWS = 20_000
# What works on the device or waits for it. The rest of a fit is the host's.
DEVICE_WORK = [
    (device_likelihood, "sum_blocks"),
    (devices.Device, "get_all"),
    (DevicePart, "extremes"),
    (DeviceReductions, "total"),
    (DeviceReductions, "worst"),
]


def patches(n, k):
    return heavy_sets.patches(None, n // len(heavy_sets.PHOTOS)).astype(np.float32)


def embeddings(n, k, d=64):
    """From k overlapping diagonal Gaussians of uneven weights."""
    rng = np.random.default_rng(0)
    means, variances = 0.5 * rng.standard_normal((k, d)), rng.lognormal(0, 0.4, (k, d))
    truth = riemgmm.Mixture(rng.dirichlet(np.full(k, 4)), means, variances, "diag")
    return np.concatenate([truth.sample(n // 10, rng).astype(np.float32) for _ in range(10)])


# Each job's rows, its covariance type, and its n and k at the full and at the quick size.
JOBS = {
    "patches": (patches, "full", (2_000_000, 200), (16_000, 10)),
    "diagonal": (embeddings, "diag", (5_000_000, 1024), (50_000, 64)),
}


class DeviceClock:
    """The `seconds` that are spent in `DEVICE_WORK`."""

    def __init__(self, stack):
        self.seconds = 0.0
        for owner, name in DEVICE_WORK:
            stack.enter_context(patch.object(owner, name, self._timed(getattr(owner, name))))

    def _timed(self, function):
        def timed(*arguments):
            before, began = self.seconds, time.perf_counter()
            result = function(*arguments)
            self.seconds = before + time.perf_counter() - began
            return result

        return timed


def fit_theirs(X, k, kind):
    """scikit-learn's seconds and score, or NaN if it fails."""
    model = GaussianMixture(k, covariance_type=kind, init_params="random_from_data", random_state=0)
    with sklearn.config_context(array_api_dispatch=True):
        try:
            began = time.perf_counter()
            score = float(model.fit(X).lower_bound_)
        except (torch.OutOfMemoryError, ValueError, torch.linalg.LinAlgError) as error:
            print(f"  scikit-learn failed on {X.dtype}: {str(error)[:70]}")
            retry = X.dtype == torch.float32 and not isinstance(error, torch.OutOfMemoryError)
            return fit_theirs(X.double(), k, kind) if retry else (np.nan, np.nan)
    seconds = time.perf_counter() - began
    print(f"  scikit-learn {seconds:6.1f} s, {score:.4f} nats a row, {model.n_iter_} iterations")
    return seconds, score


def fit_ours(label, X, k, kind, target):
    """The result, its seconds, and those to the first step on all rows that reaches `target`."""
    reached = []

    def note(state):
        if -state.cost >= target and not reached:
            reached.append(time.perf_counter() - began)

    began = time.perf_counter()
    result = riemgmm.fit(X, k, covariance_type=kind, callback=note, progress=False, rng=0)
    seconds, sooner = time.perf_counter() - began, [*reached, np.nan][0]
    print(
        f"  {label:12} {seconds:6.1f} s, {result.log_likelihood / len(X):.4f} nats a row, "
        f"{result.n_passes:.0f} passes; at scikit-learn's likelihood after {sooner:.1f} s"
    )
    return result, seconds, sooner


def disagreement(rows, tensor, mixture):
    """The largest difference from NumPy's path in a float64 pass, and those in fits with k = 8.

    Two fits from one start may reach different local optima, so one also starts at the device's.
    """
    densities, shape = Densities.of(mixture._parameters), mixture.weights.shape
    ours = device_likelihood.DeviceLikelihood(open_rows(tensor, None, Workers()), len(rows))
    found = ours.moments(densities, shape)
    wanted = Likelihood(open_rows(rows, None, Workers()), len(rows)).moments(densities, shape)
    gaps = found.log_likelihood - wanted.log_likelihood, found.products - wanted.products
    options = {"covariance_type": mixture.covariance_type, "progress": False}
    start = riemgmm.fit(rows, 8, init="kmeans", n_init=1, max_iter=0, rng=0, **options).mixture
    a, b = (riemgmm.fit(X, 8, init=start, tol=1e-6, **options) for X in (rows, tensor))
    c = riemgmm.fit(rows, 8, init=b.mixture, tol=1e-6, **options)
    in_fits = (abs(each.log_likelihood - b.log_likelihood) / len(rows) for each in (a, c))
    return max(abs(gap).max() for gap in gaps), *in_fits


def compare(rows, k, kind, arguments):
    X = torch.asarray(rows, device=arguments.device)
    their_seconds, target = (
        (np.nan, np.nan) if "sklearn" in arguments.skip else fit_theirs(X, k, kind)
    )
    if X.is_cuda:
        torch.cuda.reset_peak_memory_stats(X.device)
    with ExitStack() as stack:
        clock = DeviceClock(stack)
        result, seconds, sooner = fit_ours("device path", X, k, kind, target)
    print(
        f"    {their_seconds / sooner:.1f}× sooner; the host took {seconds - clock.seconds:.1f} s"
    )
    if X.is_cuda:
        extra = torch.cuda.max_memory_allocated(X.device) - X.nbytes
        print(f"    {extra / 1e9:.2f} GB of device memory beside {X.nbytes / 1e9:.2f} GB of data")
    if "numpy" not in arguments.skip:
        print(f"    {fit_ours('NumPy path', rows, k, kind, target)[1] / seconds:.2f}× the device's")
    some = slice(None, None, max(1, len(rows) // CHECKED_ROWS))
    in_pass, from_start, from_end = disagreement(rows[some], X[some], result.mixture)
    print(
        f"  the paths differ by {in_pass:.1e} in a pass; in nats a row, by {from_start:.1e} from "
        f"one start and {from_end:.1e} from the device's optimum"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--quick", action="store_true", help="a size for a CPU")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--skip", nargs="+", choices=["sklearn", "numpy"], default=[])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with patch.object(devices, "is_on_device", torch.is_tensor):
        # A library's first call loads its kernels.
        riemgmm.fit(torch.asarray(embeddings(5000, 4), device=arguments.device), 4, rng=0)
        for name in arguments.jobs:
            make, kind, *sizes = JOBS[name]
            n, k = sizes[arguments.quick]
            rows = make(n, k)
            print(f"{name}: {n:,} × {rows.shape[1]}, k = {k}, {kind}, on {arguments.device}")
            compare(rows, k, kind, arguments)


if __name__ == "__main__":
    main()
