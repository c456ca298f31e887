/* The survival launchers. Each takes its kernels, which GPUK_SURVIVAL_KERNELS defines. */
#ifndef GPUK_SURVIVAL_LAUNCH_CUH
#define GPUK_SURVIVAL_LAUNCH_CUH

#include "core/device.cuh"
#include "core/grid.cuh"
#include "survival/check.h"
#include "survival/model.cuh"

/* Enough to fill any card. A constant, so that the rounding is the same on all. */
#define GPUK_IMPL_SURVIVAL_SUM_BLOCKS 4096

struct gpuk_impl_survival_kernels {
    void (*jets[3])(gpuk_survival_jets_args); /* By order, from 2. */
    void (*sums[3])(gpuk_survival_sums_args, double *);
    void (*add_partials)(const double *, int64_t, int64_t, double *);
    void (*write_sums)(gpuk_survival_sums_args, const double *);
    void (*weigh)(gpuk_impl_survival_plan, double *);
    void (*sum_narrow)(gpuk_impl_survival_plan, double *);
    void (*sum_loss)(gpuk_impl_survival_plan, const double *, double *);
    void (*products)(gpuk_impl_survival_products);
    void (*assemble)(gpuk_impl_survival_plan, const double *);
};

static inline gpuk_impl_grid gpuk_impl_survival_grid(int64_t threads) {
    return {gpuk_impl_ceil_div(threads, GPUK_IMPL_SURVIVAL_THREADS), GPUK_IMPL_SURVIVAL_THREADS};
}

static inline gpuk_status gpuk_impl_survival_fill(const gpuk_context *context, void *array,
                                                  int byte, size_t bytes) {
    if (bytes == 0) return gpuk_impl_ok();
    return gpuk_impl_cuda_status(cudaMemsetAsync(array, byte, bytes, gpuk_impl_stream(context)));
}

static inline gpuk_status gpuk_impl_survival_reset(const gpuk_context *context,
                                                   gpuk_survival_invalid *invalid) {
    if (!invalid) return gpuk_impl_ok();
    GPUK_IMPL_TRY(gpuk_impl_survival_fill(context, &invalid->count, 0, sizeof(int64_t)));
    return gpuk_impl_survival_fill(context, &invalid->first_row, 0xFF, sizeof(int64_t));
}

static inline gpuk_status gpuk_impl_survival_launch_jets(const gpuk_impl_survival_kernels &kernels,
                                                         const gpuk_context *context,
                                                         const gpuk_survival_jets_args *given) {
    gpuk_survival_jets_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check(given, &args));
    GPUK_IMPL_TRY(gpuk_impl_survival_reset(context, args.invalid));
    return gpuk_impl_launch(context, kernels.jets[gpuk_impl_survival_order(&args) - 2],
                            gpuk_impl_survival_grid(args.rows.count), args);
}

/* A reduction's workspace: `count` partial sums of `width` values, their totals, and any weights.
 */
struct gpuk_impl_survival_scratch {
    int64_t count, width;
    double *partial, *sums, *weights;
    size_t bytes;

    gpuk_impl_survival_scratch(const gpuk_context *context, int64_t partials, int64_t values,
                               int64_t weight_count)
        : count(partials), width(values) {
        gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
        partial = GPUK_IMPL_CARVE(&carver, double, count *width);
        sums = GPUK_IMPL_CARVE(&carver, double, width);
        weights = GPUK_IMPL_CARVE(&carver, double, weight_count);
        bytes = (size_t)carver.bytes;
    }

    gpuk_status add_up(const gpuk_impl_survival_kernels &kernels,
                       const gpuk_context *context) const {
        return gpuk_impl_launch(context, kernels.add_partials, gpuk_impl_survival_grid(32 * width),
                                partial, count, width, sums);
    }
};

static inline gpuk_impl_survival_scratch
gpuk_impl_survival_sums_scratch(const gpuk_context *context, int64_t rows) {
    const int64_t blocks = gpuk_impl_survival_grid(rows).blocks;
    return {context, gpuk_impl_clamp(blocks, 0, GPUK_IMPL_SURVIVAL_SUM_BLOCKS),
            GPUK_IMPL_SURVIVAL_SLOTS, 0};
}

static inline gpuk_status gpuk_impl_survival_launch_sums(const gpuk_impl_survival_kernels &kernels,
                                                         const gpuk_context *context,
                                                         const gpuk_survival_sums_args *given) {
    gpuk_survival_sums_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check(given, &args));
    const auto scratch = gpuk_impl_survival_sums_scratch(context, args.rows.count);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, scratch.bytes));
    GPUK_IMPL_TRY(gpuk_impl_survival_reset(context, args.invalid));
    GPUK_IMPL_TRY(gpuk_impl_launch(context, kernels.sums[gpuk_impl_survival_order(&args) - 2],
                                   {scratch.count, GPUK_IMPL_SURVIVAL_THREADS}, args,
                                   scratch.partial));
    GPUK_IMPL_TRY(scratch.add_up(kernels, context));
    return gpuk_impl_launch(context, kernels.write_sums, {1, 16}, args, scratch.sums);
}

