/* One network call, and the steps that each back end supplies to it.
 *
 * "Work" memory is where the back end computes: on the host for the CPU, on the device for CUDA. */
#ifndef GPUK_NETWORK_RUN_H
#define GPUK_NETWORK_RUN_H

#include "core/call.h"
#include "network/edges.h"
#include "network/weights.h"

/* A matrix or the caller's bin ids, and how to cut it. */
typedef struct gpuk_impl_input {
    gpuk_matrix matrix;
    const uint16_t *ids;
    const int64_t *host_offsets;
    gpuk_discretizer discretizer;
} gpuk_impl_input;

/* A discretised gene. Its cells are kept by bin and not as ids, so a sparse gene stays small. */
typedef struct gpuk_impl_gene {
    int32_t bins; /* Before discretising: how many were asked for. */
    int32_t hidden, fullest;
    uint8_t flags;
    const double *edges;   /* [bins + 1] */
    const int32_t *starts; /* [bins + 1]: where each bin is in `cells`. */
    const int32_t *cells; /* In work memory. Hidden zeros are in the fullest bin, and not listed. */
} gpuk_impl_gene;

/* The sources that are targets, in gene order, and their rows of counts. */
typedef struct gpuk_impl_targets {
    int32_t count;
    const int32_t *source;    /* [count] */
    const int32_t *first_row; /* [count + 1] */
    const int32_t *column;    /* [rows]: the same slot, as a column. */
} gpuk_impl_targets;

typedef struct gpuk_impl_plan {
    gpuk_impl_table table; /* In host memory. */
    gpuk_impl_targets targets;
    int64_t members; /* Cells in all columns. */
    int32_t largest_column;
    gpuk_counting counting;
} gpuk_impl_plan;

/* Choosing the top edges by the order keys of their weights. */
#define GPUK_IMPL_SELECT_BITS 11

typedef struct gpuk_impl_share {
    int64_t first; /* Where the row's edges go. */
    int32_t above, equal, not_a_number;
} gpuk_impl_share;

typedef struct gpuk_impl_selection {
    const double *weights;
    int32_t genes, known_bits;
    uint64_t cut;            /* The lightest edge that is taken, as far as it is known. */
    uint64_t *histogram;     /* Of the bits after those, where the known ones match. */
    gpuk_impl_share *shares; /* [genes]: how each row stands to the cut. */
    gpuk_edge *top;
    int64_t count;
} gpuk_impl_selection;

typedef struct gpuk_impl_run gpuk_impl_run;

typedef struct gpuk_impl_steps {
    void *(*allocate)(gpuk_impl_run *, uint64_t bytes);
    bool (*reaches)(gpuk_impl_run *, const void *); /* Whether a pointer is to work memory. */
    bool (*copy)(gpuk_impl_run *, void *to, const void *from, uint64_t bytes);
    bool (*clear)(gpuk_impl_run *, void *, uint64_t bytes);
    void (*touch_ahead)(gpuk_impl_run *, void *result, uint64_t bytes); /* May be NULL. */

    bool (*discretize)(gpuk_impl_run *, const gpuk_impl_input *);
    bool (*write_ids)(gpuk_impl_run *, uint16_t *ids);
    bool (*score)(gpuk_impl_run *, const gpuk_impl_plan *, const gpuk_impl_scores *);
    bool (*fit)(gpuk_impl_run *, const gpuk_impl_weighing *);
    bool (*weigh)(gpuk_impl_run *, const gpuk_impl_weighing *);
    bool (*histogram)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*share)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*collect)(gpuk_impl_run *, const gpuk_impl_selection *);
} gpuk_impl_steps;

struct gpuk_impl_run {
    gpuk_impl_call *call;
    gpuk_impl_budget *budget; /* Of work memory. */
    const gpuk_impl_steps *steps;
    int32_t genes, cells;
    gpuk_impl_gene *gene;
    gpuk_network_report report;
    double clock; /* When the current stage began. */
};

/* What the body of each public call looks like. */
typedef bool gpuk_impl_stage(gpuk_impl_run *run, const void *args);

#define GPUK_IMPL_WORK(run, type, count)                                                           \
    ((type *)(run)->steps->allocate(run, GPUK_IMPL_BYTES(type, count)))

/* Notes that a limit below `bytes` will not do, in case the call has to name one that will. */
static inline void gpuk_impl_expect(gpuk_impl_run *run, uint64_t bytes) {
    run->budget->expected = GPUK_IMPL_MAX(run->budget->expected, bytes);
}

/* Work memory that stands for one of the caller's arrays: the array itself, where possible. */
static inline void *gpuk_impl_open(gpuk_impl_run *run, const void *array, uint64_t bytes) {
    if (!array || run->steps->reaches(run, array)) return (void *)array;
    return run->steps->allocate(run, bytes);
}

/* Copies between an array and what stands for it, unless they are the same. */
static inline bool gpuk_impl_pass(gpuk_impl_run *run, void *to, const void *from, uint64_t bytes) {
    if (!gpuk_impl_running(run->call)) return false;
    return !to || to == from || run->steps->copy(run, to, from, bytes);
}

static inline void *gpuk_impl_host_copy(gpuk_impl_run *run, const void *array, uint64_t bytes) {
    void *copy = gpuk_impl_allocate(run->call, bytes);
    return gpuk_impl_pass(run, copy, array, bytes) ? copy : NULL;
}

static inline const void *gpuk_impl_open_input(gpuk_impl_run *run, const void *array,
                                               uint64_t bytes) {
    void *view = gpuk_impl_open(run, array, bytes);
    return gpuk_impl_pass(run, view, array, bytes) ? view : NULL;
}

/* What can be wrong with one entry of the input. */
enum { GPUK_IMPL_BAD_NUMBER, GPUK_IMPL_BAD_INDEX, GPUK_IMPL_REPEATED_INDEX };

static inline bool gpuk_impl_bad_entry(gpuk_impl_run *run, const gpuk_impl_input *input, int fault,
                                       int64_t gene, int64_t cell) {
    const bool by_cell = input->matrix.layout == GPUK_CSC;
    const char *cause = fault == GPUK_IMPL_REPEATED_INDEX
                            ? "the sparse matrix has two entries for it"
                        : input->ids ? "the bin id is outside the gene's range"
                                     : "the value is NaN, infinite or beyond 1e300";
    gpuk_status status =
        fault == GPUK_IMPL_BAD_INDEX
            ? gpuk_impl_error(GPUK_BAD_VALUE, "%s %lld: a sparse index is outside 0 to %d",
                              by_cell ? "cell" : "gene", (long long)(by_cell ? cell : gene),
                              (by_cell ? run->genes : run->cells) - 1)
            : gpuk_impl_error(GPUK_BAD_VALUE, "gene %lld, cell %lld: %s", (long long)gene,
                              (long long)cell, cause);
    status.row = fault == GPUK_IMPL_BAD_INDEX && by_cell ? -1 : gene;
    status.column = fault == GPUK_IMPL_BAD_INDEX && !by_cell ? -1 : cell;
    return gpuk_impl_record(run->call, status);
}

static inline bool gpuk_impl_bad_gene(gpuk_impl_run *run, int64_t gene, const char *cause) {
    gpuk_status status = gpuk_impl_error(GPUK_BAD_VALUE, "gene %lld: %s", (long long)gene, cause);
    status.row = gene;
    return gpuk_impl_record(run->call, status);
}

#endif
