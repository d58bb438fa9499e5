"""Labels as classes and class codes."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from dpplc.errors import Error, warn
from dpplc.features.group_ids import look_up, plain
from dpplc.features.notation import setting, typed_values
from dpplc.features.table import (
    Column,
    Origin,
    are_whole,
    as_text,
    check_length,
    counted,
    factorise,
    listed,
    quoted,
)

MAX_CLASSES = 1_000

# A target looks like a measurement if it has more classes than this, and they average under
# _MIN_MEAN_CLASS_ROWS rows. If it has fractions, either is enough.
_FEW_CLASSES = 30
_MIN_MEAN_CLASS_ROWS = 3
# Beside classes that each have the first of these many rows, up to the second may be stray lines.
_COMMON_ROWS, _ODD_ROWS = 5, 3
_BINNING_ADVICE = "dpplc predicts classes: cut the target into ranges, or choose another column."


def distinct_labels(column: Column) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's int32 index into them: -1 for a row with no label."""
    if column.text and not column.is_coded:
        texts, codes = distinct_labels(column.text)
        classes, places = np.unique(typed_values(texts.tolist()), return_inverse=True)
        return classes, np.append(places, -1).astype(np.int32)[codes]
    if not column.is_coded:
        classes, codes = factorise(column)
        if column.kind == "boolean":
            return classes.astype(bool), codes
        # Gaps turn whole numbers into floats, which the labels themselves are not.
        whole = column.kind == "number" and (codes < 0).any() and are_whole(classes)
        return (classes.astype(np.int64) if whole else classes), codes
    used = np.flatnonzero(column.level_counts())
    _check_count(len(used))
    order = np.full(len(column.levels) + 1, -1, np.int32)
    texts = np.array([column.levels[index] for index in used], dtype=str)
    classes, order[used] = np.unique(texts, return_inverse=True)
    return classes, order[column.values]


def merge_classes(parts: Sequence[np.ndarray]) -> np.ndarray:
    """The sorted classes of all the rows, from those of each part."""
    parts = [part for part in parts if len(part)] or parts
    if len({part.dtype.kind == "U" for part in parts}) > 1:
        parts = [np.array([as_text(label) for label in part], dtype=str) for part in parts]
    return np.unique(np.concatenate(parts))


def check_classes(classes: np.ndarray, counts: np.ndarray) -> None:
    """Refuse classes, with these numbers of rows, that a classifier cannot learn."""
    if len(classes) == 0:
        raise Error("No row has a label: the target is empty or all missing (NaN).")
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise Error("The target holds an infinity, which is not a label.")
    if len(classes) == 1:
        raise Error(
            f"The target has only one class, {quoted(classes[0])}. "
            "A classifier needs rows of at least two."
        )
    if _looks_continuous(classes, counts):
        raise Error(
            f"Unknown label type: the target looks continuous, with {len(classes):,} values in "
            f"{counts.sum():,} rows ({listed(classes, 3)}). {_BINNING_ADVICE}"
        )
    _check_count(len(classes))
    if counts.min() == 1 and counts.sum() >= _FEW_CLASSES * len(classes):
        warn(
            f"Only one row has the label {listed(classes[counts == 1])}. Check that it is no slip."
        )


def check_ends(
    classes: np.ndarray, counts: np.ndarray, ends: Sequence[Any], origin: Origin
) -> None:
    """Refuse a class that only a file's first or last row has, as a header or a footer would."""
    common = counts[counts != 1]
    if len(common) < 2 or common.min() < _COMMON_ROWS or len(counts) - len(common) > _ODD_ROWS:
        return
    places = look_up(tuple(map(plain, classes)), list(ends))
    for place, end, flag, kept in zip(
        places, ("first", "last"), ("header_rows", "skip_footer"), (1, 0), strict=True
    ):
        if place >= 0 and counts[place] == 1 and flag not in dict(origin.stated):
            raise Error(
                f"Only the {end} row of {origin.file} has the label {quoted(classes[place])}, so "
                f"it may not be data. Give {kept + 1} as {setting(flag)} to skip it, or {kept} to "
                "keep it."
            )


def warn_unlabelled(n_rows: int) -> None:
    """Report the rows that are left out for want of a label, if there are any."""
    if n_rows:
        warn(f"Left out {counted(n_rows, 'row')} with no label.")


def label_codes(classes: np.ndarray, column: Column, n_rows: int) -> np.ndarray:
    """Each row's index into known classes: -1 for a row with no label. Refuses other labels."""
    check_length("y", len(column.values), n_rows)
    codes = look_up(tuple(map(plain, classes)), column)
    unknown = np.flatnonzero((codes < 0) & ~column.missing())
    if len(unknown):
        raise Error(
            f"The label {quoted(column.to_numpy()[unknown[0]])} is not one of the model's "
            f"classes, which are {listed(classes)}."
        )
    return codes


def _looks_continuous(classes: np.ndarray, counts: np.ndarray) -> bool:
    if len(classes) == 2:
        return False
    thin = counts.sum() < _MIN_MEAN_CLASS_ROWS * len(classes)
    # Text with one number of decimal places throughout was printed from measurements.
    forms = {re.sub(r"\d", "0", re.sub(r"^-?\d+", "", c)) for c in classes if isinstance(c, str)}
    is_printed = len(forms) == 1 and re.fullmatch(r"[.,]0+", forms.pop())
    if is_printed or (classes.dtype.kind == "f" and not are_whole(classes)):
        return bool(thin or len(classes) > _FEW_CLASSES)
    return bool(thin and len(classes) > _FEW_CLASSES)


def _check_count(n_classes: int) -> None:
    if n_classes > MAX_CLASSES:
        raise Error(
            f"The target has {n_classes:,} classes, and the limit is {MAX_CLASSES:,}. "
            f"It may be continuous, or an identifier. {_BINNING_ADVICE}"
        )


def decided_codes(n_classes: int) -> range:
    """The classes that need a posterior of their own: the second of two, or each of more."""
    return range(1 if n_classes == 2 else 0, n_classes)
