from collections import Counter

from dpplc.distributed.store import place_blocks


def test_blocks_stay_where_they_are_if_that_is_fair():
    holders = [["b"], ["a"], ["a"], ["b"]]
    assert place_blocks([10, 10, 9, 9], holders, {"a": 1, "b": 1}) == ["b", "a", "a", "b"]


def test_an_unfair_share_moves_in_proportion_to_threads():
    homes = place_blocks([5] * 12, [["a"]] * 12, {"a": 1, "b": 2, "c": 3})
    assert Counter(homes) == {"a": 2, "b": 4, "c": 6}


def test_the_blocks_of_a_lost_worker_go_to_the_least_loaded():
    homes = place_blocks([8, 4, 2, 2], [["a"], ["b"], ["gone"], []], {"a": 1, "b": 1})
    assert homes == ["a", "b", "b", "b"]
