/* Sparse joint counts on the CPU: each cell has lists of its columns, and a row of counts is the
 * histogram of its cells' lists. */
#ifndef GPUK_NETWORK_SCORE_CPU_SPARSE_H
#define GPUK_NETWORK_SCORE_CPU_SPARSE_H

#include "network/score/plan.h"

#define GPUK_IMPL_SLAB 8192 /* Columns whose counts stay in the first-level cache. */

typedef struct gpuk_impl_list_index {
    const gpuk_impl_table *table;
    int64_t *starts; /* [slabs][cells + 2], where each cell's list is in `lists`. */
    uint16_t *lists; /* The columns of a slab that hold a cell. */
} gpuk_impl_list_index;

static inline int64_t gpuk_impl_slabs(const gpuk_impl_table *table) {
    return gpuk_impl_ceil_div(table->columns, GPUK_IMPL_SLAB);
}

/* On entry, the slab's first start says where its lists begin. */
static inline void gpuk_impl_build_slab(void *argument, int64_t slab, int worker) {
    (void)worker;
    const gpuk_impl_list_index *index = (const gpuk_impl_list_index *)argument;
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

static inline bool gpuk_impl_build_lists(gpuk_impl_call *call, int64_t members,
                                         gpuk_impl_list_index *index) {
    const gpuk_impl_table *table = index->table;
    index->starts = GPUK_IMPL_NEW(call, int64_t, gpuk_impl_slabs(table) * (table->cells + 2));
    index->lists = GPUK_IMPL_NEW(call, uint16_t, members);
    if (!index->starts || !index->lists) return false;
    for (int64_t column = 0, before = 0; column < table->columns; before += table->size[column++])
        if (column % GPUK_IMPL_SLAB == 0)
            index->starts[column / GPUK_IMPL_SLAB * (table->cells + 2)] = before;
    return gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, members >> 16),
                              gpuk_impl_slabs(table), gpuk_impl_build_slab, index);
}

static inline void gpuk_impl_count_sparse(const gpuk_impl_list_index *index, const int32_t *columns,
                                          int32_t rows, int32_t first_column, uint32_t *counts) {
    const gpuk_impl_table *table = index->table;
    for (int64_t first = first_column & -GPUK_IMPL_SLAB; first < table->columns;
         first += GPUK_IMPL_SLAB) {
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
                for (; end - list >= 4; list += 4) {
                    GPUK_IMPL_UNROLL
                    for (int j = 0; j < 4; j++) slab[list[j]]++;
                }
                while (list < end) slab[*list++]++;
            }
        }
    }
}

#endif
