"""The paper's problems for k = 2 to 5, against Pymanopt with autograd.

Every run starts from the same mixture and stops at a gradient norm of 1e-3. Pymanopt gets two
formulations, and on each is charged only for the quicker of its solvers from each start.

A run can meet the tolerance at a poor point, where components have died. So there are two ratios:
to each side's own stop, and to a point as good as Pymanopt's, at which `fit` stops if it is lower.
"""

import time
import warnings
from statistics import geometric_mean
from typing import NamedTuple

import autograd.numpy as anp
import numpy as np
import pymanopt
from autograd.scipy.special import logsumexp
from pymanopt import manifolds, optimizers
from scipy.cluster.vq import kmeans2

from benchmarks.study_tools import TOLERANCE, fit, paper_data, print_table
from riemgmm import Mixture, study

LIMIT_SECONDS = 3.0
SAME_OPTIMUM = 0.01


def _log_sum(u, matrices, quadratic_forms, constant):
    peaks = anp.log(u**2) - 0.5 * anp.linalg.slogdet(matrices)[1] + constant
    return -anp.sum(logsumexp(peaks[:, None] - 0.5 * quadratic_forms, axis=0))


def by_means(X, start):
    """MLE4, and its start."""
    k, d = start.means.shape
    factors = manifolds.Euclidean(k, d), manifolds.SymmetricPositiveDefinite(d, k=k)
    manifold = manifolds.Product([manifolds.Sphere(k), *factors])
    columns = np.ascontiguousarray(X.T)

    @pymanopt.function.autograd(manifold)
    def cost(u, means, covariances):
        centred = columns - means[:, :, None]
        forms = anp.sum(centred * (anp.linalg.inv(covariances) @ centred), axis=1)
        return _log_sum(u, covariances, forms, -0.5 * d * np.log(2 * np.pi))

    point = [np.sqrt(start.weights), start.means.copy(), start.covariances.copy()]
    return pymanopt.Problem(manifold, cost), point


def by_matrices(X, start):
    """MLE3 with a free corner, which has the same optima. The products yyᵀ are formed once."""
    k, d = start.means.shape
    cone = manifolds.SymmetricPositiveDefinite(d + 1, k=k)
    manifold = manifolds.Product([manifolds.Sphere(k), cone])
    Y = np.c_[X, np.ones(len(X))]
    products = np.einsum("ia,ib->abi", Y, Y).reshape(-1, len(Y))

    @pymanopt.function.autograd(manifold)
    def cost(u, matrices):
        forms = anp.dot(anp.reshape(anp.linalg.inv(matrices), (k, -1)), products)
        return _log_sum(u, matrices, forms, 0.5 - 0.5 * d * np.log(2 * np.pi))

    point = [np.sqrt(start.weights), study.phi(start.means, start.covariances)]
    return pymanopt.Problem(manifold, cost), point


# The likelier winner is first, since its time is the limit on the other.
PEERS = {
    "MLE4": (by_means, [optimizers.TrustRegions, optimizers.ConjugateGradient]),
    "matrices": (by_matrices, [optimizers.ConjugateGradient, optimizers.TrustRegions]),
}


class Finish(NamedTuple):
    """A run that reached the tolerance."""

    seconds: float
    cost: float


def run_pymanopt(X, start, formulation, solvers):
    """The quicker solver's `Finish`, or None if neither converges in time."""
    best, limit = None, LIMIT_SECONDS
    problem, point = formulation(X, start)
    if not np.isclose(problem.cost(point), -start.logpdf(X).sum(), rtol=1e-10):
        raise SystemExit(f"{formulation.__name__} is not the mixture's likelihood.")
    for solver in solvers:
        settings = {"max_iterations": 10**6, "max_cost_evaluations": 10**9, "verbosity": 0}
        optimizer = solver(min_gradient_norm=TOLERANCE, max_time=limit, **settings)
        began = time.perf_counter()
        try:
            with warnings.catch_warnings(action="ignore"):
                result = optimizer.run(problem, initial_point=point)
        except np.linalg.LinAlgError:  # A covariance has collapsed.
            continue
        seconds = time.perf_counter() - began
        if result.gradient_norm <= TOLERANCE and seconds < limit:
            best, limit = Finish(seconds, float(result.cost)), seconds
    return best


def run_fit(X, start, good_enough=-np.inf):
    """A whole call of `fit` with no floor, judged on MLE3: its `Finish`, or None if it fails."""

    def reached(state):
        return state.gradient_norm * len(X) <= TOLERANCE or state.cost * len(X) < good_enough

    trial = fit(X, start.n_components, init=start, reg_covar=0, tol=0, callback=reached)
    problem = study.MLE3(X, start.n_components)
    here = problem.evaluate(problem.to_point(trial.mixture))
    if problem.manifold.norm(here.point, here.gradient) <= TOLERANCE or here.cost < good_enough:
        return Finish(trial.seconds, here.cost)
    return None


def kmeans_start(X, k, rng):
    """The shares, means and covariances of SciPy's k-means cells."""
    labels = kmeans2(X, k, minit="++", seed=rng)[1]
    cells = [X[labels == j] for j in range(k)]
    means, covariances = [c.mean(0) for c in cells], [np.cov(c.T, ddof=0) for c in cells]
    return Mixture(np.bincount(labels) / len(X), means, covariances)


STARTS = {"k-means": kmeans_start, "random": lambda X, k, rng: study.random_start(k, 2, rng)}


def compare(plan):
    """Times from k-means and from the paper's random starts, and where each side ends."""
    for name, peer in PEERS.items():
        rows = []
        for kind, draw in STARTS.items():
            everything = []
            for k in (2,) if plan.quick else range(2, 6):
                _, X, rng = paper_data(k, 2)
                races = [_race(X, draw(X, k, rng), peer) for _ in range(min(plan.starts, 5))]
                rows.append([kind, k, *_cells(races)])
                everything += races
            rows.append([kind, "all", *_cells(everything)])
        header = ["start", "k", "Pymanopt, ms", "fit, ms", "to own stop", "to a point as good"]
        title = f"Pymanopt on {name}: geometric means (and the runs that count, if not all)"
        print_table(title, [*header, "Pymanopt ends worse / better"], rows)


def _race(X, start, peer):
    """Pymanopt's finish, ours, and ours when it may stop below Pymanopt's."""
    theirs, ours = run_pymanopt(X, start, *peer), run_fit(X, start)
    if theirs and ours and ours.cost < theirs.cost - SAME_OPTIMUM:
        return theirs, ours, run_fit(X, start, theirs.cost - SAME_OPTIMUM)
    return (
        theirs,
        ours,
        ours if theirs and ours and ours.cost < theirs.cost + SAME_OPTIMUM else None,
    )


def _cells(races):
    def mean(values, unit=""):
        count = "" if len(values) == len(races) else f" ({len(values)})"
        return f"{geometric_mean(values):.1f}{unit}{count}" if values else "none"

    for side in (0, 1):
        yield mean([1e3 * race[side].seconds for race in races if race[side]])
    for side in (1, 2):
        yield mean([r[0].seconds / r[side].seconds for r in races if r[0] and r[side]], "×")
    behind = np.array([theirs.cost - ours.cost for theirs, ours, _ in races if theirs and ours])
    yield f"{np.sum(behind > SAME_OPTIMUM)} / {np.sum(behind < -SAME_OPTIMUM)}"
