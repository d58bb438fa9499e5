/* A second source file of native.cpp's extension, in C. It does not call import_dpplc. */
#include "dpplc.h"

/* Replaces b, in w, by a draw from N(inv(LL') b, inv(LL')). */
void draw_weights(dpplc_stream *stream, const double *L, Py_ssize_t d, double *w) {
    for (Py_ssize_t a = 0; a < d; a++) {
        for (Py_ssize_t b = 0; b < a; b++) w[a] -= L[b * d + a] * w[b];
        w[a] /= L[a * d + a];
    }
    for (Py_ssize_t a = d - 1; a >= 0; a--) {
        w[a] += dpplc_normal(stream);
        for (Py_ssize_t b = a + 1; b < d; b++) w[a] -= L[a * d + b] * w[b];
        w[a] /= L[a * d + a];
    }
}
