"""The fixed recipe that turns a table's columns into a model's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from dpplc.chunks import CHUNK_CELLS, cut_rows
from dpplc.errors import Error, warn
from dpplc.features.cells import convert, for_each
from dpplc.features.feature import RARE, Feature
from dpplc.features.gaps import identities
from dpplc.features.matching import TrainingColumns, UnseenWarning, find_unseen
from dpplc.features.notation import USUAL_MISSING, Notation, markers
from dpplc.features.spellings import KnownTexts
from dpplc.features.table import (
    NESTED,
    Column,
    Kind,
    Origin,
    Table,
    blank,
    find_column,
    from_columns,
    listed,
    quoted,
)
from dpplc.threads import cached_property

_FEATURE_KINDS = {
    "number": ("number", "rank", "missing"),
    "boolean": ("number", "missing"),
    "date": ("number", "rank", "missing"),
    "category": ("level", "missing", "code"),
}
# So many rows may all be empty by chance: in a column that had no gaps in training, and in another.
_EMPTY_BY_CHANCE = 1, 100


@dataclass(frozen=True)
class Source:
    """How one column of the training table was read.

    A column of kind "drop" gives no feature: it was the target, the group, or left out.
    ``levels`` are the categories that training had often enough to name.
    ``notation`` settles what a later file leaves open, such as the order of 01/02/2024.
    ``spellings`` are the other texts seen, each of which meant one of the levels or a gap.
    """

    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    note: str = ""
    notation: Notation = field(default_factory=Notation)
    spellings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Encoding:
    """Every column of the training table, in order, and the features made of them.

    ``named`` is false if the names were made up, as an array's are. ``target`` and the fields that
    end in ``column`` name those that held the labels, the group ids, the weights and the ids to
    hold out by, if any did. ``stated`` are the reading options that were given, and
    ``missing_words`` the words that meant a gap. Format 1 has them only for a text file.

    Shared terms take each category as one code, and some numbers by their ranks. Hyperplanes that
    people read need an indicator for each common level and no ranks, so such an encoding also lists
    all the features in that form, ``one_hot``.
    """

    sources: tuple[Source, ...]
    features: tuple[Feature, ...]
    named: bool = True
    target: str | None = None
    group_column: str | None = None
    weight_column: str | None = None
    hold_out_column: str | None = None
    missing_words: tuple[str, ...] | None = None
    one_hot: tuple[Feature, ...] = ()
    stated: tuple[tuple[str, str | int | tuple[str, ...]], ...] = ()

    def __post_init__(self) -> None:
        kinds = {source.name: source.kind for source in self.sources}
        if len(kinds) != len(self.sources) or not self.features:
            raise Error("The encoding has repeated columns or no features.")
        if not self.roles.keys() <= kinds.keys():
            raise Error("The encoding's target, group or weight is not one of its columns.")
        levels = {(source.name, level) for source in self.sources for level in source.levels}
        for feature in self.features + self.one_hot:
            allowed = _FEATURE_KINDS.get(kinds.get(feature.column, "drop"), ())
            unknown = feature.kind == "level" and (feature.column, feature.level) not in levels
            if feature.kind not in allowed or unknown:
                raise Error(f"The encoding has an invalid feature, {quoted(feature)}.")
        given = {(feature.column, feature.kind) for feature in self.features}
        for feature in self.one_hot:
            keys = {(feature.column, feature.kind), (feature.column, "code")}
            if feature.kind in ("code", "rank") or given.isdisjoint(keys):
                raise Error(f"The encoding has a stray one-hot feature, {quoted(feature)}.")

    @cached_property
    def used(self) -> tuple[Source, ...]:
        """The columns that prediction needs."""
        names = {feature.column for feature in self.features}
        return tuple(source for source in self.sources if source.name in names)

    @property
    def roles(self) -> dict[str, str]:
        """The columns that served the fit otherwise than as features, each with its role."""
        names = self.weight_column, self.hold_out_column, self.group_column, self.target
        pairs = zip(names, ("weight", "hold-out", "group", "target"), strict=True)
        return {name: role for name, role in pairs if name is not None}

    @cached_property
    def with_gaps(self) -> frozenset[str]:
        """The columns that had gaps in training."""
        return frozenset(f.column for f in self.as_one_hot.features if f.kind == "missing")

    @cached_property
    def term_sources(self) -> np.ndarray:
        """For each feature, the one that shared terms read in its place: its rank, or itself."""
        ranks = {f.column: k for k, f in enumerate(self.features) if f.kind == "rank"}
        features = enumerate(self.features)
        return np.array([ranks.get(f.column, k) if f.kind == "number" else k for k, f in features])

    def with_fills(self, fills: Mapping[str, float]) -> "Encoding":
        """This encoding, with other values for the gaps in some columns of numbers."""

        def filled(features: tuple[Feature, ...]) -> tuple[Feature, ...]:
            return tuple(
                replace(f, fill=fills[f.column]) if f.is_numeric and f.column in fills else f
                for f in features
            )

        return replace(self, features=filled(self.features), one_hot=filled(self.one_hot))

    @cached_property
    def as_one_hot(self) -> "Encoding":
        """This encoding with indicators in place of any codes."""
        return replace(self, features=self.one_hot, one_hot=()) if self.one_hot else self

    @cached_property
    def is_code(self) -> np.ndarray:
        """Whether each feature is a category's code."""
        return np.array([feature.kind == "code" for feature in self.features])

    @cached_property
    def one_hot_sources(self) -> tuple[np.ndarray, np.ndarray]:
        """For each one-hot feature, the feature that gives it, and the code that it indicates.

        The code is NaN if the one is a copy of the other.
        """
        if not self.one_hot:
            return np.arange(len(self.features)), np.full(len(self.features), np.nan)
        places = {(feature.column, feature.kind): k for k, feature in enumerate(self.features)}
        sources, codes = [], []
        for feature in self.one_hot:
            if (source := places.get((feature.column, "code"))) is None:
                source, code = places[feature.column, feature.kind], np.nan
            elif feature.kind == "missing":
                code = self.features[source].fill
            else:
                code = self.positions[feature.column][feature.level]
            sources.append(source)
            codes.append(code)
        return np.array(sources), np.array(codes, np.float64)

    @cached_property
    def positions(self) -> dict[str, dict[str, int]]:
        """The position of each level, for each category that prediction needs."""
        coded = (source for source in self.used if source.kind == "category")
        return {s.name: dict(zip(s.levels, range(len(s.levels)), strict=True)) for s in coded}

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    def features_of(self, key: str | int) -> tuple[Source, list[int]]:
        """The column with this name or position, and the features that are made of it."""
        source = self.sources[find_column([source.name for source in self.sources], key)]
        places = [k for k, feature in enumerate(self.features) if feature.column == source.name]
        if not places:
            why = f": {source.note}" if source.note else ""
            raise Error(f"The model does not read column {quoted(source.name)}{why}.")
        return source, places

    def directions(self, monotone: Sequence[tuple[str | int, int]]) -> np.ndarray:
        """The direction of each feature, or 0, given those of some columns."""
        directions = np.zeros(len(self.features), np.int8)
        for key, sign in monotone:
            try:
                source, places = self.features_of(key)
            except Error as fault:
                raise Error(f"monotone cannot be used. {fault}") from None
            if source.kind == "category":
                raise Error(
                    f"monotone names {quoted(source.name)}, which holds text or categories. Only "
                    "numbers, dates and booleans have an order."
                )
            numbers = [place for place in places if self.features[place].is_numeric]
            if directions[numbers[0]] == -sign:
                raise Error(f"monotone gives {quoted(source.name)} both directions.")
            directions[numbers] = sign
        return directions

    def warn_of_doubts(self, table: Table) -> None:
        """Report an aligned table's unseen categories and empty columns."""
        if empty := self._empty_columns(table):
            warn(
                f"No row has a value for {listed(empty)}, which the model reads. If that is not "
                "meant, check the names and the joins that made the table."
            )
        unseen = {}
        for column in () if table.is_matrix else table.data:
            known = self.positions.get(column.name)
            if known is not None and not all(map(known.__contains__, column.levels)):
                unseen[column.name] = find_unseen(column, known)
        if found := {n: unseen[n] for n in self.positions if n in unseen and unseen[n].n_rows}:
            warn(UnseenWarning(found))

    def unknown_cells(self, table: Table) -> dict[str, np.ndarray]:
        """By column of an aligned table, the rows with an unnamed level or a new gap, if any."""
        found: dict[str, np.ndarray] = {}
        places = {name: index for index, name in enumerate(table.names)}
        for source in () if table.is_finite_matrix() else self.used:
            column = table.column_at(places[source.name])
            is_unknown = column.missing() & (source.name not in self.with_gaps)
            if column.is_coded:
                known = self.positions[source.name]
                is_new = [*(level not in known for level in column.levels), False]
                is_unknown |= np.array(is_new)[column.values]
            if is_unknown.any():
                found[source.name] = is_unknown
        return found

    def align(self, table: Table) -> Table:
        """The table with the training columns' names and kinds. Other columns stay as they are."""
        table = self._columns.rename(table)
        if self._words != USUAL_MISSING or self.stated:
            table = replace(table, origin=self._like_training(table.origin))
        if table.is_matrix and self._all_numeric and not markers(self._words):
            return table
        used = {source.name: source for source in self.used}

        def cast(column: Column) -> Column:
            source = used.get(column.name)
            return column if source is None else self._cast(column, source, table.origin)

        given = zip(map(table.column_at, range(len(table.names))), table.names, strict=True)
        columns = (c if c.name == name else replace(c, name=name) for c, name in given)
        return replace(table, data=tuple(for_each(cast, columns)))

    def transform(self, table: Table) -> np.ndarray:
        """The (n, d) float64 features, all finite. It may be the table's own memory."""
        return self.transform_aligned(self.align(table))

    def transform_aligned(self, table: Table) -> np.ndarray:
        """The features of a table that `align` gave, or of some of its rows."""
        if self._is_plain(table := table.dense()):
            copy = np.array if self._converted else np.asarray
            return self._convert(copy(table.data, np.float64))
        matrix = np.zeros((len(table), len(self.features)), order="F")
        places = {name: index for index, name in enumerate(table.names)}
        finished = self._copy_numbers(matrix, table, places)
        for name, features in self._by_column.items():
            if name in finished:
                continue
            column = table.column_at(places[name])
            if column.is_coded:
                _write_levels(matrix, column, features, self.positions[name])
            else:
                _write_numbers(matrix, finite_numbers(column, table), features)
        return self._convert(matrix)

    def transform_sparsely(self, table: Table) -> list[Any]:
        """The features of a table that `align` gave, as runs of rows in SciPy's CSR form."""
        from scipy.sparse import csr_array

        if table.is_sparse_matrix and self._is_plain(table) and not self._converted:
            return [table.data]
        runs = cut_rows(len(table), self.chunk_rows)
        return [csr_array(self.transform_aligned(table.take(rows))) for rows in runs]

    @property
    def chunk_rows(self) -> int:
        """The rows to transform at once. A wide table pays for each column of each chunk."""
        return max(CHUNK_CELLS // len(self.features), 512)

    def group_ids(self, table: Table) -> Column | None:
        """The group column of an aligned table, if the model has one and so does it."""
        if self.group_column is None or self.group_column not in table.names:
            return None
        return identities(table.column(self.group_column), table.origin)

    def identity_positions(self, names: tuple[str, ...], named: bool) -> list[int]:
        """Where a table with these columns has the model's labels, groups and categories."""
        wanted = {self.target, self.group_column, *self.positions}
        try:
            table = from_columns([blank(name, "text", 0) for name in names], named=named)
            return [k for k, name in enumerate(self._columns.rename(table).names) if name in wanted]
        except Error:  # they are found only once others are set aside, if at all
            return list(range(len(names))) if self.positions or self.group_column else []

    def read_as(self, name: str, texts: Sequence[str], origin: Origin) -> list[str | None]:
        """The level or the gap (None) that each text means in a column."""
        known = self._known[name]
        is_examined = origin.is_text_file or self.missing_words is not None
        read = (known.match(text, is_examined and not origin.keeps_case) for text in texts)
        gaps = {"", *origin.missing_words} if is_examined else ()
        return [t if t in known.texts or t.strip().lower() not in gaps else None for t in read]

    def spellings(self, source: Source) -> dict[str, str | None]:
        """The texts besides a column's levels that an export must know, with their meanings."""
        words = sorted(self.missing_words or ())
        forms = [form(word) for word in words for form in (str, str.upper, str.title)]
        texts = [*source.spellings, *forms, *(["", "NaN", "NaT"] if words else [])]
        read = self.read_as(source.name, texts, self._like_training(Origin()))
        return {text: level for text, level in zip(texts, read, strict=True) if text != level}

    def describe(self) -> list[str]:
        """A line for each column, on how it was read."""
        names = [s.name if s.name.isprintable() else repr(s.name) for s in self.sources]
        width = min(max(map(len, names)), 30)
        roles, lines = self.roles, []
        for name, source in zip(names, self.sources, strict=True):
            role = roles.get(source.name, "left out" if source.kind == "drop" else source.kind)
            lines.append(f"{name:<{width}}  {role:<8}  {source.note}".rstrip())
        return lines

    @cached_property
    def _columns(self) -> TrainingColumns:
        names, needed = (tuple(s.name for s in part) for part in (self.sources, self.used))
        spare = self.weight_column, self.hold_out_column
        return TrainingColumns(names, needed, self.named, self.target, self.group_column, spare)

    @cached_property
    def _known(self) -> dict[str, KnownTexts]:
        return {name: KnownTexts(levels) for name, levels in self.positions.items()}

    @cached_property
    def _words(self) -> frozenset[str]:
        return USUAL_MISSING if self.missing_words is None else frozenset(self.missing_words)

    def _like_training(self, origin: Origin) -> Origin:
        words = (origin.missing_words | self._words) - (USUAL_MISSING - self._words)
        kept = [
            pair for pair in self.stated if pair[0] == "keep_case" and pair not in origin.stated
        ]
        return replace(origin, missing_words=words, stated=(*origin.stated, *kept))

    @cached_property
    def _all_numeric(self) -> bool:
        """Whether any numbers can be taken as they are."""
        return all(s.kind in ("number", "boolean") and s.notation.unit != "%" for s in self.used)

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

    @cached_property
    def _copied(self) -> dict[str, int]:
        """The feature that copies each column of numbers or booleans, gaps aside."""
        plain = {source.name for source in self.used if source.kind in ("number", "boolean")}
        features = enumerate(self.features)
        plain -= {feature.column for feature in self.features if feature.kind == "rank"}
        return {f.column: k for k, f in features if f.kind == "number" and f.column in plain}

    @cached_property
    def _converted(self) -> dict[int, Feature]:
        """The features of numbers that are more than a copy of their cells."""
        return {k: f for k, f in enumerate(self.features) if f.is_float32 or f.kind == "rank"}

    def _convert(self, matrix: np.ndarray) -> np.ndarray:
        for index, feature in self._converted.items():
            matrix[:, index] = feature.of_numbers(matrix[:, index])
        return matrix

    def _empty_columns(self, table: Table) -> list[str]:
        if len(table) <= min(_EMPTY_BY_CHANCE) or table.is_sparse_matrix:
            return []
        if table.is_matrix:
            places = np.flatnonzero(np.isnan(table.data[0])).tolist()
        else:
            places = [k for k, c in enumerate(table.data) if _starts_with_gap(c)]
        return [
            name
            for place in places
            if (name := table.names[place]) in self._by_column
            and len(table) > _EMPTY_BY_CHANCE[name in self.with_gaps]
            and table.column_at(place).missing().all()
        ]

    def _is_plain(self, table: Table) -> bool:
        """Whether a table is a matrix of the features as they are."""
        return table.names == self._plain_names and table.is_finite_matrix()

    def _copy_numbers(self, matrix: np.ndarray, table: Table, places: dict[str, int]) -> set[str]:
        """Copy the numeric columns, and return those with no gap or infinity to see to."""
        with np.errstate(all="ignore"):
            for name, index in self._copied.items():
                if table.is_matrix:
                    matrix[:, index] = table.data[:, places[name]]
                else:
                    matrix[:, index] = table.data[places[name]].values
            is_finite = np.isfinite(matrix.sum(axis=0)).tolist()
        return {name for name, index in self._copied.items() if is_finite[index]}

    def _cast(self, column: Column, source: Source, origin: Origin) -> Column:
        """A column as the kind that it had in training, with categories spelled as they were."""
        if column.kind == "drop":
            fault = f"Column {quoted(column.name)} was dropped, but the model needs it."
            raise Error(f"{column.note}." if column.note.endswith(NESTED) else fault)
        cast = convert(column, source.kind, origin, source.notation)
        if not cast.is_coded or all(map(self.positions[source.name].__contains__, cast.levels)):
            return cast
        return cast.respelled(self.read_as(source.name, cast.levels, origin))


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


def _starts_with_gap(column: Column) -> bool:
    if column.kind == "drop":
        return False
    first = column.values[0]
    return bool(first < 0 if column.is_coded else first != first)


def _write_numbers(matrix: np.ndarray, values: np.ndarray, features: dict[int, Feature]) -> None:
    missing = np.isnan(values)
    for index, feature in features.items():
        if feature.kind == "missing":
            matrix[:, index] = missing
        else:
            matrix[:, index] = np.where(missing, feature.fill, values) if missing.any() else values


def _write_levels(
    matrix: np.ndarray, column: Column, features: dict[int, Feature], positions: dict[str, int]
) -> None:
    index, first = next(iter(features.items()))
    if first.kind == "code":
        codes = [*map(positions.get, column.levels, repeat(RARE)), first.fill]
        matrix[:, index] = np.array(codes, np.float64).take(column.values)
        return
    places = {f.level if f.kind == "level" else None: index for index, f in features.items()}
    hot = np.array([places.get(level, -1) for level in (*column.levels, None)])[column.values]
    rows = np.flatnonzero(hot >= 0)
    matrix[rows, hot[rows]] = 1.0
    is_other = np.array([*(level not in positions for level in column.levels), False])
    levels = {index: f for index, f in features.items() if f.kind == "level"}
    for name, is_so in (("other", is_other[column.values]), ("fill", column.values < 0)):
        if levels and is_so.any():
            matrix[np.ix_(is_so, np.array(list(levels)))] = [
                getattr(f, name) for f in levels.values()
            ]
