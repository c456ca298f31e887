/* The scoring stage, around the back end's own step: it lays out the table of joint counts. */
#ifndef GPUK_NETWORK_PLAN_H
#define GPUK_NETWORK_PLAN_H

#include "core/sort.h"
#include "network/genes.h"

/* Numbers the sources, and gives each gene's number in `source_of`, or -1. */
static inline bool gpuk_impl_plan_sources(gpuk_impl_run *run, gpuk_impl_table *table,
                                          int32_t *source_of) {
    const int32_t genes = run->genes;
    uint64_t *keys = GPUK_IMPL_NEW(run->call, uint64_t, 2 * genes);
    int32_t *gene_of = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *fullest = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *first_bin = GPUK_IMPL_NEW(run->call, int32_t, genes + 1);
    if (!first_bin) return false;
    first_bin[0] = 0;
    for (int32_t gene = 0; gene < genes; gene++) {
        first_bin[gene + 1] = first_bin[gene] + run->gene[gene].bins;
        source_of[gene] = -1;
        if (!(run->gene[gene].flags & GPUK_GENE_SET_ASIDE))
            keys[table->sources++] =
                (uint64_t)(GPUK_MAX_BINS - run->gene[gene].bins) << 32 | (uint32_t)gene;
    }
    const uint64_t *sorted = gpuk_impl_radix_sort(keys, keys + genes, table->sources, 1, 32);
    for (int32_t x = 0; x < table->sources; x++) {
        gene_of[x] = (int32_t)(uint32_t)sorted[x];
        source_of[gene_of[x]] = x;
        bins[x] = run->gene[gene_of[x]].bins;
        fullest[x] = run->gene[gene_of[x]].fullest;
        table->columns += bins[x] - 1;
        table->diagonals = GPUK_IMPL_MAX(table->diagonals, bins[x] - 1);
    }
    table->gene = gene_of;
    table->bins = bins;
    table->fullest = fullest;
    table->first_bin = first_bin;
    table->stride = gpuk_impl_round_up(table->columns, 256);
    return true;
}

static inline bool gpuk_impl_plan_columns(gpuk_impl_run *run, gpuk_impl_plan *plan) {
    gpuk_impl_table *table = &plan->table;
    const int32_t slots = table->columns + table->sources;
    int32_t *diagonal = GPUK_IMPL_NEW(run->call, int32_t, table->diagonals + 1);
    int32_t *size = GPUK_IMPL_NEW(run->call, int32_t, slots);
    double *log_share = GPUK_IMPL_NEW(run->call, double, slots);
    const int32_t **members = GPUK_IMPL_NEW(run->call, const int32_t *, table->columns);
    if (!members) return false;
    int32_t column = 0;
    for (int32_t u = 0; u < table->diagonals; u++) {
        diagonal[u] = column;
        for (int32_t x = 0; x < table->sources && u < table->bins[x] - 1; x++, column++) {
            const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
            const int32_t bin = gpuk_impl_bin_of_slot(table, x, u);
            size[column] = gpuk_impl_bin_size(gene, bin);
            members[column] = gene->cells + gene->starts[bin];
            plan->members += size[column];
            plan->largest_column = GPUK_IMPL_MAX(plan->largest_column, size[column]);
        }
    }
    diagonal[table->diagonals] = column;
    for (int32_t x = 0; x < table->sources; x++)
        size[column + x] = gpuk_impl_bin_size(&run->gene[table->gene[x]], table->fullest[x]);
    for (int32_t slot = 0; slot < slots; slot++)
        log_share[slot] = gpuk_impl_log_ratio(GPUK_IMPL_MAX(size[slot], 1), run->cells);

    double *c_log_c = GPUK_IMPL_NEW(run->call, double, plan->largest_column + 1);
    if (!c_log_c) return false;
    c_log_c[0] = 0;
    for (int32_t c = 1; c <= plan->largest_column; c++) c_log_c[c] = c * gpuk_impl_log_ratio(c, 1);
    table->diagonal = diagonal;
    table->size = size;
    table->log_share = log_share;
    table->members = members;
    table->c_log_c = c_log_c;
    return true;
}

