"""The fused row pass over one block of rows.

Strips are gathered into tiles small enough to stay in the first-level cache, so that X is read
from memory once, however many stages a tile goes through.
"""

from libc.math cimport copysign, fabs
from libc.string cimport memset

from dpplc._core.kernels.cpu cimport active_path
from dpplc._core.kernels.streams cimport Stream, seed_stream
from dpplc._core.kernels.truncnorm cimport Lanes, dp_ahead, positive_normals, seed_lanes


cdef extern from "rowpass.h" nogil:
    enum:
        DP_MOST_STRIPS
        DP_TILE_STRIPS

    ctypedef struct dp_tile:
        ptrdiff_t d
        int count
        const float** x
        const float** w
        double** out
        int* rows
        dp_ahead ahead

    ctypedef struct dp_pending:
        float* lanes
        double* out

    void (*dp_margins_paths[3])(const dp_tile*, float*) noexcept nogil
    void (*dp_add_column_paths[3])(const dp_tile*, ptrdiff_t, float, float*) noexcept nogil
    void (*dp_times_column_paths[3])(const dp_tile*, ptrdiff_t, float*) noexcept nogil
    void (*dp_log_cdf_paths[3])(const dp_tile*, const float*, float*, float*) noexcept nogil
    void (*dp_shifted_log_cdf_paths[3])(
        const dp_tile*, ptrdiff_t, const float*, float*, dp_pending*
    ) noexcept nogil
    void (*dp_sites_paths[3])(
        const dp_tile*, bint, ptrdiff_t, const float*, float*, float*
    ) noexcept nogil
    void (*dp_accumulate_paths[3])(
        const dp_tile*, const float*, const float*, ptrdiff_t, dp_pending*
    ) noexcept nogil
    void (*dp_flush_paths[3])(dp_pending*, ptrdiff_t) noexcept nogil
    void (*dp_gram_paths[3])(const dp_tile*, double*) noexcept nogil
    void (*dp_weighted_gram_paths[3])(const dp_tile*, const float*, double*) noexcept nogil

cdef enum:
    LISTED = BLOCK_STRIPS + DP_MOST_STRIPS
    # More lines of the next tile than this a strip would stall a brief stage, and evict this one.
    MOST_FETCHED = 18
    TILE_ROWS = DP_MOST_STRIPS * STRIP


cdef struct Strips:
    # The fields of dp_tile for a whole block, and for a tile beyond it that is only looked at.
    const float* x[LISTED]
    const float* w[LISTED]
    double* out[LISTED]
    int rows[LISTED]


cdef struct Pass:
    Kind kind
    int path
    Py_ssize_t offsets, weights  # their columns, or −1
    const Levels* levels
    dp_tile tile
    dp_pending pending
    Stream stream
    Lanes lanes
    # A value for each row of the tile.
    float* margins
    float* terms
    float* factors
    float* curvatures


def scratch_size(Py_ssize_t d):
    """The floats that one thread's ``sum_runs`` needs."""
    return 4 * TILE_ROWS + (1 + max(d, SHIFTS)) * STRIP


def width_of_sums(Kind kind, Py_ssize_t d, Py_ssize_t n_levels=0):
    """The numbers in one set's sums."""
    return sum_width(kind, d, n_levels)


cdef inline void _offset(Pass* work, float sign, float* values) noexcept nogil:
    cdef Py_ssize_t k, s, i
    cdef const float* levels
    if work.offsets >= 0:
        dp_add_column_paths[work.path](&work.tile, work.offsets, sign, values)
    for k in range(work.levels.n_columns):
        for s in range(work.tile.count):
            levels = work.tile.x[s] - (1 + k) * STRIP
            for i in range(STRIP):
                values[s * STRIP + i] += sign * work.levels.effects[<int>levels[i]]


cdef void _sum_rows_by_level(const Pass* work) noexcept nogil:
    cdef Py_ssize_t a, k, s, i, d = work.tile.d
    cdef float level
    cdef double* out
    for s in range(work.tile.count):
        for k in range(work.levels.n_columns):
            for i in range(work.tile.rows[s]):
                level = work.tile.x[s][i - (1 + k) * STRIP]
                out = work.tile.out[s] + <Py_ssize_t>fabs(level) * (1 + d)
                out[0] += 1
                for a in range(d if level else 0):
                    out[1 + a] += copysign(1, level) * work.tile.x[s][a * STRIP + i]


cdef void _sum_by_level(Pass* work) noexcept nogil:
    cdef Py_ssize_t k, s, i, row
    cdef float level
    cdef double* out
    cdef double total = 0
    dp_log_cdf_paths[work.path](&work.tile, work.margins, work.terms, work.factors)
    dp_sites_paths[work.path](&work.tile, False, -1, work.margins, work.factors, work.curvatures)
    _weigh(work, work.terms)
    _weigh(work, work.factors)
    _weigh(work, work.curvatures)
    for s in range(work.tile.count):
        for i in range(work.tile.rows[s]):
            row = s * STRIP + i
            total += work.terms[row]
            for k in range(work.levels.n_columns):
                level = work.tile.x[s][i - (1 + k) * STRIP]
                if level:
                    out = work.tile.out[s] + 3 * <Py_ssize_t>fabs(level)
                    out[0] += work.terms[row]
                    out[1] += copysign(work.factors[row], level)
                    out[2] += work.curvatures[row]
    work.tile.out[0][0] += total


cdef inline void _weigh(Pass* work, float* values) noexcept nogil:
    if work.weights >= 0:
        dp_times_column_paths[work.path](&work.tile, work.weights, values)


