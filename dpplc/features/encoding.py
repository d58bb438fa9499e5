"""The fixed recipe that turns a table's columns into a model's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import repeat
from typing import Any

import numpy as np

from dpplc.chunks import CHUNK_CELLS, cut_rows
from dpplc.errors import Error, warn
from dpplc.features.cells import convert, for_each
from dpplc.features.encoder import encode
from dpplc.features.feature import CYCLES, KINDS, RARE, Feature, OneHot
from dpplc.features.gaps import identities
from dpplc.features.matching import TrainingColumns, UnseenWarning, find_unseen
from dpplc.features.notation import USUAL_MISSING, Notation, markers
from dpplc.features.scaling import Scaling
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
    "date": ("number", "rank", "missing", *CYCLES),
    "category": ("code",),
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
    ``missing_words`` the words that meant a gap. If that is None, a data frame's texts are
    taken as they are.
    """

    sources: tuple[Source, ...]
    features: tuple[Feature, ...]
    named: bool = True
    target: str | None = None
    group_column: str | None = None
    weight_column: str | None = None
    hold_out_column: str | None = None
    missing_words: tuple[str, ...] | None = None
    stated: tuple[tuple[str, str | int | tuple[str, ...]], ...] = ()

    def __post_init__(self) -> None:
        sources = {source.name: source for source in self.sources}
        if len(sources) != len(self.sources) or not self.features:
            raise Error("The encoding has repeated columns or no features.")
        if not self.roles.keys() <= sources.keys():
            raise Error("The encoding's target, group or weight is not one of its columns.")
        for feature in self.features:
            source = sources.get(feature.column) or Source("", "drop")
            are_known = all(0 <= code <= len(source.levels) for code in feature.indicated)
            if feature.kind not in _FEATURE_KINDS.get(source.kind, ()) or not are_known:
                raise Error(f"The encoding has an invalid feature, {quoted(feature)}.")

    @cached_property
    def used(self) -> tuple[Source, ...]:
        """The columns that prediction needs."""
        return tuple(source for source in self.sources if source.name in self._needed)

    @cached_property
    def inputs(self) -> tuple[Source, ...]:
        """The cells of a row, for other runtimes. Those known by position all keep their places."""
        return (
            self.used if self.named else tuple(s for s in self.sources if s.name not in self.roles)
        )

    @property
    def roles(self) -> dict[str, str]:
        """The columns that served the fit otherwise than as features, each with its role."""
        names = self.weight_column, self.hold_out_column, self.group_column, self.target
        pairs = zip(names, ("weight", "hold-out", "group", "target"), strict=True)
        return {name: role for name, role in pairs if name is not None}

    @cached_property
    def with_gaps(self) -> frozenset[str]:
        """The columns that had gaps in training."""
        return frozenset(f.column for f in self.one_hot if f.kind == "missing")

    @cached_property
    def term_sources(self) -> np.ndarray:
        """For each feature, the one that shared terms read in its place: its rank, or itself."""
        ranks = {f.column: k for k, f in enumerate(self.features) if f.kind == "rank"}
        features = enumerate(self.features)
        return np.array([ranks.get(f.column, k) if f.kind == "number" else k for k, f in features])

    def with_fills(self, fills: Mapping[str, float]) -> "Encoding":
        """This encoding, with other values for the gaps in some columns of numbers."""
        features = (
            replace(f, fill=fills[f.column]) if f.is_numeric and f.column in fills else f
            for f in self.features
        )
        return replace(self, features=tuple(features))

    @cached_property
    def one_hot(self) -> tuple[OneHot, ...]:
        """The features that people read: an indicator for each common level, and no ranks."""
        sources, found = {source.name: source for source in self.used}, []
        for k, feature in enumerate(self.features):
            name, source = feature.column, sources[feature.column]
            if feature.kind in ("number", "missing"):
                kind = source.kind if feature.kind == "number" else feature.kind
                found.append(OneHot(feature.name, name, kind, k))
            for code in feature.indicated:
                if code < len(source.levels):
                    found.append(OneHot(f"{name}={source.levels[code]}", name, "level", k, code))
                else:
                    found.append(OneHot(f"{name} is missing", name, "missing", k, code))
        return tuple(found)

    @cached_property
    def is_code(self) -> np.ndarray:
        """Whether each feature is a category's code."""
        return np.array([feature.kind == "code" for feature in self.features])

    @cached_property
    def one_hot_sources(self) -> tuple[np.ndarray, np.ndarray]:
        """Each one-hot feature's source, and its code or NaN."""
        codes = np.array([feature.code for feature in self.one_hot], np.float64)
        return np.array([feature.source for feature in self.one_hot], np.intp), codes

    @cached_property
    def positions(self) -> dict[str, dict[str, int]]:
        """The position of each level, for each category that prediction needs."""
        coded = (source for source in self.used if source.kind == "category")
        return {s.name: dict(zip(s.levels, range(len(s.levels)), strict=True)) for s in coded}

    @cached_property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.one_hot)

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
        if table.is_matrix and self._all_numeric:
            return table
        used = {source.name: source for source in self.used}

        def cast(column: Column) -> Column:
            source = used.get(column.name)
            return column if source is None else self._cast(column, source, table.origin)

        given = zip(map(table.column_at, range(len(table.names))), table.names, strict=True)
        columns = (c if c.name == name else replace(c, name=name) for c, name in given)
        return replace(table, data=tuple(for_each(cast, columns)))

    def takes_numbers(self, source: Source) -> bool:
        """Whether any number in a column is taken as it is."""
        is_bare = source.kind in ("number", "boolean") and source.notation.unit != "%"
        return is_bare and not markers(self._words)

    def with_codes(self, table: Table) -> Table:
        """An aligned table whose categories are their codes, so that no chunk maps them again."""
        if table.is_matrix:
            return table
        columns = (
            Column(c.name, "number", self._cells(c)) if c.name in self.positions else c
            for c in table.data
        )
        return replace(table, data=tuple(columns))

    def transform(self, table: Table, scaling: Scaling | None = None) -> np.ndarray:
        """The (n, d) features: scaled in float32, or else in float64 and perhaps not a copy."""
        return self.transform_aligned(self.align(table), scaling)

    def transform_aligned(self, table: Table, scaling: Scaling | None = None) -> np.ndarray:
        """The features of a table that `align` gave, or of some of its rows."""
        table = table.dense()
        if scaling is None and self.is_plain(table):
            return np.asarray(table.data, np.float64)
        if table.is_matrix:
            cells = np.require(table.data, "f4" if table.data.dtype == np.float32 else "f8", "A")
        else:
            cells = np.empty((len(table), len(self.used)), order="F")
            columns = dict(zip(table.names, table.data, strict=True))
            with np.errstate(over="ignore"):
                for k, source in enumerate(self.used):
                    cells[:, k] = self._cells(columns[source.name])
        matrix = np.empty((len(table), len(self.features)), "f8" if scaling is None else "f4")
        names = table.names if table.is_matrix else None
        if not encode(*self.feature_table(names, scaling), cells, matrix):
            for source in self.used:
                finite_numbers(table.column(source.name), table)
        return matrix

    def feature_table(
        self, names: tuple[str, ...] | None, scaling: Scaling | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features as encoder.pxd has them, for cells of these columns or of those used."""
        table, points = self._feature_table
        table = table.copy()
        if names is not None and names != self._plain_names:
            places = dict(zip(names, range(len(names)), strict=True))
            table[:, 6] = [places[feature.column] for feature in self.features]
        if scaling is not None:
            table[:, 7], table[:, 8] = scaling.center, scaling.scale
        return table, points

    def transform_sparsely(self, table: Table) -> list[Any]:
        """The features of a table that `align` gave, as runs of rows in SciPy's CSR form."""
        from scipy.sparse import csr_array

        if table.is_sparse_matrix and self.is_plain(table):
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
        loose = is_examined and not origin.keeps_case
        read = (text if text in known.texts else known.match(text, loose) for text in texts)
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
        return all(map(self.takes_numbers, self.used))

    @cached_property
    def _plain_names(self) -> tuple[str, ...] | None:
        """The features' columns, if each feature is just a column of numbers."""
        is_plain = all(f.kind == "number" and not f.is_float32 for f in self.features)
        return self.feature_names if is_plain else None

    @cached_property
    def _needed(self) -> frozenset[str]:
        return frozenset(feature.column for feature in self.features)

    @cached_property
    def _feature_table(self) -> tuple[np.ndarray, np.ndarray]:
        rows, points = [], [0.0]  # a spare one, so that they have an address
        places = {source.name: k for k, source in enumerate(self.used)}
        for f in self.features:
            kind, n_levels = KINDS.index(f.kind), len(self.positions.get(f.column, ()))
            rank = f.is_float32, len(points), len(f.knots)
            rows.append((kind, f.fill, n_levels, *rank, places[f.column], 0, 1, 0, 0))
            points += f.knots + f.heights
        return np.array(rows, np.float64), np.array(points)

    def _cells(self, column: Column) -> np.ndarray:
        if not column.is_coded:
            return _numbers(column)
        codes = map(self.positions[column.name].get, column.levels, repeat(RARE))
        return np.array([*codes, np.nan], np.float32).take(column.values)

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
            if (name := table.names[place]) in self._needed
            and len(table) > _EMPTY_BY_CHANCE[name in self.with_gaps]
            and table.column_at(place).missing().all()
        ]

    def is_plain(self, table: Table) -> bool:
        """Whether a table is a matrix of the features as they are."""
        return table.names == self._plain_names and table.is_finite_matrix()

    def _cast(self, column: Column, source: Source, origin: Origin) -> Column:
        """A column as the kind that it had in training, with categories spelled as they were."""
        if column.kind == "drop":
            fault = f"Column {quoted(column.name)} was dropped, but the model needs it."
            raise Error(f"{column.note}." if column.note.endswith(NESTED) else fault)
        cast = convert(column, source.kind, origin, source.notation)
        if not cast.is_coded or all(map(self.positions[source.name].__contains__, cast.levels)):
            return cast
        return cast.respelled(self.read_as(source.name, cast.levels, origin))


def _numbers(column: Column) -> np.ndarray:
    if column.kind == "date":
        return (column.values - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    return column.values


def finite_numbers(column: Column, table: Table) -> np.ndarray:
    """A column of numbers, booleans or dates as float64, with NaN for missing."""
    with np.errstate(over="ignore"):
        values = np.asarray(_numbers(column), np.float64)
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
