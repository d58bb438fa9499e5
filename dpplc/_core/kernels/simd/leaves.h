/* The vector part of leaves.pyx. */
#ifndef DPPLC_LEAVES_H
#define DPPLC_LEAVES_H

#include "paths.h"

/* Rows of `width` values, padded with zeros to `stride`, a multiple of DP_STRIP; and their sites. */
typedef struct {
    const float *rows;
    int64_t n;
    int width, stride;
    float *tau, *nu, *slope;
} dp_leaf;

/* Adds sum(tau a a') to the lower triangle of a (stride, stride) matrix, and sum(nu a) to shift. */
DP_DECLARE(void, dp_sum_sites, (const dp_leaf *leaf, double *precision, double *shift));

/* Updates each site, given the fit's mean and, in panels, the factors of its covariance. */
DP_DECLARE(void, dp_update_sites, (const dp_leaf *leaf, const float *mean, const float *factors));

#endif
