"""The penalised likelihood as a cost on sphere × Gaussians^k, for the public solvers."""

import dataclasses
import math
from functools import singledispatch
from typing import Any, Self

import numpy as np

from riemgmm._arrays import Array, identity
from riemgmm._caching import cached_property
from riemgmm.manifolds import Euclidean, Gaussians, Manifold, Product, Sphere
from riemgmm.manifolds._product import Points
from riemgmm.mixture._estep.moments import Moments
from riemgmm.mixture._local import derivatives, extra
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood
from riemgmm.mixture._local.submanifolds import Components, ConstrainedComponents
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters
from riemgmm.optimize import Evaluation, Evaluator, Objective
from riemgmm.optimize._trust_regions import finite_difference_hessian

LONGEST_STEP = 0.5
# The error of a float32 cost, as a share of the bound on the error in one row.
BLUR = 0.03
# Equal rows round alike, so the rounding of a log density need not average out.
SINGLE_ROUNDING = 2.0**-25


class MixtureObjective(Objective[Points]):
    """Minus the penalised log-likelihood per row. The free weights are proportional to u⊙u.

    A third factor has the angles of the model's `extra` parameters, if there are any.
    """

    manifold: Product
    has_preconditioner = True
    typical_cost = 1.0

    def __init__(self, penalised: PenalisedLikelihood) -> None:
        self.penalised = penalised
        self.model = model = penalised.model
        fixed, means = model.fixed, model.mean_manifold
        # With every weight fixed the sphere is a single point, and its coordinate is ignored.
        self.free: slice | Array = slice(None)
        if fixed is not None:
            self.free = np.flatnonzero(~fixed.weights) if not fixed.weights.all() else slice(1)
        self.components = ConstrainedComponents(model, means) if means else Components(model)
        factors: list[Manifold[Any]] = [Sphere(np.ones(model.k)[self.free].size), self.components]
        self.manifold = Product([*factors, Euclidean(model.n_extra)] if model.n_extra else factors)
        rows = penalised.likelihood.rows
        is_quadratic = model.is_gaussian and not rows.maybe_missing and rows.notes.errors is None
        self.has_hessian = means is None and is_quadratic

    def at_stage(self, **changes: Any) -> "MixtureObjective":
        """The same objective, with these `changes` to how its passes are made."""
        return objective_of(dataclasses.replace(self.penalised, **changes))

    def point(self, parameters: Parameters) -> Points:
        """The point of the manifold that stands for `parameters`."""
        weights = parameters.weights[self.free]
        point = np.sqrt(weights / weights.sum()), parameters.gaussians
        return (*point, extra.angles_of(self.model, parameters)) if self.model.n_extra else point

    def parameters(self, point: Points) -> Parameters:
        """The inverse of `point`."""
        model, (u, (means, factors)) = self.model, point[:2]
        if model.fixed is None and model.is_gaussian:
            return Parameters(u * u + SMALLEST_WEIGHT, means, factors)
        found = Parameters(np.zeros(model.k), means, factors)
        found.weights[self.free] = u * u
        return model.constrain(
            extra.with_angles(model, found, point[2]) if model.n_extra else found
        )

    def evaluate(self, point: Points) -> "MixtureEvaluation":
        return self.evaluation(point, self.penalised.e_step(self.parameters(point)))

    def evaluation(self, point: Points, found: EStep) -> "MixtureEvaluation":
        """`evaluate`, from a pass that has been made."""
        return MixtureEvaluation(self, point, found)


@singledispatch
def objective_of(penalised: PenalisedLikelihood) -> MixtureObjective:
    """`penalised` as a cost. A subclass with other derivatives registers its own."""
    return MixtureObjective(penalised)


