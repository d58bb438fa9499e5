/* The vector part of truncnorm.pyx. */
#ifndef DPPLC_TRUNCNORM_H
#define DPPLC_TRUNCNORM_H

#include "paths.h"

#define DP_BATCH 128 /* most draws to a call */

/* A xoshiro128+ generator for each row of a strip. */
typedef struct {
    uint32_t words[4][DP_STRIP];
} dp_lanes;

/* Draws z ~ N(mean, 1) given z > 0 for `count` means, a multiple of DP_STRIP.
 * Returns whether any draw was rejected. Those z are 0, for the caller to draw again. */
DP_DECLARE(int, dp_draw_positive, (dp_lanes *lanes, const float *means, float *z, int count,
                                   dp_ahead ahead));

#endif
