"""Cuts delimited text into cells, and reads the cells as numbers or as codes.

The text may be in any encoding that extends ASCII. Cell k runs from ``ends[k - 1] + 1`` to
``ends[k]``, and ``ends[0]`` is -1. Each row of ``rows`` is a row of the text: its first cell,
its number of cells, that number without trailing empty cells, and its line, counted from 0.
A quote, an escape or a comment character of -1 is none.
"""

from libc.math cimport NAN
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

from dpplc.readers.decimals cimport NOT_A_NUMBER, read_decimal

cpdef enum Fault:
    NONE
    OPEN_QUOTE
    LONG_ROW
    WIDE_ROW

cdef enum:
    FIRST = 0
    COUNT = 1
    FILLED = 2
    LINE = 3


cdef struct Span:
    const uint8_t *start
    const uint8_t *stop


cdef struct Cursor:
    const uint8_t *text
    int64_t size
    int64_t at
    int64_t line
    uint8_t delimiter
    int quote
    int escape


cdef inline bint is_break(uint8_t c) noexcept nogil:
    return c == b"\n" or c == b"\r"


cdef inline bint is_padding(uint8_t c) noexcept nogil:
    # NUL pads fixed-width exports, and Ctrl-Z ends some DOS files.
    return c <= b" " and (c == b" " or c == b"\t" or is_break(c) or c == 0 or c == 26)


cdef inline Span trimmed(Span cell) noexcept nogil:
    while cell.start < cell.stop and is_padding(cell.start[0]):
        cell.start += 1
    while cell.start < cell.stop and is_padding((cell.stop - 1)[0]):
        cell.stop -= 1
    return cell


cdef inline Span cell_at(const uint8_t *text, const int64_t *ends, int64_t k) noexcept nogil:
    return trimmed(Span(text + ends[k - 1] + 1, text + ends[k]))


cdef inline Span unquoted(Span cell, int quote) noexcept nogil:
    if cell.stop - cell.start >= 2 and cell.start[0] == quote and (cell.stop - 1)[0] == quote:
        return trimmed(Span(cell.start + 1, cell.stop - 1))
    return cell


cdef inline void skip_spaces(Cursor *c) noexcept nogil:
    while c.at < c.size and (
        c.text[c.at] == b" " or (c.text[c.at] == b"\t" and c.delimiter != b"\t")
    ):
        c.at += 1


cdef bint skip_quoted(Cursor *c, bint count_lines) noexcept nogil:
    """Move past a quoted part. False if it runs over lines and does not end its cell."""
    cdef int64_t breaks = 0
    c.at += 1
    while c.at < c.size:
        if c.text[c.at] == c.escape and c.at + 1 < c.size and not is_break(c.text[c.at + 1]):
            c.at += 1
        elif c.text[c.at] == c.quote:
            c.at += 1
            if c.at == c.size or c.text[c.at] != c.quote:
                c.line += breaks if count_lines else 0
                return (
                    breaks == 0
                    or c.at == c.size
                    or c.text[c.at] == c.delimiter
                    or is_padding(c.text[c.at])
                )
        elif c.text[c.at] == b"\r" or (c.text[c.at] == b"\n" and c.text[c.at - 1] != b"\r"):
            breaks += 1
        c.at += 1
    return False


cdef inline bint may_end_cell(const uint8_t *text, uint8_t delimiter) noexcept nogil:
    """Whether any of eight bytes is the delimiter, or as low as a line break."""
    cdef uint64_t word = 0, ones = 0x0101010101010101ULL
    memcpy(&word, text, 8)
    cdef uint64_t gaps = word ^ (ones * delimiter)
    # Taking n from each byte sets a top bit that was clear only if some byte is below n.
    return (((gaps - ones) & ~gaps) | ((word - ones * 14) & ~word)) & (ones << 7) != 0


cdef inline bint skip_cell(Cursor *c, bint count_lines) noexcept nogil:
    """Move to the byte that ends the cell. False if a quote is left open."""
    skip_spaces(c)
    if c.at < c.size and c.text[c.at] == c.quote and not skip_quoted(c, count_lines):
        return False
    cdef int64_t at = c.at
    while c.escape < 0 and at + 8 <= c.size and not may_end_cell(c.text + at, c.delimiter):
        at += 8
    while at < c.size and c.text[at] != c.delimiter and not is_break(c.text[at]):
        if c.text[at] == c.escape and at + 1 < c.size:
            at += 1
            c.line += count_lines and is_break(c.text[at])
        at += 1
    c.at = at
    return True


cdef inline int64_t count_filled(
    const uint8_t *text, const int64_t *ends, int64_t first, int64_t count, int quote
) noexcept nogil:
    cdef Span cell
    while count > 0:
        cell = unquoted(cell_at(text, ends, first + count - 1), quote)
        if cell.start < cell.stop:
            break
        count -= 1
    return count


