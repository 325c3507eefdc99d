"""mclust's fourteen covariance families."""

import json

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine

from riemgmm import Mixture, fit
from riemgmm.mixture._covariance import FAMILIES
from riemgmm.mixture._job import open_job
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._local.stepper import SOLVERS
from riemgmm.mixture._options import Options
from riemgmm.optimize import check_gradient, check_hessian
from tests.mixture import obvious

# mclust 6.0 from the true labels, run to 1e-12: the log-likelihood and the count, on iris and wine.
MCLUST = {
    "EII": (-401.802, 15, -11496.284, 42),
    "VII": (-384.314, 17, -11183.517, 44),
    "EEI": (-361.426, 18, -3422.790, 54),
    "VEI": (-339.469, 20, -3387.248, 56),
    "EVI": (-340.086, 24, -3309.979, 78),
    "VVI": (-306.860, 26, -3294.262, 80),
    "EEE": (-256.354, 24, -3171.229, 132),
    "VEE": (-237.560, 26, -3134.053, 134),
    "EVE": (-234.140, 30, -3040.565, 156),
    "VVE": (-215.241, 32, -3014.814, 158),
    "EEV": (-214.850, 36, -2920.346, 288),
    "VEV": (-186.073, 38, -2865.226, 290),
    "EVV": (-205.536, 42, -2843.225, 312),
    "VVV": (-180.185, 44, -2781.244, 314),
}
every_family = pytest.mark.parametrize("name", MCLUST)
X, LABELS = obvious.random_mixture(3, 3, spread=2.5).sample(400, rng=0, return_labels=True)


def assert_obeys(name, covariances):
    volume, shape, orientation = name
    values = np.linalg.eigvalsh(covariances)
    volumes = values.prod(1, keepdims=True) ** (1 / values.shape[1])
    if volume == "E":
        assert_allclose(volumes, volumes[0, 0], rtol=1e-8)
    if shape != "V":
        assert_allclose(values / volumes / (1 if shape == "I" else (values / volumes)[0]), 1, 1e-7)
    if orientation == "I":
        assert not (covariances * (1 - np.eye(values.shape[1]))).any()
    if orientation != "V":
        scaled = covariances / volumes[..., None]
        assert_allclose(scaled @ scaled[0], scaled[0] @ scaled, atol=1e-9 * abs(scaled).max() ** 2)
        if shape == "E":
            assert_allclose(scaled - scaled[0], 0, atol=1e-9 * abs(scaled).max())


@every_family
@pytest.mark.parametrize("which", [0, 1], ids=["iris", "wine"])
def test_mclusts_optimum_is_reached_or_beaten(name, which):
    rows, labels = [load_iris, load_wine][which](return_X_y=True)
    reference, count = MCLUST[name][2 * which :][:2]
    result = fit(rows, 3, covariance_type=name, init=labels)
    assert result.converged
    assert result.n_parameters == count
    assert result.log_likelihood > reference - 1e-3
    assert_obeys(name, result.mixture.covariances)


@every_family
def test_every_solver_reaches_one_optimum_with_weights_and_gaps(name):
    rows, weights = obvious.with_gaps(X, 0.1), 1 + np.arange(400) % 3
    options = {"covariance_type": name, "sample_weight": weights}
    near = fit(rows, 3, covariance_type=name, init=LABELS).mixture
    options |= {"init": near, "tol": 1e-9}
    results = [fit(rows, 3, solver=solver, **options) for solver in SOLVERS]
    for result in results:
        assert result.converged
        assert_obeys(name, result.mixture.covariances)
        assert result.log_likelihood == pytest.approx(results[0].log_likelihood, abs=1e-4)
    assert results[0].log_likelihood == pytest.approx(
        weights @ obvious.logpdf(results[0].mixture, rows)
    )