/* The slabs fill an H100 twice with the warps of a narrow model, and once with the blocks of two
 * designs of 128 columns. */
static inline gpuk_status gpuk_impl_survival_plan_for_cuda(const gpuk_survival_model_args *args,
                                                           gpuk_impl_survival_plan *plan) {
    return gpuk_impl_survival_make_plan(args, 3168, 2760, plan);
}

static inline bool gpuk_impl_survival_is_narrow(const gpuk_impl_survival_plan &plan) {
    for (const gpuk_survival_design &design : plan.designs)
        if (design.columns > GPUK_IMPL_SURVIVAL_NARROW) return false;
    return true;
}

static inline gpuk_impl_grid gpuk_impl_survival_narrow_grid(const gpuk_impl_survival_plan &plan) {
    const int bytes = gpuk_impl_survival_narrow_warp::place(plan, 4);
    const int warps = 2 * bytes <= 48 << 10 ? 2 : 1; /* Every card gives a block 48 KB. */
    return {gpuk_impl_ceil_div(plan.slabs, warps), 32 * warps, warps * bytes};
}

static inline gpuk_impl_survival_scratch
gpuk_impl_survival_model_scratch(const gpuk_context *context, const gpuk_impl_survival_plan &plan) {
    const int64_t stored_terms = gpuk_impl_survival_is_narrow(plan) ? 0 : plan.term_count;
    return {context, plan.slabs, plan.sums, stored_terms * gpuk_impl_survival_pitch(&plan)};
}

/* The products of a Hessian's term, and with a design's own term those of its gradient. */
static inline gpuk_status gpuk_impl_survival_launch_term(const gpuk_impl_survival_kernels &kernels,
                                                         const gpuk_context *context,
                                                         const gpuk_impl_survival_plan &plan,
                                                         const gpuk_impl_survival_scratch &scratch,
                                                         int t) {
    const gpuk_impl_survival_term &term = plan.terms[t];
    const int64_t pitch = gpuk_impl_survival_pitch(&plan);
    gpuk_impl_survival_products job = {};
    job.left = plan.designs[term.left], job.right = plan.designs[term.right];
    job.symmetric = term.left == term.right;
    job.count = plan.args.rows.count, job.slab_rows = plan.slab_rows, job.sums = plan.sums;
    if (!job.left.columns || !job.right.columns) return gpuk_impl_ok();
    if (plan.args.hessian) {
        job.weights = scratch.weights + t * pitch;
        job.partial = scratch.partial + term.start;
    }
    const auto launch = [&] {
        job.cut();
        return gpuk_impl_launch(context, kernels.products,
                                {plan.slabs * job.parts, 32 * job.warps(),
                                 8 * job.panels * gpuk_impl_survival_panel::size},
                                job);
    };
    if (job.weights && (!job.symmetric || job.left.columns > job.height)) GPUK_IMPL_TRY(launch());
    if (!job.symmetric) return gpuk_impl_ok();
    job.triangles = true;
    job.gradient_weights = scratch.weights + (1 + term.left) * pitch;
    job.gradient_partial = scratch.partial + plan.terms[1 + term.left].start;
    return launch();
}

static inline gpuk_status
gpuk_impl_survival_launch_wide(const gpuk_impl_survival_kernels &kernels,
                               const gpuk_context *context, const gpuk_impl_survival_plan &plan,
                               const gpuk_impl_survival_scratch &scratch) {
    /* No tile covers what lies below a diagonal. */
    GPUK_IMPL_TRY(gpuk_impl_survival_fill(context, scratch.partial, 0,
                                          GPUK_IMPL_BYTES(double, plan.slabs *plan.sums)));
    GPUK_IMPL_TRY(gpuk_impl_launch(context, kernels.weigh,
                                   gpuk_impl_survival_grid(plan.args.rows.count), plan,
                                   scratch.weights));
    for (int t = 5; plan.term_count > 1 && t < GPUK_IMPL_SURVIVAL_TERMS; t++)
        GPUK_IMPL_TRY(gpuk_impl_survival_launch_term(kernels, context, plan, scratch, t));
    return gpuk_impl_launch(context, kernels.sum_loss, gpuk_impl_survival_grid(32 * plan.slabs),
                            plan, scratch.weights, scratch.partial);
}

static inline size_t gpuk_impl_survival_model_bytes(const gpuk_survival_model_args *given) {
    if (!given) return 0;
    double any = 0;
    gpuk_survival_model_args args = *given;
    args.hessian = &any;
    gpuk_impl_survival_plan plan;
    if (gpuk_impl_survival_plan_for_cuda(&args, &plan).code != GPUK_OK) return 0;
    return gpuk_impl_survival_model_scratch(nullptr, plan).bytes;
}

