/* A model whose designs have at most 8 columns each, in one kernel that reads them once. A warp
 * takes a slab, 32 rows at a time: a lane finds a row's weights, and then the warp adds the
 * weighted outer products of the rows. Meanwhile the next 32 are on their way to shared memory. */
#ifndef GPUK_SURVIVAL_MODEL_NARROW_CUH
#define GPUK_SURVIVAL_MODEL_NARROW_CUH

#include "survival/tiles.cuh"

#define GPUK_IMPL_SURVIVAL_NARROW 8

/* What a warp keeps of one design. Its sums are here too, since a row's jet needs the registers. */
struct gpuk_impl_survival_narrow_design {
    static constexpr int pitch = GPUK_IMPL_SURVIVAL_NARROW + 1; /* Odd, to spread over the banks. */
    double rows[2][32][pitch];                                  /* The two halves take turns. */
    double gradient[32], with_itself[2][32], with_g[2][32];     /* By lane. */

    /* Starts to copy `count` rows from `first` on. */
    __device__ __forceinline__ void stage(const gpuk_survival_design &design, int64_t first,
                                          int count, int half) {
        const int row = gpuk_impl_lane() / 8, column = gpuk_impl_lane() % 8;
        const double *from = design.matrix + (first + row) * design.stride + column;
        double *to = &rows[half][row][column];
        if (column >= (int)design.columns) return;
        if (count == 32) {
#pragma unroll
            for (int i = 0; i < 32; i += 4, from += 4 * design.stride)
                gpuk_impl_survival_stage(to + i * pitch, from);
        } else {
#pragma unroll 1
            for (int i = 0; row + i < count; i += 4, from += 4 * design.stride)
                gpuk_impl_survival_stage(to + i * pitch, from);
        }
    }

    /* The product of this lane's row with the coefficients, which are 0 past the last column. */
    __device__ __forceinline__ double product(const double *coefficients, int half) {
        double *row = rows[half][gpuk_impl_lane()], parts[2] = {};
#pragma unroll
        for (int j = 0; j < GPUK_IMPL_SURVIVAL_NARROW; j++)
            parts[j % 2] = fma(row[j], coefficients[j], parts[j % 2]);
        const double sum = parts[0] + parts[1];
        /* Such a row is weighted by NaN, or by a 0 that must give 0. */
        if (!(fabs(sum) < gpuk_impl_infinity()))
            for (int j = 0; j < GPUK_IMPL_SURVIVAL_NARROW; j++) row[j] = 0;
        return sum;
    }

    /* Which row this lane takes in a step of four: those that lie in different banks. */
    static __device__ __forceinline__ int row_in(int step) {
        return 4 * (gpuk_impl_lane() % 4) + step % 4 + step / 4 * 16;
    }

    __device__ __forceinline__ void read(int half, double (&entries)[8]) const {
#pragma unroll
        for (int step = 0; step < 8; step++)
            entries[step] = rows[half][row_in(step)][gpuk_impl_lane() / 4];
    }

    /* Each of these two runs two chains of sums, so that one need not wait for the other. */
    __device__ __forceinline__ void add_gradient(const double (&entries)[8],
                                                 const double *weights) {
        double sums[2] = {gradient[gpuk_impl_lane()], 0};
#pragma unroll
        for (int step = 0; step < 8; step++)
            sums[step % 2] = fma(entries[step], weights[row_in(step)], sums[step % 2]);
        gradient[gpuk_impl_lane()] = sums[0] + sums[1];
    }

    static __device__ __forceinline__ void add_products(const double (&left)[8],
                                                        const double (&right)[8],
                                                        const double *weights,
                                                        double (&to)[2][32]) {
        const int lane = gpuk_impl_lane();
        double sums[2][2] = {{to[0][lane], to[1][lane]}, {0, 0}};
#pragma unroll
        for (int step = 0; step < 8; step++)
            gpuk_impl_survival_multiply(left[step], right[step] * weights[row_in(step)],
                                        sums[step % 2]);
        for (int k = 0; k < 2; k++) to[k][lane] = sums[0][k] + sums[1][k];
    }
};

/* A warp's shared memory. It has room only for the designs that the model has. */
struct gpuk_impl_survival_narrow_warp {
    using Design = gpuk_impl_survival_narrow_design;
    double coefficients[4][GPUK_IMPL_SURVIVAL_NARROW];
    double scalars[GPUK_IMPL_SURVIVAL_SCALARS][32];
    double weights[GPUK_IMPL_SURVIVAL_TERMS - 1][32]; /* Of the terms after the loss. */

    /* Where design a starts, in bytes; for a = 4, the size of it all. */
    GPUK_IMPL_INLINE int place(const gpuk_impl_survival_plan &plan, int a) {
        int bytes = sizeof(gpuk_impl_survival_narrow_warp);
        for (int before = 0; before < a; before++)
            if (plan.designs[before].columns) bytes += (int)sizeof(Design);
        return bytes;
    }

    __device__ __forceinline__ Design &design(const gpuk_impl_survival_plan &plan, int a) {
        return *(Design *)((char *)this + place(plan, a));
    }

