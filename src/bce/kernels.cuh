/* Binary cross-entropy on the GPU.
 *
 * A gradient needs its horizon's count first. One block does both for a small table. A large one
 * takes two kernels, and the first leaves two bits for each label, so that the second reads only
 * the soft labels again. */
#ifndef GPUK_BCE_KERNELS_CUH
#define GPUK_BCE_KERNELS_CUH

#include "bce/api.h"
#include "bce/entry.cuh"
#include "bce/weighted.cuh"
#include "core/columns.cuh"

struct gpuk_impl_bce_scratch {
    unsigned long long *counts; /* [horizons] */
    gpuk_impl_grid_scratch<gpuk_impl_bce_sums> grid;
    uint16_t *codes; /* [turns][threads of the grid] */
};

/* The code of a batch has bit k for a label that is not masked, and bit 8 + k for a label of 1.
 * This one, which that cannot give, stands for any batch with other labels. */
#define GPUK_IMPL_BCE_SOFT 0xFF00U
static_assert(GPUK_IMPL_COLUMN_BATCH == 8, "a code describes eight labels");

/* Walks a thread's share of the table a batch at a time. */
struct gpuk_impl_bce_cursor {
    int64_t at, stride, end;

    template <class Args>
    __device__ gpuk_impl_bce_cursor(const Args &args, const gpuk_impl_column_share &share)
        : at(GPUK_IMPL_MIN(share.first, args.positions) * args.horizons + share.column),
          stride(share.step * args.horizons), end(args.positions * args.horizons) {}

    __device__ bool has(int k) const { return at + k * stride < end; }
    __device__ void advance() { at += GPUK_IMPL_COLUMN_BATCH * stride; }

    template <class T, class Real>
    __device__ __forceinline__ void load(const T *array, Real (&batch)[GPUK_IMPL_COLUMN_BATCH],
                                         double past_end) const {
        const T *from = array + at;
        if (has(GPUK_IMPL_COLUMN_BATCH - 1)) {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, from += stride)
                batch[k] = (Real)gpuk_impl_widen(*from);
        } else {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, from += stride)
                batch[k] = has(k) ? (Real)gpuk_impl_widen(*from) : (Real)past_end;
        }
    }

    template <class Real>
    __device__ __forceinline__ void store(Real *array,
                                          const Real (&batch)[GPUK_IMPL_COLUMN_BATCH]) const {
        Real *to = array + at;
        if (has(GPUK_IMPL_COLUMN_BATCH - 1)) {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, to += stride) *to = batch[k];
        } else {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, to += stride)
                if (has(k)) *to = batch[k];
        }
    }
};

template <class Real>
__device__ __forceinline__ unsigned gpuk_impl_bce_encode(const Real (&y)[GPUK_IMPL_COLUMN_BATCH]) {
    unsigned code = 0;
    bool soft = false;
#pragma unroll
    for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
        if (y[k] == y[k]) code |= 1U << k;
        if (y[k] == 1) code |= 256U << k;
        soft |= y[k] == y[k] && y[k] != 0 && y[k] != 1;
    }
    return soft ? GPUK_IMPL_BCE_SOFT : code;
}

/* The kernels of one type. */
template <class Args>
struct gpuk_impl_bce {
    using Real = decltype(+*Args().labels);
    using Batch = Real[GPUK_IMPL_COLUMN_BATCH];
    const Args &args;

    /* One thread's sums. */
    struct tally {
        double loss;
        int count, invalid;
    };

    __device__ gpuk_impl_bce_weight weight_of(int64_t h) const {
        return gpuk_impl_bce_weigh(args.weights ? args.weights[h] : 1, args.kendall,
                                   args.kendall ? args.log_sigma[h] : 0);
    }

