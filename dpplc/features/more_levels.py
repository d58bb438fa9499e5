"""Names the levels that a sample of a large table had once or not at all."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np

from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import Feature
from dpplc.features.table import Table, counted

Tally = dict[str, Counter[str]]  # by column: the rows at each level that has no name
# Runs a task on each part of a table's labelled rows.
AllParts = Callable[[Callable[[Table], Tally]], Iterable[Tally]]

# The sample's rows with no name tell how many of the others have none (Good and Turing). Fewer than
# this share are not worth another reading of the table.
_LEAST_UNNAMED = 0.002


def with_more_levels(
    encoding: Encoding, sample: Table, parts: AllParts, min_count: int, most_levels: int
) -> Encoding:
    """Return the encoding with the commonest other levels that have enough rows in all."""
    in_sample = _unnamed(encoding, list(encoding.positions), sample)
    names = [name for name, own in in_sample.items() if own.total() > _LEAST_UNNAMED * len(sample)]
    if not names:
        return encoding
    totals, most = {name: Counter[str]() for name in names}, most_levels // len(names)
    for tally in parts(partial(_unnamed, encoding, names)):
        for name, total in totals.items():
            total.update(tally[name])
            if len(total) > 2 * most:  # which bounds the memory
                totals[name] = Counter(dict(total.most_common(most)))
    sources, features = list(encoding.sources), list(encoding.features)
    for name, total in totals.items():
        source, (place,) = encoding.features_of(name)
        room = max(most - len(source.levels), 0)
        added = [level for level, count in total.most_common(room) if count >= min_count]
        named = _extended(source, features[place], added)
        sources[encoding.sources.index(source)], features[place] = named
    return replace(encoding, sources=tuple(sources), features=tuple(features))


def _unnamed(encoding: Encoding, names: list[str], table: Table) -> Tally:
    table, tally = encoding.align(table), {}
    for name in names:
        column, known = table.column(name), encoding.positions[name]
        counts = column.level_counts()
        seen = ((column.levels[k], int(counts[k])) for k in np.flatnonzero(counts).tolist())
        tally[name] = Counter({level: count for level, count in seen if level not in known})
    return tally


def _extended(source: Source, feature: Feature, added: list[str]) -> tuple[Source, Feature]:
    levels = tuple(sorted([*source.levels, *added]))
    places = dict(zip(levels, range(len(levels)), strict=True))
    codes = [*map(places.__getitem__, source.levels), len(levels)]  # the last is a gap's
    indicated = tuple(codes[code] for code in feature.indicated)
    fill = feature.fill if feature.fill < 0 else float(len(levels))
    note = f"{source.note}; {counted(len(added), 'more level')} named from the whole table"
    return (
        replace(source, levels=levels, note=note),
        replace(feature, indicated=indicated, fill=fill),
    )
