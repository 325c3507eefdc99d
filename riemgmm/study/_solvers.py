"""The paper's two solvers, and EM as a solver that stops by the same rules."""

import math
from typing import Any

import numpy as np

from riemgmm.optimize import (
    Armijo,
    ConjugateGradient,
    Evaluation,
    Evaluator,
    GradientDescent,
    Solver,
    Steps,
    StopReason,
)
from riemgmm.study._problem import FormulationEvaluation

# Every search starts again from t = 2, although useful steps on a sum of n terms are near 2/n.
PAPER_RGD = GradientDescent(
    Armijo(sufficient_decrease=1e-4, max_trials=100, contraction=0.5), initial_step=2.0
)
# The authors call Manopt's solver with its defaults.
PAPER_RCG = ConjugateGradient(
    "hestenes-stiefel",
    Armijo(sufficient_decrease=0.5, max_trials=10, contraction=0.5, min_length=1e-10),
    initial_step="doubling",
)


class EM(Solver):
    """Expectation–maximisation on `MLE1` to `MLE4`, at one evaluation a step."""

    def __repr__(self) -> str:
        return "EM()"

    def steps(self, evaluator: Evaluator[Any], start: Evaluation[Any]) -> Steps[Any]:
        here = start
        while isinstance(here, FormulationEvaluation):
            try:
                here = evaluator.at(here.em_point())
            except np.linalg.LinAlgError:  # A covariance has collapsed.
                return StopReason.STALLED
            if not math.isfinite(here.cost + evaluator.gradient_norm(here)):
                return StopReason.STALLED
            yield here
        raise TypeError("EM solves only MLE1 to MLE4. Use a solver such as LBFGS() for this cost.")
