/* gpuk_survey: summarising a matrix and choosing its genes, without keeping its values. */
#ifndef GPUK_NETWORK_SURVEY_SURVEY_H
#define GPUK_NETWORK_SURVEY_SURVEY_H

#include "network/survey/recover.h"
#include "network/survey/residuals.h"

typedef struct gpuk_impl_moments {
    int64_t nonzero;
    double sum, squares; /* The squares are about `mean`, which is 0 until a pass has found it. */
    double mean;
} gpuk_impl_moments;

typedef struct gpuk_impl_survey {
    gpuk_impl_passes passes;
    const gpuk_survey_args *args;
    int32_t genes, cells;    /* That are kept so far. */
    gpuk_impl_intake chosen; /* Those genes and cells. */
    gpuk_impl_recovering counts;

    /* For each of the input's genes. */
    gpuk_impl_moments *moments;
    uint8_t *kept;
    double *scores;
} gpuk_impl_survey;

static inline void gpuk_impl_add_moments(void *argument, gpuk_impl_reader *reader, int part) {
    (void)part;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        gpuk_impl_moments *gene = (gpuk_impl_moments *)argument + gpuk_impl_gene_at(reader, i);
        const double gap = reader->values[i] - gene->mean;
        gene->nonzero++;
        gene->sum += reader->values[i];
        gene->squares += gap * gap;
    }
}

static inline gpuk_impl_visitor gpuk_impl_gene_visitor(const gpuk_impl_survey *survey) {
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_add_moments, survey->moments);
    visitor.intake = survey->chosen;
    visitor.orders_genes = true;
    return visitor;
}

/* Ranks the kept genes by falling score, as records of a key and a gene. A NaN comes first, so that
 * its gene stays and is reported. */
static inline const uint64_t *gpuk_impl_rank_genes(gpuk_impl_call *call, int64_t genes,
                                                   const uint8_t *kept, const double *scores,
                                                   int64_t *count) {
    uint64_t *records = GPUK_IMPL_NEW(call, uint64_t, 4 * genes);
    *count = 0;
    if (!records) return NULL;
    for (int64_t gene = 0; gene < genes; gene++) {
        if (kept && !kept[gene]) continue;
        records[2 * *count] =
            ~gpuk_impl_order_key(isnan(scores[gene]) ? gpuk_impl_infinity() : scores[gene]);
        records[2 * (*count)++ + 1] = (uint64_t)gene;
    }
    return gpuk_impl_radix_sort(records, records + 2 * genes, *count, 2, 0);
}

static inline bool gpuk_impl_keep_top_genes(gpuk_impl_survey *survey, int64_t top) {
    const uint8_t *spared = survey->args->spared_genes;
    int64_t count = 0;
    const uint64_t *ranked = gpuk_impl_rank_genes(survey->passes.run.call, survey->args->genes,
                                                  survey->kept, survey->scores, &count);
    for (int64_t i = top; top && i < count; i++)
        survey->kept[ranked[2 * i + 1]] = spared && spared[ranked[2 * i + 1]];
    return ranked != NULL;
}

/* Whether sums of squares about 0 tell the top genes apart, whatever they lost to cancelling. */
static inline bool gpuk_impl_top_is_clear(gpuk_impl_survey *survey) {
    const double *squares = survey->scores;
    int64_t count = 0;
    const uint64_t *ranked = gpuk_impl_rank_genes(survey->passes.run.call, survey->args->genes,
                                                  survey->kept, squares, &count);
    double least_kept = gpuk_impl_infinity();
    for (int64_t i = 0; i < count; i++) {
        const uint64_t gene = ranked[2 * i + 1];
        const double error =
            1e-15 * (double)(survey->moments[gene].nonzero + 8) * survey->moments[gene].squares;
        if (!isfinite(squares[gene])) return false;
        if (i < survey->args->top_variable)
            least_kept = GPUK_IMPL_MIN(least_kept, squares[gene] - error);
        else if (squares[gene] + error >= least_kept)
            return false;
    }
    return true;
}

/* Scores each gene by its sum of squares about its mean, from the first pass if that will do. */
static inline bool gpuk_impl_find_squares(gpuk_impl_survey *survey) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_moments *moments = survey->moments;
    for (int64_t gene = 0; gene < args->genes; gene++) {
        moments[gene].mean = moments[gene].sum / survey->cells;
        survey->scores[gene] = moments[gene].squares - moments[gene].sum * moments[gene].mean;
    }
    if (!args->variance && gpuk_impl_top_is_clear(survey))
        return gpuk_impl_running(survey->passes.run.call);
    /* The zeros' part comes first, so that a near tie falls the same way in every release. */
    for (int64_t gene = 0; gene < args->genes; gene++)
        moments[gene].squares = (double)(survey->cells - moments[gene].nonzero) *
                                moments[gene].mean * moments[gene].mean;
    const gpuk_impl_visitor visitor = gpuk_impl_gene_visitor(survey);
    if (!gpuk_impl_make_pass(&survey->passes, &visitor, 1)) return false;
    for (int64_t gene = 0; gene < args->genes; gene++) {
        survey->scores[gene] = moments[gene].squares;
        if (args->variance) args->variance[gene] = moments[gene].squares / survey->cells;
    }
    return true;
}

static inline bool gpuk_impl_wants_residuals(const gpuk_survey_args *args) {
    return args->highly_variable || args->residual_variance;
}

static inline bool gpuk_impl_wants_moments(const gpuk_survey_args *args) {
    return args->min_cells || args->nonzero || args->top_variable || args->variance;
}

