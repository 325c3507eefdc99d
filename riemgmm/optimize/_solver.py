"""What a solver supplies to the loop, and what the loop lends it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator
from enum import StrEnum
from typing import Generic, TypeAlias

import numpy as np

from riemgmm._arrays import Array
from riemgmm.manifolds._manifold import Point
from riemgmm.optimize._objective import Evaluation, Objective


class StopReason(StrEnum):
    """Why a run ended."""

    GRADIENT = "the gradient norm is within tolerance"
    GAIN = "the estimated remaining gain is within tolerance"
    MAX_ITERATIONS = "the iteration limit was reached"
    MAX_TIME = "the time limit was reached"
    CALLBACK = "the callback asked to stop"
    STALLED = "no step lowers the cost"

    @property
    def converged(self) -> bool:
        """Whether this reason means that an optimum was reached."""
        return self in (StopReason.GRADIENT, StopReason.GAIN)


Steps: TypeAlias = Generator[Evaluation[Point], None, StopReason]


class Evaluator(Generic[Point]):
    """One run's access to its objective: it counts evaluations and rejects undefined points."""

    def __init__(self, objective: Objective[Point]) -> None:
        self.objective = objective
        self.manifold = objective.manifold
        self.evaluations = 0

    def at(self, point: Point) -> Evaluation[Point]:
        """The evaluation at `point`."""
        self.evaluations += 1
        return self.objective.evaluate(point)

    def step(self, here: Evaluation[Point], vector: Array) -> Evaluation[Point] | None:
        """The evaluation at the retraction of `vector`, or None where the cost is undefined."""
        try:
            trial = self.at(self.manifold.retraction(here.point, vector))
        except np.linalg.LinAlgError:
            return None
        return trial if math.isfinite(trial.cost) else None


class Solver(ABC):
    """The settings of a method. A run's state lives in `steps`, so a solver can be reused."""

    @abstractmethod
    def steps(self, evaluator: Evaluator[Point], start: Evaluation[Point]) -> Steps[Point]:
        """Yield each accepted iterate; return the reason if no further step is possible."""
