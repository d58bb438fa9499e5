"""How much memory a fit needs, and how a limit is shared out."""

from dataclasses import dataclass

from dpplc.errors import Error
from dpplc.memory import FREE_THREADING_BYTES, available_memory, describe_size

# What Python and the libraries take before the first row is read.
_INTERPRETER_BYTES = 90_000_000
# What Arrow or Dask adds, with the pandas that they import, and Arrow's pages for each column.
LIBRARY_BYTES = 60_000_000
_PARQUET_COLUMN_BYTES = 3_500_000
_MIN_WORKING_BYTES = 30_000_000
# A limit must leave room for this many rows to grow a parse on.
_MIN_SUBSET_ROWS = 2_000
# Bytes at work for each cell of a subset or a block, counting the copies that are made of it.
_SUBSET_CELL_BYTES = 64
_BLOCK_CELL_BYTES = 128
# Parses grow side by side, a tree for each class. Each has a site and votes for each row, and a
# Gaussian for each leaf, which the model then keeps. The kinds of tree take turns.
_TREE_ROW_BYTES = 48
_TREE_LEAF_BYTES = 6_000
# The sampler keeps this many float64 matrices of features by features for each group.
_MATRICES_PER_GROUP = 4
# And this much more for a group's id and its place in each draw.
_GROUP_BYTES = 2_000

MAX_BLOCK_CELLS = 1 << 23
_MAX_SURVEY_CELLS = 1 << 22


def parquet_bytes(n_columns: int, file_size: int) -> int:
    """The memory that reading a Parquet file takes, however small its batches."""
    return LIBRARY_BYTES + min(_PARQUET_COLUMN_BYTES * n_columns, 2 * file_size)


def packed_bytes(n_rows: float, n_features: int) -> float:
    """The size of the rows as the sampler holds them, with an intercept, a class and a group."""
    return 4 * n_rows * (n_features + 3)


def group_bytes(n_groups: int, n_features: int) -> int:
    """The memory that the sampler needs for its groups, wherever the rows are."""
    return n_groups * (_MATRICES_PER_GROUP * 8 * (n_features + 1) ** 2 + _GROUP_BYTES)


@dataclass(frozen=True)
class Budget:
    """The shares of a memory limit.

    They follow from the limit alone, never from what the process happens to hold: the size of a
    block decides the draws, and those must be repeatable. A checkpoint depends on it too.
    """

    limit: int
    reader_bytes: int = 0

    def __post_init__(self) -> None:
        self._require(_MIN_WORKING_BYTES, "Python and its libraries with the smallest fit")

    @property
    def _working(self) -> int:
        return self.limit - _INTERPRETER_BYTES - self.reader_bytes

    @property
    def batch_bytes(self) -> int:
        """The input that is read at once."""
        return min(self._working // 32, 8 * MAX_BLOCK_CELLS)

    @property
    def survey_cells(self) -> int:
        """The values from which the encoding and the scaling are learned."""
        return min(self._working // _SUBSET_CELL_BYTES, _MAX_SURVEY_CELLS)

    @property
    def block_cells(self) -> int:
        return min(self._working // _BLOCK_CELL_BYTES, MAX_BLOCK_CELLS)

    @property
    def resident_bytes(self) -> int:
        """The packed rows that may stay in memory."""
        return self._working // 8

    def subset_rows(self, n_features: int, n_trees: int = 0) -> int:
        """The rows on which a parse, or so many trees at once, may grow.

        This share alone pays for a free-threaded Python, since no saved chain depends on it.
        """
        room, row_bytes = self._working - FREE_THREADING_BYTES, _SUBSET_CELL_BYTES * n_features
        least = min(room // row_bytes, _MIN_SUBSET_ROWS)
        return max(room // (row_bytes + _TREE_ROW_BYTES * n_trees), least)

    def max_groups(self, n_features: int, n_trees: int = 0) -> int:
        """The groups that a parse may have if it doubles the columns, or each of so many trees."""
        leaf_bytes = max(group_bytes(1, 2 * n_features), 2 * _TREE_LEAF_BYTES * n_trees)
        return max(1, self._working // leaf_bytes)

    def check(self, n_features: int, n_groups: int) -> None:
        """Refuse a fit whose parts that cannot go to disk are too large."""
        self._require(3 * group_bytes(n_groups, n_features) // 2, _shape(n_groups, n_features))
        self._require(
            _MIN_SUBSET_ROWS * _SUBSET_CELL_BYTES * n_features, f"{n_features:,} features"
        )

    def _require(self, working: int, what: str) -> None:
        if working > self._working:
            needed = describe_size(self.limit - self._working + working)
            raise Error(
                f"memory_limit is {describe_size(self.limit)}, too little for {what}. "
                f"Raise memory_limit (--memory-limit) to at least {needed}."
            )


# The shares of a fit with no limit set.
AMPLE = Budget(2_000_000_000)
_ALWAYS_FITS = 10_000_000  # bytes; asking the system would be a part of so small a fit


def check_rows_fit(n_bytes: float, what: str) -> None:
    """Refuse to hold rows that the memory has no room for."""
    if n_bytes > _ALWAYS_FITS and n_bytes > (available := available_memory()):
        raise Error(
            f"Fitting {what} in memory needs about {describe_size(n_bytes)}, and "
            f"{describe_size(available)} are available. "
            "Set memory_limit (--memory-limit) to keep the rows on disk."
        )


def check_groups_fit(n_groups: int, n_features: int) -> None:
    """Refuse more groups than the memory has room for."""
    needed = group_bytes(n_groups, n_features)
    if needed > _ALWAYS_FITS and needed > (available := available_memory()):
        raise Error(
            f"Fitting {_shape(n_groups, n_features)} needs about {describe_size(needed)} whatever "
            f"the memory_limit, and {describe_size(available)} are available. "
            "Use fewer groups or columns."
        )


def _shape(n_groups: int, n_features: int) -> str:
    return (f"{n_groups:,} groups of " if n_groups > 1 else "") + f"{n_features:,} features"
