/* Joint counts on the CPU: one target's rows at a time, from an index of all columns. */
#ifndef GPUK_NETWORK_CPU_COUNTS_H
#define GPUK_NETWORK_CPU_COUNTS_H

#include "core/simd.h"
#include "network/plan.h"

#define GPUK_IMPL_SLAB 8192 /* Sparse: columns whose counts stay in the first-level cache. */
#define GPUK_IMPL_PANEL 32  /* Dense: columns whose words are interleaved. */
#define GPUK_IMPL_STRIP 4   /* Dense: rows that meet a panel at once. */

typedef struct gpuk_impl_index {
    const gpuk_impl_table *table;
    int64_t words;
    uint64_t *bits;  /* Dense: [panels][words][GPUK_IMPL_PANEL]. */
    int64_t *starts; /* Sparse: [slabs][cells + 2], where each cell's list is in `lists`. */
    uint16_t *lists; /* Sparse: the columns of a slab that hold a cell. */
} gpuk_impl_index;

static inline void gpuk_impl_build_panel(void *argument, int64_t panel, int worker) {
    (void)worker;
    const gpuk_impl_index *index = (const gpuk_impl_index *)argument;
    uint64_t *bits = index->bits + panel * index->words * GPUK_IMPL_PANEL;
    memset(bits, 0, GPUK_IMPL_BYTES(uint64_t, index->words * GPUK_IMPL_PANEL));
    for (int64_t lane = 0, column = panel * GPUK_IMPL_PANEL;
         lane < GPUK_IMPL_PANEL && column < index->table->columns; lane++, column++)
        for (int32_t i = 0; i < index->table->size[column]; i++) {
            const int64_t cell = index->table->members[column][i];
            bits[cell / 64 * GPUK_IMPL_PANEL + lane] |= 1ULL << cell % 64;
        }
}

/* On entry, the slab's first start says where its lists begin. */
static inline void gpuk_impl_build_slab(void *argument, int64_t slab, int worker) {
    (void)worker;
    const gpuk_impl_index *index = (const gpuk_impl_index *)argument;
    const gpuk_impl_table *table = index->table;
    const int64_t first = slab * GPUK_IMPL_SLAB,
                  end = GPUK_IMPL_MIN(first + GPUK_IMPL_SLAB, table->columns);
    int64_t *starts = index->starts + slab * (table->cells + 2);
    memset(starts + 1, 0, GPUK_IMPL_BYTES(int64_t, table->cells + 1));
    for (int64_t column = first; column < end; column++)
        for (int32_t i = 0; i < table->size[column]; i++) starts[table->members[column][i] + 2]++;
    for (int32_t cell = 0; cell <= table->cells; cell++) starts[cell + 1] += starts[cell];
    for (int64_t column = first; column < end; column++)
        for (int32_t i = 0; i < table->size[column]; i++)
            index->lists[starts[table->members[column][i] + 1]++] = (uint16_t)(column - first);
}

/* `spare` is what the index must leave of the memory. */
static inline bool gpuk_impl_build_index(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                         int64_t spare, gpuk_impl_index *index) {
    const gpuk_impl_table *table = index->table = &plan->table;
    const int64_t panels = gpuk_impl_ceil_div(table->columns, GPUK_IMPL_PANEL);
    const int64_t slabs = gpuk_impl_ceil_div(table->columns, GPUK_IMPL_SLAB);
    index->words = gpuk_impl_ceil_div(table->cells, 64);
    const int64_t dense_bytes = panels * index->words * GPUK_IMPL_PANEL * 8;
    const int64_t sparse_bytes = slabs * (table->cells + 2) * 8 + plan->members * 2;
    const bool wide = gpuk_impl_simd(run->call) == GPUK_SIMD_AVX512;
    const gpuk_impl_counting_costs costs = {wide ? 0.7e-12 : 5e-12, 0.35e-9, 12e-9, GPUK_IMPL_SLAB};
    const bool dense = gpuk_impl_counts_densely(run, plan, costs, index->words * 64, dense_bytes,
                                                sparse_bytes, spare);
    run->report.counting = dense ? GPUK_COUNT_DENSE : GPUK_COUNT_SPARSE;
    const int workers = gpuk_impl_workers(run->call, plan->members >> 16);
    if (dense) {
        index->bits = (uint64_t *)gpuk_impl_allocate(run->call, (uint64_t)dense_bytes);
        return gpuk_impl_parallel(run->call, NULL, workers, panels, gpuk_impl_build_panel, index);
    }
    index->starts = GPUK_IMPL_NEW(run->call, int64_t, slabs * (table->cells + 2));
    index->lists = GPUK_IMPL_NEW(run->call, uint16_t, plan->members);
    if (!index->lists) return false;
    for (int64_t column = 0, before = 0; column < table->columns; before += table->size[column++])
        if (column % GPUK_IMPL_SLAB == 0)
            index->starts[column / GPUK_IMPL_SLAB * (table->cells + 2)] = before;
    return gpuk_impl_parallel(run->call, NULL, workers, slabs, gpuk_impl_build_slab, index);
}

