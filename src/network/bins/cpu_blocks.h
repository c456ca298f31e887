/* Bayesian blocks on the CPU: each vector lane takes one end, and the starts are pruned once for
 * each group of ends. */
#ifndef GPUK_NETWORK_BINS_CPU_BLOCKS_H
#define GPUK_NETWORK_BINS_CPU_BLOCKS_H

#include "network/bins/blocks.h"
#include "network/bins/cuts.h"

#define GPUK_IMPL_ENDS 16
#define GPUK_IMPL_HALF (GPUK_IMPL_ENDS / 2)

/* Boundary k has lengths[k]; from k = 1, it has ends, best and last at k - 1. */
typedef struct gpuk_impl_partition {
    double *lengths, *best;
    int32_t *ends, *last;
    gpuk_impl_start *alive;
    double (*log_rates)[GPUK_IMPL_ENDS]; /* Of the group's own ends, and then of the starts. */
    int32_t *rivals; /* In a crowd: the boundaries that may win in this group. */
} gpuk_impl_partition;

typedef struct gpuk_impl_end_group {
    int32_t first; /* The boundary in lane 0. */
    double before[GPUK_IMPL_ENDS], length[GPUK_IMPL_ENDS], best[GPUK_IMPL_ENDS],
        prior[GPUK_IMPL_ENDS];
    double from[GPUK_IMPL_ENDS]; /* A boundary, but as wide as `best`, so that they vectorise. */
    int32_t hole_low[GPUK_IMPL_ENDS], hole_high[GPUK_IMPL_ENDS];
} gpuk_impl_end_group;

GPUK_IMPL_INLINE gpuk_impl_boundary gpuk_impl_boundary_at(const gpuk_impl_partition *p, int32_t k) {
    const gpuk_impl_boundary boundary = {k ? (double)p->ends[k - 1] : 0, p->lengths[k],
                                         k ? p->best[k - 1] : 0};
    return boundary;
}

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

/* Offers a start to the lanes from `first` on. The logarithm is most of the work, so it is kept for
 * the start's challenge. It goes in short steps, which the processor can overlap across the lanes.
 */
GPUK_IMPL_INLINE void gpuk_impl_offer_start(gpuk_impl_end_group *group, gpuk_impl_boundary start,
                                            int32_t k, int first, double *__restrict log_rates) {
    double exponents[GPUK_IMPL_ENDS], rests[GPUK_IMPL_ENDS];
#pragma GCC unroll 1 /* Or gcc unrolls a loop over half of the lanes instead of vectorising it. */
    for (int lane = first; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_reduced_ratio rate =
            gpuk_impl_reduced_rate(start, gpuk_impl_lane_end(group, lane));
        exponents[lane] = rate.exponent;
        rests[lane] = rate.s;
    }
#pragma GCC unroll 1
    for (int lane = first; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_reduced_ratio rate = {exponents[lane], rests[lane]};
        log_rates[lane] = gpuk_impl_log_reduced(rate);
    }
#pragma GCC unroll 1
    for (int lane = first; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_boundary end = gpuk_impl_lane_end(group, lane);
        const double total =
            gpuk_impl_total_at_rate(start, end, log_rates[lane], group->prior[lane]);
        const double offer = end.before > start.before ? total : end.best, from = group->from[lane];
        group->from[lane] = offer > end.best ? k : from;
        group->best[lane] = offer > end.best ? offer : end.best;
    }
}

/* Narrows the rates of a start by the group's ends, and widens their holes by it. */
GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_challenge(gpuk_impl_end_group *group,
                                                     gpuk_impl_boundary start,
                                                     gpuk_impl_rates known, int first,
                                                     const double *log_rates, double margin) {
    int32_t low = known.low, high = known.high;
#pragma GCC unroll 1
    for (int lane = first; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_duel duel =
            gpuk_impl_duel_at_rate(start, gpuk_impl_lane_end(group, lane), log_rates[lane], margin);
        const int32_t its_low = duel.outer.low, its_high = duel.outer.high;
        low = GPUK_IMPL_MAX(low, its_low);
        high = GPUK_IMPL_MIN(high, its_high);
        const gpuk_impl_rates hole = {group->hole_low[lane], group->hole_high[lane]};
        const gpuk_impl_rates wider = gpuk_impl_widen_hole(hole, duel.inner);
        group->hole_low[lane] = wider.low;
        group->hole_high[lane] = wider.high;
    }
    const gpuk_impl_rates rates = {low, high};
    return rates;
}

/* Adds a whole group's ends to the starts, and returns how many of all can still win. The first
 * `kept` are left as they are. */
