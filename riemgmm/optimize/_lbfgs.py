"""Limited-memory BFGS."""

from dataclasses import dataclass, field
from typing import Generic

import numpy as np
from scipy.linalg.blas import dtrsv

from riemgmm._arrays import Array
from riemgmm.manifolds._manifold import Manifold, Point
from riemgmm.optimize._line_search import Armijo, LineSearch
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, Solver, Steps, StopReason


@dataclass(frozen=True)
class LBFGS(Solver):
    """L-BFGS, with the preconditioner as its initial inverse Hessian.

    It keeps the last `memory` pairs of steps and gradient changes, or as many as fit `max_bytes`.
    """

    memory: int = 20
    line_search: LineSearch = field(default_factory=Armijo)
    max_bytes: int = 2**27

    def steps(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> Steps[Point]:
        manifold, here = evaluator.manifold, start
        capacity = max(1, min(self.memory, self.max_bytes // (2 * start.gradient.nbytes)))
        pairs = CurvaturePairs(manifold, capacity)
        while True:
            direction = -pairs.inverse_hessian(here, here.gradient)
            slope = manifold.inner_product(here.point, here.gradient, direction)
            found = None
            if slope < 0:
                found = self.line_search.search(evaluator, here, direction, slope, 1.0)
            if found is None:
                if not pairs.count:
                    return StopReason.STALLED
                pairs = CurvaturePairs(manifold, capacity)
                continue
            there, step = found
            yield there
            pairs.update(here, there, step * direction)
            here = there


class CurvaturePairs(Generic[Point]):
    """Steps S and gradient changes Y, stacked so that the two-loop recursion is four products.

    With R the upper triangle of SYᵀ and D its diagonal, H·g = r + Sᵀc, where
    Ra = Sg,  r = γP(g − Yᵀa)  and  Rᵀc = Da − Yr.
    """

    def __init__(self, manifold: Manifold[Point], capacity: int) -> None:
        self.manifold = manifold
        self.count = 0
        self.scale = 1.0
        # One spare slot takes the newest pair before it is known to be usable.
        self._pairs = np.empty((capacity + 1, 2, *manifold.tangent_shape))
        self._triangle = np.zeros((capacity + 1, capacity + 1))

    def inverse_hessian(self, here: Evaluation[Point], vector: Array) -> Array:
        """H·vector at `here`."""
        count, products = self.count, self.manifold.inner_products
        if not count:
            return here.precondition(vector)
        steps, changes = self._pairs[:count, 0], self._pairs[:count, 1]
        triangle = self._triangle[:count, :count]
        a = dtrsv(triangle, products(here.point, steps, vector))
        r = self.scale * here.precondition(vector - _combine(a, changes))
        c = dtrsv(triangle, triangle.diagonal() * a - products(here.point, changes, r), trans=1)
        return r + _combine(c, steps)

    def update(self, here: Evaluation[Point], there: Evaluation[Point], step: Array) -> None:
        """Carry the pairs to `there`, and add that step's pair if its curvature is positive."""
        manifold, count, pairs = self.manifold, self.count, self._pairs
        pairs[count, 0], pairs[count, 1] = step, here.gradient
        stack = pairs[: count + 1].reshape(-1, *step.shape)
        manifold.transport_stack(here.point, there.point, stack)
        change = np.subtract(there.gradient, pairs[count, 1], out=pairs[count, 1])
        column = manifold.inner_products(there.point, pairs[: count + 1, 0], change)
        size = manifold.inner_product(there.point, change, there.precondition(change))
        if not (column[count] > 0 and size > 0):
            return
        self.scale = column[count] / size
        self._triangle[: count + 1, count] = column
        if count + 1 < len(pairs):
            self.count += 1
        else:
            pairs[:-1] = pairs[1:]
            self._triangle[:-1, :-1] = self._triangle[1:, 1:]


def _combine(coefficients: Array, stack: Array) -> Array:
    total: Array = coefficients @ stack.reshape(len(stack), -1)
    return total.reshape(stack.shape[1:])
