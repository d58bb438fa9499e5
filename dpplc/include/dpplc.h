/* dpplc's kernels and scorer, for Python extensions in C or C++. docs/embedding.md is the manual.
 *
 * Compile with dpplc.get_include() among the include directories; there is nothing to link. Call
 * import_dpplc() when your module is imported, before anything else here. That one call serves
 * all of the extension's source files. Cython modules cimport dpplc.capi instead.
 *
 * Arrays are contiguous, and belong to the caller. Only import_dpplc, dpplc_check_version and
 * dpplc_scorer_of need the GIL.
 */
#ifndef DPPLC_H
#define DPPLC_H

#include <Python.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Rises only on a change that would break compiled callers. Adding a function keeps it. */
#define DPPLC_API_VERSION 1

typedef enum {
    DPPLC_OK = 0,
    DPPLC_BAD_ARGUMENT = 1, /* a null pointer, a value out of range, or a transposed factor */
    DPPLC_NOT_FINITE = 2,   /* an infinity or a NaN where a number is needed */
    DPPLC_NOT_POSITIVE_DEFINITE = 3
} dpplc_status;

/* The group code of a row whose group the model has not seen, or that has none. */
#define DPPLC_UNSEEN_GROUP (-1)

typedef struct dpplc_stream dpplc_stream;
typedef struct dpplc_scorer dpplc_scorer;

/* The functions. Call each with dpplc_ before its name, as in dpplc_uniform(stream). */
struct dpplc_functions {
    /* Returns -1, with an ImportError, unless the installed dpplc has this version of the API. */
    int (*check_version)(int built_with);

    /* Random streams. Each (seed, index) is an independent stream; use one from one thread at a
     * time. stream_new returns NULL if there is no memory. Given NULL, a draw is NaN. */
    dpplc_stream *(*stream_new)(uint64_t seed, uint64_t index);
    void (*stream_free)(dpplc_stream *stream);
    double (*uniform)(dpplc_stream *stream);
    double (*normal)(dpplc_stream *stream);

    /* N(mean, 1), given that it is above zero where `positive` and below elsewhere. The scalar
     * form gives NaN for a mean that is not finite. `out` may be `means`. */
    double (*truncated_normal)(dpplc_stream *stream, double mean, int positive);
    dpplc_status (*truncated_normals)(dpplc_stream *stream, const double *means,
                                      const uint8_t *positive, Py_ssize_t n, double *out);

    /* Make L the factor of LL' + xx', or of LL' - xx'. L is d by d, lower triangular and
     * column-major, as LAPACK's dpotrf("L") leaves it, and its upper triangle is kept. One with
     * only that triangle filled, as a row-major factor has, is a bad argument. x is overwritten.
     * A downdate that fails leaves L spoilt. */
    dpplc_status (*cholesky_update)(double *L, double *x, Py_ssize_t d);
    dpplc_status (*cholesky_downdate)(double *L, double *x, Py_ssize_t d);

    /* The probabilities with which a group joins a new piece (out[0]) or piece c (out[1 + c]).
     * `gram` is X'X (d by d) and `shift` is X'z for the group's rows. Piece c has the weights in
     * row c of `weights` (row-major) and counts[c] other groups. `work` has gamma_work_size(d)
     * doubles. */
    Py_ssize_t (*gamma_work_size)(Py_ssize_t d);
    dpplc_status (*gamma_weights)(const double *gram, const double *shift, Py_ssize_t d,
                                  const double *weights, const double *counts, Py_ssize_t n_pieces,
                                  double sigma, double concentration, double *work, double *out);

    /* Scoring. scorer_of takes a dpplc.capi.Scorer, and for anything else returns NULL with an
     * exception. The handle is valid while that object lives, in any number of threads, each with
     * its own `work` of score_work_size doubles. `rows` is n by n_columns and `out` is n by
     * n_classes, both row-major. `groups` has n codes, or is NULL if all are unseen. */
    const dpplc_scorer *(*scorer_of)(PyObject *scorer);
    Py_ssize_t (*n_columns)(const dpplc_scorer *scorer);
    Py_ssize_t (*n_classes)(const dpplc_scorer *scorer);
    Py_ssize_t (*score_work_size)(const dpplc_scorer *scorer);
    dpplc_status (*score)(const dpplc_scorer *scorer, const double *rows, const int32_t *groups,
                          Py_ssize_t n, double *work, double *out);
};

