"""Learns an encoding from a training table: which columns give features, and which ones."""

import re
from dataclasses import replace

import numpy as np

from dpplc.errors import DataWarning, Error, tell, warn
from dpplc.features.cells import (
    FEW_LEVELS,
    convert,
    interpret,
    spelled_kind,
    with_decimal_mark,
)
from dpplc.features.encoding import WEIGHTS_NOTE, Encoding, Feature, Source, finite_numbers
from dpplc.features.notation import Notation, setting
from dpplc.features.table import (
    NESTED,
    Column,
    Origin,
    Table,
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
# Past the first of these, a level is remembered only if it is a code and has come twice. Codes
# stay below the limit of scaled values.
_REMEMBERED_LEVELS, _MAX_CODES = 10_000, 999_999
# A column whose levels average fewer rows than this is too like an identifier to have effects.
_MIN_ROWS_A_CODE = 1.5
# The median of at most this many evenly spaced values fills a column's gaps.
_MEDIAN_ROWS = 20_000

_IDENTIFIER = "an identifier or free text"
# pandas gives its row labels these names in Arrow, and when it reads them back from CSV.
_INDEX_NAME = re.compile(r"__index_level_\d+__|Unnamed: 0")

Encoded = tuple[Source, list[Feature]]


class IdentifierWarning(DataWarning):
    """A column of text was left out, since hardly any two rows agree in it."""


def learn_encoding(
    table: Table,
    *,
    target: str | int | None = None,
    group_column: str | int | None = None,
    weight_column: str | int | None = None,
    coded: bool = False,
) -> Encoding:
    """The encoding of every column but those of the labels, the groups and the weights.

    If ``coded``, each category is one feature, whatever its number of levels.
    """
    if len(table) == 0:
        raise Error(f"{table.origin.file or 'The table'} is empty: it has no rows.")
    target, group_column, weight_column = (
        None if key is None else table.names[find_column(table.names, key)]
        for key in (target, group_column, weight_column)
    )
    if target is not None and target == group_column:
        raise Error(f"Column {quoted(target)} cannot be both the target and the group.")
    table = with_decimal_mark(table)
    origin, sources, features, codes = table.origin, [], [], []
    is_finite = table.is_finite_matrix()
    for index, name in enumerate(table.names):
        column = table.column_at(index)
        if name == target:
            _check_target(column, origin)
        if column.kind == "drop" or name in (target, group_column, weight_column):
            if column.note.endswith(NESTED):
                warn(f"Left out a column. {column.note}.")
            note = WEIGHTS_NOTE if name == weight_column else column.note
            sources.append(Source(name, "drop", note=note))
            continue
        if _INDEX_NAME.fullmatch(name) and (name[0] == "_" or _are_distinct(column)):
            sources.append(Source(name, "drop", note="row labels"))
            continue
        read = interpret(column, origin)
        source, made = _encode(read, table, coded, is_finite and read.values is column.values)
        sources.append(source)
        features += made
        codes += [_code(source, made)] if source.kind == "category" else made
    if not features:
        reasons = "".join(f" {quoted(s.name)}: {s.note}." for s in sources[:5] if s.note)
        raise Error(f"The table has no column to learn from.{reasons}")
    check_width(len(features), "With a column for each category, the table")
    if identifiers := [source.name for source in sources if source.note.endswith(_IDENTIFIER)]:
        message = f"Left out {listed(identifiers)}: no value is common, as in {_IDENTIFIER}."
        warn(IdentifierWarning(message))
    has_codes = coded and any(source.kind == "category" for source in sources)
    return Encoding(
        sources=tuple(sources),
        features=tuple(codes if has_codes else features),
        one_hot=tuple(features) if has_codes else (),
        named=table.named,
        target=target,
        group_column=group_column,
        notes=table.notes,
        missing_words=tuple(sorted(origin.missing_words)),
        stated=origin.stated,
    )


def _check_target(column: Column, origin: Origin) -> None:
    if (
        column.kind == "text"
        and origin.is_text_file
        and spelled_kind(column, origin)[0] == "number"
    ):
        # Raises on a stray word, which would otherwise become a class.
        convert(column, "number", origin, Notation("."))


def _are_distinct(column: Column) -> bool:
    return column.values.dtype.kind == "i" and len(np.unique(column.values)) == len(column.values)


def _code(source: Source, one_hot: list[Feature]) -> Feature:
    has_gaps = one_hot[-1].kind == "missing"
    return Feature(source.name, "code", fill=float(len(source.levels) if has_gaps else -1))


def _encode(column: Column, table: Table, coded: bool, is_finite: bool) -> Encoded:
    n_missing = 0 if is_finite else int(np.count_nonzero(column.missing()))
    if column.guesses:
        tell(column.guesses)
    if n_missing == len(table):
        return Source(column.name, "drop", note="every value is missing"), []
    source, features = (
        _categories(column, n_missing, coded)
        if column.is_coded
        else _numbers(column, n_missing, table, is_finite)
    )
    notes = [source.note, column.note]
    if n_missing and source.kind != "drop":
        features.append(Feature(column.name, "missing"))
        notes.append(f"{n_missing:,} missing")
    note = "; ".join(filter(None, notes))
    return source if note == source.note else replace(source, note=note), features


def _numbers(column: Column, n_missing: int, table: Table, is_finite: bool) -> Encoded:
    values = column.values if is_finite else finite_numbers(column, table)
    values = values[~np.isnan(values)] if n_missing else values
    fill = _lower_median(values[:: len(values) // _MEDIAN_ROWS + 1])
    note = ""
    if len(values) > FEW_LEVELS and column.kind == "number" and _counts_rows(values, table.origin):
        note = "looks like a row number"
        warn(
            f"Column {quoted(column.name)} {note}, which gives the labels away if the rows are "
            f"sorted by them. If it is one, leave it out, as with {setting('drop')}."
        )
    feature = Feature(column.name, "number", fill=fill)
    notation = column.notation
    if column.kind == "number" and table.origin.notation.decimal == ",":
        notation = Notation(decimal=notation.decimal or ",")
    return Source(column.name, column.kind, note=note, notation=notation), [feature]


def _lower_median(values: np.ndarray) -> float:
    """It is one of the values, so a 0/1 column stays one."""
    middle = (len(values) - 1) // 2
    if np.count_nonzero(values != 0) <= middle:  # so many ties are slow to partition
        return 0.0
    return float(np.partition(values, middle)[middle])


def _counts_rows(values: np.ndarray, origin: Origin) -> bool:
    """Whether whole numbers rise or fall with every row, by about as much as the rows' places."""
    n_rows = origin.positions[len(values) - 1] - origin.positions[0] + 1
    if (
        not len(values) - 1
        <= abs(float(values[-1]) - float(values[0]))
        <= 2 * max(n_rows, len(values))
    ):
        return False
    steps = np.diff(values) * np.sign(values[-1] - values[0])
    return bool(((steps >= 1) & (steps % 1 == 0)).all())


def _categories(column: Column, n_missing: int, coded: bool) -> Encoded:
    pairs = zip(column.levels, column.level_counts().tolist(), strict=True)
    counts = {level: count for level, count in pairs if count}
    # Ties go by folded spelling, so that letter case cannot change the model.
    ranked = sorted(counts, key=lambda level: (-counts[level], level.casefold(), level))
    if len(ranked) == 1 and not n_missing:
        return Source(column.name, "drop", note=f"always {quoted(ranked[0])}"), []
    common = _common_levels(ranked, counts)
    if coded and not common and sum(counts.values()) >= _MIN_ROWS_A_CODE * len(ranked):
        common = ranked[:1]
    if not common:
        note = f"{len(ranked):,} different values, none common: {_IDENTIFIER}"
        return Source(column.name, "drop", note=note), []
    note, fill = counted(len(ranked), "level"), 0.0
    if len(common) < len(ranked):
        note += f", of which the {len(ranked) - len(common):,} rarest are pooled"
        note += " in the compact model" * coded
    elif len(ranked) + (n_missing > 0) <= 2:
        # The commoner needs no feature of its own. Anything else counts as their average.
        common, fill = ranked[1:], counts[ranked[-1]] / sum(counts.values())
    rare = ranked[_REMEMBERED_LEVELS:_MAX_CODES] if coded else []
    levels = tuple(sorted(ranked[:_REMEMBERED_LEVELS] + [r for r in rare if counts[r] > 1]))
    features = [Feature(column.name, "level", level, fill) for level in sorted(common, key=fold)]
    typed = column.text or column
    pairs = zip(typed.levels, typed.level_counts().tolist(), strict=True)
    spellings = sorted(text for text, count in pairs if count and text not in counts)
    return Source(column.name, "category", levels, note, spellings=tuple(spellings)), features


def _common_levels(ranked: list[str], counts: dict[str, int]) -> list[str]:
    all_differ = counts[ranked[0]] == 1 and len(ranked) > FEW_LEVELS // 2
    if len(ranked) <= FEW_LEVELS and not all_differ:
        return ranked
    least = max(_MIN_LEVEL_ROWS, _MIN_LEVEL_SHARE * sum(counts.values()))
    return [level for level in ranked[:_MAX_LEVEL_FEATURES] if counts[level] >= least]
