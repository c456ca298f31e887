/* The heart of PUC on the GPU: each value of a row becomes the sum of max(0, it - another).
 *
 * In rising order that sum grows by the gap times the number of values below, so it takes a sort
 * and a scan. Both are done in shared memory. A row that does not fit there is first split into
 * ranges of value that do, and each range carries on from the one below it. */
#ifndef GPUK_NETWORK_SCORE_EXCESS_CUH
#define GPUK_NETWORK_SCORE_EXCESS_CUH

#include "network/score/chunk.cuh"
#include "network/score/ranking.cuh"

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

/* The row of a block. The target is no source of its own, so its value becomes 2^31. That is above
 * any information and so adds to no other's excess, and it still has a key. */
static __device__ __forceinline__ uint64_t *
gpuk_impl_begin_row(const gpuk_impl_chunk &chunk, int sources, gpuk_impl_carry &carry) {
    double *row = chunk.specific + (int64_t)blockIdx.x * sources;
    if (threadIdx.x == 0) {
        carry = {};
        row[chunk.owner[blockIdx.x]] = 0x1p31;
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
