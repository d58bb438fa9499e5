"""Numbers and dates as people write them."""

import os
import subprocess
import sys
from datetime import datetime

import pytest

from dpplc.features.dates import parse_date
from dpplc.features.notation import evident_mark, parse_number


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        ("1,234,567.5", ".", 1234567.5),
        ("12,34,567", ".", 1234567),
        ("1.234,5", ",", 1234.5),
        ("1\u00a0234,5 €", ",", 1234.5),
        ("1’234.5", ".", 1234.5),
        ("($1,200)", ".", -1200),
        ("-$5", ".", -5),
        ("$-5", ".", -5),
        ("5-", ".", -5),
        ("−2,5E-3", ",", -0.0025),
        ("0.7%", ".", 0.007),
        ("１２．５", ".", 12.5),
        ('="007"', ".", 7),
        ("-Infinity", ".", float("-inf")),
    ],
)
def test_numbers(text, mark, value):
    assert parse_number(text, mark) == value


@pytest.mark.parametrize(
    "text",
    ["", ".", "$", "1,23", "0,123", "1,234 567", "--5", "(5", "(-5)", "1-2", "5 kg", "10²", "1_0"],
)
def test_not_numbers(text):
    assert parse_number(text, ".") is None


@pytest.mark.parametrize("text", ["12.50,125", "1 23,456,789", "1'23,456,789"])
def test_groups_with_two_signs_are_no_number(text):
    assert parse_number(text, ".") is parse_number(text, ",") is None


def test_a_mark_is_evident_only_from_a_number_that_the_other_cannot_spell():
    assert evident_mark(["1,234", "12"]) is None
    assert evident_mark(["1,234", "0,234"]) == ","
    assert evident_mark(["1,234", "1,234,000"]) == "."


@pytest.mark.parametrize(
    ("text", "order", "moment"),
    [
        ("2024-02-03", "mdy", datetime(2024, 2, 3)),
        ("2024-02-03T01:00:00.25+02:00", "dmy", datetime(2024, 2, 2, 23, 0, 0, 250000)),
        ("2024-02-03 01:00 -0330", "dmy", datetime(2024, 2, 3, 4, 30)),
        ("1/2/03", "dmy", datetime(2003, 2, 1)),
        ("1/2/70", "mdy", datetime(1970, 1, 2)),
        ("01/02/03", "ymd", datetime(2001, 2, 3)),
        ("2/1/2024 12:30 am", "mdy", datetime(2024, 2, 1, 0, 30)),
        ("2/1/2024 1:30:05 PM", "mdy", datetime(2024, 2, 1, 13, 30, 5)),
        ("Tuesday, 3rd September 2024", "mdy", datetime(2024, 9, 3)),
        ("Sept. 3, 2024", "dmy", datetime(2024, 9, 3)),
        ("03SEP2024", "dmy", datetime(2024, 9, 3)),
        ("3rd of Sept 2024, 5 p.m.", "mdy", datetime(2024, 9, 3, 17)),
        ("Thurs. Febr 29,2024", "dmy", datetime(2024, 2, 29)),
        ("03SEP2024:10:30:05", "dmy", datetime(2024, 9, 3, 10, 30, 5)),
        ("03SEP24:10:30", "dmy", datetime(2024, 9, 3, 10, 30)),
        ("2024-Jan-02", "dmy", datetime(2024, 1, 2)),
        ("January 1, 0001", "dmy", datetime(1, 1, 1)),
        ("01-Feb-03", "ymd", datetime(2003, 2, 1)),
        ("29-Feb-00", "dmy", datetime(2000, 2, 29)),
        ("31-Dec-68", "dmy", datetime(2068, 12, 31)),
        ("1-Jan-69", "dmy", datetime(1969, 1, 1)),
        ("31. 01. 2024. 24:00", "dmy", datetime(2024, 2, 1)),
        ("2016-12-31T24:00:00", "dmy", datetime(2017, 1, 1)),
        ("2016-12-31T23:59:60Z", "dmy", datetime(2017, 1, 1)),
        ("31/12/2016 23:59:60 UTC", "dmy", datetime(2017, 1, 1)),
        ("1/2/2024 10:00:00,1234567", "dmy", datetime(2024, 2, 1, 10, 0, 0, 123457)),
        ("1 Feb 2024 at 01:00 GMT+2", "dmy", datetime(2024, 1, 31, 23)),
    ],
)
def test_dates(text, order, moment):
    assert parse_date(text, order) == moment


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        *("10", "May", "May 2024", "10 May", "1/2", "10:30", "Monday", "5 pm May 2024"),
        *("1.2.10", "1 2 3", "20240131", "5-10 May", "12 Market 2024", "12 Main St 14"),
        *("2023-02-29", "29 Feb 2023", "45-Jan-24", "01/13/2024", "0001-01-01T00:00+05:00"),
        *("2024-01-01 25:00", "1/1/2024 24:00 pm", "1/1/2024 10:00:61", "1/1/2024 10:00 EST"),
    ],
)
def test_not_dates(text):
    assert parse_date(text, "dmy") is None


# A clock set a century ahead, in a zone that is called UTC and is five hours from it.
ELSEWHERE = """
import time
time.localtime = lambda *_: time.struct_time((2126, 6, 15, 0, 0, 0, 5, 166, 0))
from dpplc.features.dates import parse_date
for text in "29-Feb-00 10:00 UTC", "1 Jan 69 10:00 +0000":
    print(parse_date(text, "dmy"))
"""


def test_a_date_depends_neither_on_today_nor_on_the_zone_of_the_machine():
    command, environment = [sys.executable, "-c", ELSEWHERE], os.environ | {"TZ": "UTC+5"}
    lines = subprocess.check_output(command, env=environment, text=True).splitlines()
    assert lines == ["2000-02-29 10:00:00", "1969-01-01 10:00:00"]
