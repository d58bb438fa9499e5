"""Choosing the encoding of a training table."""

import warnings
from dataclasses import replace

import numpy as np

from dpplc.errors import DataWarning, Error
from dpplc.tables.cells import FEW_LEVELS, convert, interpret, spelled_kind, without_words
from dpplc.tables.encoding import Encoding, Feature, Source, finite_numbers
from dpplc.tables.limits import check_width
from dpplc.tables.notation import Notation
from dpplc.tables.table import Column, Origin, Table, counted, find_column, fold, listed, quoted

# Up to FEW_LEVELS categories each get a feature. Of more, only the commonest do.
_MAX_LEVEL_FEATURES = 64
_MIN_LEVEL_ROWS = 5
_MIN_LEVEL_SHARE = 0.002
_MAX_REMEMBERED_LEVELS = 10_000
# The median of at most this many evenly spaced values fills a column's gaps.
_MEDIAN_ROWS = 20_000

_IDENTIFIER = "an identifier or free text"

Encoded = tuple[Source, list[Feature]]


class IdentifierWarning(DataWarning):
    """A column of text was left out, since hardly any two rows agree in it."""


def learn_encoding(
    table: Table, *, target: str | int | None = None, group_column: str | int | None = None
) -> Encoding:
    """The encoding of every column but the target and the group column."""
    if len(table) == 0:
        raise Error(f"{table.origin.file or 'The table'} is empty: it has no rows.")
    target, group_column = (
        None if key is None else table.names[find_column(table.names, key)]
        for key in (target, group_column)
    )
    if target is not None and target == group_column:
        raise Error(f"Column {quoted(target)} cannot be both the target and the group.")
    origin, sources, features = table.origin, [], []
    for index, name in enumerate(table.names):
        column = table.column_at(index)
        if name == target:
            _check_target(column, origin)
        if column.kind == "drop" or name in (target, group_column):
            sources.append(Source(name, "drop", note=column.note))
            continue
        source, made = _encode(_interpreted(column, origin), table)
        sources.append(source)
        features += made
    if not features:
        reasons = "".join(f" {quoted(s.name)}: {s.note}." for s in sources[:5] if s.note)
        raise Error(f"The table has no column to learn from.{reasons}")
    check_width(len(features), "With a column for each category, the table")
    if identifiers := [source.name for source in sources if source.note.endswith(_IDENTIFIER)]:
        message = f"Left out {listed(identifiers)}: no value is common, as in {_IDENTIFIER}."
        warnings.warn(IdentifierWarning(message), stacklevel=3)
    return Encoding(
        sources=tuple(sources),
        features=tuple(features),
        named=table.named,
        target=target,
        group_column=group_column,
        notes=table.notes,
        missing_words=tuple(sorted(origin.missing_words)) if origin.is_text_file else None,
    )


def _check_target(column: Column, origin: Origin) -> None:
    if column.kind == "text" and origin.is_text_file and spelled_kind(column, origin) == "number":
        # Raises on a stray word, which would otherwise become a class.
        convert(column, "number", origin)


def _interpreted(column: Column, origin: Origin) -> Column:
    column = interpret(column, origin)
    if column.is_coded and origin.is_text_file:
        return without_words(column, origin.missing_words)
    return column


def _encode(column: Column, table: Table) -> Encoded:
    n_missing = int(np.count_nonzero(column.missing()))
    if n_missing == len(table):
        return Source(column.name, "drop", note="every value is missing"), []
    source, features = (
        _categories(column, n_missing) if column.is_coded else _numbers(column, table)
    )
    notes = [source.note, column.note]
    if n_missing and source.kind != "drop":
        features.append(Feature(column.name, "missing"))
        notes.append(f"{n_missing:,} missing")
    return replace(source, note="; ".join(filter(None, notes))), features


def _numbers(column: Column, table: Table) -> Encoded:
    values = finite_numbers(column, table)
    values = values[~np.isnan(values)]
    sample = values[:: len(values) // _MEDIAN_ROWS + 1]
    # The lower median is one of the values, so a 0/1 column stays one.
    fill = float(np.partition(sample, (len(sample) - 1) // 2)[(len(sample) - 1) // 2])
    counts_rows = len(values) > FEW_LEVELS and column.kind == "number" and _counts_up(values)
    note = "looks like a row number; drop it if it is one" if counts_rows else ""
    feature = Feature(column.name, "number", fill=fill)
    notation = column.notation
    if column.kind == "number" and table.origin.notation.decimal == ",":
        notation = Notation(decimal=notation.decimal or ",")
    return Source(column.name, column.kind, note=note, notation=notation), [feature]


def _counts_up(values: np.ndarray) -> bool:
    return bool(values[0] + len(values) - 1 == values[-1] and (np.diff(values) == 1).all())


def _categories(column: Column, n_missing: int) -> Encoded:
    pairs = zip(column.levels, column.level_counts().tolist(), strict=True)
    counts = {level: count for level, count in pairs if count}
    # Ties go by folded spelling, so that letter case cannot change the model.
    ranked = sorted(counts, key=lambda level: (-counts[level], level.casefold(), level))
    if len(ranked) == 1 and not n_missing:
        return Source(column.name, "drop", note=f"always {quoted(ranked[0])}"), []
    common = _common_levels(ranked, counts)
    if not common:
        note = f"{len(ranked):,} different values, none common: {_IDENTIFIER}"
        return Source(column.name, "drop", note=note), []
    note = counted(len(ranked), "level")
    if len(common) < len(ranked):
        note += f", of which the {len(ranked) - len(common):,} rarest are pooled"
    elif len(ranked) <= 2:
        # The commonest needs no feature of its own, and unseen values then count as it.
        common = ranked[1:]
    levels = tuple(sorted(ranked[:_MAX_REMEMBERED_LEVELS]))
    features = [Feature(column.name, "level", level) for level in sorted(common, key=fold)]
    return Source(column.name, "category", levels, note), features


def _common_levels(ranked: list[str], counts: dict[str, int]) -> list[str]:
    all_differ = counts[ranked[0]] == 1 and len(ranked) > FEW_LEVELS // 2
    if len(ranked) <= FEW_LEVELS and not all_differ:
        return ranked
    least = max(_MIN_LEVEL_ROWS, _MIN_LEVEL_SHARE * sum(counts.values()))
    return [level for level in ranked[:_MAX_LEVEL_FEATURES] if counts[level] >= least]
