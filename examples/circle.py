"""Clusters whose means are known to lie on the unit circle.

python examples/circle.py    # prints both errors and writes circle.png
"""

import matplotlib.pyplot as plt
import numpy as np

import riemgmm
from riemgmm.manifolds import Sphere

angles = np.array([0.2, 1.5, 2.9, 4.0, 5.2])
means = np.column_stack([np.cos(angles), np.sin(angles)])
truth = riemgmm.Mixture(np.full(5, 0.2), means, [0.22**2 * np.eye(2)] * 5)
X = truth.sample(100, rng=0)

fits = {
    "free means": riemgmm.fit(X, 5, rng=0),
    "means on the circle": riemgmm.fit(X, 5, mean_manifold=Sphere(2), rng=0),
}

figure, axes = plt.subplots(1, 2, figsize=(8, 4), sharex=True, sharey=True, layout="constrained")
for ax, (name, result) in zip(axes, fits.items(), strict=True):
    radii = np.linalg.norm(result.mixture.means, axis=1)
    error = riemgmm.mixture_error(truth, result)
    print(f"{name}: error {error:.3f}, BIC {result.bic:.1f}, radii {radii.round(3)}")
    riemgmm.plot.mixture(result, X, ax)
    ax.add_patch(plt.Circle((0, 0), 1, fill=False, linestyle=":"))
    ax.set(title=name, aspect="equal")
figure.savefig("circle.png")
