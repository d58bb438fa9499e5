"""Grows a model-based tree: each leaf has a probit hyperplane on top of an offset for each row.

The leaves stand in for the posterior while a parse is chosen. Each is a piece of its own, and
MacKay's update gives each column the prior scale that best explains them (automatic relevance
determination).
"""

from libc.math cimport INFINITY, sqrt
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
from dpplc._core.trees.votes cimport MOST_DEPTH, N_SOFTNESSES, GrowingTree, HeldOutVoter, fit_of

import numpy as np

cdef float DAMPING = 0.8
cdef double MOST_VARIANCE = 400


cdef struct FitSettings:
    # Fields of dpplc.learning.forest.settings.GrowthSettings.
    double root_scale, leaf_scale, intercept_scale, scale_worth, pooling
    int root_passes, leaf_passes

cdef struct Leaf:
    dp_row* rows
    int64_t n_rows
    int32_t* link  # the entry of the tree's children that names it; NULL for the root
    int depth
    bint is_searched
    Cut cut


cdef class TreeGrower(Workspace):
    """One parse for one class, grown in stages on the rows ``learned`` and scored on ``held_out``.

    ``picks`` are the columns of ``table`` that it sees; an intercept follows them. ``signs``,
    ``offsets`` and ``weights`` have a value for each row of the table. ``sigma`` fixes the prior's
    scale, and None learns it.
    """

    cdef object owned, all_settings
    cdef FitSettings settings
    cdef dp_source source
    cdef GrowingTree tree
    cdef Stream stream
    cdef Base base
    cdef bint learns
    cdef Py_ssize_t n_learned, n_held_out, most_leaves
    cdef dp_row* learned  # leaf by leaf
    cdef dp_row* held_out
    cdef Leaf* leaves
    cdef double* work
    # Scratch, which lasts for one call: trees grow side by side, so none holds it in between.
    cdef float* panels
    cdef float* by_row
    cdef dp_row* spare

    def __init__(
        self, const float[:, ::1] table, const int32_t[::1] picks, signs, offsets, weights,
        learned, held_out, Py_ssize_t most_leaves, sigma, settings, uint64_t key,
    ):
        cdef int a, d = <int>picks.shape[0] + 1
        self.owned, self.all_settings, self.settings = (table, picks), settings, vars(settings)
        self.source = dp_source(&table[0, 0], table.shape[1], &picks[0], d - 1)
        self.n_learned, self.n_held_out, self.most_leaves = len(learned), len(held_out), most_leaves
        self.learned = self._rows(learned, signs, offsets, weights)
        self.held_out = self._rows(held_out, signs, offsets, weights)
        seed_stream(&self.stream, key, 0)
        self.base, self.learns = Base(d, self.doubles(d), self.doubles(d), 0), sigma is None
        for a in range(d):
            scale = settings.root_scale if a < d - 1 else settings.intercept_scale
            self.base.precision[a] = 1 / min((sigma or scale) ** 2, MOST_VARIANCE)
        self.tree = GrowingTree(
            d, 0, self.floats(most_leaves * d), self.floats(most_leaves), self.floats(most_leaves),
            self.ints(2 * most_leaves), self.ints(most_leaves),
            self.floats(most_leaves * (d + packed_size(d))),
        )
        self.leaves = <Leaf*>self.longs(most_leaves * sizeof(Leaf) // sizeof(int64_t))
        cdef float* directions = self.floats(most_leaves * d)
        for a in range(most_leaves):
            self.leaves[a].cut.direction = directions + a * d
        self.work = self.doubles(solving_size(d))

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

    def cuts(self):
        """Return the directions, thresholds, widths and children of the cuts, oldest first.

        A width is the standard deviation of the leaf's rows across the cut.
        """
        cdef Py_ssize_t most = self.most_leaves, n = self.tree.n_leaves - 1, d = self.tree.d
        return (
            np.asarray(<float[:most, :d]>self.tree.directions)[:n, :d - 1].copy(),
            np.array(<float[:most]>self.tree.thresholds)[:n],
            np.array(<float[:most]>self.tree.widths)[:n],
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
            np.asarray(<float[:most]>self.tree.widths)[:n_leaves - 1],
            np.asarray(<float[:most, :d + packed_size(d)]>self.tree.fits)[:n_leaves],
            np.asarray(<float[:most, :d]>self.leaves[0].cut.direction)[:n_leaves],
            np.asarray(<double[:d]>self.base.precision),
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
            cuts.append((leaf.is_searched, leaf.cut.score, leaf.cut.axis, leaf.cut.edge))
        order = np.argsort(cells[:, 0], kind="stable")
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
        for j, n_rows in enumerate(np.bincount(leaf_of)):
            leaf = self.leaves + j
            leaf.rows, leaf.n_rows, leaf.depth = self.learned + start, n_rows, depths[~j]
            leaf.is_searched, leaf.cut.score, axis, leaf.cut.edge = cuts[j].tolist()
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
            ((n_leaves, 4), np.float64),
            *[(view.shape, view.dtype) for view in self._plain(n_leaves)],
        ]
        if [(part.shape, part.dtype) for part in state] != forms:
            return None
        leaf_of, _, cuts, children, axes = state[:5]
        columns = np.append(axes, cuts[cuts[:, 1] > 0, 2])
        nodes = [*range(-n_leaves, 0), *range(1, n_leaves - 1)] if n_leaves > 1 else []
        if not (
            all([np.isfinite(part).all() for part in state])
            and leaf_of.max() == n_leaves - 1 and np.bincount(leaf_of).all()
            and np.all((columns >= -1) & (columns < self.tree.d - 1))
            and np.all(np.abs(cuts[:, 2]) < self.tree.d)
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

        Return, for each stage: the leaves reached, the prior's scale for each column, and the
        probabilities of the held-out rows under each softness.
        """
        cdef Py_ssize_t stage, a, n_stages = sizes.shape[0], d = self.tree.d
        results = (
            np.empty(n_stages, np.int64),
            np.empty((n_stages, d)),
            np.zeros((n_stages, N_SOFTNESSES, self.n_held_out), np.float32),
        )
        cdef int64_t[::1] reached = results[0]
        cdef double[:, ::1] scales = results[1]
        cdef float[:, :, ::1] votes = results[2]
        cdef CutSearch search = CutSearch()
        cdef HeldOutVoter voter = HeldOutVoter()
        cdef list scratch = []
        cdef Py_ssize_t n_slots = self.n_learned + self.most_leaves * DP_PANEL
        cdef bint is_sound = True
        search.start(self.all_settings, &self.source, &self.stream)
        voter.start(self.all_settings.softnesses, &self.source, &self.tree)
        self.panels = <float*>lend(scratch, n_slots * (d + DP_FIELDS))
        self.by_row = <float*>lend(scratch, n_slots)
        self.spare = <dp_row*>lend(scratch, self.n_learned * sizeof(dp_row) // 4)
        with nogil:
            for stage in range(n_stages):
                is_sound &= self._advance(search, min(sizes[stage], self.most_leaves))
                voter.add_votes(self.held_out, self.n_held_out, &votes[stage, 0, 0])
                reached[stage] = self.tree.n_leaves
                for a in range(d):
                    scales[stage, a] = 1 / sqrt(self.base.precision[a])
        if not is_sound:
            raise ArithmeticError("a leaf's precision is not positive definite")
        return results

    cdef bint _advance(self, CutSearch search, Py_ssize_t size) noexcept nogil:
        """Make the best cuts, at most one in each leaf, until there are that many leaves."""
        cdef Py_ssize_t j, best, n_before = self.tree.n_leaves
        cdef Leaf* leaf
        if n_before == 0:
            self.leaves[0].rows, self.leaves[0].n_rows = self.learned, self.n_learned
            self.tree.n_leaves = 1
            return self._fit(self.settings.root_passes)
        for j in range(n_before):
            leaf = self.leaves + j
            if not leaf.is_searched and leaf.depth < MOST_DEPTH:
                search.find(leaf.rows, leaf.n_rows, fit_of(&self.tree, j).root, &leaf.cut)
            leaf.is_searched = True
        while self.tree.n_leaves < size:
            best = 0
            for j in range(n_before):
                if self.leaves[j].cut.score > self.leaves[best].cut.score:
                    best = j
            if not self.leaves[best].cut.score > 0:
                break
            self._split(best)
        return self.tree.n_leaves == n_before or self._fit(self.settings.leaf_passes)

    cdef bint _fit(self, int n_passes) noexcept nogil:
        """Refit every leaf and, between the passes, the prior's scales."""
        cdef Py_ssize_t j, d = self.tree.d
        cdef int done
        cdef dp_leaf rows = dp_leaf(self.panels, 0, self.tree.d)
        cdef dp_gaussian fit
        cdef Leaf* leaf
        for done in range(n_passes):
            rows.panels = self.panels
            for j in range(self.tree.n_leaves):
                leaf, fit = self.leaves + j, fit_of(&self.tree, j)
                rows.n_panels = (leaf.n_rows + DP_PANEL - 1) // DP_PANEL
                if done == 0:
                    gather(&self.source, leaf.rows, leaf.n_rows, rows.panels)
                if done == 0 and self.tree.n_leaves == 1:  # the first sites are at zero weights
                    update_sites(&rows, fit, 1)
                if not solve(&rows, &self.base, self.by_row, self.work, fit):
                    return False
                update_sites(&rows, fit, DAMPING)
                if done == n_passes - 1:
                    keep_sites(&rows, leaf)
                rows.panels += rows.n_panels * (d + DP_FIELDS) * DP_PANEL
            if self.learns and done < n_passes - 1:
                self._learn_scales()
        return True

    cdef void _learn_scales(self) noexcept nogil:
        """MacKay's update: the squared means, over the number of weights that the rows fix."""
        cdef Py_ssize_t a, b, j, d = self.tree.d, n_leaves = self.tree.n_leaves
        cdef double* squares = self.work
        cdef double* fixed = self.work + d
        cdef double guess = self.settings.root_scale if n_leaves == 1 else self.settings.leaf_scale
        cdef double count = self.settings.scale_worth, total = count * guess ** 2
        cdef double pooling = self.settings.pooling, variance
        cdef dp_gaussian fit
        memset(self.work, 0, 2 * d * sizeof(double))
        for j in range(n_leaves):
            fit = fit_of(&self.tree, j)
            for a in range(d):
                squares[a] += fit.mean[a] ** 2
                for b in range(a + 1):
                    fixed[b] += fit.root[b] ** 2
                fit.root += a + 1
        for a in range(d):
            fixed[a] = max(n_leaves - fixed[a] * self.base.precision[a], 0)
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
        cdef Py_ssize_t i
        cdef dp_leaf rows
        cdef const float* column
        if leaf.cut.axis < 0:
            rows = gather(&self.source, leaf.rows, leaf.n_rows, self.panels)
            project(&rows, leaf.cut.direction, self.by_row)
            return
        column = self.source.table + self.source.picks[leaf.cut.axis]
        for i in range(leaf.n_rows):
            self.by_row[i] = column[leaf.rows[i].row * self.source.stride]

    cdef void _split(self, Py_ssize_t j) noexcept nogil:
        """Cut a leaf halfway from its edge to the next row. It keeps the left part."""
        cdef Leaf* leaf = self.leaves + j
        cdef Leaf* sibling = self.leaves + self.tree.n_leaves
        cdef Py_ssize_t i, n = leaf.n_rows, n_left = 0
        cdef Py_ssize_t cut = self.tree.n_leaves - 1, d = self.tree.d
        cdef float past, edge = leaf.cut.edge, nearest = INFINITY
        cdef double total = 0, squares = 0
        self._place(leaf)
        leaf.cut.score = 0
        for i in range(n):
            past = self.by_row[i] - edge
            total += past
            squares += <double>past * past
            nearest = min(nearest, past if past > 0 else <float>INFINITY)
            self.spare[i - n_left] = leaf.rows[i]
            leaf.rows[n_left] = leaf.rows[i]
            n_left += past <= 0
        memcpy(leaf.rows + n_left, self.spare, (n - n_left) * sizeof(dp_row))
        if n_left == 0 or n_left == n:  # the two sides differed only by rounding
            return
        if leaf.cut.axis < 0:
            memcpy(self.tree.directions + cut * d, leaf.cut.direction, d * sizeof(float))
        else:
            self.tree.directions[cut * d + leaf.cut.axis] = 1
        self.tree.axes[cut], self.tree.thresholds[cut] = leaf.cut.axis, edge + nearest / 2
        self.tree.widths[cut] = <float>sqrt(max(squares / n - (total / n) ** 2, 1e-30))
        if leaf.link:
            leaf.link[0] = <int32_t>cut
        leaf.link, sibling.link = self.tree.children + 2 * cut, self.tree.children + 2 * cut + 1
        leaf.link[0], sibling.link[0] = ~<int32_t>j, ~<int32_t>self.tree.n_leaves
        leaf.n_rows, sibling.n_rows, sibling.rows = n_left, n - n_left, leaf.rows + n_left
        leaf.depth = sibling.depth = leaf.depth + 1
        leaf.is_searched = False
        self.tree.n_leaves += 1


cdef void keep_sites(const dp_leaf* rows, Leaf* leaf) noexcept nogil:
    cdef Py_ssize_t i
    cdef const float* fields
    for i in range(leaf.n_rows):
        fields = field(rows, i, rows.d)
        leaf.rows[i].tau, leaf.rows[i].nu = fields[DP_TAU * DP_PANEL], fields[DP_NU * DP_PANEL]
        leaf.rows[i].slope = fields[DP_SLOPE * DP_PANEL]
