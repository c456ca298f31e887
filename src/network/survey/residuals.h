/* The variance of each gene's Pearson residuals (Lause, Berens and Kobak 2021), on the counts.
 *
 * The sums are those of a gene that is zero everywhere, corrected at each cell where it is not. */
#ifndef GPUK_NETWORK_SURVEY_RESIDUALS_H
#define GPUK_NETWORK_SURVEY_RESIDUALS_H

#include "core/sort.h"
#include "network/survey/passes.h"

#define GPUK_IMPL_FIXED_ONE 4294967296.0

/* A sum with 32 bits after the point, whose value does not depend on the order of its terms. */
typedef struct gpuk_impl_fixed_sum {
    double whole;
    int64_t fraction;
} gpuk_impl_fixed_sum;

static inline void gpuk_impl_add_fixed(gpuk_impl_fixed_sum *sum, double term) {
    const bool has_fraction = fabs(term) < 4503599627370496.0;
    const double whole = has_fraction ? (double)(int64_t)term : term;
    sum->whole += whole;
    if (has_fraction) sum->fraction += (int64_t)((term - whole) * GPUK_IMPL_FIXED_ONE);
}

enum { GPUK_IMPL_OF_COUNTS, GPUK_IMPL_OF_RESIDUALS, GPUK_IMPL_OF_SQUARES, GPUK_IMPL_GENE_SUMS };

typedef struct gpuk_impl_residuals {
    int64_t genes, workers;
    double cells;              /* That are kept. */
    gpuk_impl_fixed_sum *sums; /* [workers][genes][GPUK_IMPL_GENE_SUMS] */
    double *totals;            /* [the input's cells] */
    double *shares;            /* [genes]: of all counts. */

    /* Cells of the same total have the same residual for a zero, and there are few totals. */
    double *distinct_totals, *cells_with;
    int64_t kinds;
    double *variances;
} gpuk_impl_residuals;

static inline gpuk_impl_fixed_sum *gpuk_impl_sums_of(const gpuk_impl_residuals *job, int64_t part,
                                                     int64_t gene) {
    return job->sums + (part * job->genes + gene) * GPUK_IMPL_GENE_SUMS;
}

static inline double gpuk_impl_pooled_sum(const gpuk_impl_residuals *job, int64_t gene, int which) {
    gpuk_impl_fixed_sum sum = {0, 0};
    for (int64_t part = 0; part < job->workers; part++) {
        sum.whole += gpuk_impl_sums_of(job, part, gene)[which].whole;
        sum.fraction += gpuk_impl_sums_of(job, part, gene)[which].fraction;
    }
    return sum.whole + (double)sum.fraction / GPUK_IMPL_FIXED_ONE;
}

/* One over the deviation of a negative binomial with that mean, and an overdispersion of 100. */
static inline double gpuk_impl_residual_scale(double mean) {
    return mean > 0 ? 1 / sqrt(mean + mean * mean / 100) : 0;
}

static inline double gpuk_impl_clip(double residual, double bound) {
    return GPUK_IMPL_MIN(GPUK_IMPL_MAX(residual, -bound), bound);
}

static inline void gpuk_impl_add_counts(void *argument, gpuk_impl_reader *reader, int part) {
    const gpuk_impl_residuals *job = (const gpuk_impl_residuals *)argument;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        job->totals[gpuk_impl_cell_at(reader, i)] += reader->values[i];
        gpuk_impl_add_fixed(gpuk_impl_sums_of(job, part, gpuk_impl_gene_at(reader, i)),
                            reader->values[i]);
    }
}

static inline void gpuk_impl_add_residuals(void *argument, gpuk_impl_reader *reader, int part) {
    const gpuk_impl_residuals *job = (const gpuk_impl_residuals *)argument;
    const double bound = sqrt(job->cells);
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        const int64_t gene = gpuk_impl_gene_at(reader, i);
        const double mean = job->shares[gene] * job->totals[gpuk_impl_cell_at(reader, i)];
        const double scale = gpuk_impl_residual_scale(mean);
        const double residual = gpuk_impl_clip((reader->values[i] - mean) * scale, bound);
        const double of_zero = gpuk_impl_clip(-mean * scale, bound);
        gpuk_impl_fixed_sum *sums = gpuk_impl_sums_of(job, part, gene);
        gpuk_impl_add_fixed(&sums[GPUK_IMPL_OF_RESIDUALS], residual - of_zero);
        gpuk_impl_add_fixed(&sums[GPUK_IMPL_OF_SQUARES], residual * residual - of_zero * of_zero);
    }
}

