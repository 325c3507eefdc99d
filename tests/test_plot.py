import io
import subprocess
import sys
from types import SimpleNamespace

import dask.array as da
import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import riemgmm
from riemgmm import Mixture, plot, study
from riemgmm.manifolds import Euclidean, Sphere
from riemgmm.optimize import Problem, check_gradient, minimize

A = np.diag([1.0, 2, 3])
RAYLEIGH = Problem(Sphere(3), lambda x: x @ A @ x, lambda x: 2 * A @ x)


@pytest.fixture(autouse=True)
def leaves_matplotlib_as_it_was(monkeypatch):
    for owner in (plt, Figure):
        monkeypatch.setattr(owner, "show", lambda *_: pytest.fail("show was called"))
    before = dict(matplotlib.rcParams)
    yield
    plt.close("all")
    assert dict(matplotlib.rcParams) == before


@pytest.fixture
def ax():
    return Figure(figsize=(4, 3), dpi=40).add_subplot()


def render(ax):
    ax.figure.savefig(io.BytesIO(), format="raw")


def clusters(d, n=200, names=None):
    m = study.separated_mixture(3, d, separation=2, eccentricity=3 if d > 1 else 1, rng=0)
    return Mixture(m.weights, m.means, m.covariances, column_names=names), m.sample(n, rng=0)


def points(ax):
    return np.vstack([collection.get_offsets() for collection in ax.collections])


def same_rows(a, b):
    return sorted(map(tuple, a)) == sorted(map(tuple, b))


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, riemgmm, riemgmm.study; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "riemgmm.study" in loaded
    assert not {"matplotlib", "scipy.optimize", "scipy.stats", "scipy.linalg"} & set(loaded)


@pytest.mark.parametrize("units", [[1, 1], [1e-6, 1e9]])
def test_ellipses_are_two_standard_deviations_out_and_in_view(ax, units):
    m, _ = clusters(2)
    m = Mixture(m.weights, m.means * units, m.covariances * np.outer(units, units))
    assert plot.mixture(m, ax=ax) is ax
    assert not plt.get_fignums()
    angles = np.linspace(0, 2 * np.pi, 20)
    for patch, mean, covariance in zip(ax.patches, m.means, m.covariances, strict=True):
        outline = (patch.get_transform() - ax.transData).transform(
            np.c_[np.cos(angles), np.sin(angles)]
        )
        z = np.linalg.solve(np.linalg.cholesky(covariance), (outline - mean).T)
        np.testing.assert_allclose(np.linalg.norm(z, axis=0), 2)
        assert all(ax.viewLim.contains(*point) for point in outline)


def test_rows_take_their_components_colour(ax):
    m, X = clusters(2)
    result = riemgmm.fit(X, 3, init=m)
    plot.mixture(result, X, ax)
    for j, (dots, patch) in enumerate(zip(ax.collections, ax.patches, strict=True)):
        np.testing.assert_array_equal(dots.get_offsets(), X[result.mixture.predict(X) == j])
        np.testing.assert_array_equal(dots.get_facecolor()[0, :3], patch.get_edgecolor()[:3])


def test_a_dead_component_is_dotted(ax):
    plot.mixture(Mixture([1, 0], np.eye(2), [np.eye(2)] * 2), ax=ax)
    assert [patch.get_linestyle() for patch in ax.patches] == ["-", ":"]


def test_one_column_gives_the_density_over_a_histogram():
    m, X = clusters(1)
    ax = plot.mixture(m, X[:, 0])
    *shares, total = (line.get_data() for line in ax.lines)
    np.testing.assert_allclose(total[1], m.pdf(total[0]))
    np.testing.assert_allclose([np.trapezoid(y, x) for x, y in shares], m.weights, rtol=1e-3)
    assert sum(bar.get_width() * bar.get_height() for bar in ax.patches) == pytest.approx(1)


def test_whole_numbers_get_a_bin_each(ax):
    plot.mixture(Mixture([1], [1], [1]), [0, 1, 1, 2], ax)
    assert [bar.get_center()[0] for bar in ax.patches] == [0, 1, 2]


def test_a_spike_is_drawn_but_does_not_set_the_scale(ax):
    spiked = Mixture([0.99, 0.01], [0, 0.123], [1, 1e-16])
    plot.mixture(spiked, spiked.sample(500, rng=0), ax)
    assert ax.lines[-1].get_ydata().max() > 1e5
    assert ax.get_ylim()[1] < 2


