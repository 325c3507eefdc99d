"""Student-t components, a background, errors and labels: the pass, its derivatives, and fits."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal, multivariate_t, norm, truncnorm
from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_rand_score

from riemgmm import Mixture, fit, select, standard_errors
from riemgmm.mixture._job import open_job
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._options import Options
from riemgmm.optimize import check_gradient, check_hessian
from tests.mixture.obvious import iris, random_mixture, with_gaps

pytestmark = pytest.mark.filterwarnings("ignore::riemgmm.DegeneracyWarning")
SPECIES = np.repeat([0, 1, 2], 50)
VARIANTS = [
    "t",
    "background",
    "deviations",
    "matrices",
    "labels",
    "mask",
    "t background labels",
    "matrices background mask",
]


def varied(base, degrees=None, rest=0.0, half_side=9.0):
    """`base` with heavy tails, or with a background on a box that is no cube."""
    sides = half_side + np.arange(base.n_features)
    return Mixture(
        base.weights * (1 - rest),
        base.means,
        base.covariances,
        base.covariance_type,
        degrees_of_freedom=degrees,
        background_weight=rest,
        background_box=[-sides, sides] if rest else None,
    )


def case(variant, n=60, k=3, d=3, kind="full", gaps=0.0, spread=1.0):
    """A mixture, rows from it, their notes, and the other options that fit it."""
    words, rng = variant.split(), np.random.default_rng(1)
    degrees = np.geomspace(2.5, 30, k) if "t" in words else None
    mixture = varied(
        random_mixture(k, d, kind, spread=spread), degrees, 0.2 * ("background" in words)
    )
    (X, truth), notes = mixture.sample(n, 2, return_labels=True), {}
    if "deviations" in words:
        notes["errors"] = rng.uniform(0, 1, (n, d))
        X += notes["errors"] * rng.normal(size=(n, d))
    if "matrices" in words:
        roots = rng.normal(size=(n, d, d)) / (2 * np.sqrt(d))
        notes["errors"] = roots @ roots.mT
        X += (roots @ rng.normal(size=(n, d, 1)))[..., 0]
    labels = np.where(rng.random(n) < 0.3, truth, -1)
    if "labels" in words:
        notes["labels"] = labels
    if "mask" in words:
        notes["labels"] = ((labels[:, None] > 0) == (np.arange(k) > 0)) | (labels[:, None] < 0)
    X[:, 1:] = with_gaps(X[:, 1:], gaps)
    family = {"degrees_of_freedom": "fit" if "t" in words else None}
    return mixture, X, notes, family | {"background": mixture.background_box}


def noise_of(errors, i, d):
    if errors is None:
        return np.zeros((d, d))
    return errors[i] if errors.ndim == 3 else np.diag(errors[i] ** 2)


def log_joint(mixture, X, errors=None, labels=None):
    """Row by row from SciPy's densities, with any background last."""
    (k, d), box = mixture.means.shape, mixture.background_box
    values = np.empty((len(X), k + (box is not None)))
    for i, row in enumerate(X):
        seen = ~np.isnan(row)
        for j, degrees in enumerate(mixture.degrees_of_freedom):
            spread = (mixture.covariances[j] + noise_of(errors, i, d))[np.ix_(seen, seen)]
            own = mixture.means[j, seen], spread
            law = multivariate_t(*own, degrees) if degrees < np.inf else multivariate_normal(*own)
            values[i, j] = np.log(mixture.weights[j]) + law.logpdf(row[seen])
        if box is not None:
            sides = 1 / (box[1] - box[0])
            if errors is not None:
                sides *= np.diff(
                    norm.cdf(box, row, np.sqrt(noise_of(errors, i, d).diagonal())), axis=0
                )[0]
            values[i, k] = np.log(mixture.background_weight * sides[seen].prod())
        if labels is not None:
            own = labels[i] if labels.ndim == 2 else (np.arange(k) == labels[i]) | (labels[i] < 0)
            values[i, ~np.append(own, own.all())[: values.shape[1]]] = -np.inf
    return values


