"""A fit leaves the process as it found it: threads, memory, and unusual platforms."""

import gc
import io
import os
import subprocess
import sys
import textwrap
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController, threadpool_limits

from riemgmm import Mixture, fit, mixture_error, select
from riemgmm.mixture._data import blas
from riemgmm.mixture._data.threads import workers
from riemgmm.mixture._local import derivatives
from riemgmm.sklearn import GaussianMixture
from tests.mixture.obvious import iris, random_mixture

START = random_mixture(3, 2, spread=1)
X = START.sample(3000, rng=0)


def blas_threads():
    return {each["num_threads"] for each in ThreadpoolController().select(user_api="blas").info()}


def in_a_thread(call):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def run_python(program, **environment):
    environment = os.environ | environment | {"PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(program)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
    assert not done.stderr
    return done.stdout.split()


@pytest.fixture
def threads():
    fit(X, 1)  # This loads SciPy's BLAS too.
    if len(counts := blas_threads()) != 1 or counts == {1}:
        pytest.skip("BLAS has no threads to lose")
    return counts


def test_another_thread_can_set_limits_after_a_fit(threads):
    def limited():
        with threadpool_limits(1):
            return blas_threads()

    fit(X, 3, init=START)
    assert in_a_thread(limited) == {1}
    assert blas_threads() == threads


def test_overlapping_fits_keep_blas_at_one_thread_and_then_restore_it(threads):
    first_began, second_began, first_ended = (threading.Event() for _ in range(3))
    seen = []

    def first():
        fit(X, 3, init=START, callback=lambda state: first_began.set() or second_began.wait(60))
        first_ended.set()

    def watch(state):
        second_began.set()
        first_ended.wait(60)
        seen.append(blas_threads())

    with ThreadPoolExecutor(1) as pool:
        pool.submit(first)
        first_began.wait(60)
        fit(X, 3, init=START, callback=watch)
    assert seen[-1] == {1}
    assert blas_threads() == threads


def test_a_limit_that_another_thread_holds_is_not_restored_after_its_end(threads):
    if not hasattr(sys.modules["threadpoolctl"], "get_cached_controller"):
        pytest.skip("in this threadpoolctl no thread owns a limit, so they must nest")
    began, released = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        with threadpool_limits(max(threads) + 1):
            pool.submit(fit, X, 3, init=START, callback=lambda s: began.set() or released.wait(60))
            began.wait(60)
        released.set()
    assert blas_threads() == threads


def test_the_callers_limit_survives_an_error(threads):
    with threadpool_limits(max(threads) + 1):
        with pytest.raises(ZeroDivisionError):
            fit(X, 3, init=START, callback=lambda state: 1 / 0)
        assert blas_threads() == {max(threads) + 1}
    assert blas_threads() == threads


class PerThreadLimit(threading.local):
    """A library like MKL, behind threadpoolctl's interface."""

    count = 4

    def info(self):
        return [{"num_threads": self.count}]

    def limit(self, limits):
        library, before, self.count = self, self.count, limits

        class Restore:
            def __enter__(self):
                pass

            def __exit__(self, *error):
                library.count = before

        return Restore()


def test_a_limit_for_each_thread_is_set_in_every_worker(monkeypatch):
    library, together = PerThreadLimit(), threading.Barrier(4, timeout=60)
    monkeypatch.setattr(blas, "_libraries", lambda: library)
    with workers(None) as team:
        assert list(team.map(lambda _: (together.wait(), library.count)[1], range(4))) == [1] * 4
    assert library.count == 4


def test_omp_num_threads_counts_where_no_blas_is_visible(monkeypatch):
    monkeypatch.setattr(blas, "_libraries", lambda: ThreadpoolController().select(prefix="none"))
    for asked, count in [("1", 1), ("3,2", 3)]:
        monkeypatch.setenv("OMP_NUM_THREADS", asked)
        with workers(None) as team:
            assert team.count == count


def test_each_block_runs_once():
    done = []
    with workers(4) as team:
        assert list(team.map(lambda i: done.append(i) or i, range(5000))) == list(range(5000))
    assert sorted(done) == list(range(5000))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fork_during_a_later_fit_in_another_thread():
    program = """
        import os, threading, numpy as np, riemgmm
        X = np.random.default_rng(0).normal(size=(20_000, 80))
        riemgmm.fit(X[:200], 1)
        began, enough = threading.Event(), threading.Event()
        watch = lambda state: began.set() or enough.is_set()
        options = {"init": "random", "n_init": 1, "tol": 0, "callback": watch}
        thread = threading.Thread(target=riemgmm.fit, args=(X, 3), kwargs=options)
        thread.start()
        began.wait()
        for _ in range(5):
            if not (child := os.fork()):
                os._exit(0)
            print(os.waitpid(child, 0)[1])
        enough.set()
    """
    assert run_python(program) == ["0"] * 5


def test_evaluations_in_different_threads_share_no_lock(monkeypatch):
    """A fork would leave such a lock held in the child."""
    together, gradient = threading.Barrier(2, timeout=20), derivatives.gaussian_gradient
    waited = threading.local()

    def meet(products):
        if not getattr(waited, "done", False):
            waited.done = together.wait() >= 0
        return gradient(products)

    monkeypatch.setattr(derivatives, "gaussian_gradient", meet)
    with ThreadPoolExecutor(2) as pool:
        assert all(pool.map(lambda _: fit(X, 1).converged, range(2)))


def test_a_fit_in_a_thread_that_outlives_the_main_one():
    program = """
        import threading, numpy as np, riemgmm
        def late():
            threading.main_thread().join()
            X = np.random.default_rng(0).normal(size=(300_000, 2))
            print(riemgmm.fit(X, 1, n_threads=2).converged)
        threading.Thread(target=late).start()
    """
    assert run_python(program) == ["True"]


@pytest.mark.parametrize("error", [ValueError, OSError])
def test_a_system_that_does_not_tell_its_memory(error, monkeypatch):
    def refuse(name):
        raise error

    monkeypatch.setattr("os.sysconf", refuse, raising=False)
    assert fit(X, 1).converged


@pytest.mark.parametrize("progress", [None, False])
def test_a_stderr_that_is_no_terminal_or_even_a_file(progress, monkeypatch):
    closed = io.StringIO()
    closed.close()
    for stream in (object(), None, closed):
        monkeypatch.setattr("sys.stderr", stream)
        assert fit(iris(), 2, progress=progress).converged


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
@pytest.mark.parametrize(
    "call",
    [
        lambda rows: fit(rows, 3, rng=0),
        lambda rows: fit(rows, 3, init=START, solver="trust-regions"),
        lambda rows: fit(rows, 3, init=START, callback=(states := []).append) and states,
        lambda rows: select(rows, [2, 3], covariance_types="diag", criterion="held_out", rng=0),
        lambda rows: GaussianMixture(3, means_init=START.means).fit(rows),
        START.predict,
    ],
)
def test_the_data_is_freed_on_return_without_the_collector(call):
    rows = np.r_[START.sample(20_000, rng=0), [[1e3, 1e3]]]
    call(rows.copy())  # Imports leave garbage of their own.
    alive = weakref.ref(rows)
    gc.disable()
    try:
        kept = call(rows)
        del rows
        assert alive() is None
        assert kept is not None
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
@pytest.mark.filterwarnings("ignore:The fit did not converge")
@pytest.mark.parametrize("kind", ["diag", "spherical"])
def test_a_diagonal_model_never_forms_a_matrix(kind):
    k, d, rng = 4, 3000, np.random.default_rng(0)
    variances = np.ones((k, d) if kind == "diag" else k)
    tracemalloc.start()
    truth = Mixture(np.full(k, 1 / k), rng.normal(size=(k, d)), variances, kind)
    rows = truth.sample(60, rng=0)
    found = fit(rows, k, init=truth, fixed=["covariances"])
    error = mixture_error(truth, found)
    model = GaussianMixture(k, covariance_type=kind, means_init=truth.means).fit(rows)
    model.set_params(precisions_init=variances, max_iter=1).fit(rows)
    model.means_ = truth.means
    labels = model.predict(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * d * d
    assert 0 < error < 2
    assert (labels == truth.predict(rows)).all()
