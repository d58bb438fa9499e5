"""Sorts a sample's rows into the cells of each shared term. Nothing here looks at the labels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import comb

import numpy as np
from numpy.typing import NDArray

from dpplc._core.trees.backfitting import TermKind
from dpplc._core.trees.terms import PAIR_STRIDE, find_cells
from dpplc.array_types import Doubles, Indices, Singles
from dpplc.features.feature import UNKNOWN
from dpplc.features.scaling import Scaling, bulk_range, ordinary
from dpplc.features.sparse import ScaledRows, SparseRows
from dpplc.learning.forest.settings import TermSettings
from dpplc.threads import Mapper

# How far past the bulk of a feature, in scaled units, its curve goes on.
_MARGIN = 1.0
_MIN_GAP = 1e-6
_ROUNDING, _EXACT_IN_FLOAT32 = 1e-3, 2**24
_PAIRED_SHARE = 0.98  # of the rows, which must be on a paired number's knots
_PAIRED_REACH = 500.0  # within it, and its inverse apart, two numbers' knots make distinct keys
_LISTED_SHARE = 0.25  # a feature that stores more of its rows is read as a dense one


@dataclass(frozen=True, eq=False)
class BinnedTerm:
    """One term's keys, as `Terms` has them, and each row's cell.

    A curve's cells are narrow bins, each with its place among the knots. Another term's cells are
    its keys; spikes and pairs have one more, for all others. A sparse feature's term has cells only
    for the ``rows`` that it lists, and all the others are in the ``usual`` one.
    """

    kind: TermKind
    sources: tuple[int, int]
    keys: Doubles
    line: Doubles  # by key: what a curve's slope multiplies
    shares: Doubles  # of the rows, by key
    cells: NDArray[np.int32]
    places: Doubles  # by cell
    rows: NDArray[np.int32] | None = None
    usual: int = -1


class BinnedRows:
    """Terms side by side, curves first, in the arrays that a `Backfitter` reads."""

    def __init__(self, terms: Sequence[BinnedTerm], n_rows: int) -> None:
        def joined(name: str) -> Doubles:
            return np.concatenate([np.empty(0), *(getattr(term, name) for term in terms)])

        self.kinds = np.array([term.kind for term in terms], np.int32)
        self.sources = np.array([term.sources for term in terms], np.int32).reshape(-1, 2)
        self.n_rows, self.usual = n_rows, np.array([term.usual for term in terms], np.int32)
        self.cells, self.rows = [term.cells for term in terms], [term.rows for term in terms]
        self.starts = np.cumsum([0, *(len(term.keys) for term in terms)], dtype=np.int64)
        self.cell_starts = np.cumsum([0, *(len(term.places) for term in terms)], dtype=np.int64)
        self.keys, self.lines = joined("keys"), joined("line")
        self.shares, self.places = joined("shares"), joined("places")


def bin_feature(
    X: ScaledRows, is_code: NDArray[np.bool_], settings: TermSettings, source: int
) -> list[BinnedTerm]:
    """Return a feature's term, if it varies, and its spikes if it is a number that has many."""
    if is_code[source]:
        return _bin_levels(X[:, source], source)
    most_knots = min(max(int(settings.knots_a_row * len(X) / X.shape[1]), 4), settings.most_knots)
    if not isinstance(X, SparseRows) or len(X.stored(source)[0]) > _LISTED_SHARE * len(X):
        return _bin_values(X[:, source], source, most_knots, settings)
    # The fill stands in for its many rows with as many copies as there are other values.
    (rows, stored), fill = X.stored(source), X.fills[source]
    values = np.append(stored, np.full(max(len(rows), 1), fill))
    terms = _bin_values(values, source, most_knots, settings)
    return [_listed(term, rows, stored, fill, len(X)) for term in terms]


def _listed(
    term: BinnedTerm,
    rows: NDArray[np.integer],
    stored: Singles,
    fill: float,
    n_rows: int,
) -> BinnedTerm:
    """Return a sparse feature's term, from that of its stored values and as many fills.

    Its line is in units of a typical stored value, as an indicator's is. A standard deviation would
    give the rarest features the widest priors.
    """
    shares = term.shares * (2 * len(rows) / n_rows)
    shares[np.abs(term.keys - fill).argmin()] += 1 - 2 * len(rows) / n_rows
    steps = stored.clip(term.keys[0], term.keys[-1]) - np.float64(fill)
    return replace(
        term,
        line=(term.line - fill) / (np.sqrt(steps @ steps / len(steps)) + _MIN_GAP),
        shares=shares,
        cells=term.cells[: len(rows)],
        rows=rows.astype(np.int32, copy=False),
        usual=int(term.cells[-1]),
    )


