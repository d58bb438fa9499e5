"""Learns an encoding from a training table: which columns give features, and which ones."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from dpplc.array_types import Singles
from dpplc.errors import DataWarning, Error, warn
from dpplc.features.cells import (
    FEW_LEVELS,
    convert,
    for_each,
    interpret,
    kind_of,
    learned_notation,
    with_decimal_mark,
)
from dpplc.features.encoding import Encoding, Source, finite_numbers
from dpplc.features.feature import UNKNOWN, Feature
from dpplc.features.notation import Notation, setting
from dpplc.features.table import (
    NESTED,
    Column,
    Origin,
    Table,
    as_category,
    check_width,
    counted,
    find_column,
    fold,
    listed,
    quoted,
)

# Up to FEW_LEVELS categories each get a feature. Of more, only the commonest do.
_MAX_LEVEL_FEATURES = 64
_MIN_LEVEL_ROWS = 5
_MIN_LEVEL_SHARE = 0.002
# The most levels that are named: without shared terms, and with them. Codes stay below the limit
# of scaled values.
_MAX_NAMED_LEVELS, _MAX_CODES = 10_000, 999_999
# A column whose levels average fewer rows than this is too like an identifier to have effects.
_MIN_ROWS_A_CODE = 1.5
# The median of at most this many evenly spaced values fills a column's gaps.
_MEDIAN_ROWS = 20_000

# A serial number's typical step is at most the first of these. Drawn by chance from such a range,
# at least the second number of its values would have repeated.
_SERIAL_STEP, _SERIAL_REPEATS = 10, 10
_YEARS = 1500, 2200

_IDENTIFIER = "an identifier or free text"
_SERIAL = "a serial number"
_ROLES = {
    "target": "the labels",
    "group_column": "the groups",
    "weight_column": "the weights",
    "hold_out_column": "the ids to hold out by",
}
# pandas and Dask give row labels these names in Arrow, and when they read them back from CSV.
_INDEX_NAME = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0")

Encoded = tuple[Source, list[Feature]]


class IdentifierWarning(DataWarning):
    """A column was left out, since it only tells the rows apart: text ids, or serial numbers."""


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of X that serve a fit otherwise than as features, by name or position.

    ``time_column`` says which rows are the latest, and is a feature too.
    """

    target: str | int | None = None
    group_column: str | int | None = None
    weight_column: str | int | None = None
    hold_out_column: str | int | None = None
    time_column: str | int | None = None

    def names(self, table: Table) -> dict[str, str]:
        """The name of each column that is no feature, by the field that gave it."""
        given = {role: key for role, key in vars(self).items() if key is not None}
        given.pop("time_column", None)
        names = {role: table.names[find_column(table.names, key)] for role, key in given.items()}
        for (first, name), (second, other) in combinations(names.items(), 2):
            if name == other:
                raise Error(
                    f"Column {quoted(name)} cannot hold both {_ROLES[first]} and {_ROLES[second]}."
                )
        return names


@dataclass(frozen=True, eq=False)
class LevelRule:
    """Which levels of a category are named, and whether shared terms give each an effect."""

    min_count: int = 2
    has_terms: bool = False
    counts: Singles | None = None  # the rows that each row stands for
    crossed: tuple[str | int, ...] = ()  # groupings: categories that have no one-hot features


def learn_encoding(
    table: Table, roles: ColumnRoles | None = None, rule: LevelRule | None = None
) -> Encoding:
    """The encoding of every column but those that have another role."""
    if len(table) == 0:
        raise Error(f"{table.origin.file or 'The table'} is empty: it has no rows.")
    names, rule = (roles or ColumnRoles()).names(table), rule or LevelRule()
    table = with_decimal_mark(table)
    is_finite, serials = table.is_finite_matrix(), []
    crossed = {table.names[find_column(table.names, key)] for key in rule.crossed}

    def encode(column: Column) -> Encoded:
        name = column.name
        if name in crossed:
            return _grouping(column, table, rule, names)
        if name == names.get("target"):
            _check_target(column, table.origin)
        if column.kind == "drop" or name in names.values():
            if column.note.endswith(NESTED):
                warn(f"Left out a column. {column.note}.")
            return Source(name, "drop", note=column.note), []
        if _INDEX_NAME.fullmatch(name) and (name[0] == "_" or tells_rows_apart(column)):
            return Source(name, "drop", note="row labels"), []
        read = interpret(column, table.origin)
        if _is_serial(read, table.origin):
            serials.append(table.names.index(name))
        return _encode(read, table, rule, is_finite and read.values is column.values)

    encoded = for_each(encode, map(table.column_at, range(len(table.names))))
    if len(serials) < sum(bool(made) for _, made in encoded):  # or nothing would be left
        for index in serials:
            encoded[index] = Source(table.names[index], "drop", note=_SERIAL), []
    sources = tuple(source for source, _ in encoded)
    features = tuple(feature for _, made in encoded for feature in made)
    if not features:
        reasons = "".join(f" {quoted(s.name)}: {s.note}." for s in sources[:5] if s.note)
        raise Error(f"The table has no column to learn from.{reasons}")
    check_width(
        sum(len(f.indicated) or 1 for f in features), "With a column for each category, the table"
    )
    _warn_of_identifiers(sources)
    return Encoding(
        sources=sources,
        features=features,
        named=table.named,
        missing_words=tuple(sorted(table.origin.missing_words)),
        stated=table.origin.stated,
        **names,
    )


