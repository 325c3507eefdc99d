import os
import signal
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_allclose

from riemgmm import fit, select
from riemgmm.mixture._job import open_job
from riemgmm.mixture._options import Options
from riemgmm.sklearn import GaussianMixture
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, random_mixture

TRUTH = random_mixture(3, 4, spread=1.5)
ROWS, LABELS = TRUTH.sample(20_000, rng=0, return_labels=True)
X = ROWS[LABELS.argsort()]
WEIGHTS = np.random.default_rng(0).integers(0, 3, len(X))
UNEVEN = ((7, 0, 12_000, 1, 7992), (3, 1))


@pytest.fixture(scope="module")
def client():
    # No dashboard; even so the scheduler opens an HTTP port, so give it a free local one.
    options = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield client


def mapped(array, folder):
    np.save(folder / "rows.npy", array)
    return np.load(folder / "rows.npy", mmap_mode="r")


def one_pass(rows, weights):
    with open_job(rows, 3, TRUTH._kind, Options(sample_weight=weights)) as job:
        objective = job.search(TRUTH._kind, 3).exact
        return objective.e_step(TRUTH._parameters).moments, objective.floor.variances


@pytest.mark.parametrize("gaps", [0, 0.1])
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_one_pass_and_the_floor_agree_wherever_the_rows_are(gaps, weights, tmp_path, on_cluster):
    rows = obvious.with_gaps(X, gaps)
    expected, floor = one_pass(rows, weights)
    for source in (mapped(rows, tmp_path), da.from_array(rows, UNEVEN), da.from_array(rows, 500)):
        found, own_floor = one_pass(source, weights)
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-12)
        assert_allclose(found.products, expected.products, rtol=0, atol=1e-12)
        assert (own_floor == floor).all()


@pytest.mark.parametrize("dtype", [np.int16, np.uint8, np.float16, np.float32])
def test_a_memory_map_of_any_type_fits_as_its_values_do(dtype, tmp_path):
    rows = (12 * X + 128).astype(dtype)
    on_disk = mapped(rows, tmp_path)
    mixture = fit(on_disk, 3, rng=0).mixture
    assert mixture == fit(rows.astype(float), 3, rng=0).mixture
    assert (mixture.logpdf(on_disk) == mixture.logpdf(rows.astype(float))).all()


def test_a_memory_map_is_never_copied_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("riemgmm.mixture._estep.likelihood.KEPT_BYTES", 2**20)
    rows = mapped(np.tile(ROWS.astype(np.float32), (250, 1)), tmp_path)
    tracemalloc.start()
    assert fit(rows, 3, rng=0, tol=1e-3, n_threads=2).converged
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * rows.nbytes


@pytest.mark.parametrize("kind", TYPES)
def test_the_local_scheduler_gives_the_same_fit(kind):
    options = {"covariance_type": kind, "rng": 0}
    lazy = fit(da.from_array(X, UNEVEN), 3, sample_weight=da.from_array(WEIGHTS, 3000), **options)
    eager = fit(X, 3, sample_weight=WEIGHTS, **options)
    assert abs(lazy.log_likelihood - eager.log_likelihood) < 1e-6 * len(X)


@pytest.mark.parametrize("options", [{"solver": "trust-regions"}, {"fixed": {"means": [1]}}])
def test_a_frame_of_unknown_length_fits_on_a_cluster(options, on_cluster):
    frame = pd.DataFrame(X, columns=list("abcd")).assign(w=WEIGHTS)
    lazy, eager = (f[f.a > -3] for f in (dd.from_pandas(frame, npartitions=4), frame))
    found, expected = (
        fit(f[list("abcd")], 3, init=TRUTH, sample_weight=f.w, **options) for f in (lazy, eager)
    )
    assert abs(found.log_likelihood - expected.log_likelihood) < 1e-6 * len(X)
    scores = found.mixture.logpdf(lazy[list("dcba")]).compute()
    assert_allclose(scores, found.mixture.logpdf(eager[list("abcd")]))


def test_the_callers_graph_is_computed_once():
    calls = []

    def load(chunk):
        calls.append(len(chunk))
        return chunk

    fit(da.from_array(X, (5000, 4)).map_blocks(load, meta=X[:0]), 3, init=TRUTH)
    assert calls == [5000] * 4


def test_scoring_is_lazy(on_cluster):
    rows = obvious.with_gaps(X, 0.01)
    for method in (TRUTH.logpdf, TRUTH.pdf, TRUTH.predict, TRUTH.responsibilities, TRUTH.impute):
        lazy, expected = method(da.from_array(rows, UNEVEN)), method(rows)
        assert isinstance(lazy, da.Array)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert_allclose(lazy.compute(), expected, atol=1e-10)


