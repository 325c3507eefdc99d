"""Limited-memory BFGS."""

from dataclasses import dataclass, field
from typing import Generic

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import whole_number
from riemgmm.manifolds._manifold import Manifold, Point
from riemgmm.optimize._line_search import SUFFICIENT_DECREASE, Armijo, LineSearch, check_line_search
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, Solver, Steps, StopReason, check_range


@dataclass(frozen=True)
class LBFGS(Solver):
    """L-BFGS, with the preconditioner as its initial inverse Hessian.

    It keeps the last `memory` pairs of steps and gradient changes, or as many as fit `max_bytes`.
    Two options suit a preconditioner whose unit step is safe but short, as EM's is. It is never
    scaled by less than `min_scale`. And with `correct`, a step that overshoots a curved valley is
    followed by one preconditioned gradient step, back to the floor, before the line search begins.
    """

    memory: int = 20
    line_search: LineSearch = field(default_factory=Armijo)
    max_bytes: int = 2**27
    min_scale: float = 0.0
    correct: bool = False

    def __post_init__(self) -> None:
        check_line_search(self.line_search)
        whole_number("memory", self.memory)
        check_range("max_bytes", self.max_bytes, 0)

    def steps(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> Steps[Point]:
        return self.resume(evaluator, start, self.empty_memory(evaluator, start))

    def empty_memory(
        self, evaluator: Evaluator[Point], start: Evaluation[Point]
    ) -> "CurvaturePairs[Point]":
        """Room for the pairs of a run from `start`."""
        # A pair is two vectors, and the buffer has room for half as many pairs again.
        capacity = int(max(1, min(self.memory, self.max_bytes // (3 * start.gradient.nbytes))))
        return CurvaturePairs(evaluator.manifold, capacity, self.min_scale)

    def resume(
        self, evaluator: Evaluator[Point], start: Evaluation[Point], pairs: "CurvaturePairs[Point]"
    ) -> Steps[Point]:
        """`steps`, with and into the `pairs` of a run that ended near `start` on a similar cost."""
        manifold, here, guess = evaluator.manifold, start, 0.0
        while True:
            direction = pairs.inverse_hessian(here, -here.gradient)
            slope = manifold.inner_product(here.point, here.gradient, direction)
            found = None
            if slope < 0:
                guess = guess or evaluator.first_step(here, slope)
                if self.correct and -guess * slope > evaluator.noise(here):
                    guess = min(guess, here.longest_step(direction))
                    trial = evaluator.step(here, guess * direction)
                    enough = here.cost + SUFFICIENT_DECREASE * guess * slope
                    if trial and trial.cost <= enough:
                        found = trial, guess
                    elif trial and (floor := _corrected(evaluator, trial, enough)):
                        pairs.update(here, trial, guess * direction)
                        pairs.update(trial, *floor)
                        here, guess = floor[0], 1.0
                        yield here
                        continue
                    else:
                        guess /= 3
                found = found or self.line_search.search(evaluator, here, direction, slope, guess)
            if found is None:
                if not pairs.count:
                    return StopReason.STALLED
                guess = 1.0 if evaluator.objective.has_preconditioner else pairs.scale
                pairs.count = 0
                continue
            there, step = found
            # Where the cost curves down the model learns nothing, so lengthen the step instead.
            guess = 1.0 if pairs.update(here, there, step * direction) else 4 * step
            yield (here := there)


def _corrected(
    evaluator: Evaluator[Point], trial: Evaluation[Point], enough: float
) -> tuple[Evaluation[Point], Array] | None:
    """The end of a preconditioned step from `trial`, and that step, if low `enough`."""
    step = -trial.precondition(trial.gradient)
    step *= min(1.0, trial.longest_step(step))
    end = evaluator.step(trial, step)
    return (end, step) if end and end.cost <= enough else None


class CurvaturePairs(Generic[Point]):
    """Steps S and gradient changes Y, stacked so that the two-loop recursion is six products.

    With R the upper triangle of SYᵀ and D its diagonal, H·g = r + Sᵀc, where
    a = R⁻¹Sg,  r = γP(g − Yᵀa)  and  c = R⁻ᵀ(Da − Yr).

    The pairs are a window that slides along a buffer, so dropping the oldest seldom moves any.
    Where transport is a projection they stay in the ambient space, and H·g is projected instead.
    """

    def __init__(self, manifold: Manifold[Point], capacity: int, min_scale: float = 0.0) -> None:
        self.min_scale = min_scale
        self.manifold = manifold
        self.capacity = capacity
        self.count = 0
        self.scale = 1.0
        self._end = 0
        slots = capacity + max(1, capacity // 2)
        self._pairs = np.empty((slots, 2, *manifold.tangent_shape))
        self._rows = self._pairs.reshape(slots, 2, -1)
        self._vectors = self._pairs.reshape(2 * slots, *manifold.tangent_shape)
        self._inverse = np.zeros((slots, slots))
        self._diagonal = np.empty(slots)

    def inverse_hessian(self, here: Evaluation[Point], vector: Array) -> Array:
        """H·vector at `here`."""
        if not self.count:
            return here.precondition(vector)
        window, products = slice(self._end - self.count, self._end), self.manifold.inner_products
        pairs, rows, inverse = (
            self._pairs[window],
            self._rows[window],
            self._inverse[window, window],
        )
        a = inverse @ products(here.point, pairs[:, 0], vector)
        rest = vector - (a @ rows[:, 1]).reshape(vector.shape)
        r = self.scale * here.precondition(rest)
        c = (self._diagonal[window] * a - products(here.point, pairs[:, 1], r)) @ inverse
        result: Array = r + (c @ rows[:, 0]).reshape(vector.shape)
        if self.manifold.transport_is_projection:
            return self.manifold.projection(here.point, result)
        return result

    def update(self, here: Evaluation[Point], there: Evaluation[Point], step: Array) -> bool:
        """Carry the pairs to `there`. Add that step's pair if it curves up, and say if it did."""
        if self._end == len(self._pairs):
            self._rewind()
        manifold, pairs, new = self.manifold, self._pairs, self._end
        first = new - self.count
        pairs[new, 0], pairs[new, 1] = step, here.gradient
        oldest = new if manifold.transport_is_projection else first
        manifold.transport_stack(here.point, there.point, self._vectors[2 * oldest : 2 * new + 2])
        change = pairs[new, 1, ...]
        np.subtract(there.gradient, change, out=change)
        column = manifold.inner_products(there.point, pairs[first : new + 1, 0], change)
        curvature = float(column[-1])
        size = manifold.inner_product(there.point, change, there.precondition(change))
        if not (curvature > 0 and size > 0):
            return False
        self.scale = max(curvature / size, self.min_scale)
        inverse = self._inverse
        inverse[first:new, new] = inverse[first:new, first:new] @ column[:-1] / -curvature
        inverse[new, new], self._diagonal[new] = 1 / curvature, curvature
        self._end += 1
        self.count = min(self.count + 1, self.capacity)
        return True

    def _rewind(self) -> None:
        count, window = self.count, slice(self._end - self.count, self._end)
        for to, pair in enumerate(self._pairs[window]):  # At once, the overlap would cost a copy.
            self._pairs[to] = pair
        self._diagonal[:count] = self._diagonal[window]
        self._inverse[:count, :count] = self._inverse[window, window]
        self._end = count