    /* These two add a batch of predictions to the sums, and leave its gradients in their place. */
    template <bool Logits>
    static __device__ __forceinline__ void add_hard(tally &sums, Batch &p, unsigned code,
                                                    Real scale) {
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
            const bool labelled = code & 1U << k;
            const auto term = gpuk_impl_bce_hard_term<Logits>(p[k], code & 256U << k);
            sums.loss += labelled ? term.loss : 0;
            p[k] = labelled ? scale * term.slope : 0;
        }
        sums.count += __popc(code & 255);
    }

    template <bool Logits>
    static __device__ __forceinline__ void add_any(tally &sums, Batch &p, const Batch &y,
                                                   Real scale) {
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
            const bool labelled = y[k] == y[k], valid = GPUK_IMPL_BCE_VALID(p[k], y[k]);
            const auto term = gpuk_impl_bce_term_of<Logits>(p[k], y[k]);
            sums.loss += valid ? term.loss : 0;
            sums.count += labelled;
            sums.invalid += labelled && !valid;
            p[k] = valid ? scale * term.slope : labelled ? (Real)gpuk_impl_nan() : 0;
        }
    }

    /* Rows past the end are masked. */
    __device__ __forceinline__ void load_labels(const gpuk_impl_bce_cursor &cursor,
                                                Batch &y) const {
        cursor.load(args.labels, y, gpuk_impl_nan());
    }

    /* `labels` fills in y, which is only needed where the code or a NaN says so. */
    template <class Labels>
    __device__ __forceinline__ void add_batch(tally &sums, Batch &p, const Batch &y, unsigned code,
                                              Real scale, Labels labels) const {
        Real size = 0; /* NaN if any prediction is. */
#pragma unroll
        for (Real prediction : p) size += fabs(prediction);
        if (code != GPUK_IMPL_BCE_SOFT && size == size) {
            args.logits ? add_hard<true>(sums, p, code, scale)
                        : add_hard<false>(sums, p, code, scale);
        } else {
            labels();
            args.logits ? add_any<true>(sums, p, y, scale) : add_any<false>(sums, p, y, scale);
        }
    }

    static __device__ __forceinline__ Real scale_of(double factor, int64_t count) {
        return (Real)(factor / (double)GPUK_IMPL_MAX(count, 1));
    }

    /* Sums a thread's share and writes its gradients. Without `Coded` it reads every label. */
    template <bool Coded>
    __device__ __forceinline__ gpuk_impl_bce_sums add_share(const gpuk_impl_column_share &share,
                                                            double factor, int64_t count,
                                                            const uint16_t *codes) const {
        const Real scale = scale_of(factor, count);
        tally sums = {0, 0, 0};
        for (gpuk_impl_bce_cursor cursor(args, share); cursor.has(0); cursor.advance()) {
            Batch p, y;
            cursor.load(args.predictions, p, 0.5);
            if (!Coded) load_labels(cursor, y);
            add_batch(sums, p, y, Coded ? *codes : gpuk_impl_bce_encode(y), scale, [&] {
                if (Coded) load_labels(cursor, y);
            });
            if (Coded) codes += (int64_t)gridDim.x * blockDim.x;
            if (args.gradient) cursor.store(args.gradient, p);
        }
        return {sums.loss, sums.count, sums.invalid};
    }

    /* The number of labels in this block's part of the thread's horizon. */
    template <bool Coded>
    __device__ __forceinline__ int64_t count_labels(const gpuk_impl_column_share &share,
                                                    uint16_t *codes) const {
        int count = 0;
        for (gpuk_impl_bce_cursor cursor(args, share); cursor.has(0); cursor.advance()) {
            Batch y;
            load_labels(cursor, y);
#pragma unroll
            for (Real label : y) count += label == label;
            if (!Coded) continue;
            *codes = (uint16_t)gpuk_impl_bce_encode(y);
            codes += (int64_t)gridDim.x * blockDim.x;
        }
        return gpuk_impl_column_sum((int64_t)count, share.width);
    }

    /* Writes a horizon's results, and returns what it adds to the totals. */
    __device__ gpuk_impl_bce_sums write_horizon(int64_t h, gpuk_impl_bce_sums sums,
                                                gpuk_impl_bce_weight weight) const {
        const gpuk_impl_bce_horizon horizon = gpuk_impl_bce_of_horizon(sums, weight, args.kendall);
        if (args.means) args.means[h] = (Real)horizon.mean;
        if (args.log_sigma_gradient) args.log_sigma_gradient[h] = (Real)horizon.log_sigma_slope;
        if (args.counts) args.counts[h] = sums.count;
        return {horizon.loss, sums.count, sums.invalid};
    }

    __device__ void store_totals(gpuk_impl_bce_sums total) const {
        if (args.loss) *args.loss = (Real)total.loss;
        if (args.total_count) *args.total_count = total.count;
        if (args.invalid_count) *args.invalid_count = total.invalid;
    }

    __device__ void write_totals(gpuk_impl_bce_sums total) const {
        if (args.horizons > 32)
            total = gpuk_impl_block_reduce(total);
        else if (threadIdx.x < 32) /* No other warp has a horizon. */
            total = gpuk_impl_warp_reduce(total);
        if (threadIdx.x == 0) store_totals(total);
    }

    /* Where each thread has one batch, it stays in registers until its horizon's count is known. So
     * the block waits for memory once and at two barriers. */
    __device__ __forceinline__ void in_one_batch(int horizons) const {
        __shared__ tally tallies[GPUK_IMPL_COLUMN_THREADS];
        __shared__ gpuk_impl_bce_sums of_horizon[32];
        __shared__ Real scales[32];
        const gpuk_impl_column_share share = gpuk_impl_share_of(horizons, horizons, 0, 0, 1);
        const gpuk_impl_bce_cursor cursor(args, share);
        const auto add = [](tally a, tally b) {
            return tally{a.loss + b.loss, a.count + b.count, a.invalid + b.invalid};
        };
        Batch p, y;
        cursor.load(args.predictions, p, 0.5);
        load_labels(cursor, y);
        tally sums = {0, 0, 0};
        add_batch(sums, p, y, gpuk_impl_bce_encode(y), 1, [] {});
        tallies[threadIdx.x] = sums;
        __syncthreads();
        for (int h = (int)threadIdx.x / 32; h < horizons; h += (int)blockDim.x / 32) {
            const gpuk_impl_bce_weight weight = weight_of(h);
            sums = {0, 0, 0};
            for (int at = h + gpuk_impl_lane() * horizons; at < (int)blockDim.x;
                 at += 32 * horizons)
                sums = add(sums, tallies[at]);
            sums = gpuk_impl_warp_reduce(sums, add);
            if (gpuk_impl_lane() == 0) {
                scales[h] = scale_of(weight.factor, sums.count);
                of_horizon[h] = write_horizon(h, {sums.loss, sums.count, sums.invalid}, weight);
            }
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++)
            p[k] = y[k] == y[k] ? p[k] * scales[share.column] : 0;
        if (args.gradient) cursor.store(args.gradient, p);
        if (threadIdx.x != 0) return;
        gpuk_impl_bce_sums total = of_horizon[0];
        for (int h = 1; h < horizons; h++) total = total + of_horizon[h];
        store_totals(total);
    }

    __device__ __forceinline__ void in_one_block() const {
        gpuk_impl_await_earlier_work();
        if (args.horizons <= 32 &&
            args.positions <= blockDim.x / (unsigned)args.horizons * GPUK_IMPL_COLUMN_BATCH)
            return in_one_batch((int)args.horizons);
        gpuk_impl_bce_sums total = {0, 0, 0};
        gpuk_impl_bce_weight weight = {0, 0};
        gpuk_impl_block_columns(
            args.horizons,
            [&](const gpuk_impl_column_share &share) {
                weight = weight_of(share.column);
                const int64_t count = args.gradient ? count_labels<false>(share, nullptr) : 1;
                return add_share<false>(share, weight.factor, count, nullptr);
            },
            [&](int64_t h, gpuk_impl_bce_sums sums) {
                total = total + write_horizon(h, sums, weight);
            });
        write_totals(total);
    }

    __device__ __forceinline__ void count_in_grid(const gpuk_impl_column_plan &plan,
                                                  const gpuk_impl_bce_scratch &scratch) const {
        const gpuk_impl_column_share share = gpuk_impl_share_of(plan);
        const int64_t count = count_labels<true>(share, scratch.codes + gpuk_impl_thread_index());
        if ((int)threadIdx.x < plan.width && count > 0)
            atomicAdd(scratch.counts + share.column, (unsigned long long)count);
    }

    __device__ __forceinline__ void in_grid(const gpuk_impl_column_plan &plan,
                                            const gpuk_impl_bce_scratch &scratch) const {
        const gpuk_impl_column_share share = gpuk_impl_share_of(plan);
        const gpuk_impl_bce_sums own =
            args.gradient ? add_share<true>(share, weight_of(share.column).factor,
                                            (int64_t)scratch.counts[share.column],
                                            scratch.codes + gpuk_impl_thread_index())
                          : add_share<false>(share, 0, 1, nullptr);
        gpuk_impl_bce_sums total = {0, 0, 0};
        const auto finish = [&](int64_t h, gpuk_impl_bce_sums sums) {
            total = total + write_horizon(h, sums, weight_of(h));
        };
        if (gpuk_impl_grid_columns(plan, own, scratch.grid, finish)) write_totals(total);
    }
};