static inline bool gpuk_impl_plan_targets(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                          const int32_t *source_of, int32_t first, int32_t end) {
    int32_t *source = GPUK_IMPL_NEW(run->call, int32_t, end - first);
    int32_t *first_row = GPUK_IMPL_NEW(run->call, int32_t, end - first + 1);
    int32_t *column = GPUK_IMPL_NEW(run->call, int32_t, gpuk_impl_bins_of(run, first, end));
    if (!column) return false;
    int32_t count = 0, rows = 0;
    for (int32_t gene = first; gene < end; gene++) {
        const int32_t z = source_of[gene];
        if (z < 0) continue;
        source[count] = z;
        first_row[count++] = rows;
        for (int32_t v = 0; v < plan->table.bins[z] - 1; v++)
            column[rows++] = plan->table.diagonal[v] + z;
    }
    first_row[count] = rows;
    const gpuk_impl_targets targets = {count, source, first_row, column};
    plan->targets = targets;
    return true;
}

/* Seconds that a back end takes for each unit of counting. */
typedef struct gpuk_impl_counting_costs {
    double bit_product; /* Dense. */
    double increment;   /* Sparse. */
    double list;        /* Sparse: visiting one cell's list in one slab of columns. */
    int32_t slab_columns;
} gpuk_impl_counting_costs;

/* Whether to count densely, with bit rows padded to `padded_cells`: by speed if the index of either
 * way leaves `spare` bytes of the memory, and otherwise by size. */
static inline bool gpuk_impl_counts_densely(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                            gpuk_impl_counting_costs costs, int64_t padded_cells,
                                            int64_t dense_bytes, int64_t sparse_bytes,
                                            int64_t spare) {
    const double columns = plan->table.columns, members = (double)plan->members;
    const double slabs = (double)gpuk_impl_ceil_div(plan->table.columns, costs.slab_columns);
    bool dense = columns * columns * (double)padded_cells * costs.bit_product <
                 members * (members / plan->table.cells * costs.increment + slabs * costs.list);
    if ((dense ? dense_bytes : sparse_bytes) + spare > gpuk_impl_available(run->budget))
        dense = dense_bytes < sparse_bytes;
    if (plan->counting != GPUK_COUNT_AUTO) dense = plan->counting != GPUK_COUNT_SPARSE;
    gpuk_impl_expect(run,
                     run->budget->used + (uint64_t)((dense ? dense_bytes : sparse_bytes) + spare));
    return dense;
}

static inline double gpuk_impl_unit(const gpuk_impl_run *run, double base) {
    return 1 / (run->cells * (base == 0 ? GPUK_IMPL_LN2 : log(base)));
}

/* Fills the outputs, which are in work memory. */
static inline bool gpuk_impl_score(gpuk_impl_run *run, const gpuk_impl_scores *out,
                                   gpuk_counting counting) {
    const int64_t kept = run->genes - run->report.set_aside;
    if (out->unique && kept < 3)
        return gpuk_impl_record(
            run->call,
            gpuk_impl_error(
                GPUK_BAD_VALUE,
                "PUC and PIDC need 3 genes with more than one bin, and %lld of the %d have that",
                (long long)kept, run->genes));
    if (!gpuk_impl_record(run->call,
                          gpuk_impl_check_size("bins in all genes",
                                               gpuk_impl_bins_of(run, 0, run->genes), 1, 1 << 30)))
        return false;
    gpuk_impl_plan plan;
    memset(&plan, 0, sizeof plan);
    plan.table.genes = run->genes;
    plan.table.cells = run->cells;
    plan.counting = counting;
    int32_t *source_of = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    if (!source_of || !gpuk_impl_plan_sources(run, &plan.table, source_of) ||
        !gpuk_impl_plan_columns(run, &plan) ||
        !gpuk_impl_plan_targets(run, &plan, source_of, out->first_target, out->end_target))
        return false;
    if (kept < run->genes) {
        const uint64_t row_bytes = GPUK_IMPL_BYTES(double, run->genes);
        const uint64_t targets = (uint64_t)(out->end_target - out->first_target);
        const uint64_t bins = (uint64_t)gpuk_impl_bins_of(run, out->first_target, out->end_target);
        if (out->mi) run->steps->clear(run, out->mi, targets * row_bytes);
        if (out->unique) run->steps->clear(run, out->unique, targets * row_bytes);
        if (out->specific) run->steps->clear(run, out->specific, bins * row_bytes);
    }
    return plan.targets.count == 0 ? gpuk_impl_running(run->call)
                                   : run->steps->score(run, &plan, out);
}

#endif
