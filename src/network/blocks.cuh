/* Bayesian blocks on the GPU: a warp takes a gene and each lane one end, and the starts are pruned
 * once for each 32 ends. Loops are unrolled only twice: warps drift apart, and more code would
 * overflow the instruction cache. */
#ifndef GPUK_NETWORK_BLOCKS_CUH
#define GPUK_NETWORK_BLOCKS_CUH

#include "core/reduce.cuh"
#include "network/blocks.h"

/* Boundary k has lengths[k]; from k = 1, it has ends, priors, best and last at k - 1. */
template <class Count, class Index>
struct gpuk_impl_device_partition {
    int32_t values;
    const Count *ends;
    const double *lengths;
    const double *priors; /* NULL for the usual ones. */
    double *best;
    Index *last;

    __device__ gpuk_impl_boundary at(int32_t k) const {
        return {k ? (double)ends[k - 1] : 0, lengths[k], k ? best[k - 1] : 0};
    }

    /* A boundary whose best total is still to be found. */
    __device__ gpuk_impl_boundary open(int32_t k) const {
        return {(double)ends[k - 1], lengths[k], -gpuk_impl_infinity()};
    }

    __device__ double prior(int32_t k) const {
        return priors ? priors[k - 1] : gpuk_impl_block_prior(k);
    }
};

/* The rates that every lane allows. */
static __device__ __forceinline__ gpuk_impl_rates gpuk_impl_warp_intersect(gpuk_impl_rates rates) {
#if __CUDA_ARCH__ >= 800
    return {__reduce_max_sync(GPUK_IMPL_WHOLE_WARP, rates.low),
            __reduce_min_sync(GPUK_IMPL_WHOLE_WARP, rates.high)};
#else
    return gpuk_impl_warp_reduce(
        rates, [](gpuk_impl_rates a, gpuk_impl_rates b) { return gpuk_impl_intersect(a, b); });
#endif
}

/* One lane's end, and the best start that it has been offered. */
struct gpuk_impl_lane_state {
    gpuk_impl_boundary end;
    double prior;
    int32_t from;
    gpuk_impl_rates hole;

    __device__ __forceinline__ void offer(gpuk_impl_boundary start, int32_t k) {
        const double total = gpuk_impl_block_total(start, end, prior);
        if (end.before > start.before && total > end.best) {
            end.best = total;
            from = k;
        }
    }

    /* The first `starts` lanes each hold a start. Narrows those by every lane's end, and widens
     * this lane's hole by them. */
    __device__ __forceinline__ gpuk_impl_rates challenge(gpuk_impl_boundary held,
                                                         gpuk_impl_rates rates, int starts,
                                                         double margin) {
#pragma unroll 2
        for (int lane = 0; lane < starts; lane++) {
            const gpuk_impl_boundary start = gpuk_impl_from_lane(held, lane);
            const gpuk_impl_duel duel = gpuk_impl_compare_starts(start, end, margin);
            const gpuk_impl_rates allowed = gpuk_impl_warp_intersect(duel.outer);
            if (lane == gpuk_impl_lane()) rates = gpuk_impl_intersect(rates, allowed);
            hole = gpuk_impl_widen(hole, duel.inner);
        }
        return rates;
    }

    /* The same among the lanes' own ends. Each lane meets the 16 after it, round the warp, and
     * sends each its half of the result. */
    __device__ __forceinline__ gpuk_impl_rates challenge_neighbours(gpuk_impl_rates rates,
                                                                    double margin) {
        const int lane = gpuk_impl_lane();
#pragma unroll 2
        for (int distance = 1; distance <= 16; distance++) {
            const gpuk_impl_boundary other = gpuk_impl_from_lane(end, (lane + distance) % 32);
            const bool earlier = lane + distance < 32;
            const gpuk_impl_duel duel =
                gpuk_impl_compare_starts(earlier ? end : other, earlier ? other : end, margin);
            const gpuk_impl_rates sent =
                gpuk_impl_from_lane(earlier ? duel.inner : duel.outer, (lane + 32 - distance) % 32);
            if (earlier)
                rates = gpuk_impl_intersect(rates, duel.outer);
            else
                hole = gpuk_impl_widen(hole, duel.inner);
            if (lane < distance)
                rates = gpuk_impl_intersect(rates, sent);
            else
                hole = gpuk_impl_widen(hole, sent);
        }
        return rates;
    }
};

/* Appends the starts that can still win, and returns the new count. */
static __device__ __forceinline__ int32_t gpuk_impl_keep_starts(gpuk_impl_start *alive,
                                                                int32_t count,
                                                                gpuk_impl_start start, bool held) {
    const bool keep = held && gpuk_impl_can_win(start);
    const unsigned kept = __ballot_sync(GPUK_IMPL_WHOLE_WARP, keep);
    __syncwarp(); /* Every lane has read the entries that these replace. */
    if (keep) alive[count + gpuk_impl_lanes_before(kept)] = start;
    return count + __popc(kept);
}

