"""The state of a chain, which is a partition of the groups and each piece's weights, and what
a move on it looks like."""

from libc.math cimport NAN, isfinite
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from dpplc._core.kernels.cholesky cimport sum_rows
from dpplc._core.kernels.gaussian cimport renew_constant
from dpplc._core.kernels.rowpass cimport LATENT
from dpplc._core.mcmc.provider cimport OK
from dpplc._core.kernels.streams cimport next_bits, seed_stream


cdef class State(Workspace):
    """Starts with every group apart and every weight zero.

    A move that changes the partition may leave pieces vacant as it goes, and ends with ``tidy``.
    """

    def __init__(self, Rows rows not None, uint64_t key, double concentration):
        cdef Py_ssize_t j, d = rows.d, n_groups = rows.n_groups
        self.rows, self.d, self.n_groups = rows, d, n_groups
        self.stream = <Stream*>self.longs(sizeof(Stream) // sizeof(int64_t), "stream")
        seed_stream(self.stream, key, 0)
        self.base = Base(d, self.doubles(d, "base_mean"), self.doubles(d, "base_precision"), 0)
        self.concentration = self.doubles(1, "concentration")
        self.concentration[0] = concentration
        self.piece_of = self.ints(n_groups, "piece_of")
        self.weights = self.doubles(n_groups * d, "weights")
        self.counts, self.members = self.ints(n_groups), self.ints(n_groups)
        self.starts, self.each_start = self.longs(n_groups + 1), self.longs(n_groups + 1)
        self.each_group = self.ints(n_groups)
        self.trusted, self.chosen = self.ints(n_groups, "trusted"), self.ints(n_groups)
        self._chosen_starts, self._chosen_members = self.longs(n_groups + 1), self.ints(n_groups)
        self._vacant, self._numbers = self.ints(n_groups), self.ints(n_groups)
        self._spare_weights = self.doubles(n_groups * d)
        self._narrow_weights = self.floats(n_groups * d)
        for j in range(n_groups):
            self.piece_of[j] = self.each_group[j] = <int32_t>j
            self.each_start[j + 1] = j + 1
        self.tidy()

    def restore(self):
        """Derive the rest from the lasting arrays, after they were written from outside."""
        cdef Py_ssize_t j
        for j in range(self.n_groups):
            if not 0 <= self.piece_of[j] < self.n_groups:
                raise ValueError("a group's piece is out of range")
        renew_constant(&self.base)
        if not (isfinite(self.base.log_constant) and self.concentration[0] > 0):
            raise ValueError("a precision or the concentration is not positive")
        if not any([self.stream.words[j] for j in range(4)]):
            raise ValueError("the random stream is all zeros")
        self.tidy()

    def gather(self):
        """Put every group in the first piece."""
        memset(self.piece_of, 0, self.n_groups * sizeof(int32_t))
        self.tidy()

    def trust(self, *, bint in_batches):
        """Trust every group, until warm-up finds otherwise."""
        cdef Py_ssize_t j
        for j in range(self.n_groups):
            self.trusted[j] = IN_BATCHES if in_batches and self.rows.is_large(j) else True

    cdef void leave(self, Py_ssize_t group) noexcept nogil:
        """Take a group out of its piece. It must then ``join`` one."""
        cdef int32_t piece = self.piece_of[group]
        self.counts[piece] -= 1
        if self.counts[piece] == 0:
            self._vacant[self._n_vacant] = piece
            self._n_vacant += 1

    cdef void join(self, Py_ssize_t group, Py_ssize_t piece) noexcept nogil:
        self.piece_of[group] = <int32_t>piece
        self.counts[piece] += 1

    cdef Py_ssize_t open_piece(self) noexcept nogil:
        """Return an empty piece, the last one vacated if there is any. Its weights are not set."""
        if self._n_vacant:
            self._n_vacant -= 1
            return self._vacant[self._n_vacant]
        self.counts[self.n_pieces] = 0
        self.n_pieces += 1
        return self.n_pieces - 1

    cdef void tidy(self) noexcept nogil:
        """Number the pieces in order of their first group, and list their members."""
        cdef Py_ssize_t j, c, count = 0, d = self.d
        memset(self._numbers, -1, self.n_groups * sizeof(int32_t))
        for j in range(self.n_groups):
            c = self.piece_of[j]
            if self._numbers[c] < 0:
                memcpy(self._spare_weights + count * d, self.weights + c * d, d * sizeof(double))
                self._numbers[c], self.counts[count] = <int32_t>count, 0
                count += 1
            self.join(j, self._numbers[c])
        memcpy(self.weights, self._spare_weights, count * d * sizeof(double))
        self.n_pieces, self._n_vacant, self.log_likelihood = count, 0, NAN
        for c in range(count):
            self.starts[c + 1] = self.starts[c] + self.counts[c]
            self._numbers[c] = <int32_t>self.starts[c]
        for j in range(self.n_groups):
            self.members[self._numbers[self.piece_of[j]]] = <int32_t>j
            self._numbers[self.piece_of[j]] += 1

    cdef void pool(
        self, Py_ssize_t piece, const double* by_group, Py_ssize_t stride, Py_ssize_t width,
        double* out,
    ) noexcept nogil:
        """Sum ``width`` values over a piece's groups, from rows that are ``stride`` apart."""
        cdef Py_ssize_t first = self.starts[piece], count = self.starts[piece + 1] - first
        sum_rows(out, by_group, self.members + first, count, stride, width)

    cdef bint _is_in_batches(self, Py_ssize_t group) noexcept nogil:
        return self.trusted[group] == IN_BATCHES and self.rows.is_large(group)

    cdef double doubt(self, Py_ssize_t group) noexcept nogil:
        """How often, from 0 to 1, to read a group's rows for a change that its site rules out.

        The more rows, the better the site and the dearer the read.
        """
        if not self._is_in_batches(group):
            return 1
        return <double>self.rows.many_rows / self.rows.sizes[group]

    cdef Py_ssize_t choose(self, Pieces which) noexcept nogil:
        """Choose the pieces that ``sum_by_piece`` reads, and return how many groups they have."""
        cdef Py_ssize_t c, i, j, n_trusted, count = 0
        cdef int64_t surplus  # of the rows in batches over the others
        cdef Pieces kind
        cdef const int32_t* members
        cdef int32_t any_trusted = 0
        for j in range(self.n_groups):
            any_trusted |= self.trusted[j]
        for c in range(self.n_pieces):
            n_trusted = surplus = 0
            members = self.members + self.starts[c]
            memcpy(self._chosen_members + count, members, self.counts[c] * sizeof(int32_t))
            for i in range(self.counts[c] if any_trusted else 0):
                j = members[i]
                n_trusted += self.trusted[j] != 0
                surplus += self.rows.sizes[j] if self._is_in_batches(j) else -self.rows.sizes[j]
            kind = TRUSTED if 2 * n_trusted > self.counts[c] else UNTRUSTED
            kind = LARGE if surplus > 0 else kind
            self.chosen[c] = which == ALL or which == kind or (which == SMALL and kind != LARGE)
            count += self.chosen[c] * self.counts[c]
            self._chosen_starts[c + 1] = count
        return count

    cdef Request request_by_piece(self, Kind kind, const float* parameters) noexcept nogil:
        """Return a request with a set for each piece, which is empty unless that is chosen."""
        return Request(
            kind, next_bits(self.stream), self.n_pieces, self.n_pieces,
            self._chosen_starts, self._chosen_members, NULL, parameters,
        )

    cdef Status sum_by_piece(self, Kind kind, const double* weights, double* out) noexcept nogil:
        """Ask for each chosen piece's sums, under any weights. The others' are zero."""
        cdef Request request = self.request_by_piece(kind, self._narrow(weights))
        return self.rows.sums(&request, out)

    cdef Status sum_by_group(self, Kind kind, double* out) noexcept nogil:
        """Ask for each group's sums, under its piece's weights."""
        cdef Request request = Request(
            kind, next_bits(self.stream) if kind == LATENT else 0, self.n_groups, self.n_pieces,
            self.each_start, self.each_group, self.piece_of, self._narrow(self.weights),
        )
        return self.rows.sums(&request, out)

    cdef const float* _narrow(self, const double* weights) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.n_pieces * self.d):
            self._narrow_weights[i] = <float>weights[i]
        return self._narrow_weights


cdef class Move(Workspace):
    """One step of a sweep. What it carries from sweep to sweep is in named arrays."""

    def __init__(self, State state not None):
        self.state = state

    cdef bint count(self, bint accepted) noexcept nogil:
        """Count one proposal for the diagnostics, and return ``accepted``."""
        self._n_proposed += 1
        self._n_accepted += accepted != 0
        return accepted

    def take_counts(self):
        """Return the proposals made and accepted since the last call."""
        counts = self._n_proposed, self._n_accepted
        self._n_proposed = self._n_accepted = 0
        return counts

    cdef Status prepare(self) noexcept nogil:
        """Compute what depends on the rows alone. It draws nothing, as it runs on resuming too."""
        return OK

    cdef Status step(self) noexcept nogil:
        return OK
