"""Encode: turns batches into blocks, with labels and groups coded and features scaled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles
from dpplc.chunks import choose_rows, cut_rows, stack_chunks
from dpplc.errors import Error
from dpplc.features.calendar import with_cycles
from dpplc.features.cells import convert
from dpplc.features.encoding import Encoding, finite_numbers
from dpplc.features.group_ids import group_codes, look_up, plain
from dpplc.features.labels import decided_codes, label_codes
from dpplc.features.learning import ColumnRoles, LevelRule, learn_encoding
from dpplc.features.more_levels import AllParts, with_more_levels
from dpplc.features.resolution import resolved
from dpplc.features.scaling import Scaling, learn_scaling
from dpplc.features.sparse import ScaledRows, SparseRows, is_mostly_zeros
from dpplc.features.table import Table, find_column, listed, quoted
from dpplc.features.weights import Weighing, class_weights, warn_of_shares
from dpplc.learning.forest.settings import ColumnSettings
from dpplc.options import FitOptions
from dpplc.rowstore.batches import Batch, BatchStream, LabelCounts, SurveyedRows, hashed
from dpplc.rowstore.blocks import Block, recut

Value = TypeVar("Value")

_SCALED_ON_ROWS = 100_000
_CELLS_A_LEVEL = 8  # of the survey, whose memory a level's name and effect take
_LEAST_WEIGHT = 1e-30  # keeps a weight above 0 in float32

# Encodes a run of rows, or those at some places.
Reader: TypeAlias = Callable[[slice | np.ndarray], Block]


@dataclass(frozen=True, eq=False)
class Preparation:
    """All that is learned from the rows before any is sampled."""

    classes: np.ndarray
    class_counts: NDArray[np.int64]
    group_ids: tuple | None
    encoding: Encoding
    scaling: Scaling
    weighing: Weighing
    is_weighted: bool  # if not, blocks have no weights, and the digest that unweighted rows have
    has_terms: bool
    positive: int  # the class that monotone columns, thresholds and scorecards speak of
    time_column: str | None = None

    @property
    def n_rows(self) -> int:
        return int(self.class_counts.sum())

    @property
    def n_features(self) -> int:
        return len(self.encoding.features)

    @property
    def width(self) -> int:
        """The features with indicators for codes, as a chain that is linear in them holds them."""
        return max(len(self.encoding.one_hot), self.n_features)

    @property
    def n_given_groups(self) -> int:
        return len(self.group_ids or ())

    def reader(
        self, batch: Batch, *, by_group: bool = False, sparsely: bool = False
    ) -> tuple[Reader, int]:
        """Return what encodes any of a batch's labelled rows when called, and how many they are.

        Labels and ids are coded once, now. With ``by_group``, the rows are sorted by group.
        """
        n_rows, labelled = len(batch.table), batch.labelled()
        table = batch.table.take(labelled)
        by_row: dict[str, np.ndarray] = {
            "codes": label_codes(self.classes, batch.y, n_rows)[labelled]
        }
        if self.group_ids is not None and batch.group_ids is not None:
            by_row["groups"] = group_codes(self.group_ids, batch.group_ids, n_rows)[labelled]
        if self.is_weighted:
            factors = self.weighing.factors[by_row["codes"]]
            weights = factors if batch.weights is None else factors * batch.weights[labelled]
            by_row["weights"] = np.maximum(weights, _LEAST_WEIGHT).astype(np.float32)
        if batch.units is not None:
            by_row["fold_keys"] = hashed(batch.units)[labelled]
        elif self.time_column is not None:
            by_row["fold_keys"] = self._times(table, self.time_column)

        table = self.encoding.with_codes(self.encoding.align(table))
        order = np.argsort(by_row["groups"], kind="stable") if by_group else None

        def read(rows: slice | np.ndarray) -> Block:
            rows = rows if order is None else order[rows]
            others = {name: array[rows] for name, array in by_row.items()}
            return Block(self._features(table.take(rows), sparsely), **others)

        return read, len(table)

    def block_sizes(self, max_cells: int) -> list[int]:
        """Return the sizes of equal blocks of all the rows, each of at most so many values.

        Terms append columns for each class. A block has room to double, and shrinks past that.
        """
        exposed = min(self.n_features, ColumnSettings.most_exposed)
        added = self.has_terms * len(decided_codes(len(self.classes))) * (1 + exposed)
        most_rows = max_cells // max(self.width, (self.width + added) // 2)
        return [run.stop - run.start for run in cut_rows(self.n_rows, most_rows)]

    def _times(self, table: Table, name: str) -> Doubles:
        """A serial number tells the rows' order too, though it is no feature."""
        column = self.encoding.align(table).column(name)
        if column.is_coded:
            try:
                column = convert(column, "number", table.origin)
            except Error as fault:
                raise Error(f"hold_out_latest needs dates or numbers. {fault}") from None
        return finite_numbers(column, table)

    def _features(self, table: Table, sparsely: bool) -> ScaledRows:
        """Encode and scale, a chunk at a time so that float64 cells are never held in full."""
        if sparsely:
            return SparseRows.scaled(self.encoding.transform_sparsely(table), self.scaling)
        return stack_chunks(
            lambda rows: self.encoding.transform_aligned(table.take(rows), self.scaling),
            len(table),
            self.encoding.chunk_rows,
        )


