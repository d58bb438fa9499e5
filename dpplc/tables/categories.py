"""Matching a later table's categories with those of training, and counting the unseen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dpplc.errors import DataWarning
from dpplc.tables.cells import without_words
from dpplc.tables.numbers import DECIMAL_MARKS, parse_number
from dpplc.tables.table import Column, counted, fold, listed, quoted

_EXAMPLES = 3


@dataclass(frozen=True)
class Unseen:
    """The rows of a column whose categories are unseen, and a few of those."""

    n_rows: int = 0
    examples: tuple[str, ...] = ()

    def __add__(self, other: "Unseen") -> "Unseen":
        examples = tuple(dict.fromkeys(self.examples + other.examples))
        return Unseen(self.n_rows + other.n_rows, examples[:_EXAMPLES])


class UnseenWarning(DataWarning):
    """Some cells hold categories that the model has not seen."""

    def __init__(self, by_column: dict[str, Unseen]) -> None:
        super().__init__(by_column)
        self.by_column = by_column

    def __str__(self) -> str:
        found = "; ".join(
            f"{counted(unseen.n_rows, 'row')} of column {quoted(name)} ({listed(unseen.examples)})"
            for name, unseen in self.by_column.items()
        )
        return f"Unseen categories in {found}. They count as none of the known ones."


def find_unseen(column: Column, known: Sequence[str]) -> Unseen:
    counts, seen = column.level_counts(), set(known)
    codes = [code for code in np.flatnonzero(counts) if column.levels[code] not in seen]
    return Unseen(int(counts[codes].sum()), tuple(column.levels[k] for k in codes[:_EXAMPLES]))


def respell_text(column: Column, known: Sequence[str], missing_words: frozenset[str]) -> Column:
    """The known categories that these are but for letter case and spacing, or else missing."""
    if set(known).issuperset(column.levels):
        return column
    spellings = {fold(level): level for level in known}
    column = without_words(column, missing_words.difference(spellings))
    return _respelled(column, known, [spellings.get(fold(text)) for text in column.levels])


def respell_numbers(column: Column, known: Sequence[str]) -> Column:
    """The known categories that these numbers spell: a reader turns "007" or "1.50" into one."""
    if set(known).issuperset(column.levels):
        return column
    spellings = {
        parse_number(level, mark): level for mark in DECIMAL_MARKS[::-1] for level in known
    }
    return _respelled(column, known, [spellings.get(float(text)) for text in column.levels])


def restore_word(column: Column, known: Sequence[str], missing_words: frozenset[str]) -> Column:
    """Gaps as the known category, if there is one, that a file's reader takes for missing."""
    gaps = column.missing()
    words = [level for level in known if fold(level) in missing_words] if gaps.any() else []
    if not words:
        return column
    codes = np.where(gaps, np.int32(len(column.levels)), column.values)
    return replace(column, values=codes, levels=(*column.levels, words[0]))


def _respelled(column: Column, known: Sequence[str], matches: list[str | None]) -> Column:
    exact = set(known)
    pairs = zip(column.levels, matches, strict=True)
    levels = (text if text in exact or match is None else match for text, match in pairs)
    return replace(column, levels=tuple(levels))
