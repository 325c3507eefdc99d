"""Successive halving: all candidates take a few EM steps, and the better half goes on."""

from dataclasses import dataclass

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import TILE
from riemgmm.mixture._local.penalised import PenalisedLikelihood
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._search.evidence import merit

STACK_CELLS = 2**19
ROUND_STEPS = 6
SETTLED = 1e-5


@dataclass(frozen=True, eq=False)
class Candidate:
    """A start as it stands. Its figures, in nats a row, are from the pass before its last step."""

    strategy: str
    parameters: Parameters
    merit: float = np.inf
    log_likelihood: float = np.nan
    sound: bool = True
    settled: bool = False


def stack_size(model: Model) -> int:
    """How many mixtures may share a pass."""
    g, e = model.kind.block_shape(model.d)
    return max(1, STACK_CELLS // (model.k * max(g * (e + 1) ** 2, TILE)))


def halve(
    objective: PenalisedLikelihood,
    candidates: list[Candidate],
    steps: int = ROUND_STEPS,
    taken: int = 0,
) -> list[Candidate]:
    """All the candidates, best first. They have `taken` some of the first round's `steps`."""
    count = len(candidates)
    while True:
        if steps > taken:
            candidates = advance(objective, candidates, count, steps - taken)
        if count <= 2 or not objective.likelihood.meter.time_left:
            return candidates
        count, steps, taken = -(-count // 2), steps * 3 // 2, 0


def advance(
    objective: PenalisedLikelihood,
    candidates: list[Candidate],
    count: int | None = None,
    steps: int = ROUND_STEPS,
) -> list[Candidate]:
    """All the candidates, best first, after the first `count` have taken `steps` EM steps."""
    moved = em_steps(objective, candidates[:count], steps)
    moved += candidates[len(moved) :]
    best = max(each.merit for each in moved)
    # Near ties keep their order, so that rounding, and with it the units, decides nothing.
    return sorted(moved, key=lambda each: (best - each.merit) // SETTLED)


def em_steps(
    objective: PenalisedLikelihood, candidates: list[Candidate], steps: int
) -> list[Candidate]:
    """The candidates, in their order, after `steps` EM steps or once they have settled."""
    if len(candidates) > (size := stack_size(objective.model)):
        groups = [candidates[i : i + size] for i in range(0, len(candidates), size)]
        return [each for group in groups for each in em_steps(objective, group, steps)]
    stack = Parameters.stack([each.parameters for each in candidates])
    before: Array = np.array(-np.inf)
    meter = objective.likelihood.meter
    for _ in range(steps or 1):
        found = objective.e_step(stack)
        stack = objective.m_step(found) if steps else stack
        meter.log_likelihood = found.value.max()
        if (settled := abs(found.value - before) < SETTLED).all() or not meter.time_left:
            break
        before = found.value
    merits = np.fmax(merit(objective, found), -1e100)  # Also where an overflow left NaN.
    figures = merits, found.log_likelihood, objective.seems_sound(found), settled
    return [
        Candidate(each.strategy, stack.take(i), *(figure[i].item() for figure in figures))
        for i, each in enumerate(candidates)
    ]
