"""Problems and providers for the sampler's tests."""

import dataclasses

import numpy as np

from dpplc.sampling.plan import Prior, Scale
from dpplc.sampling.shards import MemoryRows, pack_rows

LEARNED = Prior(
    concentration_shape=2.0,
    slopes=Scale(1.0, 0.4),
    feature_spread=0.3,
    intercept=Scale(0.7, 0.3),
    mean=Scale(0.5, 0.4),
    mean_intercept=0.7,
)


def planted(n_groups, group_size, d, n_pieces, seed=0):
    """Return X, y, shuffled groups, and each group's piece. The pieces have norm 1.8."""
    rng = np.random.default_rng(seed)
    weights = rng.normal(size=(n_pieces, d))
    weights *= 1.8 / np.linalg.norm(weights, axis=1, keepdims=True)
    piece_of = np.arange(n_groups) % n_pieces
    groups = rng.permutation(np.repeat(np.arange(n_groups), group_size))
    X = rng.normal(size=(len(groups), d))
    y = (X * weights[piece_of[groups]]).sum(axis=1) + rng.normal(size=len(X)) > 0
    return X, y, groups, piece_of


def memory_rows(X, y, groups, n_shards=1, **extras):
    n_groups = groups.max() + 1
    cuts = np.array_split(np.arange(len(X)), n_shards)
    shards = []
    for i in cuts:
        own = {name: values[i] for name, values in extras.items() if values is not None}
        shards.append(pack_rows(X[i], y[i], groups[i], n_groups, intercept=False, **own))
    return MemoryRows(shards, n_groups)


def assert_same_draws(first, second):
    for field in dataclasses.fields(first):
        np.testing.assert_array_equal(getattr(first, field.name), getattr(second, field.name))
