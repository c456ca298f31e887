/* Binary cross-entropy on the CPU: one pass counts labels, and a second makes loss and gradient.
 *
 * The table is read as lines of as many whole positions as fit in the lanes, so a lane stays with
 * one horizon and loops run along memory. A task takes a band of lines and a group of lanes. */
#ifndef GPUK_BCE_CPU_H
#define GPUK_BCE_CPU_H

#include "bce/check.h"
#include "bce/entry.h"
#include "core/simd.h"

#define GPUK_IMPL_BCE_LANES 256

typedef struct gpuk_impl_bce_job {
    gpuk_impl_bce_args args;
    bool doubles;
    int64_t entries, line, groups, bands, band_entries;
    gpuk_impl_bce_sums *parts; /* [bands][horizons] */
    double *scales;            /* [horizons]: from an entry's slope to its gradient. */
} gpuk_impl_bce_job;

/* A task's lines start at `first`, `first + job->line` and so on, before `end`. */
typedef struct gpuk_impl_bce_tile {
    int64_t first, end, horizon, lanes;
    gpuk_impl_bce_sums *parts; /* Its band's. */
} gpuk_impl_bce_tile;

GPUK_IMPL_INLINE gpuk_impl_bce_tile gpuk_impl_bce_tile_of(const gpuk_impl_bce_job *job,
                                                          int64_t item) {
    const int64_t band = item / job->groups, lane = item % job->groups * GPUK_IMPL_BCE_LANES;
    const gpuk_impl_bce_tile tile = {band * job->band_entries + lane,
                                     GPUK_IMPL_MIN((band + 1) * job->band_entries, job->entries),
                                     lane, GPUK_IMPL_MIN(job->line - lane, GPUK_IMPL_BCE_LANES),
                                     job->parts + band * job->args.horizons};
    return tile;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_bce_next_horizon(const gpuk_impl_bce_job *job, int64_t horizon) {
    return horizon + 1 < job->args.horizons ? horizon + 1 : 0;
}

GPUK_IMPL_INLINE void gpuk_impl_bce_load(const gpuk_impl_bce_job *job, const void *array,
                                         int64_t first, int64_t count, double *to) {
    if (job->doubles)
        memcpy(to, (const double *)array + first, GPUK_IMPL_BYTES(double, count));
    else
        for (int64_t i = 0; i < count; i++) to[i] = ((const float *)array)[first + i];
}

GPUK_IMPL_INLINE void gpuk_impl_bce_store(const gpuk_impl_bce_job *job, void *array, int64_t first,
                                          int64_t count, const double *from) {
    if (!array) return;
    if (job->doubles)
        memcpy((double *)array + first, from, GPUK_IMPL_BYTES(double, count));
    else
        for (int64_t i = 0; i < count; i++) ((float *)array)[first + i] = (float)from[i];
}

GPUK_IMPL_INLINE void gpuk_impl_bce_count_task(void *shared, int64_t item, int worker) {
    const gpuk_impl_bce_job *job = (const gpuk_impl_bce_job *)shared;
    const gpuk_impl_bce_tile tile = gpuk_impl_bce_tile_of(job, item);
    double y[GPUK_IMPL_BCE_LANES];
    int64_t counts[GPUK_IMPL_BCE_LANES] = {0};
    (void)worker;
    for (int64_t at = tile.first; at < tile.end; at += job->line) {
        const int64_t lanes = GPUK_IMPL_MIN(tile.lanes, tile.end - at);
        gpuk_impl_bce_load(job, job->args.labels, at, lanes, y);
        for (int64_t i = 0; i < lanes; i++) counts[i] += y[i] == y[i];
    }
    for (int64_t i = 0, h = tile.horizon; i < tile.lanes; i++) {
        tile.parts[h].count += counts[i];
        h = gpuk_impl_bce_next_horizon(job, h);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_bce_count_task)

typedef struct gpuk_impl_bce_lanes {
    double prediction[GPUK_IMPL_BCE_LANES], label[GPUK_IMPL_BCE_LANES];
    double scale[GPUK_IMPL_BCE_LANES], gradient[GPUK_IMPL_BCE_LANES], loss[GPUK_IMPL_BCE_LANES];
    int64_t invalid[GPUK_IMPL_BCE_LANES];
} gpuk_impl_bce_lanes;

GPUK_IMPL_INLINE void gpuk_impl_bce_line(gpuk_impl_bce_lanes *lanes, int64_t count, bool logits) {
    for (int64_t i = 0; i < count; i++) {
        const double p = lanes->prediction[i], y = lanes->label[i];
        const gpuk_impl_bce_entry entry =
            logits ? gpuk_impl_bce_of_logit(p, y) : gpuk_impl_bce_of_probability(p, y);
        const double gradient = lanes->scale[i] * entry.slope;
        const double checked = GPUK_IMPL_BCE_VALID(p, y) ? gradient : gpuk_impl_nan();
        lanes->gradient[i] = y == y ? checked : 0;
        lanes->loss[i] += y == y ? entry.loss : 0;
        lanes->invalid[i] += (y < 0) | (y > 1) | ((y == y) & (p != p));
    }
}

GPUK_IMPL_INLINE void gpuk_impl_bce_loss_task(void *shared, int64_t item, int worker) {
    const gpuk_impl_bce_job *job = (const gpuk_impl_bce_job *)shared;
    const gpuk_impl_bce_tile tile = gpuk_impl_bce_tile_of(job, item);
    gpuk_impl_bce_lanes lanes;
    (void)worker;
    memset(&lanes, 0, sizeof lanes);
    for (int64_t i = 0, h = tile.horizon; i < tile.lanes; i++) {
        lanes.scale[i] = job->scales[h];
        h = gpuk_impl_bce_next_horizon(job, h);
    }
    for (int64_t at = tile.first; at < tile.end; at += job->line) {
        const int64_t count = GPUK_IMPL_MIN(tile.lanes, tile.end - at);
        gpuk_impl_bce_load(job, job->args.predictions, at, count, lanes.prediction);
        gpuk_impl_bce_load(job, job->args.labels, at, count, lanes.label);
        if (job->args.logits) /* A constant, so that each loop holds one formula. */
            gpuk_impl_bce_line(&lanes, count, true);
        else
            gpuk_impl_bce_line(&lanes, count, false);
        gpuk_impl_bce_store(job, job->args.gradient, at, count, lanes.gradient);
    }
    for (int64_t i = 0, h = tile.horizon; i < tile.lanes; i++) {
        tile.parts[h].loss += lanes.loss[i];
        tile.parts[h].invalid += lanes.invalid[i];
        h = gpuk_impl_bce_next_horizon(job, h);
    }
}
GPUK_IMPL_SIMD_TASK(gpuk_impl_bce_loss_task)

static inline gpuk_impl_bce_sums gpuk_impl_bce_sum_bands(const gpuk_impl_bce_job *job, int64_t h) {
    gpuk_impl_bce_sums sums = {0, 0, 0};
    for (int64_t band = 0; band < job->bands; band++)
        sums = gpuk_impl_bce_add(sums, job->parts[band * job->args.horizons + h]);
    return sums;
}

static inline gpuk_impl_bce_weight gpuk_impl_bce_weight_in(const gpuk_impl_bce_job *job,
                                                           int64_t h) {
    double weight = 1, log_sigma = 0;
    if (job->args.weights) gpuk_impl_bce_load(job, job->args.weights, h, 1, &weight);
    if (job->args.kendall) gpuk_impl_bce_load(job, job->args.log_sigma, h, 1, &log_sigma);
    return gpuk_impl_bce_weigh(weight, job->args.kendall, log_sigma);
}

static inline void gpuk_impl_bce_write_results(const gpuk_impl_bce_job *job) {
    const gpuk_impl_bce_args *args = &job->args;
    gpuk_impl_bce_sums total = {0, 0, 0};
    for (int64_t h = 0; h < args->horizons; h++) {
        gpuk_impl_bce_sums sums = gpuk_impl_bce_sum_bands(job, h);
        const gpuk_impl_bce_horizon horizon =
            gpuk_impl_bce_of_horizon(sums, gpuk_impl_bce_weight_in(job, h), args->kendall);
        gpuk_impl_bce_store(job, args->means, h, 1, &horizon.mean);
        gpuk_impl_bce_store(job, args->log_sigma_gradient, h, 1, &horizon.log_sigma_slope);
        if (args->counts) args->counts[h] = sums.count;
        sums.loss = horizon.loss;
        total = gpuk_impl_bce_add(total, sums);
    }
    gpuk_impl_bce_store(job, args->loss, 0, 1, &total.loss);
    if (args->total_count) *args->total_count = total.count;
    if (args->invalid_count) *args->invalid_count = total.invalid;
}

static inline void gpuk_impl_bce_run(gpuk_impl_call *call, gpuk_impl_bce_job *job) {
    const int64_t horizons = job->args.horizons;
    job->entries = job->args.positions * horizons;
    job->line = horizons * GPUK_IMPL_MAX(GPUK_IMPL_BCE_LANES / horizons, 1);
    job->groups = gpuk_impl_ceil_div(job->line, GPUK_IMPL_BCE_LANES);
    const int64_t lines = gpuk_impl_ceil_div(job->entries, job->line);
    job->bands = gpuk_impl_clamp(lines / 128, 1, GPUK_IMPL_MAX(1024 / job->groups, 1));
    job->band_entries = gpuk_impl_ceil_div(lines, job->bands) * job->line;
    job->parts = GPUK_IMPL_NEW(call, gpuk_impl_bce_sums, job->bands * horizons);
    job->scales = GPUK_IMPL_NEW(call, double, horizons);
    if (!job->parts || !job->scales) return;
    memset(job->parts, 0, GPUK_IMPL_BYTES(gpuk_impl_bce_sums, job->bands * horizons));

    const int64_t items = job->bands * job->groups;
    if (!gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, job->entries >> 19), items,
                            gpuk_impl_bce_count_task_for(call), job))
        return;
    for (int64_t h = 0; h < horizons; h++) {
        const int64_t count = gpuk_impl_bce_sum_bands(job, h).count;
        job->scales[h] = gpuk_impl_bce_weight_in(job, h).factor / (double)GPUK_IMPL_MAX(count, 1);
    }
    if (gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, job->entries >> 16), items,
                           gpuk_impl_bce_loss_task_for(call), job))
        gpuk_impl_bce_write_results(job);
}

static inline gpuk_status gpuk_impl_bce_on_cpu(const gpuk_context *context, const void *args,
                                               bool doubles) {
    gpuk_impl_call call;
    gpuk_impl_bce_job job;
    job.doubles = doubles;
    GPUK_IMPL_TRY(gpuk_impl_bce_check(args, &job.args));
    if (gpuk_impl_begin(&call, context)) gpuk_impl_bce_run(&call, &job);
    return gpuk_impl_end(&call);
}

GPUK_API gpuk_status gpuk_bce_f32_cpu(const gpuk_context *context, const gpuk_bce_f32_args *args) {
    return gpuk_impl_bce_on_cpu(context, args, false);
}

GPUK_API gpuk_status gpuk_bce_f64_cpu(const gpuk_context *context, const gpuk_bce_f64_args *args) {
    return gpuk_impl_bce_on_cpu(context, args, true);
}

#endif
