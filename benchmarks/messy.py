"""Errors, heavy tails and clutter against the libraries for each, from the same start.

    pip install astroML pygmmis studenttmixture
    python -m benchmarks.messy [--only errors tails passes strays]

A peer is charged the iterations that bring it within 1e-5 nats a row of its limit, or of where
it is after `MOST_ITERATIONS`. The chevron needs Rscript and mclust.
"""

import itertools
from functools import partial

import numpy as np
from sklearn.datasets import load_iris
from sklearn.metrics import adjusted_rand_score

import riemgmm
from benchmarks import suite
from benchmarks.mclust import from_mclust
from benchmarks.peers import run
from riemgmm.mixture._job import open_job
from riemgmm.mixture._options import Options

MOST_ITERATIONS = 1000
NOISY_SETS = ("weather", "flights")
HEAVY_SETS = ("quakes", "serum", "housing", "ridership", "weather", "flights")
CHEVRON = """
suppressMessages(library(mclust)); data(chevron); set.seed(0); X <- chevron[, 2:3]
far <- as.matrix(dist(X)); far <- apply(far, 1, function(row) sort(row)[6])
fit <- Mclust(X, initialization = list(noise = far > quantile(far, 0.35)), verbose = FALSE)
cat(table(fit$classification == 0, chevron$class)["TRUE", c("noise", "data")])
"""


def charged(trace):
    return max(1, int(np.argmax(np.asarray(trace) >= trace[-1] - suite.NEAR)))


def astroml_step(X, covariances, start):
    from astroML.density_estimation import XDGMM

    model = XDGMM(start.n_components)
    model.alpha, model.mu, model.V = start.weights, start.means, start.covariances
    return suite.timed(partial(model._EMstep, X, covariances), 1)[0], model


def pygmmis_steps(X, covariances, start, steps):
    import pygmmis

    model = pygmmis.GMM(*start.means.shape)
    model.amp[:], model.mean[:], model.covar[:] = start.weights, start.means, start.covariances
    pygmmis.fit(model, X, covariances, init_method="none", tol=0, maxiter=steps)


def errors(data):
    """Real rows, blurred by correlated noise of a tenth to a half of each column's deviation.

    Rows beyond six deviations are left out: a component on one would get our pseudo-rows, and the
    objectives would differ.
    """
    data.X = data.X[abs(data.X).max(1) < 6]
    rng, (n, d) = np.random.default_rng(0), data.X.shape
    roots = rng.uniform(0.1, 0.5, (n, d, 1)) * (np.eye(d) + rng.normal(size=(n, d, d)) / 5)
    data.X, covariances = data.X + (roots @ rng.normal(size=(n, d, 1)))[..., 0], roots @ roots.mT
    start = suite.kmeans_start(data, "full", 0)
    ours = partial(riemgmm.fit, data.X, data.k, init=start, errors=covariances, reg_covar=0)

    # Our plain EM is astroML's, as is checked below, so it can count the iterations. pyGMMis's
    # differs only in taking each spread about the previous mean.
    def em_trace():
        result = ours(solver="em", tol=1e-8, max_iter=MOST_ITERATIONS)
        return [[-record.cost for record in result.history]]

    trace, times = suite.cached(em_trace, data.X, "deconvolution", data.k)[0], {}
    for steps in 1, 5:
        call = partial(pygmmis_steps, data.X, covariances, start, steps)
        times[steps], _ = suite.at_better_thread_count(call, repeats=1)
    astroml, theirs = astroml_step(data.X, covariances, start)
    first = ours(solver="em", callback=lambda state: True).mixture
    np.testing.assert_allclose(theirs.V, first.covariances, atol=1e-9)
    peers = {
        "pyGMMis": (times[5] - times[1]) / 4,
        "astroML": astroml,
    }
    seconds, result = suite.timed(ours)
    ratios = {name: charged(trace) * step / seconds for name, step in peers.items()}
    print(
        f"{data.name:10} {n} × {d}, {data.k}: {seconds:.2f} s, {result.n_iterations} steps against "
        f"{charged(trace)}; " + ", ".join(f"{name} {ratio:.0f}×" for name, ratio in ratios.items()),
        f"({result.log_likelihood / n - trace[-1]:+.1e} nats a row)",
    )
    return min(ratios.values())


