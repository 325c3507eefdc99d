"""Solvers for smooth costs on manifolds."""

from riemgmm.optimize._check_derivatives import check_gradient, check_hessian
from riemgmm.optimize._check_manifold import check_manifold
from riemgmm.optimize._check_report import CheckReport
from riemgmm.optimize._conjugate_gradient import ConjugateGradient
from riemgmm.optimize._gradient_descent import GradientDescent
from riemgmm.optimize._lbfgs import LBFGS
from riemgmm.optimize._line_search import Armijo, LineSearch, StrongWolfe
from riemgmm.optimize._minimize import Record, Run, State, minimize
from riemgmm.optimize._objective import Evaluation, Objective
from riemgmm.optimize._problem import Problem
from riemgmm.optimize._solver import Evaluator, Solver, Steps, StopReason
from riemgmm.optimize._trust_regions import TrustRegions

__all__ = [
    "LBFGS",
    "Armijo",
    "CheckReport",
    "ConjugateGradient",
    "Evaluation",
    "Evaluator",
    "GradientDescent",
    "LineSearch",
    "Objective",
    "Problem",
    "Record",
    "Run",
    "Solver",
    "State",
    "Steps",
    "StopReason",
    "StrongWolfe",
    "TrustRegions",
    "check_gradient",
    "check_hessian",
    "check_manifold",
    "minimize",
]
