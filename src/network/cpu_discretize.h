/* Discretising on the CPU, a gene at a time: gather its entries, sort them, cut them into bins. */
#ifndef GPUK_NETWORK_CPU_DISCRETIZE_H
#define GPUK_NETWORK_CPU_DISCRETIZE_H

#include "core/simd.h"
#include "core/sort.h"
#include "network/cpu_blocks.h"
#include "network/genes.h"

typedef struct gpuk_impl_gene_scratch {
    uint64_t *records; /* An order key and a cell for each entry, and as much again to sort into. */
    double *values;
    int32_t *seen_by; /* [cells]: 1 + the last gene that was nonzero there. */
    gpuk_impl_partition partition;
} gpuk_impl_gene_scratch;

typedef struct gpuk_impl_discretizing {
    gpuk_impl_run *run;
    gpuk_impl_input input;
    gpuk_impl_gene_scratch *scratch;
} gpuk_impl_discretizing;

/* Regroups a CSC matrix by gene. Returns the one allocation that holds the copy. */
static inline void *gpuk_impl_to_csr(gpuk_impl_run *run, gpuk_impl_input *input) {
    gpuk_matrix *matrix = &input->matrix;
    const int64_t *by_cell = matrix->offsets, stored = by_cell[run->cells] - by_cell[0];
    const int64_t value_bytes = matrix->f32 ? 4 : 8;
    int64_t *offsets = (int64_t *)gpuk_impl_allocate(
        run->call, (uint64_t)(8 * (run->genes + 2) + stored * (value_bytes + 4)));
    if (!offsets) return NULL;
    char *values = (char *)(offsets + run->genes + 2);
    int32_t *cells = (int32_t *)(void *)(values + stored * value_bytes);
    memset(offsets, 0, GPUK_IMPL_BYTES(int64_t, run->genes + 2));
    for (int32_t cell = 0; cell < run->cells; cell++)
        for (int64_t at = by_cell[cell]; at < by_cell[cell + 1]; at++) {
            if (matrix->indices[at] < 0 || matrix->indices[at] >= run->genes) {
                gpuk_impl_bad_entry(run, input, GPUK_IMPL_BAD_INDEX, 0, cell);
                return NULL;
            }
            offsets[matrix->indices[at] + 2]++;
        }
    for (int32_t gene = 0; gene < run->genes; gene++) offsets[gene + 2] += offsets[gene + 1];
    for (int32_t cell = 0; cell < run->cells; cell++)
        for (int64_t at = by_cell[cell]; at < by_cell[cell + 1]; at++) {
            const int64_t to = offsets[matrix->indices[at] + 1]++;
            cells[to] = cell;
            if (matrix->f32)
                ((float *)(void *)values)[to] = matrix->f32[at];
            else
                ((double *)(void *)values)[to] = matrix->f64[at];
        }
    if (matrix->f32) matrix->f32 = (const float *)(void *)values;
    if (matrix->f64) matrix->f64 = (const double *)(void *)values;
    matrix->layout = GPUK_CSR;
    matrix->offsets = offsets;
    matrix->indices = cells;
    return offsets;
}

