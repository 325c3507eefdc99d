"""The fitted degrees of freedom and the background's weight, as angles.

Each lies in a range [low, high], and is low + (high − low)·sin²θ. So an optimum at either end is
an ordinary stationary point. For the degrees ν, that is the range of η = 1/ν.
"""

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._estep.moments import Moments
from riemgmm.mixture._model import student
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters

LOW, SPAN = 1 / student.MOST, 1 / student.FEWEST - 1 / student.MOST


def angles_of(model: Model, parameters: Parameters) -> Array:
    """One for each fitted ν, and then the background's: shape (`model.n_extra`,)."""
    shares = []
    if model.fit_degrees and parameters.degrees is not None:
        shares.append((1 / parameters.degrees - LOW) / SPAN)
    if parameters.background is not None:
        shares.append(parameters.background[:1])
    angles: Array = np.arcsin(np.sqrt(np.concatenate(shares).clip(0, 1)))
    return angles


def with_angles(model: Model, parameters: Parameters, angles: Array) -> Parameters:
    """The inverse of `angles_of`, for `Model.constrain` to finish."""
    shares = np.sin(angles) ** 2
    degrees = 1 / (LOW + SPAN * shares[: model.k]) if model.fit_degrees else None
    return parameters._replace(degrees=degrees, background=shares[-1:])


def _slopes(parameters: Parameters, moments: Moments) -> Array:
    """The likelihood's, by η."""
    assert parameters.degrees is not None
    assert moments.tails is not None
    slopes: Array = -(parameters.degrees**2) * moments.tails[:, 1]
    return slopes


def gradient(model: Model, parameters: Parameters, angles: Array, moments: Moments) -> Array:
    """The cost's, by the angles."""
    slopes = [SPAN * _slopes(parameters, moments)] if model.fit_degrees else []
    if parameters.background is not None:
        weight = parameters.background[:1]
        slopes.append(moments.background / weight - moments.counts.sum() / (1 - weight))
    by_angles: Array = -np.concatenate(slopes) * np.sin(2 * angles)
    return by_angles


def inverse_curvatures(
    model: Model, parameters: Parameters, angles: Array, moments: Moments, counts: Array
) -> Array:
    """Fisher's for components of these `counts`, and the bend of sin², which rules at an end."""
    scales = np.full(len(angles), 0.25)
    if model.fit_degrees and parameters.degrees is not None:
        turns, fisher = 2 * angles[: model.k], student.information(parameters.degrees, model.d)
        bends = abs(2 * SPAN * _slopes(parameters, moments) * np.cos(turns))
        scales[: model.k] = 1 / (counts * fisher * (SPAN * np.sin(turns)) ** 2 + bends + 1e-12)
    return scales


def scoring_gain(model: Model, parameters: Parameters, moments: Moments) -> float:
    """What a step of scoring in η would gain. The angles do not show it at an end of the range."""
    if not model.fit_degrees or (degrees := parameters.degrees) is None or moments.tails is None:
        return 0.0
    moved = student.scoring_step(degrees, moments.tails[:, 1], moments.counts, model.d)
    return 0.5 * float(_slopes(parameters, moments) @ (1 / moved - 1 / degrees))
