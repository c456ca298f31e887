/* Passes over the blocks. A pass has some visitors, which see every nonzero entry, and may fill a
 * store.
 *
 * Sums of doubles keep their bits by meeting their terms in order. So the workers share out a
 * block's rows, or its columns if a visitor adds along those. */
#ifndef GPUK_NETWORK_SURVEY_PASSES_H
#define GPUK_NETWORK_SURVEY_PASSES_H

#include "network/genes/object.h"

/* Workers that share out columns each read every entry, so more than this gain nothing. */
#define GPUK_IMPL_COLUMN_WORKERS 8

typedef struct gpuk_impl_passes {
    gpuk_impl_source from;
    gpuk_impl_run run;    /* On the CPU. It owns what the visitors find. */
    gpuk_impl_run device; /* Begun by the first block that is on a GPU. */
    gpuk_impl_block_stream stream;
    int workers;
    const char *stage;
    bool glance;            /* A pass ends after one small slice. */
    bool seen_enough;       /* Set by a visitor, to end the pass. */
    gpuk_impl_store *store; /* Gets the blocks of the next pass; may be NULL. */
} gpuk_impl_passes;

typedef struct gpuk_impl_visitor {
    /* No two workers give it the same `part` at once. */
    void (*visit)(void *job, gpuk_impl_reader *, int part);
    void *job;
    gpuk_impl_intake intake;
    bool orders_genes, orders_cells; /* Whether one worker must see all of a gene, or of a cell. */
} gpuk_impl_visitor;

static inline gpuk_impl_visitor gpuk_impl_visitor_of(void (*visit)(void *, gpuk_impl_reader *, int),
                                                     void *job) {
    gpuk_impl_visitor visitor;
    memset(&visitor, 0, sizeof visitor);
    visitor.visit = visit;
    visitor.job = job;
    return visitor;
}

/* Always pair with gpuk_impl_end_passes. */
static inline bool gpuk_impl_begin_passes(gpuk_impl_passes *passes, const gpuk_context *context,
                                          gpuk_impl_source from, int64_t genes, int64_t cells) {
    gpuk_impl_steps steps;
    memset(passes, 0, sizeof *passes);
    passes->from = from;
    passes->stream.genes = genes;
    passes->stream.cells = cells;
    passes->stage = "survey";
    gpuk_impl_cpu_memory_steps(&steps);
    if (!gpuk_impl_begin_run(&passes->run, &steps, context, false)) return false;
    /* Each worker has sums for every gene; a few hundred megabytes of them are enough. */
    passes->workers =
        gpuk_impl_workers(passes->run.call, GPUK_IMPL_MIN(genes * cells >> 15, (4 << 20) / genes));
    return true;
}

static inline gpuk_status gpuk_impl_end_passes(gpuk_impl_passes *passes) {
    if (passes->device.call) passes->device.steps.end(&passes->device);
    return passes->run.steps.end(&passes->run);
}

typedef struct gpuk_impl_visit {
    const gpuk_impl_visitor *visitors;
    const gpuk_impl_slice *slice;
    int parts; /* For each visitor. */
    uint64_t fault;
} gpuk_impl_visit;

static inline void gpuk_impl_keep_columns(gpuk_impl_reader *reader, int64_t first, int64_t end) {
    int32_t kept = 0;
    for (int32_t i = 0, count = reader->count; i < count; i++) {
        const int32_t column = reader->columns[i];
        reader->columns[kept] = column;
        reader->values[kept] = reader->values[i];
        kept += (column >= first) & (column < end);
    }
    reader->count = kept;
}

