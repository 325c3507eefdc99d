"""Time every solver against Pymanopt's, on the same NumPy callables and starts.

    python -m benchmarks.toolkit [--quick] [--repeats 3]

A time is that of a whole call that ends at a gradient norm of 1e-6, the best of the repeats. A
Pymanopt run that stops short of that norm is shown with ">", and cannot be Pymanopt's best.
"""

import argparse
import math
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from statistics import geometric_mean
from typing import Any, NamedTuple

import numpy as np
import pymanopt
from threadpoolctl import threadpool_limits

from riemgmm import manifolds, optimize
from riemgmm._arrays import Array, symmetrize

TOLERANCE = 1e-6
MAX_ITERATIONS = 100_000
MAX_SECONDS = 5.0


@dataclass(frozen=True)
class Task:
    """One problem, with Euclidean derivatives. Both libraries call these very functions."""

    name: str
    ours: manifolds.Manifold[Any]
    theirs: Any
    cost: Callable[[Any], float]
    gradient: Callable[[Any], Any]
    hessian: Callable[[Any, Any], Any]


def leading_eigenvector(n: int, rng: np.random.Generator) -> Task:
    """−xᵀAx on the sphere, for a random symmetric A."""
    A = symmetrize(rng.standard_normal((n, n))) / math.sqrt(n)
    return Task(
        f"eigenvector, n = {n}",
        manifolds.Sphere(n),
        pymanopt.manifolds.Sphere(n),
        lambda x: -(x @ A @ x),
        lambda x: -2 * (A @ x),
        lambda x, v: -2 * (A @ v),
    )


def karcher_mean(d: int, count: int, rng: np.random.Generator) -> Task:
    """Half the mean squared distance from X to `count` Wishart matrices."""
    roots = rng.standard_normal((count, d, 2 * d))
    whiteners = np.linalg.inv(np.linalg.cholesky(roots @ roots.mT / (2 * d)))

    def spectra(X: Array) -> tuple[Array, Array]:
        values, vectors = np.linalg.eigh(whiteners @ X @ whiteners.mT)
        return values, whiteners.mT @ vectors

    def cost(X: Array) -> float:
        values = np.linalg.eigvalsh(whiteners @ X @ whiteners.mT)
        return float(0.5 * np.sum(np.log(values) ** 2) / count)

    def gradient(X: Array) -> Any:
        values, axes = spectra(X)
        return ((axes * (np.log(values) / values)[:, None]) @ axes.mT).mean(0)

    def hessian(X: Array, V: Array) -> Any:
        # The derivative of a matrix function multiplies by its divided differences.
        values, axes = spectra(X)
        heights, gaps = np.log(values) / values, values[:, :, None] - values[:, None]
        slopes = np.repeat(((1 - np.log(values)) / values**2)[:, None], d, axis=1)
        np.divide(heights[:, :, None] - heights[:, None], gaps, out=slopes, where=abs(gaps) > 1e-9)
        return (axes @ (slopes * (axes.mT @ V @ axes)) @ axes.mT).mean(0)

    theirs = pymanopt.manifolds.SymmetricPositiveDefinite(d)
    name = f"Karcher mean, {count} of {d} × {d}"
    return Task(name, manifolds.SPD(d), theirs, cost, gradient, hessian)


def singular_pair(m: int, n: int, rng: np.random.Generator) -> Task:
    """−uᵀAv on a product of two spheres, for a random m × n matrix A."""
    A = rng.standard_normal((m, n)) / math.sqrt(m)
    return Task(
        f"singular pair, {m} × {n}",
        manifolds.Product([manifolds.Sphere(m), manifolds.Sphere(n)]),
        pymanopt.manifolds.Product([pymanopt.manifolds.Sphere(m), pymanopt.manifolds.Sphere(n)]),
        lambda x: -(x[0] @ A @ x[1]),
        lambda x: (-(A @ x[1]), -(x[0] @ A)),
        lambda x, v: (-(A @ v[1]), -(v[0] @ A)),
    )


def tasks(quick: bool, rng: np.random.Generator) -> Iterator[Task]:
    """Each problem small, and unless `quick`, each large."""
    yield from (leading_eigenvector(20, rng), karcher_mean(5, 10, rng), singular_pair(20, 10, rng))
    if not quick:
        yield leading_eigenvector(1000, rng)
        yield karcher_mean(50, 20, rng)
        yield singular_pair(1000, 500, rng)


# Ours, and the namesake's class with its options.
SOLVERS: dict[str, tuple[optimize.Solver, str | None, dict[str, str]]] = {
    "gradient descent": (optimize.GradientDescent(), "SteepestDescent", {}),
    **{
        f"CG, {beta}": (
            optimize.ConjugateGradient(beta=beta),
            "ConjugateGradient",
            {"beta_rule": beta.title().replace("-", "")},
        )
        for beta in ("fletcher-reeves", "polak-ribiere", "hestenes-stiefel")
    },
    "trust regions": (optimize.TrustRegions(), "TrustRegions", {}),
    "L-BFGS": (optimize.LBFGS(), None, {}),
}


