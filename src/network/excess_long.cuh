/* What excess.cuh does, for rows that do not fit in shared memory: CUB sorts them by key. */
#ifndef GPUK_NETWORK_EXCESS_LONG_CUH
#define GPUK_NETWORK_EXCESS_LONG_CUH

#include "network/excess.cuh"

#include <cub/device/device_segmented_radix_sort.cuh>

/* Where CUB sorts the rows of a chunk. */
struct gpuk_impl_row_sort {
    uint32_t *keys[2];
    int32_t *order[2];
    int32_t *bounds; /* [slots + 1] */
};

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_row_keys_kernel(gpuk_impl_chunk chunk, int32_t sources, gpuk_impl_row_sort sort) {
    const int32_t first = (int32_t)blockIdx.x * sources;
    for (int32_t x = (int32_t)threadIdx.x; x < sources; x += (int32_t)blockDim.x) {
        sort.keys[0][first + x] =
            gpuk_impl_specific_key(chunk.specific[first + x], x == chunk.owner[blockIdx.x]);
        sort.order[0][first + x] = x;
    }
    if (threadIdx.x == 0) sort.bounds[blockIdx.x + 1] = first + sources;
    if (gpuk_impl_thread_index() == 0) sort.bounds[0] = 0;
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_sorted_excess_kernel(double *rows, int32_t sources,
                                                                   const int32_t *orders) {
    constexpr int threads = 256;
    __shared__ double values[threads + 1], carried;
    double *row = rows + (int64_t)blockIdx.x * sources, value = 0;
    const int32_t *order = orders + (int64_t)blockIdx.x * sources;
    for (int32_t first = 0; first < sources; first += threads) {
        const int32_t rank = first + (int32_t)threadIdx.x;
        if (threadIdx.x == threads - 1) values[0] = value;
        if (rank < sources) value = values[threadIdx.x + 1] = row[order[rank]];
        __syncthreads();
        const double step = rank < sources ? rank * (value - values[threadIdx.x]) : 0;
        const double before = first ? carried : 0,
                     excess = before + gpuk_impl_sum_before(step) + step;
        if (rank < sources) row[order[rank]] = excess;
        if (threadIdx.x == threads - 1) carried = excess;
    }
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_long_excess(gpuk_impl_cuda_call &call,
                                                      const gpuk_impl_chunk &chunk, int32_t sources,
                                                      const gpuk_impl_row_sort &sort) {
    if (!call.launch(gpuk_impl_row_keys_kernel<>, {chunk.slots, 256}, chunk, sources, sort))
        return false;
    cub::DoubleBuffer<uint32_t> keys(sort.keys[0], sort.keys[1]);
    cub::DoubleBuffer<int32_t> order(sort.order[0], sort.order[1]);
    gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
        return cub::DeviceSegmentedRadixSort::SortPairs(
            spare, bytes, keys, order, chunk.slots * sources, chunk.slots, sort.bounds,
            sort.bounds + 1, 0, 32, call.context.stream);
    });
    return call.launch(gpuk_impl_sorted_excess_kernel<>, {chunk.slots, 256}, chunk.specific,
                       sources, order.Current());
}

#endif
