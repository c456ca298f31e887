/* The cells on which groups are fitted: evenly spaced ones, with their most variable genes'
 * counts, log-normalised and standardised. */
#ifndef GPUK_NETWORK_GROUPS_SAMPLE_H
#define GPUK_NETWORK_GROUPS_SAMPLE_H

#include "network/groups/copy.h"
#include "network/survey/survey.h"

#define GPUK_IMPL_SAMPLED_CELLS 10000
#define GPUK_IMPL_SAMPLED_GENES 1000
#define GPUK_IMPL_ROWS_AT_ONCE 32 /* What a thread takes at a time. */

/* A sparse matrix by row. Its zeros stay zeros, so it is scaled but not centred. */
typedef struct gpuk_impl_sparse_rows {
    int32_t rows;
    int32_t *starts, *columns;
    float *values;
} gpuk_impl_sparse_rows;

typedef struct gpuk_impl_sample {
    int32_t genes, cells;
    int32_t *cell_place;  /* [the input's cells]: among the sample's, or -1. */
    int32_t *gene_place;  /* [the input's genes]: likewise. */
    int32_t *input_gene;  /* [genes]: the reverse. */
    const double *depths; /* [cells] */
    double median_depth;
    double *scales, *means; /* [genes]: one over the deviation, and the mean once scaled. */
    gpuk_impl_cell_copy copy;
    float *counts; /* [genes][cells], from which the two below are made. */
    gpuk_impl_sparse_rows by_gene, by_cell;
    float *logs; /* log(1 + count), for each entry of `by_cell`. */
} gpuk_impl_sample;

/* A given depth may be 0, and the sums in floats must stay finite. */
GPUK_IMPL_INLINE float gpuk_impl_normalised(const gpuk_impl_sample *sample, double count,
                                            double depth) {
    const double value = count * sample->median_depth / depth;
    return (float)(value < 1e30 ? value : 1e30);
}

/* ln(1 + x) by the library's own logarithm, so that ranks on different machines agree. */
static inline void gpuk_impl_take_logs(float *values, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)gpuk_impl_rough_log_ratio(1 + values[i], 1);
}

/* Spaces the sample over the chosen cells, or with `depths` over those that are not empty. Returns
 * whether that brings in a cell which it did not have. */
static inline bool gpuk_impl_space_cells(gpuk_impl_sample *sample, const gpuk_impl_survey *survey,
                                         const double *depths) {
    const int32_t *chosen = survey->chosen.cell_place;
    int64_t filled = 0;
    for (int64_t cell = 0; cell < survey->args->cells; cell++)
        filled += gpuk_impl_place_of(chosen, cell) >= 0 && (!depths || depths[cell] > 0);
    const int64_t size = GPUK_IMPL_MIN(filled, GPUK_IMPL_SAMPLED_CELLS);
    bool grows = false;
    sample->cells = 0;
    for (int64_t cell = 0, seen = 0; cell < survey->args->cells; cell++) {
        const bool taken = gpuk_impl_place_of(chosen, cell) >= 0 && (!depths || depths[cell] > 0) &&
                           seen++ == sample->cells * filled / size;
        grows |= taken && sample->cell_place[cell] < 0;
        sample->cell_place[cell] = taken ? sample->cells++ : -1;
    }
    return grows;
}

/* Returns a visitor for the survey's first pass, before which no cell is known to be empty. */
static inline gpuk_impl_visitor gpuk_impl_begin_sample(gpuk_impl_sample *sample,
                                                       gpuk_impl_survey *survey) {
    sample->cell_place = GPUK_IMPL_ZEROS(survey->passes.run.call, int32_t, survey->args->cells);
    if (sample->cell_place) gpuk_impl_space_cells(sample, survey, NULL);
    return gpuk_impl_begin_copy(&sample->copy, &survey->passes, &survey->counts,
                                sample->cell_place);
}

static inline bool gpuk_impl_sample_depths(gpuk_impl_call *call, gpuk_impl_sample *sample,
                                           const double *depths) {
    double *own = GPUK_IMPL_NEW(call, double, sample->cells);
    uint64_t *keys = GPUK_IMPL_NEW(call, uint64_t, 2 * sample->cells);
    if (!own || !keys) return false;
    for (int32_t cell = 0, i = 0; i < sample->cells; cell++) {
        if (sample->cell_place[cell] < 0) continue;
        own[i] = depths[cell];
        keys[i++] = gpuk_impl_order_key(depths[cell]);
    }
    sample->depths = own;
    sample->median_depth = gpuk_impl_from_order_key(
        gpuk_impl_radix_sort(keys, keys + sample->cells, sample->cells, 1, 0)[sample->cells / 2]);
    return true;
}

