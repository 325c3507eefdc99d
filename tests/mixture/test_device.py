"""Rows on a device give what NumPy's path gives, and stay where they are."""

import subprocess
import sys
import tracemalloc
import warnings
from itertools import product

import array_api_strict as strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import riemgmm
from riemgmm import Mixture
from riemgmm.manifolds import Euclidean
from riemgmm.mixture._covariance import FAMILIES
from riemgmm.mixture._data import device as devices
from riemgmm.mixture._data.dataset import Dataset, open_rows
from riemgmm.mixture._data.device_rows import DeviceRows
from riemgmm.mixture._data.threads import Workers
from riemgmm.mixture._distribution.reductions import Reductions
from riemgmm.mixture._estep.device_likelihood import DeviceLikelihood
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._estep.lists import may_pay
from riemgmm.mixture._local.objective import BLUR
from riemgmm.mixture._model.family import Densities
from riemgmm.mixture._model.parameters import Parameters
from tests.mixture.devices import named

METHODS = "logpdf", "pdf", "responsibilities", "predict", "uncertainty", "label_entropy", "impute"


# The second of array-api-strict's devices has float32 as its default type, as PyTorch does.
@pytest.fixture(params=["device2", "torch"])
def device(request):
    return named(request.param)


@pytest.fixture
def one_device():
    return named("device1")


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(devices, "HOST_BYTES", 2**15)


@pytest.fixture
def transfers(monkeypatch):
    """The number of cells in each transfer to the host."""
    sizes, get = [], devices.Device.get

    def counted(self, array):
        sizes.append(np.prod(tuple(array.shape)))
        return get(self, array)

    monkeypatch.setattr(devices.Device, "get", counted)
    return sizes


def truth(kind="full", k=4, d=3, offset=0.0, narrow=False):
    rng = np.random.default_rng(k + d)
    roots = np.eye(d) + 0.4 * rng.standard_normal((k, d, d)) / d**0.5
    means, covariances = 2.5 * rng.standard_normal((k, d)) + offset, roots @ roots.mT
    if narrow:
        means[1] += 1e4
        covariances[1] *= 1e-6
    covariances = covariances if kind == "full" else covariances * np.eye(d)
    return Mixture(rng.dirichlet(np.full(k, 20)), means, covariances, kind)


def some_weights(n):
    return np.random.default_rng(0).choice([0, 0.5, 1, 3], n)


def passes(device, X, weights=None):
    """On the device and in NumPy."""
    total = len(X) if weights is None else weights.sum()
    there = open_rows(device.put(X), None if weights is None else device.put(weights), Workers())
    assert isinstance(there, DeviceRows)
    return DeviceLikelihood(there, total), Likelihood(open_rows(X, weights, Workers()), total)


def assert_same_moments(ours, theirs, tolerance):
    assert_allclose(ours.log_likelihood, theirs.log_likelihood, rtol=0, atol=tolerance)
    assert_allclose(ours.products, theirs.products, rtol=0, atol=tolerance)


SHAPES = {
    "features": {},
    "diagonal": {"kind": "diag"},
    "whitened": {"k": 2, "d": 16},
    "one diagonal": {"kind": "diag", "k": 1},
    "one column": {"d": 1},
    "offset": {"offset": 1e9},
    "whitened offset": {"k": 2, "d": 16, "offset": 1e9},
    "narrow": {"narrow": True, "k": 6},
    "narrow diagonal": {"kind": "diag", "narrow": True, "k": 6},
}
shapes = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


@shapes
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("small_blocks")
def test_a_pass_and_its_rates_agree_with_numpy(device, shape, weighted):
    mixture = truth(**shape)
    X, weights = mixture.sample(700, rng=0), some_weights(700) if weighted else None
    if weighted:
        X[weights == 0] = np.nan
    ours, theirs = passes(device, X, weights)
    densities, k = Densities.of(mixture._parameters), mixture.n_components
    expected = theirs.moments(densities, (k,), direct=True)
    assert_same_moments(ours.moments(densities, (k,)), expected, 1e-10)
    assert_same_moments(ours.moments(densities, (k,), direct=True), expected, 1e-10)
    rng = np.random.default_rng(0)
    shifts, forms = rng.standard_normal((2, k)), rng.standard_normal(expected.products.shape)
    for direction in (None, forms + forms.mT):
        found, wanted = (each.rates(densities, shifts, direction) for each in (ours, theirs))
        assert_allclose(found.products, wanted.products, rtol=0, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8, bool])
