"""Convex shapes planted in a square of side 4, with probit noise around their boundaries."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

SHARPNESS = 8


@dataclass(frozen=True)
class Shape:
    """The points where ``normals @ x + offsets`` is positive on every side."""

    normals: np.ndarray
    offsets: np.ndarray

    def probability(self, X):
        return ndtr(SHARPNESS * (X @ self.normals.T + self.offsets).min(axis=1))

    def sample(self, n_rows, rng):
        X = rng.uniform(-2, 2, (n_rows, 2))
        return X, (rng.random(n_rows) < self.probability(X)).astype(int)

    def excess_error(self, predict, rng):
        """Return the expected error of a rule less the Bayes rule's."""
        X, _ = self.sample(40_000, rng)
        truth = self.probability(X)
        return np.mean(np.abs(2 * truth - 1) * (predict(X) != (truth > 0.5)))

    def worst_cosine(self, coefs):
        """Return the cosine of the side that the given hyperplanes match worst."""
        return (self.normals @ coefs.T / np.linalg.norm(coefs, axis=1)).max(axis=1).min()


def plant(name, rng):
    """Return a line, a wedge or a triangle, turned, skewed and shifted at random."""
    if name == "line":
        angles, inradius = np.zeros(1), 0.0
    elif name == "wedge":
        angles, inradius = np.array([0, rng.uniform(60, 120)]), 0.5
    else:
        angles, inradius = np.array([0, 120, 240]) + rng.uniform(-15, 15, 3), 0.85
    angles = np.radians(angles + rng.uniform(0, 360))
    normals = np.column_stack([np.cos(angles), np.sin(angles)])
    return Shape(normals, inradius - normals @ rng.uniform(-0.25, 0.25, 2))
