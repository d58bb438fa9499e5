"""The seam between a chain and its rows: moves ask for sums over sets of groups, and no more."""

import numpy as np

from cpython.bytes cimport PyBytes_FromStringAndSize
from libc.string cimport memcpy

from dpplc._core.kernels.rowpass cimport (
    GRADIENT,
    LIKELIHOOD,
    WHOLE_GRADIENT,
    WHOLE_LIKELIHOOD,
    parameter_width,
    sum_width,
)

# With so many, a posterior is usually close to its Gaussian, and reading the rows is most of the
# cost of any move.
LARGE_ROWS_A_COLUMN = 100


cdef class Rows(Workspace):
    """A provider of sums, for one chain. Setting ``cancelled`` fails its requests from then on.

    ``crossed`` has the number of levels in each crossed grouping. ``d`` leaves out their columns.
    """

    def __init__(self, const int64_t[::1] sizes, Py_ssize_t d, int extras, crossed=()):
        cdef Py_ssize_t n_levels = sum(crossed)
        self.levels.n_columns, self.levels.count = len(crossed), n_levels
        self.levels.effects = self.floats(2 * n_levels + 1) + n_levels
        self.d, self.n_groups, self.extras = d, sizes.shape[0], extras
        self.many_rows = LARGE_ROWS_A_COLUMN * d
        self.sizes = self.longs(self.n_groups)
        memcpy(self.sizes, &sizes[0], self.n_groups * sizeof(int64_t))

    cdef bint is_large(self, Py_ssize_t group) noexcept nogil:
        return self.sizes[group] >= self.many_rows

    cdef void set_effects(self, const double* effects) noexcept nogil:
        """Give the levels these effects, in every request from now on."""
        cdef Py_ssize_t i
        for i in range(self.levels.count):
            self.levels.effects[1 + i], self.levels.effects[-1 - i] = effects[i], -effects[i]

    cdef Status sums(self, const Request* request, double* out) noexcept nogil:
        """Write one row of sums for each set."""
        return ROWS_FAILED


cdef class SmallGroupRows(Rows):
    """Asks another provider for likelihoods and gradients of the kinds that suit small groups."""

    cdef Rows rows

    def __init__(self, Rows rows not None):
        sizes = np.array([rows.sizes[j] for j in range(rows.n_groups)], np.int64)
        super().__init__(sizes, rows.d, rows.extras)
        self.rows = rows

    cdef void set_effects(self, const double* effects) noexcept nogil:
        self.rows.set_effects(effects)

    cdef Status sums(self, const Request* request, double* out) noexcept nogil:
        cdef Request own = request[0]
        if own.kind == LIKELIHOOD or own.kind == GRADIENT:
            own.kind = WHOLE_LIKELIHOOD if own.kind == LIKELIHOOD else WHOLE_GRADIENT
        return self.rows.sums(&own, out)


cdef _copy(const void* data, Py_ssize_t count, dtype):
    size = count * np.dtype(dtype).itemsize
    return np.frombuffer(PyBytes_FromStringAndSize(<const char*>data, size), dtype)


cdef class PythonRows(Rows):
    """Rows behind a Python function of a request's fields. Its exception is kept in ``failure``.

    This is the one place where a chain takes the GIL: once a request, never once a row.
    """

    cdef object _answer

    def __init__(self, sizes, d, answer, extras=0, crossed=()):
        super().__init__(sizes, d, extras, crossed)
        self._answer = answer

    cdef Status sums(self, const Request* request, double* out) noexcept nogil:
        if self.cancelled:
            return ROWS_FAILED
        with gil:
            try:
                self._ask(request, out)
            except BaseException as failure:
                self.failure = failure
                return ROWS_FAILED
        return OK

    cdef _ask(self, const Request* request, double* out):
        cdef Py_ssize_t n_sets = request.n_sets
        cdef Py_ssize_t width = sum_width(request.kind, self.d, self.levels.count)
        shape = (request.n_parameters, parameter_width(request.kind, self.d))
        if request.parameter_of == NULL:
            parameter_of = np.arange(n_sets, dtype=np.int32)
        else:
            parameter_of = _copy(request.parameter_of, n_sets, np.int32)
        cdef int64_t first = request.starts[0]
        cdef const double[:, ::1] answer = self._answer(
            <int>request.kind,
            request.key,
            _copy(request.starts, n_sets + 1, np.int64) - first,
            _copy(request.members + first, request.starts[n_sets] - first, np.int32),
            parameter_of,
            _copy(request.parameters, shape[0] * shape[1], np.float32).reshape(shape),
            _copy(self.levels.effects + 1, self.levels.count, np.float32),
        )
        if answer.shape[0] != n_sets or answer.shape[1] != width:
            raise RuntimeError(f"A row provider must answer with {n_sets} rows of {width} sums.")
        memcpy(out, &answer[0, 0], n_sets * width * sizeof(double))
