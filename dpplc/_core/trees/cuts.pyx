"""Finds where a leaf's hyperplane fails most: the best of some random cuts, on histograms.

Each row has a gradient g of its log likelihood, whitened by the leaf's fit, and a curvature. If the
left side holds the share f of the curvature, then |Σ_left g − f Σ g|² / f(1 − f) is the score test
of "both sides have the same hyperplane". The best cut is then moved to its exact edge, and the same
test says how soft it may be.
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

cdef int REFINING_EDGES = 24
cdef int MOST_REFINEMENTS = 3
cdef int LEAST_SAMPLED = 12  # rows that a sample takes however little they matter
cdef int POWER_ITERATIONS = 3
# A cut is tested at this half-width, in standard deviations of its rows, and then at a share of it.
cdef float USUAL_WIDTH = 0.4
cdef float NARROWING = 0.25


cdef class CutSearch:
    """Searches the leaves of one tree, one at a time."""

    cdef start(
        self, settings, const dp_source* source, int n_columns, Py_ssize_t most_rows, Stream* stream
    ):
        """Cuts read ``n_columns`` of the picks. The caller keeps the source and stream alive."""
        self.settings, self.source, self.stream, self.owned = vars(settings), source, stream, []
        if not 0 < self.settings.n_edges <= MOST_EDGES:
            raise ValueError("the number of edges is out of range")
        self.d, self.n_columns = source.n_picks + 1, n_columns
        self.stride = (self.d + 2 + DP_STRIP - 1) // DP_STRIP * DP_STRIP
        # The chances of being searched add up to twice the sample's size, and a few more.
        self.most_kept = min(3 * self.sample_size(most_rows), most_rows)
        cdef Py_ssize_t n = self.most_kept + DP_PANEL
        self.kept = <dp_row*>lend(self.owned, n * sizeof(dp_row) // 4)
        self.leaf.panels = <float*>lend(self.owned, n * (self.d + DP_FIELDS))
        self.positions, self.factors = <float*>lend(self.owned, n), <float*>lend(self.owned, n)
        self.gradients = <float*>lend(self.owned, n * self.stride)
        self.histogram = <float*>lend(self.owned, (MOST_EDGES + 1) * self.stride)
        self.direction = <float*>lend(self.owned, self.d)
        self.sums = <double*>lend(self.owned, 8 * self.d)

    cdef Py_ssize_t sample_size(self, Py_ssize_t n_rows) noexcept nogil:
        return max(self.settings.search_rows, <int>(self.settings.rows_a_root * sqrt(n_rows)))

    cdef void find(
        self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted, const float* root, Cut* best
    ) noexcept nogil:
        """Write a leaf's best cut, unless it is of one class."""
        cdef Py_ssize_t i, n_positive = 0
        cdef int _, a, d = self.d, n_axes = <int>ceil(self.settings.axis_share * self.n_columns)
        best.score = 0
        for i in range(n):
            n_positive += rows[i].sign > 0
        if n_positive == 0 or n_positive == n:
            return
        self._sample(rows, n, wanted)
        if self.n_kept < 2:
            return
        self.leaf = gather(self.source, self.kept, self.n_kept, self.leaf.panels)
        whiten_gradients(&self.leaf, root, self.stride, self.gradients)
        self._pick_edge_rows()
        for a in range(self.n_columns):
            if below(self.stream, self.n_columns - a) >= n_axes:
                continue
            n_axes -= 1
            self._place_on_axis(a)
            if self._try_edges(best, -INFINITY, INFINITY):
                best.axis = a
        for _ in range(self.settings.n_oblique * (d >= 3 and n >= self.settings.oblique_rows * d)):
            if self._find_bend(root):
                project(&self.leaf, self.direction, self.positions)
                if self._try_edges(best, -INFINITY, INFINITY):
                    best.axis = -1
                    memcpy(best.direction, self.direction, d * sizeof(float))
        if best.score > 0:
            self._sharpen(best)

    cdef void _sample(self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted) noexcept nogil:
        """Keep the rows to search on, with their weights folded into their sites.

        A large leaf is sampled, rows near the boundary or on its wrong side most often, and each
        sampled row is weighted up to stand for those left out. The sample is systematic.
        """
        cdef Py_ssize_t i
        cdef double taus = 1e-30, slopes = 1e-30, chance = 1, due = uniform(self.stream)
        cdef double least = <double>LEAST_SAMPLED / n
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
        """Pick the rows at which cuts are tried, one from each equal share of the curvature."""
        cdef Py_ssize_t i, e, low, high, n = self.n_kept
        cdef float total = 0, wanted
        for i in range(n):
            total += self.kept[i].tau
            self.factors[i] = total
        self.n_edge_rows = max(n // self.settings.rows_an_edge, self.settings.n_edges)
        self.n_edge_rows = min(self.n_edge_rows, <int>MOST_EDGES)
        for e in range(self.n_edge_rows):
            low, high = 0, n - 1
            wanted = <float>((e + uniform(self.stream)) / self.n_edge_rows * total)
            while low < high:
                i = (low + high) // 2
                if self.factors[i] < wanted:
                    low = i + 1
                else:
                    high = i
            self.edge_rows[e] = <int32_t>low

    cdef bint _pick_edge_rows_between(self, float low, float high) noexcept nogil:
        """Pick some of the rows that lie between two edges. Return whether there is a choice."""
        cdef Py_ssize_t i, n = 0, n_passed = 0
        for i in range(self.n_kept):
            n += (self.positions[i] > low) & (self.positions[i] < high)
        self.n_edge_rows = 0
        for i in range(self.n_kept):
            if (self.positions[i] > low) & (self.positions[i] < high):
                n_passed += 1
                if n_passed * REFINING_EDGES >= (self.n_edge_rows + 1) * n:
                    self.edge_rows[self.n_edge_rows] = <int32_t>i
                    self.n_edge_rows += 1
        return n > 1

    cdef void _place_on_axis(self, int axis) noexcept nogil:
        cdef Py_ssize_t i
        cdef const float* column = self.source.table + self.source.picks[axis]
        if axis >= self.d - 1:
            for i in range(self.n_kept):
                self.positions[i] = column[self.kept[i].row * self.source.stride]
            return
        for i in range(self.leaf.n_panels):
            column = field(&self.leaf, i * DP_PANEL, axis)
            memcpy(self.positions + i * DP_PANEL, column, DP_PANEL * sizeof(float))

    cdef bint _try_edges(self, Cut* best, float low, float high) noexcept nogil:
        """Score cuts along ``positions``, within a range. Return whether one is the best yet."""
        cdef int a, e, k, d = self.d, stride = self.stride, n_edges = 0, chosen = -1
        cdef float edges[MOST_EDGES]
        cdef float edge, share
        cdef double score
        cdef float* left
        for e in range(self.n_edge_rows):  # an insertion sort that drops repeats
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
            if left[d + 1] == whole[d + 1]:
                continue
            share = left[d] / whole[d]
            score = self._score(left, whole, share * (1 - share))
            if score > best.score:
                best.score, best.edge, chosen = score, edges[e], e
        if chosen >= 0:
            self.before_best = edges[chosen - 1] if chosen else low
            self.after_best = edges[chosen + 1] if chosen + 1 < n_edges else high
        return chosen >= 0

    cdef double _score(self, const float* part, const float* whole, float spread) noexcept nogil:
        """``spread`` is the variance of a row's share in the part, weighted by curvature."""
        cdef int a, d = self.d
        cdef float share = part[d] / whole[d], score = 0
        for a in range(d):
            score += (part[a] - share * whole[a]) ** 2
        return score / (max(spread, <float>0) + self.settings.side_prior / whole[d])

    cdef void _sharpen(self, Cut* best) noexcept nogil:
        """Move a cut to its exact edge, and narrow it as far as its rows clearly ask for that."""
        cdef Py_ssize_t _, i, n = self.n_kept
        cdef double total = 0, squares = 0, needed
        cdef float low, high, spread
        if best.axis < 0:
            project(&self.leaf, best.direction, self.positions)
        else:
            self._place_on_axis(best.axis)
        for _ in range(MOST_REFINEMENTS):
            low, high = self.before_best, self.after_best
            if not self._pick_edge_rows_between(low, high):
                break
            best.score *= 1 - 1e-4  # so that the same edge can win again, and narrow the range
            if not self._try_edges(best, low, high) or self.n_edge_rows < REFINING_EDGES:
                break
        best.softness, needed = 1, best.score - self.settings.sharper_by
        if needed <= 0:
            return
        for i in range(n):
            total += self.positions[i]
            squares += <double>self.positions[i] * self.positions[i]
        spread = <float>sqrt(max(squares / n - (total / n) ** 2, 1e-30))
        if self._soft_score(best.edge, USUAL_WIDTH * spread) < needed:
            best.softness = NARROWING
            if self._soft_score(best.edge, NARROWING * USUAL_WIDTH * spread) < needed:
                best.softness = 0

    cdef double _soft_score(self, float edge, float width) noexcept nogil:
        """Score the cut that shares the rows within this width of its edge between its sides."""
        cdef int a, d = self.d
        cdef Py_ssize_t i
        cdef float* right = self.histogram
        cdef float* whole = self.histogram + self.stride
        cdef const float* row
        cdef float s, squares = 0, nearest = INFINITY
        for i in range(self.n_kept):
            s = self.positions[i]
            nearest = min(nearest, s if s > edge else <float>INFINITY)
        edge = (edge + nearest) / 2
        memset(self.histogram, 0, 2 * self.stride * sizeof(float))
        for i in range(self.n_kept):
            s = min(max((self.positions[i] - edge) / width, <float>-1), <float>1)
            s = <float>0.5 + s * (<float>0.75 - <float>0.25 * s * s)
            row = self.gradients + i * self.stride
            squares += s * s * row[d]
            for a in range(d + 1):
                right[a] += s * row[a]
                whole[a] += row[a]
        return self._score(right, whole, squares / whole[d] - (right[d] / whole[d]) ** 2)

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
