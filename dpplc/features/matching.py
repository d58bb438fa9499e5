"""Matching a later table with that of training: its columns, and their categories."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from dpplc.errors import DataWarning, Error
from dpplc.features.notation import setting
from dpplc.features.table import Column, Table, counted, listed, match_names, quoted

_EXAMPLES = 3


@dataclass(frozen=True)
class TrainingColumns:
    """All the columns' names in order, and those that prediction needs."""

    names: tuple[str, ...]
    needed: tuple[str, ...]
    named: bool
    target: str | None
    group_column: str | None
    spare: tuple[str | None, ...]  # those that only a fit needs

    def rename(self, table: Table) -> Table:
        """The table with the names that its columns had in training. Others keep theirs."""
        if table.names == self.names:
            return table
        if table.origin.is_sparse:
            table = self._with_zero_columns(table)
        names = self._by_name(table.names) if table.named else None
        if names is None:
            if len(table.names) > len(self.names) and table.origin.file:
                table = table.without([c.name for c in table.data if c.kind == "drop"])
            names = self._by_position(table)
        return replace(table, names=names, named=True)

    def _by_name(self, given: tuple[str, ...]) -> tuple[str, ...] | None:
        """None if names are absent, and one side's were only made up."""
        found = dict(zip(self.names, match_names(given, self.names), strict=True))
        absent = [name for name in self.needed if found[name] is None]
        if not absent:
            renamed = {index: name for name, index in found.items()}
            return tuple(renamed.get(index, name) for index, name in enumerate(given))
        if self.named and not are_positions(given):
            raise Error(
                f"The table lacks {counted(len(absent), 'column')} that the model needs: "
                f"{listed(absent)}. It has {listed(given)}."
            )
        return None

    def _by_position(self, table: Table) -> tuple[str, ...]:
        inputs = self._without([self.target])
        target, group = self.target, self.group_column
        # Of two layouts that are as wide, the one with the groups is meant: they are of use.
        layouts = [
            [target, *g, *s] for g in ([], [group]) for s in ((), self.spare[:1], self.spare)
        ]
        for absent in [[], *layouts]:
            layout = self._without(absent)
            if len(layout) == len(table.names):
                return layout
        too_many = table.origin.file and len(table.names) > len(inputs)
        raise Error(
            f"{table.origin.file or 'X'} has {counted(len(table.names), 'column')}, but the model "
            f"was fitted on {len(inputs):,}: {listed(inputs)}. Without names, columns are matched "
            "by position" + (f"; leave others out with {setting('drop')}." if too_many else ".")
        )

    def _without(self, names: Collection[str | None]) -> tuple[str, ...]:
        return tuple(name for name in self.names if name not in names)

    def _with_zero_columns(self, table: Table) -> Table:
        """An svmlight table with the columns that it never mentions."""
        if not self.named:
            raise Error(f"{table.origin.file} is svmlight, but the model's columns have no names.")
        zeros, given = np.broadcast_to(0.0, len(table)), set(table.names)
        own = set(filter(is_index_name, self.names))
        theirs = {c.name for c in table.data if c.kind != "drop" and is_index_name(c.name)}
        # An index 0 that training lacked, or no index 0 and one past the last of training.
        extra = theirs - own if "f0" in own else theirs & {"f0"}
        if extra and ("f0" in given) != ("f0" in own):
            raise Error(
                f"{table.origin.file} seems to count its indices from {int('f0' in own)}, and the "
                f"training file from {int('f0' not in own)}. Write both from one base. If they "
                f"have one, leave out {listed(sorted(extra))} with {setting('drop')}."
            )
        absent = [name for name in self.needed if name not in given and is_index_name(name)]
        columns = (*table.data, *(Column(name, "number", zeros) for name in absent))
        return replace(table, names=(*table.names, *absent), data=columns)


def are_positions(names: Collection[str]) -> bool:
    """Whether these are the names 0, 1, 2 and so on, which pandas gives for want of any."""
    return all(name == str(position) for position, name in enumerate(names))


def is_index_name(name: str) -> bool:
    """Whether a column is named as this reader names a feature."""
    return name.startswith("f") and name[1:].isdecimal()


@dataclass(frozen=True)
class Unseen:
    """The rows of a column whose categories are unseen, and a few of those."""

    n_rows: int = 0
    examples: tuple[str, ...] = ()

    def __add__(self, other: "Unseen") -> "Unseen":
        examples = tuple(dict.fromkeys(self.examples + other.examples))
        return Unseen(self.n_rows + other.n_rows, examples[:_EXAMPLES])


class UnseenWarning(DataWarning):
    """Some rows hold categories, or are in groups, that the model has not seen."""

    def __init__(self, by_column: dict[str, Unseen], n_in_new_groups: int = 0) -> None:
        super().__init__(by_column, n_in_new_groups)
        self.by_column, self.n_in_new_groups = by_column, n_in_new_groups

    def __str__(self) -> str:
        if self.n_in_new_groups:
            rows = counted(self.n_in_new_groups, "row")
            return f"Unseen or missing groups in {rows}. They count as new."
        found = "; ".join(
            f"{counted(unseen.n_rows, 'row')} of column {quoted(name)} ({listed(unseen.examples)})"
            for name, unseen in self.by_column.items()
        )
        return f"Unseen categories in {found}. They count as the rarest known ones do."


def find_unseen(column: Column, seen: Collection[str]) -> Unseen:
    counts = column.level_counts()
    codes = [code for code in np.flatnonzero(counts) if column.levels[code] not in seen]
    return Unseen(int(counts[codes].sum()), tuple(column.levels[k] for k in codes[:_EXAMPLES]))
