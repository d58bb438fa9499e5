/* Vectors of DP_LANES float32 lanes, and the few operations that C has no operator for.
 *
 * These are GCC's and Clang's vector types, since plain loops vectorise badly. One lane is plain
 * C, for any compiler. Four lanes are NEON on ARM and SSE2 on x86-64, and generic elsewhere.
 * A mask is a vi whose lanes are all ones or all zeros.
 */
#ifndef DPPLC_VECTOR_H
#define DPPLC_VECTOR_H

#include <math.h>
#include <string.h>

#include "paths.h"

#if DP_LANES > 1 && defined(__x86_64__)
#include <immintrin.h>
#if DP_LANES == 16
#define DP_X86(operation) _mm512_##operation##_ps
#elif DP_LANES == 8
#define DP_X86(operation) _mm256_##operation##_ps
#else
#define DP_X86(operation) _mm_##operation##_ps
#endif
#elif DP_LANES > 1 && defined(__aarch64__)
#include <arm_neon.h>
#define DP_NEON
#endif

#if DP_LANES == 1
#define DP_INLINE static inline
#define DP_DOUBLE_LANES 1
#define DP_MASK(test) (-(vi)(test))
#define DP_CONVERT(x, type) ((type)(x))
#define DP_PREFETCH(address) ((void)(address))
#define DP_UNROLLED
typedef float vf, vf_half;
typedef int32_t vi;
typedef uint32_t vu;
typedef double vd;
#else
#define DP_INLINE static inline __attribute__((always_inline))
#define DP_DOUBLE_LANES (DP_LANES / 2)
#define DP_MASK(test) (test)
#define DP_CONVERT(x, type) __builtin_convertvector(x, type)
#define DP_PREFETCH(address) __builtin_prefetch((const void *)(address), 0, 3)
#define DP_UNROLLED _Pragma("GCC unroll 4")
typedef float vf __attribute__((vector_size(4 * DP_LANES)));
typedef float vf_half __attribute__((vector_size(2 * DP_LANES)));
typedef int32_t vi __attribute__((vector_size(4 * DP_LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * DP_LANES)));
typedef double vd __attribute__((vector_size(4 * DP_LANES)));
#endif

/* Loads and stores need no alignment. */
DP_INLINE vf vf_load(const float *p) { vf x; memcpy(&x, p, sizeof x); return x; }
DP_INLINE vu vu_load(const uint32_t *p) { vu x; memcpy(&x, p, sizeof x); return x; }
DP_INLINE vd vd_load(const double *p) { vd x; memcpy(&x, p, sizeof x); return x; }
DP_INLINE void vf_store(float *p, vf x) { memcpy(p, &x, sizeof x); }
DP_INLINE void vu_store(uint32_t *p, vu x) { memcpy(p, &x, sizeof x); }
DP_INLINE void vd_store(double *p, vd x) { memcpy(p, &x, sizeof x); }

/* The first `count` lanes only; a load gives zero in the rest. */
#if DP_LANES == 16
DP_INLINE vd vd_load_some(const double *p, int count) {
    return _mm512_maskz_loadu_pd((__mmask8)((1 << count) - 1), p);
}
DP_INLINE void vd_store_some(double *p, vd x, int count) {
    _mm512_mask_storeu_pd(p, (__mmask8)((1 << count) - 1), x);
}
#elif DP_LANES == 1
DP_INLINE vd vd_load_some(const double *p, int count) { return count ? *p : 0; }
DP_INLINE void vd_store_some(double *p, vd x, int count) { if (count) *p = x; }
#else
DP_INLINE vd vd_load_some(const double *p, int count) {
    vd x = {0};
    for (int i = 0; i < DP_DOUBLE_LANES; i++) if (i < count) x[i] = p[i];
    return x;
}
DP_INLINE void vd_store_some(double *p, vd x, int count) {
    for (int i = 0; i < DP_DOUBLE_LANES; i++) if (i < count) p[i] = x[i];
}
#endif

DP_INLINE vd vd_load_floats(const float *p) {
#if DP_LANES == 16
    return _mm512_cvtps_pd(_mm256_loadu_ps(p));
#elif DP_LANES == 8
    return _mm256_cvtps_pd(_mm_loadu_ps(p));
#elif defined(DP_X86)
    return _mm_cvtps_pd(_mm_castsi128_ps(_mm_loadl_epi64((const __m128i *)p)));
#elif defined(DP_NEON)
    return (vd)vcvt_f64_f32(vld1_f32(p));
#else
    vf_half x;
    memcpy(&x, p, sizeof x);
    return DP_CONVERT(x, vd);
#endif
}

DP_INLINE vf vf_splat(float x) { return x - (vf){0}; }
DP_INLINE vi vf_bits(vf x) { vi i; memcpy(&i, &x, sizeof i); return i; }
DP_INLINE vf vf_from_bits(vi i) { vf x; memcpy(&x, &i, sizeof x); return x; }
DP_INLINE vf vf_from_int(vi i) { return DP_CONVERT(i, vf); }
DP_INLINE vi vf_less(vf a, vf b) { return DP_MASK(a < b); }