static inline void gpuk_impl_clear_counts(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_sample *sample = (const gpuk_impl_sample *)argument;
    memset(sample->counts + gene * sample->cells, 0, GPUK_IMPL_BYTES(float, sample->cells));
}

static inline void gpuk_impl_note_counts(void *argument, gpuk_impl_reader *reader, int part) {
    (void)part;
    const gpuk_impl_sample *sample = (const gpuk_impl_sample *)argument;
    for (int32_t i = 0; i < reader->count; i++)
        sample->counts[sample->gene_place[gpuk_impl_gene_at(reader, i)] * sample->cells +
                       sample->cell_place[gpuk_impl_cell_at(reader, i)]] = (float)reader->values[i];
}

/* Fills `counts` with those of the most variable genes. The passes go over the copy. */
static inline bool gpuk_impl_pick_variable_genes(gpuk_impl_sample *sample, gpuk_impl_passes *passes,
                                                 gpuk_impl_call *owner) {
    const int64_t genes = passes->stream.genes;
    double *variances = GPUK_IMPL_NEW(owner, double, genes);
    uint8_t *picked = GPUK_IMPL_ZEROS(owner, uint8_t, genes);
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_note_counts, sample);
    visitor.intake.cell_place = sample->cell_place;
    if (!picked ||
        !gpuk_impl_find_residual_variances(passes, visitor.intake, sample->cells, variances))
        return false;
    int64_t count = 0;
    const uint64_t *ranked = gpuk_impl_rank_genes(owner, genes, NULL, variances, &count);
    for (int64_t i = 0; i < GPUK_IMPL_MIN(count, GPUK_IMPL_SAMPLED_GENES); i++)
        picked[ranked[2 * i + 1]] = 1;
    visitor.intake.gene_place = sample->gene_place =
        gpuk_impl_number_kept(owner, picked, genes, &sample->genes);
    sample->input_gene = GPUK_IMPL_NEW(owner, int32_t, sample->genes);
    for (int32_t gene = 0; sample->input_gene && gene < genes; gene++)
        if (picked[gene]) sample->input_gene[sample->gene_place[gene]] = gene;
    sample->counts = GPUK_IMPL_NEW(owner, float, sample->genes * sample->cells);
    return gpuk_impl_parallel(owner, NULL, passes->workers, sample->genes, gpuk_impl_clear_counts,
                              sample) &&
           gpuk_impl_make_pass(passes, &visitor, 1);
}

/* Turns a gene's counts into scaled values, and notes its scale and mean. */
static inline void gpuk_impl_standardise_gene(const gpuk_impl_sample *sample, int32_t gene,
                                              const int32_t *cells, float *values, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        values[i] = gpuk_impl_normalised(sample, values[i], sample->depths[cells[i]]);
    gpuk_impl_take_logs(values, count);
    double sum = 0, squares = 0;
    for (int32_t i = 0; i < count; i++) {
        sum += values[i];
        squares += (double)values[i] * values[i];
    }
    const double mean = sum / sample->cells, variance = squares / sample->cells - mean * mean;
    const double scale = sample->scales[gene] = variance > 1e-12 ? 1 / sqrt(variance) : 0;
    sample->means[gene] = mean * scale;
    for (int32_t i = 0; i < count; i++) values[i] = (float)(values[i] * scale);
}

/* Gives a cell the same values, and its `logs`. */
static inline void gpuk_impl_standardise_cell(const gpuk_impl_sample *sample, int32_t cell,
                                              const int32_t *genes, float *values, int32_t count) {
    float *logs = sample->logs + sample->by_cell.starts[cell];
    for (int32_t i = 0; i < count; i++) {
        logs[i] = values[i];
        values[i] = gpuk_impl_normalised(sample, values[i], sample->depths[cell]);
    }
    gpuk_impl_take_logs(logs, count);
    gpuk_impl_take_logs(values, count);
    for (int32_t i = 0; i < count; i++) values[i] = (float)(values[i] * sample->scales[genes[i]]);
}

typedef struct gpuk_impl_listing {
    const gpuk_impl_sample *sample;
    const gpuk_impl_sparse_rows *to; /* One of the sample's. */
} gpuk_impl_listing;

