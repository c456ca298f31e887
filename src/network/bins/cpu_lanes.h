/* Bayesian blocks on the CPU: a group of ends, each in a vector lane.
 *
 * The blocks between a group's own ends are short, and seldom win. So they are scored in floats,
 * with a bound on the error, and again in doubles only if one of them may win. */
#ifndef GPUK_NETWORK_BINS_CPU_LANES_H
#define GPUK_NETWORK_BINS_CPU_LANES_H

#include "core/simd.h"
#include "network/bins/blocks.h"

#define GPUK_IMPL_ENDS 16
#define GPUK_IMPL_HALF (GPUK_IMPL_ENDS / 2)

/* The ends form a ring, so that distances of up to half a group reach every pair. The lanes past
 * the last end repeat the first ones. */
#define GPUK_IMPL_PADDED (GPUK_IMPL_ENDS + GPUK_IMPL_HALF)

typedef struct gpuk_impl_end_group {
    int32_t first; /* The boundary in lane 0. */
    double before[GPUK_IMPL_PADDED], length[GPUK_IMPL_PADDED], best[GPUK_IMPL_PADDED],
        prior[GPUK_IMPL_ENDS];
    double from[GPUK_IMPL_ENDS]; /* A boundary, but as wide as `best`, so that they vectorise. */
} gpuk_impl_end_group;

GPUK_IMPL_INLINE gpuk_impl_boundary gpuk_impl_lane_end(const gpuk_impl_end_group *group, int lane) {
    const gpuk_impl_boundary end = {group->before[lane], group->length[lane], group->best[lane]};
    return end;
}

GPUK_IMPL_INLINE void gpuk_impl_set_lane(gpuk_impl_end_group *group, int lane,
                                         gpuk_impl_boundary boundary) {
    group->before[lane] = boundary.before;
    group->length[lane] = boundary.length;
    group->best[lane] = boundary.best;
}

/* Offers boundary k to every end. The logarithm is most of the work, so it is kept for the start's
 * challenge. It goes in short steps, which the processor can overlap across the lanes. */
GPUK_IMPL_INLINE void gpuk_impl_offer_start(gpuk_impl_end_group *group, gpuk_impl_boundary start,
                                            int32_t k, double *__restrict log_rates) {
    double exponents[GPUK_IMPL_ENDS], rests[GPUK_IMPL_ENDS];
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
        const gpuk_impl_reduced_ratio rate =
            gpuk_impl_reduced_rate(start, gpuk_impl_lane_end(group, lane));
        exponents[lane] = rate.exponent;
        rests[lane] = rate.s;
    }
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
        const gpuk_impl_reduced_ratio rate = {exponents[lane], rests[lane]};
        log_rates[lane] = gpuk_impl_log_reduced(rate);
    }
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
        const gpuk_impl_boundary end = gpuk_impl_lane_end(group, lane);
        const double total =
            gpuk_impl_total_at_rate(start, end, log_rates[lane], group->prior[lane]);
        const double offer = end.before > start.before ? total : end.best, from = group->from[lane];
        group->from[lane] = gpuk_impl_either(offer > end.best, k, from);
        group->best[lane] = offer > end.best ? offer : end.best;
    }
}

#define GPUK_IMPL_ROUGH_ERROR 1e-6 /* Twice what the roundings of floats can add to ln r. */
#define GPUK_IMPL_ROUGH_RANGE 60   /* Beyond this ln r, the width may not fit a float. */

typedef struct gpuk_impl_neighbours {
    /* [distance][lane]: from that lane's end to the one that far on. */
    double log_rates[GPUK_IMPL_HALF + 1][GPUK_IMPL_ENDS];
    int32_t low[GPUK_IMPL_ENDS], high[GPUK_IMPL_ENDS]; /* Each end's rates, as a start. */
    int32_t hole_low[GPUK_IMPL_PADDED], hole_high[GPUK_IMPL_PADDED];
} gpuk_impl_neighbours;

/* gpuk_impl_log_rate, in floats. The two may come in either order. */
GPUK_IMPL_INLINE double gpuk_impl_rough_rate(gpuk_impl_boundary start, gpuk_impl_boundary end) {
    const float cells = fabsf((float)(end.before - start.before));
    const float width = fabsf((float)(start.length - end.length));
    return gpuk_impl_rough_log_ratio(gpuk_impl_clamp_float(cells, 1, 1e10F),
                                     gpuk_impl_clamp_float(width, 1e-36F, 1e36F));
}

