/* Sums of weighted outer products of two designs' rows, on the tensor cores.
 *
 * The sums are cut into parts: triangles of 128 x 128 along a design's own diagonal, and rectangles
 * of 128 x 64 elsewhere. A block takes a part over one slab, whose rows pass through shared memory
 * eight at a time, and each of its warps keeps a tile of 32 x 32 sums in registers. */
#ifndef GPUK_SURVIVAL_PRODUCTS_CUH
#define GPUK_SURVIVAL_PRODUCTS_CUH

#include "survival/tiles.cuh"

#define GPUK_IMPL_SURVIVAL_PRODUCT_THREADS 320 /* A triangle has ten tiles. */

struct gpuk_impl_survival_products {
    static constexpr int height = 128, width = 64, stage_rows = 8, stages = 4;

    gpuk_survival_design left, right;
    bool symmetric, triangles;
    int64_t count, slab_rows, sums;
    /* Either kind of weights may be absent. Only triangles sum a gradient. */
    const double *weights, *gradient_weights;
    double *partial, *gradient_partial; /* Of the first slab; the next is `sums` further on. */

    __host__ __device__ int tiles_down() const {
        return ((int)GPUK_IMPL_MIN(left.columns, +height) + 31) / 32;
    }
    __host__ __device__ int tiles_across() const {
        return triangles ? 0 : ((int)GPUK_IMPL_MIN(right.columns, +width) + 31) / 32;
    }
    __host__ __device__ int parts_across() const {
        return triangles ? 1 : ((int)right.columns + width - 1) / width;
    }
    __host__ __device__ int parts() const {
        return ((int)left.columns + height - 1) / height * parts_across();
    }
    __host__ __device__ int warps() const {
        const int down = tiles_down();
        return !triangles ? down * tiles_across() : weights ? down * (down + 1) / 2 : down;
    }

    /* A staged row has the left columns, the right ones and the two weights. Its length puts four
     * rows in different banks. */
    __host__ __device__ int pitch() const { return 32 * (tiles_down() + tiles_across()) + 4; }
    __host__ __device__ int64_t shared_bytes() const { return 8 * stages * stage_rows * pitch(); }
};

/* A block's part, and the copies of its rows. */
struct gpuk_impl_survival_part {
    using Job = gpuk_impl_survival_products;
    const Job &job;
    int top, side; /* Its first column of each design. */
    int64_t first;
    int rows;
    double *staged;

    static __device__ __forceinline__ void stage_columns(double *to,
                                                         const gpuk_survival_design &design,
                                                         int64_t row, int first_column, int most) {
        const double *from = design.matrix + row * design.stride + first_column + gpuk_impl_lane();
        const int left = (int)design.columns - first_column - gpuk_impl_lane();
#pragma unroll
        for (int j = 0; j < most; j += 32)
            if (j < left) gpuk_impl_survival_stage(to + gpuk_impl_lane() + j, from + j);
    }

    /* The first row of the stage that starts at this row of the slab. */
    __device__ __forceinline__ double *stage_of(int row) const {
        return staged + row % (Job::stages * Job::stage_rows) * job.pitch();
    }

    /* Starts a stage's copies, and waits for those of the oldest. The weights go on past the last
     * row, as zeros. */
    __device__ __forceinline__ void stage(int from_row) const {
        const double *weights = gpuk_impl_lane() == 0 ? job.weights : job.gradient_weights;
#pragma unroll 1
        for (int i = (int)threadIdx.x / 32; from_row < rows && i < Job::stage_rows;
             i += (int)blockDim.x / 32) {
            double *to = stage_of(from_row) + i * job.pitch();
            const int64_t row = first + from_row + i, real_row = GPUK_IMPL_MIN(row, job.count - 1);
            stage_columns(to, job.left, real_row, top, Job::height);
            if (!job.triangles)
                stage_columns(to + 32 * job.tiles_down(), job.right, real_row, side, Job::width);
            if (gpuk_impl_lane() < 2 && weights)
                gpuk_impl_survival_stage(to + job.pitch() - 4 + gpuk_impl_lane(), weights + row);
        }
        gpuk_impl_survival_await_copies<Job::stages - 2>();
    }
};

/* A warp's sums, as pieces of 16 x 8. On a diagonal two of those lie below it, and hold the
 * gradient instead. */
struct gpuk_impl_survival_tile {
    double sums[2][4][2][2];