def test_rows_of_any_real_type_are_read_exactly(device, dtype):
    mixture = truth(offset=0.5 if dtype is bool else 20)
    X = mixture.sample(300, rng=0)
    ours, theirs = passes(device, X > 0 if dtype is bool else X.astype(dtype))
    densities = Densities.of(mixture._parameters)
    assert_same_moments(ours.moments(densities, (4,)), theirs.moments(densities, (4,)), 1e-10)


def test_mixtures_share_a_pass(device):
    first, second = truth(narrow=True), truth(offset=1)
    ours, theirs = passes(device, first.sample(300, rng=0))
    stack = Densities.of(Parameters.stack([first._parameters, second._parameters]))
    found, wanted = ours.moments(stack, (2, 4)), theirs.moments(stack, (2, 4), direct=True)
    assert_allclose(found.log_likelihood, wanted.log_likelihood, rtol=1e-12)
    assert_allclose(found.products, wanted.products, rtol=1e-10, atol=1e-10)


@shapes
def test_a_float32_pass_is_within_its_own_error(device, shape):
    mixture = truth(**shape)
    ours, theirs = passes(device, mixture.sample(8000, rng=0))
    densities, k = Densities.of(mixture._parameters), mixture.n_components
    found = ours.moments(densities, (k,), single=True)
    assert found.single
    assert 0 < found.error < 1e-2
    assert_same_moments(found, theirs.moments(densities, (k,), direct=True), found.error)


def test_the_rounding_of_the_parameters_does_not_shift_a_float32_likelihood(one_device):
    mixture = Mixture([0.3, 0.3, 0.4], [[-110.3], [7.7], [95.1]], [1.1, 0.9, 1.3])
    ours, theirs = passes(one_device, mixture.sample(30_000, rng=0))
    densities = Densities.of(mixture._parameters)
    found, wanted = ours.moments(densities, (3,), single=True), theirs.moments(densities, (3,))
    assert found.single
    assert abs(found.log_likelihood - wanted.log_likelihood) < BLUR * found.error / 4


def test_no_sparse_pass_fetches_rows_from_a_device(one_device):
    mixture = truth("diag", k=500)
    densities, both = Densities.of(mixture._parameters), passes(one_device, np.ones((10**5, 3)))
    assert [may_pay(each, densities) for each in both] == [False, True]


def test_a_row_that_overflows_float32_is_passed_in_float64(device):
    X = truth().sample(3000, rng=0)
    X[0] = 1e30
    densities = Densities.of(truth()._parameters)
    ours, theirs = passes(device, X)
    with np.errstate(all="ignore"):
        found = ours.moments(densities, (4,), single=True)
    assert not found.single
    assert_allclose(found.products, theirs.moments(densities, (4,), direct=True).products)


def test_products_in_reduced_precision_are_not_trusted(monkeypatch):
    device = named("torch")
    torch, densities = device.torch, Densities.of(truth()._parameters)
    ours, theirs = passes(device, truth().sample(3000, rng=0))
    expected = theirs.moments(densities, (4,))
    assert ours.moments(densities, (4,), single=True).single
    with torch.autocast("cpu"):
        assert_same_moments(ours.moments(densities, (4,), single=True), expected, 1e-10)

    def ten_bits(x):
        single = x.dtype == torch.float32
        return (x.contiguous().view(torch.int32) & -(2**13)).view(x.dtype) if single else x

    # What TF32 does: the type stays, and the factors lose their last bits.
    monkeypatch.setattr(torch.Tensor, "__matmul__", lambda a, b: ten_bits(a).matmul(ten_bits(b)))
    assert_same_moments(ours.moments(densities, (4,), single=True), expected, 1e-10)


@pytest.mark.usefixtures("small_blocks")
def test_a_pass_waits_for_the_device_once(one_device, transfers):
    ours, _ = passes(one_device, truth().sample(3000, rng=0), some_weights(3000))
    transfers.clear()
    ours.moments(Densities.of(truth()._parameters), (4,))
    assert len(transfers) == 1


