import tracemalloc

import numpy as np
import pytest

from dpplc.sampling.consensus import consensus, membership, piece_draws, vote
from tests.support.posteriors import posterior_of


def noisy_copies(truth, n_draws, share, rng):
    """Each draw sends a share of the groups to a random piece, or to a spare one."""
    strays = rng.integers(truth.max() + 3, size=(n_draws, len(truth)))
    return np.where(rng.random(strays.shape) < share, strays, truth)


def planes_for(partitions):
    labels = np.arange(np.max(partitions) + 1.0)[:, None]
    return np.broadcast_to(labels, (len(partitions), *labels.shape))


def test_recovers_a_partition_that_no_draw_equals():
    truth = np.repeat([0, 1, 2], [30, 20, 10])
    draws = noisy_copies(truth, 100, 0.3, np.random.default_rng(0))
    assert not (draws == truth).all(axis=1).any()
    assert np.array_equal(consensus(posterior_of(draws, planes_for(draws))), truth)


@pytest.mark.parametrize(("n_split", "expected"), [(30, [0, 0, 0, 0]), (70, [0, 0, 1, 1])])
def test_follows_the_majority_and_not_the_last_draw(n_split, expected):
    draws = [[0, 0, 1, 1]] * n_split + [[0, 0, 0, 0]] * (100 - n_split)
    for ordered in (draws, draws[::-1]):
        assert consensus(posterior_of(ordered, planes_for(draws))).tolist() == expected


def test_pieces_are_numbered_by_rows():
    draws = [[0, 0, 1]] * 4
    posterior = posterior_of(draws, planes_for(draws), sizes=[1, 1, 9])
    assert consensus(posterior).tolist() == [1, 1, 0]


def test_a_wandering_group_does_not_drag_its_piece():
    draws = [[1, 0, 1]] * 40 + [[0, 0, 1]] * 60
    posterior = posterior_of(draws, planes_for(draws), sizes=[1000, 5, 5])
    assert np.array_equal(piece_draws(posterior, consensus(posterior))[:, :, 0], [[0, 1]] * 100)


def test_a_group_is_not_a_member_when_it_strays_or_when_its_piece_is_swallowed():
    draws = [[0, 0, 0, 1]] * 50 + [[0, 0, 2, 1]] * 30 + [[0, 0, 0, 0]] * 20
    found = membership(posterior_of(draws, planes_for(draws)), np.array([0, 0, 0, 1]))
    assert found.tolist() == [1, 1, 0.7, 0.8]


@pytest.mark.parametrize("n_choices", [3, 500], ids=["dense", "sparse"])
def test_vote_matches_a_count_by_hand(n_choices):
    rng = np.random.default_rng(0)
    boxes, choices, weights = np.arange(200) % 7, rng.integers(n_choices, size=200), rng.random(200)
    expected = [np.bincount(choices[boxes == b], weights[boxes == b]).argmax() for b in range(7)]
    assert vote(boxes, choices, weights).tolist() == expected


def test_memory_is_linear_even_if_every_group_is_alone():
    n_groups = 20_000
    draws = np.tile(np.arange(n_groups), (4, 1))
    posterior = posterior_of(draws, planes_for(draws))
    tracemalloc.start()
    partition = consensus(posterior)
    piece_draws(posterior, partition)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(set(partition)) == n_groups
    assert peak < 200 * draws.size