@every_family
@pytest.mark.parametrize("seed", range(2))
def test_the_gradient_and_hessian_pass_their_checks(name, seed):
    start = obvious.random_mixture(3, 3, seed=2 * seed, spread=1)
    with open_job(X, 3, FAMILIES[name], Options(init=start)) as job:
        search = job.search(FAMILIES[name], 3)
        objective = MixtureObjective(search.exact)
        point = objective.point(search.model.conform(job.mixture_start(search.model)))
        assert check_gradient(objective, point, rng=seed).failures == ()
        assert check_hessian(objective, point, rng=seed).failures == ()


@every_family
def test_fixed_means_and_weights_stay(name):
    start = fit(X, 3, init=LABELS).mixture
    result = fit(X, 3, covariance_type=name, init=start, fixed={"means": [0, 2], "weights": [1]})
    assert result.converged
    assert (result.mixture.means[[0, 2]] == start.means[[0, 2]]).all()
    assert result.mixture.weights[1] == start.weights[1]
    assert_obeys(name, result.mixture.covariances)


@every_family
def test_memory_maps_and_dask_give_the_same_fit_and_it_saves(name, tmp_path):
    np.save(tmp_path / "rows.npy", X)
    sources = X, np.load(tmp_path / "rows.npy", mmap_mode="r"), da.from_array(X, chunks=250)
    first, *others = (fit(rows, 3, covariance_type=name, rng=0).mixture for rows in sources)
    assert_obeys(name, first.covariances)
    for other in others:
        obvious.assert_same_mixture(first, other, 1e-5)
    first.save(tmp_path / "model.json")
    assert Mixture.load(tmp_path / "model.json") == first
    version = json.loads((tmp_path / "model.json").read_text())["version"]
    assert version == (1 if name in ("VVV", "EEE", "VVI", "VII") else 2)
    assert Mixture(first.weights, first.means, first.covariances, name) == first


@every_family
@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
def test_a_type_is_claimed_only_while_it_holds(name):
    mixture = fit(np.c_[X, np.ones(400)], 3, covariance_type=name, init=LABELS).mixture
    for each in mixture, mixture.marginal([0, 2]), mixture.conditional([1], [0.5]):
        assert_obeys(each._kind.letters, each.covariances)


@every_family
@pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
@pytest.mark.parametrize("kind", ["flag", "dependent", "stray", "wide", "units", "one column"])
def test_awkward_rows_give_a_converged_fit_of_the_type(name, kind):
    rows = {
        "flag": np.c_[X, LABELS == 0],
        "dependent": np.c_[X, X.sum(1)],
        "stray": np.r_[X, [[300, 0, 0]]],
        "wide": np.random.default_rng(0).normal(size=(12, 10)),
        "units": X * [1e-3, 1, 1e3],
        "one column": X[:, :1],
    }[kind]
    result = fit(rows, 3, covariance_type=name, rng=0)
    assert result.converged
    Mixture(result.mixture.weights, result.mixture.means, result.mixture.covariances, name)


@pytest.mark.parametrize("name", [name for name in MCLUST if name != "VVV"])
def test_covariances_of_another_type_are_refused(name):
    other = obvious.random_mixture(3, 3)
    with pytest.raises(ValueError, match="not of type"):
        Mixture(other.weights, other.means, other.covariances, name)


def test_a_partly_shared_covariance_cannot_be_fixed():
    with pytest.raises(ValueError, match="cannot hold covariances of type 'VEV'"):
        fit(X, 3, covariance_type="VEV", init=obvious.random_mixture(3, 3), fixed="covariances")


def test_uncertainty_and_entropy_follow_the_responsibilities():
    mixture, rows = obvious.random_mixture(3, 3, spread=1), obvious.with_gaps(X, 0.1)
    shares = obvious.responsibilities(mixture, rows)
    assert_allclose(mixture.uncertainty(rows), 1 - shares.max(1), atol=1e-12)
    assert_allclose(mixture.label_entropy(rows), -(shares * np.log(shares)).sum(1), atol=1e-12)
