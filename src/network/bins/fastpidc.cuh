/* Bayesian-blocks kernels with the names and arguments of FastPIDC's. */
#ifndef GPUK_NETWORK_BINS_FASTPIDC_CUH
#define GPUK_NETWORK_BINS_FASTPIDC_CUH

#include "network/bins/blocks.cuh"

/* Boundary k has lengths[k]; from k = 1, it has ends, priors, best and last at k - 1. */
template <class Count, class Index>
struct gpuk_impl_packed_gene {
    int32_t values;
    const Count *ends;
    const double *lengths;
    const double *priors; /* NULL for the usual ones. */
    double *best;
    Index *last;

    __device__ gpuk_impl_boundary at(int32_t k) const {
        return {k ? (double)ends[k - 1] : 0, lengths[k], k ? best[k - 1] : 0};
    }

    __device__ gpuk_impl_boundary origin() const { return at(0); }

    /* A boundary whose best total is still to be found. */
    __device__ gpuk_impl_boundary open(int32_t k) const {
        return {(double)ends[k - 1], lengths[k], -gpuk_impl_infinity()};
    }

    __device__ double prior(int32_t k) const {
        return priors ? priors[k - 1] : gpuk_impl_block_prior(k);
    }

    __device__ void close(int32_t k, double total, int64_t from) const {
        best[k - 1] = total;
        last[k - 1] = (Index)from;
    }
};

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
        if (threadIdx.x == 0) p.close(k, best.total, best.from);
        __syncthreads();
    }
}

template <class Count, class Index>
__device__ void gpuk_impl_packed_partition(gpuk_impl_packed_gene<Count, Index> p,
                                           double *objective) {
    /* These kernels are given no scratch memory, so a gene with more starts alive is scanned. */
    constexpr int32_t capacity = 256;
    __shared__ gpuk_impl_held_start alive[capacity];
    __shared__ gpuk_impl_log_rates logs;
    bool overflowed = false;
    if (p.values > 1 && threadIdx.x < 32)
        overflowed = !gpuk_impl_warp_search<decltype(p)>{p, alive, logs}.run(capacity);
    if (__syncthreads_or(overflowed)) gpuk_impl_scanned_partition(p);
    if (threadIdx.x != 0) return;
    if (p.values == 1) p.close(1, 0, 0);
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
