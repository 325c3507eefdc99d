"""Riemannian gradient descent."""

from dataclasses import dataclass, field

from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._line_search import Armijo, LineSearch, check_line_search
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, Solver, Steps, StopReason, check_range


@dataclass(frozen=True)
class GradientDescent(Solver):
    """x⁺ = R(−t·P·grad), where P is the preconditioner and `line_search` chooses t.

    Every search starts from t = `initial_step` if that is given. Otherwise it starts from
    ⟨s, y⟩/⟨y, Py⟩, where s is the last step and y the change in gradient over it (Barzilai and
    Borwein, 1988). That follows the cost's scale, and breaks the zigzag of exact searches.
    """

    # A lax test would accept steps so long that the retraction has turned back.
    line_search: LineSearch = field(default_factory=lambda: Armijo(sufficient_decrease=0.1))
    initial_step: float | None = None

    def __post_init__(self) -> None:
        check_line_search(self.line_search)
        if self.initial_step is not None:
            check_range("initial_step", self.initial_step, 0)

    def steps(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> Steps[Point]:
        manifold, here, guess = evaluator.manifold, start, self.initial_step
        while True:
            direction = -here.precondition(here.gradient)
            slope = manifold.inner_product(here.point, here.gradient, direction)
            if not slope < 0:
                return StopReason.STALLED
            guess = guess or evaluator.first_step(here, slope)
            found = self.line_search.search(evaluator, here, direction, slope, guess)
            if found is None:
                return StopReason.STALLED
            there, step = found
            yield there
            if self.initial_step is None:
                guess = step * _secant_ratio(evaluator, here, there, slope)
            here = there


def _secant_ratio(
    evaluator: Evaluator[Point], here: Evaluation[Point], there: Evaluation[Point], slope: float
) -> float:
    """⟨s, y⟩/⟨y, Py⟩ as a multiple of the last t, with s = −t·P·grad; 4 if the cost curves down."""
    manifold = evaluator.manifold
    carried = manifold.transport(here.point, there.point, here.gradient)
    change = there.gradient - carried
    scaled = there.precondition(change)
    curvature = -manifold.inner_product(there.point, carried, scaled)
    size = manifold.inner_product(there.point, change, scaled)
    if not (curvature > 0 and size > 0):
        return 4.0
    # If the slope has barely changed, y is mostly the transport's twist, and the step was short.
    return max(curvature / size, 2.0 if curvature < -0.05 * slope else 0.0)
