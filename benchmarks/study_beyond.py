"""The experiments that the paper left undone, and one on overlap."""

import timeit
from functools import partial

import numpy as np

from benchmarks.study_tools import (
    METHODS,
    PAPER,
    PRECONDITIONED,
    ROWS,
    fit,
    median,
    panels,
    paper_data,
    print_table,
    shortfall,
    solve,
)
from riemgmm import Mixture, mixture_error, plot, study
from riemgmm.manifolds import Sphere
from riemgmm.optimize import minimize


def growth(plan):
    """Question 34: the time of a cost with its gradient, and of whole runs, as d grows."""
    sizes = [2, 4, 8] if plan.quick else [2, 4, 8, 16, 32, 64, 128, 256]
    times, rows = [], []
    for d in sizes:
        _, X, rng = paper_data(2, d)
        starts = [study.random_start(2, d, rng) for _ in range(min(plan.starts, 3))]
        times.append(_pass_seconds(study.MLE3(X, 2), starts[0]))
        rows.append([d, f"{1e3 * times[-1]:.2f}", "", ""])
        if d <= 64:
            by_rcg = [solve("RCG", X, start, plan.seconds) for start in starts]
            by_fit = [fit(X, 2, init=start) for start in starts]
            rows[-1][2:] = [
                f"{1e3 * median(t, 'seconds'):.0f}{shortfall(t)}" for t in (by_rcg, by_fit)
            ]
    print_table("Milliseconds at k = 2", ["d", "cost and gradient", "RCG", "fit"], rows)
    exponent = np.log2(times[-1] / times[-2])
    print(f"From d = {sizes[-2]} to {sizes[-1]}, a pass grows as d^{exponent:.1f}")
    X = paper_data(2, 2)[1]
    times = [_pass_seconds(study.MLE3(X, k), study.random_start(k, 2, 0)) for k in (128, 256)]
    print(f"From k = 128 to 256 at d = 2, it grows as k^{np.log2(times[1] / times[0]):.1f}")


def _pass_seconds(problem, start):
    """The quickest cost with its gradient, each at a new point so that no factor is reused."""
    manifold, point = problem.manifold, problem.to_point(start)
    step = manifold.random_tangent_vector(point, 0)
    points = iter([manifold.retraction(point, t * step) for t in np.linspace(0, 0.1, 20)])
    return min(timeit.repeat(lambda: problem.evaluate(next(points)).gradient, number=1, repeat=20))


GEOMETRIES = {
    "MLE3": partial(study.MLE3, **PAPER),
    "MLE4": study.MLE4,
    "MLE3, preconditioned": partial(study.MLE3, **PRECONDITIONED),
    "MLE4, preconditioned": partial(study.MLE4, **PRECONDITIONED),
}
NEAR = 0.01


def geometry(plan):
    """Question 38: the paper's RCG on MLE3 and MLE4, with data and starts in three units.

    Gradient norms depend on the metric, so runs are judged by ℓ and Err alone.
    """
    truth, X, rng = paper_data(3, 2)
    starts = [study.random_start(3, 2, rng) for _ in range(plan.starts)]
    best, iterations = fit(X, 3, reg_covar=0, tol=1e-12).cost, 30 if plan.quick else 500
    figure, axes = panels(2, 3, (3.6, 2.6), sharex=True, sharey="row")
    rows = []
    for column, unit in zip(axes.T, (0.01, 1, 100), strict=True):
        lowest = best + X.size * np.log(unit)
        rows.append([unit])
        for colour, (name, formulation) in enumerate(GEOMETRIES.items()):
            problem, scaled = formulation(unit * X, 3), _rescaled(truth, unit)
            traces = [
                _trace(problem, _rescaled(s, unit), scaled, lowest, iterations) for s in starts
            ]
            for ax, index in zip(column, (1, 2), strict=True):
                for trace in traces:
                    (line,) = ax.plot(trace[0], trace[index], f"C{colour}", alpha=0.6, linewidth=1)
                line.set_label(name)
            passes = [trace[0, -1] for trace in traces if trace[1, -1] <= NEAR]
            error = np.median([trace[2, -1] for trace in traces])
            needed = f" in {np.median(passes):.0f}" if passes else ""
            rows[-1].append(f"{len(passes)}{needed}; {error:.2f}")
        column[0].set(title=f"data × {unit}", xscale="log", yscale="log", ylim=(NEAR, None))
        column[1].set_xlabel("passes")
    title = f"Runs that come within {NEAR} of the best ℓ, in median passes; median Err at the end"
    print_table(title, ["data ×", *GEOMETRIES], rows)
    axes[0, 0].set_ylabel("cost above the best")
    axes[1, 0].set_ylabel("mixture error")
    axes[0, 0].legend(fontsize="x-small", loc="lower left")
    plan.save(figure, "geometry")


