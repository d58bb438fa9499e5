/* Dense float64 algebra at sizes where a call to LAPACK would cost more than the arithmetic. */
#include "cholesky.h"

#include "vector.h"

#define LANES DP_DOUBLE_LANES
#define MOST 4 /* vectors of a column in registers at once */

/* Writes `width` entries of column i, from `offset` below its diagonal, less the earlier
 * columns' share. `vectors` is a constant, so that the sums stay in registers. */
DP_INLINE void eliminate(double *packed, double *column, ptrdiff_t d, ptrdiff_t i,
                         ptrdiff_t offset, ptrdiff_t width, const int vectors) {
    vd even[MOST], odd[MOST];
    const double *earlier = packed + i; /* entry i of column k */
    ptrdiff_t k = 0;
    for (int v = 0; v < vectors; v++) {
        even[v] = vd_load(column + offset + v * LANES);
        odd[v] = (vd){0};
    }
    for (; k + 1 < i; k += 2) {
        const double *next = earlier + (d - k - 1);
        for (int v = 0; v < vectors; v++) {
            even[v] -= earlier[0] * vd_load(earlier + offset + v * LANES);
            odd[v] -= next[0] * vd_load(next + offset + v * LANES);
        }
        earlier = next + (d - k - 2);
    }
    if (k < i)
        for (int v = 0; v < vectors; v++) even[v] -= earlier[0] * vd_load(earlier + offset + v * LANES);
    for (int v = 0; v < vectors; v++) even[v] += odd[v];
    double scale = column[0];
    if (offset == 0) memcpy(&scale, even, sizeof scale), scale = sqrt(scale);
    scale = 1 / scale;
    for (int v = 0; v < vectors - 1; v++) vd_store(column + offset + v * LANES, even[v] * scale);
    vd_store_some(column + offset + (vectors - 1) * LANES, even[vectors - 1] * scale,
                  (int)(width - (vectors - 1) * LANES));
}

int DP_NAME(dp_factorise)(double *packed, ptrdiff_t d) {
    double *column = packed;
    for (ptrdiff_t i = 0; i < d; column += d - i, i++) {
        /* A pivot that has lost all but rounding error counts as zero. */
        double least = 1e-14 * column[0];
        for (ptrdiff_t offset = 0; offset < d - i; offset += MOST * LANES) {
            ptrdiff_t width = d - i - offset;
            if (width > 3 * LANES)
                eliminate(packed, column, d, i, offset, width < 4 * LANES ? width : 4 * LANES, 4);
            else if (width > 2 * LANES)
                eliminate(packed, column, d, i, offset, width, 3);
            else if (width > LANES)
                eliminate(packed, column, d, i, offset, width, 2);
            else
                eliminate(packed, column, d, i, offset, width, 1);
        }
        if (!(column[0] > 0 && column[0] * column[0] > least)) return 1;
    }
    return 0;
}

DP_INLINE double dot(const double *a, const double *b, ptrdiff_t n) {
    vd even = {0}, odd = {0};
    ptrdiff_t i = 0;
    for (; i + 2 * LANES <= n; i += 2 * LANES) {
        even += vd_load(a + i) * vd_load(b + i);
        odd += vd_load(a + i + LANES) * vd_load(b + i + LANES);
    }
    for (; i < n; i += LANES) {
        int count = n - i < LANES ? (int)(n - i) : LANES;
        even += vd_load_some(a + i, count) * vd_load_some(b + i, count);
    }
    return vd_sum(even + odd);
}

double DP_NAME(dp_dot)(const double *a, const double *b, ptrdiff_t n) { return dot(a, b, n); }

void DP_NAME(dp_add)(double *out, const double *a, const double *b, ptrdiff_t n) {
    ptrdiff_t i = 0;
    for (; i + LANES <= n; i += LANES) vd_store(out + i, vd_load(a + i) + vd_load(b + i));
    for (; i < n; i++) out[i] = a[i] + b[i];
}

/* Both solves end each step on the entry just found, so that the rest overlaps with the last. */
void DP_NAME(dp_solve_lower)(const double *factor, ptrdiff_t d, double *x) {
    for (ptrdiff_t i = 0; i < d; factor += d - i, i++) {
        double found = x[i] *= 1 / factor[0];
        ptrdiff_t k = d;
        for (; k - LANES > i; k -= LANES)
            vd_store(x + k - LANES, vd_load(x + k - LANES) - found * vd_load(factor + k - LANES - i));
        while (--k > i) x[k] -= found * factor[k - i];
    }
}

void DP_NAME(dp_solve_upper)(const double *factor, ptrdiff_t d, double *x) {
    factor += d * (d + 1) / 2;
    for (ptrdiff_t i = d - 1; i >= 0; i--) {
        factor -= d - i;
        vd far = {0};
        ptrdiff_t k = d;
        for (; k - LANES > i + 2; k -= LANES)
            far += vd_load(x + k - LANES) * vd_load(factor + k - LANES - i);
        double rest = x[i] - vd_sum(far);
        while (--k > i) rest -= x[k] * factor[k - i];
        x[i] = rest * (1 / factor[0]);
    }
}

void DP_NAME(dp_sum_rows)(double *out, const double *rows, const int32_t *which, ptrdiff_t count,
                          ptrdiff_t stride, ptrdiff_t width) {
    ptrdiff_t a = 0;
    for (; a + MOST * LANES <= width; a += MOST * LANES) {
        vd totals[MOST] = {0};
        for (ptrdiff_t i = 0; i < count; i++)
            for (int v = 0; v < MOST; v++) totals[v] += vd_load(rows + which[i] * stride + a + v * LANES);
        for (int v = 0; v < MOST; v++) vd_store(out + a + v * LANES, totals[v]);
    }
    for (; a < width; a += LANES) {
        const int some = width - a < LANES ? (int)(width - a) : LANES;
        vd total = {0};
        for (ptrdiff_t i = 0; i < count; i++) total += vd_load_some(rows + which[i] * stride + a, some);
        vd_store_some(out + a, total, some);
    }
}

/* Each lane solves for a column of its own. */
void DP_NAME(dp_invert)(const double *factor, ptrdiff_t d, float *rows) {
    vd x[DP_MOST_INVERTED];
    double units[2 * LANES] = {0}, lanes[LANES];
    units[LANES - 1] = 1;
    for (ptrdiff_t first = 0; first < d; first += LANES) {
        const double *column = factor + first * d - first * (first - 1) / 2;
        for (ptrdiff_t i = first; i < d; i++)
            x[i] = i - first < LANES ? vd_load(units + LANES - 1 - (i - first)) : (vd){0};
        for (ptrdiff_t i = first; i < d; column += d - i, i++) {
            vd found = x[i] * (1 / column[0]);
            for (ptrdiff_t k = i + 1; k < d; k++) x[k] -= column[k - i] * found;
            float *row = rows + i * (i + 1) / 2 + first;
            vd_store(lanes, found);
            if (i - first >= LANES)
                for (int k = 0; k < LANES; k++) row[k] = (float)lanes[k];
            else
                for (int k = 0; k <= i - first; k++) row[k] = (float)lanes[k];
        }
    }
}
