"""Trust-region steps on a quadratic fitted to past samples."""

import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._archive import Archive
from riemgmm.bundle._quadratic import Quadratic
from riemgmm.bundle._search import ROUNDING, Outcome, SearchGaussian

GROW, SHRINK = 1.3, 0.9
SHAPE_RATE, SHAPE_LIMIT = 0.1, 0.2
# A model whose relative error is below this is taken at its word.
GOOD_FIT = 0.01
# Doubt counts the rounds in which a wrong model shrank the Gaussian, less those that grew it.
# The limit is a shrinking by about 15, which a curved valley seldom reaches.
MAX_DOUBT, FORGIVEN = 26.0, 0.1
# Rounds in a row that must agree before the search ends.
CONFIRMATIONS = 5


class ModelSearch:
    """Each round evaluates the model's minimiser within ‖z‖ ≤ 2√d, and fresh samples.

    The mean follows the best point, the covariance tends to the model's inverse Hessian, and
    its size follows the ratio of the actual to the predicted fall.
    """

    def __init__(
        self, gaussian: SearchGaussian, archive: Archive, value: float, batch_size: int
    ) -> None:
        self.gaussian, self.archive, self.value = gaussian, archive, value
        self.radius = 2 * math.sqrt(len(gaussian.mean))
        # A fit costs O(d⁶), so in higher dimensions more samples share each one.
        self.samples = max(1, batch_size - 1, archive.coefficients // 80)
        # The Gaussian may change only as fast as the fitted points are renewed.
        self.pace = min(1.0, 45 * (self.samples + 1) / archive.fitted)
        self.outcome: Outcome | None = None
        self._doubt, self._trusted_factor = 0.0, gaussian.factor.copy()
        self._settled_rounds = self._level_rounds = 0
        self._found_bowl = False
        self._plan()

    @property
    def has_failed(self) -> bool:
        """Whether the model has been wrong for so long that ranks should take over."""
        return self._model is None or self._doubt > MAX_DOUBT

    def retreat(self) -> None:
        """Undo most of the shrinking by a wrong model: so close in, ranks might see only noise."""
        self.gaussian.factor = 0.35 * self._trusted_factor

    def propose(self) -> Array:
        """The points to evaluate next, with the model's minimiser first."""
        self._draws = self.gaussian.draw(self.samples)
        points, box = self.gaussian.points(np.vstack([self._step, self._draws])), self.gaussian.box
        if box.holds(points):
            return points
        points = np.vstack([box.clip(points[0]), box.reflect(points[1:])])
        self._draws = self.gaussian.whiten(points[1:])
        return points

    def update(self, points: Array, values: Array) -> None:
        """Learn from the `values` at the proposed points, which the archive already holds."""
        assert self._model is not None
        model, gaussian, rises = self._model, self.gaussian, values - self.value
        ratio = -rises[0] / self._fall if self._fall > 0 else -math.inf
        reach = float(np.linalg.norm(self._step)) / self.radius
        determined = len(self.archive.values) > self.archive.coefficients
        predicts = model.relative_error(self._draws, rises[1:]) < GOOD_FIT
        fits = determined and predicts
        self._found_bowl |= fits and reach < 0.5
        is_hindered = ratio > 0.5 and reach > 0.9
        self._check_convergence(predicts, is_hindered, rises)
        if rises.min() < 0:
            gaussian.mean, self.value = points[values.argmin()], float(values.min())
        if determined:
            gaussian.stretch(model.axes, self.pace * _rounding_stretch(model.curvatures))
        if is_hindered:
            self._resize(GROW if determined else 1.0, doubtful=True)
        elif ratio < 0.1 or reach < 0.5:
            bad_point = not np.isfinite(values).all()
            self._resize(SHRINK if determined or bad_point else 1.0, doubtful=not fits)
        self._plan()

    def _plan(self) -> None:
        self._model = self.archive.fit(self.gaussian)
        if self._model is not None:
            self._step, self._fall = minimum_in_box(self._model, self.radius, self.gaussian)

    def _resize(self, factor: float, doubtful: bool) -> None:
        self.gaussian.factor *= factor**self.pace
        change = doubtful * math.log(factor, SHRINK) - FORGIVEN
        self._doubt = max(0.0, self._doubt + self.pace * change)
        if not self._doubt:
            self._trusted_factor = self.gaussian.factor.copy()

    def _check_convergence(self, fits: bool, is_hindered: bool, rises: Array) -> None:
        gaussian, rounding = self.gaussian, ROUNDING * abs(self.value)
        located = gaussian.is_negligible(gaussian.factor @ self._step)
        # A gain that only the radius keeps small says nothing of what is left.
        enough = rounding if is_hindered else gaussian.negligible_gain(self.value)
        settled = fits and (located or self._fall <= enough)
        self._settled_rounds = (self._settled_rounds + 1) * settled
        self._level_rounds = (self._level_rounds + 1) * bool(np.abs(rises).max() <= enough)
        level = self._level_rounds >= CONFIRMATIONS
        if self._settled_rounds >= CONFIRMATIONS:
            self.outcome = Outcome.POINT if located else Outcome.VALUE
        elif level and self._found_bowl:
            self.outcome = Outcome.VALUE
        elif level or gaussian.is_negligible(gaussian.deviations):
            # A plateau or a kink looks the same from here, so ranks get the last word.
            self._doubt = math.inf


def _rounding_stretch(curvatures: Array) -> Array:
    """Log variances (d,) that move the whitened Hessian toward a multiple of the identity."""
    sizes = np.abs(curvatures)
    logs = np.log(np.maximum(sizes, 1e-8 * sizes.max() or 1.0))
    stretch: Array = SHAPE_RATE * (logs.mean() - logs)
    return stretch / max(1.0, float(np.abs(stretch).max()) / SHAPE_LIMIT)


def minimum_in_box(
    model: Quadratic, radius: float, gaussian: SearchGaussian
) -> tuple[Array, float]:
    """`model.minimum` among the steps that keep to the box.

    It walks towards the minimiser, and holds each variable at the first bound that it meets.
    """
    box, mean, factor = gaussian.box, gaussian.mean, gaussian.factor
    goal, fall = model.minimum(radius)
    if box.holds(gaussian.points(goal)):
        return goal, fall
    step, slope = np.zeros_like(goal), model.axes @ model.slopes
    # A variable at a bound stays there if the slope presses it outwards.
    partials, grain = np.linalg.solve(factor.T, slope), 1e-9 * gaussian.deviations
    held = np.where(partials > 0, mean - box.lower, box.upper - mean) <= grain
    while True:
        goal = model.minimum_along(radius, step, factor[held])
        start, move = gaussian.points(step), factor @ (goal - step)
        room = np.where(move > 0, box.upper, box.lower) - start
        shares = np.where(held | (move == 0), np.inf, room / move)
        if not shares.min() < 1:
            return goal, -model.rise(goal)
        step = step + max(0.0, shares.min()) * (goal - step)
        held[shares.argmin()] = True
