/* Bayesian blocks on the CPU: each vector lane takes one end, and the starts are pruned once for
 * each group of ends. */
#ifndef GPUK_NETWORK_CPU_BLOCKS_H
#define GPUK_NETWORK_CPU_BLOCKS_H

#include "network/blocks.h"
#include "network/edges.h"

#define GPUK_IMPL_ENDS 16

/* Boundary k has lengths[k]; from k = 1, it has ends, best and last at k - 1. */
typedef struct gpuk_impl_partition {
    double *lengths, *best;
    int32_t *ends, *last;
    gpuk_impl_start *alive;
} gpuk_impl_partition;

typedef struct gpuk_impl_end_group {
    int32_t first; /* The boundary in lane 0. */
    double before[GPUK_IMPL_ENDS], length[GPUK_IMPL_ENDS], best[GPUK_IMPL_ENDS],
        prior[GPUK_IMPL_ENDS];
    int64_t from[GPUK_IMPL_ENDS];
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

GPUK_IMPL_INLINE void gpuk_impl_offer_start(gpuk_impl_end_group *group, gpuk_impl_boundary start,
                                            int32_t k) {
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_boundary end = gpuk_impl_lane_end(group, lane);
        const double total = gpuk_impl_block_total(start, end, group->prior[lane]);
        const bool wins = (end.before > start.before) & (total > end.best);
        group->best[lane] = wins ? total : end.best;
        group->from[lane] = wins ? k : group->from[lane];
    }
}

/* Narrows the rates of a start by the group's ends, and widens their holes by it. */
GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_challenge(gpuk_impl_end_group *group,
                                                     gpuk_impl_boundary start,
                                                     gpuk_impl_rates known, double margin) {
    int32_t low = known.low, high = known.high;
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_duel duel =
            gpuk_impl_compare_starts(start, gpuk_impl_lane_end(group, lane), margin);
        const int32_t its_low = duel.outer.low, its_high = duel.outer.high;
        low = GPUK_IMPL_MAX(low, its_low);
        high = GPUK_IMPL_MIN(high, its_high);
        const gpuk_impl_rates hole = {group->hole_low[lane], group->hole_high[lane]};
        const gpuk_impl_rates wider = gpuk_impl_widen(hole, duel.inner);
        group->hole_low[lane] = wider.low;
        group->hole_high[lane] = wider.high;
    }
    const gpuk_impl_rates rates = {low, high};
    return rates;
}

/* Adds a whole group's ends to the starts, and returns how many of all can still win. */
GPUK_IMPL_INLINE int32_t gpuk_impl_prune_starts(const gpuk_impl_partition *p,
                                                gpuk_impl_end_group *group, int32_t starts,
                                                double margin) {
    /* Each end's hole grows from the rates at which its own best start is ahead. */
    gpuk_impl_end_group winners;
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_boundary winner = gpuk_impl_boundary_at(p, (int32_t)group->from[lane]);
        winners.before[lane] = winner.before;
        winners.length[lane] = winner.length;
        winners.best[lane] = winner.best;
    }
    for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
        const gpuk_impl_boundary winner = gpuk_impl_lane_end(&winners, lane);
        const gpuk_impl_rates hole =
            gpuk_impl_compare_starts(winner, gpuk_impl_lane_end(group, lane), margin).inner;
        group->hole_low[lane] = hole.low;
        group->hole_high[lane] = hole.high;
    }
    int32_t kept = 0;
    for (int32_t i = 0; i < starts + GPUK_IMPL_ENDS; i++) {
        gpuk_impl_start start =
            i < starts ? p->alive[i] : gpuk_impl_new_start(group->first + i - starts);
        start.rates = gpuk_impl_challenge(group, gpuk_impl_boundary_at(p, start.boundary),
                                          start.rates, margin);
        if (i >= starts) {
            start.hole.low = group->hole_low[i - starts];
            start.hole.high = group->hole_high[i - starts];
        }
        p->alive[kept] = start;
        kept += gpuk_impl_can_win(start);
    }
    return kept;
}

GPUK_IMPL_INLINE void gpuk_impl_best_partition(const gpuk_impl_partition *p, int32_t values) {
    const double margin = gpuk_impl_prune_margin(p->ends[values - 1]);
    int32_t starts = 1;
    p->alive[0] = gpuk_impl_new_start(0);
    gpuk_impl_end_group group;
    for (group.first = 1; group.first <= values; group.first += GPUK_IMPL_ENDS) {
        const int32_t lanes = GPUK_IMPL_MIN(GPUK_IMPL_ENDS, values + 1 - group.first);
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            const int32_t k = group.first + GPUK_IMPL_MIN(lane, lanes - 1);
            group.before[lane] = p->ends[k - 1];
            group.length[lane] = p->lengths[k];
        }
        for (int lane = 0; lane < GPUK_IMPL_ENDS; lane++) {
            group.prior[lane] = gpuk_impl_block_prior(group.first + lane);
            group.best[lane] = -gpuk_impl_infinity();
            group.from[lane] = 0;
        }
        for (int32_t i = 0; i < starts + lanes; i++) {
            const int32_t k = i < starts ? p->alive[i].boundary : group.first + i - starts;
            if (i >= starts) { /* Every start before this end has been offered to it. */
                p->best[k - 1] = group.best[i - starts];
                p->last[k - 1] = (int32_t)group.from[i - starts];
            }
            gpuk_impl_offer_start(&group, gpuk_impl_boundary_at(p, k), k);
        }
        if (group.first + GPUK_IMPL_ENDS <= values)
            starts = gpuk_impl_prune_starts(p, &group, starts, margin);
    }
}

/* Writes the edges over p->lengths, and returns the number of bins. */
GPUK_IMPL_INLINE int32_t gpuk_impl_bayesian_blocks(gpuk_impl_sorted sorted,
                                                   const gpuk_impl_partition *p) {
    const double *value = sorted.f64, high = value[sorted.entries - 1];
    int32_t values = 0;
    p->lengths[0] = high - value[0];
    for (int32_t entry = 1; entry < sorted.entries; entry++) {
        const double length = high - gpuk_impl_midpoint(value[entry - 1], value[entry]);
        if (value[entry] == value[entry - 1] || length == 0 || length >= p->lengths[values])
            continue;
        p->ends[values++] = gpuk_impl_rank_of(sorted, entry);
        p->lengths[values] = length;
    }
    p->ends[values++] = sorted.entries + sorted.hidden;
    p->lengths[values] = 0;
    p->last[0] = 0;
    if (values > 1) gpuk_impl_best_partition(p, values);
    return gpuk_impl_block_edges(sorted, values, p->ends, p->last, p->lengths);
}

#endif
