/* exp, log and the standard normal distribution on float32 vectors, without branches.
 *
 * ci/fit_polynomials.py derives the polynomials.
 */
#ifndef DPPLC_NORMAL_H
#define DPPLC_NORMAL_H

#include "vector.h"

/* Relative error 7.5e-08. */
static const float EXP2[] = {
    1.00000007f, 0.693146967f, 0.240221197f, 0.0555071329f, 0.00967554129f, 0.00132764668f};
/* Relative error 1.7e-07. */
static const float LOG1P[] = {
    0.999999945f, -0.500003651f, 0.333350587f, -0.249699083f, 0.199001732f, -0.172508482f,
    0.162225245f, -0.101067643f};
/* Relative error 1.2e-06. */
static const float TAIL[] = {
    0.132980922f, 0.132968978f, 0.118286231f, 0.0895745628f, 0.0377582036f, 0.0557665548f,
    -0.100114132f, 0.0327792893f};
/* Relative error 2.7e-07. */
static const float BODY_QUANTILE[] = {
    2.12331322f, 0.348803642f, -0.00590612168f, -0.00177431668f, 0.000307359486f,
    -5.79013651e-06f, -4.50551139e-06f, 4.46379284e-07f};
/* Relative error 2.4e-07. */
static const float TAIL_QUANTILE[] = {
    5.43027556f, 1.42764223f, 0.00175772891f, -0.0012528338f, 0.000529474606f, -0.000120115075f,
    -8.18015082e-06f, -7.9779228e-05f, 7.07177148e-05f, -4.34050689e-06f, -5.39071485e-06f};

/* 2^x for x up to 127. It stops falling at 2^-80, which keeps later products from going
 * subnormal, where some processors are a hundred times slower. */
DP_INLINE vf vf_exp2(vf x) {
    const float rounder = 12582912.0f + 127; /* leaves round(x) + 127 in the low bits */
    x = vf_max(x, vf_splat(-80.0f));
    vf rounded = x + rounder;
    vf power = vf_from_bits((vi)((vu)vf_bits(rounded) << 23));
    return power * VF_POLYNOMIAL(EXP2, x - (rounded - rounder));
}

/* log x for positive, normal x. */
DP_INLINE vf vf_log(vf x) {
    const int32_t root_half = 0x3f3504f3;
    vi shifted = (vi)((vu)vf_bits(x) - (uint32_t)root_half);
    vf f = vf_from_bits((shifted & 0x7fffff) + root_half) - 1.0f;
    return f * VF_POLYNOMIAL(LOG1P, f) + vf_from_int(shifted >> 23) * 0.693147181f;
}

/* The smaller tail in two factors: Phi(-|m|) = vf_bell(m) * vf_scaled_tail(m). */
DP_INLINE vf vf_bell(vf m) { return vf_exp2(m * m * -0.721347520f); }

DP_INLINE vf vf_scaled_tail(vf m) {
    vf t = 3.0f / (3.0f + vf_abs(m));
    return t * VF_POLYNOMIAL(TAIL, t);
}

DP_INLINE vf vf_cdf(vf m) {
    vf tail = vf_bell(m) * vf_scaled_tail(m);
    return vf_select(vf_less(m, vf_splat(0)), tail, 1.0f - tail);
}

/* log Phi(m), and in *mills its slope phi(m) / Phi(m). Both hold far into either tail. */
DP_INLINE vf vf_log_cdf(vf m, vf *mills) {
    vi below = vf_less(m, vf_splat(0));
    vf bell = vf_bell(m), scaled = vf_scaled_tail(m);
    vf rest = vf_select(below, scaled, 1.0f - bell * scaled);
    *mills = vf_select(below, vf_splat(1), bell) * 0.398942280f / rest;
    return vf_log(rest) - vf_select(below, 0.5f * m * m, vf_splat(0));
}

/* Phi^-1(p) / (2p - 1) from v = -log 4p(1 - p): the body for v up to 5, the tail up to 32. */
DP_INLINE vf vf_body_quantile(vf v) { return VF_POLYNOMIAL(BODY_QUANTILE, v - 2.5f); }
DP_INLINE vf vf_tail_quantile(vf v) { return VF_POLYNOMIAL(TAIL_QUANTILE, vf_sqrt(v) - 4.0f); }

#endif