    __device__ __forceinline__ void start(const gpuk_impl_survival_plan &plan) {
        const int lane = gpuk_impl_lane();
        for (int i = lane; i < place(plan, 4) / 8; i += 32) ((double *)this)[i] = 0;
        __syncwarp();
#pragma unroll
        for (int a = 0; a < 4; a++)
            if (lane < plan.designs[a].columns)
                coefficients[a][lane] = plan.args.coefficients[plan.designs[a].first + lane];
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++)
            scalars[i][lane] = gpuk_impl_survival_offset(&plan, i).otherwise;
    }

    /* Starts to copy the rows from `first` on, up to 32 of them before `end`. */
    __device__ __forceinline__ void stage(const gpuk_impl_survival_plan &plan, int64_t first,
                                          int64_t end, int half) {
        const int lane = gpuk_impl_lane(), count = (int)GPUK_IMPL_MIN(end - first, 32);
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++) {
            const double *array = gpuk_impl_survival_column(&plan.args.rows, i);
            if (array && lane < count)
                gpuk_impl_survival_stage(&scalars[i][lane], array + first + lane);
        }
#pragma unroll
        for (int a = 0; a < 4; a++)
            if (plan.designs[a].columns) design(plan, a).stage(plan.designs[a], first, count, half);
    }

    /* The terms after the loss are each design's gradient, each design with itself, and then q0 and
     * q1 with g. */
    __device__ __forceinline__ void add_rows(const gpuk_impl_survival_plan &plan, int half) {
#pragma unroll
        for (int a = 0; a < 4; a++) {
            if (!plan.designs[a].columns) continue;
            Design &own = design(plan, a);
            double entries[8], of_g[8];
            own.read(half, entries);
            Design::add_products(entries, entries, weights[4 + a], own.with_itself);
            own.add_gradient(entries, weights[a]);
            if (a >= 2 || !plan.designs[3].columns) continue;
            design(plan, 3).read(half, of_g);
            Design::add_products(entries, of_g, weights[8 + a], own.with_g);
        }
    }

    __device__ __forceinline__ void store(const gpuk_impl_survival_plan &plan, double *partial) {
        const int lane = gpuk_impl_lane();
#pragma unroll
        for (int a = 0; a < 4; a++) {
            const int columns = (int)plan.designs[a].columns;
            if (!columns) continue;
            const Design &own = design(plan, a);
            const double *parts = own.gradient + 4 * (lane % 8);
            if (lane < columns)
                partial[plan.terms[1 + a].start + lane] =
                    (parts[0] + parts[1]) + (parts[2] + parts[3]);
            if (!plan.args.hessian) continue;
            gpuk_impl_survival_store_piece({own.with_itself[0][lane], own.with_itself[1][lane]}, 0,
                                           0, columns, columns, partial + plan.terms[5 + a].start);
            if (a < 2)
                gpuk_impl_survival_store_piece({own.with_g[0][lane], own.with_g[1][lane]}, 0, 0,
                                               columns, (int)plan.designs[3].columns,
                                               partial + plan.terms[9 + a].start);
        }
    }
};

/* Writes partial[slabs][plan.sums]. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_narrow(const gpuk_impl_survival_plan &plan, double *partial) {
    using Warp = gpuk_impl_survival_narrow_warp;
    extern __shared__ double gpuk_impl_survival_staged[];
    const int lane = gpuk_impl_lane(), index = gpuk_impl_survival_warp();
    const int64_t slab = (int64_t)blockIdx.x * (blockDim.x / 32) + index;
    if (slab >= plan.slabs) return;
    Warp &warp = *(Warp *)((char *)gpuk_impl_survival_staged + index * Warp::place(plan, 4));
    int64_t first = slab * plan.slab_rows;
    const int64_t end = GPUK_IMPL_MIN(first + plan.slab_rows, plan.args.rows.count);
    warp.start(plan);
    warp.stage(plan, first, end, 0);

    double loss = 0;
    for (int half = 0; first < end; first += 32, half ^= 1) {
        double in[GPUK_IMPL_SURVIVAL_INPUTS] = {}, jet[GPUK_IMPL_SURVIVAL_SLOTS];
        gpuk_impl_survival_await_copies<0>();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++) in[i] = warp.scalars[i][lane];
        if (first + lane >= end) in[GPUK_IMPL_SURVIVAL_W] = 0;
#pragma unroll
        for (int a = 0; a < 4; a++)
            if (plan.designs[a].columns)
                in[a] = gpuk_impl_survival_primary(
                    in[a], warp.design(plan, a).product(warp.coefficients[a], half));
        __syncwarp();
        if (first + 32 < end) warp.stage(plan, first + 32, end, half ^ 1);
        gpuk_impl_survival_any_row<2>(in, gpuk_impl_survival_scale(&plan.args.rows), jet);
        gpuk_impl_survival_count(plan.args.invalid, jet, first + lane);
        loss += jet[GPUK_IMPL_SURVIVAL_VALUE];
#pragma unroll
        for (int t = 1; t < GPUK_IMPL_SURVIVAL_TERMS; t++)
            warp.weights[t - 1][lane] = jet[GPUK_IMPL_SURVIVAL_VALUE + t];
        __syncwarp();
        if (plan.term_count > 1) warp.add_rows(plan, half);
    }

    __syncwarp();
    loss = gpuk_impl_warp_reduce(loss);
    if (lane == 0) partial[slab * plan.sums] = loss;
    if (plan.term_count > 1) warp.store(plan, partial + slab * plan.sums);
}

#endif
