"""Compares what a page shows with what its code printed.

An excerpt has whole lines, and a line of ``...`` wherever it leaves some out.
"""

import re

import pytest

GAP = "..."
NUMBER = re.compile(r"[-+]?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?")
# Another vector path gives other draws. Those moved the manual's numbers by up to 6%.
TOLERANCE = 0.15


def wording(line):
    """The line without its numbers, its bars and its padding."""
    return NUMBER.sub("0", line).replace("#", "").split()


def numbers(text):
    return [float(number.replace(",", "")) for number in NUMBER.findall(text)]


def refreshed(excerpt, printed):
    """The excerpt as it is printed now. Each run of lines is found by the words of its first."""
    lines, result, place, follows_gap = printed.splitlines(), [], 0, True
    for shown in excerpt.splitlines():
        if shown == GAP:
            result.append(GAP)
        else:
            while follows_gap and place < len(lines) and wording(lines[place]) != wording(shown):
                place += 1
            assert place < len(lines), f"No line is like {shown!r} in:\n{printed}"
            result.append(lines[place])
            place += 1
        follows_gap = shown == GAP
    return "\n".join([*result, ""])


def agree(excerpt, current):
    """Whether the words are the same, and the numbers near."""
    shown, found = (list(map(wording, text.splitlines())) for text in (excerpt, current))
    return shown == found and numbers(excerpt) == pytest.approx(numbers(current), rel=TOLERANCE)