def student_bounds(X, start, fitted):
    """studenttmixture's likelihood at each iteration from `start`, with 4 degrees at first."""
    from studenttmixture import EMStudentMixture

    k = start.n_components
    model = EMStudentMixture(k, fixed_df=not fitted, reg_covar=suite.REG_COVAR)
    weights, means, degrees = start.weights, start.means, np.full(k, 4.0)
    scales, roots = (
        each.transpose(1, 2, 0).copy()
        for each in (start.covariances, np.linalg.cholesky(start.covariances))
    )
    distances = np.empty((len(X), k))
    while True:
        shares, u, bound = model.Estep(X, degrees, means, roots, weights, distances)
        weights, means, scales, roots, degrees = model.Mstep(X, shares, u, scales, roots, degrees)
        yield bound


def tails(data, degrees):
    start = suite.kmeans_start(data, "full", 0)
    bounds = partial(student_bounds, data.X, start, degrees == "fit")

    def until_settled():
        pairs = itertools.islice(itertools.pairwise(bounds()), MOST_ITERATIONS)
        return [[a for a, _ in itertools.takewhile(lambda ab: abs(ab[1] - ab[0]) > 1e-8, pairs)]]

    trace = suite.cached(until_settled, data.X, "student", data.k, degrees)[0]
    step = suite.at_better_thread_count(lambda: list(itertools.islice(bounds(), 5)))[0] / 5
    heavy = riemgmm.Mixture(start.weights, start.means, start.covariances, degrees_of_freedom=4)
    options = {"init": heavy, "degrees_of_freedom": degrees, "reg_covar": suite.REG_COVAR}
    seconds, result = suite.timed(partial(riemgmm.fit, data.X, data.k, **options))
    ratio, gain = charged(trace) * step / seconds, result.log_likelihood / len(data.X) - trace[-1]
    print(
        f"{data.name:10} ν = {degrees}: {seconds:.3f} s, {result.n_iterations} steps against "
        f"{charged(trace)}; {ratio:.1f}× ({gain:+.1e} nats a row)"
    )
    return ratio


def pass_seconds(data, start, single, **options):
    with open_job(data.X, data.k, start._kind, Options(init=start, **options)) as job:
        search = job.search(start._kind, data.k)
        call = partial(
            (search.fast if single else search.exact).e_step, job.mixture_start(search.model)
        )
        call(), call()
        return suite.timed(call, repeats=30)[0]


def passes(data):
    start = suite.kmeans_start(data, "full", 0)
    ratios = [
        pass_seconds(data, start, single, degrees_of_freedom="fit")
        / pass_seconds(data, start, single)
        for single in (True, False)
    ]
    print(f"{data.name:12} a Student-t pass: {ratios[0]:.2f}, {ratios[1]:.2f} in float64")
    return max(ratios)


def strays():
    X, species = load_iris(return_X_y=True)
    for options in {}, {"degrees_of_freedom": "fit"}, {"background": True}:
        mixture = riemgmm.fit(np.r_[X, [[9, 5, 1, 3]]], 3, rng=0, **options).mixture
        print(
            f"iris and a stray, {options}:",
            round(adjusted_rand_score(species, mixture.predict(X)), 2),
        )
    table = from_mclust("chevron", "cbind(chevron[, 2:3], as.integer(chevron$class == 'noise'))")
    X, clutter = table[:, :2], table[:, 2] > 0
    found = {"fit": riemgmm.fit(X, 2, background=True, rng=0)}
    found["select"] = riemgmm.select(X, background=True, rng=0).best
    for name, result in found.items():
        caught = result.mixture.predict(X) == -1
        print(f"chevron, {name}: {caught[clutter].sum()} clutter, {caught[~clutter].sum()} others")
    print(f"chevron, mclust: {run(['Rscript', '-e', CHEVRON])}")


def main():
    parser = suite.parser(__doc__.partition("\n")[0])
    parts = ["errors", "tails", "passes", "strays"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    chosen = arguments.sets

    def sets(usual):
        arguments.sets = chosen or (None if arguments.folder else usual)
        return suite.load(arguments)

    if "errors" in arguments.only:
        print(f"geometric mean {suite.geometric_mean(list(map(errors, sets(NOISY_SETS)))):.0f}×")
    for degrees in (4, "fit") if "tails" in arguments.only else ():
        ratios = [tails(data, degrees) for data in sets(HEAVY_SETS)]
        print(f"geometric mean {suite.geometric_mean(ratios):.1f}×")
    if "passes" in arguments.only:
        print(f"at most {max(map(passes, sets(list(suite.SETS)))):.2f}")
    if "strays" in arguments.only:
        strays()


if __name__ == "__main__":
    main()
