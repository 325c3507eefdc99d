"""Rank a population mostly by the quadratic model, and evaluate only its most promising points."""

import dataclasses
import math

import numpy as np

from riemgmm._arrays import Array
from riemgmm.bundle._archive import Archive
from riemgmm.bundle._search import SearchGaussian

# The share that is evaluated rises from the least to all as the relative error crosses this range.
LEAST_SHARE, ERRORS = 0.1, (0.8, 2.3)
# One round's error counts for this much, up to a limit.
MEMORY, LARGEST_ERROR = 0.15, 2.0
RECENT = 15


class Screening:
    """How much is evaluated follows the model's `error` at points that it had not seen."""

    def __init__(self, archive: Archive, gaussian: SearchGaussian, batch_size: int) -> None:
        self.archive, self.gaussian, self.error = archive, gaussian, 1.0
        # A fit costs O(d⁶), so in higher dimensions more samples share each one.
        self.least = max(batch_size, archive.coefficients // 80)
        self._fit()

    def _fit(self) -> None:
        self._frame = dataclasses.replace(self.gaussian, factor=self.gaussian.factor.copy())
        self._model = self.archive.fit(self._frame, smooth=True)

    def suggestion(self) -> Array | None:
        """The model's minimiser within about the reach of a sample."""
        if self._model is None:
            return None
        return self._frame.points(self._model.minimum(1.5 * math.sqrt(len(self._frame.mean)))[0])

    def choose(self, candidates: Array) -> Array:
        """Those of the `candidates` (n, d) that are worth evaluating."""
        self.candidates, self._predicted = candidates, np.zeros(len(candidates))
        share = float(np.interp(self.error, ERRORS, (0, 1))) if self._predict() else 1.0
        count = max(self.least, math.ceil(len(candidates) * max(LEAST_SHARE, share)))
        self._rows = self._predicted.argsort(kind="stable")[:count]
        return candidates[self._rows]

    def complete(self, values: Array) -> Array:
        """A value for every candidate, given those of the chosen ones, which the archive holds."""
        recent = np.append(self.archive.values[-RECENT:], values.min())
        # A few huge values can widen the predictions so much that every error looks small.
        spread = min(np.std(self._predicted), 3 * (np.median(recent) - recent.min()))
        error = np.sqrt(np.mean((values - self._predicted[self._rows]) ** 2)) / spread
        self.error += MEMORY * (float(np.fmin(error, LARGEST_ERROR)) - self.error)
        self._fit()
        self._predict()
        self._predicted[self._rows] = values
        return self._predicted

    def _predict(self) -> bool:
        """Renew the predictions, if there is a model whose values are finite."""
        if self._model is None:
            return False
        predicted = self._model.level + self._model.rise(self._frame.whiten(self.candidates))
        if usable := bool(np.isfinite(predicted).all()):
            self._predicted = predicted
        return usable
