/* A model's loss, gradient and Hessian on the GPU: one kernel finds each row's weights, and a
 * second sums the weighted outer products on the tensor cores. */
#ifndef GPUK_SURVIVAL_MODEL_CUH
#define GPUK_SURVIVAL_MODEL_CUH

#include "survival/jets.cuh"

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
#pragma unroll 4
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

/* A warp adds an 8 x 4 by 4 x 8 product. Lane 4 i + k holds a[i][k] and b[k][i], and entries
 * [i][2 k] and [i][2 k + 1] of the sum. */
static __device__ __forceinline__ void gpuk_impl_survival_multiply(double a, double b,
                                                                   double (&sum)[2]) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sum[0]), "+d"(sum[1])
                 : "d"(a), "d"(b));
#else
    const int lane = gpuk_impl_lane();
    for (int k = 0; k < 4; k++) {
        const double left = gpuk_impl_from_lane(a, lane / 4 * 4 + k);
        sum[0] = fma(left, gpuk_impl_from_lane(b, lane % 4 * 8 + k), sum[0]);
        sum[1] = fma(left, gpuk_impl_from_lane(b, lane % 4 * 8 + 4 + k), sum[1]);
    }
#endif
}

/* A term is cut into tiles of up to 32 x 32 sums. */
GPUK_IMPL_INLINE int gpuk_impl_survival_tiles(const gpuk_impl_survival_plan *plan, int t) {
    const gpuk_impl_survival_term *term = &plan->terms[t];
    const int down = ((int)plan->designs[term->left].columns + 31) / 32;
    const int across = ((int)plan->designs[term->right].columns + 31) / 32;
    return term->left == term->right ? down * (down + 1) / 2 : down * across;
}

/* The columns of a design that one lane reads for a tile: every eighth from `column` on. */
struct gpuk_impl_survival_side {
    const double *matrix;
    int64_t stride;
    int column, columns;

    /* A row of weight 0 may hold anything, or lie past the end. Loads must not wait for the
     * weight, so they test the row and the result is cleared afterwards. */
    __device__ __forceinline__ double read(int64_t row, int piece, int64_t count) const {
        const int j = column + 8 * piece;
        return matrix && j < columns && row < count ? __ldg(matrix + row * stride + j) : 1;
    }
};

/* One warp sums a tile of `down` x `across` pieces of 8 x 8 over a slab. */
template <int down, int across>
__device__ __forceinline__ void
gpuk_impl_survival_sum_tile(gpuk_impl_survival_side left, gpuk_impl_survival_side right,
                            const double *weights, int64_t first, int64_t end, int64_t count,
                            double *partial) {
    constexpr int steps = down * across == 1 ? 8 : down * across == 4 ? 4 : 1; /* Loads in flight */
    const int lane = gpuk_impl_lane();
    double sums[down][across][2] = {};
    for (; first < end; first += 4 * steps) {
        double weight[steps], a[steps][down], b[steps][across];
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const int64_t row = first + 4 * step + lane % 4;
            weight[step] = __ldg(weights + row);
#pragma unroll
            for (int i = 0; i < down; i++) a[step][i] = left.read(row, i, count);
#pragma unroll
            for (int j = 0; j < across; j++) b[step][j] = right.read(row, j, count);
        }
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const bool counts = weight[step] != 0;
#pragma unroll
            for (int i = 0; i < down; i++)
#pragma unroll
                for (int j = 0; j < across; j++)
                    gpuk_impl_survival_multiply(counts ? a[step][i] : 0,
                                                counts ? b[step][j] * weight[step] : 0, sums[i][j]);
        }
    }
#pragma unroll
    for (int i = 0; i < down; i++)
#pragma unroll
        for (int j = 0; j < 2 * across; j++) {
            const int y = left.column + 8 * i;
            const int x = right.column - lane / 4 + 8 * (j / 2) + 2 * (lane % 4) + j % 2;
            if (y < left.columns && x < right.columns)
                partial[y * right.columns + x] = sums[i][j / 2][j % 2];
        }
}

/* Writes partial[slabs][plan.sums]. A slab's `tiles` tiles go to neighbouring warps, which share
 * its rows through the caches. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_terms(const gpuk_impl_survival_plan &plan, int tiles, const double *weights,
                             double *partial) {
    const int64_t warp = gpuk_impl_thread_index() / 32, slab = warp / tiles;
    if (slab >= plan.slabs) return;
    int tile = (int)(warp % tiles), t = 0, down = 0;
    while (tile >= gpuk_impl_survival_tiles(&plan, t)) tile -= gpuk_impl_survival_tiles(&plan, t++);
    const gpuk_impl_survival_term &term = plan.terms[t];
    const gpuk_survival_design &a = plan.designs[term.left], &b = plan.designs[term.right];
    const int width = ((int)b.columns + 31) / 32;
    /* A triangle's row of tiles starts at the diagonal. */
    while (tile >= width) {
        down++;
        tile -= width - (term.left == term.right ? down : 0);
    }

    const int offset = gpuk_impl_lane() / 4;
    const gpuk_impl_survival_side left = {a.matrix, a.stride, 32 * down + offset, (int)a.columns};
    const gpuk_impl_survival_side right = {b.matrix, b.stride, 32 * tile + offset, (int)b.columns};
    const int64_t count = plan.args.rows.count, first = slab * plan.slab_rows;
    const int64_t end = GPUK_IMPL_MIN(first + plan.slab_rows, count);
    weights += t * gpuk_impl_survival_pitch(&plan);
    partial += slab * plan.sums + term.start;
    if (b.columns - 32 * tile > 8)
        gpuk_impl_survival_sum_tile<4, 4>(left, right, weights, first, end, count, partial);
    else if (a.columns - 32 * down > 8)
        gpuk_impl_survival_sum_tile<4, 1>(left, right, weights, first, end, count, partial);
    else
        gpuk_impl_survival_sum_tile<1, 1>(left, right, weights, first, end, count, partial);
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
