/* Places rows against a cut, or against a hyperplane whose weights are uncertain. */
#ifndef DPPLC_PROJECTION_H
#define DPPLC_PROJECTION_H

#include "gating.h"
#include "vector.h"

#define TOGETHER 4 /* rows that share each load of a factor */

/* Sums in float64, so that training, prediction and exports put a row on the same side. */
DP_INLINE double project(const float *direction, const float *row, int count) {
    vd sums = {0};
    int a = 0;
    for (; a + DP_DOUBLE_LANES <= count; a += DP_DOUBLE_LANES)
        sums += vd_load_floats(direction + a) * vd_load_floats(row + a);
    double sum = vd_sum(sums);
    for (; a < count; a++) sum += (double)direction[a] * row[a];
    return sum;
}

DP_INLINE double place(const dp_tree *tree, int64_t cut, const float *row) {
    const float *direction = tree->directions + cut * tree->stride;
    int axis = tree->axes[cut];
    return axis < 0 ? project(direction, row, tree->stride) : (double)direction[axis] * row[axis];
}

/* Writes |F x|^2 for TOGETHER rows x, each of m columns and then a 1. F is in panels of DP_STRIP
 * factors, each panel of shape (m + 1, DP_STRIP). */
DP_INLINE void project_variances(const float *factors, int n_panels, int m,
                                 const float *const *rows, float *variances) {
    vf squares[TOGETHER] = {0};
    for (int panel = 0; panel < n_panels; panel++) {
        for (int lane = 0; lane < DP_STRIP; lane += DP_LANES) {
            const float *factor = factors + (int64_t)panel * (m + 1) * DP_STRIP + lane;
            vf sums[TOGETHER];
            for (int k = 0; k < TOGETHER; k++) sums[k] = vf_load(factor + (int64_t)m * DP_STRIP);
            for (int a = 0; a < m; a++) {
                vf loading = vf_load(factor + (int64_t)a * DP_STRIP);
                for (int k = 0; k < TOGETHER; k++) sums[k] += loading * rows[k][a];
            }
            for (int k = 0; k < TOGETHER; k++) squares[k] += sums[k] * sums[k];
        }
    }
    for (int k = 0; k < TOGETHER; k++) variances[k] = vf_sum(squares[k]);
}

#endif
