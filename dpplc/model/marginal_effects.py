"""Each feature's average effect on the probability itself, over some rows of given groups."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dpplc.array_types import Doubles, Singles
from dpplc.chunks import cut_rows
from dpplc.model.contrasts import level_name, named_codes
from dpplc.model.effects import Quotable, has_converged, mean_and_ends
from dpplc.model.intervals import MemberDraws
from dpplc.model.state import ModelState
from dpplc.pickling import pickled_by_name
from dpplc.predictor.predictor import Codes

MOST_ROWS = 5000
_MOST_DRAWS = 1000
_STEP = 0.05  # in standard deviations, to each side of a row, for a derivative
_BLOCK_VALUES = 1 << 20


@pickled_by_name
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class MarginalEffects(Quotable):
    """The average change in a class's probability, with each row in its own group.

    Attributes
    ----------
    label : object
        The class.
    feature_names : tuple of str
        A number's effect is the derivative, for a unit of it. A column of 0 and 1 goes from one to
        the other, and a level is set against its category's reference level.
    mean, lower, upper : ndarray of shape (d,)
        Each effect's posterior mean, and the ends of its credible interval.
    reference : dict
        Each category's reference level.
    converged : bool
        As in `PopulationEffects`.
    """

    label: Any
    feature_names: tuple[str, ...]
    mean: Doubles
    lower: Doubles
    upper: Doubles
    reference: dict[str, str | None]

    def to_dict(self) -> dict[str, Any]:
        """Return a row for each feature, ready for a data frame."""
        ends = {"mean": self.mean, "lower": self.lower, "upper": self.upper}
        return {"feature": list(self.feature_names), **ends}


def marginal_effects(
    state: ModelState, code: int, X: Singles, groups: Codes, given: Mapping[int, int], level: float
) -> MarginalEffects:
    """Average over scaled rows. ``given`` has some categories' reference codes, by feature."""
    converged, encoding, state = has_converged(state, code), state.encoding, state.as_reported
    count = min(state.posteriors[0][0].n_pieces.size, _MOST_DRAWS)
    members = [MemberDraws(state, k, 0, count) for k in range(state.n_scored)]

    def average(source: int, values: Singles | float) -> Doubles:
        changed, total = X.copy(), np.zeros(count)
        changed[:, source] = values
        for run in cut_rows(len(X), _BLOCK_VALUES // (count * len(state.classes))):
            (rows, sums), own = (
                state.extended(changed[run]),
                None if groups is None else groups[run],
            )
            pooled = [m.probabilities(rows, own, sums[:, k, None]) for k, m in enumerate(members)]
            total += state.combine(np.stack(pooled, axis=-1))[:, :, code].sum(axis=0)
        return total / len(X)

    def effects_of(source: int) -> Iterator[tuple[str, Doubles]]:
        feature = encoding.features[source]
        if feature.kind == "code":
            base = average(source, bases[source])
            for other in sorted(set(named_codes(encoding, source)) - {bases[source]}):
                yield level_name(encoding, source, other), average(source, other) - base
            return
        center, scale = state.scaling.center[source], state.scaling.scale[source]
        if scale == 1 and 0 < center < 1:  # only a column of two values keeps a scale of exactly 1
            yield feature.name, average(source, 1 - center) - average(source, -center)
            return
        unit = units.get(source, scale)
        after, before = (average(source, X[:, source] + s * unit / scale) for s in (_STEP, -_STEP))
        yield feature.name, (after - before) / (2 * _STEP * unit)

    columns = state.linear_columns
    units = dict(zip(columns.warp.sources.tolist(), columns.scaling.scale, strict=True))
    sources = list(dict.fromkeys(encoding.one_hot_sources[0].tolist()))
    bases = {s: named_codes(encoding, s)[0] for s in sources if encoding.is_code[s]} | dict(given)
    found = dict(pair for source in sources for pair in effects_of(source))
    draws = np.reshape(list(found.values()), (len(found), 1, count)).transpose(1, 2, 0)
    mean, lower, upper = mean_and_ends(draws, level)
    names = {source: encoding.features[source].column for source in bases}
    return MarginalEffects(
        label=state.classes.tolist()[code],
        feature_names=tuple(found),
        mean=mean,
        lower=lower,
        upper=upper,
        reference={n: [*encoding.positions[n], None][bases[s]] for s, n in names.items()},
        converged=converged,
    )
