"""The objective of factor analysers as a cost for the public solvers."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.manifolds import Euclidean, Product, Sphere
from riemgmm.manifolds._product import Points
from riemgmm.mixture._factor.analysers import Analysers
from riemgmm.mixture._factor.moments import FactorMoments
from riemgmm.mixture._factor.penalised import FactorLikelihood, FactorStep
from riemgmm.mixture._local.derivatives import sphere_gradient
from riemgmm.mixture._local.objective import LONGEST_STEP
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT
from riemgmm.optimize import Evaluation, Objective


class FactorObjective(Objective[Points]):
    """Minus the objective, at u on a sphere and (Λᵀ, μ, s) of shape (k, q + 2, d).

    The weights are u⊙u, and Ψ = R + s⊙s. So a Heywood case is a plain minimum at s = 0, where
    log Ψ would have none. Components are measured from the means of `start`, in its deviations.
    """

    manifold: Product
    has_preconditioner = True
    typical_cost = 1.0

    def __init__(self, likelihood: FactorLikelihood, start: Analysers) -> None:
        self.likelihood, (k, d, q) = likelihood, start.loadings.shape
        self.origin, self.units = start.means, np.sqrt(start.variances)[:, None]
        self.manifold = Product([Sphere(k), Euclidean(k, q + 2, d)])

    def point(self, analysers: Analysers, signs: Array | float = 1.0) -> Points:
        """The point that stands for `analysers`, with these `signs` of s."""
        weights, means, loadings, noise = analysers
        s = np.copysign(np.sqrt(np.maximum(noise - self.likelihood.least_noise, 0)), signs)
        parts = np.concatenate([loadings.mT, (means - self.origin)[:, None], s[:, None]], 1)
        return np.sqrt(weights / weights.sum()), parts / self.units

    def analysers(self, point: Points) -> Analysers:
        """The inverse of `point`."""
        u, parts = point[0], point[1] * self.units
        noise = self.likelihood.least_noise + parts[:, -1] ** 2
        means = self.origin + parts[:, -2]
        return Analysers(u * u + SMALLEST_WEIGHT, means, parts[:, :-2].mT, noise)

    def evaluate(self, point: Points) -> "FactorEvaluation":
        return FactorEvaluation(self, point, self.likelihood.e_step(self.analysers(point)))


class FactorEvaluation(Evaluation[Points]):
    """The cost, and everything that follows from one pass."""

    is_curved = False

    def __init__(self, objective: FactorObjective, point: Points, found: FactorStep) -> None:
        self.objective, self.point, self.found, self.cost = objective, point, found, -found.value
        self.em_is_exact = not found.borrowed
        self._s = point[1][:, -1] * objective.units[:, 0]
        # A component with less than one row would otherwise take over every step.
        self._counts = np.maximum(found.moments.counts, 1 / objective.likelihood.rows.n)[:, None]

    @cached_property
    def _slopes(self) -> tuple[Array, FactorMoments]:
        """The shares and moments, less what they change through the number of borrowed rows."""
        found = self.found
        if found.borrowed is None:
            return found.shares, found.moments
        shifts = np.tile(found.borrowed.slopes, (2, 1))
        _, rates = self.objective.likelihood.sweep(found.densities, shifts=shifts)
        return found.shares - rates.counts, FactorMoments(found.moments.packed - rates.packed)

    @cached_property
    def gradient(self) -> Array:
        (shares, moments), whiteners = self._slopes, self.found.densities.whiteners
        by_s = moments.excess * self._s * whiteners
        parts = np.concatenate([moments.cross, by_s[:, None]], 1)
        parts *= -whiteners[:, None] * self.objective.units
        return Product.join([sphere_gradient(self.point[0], shares), parts])

    @cached_property
    def _noise_terms(self) -> tuple[Array, Array]:
        """Ψ times the objective's slope by Ψ, and Ψ² times its Fisher information, each (k, d)."""
        unexplained = self.found.densities.basis.unexplained
        return 0.5 * self._slopes[1].excess, 0.5 * self._counts * unexplained**2

    @cached_property
    def _noise_steps(self) -> tuple[Array, Array]:
        """Fisher scoring's relative step in each entry of Ψ alone, and the step to its bound."""
        slopes, information = self._noise_terms
        return slopes / information, -(self._s**2) / self.found.analysers.noise

    def precondition(self, vector: Array) -> Array:
        """The natural gradient with known labels: Σ/N for μ and each factor, and a diagonal for s.

        EM's own scale for them is Ψ/N, which freezes a column as its noise vanishes.
        """
        objective, (_, _, loadings, noise) = self.objective, self.found.analysers
        on_sphere, parts = objective.manifold.split(vector)
        parts = parts / objective.units
        linear = parts[:, :-1]
        linear[:] = linear * noise[:, None] + (linear @ loadings) @ loadings.mT
        linear /= self._counts[..., None]
        slopes, information = self._noise_terms
        curvatures = 4 * information * self._s**2 / noise + 2 * abs(slopes)
        parts[:, -1] *= noise / np.maximum(curvatures, np.finfo(float).eps * self._counts)
        return Product.join([0.25 * on_sphere, parts / objective.units])

    @cached_property
    def gain(self) -> float:
        """½⟨grad, P·grad⟩, but in Ψ itself: by s, there is no slope on the bound, right or not."""
        gradient = self.gradient.copy()
        self.objective.manifold.split(gradient)[1][:, -1] = 0
        (slopes, information), steps = self._noise_terms, np.maximum(*self._noise_steps)
        by_noise = np.vdot(steps, slopes - 0.5 * information * steps)
        return float(0.5 * gradient @ self.precondition(gradient) + by_noise)

    @property
    def held(self) -> Array:
        """The mask (k, d) of noise variances that press on the bound, or are mostly the ridge."""
        likelihood, found = self.objective.likelihood, self.found
        shares = likelihood.least_noise / found.analysers.noise * found.densities.basis.unexplained
        held: Array = np.less_equal(*self._noise_steps) | likelihood.floor.is_ridge & (shares > 0.5)
        return held

    @cached_property
    def _deviations(self) -> Array:
        """Each column's, in the shape of a step; for s, its deviation given the other columns."""
        analysers, deviations = self.found.analysers, np.empty(self.point[1].shape)
        deviations[:, :-1] = np.sqrt(analysers.variances)[:, None]
        deviations[:, -1] = np.sqrt(analysers.noise / self.found.densities.basis.unexplained)
        deviations /= self.objective.units
        return deviations

    def longest_step(self, direction: Array) -> float:
        """No entry of a step exceeds half a deviation."""
        on_sphere, parts = self.objective.manifold.split(direction)
        largest = float(max(abs(on_sphere).max(), (abs(parts) / self._deviations).max()))
        return LONGEST_STEP / largest if largest else math.inf

    def is_far(self) -> bool:
        """Whether the natural step is longer than the solvers may take."""
        return self.longest_step(self.precondition(self.gradient)) < 1

    def em_point(self) -> Points:
        """Where one EM step leads."""
        return self.objective.point(self.objective.likelihood.m_step(self.found), self._s)
