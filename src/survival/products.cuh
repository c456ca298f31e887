/* Sums of weighted outer products of two designs' rows, on the tensor cores.
 *
 * The sums are cut into parts: triangles of 128 x 128 along a design's own diagonal, and rectangles
 * of 128 x 64 elsewhere. A block takes a part over one slab, whose rows pass through shared memory
 * in stages of eight. A warp keeps a tile of 32 x 32 sums in registers, and copies the rows of at
 * most one panel of 32 columns. */
#ifndef GPUK_SURVIVAL_PRODUCTS_CUH
#define GPUK_SURVIVAL_PRODUCTS_CUH

#include "survival/tiles.cuh"

#define GPUK_IMPL_SURVIVAL_PRODUCT_THREADS 320 /* A triangle has ten tiles. */

/* A panel's stages in shared memory. The padding of a row puts four rows in different banks, and in
 * the first panel it holds the row's two weights. With three stages, six panels fit any card's
 * 48 KB. */
struct gpuk_impl_survival_panel {
    static constexpr int pitch = 36, stage_rows = 8, stages = 3;
    static constexpr int stage_size = stage_rows * pitch, size = stages * stage_size;
};

struct gpuk_impl_survival_products {
    static constexpr int height = 128, width = 64;

    gpuk_survival_design left, right;
    bool symmetric, triangles;
    int64_t count, slab_rows, sums;
    /* Either kind of weights may be absent. Only triangles sum a gradient. */
    const double *weights, *gradient_weights;
    double *partial, *gradient_partial; /* Of the first slab; the next is `sums` further on. */
    int parts_across, parts, left_panels, panels, tiles;

    /* Fills in those five. */
    __host__ __device__ void cut() {
        const int down = ((int)GPUK_IMPL_MIN(left.columns, +height) + 31) / 32;
        const int across = triangles ? 0 : ((int)GPUK_IMPL_MIN(right.columns, +width) + 31) / 32;
        parts_across = triangles ? 1 : ((int)right.columns + width - 1) / width;
        parts = ((int)left.columns + height - 1) / height * parts_across;
        left_panels = down;
        panels = down + across;
        tiles = !triangles ? down * across : weights ? down * (down + 1) / 2 : down;
    }

    __host__ __device__ int warps() const { return GPUK_IMPL_MAX(tiles, panels); }
};

/* The column of a design that a thread copies. */
struct gpuk_impl_survival_feed : gpuk_impl_survival_panel {
    const double *from; /* NULL if there is nothing. */
    int64_t stride;
    double *to;

    /* Starts the copies of a stage. The slab has `rows` more rows. */
    __device__ __forceinline__ void stage(int offset, int rows) {
        if (!from) return;
#pragma unroll
        for (int row = 0; row < stage_rows; row++, from += stride)
            if (row < rows) gpuk_impl_survival_stage(to + offset + row * pitch, from);
    }
};

/* A warp's sums, as pieces of 16 x 8. On a diagonal two of those lie below it, and hold the
 * gradient instead. */
struct gpuk_impl_survival_tile : gpuk_impl_survival_panel {
    double sums[2][4][2][2];

