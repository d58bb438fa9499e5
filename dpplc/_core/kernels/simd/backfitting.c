#include "backfitting.h"

#include "normal.h"

#define EACH(index, count) for (int64_t index = 0; index < (count); index++)
#define BLOCK 512      /* rows that stay in the nearest cache between loops */
#define SINGLE_ROWS 8192 /* that are summed in float32, unless the cells are more */
#define FEW_CELLS (DP_LANES / 2) /* for which a masked sum of each beats a scatter */

void DP_NAME(dp_working_rows)(const float *f, const float *signs, const float *weights, float logits,
                              int64_t n, float *residuals, float *curvatures) {
    for (int64_t i = 0; i < n; i += DP_LANES) {
        vf sign = vf_load(signs + i), slope, rate;
        /* Beyond these limits, the rate is lost to rounding or the curvature underflows. */
        vf t = vf_min(vf_max(sign * vf_load(f + i), vf_splat(-8)), vf_splat(logits ? 12 : 6));
        if (logits) {
            slope = logits / (1.0f + vf_exp2(t * (1.44269504f * logits)));
            /* The true curvature of a row that is far wrong is so small that a step would overshoot. */
            rate = vf_max(logits - slope, logits / (2.0f + vf_max(-logits * t, vf_splat(0))));
        } else {
            vf_log_cdf(t, &slope);
            rate = slope + t;
        }
        vf_store(residuals + i, sign / rate);
        vf_store(curvatures + i, vf_load(weights + i) * slope * rate);
    }
}

DP_INLINE vi cells_at(const int32_t *cells) { vi c; memcpy(&c, cells, sizeof c); return c; }

/* Returns how many of n rows can be looked up a vector at a time, in a table that fits a register. */
#if DP_LANES >= 8
DP_INLINE int64_t in_vectors(dp_table table, int64_t n) {
    return table.n_cells <= DP_LANES ? n / DP_LANES * DP_LANES : 0;
}
#if DP_LANES == 16
#define LOOK_UP(table, i) _mm512_permutexvar_ps((__m512i)cells_at(table.cells + i), vf_load(table.values))
#else
#define LOOK_UP(table, i) _mm256_permutevar8x32_ps(vf_load(table.values), (__m256i)cells_at(table.cells + i))
#endif
#else
#define in_vectors(table, n) 0
#define LOOK_UP(table, i) vf_splat(0)
#endif

void DP_NAME(dp_take_off)(dp_table table, int64_t first, int64_t n, float *restrict residuals) {
    int64_t i = first, end = first + in_vectors(table, n);
    for (; i < end; i += DP_LANES) vf_store(residuals + i, vf_load(residuals + i) - LOOK_UP(table, i));
    for (; i + 4 <= first + n; i += 4) {
        float four[4];
        EACH(k, 4) four[k] = table.values[table.cells[i + k]];
        EACH(k, 4) residuals[i + k] -= four[k];
    }
    for (; i < first + n; i++) residuals[i] -= table.values[table.cells[i]];
}

void DP_NAME(dp_look_up)(dp_table table, int64_t first, int64_t n, const float *factors,
                         float *restrict out) {
    int64_t i = 0, end = in_vectors(table, n);
    table.cells += first;
    for (; i < end; i += DP_LANES) vf_store(out + i, vf_load(factors + i) * LOOK_UP(table, i));
    for (; i < n; i++) out[i] = factors[i] * table.values[table.cells[i]];
}

/* Adds n rows, a whole number of vectors, to the sums of four cells. */
DP_INLINE void add_masked(const int32_t *cells, int cell, int64_t n, const float *residuals,
                          const float *curvatures, float *sums) {
    vf pulls[4] = {0}, holds[4] = {0};
    for (int64_t i = 0; i < n; i += DP_LANES) {
        vf hold = vf_load(curvatures + i), pull = hold * vf_load(residuals + i);
        EACH(k, 4) {
            vi is_in = DP_MASK(cells_at(cells + i) == cell + (int32_t)k);
            pulls[k] += vf_from_bits(vf_bits(pull) & is_in);
            holds[k] += vf_from_bits(vf_bits(hold) & is_in);
        }
    }
    EACH(k, 4) sums[2 * (cell + k)] += vf_sum(pulls[k]), sums[2 * (cell + k) + 1] += vf_sum(holds[k]);
}

DP_INLINE void add_pair(float *restrict sum, const float *restrict pair) {
#if DP_LANES == 1
    sum[0] += pair[0], sum[1] += pair[1];
#else
    float __attribute__((vector_size(8))) a, b;
    memcpy(&a, sum, sizeof a), memcpy(&b, pair, sizeof b);
    a += b;
    memcpy(sum, &a, sizeof a);
#endif
}

DP_INLINE void add_scattered(const int32_t *cells, int64_t n, const float *residuals,
                             const float *curvatures, int64_t apart, float *sums) {
    float pairs[BLOCK][2];
    int64_t i = 0;
    EACH(k, n) pairs[k][0] = curvatures[k] * residuals[k], pairs[k][1] = curvatures[k];
    for (; i + DP_COPIES <= n; i += DP_COPIES)
        EACH(k, DP_COPIES) add_pair(sums + k * apart + 2 * (int64_t)cells[i + k], pairs[i + k]);
    for (; i < n; i++) add_pair(sums + 2 * (int64_t)cells[i], pairs[i]);
}

void DP_NAME(dp_sum_cells)(dp_table step, const int32_t *cells, int n_cells, int64_t n,
                           float *residuals, const float *curvatures, float *work,
                           double *histogram) {
    const int is_masked = DP_LANES >= 8 && n_cells <= FEW_CELLS;
    const int64_t width = 2 * (int64_t)n_cells, run = SINGLE_ROWS + 4 * width;
    const int64_t apart = !is_masked && 8 * width < n && width < 2048 ? width : 0;
    memset(histogram, 0, width * sizeof(double));
    for (int64_t first = 0; first < n;) {
        memset(work, 0, (width + (DP_COPIES - 1) * apart + 6 * is_masked) * sizeof(float));
        for (int64_t end = first + run < n ? first + run : n; first < end; first += BLOCK) {
            int64_t count = n - first < BLOCK ? n - first : BLOCK;
            int64_t done = is_masked ? count / DP_LANES * DP_LANES : 0, at = first + done;
            if (step.cells) DP_NAME(dp_take_off)(step, first, count, residuals);
            for (int cell = 0; is_masked && cell < n_cells; cell += 4)
                add_masked(cells + first, cell, done, residuals + first, curvatures + first, work);
            add_scattered(cells + at, count - done, residuals + at, curvatures + at, apart, work);
        }
        EACH(copy, apart ? DP_COPIES : 1) EACH(k, width) histogram[k] += work[copy * apart + k];
    }
}
