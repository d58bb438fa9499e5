"""Splits a sample into the rows that each parse learns from and the rows that judge it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Indices, Singles
from dpplc.errors import Error
from dpplc.features.feature import UNKNOWN
from dpplc.features.labels import decided_codes
from dpplc.features.scaling import Scaling
from dpplc.features.sparse import ScaledRows, row_hashes
from dpplc.learning.forest.settings import FoldSettings

Weights = Singles

_TELLING_A_RARE_ROW = 10


@dataclass(frozen=True, eq=False)
class FoldKeys:
    """The user's choice of folds: by an id's hash, or the latest by a time. NaN is no key."""

    kind: Literal["by", "latest"]
    values: Doubles

    def cover(self, others: Doubles) -> NDArray[np.bool_]:
        """Return which other keys would be held out with these."""
        if self.kind == "by":
            return np.isin(others, self.values)
        return others >= self.values.min(initial=np.inf)


@dataclass(frozen=True, eq=False)
class FoldedRows:
    """Scaled rows, each class's signs for them, and disjoint sets of them to hold out.

    ``weights`` say what each row is worth as evidence. They are scaled down where rows are copies
    of one another, since a copy tells nothing more about how far to trust a pattern.
    """

    X: ScaledRows
    codes: NDArray[np.int32]
    signs: Singles  # (classes that have members, rows)
    weights: Weights
    folds: tuple[NDArray[np.int32], ...]
    discount: float  # by which the weights were scaled
    monotone: NDArray[np.int8]  # by those classes and by feature: 1 to only rise, -1 to only fall
    term_sources: Indices  # by feature: the one that has its term
    gap_codes: Doubles  # by feature: what a gap is filled with
    units: NDArray[np.int32] | None = None  # the user's, whose rows are held out together
    offsets: Singles | None = None  # like the signs: margins that terms add to
    keys: FoldKeys | None = None
    scaling: Scaling | None = None

    @property
    def held_out(self) -> NDArray[np.int32]:
        """The folds, end to end."""
        return np.concatenate(self.folds)

    def telling_share(self, k: int) -> float:
        """Return the share of rows that tell much of a class: the rarer side, and a few others."""
        n_positive = int(np.count_nonzero(self.signs[k] > 0))
        n_rarer = min(n_positive, len(self.codes) - n_positive)
        return min(_TELLING_A_RARE_ROW * max(n_rarer, 1) / len(self.codes), 1)

    def weights_without(self, fold: int | None) -> Weights:
        """Return the weights, with those of a fold set to zero."""
        weights = self.weights.copy()
        if fold is not None:
            weights[self.folds[fold]] = 0
        return weights


def fold_rows(
    X: ScaledRows,
    codes: NDArray[np.int32],
    weights: Weights | None,
    rng: np.random.Generator,
    settings: FoldSettings,
    *,
    are_counts: bool = False,
    keys: FoldKeys | None = None,
) -> FoldedRows:
    """Deal the rows into folds, each with its share of each class, and keep copies together."""
    weights = np.ones(len(X), np.float32) if weights is None else weights
    sizes = weights if are_counts else np.ones(len(X), np.float32)
    units, is_apart, is_copy = _units(X, codes, sizes, rng, settings)
    totals, n_rows = (np.bincount(units[is_copy], part[is_copy]) for part in (weights, sizes))
    evidence = np.sum(totals / np.maximum(n_rows, 1)) + weights[~is_copy].sum(dtype=float)
    share, given = min(1, evidence / weights.sum(dtype=float)), None
    if keys is not None and keys.kind == "latest":
        fold_of = _latest(keys.values, codes, settings)
    else:
        if keys is not None:
            units = given = unit_codes(keys.values)
            if not given.any():
                raise Error(
                    "hold_out_by has one value in every row, so none can be held out by it."
                )
        strata = np.empty(units.max() + 1, np.int32)
        strata[units] = codes if given is None else 0
        fold_of = _deal(strata, codes, rng, settings)[units]
    if keys is None and np.any(is_heavy := is_apart & (sizes >= 2)):
        places, weights, fold_of = _dealt_one_by_one(is_heavy, weights, fold_of, rng)
        X, codes = X[places], codes[places]
    folds = [np.flatnonzero(fold_of == fold) for fold in range(max(fold_of.max() + 1, 1))]
    is_own = codes == np.array(decided_codes(codes.max() + 1))[:, None]
    return FoldedRows(
        X,
        codes,
        np.where(is_own, np.float32(1), np.float32(-1)),
        weights * np.float32(share),
        tuple(fold.astype(np.int32) for fold in folds),
        share,
        np.zeros((len(is_own), X.shape[1]), np.int8),
        np.arange(X.shape[1]),
        np.full(X.shape[1], float(UNKNOWN)),
        given,
        keys=keys,
    )


def _units(
    X: ScaledRows,
    codes: NDArray[np.int32],
    counts: Weights,
    rng: np.random.Generator,
    settings: FoldSettings,
) -> tuple[NDArray[np.integer], NDArray[np.bool_], NDArray[np.bool_]]:
    """Number the sets of rows that must share a fold. Mark those apart, and those that are copies.

    Identical rows on both sides of a fold reward a parse for memorising them. That is right if new
    rows will repeat them too, and wrong if they are copies. A pattern that is common, or that comes
    many times with both labels, is one that new rows will have, so its rows are dealt one by one.

    Of other patterns the table cannot be sure. But where repeats arise by themselves, many patterns
    come only once, and where rows were copied, few do. So each is dealt apart with that chance, as
    found in its class.
    """
    salts = rng.integers(1 << 63, size=(X.shape[1],), dtype=np.uint64)
    _, pattern = np.unique(row_hashes(X, salts), return_inverse=True)
    # Numbered by their first rows, so that the folds do not depend on the hash.
    first = np.empty(pattern.max() + 1, np.intp)
    first[pattern[::-1]] = np.arange(len(X))[::-1]
    is_first = first[pattern] == np.arange(len(X))
    pattern, first = (np.cumsum(is_first) - 1)[first[pattern]], np.flatnonzero(is_first)
    sizes, one_code = np.bincount(pattern, counts), codes[first]
    is_mixed = np.bincount(pattern, codes != one_code[pattern]) > 0
    is_common = sizes > settings.common_share * sizes.sum()
    chances = np.bincount(one_code, sizes < 2) / np.maximum(np.bincount(one_code), 1)
    is_drawn = np.random.default_rng(salts[0]).random(len(sizes)) < chances[one_code]
    apart = (is_drawn | (sizes >= settings.fewest_apart) & (is_mixed | is_common))[pattern]
    leaders = np.where(apart, np.arange(len(X)), first[pattern])
    units = np.cumsum(leaders == np.arange(len(X)))[leaders] - 1
    return units, apart, ~apart & ~is_mixed[pattern]


def unit_codes(hashes: Doubles) -> NDArray[np.int32]:
    """Number the ids by their first rows, whatever their spelling. A row with none is a unit."""
    keys = np.where(np.isnan(hashes), -1.0 - np.arange(len(hashes)), hashes)
    _, first, units = np.unique(keys, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first)).astype(np.int32)[units]


def _n_parts(n_units: int, codes: NDArray[np.int32], settings: FoldSettings) -> tuple[int, int]:
    """Return the number of folds, and the number of parts of the table that each is one of."""
    # Rows of one dominant class tell little, so such a table counts as a smaller one.
    n_telling = min(n_units, _TELLING_A_RARE_ROW * (len(codes) - np.bincount(codes).max()))
    n_folds = next(count for least, count in settings.n_folds if n_telling >= least)
    return n_folds, max(settings.fewest_parts, n_folds * n_telling // settings.held_out_rows)


def _deal(
    strata: NDArray[np.int32],
    codes: NDArray[np.int32],
    rng: np.random.Generator,
    settings: FoldSettings,
) -> Indices:
    """Return each unit's fold, or -1 if it is never held out. ``codes`` go by row."""
    shuffled, counts = rng.permutation(len(strata)), np.bincount(strata)
    dealt = shuffled[counts[strata[shuffled]] > 1]  # a class's only row is needed to learn from
    dealt = dealt[np.argsort(strata[dealt].astype(np.int16), kind="stable")]
    n_folds, n_parts = _n_parts(len(dealt), strata if len(counts) > 1 else codes, settings)
    parts = np.arange(len(dealt)) % n_parts
    folds = np.full(len(strata), -1)
    folds[dealt] = np.where(parts < n_folds, parts, -1)
    return folds


