"""The named columns of a spelled-out query, each in its stage."""

from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from dpplc.array_types import Doubles
from dpplc.export.inputs import Inputs
from dpplc.export.sql import cells
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.scorecard.cases import Branch, line, resolution, short
from dpplc.export.sql.scorecard.columns import InputColumn
from dpplc.predictor.predictor import Predictor

# Each stage, with the comment that heads it. One that has no columns is left out.
_STAGES = {
    "cells": "The columns that the model reads. A gap is NULL, and a date is days since 1970.",
    "scaled": "Columns whose last digits matter: on the model's scale, and rounded as it rounds.",
    "rounded": "",
    "warped": "",
    "rounded_again": "",
    "effects": "What each column adds to the score, in every segment.",
    "totals": "",
    "inputs": "What the segments' slopes multiply.",
    "segments": "Each row's segment, numbered from 1 in the order of the model's pieces.",
    "scores": "The score, on the probit scale.",
    "tails": "The rest turns scores into probabilities, by the normal distribution function.",
    "normal": "",
    "log_odds": "",
    "odds": "",
}
# Before 3.39, SQLite merges even materialized stages, and copies each column's arithmetic into
# every use until the memory runs out. It merges none that has an offset.
_BARRIER = "LIMIT 1000000000000000 OFFSET 0"
# PostgreSQL allows 1,664 columns in a result, and 63 bytes in a name.
_MAX_NAMES = 1_500
_STEM_BYTES = 56
# The most by which the model's rounding of a number may move a curve in the user's units.
_MAX_DRIFT = 1e-6


class UnreadableError(Exception):
    """The model has a part that cannot be spelled out both briefly and exactly."""


class Sheet:
    """Each stage keeps the columns of those before it, so a reader can stop at any one."""

    def __init__(self, model: Predictor, inputs: Inputs) -> None:
        self.model, self._taken, columns = model, {b"dpplc_row"}, {}
        self._names: dict[str, dict[str, str]] = {stage: {} for stage in _STAGES}
        for source in model.encoding.used:
            name = self.define("cells", source.name, cells.read(inputs, source))
            codes = (
                cells.spellings(inputs.lookups[source.name]) if source.kind == "category" else {}
            )
            columns[source.name] = InputColumn(model, source, name, codes)
        self.column_of = [columns[feature.column] for feature in model.encoding.features]

    def define(self, stage: str, title: str, value: str, score: int | None = None) -> str:
        """Return the name of the stage's column that has this value, adding it if it is new."""
        if value not in self._names[stage]:
            if score is not None and self.model.n_scored > 1:
                title = f"{title} for {self.model.labels[score]}"
            self._names[stage][value] = sql.identifier(self._new_name(title))
        return self._names[stage][value]

    def _new_name(self, title: str) -> str:
        if len(self._taken) == _MAX_NAMES:
            raise UnreadableError
        stem = " ".join(title.split()).encode()[:_STEM_BYTES].decode(errors="ignore") or "column"
        names = chain([stem], (f"{stem} {k}" for k in count(2)))
        name = next(name for name in names if name.encode().lower() not in self._taken)
        self._taken.add(name.encode().lower())
        return name

    def rounded(self, k: int) -> str:
        """The name of feature ``k`` exactly as the model sees it."""
        column, title = self.column_of[k], self.model.encoding.features[k].name
        code = column.by_case([*map(str, range(len(column.source.levels))), "-1", "-1"])
        value = cells.scaled(self.model, k, column.name, code)
        scaled = self.define("scaled", f"{title} unrounded", value)
        return self.define("rounded", f"{title} scaled", sql.rounded(scaled))

    def in_units(self, k: int, keys: Doubles) -> list[float]:
        """Scaled values of number ``k`` in the user's units, as short as their rounding allows."""
        scaling = self.model.scaling
        pairs = zip(keys.tolist(), (scaling.scale[k] * resolution(keys) / 2).tolist(), strict=True)
        return [short(cells.unscaled(scaling, k, key), step) for key, step in pairs]

    def curve(
        self, k: int, keys: Doubles, heights: Doubles, unit: float = 1.0
    ) -> tuple[list[Branch], str]:
        """A `line` in number ``k``: in the user's units, unless the model's rounding would show."""
        feature, scaling = self.model.encoding.features[k], self.model.scaling
        center, scale = scaling.center[k], scaling.scale[k]
        steps = resolution(keys) + np.spacing(abs(center)) / scale
        if feature.is_float32:
            steps += resolution(center + scale * keys) / scale
        drifts = np.abs(np.diff(heights) / np.diff(keys)) * np.maximum(steps[1:], steps[:-1])
        if feature.knots or np.any(drifts > _MAX_DRIFT * unit):
            return line(self.rounded(k), keys.tolist(), heights, unit)
        return line(self.column_of[k].name, self.in_units(k, keys), heights, unit)

    def stages(self) -> Iterator[str]:
        kept, source = "i.dpplc_row", "readable i"
        for stage, comment in _STAGES.items():
            if columns := [f"{value} AS {name}" for value, name in self._names[stage].items()]:
                heading = f"\n-- {comment}\n" if comment else ""
                query = sql.select([kept, *columns], f"FROM {source} {_BARRIER}")
                yield f"{heading}{stage} AS MATERIALIZED (\n  {query}\n)"
                kept, source = "*", stage
