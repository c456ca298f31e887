/* A model's loss, gradient and Hessian on the GPU, for designs of any width: one kernel finds each
 * row's weights, and that of products.cuh sums the weighted outer products. */
#ifndef GPUK_SURVIVAL_MODEL_CUH
#define GPUK_SURVIVAL_MODEL_CUH

#include "survival/model_narrow.cuh"
#include "survival/products.cuh"

/* The product of this lane's design row with the coefficients. Each half of the warp reads its 16
 * rows together, a cache line of each at a time. */
static __device__ __forceinline__ double
gpuk_impl_survival_product(const gpuk_survival_design &design, const double *coefficients,
                           int64_t row, int64_t count) {
    const int part = gpuk_impl_lane() % 16, rows = (int)GPUK_IMPL_MIN(count - (row - part), 16);
    double sums[16] = {};
#pragma unroll 2
    for (int j = part; j < (int)design.columns; j += 16) {
        const double coefficient = __ldg(coefficients + design.first + j);
        const double *from = design.matrix + (row - part) * design.stride + j;
#pragma unroll
        for (int k = 0; k < 16; k++, from += design.stride)
            sums[k] = fma(k < rows ? __ldg(from) : 0, coefficient, sums[k]);
    }
    /* In each round a lane keeps the half of its rows that its own is in, and sends the rest. */
#pragma unroll
    for (int kept = 8; kept > 0; kept /= 2)
#pragma unroll
        for (int k = 0; k < 8; k++) {
            if (k >= kept) continue;
            const bool upper = part & kept;
            const double low = sums[k], high = sums[k + kept];
            sums[k] = (upper ? high : low) +
                      gpuk_impl_from_lane(upper ? low : high, gpuk_impl_lane() ^ kept);
        }
    return sums[0];
}

/* The weights of a term are padded with zeros to whole blocks. */
GPUK_IMPL_INLINE int64_t gpuk_impl_survival_pitch(const gpuk_impl_survival_plan *plan) {
    return gpuk_impl_round_up(plan->args.rows.count, GPUK_IMPL_SURVIVAL_THREADS);
}

/* Writes weights[terms][pitch]. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_weigh(const gpuk_impl_survival_plan &plan, double *weights) {
    const int64_t row = gpuk_impl_thread_index(), count = plan.args.rows.count;
    double in[GPUK_IMPL_SURVIVAL_INPUTS] = {}, jet[GPUK_IMPL_SURVIVAL_SLOTS];
#pragma unroll
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++)
        in[i] = gpuk_impl_survival_read(gpuk_impl_survival_offset(&plan, i),
                                        GPUK_IMPL_MIN(row, count - 1));
#pragma unroll
    for (int a = 0; a < 4; a++)
        if (plan.designs[a].columns)
            in[a] = gpuk_impl_survival_primary(
                in[a],
                gpuk_impl_survival_product(plan.designs[a], plan.args.coefficients, row, count));
    if (row >= count) in[GPUK_IMPL_SURVIVAL_W] = 0;
    gpuk_impl_survival_any_row<2>(in, gpuk_impl_survival_scale(&plan.args.rows), jet);
    gpuk_impl_survival_count(plan.args.invalid, jet, row);
#pragma unroll
    for (int t = 0; t < GPUK_IMPL_SURVIVAL_TERMS; t++)
        if (t < plan.term_count)
            weights[t * gpuk_impl_survival_pitch(&plan) + row] = jet[GPUK_IMPL_SURVIVAL_VALUE + t];
}

/* The loss of each slab, with a warp for each. */
static __device__ __forceinline__ void
gpuk_impl_survival_sum_loss(const gpuk_impl_survival_plan &plan, const double *weights,
                            double *partial) {
    const int64_t slab = gpuk_impl_thread_index() / 32;
    if (slab >= plan.slabs) return;
    const int64_t end = GPUK_IMPL_MIN((slab + 1) * plan.slab_rows, plan.args.rows.count);
    double sum = 0;
#pragma unroll 8
    for (int64_t row = slab * plan.slab_rows + gpuk_impl_lane(); row < end; row += 32)
        sum += __ldg(weights + row);
    sum = gpuk_impl_warp_reduce(sum);
    if (gpuk_impl_lane() == 0) partial[slab * plan.sums] = sum;
}

/* A thread for each entry of the Hessian, or without one of the gradient. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_assemble(const gpuk_impl_survival_plan &plan, const double *sums) {
    const int64_t entry = gpuk_impl_thread_index(), p = plan.args.coefficient_count;
    const int64_t width = plan.args.hessian ? p : 1;
    if (entry == 0 && plan.args.loss) *plan.args.loss = sums[0];
    if (entry < p * width)
        gpuk_impl_survival_write_model(&plan, sums, entry / width, entry % width);
}

#endif
