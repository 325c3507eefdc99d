"""What the sections of the study share: sizes, data, the competing methods, tables and figures."""

import io
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

import riemgmm
from riemgmm import study
from riemgmm.optimize import LBFGS, ConjugateGradient, TrustRegions, minimize

ROWS = 1000
TOLERANCE = 1e-3
PAPER_SECONDS = 10.0
PAPER = {"retraction": "paper", "transport": "projection"}
PRECONDITIONED = {"preconditioned": True}
# Each solver on MLE3, with the options of its problem.
METHODS = {
    "RGD": (study.PAPER_RGD, PAPER),
    "RCG": (study.PAPER_RCG, PAPER),
    "EM": (study.EM(), {}),
    "PCG": (ConjugateGradient(), PRECONDITIONED),
    "L-BFGS": (LBFGS(), PRECONDITIONED),
    "trust regions": (TrustRegions(), PRECONDITIONED),
}


@dataclass(frozen=True)
class Plan:
    """How much to run, where the figures go, and what has failed."""

    figures: Path
    quick: bool = False
    starts: int = 10
    datasets: int = 20
    seconds: float = 1.0
    failures: list[str] = field(default_factory=list)

    def require(self, holds, claim):
        """Print whether `claim` holds, and remember if it does not."""
        print(f"{'Holds' if holds else 'FAILS'}: {claim}")
        if not holds:
            self.failures.append(claim)

    def save(self, figure, name):
        """Write study-`name`.png, with a palette that keeps it small."""
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=40 if self.quick else 80)
        image = Image.open(buffer).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE)
        self.figures.mkdir(parents=True, exist_ok=True)
        image.save(self.figures / f"study-{name}.png", optimize=True)


class Trial(NamedTuple):
    """One method from one start. `run` is a `Run` or a `FitResult`, and `cost` is ℓ."""

    run: Any
    mixture: riemgmm.Mixture
    cost: float
    seconds: float
    passes: float


def paper_data(k, d, seed=0, n=ROWS):
    """A true mixture, its rows, and the generator that goes on to draw the starts."""
    rng = np.random.default_rng([k, d, seed])
    truth = study.paper_mixture(k, d, scale=1.0 if k == 1 else 0.3, rng=rng)
    return truth, study.paper_sample(truth, n, rng), rng


def solve(method, X, start, seconds, formulation=study.MLE3, **limits):
    """Run one of `METHODS` to the paper's tolerance. The time includes building the problem."""
    solver, options = METHODS[method] if isinstance(method, str) else method
    limits = {"gradient_tolerance": TOLERANCE, "max_iterations": 10**6, "verify": False, **limits}
    began = time.perf_counter()
    problem = formulation(X, start.n_components, **options)
    run = minimize(problem, problem.to_point(start), solver=solver, max_time=seconds, **limits)
    mixture = problem.to_mixture(run.point)
    return Trial(run, mixture, run.cost, time.perf_counter() - began, problem.passes)


def fit(X, k, **options):
    """Run `riemgmm.fit`, which has its own floor and stopping rule."""
    began = time.perf_counter()
    result = riemgmm.fit(X, k, rng=0, progress=False, **options)
    seconds = time.perf_counter() - began
    return Trial(result, result.mixture, -result.log_likelihood, seconds, result.n_passes)


def median(trials, name):
    return float(np.median([getattr(trial, name) for trial in trials]))


def converged(trials):
    return sum(trial.run.converged for trial in trials)


def shortfall(trials):
    """Nothing if all the trials converged, and otherwise how many did."""
    return "" if converged(trials) == len(trials) else f" ({converged(trials)})"


def print_table(title, header, rows):
    print(f"{title}\n")
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |")
    print(flush=True)


def panels(rows, columns, size=(3.2, 2.8), **options):
    """A figure and its array of axes."""
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def keep_first_legend(axes):
    for ax in axes.flat[1:]:
        if ax.get_legend():
            ax.get_legend().remove()
