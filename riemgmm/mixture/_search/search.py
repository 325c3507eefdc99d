"""The search for the best optimum of one model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from riemgmm.mixture._local.descent import Descent, descend
from riemgmm.mixture._local.mean_manifold import place_means
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._local.stepper import FEW_STEPS, SOLVERS, Settings
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.evidence import merit
from riemgmm.mixture._search.halving import ROUND_STEPS, Candidate, advance, em_steps, halve
from riemgmm.mixture._search.rare import add_rare_clusters
from riemgmm.mixture._search.regroup import regroup
from riemgmm.mixture._search.split_merge import leave_saddle, spare_pairs, split_and_merge
from riemgmm.mixture._search.starts import draw_starts
from riemgmm.mixture._search.workspace import AMPLE, CHEAP, MODEST, Search
from riemgmm.optimize import StopReason

FINALISTS, FINAL_STEPS = 4, 3
FIRST_STEPS, SAMPLE_STEPS = 3, 100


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
    def interrupted(self) -> StopReason | None:
        """Whether the callback or the time limit stopped the search."""
        reasons = (optimum.descent.run.reason for optimum in self.optima)
        return next((r for r in reasons if r in (StopReason.CALLBACK, StopReason.MAX_TIME)), None)


def find_optima(
    search: Search, settings: Settings, n_init: int | None, strategy: str | None, *extra: Candidate
) -> Outcome:
    """Races of fresh starts, the first with `extra` too, until `n_init` starts have run.

    Each race is finished before the next is drawn, so more starts only add optima.
    """
    alone = search.model.has_one_optimum or (strategy and n_init)
    size, outcome = 1 if alone else _race_size(search), Outcome()
    for first in range(0, n_init or 1, size):
        search.meter.stage = "starts"
        starts = [*extra, *draw_starts(search, size, strategy, first)]
        raced = settings.max_iter >= FEW_STEPS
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
    search.meter.stage = "all rows"
    search.release_sample()
    # EM ignores a constraint on the means, so there the order is only a guide.
    for candidate in ranked[: FINALISTS if search.model.mean_manifold else 1]:
        start = place_means(waiting.pop(0).parameters, search.model, search.rng)
        left = replace(settings, max_iter=settings.max_iter - outcome.steps)
        descent = descend(search.exact, start, left, partial(leave_saddle, search))
        found = Optimum(candidate.strategy, descent, search.exact)
        outcome = outcome._replace(optima=(*outcome.optima, found))
        if outcome.interrupted:
            break
    search.release_sample()  # Leaving a saddle draws it again.
    return outcome._replace(dropped=(*outcome.dropped, *waiting))


def _race_size(search: Search) -> int:
    """40 starts on the smallest models, then 8, then 4, and 2 on the heaviest."""
    return search.effort(3 * AMPLE, 2, search.effort(10 * MODEST, 4, search.effort(CHEAP, 8, 40)))


def _improve(search: Search, leader: Candidate) -> list[Candidate]:
    """Variants of the leader, best first: move by move while that is cheap, and else in bulk."""
    search.meter.stage, model = "split and merge", search.model
    # With one covariance, moves in bulk merge distinct clusters: likelier, but worse labels.
    budget = MODEST if model.kind.sharers(model.k) == 1 else AMPLE
    has_identities = model.fixed or search.data.rows.notes.labels is not None
    if search.effort(budget, 0, 1) or has_identities or model.mean_manifold:
        return split_and_merge(search, leader)
    if model.k == 1 or not search.meter.time_left:
        return [leader]
    return [leader if _is_plainly_separate(search, leader) else regroup(search, leader)]


def _is_plainly_separate(search: Search, candidate: Candidate) -> bool:
    """Whether EM has nothing to move, and no two components may share a cluster."""
    return candidate.settled and not spare_pairs(search, candidate.parameters)


def _approach(search: Search, parameters: Parameters) -> Parameters:
    """Descend on growing samples, each to a fifth of the p/2 nats that its noise is worth."""
    for objective in () if search.model.mean_manifold else search.larger_samples():
        if parameters.weights.min() * objective.likelihood.n < 10 * (
            parameters.means.shape[-1] + 1
        ):
            continue  # Such a sample would lose a rare cluster.
        tol = 0.1 * search.model.n_parameters / objective.likelihood.n
        settings = Settings(SOLVERS["lbfgs"], tol, SAMPLE_STEPS)
        parameters = descend(objective, parameters, settings).end.parameters
    return parameters


def _race(search: Search, candidates: list[Candidate]) -> list[Candidate]:
    """The candidates, best first; the best has been improved by moves that EM cannot make."""
    taken = 0
    if search.effort(CHEAP, 0, 8) < 8:  # The race takes time, so see first whether it is needed.
        candidates, taken = advance(search.sample, candidates, steps=FIRST_STEPS), FIRST_STEPS
        if _is_plainly_separate(search, candidates[0]):
            return candidates
    steps = search.effort(AMPLE, FIRST_STEPS, ROUND_STEPS)
    leader, *rest = halve(search.sample, candidates, steps, taken)
    variants, model = _improve(search, leader), search.model
    if search.sample_is_whole or model.k == 1 or not search.meter.time_left:
        return [variants[0], *rest]
    search.meter.stage, best = "larger samples", variants[0]
    # The sample cannot tell apart optima that are within its own noise.
    if (count := search.effort(4 * MODEST, 1, FINALISTS)) > 1:
        finalists = em_steps(search.fast, [*variants, *rest][:count], FINAL_STEPS)
        best = max(finalists, key=lambda each: each.merit)
        if (place := finalists.index(best) - len(variants)) >= 0:
            rest[place] = finalists[0]
    best = replace(best, parameters=_approach(search, best.parameters))
    search.meter.stage = "rare clusters"
    return [add_rare_clusters(search, best, search.effort(AMPLE, 2, FINAL_STEPS)), *rest]
