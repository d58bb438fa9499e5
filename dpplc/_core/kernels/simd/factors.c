#include "factors.h"

#include "vector.h"

#define LANES DP_DOUBLE_LANES
#define EACH(index, count) for (ptrdiff_t index = 0; index < (count); index++)
#define AT(array, i) vd_load((array) + (i) * LANES)

/* Gives each of `count` rows a lane. Any spare lanes repeat the last row. */
DP_INLINE void spread(const double *rows, ptrdiff_t count, ptrdiff_t width, double *lanes) {
    const double *row[LANES];
    EACH(k, LANES) row[k] = rows + (k < count ? k : count - 1) * width;
    EACH(i, width) EACH(k, LANES) lanes[i * LANES + k] = row[k][i];
}

/* A factor's diagonal holds its reciprocals, so that solving needs no division. */
static int factorise(const double *matrix, const double *diagonal, ptrdiff_t d, double *factor) {
    int is_singular = 0;
    for (ptrdiff_t i = 0, column = 0; i < d; column += d - i, i++) {
        vd scale = {0};
        EACH(below, d - i) {
            vd entry = AT(matrix, column + below) + (below ? 0 : diagonal[i]);
            const vd first = entry;
            for (ptrdiff_t k = 0, earlier = i; k < i; k++, earlier += d - k)
                entry -= AT(factor, earlier) * AT(factor, earlier + below);
            if (!below) {
                double pivots[LANES], firsts[LANES];
                vd_store(pivots, entry), vd_store(firsts, first);
                /* A pivot that has lost all but rounding error counts as zero. */
                EACH(k, LANES) is_singular |= !(pivots[k] > 0) | !(pivots[k] > 1e-14 * firsts[k]);
                EACH(k, LANES) pivots[k] = 1 / sqrt(pivots[k]);
                scale = vd_load(pivots);
            }
            vd_store(factor + (column + below) * LANES, below ? entry * scale : scale);
        }
    }
    return is_singular;
}

int DP_NAME(dp_factorise_side_by_side)(const dp_factors *set, const double *diagonal) {
    const ptrdiff_t size = set->d * (set->d + 1) / 2;
    for (ptrdiff_t c = 0; c < set->count; c += LANES) {
        spread(set->factors + c * size, set->count - c, size, set->work);
        if (factorise(set->work, diagonal, set->d, set->factors + c * size)) return 1;
    }
    return 0;
}

DP_INLINE void solve_lower(const double *factor, ptrdiff_t d, double *x) {
    EACH(i, d) {
        vd rest = AT(x, i);
        ptrdiff_t entry = i;
        for (ptrdiff_t k = 0; k < i; k++, entry += d - k) rest -= AT(factor, entry) * AT(x, k);
        vd_store(x + i * LANES, rest * AT(factor, entry));
    }
}

DP_INLINE void solve_upper(const double *factor, ptrdiff_t d, double *x) {
    ptrdiff_t column = d * (d + 1) / 2;
    for (ptrdiff_t i = d - 1; i >= 0; i--) {
        vd rest = AT(x, i);
        column -= d - i;
        for (ptrdiff_t k = d - 1; k > i; k--) rest -= AT(factor, column + k - i) * AT(x, k);
        vd_store(x + i * LANES, rest * AT(factor, column));
    }
}

void DP_NAME(dp_solve_side_by_side)(const dp_factors *shared, int transposed, double *x) {
    const dp_factors set = *shared; /* a copy, which no store can alias */
    const ptrdiff_t d = set.d, size = d * (d + 1) / 2;
    for (ptrdiff_t c = 0; c < set.count; c += LANES) spread(x + c * d, set.count - c, d, set.work + c * d);
    for (ptrdiff_t c = 0; c < set.count; c += LANES) {
        if (transposed) solve_upper(set.factors + c * size, d, set.work + c * d);
        else solve_lower(set.factors + c * size, d, set.work + c * d);
    }
    EACH(c, set.count) EACH(i, d) x[c * d + i] = set.work[(c - c % LANES) * d + i * LANES + c % LANES];
}
