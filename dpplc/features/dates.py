"""Dates and times as people write them. python-dateutil reads the words, the clock and the zone."""

import re
from datetime import datetime, timedelta
from functools import lru_cache

from dpplc.features.notation import DateOrder

DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

# As in POSIX, two-digit years from 69 on are in the 1900s.
FIRST_YEAR = 1969

_MAX_LENGTH = 60

_ISO = re.compile(
    r"\d{4}-\d\d-\d\d(?:[T ](?!24)\d\d:\d\d(?::[0-5]\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?|(?<=\d{4}):|(?<=[a-z]\d\d):)"
    r"(\d\d?(?::\d\d|(?= ?[ap])))(?::(?![7-9]|6[1-9])(\d\d(?:[.,]\d+)?))?"
    r"( ?[ap]\.?m\.?)? ?(?:z|utc|gmt)? ?(?:([-+]\d\d?):?(\d\d)?)?$"
)
_DIGITS = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?")
# dateutil fills in what a date lacks, so it sees only text with a day, a year and a month's name.
_YEAR_AND_REST = re.compile(r"(\d{4})(\D+\d\d?\D*)|(\D*\d\d?\D+)(\d\d|\d{4})")
_FILLER = re.compile(r"[-/.,']|(?<=\d)(?:st|nd|rd|th)| of ")
_DAY_AND_MONTH = re.compile(r"[ \d]*(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)[a-z]*[ \d]*")
# Its century moves with today's date, so it is shown this leap year in place of the real one.
_STAND_IN = datetime(2000, 1, 1)


def parse_date(text: str, order: DateOrder, first_year: int = FIRST_YEAR) -> datetime | None:
    """The moment that the text spells, in UTC if it has a zone; None if it spells none.

    ``order`` matters only for a date such as 01/02/03, in digits that do not begin with a year.
    """
    if len(text) > _MAX_LENGTH:
        return None
    try:
        if _ISO.fullmatch(text):
            return _in_utc(datetime.fromisoformat(text))
        text = _WEEKDAY.sub("", " ".join(text.lower().split()))
        clock = _CLOCK.search(text)
        day = _day(text[: clock.start()] if clock else text, order, first_year)
        return day + _time_of_day(clock) if day and clock else day
    except (ValueError, OverflowError):
        return None


def is_date(text: str) -> bool:
    """Whether the text is a date in any order."""
    return any(parse_date(text, order) for order in DATE_ORDERS)


def _day(text: str, order: DateOrder, first_year: int) -> datetime | None:
    # dateutil takes an order as a hint, and swaps day and month wherever that makes a date.
    if digits := _DIGITS.fullmatch(text):
        first, separator, _, last = digits.groups()
        parts = dict(zip("ymd" if len(first) == 4 else order, digits.group(1, 3, 4), strict=True))
        # 1.2.10 is a version, not a date.
        is_version = separator == "." and max(len(first), len(last)) < 4 and len(text) < 8
        if len(parts["y"]) not in (2, 4) or is_version:
            return None
        return datetime(_year(parts["y"], first_year), int(parts["m"]), int(parts["d"]))
    if words := _YEAR_AND_REST.fullmatch(text):
        rest = _FILLER.sub(" ", words[2] or words[3])
        if _DAY_AND_MONTH.fullmatch(rest):
            return _parse(rest).replace(year=_year(words[1] or words[4], first_year))
    return None


def _year(digits: str, first: int) -> int:
    return int(digits) if len(digits) == 4 else first + (int(digits) - first) % 100


def _time_of_day(clock: re.Match[str]) -> timedelta:
    """The time since midnight, less the zone's offset. dateutil has no 24:00 or leap second."""
    time, seconds, half, east, east_minutes = clock.groups("")
    next_day = time.startswith("24") and not half
    time = "00" + time[2:] if next_day else time
    minute = _parse(f"jan 1 at {time}{half} {east or '+0'}:{east_minutes or '00'}")
    return minute - _STAND_IN + timedelta(next_day, float(seconds.replace(",", ".") or 0))


# With the year and the seconds kept from it, a column has few texts for this slow call.
@lru_cache(4096)
def _parse(text: str) -> datetime:
    from dateutil.parser import parse, parserinfo

    class Words(parserinfo):
        MONTHS = [(*names, names[-1][:4]) for names in parserinfo.MONTHS]  # noqa: RUF012

    return _in_utc(parse(f"2000 {text}", Words(), default=_STAND_IN, tzinfos=lambda _, east: east))


def _in_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
