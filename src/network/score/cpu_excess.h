/* The heart of PUC on the CPU: each source's sum of max(0, its value - another's). */
#ifndef GPUK_NETWORK_SCORE_CPU_EXCESS_H
#define GPUK_NETWORK_SCORE_CPU_EXCESS_H

#include "core/sort.h"
#include "network/score/information.h"

/* Sources are ordered by 7 bits of exponent and 25 of fraction, from 2^-96 up. The sums use the
 * whole doubles, so a pair that the key cannot tell apart moves D by 2^-25 at most. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_specific_record(double specific, uint64_t source) {
    const double least = gpuk_impl_from_bits((1023 - 96ULL) << 52),
                 raised = specific > least ? specific : least;
    return (gpuk_impl_bits(raised) - gpuk_impl_bits(least)) >> 27 << 32 | source;
}

GPUK_IMPL_INLINE void gpuk_impl_sort_by_digits(uint64_t *sorted, int32_t count, int bits) {
    enum { DIGITS = 1 << GPUK_IMPL_DIGIT_BITS };
    const int high = 64 - bits, low = high - bits;
    const uint32_t mask = (1U << bits) - 1;
    uint64_t *spare = sorted + count;
    int64_t by_low[DIGITS], by_high[DIGITS];
    memset(by_low, 0, GPUK_IMPL_BYTES(int64_t, mask + 1));
    memset(by_high, 0, GPUK_IMPL_BYTES(int64_t, mask + 1));
    for (int32_t x = 0; x < count; x++) {
        by_low[sorted[x] >> low & mask]++;
        by_high[sorted[x] >> high]++;
    }
    for (int64_t digit = 0, below_low = 0, below_high = 0; digit <= mask; digit++) {
        by_low[digit] = (below_low += by_low[digit]) - by_low[digit];
        by_high[digit] = (below_high += by_high[digit]) - by_high[digit];
    }
    gpuk_impl_deal_records(sorted, count, 1, low, mask, by_low, spare);
    gpuk_impl_deal_records(spare, count, 1, high, mask, by_high, sorted);
}

/* Sorts records of a key and a source, in room for twice as many. Two digits of the key leave few
 * out of place, and insertion moves those, unless they turn out to be many. */
static inline const uint64_t *gpuk_impl_sort_sources(uint64_t *sorted, int32_t count) {
    if (count < 512) /* Constants, since shifts by a variable are slow. */
        gpuk_impl_sort_by_digits(sorted, count, 8);
    else if (count < 4096)
        gpuk_impl_sort_by_digits(sorted, count, 10);
    else
        gpuk_impl_sort_by_digits(sorted, count, GPUK_IMPL_DIGIT_BITS);
    int64_t moves = 0;
    for (int32_t i = 1; i < count && moves <= count; i++) {
        const uint64_t record = sorted[i];
        if (__builtin_expect(sorted[i - 1] < record, 1)) continue;
        int32_t place = i;
        for (; place > 0 && sorted[place - 1] > record; place--, moves++)
            sorted[place] = sorted[place - 1];
        sorted[place] = record;
    }
    return moves <= count ? sorted : gpuk_impl_radix_sort(sorted, sorted + count, count, 1, 32);
}

/* Adds to each source's excess the sum of max(0, its value - another's). In rising order that grows
 * by the gap times the number of values below, so ties add exactly nothing. */
static inline void gpuk_impl_add_excess(const double *values, int32_t sources, int32_t z,
                                        uint64_t *records, double *sums) {
    records[z] |= ~0ULL << 32; /* The target itself comes last. */
    const uint64_t *sorted = gpuk_impl_sort_sources(records, sources);
    double excess = 0, below = 0, rank = 0;
    for (int32_t i = 0; i < sources; i++) {
        const uint32_t x = (uint32_t)sorted[i];
        __builtin_prefetch(values + sources + i); /* The next slot's, which have left the cache. */
        excess += rank++ * (values[x] - below);
        below = values[x];
        sums[x] += excess;
    }
}

#endif
