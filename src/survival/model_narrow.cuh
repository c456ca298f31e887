/* A model whose designs have at most 8 columns each, in one kernel that reads them once. A warp
 * takes a slab, 32 rows at a time: a lane finds a row's weights, and then the warp adds the
 * weighted outer products of the rows, which are still in shared memory. */
#ifndef GPUK_SURVIVAL_MODEL_NARROW_CUH
#define GPUK_SURVIVAL_MODEL_NARROW_CUH

#include "survival/tiles.cuh"

#define GPUK_IMPL_SURVIVAL_NARROW 8

/* A warp's rows. Their odd length spreads the lanes over the banks. */
struct gpuk_impl_survival_narrow_rows {
    static constexpr int pitch = GPUK_IMPL_SURVIVAL_NARROW + 1;
    double designs[4][32][pitch];
    double weights[GPUK_IMPL_SURVIVAL_TERMS - 1][32]; /* Of the terms after the loss. */

    /* Starts to copy the designs' rows from `first` on, and has L2 fetch the next 32. */
    __device__ __forceinline__ void stage(const gpuk_impl_survival_plan &plan, int64_t first) {
        const int lane = gpuk_impl_lane(), column = lane % 8;
        const int last = (int)GPUK_IMPL_MIN(plan.args.rows.count - first - 1, 63);
        const int64_t ahead = first + GPUK_IMPL_MIN(lane + 32, last);
#pragma unroll
        for (int a = 0; a < 4; a++) {
            const gpuk_survival_design &design = plan.designs[a];
            if (!design.columns) continue;
            const double *from = design.matrix + (first + lane / 8) * design.stride + column;
            double *to = &designs[a][lane / 8][column];
            const int64_t step = 4 * design.stride;
            const int copies = column < design.columns ? (last - lane / 8 + 4) / 4 : 0;
            if (copies >= 8) {
#pragma unroll
                for (int i = 0; i < 8; i++, from += step)
                    gpuk_impl_survival_stage(to + 4 * i * pitch, from);
            } else {
#pragma unroll 1
                for (int i = 0; i < copies; i++, from += step)
                    gpuk_impl_survival_stage(to + 4 * i * pitch, from);
            }
            gpuk_impl_survival_prefetch(design.matrix + ahead * design.stride);
            gpuk_impl_survival_prefetch(design.matrix + ahead * design.stride + design.columns - 1);
        }
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++)
            if (const double *array = gpuk_impl_survival_column(&plan.args.rows, i))
                gpuk_impl_survival_prefetch(array + ahead);
    }

    /* The product of this lane's row of a design with the coefficients. */
    __device__ __forceinline__ double product(const gpuk_impl_survival_plan &plan, int a) {
        double *row = designs[a][gpuk_impl_lane()], sum = 0;
        const double *coefficients = plan.args.coefficients + plan.designs[a].first;
#pragma unroll
        for (int j = 0; j < GPUK_IMPL_SURVIVAL_NARROW; j++)
            if (j < (int)plan.designs[a].columns) sum = fma(row[j], __ldg(coefficients + j), sum);
        /* Such a row is weighted by NaN, or by a 0 that must give 0. */
        if (!(fabs(sum) < gpuk_impl_infinity()))
            for (int j = 0; j < GPUK_IMPL_SURVIVAL_NARROW; j++) row[j] = 0;
        return sum;
    }

    /* Which row this lane takes in a step of four: those that lie in different banks. */
    static __device__ __forceinline__ int row_in(int step) {
        return 4 * (gpuk_impl_lane() % 4) + step % 4 + step / 4 * 16;
    }

    __device__ __forceinline__ void add_gradient(int a, double &sum) const {
#pragma unroll
        for (int step = 0; step < 8; step++)
            sum =
                fma(designs[a][row_in(step)][gpuk_impl_lane() / 4], weights[a][row_in(step)], sum);
    }

    __device__ __forceinline__ void add_hessian(int t, int left, int right,
                                                double (&sum)[2]) const {
        const int column = gpuk_impl_lane() / 4;
#pragma unroll
        for (int step = 0; step < 8; step++) {
            const int row = row_in(step);
            gpuk_impl_survival_multiply(designs[left][row][column],
                                        designs[right][row][column] * weights[t - 1][row], sum);
        }
    }
};

