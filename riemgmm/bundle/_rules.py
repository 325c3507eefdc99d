"""Rules for expectations under N(0, I)."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from riemgmm._arrays import Array, Seed, diagonals
from riemgmm._checks import whole_number
from riemgmm.bundle._quadratic import coefficient_count

# The most numbers that a rule's nodes may take: 64 MiB.
MAX_ENTRIES = 2**23
MAX_GRID = 10**6


class Rule(ABC):
    """E[f(z)] ≈ Σ wf(z). The nodes are drawn once, and then follow the Gaussian as μ + Lz."""

    is_random: ClassVar[bool] = False

    @abstractmethod
    def nodes(self, d: int) -> tuple[Array, Array]:
        """The nodes z (N, d), and positive weights (N,) that sum to 1."""


@dataclass(frozen=True)
class GaussHermite(Rule):
    """A grid of `order` nodes an axis, with at most a million in all.

    The Hessians are exact if F is a polynomial of degree 2·order − 5 or less in each variable.
    """

    order: int = 9

    def nodes(self, d: int) -> tuple[Array, Array]:
        from scipy.special import roots_hermitenorm

        order = whole_number("order", self.order, 3)
        if d * math.log(order) > math.log(MAX_GRID + 0.5):
            raise ValueError(
                f"a grid of {order}^{d} nodes is over the limit of {MAX_GRID:,}; use "
                "QuasiMonteCarlo, or write F as a SumOfTerms in a few variables each"
            )
        roots, weights = roots_hermitenorm(order)
        indices = np.indices((order,) * d).reshape(d, -1).T
        return roots[indices], (weights / weights.sum())[indices].prod(axis=1)


@dataclass(frozen=True)
class MonteCarlo(Rule):
    """Random nodes in pairs ±z, which separates the odd part of F from the even.

    `samples` defaults to the first power of two above six for each coefficient of a quadratic,
    and to 512 at least. It may be at most 2²³/d, which the default is up to d = 128.
    """

    samples: int | None = None
    rng: Seed = None
    is_random: ClassVar[bool] = True

    def count(self, d: int) -> int:
        """The number of nodes in d dimensions."""
        coefficients = coefficient_count(d)
        default = max(512, 1 << (6 * coefficients).bit_length())
        asked = default if self.samples is None else self.samples
        count = whole_number(f"samples, to fit a quadratic at d = {d},", asked, 3 * coefficients)
        if count * d > MAX_ENTRIES:
            raise ValueError(
                f"{count:,} samples at d = {d} are over the limit of {MAX_ENTRIES // d:,}; use "
                "fewer samples or variables, or give fit_gaussian a gradient, or write F as a "
                "SumOfTerms in a few variables each"
            )
        return count + count % 2

    def nodes(self, d: int) -> tuple[Array, Array]:
        count = self.count(d)
        half = self._draw(count // 2, d, np.random.default_rng(self.rng))
        return np.vstack([half, -half]), np.full(count, 1 / count)

    def _draw(self, count: int, d: int, rng: np.random.Generator) -> Array:
        return rng.standard_normal((count, d))


class QuasiMonteCarlo(MonteCarlo):
    """`MonteCarlo` with scrambled Sobol points. A power of two suits `samples` best."""

    def _draw(self, count: int, d: int, rng: np.random.Generator) -> Array:
        from scipy.special import ndtri
        from scipy.stats.qmc import Sobol

        # Given a generator, SciPy spawns from its seed, which changes the caller's `SeedSequence`.
        cube = Sobol(d, seed=int(rng.integers(2**32))).random_base2((count - 1).bit_length())[
            :count
        ]
        # Centring in the cells of Sobol's 30-bit grid keeps the quantiles finite.
        normal: Array = ndtri(cube + 2.0**-31)
        return normal


def default_rule(d: int, rng: Seed) -> Rule:
    """Quadrature in up to three variables, and quasi-Monte Carlo in more."""
    return GaussHermite() if d <= 3 else QuasiMonteCarlo(rng=rng)


def orthogonal_draws(rng: np.random.Generator, count: int, d: int) -> Array:
    """Standard normal rows (count, d), orthogonal within blocks of d: they cover more."""
    draws = rng.standard_normal((count, d))
    whole = count - count % d
    for blocks in draws[:whole].reshape(-1, d, d), draws[None, whole:]:
        if blocks.size:
            axes, triangles = np.linalg.qr(blocks.mT)
            lengths = np.copysign(np.linalg.norm(blocks, axis=-1), diagonals(triangles))
            blocks[:] = axes.mT * lengths[..., None]
    return draws
