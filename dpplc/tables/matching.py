"""Matching a later table's columns with those of training, by name or by position."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from dpplc.errors import Error
from dpplc.tables.files.svmlight import is_index_name
from dpplc.tables.notation import setting
from dpplc.tables.table import Column, Table, counted, listed, match_names


@dataclass(frozen=True)
class TrainingColumns:
    """All the columns' names in order, and those that prediction needs."""

    names: tuple[str, ...]
    needed: tuple[str, ...]
    named: bool
    target: str | None
    group_column: str | None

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
        for layout in (self.names, inputs, self._without([self.target, self.group_column])):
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
        absent = [name for name in self.needed if name not in given and is_index_name(name)]
        columns = (*table.data, *(Column(name, "number", zeros) for name in absent))
        return replace(table, names=(*table.names, *absent), data=columns)


def are_positions(names: Collection[str]) -> bool:
    """Whether these are the names 0, 1, 2 and so on, which pandas gives for want of any."""
    return all(name == str(position) for position, name in enumerate(names))
