/* The vector part of factors.pyx.
 *
 * Each lane of a vector has a packed matrix of its own, so `count` is rounded up to a multiple of
 * DP_MOST_SIDE_BY_SIDE. `factors` needs room for that many matrices. `work` needs room for that many
 * vectors, and for one matrix in each lane.
 */
#ifndef DPPLC_FACTORS_H
#define DPPLC_FACTORS_H

#include "paths.h"

#define DP_MOST_SIDE_BY_SIDE 8

typedef struct {
    ptrdiff_t count, d;
    double *factors, *work;
} dp_factors;

/* Turns `count` matrices, each plus a diagonal, into their factors. Nonzero if one is singular. */
DP_DECLARE(int, dp_factorise_side_by_side, (const dp_factors *set, const double *diagonal));

/* Solves with each factor, or else with its transpose, for its own d entries of x. */
DP_DECLARE(void, dp_solve_side_by_side, (const dp_factors *set, int transposed, double *x));

#endif