def test_a_grid_shows_each_pair_on_common_limits():
    m, X = clusters(3)
    given = Figure().subplots(3, 3)
    grid = plot.mixture(m, X, given)
    assert (grid == given).all()
    for i, j in [(1, 0), (2, 0), (2, 1)]:
        assert same_rows(points(grid[i, j]), X[:, [j, i]])
        assert grid[i, j].get_xlim() == grid[j, j].get_xlim()
        assert grid[i, j].get_ylim() == grid[i, i].get_xlim()
        assert not grid[j, i].axison


def test_one_axes_is_divided_for_a_grid(ax):
    grid = plot.mixture(*clusters(3), ax)
    assert list(grid.flat) == ax.child_axes
    render(ax)


def test_of_many_columns_the_most_telling_are_shown():
    means = np.zeros((2, 40))
    means[1, [3, 10, 11, 25, 39]] = 5
    m = Mixture([0.5, 0.5], means, [np.diag(1 + 1e6 * (means[1] == 0))] * 2, "diag")
    grid = plot.mixture(m)
    assert [ax.get_xlabel() for ax in grid[-1]] == [f"column {i}" for i in (3, 10, 11, 25, 39)]


def test_a_frame_is_matched_by_name_and_names_stay_plain_text(ax):
    names = [r"cost in $ or \$ ^_ $", r"$\nonsense{$"]
    m, X = clusters(2, names=names)
    plot.mixture(m, pd.DataFrame(X, columns=names)[names[::-1]], ax)
    assert [ax.get_xlabel(), ax.get_ylabel()] == names
    assert same_rows(points(ax), X)
    render(ax)


def test_a_frame_names_the_columns_of_an_unnamed_mixture(ax):
    m, X = clusters(3)
    plot.mixture(m, pd.DataFrame(X, columns=list("abc")), ax, columns=["c", "a"])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("c", "a")
    assert same_rows(points(ax), X[:, [2, 0]])


def test_a_row_with_nan_appears_where_its_cells_are_present():
    m, X = clusters(3)
    X[:50, 1], X[:, 2], X[0] = np.nan, np.nan, np.nan
    before = X.copy()
    grid = plot.mixture(m, X)
    assert same_rows(points(grid[1, 0]), X[50:, :2])
    assert not grid[2, 0].collections
    np.testing.assert_array_equal(X, before)


def test_many_rows_are_sampled_fairly_whatever_holds_them():
    m, X = clusters(2, 20_000)
    X = X[np.argsort(X[:, 0])]
    local, lazy = (points(plot.mixture(m, x, max_rows=1000)) for x in (X, da.from_array(X, 3000)))
    assert len(local) == 1000
    assert np.mean(local[:, 0] < np.median(X[:, 0])) == pytest.approx(0.5, abs=0.05)
    np.testing.assert_array_equal(local, lazy)


def test_convergence_draws_each_history(ax):
    runs = [minimize(RAYLEIGH, Sphere(3).random_point(seed)) for seed in range(3)]
    plot.convergence({r"$\one{$": runs[0], "rest": runs[1:]}, ax, x="evaluations")
    for line, run in zip(ax.lines, runs, strict=True):
        expected = [(at.evaluations, at.gradient_norm) for at in run.history]
        np.testing.assert_array_equal(line.get_xydata(), expected)
    assert ax.lines[0].get_color() != ax.lines[1].get_color() == ax.lines[2].get_color()
    assert (legend(ax), ax.get_yscale()) == ([r"$\one{$", "rest"], "log")
    render(ax)


def test_convergence_of_a_fit_by_cost_and_gap():
    result = riemgmm.fit(clusters(2)[1], 3, init=study.random_start(3, 2, 0))
    costs = np.array([at.cost for at in result.history])
    by_cost, by_gap = (plot.convergence(result, y=y) for y in ("cost", "gap"))
    np.testing.assert_array_equal(by_cost.lines[0].get_ydata(), costs)
    np.testing.assert_array_equal(by_gap.lines[0].get_ydata()[:5], costs[:5] - costs[-1])
    assert by_cost.get_legend() is None


