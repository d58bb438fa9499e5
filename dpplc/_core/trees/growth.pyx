"""Grows a model-based tree: each leaf has a probit hyperplane on top of an offset for each row.

The leaves stand in for the posterior while a parse is chosen. Each is a piece of its own, and
MacKay's update gives each column the prior scale that best explains them (automatic relevance
determination). The prior's mean may follow theirs too.
"""

from libc.math cimport INFINITY, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport packed_size
from dpplc._core.kernels.gaussian cimport Base
from dpplc._core.kernels.streams cimport Stream, seed_stream
from dpplc._core.kernels.workspace cimport Workspace
from dpplc._core.trees.cuts cimport Cut, CutSearch
from dpplc._core.trees.leaves cimport (
    DP_FIELDS,
    DP_NU,
    DP_PANEL,
    DP_SLOPE,
    DP_TAU,
    Scratch,
    dp_gaussian,
    dp_leaf,
    dp_row,
    dp_source,
    field,
    gather,
    lend,
    project,
    solve,
    solving_size,
    update_sites,
)
from dpplc._core.trees.votes cimport DP_SOFTNESSES, MOST_DEPTH, GrowingTree, HeldOutVoter, fit_of

import numpy as np

cdef float DAMPING = 0.8
cdef double MOST_VARIANCE = 400
# The first leaves may be far steeper than the root, and their scales need more rounds to follow.
cdef int FEW_LEAVES = 8
# A leaf has no need of another pass if it has this many rows for each weight, and its last pass
# moved their margins by less than this mean square.
cdef int AMPLE_ROWS = 20
cdef double SETTLED = 0.02
cdef double UNKNOWN_SCORE = -1e30
# The floats of the panels that one call keeps, so as not to gather a leaf twice.
cdef Py_ssize_t MOST_KEPT = 1 << 18
cdef Py_ssize_t PLACED_ROWS = 1024  # that are set against an oblique cut at once; whole panels


cdef struct FitSettings:
    # Fields of dpplc.learning.forest.settings.GrowthSettings.
    double root_scale, leaf_scale, intercept_scale, scale_worth, pooling, mean_step, promise
    int root_passes, stage_passes, early_passes

cdef struct Leaf:
    dp_row* rows
    int64_t n_rows
    int32_t* link  # the entry of the tree's children that names it; NULL for the root
    int depth
    bint is_settled
    Cut cut  # until it is searched for, its score is minus what is hoped of it
    dp_leaf gathered  # with no panels, unless this call has kept them


