"""A growing tree goes on from its saved state, and takes none that is unsound."""

from functools import partial

import numpy as np
import pytest

from dpplc.learning.forest.settings import GrowthSettings
from tests.core.test_growth import grow, grower
from tests.support.large import wedge

new_tree = partial(grower, *wedge(600), settings=GrowthSettings())


@pytest.mark.parametrize("sizes", [(1,), (1, 2, 5)])
def test_a_restored_tree_grows_as_the_first_does(sizes):
    first, second = new_tree(), new_tree()
    grow(first, *sizes)
    assert second.restore(first.state())
    np.testing.assert_equal(grow(second, 8, 12), grow(first, 8, 12))
    np.testing.assert_equal(second.cuts(), first.cuts())


@pytest.mark.parametrize(
    ("part", "damage"),
    [
        (0, lambda leaf_of: leaf_of + 1),
        (0, lambda leaf_of: leaf_of[1:]),
        (1, lambda sites: sites * np.nan),
        (2, lambda cuts: cuts + 50),
        (3, np.zeros_like),
        (3, lambda children: children[::-1]),
        (4, lambda axes: axes + 50),
        (5, lambda directions: directions.astype(float)),
        (6, list),
    ],
)
def test_an_unsound_state_is_passed_over(part, damage):
    first, second = new_tree(), new_tree()
    expected = grow(first, 1, 2, 4, 6)
    state = list(first.state())
    state[part] = damage(state[part])
    assert not second.restore(tuple(state))
    np.testing.assert_equal(grow(second, 1, 2, 4, 6), expected)