/* Scores the blocks between the ends, and says whether any may beat the best so far. */
GPUK_IMPL_INLINE bool gpuk_impl_score_neighbours(gpuk_impl_end_group *__restrict group,
                                                 double margin,
                                                 gpuk_impl_neighbours *__restrict nearby) {
    int64_t may_win[GPUK_IMPL_ENDS] = {0}, any = 0;
    const double least_prior = group->prior[0] - margin;
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_HALF, 2) {
        gpuk_impl_set_lane(group, GPUK_IMPL_ENDS + lane, gpuk_impl_lane_end(group, lane));
    }
    for (int distance = 1; distance <= GPUK_IMPL_HALF; distance++)
        GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
            nearby->log_rates[distance][lane] = gpuk_impl_rough_rate(
                gpuk_impl_lane_end(group, lane), gpuk_impl_lane_end(group, lane + distance));
        }
    for (int distance = 1; distance <= GPUK_IMPL_HALF; distance++)
        GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
            /* Where the ring closes, the pair comes backwards and `cells` is negative. */
            const double cells = group->before[lane + distance] - group->before[lane];
            const double needed =
                copysign(1, cells) * (group->best[lane + distance] - group->best[lane]);
            const double log_rate = nearby->log_rates[distance][lane];
            const double most = fabs(cells) * (log_rate + GPUK_IMPL_ROUGH_ERROR) - least_prior;
            may_win[lane] |= (cells != 0) & ((most >= needed) | (log_rate > GPUK_IMPL_ROUGH_RANGE));
        }
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) any |= may_win[lane];
    return any;
}

/* Narrows each end's rates by the next few ends, and widens their holes by it. On sparse normalised
 * counts, ends further apart than half a group rule out too little to pay. */
GPUK_IMPL_INLINE void gpuk_impl_challenge_neighbours(const gpuk_impl_end_group *__restrict group,
                                                     double margin,
                                                     gpuk_impl_neighbours *__restrict nearby) {
    for (int distance = GPUK_IMPL_HALF; distance > 0; distance--)
        GPUK_IMPL_EACH_LANE(GPUK_IMPL_ENDS, 4) {
            const int start = lane, end = lane + distance;
            const double log_rate = nearby->log_rates[distance][start];
            const gpuk_impl_boundary earlier = gpuk_impl_lane_end(group, start);
            gpuk_impl_boundary later = gpuk_impl_lane_end(group, end);
            /* Out of range, as where the ring closes, it is not later and rules nothing out. */
            later.before = fabs(log_rate) < GPUK_IMPL_ROUGH_RANGE ? later.before : 0;
            const gpuk_impl_duel duel = gpuk_impl_duel_at_rate(
                earlier, later, log_rate,
                gpuk_impl_block_cells(earlier, later) * GPUK_IMPL_ROUGH_ERROR + margin);
            const gpuk_impl_rates known = {nearby->low[start], nearby->high[start]};
            const gpuk_impl_rates hole = {nearby->hole_low[end], nearby->hole_high[end]};
            const gpuk_impl_rates rates = gpuk_impl_intersect(known, duel.outer);
            const gpuk_impl_rates wider = gpuk_impl_widen_hole(hole, duel.inner);
            nearby->low[start] = rates.low;
            nearby->high[start] = rates.high;
            nearby->hole_low[end] = wider.low;
            nearby->hole_high[end] = wider.high;
        }
}

/* Up to half a group's ends, of those that their neighbours have left alive. */
typedef struct gpuk_impl_survivors {
    int32_t lane[GPUK_IMPL_HALF], hole_low[GPUK_IMPL_HALF], hole_high[GPUK_IMPL_HALF];
    double before[GPUK_IMPL_HALF], best[GPUK_IMPL_HALF];
} gpuk_impl_survivors;

/* Narrows the rates of an earlier start by the survivors, and widens their holes by it. */
GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_challenge(gpuk_impl_survivors *__restrict ends,
                                                     gpuk_impl_boundary start,
                                                     gpuk_impl_rates known, const double *log_rates,
                                                     double margin) {
    int32_t low = known.low, high = known.high;
    GPUK_IMPL_EACH_LANE(GPUK_IMPL_HALF, 2) {
        const gpuk_impl_boundary end = {ends->before[lane], 0, ends->best[lane]};
        const gpuk_impl_duel duel =
            gpuk_impl_duel_at_rate(start, end, log_rates[ends->lane[lane]], margin);
        const int32_t its_low = duel.outer.low, its_high = duel.outer.high;
        low = GPUK_IMPL_MAX(low, its_low);
        high = GPUK_IMPL_MIN(high, its_high);
        const gpuk_impl_rates hole = {ends->hole_low[lane], ends->hole_high[lane]};
        const gpuk_impl_rates wider = gpuk_impl_widen_hole(hole, duel.inner);
        ends->hole_low[lane] = wider.low;
        ends->hole_high[lane] = wider.high;
    }
    const gpuk_impl_rates rates = {low, high};
    return rates;
}

#endif
