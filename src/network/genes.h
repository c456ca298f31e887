/* The discretising stage, around the back end's own step. */
#ifndef GPUK_NETWORK_GENES_H
#define GPUK_NETWORK_GENES_H

#include "network/check.h"
#include "network/run.h"

static inline int32_t gpuk_impl_bin_size(const gpuk_impl_gene *gene, int32_t bin) {
    return gene->starts[bin + 1] - gene->starts[bin] + (bin == gene->fullest ? gene->hidden : 0);
}

static inline int32_t gpuk_impl_fullest_bin(const gpuk_impl_gene *gene,
                                            gpuk_discretizer discretizer) {
    const int32_t *starts = gene->starts;
    int32_t fullest = 0;
    for (int32_t bin = 1; bin < gene->bins; bin++)
        if (gene->hidden ? gene->edges[bin] <= gpuk_impl_zero_key(discretizer)
                         : starts[bin + 1] - starts[bin] > starts[fullest + 1] - starts[fullest])
            fullest = bin;
    return fullest;
}

static inline int64_t gpuk_impl_bins_of(const gpuk_impl_run *run, int64_t first, int64_t end) {
    int64_t bins = 0;
    for (int64_t gene = first; gene < end; gene++) bins += run->gene[gene].bins;
    return bins;
}

static inline int32_t gpuk_impl_most_bins(const gpuk_impl_run *run) {
    int32_t bins = 0;
    for (int32_t gene = 0; gene < run->genes; gene++)
        bins = GPUK_IMPL_MAX(bins, run->gene[gene].bins);
    return bins;
}

/* The length of the scratch arrays that hold a gene's entries, and then its edges. */
static inline int64_t gpuk_impl_places(int32_t entries, int32_t bins) {
    return (int64_t)GPUK_IMPL_MAX(entries, bins) + 2;
}

static inline int64_t gpuk_impl_most_places(const gpuk_impl_run *run) {
    return gpuk_impl_places(run->cells, gpuk_impl_most_bins(run));
}

static inline gpuk_status gpuk_impl_check_offsets(const int64_t *offsets, int64_t rows) {
    for (int64_t row = 0; row <= rows; row++)
        if (offsets[row] < (row ? offsets[row - 1] : 0))
            return gpuk_impl_error(GPUK_BAD_VALUE,
                                   "sparse offset %lld is negative or below the one before",
                                   (long long)row);
    return gpuk_impl_ok();
}

/* A generous guess at the memory that the entries and bins take, for the message if discretising
 * runs out. */
static inline uint64_t gpuk_impl_guess_memory(const gpuk_impl_run *run, int64_t stored,
                                              bool sparse) {
    const int64_t one_target =
        gpuk_impl_bins_of(run, 0, run->genes) * (gpuk_impl_most_bins(run) + 32) * 4;
    return (uint64_t)(stored * (sparse ? 36 : 12) + one_target);
}

/* Discretises every gene, given in run->gene how many bins each was asked to have. */
static inline bool gpuk_impl_discretize_genes(gpuk_impl_run *run, gpuk_impl_input input,
                                              bool compat) {
    gpuk_matrix *matrix = &input.matrix;
    const bool by_cell = gpuk_impl_is_by_cell(matrix), sparse = gpuk_impl_is_sparse(matrix);
    const int64_t rows = by_cell ? matrix->cells : matrix->genes;
    if (!matrix->stride) matrix->stride = by_cell ? matrix->genes : matrix->cells;
    if (sparse) {
        input.host_offsets = (const int64_t *)gpuk_impl_host_copy(
            run, matrix->offsets, GPUK_IMPL_BYTES(int64_t, rows + 1));
        if (!input.host_offsets ||
            !gpuk_impl_record(run->call, gpuk_impl_check_offsets(input.host_offsets, rows)))
            return false;
    }
    run->budget->expected += gpuk_impl_guess_memory(
        run,
        sparse ? input.host_offsets[rows] - input.host_offsets[0] : matrix->genes * matrix->cells,
        sparse);
    if (!run->steps->discretize(run, &input)) return false;
    for (int32_t index = 0; index < run->genes; index++) {
        gpuk_impl_gene *gene = &run->gene[index];
        if (gene->bins > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, index, "it has more than 65535 bins");
        gene->fullest = gpuk_impl_fullest_bin(gene, input.discretizer);
        if (!compat && gpuk_impl_bin_size(gene, gene->fullest) == run->cells) {
            gene->flags |= GPUK_GENE_SET_ASIDE;
            run->report.set_aside++;
        }
    }
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    return true;
}

