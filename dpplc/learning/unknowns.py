"""What the shared terms give a value that training lacked: their average, and never a bare zero.

Terms are fitted without centering, and their means cancel against one another. So zero may lie far
outside all the known levels' effects.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.terms import PAIR_STRIDE
from dpplc.array_types import Doubles, Indices
from dpplc.features.encoding import Encoding
from dpplc.features.feature import CYCLES, RARE, UNKNOWN
from dpplc.features.scaling import Scaling
from dpplc.predictor.terms import Terms

# A level of few rows is rare in all its pairs at once, which can carry it far from the others. So
# it takes this many rows to weigh as much as the average of all the levels, and fewer weigh little.
_POOL_ROWS = 25
_FILLED_CELLS = 3  # a pair's table is filled in if that makes it at most so many times as large
_KEY_ROUNDING = 1e-5
_PULL = 0.01  # in probits a standard deviation: of values with one effect, the central one is taken


@dataclass(frozen=True, eq=False)
class _Levels:
    """A category's codes, ``UNKNOWN`` and ``RARE`` first, and those that become averages.

    A paired number's knots follow a key that stands for their average, and is not kept. Its pairs
    are always centered, so the zero that any other value gets is that average.
    """

    keys: Doubles
    mixed: Indices
    mixtures: Doubles  # (mixed, keys)
    is_number: bool = False


@dataclass(frozen=True, eq=False)
class _Cells:
    """A term's keys and their shares of the rows.

    Its ``cells`` are each class's values, and then their variances less that of a key not seen. So
    all of them are 0 for such a key.
    """

    keys: Doubles
    shares: Doubles
    cells: Doubles


def pool_trust(n_rows: Any) -> Any:
    """Return how far a new level is scored by this many rows of rare ones, and not as average."""
    return n_rows**2 / (n_rows**2 + _POOL_ROWS**2)


def with_unknowns(
    terms: Terms,
    shares: Doubles,
    is_code: NDArray[np.bool_],
    is_rare: NDArray[np.bool_],
    n_rows: int,
    gap_codes: Doubles | None = None,
) -> tuple[Terms, Doubles]:
    """Return terms with keys for a new gap and a new level, and the shares of their keys.

    A new gap gets the average over a category's levels, in its own term and in each pair. A new
    level gets the effect of those that are rare, shrunk towards that. No sum changes for any other
    level. ``shares`` of the ``n_rows`` and ``is_rare`` go by key.

    A new fit also gives each feature's ``gap_codes``, and then more changes: gaps that training had
    only a few of are shrunk likewise, and pairs with few empty cells give their main effects to
    their categories' own terms. No piece may have read the terms yet.
    """
    n_classes, spans = terms.n_classes, list(map(slice, terms.starts[:-1], terms.starts[1:]))
    unseen = np.repeat(terms.unseen_variances, np.diff(terms.starts), axis=0)
    cells = np.hstack([terms.values, terms.variances - unseen], dtype=np.float64)
    tables = [_Cells(terms.keys[span], shares[span], cells[span]) for span in spans]
    levels, own, intercepts = {}, {}, terms.intercepts.astype(np.float64)
    for t in np.flatnonzero(is_code[terms.sources[:, 0]] & (terms.sources[:, 1] < 0)).tolist():
        source = int(terms.sources[t, 0])
        gap = UNKNOWN if gap_codes is None else gap_codes[source]
        levels[source], tables[t] = _completed(tables[t], is_rare[spans[t]], gap, n_rows)
        tables[t].cells[1, n_classes:] += terms.unseen_variances[t]  # it differs from the pool too
        own[source] = tables[t].cells[:, :n_classes]
    is_pair = terms.sources[:, 1] >= 0
    is_paired = np.isin(terms.sources[: terms.n_curves, 0], terms.sources[is_pair])
    for t in np.flatnonzero(is_paired).tolist():
        source, curve = int(terms.sources[t, 0]), tables[t]
        keys, mixture = np.append(curve.keys[0] - 1, curve.keys), np.append(0, curve.shares)
        levels[source] = _Levels(keys, np.zeros(1, np.intp), mixture[None], is_number=True)
        own[source] = curve.cells[:, :n_classes]
    for t in np.flatnonzero(is_pair).tolist():
        sources = terms.sources[t].tolist()
        sides = levels[sources[0]], levels[sources[1]]
        tables[t], margins = _completed_pair(tables[t], *sides, may_center=gap_codes is not None)
        if margins is not None:
            intercepts += (mean := margins[0][0])
            for source, side, margin in zip(sources, sides, margins, strict=True):
                own[source] += margin[side.is_number :] - mean
    if not levels:
        return terms, shares
    starts = np.cumsum([0, *(len(table.keys) for table in tables)], dtype=np.int64)
    keys, shares, cells = (
        np.concatenate(parts) for parts in zip(*map(_parts, tables), strict=True)
    )
    values, unseen = cells[:, :n_classes], np.repeat(terms.unseen_variances, np.diff(starts), 0)
    means = np.add.reduceat(values * shares[:, None], starts[:-1])
    is_changed = is_code[terms.sources[:, 0]] | is_pair
    completed = replace(
        terms,
        starts=starts,
        keys=keys,
        values=values.astype(np.float32, "C"),
        intercepts=intercepts.astype(np.float32),
        means=np.where(is_changed[:, None], means, terms.means).astype(np.float32, "C"),
        variances=np.maximum(cells[:, n_classes:] + unseen, 0).astype(np.float32, "C"),
    )
    return completed, shares


def _parts(table: _Cells) -> tuple[Doubles, Doubles, Doubles]:
    return table.keys, table.shares, table.cells


def _completed(
    table: _Cells, is_rare: NDArray[np.bool_], gap: float, n_rows: int
) -> tuple[_Levels, _Cells]:
    keys = np.union1d(table.keys, [UNKNOWN, RARE])
    places = keys.searchsorted(table.keys)
    (shares, pool), cells = np.zeros((2, len(keys))), np.zeros((len(keys), table.cells.shape[1]))
    shares[places], pool[places], cells[places] = table.shares, table.shares * is_rare, table.cells
    pools = {0: 0 * pool, 1: pool}
    if gap == keys[-1]:
        pools[len(keys) - 1] = shares * (keys == gap)
    mixed, parts = np.array(list(pools)), np.array(list(pools.values()))
    sizes = parts.sum(axis=1, keepdims=True)
    trusts = pool_trust(n_rows * sizes)
    mixtures = (1 - trusts) * shares + trusts * parts / np.maximum(sizes, 1e-300)
    cells[mixed] = mixtures @ cells
    return _Levels(keys, mixed, mixtures), _Cells(keys, shares, cells)


def _completed_pair(
    table: _Cells, first: _Levels, second: _Levels, may_center: bool
) -> tuple[_Cells, tuple[Doubles, Doubles] | None]:
    """Return a pair's table and, if it was centered, the main effects that were taken from it."""
    b = (PAIR_STRIDE * second.keys + first.keys[0]).searchsorted(table.keys, "right") - 1
    a = first.keys.searchsorted(table.keys - PAIR_STRIDE * second.keys[b] - _KEY_ROUNDING)
    shape = len(second.keys), len(first.keys)
    cells, had, margins = table.cells, b * shape[1] + a, None
    is_full = shape[0] * shape[1] <= _FILLED_CELLS * len(a) + 2 * sum(shape)
    if may_center and (is_full or first.is_number):
        full = np.zeros((*shape, cells.shape[1]))
        full[b, a] = cells
        full[:, first.mixed] = first.mixtures @ full
        full[second.mixed] = np.tensordot(second.mixtures, full, 1)
        values = full[:, :, : cells.shape[1] // 2]
        margins = values[0].copy(), values[:, 0].copy()
        values -= margins[0] + margins[1][:, None] - margins[0][0]
        kept = np.s_[second.is_number :, first.is_number :]
        places = np.arange(shape[0] * shape[1]).reshape(shape)[kept].ravel()
        cells = full[kept].reshape(-1, cells.shape[1])
    else:
        a, b, cells = _with_averages(a, b, cells, first, shape[0])
        b, a, cells = _with_averages(b, a, cells, second, shape[1])
        order = np.argsort(places := b * shape[1] + a)
        places, cells = places[order], cells[order]
    shares = np.zeros(len(places))
    shares[places.searchsorted(had)] = table.shares
    keys = first.keys[places % shape[1]] + PAIR_STRIDE * second.keys[places // shape[1]]
    return _Cells(keys, shares, cells), margins


def _with_averages(
    along: Indices, across: Indices, cells: Doubles, levels: _Levels, n_across: int
) -> tuple[Indices, Indices, Doubles]:
    """Put averages of a sparse table's cells in the mixed places along one of its sides."""
    width, used = cells.shape[1], np.flatnonzero(np.bincount(across))
    is_kept = (along[:, None] != levels.mixed).all(axis=1)
    places = (across[:, None] * width + np.arange(width)).ravel()
    averages = [
        np.bincount(places, (cells * weights[along, None]).ravel(), n_across * width)
        for weights in levels.mixtures
    ]
    return (
        np.append(along[is_kept], levels.mixed.repeat(len(used))),
        np.append(across[is_kept], np.tile(used, len(averages))),
        np.vstack([cells[is_kept], *(part.reshape(-1, width)[used] for part in averages)]),
    )


def feature_means(terms: Terms, n_features: int) -> Doubles:
    """Return, by feature and class, the mean of the terms that read that feature alone."""
    means, is_single = np.zeros((n_features, terms.n_classes)), terms.sources[:, 1] < 0
    np.add.at(means, terms.sources[is_single, 0], terms.means[is_single])
    return means


def neutral_values(terms: Terms | None, n_features: int) -> Doubles:
    """Return each scaled feature's value at which its terms come nearest to their means.

    That is 0, the feature's own mean, if it has no curve.
    """
    neutral = np.zeros(n_features)
    if terms is None or not terms.n_curves:
        return neutral
    means = feature_means(terms, n_features)
    sources = terms.sources[: terms.n_curves, 0].repeat(np.diff(terms.starts[: terms.n_curves + 1]))
    keys = terms.keys[: len(sources)]
    misses = np.column_stack([terms.values[: len(keys)] - means[sources], _PULL * keys])
    (starts,) = np.nonzero(sources[1:] == sources[:-1])
    rises = misses[starts + 1] - misses[starts]
    ways = (-(misses[starts] * rises).sum(axis=1) / (np.square(rises).sum(axis=1) + 1e-300)).clip(
        0, 1
    )
    worst_first = np.argsort(-np.square(misses[starts] + ways[:, None] * rises).sum(axis=1))
    found = keys[starts] + ways * (keys[starts + 1] - keys[starts])
    neutral[sources[starts[worst_first]]] = found[worst_first]
    return neutral


def with_neutral_fills(encoding: Encoding, scaling: Scaling, neutral: Doubles) -> Encoding:
    """Fill a gap with the neutral value, in each column of numbers that had none in training."""
    values, features = scaling.center + scaling.scale * neutral, encoding.features
    fills = {
        features[k].column: float(features[k].to_numbers(values[k]))
        for k in np.unique(encoding.term_sources).tolist()
        if features[k].is_numeric and features[k].column not in encoding.with_gaps
    }
    features = tuple(
        replace(f, fill=float(value))
        if f.kind in CYCLES and f.column not in encoding.with_gaps
        else f
        for f, value in zip(encoding.with_fills(fills).features, values, strict=True)
    )
    return replace(encoding, features=features)
