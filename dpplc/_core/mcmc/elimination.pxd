from libc.stdint cimport int32_t


cdef extern from "elimination.h":
    ctypedef struct Offsets "dp_offsets":
        Py_ssize_t d, count
        int32_t* columns
        double* precision
        double* work

    ctypedef struct Batch "dp_batch":
        Py_ssize_t n_groups
        const int32_t* groups
        const double* maps
        const double* noise
        double* offsets
        double* log_priors
        float* weights


cdef inline Py_ssize_t work_size(Py_ssize_t d) noexcept nogil:
    return (d + 2) * (d + 8)


cdef inline Py_ssize_t map_size(const Offsets* offsets) noexcept nogil:
    return offsets.count * (offsets.d + 2)


cdef void eliminate(const Offsets* offsets, double* site, double* map) noexcept nogil
cdef double from_noise(
    const Offsets* offsets, const double* map, const double* centre, const double* noise, double* w
) noexcept nogil
cdef void place_batch(
    const Offsets* offsets, const Batch* batch, const double* centres, const int32_t* centre_of
) noexcept nogil
cdef void pull_back_batch(const Offsets* offsets, const Batch* batch, double* sums) noexcept nogil
cdef void panel_from_noise(
    const Offsets* offsets, const double* map, const float* centres, const double* noise,
    float* panel, double* log_priors,
) noexcept nogil
cdef void to_noise(
    const Offsets* offsets, const double* map, const double* centre, const double* u, double* noise
) noexcept nogil
cdef void pull_back(
    const Offsets* offsets, const double* map, const double* centre, const double* w,
    double* gradient,
) noexcept nogil