static inline bool gpuk_impl_new_genes(gpuk_impl_run *run, int64_t genes, int64_t cells) {
    run->genes = (int32_t)genes;
    run->cells = (int32_t)cells;
    run->budget->expected += (uint64_t)(cells * 1024 + genes * 32768 + (4 << 20));
    run->gene = GPUK_IMPL_NEW(run->call, gpuk_impl_gene, genes);
    if (run->gene) memset(run->gene, 0, GPUK_IMPL_BYTES(gpuk_impl_gene, genes));
    return run->gene != NULL;
}

static inline bool gpuk_impl_load_matrix(gpuk_impl_run *run, const gpuk_matrix *matrix,
                                         gpuk_discretizer discretizer, int32_t bins, bool compat) {
    if (!gpuk_impl_new_genes(run, matrix->genes, matrix->cells)) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) run->gene[gene].bins = bins ? bins : 10;
    const gpuk_impl_input input = {*matrix, NULL, NULL, discretizer};
    return gpuk_impl_discretize_genes(run, input, compat);
}

static inline bool gpuk_impl_load_binned(gpuk_impl_run *run, const gpuk_binned *binned,
                                         bool compat) {
    if (!gpuk_impl_new_genes(run, binned->genes, binned->cells)) return false;
    const int32_t *bins = (const int32_t *)gpuk_impl_host_copy(
        run, binned->bin_counts, GPUK_IMPL_BYTES(int32_t, run->genes));
    if (!bins) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        if (bins[gene] < 1 || bins[gene] > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, gene, "its bin count is not from 1 to 65535");
        run->gene[gene].bins = bins[gene];
    }
    const gpuk_impl_input input = {
        {NULL, NULL, binned->genes, binned->cells, GPUK_GENE_MAJOR, 0, NULL, NULL},
        binned->ids,
        NULL,
        GPUK_IMPL_GIVEN_BINS};
    return gpuk_impl_discretize_genes(run, input, compat);
}

static inline bool gpuk_impl_write_bin_edges(gpuk_impl_run *run, double *bin_edges,
                                             int64_t capacity) {
    if (!bin_edges) return true;
    const int64_t count = gpuk_impl_bins_of(run, 0, run->genes) + run->genes;
    if (count > capacity)
        return gpuk_impl_record(
            run->call,
            gpuk_impl_too_small("bin_edges", GPUK_IMPL_BYTES(double, GPUK_IMPL_MAX(capacity, 0)),
                                GPUK_IMPL_BYTES(double, count)));
    double *packed = GPUK_IMPL_NEW(run->call, double, count), *next = packed;
    if (!packed) return false;
    for (int32_t gene = 0; gene < run->genes; gene++)
        for (int32_t edge = 0; edge <= run->gene[gene].bins; edge++)
            *next++ = run->gene[gene].edges[edge] + 0.0; /* Never -0. */
    return gpuk_impl_pass(run, bin_edges, packed, GPUK_IMPL_BYTES(double, count));
}

/* Writes the bin counts, and returns the flags in host memory. */
static inline uint8_t *gpuk_impl_describe_genes(gpuk_impl_run *run, int32_t *bin_counts) {
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    uint8_t *flags = GPUK_IMPL_NEW(run->call, uint8_t, run->genes);
    if (!bins || !flags) return NULL;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        bins[gene] = run->gene[gene].bins;
        flags[gene] = run->gene[gene].flags;
    }
    return gpuk_impl_pass(run, bin_counts, bins, GPUK_IMPL_BYTES(int32_t, run->genes)) ? flags
                                                                                       : NULL;
}

#endif
