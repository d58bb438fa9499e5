#include "proportions.h"

#include "normal.h"

#define EACH(index, count) for (ptrdiff_t index = 0; index < (count); index++)
#define EACH_VECTOR(i, table) for (ptrdiff_t i = 0; i < (table)->n_blocks * DP_STRIP; i += DP_LANES)
#define PARTS 4
#define FACTORS 4 /* that share a logarithm */

/* The chances of a piece, for the vector of groups that starts at `group`. */
DP_INLINE vf chances_of(const dp_table *table, ptrdiff_t group, ptrdiff_t piece) {
    const size_t block = (size_t)group / DP_STRIP, lane = (size_t)group % DP_STRIP;
    return vf_load(table->chances + (block * (table->n_pieces + 1) + piece) * DP_STRIP + lane);
}

/* The sum of the chances times the masses of the pieces from `first` to `end`, in several parts so
 * that no term waits on the last. */
DP_INLINE vf sum_of(const dp_table *table, ptrdiff_t group, const float *masses, ptrdiff_t first, ptrdiff_t end) {
    vf parts[PARTS] = {0};
    for (; first + PARTS <= end; first += PARTS)
        DP_UNROLLED EACH(k, PARTS) parts[k] += masses[first + k] * chances_of(table, group, first + k);
    for (; first < end; first++) parts[0] += masses[first] * chances_of(table, group, first);
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
}

DP_INLINE vf total_of(const dp_table *table, ptrdiff_t group, const float *masses) {
    return chances_of(table, group, table->n_pieces) + sum_of(table, group, masses, 0, table->n_pieces);
}

DP_INLINE void write_slopes(const dp_table *table, ptrdiff_t first, const int count, float *slopes) {
    vf totals[PARTS] = {0};
    EACH_VECTOR(i, table)
        DP_UNROLLED EACH(k, count) totals[k] += chances_of(table, i, first + k) * vf_load(table->inverses + i);
    DP_UNROLLED EACH(k, count) slopes[first + k] = vf_sum(totals[k]);
}

void DP_NAME(dp_mass_slopes)(const dp_table *shared, const float *masses, float *slopes) {
    const dp_table table = *shared; /* a copy, which no store can alias */
    ptrdiff_t k = 0;
    EACH_VECTOR(i, &table) vf_store(table.inverses + i, 1.0f / total_of(&table, i, masses));
    for (; k + PARTS <= table.n_pieces; k += PARTS) write_slopes(&table, k, PARTS, slopes);
    for (; k < table.n_pieces; k++) write_slopes(&table, k, 1, slopes);
}

double DP_NAME(dp_log_inverses)(const dp_table *table) {
    double total = 0;
    EACH_VECTOR(i, table) total += vf_sum(vf_log(vf_load(table->inverses + i)));
    return total;
}

void DP_NAME(dp_weigh_slots)(const dp_table *shared, const float *masses, ptrdiff_t piece,
                             const float *chances, ptrdiff_t n_slots, const int32_t *place_of,
                             const int32_t *rows, ptrdiff_t first, ptrdiff_t end, float *logs) {
    const dp_table table = *shared;
    /* Each group's likelihood is taken over its present one, so that a few can be multiplied. */
    EACH_VECTOR(i, &table) {
        const vf rest = chances_of(&table, i, table.n_pieces) + sum_of(&table, i, masses, 0, piece) +
                        sum_of(&table, i, masses, piece + 1, table.n_pieces);
        const vf inverse = 1.0f / (rest + masses[piece] * chances_of(&table, i, piece));
        vf_store(table.rests + i, rest * inverse);
        vf_store(table.inverses + i, masses[piece] * inverse);
    }
    for (ptrdiff_t s = 0; s < n_slots; s += DP_LANES) {
        vf total = vf_splat(0);
        int has_empty = 0;
        EACH(k, DP_LANES) has_empty |= place_of[s + k] < 0;
        for (ptrdiff_t i = first; has_empty && i < end;) {
            vf product = vf_splat(1);
            for (int k = 0; k < FACTORS && i < end; k++, i++) {
                product *= table.rests[i] + table.inverses[i] * vf_load(chances + rows[i] * n_slots + s);
                product = vf_max(product, vf_splat(1e-18f)); /* a subnormal would be slow */
            }
            total += vf_log(vf_min(product, vf_splat(1e37f)));
        }
        vf_store(logs + s, total);
    }
}

void DP_NAME(dp_draw_pieces)(const dp_table *shared, const float *masses, float *lots) {
    const dp_table table = *shared;
    EACH_VECTOR(i, &table) {
        const vf point = vf_load(lots + i) * total_of(&table, i, masses);
        vf end = vf_splat(0), piece = vf_splat(0);
        EACH(k, table.n_pieces) {
            /* The last piece with some chance that starts before the point, however it rounds. */
            const vf weight = masses[k] * chances_of(&table, i, k);
            piece = vf_select(vf_less(end, point) & vf_less(vf_splat(0), weight), vf_splat((float)k), piece);
            end += weight;
        }
        vf_store(lots + i, piece);
    }
}
