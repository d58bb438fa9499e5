"""The named columns of a spelled-out query, each in its stage."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, count

import numpy as np

from dpplc.export.description import Description, ScaledFeature
from dpplc.export.sql import cells
from dpplc.export.sql import syntax as sql
from dpplc.export.sql.scorecard.cases import Branch, Doubles, in_units, line, resolution
from dpplc.export.sql.scorecard.columns import InputColumn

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

    def __init__(self, model: Description) -> None:
        self.model = model
        self._taken = {b"dpplc_row"}
        self._names: dict[str, dict[str, str]] = {stage: {} for stage in _STAGES}
        self.column_of: dict[int, InputColumn] = {}  # by the position of a feature
        by_source: dict[tuple[bool, int], dict[int, ScaledFeature]] = defaultdict(dict)
        for k, feature in enumerate(model.features):
            by_source[feature.reads_text, feature.place][k] = feature
        for (is_text, place), features in by_source.items():
            source = (model.texts if is_text else model.numbers)[place]
            name = self.define("cells", source.name, cells.read(model, source))
            self.column_of |= dict.fromkeys(features, InputColumn(model, source, name, features))

    def define(self, stage: str, title: str, value: str, score: int | None = None) -> str:
        """Return the name of the stage's column that has this value, adding it if it is new."""
        if value not in self._names[stage]:
            if score is not None and self.model.n_scores > 1:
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

    def title(self, k: int) -> str:
        """The name of feature ``k``, as `Feature` gives it."""
        feature = self.model.features[k]
        suffix = {"level": f"={feature.level}", "missing": " is missing", "rank": " rank"}
        return self.column_of[k].source.name + suffix.get(feature.kind, "")

    def rounded(self, k: int) -> str:
        """The name of feature ``k`` exactly as the model sees it."""
        column, feature = self.column_of[k], self.model.features[k]
        code = column.by_case([*map(str, range(len(column.source.levels))), "-1", "-1"])
        value = cells.scaled(self.model, feature, column.name, code)
        scaled = self.define("scaled", f"{self.title(k)} unrounded", value)
        return self.define("rounded", f"{self.title(k)} scaled", sql.rounded(scaled))

    def curve(
        self, k: int, keys: Doubles, heights: Doubles, unit: float = 1.0
    ) -> tuple[list[Branch], str]:
        """A `line` in number ``k``: in the user's units, unless the model's rounding would show."""
        feature = self.model.features[k]
        steps = resolution(keys) + np.spacing(abs(feature.center)) / feature.scale
        if feature.is_float32:
            steps += resolution(feature.center + feature.scale * keys) / feature.scale
        drifts = np.abs(np.diff(heights) / np.diff(keys)) * np.maximum(steps[1:], steps[:-1])
        if feature.knots or np.any(drifts > _MAX_DRIFT * unit):
            return line(self.rounded(k), keys.tolist(), heights, unit)
        return line(self.column_of[k].name, in_units(feature, keys), heights, unit)

    def stages(self) -> Iterator[str]:
        kept, source = "i.dpplc_row", "readable i"
        for stage, comment in _STAGES.items():
            if columns := [f"{value} AS {name}" for value, name in self._names[stage].items()]:
                heading = f"\n-- {comment}\n" if comment else ""
                query = sql.select([kept, *columns], f"FROM {source} {_BARRIER}")
                yield f"{heading}{stage} AS MATERIALIZED (\n  {query}\n)"
                kept, source = "*", stage
