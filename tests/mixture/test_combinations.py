"""Walk the table in the manual: each "yes" works, and each "no" is refused by name."""

from pathlib import Path

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose

from riemgmm import Mixture, fit, likelihood_ratio_test, select, standard_errors
from riemgmm.manifolds import Euclidean
from riemgmm.mixture._covariance import FAMILIES
from tests.mixture.obvious import random_mixture, with_gaps

PAGE = Path(__file__).parents[2] / "docs" / "messy-rows.md"
N, RNG = 240, np.random.default_rng(0)
TRUTH = random_mixture(2, 2, seed=3, spread=5)
X, COMPONENTS = TRUTH.sample(N, 0, return_labels=True)
X[::8] += 3 * RNG.normal(size=(N // 8, 2))
OPTIONS = {
    "degrees_of_freedom": "fit",
    "background": [[-30, -30], [30, 30]],
    "errors": RNG.uniform(0.1, 0.5, X.shape),
    "labels": np.where(np.arange(N) % 7 == 1, COMPONENTS, -1),
}


def cells():
    lines = PAGE.read_text("utf-8").partition("## What combines")[2].splitlines()
    header, _, *rows = (
        [c.strip(" `") for c in line.split("|")[1:-1]] for line in lines if "|" in line
    )
    return [
        (row[0], name, cell)
        for row in rows
        for name, cell in zip(header[1:], row[1:], strict=True)
        if cell
    ]


def notes(options):
    return {name: options[name] for name in ("errors", "labels") if name in options}


def with_notes(options, change):
    return options | {name: change(values) for name, values in notes(options).items()}


def fitted(rows, options, **more):
    """A fit that has converged to what it reports, and that the options have changed."""
    result = fit(rows, 2, rng=0, tol=1e-9, **options, **more)
    mixture, rows = result.mixture, np.asarray(rows)
    scores = mixture.logpdf(rows, **notes(options))
    assert result.converged
    assert result.log_likelihood == pytest.approx((scores * more.get("sample_weight", 1)).sum())
    assert result.history[-1].cost == pytest.approx(-result.log_likelihood / result.n_observations)
    assert np.isfinite(mixture.degrees_of_freedom).all() == ("degrees_of_freedom" in options)
    assert (mixture.background_weight > 0) == ("background" in options)
    return result


def assert_same(a, b):
    assert a.log_likelihood == pytest.approx(b.log_likelihood, abs=1e-4)


def weights(options, folder):
    counts = np.arange(N) % 3
    repeated = with_notes(options, lambda values: values.repeat(counts, 0))
    assert_same(fitted(X, options, sample_weight=counts), fitted(X.repeat(counts, 0), repeated))


def families(options, folder):
    for name in FAMILIES:
        found = fitted(X, options, covariance_type=name, init=TRUTH).mixture
        rebuilt = Mixture([0.5, 0.5], found.means, found.covariances, name)  # It checks the type.
        assert rebuilt.covariance_type == found.covariance_type


def holding(name):
    def run(options, folder):
        mixture = fitted(X, options, init=TRUTH, fixed=[name]).mixture
        assert (getattr(mixture, name) == getattr(TRUTH, name)).all()

    return run


def selecting(options, folder):
    for criterion in "bic", "held_out":
        found = select(
            X, [1, 2], covariance_types=["EEE", "VVV"], criterion=criterion, rng=0, **options
        )
        assert found.best.mixture.n_components == 2
    assert found.table[-1]["log_likelihood"] == pytest.approx(
        fitted(X, options).log_likelihood, abs=1e-2
    )


def errors_of_estimates(options, folder):
    result = fitted(X, options)
    direct, sandwich, drawn = (
        standard_errors(result, X, method=method, n_draws=40, rng=0, **notes(options)).means
        for method in ("information", "sandwich", "bootstrap")
    )
    assert_allclose([direct, sandwich], [drawn, drawn], rtol=0.4)


def memory_maps(options, folder):
    def mapped(values):
        np.save(path := folder / f"{len(list(folder.iterdir()))}.npy", values)
        return np.load(path, mmap_mode="r")

    assert_same(fitted(mapped(X), with_notes(options, mapped)), fitted(X, options))


def dask(options, folder):
    lazy, rows = (
        with_notes(options, lambda values: da.from_array(values, 170)),
        da.from_array(X, (100, 1)),
    )
    result = fitted(rows, lazy)
    assert_same(result, fitted(X, options))
    shares = result.mixture.responsibilities(rows, **notes(lazy))
    assert_allclose(shares.compute(), result.mixture.responsibilities(X, **notes(options)))


PARTNERS = {
    **{
        name: lambda options, _, name=name: fitted(X, options | {name: OPTIONS[name]})
        for name in OPTIONS
    },
    "sample_weight": weights,
    "missing cells": lambda options, _: fitted(np.c_[X[:, 0], with_gaps(X[:, 1], 0.2)], options),
    "the fourteen families": families,
    "factor analysers": lambda options, _: fitted(X, options, covariance_type="factor", rank=1),
    "fixed means": holding("means"),
    "fixed weights": holding("weights"),
    "mean_manifold": lambda options, _: assert_same(
        fitted(X, options, mean_manifold=Euclidean(2)), fitted(X, options)
    ),
    "select": selecting,
    "standard_errors": errors_of_estimates,
    "likelihood_ratio_test": lambda options, _: likelihood_ratio_test(X, 1, **options),
    "memory maps": memory_maps,
    "Dask": dask,
}


@pytest.mark.filterwarnings("ignore:Some standard errors are NaN")
@pytest.mark.parametrize(("partner", "name", "cell"), cells())
def test_a_cell_of_the_table(partner, name, cell, tmp_path):
    if cell == "yes":
        PARTNERS[partner]({name: OPTIONS[name]}, tmp_path)
    else:
        with pytest.raises((ValueError, TypeError), match=name):
            PARTNERS[partner]({name: OPTIONS[name]}, tmp_path)
