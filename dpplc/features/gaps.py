"""Which words and numbers in a column mean a gap: among features, and among labels or ids."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from dpplc.errors import Error
from dpplc.features.notation import SPREADSHEET_ERRORS, VAGUE_WORDS, is_number, markers, setting
from dpplc.features.table import Column, Origin, listed, quoted

# Beside these, NA may be Namibia or North America.
_PLACE_CODE = re.compile(r"(?!NO|OK)[A-Z]{2}|EMEA|APAC|LATAM")


def with_gaps(column: Column, origin: Origin) -> Column:
    """A feature's categories, in which at most one of the usual words for a gap is one.

    To keep ``N/A`` apart from an empty cell, or ``--`` from ``-``, loses nothing.
    """
    column = without_words(column, origin.stated_words | origin.missing_words & SPREADSHEET_ERRORS)
    rows = Counter[str]()
    for text, count in zip(column.levels, column.level_counts().tolist(), strict=True):
        if (word := text.strip().lower()) in origin.missing_words:
            rows[word] += count
    if not rows or column.missing().any():
        return column
    sure = sorted(rows.keys() - VAGUE_WORDS, key=lambda word: (-rows[word], word))
    return without_words(column, rows if len(rows) == 1 else sure[:1])


def identities(column: Column, origin: Origin) -> Column:
    """A table's column as labels or group ids: as typed, but for a file's words for a gap."""
    if origin.is_text_file and column.text:
        column = replace(column, text=None) if column.kind == "date" else column.text
    if not origin.file:
        return without_errors(column)
    if not column.is_coded:
        return without_markers(column, origin.missing_words)
    others = without_words(column, origin.missing_words)
    if len(others.levels) == len(column.levels) or all(map(is_number, others.levels or [""])):
        return others
    codes = list(filter(_PLACE_CODE.fullmatch, others.levels))
    if codes and "NA" in column.levels and "na" in origin.missing_words - origin.stated_words:
        raise Error(
            f"Column {quoted(column.name)} has 'NA' beside {listed(codes, 3)}, so it may be a code "
            f"or a gap. List it in {setting('not_missing')} or {setting('missing')}."
        )
    return without_words(column, origin.missing_words - (VAGUE_WORDS - origin.stated_words))


def without_errors(column: Column) -> Column:
    """A column with a spreadsheet's error values made missing."""
    return column.respelled([None if t.lower() in SPREADSHEET_ERRORS else t for t in column.levels])


def without_words(column: Column, words: Collection[str]) -> Column:
    """A coded column with these words, blanks, and levels that no row has, made missing."""
    pairs = zip(column.levels, column.level_counts().tolist(), strict=True)
    return column.respelled(
        [t if n and (word := t.strip().lower()) and word not in words else None for t, n in pairs]
    )


def without_markers(column: Column, words: frozenset[str]) -> Column:
    """A column with the numbers among these words made missing."""
    if column.kind != "number" or not (numbers := markers(words)):
        return column
    is_gap = np.isin(column.values, numbers)
    return (
        replace(column, values=np.where(is_gap, np.nan, column.values)) if is_gap.any() else column
    )
