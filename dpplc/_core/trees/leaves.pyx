"""Gaussian fits of a probit hyperplane to one leaf's rows, by expectation propagation.

Each row's likelihood is replaced by a site, chosen so that the fit has the moments it would have
with that one row's true likelihood. A row keeps its site when its leaf is cut, so the children
start close to their fits. That is why these rows are not in the sampler's strips, which are packed
once for fixed groups.
"""

from dpplc._core.kernels.cholesky cimport SLACK, invert, packed_size, solve_upper
from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.gaussian cimport condition, whiten


cdef extern from "leaves.h" nogil:
    void (*dp_gather_paths[4])(
        const dp_source*, const dp_row*, const int32_t*, int64_t, dp_leaf*
    ) noexcept nogil
    void (*dp_gather_more_paths[4])(
        const dp_source*, const dp_leaf*, const int32_t*, int, float*
    ) noexcept nogil
    void (*dp_project_paths[4])(const dp_leaf*, const float*, float*) noexcept nogil
    void (*dp_sum_rows_paths[4])(const dp_leaf*, const float*, double*) noexcept nogil
    void (*dp_sum_sites_paths[4])(const dp_leaf*, float*, double*) noexcept nogil
    void (*dp_update_sites_paths[4])(const dp_leaf*, dp_gaussian, float) noexcept nogil
    double (*dp_expand_paths[4])(const dp_leaf*, const float*, float*) noexcept nogil
    void (*dp_vote_paths[4])(const dp_leaf*, dp_gaussian, float*) noexcept nogil


# Outweighs the rounding of float32 sums, which could leave collinear columns indefinite.
cdef double JITTER = 1e-5


cdef dp_leaf gather(
    const dp_source* source, const dp_row* rows, const int32_t* listed, int64_t n, float* panels
) noexcept nogil:
    cdef dp_leaf leaf = dp_leaf(panels, 0, 0, 0)
    dp_gather_paths[active_path()](source, rows, listed, n, &leaf)
    return leaf


cdef void gather_more(
    const dp_source* source, const dp_leaf* leaf, const int32_t* picks, int n_picks, float* panels
) noexcept nogil:
    dp_gather_more_paths[active_path()](source, leaf, picks, n_picks, panels)


cdef void project(const dp_leaf* leaf, const float* direction, float* out) noexcept nogil:
    dp_project_paths[active_path()](leaf, direction, out)


cdef void sum_rows(const dp_leaf* leaf, const float* factors, double* out) noexcept nogil:
    dp_sum_rows_paths[active_path()](leaf, factors, out)


cdef void sum_sites(const dp_leaf* leaf, float* by_row, double* site) noexcept nogil:
    cdef Py_ssize_t a
    dp_sum_sites_paths[active_path()](leaf, by_row, site)
    for a in range(leaf.d):
        site += leaf.d - max(a - 1, 0)
        site[0] *= 1 + JITTER


cdef void update_sites(const dp_leaf* leaf, dp_gaussian fit, float damping) noexcept nogil:
    dp_update_sites_paths[active_path()](leaf, fit, damping)


cdef double expand(const dp_leaf* leaf, const float* weights, float* losses) noexcept nogil:
    return dp_expand_paths[active_path()](leaf, weights, losses)


cdef void vote(const dp_leaf* leaf, dp_gaussian fit, float* out) noexcept nogil:
    dp_vote_paths[active_path()](leaf, fit, out)


cdef Py_ssize_t solving_size(int d) noexcept nogil:
    """The doubles of ``work`` that ``solve`` needs."""
    return 2 * d + packed_size(d) + SLACK


cdef bint solve(
    const dp_leaf* leaf, const Base* base, float* by_row, double* work, dp_gaussian fit
) noexcept nogil:
    """Write the product of the base measure and the leaf's sites. False if that is singular.

    ``work`` is left with the mean, the sites' shift, and the factor of the precision.
    """
    cdef Py_ssize_t a, d = leaf.d
    cdef double* shift = work + d
    cdef double* precision = shift + d
    sum_sites(leaf, by_row, shift)
    if not condition(base, precision, precision):
        return False
    whiten(base, precision, shift, work)
    solve_upper(precision, d, work)
    for a in range(d):
        fit.mean[a] = <float>work[a]
    invert(precision, d, fit.root, work)
    return True
