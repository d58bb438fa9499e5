/* The vector part of draws.pyx. */
#ifndef DPPLC_DRAWS_H
#define DPPLC_DRAWS_H

#include "paths.h"

/* Adds a share of one row's probability under each of n draws. `weights` has shape (m + 1, n), the
 * intercept last, and DP_STRIP floats may be read past its end. */
DP_DECLARE(void, dp_add_draws,
           (const float *row, int m, const float *weights, int64_t n, const double *offsets,
            double share, double *totals));

#endif
