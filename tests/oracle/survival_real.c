#include "survival_real.h"

#include <math.h>
#include <stdbool.h>

typedef unsigned __int128 wide;

/* 64 bits of an integer of `count` limbs, from bit `first` up. Bits outside it are 0. */
static uint64_t bits_at(const uint64_t *limbs, int count, int64_t first) {
    const int64_t limb = first >> 6;
    const uint64_t low = limb >= 0 && limb < count ? limbs[limb] : 0;
    const uint64_t high = limb >= -1 && limb + 1 < count ? limbs[limb + 1] : 0;
    return (uint64_t)(((wide)high << 64 | low) >> (first & 63));
}

/* sign * 0.limbs * 2^exponent, truncated. */
static real normalised(int sign, int64_t exponent, const uint64_t *limbs, int count) {
    int top = count - 1;
    while (top >= 0 && limbs[top] == 0) top--;
    if (top < 0) return (real){0};
    const int64_t length = 64 * top + 64 - __builtin_clzll(limbs[top]);
    real x = {.sign = sign, .exponent = exponent + length - 64 * count};
    for (int i = 0; i < LIMBS; i++) x.limbs[i] = bits_at(limbs, count, length - 64 * (LIMBS - i));
    return x;
}

real real_of(double value) {
    int exponent;
    const uint64_t limb = (uint64_t)ldexp(frexp(fabs(value), &exponent), 64);
    return normalised(value < 0 ? -1 : 1, exponent, &limb, 1);
}

double real_to_double(real x) {
    const int exponent = (int)fmax(-5000, fmin((double)x.exponent, 5000));
    return x.sign * ldexp((double)x.limbs[LIMBS - 1], exponent - 64);
}

real real_neg(real x) {
    x.sign = -x.sign;
    return x;
}

real real_scale(real x, int64_t twos) {
    x.exponent += twos;
    return x;
}

static bool is_smaller(const real *a, const real *b) {
    if (a->exponent != b->exponent) return a->exponent < b->exponent;
    int i = LIMBS - 1;
    while (i > 0 && a->limbs[i] == b->limbs[i]) i--;
    return a->limbs[i] < b->limbs[i];
}

real real_add(real a, real b) {
    if (!a.sign || !b.sign) return a.sign ? a : b;
    const real *small = is_smaller(&a, &b) ? &a : &b, *large = small == &a ? &b : &a;
    uint64_t sum[LIMBS + 1];
    __int128 carry = 0;
    for (int i = 0; i < LIMBS; i++) {
        const __int128 part =
            bits_at(small->limbs, LIMBS, 64 * i + large->exponent - small->exponent);
        carry += large->limbs[i] + (a.sign == b.sign ? part : -part);
        sum[i] = (uint64_t)carry;
        carry >>= 64;
    }
    sum[LIMBS] = (uint64_t)carry;
    return normalised(large->sign, large->exponent + 64, sum, LIMBS + 1);
}

real real_sub(real a, real b) {
    return real_add(a, real_neg(b));
}

real real_mul(real a, real b) {
    uint64_t product[2 * LIMBS] = {0};
    for (int i = 0; i < LIMBS; i++) {
        wide carry = 0;
        for (int j = 0; j < LIMBS && a.limbs[i]; j++) {
            carry += (wide)a.limbs[i] * b.limbs[j] + product[i + j];
            product[i + j] = (uint64_t)carry;
            carry >>= 64;
        }
        product[i + LIMBS] = (uint64_t)carry;
    }
    return normalised(a.sign * b.sign, a.exponent + b.exponent, product, 2 * LIMBS);
}

real real_over(real x, uint64_t divisor) {
    wide remainder = 0;
    for (int i = LIMBS - 1; i >= 0; i--) {
        remainder = remainder << 64 | x.limbs[i];
        x.limbs[i] = (uint64_t)(remainder / divisor);
        remainder -= (wide)x.limbs[i] * divisor;
    }
    return normalised(x.sign, x.exponent, x.limbs, LIMBS);
}

static double fraction_of(real x) {
    return real_to_double(real_scale(x, -x.exponent));
}

/* These start from a double, and each of Newton's steps doubles the digits. */
real real_inverse(real x) {
    real y = real_scale(real_of(1 / fraction_of(x)), -x.exponent);
    for (int step = 0; step < 4; step++) y = real_mul(y, real_sub(real_of(2), real_mul(x, y)));
    return y;
}

real real_sqrt(real x) {
    real y = real_of(1 / sqrt(real_to_double(x)));
    for (int step = 0; step < 4; step++)
        y = real_scale(real_mul(y, real_sub(real_of(3), real_mul(x, real_mul(y, y)))), -1);
    return real_mul(x, y);
}

real real_log(real x) {
    real y = real_of(log(fraction_of(x)) + (double)x.exponent * M_LN2);
    for (int step = 0; step < 3; step++)
        y = real_add(y, real_sub(real_mul(x, real_exp(real_neg(y))), real_of(1)));
    return y;
}

real real_exp(real x) {
    if (real_to_double(x) < -1e6) return real_of(0);
    const int64_t halvings = x.exponent > -24 ? x.exponent + 24 : 0;
    real y = real_of(1);
    for (uint64_t k = 18; k > 0; k--)
        y = real_add(real_of(1), real_over(real_mul(y, real_scale(x, -halvings)), k));
    for (int64_t i = 0; i < halvings; i++) y = real_mul(y, y);
    return y;
}
