"""The search for the best optimum of one model."""

import dataclasses
from collections.abc import Sequence
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._local.descent import Descent, Settings, descend
from riemgmm.mixture._local.mean_manifold import place_means
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood
from riemgmm.mixture._model.floor import Floor
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._model.pseudo_rows import PseudoRows
from riemgmm.mixture._search import split_merge
from riemgmm.mixture._search.evidence import merit
from riemgmm.mixture._search.halving import Candidate, advance, em_steps, halve
from riemgmm.mixture._search.partitions import pooled_variances
from riemgmm.mixture._search.rare import best_addition
from riemgmm.mixture._search.starts import draw_starts
from riemgmm.mixture._search.workspace import Workspace
from riemgmm.optimize import StopReason

# Multiplications in one pass of all starts: what goes unnoticed, and what is worth waiting for.
CHEAP, AMPLE = 3e6, 1e9
PROPOSALS, FINALISTS, FINAL_STEPS = 10, 4, 3
# Split-and-merge goes on while it gains this much, in nats a row.
WORTH_REPEATING = 0.01
# Components whose divergence is under this, or that hold fewer rows than this, may mark a saddle.
TWINS, FEWEST_ROWS = 1e-2, 0.5


class Optimum(NamedTuple):
    """Where a start's descent on all rows ended."""

    strategy: str
    descent: Descent
    merit: float


class Outcome(NamedTuple):
    """The optima that a search reached, in the order found, and the starts that it dropped."""

    optima: list[Optimum]
    dropped: list[Candidate]

    @property
    def best(self) -> Optimum:
        """The first of the greatest merit."""
        return max(self.optima, key=lambda optimum: optimum.merit)

    @property
    def steps(self) -> int:
        """Accepted steps, of all descents."""
        return sum(optimum.descent.run.iterations for optimum in self.optima)

    @property
    def interrupted(self) -> bool:
        """Whether the callback stopped the search."""
        return any(optimum.descent.run.reason is StopReason.CALLBACK for optimum in self.optima)


