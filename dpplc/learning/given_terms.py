"""What given groups share beyond a line: curves, pairs and rare levels, as the chains' offset.

The terms are fitted with the group as one more category, so that they do not take up its effects.
Each then loses the part that the chain's own columns can say, so the effects keep their meaning.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr

from dpplc._core.trees.backfitting import TermKind
from dpplc.array_types import Doubles, Singles
from dpplc.chunks import choose_rows
from dpplc.features.encoding import Encoding
from dpplc.features.feature import UNKNOWN
from dpplc.features.sparse import row_hashes
from dpplc.invariants import check_array, require
from dpplc.learning.crossed import Crossing
from dpplc.learning.forest.additive import FoldedTerms, fit_terms
from dpplc.learning.forest.folds import FoldedRows, fold_rows
from dpplc.learning.forest.holdout import HoldoutScore, HoldoutScorer
from dpplc.learning.forest.settings import FoldSettings, Hyperprior, SearchSettings, TermSettings
from dpplc.learning.unknowns import neutral_values
from dpplc.predictor.one_hot import LinearColumns
from dpplc.predictor.terms import Terms
from dpplc.threads import Mapper

# Every row is held out once, since every row needs an offset from terms that have not seen it.
# No trees follow to sharpen them, so nearly separable tables get more passes than by default.
_SETTINGS = SearchSettings(
    folds=FoldSettings(n_folds=((0, 4),), held_out_rows=1 << 40),
    terms=TermSettings(most_passes=40, tolerance=0.01),
)
_NO_BEND = Hyperprior(1e-9, 1e9, 1e9)
_STRAIGHT = replace(
    _SETTINGS.terms,
    rough=_NO_BEND,
    smooth=_NO_BEND,
    most_knots=4,
    most_paired=0,
    spike_rows=1 << 40,
)
_PROJECTED = TermKind.CURVE, TermKind.LEVELS
_PLAIN_SHARE = 0.01  # of the rows' plain weights, beside their information
_LEAST_SINGULAR = 1e-5
_MARGIN = 2.0  # standard errors by which held-out rows must gain over lines
_WEIGHED_ROWS = 10_000

Rows = tuple[Singles, NDArray[np.int32], NDArray[np.int32], Singles | None]


@dataclass(frozen=True, eq=False)
class CrossFitted:
    """The terms without each fold in turn, and last with every row.

    Rows are known by their ascending ``hashes``, and have these ``folds``. ``neutral`` has each
    scaled feature's value for a new gap.
    """

    terms: tuple[Terms, ...]
    hashes: NDArray[np.int64]
    folds: NDArray[np.int32]
    neutral: Doubles

    def __post_init__(self) -> None:
        shape = check_array("hashes of rows", self.hashes, np.int64, (None,))
        check_array("folds of rows", self.folds, np.int32, shape)
        require(len(self.hashes) > 0 and len(self.terms) > 0, "terms need rows")

    def times(self, gains: Doubles) -> "CrossFitted":
        """Return the terms with each class's multiplied by its gain."""
        return replace(self, terms=tuple(terms.times(gains) for terms in self.terms))

    def held_out_sums(self, X: Singles) -> Singles:
        """Return the sums, by scaled row and class, of terms that have not seen the row.

        A row that comes in several folds is common, and gets those that have seen them all.
        """
        hashes = _hashes(X)
        places = self.hashes.searchsorted(hashes).clip(max=len(self.hashes) - 1)
        folds = np.where(self.hashes[places] == hashes, self.folds[places], len(self.terms) - 1)
        sums = np.zeros((len(X), self.terms[-1].n_classes), np.float32)
        for fold, terms in enumerate(self.terms):
            sums[folds == fold] = terms.extend(X[folds == fold])[:, X.shape[1] :]
        return sums


def fit_given_terms(
    sample: Rows,
    encoding: Encoding,
    columns: LinearColumns,
    directions: NDArray[np.int8],
    rng: np.random.Generator,
    each: Mapper,
    *,
    are_counts: bool,
    min_level_count: int,
) -> CrossFitted | None:
    """Return the terms if held-out rows clearly gain by them, or if some column is monotone.

    ``sample`` has scaled rows, and their groups, class codes and any weights.
    """
    X, groups, codes, weights = sample
    n_features, is_code = X.shape[1], np.append(encoding.is_code, True)
    X = np.column_stack([X, np.unique(groups, return_inverse=True)[1].astype(np.float32)])
    rows = replace(
        fold_rows(X, codes, weights, rng, _SETTINGS.folds, are_counts=are_counts),
        monotone=np.pad(directions, ((0, 0), (0, 1))),
        gap_codes=np.array([*(feature.fill for feature in encoding.features), UNKNOWN]),
    )
    if not (len(rows.held_out) or directions.any()):
        return None
    scorer = HoldoutScorer(rows, _SETTINGS)
    fit = partial(fit_terms, rows, is_code, scorer, each=each)
    cut = partial(_Projected.of, rows=rows, encoding=encoding, columns=columns)
    found = cut(fit(replace(_SETTINGS.terms, min_level_count=min_level_count)))

    def score(terms: list[Terms]) -> HoldoutScore:
        return scorer.of_terms(replace(found.folded, terms=terms).held_out_sums(rows, each))

    if not found.has_more.any():
        return None
    if not directions.any():
        # The lines that were fitted beside curves are a weaker rival, but one that costs nothing.
        gains_on = partial(score(found.whole()).beats, margin=_MARGIN)
        if not (gains_on(score(found.lines())) and gains_on(score(cut(fit(_STRAIGHT)).lines()))):
            return None
    terms, whole = tuple(found.beyond()), found.whole()[-1]
    return CrossFitted(
        terms,
        *_folds_by_hash(rows.X[:, :n_features], rows),
        neutral_values(whole, n_features + 1)[:-1],
    )


