"""CASE expressions laid out for reading, with numbers of no more digits than a score needs."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np

from dpplc.array_types import Doubles
from dpplc.export.expressions import literal

Branch: TypeAlias = tuple[str, str]  # a condition and its result

_TOLERANCE = 2e-7  # of a number that is added to a score


def new_line(depth: int) -> str:
    """Depth 0 is that of a stage's columns. Text is never indented later: it may hold a newline."""
    return "\n    " + "  " * depth


def case(branches: Iterable[Branch], otherwise: str, depth: int = 0) -> str:
    whens = [f"WHEN {condition} THEN {result}" for condition, result in branches]
    if not whens:
        return otherwise
    parts = ["CASE", *whens, f"ELSE {otherwise}"]
    if len(whens) == 1 and len(one_line := " ".join([*parts, "END"])) < 60:
        return one_line
    return new_line(depth + 1).join(parts) + new_line(depth) + "END"


def line(
    x: str, knots: Sequence[float], heights: Doubles, unit: float = 1.0
) -> tuple[list[Branch], str]:
    """The branches and the last result of a curve that is flat beyond its knots.

    A height of ``unit`` adds about 1 to a score.
    """
    levels = [short(height, _TOLERANCE * unit) for height in heights.tolist()]
    branches = [(f"{x} < {spelled(knots[0])}", spelled(levels[0]))]
    for i in range(len(knots) - 1):
        if (run := knots[i + 1] - knots[i]) > 0:
            slope = short((levels[i + 1] - levels[i]) / run, _TOLERANCE * unit / run)
            past = f"({x} {_signed(-knots[i])})" if knots[i] else x
            rise = f" {_signed(slope)} * {past}" if slope else ""
            branches.append((f"{x} < {spelled(knots[i + 1])}", spelled(levels[i]) + rise))
    return branches, spelled(levels[-1])


def resolution(keys: Doubles) -> Doubles:
    return np.spacing(np.abs(keys).astype(np.float32)).astype(np.float64)


def short(number: float, tolerance: float = _TOLERANCE) -> float:
    """The number of fewest digits that is this near."""
    if abs(number) <= tolerance:
        return 0.0
    guesses = (float(f"{number:.{digits}e}") for digits in range(17))
    return next(guess for guess in guesses if abs(guess - number) <= tolerance)


def results(values: Doubles) -> list[str]:
    distinct = {value: spelled(short(value)) for value in set(values.tolist())}
    return [distinct[value] for value in values.tolist()]


def spelled(number: float) -> str:
    """Past 15 digits, DuckDB may round a decimal twice; with an exponent it reads a double."""
    text = repr(float(number))
    return literal(number) if len(text) > 16 else text


def _signed(number: float) -> str:
    return f"{'-' if number < 0 else '+'} {spelled(abs(number))}"