class Search:
    """The objective of one model, on all rows and on the sample, and the moves that use both."""

    def __init__(self, workspace: Workspace, model: Model, floor: Floor) -> None:
        self.workspace, self.model, self.rng = workspace, model, workspace.rng
        self.survey = workspace.data.survey
        pooled = cache(partial(_pooled, workspace, model, floor))
        pseudo_rows = PseudoRows(self.survey.n_repeated, pooled)
        self.exact = PenalisedLikelihood(workspace.all_rows, model, floor, pseudo_rows)
        self.fast = dataclasses.replace(self.exact, single=True)
        self._sampled_rows = PseudoRows(self.survey.n_sampled, pooled)

    @cached_property
    def sample(self) -> PenalisedLikelihood:
        """Built on demand: a good start from the caller needs none."""
        likelihood = self.workspace.sample
        return dataclasses.replace(self.fast, likelihood=likelihood, pseudo_rows=self._sampled_rows)

    def effort(self, budget: float, least: int, most: int) -> int:
        """How many mixtures `budget` multiplications buy in a pass over the sample."""
        g, e = self.model.kind.block_shape(self.model.d)
        cost = self.model.k * (self.sample.likelihood.rows.n + 20 * e) * (g * e * (e + 3) // 2 + 20)
        return int(np.clip(budget / cost, least, most))

    def run(
        self,
        settings: Settings,
        n_init: int | None,
        strategy: str | None,
        extra: Sequence[Candidate] = (),
    ) -> Outcome:
        """Races of fresh starts, the first with `extra` too, until `n_init` have run.

        Each race is finished before the next is drawn, so more starts only add optima.
        """
        size = self.effort(AMPLE, 4, self.effort(CHEAP, 8, 40))
        size = 1 if self.model.k == 1 or (strategy and n_init) else size
        outcome, views = Outcome([], []), self.workspace.views
        for first in range(0, n_init or 1, size):
            fresh = draw_starts(size, strategy, first, views, self.sample, self.rng)
            outcome = self.finish(self._race([*extra, *fresh]), settings, outcome)
            if outcome.interrupted or outcome.steps >= settings.max_iter:
                break
            extra = ()
        return outcome

    def finish(
        self, ranked: list[Candidate], settings: Settings, before: Outcome | None = None
    ) -> Outcome:
        """Descend from the first candidate, within the steps that earlier descents have left."""
        outcome, manifold = before or Outcome([], []), self.model.mean_manifold
        # EM ignores a constraint on the means, so there the order is only a guide.
        for count, candidate in enumerate(ranked[: FINALISTS if manifold else 1], 1):  # noqa: B007
            start = candidate.parameters
            if manifold is not None:
                start = self.model.constrain(place_means(start, manifold, self.rng))
            left = dataclasses.replace(settings, max_iter=settings.max_iter - outcome.steps)
            descent = descend(self.exact, start, left, self._leave_saddle)
            value = float(merit(self.exact, descent.end))
            outcome.optima.append(Optimum(candidate.strategy, descent, value))
            if outcome.interrupted or outcome.steps >= settings.max_iter:
                break
        outcome.dropped.extend(ranked[count:])
        return outcome

    def _race(self, candidates: list[Candidate]) -> list[Candidate]:
        """The candidates, best first; the best has been improved by moves that EM cannot make."""
        leader, *rest = halve(self.sample, candidates)
        variants = self._split_and_merge(leader)
        if self.survey.sample_is_whole or self.model.k == 1:
            return [variants[0], *rest]
        # The sample cannot tell apart optima that are within its own noise.
        finalists = [*variants, *rest][:FINALISTS]
        results = em_steps(self.fast, finalists, FINAL_STEPS)
        best = int(np.argmax([each.merit for each in results]))
        if best >= len(variants):
            rest[best - len(variants)] = variants[0]
        return [self._add_rare_clusters(results[best]), *rest]

    def _split_and_merge(self, leader: Candidate) -> list[Candidate]:
        """The leader and up to two variants of it, best first."""
        variants, scale = [leader], self.workspace.views.scale
        for _ in range(1 + self.model.k // 2 if self.model.k > 2 else 0):
            best, count = variants[0], self.effort(AMPLE, 3, PROPOSALS)
            if not (
                pairs := split_merge.spare_pairs(best.parameters, self.survey.n_sampled, self.model)
            ):
                break
            moved = split_merge.propose(best.parameters, pairs, count, scale, self.model, self.rng)
            tried = advance(
                self.sample, [Candidate(best.strategy, each) for each in moved], steps=4
            )
            tried = advance(self.sample, tried, -(-count // 3))[:2]
            variants = advance(self.sample, [best, *tried, *variants[1:]], 3)[:3]
            if variants[0].merit < best.merit + WORTH_REPEATING:
                break
        return variants

    def _add_rare_clusters(self, leader: Candidate) -> Candidate:
        """Move the cheapest component to the rows that are explained worst, while that gains.

        The gain of a rare cluster is far below the sample's noise, so all rows must judge it.
        """
        model, n = self.model, self.survey.n_repeated
        for _ in range(model.k):
            pairs = split_merge.spare_pairs(leader.parameters, n, model)[:FINALISTS]
            merged = [
                model.constrain(split_merge.merge(leader.parameters, *pair, model))
                for pair in pairs
            ]
            own, *values = [self.sample.e_step(each).value for each in (leader.parameters, *merged)]
            if not max(values, default=-np.inf) > own - WORTH_REPEATING:
                break
            moved, freed = merged[cheapest := int(np.argmax(values))].copy(), pairs[cheapest][1]
            added, _ = best_addition(
                leader.parameters, self.workspace.data.rows, self.survey.total_weight
            )
            self.workspace.count_passes(1)
            for part, value in zip(moved, added, strict=True):
                part[freed] = value[0]
            rival = Candidate(leader.strategy, model.constrain(moved))
            (rival,) = em_steps(self.fast, [rival], FINAL_STEPS)
            if not rival.merit > leader.merit + model.d * np.log(n) / n:
                break
            leader = rival
        return leader

    def splits(self, parameters: Parameters, target: int, count: int) -> list[Candidate]:
        """`count` ways to give the weightless `target` half of a component, heaviest first."""
        sources = [j for j in np.argsort(-parameters.weights).tolist() if j != target]
        scale, turns = self.workspace.views.scale, [divmod(i, len(sources)) for i in range(count)]
        return [
            Candidate(
                "split",
                split_merge.split(
                    parameters, sources[at], target, variety, scale, self.model, self.rng
                ),
            )
            for variety, at in turns
        ]

    def _leave_saddle(self, found: EStep) -> Parameters | None:
        """If a component is empty or a twin, the mixture with the best new use for it."""
        model, counts = self.model, found.moments.counts
        if model.k == 1:
            return None
        divergence, _, kept, freed = split_merge.similar_pairs(found.parameters)[0]
        if counts.min() * self.survey.n_repeated < FEWEST_ROWS:
            kept, freed = int(counts.argmax()), int(counts.argmin())
        elif divergence > TWINS:
            return None
        merged = split_merge.merge(found.parameters, kept, freed, model)
        best = halve(self.sample, self.splits(merged, freed, self.effort(CHEAP, 6, 12)))[:1]
        moved = advance(self.fast, best)[0].parameters
        manifold = model.mean_manifold
        return model.constrain(place_means(moved, manifold, self.rng)) if manifold else moved


def _pooled(workspace: Workspace, model: Model, floor: Floor) -> Array:
    """The diagonal of T, shape (g, e): of the model's type, and nowhere under the floor."""
    data, shape = workspace.data, (1, *floor.variances.shape, 1)
    least = np.where(data.constant[data.columns], 0, data.resolution.scale**2)
    variances = np.maximum(pooled_variances(workspace.views, model.k), least).reshape(shape)
    pooled: Array = np.maximum(model.kind.share(variances)[0, ..., 0], floor.variances)
    return pooled
