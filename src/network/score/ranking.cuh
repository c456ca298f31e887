/* A block sorts a row of information in shared memory, and learns where each value went. No value
 * is negative, so they are sorted as the bits of their doubles. */
#ifndef GPUK_NETWORK_SCORE_RANKING_CUH
#define GPUK_NETWORK_SCORE_RANKING_CUH

#include "network/run.cuh"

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
static __device__ __forceinline__ void gpuk_impl_bitonic_sort(uint64_t *values, int count) {
    for (int half = 1; half < count; half *= 2)
        for (int distance = half; distance > 0; distance /= 2) {
            for (int pair = (int)threadIdx.x;; pair += (int)blockDim.x) {
                const int low = 2 * pair - (pair & (distance - 1)),
                          high = low ^ (distance == half ? 2 * half - 1 : distance);
                if (low >= count) break;
                if (high >= count) continue;
                const uint64_t a = values[low], b = values[high];
                if (a > b) {
                    values[low] = b;
                    values[high] = a;
                }
            }
            __syncthreads();
        }
}

static __device__ __forceinline__ int gpuk_impl_count_below(const uint64_t *sorted, int count,
                                                            uint64_t value) {
    int below = 0;
    for (int step = 1 << (31 - __clz(count)); step > 0; step /= 2)
        if (below + step <= count && sorted[below + step - 1] < value) below += step;
    return below;
}

/* A coarse histogram of the values gives each its rank to within a few places, as a bucket; a look
 * at the bucket then makes it exact. That moves each value twice, where a radix sort would move it
 * ten times. */
struct gpuk_impl_row_ranking {
    static constexpr int items = 22, most_threads = 1024, coarse_bits = 10,
                         fine_bits = 32 - coarse_bits, groups = 1 << coarse_bits;

    /* 6 bits of exponent and 26 of fraction, from 2^-32 up. Smaller values are rare, and get 0. */
    static __device__ __forceinline__ unsigned key(uint64_t value) {
        constexpr uint64_t least = (1023 - 32ULL) << 52;
        return value < least ? 0 : (unsigned)((value - least) >> 26);
    }

    /* A double and a 16-bit bucket for each value. */
    static int64_t shared_bytes(int64_t values) { return 10 * values + 8; }

    /* How many values fit, beside that many coarse histograms. */
    static int64_t capacity(int64_t shared_bytes, int histograms) {
        const int64_t room =
            shared_bytes - histograms * 4 * groups - 1536; /* The scans take the rest. */
        return gpuk_impl_clamp(room / 10, 128, items * most_threads);
    }

    static gpuk_impl_grid grid(int64_t rows, int64_t values) {
        return {rows, (int)gpuk_impl_round_up(gpuk_impl_ceil_div(values, items), 128),
                shared_bytes(values)};
    }
};

/* A block's work on values that fit in shared memory. Each warp has a stretch of them, and each of
 * its threads every 32nd: its *items*, whose addresses then take no registers. */
struct gpuk_impl_row_ranker : gpuk_impl_row_ranking {
    uint64_t *row, *sorted;
    int *coarse; /* [groups + 1]: each group's size, and then its start. */
    int count;
    uint16_t *buckets = (uint16_t *)(sorted + count); /* [count + 1]: likewise. */
    int thread = (int)threadIdx.x, threads = (int)blockDim.x;
    int first_item = thread / 32 * 32 * items + thread % 32;
    unsigned states[items] = {}; /* What each step leaves the next. */

    __device__ __forceinline__ bool has(int item) const { return 32 * item < count - first_item; }
    __device__ __forceinline__ uint64_t &at(int item) const {
        return (row + first_item)[32 * item];
    }

