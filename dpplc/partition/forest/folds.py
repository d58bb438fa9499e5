"""Splits a sample into the rows that each parse learns from and the rows that judge it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dpplc.features.labels import decided_codes
from dpplc.features.sparse import ScaledRows, row_hashes
from dpplc.partition.forest.settings import FoldSettings

Indices = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class FoldedRows:
    """Scaled rows, each class's signs for them, and disjoint sets of them to hold out.

    ``weights`` say what each row is worth as evidence. They are the user's, scaled down where rows
    are copies of one another, since a copy tells nothing more about how far to trust a pattern.
    """

    X: ScaledRows
    signs: NDArray[np.float32]  # (classes that have members, rows)
    weights: NDArray[np.float32]
    folds: tuple[Indices, ...]
    discount: float  # by which the weights were scaled
    monotone: NDArray[np.int8]  # by feature: 1 or -1 if the last class may only rise or fall in it
    offsets: NDArray[np.float32] | None = None  # like the signs: margins that terms add to

    @property
    def held_out(self) -> Indices:
        """The folds, end to end."""
        return np.concatenate(self.folds)

    def weights_without(self, fold: int | None) -> NDArray[np.float32]:
        """Return the weights, with those of a fold set to zero."""
        weights = self.weights.copy()
        if fold is not None:
            weights[self.folds[fold]] = 0
        return weights


def fold_rows(
    X: ScaledRows,
    codes: Indices,
    weights: NDArray[np.float32] | None,
    rng: np.random.Generator,
    settings: FoldSettings,
    monotone: NDArray[np.int8] | None = None,
) -> FoldedRows:
    """Deal the rows into folds, each with its share of each class, and keep copies together."""
    weights = np.ones(len(X), np.float32) if weights is None else weights
    units, is_copy = _units(X, codes, rng, settings)
    unit_codes = np.empty(units.max() + 1, np.int32)
    unit_codes[units] = codes
    evidence = np.count_nonzero(np.bincount(units[is_copy])) + weights[~is_copy].sum(dtype=float)
    share = min(1, evidence / weights.sum(dtype=float))
    fold_of = _deal(unit_codes, rng, settings)[units]
    folds = [np.flatnonzero(fold_of == fold) for fold in range(max(fold_of.max() + 1, 1))]
    signs = np.where(codes == np.array(decided_codes(codes.max() + 1))[:, None], 1, -1)
    return FoldedRows(
        X,
        signs.astype(np.float32),
        weights * np.float32(share),
        tuple(fold.astype(np.int32) for fold in folds),
        share,
        np.zeros(X.shape[1], np.int8) if monotone is None else monotone,
    )


def _units(
    X: ScaledRows, codes: Indices, rng: np.random.Generator, settings: FoldSettings
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Number the sets of rows that must share a fold, and say which rows count as copies.

    Identical rows on both sides of a fold would reward a parse for memorising them. But a pattern
    that is common, or that comes many times with both labels, is one that new rows will have too.
    Its rows are separate observations, and are dealt one by one.
    """
    keys = row_hashes(X, rng.integers(1 << 63, size=(X.shape[1],), dtype=np.uint64))
    _, pattern, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    one_code = np.empty(len(sizes), np.int32)
    one_code[pattern] = codes
    is_mixed = np.bincount(pattern, codes != one_code[pattern]) > 0
    is_common = sizes > settings.common_share * len(X)
    apart = ((sizes >= settings.fewest_apart) & (is_mixed | is_common))[pattern]
    # Numbered by their first rows, so that the folds do not depend on the hash.
    first = np.empty(len(sizes), np.intp)
    first[pattern[::-1]] = np.arange(len(X))[::-1]
    leaders = np.where(apart, np.arange(len(X)), first[pattern])
    units = np.cumsum(leaders == np.arange(len(X)))[leaders] - 1
    return units, ~apart & ~is_mixed[pattern]


def _deal(codes: Indices, rng: np.random.Generator, settings: FoldSettings) -> NDArray[np.intp]:
    """Return each unit's fold, or -1 if it is never held out."""
    shuffled, counts = rng.permutation(len(codes)), np.bincount(codes)
    dealt = shuffled[counts[codes[shuffled]] > 1]  # a class's only row is needed to learn from
    dealt = dealt[np.argsort(codes[dealt].astype(np.int16), kind="stable")]
    # Rows of one dominant class tell little, so such a table counts as a smaller one.
    n_telling = min(len(dealt), 10 * (len(codes) - counts.max()))
    n_folds = next(count for least, count in settings.n_folds if n_telling >= least)
    n_parts = max(settings.fewest_parts, n_folds * n_telling // settings.held_out_rows)
    parts = np.arange(len(dealt)) % n_parts
    folds = np.full(len(codes), -1)
    folds[dealt] = np.where(parts < n_folds, parts, -1)
    return folds
