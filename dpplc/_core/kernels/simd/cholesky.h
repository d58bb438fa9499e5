/* The vector part of cholesky.pyx. */
#ifndef DPPLC_CHOLESKY_H
#define DPPLC_CHOLESKY_H

#include "paths.h"

/* Factors a packed matrix in place; returns 0 unless it is not positive definite.
 * It reads, and ignores, up to 8 doubles past the end. */
DP_DECLARE(int, dp_factorise, (double *packed, ptrdiff_t d));

/* Solves L x = b, or L' x = b, in place. */
DP_DECLARE(void, dp_solve_lower, (const double *factor, ptrdiff_t d, double *x));
DP_DECLARE(void, dp_solve_upper, (const double *factor, ptrdiff_t d, double *x));

/* Writes the lower triangle of the inverse of L, row after row, for d up to this. */
#define DP_MOST_INVERTED 128
DP_DECLARE(void, dp_invert, (const double *factor, ptrdiff_t d, float *rows));

DP_DECLARE(double, dp_dot, (const double *a, const double *b, ptrdiff_t n));

/* out = a + b, where out may be a. */
DP_DECLARE(void, dp_add, (double *out, const double *a, const double *b, ptrdiff_t n));

/* out = the sum of the first `width` entries of some rows, which are `stride` apart. */
DP_DECLARE(void, dp_sum_rows, (double *out, const double *rows, const int32_t *which,
                               ptrdiff_t count, ptrdiff_t stride, ptrdiff_t width));

#endif
