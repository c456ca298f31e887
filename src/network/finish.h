/* The stages on the n x n matrix, around the back end's own steps: context and top edges. */
#ifndef GPUK_NETWORK_FINISH_H
#define GPUK_NETWORK_FINISH_H

#include "network/run.h"

static inline uint64_t gpuk_impl_square_bytes(const gpuk_impl_run *run) {
    return GPUK_IMPL_BYTES(double, (int64_t)run->genes * run->genes);
}

/* Gives both entries of each pair `factor` times their sum. */
static inline bool gpuk_impl_fold(gpuk_impl_run *run, double *matrix, double factor) {
    const gpuk_impl_weighing job = {matrix,   matrix, run->genes, 0,    factor,
                                    GPUK_PUC, false,  NULL,       NULL, NULL};
    return !matrix || run->steps->weigh(run, &job);
}

/* Turns scores into weights, both in work memory, and marks the genes without a fit in `flags`. */
static inline bool gpuk_impl_weigh(gpuk_impl_run *run, const double *scores, double *weights,
                                   gpuk_method method, bool compat, uint8_t *flags) {
    gpuk_impl_weighing job = {scores, weights, run->genes, 0, 0, method, compat, NULL, NULL, NULL};
    int32_t *kept = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    if (!kept) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        flags[gene] &= (uint8_t) ~(GPUK_GENE_NO_FIT | (compat ? GPUK_GENE_SET_ASIDE : 0));
        if (!(flags[gene] & GPUK_GENE_SET_ASIDE)) kept[job.kept++] = gene;
    }
    job.kept_genes =
        (const int32_t *)gpuk_impl_open_input(run, kept, GPUK_IMPL_BYTES(int32_t, job.kept));
    job.flags = (const uint8_t *)gpuk_impl_open_input(run, flags, (uint64_t)run->genes);
    job.fits = GPUK_IMPL_WORK(run, gpuk_impl_fit, run->genes);
    if (!job.fits ||
        !run->steps->clear(run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes)) ||
        !run->steps->fit(run, &job))
        return false;
    const gpuk_impl_fit *fits = (const gpuk_impl_fit *)gpuk_impl_host_copy(
        run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes));
    if (!fits) return false;
    int64_t fitted = job.kept;
    for (int32_t i = 0; i < job.kept; i++) {
        if (!isfinite(fits[kept[i]].mean))
            return gpuk_impl_bad_gene(run, kept[i], "one of its scores is not finite");
        if (method == GPUK_CLR || fits[kept[i]].shape > 0) continue;
        flags[kept[i]] |= GPUK_GENE_NO_FIT;
        fitted--;
    }
    if (compat)
        run->report.clr_pairs = ((int64_t)job.kept * (job.kept - 1) - fitted * (fitted - 1)) / 2;
    return !weights || run->steps->weigh(run, &job);
}

GPUK_IMPL_INLINE int gpuk_impl_select_width(const gpuk_impl_selection *job) {
    return GPUK_IMPL_MIN(GPUK_IMPL_SELECT_BITS, 64 - job->known_bits);
}

/* The histogram bin of a weight, or -1 if it differs from the cut in the bits that are known. */
GPUK_IMPL_INLINE int gpuk_impl_select_digit(const gpuk_impl_selection *job, double weight) {
    const int width = gpuk_impl_select_width(job);
    const uint64_t digit =
        (gpuk_impl_order_key(weight) ^ job->cut) >> (64 - job->known_bits - width);
    return digit >> width ? -1 : (int)digit;
}

GPUK_IMPL_INLINE void gpuk_impl_add_to_share(const gpuk_impl_selection *job, gpuk_impl_share *share,
                                             double weight) {
    share->above += gpuk_impl_order_key(weight) > job->cut;
    share->equal += gpuk_impl_order_key(weight) == job->cut;
    share->not_a_number += weight != weight;
}

/* Edges are sorted as the complement of their order key, and a << 32 | b. */
GPUK_IMPL_INLINE gpuk_edge gpuk_impl_unpack_edge(uint64_t key, uint64_t pair) {
    const gpuk_edge edge = {(int32_t)(pair >> 32), (int32_t)(uint32_t)pair,
                            gpuk_impl_from_order_key(~key)};
    return edge;
}

/* Finds the key of the lightest edge to take, a digit at a time. */
static inline bool gpuk_impl_find_cut(gpuk_impl_run *run, gpuk_impl_selection *job) {
    const uint64_t bytes = GPUK_IMPL_BYTES(uint64_t, 1 << GPUK_IMPL_SELECT_BITS);
    uint64_t *histogram = (uint64_t *)gpuk_impl_allocate(run->call, bytes);
    job->histogram = (uint64_t *)gpuk_impl_open(run, histogram, bytes);
    if (!job->histogram) return false;
    uint64_t wanted = (uint64_t)job->count;
    while (job->known_bits < 64) {
        if (!run->steps->clear(run, job->histogram, bytes) || !run->steps->histogram(run, job) ||
            !gpuk_impl_pass(run, histogram, job->histogram, bytes))
            return false;
        uint64_t digit = (1U << GPUK_IMPL_SELECT_BITS) - 1;
        while (histogram[digit] < wanted) wanted -= histogram[digit--];
        job->known_bits += gpuk_impl_select_width(job);
        job->cut |= digit << (64 - job->known_bits);
        if (histogram[digit] == wanted) break; /* All from this digit up are taken. */
    }
    return true;
}

/* Writes the heaviest edges of `weights`, which is in work memory, to the caller's array. */
static inline bool gpuk_impl_select(gpuk_impl_run *run, const double *weights, gpuk_edge *top,
                                    int64_t count) {
    if (!top || count == 0) return true;
    const uint64_t share_bytes = GPUK_IMPL_BYTES(gpuk_impl_share, run->genes);
    gpuk_impl_selection job = {weights, run->genes, 0, 0, NULL, NULL, NULL, count};
    gpuk_impl_share *shares = (gpuk_impl_share *)gpuk_impl_allocate(run->call, share_bytes);
    job.shares = (gpuk_impl_share *)gpuk_impl_open(run, shares, share_bytes);
    job.top = (gpuk_edge *)gpuk_impl_open(run, top, GPUK_IMPL_BYTES(gpuk_edge, count));
    if (!gpuk_impl_find_cut(run, &job) || !run->steps->share(run, &job) ||
        !gpuk_impl_pass(run, shares, job.shares, share_bytes))
        return false;
    int64_t ties = count, first = 0;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        if (shares[gene].not_a_number)
            return gpuk_impl_bad_gene(run, gene, "one of its weights is NaN");
        ties -= shares[gene].above;
    }
    for (int32_t gene = 0; gene < run->genes; gene++) { /* The first rows get the ties. */
        shares[gene].equal = (int32_t)GPUK_IMPL_MIN(shares[gene].equal, ties);
        shares[gene].first = first;
        ties -= shares[gene].equal;
        first += shares[gene].above + shares[gene].equal;
    }
    return gpuk_impl_pass(run, job.shares, shares, share_bytes) && run->steps->collect(run, &job) &&
           gpuk_impl_pass(run, top, job.top, GPUK_IMPL_BYTES(gpuk_edge, count));
}

#endif
