import pytest

from riemgmm.manifolds import (
    SPD,
    Euclidean,
    FixedRank,
    FixedRankPSD,
    Gaussians,
    Grassmann,
    Product,
    Simplex,
    SPDBottomRight,
    SpecialOrthogonal,
    Sphere,
    Stiefel,
)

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
    Stiefel(5, 2),
    Stiefel(3, 3, k=2),
    Grassmann(5, 2),
    Grassmann(4, 3, k=2),
    SpecialOrthogonal(2),
    SpecialOrthogonal(3, k=2),
    SpecialOrthogonal(5),
    FixedRankPSD(5, 2),
    FixedRankPSD(3, 3, k=2),
    FixedRank(5, 4, 2),
    FixedRank(3, 6, 3),
    Product([SpecialOrthogonal(3), Grassmann(3, 1)]),
    Product([Sphere(3), Gaussians(2, k=3)]),
    Product([Simplex(3), Product([Euclidean(2), SPD(2)])]),
]


@pytest.fixture(scope="session", params=MANIFOLDS, ids=repr)
def manifold(request):
    return request.param