static inline void gpuk_impl_finish_residuals(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_residuals *job = (const gpuk_impl_residuals *)argument;
    const double cells = job->cells, bound = sqrt(cells), share = job->shares[gene];
    double sum = gpuk_impl_pooled_sum(job, gene, GPUK_IMPL_OF_RESIDUALS);
    double squares = gpuk_impl_pooled_sum(job, gene, GPUK_IMPL_OF_SQUARES);
    for (int64_t i = 0; share > 0 && i < job->kinds; i++) {
        const double mean = share * job->distinct_totals[i];
        const double of_zero = gpuk_impl_clip(-mean * gpuk_impl_residual_scale(mean), bound);
        sum += job->cells_with[i] * of_zero;
        squares += job->cells_with[i] * of_zero * of_zero;
    }
    job->variances[gene] = GPUK_IMPL_MAX(squares / cells - sum / cells * (sum / cells), 0);
}

static inline bool gpuk_impl_group_totals(gpuk_impl_call *call, gpuk_impl_residuals *job,
                                          int64_t cells) {
    uint64_t *keys = GPUK_IMPL_NEW(call, uint64_t, 2 * cells);
    job->distinct_totals = GPUK_IMPL_NEW(call, double, cells);
    job->cells_with = GPUK_IMPL_ZEROS(call, double, cells);
    if (!keys || !job->distinct_totals || !job->cells_with) return false;
    int64_t filled = 0;
    for (int64_t cell = 0; cell < cells; cell++)
        if (job->totals[cell] > 0) keys[filled++] = gpuk_impl_order_key(job->totals[cell]);
    const uint64_t *sorted = gpuk_impl_radix_sort(keys, keys + cells, filled, 1, 0);
    for (int64_t i = 0; i < filled; i++) {
        if (i == 0 || sorted[i] != sorted[i - 1])
            job->distinct_totals[job->kinds++] = gpuk_impl_from_order_key(sorted[i]);
        job->cells_with[job->kinds - 1]++;
    }
    return true;
}

/* Takes two passes over what the intake keeps, which is `kept_cells` cells. */
static inline bool gpuk_impl_find_residual_variances(gpuk_impl_passes *passes,
                                                     gpuk_impl_intake counts, int64_t kept_cells,
                                                     double *variances) {
    gpuk_impl_call *call = passes->run.call;
    gpuk_impl_residuals job;
    memset(&job, 0, sizeof job);
    job.genes = passes->stream.genes;
    job.workers = passes->workers;
    job.cells = (double)kept_cells;
    job.variances = variances;
    job.sums =
        GPUK_IMPL_ZEROS(call, gpuk_impl_fixed_sum, job.workers * job.genes * GPUK_IMPL_GENE_SUMS);
    job.totals = GPUK_IMPL_ZEROS(call, double, passes->stream.cells);
    job.shares = GPUK_IMPL_NEW(call, double, job.genes);
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_add_counts, &job);
    visitor.intake = counts;
    visitor.orders_cells = true;
    if (!job.shares || !gpuk_impl_make_pass(passes, &visitor, 1)) return false;
    double total = 0;
    for (int64_t gene = 0; gene < job.genes; gene++)
        total += job.shares[gene] = gpuk_impl_pooled_sum(&job, gene, GPUK_IMPL_OF_COUNTS);
    if (!isfinite(total))
        return gpuk_impl_record(
            call, gpuk_impl_error(GPUK_BAD_VALUE, "the counts are too large to add up"));
    for (int64_t gene = 0; total > 0 && gene < job.genes; gene++) job.shares[gene] /= total;

    visitor.visit = gpuk_impl_add_residuals;
    visitor.orders_cells = false;
    if (gpuk_impl_make_pass(passes, &visitor, 1) &&
        gpuk_impl_group_totals(call, &job, passes->stream.cells))
        gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, job.genes * job.kinds >> 16),
                           job.genes, gpuk_impl_finish_residuals, &job);
    gpuk_impl_release(call, job.sums);
    return gpuk_impl_running(call);
}

#endif
