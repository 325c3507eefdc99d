import pytest

from riemgmm.manifolds import SPD, Euclidean, Gaussians, Product, Simplex, SPDBottomRight, Sphere

MANIFOLDS = [
    Euclidean(2, 3),
    Sphere(4),
    Sphere(3, k=2),
    Simplex(4),
    Simplex(3, k=2),
    SPD(1),
    SPD(3),
    SPD(2, k=3),
    SPDBottomRight(1),
    SPDBottomRight(2, k=2),
    SPDBottomRight(3, retraction="paper", transport="projection"),
    Gaussians(1, k=2),
    Gaussians(3),
    Gaussians(2, k=(2, 1)),
    Product([Sphere(3), Gaussians(2, k=3)]),
    Product([Simplex(3), Product([Euclidean(2), SPD(2)])]),
]


@pytest.fixture(scope="session", params=MANIFOLDS, ids=repr)
def manifold(request):
    return request.param