def _grouping(column: Column, table: Table, rule: LevelRule, roles: dict[str, str]) -> Encoded:
    """A crossed grouping is a category, whatever it holds. A gap is no level of it."""
    for role in (role for role, name in roles.items() if name == column.name):
        raise Error(f"Column {quoted(column.name)} holds {_ROLES[role]}, so it cannot be crossed.")
    read = column if column.kind == "drop" else interpret(as_category(column), table.origin)
    source, features = Source(column.name, "drop", note=column.note), list[Feature]()
    if read.is_coded:
        source, features = _encode(read, table, replace(rule, has_terms=True), False)
    if not features:
        raise Error(f"Column {quoted(column.name)} cannot be crossed: {source.note}.")
    return source, [Feature(column.name, "code", fill=float(UNKNOWN))]


def _warn_of_identifiers(sources: tuple[Source, ...]) -> None:
    if texts := [source.name for source in sources if source.note.endswith(_IDENTIFIER)]:
        message = f"Left out {listed(texts)}: no value is common, as in {_IDENTIFIER}."
        warn(IdentifierWarning(message))
    if serials := [source.name for source in sources if source.note == _SERIAL]:
        message = (
            f"Left out {listed(serials)}: whole numbers that never repeat, as in {_SERIAL}. If "
            f"one is a measurement, pass it as floats, or give {setting('number')}."
        )
        warn(IdentifierWarning(message))


def _check_target(column: Column, origin: Origin) -> None:
    if column.kind == "text" and origin.is_text_file and kind_of(column, origin) == "number":
        # Raises on a stray word, which would otherwise become a class.
        convert(column, "number", origin, Notation("."))


def tells_rows_apart(column: Column) -> bool:
    """Whether a column holds text or integers, and no two alike. The first few often settle it."""
    parts = column.values[:1000], column.values
    return parts[0].dtype.kind in "iu" and all(np.diff(np.sort(part)).all() for part in parts)


def _is_serial(column: Column, origin: Origin) -> bool:
    """Whether whole numbers never repeat, though they fill much of their range."""
    values = column.values
    if column.kind != "number" or len(values) <= FEW_LEVELS or not tells_rows_apart(column):
        return False
    if _YEARS[0] <= values.min() and values.max() <= _YEARS[1]:
        return False
    # These rows may be a sample of the table's.
    n_rows = max(origin.positions[len(values) - 1] - origin.positions[0] + 1, len(values))
    step = np.median(np.diff(np.sort(values))) * len(values) / n_rows
    return bool(step <= _SERIAL_STEP and n_rows >= 2 * _SERIAL_REPEATS * step)


def _encode(column: Column, table: Table, rule: LevelRule, is_finite: bool) -> Encoded:
    n_missing = 0 if is_finite else int(np.count_nonzero(column.missing()))
    if n_missing == len(table):
        return Source(column.name, "drop", note="every value is missing"), []
    source, features = (
        _categories(column, n_missing, rule)
        if column.is_coded
        else _numbers(column, n_missing, table, is_finite)
    )
    notes = [source.note, column.note]
    if n_missing and source.kind != "drop":
        features += [] if column.is_coded else [Feature(column.name, "missing")]
        notes.append(f"{n_missing:,} missing")
    note = "; ".join(filter(None, notes))
    return source if note == source.note else replace(source, note=note), features


