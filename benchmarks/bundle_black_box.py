"""The black-box default beside pycma's CMA-ES and lq-CMA-ES, on rotated and shifted functions."""

import contextlib
import math
import time
import warnings
from typing import NamedTuple

import numpy as np

from benchmarks.bundle_functions import HELD_OUT, TUNED
from riemgmm import bundle

CASES = TUNED | HELD_OUT


class Plan(NamedTuple):
    """How much to run in one dimension. lq-CMA-ES is slow, so it has limits of its own."""

    seeds: int
    budget: int
    surrogate_seeds: int
    surrogate_seconds: float
    names: tuple[str, ...] = tuple(CASES)


PLANS = {
    2: Plan(11, 3_000, 3, 2.0),
    10: Plan(11, 20_000, 3, 6.0),
    40: Plan(
        1, 12_000, 1, 8.0, ("sphere", "ellipsoid", "Rosenbrock", "1-norm", "log cosh", "Zakharov")
    ),
}
QUICK_PLANS = {2: Plan(1, 1_000, 1, 0.5, ("ellipsoid", "Rosenbrock", "sharp ridge"))}


class Finished(Exception):
    """Raised from within F, so that every optimiser is stopped by the same rule."""


class Trial:
    """F, with a record of its values and of the processor time spent outside it."""

    def __init__(self, F, target, budget, seconds):
        self.F, self.target, self.budget, self.limit = F, target, budget, seconds
        self.values, self.overhead, self._left = [], 0.0, time.process_time()

    def __call__(self, x):
        self.overhead += time.process_time() - self._left
        self.values.append(float(self.F(np.asarray(x))))
        if self.solved or len(self.values) >= self.budget or self.overhead > self.limit:
            raise Finished
        self._left = time.process_time()
        return self.values[-1]

    @property
    def solved(self):
        return self.values[-1] <= self.target


def run_riemgmm(F, x0, sigma0, seed):
    bundle.minimize(F, x0, sigma0, target=F.target, rng=seed)


def pycma(name):
    """A pycma driver with as many restarts as ours, and no stop for small changes in F."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import cma

    def run(F, x0, sigma0, seed):
        options = {"seed": seed + 1, "verbose": -9, "verb_log": 0, "verb_disp": 0, "tolfun": 0}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            getattr(cma, name)(F, x0, sigma0, options, restarts=5)

    return run


def run_trials(name, d, plan):
    """Each optimiser's trials on one function; a seed gives all of them the same instance."""
    case, trials = CASES[name], {}
    for label, optimiser, seeds, seconds in [
        ("riemgmm", run_riemgmm, plan.seeds, math.inf),
        ("CMA-ES", pycma("fmin2"), plan.seeds, math.inf),
        ("lq-CMA-ES", pycma("fmin_lq_surr2"), plan.surrogate_seeds, plan.surrogate_seconds),
    ]:
        trials[label] = []
        for seed in range(seeds):
            F, x0 = case.instance(d, seed)
            trial = Trial(F, case.target, plan.budget, seconds)
            with contextlib.suppress(Finished):
                optimiser(trial, x0, case.sigma0, seed)
            trials[label].append(trial)
    return trials


def median_trial(trials):
    """The middle one, with the solved ordered by evaluations and the rest by their best value."""
    ordered = sorted(trials, key=lambda t: (0, len(t.values)) if t.solved else (1, min(t.values)))
    return ordered[len(ordered) // 2]


def cell(trials):
    """The median's evaluations, or how far it got; and the share solved, if not all."""
    middle, solved = median_trial(trials), sum(trial.solved for trial in trials)
    if not middle.solved:
        return f">{len(middle.values):,} ({min(middle.values):.0e})"
    return f"{len(middle.values):,}" + (f" [{solved}/{len(trials)}]" * (solved < len(trials)))


def milliseconds(trials):
    """The optimiser's own time for each evaluation."""
    return 1e3 * sum(t.overhead for t in trials) / sum(len(t.values) for t in trials)


def compare(plans):
    """Print a table for each dimension, and return the trials by dimension and function."""
    results = {}
    for d, plan in plans.items():
        print(f"\nd = {d}: evaluations to the target, and own time in ms an evaluation\n")
        print(
            "| function | riemgmm | CMA-ES | lq-CMA-ES | ms, in that order |\n" + "|---" * 5 + "|"
        )
        for name in plan.names:
            trials = results[d, name] = run_trials(name, d, plan)
            counts = " | ".join(map(cell, trials.values()))
            times = ", ".join(f"{milliseconds(each):.2f}" for each in trials.values())
            print(f"| {name}{' †' * (name in HELD_OUT)} | {counts} | {times} |", flush=True)
    return results


def draw(results, figure):
    """The best value so far in each optimiser's median trial, at d = 10."""
    panels = figure.subplots(2, 5, sharex=True, sharey=True)
    for axes, (name, case) in zip(panels.flat, CASES.items(), strict=True):
        for label, trials in results[10, name].items():
            best = np.minimum.accumulate(median_trial(trials).values)
            axes.loglog(np.arange(1, len(best) + 1), np.maximum(best, case.target), label=label)
        axes.set(title=name + " (held out)" * (name in HELD_OUT), xlim=(8, 3e4), ylim=(3e-9, 1e8))
    panels[0, 0].legend(frameon=False)
    figure.supxlabel("evaluations of F, d = 10")
    figure.supylabel("best value so far")
