/* Double-double arithmetic: about 32 digits. */
#ifndef GPUK_SURVIVAL_WIDE_H
#define GPUK_SURVIVAL_WIDE_H

#include "core/math.h"

/* The unevaluated sum high + low. */
typedef struct gpuk_impl_survival_wide {
    double high, low;
} gpuk_impl_survival_wide;

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_widen(double value) {
    const gpuk_impl_survival_wide wide = {value, 0};
    return wide;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_times(gpuk_impl_survival_wide a,
                                                                  double b) {
    const double high = gpuk_impl_mul(a.high, b);
    const gpuk_impl_survival_wide product = {high, fma(a.low, b, fma(a.high, b, -high))};
    return product;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_square(gpuk_impl_survival_wide a) {
    a.low *= 2;
    return gpuk_impl_survival_times(a, a.high);
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_plus(gpuk_impl_survival_wide a,
                                                                 gpuk_impl_survival_wide b) {
    const double rough = a.high + b.high, from_b = rough - a.high;
    const double rest = (a.high - (rough - from_b)) + (b.high - from_b) + (a.low + b.low);
    const double high = rough + rest;
    const gpuk_impl_survival_wide sum = {high, rest - (high - rough)};
    return sum;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_plus_double(gpuk_impl_survival_wide a,
                                                                        double b) {
    return gpuk_impl_survival_plus(a, gpuk_impl_survival_widen(b));
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide
gpuk_impl_survival_wide_product(gpuk_impl_survival_wide a, gpuk_impl_survival_wide b) {
    gpuk_impl_survival_wide product = gpuk_impl_survival_times(a, b.high);
    product.low = fma(a.high, b.low, product.low);
    return product;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_reciprocal(gpuk_impl_survival_wide a) {
    const double high = 1 / a.high;
    const gpuk_impl_survival_wide inverse = {high,
                                             -high * fma(a.low, high, fma(a.high, high, -1.0))};
    return inverse;
}

#endif
