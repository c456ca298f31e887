/* Sorting each gene's entries on the CPU, and choosing cells from sorted lists. */
#ifndef GPUK_NETWORK_GENES_CPU_SORT_H
#define GPUK_NETWORK_GENES_CPU_SORT_H

#include "core/sort.h"
#include "network/genes/memory.h"

typedef struct gpuk_impl_sorting {
    const gpuk_impl_lists **pieces; /* Those that reach into the range, oldest first. */
    int64_t piece_count;
    const gpuk_impl_lists *sorted;
    uint64_t *records; /* `words` for each worker. */
    int64_t words;
} gpuk_impl_sorting;

/* An integer that sorts as a float does, and back. */
static inline uint32_t gpuk_impl_float_key(float value) {
    const uint32_t bits = gpuk_impl_bits_of_float(value);
    return bits >> 31 ? 0 - bits : bits | 1U << 31;
}

static inline float gpuk_impl_from_float_key(uint32_t key) {
    return gpuk_impl_float_of_bits(key >> 31 ? key ^ 1U << 31 : 0 - key);
}

/* A record is a key and a cell: one word for a float, and two for a double. */
static inline void gpuk_impl_sort_gene(void *argument, int64_t index, int worker) {
    const gpuk_impl_sorting *job = (const gpuk_impl_sorting *)argument;
    const gpuk_impl_lists sorted = *job->sorted;
    const int64_t first = sorted.starts[index], count = sorted.starts[index + 1] - first;
    uint64_t *const records = job->records + worker * job->words, *next = records;
    for (int64_t i = 0; i < job->piece_count; i++) {
        const gpuk_impl_lists piece = *job->pieces[i];
        const int64_t own = sorted.first_gene + index - piece.first_gene;
        if (own < 0 || own >= piece.genes) continue;
        for (int64_t at = piece.starts[own]; at < piece.starts[own + 1]; at++) {
            const uint64_t cell = (uint64_t)piece.cells[at];
            if (sorted.wide) {
                *next++ = gpuk_impl_order_key(gpuk_impl_listed_value(&piece, at));
                *next++ = cell;
            } else {
                *next++ = (uint64_t)gpuk_impl_float_key(((float *)piece.values)[at]) << 32 | cell;
            }
        }
    }
    if (sorted.wide) {
        const uint64_t *record = gpuk_impl_radix_sort(records, next, count, 2, 0);
        for (int64_t i = 0; i < count; i++, record += 2)
            gpuk_impl_set_entry(&sorted, first + i, (int32_t)record[1],
                                gpuk_impl_from_order_key(record[0]));
    } else {
        const uint64_t *record = gpuk_impl_radix_sort(records, next, count, 1, 32);
        for (int64_t i = 0; i < count; i++, record++)
            gpuk_impl_set_entry(&sorted, first + i, (int32_t)(uint32_t)*record,
                                gpuk_impl_from_float_key((uint32_t)(*record >> 32)));
    }
}

static inline bool gpuk_impl_sort_on_cpu(gpuk_impl_run *run, gpuk_impl_lists *pieces,
                                         gpuk_impl_lists *sorted) {
    gpuk_impl_call *call = run->call;
    gpuk_impl_sorting job = {NULL, 0, sorted, NULL, 0};
    for (const gpuk_impl_lists *piece = pieces; piece; piece = piece->next)
        job.piece_count += gpuk_impl_overlap(piece, sorted);
    job.pieces = GPUK_IMPL_NEW(call, const gpuk_impl_lists *, job.piece_count);
    if (!gpuk_impl_make_room(run, sorted)) return false;
    int64_t place = job.piece_count;
    for (const gpuk_impl_lists *piece = pieces; piece; piece = piece->next)
        if (gpuk_impl_overlap(piece, sorted)) job.pieces[--place] = piece;

    job.words = (int64_t)gpuk_impl_longest_list(sorted) << (1 + sorted->wide);
    const int workers =
        gpuk_impl_afford_workers(run, gpuk_impl_entries_of(sorted) >> 14, 8 * job.words);
    job.records = GPUK_IMPL_NEW(call, uint64_t, workers * job.words);
    gpuk_impl_parallel(call, NULL, workers, sorted->genes, gpuk_impl_sort_gene, &job);
    gpuk_impl_release(call, job.records);
    gpuk_impl_release(call, (void *)job.pieces);
    return gpuk_impl_running(call);
}

typedef struct gpuk_impl_filtering {
    const gpuk_impl_lists *all, *kept;
    const int32_t *cell_place;
} gpuk_impl_filtering;

/* Counts a gene's kept entries or, once there is room for them, copies them. */
static inline void gpuk_impl_filter_gene(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_filtering *job = (const gpuk_impl_filtering *)argument;
    const gpuk_impl_lists all = *job->all, kept = *job->kept;
    const int32_t *cell_place = job->cell_place;
    int64_t at = all.starts[index];
    if (!kept.cells) {
        int32_t count = 0;
        for (const int64_t end = all.starts[index + 1]; at < end; at++)
            count += cell_place[all.cells[at]] >= 0;
        kept.starts[index + 1] = count;
        return;
    }
    /* A dropped entry is written too, and then overwritten, since a branch would be mispredicted.
     */
    for (int64_t to = kept.starts[index], end = kept.starts[index + 1]; to < end; at++) {
        const int32_t cell = cell_place[all.cells[at]];
        gpuk_impl_set_entry(&kept, to, cell, gpuk_impl_listed_value(&all, at));
        to += cell >= 0;
    }
}

static inline bool gpuk_impl_filter_on_cpu(gpuk_impl_run *run, const gpuk_impl_lists *all,
                                           const int32_t *cell_place, gpuk_impl_lists *kept) {
    gpuk_impl_filtering job = {all, kept, cell_place};
    const int workers = gpuk_impl_workers(run->call, gpuk_impl_entries_of(all) >> 17);
    gpuk_impl_parallel(run->call, NULL, workers, all->genes, gpuk_impl_filter_gene, &job);
    gpuk_impl_sum_starts(kept);
    return gpuk_impl_make_room(run, kept) &&
           gpuk_impl_parallel(run->call, NULL, workers, all->genes, gpuk_impl_filter_gene, &job);
}

#endif