/* Counts some rows' entries or, once there is room for them, lists them. */
static inline void gpuk_impl_list_sample_rows(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_listing *job = (const gpuk_impl_listing *)argument;
    const gpuk_impl_sample *sample = job->sample;
    const gpuk_impl_sparse_rows to = *job->to;
    const bool by_cell = job->to == &sample->by_cell;
    const int64_t step = by_cell ? sample->cells : 1,
                  columns = by_cell ? sample->genes : sample->cells;
    const int32_t first = (int32_t)item * GPUK_IMPL_ROWS_AT_ONCE;
    for (int32_t row = first; row < GPUK_IMPL_MIN(first + GPUK_IMPL_ROWS_AT_ONCE, to.rows); row++) {
        const float *counts = sample->counts + (by_cell ? row : row * columns);
        int32_t count = 0;
        if (!to.values) {
            for (int64_t column = 0; column < columns; column++) count += counts[column * step] > 0;
            to.starts[row + 1] = count;
            continue;
        }
        int32_t *listed = to.columns + to.starts[row];
        float *values = to.values + to.starts[row];
        /* A zero is written too, and then overwritten, since a branch would be mispredicted. */
        for (int32_t column = 0, end = to.starts[row + 1] - to.starts[row]; count < end; column++) {
            listed[count] = column;
            values[count] = counts[column * step];
            count += counts[column * step] > 0;
        }
        (by_cell ? gpuk_impl_standardise_cell : gpuk_impl_standardise_gene)(sample, row, listed,
                                                                            values, count);
    }
}

static inline bool gpuk_impl_list_sample(gpuk_impl_call *call, gpuk_impl_sample *sample,
                                         gpuk_impl_sparse_rows *to, int32_t rows) {
    const int workers = gpuk_impl_workers(call, sample->genes * sample->cells >> 18);
    const int64_t items = gpuk_impl_ceil_div(rows, GPUK_IMPL_ROWS_AT_ONCE);
    gpuk_impl_listing job = {sample, to};
    to->rows = rows;
    to->starts = GPUK_IMPL_ZEROS(call, int32_t, rows + 1);
    if (!gpuk_impl_parallel(call, NULL, workers, items, gpuk_impl_list_sample_rows, &job))
        return false;
    for (int32_t row = 0; row < rows; row++) to->starts[row + 1] += to->starts[row];
    to->columns = GPUK_IMPL_NEW(call, int32_t, to->starts[rows]);
    to->values = GPUK_IMPL_NEW(call, float, to->starts[rows]);
    return gpuk_impl_parallel(call, NULL, workers, items, gpuk_impl_list_sample_rows, &job);
}

static inline bool gpuk_impl_standardise(gpuk_impl_call *call, gpuk_impl_sample *sample) {
    sample->scales = GPUK_IMPL_NEW(call, double, sample->genes);
    sample->means = GPUK_IMPL_NEW(call, double, sample->genes);
    if (!gpuk_impl_list_sample(call, sample, &sample->by_gene, sample->genes)) return false;
    sample->logs = GPUK_IMPL_NEW(call, float, sample->by_gene.starts[sample->genes]);
    gpuk_impl_list_sample(call, sample, &sample->by_cell, sample->cells);
    gpuk_impl_release(call, sample->counts);
    return gpuk_impl_running(call);
}

/* After the survey. Empty cells can move the sample, which then takes a pass of its own. If every
 * cell is empty, so is the sample. */
static inline bool gpuk_impl_take_sample(gpuk_impl_sample *sample, gpuk_impl_survey *survey,
                                         const double *depths) {
    gpuk_impl_call *call = survey->passes.run.call;
    gpuk_impl_cell_copy *copy = &sample->copy;
    if (!gpuk_impl_finish_copy(copy)) return false;
    if (gpuk_impl_space_cells(sample, survey, depths)) {
        gpuk_impl_free_copy(copy);
        const gpuk_impl_visitor again =
            gpuk_impl_begin_copy(copy, &survey->passes, &survey->counts, sample->cell_place);
        if (!gpuk_impl_make_pass(&survey->passes, &again, 1) || !gpuk_impl_finish_copy(copy))
            return false;
    }
    if (sample->cells == 0) return true;
    const gpuk_impl_source from = {gpuk_impl_read_copy, copy};
    gpuk_impl_passes passes;
    gpuk_impl_begin_passes(&passes, &call->context, from, survey->args->genes, survey->args->cells);
    passes.stage = NULL;
    gpuk_impl_pick_variable_genes(sample, &passes, call);
    gpuk_impl_record(call, gpuk_impl_end_passes(&passes));
    gpuk_impl_free_copy(copy);
    return gpuk_impl_sample_depths(call, sample, depths) && gpuk_impl_standardise(call, sample);
}

#endif