def objective_at(mixture, X, check, **options):
    with open_job(X, mixture.n_components, mixture._kind, Options(init=mixture, **options)) as job:
        search = job.search(mixture._kind, mixture.n_components)
        objective = MixtureObjective(search.exact)
        check(objective, objective.point(job.mixture_start(search.model)))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", ["full", "diag"])
@pytest.mark.parametrize("gaps", [0, 0.3])
def test_scores_are_the_obvious_ones(variant, kind, gaps):
    mixture, X, notes, _ = case(variant, 40, kind=kind, gaps=gaps)
    values = log_joint(mixture, X, **notes)
    shares, best = np.exp(values - logsumexp(values, 1, keepdims=True)), values.argmax(1)
    for copies in 1, 40:  # Many rows take the fast kernels.
        rows, own = X.repeat(copies, 0), {n: v.repeat(copies, 0) for n, v in notes.items()}
        assert_allclose(mixture.logpdf(rows, **own)[::copies], logsumexp(values, 1), atol=1e-10)
        assert_allclose(mixture.responsibilities(rows, **own)[::copies], shares, atol=1e-10)
        assert (mixture.predict(rows, **own)[::copies] == np.where(best < 3, best, -1)).all()


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("kind", "gaps"), [("full", 0), ("full", 0.3), ("spherical", 0.3)])
@pytest.mark.parametrize("n", [14, 90], ids=["borrowing", "plenty"])
def test_the_gradient_passes_its_check(variant, kind, gaps, n):
    mixture, X, notes, family = case(variant, n, kind=kind, gaps=gaps)

    def check(objective, point):
        assert check_gradient(objective, point, rng=0).failures == ()
        if objective.has_hessian and n == 90:
            assert check_hessian(objective, point, rng=0).failures == ()

    objective_at(mixture, X, check, sample_weight=np.arange(n) % 3 + 1, **notes, **family)


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("kind", "d"), [("full", 4), ("diag", 5), ("full", 30)])
def test_the_fast_kernels_agree_with_the_exact_one(variant, kind, d):
    mixture, X, notes, family = case(variant, 2700, d=d, kind=kind, gaps=0.002, spread=0.5)

    def check(objective, point):
        parameters = objective.parameters(point)
        exact = objective.penalised.e_step(parameters, direct=True).moments
        assert exact.log_likelihood == pytest.approx(mixture.logpdf(X, **notes).mean(), abs=1e-10)
        for single, tolerance in (True, 1e-4), (False, 1e-10):
            found = objective.at_stage(single=single).penalised.e_step(parameters).moments
            assert found.single == single
            for name in "log_likelihood", "products", "tails", "background":
                if getattr(exact, name) is not None:
                    assert_allclose(getattr(found, name), getattr(exact, name), atol=tolerance)

    objective_at(mixture, X, check, **notes, **family)


def test_an_em_step_of_student_t_is_peel_and_mclachlans():
    mixture, X, _, _ = case("t")
    mixture = varied(mixture, 4)
    moved = fit(
        X, 3, init=mixture, degrees_of_freedom=4, solver="em", callback=lambda s: s.iteration > 0
    )
    for j, shares in enumerate(mixture.responsibilities(X).T):
        offsets = X - mixture.means[j]
        u = 7 / (4 + np.vecdot(offsets @ np.linalg.inv(mixture.covariances[j]), offsets))
        offsets = X - (mean := np.average(X, 0, shares * u))
        assert_allclose(moved.mixture.means[j], mean)
        assert_allclose(
            moved.mixture.covariances[j], (offsets.T * shares * u) @ offsets / shares.sum()
        )


