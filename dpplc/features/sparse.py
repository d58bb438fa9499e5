"""Scaled rows of a wide table that is mostly zeros, which cost what their other values do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Singles
from dpplc.chunks import choose_rows
from dpplc.features.encoding import Encoding
from dpplc.features.scaling import SCALED_LIMIT, Scaling
from dpplc.features.table import Table
from dpplc.threads import cached_property

# Rows are held sparse if they have more features than this, of which so many rows show at most this
# share to be other than zero.
NARROW_FEATURES, _SAMPLED_ROWS, _SPARSE_SHARE = 128, 200, 0.15


def is_mostly_zeros(encoding: Encoding, table: Table) -> bool:
    """Whether to hold rows sparse. It goes by the values, so any form gives the same model."""
    if len(encoding.features) <= NARROW_FEATURES or encoding.is_code.any():
        return False
    features = encoding.transform(table.take(choose_rows([len(table)], _SAMPLED_ROWS)[0]))
    return int(np.count_nonzero(features)) <= _SPARSE_SHARE * features.size


@dataclass(frozen=True, eq=False)
class SparseRows:
    """A matrix whose values are those stored in ``csr``, and elsewhere each column's fill.

    ``X[rows]`` is sparse too, and ``X[:, columns]`` is an array. NumPy makes the whole of it dense.
    """

    csr: Any  # a SciPy array of float32, in which a stored zero counts
    fills: Singles

    @classmethod
    def scaled(cls, parts: Sequence[Any], scaling: Scaling) -> "SparseRows":
        """Return what `Scaling.transform` would, for runs of features in SciPy's CSR form."""
        from scipy.sparse import csr_array, vstack

        csr = csr_array(vstack(parts, "csr", np.float64))
        with np.errstate(over="ignore"):
            values = (csr.data - scaling.center[csr.indices]) / scaling.scale[csr.indices]
        csr.data = values.clip(-SCALED_LIMIT, SCALED_LIMIT).astype(np.float32)
        return cls(csr, scaling.transform(np.zeros((1, csr.shape[1])))[0])

    @property
    def shape(self) -> tuple[int, int]:
        return self.csr.shape

    @cached_property
    def csc(self) -> Any:
        return self.csr.tocsc()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, tuple):
            return SparseRows(self.csr[key], self.fills)
        rows, columns = key
        if not isinstance(columns, int | np.integer):
            return _filled(self.csc[:, columns], self.fills[columns])[rows]
        column = np.full(len(self), self.fills[columns])
        np.put(column, *self.stored(columns))
        return column[rows]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(_filled(self.csr, self.fills), dtype)

    def stored(self, column: int | np.integer) -> tuple[NDArray[np.integer], Singles]:
        """Return the rows in which a column has a value of its own, and those values."""
        own = slice(*self.csc.indptr[column : column + 2])
        return self.csc.indices[own], self.csc.data[own]


ScaledRows: TypeAlias = Singles | SparseRows


def _filled(matrix: Any, fills: Singles) -> Singles:
    dense, cells = np.tile(fills, (matrix.shape[0], 1)), matrix.tocoo()
    dense[cells.row, cells.col] = cells.data
    return dense


def with_columns(X: ScaledRows, added: Singles) -> ScaledRows:
    """Return rows with more columns after their own."""
    if not isinstance(X, SparseRows):
        return np.hstack([X, added])
    from scipy.sparse import csr_array, hstack

    fills = np.append(X.fills, np.zeros(added.shape[1], np.float32))
    return SparseRows(csr_array(hstack([X.csr, csr_array(added)], "csr")), fills)


def stack_rows(parts: Sequence[Any]) -> Any:
    """Stack arrays, or runs of the same sparse rows."""
    if not isinstance(parts[0], SparseRows):
        return np.concatenate(parts)
    from scipy.sparse import csr_array, vstack

    return SparseRows(csr_array(vstack([part.csr for part in parts], "csr")), parts[0].fills)


def row_hashes(X: ScaledRows, factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return a number that identical rows share, given a random factor for each column."""
    if not isinstance(X, SparseRows):
        return X.view(np.uint32) @ factors
    sums = np.cumsum(np.append(np.uint64(0), X.csr.data.view(np.uint32) * factors[X.csr.indices]))
    return np.diff(sums[X.csr.indptr])
