"""The bootstrap test of k components against k + 1 (McLachlan, 1987)."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm._checks import choose, whole_number
from riemgmm._pickling import Versioned
from riemgmm.mixture._covariance import COVARIANCE_TYPES, CovarianceType
from riemgmm.mixture._data import device
from riemgmm.mixture._fit import fit_quietly
from riemgmm.mixture._job import open_job
from riemgmm.mixture._options import Options
from riemgmm.mixture._report import warn_about
from riemgmm.mixture._resampling import local_rows
from riemgmm.mixture._result import FitResult

ALLOWED = ("solver", "n_init", "sample_weight", "reg_covar", "tol", "max_iter", "n_threads", "rng")
MAX_CELLS = 10**8


@dataclass(frozen=True, eq=False)
class RatioTest(Versioned):
    """The `statistic` 2·(ℓ of the `alternative` − ℓ of the `null`), and its simulated `draws`.

    `p_value` is (1 + the draws that are at least as large)/(1 + all draws).
    """

    statistic: float
    p_value: float
    draws: Array = field(repr=False)
    null: FitResult = field(repr=False)
    alternative: FitResult = field(repr=False)


def likelihood_ratio_test(
    X: Any, k: int, *, covariance_type: str = "full", n_draws: int = 199, **options: Any
) -> RatioTest:
    """Test k components against k + 1. A small `p_value` favours the larger model.

    The statistic is not χ² for mixtures. So `n_draws` datasets are drawn from the fit with k,
    rounded as X is and with its missing cells, and both models are fitted to each.

    `options` are `fit`'s `solver`, `n_init`, `sample_weight` (whole numbers), `reg_covar`, `tol`,
    `max_iter`, `n_threads` and `rng`.
    """
    if unknown := set(options) - set(ALLOWED):
        raise TypeError(f"likelihood_ratio_test has no option {min(unknown)!r}; it has {ALLOWED}.")
    device.require_host(X, "likelihood_ratio_test, which draws its datasets on the host")
    k, n_draws = whole_number("k", k), whole_number("n_draws", n_draws)
    kind = choose("covariance_type", covariance_type, COVARIANCE_TYPES)
    rng = np.random.default_rng(options.pop("rng", None))
    chosen = Options(**options, rng=rng, progress=False)
    with open_job(X, k + 1, kind, chosen) as job:
        (rows, weights), data = local_rows(job, "likelihood_ratio_test"), job.data
        steps = np.zeros(rows.shape[1])
        steps[data.columns] = data.resolution.steps(data.n_sampled)
    if (weights % 1).any() or weights.sum() * rows.shape[1] > MAX_CELLS:
        raise ValueError(
            "likelihood_ratio_test draws one row for each unit of weight, so it needs whole "
            f"numbers as sample_weight, and at most {MAX_CELLS:,} cells in all."
        )
    statistic, null, alternative = _statistic(X, k, kind, chosen)
    warn_about(null)
    warn_about(alternative)
    gaps, origin = np.isnan(rows).repeat(weights.astype(int), 0), data.survey.lowest
    ridge = None if chosen.reg_covar is None else job.ridge
    plain, draws = (
        dataclasses.replace(chosen, sample_weight=None, reg_covar=ridge),
        np.empty(n_draws),
    )
    for i in range(n_draws):
        drawn = null.mixture.sample(len(gaps), rng) - origin
        drawn = np.where(steps > 0, np.rint(drawn / np.where(steps > 0, steps, 1)) * steps, drawn)
        drawn[:, data.constant], drawn[gaps] = 0, np.nan
        draws[i] = _statistic(drawn + origin, k, kind, plain)[0]
    p_value = (1 + np.count_nonzero(draws >= statistic)) / (1 + n_draws)
    return RatioTest(statistic, float(p_value), draws, null, alternative)


def _statistic(
    X: Any, k: int, kind: CovarianceType, options: Options
) -> tuple[float, FitResult, FitResult]:
    null, alternative = (fit_quietly(X, size, kind, options) for size in (k, k + 1))
    return max(0.0, 2 * (alternative.log_likelihood - null.log_likelihood)), null, alternative
