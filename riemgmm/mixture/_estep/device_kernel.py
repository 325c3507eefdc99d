"""The kernel for rows on a device, in the operations of the Array API standard.

The host prepares the parameters and reads the sums. A component is evaluated from the rows'
quadratic features, in two large products, unless those would cancel: then it whitens the rows.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from riemgmm._arrays import Array
from riemgmm.mixture._data.device import RUN, Device, DeviceArray, refuse
from riemgmm.mixture._estep.choice import whitening_error
from riemgmm.mixture._estep.features import FeatureKernel, feature_count
from riemgmm.mixture._estep.kernel import LOWEST_EXPONENT
from riemgmm.mixture._estep.wide import common_centre
from riemgmm.mixture._model.family import Densities

# In larger blocks whitening is bound by arithmetic too, and the host's work on features shows.
LARGEST_EXPANDED = 128


def features_pay(densities: Densities) -> bool:
    """Whether features beat whitening, which takes twice the arithmetic and more of memory."""
    count, g, e = densities.means.shape
    return bool(e <= LARGEST_EXPANDED and feature_count(g, e) < 4 * count * g * e)


class _Expanded:
    """The `components` of `plan` for which features are accurate."""

    def __init__(self, device: Device, plan: FeatureKernel, components: Array) -> None:
        self.device, self.plan, self.components = device, plan, components
        basis, self.dtype = plan.basis, plan.basis.dtype
        g, e = basis.g, basis.e
        self.centre, self.transform = device.put(basis.centre), device.put(basis.transform)
        self.coefficients = device.put(plan.coefficients[components], self.dtype)
        # Each feature is a product of two entries of (y, 1).
        block, *sides = np.unravel_index(basis.layout.entry_of, (g, e + 1, e + 1))
        self.pairs = device.put([np.where(a < e, block * e + a, g * e) for a in sides], np.int64)
        self.row_bytes = feature_count(g, e) * (self.dtype.itemsize + 8 * len(components) // RUN)

    def terms(self, columns: DeviceArray) -> DeviceArray:
        """The features (F, b) of float64 `columns` (g, e, b)."""
        device, xp = self.device, self.device.xp
        y = _times(self.transform, columns - self.centre)
        y = xp.reshape(device.cast(y, self.dtype), (-1, columns.shape[-1]))
        y = xp.concat([y, xp.ones_like(y[:1, :])])
        features = xp.take(y, self.pairs[0, :], axis=0)
        features *= xp.take(y, self.pairs[1, :], axis=0)
        return features

    def log_joint(self, features: DeviceArray) -> DeviceArray:
        return self.coefficients @ features

    def direction(self, forms: Array) -> DeviceArray:
        return self.device.put(self.plan.form_coefficients(forms)[self.components], self.dtype)

    def quadratic(self, features: DeviceArray, direction: DeviceArray) -> DeviceArray:
        return direction @ features

    def accumulate(self, features: DeviceArray, shares: DeviceArray) -> DeviceArray:
        return _row_products(self.device, shares, features)

    def moments(self, sums: Array) -> tuple[Array, Array]:
        padded = np.zeros(self.plan.coefficients.shape)
        padded[self.components] = sums
        return self.plan.moments(padded)[self.components], self.plan.rounding_bias(padded)


class _Whitened:
    """The `components` that subtract their mean and whiten, from rows less a `centre` (g, e)."""

    def __init__(
        self, device: Device, densities: Densities, components: Array, centre: Any, dtype: Any
    ) -> None:
        self.device, self.components, self.dtype = device, components, np.dtype(dtype)
        means = densities.means[components]
        self.centre = device.put(np.broadcast_to(centre, means.shape[1:])[..., None])
        self.means = device.put((means - centre)[..., None], dtype)
        self.whiteners = device.put(densities.whiteners[components], dtype)
        self.log_peaks = device.put(densities.log_peaks[components, None], dtype)
        self.row_bytes = means.size * (self.dtype.itemsize + 8 * means.shape[-1] // RUN)

    def terms(self, columns: DeviceArray) -> DeviceArray:
        """z, shape (K, g, e, b), of float64 `columns` (g, e, b)."""
        centred = self.device.cast(columns - self.centre, self.dtype)
        return _times(self.whiteners, centred - self.means)

    def log_joint(self, z: DeviceArray) -> DeviceArray:
        return self.log_peaks - 0.5 * self.device.xp.sum(z * z, axis=(1, 2))

    def direction(self, forms: Array) -> DeviceArray:
        return self.device.put(forms[self.components], self.dtype)

    def quadratic(self, z: DeviceArray, forms: DeviceArray) -> DeviceArray:
        xp = self.device.xp
        slopes = _times(0.5 * forms[..., :-1, :-1], z)
        slopes += forms[..., :-1, -1:]
        slopes *= z
        return xp.sum(slopes, axis=(1, 2)) + 0.5 * xp.sum(forms[..., -1, -1:], axis=1)

    def accumulate(self, z: DeviceArray, shares: DeviceArray) -> DeviceArray:
        device, xp, shares = self.device, self.device.xp, shares[:, None, None, :]

        def total(values: DeviceArray) -> DeviceArray:
            return device.cast(xp.sum(values, axis=-1, keepdims=True))

        weighted = z * shares
        first, counts = total(weighted), xp.broadcast_to(total(shares), (*z.shape[:2], 1, 1))
        second = _row_products(device, weighted, z) if z.shape[2] > 1 else total(weighted * z)
        upper = xp.concat([second, first], axis=-1)
        lower = xp.concat([xp.matrix_transpose(first), counts], axis=-1)
        return xp.concat([upper, lower], axis=-2)

    def moments(self, sums: Array) -> tuple[Array, float]:
        return sums, 0.0


def _times(matrices: DeviceArray, columns: DeviceArray) -> DeviceArray:
    """(..., e, e) times (..., e, b). A stack of 1 × 1 products would be slow."""
    return matrices * columns if matrices.shape[-1] == 1 else matrices @ columns


def _row_products(device: Device, left: DeviceArray, right: DeviceArray) -> DeviceArray:
    """left·rightᵀ as float64, for (..., p, b) and (..., q, b). float32 adds one `RUN` at a time."""
    xp, whole = device.xp, left.shape[-1] // RUN * RUN
    if left.dtype == xp.float64 or not whole:
        return device.cast(left @ xp.matrix_transpose(right))
    a, b = (
        xp.moveaxis(xp.reshape(each[..., :whole], (*each.shape[:-1], -1, RUN)), -2, 0)
        for each in (left, right)
    )
    products = xp.sum(a @ xp.matrix_transpose(b), axis=0, dtype=xp.float64)
    if whole < left.shape[-1]:
        products += _row_products(device, left[..., whole:], right[..., whole:])
    return products


class DeviceKernel:
    """K components, with the methods of a `Kernel`. Its arrays of shape (K, b) are on the device.

    Those that are not narrow in the `plan` use its features. The others whiten in float64, or in
    float32 if there is no plan, `single_limit` is given, and no more roundings than that cancel.
    """

    def __init__(
        self,
        device: Device,
        densities: Densities,
        plan: FeatureKernel | None = None,
        single_limit: float | None = None,
    ) -> None:
        if not densities.is_gaussian:
            refuse("a background" if densities.degrees is None else "Student-t components")
        self.device, self.shape = device, densities.means.shape
        self.error, self.single, centre = 0.0, False, 0.0 * densities.means[0]
        self._groups: list[_Expanded | _Whitened] = []
        narrow = np.arange(self.shape[0])
        if plan is not None:
            self._groups.append(_Expanded(device, plan, np.delete(narrow, plan.narrow)))
            self.error, self.single, narrow = plan.error, plan.single, plan.narrow
        elif single_limit is not None:
            near = common_centre(densities)
            error = whitening_error(densities, single_limit, np.float32, densities.means - near)
            if error < np.inf:
                self.error, self.single, centre = error, True, near
        self.dtype = np.dtype(np.float32 if self.single else np.float64)
        if len(narrow):
            dtype = self.dtype if plan is None else np.float64
            self._groups.append(_Whitened(device, densities, narrow, centre, dtype))
        if len(self._groups) > 1:
            self._members = [device.put(each.components, np.int64) for each in self._groups]
            grouped = np.concatenate([each.components for each in self._groups])
            self._order = device.put(grouped.argsort(), np.int64)
        # What a block holds at once is a few times this, for each of its rows.
        self.row_bytes = self.dtype.itemsize * self.shape[0]
        self.row_bytes += sum(each.row_bytes for each in self._groups)

    def _joined(self, values: Sequence[DeviceArray]) -> DeviceArray:
        """One array (K, b) from one for each group."""
        if len(values) == 1:
            return values[0]
        xp, values = self.device.xp, [self.device.cast(each, self.dtype) for each in values]
        return xp.take(xp.concat(values), self._order, axis=0)

    def log_joint(self, rows: DeviceArray) -> tuple[DeviceArray, list[DeviceArray]]:
        """log(w_j·p_j(xᵢ)), shape (K, b), for float64 `rows` (b, d); and each group's terms."""
        xp = self.device.xp
        columns = xp.reshape(xp.matrix_transpose(rows), (*self.shape[1:], -1))
        terms = [each.terms(columns) for each in self._groups]
        pairs = zip(self._groups, terms, strict=True)
        return self._joined([each.log_joint(own) for each, own in pairs]), terms

    def direction(self, forms: Array) -> list[DeviceArray]:
        """Matrices W (K, g, e+1, e+1), as `quadratic` needs them."""
        return [each.direction(forms) for each in self._groups]

    def quadratic(self, terms: list[DeviceArray], direction: list[DeviceArray]) -> DeviceArray:
        """½z̃ᵀWz̃ summed over the g blocks, shape (K, b)."""
        triples = zip(self._groups, terms, direction, strict=True)
        return self._joined([each.quadratic(own, forms) for each, own, forms in triples])

    def accumulate(self, terms: list[DeviceArray], shares: DeviceArray) -> list[DeviceArray]:
        """The block's moments for responsibilities (K, b), as float64 sums that add over blocks."""
        device, sums = self.device, []
        for i, (each, own) in enumerate(zip(self._groups, terms, strict=True)):
            some = shares if len(terms) == 1 else device.xp.take(shares, self._members[i], axis=0)
            sums.append(each.accumulate(own, device.cast(some, each.dtype)))
        return sums

    def moments(self, sums: Sequence[Array]) -> tuple[Array, Array]:
        """From sums on the host: the moments (K, g, e+1, e+1), and `Kernel.rounding_bias` (K,)."""
        count, g, e = self.shape
        products, bias = np.empty((count, g, e + 1, e + 1)), np.zeros(count)
        for each, own in zip(self._groups, sums, strict=True):
            products[each.components], own_bias = each.moments(own)
            bias += own_bias
        return products, bias


class Shares(NamedTuple):
    """Responsibilities (..., k, b) times their `totals` (..., 1, b), and log-sum-exp (..., b)."""

    unnormalised: DeviceArray
    totals: DeviceArray
    log_densities: DeviceArray


def exponentiate(device: Device, log_joint: DeviceArray) -> Shares:
    """The softmax of (..., k, b), which it spoils."""
    xp = device.xp
    top = xp.max(log_joint, axis=-2, keepdims=True)
    log_joint -= top
    # Denormal numbers are slow, and a row that is distant enough would leak into the moments.
    lowest: Any = LOWEST_EXPONENT[xp.finfo(log_joint.dtype).bits // 8]
    lowest = xp.full((1,), float(lowest), dtype=log_joint.dtype, device=device.place)
    shares = xp.exp(xp.maximum(log_joint, lowest))
    shares -= xp.exp(lowest)
    totals = xp.sum(shares, axis=-2, keepdims=True)
    return Shares(shares, totals, (device.cast(top) + device.cast(xp.log(totals)))[..., 0, :])
