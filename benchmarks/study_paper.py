"""The paper's checks and its protocol, on MLE3."""

import numpy as np

from benchmarks.study_tools import (
    METHODS,
    PAPER,
    PAPER_SECONDS,
    converged,
    fit,
    keep_first_legend,
    median,
    panels,
    paper_data,
    print_table,
    shortfall,
    solve,
)
from riemgmm import Mixture, mixture_error, plot, study
from riemgmm.optimize import check_gradient, check_hessian, check_manifold

BY_COMPONENTS = [(k, 2) for k in range(1, 6)]
BY_DIMENSION = [(k, d) for k in (2, 4) for d in (5, 10, 15)]


def checks(plan):
    """Questions 25 and 28 to 30: the derivatives, Err, and both solvers on a toy problem."""
    _, X, rng = paper_data(5, 2, n=100)
    start, problem = study.random_start(5, 2, rng), study.MLE3(X, 5, **PAPER)
    reports = [check(problem, problem.to_point(start)) for check in (check_gradient, check_hessian)]
    figure, axes = panels(1, 2, (4, 3))
    for report, ax in zip(reports, axes, strict=True):
        plot.slope_check(report, ax)
        print(f"Slope {report.slope:.5f}, tangency residual {report.residuals['tangency']:.1e}")
    plan.save(figure, "checks")
    for report in (check_manifold(problem.manifold), *reports):
        plan.require(report.passed, str(report))
    for (truth, estimate), printed in zip(_error_examples(), (0.446651, 1.122767), strict=True):
        error = mixture_error(truth, estimate)
        plan.require(abs(error - printed) < 5e-7, f"Err is {error:.6f}; the paper has {printed}")
    for name in ("RGD", "RCG"):
        trial = solve(name, X, start, plan.seconds if plan.quick else PAPER_SECONDS)
        print(
            f"{name}: {trial.run.iterations} iterations, {trial.passes} passes, "
            f"{trial.seconds:.2f} s, gradient norm {trial.run.gradient_norm:.2g}, "
            f"cost {trial.cost:.4f}; {trial.run.reason}"
        )
    _require_sound_fits(plan, [fit(X, 5), fit(X, 5, init=start)])


def _error_examples():
    tilted, identity = [[0.5, 0.25], [0.25, 1]], np.eye(2)
    yield Mixture([1], [[0, 0]], [identity]), Mixture([1], [[1, 0]], [tilted])
    yield (
        Mixture([0.5, 0.5], [[0, 0], [-3, 1]], [identity, [[0.5, -0.25], [-0.25, 1]]]),
        Mixture([0.1, 0.9], [[1, 0], [0, 10]], [tilted, [[4, 0], [0, 3]]]),
    )


def components(plan):
    """Questions 31 and 32: the protocol for k = 1 to 5 in the plane."""
    results = _protocol(plan, BY_COMPONENTS, "components", curves=[(1, 2), (2, 2), (5, 2)])
    X = paper_data(1, 2)[1]
    optimum = Mixture([1], [X.mean(0)], [np.cov(X.T, ddof=0)])
    for name in ("RGD", "RCG"):
        trials = results[1, 2][name]
        worst = max(mixture_error(optimum, trial.mixture) for trial in trials)
        iterations = np.median([trial.run.iterations for trial in trials])
        plan.require(
            converged(trials) == len(trials) and worst < 1e-6,
            f"at k = 1, {name} reaches the closed form: Err at most {worst:.1e}, "
            f"in a median of {iterations:.0f} iterations",
        )
    figure, axes = panels(2, len(results), (2.3, 2.2))
    for column, ((k, d), trials) in zip(axes.T, results.items(), strict=True):
        for ax, name in zip(column, ("RCG", "fit"), strict=True):
            best = min(trials[name], key=lambda trial: (not trial.run.converged, trial.cost))
            plot.mixture(best.mixture, paper_data(k, d)[1], ax)
            ax.set(title=f"{name}, k = {k}", xlabel="", ylabel="")
    plan.save(figure, "fits")


def dimensions(plan):
    """Question 33: the protocol for d = 5, 10 and 15."""
    _protocol(plan, BY_DIMENSION, "dimensions", curves=[(2, 5), (2, 15), (4, 10)])


