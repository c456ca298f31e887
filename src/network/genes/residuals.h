/* The variance of each gene's Pearson residuals (Lause, Berens and Kobak 2021), on the counts.
 *
 * The sums are those of a gene that is zero everywhere, corrected at each cell where it is not. */
#ifndef GPUK_NETWORK_GENES_RESIDUALS_H
#define GPUK_NETWORK_GENES_RESIDUALS_H

#include "core/sort.h"
#include "network/genes/passes.h"

#define GPUK_IMPL_FIXED_ONE 4294967296.0

static inline void gpuk_impl_add_fixed(gpuk_impl_fixed_sum *sum, double term) {
    const int64_t units = (int64_t)(term * GPUK_IMPL_FIXED_ONE); /* A term is at most 2^30. */
    sum->whole += units / (1LL << 32);
    sum->fraction += units % (1LL << 32);
}

static inline double gpuk_impl_fixed_value(gpuk_impl_fixed_sum sum) {
    return (double)sum.whole + (double)sum.fraction / GPUK_IMPL_FIXED_ONE;
}

/* One over the deviation of a negative binomial with that mean, and an overdispersion of 100. */
static inline double gpuk_impl_residual_scale(double mean) {
    return mean > 0 ? 1 / sqrt(mean + mean * mean / 100) : 0;
}

static inline double gpuk_impl_clip(double residual, double bound) {
    return GPUK_IMPL_MIN(GPUK_IMPL_MAX(residual, -bound), bound);
}

static inline void gpuk_impl_add_counts(gpuk_impl_survey *survey, gpuk_impl_reader *reader,
                                        gpuk_impl_gene_sums *own) {
    double in_row = 0;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        in_row += reader->values[i];
        if (reader->slice->by_cell)
            own[reader->columns[i]].counts += reader->values[i];
        else
            survey->kept_counts[reader->columns[i]] += reader->values[i];
    }
    const int64_t row = reader->slice->first_row + reader->row;
    *(reader->slice->by_cell ? &survey->kept_counts[row] : &own[row].counts) += in_row;
}

static inline void gpuk_impl_add_residuals(gpuk_impl_survey *survey, gpuk_impl_reader *reader,
                                           gpuk_impl_gene_sums *own) {
    const double bound = sqrt((double)survey->cells);
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        const int64_t gene = gpuk_impl_gene_at(reader, i);
        const double mean =
            survey->shares[gene] * survey->kept_counts[gpuk_impl_cell_at(reader, i)];
        const double scale = gpuk_impl_residual_scale(mean);
        const double residual = gpuk_impl_clip((reader->values[i] - mean) * scale, bound);
        const double of_zero = gpuk_impl_clip(-mean * scale, bound);
        gpuk_impl_add_fixed(&own[gene].residuals, residual - of_zero);
        gpuk_impl_add_fixed(&own[gene].squared_residuals, residual * residual - of_zero * of_zero);
    }
}

typedef struct gpuk_impl_residual_variances {
    const gpuk_impl_survey *survey;
    double *totals, *cells; /* [kinds]: each distinct total, and the cells that have it. */
    int64_t kinds;
    double *variances;
} gpuk_impl_residual_variances;

static inline void gpuk_impl_finish_residuals(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_residual_variances *job = (const gpuk_impl_residual_variances *)argument;
    const gpuk_impl_survey *survey = job->survey;
    const double cells = survey->cells, bound = sqrt(cells), share = survey->shares[gene];
    double sum = gpuk_impl_fixed_value(survey->sums[gene].residuals);
    double squares = gpuk_impl_fixed_value(survey->sums[gene].squared_residuals);
    for (int64_t i = 0; share > 0 && i < job->kinds; i++) {
        const double mean = share * job->totals[i];
        const double of_zero = gpuk_impl_clip(-mean * gpuk_impl_residual_scale(mean), bound);
        sum += job->cells[i] * of_zero;
        squares += job->cells[i] * of_zero * of_zero;
    }
    job->variances[gene] = GPUK_IMPL_MAX(squares / cells - sum / cells * (sum / cells), 0);
}

/* Cells of the same total have the same residual for a zero, and there are few totals. */
static inline bool gpuk_impl_group_totals(gpuk_impl_survey *survey,
                                          gpuk_impl_residual_variances *job) {
    gpuk_impl_call *call = survey->run.call;
    const int64_t cells = survey->args->cells;
    uint64_t *keys = GPUK_IMPL_NEW(call, uint64_t, 2 * cells);
    job->totals = GPUK_IMPL_NEW(call, double, cells);
    job->cells = GPUK_IMPL_ZEROS(call, double, cells);
    if (!keys || !job->totals || !job->cells) return false;
    for (int64_t cell = 0; cell < cells; cell++)
        keys[cell] = gpuk_impl_order_key(survey->kept_counts[cell]);
    const uint64_t *sorted = gpuk_impl_radix_sort(keys, keys + cells, cells, 1, 0);
    for (int64_t i = 0; i < cells; i++) {
        if (i == 0 || sorted[i] != sorted[i - 1])
            job->totals[job->kinds++] = gpuk_impl_from_order_key(sorted[i]);
        job->cells[job->kinds - 1]++;
    }
    return true;
}

/* Takes two passes, after the counts have been recovered. */
static inline bool gpuk_impl_find_residual_variances(gpuk_impl_survey *survey, double *variances) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_call *call = survey->run.call;
    if (survey->recovery.scale < GPUK_SCALE_COUNTS)
        return gpuk_impl_record(
            call,
            gpuk_impl_error(
                GPUK_BAD_VALUE,
                "highly variable genes are found from counts, and these values are neither counts nor normalised counts"));
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_add_counts);
    visitor.intake = survey->chosen;
    visitor.intake.scale = survey->recovery.scale;
    visitor.intake.depths = survey->recovery.scale > GPUK_SCALE_COUNTS ? survey->depths : NULL;
    visitor.orders_cells = true;
    survey->kept_counts = GPUK_IMPL_ZEROS(call, double, args->cells);
    survey->shares = GPUK_IMPL_NEW(call, double, args->genes);
    if (!survey->shares || !gpuk_impl_make_pass(survey, &visitor, 1)) return false;
    double total = 0;
    for (int64_t gene = 0; gene < args->genes; gene++) total += survey->sums[gene].counts;
    if (!isfinite(total))
        return gpuk_impl_record(
            call, gpuk_impl_error(GPUK_BAD_VALUE, "the counts are too large to add up"));
    for (int64_t gene = 0; gene < args->genes; gene++)
        survey->shares[gene] = total > 0 ? survey->sums[gene].counts / total : 0;

    visitor.visit = gpuk_impl_add_residuals;
    visitor.orders_cells = false;
    gpuk_impl_residual_variances job = {survey, NULL, NULL, 0, variances};
    return gpuk_impl_make_pass(survey, &visitor, 1) && gpuk_impl_group_totals(survey, &job) &&
           gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, args->genes * job.kinds >> 16),
                              args->genes, gpuk_impl_finish_residuals, &job);
}

#endif
