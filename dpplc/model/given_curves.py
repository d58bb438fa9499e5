"""A column's curve in a model of given groups: any shared terms, plus the population's line."""

from dataclasses import replace

import numpy as np

from dpplc.model.curves import EffectCurve
from dpplc.model.effects import linear_posterior, mean_and_ends
from dpplc.model.state import ModelState
from dpplc.sampling.averages import over_population


def with_line(state: ModelState, curve: EffectCurve, code: int, level: float) -> EffectCurve:
    """Add the column's own weights to its terms. Their doubts add as independent ones."""
    (source, features), columns = state.encoding.features_of(curve.column), state.linear_columns
    values = [*curve.x, *curve.special]
    if source.kind == "category":
        rows = np.zeros((len(values), state.n_features), np.float32)
        rows[:, features[0]] = range(len(values))
    else:
        if source.kind == "date":
            days = np.array(values, "datetime64[s]") - np.datetime64(0, "s")
            values = list(days / np.timedelta64(1, "D"))
        rows = state.scaled_cells(source.name, np.array(values, np.float64))
    design = columns.warp.transform(rows) * np.isin(columns.warp.sources, features)
    contrasts = state.sign_of(code) * np.pad(design, ((0, 0), (0, 1))).T.astype(np.float64)
    draws, _ = over_population(linear_posterior(state.as_reported, code), contrasts)
    line, n = mean_and_ends(draws, level), len(curve.x)
    mean, lower, upper = line[:, :n]
    return replace(
        curve,
        effect=curve.effect + mean,
        lower=curve.effect + mean - np.hypot(curve.effect - curve.lower, mean - lower),
        upper=curve.effect + mean + np.hypot(curve.upper - curve.effect, upper - mean),
        special={
            key: effect + float(added)
            for (key, effect), added in zip(curve.special.items(), line[0, n:], strict=True)
        },
    )
