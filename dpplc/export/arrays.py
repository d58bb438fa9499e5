"""The arrays of a predictor that an export holds, and the limit on their size."""

from dataclasses import fields
from typing import Any

import numpy as np

from dpplc.errors import Error
from dpplc.predictor.predictor import Predictor
from dpplc.predictor.warp import Warp

_OF_TERMS = "sources", "starts", "keys", "values", "intercepts", "exposed"


def arrays_of(part: Any) -> dict[str, np.ndarray]:
    """Return the arrays of a warp, a gate or moments, with a gate's mixture in float64."""
    given = {field.name: getattr(part, field.name) for field in fields(part) if field.init}
    arrays = {name: array for name, array in given.items() if isinstance(array, np.ndarray)}
    return {"unseen": part.mixture} if "unseen" in arrays else arrays


def term_arrays(model: Predictor) -> dict[str, np.ndarray]:
    """Return those that a prediction reads."""
    return {name: getattr(model.terms, name) for name in _OF_TERMS} if model.terms else {}


def distinct_warps(model: Predictor) -> tuple[list[Warp], list[int]]:
    """Return the warps, each to be worked out once, and each member's place among them."""
    found: dict[tuple[bytes, ...], tuple[int, Warp]] = {}
    places = [
        found.setdefault(tuple(a.tobytes() for a in m.warp.arrays), (len(found), m.warp))[0]
        for _, m in model.each_member
    ]
    return [warp for _, warp in found.values()], places


def check_size(model: Predictor, limit: int, format_name: str) -> None:
    """Refuse a model of more than ``limit`` numbers."""
    parts = [part for _, m in model.each_member for part in (m.gate, m.moments)]
    tables = term_arrays(model), *map(arrays_of, parts + distinct_warps(model)[0])
    size = sum(array.size for table in tables for array in table.values())
    if (size := size + sum(len(source.levels) for source in model.encoding.used)) > limit:
        raise too_large(format_name, f"{size:,} numbers", limit)


def too_large(format_name: str, found: str, limit: int) -> Error:
    return Error(
        f"The model is too large for {format_name}: it has {found}, and the limit is {limit:,}. "
        "Export model.compact() (on the command line, --compact), or choose another format."
    )
