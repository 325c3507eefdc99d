"""The search for the highest bound: the usual starts and descent, and the emptying of spares."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from riemgmm.mixture._bayes.bound import Bound
from riemgmm.mixture._bayes.prior import Prior
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._local.descent import descend
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood
from riemgmm.mixture._local.stepper import Settings
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._model.pseudo_rows import PseudoRows
from riemgmm.mixture._search.halving import Candidate, advance, em_steps
from riemgmm.mixture._search.search import Optimum, find_optima
from riemgmm.mixture._search.split_merge import FEWEST_ROWS, merge, spare_pairs
from riemgmm.mixture._search.workspace import AMPLE, CHEAP, MODEST, Search
from riemgmm.optimize import State, StopReason

# A race's winner descends until this many nats a row remain, before its spares are first emptied.
ROUGH = 1e-2
# A descent looks for spares after this many steps, and then whenever they have doubled.
FIRST_LOOK = 32
TRIAL_STEPS, RACES = 4, 3


class BoundSearch(Search):
    """`Search`, with the bound for n rows as its objective."""

    exact: Bound

    def __init__(self, plain: Search, prior: Prior, n: float) -> None:
        super().__init__(plain.workspace, plain.model, plain.exact.floor)
        # The prior does the pseudo-rows' work: no component lacks rows, and the bound alone ranks.
        plenty = PseudoRows(math.inf, self._pseudo_rows.pooled)
        rows, floor = self.exact.likelihood, self.exact.floor
        self.exact = Bound(rows, self.model, floor, plenty, prior=prior, n=n)
        self.fast = replace(self.exact, single=True)

    def _on(self, likelihood: Likelihood, n: float) -> PenalisedLikelihood:
        return replace(self.fast, likelihood=likelihood)

    @property
    def n_sampled(self) -> float:
        return self.exact.n if self.sample_is_whole else self.sample.likelihood.rows.n


class Ascent(NamedTuple):
    """The pass at the last point, why it is the last, and the bound a row after each step."""

    end: EStep
    reason: StopReason
    values: list[float]


def highest(
    search: BoundSearch, settings: Settings, n_init: int | None, strategy: str | None
) -> Ascent:
    """The best of the ascents from the winners of `find_optima`'s races.

    A sample cannot tell close optima apart, so by default all rows judge a few winners.
    """
    decisive = n_init or search.model.k == 1 or search.sample_is_whole
    left, optima, ascents = settings.max_iter, list[Optimum](), []
    for _ in range(1 if decisive else search.effort(AMPLE, 1, RACES)):
        rough = replace(settings, tol=max(settings.tol, ROUGH), max_iter=left)
        outcome = find_optima(search, rough, n_init, strategy)
        left -= outcome.steps
        optima += outcome.optima
        if not (left and search.meter.time_left):
            break
    for optimum in sorted(optima, key=lambda each: -float(each.descent.end.value)):
        before = [-record.cost for record in optimum.descent.run.history[1:]]
        ascent = ascend(search, optimum.descent.end.parameters, replace(settings, max_iter=left))
        left -= len(ascent.values)
        ascents.append(ascent._replace(values=before + ascent.values))
    return max(ascents, key=lambda each: float(each.end.value))


def ascend(search: BoundSearch, start: Parameters, settings: Settings) -> Ascent:
    """Maximise the bound from `start`, and empty components wherever that raises it."""
    values: list[float] = []
    simpler: list[Parameters] = []

    def look(state: State[Any], parameters: Parameters) -> bool:
        steps = state.iteration
        if settings.callback:
            settings.callback(state, parameters)
        if steps >= FIRST_LOOK and steps.bit_count() == 1:
            simpler.extend(_emptyings(search, parameters, -state.cost, settings.tol))
        return bool(simpler)

    while True:
        left = replace(settings, max_iter=settings.max_iter - len(values), callback=look)
        run, end, _ = descend(search.exact, start, left)
        values += [-record.cost for record in run.history[1:]]
        if run.reason.converged:
            simpler.extend(_emptyings(search, end.parameters, float(end.value), settings.tol))
        if not simpler:
            return Ascent(end, run.reason, values)
        start = simpler[-1]
        simpler.clear()


def _emptyings(search: BoundSearch, here: Parameters, value: float, tol: float) -> list[Parameters]:
    """Mixtures with one more empty component each, whose bounds rise from `value` by over `tol`."""
    found: list[Parameters] = []
    while search.meter.time_left and (moves := _promising(search, here)):
        here = advance(search.fast, moves, steps=TRIAL_STEPS)[0].parameters
        before, value = value, float(search.exact.e_step(here).value)
        if not value > before + tol:
            break
        found.append(here)
    return found


def _promising(search: BoundSearch, here: Parameters) -> list[Candidate]:
    """The best moves among those that lose under a nat for each parameter freed, on the sample."""
    if not (moves := _moves(search, here)):
        return []
    candidates = [Candidate("emptied", each) for each in (here, *moves)]
    own, *tried = em_steps(search.sample, candidates, steps=0)
    least = own.merit - search.model.n_parameters / (search.model.k * search.n_sampled)
    ranked = sorted((each for each in tried if each.merit > least), key=lambda each: -each.merit)
    return ranked[: search.effort(MODEST, 1, 4) if search.sample_is_whole else 1]


def _moves(search: BoundSearch, parameters: Parameters) -> list[Parameters]:
    """`parameters`, with a pair merged or a light component dropped."""
    alive = np.flatnonzero(search.exact.n * parameters.weights > FEWEST_ROWS)
    if len(alive) < 2:
        return []
    most, living = search.effort(CHEAP, 2, 4), parameters.take(alive)
    pairs = [alive[list(pair)].tolist() for pair in spare_pairs(search, living)[:most]]
    merged = [_emptied(search, merge(search.model, parameters, i, j), j) for i, j in pairs]
    lightest = alive[living.weights.argsort()[: most // 2]]
    return merged + [_emptied(search, parameters, j) for j in lightest]


def _emptied(search: BoundSearch, parameters: Parameters, which: int) -> Parameters:
    """`parameters`, with one component as the prior has it."""
    emptied, model, prior = parameters.copy(), search.model, search.exact.prior
    emptied.weights[which], emptied.means[which] = 0, prior.mean
    if model.kind.sharers(model.k) == 1:
        emptied.factors[which] = prior.root / prior.degrees**0.5
    return model.constrain(emptied)
