"""The problems, solvers and random data of Renard & Müller's study (2023)."""

from riemgmm.manifolds import SPDBottomRight
from riemgmm.study._formulations import MLE1, MLE2, MLE3, MLE4
from riemgmm.study._generators import paper_mixture, paper_sample, random_start, separated_mixture
from riemgmm.study._problem import Formulation
from riemgmm.study._solvers import EM, PAPER_RCG, PAPER_RGD

phi, phi_inverse = SPDBottomRight.phi, SPDBottomRight.phi_inverse

__all__ = [
    "EM",
    "MLE1",
    "MLE2",
    "MLE3",
    "MLE4",
    "PAPER_RCG",
    "PAPER_RGD",
    "Formulation",
    "paper_mixture",
    "paper_sample",
    "phi",
    "phi_inverse",
    "random_start",
    "separated_mixture",
]
