"""A data file's rows, in batches, ready for a fitted model."""

import argparse
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from dpplc.cli.flags import open_data
from dpplc.features.encoding import Encoding
from dpplc.features.gaps import identities
from dpplc.features.table import Column, Table, as_category, match_names
from dpplc.model.model import Model
from dpplc.readers.files import BATCH_BYTES, TableFile
from dpplc.readers.read_options import find_file_column, find_file_columns

# With many classes a batch has fewer rows: one probability for this many of its bytes.
_BYTES_A_VALUE = 8


@dataclass(frozen=True)
class DataBatch:
    """Rows for the model, with the other columns that a command asked for."""

    table: Table
    group_ids: Column | None
    labels: Column | None
    kept: tuple[Column, ...]


def add_columns(parser: argparse.ArgumentParser, *, target: bool) -> None:
    """Add the flags that name DATA's group column and, if asked, its labels."""
    default = "; by default, the one that the model was fitted with"
    if target:
        parser.add_argument("--target", metavar="COLUMN", help="the column of labels" + default)
    parser.add_argument("--group", metavar="COLUMN", help="the column of group ids" + default)


def read_batches(
    model: Model, arguments: argparse.Namespace, keep: Sequence[str] = (), size: int = BATCH_BYTES
) -> Iterator[DataBatch]:
    """Every row of the data file, in at least one batch."""
    encoding = model._state.encoding
    step = max(1, size // _BYTES_A_VALUE // len(model.classes))
    for whole in _file(encoding, arguments, keep).batches(size):
        for start in range(0, max(len(whole), 1), step):
            yield _batch(encoding, whole.take(slice(start, start + step)), arguments, keep)


def read_whole(model: Model, arguments: argparse.Namespace) -> DataBatch:
    """Every row of the data file at once."""
    encoding = model._state.encoding
    return _batch(encoding, _file(encoding, arguments, ()).read(), arguments, ())


def _file(encoding: Encoding, arguments: argparse.Namespace, keep: Sequence[str]) -> TableFile:
    keys = [*keep, *filter(None, [arguments.group, getattr(arguments, "target", None)])]
    return open_data(arguments).like_training(encoding).as_typed(lambda n, _: _positions(n, keys))


def _batch(
    encoding: Encoding, table: Table, arguments: argparse.Namespace, keep: Sequence[str]
) -> DataBatch:
    def column(key: str | None) -> Column | None:
        if key is None:
            return None
        return identities(table.column_at(find_file_column(table.names, key)), table.origin)

    kept = tuple(as_category(table.column_at(index)) for index in _positions(table.names, keep))
    group_ids = column(arguments.group)
    labels = None
    if "target" in arguments:
        labels = column(arguments.target or _lone_extra(encoding, table))
    if len(table.names) > len(encoding.sources) and not (encoding.named and table.named):
        # Columns are matched by position, so those that are not the model's must go.
        table = table.without([other.name for other in (group_ids, labels, *kept) if other])
    table = encoding.align(table)
    if "target" in arguments and labels is None and encoding.target in table.names:
        labels = column(encoding.target)
    return DataBatch(table, group_ids or encoding.group_ids(table), labels, kept)


def _positions(names: Sequence[str], keys: Sequence[str]) -> list[int]:
    return [index for key in keys for index in find_file_columns(names, key)]


def _lone_extra(encoding: Encoding, table: Table) -> str | None:
    """The one column that the model does not know, if the model has no name for its labels."""
    known = match_names([source.name for source in encoding.sources], table.names)
    extra = [name for name, place in zip(table.names, known, strict=True) if place is None]
    return extra[0] if encoding.target is None and len(extra) == 1 else None
