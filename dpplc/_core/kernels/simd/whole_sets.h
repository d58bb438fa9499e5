/* The vector part of whole_sets.pyx. */
#ifndef DPPLC_WHOLE_SETS_H
#define DPPLC_WHOLE_SETS_H

#include "paths.h"

typedef struct {
    /* A shard, with each group's rows and its first strip. */
    const float *strips;
    const int64_t *sizes, *first_strip;
    /* A strip has `width` columns: n_crossed of levels, which have these effects, and then d that
     * meet the weights. Any others are at these places after the levels, or else those are -1. */
    ptrdiff_t d, width, offsets, weights, n_crossed;
    const float *effects;
    /* As in provider.pxd's Request. */
    const int64_t *starts;
    const int32_t *members, *parameter_of;
    const float *parameters;
} dp_sets;

/* Adds each set's log likelihood under the DP_STRIP weight vectors of its panel. */
DP_DECLARE(void, dp_sum_panels, (const dp_sets *sets, ptrdiff_t first, ptrdiff_t end, double *out));

/* Adds each set's log likelihood, and then its gradient in so many columns: d or none. */
DP_DECLARE(void, dp_sum_gradients, (const dp_sets *sets, ptrdiff_t first, ptrdiff_t end,
                                    ptrdiff_t columns, float *scratch, double *out));

#endif
