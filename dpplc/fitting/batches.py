"""The user's rows with their labels and group ids, and the tally of those."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.tables import groups, labels
from dpplc.tables.inputs import as_column, check_length
from dpplc.tables.limits import MAX_CLASSES
from dpplc.tables.table import Column, Table


@dataclass(frozen=True)
class Roles:
    """The columns of X that hold the labels and the group ids, if any do."""

    target: str | int | None
    group_column: str | int | None


def find_roles(y: Any, group_ids: Any, group_column: Any) -> Roles:
    """Check the arguments that give the labels and the groups."""
    if y is None:
        raise Error("y is None. Give the labels, or the name of the column that holds them.")
    if group_column is not None and group_ids is not None:
        raise Error("Give group_ids or group_column, not both.")
    if group_column is not None and not _names_column(group_column):
        raise Error(
            "group_column must be a column's name or position; found a "
            f"{type(group_column).__name__}. Pass the ids themselves as group_ids."
        )
    return Roles(y if _names_column(y) else None, group_column)


def _names_column(value: Any) -> bool:
    return isinstance(value, str | int | np.integer) and not isinstance(value, bool)


@dataclass(frozen=True, eq=False)
class Tally:
    """The classes and the groups of some rows. Rows with no label add to neither."""

    classes: np.ndarray
    class_counts: np.ndarray
    n_unlabelled: int
    ids: tuple[Any, ...] | None

    def check(self) -> None:
        """Refuse labels that cannot be learned, and report the rows that have none."""
        if self.class_counts.sum() + self.n_unlabelled == 0:
            raise Error("The table is empty: it has no rows.")
        labels.check_classes(self.classes, self.class_counts)
        labels.warn_unlabelled(self.n_unlabelled)


def merge_tallies(tallies: Iterable[Tally]) -> Tally:
    """Return the tally of all the rows, from those of each part."""
    classes, counts, n_unlabelled, ids = np.empty(0), np.empty(0, np.int64), 0, set[Any]()
    for tally in tallies:
        parts = [(classes, counts), (tally.classes, tally.class_counts)]
        classes = labels.merge_classes([found for found, _ in parts])
        counts = np.zeros(len(classes), np.int64)
        for found, n_rows in parts:
            np.add.at(counts, labels.label_codes(classes, found, len(found)), n_rows)
        if len(classes) > MAX_CLASSES:  # refused now, before a continuous target fills the memory
            labels.check_classes(classes, counts)
        n_unlabelled += tally.n_unlabelled
        ids.update(tally.ids or ())
    return Tally(classes, counts, n_unlabelled, groups.merge_ids(ids) or None)


@dataclass(frozen=True, eq=False)
class Batch:
    """Some rows as the user gave them."""

    table: Table
    y: Column
    group_ids: Any

    @classmethod
    def of(cls, table: Table, y: Any, group_ids: Any, roles: Roles) -> "Batch":
        """Take the labels and the ids from the table's own columns where ``roles`` names them."""
        y = as_column(y, "y") if roles.target is None else table.column(roles.target)
        check_length("y", len(y.values), len(table))
        if roles.group_column is not None:
            group_ids = table.column(roles.group_column)
        return cls(table, y, list(group_ids) if isinstance(group_ids, Iterator) else group_ids)

    def labelled(self) -> slice | np.ndarray:
        """The rows that have a label."""
        missing = self.y.missing()
        return np.flatnonzero(~missing) if missing.any() else slice(None)

    def tally(self) -> Tally:
        classes, codes = labels.distinct_labels(self.y)
        counts = np.bincount(codes + 1, minlength=len(classes) + 1)
        ids = None
        if self.group_ids is not None:
            found, places = groups.encode_groups(self.group_ids, len(self.table), self.table.origin)
            used = np.bincount(places[self.labelled()], minlength=len(found))
            ids = tuple(found[place] for place in np.flatnonzero(used).tolist())
        return Tally(classes, counts[1:], int(counts[0]), ids)


def rows_of(cells: Any, rows: slice) -> Any:
    """A run of the labels or ids that were given beside X; None if none were."""
    return None if cells is None else getattr(cells, "iloc", cells)[rows]


def sliceable(cells: Any, name: str) -> Any:
    """Labels or ids that were given beside X, in a form that `rows_of` can cut."""
    if cells is None or isinstance(cells, list | tuple) or len(getattr(cells, "shape", ())):
        return cells
    return list(cells) if isinstance(cells, Iterator) else as_column(cells, name).to_numpy()
