"""Parquet files as tables."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dpplc.errors import Error, import_extra
from dpplc.features.notation import typed_values
from dpplc.features.table import Column, Origin, Table, blank, check_width, listed
from dpplc.readers.arrays import column_from_objects, table_of
from dpplc.readers.byte_source import ByteSource
from dpplc.readers.frames import column_from_arrow
from dpplc.readers.layout import Hints
from dpplc.readers.read_options import Kinds

# What pandas and Dask call an index that has no name.
_INDEX_NAMES = ("__index_level_", "__null_dask_index__")
# Arrow would otherwise hold whole row groups, and wrap Spark's far dates around.
_READING = {"buffer_size": 2**16, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}


def read_parquet(
    stream: ByteSource, origin: Origin, kinds: Kinds, hints: Hints, max_bytes: int
) -> Iterator[Table]:
    """The file, or the files of a folder, in tables of about that size; at least one."""
    arrow = import_extra("pyarrow", "files", "Reading Parquet")
    parquet = import_extra("pyarrow.parquet", "files", "Reading Parquet")
    names, shown = list[str](), stream.name
    try:
        for path, keys in _parts(stream):
            shown = stream.name if path == stream.path else str(path)
            with path.open("rb") as raw, parquet.ParquetFile(raw, **_READING) as file:
                own = [
                    name
                    for name in file.schema_arrow.names
                    if name in hints.numbers or not name.startswith(_INDEX_NAMES)
                ]
                found = [*own, *(name for name in keys if name not in own)]
                if sorted(found) != sorted(names := names or found):
                    odd = listed(sorted(set(found) ^ set(names)))
                    raise Error(f"{shown} differs from the files before it in the columns {odd}.")
                check_width(len(names), shown)
                dropped = {
                    names[k] for k, kind in kinds(tuple(names), True).items() if kind == "drop"
                }
                n_rows, start = max(1, max_bytes // (8 * len(names) or 1)), 1
                kept = [name for name in own if name not in dropped]
                batches = file.iter_batches(n_rows, columns=kept, use_threads=False)
                no_cells = [arrow.nulls(0, field.type) for field in file.schema_arrow]
                empty = arrow.record_batch(no_cells, schema=file.schema_arrow)
                for batch in batches if file.metadata.num_rows else [empty]:
                    table = table_of([_column(batch, name, keys, hints) for name in names])
                    rows = range(start, start := start + batch.num_rows)
                    yield replace(table, origin=replace(origin, file=shown, positions=rows))
    except (arrow.ArrowException, OSError, UnicodeError) as cause:
        raise Error(f"Cannot read {shown} as Parquet: {cause}".strip()) from cause


def _column(batch: Any, name: str, keys: dict[str, Column], hints: Hints) -> Column:
    if places := batch.schema.get_all_field_indices(name):
        field, cells = batch.schema.field(places[0]), batch.column(places[0])
        if name in hints.numbers:  # as a period was, to a model from before periods were dates
            return column_from_arrow(name, getattr(cells, "storage", cells))
        if b"pandas.period" in (field.metadata or {}).values():  # pandas has not registered it yet
            return column_from_objects(
                name, batch.select(places[:1]).to_pandas().reset_index()[name].tolist()
            )
        return column_from_arrow(name, cells)
    if name in keys:
        return keys[name].take(np.zeros(batch.num_rows, np.intp))
    return blank(name, "drop", batch.num_rows)


def _parts(stream: ByteSource) -> list[tuple[Path, dict[str, Column]]]:
    """Each file, with the one value of each column that its folders name, as in year=2024."""
    if not stream.path.is_dir():
        return [(stream.path, {})]
    import pyarrow
    from pyarrow import dataset

    # With a schema no file is opened yet, and with keys of text 007 does not become 7.
    found = dataset.dataset(stream.path, pyarrow.schema([]), "parquet").files
    paths = sorted(map(Path, found), key=lambda path: (path.parent, len(path.name), path.name))
    if not paths or (stream.path / "_delta_log").exists():
        fault = "of a Delta table, which has outdated files" if paths else "with no Parquet files"
        raise Error(f"Cannot read {stream.name}: it is a folder {fault}. Name a file.")
    if hidden := {p.absolute() for p in stream.path.rglob("*.parquet")} - {
        p.absolute() for p in paths
    }:
        stream.notes = (
            f"Left out the hidden files {listed(sorted(p.name for p in hidden))} in {stream.name}.",
        )
    folders = [path.absolute().parent.relative_to(stream.path.absolute()) for path in paths]
    names = dict.fromkeys(part.split("=")[0] for f in folders for part in f.parts if "=" in part)
    hive = dataset.HivePartitioning(pyarrow.schema([(name, pyarrow.string()) for name in names]))
    keys = [dataset.get_partition_keys(hive.parse(f"/{f.as_posix()}/")) for f in folders]
    if lacking := [str(path) for path, k in zip(paths, keys, strict=True) if len(k) < len(names)]:
        raise Error(f"{lacking[0]} lies outside the partitions by {listed(names)}. Move it.")
    columns = [_typed(name, [of_file[name] for of_file in keys]) for name in names]
    return [
        (path, {c.name: c.take(slice(k, k + 1)) for c in columns}) for k, path in enumerate(paths)
    ]


def _typed(name: str, texts: list[str | None]) -> Column:
    present = [text for text in texts if text is not None]
    values = dict(zip(present, typed_values(present), strict=True))
    return column_from_objects(name, [values.get(text or "") for text in texts])
