from libc.stdint cimport uint64_t


cdef struct Stream:
    uint64_t words[4]
    double spare  # the second of a pair of normals, or 0


cdef void seed_stream(Stream* stream, uint64_t key, uint64_t index) noexcept nogil
cdef double normal(Stream* stream) noexcept nogil
cdef double exponential(Stream* stream) noexcept nogil
cdef double gamma(Stream* stream, double shape) noexcept nogil


cdef inline uint64_t next_bits(Stream* stream) noexcept nogil:
    """One step of xoshiro256++ (Blackman and Vigna, 2021)."""
    cdef uint64_t* s = stream.words
    cdef uint64_t ends = s[0] + s[3], shifted = s[1] << 17
    cdef uint64_t bits = ((ends << 23) | (ends >> 41)) + s[0]
    s[2] ^= s[0]
    s[3] ^= s[1]
    s[1] ^= s[2]
    s[0] ^= s[3]
    s[2] ^= shifted
    s[3] = (s[3] << 45) | (s[3] >> 19)
    return bits


cdef inline double uniform(Stream* stream) noexcept nogil:
    """Strictly between 0 and 1."""
    return (<double><long long>(next_bits(stream) >> 12) + 0.5) / 4503599627370496.0


cdef inline Py_ssize_t below(Stream* stream, Py_ssize_t count) noexcept nogil:
    """A whole number from 0 to count - 1."""
    return <Py_ssize_t>(uniform(stream) * count)
