/* Scores a block of rows, a cut or a group at a time.
 *
 * Each cut deals its list of rows to two lists without a branch, and a row that gets no weight is
 * dropped there. So the work is only that of the leaves a row reaches, and a leaf's moments stay
 * in cache for all its rows.
 */
#include "scoring.h"

#include "normal.h"
#include "projection.h"

void DP_NAME(dp_score_group)(const dp_block *block, int64_t group, const dp_share *shares, int n) {
    const dp_moments *moments = block->moments;
    const float *mean = moments->means + group * moments->stride;
    const int n_seen = moments->n_seen, n_read = (n_seen + DP_PADDING - 1) / DP_PADDING * DP_PADDING;
    const float *factors = moments->factors + group * moments->n_panels * (n_seen + 1) * DP_STRIP;
    const double unread = n_read < moments->width ? mean[moments->width - 1] : 0;
    float margins[DP_SCORE_BLOCK + DP_STRIP], variances[DP_SCORE_BLOCK + DP_STRIP];
    float tails[DP_SCORE_BLOCK];
    for (int i = 0; i < n; i += TOGETHER) {
        const float *rows[TOGETHER];
        for (int k = 0; k < TOGETHER; k++) {
            int64_t row = shares[i + k < n ? i + k : i].row;
            rows[k] = block->columns + row * moments->stride;
            margins[i + k] = (float)(project(mean, rows[k], n_read) + unread + block->offsets[row]);
        }
        project_variances(factors, moments->n_panels, n_seen, rows, variances + i);
    }
    vf_store(margins + n, vf_splat(0));
    vf_store(variances + n, vf_splat(0));
    for (int i = 0; i < n; i += DP_LANES) {
        /* The limit also turns the NaN of an overflow into a number. */
        vf t = vf_abs(vf_load(margins + i)) / vf_sqrt(1.0f + vf_load(variances + i));
        t = vf_min(t, vf_splat(10));
        vf_store(tails + i, vf_bell(t) * vf_scaled_tail(t));
    }
    for (int i = 0; i < n; i++) {
        double *masses = block->masses + 2 * shares[i].row;
        int likelier = margins[i] > 0;
        masses[likelier] += shares[i].weight * (1.0 - tails[i]);
        masses[!likelier] += shares[i].weight * tails[i];
    }
}

/* Writes how far each row lies past a cut, in widths, from -1 to 1. */
static void place_rows(const dp_block *block, const dp_tree *tree, int64_t cut,
                       const dp_share *shares, int n, double *places) {
    double threshold = tree->thresholds[cut], width = tree->widths[cut];
    for (int i = 0; i < n; i++)
        places[i] = place(tree, cut, block->columns + shares[i].row * tree->stride);
    if (width == 0) {
        for (int i = 0; i < n; i++) places[i] = places[i] > threshold ? 1 : -1;
        return;
    }
    for (int i = 0; i < n; i++) {
        double s = (places[i] - threshold) / width;
        s = s > -1 ? s : -1;
        places[i] = s < 1 ? s : 1;
    }
}

static void descend(const dp_block *block, const dp_tree *tree, int32_t node,
                    const dp_share *shares, int n, dp_share *room, double *places) {
    if (n == 0) return;
    if (node < 0) {
        DP_NAME(dp_score_group)(block, ~node, shares, n);
        return;
    }
    dp_share *left = room, *right = room + n;
    int n_left = 0, n_right = 0;
    place_rows(block, tree, node, shares, n, places);
    for (int i = 0; i < n; i++) {
        double s = places[i], quarter = shares[i].weight / 4;
        left[n_left] = (dp_share){quarter * (1 - s) * (1 - s) * (2 + s), shares[i].row};
        right[n_right] = (dp_share){quarter * (1 + s) * (1 + s) * (2 - s), shares[i].row};
        n_left += s < 1;
        n_right += s > -1;
    }
    descend(block, tree, tree->children[2 * (int64_t)node], left, n_left, room + 2 * n, places);
    descend(block, tree, tree->children[2 * (int64_t)node + 1], right, n_right, room + 2 * n,
            places);
}

void DP_NAME(dp_score_tree)(const dp_block *block, const dp_tree *tree, dp_share *shares, int n) {
    double places[DP_SCORE_BLOCK];
    descend(block, tree, tree->n_cuts ? 0 : ~0, shares, n, shares + n, places);
}
