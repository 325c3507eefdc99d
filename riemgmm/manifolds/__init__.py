"""Riemannian manifolds."""

from riemgmm.manifolds._euclidean import Euclidean
from riemgmm.manifolds._fixed_rank import Factors, FixedRank, FixedRankPSD
from riemgmm.manifolds._frames import Grassmann, SpecialOrthogonal, Stiefel
from riemgmm.manifolds._gaussians import Gaussian, Gaussians
from riemgmm.manifolds._manifold import DotProductManifold, Manifold
from riemgmm.manifolds._product import Product
from riemgmm.manifolds._simplex import Simplex
from riemgmm.manifolds._spd import SPD
from riemgmm.manifolds._spd_bottom_right import SPDBottomRight
from riemgmm.manifolds._sphere import Sphere

__all__ = [
    "SPD",
    "DotProductManifold",
    "Euclidean",
    "Factors",
    "FixedRank",
    "FixedRankPSD",
    "Gaussian",
    "Gaussians",
    "Grassmann",
    "Manifold",
    "Product",
    "SPDBottomRight",
    "Simplex",
    "SpecialOrthogonal",
    "Sphere",
    "Stiefel",
]