@pytest.mark.parametrize("variant", ["deviations", "matrices background mask"])
@pytest.mark.parametrize("kind", ["full", "diag"])
def test_denoising_gives_the_posterior_mean(variant, kind):
    mixture, X, notes, _ = case(variant, 30, kind=kind, gaps=0.2)
    shares, expected = mixture.responsibilities(X, **notes), np.zeros(X.shape)
    for i, j in np.ndindex(len(X), 3):
        seen, mean, spread = ~np.isnan(X[i]), mixture.means[j], mixture.covariances[j]
        total = (spread + noise_of(notes["errors"], i, 3))[np.ix_(seen, seen)]
        expected[i] += shares[i, j] * (
            mean + spread[:, seen] @ np.linalg.solve(total, (X[i] - mean)[seen])
        )
    if (box := mixture.background_box) is not None:
        at, scales = np.nan_to_num(X), np.sqrt(notes["errors"].diagonal(0, 1, 2))
        means = truncnorm.mean((box[0] - at) / scales, (box[1] - at) / scales, at, scales)
        expected += shares[:, 3:] * np.where(np.isnan(X), 0, means)
    assert_allclose(mixture.denoise(X, **notes), expected, atol=1e-10)


@pytest.mark.parametrize("variant", ["t", "deviations", "t background labels"])
def test_every_solver_reaches_one_optimum(variant):
    mixture, X, notes, family = case(variant, 600, d=2, spread=4)
    options = {"init": mixture, "tol": 1e-9, **notes, **family}
    solvers = ["lbfgs", "rcg", "rgd", "trust-regions", "em"]
    results = [fit(X, 3, solver=solver, **options) for solver in solvers]
    assert np.ptp([result.log_likelihood for result in results]) < 1e-4
    assert results[0].log_likelihood > mixture.logpdf(X, **notes).sum()


@pytest.mark.parametrize(
    "options", [{"degrees_of_freedom": "fit"}, {"degrees_of_freedom": 4}, {"background": True}]
)
def test_a_stray_row_leaves_iris_alone(options):
    mixture = fit(np.r_[iris(), [[9, 5, 1, 3]]], 3, rng=0, **options).mixture
    assert adjusted_rand_score(SPECIES, mixture.predict(iris())) > 0.88


def test_fitted_degrees_follow_each_components_tails():
    rng = np.random.default_rng(0)
    X = np.r_[rng.standard_t(3, 4000), rng.uniform(999, 1001, 4000)]
    light_start = Mixture([0.5, 0.5], [0, 1000], [1, 1], degrees_of_freedom=[np.inf, 1])
    for init in None, light_start:
        result = fit(X, 2, degrees_of_freedom="fit", init=init, rng=0)
        assert result.mixture.degrees_of_freedom == pytest.approx([3, 1000], rel=0.12)
        assert result.n_parameters == 7


@pytest.mark.parametrize("clutter", [0.5, 0.85])
@pytest.mark.parametrize("seed", range(3))
def test_clusters_in_clutter_are_found_as_if_from_the_truth(clutter, seed):
    truth = varied(random_mixture(4, 5, seed=seed, spread=6), rest=clutter, half_side=20)
    X = truth.sample(2000, seed)
    found, best = (fit(X, 4, background=True, init=init, rng=0) for init in (None, truth))
    assert found.log_likelihood > best.log_likelihood - 0.01
    assert found.mixture.predict([[1e3] * 5, [1e90] * 5]).tolist() == [-1, -1]


@pytest.mark.parametrize("seed", range(3))
def test_a_small_cluster_is_taken_out_of_the_background(seed):
    rng, weights = np.random.default_rng(seed), np.r_[0.011, np.full(7, 0.289 / 7)]
    box = [[-20] * 5, [20] * 5]
    parts = weights, 4 * rng.normal(size=(8, 5)), np.full(8, 0.8), "spherical"
    X, truth = Mixture(*parts, background_weight=0.7, background_box=box).sample(
        6000, rng, return_labels=True
    )
    assert (fit(X, 8, background=True, rng=0).mixture.predict(X)[truth == 0] >= 0).mean() > 0.9


def test_select_counts_the_background():
    truth = varied(random_mixture(2, 2, spread=4), rest=0.4)
    found = select(
        truth.sample(1500, 0), range(1, 5), covariance_types="full", background=True, rng=0
    )
    assert found.best.mixture.n_components == 2
    assert [row["n_parameters"] for row in found.table] == [6, 12, 18, 24]