def _bin_levels(codes: Singles, source: int) -> list[BinnedTerm]:
    places = codes.astype(np.intp) - UNKNOWN
    counts = np.bincount(places)
    if len(seen := np.flatnonzero(counts)) < 2:
        return []
    keys, cells = seen.astype(np.float64) + UNKNOWN, np.cumsum(counts > 0, dtype=np.int32) - 1
    return [_lookup(TermKind.LEVELS, (source, -1), keys, counts[seen], cells.take(places))]


def _bin_values(
    feature: Singles, source: int, most_knots: int, settings: TermSettings
) -> list[BinnedTerm]:
    feature = np.ascontiguousarray(feature)
    ordered, values = np.sort(feature).astype(np.float64), feature.astype(np.float64)
    if ordered[-1] - ordered[0] <= _MIN_GAP:
        return []
    bounds = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1], [True]]))
    distinct, counts = ordered[bounds[:-1]], np.diff(bounds)
    if len(distinct) == 2:  # as `_curve` would have it, in a tenth of the time
        cells, places = (values > distinct[0]).astype(np.int32), np.arange(2.0)
        shares = counts / len(values)
        return [BinnedTerm(TermKind.CURVE, (source, -1), distinct, distinct, shares, cells, places)]
    n_knots = min(max(len(values) // settings.rows_per_knot, 8), most_knots)
    curve = _curve(source, values, ordered, distinct, bounds, n_knots, settings)
    is_spike = counts >= max(settings.spike_rows, settings.min_level_count)
    if np.count_nonzero(is_spike) <= settings.fewest_spikes:
        return [curve]
    keys = distinct[is_spike]
    cells = _cells(keys, values)
    cells[keys[cells] != values] = len(keys)
    return [curve, _lookup(TermKind.SPIKES, (source, -1), keys, counts[is_spike], cells)]


def bin_units(units: NDArray[np.int32]) -> BinnedTerm:
    """Return a term whose levels are the units that rows are held out by. It has no source."""
    counts = np.bincount(units)
    return _lookup(TermKind.LEVELS, (0, -1), np.arange(len(counts), dtype=float), counts, units)


def as_levels(curve: BinnedTerm, X: Singles, scaling: Scaling) -> BinnedTerm | None:
    """Return a number's knots as levels to pair, if they are whole and nearly all its values.

    A pair is looked up by exact values, and a decimal may come rounded another way.
    """
    (source, _), keys = curve.sources, curve.keys
    numbers = scaling.center[source] + scaling.scale[source] * keys
    is_whole = np.abs(numbers - np.rint(numbers)) < _ROUNDING * min(scaling.scale[source], 1)
    is_whole &= np.abs(numbers) <= _EXACT_IN_FLOAT32
    is_plain = np.abs(keys).max() < _PAIRED_REACH and np.diff(keys).min() > 1 / _PAIRED_REACH
    is_few = len(curve.places) <= 2 * len(keys)
    if not (is_few and is_plain and is_whole @ curve.shares > _PAIRED_SHARE):
        return None
    values = X[:, source].astype(np.float64)
    cells = _cells(keys, values)
    cells[(keys[cells] != values) | ~is_whole[cells]] = len(keys)
    return replace(curve, cells=cells) if np.mean(cells < len(keys)) > _PAIRED_SHARE else None


def bin_pairs(
    categories: Sequence[BinnedTerm], most_keys: int, settings: TermSettings, each: Mapper
) -> list[BinnedTerm]:
    """Return a term for each pair of the first categories, as many of those as the keys allow."""
    both = [(other, last) for count, last in enumerate(categories) for other in categories[:count]]
    pairs = each(lambda two: _bin_pair(*two, settings), both)
    n_keys = np.cumsum([0, *(len(pair.keys) for pair in pairs)])
    counts = (comb(n_categories, 2) for n_categories in range(len(categories) + 1))
    pairs = pairs[: max(count for count in counts if n_keys[count] <= most_keys)]
    return [pair for pair in pairs if len(pair.keys)]


def _curve(
    source: int,
    values: Doubles,
    ordered: Doubles,
    distinct: Doubles,
    bounds: Indices,
    n_knots: int,
    settings: TermSettings,
) -> BinnedTerm:
    knots, line = _knots(ordered, distinct, n_knots)
    if len(distinct) > settings.n_bins:
        bounds = np.append(
            ordered.searchsorted(
                np.union1d(_spread(ordered, distinct, settings.n_bins), ordered[0])
            ),
            len(ordered),
        )
    counts = np.diff(bounds)
    means = np.add.reduceat(ordered.clip(knots[0], knots[-1]), bounds[:-1]) / counts
    places = np.interp(means, knots, np.arange(len(knots)))
    shares = np.bincount(np.rint(places).astype(np.intp), counts, len(knots)) / len(ordered)
    cells = _cells(ordered[bounds[:-1]], values)
    return BinnedTerm(TermKind.CURVE, (source, -1), knots, line, shares, cells, places)


def _knots(ordered: Doubles, distinct: Doubles, count: int) -> tuple[Doubles, Doubles]:
    """Return knots from one end of a feature to the other, with its outliers clipped, and its line.

    Far values get knots of their own, where the line is back at the median.
    """
    values = ordered[ordinary(ordered)]
    first, last = distinct.searchsorted(values[[0, -1]])
    below, within, above = np.split(distinct, [first, last + 1])
    low, high = bulk_range(values)
    low, high = max(low - _MARGIN, values[0]), min(high + _MARGIN, values[-1])
    inner = within if len(within) <= count else _spread(values, within, count - 2)
    knots = np.union1d(inner.clip(low, high), [low, high])
    below, above = (_far_knots(ordered, far, count // 2) for far in (below, above))
    knots = np.concatenate([below, knots if len(knots) > 1 else values[[0, -1]], above])
    return knots, np.where(
        (knots < values[0]) | (knots > values[-1]), values[len(values) // 2], knots
    )


def _far_knots(ordered: Doubles, far: Doubles, count: int) -> Doubles:
    """Return some distinct far values: each if they are few, and else their ends and quantiles."""
    if len(far) <= count:
        return far
    clump = ordered[ordered.searchsorted(far[0]) : ordered.searchsorted(far[-1], "right")]
    return np.union1d(_spread(clump, far, count // 2), far[[0, -1]])


def _spread(ordered: Doubles, distinct: Doubles, count: int) -> Doubles:
    """Return values at even steps of a rank that counts rows and distinct values alike.

    Counting values finds the thin tail of a feature that is mostly one value.
    """
    steps = (np.arange(count) + 0.5) / count
    if len(distinct) > 0.9 * len(ordered):
        return ordered[(steps * len(ordered)).astype(np.intp)]
    ranks = ordered.searchsorted(distinct, "right") / len(ordered)
    ranks = (ranks + np.arange(1, len(distinct) + 1) / len(distinct)) / 2
    return distinct[ranks.searchsorted(steps)]


def _bin_pair(first: BinnedTerm, second: BinnedTerm, settings: TermSettings) -> BinnedTerm:
    """A number comes before a category, and its last cell is of the rows that are off its knots."""
    if second.kind == TermKind.CURVE:
        first, second = second, first
    width, n_cells = len(first.keys) + 1, len(first.keys) * len(second.keys)
    sources = first.sources[0], second.sources[0]
    if first.kind == TermKind.CURVE and n_cells > settings.number_cells:
        return _lookup(TermKind.PAIR, sources, np.empty(0), np.empty(0, np.intp), first.cells)
    joint = first.cells + width * second.cells.astype(np.int64)
    if n_cells <= 4 * len(joint):
        counts = np.bincount(joint)
        seen, places = np.arange(len(counts)), joint
    else:
        seen, counts = np.unique(joint, return_counts=True)
        places = _cells(seen.astype(np.float64), joint.astype(np.float64))
    is_named = counts >= settings.min_level_count
    if first.kind == TermKind.CURVE:
        is_named &= (seen % width < len(first.keys)) & (seen // width < len(second.keys))
    used, counts = seen[is_named], counts[is_named]
    cells = np.where(is_named, np.cumsum(is_named, dtype=np.int32) - 1, np.int32(len(used)))[places]
    keys = first.keys[used % width] + PAIR_STRIDE * second.keys[used // width]
    return _lookup(TermKind.PAIR, sources, keys, counts, cells)


def _lookup(
    kind: TermKind,
    sources: tuple[int, int],
    keys: Doubles,
    counts: Indices,
    cells: NDArray[np.int32],
) -> BinnedTerm:
    places = np.zeros(len(keys) + (kind >= TermKind.SPIKES))
    return BinnedTerm(kind, sources, keys, keys, counts / len(cells), cells, places)


def _cells(keys: Doubles, values: Doubles) -> NDArray[np.int32]:
    cells = np.empty(len(values), np.int32)
    find_cells(keys, values, cells)
    return cells
