"""How text spells numbers and missing values, and the order of a date's parts."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from dpplc.pickling import pickled_by_name

DecimalMark = Literal[".", ","]
DateOrder = Literal["dmy", "mdy", "ymd"]

# Those of Excel in English, German, French and Spanish, of Google Sheets and of LibreOffice.
_ERRORS = (
    "#n/a #div/0! #value! #ref! #name? #num! #null! #spill! #calc! #field! #nv #wert! #bezug! "
    "#zahl! #valeur! #nom? #nombre! #n/d #¡valor! #¡div/0! #¡ref! #error! err:502"
)
SPREADSHEET_ERRORS = frozenset(_ERRORS.split())
MISSING_WORDS = SPREADSHEET_ERRORS | frozenset(
    {"na", "n/a", "n.a.", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n", "?"}
)
# These could be a class or a group, so they mean missing only in a feature.
VAGUE_WORDS = frozenset({"none", "nil", "missing", "-", "--", "–", "—", "."})
USUAL_MISSING = MISSING_WORDS | VAGUE_WORDS
TRUTHS = {"true": True, "false": False}

DECIMAL_MARKS: tuple[DecimalMark, ...] = (".", ",")

_MAX_NUMBER_LENGTH = 400
_PLAIN_SIGNS = str.maketrans("−–－＋．，’\u00a0\u202f\u2009", "---+.,'   ")
_AFFIXES = re.compile(
    r"(?P<open>\()?(?P<sign>[-+]?) ?(?:[$€£¥₹₩₽] ?)?(?P<inner_sign>-?)"
    r"(?P<body>[\d.,](?:[\d.,' ]*[\d.,])?)(?P<exponent>[eE][-+]?\d+)?"
    r" ?(?P<unit>[%$€£¥₹₩₽]?)(?P<trailing_sign>-?)(?(open)\))"
)
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,17})|[1-8][0-9]{18}")
_FLOAT = re.compile(r"[-+]?(0|[1-9][0-9]*)(\.[0-9]+|,0)?([eE][-+][0-9]+)?")
_TIME_OF_DAY = re.compile(r"([01]\d|2[0-3]|\d(?=:..:)):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE | re.ASCII)


@pickled_by_name
@dataclass(frozen=True)
class Notation:
    """The conventions of a file or a column. None stands for not known.

    Two-digit years run from ``first_year``. ``unit`` is the sign that numbers had: "%", a
    currency, ":" for times and durations, or "" for bare numbers too large to be fractions.
    ``largest`` is the greatest size of a percentage, as a fraction, or of a time, in seconds.
    """

    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    first_year: int | None = None
    unit: str | None = None
    largest: float = 0.0

    @property
    def bare_limit(self) -> float:
        """Among percentages, the size up to which a bare number is surely a fraction."""
        return max(self.largest, min(2 * self.largest, 1))


def setting(name: str) -> str:
    """A reading option for a message, as the command line and Python each spell it."""
    return f"--{name.replace('_', '-')} ({name}= in read_table)"


def _body_pattern(mark: str, other: str) -> re.Pattern[str]:
    # Groups of three; in India, groups of two before the last.
    groups = r"(?:(?:\d{3}(?P=gap))*|(?<=,)(?:\d\d,)+)\d{3}"
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other}' ]){groups}"
    return re.compile(rf"(?P<whole>{grouped}|\d*)(?:[{mark}](?P<fraction>\d*))?")


_PLAIN = {mark: re.compile(rf"-?\d+(?:[{mark}]\d+)?(?:e[-+]\d+)?") for mark in DECIMAL_MARKS}

_BODIES = {".": _body_pattern(".", ","), ",": _body_pattern(",", ".")}


def parse_number(text: str, mark: DecimalMark) -> float | None:
    """The number that the text spells with this decimal mark, if any; a time is in seconds."""
    if len(text) > _MAX_NUMBER_LENGTH:
        return None
    if _PLAIN[mark].fullmatch(text):
        return float(text.replace(",", "."))
    # A spreadsheet's ="007" and '007 keep a number as text.
    text = text.strip().removeprefix("'").translate(_PLAIN_SIGNS)
    if text.startswith('="') and text.endswith('"'):
        text = text[2:-1]
    parts = _AFFIXES.fullmatch(text)
    if parts is None and (clock := _TIME_OF_DAY.fullmatch(text)):
        return 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3] or 0)
    if parts is None:
        return float(text) if _INFINITY.fullmatch(text) else None
    body = _BODIES[mark].fullmatch(parts["body"])
    signs = "".join(filter(None, parts.group("open", "sign", "inner_sign", "trailing_sign")))
    if body is None or not (body["whole"] or body["fraction"]) or len(signs) > 1:
        return None
    whole = body["whole"].replace(body["gap"], "") if body["gap"] else body["whole"]
    exponent = int((parts["exponent"] or "e0")[1:]) - 2 * (parts["unit"] == "%")
    value = float(f"{whole}.{body['fraction'] or ''}e{exponent}")
    return value if signs in ("", "+") else -value


def is_number(text: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return any(parse_number(text, mark) is not None for mark in DECIMAL_MARKS)


@lru_cache(16)
def markers(words: frozenset[str]) -> tuple[float, ...]:
    """The numbers among the words for a missing value, such as -999."""
    numbers = (parse_number(word, ".") for word in sorted(words - USUAL_MISSING))
    return tuple(number for number in numbers if number is not None)


def typed_values(texts: Sequence[str]) -> list[Any]:
    """Labels or ids as booleans or numbers, if that loses nothing, and otherwise as they are."""
    if all(text.lower() in TRUTHS for text in texts):
        return [TRUTHS[text.lower()] for text in texts]
    if all(_INTEGER.fullmatch(text) for text in texts):
        return list(map(int, texts))
    if not all(_FLOAT.fullmatch(text) for text in texts):
        return list(texts)
    values = [float(text.replace(",", ".")) for text in texts]
    # 1.0 is another way to write 1, but 1.10 is a code.
    is_whole = all(value.is_integer() and abs(value) < 2**53 for value in values)
    pairs = zip(values, texts, strict=True)
    is_exact = all(repr(value) in (text, f"{text}.0") for value, text in pairs)
    return values if is_whole or is_exact else list(texts)


def evident_mark(texts: Iterable[str]) -> DecimalMark | None:
    """The decimal mark with which more of the texts are numbers, if either."""
    # Where $ or £ comes before the amount, a comma marks thousands.
    lead = sum(
        (parse_number(text, ".") is not None)
        - (parse_number(text, ",") is not None and not re.match(r"\W*[$£][\d,]+,\d{3}\b", text))
        for text in texts
        if "," in text or "." in text
    )
    return None if lead == 0 else "." if lead > 0 else ","


def guess_decimal(columns: Iterable[Sequence[str]]) -> DecimalMark | None:
    """The decimal mark that most columns of numbers show, if any does."""
    marked = ((mark, cells) for cells in columns if (mark := evident_mark(cells)))
    marks = Counter(mark for mark, cells in marked if 2 * sum(map(is_number, cells)) > len(cells))
    return "," if marks[","] > marks["."] else "." if marks["."] else None
