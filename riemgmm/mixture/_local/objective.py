"""The likelihood as a cost on sphere × Gaussians^k, for the public solvers."""

import math
from functools import cached_property
from typing import Self

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds import Gaussians, Product, Sphere
from riemgmm.manifolds._product import Points
from riemgmm.mixture._estep.likelihood import Likelihood, Statistics
from riemgmm.mixture._local import derivatives
from riemgmm.mixture._local.submanifolds import Components, ConstrainedComponents
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import SMALLEST_WEIGHT, Parameters
from riemgmm.optimize import Evaluation, Objective

LONGEST_STEP = 0.5
ROUGH_TRIALS = 4
ROUGH_GAIN = 1e-6
# The error of a float32 cost, as a share of the error in one row.
BLUR = 0.03


class MixtureObjective(Objective[Points]):
    """The penalised negative log-likelihood per row. The free weights are proportional to u⊙u.

    While `rough`, passes may run in float32, and `sharpen` changes to float64 for good. Solvers
    need only changes of cost, so each is measured from the current iterate, in its precision.
    """

    manifold: Product
    has_preconditioner = True

    def __init__(self, likelihood: Likelihood, model: Model, rough: bool = False) -> None:
        self.likelihood = likelihood
        self.model = model
        held, means = model.held, model.mean_manifold
        # With every weight held the sphere is a single point, and its coordinate is ignored.
        self.free: slice | Array = slice(None)
        if held is not None:
            self.free = np.flatnonzero(~held.weights) if not held.weights.all() else slice(1)
        self.components = ConstrainedComponents(model, means) if means else Components(model)
        self.manifold = Product([Sphere(np.ones(model.k)[self.free].size), self.components])
        self.has_hessian = means is None and not likelihood.rows.maybe_missing
        self.rough = rough
        self._accepted: MixtureEvaluation | None = None
        self._trials = 0

    def point(self, parameters: Parameters) -> Points:
        """The point of the manifold that stands for `parameters`."""
        weights = parameters.weights[self.free]
        return np.sqrt(weights / weights.sum()), parameters.gaussians

    def parameters(self, point: Points) -> Parameters:
        """The inverse of `point`."""
        u, gaussians = point
        if self.model.held is None:
            return Parameters(u * u + SMALLEST_WEIGHT, *gaussians)
        weights = np.zeros(self.model.k)
        weights[self.free] = u * u
        return self.model.hold(Parameters(weights, *gaussians))

    def evaluate(self, point: Points) -> "MixtureEvaluation":
        self._trials += 1
        if self._trials > ROUGH_TRIALS:  # Rounding, not the step, may be what fails.
            self.sharpen()
        parameters, first = self.parameters(point), self._accepted is None
        statistics = self.likelihood.statistics(parameters, rough=self.rough and not first)
        if not statistics.rough and not first:
            self.sharpen()
        offset = 0.0 if first else self.accepted.offset
        evaluation = MixtureEvaluation(self, point, parameters, statistics, offset)
        if first:
            self._accepted = evaluation
            # A start this close to its optimum ends before float32 repays its set-up.
            self.rough = self.rough and evaluation.gain > ROUGH_GAIN
        return evaluation

    @property
    def accepted(self) -> "MixtureEvaluation":
        """The solver's current iterate; at first, the start."""
        assert self._accepted is not None
        return self._accepted

    def accept(self, evaluation: "MixtureEvaluation") -> None:
        """Note the solver's current iterate."""
        self._accepted, self._trials = evaluation, 0

    def sharpen(self) -> None:
        """Use float64 from now on, and for the current iterate."""
        if self.rough and (here := self.accepted).statistics.rough:
            here.update(self.likelihood.statistics(here.parameters))
        self.rough = False


