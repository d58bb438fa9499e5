"""Has each parse impute its own value for a gap in a number that had none in training.

No one value can stand for all that a column might be: a cut would send it to one side, and the
model would be sure of what it does not know. So such a gap is filled with a mark, far from any
number. A narrow notch there gives each curve its mean, and each parse another of the column's
quantiles. The average over the parses is then one over the column (multiple imputation), and no
scorer or export needs a case for it.
"""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Indices, Singles
from dpplc.chunks import choose_rows
from dpplc.features.feature import Feature
from dpplc.features.sparse import ScaledRows
from dpplc.learning.unknowns import feature_means
from dpplc.predictor.predictor import Predictor
from dpplc.predictor.terms import Terms
from dpplc.predictor.warp import Warp

# In scaled units. These are exact in float32, so a notch's two sides cancel beyond it, and the
# mark is no round number, so it is no pair's key.
_MARK, _HALF_WIDTH = 500_009.0, 2.0**8
NOTCH = _MARK + _HALF_WIDTH * np.arange(-1, 2)
_FAR = 2.0**120  # a rank is flat up to here, and then rises to the mark
_RANKED_ROWS, _RANKED_VALUES = (32, 256), 1 << 18

_Model = TypeVar("_Model", bound=Predictor)


def quantiles_of(X: ScaledRows) -> Singles:
    """Return some scaled rows with each feature put in order."""
    (some,) = choose_rows([len(X)], int(np.clip(_RANKED_VALUES // X.shape[1], *_RANKED_ROWS)))
    return np.sort(np.asarray(X[some]), axis=0)


def with_imputation(state: _Model, quantiles: Singles) -> _Model:
    """Return a model with marks and notches, for the numbers that its parses or pairs read."""
    assert state.terms is not None
    terms, warps = state.terms, [member.warp for _, member in state.each_member]
    is_marked, ends = np.zeros(state.n_extended, bool), terms.starts[1 : terms.n_curves + 1] - 1
    is_marked[np.concatenate([warp.sources for warp in warps])] = True
    is_marked[terms.sources[terms.sources[:, 1] >= 0]] = True
    is_marked[state.n_features :] = False
    is_marked[terms.sources[: terms.n_curves, 0][terms.keys[ends] >= NOTCH[0]]] = False
    for warp in warps:
        is_marked[warp.sources[warp.knots[:, -1] >= NOTCH[0]]] = False
    features = list(state.encoding.features)
    with np.errstate(over="ignore"):
        marks = state.scaling.center + state.scaling.scale * _MARK
    for k in np.flatnonzero(is_marked).tolist():
        own = features[k]
        is_marked[k] = own.kind != "code" and own.column not in state.encoding.with_gaps
        is_marked[k] &= max(abs(marks[k]), *own.knots[-1:], 0) < _FAR
        features[k] = _marked(own, float(marks[k])) if is_marked[k] else own
    if not is_marked.any():
        return state
    imputed = _imputed(quantiles, np.array([member.on_terms for member in state.members[0]]))
    # Each parse's row, and one that is past every knot.
    rows = np.zeros((len(imputed), 2, state.n_extended), np.float32)
    rows[:, 0, : state.n_features], rows[:, 1] = imputed, _MARK
    members = tuple(
        tuple(replace(m, warp=_notched(m.warp, is_marked, rows[p])) for p, m in enumerate(own))
        for own in state.members
    )
    (curves,) = np.nonzero(is_marked[terms.sources[: terms.n_curves, 0]])
    encoding = replace(state.encoding, features=tuple(features))
    terms = _at_their_means(terms, curves, feature_means(terms, state.n_features))
    return replace(state, encoding=encoding, members=members, terms=terms)


def _imputed(quantiles: Singles, on_terms: NDArray[np.bool_]) -> Singles:
    """Return a row for each parse. Those with terms and those without each cover every column."""
    imputed = np.empty((len(on_terms), quantiles.shape[1]), np.float32)
    rng = np.random.default_rng(0)
    for is_own in (on_terms, ~on_terms):
        places = (np.arange(is_own.sum()) + 0.5) * len(quantiles) // max(is_own.sum(), 1)
        imputed[is_own] = rng.permuted(quantiles[places.astype(np.intp)], axis=0)
    return imputed


def _marked(feature: Feature, mark: float) -> Feature:
    if not feature.knots:
        return replace(feature, fill=mark)
    heights = (*feature.heights, feature.heights[-1] + 1e-12, mark)
    return replace(feature, fill=_FAR * 2, knots=(*feature.knots, _FAR, _FAR * 2), heights=heights)


def _notched(warp: Warp, is_marked: NDArray[np.bool_], rows: Singles) -> Warp:
    if not (is_own := is_marked[warp.sources, None]).any():
        return warp
    wanted, last = warp.transform(rows)
    knots = np.where(is_own, NOTCH.astype(np.float32), warp.knots[:, -1:])
    slopes = is_own * np.outer(wanted - last, np.array([0, 1, -1], np.float32) / _HALF_WIDTH)
    return replace(
        warp, knots=np.hstack([warp.knots, knots]), slopes=np.hstack([warp.slopes, slopes])
    )


def _at_their_means(terms: Terms, curves: Indices, means: Doubles) -> Terms:
    """Give some curves a notch. It also holds the mean of any spikes, which miss the mark."""
    ends = terms.starts[curves + 1].repeat(len(NOTCH))
    values = terms.values[ends - 1]
    values[1 :: len(NOTCH)] = means[terms.sources[curves, 0]]
    variances = terms.variances[ends - 1]
    variances[1 :: len(NOTCH)] = 0
    return replace(
        terms,
        starts=terms.starts + ends.searchsorted(terms.starts, "right"),
        keys=np.insert(terms.keys, ends, np.tile(NOTCH, len(curves))),
        values=np.insert(terms.values, ends, values, axis=0),
        variances=np.insert(terms.variances, ends, variances, axis=0),
    )
