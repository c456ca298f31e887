/* The public network calls on the CPU. */
#ifndef GPUK_NETWORK_CPU_H
#define GPUK_NETWORK_CPU_H

#include "core/choose.h"
#include "network/cpu_discretize.h"
#include "network/cpu_finish.h"
#include "network/cpu_scores.h"
#include "network/stages.h"

static inline void *gpuk_impl_allocate_on_cpu(gpuk_impl_run *run, uint64_t bytes) {
    return gpuk_impl_allocate(run->call, bytes);
}

static inline bool gpuk_impl_reaches_on_cpu(gpuk_impl_run *run, const void *array) {
    (void)array;
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_copy_on_cpu(gpuk_impl_run *run, void *to, const void *from,
                                         uint64_t bytes) {
    memcpy(to, from, bytes);
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_clear_on_cpu(gpuk_impl_run *run, void *array, uint64_t bytes) {
    memset(array, 0, bytes);
    return gpuk_impl_running(run->call);
}

static inline gpuk_status gpuk_impl_run_on_cpu(const gpuk_context *context, gpuk_impl_stage *stage,
                                               const void *args, gpuk_network_report *report) {
    const gpuk_impl_steps steps = {gpuk_impl_allocate_on_cpu,
                                   gpuk_impl_reaches_on_cpu,
                                   gpuk_impl_copy_on_cpu,
                                   gpuk_impl_clear_on_cpu,
                                   NULL,
                                   gpuk_impl_discretize_on_cpu,
                                   gpuk_impl_write_ids_on_cpu,
                                   gpuk_impl_score_on_cpu,
                                   gpuk_impl_fit_on_cpu,
                                   gpuk_impl_weigh_on_cpu,
                                   gpuk_impl_histogram_on_cpu,
                                   gpuk_impl_share_on_cpu,
                                   gpuk_impl_collect_on_cpu};
    double clock = gpuk_impl_now();
    gpuk_impl_call call;
    gpuk_impl_begin(&call, context);
    gpuk_network_report made = gpuk_impl_run_stage(&call, &call.host, &steps, stage, args);
    const gpuk_status status = gpuk_impl_end(&call);
    gpuk_impl_lap(&clock, &made.seconds.compute);
    gpuk_impl_explain(&made.choice, GPUK_CPU, "it was asked for", "");
    if (report) *report = made;
    return status;
}

GPUK_API gpuk_status gpuk_network_cpu(const gpuk_context *context, const gpuk_network_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_network_stage, args, args ? args->report : NULL);
}

GPUK_API gpuk_status gpuk_discretize_cpu(const gpuk_context *context,
                                         const gpuk_discretize_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_discretize_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_joint_counts_cpu(const gpuk_context *context,
                                           const gpuk_joint_counts_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_joint_counts_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_information_cpu(const gpuk_context *context,
                                          const gpuk_information_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_information_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_puc_cpu(const gpuk_context *context, const gpuk_puc_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_puc_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_weigh_cpu(const gpuk_context *context, const gpuk_weigh_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_weigh_stage, args, NULL);
}

GPUK_API gpuk_status gpuk_top_edges_cpu(const gpuk_context *context,
                                        const gpuk_top_edges_args *args) {
    return gpuk_impl_run_on_cpu(context, gpuk_impl_top_edges_stage, args, NULL);
}

static inline gpuk_status gpuk_impl_network_on_host(const gpuk_context *context, const void *args) {
    return gpuk_network_cpu(context, (const gpuk_network_args *)args);
}

/* Whether the CPU would take longer than CUDA takes to start. docs/performance.md has the rates. */
static inline bool gpuk_impl_network_wants_gpu(const gpuk_context *context,
                                               const gpuk_network_args *args) {
    const double genes = (double)(args->binned.ids ? args->binned.genes : args->matrix.genes);
    const double cells = (double)(args->binned.ids ? args->binned.cells : args->matrix.cells);
    const double core_seconds = genes * cells * 60e-9 + genes * genes * (120e-9 + cells * 50e-12);
    return core_seconds > 0.35 * gpuk_impl_threads(context);
}

GPUK_API gpuk_status gpuk_network(const gpuk_context *context, const gpuk_network_args *args) {
#ifdef GPUK_NETWORK_CUDA
    gpuk_impl_path *cuda = gpuk_impl_network_on_device;
#else
    gpuk_impl_path *cuda = NULL;
#endif
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    if (args->report) memset(args->report, 0, sizeof *args->report);
    gpuk_choice choice = {GPUK_CPU, ""};
    const gpuk_status status =
        gpuk_impl_choose(context, args, gpuk_impl_network_on_host, cuda, "GPUK_NETWORK_CUDA",
                         gpuk_impl_network_wants_gpu(context, args), &choice);
    if (args->report) args->report->choice = choice;
    return status;
}

#endif
