"""Fits the shared terms of one class: an additive probit, by Newton backfitting on binned rows.

A term sorts the rows into cells. A pass takes one Newton step on every term's line together, since
backfitting alone is slow on correlated columns, and then one on each term in turn. MacKay's update
learns the prior variances from the same steps.
docs/development/fitting.md has the priors.

A sparse feature's term reads only the rows that it lists. Its usual cell is what those leave of the
totals, and its line has no part in the joint step.
"""

from libc.math cimport M_PI, cos, log, log1p, sqrt
from libc.stdint cimport int8_t, int32_t, int64_t
from libc.string cimport memcpy, memset
from scipy.linalg.cython_blas cimport dgemm, dtrmm, dtrmv, sgemv, ssyrk
from scipy.linalg.cython_lapack cimport dpotrf, dtrtri

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.workspace cimport Workspace
from dpplc._core.trees.isotonic cimport make_isotonic
from dpplc._core.trees.shrinkage cimport Slope, shrink_adaptively

import numpy as np


cdef extern from "backfitting.h" nogil:
    enum:
        DP_STRIP, DP_COPIES

    ctypedef struct dp_table:
        const int32_t* cells
        int n_cells
        const float* values

    void (*dp_working_rows_paths[4])(
        const float*, const float*, const float*, float, int64_t, float*, float*
    ) noexcept nogil
    void (*dp_take_off_paths[4])(dp_table, int64_t, int64_t, float*) noexcept nogil
    void (*dp_look_up_paths[4])(dp_table, int64_t, int64_t, const float*, float*) noexcept nogil
    void (*dp_sum_cells_paths[4])(
        dp_table, const int32_t*, int, int64_t, float*, const float*, float*, double*
    ) noexcept nogil


cpdef enum TermKind:
    CURVE  # cells are narrow bins of a number, each placed among the curve's knots
    LEVELS  # cells are a category's levels
    SPIKES  # cells are a number's common values; the last cell, of all the others, has no effect
    PAIR  # cells are two categories' levels together; the last is as for spikes, of the rare ones

# The prior variances of a term. A pair's is not learned.
cpdef enum Component:
    LINE  # of the slope on the number, or on the log of a level's count
    ROUGH  # of a curve's random walk, or of each level's own effect
    SMOOTH  # of a curve's integrated random walk

cdef enum:
    N_KINDS = 4
    N_COMPONENTS = 3
    MOST_JOINT = 128  # lines that are solved together; their cost grows as the square
    CHUNK_ROWS = 512
    FEWEST_COUNTED = 16  # with fewer levels, a line in their counts adds nothing

cdef double MOST_VARIANCE = 100
cdef double RISING = 1.25  # the factor, in one pass, by which a variance counts as still rising
# Outweighs the rounding of float32 sums, which could leave collinear lines indefinite.
cdef double JITTER = 1e-5
cdef double LEAST_BINDING = 0.02  # the change in a curve by which its constraint counts as binding


cdef struct Term:
    TermKind kind
    int n_cells, n_knots
    int direction  # in which a monotone curve goes, or 0
    bint is_bound  # whether that constraint binds, so that the line has no step of its own
    const int32_t* cells  # by row, or by listed row
    const int32_t* rows  # those listed, or NULL
    Py_ssize_t n_listed
    int usual
    const double* places  # by cell: a knot's number, plus the way to the next
    const double* knot_line  # by knot
    float* line  # by cell
    double* counts  # by cell: the rows that have any weight
    double slope
    # By knot or by cell. A curve's coefficients are its slope's place, then its cosines'.
    double* coefficients
    double* values
    double* spreads
    # By component: the prior variance, and the two sums of MacKay's update.
    double* variances
    double squares[N_COMPONENTS]
    double fixed[N_COMPONENTS]


