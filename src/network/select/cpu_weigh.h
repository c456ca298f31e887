/* From scores to weights on the CPU. */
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

static inline void gpuk_impl_fold_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_folding job = *(const gpuk_impl_folding *)argument;
    const int64_t first = band * GPUK_IMPL_BAND;
    for (int64_t b = first; b < job.genes; b++)
        for (int64_t a = first; a < first + GPUK_IMPL_BAND && a <= b; a++)
            gpuk_impl_fold_pair(&job, a, b);
}

static inline bool gpuk_impl_fold_on_cpu(gpuk_impl_run *run, const gpuk_impl_folding *job) {
    return gpuk_impl_for_rows(run, NULL, gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_fold_band, job);
}

static inline gpuk_impl_first_pass gpuk_impl_tally_scores(const gpuk_impl_fitting *job,
                                                          int64_t own) {
    const double *row = job->scores + (int64_t)job->kept_genes[own] * job->genes;
    gpuk_impl_first_pass first = gpuk_impl_first_of(job, 0, false);
    for (int32_t i = 0; i < job->kept; i++)
        first =
            gpuk_impl_add_first(first, gpuk_impl_first_of(job, row[job->kept_genes[i]], i != own));
    return first;
}

static inline void gpuk_impl_write_fit(const gpuk_impl_fitting *job, int64_t gene,
                                       gpuk_impl_first_pass first, gpuk_impl_second_pass second) {
    job->fits[gene] = gpuk_impl_finish_fit(first, second);
    for (int rung = 0; job->ladders && rung < GPUK_IMPL_RUNGS; rung++)
        gpuk_impl_write_rung(&job->fits[gene], rung, &job->ladders[gene]);
}

GPUK_IMPL_INLINE void gpuk_impl_fit_gene(void *argument, int64_t own, int worker) {
    (void)worker;
    const gpuk_impl_fitting *job = (const gpuk_impl_fitting *)argument;
    const int64_t gene = job->kept_genes[own];
    const double *row = job->scores + gene * job->genes;
    const gpuk_impl_first_pass first = gpuk_impl_tally_scores(job, own);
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
    gpuk_impl_write_fit(job, gene, first, second);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_fit_gene)

static inline bool gpuk_impl_fit_on_cpu(gpuk_impl_run *run, const gpuk_impl_fitting *job) {
    return gpuk_impl_for_rows(run, NULL, job->kept, gpuk_impl_fit_gene_for(run->call), job);
}

/* e^-x to a few ulps, for x up to 700, by Pade's approximant. Unlike exp, it vectorises. */
GPUK_IMPL_INLINE double gpuk_impl_decay(double x) {
    const double whole = 6755399441055744.0; /* 1.5 * 2^52: adding it rounds to an integer. */
    const double shifted = x * (1 / GPUK_IMPL_LN2) + whole, halvings = shifted - whole;
    const double r = x - halvings * 0.693145751953125 - halvings * 1.4286068203094173e-6, z = r * r;
    const double even = ((z + 840) * z + 75600) * z + 665280,
                 odd = ((42 * z + 10080) * z + 332640) * r;
    return (even - odd) / (even + odd) *
           gpuk_impl_from_bits((1023 - gpuk_impl_bits(shifted)) << 52);
}

/* Pairs that wait for their gamma CDFs, which are taken many at a time. */
#define GPUK_IMPL_WAITING_PAIRS 16

typedef struct gpuk_impl_waiting_pairs {
    const gpuk_impl_weighing *job;
    int64_t genes[2 * GPUK_IMPL_WAITING_PAIRS]; /* a, then b. */
} gpuk_impl_waiting_pairs;

GPUK_IMPL_INLINE void gpuk_impl_weigh_waiting(void *argument, int64_t count, int worker) {
    (void)worker;
    enum { LANES = 2 * GPUK_IMPL_WAITING_PAIRS };
    const gpuk_impl_waiting_pairs *waiting = (const gpuk_impl_waiting_pairs *)argument;
    const gpuk_impl_fitting *job = &waiting->job->fitted;
    const gpuk_impl_fit *fits[LANES];
    double scores[LANES], shapes[LANES], means[LANES], fronts[LANES], gaps[LANES],
        has_series[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const int64_t *pair = waiting->genes + 2 * GPUK_IMPL_MIN(lane / 2, count - 1);
        fits[lane] = &job->fits[pair[lane % 2]];
        scores[lane] = job->scores[pair[0] * job->genes + pair[1]];
        shapes[lane] = fits[lane]->shape;
        means[lane] = fits[lane]->gamma_mean;
        fronts[lane] = fits[lane]->front;
    }
    double x[LANES], step[LANES], factor[LANES], power[LANES], sum[LANES], denominator[LANES];
    for (int lane = 0; lane < LANES; lane++) {
        const gpuk_impl_fit fit = {0, 0, shapes[lane], means[lane], 0};
        gaps[lane] = gpuk_impl_gamma_gap(scores[lane], means[lane]);
        const gpuk_impl_series series = gpuk_impl_begin_series(&fit, scores[lane], gaps[lane]);
        x[lane] = series.x;
        step[lane] = series.step;
        factor[lane] = series.factor;
        power[lane] = has_series[lane] = series.power;
        sum[lane] = denominator[lane] = 1;
    }
    for (int64_t busy = 1; busy;) {
        busy = 0;
        GPUK_IMPL_EACH_LANE(LANES, 2) {
            const gpuk_impl_series series = {x[lane],     step[lane], factor[lane],
                                             power[lane], sum[lane],  denominator[lane]};
            const gpuk_impl_series next = gpuk_impl_add_terms(gpuk_impl_add_terms(series));
            const bool goes_on = gpuk_impl_series_goes_on(series);
            factor[lane] = next.factor;
            power[lane] = goes_on ? next.power : 0;
            sum[lane] = gpuk_impl_either(goes_on, next.sum, series.sum);
            denominator[lane] = gpuk_impl_either(goes_on, next.denominator, series.denominator);
            busy |= goes_on;
        }
    }
    for (int lane = 0; lane < LANES; lane++) {
        const double decay = gpuk_impl_decay(shapes[lane] * gaps[lane]);
        const double cdf = fronts[lane] * decay * (sum[lane] / denominator[lane]);
        sum[lane] = GPUK_IMPL_MIN(cdf, 1);
    }
    for (int lane = 0; lane < 2 * count; lane++)
        if (!has_series[lane])
            sum[lane] = gpuk_impl_gamma_cdf(fits[lane], scores[lane], gaps[lane], 1);
    for (int lane = 0; lane < 2 * count; lane += 2)
        gpuk_impl_write_pair(waiting->job->weights, job->genes, waiting->genes[lane],
                             waiting->genes[lane + 1], sum[lane] + sum[lane + 1]);
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_weigh_waiting)

