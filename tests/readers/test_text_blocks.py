"""The compiled reader against Python's own float and csv."""

import csv
import io
import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dpplc.features.table import Origin
from dpplc.readers.text_blocks import FRACTIONAL, NOT_A_NUMBER, WHOLE, Dialect, split, split_blocks

QUICK = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def read_numbers(texts, mark="."):
    """Each text's value and form, read as the cells of one row."""
    block = split(";".join(texts).encode(), Dialect(";"), final=True).block
    forms = np.zeros(len(texts), np.uint32)
    return block.numbers(forms, mark, ["na"])[:, 0].tolist(), (forms & 7).tolist()


@pytest.mark.parametrize("style", ["%r", "%.6g", "%.15f", "%.18e", "%.30e"])
def test_numbers_are_rounded_as_python_rounds_them(style):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-25, 15, 20_000)
    texts = [style % value for value in values.tolist()]
    assert read_numbers(texts)[0] == [float(text) for text in texts]


def test_numbers_next_to_a_tie_are_not_rounded_twice():
    texts = []
    for value in np.random.default_rng(1).uniform(1, 9, 5_000).tolist():
        tie = (Fraction(value) + Fraction(math.nextafter(value, 10))) / 2
        texts += [f"{math.floor(tie * 10**18) + step}e-18" for step in (0, 1)]
    assert read_numbers(texts)[0] == [float(text) for text in texts]


def test_extreme_numbers():
    texts = [
        "1e308",
        "1e309",
        "5e-324",
        "1e-999",
        "-0.0",
        "0." + "0" * 30 + "7",
        "1.",
        ".5",
        "+2E3",
    ]
    assert read_numbers(texts) == ([float(text) for text in texts], [FRACTIONAL] * len(texts))


def test_whole_numbers_and_gaps():
    values, forms = read_numbers(["-12", '" 7 "', "", "NA", str(2**53)])
    np.testing.assert_array_equal(values, [-12, 7, np.nan, np.nan, 2**53])
    assert forms == [WHOLE, WHOLE, 0, 0, WHOLE]


@pytest.mark.parametrize(
    "text",
    ["007", str(2**53 + 1), "1e", "e5", ".", "-", "1.2.3", "1,5", "0x10", "1e5x", "n", "nab"],
)
def test_anything_else_is_left_as_text(text):
    assert read_numbers([text])[1] == [NOT_A_NUMBER]


def test_a_long_line_is_not_scanned_again_for_each_small_chunk():
    blocks = list(split_blocks([b"x" * 64] * 10_000, Dialect(","), Origin()))
    assert sum(map(len, blocks)) == 1
    assert len(blocks) < 20


@QUICK
@given(
    rows=st.lists(st.lists(st.text('ab,"\né', min_size=1).map("x{}x".format), min_size=1)),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    size=st.integers(1, 40),
)
def test_cells_and_lines_do_not_depend_on_where_chunks_end(rows, ending, size):
    file, lines = io.StringIO(), []
    for row in rows:
        lines.append(1 + file.getvalue().count("\n"))
        csv.writer(file, lineterminator="\n").writerow(row)
    text = file.getvalue().replace("\n", ending).encode()
    chunks = [text[start : start + size] for start in range(0, len(text), size)]
    blocks = list(split_blocks(chunks, Dialect(","), Origin("f", "line", range(1, 2))))
    assert [block.cells(row) for block in blocks for row in range(len(block))] == rows
    assert [line for block in blocks for line in block.lines] == lines
