/* gpuk_weighted_bce on the GPU: one kernel counts the labels, and a second does the rest. They read
 * arrays of any type an entry at a time, so they are slower than the kernels of one type. */
#ifndef GPUK_BCE_WEIGHTED_CUH
#define GPUK_BCE_WEIGHTED_CUH

#include "bce/entry.cuh"
#include "bce/weighted.h"
#include "core/columns.cuh"

#ifdef __CUDACC_RTC__
#define GPUK_WEIGHTED_BCE_KERNELS()
#else
#include "bce/check.h"

struct gpuk_impl_weighted_bce_job {
    gpuk_weighted_bce_args args;
    gpuk_impl_column_plan plan;
    unsigned long long *counts; /* [horizons] */
    gpuk_impl_grid_scratch<gpuk_impl_bce_sums> grid;

    __device__ double label_at(int64_t position, int64_t h) const {
        return gpuk_impl_unless_ignored(
            gpuk_impl_element(args.labels, position * args.horizons + h), args.ignore,
            args.ignore_index);
    }

    /* The number of labels in this block's part of the thread's horizon. */
    __device__ int64_t count_labels(const gpuk_impl_column_share &share) const {
        int64_t count = 0;
        for (int64_t position = share.first; position < args.positions; position += share.step) {
            const double y = label_at(position, share.column);
            count += y == y;
        }
        return gpuk_impl_column_sum(count, share.width);
    }

    template <bool Logits>
    __device__ gpuk_impl_bce_term<double> term_of(double p, double y) const {
        if (args.predictions.type == GPUK_FLOAT64 || (y != 0 && y != 1))
            return gpuk_impl_bce_term_of<Logits>(p, y);
        const gpuk_impl_bce_term<float> term = gpuk_impl_bce_hard_term<Logits>((float)p, y == 1);
        return {term.loss, term.slope};
    }

    __device__ gpuk_impl_bce_sums add_share(const gpuk_impl_column_share &share,
                                            int64_t count) const {
        const int64_t h = share.column;
        const double scale = gpuk_impl_bce_scale_in(&args, h, count);
        gpuk_impl_bce_sums sums = {0, 0, 0};
        for (int64_t position = share.first; position < args.positions; position += share.step) {
            const int64_t at = position * args.horizons + h;
            const double p = gpuk_impl_element(args.predictions, at);
            const auto target = gpuk_impl_bce_target_of(&args, label_at(position, h), position, h);
            const double y = target.label;
            gpuk_impl_bce_term<double> term = {0, 0};
            if (y == y && !GPUK_IMPL_BCE_VALID(p, y)) {
                term = {gpuk_impl_nan(), gpuk_impl_nan()};
                sums.invalid++;
            } else if (y == y && target.factor > 0) {
                term = args.logits ? term_of<true>(p, y) : term_of<false>(p, y);
                term = {target.factor * term.loss, target.factor * term.slope * scale};
            }
            sums.loss += term.loss;
            sums.count += y == y;
            gpuk_impl_bce_put(&args, args.losses, at, term.loss);
            gpuk_impl_bce_put(&args, args.gradient, at, term.slope);
        }
        return sums;
    }
};

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS)
    gpuk_impl_weighted_bce_count(const gpuk_impl_weighted_bce_job job) {
    const gpuk_impl_column_share share = gpuk_impl_share_of(job.plan);
    const int64_t count = job.count_labels(share);
    if ((int)threadIdx.x < job.plan.width && count > 0)
        atomicAdd(job.counts + share.column, (unsigned long long)count);
}

template <bool OneBlock>
__global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, OneBlock ? 1 : 2)
    gpuk_impl_weighted_bce_loss(const gpuk_impl_weighted_bce_job job) {
    gpuk_impl_bce_sums total = {0, 0, 0};
    const auto finish = [&](int64_t h, gpuk_impl_bce_sums sums) {
        total = total + gpuk_impl_bce_put_horizon(&job.args, h, sums);
    };
    if constexpr (OneBlock) {
        const auto gather = [&](const gpuk_impl_column_share &share) {
            return job.add_share(share, job.count_labels(share));
        };
        gpuk_impl_block_columns(job.args.horizons, gather, finish);
    } else {
        const gpuk_impl_column_share share = gpuk_impl_share_of(job.plan);
        const gpuk_impl_bce_sums own = job.add_share(share, (int64_t)job.counts[share.column]);
        if (!gpuk_impl_grid_columns(job.plan, own, job.grid, finish)) return;
    }
    total = gpuk_impl_block_reduce(total);
    if (threadIdx.x == 0) gpuk_impl_bce_put_totals(&job.args, total);
}

/* Lays out the workspace of checked arguments. What must start as zeros ends with the ticket. */
static inline void gpuk_impl_weighted_bce_carve(gpuk_impl_weighted_bce_job &job,
                                                gpuk_impl_carver *carver) {
    job.plan = gpuk_impl_plan_columns(job.args.positions, job.args.horizons, false);
    if (job.plan.blocks == 1) return;
    job.counts = GPUK_IMPL_CARVE(carver, unsigned long long, job.args.horizons);
    job.grid = gpuk_impl_carve_columns<gpuk_impl_bce_sums>(carver, job.plan);
}

GPUK_IMPL_ON_DEMAND static gpuk_status
gpuk_impl_weighted_bce_on_cuda(const gpuk_context *context, const gpuk_weighted_bce_args *given) {
    gpuk_impl_weighted_bce_job job = {};
    GPUK_IMPL_TRY(gpuk_impl_weighted_bce_check(given, false, &job.args));
    gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
    gpuk_impl_weighted_bce_carve(job, &carver);
    const gpuk_impl_grid grid = {job.plan.blocks, job.plan.threads};
    if (grid.blocks == 1)
        return gpuk_impl_launch(context, gpuk_impl_weighted_bce_loss<true>, grid, job);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));
    GPUK_IMPL_TRY(gpuk_impl_clear_through_ticket(context, job.counts, job.grid.ticket));
    if (job.args.gradient && !job.args.unreduced_gradient)
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_weighted_bce_count<>, grid, job));
    return gpuk_impl_launch(context, gpuk_impl_weighted_bce_loss<false>, grid, job);
}

/* Defines gpuk_weighted_bce_cuda and its _workspace; under NVRTC, nothing. */
#define GPUK_WEIGHTED_BCE_KERNELS()                                                                \
    extern "C" size_t gpuk_weighted_bce_workspace(const gpuk_weighted_bce_args *args) {            \
        gpuk_impl_weighted_bce_job job = {};                                                       \
        gpuk_impl_carver carver = {nullptr, 0};                                                    \
        if (gpuk_impl_weighted_bce_check(args, true, &job.args).code == GPUK_OK)                   \
            gpuk_impl_weighted_bce_carve(job, &carver);                                            \
        return (size_t)carver.bytes;                                                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_weighted_bce_cuda(const gpuk_context *context,                     \
                                                  const gpuk_weighted_bce_args *args) {            \
        return gpuk_impl_weighted_bce_on_cuda<>(context, args);                                    \
    }
#endif

#endif
