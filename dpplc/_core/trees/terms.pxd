from libc.stdint cimport int32_t, int64_t


cdef enum:
    BLOCK = 128

cdef struct TermTables:
    # The arrays of a dpplc.predictor.terms.Terms.
    Py_ssize_t n_terms, n_curves, n_classes, n_exposed
    const int32_t* sources
    const int64_t* starts
    const double* keys
    const float* values
    const float* unseen  # by term and class; NULL for zeros
    const float* intercepts
    const int32_t* exposed


cdef TermTables view_terms(object terms) except *

# Writes one term's values for at most a block of rows, as (classes, BLOCK).
cdef void evaluate(
    const TermTables* terms, Py_ssize_t t, const float* rows, Py_ssize_t n_features, Py_ssize_t n,
    double* out,
) noexcept nogil

# The doubles of scratch that `extend_rows` needs.
cdef Py_ssize_t extension_scratch(const TermTables* terms) noexcept nogil

# Copies n rows of n_features to `out`, each followed by its sum for each class, then exposed terms.
cdef void extend_rows(
    const TermTables* terms, const float* rows, Py_ssize_t n_features, Py_ssize_t n,
    double* scratch, float* out,
) noexcept nogil
