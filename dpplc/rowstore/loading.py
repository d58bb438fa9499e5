"""Decides where the rows of a fit are kept, and puts them there."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from dpplc.features.learning import ColumnRoles
from dpplc.features.table import find_column
from dpplc.memory import available_memory
from dpplc.options import FitOptions
from dpplc.readers.files import TableFile
from dpplc.readers.inputs import as_table
from dpplc.readers.pairing import is_dask, paired
from dpplc.rowstore.batches import Batch, BatchStream, Beside, sliceable
from dpplc.rowstore.blocks import RowStore
from dpplc.rowstore.budget import AMPLE, LIBRARY_BYTES, Budget, check_rows_fit, parquet_bytes
from dpplc.rowstore.in_memory import load_in_memory
from dpplc.rowstore.on_disk import load_on_disk
from dpplc.rowstore.preparation import Preparation, Preparer

Loaded = AbstractContextManager[tuple[Preparation, RowStore]]

# A cell of a file is held as float64, and again as float32 when packed.
_FILE_CELL_BYTES = 12
_SAMPLE_BYTES = 1 << 20


@dataclass(frozen=True)
class ForCluster:
    """Marks a file whose rows are to be sent to the current cluster."""

    file: TableFile


def budget_for(X: Any, options: FitOptions) -> Budget | None:
    """Return the shares of the memory limit, if there is one."""
    if options.memory_limit is None:
        return None
    file = X.file if isinstance(X, ForCluster) else X
    reader_bytes = LIBRARY_BYTES if is_dask(X) or isinstance(X, ForCluster) else 0
    if isinstance(file, TableFile) and file.format == "parquet":
        reader_bytes += parquet_bytes(len(file.head().names), file.size)
    return Budget(options.memory_limit, reader_bytes)


def load_rows(
    X: Any, beside: Beside, preparer: Preparer, budget: Budget | None, scratch_dir: Path | None
) -> Loaded:
    """Return a context that holds the rows: on a cluster, on disk or in memory."""
    roles = preparer.roles
    if is_dask(X) or isinstance(X, ForCluster):
        return _load_on_cluster(X, beside, preparer, budget or AMPLE)
    beside = dict(zip(beside, paired(X, **beside), strict=True))
    if budget is not None:
        return load_on_disk(_stream(X, beside, roles, budget), preparer, budget, scratch_dir)
    if isinstance(X, TableFile):
        _check_file_fits(X := _expecting(X, roles))
    return nullcontext(load_in_memory(Batch.of(as_table(X), roles, *beside.values()), preparer))


def _load_on_cluster(X: Any, beside: Beside, preparer: Preparer, budget: Budget) -> Loaded:
    from dpplc.distributed.loading import load_collection, load_stream

    if isinstance(X, ForCluster):
        return load_stream(_stream(X.file, beside, preparer.roles, budget), preparer, budget)
    return load_collection(X, beside, preparer)


def _stream(X: Any, beside: Beside, roles: ColumnRoles, budget: Budget) -> BatchStream:
    source = _expecting(X, roles) if isinstance(X, TableFile) else as_table(X)
    beside = {name: sliceable(cells, name) for name, cells in beside.items()}
    return BatchStream(source, beside, roles, budget.batch_bytes)


def _expecting(file: TableFile, roles: ColumnRoles) -> TableFile:
    ids = roles.target, roles.group_column, roles.hold_out_column
    keys = [key for key in ids if key is not None]
    file = file.as_typed(lambda names, _: [find_column(names, key) for key in keys])
    return file.expecting((roles.target,)) if isinstance(roles.target, str) else file


def _check_file_fits(file: TableFile) -> None:
    """Refuse a file that is too large to read, judging by the cells in its first megabyte."""
    if file.size * _FILE_CELL_BYTES > available_memory():
        first = islice(file.batches(_SAMPLE_BYTES), 2)  # a reader may start with a short batch
        n_cells = max(len(table) * len(table.names) for table in first)
        check_rows_fit(n_cells * max(1, file.size / _SAMPLE_BYTES) * _FILE_CELL_BYTES, "this file")
