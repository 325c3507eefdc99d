"""Fit overlapping clusters by L-BFGS and by EM from one start, and save `overlap.png`."""

import numpy as np
from matplotlib.figure import Figure

import riemgmm

truth = riemgmm.Mixture(
    weights=[0.45, 0.3, 0.15, 0.1],
    means=[[0, 0], [1.8, 0.8], [0.5, 2], [3, -0.6]],
    covariances=[[[1, 0.5], [0.5, 1]], [[1, -0.4], [-0.4, 0.8]], np.eye(2) / 2, np.eye(2) / 2],
)
X = truth.sample(20_000, rng=0)
quadrants = (np.median(X, axis=0) < X) @ [1, 2]
fits = {
    "riemgmm": riemgmm.fit(X, 4, init=quadrants),
    "EM": riemgmm.fit(X, 4, init=quadrants, solver="em"),
}

figure = Figure(figsize=(9, 3.6), layout="constrained")
left, right = figure.subplots(1, 2)
riemgmm.plot.mixture(fits["riemgmm"], X, ax=left)
riemgmm.plot.convergence(fits, ax=right, x="evaluations", y="gap")
right.set(xlabel="passes over the data", ylabel="distance to the optimum, nats a row")
figure.savefig("overlap.png", dpi=90)
print(fits["riemgmm"])
