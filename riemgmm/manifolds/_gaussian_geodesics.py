"""Fisher-Rao geodesics from N(0, I), after Eriksen (1987).

The tangent (m, S) gives the symmetric generator G = [[−S, m, 0], [mᵀ, 0, −mᵀ], [0, −m, S]], in
blocks of d, 1 and d. With Λ = expm G, its geodesic ends at N(b, B), where B = Λ₁₁⁻¹ and b = BΛ₁₂.

Conversely, N(b, B) fixes Λ up to a skew matrix K, the twist:

    Λ = M diag(B⁻¹, 1, B) Mᵀ,   M = [[I, 0, 0], [bᵀ, 1, 0], [K − ½bbᵀ, −b, I]].

Shooting looks for the twist at which logm Λ has zero corner blocks, as G has. The corner is the
gradient of ‖logm Λ‖² in K, so the search is a minimisation, with d(d − 1)/2 unknowns.
"""

import numpy as np

from riemgmm._arrays import (
    Array,
    congruence,
    diagonals,
    from_spectrum,
    invert_lower,
    outer,
    symmetrize,
)

_EPS = float(np.finfo(float).eps)
# Below this distance the series for the log errs less than the rounding of Λ does.
_NEAR = 1e-5
_MAX_SHOTS = 200


def standard_exp(m: Array, S: Array) -> tuple[Array, Array]:
    """b (..., d) and the lower Cholesky factor of B (..., d, d), from m (..., d), S (..., d, d)."""
    d = m.shape[-1]
    generator = np.zeros((*m.shape[:-1], 2 * d + 1, 2 * d + 1))
    generator[..., :d, :d], generator[..., d + 1 :, d + 1 :] = -S, S
    generator[..., d, :d], generator[..., d + 1 :, d] = m, -m
    values, vectors = np.linalg.eigh(generator, UPLO="L")
    # Forming Λ would square the condition number, so take a QR of its root, largest rows first.
    root = (vectors * np.exp(values / 2)[..., None, :]).mT[..., ::-1, :]
    # Reversing the variables makes the inverse of the triangle come out lower.
    triangle = np.asarray(np.linalg.qr(root[..., [*range(d - 1, -1, -1), d]], mode="r"))
    triangle = triangle[..., d - 1 :: -1, :]
    factor = invert_lower(triangle[..., d - 1 :: -1])
    shift = (factor @ triangle[..., d:])[..., 0]
    return shift, factor * np.sign(diagonals(factor))[..., None, :]


def standard_log(shift: Array, factor: Array, offset: Array) -> tuple[Array, Array]:
    """(m, S) towards one N(b, FFᵀ), from b (d,), F (d, d) and a precise `offset` F − I."""
    if max(np.abs(shift).max(), np.abs(offset).max()) < _NEAR:
        excess = offset + offset.T + offset @ offset.T
        bend = symmetrize(outer(shift, shift) - excess @ excess)
        return shift - 0.5 * excess @ shift, excess + 0.5 * bend
    axes, deviations, _ = np.linalg.svd(factor)
    if not shift.any():
        return shift, from_spectrum(axes, 2 * np.log(deviations))
    generator, d = _shoot(axes.T @ shift, deviations).generator, len(shift)
    return axes @ generator[d, :d], congruence(axes, -generator[:d, :d])


class _Shot:
    """logm Λ for one twist, with B = diag(deviations)². `twist` lists K's upper triangle."""

    def __init__(self, shift: Array, deviations: Array, twist: Array) -> None:
        d = self.d = len(shift)
        self.twist, self.pairs = twist, np.triu_indices(d, 1)
        upper = np.zeros((d, d))
        upper[self.pairs] = twist
        root = np.eye(2 * d + 1)
        root[d, :d], root[d + 1 :, d] = shift, -shift
        root[d + 1 :, :d] = upper - upper.T - 0.5 * outer(shift, shift)
        root *= np.r_[1 / deviations, 1, deviations]
        vectors, values, right = np.linalg.svd(root)
        # Taken this way, the small upper rows of each vector keep their own digits.
        logs, large = 2 * np.log(values[:d]), root @ right[:d].T / values[:d]
        # Eigenvalues pair as λ and 1/λ, with the outer blocks of their vectors swapped. The small
        # ones are lost to rounding, so rebuild them from the large.
        small = large[np.r_[d + 1 : 2 * d + 1, d, :d]]
        self.generator = from_spectrum(large, logs) - from_spectrum(small, logs)
        self.energy = 0.25 * float(logs @ logs)
        self.miss = self.generator[d + 1 :, :d][self.pairs]
        self.rounding = 16 * _EPS * float(values[0] / values[d - 1] * (1 + logs[0]))
        # The basis that the derivative needs must be orthonormal, which a QR restores.
        self.vectors = np.linalg.qr(np.c_[large, small[:, ::-1], vectors[:, d]]).Q
        self.logs = np.r_[logs, -logs[::-1], 0]

    def curvature(self) -> Array:
        """The derivative of `miss` in the twist, by the Daleckii-Krein formula."""
        (i, j), top, bottom = self.pairs, self.vectors[: self.d], self.vectors[self.d + 1 :]
        turns = outer(bottom[i], top[j]) - outer(bottom[j], top[i])
        gaps = self.logs[:, None] - self.logs
        weights = np.divide(gaps, np.expm1(gaps), out=np.ones_like(gaps), where=gaps != 0)
        change = (weights * turns).reshape(len(i), -1)
        return symmetrize(change @ symmetrize(turns).reshape(len(i), -1).T)

    def newton_step(self) -> Array:
        """Newton's step, turned downhill where the curvature is negative; zero at a minimum."""
        curvature = self.curvature()
        scale = 1 / np.sqrt(np.abs(curvature.diagonal()) + 1e-300)
        values, vectors = np.linalg.eigh(curvature * outer(scale, scale))
        slopes = vectors.T @ (scale * self.miss)
        step = -slopes / np.maximum(np.abs(values), 1e-12)
        # At a saddle the geodesic arrives, but is not the shortest.
        step[values < -1e-8] -= np.copysign(0.5, slopes[values < -1e-8])
        scaled: Array = scale * (vectors @ step)
        return scaled


def _shoot(shift: Array, deviations: Array) -> _Shot:
    """The shortest shot at N(shift, diag(deviations)²), by a damped Newton method."""
    i, j = np.triu_indices(len(shift), 1)
    # The twist that minimises tr Λ is near the best one, unless the means are far apart.
    contrast = np.tanh(np.log(deviations[i] / deviations[j]))
    shot = _Shot(shift, deviations, 0.5 * shift[i] * shift[j] * contrast)
    if not len(i):
        return shot
    for _ in range(_MAX_SHOTS):
        step = shot.newton_step()
        promised = abs(step @ shot.miss)
        for _ in range(40):
            trial = _Shot(shift, deviations, shot.twist + step)
            if trial.energy <= shot.energy + shot.rounding:
                break
            step /= 2
        settled = shot.energy - trial.energy <= shot.rounding
        if settled and np.abs(trial.miss).max() >= 0.5 * np.abs(shot.miss).max():
            if max(promised, shot.rounding) > 1e-6 * (1 + shot.energy):
                break
            return shot
        shot = trial
    raise ValueError(
        "Shooting found no geodesic: the Gaussians are too many standard deviations apart for "
        "double precision. Compare them by a divergence, such as the Hellinger distance."
    )
