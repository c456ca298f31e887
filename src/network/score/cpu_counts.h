/* Joint counts on the CPU: one target's rows at a time, from an index of all columns. */
#ifndef GPUK_NETWORK_SCORE_CPU_COUNTS_H
#define GPUK_NETWORK_SCORE_CPU_COUNTS_H

#include "core/simd.h"
#include "network/score/plan.h"

#define GPUK_IMPL_SLAB 8192 /* Sparse: columns whose counts stay in the first-level cache. */
#define GPUK_IMPL_BUNDLE 32 /* Dense: columns whose words are interleaved. */
#define GPUK_IMPL_STRIP 4   /* Dense: rows that meet a bundle at once. */

typedef struct gpuk_impl_index {
    const gpuk_impl_table *table;
    int64_t words;
    uint64_t *bits;  /* Dense: [bundles][words][GPUK_IMPL_BUNDLE]. */
    int64_t *starts; /* Sparse: [slabs][cells + 2], where each cell's list is in `lists`. */
    uint16_t *lists; /* Sparse: the columns of a slab that hold a cell. */
} gpuk_impl_index;

static inline void gpuk_impl_build_bundle(void *argument, int64_t bundle, int worker) {
    (void)worker;
    const gpuk_impl_index *index = (const gpuk_impl_index *)argument;
    uint64_t *bits = index->bits + bundle * index->words * GPUK_IMPL_BUNDLE;
    memset(bits, 0, GPUK_IMPL_BYTES(uint64_t, index->words * GPUK_IMPL_BUNDLE));
    for (int64_t lane = 0, column = bundle * GPUK_IMPL_BUNDLE;
         lane < GPUK_IMPL_BUNDLE && column < index->table->columns; lane++, column++)
        for (int32_t i = 0; i < index->table->size[column]; i++) {
            const int64_t cell = index->table->members[column][i];
            bits[cell / 64 * GPUK_IMPL_BUNDLE + lane] |= 1ULL << cell % 64;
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

static inline void gpuk_impl_measure_index(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                           gpuk_impl_scoring_costs *costs) {
    const gpuk_impl_table *table = &plan->table;
    const int64_t padded_cells = gpuk_impl_round_up(table->cells, 64);
    const int64_t slabs = gpuk_impl_ceil_div(table->columns, GPUK_IMPL_SLAB);
    /* Measured on a Xeon with AVX-512, and with AVX2 on the same. */
    const bool wide = gpuk_impl_simd(run->call) == GPUK_SIMD_AVX512;
    const gpuk_impl_counting_rates rates = {wide ? 0.7e-12 : 5e-12, 0.35e-9, 12e-9, padded_cells,
                                            GPUK_IMPL_SLAB};
    gpuk_impl_time_counting(plan, rates, costs);
    costs->dense_bytes = gpuk_impl_round_up(table->columns, GPUK_IMPL_BUNDLE) * padded_cells / 8;
    costs->sparse_bytes = slabs * (table->cells + 2) * 8 + plan->members * 2;
    costs->dense = GPUK_COUNT_DENSE;
}

static inline bool gpuk_impl_build_index(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                         gpuk_impl_index *index) {
    const gpuk_impl_table *table = index->table;
    const int64_t bundles = gpuk_impl_ceil_div(table->columns, GPUK_IMPL_BUNDLE);
    const int64_t slabs = gpuk_impl_ceil_div(table->columns, GPUK_IMPL_SLAB);
    const int workers = gpuk_impl_workers(run->call, plan->members >> 16);
    index->words = gpuk_impl_ceil_div(table->cells, 64);
    if (plan->counting != GPUK_COUNT_SPARSE) {
        index->bits = GPUK_IMPL_NEW(run->call, uint64_t, bundles * index->words * GPUK_IMPL_BUNDLE);
        return gpuk_impl_parallel(run->call, NULL, workers, bundles, gpuk_impl_build_bundle, index);
    }
    index->starts = GPUK_IMPL_NEW(run->call, int64_t, slabs * (table->cells + 2));
    index->lists = GPUK_IMPL_NEW(run->call, uint16_t, plan->members);
    if (!index->starts || !index->lists) return false;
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
                      lane = column % GPUK_IMPL_BUNDLE;
        for (int64_t word = 0; word < words; word++)
            own[row * words + word] =
                index->bits[(column - lane) * words + word * GPUK_IMPL_BUNDLE + lane];
    }
    for (int64_t first = 0; first < index->table->columns; first += GPUK_IMPL_BUNDLE)
        for (int32_t top = 0; top < rows; top += GPUK_IMPL_STRIP) {
            const uint64_t *bundle = index->bits + first * words, *strip = own + top * words;
            uint64_t sums[GPUK_IMPL_STRIP][GPUK_IMPL_BUNDLE] = {{0}};
            for (int64_t word = 0; word < words; word++)
                for (int row = 0; row < GPUK_IMPL_STRIP; row++)
                    for (int lane = 0; lane < GPUK_IMPL_BUNDLE; lane++)
                        sums[row][lane] += (uint64_t)__builtin_popcountll(
                            strip[row * words + word] & bundle[word * GPUK_IMPL_BUNDLE + lane]);
            for (int row = 0; row < GPUK_IMPL_STRIP && top + row < rows; row++)
                for (int lane = 0; lane < GPUK_IMPL_BUNDLE; lane++)
                    counts[(top + row) * index->table->stride + first + lane] =
                        (uint32_t)sums[row][lane];
        }
}

#endif
