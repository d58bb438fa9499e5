"""Evaluates shared terms, on the arrays of a `Terms`, which has checked them."""

from libc.math cimport floor
from libc.string cimport memcpy

import numpy as np

from dpplc.invariants import require

# A pair's key is its first code plus this many times its second. No code reaches it.
PAIR_STRIDE = 2.0 ** 21
cdef double pair_stride = PAIR_STRIDE


cdef TermTables view_terms(object terms) except *:
    """Point at the arrays. The caller keeps them alive."""
    cdef const int32_t[:, ::1] sources = terms.sources, exposed = terms.exposed
    cdef const int64_t[::1] starts = terms.starts
    cdef const double[::1] keys = terms.keys
    cdef const float[:, ::1] values = terms.values
    cdef const float[::1] intercepts = terms.intercepts
    return TermTables(
        sources.shape[0], terms.n_curves, intercepts.shape[0], exposed.shape[0],
        &sources[0, 0], &starts[0], &keys[0], &values[0, 0], NULL, &intercepts[0], &exposed[0, 0],
    )


def check_terms(terms):
    """Raise an Error unless the values of arrays that have the right shapes are in order."""
    cdef TermTables own = view_terms(terms)
    cdef Py_ssize_t t, k
    cdef bint have_keys = True, ascend = True, are_read = True, are_single = True, in_order = True
    for t in range(own.n_terms):
        have_keys &= own.starts[t + 1] > own.starts[t] >= 0
        have_keys &= own.starts[t + 1] - 1 > own.starts[t] or t >= own.n_curves
        are_read &= own.sources[2 * t] >= 0 and own.sources[2 * t + 1] >= -1
        are_single &= t >= own.n_curves or own.sources[2 * t + 1] < 0
    require(have_keys, "each term must have keys, and each curve two")
    for t in range(own.n_terms):
        for k in range(own.starts[t] + 1, own.starts[t + 1]):
            ascend &= own.keys[k] > own.keys[k - 1]
    require(ascend, "a term's keys must ascend")
    require(are_read, "term sources must not be negative")
    require(are_single, "a curve must read one feature")
    for k in range(own.n_exposed):
        in_order &= (own.exposed[2 * k - 2] if k else 0) <= own.exposed[2 * k] < own.n_terms
        in_order &= 0 <= own.exposed[2 * k + 1] < own.n_classes
    require(in_order, "exposed terms must be in order")
    for part in (terms.variances, terms.unseen_variances, terms.gain_variances):
        require(part.min(initial=0) >= 0, "term variances must not be negative")


