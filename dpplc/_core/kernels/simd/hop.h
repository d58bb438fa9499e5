/* The vector part of hop.pyx. */
#ifndef DPPLC_HOP_H
#define DPPLC_HOP_H

#include "paths.h"

/* For each of n_strips * DP_STRIP pieces, writes exp(score - the greatest score), and returns their
 * sum. A strip of `table` has a row for each of the site's `width` numbers, and then one more. A
 * piece's score is the site's dot product with its column, plus that column's last entry. */
DP_DECLARE(float, dp_site_chances,
           (const double *site, ptrdiff_t width, const float *table, ptrdiff_t n_strips,
            float *chances));

#endif