    template <class Visit>
    __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
        for (int item = 0; item < items; item++) visit(item, states[item]);
    }

    /* Half of the items are loaded at once, which is as many as the registers hold. */
    template <class Visit>
    __device__ __forceinline__ void each_value(Visit visit) {
#pragma unroll
        for (int first = 0; first < items; first += items / 2) {
            uint64_t values[items / 2];
#pragma unroll
            for (int i = 0; i < items / 2; i++) values[i] = has(first + i) ? at(first + i) : 0;
#pragma unroll
            for (int i = 0; i < items / 2; i++) visit(first + i, states[first + i], values[i]);
        }
    }

    __device__ __forceinline__ unsigned bucket_of(unsigned key) const {
        const int *group = &coarse[key >> fine_bits];
        return group[0] + __umulhi(key << coarse_bits, group[1] - group[0]);
    }

    /* Puts the values in the order of their buckets, and leaves each item its place. Returns
     * whether any bucket has more values than there are threads, as ties can. */
    __device__ __forceinline__ bool deal() {
        unsigned *bucket_pairs = (unsigned *)buckets;
        each_value([](int, unsigned &state, uint64_t value) { state = key(value); });
        for (int i = thread; i <= groups; i += threads) coarse[i] = 0;
        for (int i = thread; i <= count / 2; i += threads) bucket_pairs[i] = 0;
        __syncthreads();
        each([&](int item, unsigned key) {
            if (has(item)) atomicAdd(&coarse[key >> fine_bits], 1);
        });
        gpuk_impl_sizes_to_starts(coarse, groups + 1);
        __syncthreads();
        each([&](int, unsigned &state) { state = bucket_of(state); });
        /* The state gains a place in that bucket, in its upper 16 bits. */
        each([&](int item, unsigned &state) {
            if (!has(item)) return;
            const unsigned pair = atomicAdd(&bucket_pairs[state / 2], 1 + state % 2 * 0xFFFF);
            state |= state % 2 ? pair & 0xFFFF0000 : pair << 16;
        });
        const bool crowded =
            __syncthreads_or(gpuk_impl_sizes_to_starts(buckets, count + 1) > threads);
        each([&](int, unsigned &state) { state = buckets[state & 0xFFFF] + (state >> 16); });
        each_value([&](int item, unsigned place, uint64_t value) {
            if (has(item)) sorted[place] = value;
        });
        __syncthreads();
        return crowded;
    }

    /* For the value at place i: how many are smaller, and where it belongs, in 16 bits each. */
    __device__ __forceinline__ unsigned rank_at(int i) const {
        const uint64_t value = sorted[i];
        const uint16_t *bucket = &buckets[bucket_of(key(value))];
        unsigned rank = bucket[0] * 0x10001;
#pragma unroll 1
        for (int other = bucket[0], end = bucket[1]; other < end; other++)
            rank += sorted[other] < value ? 0x10001 : sorted[other] == value && other < i;
        return rank;
    }

    /* Sorts each bucket. The threads take neighbouring places in turns, so that all share the work
     * of a full one. */
    __device__ __forceinline__ void sort_buckets() {
        unsigned ranks[items] = {};
#pragma unroll
        for (int turn = 0; turn < items; turn++)
            if (turn * threads + thread < count) ranks[turn] = rank_at(turn * threads + thread);
        /* No value moves further than a turn's width, so the next turn's are taken out first. */
        uint64_t next = sorted[GPUK_IMPL_MIN(thread, count - 1)];
#pragma unroll
        for (int turn = 0; turn < items; turn++) {
            const int i = turn * threads + thread;
            const uint64_t value = next;
            if (i + threads < count) next = sorted[i + threads];
            __syncthreads();
            if (i >= count) continue;
            sorted[ranks[turn] & 0xFFFF] = value;
            buckets[i] = (uint16_t)(ranks[turn] >> 16);
        }
        __syncthreads();
        each([&](int, unsigned &place) { place = buckets[place]; });
    }

    /* Leaves each item the place of the first value that equals it, so that ties get the same bits.
     */
    __device__ __forceinline__ void sort() {
        if (!deal()) return sort_buckets();
        gpuk_impl_bitonic_sort(sorted, count);
        each([&](int item, unsigned &place) {
            if (has(item)) place = gpuk_impl_count_below(sorted, count, at(item));
        });
    }
};

#endif