#ifdef __CUDACC_RTC__
#define GPUK_IMPL_BCE_CALLS(NAME)
#else
#include "bce/check.h"

static inline gpuk_impl_column_plan gpuk_impl_bce_plan(const gpuk_impl_bce_args &args) {
    return gpuk_impl_plan_columns(args.positions, args.horizons, false);
}

/* What must start as zeros comes first, and ends with the ticket. */
static inline gpuk_impl_bce_scratch gpuk_impl_bce_carve(gpuk_impl_carver *carver,
                                                        const gpuk_impl_bce_args &args) {
    const gpuk_impl_column_plan plan = gpuk_impl_bce_plan(args);
    gpuk_impl_bce_scratch scratch = {};
    if (plan.blocks == 1) return scratch;
    const int64_t turns = gpuk_impl_ceil_div(
        args.positions, plan.bands * (plan.threads / plan.width) * GPUK_IMPL_COLUMN_BATCH);
    scratch.counts = GPUK_IMPL_CARVE(carver, unsigned long long, args.horizons);
    scratch.grid = gpuk_impl_carve_columns<gpuk_impl_bce_sums>(carver, plan);
    if (args.gradient)
        scratch.codes = GPUK_IMPL_CARVE(carver, uint16_t, turns * plan.blocks * plan.threads);
    return scratch;
}

