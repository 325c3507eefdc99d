"""Race many starts by EM on the sample, halving the field as it goes."""

from dataclasses import dataclass

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import TILE
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._degeneracy import EMPTY, Diagnosis, diagnose, find_collapse
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters

# A degenerate fit beats a sound one only if, without its spikes, it is better by this much, in nats
# a row. That happens when the sound one has stretched a cluster's component over stray rows.
DEGENERACY_PENALTY = 0.5
STACK_CELLS = 2**19
ROUND_STEPS = 6
SETTLED = 1e-5


@dataclass(eq=False)
class Entrant:
    """A start and how it stands. Of two `rank`s, the greater is better."""

    strategy: str
    parameters: Parameters
    log_likelihood: float = -np.inf
    sound: bool = True
    clean: bool = True  # It has no degeneracy that another start might avoid.
    rank: tuple[bool, float] = (True, np.inf)


class Race:
    """Runs and ranks mixtures of one model, on the sample or on `all_rows`."""

    def __init__(
        self, data: Dataset, model: Model, likelihood: Likelihood, flat: int, all_rows: bool
    ) -> None:
        """`flat` is the number of directions in which the whole data has no spread."""
        self.data, self.model, self.likelihood = data, model, likelihood
        self.flat, self.all_rows = flat, all_rows
        g, e = model.kind.block_shape(model.d)
        self.stack_size = max(1, STACK_CELLS // (model.k * max(g * (e + 1) ** 2, TILE)))

    def rank(
        self, log_likelihood: float, found: Diagnosis, thin_counts: bool
    ) -> tuple[bool, float]:
        """Fits that are all spikes come last. `log_likelihood` is that of the mended mixture."""
        spiked = found.spiked(self.flat)
        if spiked.any():
            if spiked.all():
                return False, log_likelihood
            return True, log_likelihood - found.spike_gain(spiked) - DEGENERACY_PENALTY
        return True, log_likelihood - DEGENERACY_PENALTY * bool(thin_counts and found.thin.any())

    def is_clean(self, found: Diagnosis) -> bool:
        """Whether a mixture is no more degenerate than the data forces every one to be."""
        return not (found.thin | found.spiked(self.flat)).any()

    def run(self, entrants: list[Entrant]) -> list[Entrant]:
        """The entrants, best first. One that was dropped returns if those ahead of it collapse."""
        count, steps = len(entrants), ROUND_STEPS
        while True:
            entrants = self.sprint(entrants, count, steps)
            if count <= 2:
                return entrants
            count, steps = -(-count // 2), steps * 3 // 2

    def sprint(
        self, entrants: list[Entrant], count: int | None = None, steps: int = ROUND_STEPS
    ) -> list[Entrant]:
        """All the entrants, best first, after the first `count` have taken `steps` EM steps."""
        running = entrants[:count]
        for first in range(0, len(running), self.stack_size):
            self._advance(running[first : first + self.stack_size], steps)
        best = max(entrant.rank[1] for entrant in entrants)
        # Near ties keep their order, so that rounding, and with it the units, decides nothing.
        return sorted(entrants, key=lambda e: (not e.rank[0], (best - e.rank[1]) // SETTLED))

    def _advance(self, entrants: list[Entrant], steps: int) -> None:
        stack = Parameters.stack([entrant.parameters for entrant in entrants])
        values: Array = np.array(-np.inf)
        for _ in range(steps):
            statistics = self.likelihood.statistics(
                stack, rough=self.likelihood.is_large(self.model.k)
            )
            stack = self.model.em_step(stack, statistics)
            gain, values = statistics.log_likelihood - values, statistics.log_likelihood
            if gain.max() < SETTLED:
                break
        values = np.fmax(values, -1e100)  # Also where an overflow left NaN.
        collapsed = find_collapse(stack, self.model, self.data).directions.any(-1)
        suspect = np.ravel(collapsed | (stack.weights < EMPTY).any(-1))
        for i, entrant in enumerate(entrants):
            entrant.parameters, entrant.log_likelihood = stack.take(i), float(values[i])
            entrant.sound = entrant.clean = True
            entrant.rank = True, entrant.log_likelihood
            if suspect[i]:
                self._judge(entrant)

    def _judge(self, entrant: Entrant) -> None:
        found = diagnose(entrant.parameters, self.model, self.data, self.all_rows)
        if found.thin.any():
            entrant.parameters = found.parameters
            entrant.log_likelihood = float(
                self.likelihood.statistics(found.parameters).log_likelihood
            )
        entrant.sound = not found.degenerate.any()
        entrant.clean = self.is_clean(found)
        # A rare cluster is thin in the sample, but may not be in all the rows.
        entrant.rank = self.rank(entrant.log_likelihood, found, self.all_rows)