def test_the_box_is_the_datas_or_the_callers():
    X = np.c_[np.arange(60) % 5, np.linspace(-1, 3, 60), np.full(60, 7)]
    found = fit(X, 1, background=True, rng=0)
    assert_allclose(found.mixture.background_box[:, :2], [[-0.5, -1], [4.5, 3]])
    without = fit(X[:, :2], 1, background=True, rng=0).mixture
    assert_allclose(
        found.mixture.responsibilities(X), without.responsibilities(X[:, :2]), atol=1e-9
    )
    larger = fit(X[:, :2], 1, background=80.0, rng=0).mixture.background_box
    assert_allclose(larger, [[-3, -3], [7, 5]])


@pytest.mark.parametrize("unit", [1e-40, 1, 1e40])
def test_known_errors_are_taken_out_of_the_spread(unit):
    rng = np.random.default_rng(0)
    errors = rng.uniform(0.4, 1, 20_000)
    X = rng.normal(rng.choice([-2, 2], len(errors)), np.hypot(0.5, errors))
    mixture = fit(unit * X, 2, errors=unit * errors, rng=0).mixture
    assert np.sqrt(mixture.covariances.ravel()) / unit == pytest.approx([0.5, 0.5], abs=0.03)


@pytest.mark.parametrize("size", [100, 1e12])
def test_a_huge_error_is_a_missing_cell_to_the_background_too(size):
    truth, X, notes, family = case("deviations background", 900, spread=3)
    lost, errors = np.arange(900) % 3 == 0, notes["errors"]
    X[lost, 1], errors[lost, 1] = size * np.random.default_rng(0).normal(size=300), size
    noisy = fit(X, 3, init=truth, errors=errors, **family).mixture
    X[lost, 1] = np.nan
    gappy = fit(X, 3, init=truth, errors=errors, **family).mixture
    assert noisy.background_weight == pytest.approx(gappy.background_weight, abs=1e-3)


def test_a_spread_that_the_errors_drown_stops_at_a_bound_and_says_so():
    rng = np.random.default_rng(0)
    X = np.outer(rng.normal(size=600), [1, 0.7]) + 0.38 * rng.normal(size=(600, 2))
    result = fit(X, 1, errors=np.full(X.shape, 0.4))
    standard_error = 0.4**2 * np.sqrt(2 / 600)
    narrowest = np.linalg.eigvalsh(result.mixture.covariances[0])[0]
    assert narrowest == pytest.approx(1.5 * 0.05 * standard_error, rel=0.01)
    assert "no spread beyond the errors" in result.degeneracy


def test_a_start_without_weight_on_its_background_gets_some():
    truth, X, _, family = case("background", 600, spread=3)
    parts = truth.weights / 0.8, truth.means, truth.covariances
    start = Mixture(*parts, background_box=truth.background_box)
    assert fit(X, 3, init=start, **family).mixture.background_weight == pytest.approx(0.2, abs=0.04)


def test_errors_of_zero_change_nothing():
    plain = fit(iris(), 3, init=SPECIES, tol=1e-12)
    exact = fit(iris(), 3, init=SPECIES, tol=1e-12, errors=np.zeros((150, 4)))
    assert exact.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-8)


@pytest.mark.parametrize("seed", range(4))
def test_a_few_labels_among_many_rows_name_their_components(seed):
    truth = random_mixture(6, 4, seed=seed, spread=6)
    X, components = truth.sample(40_000, seed, return_labels=True)
    labels = np.full(len(X), -1)
    for j in range(5):
        labels[np.flatnonzero(components == j)[-2:]] = j
    mixture = fit(X, 6, labels=labels, rng=seed).mixture
    assert (mixture.predict(X) == components).mean() > 0.99


def test_five_labels_a_digit_find_what_k_means_does_not():
    X, digits = load_digits(return_X_y=True)
    X, accuracies = PCA(8, random_state=0).fit_transform(X), []
    for rng in map(np.random.default_rng, range(1, 4)):
        labels = np.full(len(X), -1)
        for j in range(10):
            labels[rng.choice(np.flatnonzero(digits == j), 5, replace=False)] = j
        accuracies.append((fit(X, 10, labels=labels, rng=rng).mixture.predict(X) == digits).mean())
    assert np.mean(accuracies) > 0.8


