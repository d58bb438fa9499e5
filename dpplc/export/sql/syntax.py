"""Pieces of SQL that SQLite, DuckDB and PostgreSQL read alike: literals, arithmetic and stages.

PostgreSQL is the strict one. It reads ``1e0`` as a decimal until that meets a double, and it
raises an error where the others overflow or underflow.
"""

from collections.abc import Iterable, Sequence

from dpplc.errors import Error
from dpplc.export import formulas
from dpplc.export.expressions import Expression, Term, float32, literal, spell
from dpplc.export.inputs import without_nul
from dpplc.predictor.warp import Warp

_SPELLINGS = {
    "clip": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END",
    # The ratio of any two results is still a double.
    "exp": "exp(CASE WHEN {0} < -300 THEN -300 WHEN {0} > 300 THEN 300 ELSE {0} END)",
    "log": "ln({0})",
    "if_positive": "CASE WHEN {0} > 0 THEN {1} ELSE {2} END",
}
_TERMS_A_BRACKET = 50
_LARGEST_POWER = 2**53


def expression(term: Term) -> str:
    return spell(term, _SPELLINGS)


def rounded(name: str) -> str:
    """A column's value, rounded to float32."""
    return expression(float32(Expression(name)))


def double(value: str) -> str:
    return f"CAST({value} AS DOUBLE PRECISION)"


def text(value: str) -> str:
    return f"CAST({value} AS TEXT)"


def string(text: str) -> str:
    return "'" + without_nul(text, "SQL").replace("'", "''") + "'"


def among(value: str, texts: Iterable[str]) -> str:
    first, *others = map(string, texts)
    return f"{value} IN ({', '.join([first, *others])})" if others else f"{value} = {first}"


def identifier(name: str) -> str:
    if not name:
        raise Error("SQL cannot name a column that has an empty name. Rename it, and fit again.")
    return '"' + without_nul(name, "SQL").replace('"', '""') + '"'


def numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{k}" for k in range(count)]


def total(terms: Sequence[str], gap: str = " ") -> str:
    """A sum of products, bracketed in parts, since databases limit the depth of an expression."""
    if len(terms) <= _TERMS_A_BRACKET:
        signed = (f"- {term[1:]}" if term[0] == "-" else f"+ {term}" for term in terms[1:])
        return gap.join([*terms[:1], *signed]) or "0e0"
    starts = range(0, len(terms), _TERMS_A_BRACKET)
    return total([f"({total(terms[i : i + _TERMS_A_BRACKET], gap)})" for i in starts], gap)


def select(columns: Iterable[str], rest: str) -> str:
    return "SELECT\n    " + ",\n    ".join(columns) + f"\n  {rest}"


def stage(name: str, columns: Iterable[str], *queries: str) -> str:
    """A named result. Materialized, or SQLite would repeat its arithmetic at each use."""
    body = "\n  UNION ALL\n  ".join(queries)
    return f"{name}({', '.join(columns)}) AS MATERIALIZED (\n  {body}\n)"


def choice(index: str, options: Sequence[str], first: int = 0) -> str:
    """The option at a position, found by halving."""
    if len(set(options)) == 1:
        return options[0]
    half = len(options) // 2
    sides = choice(index, options[:half], first), choice(index, options[half:], first + half)
    return f"CASE WHEN {index} < {first + half} THEN {sides[0]} ELSE {sides[1]} END"


def warped(warp: Warp, column: int, source: str) -> str:
    """One column of a warp, before its rounding."""
    knots = warp.knots[column]
    ramps = [
        expression(formulas.ramp(Expression(source), knots[i], knots[i + 1], slope))
        for i, slope in enumerate(warp.slopes[column].tolist())
        if slope
    ]
    return total([literal(warp.offsets[column]), *ramps])


def exact(number: float) -> Expression:
    """A float64 as a whole number and a power of two, since SQLite may misread a last digit."""
    whole, divisor = number.as_integer_ratio()
    if abs(whole) >= _LARGEST_POWER:
        return Expression(f"({exact(number / _LARGEST_POWER).name} * {_LARGEST_POWER})")
    if divisor == 1:
        return Expression(f"{whole}e0")
    quotient = double(str(whole))
    while divisor > 1:
        step = min(divisor, _LARGEST_POWER)
        quotient, divisor = f"{quotient} / {step}", divisor // step
    return Expression(f"({quotient})")


def values(name: str, columns: Iterable[str], rows: Iterable[Iterable[Term | str]]) -> str:
    """A named table of constants, whose first row gives the columns their types."""
    first, *others = rows
    typed = (_constant(x) if isinstance(x, int | str) else double(_constant(x)) for x in first)
    lines = ("(" + ",".join(row) + ")" for row in (typed, *(map(_constant, r) for r in others)))
    return stage(name, columns, "VALUES\n  " + ",\n  ".join(lines))


def _constant(value: Term | str) -> str:
    if isinstance(value, str):
        return string(value)
    if isinstance(value, Expression):
        return expression(value)
    return literal(value) if isinstance(value, float) and value else str(int(value))
