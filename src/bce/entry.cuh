/* The loss of one entry on the GPU. In double it would take longer than the entry's loads, so
 * floats get the formulas of entry.h in float wherever that keeps the error under 1e-6. */
#ifndef GPUK_BCE_ENTRY_CUH
#define GPUK_BCE_ENTRY_CUH

#include "bce/entry.h"

static __device__ __forceinline__ gpuk_impl_bce_sums operator+(gpuk_impl_bce_sums a,
                                                               gpuk_impl_bce_sums b) {
    return gpuk_impl_bce_add(a, b);
}

template <class Real>
struct gpuk_impl_bce_term {
    Real loss, slope;
};

template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<double> gpuk_impl_bce_term_of(double p, double y) {
    const gpuk_impl_bce_entry entry =
        Logits ? gpuk_impl_bce_of_logit(p, y) : gpuk_impl_bce_of_probability(p, y);
    return {entry.loss, entry.slope};
}

template <bool Logits>
__device__ __noinline__ float gpuk_impl_bce_careful_slope(float p, float y) {
    return (float)gpuk_impl_bce_term_of<Logits>((double)p, (double)y).slope;
}

/* To one ulp, for a normal number. */
static __device__ __forceinline__ float gpuk_impl_bce_reciprocal(float x) {
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
    return reciprocal;
}

/* ln x for a positive normal number, to 3e-7. It is half as long as logf, and --use_fast_math
 * cannot swap it for a version that fails near 1. */
static __device__ __forceinline__ float gpuk_impl_bce_log(float x) {
    /* x = 2^k m with m in [0.707, 1.414), and ln m = 2 atanh(s). */
    const int k = (__float_as_int(x) - 0x3F3504F3) & ~0x7FFFFF; /* Still in the exponent's place. */
    const float m = __int_as_float(__float_as_int(x) - k);
    const float s = (m - 1) * gpuk_impl_bce_reciprocal(m + 1), ss = s * s;
    const float series = fmaf(fmaf(fmaf(ss, 0.2987F, 0.39978F), ss, 0.6666677F), ss, 2);
    return fmaf(s, series, (float)k * (float)(GPUK_IMPL_LN2 / (1 << 23)));
}

/* ln(1 + e^-|z|), and the probabilities of the two outcomes of a logit z. */
struct gpuk_impl_bce_outcomes {
    float softplus, rare, common;
};

static __device__ __forceinline__ gpuk_impl_bce_outcomes gpuk_impl_bce_outcomes_of(float z) {
    const float odds = expf(-fabsf(z)), sum = 1 + odds, common = gpuk_impl_bce_reciprocal(sum);
    return {fmaf(odds - (sum - 1), common, gpuk_impl_bce_log(sum)), odds * common, common};
}

template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<float> gpuk_impl_bce_term_of(float p, float y) {
    const bool high = p > (Logits ? 0 : 0.5F);
    const float y_rare = high ? 1 - y : y;
    if (Logits) {
        const gpuk_impl_bce_outcomes z = gpuk_impl_bce_outcomes_of(p);
        const float gap = high ? y_rare - z.rare : z.rare - y_rare;
        const bool cancels = fabsf(gap) < 0.75F * z.rare;
        return {y_rare > 0 ? fmaf(y_rare, fabsf(p), z.softplus) : z.softplus,
                cancels ? gpuk_impl_bce_careful_slope<Logits>(p, y) : gap};
    }
    const float least = (float)GPUK_IMPL_BCE_FLOOR, rare = fmaxf(high ? 1 - p : p, least);
    const float common = 1 - rare, reciprocal = gpuk_impl_bce_reciprocal(rare * common);
    const float log_common =
        fmaf((1 - common) - rare, rare * reciprocal, gpuk_impl_bce_log(common));
    return {-y_rare * gpuk_impl_bce_log(rare) - (high ? y : 1 - y) * log_common,
            rare == least ? gpuk_impl_bce_careful_slope<Logits>(p, y) : (p - y) * reciprocal};
}

/* A label of 0 or 1 leaves one logarithm, and nothing to cancel. */
template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<float> gpuk_impl_bce_hard_term(float p, bool one) {
    const float sign = one ? -1 : 1;
    if (Logits) {
        const gpuk_impl_bce_outcomes z = gpuk_impl_bce_outcomes_of(p);
        return {z.softplus + fmaxf(sign * p, 0), sign * (sign * p > 0 ? z.common : z.rare)};
    }
    /* No float is 1 - 1e-6, so that bound goes on the results. */
    constexpr double least = GPUK_IMPL_BCE_FLOOR;
    const float base = fmaf(sign, 0.5F, 0.5F), bounded = __saturatef(p);
    const float rounded = fmaf(-sign, bounded, base), lost = fmaf(-sign, bounded, base - rounded);
    const float of_label = fmaxf(rounded, (float)least);
    const float reciprocal = gpuk_impl_bce_reciprocal(of_label);
    return {fmaxf(-fmaf(lost, reciprocal, gpuk_impl_bce_log(of_label)),
                  (float)(least + least * least / 2)),
            sign * fmaxf(reciprocal, (float)(1 + least))};
}

template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<double> gpuk_impl_bce_hard_term(double p, bool one) {
    return gpuk_impl_bce_term_of<Logits>(p, one ? 1.0 : 0.0);
}

#endif
