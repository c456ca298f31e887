/* The loss of one entry and of one horizon, in double. An entry takes no branch, so loops over
 * entries vectorise. */
#ifndef GPUK_BCE_ENTRY_H
#define GPUK_BCE_ENTRY_H

#include "core/array.h"

#define GPUK_IMPL_BCE_FLOOR 1e-6

typedef struct gpuk_impl_bce_entry {
    double loss, slope;
} gpuk_impl_bce_entry;

/* For an entry that is not masked. */
#define GPUK_IMPL_BCE_VALID(prediction, label)                                                     \
    (((prediction) == (prediction)) & ((label) >= 0) & ((label) <= 1))

/* ln(1 + x), given about 1 / (1 + x) to put back what rounding the sum loses. */
GPUK_IMPL_INLINE double gpuk_impl_bce_log1p(double x, double reciprocal) {
    const double sum = 1 + x;
    return gpuk_impl_log_ratio(sum, 1) + (x - (sum - 1)) * reciprocal;
}

/* e^x - 1 for |x| < 0.35, by Taylor's series. */
GPUK_IMPL_INLINE double gpuk_impl_bce_expm1(double x) {
    const double xx = x * x;
    double even = xx * (1.0 / 479001600) + 1.0 / 3628800;
    double odd = xx * (1.0 / 6227020800) + 1.0 / 39916800;
    even = ((xx * even + 1.0 / 40320) * xx + 1.0 / 720) * xx + 1.0 / 24;
    odd = ((xx * odd + 1.0 / 362880) * xx + 1.0 / 5040) * xx + 1.0 / 120;
    return x + xx * (xx * even + 0.5 + x * (xx * odd + 1.0 / 6));
}

/* Both forms work from the less likely outcome, whose probability keeps its digits. */
GPUK_IMPL_INLINE gpuk_impl_bce_entry gpuk_impl_bce_of_probability(double p, double y) {
    const bool high = p > 0.5;
    const double unclamped = high ? 1 - p : p, rare = GPUK_IMPL_MAX(unclamped, GPUK_IMPL_BCE_FLOOR);
    const double y_rare = high ? 1 - y : y, y_common = high ? y : 1 - y;
    const double reciprocal = 1 / (rare * (1 - rare));
    const double clamped_gap = high ? y_rare - rare : rare - y_rare;
    const gpuk_impl_bce_entry entry = {0 - y_rare * gpuk_impl_log_ratio(rare, 1) -
                                           y_common * gpuk_impl_bce_log1p(-rare, rare * reciprocal),
                                       (unclamped < rare ? clamped_gap : p - y) * reciprocal};
    return entry;
}

GPUK_IMPL_INLINE gpuk_impl_bce_entry gpuk_impl_bce_of_logit(double z, double y) {
    /* The odds e^-|z| are 2^-k e^r. Adding 1.5 * 2^52 rounds k and leaves it in the low bits; ln 2
     * comes in two parts, and 2^-k in two factors so that it can be subnormal. */
    const double size = fabs(z), bounded = GPUK_IMPL_MIN(size, 800.0), shift = 6755399441055744.0;
    const double shifted = bounded * (1 / GPUK_IMPL_LN2) + shift, k = shifted - shift;
    const double growth =
        gpuk_impl_bce_expm1(k * 6.93147180369123816e-1 - bounded + k * 1.90821492927058770e-10);
    const double power = gpuk_impl_from_bits((1023 + 200 - gpuk_impl_bits(shifted)) << 52);
    const double odds = (1 + growth) * power * gpuk_impl_from_bits((1023ULL - 200) << 52);

    const bool high = z > 0;
    const double common = 1 / (1 + odds), y_rare = high ? 1 - y : y;
    /* Near z = 0 the digits are in the distance from one half. */
    const double gap =
        size < 0.25 ? 0.5 * growth * common + (high ? y - 0.5 : 0.5 - y) : odds * common - y_rare;
    const gpuk_impl_bce_entry entry = {
        gpuk_impl_bce_log1p(odds, common) + y_rare * (y_rare > 0 ? size : 0), high ? 0 - gap : gap};
    return entry;
}

/* Sums over the entries of a horizon, or over the horizons. */
typedef struct gpuk_impl_bce_sums {
    double loss;
    int64_t count, invalid;
} gpuk_impl_bce_sums;

GPUK_IMPL_INLINE gpuk_impl_bce_sums gpuk_impl_bce_add(gpuk_impl_bce_sums a, gpuk_impl_bce_sums b) {
    const gpuk_impl_bce_sums sums = {a.loss + b.loss, a.count + b.count, a.invalid + b.invalid};
    return sums;
}

/* A horizon adds `factor` times its mean, and `offset`, to the loss. */
typedef struct gpuk_impl_bce_weight {
    double factor, offset;
} gpuk_impl_bce_weight;

GPUK_IMPL_INLINE gpuk_impl_bce_weight gpuk_impl_bce_weigh(double weight, bool kendall,
                                                          double log_sigma) {
    const gpuk_impl_bce_weight made = {kendall ? weight * exp(-2 * log_sigma) / 2 : weight,
                                       kendall ? log_sigma : 0};
    return made;
}

typedef struct gpuk_impl_bce_horizon {
    double mean, loss, log_sigma_slope;
} gpuk_impl_bce_horizon;

GPUK_IMPL_INLINE gpuk_impl_bce_horizon gpuk_impl_bce_of_horizon(gpuk_impl_bce_sums sums,
                                                                gpuk_impl_bce_weight weight,
                                                                bool kendall) {
    gpuk_impl_bce_horizon horizon = {0, 0, 0};
    if (sums.count == 0) return horizon;
    horizon.mean = sums.invalid ? gpuk_impl_nan() : sums.loss / (double)sums.count;
    horizon.loss = weight.factor * horizon.mean + weight.offset;
    if (kendall) horizon.log_sigma_slope = 1 - 2 * weight.factor * horizon.mean;
    return horizon;
}

#endif