cdef void search(
    const double* keys, Py_ssize_t n_keys, const double* wanted, Py_ssize_t n, int32_t* found
) noexcept nogil:
    """Find the last key that is at most each wanted one, or else the first.

    All rows take each halving together and without a branch, so their latencies overlap.
    """
    cdef Py_ssize_t i
    cdef int32_t half
    for i in range(n):
        found[i] = 0
    while n_keys > 1:
        half = <int32_t>(n_keys // 2)
        for i in range(n):
            found[i] += half & -<int32_t>(keys[found[i] + half] <= wanted[i])
        n_keys -= half


cdef bint find_on_grid(
    const double* keys, Py_ssize_t n_keys, const double* wanted, Py_ssize_t n, int32_t* found
) noexcept nogil:
    """Find keys by arithmetic, as those of codes and of their full tables of pairs can be.

    Return whether that found them all.
    """
    cdef Py_ssize_t i
    cdef double past, first = keys[0], span = keys[n_keys - 1] - first
    cdef double last_row = floor(span / pair_stride), width = span - last_row * pair_stride + 1
    cdef double skipped = pair_stride - width, per_key = 1 / pair_stride, last = n_keys - 1
    cdef int32_t n_missed = 0
    if (last_row + 1) * width != n_keys:
        return False
    for i in range(n):
        past = min(max(wanted[i] - first, 0.0), span)
        found[i] = <int32_t>min(max(past - skipped * <int32_t>(past * per_key), 0.0), last)
    for i in range(n):
        n_missed += keys[found[i]] != wanted[i]
    return n_missed == 0


cdef void evaluate(
    const TermTables* terms, Py_ssize_t t, const float* rows, Py_ssize_t n_features, Py_ssize_t n,
    double* out,
) noexcept nogil:
    cdef double wanted[BLOCK]
    cdef int32_t first = terms.sources[2 * t], second = terms.sources[2 * t + 1]
    cdef Py_ssize_t i
    for i in range(n):
        wanted[i] = rows[i * n_features + first]
    for i in range(n if second >= 0 else 0):
        wanted[i] += pair_stride * rows[i * n_features + second]
    look_up(terms, t, wanted, n, out)


cdef inline void look_up(
    const TermTables* terms, Py_ssize_t t, double* wanted, Py_ssize_t n, double* out
) noexcept nogil:
    """As `evaluate`, given the keys, which it overwrites."""
    cdef int32_t found[BLOCK]
    cdef Py_ssize_t i, c, n_classes = terms.n_classes
    cdef Py_ssize_t n_keys = terms.starts[t + 1] - terms.starts[t]
    cdef const double* keys = terms.keys + terms.starts[t]
    cdef const float* values = terms.values + terms.starts[t] * n_classes
    cdef double low, high, unseen
    if t < terms.n_curves:
        search(keys, n_keys - 1, wanted, n, found)
        for i in range(n):
            low = keys[found[i]]
            wanted[i] = min(max((wanted[i] - low) / (keys[found[i] + 1] - low), 0.0), 1.0)
        for c in range(n_classes):
            for i in range(n):
                low = values[found[i] * n_classes + c]
                high = values[(found[i] + 1) * n_classes + c]
                out[c * BLOCK + i] = low + wanted[i] * (high - low)
        return
    if not find_on_grid(keys, n_keys, wanted, n, found):
        search(keys, n_keys, wanted, n, found)
    for i in range(n):
        wanted[i] = keys[found[i]] == wanted[i]
    for c in range(n_classes):
        unseen = terms.unseen[t * n_classes + c] if terms.unseen else 0
        for i in range(n):
            out[c * BLOCK + i] = (
                wanted[i] * values[found[i] * n_classes + c] + (1 - wanted[i]) * unseen
            )


cdef Py_ssize_t extension_scratch(const TermTables* terms) noexcept nogil:
    return 2 * BLOCK * terms.n_classes


cdef void extend_rows(
    const TermTables* terms, const float* rows, Py_ssize_t n_features, Py_ssize_t n,
    double* scratch, float* out,
) noexcept nogil:
    cdef Py_ssize_t i, c, t, slot, count, n_classes = terms.n_classes
    cdef Py_ssize_t first_slot = n_features + n_classes, width = first_slot + terms.n_exposed
    cdef double* sums = scratch
    cdef double* part = scratch + BLOCK * n_classes
    while n > 0:
        count, slot = min(n, <Py_ssize_t>BLOCK), 0
        for c in range(n_classes):
            for i in range(count):
                sums[c * BLOCK + i] = terms.intercepts[c]
        for t in range(terms.n_terms):
            evaluate(terms, t, rows, n_features, count, part)
            for c in range(n_classes):
                for i in range(count):
                    sums[c * BLOCK + i] += part[c * BLOCK + i]
            while slot < terms.n_exposed and terms.exposed[2 * slot] == t:
                c = terms.exposed[2 * slot + 1]
                for i in range(count):
                    out[i * width + first_slot + slot] = <float>part[c * BLOCK + i]
                slot += 1
        for i in range(count):
            memcpy(out + i * width, rows + i * n_features, n_features * sizeof(float))
            for c in range(n_classes):
                out[i * width + n_features + c] = <float>sums[c * BLOCK + i]
        rows, out, n = rows + count * n_features, out + count * width, n - count


def extend(terms, const float[:, ::1] X):
    """Return rows that have every source, each followed by its sums and its exposed terms."""
    cdef TermTables tables = view_terms(terms)
    extended = np.empty((X.shape[0], X.shape[1] + tables.n_classes + tables.n_exposed), np.float32)
    cdef float[:, ::1] out = extended
    cdef double[::1] scratch = np.empty(extension_scratch(&tables))
    with nogil:
        extend_rows(&tables, &X[0, 0], X.shape[1], X.shape[0], &scratch[0], &out[0, 0])
    return extended


def added_to_sparse(terms, csc, const float[::1] fills):
    """Return the sums and exposed terms of sparse rows, for terms that each read one feature."""
    cdef TermTables tables = view_terms(terms)
    cdef const int64_t[::1] starts = csc.indptr.astype(np.int64)
    cdef const int32_t[::1] rows = csc.indices.astype(np.int32, copy=False)
    cdef const float[::1] values = csc.data
    cdef Py_ssize_t i, c, t, count, start, stop, slot = 0, first_slot, n_classes = tables.n_classes
    # What each row has beyond a row of fills, and that row.
    beyond, usual = np.zeros((csc.shape[0], terms.n_added)), np.zeros(terms.n_added)
    cdef double[:, ::1] out = beyond, part = np.empty((n_classes, BLOCK))
    cdef double[::1] total = usual, at_fill = np.empty(n_classes)
    cdef double wanted[BLOCK]
    usual[:n_classes] = terms.intercepts
    with nogil:
        for t in range(tables.n_terms):
            evaluate(&tables, t, &fills[0], fills.shape[0], 1, &part[0, 0])
            for c in range(n_classes):
                at_fill[c] = part[c, 0]
                total[c] += at_fill[c]
            first_slot = slot
            while slot < tables.n_exposed and tables.exposed[2 * slot] == t:
                total[n_classes + slot] = at_fill[tables.exposed[2 * slot + 1]]
                slot += 1
            start, stop = starts[tables.sources[2 * t]], starts[tables.sources[2 * t] + 1]
            while start < stop:
                count = min(stop - start, <Py_ssize_t>BLOCK)
                for i in range(count):
                    wanted[i] = values[start + i]
                look_up(&tables, t, wanted, count, &part[0, 0])
                for i in range(count):
                    for c in range(n_classes):
                        part[c, i] -= at_fill[c]
                        out[rows[start + i], c] += part[c, i]
                    for c in range(first_slot, slot):
                        out[rows[start + i], n_classes + c] = part[tables.exposed[2 * c + 1], i]
                start += count
    return (beyond + usual).astype(np.float32)


def sum_variances(terms, const float[:, ::1] X):
    """Return the sum of the terms' variances, of shape (rows, classes)."""
    cdef TermTables tables = view_terms(terms)
    cdef const float[:, ::1] variances = terms.variances, unseen = terms.unseen_variances
    tables.values, tables.unseen = &variances[0, 0], &unseen[0, 0]
    totals = np.zeros((X.shape[0], tables.n_classes))
    cdef double[:, ::1] out = totals, part = np.empty((tables.n_classes, BLOCK))
    cdef Py_ssize_t i, c, t, count, start = 0
    with nogil:
        while start < X.shape[0]:
            count = min(X.shape[0] - start, <Py_ssize_t>BLOCK)
            for t in range(tables.n_terms):
                evaluate(&tables, t, &X[start, 0], X.shape[1], count, &part[0, 0])
                for i in range(count):
                    for c in range(tables.n_classes):
                        out[start + i, c] += part[c, i]
            start += count
    return totals


def find_cells(const double[::1] keys, const double[::1] wanted, int32_t[::1] out):
    """Write the place of the last of the sorted keys that is at most each wanted one, or else 0."""
    cdef Py_ssize_t count, start = 0, n = out.shape[0]
    if wanted.shape[0] != n or keys.shape[0] == 0:
        raise ValueError("there must be keys, and room for each wanted one's place")
    with nogil:
        while start < n:
            count = min(n - start, <Py_ssize_t>BLOCK)
            search(&keys[0], keys.shape[0], &wanted[start], count, &out[start])
            start += BLOCK
