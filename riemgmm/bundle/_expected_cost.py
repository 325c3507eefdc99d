"""E_p[F], less a multiple of the entropy, with its natural gradient and three Hessians."""

import math
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, Seed, identity, symmetrize
from riemgmm._caching import cached_property
from riemgmm.bundle._connections import (
    Connection,
    geodesic,
    mixture_share,
    polynomial,
    projected_product,
)
from riemgmm.bundle._family import ExponentialFamily
from riemgmm.bundle._regression import Nodes
from riemgmm.bundle._rules import Rule, default_rule
from riemgmm.bundle._terms import Function, SumOfTerms, values_at
from riemgmm.manifolds import Gaussian, Gaussians
from riemgmm.optimize import Evaluation, Objective

# The Hessian whose Taylor formula holds on each curve.
DUAL: dict[Connection, Connection] = {"e": "m", "m": "e", "riemannian": "riemannian"}


class _Term(NamedTuple):
    """A function of t sets of k variables (t, k), or of them all if `variables` is None."""

    function: Function
    variables: Array | None
    nodes: Nodes


class ExpectedCost(Objective[Gaussian]):
    """f(p) = E_p[F] − τ·entropy(p) on a `family`, where τ is the `temperature`.

    F maps one point (d,) to a number, or rows (N, d) to (N,) if `vectorized`, or is a
    `SumOfTerms`. The `rule` defaults to `GaussHermite()` on up to three variables, and to
    `QuasiMonteCarlo(rng=rng)` on more. `hessian` defaults to the one that matches the family's
    curve. `function_evaluations` counts the points at which F, or one term, was evaluated.
    """

    has_hessian = True
    # A subclass sets −1 to take F as a log density.
    sign = 1.0
    manifold: ExponentialFamily

    def __init__(
        self,
        F: Function,
        family: ExponentialFamily,
        *,
        temperature: float = 0.0,
        hessian: Connection | None = None,
        rule: Rule | None = None,
        vectorized: bool = False,
        rng: Seed = None,
    ) -> None:
        if not isinstance(family, ExponentialFamily):
            raise TypeError(f"family must be such as ExponentialFamily(d), not {family!r}")
        if not (rule is None or isinstance(rule, Rule)):
            raise TypeError(f"rule must be an instance such as GaussHermite(), not {rule!r}")
        if not 0 <= temperature < math.inf:
            raise ValueError(f"temperature must be finite and at least 0, not {temperature}")
        self.manifold, self.temperature = family, temperature
        self._hessian = hessian or DUAL[family.curve]
        self.mixture_share = mixture_share(self._hessian, "hessian")
        self.function_evaluations = 0
        self._vectorized = vectorized or isinstance(F, SumOfTerms)
        self._latest: tuple[bytes, Expectation] | None = None
        self._terms = []
        for function, variables in F.terms if isinstance(F, SumOfTerms) else [(F, None)]:
            if variables is not None and variables.max() >= family.d:
                raise ValueError(
                    f"a term uses variable {variables.max()}, but the Gaussian has only "
                    f"{family.d}; count from 0, or lengthen the start"
                )
            k = family.d if variables is None else variables.shape[1]
            self._terms.append(_Term(function, variables, Nodes(rule or default_rule(k, rng), k)))

    def evaluate(self, point: Gaussian) -> "Expectation":
        """f at `point`, from one evaluation of F at every node; infinite if any value is."""
        # Stopping rules, and a solver that takes over from another, ask again for the same point.
        key = point.mean.tobytes() + point.cholesky.tobytes()
        if self._latest is None or self._latest[0] != key:
            samples = [self._sample(term, point) for term in self._terms]
            self._latest = key, Expectation(self, point, samples)
        return self._latest[1]

    def hessian_curve(self, point: Gaussian, vector: Array) -> Gaussian:
        """The geodesic that is dual to the Hessian. A subfamily has that of "m" only."""
        family = self.manifold
        if not (family.is_full or self._hessian == "m"):
            raise NotImplementedError("a subfamily has only the e-geodesic; check hessian='m'")
        return geodesic(point, vector, DUAL[self._hessian])

    def _count(self, points: int) -> None:
        self.function_evaluations += points

    def _sample(self, term: _Term, point: Gaussian) -> "_Sample":
        mean, factor, frames = point.mean[None], point.cholesky[None], None
        if term.variables is not None:
            # With L[variables]ᵀ = QR, the marginal is μ + Rᵀu, where u = Qᵀz is standard normal.
            axes, triangles = np.linalg.qr(point.cholesky[term.variables].mT)
            # Fixing the signs keeps the nodes continuous in the point.
            signs = np.sign(triangles.diagonal(0, -2, -1))[:, None, :]
            mean, factor = point.mean[term.variables], triangles.mT * signs
            frames = np.pad(axes * signs, ((0, 0), (0, 1), (0, 1)))
            frames[:, -1, -1] = 1
        points = (mean[:, None] + term.nodes.z @ factor.mT).reshape(-1, mean.shape[1])
        self._count(len(points))
        values = self.sign * values_at(term.function, points, self._vectorized)
        return _Sample(term.nodes, frames, values.reshape(len(mean), -1))


