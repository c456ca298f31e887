/* Weights, correlations and p-values on the CPU. */
#ifndef GPUK_NETWORK_SELECT_CPU_WEIGH_H
#define GPUK_NETWORK_SELECT_CPU_WEIGH_H

#include "core/simd.h"
#include "network/run.h"

/* Rows that are taken together, so that their mirror images share cache lines. */
#define GPUK_IMPL_BAND 16

static inline bool gpuk_impl_for_rows(gpuk_impl_run *run, const char *stage, int64_t items,
                                      gpuk_impl_task *task, const void *job) {
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->genes >> 16);
    return gpuk_impl_parallel(run->call, stage, workers, items, task, (void *)job);
}

GPUK_IMPL_INLINE void gpuk_impl_fit_gene(void *argument, int64_t own, int worker) {
    (void)worker;
    const gpuk_impl_weighing *job = (const gpuk_impl_weighing *)argument;
    const int64_t gene = job->kept_genes[own];
    const double *row = job->scores + gene * job->genes;
    gpuk_impl_first_pass first = gpuk_impl_first_of(job, 0, false);
    for (int32_t i = 0; i < job->kept; i++)
        first =
            gpuk_impl_add_first(first, gpuk_impl_first_of(job, row[job->kept_genes[i]], i != own));
    const gpuk_impl_fit means = gpuk_impl_fit_means(first);
    gpuk_impl_second_pass second = {0, 0};
    /* The sums must be made in order, but their logarithms can be taken many at a time. */
    enum { LANES = 32 };
    for (int32_t base = 0; base < job->kept; base += LANES) {
        double scores[LANES], gaps[LANES];
        for (int32_t i = 0; i < LANES; i++)
            scores[i] = row[job->kept_genes[GPUK_IMPL_MIN(base + i, job->kept - 1)]];
        for (int32_t i = 0; i < LANES; i++)
            gaps[i] = gpuk_impl_gamma_gap(scores[i], means.gamma_mean);
        for (int32_t i = 0; i < LANES && base + i < job->kept; i++)
            if (base + i != own) gpuk_impl_add_second(job, &second, &means, scores[i], gaps[i]);
    }
    job->fits[gene] = gpuk_impl_finish_fit(first, second);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_fit_gene)

static inline bool gpuk_impl_fit_on_cpu(gpuk_impl_run *run, const gpuk_impl_weighing *job) {
    return gpuk_impl_for_rows(run, NULL, job->kept, gpuk_impl_fit_gene_for(run->call), job);
}

/* F of each gene of a band for its score with gene b, then b's own for each. */
GPUK_IMPL_INLINE void gpuk_impl_band_cdfs(const gpuk_impl_weighing *job, int64_t first, int64_t b,
                                          double *cdfs) {
    enum { LANES = 2 * GPUK_IMPL_BAND };
    const gpuk_impl_fit *fits[LANES];
    double scores[LANES], shapes[LANES], means[LANES], gaps[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t a = GPUK_IMPL_MIN(first + lane % GPUK_IMPL_BAND, b);
        fits[lane] = &job->fits[lane < GPUK_IMPL_BAND ? a : b];
        scores[lane] = job->scores[a * job->genes + b];
        shapes[lane] = fits[lane]->shape;
        means[lane] = fits[lane]->gamma_mean;
    }
    double x[LANES], step[LANES], factor[LANES], power[LANES], sum[LANES], denominator[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const gpuk_impl_fit fit = {0, 0, shapes[lane], means[lane], 0};
        gaps[lane] = gpuk_impl_gamma_gap(scores[lane], means[lane]);
        const gpuk_impl_series series = gpuk_impl_begin_series(&fit, scores[lane], gaps[lane]);
        x[lane] = series.x;
        step[lane] = series.step;
        factor[lane] = series.factor;
        power[lane] = series.power;
        sum[lane] = denominator[lane] = 1;
    }
    for (int64_t busy = 1; busy;) {
        busy = 0;
        for (int lane = 0; lane < LANES; lane++) {
            const gpuk_impl_series series = {x[lane],     step[lane], factor[lane],
                                             power[lane], sum[lane],  denominator[lane]};
            const gpuk_impl_series next = gpuk_impl_add_terms(series);
            const bool goes_on = gpuk_impl_series_goes_on(series);
            factor[lane] = next.factor;
            power[lane] = goes_on ? next.power : 0;
            sum[lane] = goes_on ? next.sum : series.sum;
            denominator[lane] = goes_on ? next.denominator : series.denominator;
            busy |= goes_on;
        }
    }
    for (int lane = 0; lane < LANES; lane++) sum[lane] /= denominator[lane];
    for (int lane = 0; lane < LANES; lane++)
        cdfs[lane] = gpuk_impl_gamma_cdf(fits[lane], scores[lane], gaps[lane], sum[lane]);
}

GPUK_IMPL_INLINE void gpuk_impl_weigh_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_weighing *job = (const gpuk_impl_weighing *)argument;
    const int64_t first = band * GPUK_IMPL_BAND;
    double cdfs[2 * GPUK_IMPL_BAND] = {0};
    for (int64_t b = first; b < job->genes; b++) {
        if (job->method == GPUK_PIDC && !(job->flags[b] & GPUK_GENE_SET_ASIDE))
            gpuk_impl_band_cdfs(job, first, b, cdfs);
        for (int64_t row = 0; row < GPUK_IMPL_BAND && first + row <= b; row++)
            gpuk_impl_weigh_pair(job, first + row, b, cdfs[row] + cdfs[GPUK_IMPL_BAND + row]);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_weigh_band)

static inline bool gpuk_impl_weigh_on_cpu(gpuk_impl_run *run, const gpuk_impl_weighing *job) {
    /* A pair's gamma CDFs take several times as long as any other pass over it. */
    const int shift = job->method == GPUK_PIDC ? 13 : 16;
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->genes >> shift);
    return gpuk_impl_parallel(run->call, job->fits ? "context" : NULL, workers,
                              gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_weigh_band_for(run->call), (void *)job);
}

static inline void gpuk_impl_correlate_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_confidence *job = (const gpuk_impl_confidence *)argument;
    const int64_t first = band * GPUK_IMPL_BAND;
    for (int64_t b = first; b < job->genes; b++)
        for (int64_t a = first; a < first + GPUK_IMPL_BAND && a <= b; a++)
            gpuk_impl_correlate_pair(job, a, b);
}

static inline bool gpuk_impl_correlate_on_cpu(gpuk_impl_run *run, const gpuk_impl_confidence *job) {
    return gpuk_impl_for_rows(run, "correlate", gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_correlate_band, job);
}

#define GPUK_IMPL_EDGES_AT_ONCE 1024

static inline void gpuk_impl_test_some_edges(void *argument, int64_t batch, int worker) {
    (void)worker;
    const gpuk_impl_edge_tests *job = (const gpuk_impl_edge_tests *)argument;
    const int64_t first = batch * GPUK_IMPL_EDGES_AT_ONCE;
    for (int64_t i = first; i < first + GPUK_IMPL_EDGES_AT_ONCE && i < job->count; i++)
        gpuk_impl_test_edge(job, i);
}

static inline bool gpuk_impl_test_edges_on_cpu(gpuk_impl_run *run,
                                               const gpuk_impl_edge_tests *job) {
    return gpuk_impl_for_rows(run, NULL, gpuk_impl_ceil_div(job->count, GPUK_IMPL_EDGES_AT_ONCE),
                              gpuk_impl_test_some_edges, job);
}

#endif
