from libc.stdint cimport uint8_t, uint32_t

from dpplc._core.kernels.streams cimport Stream


cdef extern from "paths.h":
    ctypedef struct dp_ahead:
        const float** strips
        ptrdiff_t columns


cdef struct Lanes:
    # A vector generator: dp_lanes in simd/truncnorm.h.
    uint32_t words[64]


cdef void seed_lanes(Lanes* lanes, Stream* stream) noexcept nogil
cdef double positive_normal(Stream* stream, double mean) noexcept nogil
cdef void positive_normals(
    Lanes* lanes, Stream* stream, const float* means, float* z, int count, dp_ahead ahead
) noexcept nogil
cdef void truncated_normals(
    Stream* stream, const double* means, const uint8_t* positive, double* out, Py_ssize_t count
) noexcept nogil