cdef bint solve(double* matrix, int m, double* vector, double* diagonal) noexcept nogil:
    """Solve a positive definite system in place, and write the diagonal of its inverse.

    The column-major matrix becomes the upper triangle U, where the inverse is UUᵀ.
    """
    cdef int a, b, status, one = 1
    dpotrf("U", &m, matrix, &m, &status)
    if status:
        return False
    dtrtri("U", "N", &m, matrix, &m, &status)
    dtrmv("U", "T", "N", &m, matrix, &m, vector, &one)
    dtrmv("U", "N", "N", &m, matrix, &m, vector, &one)
    memset(diagonal, 0, m * sizeof(double))
    for b in range(m):
        for a in range(b + 1):
            diagonal[a] += matrix[b * m + a] ** 2
    return True


cdef inline double cosine_share(Component component, int frequency) noexcept nogil:
    """The share of a component's variance in one cosine: the spectrum of its random walk."""
    cdef double square = max(frequency, 2) ** 2
    return 1 / (0.895 * square) if component == ROUGH else 1 / (0.145 * square * square)


cdef inline void weigh_slope(Term* term, double posterior_variance) noexcept nogil:
    term.squares[<int>LINE] = term.slope ** 2
    term.fixed[<int>LINE] = 1 - posterior_variance / term.variances[<int>LINE]


