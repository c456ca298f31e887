/* Joining and sorting each gene's entries on the GPU, and choosing cells from sorted lists. */
#ifndef GPUK_NETWORK_GENES_SORT_CUH
#define GPUK_NETWORK_GENES_SORT_CUH

#include "network/run.cuh"

#include <cub/device/device_segmented_radix_sort.cuh>

/* A block for each gene appends its entries in `part`, whose arrays begin at its first start. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_join_kernel(gpuk_impl_lists part, gpuk_impl_lists joined, int32_t *cursors) {
    const int32_t first = part.starts[blockIdx.x] - part.starts[0];
    const int32_t count = part.starts[blockIdx.x + 1] - part.starts[blockIdx.x];
    const int32_t cursor = cursors[blockIdx.x];
    for (int32_t i = (int32_t)threadIdx.x; i < count; i += (int32_t)blockDim.x)
        gpuk_impl_set_entry(&joined, cursor + i, part.cells[first + i],
                            gpuk_impl_listed_value(&part, first + i));
    __syncthreads();
    if (threadIdx.x == 0) cursors[blockIdx.x] = cursor + count;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_join(gpuk_impl_run *run, gpuk_impl_lists *pieces,
                                               gpuk_impl_lists *joined) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    if (pieces->first_gene == joined->first_gene && pieces->genes == joined->genes &&
        !pieces->next && call.on_device(pieces->cells)) { /* The one piece is the range. */
        joined->cells = pieces->cells;
        joined->values = pieces->values;
        pieces->values = pieces->cells = nullptr;
        return true;
    }
    gpuk_impl_make_room(run, joined);
    int32_t *cursors = call.upload(joined->starts, joined->genes);
    int32_t *starts = call.allocate<int32_t>(joined->genes + 1);
    for (const gpuk_impl_lists *piece = pieces; piece && call.running(); piece = piece->next) {
        if (!gpuk_impl_overlap(piece, joined)) continue;
        const int32_t first_gene = GPUK_IMPL_MAX(piece->first_gene, joined->first_gene);
        gpuk_impl_lists own = *piece;
        own.genes =
            GPUK_IMPL_MIN(gpuk_impl_end_gene(piece), gpuk_impl_end_gene(joined)) - first_gene;
        own.starts += first_gene - piece->first_gene;
        const int64_t first = own.starts[0], count = own.starts[own.genes] - first;
        if (count == 0) continue;
        own.cells += first;
        own.values = (char *)own.values + (first << (2 + own.wide));
        gpuk_impl_lists part = own;
        part.starts = starts;
        part.cells = (int32_t *)gpuk_impl_open_input(run, own.cells, 4 * count);
        part.values = (void *)gpuk_impl_open_input(run, own.values, count << (2 + own.wide));
        call.copy(starts, own.starts, GPUK_IMPL_BYTES(int32_t, own.genes + 1));
        call.launch(gpuk_impl_join_kernel<>, {own.genes, 256}, part, *joined,
                    cursors + (first_gene - joined->first_gene));
        gpuk_impl_close(run, part.cells, own.cells);
        gpuk_impl_close(run, part.values, own.values);
    }
    call.release(starts);
    call.release(cursors);
    return call.running();
}

template <class Value>
static bool gpuk_impl_sort_lists(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int32_t entries = gpuk_impl_entries_of(lists);
    if (entries == 0) return true;
    const int32_t *starts = call.upload(lists->starts, lists->genes + 1);
    cub::DoubleBuffer<Value> values((Value *)lists->values, call.allocate<Value>(entries));
    cub::DoubleBuffer<int32_t> cells(lists->cells, call.allocate<int32_t>(entries));
    gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
        return cub::DeviceSegmentedRadixSort::SortPairs(spare, bytes, values, cells, entries,
                                                        lists->genes, starts, starts + 1, 0,
                                                        8 * sizeof(Value), call.context.stream);
    });
    lists->values = values.Current();
    lists->cells = cells.Current();
    call.release(values.Alternate());
    call.release(cells.Alternate());
    call.release(starts);
    return call.running();
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_sort_on_cuda(gpuk_impl_run *run, gpuk_impl_lists *pieces,
                                                       gpuk_impl_lists *sorted) {
    return gpuk_impl_join(run, pieces, sorted) &&
           (sorted->wide ? gpuk_impl_sort_lists<double> : gpuk_impl_sort_lists<float>)(run, sorted);
}

/* A block for each gene counts its kept entries or, once there is room for them, copies them. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_filter_kernel(gpuk_impl_lists all, const int32_t *cell_place, gpuk_impl_lists kept) {
    __shared__ int32_t round_total;
    const int64_t end = all.starts[blockIdx.x + 1];
    int32_t count = 0;
    for (int64_t first = all.starts[blockIdx.x]; first < end; first += blockDim.x) {
        const int64_t at = first + threadIdx.x;
        const int32_t cell = at < end ? cell_place[all.cells[at]] : -1;
        if (!kept.cells) {
            count += cell >= 0;
            continue;
        }
        const int32_t before = gpuk_impl_sum_before((int32_t)(cell >= 0));
        if (cell >= 0)
            gpuk_impl_set_entry(&kept, kept.starts[blockIdx.x] + count + before, cell,
                                gpuk_impl_listed_value(&all, at));
        if (threadIdx.x == blockDim.x - 1) round_total = before + (cell >= 0);
        __syncthreads();
        count += round_total;
    }
    if (kept.cells) return;
    count = gpuk_impl_block_reduce(count);
    if (threadIdx.x == 0) kept.starts[blockIdx.x + 1] = count;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_filter_on_cuda(gpuk_impl_run *run,
                                                         const gpuk_impl_lists *all,
                                                         const int32_t *cell_place,
                                                         gpuk_impl_lists *kept) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const uint64_t bytes = GPUK_IMPL_BYTES(int32_t, all->genes);
    const gpuk_impl_grid genes = {all->genes, 256};
    gpuk_impl_lists from = *all, to = *kept; /* With their starts on the device. */
    from.starts = call.upload(all->starts, all->genes + 1);
    to.starts = call.upload(kept->starts, all->genes + 1);
    if (!call.launch(gpuk_impl_filter_kernel<>, genes, from, cell_place, to) ||
        !call.copy(kept->starts + 1, to.starts + 1, bytes))
        return false;
    gpuk_impl_sum_starts(kept);
    gpuk_impl_make_room(run, kept);
    to.cells = kept->cells;
    to.values = kept->values;
    call.copy(to.starts, kept->starts, bytes);
    call.launch(gpuk_impl_filter_kernel<>, genes, from, cell_place, to);
    call.wait();
    call.release(from.starts);
    call.release(to.starts);
    return call.running();
}

#endif
