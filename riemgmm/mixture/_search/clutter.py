"""Find the dense places among rows that are mostly clutter."""

import numpy as np

from riemgmm._arrays import Array

# A row's density is judged by its distance to the nearest few of this many others.
LANDMARKS, NEIGHBOURS = 1024, 6


def by_density(points: Array, weights: Array) -> Array:
    """The positions of `points` (m, d), those in the densest places first."""
    from scipy.spatial import KDTree

    marks = (np.arange(LANDMARKS) + 0.5) * (weights.sum() / LANDMARKS)
    landmarks = np.unique(weights.cumsum()[:-1].searchsorted(marks))
    distances, _ = KDTree(points[landmarks]).query(points, [min(NEIGHBOURS, len(landmarks))])
    return np.ravel(distances).argsort(kind="stable")
