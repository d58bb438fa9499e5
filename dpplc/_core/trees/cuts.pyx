"""Finds where a leaf's hyperplane fails most: the best of some random cuts, on histograms.

Each row has a gradient g of its log likelihood, whitened by the leaf's fit, and a curvature. If the
left side holds the share f of the curvature, then |Σ_left g − f Σ g|² / f(1 − f) is the score test
of "both sides have the same hyperplane". The best cut is then moved to its exact edge, and the same
test says how soft it may be.
"""

from libc.math cimport INFINITY, ceil, fabs, sqrt
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport packed_size
from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.streams cimport below, normal, uniform
from dpplc._core.trees.leaves cimport (
    DP_FIELDS,
    DP_PANEL,
    DP_STRIP,
    DP_WEIGHT,
    field,
    gather,
    gather_more,
    lend,
    project,
    sum_rows,
)


cdef extern from "cuts.h" nogil:
    void (*dp_whiten_paths[4])(
        const dp_leaf*, const float*, int, float*, float*, float*, float*
    ) noexcept nogil
    void (*dp_histograms_paths[4])(
        const dp_line*, int, int, int64_t, const float*, int, float*
    ) noexcept nogil
    int (*dp_best_bin_paths[4])(dp_test*, float*, int, const float*) noexcept nogil
    int64_t (*dp_between_paths[4])(const float*, int64_t, float, float, int32_t*) noexcept nogil


cdef int REFINING_EDGES = 24
cdef int MOST_REFINEMENTS = 3
cdef int LEAST_SAMPLED = 12  # rows that a sample takes however little they matter
cdef int POWER_ITERATIONS = 3
# A cut is tested at this half-width, in standard deviations of its rows, and then at a share of it.
cdef float USUAL_WIDTH = 0.4
cdef float NARROWING = 0.25


