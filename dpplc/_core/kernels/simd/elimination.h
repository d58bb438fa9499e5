/* The vector part of elimination.pyx, which has the formulas. */
#ifndef DPPLC_ELIMINATION_H
#define DPPLC_ELIMINATION_H

#include "paths.h"

/* The prior of u: independent, centred normals in `count` of the d columns. */
typedef struct {
    ptrdiff_t d, count;
    int32_t *columns;
    double *precision; /* by column */
    double *work;      /* d * d */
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

#endif
