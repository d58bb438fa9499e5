"""Changes of a column's kind."""

from dataclasses import replace

import numpy as np

from dpplc.errors import Error
from dpplc.tables.table import Column, Kind, Origin, as_text


def interpret(column: Column, origin: Origin) -> Column:
    """Text as the numbers, booleans or dates that it spells, and otherwise as categories."""
    return as_category(column) if column.kind == "text" else column


def convert(column: Column, kind: Kind, origin: Origin) -> Column:
    """The column as the given kind."""
    if kind == "category":
        return as_category(column)
    if column.is_coded or (kind == "date") != (column.kind == "date"):
        raise Error(f"Column {column.name!r} is not a {kind}, at {origin.locate(0)}.")
    return column


def as_category(column: Column) -> Column:
    """Any column as categories."""
    if column.is_coded:
        return replace(column, kind="category")
    present = ~column.missing()
    distinct, inverse = np.unique(column.values[present], return_inverse=True)
    codes = np.full(len(present), -1, np.int32)
    codes[present] = inverse
    values = distinct.astype(bool) if column.kind == "boolean" else distinct
    spelled = values.tolist() if column.kind == "date" else values
    return replace(column, kind="category", values=codes, levels=tuple(map(as_text, spelled)))