/* Fills best and last. Returns false if more than `capacity` starts were alive at once. */
template <class Partition>
__device__ bool gpuk_impl_pruned_partition(const Partition &p, gpuk_impl_start *alive,
                                           int32_t capacity) {
    const int lane = gpuk_impl_lane();
    const double margin = gpuk_impl_prune_margin((double)p.ends[p.values - 1]);
    int32_t starts = 1;
    if (lane == 0) alive[0] = gpuk_impl_new_start(0);
    for (int32_t first = 1;; first += 32) {
        __syncwarp();
        const int32_t k = first + GPUK_IMPL_MIN(lane, p.values - first);
        gpuk_impl_lane_state own = {p.open(k), p.prior(k), 0, {}};
        for (int32_t base = 0; base < starts; base += 32) {
            const int32_t held = alive[GPUK_IMPL_MIN(base + lane, starts - 1)].boundary;
            const gpuk_impl_boundary start = p.at(held);
#pragma unroll 2
            for (int from = 0; from < GPUK_IMPL_MIN(32, starts - base); from++)
                own.offer(gpuk_impl_from_lane(start, from), gpuk_impl_from_lane(held, from));
        }
#pragma unroll 2
        for (int from = 0; from < 31; from++)
            own.offer(gpuk_impl_from_lane(own.end, from), first + from);
        if (k == first + lane) {
            p.best[k - 1] = own.end.best;
            p.last[k - 1] = own.from;
        }
        if (p.values - first < 32) return true;
        if (starts + 32 > capacity) return false;

        __syncwarp();
        own.hole = gpuk_impl_compare_starts(p.at(own.from), own.end, margin).inner;
        int32_t kept = 0;
        for (int32_t base = 0; base < starts; base += 32) {
            gpuk_impl_start start = alive[GPUK_IMPL_MIN(base + lane, starts - 1)];
            start.rates = own.challenge(p.at(start.boundary), start.rates,
                                        GPUK_IMPL_MIN(32, starts - base), margin);
            kept = gpuk_impl_keep_starts(alive, kept, start, base + lane < starts);
        }
        gpuk_impl_start start = gpuk_impl_new_start(k);
        start.rates = own.challenge_neighbours(start.rates, margin);
        start.hole = own.hole;
        starts = gpuk_impl_keep_starts(alive, kept, start, true);
    }
}

/* The full scan, by a whole block. */
template <class Partition>
__device__ void gpuk_impl_scanned_partition(const Partition &p) {
    struct candidate {
        double total;
        int64_t from;
    };
    const auto better = [](candidate a, candidate b) {
        return b.total > a.total || (b.total == a.total && b.from < a.from) ? b : a;
    };
    for (int32_t k = 0; k++ < p.values;) {
        const gpuk_impl_boundary end = p.open(k);
        const double prior = p.prior(k);
        candidate best = {end.best, 0};
        for (int64_t from = threadIdx.x; from < k; from += blockDim.x)
            best = better(best, {gpuk_impl_block_total(p.at((int32_t)from), end, prior), from});
        best = gpuk_impl_block_reduce(best, better);
        if (threadIdx.x == 0) {
            p.best[k - 1] = best.total;
            p.last[k - 1] = best.from;
        }
        __syncthreads();
    }
}

template <class Count, class Index>
__device__ void gpuk_impl_packed_partition(gpuk_impl_device_partition<Count, Index> p,
                                           double *objective) {
    /* These kernels are given no scratch memory, so a gene with more starts alive is scanned. */
    constexpr int32_t capacity = 256;
    __shared__ gpuk_impl_start alive[capacity];
    bool overflowed = false;
    if (p.values > 1 && threadIdx.x < 32)
        overflowed = !gpuk_impl_pruned_partition(p, alive, capacity);
    if (__syncthreads_or(overflowed)) gpuk_impl_scanned_partition(p);
    if (threadIdx.x != 0) return;
    if (p.values == 1) {
        p.best[0] = 0;
        p.last[0] = 0;
    }
    *objective = p.best[p.values - 1];
}

/* Makes a kernel with the arguments of FastPIDC's. Launch a block of 32, 64, 128 or 256 threads for
 * each gene; 32 is the fastest. docs/network.md describes the arrays. */
#define GPUK_BAYESIAN_BLOCKS_KERNEL(NAME, COUNT_T, INDEX_T)                                        \
    extern "C" __global__ void NAME(                                                               \
        const COUNT_T *prefix_counts, const double *block_lengths, const long long *state_offsets, \
        const long long *block_offsets, const int *unique_counts, double *best, INDEX_T *last,     \
        double *final_scores, const double *priors) {                                              \
        const long long state = state_offsets[blockIdx.x];                                         \
        gpuk_impl_packed_partition<COUNT_T, INDEX_T>(                                              \
            {unique_counts[blockIdx.x], prefix_counts + state,                                     \
             block_lengths + block_offsets[blockIdx.x], priors, best + state, last + state},       \
            final_scores + blockIdx.x);                                                            \
    }

#endif
