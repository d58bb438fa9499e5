"""Random streams.

A stream is named by a key and an index, so that any thread or machine can start the stream of
a given block of rows without sharing state.
"""

from libc.math cimport log, pow, sqrt


cdef inline uint64_t _scramble(uint64_t x) noexcept nogil:
    """SplitMix64's finaliser (Steele, Lea and Flood, 2014)."""
    x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9ULL
    x = (x ^ (x >> 27)) * 0x94D049BB133111EBULL
    return x ^ (x >> 31)


cdef void seed_stream(Stream* stream, uint64_t key, uint64_t index) noexcept nogil:
    cdef int i
    for i in range(4):
        key += 0x9E3779B97F4A7C15ULL
        stream.words[i] = _scramble(_scramble(key) + index)
    stream.spare = 0


cdef double normal(Stream* stream) noexcept nogil:
    """A standard normal, by Marsaglia's polar method."""
    cdef double x = stream.spare, y = 0, square = 1, scale
    if x != 0:
        stream.spare = 0
        return x
    while square >= 1:
        x = 2 * uniform(stream) - 1
        y = 2 * uniform(stream) - 1
        square = x * x + y * y
    scale = sqrt(-2 * log(square) / square)
    stream.spare = y * scale
    return x * scale


cdef double exponential(Stream* stream) noexcept nogil:
    return -log(uniform(stream))


cdef double gamma(Stream* stream, double shape) noexcept nogil:
    """A gamma variate of rate 1 (Marsaglia and Tsang, 2000)."""
    cdef double boost = 1, centre, x, cube
    if shape < 1:
        boost = pow(uniform(stream), 1 / shape)
        shape += 1
    centre = shape - 1.0 / 3
    while True:
        x = normal(stream)
        cube = 1 + x / sqrt(9 * centre)
        cube *= cube * cube
        if cube > 0 and -exponential(stream) < 0.5 * x * x + centre * (1 - cube + log(cube)):
            return boost * centre * cube


def fill(double[::1] out, str law, uint64_t key, uint64_t index=0, double shape=1):
    """Fill ``out`` from one stream, with the law "uniform", "normal" or "gamma"."""
    cdef Stream stream
    cdef Py_ssize_t i
    seed_stream(&stream, key, index)
    for i in range(out.shape[0]):
        if law == "gamma":
            out[i] = gamma(&stream, shape)
        else:
            out[i] = normal(&stream) if law == "normal" else uniform(&stream)