cdef inline float position_of(const dp_line* line, size_t row) noexcept nogil:
    return line.positions[row // DP_PANEL * line.pitch + row % DP_PANEL]


cdef class CutSearch:
    """Searches the leaves of one tree, one at a time."""

    cdef start(
        self, settings, const dp_source* source, int n_columns, Py_ssize_t most_rows, Stream* stream
    ):
        """Cuts read ``n_columns`` of the picks. The caller keeps the source and stream alive."""
        self.settings, self.source, self.stream = vars(settings), source, stream
        if not (0 < self.settings.n_edges <= DP_MOST_EDGES and 0 <= self.settings.axis_share <= 1):
            raise ValueError("the number of edges or the share of axes is out of range")
        self.d, self.n_columns = source.n_picks + 1, n_columns
        self.n_axes = <int>ceil(self.settings.axis_share * n_columns)
        self.test.d, self.test.stride = self.d, 4 if self.d < 4 else (self.d + 8) // 8 * 8
        # The chances of being searched add up to twice the sample's size, and a few more.
        self.most_kept = min(3 * self.sample_size(most_rows), most_rows)

    cdef void borrow(self, Scratch* scratch) noexcept nogil:
        cdef Py_ssize_t n = self.most_kept + DP_PANEL, stride = self.test.stride
        cdef Py_ssize_t n_lines = self.n_axes + self.settings.n_oblique
        self.listed, self.positions = <int32_t*>lend(scratch, n), <float*>lend(scratch, n)
        self.slopes, self.taus = <float*>lend(scratch, n), <float*>lend(scratch, n)
        self.factors = <float*>lend(scratch, n)
        self.panels = <float*>lend(scratch, n * (self.d + DP_FIELDS))
        self.gradients = <float*>lend(scratch, n * stride)
        self.near_gradients = <float*>lend(scratch, n * stride)
        self.lines = <dp_line*>lend(scratch, n_lines * sizeof(dp_line) // 4)
        self.axes = <int32_t*>lend(scratch, 2 * n_lines)
        self.others = <float*>lend(scratch, n * n_lines)
        self.directions = <float*>lend(scratch, n_lines * self.d)
        self.histograms = <float*>lend(scratch, DP_ABREAST * (DP_MOST_EDGES + 1) * stride)
        self.work = <float*>lend(scratch, (self.d + 1) * (stride + DP_STRIP))
        self.sums = <double*>lend(scratch, 8 * self.d)
        self.test.whole = <float*>lend(scratch, stride)
        self.test.below = <float*>lend(scratch, stride)
        self.test.left = <float*>lend(scratch, stride)

    cdef Py_ssize_t sample_size(self, Py_ssize_t n_rows) noexcept nogil:
        return max(self.settings.search_rows, <int>(self.settings.rows_a_root * sqrt(n_rows)))

    cdef void find(
        self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted, const dp_leaf* gathered,
        const float* root, Cut* best,
    ) noexcept nogil:
        """Write a leaf's best cut, unless it is of one class. Its rows may be ``gathered``."""
        cdef Py_ssize_t i = 1
        cdef int _, line, n_lines, d = self.d
        cdef float* positions
        best.score = self.test.score = 0
        while i < n and rows[i].sign == rows[0].sign:
            i += 1
        if i >= n:
            return
        if n > wanted:
            self._sample(rows, n, wanted)
        else:
            self.n_kept = n
            self.leaf = gathered[0] if gathered else gather(self.source, rows, NULL, n, self.panels)
        if self.n_kept < 2:
            return
        dp_whiten_paths[active_path()](
            &self.leaf, root, self.test.stride, self.work, self.slopes, self.taus, self.gradients
        )
        self._pick_edge_rows()
        n_lines = self._pick_axes()
        if self.settings.n_oblique and d >= 3 and n >= self.settings.oblique_rows * d:
            sum_rows(&self.leaf, self.taus, self.sums)
            for i in range(d):
                self.sums[i] /= self.sums[d - 1]
            for _ in range(self.settings.n_oblique):
                if self._find_bend(root, self.directions + n_lines * d):
                    positions = self.others + n_lines * self.leaf.n_panels * DP_PANEL
                    project(&self.leaf, self.directions + n_lines * d, positions)
                    self.lines[n_lines].positions, self.lines[n_lines].pitch = positions, DP_PANEL
                    self.axes[n_lines] = -1
                    n_lines += 1
        self.before_best, self.after_best = -INFINITY, INFINITY
        line = self._try_lines(self.lines, n_lines, self.n_kept, self.gradients, best)
        if line < 0:
            return
        best.axis = self.axes[line]
        if best.axis < 0:
            memcpy(best.direction, self.directions + line * d, d * sizeof(float))
        for i in range(self.leaf.n_panels):
            positions = <float*>self.lines[line].positions + i * self.lines[line].pitch
            memcpy(self.positions + i * DP_PANEL, positions, DP_PANEL * sizeof(float))
        self._refine(best)
        best.score = self.test.score
        self._choose_softness(best)

    cdef void _sample(self, const dp_row* rows, Py_ssize_t n, Py_ssize_t wanted) noexcept nogil:
        """Gather a systematic sample, with rows near the boundary or on its wrong side most often.

        Each is weighted up to stand for those left out.
        """
        cdef Py_ssize_t i, n_kept = 0
        cdef float taus = 1e-30, slopes = 1e-30, least = <float>LEAST_SAMPLED / n, chance
        cdef double total = uniform(self.stream)
        for i in range(n):
            taus += rows[i].weight * rows[i].tau
            slopes += rows[i].weight * <float>fabs(rows[i].slope)
        taus, slopes = wanted / taus, wanted / slopes
        for i in range(n):
            chance = rows[i].weight * (taus * rows[i].tau + slopes * <float>fabs(rows[i].slope))
            chance = min(chance + least, <float>1)
            self.listed[n_kept], self.factors[n_kept] = <int32_t>i, chance
            total += chance
            n_kept = min(<size_t><Py_ssize_t>total, <size_t>self.most_kept, <size_t>n_kept + 1)
        self.n_kept, self.leaf = n_kept, gather(self.source, rows, self.listed, n_kept, self.panels)
        for i in range(n_kept):
            field(&self.leaf, i, self.d + DP_WEIGHT)[0] /= self.factors[i]

    cdef void _pick_edge_rows(self) noexcept nogil:
        """Pick the rows at which cuts are tried, one from each equal share of the curvature."""
        cdef Py_ssize_t i, e, low, high, n = self.n_kept
        cdef float total = 0, wanted
        for i in range(n):
            total += self.taus[i]
            self.factors[i] = total
        self.n_edges = max(n // self.settings.rows_an_edge, self.settings.n_edges)
        self.n_edges = min(self.n_edges, <int>DP_MOST_EDGES)
        for e in range(self.n_edges):
            low, high = 0, n - 1
            wanted = <float>((e + uniform(self.stream)) / self.n_edges * total)
            while low < high:
                i = (low + high) // 2
                if self.factors[i] < wanted:
                    low = i + 1
                else:
                    high = i
            self.edge_rows[e] = <int32_t>low

    cdef int _pick_axes(self) noexcept nogil:
        """Make a line of each of some random columns, and return how many."""
        cdef int a, line, n_lines = 0, n_seen = 0
        cdef int32_t* picks = self.axes + self.n_axes + self.settings.n_oblique
        for a in range(self.n_columns):
            if self.is_open and not self.is_open[a]:
                continue
            if below(self.stream, self.n_columns - a) < self.n_axes - n_lines:
                self.axes[n_lines], picks[n_lines] = a, self.source.picks[a]
                n_lines += 1
                n_seen += a < self.d - 1
        gather_more(self.source, &self.leaf, picks + n_seen, n_lines - n_seen, self.others)
        for line in range(n_seen):
            self.lines[line].positions = field(&self.leaf, 0, self.axes[line])
            self.lines[line].pitch = (self.d + DP_FIELDS) * DP_PANEL
        for line in range(n_seen, n_lines):
            self.lines[line].positions = self.others + (line - n_seen) * DP_PANEL
            self.lines[line].pitch = (n_lines - n_seen) * DP_PANEL
        return n_lines

    cdef int _try_lines(
        self, dp_line* lines, int n_lines, Py_ssize_t n, const float* gradients, Cut* best
    ) noexcept nogil:
        """Score cuts at the edge rows. Return the line of one that is the best yet, or -1.

        The rows are all that there are or, once there is a score, those around the best cut.
        """
        cdef int a, e, line, rank, chosen = -1, chosen_bin = -1
        cdef int n_edges = self.n_edges, stride = self.test.stride
        cdef float* histogram
        cdef float* start = self.work
        cdef const float* edges
        cdef bint is_whole = self.test.score == 0
        if is_whole:
            memset(self.test.whole, 0, stride * sizeof(float))
            memset(self.test.below, 0, stride * sizeof(float))
        memcpy(start, self.test.below, stride * sizeof(float))
        for line in range(n_lines):
            for e in range(n_edges):
                lines[line].edges[e] = position_of(lines + line, self.edge_rows[e])
        for line in range(n_lines):
            histogram = self.histograms + line % DP_ABREAST * (n_edges + 1) * stride
            if line % DP_ABREAST == 0:
                dp_histograms_paths[active_path()](
                    lines + line, min(n_lines - line, <int>DP_ABREAST), n_edges, n, gradients,
                    stride, histogram,
                )
            for e in range(n_edges + 1 if is_whole and line == 0 else 0):
                for a in range(stride):
                    self.test.whole[a] += histogram[e * stride + a]
            self.test.side_prior = <float>(
                self.settings.side_prior + self.settings.side_share * self.test.whole[self.d]
            )
            if (e := dp_best_bin_paths[active_path()](&self.test, histogram, n_edges, start)) >= 0:
                chosen, chosen_bin = line, e
        for e in range(n_edges if chosen >= 0 else 0):
            edges, rank = lines[chosen].edges, 0
            for a in range(n_edges):
                rank += edges[a] < edges[e]
            if rank < chosen_bin:
                self.before_best = max(self.before_best, edges[e])
            elif rank > chosen_bin:
                self.after_best = min(self.after_best, edges[e])
            else:
                best.edge = edges[e]
        return chosen

    cdef void _refine(self, Cut* best) noexcept nogil:
        """Move a cut to its exact edge, by trying edges between its neighbours."""
        cdef Py_ssize_t _, a, i, n, stride = self.test.stride
        cdef dp_line line
        line.positions, line.pitch = self.factors, DP_PANEL
        for _ in range(MOST_REFINEMENTS):
            n = dp_between_paths[active_path()](
                self.positions, self.n_kept, self.before_best, self.after_best, self.listed
            )
            a = 0
            for i in range(n):
                self.factors[i] = self.positions[self.listed[i]]
                a += (self.factors[i] != best.edge) & (self.factors[i] != self.after_best)
            if a == 0:
                return
            for i in range(n):
                for a in range(0, stride, 4):
                    memcpy(
                        self.near_gradients + i * stride + a,
                        self.gradients + self.listed[i] * stride + a, 4 * sizeof(float),
                    )
            self.n_edges = <int>min(n, REFINING_EDGES)
            for i in range(self.n_edges):
                self.edge_rows[i] = <int32_t>(i * n // self.n_edges)
            self.test.score *= 1 - 1e-4  # so that the same edge can win again, and narrow the range
            if self._try_lines(&line, 1, n, self.near_gradients, best) < 0 or n == self.n_edges:
                return

    cdef void _choose_softness(self, Cut* best) noexcept nogil:
        """Narrow a cut as far as its rows clearly ask for that."""
        cdef Py_ssize_t i, n = self.n_kept
        cdef double total = 0, squares = 0, needed = best.score - self.settings.sharper_by
        cdef float past, spread, nearest = INFINITY
        best.softness = 1
        if needed <= 0:
            return
        for i in range(n):
            past = self.positions[i] - best.edge
            total += past
            squares += <double>past * past
            nearest = min(nearest, past if past > 0 else <float>INFINITY)
        spread = <float>sqrt(max(squares / n - (total / n) ** 2, 1e-30))
        for i in range(n):
            self.positions[i] = self.positions[i] - best.edge - nearest / 2
        if self._soft_score(USUAL_WIDTH * spread) < needed:
            best.softness = NARROWING
            if self._soft_score(NARROWING * USUAL_WIDTH * spread) < needed:
                best.softness = 0

    cdef double _soft_score(self, float width) noexcept nogil:
        """Score the best cut, at position 0, if it shares the rows within this width."""
        cdef int a, d = self.d, stride = self.test.stride
        cdef Py_ssize_t i
        cdef float* left = self.work
        cdef const float* whole = self.test.whole
        cdef const float* row
        cdef float s, change, squares = self.test.left[d], score = 0
        cdef Py_ssize_t n = dp_between_paths[active_path()](
            self.positions, self.n_kept, -width, width, self.listed
        )
        memcpy(left, self.test.left, stride * sizeof(float))
        for i in range(n):
            s = self.positions[self.listed[i]] / width
            row = self.gradients + self.listed[i] * stride
            change = -(s <= 0)
            s = <float>0.5 - s * (<float>0.75 - <float>0.25 * s * s)
            squares += (s * s + change) * row[d]
            change += s
            for a in range(stride):
                left[a] += change * row[a]
        s = left[d] / whole[d]
        for a in range(d):
            score += (left[a] - s * whole[a]) ** 2
        return score / (max(squares / whole[d] - s * s, <float>0) + self.test.side_prior / whole[d])

    cdef bint _find_bend(self, const float* root, float* direction) noexcept nogil:
        """Write a direction along which the residuals curve, if there is any.

        A few power iterations, from a random start, lean towards the leading eigenvectors of the
        residual-weighted second moment, and leave the parses different from one another. The first
        sums must be the rows' centre.
        """
        cdef Py_ssize_t i, a, b, _, d = self.d
        cdef double* centre = self.sums
        cdef double* moment = self.sums + d
        cdef double* whitened = self.sums + 2 * d
        cdef double middle
        for a in range(d):
            whitened[a] = normal(self.stream)
        for _ in range(POWER_ITERATIONS):
            if not self._unwhiten(root, whitened, direction):
                return False
            project(&self.leaf, direction, self.positions)
            middle = 0
            for a in range(d):
                middle += direction[a] * centre[a]
            for i in range(self.leaf.n_panels * DP_PANEL):
                self.factors[i] = self.slopes[i] * (self.positions[i] - <float>middle)
            sum_rows(&self.leaf, self.factors, moment)
            for a in range(d):
                moment[a] -= centre[a] * moment[d - 1]
                whitened[a] = 0
                for b in range(a + 1):
                    whitened[a] += root[packed_size(a) + b] * moment[b]
        return self._unwhiten(root, whitened, direction)

    cdef bint _unwhiten(self, const float* root, const double* whitened, float* out) noexcept nogil:
        """Write Tᵀ times a vector, with no intercept and of unit length."""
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
            out[a] = <float>(product[a] / sqrt(square))
        return True