cdef class TreeGrower(Workspace):
    """One parse for one class, grown in stages on the rows ``learned`` and scored on ``held_out``.

    ``picks`` are the columns of ``table`` that it may cut on. Its hyperplanes see the first
    ``n_seen`` of those, and an intercept. ``signs``, ``offsets`` and ``weights`` have a value for
    each row of the table. A leaf is fitted to the first ``most_fitted`` of its rows, so more than
    that many must come in a random order. ``sigma`` fixes the prior's scale, and None learns it.

    With ``edges``, which ascend, the last pick is a category's code. The first stage then cuts at
    each of them, and no other cut reads that column.
    """

    cdef object owned, first_order
    cdef FitSettings settings
    cdef dp_source source
    cdef GrowingTree tree
    cdef Stream stream
    cdef Base base
    cdef bint learns
    cdef int n_columns
    cdef const float[::1] edges
    cdef Py_ssize_t n_edges
    cdef Py_ssize_t n_learned, n_held_out, most_fitted, most_leaves
    cdef dp_row* learned  # leaf by leaf
    cdef dp_row* held_out
    cdef Leaf* leaves
    cdef double* work
    cdef CutSearch search
    cdef HeldOutVoter voter
    # Scratch, which lasts for one call: trees grow side by side, so none holds it in between.
    cdef float* panels
    cdef float* by_row
    cdef dp_row* spare
    cdef float* unused
    cdef Py_ssize_t n_unused

    def __init__(
        self, const float[:, ::1] table, const int32_t[::1] picks, int n_seen, signs, offsets,
        weights, learned, held_out, Py_ssize_t most_fitted, Py_ssize_t most_leaves, sigma, settings,
        uint64_t key, const float[::1] edges=None,
    ):
        cdef int a, d = n_seen + 1
        if not 0 <= n_seen <= picks.shape[0]:
            raise ValueError("the hyperplanes must see some of the picks")
        self.edges, self.n_edges = edges, 0 if edges is None else edges.shape[0]
        if self.n_edges and not (self.n_edges < most_leaves and n_seen < picks.shape[0]):
            raise ValueError("edges need a column, and room for their leaves")
        self.n_columns, self.most_fitted = <int>picks.shape[0], most_fitted
        self.owned, self.settings = (table, picks), vars(settings)
        self.source = dp_source(&table[0, 0], table.shape[1], &picks[0], d - 1)
        self.n_learned, self.n_held_out, self.most_leaves = len(learned), len(held_out), most_leaves
        self.first_order, self.learned = learned, self._rows(learned, signs, offsets, weights)
        self.held_out = self._rows(held_out, signs, offsets, weights)
        seed_stream(&self.stream, key, 0)
        self.base, self.learns = Base(d, self.doubles(d), self.doubles(d), 0), sigma is None
        for a in range(d):
            scale = settings.root_scale if a < d - 1 else settings.intercept_scale
            self.base.precision[a] = 1 / min((sigma or scale) ** 2, MOST_VARIANCE)
        self.tree = GrowingTree(
            d, 0, self.floats(most_leaves * d), self.floats(most_leaves),
            self.floats(2 * most_leaves), self.ints(2 * most_leaves), self.ints(most_leaves),
            self.floats(most_leaves * (d + packed_size(d))),
        )
        self.leaves = <Leaf*>self.longs(most_leaves * sizeof(Leaf) // sizeof(int64_t))
        cdef float* directions = self.floats(most_leaves * d)
        for a in range(most_leaves):
            self.leaves[a].cut.direction = directions + a * d
        self.work = self.doubles(solving_size(d))
        self.search, self.voter = CutSearch(), HeldOutVoter()
        cdef int n_searched = self.n_columns - (self.n_edges > 0)
        self.search.start(settings, &self.source, n_searched, self.n_learned, &self.stream)
        self.voter.start(settings.softnesses, &self.source, &self.tree, self.n_held_out)

    cdef dp_row* _rows(
        self, const int32_t[::1] which, const float[::1] signs, const float[::1] offsets,
        const float[::1] weights,
    ) except NULL:
        cdef dp_row* rows = <dp_row*>self.ints(which.shape[0] * sizeof(dp_row) // 4)
        cdef Py_ssize_t i
        cdef int32_t row
        with nogil:
            for i in range(which.shape[0]):
                row = which[i]
                rows[i] = dp_row(row, signs[row], offsets[row], weights[row], 0, 0, 0)
        return rows

    def cuts(self, n_cuts=None):
        """Return the directions, thresholds, widths and children of the oldest cuts, or of all.

        A cut has two widths. The first is the standard deviation of the leaf's rows across it, or
        less if the cut is sharp. The second reaches the nearest rows, and is the least it may have.
        """
        cdef Py_ssize_t most = self.most_leaves, n = self.tree.n_leaves - 1, d = self.tree.d
        n = n if n_cuts is None else min(max(n_cuts, 0), n)
        axes = np.asarray(<int32_t[:most]>self.tree.axes)[:n]
        directions = np.zeros((n, self.n_columns), np.float32)
        directions[:, :d - 1] = np.asarray(<float[:most, :d]>self.tree.directions)[:n, :d - 1]
        directions[axes >= 0, axes[axes >= 0]] = 1
        return (
            directions,
            np.array(<float[:most]>self.tree.thresholds)[:n],
            np.array(<float[:most, :2]>self.tree.widths)[:n],
            np.array(<int32_t[:most, :2]>self.tree.children)[:n],
        )

    cdef tuple _plain(self, Py_ssize_t n_leaves):
        """Views of the numbers that describe a tree of so many leaves, besides its rows'."""
        cdef Py_ssize_t most = self.most_leaves, d = self.tree.d
        return (
            np.asarray(<int32_t[:most, :2]>self.tree.children)[:n_leaves - 1],
            np.asarray(<int32_t[:most]>self.tree.axes)[:n_leaves - 1],
            np.asarray(<float[:most, :d]>self.tree.directions)[:n_leaves - 1],
            np.asarray(<float[:most]>self.tree.thresholds)[:n_leaves - 1],
            np.asarray(<float[:most, :2]>self.tree.widths)[:n_leaves - 1],
            np.asarray(<float[:most, :d + packed_size(d)]>self.tree.fits)[:n_leaves],
            np.asarray(<float[:most, :d]>self.leaves[0].cut.direction)[:n_leaves],
            np.asarray(<double[:d]>self.base.precision),
            np.asarray(<double[:d]>self.base.mean),
            np.asarray(<int32_t[:sizeof(Stream) // 4]><int32_t*>&self.stream),
        )

    cdef object _cells(self):
        """A view of the rows that it learns from. The last three columns are their sites."""
        return np.asarray(<int32_t[:self.n_learned, :sizeof(dp_row) // 4]><int32_t*>self.learned)

    def state(self):
        """Return copies of all that `restore` needs, after a call of `grow`."""
        cdef Py_ssize_t j, start, n_leaves = self.tree.n_leaves
        cdef Leaf* leaf
        cells, leaf_of, cuts = self._cells(), np.empty(self.n_learned, np.int32), []
        for j in range(n_leaves):
            leaf = self.leaves + j
            start = leaf.rows - self.learned
            leaf_of[start:start + leaf.n_rows] = j
            cuts.append(
                (leaf.cut.softness, leaf.cut.score, leaf.cut.axis, leaf.cut.edge, leaf.is_settled)
            )
        by_row = np.argsort(self.first_order)
        order = np.empty(self.n_learned, np.intp)
        order[by_row] = np.argsort(cells[:, 0])
        sites = cells[order, cells.shape[1] - 3:].view(np.float32)
        leaf_of = leaf_of[order].astype(np.min_scalar_type(n_leaves))
        return (leaf_of, sites, np.array(cuts), *[part.copy() for part in self._plain(n_leaves)])

    def restore(self, state):
        """Go on from the `state` of a tree that was made alike, if this one has not yet grown.

        Return whether it could. If not, nothing has changed.
        """
        cdef Py_ssize_t j, start = 0
        cdef Leaf* leaf
        if self.tree.n_leaves or (depths := self._depths_if_sound(state)) is None:
            return False
        leaf_of, sites, cuts = state[:3]
        self.tree.n_leaves = len(cuts)
        for view, part in zip(self._plain(len(cuts)), state[3:]):
            view[...] = part
        cells = self._cells()
        cells[:, cells.shape[1] - 3:].view(np.float32)[...] = sites
        cells[...] = cells[np.argsort(leaf_of, kind="stable")]  # as cutting keeps their order
        for j, n_rows in enumerate(np.bincount(leaf_of, minlength=len(cuts))):
            leaf = self.leaves + j
            leaf.rows, leaf.n_rows, leaf.depth = self.learned + start, n_rows, depths[~j]
            leaf.cut.softness, leaf.cut.score, axis, leaf.cut.edge = cuts[j, :4].tolist()
            leaf.is_settled = bool(cuts[j, 4])
            leaf.cut.axis, start = int(axis), start + leaf.n_rows
        for j in range(2 * (self.tree.n_leaves - 1)):
            if self.tree.children[j] < 0:
                self.leaves[~self.tree.children[j]].link = self.tree.children + j
        return True

    cdef object _depths_if_sound(self, state):
        """Return each node's depth, or None if the state has any index that is not safe to use."""
        if not (isinstance(state, tuple) and all([isinstance(a, np.ndarray) for a in state])):
            return None
        n_leaves = len(state[2]) if len(state) > 2 and state[2].ndim else 0
        if not 1 <= n_leaves <= self.most_leaves:
            return None
        forms = [
            ((self.n_learned,), np.min_scalar_type(n_leaves)),
            ((self.n_learned, 3), np.float32),
            ((n_leaves, 5), np.float64),
            *[(view.shape, view.dtype) for view in self._plain(n_leaves)],
        ]
        if [(part.shape, part.dtype) for part in state] != forms:
            return None
        leaf_of, _, cuts, children, axes = state[:5]
        columns = np.append(axes, cuts[cuts[:, 1] > 0, 2])
        nodes = [*range(-n_leaves, 0), *range(1, n_leaves - 1)] if n_leaves > 1 else []
        if not (
            all([np.isfinite(part).all() for part in state])
            and leaf_of.max(initial=0) < n_leaves
            and np.all((columns >= -1) & (columns < self.n_columns))
            and np.all(np.abs(cuts[:, 2]) <= self.n_columns)
            and sorted(children.ravel().tolist()) == nodes
            and np.all((children < 0) | (children > np.arange(n_leaves - 1)[:, None]))
        ):
            return None
        depths = {0 if n_leaves > 1 else ~0: 0}
        for cut, pair in enumerate(children.tolist()):
            depths.update(dict.fromkeys(pair, depths[cut] + 1))
        return depths if max(depths.values()) <= MOST_DEPTH else None

    def grow(self, const int64_t[::1] sizes):
        """Grow towards each number of leaves in turn. A new tree's first stage is its root.

        Return, for each stage: the leaves reached, the prior's mean and scale for each column, and
        the probabilities of the held-out rows under each softness.
        """
        cdef Py_ssize_t stage, a, n_stages = sizes.shape[0], d = self.tree.d
        results = (
            np.empty(n_stages, np.int64),
            np.empty((n_stages, 2, d)),
            np.zeros((n_stages, DP_SOFTNESSES, self.n_held_out), np.float32),
        )
        cdef int64_t[::1] reached = results[0]
        cdef double[:, :, ::1] priors = results[1]
        cdef float[:, :, ::1] votes = results[2]
        cdef Scratch scratch = Scratch(NULL, 0)
        self._borrow(&scratch)
        cdef float[::1] words = np.empty(scratch.n_lent + DP_PANEL, np.float32)
        cdef bint is_sound = True
        with nogil:
            for stage in range(n_stages):
                scratch = Scratch(<float*>((<size_t>&words[0] + 63) // 64 * 64), 0)
                self._borrow(&scratch)
                is_sound &= self._advance(min(sizes[stage], self.most_leaves))
                self.voter.add_votes(self.held_out, &votes[stage, 0, 0])
                reached[stage] = self.tree.n_leaves
                for a in range(d):
                    priors[stage, 0, a] = self.base.mean[a]
                    priors[stage, 1, a] = 1 / sqrt(self.base.precision[a])
        if not is_sound:
            raise ArithmeticError("a leaf's precision is not positive definite")
        return results

    cdef void _borrow(self, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t j, width = self.tree.d + DP_FIELDS
        cdef Py_ssize_t n_slots = min(self.n_learned, max(self.most_fitted, PLACED_ROWS)) + DP_PANEL
        self.by_row = <float*>lend(scratch, self.n_learned + DP_PANEL)
        self.spare = <dp_row*>lend(scratch, self.n_learned * sizeof(dp_row) // 4)
        self.unused, self.n_unused = <float*>lend(scratch, MOST_KEPT), MOST_KEPT
        self.panels = <float*>lend(scratch, n_slots * width)
        self.search.borrow(scratch)
        self.voter.borrow(scratch)
        for j in range(self.tree.n_leaves):
            self.leaves[j].gathered.panels = NULL

    cdef bint _advance(self, Py_ssize_t size) noexcept nogil:
        """Make the best cut of any leaf until there are that many, and then refit them all.

        A new leaf is hoped to have a share of its parent's score, and is searched only when that is
        the best. So the last ones never are.
        """
        cdef Py_ssize_t j, best
        cdef double score
        cdef bint is_sound = True
        if self.tree.n_leaves == 0:
            self.leaves[0].rows, self.leaves[0].n_rows = self.learned, self.n_learned
            self.tree.n_leaves = 1
            is_sound = self._fit(0, True) and self._refit(self.settings.root_passes - 1, True)
            if self.n_edges:
                self._split_at_edges(0, 0, self.n_edges)
                is_sound &= self._refit(self.settings.root_passes, False)
            for j in range(self.tree.n_leaves):
                self.leaves[j].cut.score = UNKNOWN_SCORE
            return is_sound
        for j in range(self.tree.n_leaves if self.tree.n_leaves < size else 0):
            if self.leaves[j].cut.score < 0:
                self._search(j)
        while is_sound and self.tree.n_leaves < size:
            best, score = 0, 0
            for j in range(self.tree.n_leaves):
                if fabs(self.leaves[j].cut.score) > score:
                    best, score = j, fabs(self.leaves[j].cut.score)
            if not score > 0:
                break
            if self.leaves[best].cut.score < 0:
                self._search(best)
            elif self._split(best):
                j = self.tree.n_leaves - 1
                is_sound = self._fit(best, False) and self._fit(j, False)
                score *= -self.settings.promise
                self.leaves[best].cut.score = self.leaves[j].cut.score = score
        cdef int n_rounds = self.settings.stage_passes
        if self.tree.n_leaves < FEW_LEAVES:
            n_rounds = max(n_rounds, self.settings.early_passes)
        return is_sound and self._refit(n_rounds, True)

    cdef void _search(self, Py_ssize_t j) noexcept nogil:
        cdef Leaf* leaf = self.leaves + j
        cdef Py_ssize_t n = min(leaf.n_rows, self.most_fitted)
        cdef const dp_leaf* gathered = &leaf.gathered if leaf.gathered.panels else NULL
        leaf.cut.score = 0
        if leaf.depth < MOST_DEPTH:
            self.search.find(
                leaf.rows, n, self.search.sample_size(leaf.n_rows), gathered,
                fit_of(&self.tree, j).root, &leaf.cut,
            )
            leaf.cut.score *= <double>leaf.n_rows / max(n, 1)

    cdef bint _refit(self, int n_rounds, bint are_fitted) noexcept nogil:
        """Learn the prior from the leaves, and then each leaf under it; so many times."""
        cdef Py_ssize_t j, done
        for done in range(n_rounds):
            if self.learns and (are_fitted or done):
                self._learn_scales()
            for j in range(self.tree.n_leaves):
                if not (self.leaves[j].is_settled or self._fit(j, False)):
                    return False
        return True

    cdef bint _fit(self, Py_ssize_t j, bint is_first) noexcept nogil:
        """Take a pass of expectation propagation on one leaf."""
        cdef Leaf* leaf = self.leaves + j
        cdef Py_ssize_t n = min(leaf.n_rows, self.most_fitted)
        cdef dp_gaussian fit = fit_of(&self.tree, j)
        cdef dp_leaf rows = leaf.gathered if leaf.gathered.panels else self._gather(leaf, n)
        if is_first:  # its sites are at zero weights
            update_sites(&rows, fit, 1)
        if not solve(&rows, &self.base, self.by_row, self.work, fit):
            return False
        update_sites(&rows, fit, DAMPING)
        leaf.is_settled = keep_sites(&rows, leaf, n) < SETTLED and n > AMPLE_ROWS * self.tree.d
        leaf.is_settled &= self.tree.n_leaves >= FEW_LEAVES + self.n_edges
        return True

    cdef dp_leaf _gather(self, Leaf* leaf, Py_ssize_t n) noexcept nogil:
        """Gather a leaf's first rows, and keep their panels if there is room."""
        cdef Py_ssize_t size = (n + DP_PANEL - 1) // DP_PANEL * DP_PANEL * (self.tree.d + DP_FIELDS)
        if size > self.n_unused:
            return gather(&self.source, leaf.rows, NULL, n, self.panels)
        leaf.gathered = gather(&self.source, leaf.rows, NULL, n, self.unused)
        self.unused += size
        self.n_unused -= size
        return leaf.gathered

    cdef void _learn_scales(self) noexcept nogil:
        """MacKay's update: the squared means, over the number of weights that the rows fix."""
        cdef Py_ssize_t a, b, j, d = self.tree.d, n_leaves = self.tree.n_leaves
        cdef double* squares = self.work
        cdef double* fixed = self.work + d
        cdef double* totals = self.work + 2 * d
        cdef double guess = self.settings.root_scale if n_leaves == 1 else self.settings.leaf_scale
        cdef double count = self.settings.scale_worth, total = count * guess ** 2
        cdef double pooling = self.settings.pooling, variance
        cdef dp_gaussian fit
        memset(self.work, 0, 3 * d * sizeof(double))
        for j in range(n_leaves):
            fit = fit_of(&self.tree, j)
            for a in range(d):
                totals[a] += fit.mean[a] - self.base.mean[a]
                squares[a] += (fit.mean[a] - self.base.mean[a]) ** 2
                for b in range(a + 1):
                    fixed[b] += fit.root[b] ** 2
                fit.root += a + 1
        for a in range(d):
            fixed[a] = max(n_leaves - fixed[a] * self.base.precision[a], 0)
        for a in range(d if n_leaves > 1 else 0):  # as if one more leaf were at zero
            self.base.mean[a] += (
                self.settings.mean_step * (totals[a] - self.base.mean[a]) / (fixed[a] + 1)
            )
        for a in range(d - 1):
            total += squares[a]
            count += fixed[a]
        for a in range(d):
            variance = total / count
            if n_leaves == 1 and a == d - 1:
                variance = self.settings.intercept_scale ** 2
            variance = (squares[a] + pooling * variance) / (fixed[a] + pooling)
            self.base.precision[a] = 1 / min(variance, MOST_VARIANCE)

    cdef void _place(self, const Leaf* leaf) noexcept nogil:
        """Write the position of each of a leaf's rows along its cut."""
        cdef Py_ssize_t count, i = 0
        cdef dp_leaf rows
        cdef const float* column
        if leaf.cut.axis < 0 and leaf.gathered.panels and leaf.n_rows <= self.most_fitted:
            project(&leaf.gathered, leaf.cut.direction, self.by_row)
            return
        if leaf.cut.axis < 0:
            while i < leaf.n_rows:
                count = min(leaf.n_rows - i, PLACED_ROWS)
                rows = gather(&self.source, leaf.rows + i, NULL, count, self.panels)
                project(&rows, leaf.cut.direction, self.by_row + i)
                i += count
            return
        column = self.source.table + self.source.picks[leaf.cut.axis]
        for i in range(leaf.n_rows):
            self.by_row[i] = column[leaf.rows[i].row * self.source.stride]

    cdef bint _split(self, Py_ssize_t j) noexcept nogil:
        """Cut a leaf halfway from its edge to the next row. It keeps the left part.

        Return whether it could.
        """
        cdef Leaf* leaf = self.leaves + j
        cdef Py_ssize_t i, n = leaf.n_rows, n_left = 0
        cdef float past, spread, edge = leaf.cut.edge, nearest = INFINITY
        cdef double total = 0, squares = 0
        self._place(leaf)
        leaf.cut.score = 0
        for i in range(n):
            past = self.by_row[i] - edge
            total += past
            squares += <double>past * past
            nearest = min(nearest, past if past > 0 else <float>INFINITY)
            n_left += past <= 0
        if n_left == 0 or n_left == n:  # the two sides differed only by rounding
            return False
        spread = <float>sqrt(max(squares / n - (total / n) ** 2, 1e-30))
        self._divide(j, edge + nearest / 2, leaf.cut.softness * spread, nearest / 2)
        return True

    cdef void _split_at_edges(self, Py_ssize_t j, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
        """Cut a leaf at these edges, by halves. Codes are whole, so no row is shared."""
        cdef Py_ssize_t middle = (start + stop) // 2, sibling = self.tree.n_leaves
        if start < stop:
            self.leaves[j].cut.axis = self.n_columns - 1
            self.leaves[j].cut.edge = self.edges[middle]
            self._place(self.leaves + j)
            self._divide(j, self.edges[middle], 0, 0.25)
            self._split_at_edges(j, start, middle)
            self._split_at_edges(sibling, middle + 1, stop)

    cdef void _divide(self, Py_ssize_t j, float threshold, float width, float least) noexcept nogil:
        """Make the cut that a leaf's rows have been placed along. They keep their order."""
        cdef Leaf* leaf = self.leaves + j
        cdef Leaf* sibling = self.leaves + self.tree.n_leaves
        cdef Py_ssize_t i, n = leaf.n_rows, n_left = 0
        cdef Py_ssize_t cut = self.tree.n_leaves - 1, d = self.tree.d
        for i in range(n):
            self.spare[i - n_left] = leaf.rows[i]
            leaf.rows[n_left] = leaf.rows[i]
            n_left += self.by_row[i] <= leaf.cut.edge
        memcpy(leaf.rows + n_left, self.spare, (n - n_left) * sizeof(dp_row))
        if leaf.cut.axis < 0:
            memcpy(self.tree.directions + cut * d, leaf.cut.direction, d * sizeof(float))
        self.tree.axes[cut], self.tree.thresholds[cut] = leaf.cut.axis, threshold
        self.tree.widths[2 * cut], self.tree.widths[2 * cut + 1] = width, least
        if leaf.link:
            leaf.link[0] = <int32_t>cut
        leaf.link, sibling.link = self.tree.children + 2 * cut, self.tree.children + 2 * cut + 1
        leaf.link[0], sibling.link[0] = ~<int32_t>j, ~<int32_t>self.tree.n_leaves
        leaf.n_rows, sibling.n_rows, sibling.rows = n_left, n - n_left, leaf.rows + n_left
        leaf.is_settled, leaf.gathered.panels = False, NULL
        leaf.depth = sibling.depth = leaf.depth + 1
        self.tree.n_leaves += 1


cdef double keep_sites(const dp_leaf* rows, Leaf* leaf, Py_ssize_t n) noexcept nogil:
    """Return the mean square move of the margins, as the change in the rows' slopes tells it."""
    cdef Py_ssize_t i
    cdef const float* fields
    cdef float squares = 0, total = 1e-30
    for i in range(n):
        fields = field(rows, i, rows.d)
        squares += (fields[DP_SLOPE * DP_PANEL] - leaf.rows[i].slope) ** 2
        total += fields[DP_TAU * DP_PANEL] ** 2
        leaf.rows[i].tau, leaf.rows[i].nu = fields[DP_TAU * DP_PANEL], fields[DP_NU * DP_PANEL]
        leaf.rows[i].slope = fields[DP_SLOPE * DP_PANEL]
    return squares / total
