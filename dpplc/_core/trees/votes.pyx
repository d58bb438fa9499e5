"""Scores held-out rows on a growing tree, under several softnesses in one descent."""

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.trees.leaves cimport DP_FIELDS, DP_PANEL, DP_STRIP, gather, lend, project, vote


cdef extern from "votes.h" nogil:
    void (*dp_share_out_paths[4])(
        const dp_shares*, const float*, const float*, float, dp_shares*
    ) noexcept nogil


cdef enum:
    BLOCK_ROWS = 2048

# A row's part below this stays with the rest of it. Most of the leaves that a soft row reaches get
# less, and leaving them out moves a vote far less than the choice of a softness does.
cdef float LEAST_PART = 0.015


cdef inline dp_shares shares_in(int32_t** room, Py_ssize_t n) noexcept nogil:
    """Take room for up to n rows."""
    cdef dp_shares shares = dp_shares(room[0], n, n + DP_STRIP)
    room[0] += (1 + DP_SOFTNESSES) * shares.pitch
    return shares


cdef inline float* weights_of(const dp_shares* shares, Py_ssize_t softness) noexcept nogil:
    return <float*>shares.rows + (1 + softness) * shares.pitch


cdef class HeldOutVoter:
    cdef start(self, softnesses, const dp_source* source, const GrowingTree* tree, Py_ssize_t n):
        """The softnesses ascend. The caller keeps the source and the tree alive."""
        self.softnesses, self.source, self.tree, self.n_rows = softnesses, source, tree, n

    cdef void borrow(self, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t n = min(self.n_rows, <Py_ssize_t>BLOCK_ROWS) + DP_PANEL
        self.panels = <float*>lend(scratch, n * (self.tree.d + DP_FIELDS))
        self.by_row = <float*>lend(scratch, n)
        self.room = <int32_t*>lend(scratch, n * (1 + 2 * MOST_DEPTH) * (1 + DP_SOFTNESSES))

    cdef void add_votes(self, const dp_row* rows, float* votes) noexcept nogil:
        """Add the rows' probabilities to ``votes``, of shape (softnesses, rows)."""
        cdef Py_ssize_t i, k, start = 0
        cdef int32_t* room
        cdef dp_shares shares
        while start < self.n_rows:
            room, self.rows, self.votes = self.room, rows + start, votes + start
            shares = shares_in(&room, min(self.n_rows - start, <Py_ssize_t>BLOCK_ROWS))
            for i in range(shares.n):
                shares.rows[i] = <int32_t>i
            for k in range(DP_SOFTNESSES):
                for i in range(shares.n):
                    weights_of(&shares, k)[i] = 1
            self._descend(0 if self.tree.n_leaves > 1 else ~0, &shares, room)
            start += shares.n

    cdef void _descend(self, int32_t node, const dp_shares* shares, int32_t* room) noexcept nogil:
        cdef Py_ssize_t i, k, stride = self.source.stride
        cdef dp_shares sides[2]
        cdef dp_leaf leaf
        cdef float sharpness[DP_SOFTNESSES]
        cdef float* past = self.by_row
        if shares.n == 0:
            return
        if node < 0:
            self._vote(~node, shares)
            return
        cdef int axis = self.tree.axes[node]
        cdef float threshold = self.tree.thresholds[node]
        cdef const float* column = self.source.table + self.source.picks[max(axis, 0)]
        if axis < 0:
            leaf = gather(self.source, self.rows, shares.rows, shares.n, self.panels)
            project(&leaf, self.tree.directions + node * self.tree.d, past)
            for i in range(shares.n):
                past[i] -= threshold
        else:
            for i in range(shares.n):
                past[i] = column[self.rows[shares.rows[i]].row * stride] - threshold
        for k in range(DP_SOFTNESSES):
            sharpness[k] = 1 / width_of(self.tree, node, self.softnesses[k])
        for k in range(2):
            sides[k] = shares_in(&room, shares.n)
        dp_share_out_paths[active_path()](shares, past, sharpness, LEAST_PART, sides)
        for k in range(2):
            self._descend(self.tree.children[2 * node + k], sides + k, room)

    cdef void _vote(self, Py_ssize_t leaf, const dp_shares* shares) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef dp_leaf rows = gather(self.source, self.rows, shares.rows, shares.n, self.panels)
        cdef const float* weights
        cdef float* votes
        vote(&rows, fit_of(self.tree, leaf), self.by_row)
        for k in range(DP_SOFTNESSES):
            weights, votes = weights_of(shares, k), self.votes + k * self.n_rows
            for i in range(shares.n):
                votes[shares.rows[i]] += weights[i] * self.by_row[i]