def _protocol(plan, configurations, name, curves):
    """Every method from shared random starts, on one data set for each (k, d)."""
    results, outcomes = {}, []
    for k, d in configurations:
        truth, X, rng = paper_data(k, d)
        starts = [study.random_start(k, d, rng) for _ in range(plan.starts)]
        seconds = max(plan.seconds, PAPER_SECONDS) if k == 1 else plan.seconds
        results[k, d] = {m: [solve(m, X, start, seconds) for start in starts] for m in METHODS}
        results[k, d]["fit"] = [fit(X, k, init=start) for start in starts]
        outcomes.append([k, d, *(_outcome(t, truth, X) for t in results[k, d].values())])
    header = ["k", "d", *METHODS, "fit"]

    def tabulate(title, cell):
        rows = [[*kd, *map(cell, trials.values())] for kd, trials in results.items()]
        print_table(title, header, rows)

    tabulate("Milliseconds, mean ± sd (runs that converged, if not all)", _milliseconds)
    tabulate("Passes, median", lambda trials: f"{median(trials, 'passes'):.0f}")
    print_table("Runs that end below the truth's ℓ / with a dead component", header, outcomes)
    _require_sound_fits(plan, [trial for each in results.values() for trial in each["fit"]])
    figure, axes = panels(2, len(curves), (3.6, 2.6), sharex="col")
    for column, (k, d) in zip(axes.T, curves, strict=True):
        runs = {m: [trial.run for trial in results[k, d][m][:3]] for m in METHODS}
        for ax, y in zip(column, ("gradient_norm", "gap"), strict=True):
            plot.convergence(runs, ax, y=y).set(xscale="symlog", xlim=(0, None))
        column[0].set(title=f"k = {k}, d = {d}", xlabel="", ylim=(1e-4, None))
        column[1].set_ylim(1e-7, None)
    keep_first_legend(axes)
    axes[0, 0].legend(fontsize="x-small")
    plan.save(figure, name)
    return results


def _outcome(trials, truth, X):
    good = sum(trial.cost < -truth.logpdf(X).sum() for trial in trials)
    dead = sum(trial.mixture.weights.min() * len(X) < 0.5 for trial in trials)
    return f"{good} / {dead}"


def _milliseconds(trials):
    times = 1e3 * np.array([trial.seconds for trial in trials])
    digits = int(times.mean() < 10)
    return f"{times.mean():.{digits}f} ± {times.std():.{digits}f}{shortfall(trials)}"


def _is_definite(mixture):
    covariances = mixture.covariances
    return bool(np.isfinite(covariances).all() and np.linalg.eigvalsh(covariances).min() > 0)


def _require_sound_fits(plan, trials):
    definite = sum(_is_definite(trial.mixture) for trial in trials)
    flagged = sum(trial.run.degenerate.any() for trial in trials)
    plan.require(
        converged(trials) == definite == len(trials),
        f"of {len(trials)} default fits, {converged(trials)} converge and {definite} are positive "
        f"definite ({flagged} are flagged as degenerate)",
    )


def errors(plan):
    """Step (g) of the protocol: Err over fresh data sets and starts."""
    figure, axes = panels(3, 4, (2.8, 2.1))
    rows, fits = [], []
    for ax, (k, d) in zip(axes.flat, BY_COMPONENTS + BY_DIMENSION, strict=False):
        found = {}
        for seed in range(1, plan.datasets + 1):
            truth, X, rng = paper_data(k, d, seed)
            start = study.random_start(k, d, rng)
            trials = {m: solve(m, X, start, plan.seconds / 2) for m in ("RCG", "EM")}
            trials |= {"fit": fit(X, k, init=start), "fit, own starts": fit(X, k)}
            fits += [trials["fit"], trials["fit, own starts"]]
            for name, trial in trials.items():
                # A broken fit gets the largest error there is, and fails the requirement below.
                error = mixture_error(truth, trial.mixture) if _is_definite(trial.mixture) else 2.0
                found.setdefault(name, []).append(error)
        plot.error_histogram(found, ax, bins=np.linspace(0, 2, 11)).set_title(f"k = {k}, d = {d}")
        rows.append([k, d, *(f"{np.median(e):.3f} / {np.mean(e):.3f}" for e in found.values())])
    print_table(f"Err over {plan.datasets} data sets, median / mean", ["k", "d", *found], rows)
    _require_sound_fits(plan, fits)
    keep_first_legend(axes)
    axes.flat[-1].set_axis_off()
    plan.save(figure, "errors")
