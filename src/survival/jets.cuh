/* Jets and their sums on the GPU: a thread a row. */
#ifndef GPUK_SURVIVAL_JETS_CUH
#define GPUK_SURVIVAL_JETS_CUH

#include "core/reduce.cuh"
#include "survival/plan.h"

/* The blocks of the survival kernels, unless they have a size of their own. */
enum { GPUK_IMPL_SURVIVAL_THREADS = 128, GPUK_IMPL_SURVIVAL_WARPS = 4 };

static __device__ __forceinline__ double gpuk_impl_survival_read(gpuk_impl_survival_source source,
                                                                 int64_t row) {
    return source.array ? __ldg(source.array + row * source.step) : source.otherwise;
}

/* Counts the invalid rows of a whole warp, whose lanes hold rows in order. The first row starts
 * at -1, which is the largest unsigned value. */
static __device__ __forceinline__ void gpuk_impl_survival_count(gpuk_survival_invalid *invalid,
                                                                const double *jet, int64_t row) {
    const unsigned bad = __ballot_sync(GPUK_IMPL_WHOLE_WARP, jet[GPUK_IMPL_SURVIVAL_BLANK] != 0);
    if (!invalid || gpuk_impl_lane() != __ffs((int)bad) - 1) return;
    atomicAdd((unsigned long long *)&invalid->count, (unsigned long long)__popc(bad));
    atomicMin((unsigned long long *)&invalid->first_row, (unsigned long long)row);
}

struct gpuk_impl_survival_delicate {
    double in[GPUK_IMPL_SURVIVAL_INPUTS], jet[GPUK_IMPL_SURVIVAL_SLOTS];
};

/* Out of line and through the stack, so that the usual rows keep all the registers. */
GPUK_IMPL_ON_DEMAND static __device__ __noinline__ void
gpuk_impl_survival_take_care(gpuk_impl_survival_delicate *row, double scale) {
    gpuk_impl_survival_row(row->in, scale, 4, true, row->jet);
}

template <int order>
__device__ __forceinline__ void gpuk_impl_survival_any_row(const double *in, double scale,
                                                           double *jet) {
    if (!gpuk_impl_survival_is_delicate(in, scale))
        return gpuk_impl_survival_row(in, scale, order, false, jet);
    gpuk_impl_survival_delicate row;
#pragma unroll
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_INPUTS; i++) row.in[i] = in[i];
    gpuk_impl_survival_take_care(&row, scale);
#pragma unroll
    for (int slot = 0; slot < gpuk_impl_survival_slots(order); slot++) jet[slot] = row.jet[slot];
}

/* A whole warp calls this. A row past the end gets zeros. */
template <int order>
__device__ __forceinline__ void gpuk_impl_survival_jet_of(const gpuk_survival_jets_args &args,
                                                          int64_t row, double *jet) {
    double in[GPUK_IMPL_SURVIVAL_INPUTS] = {};
    const int64_t read = GPUK_IMPL_MIN(row, args.rows.count - 1);
#pragma unroll
    for (int i = 0; i < gpuk_impl_survival_inputs(order); i++)
        in[i] = gpuk_impl_survival_read(gpuk_impl_survival_input(&args, i), read);
    if (row != read) in[GPUK_IMPL_SURVIVAL_W] = 0;
    gpuk_impl_survival_any_row<order>(in, gpuk_impl_survival_scale(&args.rows), jet);
    gpuk_impl_survival_count(args.invalid, jet, row);
}

/* A warp's 32 rows of a channel are one run of memory, so it stages their slots in shared memory
 * and then writes whole cache lines. Warps never wait for each other. */
template <int order>
__device__ __forceinline__ void gpuk_impl_survival_write_jets(const gpuk_survival_jets_args &args) {
    /* An odd row length spreads the lanes over the banks. */
    __shared__ double of_warp[GPUK_IMPL_SURVIVAL_WARPS][32][GPUK_IMPL_SURVIVAL_SLOTS + 1];
    auto &staged = of_warp[threadIdx.x / 32];
    const int lane = gpuk_impl_lane();
    const int64_t first = gpuk_impl_thread_index() - lane;
    if (first >= args.rows.count) return;
    gpuk_impl_survival_jet_of<order>(args, first + lane, staged[lane]);
    __syncwarp();

    const int rows = (int)GPUK_IMPL_MIN(args.rows.count - first, 32);
#pragma unroll
    for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++) {
        double *output = gpuk_impl_survival_output(&args, channel);
        if (!output) continue;
        const int entries = gpuk_impl_survival_entries(channel);
        const int slot = gpuk_impl_survival_slot(channel, lane % entries, order);
        output += first * entries + lane;
#pragma unroll
        for (int step = 0; step < entries; step++) {
            const int row = step * (32 / entries) + lane / entries;
            const double entry = staged[row][slot];
            if (row < rows) __stcs(output + 32 * step, entry);
        }
    }
}

/* Writes one sum of each slot for each block, into partial[blocks][slots]. */
template <int order>
__device__ __forceinline__ void gpuk_impl_survival_sum_jets(const gpuk_survival_sums_args &args,
                                                            double *partial) {
    /* In registers, the running sums would halve the warps that fit. */
    __shared__ double sums[GPUK_IMPL_SURVIVAL_SLOTS][GPUK_IMPL_SURVIVAL_THREADS];
    for (auto &of_slot : sums) of_slot[threadIdx.x] = 0;
    for (int64_t row = gpuk_impl_thread_index(); row - gpuk_impl_lane() < args.rows.count;
         row += (int64_t)gridDim.x * GPUK_IMPL_SURVIVAL_THREADS) {
        double jet[GPUK_IMPL_SURVIVAL_SLOTS];
        gpuk_impl_survival_jet_of<order>(args, row, jet);
#pragma unroll
        for (int slot = 0; slot < gpuk_impl_survival_slots(order); slot++)
            sums[slot][threadIdx.x] += jet[slot];
    }
    for (int slot = 0; slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++) {
        const double sum = gpuk_impl_block_reduce(sums[slot][threadIdx.x]);
        if (threadIdx.x == 0) partial[blockIdx.x * GPUK_IMPL_SURVIVAL_SLOTS + slot] = sum;
    }
}

/* Adds up partial[count][width], with a warp for each of the `width` sums. */
static __device__ __forceinline__ void
gpuk_impl_survival_add_partials(const double *partial, int64_t count, int64_t width, double *sums) {
    const int64_t column = gpuk_impl_thread_index() / 32;
    if (column >= width) return;
    double sum = 0;
#pragma unroll 8
    for (int64_t row = gpuk_impl_lane(); row < count; row += 32)
        sum += __ldg(partial + row * width + column);
    sum = gpuk_impl_warp_reduce(sum);
    if (gpuk_impl_lane() == 0) sums[column] = sum;
}

#endif
