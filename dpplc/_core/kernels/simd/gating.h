/* The vector part of gating.pyx. The structs mirror the classes of dpplc.predictor. */
#ifndef DPPLC_GATING_H
#define DPPLC_GATING_H

#include "paths.h"

typedef struct {
    int n_columns, n_ramps;
    const int32_t *sources;
    const float *offsets, *knots, *slopes;
} dp_warp;

typedef struct {
    int n_cuts, stride; /* directions[] has `stride` values for each cut */
    const float *directions, *thresholds, *widths;
    const int32_t *children;
    const int32_t *axes; /* the one column that a cut reads, or -1 */
} dp_tree;

/* Writes the warp's columns of n rows, which are `in_stride` apart, to rows `out_stride` apart. */
DP_DECLARE(void, dp_warp_rows,
           (const dp_warp *warp, const float *in, int64_t in_stride, float *out,
            int64_t out_stride, int64_t n));

/* Writes the group of each of n rows, with every cut taken as hard. */
DP_DECLARE(void, dp_route_rows, (const dp_tree *tree, const float *rows, int32_t *out, int64_t n));

/* The index of the nearest of n points, of shape (m, n), to a row; the first, if several are. */
DP_DECLARE(int64_t, dp_nearest, (const float *points, int64_t n, int m, const float *row));

#endif