def _latest(times: Doubles, codes: NDArray[np.int32], settings: FoldSettings) -> Indices:
    """Return 0 for the latest rows, and -1 for the others. Rows of one time stay together."""
    ordered = np.sort(times[~np.isnan(times)])
    if not len(ordered) or ordered[0] == ordered[-1]:
        raise Error("hold_out_latest has one value at most, so no rows are later than others.")
    n_folds, n_parts = _n_parts(len(codes), codes, settings)
    start = ordered[-1 - len(ordered) // max(settings.fewest_parts, n_parts // n_folds)]
    return np.where(times > start if start < ordered[-1] else times == start, 0, -1)


def _dealt_one_by_one(
    is_heavy: NDArray[np.bool_],
    counts: Weights,
    fold_of: Indices,
    rng: np.random.Generator,
) -> tuple[Indices, Weights, Indices]:
    """Deal out the rows that some rows stand for. Return the new rows' places, counts and folds."""
    shares = np.bincount(fold_of + 1) / len(fold_of)
    whole = np.rint(counts[is_heavy]).astype(np.int64)
    parts = rng.multinomial(whole, shares) * (counts[is_heavy] / whole)[:, None]
    rows, folds = np.nonzero(parts)
    return (
        np.append(np.flatnonzero(~is_heavy), np.flatnonzero(is_heavy)[rows]),
        np.append(counts[~is_heavy], parts[rows, folds]).astype(np.float32),
        np.append(fold_of[~is_heavy], folds - 1),
    )
