"""What ranks local optima: the objective, or the marginal likelihood where rows are few."""

import math

import numpy as np

from riemgmm._arrays import Array, congruence
from riemgmm.mixture._local.penalised import EStep, PenalisedLikelihood

# With fewer rows than this for each of its columns, a covariance memorises them.
ROWS_PER_COLUMN = 10
STRENGTHS = np.geomspace(1e-6, 1e4, 41)[:, None, None, None, None]


def merit(objective: PenalisedLikelihood, found: EStep) -> Array:
    """In nats a row, shape (...); greater is better."""
    model, e = objective.model, found.parameters.means.shape[-1]
    assert objective.pseudo_rows is not None
    rows = objective.pseudo_rows.n * model.kind.sharers(model.k) / model.k
    # An Equal orientation rests on all the rows, and the rest has few parameters.
    pooled = model.kind.is_curved and model.kind.orientation != "V"
    plenty = pooled or rows >= ROWS_PER_COLUMN * e or not model.free_covariances.any()
    return found.value if plenty else log_evidence(objective, found)


def log_evidence(objective: PenalisedLikelihood, found: EStep) -> Array:
    """The log marginal likelihood a row, given the responsibilities, at the best strength s.

    Each covariance is inverse Wishart with mean T, scale s·T and ν = s + e + 1 degrees. With r
    rows beyond those that its means use, and λ the eigenvalues of its scatter relative to T,

        log p = Σ_a log Γ((ν + r − a)/2) − log Γ((ν − a)/2)
                    − ½(ν + r)·log(1 + λ_a/s) − ½r·log(πsT_a).

    Every row is blurred by the floor, so that ties gain no more than they do in the objective.
    """
    from scipy.special import gammaln

    assert objective.pseudo_rows is not None
    kind, moments, n = objective.model.kind, found.moments, objective.pseudo_rows.n
    pooled, e = objective.pseudo_rows.pooled(), moments.second.shape[-1]
    counts = np.maximum(moments.counts, 1e-300)[..., None, None, None]
    masses = np.maximum(moments.masses, 1e-300)[..., None, None, None]
    sharers, rows = kind.sharers(objective.model.k), np.maximum(n * counts - 1, 0)
    centred = moments.second - moments.first * moments.first.mT / masses
    scatters = sharers * kind.share(n * centred + rows * found.barrier.whitened)
    relative = kind.distinct(found.parameters.factors / np.sqrt(pooled)[..., None])
    spectra = np.linalg.eigvalsh(np.nan_to_num(congruence(relative, scatters))).clip(0)
    spectra = np.broadcast_to(spectra, (*spectra.shape[:-2], *pooled.shape))
    spectra = spectra.reshape(-1, *spectra.shape[-3:])
    rows = (sharers * kind.share(rows)).reshape(len(spectra), -1, 1, 1)
    degrees, lost = STRENGTHS + e + 1, np.arange(e)
    terms = gammaln((degrees + rows - lost) / 2) - gammaln((degrees - lost) / 2)
    terms = terms - 0.5 * (degrees + rows) * np.log1p(spectra / STRENGTHS)
    terms -= 0.5 * rows * np.log(math.pi * STRENGTHS * pooled)
    # The likelihood is the complete data's plus the labels' entropy, which gives the latter.
    peaks = found.densities.log_peaks.reshape(moments.counts.shape)
    complete = np.vecdot(moments.counts, peaks) - 0.5 * np.einsum("...kgaa->...", moments.second)
    labels = np.vecdot(moments.counts, np.log(found.parameters.shares))
    best = terms.sum((2, 3, 4)).max(0).reshape(labels.shape)
    evidence: Array = best / n + labels + moments.log_likelihood - complete
    return evidence
