"""Sparse passes, against dense ones and against their definition."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from riemgmm import ConvergenceWarning, Mixture, fit
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.doubts import Doubts, find_doubts
from riemgmm.mixture._estep.listed import PairBlock, TileBlock
from riemgmm.mixture._estep.lists import Lists
from riemgmm.mixture._estep.sparse import SparseLikelihood
from riemgmm.mixture._model.family import Densities
from tests.mixture import obvious
from tests.mixture.obvious import TYPES, random_mixture
from tests.mixture.test_pass import penalised

K = 11


def problem(kind, d, gaps=0.0):
    """A mixture, weighted rows of which some are in doubt, and a mixture nearby."""
    mixture = random_mixture(K, d, kind, spread=3 / np.sqrt(d))
    rng = np.random.default_rng(1)
    X = obvious.with_gaps(mixture.sample(700, rng=rng), gaps / d)
    weights = rng.integers(0, 3, len(X)) * ~np.isnan(X).all(1)
    means = mixture.means + rng.normal(size=(K, d)) * 0.3 / np.sqrt(d)
    moved = Mixture(np.roll(mixture.weights, 1), means, 1.05 * mixture.covariances, kind)
    return mixture, X, weights.astype(float), moved


def sparse_at(mixture, X, weights, cut, small=()):
    dense = penalised(X, mixture, weights)
    anchor = replace(dense, cut=cut).e_step(mixture._parameters)
    lists = Lists(dense.likelihood, anchor.densities, anchor.moments, np.isin(range(K), small))
    return dense, replace(dense, likelihood=SparseLikelihood(lists))


@pytest.mark.parametrize("k", [2, 8, 13, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_row_lists_the_components_near_its_best(k, dtype):
    rng = np.random.default_rng(0)
    log_joint = rng.permuted(np.tile(np.arange(k) ** 2.0, (203, 1)), axis=1).T * -rng.random(203)
    block = Block(np.empty((203, 1)), None, slice(1000, 1203))
    found = find_doubts(block, log_joint.astype(dtype), None, 0.5)
    listed = (log_joint > -0.5).T
    (rows,) = np.nonzero(listed.sum(1) > 1)
    assert 0 < len(rows) < 203
    assert (found.positions == 1000 + rows).all()
    assert (np.unpackbits(found.lists, 1, k, "little") == listed[rows]).all()
    first, second = np.argsort(-log_joint, 0)[:2, rows]
    assert (found.keys == 4096 * first + second).all()
    ordered, ranks = Doubts.drain([found], np.arange(k) == 1)
    assert (ranks == listed[ordered.positions - 1000, 1]).all()
    assert (np.diff(ranks * 2**24 + ordered.keys) >= 0).all()


SHAPES = [(3, 0), (3, 1), (16, 0), (32, 0), (60, 0), (32, 1)]


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("d", "gaps"), SHAPES)
def test_with_long_lists_it_is_the_dense_pass(kind, d, gaps):
    mixture, X, weights, moved = problem(kind, d, gaps)
    dense, sparse = sparse_at(mixture, X, weights, cut=1e4, small=[2])
    expected, found = (each.e_step(moved._parameters).moments for each in (dense, sparse))
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-4)
    assert_allclose(found.products, expected.products, atol=1e-4)
    if gaps:
        assert_allclose(found.incomplete, expected.incomplete, atol=1e-6)


@pytest.mark.parametrize("kind", TYPES)
@pytest.mark.parametrize(("d", "gaps"), SHAPES)
def test_with_short_lists_it_touches_at_the_anchor_and_lies_between_em_and_the_truth(kind, d, gaps):
    mixture, X, weights, moved = problem(kind, d, gaps)
    dense, sparse = sparse_at(mixture, X, weights, cut=4)
    expected, found = (each.e_step(mixture._parameters).moments for each in (dense, sparse))
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=1e-9)
    assert_allclose(found.products, expected.products, atol=1e-9)
    if gaps:
        assert_allclose(found.incomplete, expected.incomplete, atol=1e-12)
    _, frozen = sparse_at(mixture, X, weights, cut=1e-9)
    em, bound, true = (each.e_step(moved._parameters).value for each in (frozen, sparse, dense))
    assert em + 0.5 * (true - em) * (not gaps) < bound < true


@pytest.mark.parametrize("d", [16, 32])
def test_pairs_off_the_lists_keep_their_responsibilities(d):
    mixture, X, weights, moved = problem("full", d)
    before, after = obvious.log_joint(mixture, X), obvious.log_joint(moved, X)
    listed = before > before.max(1, keepdims=True) - 4
    on_lists = [np.where(listed, each, -np.inf) for each in (before, after)]
    totals = [logsumexp(each, 1) for each in on_lists]
    frozen = obvious.responsibilities(mixture, X) - np.exp(on_lists[0] - totals[0][:, None])
    values = logsumexp(before, 1) + totals[1] - totals[0] + (frozen * (after - before)).sum(1)
    found = sparse_at(mixture, X, weights, cut=4)[1].e_step(moved._parameters).value
    assert found == pytest.approx(np.average(values, weights=weights), abs=1e-5)


@pytest.mark.parametrize(("d", "gaps"), [(3, 0), (3, 1), (16, 0), (32, 0), (32, 1)])
def test_the_second_pass_needs_only_the_rows_that_list_a_changing_component(d, gaps):
    mixture, X, weights, _ = problem("full", d, gaps)
    dense, sparse = sparse_at(mixture, X, weights, cut=12, small=[2])
    densities, shifts = Densities.of(mixture._parameters), np.outer([1, 2], np.arange(K) == 2)
    expected = dense.likelihood.rates(densities, shifts * 1.0).products
    before = dense.likelihood.meter.passes
    assert_allclose(sparse.likelihood.rates(densities, shifts * 1.0).products, expected, atol=2e-5)
    assert abs(expected).max() > 1e-3
    assert d == 3 or dense.likelihood.meter.passes - before < 0.66  # Tiles share their blocks.


def test_no_tile_is_padded_with_a_narrow_component():
    broad = random_mixture(K, 2, spread=5)
    scales = np.where(np.arange(K), 1, 1e-9)[:, None, None]
    means = broad.means + 1e4 * (scales[:, 0] < 1)
    mixture = Mixture(broad.weights, means, broad.covariances * scales)
    blocks = sparse_at(mixture, mixture.sample(9000, rng=0), None, 3)[1].likelihood._blocks
    assert min(block.components.min() for block in blocks) == 1


def test_a_narrow_component_stays_out_of_the_tiles():
    broad, _, _, _ = problem("diag", 3)
    covariances = broad.covariances.copy()
    covariances[:2] *= 1e-9
    mixture = Mixture(broad.weights, broad.means, covariances, "diag")
    X = mixture.sample(3000, rng=0)
    dense, sparse = sparse_at(mixture, X, None, cut=60)
    blocks = sparse.likelihood._blocks
    assert {type(block) for block in blocks} == {TileBlock, PairBlock}
    assert min(block.components.min() for block in blocks if type(block) is TileBlock) == 2
    moved = Mixture(mixture.weights, mixture.means + 1e-5, covariances, "diag")._parameters
    assert_allclose(
        sparse.e_step(moved).moments.products, dense.e_step(moved).moments.products, atol=1e-5
    )


def test_a_component_that_loses_its_rows_gets_no_negative_count():
    mixture, X, weights, _ = problem("diag", 3)
    sparse = sparse_at(mixture, X, weights, cut=1e4)[1]
    for j in range(K):
        gone = mixture._parameters.copy()
        gone.means[j] += 30
        assert sparse.e_step(gone).moments.counts.min() >= 0


def test_a_sparse_pass_in_float32_owns_its_error():
    mixture, X, weights, moved = problem("full", 16)
    dense, sparse = (
        each.e_step(moved._parameters).moments for each in sparse_at(mixture, X, weights, 1e4)
    )
    assert (dense.single, sparse.single) == (False, True)
    assert dense.error < abs(dense.products - sparse.products).max() < sparse.error


def test_units_that_rule_out_float32_do_not_stall_the_rounds():
    X = random_mixture(8, 30, spread=0.3).sample(30_000, rng=0) * 1e20
    result = fit(
        X, 10, init=np.arange(len(X)) % 10, max_iter=60, callback=lambda s: s.iteration == 59
    )
    assert result.history_errors.count(np.inf) > 30


@pytest.fixture(scope="module", params=[("full", 30, 10, 30_000), ("diag", 8, 120, 40_000)])
def heavy(request):
    kind, d, k, n = request.param
    truth = random_mixture(k, d, kind, spread=(0.35 if kind == "full" else 2.5))
    X = truth.sample(n, rng=0)
    return X, fit(X, k, init=truth.predict(X), covariance_type=kind, max_iter=0).mixture


@pytest.mark.parametrize("variant", ["array", "weights", "gaps", "constant", "map", "dask", "em"])
def test_sparse_steps_reach_the_dense_optimum(heavy, variant, tmp_path, monkeypatch, recwarn):
    X, start = heavy
    options, plain = {"init": start, "tol": 1e-5}, X
    if variant == "weights":
        options["sample_weight"] = np.arange(len(X)) % 3
    elif variant == "gaps":
        X = plain = obvious.with_gaps(X, 0.02 / X.shape[1])
    elif variant == "constant":
        X = plain = np.c_[np.ones(len(X)), X]
        options |= {"init": start.predict(X[:, 1:]), "covariance_type": start.covariance_type}
    elif variant == "map":
        np.save(tmp_path / "rows.npy", X)
        X = np.load(tmp_path / "rows.npy", mmap_mode="r")
    elif variant == "dask":
        X = da.from_array(X, (7001, -1))
    elif variant == "em":
        options["solver"] = "em"
    found = fit(X, start.n_components, **options)
    monkeypatch.setattr("riemgmm.mixture._estep.lists.LIST_BYTES", 0)
    expected = fit(plain, start.n_components, **options)
    assert np.inf in found.history_errors
    assert np.inf not in expected.history_errors
    assert found.converged
    assert found.history_errors[-1] == 0
    assert (np.diff([record.cost for record in found.history]) <= 0).all()
    assert abs(found.log_likelihood - expected.log_likelihood) < 2e-5 * found.n_observations


def test_a_sparse_cost_is_never_under_the_true_one_and_threads_change_nothing(heavy):
    X, start = heavy
    states, k = [], start.n_components
    result = fit(X, k, init=start, tol=1e-4, n_threads=1, callback=states.append)
    assert all(state.cost >= -state.mixture.logpdf(X).mean() - 1e-9 for state in states)
    assert result.mixture == fit(X, k, init=start, tol=1e-4, n_threads=3).mixture


def test_a_fit_that_stops_on_a_sparse_step_reports_its_exact_likelihood(heavy):
    X, start = heavy
    with pytest.warns(ConvergenceWarning):
        result = fit(X, start.n_components, init=start, max_iter=6)
    assert result.history_errors[-1] == np.inf
    assert result.log_likelihood == pytest.approx(
        obvious.logpdf(result.mixture, X).sum(), rel=1e-12
    )
