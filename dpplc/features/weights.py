"""Sample weights and class weights: what they mean, and how much evidence each row then is.

*Counts* stand for that many rows. *Relative* weights say how much each row matters and add no
evidence, so the rows of each class are learned from at Kish's effective size. What that scaling
takes from the classes' odds is given back after the fit, together with any class weights.
"""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles, Floats, Singles
from dpplc.errors import Error, warn
from dpplc.features.cells import convert
from dpplc.features.group_ids import look_up, plain
from dpplc.features.notation import is_number
from dpplc.features.table import Column, Origin, check_length, listed, quoted
from dpplc.invariants import check_array, require
from dpplc.options import LARGEST_WEIGHT

WeightKind: TypeAlias = Literal["counts", "relative"]

ALL_ZERO = "The weight is zero in every row that has a label. At least one must be above zero."
MEANINGS = {
    "counts": "counts, each standing for that many rows",
    "relative": "relative weights, which add no evidence",
}
# In a table of counts, at most the first share of the rows repeat another with its label. At least
# the second have their values with another label too, unless the least count is 1.
_REPEATED_SHARE, _MIXED_SHARE = 0.05, 0.1


@dataclass(frozen=True, eq=False)
class WeightSums:
    """Sums over each class's rows, which add up over the parts of a table."""

    rows: Doubles
    total: Doubles
    squares: Doubles
    ones: Doubles  # the rows whose weight is 1
    fractions: Doubles  # and those whose weight is not whole

    @classmethod
    def of(cls, codes: np.ndarray, weights: np.ndarray | None, n_classes: int) -> "WeightSums":
        """Sum rows whose class codes are -1 if they have no label. No weights are all 1."""
        rows = np.bincount(codes + 1, minlength=n_classes + 1)[1:].astype(np.float64)
        if weights is None:
            return cls(rows, rows, rows, rows, 0 * rows)
        parts = weights, np.square(weights, dtype=np.float64), weights == 1, weights % 1 != 0
        sums = [np.bincount(codes + 1, part, n_classes + 1)[1:] for part in parts]
        return cls(rows, *np.array(sums, np.float64))

    @classmethod
    def joined(cls, parts: "list[tuple[WeightSums, np.ndarray]]", n_classes: int) -> "WeightSums":
        """Add sums, each given with the new code of each of its classes."""
        totals = np.zeros((n_classes, 5))
        for sums, codes in parts:
            np.add.at(totals, codes, np.transpose(list(vars(sums).values())))
        return cls(*totals.T)

    @property
    def are_ones(self) -> bool:
        return bool(np.all(self.ones == self.rows))

    @property
    def are_even(self) -> bool:
        """Whether the weights are one number for each class."""
        return bool(np.allclose(self.rows * self.squares, self.total**2, rtol=1e-10, atol=0))

    @property
    def may_be_counts(self) -> bool:
        return not (self.fractions.any() or (self.are_even and np.any(self.rows > 1)))


@dataclass(frozen=True, eq=False)
class Weighing:
    """How a fit took its weights. ``kind`` is None if there were no sample weights."""

    kind: WeightKind | None
    factors: Doubles  # by class: turn the user's sample weights into those that were learned with
    class_weights: Doubles

    def __post_init__(self) -> None:
        shape = check_array("weight factors", self.factors, np.float64, (None,))
        check_array("class weights", self.class_weights, np.float64, shape)
        require(np.all(self.factors > 0) and np.all(self.class_weights > 0), "weights are above 0")

    @classmethod
    def of(cls, kind: WeightKind | None, sums: WeightSums, class_weights: Doubles) -> "Weighing":
        factors = sums.total / sums.squares if kind == "relative" else np.ones(len(sums.rows))
        return cls(kind, factors, class_weights)

    @property
    def odds(self) -> Doubles | None:
        """By class: what its odds are multiplied by after learning. None if they stay."""
        odds = self.class_weights / self.factors
        return None if np.allclose(odds / odds.max(), 1, rtol=0, atol=1e-6) else odds / odds.max()