def test_the_end_of_the_range_of_degrees_hides_no_gain():
    X = np.random.default_rng(0).standard_t(10, 5000)
    at_end = fit(X, 1, degrees_of_freedom=1000, tol=1e-13).mixture

    def check(objective, point):
        here = objective.evaluate(point)
        assert abs(here.gradient).max() < 1e-6
        assert here.cost - objective.evaluate(here.em_point()).cost > here.gain > 1e-5

    objective_at(at_end, X, check, degrees_of_freedom="fit")


def test_labels_hold_against_the_clusters():
    labels = np.arange(150) % 3
    mixture = fit(iris(), 3, labels=labels, rng=0).mixture
    assert_allclose(mixture.means, [iris()[labels == j].mean(0) for j in range(3)])
    assert mixture.predict(1e60 * iris(), labels=labels).tolist() == labels.tolist()


def test_errors_of_degrees_and_of_the_background_match_the_bootstrap():
    truth = varied(random_mixture(1, 2), 3, 0.3, half_side=12)
    X = truth.sample(3000, 0)
    X = X[(abs(X) < truth.background_box[1]).all(1)]
    result = fit(X, 1, degrees_of_freedom="fit", background=True, rng=0)
    direct, drawn = (
        standard_errors(result, X),
        standard_errors(result, X, method="bootstrap", n_draws=80, rng=0),
    )
    assert direct.degrees_of_freedom == pytest.approx(drawn.degrees_of_freedom, rel=0.25)
    assert direct.background_weight == pytest.approx(drawn.background_weight, rel=0.25)


def test_an_extra_parameter_at_its_end_has_no_standard_error():
    X = np.random.default_rng(0).uniform(size=(300, 2))
    result = fit(X, 1, degrees_of_freedom="fit", background=1e4, rng=0)
    errors = standard_errors(result, X)
    assert np.isnan([*errors.degrees_of_freedom, errors.background_weight]).all()
    assert "end of their range and the background's weight is 0" in errors.note
    assert np.isfinite(errors.means).all()


ONES = np.ones((150, 4))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"degrees_of_freedom": 0}, "'fit' or one positive number"),
        ({"degrees_of_freedom": np.nan}, "'fit' or one positive number"),
        ({"degrees_of_freedom": True}, "'fit' or one positive number"),
        ({"background": 0.1}, "not the share of clutter"),
        ({"background": -1.0}, "as a volume"),
        ({"background": [[0] * 4, [0] * 4]}, "as a box"),
        ({"labels": SPECIES + 1}, "numbered 0 to 2"),
        ({"labels": SPECIES - 2}, "whole numbers from 0"),
        ({"labels": np.where(SPECIES, SPECIES, np.nan)}, "not NaN"),
        ({"labels": SPECIES / 2}, "whole numbers"),
        ({"labels": SPECIES.astype(str)}, "Number the classes"),
        ({"labels": SPECIES[1:]}, r"shape \(150,\)"),
        ({"labels": np.eye(3)[SPECIES]}, "True and False"),
        ({"labels": np.zeros((150, 3), bool)}, "some component"),
        ({"labels": np.ones((150, 2), bool)}, "one for each of 3"),
        ({"errors": -ONES}, "not negative"),
        ({"errors": np.nan * ONES}, "finite"),
        ({"errors": ONES[:, 0]}, r"shape \(150, 4\)"),
        ({"errors": ONES[..., None] - 0.5 * np.eye(4)}, "semidefinite"),
        ({"errors": ONES[..., None] * np.tri(4)}, "symmetric"),
        ({"init": varied(random_mixture(3, 4), 4)}, "say what to fit"),
        ({"init": varied(random_mixture(3, 4), rest=0.1)}, "say whether"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit(iris(), 3, **options)
    if set(options) <= {"labels", "errors"}:
        with pytest.raises(ValueError, match=message):
            random_mixture(3, 4).predict(iris(), **options)


def test_student_t_refuses_a_constant_column():
    with pytest.raises(ValueError, match="constant in column 4"):
        fit(np.c_[iris(), np.ones(150)], 3, degrees_of_freedom=4)
