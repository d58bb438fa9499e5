"""A grid over one or two features, with the others held at typical values.

Users name one-hot features, and a model reads codes. Along an indicator's axis, its category is
then that level from a half upwards, and the commonest other level below.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Singles
from dpplc.errors import Error
from dpplc.features.feature import RARE
from dpplc.features.table import find_column
from dpplc.model.state import ModelState
from dpplc.plots.data import Data
from dpplc.plots.style import short
from dpplc.predictor.predictor import Codes
from dpplc.threads import cached_property

_MAX_POINTS = 3000
_MARGIN = 0.04


@dataclass(frozen=True)
class Slice:
    """The features shown, and a sample of scaled rows with their class codes."""

    state: ModelState
    features: tuple[int, ...]  # among the one-hot features
    rows: Singles
    codes: NDArray[np.int32]
    group: int  # the given group that all the rows are in, or else -1
    n_steps: int

    @cached_property
    def ticks(self) -> list[Doubles]:
        """The grid's scaled positions along each feature, which leave out wild values."""
        low, high = np.quantile(self._shown, [0.002, 0.998], axis=0)
        margin = np.where(high > low, _MARGIN * (high - low), 1)
        return list(np.linspace(low - margin, high + margin, self.n_steps, dtype=np.float64).T)

    @cached_property
    def grid(self) -> Singles:
        """The scaled rows of the grid, the first feature changing fastest."""
        mesh = np.meshgrid(*self.ticks)
        typical = np.median(self.rows, axis=0)
        (sources, codes), features = self._sources, self.state.encoding.features
        for source in np.flatnonzero(self.state.encoding.is_code):
            typical[source] = _commonest(self.rows[:, source], codes[sources == source])
        grid = np.tile(typical, (mesh[0].size, 1))
        for source, code, part in zip(sources, codes, mesh, strict=True):
            if np.isnan(code):
                grid[:, source] = part.ravel()
                if (rank := self.state.encoding.term_sources[source]) != source:
                    center, scale = self.state.scaling.center, self.state.scaling.scale
                    numbers = center[source] + scale[source] * part.ravel()
                    grid[:, rank] = self.state.scaled_cells(features[rank].column, numbers)[:, rank]
            else:
                grid[part.ravel() >= 0.5, source] = code
        return grid

    @property
    def grid_groups(self) -> Codes:
        return None if self.group < 0 else np.full(len(self.grid), self.group, np.int32)

    @property
    def axes(self) -> list[Doubles]:
        """The grid's positions in the user's units."""
        return self._unscaled(self.ticks)

    @property
    def points(self) -> list[Doubles]:
        """The rows' positions in the user's units."""
        return self._unscaled(list(self._shown.T.astype(np.float64)))

    @property
    def names(self) -> list[str]:
        return [short(self.state.encoding.feature_names[index]) for index in self.features]

    @property
    def remarks(self) -> str:
        """What a title must add about what is held fixed."""
        encoding = self.state.encoding
        is_code = encoding.is_code[np.setdiff1d(encoding.one_hot_sources[0], self._sources[0])]
        held = "typical values" if is_code.any() else "their medians"
        remarks = [f"other features at {held}"] if len(is_code) else []
        if (ids := self.state.group_ids) is not None:
            remarks.append("a new group" if self.group < 0 else f"group {short(ids[self.group])}")
        return f"\n({'; '.join(remarks)})" if remarks else ""

    def image(self, values: np.ndarray) -> np.ndarray:
        """Return values on the grid of two features, by row of the picture."""
        return values.reshape(self.n_steps, self.n_steps, *values.shape[1:])

    @property
    def _sources(self) -> tuple[np.ndarray, np.ndarray]:
        sources, codes = self.state.encoding.one_hot_sources
        return sources[list(self.features)], codes[list(self.features)]

    @property
    def _shown(self) -> Singles:
        return _one_hot(self.rows, *self._sources)

    def _unscaled(self, values: list[Doubles]) -> list[Doubles]:
        center, scale = self.state.scaling.center, self.state.scaling.scale
        return [v * scale[i] + center[i] for v, i in zip(values, self._sources[0], strict=True)]


def _one_hot(rows: Singles, sources: np.ndarray, codes: np.ndarray) -> Singles:
    return np.where(np.isnan(codes), rows[:, sources], rows[:, sources] == codes)


def _commonest(codes: Singles, but: np.ndarray) -> float:
    """Return the commonest code but these, or else that of an unseen level."""
    found, counts = np.unique(codes[~np.isin(codes, but)], return_counts=True)
    return float(found[counts.argmax()]) if len(found) else float(RARE)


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


def _most_telling(state: ModelState, rows: Singles) -> tuple[int, ...]:
    """Return the features whose shuffling moves the predictions most, indicators last.

    A category is shown by the indicator that varies most.
    """
    sources, codes = state.encoding.one_hot_sources
    some = rows[:200]
    predicted = state.predict_proba(some)

    def rank(source: int) -> tuple[bool, float]:
        shuffled, both = some.copy(), [source, state.encoding.term_sources[source]]
        shuffled[:, both] = some[::-1, both]
        change = np.abs(state.predict_proba(shuffled) - predicted).sum()
        return not state.encoding.is_code[source] and len(np.unique(rows[:, source])) > 2, change

    spreads = _one_hot(rows, sources, codes).var(axis=0)
    best = sorted(sorted(np.unique(sources).tolist(), key=rank)[-2:])
    return tuple(int(np.where(sources == source, spreads, -1).argmax()) for source in best)