/* Each source file defines the table, and the linker keeps one for the extension. */
#if defined(_WIN32) || defined(__CYGWIN__)
__declspec(selectany) struct dpplc_functions dpplc_api = {0};
#else
__attribute__((weak, visibility("hidden"))) struct dpplc_functions dpplc_api;
#endif

#define dpplc_check_version dpplc_api.check_version
#define dpplc_stream_new dpplc_api.stream_new
#define dpplc_stream_free dpplc_api.stream_free
#define dpplc_uniform dpplc_api.uniform
#define dpplc_normal dpplc_api.normal
#define dpplc_truncated_normal dpplc_api.truncated_normal
#define dpplc_truncated_normals dpplc_api.truncated_normals
#define dpplc_cholesky_update dpplc_api.cholesky_update
#define dpplc_cholesky_downdate dpplc_api.cholesky_downdate
#define dpplc_gamma_work_size dpplc_api.gamma_work_size
#define dpplc_gamma_weights dpplc_api.gamma_weights
#define dpplc_scorer_of dpplc_api.scorer_of
#define dpplc_n_columns dpplc_api.n_columns
#define dpplc_n_classes dpplc_api.n_classes
#define dpplc_score_work_size dpplc_api.score_work_size
#define dpplc_score dpplc_api.score

/* Copies one function's address out of the capsules that dpplc.capi exports. Returns 1, or else 0
 * with an exception. */
static inline int dpplc_load_(PyObject *capsules, const char *name, void *slot) {
    PyObject *capsule = PyDict_GetItemString(capsules, name);
    void *address = capsule ? PyCapsule_GetPointer(capsule, PyCapsule_GetName(capsule)) : NULL;
    if (address == NULL) {
        PyErr_Format(PyExc_ImportError, "The installed dpplc has no %s. Upgrade it.", name);
        return 0;
    }
    memcpy(slot, &address, sizeof address);
    return 1;
}

/* Finds the functions in the installed dpplc. Returns 0, or else -1 with an exception. */
static inline int import_dpplc(void) {
    PyObject *capi = PyImport_ImportModule("dpplc.capi");
    PyObject *capsules = capi ? PyObject_GetAttrString(capi, "__pyx_capi__") : NULL;
#define DPPLC_LOAD(name) dpplc_load_(capsules, #name, &name)
    int loaded = capsules && DPPLC_LOAD(dpplc_check_version) &&
                 dpplc_check_version(DPPLC_API_VERSION) == 0 &&
                 DPPLC_LOAD(dpplc_stream_new) && DPPLC_LOAD(dpplc_stream_free) &&
                 DPPLC_LOAD(dpplc_uniform) && DPPLC_LOAD(dpplc_normal) &&
                 DPPLC_LOAD(dpplc_truncated_normal) && DPPLC_LOAD(dpplc_truncated_normals) &&
                 DPPLC_LOAD(dpplc_cholesky_update) && DPPLC_LOAD(dpplc_cholesky_downdate) &&
                 DPPLC_LOAD(dpplc_gamma_work_size) && DPPLC_LOAD(dpplc_gamma_weights) &&
                 DPPLC_LOAD(dpplc_scorer_of) && DPPLC_LOAD(dpplc_n_columns) &&
                 DPPLC_LOAD(dpplc_n_classes) && DPPLC_LOAD(dpplc_score_work_size) &&
                 DPPLC_LOAD(dpplc_score);
#undef DPPLC_LOAD
    Py_XDECREF(capsules);
    Py_XDECREF(capi);
    return loaded ? 0 : -1;
}

#ifdef __cplusplus
}
#endif

#endif
