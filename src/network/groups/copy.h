/* A copy of some of the input's cells. It is taken in the survey's first pass, since another pass
 * would inflate a whole file again. Their counts then make one sparse block. */
#ifndef GPUK_NETWORK_GROUPS_COPY_H
#define GPUK_NETWORK_GROUPS_COPY_H

#include "network/survey/recover.h"

#define GPUK_IMPL_PAGE (1 << 17) /* Entries. */

/* Batches as they were read. Each begins with an entry that holds its length and its row. */
typedef struct gpuk_impl_page {
    struct gpuk_impl_page *next;
    int32_t used, columns[GPUK_IMPL_PAGE];
    double values[GPUK_IMPL_PAGE];
} gpuk_impl_page;

typedef struct gpuk_impl_cell_copy {
    const gpuk_impl_recovering *counts;
    /* A chain for each part of a slice. A row is in one of them only, in the order of the input. */
    gpuk_impl_page *first[GPUK_IMPL_MAX_WORKERS], *last[GPUK_IMPL_MAX_WORKERS];
    /* The block. Until it is made, offsets[row + 2] counts the row's entries. */
    int64_t *offsets;
    int32_t *indices;
    float *values;
} gpuk_impl_cell_copy;

static inline void gpuk_impl_copy_batch(void *argument, gpuk_impl_reader *reader, int part) {
    gpuk_impl_cell_copy *copy = (gpuk_impl_cell_copy *)argument;
    gpuk_impl_drop_bad_values(&copy->counts->chosen, reader);
    const int64_t row = reader->slice->first_row + reader->row;
    gpuk_impl_page *page = copy->last[part];
    if (!page || page->used + reader->count >= GPUK_IMPL_PAGE) {
        page = GPUK_IMPL_NEW(copy->counts->passes->run.call, gpuk_impl_page, 1);
        if (!page) return;
        page->next = NULL;
        page->used = 0;
        *(copy->last[part] ? &copy->last[part]->next : &copy->first[part]) = page;
        copy->last[part] = page;
    }
    page->columns[page->used] = reader->count;
    page->values[page->used++] = (double)row;
    memcpy(page->columns + page->used, reader->columns, GPUK_IMPL_BYTES(int32_t, reader->count));
    memcpy(page->values + page->used, reader->values, GPUK_IMPL_BYTES(double, reader->count));
    page->used += reader->count;
    copy->offsets[row + 2] += reader->count;
}

/* Returns the visitor that copies the cells which have a place. */
static inline gpuk_impl_visitor gpuk_impl_begin_copy(gpuk_impl_cell_copy *copy,
                                                     gpuk_impl_passes *passes,
                                                     const gpuk_impl_recovering *counts,
                                                     const int32_t *cell_place) {
    memset(copy, 0, sizeof *copy);
    copy->counts = counts;
    copy->offsets = GPUK_IMPL_ZEROS(passes->run.call, int64_t,
                                    GPUK_IMPL_MAX(passes->stream.genes, passes->stream.cells) + 2);
    gpuk_impl_visitor visitor = gpuk_impl_visitor_of(gpuk_impl_copy_batch, copy);
    visitor.intake.cell_place = cell_place;
    return visitor;
}

static inline void gpuk_impl_empty_pages(void *argument, int64_t part, int worker) {
    (void)worker;
    gpuk_impl_cell_copy *copy = (gpuk_impl_cell_copy *)argument;
    gpuk_impl_passes *passes = copy->counts->passes;
    const gpuk_impl_intake intake = gpuk_impl_as_counts(copy->counts->chosen, copy->counts);
    for (gpuk_impl_page *page; (page = copy->first[part]);
         gpuk_impl_release(passes->run.call, page)) {
        for (int32_t i = 0; i < page->used;) {
            const int64_t row = (int64_t)page->values[i], count = page->columns[i++];
            const int64_t end = copy->offsets[row + 1] += count;
            for (int64_t at = end - count; at < end; at++, i++) {
                const int64_t cell = passes->stream.by_cell ? row : page->columns[i];
                const double value = intake.factors
                                         ? gpuk_impl_recover_count(intake.scale, page->values[i],
                                                                   intake.factors[cell])
                                         : page->values[i];
                copy->indices[at] = page->columns[i];
                copy->values[at] = (float)GPUK_IMPL_MIN(value, 1e30);
            }
        }
        copy->first[part] = page->next;
    }
}

/* Makes the block, once the counts are recovered. Its genes and cells are numbered as the input's.
 */
static inline bool gpuk_impl_finish_copy(gpuk_impl_cell_copy *copy) {
    gpuk_impl_passes *passes = copy->counts->passes;
    gpuk_impl_call *call = passes->run.call;
    const int64_t rows = gpuk_impl_all_rows(&passes->stream);
    for (int64_t row = 0; row < rows; row++) copy->offsets[row + 2] += copy->offsets[row + 1];
    copy->indices = GPUK_IMPL_NEW(call, int32_t, copy->offsets[rows + 1]);
    copy->values = GPUK_IMPL_NEW(call, float, copy->offsets[rows + 1]);
    return gpuk_impl_parallel(call, NULL, passes->workers, passes->workers, gpuk_impl_empty_pages,
                              copy);
}

static inline gpuk_reading gpuk_impl_read_copy(void *source, int64_t index, gpuk_block *block) {
    const gpuk_impl_cell_copy *copy = (const gpuk_impl_cell_copy *)source;
    const gpuk_impl_block_stream *stream = &copy->counts->passes->stream;
    block->values = copy->values;
    block->type = GPUK_FLOAT32;
    block->layout = stream->by_cell ? GPUK_CSC : GPUK_CSR;
    block->rows = gpuk_impl_all_rows(stream);
    block->offsets = copy->offsets;
    block->indices = copy->indices;
    block->wide_offsets = true;
    return index ? GPUK_READ_END : GPUK_READ_BLOCK;
}

static inline void gpuk_impl_free_copy(const gpuk_impl_cell_copy *copy) {
    gpuk_impl_call *call = copy->counts->passes->run.call;
    gpuk_impl_release(call, copy->offsets);
    gpuk_impl_release(call, copy->indices);
    gpuk_impl_release(call, copy->values);
}

#endif