def _rescaled(mixture, unit):
    return Mixture(mixture.weights, unit * mixture.means, unit**2 * mixture.covariances)


def _trace(problem, start, truth, lowest, iterations):
    """Passes, ℓ − `lowest` and Err along one run, shape (3, m). It ends `NEAR` the best."""
    marks = []

    def mark(state):
        error = mixture_error(truth, problem.to_mixture(state.point))
        marks.append((state.evaluations, state.cost - lowest, error))

    def watch(state):
        if not marks or state.evaluations > 1.2 * marks[-1][0]:
            mark(state)
        return state.cost - lowest <= NEAR

    limits = {
        "max_iterations": iterations,
        "callback": watch,
        "gradient_tolerance": 1e-6,
        "verify": False,
    }
    mark(minimize(problem, problem.to_point(start), solver=study.PAPER_RCG, **limits))
    return np.transpose(marks)


def overlap(plan):
    """Every method on four clusters in four columns, from heavy overlap to none.

    Each start is the truth with its means shaken, so that all methods head for one optimum.
    """
    separations, methods = (0.25, 0.5, 1, 2, 4, 8), [m for m in METHODS if m != "RGD"]
    results = {}
    for separation in separations:
        results[separation] = trials = {name: [] for name in methods}
        for seed in range(plan.starts):
            rng = np.random.default_rng(seed)
            truth = study.separated_mixture(4, 4, separation=separation, eccentricity=2, rng=rng)
            X, means = truth.sample(ROWS, rng), truth.means + rng.normal(0, 0.5, (4, 4))
            start = Mixture(truth.weights, means, [np.eye(4)] * 4)
            for name in methods:
                trials[name].append(solve(name, X, start, plan.seconds))
    rows = [
        [
            s,
            *(
                f"{median(t, 'passes'):.0f}; {1e3 * median(t, 'seconds'):.1f}{shortfall(t)}"
                for t in each.values()
            ),
        ]
        for s, each in results.items()
    ]
    print_table("Median passes; milliseconds", ["separation", *methods], rows)
    figure, ax = panels(1, 1, (5.5, 3.2))
    for name in methods:
        passes = [median(each[name], "passes") for each in results.values()]
        ax.loglog(separations, passes, ".-", label=name, color=f"C{list(METHODS).index(name)}")
    ax.set_xticks(separations, map(str, separations))
    ax.set_xticks([], minor=True)
    ax.set(xlabel="separation", ylabel="passes, median")
    ax.legend(fontsize="small")
    plan.save(figure, "overlap")


def constrained(plan):
    """Question 39: five round clusters on the unit circle, with the means free and held to it."""
    rows, (figure, axes) = [], panels(1, 2, (3.5, 3.3), sharex=True, sharey=True)
    options = {"free": {}, "on the circle": {"mean_manifold": Sphere(2)}}
    for n in (100,) if plan.quick else (100, 400, 1600):
        trials, errors = {name: [] for name in options}, np.empty((2, plan.datasets))
        for seed in range(plan.datasets):
            rng = np.random.default_rng(seed)
            angles = 2 * np.pi * (np.arange(5) + rng.uniform(0, 0.5, 5)) / 5
            means = np.c_[np.cos(angles), np.sin(angles)]
            truth = Mixture(np.full(5, 0.2), means, [0.25**2 * np.eye(2)] * 5)
            X = truth.sample(n, rng)
            for i, (name, ax) in enumerate(zip(options, axes, strict=True)):
                trials[name].append(trial := fit(X, 5, **options[name]))
                errors[i, seed] = mixture_error(truth, trial.mixture)
                if (n, seed) == (100, 0):
                    plot.mixture(trial.mixture, X, ax).set(title=name, aspect="equal")
                    ax.plot(np.cos(turn := np.linspace(0, 2 * np.pi)), np.sin(turn), "k:")
        times = [f"{1e3 * median(t, 'seconds'):.0f}{shortfall(t)}" for t in trials.values()]
        wins = f"{np.sum(errors[1] < errors[0])} of {plan.datasets}"
        rows.append([n, *(f"{e:.3f}" for e in np.median(errors, 1)), wins, *times])
    header = [
        "n",
        "Err, free",
        "Err, on the circle",
        "circle closer",
        "ms, free",
        "ms, on the circle",
    ]
    print_table("Medians", header, rows)
    plan.save(figure, "constrained")
