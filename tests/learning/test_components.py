import numpy as np

from dpplc.learning.components import components_of


def test_pieces_that_lie_apart_get_clusters_of_their_own_and_tight_ones_are_not_split():
    rng, kinds = np.random.default_rng(0), np.arange(9000) % 3
    weights = np.array([[0, 0], [3, 1], [-2, 4]])[kinds] + rng.normal(0, 0.1, (9000, 2))
    masses = np.array([0.9, 0.09, 0.01])[kinds] * (np.arange(9000) >= 30)
    found = components_of(weights, masses, 16)
    assert len(set(zip(kinds, found, strict=True))) == len(set(found)) == 3
    assert len(set(components_of(10 * weights, masses, 16))) == 16
