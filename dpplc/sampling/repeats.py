"""Rows that repeat within a group, as in a study of a few factors, count as one with a weight."""

from collections.abc import Sequence

import numpy as np

from dpplc.array_types import Doubles, Floats, Indices

_LEAST_SAVED = 1 / 8  # of the rows; a column of weights costs about that much
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def merge_repeats(
    columns: Sequence[np.ndarray], weights: Floats | None
) -> tuple[Indices, Doubles] | None:
    """Return the first of each set of equal rows, and its total weight. None if few rows repeat."""
    keys = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        keys ^= column.astype(np.float32).view(np.uint32)
        keys *= _MULTIPLIER
        keys ^= keys >> np.uint64(32)
    order = np.argsort(keys, kind="stable")
    (places,) = np.nonzero(np.diff(keys[order]) == 0)
    for column in columns:  # unequal rows may share a key
        places = places[column[order[places]] == column[order[places + 1]]]
    if len(places) <= _LEAST_SAVED * len(keys):
        return None
    is_first = np.ones(len(keys), np.bool_)
    is_first[places + 1] = False
    totals = np.bincount(np.cumsum(is_first) - 1, None if weights is None else weights[order])
    ascending = np.argsort(firsts := order[is_first])
    return firsts[ascending], totals[ascending].astype(np.float64)
