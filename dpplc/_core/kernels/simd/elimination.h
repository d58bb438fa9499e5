/* The vector part of elimination.pyx, which has the formulas. */
#ifndef DPPLC_ELIMINATION_H
#define DPPLC_ELIMINATION_H

#include "paths.h"

/* The prior of u: independent, centred normals in `count` of the d columns. */
typedef struct {
    ptrdiff_t d, count;
    int32_t *columns;
    double *precision; /* by column */
    double *work;      /* (d + 2) * (d + 8) */
} dp_offsets;

/* A map has a row for each offset: k v, then k h_a, then the root of k. */
DP_DECLARE(void, dp_eliminate, (const dp_offsets *offsets, double *site, double *map));

/* Adds the offsets to w, which holds the centre. Returns their log prior, less a constant. */
DP_DECLARE(double, dp_add_offsets,
           (const dp_offsets *offsets, const double *map, const double *noise, double *w));

/* The same for a panel of DP_STRIP centres, laid out as a strip is, which is first copied. */
DP_DECLARE(void, dp_add_panel_offsets,
           (const dp_offsets *offsets, const double *map, const double *noise, const float *centres,
            float *panel, double *log_priors));

DP_DECLARE(void, dp_pull_back,
           (const dp_offsets *offsets, const double *map, const double *centre, const double *w,
            double *gradient));

/* Some groups, which have a map and a noise each among those of all the groups. */
typedef struct {
    ptrdiff_t n_groups;
    const int32_t *groups;
    const double *maps, *noise;
    /* By place among these groups. */
    double *offsets, *log_priors;
    float *weights;
} dp_batch;

/* Writes a batch's offsets, their log priors and its weights. Place i has the centre centre_of[i]. */
DP_DECLARE(void, dp_place_batch, (const dp_offsets *offsets, const dp_batch *batch,
                                  const double *centres, const int32_t *centre_of));

/* Each place has 1 + d sums: a log likelihood, and its gradient in w. This makes those the
 * centre's, with the offset's log prior added. */
DP_DECLARE(void, dp_pull_back_batch, (const dp_offsets *offsets, const dp_batch *batch, double *sums));

#endif