def test_a_series_and_masked_chunks():
    series = pd.Series(X[:, 0], name="a")
    assert fit(dd.from_pandas(series, npartitions=2), 1).mixture.column_names == ("a",)
    masked = np.ma.masked_greater(X, 3)
    assert_allclose(TRUTH.logpdf(da.from_array(masked, asarray=False)), TRUTH.logpdf(masked))


def test_select_runs_on_dask():
    lazy = select(da.from_array(X, (8000, 4)), [2, 3, 4], covariance_types="full", rng=0).best
    assert lazy.bic == pytest.approx(fit(X, 3, init=TRUTH).bic, abs=0.05)


def test_what_dask_cannot_do_is_refused_by_name():
    lazy = da.from_array(X)
    with pytest.raises(ValueError, match="init cannot be labels"):
        fit(lazy, 3, init=LABELS)
    with pytest.raises(ValueError, match="criterion cannot be 'held_out'"):
        select(lazy, criterion="held_out")
    with pytest.raises(ValueError, match="'town'"):
        fit(dd.from_pandas(pd.DataFrame({"town": ["a", "b"]}), npartitions=1), 1)


def test_losing_a_worker_changes_nothing(on_cluster):
    lazy, killed = da.from_array(X, (2500, 4)), []

    def kill_a_worker(state):
        if state.iteration == 2:
            holder = max(on_cluster.has_what().items(), key=lambda item: len(item[1]))[0]
            killed.append(on_cluster.run(os.getpid, workers=[holder])[holder])
            os.kill(killed[0], signal.SIGKILL)

    undisturbed = fit(lazy, 3, init=TRUTH).mixture
    assert fit(lazy, 3, init=TRUTH, callback=kill_a_worker).mixture == undisturbed
    assert len(killed) == 1
    on_cluster.wait_for_workers(2, timeout=60)


@pytest.mark.parametrize("shuffle", ["shuffle", "set_index"])
def test_weights_stay_with_their_rows_through_a_shuffle(shuffle):
    rng = np.random.default_rng(0)
    second = rng.random(20_000) < 0.5
    columns = {
        "x": rng.normal(10 * second),
        "w": 1 + 8.0 * second,
        "key": rng.integers(999, size=20_000),
    }
    frame = dd.from_pandas(pd.DataFrame(columns), npartitions=8)
    expected = fit(columns["x"], 2, sample_weight=columns["w"], rng=0).mixture
    for _ in range(3):
        mixed = getattr(frame, shuffle)("key", shuffle_method="disk")
        found = fit(mixed[["x"]], 2, sample_weight=mixed.w * 2, rng=0).mixture
        obvious.assert_same_mixture(found, expected, 1e-6)


def test_weights_stay_with_rows_that_come_in_a_new_order_each_time():
    def scramble(chunk):
        return np.random.default_rng().permutation(chunk)

    both = da.from_array(np.c_[X, WEIGHTS], (5000, 5)).map_blocks(scramble, meta=X[:0])
    found = fit(both[:, :4], 1, sample_weight=both[:, 4]).mixture
    assert_allclose(found.means[0], np.average(X, 0, WEIGHTS), atol=1e-12)


def test_weights_whose_rows_cannot_be_known_are_refused():
    frame = pd.DataFrame({"x": X[:, 0], "w": 1.0 + LABELS, "key": np.arange(len(X)) % 97})
    mixed = dd.from_pandas(frame, npartitions=4).shuffle("key", shuffle_method="disk")
    for rows, weights in [(mixed.x.values, mixed.w.values), (mixed.x, frame.w.to_numpy())]:
        with pytest.raises(ValueError, match="shuffle of its own"):
            fit(rows, 1, sample_weight=weights)
    backwards = frame[::-1]
    with pytest.raises(ValueError, match="sorted X by its index"):
        fit(dd.from_pandas(backwards.x, npartitions=2), 1, sample_weight=backwards.w)
    both, kept = mixed[["x", "w"]].values, mixed.persist()
    means = [
        fit(both[:, 0], 1, sample_weight=both[:, 1]).mixture.means,
        fit(kept.x.values, 1, sample_weight=kept.w.values).mixture.means,
        fit(frame.x, 1, sample_weight=dd.from_pandas(frame.w, npartitions=2)).mixture.means,
        GaussianMixture().fit(mixed[["x"]], sample_weight=mixed.w).means_,
    ]
    assert_allclose(means, np.average(frame.x, weights=frame.w))
    with pytest.raises(ValueError, match="Delayed"):
        fit(dask.delayed(X), 1)
