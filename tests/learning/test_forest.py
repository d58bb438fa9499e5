"""The folds, and the sizes of the stages."""

import numpy as np
import pytest

from dpplc.learning.forest.folds import FoldKeys, fold_rows
from dpplc.learning.forest.parses import stage_sizes
from dpplc.learning.forest.settings import FoldSettings


def folded(X, codes, weights=None, **how):
    X, codes = np.array(X, np.float32).reshape(len(codes), -1), np.array(codes, np.int32)
    return fold_rows(X, codes, weights, np.random.default_rng(0), FoldSettings(), **how)


def fold_of(rows):
    found = np.full(len(rows.X), -1)
    for number, fold in enumerate(rows.folds):
        found[fold] = number
    return found


@pytest.mark.parametrize(
    ("counts", "n_folds", "n_held_out"),
    [
        ([50, 30, 1], 4, 80),
        ([2000, 2000], 2, 2000),
        ([30_000, 30_000], 1, 6000),
        ([9900, 100], 4, 10_000),
    ],
)
def test_folds_are_disjoint_and_share_out_each_class(counts, n_folds, n_held_out):
    codes = np.repeat(np.arange(len(counts)), counts)
    rows = folded(np.arange(len(codes)), codes)
    assert len(rows.folds) == n_folds
    assert len(np.unique(rows.held_out)) == len(rows.held_out) == n_held_out
    assert np.all(rows.weights == 1)
    for fold in rows.folds:
        expected = len(fold) * np.array(counts[:2]) / sum(counts[:2])
        assert np.all(np.abs(np.bincount(codes[fold]) - expected) <= 1)


def test_copies_share_a_fold_and_count_once_as_counts_do():
    X, codes = np.arange(200), np.arange(200) % 3
    once, copies = folded(X, codes), folded(np.tile(X, 4), np.tile(codes, 4))
    np.testing.assert_array_equal(fold_of(copies), np.tile(fold_of(once), 4))
    assert np.all(copies.weights == 0.25)
    assert np.all(folded(X, codes, np.full(200, 4, np.float32), are_counts=True).weights == 1)


def test_patterns_are_dealt_apart_as_often_as_others_of_their_class_come_once():
    """One class was copied. In the other, three patterns in four come once."""
    X = np.concatenate(
        [np.tile(np.arange(400), 4), np.arange(400, 2000), *[np.arange(400, 800)] * 5]
    )
    folds = fold_of(folded(X, 1 * (X >= 400)))
    is_split = np.array([len(set(folds[pattern == X])) > 1 for pattern in range(800)])
    assert not is_split[:400].any()
    assert is_split[400:].mean() == pytest.approx(0.75, abs=0.07)


def test_a_large_count_is_dealt_into_every_fold():
    counts = np.float32([9e6, 1e6, 5e6, 5e6] * 8)
    rows = folded([0, 0, 1, 1] * 8, [0, 1, 0, 1] * 8, counts, are_counts=True)
    for fold in rows.folds:
        own = fold[rows.X[fold, 0] == 0]
        assert np.average(rows.codes[own], weights=rows.weights[own]) == pytest.approx(
            0.1, abs=1e-3
        )
    assert rows.weights.sum() == pytest.approx(counts.sum())


def test_the_users_keys_decide_the_folds():
    X, codes, keys = np.arange(400), np.arange(400) % 2, np.arange(400.0) // 10
    by = fold_of(folded(X, codes, keys=FoldKeys("by", keys))).reshape(40, 10)
    assert np.all(by == by[:, :1]) and np.bincount(by[:, 0]).tolist() == [10] * 4
    (latest,) = folded(X, codes, keys=FoldKeys("latest", keys[::-1])).folds
    assert latest.tolist() == list(range(100))


@pytest.mark.parametrize("is_noisy", [False, True])
def test_patterns_that_new_rows_will_have_too_are_in_every_fold(is_noisy):
    X = np.arange(1900) % (95 if is_noisy else 10)
    rows = folded(X, np.random.default_rng(0).integers(2, size=1900) if is_noisy else X % 2)
    assert min(len(set(fold_of(rows)[pattern == X])) for pattern in set(X)) >= 3
    assert np.all(rows.weights == 1)


@pytest.mark.parametrize("max_groups", [1, 2, 3, 4, 7, 128, 10**6])
def test_sizes_rise_from_one_to_the_limit(max_groups):
    sizes = stage_sizes(1, max_groups, 1.7)
    assert sizes == sorted(set(sizes))
    assert (sizes[0], sizes[-1]) == (1, max_groups)