/* Writes partial[slabs][plan.sums]. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_narrow(const gpuk_impl_survival_plan &plan, double *partial) {
    __shared__ gpuk_impl_survival_narrow_rows of_warp[GPUK_IMPL_SURVIVAL_WARPS];
    gpuk_impl_survival_narrow_rows &rows = of_warp[threadIdx.x / 32];
    const int lane = gpuk_impl_lane();
    const int64_t slab = gpuk_impl_thread_index() / 32;
    if (slab >= plan.slabs) return;
    const int64_t end = GPUK_IMPL_MIN((slab + 1) * plan.slab_rows, plan.args.rows.count);
    for (auto &design : rows.designs) /* What is never copied must not be NaN. */
        for (double &entry : design[lane]) entry = 0;

    /* The Hessian's terms are each design with itself, and then q0 and q1 with g. */
    const auto is_summed = [&](int k) {
        return plan.args.hessian && plan.designs[k % 4].columns &&
               (k < 4 || plan.designs[3].columns);
    };
    double loss = 0, gradients[4] = {}, hessians[6][2] = {};
    for (int64_t first = slab * plan.slab_rows; first < end; first += 32) {
        double in[GPUK_IMPL_SURVIVAL_INPUTS] = {}, jet[GPUK_IMPL_SURVIVAL_SLOTS];
        __syncwarp();
        rows.stage(plan, first);
        gpuk_impl_survival_read_offsets(plan, first + lane, in);
        gpuk_impl_survival_await_copies<0>();
        __syncwarp();
#pragma unroll
        for (int a = 0; a < 4; a++)
            if (plan.designs[a].columns)
                in[a] = gpuk_impl_survival_primary(in[a], rows.product(plan, a));
        gpuk_impl_survival_any_row<2>(in, gpuk_impl_survival_scale(&plan.args.rows), jet);
        gpuk_impl_survival_count(plan.args.invalid, jet, first + lane);
        loss += jet[GPUK_IMPL_SURVIVAL_VALUE];
#pragma unroll
        for (int t = 1; t < GPUK_IMPL_SURVIVAL_TERMS; t++)
            rows.weights[t - 1][lane] = jet[GPUK_IMPL_SURVIVAL_VALUE + t];
        __syncwarp();
#pragma unroll
        for (int k = 0; k < 6; k++) {
            if (k < 4 && plan.designs[k].columns) rows.add_gradient(k, gradients[k]);
            if (is_summed(k)) rows.add_hessian(5 + k, k % 4, k < 4 ? k : 3, hessians[k]);
        }
    }

    partial += slab * plan.sums;
    loss = gpuk_impl_warp_reduce(loss);
    if (lane == 0) partial[0] = loss;
#pragma unroll
    for (int a = 0; a < 4; a++) {
        double sum = gradients[a] + gpuk_impl_from_lane(gradients[a], lane ^ 1);
        sum += gpuk_impl_from_lane(sum, lane ^ 2);
        if (plan.term_count > 1 && lane % 4 == 0 && lane / 4 < plan.designs[a].columns)
            partial[plan.terms[1 + a].start + lane / 4] = sum;
    }
#pragma unroll
    for (int k = 0; k < 6; k++)
        if (is_summed(k))
            gpuk_impl_survival_store_piece(hessians[k], 0, 0, (int)plan.designs[k % 4].columns,
                                           (int)plan.designs[k < 4 ? k : 3].columns,
                                           partial + plan.terms[5 + k].start);
}

#endif
