/* A survey's passes over the blocks. Each pass has some visitors, which see every nonzero entry.
 *
 * Sums of doubles keep their bits by meeting their terms in order: a visitor that adds along the
 * blocks' columns runs on one thread. Sums of integers are split among the workers. */
#ifndef GPUK_NETWORK_GENES_PASSES_H
#define GPUK_NETWORK_GENES_PASSES_H

#include "network/cpu_steps.h"

/* A sum with 32 bits after the point, whose value does not depend on the order of its terms. */
typedef struct gpuk_impl_fixed_sum {
    int64_t whole, fraction;
} gpuk_impl_fixed_sum;

typedef struct gpuk_impl_gene_sums {
    int64_t nonzero;
    double sum, squares; /* In the order of the cells; only the first worker's are used. */
    double counts;       /* Whole numbers, so the order does not matter. */
    gpuk_impl_fixed_sum residuals, squared_residuals;
} gpuk_impl_gene_sums;

typedef struct gpuk_impl_survey {
    const gpuk_survey_args *args;
    gpuk_impl_run run;    /* On the CPU. */
    gpuk_impl_run device; /* Begun by the first block that is on a GPU. */
    gpuk_impl_block_stream stream;
    int workers;

    int32_t genes, cells;      /* That are kept so far. */
    gpuk_impl_intake chosen;   /* Those genes and cells. */
    gpuk_impl_gene_sums *sums; /* [workers][the input's genes] */

    /* For each of the input's cells. */
    double *totals, *least, *depths, *kept_counts;
    uint16_t *misfits; /* A bit for each scale and least count that the cell's values rule out. */
    bool negative, fractional;
    int64_t entries;     /* That a glance has seen. */
    int64_t fitted_rows; /* Of a matrix by cell: the rows that were fitted with their first pass. */
    gpuk_recovery recovery;

    /* For each of the input's genes. */
    double *means;
    double *zero_squares; /* What its zeros add to its squares; NULL before the means are known. */
    double *shares;       /* Of all counts. */
} gpuk_impl_survey;

typedef struct gpuk_impl_visitor {
    void (*visit)(gpuk_impl_survey *, gpuk_impl_reader *, gpuk_impl_gene_sums *own);
    gpuk_impl_intake intake;
    bool orders_genes, orders_cells; /* Whether it has sums for those that one thread must make. */
    bool (*wants)(gpuk_impl_survey *, const gpuk_impl_slice *); /* May be NULL. */
} gpuk_impl_visitor;

static inline gpuk_impl_visitor
gpuk_impl_visitor_of(void (*visit)(gpuk_impl_survey *, gpuk_impl_reader *, gpuk_impl_gene_sums *)) {
    gpuk_impl_visitor visitor;
    memset(&visitor, 0, sizeof visitor);
    visitor.visit = visit;
    return visitor;
}

typedef struct gpuk_impl_visit {
    gpuk_impl_survey *survey;
    const gpuk_impl_visitor *visitor;
    gpuk_impl_slice slice;
    int parts;
    uint64_t fault;
} gpuk_impl_visit;

static inline void gpuk_impl_visit_part(void *argument, int64_t part, int worker) {
    (void)worker;
    gpuk_impl_visit *job = (gpuk_impl_visit *)argument;
    gpuk_impl_survey *survey = job->survey;
    gpuk_impl_gene_sums *own = survey->sums + (job->slice.by_cell ? part * survey->args->genes : 0);
    gpuk_impl_reader reader;
    gpuk_impl_begin_reading(&reader, &job->slice, part, job->parts);
    while (gpuk_impl_next_batch(&reader)) {
        gpuk_impl_take_in(&reader);
        job->visitor->visit(survey, &reader, own);
    }
    gpuk_impl_pool_fault(&reader, &job->fault);
}

static inline bool gpuk_impl_visit_slice(gpuk_impl_survey *survey, const gpuk_impl_slice *slice,
                                         const gpuk_impl_visitor *visitor) {
    if (visitor->wants && !visitor->wants(survey, slice)) return true;
    const bool in_order = slice->by_cell ? visitor->orders_genes : visitor->orders_cells;
    const int64_t useful = in_order ? 1 : gpuk_impl_stored(slice, 0, slice->rows) >> 15;
    gpuk_impl_visit job = {survey, visitor, *slice,
                           (int)gpuk_impl_clamp(useful, 1, survey->workers), GPUK_IMPL_NO_FAULT};
    job.slice.intake = visitor->intake;
    gpuk_impl_parallel(survey->run.call, NULL, job.parts, job.parts, gpuk_impl_visit_part, &job);
    return gpuk_impl_check_fault(survey->run.call, slice, job.fault);
}

