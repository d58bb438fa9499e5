"""Checks on the arrays that a model holds, so that a damaged file never reaches a kernel."""

from typing import Any

import numpy as np

from dpplc.errors import Error


def require(condition: Any, rule: str) -> None:
    """Raise an Error that states the rule, unless the condition holds."""
    if not condition:
        raise Error(f"The model is not valid: {rule}.")


def check_array(
    name: str, array: Any, dtype: type, shape: tuple[int | None, ...]
) -> tuple[int, ...]:
    """Return the shape of a finite, C-contiguous array. None in ``shape`` allows any length."""
    wanted = np.dtype(dtype)
    require(
        isinstance(array, np.ndarray) and array.dtype == wanted and array.flags.c_contiguous,
        f"{name} must be a contiguous {wanted} array",
    )
    fits = array.ndim == len(shape) and all(
        length in (None, found) for length, found in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name} must have shape {shape}, not {array.shape}")
    require(np.isfinite(array).all(), f"{name} must be finite")
    return array.shape
