"""The variational bound, in the place of the penalised likelihood (Attias 2000).

A posterior is held as a mixture: the weights w give the counts c = n·w, from which α, β and ν
follow, and a component is N(m, E[Λ]⁻¹). Every optimum has that form.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from riemgmm._arrays import Array, diagonals, identity, product, safe_cholesky
from riemgmm._caching import cached_property
from riemgmm.manifolds import Product
from riemgmm.manifolds._product import Points
from riemgmm.mixture._bayes.prior import Posterior, Prior
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._local.derivatives import gaussian_gradient
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective, objective_of
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood
from riemgmm.mixture._model.family import HALF_LOG_TWO_PI, Densities
from riemgmm.mixture._model.parameters import Parameters


@dataclass(frozen=True, kw_only=True)
class Bound(PenalisedLikelihood):
    """The bound for `n` rows, over n, at the best responsibilities. The floor must be a ridge R.

    With a and A from `Posterior`, and without the terms that depend on nothing, it is

        Σ_i log Σ_j exp(a_j − ½tr(RΣ_j⁻¹))·N(x_i | m_j, Σ_j)·(2π)^(d/2) + A(c) − c·a
            − ½Σ_j [ν₀·log|Σ_j| + tr(ΨΣ_j⁻¹) + β₀·(m_j − m₀)ᵀΣ_j⁻¹(m_j − m₀)].

    If the likelihood is on a sample, that stands for the n rows.
    """

    prior: Prior
    n: float
    _latest: list[tuple[Parameters, Posterior, Array]] = field(default_factory=list, init=False)

    def posterior(self, parameters: Parameters) -> Posterior:
        """The rest of the posterior that `parameters` stand for."""
        return Posterior(self.prior, self.model.kind, self.n * parameters.weights)

    def terms(self, parameters: Parameters, densities: Densities) -> tuple[Posterior, Array]:
        """`posterior` and `Prior.moments`. The latest are kept, as a gradient follows its value."""
        if not (self._latest and self._latest[0][0] is parameters):
            whiteners = densities.whiteners.reshape(parameters.factors.shape)
            moments = self.prior.moments(parameters.means, whiteners)
            self._latest[:] = [(parameters, self.posterior(parameters), moments)]
        return self._latest[0][1:]

    def e_step(
        self,
        parameters: Parameters,
        given: Callable[[Block], Array] | None = None,
        direct: bool = False,
    ) -> EStep:
        shape = parameters.weights.shape
        densities = Densities.of(parameters._replace(weights=np.ones(shape)))
        posterior, prior_moments = self.terms(parameters, densities)
        barrier = self.floor.at(densities.whiteners.reshape(parameters.factors.shape))
        log_weights = posterior.log_weights()
        charges = 0.5 * _traces(barrier.whitened)
        densities.log_peaks.reshape(shape)[...] += log_weights - charges
        moments = self.likelihood.moments(
            densities, shape, single=self.single, given=given, direct=direct, cut=self.cut
        )
        misfits = 0.5 * _traces(prior_moments[..., :-1, :-1])
        misfits += self.prior.degrees * densities.log_volumes.reshape(shape)
        rest = posterior.log_normalizer() - (posterior.counts * log_weights + misfits).sum(-1)
        value = moments.log_likelihood + self.model.d * HALF_LOG_TWO_PI + rest / self.n
        return EStep(parameters, value, densities, moments, barrier, charges, None)

    def joint_moments(self, found: EStep) -> Array:
        """The rows' moments with the ridge, and the prior's: shape (..., k, g, e+1, e+1)."""
        products = found.moments.products
        joint: Array = products + self.terms(found.parameters, found.densities)[1] / self.n
        joint[..., :-1, :-1] += products[..., -1:, -1:] * found.barrier.whitened
        return joint

    def degrees(self, found: EStep) -> Array:
        """(ν₀ + N)/n, shape (..., k, 1, 1, 1): the rows on which each covariance rests."""
        return found.moments.counts[..., None, None, None] + self.prior.degrees / self.n

    def m_step(self, found: EStep, move_means: bool = True) -> Parameters:
        """c = N, and from the joint moments b = s/(β₀ + N) and B = (M − sbᵀ)/(ν₀ + N)."""
        parameters, joint, share = (
            found.parameters,
            self.joint_moments(found),
            self.model.kind.share,
        )
        first, second = joint[..., :-1, -1:], joint[..., :-1, :-1]
        shifts, totals = first / joint[..., -1:, -1:], share(self.degrees(found))
        sizes = diagonals(share(second) / totals).max(-1, keepdims=True)
        least = found.moments.rounding(sizes)
        roots = safe_cholesky(share(second - first * shifts.mT) / totals, least)
        means = parameters.means + product(parameters.factors, shifts)[..., 0]
        factors = product(parameters.factors, roots)
        return self.model.constrain(Parameters(found.moments.counts, means, factors))


def _traces(blocks: Array) -> Array:
    traces: Array = np.einsum("...gaa->...", blocks)
    return traces


class BoundObjective(MixtureObjective):
    """Minus the bound, on the same manifold as the likelihood."""

    penalised: Bound

    def __init__(self, bound: Bound) -> None:
        super().__init__(bound)
        self.has_hessian = False

    def evaluation(self, point: Points, found: EStep) -> "BoundEvaluation":
        return BoundEvaluation(self, point, found)


objective_of.register(Bound, BoundObjective)


class BoundEvaluation(MixtureEvaluation):
    """The cost, and everything that follows from one pass."""

    objective: BoundObjective

    @cached_property
    def gradient(self) -> Array:
        """The likelihood's on the joint moments for a component, and A″·(N − c) for the counts."""
        bound, found, (u, gaussians) = self.objective.penalised, self.found, self.point
        joint = bound.joint_moments(found)
        posterior, _ = bound.terms(found.parameters, found.densities)
        ambient = gaussian_gradient(joint)
        surplus = bound.degrees(found) - joint[..., -1:, -1:]
        ambient[..., :-1, :-1] += 0.5 * surplus * identity(joint.shape[-1] - 1)
        slopes = posterior.rates(bound.n * found.moments.counts - posterior.counts)
        on_sphere = 2 * u * (slopes @ (u * u) - slopes)
        return Product.join([on_sphere, self.objective.components.restrict(gaussians, ambient)])

    @cached_property
    def _scales(self) -> Array:
        bound, manifold = self.objective.penalised, self.objective.manifold
        scales, degrees = np.empty(manifold.tangent_shape), bound.degrees(self.found)
        on_sphere, blocks = manifold.split(scales)
        on_sphere.fill(0.25)
        counts = self.found.moments.counts[:, None, None, None]
        blocks[...] = 2 / (counts + bound.prior.mean_precision / bound.n)
        blocks[..., :-1, :-1] = 2 / bound.model.kind.share(degrees)
        return scales

    def precondition(self, vector: Array) -> Array:
        """The natural gradient, whose unit step is the variational update (Sato 2001)."""
        scaled: Array = self._scales * vector
        return scaled