/* The run that can copy a block's arrays. */
static inline gpuk_impl_run *gpuk_impl_run_for(gpuk_impl_survey *survey, const gpuk_block *block) {
    if (!block->on_device) return &survey->run;
    if (!survey->device.call) {
        gpuk_impl_steps steps = survey->run.steps;
        if (!gpuk_impl_record(survey->run.call, gpuk_impl_steps_of(GPUK_CUDA, &steps))) return NULL;
        gpuk_impl_begin_run(&survey->device, &steps, &survey->run.call->context, true);
    }
    return &survey->device;
}

static inline void gpuk_impl_visit_block(gpuk_impl_survey *survey, const gpuk_block *block,
                                         const gpuk_impl_visitor *visitors, int count) {
    gpuk_impl_run *run = gpuk_impl_run_for(survey, block);
    gpuk_impl_slice whole;
    if (!run) return;
    const bool glance = survey->args->glance,
               opened = gpuk_impl_open_block(run, &survey->stream, block, &whole);
    for (int64_t row = 0; opened && row < whole.rows && gpuk_impl_running(survey->run.call);) {
        gpuk_impl_slice slice = gpuk_impl_next_slice(&whole, row, glance ? 1 << 20 : 1 << 24);
        row = glance ? whole.rows : row + slice.rows;
        if (glance) survey->stream.rows_done = slice.rows;
        if (block->on_device) {
            const int64_t span = gpuk_impl_row_start(&slice, slice.rows - 1) +
                                 gpuk_impl_stored(&slice, slice.rows - 1, slice.rows);
            slice.values = gpuk_impl_host_copy(run, slice.values,
                                               (uint64_t)(span * gpuk_impl_type_bytes(slice.type)));
            slice.indices = gpuk_impl_host_copy(run, slice.indices,
                                                (uint64_t)(span * gpuk_impl_index_bytes(&slice)));
            if (!gpuk_impl_running(run->call)) break;
        }
        for (int i = 0; i < count && gpuk_impl_visit_slice(survey, &slice, &visitors[i]);) i++;
        if (block->on_device) {
            gpuk_impl_release(run->call, (void *)slice.values);
            gpuk_impl_release(run->call, (void *)slice.indices);
        }
        gpuk_impl_progress(survey->run.call, "survey",
                           (double)(slice.first_row + slice.rows) /
                               (double)gpuk_impl_all_rows(&survey->stream));
    }
    gpuk_impl_release(run->call, (void *)whole.offsets);
    gpuk_impl_record(survey->run.call, run->call->status);
}

/* Shows each block to the visitors in turn, and adds the workers' sums into the first's. */
static inline bool gpuk_impl_make_pass(gpuk_impl_survey *survey, const gpuk_impl_visitor *visitors,
                                       int count) {
    const gpuk_survey_args *args = survey->args;
    gpuk_impl_call *call = survey->run.call;
    if (!gpuk_impl_running(call)) return false;
    memset(survey->sums, 0, GPUK_IMPL_BYTES(gpuk_impl_gene_sums, survey->workers * args->genes));
    for (int64_t gene = 0; survey->zero_squares && gene < args->genes; gene++)
        survey->sums[gene].squares = survey->zero_squares[gene];
    survey->stream.rows_done = 0;
    for (int64_t index = 0; gpuk_impl_running(call) && !(args->glance && index > 0); index++) {
        gpuk_block block;
        memset(&block, 0, sizeof block);
        const gpuk_reading reading = args->read(args->source, index, &block);
        if (reading == GPUK_READ_END) break;
        if (reading != GPUK_READ_BLOCK)
            return gpuk_impl_record(call,
                                    gpuk_impl_error(GPUK_CANCELLED, "a block could not be read"));
        if (gpuk_impl_record(call, gpuk_impl_check_block(&survey->stream, &block)))
            gpuk_impl_visit_block(survey, &block, visitors, count);
    }
    for (int64_t at = args->genes; at < survey->workers * args->genes; at++) {
        gpuk_impl_gene_sums *sums = &survey->sums[at % args->genes], own = survey->sums[at];
        sums->nonzero += own.nonzero;
        sums->counts += own.counts;
        sums->residuals.whole += own.residuals.whole;
        sums->residuals.fraction += own.residuals.fraction;
        sums->squared_residuals.whole += own.squared_residuals.whole;
        sums->squared_residuals.fraction += own.squared_residuals.fraction;
    }
    return gpuk_impl_running(call) &&
           (args->glance || gpuk_impl_record(call, gpuk_impl_check_complete(&survey->stream)));
}

#endif
