"""Scores held-out rows on a growing tree, under several softnesses in one descent."""

from dpplc._core.trees.leaves cimport DP_FIELDS, gather, lend, project, vote

cdef enum:
    BLOCK_ROWS = 2048

# A row's part below this stays with the rest of it. Most of the leaves that a soft row reaches get
# less, and leaving them out moves a vote far less than the choice of a softness does.
cdef float LEAST_PART = 0.015


cdef class HeldOutVoter:
    cdef start(self, softnesses, const dp_source* source, const GrowingTree* tree):
        """The softnesses ascend. The caller keeps the source and the tree alive."""
        self.softnesses, self.source, self.tree, self.owned = softnesses, source, tree, []
        self.leaf.panels = <float*>lend(self.owned, BLOCK_ROWS * (tree.d + DP_FIELDS))
        self.by_row = <float*>lend(self.owned, BLOCK_ROWS)
        self.reached = <dp_row*>lend(self.owned, BLOCK_ROWS * sizeof(dp_row) // 4)
        cdef Py_ssize_t n_shares = BLOCK_ROWS * (1 + 2 * MOST_DEPTH)
        self.shares = <Share*>lend(self.owned, n_shares * sizeof(Share) // 4)

    cdef void add_votes(self, const dp_row* rows, Py_ssize_t n, float* votes) noexcept nogil:
        """Add the rows' probabilities to ``votes``, of shape (softnesses, n)."""
        cdef Py_ssize_t i, k, count, start = 0
        cdef int32_t root = 0 if self.tree.n_leaves > 1 else ~0
        self.n_rows = n
        while start < n:
            count = min(n - start, <Py_ssize_t>BLOCK_ROWS)
            self.rows, self.votes = rows + start, votes + start
            for i in range(count):
                self.shares[i].row = <int32_t>i
                for k in range(N_SOFTNESSES):
                    self.shares[i].weights[k] = 1
            self._descend(root, self.shares, count, self.shares + count)
            start += count

    cdef void _descend(
        self, int32_t node, const Share* shares, Py_ssize_t n, Share* room
    ) noexcept nogil:
        cdef Py_ssize_t i, k, n_left = 0, n_right = 0
        cdef Share* left = room
        cdef Share* right = room + n
        cdef float sharpness[N_SOFTNESSES]
        cdef float past, s, part, most_left, most_right
        cdef int32_t row
        cdef bint goes_left, goes_right
        if n == 0:
            return
        if node < 0:
            self._vote(~node, shares, n)
            return
        cdef int axis = self.tree.axes[node]
        cdef const float* column = self.source.table + self.source.picks[max(axis, 0)]
        if axis < 0:
            self._gather(shares, n)
            project(&self.leaf, self.tree.directions + node * self.tree.d, self.by_row)
        for k in range(N_SOFTNESSES):
            sharpness[k] = 1 / (self.tree.widths[node] * self.softnesses[k])
        for i in range(n):
            row = shares[i].row
            past = self.by_row[i] if axis < 0 else column[self.rows[row].row * self.source.stride]
            past -= self.tree.thresholds[node]
            most_left = most_right = 0
            for k in range(N_SOFTNESSES):
                s = min(max(past * sharpness[k], <float>-1), <float>1)
                part = shares[i].weights[k] * (<float>0.5 + s * (<float>0.75 - <float>0.25 * s * s))
                right[n_right].weights[k] = part
                left[n_left].weights[k] = shares[i].weights[k] - part
                most_right = max(most_right, part)
                most_left = max(most_left, shares[i].weights[k] - part)
            goes_right = (past > 0) | (most_right > LEAST_PART)
            goes_left = (past <= 0) | (most_left > LEAST_PART)
            for k in range(N_SOFTNESSES):
                part = right[n_right].weights[k]
                right[n_right].weights[k] += (1 - goes_left) * left[n_left].weights[k]
                left[n_left].weights[k] += (1 - goes_right) * part
            left[n_left].row = right[n_right].row = row
            n_left += goes_left
            n_right += goes_right
        self._descend(self.tree.children[2 * node], left, n_left, room + 2 * n)
        self._descend(self.tree.children[2 * node + 1], right, n_right, room + 2 * n)

    cdef void _gather(self, const Share* shares, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            self.reached[i] = self.rows[shares[i].row]
        self.leaf = gather(self.source, self.reached, n, self.leaf.panels)

    cdef void _vote(self, Py_ssize_t leaf, const Share* shares, Py_ssize_t n) noexcept nogil:
        cdef Py_ssize_t i, k
        self._gather(shares, n)
        vote(&self.leaf, fit_of(self.tree, leaf), self.by_row)
        for k in range(N_SOFTNESSES):
            for i in range(n):
                self.votes[k * self.n_rows + shares[i].row] += shares[i].weights[k] * self.by_row[i]
