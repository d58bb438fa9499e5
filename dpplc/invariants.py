"""Checks on the arrays that a model holds, so that a damaged file never reaches a kernel."""

from typing import Any

import numpy as np

from dpplc.errors import Error


def _invalid(rule: str) -> Error:
    return Error(f"The model is not valid: {rule}.")


def require(condition: Any, rule: str) -> None:
    """Raise an Error that states the rule, unless the condition holds."""
    if not condition:
        raise _invalid(rule)


def check_array(
    name: str, array: Any, dtype: type, shape: tuple[int | None, ...]
) -> tuple[int, ...]:
    """Return the shape of a finite, C-contiguous array. None in ``shape`` allows any length."""
    # Growing a parse checks thousands of arrays, so a message is built only on failure.
    if not (isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.c_contiguous):
        raise _invalid(f"{name} must be a contiguous {np.dtype(dtype)} array")
    if array.ndim != len(shape) or any(
        length not in (None, found) for length, found in zip(shape, array.shape, strict=True)
    ):
        raise _invalid(f"{name} must have shape {shape}, not {array.shape}")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise _invalid(f"{name} must be finite")
    return array.shape