class MixtureEvaluation(Evaluation[Points]):
    """The cost, and everything that follows from one pass.

    A float32 cost is an estimate from above, by at most `error`, so that changing to float64
    never raises the cost.
    """

    def __init__(self, objective: MixtureObjective, point: Points, found: EStep) -> None:
        self.objective, self.point, self.found = objective, point, found
        self.blur = 0.0
        if found.moments.single:
            self.blur = BLUR * found.moments.error + SINGLE_ROUNDING * (2 + abs(float(found.value)))
        self.cost, self.error = 2 * self.blur - float(found.value), 4 * self.blur
        if found.moments.sparse:
            self.error = math.inf

    def arrive(self, origin: Self, step: Array) -> None:
        """float32 blurs the cost far more than the gradient, so take small changes from slopes."""
        if abs(change := self.cost - origin.cost) < 10 * self.blur:
            trapezoid = 0.5 * float(origin.gradient @ step + self.gradient @ step)
            if abs(trapezoid - change) < self.blur:
                self.cost = origin.cost + trapezoid

    def _with_barrier(self, products: Array) -> Array:
        if (pseudo_moment := self.found.barrier.pseudo_moment) is not None:
            products = products.copy()
            products[..., :-1, :-1] += products[..., -1:, -1:] * pseudo_moment
        return products

    @cached_property
    def _moments(self) -> Moments:
        """The moments of which the gradient is the plain likelihood's, but for νT."""
        found, penalised = self.found, self.objective.penalised
        moments = found.moments
        if found.borrowed is not None and penalised.pseudo_rows is not None:
            # ν depends on the parameters through N, whose slope takes a second pass. But a
            # component with a whole number of rows shares none, so its N has no slope.
            rows = penalised.pseudo_rows.n * found.moments.counts
            sharing = abs(rows - np.rint(rows)) > (1e-5 if found.moments.single else 1e-10) * rows
            slopes = found.borrowed.slopes
            # Equal slopes cancel, unless there is a background to take rows from.
            differ = np.ptp(slopes, axis=1).any() or moments.background is not None
            if differ and slopes[:, sharing].any():
                rates = penalised.likelihood.rates(found.densities, slopes, single=penalised.single)
                moments = moments.less(rates)
        return moments

    @cached_property
    def _products(self) -> Array:
        return self._with_barrier(self._moments.products)

    @property
    def _counts(self) -> Array:
        return self._products[self.objective.free, 0, -1, -1]

    @cached_property
    def gradient(self) -> Array:
        u, gaussians = self.point[:2]
        ambient = derivatives.gaussian_gradient(self._products)
        if (borrowed := self.found.borrowed) is not None:
            gaps = identity(ambient.shape[-1] - 1) - borrowed.whitened
            ambient[..., :-1, :-1] += 0.5 * borrowed.counts[:, None, None, None] * gaps
        tangent = self.objective.components.restrict(gaussians, ambient)
        parts = [derivatives.sphere_gradient(u, self._counts), tangent]
        model, parameters = self.objective.model, self.found.parameters
        parts += [extra.gradient(model, parameters, each, self._moments) for each in self.point[2:]]
        return Product.join(parts)

    @cached_property
    def _inverse_curvatures(self) -> Array:
        objective, counts, borrowed = self.objective, self.found.moments.counts, self.found.borrowed
        # A component with less than one row would otherwise take over every step.
        one_row = 1 / objective.penalised.likelihood.rows.n
        scales = np.empty(objective.manifold.tangent_shape)
        model, (on_sphere, blocks, *on_angles) = objective.model, objective.manifold.split(scales)
        is_all = model.fixed is None and model.box is None
        on_sphere.fill(0.25 if is_all else 0.25 / max(counts[objective.free].sum(), one_row))
        totals = np.maximum(counts, one_row)
        for own, angles in zip(on_angles, self.point[2:], strict=True):
            parameters = self.found.parameters
            own[:] = extra.inverse_curvatures(model, parameters, angles, self._moments, totals)
        totals = totals[:, None, None, None]
        blocks[...] = 2 / totals
        if borrowed is not None:
            totals = totals + borrowed.counts[:, None, None, None]
        if borrowed is not None or not objective.components.is_whole:
            blocks[..., :-1, :-1] = 2 / model.kind.share(totals)
        return scales

    def precondition(self, vector: Array) -> Array:
        """Divide by the curvature that known labels would give: a unit step is then EM's."""
        scaled: Array = self._inverse_curvatures * vector
        self._keep_to_type(scaled)
        if (active := self.found.barrier.active) is not None:
            # The barrier is κ times stiffer than the likelihood in the directions that it holds.
            S = self._covariance_part(scaled)
            S -= self.objective.penalised.floor.onset * (active @ S @ active)
            self._keep_to_type(scaled)
        return scaled

    def _covariance_part(self, vector: Array) -> Array:
        return Gaussians.split(self.objective.manifold.split(vector)[1])[1]

    def _keep_to_type(self, scaled: Array) -> None:
        """Fit each Equal part across the components, in place, with their rows as weights."""
        if (components := self.objective.components).is_curved:
            weights = 1 / self._covariance_part(self._inverse_curvatures)[:, 0, 0, 0]
            S = self._covariance_part(scaled)
            S[...] = components.tangents(self.point[1]).project(S, weights)

    @cached_property
    def gain(self) -> float:
        """½⟨grad, P·grad⟩, about what an EM step would gain."""
        gain = 0.5 * float(self.gradient @ self.precondition(self.gradient))
        model = self.objective.model
        return max(gain, extra.scoring_gain(model, self.found.parameters, self._moments))

    def longest_step(self, direction: Array) -> float:
        """No entry of a step exceeds half a whitened unit."""
        largest = float(abs(direction).max())
        return LONGEST_STEP / largest if largest else math.inf

    @property
    def is_curved(self) -> bool:
        """Whether the covariances share a volume, a shape or an orientation, but not all."""
        return self.objective.components.is_curved

    @property
    def em_is_exact(self) -> bool:
        """Whether EM's step never loses, and stops only at a stationary point.

        It ignores that pseudo-rows depend on the parameters, is inexact on a curved type at the
        bound, and moves degrees of freedom by scoring.
        """
        return not (self.found.borrowed or self.is_curved or self.objective.model.fit_degrees)

    def is_far(self) -> bool:
        """Whether EM's step is longer than the solvers may take."""
        return self.longest_step(self.precondition(self.gradient)) < 1

    def hessian(self, vector: Array) -> Array:
        """Exact, or a difference of gradients where a bound holds or rows are borrowed."""
        objective, (u, gaussians), found = self.objective, self.point, self.found
        if found.barrier.active is not None or found.borrowed is not None:
            return finite_difference_hessian(Evaluator(objective), self, vector)
        v, W = objective.manifold.split(vector)
        _, S = Gaussians.split(W)
        log_weights, forms = np.zeros((2, objective.model.k)), W.copy()
        log_weights[:, objective.free] = 2 * v / u
        forms[..., -1, -1] = -S.trace(0, -2, -1)
        if found.barrier.pseudo_moment is not None:
            forms[..., -1, -1] += (S * found.barrier.pseudo_moment).sum((-2, -1))
        likelihood = objective.penalised.likelihood
        rates = self._with_barrier(likelihood.rates(found.densities, log_weights, forms).products)
        on_sphere = derivatives.sphere_hessian(u, v, self._counts, rates[objective.free, 0, -1, -1])
        product = derivatives.gaussian_hessian(W, self._products, rates)
        if not objective.components.is_whole:
            ambient = derivatives.gaussian_gradient(self._products)
            normal = ambient - objective.components.restrict(gaussians, ambient)
            product += objective.components.bending(gaussians, W, normal)
        return Product.join([on_sphere, objective.components.restrict(gaussians, product)])

    def em_point(self) -> Points:
        """Where one EM step leads. Constrained means stay where they are."""
        objective = self.objective
        return objective.point(
            objective.penalised.m_step(self.found, objective.model.mean_manifold is None)
        )
