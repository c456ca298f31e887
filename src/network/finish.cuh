/* The context step and the top edges on the GPU. */
#ifndef GPUK_NETWORK_FINISH_CUH
#define GPUK_NETWORK_FINISH_CUH

#include "network/run.cuh"

#include <cub/device/device_radix_sort.cuh>

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_fit_kernel(gpuk_impl_weighing job) {
    const int32_t own = (int32_t)blockIdx.x, step = (int32_t)blockDim.x;
    const int64_t gene = job.kept_genes[own];
    const double *row = job.scores + gene * job.genes;
    gpuk_impl_first_pass first = gpuk_impl_first_of(&job, 0, false);
    for (int32_t i = (int32_t)threadIdx.x; i < job.kept; i += step)
        first =
            gpuk_impl_add_first(first, gpuk_impl_first_of(&job, row[job.kept_genes[i]], i != own));
    first = gpuk_impl_block_reduce(first, [](gpuk_impl_first_pass a, gpuk_impl_first_pass b) {
        return gpuk_impl_add_first(a, b);
    });
    const gpuk_impl_fit means = gpuk_impl_fit_means(first);
    gpuk_impl_second_pass second = {0, 0};
    for (int32_t i = (int32_t)threadIdx.x; i < job.kept; i += step)
        if (i != own) gpuk_impl_add_second(&job, &second, &means, row[job.kept_genes[i]]);
    second = {gpuk_impl_block_reduce(second.squares), gpuk_impl_block_reduce(second.gap)};
    if (threadIdx.x == 0) job.fits[gene] = gpuk_impl_finish_fit(first, second);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_fit_on_cuda(gpuk_impl_run *run,
                                                      const gpuk_impl_weighing *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_fit_kernel<>, {job->kept, 128}, *job);
}

static __device__ __forceinline__ double gpuk_impl_share_of(const gpuk_impl_fit *fit,
                                                            double score) {
    const double gap = gpuk_impl_gamma_gap(score, fit->gamma_mean);
    gpuk_impl_series series = gpuk_impl_begin_series(fit, score, gap);
    while (gpuk_impl_series_goes_on(series)) series = gpuk_impl_add_terms(series);
    return gpuk_impl_gamma_share(fit, score, gap, series.sum / series.denominator);
}

/* A warp takes 4 x 8 pairs at a time, so that it fills whole sectors on both sides of the diagonal.
 * A block takes 32 x 32. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_weigh_kernel(gpuk_impl_weighing job, unsigned tiles) {
    const int64_t a = blockIdx.x / tiles * 32 + threadIdx.x / 8, left = blockIdx.x % tiles * 32;
    for (int64_t b = left + threadIdx.x % 8; b < left + 32; b += 8) {
        if (a > b || b >= job.genes) continue;
        double shares = 0;
        for (int side = 0; side < 2 && job.method == GPUK_PIDC; side++)
            shares += gpuk_impl_share_of(&job.fits[side ? b : a], job.scores[a * job.genes + b]);
        gpuk_impl_weigh_pair(&job, a, b, shares);
    }
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_weigh_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_weighing *job) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t tiles = gpuk_impl_ceil_div(job->genes, 32);
    return call.launch(gpuk_impl_weigh_kernel<>, {tiles * tiles, 256}, *job, (unsigned)tiles) &&
           call.wait();
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_histogram_kernel(gpuk_impl_selection job) {
    constexpr int digits = 1 << GPUK_IMPL_SELECT_BITS;
    __shared__ unsigned histogram[digits];
    const int64_t a = blockIdx.x;
    for (int digit = (int)threadIdx.x; digit < digits; digit += (int)blockDim.x)
        histogram[digit] = 0;
    __syncthreads();
    for (int64_t b = a + 1 + threadIdx.x; b < job.genes; b += blockDim.x) {
        const int digit = gpuk_impl_select_digit(&job, job.weights[a * job.genes + b]);
        if (digit >= 0) atomicAdd(&histogram[digit], 1);
    }
    __syncthreads();
    for (int digit = (int)threadIdx.x; digit < digits; digit += (int)blockDim.x)
        if (histogram[digit])
            atomicAdd((unsigned long long *)&job.histogram[digit],
                      (unsigned long long)histogram[digit]);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_histogram_on_cuda(gpuk_impl_run *run,
                                                            const gpuk_impl_selection *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_histogram_kernel<>, {job->genes, 256}, *job);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_share_kernel(gpuk_impl_selection job) {
    const int64_t a = blockIdx.x;
    gpuk_impl_share share = {};
    for (int64_t b = a + 1 + threadIdx.x; b < job.genes; b += blockDim.x)
        gpuk_impl_add_to_share(&job, &share, job.weights[a * job.genes + b]);
    share = {0, gpuk_impl_block_reduce(share.above), gpuk_impl_block_reduce(share.equal),
             gpuk_impl_block_reduce(share.not_a_number)};
    if (threadIdx.x == 0) job.shares[a] = share;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_share_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_selection *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_share_kernel<>, {job->genes, 256}, *job);
}

/* A warp for each row writes its edges in order, under keys that rise as the weight falls. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_collect_kernel(gpuk_impl_selection job,
                                                             uint64_t *keys, uint64_t *pairs) {
    const int64_t a = gpuk_impl_thread_index() / 32;
    if (a >= job.genes) return;
    gpuk_impl_share share = job.shares[a];
    for (int64_t first = a + 1; first < job.genes; first += 32) {
        const int64_t b = first + gpuk_impl_lane();
        const uint64_t key =
            b < job.genes ? gpuk_impl_order_key(job.weights[a * job.genes + b]) : 0;
        const bool tied = b < job.genes && key == job.cut;
        const unsigned all_tied = __ballot_sync(GPUK_IMPL_WHOLE_WARP, tied);
        const bool take = key > job.cut || (tied && gpuk_impl_lanes_before(all_tied) < share.equal);
        const unsigned taken = __ballot_sync(GPUK_IMPL_WHOLE_WARP, take);
        if (take) {
            keys[share.first + gpuk_impl_lanes_before(taken)] = ~key;
            pairs[share.first + gpuk_impl_lanes_before(taken)] = (uint64_t)(a << 32 | b);
        }
        share.first += __popc(taken);
        share.equal -= __popc(all_tied);
    }
}

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_edges_kernel(gpuk_impl_selection job, const uint64_t *keys, const uint64_t *pairs) {
    const int64_t i = gpuk_impl_thread_index();
    if (i < job.count) job.top[i] = gpuk_impl_unpack_edge(keys[i], pairs[i]);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_collect_on_cuda(gpuk_impl_run *run,
                                                          const gpuk_impl_selection *job) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t count = job->count;
    uint64_t *memory = call.allocate<uint64_t>(4 * count);
    if (!memory) return false;
    cub::DoubleBuffer<uint64_t> keys(memory, memory + count),
        pairs(memory + 2 * count, memory + 3 * count);
    call.launch(gpuk_impl_collect_kernel<>, gpuk_impl_thread_each(32 * job->genes), *job,
                keys.Current(), pairs.Current());
    gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(spare, bytes, keys, pairs, count, 0, 64,
                                               call.context.stream);
    });
    return call.launch(gpuk_impl_edges_kernel<>, gpuk_impl_thread_each(count), *job, keys.Current(),
                       pairs.Current()) &&
           call.wait();
}

#endif