def split(
    bytes text,
    uint8_t delimiter,
    int quote,
    int escape,
    int comment,
    bint final,
    bint count_inner_lines,
    int64_t max_row_bytes,
    int64_t max_row_cells,
    int64_t[::1] ends,
    int64_t[:, ::1] rows,
):
    """Fill ``ends`` and ``rows`` for the complete rows that are not empty.

    Unless the text is ``final``, a row that reaches its end is left for the next call. Returns
    the numbers of rows, bytes and lines taken, and the fault of the row that follows them.
    ``rows`` needs room for every row, and ``ends`` for every cell, comment and one more.
    """
    cdef Cursor c = Cursor(text, len(text), 0, 0, delimiter, quote, escape)
    cdef int64_t n_rows = 0, n_cells = 1, taken = 0, lines = 0, first, filled
    cdef Fault fault = Fault.NONE
    cdef bint closed, too_wide
    with nogil:
        ends[0] = -1
        while c.at < c.size:
            first = n_cells
            if c.text[c.at] == comment:
                while c.at < c.size and not is_break(c.text[c.at]):
                    c.at += 1
                # The comment is passed over as a cell of no row.
                ends[n_cells] = c.at - 1
                n_cells += 1
                first = n_cells
            while True:
                closed = skip_cell(&c, count_inner_lines)
                ends[n_cells] = c.at
                n_cells += 1
                too_wide = n_cells - first > max_row_cells
                if too_wide or not closed or c.at == c.size or c.text[c.at] != delimiter:
                    break
                c.at += 1
            if too_wide:
                fault = Fault.WIDE_ROW
            elif not closed and (final or c.at < c.size or c.at - taken > max_row_bytes):
                fault = Fault.OPEN_QUOTE
            elif c.at - taken > max_row_bytes:
                fault = Fault.LONG_ROW
            # The last byte may be the first half of a CRLF.
            if fault != Fault.NONE or (c.at + 1 >= c.size and not final):
                break
            filled = count_filled(c.text, &ends[0], first, n_cells - first, quote)
            if filled:
                rows[n_rows, FIRST], rows[n_rows, COUNT] = first, n_cells - first
                rows[n_rows, FILLED], rows[n_rows, LINE] = filled, lines
                n_rows += 1
            if c.at + 1 < c.size and c.text[c.at] == b"\r" and c.text[c.at + 1] == b"\n":
                c.at += 1
            c.at += 1
            c.line += 1
            taken, lines = min(c.at, c.size), c.line
    return n_rows, taken, lines, fault


cdef bint is_listed(Span cell, const uint8_t *words) noexcept nogil:
    """Whether the cell, in lower case, is one of the words; a line feed ends each."""
    cdef const uint8_t *at
    while words[0]:
        at = cell.start
        while at < cell.stop and words[0] != b"\n" and words[0] == (
            at[0] + 32 if b"A" <= at[0] <= b"Z" else at[0]
        ):
            at += 1
            words += 1
        if at == cell.stop and words[0] == b"\n":
            return True
        while words[0] != b"\n":
            words += 1
        words += 1
    return False


def find_words(
    bytes text,
    const int64_t[::1] ends,
    const int64_t[:, ::1] rows,
    int quote,
    int64_t column,
    bytes words,
    uint8_t[::1] found,
):
    """Mark the rows whose cell in a column is one of the words."""
    cdef int64_t i
    for i in range(rows.shape[0]):
        found[i] = column < rows[i, FILLED] and is_listed(
            unquoted(cell_at(text, &ends[0], rows[i, FIRST] + column), quote), words
        )


def read_numbers(
    bytes text,
    const int64_t[::1] ends,
    const int64_t[:, ::1] rows,
    int quote,
    uint8_t decimal_mark,
    bytes missing_words,
    uint32_t[::1] forms,
    double[:, ::1] out,
):
    """Read each column into a row of ``out``, with NaN for missing.

    ``forms`` gathers the bits that `read_decimal` gives each column's cells. A column is passed
    over once it has NOT_A_NUMBER.
    """
    cdef const uint8_t *data = text
    cdef const uint8_t *words = missing_words
    cdef int64_t i, j
    cdef uint32_t form
    cdef Span cell
    with nogil:
        for i in range(rows.shape[0]):
            for j in range(forms.shape[0]):
                if forms[j] & NOT_A_NUMBER:
                    continue
                out[j, i] = NAN
                if j >= rows[i, FILLED]:
                    continue
                cell = unquoted(cell_at(data, &ends[0], rows[i, FIRST] + j), quote)
                form = read_decimal(cell.start, cell.stop, decimal_mark, &out[j, i])
                if form != NOT_A_NUMBER or not (cell.start == cell.stop or is_listed(cell, words)):
                    forms[j] |= form


cdef inline uint64_t hashed(Span cell) noexcept nogil:
    # FNV-1a, with the high bits folded into the low ones that pick a slot.
    cdef uint64_t value = 14695981039346656037ULL
    while cell.start < cell.stop:
        value = (value ^ cell.start[0]) * 1099511628211ULL
        cell.start += 1
    return value ^ (value >> 32)


cdef inline bint are_equal(Span a, Span b) noexcept nogil:
    cdef int64_t size = a.stop - a.start
    return size == b.stop - b.start and memcmp(a.start, b.start, size) == 0


def read_codes(
    bytes text,
    const int64_t[::1] ends,
    const int64_t[:, ::1] rows,
    int64_t column,
    int32_t[::1] slots,
    int64_t[::1] examples,
    int32_t[::1] codes,
):
    """Number a column's distinct cells, with -1 for an absent one, and return how many there are.

    ``examples`` gets the first cell with each code. ``slots`` is a hash table filled with -1,
    whose size is a power of two above the number of rows.
    """
    cdef const uint8_t *data = text
    cdef uint64_t slot, mask = slots.shape[0] - 1
    cdef int64_t i
    cdef int32_t n_codes = 0
    cdef Span cell
    with nogil:
        for i in range(rows.shape[0]):
            if column >= rows[i, FILLED]:
                codes[i] = -1
                continue
            cell = cell_at(data, &ends[0], rows[i, FIRST] + column)
            slot = hashed(cell) & mask
            while slots[slot] >= 0 and not are_equal(
                cell, cell_at(data, &ends[0], examples[slots[slot]])
            ):
                slot = (slot + 1) & mask
            if slots[slot] < 0:
                slots[slot], examples[n_codes] = n_codes, rows[i, FIRST] + column
                n_codes += 1
            codes[i] = slots[slot]
    return n_codes
