/* Declares a kernel on every vector path.
 *
 * A C file in this folder is compiled once per path, and names what it exports DP_NAME(name).
 * The extension's header says DP_DECLARE(type, name, (arguments)), which gives Cython the array
 * name_paths[], to be indexed by cpu.active_path().
 */
#ifndef DPPLC_PATHS_H
#define DPPLC_PATHS_H

#include <stddef.h>
#include <stdint.h>

#define DP_JOIN_(name, path) name##_##path
#define DP_JOIN(name, path) DP_JOIN_(name, path)
#define DP_NAME(name) DP_JOIN(name, DP_PATH)

#ifdef DP_PATH
#define DP_DECLARE(type, name, arguments) type DP_NAME(name) arguments
#elif DP_N_PATHS == 1 /* MSVC alone */
#define DP_DECLARE(type, name, arguments) \
    type name##_scalar arguments;         \
    static type(*const name##_paths[]) arguments = {name##_scalar}
#elif DP_N_PATHS == 2 /* ARM, and any other processor but x86-64 */
#define DP_DECLARE(type, name, arguments)                    \
    type name##_scalar arguments, name##_portable arguments; \
    static type(*const name##_paths[]) arguments = {name##_scalar, name##_portable}
#else
#define DP_DECLARE(type, name, arguments)                                           \
    type name##_scalar arguments, name##_portable arguments, name##_avx2 arguments, \
        name##_avx512 arguments;                                                    \
    static type(*const name##_paths[]) arguments = {name##_scalar, name##_portable, \
                                                    name##_avx2, name##_avx512}
#endif

/* Rows to a strip: the unit of row storage, and a whole number of vectors on every path. */
#define DP_STRIP 16

/* Strips that are needed next. A stage that only computes fetches them into cache meanwhile,
 * one for each strip of its own. With no columns, nothing is fetched. */
typedef struct {
    const float *const *strips;
    ptrdiff_t columns;
} dp_ahead;

#endif
