/* The vector part of truncnorm.pyx. */
#ifndef DPPLC_TRUNCNORM_H
#define DPPLC_TRUNCNORM_H

#include "paths.h"

#define DP_BATCH 128        /* most draws to a call */
#define DP_FAR_MEAN (-4.0f) /* below this, draws are left to the caller */

/* A xoshiro128+ generator for each row of a strip. */
typedef struct {
    uint32_t words[4][DP_STRIP];
} dp_lanes;

/* Draws z ~ N(mean, 1) given z > 0 for `count` means, a multiple of DP_STRIP.
 * Returns whether any mean was below DP_FAR_MEAN; those z are not valid. */
DP_DECLARE(int, dp_invert_cdf, (dp_lanes *lanes, const float *means, float *z, int count,
                                dp_ahead ahead));

#endif
