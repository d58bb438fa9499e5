"""The largest tables that are accepted."""

import os
import sys

from dpplc.errors import Error

MAX_COLUMNS = 20_000
MAX_CLASSES = 1_000
MAX_LINE_BYTES = 16 * 2**20
MAX_WORKBOOK_BYTES = 2 * 2**30

_ASSUMED_MEMORY = 16 * 2**30


def check_width(n_columns: int, what: str = "The table") -> None:
    """Refuse a table with too many columns."""
    if n_columns > MAX_COLUMNS:
        raise Error(
            f"{what} has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Select fewer columns."
        )


def check_dense_size(n_rows: int, n_columns: int, what: str, words_a_cell: int = 1) -> None:
    """Refuse sparse data whose dense form would take more than half of the memory."""
    needed, allowed = 8 * words_a_cell * n_rows * n_columns, _memory_bytes() // 2
    if needed > allowed:
        raise Error(
            f"{what} has {n_rows:,} rows and {n_columns:,} columns, and would need "
            f"{needed / 1e9:,.1f} GB as a dense matrix; the limit is half of the memory, "
            f"{allowed / 1e9:,.1f} GB. Select fewer columns or rows."
        )


def _memory_bytes() -> int:
    if sys.platform == "win32":
        return _ASSUMED_MEMORY
    import resource

    physical = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    cap = resource.getrlimit(resource.RLIMIT_AS)[0]
    return physical if cap == resource.RLIM_INFINITY else min(physical, cap)
