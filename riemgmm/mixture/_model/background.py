"""A uniform background (Fraley & Raftery 1998): one more weight, on a constant density."""

import math
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._model.parameters import Parameters

INITIAL_WEIGHT = 0.1
# EM multiplies the weight, so it could not bring back one that had vanished.
LEAST_WEIGHT = 1e-12
# A noisy value counts as at most this many of its deviations outside the box.
REACH = 4.0
# A side of fewer deviations than this is as good as a point, and would only lose digits.
POINT = 1e-5


def with_background(parameters: Parameters, box: Array | None) -> tuple[Array, Array]:
    """The weights and centres (·, d) of one mixture's components, and then of any background."""
    weights, means = parameters.shares, parameters.means.reshape(len(parameters.means), -1)
    if box is None or parameters.background is None:
        return weights, means
    return np.append(weights, parameters.background[0]), np.vstack([means, box.mean(0)])


class Uniform(NamedTuple):
    """The background of each mixture in a stack: `log_weights` (stack,), on a `box` (2, d).

    Its density is 1/V inside its box and outside too, so that a distant row stays background.
    A row's errors blur each side as they blur the components, though without their correlations.
    """

    log_weights: Array
    box: Array

    @classmethod
    def of(cls, weights: Array, box: Array) -> "Uniform":
        """From the background's `weights` (...), and the lower and upper corners (2, d)."""
        return cls(np.log(weights).ravel(), box)

    def log_joint(self, block: Block) -> Array:
        """log(w/V), for the volume of the sides that a row has values in: (stack, b)."""
        log_sides = np.log(self.box[1] - self.box[0])
        if block.notes.errors is not None:
            if block.log_volumes is None or block.log_volumes[0] is not self.box:
                logs = log_sides - np.log(self._blurred(block)[0])
                block.log_volumes = self.box, np.nansum(logs, 1)
            log_volumes = block.log_volumes[1]
        else:
            log_volumes = log_sides @ block.observed if block.n_missing else log_sides.sum()
        log_joint: Array = self.log_weights[:, None] - np.broadcast_to(log_volumes, block.size)
        if block.notes.labels is not None:
            log_joint[:, ~block.notes.is_unlabelled] = -np.inf
        return log_joint

    def posterior_means(self, block: Block) -> Array:
        """The true rows (b, d), if the noisy ones are background: means of truncated normals."""
        return np.where(np.isnan(block.rows), self.box.mean(0), self._blurred(block)[1])

    def _blurred(self, block: Block) -> tuple[Array, Array]:
        """The share of each cell's noise that is in the box, and that part's mean: (b, d)."""
        from scipy.special import ndtr

        deviations, offsets = block.notes.deviations(block.rows), block.rows - self.box.mean(0)
        halves = (self.box[1] - self.box[0]) / 2 / deviations
        reach = np.maximum(halves, POINT)
        near = np.maximum(reach - abs(offsets) / deviations, -REACH)
        shares = ndtr(near) - ndtr(far := near - 2 * reach)
        pulls = (np.exp(-0.5 * far**2) - np.exp(-0.5 * near**2)) / (shares * math.sqrt(2 * math.pi))
        means = block.rows + np.sign(offsets) * deviations * pulls * (near > -REACH)
        is_exact = (deviations == 0) & ~np.isnan(offsets)
        means = np.where(halves < POINT, self.box.mean(0), means)
        return np.where(is_exact, 1, shares * np.fmin(halves / POINT, 1)), np.where(
            is_exact, block.rows, means
        )