class _Sample:
    """One term's values (t, N), regressed. `frames` (t, d+1, k+1) embed each marginal's fibre."""

    def __init__(self, nodes: Nodes, frames: Array | None, values: Array) -> None:
        self.nodes, self.frames, self.mean = nodes, frames, math.inf
        if np.isfinite(values).all():
            means, fits, self.residuals = nodes.regress(values)
            self.mean, self.fit = float(means.sum()), self._lift(fits)

    def curvature(self, vector: Array) -> Array:
        """Π[rU], where r is what the quadratic fit leaves of F."""
        if self.frames is not None:
            vector = self.frames.mT @ vector @ self.frames
        return self._lift(self.nodes.project(self.residuals * polynomial(vector, self.nodes.z)))

    def _lift(self, vectors: Array) -> Array:
        if self.frames is None:
            return symmetrize(vectors[0])
        return symmetrize(np.tensordot(self.frames @ vectors, self.frames, ((0, 2), (0, 2))))


class Expectation(Evaluation[Gaussian]):
    """f at one Gaussian. In the metric of `Gaussians`, with Π the projection on the fibre,

        grad = ½(ΠF − τ·(0, I)),
        Hess[U] = ½(Π[rU] + τU) + κ·K(grad, U),

    where r = F − E[F] − ΠF, and κ is 0, 1 or ½ for the e-, m- or Riemannian Hessian.
    """

    def __init__(self, objective: ExpectedCost, point: Gaussian, samples: list[_Sample]) -> None:
        self._objective, self._samples, self.point = objective, samples, point
        log_volume = np.log(point.cholesky.diagonal() * math.sqrt(2 * math.pi * math.e)).sum()
        self.cost = sum(each.mean for each in samples) - objective.temperature * float(log_volume)

    @cached_property
    def full_gradient(self) -> Array:
        """The gradient over all Gaussians, before it is projected on a subfamily."""
        if not math.isfinite(self.cost):
            raise ValueError("F is not finite at every node, so it has no derivatives here")
        d = len(self.point.mean)
        entropy = Gaussians.join(np.zeros(d), self._objective.temperature * identity(d))
        gradient: Array = 0.5 * (sum(each.fit for each in self._samples) - entropy)
        return gradient

    @cached_property
    def gradient(self) -> Array:
        """The natural gradient."""
        return self._objective.manifold.projection(self.point, self.full_gradient)

    @cached_property
    def gradient_error(self) -> float:
        """The likely norm of the gradient's sampling error; 0 for quadrature."""
        family = self._objective.manifold
        variance = sum(each.nodes.variance(each.residuals) for each in self._samples)
        return 0.5 * math.sqrt(variance * family.dim / Gaussians(family.d).dim)

    def hessian(self, vector: Array) -> Array:
        """The chosen Hessian applied to `vector`, with no new evaluation of F."""
        objective = self._objective
        curvature = sum(each.curvature(vector) for each in self._samples)
        # A subfamily is flat in θ, so its m-Hessian is the projected one, and the others follow.
        bend = self.full_gradient - (1 - objective.mixture_share) * self.gradient
        product = 0.5 * (curvature + objective.temperature * vector)
        return objective.manifold.projection(self.point, product + projected_product(bend, vector))

    def longest_step(self, direction: Array) -> float:
        """The e-geodesic has a pole at t·λ_max(S) = 1: stop where a variance is 20-fold."""
        if self._objective.manifold.curve != "e" or not np.isfinite(direction).all():
            return math.inf
        largest = float(np.linalg.eigvalsh(Gaussians.split(direction)[1])[-1])
        return 0.95 / largest if largest > 0 else math.inf
