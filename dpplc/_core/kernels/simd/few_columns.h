/* A loop over a few columns costs as much as its arithmetic. So the wide paths compile a function
 * for each such number, which it gets as a constant last argument. */
#ifndef DPPLC_FEW_COLUMNS_H
#define DPPLC_FEW_COLUMNS_H

#define EACH(index, count) for (ptrdiff_t index = 0; index < (count); index++)

#if DP_LANES >= 8
#define FEW_COLUMNS 12
#define WHOLLY_UNROLLED _Pragma("GCC unroll 12")
#define CASE(d, function, ...) case d: function(__VA_ARGS__, d); return;
#define RETURN_IF_FEW(d, ...)                                                                   \
    switch (d) {                                                                                \
        CASE(1, __VA_ARGS__) CASE(2, __VA_ARGS__) CASE(3, __VA_ARGS__) CASE(4, __VA_ARGS__)     \
        CASE(5, __VA_ARGS__) CASE(6, __VA_ARGS__) CASE(7, __VA_ARGS__) CASE(8, __VA_ARGS__)     \
        CASE(9, __VA_ARGS__) CASE(10, __VA_ARGS__) CASE(11, __VA_ARGS__) CASE(12, __VA_ARGS__)  \
    }
#else
#define FEW_COLUMNS 1
#define WHOLLY_UNROLLED
#define RETURN_IF_FEW(d, ...)
#endif
#define EACH_COLUMN(a, d) WHOLLY_UNROLLED EACH(a, d)

#endif