    /* Adds a stage's rows to the first `pieces` pieces of each row of them. `left` and `right`
     * point to this lane's first entries, and `weights` to those of its first row. */
    template <bool diagonal, int pieces>
    __device__ __forceinline__ void add(const double *left, const double *right,
                                        const double *weights) {
#pragma unroll
        for (int at = 0; at < stage_size; at += 4 * pitch) {
            const double weight = weights[at], gradient_weight = diagonal ? weights[at + 1] : 0;
            const bool counts = weight != 0 || gradient_weight != 0; /* Or it may hold anything. */
            double a[2][2];
#pragma unroll
            for (int i = 0; i < 4; i++) a[i / 2][i % 2] = counts ? left[at + 8 * i] : 0;
#pragma unroll
            for (int j = 0; j < pieces; j++) {
                const double b = weight * (diagonal ? a[j / 2][j % 2]
                                           : counts ? right[at + 8 * j]
                                                    : 0);
                gpuk_impl_survival_multiply(a[0], b, sums[0][j]);
                if (!diagonal || j >= 2) gpuk_impl_survival_multiply(a[1], b, sums[1][j]);
            }
            if (diagonal) gpuk_impl_survival_multiply(a[0], gradient_weight, sums[1][0]);
            if (diagonal && pieces > 2)
                gpuk_impl_survival_multiply(a[1], gradient_weight, sums[1][1]);
        }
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

/* The feed of a panel, in the part whose first columns are `top` and `side`. */
static __device__ __forceinline__ gpuk_impl_survival_feed
gpuk_impl_survival_feed_of(const gpuk_impl_survival_products &job, int panel, int top, int side,
                           int64_t first_row, double *staged) {
    const bool on_left = panel < job.left_panels;
    const gpuk_survival_design design = on_left ? job.left : job.right;
    const int column =
        (on_left ? top : side - 32 * job.left_panels) + 32 * panel + gpuk_impl_lane();
    gpuk_impl_survival_feed feed = {};
    if (panel < job.panels && column < design.columns)
        feed.from = design.matrix + first_row * design.stride + column;
    feed.stride = design.stride;
    feed.to = staged + panel * feed.size + gpuk_impl_lane();
    return feed;
}

GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_products(const gpuk_impl_survival_products &job) {
    using Panel = gpuk_impl_survival_panel;
    extern __shared__ double gpuk_impl_survival_staged[];
    double *const staged = gpuk_impl_survival_staged;
    const int lane = gpuk_impl_lane(), warp = gpuk_impl_survival_warp();
    const int part = (int)(blockIdx.x % (unsigned)job.parts);
    const int64_t slab = blockIdx.x / (unsigned)job.parts, first = slab * job.slab_rows;
    const int top = part / job.parts_across * job.height;
    const int side = job.triangles ? top : part % job.parts_across * job.width;
    if (job.symmetric && !job.triangles && side < top + job.height) return;
    for (int i = (int)threadIdx.x; i < job.panels * Panel::size; i += (int)blockDim.x)
        staged[i] = 0; /* An absent weight is 0. */
    __syncthreads();

    /* A triangle's tiles are numbered along its diagonal, then along the one above, and so on. */
    int down = warp, across = 0;
    while (down >= job.left_panels - (job.triangles ? across : 0))
        down -= job.left_panels - (job.triangles ? across : 0), across++;
    const bool diagonal = job.triangles && across == 0, idle = warp >= job.tiles;
    if (job.triangles) across += down;
    const bool thin = (int)job.right.columns - side - 32 * across <= 8;
    const double *own_row = staged + lane % 4 * Panel::pitch, *own = own_row + lane / 4;
    const double *left = own + down * Panel::size, *weights = own_row + 32;
    const double *right = own + (job.triangles ? across : job.left_panels + across) * Panel::size;

    gpuk_impl_survival_feed feed = gpuk_impl_survival_feed_of(job, warp, top, side, first, staged);
    const double *weight_source = lane < Panel::stage_rows ? job.weights : job.gradient_weights;
    const bool feeds_weight =
        warp == job.warps() - 1 && lane < 2 * Panel::stage_rows && weight_source;
    const int rows = (int)GPUK_IMPL_MIN(job.slab_rows, job.count - first);
    const int lead = (Panel::stages - 1) * Panel::stage_rows;

    /* Rows from `row` on are copied to one stage while the oldest, which is the next, is summed. */
    gpuk_impl_survival_tile tile = {};
    for (int row = 0, offset = 0; row < rows + lead; row += Panel::stage_rows) {
        feed.stage(offset, rows - row);
        if (feeds_weight && row < rows) /* The weights go on past the last row, as zeros. */
            gpuk_impl_survival_stage(staged + offset + lane % 8 * Panel::pitch + 32 + lane / 8,
                                     weight_source + first + row + lane % 8);
        offset = offset == Panel::size - Panel::stage_size ? 0 : offset + Panel::stage_size;
        if (row >= lead && !idle) {
            const double *a = left + offset, *b = right + offset, *w = weights + offset;
            if (diagonal)
                thin ? tile.add<true, 1>(a, b, w) : tile.add<true, 4>(a, b, w);
            else
                thin ? tile.add<false, 1>(a, b, w) : tile.add<false, 4>(a, b, w);
        }
        gpuk_impl_survival_await_copies<Panel::stages - 2>();
        __syncthreads();
    }
    if (!idle) tile.store(job, slab, top + 32 * down, side + 32 * across, diagonal);
}

#endif