@dataclass(frozen=True, eq=False)
class _Projected:
    """Folded terms, cut into what the chain can say and the rest. Lists go by fold.

    The chain has the groupings' own effects, and the one-hot columns. Nothing has a pair with a
    grouping, so such a term is not ``is_served``.
    """

    folded: FoldedTerms
    rests: list[Singles]  # the values, less the chain's part
    is_served: NDArray[np.bool_]  # by term
    has_more: NDArray[np.bool_]  # by term: whether it has a rest

    @classmethod
    def of(
        cls, folded: FoldedTerms, rows: FoldedRows, encoding: Encoding, columns: LinearColumns
    ) -> "_Projected":
        """A curve's line is fitted where rows tell most, so that the rest pulls at no slope."""
        last, groupings = folded.terms[-1], [len(encoding.features), *Crossing.of(encoding).sources]
        reads_grouping = np.isin(last.sources, groupings).sum(axis=1) > 0
        is_pair, has_more = last.sources[:, 1] >= 0, ~reads_grouping
        rests = [terms.values.copy() for terms in folded.terms]
        X, information = _information(rows, last)
        for t in np.flatnonzero(has_more & np.isin(folded.kinds, _PROJECTED)):
            own = slice(*last.starts[t : t + 2])
            keys, shares = last.keys[own], folded.shares[own]
            if t < last.n_curves:
                nearest = np.interp(X[:, last.sources[t, 0]], keys, np.arange(len(keys))).round()
                found = np.bincount(nearest.astype(np.intp), information.sum(axis=1), len(keys))
                shares = found / (found.sum() + 1e-300) + _PLAIN_SHARE * shares
            (places,) = np.nonzero(columns.warp.sources == last.sources[t, 0])
            lines = (np.interp(keys, *columns.warp.curve(k)) for k in places.tolist())
            basis = np.column_stack([np.ones(len(keys)), *lines])
            rooted = basis * np.sqrt(shares)[:, None]
            fit = np.linalg.pinv(rooted, _LEAST_SINGULAR) * np.sqrt(shares)
            has_more[t] = np.sum(basis * fit.T) < np.count_nonzero(shares) - 0.5  # by its rank
            for values in rests:
                values[own] -= basis @ (fit @ values[own])
        for values in rests:
            values[~has_more.repeat(np.diff(last.starts))] = 0
        return cls(folded, rests, ~(reads_grouping & is_pair), has_more)

    def whole(self) -> list[Terms]:
        return [terms.only(self.is_served) for terms in self.folded.terms]

    def lines(self) -> list[Terms]:
        """Return the chain's part, with the rest at its mean."""
        pairs = zip(self.folded.terms, self.rests, self.beyond(), strict=True)
        return [
            replace(
                terms, values=terms.values - rest, intercepts=terms.intercepts - own.intercepts
            ).only(self.is_served)
            for terms, rest, own in pairs
        ]

    def beyond(self) -> list[Terms]:
        """Return the rest, with a mean of zero."""
        found, is_cut = [], np.isin(self.folded.kinds, _PROJECTED)[:, None]
        for terms, rest in zip(self.folded.terms, self.rests, strict=True):
            means = np.where(is_cut, self.folded.mean_of(rest), terms.means)
            own = replace(terms, values=rest, means=means.astype(np.float32)).only(self.has_more)
            found.append(replace(own, intercepts=-own.means.sum(axis=0)))
        return found


def _information(rows: FoldedRows, terms: Terms) -> tuple[Singles, Doubles]:
    """Return some rows that stand for all, and their Fisher information by (row, class)."""
    (some,) = choose_rows([len(rows.X)], _WEIGHED_ROWS)
    X, weights = rows.X[some], rows.weights[some] * (len(rows.X) / len(some))
    margins = terms.extend(X)[:, X.shape[1] :].astype(np.float64)
    logs = -(margins**2) - log_ndtr(margins) - log_ndtr(-margins)
    return X, weights[:, None] * np.exp(logs) / (2 * np.pi)


def _hashes(X: Singles) -> NDArray[np.int64]:
    """Hash each row by the powers of an odd number, which no release or machine changes."""
    factors = np.cumprod(np.full(X.shape[1], 0x9E3779B97F4A7C15, np.uint64)).astype(np.uint64)
    return row_hashes(np.ascontiguousarray(X, np.float32), factors).view(np.int64)


def _folds_by_hash(X: Singles, rows: FoldedRows) -> tuple[NDArray[np.int64], NDArray[np.int32]]:
    fold_of = np.full(len(X), len(rows.folds), np.int32)
    for number, fold in enumerate(rows.folds):
        fold_of[fold] = number
    hashes, first, patterns = np.unique(_hashes(X), return_index=True, return_inverse=True)
    is_split = np.bincount(patterns, fold_of != fold_of[first][patterns]) > 0
    return hashes, np.where(is_split, len(rows.folds), fold_of[first]).astype(np.int32)
