"""The one objective: the likelihood, less the floor's barrier and the pseudo-rows' penalty."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from riemgmm._arrays import Array, diagonals, identity, product, safe_cholesky
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._estep.likelihood import Likelihood
from riemgmm.mixture._estep.moments import Moments
from riemgmm.mixture._model import student
from riemgmm.mixture._model.family import Densities
from riemgmm.mixture._model.floor import Barrier, Floor
from riemgmm.mixture._model.model import Model
from riemgmm.mixture._model.parameters import Parameters
from riemgmm.mixture._model.pseudo_rows import Borrowed, PseudoRows

# A component with less of the data than this keeps its mean through an EM step.
EMPTY = 1e-100


class EStep(NamedTuple):
    """The objective's `value` (...) in nats a row at `parameters`, and what went into it.

    The log peaks of `densities` are lowered by the barrier's `charges` (..., k).
    """

    parameters: Parameters
    value: Array
    densities: Densities
    moments: Moments
    barrier: Barrier
    charges: Array | float
    borrowed: Borrowed | None

    @property
    def log_likelihood(self) -> Array:
        """The mean log-likelihood, to first order in the differences between `charges`."""
        value: Array = self.moments.log_likelihood + (self.moments.counts * self.charges).sum(-1)
        return value


@dataclass(frozen=True)
class PenalisedLikelihood:
    """A pure function of the parameters of `model`, on one set of rows and at one precision.

    It takes one mixture, or a stack of them that share a pass. `single` allows float32, and
    with a `cut` the pass lists the rows in doubt.
    """

    likelihood: Likelihood
    model: Model
    floor: Floor
    pseudo_rows: PseudoRows | None = None
    single: bool = False
    cut: float | None = None

    def e_step(
        self,
        parameters: Parameters,
        given: Callable[[Block], Array] | None = None,
        direct: bool = False,
    ) -> EStep:
        """One pass. `given` and `direct` are as in `Likelihood.moments`."""
        model, shape = self.model, parameters.weights.shape
        densities = Densities.of(parameters, model.box)
        whiteners = densities.whiteners.reshape(parameters.factors.shape)
        barrier = self.floor.at(model.kind.distinct(whiteners))
        charges: Array | float = 0.0
        if barrier.cost is not None:
            charges = barrier.cost.sum(-1) * (densities.means.shape[1] / barrier.cost.shape[-1])
            if model.fixed is not None:
                charges = charges * model.free_covariances
            densities.log_peaks.reshape(shape)[...] -= charges
        moments = self.likelihood.moments(
            densities,
            shape,
            single=self.single,
            given=given,
            direct=direct,
            cut=self.cut,
        )
        value, borrowed = moments.log_likelihood, None
        if self.pseudo_rows is not None:
            borrowed = self.pseudo_rows.at(model, whiteners, moments.counts, moments.incomplete)
        if borrowed is not None:
            value = value - borrowed.cost
        return EStep(parameters, value, densities, moments, barrier, charges, borrowed)

    def m_step(self, found: EStep, move_means: bool = True) -> Parameters:
        """w = N, and in each whitened frame b = s/N and B = (M − N·bbᵀ + νT)/(N + ν), floored.

        For Student-t components, U takes the place of N in b and in N·bbᵀ.
        """
        model, share, (_, means, factors) = self.model, self.model.kind.share, found.parameters[:3]
        nothing = EMPTY * identity(means.shape[-1] + 1)
        products = found.moments.products + nothing
        if not np.isfinite(products.sum()):  # An overflow says nothing about where to go.
            usable = np.isfinite(products).all((-3, -2, -1), keepdims=True)
            products = np.where(usable, products, nothing)
        moments = found.moments._replace(products=products)
        second, counts = moments.second, moments.counts[..., None, None, None]
        masses = np.fmax(moments.masses, EMPTY)[..., None, None, None]
        shifts, totals = moments.first / masses, counts
        if not move_means:
            shifts[...] = 0
        elif model.fixed is not None:
            shifts[..., model.fixed.means, :, :, :] = 0
        if found.borrowed is not None:
            extra = found.borrowed.counts[..., None, None, None]
            second, totals = second + extra * found.borrowed.whitened, counts + extra
        totals = share(totals)
        spreads = share(second - moments.first * shifts.mT) / totals
        sizes = abs(diagonals(share(second) / totals)).max(-1, keepdims=True)
        least = moments.rounding(sizes)
        own = share(counts) / totals
        lifted = self.floor.lift(spreads, found.barrier.whitened, own, least)
        if model.kind.shape == "E" and model.kind.is_curved and not self.floor.is_ridge:
            # One narrow sample need not bring an Equal shape to the bound, so lift it only there.
            held = (
                np.zeros(1) if found.barrier.cost is None else found.barrier.cost[..., None, None]
            )
            lifted = np.where(held > 0, lifted, spreads)
        roots = product(factors, safe_cholesky(lifted, least))
        roots = model.kind.nearest(roots, totals[..., 0, 0, 0], factors)
        moved = means + product(factors, shifts)[..., 0]
        degrees, background = found.parameters.degrees, moments.background
        if model.fit_degrees and degrees is not None and moments.tails is not None:
            degrees = student.scoring_step(degrees, moments.tails[..., 1], moments.counts, model.d)
        background = None if background is None else background[..., None]
        return model.constrain(Parameters(moments.counts, moved, roots, degrees, background))

    def of_memberships(
        self, frame: Parameters, given: Callable[[Block], Array], direct: bool = False
    ) -> Parameters:
        """The M-step of `given` responsibilities, which say nothing of degrees or a background."""
        found = self.m_step(self.e_step(frame, given, direct))
        return found._replace(degrees=frame.degrees, background=frame.background)

    def seems_sound(self, found: EStep) -> Array:
        """Whether no component (...) is degenerate, from the barrier's charges alone."""
        flags = (
            np.zeros(found.parameters.weights.shape) + found.charges > 0.25 * self.floor.is_ridge
        )
        if found.borrowed is not None:
            flags |= found.borrowed.noticeable
        return np.asarray(~flags.any(-1))

    def degeneracy(self, found: EStep) -> tuple[Array, Array]:
        """Of one mixture: the columns (k, d) that the floor holds, and who borrows rows (k,)."""
        held = self.floor.columns_held(found.densities.whiteners)
        borrows = found.borrowed.noticeable if found.borrowed else np.zeros(self.model.k, bool)
        return held & self.model.free_covariances[:, None], borrows
