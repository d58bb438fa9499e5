"""Checks and converts the arguments of the Python functions in `dpplc.capi`."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.array_types import Doubles
from dpplc.errors import Error
from dpplc.features.notation import markers
from dpplc.model.model import Model
from dpplc.options import check_count, check_random_state
from dpplc.predictor.predictor import Predictor
from dpplc.seeds import root_seed, stream_key


def doubles(
    name: str, values: Any, shape: tuple[int | None, ...] | None, *, finite: bool = True
) -> Doubles:
    """Return a C-contiguous array. None allows any length, or any shape."""
    try:
        array = np.asarray(values)
    except ValueError as cause:
        raise Error(f"{name} must be an array of numbers: {cause}") from cause
    if array.dtype.kind not in "biuf":
        raise Error(f"{name} must hold real numbers; found {array.dtype}.")
    if shape is not None and not _has_shape(array, shape):
        wanted = str(shape).replace("None", "any")
        raise Error(f"{name} must have shape {wanted}; found {array.shape}.")
    if finite and not np.isfinite(array).all():
        raise Error(f"{name} must be finite; found an infinity or a NaN.")
    return np.require(array, np.float64, ["C", "A"])


def _has_shape(array: np.ndarray, shape: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, array.shape, strict=False)
    return array.ndim == len(shape) and all(wanted in (None, found) for wanted, found in pairs)


def word(name: str, value: Any) -> int:
    return check_count(name, value, least=0, most=2**64 - 1)


def length(n: Any) -> int:
    return check_count("n", n, least=0, most=sys.maxsize // 8)


def seed_of(random_state: Any) -> int:
    return stream_key(root_seed(check_random_state("random_state", random_state)))


def means_and_signs(means: Any, positive: Any) -> tuple[Doubles, np.ndarray, tuple[int, ...]]:
    """Return both as vectors, and the shape to which they broadcast."""
    centers = doubles("means", means, None, finite=False)
    signs = positive
    if not (isinstance(positive, np.ndarray) and positive.dtype == bool):
        flags = doubles("positive", positive, None)
        if not np.all((flags == 0) | (flags == 1)):
            raise Error("positive must hold only True and False, or 1 and 0.")
        signs = flags == 1
    try:
        shape = np.broadcast_shapes(centers.shape, signs.shape)
    except ValueError as cause:
        raise Error(f"means has shape {centers.shape}, but positive {signs.shape}.") from cause
    centers, signs = (np.broadcast_to(part, shape).ravel() for part in (centers, signs))
    return centers, signs.view(np.uint8), shape


def factor_copy(L: Any) -> Doubles:
    """Return a column-major copy of a Cholesky factor."""
    factor = doubles("L", L, (None, None))
    if len(factor) != factor.shape[1] or np.triu(factor, 1).any() or np.any(np.diag(factor) <= 0):
        raise Error("L must be square and lower triangular, with a positive diagonal.")
    return factor.copy(order="F")


def group_and_pieces(gram: Any, shift: Any, weights: Any, counts: Any) -> tuple[Doubles, ...]:
    b = doubles("shift", shift, (None,))
    S = doubles("gram", gram, (len(b), len(b)))
    w = doubles("weights", weights, (None, len(b)))
    m = doubles("counts", counts, (len(w),))
    if not S.size or np.abs(S - S.T).max() > 1e-5 * np.abs(S).max():
        raise Error("gram must be symmetric, with at least one column.")
    if np.any(m < 0):
        raise Error(f"counts must not be negative; found {m.min():g}.")
    return S, b, w, m


def predictor_of(model: Any) -> Predictor:
    if not isinstance(model, Model):
        raise Error(
            f"model must be a dpplc.Model; found {type(model).__name__}. "
            "Use dpplc.load for a file, and .model_ for an estimator."
        )
    return model._state


def levels_and_features(
    predictor: Predictor,
) -> tuple[dict[str, tuple[str, ...]], Doubles, Doubles]:
    """Return each category's texts, and the `Encoding.feature_table` of cells that may be aliases.

    After a column's levels come the other texts that training had for a gap, and then for a level.
    """
    encoding, levels, aliases = predictor.encoding, {}, {}
    names = tuple(source.name for source in encoding.inputs)
    table, points = encoding.feature_table(names, predictor.scaling)
    gaps, added = markers(frozenset(encoding.missing_words or ())), points.tolist()
    for source in encoding.used:
        cells = dict.fromkeys(gaps if source.kind == "number" else (), np.nan)
        if source.kind == "category":
            meanings, codes = encoding.spellings(source), encoding.positions[source.name]
            texts = sorted((bool(meanings[t]), t) for t in meanings.keys() & set(source.spellings))
            levels[source.name] = (*source.levels, *(text for _, text in texts))
            meant = (np.nan if (level := meanings[t]) is None else codes[level] for _, t in texts)
            cells = dict(enumerate(meant, len(codes)))
        aliases[source.name] = len(added), len(cells)
        added += [*cells, *cells.values()]
    table[:, -2:] = [aliases[feature.column] for feature in encoding.features]
    return levels, table, np.array(added)


def group_codes(codes: Any, n_rows: int, n_groups: int) -> NDArray[np.int32]:
    if codes is None:
        return np.full(n_rows, -1, np.int32)
    found = doubles("group_codes", codes, (n_rows,))
    if np.any((found < -1) | (found >= n_groups) | (found % 1 != 0)):
        raise Error(f"group_codes must be whole numbers from -1 to {n_groups - 1}.")
    return found.astype(np.int32)
