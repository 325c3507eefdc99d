"""EM and SQUAREM on riemgmm's own pass, to tell the geometry's gain from the kernel's."""

import numpy as np

from benchmarks.suite import NEAR, REG_COVAR
from riemgmm.mixture._given import from_mixture
from riemgmm.mixture._job import open_job
from riemgmm.mixture._local.descent import descend
from riemgmm.mixture._local.stepper import Settings
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._options import Options
from riemgmm.optimize import Solver, StopReason


class Squarem(Solver):
    """Varadhan and Roland's squared extrapolation of EM, with their third step length.

    It extrapolates the log weights, means and Cholesky factors, and falls back on two EM steps.
    """

    def steps(self, evaluator, start):
        here, longest, objective = start, 4.0, evaluator.objective
        while True:
            once = evaluator.at(here.em_point())
            if once.cost >= here.cost:
                return StopReason.STALLED
            yield once
            twice = once.em_point()
            a, b, c = (
                flatten(p)
                for p in (here.found.parameters, once.found.parameters, objective.parameters(twice))
            )
            r, v = b - a, c - 2 * b + a
            length = min(max(np.linalg.norm(r) / np.linalg.norm(v), 1), longest)
            leap = unflatten(a + 2 * length * r + length**2 * v, here.found.parameters)
            here = None
            if (leap.factors.diagonal(0, -2, -1) > 0).all():
                here = evaluator.at(evaluator.at(objective.point(leap)).em_point())
            if here is None or not here.cost < once.cost:
                here, longest = evaluator.at(twice), max(1, longest / 4)
            elif length == longest:
                longest *= 4
            if here.cost >= once.cost:
                return StopReason.STALLED
            yield here


def flatten(parameters):
    return np.concatenate([np.log(parameters.weights), *parameters[1:3]], axis=None)


def unflatten(vector, like):
    logs, means, factors = np.split(vector, np.cumsum([part.size for part in like[:2]]))
    weights = np.exp(logs - logs.max()) + 1e-300
    return Parameters(weights, means.reshape(like.means.shape), factors.reshape(like.factors.shape))


def near_the_end(history):
    """The first record within `NEAR` of the last."""
    return next(record for record in history if record.cost <= history[-1].cost + NEAR)


def baseline(data, start, solver):
    """The record at which `solver` (None for EM) comes near its own limit."""
    with open_job(data.X, data.k, start._kind, Options(reg_covar=REG_COVAR)) as job:
        objective, first = job.search(start._kind, data.k).exact, from_mixture(start, start._kind)
        return near_the_end(descend(objective, first, Settings(solver, 1e-7, 9999)).run.history)
