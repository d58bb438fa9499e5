"""The compiled terms against their definition."""

from dataclasses import replace

import numpy as np
import pytest

from dpplc._core.trees.terms import PAIR_STRIDE
from dpplc.errors import Error
from dpplc.predictor.terms import Terms

KEYS = ([-1, 0.5, 2], [0, 1], [0, 2, 3], [0.25], [1, PAIR_STRIDE, 2 + PAIR_STRIDE])
SOURCES = ([0, -1], [1, -1], [2, -1], [0, -1], [2, 1])


@pytest.fixture
def terms():
    rng, keys = np.random.default_rng(0), np.concatenate(KEYS)
    return Terms(
        n_curves=2,
        sources=np.array(SOURCES, np.int32),
        starts=np.cumsum([0, *map(len, KEYS)]),
        keys=keys,
        values=rng.standard_normal((len(keys), 3), np.float32),
        intercepts=rng.standard_normal(3, np.float32),
        exposed=np.array([[0, 2], [0, 0], [2, 1]], np.int32),
        means=np.zeros((len(KEYS), 3), np.float32),
        gain_variances=np.zeros(3, np.float32),
        variances=rng.random((len(keys), 3), np.float32),
        unseen_variances=rng.random((len(KEYS), 3), np.float32),
    )


def parts(terms, table, unseen, row):
    for t, (keys, (first, second)) in enumerate(zip(KEYS, SOURCES, strict=True)):
        own = table[terms.starts[t] : terms.starts[t + 1]]
        key = float(row[first]) + (PAIR_STRIDE * row[second] if second >= 0 else 0)
        if t < terms.n_curves:
            yield [np.interp(key, keys, column) for column in own.T]
        else:
            yield own[keys.index(key)] if key in keys else unseen[t]


def test_rows_are_extended_as_the_definition_says(terms):
    rng = np.random.default_rng(1)
    numbers = rng.choice([-9, -1, 0.25, 0.3, 2, 7], 300)
    X = np.column_stack([numbers, *rng.integers(-1, 4, (2, 300))]).astype(np.float32)
    values = np.array([list(parts(terms, terms.values, np.zeros((5, 3)), row)) for row in X])
    expected = [X, terms.intercepts + values.sum(axis=1), values[:, *terms.exposed.T]]
    np.testing.assert_allclose(terms.extend(X), np.hstack(expected), atol=1e-6)
    variances = [list(parts(terms, terms.variances, terms.unseen_variances, row)) for row in X]
    np.testing.assert_allclose(terms.variance(X), np.sum(variances, axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        (lambda t: {"keys": t.keys[::-1].copy()}, "ascend"),
        (lambda t: {"n_curves": 4}, "each curve two"),
        (lambda t: {"starts": t.starts + 1}, "must have keys"),
        (lambda t: {"sources": t.sources - 1}, "negative"),
        (lambda t: {"exposed": t.exposed + 3}, "exposed"),
        (lambda t: {"exposed": t.exposed[::-1].copy()}, "in order"),
        (lambda t: {"variances": -t.variances}, "negative"),
    ],
)
def test_arrays_that_a_kernel_could_not_read_are_refused(terms, change, rule):
    with pytest.raises(Error, match=rule):
        replace(terms, **change(terms))


def test_rows_that_lack_a_source_are_refused(terms):
    with pytest.raises(Error, match="each feature"):
        terms.extend(np.zeros((1, 2), np.float32))
