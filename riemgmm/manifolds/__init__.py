"""Riemannian manifolds."""

from riemgmm.manifolds._euclidean import Euclidean
from riemgmm.manifolds._gaussians import Gaussian, Gaussians
from riemgmm.manifolds._manifold import DotProductManifold, Manifold
from riemgmm.manifolds._product import Product
from riemgmm.manifolds._sphere import Sphere

__all__ = [
    "DotProductManifold",
    "Euclidean",
    "Gaussian",
    "Gaussians",
    "Manifold",
    "Product",
    "Sphere",
]
