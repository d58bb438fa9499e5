"""Arithmetic on named float64 values, recorded so that each format can spell it.

The functions that SQL and ONNX lack in float64 are defined here in terms of those they have.
"""

import functools
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}
_WHOLE = 1.5 * 2**52
_TAIL_UNIT = 4.0
_TAIL_DEGREE = 14


@dataclass(frozen=True)
class Expression:
    """An operator or a function with its operands; with none, a variable of that name."""

    name: str
    operands: tuple["Term", ...] = ()

    def __add__(self, other: "Term") -> "Expression":
        return call("+", self, other)

    def __radd__(self, other: "Term") -> "Expression":
        return call("+", other, self)

    def __sub__(self, other: "Term") -> "Expression":
        return call("-", self, other)

    def __rsub__(self, other: "Term") -> "Expression":
        return call("-", other, self)

    def __mul__(self, other: "Term") -> "Expression":
        return call("*", self, other)

    def __rmul__(self, other: "Term") -> "Expression":
        return call("*", other, self)

    def __truediv__(self, other: "Term") -> "Expression":
        return call("/", self, other)

    def __rtruediv__(self, other: "Term") -> "Expression":
        return call("/", other, self)


Term: TypeAlias = Expression | float

Formula: TypeAlias = Callable[..., Expression]


def call(function: str, *operands: Term) -> Expression:
    return Expression(function, operands)


def parameters_and_body(formula: Formula) -> tuple[list[str], Expression]:
    """Return a formula's parameters, and its value in variables of those names."""
    parameters = list(inspect.signature(formula).parameters)
    return parameters, formula(*map(Expression, parameters))


def spell(term: Term, functions: Mapping[str, str]) -> str:
    """Return infix text. ``functions`` has a template for each that is not just ``name(a, b)``."""
    if not isinstance(term, Expression):
        return literal(term)
    if not term.operands:
        return term.name
    if term.name in _PRECEDENCE:
        # Floating-point operations do not associate, so an equal on the right keeps its brackets.
        level, (left, right) = _PRECEDENCE[term.name], term.operands
        sides = _bracketed(left, level, functions), _bracketed(right, level + 1, functions)
        return f" {term.name} ".join(sides)
    if term.name in functions:
        return functions[term.name].format(*(spell(part, functions) for part in term.operands))
    return f"{term.name}({', '.join(spell(part, functions) for part in term.operands)})"


def literal(number: float) -> str:
    """Spell a float64 exactly, with the exponent that stops SQL from reading a decimal."""
    text = repr(float(number))
    return text if "e" in text else f"{text}e0"


def shortest(array: np.ndarray) -> np.ndarray:
    """Return the float64 numbers of fewest digits that round to these float32 ones."""
    with np.printoptions(legacy=False):  # an old style of printing drops digits
        return array.astype(str).astype(np.float64)


def _bracketed(term: Term, level: int, functions: Mapping[str, str]) -> str:
    is_looser = isinstance(term, Expression) and _PRECEDENCE.get(term.name, level) < level
    text = spell(term, functions)
    return f"({text})" if is_looser else text


def rewrite(term: Term, functions: Mapping[str, Formula]) -> Term:
    """Replace each call of one of these functions by its definition."""
    if not isinstance(term, Expression) or not term.operands:
        return term
    operands = [rewrite(operand, functions) for operand in term.operands]
    if term.name in functions:
        return functions[term.name](*operands)
    return call(term.name, *operands)


def float32(x: Expression) -> Expression:
    """Round to 24 bits, by Veltkamp's splitting."""
    spread = x * (2**29 + 1)
    return spread - (spread - x)


def floor(x: Expression) -> Expression:
    """Round down a number that is not whole, by adding one so large that it has no fraction."""
    return (x - 0.5 + _WHOLE) - _WHOLE


def tail_variable(x: Expression) -> Expression:
    """The u of `normal_cdf`."""
    return 1 / (1 + call("abs", x) / _TAIL_UNIT)


def normal_cdf(x: Expression, u: Expression | None = None) -> Expression:
    """Φ, to a relative 1e-9 in the lower tail too, where small scores are divided by their sum.

    The tail beyond |x| is exp(-x²/2) times u times a polynomial in u = 1/(1 + |x|/4). SQL
    cannot name a part of an expression, so it works u out beforehand.
    """
    u = u or tail_variable(x)
    highest, *others = _tail_coefficients()
    series = u * highest
    for coefficient in others:
        series = (series + coefficient) * u
    tail = call("exp", -0.5 * x * x) * series
    return call("if_positive", x, 1, 0) + call("if_positive", x, -1, 1) * tail


@functools.cache
def _tail_coefficients() -> list[float]:
    def series(u: np.ndarray) -> np.ndarray:
        return erfcx(_TAIL_UNIT * (1 / u - 1) / np.sqrt(2)) / (2 * u)

    fitted = Chebyshev.interpolate(series, _TAIL_DEGREE, domain=[0, 1])
    return fitted.convert(kind=Polynomial).coef[::-1].tolist()
