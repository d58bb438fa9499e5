"""Equation (12): z ~ N(mean, 1), given the sign of z.

A negative z is the mirror of a positive one, so the kernels draw z > 0 only. Means from -4 up
are drawn by a vector inverse CDF; lower ones by rejection, which is exact however far the mean is.
"""

from libc.float cimport FLT_MIN
from libc.math cimport exp, sqrt
from libc.stdint cimport uint64_t

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.streams cimport exponential, next_bits, normal, seed_stream, uniform


cdef extern from "truncnorm.h" nogil:
    enum:
        DP_BATCH
        DP_STRIP
    ctypedef struct dp_lanes:
        pass
    int (*dp_draw_positive_paths[3])(
        dp_lanes*, const float*, float*, int, dp_ahead
    ) noexcept nogil

# Above this mean the cut at zero removes less than 1e-15, so a draw is only shifted.
cdef double UNCUT_MEAN = 8
# Below this mean a draw is exponential, so it is only scaled.
cdef double LOWEST_MEAN = -1e12


cdef void seed_lanes(Lanes* lanes, Stream* stream) noexcept nogil:
    cdef uint64_t bits
    cdef int i
    for i in range(0, 4 * DP_STRIP, 2):
        bits = next_bits(stream)
        lanes.words[i] = <uint32_t>bits
        lanes.words[i + 1] = <uint32_t>(bits >> 32)


cdef double positive_normal(Stream* stream, double mean) noexcept nogil:
    """One exact draw for a finite mean. Below zero it is Robert's (1995) exponential rejection."""
    cdef double z = 0, peak, loss, u
    if mean >= 0:
        while z <= 0:
            z = mean + normal(stream)
        return z
    # The best rate is 1 / peak, and the target touches the envelope at z = peak.
    peak = 2 / (sqrt(mean * mean + 4) - mean) if mean > -1e150 else -1 / mean
    while True:
        z = peak * exponential(stream)
        loss, u = 0.5 * (z - peak) * (z - peak), uniform(stream)
        if u < 1 - loss or not u > exp(-loss):  # the first test spares most exponentials
            return z


cdef void positive_normals(
    Lanes* lanes, Stream* stream, const float* means, float* z, int count, dp_ahead ahead
) noexcept nogil:
    """Draws for whole strips of means, DP_BATCH at most."""
    cdef int i
    if dp_draw_positive_paths[active_path()](<dp_lanes*>lanes, means, z, count, ahead):
        for i in range(count):
            if z[i] < FLT_MIN:
                z[i] = <float>positive_normal(stream, means[i])


cdef void truncated_normals(
    Stream* stream, const double* means, const uint8_t* positive, double* out, Py_ssize_t count
) noexcept nogil:
    """Draws for any number of finite means, each above zero where ``positive``, else below."""
    cdef Lanes lanes
    cdef float near[DP_BATCH]
    cdef float z[DP_BATCH]
    cdef double sign, mean
    cdef Py_ssize_t i, done = 0
    if count >= DP_BATCH:
        seed_lanes(&lanes, stream)
    while done + DP_BATCH <= count:
        for i in range(DP_BATCH):
            mean = (2 * (positive[done + i] != 0) - 1) * means[done + i]
            near[i] = <float>max(min(mean, UNCUT_MEAN), LOWEST_MEAN)
        positive_normals(&lanes, stream, near, z, DP_BATCH, dp_ahead(NULL, 0))
        for i in range(DP_BATCH):
            sign = 2 * (positive[done + i] != 0) - 1
            mean = sign * means[done + i]
            out[done + i] = sign * (z[i] + (max(mean, UNCUT_MEAN) - UNCUT_MEAN))
            if mean < LOWEST_MEAN:
                out[done + i] *= LOWEST_MEAN / mean
        done += DP_BATCH
    for i in range(done, count):
        sign = 2 * (positive[i] != 0) - 1
        out[i] = sign * positive_normal(stream, sign * means[i])


def fill(double[::1] out, const double[::1] means, const uint8_t[::1] positive, uint64_t key):
    """``truncated_normals`` on arrays of one length."""
    cdef Stream stream
    seed_stream(&stream, key, 0)
    with nogil:
        truncated_normals(&stream, &means[0], &positive[0], &out[0], out.shape[0])
