"""Starts for factor analysers, and the race among them."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm._caching import cached_property
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._data.rows import Rows
from riemgmm.mixture._data.survey import WHOLE_SHARE
from riemgmm.mixture._factor.analysers import Analysers
from riemgmm.mixture._factor.penalised import FactorLikelihood, FactorStep, Memberships
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._search.partitions import STRATEGIES, Method, pooled_variances
from riemgmm.mixture._search.starts import MIX, MOST_WHITENED
from riemgmm.mixture._search.workspace import AMPLE, SUBSAMPLE_CELLS, Workspace

# EM steps: with the memberships held, and in each round of a race.
SETTLING_STEPS, ROUND_STEPS = 8, 6
ROWS_PER_FACTOR = 32


class Entrant(NamedTuple):
    """A start, and the objective and soundness that the sample last gave it."""

    strategy: str
    analysers: Analysers
    value: float = -np.inf
    sound: bool = True


def _in_block(members: Array, block: Block) -> Array:
    return members[:, block.index]


def _pooled(workspace: Workspace, k: int, floor: Floor) -> Array:
    least = np.maximum(workspace.data.resolution.scale**2, floor.variances.ravel())
    pooled: Array = np.maximum(pooled_variances(workspace.views, k), least)
    return pooled


class FactorSearch:
    """The objective of k analysers of one rank on all rows (`exact`), and on samples."""

    def __init__(self, workspace: Workspace, k: int, rank: int, floor: Floor) -> None:
        self.workspace, self.k, self.rank = workspace, k, rank
        self.data = data = workspace.data
        self.d, pooled = data.rows.d, cache(partial(_pooled, workspace, k, floor))
        self.exact = FactorLikelihood(
            data.merged_rows,
            data.survey.total_weight,
            data.n_counted,
            floor,
            pooled,
            workspace.meter,
        )

    @property
    def n_parameters(self) -> int:
        """Each covariance has dq + d − q(q − 1)/2, as rotating the factors changes nothing."""
        d, q = self.d, self.rank
        return self.k * (1 + d + d * q + d - q * (q - 1) // 2) - 1

    def _on(self, rows: Rows, n: float) -> FactorLikelihood:
        share = rows.n / self.data.survey.n_rows
        return replace(self.exact, rows=rows, total_weight=1.0, n=n, share=share)

    @cached_property
    def _seeding(self) -> FactorLikelihood:
        return self._on(self.data.sample, self.data.n_sampled)

    @cached_property
    def _sample(self) -> FactorLikelihood:
        """Enough rows to tell starts apart."""
        size = min(ROWS_PER_FACTOR * self.k * (self.rank + 1), SUBSAMPLE_CELLS // self.d)
        if size < WHOLE_SHARE * self._seeding.rows.n:
            return self._seeding
        if self.data.survey.n_rows <= WHOLE_SHARE * size:
            return self.exact
        rows = self.data.subsample(size)
        return self._on(rows, rows.n)

    @property
    def race_size(self) -> int:
        """8 starts on small models, down to 2 on the heaviest."""
        cost = self._sample.rows.n * self.k * self.d * (self.rank + 2)
        return int(np.clip(AMPLE / cost, 2, 8))

    def settle(self, likelihood: FactorLikelihood, given: Memberships, seed: int = 0) -> Analysers:
        """The analysers of `given` memberships: each one's diagonal fit, then EM on the factors."""
        views, shape = self.workspace.views, (self.k, self.d, self.rank)
        means, noise = (np.tile(each.T, (self.k, 1)) for each in (views.centre, views.scale**2))
        # The second step regains the digits that a narrow, distant cluster loses in the first.
        found = Analysers(np.full(self.k, 1 / self.k), means, np.zeros(shape), noise)
        for _ in range(2):
            found = likelihood.m_step(likelihood.e_step(found, given))
        # From short loadings, EM is a power iteration towards the leading correlations.
        directions = np.random.default_rng(seed).standard_normal(shape)
        found = found._replace(
            loadings=directions * np.sqrt(0.01 * found.noise / self.d)[..., None]
        )
        for _ in range(SETTLING_STEPS):
            found = likelihood.m_step(likelihood.e_step(found, given))
            if not likelihood.meter.time_left:
                break
        return found

    def entrants(self, strategy: str | None) -> Iterator[Entrant]:
        """Endless starts of the default mix, or of one `strategy`."""
        names = [strategy] if strategy else MIX if self.d <= MOST_WHITENED else ["kmeans"]
        methods: dict[str, Iterator[Method]] = {name: cycle(STRATEGIES[name]) for name in names}
        for name in cycle(names):
            seed = int(self.workspace.rng.integers(2**63))
            ((members,),) = self.workspace.views.partitions(
                [(next(methods[name]), 1, seed)], self.k
            )
            yield Entrant(name, self.settle(self._seeding, partial(_in_block, members), seed))

    def race(self, entrants: Iterator[Entrant], size: int) -> list[Entrant]:
        """The next `size` entrants, best first, by successive halving on the sample."""
        running: list[Entrant] = []
        for entrant in islice(entrants, size):
            running.append(self._advance(entrant))
            if not self.exact.meter.time_left:
                break
        dropped: list[Entrant] = []
        while len(running) > 1:
            running.sort(key=lambda each: -each.value)
            half = len(running) // 2
            running, dropped = list(map(self._advance, running[:half])), running[half:] + dropped
        return running + dropped

    def _advance(self, entrant: Entrant) -> Entrant:
        for _ in range(ROUND_STEPS):
            found = self._sample.e_step(entrant.analysers)
            analysers = self._sample.m_step(found)
            entrant = Entrant(entrant.strategy, analysers, found.value, self._seems_sound(found))
            if not self.exact.meter.time_left:
                break
        return entrant

    def _seems_sound(self, found: FactorStep) -> bool:
        borrows = found.borrowed is not None and found.borrowed.noticeable.any()
        return not borrows and bool((found.analysers.noise > self.exact.least_noise).all())
