"""One column's effect on a model's score, in the user's units, with its band."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.special import ndtri

from dpplc.array_types import Doubles, Singles
from dpplc.features.encoding import Encoding, Source
from dpplc.features.feature import CYCLES, UNKNOWN
from dpplc.features.scaling import SENTINEL_GAP
from dpplc.learning.imputation import NOTCH
from dpplc.model.intervals import Intervals
from dpplc.model.state import ModelState
from dpplc.model.tabular import Tabular
from dpplc.pickling import pickled_by_name
from dpplc.predictor.link import probit_score
from dpplc.predictor.terms import Terms

_PROFILE_POINTS = 41
_PROFILE_REACH = 2.0  # in standard deviations, for a model that has not kept its features' ranges
_SECONDS_A_DAY = 86_400
_MOST_DIGITS = 10


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class EffectCurve(Tabular):
    """What a column adds to a class's score, in probit units, as against the average row.

    Attributes
    ----------
    column : str
    label : object
        The class.
    x : ndarray
        A category's levels, or ascending values between which the effect is straight.
    effect, lower, upper : ndarray
        The effect at each, and the ends of its credible interval.
    special : dict
        The effects of exact values that are off the curve, and under None that of a gap.
    """

    column: str
    label: Any
    x: np.ndarray
    effect: Doubles
    lower: Doubles
    upper: Doubles
    special: dict[Any, float] = field(default_factory=dict)

    def to_dict(self) -> dict[str, Any]:
        return {"x": self.x, "effect": self.effect, "lower": self.lower, "upper": self.upper}


def effect_curve(state: ModelState, column: str | int, code: int, level: float) -> EffectCurve:
    """Return a column's shared terms or, if the model has none, its score along the column.

    Given groups have their line added by ``given_curves``, so with no terms this is 0.
    """
    source, features = _features_of(state.encoding, column)
    terms, k, first = state.terms, state.scored(code), state.encoding.features[features[0]]
    if terms is not None:
        # A number's pairs are centered, and add nothing on average.
        is_centered = (terms.sources[:, 1] >= 0) & ~state.encoding.is_code[terms.sources[:, 0]]
        terms = terms.only(np.isin(terms.sources, features).any(axis=1) & ~is_centered)
    if source.kind == "category":
        x = np.array(source.levels, object)
        special: list[Any] = [None] * (source.name in state.encoding.with_gaps)
        rows = _average_rows(state, len(x) + len(special))
        rows[:, features[0]] = range(len(rows))
    elif first.kind in CYCLES:
        x, special = np.arange(CYCLES[first.kind].n_steps), []
        rows = _average_rows(state, len(x))
        rows[:, features[0]] = (x - state.scaling.center[features]) / state.scaling.scale[features]
    else:
        x, special, rows = _numbers(state, source, features, terms)
    if terms is None and state.group_ids:
        bands = np.zeros((3, len(rows)))
    elif terms is None:
        bands = _profile(state, rows, code, level)
    else:
        n_smooth = 0 if first.kind in CYCLES else len(x)
        bands = _from_terms(terms, np.vstack([rows, _average_rows(state, 1)]), n_smooth, k, level)
        bands = bands if state.sign_of(code) > 0 else -bands[[0, 2, 1]]
    effect, lower, upper = bands[:, : len(x)]
    return EffectCurve(
        column=first.name,
        label=state.classes.tolist()[code],
        x=x,
        effect=effect,
        lower=lower,
        upper=upper,
        special=dict(zip(special, bands[0, len(x) :].tolist(), strict=True)),
    )


def _features_of(encoding: Encoding, column: str | int) -> tuple[Source, list[int]]:
    """Return a column's features but for its cycles, each of which goes by its own name."""
    cycles = {f.name: k for k, f in enumerate(encoding.features) if f.kind in CYCLES}
    if column in cycles and all(source.name != column for source in encoding.sources):
        return encoding.features_of(encoding.features[cycles[column]].column)[0], [cycles[column]]
    source, features = encoding.features_of(column)
    return source, [k for k in features if k not in cycles.values()]


def _average_rows(state: ModelState, count: int) -> Singles:
    """Return scaled rows with each number at its mean, and each category unknown."""
    return np.tile(UNKNOWN * state.encoding.is_code.astype(np.float32), (count, 1))


