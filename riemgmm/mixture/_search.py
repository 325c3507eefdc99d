"""The search for the best optimum of one model: race, finish, and leave saddles."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds._product import Points
from riemgmm.mixture import _moves as moves
from riemgmm.mixture._constrained import place_means
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._degeneracy import EMPTY, Diagnosis, diagnose, find_collapse
from riemgmm.mixture._descent import descend
from riemgmm.mixture._likelihood import Likelihood
from riemgmm.mixture._model import Model
from riemgmm.mixture._objective import MixtureObjective
from riemgmm.mixture._parameters import Parameters
from riemgmm.mixture._race import Entrant, Race
from riemgmm.mixture._starts import Cloud, draw_starts
from riemgmm.optimize import Run, Solver, State, StopReason, TrustRegions

LINE_UP = ("kmeans", "whitened", "kmeans", "whitened", "random-rows", "random")
# Components whose squared whitened distance is under this may sit on a saddle.
TWINS = 1e-2
# Below this many rows × components, float32 saves nothing.
ROUGH_FROM = 20_000


@dataclass(frozen=True)
class Settings:
    """How each start is finished."""

    solver: Solver | None
    tol: float
    max_iter: int
    callback: Callable[[State[Points], Parameters], bool | None] | None = None


@dataclass(frozen=True)
class Finish:
    """A run on all rows: where it ended, and that mixture examined and ranked."""

    run: Run[Points]
    parameters: Parameters
    found: Diagnosis
    log_likelihood: float
    rank: tuple[bool, float]

    @property
    def sound(self) -> bool:
        """Whether no component is thin or collapsed."""
        return not self.found.degenerate.any()

    def stopped(self, reason: StopReason) -> "Finish":
        """This finish, when the search around it was cut short."""
        return dataclasses.replace(self, run=dataclasses.replace(self.run, reason=reason))


class Outcome(NamedTuple):
    """The best finish, all entrants, and the finishes by their entrant's position."""

    best: Finish
    entrants: list[Entrant]
    finishes: dict[int, Finish]