class EarlierChoices(Protocol):
    """A checkpoint. Each method hears what was chosen, and returns what its draws belong to."""

    def match_features(self, encoding: Encoding, scaling: Scaling) -> tuple[Encoding, Scaling]: ...

    def settle(self, name: str, choose: Callable[[], Value]) -> Value: ...


@dataclass(frozen=True)
class Preparer:
    """Learns a fit's `Preparation`. Its scaling sees at most ``max_cells`` values."""

    roles: ColumnRoles
    max_cells: int
    options: FitOptions = field(default_factory=FitOptions)
    earlier: EarlierChoices | None = None
    has_terms: bool = False
    n_threads: int = 1

    def learn(
        self, counted: LabelCounts, rows: SurveyedRows, parts: AllParts | None = None
    ) -> Preparation:
        """Learn from the counts of all rows, and from all or some of the labelled ones.

        If only some, ``parts`` can read them all again.
        """
        weighing, is_weighted = self._weighing(counted, rows)
        counts = rows.weights if weighing.kind == "counts" else None
        rule = LevelRule(self.options.min_level_count, self.has_terms, counts, self.options.crossed)
        encoding = learn_encoding(rows.table, self.roles, rule)
        if parts is not None and self.has_terms and len(rows.table) < counted.class_counts.sum():
            most = self.max_cells // _CELLS_A_LEVEL
            encoding = with_more_levels(encoding, rows.table, parts, rule.min_count, most)
        n_kept = min(max(1, self.max_cells // len(encoding.features)), _SCALED_ON_ROWS)
        if len(rows.table) > n_kept:
            rows = rows.take(choose_rows([len(rows.table)], n_kept)[0])
        # The scale of a column is that of the evidence, which relative weights do not add to.
        weights = rows.weights if weighing.kind == "counts" else None
        features = encoding.transform(rows.table)
        scaling = learn_scaling(features, weights, encoding.is_code, self.n_threads)
        if self.has_terms and not is_mostly_zeros(encoding, rows.table):
            encoding, scaling = resolved(encoding, scaling, features, weights)
            if self.options.parser == "tree":
                is_free = encoding.directions(self.options.monotone) == 0
                encoding, scaling = with_cycles(encoding, scaling, features, is_free)
        if self.earlier is not None:
            encoding, scaling = self.earlier.match_features(encoding, scaling)
        names, latest = rows.table.names, self.roles.time_column
        return Preparation(
            counted.classes,
            counted.class_counts,
            counted.ids,
            encoding,
            scaling,
            weighing,
            is_weighted,
            self.has_terms,
            self.settled("positive class", lambda: self._positive(counted)) % len(counted.classes),
            None if latest is None else names[find_column(names, latest)],
        )

    def settled(self, name: str, choose: Callable[[], Value]) -> Value:
        return choose() if self.earlier is None else self.earlier.settle(name, choose)

    def _weighing(self, counted: LabelCounts, rows: SurveyedRows) -> tuple[Weighing, bool]:
        """Return how to take the weights, and whether the rows that are learned from have any."""
        sums, given = counted.sums, self.options.weight_kind
        by_class = class_weights(self.options.class_weight, counted.classes, sums)
        kind: Any = self.settled(
            "weight kind",
            lambda: rows.weight_kind(sums, self.roles) if given == "auto" else given,
        )
        if kind == "products":  # the checkpoint's rows have both kinds of weight in them, as given
            return Weighing(None, by_class, by_class), not (sums.are_ones and all(by_class == 1))
        if sums.are_ones:
            return Weighing.of(None, sums, by_class), False
        if kind == "relative":
            return Weighing.of(kind, sums, by_class), not sums.are_even
        warn_of_shares(sums.total.sum(), int(sums.rows.sum()))
        return Weighing.of("counts", sums, by_class), True

    def _positive(self, counted: LabelCounts) -> int:
        """The class that was named, or else the last: in an ordered category's own order."""
        known, given = tuple(map(plain, counted.classes)), self.options.positive_class
        if given is None:
            ordered = look_up(known, list(counted.order), loose=False)
            return int(np.append(len(known) - 1, ordered[ordered >= 0])[-1])
        if (code := int(look_up(known, [given])[0])) < 0:
            raise Error(
                f"positive_class must be one of {listed(counted.classes)}; found {quoted(given)}."
            )
        return code


def prepare_blocks(
    stream: BatchStream, preparation: Preparation, sizes: list[int]
) -> Iterator[Block]:
    """Read a stream again, as blocks of the given sizes."""
    return recut(_prepare(stream, preparation, max(sizes)), sizes)


def _prepare(stream: BatchStream, preparation: Preparation, most_rows: int) -> Iterator[Block]:
    changed = Error("The input changed while it was being read. Fit on a copy that stays the same.")
    unread = preparation.class_counts.copy()
    for batch in stream:
        read, n_rows = preparation.reader(batch)
        for block in map(read, cut_rows(n_rows, most_rows)):
            unread -= np.bincount(block.codes, minlength=len(unread))
            if np.any(unread < 0) or (block.groups is not None and np.any(block.groups < 0)):
                raise changed
            yield block
    if unread.any():
        raise changed