static inline void gpuk_impl_visit_part(void *argument, int64_t item, int worker) {
    (void)worker;
    gpuk_impl_visit *job = (gpuk_impl_visit *)argument;
    const gpuk_impl_visitor *visitor = &job->visitors[item / job->parts];
    gpuk_impl_slice slice = *job->slice;
    slice.intake = visitor->intake;
    const bool by_columns =
        job->parts > 1 && (slice.by_cell ? visitor->orders_genes : visitor->orders_cells);
    const int part = (int)(item % job->parts),
              parts = by_columns ? GPUK_IMPL_MIN(job->parts, GPUK_IMPL_COLUMN_WORKERS) : job->parts;
    if (part >= parts) return;
    gpuk_impl_reader reader;
    gpuk_impl_begin_reading(&reader, &slice, by_columns ? 0 : part, by_columns ? 1 : parts);
    while (gpuk_impl_next_batch(&reader)) {
        if (by_columns)
            gpuk_impl_keep_columns(&reader, slice.columns * part / parts,
                                   slice.columns * (part + 1) / parts);
        gpuk_impl_take_in(&reader);
        visitor->visit(visitor->job, &reader, part);
    }
    gpuk_impl_pool_fault(&reader, &job->fault);
}

/* The run that can copy a block's arrays. */
static inline gpuk_impl_run *gpuk_impl_run_for(gpuk_impl_passes *passes, const gpuk_block *block) {
    if (!block->on_device) return &passes->run;
    if (!passes->device.call) {
        gpuk_impl_steps steps = passes->run.steps;
        if (!gpuk_impl_record(passes->run.call, gpuk_impl_steps_of(GPUK_CUDA, &steps))) return NULL;
        gpuk_impl_begin_run(&passes->device, &steps, &passes->run.call->context, true);
    }
    return &passes->device;
}

static inline bool gpuk_impl_goes_on(const gpuk_impl_passes *passes) {
    return !passes->seen_enough && gpuk_impl_running(passes->run.call) &&
           (!passes->store || gpuk_impl_running(passes->store->run->call));
}

static inline bool gpuk_impl_slice_to_host(gpuk_impl_run *run, gpuk_impl_slice *slice) {
    const int64_t span = gpuk_impl_row_start(slice, slice->rows - 1) +
                         gpuk_impl_stored(slice, slice->rows - 1, slice->rows);
    slice->values = gpuk_impl_host_copy(run, slice->values,
                                        (uint64_t)(span * gpuk_impl_type_bytes(slice->type)));
    slice->indices =
        gpuk_impl_host_copy(run, slice->indices, (uint64_t)(span * gpuk_impl_index_bytes(slice)));
    return gpuk_impl_running(run->call);
}

/* A block on its way to the visitors, on the host. */
typedef struct gpuk_impl_showing {
    gpuk_impl_passes *passes;
    const gpuk_impl_visitor *visitors;
    int count, workers;
    gpuk_impl_store *on_cpu; /* Gets it too, unless NULL. */
    const char *stage;
    gpuk_impl_run *run; /* That can copy its arrays. */
    gpuk_impl_slice whole;
} gpuk_impl_showing;

/* For a block on the host and no stage, this calls nothing of the user's, so a helper may do it. */
static inline void *gpuk_impl_show_slices(void *argument) {
    const gpuk_impl_showing *job = (const gpuk_impl_showing *)argument;
    gpuk_impl_passes *passes = job->passes;
    const bool on_device = job->run != &passes->run;
    for (int64_t row = 0; row < job->whole.rows && gpuk_impl_goes_on(passes);) {
        gpuk_impl_slice slice =
            gpuk_impl_next_slice(&job->whole, row, passes->glance ? 1 << 20 : 1 << 24);
        row += slice.rows;
        if (on_device && !gpuk_impl_slice_to_host(job->run, &slice)) break;
        const int parts =
            (int)gpuk_impl_clamp(gpuk_impl_stored(&slice, 0, slice.rows) >> 15, 1, job->workers);
        gpuk_impl_visit visit = {job->visitors, &slice, parts, GPUK_IMPL_NO_FAULT};
        gpuk_impl_parallel(passes->run.call, NULL, parts, (int64_t)job->count * parts,
                           gpuk_impl_visit_part, &visit);
        gpuk_impl_check_fault(passes->run.call, &slice, visit.fault);
        if (job->on_cpu) gpuk_impl_add_rows(job->on_cpu, slice);
        if (on_device) {
            gpuk_impl_release(job->run->call, (void *)slice.values);
            gpuk_impl_release(job->run->call, (void *)slice.indices);
        }
        passes->seen_enough |= passes->glance;
        if (job->stage)
            gpuk_impl_progress(passes->run.call, job->stage,
                               (double)(slice.first_row + slice.rows) /
                                   (double)gpuk_impl_all_rows(&passes->stream));
    }
    return NULL;
}

