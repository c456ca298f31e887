/* How values are kept: for a range of genes, each gene's nonzero values and their cells. */
#ifndef GPUK_NETWORK_GENES_LISTS_H
#define GPUK_NETWORK_GENES_LISTS_H

#include "core/call.h"

#define GPUK_IMPL_MOST_ENTRIES 0x7FE00000 /* In one range, so that its places fit 31 bits. */

/* A slice of the input becomes *pieces*, in no order. The pieces of a range of genes are then
 * joined and *sorted* by value, and after the cut only their cells are needed. Arrays that the card
 * has no room for are *parked* in host memory. */
typedef struct gpuk_impl_lists {
    struct gpuk_impl_lists *next;
    int32_t first_gene, genes;
    int32_t *starts; /* [genes + 1], on the host. */
    int32_t *cells;
    void *values;
    bool wide; /* Doubles, because a float would change one of them. */
} gpuk_impl_lists;

/* Lists with zeroed starts, and no entries yet. */
static inline gpuk_impl_lists *gpuk_impl_new_lists(gpuk_impl_call *call, int32_t first_gene,
                                                   int32_t genes) {
    gpuk_impl_lists *lists = (gpuk_impl_lists *)gpuk_impl_allocate_zeros(
        call, sizeof *lists + GPUK_IMPL_BYTES(int32_t, genes + 1));
    if (!lists) return NULL;
    lists->first_gene = first_gene;
    lists->genes = genes;
    lists->starts = (int32_t *)(lists + 1);
    return lists;
}

static inline void gpuk_impl_push_lists(gpuk_impl_lists **chain, gpuk_impl_lists *lists) {
    lists->next = *chain;
    *chain = lists;
}

static inline int32_t gpuk_impl_end_gene(const gpuk_impl_lists *lists) {
    return lists->first_gene + lists->genes;
}

static inline int32_t gpuk_impl_entries_of(const gpuk_impl_lists *lists) {
    return lists->starts[lists->genes];
}

static inline int32_t gpuk_impl_longest_list(const gpuk_impl_lists *lists) {
    int32_t longest = 0;
    for (int32_t i = 0; i < lists->genes; i++)
        longest = GPUK_IMPL_MAX(longest, lists->starts[i + 1] - lists->starts[i]);
    return longest;
}

/* Turns starts that hold each gene's length, one place late, into starts. */
static inline void gpuk_impl_sum_starts(gpuk_impl_lists *lists) {
    for (int32_t i = 0; i < lists->genes; i++) lists->starts[i + 1] += lists->starts[i];
}

static inline uint64_t gpuk_impl_cell_bytes(const gpuk_impl_lists *lists) {
    return GPUK_IMPL_BYTES(int32_t, gpuk_impl_entries_of(lists));
}

static inline uint64_t gpuk_impl_value_bytes(const gpuk_impl_lists *lists) {
    return gpuk_impl_cell_bytes(lists) << lists->wide;
}

GPUK_IMPL_INLINE double gpuk_impl_listed_value(const gpuk_impl_lists *lists, int64_t at) {
    return lists->wide ? ((const double *)lists->values)[at] : ((const float *)lists->values)[at];
}

GPUK_IMPL_INLINE void gpuk_impl_set_entry(const gpuk_impl_lists *lists, int64_t at, int32_t cell,
                                          double value) {
    lists->cells[at] = cell;
    if (lists->wide)
        ((double *)lists->values)[at] = value;
    else
        ((float *)lists->values)[at] = (float)value;
}

#endif
