/* Choosing edges on the CPU, a row at a time. */
#ifndef GPUK_NETWORK_SELECT_CPU_EDGES_H
#define GPUK_NETWORK_SELECT_CPU_EDGES_H

#include "network/select/cpu_weigh.h"

typedef struct gpuk_impl_partner_search {
    const gpuk_impl_selection *selection;
    int64_t count;
    gpuk_impl_partner *heaps; /* [workers][count] */
    gpuk_impl_partner *last_partners;
} gpuk_impl_partner_search;

/* A row's best partners go through a heap that has the worst of them on top. */
static inline void gpuk_impl_find_last_partner(void *argument, int64_t a, int worker) {
    const gpuk_impl_partner_search *job = (const gpuk_impl_partner_search *)argument;
    const gpuk_impl_selection selection = *job->selection;
    const int64_t count = job->count;
    const gpuk_impl_partner nobody = {0, selection.genes};
    gpuk_impl_partner *heap = job->heaps + worker * count;
    for (int64_t i = 0; i < count; i++) heap[i] = nobody;
    for (int64_t b = 0; b < selection.genes; b++) {
        const gpuk_impl_partner next = {gpuk_impl_pair_key(&selection, a, b), b};
        if (!gpuk_impl_ranks_below(heap[0], next)) continue;
        int64_t at = 0;
        for (int64_t child = 1; child < count; at = child, child = 2 * at + 1) {
            child += child + 1 < count && gpuk_impl_ranks_below(heap[child + 1], heap[child]);
            if (!gpuk_impl_ranks_below(heap[child], next)) break;
            heap[at] = heap[child];
        }
        heap[at] = next;
    }
    job->last_partners[a] = heap[0];
}

static inline bool gpuk_impl_find_partners_on_cpu(gpuk_impl_run *run,
                                                  const gpuk_impl_selection *selection,
                                                  int32_t count, gpuk_impl_partner *last_partners) {
    const int workers = gpuk_impl_workers(run->call, (int64_t)run->genes * run->genes >> 16);
    gpuk_impl_partner_search job = {selection, count, NULL, last_partners};
    job.heaps = GPUK_IMPL_NEW(run->call, gpuk_impl_partner, (int64_t)workers * count);
    gpuk_impl_parallel(run->call, NULL, workers, run->genes, gpuk_impl_find_last_partner, &job);
    gpuk_impl_release(run->call, job.heaps);
    return gpuk_impl_running(run->call);
}

static inline void gpuk_impl_histogram_band(void *argument, int64_t band, int worker) {
    (void)worker;
    const gpuk_impl_selection job = *(const gpuk_impl_selection *)argument;
    uint32_t histogram[1 << GPUK_IMPL_SELECT_BITS] = {0};
    int32_t list[GPUK_IMPL_LISTED_PAIRS];
    for (int64_t a = band * GPUK_IMPL_BAND; a < (band + 1) * GPUK_IMPL_BAND && a < job.genes; a++)
        for (int64_t first = a + 1; first < job.genes; first += GPUK_IMPL_LISTED_PAIRS)
            for (int64_t i = 0, count = gpuk_impl_list_pairs(&job, a, first, list); i < count;
                 i++) {
                const int digit = gpuk_impl_select_digit(&job, a, list[i]);
                if (digit >= 0) histogram[digit]++;
            }
    for (int digit = 0; digit < 1 << GPUK_IMPL_SELECT_BITS; digit++)
        if (histogram[digit])
            __atomic_fetch_add(&job.histogram[digit], histogram[digit], __ATOMIC_RELAXED);
}

static inline bool gpuk_impl_histogram_on_cpu(gpuk_impl_run *run, const gpuk_impl_selection *job) {
    return gpuk_impl_for_rows(run, NULL, gpuk_impl_ceil_div(job->genes, GPUK_IMPL_BAND),
                              gpuk_impl_histogram_band, job);
}

static inline void gpuk_impl_tally_row(void *argument, int64_t a, int worker) {
    (void)worker;
    const gpuk_impl_selection job = *(const gpuk_impl_selection *)argument;
    gpuk_impl_row_tally tally = {0, 0, 0, 0};
    int32_t list[GPUK_IMPL_LISTED_PAIRS];
    for (int64_t first = a + 1; first < job.genes; first += GPUK_IMPL_LISTED_PAIRS)
        for (int64_t i = 0, count = gpuk_impl_list_pairs(&job, a, first, list); i < count; i++)
            gpuk_impl_tally_pair(&job, &tally, a, list[i]);
    job.tallies[a] = tally;
}

static inline bool gpuk_impl_tally_on_cpu(gpuk_impl_run *run, const gpuk_impl_selection *job) {
    return gpuk_impl_for_rows(run, NULL, job->genes, gpuk_impl_tally_row, job);
}

typedef struct gpuk_impl_collecting {
    const gpuk_impl_selection *selection;
    const gpuk_impl_collection *to;
} gpuk_impl_collecting;

static inline void gpuk_impl_collect_row(void *argument, int64_t row, int worker) {
    (void)worker;
    const gpuk_impl_collecting *job = (const gpuk_impl_collecting *)argument;
    const gpuk_impl_selection selection = *job->selection;
    const gpuk_impl_collection to = *job->to;
    const int64_t a = to.first_row + row;
    int64_t edge = selection.tallies[a].first, ties = selection.tallies[a].equal;
    int32_t list[GPUK_IMPL_LISTED_PAIRS];
    for (int64_t first = a + 1; first < selection.genes; first += GPUK_IMPL_LISTED_PAIRS)
        for (int64_t i = 0, count = gpuk_impl_list_pairs(&selection, a, first, list); i < count;
             i++) {
            const uint64_t key = gpuk_impl_pair_key(&selection, a, list[i]);
            if (key > selection.threshold || (key == selection.threshold && ties-- > 0))
                gpuk_impl_pack_edge(&to, edge++, key, a, list[i]);
        }
}

static inline bool gpuk_impl_collect_on_cpu(gpuk_impl_run *run,
                                            const gpuk_impl_selection *selection,
                                            const gpuk_impl_collection *to) {
    const gpuk_impl_collecting job = {selection, to};
    return gpuk_impl_for_rows(run, NULL, to->end_row - to->first_row, gpuk_impl_collect_row, &job);
}

#endif