GPUK_IMPL_INLINE int32_t gpuk_impl_prune_starts(const gpuk_impl_partition *p,
                                                gpuk_impl_end_group *group, int32_t kept,
                                                int32_t starts, double margin) {
    /* Each end's hole grows from the rates at which its own best start is ahead. */
    gpuk_impl_end_group winners;
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++)
        gpuk_impl_set_lane(&winners, lane, gpuk_impl_boundary_at(p, (int32_t)group->from[lane]));
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_boundary winner = gpuk_impl_lane_end(&winners, lane);
        const gpuk_impl_rates hole =
            gpuk_impl_compare_starts(winner, gpuk_impl_lane_end(group, lane), margin).inner;
        group->hole_low[lane] = hole.low;
        group->hole_high[lane] = hole.high;
    }
    for (int32_t i = kept; i < starts + GPUK_IMPL_ENDS; i++) {
        gpuk_impl_start start =
            i < starts ? p->alive[i] : gpuk_impl_new_start(group->first + i - starts);
        const gpuk_impl_boundary at = gpuk_impl_boundary_at(p, start.boundary);
        const double *log_rates = p->log_rates[i < starts ? GPUK_IMPL_ENDS + i : i - starts];
        if (i - starts < GPUK_IMPL_HALF - 1)
            start.rates = gpuk_impl_challenge(group, at, start.rates, 0, log_rates, margin);
        else
            start.rates =
                gpuk_impl_challenge(group, at, start.rates, GPUK_IMPL_HALF, log_rates, margin);
        if (i >= starts) {
            start.hole.low = group->hole_low[i - starts];
            start.hole.high = group->hole_high[i - starts];
        }
        p->alive[kept] = start;
        kept += gpuk_impl_can_win(start);
    }
    return kept;
}

/* The screen for the ends from boundary `first` to `last`, with the winner before them. */
GPUK_IMPL_INLINE gpuk_impl_screen gpuk_impl_screen_ends(const gpuk_impl_partition *p, int32_t first,
                                                        int32_t last, double margin) {
    const gpuk_impl_boundary from = {(double)p->ends[first - 1], p->lengths[first], 0};
    const gpuk_impl_boundary to = {(double)p->ends[last - 1], p->lengths[last], 0};
    double wobble = 0;
    for (int32_t k = first + 1; k < last; k++) {
        const gpuk_impl_boundary end = {(double)p->ends[k - 1], p->lengths[k], 0};
        const double own = gpuk_impl_wobble(from, to, end);
        wobble = GPUK_IMPL_MAX(wobble, own);
    }
    return gpuk_impl_make_screen(gpuk_impl_boundary_at(p, p->last[first - 2]), from, to, wobble,
                                 margin);
}

/* Puts awake starts in the lanes, from the `first` of `count` on, and says which sleep. */
GPUK_IMPL_INLINE void gpuk_impl_screen_starts(const gpuk_impl_partition *p, gpuk_impl_awake awake,
                                              int32_t first, int32_t count,
                                              const gpuk_impl_screen *screen,
                                              gpuk_impl_end_group *lanes, uint64_t *sleeps) {
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const int32_t place = gpuk_impl_awake_place(awake, GPUK_IMPL_MIN(first + lane, count - 1));
        gpuk_impl_set_lane(lanes, lane, gpuk_impl_boundary_at(p, p->alive[place].boundary));
    }
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++)
        sleeps[lane] = gpuk_impl_sleeps(screen, gpuk_impl_lane_end(lanes, lane));
}

/* Begins a crowded stretch at boundary `first`: narrows every start by the boundary before it,
 * drops those that can never win, and finds those that may win in the stretch. */
GPUK_IMPL_INLINE gpuk_impl_awake gpuk_impl_sweep(const gpuk_impl_partition *p, int32_t starts,
                                                 int32_t first, int32_t last, double margin) {
    const gpuk_impl_screen screen = gpuk_impl_screen_ends(p, first, last, margin);
    const gpuk_impl_boundary challenger = gpuk_impl_boundary_at(p, first - 1);
    const gpuk_impl_awake all = {true, 0, 0, 0};
    gpuk_impl_awake awake = all;
    gpuk_impl_end_group lanes;
    for (int32_t base = 0; base < starts; base += GPUK_IMPL_ENDS) {
        uint64_t sleeps[GPUK_IMPL_ENDS];
        int32_t low[GPUK_IMPL_ENDS], high[GPUK_IMPL_ENDS];
        gpuk_impl_screen_starts(p, all, base, starts, &screen, &lanes, sleeps);
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            const gpuk_impl_duel duel =
                gpuk_impl_compare_starts(gpuk_impl_lane_end(&lanes, lane), challenger, margin);
            low[lane] = duel.outer.low;
            high[lane] = duel.outer.high;
        }
        for (int lane = 0; lane < GPUK_IMPL_ENDS && base + lane < starts; lane++) {
            gpuk_impl_start start = p->alive[base + lane];
            const gpuk_impl_rates allowed = {low[lane], high[lane]};
            start.rates = gpuk_impl_intersect(start.rates, allowed);
            if (!gpuk_impl_can_win(start)) continue;
            if (!sleeps[lane] && awake.end == 0) awake.first = awake.first_new;
            p->alive[awake.first_new++] = start;
            if (!sleeps[lane]) awake.end = awake.first_new;
        }
    }
    return awake;
}

