"""The exponential, mixture and Levi-Civita connections of the statistical bundle.

The fibre at p = N(μ, LLᵀ) holds the centred polynomials of degree 2 or less. With z = L⁻¹(x − μ),
the tangent array W = [[S, m], [mᵀ, 0]] of `Gaussians` is the polynomial

    U = mᵀz + ½(zᵀSz − tr S),

and the metric tr(WW′) is 2·E[UU′]. Transports, geodesics and derivatives ignore that factor.
"""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from riemgmm._arrays import Array, cholesky, congruence, identity, invert_lower, outer, symmetrize
from riemgmm._checks import check_choice
from riemgmm.bundle._inputs import as_reals
from riemgmm.manifolds import Gaussian, Gaussians

Connection: TypeAlias = Literal["e", "m", "riemannian"]

# Each covariant derivative is the exponential one, plus this share of `projected_product`.
MIXTURE_SHARE = {"e": 0.0, "m": 1.0, "riemannian": 0.5}


def mixture_share(connection: Connection, name: str = "connection") -> float:
    """0, 1 or ½, for the e-, m- or Riemannian `connection`."""
    check_choice(name, connection, MIXTURE_SHARE)
    return MIXTURE_SHARE[connection]


def polynomial(vector: Array, z: Array) -> Array:
    """U(z), from tangents (..., d+1, d+1) and whitened rows (N, d) to (..., N)."""
    m, S = Gaussians.split(vector)
    quadratic = np.einsum("...ni,ni->...n", z @ S, z) - np.einsum("...ii->...", S)[..., None]
    values: Array = m @ z.T + 0.5 * quadratic
    return values


def as_random_variable(p: Gaussian, vector: Array, x: Any) -> Array:
    """The values (N,) at rows x (N, d) of the centred polynomial that the tangent stands for."""
    rows, d = as_reals(x, "x"), len(p.mean)
    rows = rows.reshape(-1, 1) if d == 1 and rows.ndim < 2 else np.atleast_2d(rows)
    if rows.shape[-1] != d:
        raise ValueError(f"x has shape {rows.shape}; pass rows (N, {d})")
    return polynomial(vector, (rows - p.mean) @ invert_lower(p.cholesky).T)


def score(p: Gaussian, mean_velocity: Any, covariance_velocity: Any) -> Array:
    """d/dt log p on a curve with μ̇ (d,) and Σ̇ (d, d): (m, S) = (L⁻¹μ̇, L⁻¹Σ̇L⁻ᵀ)."""
    whitener = invert_lower(p.cholesky)
    return Gaussians.join(whitener @ mean_velocity, congruence(whitener, covariance_velocity))


def projected_product(vector_a: Array, vector_b: Array) -> Array:
    """K(U, U′), the product UU′ projected on the fibre: (Sm′ + S′m, 2 sym(mm′ᵀ + SS′))."""
    product = 2 * symmetrize(vector_a @ vector_b)
    product[..., -1, -1] = 0
    return product


def e_transport(p: Gaussian, q: Gaussian, vector: Array) -> Array:
    """U − E_q[U], which keeps the exponential coordinates: (Cᵀ(m + Sb), CᵀSC).

    Here q is N(b, CCᵀ) in the whitened frame of p.
    """
    (b, C), (m, S) = _seen_from(p, q), Gaussians.split(vector)
    return Gaussians.join(C.T @ (m + S @ b), congruence(C.T, S))


def m_transport(p: Gaussian, q: Gaussian, vector: Array) -> Array:
    """(p/q)·U projected at q, which keeps the mixture coordinates: (Cm, CSCᵀ + 2 sym(Cm bᵀ)).

    Here p is N(b, CCᵀ) in the whitened frame of q.
    """
    (b, C), (m, S) = _seen_from(q, p), Gaussians.split(vector)
    return Gaussians.join(C @ m, congruence(C, S) + 2 * symmetrize(outer(C @ m, b)))


def geodesic(p: Gaussian, vector: Array, connection: Connection) -> Gaussian:
    """The end N(μ + Lb, LBLᵀ) of the geodesic that leaves p with the score `vector`.

    - "e", a line in θ: B = (I − S)⁻¹ and b = Bm.
    - "m", a line in η: B = I + S − mmᵀ and b = m.
    - "riemannian": `Gaussians.exp`.

    The two lines may leave the cone, though not within a length of 1; that raises `LinAlgError`.
    """
    mixture_share(connection)
    (m, S), d = Gaussians.split(vector), len(p.mean)
    if connection == "riemannian":
        return Gaussians(d).exp(p, vector)
    try:
        if connection == "m":
            return p.moved(m, identity(d) + S - outer(m, m))
        # Factoring in reverse order gives the lower factor of the inverse without forming it.
        factor = invert_lower(cholesky((identity(d) - S)[::-1, ::-1]))[::-1, ::-1].T
    except np.linalg.LinAlgError:
        message = f"the {connection}-geodesic leaves the positive-definite cone; shorten the step"
        raise np.linalg.LinAlgError(message) from None
    moved = p.cholesky @ factor
    return Gaussian(p.mean + moved @ (m @ factor), moved)


def acceleration(
    p: Gaussian, velocity: tuple[Any, Any], second: tuple[Any, Any], connection: Connection
) -> Array:
    """The derivative of the score along a curve with `velocity` (μ̇, Σ̇) and `second` (μ̈, Σ̈).

    With (m, S) and (a, A) those pairs whitened, it is (a, A + 2mmᵀ) for "m", whose mixture
    coordinates are η̈. For "e" it is less by K(Dp, Dp), and its exponential coordinates are θ̈.
    """
    vector = score(p, *velocity)
    m = Gaussians.split(vector)[0]
    mixture: Array = score(p, *second) + Gaussians.join(np.zeros_like(m), 2 * outer(m, m))
    mixture -= (1 - mixture_share(connection)) * projected_product(vector, vector)
    return mixture


def covariant_derivative(
    section: Callable[[Gaussian], Array], p: Gaussian, vector: Array, connection: Connection
) -> Array:
    """The derivative at p, along `vector`, of a `section` that maps each Gaussian to a tangent.

    The section is e-transported back to p and differenced centrally, to about ten digits. The
    other connections add a share of K(vector, section).
    """
    share = mixture_share(connection)
    t = 1e-5 / (float(np.linalg.norm(vector)) or 1.0)
    ahead, behind = (
        e_transport(q, p, section(q)) for q in (geodesic(p, s * vector, "e") for s in (t, -t))
    )
    derivative: Array = (ahead - behind) / (2 * t) + share * projected_product(vector, section(p))
    return derivative


def _seen_from(origin: Gaussian, other: Gaussian) -> tuple[Array, Array]:
    whitener = invert_lower(origin.cholesky)
    return whitener @ (other.mean - origin.mean), whitener @ other.cholesky
