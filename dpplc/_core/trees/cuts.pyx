"""Finds where a leaf's hyperplane fails most: the best of some random cuts, on histograms.

Each row has a gradient g of its log likelihood, whitened by the leaf's fit, and a curvature. If the
left side holds the share f of the curvature, then |Σ_left g − f Σ g|² / f(1 − f) is the score test
of "both sides have the same hyperplane".
"""

from libc.math cimport INFINITY, ceil, fabs, sqrt
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport packed_size
from dpplc._core.kernels.streams cimport below, normal, uniform
from dpplc._core.trees.leaves cimport (
    DP_FIELDS,
    DP_PANEL,
    DP_STRIP,
    field,
    fill_histogram,
    gather,
    lend,
    project,
    sum_rows,
    whiten_gradients,
)

cdef int MIN_MINORITY = 2
cdef int POWER_ITERATIONS = 3


cdef class CutSearch:
    """Searches the leaves of one tree, one at a time."""

    cdef start(self, settings, const dp_source* source, Stream* stream):
        """The caller keeps the source and the stream alive."""
        self.settings, self.source, self.stream, self.owned = vars(settings), source, stream, []
        if not 0 < self.settings.n_edges <= MOST_EDGES:
            raise ValueError("the number of edges is out of range")
        self.d = source.n_picks + 1
        self.stride = (self.d + 2 + DP_STRIP - 1) // DP_STRIP * DP_STRIP
        # The chances of being searched add up to twice ``search_rows``, and a few more.
        self.most_kept = 3 * self.settings.search_rows
        cdef Py_ssize_t n = self.most_kept + DP_PANEL
        self.kept = <dp_row*>lend(self.owned, n * sizeof(dp_row) // 4)
        self.leaf.panels = <float*>lend(self.owned, n * (self.d + DP_FIELDS))
        self.positions, self.factors = <float*>lend(self.owned, n), <float*>lend(self.owned, n)
        self.gradients = <float*>lend(self.owned, n * self.stride)
        self.histogram = <float*>lend(self.owned, (MOST_EDGES + 1) * self.stride)
        self.direction = <float*>lend(self.owned, self.d)
        self.sums = <double*>lend(self.owned, 8 * self.d)

    cdef void find(
        self, const dp_row* rows, Py_ssize_t n, const float* root, Cut* best
    ) noexcept nogil:
        """Write a leaf's best cut, unless it is too small or of one class."""
        cdef Py_ssize_t i, n_positive = 0
        cdef int _, a, d = self.d, n_axes = <int>ceil(self.settings.axis_share * (d - 1))
        cdef const float* column
        best.score = 0
        for i in range(n):
            n_positive += rows[i].sign > 0
        if min(n_positive, n - n_positive) < MIN_MINORITY:
            return
        self._sample(rows, n)
        if self.n_kept < 2 * self.settings.min_rows:
            return
        self.leaf = gather(self.source, self.kept, self.n_kept, self.leaf.panels)
        whiten_gradients(&self.leaf, root, self.stride, self.gradients)
        self._pick_edge_rows()
        for a in range(d - 1):
            if below(self.stream, d - 1 - a) >= n_axes:
                continue
            n_axes -= 1
            for i in range(self.leaf.n_panels):
                column = field(&self.leaf, i * DP_PANEL, a)
                memcpy(self.positions + i * DP_PANEL, column, DP_PANEL * sizeof(float))
            if self._try_edges(best):
                best.axis = a
        if d < 3 or n < self.settings.oblique_rows * d:
            return
        for _ in range(self.settings.n_oblique):
            if self._find_bend(root):
                project(&self.leaf, self.direction, self.positions)
                if self._try_edges(best):
                    best.axis = -1
                    memcpy(best.direction, self.direction, d * sizeof(float))

    cdef void _sample(self, const dp_row* rows, Py_ssize_t n) noexcept nogil:
        """Keep the rows to search on, with their weights folded into their sites.

        A large leaf is sampled, rows near the boundary or on its wrong side most often, and each
        sampled row is weighted up to stand for those left out. The sample is systematic.
        """
        cdef Py_ssize_t i, wanted = self.settings.search_rows
        cdef double taus = 1e-30, slopes = 1e-30, chance = 1, due = uniform(self.stream)
        cdef double least = 4.0 * self.settings.min_rows / n
        cdef dp_row* kept
        for i in range(n):
            taus += rows[i].weight * rows[i].tau
            slopes += rows[i].weight * fabs(rows[i].slope)
        taus, slopes, self.n_kept = wanted / taus, wanted / slopes, 0
        for i in range(n):
            if n > wanted:
                chance = rows[i].weight * (taus * rows[i].tau + slopes * fabs(rows[i].slope))
                chance = min(chance + least, 1)
                due -= chance
                if due > 0 or self.n_kept == self.most_kept:
                    continue
                due += 1
            kept = self.kept + self.n_kept
            kept[0] = rows[i]
            kept.tau = <float>(kept.weight / chance * (kept.tau + 1e-9))
            kept.slope = <float>(kept.weight / chance * kept.slope)
            self.n_kept += 1

    cdef void _pick_edge_rows(self) noexcept nogil:
        """Pick the rows at which cuts are tried, each as likely as its share of the curvature."""
        cdef Py_ssize_t i, e, low, high, n = self.n_kept
        cdef float total = 0, wanted
        for i in range(n):
            total += self.kept[i].tau
            self.factors[i] = total
        for e in range(self.settings.n_edges):
            low, high, wanted = 0, n - 1, <float>(uniform(self.stream) * total)
            while low < high:
                i = (low + high) // 2
                if self.factors[i] < wanted:
                    low = i + 1
                else:
                    high = i
            self.edge_rows[e] = <int32_t>low

    cdef bint _try_edges(self, Cut* best) noexcept nogil:
        """Score cuts along ``positions``. Return whether one is the best so far."""
        cdef int a, e, k, d = self.d, stride = self.stride, n_edges = 0
        cdef float edges[MOST_EDGES]
        cdef float edge, share, score
        cdef float* left
        cdef bint improved = False
        for e in range(self.settings.n_edges):  # an insertion sort that drops repeats
            edge, k = self.positions[self.edge_rows[e]], 0
            for a in range(n_edges):
                k += edges[a] < edge
            if k == n_edges or edges[k] != edge:
                for a in range(n_edges, k, -1):
                    edges[a] = edges[a - 1]
                edges[k] = edge
                n_edges += 1
        fill_histogram(
            self.positions, self.n_kept, edges, n_edges, self.gradients, d + 2, stride,
            self.histogram,
        )
        for e in range(n_edges):
            left = self.histogram + e * stride
            for a in range(d + 2):
                left[stride + a] += left[a]
        # A row of the histogram is the gradient, then the curvature, then the count.
        cdef const float* whole = self.histogram + n_edges * stride
        for e in range(n_edges):
            left = self.histogram + e * stride
            share = left[d] / whole[d]
            if not min(share, 1 - share) >= self.settings.min_share:
                continue
            if min(left[d + 1], whole[d + 1] - left[d + 1]) < self.settings.min_rows:
                continue
            score = 0
            for a in range(d):
                score += (left[a] - share * whole[a]) ** 2
            score /= share * (1 - share)
            if score > best.score:
                best.score, best.edge, improved = score, edges[e], True
        return improved

    cdef bint _find_bend(self, const float* root) noexcept nogil:
        """Set ``direction`` to one along which the residuals curve, if there is any.

        A few power iterations, from a random start, lean towards the leading eigenvectors of the
        residual-weighted second moment, and leave the parses different from one another.
        """
        cdef Py_ssize_t i, a, b, _, d = self.d
        cdef double* centre = self.sums
        cdef double* moment = self.sums + d
        cdef double* whitened = self.sums + 2 * d
        cdef double middle
        memset(self.factors, 0, self.leaf.n_panels * DP_PANEL * sizeof(float))
        for i in range(self.n_kept):
            self.factors[i] = self.kept[i].tau
        sum_rows(&self.leaf, self.factors, centre)
        for a in range(d):
            centre[a] /= centre[d - 1]
            whitened[a] = normal(self.stream)
        for _ in range(POWER_ITERATIONS):
            if not self._unwhiten(root, whitened):
                return False
            project(&self.leaf, self.direction, self.positions)
            middle = 0
            for a in range(d):
                middle += self.direction[a] * centre[a]
            for i in range(self.n_kept):
                self.factors[i] = self.kept[i].slope * (self.positions[i] - <float>middle)
            sum_rows(&self.leaf, self.factors, moment)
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
