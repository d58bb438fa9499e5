/* The vector part of cuts.pyx: histograms of gradients, and the score test on them.
 *
 * A gradient is `stride` floats, a multiple of 4: d whitened ones, the curvature, and zeros.
 */
#ifndef DPPLC_CUTS_H
#define DPPLC_CUTS_H

#include "leaves.h"

#define DP_MOST_EDGES 64
#define DP_ABREAST 8 /* histograms that are filled at once, so that no sum waits for the last */

/* Rows along one direction. A panel's positions are side by side, and panels are `pitch` apart.
 * A row's bin is the number of edges that it is above. They may repeat, and come in any order. */
typedef struct {
    const float *positions;
    int64_t pitch;
    float edges[DP_MOST_EDGES];
} dp_line;

/* The sums of the gradients: of all the rows, and of those below and up to the best bin so far. */
typedef struct {
    int d, stride;
    float side_prior, score;
    float *whole, *below, *left;
} dp_test;

/* Writes each row's weighted slope, its weighted curvature, and its gradient. `work` has room for
 * (d + 1) (stride + DP_STRIP) floats. */
DP_DECLARE(void, dp_whiten,
           (const dp_leaf *leaf, const float *root, int stride, float *work, float *slopes,
            float *taus, float *gradients));
/* Writes a histogram of n_edges + 1 bins for each of up to DP_ABREAST lines. */
DP_DECLARE(void, dp_histograms,
           (const dp_line *lines, int n_lines, int n_edges, int64_t n, const float *gradients,
            int stride, float *histograms));
/* Returns the bin after which a cut beats the test's score by most, and notes it; or else -1.
 * `start` sums any rows that lie below all those in the histogram, which is overwritten. */
DP_DECLARE(int, dp_best_bin, (dp_test *test, float *histogram, int n_edges, const float *start));
/* Lists the positions that are above `low` and at most `high`, and returns how many there are. */
DP_DECLARE(int64_t, dp_between,
           (const float *positions, int64_t n, float low, float high, int32_t *listed));

#endif
