"""The natural gradient beside the three Newton methods, with exact and sampled expectations."""

from functools import partial

import numpy as np

from benchmarks.bundle_functions import rosenbrock, sphere
from riemgmm import bundle, optimize
from riemgmm.bundle import Gaussian, SumOfTerms

# Each row of a table: a method and its curve. The first four are the matched ones.
METHODS = {
    "gradient": ("gradient", "e"),
    "newton-m": ("newton-m", "e"),
    "newton-riemannian": ("newton-riemannian", "riemannian"),
    "newton-e": ("newton-e", "m"),
    "newton-riemannian, curve e": ("newton-riemannian", "e"),
    "newton-e, curve e": ("newton-e", "e"),
}
SECANT = "gradient, Barzilai-Borwein"
EXACT = [("sphere", 10), ("ellipsoid", 10), *(("Rosenbrock", d) for d in (2, 10, 40))]
SAMPLED = [("sphere", 10), ("ellipsoid", 10), ("Rosenbrock", 2), ("Rosenbrock", 10)]
SAMPLES = 4096
MAX_ITERATIONS = {"exact": 2000, "sampled": 300}
# Without entropy, E[F] must fall this low. With it, a sampled run must come this near the optimum.
LOW, NEAR = 1e-8, 0.05


def problem(name, d):
    """The function as a sum of terms, the same function of rows (N, d), and the start."""
    if name == "Rosenbrock":
        terms = SumOfTerms((rosenbrock, np.c_[0 : d - 1, 1:d]))
        return terms, rosenbrock, Gaussian(np.zeros(d), np.eye(d) / 2)
    scales = np.logspace(0, 6 if name == "ellipsoid" else 0, d)
    terms = SumOfTerms(*((lambda x, c=c: c * sphere(x), [i]) for i, c in enumerate(scales)))
    return terms, lambda x: x**2 @ scales, Gaussian(np.full(d, 3.0), np.eye(d))


def solve(label, F, start, temperature, rule, **limits):
    """One run. Every method is affine invariant, so turning F and the start would change none."""
    settings = {"temperature": temperature, "rule": rule, "vectorized": True}
    if label == SECANT:
        cost = bundle.ExpectedCost(F, bundle.ExponentialFamily(len(start.mean)), **settings)
        return optimize.minimize(cost, start, solver=optimize.GradientDescent(), **limits)
    method, curve = METHODS[label]
    return bundle.minimize_expectation(F, start, method=method, curve=curve, **settings, **limits)


def trial(label, name, d, temperature, kind):
    """The run, and its cell in the table. A sampled run is judged by the exact cost."""
    terms, whole, start = problem(name, d)
    grid = bundle.GaussHermite(5)
    run = partial(solve, start=start, temperature=temperature, max_iterations=MAX_ITERATIONS[kind])
    if temperature and kind == "exact":
        outcome = run(label, terms, rule=grid)
        return outcome, str(outcome.iterations) if outcome.converged else "fails"
    exact = bundle.ExpectedCost(terms, bundle.ExponentialFamily(d), temperature=temperature)
    goal = run("newton-m", terms, rule=grid).cost + NEAR if temperature else LOW

    def has_arrived(state):
        return exact.evaluate(state.point).cost <= goal

    F, rule = (terms, grid) if kind == "exact" else (whole, bundle.QuasiMonteCarlo(SAMPLES, 0))
    outcome = run(label, F, rule=rule, gradient_tolerance=0, callback=has_arrived)
    return outcome, str(outcome.iterations) if has_arrived(outcome) else "fails"


def compare(quick):
    """Print the four tables, and return the runs by (kind, temperature, method, function, d)."""
    runs = {}
    for kind, problems in [("exact", EXACT), ("sampled", SAMPLED)]:
        chosen = [("Rosenbrock", 2)] if quick else problems
        for temperature in (0, 1):
            print(f"\n{kind} expectations, temperature {temperature}: iterations\n")
            print("| method |" + "".join(f" {name} {d} |" for name, d in chosen))
            print("|---" * (len(chosen) + 1) + "|")
            for label in [*METHODS, SECANT]:
                cells = []
                for name, d in chosen:
                    run, cell = trial(label, name, d, temperature, kind)
                    runs[kind, temperature, label, name, d] = run
                    cells.append(cell)
                print(f"| {label} | {' | '.join(cells)} |", flush=True)
    return runs


def draw(runs, figure):
    """The four matched methods on Rosenbrock at d = 10, with exact expectations."""
    with_entropy, without = figure.subplots(1, 2)
    for label in list(METHODS)[:4]:
        for axes, temperature, field in [(with_entropy, 1, "gradient_norm"), (without, 0, "cost")]:
            history = runs["exact", temperature, label, "Rosenbrock", 10].history
            axes.semilogy([getattr(record, field) for record in history], label=label)
    with_entropy.set(title="Rosenbrock, d = 10, with entropy", ylabel="gradient norm")
    without.set(title="without entropy", ylabel="E[F]", xlim=(0, 250))
    with_entropy.legend(frameon=False)
    figure.supxlabel("iterations")
