"""A uniform background (Fraley & Raftery 1998): one more weight, on a constant density."""

from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._model.parameters import Parameters

INITIAL_WEIGHT = 0.1
LARGEST_WEIGHT = 1 - 1e-12


def with_background(parameters: Parameters, box: Array | None) -> tuple[Array, Array]:
    """The weights and centres (·, d) of one mixture's components, and then of any background."""
    weights, means = parameters.shares, parameters.means.reshape(len(parameters.means), -1)
    if box is None or parameters.background is None:
        return weights, means
    return np.append(weights, parameters.background[0]), np.vstack([means, box.mean(0)])


class Uniform(NamedTuple):
    """The background of each mixture in a stack: `log_weights` (stack,), and `log_sides` (d,).

    Its density is 1/V inside its box and outside too, so that a distant row stays background.
    """

    log_weights: Array
    log_sides: Array

    @classmethod
    def of(cls, weights: Array, box: Array) -> "Uniform":
        """From the background's `weights` (...), and the lower and upper corners (2, d)."""
        return cls(np.log(weights).ravel(), np.log(box[1] - box[0]))

    def log_joint(self, block: Block) -> Array:
        """log(w/V), for the volume of the sides that a row has values in: (stack, b)."""
        log_volumes = self.log_sides @ block.observed if block.n_missing else self.log_sides.sum()
        log_joint: Array = self.log_weights[:, None] - np.broadcast_to(log_volumes, block.size)
        if block.notes.labels is not None:
            log_joint[:, ~block.notes.is_unlabelled] = -np.inf
        return log_joint