class Search:
    """Fits one model to one dataset."""

    def __init__(
        self, data: Dataset, model: Model, full: Likelihood, rng: np.random.Generator
    ) -> None:
        self.data, self.model, self.full, self.rng = data, model, full, rng
        self._sample: Likelihood | None = None

    @property
    def passes_on_sample(self) -> float:
        """Rows of the sample processed so far, divided by n."""
        rows = self._sample.passes * self.data.sample.n if self._sample else 0
        return rows / self.data.survey.n_rows

    @cached_property
    def cloud(self) -> Cloud:
        """The sample, standardised."""
        return Cloud(self.data, self.model)

    @cached_property
    def race(self) -> Race:
        """The race on the sample."""
        self._sample = sample = self.full.on(self.data.sample)
        single = Model(self.model.kind, 1, self.model.d)
        whole = draw_starts("random", 1, self.cloud, single, sample, np.random.default_rng(0))
        flat = int(find_collapse(whole, single, sample.floor).directions.sum())
        return Race(self.data, self.model, sample, flat)

    def effort(self, budget: float, least: int, most: int) -> int:
        """How many mixtures `budget` multiplications buy in a pass over the sample."""
        g, e = self.model.kind.block_shape(self.model.d)
        cost = self.model.k * (self.data.sample.n + 20 * e) * (g * e * (e + 3) // 2 + 20)
        return int(np.clip(budget / cost, least, most))

    def draw(self, count: int | None, strategy: str | None = None) -> list[Entrant]:
        """`count` fresh starts; by default 6, or up to 36 where they are cheap."""
        count = count or (1 if self.model.k == 1 else self.effort(2e6, 6, 36))
        names = list(islice(cycle([strategy] if strategy else LINE_UP), count))
        race, entrants = self.race, []
        for name in dict.fromkeys(names):
            for first in range(0, names.count(name), race.stack_size):
                size = min(race.stack_size, names.count(name) - first)
                stack = draw_starts(name, size, self.cloud, self.model, race.sample, self.rng)
                entrants += [Entrant(name, stack.take(i)) for i in range(size)]
        return entrants

    def splits(self, parameters: Parameters, target: int, count: int) -> list[Entrant]:
        """`count` ways to give the weightless component `target` half of another, heaviest first."""
        sources = [j for j in np.argsort(-parameters.weights).tolist() if j != target]
        entrants = []
        for i in range(count):
            variety, at = divmod(i, len(sources))
            factor, model = parameters.factors[sources[at]], self.model
            direction = moves.split_direction(factor, self.cloud.scale, variety, model, self.rng)
            halves = moves.split(parameters, sources[at], target, direction, model)
            entrants.append(Entrant("split", halves))
        return entrants

    def best_of(self, entrants: list[Entrant], settings: Settings) -> Outcome:
        """Finish the first entrant, and more while the best has collapsed and others have not."""
        cheap = self.data.survey.sample_is_whole
        attempts = self.effort(4e6, 2, len(entrants)) if cheap else 2
        # The race ignores a constraint on the means, so its order is only a guide.
        least = 4 if self.model.mean_manifold else 1
        finishes: dict[int, Finish] = {}
        for i, entrant in enumerate(entrants):
            if i >= least:
                best = max(finishes.values(), key=lambda finish: finish.rank)
                if best.sound or len(finishes) >= attempts:
                    break
                if not (entrant.sound or entrant.rank[0] > best.rank[0]):
                    continue
            finishes[i] = self.finish(entrant.parameters, settings)
            if finishes[i].run.reason is StopReason.CALLBACK:
                break
        best = max(finishes.values(), key=lambda finish: finish.rank)
        if finishes[max(finishes)].run.reason is StopReason.CALLBACK:
            best = best.stopped(StopReason.CALLBACK)
        return Outcome(best, entrants, finishes)

    def finish(self, start: Parameters, settings: Settings) -> Finish:
        """Descend from `start` on all rows, and on from any saddle that this reaches."""
        best = self._descend(start, settings)
        while best.run.converged and (way_out := self._leave_saddle(best.parameters)) is not None:
            left = settings.max_iter - best.run.iterations
            further = self._descend(way_out, dataclasses.replace(settings, max_iter=left))
            gained = further.run.cost < best.run.cost - settings.tol and further.rank > best.rank
            if gained:
                best = dataclasses.replace(further, run=_joined(best.run, further.run))
            elif further.run.reason in (StopReason.CALLBACK, StopReason.MAX_ITERATIONS):
                return best.stopped(further.run.reason)
            else:
                break
        return best

    def _descend(self, start: Parameters, settings: Settings) -> Finish:
        model, report = self.model, settings.callback
        rough = self.full.rows.n * model.k >= ROUGH_FROM
        objective = MixtureObjective(
            self.full, model, rough and not isinstance(settings.solver, TrustRegions)
        )
        if model.mean_manifold is not None:
            start = model.hold(place_means(start, model.mean_manifold, self.rng))
        callback = None if report is None else lambda at: report(at, objective.parameters(at.point))
        run = descend(objective, start, settings.solver, settings.tol, settings.max_iter, callback)
        parameters = objective.parameters(run.point)
        found = diagnose(parameters, model, self.data, all_rows=True)
        value = -run.cost
        if found.thin.any():
            value = float(self.full.statistics(found.parameters).log_likelihood)
        rank = self.race.rank(value, found, True) if found.degenerate.any() else (True, value)
        return Finish(run, parameters, found, value, rank)

    def _leave_saddle(self, parameters: Parameters) -> Parameters | None:
        """If a component is empty or a twin, the best new use for it."""
        if self.model.k == 1 or self.data.sample.n < self.model.k:
            return None
        kept, freed, distance = moves.closest_pair(parameters)
        if distance > TWINS:
            weights: Array = parameters.weights
            if self.model.held is not None:
                weights = np.where(self.model.held.weights, 1, weights)
            if weights.min() > EMPTY:
                return None
            kept, freed = int(parameters.weights.argmax()), int(weights.argmin())
        merged = moves.merge(parameters, kept, freed, self.model)
        return self.race.run(self.splits(merged, freed, self.effort(2e6, 6, 12)))[0].parameters


def _joined(first: Run[Points], second: Run[Points]) -> Run[Points]:
    """One run: all of `first`, then the iterates of `second` that improve on it."""
    better = [record for record in second.history if record.cost < first.cost]
    history = first.history + tuple(
        record._replace(
            iteration=first.iterations + i,
            evaluations=first.evaluations + record.evaluations,
            seconds=first.history[-1].seconds + record.seconds,
        )
        for i, record in enumerate(better, 1)
    )
    evaluations = first.evaluations + second.evaluations
    return dataclasses.replace(
        second, history=history, iterations=len(history) - 1, evaluations=evaluations
    )
