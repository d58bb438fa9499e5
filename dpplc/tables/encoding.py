"""The fixed recipe that turns a table's columns into a model's features."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from dpplc.errors import Error
from dpplc.tables.categories import (
    UnseenWarning,
    find_unseen,
    respell_numbers,
    respell_text,
    restore_word,
)
from dpplc.tables.cells import convert
from dpplc.tables.files import TableFile
from dpplc.tables.inputs import as_file, as_table
from dpplc.tables.matching import TrainingColumns
from dpplc.tables.notation import USUAL_MISSING, Notation
from dpplc.tables.table import Column, Kind, Origin, Table, quoted

_FEATURE_KINDS = {
    "number": ("number", "missing"),
    "boolean": ("number", "missing"),
    "date": ("number", "missing"),
    "category": ("level", "missing"),
}


@dataclass(frozen=True)
class Source:
    """How one column of the training table was read.

    A column of kind "drop" gives no feature: it was the target, the group, or left out.
    ``levels`` are the categories seen in training, with or without a feature of their own.
    ``notation`` settles what a later file leaves open, such as the order of 01/02/2024.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    note: str = ""
    notation: Notation = field(default_factory=Notation)


@dataclass(frozen=True)
class Feature:
    """One column of the matrix that the model sees, computed from one cell of ``column``.

    =======  ==========================================================================
    kind     value
    =======  ==========================================================================
    number   the cell, or ``fill`` if it is missing. A boolean is 0 or 1, and a date is
             days since 1970-01-01 UTC, with the time of day as a fraction
    level    1 if the cell's text equals ``level``; else 0, also if unseen or missing
    missing  1 if the cell is missing, else 0
    =======  ==========================================================================
    """

    column: str
    kind: Literal["number", "level", "missing"]
    level: str = ""
    fill: float = 0.0

    @property
    def name(self) -> str:
        suffix = {"number": "", "level": f"={self.level}", "missing": " is missing"}
        return self.column + suffix[self.kind]


