/* The formulas of entry.h in float, for the CPU, where a vector holds twice as many. They keep the
 * error under 1e-6 without fused products, which not every instruction set has. */
#ifndef GPUK_BCE_ENTRY_FLOAT_H
#define GPUK_BCE_ENTRY_FLOAT_H

#include "bce/entry.h"

typedef struct gpuk_impl_bce_float_entry {
    float loss, slope;
} gpuk_impl_bce_float_entry;

/* ln x for a positive normal number: x = 2^k m with m in [0.707, 1.414), and ln m = 2 atanh(s). */
GPUK_IMPL_INLINE float gpuk_impl_bce_float_log(float x) {
    const uint32_t bits = gpuk_impl_bits_of_float(x), k = (bits - 0x3F3504F3) & ~0x7FFFFFU;
    const float m = gpuk_impl_float_of_bits(bits - k), s = (m - 1) / (m + 1), ss = s * s;
    const float series = ((ss * 0.2987F + 0.39978F) * ss + 0.6666677F) * ss + 2;
    return s * series + (float)(int32_t)k * (float)(GPUK_IMPL_LN2 / (1 << 23));
}

GPUK_IMPL_INLINE gpuk_impl_bce_float_entry gpuk_impl_bce_of_float_probability(float p, float y) {
    const float least = (float)GPUK_IMPL_BCE_FLOOR,
                least_low = (float)(GPUK_IMPL_BCE_FLOOR - least);
    const bool high = p > 0.5F;
    const float unclamped = high ? 1 - p : p, rare = GPUK_IMPL_MAX(unclamped, least);
    const float y_rare = high ? 1 - y : y, y_common = high ? y : 1 - y;
    const float common = 1 - rare, reciprocal = 1 / (rare * common);
    const float log_common =
        gpuk_impl_bce_float_log(common) + ((1 - common) - rare) * (rare * reciprocal);
    const float clamped_gap = (least - y_rare) + least_low;
    const gpuk_impl_bce_float_entry entry = {0 - y_rare * gpuk_impl_bce_float_log(rare) -
                                                 y_common * log_common,
                                             (unclamped > least ? p - y
                                              : high            ? 0 - clamped_gap
                                                                : clamped_gap) *
                                                 reciprocal};
    return entry;
}

/* A label of 0 or 1 leaves one logarithm. No float is 1 - 1e-6, so that bound goes on the results.
 */
GPUK_IMPL_INLINE gpuk_impl_bce_float_entry gpuk_impl_bce_of_hard_probability(float p, float y) {
    const double least = GPUK_IMPL_BCE_FLOOR;
    const float above = GPUK_IMPL_MAX(0.0F, p), bounded = GPUK_IMPL_MIN(1.0F, above);
    const float sign = 2 * y - 1, rounded = (1 - y) + sign * bounded;
    const float lost = ((1 - y) - rounded) + sign * bounded;
    const float of_label = GPUK_IMPL_MAX((float)least, rounded), reciprocal = 1 / of_label;
    const float loss = 0 - gpuk_impl_bce_float_log(of_label) - lost * reciprocal;
    const gpuk_impl_bce_float_entry entry = {
        GPUK_IMPL_MAX((float)(least + least * least / 2), loss),
        -sign * GPUK_IMPL_MAX((float)(1 + least), reciprocal)};
    return entry;
}

/* The odds e^-|z|, as 2^-k e^r. Adding 1.5 * 2^23 rounds k and leaves it in the low bits. */
GPUK_IMPL_INLINE float gpuk_impl_bce_float_odds(float z) {
    const float bounded = GPUK_IMPL_MIN(110.0F, fabsf(z)), shift = 12582912.0F;
    const float shifted = bounded * (float)(1 / GPUK_IMPL_LN2) + shift, k = shifted - shift;
    const float r = (k * 0.693359375F - bounded) - k * 2.12194440e-4F, rr = r * r;
    const float even = (rr * (1.0F / 720) + 1.0F / 24) * rr + 0.5F;
    const float odd = (rr * (1.0F / 5040) + 1.0F / 120) * rr + 1.0F / 6;
    const float power =
        gpuk_impl_float_of_bits((127 + 64 - gpuk_impl_bits_of_float(shifted)) << 23);
    return ((1 + r) + rr * (even + r * odd)) * power * gpuk_impl_float_of_bits((127U - 64) << 23);
}

/* The slope holds only for a label of 0 or 1: a soft one can cancel the probability. */
GPUK_IMPL_INLINE gpuk_impl_bce_float_entry gpuk_impl_bce_of_float_logit(float z, float odds,
                                                                        float y) {
    /* ln(1 + odds) = 2 atanh(s), by its series. */
    const float s = odds / (2 + odds), ss = s * s, s4 = ss * ss;
    const float even = ((s4 * (2.0F / 13) + 2.0F / 9) * s4 + 2.0F / 5) * s4;
    const float odd = ((s4 * (2.0F / 11) + 2.0F / 7) * s4 + 2.0F / 3) * ss;
    const float y_rare = z > 0 ? 1 - y : y, gap = odds / (1 + odds) - y_rare;
    const gpuk_impl_bce_float_entry entry = {
        s * (2 + (even + odd)) + y_rare * (y_rare > 0 ? fabsf(z) : 0), z > 0 ? 0 - gap : gap};
    return entry;
}

#endif
