/* The row math of choosing edges: which pairs may be one, and how a pair stands to the threshold.
 *
 * Pairs are compared by key: an integer that sorts as the weight does, and is 0 for a pair that
 * the filters rule out. */
#ifndef GPUK_NETWORK_SELECT_FILTER_H
#define GPUK_NETWORK_SELECT_FILTER_H

#include "network/score/information.h"

#define GPUK_IMPL_SELECT_BITS 11 /* Of the threshold, that one histogram settles. */

#define GPUK_IMPL_PUC_FLOOR 1e-6

/* A gene's F at evenly spaced scores, in thousandths and rounded down. F only rises, so the rungs
 * on either side of a score bound it, at far less than the cost of the gamma CDF. */
#define GPUK_IMPL_RUNGS 64
#define GPUK_IMPL_MEAN_RUNG 16

typedef struct gpuk_impl_ladder {
    double mean, slope; /* The score at the mean rung, and the rungs to a unit of score. */
    uint16_t cdf[GPUK_IMPL_RUNGS];
} gpuk_impl_ladder;

/* One of a gene's partners. Of two with the same key, the earlier gene ranks higher. */
typedef struct gpuk_impl_partner {
    uint64_t key;
    int64_t gene;
} gpuk_impl_partner;

/* How a row's pairs with later genes stand to the threshold. */
typedef struct gpuk_impl_row_tally {
    int64_t first; /* Where the row's edges go. */
    int32_t above, equal, not_a_number;
} gpuk_impl_row_tally;

/* The arrays are in work memory, and a filter that is NULL lets every pair pass. */
typedef struct gpuk_impl_selection {
    const double *weights;
    int32_t genes;
    const gpuk_impl_ladder *ladders; /* [genes]. With them, the weights are still PUC scores. */

    uint16_t *grades; /* A triangle; see grades.h. */
    int32_t least_grade;
    double min_weight;
    const uint8_t *regulators;
    const uint8_t *flags;                   /* Rules out the genes that are set aside. */
    const gpuk_impl_partner *last_partners; /* [genes]: the lowest that each one keeps. */

    uint64_t threshold;  /* The key of the lightest edge that is taken, as far as it is known. */
    int32_t known_bits;  /* Of the threshold, from the top. */
    uint64_t *histogram; /* Of the bits after those, where the known ones match. */
    gpuk_impl_row_tally *tallies; /* [genes] */
} gpuk_impl_selection;

GPUK_IMPL_INLINE bool gpuk_impl_ranks_below(gpuk_impl_partner a, gpuk_impl_partner b) {
    return a.key < b.key || (a.key == b.key && a.gene > b.gene);
}

/* The filters that do not ask for the weight. */
GPUK_IMPL_INLINE bool gpuk_impl_is_allowed_pair(const gpuk_impl_selection *job, int64_t a,
                                                int64_t b) {
    return a != b &&
           !(job->grades &&
             job->grades[gpuk_impl_in_triangle(job->genes, a, b)] < job->least_grade) &&
           !(job->regulators && !job->regulators[a] && !job->regulators[b]) &&
           !(job->flags && (job->flags[a] | job->flags[b]) & GPUK_GENE_SET_ASIDE);
}

/* The rung at or below a score. */
GPUK_IMPL_INLINE const uint16_t *gpuk_impl_rung_below(const gpuk_impl_ladder *ladder,
                                                      double score) {
    const double rung = (score - ladder->mean) * ladder->slope + GPUK_IMPL_MEAN_RUNG;
    const double raised = GPUK_IMPL_MAX(rung, 0);
    return ladder->cdf + (int)GPUK_IMPL_MIN(raised, GPUK_IMPL_RUNGS - 2);
}

/* A pair's PIDC weight in thousandths, from the ladders: at least, or `above` at most. */
GPUK_IMPL_INLINE int gpuk_impl_weight_bound(const gpuk_impl_selection *job, int64_t a, int64_t b,
                                            bool above) {
    const double score = job->weights[a * job->genes + b];
    if (!(score > GPUK_IMPL_PUC_FLOOR)) return 0;
    return gpuk_impl_rung_below(&job->ladders[a], score)[above] +
           gpuk_impl_rung_below(&job->ladders[b], score)[above] + 3 * above;
}

GPUK_IMPL_INLINE bool gpuk_impl_may_be_edge(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    return !(job->ladders && gpuk_impl_weight_bound(job, a, b, true) < 1000 * job->min_weight) &&
           gpuk_impl_is_allowed_pair(job, a, b);
}

GPUK_IMPL_INLINE uint64_t gpuk_impl_pair_key(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    const double weight = job->weights[a * job->genes + b];
    if (weight < job->min_weight || !gpuk_impl_is_allowed_pair(job, a, b)) return 0;
    const uint64_t key = gpuk_impl_order_key(weight);
    const gpuk_impl_partner of_a = {key, b}, of_b = {key, a};
    return job->last_partners && gpuk_impl_ranks_below(of_a, job->last_partners[a]) &&
                   gpuk_impl_ranks_below(of_b, job->last_partners[b])
               ? 0
               : key;
}

GPUK_IMPL_INLINE int gpuk_impl_select_width(const gpuk_impl_selection *job) {
    return GPUK_IMPL_MIN(GPUK_IMPL_SELECT_BITS, 64 - job->known_bits);
}

/* A pair's place in the histogram; -1 if its key is 0, or differs from the threshold's known bits.
 * With ladders it is the least that the pair weighs. */
GPUK_IMPL_INLINE int gpuk_impl_select_digit(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    if (job->ladders)
        return gpuk_impl_is_allowed_pair(job, a, b) ? gpuk_impl_weight_bound(job, a, b, false) : -1;
    const uint64_t key = gpuk_impl_pair_key(job, a, b);
    const int width = gpuk_impl_select_width(job);
    const uint64_t digit = (key ^ job->threshold) >> (64 - job->known_bits - width);
    return digit >> width || key == 0 ? -1 : (int)digit;
}

GPUK_IMPL_INLINE void gpuk_impl_tally_pair(const gpuk_impl_selection *job,
                                           gpuk_impl_row_tally *tally, int64_t a, int64_t b) {
    const uint64_t key = gpuk_impl_pair_key(job, a, b);
    const double weight = job->weights[a * job->genes + b];
    tally->above += key > job->threshold;
    tally->equal += key == job->threshold && key != 0;
    tally->not_a_number += weight != weight;
}

/* Where the edges of some rows are written, in order, each as two words that sort as edges do: the
 * complement of its key, and a << 32 | b. Edge i of all goes to (i - first_edge) * step. */
typedef struct gpuk_impl_collection {
    int32_t first_row, end_row, step;
    int64_t first_edge;
    uint64_t *keys, *pairs;
} gpuk_impl_collection;

GPUK_IMPL_INLINE void gpuk_impl_pack_edge(const gpuk_impl_collection *to, int64_t edge,
                                          uint64_t key, int64_t a, int64_t b) {
    to->keys[(edge - to->first_edge) * to->step] = ~key;
    to->pairs[(edge - to->first_edge) * to->step] = (uint64_t)(a << 32 | b);
}

GPUK_IMPL_INLINE gpuk_edge gpuk_impl_unpack_edge(uint64_t key, uint64_t pair) {
    const gpuk_edge edge = {(int32_t)(pair >> 32), (int32_t)(uint32_t)pair,
                            gpuk_impl_from_order_key(~key)};
    return edge;
}

#endif