static inline void gpuk_impl_store_block(gpuk_impl_store *store, const gpuk_block *block) {
    if (gpuk_impl_enter(store->run)) gpuk_impl_add_block(store, block);
    gpuk_impl_leave(store->run);
}

/* The visitors work while the block crosses the bus, which takes a quarter of the threads. */
static inline void gpuk_impl_show_beside_upload(gpuk_impl_showing *job, const gpuk_block *block) {
    gpuk_impl_passes *passes = job->passes;
    gpuk_context *of_store = &passes->store->run->call->context;
    const int threads = of_store->threads;
    of_store->threads = GPUK_IMPL_MAX(threads / 4, 1);
    job->workers = GPUK_IMPL_MIN(job->workers, threads - of_store->threads);
    job->stage = NULL;
    const gpuk_impl_helper helper =
        gpuk_impl_start_helper(passes->run.call, gpuk_impl_show_slices, job);
    gpuk_impl_store_block(passes->store, block);
    gpuk_impl_await_helper(helper);
    of_store->threads = threads;
}

static inline void gpuk_impl_pass_block(gpuk_impl_passes *passes, const gpuk_block *block,
                                        const gpuk_impl_visitor *visitors, int count) {
    gpuk_impl_store *store = passes->store;
    const bool leaves_card = store && block->on_device && gpuk_impl_on_cpu(store->run);
    const bool beside =
        count && store && !gpuk_impl_on_cpu(store->run) && !block->on_device && passes->workers > 3;
    if (store) store->run->clock = gpuk_impl_now();
    if (count || leaves_card) {
        gpuk_impl_showing job;
        job.passes = passes;
        job.visitors = visitors;
        job.count = count;
        job.workers = passes->workers;
        job.on_cpu = leaves_card ? store : NULL;
        job.stage = passes->stage;
        job.run = gpuk_impl_run_for(passes, block);
        if (!job.run) return;
        const bool opened = gpuk_impl_open_block(job.run, &passes->stream, block, &job.whole);
        if (leaves_card) store->stream = passes->stream;
        if (opened && beside) gpuk_impl_show_beside_upload(&job, block);
        if (opened && !beside) gpuk_impl_show_slices(&job);
        gpuk_impl_release(job.run->call, (void *)job.whole.offsets);
        gpuk_impl_record(passes->run.call, job.run->call->status);
    }
    if (!store || leaves_card || !gpuk_impl_goes_on(passes)) return;
    if (!beside) gpuk_impl_store_block(store, block);
    passes->stream = store->stream;
    if ((!count || beside) && passes->stream.by_cell) /* Otherwise the store reports as it bins. */
        gpuk_impl_progress(passes->run.call, passes->stage,
                           (double)passes->stream.rows_done / (double)passes->stream.cells);
}

/* A store's failure is left in its own run, so that another store can be tried. */
static inline bool gpuk_impl_make_pass(gpuk_impl_passes *passes, const gpuk_impl_visitor *visitors,
                                       int count) {
    gpuk_impl_call *call = passes->run.call;
    passes->stream.rows_done = 0;
    passes->seen_enough = false;
    for (int64_t index = 0; gpuk_impl_goes_on(passes); index++) {
        gpuk_block block;
        memset(&block, 0, sizeof block);
        const gpuk_reading reading = passes->from.read(passes->from.source, index, &block);
        if (reading == GPUK_READ_END)
            return gpuk_impl_record(call, gpuk_impl_check_complete(&passes->stream));
        if (reading != GPUK_READ_BLOCK)
            return gpuk_impl_record(call,
                                    gpuk_impl_error(GPUK_CANCELLED, "a block could not be read"));
        if (gpuk_impl_record(call, gpuk_impl_check_block(&passes->stream, &block)))
            gpuk_impl_pass_block(passes, &block, visitors, count);
    }
    return passes->seen_enough && gpuk_impl_running(call);
}

#endif
