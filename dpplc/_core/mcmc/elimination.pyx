"""Integrates the offset u out of a site on w = centre + u, where u has independent normal priors.

Offsets go one at a time. If u_a has the precision t, v is column a of the site's P, and
k = 1 / (v_a + t), then

    P ← P − k vvᵀ        h ← h − k h_a v        u_a | rest ~ N(k (h_a − vᵀrest), k)

where the rest is the centre plus the offsets that go later. So those conditionals, in reverse
order, are a *map* from the centre and standard normal *noise* to w.

The map is linear, and its Jacobian does not depend on the centre. Holding the noise while the
centre moves is therefore an exact change of variables, whatever the site. If the site is good,
the noise and the centre are nearly independent, as if u had been integrated out.
"""

from libc.string cimport memcpy

from dpplc._core.kernels.cholesky cimport dot
from dpplc._core.kernels.cpu cimport active_path


cdef extern from "elimination.h" nogil:
    void (*dp_eliminate_paths[3])(const Offsets*, double*, double*) noexcept nogil
    double (*dp_add_offsets_paths[3])(
        const Offsets*, const double*, const double*, double*
    ) noexcept nogil
    void (*dp_place_batch_paths[3])(
        const Offsets*, const Batch*, const double*, const int32_t*
    ) noexcept nogil
    void (*dp_pull_back_batch_paths[3])(const Offsets*, const Batch*, double*) noexcept nogil
    void (*dp_add_panel_offsets_paths[3])(
        const Offsets*, const double*, const double*, const float*, float*, double*
    ) noexcept nogil
    void (*dp_pull_back_paths[3])(
        const Offsets*, const double*, const double*, const double*, double*
    ) noexcept nogil


cdef void eliminate(const Offsets* offsets, double* site, double* map) noexcept nogil:
    """Make the site that of the centre, and write its map."""
    dp_eliminate_paths[active_path()](offsets, site, map)


cdef double from_noise(
    const Offsets* offsets, const double* map, const double* centre, const double* noise, double* w
) noexcept nogil:
    """Write w, and return the log prior of its offset, less a constant."""
    memcpy(w, centre, offsets.d * sizeof(double))
    return dp_add_offsets_paths[active_path()](offsets, map, noise, w)


cdef void place_batch(
    const Offsets* offsets, const Batch* batch, const double* centres, const int32_t* centre_of
) noexcept nogil:
    """As ``from_noise``, for many groups."""
    dp_place_batch_paths[active_path()](offsets, batch, centres, centre_of)


cdef void pull_back_batch(const Offsets* offsets, const Batch* batch, double* sums) noexcept nogil:
    """As ``pull_back``, for the GRADIENT sums of a batch that has been placed."""
    dp_pull_back_batch_paths[active_path()](offsets, batch, sums)


cdef void panel_from_noise(
    const Offsets* offsets, const double* map, const float* centres, const double* noise,
    float* panel, double* log_priors,
) noexcept nogil:
    """As ``from_noise``, for a panel of centres. It adds to ``log_priors``."""
    dp_add_panel_offsets_paths[active_path()](offsets, map, noise, centres, panel, log_priors)


cdef void to_noise(
    const Offsets* offsets, const double* map, const double* centre, const double* u, double* noise
) noexcept nogil:
    """Undo ``from_noise``, given the offset u in every column."""
    cdef double* w = offsets.work
    cdef Py_ssize_t i, a, d = offsets.d
    cdef const double* row
    cdef const double* rest = centre
    if offsets.count > 1:
        rest = <const double*>memcpy(w, centre, d * sizeof(double))
    for i in reversed(range(offsets.count)):
        a, row = offsets.columns[i], map + i * (d + 2)
        noise[i] = (u[a] - row[d] + dot(row, rest, d)) / row[d + 1]
        w[a] = centre[a] + u[a]


cdef void pull_back(
    const Offsets* offsets, const double* map, const double* centre, const double* w,
    double* gradient,
) noexcept nogil:
    """Turn a gradient in w into one in the centre, with the offset's log prior added."""
    dp_pull_back_paths[active_path()](offsets, map, centre, w, gradient)
