"""Time every solver against Pymanopt's, on the same NumPy callables and starts.

    python -m benchmarks.toolkit [--quick] [--repeats 3] [--only gallery]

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

from examples import gallery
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
    hessian: Callable[[Any, Any], Any] | None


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


def basic_tasks(quick: bool, rng: np.random.Generator) -> Iterator[Task]:
    """Each problem small, and unless `quick`, each large."""
    yield from (leading_eigenvector(20, rng), karcher_mean(5, 10, rng), singular_pair(20, 10, rng))
    if not quick:
        yield leading_eigenvector(1000, rng)
        yield karcher_mean(50, 20, rng)
        yield singular_pair(1000, 500, rng)


# Each problem, Pymanopt's manifold for its sizes, and a small and a large size.
PEERS = pymanopt.manifolds
GALLERY = [
    (gallery.pca, PEERS.Grassmann, (30, 3), (500, 10)),
    (gallery.joint_diagonalisation, lambda n, _: PEERS.Stiefel(n, n), (8, 10), (40, 50)),
    (gallery.synchronisation, lambda k: PEERS.SpecialOrthogonalGroup(3, k=k), (20,), (300,)),
    (gallery.completion, PEERS.FixedRankEmbedded, (60, 40, 3), (2000, 1000, 5)),
    (gallery.nearest_correlation, lambda n, rank: PEERS.Oblique(rank, n), (20, 4), (300, 10)),
    (gallery.tyler, lambda d, _: PEERS.SymmetricPositiveDefinite(d), (5, 200), (50, 2000)),
]


def gallery_tasks(quick: bool, rng: np.random.Generator) -> Iterator[Task]:
    """The problems of examples/gallery.py."""
    for make, theirs, *sizes in GALLERY:
        for size in sizes[: 1 if quick else 2]:
            problem = make(rng, *size)
            functions = problem.cost, problem.euclidean_gradient, problem.euclidean_hessian
            yield Task(f"{make.__name__}{list(size)}", problem.manifold, theirs(*size), *functions)


SUITES = {"gallery": gallery_tasks, "basic": basic_tasks}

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


class Translation(NamedTuple):
    """A task's functions in Pymanopt's form, and the maps from our points to its and back."""

    functions: list[Any]
    there: Callable[[Any], Any] = lambda point: point
    back: Callable[[Any], Any] = lambda point: point


def translate(task: Task) -> Translation:
    """Pymanopt spreads a point's parts over the arguments, and has unit columns for unit rows."""
    cost, gradient, hessian = task.cost, task.gradient, task.hessian
    if isinstance(task.theirs, PEERS.Product):
        return Translation(
            [
                lambda u, v: cost((u, v)),
                lambda u, v: gradient((u, v)),
                lambda u, v, du, dv: hessian((u, v), (du, dv)),
            ]
        )
    if isinstance(task.theirs, PEERS.Oblique):
        functions = [
            lambda Y: cost(Y.T),
            lambda Y: gradient(Y.T).T,
            lambda Y, V: hessian(Y.T, V.T).T,
        ]
        return Translation(functions, np.transpose, np.transpose)
    if not isinstance(task.theirs, PEERS.FixedRankEmbedded):
        return Translation([cost, gradient, hessian])

    def by_svd(u: Array, s: Array, vt: Array) -> Any:
        left, right = gradient((u * s, vt.T))
        return left * s, (u * left).sum(axis=0), right.T

    def to_svd(point: Any) -> Any:
        (left, left_part), (right, right_part) = map(np.linalg.qr, point)
        u, s, vt = np.linalg.svd(left_part @ right_part.T)
        return left @ u, s, vt @ right.T

    functions = [lambda u, s, vt: cost((u * s, vt.T)), by_svd]
    return Translation(functions, to_svd, lambda x: manifolds.Factors(x[0] * x[1], x[2].T))


def their_problem(task: Task, functions: list[Any]) -> Any:
    """The task for Pymanopt."""
    cost, *derivatives = map(pymanopt.function.numpy(task.theirs), functions)
    names = "euclidean_gradient", "euclidean_hessian"
    return pymanopt.Problem(task.theirs, cost, **dict(zip(names, derivatives, strict=False)))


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
    functions, there, back = translate(task)
    problem, peer_problem = our_problem(task), their_problem(task, functions)
    peer_start = there(start)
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
            return back(peer.run(peer_problem, initial_point=peer_start).point)

    ours, theirs = {}, {}
    for label, (solver, namesake, options) in SOLVERS.items():
        ours[label] = best_time(task, partial(run_ours, solver), repeats)
        if namesake and (task.hessian or namesake != "TrustRegions"):
            theirs[label] = best_time(task, partial(run_theirs, namesake, options), repeats)
    return ours, theirs


def report(task: Task, ours: dict[str, Timing], theirs: dict[str, Timing]) -> list[float]:
    """Print one task's table. Returns Pymanopt's best time over our best, and over our default."""
    print(f"\n{task.name:32}{'riemgmm ms':>12}{'Pymanopt ms':>13}{'ratio':>8}")
    for label, timing in ours.items():
        peer = theirs.get(label)
        versus = f"{peer!s:>13}{peer.seconds / timing.seconds:8.1f}" if peer else ""
        print(f"  {label:30}{timing!s:>12}{versus}")
    costs = [timing.cost for timing in (*ours.values(), *theirs.values()) if timing.reached]
    if not ours["L-BFGS"].reached or np.ptp(costs) > 1e-8:
        raise SystemExit("The default solver missed the tolerance, or the optima differ.")
    best, peer = (min(t for t in side.values() if t.reached) for side in (ours, theirs))
    ratios = [peer.seconds / timing.seconds for timing in (best, ours["L-BFGS"])]
    print(f"  {'best':30}{best!s:>12}{peer!s:>13}{ratios[0]:8.1f} (default {ratios[1]:.1f})")
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description="Time riemgmm's solvers against Pymanopt's.")
    parser.add_argument("--quick", action="store_true", help="only the small problems")
    parser.add_argument("--repeats", type=int, default=3, help="the fewest timed calls per solver")
    parser.add_argument("--seed", type=int, default=0, help="draws the problems and the starts")
    parser.add_argument("--threads", type=int, default=1, help="BLAS threads, for both libraries")
    parser.add_argument("--only", choices=SUITES)
    arguments = parser.parse_args()
    with threadpool_limits(arguments.threads):
        for suite in [arguments.only] if arguments.only else SUITES:
            rng, ratios = np.random.default_rng(arguments.seed), []
            for task in SUITES[suite](arguments.quick, rng):
                checker = optimize.check_hessian if task.hessian else optimize.check_gradient
                if not (check := checker(our_problem(task))):
                    raise SystemExit(f"{task.name}: {check}")
                timings = race(task, task.ours.random_point(rng), arguments.repeats)
                ratios.append(report(task, *timings))
            best, default = map(geometric_mean, zip(*ratios, strict=True))
            print(f"\n{suite}, geometric mean: best {best:.2f}× sooner, default {default:.2f}×")


if __name__ == "__main__":
    main()
