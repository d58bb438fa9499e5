/* The vector part of backfitting.pyx. */
#ifndef DPPLC_BACKFITTING_H
#define DPPLC_BACKFITTING_H

#include "paths.h"

/* Writes the working residuals and weights of a Newton step on sum(weight * log Phi(sign * f)).
 * n is a multiple of DP_STRIP. */
DP_DECLARE(void, dp_working_rows,
           (const float *f, const float *signs, const float *weights, int64_t n, float *residuals,
            float *curvatures));

#endif
