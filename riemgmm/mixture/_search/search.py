"""The search for the best optimum of one model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from riemgmm.mixture._local.descent import FEW_STEPS, Descent, Settings, descend
from riemgmm.mixture._local.mean_manifold import place_means
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._search.evidence import merit
from riemgmm.mixture._search.halving import Candidate, advance, em_steps, halve
from riemgmm.mixture._search.rare import add_rare_clusters
from riemgmm.mixture._search.split_merge import leave_saddle, split_and_merge
from riemgmm.mixture._search.starts import draw_starts
from riemgmm.mixture._search.workspace import AMPLE, CHEAP, Search
from riemgmm.optimize import StopReason

FINALISTS, FINAL_STEPS = 4, 3


class Optimum(NamedTuple):
    """Where a start's descent on all rows ended."""

    strategy: str
    descent: Descent
    objective: PenalisedLikelihood

    def beats(self, other: "Optimum") -> bool:
        """Whether it is likelier, and has more merit too."""
        ours, theirs = self.descent.end, other.descent.end
        likelier = ours.log_likelihood > theirs.log_likelihood + 1e-9
        return bool(likelier and merit(self.objective, ours) > merit(self.objective, theirs))


class Outcome(NamedTuple):
    """The optima that a search reached, in the order found, and the starts that it dropped."""

    optima: tuple[Optimum, ...] = ()
    dropped: tuple[Candidate, ...] = ()

    @property
    def best(self) -> Optimum:
        """A later optimum wins only if it has more merit and is likelier too."""
        return reduce(lambda best, later: later if later.beats(best) else best, self.optima)

    @property
    def steps(self) -> int:
        """Accepted steps, of all descents."""
        return sum(optimum.descent.run.iterations for optimum in self.optima)

    @property
    def interrupted(self) -> bool:
        """Whether the callback stopped the search."""
        return any(optimum.descent.run.reason is StopReason.CALLBACK for optimum in self.optima)


def find_optima(
    search: Search, settings: Settings, n_init: int | None, strategy: str | None, *extra: Candidate
) -> Outcome:
    """Races of fresh starts, the first with `extra` too, until `n_init` starts have run.

    Each race is finished before the next is drawn, so more starts only add optima.
    """
    alone = search.model.k == 1 or (strategy and n_init)
    size, outcome = 1 if alone else search.effort(AMPLE, 4, search.effort(CHEAP, 8, 40)), Outcome()
    raced = settings.max_iter >= FEW_STEPS
    for first in range(0, n_init or 1, size):
        starts = [*extra, *draw_starts(search, size, strategy, first)]
        ranked = _race(search, starts) if raced else advance(search.sample, starts, steps=0)
        outcome, extra = finish(search, settings, ranked, outcome), ()
        if outcome.interrupted:
            break
    return outcome


def finish(
    search: Search, settings: Settings, ranked: Sequence[Candidate], before: Outcome | None = None
) -> Outcome:
    """Descend from the first candidate, within the steps that earlier descents have left."""
    outcome, waiting = before or Outcome(), list(ranked)
    # EM ignores a constraint on the means, so there the order is only a guide.
    for candidate in ranked[: FINALISTS if search.model.mean_manifold else 1]:
        start = place_means(waiting.pop(0).parameters, search.model, search.rng)
        left = replace(settings, max_iter=settings.max_iter - outcome.steps)
        descent = descend(search.exact, start, left, partial(leave_saddle, search))
        found = Optimum(candidate.strategy, descent, search.exact)
        outcome = outcome._replace(optima=(*outcome.optima, found))
        if outcome.interrupted:
            break
    return outcome._replace(dropped=(*outcome.dropped, *waiting))


def _race(search: Search, candidates: list[Candidate]) -> list[Candidate]:
    """The candidates, best first; the best has been improved by moves that EM cannot make."""
    leader, *rest = halve(search.sample, candidates)
    variants = split_and_merge(search, leader)
    if search.survey.sample_is_whole or search.model.k == 1:
        return [variants[0], *rest]
    # The sample cannot tell apart optima that are within its own noise.
    finalists = em_steps(search.fast, [*variants, *rest][:FINALISTS], FINAL_STEPS)
    best = max(finalists, key=lambda each: each.merit)
    if (place := finalists.index(best) - len(variants)) >= 0:
        rest[place] = finalists[0]
    return [add_rare_clusters(search, best, FINAL_STEPS), *rest]