def infer_kind(sums: WeightSums, patterns: np.ndarray, labels: np.ndarray) -> WeightKind:
    """Tell what whole weights mean, from some rows' hashed values and hashed labels."""
    _, pattern, sizes = np.unique(patterns, return_inverse=True, return_counts=True)
    _, first = np.unique(pattern.astype(np.int64) << 32 | labels, return_index=True)
    is_mixed = np.bincount(pattern[first]) > 1
    is_table = len(first) >= (1 - _REPEATED_SHARE) * len(labels)
    has_mixed = sizes[is_mixed].sum() >= _MIXED_SHARE * len(labels)
    kind: WeightKind = "counts" if is_table and (has_mixed or sums.ones.any()) else "relative"
    (other,) = MEANINGS.keys() - {kind}
    warn(
        f"The weights were taken as {MEANINGS[kind]}. If they are {MEANINGS[other]}, give "
        f'weight_kind="{other}" (--weight-kind).'
    )
    return kind


def class_weights(given: Any, classes: np.ndarray, sums: WeightSums) -> Doubles:
    """Return each class's weight from the checked option: None, "balanced" or (label, weight)s.

    A class that is not listed has 1. A fold may lack a class, so a spare label may be listed.
    """
    if given == "balanced":
        return sums.total.mean() / sums.total
    weights = np.ones(len(classes))
    places = look_up(tuple(map(plain, classes)), [label for label, _ in given or ()])
    for place, (label, weight) in zip(places, given or (), strict=True):
        if place >= 0:
            weights[place] = weight
        elif np.count_nonzero(places >= 0) < len(classes):
            raise Error(
                f"class_weight names {quoted(label)}, which is not one of the classes: "
                f"{listed(classes)}."
            )
    if not weights.any():
        raise Error("class_weight is zero for every class. At least one must be above zero.")
    return np.maximum(weights, weights.max() / LARGEST_WEIGHT)


def repeated(counts: Singles, most_rows: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return each row's place once for each row that it stands for, and any weights left over.

    If those would be too many, a row has fewer copies, which share its count.
    """
    total, whole = counts.sum(dtype=np.float64), np.maximum(np.floor(counts, dtype=np.float64), 1)
    if whole.sum() > most_rows:  # dealing them into folds may double the rows again
        whole = np.ceil(whole * max(most_rows / 2 - len(counts), 1) / max(total, whole.sum()))
    places = np.arange(len(counts)).repeat(whole.astype(np.intp))
    weights = (counts / whole).astype(np.float32)[places]
    return places, None if np.all(weights == 1) else weights


def check_weights(column: Column, n_rows: int, origin: Origin | None = None) -> Singles:
    """Return a column as weights. Refuses any cell that is not a number from 0 to the limit."""
    origin = origin or Origin()
    check_length("sample_weight", len(column.values), n_rows)
    if column.is_coded:
        is_numeric = np.array([*map(is_number, column.levels), False])
        _refuse_unless(is_numeric[column.values], column, origin)
        column = convert(column, "number", origin)
    if column.kind == "date":
        _refuse_unless(np.zeros(n_rows, np.bool_), column, origin)
    weights = np.asarray(column.values, np.float64)
    _refuse_unless((weights >= 0) & (weights <= LARGEST_WEIGHT), column, origin)
    return weights.astype(np.float32)


def whole_rows(totals: Floats) -> NDArray[np.int64]:
    """Return sums of weights as numbers of rows: rounded, and 0 only where there is no row."""
    return np.maximum(np.rint(totals), totals > 0).astype(np.int64)


def warn_of_shares(total: float, n_rows: int) -> None:
    """Report counts that look like shares of a whole, which leave nothing but the prior."""
    if total < 1.5 and n_rows > 1:
        warn(
            f"The weights add up to {total:.3g}, so all {n_rows:,} rows together count as that "
            "much of one. If the weights are shares, leave weight_kind out."
        )


def _refuse_unless(is_valid: NDArray[np.bool_], column: Column, origin: Origin) -> None:
    if not is_valid.all():
        row = int(is_valid.argmin())
        found = "missing" if column.missing()[row] else quoted(column.to_numpy()[row])
        name = column.name if column.name == "sample_weight" else f"Column {quoted(column.name)}"
        raise Error(
            f"{name} is {found} at {origin.locate(row)}. A weight must be a number from 0 to "
            f"{LARGEST_WEIGHT:g}. Correct it, or give 0 to leave the row out."
        )