static inline void gpuk_impl_count_sparse(const gpuk_impl_index *index, const int32_t *columns,
                                          int32_t rows, uint32_t *counts) {
    const gpuk_impl_table *table = index->table;
    for (int64_t first = 0; first < table->columns; first += GPUK_IMPL_SLAB) {
        const int64_t *starts = index->starts + first / GPUK_IMPL_SLAB * (table->cells + 2);
        for (int32_t row = 0; row < rows; row++) {
            const int32_t *cells = table->members[columns[row]], size = table->size[columns[row]];
            uint32_t *slab = counts + row * table->stride + first;
            memset(
                slab, 0,
                GPUK_IMPL_BYTES(uint32_t, GPUK_IMPL_MIN(GPUK_IMPL_SLAB, table->columns - first)));
            for (int32_t i = 0; i < size; i++) {
                const int32_t soon = cells[GPUK_IMPL_MIN(i + 2, size - 1)];
                __builtin_prefetch(&starts[cells[GPUK_IMPL_MIN(i + 6, size - 1)]]);
                for (int64_t at = starts[soon]; at < starts[soon + 1]; at += 32)
                    __builtin_prefetch(&index->lists[at]);
                const uint16_t *list = index->lists + starts[cells[i]],
                               *end = index->lists + starts[cells[i] + 1];
                for (; end - list >= 4; list += 4)
                    for (int j = 0; j < 4; j++) slab[list[j]]++;
                while (list < end) slab[*list++]++;
            }
        }
    }
}

/* `own` has room for the target's bit rows, in whole strips. */
GPUK_IMPL_INLINE void gpuk_impl_count_dense(const gpuk_impl_index *index, const int32_t *columns,
                                            int32_t rows, uint64_t *own, uint32_t *counts) {
    const int64_t words = index->words;
    for (int64_t row = 0; row < gpuk_impl_round_up(rows, GPUK_IMPL_STRIP); row++) {
        const int64_t column = columns[GPUK_IMPL_MIN(row, rows - 1)],
                      lane = column % GPUK_IMPL_PANEL;
        for (int64_t word = 0; word < words; word++)
            own[row * words + word] =
                index->bits[(column - lane) * words + word * GPUK_IMPL_PANEL + lane];
    }
    for (int64_t first = 0; first < index->table->columns; first += GPUK_IMPL_PANEL)
        for (int32_t top = 0; top < rows; top += GPUK_IMPL_STRIP) {
            const uint64_t *panel = index->bits + first * words, *strip = own + top * words;
            uint64_t sums[GPUK_IMPL_STRIP][GPUK_IMPL_PANEL] = {{0}};
            for (int64_t word = 0; word < words; word++)
                for (int row = 0; row < GPUK_IMPL_STRIP; row++)
                    for (int lane = 0; lane < GPUK_IMPL_PANEL; lane++)
                        sums[row][lane] += (uint64_t)__builtin_popcountll(
                            strip[row * words + word] & panel[word * GPUK_IMPL_PANEL + lane]);
            for (int row = 0; row < GPUK_IMPL_STRIP && top + row < rows; row++)
                for (int lane = 0; lane < GPUK_IMPL_PANEL; lane++)
                    counts[(top + row) * index->table->stride + first + lane] =
                        (uint32_t)sums[row][lane];
        }
}

#endif