class MixtureEvaluation(Evaluation[Points]):
    """The cost, and everything that follows from the moments of one pass."""

    def __init__(
        self,
        objective: MixtureObjective,
        point: Points,
        parameters: Parameters,
        statistics: Statistics,
        offset: float,
    ) -> None:
        self.objective = objective
        self.point = point
        self.parameters = parameters
        self.cost = offset - float(statistics.log_likelihood)
        self.update(statistics)

    def update(self, statistics: Statistics) -> None:
        """Take the derivatives from `statistics`."""
        self.statistics = statistics
        self._counts = statistics.moments[self.objective.free, 0, -1, -1]
        self._gradient: Array | None = None

    @property
    def offset(self) -> float:
        """How far `cost` has drifted from the value that this point's pass gave."""
        return self.cost + float(self.statistics.log_likelihood)

    def arrive(self, origin: Self, step: Array) -> None:
        """float32 blurs the cost far more than the gradient, so take small changes from slopes."""
        blur = BLUR * self.statistics.resolution
        if self.statistics.rough and abs(change := self.cost - origin.cost) < 10 * blur:
            trapezoid = 0.5 * float(origin.gradient @ step + self.gradient @ step)
            if abs(trapezoid - change) < blur:
                self.cost = origin.cost + trapezoid

    @property
    def gradient(self) -> Array:
        if self._gradient is None:
            u, gaussians = self.point
            ambient = derivatives.gaussian_gradient(self.statistics.moments)
            tangent = self.objective.components.restrict(gaussians, ambient)
            self._gradient = Product.join([derivatives.sphere_gradient(u, self._counts), tangent])
        return self._gradient

    @cached_property
    def _inverse_curvatures(self) -> Array:
        # A component with less than one row would otherwise take over every step.
        one_row = 1 / self.objective.likelihood.rows.n
        counts = np.maximum(self.statistics.moments[..., -1:, -1:], one_row)
        scales = np.empty(self.statistics.moments.shape)
        scales[...] = 2 / counts
        if self.objective.model.kind.tied:
            scales[..., :-1, :-1] = 2 / self.objective.model.kind.share(counts)
        on_sphere = np.full(len(self._counts), 0.25 / max(self._counts.sum(), one_row))
        return Product.join([on_sphere, scales])

    def precondition(self, vector: Array) -> Array:
        """Divide by the curvature that known labels would give: a unit step is then EM's."""
        scaled: Array = self._inverse_curvatures * vector
        return scaled

    @property
    def gain(self) -> float:
        """½⟨grad, P·grad⟩, about what an EM step would gain."""
        return 0.5 * float(self.gradient @ self.precondition(self.gradient))

    def longest_step(self, direction: Array) -> float:
        """No entry of a step exceeds half a whitened unit."""
        largest = float(abs(direction).max())
        return LONGEST_STEP / largest if largest else math.inf

    def hessian(self, vector: Array) -> Array:
        objective, (u, gaussians), moments = self.objective, self.point, self.statistics.moments
        v, W = objective.manifold.split(vector)
        log_weights = np.zeros(objective.model.k)
        log_weights[objective.free] = 2 * v / u
        rates = objective.likelihood.moment_derivatives(self.parameters, log_weights, W)
        on_sphere = derivatives.sphere_hessian(u, v, self._counts, rates[objective.free, 0, -1, -1])
        # The submanifold bends: the part G of the gradient that is normal to it adds ½Gm to H_m.
        ambient = derivatives.gaussian_gradient(moments)
        _, normal = Gaussians.split(ambient - objective.components.restrict(gaussians, ambient))
        bending = 0.5 * (normal @ Gaussians.split(W)[0][..., None])[..., 0]
        product = derivatives.gaussian_hessian(W, moments, rates)
        product += Gaussians.join(bending, np.zeros_like(normal))
        return Product.join([on_sphere, objective.components.restrict(gaussians, product)])

    def em_point(self) -> Points:
        """Where one EM step leads. Constrained means stay where they are."""
        model = self.objective.model
        step = model.em_step(self.parameters, self.statistics, model.mean_manifold is None)
        return self.objective.point(step)