/* Lists a gene's nonzero cells, and returns how many there are, or -1 after a bad one. */
static inline int32_t gpuk_impl_gather_nonzeros(const gpuk_impl_discretizing *job, int32_t gene,
                                                const gpuk_impl_gene_scratch *scratch) {
    const gpuk_impl_input *input = &job->input;
    const gpuk_matrix *matrix = &input->matrix;
    const bool sparse = matrix->layout == GPUK_CSR, by_cell = matrix->layout == GPUK_CELL_MAJOR;
    const int64_t first = sparse ? matrix->offsets[gene] : by_cell ? gene : gene * matrix->stride;
    const int64_t stored = sparse ? matrix->offsets[gene + 1] - first : matrix->cells;
    const int64_t step = by_cell ? matrix->stride : 1;
    const double largest = input->ids ? job->run->gene[gene].bins - 1 : GPUK_IMPL_LARGEST_VALUE;
    uint64_t *record = scratch->records;
    for (int64_t i = 0, at = first; i < stored; i++, at += step) {
        const int64_t cell = sparse ? matrix->indices[at] : i;
        const double value = matrix->f32  ? matrix->f32[at]
                             : input->ids ? input->ids[at]
                                          : matrix->f64[at];
        int fault = -1;
        if (cell < 0 || cell >= matrix->cells)
            fault = GPUK_IMPL_BAD_INDEX;
        else if (value == 0)
            continue;
        else if (!(fabs(value) <= largest))
            fault = GPUK_IMPL_BAD_NUMBER;
        else if (scratch->seen_by[cell] == gene + 1)
            fault = GPUK_IMPL_REPEATED_INDEX;
        if (fault >= 0) {
            gpuk_impl_bad_entry(job->run, input, fault, gene, cell);
            return -1;
        }
        scratch->seen_by[cell] = gene + 1;
        *record++ = gpuk_impl_order_key(value);
        *record++ = (uint64_t)cell;
    }
    return (int32_t)((record - scratch->records) / 2);
}

/* Sorts a gene's entries into scratch->values and gene->cells. They are empty after a failure. */
static inline gpuk_impl_sorted gpuk_impl_sort_gene(const gpuk_impl_discretizing *job, int32_t index,
                                                   const gpuk_impl_gene_scratch *scratch) {
    gpuk_impl_gene *gene = &job->run->gene[index];
    gpuk_impl_sorted sorted = {NULL, scratch->values, 0, 0};
    const int32_t nonzeros = gpuk_impl_gather_nonzeros(job, index, scratch);
    if (nonzeros < 0) return sorted;
    gene->hidden = sorted.hidden = gpuk_impl_hidden_zeros(nonzeros, job->run->cells);
    const int32_t entries = job->run->cells - gene->hidden;
    int32_t *cells = GPUK_IMPL_NEW(job->run->call, int32_t, entries);
    if (!cells) return sorted;
    const uint64_t *records = gpuk_impl_radix_sort(
        scratch->records, scratch->records + 2 * (int64_t)nonzeros, nonzeros, 2, 0);
    const double zero = gpuk_impl_zero_key(job->input.discretizer);
    int64_t next = 0;
    for (int32_t entry = 0, zeros = entries - nonzeros, cell = 0; entry < entries; entry++) {
        if (zeros > 0 && (next == nonzeros || records[2 * next] > gpuk_impl_order_key(zero))) {
            while (scratch->seen_by[cell] == index + 1) cell++;
            scratch->values[entry] = zero;
            cells[entry] = cell++;
            zeros--;
        } else {
            scratch->values[entry] = gpuk_impl_from_order_key(records[2 * next]);
            cells[entry] = (int32_t)records[2 * next++ + 1];
        }
    }
    gene->cells = cells;
    sorted.entries = entries;
    return sorted;
}

GPUK_IMPL_INLINE void gpuk_impl_discretize_gene(void *argument, int64_t index, int worker) {
    const gpuk_impl_discretizing *job = (const gpuk_impl_discretizing *)argument;
    const gpuk_impl_gene_scratch *scratch = &job->scratch[worker];
    gpuk_impl_gene *gene = &job->run->gene[index];
    const gpuk_impl_sorted sorted = gpuk_impl_sort_gene(job, (int32_t)index, scratch);
    if (sorted.entries == 0) return;
    double *found = scratch->partition.lengths;
    gene->bins = job->input.discretizer == GPUK_BAYESIAN_BLOCKS
                     ? gpuk_impl_bayesian_blocks(sorted, &scratch->partition)
                     : gpuk_impl_plain_edges(job->input.discretizer, sorted, gene->bins, found,
                                             &gene->flags);
    double *edges = GPUK_IMPL_NEW(job->run->call, double, gene->bins + 1);
    int32_t *starts = GPUK_IMPL_NEW(job->run->call, int32_t, gene->bins + 1);
    if (!edges || !starts) return;
    for (int32_t bin = 0; bin <= gene->bins; bin++) {
        edges[bin] = found[bin];
        starts[bin] = gpuk_impl_bin_start(sorted, found, gene->bins, bin);
    }
    gene->edges = edges;
    gene->starts = starts;
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_discretize_gene)

