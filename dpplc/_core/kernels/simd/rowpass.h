/* The vector part of rowpass.pyx: the stages that a tile of strips goes through.
 *
 * A strip is DP_STRIP rows stored column by column. Rows past a group's end are zero.
 */
#ifndef DPPLC_ROWPASS_H
#define DPPLC_ROWPASS_H

#include "paths.h"

#define DP_MOST_STRIPS 32
#define DP_TILE_STRIPS 8 /* one batch of truncated normals */
#define DP_SHIFTS 18

/* Stages work on four strips at a time, so x and w are valid up to a multiple of four. */
typedef struct {
    ptrdiff_t d;
    int count;
    const float **x; /* each strip's data */
    const float **w; /* its parameters */
    double **out;    /* where its sums go */
    int *rows;       /* how many of its rows are real */
    dp_ahead ahead;
} dp_tile;

/* Sums not yet added to `out`: DP_STRIP lanes for the scalar, then as many for each column. */
typedef struct {
    float *lanes;
    double *out;
} dp_pending;

/* margins = w'x. */
DP_DECLARE(void, dp_margins, (const dp_tile *tile, float *margins));

/* values += sign * x[a], and values *= x[a]: for the columns of offsets and of weights. */
DP_DECLARE(void, dp_add_column, (const dp_tile *tile, ptrdiff_t a, float sign, float *values));
DP_DECLARE(void, dp_times_column, (const dp_tile *tile, ptrdiff_t a, float *values));

/* terms = log Phi(margins), and slopes = their derivatives unless that is NULL. */
DP_DECLARE(void, dp_log_cdf, (const dp_tile *tile, const float *margins, float *terms, float *slopes));

/* For a tile of one set, DP_TILE_STRIPS long at most, whose w is followed by DP_SHIFTS shifts of it
 * and the number of them that are wanted. terms = log Phi(margins), and out[1 + b] += the change in
 * their weighted sum under shift b, pending. `weights` is as for dp_sites. */
DP_DECLARE(void, dp_shifted_log_cdf, (const dp_tile *tile, ptrdiff_t weights, const float *margins,
                                      float *terms, dp_pending *pending));

/* The slope and curvature of each row's expectation-propagation site. After the mean, w holds
 * the rows of the lower triangle T, where the covariance is T'T. Unless `spread`, there is no T
 * and the covariance is zero, which gives the derivatives of log Phi. Column `weights` holds the
 * rows' weights, unless that is negative; the site is that of one copy of the row. */
DP_DECLARE(void, dp_sites, (const dp_tile *tile, int spread, ptrdiff_t weights,
                            const float *margins, float *slopes, float *curvatures));

/* out[0] += sum of terms (of factors squared if NULL), and out[1 + a] += sum of factors * x[a]
 * for the first `columns` columns. The last sums stay pending until dp_flush. */
DP_DECLARE(void, dp_accumulate, (const dp_tile *tile, const float *terms, const float *factors,
                                 ptrdiff_t columns, dp_pending *pending));
DP_DECLARE(void, dp_flush, (dp_pending *pending, ptrdiff_t columns));

/* packed += sum of x x', exact in float64; or weighted by row, in float32. */
DP_DECLARE(void, dp_gram, (const dp_tile *tile, double *packed));
DP_DECLARE(void, dp_weighted_gram, (const dp_tile *tile, const float *weights, double *packed));

#endif
