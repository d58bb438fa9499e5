"""Arithmetic on named float64 values, recorded so that each format can spell it."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2}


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


def _bracketed(term: Term, level: int, functions: Mapping[str, str]) -> str:
    is_looser = isinstance(term, Expression) and _PRECEDENCE.get(term.name, level) < level
    text = spell(term, functions)
    return f"({text})" if is_looser else text
