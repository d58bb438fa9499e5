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


def study(n_groups=40, rows_a_group=120, seed=0):
    """Return a table of sites with two kinds of dose effect, one of age, and their own intercepts.

    Also return each site's true coefficients of dose and age, and its margin at their means.
    """
    rng = np.random.default_rng(seed)
    truth = np.tile([[0.5, 0.07, 0], [-0.25, 0.07, 0]], (n_groups // 2, 1))
    truth[:, 2] = rng.normal(0, 0.8, n_groups)
    site = np.repeat(np.arange(n_groups), rows_a_group)
    dose, age, noise = rng.standard_normal((3, len(site))) * [[2], [10], [1]]
    margin = truth[site, 0] * dose + truth[site, 1] * age + truth[site, 2]
    ids = np.array([f"site {j:02}" for j in site])
    return {"site": ids, "dose": 5 + dose, "age": 50 + age, "cured": margin + noise > 0}, truth
