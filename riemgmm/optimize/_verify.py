"""Test a point that would end a run. A small gradient alone does not make it a minimum."""

import math
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator
from riemgmm.optimize._trust_regions import ModelStep, finite_difference_hessian, truncated_cg

# The Hessian products of one test. After a descent they are also at most a tenth of its work.
MAX_PRODUCTS = 100
MAX_TRIALS = 40
# Conjugate gradients reach a boundary this far out only along a direction that does not curve up.
_FAR = 1e100

_Curve: TypeAlias = Callable[[float], Evaluation[Point] | None]


class Verifier(Generic[Point]):
    """The tests at one point. Those that look for a lower point return it, or None.

    `precision` is the length within which the minimum counts as located. `moved` says whether a
    descent led to the point.
    """

    def __init__(
        self, evaluator: Evaluator[Point], here: Evaluation[Point], precision: float, moved: bool
    ) -> None:
        self.evaluator, self.here, self.precision, self.moved = evaluator, here, precision, moved
        self.manifold, self.norm = evaluator.manifold, evaluator.gradient_norm(here)
        self.length, self.noise = self.manifold.typical_length(here.point), evaluator.noise(here)
        # Were the cost convex, no typical step could gain more.
        self.promised = self.norm * self.length + self.noise
        affordable = 2 + evaluator.evaluations // 10 if moved else MAX_PRODUCTS
        self.products = min(self.manifold.dim, affordable, MAX_PRODUCTS)

    def distance(self) -> float:
        """‖grad‖ over the curvature along it: how far the minimum is in that direction.

        The curvature is measured over a hundred times the precision, so a kink cannot pass.
        """
        if not self.norm:
            return 0.0
        unit = self.here.gradient / self.norm
        curvature = self.manifold.inner_product(self.here.point, unit, self._difference(unit))
        return self.norm / curvature if curvature > 0 else math.inf

    def along_valley(self, gain: float, thorough: bool) -> Evaluation[Point] | None:
        """Lower by over `gain` along Newton's step, which sees slopes that steeper ones hide."""
        products = min(2 * self.manifold.dim, MAX_PRODUCTS) if thorough else self.products
        step = self._solve(self.here.gradient, 1e-9 * self.norm, products).vector
        length = self.manifold.norm(self.here.point, step)
        if not length > self.precision:
            return None
        first = min(1.0, self.length / length)
        return self._search(self._ray(step), first, max(gain, self.noise))

    def off_edge(self) -> Evaluation[Point] | None:
        """Lower in a straight line away from an edge, where the metric shrinks any gradient."""
        try:
            found = self.manifold.away_from_edge(self.here.point, self.here.gradient)
        except np.linalg.LinAlgError:  # The point is on the edge, to working precision.
            return None
        if found is None or not found[1] < 0:
            return None
        # Along a straight line a convex cost falls by no more than its slope says.
        curve, t = partial(self.evaluator.trial, found[0]), 4 * self.promised / -found[1]
        return self._search(curve, t, self.promised, shorten=False)

    def off_saddle(self) -> Evaluation[Point] | None:
        """Lower along a direction of negative curvature.

        Conjugate gradients cannot shrink a residual's part along such a direction without finding
        it, and a random unit vector's part is seldom under 0.01/√dim.
        """
        manifold, point = self.manifold, self.here.point
        if not manifold.dim:
            return None
        step = self._solve(
            manifold.random_tangent_vector(point, 0), 0.01 / math.sqrt(manifold.dim), self.products
        )
        length = manifold.norm(point, step.vector)
        # Without a descent behind it, the point may be an inflection, which has no curvature.
        if not length > 0 or (self.moved and step.length < 0.5 * _FAR):
            return None
        ahead, behind = (self._ray(sign / length * step.vector) for sign in (1, -1))
        search = partial(self._search, t=self.length / 3, enough=self.promised)
        return search(ahead) or (None if self.moved else search(behind))

    def _difference(self, vector: Array) -> Array:
        length = 100 * self.precision
        return finite_difference_hessian(self.evaluator, self.here, vector, length=length)

    def _solve(self, residual: Array, target: float, products: int) -> ModelStep:
        hessian = self.here.hessian if self.evaluator.objective.has_hessian else self._difference
        return truncated_cg(
            self.manifold, self.here, hessian, _FAR, target, products, gradient=residual
        )

    def _ray(self, direction: Array) -> _Curve[Point]:
        retract = partial(self.manifold.retraction, self.here.point)
        return lambda t: self.evaluator.trial(retract, t * direction)

    def _search(
        self, curve: _Curve[Point], t: float, enough: float, shorten: bool = True
    ) -> Evaluation[Point] | None:
        """About the lowest point of the curve, if it is lower by over `enough`."""
        best, deepest = None, self.noise
        for _ in range(MAX_TRIALS):
            trial = curve(t)
            fall = self.here.cost - trial.cost if trial else -math.inf
            if trial and fall > deepest and self.evaluator.gradient_norm(trial) < math.inf:
                best, deepest, t = trial, fall, 4 * t
            elif shorten and not best and abs(fall) > enough:
                t /= 5
            else:
                break
        return best if deepest > enough else None