cdef void _sum_tile(Pass* work) noexcept nogil:
    cdef dp_tile* tile = &work.tile
    cdef int path = work.path
    cdef const float* terms = work.terms
    cdef Py_ssize_t columns = tile.d
    if work.kind == GRAM:
        dp_gram_paths[path](tile, tile.out[0])
        return
    if work.kind == LEVEL_ROWS:
        _sum_rows_by_level(work)
        return
    dp_margins_paths[path](tile, work.margins)
    _offset(work, 1, work.margins)
    if work.kind == LEVELS:
        _sum_by_level(work)
        return
    if work.kind == LATENT:
        positive_normals(
            &work.lanes, &work.stream, work.margins, work.factors, tile.count * STRIP, tile.ahead
        )
        _offset(work, -1, work.factors)
        terms = NULL
    elif work.kind == BATCH:
        dp_shifted_log_cdf_paths[path](tile, work.weights, work.margins, work.terms, &work.pending)
        _weigh(work, work.terms)
        columns = 0
    elif work.kind == GRADIENT:
        dp_log_cdf_paths[path](tile, work.margins, work.terms, work.factors)
        _weigh(work, work.terms)
        _weigh(work, work.factors)
    else:
        dp_log_cdf_paths[path](tile, work.margins, work.terms, NULL)
        _weigh(work, work.terms)
        if work.kind == LIKELIHOOD:
            columns = 0
        else:
            dp_sites_paths[path](
                tile, work.kind == SITES, work.weights, work.margins, work.factors, work.curvatures
            )
            _weigh(work, work.factors)
            _weigh(work, work.curvatures)
            dp_weighted_gram_paths[path](tile, work.curvatures, tile.out[0] + 1 + tile.d)
    dp_accumulate_paths[path](tile, terms, work.factors, columns, &work.pending)


cdef int _list_strips(
    Py_ssize_t width, const Run* runs, Py_ssize_t n_runs, Py_ssize_t step, Strips* strips
) noexcept nogil:
    """List the first strip, and every ``step``-th after it."""
    cdef Py_ssize_t r, row = 0
    cdef int s, count = 0
    cdef Run run
    for r in range(n_runs):
        run = runs[r]
        while row < run.n_rows:
            strips.x[count], strips.w[count] = run.x + row * width, run.parameters
            strips.out[count], strips.rows[count] = run.out, <int>min(run.n_rows - row, STRIP)
            count += 1
            row += step * STRIP
        row = (row - run.n_rows) // STRIP * STRIP
    for s in range(count, count + DP_MOST_STRIPS):
        strips.x[s], strips.w[s] = strips.x[count - 1], strips.w[count - 1]
    return count


cdef void sum_runs(
    Kind kind, Py_ssize_t d, int extras, const Levels* levels, const Run* runs, Py_ssize_t n_runs,
    uint64_t key, uint64_t block, float* scratch,
) noexcept nogil:
    """Add each run's sums to its ``out``. There is at least one run, and a block at most.

    Random draws come from the stream (key, block).
    """
    cdef Pass work
    cdef dp_tile* tile = &work.tile
    cdef Strips strips
    cdef Py_ssize_t width = levels.n_columns + d + count_extras(extras)
    cdef Py_ssize_t step = SUBSAMPLE_STEP if kind == SUBSAMPLE else 1
    cdef int s = 0, count = _list_strips(width, runs, n_runs, step, &strips)
    # A matrix is reduced once a tile, so its tiles are longer. Only brief kinds mix sets in one.
    cdef bint matrix = kind == GRAM or kind == SITES or kind == LAPLACE or kind == SUBSAMPLE
    cdef bint is_brief = not matrix and kind != BATCH
    cdef const float* head[DP_TILE_STRIPS]
    cdef int k, capacity = DP_MOST_STRIPS if matrix else DP_TILE_STRIPS
    cdef Py_ssize_t n_pending = 0 if kind == LIKELIHOOD else SHIFTS if kind == BATCH else d
    work.kind, work.path, work.levels = kind, active_path(), levels
    work.offsets = d if extras & OFFSETS else -1
    work.weights = d + count_extras(extras) - 1 if extras & WEIGHTS else -1
    work.margins, work.terms = scratch, scratch + TILE_ROWS
    work.factors, work.curvatures = scratch + 2 * TILE_ROWS, scratch + 3 * TILE_ROWS
    work.pending.lanes, work.pending.out = scratch + 4 * TILE_ROWS, NULL
    memset(work.pending.lanes, 0, (1 + n_pending) * STRIP * sizeof(float))
    if kind == LATENT:
        seed_stream(&work.stream, key, block)
        seed_lanes(&work.lanes, &work.stream)
    tile.d = d
    while s < count:
        tile.x, tile.w = &strips.x[s], &strips.w[s]
        tile.out, tile.rows = &strips.out[s], &strips.rows[s]
        tile.count = min(capacity, count - s)
        while not is_brief and tile.out[tile.count - 1] != tile.out[0]:
            tile.count -= 1
        s += tile.count
        tile.ahead = dp_ahead(&strips.x[s], width - levels.n_columns if s < count else 0)
        if is_brief and tile.ahead.columns > MOST_FETCHED:
            for k in range(DP_TILE_STRIPS):
                head[k] = strips.x[s] + k * MOST_FETCHED * STRIP
            tile.ahead = dp_ahead(&head[0], MOST_FETCHED)
        _sum_tile(&work)
    dp_flush_paths[work.path](&work.pending, n_pending)
