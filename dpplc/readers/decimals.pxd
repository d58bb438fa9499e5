"""Reads a decimal number, correctly rounded and whatever the locale."""

from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdio cimport snprintf
from libc.stdlib cimport strtod

cdef extern from *:
    """
    static const double POWERS_OF_TEN[] = {
        1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11,
        1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20, 1e21, 1e22,
    };
    #include <float.h>
    /* Windows sets the x87 unit to round as a double does, whatever the compiler's type. */
    #if LDBL_MANT_DIG == 64 && !defined(_WIN32)
    #define HAS_64_BIT_SIGNIFICAND 1
    #else
    #define HAS_64_BIT_SIGNIFICAND 0
    #endif
    """
    const bint HAS_64_BIT_SIGNIFICAND
    # All those that a double holds exactly.
    const double *POWERS_OF_TEN

cdef enum:
    WHOLE = 1
    FRACTIONAL = 2
    NOT_A_NUMBER = 4
    # Shifted by a number's decimal places, if it has at most 7: any number, and one that ends in 0.
    PLACES = 1 << 8
    PADDED_PLACES = 1 << 16

cdef enum:
    MAX_WORD_DIGITS = 19  # Fit in 64 bits.
    MAX_DIGITS = 64
    MAX_EXPONENT = 99999


cdef inline bint is_digit(const uint8_t *at, const uint8_t *stop) noexcept nogil:
    return at < stop and b"0" <= at[0] <= b"9"


cdef inline bint scale_exactly(uint64_t digits, int64_t exponent, double *out) noexcept nogil:
    """Compute digits × 10^exponent by one rounded operation on exact operands, if there is one."""
    cdef int64_t size = -exponent if exponent < 0 else exponent
    if digits <= 1ULL << 53 and size <= 22:
        out[0] = digits / POWERS_OF_TEN[size] if exponent < 0 else digits * POWERS_OF_TEN[size]
        return True
    if not HAS_64_BIT_SIGNIFICAND or size > 27:
        return False
    cdef long double power = <long double>POWERS_OF_TEN[size // 2] * POWERS_OF_TEN[size - size // 2]
    cdef long double wide = digits / power if exponent < 0 else digits * power
    out[0] = <double>wide
    # Rounding twice can only go wrong if the first lands halfway between two doubles,
    # and then the mirror image of the result is a double too.
    cdef long double mirror = wide + (wide - out[0])
    return wide == out[0] or mirror != <double>mirror


cdef inline double scale_slowly(
    const uint8_t *at, const uint8_t *stop, int64_t exponent
) noexcept nogil:
    """Leave it to the C library, without the decimal mark, which it takes from the locale."""
    cdef char text[MAX_DIGITS + 16]
    cdef int size = 0
    while at < stop and at[0] != b"e" and at[0] != b"E":
        if is_digit(at, stop):
            text[size] = at[0]
            size += 1
        at += 1
    snprintf(text + size, 16, "e%d", <int>exponent)
    return strtod(text, NULL)


cdef inline bint read_exponent(const uint8_t *at, const uint8_t *stop, int64_t *out) noexcept nogil:
    """Add to ``out`` an exponent such as "e-5" that runs to the end."""
    cdef int64_t size = 0
    if at[0] != b"e" and at[0] != b"E":
        return False
    at += 1
    cdef bint negative = at < stop and at[0] == b"-"
    at += at < stop and (negative or at[0] == b"+")
    if at == stop:
        return False
    while is_digit(at, stop) and size <= MAX_EXPONENT:
        size = size * 10 + (at[0] - 48)
        at += 1
    out[0] += -size if negative else size
    return at == stop


cdef inline uint32_t read_decimal(
    const uint8_t *at, const uint8_t *stop, uint8_t mark, double *out
) noexcept nogil:
    """Read a number such as -1.5e3 into ``out``, and return its form.

    A whole number that would not be written back the same, for its leading zeros or its length,
    may be an identifier. It counts as NOT_A_NUMBER, so that its text is kept.
    """
    cdef bint negative = at < stop and at[0] == b"-"
    at += at < stop and (negative or at[0] == b"+")
    cdef const uint8_t *start = at
    cdef uint64_t digits = 0
    cdef int64_t exponent = 0
    cdef double value
    while is_digit(at, stop):
        digits = digits * 10 + (at[0] - 48)
        at += 1
    cdef int64_t n_digits = at - start
    if at == stop:
        if not 0 < n_digits <= 16 or digits > 1ULL << 53 or (start[0] == b"0" and n_digits > 1):
            return NOT_A_NUMBER
        out[0] = -<double>digits if negative else <double>digits
        return WHOLE
    if at[0] == mark and mark != 0:
        at += 1
        while is_digit(at, stop):
            digits = digits * 10 + (at[0] - 48)
            n_digits += 1
            exponent -= 1
            at += 1
    cdef uint32_t form = FRACTIONAL
    if at == stop and -8 < exponent < 0:
        form |= (PLACES | (PADDED_PLACES * ((at - 1)[0] == b"0"))) << -exponent
    if not 0 < n_digits <= MAX_DIGITS or (at < stop and not read_exponent(at, stop, &exponent)):
        return NOT_A_NUMBER
    while n_digits > MAX_WORD_DIGITS and (start[0] == b"0" or start[0] == mark):
        n_digits -= start[0] == b"0"
        start += 1
    if n_digits > MAX_WORD_DIGITS or not scale_exactly(digits, exponent, &value):
        value = scale_slowly(start, at, exponent)
    out[0] = -value if negative else value
    return form
