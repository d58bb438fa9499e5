/* The vector part of calibration.pyx: a softmax regression on two inputs for each class. */
#ifndef DPPLC_CALIBRATION_H
#define DPPLC_CALIBRATION_H

#include "paths.h"

/* By class: the sums of a Newton step on its shift. The last two pair that with each gain. */
enum { DP_SHIFT_PULL, DP_SHIFT_HOLD, DP_SHIFT_CROSS, DP_SHIFT_SUMS = 4 };
/* The same for the gains: their gradient, then their information's three entries. */
enum { DP_GAIN_PULL, DP_GAIN_HOLD = 2, DP_GAIN_SUMS = 5 };

/* Held-out rows. `n` is a multiple of DP_STRIP, and rows that fill it up have no weight. A lone
 * class stands against one that scores zero. */
typedef struct {
    int n_classes;
    int64_t n;
    float *inputs;  /* (class, input, row) */
    float *pivots;  /* (class, input) */
    float *codes;   /* each row's class, or -1 */
    float *weights;
    float *work; /* 1 + DP_SHIFT_SUMS strips for each class */
} dp_scored;

/* Turns each class's probabilities and sums of terms into its log odds, and how far `gain` times
 * the sums are from those. Both are taken about their pivots: their means over the rows in doubt. */
DP_DECLARE(void, dp_to_inputs, (const dp_scored *rows, float floor, float gain, float limit));
/* Writes the gains' sums and then each class's, and each row's log loss. */
DP_DECLARE(void, dp_softmax_sums,
           (const dp_scored *rows, const double *gains, const double *shifts, float floor,
            double *sums, float *losses));

#endif