/* Always pair with gpuk_impl_end_passes. */
static inline bool gpuk_impl_begin_survey(gpuk_impl_survey *survey, const gpuk_context *context,
                                          const gpuk_survey_args *args) {
    const gpuk_impl_source from = {args->read, args->source};
    memset(survey, 0, sizeof *survey);
    survey->args = args;
    if (!gpuk_impl_begin_passes(&survey->passes, context, from, args->genes, args->cells))
        return false;
    gpuk_impl_call *call = survey->passes.run.call;
    survey->chosen.gene_place =
        gpuk_impl_number_kept(call, args->kept_genes, args->genes, &survey->genes);
    survey->chosen.cell_place =
        gpuk_impl_number_kept(call, args->kept_cells, args->cells, &survey->cells);
    survey->moments = GPUK_IMPL_ZEROS(call, gpuk_impl_moments, args->genes);
    survey->kept = GPUK_IMPL_NEW(call, uint8_t, args->genes);
    survey->scores = GPUK_IMPL_NEW(call, double, args->genes);
    return gpuk_impl_running(call);
}

/* The first pass, if anything needs one. `guest` may be NULL. */
static inline bool gpuk_impl_survey_first(gpuk_impl_survey *survey, bool scans_cells,
                                          const gpuk_impl_visitor *guest) {
    gpuk_impl_visitor visitors[3];
    int count = 0;
    if (scans_cells)
        visitors[count++] =
            gpuk_impl_begin_recovering(&survey->counts, &survey->passes, survey->chosen);
    if (gpuk_impl_wants_moments(survey->args)) visitors[count++] = gpuk_impl_gene_visitor(survey);
    if (guest) visitors[count++] = *guest;
    return !count || gpuk_impl_make_pass(&survey->passes, visitors, count);
}

/* Fills `kept`, after the first pass and any recovery of counts. */
static inline bool gpuk_impl_choose_genes(gpuk_impl_survey *survey) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_run *run = &survey->passes.run;
    for (int64_t gene = 0; gene < args->genes; gene++) {
        survey->kept[gene] = (!args->kept_genes || args->kept_genes[gene]) &&
                             survey->moments[gene].nonzero >= args->min_cells;
        if (args->nonzero) args->nonzero[gene] = survey->moments[gene].nonzero;
    }
    if ((args->top_variable || args->variance) &&
        !(gpuk_impl_find_squares(survey) && gpuk_impl_keep_top_genes(survey, args->top_variable)))
        return false;
    if (!gpuk_impl_wants_residuals(args)) return true;
    if (survey->counts.negative) return gpuk_impl_record(run->call, gpuk_impl_no_counts());
    survey->chosen.gene_place =
        gpuk_impl_number_kept(run->call, survey->kept, args->genes, &survey->genes);
    return gpuk_impl_find_residual_variances(&survey->passes,
                                             gpuk_impl_as_counts(survey->chosen, &survey->counts),
                                             survey->cells, survey->scores) &&
           gpuk_impl_keep_top_genes(survey, args->highly_variable) &&
           gpuk_impl_pass(run, args->residual_variance, survey->scores,
                          GPUK_IMPL_BYTES(double, args->genes));
}

static inline gpuk_status gpuk_impl_check_survey(const gpuk_survey_args *args) {
    GPUK_IMPL_REQUIRE(args && args->read, "args or its read is NULL");
    GPUK_IMPL_TRY(gpuk_impl_check_shape(args->genes, args->cells));
    GPUK_IMPL_REQUIRE(args->min_cells >= 0 && args->top_variable >= 0 && args->highly_variable >= 0,
                      "min_cells, top_variable and highly_variable cannot be negative");
    return gpuk_impl_check_kept("cell", args->kept_cells, args->cells);
}

static inline void gpuk_impl_run_survey(gpuk_impl_survey *survey) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_recovering *counts = &survey->counts;
    gpuk_impl_run *run = &survey->passes.run;
    const bool wants_counts =
        args->depths || args->factors || args->recovery || gpuk_impl_wants_residuals(args);
    survey->passes.glance = args->glance;
    if (!gpuk_impl_survey_first(survey, wants_counts, NULL)) return;
    if (args->glance) {
        counts->recovery.scale = counts->negative ? GPUK_SCALE_NEGATIVE : GPUK_SCALE_OTHER;
    } else if ((!wants_counts || gpuk_impl_recover(counts)) && gpuk_impl_choose_genes(survey)) {
        gpuk_impl_pass(run, args->kept_genes, survey->kept, (uint64_t)args->genes);
        gpuk_impl_pass(run, args->depths, counts->depths, GPUK_IMPL_BYTES(double, args->cells));
        gpuk_impl_pass(run, args->factors, counts->factors, GPUK_IMPL_BYTES(double, args->cells));
    }
    if (args->recovery) *args->recovery = counts->recovery;
}

GPUK_API gpuk_status gpuk_survey(const gpuk_context *context, const gpuk_survey_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_check_survey(args));
    GPUK_IMPL_REQUIRE(args->kept_genes ||
                          !(args->min_cells || args->top_variable || args->highly_variable),
                      "choosing genes needs kept_genes");
    const gpuk_context whole = gpuk_impl_whole_context(context, 1);
    gpuk_impl_survey survey;
    if (gpuk_impl_begin_survey(&survey, &whole, args)) gpuk_impl_run_survey(&survey);
    return gpuk_impl_end_passes(&survey.passes);
}

#endif
