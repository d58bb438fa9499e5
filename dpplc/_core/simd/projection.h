/* The dot product that places a row against a cut or a hyperplane.
 *
 * It sums in float64, so that training, prediction and exports put a row on the same side.
 */
#ifndef DPPLC_PROJECTION_H
#define DPPLC_PROJECTION_H

#include "vector.h"

DP_INLINE double project(const float *direction, const float *row, int count) {
    vd sums = {0};
    int a = 0;
    for (; a + DP_DOUBLE_LANES <= count; a += DP_DOUBLE_LANES)
        sums += vd_load_floats(direction + a) * vd_load_floats(row + a);
    double sum = vd_sum(sums);
    for (; a < count; a++) sum += (double)direction[a] * row[a];
    return sum;
}

#endif
