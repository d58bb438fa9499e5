"""Rows in given groups, whose true weights are known."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr


@dataclass(frozen=True)
class Sites:
    """Each group's probit weights, the intercept last."""

    weights: np.ndarray

    @classmethod
    def from_prior(cls, n_groups, n_features, rng, concentration=1.0, sigma=1.0):
        """Draw the weights from the Dirichlet process."""
        weights = sigma * rng.standard_normal((n_groups, n_features + 1))
        for group in range(1, n_groups):
            if rng.random() < group / (group + concentration):
                weights[group] = weights[rng.integers(group)]
        return cls(weights)

    def probability(self, X, groups):
        return ndtr((X * self.weights[groups, :-1]).sum(axis=1) + self.weights[groups, -1])

    def sample(self, rows_a_group, rng):
        """Return X, y and each row's group."""
        groups = np.repeat(np.arange(len(self.weights)), rows_a_group)
        X = rng.standard_normal((len(groups), self.weights.shape[1] - 1))
        return X, (rng.random(len(X)) < self.probability(X, groups)).astype(int), groups


PLANES = np.array([[1.5, -1.0, 0.3], [-1.0, -1.5, -0.3]])
# Eight groups follow the first plane, and four the second.
TWO_KINDS = Sites(PLANES[[0, 0, 1] * 4])
