"""What the four formulations share: the objective of `fit`, seen through a chart."""

import math
from abc import abstractmethod
from functools import partial
from typing import Any

import numpy as np

from riemgmm._arrays import Array, clear_of_rounding, identity
from riemgmm._caching import cached_property
from riemgmm._checks import non_negative, whole_number
from riemgmm.manifolds import Gaussian, Product
from riemgmm.manifolds._product import Points
from riemgmm.mixture._covariance import COVARIANCE_TYPES
from riemgmm.mixture._data import table
from riemgmm.mixture._data.dataset import Dataset, open_rows
from riemgmm.mixture._data.threads import Workers
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._given import aligned, from_mixture
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._metrics import mixture_of
from riemgmm.mixture._mixture import Mixture
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.limits import check_size
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._result import FitResult
from riemgmm.optimize import Evaluation, Objective
from riemgmm.study._charts import Components, SphereWeights

FULL = COVARIANCE_TYPES["full"]


class Formulation(Objective[Points]):
    """The cost ℓ = −Σ_i log Σ_j w_j·p(μ_j, Σ_j; x_i) of k full-covariance Gaussians.

    X is (n, d), or (n,) for one column, and is copied. ℓ is a sum over the rows, and for k > 1 it
    has no lower bound unless `reg_covar` is positive. That multiplies each density by
    exp(−½·reg_covar·tr Σ⁻¹), as in `fit`. With NaN cells there is no exact Hessian.

    With `preconditioned`, solvers divide by the curvature that known labels would give, so that a
    unit step is EM's to first order, and no step exceeds one whitened unit.

    `passes` counts the sweeps over the rows: one for a cost with its gradient, and one for each
    product with the Hessian.
    """

    manifold: Product

    def __init__(
        self, X: Any, k: int, *, preconditioned: bool = False, reg_covar: float = 0.0
    ) -> None:
        self.k, self._names = whole_number("k", k, 1), table.column_names(X)
        # The pass keeps features of the rows, which a later change to X would outdate.
        team, own = Workers(), table.as_matrix(X).astype(float)
        rows = open_rows(own, None, team, partial(check_size, FULL, self.k))
        data = Dataset(rows, self._names, self.k, team, drop_constant=False)
        data.require_rows(self.k)
        rows = data.rows
        self.n, self.d = data.survey.n_rows, rows.d
        ridge = Floor(np.full((1, self.d), non_negative("reg_covar", reg_covar)))
        self._penalised = PenalisedLikelihood(
            Likelihood(rows, self.n, n=self.n), Model(FULL, self.k, self.d), ridge
        )
        self._objective = MixtureObjective(self._penalised)
        self._weights, self._components = self._charts()
        self.manifold = Product([self._weights.manifold, *self._components.factors])
        self.has_hessian, self.has_preconditioner = not rows.maybe_missing, preconditioned

    def __repr__(self) -> str:
        return f"{type(self).__name__}(n={self.n}, on {self.manifold!r})"

    @abstractmethod
    def _charts(self) -> tuple[SphereWeights, Components]:
        """How a point holds the weights and the components."""

    @property
    def passes(self) -> int:
        """Sweeps over the rows so far."""
        return round(self._penalised.likelihood.meter.passes)

    def to_point(self, mixture: Mixture | FitResult) -> Points:
        """The point of `manifold` that stands for `mixture`."""
        mixture = mixture_of(mixture, "mixture")
        if mixture.means.shape != (self.k, self.d):
            raise ValueError(
                f"The mixture has (k, d) = {mixture.means.shape}, but this problem has "
                f"{(self.k, self.d)}. They must match."
            )
        return self._point(from_mixture(aligned(mixture, self.d, self._names), FULL))

    def to_mixture(self, point: Any) -> Mixture:
        """The inverse of `to_point`."""
        weights, *components = self.manifold.as_point(point)
        gaussians = self._components.site(*components).gaussians
        # With no floor, a Cholesky factor can collapse so far that its square underflows.
        covariances = clear_of_rounding(gaussians.covariance + 1e-300 * identity(self.d))
        shares = self._weights.unit(weights) ** 2
        return Mixture(shares, gaussians.mean, covariances, column_names=self._names)

    def _point(self, parameters: Parameters) -> Points:
        gaussians = Gaussian(parameters.means[:, 0].copy(), parameters.factors[:, 0])
        return self._weights.point(parameters.weights.copy()), *self._components.points(gaussians)

    def evaluate(self, point: Points) -> "FormulationEvaluation":
        return FormulationEvaluation(self, point)


class FormulationEvaluation(Evaluation[Points]):
    """The cost at one point. Derivatives are taken on sphere × Gaussians^k, and carried back."""

    def __init__(self, problem: Formulation, point: Points) -> None:
        self.point, self._problem = point, problem
        self._u, self._site = problem._weights.unit(point[0]), problem._components.site(*point[1:])
        means, factors = self._site.gaussians
        self._frame = problem._objective.evaluate(
            (self._u, Gaussian(means[:, None], factors[:, None]))
        )
        self.cost = problem.n * self._frame.cost

    def _unpack(self, vector: Array, scale: float) -> tuple[Array, Array]:
        """A multiple of a tangent in the frame, as its parts (k,) and (k, d+1, d+1)."""
        v, W = self._problem._objective.manifold.split(scale * vector)
        return v, W[:, 0]

    def _split(self, vector: Array) -> tuple[Array, list[Array]]:
        """The weights' part of a tangent, on the sphere, and the components' parts."""
        first, *rest = self._problem.manifold.split(vector)
        return self._problem._weights.to_sphere(self._u, first), rest

    def _join(self, on_sphere: Array, parts: list[Array]) -> Array:
        return Product.join([self._problem._weights.from_sphere(self._u, on_sphere), *parts])

    @cached_property
    def gradient(self) -> Array:
        v, W = self._unpack(self._frame.gradient, self._problem.n)
        return self._join(v, self._site.gradient_from_frame(W))

    def hessian(self, vector: Array) -> Array:
        problem, (v, parts) = self._problem, self._split(vector)
        if not problem.has_hessian:
            raise ValueError("X has NaN cells, so there is no exact Hessian. Drop those rows.")
        W = self._site.to_frame(parts)
        on_sphere, product = self._unpack(self._frame.hessian(Product.join([v, W])), problem.n)
        _, gradient = self._unpack(self._frame.gradient, problem.n)
        return self._join(on_sphere, self._site.hessian_from_frame(product, gradient, W))

    def precondition(self, vector: Array) -> Array:
        """In the frame, divide by 4n on the sphere and by N/2 on each component."""
        if not self._problem.has_preconditioner:
            return vector
        v, parts = self._split(vector)
        in_frame = Product.join([v, self._site.gradient_to_frame(parts)])
        v, W = self._unpack(self._frame.precondition(in_frame), 1 / self._problem.n)
        return self._join(v, self._site.from_frame(W))

    def longest_step(self, direction: Array) -> float:
        if not self._problem.has_preconditioner:
            return math.inf
        v, parts = self._split(direction)
        largest = float(max(abs(v).max(), abs(self._site.to_frame(parts)).max()))
        return 1 / largest if largest else math.inf

    def em_point(self) -> Points:
        """Where one EM step leads."""
        problem, found = self._problem, self._frame.found
        # Σ + μμᵀ cannot hold a covariance that has collapsed all the way in one step.
        blurred = found.moments._replace(error=max(found.moments.error, 1e-10))
        return problem._point(problem._penalised.m_step(found._replace(moments=blurred)))
