"""Probabilities from scaled rows, by the formula in dpplc.predictor.predictor.

A scorer is built once from classes that have checked their arrays. After that, scoring allocates
nothing and changes nothing, so any number of threads may share it.
"""

from libc.math cimport INFINITY, exp, log
from libc.string cimport memset

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.trees.gating cimport nearest_point, view_tree, view_warp, warp_rows
from dpplc._core.trees.terms cimport extend_rows, extension_scratch, view_terms

import numpy as np


cdef extern from "scoring.h" nogil:
    enum:
        DP_PADDING
        DP_SCORE_BLOCK
        DP_STRIP
    ctypedef struct dp_share:
        double weight
        int64_t row
    ctypedef struct dp_block:
        const dp_moments* moments
        const float* columns
        const float* offsets
        double* masses
    void (*dp_score_group_paths[4])(const dp_block*, int64_t, const dp_share*, int) noexcept nogil
    void (*dp_score_tree_paths[4])(const dp_block*, const dp_tree*, dp_share*, int) noexcept nogil

ODDS_FLOOR = 1e-6
SHARE_FLOOR = 1e-12
SUM_LIMIT = 7.0
cdef double odds_floor = ODDS_FLOOR, share_floor = SHARE_FLOOR, sum_limit = SUM_LIMIT
cdef double LEAST_REST = 1e-17  # too little to change a sum of 1, but no class is impossible


cdef void fill_columns(
    const Member* member, const float* rows, int n_features, int n, float* columns
) noexcept nogil:
    cdef int i, stride = member.moments.stride
    memset(columns, 0, <size_t>n * stride * sizeof(float))
    warp_rows(&member.warp, rows, n_features, columns, stride, n)
    for i in range(n):
        columns[i * stride + member.moments.width - 1] = 1


cdef void score_nearest(const Member* member, const dp_block* block, int n) noexcept nogil:
    cdef dp_share share
    cdef int64_t i, point
    for i in range(n):
        share = dp_share(1, i)
        point = nearest_point(
            member.points, member.n_points, member.moments.width - 1,
            block.columns + i * member.moments.stride,
        )
        dp_score_group_paths[active_path()](block, member.point_groups[point], &share, 1)


cdef void score_given(
    const Member* member, const dp_block* block, const int32_t* groups, int n, dp_share* shares
) noexcept nogil:
    cdef int i, n_new = 0
    cdef int64_t component
    for i in range(n):
        shares[n_new] = dp_share(1, i)
        if groups and 0 <= groups[i] < member.n_known:
            dp_score_group_paths[active_path()](block, groups[i], shares + n_new, 1)
        else:
            n_new += 1
    for component in range(member.n_unseen if n_new else 0):
        for i in range(n_new):
            shares[i].weight = member.unseen[component]
        dp_score_group_paths[active_path()](block, member.n_known + component, shares, n_new)


cdef void score_member(
    const Member* member, const dp_block* block, const int32_t* groups, int n, dp_share* shares
) noexcept nogil:
    cdef int i
    if member.kind == NEAREST:
        score_nearest(member, block, n)
    elif member.kind == GIVEN:
        score_given(member, block, groups, n, shares)
    else:
        for i in range(n):
            shares[i] = dp_share(1, i)
        dp_score_tree_paths[active_path()](block, &member.tree, shares, n)


cdef void apply_link(const Link* link, double* row, const float* sums) noexcept nogil:
    """Turn a row of pooled probabilities, and its sums of terms unless NULL, into the classes'.

    Two classes pool only the second.
    """
    cdef int k, first = link.n_classes == 2
    cdef double total = 0, highest = 0 if first else -INFINITY, odds = 0
    if link.anchor >= 0:
        odds = (row[link.anchor] + odds_floor) / (1 - row[link.anchor] + odds_floor)
        odds *= exp(link.offsets[link.anchor]) if link.sharpness else 1
    if link.sharpness:
        for k in range(first, link.n_classes):
            row[k] = log((row[k] + odds_floor) / (1 - row[k] + odds_floor))
            row[k] = link.sharpness * row[k] + link.offsets[k - first]
            if sums:
                row[k] += link.term_weight * min(max(sums[k - first], -sum_limit), sum_limit)
            if k != link.anchor:
                highest = max(highest, row[k])
        for k in range(link.n_classes):
            row[k] = exp((row[k] if k >= first else 0) - highest)
    elif first:
        row[0] = max(1 - row[1], LEAST_REST)
        return
    else:
        for k in range(link.n_classes):
            row[k] += share_floor
    for k in range(link.n_classes):
        total += row[k] if k != link.anchor else 0
    if link.anchor >= 0:
        row[link.anchor] = odds * total
        total += row[link.anchor]
    for k in range(link.n_classes):
        row[k] /= total


