"""The options for reading a file, each declared once with its check and its help."""

# ruff: noqa: RUF009  (option returns a dataclass field)

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from dpplc.errors import Error
from dpplc.features.dates import DATE_ORDERS
from dpplc.features.notation import (
    DECIMAL_MARKS,
    USUAL_MISSING,
    DateOrder,
    DecimalMark,
    Notation,
)
from dpplc.features.table import Kind, Origin, find_column, match_names, quoted
from dpplc.options import check_choice, check_count, check_flag, option

Columns: TypeAlias = str | int | Sequence[str | int]
# From the names of the columns, and whether a header gave them: the kinds to read them as.
Kinds: TypeAlias = Callable[[tuple[str, ...], bool], dict[int, Kind]]

FORMATS = ("csv", "parquet", "excel", "svmlight")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_check_lines = partial(check_count, least=0)
_check_year = partial(check_count, least=1000, most=9900)
_KINDS: tuple[Kind, ...] = ("number", "category", "date", "drop")


def check_delimiter(name: str, value: Any) -> str:
    """Return one ASCII character that can stand between cells."""
    value = _DELIMITER_NAMES.get(value, value) if isinstance(value, str) else value
    if not (isinstance(value, str) and len(value) == 1 and value.isascii()) or value in '"\r\n\0':
        raise Error(f'{name} must be one ASCII character, "tab" or "space"; found {value!r}.')
    return value


def _check_character(name: str, value: Any) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"none|[!-/:-@[-`{-~]", value)):
        raise Error(f'{name} must be one ASCII sign, or "none"; found {value!r}.')
    return value


def _check_encoding(name: str, value: Any) -> str:
    try:
        "a".encode(value)
    except (LookupError, TypeError, ValueError) as cause:
        raise Error(f'{name} must name an encoding, such as "cp1250"; found {value!r}.') from cause
    return str(value)


def _check_key(name: str, value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | np.integer):
        raise Error(f"{name} takes text or whole numbers; found {value!r}.")
    return str(value)


def _check_keys(name: str, value: Any) -> tuple[str, ...]:
    many = isinstance(value, Iterable) and not isinstance(value, str | bytes)
    return tuple(_check_key(name, key) for key in (value if many else [value]))


def _choice(choices: tuple[str, ...], summary: str) -> Any:
    return option(None, partial(check_choice, choices=choices), "|".join(choices), summary)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Checked options. None leaves the matter to the reader."""

    format: str | None = _choice(FORMATS, "the file's format")
    delimiter: str | None = option(
        None, check_delimiter, "CHAR", "what stands between cells, or tab"
    )
    quote: str | None = option(None, _check_character, "CHAR", "what encloses a cell, or none")
    escape: str | None = option(None, _check_character, "CHAR", "what escapes a quote, or none")
    comment: str | None = option(None, _check_character, "CHAR", "what begins a line to skip")
    encoding: str | None = option(
        None, _check_encoding, "NAME", "the text's encoding, such as cp1250"
    )
    header: bool | None = option(None, check_flag, "", "whether the first row names the columns")
    header_rows: int | None = option(
        None, _check_lines, "N", "rows of header; the first has the names"
    )
    skip_rows: int | None = option(None, _check_lines, "N", "lines above the table")
    skip_footer: int | None = option(None, _check_lines, "N", "lines below the table")
    sheet: str | None = option(None, _check_key, "NAME", "a workbook's sheet, by name or number")
    decimal: DecimalMark | None = _choice(DECIMAL_MARKS, "the decimal mark")
    date_order: DateOrder | None = _choice(DATE_ORDERS, "the order of a date such as 01/02/03")
    first_year: int | None = option(None, _check_year, "YEAR", "from which two-digit years run")
    missing: tuple[str, ...] = option((), _check_keys, "WORD", "another word for a missing value")
    not_missing: tuple[str, ...] = option((), _check_keys, "WORD", "a value, though it is like NA")
    keep_case: bool = option(False, check_flag, "", "keep apart values that differ in letter case")
    number: tuple[str, ...] = option((), _check_keys, "COLUMN", "read these columns as numbers")
    category: tuple[str, ...] = option((), _check_keys, "COLUMN", "read these as categories")
    date: tuple[str, ...] = option((), _check_keys, "COLUMN", "read these as dates")
    drop: tuple[str, ...] = option((), _check_keys, "COLUMN", "leave these columns out")

    def __post_init__(self) -> None:
        for each in fields(self):
            value = getattr(self, each.name)
            value = each.default if value is None else each.metadata["check"](each.name, value)
            object.__setattr__(self, each.name, value)
        if self.header_rows is not None and self.header == (self.header_rows == 0):
            raise Error(f"header={self.header} and header_rows={self.header_rows} disagree.")
        signs = [self.delimiter, self.quote or '"', self.escape, self.comment]
        if twice := [
            sign for sign in signs if sign not in (None, "none") and signs.count(sign) > 1
        ]:
            raise Error(f"delimiter, quote, escape and comment must differ; two are {twice[0]!r}.")

    def origin(self, file: str, **details: Any) -> Origin:
        """How the text of a file is to be read."""
        added, removed = (
            {w.strip().lower() for w in ws} for ws in (self.missing, self.not_missing)
        )
        given = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        return Origin(
            file,
            notation=Notation(self.decimal, self.date_order, self.first_year),
            missing_words=(USUAL_MISSING | added) - removed,
            stated=tuple((name, value) for name, value, default in given if value != default),
            **details,
        )

    def kinds(self, names: Sequence[str]) -> dict[int, Kind]:
        """The kinds that were asked for, by the position of their columns."""
        kinds: dict[int, Kind] = {}
        for kind in _KINDS:
            for key in getattr(self, kind):
                for index in find_file_columns(names, key):
                    if kinds.setdefault(index, kind) != kind:
                        raise Error(
                            f"Column {quoted(names[index])} is listed under both "
                            f"{kinds[index]} and {kind}. Choose one."
                        )
        return kinds


def find_file_columns(names: Sequence[str], keys: str) -> list[int]:
    """The positions of one column, or of several with commas between them."""
    is_one = match_names(names, [keys]) != [None]
    return [find_file_column(names, key) for key in ([keys] if is_one else keys.split(","))]


def find_file_column(names: Sequence[str], key: str) -> int:
    """A column's position, given its name, its number from 1 (or back from -1), or "last"."""
    if match_names(names, [key]) == [None]:
        text = {"first": "1", "last": "-1"}.get(key, key.strip())
        if (
            text.removeprefix("-").isdecimal()
            and len(text) < 9
            and 0 < abs(int(text)) <= len(names)
        ):
            return int(text) - 1 if int(text) > 0 else len(names) + int(text)
    return find_column(names, key)
