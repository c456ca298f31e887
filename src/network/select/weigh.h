/* From scores to weights, around the back end's own steps. */
#ifndef GPUK_NETWORK_SELECT_WEIGH_H
#define GPUK_NETWORK_SELECT_WEIGH_H

#include "network/run.h"

static inline gpuk_impl_weighing gpuk_impl_weighing_of(const gpuk_impl_run *run,
                                                       const double *scores, double *weights,
                                                       gpuk_method method) {
    gpuk_impl_weighing job;
    memset(&job, 0, sizeof job);
    job.scores = scores;
    job.weights = weights;
    job.genes = run->genes;
    job.method = method;
    return job;
}

/* Gives both entries of each pair `factor` times their sum. */
static inline bool gpuk_impl_fold(gpuk_impl_run *run, double *matrix, double factor) {
    gpuk_impl_weighing job = gpuk_impl_weighing_of(run, matrix, matrix, GPUK_PUC);
    job.fold = factor;
    return !matrix || run->steps.weigh(run, &job);
}

/* Turns scores into weights, both in work memory, and marks the genes without a fit in `flags`. */
static inline bool gpuk_impl_weigh(gpuk_impl_run *run, const double *scores, double *weights,
                                   gpuk_method method, bool compat, uint8_t *flags) {
    gpuk_impl_weighing job = gpuk_impl_weighing_of(run, scores, weights, method);
    job.compat = compat;
    int32_t *kept = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    if (!kept) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        flags[gene] &= (uint8_t) ~(GPUK_GENE_NO_FIT | (compat ? GPUK_GENE_SET_ASIDE : 0));
        if (!(flags[gene] & GPUK_GENE_SET_ASIDE)) kept[job.kept++] = gene;
    }
    job.kept_genes = GPUK_IMPL_INPUT(run, int32_t, kept, job.kept);
    job.flags = GPUK_IMPL_INPUT(run, uint8_t, flags, run->genes);
    job.fits = GPUK_IMPL_WORK(run, gpuk_impl_fit, run->genes);
    if (!job.fits || !run->steps.clear(run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes)) ||
        !run->steps.fit(run, &job))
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
    return !weights || run->steps.weigh(run, &job);
}

#endif
