"""Solvers for smooth costs on manifolds."""

from riemgmm.optimize._lbfgs import LBFGS
from riemgmm.optimize._line_search import Armijo, LineSearch
from riemgmm.optimize._minimize import Record, Run, State, minimize
from riemgmm.optimize._objective import Evaluation, Objective
from riemgmm.optimize._solver import Evaluator, Solver, Steps, StopReason

__all__ = [
    "LBFGS",
    "Armijo",
    "Evaluation",
    "Evaluator",
    "LineSearch",
    "Objective",
    "Record",
    "Run",
    "Solver",
    "State",
    "Steps",
    "StopReason",
    "minimize",
]
