"""Grows a model-based tree: each leaf has a probit hyperplane on top of an offset for each row.

Leaves are fitted by expectation propagation. Each is a piece of its own, and MacKay's update gives
each column the prior scale that best explains them (automatic relevance determination). A row keeps
its site when its leaf is cut, so the children start close to their fits.

A cut is chosen by a score test on histograms. Each row has a gradient g of its log likelihood,
whitened by the leaf's fit, and a curvature. If the left side holds the share f of the curvature,
then |Σ_left g − f Σ g|² / f(1 − f) tests that both sides have the same hyperplane.
"""

from libc.math cimport INFINITY, ceil, fabs, sqrt
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport invert, packed_size, solve_upper
from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.gaussian cimport Base, condition, whiten
from dpplc._core.kernels.streams cimport Stream, below, normal, seed_stream, uniform
from dpplc._core.kernels.workspace cimport Workspace

import numpy as np


cdef extern from "growth.h" nogil:
    enum:
        DP_STRIP, DP_PANEL
        DP_SIGN, DP_OFFSET, DP_WEIGHT, DP_TAU, DP_NU, DP_SLOPE, DP_FIELDS

    ctypedef struct dp_leaf:
        float* panels
        int64_t n_panels
        int d

    ctypedef struct dp_gaussian:
        float* mean
        float* root

    void (*dp_project_paths[3])(const dp_leaf*, const float*, float*) noexcept nogil
    void (*dp_sum_rows_paths[3])(const dp_leaf*, const float*, double*) noexcept nogil
    void (*dp_sum_sites_paths[3])(const dp_leaf*, float*, double*) noexcept nogil
    void (*dp_update_sites_paths[3])(const dp_leaf*, dp_gaussian, float) noexcept nogil
    void (*dp_vote_paths[3])(const dp_leaf*, dp_gaussian, float*) noexcept nogil
    void (*dp_whiten_paths[3])(const dp_leaf*, const float*, int, float*) noexcept nogil
    void (*dp_histogram_paths[3])(
        const float*, int64_t, const float*, int, const float*, int, int, float*
    ) noexcept nogil


cdef enum:
    N_SOFTNESSES = 3
    MOST_DEPTH = 40
    MOST_EDGES = 64
    SCORED_ROWS = 1024  # held-out rows that go down the tree together

cdef float DAMPING = 0.8
cdef double MOST_VARIANCE = 400
# Outweighs the rounding of float32 sums, which could leave collinear columns indefinite.
cdef double JITTER = 1e-5


cdef struct Settings:
    # The fields of dpplc.partition.forest.settings.Growth.
    double root_scale, leaf_scale, scale_worth, pooling, intercept_scale
    int root_passes, leaf_passes
    int min_rows, n_edges, n_oblique, oblique_rows, search_rows
    double min_share, axis_share

cdef struct Site:
    float tau, nu, slope

cdef struct Leaf:
    int64_t start, stop  # its rows' places in the order
    int32_t* link  # the entry of `children` that names it; NULL for the root
    int depth
    bint is_searched
    # Its best cut, if the score is above 0. The axis is -1 for an oblique one.
    double score
    int axis
    float edge

cdef struct Share:
    int32_t row  # among the held-out rows
    float weights[N_SOFTNESSES]


