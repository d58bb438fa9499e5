"""The row pass for small groups, which sums each set of a request in one loop.

Cutting a request into blocks and tiles costs more than the arithmetic of a group with a few rows.
"""

from dpplc._core.kernels.cpu cimport active_path


cdef extern from "whole_sets.h" nogil:
    void (*dp_sum_panels_paths[3])(const Sets*, ptrdiff_t, ptrdiff_t, double*) noexcept nogil
    void (*dp_sum_gradients_paths[3])(
        const Sets*, ptrdiff_t, ptrdiff_t, ptrdiff_t, float*, double*
    ) noexcept nogil


cdef void sum_sets(
    Kind kind, const Sets* sets, Py_ssize_t first, Py_ssize_t end, float* scratch, double* out
) noexcept nogil:
    """Add the sums of sets ``first`` to ``end`` to their rows of ``out``, once each."""
    cdef Py_ssize_t columns = sets.d if kind == WHOLE_GRADIENT else 0
    if kind == PANEL:
        dp_sum_panels_paths[active_path()](sets, first, end, out)
    else:
        dp_sum_gradients_paths[active_path()](sets, first, end, columns, scratch, out)