def _numbers(column: Column, n_missing: int, table: Table, is_finite: bool) -> Encoded:
    values = column.values if is_finite else finite_numbers(column, table)
    values = values[~np.isnan(values)] if n_missing else values
    sample = values[:: len(values) // _MEDIAN_ROWS + 1]
    feature = Feature(column.name, "number", fill=_lower_median(sample))
    notation = learned_notation(column, sample, table.origin)
    return Source(column.name, column.kind, notation=notation), [feature]


def _lower_median(values: np.ndarray) -> float:
    """It is one of the values, so a 0/1 column stays one."""
    middle = (len(values) - 1) // 2
    if np.count_nonzero(values != 0) <= middle:  # so many ties are slow to partition
        return 0.0
    return float(np.partition(values, middle)[middle])


def _categories(column: Column, n_missing: int, rule: LevelRule) -> Encoded:
    pairs = zip(column.levels, _level_counts(column, rule).tolist(), strict=True)
    counts = {level: count for level, count in pairs if count}
    # Ties go by folded spelling, so that letter case cannot change the model.
    ranked = sorted(counts, key=lambda level: (-counts[level], level.casefold(), level))
    named = [level for level in ranked if counts[level] >= rule.min_count]
    if len(ranked) == 1 and named and not n_missing:
        return Source(column.name, "drop", note=f"always {quoted(ranked[0])}"), []
    total = sum(counts.values())
    common = _common_levels(named, counts)
    if rule.has_terms and not common and total >= _MIN_ROWS_A_CODE * len(ranked):
        common = named[:1]
    if not common:
        note = f"{len(ranked):,} different values, none common: {_IDENTIFIER}"
        return Source(column.name, "drop", note=note), []
    note, is_pooled = counted(len(ranked), "level"), len(common) < len(ranked)
    named = named[: _MAX_CODES if rule.has_terms else _MAX_NAMED_LEVELS]
    if n_pooled := len(ranked) - len(named if rule.has_terms else common):
        note += f", of which the rarest {n_pooled:,} {'is' if n_pooled == 1 else 'are'} pooled"
    if not is_pooled and len(ranked) + (n_missing > 0) <= 2:
        common = ranked[1:]  # the commoner needs no feature of its own
    levels = tuple(sorted(named))
    codes = dict(zip(levels, range(len(levels)), strict=True))
    indicated = {codes[level]: counts[level] for level in sorted(common, key=fold)}
    if n_missing:
        gaps = n_missing if rule.counts is None else float(rule.counts @ (column.values < 0))
        indicated[len(levels)], total = gaps, total + gaps
    feature = Feature(
        column.name,
        "code",
        fill=float(len(levels) if n_missing else UNKNOWN),
        indicated=tuple(indicated),
        shares=tuple(count / total for count in indicated.values()),
        is_pooled=is_pooled,
    )
    spellings = _spellings(column, set(named), counts)
    return Source(column.name, "category", levels, note, spellings=spellings), [feature]


def _level_counts(column: Column, rule: LevelRule) -> np.ndarray:
    """The rows at each level, or those that they stand for unless the column is like an id."""
    rows = column.level_counts()
    if rule.counts is None:
        return rows
    totals = np.bincount(column.values + 1, rule.counts, len(rows) + 1)[1:]
    is_identifier = np.count_nonzero(rows == 1) > max(FEW_LEVELS, rows.sum() / 2)
    return np.where(is_identifier & (rows == 1), 1, np.maximum(totals, rows))


def _spellings(column: Column, named: set[str], seen: Collection[str]) -> tuple[str, ...]:
    """The other texts that were typed for a named level, or for a gap."""
    if column.text is None or all(text in seen for text in column.text.levels):
        return ()
    is_told = np.array([*(level in named for level in column.levels), True])[column.values]
    typed = column.text.take(is_told)
    pairs = zip(typed.levels, typed.level_counts().tolist(), strict=True)
    return tuple(sorted(text for text, count in pairs if count and text not in seen))


def _common_levels(named: list[str], counts: dict[str, float]) -> list[str]:
    all_differ = max(counts.values()) == 1 and len(counts) > FEW_LEVELS // 2
    if len(counts) <= FEW_LEVELS and not all_differ:
        return named
    least = max(_MIN_LEVEL_ROWS, _MIN_LEVEL_SHARE * sum(counts.values()))
    return [level for level in named[:_MAX_LEVEL_FEATURES] if counts[level] >= least]