/* Lays one worker's scratch out from `memory`, and returns its size. */
static inline int64_t gpuk_impl_lay_out_gene(int64_t room, char *memory,
                                             gpuk_impl_gene_scratch *scratch) {
    gpuk_impl_carver carver = {memory, 0};
    scratch->records = GPUK_IMPL_CARVE(&carver, uint64_t, 4 * room);
    scratch->values = GPUK_IMPL_CARVE(&carver, double, room);
    scratch->seen_by = GPUK_IMPL_CARVE(&carver, int32_t, room);
    scratch->partition.lengths = GPUK_IMPL_CARVE(&carver, double, room);
    scratch->partition.best = GPUK_IMPL_CARVE(&carver, double, room);
    scratch->partition.ends = GPUK_IMPL_CARVE(&carver, int32_t, room);
    scratch->partition.last = GPUK_IMPL_CARVE(&carver, int32_t, room);
    scratch->partition.alive = GPUK_IMPL_CARVE(&carver, gpuk_impl_start, room);
    if (memory) memset(scratch->seen_by, 0, GPUK_IMPL_BYTES(int32_t, room));
    return carver.bytes;
}

static inline bool gpuk_impl_discretize_on_cpu(gpuk_impl_run *run, const gpuk_impl_input *input) {
    gpuk_impl_call *call = run->call;
    gpuk_impl_discretizing job = {run, *input, NULL};
    void *regrouped = input->matrix.layout == GPUK_CSC ? gpuk_impl_to_csr(run, &job.input) : NULL;
    gpuk_impl_gene_scratch sizing;
    const int64_t room = gpuk_impl_most_places(run),
                  bytes = gpuk_impl_lay_out_gene(room, NULL, &sizing);

    /* Most of the memory is left for the genes' cells. */
    const int64_t affordable = gpuk_impl_available(run->budget) / 8 / bytes;
    const int64_t useful = GPUK_IMPL_MIN((int64_t)run->genes * run->cells / 8192, run->genes);
    const int workers = gpuk_impl_workers(call, GPUK_IMPL_MIN(affordable, useful));
    job.scratch = GPUK_IMPL_NEW(call, gpuk_impl_gene_scratch, workers);
    char *memory = GPUK_IMPL_NEW(call, char, workers *bytes);
    if (!memory) return false;
    for (int worker = 0; worker < workers; worker++)
        gpuk_impl_lay_out_gene(room, memory + worker * bytes, &job.scratch[worker]);
    gpuk_impl_parallel(call, "discretize", workers, run->genes, gpuk_impl_discretize_gene_for(call),
                       &job);
    gpuk_impl_release(call, memory);
    gpuk_impl_release(call, regrouped);
    return gpuk_impl_running(call);
}

typedef struct gpuk_impl_id_writing {
    const gpuk_impl_run *run;
    uint16_t *ids;
} gpuk_impl_id_writing;

static inline void gpuk_impl_write_gene_ids(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_id_writing *job = (const gpuk_impl_id_writing *)argument;
    const gpuk_impl_gene *gene = &job->run->gene[index];
    uint16_t *ids = job->ids + index * job->run->cells;
    for (int32_t cell = 0; cell < job->run->cells; cell++) ids[cell] = (uint16_t)gene->fullest;
    for (int32_t bin = 0; bin < gene->bins; bin++)
        for (int32_t entry = gene->starts[bin]; entry < gene->starts[bin + 1]; entry++)
            ids[gene->cells[entry]] = (uint16_t)bin;
}

static inline bool gpuk_impl_write_ids_on_cpu(gpuk_impl_run *run, uint16_t *ids) {
    gpuk_impl_id_writing job = {run, ids};
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->cells >> 18);
    return gpuk_impl_parallel(run->call, NULL, workers, run->genes, gpuk_impl_write_gene_ids, &job);
}

#endif