#ifdef DP_NEON
DP_INLINE vf vf_abs(vf x) { return (vf)vabsq_f32((float32x4_t)x); }
DP_INLINE vf vf_select(vi mask, vf yes, vf no) {
    return (vf)vbslq_f32((uint32x4_t)mask, (float32x4_t)yes, (float32x4_t)no);
}
#else
DP_INLINE vf vf_abs(vf x) { return vf_from_bits(vf_bits(x) & 0x7fffffff); }
DP_INLINE vf vf_select(vi mask, vf yes, vf no) {
    return vf_from_bits((mask & vf_bits(yes)) | (~mask & vf_bits(no)));
}
#endif

#if DP_LANES == 16
DP_INLINE int vf_any_less(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ) != 0; }
#elif defined(DP_X86)
DP_INLINE int vf_any_less(vf a, vf b) { return DP_X86(movemask)((vf)(a < b)) != 0; }
#elif defined(DP_NEON)
DP_INLINE int vf_any_less(vf a, vf b) { return vmaxvq_u32((uint32x4_t)(a < b)) != 0; }
#elif DP_LANES == 4
DP_INLINE int vf_any_less(vf a, vf b) { vi m = a < b; return (m[0] | m[1] | m[2] | m[3]) != 0; }
#else
DP_INLINE int vf_any_less(vf a, vf b) { return a < b; }
#endif

#if DP_LANES == 16
DP_INLINE float vf_sum(vf x) { return _mm512_reduce_add_ps(x); }
DP_INLINE double vd_sum(vd x) { return _mm512_reduce_add_pd(x); }
#elif DP_LANES == 8
DP_INLINE float vf_sum(vf x) {
    __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
}
DP_INLINE double vd_sum(vd x) { return (x[0] + x[2]) + (x[1] + x[3]); }
#elif defined(DP_NEON)
DP_INLINE float vf_sum(vf x) { return vaddvq_f32((float32x4_t)x); }
DP_INLINE double vd_sum(vd x) { return vaddvq_f64((float64x2_t)x); }
#elif DP_LANES == 4
DP_INLINE float vf_sum(vf x) { return (x[0] + x[2]) + (x[1] + x[3]); }
DP_INLINE double vd_sum(vd x) { return x[0] + x[1]; }
#else
DP_INLINE float vf_sum(vf x) { return x; }
DP_INLINE double vd_sum(vd x) { return x; }
#endif

/* min and max give b if a is a NaN. Processors differ if b is one. */
#if defined(DP_X86)
DP_INLINE vf vf_min(vf a, vf b) { return DP_X86(min)(a, b); }
DP_INLINE vf vf_max(vf a, vf b) { return DP_X86(max)(a, b); }
DP_INLINE vf vf_sqrt(vf x) { return DP_X86(sqrt)(x); }
#elif defined(DP_NEON)
DP_INLINE vf vf_min(vf a, vf b) { return (vf)vminnmq_f32((float32x4_t)a, (float32x4_t)b); }
DP_INLINE vf vf_max(vf a, vf b) { return (vf)vmaxnmq_f32((float32x4_t)a, (float32x4_t)b); }
DP_INLINE vf vf_sqrt(vf x) { return (vf)vsqrtq_f32((float32x4_t)x); }
#else
DP_INLINE vf vf_min(vf a, vf b) { return vf_select(vf_less(a, b), a, b); }
DP_INLINE vf vf_max(vf a, vf b) { return vf_select(vf_less(b, a), a, b); }
DP_INLINE vf vf_sqrt(vf x) {
    float lanes[DP_LANES];
    vf_store(lanes, x);
    for (int i = 0; i < DP_LANES; i++) lanes[i] = sqrtf(lanes[i]);
    return vf_load(lanes);
}
#endif

/* Fetches the share `stage` of `stages` of the strip that goes with vector number i, if that is
 * its strip's first. */
DP_INLINE void dp_fetch(dp_ahead ahead, int i, int stage, int stages) {
    const unsigned parts = DP_STRIP / DP_LANES;
    if (i % parts) return;
    for (ptrdiff_t a = stage; a < ahead.columns; a += stages)
        DP_PREFETCH(ahead.strips[i / parts] + a * DP_STRIP);
}

/* The polynomial whose coefficients, constant first, are the array `terms`. */
#define VF_POLYNOMIAL(terms, x) vf_polynomial(terms, sizeof(terms) / sizeof(float), x)

DP_INLINE vf vf_polynomial(const float *terms, int count, vf x) {
    vf value = vf_splat(terms[count - 1]);
    for (int i = count - 2; i >= 0; i--) value = value * x + terms[i];
    return value;
}

#endif
