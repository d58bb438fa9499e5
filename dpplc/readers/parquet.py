"""Parquet files as tables."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dpplc.errors import Error, import_extra
from dpplc.features.notation import Notation
from dpplc.features.table import Column, Origin, Table, blank, check_width
from dpplc.readers.arrays import table_of
from dpplc.readers.byte_source import ByteSource
from dpplc.readers.frames import column_from_arrow
from dpplc.readers.read_options import ReadOptions

# pandas stores a frame's row labels under this name.
_INDEX_PREFIX = "__index_level_"
# Otherwise Arrow holds whole row groups.
_STREAMING = {"buffer_size": 2**16, "pre_buffer": False}


def read_parquet(stream: ByteSource, options: ReadOptions, max_bytes: int) -> Iterator[Table]:
    """The file, or the files of a folder, in tables of about that size; at least one."""
    notation = Notation(options.decimal or ".", options.date_order)
    for path, names, batch, start in _batches(stream, options, max_bytes):
        origin = Origin(
            path,
            positions=range(start + 1, start + 1 + batch.num_rows),
            notation=notation,
            missing_words=options.missing_words(vague=True),
            is_typed=True,
        )
        yield replace(table_of([_column(batch, name) for name in names]), origin=origin)


def _column(batch: Any, name: str) -> Column:
    if not (places := batch.schema.get_all_field_indices(name)):
        return blank(name, "drop", batch.num_rows)
    return column_from_arrow(name, batch.column(places[0]))


def _batches(
    stream: ByteSource, options: ReadOptions, max_bytes: int
) -> Iterator[tuple[str, list[str], Any, int]]:
    """Each batch with its file's name, the names of all columns, and its first row."""
    arrow = import_extra("pyarrow", "files", "Reading Parquet")
    parquet = import_extra("pyarrow.parquet", "files", "Reading Parquet")
    names: list[str] = []
    for path in _parts(stream):
        shown = stream.name if path == stream.path else str(path)
        try:
            with path.open("rb") as raw, parquet.ParquetFile(raw, **_STREAMING) as file:
                names = names or _names(file, shown)
                if _names(file, shown) != names:
                    raise Error(f"{shown} has other columns than the files before it.")
                kinds = options.kinds(names)
                kept = [name for index, name in enumerate(names) if kinds.get(index) != "drop"]
                n_rows, start = max(1, max_bytes // (8 * len(names))), 0
                for batch in file.iter_batches(n_rows, columns=kept, use_threads=False):
                    yield shown, names, batch, start
                    start += batch.num_rows
                if start == 0:
                    yield shown, names, arrow.RecordBatch.from_pylist([], file.schema_arrow), 0
        except (arrow.ArrowException, OSError, UnicodeError) as cause:
            raise Error(f"Cannot read {shown} as Parquet: {cause}".strip()) from cause


def _names(file: Any, shown: str) -> list[str]:
    names = [name for name in file.schema_arrow.names if not name.startswith(_INDEX_PREFIX)]
    if not names:
        raise Error(f"{shown} is empty: it has no columns.")
    check_width(len(names), shown)
    return names


def _parts(stream: ByteSource) -> list[Path]:
    if not stream.path.is_dir():
        return [stream.path]
    # Shorter names first, so that part.10 follows part.9.
    parts = sorted(stream.path.glob("*.parquet"), key=lambda path: (len(path.name), path.name))
    if not parts:
        raise Error(
            f"Cannot read {stream.name}: it is a folder, with no .parquet files. Name a file."
        )
    return parts
