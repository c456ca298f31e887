/* A model's loss, gradient and Hessian on the GPU, for designs of any width: one kernel finds each
 * row's weights, and that of products.cuh sums the weighted outer products. */
#ifndef GPUK_SURVIVAL_MODEL_CUH
#define GPUK_SURVIVAL_MODEL_CUH

#include "survival/model_narrow.cuh"
#include "survival/products.cuh"

/* The product of this lane's design row with the coefficients. Four lanes read each row, so that
 * a load uses whole sectors, and they take their four rows together. */
static __device__ __forceinline__ double
gpuk_impl_survival_product(const gpuk_survival_design &design, const double *coefficients,
                           int64_t row, int64_t count) {
    const int part = gpuk_impl_lane() % 4;
    const double *rows[4];
    double sums[4] = {}, own = 0;
#pragma unroll
    for (int k = 0; k < 4; k++)
        rows[k] = design.matrix + GPUK_IMPL_MIN(row - part + k, count - 1) * design.stride;
#pragma unroll 8
    for (int j = part; j < (int)design.columns; j += 4) {
        const double coefficient = __ldg(coefficients + design.first + j);
#pragma unroll
        for (int k = 0; k < 4; k++) sums[k] = fma(__ldg(rows[k] + j), coefficient, sums[k]);
    }
#pragma unroll
    for (int k = 0; k < 4; k++) {
        sums[k] += gpuk_impl_from_lane(sums[k], gpuk_impl_lane() ^ 1);
        sums[k] += gpuk_impl_from_lane(sums[k], gpuk_impl_lane() ^ 2);
        if (k == part) own = sums[k];
    }
    return own;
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
    gpuk_impl_survival_read_offsets(plan, row, in);
#pragma unroll
    for (int a = 0; a < 4; a++)
        if (plan.designs[a].columns)
            in[a] = gpuk_impl_survival_primary(
                in[a],
                gpuk_impl_survival_product(plan.designs[a], plan.args.coefficients, row, count));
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
