/* How many of the paths of paths.h this processor and its operating system can run. */
#ifndef DPPLC_DETECT_H
#define DPPLC_DETECT_H

#if DP_N_PATHS < 4
static int dp_usable_paths(void) { return DP_N_PATHS; }
#else

/* __builtin_cpu_supports would need a runtime library that Windows does not link. */
#if defined(_MSC_VER) && !defined(__clang__)
#include <immintrin.h>
#include <intrin.h>
static void dp_cpuid(int leaf, unsigned out[4]) { __cpuidex((int *)out, leaf, 0); }
static unsigned dp_saved_registers(void) { return (unsigned)_xgetbv(0); }
#else
#include <cpuid.h>
static void dp_cpuid(int leaf, unsigned out[4]) {
    __cpuid_count(leaf, 0, out[0], out[1], out[2], out[3]);
}
static unsigned dp_saved_registers(void) {
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}
#endif

static int dp_has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

static int dp_usable_paths(void) {
    const unsigned fma_osxsave_avx = 1u << 12 | 1u << 27 | 1u << 28, avx2 = 1u << 5;
    const unsigned avx512_f_dq_bw_vl = 1u << 16 | 1u << 17 | 1u << 30 | 1u << 31;
    const unsigned ymm = 0x06, zmm = 0xe6;
    unsigned leaves[4], basic[4], extended[4];
    dp_cpuid(0, leaves);
    dp_cpuid(1, basic);
    if (leaves[0] < 7 || !dp_has(basic[2], fma_osxsave_avx)) return 2;
    dp_cpuid(7, extended);
    unsigned saved = dp_saved_registers();
    if (!dp_has(saved, ymm) || !dp_has(extended[1], avx2)) return 2;
    return dp_has(saved, zmm) && dp_has(extended[1], avx512_f_dq_bw_vl) ? 4 : 3;
}

#endif
#endif
