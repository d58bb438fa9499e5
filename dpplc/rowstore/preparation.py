"""Encode: turns batches into blocks, with labels and groups coded and features scaled."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.chunks import choose_rows, cut_rows, stack_chunks
from dpplc.errors import Error
from dpplc.features.encoding import Encoding
from dpplc.features.group_ids import group_codes
from dpplc.features.labels import decided_codes, label_codes
from dpplc.features.learning import learn_encoding
from dpplc.features.scaling import Scaling, learn_scaling
from dpplc.features.sparse import ScaledRows, SparseRows
from dpplc.features.table import Table
from dpplc.partition.forest.settings import ColumnSettings
from dpplc.rowstore.batches import Batch, BatchStream, ColumnRoles, LabelCounts, SurveyedRows
from dpplc.rowstore.blocks import Block, recut

_SCALED_ON_ROWS = 100_000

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
    is_weighted: bool  # if not, blocks have no weights, and the digest that unweighted rows have
    has_terms: bool

    @property
    def n_rows(self) -> int:
        return int(self.class_counts.sum())

    @property
    def n_features(self) -> int:
        return len(self.encoding.features)

    @property
    def width(self) -> int:
        """The features with indicators for codes, as the compact model's chain will hold them."""
        return len(self.encoding.one_hot) or self.n_features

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
        if self.is_weighted and batch.weights is not None:
            by_row["weights"] = batch.weights[labelled]

        order = np.argsort(by_row["groups"], kind="stable") if by_group else None

        def read(rows: slice | np.ndarray) -> Block:
            rows = rows if order is None else order[rows]
            others = {name: array[rows] for name, array in by_row.items()}
            return Block(self._features(table.take(rows), sparsely), **others)

        return read, len(table)

    def block_sizes(self, max_cells: int) -> list[int]:
        """Return the sizes of equal blocks of all the rows, each of at most so many values.

        Terms append each class's sum and taps. A block has room to double, and shrinks past that.
        """
        taps = min(self.n_features, ColumnSettings.most_taps)
        added = self.has_terms * len(decided_codes(len(self.classes))) * (1 + taps)
        most_rows = max_cells // max(self.width, (self.width + added) // 2)
        return [run.stop - run.start for run in cut_rows(self.n_rows, most_rows)]

    def digests(self) -> list[bytes]:
        """Return a hash of what the blocks leave out, the labels and the ids; then any older ones.

        In a checkpoint of format 1, a file's booleans were hashed as the text that spelled them.
        """
        forms = product(_spelled(self.classes.tolist()), _spelled(self.group_ids))
        return [hashlib.sha256(ascii(form).encode()).digest() for form in forms]

    def _features(self, table: Table, sparsely: bool) -> ScaledRows:
        """Encode and scale, a chunk at a time so that float64 features are never held in full."""
        table = self.encoding.align(table)
        if sparsely:
            return SparseRows.scaled(self.encoding.transform_sparsely(table), self.scaling)
        return stack_chunks(
            lambda rows: self.scaling.transform(self.encoding.transform_aligned(table.take(rows))),
            len(table),
            self.encoding.chunk_rows,
        )


def _spelled(values: list | tuple | None) -> list[list | tuple | None]:
    """Return the values, and if they are booleans, each way in which a file writes them."""
    if not values or not isinstance(values[0], bool):
        return [values]
    cases = str.title, str.lower, str.upper
    return [values, *(type(values)(case(str(value)) for value in values) for case in cases)]


@dataclass(frozen=True)
class Preparer:
    """Learns a fit's `Preparation`. Its scaling sees at most ``max_cells`` values."""

    roles: ColumnRoles
    max_cells: int
    # Hears what was learned, and returns what to use: a resumed fit keeps its earlier features.
    remember: Callable[[Encoding, Scaling], tuple[Encoding, Scaling]] | None = None
    coded: bool = False  # whether the fit has shared terms, which take categories as codes
    n_threads: int = 1

    def learn(self, counted: LabelCounts, rows: SurveyedRows) -> Preparation:
        """Learn from the counts of all rows, and from all or some of the labelled ones."""
        encoding = learn_encoding(
            rows.table,
            target=self.roles.target,
            group_column=self.roles.group_column,
            weight_column=self.roles.weight_column,
            coded=self.coded,
        )
        n_kept = min(max(1, self.max_cells // len(encoding.features)), _SCALED_ON_ROWS)
        if len(rows.table) > n_kept:
            rows = rows.take(choose_rows([len(rows.table)], n_kept)[0])
        weights = rows.weights if counted.is_weighted else None
        features = encoding.transform(rows.table)
        scaling = learn_scaling(features, weights, encoding.is_code, self.n_threads)
        if self.remember is not None:
            encoding, scaling = self.remember(encoding, scaling)
        return Preparation(
            counted.classes,
            counted.class_counts,
            counted.ids,
            encoding,
            scaling,
            counted.is_weighted,
            self.coded,
        )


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
