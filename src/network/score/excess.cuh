/* The heart of PUC on the GPU: each value of a row becomes the sum of max(0, it - another).
 *
 * In rising order that sum grows by the gap times the number of values below, so it takes a sort
 * and a scan. Both are done in shared memory. A row that does not fit there is first split into
 * ranges of value that do, and each range carries on from the one below it.
 *
 * No value is negative, so they are sorted as the bits of their doubles. */
#ifndef GPUK_NETWORK_SCORE_EXCESS_CUH
#define GPUK_NETWORK_SCORE_EXCESS_CUH

#include "network/score/chunk.cuh"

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

/* The scan adds *runs* of ranks in doubles, and the runs' totals as integers with 64 bits after the
 * point. So no bit depends on where a range ends. An odd length keeps runs on different banks. */
#define GPUK_IMPL_RUN 23

/* Two words, since an integer of 128 bits would be shuffled through memory. */
struct gpuk_impl_runs_sum {
    uint64_t whole, fraction;

    static __device__ gpuk_impl_runs_sum of(double total) {
        const uint64_t whole = (uint64_t)total;
        return {whole, (uint64_t)((total - (double)whole) * 0x1p64)};
    }

    __device__ gpuk_impl_runs_sum operator+(gpuk_impl_runs_sum other) const {
        const uint64_t low = fraction + other.fraction;
        return {whole + other.whole + (low < fraction), low};
    }
};

/* How the values below a range end. */
struct gpuk_impl_carry {
    int rank;
    double value, in_run; /* The last of them, and the sum over its run so far, if that goes on. */
    gpuk_impl_runs_sum sum; /* Over the whole runs. */
};

/* Turns sorted values into their excess, a thread for each run, and moves the carry past them. The
 * carry is in shared memory. */
static __device__ __forceinline__ void gpuk_impl_scan_excess(double *sorted, int count,
                                                             gpuk_impl_carry &carry) {
    const gpuk_impl_carry below = carry;
    const int run_end = ((int)threadIdx.x + 1) * GPUK_IMPL_RUN - below.rank % GPUK_IMPL_RUN;
    const int end = GPUK_IMPL_MIN(run_end, count),
              first = GPUK_IMPL_MIN(GPUK_IMPL_MAX(run_end - GPUK_IMPL_RUN, 0), end);
    double value = first ? sorted[first - 1] : below.value, in_run = threadIdx.x ? 0 : below.in_run;
    double rank = below.rank + first;
    __syncthreads();
    for (int i = first; i < end; i++, rank++) {
        const double next = sorted[i];
        sorted[i] = in_run = fma(rank, next - value, in_run);
        value = next;
    }
    const gpuk_impl_runs_sum total = gpuk_impl_runs_sum::of(end == run_end ? in_run : 0);
    const gpuk_impl_runs_sum before = below.sum + gpuk_impl_sum_before(total);
    const double base = fma((double)before.fraction, 0x1p-64, (double)before.whole);
    for (int i = first; i < end; i++) sorted[i] += base;
    if (first < end && end == count)
        carry = {below.rank + count, value, end == run_end ? 0 : in_run, before + total};
    __syncthreads();
}

/* A coarse histogram of the values gives each its rank to within a few places, as a bucket; a look
 * at the bucket then makes it exact. That moves each value twice, where a radix sort would move it
 * ten times. */
struct gpuk_impl_row_ranking {
    static constexpr int items = 22, most_threads = 1024, coarse_bits = 10,
                         fine_bits = 32 - coarse_bits, groups = 1 << coarse_bits;

