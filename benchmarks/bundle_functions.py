"""Test functions for the optimisers over Gaussians. Each has the minimum 0."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


def sphere(x):
    return (x * x).sum(axis=-1)


def ellipsoid(x):
    return x**2 @ np.logspace(0, 6, x.shape[-1])


def rosenbrock(x):
    return (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(axis=-1)


def one_norm(x):
    return np.abs(x).sum()


def different_powers(x):
    return (np.abs(x) ** np.linspace(2, 6, len(x))).sum()


def log_cosh(x):
    scaled = x * np.logspace(0, 1.5, len(x))
    return (np.logaddexp(scaled, -scaled) - np.log(2)).sum()


def zakharov(x):
    tilt = 0.5 * np.arange(1, len(x) + 1) @ x
    return x @ x + tilt**2 + tilt**4


def sharp_ridge(x):
    return x[0] ** 2 + 100 * np.linalg.norm(x[1:])


def attractive_sector(x):
    return sphere(np.where(x > 0, 100 * x, x))


class Case(NamedTuple):
    """A function, the value that counts as solved, and the start N(centre·1, sigma0²·I)."""

    function: Callable
    target: float = 1e-8
    centre: float = 3.0
    sigma0: float = 1.0
    noise: float = 0.0

    def instance(self, d, seed):
        """F and x0, after a random rotation and shift of the space."""
        rng = np.random.default_rng([d, seed])
        rotation, shift = np.linalg.qr(rng.standard_normal((d, d))).Q, rng.uniform(-4, 4, d)

        def moved(x):
            value = self.function(rotation @ (x - shift))
            return value * (1 + self.noise * rng.standard_normal()) if self.noise else value

        return moved, shift + rotation.T @ np.full(d, self.centre)


TUNED = {
    "sphere": Case(sphere),
    "ellipsoid": Case(ellipsoid),
    "Rosenbrock": Case(rosenbrock, centre=0.0, sigma0=0.5),
    "1-norm": Case(one_norm, target=1e-4),
    "noisy sphere": Case(sphere, noise=0.1),
    "different powers": Case(different_powers),
}
# No constant that affects a run with a target was chosen by looking at these.
HELD_OUT = {
    "log cosh": Case(log_cosh),
    "Zakharov": Case(zakharov),
    "sharp ridge": Case(sharp_ridge, target=1e-4),
    "attractive sector": Case(attractive_sector),
}
