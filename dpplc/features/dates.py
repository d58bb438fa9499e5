"""Dates and times as people write them."""

import datetime
import re

from dpplc.features.notation import DateOrder

DATE_ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

_MAX_LENGTH = 60
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:size]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for size in (3, 4, len(name))
}
# As in POSIX, two-digit years from 69 on are in the 1900s.
_CENTURY_PIVOT = 69

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:\d\d)?)?")
_WEEKDAY = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"(?:t|,? (?:at )?)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?"
    r" ?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<east>[-+]\d\d?):?(?P<east_minutes>\d\d)?)?$"
)
_DIGITS = re.compile(r"(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?")
_WORDED = [
    re.compile(pattern.format(day=r"(?P<day>\d\d?)(?:st|nd|rd|th)?", month=r"(?P<month>[a-z]+)\.?"))
    for pattern in (
        r"{day}\.?[-/ ]?{month},?[-/ ]?(?P<year>\d\d(?:\d\d)?)",
        r"{month}[-/ ]{day}(?:, ?|[-/ ])(?P<year>\d\d(?:\d\d)?)",
        r"(?P<year>\d\d\d\d)[-/ ]{month}[-/ ]{day}",
    )
]


def parse_date(text: str, order: DateOrder) -> datetime.datetime | None:
    """The moment that the text spells, in UTC if it has a zone; None if it spells none.

    ``order`` matters only for a date such as 01/02/03, in digits that do not begin with a year.
    """
    if len(text) > _MAX_LENGTH:
        return None
    try:
        if _ISO.fullmatch(text):
            moment = datetime.datetime.fromisoformat(text)
            return moment.replace(tzinfo=None) - (moment.utcoffset() or datetime.timedelta())
        text = " ".join(text.lower().split())
        if weekday := _WEEKDAY.match(text):
            text = text[weekday.end() :]
        clock = _CLOCK.search(text)
        day = _day(text[: clock.start()] if clock else text, order)
        return day + _time_of_day(clock) if day and clock else day
    except (ValueError, OverflowError):
        return None


def is_date(text: str) -> bool:
    """Whether the text is a date in any order."""
    return any(parse_date(text, order) for order in DATE_ORDERS)


def _day(text: str, order: DateOrder) -> datetime.datetime | None:
    if digits := _DIGITS.fullmatch(text):
        first, separator, _, last = digits.groups()
        parts = dict(zip("ymd" if len(first) == 4 else order, digits.group(1, 3, 4), strict=True))
        # 1.2.10 is a version, not a date.
        is_version = separator == "." and max(len(first), len(last)) < 4 and len(text) < 8
        if len(parts["y"]) not in (2, 4) or is_version:
            return None
        return datetime.datetime(_year(parts["y"]), int(parts["m"]), int(parts["d"]))
    for pattern in _WORDED:
        if (words := pattern.fullmatch(text)) and words["month"] in _MONTHS:
            month = _MONTHS[words["month"]]
            return datetime.datetime(_year(words["year"]), month, int(words["day"]))
    return None


def _year(digits: str) -> int:
    year = int(digits)
    return year if len(digits) == 4 else year + (1900 if year >= _CENTURY_PIVOT else 2000)


def _time_of_day(clock: re.Match[str]) -> datetime.timedelta:
    """The time since midnight, less the zone's offset."""
    hour, minute = int(clock["hour"]), int(clock["minute"])
    second = float((clock["second"] or "0").replace(",", "."))
    if hour > (12 if clock["half"] else 24) or minute > 59 or second >= 61:
        raise ValueError("no such time")
    if clock["half"]:
        hour = hour % 12 + 12 * (clock["half"] == "pm")
    if east := clock["east"]:
        hour -= int(east)
        minute -= int(east[0] + (clock["east_minutes"] or "0"))
    return datetime.timedelta(hours=hour, minutes=minute, seconds=second)