cdef class TreeGrower(Workspace):
    """One parse for one class, grown in stages on some rows and scored on others.

    ``picks`` are the columns of ``table`` that it sees; an intercept follows them. ``signs``,
    ``offsets`` and ``weights`` have a value for each row of the table. ``sigma`` fixes the prior's
    scale, and None learns it.
    """

    cdef Settings settings
    cdef const float[:, ::1] table
    cdef const float[::1] signs, offsets, weights
    cdef const int32_t[::1] picks, held_out
    cdef Stream stream
    cdef Base base
    cdef bint learns
    cdef int d, stride
    cdef Py_ssize_t n_rows, most_leaves
    cdef readonly Py_ssize_t n_leaves
    cdef float softnesses[N_SOFTNESSES]
    cdef int32_t* order
    cdef Site* sites  # in that order
    # By leaf.
    cdef Leaf* leaves
    cdef float* fits  # the mean, then the root
    cdef float* best_directions
    # By cut.
    cdef float[:, ::1] _directions
    cdef float[::1] _thresholds, _widths
    cdef int32_t[:, ::1] _children
    cdef int32_t* axes
    # Scratch, which lasts for one call.
    cdef float* panels
    cdef float* positions
    cdef float* factors
    cdef float* gradients
    cdef float* histogram
    cdef float* direction
    cdef double* sums
    cdef int32_t* rows
    cdef Site* spare_sites
    cdef Share* shares

    def __init__(
        self, table, picks, signs, offsets, weights, const int32_t[::1] learned, held_out,
        Py_ssize_t most_leaves, sigma, settings, uint64_t key,
    ):
        self.table, self.picks, self.held_out = table, picks, held_out
        self.signs, self.offsets, self.weights = signs, offsets, weights
        self.settings, self.softnesses = vars(settings), settings.softnesses
        if not 0 < self.settings.n_edges <= MOST_EDGES or learned.shape[0] == 0:
            raise ValueError("a tree needs rows, and a number of edges that is in range")
        cdef int a, d = len(picks) + 1
        self.d, self.stride = d, (d + 2 + DP_STRIP - 1) // DP_STRIP * DP_STRIP
        self.n_rows, self.most_leaves, self.learns = learned.shape[0], most_leaves, sigma is None
        seed_stream(&self.stream, key, 0)
        self.base = Base(d, self.doubles(d), self.doubles(d), 0)
        for a in range(d):
            scale = settings.root_scale if a < d - 1 else settings.intercept_scale
            self.base.precision[a] = 1 / min((sigma or scale) ** 2, MOST_VARIANCE)
        self.order, self.sites = self.ints(self.n_rows), <Site*>self.floats(3 * self.n_rows)
        memcpy(self.order, &learned[0], self.n_rows * sizeof(int32_t))
        self.leaves = <Leaf*>self.longs(most_leaves * sizeof(Leaf) // sizeof(int64_t))
        self.fits = self.floats(most_leaves * (d + packed_size(d)))
        self.best_directions, self.axes = self.floats(most_leaves * d), self.ints(most_leaves)
        self._directions = np.zeros((most_leaves, d), np.float32)
        self._thresholds, self._widths = np.zeros((2, most_leaves), np.float32)
        self._children = np.zeros((most_leaves, 2), np.int32)

    def cuts(self):
        """Return the directions, thresholds, widths and children of the cuts, oldest first.

        A width is the standard deviation of the leaf's rows across the cut.
        """
        n = self.n_leaves - 1
        return (
            np.asarray(self._directions)[:n, : self.d - 1].copy(),
            np.array(self._thresholds)[:n],
            np.array(self._widths)[:n],
            np.array(self._children)[:n],
        )

    def grow(self, const int64_t[::1] sizes):
        """Grow towards each number of leaves in turn; the first of all must be 1.

        Return, for each stage: the leaves reached, the prior's scale for each column, and the
        probabilities of the held-out rows under each softness.
        """
        cdef Py_ssize_t stage, a, n_stages = sizes.shape[0], d = self.d
        results = (
            np.empty(n_stages, np.int64),
            np.empty((n_stages, d)),
            np.zeros((n_stages, N_SOFTNESSES, self.held_out.shape[0]), np.float32),
        )
        cdef int64_t[::1] reached = results[0]
        cdef double[:, ::1] scales = results[1]
        cdef float[:, :, ::1] votes = results[2]
        cdef bint is_sound = True
        _scratch = self._borrow_scratch(min(np.max(sizes), self.most_leaves))
        with nogil:
            for stage in range(n_stages):
                is_sound &= self._advance(min(sizes[stage], self.most_leaves))
                self._score_held_out(&votes[stage, 0, 0])
                reached[stage] = self.n_leaves
                for a in range(d):
                    scales[stage, a] = 1 / sqrt(self.base.precision[a])
        if not is_sound:
            raise ArithmeticError("a leaf's precision is not positive definite")
        return results

    cdef list _borrow_scratch(self, Py_ssize_t n_leaves):
        """Parses grow side by side, so none of them holds this between calls."""
        cdef Py_ssize_t d = self.d, n = max(self.n_rows + n_leaves * DP_PANEL, SCORED_ROWS)
        # The chances of being searched add up to twice `search_rows`, and a few more.
        cdef Py_ssize_t searched = min(n, 3 * self.settings.search_rows) + DP_PANEL
        cdef list owned = []
        self.panels = <float*>lend(owned, n * (d + DP_FIELDS))
        self.positions, self.factors = <float*>lend(owned, n), <float*>lend(owned, n)
        self.rows, self.spare_sites = <int32_t*>lend(owned, n), <Site*>lend(owned, 3 * n)
        self.gradients = <float*>lend(owned, searched * self.stride)
        self.histogram = <float*>lend(owned, (MOST_EDGES + 2) * self.stride)
        self.direction = <float*>lend(owned, 2 * d)
        self.sums = <double*>lend(owned, 2 * (5 * d + packed_size(d) + DP_STRIP))
        n = SCORED_ROWS * (1 + 2 * min(n_leaves, <Py_ssize_t>MOST_DEPTH))
        self.shares = <Share*>lend(owned, n * sizeof(Share) // 4)
        memset(self.gradients, 0, searched * self.stride * sizeof(float))
        memset(self.sums, 0, (5 * d + packed_size(d) + DP_STRIP) * sizeof(double))
        return owned

    cdef bint _advance(self, Py_ssize_t size) noexcept nogil:
        """Make the best cuts, at most one in each leaf, until there are that many leaves."""
        cdef Py_ssize_t j, best, n_before = self.n_leaves
        if n_before == 0:
            self.leaves[0].stop, self.n_leaves = self.n_rows, 1
            return self._fit(self.settings.root_passes)
        for j in range(n_before):
            if not self.leaves[j].is_searched:
                self._search(j)
        while self.n_leaves < size:
            best = 0
            for j in range(n_before):
                if self.leaves[j].score > self.leaves[best].score:
                    best = j
            if not self.leaves[best].score > 0:
                break
            self._split(best)
        return self.n_leaves == n_before or self._fit(self.settings.leaf_passes)

    # Rows.

    cdef dp_gaussian _fit_of(self, Py_ssize_t j) noexcept nogil:
        cdef float* mean = self.fits + j * (self.d + packed_size(self.d))
        return dp_gaussian(mean, mean + self.d)

    cdef dp_leaf _gather(
        self, const int32_t* rows, const Site* sites, Py_ssize_t n, float* panels
    ) noexcept nogil:
        """Lay out some rows, with their sites unless those are NULL."""
        cdef Py_ssize_t i, a, d = self.d, size = (d + DP_FIELDS) * DP_PANEL
        cdef dp_leaf leaf = dp_leaf(panels, (n + DP_PANEL - 1) // DP_PANEL, self.d)
        cdef const int32_t* picks = &self.picks[0]
        cdef const float* source
        cdef float* lane
        memset(panels + (leaf.n_panels - 1) * size, 0, size * sizeof(float))
        for i in range(n):
            source, lane = &self.table[rows[i], 0], field(&leaf, i, 0)
            for a in range(d - 1):
                lane[a * DP_PANEL] = source[picks[a]]
            lane += d * DP_PANEL
            lane[-DP_PANEL] = 1
            lane[DP_OFFSET * DP_PANEL] = self.offsets[rows[i]]
            if sites:
                lane[DP_SIGN * DP_PANEL] = self.signs[rows[i]]
                lane[DP_WEIGHT * DP_PANEL] = self.weights[rows[i]]
                lane[DP_TAU * DP_PANEL], lane[DP_NU * DP_PANEL] = sites[i].tau, sites[i].nu
                lane[DP_SLOPE * DP_PANEL] = sites[i].slope
        return leaf

    cdef float _position(self, int32_t row, int axis, const float* direction) noexcept nogil:
        cdef const float* source = &self.table[row, 0]
        cdef float even = 0, odd = 0
        cdef int a
        if axis >= 0:
            return source[self.picks[axis]]
        for a in range(0, self.d - 2, 2):
            even += direction[a] * source[self.picks[a]]
            odd += direction[a + 1] * source[self.picks[a + 1]]
        if self.d % 2 == 0:
            even += direction[self.d - 2] * source[self.picks[self.d - 2]]
        return even + odd

    # Fitting the leaves.

    cdef bint _fit(self, int n_passes) noexcept nogil:
        cdef Py_ssize_t i, j, n, d = self.d
        cdef int done, path = active_path()
        cdef dp_leaf leaf = dp_leaf(self.panels, 0, self.d)
        cdef Site* sites
        cdef float* lane
        for done in range(n_passes):
            leaf.panels, leaf.n_panels = self.panels, 0
            for j in range(self.n_leaves):
                leaf.panels += leaf.n_panels * (d + DP_FIELDS) * DP_PANEL
                sites, n = self.sites + self.leaves[j].start, self.leaves[j].stop - self.leaves[j].start
                leaf.n_panels = (n + DP_PANEL - 1) // DP_PANEL
                if done == 0:
                    self._gather(self.order + self.leaves[j].start, sites, n, leaf.panels)
                if done == 0 and self.n_leaves == 1:  # the first sites are those of zero weights
                    dp_update_sites_paths[path](&leaf, self._fit_of(j), 1)
                if not self._solve(&leaf, self._fit_of(j)):
                    return False
                dp_update_sites_paths[path](&leaf, self._fit_of(j), DAMPING)
                for i in range(n if done == n_passes - 1 else 0):
                    lane = field(&leaf, i, d)
                    sites[i] = Site(
                        lane[DP_TAU * DP_PANEL], lane[DP_NU * DP_PANEL], lane[DP_SLOPE * DP_PANEL]
                    )
            if self.learns and done < n_passes - 1:
                self._learn_scales()
        return True

    cdef bint _solve(self, const dp_leaf* leaf, dp_gaussian fit) noexcept nogil:
        cdef Py_ssize_t a, d = self.d
        cdef double* u = self.sums
        cdef double* site = self.sums + d
        cdef double* diagonal = site + d
        dp_sum_sites_paths[active_path()](leaf, self.factors, site)
        for a in range(d):
            diagonal[0] *= 1 + JITTER
            diagonal += d - a
        if not condition(&self.base, site + d, site + d):
            return False
        whiten(&self.base, site + d, site, u)
        solve_upper(site + d, d, u)
        for a in range(d):
            fit.mean[a] = <float>u[a]
        invert(site + d, d, fit.root, u)
        return True

    cdef void _learn_scales(self) noexcept nogil:
        """MacKay's update: the squared means, over the number of weights that the rows fix."""
        cdef Py_ssize_t a, b, j, d = self.d
        cdef bint is_root = self.n_leaves == 1
        cdef double* squares = self.sums
        cdef double* fixed = self.sums + d
        cdef double count = self.settings.scale_worth, guess
        cdef double total = count * (self.settings.root_scale if is_root else self.settings.leaf_scale) ** 2
        cdef dp_gaussian fit
        memset(self.sums, 0, 2 * d * sizeof(double))
        for j in range(self.n_leaves):
            fit = self._fit_of(j)
            for a in range(d):
                squares[a] += fit.mean[a] ** 2
                for b in range(a + 1):
                    fixed[b] += fit.root[b] ** 2
                fit.root += a + 1
        for a in range(d):
            fixed[a] = max(self.n_leaves - fixed[a] * self.base.precision[a], 0)
            if a < d - 1:
                total += squares[a]
                count += fixed[a]
        for a in range(d):
            guess = self.settings.intercept_scale ** 2 if is_root and a == d - 1 else total / count
            guess = (squares[a] + self.settings.pooling * guess) / (fixed[a] + self.settings.pooling)
            self.base.precision[a] = 1 / min(guess, MOST_VARIANCE)

    # Choosing cuts.

    cdef void _search(self, Py_ssize_t j) noexcept nogil:
        """Find the best of some random cuts, unless the leaf is too small or of one class."""
        cdef Leaf* node = self.leaves + j
        cdef Py_ssize_t i, n = node.stop - node.start, n_positive = 0, d = self.d
        cdef int a, n_axes = <int>ceil(self.settings.axis_share * (d - 1)), path = active_path()
        cdef int32_t picked[MOST_EDGES]
        node.is_searched = True
        for i in range(node.start, node.stop):
            n_positive += self.signs[self.order[i]] > 0
        if n < 2 * self.settings.min_rows or min(n_positive, n - n_positive) < 2:
            return
        if node.depth == MOST_DEPTH:
            return
        cdef Py_ssize_t n_kept = self._sample(node)
        if n_kept < 2 * self.settings.min_rows:
            return
        cdef dp_leaf leaf = self._gather(self.rows, self.spare_sites, n_kept, self.panels)
        dp_whiten_paths[path](&leaf, self._fit_of(j).root, self.stride, self.gradients)
        self._pick_edge_rows(n_kept, picked)
        for a in range(d - 1):
            if below(&self.stream, d - 1 - a) < n_axes:
                n_axes -= 1
                for i in range(leaf.n_panels):
                    memcpy(self.positions + i * DP_PANEL, field(&leaf, i * DP_PANEL, a), DP_PANEL * sizeof(float))
                if self._try_edges(node, n_kept, picked):
                    node.axis = a
        # An oblique direction is itself fitted to the labels, so it needs more rows.
        for a in range(self.settings.n_oblique if d > 2 and n >= self.settings.oblique_rows * d else 0):
            if self._find_bend(&leaf, n_kept, self._fit_of(j).root):
                dp_project_paths[path](&leaf, self.direction, self.positions)
                if self._try_edges(node, n_kept, picked):
                    node.axis = -1
                    memcpy(self.best_directions + j * d, self.direction, d * sizeof(float))

    cdef Py_ssize_t _sample(self, const Leaf* node) noexcept nogil:
        """List the rows to search on, with weighted sites, and return their number.

        A large leaf is sampled, rows near the boundary or on its wrong side most often, and each
        sampled row is weighted up to stand for those left out.
        """
        cdef Py_ssize_t i, n_kept = 0, n = node.stop - node.start, most = self.settings.search_rows
        cdef double taus = 1e-30, slopes = 1e-30, chance = 1, weight
        cdef const Site* site
        for i in range(node.start, node.stop):
            taus += self.weights[self.order[i]] * self.sites[i].tau
            slopes += self.weights[self.order[i]] * fabs(self.sites[i].slope)
        taus, slopes = most / taus, most / slopes
        for i in range(node.start, node.stop):
            site, weight = self.sites + i, self.weights[self.order[i]]
            if n > most:
                chance = weight * (taus * site.tau + slopes * fabs(site.slope))
                chance = min(chance + 4.0 * self.settings.min_rows / n, 1)
                if uniform(&self.stream) >= chance or n_kept == 3 * most:
                    continue
            weight /= chance
            self.rows[n_kept] = self.order[i]
            self.spare_sites[n_kept] = Site(<float>(weight * (site.tau + 1e-9)), 0, <float>(weight * site.slope))
            n_kept += 1
        return n_kept

    cdef void _pick_edge_rows(self, Py_ssize_t n, int32_t* picked) noexcept nogil:
        """Pick the rows at which cuts are tried, each as likely as its share of the curvature."""
        cdef Py_ssize_t i, e, low, high
        cdef float total = 0
        for i in range(n):
            total += self.spare_sites[i].tau
            self.factors[i] = total
        for e in range(self.settings.n_edges):
            low, high, total = 0, n - 1, <float>(uniform(&self.stream) * self.factors[n - 1])
            while low < high:
                i = (low + high) // 2
                low, high = (i + 1, high) if self.factors[i] < total else (low, i)
            picked[e] = <int32_t>low

    cdef bint _try_edges(self, Leaf* node, Py_ssize_t n, const int32_t* picked) noexcept nogil:
        """Score cuts along ``positions``. Return whether one is the leaf's best so far."""
        cdef int a, e, k, d = self.d, stride = self.stride, n_edges = 0
        cdef float edges[MOST_EDGES]
        cdef float edge, share, score
        cdef float* left
        cdef bint improved = False
        for e in range(self.settings.n_edges):  # an insertion sort that drops repeats
            edge, k = self.positions[picked[e]], 0
            for a in range(n_edges):
                k += edges[a] < edge
            if k == n_edges or edges[k] != edge:
                for a in range(n_edges, k, -1):
                    edges[a] = edges[a - 1]
                edges[k] = edge
                n_edges += 1
        dp_histogram_paths[active_path()](
            self.positions, n, edges, n_edges, self.gradients, d + 2, stride, self.histogram
        )
        for e in range(n_edges):
            left = self.histogram + e * stride
            for a in range(d + 2):
                left[stride + a] += left[a]
        cdef const float* whole = self.histogram + n_edges * stride
        for e in range(n_edges):
            left = self.histogram + e * stride
            share = left[d] / whole[d]
            if not min(share, 1 - share) >= self.settings.min_share:
                continue
            if min(left[d + 1], n - left[d + 1]) < self.settings.min_rows:
                continue
            score = 0
            for a in range(d):
                score += (left[a] - share * whole[a]) ** 2
            score /= share * (1 - share)
            if score > node.score:
                node.score, node.edge, improved = score, edges[e], True
        return improved

    cdef bint _find_bend(self, const dp_leaf* leaf, Py_ssize_t n, const float* root) noexcept nogil:
        """Set ``direction`` to one along which the residuals curve, if there is any.

        A few power iterations, from a random start, lean towards the leading eigenvectors of the
        residual-weighted second moment, and leave the parses different from one another.
        """
        cdef Py_ssize_t i, a, b, _, d = self.d
        cdef int path = active_path()
        cdef double* centre = self.sums
        cdef double* moment = self.sums + d
        cdef double* whitened = self.sums + 2 * d
        cdef double middle
        memset(self.factors, 0, leaf.n_panels * DP_PANEL * sizeof(float))
        for i in range(n):
            self.factors[i] = self.spare_sites[i].tau
        dp_sum_rows_paths[path](leaf, self.factors, centre)
        for a in range(d):
            centre[a] /= centre[d - 1]
            whitened[a] = normal(&self.stream)
        for _ in range(3):
            if not self._unwhiten(root, whitened):
                return False
            dp_project_paths[path](leaf, self.direction, self.positions)
            middle = 0
            for a in range(d):
                middle += self.direction[a] * centre[a]
            for i in range(n):
                self.factors[i] = self.spare_sites[i].slope * (self.positions[i] - <float>middle)
            dp_sum_rows_paths[path](leaf, self.factors, moment)
            for a in range(d):
                moment[a] -= centre[a] * moment[d - 1]
                whitened[a] = 0
                for b in range(a + 1):
                    whitened[a] += root[packed_size(a) + b] * moment[b]
        return self._unwhiten(root, whitened)

    cdef bint _unwhiten(self, const float* root, const double* whitened) noexcept nogil:
        """Set ``direction`` to Tᵀ times a vector, with no intercept and of unit length."""
        cdef Py_ssize_t a, b, d = self.d
        cdef double* product = self.sums + 3 * d
        cdef double square = 0
        memset(product, 0, d * sizeof(double))
        for a in range(d):
            for b in range(a + 1):
                product[b] += root[packed_size(a) + b] * whitened[a]
        product[d - 1] = 0
        for a in range(d):
            square += product[a] ** 2
        if not 0 < square < INFINITY:
            return False
        for a in range(d):
            self.direction[a] = <float>(product[a] / sqrt(square))
        return True

    cdef void _split(self, Py_ssize_t j) noexcept nogil:
        """Cut a leaf halfway between the rows on either side of its edge. It keeps the left part."""
        cdef Leaf* node = self.leaves + j
        cdef Py_ssize_t i, cut = self.n_leaves - 1, n = node.stop - node.start, n_left = 0, n_right = 0
        cdef int32_t* order = self.order + node.start
        cdef Site* sites = self.sites + node.start
        cdef const float* direction = self.best_directions + j * self.d
        cdef float position, low = -INFINITY, high = INFINITY
        cdef double total = 0, squares = 0
        cdef bint goes_right
        node.score = 0
        for i in range(n):
            position = self._position(order[i], node.axis, direction)
            total += position - node.edge
            squares += (position - node.edge) ** 2
            goes_right = position > node.edge
            low = max(low, -INFINITY if goes_right else position)
            high = min(high, position if goes_right else INFINITY)
            self.rows[n_right], self.spare_sites[n_right] = order[i], sites[i]
            order[n_left], sites[n_left] = order[i], sites[i]
            n_right += goes_right
            n_left += not goes_right
        memcpy(order + n_left, self.rows, n_right * sizeof(int32_t))
        memcpy(sites + n_left, self.spare_sites, n_right * sizeof(Site))
        if n_left == 0 or n_right == 0:  # the two sides differed only by rounding
            return
        if node.axis < 0:
            memcpy(&self._directions[cut, 0], direction, self.d * sizeof(float))
        else:
            self._directions[cut, node.axis] = 1
        self.axes[cut], self._thresholds[cut] = node.axis, (low + high) / 2
        self._widths[cut] = <float>sqrt(max(squares / n - (total / n) ** 2, 1e-30))
        if node.link:
            node.link[0] = <int32_t>cut
        self._children[cut, 0], self._children[cut, 1] = ~<int32_t>j, ~<int32_t>self.n_leaves
        node.is_searched, node.depth = False, node.depth + 1
        self.leaves[self.n_leaves] = node[0]
        self.leaves[self.n_leaves].start = node.stop = node.start + n_left
        node.link, self.leaves[self.n_leaves].link = &self._children[cut, 0], &self._children[cut, 1]
        self.n_leaves += 1

    # Scoring the held-out rows.

    cdef void _score_held_out(self, float* votes) noexcept nogil:
        cdef Py_ssize_t i, k, n, start = 0
        while start < self.held_out.shape[0]:
            n = min(self.held_out.shape[0] - start, <Py_ssize_t>SCORED_ROWS)
            for i in range(n):
                self.shares[i].row = <int32_t>(start + i)
                for k in range(N_SOFTNESSES):
                    self.shares[i].weights[k] = 1
            self._descend(0 if self.n_leaves > 1 else ~0, self.shares, n, self.shares + n, votes)
            start += n

    cdef void _descend(
        self, int32_t node, const Share* shares, Py_ssize_t n, Share* room, float* votes
    ) noexcept nogil:
        """Add the votes of each leaf that the rows reach under the last, and widest, softness."""
        cdef Py_ssize_t i, k, n_left = 0, n_right = 0
        cdef Share* left = room
        cdef Share* right = room + n
        cdef float past, s = 0, part
        cdef float sharpness[N_SOFTNESSES]
        if n == 0:
            return
        if node < 0:
            self._vote(~node, shares, n, votes)
            return
        for k in range(N_SOFTNESSES):
            sharpness[k] = 1 / (self._widths[node] * self.softnesses[k])
        for i in range(n):
            past = self._position(self.held_out[shares[i].row], self.axes[node], &self._directions[node, 0])
            past -= self._thresholds[node]
            left[n_left].row = right[n_right].row = shares[i].row
            for k in range(N_SOFTNESSES):
                s = min(max(past * sharpness[k], <float>-1), <float>1)
                part = shares[i].weights[k] * (1 + s) * (1 + s) * (2 - s) * <float>0.25
                right[n_right].weights[k], left[n_left].weights[k] = part, shares[i].weights[k] - part
            n_left += s < 1
            n_right += s > -1
        self._descend(self._children[node, 0], left, n_left, room + 2 * n, votes)
        self._descend(self._children[node, 1], right, n_right, room + 2 * n, votes)

    cdef void _vote(self, Py_ssize_t j, const Share* shares, Py_ssize_t n, float* votes) noexcept nogil:
        cdef Py_ssize_t i, k
        for i in range(n):
            self.rows[i] = self.held_out[shares[i].row]
        cdef dp_leaf leaf = self._gather(self.rows, NULL, n, self.panels)
        dp_vote_paths[active_path()](&leaf, self._fit_of(j), self.positions)
        for k in range(N_SOFTNESSES):
            for i in range(n):
                votes[k * self.held_out.shape[0] + shares[i].row] += shares[i].weights[k] * self.positions[i]


cdef inline float* field(const dp_leaf* leaf, size_t row, Py_ssize_t a) noexcept nogil:
    return leaf.panels + (row // DP_PANEL * (leaf.d + DP_FIELDS) + a) * DP_PANEL + row % DP_PANEL


cdef void* lend(list owned, Py_ssize_t n_words) except NULL:
    """Return room for that many four-byte words, which is not zeroed, and keep it in ``owned``."""
    cdef double[::1] room = np.empty(n_words // 2 + 8)
    owned.append(room)
    return <void*>((<size_t>&room[0] + 31) // 32 * 32)
