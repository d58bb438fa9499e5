/* The vector part of backfitting.pyx. Residuals and curvatures are padded to whole strips. */
#ifndef DPPLC_BACKFITTING_H
#define DPPLC_BACKFITTING_H

#include "paths.h"

#define DP_COPIES 4 /* of a small histogram, so that a run of rows in one cell need not wait */

/* A value for each cell, and each row's cell. DP_STRIP values may be read in any case. */
typedef struct {
    const int32_t *cells;
    int n_cells;
    const float *values;
} dp_table;

/* Writes the working residuals and weights of a Newton step on sum(weight * log F(sign * f)), where
 * F is Phi or, with a number of `logits` to a unit of f, logistic. n is a multiple of DP_STRIP. */
DP_DECLARE(void, dp_working_rows,
           (const float *f, const float *signs, const float *weights, float logits, int64_t n,
            float *residuals, float *curvatures));
/* Takes each row's value off its residual. */
DP_DECLARE(void, dp_take_off, (dp_table table, int64_t first, int64_t n, float *residuals));
/* Writes n rows' values, from `first` on, each times its factor. */
DP_DECLARE(void, dp_look_up,
           (dp_table table, int64_t first, int64_t n, const float *factors, float *out));
/* Takes off a step, if it has cells, and writes each cell's sums of curvature * (residual, 1).
 * `work` has room for 2 DP_COPIES floats a cell. */
DP_DECLARE(void, dp_sum_cells,
           (dp_table step, const int32_t *cells, int n_cells, int64_t n, float *residuals,
            const float *curvatures, float *work, double *histogram));

#endif
