"""The search for the best optimum of one model: race, finish, and leave saddles."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds._product import Points
from riemgmm.mixture._data.dataset import Dataset
from riemgmm.mixture._degeneracy import EMPTY, Diagnosis, diagnose
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._local.descent import descend
from riemgmm.mixture._local.mean_manifold import place_means
from riemgmm.mixture._local.objective import MixtureObjective
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search import split_merge as moves
from riemgmm.mixture._search.explore import Explorer
from riemgmm.mixture._search.halving import Entrant
from riemgmm.optimize import Run, Solver, State, StopReason, TrustRegions

# Components whose divergence is under this may sit on a saddle.
TWINS = 1e-2
# After this many passes, no further start is finished in search of a sound fit.
PATIENCE = 600
# What a start may still gain after the race, in nats a row.
HOPE = 1.0
WATCH_EVERY = 25


@dataclass(frozen=True)
class Settings:
    """How each start is finished."""

    solver: Solver | None
    tol: float
    max_iter: int
    callback: Callable[[State[Points], Parameters], bool | None] | None = None


@dataclass(frozen=True)
class Finish:
    """A run on all rows, with its mixture examined and ranked. `counts` is N, shape (k,)."""

    run: Run[Points]
    counts: Array
    found: Diagnosis
    log_likelihood: float
    rank: tuple[bool, float]
    clean: bool

    @property
    def parameters(self) -> Parameters:
        """The mixture that the run led to."""
        return self.found.parameters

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

    @cached_property
    def explorer(self) -> Explorer:
        """Built on demand: a good start from the caller needs none."""
        return Explorer(self.data, self.model, self.full, self.rng)

    @property
    def passes_on_sample(self) -> float:
        """Rows of the sample processed so far, divided by n."""
        if "explorer" not in vars(self):
            return 0.0
        return self.explorer.sample.passes * self.data.sample.n / self.data.survey.n_rows

    def best_of(self, entrants: list[Entrant], settings: Settings) -> Outcome:
        """Finish the first entrant, and more while the best has collapsed and others have not."""
        # The race ignores a constraint on the means, so its order is only a guide.
        least = 4 if self.model.mean_manifold else 1
        finishes: dict[int, Finish] = {}
        for i, entrant in enumerate(entrants):
            if i >= least:
                best = max(finishes.values(), key=lambda finish: finish.rank)
                spent = sum(finish.run.evaluations for finish in finishes.values())
                if best.clean or spent > PATIENCE:
                    break
                hope = entrant.rank[0], entrant.rank[1] + HOPE * entrant.clean
                if hope <= best.rank or not (entrant.clean or i == 1):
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
        while best.run.converged and (way_out := self._leave_saddle(best)) is not None:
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
        """Shrinking a thin component moves the optimum, so the rest is refitted around it."""
        model, thin = self.model, np.zeros(self.model.k, bool)
        if model.mean_manifold is not None:
            start = model.hold(place_means(start, model.mean_manifold, self.rng))
        # Trust regions compare small differences, which float32 would blur.
        rough = self.full.is_large(model.k) and not isinstance(settings.solver, TrustRegions)
        left = settings.max_iter
        while True:
            objective = MixtureObjective(self.full, model, rough)
            watch = _Watch(objective, self.data, settings)
            run = descend(objective, start, settings.solver, settings.tol, left, watch.callback)
            found = watch.found or diagnose(objective.parameters(run.point), model, self.data, True)
            thin, left, value = thin | found.thin, left - run.iterations, -run.cost
            if not found.thin.any():
                break
            if not left or (run.reason is StopReason.CALLBACK and not watch.found):
                value = float(self.full.statistics(found.parameters).log_likelihood)
                break
            start, model = found.parameters, model.holding(found.thin, found.parameters)
        found = found._replace(thin=thin)
        counts = objective.accepted.statistics.moments[:, 0, -1, -1]
        if not found.degenerate.any():
            return Finish(run, counts, found, value, (True, value), clean=True)
        race = self.explorer.race
        return Finish(
            run, counts, found, value, race.rank(value, found, True), race.is_clean(found)
        )

    def _leave_saddle(self, finish: Finish) -> Parameters | None:
        """If a component is empty or a twin, the best new use for it."""
        if self.model.k == 1:
            return None
        distance, kept, freed = moves.similar_pairs(finish.parameters)[0]
        if distance > TWINS:
            if finish.counts.min() > EMPTY:
                return None
            kept, freed = int(finish.counts.argmax()), int(finish.counts.argmin())
        enough_rows = self.data.sample.n >= self.model.k
        return self.explorer.reuse(finish.parameters, kept, freed) if enough_rows else None


class _Watch:
    """Passes each step to the caller's callback, and looks out for thin components.

    With missing cells, a descent takes thousands of steps to finish a collapse that would then be
    undone. So it is stopped early, with its diagnosis in `found`.
    """

    def __init__(self, objective: MixtureObjective, data: Dataset, settings: Settings) -> None:
        self.objective, self.data, self.report = objective, data, settings.callback
        self.found: Diagnosis | None = None
        self.callback = self._step if self.report or data.survey.has_missing else None

    def _step(self, state: State[Points]) -> bool:
        parameters = self.objective.parameters(state.point)
        if self.report is not None and self.report(state, parameters):
            return True
        if self.data.survey.has_missing and state.iteration % WATCH_EVERY == 0:
            found = diagnose(parameters, self.objective.model, self.data, True)
            self.found = found if found.thin.any() else None
        return self.found is not None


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
