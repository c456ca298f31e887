/* The heart of PUC on the GPU: each value of a row becomes the sum of max(0, it - another).
 *
 * In rising order that sum grows by the gap times the number of values below, so it takes a sort
 * and a scan. This file does both in shared memory; excess_long.cuh has the rows that do not fit.
 */
#ifndef GPUK_NETWORK_EXCESS_CUH
#define GPUK_NETWORK_EXCESS_CUH

#include "network/information.cuh"

/* Each thread's part of an array that is scanned. An odd length keeps them on different banks. */
struct gpuk_impl_thread_run {
    int first, end;

    __device__ explicit gpuk_impl_thread_run(int count) {
        const int length = (count + (int)blockDim.x - 1) / (int)blockDim.x | 1;
        first = GPUK_IMPL_MIN((int)threadIdx.x * length, count);
        end = GPUK_IMPL_MIN(first + length, count);
    }
};

/* Turns sizes into starts, and returns the largest size that this thread saw. */
template <class Size>
__device__ __forceinline__ int gpuk_impl_sizes_to_starts(Size *sizes, int count) {
    const gpuk_impl_thread_run run(count);
    int sum = 0, largest = 0;
    __syncthreads();
    for (int i = run.first; i < run.end; i++) sum += sizes[i];
    sum = gpuk_impl_sum_before(sum);
    for (int i = run.first; i < run.end; i++) {
        const int size = sizes[i];
        sizes[i] = (Size)sum;
        sum += size;
        largest = GPUK_IMPL_MAX(largest, size);
    }
    return largest;
}

/* A bitonic sort whose exchanges all point the same way, so the count need not be a power of two.
 */
static __device__ __forceinline__ void gpuk_impl_bitonic_sort(double *values, int count) {
    for (int half = 1; half < count; half *= 2)
        for (int distance = half; distance > 0; distance /= 2) {
            for (int pair = (int)threadIdx.x;; pair += (int)blockDim.x) {
                const int low = 2 * pair - (pair & (distance - 1)),
                          high = low ^ (distance == half ? 2 * half - 1 : distance);
                if (low >= count) break;
                if (high >= count) continue;
                const double a = values[low], b = values[high];
                if (a > b) {
                    values[low] = b;
                    values[high] = a;
                }
            }
            __syncthreads();
        }
}

/* A coarse histogram of the row gives each value its rank to within a few places, as a bucket; a
 * look at the bucket then makes it exact. That moves each value twice, where a radix sort would
 * move it ten times. */
struct gpuk_impl_row_ranking {
    static constexpr int items = 22, most_threads = 1024, coarse_bits = 10,
                         fine_bits = 32 - coarse_bits;
    static constexpr int crowded = 256; /* Ties fill a bucket; beyond this, sorting is cheaper. */

    static int64_t shared_bytes(int64_t sources) { return 10 * sources + 8; }

    static bool fits(gpuk_impl_cuda_call &call, int64_t sources) {
        const int64_t fixed_bytes = (4 << coarse_bits) + 1024;
        return sources <= items * most_threads &&
               shared_bytes(sources) + fixed_bytes <=
                   call.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    }
};

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_row_ranking::most_threads)
    gpuk_impl_excess_kernel(gpuk_impl_chunk chunk, int sources) {
    using shape = gpuk_impl_row_ranking;
    constexpr int groups = 1 << shape::coarse_bits;
    extern __shared__ double gpuk_impl_row_values[];
    __shared__ int coarse[groups + 1];
    double *sorted = gpuk_impl_row_values, *row = chunk.specific + (int64_t)blockIdx.x * sources;
    unsigned *bucket_pairs = (unsigned *)(sorted + sources);
    uint16_t *buckets = (uint16_t *)bucket_pairs;
    const int count = sources - 1, target = chunk.owner[blockIdx.x], threads = (int)blockDim.x;

    /* Visits this thread's values, the target's own left out, each with one word of state. */
    unsigned states[shape::items];
    const auto each = [&](auto visit) {
#pragma unroll
        for (int item = 0; item < shape::items; item++) {
            const int i = item * threads + (int)threadIdx.x;
            if (i < count) visit(row[i + (i >= target)], states[item]);
        }
    };

    /* The lower half of the keys is rare enough to share a bucket. */
    each([](double &value, unsigned &key) {
        key = gpuk_impl_specific_key(value, false);
        key = key >> 31 ? key << 1 : 0;
    });
    for (int i = (int)threadIdx.x; i <= groups; i += threads) coarse[i] = 0;
    for (int i = (int)threadIdx.x; i <= count / 2; i += threads) bucket_pairs[i] = 0;
    __syncthreads();
    each([](double &, unsigned &key) { atomicAdd(&coarse[key >> shape::fine_bits], 1); });
    gpuk_impl_sizes_to_starts(coarse, groups + 1);
    __syncthreads();

    /* The state becomes a bucket and a place in it, 16 bits each. */
    each([&](double &, unsigned &state) {
        const int *group = &coarse[state >> shape::fine_bits];
        const unsigned bucket =
                           group[0] + __umulhi(state << shape::coarse_bits, group[1] - group[0]),
                       shift = bucket % 2 * 16;
        state =
            bucket << 16 | (atomicAdd(&bucket_pairs[bucket / 2], 1U << shift) >> shift & 0xFFFF);
    });
    const bool crowded =
        __syncthreads_or(gpuk_impl_sizes_to_starts(buckets, count + 1) > shape::crowded);
    each([&](double &value, unsigned &state) {
        sorted[buckets[state >> 16] + (state & 0xFFFF)] = value;
    });
    __syncthreads();

    /* The state becomes the number of smaller values, and a place among the equal ones. */
    if (crowded) {
        gpuk_impl_bitonic_sort(sorted, count);
        each([&](double &value, unsigned &state) {
            state = gpuk_impl_entries_below({nullptr, sorted, count, 0}, value) << 16;
        });
    } else {
        each([&](double &, unsigned &state) {
            const unsigned first = buckets[state >> 16], end = buckets[(state >> 16) + 1],
                           own = first + (state & 0xFFFF);
            state = first << 16;
            if (end - first == 1) return;
            const double value = sorted[own];
#pragma unroll 1
            for (unsigned other = first; other < end; other++)
                state += sorted[other] < value ? 1 << 16 : sorted[other] == value && other < own;
        });
        __syncthreads();
        each([&](double &value, unsigned &state) {
            sorted[(state >> 16) + (state & 0xFFFF)] = value;
        });
    }
    __syncthreads();

    const gpuk_impl_thread_run run(count);
    const double before_run = run.first ? sorted[run.first - 1] : 0;
    double below = before_run, excess = 0;
    for (int rank = run.first; rank < run.end; below = sorted[rank++])
        excess += rank * (sorted[rank] - below);
    excess = gpuk_impl_sum_before(excess);
    below = before_run;
    for (int rank = run.first; rank < run.end; rank++) {
        excess += rank * (sorted[rank] - below);
        below = sorted[rank];
        sorted[rank] = excess;
    }
    __syncthreads();
    each([&](double &value, unsigned &state) { value = sorted[state >> 16]; });
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_excess(gpuk_impl_cuda_call &call,
                                                 const gpuk_impl_chunk &chunk, int32_t sources) {
    using shape = gpuk_impl_row_ranking;
    const int threads = (int)gpuk_impl_round_up(gpuk_impl_ceil_div(sources, shape::items), 128);
    return call.launch(gpuk_impl_excess_kernel<>,
                       {chunk.slots, threads, shape::shared_bytes(sources)}, chunk, sources);
}

#endif
