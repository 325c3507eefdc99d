import numpy as np
import pandas as pd
import pytest

from riemgmm import DegeneracyWarning, FactorMixture, Mixture, fit, select
from tests.mixture import obvious
from tests.mixture.obvious import faithful, random_mixture


@pytest.mark.parametrize("seed", range(2))
def test_faithful_gets_three_tied_components_as_in_mclust(seed):
    selection = select(faithful(), rng=seed)
    best, table = selection.best, pd.DataFrame(selection.table)
    assert (best.mixture.n_components, best.mixture.covariance_type) == (3, "tied")
    assert best.converged
    assert best.bic == pytest.approx(2314.30, abs=0.02)
    assert table.groupby("k").size().tolist() == [3] + [14] * 8
    assert table.converged.all()
    assert not table.screened.any()
    assert not selection.is_at_end
    assert "k=4, EEE: +5.8" in repr(selection)
    assert selection.mixture(1, "VEV") == selection.mixtures[2]
    for row, mixture in zip(selection.table, selection.mixtures, strict=True):
        assert mixture.logpdf(faithful()).sum() == pytest.approx(row["log_likelihood"])
    assert table[table.chosen].bic.item() == pytest.approx(best.bic)
    shares = obvious.responsibilities(best.mixture, faithful().to_numpy())
    assert table[table.chosen].icl.item() == pytest.approx(
        best.bic - 2 * np.log(shares.max(1)).sum()
    )


def test_spikes_on_rounded_values_do_not_win():
    X = np.random.default_rng(0).normal(0, 2, (500, 1)).round()
    assert select(X, range(1, 13), rng=0).best.mixture.n_components == 1


@pytest.mark.parametrize("criterion", ["bic", "aic", "icl", "held_out"])
def test_each_criterion_picks_its_own_best_with_weights_and_gaps(criterion):
    truth = random_mixture(3, 2, spread=8)
    X = obvious.with_gaps(truth.sample(300, rng=0), 0.05)
    weights = 1 + (np.arange(300) % 10 == 0)
    options = {"criterion": criterion, "sample_weight": weights, "rng": 0}
    selection = select(X, [1, 2, 3], covariance_types="full", **options)
    values = [row[criterion] for row in selection.table]
    assert selection.best.mixture.n_components == 3
    assert values[2] == (max if criterion == "held_out" else min)(values)


def test_held_out_likelihood_does_not_reward_extra_components():
    X = np.random.default_rng(0).normal(size=(200, 3))
    table = select(X, [1, 5], covariance_types="full", criterion="held_out", rng=0).table
    assert table[1]["log_likelihood"] > table[0]["log_likelihood"] > table[0]["held_out"]
    assert table[0]["chosen"]


def test_components_are_added_to_a_held_one():
    X = Mixture([0.5, 0.3, 0.2], [0, 8, -9], [1, 1, 2]).sample(600, rng=0)
    known = Mixture([1], [0], [1])
    best = select(X, range(1, 6), init=known, fixed=["means", "covariances"], rng=0).best
    assert best.mixture.n_components == 3
    assert (best.mixture.means[0].item(), best.mixture.covariances[0].item()) == (0, 1)
    assert best.n_parameters == 6


def test_the_winner_is_as_good_as_its_own_fit():
    X = random_mixture(4, 3, "diag", spread=1.5).sample(6000, rng=0)
    best = (selection := select(X, range(3, 6), rng=0)).best
    k, kind = best.mixture.n_components, best.mixture.covariance_type
    assert (k, kind) == (4, "diag")
    assert 0 < sum(row["screened"] for row in selection.table) < len(selection.table)
    assert best.bic == pytest.approx(fit(X, k, covariance_type=kind, rng=0).bic, abs=0.05)


def test_a_dependent_column_does_not_disqualify_full_covariances():
    X = random_mixture(3, 2, spread=8).sample(600, rng=0)
    with pytest.warns(DegeneracyWarning, match="columns 0, 1, 2"):
        assert select(np.c_[X, X.sum(1)], range(1, 6), rng=0).best.mixture.n_components == 3


def test_a_callback_stops_the_whole_search():
    calls = iter(range(3))
    selection = select(faithful(), rng=0, callback=lambda state: next(calls, None) is None)
    assert len(selection.table) < 36
    assert not selection.best.converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "mdl"}, "'bic'"),
        ({"ks": []}, "empty"),
        ({"ks": [0, 1]}, "at least 1"),
        ({"covariance_types": []}, "empty"),
        ({"init": np.zeros(272)}, "labels"),
    ],
)
def test_bad_options_are_refused_by_name(options, message):
    with pytest.raises(ValueError, match=message):
        select(faithful(), **options)


def test_one_column_has_two_models_and_a_winner_at_the_end_is_pointed_out():
    selection = select(
        Mixture([0.3, 0.3, 0.4], [0, 8, 16], [1, 1, 1]).sample(300, rng=0), [1, 2, 3], rng=0
    )
    assert [row["model"] for row in selection.table] == ["VVV", "EEE", "VVV", "EEE", "VVV"]
    assert selection.is_at_end
    assert "end of the range" in repr(selection)
    with pytest.raises(ValueError, match="no EII mixture with k=4"):
        selection.mixture(4, "EII")


def test_each_row_of_the_table_is_about_as_good_as_its_own_fit():
    X = obvious.iris()
    for row in select(X, [2, 3], rng=0).table:
        own = fit(X, row["k"], covariance_type=row["covariance_type"], rng=0)
        assert row["bic"] < own.bic + 0.5


def test_factor_analysers_are_chosen_by_k_and_rank():
    rng = np.random.default_rng(0)
    truth = FactorMixture(
        [0.5, 0.5], 4 * rng.normal(size=(2, 8)), rng.normal(size=(2, 8, 2)), np.ones((2, 8))
    )
    selection = select(
        truth.sample(800, rng=0), [1, 2], covariance_types="factor", rank=[1, 2, 3], rng=0
    )
    assert (selection.best.mixture.n_components, selection.best.mixture.rank) == (2, 2)
    assert selection.ranking[0]["bic"] == pytest.approx(selection.best.bic)
    assert selection.best.summary().to_frame().parameter.eq("loading 1").sum() == 16
    with pytest.raises(ValueError, match="'factor' alone"):
        select(faithful(), covariance_types=["factor", "full"], rank=1)
