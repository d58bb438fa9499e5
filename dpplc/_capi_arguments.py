"""Checks and converts the arguments of the Python functions in `dpplc.capi`."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpplc.errors import Error
from dpplc.export.description import input_columns
from dpplc.features.encoding import Encoding, Source
from dpplc.features.notation import markers
from dpplc.model.model import Model
from dpplc.model.state import ModelState
from dpplc.options import check_count, check_random_state
from dpplc.seeds import root_seed, stream_key

FEATURE_KINDS = ("number", "rank", "level", "missing", "code")

Doubles = NDArray[np.float64]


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


def state_of(model: Any) -> ModelState:
    if not isinstance(model, Model):
        raise Error(
            f"model must be a dpplc.Model; found {type(model).__name__}. "
            "Use dpplc.load for a file, and .model_ for an estimator."
        )
    return model._state


def columns_and_levels(state: ModelState) -> tuple[tuple[str, ...], dict[str, tuple[str, ...]]]:
    """After a column's levels come the other texts that training had for one, or for a gap."""
    sources = input_columns(state.encoding)
    coded = (source for source in sources if source.kind == "category")
    levels = {s.name: (*s.levels, *_other_spellings(state.encoding, s)) for s in coded}
    return tuple(source.name for source in sources), levels


def _other_spellings(encoding: Encoding, source: Source) -> dict[str, float]:
    """The position of the level that each stands for, or NaN. Gaps come first."""
    meanings, positions = encoding.spellings(source), encoding.positions[source.name]
    texts = sorted(meanings.keys() & set(source.spellings), key=lambda t: (bool(meanings[t]), t))
    return {t: np.nan if (level := meanings[t]) is None else positions[level] for t in texts}


def features_and_points(state: ModelState) -> tuple[Doubles, Doubles]:
    """Return a row for each feature, with the fields of the struct Feature, and their points."""
    encoding, rows, points = state.encoding, [], [0.0]  # a spare one, so that they have an address
    sources = {source.name: (k, source) for k, source in enumerate(input_columns(encoding))}
    gaps = markers(frozenset(encoding.missing_words or ()))
    # By column: the cells that stand for others, and then those others.
    aliases: dict[str, tuple[int, int]] = {}
    for source in encoding.used:
        cells = dict.fromkeys(gaps if source.kind == "number" else (), np.nan)
        if source.kind == "category":
            cells = dict(enumerate(_other_spellings(encoding, source).values(), len(source.levels)))
        aliases[source.name] = len(points), len(cells)
        points += [*cells, *cells.values()]
    for feature in encoding.features:
        place, source = sources[feature.column]
        level = source.levels.index(feature.level) if feature.kind == "level" else -1
        kind = place, FEATURE_KINDS.index(feature.kind), level, feature.fill, feature.other
        rank = feature.is_float32, len(points), len(feature.knots)
        rows.append((*kind, len(source.levels), *aliases[source.name], *rank))
        points += feature.knots + feature.heights
    return np.column_stack([rows, state.scaling.center, state.scaling.scale]), np.array(points)


def group_codes(codes: Any, n_rows: int, n_groups: int) -> NDArray[np.int32]:
    if codes is None:
        return np.full(n_rows, -1, np.int32)
    found = doubles("group_codes", codes, (n_rows,))
    if np.any((found < -1) | (found >= n_groups) | (found % 1 != 0)):
        raise Error(f"group_codes must be whole numbers from -1 to {n_groups - 1}.")
    return found.astype(np.int32)