cdef object padded(array, Py_ssize_t length):
    """Return a copy whose second axis has zeros added, up to a length."""
    copy = np.zeros((array.shape[0], length, *array.shape[2:]), np.float32)
    copy[:, : array.shape[1]] = array
    return copy


cdef dp_moments pack_moments(object moments, list owned) except *:
    cdef const float[:, :, ::1] given = moments.factors
    cdef Py_ssize_t j, r, a, n_groups, rank, width
    n_groups, rank, width = moments.factors.shape
    cdef Py_ssize_t n_panels = (rank + DP_STRIP - 1) // DP_STRIP, n_seen = 0
    stride = (width + DP_PADDING - 1) // DP_PADDING * DP_PADDING
    cdef const float[:, ::1] means = padded(moments.means, stride)
    for j in range(n_groups):
        for a in range(n_seen, width - 1):
            for r in range(rank + 1):
                if given[j, r, a] if r < rank else means[j, a]:
                    n_seen = a + 1
    cdef float[:, :, :, ::1] factors = np.zeros((n_groups, n_panels, n_seen + 1, DP_STRIP), "f4")
    for j in range(n_groups):
        for r in range(rank):
            for a in range(n_seen):
                factors[j, r // DP_STRIP, a, r % DP_STRIP] = given[j, r, a]
            factors[j, r // DP_STRIP, n_seen, r % DP_STRIP] = given[j, r, width - 1]
    owned += [factors, means]
    return dp_moments(width, stride, n_panels, n_seen, &means[0, 0], &factors[0, 0, 0, 0])


cdef class EnsembleScorer:
    """Points at the arrays of a `Predictor`, and scores scaled rows."""

    def __cinit__(self, predictor):
        members, calibration, terms = predictor.members, predictor.calibration, predictor.terms
        self.n_features, self.n_classes = predictor.n_features, len(predictor.classes)
        cdef unsigned char[::1] memory = np.zeros(sum(map(len, members)) * sizeof(Member), np.uint8)
        cdef const double[::1] offsets
        self.members = <Member*>&memory[0]
        self.owned = [memory, members, calibration, terms]
        self.n_extended = predictor.n_extended
        if terms is not None:
            self.terms = view_terms(terms)
        for k, parses in enumerate(members):
            for source in parses:
                self.members[self.n_members].column = k + (self.n_classes == 2)
                self.add_member(self.members + self.n_members, source)
                self.n_members += 1
        anchor = -1 if predictor.anchor is None else predictor.anchor
        self.link = Link(self.n_classes, anchor, 0, 0, NULL)
        if calibration is not None:
            offsets = calibration.offsets
            self.link.sharpness, self.link.offsets = calibration.sharpness, &offsets[0]
            self.link.term_weight = calibration.term_weight

    cdef void add_member(self, Member* member, object source) except *:
        cdef const float[:, ::1] points
        cdef const int32_t[::1] point_groups
        cdef const float[::1] unseen
        gate = source.gate
        member.moments = pack_moments(source.moments, self.owned)
        self.stride = max(self.stride, member.moments.stride)
        member.on_terms = self.terms.n_classes > 0 and source.on_terms
        member.warp = view_warp(source.warp)
        if hasattr(gate, "points"):
            points, point_groups = np.ascontiguousarray(gate.points.T), gate.groups
            self.owned.append(points)
            member.kind, member.n_points = NEAREST, points.shape[1]
            member.points, member.point_groups = &points[0, 0], &point_groups[0]
        elif hasattr(gate, "unseen"):
            unseen = gate.unseen
            member.kind, member.n_known = GIVEN, gate.n_known
            member.n_unseen, member.unseen = unseen.shape[0], &unseen[0]
        else:
            directions = padded(gate.directions, member.moments.stride)
            self.owned.append(directions)
            member.kind, member.tree = TREE, view_tree(gate, directions)
            self.depth = max(self.depth, gate.depth)

    cdef size_t scratch_size(self, int64_t n) noexcept nogil:
        return extension_scratch(&self.terms) * sizeof(double) + min(n, <int64_t>DP_SCORE_BLOCK) * (
            2 * sizeof(double)
            + (1 + 2 * self.depth) * sizeof(dp_share)
            + (self.stride + self.n_extended + 2) * sizeof(float)
        )

    cdef void pool(
        self, const float* rows, const int32_t* groups, int64_t n, void* scratch, double* out
    ) noexcept nogil:
        """Write each class's average over gates and parses, for a block of extended rows."""
        cdef double* masses = <double*>scratch
        cdef dp_share* shares = <dp_share*>(masses + 2 * n)
        cdef float* columns = <float*>(shares + (1 + 2 * self.depth) * n)
        cdef float* offsets = columns + n * self.stride
        cdef const Member* member
        cdef dp_block block
        cdef int i, k, place
        memset(masses, 0, 2 * n * sizeof(double))
        for k in range(self.n_members):
            member = self.members + k
            block = dp_block(&member.moments, columns, offsets, masses)
            place = self.n_features + member.column - (self.n_classes == 2)
            for i in range(n):
                offsets[i] = rows[i * self.n_extended + place] if member.on_terms else 0
            fill_columns(member, rows, self.n_extended, n, columns)
            score_member(member, &block, groups, n, shares)
            if k + 1 == self.n_members or member[1].column != member.column:
                for i in range(n):
                    masses[2 * i] += masses[2 * i + 1]
                    out[i * self.n_classes + member.column] = masses[2 * i + 1] / masses[2 * i]
                memset(masses, 0, 2 * n * sizeof(double))

    cdef void score(
        self, const float* rows, const int32_t* groups, int64_t n, void* scratch, double* out
    ) noexcept nogil:
        cdef int64_t i, start = 0, count = min(n, <int64_t>DP_SCORE_BLOCK)
        cdef float* extended = <float*>(<double*>scratch + extension_scratch(&self.terms))
        cdef void* rest = <double*>extended + (count * self.n_extended + 1) // 2
        cdef const float* block
        cdef const float* sums = NULL
        while start < n:
            count, block = min(n - start, <int64_t>DP_SCORE_BLOCK), rows + start * self.n_features
            if self.terms.n_classes:
                extend_rows(&self.terms, block, self.n_features, count, <double*>scratch, extended)
                block = extended
            self.pool(
                block, groups + start if groups else NULL, count, rest, out + start * self.n_classes
            )
            for i in range(count):
                if self.terms.n_classes:
                    sums = block + i * self.n_extended + self.n_features
                apply_link(&self.link, out + (start + i) * self.n_classes, sums)
            start += count

    def fill(self, const float[:, ::1] X, const int32_t[::1] groups, double[:, ::1] out):
        """Write the probabilities of scaled rows. ``groups`` may be None."""
        cdef Py_ssize_t n = X.shape[0]
        if X.shape[1] != self.n_features or (out.shape[0], out.shape[1]) != (n, self.n_classes):
            raise ValueError("the rows or the output do not have this model's shape")
        if groups is not None and groups.shape[0] != n:
            raise ValueError("each row must have a group")
        cdef double[::1] scratch = np.empty(self.scratch_size(n) // sizeof(double) + 1)
        cdef const int32_t* codes = NULL
        if groups is not None:
            codes = &groups[0]
        with nogil:
            self.score(&X[0, 0], codes, n, &scratch[0], &out[0, 0])

    def link_rows(self, double[:, ::1] rows, const float[:, ::1] sums):
        """Turn pooled probabilities, the last of them in the last column, into the classes'."""
        cdef Py_ssize_t i
        if rows.shape[1] != self.n_classes:
            raise ValueError("there must be a column for each class")
        cdef bint has_sums = sums is not None
        if has_sums and (sums.shape[0], sums.shape[1]) != (rows.shape[0], self.terms.n_classes):
            raise ValueError("each row must have a sum of terms for each scored class")
        with nogil:
            for i in range(rows.shape[0]):
                apply_link(&self.link, &rows[i, 0], &sums[i, 0] if has_sums else NULL)
