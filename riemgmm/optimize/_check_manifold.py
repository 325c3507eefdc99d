"""Check that a manifold's methods agree with one another."""

import math
from typing import Any, Generic

import numpy as np

from riemgmm._arrays import Array, Seed
from riemgmm.manifolds._manifold import Manifold, Point, flatten
from riemgmm.optimize._check_report import CheckReport, relative, taylor_report

# The rank test takes O(dim³) time, so larger manifolds go without.
_MAX_RANK = 400


def check_manifold(manifold: Manifold[Point], point: Any = None, *, rng: Seed = 0) -> CheckReport:
    """Test the metric, projection, retraction, transport, gradient and `dim` at one point.

    The slope is that of ‖R(tv) − x − tv‖, which is 2 if R(0) = x and its differential is the
    identity. `exp` and `log` are tested if the manifold has them.
    """
    if not isinstance(manifold, Manifold):
        raise TypeError(f"manifold must be an instance such as Sphere(3), not {manifold!r}.")
    rng = np.random.default_rng(rng)
    point = manifold.random_point(rng) if point is None else manifold.as_point(point)
    with np.errstate(all="ignore"):
        site = _Site(manifold, point, rng)
        residuals = site.metric() | site.projection() | site.motion() | site.optional()
    origin = flatten(manifold.coordinates(point))
    velocity = flatten(manifold.embedding(point, site.u))

    def error_at(t: float) -> float:
        moved = flatten(manifold.coordinates(manifold.retraction(point, t * site.u)))
        return _length(moved - origin - t * velocity)

    length = manifold.typical_length(point)
    signal = length * _length(velocity)
    size = _length(origin) + signal
    return taylor_report(
        "manifold", error_at, 2, residuals, size=size, signal=signal, length=length
    )


class _Site(Generic[Point]):
    """A point x with unit tangents u, v and w. Each method gives residuals that should vanish."""

    def __init__(self, manifold: Manifold[Point], x: Point, rng: np.random.Generator) -> None:
        self.manifold, self.x, self.rng = manifold, x, rng
        self.u, self.v, self.w = (manifold.random_tangent_vector(x, rng) for _ in range(3))
        self.ambient: Array = rng.standard_normal(manifold.tangent_shape)

    def inner(self, vector_a: Array, vector_b: Array) -> float:
        return self.manifold.inner_product(self.x, vector_a, vector_b)

    def metric(self) -> dict[str, float]:
        u, v, w, inner = self.u, self.v, self.w, self.inner
        products = self.manifold.inner_products(self.x, np.stack([u, v]), w)
        unit = min(self.manifold.dim, 1)
        return {
            "unit length of tangents": max(abs(inner(each, each) - unit) for each in (u, v, w)),
            "symmetry of the metric": abs(inner(u, v) - inner(v, u)),
            "linearity of the metric": abs(
                inner(2 * u - 3 * v, w) - 2 * inner(u, w) + 3 * inner(v, w)
            ),
            "inner_products": _length(products - [inner(u, w), inner(v, w)]),
        }

    def projection(self) -> dict[str, float]:
        manifold, x, u, z = self.manifold, self.x, self.u, self.ambient
        partials = manifold.embedding(x, z)
        gradient = manifold.euclidean_to_riemannian_gradient(x, partials)
        derivative = float(flatten(partials) @ flatten(manifold.embedding(x, u)))
        normal = z - manifold.projection(x, z)
        return {
            "idempotence of the projection": self._idempotence(x),
            "orthogonality of the projection": relative(self.inner(normal, u), manifold.norm(x, z)),
            "the gradient conversion": relative(
                self.inner(gradient, u) - derivative, manifold.norm(x, gradient)
            ),
        }

    def motion(self) -> dict[str, float]:
        manifold, x, v = self.manifold, self.x, self.v
        y = manifold.retraction(x, 0.5 * self.u)
        carried, stack = manifold.transport(x, y, v), np.stack([v, self.w])
        manifold.transport_stack(x, y, stack)
        try:
            manifold.as_point(y)
            # Off the manifold, a projection's formula is seldom a projection.
            stray = self._idempotence(y)
        except ValueError:
            stray = math.inf
        residuals = {
            "the retraction of zero": _gap(
                flatten(manifold.coordinates(manifold.retraction(x, 0 * v))),
                flatten(manifold.coordinates(x)),
            ),
            "the retraction's landing on the manifold": stray,
            "tangency of the transport": _gap(manifold.projection(y, carried), carried),
            "transport to the same point": _gap(manifold.transport(x, x, v), v),
            "transport_stack": _gap(stack[0], carried),
        }
        if manifold.transport_is_isometric:
            stretch = manifold.norm(y, carried) - manifold.norm(x, v)
            residuals["isometry of the transport"] = abs(stretch)
        return residuals

    def optional(self) -> dict[str, float]:
        manifold, x, residuals = self.manifold, self.x, {}
        if manifold.dim <= _MAX_RANK:
            count = manifold.dim + 10
            draws = [manifold.random_tangent_vector(x, self.rng).ravel() for _ in range(count)]
            rank = np.linalg.matrix_rank(np.array(draws), rtol=1e-11)
            residuals["dim"] = float(abs(rank - manifold.dim))
        # A short step stays clear of a boundary.
        step = 1e-3 * self.u
        try:
            residuals["log of exp"] = _gap(manifold.log(x, manifold.exp(x, step)), step)
        except NotImplementedError:
            return residuals
        return residuals

    def _idempotence(self, point: Point) -> float:
        once = self.manifold.projection(point, self.ambient)
        twice = self.manifold.projection(point, once)
        return relative(_length(twice - once), _length(self.ambient) + _length(once))


def _length(array: Array) -> float:
    return float(np.linalg.norm(np.ravel(array)))


def _gap(array: Array, reference: Array) -> float:
    return relative(_length(array - reference), _length(reference))