@pytest.mark.parametrize(
    "shape", [{"k": 100, "kind": "diag"}, {"k": 8, "d": 12}, {"k": 2, "d": 20}, SHAPES["narrow"]]
)
def test_memory_is_a_few_blocks_whatever_the_rows(one_device, shape, monkeypatch):
    monkeypatch.setattr(devices, "HOST_BYTES", budget := 2**20)
    mixture = truth(**shape)
    ours, _ = passes(one_device, mixture.sample(30_000, rng=0).astype("f4"), some_weights(30_000))
    densities, (k, g, e) = Densities.of(mixture._parameters), mixture._parameters.means.shape
    tracemalloc.start()
    try:
        ours.moments(densities, (k,), single=True)
        ours.rates(densities, np.ones((2, k)), np.ones((k, g, e + 1, e + 1)))
        mixture.uncertainty(ours.rows.X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * budget


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.usefixtures("small_blocks")
def test_the_survey_and_the_samples_are_numpys(device, weighted):
    X = np.c_[truth().sample(6000, rng=0), np.full(6000, 7)].astype(np.float32)
    weights = some_weights(6000) if weighted else None
    if weighted:
        X[weights == 0] = [np.nan, np.inf, 1e30, 0]
    ours, theirs = (
        Dataset(open_rows(rows, weights, Workers()), None, 4, Workers())
        for rows in (device.put(X), X)
    )
    for name in set(vars(ours.survey)) - {"part_weights", "sample_notes"}:
        found, wanted = getattr(ours.survey, name), getattr(theirs.survey, name)
        assert np.allclose(found, wanted, rtol=1e-14, atol=0), name
    assert_array_equal(ours.columns, [0, 1, 2])
    assert_array_equal(ours.subsample(500).X, theirs.subsample(500).X)


def assert_same_fit(ours, theirs):
    assert ours.converged
    assert abs(ours.log_likelihood - theirs.log_likelihood) < 1e-5 * theirs.n_observations


def both_fits(device, X, k, **options):
    with warnings.catch_warnings(action="ignore", category=riemgmm.DegeneracyWarning):
        return [riemgmm.fit(rows, k, rng=0, **options) for rows in (device.put(X), X)]


@pytest.mark.parametrize("kind", FAMILIES)
def test_a_fit_from_one_start_agrees_for_every_type(one_device, kind):
    X = truth(k=3).sample(2700, rng=1)
    assert_same_fit(*both_fits(one_device, X, 3, covariance_type=kind, init=truth(k=3)))


@pytest.mark.parametrize(
    "options",
    [
        {"solver": "trust-regions"},
        {"solver": "em", "reg_covar": 0.1},
        {"fixed": {"means": [0]}},
        {"mean_manifold": Euclidean(3)},
        {"sample_weight": some_weights(2500) * 1e-60},
    ],
    ids=lambda options: next(iter(options)),
)
def test_a_fit_takes_the_options(device, options):
    X = truth().sample(2500, rng=1)
    assert_same_fit(*both_fits(device, X, 4, init=truth(), **options))


@pytest.mark.parametrize("name", ["offset", "narrow", "narrow diagonal", "whitened"])
def test_a_default_fit_agrees_and_leaves_the_rows_alone(device, name):
    mixture = truth(**SHAPES[name])
    X = np.c_[np.ones(4000), mixture.sample(4000, rng=1)]
    put, options = device.put(X), {"covariance_type": mixture.covariance_type, "rng": 0}
    with pytest.warns(riemgmm.DegeneracyWarning, match="constant"):
        ours, theirs = (riemgmm.fit(rows, mixture.n_components, **options) for rows in (put, X))
    assert_same_fit(ours, theirs)
    assert_array_equal(device.get(devices.detached(put)), X)


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.usefixtures("small_blocks")
def test_labels_and_responsibilities_on_the_device_are_a_start(device, soft):
    X = truth().sample(600, rng=1)
    init = truth().responsibilities(X) if soft else 5 * truth().predict(X)
    ours = riemgmm.fit(device.put(X), 4, init=device.put(init), max_iter=0).mixture
    theirs = riemgmm.fit(X, 4, init=init, max_iter=0).mixture
    assert_allclose(ours.covariances, theirs.covariances, atol=1e-10)


def test_a_rare_cluster_is_found_though_few_rows_travel(one_device, transfers, monkeypatch):
    monkeypatch.delattr(Likelihood, "_sweep")  # Passes over samples are on the device too.
    rng = np.random.default_rng(0)
    X = rng.standard_normal((60_000, 2)) + rng.choice([-40, 40], (60_000, 1)) * [1, 0]
    X[rng.choice(60_000, 12, replace=False)] = 0.5 * rng.standard_normal((12, 2))
    weights = riemgmm.fit(one_device.put(X), 3, rng=0).mixture.weights
    assert weights.min() == pytest.approx(12 / 60_000, rel=0.01)
    assert sum(transfers) < X.size / 4


@pytest.mark.usefixtures("small_blocks")
def test_the_worst_rows_are_those_of_least_density(device):
    X, weights = truth().sample(900, rng=0), some_weights(900)
    X[weights.argmax()] = 30  # It stands in for the rows of weight 0.
    table = np.c_[truth().logpdf(X), weights, X][weights > 0]
    for rows, count in product((X, device.put(X)), (20, 1000)):
        found = Reductions.over(open_rows(rows, weights, Workers())).worst(truth()._scorer, count)
        assert_allclose(found, table[table[:, 0].argsort()[:count]], atol=1e-10)


@pytest.mark.parametrize("criterion", ["icl", "held_out"])
def test_select_agrees(one_device, criterion):
    X = truth(k=2, d=2).sample(300, rng=0)
    options = {"covariance_types": "full", "criterion": criterion, "rng": 0}
    ours, theirs = (riemgmm.select(rows, [1, 2], **options) for rows in (one_device.put(X), X))
    for found, wanted in zip(ours.table, theirs.table, strict=True):
        assert found[criterion] == pytest.approx(wanted[criterion], abs=1e-5 * len(X))


@pytest.mark.parametrize("method", ["information", "sandwich", "bootstrap"])
def test_standard_errors_agree(device, method):
    X, weights = truth(k=2, d=2).sample(400, rng=0), some_weights(400)
    result = riemgmm.fit(X, 2, sample_weight=weights, rng=0)
    options = {"method": method, "sample_weight": weights, "n_draws": 3, "rng": 0}
    ours, theirs = (riemgmm.standard_errors(result, rows, **options) for rows in (device.put(X), X))
    assert_allclose(ours.covariances, theirs.covariances, rtol=1e-6)


@shapes
@pytest.mark.usefixtures("small_blocks")
def test_scores_agree_and_stay_on_the_device(device, shape):
    mixture = truth(**shape)
    X = mixture.sample(300, rng=0)
    rows = device.put(X)
    for method in METHODS:
        found, wanted = device.get(getattr(mixture, method)(rows)), getattr(mixture, method)(X)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
        least = 1e-200 if method in ("pdf", "uncertainty") else 1e-10
        assert_allclose(found, wanted, rtol=1e-10, atol=least, err_msg=method)
    assert_array_equal(device.get(devices.detached(rows)), X)


@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("columns", [[2], [2, 0]])
def test_regression_agrees(device, kind, columns):
    X = truth(kind, d=4).sample(100, rng=0)[:, columns].squeeze()
    found = device.get(truth(kind, d=4).regress(columns, device.put(X)))
    assert_allclose(found, truth(kind, d=4).regress(columns, X), atol=1e-10)


def test_distant_rows_empty_components_and_idle_columns_are_scored_as_in_numpy(device):
    means = [[0, 0, 5], [1e-9, 0, 5], [0, 3, 5], [9, 9, 5]]
    mixture = Mixture([0.3, 0.3, 0.4, 0], means, np.ones((4, 3)), "diag")
    X = np.array([[1, 1, 5], [1e9, 0, 5], [-1, 1, 1e50], [9, 9, 5], [-1e99, 0, 5], [1, 1e20, 5]])
    for method in METHODS:
        found = device.get(getattr(mixture, method)(device.put(X)))
        assert_allclose(found, getattr(mixture, method)(X), rtol=1e-10, err_msg=method)
    assert device.get(mixture.responsibilities(device.put(X[:0]))).shape == (0, 4)


@pytest.mark.usefixtures("small_blocks")
def test_distant_rows_are_labelled_on_the_device(device, transfers):
    X = truth().sample(300, rng=0) * np.resize([1, 1e9, 1e60], (300, 1))
    assert_array_equal(device.get(truth().predict(device.put(X))), truth().predict(X))
    assert sum(transfers) == X.shape[1]  # Each column's largest value, for the checks.


def test_the_largest_integer_does_not_wrap_in_the_sample(device):
    X = (1000 * truth(k=3).sample(600, rng=0)).astype(np.int64)
    X[5, 0] = 2**63 - 1
    rows = open_rows(device.put(X), None, Workers())
    held = rows.holding(Dataset(rows, None, 3, Workers()).sample)
    assert device.get(held.X).max() == 2.0**63


def test_nothing_needs_what_cupy_or_cuda_lack(one_device, monkeypatch):
    X, kind = abs(truth().sample(300, rng=0) * 100).astype(np.uint16), type(strict.asarray(0))
    index = kind.__getitem__

    def index_unless_unsigned(array, key):
        gathers = isinstance(key, tuple) and any(isinstance(each, kind) for each in key)
        assert not (gathers and array.dtype == strict.uint16)
        return index(array, key)

    monkeypatch.delattr(kind, "mT")
    monkeypatch.setattr(kind, "__getitem__", index_unless_unsigned)
    rows = one_device.put(X)
    result = riemgmm.fit(rows, 2, rng=0)
    assert_same_fit(result, riemgmm.fit(X, 2, rng=0))
    assert riemgmm.standard_errors(result, rows, method="sandwich").means.min() > 0
    assert result.mixture.regress([0], rows[:, :1]).shape == (300, 2)


def test_options_and_columns_may_be_on_the_device(device):
    X, first, ridge = truth().sample(300, rng=0), np.array([0]), np.array([1e-3, 2e-3, 3e-3])
    ours, theirs = (
        riemgmm.fit(X, 4, init=truth(), reg_covar=put(ridge), fixed={"weights": put(first)})
        for put in (device.put, np.array)
    )
    assert ours.mixture == theirs.mixture
    assert truth().marginal(device.put(first)) == truth().marginal(first)


def test_parameters_and_single_rows_may_be_on_the_device(device):
    mixture, row = truth(), np.array([0.5])
    parameters = map(device.put, (mixture.weights, mixture.means, mixture.covariances))
    assert Mixture(*parameters).conditional([0], device.put(row)) == mixture.conditional([0], row)


def test_a_plot_fetches_its_own_sample(one_device):
    from riemgmm.plot._rows import shown_rows

    X = truth().sample(500, rng=0)
    for weights in (None, some_weights(500)):
        ours, theirs = (shown_rows(truth(), rows, weights, 50) for rows in (one_device.put(X), X))
        assert_array_equal(ours[0], theirs[0])


def with_cell(X, value):
    X = X.copy()
    X[7, 1] = value
    return X


def one_component(weight=1, **family):
    return Mixture([weight], np.zeros((1, 3)), [np.eye(3)], **family)


BACKGROUND = {"background_weight": 0.5, "background_box": [[0, 0, 0], [1, 1, 1]]}
FACTORS = riemgmm.FactorMixture([1], np.zeros((1, 3)), np.ones((1, 3, 1)), np.ones((1, 3)))
REFUSED = {
    "factor analysers": lambda X, put: riemgmm.fit(put(X), 2, covariance_type="factor", rank=1),
    "factor an": lambda X, put: riemgmm.select(put(X), 2, covariance_types="factor", rank=1),
    "factor": lambda X, put: FACTORS.logpdf(put(X)),
    "with degrees_of_freedom": lambda X, put: riemgmm.fit(put(X), 2, degrees_of_freedom=4),
    "with background": lambda X, put: riemgmm.select(put(X), 2, background=True),
    "with errors": lambda X, put: riemgmm.fit(put(X), 2, errors=put(abs(X))),
    "with labels": lambda X, put: riemgmm.fit(put(X), 2, labels=np.zeros(50, int)),
    "labels": lambda X, put: truth().predict(put(X), labels=put(np.zeros(50, int))),
    "used with errors": lambda X, put: truth().denoise(put(X), abs(X)),
    "Student-t": lambda X, put: one_component(degrees_of_freedom=3).logpdf(put(X)),
    "a background": lambda X, put: one_component(0.5, **BACKGROUND).predict(put(X)),
    "likelihood_ratio_test": lambda X, put: riemgmm.likelihood_ratio_test(put(X), 1),
    "missing cells": lambda X, put: riemgmm.fit(put(with_cell(X, np.nan)), 2),
    "NaN": lambda X, put: truth().predict(put(with_cell(X, np.nan))),
    "infinity.*column 1": lambda X, put: riemgmm.fit(put(with_cell(X, np.inf)), 2),
    "beyond.*column 1": lambda X, put: truth().logpdf(put(with_cell(X, -1e200))),
    "real numbers": lambda X, put: riemgmm.fit(put(X + 0j), 2),
    "shape": lambda X, put: riemgmm.fit(put(X[None]), 2),
    "empty": lambda X, put: riemgmm.fit(put(X[:0]), 2),
    "3 columns": lambda X, put: truth().logpdf(put(X[:, :2])),
    "not negative": lambda X, put: riemgmm.fit(put(X), 2, sample_weight=put(X[:, 0])),
    "zero for every row": lambda X, put: riemgmm.fit(put(X), 2, sample_weight=put(np.zeros(50))),
    "needed on the host": lambda X, put: riemgmm.fit(X, 2, errors=put(abs(X))),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_is_not_served_is_refused_by_name(device, message):
    with pytest.raises(ValueError, match=message):
        REFUSED[message](truth().sample(50, rng=0), device.put)


def test_a_device_without_float64_is_refused():
    with pytest.raises(ValueError, match="no float64"):
        riemgmm.fit(named("no_float64").put(np.eye(5, dtype=np.float32)), 1)


def test_weights_may_come_from_a_device_without_float64():
    X, weights = truth().sample(50, rng=0), some_weights(50).astype(np.float32)
    found = riemgmm.fit(X, 1, sample_weight=named("no_float64").put(weights))
    assert found.mixture == riemgmm.fit(X, 1, sample_weight=weights).mixture


def test_a_missing_extra_is_named(one_device, monkeypatch):
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    with pytest.raises(ImportError, match="extra 'gpu'"):
        truth().logpdf(one_device.put(np.eye(3)))


@pytest.mark.parametrize("library", ["strict", "torch"])
def test_rows_in_host_memory_take_numpys_path_with_every_option(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "array_api_compat", None)
    X = with_cell(truth().sample(200, rng=0), np.nan)
    is_strict = library == "strict"
    rows = strict.asarray(X) if is_strict else named("torch").torch.tensor(X, requires_grad=True)
    options = {"covariance_type": "factor", "rank": 1, "max_iter": 0, "rng": 0}
    mixture = riemgmm.fit(rows, 1, **options).mixture
    assert mixture == riemgmm.fit(X, 1, **options).mixture
    assert np.shares_memory(open_rows(rows, None, Workers()).X, devices.detached(rows))
    for method in METHODS:
        found = getattr(mixture, method)(rows)
        assert type(found) is type(rows)
        assert_allclose(np.asarray(found), getattr(mixture, method)(X), rtol=1e-14)


def test_tensors_that_numpy_has_no_type_for_are_served_and_sparse_ones_refused():
    torch = named("torch").torch
    rows = torch.tensor(truth().sample(200, rng=0)).bfloat16().T.contiguous().T
    options = {"init": truth(), "sample_weight": torch.ones(200).bfloat16()}
    assert_same_fit(*(riemgmm.fit(X, 4, **options) for X in (rows, rows.double().numpy())))
    with pytest.raises(ValueError, match="to_dense"):
        riemgmm.fit(torch.eye(5).to_sparse(), 1)


def test_importing_loads_no_array_library():
    code = "import sys, riemgmm; assert not {'array_api_compat', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
