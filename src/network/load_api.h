/* The whole run, as gpuk-pidc and the Python package make it.
 *
 * - gpuk_genes_load surveys the blocks, recovers counts, chooses genes, finds groups of like cells,
 *   and keeps the values on the GPU or, should that fail, the CPU.
 * - gpuk_genes_describe says what the load found and did.
 * - gpuk_infer makes a network, within levels of depth if the load kept depths.
 * - gpuk_infer_parts makes one for each part of the cells.
 *
 * An input is taken for single cells if it has over 100 genes, at least 50 cells, no negative value
 * and at least a tenth zeros. It is then adjusted unasked. */
#ifndef GPUK_NETWORK_LOAD_API_H
#define GPUK_NETWORK_LOAD_API_H

#include "network/genes_api.h"

enum {
    GPUK_LEAST_PART = 50, /* Cells; fewer leave most genes with one bin. */
    GPUK_MARKERS = 3      /* The genes that name a found group. */
};

typedef struct gpuk_load_args {
    int64_t genes, cells;
    gpuk_reading (*read)(void *source, int64_t index, gpuk_block *block); /* As for a survey. */
    void *source;
    void (*last_pass)(void *source); /* Optional. Told before a pass that no other can follow. */
    /* The source outlasts the object, which one thread uses. It is read again if the GPU is lost.
     */
    bool source_lasts;
    bool on_device; /* The blocks are on the context's GPU, which `auto` then prefers. */

    /* As in gpuk_survey_args, but never written. */
    const uint8_t *kept_cells, *kept_genes, *spared_genes;
    int64_t min_cells, top_variable, highly_variable;

    bool plain;           /* No defaults: the values as they are, unless the next two ask. */
    bool adjust;          /* Recover counts and depths, whatever the input is taken for. */
    const double *depths; /* [cells]: adjust, with these depths. */
    bool find_groups;     /* Find up to 12 groups of like cells. */
    bool refuse_negative; /* Fail with GPUK_NEGATIVE_VALUES, as the caller has unscaled values. */

    /* Optional: the network that will be asked for, without its arrays. What cannot work is then
     * refused early, and it may imply `plain`. */
    const gpuk_infer_args *network;
    bool only_bins; /* Keep only that network's bins, as `binning` does for gpuk_genes_create. */
    gpuk_backend
        binning_backend; /* Where to keep and bin the values, if not where they are scored. */
    gpuk_team team;
} gpuk_load_args;

/* What the load made of the values. */
typedef enum gpuk_treatment {
    GPUK_AS_THEY_ARE = 0,
    GPUK_PANEL,        /* Likewise: single cells, but with too few genes to tell their depth. */
    GPUK_SINGLE_CELLS, /* Adjusted by default. */
    GPUK_ADJUSTED      /* As was asked. */
} gpuk_treatment;

/* The arrays last as long as the object. */
typedef struct gpuk_loaded {
    int64_t genes, cells;      /* That were kept. */
    const uint8_t *kept_genes; /* [the input's genes] */
    gpuk_treatment treatment;
    bool surveyed; /* Whether `recovery` was found. */
    gpuk_recovery recovery;
    const double *depths; /* [cells], if adjusted. */

    /* A network's default filters, or 0. `top` applies unless another filter but `fdr` is given, or
     * an `fdr` of 1. */
    double fdr;
    int64_t top;

    /* With `find_groups`. Pass them to gpuk_infer, or cross them with your own. */
    int32_t group_count;
    const int32_t *groups;  /* [cells]: from 0, by falling size. */
    const int32_t *markers; /* [group_count][GPUK_MARKERS]: genes of the input, or -1. */

    gpuk_choice choice; /* Where networks are scored, and why. */
    struct {
        double choose, start_up, read;
    } seconds;
} gpuk_loaded;

/* A status numbers genes and cells as the blocks do. `*genes` is NULL after a failure. */
GPUK_API gpuk_status gpuk_genes_load(const gpuk_context *context, const gpuk_load_args *args,
                                     gpuk_genes **genes);
GPUK_API const gpuk_loaded *gpuk_genes_describe(const gpuk_genes *genes);

/* Whether a network follows the published method, whatever the input is taken for: under `compat`,
 * and with an estimator that allows no strata. */
GPUK_API bool gpuk_implies_plain(const gpuk_infer_args *args);

typedef struct gpuk_parts_args {
    const int32_t *parts; /* [cells]: below `count`, and negative for a cell that is in none. */
    int32_t count;
    /* Gets each part's network or its failure, the largest first, and returns false to cancel. The
     * result is freed afterwards; to keep it, copy the struct and zero this one. */
    bool (*take)(void *taker, int32_t part, const gpuk_status *status, gpuk_result *result);
    void *taker;
} gpuk_parts_args;

/* What gpuk_infer would give for each part of GPUK_LEAST_PART cells or more, in a time that does
 * not grow with the square of their number. `args->cells` must be NULL. */
GPUK_API gpuk_status gpuk_infer_parts(const gpuk_context *context, const gpuk_genes *genes,
                                      const gpuk_infer_args *args, const gpuk_parts_args *parts);

#endif
