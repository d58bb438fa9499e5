"""svmlight (LIBSVM) files as tables: ``label``, ``qid`` if there is one, then ``f1``, ``f2``..."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from dpplc.errors import Error
from dpplc.features.table import (
    MAX_COLUMNS,
    Column,
    Origin,
    Table,
    check_dense_size,
    from_columns,
    quoted,
)
from dpplc.readers.arrays import column_from_objects
from dpplc.readers.byte_source import MAX_LINE_BYTES, gather, long_line

TARGET = "label"
SUFFIXES = {".svm", ".svmlight", ".libsvm"}

_ROW = re.compile(rb"[^\s,;|:]*(?:\s+qid:\S+)?(?:\s+\d+:[-+.\w]+)*")


@dataclass(frozen=True)
class _Row:
    line: int
    label: str | None
    qid: str | None
    values: dict[int, float]


def looks_like_svmlight(head: bytes) -> bool:
    """Whether the first lines are each a label followed by index:value pairs."""
    lines = head.splitlines()
    texts = (line.partition(b"#")[0].strip() for line in lines[: max(1, len(lines) - 1)])
    rows = list(islice(filter(None, texts), 20))
    # A line may have been cut in the middle of a pair.
    rows = [row if len(row) < 1000 else row[:1000].rpartition(b" ")[0] for row in rows]
    is_row = [_ROW.fullmatch(row) is not None for row in rows]
    has_pairs = any(b":" in row and fits for row, fits in zip(rows, is_row, strict=True))
    return has_pairs and is_row[0] and (b":" in rows[0] or not rows[0][:1].isalpha())


def read_svmlight(
    chunks: Callable[[], Iterator[bytes]], origin: Origin, max_bytes: int, is_held: bool
) -> Iterator[Table]:
    """The rows in dense tables of about that size. ``is_held`` says that all will be kept."""
    name, first, last, n_rows, has_qid = origin.file, 1, 0, 0, False
    for row in _rows(chunks(), name):
        first, last = min(first, *row.values, 1), max(last, *row.values, 0)
        n_rows, has_qid = n_rows + 1, has_qid or row.qid is not None
    if n_rows == 0:
        raise Error(f"{name} is empty: it has no rows.")
    indices = range(first, last + 1)
    if is_held:
        check_dense_size(n_rows, len(indices), name)
    rows = _rows(chunks(), name)
    size = n_rows if is_held else max(1, max_bytes // (8 * len(indices) + 8))
    for start in range(0, n_rows, size):
        yield _table(islice(rows, size), min(size, n_rows - start), indices, has_qid, origin)


def _table(
    rows: Iterator[_Row], n_rows: int, indices: range, has_qid: bool, origin: Origin
) -> Table:
    matrix = np.zeros((n_rows, len(indices)))
    lines, labels, qids = [], [], []
    for dense, row in zip(matrix, rows, strict=False):
        dense[[index - indices.start for index in row.values]] = list(row.values.values())
        lines.append(row.line)
        labels.append(row.label)
        qids.append(row.qid)
    columns = [column_from_objects(TARGET, labels)]
    columns += [column_from_objects("qid", qids)] if has_qid else []
    columns += [
        Column(f"f{k}", "number", cells) for k, cells in zip(indices, matrix.T, strict=True)
    ]
    return from_columns(columns, origin=replace(origin, positions=np.array(lines), is_sparse=True))


def _rows(chunks: Iterator[bytes], name: str) -> Iterator[_Row]:
    chunks, rest, number = chain(chunks, [b"\n\n"]), b"", 0
    while (chunk := gather(chunks, len(rest))) is not None:
        *lines, rest = (rest + chunk).splitlines(keepends=True) or [b""]
        for line in lines:
            number += 1
            if tokens := line.partition(b"#")[0].replace(b"\0", b" ").decode().split():
                yield _row(tokens, name, number)
        if len(rest) > MAX_LINE_BYTES:
            raise long_line(name, number + 1)


def _row(tokens: list[str], name: str, line: int) -> _Row:
    label = None if ":" in tokens[0] else tokens.pop(0)
    qid = tokens.pop(0)[4:] if tokens and tokens[0].startswith("qid:") else None
    values: dict[int, float] = {}
    for token in tokens:
        left, _, right = token.partition(":")
        try:
            index, value = int(left), float(right)
        except ValueError:
            fault = "is not of the form index:number"
        else:
            if 0 <= index < MAX_COLUMNS and index not in values:
                values[index] = value
                continue
            past = f"has an index outside the limit of {MAX_COLUMNS:,} columns"
            fault = "repeats an index" if index in values else past
        raise Error(f"At {name}, line {line}: {quoted(token)} {fault}.")
    return _Row(line, label, qid, values)
