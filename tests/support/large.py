"""Rows, plans and comparisons for the tests of long and large fits."""

import io
from contextlib import contextmanager
from dataclasses import fields, replace
from unittest import mock

import numpy as np

from dpplc.fitting.progress import Monitor, PosteriorWatcher
from dpplc.fitting.training import Training
from dpplc.rowstore.blocks import Block
from dpplc.sampling.plan import ChainPlan
from tests.support.training import store_of

QUICK = {"n_parses": 1, "n_warmup": 3, "n_draws": 12, "random_state": 0}
N_GROUPS = 6


def wedge(n_rows, n_columns=4, seed=0):
    """Rows whose labels follow one hyperplane on each side of the first column's zero."""
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((n_rows, n_columns), np.float32)
    margin = 2 * X[:, 1] + 2 * np.abs(X[:, 0]) - 1
    return X, (margin + generator.standard_normal(n_rows) > 0).astype(np.int32)


def log_loss(model, X, y, **keywords):
    return -np.log(model.predict_proba(X, **keywords)[np.arange(len(y)), y]).mean()


def grouped_blocks(sizes):
    """Blocks of wedge rows in given groups, each of which lies on one side of the wedge."""
    X, y = wedge(sum(sizes))
    groups = (np.arange(len(X)) % (N_GROUPS // 2) * 2 + (X[:, 0] > 0)).astype(np.int32)
    ends = np.cumsum(sizes)
    return [
        Block(X, y, groups).take(slice(end - n, end)) for n, end in zip(sizes, ends, strict=True)
    ]


def with_weights(blocks):
    return [replace(block, weights=0.1 + block.X[:, 2] ** 2) for block in blocks]


def with_offset(X):
    return np.column_stack([X, np.abs(X[:, 0])])


def draw_from(store, *, n_draws=12, n_chains=1, n_threads=1, monitor=None, budget=None, **columns):
    """The posterior of the given groups of a store of `grouped_blocks`, or of the like."""
    counts = np.array([1, sum(store.block_sizes) - 1])
    training = Training(
        store, counts, 4, N_GROUPS, n_threads=n_threads, monitor=monitor or Monitor(), budget=budget
    )
    plan = ChainPlan(n_warmup=3, n_draws=n_draws)
    return training.posterior(
        None, N_GROUPS, 1, plan, np.random.SeedSequence(1), "test", n_chains, **columns
    )


def draw_in_memory(blocks, **keywords):
    return draw_from(store_of(blocks), **keywords)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@contextmanager
def acting_at(action, *, sweep, chain=0, posterior=0):
    """Call ``action`` once, when a chain of the fit's n-th posterior has reached a sweep."""
    advance, watchers, actions = PosteriorWatcher.advance, [], [action]

    def watch(watcher, number, n_sweeps, snapshot):
        if watcher not in watchers:
            watchers.append(watcher)
        if (
            actions
            and watchers.index(watcher) == posterior
            and number == chain
            and n_sweeps >= sweep
        ):
            actions.pop()(watcher)
        advance(watcher, number, n_sweeps, snapshot)

    # One sweep to a slice, so that the moment does not depend on the machine's speed.
    with (
        mock.patch.object(PosteriorWatcher, "advance", watch),
        mock.patch("dpplc.sampling.driver._SLICE_SECONDS", 1e-4),
    ):
        yield
    assert not actions


def interrupt_at(**moment):
    """Stop the fit as Ctrl-C does."""
    return acting_at(lambda watcher: watcher._monitor.stop(), **moment)


def assert_same_draws(left, right):
    for field in fields(left):
        np.testing.assert_array_equal(getattr(left, field.name), getattr(right, field.name))


def assert_same_fit(left, right):
    for one, other in zip(left.posteriors, right.posteriors, strict=True):
        assert_same_draws(one, other)
