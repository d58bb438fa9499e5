/* The vector part of leaves.pyx: passes over the rows of one leaf.
 *
 * A leaf's rows are in panels of DP_PANEL, stored field by field: d columns, then the fields
 * below. Past the leaf's end, the fields and the last column are zero.
 */
#ifndef DPPLC_LEAVES_H
#define DPPLC_LEAVES_H

#include "paths.h"

#define DP_PANEL 32

/* A row's site is exp(nu u - tau u^2 / 2) in u = w'x, and counts `weight` times. `slope` is that of
 * its log likelihood in u. The fields are those of a dp_row, so the first is an integer. */
enum { DP_ROW, DP_SIGN, DP_OFFSET, DP_WEIGHT, DP_TAU, DP_NU, DP_SLOPE, DP_FIELDS };

typedef struct {
    float *panels;
    int64_t n_rows, n_panels;
    int d;
} dp_leaf;

/* A Gaussian for the weights. `root` has the rows of the lower triangle T, where T'T is the
 * covariance. */
typedef struct {
    float *mean, *root;
} dp_gaussian;

/* Where the columns of rows are found: row r's column a is table[r * stride + picks[a]]. */
typedef struct {
    const float *table;
    int64_t stride;
    const int32_t *picks;
    int n_picks;
} dp_source;

/* One row's fields, apart from its leaf. */
typedef struct {
    int32_t row;
    float sign, offset, weight, tau, nu, slope;
} dp_row;

/* Lays n rows out in the leaf's panels, with a last column of ones: those `listed`, or with NULL
 * the first. */
DP_DECLARE(void, dp_gather,
           (const dp_source *source, const dp_row *rows, const int32_t *listed, int64_t n,
            dp_leaf *leaf));
/* Writes panels of only these other columns of the table, for a leaf's rows. */
DP_DECLARE(void, dp_gather_more,
           (const dp_source *source, const dp_leaf *leaf, const int32_t *picks, int n_picks,
            float *panels));
/* Writes each row's product with a direction. */
DP_DECLARE(void, dp_project, (const dp_leaf *leaf, const float *direction, float *out));
/* Writes the sum of the rows, each times its factor. */
DP_DECLARE(void, dp_sum_rows, (const dp_leaf *leaf, const float *factors, double *out));
/* Writes the sum of the sites: their shift, then their packed precision. `work` has a float for
 * each row. */
DP_DECLARE(void, dp_sum_sites, (const dp_leaf *leaf, float *work, double *site));
/* Moves each site that share of the way to the one that expectation propagation gives it. */
DP_DECLARE(void, dp_update_sites, (const dp_leaf *leaf, dp_gaussian fit, float damping));
/* Gives each row the slope and the curvature of its log likelihood at some weights, as `slope` and
 * `nu`, and as `tau`. Writes each one's weighted loss, and returns their sum. */
DP_DECLARE(double, dp_expand, (const dp_leaf *leaf, const float *weights, float *losses));
/* Writes each row's probability of a positive sign. */
DP_DECLARE(void, dp_vote, (const dp_leaf *leaf, dp_gaussian fit, float *out));

#endif