def test_a_run_that_starts_at_its_optimum_can_be_drawn(ax):
    plot.convergence(minimize(RAYLEIGH, [1, 0, 0]), ax)
    assert len(ax.lines) == 1
    render(ax)


def test_slope_check_shows_the_error_and_the_verdict(ax):
    report = check_gradient(Problem(Sphere(3), RAYLEIGH.cost, lambda x: A @ x))
    error, _, ideal = plot.slope_check(report, ax).lines
    np.testing.assert_array_equal(error.get_xydata(), np.c_[report.steps, report.errors])
    assert np.diff(np.log(ideal.get_xydata()[-2:]), axis=0)[0] @ [2, -1] == pytest.approx(0)
    assert ax.get_title() == "gradient check failed"
    assert "fitted slope 1.000" in legend(ax)


def test_slope_check_of_an_exact_model(ax):
    plot.slope_check(check_gradient(Problem(Euclidean(2), lambda x: 1.0, np.zeros_like)), ax)
    assert ax.get_title() == "gradient check passed"
    render(ax)


def test_error_histogram_counts_each_set_in_common_bins(ax):
    plot.error_histogram({"a": [0.1, 0.2, 1], "b": [0.7]}, ax, bins=2)
    assert [bars.datavalues.tolist() for bars in ax.containers] == [[2, 1], [0, 1]]
    assert legend(ax) == ["a", "b"]
    assert plot.error_histogram([0, 0]).containers[0].datavalues[0] == 2