#define GPUK_IMPL_LISTED_PAIRS 1024

/* Lists the genes after `a`, among so many from `first` on, whose pair with it may be an edge: most
 * may not. It goes by the grades if there are any, since they take a quarter of the bytes. With no
 * branch to mispredict, the listed weights can then be fetched together. */
static inline int64_t gpuk_impl_list_pairs(const gpuk_impl_selection *job, int64_t a, int64_t first,
                                           int32_t *__restrict list) {
    const int64_t end = GPUK_IMPL_MIN(first + GPUK_IMPL_LISTED_PAIRS, job->genes);
    const int64_t row = gpuk_impl_triangle_row(job->genes, a) - a - 1;
    const double *weights = job->weights + a * job->genes;
    const double least = job->ladders ? -gpuk_impl_infinity() : job->min_weight;
    const uint16_t *grades = job->grades;
    int64_t count = 0;
    for (int64_t b = GPUK_IMPL_MAX(first, a + 1), least_grade = job->least_grade; b < end; b++) {
        list[count] = (int32_t)b;
        const bool passes = grades ? grades[row + b] >= least_grade : !(weights[b] < least);
        count += passes ? 1 : 0;
    }
    for (int64_t i = 0; grades && i < count; i++) __builtin_prefetch(weights + list[i]);
    return count;
}

typedef struct gpuk_impl_cpu_weighing {
    const gpuk_impl_weighing *job;
    gpuk_impl_task *weigh_waiting;
} gpuk_impl_cpu_weighing;

static inline void gpuk_impl_weigh_band(void *argument, int64_t band, int worker) {
    const gpuk_impl_cpu_weighing *all = (const gpuk_impl_cpu_weighing *)argument;
    const gpuk_impl_weighing job = *all->job;
    const int64_t genes = job.fitted.genes, top = band * GPUK_IMPL_BAND;
    gpuk_impl_selection any = job.wanted; /* Of any weight, since those are yet to be found. */
    any.weights = job.fitted.scores;
    any.genes = job.fitted.genes;
    any.min_weight = -gpuk_impl_infinity();
    gpuk_impl_waiting_pairs waiting = {all->job, {0}};
    int32_t list[GPUK_IMPL_LISTED_PAIRS];
    int64_t count = 0;
    for (int64_t first = top; first < genes; first += GPUK_IMPL_LISTED_PAIRS)
        for (int64_t a = top; a < GPUK_IMPL_MIN(top + GPUK_IMPL_BAND, genes); a++) {
            if (first == top) gpuk_impl_weigh_simply(&job, a, a);
            for (int64_t i = 0, listed = gpuk_impl_list_pairs(&any, a, first, list); i < listed;
                 i++) {
                const int64_t b = list[i];
                if (gpuk_impl_weigh_simply(&job, a, b)) {
                    /* Spares the later passes a look at a pair that is too light. */
                    if (any.grades && job.weights[a * genes + b] < 0)
                        any.grades[gpuk_impl_in_triangle(genes, a, b)] = 0;
                    continue;
                }
                waiting.genes[2 * count] = a;
                waiting.genes[2 * count + 1] = b;
                if (++count < GPUK_IMPL_WAITING_PAIRS) continue;
                all->weigh_waiting(&waiting, count, worker);
                count = 0;
            }
        }
    if (count > 0) all->weigh_waiting(&waiting, count, worker);
}

static inline bool gpuk_impl_weigh_on_cpu(gpuk_impl_run *run, const gpuk_impl_weighing *job) {
    /* A pair's gamma CDFs take several times as long as any other pass over it. */
    const int shift = job->fitted.method == GPUK_PIDC ? 13 : 16;
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->genes >> shift);
    gpuk_impl_cpu_weighing all = {job, gpuk_impl_weigh_waiting_for(run->call)};
    return gpuk_impl_parallel(run->call, "context", workers,
                              gpuk_impl_ceil_div(run->genes, GPUK_IMPL_BAND), gpuk_impl_weigh_band,
                              &all);
}

#endif