cdef class Backfitter(Workspace):
    """Fits ``binned`` rows that have these signs and weights. Rows of no weight are only scored.

    ``variances``, by term and component, are where learning starts, and are updated in place.
    ``directions``, by term, make curves monotone: each step on one is projected back.
    ``offsets`` are added to the rows' margins. With so many ``logits`` to a unit of margin, the
    link is logistic. A ``start`` has the ``coefficients`` and ``slopes`` of an earlier fit.
    """

    cdef Term* terms
    cdef Term** lined
    cdef Slope* evidence
    cdef Py_ssize_t n_terms, n_lined, n_rows, n_padded
    cdef object owned
    cdef readonly double intercept, gain_variance
    cdef readonly object values, spreads, coefficients
    cdef float logits
    cdef bint is_warm
    # By row.
    cdef float* signs
    cdef float* weights
    cdef float* sums
    cdef float* residuals
    cdef float* first_residuals
    cdef float* curvatures
    # By cell: the last step, not yet taken off the residuals; and Σ curvature · (residual, 1).
    cdef float* step
    cdef const Term* stepped
    cdef double* histogram
    cdef float* partial_sums
    # In a run of sparse terms: those two sums over all rows, and what each residual still owes.
    cdef bint has_totals
    cdef double total_pull, total_hold, owed
    cdef double* cosines  # (knots, knots) for each number of knots in turn
    cdef int64_t* first_cosine
    cdef double* matrix
    cdef double* basis
    cdef double* product
    cdef double* work
    cdef float* chunk
    cdef float* gram

    def __init__(
        self, binned, signs, weights, double[:, ::1] variances, double intercept,
        const int8_t[::1] directions=None, const float[::1] offsets=None, *,
        float logits=0, start=None,
    ):
        cdef const int32_t[::1] cells, rows, usual = binned.usual, kinds = binned.kinds
        cdef const int64_t[::1] cell_starts = binned.cell_starts, starts = binned.starts
        cdef const double[::1] places = binned.places, knot_lines = binned.lines
        cdef Py_ssize_t t, most_cells = 1, most_knots = 1, n_values = starts[usual.shape[0]]
        self.values, self.spreads, self.coefficients = np.zeros((3, n_values))
        cdef double[::1] values = self.values, spreads = self.spreads
        cdef double[::1] coefficients = self.coefficients, slopes = np.zeros(usual.shape[0])
        if start is not None:
            self.coefficients[:], slopes.base[:] = start.coefficients, start.slopes
        self.logits, self.is_warm = logits, start is not None
        cdef float* lines = self.floats(cell_starts[usual.shape[0]])
        cdef double* counts = self.doubles(cell_starts[usual.shape[0]])
        cdef Term* term
        self.owned, self.intercept = (binned, variances), intercept
        self.n_terms, self.n_rows = usual.shape[0], binned.n_rows
        self.terms = <Term*>self.longs(self.n_terms * sizeof(Term) // sizeof(int64_t))
        self.lined = <Term**>self.longs(self.n_terms)
        self.evidence = <Slope*>self.doubles(self.n_terms * sizeof(Slope) // sizeof(double))
        for t, cells in enumerate(binned.cells):
            term = self.terms + t
            term.kind, term.cells, term.variances = <TermKind>kinds[t], &cells[0], &variances[t, 0]
            if usual[t] >= 0:
                rows = binned.rows[t]
                term.rows, term.n_listed, term.usual = &rows[0], rows.shape[0], usual[t]
            term.n_cells = <int>(cell_starts[t + 1] - cell_starts[t])
            term.n_knots = <int>(starts[t + 1] - starts[t]) if term.kind == CURVE else 0
            term.places, term.knot_line = &places[cell_starts[t]], &knot_lines[starts[t]]
            term.line, term.counts = lines + cell_starts[t], counts + cell_starts[t]
            term.coefficients, term.slope = &coefficients[starts[t]], slopes[t]
            term.values, term.spreads = &values[starts[t]], &spreads[starts[t]]
            term.direction = 0 if directions is None else directions[t]
            if not term.rows and (
                term.kind == CURVE or (term.kind != SPIKES and term.n_cells >= FEWEST_COUNTED)
            ):
                self.lined[self.n_lined] = term
                self.n_lined += 1
            most_cells, most_knots = max(most_cells, term.n_cells), max(most_knots, term.n_knots)
        self._allocate_rows(signs, weights)
        if offsets is not None:
            if offsets.shape[0] != self.n_rows:
                raise ValueError("each row must have an offset")
            memcpy(self.sums, &offsets[0], self.n_rows * sizeof(float))
        self._allocate_steps(most_cells, most_knots)

    cdef _allocate_rows(self, const float[::1] signs, const float[::1] weights):
        if not signs.shape[0] == weights.shape[0] == self.n_rows:
            raise ValueError("each row must have a sign and a weight")
        cdef Py_ssize_t n = (self.n_rows + DP_STRIP - 1) // DP_STRIP * DP_STRIP
        self.n_padded, self.signs = n, self.floats(6 * n)
        self.weights, self.sums = self.signs + n, self.signs + 2 * n
        self.residuals, self.first_residuals = self.signs + 3 * n, self.signs + 4 * n
        self.curvatures = self.signs + 5 * n
        memcpy(self.signs, &signs[0], self.n_rows * sizeof(float))
        memcpy(self.weights, &weights[0], self.n_rows * sizeof(float))

    cdef _allocate_steps(self, Py_ssize_t most_cells, Py_ssize_t most_knots):
        cdef Py_ssize_t t, total = 0, joint = min(self.n_lined, <Py_ssize_t>MOST_JOINT) + 1
        cdef Py_ssize_t m = max(most_knots, joint)
        self.step, self.histogram = self.floats(most_cells), self.doubles(2 * most_cells)
        self.partial_sums = self.floats(2 * DP_COPIES * most_cells)
        self.matrix, self.work = self.doubles(m * m), self.doubles(8 * m)
        self.basis, self.product = self.doubles(most_knots ** 2), self.doubles(most_knots ** 2)
        self.chunk = self.floats((joint + 1) * CHUNK_ROWS)
        self.gram = self.floats(joint * (joint + 1))
        self.first_cosine = self.longs(most_knots + 1)
        for t in range(self.n_terms):
            if self.terms[t].n_knots and not self.first_cosine[self.terms[t].n_knots]:
                self.first_cosine[self.terms[t].n_knots] = 1 + total
                total += self.terms[t].n_knots ** 2
        self.cosines = self.doubles(1 + total)

    @property
    def slopes(self):
        return np.array([self.terms[t].slope for t in range(self.n_terms)])

    @property
    def margins(self):
        """The rows' sums, with any offsets."""
        return np.array(<float[:self.n_padded]>self.sums)[:self.n_rows]

    def started_margins(self):
        """Return the margins at the start, in place of a run."""
        with nogil:
            self._start()
        return self.margins

    def run(self, int most_passes, double tolerance, const double[:, :, ::1] hyperprior):
        """Fit, and then set ``intercept``, ``values`` and their variances, ``spreads``.

        Those miss the doubt about a common multiple of all the terms, which is ``gain_variance``.

        The last pass follows one that moved the rows' sums by less than the tolerance. By kind and
        component, ``hyperprior`` has a guess at the variance that such terms have in common, the
        weight of that guess, and the weight of the common variance in each term's own. A weight is
        a number of coefficients. With None, the variances stay as they are. Returns how far the
        last pass moved the sums.
        """
        cdef bint is_rising, learns = hyperprior is not None
        cdef double moved
        cdef int _
        with nogil:
            self._start()
            for _ in range(most_passes - 1):
                moved = self._pass(False)
                is_rising = learns and self._learn_variances(&hyperprior[0, 0, 0])
                if moved < tolerance and not is_rising:
                    break
            moved = self._pass(True)
            self._write_values()
            if learns and most_passes == 1:
                self._learn_variances(&hyperprior[0, 0, 0])
        return moved

    cdef void _start(self) noexcept nogil:
        cdef Py_ssize_t i, t
        cdef int c, k, m
        cdef Term* term
        cdef double* cosines
        for i in range(self.n_rows):
            self.sums[i] += <float>self.intercept
        for t in range(self.n_lined):
            term = self.lined[t]
            if term.kind == CURVE:
                self._interpolate(term, term.knot_line, term.line)
                continue
            for i in range(self.n_rows):
                term.counts[term.cells[i]] += self.weights[i] > 0
            # Pooled rows had no others of their level or their pair.
            if term.kind == PAIR:
                term.counts[term.n_cells - 1] = 0
            elif term.knot_line[0] < 0:
                term.counts[0] = 0
            # A row counts the others of its level, as a new row will.
            for c in range(term.n_cells):
                term.line[c] = <float>log(max(term.counts[c], 1))
        for t in range(self.n_terms):
            m = self.terms[t].n_knots
            cosines = self.cosines + self.first_cosine[m]
            for k in range(0 if cosines[0] else m):
                for c in range(m):
                    cosines[k * m + c] = sqrt(2) * cos(M_PI * k * (c + 0.5) / m)
        if self.is_warm:
            self._add_terms()

    cdef void _add_terms(self) noexcept nogil:
        """Add the terms to the sums, by taking them off residuals of zero."""
        cdef Py_ssize_t i, t, c
        cdef Term* term
        self.has_totals = True
        for t in range(self.n_terms):
            term = self.terms + t
            if term.kind == CURVE:
                self._write_curve(term)
                self._interpolate(term, term.values, self.step)
            for c in range(0 if term.kind == CURVE else term.n_cells):
                self.step[c] = <float>term.slope * term.line[c]
                if c < term.n_cells - (term.kind >= SPIKES):
                    self.step[c] += term.coefficients[c]
            self.stepped = term
            if term.rows:
                self._take_listed_step(term)
            self._take_step()
        self._pay_owed()
        for i in range(self.n_rows):
            self.sums[i] -= self.residuals[i]

    cdef void _interpolate(self, const Term* term, const double* knots, float* out) noexcept nogil:
        cdef int c, k
        for c in range(term.n_cells):
            k = min(<int>term.places[c], term.n_knots - 2)
            out[c] = <float>(knots[k] + (term.places[c] - k) * (knots[k + 1] - knots[k]))

    cdef double _pass(self, bint is_last) noexcept nogil:
        """Return the root mean square of the change in the sums, weighted by curvature."""
        cdef double change, squares = 0, total = 1e-30
        cdef Py_ssize_t i, t, count, first = 0
        cdef Term* term
        dp_working_rows_paths[active_path()](
            self.sums, self.signs, self.weights, self.logits, self.n_padded, self.residuals,
            self.curvatures,
        )
        memcpy(self.first_residuals, self.residuals, self.n_rows * sizeof(float))
        while first == 0 or first < self.n_lined:
            count = min(self.n_lined - first, <Py_ssize_t>MOST_JOINT)
            self._step_lines(self.lined + first, <int>count)
            first += MOST_JOINT
        for t in range(self.n_terms):
            term = self.terms + t
            if term.rows:
                self._fill_listed(term)
            elif term.n_knots != 2 or is_last or term.direction:  # or else it is only its line
                self._pay_owed()
                self._fill_histogram(term)
            else:
                continue
            if term.kind == CURVE:
                self._step_curve(term, is_last)
            else:
                self._step_levels(term)
            if term.rows and self.stepped:
                self._take_listed_step(term)
        self._pay_owed()
        self._take_step()
        for i in range(self.n_rows):
            change = self.first_residuals[i] - self.residuals[i]
            self.sums[i] += <float>change
            squares += self.curvatures[i] * change * change
            total += self.curvatures[i]
        return sqrt(squares / total)

    cdef dp_table _hand_over_step(self) noexcept nogil:
        """Return the last step, which has no cells if it was taken already."""
        cdef const Term* term = self.stepped
        self.stepped = NULL
        return dp_table(term.cells, term.n_cells, self.step) if term else dp_table(NULL, 0, NULL)

    cdef void _take_step(self) noexcept nogil:
        if self.stepped:
            dp_take_off_paths[active_path()](self._hand_over_step(), 0, self.n_rows, self.residuals)

    cdef void _fill_histogram(self, const Term* term) noexcept nogil:
        """Take the last step and sum this term's cells, in one reading of the rows."""
        dp_sum_cells_paths[active_path()](
            self._hand_over_step(), term.cells, term.n_cells, self.n_rows, self.residuals,
            self.curvatures, self.partial_sums, self.histogram,
        )

    cdef void _fill_listed(self, const Term* term) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef double* usual = self.histogram + 2 * term.usual
        cdef double* cell
        cdef double pull
        if not self.has_totals:
            self._take_step()
            self.has_totals, self.total_pull, self.total_hold = True, 0, 0
            for i in range(self.n_rows):
                self.total_pull += <double>self.curvatures[i] * self.residuals[i]
                self.total_hold += self.curvatures[i]
        memset(self.histogram, 0, 2 * term.n_cells * sizeof(double))
        usual[0], usual[1] = self.total_pull, self.total_hold
        for i in range(term.n_listed):
            row, cell = term.rows[i], self.histogram + 2 * term.cells[i]
            pull = self.curvatures[row] * (self.residuals[row] - self.owed)
            cell[0] += pull
            cell[1] += self.curvatures[row]
            usual[0] -= pull
            usual[1] -= self.curvatures[row]

    cdef void _take_listed_step(self, const Term* term) noexcept nogil:
        cdef Py_ssize_t i
        cdef float change, usual = self.step[term.usual]
        self.owed += usual
        self.total_pull -= usual * self.total_hold
        for i in range(term.n_listed):
            change = self.step[term.cells[i]] - usual
            self.residuals[term.rows[i]] -= change
            self.total_pull -= self.curvatures[term.rows[i]] * change
        self.stepped = NULL

    cdef void _pay_owed(self) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_rows if self.has_totals else 0):
            self.residuals[i] -= <float>self.owed
        self.has_totals, self.owed = False, 0

    cdef void _step_lines(self, Term** terms, int count) noexcept nogil:
        """Take a Newton step on these terms' slopes and the intercept."""
        cdef int a, b, m = count + 1, n, stride = CHUNK_ROWS
        cdef Py_ssize_t i, start = 0
        cdef float one = 1, zero = 0
        cdef float* roots = self.chunk + count * CHUNK_ROWS
        cdef dp_table line
        cdef double* shift = self.work
        cdef double* diagonal = self.work + m
        cdef double variance
        cdef int step = 1
        self._take_step()
        memset(self.matrix, 0, m * m * sizeof(double))
        memset(shift, 0, m * sizeof(double))
        while start < self.n_rows:
            n = <int>min(self.n_rows - start, <Py_ssize_t>CHUNK_ROWS)
            for i in range(n):
                roots[i] = <float>sqrt(self.curvatures[start + i])
                roots[CHUNK_ROWS + i] = roots[i] * self.residuals[start + i]
            for a in range(count):
                line = dp_table(terms[a].cells, terms[a].n_cells, terms[a].line)
                dp_look_up_paths[active_path()](line, start, n, roots, self.chunk + a * CHUNK_ROWS)
            ssyrk("U", "T", &m, &n, &one, self.chunk, &stride, &zero, self.gram, &m)
            sgemv(
                "T", &n, &m, &one, self.chunk, &stride, roots + CHUNK_ROWS, &step, &zero,
                self.gram + m * m, &step,
            )
            for b in range(m):
                shift[b] += self.gram[m * m + b]
                for a in range(b + 1):
                    self.matrix[b * m + a] += self.gram[b * m + a]
            start += n
        for a in range(m):
            variance = terms[a].variances[<int>LINE] if a < count else MOST_VARIANCE
            self.matrix[a * m + a] += JITTER * self.matrix[a * m + a] + 1 / variance
            shift[a] -= terms[a].slope / variance if a < count else 0
            if a < count and terms[a].is_bound:
                self.matrix[a * m + a] = 1e30
        if not solve(self.matrix, m, shift, diagonal):
            return
        self.intercept += shift[count]
        for i in range(self.n_rows):
            self.residuals[i] -= <float>shift[count]
        for a in range(count):
            terms[a].slope += shift[a]
            weigh_slope(terms[a], diagonal[a])
            for b in range(terms[a].n_cells):
                self.step[b] = <float>shift[a] * terms[a].line[b]
            self.stepped = terms[a]
            self._take_step()

    cdef void _step_levels(self, Term* term) noexcept nogil:
        """Take a Newton step on each cell's own effect, together with the intercept."""
        cdef int c, count = term.n_cells - (term.kind >= SPIKES)
        cdef double variance = term.variances[<int>ROUGH]
        cdef double pull = 0, hold = 1 / MOST_VARIANCE, shift, change, squares = 0, fixed = 0
        cdef double* cell
        for c in range(term.n_cells):
            cell = self.histogram + 2 * c
            pull += cell[0]
            hold += cell[1]
            if c < count:
                term.spreads[c] = 1 / (cell[1] + 1 / variance)
                cell[0] -= term.coefficients[c] / variance
                pull -= cell[0] * cell[1] * term.spreads[c]
                hold -= cell[1] * cell[1] * term.spreads[c]
        shift = pull / hold
        self.intercept += shift
        self.step[term.n_cells - 1] = <float>shift
        for c in range(count):
            cell = self.histogram + 2 * c
            change = (cell[0] - cell[1] * shift) * term.spreads[c]
            term.coefficients[c] += change
            self.step[c] = <float>(change + shift)
            squares += term.coefficients[c] ** 2
            fixed += cell[1] * term.spreads[c] * (1 - cell[1] * term.spreads[c] / (variance * hold))
        term.squares[<int>ROUGH], term.fixed[<int>ROUGH] = squares, fixed
        self.stepped = term

    cdef void _step_curve(self, Term* term, bint is_last) noexcept nogil:
        """Take a Newton step on a curve's slope and cosines, together with the intercept."""
        cdef int a, k, m = term.n_knots, size = m if m > 2 else 1
        cdef double* shift = self.work
        cdef double* diagonal = self.work + m
        cdef double* centres = self.work + 2 * m
        cdef double* knot_steps = self.work + 3 * m
        cdef double level = self._project(term, size, shift, centres), variance
        term.coefficients[0] = term.slope
        for a in range(size):
            variance = self._prior_variance(term, a)
            self.matrix[a * size + a] += 1 / variance
            shift[a] -= term.coefficients[a] / variance
        if not solve(self.matrix, size, shift, diagonal):
            return
        for k in range(m):
            knot_steps[k] = level
        self.intercept += level
        for a in range(size):
            term.coefficients[a] += shift[a]
            self.intercept -= shift[a] * centres[a]
            for k in range(m):
                knot_steps[k] += shift[a] * self.basis[a * m + k]
        term.slope = term.coefficients[0]
        self._weigh_cosines(term, size, diagonal)
        if term.rows:
            weigh_slope(term, diagonal[0])
        if term.direction:
            self._constrain(term, knot_steps)
        self._interpolate(term, knot_steps, self.step)
        self.stepped = term
        if is_last:
            self._spread_knots(term, size)

    cdef void _constrain(self, Term* term, double* knot_steps) noexcept nogil:
        """Move a curve to the nearest monotone one, through its cosines and the intercept."""
        cdef int a, k, m = term.n_knots
        cdef const double* cosines = self.cosines + self.first_cosine[m]
        cdef const double* weights = self.work + 4 * m  # as ``_project`` left them
        cdef double* nearest = self.work + 5 * m
        cdef double change, squares = 0, total = 1e-30
        self._write_curve(term)
        memcpy(nearest, term.values, m * sizeof(double))
        make_isotonic(nearest, weights, m, term.direction, self.work + 6 * m)
        for k in range(m):
            change = nearest[k] - term.values[k]
            knot_steps[k] += change
            self.intercept += change / m
            for a in range(1, m):
                term.coefficients[a] += change * cosines[a * m + k] / m
            squares += weights[k] * change * change
            total += weights[k]
        term.is_bound = squares > total * LEAST_BINDING ** 2

    cdef double _project(
        self, const Term* term, int size, double* shift, double* centres
    ) noexcept nogil:
        """Write the Newton system of the centered basis, and return the mean residual."""
        cdef int a, c, k, m = term.n_knots
        cdef double* gradient = self.work + 3 * m
        # The knots' Hessian is tridiagonal: each row's sum, and its entry for the next knot.
        cdef double* weight = self.work + 4 * m
        cdef double* between = self.work + 5 * m
        cdef const double* cosines = self.cosines + self.first_cosine[m]
        cdef const double* source
        cdef double* column
        cdef double* product
        cdef double t, pull = 0, hold = 1 / MOST_VARIANCE, one = 1, zero = 0
        memset(gradient, 0, 3 * m * sizeof(double))
        for c in range(term.n_cells):
            k = min(<int>term.places[c], m - 2)
            t = term.places[c] - k
            gradient[k] += (1 - t) * self.histogram[2 * c]
            gradient[k + 1] += t * self.histogram[2 * c]
            weight[k] += (1 - t) * self.histogram[2 * c + 1]
            weight[k + 1] += t * self.histogram[2 * c + 1]
            between[k] += t * (1 - t) * self.histogram[2 * c + 1]
        for k in range(m):
            pull += gradient[k]
            hold += weight[k]
        for a in range(size):
            source = cosines + a * m if a else term.knot_line
            column, product = self.basis + a * m, self.product + a * m
            centres[a] = shift[a] = 0
            for k in range(m):
                centres[a] += weight[k] * source[k]
            centres[a] /= hold
            for k in range(m):
                column[k] = source[k] - centres[a]
                product[k] = weight[k] * column[k]
            for k in range(m):
                shift[a] += gradient[k] * column[k]
            for k in range(m - 1):
                t = between[k] * (column[k + 1] - column[k])
                product[k] += t
                product[k + 1] -= t
        dgemm(
            "T", "N", &size, &size, &m, &one, self.basis, &m, self.product, &m, &zero,
            self.matrix, &size,
        )
        return pull / hold

    cdef double _prior_variance(self, const Term* term, int a) noexcept nogil:
        if a == 0:
            return term.variances[<int>LINE]
        return (
            term.variances[<int>ROUGH] * cosine_share(ROUGH, a)
            + term.variances[<int>SMOOTH] * cosine_share(SMOOTH, a)
        )

    cdef void _weigh_cosines(self, Term* term, int size, const double* diagonal) noexcept nogil:
        """Share each cosine's evidence between the components, by their parts of its variance."""
        cdef int a, part
        cdef double variance, share, square
        for part in range(<int>ROUGH, <int>SMOOTH + 1):
            term.squares[part] = term.fixed[part] = 0
            for a in range(1, size):
                variance = self._prior_variance(term, a)
                share = term.variances[part] * cosine_share(<Component>part, a) / variance
                square = term.coefficients[a] ** 2 / variance
                term.squares[part] += share * term.variances[part] * square
                term.fixed[part] += share * (1 - diagonal[a] / variance)

    cdef void _spread_knots(self, Term* term, int size) noexcept nogil:
        """Write each knot's variance, from the solved system. This overwrites the basis."""
        cdef int b, k, m = term.n_knots
        cdef double one = 1
        dtrmm("R", "U", "N", "N", &m, &size, &one, self.matrix, &size, self.basis, &m)
        for b in range(size):
            for k in range(m):
                term.spreads[k] += self.basis[b * m + k] ** 2

    cdef bint _learn_variances(self, const double* hyperprior) noexcept nogil:
        """MacKay's update: the squared coefficients, over the number that the rows have fixed.

        Return whether any spikes' variance is still rising. It starts so small that they hardly
        move the sums until it has risen several times.
        """
        cdef bint is_rising = False
        cdef double squares[N_KINDS * N_COMPONENTS]
        cdef double fixed[N_KINDS * N_COMPONENTS]
        cdef Py_ssize_t t, k, part
        cdef double pooling, variance
        cdef Term* term
        for k in range(N_KINDS * N_COMPONENTS):
            fixed[k] = hyperprior[3 * k + 1]
            squares[k] = fixed[k] * hyperprior[3 * k]
        for t in range(self.n_terms):
            for part in range(N_COMPONENTS):
                squares[self.terms[t].kind * N_COMPONENTS + part] += self.terms[t].squares[part]
                fixed[self.terms[t].kind * N_COMPONENTS + part] += max(self.terms[t].fixed[part], 0)
        for t in range(self.n_terms):
            term = self.terms + t
            for part in range(N_COMPONENTS):
                k = term.kind * N_COMPONENTS + part
                pooling = hyperprior[3 * k + 2]
                if pooling and k != CURVE * N_COMPONENTS + LINE:
                    variance = term.squares[part] + pooling * squares[k] / fixed[k]
                    variance /= max(term.fixed[part], 0) + pooling
                    is_rising |= term.kind == SPIKES and variance > RISING * term.variances[part]
                    term.variances[part] = min(variance, MOST_VARIANCE)
        k = CURVE * N_COMPONENTS + LINE
        self._shrink_slopes(squares[k] / fixed[k], hyperprior[3 * k + 2])
        return is_rising

    cdef void _shrink_slopes(self, double common, double weight) noexcept nogil:
        """Set the variances of the curves' lines. Curves are the first terms."""
        cdef Py_ssize_t t, n = 0
        cdef double fixed, left
        while n < self.n_terms and self.terms[n].kind == CURVE:
            fixed = min(max(self.terms[n].fixed[<int>LINE], 0), 1 - 1e-9)
            left = (1 - fixed) * self.terms[n].variances[<int>LINE]
            self.evidence[n].precision = fixed / left
            self.evidence[n].pull = self.terms[n].slope / left
            n += 1
        shrink_adaptively(self.evidence, n, common, weight)
        for t in range(n):
            self.terms[t].variances[<int>LINE] = min(self.evidence[t].variance, MOST_VARIANCE)

    cdef void _write_curve(self, Term* term) noexcept nogil:
        cdef int a, k, m = term.n_knots
        cdef const double* cosines = self.cosines + self.first_cosine[m]
        for k in range(m):
            term.values[k] = term.slope * term.knot_line[k]
            for a in range(1, m):
                term.values[k] += term.coefficients[a] * cosines[a * m + k]

    cdef void _write_values(self) noexcept nogil:
        cdef Py_ssize_t i, t
        cdef int k
        cdef double information = 1
        cdef Term* term
        for i in range(self.n_rows):
            information += self.curvatures[i] * self.sums[i] ** 2
        self.gain_variance = 1 / information
        for t in range(self.n_terms):
            term = self.terms + t
            for k in range(0 if term.kind == CURVE else term.n_cells - (term.kind >= SPIKES)):
                term.values[k] = term.coefficients[k] + term.slope * log1p(term.counts[k])
            self._write_curve(term)
            # Rounding must not tilt a flat stretch the wrong way.
            for k in range(1, term.n_knots):
                if term.direction * (term.values[k] - term.values[k - 1]) < 0:
                    term.values[k] = term.values[k - 1]
