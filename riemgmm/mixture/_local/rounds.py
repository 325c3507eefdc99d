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
LEAST_CUT, AIM = 6.0, 0.06
# The dense steps that it costs to begin a round, and those that follow lists that did not pay.
ROUND_WORK, FIRST_WAIT = 4, 16


def rounds(
    stepper: Stepper, dense: MixtureObjective, here: MixtureEvaluation
) -> Iterator[MixtureEvaluation]:
    """The steps on `dense`, and on its sparse lower bounds where those save time."""
    likelihood, wait = dense.penalised.likelihood, FIRST_WAIT
    cut, latest = max(LEAST_CUT, dense.model.d / 8), here
    # `here` is the last iterate that a dense pass measured, and `latest` the last of any kind.
    while may_pay(likelihood, here.found.densities):
        anchor = _anchor(stepper, dense.at_stage(cut=cut), latest)
        if not anchor.found.value > here.found.value:
            break
        found = anchor.found
        lists = Lists(likelihood, found.densities, found.moments, _may_borrow(anchor))
        cut = max(LEAST_CUT, cut * min(2, (AIM / lists.pass_work) ** 0.4))
        here = latest = anchor
        if lists.pay:
            latest = yield from _sparse_round(stepper, dense, anchor, lists)
        else:
            yield anchor
        if latest is anchor:  # Sparse steps do not serve, so take dense ones for a while.
            steps = 0
            for latest in islice(stepper.falling(dense, anchor), wait):
                steps += 1
                yield (here := latest)
            if steps < wait:
                return
            wait *= 4
    yield from stepper.falling(dense, here)


def _anchor(
    stepper: Stepper, listing: MixtureObjective, latest: MixtureEvaluation
) -> MixtureEvaluation:
    """The pass that makes the lists: one EM step on, unless borrowed rows make that step fail."""
    evaluator = StageEvaluator(listing, stepper.run)
    anchor = em_step(evaluator, latest)
    if anchor.found.borrowed and not anchor.cost <= latest.cost:
        anchor = evaluator.at(latest.point)
    return anchor


def _may_borrow(here: MixtureEvaluation) -> Array:
    """The mask of the components that have pseudo-rows, or may soon."""
    penalised, found = here.objective.penalised, here.found
    n = penalised.pseudo_rows.n if penalised.pseudo_rows else math.inf
    rows = n * penalised.model.kind.sharers(penalised.model.k) * found.moments.counts
    small: Array = rows < 3 * (found.parameters.means.shape[-1] + 1)
    return small


def _sparse_round(
    stepper: Stepper, dense: MixtureObjective, anchor: MixtureEvaluation, lists: Lists
) -> Generator[MixtureEvaluation, None, MixtureEvaluation]:
    """The anchor, then steps for as long as they gain faster than the round as a whole."""
    latest, overhead = anchor, ROUND_WORK / lists.step_work
    with closing(SparseLikelihood(lists)) as likelihood:
        sparse = dense.at_stage(likelihood=likelihood)
        # On this objective, the second pass that its gradient may need is a sparse one.
        yield sparse.evaluation(anchor.point, anchor.found)
        found = anchor.found._replace(moments=likelihood.at_anchor)
        start = sparse.evaluation(anchor.point, found)
        trace = Trace(start, stepper.tol)
        for steps, latest in enumerate(stepper.falling(sparse, start), 1):
            trace.add(latest)
            yield latest
            window = 1 + steps // 3
            if (
                trace.fall(window) / window < trace.fall(steps) / (steps + overhead)
                or trace.is_over
            ):
                break
    return latest