static inline gpuk_status gpuk_impl_survival_launch_model(const gpuk_impl_survival_kernels &kernels,
                                                          const gpuk_context *context,
                                                          const gpuk_survival_model_args *args) {
    gpuk_impl_survival_plan plan;
    GPUK_IMPL_TRY(gpuk_impl_survival_plan_for_cuda(args, &plan));
    GPUK_IMPL_REQUIRE(args->coefficients, "coefficients is NULL");
    const auto scratch = gpuk_impl_survival_model_scratch(context, plan);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, scratch.bytes));
    const int64_t p = args->coefficient_count;
    GPUK_IMPL_TRY(gpuk_impl_survival_reset(context, args->invalid));
    GPUK_IMPL_TRY(gpuk_impl_survival_is_narrow(plan)
                      ? gpuk_impl_launch(context, kernels.sum_narrow,
                                         gpuk_impl_survival_narrow_grid(plan), plan,
                                         scratch.partial)
                      : gpuk_impl_survival_launch_wide(kernels, context, plan, scratch));
    GPUK_IMPL_TRY(scratch.add_up(kernels, context));
    return gpuk_impl_launch(context, kernels.assemble,
                            gpuk_impl_survival_grid(args->hessian ? p * p : p), plan, scratch.sums);
}

/* Runs `count` rows of host arrays from `first` on, and adds their invalid rows to `invalid`. */
static inline void gpuk_impl_survival_run_piece(gpuk_impl_cuda_call &call,
                                                const gpuk_survival_jets_args &host, int64_t first,
                                                int64_t count, char *buffer,
                                                gpuk_survival_invalid &invalid) {
    gpuk_survival_jets_args piece = host;
    gpuk_survival_rows &rows = piece.rows;
    gpuk_impl_carver carver = {buffer, 0};
    const auto upload = [&](const double *&array, int64_t width) {
        if (!array) return;
        double *copy = GPUK_IMPL_CARVE(&carver, double, count *width);
        call.copy(copy, array + first * width, GPUK_IMPL_BYTES(double, count *width));
        array = copy;
    };
    const double **scalars[] = {&rows.q0, &rows.q1, &rows.qd1, &rows.g,
                                &rows.w,  &rows.d,  &rows.z,   &rows.cov};
    gpuk_survival_direction *directions[] = {&piece.direction, &piece.u, &piece.v};
    double **outputs[] = {&piece.value, &piece.gradient, &piece.hessian, &piece.third,
                          &piece.fourth};
    for (const double **array : scalars) upload(*array, 1);
    for (gpuk_survival_direction *direction : directions) upload(direction->per_row, 4);
    for (int k = 0; k < GPUK_IMPL_SURVIVAL_CHANNELS; k++)
        if (*outputs[k])
            *outputs[k] = GPUK_IMPL_CARVE(&carver, double, count *gpuk_impl_survival_entries(k));
    piece.invalid = GPUK_IMPL_CARVE(&carver, gpuk_survival_invalid, 1);
    rows.count = count;

    gpuk_survival_invalid found = {0, -1};
    if (call.running()) gpuk_impl_record(&call, gpuk_survival_jets_cuda(&call.context, &piece));
    call.copy(&found, piece.invalid, sizeof found);
    if (found.count && !invalid.count) invalid.first_row = first + found.first_row;
    invalid.count += found.count;
    for (int k = 0; k < GPUK_IMPL_SURVIVAL_CHANNELS; k++) {
        const int64_t entries = gpuk_impl_survival_entries(k);
        if (*outputs[k])
            call.copy(gpuk_impl_survival_output(&host, k) + first * entries, *outputs[k],
                      GPUK_IMPL_BYTES(double, count *entries));
    }
}

/* The host-pointer call, in as many pieces as the memory limit needs. */
static inline gpuk_status gpuk_impl_survival_round_trip(const gpuk_context *context,
                                                        const gpuk_survival_jets_args *given) {
    gpuk_survival_jets_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check(given, &args));
    gpuk_impl_cuda_call call;
    if (!call.begin(context, true)) return call.end();
    const int64_t rows = args.rows.count, least_rows = 1024, most_rows = 1 << 22;
    const int64_t padding = 8192; /* Covers the rounding of 17 arrays and of the allocation. */
    const int64_t row_bytes = GPUK_IMPL_MAX(gpuk_impl_survival_row_bytes(&args), 1);
    const int64_t fit = (gpuk_impl_available(&call.device) - padding - 512) / row_bytes;
    const int64_t step = GPUK_IMPL_MIN(rows, gpuk_impl_clamp(fit, least_rows, most_rows));
    char *buffer = call.allocate<char>(step * row_bytes + padding);
    gpuk_survival_invalid invalid = {0, -1};
    for (int64_t first = 0;
         first < rows && gpuk_impl_progress(&call, "survival jets", (double)first / (double)rows);
         first += step)
        gpuk_impl_survival_run_piece(call, args, first, GPUK_IMPL_MIN(step, rows - first), buffer,
                                     invalid);
    if (gpuk_impl_progress(&call, "survival jets", 1) && args.invalid) *args.invalid = invalid;
    return call.end();
}

#endif