@dataclass(frozen=True)
class Encoding:
    """Every column of the training table, in order, and the features made of them.

    ``named`` is false if the names were made up, as an array's are. ``target`` and
    ``group_column`` name the columns that held the labels and the group ids, if any did.
    ``notes`` say what was skipped or assumed in reading the file, and ``missing_words`` which
    words meant a missing value in it; None if the table was not from a text file.
    """

    sources: tuple[Source, ...]
    features: tuple[Feature, ...]
    named: bool = True
    target: str | None = None
    group_column: str | None = None
    notes: tuple[str, ...] = ()
    missing_words: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        kinds = {source.name: source.kind for source in self.sources}
        if len(kinds) != len(self.sources) or not self.features:
            raise Error("The encoding has repeated columns or no features.")
        if not {self.target, self.group_column} <= {None, *kinds}:
            raise Error("The encoding's target or group is not one of its columns.")
        levels = {(source.name, level) for source in self.sources for level in source.levels}
        for feature in self.features:
            allowed = _FEATURE_KINDS.get(kinds.get(feature.column, "drop"), ())
            unknown = feature.kind == "level" and (feature.column, feature.level) not in levels
            if feature.kind not in allowed or unknown or not np.isfinite(feature.fill):
                raise Error(f"The encoding has an invalid feature, {quoted(feature)}.")

    @cached_property
    def used(self) -> tuple[Source, ...]:
        """The columns that prediction needs."""
        names = {feature.column for feature in self.features}
        return tuple(source for source in self.sources if source.name in names)

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def prepare(self, file: TableFile) -> TableFile:
        """The file, to be read with what was learned or stated about the training file."""
        words = USUAL_MISSING if self.missing_words is None else set(self.missing_words)
        file = file.expecting(self._columns.names if self.named else (), len(self.sources))
        return file.with_options(
            missing=(*file.options.missing, *words - USUAL_MISSING),
            not_missing=(*file.options.not_missing, *USUAL_MISSING - words),
            # Spellings are matched with those of training, not with each other.
            keep_case=True,
        )

    def read(self, X: Any) -> Table:
        """X as a table with the training columns' names and kinds. Warns of unseen categories."""
        file = as_file(X)
        table = self.align(as_table(X) if file is None else self.prepare(file).read())
        if not self._all_numeric:
            coded = (source for source in self.used if source.kind == "category")
            found = {s.name: find_unseen(table.column(s.name), s.levels) for s in coded}
            if unseen := {name: rows for name, rows in found.items() if rows.n_rows}:
                warnings.warn(UnseenWarning(unseen), stacklevel=4)
        return table

    def align(self, table: Table) -> Table:
        """The table with the training columns' names and kinds. Other columns stay as they are."""
        table = self._columns.rename(table)
        if isinstance(table.data, np.ndarray) and self._all_numeric:
            return table
        used = {source.name: source for source in self.used}
        columns = []
        for index, name in enumerate(table.names):
            column = table.column_at(index)
            column = column if column.name == name else replace(column, name=name)
            columns.append(self._cast(column, used[name], table.origin) if name in used else column)
        return replace(table, data=tuple(columns))

    def transform(self, table: Table) -> np.ndarray:
        """The (n, d) float64 features, all finite. It may be the table's own memory."""
        table = self.align(table)
        if isinstance(table.data, np.ndarray) and table.names == self._plain_names:
            with np.errstate(all="ignore"):
                matrix = np.asarray(table.data, np.float64)
                if np.isfinite(matrix.sum()):
                    return matrix
        matrix = np.zeros((len(table), len(self.features)))
        places = {name: index for index, name in enumerate(table.names)}
        for name, features in self._by_column.items():
            column = table.column_at(places[name])
            if column.is_coded:
                _write_levels(matrix, column, features)
            else:
                _write_numbers(matrix, finite_numbers(column, table), features)
        return matrix

    def group_ids(self, table: Table) -> Column | None:
        """The group column of a table from :meth:`read`, if the model has one and so does it."""
        if self.group_column is None or self.group_column not in table.names:
            return None
        return table.column(self.group_column)

    def describe(self) -> list[str]:
        """A line for each column, on how it was read."""
        names = [s.name if s.name.isprintable() else repr(s.name) for s in self.sources]
        width = min(max(map(len, names)), 30)
        roles = {self.group_column: "group", self.target: "target"}
        lines = []
        for name, source in zip(names, self.sources, strict=True):
            role = roles.get(source.name, "left out" if source.kind == "drop" else source.kind)
            lines.append(f"{name:<{width}}  {role:<8}  {source.note}".rstrip())
        return [*lines, *self.notes]

    @cached_property
    def _columns(self) -> TrainingColumns:
        names, needed = (tuple(s.name for s in part) for part in (self.sources, self.used))
        return TrainingColumns(names, needed, self.named, self.target, self.group_column)

    @cached_property
    def _all_numeric(self) -> bool:
        return all(source.kind in ("number", "boolean") for source in self.used)

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """The features' columns, if each feature is just a column of numbers."""
        return self.feature_names if all(f.kind == "number" for f in self.features) else None

    @cached_property
    def _by_column(self) -> dict[str, dict[int, Feature]]:
        grouped: dict[str, dict[int, Feature]] = {}
        for index, feature in enumerate(self.features):
            grouped.setdefault(feature.column, {})[index] = feature
        return grouped

    def _cast(self, column: Column, source: Source, origin: Origin) -> Column:
        """A column as the kind that it had in training, with categories spelled as they were."""
        if column.kind == "drop":
            raise Error(f"Column {quoted(column.name)} was dropped, but the model needs it.")
        cast = convert(column, source.kind, origin, source.notation)
        if not cast.is_coded:
            return cast
        if column.kind == "number":
            cast = respell_numbers(cast, source.levels)
        elif origin.is_text_file or self.missing_words is not None or not column.is_coded:
            cast = respell_text(cast, source.levels, origin.missing_words)
        knows_gaps = any(f.kind == "missing" for f in self._by_column[source.name].values())
        if origin.is_text_file and self.missing_words is None and not knows_gaps:
            cast = restore_word(cast, source.levels, origin.missing_words)
        return cast


def finite_numbers(column: Column, table: Table) -> np.ndarray:
    """A column of numbers, booleans or dates as float64, with NaN for missing."""
    if column.kind == "date":
        return (column.values - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    with np.errstate(over="ignore"):
        values = np.asarray(column.values, np.float64)
    if (infinite := np.isinf(values)).any():
        row = int(infinite.argmax())
        raise Error(
            f"Column {quoted(column.name)} has an infinite value ({values[row]}) at "
            f"{table.origin.locate(row)}. Replace it with a number, or mark it as missing."
        )
    return values


def _write_numbers(matrix: np.ndarray, values: np.ndarray, features: dict[int, Feature]) -> None:
    missing = np.isnan(values)
    for index, feature in features.items():
        if feature.kind == "missing":
            matrix[:, index] = missing
        else:
            matrix[:, index] = np.where(missing, feature.fill, values) if missing.any() else values


def _write_levels(matrix: np.ndarray, column: Column, features: dict[int, Feature]) -> None:
    places = {f.level if f.kind == "level" else None: index for index, f in features.items()}
    hot = np.array([places.get(level, -1) for level in (*column.levels, None)])[column.values]
    rows = np.flatnonzero(hot >= 0)
    matrix[rows, hot[rows]] = 1.0
