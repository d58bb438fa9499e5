"""A grid over one or two features, with the others held at their medians."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error
from dpplc.features.table import find_column
from dpplc.model.ensemble import Codes
from dpplc.model.state import ModelState
from dpplc.plots.data import Data
from dpplc.plots.style import short

_MAX_POINTS = 3000
_MARGIN = 0.04


@dataclass(frozen=True)
class Slice:
    """The features shown, and a sample of scaled rows with their class codes."""

    state: ModelState
    features: tuple[int, ...]
    rows: NDArray[np.float32]
    codes: NDArray[np.int32]
    group: int  # the given group that all the rows are in, or else -1
    n_steps: int

    @cached_property
    def ticks(self) -> list[NDArray[np.float64]]:
        """The grid's scaled positions along each feature, which leave out wild values."""
        low, high = np.quantile(self.rows[:, self.features], [0.002, 0.998], axis=0)
        margin = np.where(high > low, _MARGIN * (high - low), 1)
        return list(np.linspace(low - margin, high + margin, self.n_steps, dtype=np.float64).T)

    @cached_property
    def grid(self) -> NDArray[np.float32]:
        """The scaled rows of the grid, the first feature changing fastest."""
        mesh = np.meshgrid(*self.ticks)
        grid = np.tile(np.median(self.rows, axis=0), (mesh[0].size, 1))
        grid[:, self.features] = np.column_stack([part.ravel() for part in mesh])
        return grid

    @property
    def grid_groups(self) -> Codes:
        return None if self.group < 0 else np.full(len(self.grid), self.group, np.int32)

    @property
    def axes(self) -> list[NDArray[np.float64]]:
        """The grid's positions in the user's units."""
        return self._unscaled(self.ticks)

    @property
    def points(self) -> list[NDArray[np.float64]]:
        """The rows' positions in the user's units."""
        return self._unscaled(list(self.rows[:, self.features].T.astype(np.float64)))

    @property
    def names(self) -> list[str]:
        return [short(self.state.encoding.feature_names[index]) for index in self.features]

    @property
    def remarks(self) -> str:
        """What a title must add about what is held fixed."""
        remarks = ["other features at their medians"] * (self.rows.shape[1] > len(self.features))
        if (ids := self.state.group_ids) is not None:
            remarks.append("a new group" if self.group < 0 else f"group {short(ids[self.group])}")
        return f"\n({'; '.join(remarks)})" if remarks else ""

    def image(self, values: np.ndarray) -> np.ndarray:
        """Return values on the grid of two features, by row of the picture."""
        return values.reshape(self.n_steps, self.n_steps, *values.shape[1:])

    def _unscaled(self, values: list[NDArray[np.float64]]) -> list[NDArray[np.float64]]:
        center, scale = self.state.scaling.center, self.state.scaling.scale
        return [v * scale[i] + center[i] for v, i in zip(values, self.features, strict=True)]


def slice_of(state: ModelState, data: Data, features: Any, n_steps: int) -> Slice:
    """Return the slice along the named features; by default, the two that matter most."""
    sample = np.random.default_rng(0).choice(
        len(data.table), min(len(data.table), _MAX_POINTS), replace=False
    )
    rows = state.scaled(data.table.take(sample))
    shown = _most_telling(state, rows) if features is None else _named(state, features)
    group = -1 if data.groups is None or np.ptp(data.groups) else int(data.groups[0])
    return Slice(state, shown, rows, data.codes[sample], group, n_steps)


def _named(state: ModelState, features: Any) -> tuple[int, ...]:
    names = list(features) if isinstance(features, Sequence | np.ndarray) else [features]
    names = [features] if isinstance(features, str) else names
    found = tuple(find_column(state.encoding.feature_names, name) for name in names)
    if len(found) not in (1, 2) or len(set(found)) < len(found):
        raise Error(f"features must name one feature, or two different ones; found {features!r}.")
    return found


def _most_telling(state: ModelState, rows: NDArray[np.float32]) -> tuple[int, ...]:
    """Return the features whose shuffling moves the predictions most, indicators last."""
    if rows.shape[1] <= 2:
        return tuple(range(rows.shape[1]))
    some = rows[:200]
    predicted = state.ensemble.predict_proba(some)

    def rank(feature: int) -> tuple[bool, float]:
        shuffled = some.copy()
        shuffled[:, feature] = some[::-1, feature]
        change = np.abs(state.ensemble.predict_proba(shuffled) - predicted).sum()
        return len(np.unique(rows[:, feature])) > 2, change

    return tuple(sorted(sorted(range(rows.shape[1]), key=rank)[-2:]))
