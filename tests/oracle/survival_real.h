/* 512-bit floating point. At eta = 1e10 a plain Taylor expansion cancels 80 digits, which is more
 * than any built-in type has. */
#ifndef ORACLE_SURVIVAL_REAL_H
#define ORACLE_SURVIVAL_REAL_H

#include <stdint.h>

enum { LIMBS = 8 };

/* sign * 0.limbs * 2^exponent, with the lowest limb first and the top bit set. */
typedef struct real {
    int sign;
    int64_t exponent;
    uint64_t limbs[LIMBS];
} real;

real real_of(double value);
double real_to_double(real x);
real real_neg(real x);
real real_scale(real x, int64_t twos);
real real_add(real a, real b);
real real_sub(real a, real b);
real real_mul(real a, real b);
real real_over(real x, uint64_t divisor);
real real_inverse(real x);
real real_sqrt(real x);
real real_exp(real x);
real real_log(real x);

#endif
