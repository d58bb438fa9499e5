"""Damages model files behind a valid checksum, loads them, and uses those that load.

Anything but a dpplc.Error is a fault. For a long run:

    python -m tests.support.model_fuzzer 20000
"""

import copy
import sys
import traceback
import warnings
from collections import Counter
from contextlib import suppress

import numpy as np

import dpplc
from dpplc import capi
from dpplc.export import render
from dpplc.storage import container
from dpplc.storage.models import unpickle_model
from tests.support.containers import seal, split
from tests.support.examples import NAMES, example
from tests.support.terms import terms_example

ODD_VALUES = [None, True, -1, 0, 1, 2**31, 2**70, 10**400, 0.5, 1e308, np.nan, "", "x", (), {}]
ODD_NUMBERS = [-1, 0, 1, 2, -2, 40, -40, 2**31 - 1, -(2**31), 3e38, -3e38, 1e-45, np.nan, np.inf]
ODD_TYPES = ["f2", "f4", "f8", "i4", "i8", "u1", "?", "U3", "S3", "M8[s]"]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def places(tree, path=()):
    """Yield the path to each value in nested dicts and sequences, and the value."""
    if isinstance(tree, dict | list | tuple):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield (*path, key), value
            yield from places(value, (*path, key))


def replaced(tree, path, value):
    """Return a copy with ``value`` at the path; Ellipsis removes what is there."""
    if not path:
        return value
    changed = copy.copy(tree) if isinstance(tree, dict) else list(tree)
    changed[path[0]] = replaced(tree[path[0]], path[1:], value)
    if changed[path[0]] is ...:
        del changed[path[0]]
    return changed


def damaged_array(rng, array):
    if array.size and rng.random() < 0.6:
        changed, where = array.copy(), pick(rng, [rng.integers(array.size), slice(None)])
        with suppress(ValueError, OverflowError):
            changed.reshape(-1)[where] = pick(rng, ODD_NUMBERS)
        return changed
    axis = rng.integers(array.ndim)
    changes = [
        lambda: array.take(range(1, array.shape[axis]), axis),
        lambda: array.take(np.arange(0), axis),
        lambda: np.concatenate([array, array], axis),
        lambda: np.flip(array, axis),
        lambda: array[None],
        lambda: np.zeros(array.shape, pick(rng, ODD_TYPES)),
    ]
    return pick(rng, changes)()


def damaged_tree(rng, tree):
    found = list(places(tree))
    arrays = [(where, value) for where, value in found if isinstance(value, np.ndarray)]
    path, value = pick(rng, arrays if arrays and rng.random() < 0.5 else found)
    if isinstance(value, np.ndarray) and value.ndim and rng.random() < 0.9:
        return replaced(tree, path, damaged_array(rng, value))
    alike = [other for where, other in found if where[-1] == path[-1]]
    choices = [..., pick(rng, ODD_VALUES), pick(rng, found)[1], pick(rng, alike)]
    if isinstance(value, tuple):
        choices += [value[:-1], value + value[:1], value[::-1]]
    return replaced(tree, path, pick(rng, choices))


def damaged_file(rng, data):
    """Change the records, the index or the arrays' bytes."""
    index, blocks = split(data)
    if (layer := rng.random()) < 0.1:
        return seal(damaged_tree(rng, index), blocks)
    if layer < 0.2:
        changed = np.frombuffer(blocks, np.uint8).copy()
        changed[rng.integers(len(changed), size=3)] = rng.integers(256, size=3)
        return seal(index, changed.tobytes())
    content = container.from_bytes(data, "model", "data")
    for _ in range(1 if layer < 0.8 else 2):
        content = damaged_tree(rng, content) if content else content
    return container.to_bytes("model", content)


def use(model, case):
    """Do with a model all that a user can."""
    rows, groups = case.rows[:6], case.group_ids and case.group_ids[:6]
    uses = [
        lambda: np.testing.assert_allclose(model.predict_proba(rows, groups).sum(axis=1), 1),
        lambda: model.predict(rows, group_ids=groups),
        lambda: model.predict_interval(rows, group_ids=groups),
        lambda: model.compact().predict(rows, group_ids=groups),
        lambda: model.pieces(label=model.classes[-1]),
        lambda: str(model.summary()),
        lambda: str(model.diagnostics()),
        lambda: model.adapt(rows, model.classes[[0, 1] * 3], ["new"] * 6),
        lambda: render(model._state, "json"),
        lambda: (scorer := capi.Scorer(model)).score(np.zeros((1, len(scorer.columns)))),
    ]
    for attempt in uses:
        with suppress(dpplc.Error):
            attempt()


def trial(seed, case=None):
    """Return "refused" or "loaded"."""
    rng = np.random.default_rng(seed)
    case = case or example(pick(rng, NAMES))
    _, (data,) = case.model.__reduce__()
    with warnings.catch_warnings(action="ignore"):
        damaged = damaged_file(rng, data)
        try:
            model = unpickle_model(damaged)
        except dpplc.Error as error:
            assert str(error).startswith("The pickled data ")
            return "refused"
        use(model, case)
    return "loaded"


def main(n_trials):
    outcomes = Counter()
    for seed in range(n_trials):
        try:
            outcome = trial(seed, None if seed % 3 else terms_example())
        except Exception as fault:
            frame = traceback.extract_tb(fault.__traceback__)[-1]
            outcome = f"FAULT: {type(fault).__name__} at {frame.filename}:{frame.lineno}"
            if outcome not in outcomes:
                print(f"Seed {seed}:", traceback.format_exc())
        outcomes[outcome] += 1
    print(*(f"{count:7,} {outcome}" for outcome, count in outcomes.most_common()), sep="\n")
    return any(outcome.startswith("FAULT") for outcome in outcomes)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1])))
