"""Shares each row's score out among the user's columns, by integrated gradients.

A row's margin is followed along the straight line from the average row to it. Inside a leaf, the
change belongs to each column by its slope. At a cut the margin may jump, and that belongs to the
columns that carried the row across. A shared term's change is its value less its mean.
"""

from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from dpplc._core.trees.gating cimport nearest_point
from dpplc._core.trees.scoring cimport GIVEN, NEAREST, EnsembleScorer, Member, fill_columns
from dpplc._core.trees.terms cimport BLOCK, evaluate, extend_rows, extension_scratch

import numpy as np

cdef enum:
    LANES = 8  # a member's stride is a multiple of this

# Past this margin a class is all but certain, and changes count for only a share.
cdef float CERTAIN = 5, LEAK = 0.05
cdef double STIFFNESS = 0.25  # holds the gain of a row's contributions to 1 where they cancel
cdef double LEAST_GAIN = 0.05


cdef struct Path:
    const Member* member
    const float* columns
    float offset, rise  # of the sum of terms: at the average row, and from there to this one
    float* gradient  # by column, averaged along the line
    float offset_gradient
    float margin  # where the last leaf was left
    const float* crossed  # the direction of the cut by which it was left, or NULL
    float side  # 1 if that was to the right, or else -1


cdef inline float dot(const float* a, const float* b, int n) noexcept nogil:
    cdef float sums[LANES]
    cdef int i, k
    memset(sums, 0, sizeof(sums))
    for i in range(n // LANES):
        for k in range(LANES):
            sums[k] += a[i * LANES + k] * b[i * LANES + k]
    return (sums[0] + sums[4]) + (sums[1] + sums[5]) + ((sums[2] + sums[6]) + (sums[3] + sums[7]))


cdef inline float damped(float margin) noexcept nogil:
    return LEAK * margin + (1 - LEAK) * min(max(margin, -CERTAIN), CERTAIN)


cdef void share_jump(Path* path, float jump) noexcept nogil:
    cdef int a, m = path.member.moments.width - 1
    cdef float total = 1e-30
    for a in range(m):
        total += max(path.side * path.crossed[a] * path.columns[a], <float>0)
    jump *= path.side / total
    for a in range(m):
        if path.side * path.crossed[a] * path.columns[a] > 0:
            path.gradient[a] += jump * path.crossed[a]


cdef void cross_group(Path* path, int64_t group, float start, float stop) noexcept nogil:
    """Follow a part of the line under one group's hyperplane."""
    cdef int a, stride = path.member.moments.stride
    cdef const float* weights = path.member.moments.means + group * stride
    cdef float intercept = weights[path.member.moments.width - 1]
    cdef float rise = dot(weights, path.columns, stride) - intercept + path.rise
    cdef float first = intercept + path.offset + start * rise, last = first + (stop - start) * rise
    cdef float share = stop - start
    if path.crossed:
        share_jump(path, damped(first) - damped(path.margin))
    if max(fabs(first), fabs(last)) > CERTAIN:
        share *= (damped(last) - damped(first)) / (last - first) if last != first else LEAK
    for a in range(stride):
        path.gradient[a] += share * weights[a]
    path.offset_gradient += share
    path.margin = last


cdef void cross_tree(Path* path, int32_t node, float start, float stop) noexcept nogil:
    cdef const float* direction
    cdef float position, threshold, crossing
    cdef bint from_right, to_right
    while node >= 0:
        direction = path.member.tree.directions + node * path.member.tree.stride
        position = dot(direction, path.columns, path.member.tree.stride)
        threshold = path.member.tree.thresholds[node]
        from_right, to_right = start * position > threshold, stop * position > threshold
        if from_right != to_right:
            crossing = threshold / position
            cross_tree(path, path.member.tree.children[2 * node + from_right], start, crossing)
            path.crossed, path.side, start = direction, 1 if to_right else -1, crossing
        node = path.member.tree.children[2 * node + to_right]
    cross_group(path, ~node, start, stop)


cdef void follow(Path* path, int32_t group) noexcept nogil:
    cdef const Member* member = path.member
    cdef int64_t k
    if member.kind == NEAREST:
        k = nearest_point(member.points, member.n_points, member.moments.width - 1, path.columns)
        cross_group(path, member.point_groups[k], 0, 1)
    elif member.kind != GIVEN:
        cross_tree(path, 0 if member.tree.n_cuts else ~0, 0, 1)
    elif 0 <= group < member.n_known:
        cross_group(path, group, 0, 1)
    else:
        for k in range(member.n_unseen):
            cross_group(path, member.n_known + k, 0, member.unseen[k])


cdef void reconcile(double* contributions, Py_ssize_t n, double wanted) noexcept nogil:
    """Make contributions add up: by one gain, and then each by its size.

    They were found for hard cuts and mean weights, and before the calibration.
    """
    cdef double total = 0, size = 0, gain, rest
    cdef Py_ssize_t a
    for a in range(n):
        total += contributions[a]
        size += fabs(contributions[a])
    gain = max((wanted * total + STIFFNESS) / (total * total + STIFFNESS), LEAST_GAIN)
    rest = (wanted - gain * total) / size if size > 0 else 0
    for a in range(n):
        contributions[a] = gain * contributions[a] + rest * fabs(contributions[a])


cdef class Attributor:
    """Explains one ensemble. ``columns`` has the user's column for each feature.

    ``means`` are those of its terms, and ``offsets`` each class's sum of them at the average row.
    ``gains`` are the weights in a score of the pieces' margins, and of the terms' sum by itself.
    """

    cdef EnsembleScorer scorer
    cdef const int32_t[::1] columns
    cdef const float[:, ::1] means
    cdef const double[::1] offsets
    cdef double piece_gain, term_gain
    cdef Py_ssize_t n_columns, n_scored
    cdef double[::1] shares  # by class with members: one over their number

    def __init__(self, EnsembleScorer scorer not None, columns, means, offsets, gains):
        self.scorer, self.columns, self.means, self.offsets = scorer, columns, means, offsets
        self.piece_gain, self.term_gain = gains
        self.n_columns, self.n_scored = np.max(columns) + 1, len(offsets)
        owners = [self._class_of(scorer.members + k) for k in range(scorer.n_members)]
        self.shares = 1 / np.bincount(owners)
        if len(columns) != scorer.n_features or len(self.shares) != self.n_scored:
            raise ValueError("the columns or the offsets do not have this model's shape")

    def attribute(
        self, const float[:, ::1] X, const int32_t[::1] groups, const double[:, ::1] by_class,
        const double[::1] wanted,
    ):
        """Return contributions that sum to ``wanted``, unless all are zero.

        ``by_class`` has, for each row, the weight of each class's margin in its score.
        """
        cdef Py_ssize_t i, count, start = 0, n = X.shape[0], width = self.scorer.n_extended
        if X.shape[1] != self.scorer.n_features or by_class.shape[1] != self.n_scored:
            raise ValueError("the rows do not have this model's shape")
        if not n == groups.shape[0] == by_class.shape[0] == wanted.shape[0]:
            raise ValueError("each row must have a group, class weights and a sum")
        contributions = np.zeros((n, self.n_columns))
        cdef double[:, ::1] out = contributions
        cdef double[::1] scratch = np.empty(extension_scratch(&self.scorer.terms) + 1)
        cdef float[:, ::1] rows = np.empty((BLOCK, width), np.float32)
        cdef float[:, ::1] parts = np.empty((BLOCK, width), np.float32)
        cdef float[::1] room = np.empty((BLOCK + 1) * self.scorer.stride, np.float32)
        with nogil:
            while start < n:
                count = min(n - start, <Py_ssize_t>BLOCK)
                if self.scorer.terms.n_classes:
                    extend_rows(
                        &self.scorer.terms, &X[start, 0], X.shape[1], count, &scratch[0],
                        &rows[0, 0],
                    )
                else:
                    memcpy(&rows[0, 0], &X[start, 0], count * width * sizeof(float))
                memset(&parts[0, 0], 0, count * width * sizeof(float))
                for i in range(self.scorer.n_members):
                    self._add_member(
                        self.scorer.members + i, &rows[0, 0], &groups[start], &by_class[start, 0],
                        count, &room[0], &parts[0, 0],
                    )
                self._gather(&rows[0, 0], &parts[0, 0], count, &scratch[0], &out[start, 0])
                for i in range(start, start + count):
                    reconcile(&out[i, 0], self.n_columns, wanted[i])
                start += count
        return contributions

    cdef inline int _class_of(self, const Member* member) noexcept nogil:
        return member.column - (self.scorer.n_classes == 2)

    cdef void _add_member(
        self, const Member* member, const float* rows, const int32_t* groups,
        const double* by_class, Py_ssize_t n, float* room, float* parts,
    ) noexcept nogil:
        """Add a contribution for each feature, and a multiplier for each sum and exposed term."""
        cdef int a, source, k = self._class_of(member), stride = member.moments.stride
        cdef int n_features = self.scorer.n_features, width = self.scorer.n_extended
        cdef Py_ssize_t i
        cdef double weight
        cdef Path path
        fill_columns(member, rows, width, <int>n, room + stride)
        for i in range(n):
            path = Path(member, room + (i + 1) * stride, 0, 0, room, 0, 0, NULL, 0)
            if member.on_terms:
                path.offset = self.offsets[k]
                path.rise = rows[i * width + n_features + k] - path.offset
            memset(room, 0, stride * sizeof(float))
            follow(&path, groups[i])
            weight = by_class[i * self.n_scored + k] * self.shares[k]
            if width > n_features:
                parts[n_features + k] += weight * (
                    member.on_terms * self.piece_gain * path.offset_gradient + self.term_gain
                )
            for a in range(member.moments.width - 1):
                source = member.warp.sources[a]
                parts[source] += weight * self.piece_gain * room[a] * (
                    path.columns[a] if source < n_features
                    else member.warp.slopes[a * member.warp.n_ramps]  # such a column is a line
                )
            parts += width

    cdef void _gather(
        self, const float* rows, const float* parts, Py_ssize_t n, double* values, double* out
    ) noexcept nogil:
        """Add the features' contributions and the terms' to their columns. A pair's is halved."""
        cdef Py_ssize_t i, a, c, t, slot = 0, width = self.scorer.n_extended
        cdef Py_ssize_t n_features = self.scorer.n_features
        cdef const int32_t* exposed = self.scorer.terms.exposed
        for i in range(n):
            for a in range(n_features):
                out[i * self.n_columns + self.columns[a]] += parts[i * width + a]
        for t in range(self.scorer.terms.n_terms):
            evaluate(&self.scorer.terms, t, rows, width, n, values)
            for c in range(self.n_scored):
                self._add_term(t, c, values, parts + n_features + c, n, out)
            while slot < self.scorer.terms.n_exposed and exposed[2 * slot] == t:
                a = n_features + self.n_scored + slot
                self._add_term(t, exposed[2 * slot + 1], values, parts + a, n, out)
                slot += 1

    cdef void _add_term(
        self, Py_ssize_t t, Py_ssize_t c, const double* values, const float* multipliers,
        Py_ssize_t n, double* out,
    ) noexcept nogil:
        cdef const int32_t* sources = self.scorer.terms.sources + 2 * t
        cdef Py_ssize_t i, first = self.columns[sources[0]]
        cdef Py_ssize_t second = first if sources[1] < 0 else self.columns[sources[1]]
        cdef double half, mean = self.means[t, c]
        for i in range(n):
            half = 0.5 * multipliers[i * self.scorer.n_extended] * (values[c * BLOCK + i] - mean)
            out[i * self.n_columns + first] += half
            out[i * self.n_columns + second] += half