class Timing(NamedTuple):
    """How long a call took, whether it met the tolerance, and the cost where it ended."""

    seconds: float
    reached: bool
    cost: float

    def __str__(self) -> str:
        return f"{'' if self.reached else '>'}{1e3 * self.seconds:.2f}"


def our_problem(task: Task) -> optimize.Problem[Any]:
    """The task for riemgmm."""
    return optimize.Problem(task.ours, task.cost, task.gradient, euclidean_hessian=task.hessian)


def their_problem(task: Task) -> Any:
    """The task for Pymanopt, which spreads the parts of a product over the arguments."""
    cost, gradient, hessian = task.cost, task.gradient, task.hessian
    functions: list[Any] = [cost, gradient, hessian]
    if isinstance(task.ours, manifolds.Product):
        functions = [
            lambda u, v: cost((u, v)),
            lambda u, v: gradient((u, v)),
            lambda u, v, du, dv: hessian((u, v), (du, dv)),
        ]
    f, g, h = map(pymanopt.function.numpy(task.theirs), functions)
    return pymanopt.Problem(task.theirs, f, euclidean_gradient=g, euclidean_hessian=h)


def best_time(task: Task, solve: Callable[[], Any], repeats: int) -> Timing:
    """The quickest of the calls to `solve`. The point that it returns is judged here."""
    times: list[float] = []
    # Short calls repeat more often, since their times scatter more.
    while len(times) < repeats or sum(times) < 0.02 * repeats:
        began = time.perf_counter()
        point = solve()
        times.append(time.perf_counter() - began)
        if times[-1] > MAX_SECONDS / 5:
            break
    end = our_problem(task).evaluate(point)
    return Timing(min(times), task.ours.norm(point, end.gradient) <= TOLERANCE, end.cost)


def race(task: Task, start: Any, repeats: int) -> tuple[dict[str, Timing], dict[str, Timing]]:
    """Our timings and Pymanopt's, by solver."""
    problem, peer_problem = our_problem(task), their_problem(task)
    limits: dict[str, Any] = {"max_iterations": MAX_ITERATIONS, "max_time": MAX_SECONDS}

    def run_ours(solver: optimize.Solver) -> Any:
        options = {"solver": solver, "gradient_tolerance": TOLERANCE, **limits}
        return optimize.minimize(problem, start, **options).point

    def run_theirs(name: str, options: dict[str, str]) -> Any:
        peer = getattr(pymanopt.optimizers, name)(
            min_gradient_norm=TOLERANCE,
            max_cost_evaluations=10**9,
            verbosity=0,
            **limits,
            **options,
        )
        with warnings.catch_warnings(action="ignore"):
            return peer.run(peer_problem, initial_point=start).point

    ours, theirs = {}, {}
    for label, (solver, namesake, options) in SOLVERS.items():
        ours[label] = best_time(task, partial(run_ours, solver), repeats)
        if namesake:
            theirs[label] = best_time(task, partial(run_theirs, namesake, options), repeats)
    return ours, theirs


def report(task: Task, ours: dict[str, Timing], theirs: dict[str, Timing]) -> float:
    """Print one task's table, and return Pymanopt's best time over ours."""
    print(f"\n{task.name:32}{'riemgmm ms':>12}{'Pymanopt ms':>13}{'ratio':>8}")
    for label, timing in ours.items():
        peer = theirs.get(label)
        versus = f"{peer!s:>13}{peer.seconds / timing.seconds:8.1f}" if peer else ""
        print(f"  {label:30}{timing!s:>12}{versus}")
    costs = [timing.cost for timing in (*ours.values(), *theirs.values()) if timing.reached]
    if not all(timing.reached for timing in ours.values()) or np.ptp(costs) > 1e-8:
        raise SystemExit("A riemgmm solver missed the tolerance, or the optima differ.")
    best, peer = min(ours.values()), min(timing for timing in theirs.values() if timing.reached)
    print(f"  {'best':30}{best!s:>12}{peer!s:>13}{peer.seconds / best.seconds:8.1f}")
    return peer.seconds / best.seconds


def main() -> None:
    parser = argparse.ArgumentParser(description="Time riemgmm's solvers against Pymanopt's.")
    parser.add_argument("--quick", action="store_true", help="only the small problems")
    parser.add_argument("--repeats", type=int, default=3, help="the fewest timed calls per solver")
    parser.add_argument("--seed", type=int, default=0, help="draws the problems and the starts")
    parser.add_argument("--threads", type=int, default=1, help="BLAS threads, for both libraries")
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    best_ratios, namesake_ratios = [], []
    with threadpool_limits(arguments.threads):
        for task in tasks(arguments.quick, rng):
            if not (check := optimize.check_hessian(our_problem(task))):
                raise SystemExit(f"{task.name}: {check}")
            ours, theirs = race(task, task.ours.random_point(rng), arguments.repeats)
            best_ratios.append(report(task, ours, theirs))
            for label, peer in theirs.items():
                namesake_ratios.append((peer.seconds / ours[label].seconds, label, task.name))
    print(f"\nBest against best: {geometric_mean(best_ratios):.2f}× sooner (geometric mean)")
    print("Closest namesake: {:.2f}× ({}; {})".format(*min(namesake_ratios)))


if __name__ == "__main__":
    main()
