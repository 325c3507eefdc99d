"""The float32 stage, in rounds: a dense pass lists the rows in doubt, and sparse steps follow."""

from collections.abc import Generator, Iterator
from itertools import islice

from riemgmm.mixture._estep.lists import Lists, may_pay
from riemgmm.mixture._estep.sparse import SparseLikelihood
from riemgmm.mixture._local.objective import MixtureEvaluation, MixtureObjective
from riemgmm.mixture._local.stepper import StageEvaluator, Stepper, em_step
from riemgmm.optimize._gain import remaining_gain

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
        yield (here := anchor)
        lists = Lists(likelihood, here.found.densities, here.found.moments)
        cut = max(LEAST_CUT, cut * min(2, (AIM / lists.pass_work) ** 0.4))
        if lists.pay:
            latest = yield from _sparse_steps(stepper, dense, here, lists)
            continue
        taken, latest = 0, here
        for here in islice(stepper.falling(dense, here), wait):  # noqa: B020
            yield (latest := here)
            taken += 1
        if taken < wait:
            return
        wait *= 4
    yield from stepper.falling(dense, here)


def _sparse_steps(
    stepper: Stepper, dense: MixtureObjective, here: MixtureEvaluation, lists: Lists
) -> Generator[MixtureEvaluation, None, MixtureEvaluation]:
    """Steps from the anchor `here`, for as long as they gain faster than the round as a whole."""
    costs, sparse = [here.cost], SparseLikelihood(lists)
    try:
        for here in stepper.falling(dense.at_stage(likelihood=sparse), here):  # noqa: B020
            costs.append(here.cost)
            yield here
            steps = len(costs) - 1
            window = 1 + steps // 3
            recent = (costs[-1 - window] - here.cost) / window
            if recent * (steps + ROUND_WORK / lists.step_work) < costs[0] - here.cost:
                break
            if remaining_gain(costs, here.gain) <= stepper.tol or stepper.is_idle(costs, here):
                break
    finally:
        sparse.release()
    return here
