"""Pieces of SQL that SQLite and DuckDB read alike."""

from collections.abc import Iterable, Sequence

from dpplc.errors import Error
from dpplc.export import elementary
from dpplc.export.description import without_nul
from dpplc.export.expressions import Term, literal, spell

_MISSING_FUNCTIONS = {"float32": elementary.float32, "normal_cdf": elementary.normal_cdf}
_SPELLINGS = {
    "clip": "CASE WHEN {0} < {1} THEN {1} WHEN {0} > {2} THEN {2} ELSE {0} END",
    "log": "ln({0})",
    "if_positive": "CASE WHEN {0} > 0 THEN {1} ELSE {2} END",
}
_TERMS_A_BRACKET = 50


def expression(term: Term) -> str:
    return spell(elementary.rewrite(term, _MISSING_FUNCTIONS), _SPELLINGS)


def string(text: str) -> str:
    return "'" + without_nul(text, "SQL").replace("'", "''") + "'"


def identifier(name: str) -> str:
    if not name:
        raise Error("SQL cannot name a column that has an empty name. Rename it, and fit again.")
    return '"' + without_nul(name, "SQL").replace('"', '""') + '"'


def total(terms: Sequence[str]) -> str:
    """A sum, bracketed in parts, since both databases limit the depth of an expression."""
    if len(terms) <= _TERMS_A_BRACKET:
        return " + ".join(terms) or "0e0"
    starts = range(0, len(terms), _TERMS_A_BRACKET)
    return total([f"({total(terms[start : start + _TERMS_A_BRACKET])})" for start in starts])


def select(columns: Iterable[str], rest: str) -> str:
    return "SELECT\n    " + ",\n    ".join(columns) + f"\n  {rest}"


def stage(name: str, columns: Iterable[str], *queries: str) -> str:
    """A named result. Materialized, or SQLite would repeat its arithmetic at each use."""
    body = "\n  UNION ALL\n  ".join(queries)
    return f"{name}({', '.join(columns)}) AS MATERIALIZED (\n  {body}\n)"


def values(name: str, columns: Iterable[str], rows: Iterable[Iterable[float | str]]) -> str:
    """A named table of constants."""
    lines = ("(" + ", ".join(map(_constant, row)) + ")" for row in rows)
    return stage(name, columns, "VALUES\n    " + ",\n    ".join(lines))


def _constant(value: float | str) -> str:
    if isinstance(value, str):
        return string(value)
    return literal(value) if isinstance(value, float) else str(value)