@pytest.mark.parametrize(("criterion", "better"), [("bic", "lower"), ("held_out", "higher")])
def test_selection_has_a_line_for_each_type(ax, criterion, better):
    table = [
        {"k": k, "covariance_type": kind, criterion: k + shift, "sound": k < 3, "chosen": not shift}
        for kind, k, shift in [("tied", 2, 0), ("tied", 1, 5), ("full", 3, 1), ("full", 1, 9)]
    ]
    plot.selection(SimpleNamespace(criterion=criterion, table=table), ax)
    assert {line.get_label(): line.get_xydata().tolist() for line in ax.lines} == {
        "tied": [[1, 6], [2, 2]],
        "full": [[1, 10], [3, 4]],
        "not sound": [[3, 4]],
        "chosen": [[2, 2]],
    }
    assert better in ax.get_ylabel()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: plot.mixture(np.eye(2)), "must be a Mixture"),
        (lambda: plot.mixture(clusters(2)[0], clusters(3)[1]), "3 columns, but the mixture has 2"),
        (lambda: plot.mixture(*clusters(2), columns=[0, 2]), "no column 2"),
        (lambda: plot.mixture(*clusters(2), max_rows=0), "max_rows"),
        (lambda: plot.mixture(*clusters(2), Figure()), "one matplotlib Axes"),
        (lambda: plot.mixture(*clusters(3), Figure().subplots(2, 2)), "3 × 3"),
        (lambda: plot.convergence([1.0, 0.5]), "results of minimize or fit"),
        (lambda: plot.convergence({}), "nothing to draw"),
        (lambda: plot.convergence([], y="loss"), "y must be one of"),
        (lambda: plot.slope_check(RAYLEIGH), "check_gradient"),
        (lambda: plot.error_histogram([0.1, np.nan]), "finite"),
        (lambda: plot.selection([]), "riemgmm.select"),
    ],
)
def test_bad_input_is_refused(draw, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw()


def test_a_legend_shows_every_label_as_it_is_written(ax):
    labels = ["_first", r"$\nonsense{$", "from $1 to $2"]
    run = minimize(RAYLEIGH, Sphere(3).random_point(0))
    ax.plot([1, 2], label="earlier")
    plot.convergence(dict.fromkeys(labels, run), ax)
    shown = [text.get_text() for text in ax.get_legend().get_texts()]
    assert sorted(shown) == sorted(["earlier", *labels])
    render(ax)


def test_the_legend_gives_the_weights_where_it_stays_readable():
    m = Mixture([0.75, 0.25], np.eye(2, 3), [1, 1], "spherical")
    for columns in (0, [0, 1]):
        assert legend(plot.mixture(m, columns=columns)) == ["0: 75.0%", "1: 25.0%"]
    (only,) = [ax for ax in plot.mixture(m, contours=0.9).flat if ax.get_legend()]
    assert legend(only) == ["0: 75.0%", "1: 25.0%", "90% of the mass"]
    assert plot.mixture(m, columns=[0, 1], contours=True, legend=False).get_legend() is None
    many = Mixture(np.full(16, 1 / 16), np.arange(16), np.ones(16))
    assert plot.mixture(many).get_legend() is None
    assert len(legend(plot.mixture(many, legend=True))) == 16


@pytest.mark.parametrize("units", [[1, 1], [1e-6, 1e9]])
def test_contours_enclose_their_shares_even_of_narrow_components(ax, units):
    means = np.array([[0, 0], [1, 1], [-1, 0]])
    shapes = np.array([np.eye(2), [[1, 0.9999], [0.9999, 1]], 1e-10 * np.eye(2)])
    m = Mixture([0.7, 0.15, 0.15], means * units, shapes * np.outer(units, units))
    plot.mixture(m, ax=ax, contours=True)
    heights = m.logpdf(m.sample(50_000, rng=0))
    for line, share in zip(ax.lines[1:], [0.5, 0.8, 0.95], strict=True):
        outline = line.get_xydata()[~np.isnan(line.get_xdata())]
        level = np.median(along := m.logpdf(outline))
        assert np.mean(heights > level) == pytest.approx(share, abs=0.01)
        assert np.quantile(abs(along - level), 0.99) < 0.05


def test_contours_ring_a_distant_speck(ax):
    m = Mixture([0.5, 0.5, 0], [[0, 0], [50, 0], [9, 9]], [1, 1e-10, 1], "spherical")
    plot.mixture(m, ax=ax, contours=0.25)
    outline = ax.lines[-1].get_xydata()[~np.isnan(ax.lines[-1].get_xdata())] - [50, 0]
    np.testing.assert_allclose(np.hypot(*outline.T), 1e-5 * np.sqrt(2 * np.log(2)), rtol=0.01)
    assert np.ptp(np.arctan2(*outline.T)) > 6


def test_weights_draw_as_repeated_rows_do():
    m, X = clusters(3, 60)
    counts = np.arange(60) % 4
    X[0] = 1e6
    grids = plot.mixture(m, X, sample_weight=counts), plot.mixture(m, X.repeat(counts, 0))
    assert same_rows(points(grids[0][1, 0]), X[counts > 0, :2])
    for a, b in zip(*(grid[1, 0].collections for grid in grids), strict=True):
        np.testing.assert_allclose(a.get_sizes(), b.get_sizes())
    np.testing.assert_allclose(*(grid[0, 0].containers[0].datavalues for grid in grids))


def test_many_weighted_rows_are_sampled_by_weight():
    m, X = Mixture([1], [1], [1]), np.repeat([0.0, 1, 2, 9], [3000, 3000, 1, 100])
    weights = np.repeat([1.0, 2, 1000, 0], [3000, 3000, 1, 100])
    for rows in (X, da.from_array(X, 1000)):
        ax = plot.mixture(m, rows, sample_weight=weights, max_rows=500)
        np.testing.assert_allclose(ax.containers[0].datavalues, [0.3, 0.6, 0.1], atol=0.005)


def test_ordinal_cells_show_each_components_count(ax):
    m = Mixture([0.5, 0.5], [[1, 1, 0], [1, 1, 9]], [1, 1], "spherical")
    X = np.repeat([[1, 1, 0], [1, 1, 9], [2, 2, 0]], [6, 2, 4], axis=0)
    under, over = plot.mixture(m, X, ax, columns=[0, 1]).collections
    assert points(ax).tolist() == [[1, 1], [2, 2], [1, 1]]
    np.testing.assert_allclose(under.get_sizes() / over.get_sizes(), [4, 2])


def test_weights_are_bars():
    m, _ = clusters(2)
    np.testing.assert_array_equal(plot.weights(m).containers[0].datavalues, m.weights)


@pytest.mark.parametrize("standardize", [True, False])
def test_profiles_show_means_and_deviations(ax, standardize):
    names = [r"$\nonsense{$", "b", "c"]
    m, _ = clusters(3, names=names)
    plot.profiles(m, ax, standardize=standardize)
    centre, scale = (m.mean, np.sqrt(m.covariance.diagonal())) if standardize else (0, 1)
    for j, (line, bars) in enumerate(zip(ax.lines[-3:], ax.collections, strict=True)):
        np.testing.assert_allclose(line.get_ydata(), (m.means[j] - centre) / scale)
        lengths = np.ptp(np.array(bars.get_segments())[..., 1], axis=1)
        np.testing.assert_allclose(lengths, 2 * np.sqrt(m.covariances[j].diagonal()) / scale)
    assert [label.get_text() for label in ax.get_xticklabels()] == names
    render(ax)


def test_a_wide_model_never_forms_its_matrices():
    means = np.random.default_rng(0).normal(size=(2, 3000))
    m = Mixture([0.5, 0.5], means, np.ones((2, 3000)), "diag")
    assert len(plot.profiles(m).lines[-1].get_ydata()) == 50
    plot.mixture(m, means, columns=[0, 1], contours=True)
    plot.uncertainty(m, means, columns=[0, 1])
    assert not {"covariances", "covariance"} & set(vars(m))


def test_uncertainty_sets_the_areas_from_all_columns():
    m = Mixture([0.5, 0.5], np.eye(2, 3), [1, 1], "spherical")
    X = m.sample(100, rng=0)
    doubt = 1 - m.responsibilities(X).max(1)
    X, doubt = X[doubt.argsort()], np.sort(doubt)
    np.testing.assert_allclose(points(plot.uncertainty(m, X, columns=2)), np.c_[X[:, 2], doubt])
    for ax in plot.uncertainty(m, X, columns=[0, 2]), plot.uncertainty(m, X)[2, 0]:
        np.testing.assert_array_equal(points(ax), X[:, [0, 2]])
        assert np.corrcoef(ax.collections[0].get_sizes(), doubt)[0, 1] == pytest.approx(1)


def test_uncertainty_jitters_ordinal_items_repeatably():
    m, X = clusters(2)[0], np.random.default_rng(0).integers(1, 6, (200, 2))
    first, again = (points(plot.uncertainty(m, X)) for _ in range(2))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(first, axis=0)) == 200
    assert same_rows(first.round(), X)
    assert same_rows(points(plot.uncertainty(m, X, jitter=False)), X)