def _numbers(
    state: ModelState, source: Source, features: list[int], terms: Terms | None
) -> tuple[np.ndarray, list[Any], Singles]:
    """Return a number's values along its curve and off it, and a row for each."""
    place = int(state.encoding.term_sources[features[0]])
    feature = state.encoding.features[place]
    center, scale = state.scaling.center[place], state.scaling.scale[place]
    ends = np.array([-_PROFILE_REACH, _PROFILE_REACH])
    if source.kind == "boolean":
        ends = (np.arange(2) - center) / scale
    elif state.assessment is not None:
        ends = state.assessment.ranges[:, place]
    n_points = _PROFILE_POINTS if terms is None and source.kind != "boolean" else 2
    along, off = np.unique(np.linspace(ends[0], ends[1], n_points)), np.empty(0)
    for t in () if terms is None else np.flatnonzero(terms.sources[:, 0] == place).tolist():
        assert terms is not None
        keys = terms.keys[slice(*terms.starts[t : t + 2])]
        if t < terms.n_curves:
            keys = np.setdiff1d(keys, NOTCH)
            reach = SENTINEL_GAP * (ends[1] - ends[0] or np.inf)
            is_far = (keys < ends[0] - reach) | (keys > ends[1] + reach)
            along, keys = keys[~is_far], keys[is_far]
        off = np.union1d(off, keys)
    bends = _scaled(state, place, np.array(feature.knots))  # of the map to its ranks
    along = np.union1d(along, bends[(along[0] < bends) & (bends < along[-1])])
    x, exact = (_unscaled(state, place, values) for values in (along, off))
    has_gaps = source.name in state.encoding.with_gaps
    numbers = np.concatenate([x, exact, [np.nan] * has_gaps])
    rows = _average_rows(state, len(numbers)) + state.scaled_cells(source.name, numbers)
    return _typed(x, source), [*_typed(exact, source).tolist(), *[None] * has_gaps], rows


def _scaled(state: ModelState, place: int, numbers: Doubles) -> Singles:
    return state.scaled_cells(state.encoding.features[place].column, numbers)[:, place]


def _unscaled(state: ModelState, place: int, values: Doubles) -> Doubles:
    """Return values in the user's units, each with the fewest digits that scale to its float32."""
    feature, scale = state.encoding.features[place], state.scaling.scale[place]
    raw = feature.to_numbers(state.scaling.center[place] + scale * values)
    sizes = -np.log10(np.diff(np.array(feature.knots) / 2) if feature.knots else [scale])
    shortest = raw.copy()
    for digits in range(int(sizes.max()) + _MOST_DIGITS, int(sizes.min()) - _MOST_DIGITS, -1):
        with np.errstate(all="ignore"):
            rounded = np.round(raw, np.clip(digits, -300, 300))
        is_same = _scaled(
            state, place, np.where(np.isfinite(rounded), rounded, raw)
        ) == values.astype(np.float32)
        is_same &= np.isfinite(rounded)
        shortest[is_same] = rounded[is_same]
    if feature.knots:  # a rank is flat beyond them, and may be all but flat beside one
        knots = np.array(feature.knots)
        places, own = np.nonzero(values[:, None] == _scaled(state, place, knots))
        shortest[places] = knots[own]
    return shortest + 0.0


def _typed(numbers: Doubles, source: Source) -> np.ndarray:
    if source.kind == "date":
        return np.rint(numbers * _SECONDS_A_DAY).astype("datetime64[s]")
    return numbers > 0.5 if source.kind == "boolean" else numbers


def _from_terms(terms: Terms, rows: Singles, n_along: int, k: int, level: float) -> Doubles:
    """Return the effects and their ends, for all rows but the last, which is the average one.

    The rows along a curve do without its spikes. A pair adds its mean over the other category.
    """
    is_curve = np.arange(len(terms.sources)) < terms.n_curves
    singles, pairs = terms.only(terms.sources[:, 1] < 0), terms.only(terms.sources[:, 1] >= 0)
    smooth = terms.only(is_curve) if is_curve.any() else singles
    parts = (smooth, rows[:n_along]), (singles, rows[n_along:-1])
    sums = np.concatenate([own.extend(X)[:, X.shape[1] + k] for own, X in parts], dtype=float)
    paired = pairs.extend(rows)[:, rows.shape[1] + k]
    effects = sums - terms.intercepts[k] - singles.means[:, k].sum(dtype=float)
    effects += paired[:-1] - paired[-1]
    variances = np.concatenate([own.variance(X)[:, k] for own, X in parts])
    return effects + np.outer([0, -1, 1], ndtri((1 + level) / 2) * np.sqrt(variances))


def _profile(state: ModelState, rows: Singles, code: int, level: float) -> Doubles:
    """Return the scores of these rows and their ends, less the score of the average row."""
    scores = probit_score(state.predict_proba(np.vstack([rows, _average_rows(state, 1)])))
    ends = probit_score(Intervals(state, level, 1).ends(rows, None)[:, :, code])
    return np.vstack([scores[:-1, code], ends.T]) - scores[-1, code]
