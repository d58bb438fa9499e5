/* The widest vector path that this processor and its operating system can run. */
#ifndef DPPLC_DETECT_H
#define DPPLC_DETECT_H

static int dp_widest_path(void) {
#if defined(__GNUC__) && defined(__x86_64__)
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
    int avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                 __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw");
    return avx512 ? 2 : 1;
#else
    return 0;
#endif
}

#endif
