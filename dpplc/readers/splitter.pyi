from enum import IntEnum

import numpy as np

class Fault(IntEnum):
    NONE = 0
    OPEN_QUOTE = 1
    LONG_ROW = 2
    WIDE_ROW = 3

def split(
    text: bytes,
    delimiter: int,
    quote: int,
    escape: int,
    comment: int,
    final: bool,
    count_inner_lines: bool,
    max_row_bytes: int,
    max_row_cells: int,
    ends: np.ndarray,
    rows: np.ndarray,
) -> tuple[int, int, int, Fault]: ...
def find_words(
    text: bytes,
    ends: np.ndarray,
    rows: np.ndarray,
    quote: int,
    column: int,
    words: bytes,
    found: np.ndarray,
) -> None: ...
def read_numbers(
    text: bytes,
    ends: np.ndarray,
    rows: np.ndarray,
    quote: int,
    decimal_mark: int,
    missing_words: bytes,
    forms: np.ndarray,
    out: np.ndarray,
) -> None: ...
def read_codes(
    text: bytes,
    ends: np.ndarray,
    rows: np.ndarray,
    column: int,
    slots: np.ndarray,
    examples: np.ndarray,
    codes: np.ndarray,
) -> int: ...
