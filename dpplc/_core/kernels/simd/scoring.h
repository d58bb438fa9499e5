/* The vector part of scoring.pyx. */
#ifndef DPPLC_SCORING_H
#define DPPLC_SCORING_H

#include "gating.h"

#define DP_SCORE_BLOCK 256 /* most rows in a block */
#define DP_PADDING 8       /* a stride is a multiple of this, and so of every vector of doubles */

/* A Gaussian for each group's weights. */
typedef struct {
    int width, stride, n_panels;
    int n_seen;           /* past so many columns, only the intercept has any weight */
    const float *means;   /* (groups, stride) */
    const float *factors; /* (groups, n_panels, n_seen + 1, DP_STRIP): so many factors a panel */
} dp_moments;

/* A row of the block, and the weight with which it reaches a cut or a group. */
typedef struct {
    double weight;
    int64_t row;
} dp_share;

typedef struct {
    const dp_moments *moments;
    const float *columns; /* (rows, stride): a member's columns, a 1, then zeros */
    const float *offsets; /* (rows,): added to each margin */
    double *masses;       /* (rows, 2): the sums of weight * Phi(-t) and of weight * Phi(t) */
} dp_block;

/* Adds one group's part to the masses of n shares. */
DP_DECLARE(void, dp_score_group,
           (const dp_block *block, int64_t group, const dp_share *shares, int n));

/* Adds the part of every leaf that n shares reach. After them, `shares` has room for 2n more for
 * each level of the tree. */
DP_DECLARE(void, dp_score_tree,
           (const dp_block *block, const dp_tree *tree, dp_share *shares, int n));

#endif
