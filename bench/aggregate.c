/* Times aggregation of one step and of a rollout, and an update of the moving averages. */
#include "timing.h"

#include <math.h>
#include <string.h>

enum { ENVIRONMENTS = 4096, ROLLOUT = 1024, DIVISOR = 27 };

/* Every fourth environment closes. Step s has a mean hold time of s + 1, wins if s is even, and
 * holds if s is a multiple of three. */
static gpuk_aggregate_f32_args make_rollout(int64_t steps, size_t bytes) {
    int32_t *closed = host_array(bytes), *actions = host_array(bytes);
    float *returns = host_array(bytes), *hold_times = host_array(bytes);
    for (int64_t i = 0; i < ENVIRONMENTS * steps; i++) {
        const int64_t e = i / steps, s = i % steps;
        closed[i] = e % 4 == 0;
        returns[i] = e < ENVIRONMENTS / 2 - 4 * (s % 2) ? 1 : -1;
        hold_times[i] = (float)(s + (e % 8 >> 1));
        actions[i] = e < ENVIRONMENTS / 2 + (s % 3 == 0) ? DIVISOR : 0;
    }
    return (gpuk_aggregate_f32_args){.closed = closed,
                                     .returns = returns,
                                     .hold_times = hold_times,
                                     .actions = actions,
                                     .environments = ENVIRONMENTS,
                                     .steps = steps,
                                     .divisor = DIVISOR,
                                     .hold_id = 1,
                                     .summaries = host_array((size_t)steps * sizeof(gpuk_summary))};
}

static void verify(const gpuk_summary *summaries, int64_t steps) {
    for (int64_t s = 0; s < steps; s++)
        require(summaries[s].is_close == 1 && summaries[s].is_win == (s % 2 == 0) &&
                    summaries[s].trade_duration == s + 1 &&
                    summaries[s].action_is_hold == (s % 3 == 0),
                "a summary is wrong");
}

static gpuk_status on_cpu(const gpuk_context *context, const void *args) {
    return gpuk_aggregate_f32_cpu(context, args);
}

#ifdef WITH_CUDA
static gpuk_status on_cuda(const gpuk_context *context, const void *args) {
    return gpuk_aggregate_f32_cuda(context, args);
}

static gpuk_status update_on_cuda(const gpuk_context *context, const void *args) {
    return gpuk_moving_averages_cuda(context, args);
}

static void time_averages(const gpuk_context *context, const gpuk_summary *summary) {
    gpuk_averages averages;
    memset(&averages, 0, sizeof averages);
    const gpuk_moving_averages_args args = {.summaries = summary,
                                            .averages = device_array(&averages, sizeof averages)};
    const double seconds = time_in_graph(context, update_on_cuda, &args, 100, NULL);
    copy_bytes(&averages, args.averages, sizeof averages);
    require(fabs(averages.trade_duration.value - 1) <= 1e-12, "an average is wrong");
    print_timing("moving averages", GPUK_CUDA, seconds, 0);
}

static void time_cuda(const char *job, const gpuk_aggregate_f32_args *host, size_t bytes) {
    const size_t result_bytes = (size_t)host->steps * sizeof(gpuk_summary);
    gpuk_aggregate_f32_args args = *host;
    args.closed = device_array(host->closed, bytes);
    args.returns = device_array(host->returns, bytes);
    args.hold_times = device_array(host->hold_times, bytes);
    args.actions = device_array(host->actions, bytes);
    args.summaries = device_array(NULL, result_bytes);
    const gpuk_context context = device_context(gpuk_aggregate_f32_workspace(&args));
    int nodes = 0;
    const double seconds = time_in_graph(&context, on_cuda, &args, 100, &nodes);
    require(args.steps > 1 || nodes == 1, "one step took more than one launch");
    copy_bytes(host->summaries, args.summaries, result_bytes);
    verify(host->summaries, args.steps);
    print_timing(job, GPUK_CUDA, seconds, 4.0 * (double)bytes);
    if (args.steps == 1) time_averages(&context, args.summaries);
}
#endif

static void time_job(const char *job, int64_t steps) {
    const size_t bytes = (size_t)steps * ENVIRONMENTS * sizeof(float);
    const gpuk_aggregate_f32_args args = make_rollout(steps, bytes);
    const double seconds = time_on_cpu(NULL, on_cpu, &args, 21);
    verify(args.summaries, steps);
    print_timing(job, GPUK_CPU, seconds, 4.0 * (double)bytes);
#ifdef WITH_CUDA
    if (has_gpu()) time_cuda(job, &args, bytes);
#endif
    free((void *)args.closed);
    free((void *)args.returns);
    free((void *)args.hold_times);
    free((void *)args.actions);
    free(args.summaries);
}

int main(void) {
    time_job("aggregate 4096 environments", 1);
    time_job("aggregate 4096 environments x 1024 steps", ROLLOUT);
    return 0;
}