    /* The target's own value is replaced by this one, over which no other has any excess. */
    static constexpr double highest = 0x1p31;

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

/* Replaces `count` values by their excess. Meanwhile it asks for as many at `coming`, if any. */
static __device__ __forceinline__ void
gpuk_impl_rank_values(uint64_t *row, int count, gpuk_impl_carry &carry, const uint64_t *coming) {
    extern __shared__ uint64_t gpuk_impl_row_values[];
    __shared__ int coarse[gpuk_impl_row_ranking::groups + 1];
    gpuk_impl_row_ranker ranker = {{}, row, gpuk_impl_row_values, coarse, count};
    ranker.sort();
    if (coming) gpuk_impl_prefetch(coming, 8LL * count);
    gpuk_impl_scan_excess((double *)ranker.sorted, count, carry);
    ranker.each([&](int item, unsigned place) {
        if (ranker.has(item)) ranker.at(item) = ranker.sorted[place];
    });
}

/* The row of a block, without its target. */
static __device__ __forceinline__ uint64_t *
gpuk_impl_begin_row(const gpuk_impl_chunk &chunk, int sources, gpuk_impl_carry &carry) {
    double *row = chunk.specific + (int64_t)blockIdx.x * sources;
    if (threadIdx.x == 0) {
        carry = {};
        row[chunk.owner[blockIdx.x]] = gpuk_impl_row_ranking::highest;
    }
    __syncthreads();
    return (uint64_t *)row;
}

/* A block for each row. Its multiprocessor is likely to get the one `ahead` of it next. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_row_ranking::most_threads)
    gpuk_impl_excess_kernel(gpuk_impl_chunk chunk, int sources, int ahead) {
    __shared__ gpuk_impl_carry carry;
    uint64_t *row = gpuk_impl_begin_row(chunk, sources, carry);
    gpuk_impl_rank_values(row, sources, carry,
                          blockIdx.x + ahead < gridDim.x ? row + (int64_t)ahead * sources
                                                         : nullptr);
}

/* Where long rows are put in the order of their coarse histogram. Both are [slots][sources]. */
struct gpuk_impl_long_rows {
    uint64_t *grouped;
    int32_t *places;
    int capacity;
};

/* Inlined in a loop, it would keep every item's address in a register, and spill. */
GPUK_IMPL_ON_DEMAND __device__ __noinline__ void gpuk_impl_rank_range(uint64_t *values, int count,
                                                                      gpuk_impl_carry &carry) {
    gpuk_impl_rank_values(values, count, carry, nullptr);
}

/* For one group of the histogram that alone outgrows shared memory, as a mass of ties can. */
GPUK_IMPL_ON_DEMAND __device__ __noinline__ void
gpuk_impl_rank_slowly(uint64_t *values, int count, uint64_t *spare, gpuk_impl_carry &carry) {
    const int own = (int)threadIdx.x, threads = (int)blockDim.x;
    for (int i = own; i < count; i += threads) spare[i] = values[i];
    __syncthreads();
    gpuk_impl_bitonic_sort(spare, count);
    for (int i = own; i < count; i += threads)
        values[i] = gpuk_impl_count_below(spare, count, values[i]);
    __syncthreads();
    for (int first = 0, most = threads * gpuk_impl_row_ranking::items; first < count; first += most)
        gpuk_impl_scan_excess((double *)spare + first, GPUK_IMPL_MIN(most, count - first), carry);
    for (int i = own; i < count; i += threads) values[i] = spare[values[i]];
}

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_row_ranking::most_threads)
    gpuk_impl_long_excess_kernel(gpuk_impl_chunk chunk, int sources, gpuk_impl_long_rows scratch) {
    using shape = gpuk_impl_row_ranking;
    __shared__ int ends[shape::groups];
    __shared__ gpuk_impl_carry carry;
    const int64_t first = (int64_t)blockIdx.x * sources;
    uint64_t *row = gpuk_impl_begin_row(chunk, sources, carry), *grouped = scratch.grouped + first;
    int32_t *places = scratch.places + first;
    const int threads = (int)blockDim.x;
    const auto each = [&](auto visit) {
#pragma unroll 4
        for (int x = (int)threadIdx.x; x < sources; x += threads) visit(x);
    };
    const auto group_of = [&](int x) { return &ends[shape::key(row[x]) >> shape::fine_bits]; };

    /* Each group's size becomes its start, and filling it moves that to its end. */
    for (int i = (int)threadIdx.x; i < shape::groups; i += threads) ends[i] = 0;
    __syncthreads();
    each([&](int x) { atomicAdd(group_of(x), 1); });
    gpuk_impl_sizes_to_starts(ends, shape::groups);
    __syncthreads();
    each([&](int x) {
        const int place = atomicAdd(group_of(x), 1);
        places[x] = place;
        grouped[place] = row[x];
    });
    __syncthreads();

    while (carry.rank < sources) {
        int fitting = 0; /* The groups that end within the capacity. */
        for (int step = shape::groups; step > 0; step /= 2)
            if (fitting + step <= shape::groups &&
                ends[fitting + step - 1] <= carry.rank + scratch.capacity)
                fitting += step;
        const int count = (fitting ? ends[fitting - 1] : 0) - carry.rank;
        if (count > 0)
            gpuk_impl_rank_range<>(grouped + carry.rank, count, carry);
        else
            gpuk_impl_rank_slowly<>(grouped + carry.rank, ends[fitting] - carry.rank, row, carry);
        __syncthreads();
    }
    each([&](int x) { row[x] = grouped[places[x]]; });
}

#endif
