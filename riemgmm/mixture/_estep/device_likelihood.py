"""The pass over rows on a device: parameters go to it once, and one array of sums comes back."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.blocks import Block
from riemgmm.mixture._data.device import DeviceArray
from riemgmm.mixture._data.device_rows import DeviceBlock, DeviceRows, sum_blocks
from riemgmm.mixture._data.rows import Rows, Sums
from riemgmm.mixture._estep.device_kernel import DeviceKernel, exponentiate, features_pay
from riemgmm.mixture._estep.likelihood import SINGLE_LIMIT, Likelihood
from riemgmm.mixture._estep.memberships import Memberships
from riemgmm.mixture._estep.moments import Moments
from riemgmm.mixture._model.family import Densities


def likelihood_type(rows: Rows) -> type[Likelihood]:
    """The passes that can run on `rows`."""
    return DeviceLikelihood if isinstance(rows, DeviceRows) else Likelihood


class DeviceLikelihood(Likelihood):
    """Dense passes only, as the lists of a sparse one would bring rows to the host."""

    rows: DeviceRows
    _latest: tuple[Densities, bool, DeviceKernel] | None = None

    def can_be_sparse(self, densities: Densities) -> bool:
        return False

    def _exact(self, densities: Densities) -> Any:
        return DeviceKernel(self.rows.device, densities)

    def _kernel(
        self, densities: Densities, single: bool, quadratic: bool = False
    ) -> tuple[Any, bool]:
        # A callback may change the library's settings, so each pass asks anew.
        single = single and self.rows.device.multiplies_in_float32()
        # A gradient's second pass and the Hessian's products are at the latest parameters.
        if not (self._latest and self._latest[0] is densities and self._latest[1] == single):
            self._latest = densities, single, self._cheapest(densities, single)
        return self._latest[2], False

    def _cheapest(self, densities: Densities, single: bool) -> DeviceKernel:
        plan = None
        if features_pay(densities):
            choosers = self._choosers_for(densities)[0 if single else 1 :]
            plan = next(filter(None, (each.features(densities) for each in choosers)), None)
        return DeviceKernel(self.rows.device, densities, plan, SINGLE_LIMIT if single else None)

    def _sweep(
        self,
        shape: tuple[int, ...],
        densities: Densities,
        complete: Any,
        keep: bool,
        **options: Any,
    ) -> Moments:
        kernel: DeviceKernel = complete
        stack, n = math.prod(shape[:-1]), self.n
        task = _BlockPass(kernel, stack, float(self._weight_scale), **options)
        totals = sum_blocks(task, self.rows.blocks(kernel.row_bytes))
        value, *sums = kernel.device.get_all(totals)
        self.meter.tick(self.share * stack)
        products, bias = kernel.moments(sums)
        return Moments(
            log_likelihood=(value.reshape(shape[:-1]) + bias.reshape(shape).sum(-1)) / n,
            products=products.reshape(shape + products.shape[1:]) / n,
            incomplete=None,
            error=kernel.error,
            single=kernel.single,
            doubts=[],
        )


class _BlockPass:
    """`BlockPass` on a device: a block gives its log-likelihood, and then the kernel's sums."""

    def __init__(
        self,
        kernel: DeviceKernel,
        stack: int,
        weight_scale: float,
        given: Callable[[Block], Array] | None = None,
        shifts: Array | None = None,
        direction: Array | None = None,
        cut: None = None,
    ) -> None:
        self.kernel, self.stack, self.weight_scale, self.given = kernel, stack, weight_scale, given
        self.shifts = (
            None if shifts is None else kernel.device.put(shifts[0, :, None], kernel.dtype)
        )
        self.direction = None if direction is None else kernel.direction(direction)

    def __call__(self, block: DeviceBlock) -> Sums:
        kernel, device, xp = self.kernel, self.kernel.device, self.kernel.device.xp
        log_joint, terms = kernel.log_joint(block.rows)
        shape = self.stack, -1, block.rows.shape[0]
        shares, totals, log_densities = exponentiate(device, xp.reshape(log_joint, shape))
        del log_joint
        if self.given is not None:
            shares, totals = xp.reshape(self._given(block), shape), xp.ones_like(totals)
        if (slopes := self.shifts) is not None:
            if self.direction is not None:
                slopes = slopes + kernel.quadratic(terms, self.direction)
            shares *= slopes - xp.sum(shares * slopes, axis=1, keepdims=True) / totals
        if block.weights is None:
            shares /= totals
        else:
            weights = block.weights * self.weight_scale
            log_densities *= weights
            shares *= device.cast(weights, kernel.dtype) / totals
        sums = kernel.accumulate(terms, xp.reshape(shares, shape[1:]))
        return xp.sum(log_densities, axis=-1), *sums

    def _given(self, block: DeviceBlock) -> DeviceArray:
        """The responsibilities (..., k, b). Labels travel as they are, which is k times less."""
        given: Any = self.given
        device, dtype = self.kernel.device, self.kernel.dtype
        if not (isinstance(given, Memberships) and given.values.ndim == 1):
            return device.put(given(block), dtype)
        labels = device.put(given.values[block.index], np.int64)
        return device.cast(device.put(np.arange(given.k)[:, None], np.int64) == labels, dtype)
