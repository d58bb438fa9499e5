"""Rows in memory, as strips: packing them, and cutting a request into blocks for the row pass.

Blocks depend on the request alone. Each has its own random stream, and a set that spans blocks
is summed in block order, so the answer is the same for any number of threads.
"""

from cython cimport floating
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset

from dpplc._core.kernels.cholesky cimport add
from dpplc._core.kernels.worker_pool cimport WorkerPool
from dpplc._core.kernels.rowpass cimport (
    BLOCK_STRIPS,
    GRAM,
    SITES,
    STRIP,
    Kind,
    Run,
    count_extras,
    parameter_width,
    sum_runs,
    sum_width,
)
from dpplc._core.mcmc.provider cimport OK, ROWS_FAILED, Request, Rows, Status

from dpplc._core.kernels.rowpass import scratch_size

ROWS_PER_STRIP = STRIP
cdef Py_ssize_t MOST_BLOCKS = 1024  # in hand at once; cancelling is checked between such waves


def pack(
    const floating[:, :] X,
    const uint8_t[::1] positive,
    const float[:] offsets,
    const float[:] weights,
    const int32_t[::1] group,
    int64_t[::1] cursor,
    int64_t[::1] order,
    float[:, :, ::1] strips,
):
    """Fill zeroed strips with ±X, any intercept's ±1, any ±offsets, and any weights.

    ``cursor`` holds each group's first slot, and ``order`` a −1 for each slot.
    """
    cdef Py_ssize_t i, a, slot, d = X.shape[1]
    cdef bint shifted = offsets is not None, weighted = weights is not None
    cdef Py_ssize_t first_extra = strips.shape[1] - shifted - weighted
    cdef float sign
    cdef float* lane
    with nogil:
        for i in range(X.shape[0]):
            order[cursor[group[i]]] = i
            cursor[group[i]] += 1
        for slot in range(order.shape[0]):
            i = order[slot]
            if i < 0:
                continue
            sign = 2 * (positive[i] != 0) - 1
            lane = &strips[slot // STRIP, 0, slot % STRIP]
            for a in range(d):
                lane[a * STRIP] = sign * <float>X[i, a]
            if first_extra > d:
                lane[d * STRIP] = sign
            if shifted:
                lane[first_extra * STRIP] = sign * offsets[i]
            if weighted:
                lane[(first_extra + shifted) * STRIP] = weights[i]


cdef struct Place:
    # A point in a request: a set, an index into ``members``, and a strip of that group.
    int64_t set, member, strip


cdef struct Wave:
    const Request* request
    Py_ssize_t d, width, scratch_size
    int extras
    const float* strips
    const int64_t* first_strip
    const int64_t* sizes
    uint64_t first_block
    Place* places  # where each block starts
    double* out
    double* spills  # for each block, the sums of its first set, which an earlier block may share
    float* scratch


cdef Py_ssize_t _walk(const Wave* wave, Place* place, double* spill, Run* runs) noexcept nogil:
    """Move ``place`` on by one block, list its runs, and return how many there are."""
    cdef const Request* request = wave.request
    cdef int64_t room = BLOCK_STRIPS, first_set = place.set, left, group, row
    cdef Py_ssize_t n_runs = 0, d = wave.d, strip_size = (d + count_extras(wave.extras)) * STRIP
    cdef Run* run
    while room and place.set < request.n_sets:
        if place.member == request.starts[place.set + 1]:
            place.set += 1
            continue
        group = request.members[place.member]
        left = wave.sizes[group] - place.strip * STRIP
        if left > 0:
            run = runs + n_runs
            n_runs += 1
            row = place.set if request.parameter_of == NULL else request.parameter_of[place.set]
            run.x = wave.strips + (wave.first_strip[group] + place.strip) * strip_size
            run.n_rows = min(left, room * STRIP)
            run.parameters = request.parameters + row * parameter_width(request.kind, d)
            run.out = spill if place.set == first_set else wave.out + place.set * wave.width
        if left > room * STRIP:
            place.strip += room
            break
        room -= (left + STRIP - 1) // STRIP
        place.member += 1
        place.strip = 0
    return n_runs


cdef void _sum_block(void* context, Py_ssize_t block, Py_ssize_t worker) noexcept nogil:
    cdef const Wave* wave = <const Wave*>context
    cdef Run runs[BLOCK_STRIPS]
    cdef Place place = wave.places[block]
    cdef double* spill = wave.spills + block * wave.width
    cdef Py_ssize_t n_runs = _walk(wave, &place, spill, runs)
    memset(spill, 0, wave.width * sizeof(double))
    sum_runs(
        wave.request.kind, wave.d, wave.extras, runs, n_runs, wave.request.key,
        wave.first_block + block, wave.scratch + worker * wave.scratch_size,
    )


cdef class StripRows(Rows):
    """Sums over packed strips. ``shard`` sets their random streams apart from other shards'."""

    cdef const float[:, :, ::1] _strips
    cdef WorkerPool _workers
    cdef Wave _wave
    cdef uint64_t _shard
    cdef Py_ssize_t _most_blocks

    def __init__(
        self, const float[:, :, ::1] strips, sizes, uint64_t shard, WorkerPool workers not None,
        int extras=0,
    ):
        super().__init__(sizes, strips.shape[1] - count_extras(extras), extras)
        cdef int64_t* first_strip = self.longs(self.n_groups + 1)
        cdef Py_ssize_t group, widest = sum_width(SITES, self.d)
        for group in range(self.n_groups):
            first_strip[group + 1] = first_strip[group] + (self.sizes[group] + STRIP - 1) // STRIP
        if first_strip[self.n_groups] != strips.shape[0] or strips.shape[2] != STRIP:
            raise ValueError("The strips do not match the group sizes.")
        self._strips, self._workers, self._shard = strips, workers, shard
        self._most_blocks = min(
            MOST_BLOCKS, 1 + strips.shape[0] // BLOCK_STRIPS, max(4 * workers.size, 2**19 // widest)
        )
        self._wave.d, self._wave.scratch_size = self.d, scratch_size(self.d)
        self._wave.strips, self._wave.first_strip = &strips[0, 0, 0], first_strip
        self._wave.sizes, self._wave.extras = self.sizes, extras
        self._wave.places = <Place*>self.longs(3 * self._most_blocks)
        self._wave.spills = self.doubles(self._most_blocks * widest)
        self._wave.scratch = self.floats(workers.size * self._wave.scratch_size)

    cdef Status sums(self, const Request* request, double* out) noexcept nogil:
        cdef Wave* wave = &self._wave
        cdef Run runs[BLOCK_STRIPS]
        cdef Place place = Place(0, request.starts[0], 0)
        cdef Py_ssize_t block, n_blocks
        cdef double* total
        wave.request, wave.out, wave.width = request, out, sum_width(request.kind, self.d)
        wave.first_block = self._shard << 40
        memset(out, 0, request.n_sets * wave.width * sizeof(double))
        while place.set < request.n_sets:
            if self.cancelled:
                return ROWS_FAILED
            n_blocks = 0
            while n_blocks < self._most_blocks and place.set < request.n_sets:
                wave.places[n_blocks] = place
                n_blocks += _walk(wave, &place, NULL, runs) > 0
            self._workers.run(_sum_block, wave, n_blocks)
            for block in range(n_blocks):
                total = out + wave.places[block].set * wave.width
                add(total, total, wave.spills + block * wave.width, wave.width)
            wave.first_block += n_blocks
        return OK

    def answer(
        self,
        Kind kind,
        uint64_t key,
        const int64_t[::1] starts,
        const int32_t[::1] members,
        const int32_t[::1] parameter_of,
        const float[:, ::1] parameters,
        double[:, ::1] out,
    ):
        """``sums`` for a request given as arrays, whose indices must be in range."""
        cdef Request request = Request(
            kind, key, out.shape[0], parameters.shape[0],
            &starts[0], &members[0], &parameter_of[0], &parameters[0, 0],
        )
        if out.shape[1] != sum_width(kind, self.d) or (
            kind != GRAM and parameters.shape[1] != parameter_width(kind, self.d)
        ):
            raise ValueError("The request's widths do not match the rows.")
        with nogil:
            self.sums(&request, &out[0, 0])
