"""The float32 stage, in rounds: a dense pass lists the rows in doubt, and sparse steps follow."""

import math
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice

from riemgmm._arrays import Array
from riemgmm.mixture._estep.lists import Lists, may_pay
from riemgmm.mixture._estep.sparse import SparseLikelihood
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective
from riemgmm.mixture._local.stepper import StageEvaluator, Stepper, em_step
from riemgmm.mixture._local.trace import Trace

# Lists have the components within this many nats of a row's best. Longer ones stay true for longer,
# so they grow until a sparse pass costs `AIM` dense ones.
LEAST_CUT, AIM = 7.0, 0.06
# The dense steps that it costs to begin a round, and those that follow lists that did not pay.
ROUND_WORK, FIRST_WAIT = 4, 16


def rounds(
    stepper: Stepper, dense: MixtureObjective, here: MixtureEvaluation
) -> Iterator[MixtureEvaluation]:
    """The steps on `dense`, and on its sparse lower bounds where those save time."""
    likelihood, latest, wait = dense.penalised.likelihood, here, FIRST_WAIT
    cut = max(LEAST_CUT, dense.model.d / 8)
    while may_pay(likelihood, here.found.densities):
        listing = StageEvaluator(dense.at_stage(cut=cut), stepper.run)
        if not (anchor := em_step(listing, latest)).cost <= latest.cost and anchor.found.borrowed:
            anchor = listing.at(latest.point)
        if not anchor.found.value > here.found.value:
            break
        here = anchor
        lists = Lists(likelihood, here.found.densities, here.found.moments, _may_borrow(here))
        cut = max(LEAST_CUT, cut * min(2, (AIM / lists.pass_work) ** 0.4))
        if lists.pay:
            with closing(SparseLikelihood(lists)) as sparse:
                here.likelihood = sparse
                yield here
                objective = dense.at_stage(likelihood=sparse)
                latest = yield from _sparse_steps(stepper, objective, here, lists.step_work)
            continue
        yield here
        taken, latest = 0, here
        for here in islice(stepper.falling(dense, here), wait):  # noqa: B020
            yield (latest := here)
            taken += 1
        if taken < wait:
            return
        wait *= 4
    yield from stepper.falling(dense, here)


def _may_borrow(here: MixtureEvaluation) -> Array:
    """The mask of the components that have pseudo-rows, or may soon."""
    penalised, found = here.objective.penalised, here.found
    n = penalised.pseudo_rows.n if penalised.pseudo_rows else math.inf
    rows = n * penalised.model.kind.sharers(penalised.model.k) * found.moments.counts
    small: Array = rows < 3 * (found.parameters.means.shape[-1] + 1)
    return small


def _sparse_steps(
    stepper: Stepper, sparse: MixtureObjective, anchor: MixtureEvaluation, work: float
) -> Generator[MixtureEvaluation, None, MixtureEvaluation]:
    """Steps that each cost `work` dense ones, while they gain faster than the round as a whole."""
    here, trace = anchor, Trace(anchor, stepper.tol)
    for steps, here in enumerate(stepper.falling(sparse, anchor), 1):
        trace.add(here)
        yield here
        window = 1 + steps // 3
        recent, whole = trace.fall(window) / window, trace.fall(steps) / (steps + ROUND_WORK / work)
        if recent < whole or trace.is_over:
            break
    return here
