#include "write/digits.h"

#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

__extension__ typedef unsigned __int128 wide;

/* Up to 5^27, without a loop whose length the processor must guess. */
static uint64_t power_of_five(int exponent) {
    static const uint64_t ones[] = {1, 5, 25, 125, 625, 3125, 15625};
    static const uint64_t sevens[] = {1, 78125, 6103515625, 476837158203125};
    return ones[exponent % 7] * sevens[exponent / 7];
}

/* Eight digits at once. Each step halves the fields of a word, and its multiplier divides all of
 * them by 100 or by 10. The first digit ends in the lowest byte. */
static inline void write_eight(char *to, uint64_t number) {
    const uint64_t fours = number / 10000 | number % 10000 << 32;
    const uint64_t hundreds = fours * 10486 >> 20 & 0x0000007F0000007F;
    const uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    const uint64_t tens = twos * 103 >> 10 & 0x000F000F000F000F;
    uint64_t text = tens | (twos - 10 * tens) << 8 | 0x3030303030303030;
    if (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__) text = __builtin_bswap64(text);
    memcpy(to, &text, sizeof text);
}

/* Seventeen digits over 10^places, without the zeros that end a fraction. It may write past the
 * text that it counts. */
static size_t write_fixed(char *to, uint64_t digits, int places) {
    const int whole = 17 - places; /* Digits before the point; less than 0 for zeros after it. */
    char *const first = to + (whole > 0 ? 1 : 2 - whole), *end = first + 17;
    memset(to, '0', 16);
    const char leading = first[0] = (char)('0' + digits / 10000000000000000);
    write_eight(first + 1, digits / 100000000 % 100000000);
    write_eight(first + 9, digits % 100000000);
    if (whole > 0) to[0] = leading;
    if (whole > 1) memmove(to, first, (size_t)whole);
    to[whole > 0 ? whole : 1] = '.';
    end -= (digits % 10 == 0) + (digits % 100 == 0); /* No branch could guess these two. */
    while (end[-1] == '0') end--;
    return (size_t)(end - to) - (end[-1] == '.');
}

/* A value is m 2^e, so value 10^places is m 5^places / 2^shift, and in the usual range of weights
 * that numerator fits 128 bits. A decimal reads back if it is within half a step of m. */
size_t write_digits(char to[DIGITS_BYTES], double value) {
    if (value == 0) return write_fixed(to, 0, 16);
    if (!(fabs(value) >= 1e-9 && fabs(value) < 1e9)) return (size_t)sprintf(to, "%.17g", value);
    const size_t sign = value < 0;
    *to = '-';
    value = fabs(value);
    uint64_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    const uint64_t top = (uint64_t)1 << 52, mantissa = top | bits % top;
    const int exponent = (int)(bits >> 52) - 1023;

    /* 17 or 18 digits. The offset keeps the quotient positive, so that it rounds down. */
    int places = 16 - ((exponent * 30103 + 1000000) / 100000 - 10);
    uint64_t step = power_of_five(places);
    if ((wide)mantissa * step >> (52 - exponent - places) >= 100000000000000000U) {
        places--;
        step /= 5;
    }
    const int shift = 52 - exponent - places;
    const wide exact = (wide)mantissa * step;
    const uint64_t whole = (uint64_t)(exact >> shift), one = (uint64_t)1 << shift;
    const uint64_t fraction = (uint64_t)exact & (one - 1);
    /* No branch could guess which fits. The step below a power of two is half as long. */
    const uint64_t shorter[] = {(whole + 5) / 10 * 10, (whole + 50) / 100 * 100};
    uint64_t digits = whole + (2 * fraction >= one);
    for (int i = 0; i < 2; i++) {
        const uint64_t error = (uint64_t)llabs((int64_t)((shorter[i] - whole) * one - fraction));
        digits ^= (digits ^ shorter[i]) & -(uint64_t)(error <= step >> (1 + (mantissa == top)));
    }
    const int carries = digits == 100000000000000000U;
    return sign + write_fixed(to + sign, carries ? 10000000000000000U : digits, places - carries);
}