static inline size_t gpuk_impl_bce_workspace(const void *given) {
    gpuk_impl_bce_args args;
    gpuk_impl_carver carver = {nullptr, 0};
    if (gpuk_impl_bce_check_shape(given, &args).code == GPUK_OK) gpuk_impl_bce_carve(&carver, args);
    return (size_t)carver.bytes;
}

template <class Args, class GridKernel>
static gpuk_status gpuk_impl_bce_on_cuda(const gpuk_context *context, const Args *given,
                                         void (*block)(Args), GridKernel *count, GridKernel *loss) {
    gpuk_impl_bce_args checked;
    GPUK_IMPL_TRY(gpuk_impl_bce_check(given, &checked));
    Args args = *given;
    args.horizons = checked.horizons;
    const gpuk_impl_column_plan plan = gpuk_impl_bce_plan(checked);
    const gpuk_impl_grid grid = {plan.blocks, plan.threads};
    if (plan.blocks == 1) return gpuk_impl_launch(context, block, {1, plan.threads, 0, true}, args);

    gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
    const gpuk_impl_bce_scratch scratch = gpuk_impl_bce_carve(&carver, checked);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));
    GPUK_IMPL_TRY(gpuk_impl_clear_through_ticket(context, scratch.counts, scratch.grid.ticket));
    if (args.gradient) GPUK_IMPL_TRY(gpuk_impl_launch(context, count, grid, args, plan, scratch));
    return gpuk_impl_launch(context, loss, grid, args, plan, scratch);
}

#define GPUK_IMPL_BCE_CALLS(NAME)                                                                  \
    extern "C" size_t gpuk_bce_##NAME##_workspace(const gpuk_bce_##NAME##_args *args) {            \
        return gpuk_impl_bce_workspace(args);                                                      \
    }                                                                                              \
    extern "C" gpuk_status gpuk_bce_##NAME##_cuda(const gpuk_context *context,                     \
                                                  const gpuk_bce_##NAME##_args *args) {            \
        return gpuk_impl_bce_on_cuda(context, args, gpuk_bce_##NAME##_block,                       \
                                     gpuk_impl_bce_##NAME##_count, gpuk_impl_bce_##NAME##_loss);   \
    }
#endif

/* Defines the calls of GPUK_DECLARE_BCE(NAME, Prediction, ...). Of the kernels, gpuk_bce_NAME_block
 * does a whole call for any shape with horizons > 0, as one block of whole warps up to 512 threads.
 */
#define GPUK_BCE_KERNELS(NAME, Prediction)                                                         \
    static_assert(sizeof(Prediction) == sizeof *gpuk_bce_##NAME##_args().predictions,              \
                  "GPUK_DECLARE_BCE gave " #NAME " another type");                                 \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 1)                      \
        gpuk_bce_##NAME##_block(const gpuk_bce_##NAME##_args args) {                               \
        gpuk_impl_bce<gpuk_bce_##NAME##_args>{args}.in_one_block();                                \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 2)                      \
        gpuk_impl_bce_##NAME##_count(const gpuk_bce_##NAME##_args args,                            \
                                     const gpuk_impl_column_plan plan,                             \
                                     const gpuk_impl_bce_scratch scratch) {                        \
        gpuk_impl_bce<gpuk_bce_##NAME##_args>{args}.count_in_grid(plan, scratch);                  \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS,                         \
                                                 sizeof(Prediction) > 4 ? 1 : 2)                   \
        gpuk_impl_bce_##NAME##_loss(const gpuk_bce_##NAME##_args args,                             \
                                    const gpuk_impl_column_plan plan,                              \
                                    const gpuk_impl_bce_scratch scratch) {                         \
        gpuk_impl_bce<gpuk_bce_##NAME##_args>{args}.in_grid(plan, scratch);                        \
    }                                                                                              \
    GPUK_IMPL_BCE_CALLS(NAME)

#endif
