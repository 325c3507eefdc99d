"""Riemannian conjugate gradient."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from riemgmm._arrays import Array
from riemgmm._checks import check_choice
from riemgmm.manifolds._manifold import Manifold, Point
from riemgmm.optimize._line_search import LineSearch, StrongWolfe, check_line_search
from riemgmm.optimize._objective import Evaluation
from riemgmm.optimize._solver import Evaluator, Solver, Steps, StopReason


class Products(NamedTuple):
    """The inner products that a rule for β needs, with y = g⁺ − Tg and T the transport."""

    old: float  # ⟨g, Pg⟩
    new: float  # ⟨g⁺, Pg⁺⟩
    change: float  # ⟨y, Pg⁺⟩
    curvature: float  # ⟨y, Tη⟩


def fletcher_reeves(products: Products) -> float:
    """⟨g⁺, Pg⁺⟩/⟨g, Pg⟩, or 0 when the two gradients are far from orthogonal (Powell, 1977).

    Without that restart one short step is followed by many more. The other rules restart unaided.
    """
    overlap = abs(products.new - products.change)
    return _ratio(products.new, products.old) if overlap < 0.2 * products.new else 0.0


def polak_ribiere(products: Products) -> float:
    """max(0, ⟨y, Pg⁺⟩/⟨g, Pg⟩)."""
    return _ratio(products.change, products.old)


def hestenes_stiefel(products: Products) -> float:
    """max(0, ⟨y, Pg⁺⟩/⟨y, Tη⟩)."""
    return _ratio(products.change, products.curvature)


def _ratio(numerator: float, denominator: float) -> float:
    return max(0.0, numerator / denominator) if denominator else 0.0


BETA_RULES: dict[str, Callable[[Products], float]] = {
    "fletcher-reeves": fletcher_reeves,
    "polak-ribiere": polak_ribiere,
    "hestenes-stiefel": hestenes_stiefel,
}


@dataclass(frozen=True)
class ConjugateGradient(Solver):
    """Search along η⁺ = −P·grad⁺ + β·Tη, with P the preconditioner and T the transport.

    It restarts from −P·grad if η⁺ does not descend or its search fails. With `initial_step` as
    "secant", a search starts from the step that the curvature along the last direction suggests.
    With "doubling", it starts from twice the last t, or from that t if it took exactly two trials.
    """

    beta: Literal["fletcher-reeves", "polak-ribiere", "hestenes-stiefel"] = "hestenes-stiefel"
    line_search: LineSearch = field(default_factory=lambda: StrongWolfe(curvature=0.1))
    initial_step: Literal["secant", "doubling"] = "secant"

    def __post_init__(self) -> None:
        check_line_search(self.line_search)
        check_choice("beta", self.beta, BETA_RULES)
        check_choice("initial_step", self.initial_step, ("secant", "doubling"))

    def steps(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> Steps[Point]:
        manifold, here = evaluator.manifold, start
        steepest = _Heading.steepest(manifold, here)
        heading, guess = steepest, evaluator.first_step(here, steepest.slope)
        while heading.slope < 0:
            evaluations = evaluator.evaluations
            found = self.line_search.search(evaluator, here, *heading, guess)
            if found is None:
                if heading is steepest:
                    break
                heading = steepest
                continue
            there, step = found
            trials = evaluator.evaluations - evaluations
            yield there
            last = heading
            steepest, heading, curvature = self._turn(manifold, here, there, steepest, heading)
            if self.initial_step == "doubling":
                guess = step if trials == 2 else 2 * step
            else:
                guess = step * (min(10.0, -last.slope / curvature) if curvature > 0 else 4.0)
            here = there
        return StopReason.STALLED

    def _turn(
        self,
        manifold: Manifold[Point],
        here: Evaluation[Point],
        there: Evaluation[Point],
        old_steepest: "_Heading",
        old: "_Heading",
    ) -> tuple["_Heading", "_Heading", float]:
        """The steepest and the conjugate headings at `there`, and ⟨y, Tη⟩."""
        point, gradient, inner = there.point, there.gradient, manifold.inner_product
        steepest = _Heading.steepest(manifold, there)
        carried = manifold.transport(here.point, point, old.direction)
        change = gradient - manifold.transport(here.point, point, here.gradient)
        products = Products(
            old=-old_steepest.slope,
            new=-steepest.slope,
            change=-inner(point, change, steepest.direction),
            curvature=inner(point, change, carried),
        )
        beta = BETA_RULES[self.beta](products)
        slope = steepest.slope + beta * inner(point, gradient, carried)
        # A direction that barely descends is as useless as one that does not.
        if not (beta and slope < 1e-3 * steepest.slope):
            return steepest, steepest, products.curvature
        return steepest, _Heading(steepest.direction + beta * carried, slope), products.curvature


class _Heading(NamedTuple):
    """A direction η and its slope ⟨grad, η⟩."""

    direction: Array
    slope: float

    @staticmethod
    def steepest(manifold: Manifold[Point], here: Evaluation[Point]) -> "_Heading":
        direction = -here.precondition(here.gradient)
        return _Heading(direction, manifold.inner_product(here.point, here.gradient, direction))