/* Lists the boundaries of the starts that a crowded group must be offered, and counts them. */
GPUK_IMPL_INLINE int32_t gpuk_impl_list_rivals(const gpuk_impl_partition *p, gpuk_impl_awake awake,
                                               int32_t starts, int32_t first, int32_t last,
                                               double margin) {
    const gpuk_impl_screen screen = gpuk_impl_screen_ends(p, first, last, margin);
    const int32_t count = gpuk_impl_awake_count(awake, starts);
    gpuk_impl_end_group lanes;
    int32_t rivals = 0;
    for (int32_t base = 0; base < count; base += GPUK_IMPL_ENDS) {
        uint64_t sleeps[GPUK_IMPL_ENDS];
        gpuk_impl_screen_starts(p, awake, base, count, &screen, &lanes, sleeps);
        for (int lane = 0; lane < GPUK_IMPL_ENDS && base + lane < count; lane++)
            if (!sleeps[lane])
                p->rivals[rivals++] = p->alive[gpuk_impl_awake_place(awake, base + lane)].boundary;
    }
    return rivals;
}

GPUK_IMPL_INLINE void gpuk_impl_best_partition(const gpuk_impl_partition *p, int32_t values) {
    const double margin = gpuk_impl_prune_margin(p->ends[values - 1]);
    int32_t starts = 1;
    p->alive[0] = gpuk_impl_new_start(0);
    gpuk_impl_awake awake = {false, 0, 0, 0};
    gpuk_impl_end_group group;
    for (group.first = 1; group.first <= values; group.first += GPUK_IMPL_ENDS) {
        const int32_t first = group.first,
                      lanes = GPUK_IMPL_MIN(GPUK_IMPL_ENDS, values + 1 - first);
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            const int32_t k = first + GPUK_IMPL_MIN(lane, lanes - 1);
            group.before[lane] = p->ends[k - 1];
            group.length[lane] = p->lengths[k];
        }
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            group.prior[lane] = gpuk_impl_block_prior(first + lane);
            group.best[lane] = -gpuk_impl_infinity();
            group.from[lane] = 0;
        }
        if (first % GPUK_IMPL_STRETCH == 1) awake.crowded = starts > GPUK_IMPL_CROWD;
        if (first % GPUK_IMPL_STRETCH == 1 && awake.crowded) {
            const int32_t last = GPUK_IMPL_MIN(first + GPUK_IMPL_STRETCH - 1, values);
            awake = gpuk_impl_sweep(p, starts, first, last, margin);
            starts = awake.first_new;
        }
        const int32_t rivals = awake.crowded ? gpuk_impl_list_rivals(p, awake, starts, first,
                                                                     first + lanes - 1, margin)
                                             : starts;
        for (int32_t i = 0; i < rivals + lanes; i++) {
            const int32_t k = i >= rivals     ? first + i - rivals
                              : awake.crowded ? p->rivals[i]
                                              : p->alive[i].boundary;
            if (i >= rivals) { /* Every start before this end has been offered to it. */
                p->best[k - 1] = group.best[i - rivals];
                p->last[k - 1] = (int32_t)group.from[i - rivals];
            }
            const int32_t place =
                i >= rivals ? i - rivals : GPUK_IMPL_ENDS + (awake.crowded ? 0 : i);
            const gpuk_impl_boundary start = gpuk_impl_boundary_at(p, k);
            if (i - rivals < GPUK_IMPL_HALF - 1)
                gpuk_impl_offer_start(&group, start, k, 0, p->log_rates[place]);
            else /* One of the later ends, which only those after it can use. */
                gpuk_impl_offer_start(&group, start, k, GPUK_IMPL_HALF, p->log_rates[place]);
        }
        if (first + GPUK_IMPL_ENDS <= values)
            starts = gpuk_impl_prune_starts(p, &group, awake.crowded ? starts : 0, starts, margin);
    }
}

GPUK_IMPL_INLINE gpuk_impl_blocks gpuk_impl_bayesian_blocks(gpuk_impl_sorted sorted,
                                                            const gpuk_impl_partition *p) {
    const double high = gpuk_impl_highest(sorted);
    double below = gpuk_impl_value_at(sorted, 0);
    int32_t values = 0;
    p->lengths[0] = high - below;
    for (int32_t entry = 1; entry < gpuk_impl_entries(sorted); entry++) {
        const int32_t rank = gpuk_impl_rank_of(sorted, entry);
        const double above = gpuk_impl_value_at(sorted, rank);
        if (above == below) continue;
        const double length = high - gpuk_impl_midpoint(below, above);
        below = above;
        if (length == 0 || length >= p->lengths[values]) continue;
        p->ends[values++] = rank;
        p->lengths[values] = length;
    }
    p->ends[values++] = gpuk_impl_cells_of(sorted);
    p->lengths[values] = 0;
    p->last[0] = 0;
    if (values > 1) gpuk_impl_best_partition(p, values);
    const gpuk_impl_blocks blocks = {values, p->ends, p->last};
    return blocks;
}

#endif
