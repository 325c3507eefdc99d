"""The black-box default beside pycma with restarts, on the 24 BBOB functions and on a box.

    python -m benchmarks.bbob [--dimensions 5 10] [--instances 1 2 3] [--by-function] [--lq]

Every run starts from N(x0, 4·I), with x0 uniform on [−4, 4]ᵈ. The 51 targets are 10², 10^1.8, …,
10⁻⁸ above the minimum, and a score is the share of them that was reached within a budget.
"""

import argparse
import contextlib
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
from threadpoolctl import threadpool_limits

from riemgmm import bundle

TARGETS = np.logspace(2, -8, 51)
BUDGETS = (100, 1000)
FUNCTIONS = range(1, 25)
GROUPS = {
    "separable, f1–5": slice(0, 5),
    "moderate, f6–9": slice(5, 9),
    "ill-conditioned, f10–14": slice(9, 14),
    "multimodal with structure, f15–19": slice(14, 19),
    "multimodal without, f20–24": slice(19, 24),
    "all 24": slice(0, 24),
}


class Finished(Exception):
    """Raised from within F, so that every optimiser is stopped by the same rule."""


def ours(F, x0, sigma0, budget, seed, bounds=None):
    bundle.minimize(F, x0, sigma0, max_evaluations=budget, rng=seed, bounds=bounds)


def pycma(F, x0, sigma0, budget, seed, bounds=None, driver="fmin2"):
    options = {"seed": seed + 1, "verbose": -9, "verb_log": 0, "verb_disp": 0, "maxfevals": budget}
    if bounds:
        options["bounds"] = np.transpose(bounds).tolist()
    with warnings.catch_warnings(action="ignore"):
        import cma

        getattr(cma, driver)(F, x0, sigma0, options, restarts=9)


def lq_cma(*problem):
    pycma(*problem, driver="fmin_lq_surr2")


def errors(optimiser, F, minimum, x0, sigma0, budget, seed, *bounds):
    """F − minimum at each evaluation, until the last target or the budget."""
    seen = []

    def recorded(x):
        value = F(np.asarray(x))
        seen.append(value - minimum)
        if seen[-1] <= TARGETS[-1] or len(seen) >= budget:
            raise Finished
        return value

    with contextlib.suppress(Finished), threadpool_limits(1):
        optimiser(recorded, x0, sigma0, budget, seed, *bounds)
    return np.array(seen)


def shares(job):
    """The share of targets within each budget, and the processor's time an evaluation."""
    from cocoex import BareProblem

    optimiser, function, d, instance = job
    F, seed = BareProblem("bbob", function, d, instance), 1000 * instance + 25 * d + function
    x0, began = np.random.default_rng([seed, 1]).uniform(-4, 4, d), time.process_time()
    seen = errors(optimiser, F, F.best_value(), x0, 2.0, BUDGETS[-1] * d, seed)
    reached = [np.mean(seen[: budget * d].min() <= TARGETS) for budget in BUDGETS]
    return [*reached, (time.process_time() - began) / len(seen)]


def scores(optimiser, dimensions, instances):
    """`shares`, averaged over the instances: (function, dimension, 3)."""
    jobs = product([optimiser], FUNCTIONS, dimensions, instances)
    with ProcessPoolExecutor() as pool:
        results = np.array(list(pool.map(shares, jobs)))
    return results.reshape(len(FUNCTIONS), len(dimensions), -1, 3).mean(axis=2)


def print_suite(optimisers, dimensions, instances, by_function):
    tables = [scores(each, dimensions, instances) for each in optimisers.values()]
    rows = {f"f{f}": slice(f - 1, f) for f in FUNCTIONS if by_function} | GROUPS
    views = {name: (span, slice(None)) for name, span in rows.items()}
    views |= {f"all 24 at d = {d}": (slice(None), i) for i, d in enumerate(dimensions)}
    heads = [f"{name}, {budget}·d" for budget in BUDGETS for name in optimisers]
    print(f"| functions | {' | '.join(heads)} |\n" + "|---" * (len(heads) + 1) + "|")
    for name, view in views.items():
        cells = [f"{table[view][..., i].mean():.1%}" for i in range(2) for table in tables]
        print(f"| {name} | {' | '.join(cells)} |")
    for name, table in zip(optimisers, tables, strict=True):
        print(f"{name}: {1e3 * np.median(table[..., 2]):.2f} ms an evaluation (median)")


def box_evaluations(optimiser, d, seed):
    """Evaluations to 1e-8 on ‖x − c‖² in [0, 1]ᵈ, with every other entry of c outside."""
    rng = np.random.default_rng([d, seed])
    outside = rng.choice([-1, 1], d) * rng.uniform(0.6, 1.5, d)
    centre = 0.5 + np.where(np.arange(d) % 2, rng.uniform(-0.4, 0.4, d), outside)

    def F(x):
        return float(np.sum((x - centre) ** 2))

    minimum, x0 = F(centre.clip(0, 1)), np.full(d, 0.5)
    return len(errors(optimiser, F, minimum, x0, 0.3, 2000 * d, seed, [(0, 1)] * d))


def print_box(dimensions, seeds):
    print("\n| d | riemgmm | pycma |\n|---|---|---|")
    for d in dimensions:
        counts = [[box_evaluations(each, d, seed) for seed in seeds] for each in (ours, pycma)]
        print(f"| {d} | {np.median(counts[0]):,.0f} | {np.median(counts[1]):,.0f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dimensions", type=int, nargs="+", default=[5, 10])
    parser.add_argument("--instances", type=int, nargs="+", default=range(71, 76))
    parser.add_argument("--boxes", type=int, nargs="*", default=[5, 10, 20], help="dimensions")
    parser.add_argument("--by-function", action="store_true", help="a row for each function")
    parser.add_argument("--lq", action="store_true", help="also run lq-CMA-ES, which is slow")
    options = parser.parse_args()
    optimisers = {"riemgmm": ours, "pycma": pycma} | ({"lq-CMA-ES": lq_cma} if options.lq else {})
    print_suite(optimisers, options.dimensions, options.instances, options.by_function)
    print_box(options.boxes, options.instances)


if __name__ == "__main__":
    main()