@pytest.mark.parametrize("layout", [None, "constrained"])
def test_selection_of_fourteen_models_is_readable(layout):
    table = [
        {"k": k, "covariance_type": "full", "model": f"M{i}", "bic": 100 + i + abs(k - 3)}
        | {"sound": True, "chosen": (i, k) == (0, 3), "screened": (i, k) == (1, 8)}
        for i in range(14)
        for k in range(1, 10)
    ]
    table[-1]["bic"], table[-2]["bic"] = np.inf, 1e6
    ax = Figure(layout=layout).add_subplot()
    render(plot.selection(SimpleNamespace(criterion="bic", table=table), ax))
    lines = {line.get_label(): line for line in ax.lines}
    models = [lines[f"M{i}"] for i in range(14)]
    assert len({line.get_marker() for line in models}) == 14
    assert len({matplotlib.colors.to_hex(line.get_color()) for line in models}) == 14
    (hollow,) = [line for line in ax.lines if line.get_markerfacecolor() == "white"]
    assert hollow.get_xydata().tolist() == [[8, 106]]
    assert models[1].get_markevery() == [k != 8 for k in range(1, 10)]
    assert 95 < ax.get_ylim()[0] < 100 < 118 < ax.get_ylim()[1] < 125
    assert lines["off the scale"].get_xdata().tolist() == [8, 9]
    assert legend(ax)[14:] == ["screened only", "chosen: M0, k = 3", "off the scale"]
    box = ax.get_legend().get_window_extent()
    assert ax.bbox.x1 <= box.x0 < box.x1 <= ax.figure.bbox.x1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contours": [50]}, "shares of the mass"),
        ({"sample_weight": np.zeros(200)}, "zero for every row"),
        ({"sample_weight": -np.ones(200)}, "not negative"),
        ({"sample_weight": [1]}, "one value per row"),
        ({"sample_weight": [1], "X": None}, "Pass X too"),
    ],
)
def test_bad_options_of_mixture_are_refused(options, message):
    m, X = clusters(2)
    with pytest.raises(ValueError, match=message):
        plot.mixture(m, **{"X": X, **options})