    /* Adds four rows. `left` and `right` point to this lane's entries, and `weights` to its row's.
     */
    template <bool diagonal>
    __device__ __forceinline__ void add(const double *left, const double *right,
                                        const double *weights, int columns) {
        const double weight = weights[0], gradient_weight = weights[1];
        const bool counts = weight != 0 || gradient_weight != 0; /* Or it may hold anything. */
        double a[2][2];
#pragma unroll
        for (int i = 0; i < 4; i++) a[i / 2][i % 2] = counts ? left[8 * i] : 0;
#pragma unroll
        for (int j = 0; j < 4; j++) {
            if (j == 1 && columns <= 8) break;
            const double b = weight * (diagonal ? a[j / 2][j % 2] : counts ? right[8 * j] : 0);
            gpuk_impl_survival_multiply(a[0], b, sums[0][j]);
            if (!diagonal || j >= 2) gpuk_impl_survival_multiply(a[1], b, sums[1][j]);
        }
        if (!diagonal) return;
        gpuk_impl_survival_multiply(a[0], gradient_weight, sums[1][0]);
        if (columns > 16) gpuk_impl_survival_multiply(a[1], gradient_weight, sums[1][1]);
    }

    __device__ __forceinline__ void store(const gpuk_impl_survival_products &job, int64_t slab,
                                          int y, int x, bool diagonal) const {
        const int height = (int)job.left.columns, width = (int)job.right.columns;
#pragma unroll
        for (int i = 0; i < 4; i++) {
#pragma unroll
            for (int j = 0; j < 4; j++)
                if (job.weights && (!diagonal || j >= i))
                    gpuk_impl_survival_store_piece(sums[i / 2][j][i % 2], y + 8 * i, x + 8 * j,
                                                   height, width, job.partial + slab * job.sums);
            if (diagonal)
                gpuk_impl_survival_store_piece(sums[1][i / 2][i % 2], y + 8 * i, 0, height, 1,
                                               job.gradient_partial + slab * job.sums);
        }
    }
};

GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_products(const gpuk_impl_survival_products &job) {
    using Job = gpuk_impl_survival_products;
    extern __shared__ double gpuk_impl_survival_staged[];
    const int index = (int)(blockIdx.x % (unsigned)job.parts());
    const int64_t slab = blockIdx.x / (unsigned)job.parts(), first = slab * job.slab_rows;
    const int top = index / job.parts_across() * Job::height;
    const int side = job.triangles ? top : index % job.parts_across() * Job::width;
    if (job.symmetric && !job.triangles && side < top + Job::height) return;
    const gpuk_impl_survival_part part = {job,
                                          top,
                                          side,
                                          first,
                                          (int)GPUK_IMPL_MIN(job.slab_rows, job.count - first),
                                          gpuk_impl_survival_staged};
    for (int i = (int)threadIdx.x; i < job.shared_bytes() / 8; i += (int)blockDim.x)
        part.staged[i] = 0; /* An absent weight is 0. */
    __syncthreads();

    /* A triangle's tiles are numbered along its diagonal, then along the one above, and so on. */
    int down = (int)threadIdx.x / 32, across = 0;
    while (down >= job.tiles_down() - (job.triangles ? across : 0))
        down -= job.tiles_down() - (job.triangles ? across : 0), across++;
    const bool diagonal = job.triangles && across == 0;
    if (job.triangles) across += down;
    const int columns = (int)job.right.columns - side - 32 * across;
    const int own_row = gpuk_impl_lane() % 4 * job.pitch(), own = own_row + gpuk_impl_lane() / 4;
    const int left = own + 32 * down;
    const int right = own + 32 * (job.triangles ? across : job.tiles_down() + across);

    gpuk_impl_survival_tile tile = {};
    for (int row = (1 - Job::stages) * Job::stage_rows; row < part.rows; row += Job::stage_rows) {
#pragma unroll
        for (int step = 0; step < Job::stage_rows && row >= 0; step += 4) {
            const double *rows = part.stage_of(row) + step * job.pitch();
            const double *weights = rows + own_row + job.pitch() - 4;
            diagonal ? tile.add<true>(rows + left, rows + right, weights, columns)
                     : tile.add<false>(rows + left, rows + right, weights, columns);
        }
        part.stage(row + (Job::stages - 1) * Job::stage_rows);
        __syncthreads();
    }
    tile.store(job, slab, top + 32 * down, side + 32 * across, diagonal);
}

#endif
