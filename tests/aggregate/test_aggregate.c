#include "harness.h"
#include "oracle/aggregate.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

enum { DIVISOR = 27, SHORT = 0, HOLD = 27, LONG = 54 };

static gpuk_status aggregate(gpuk_backend backend, gpuk_context context, bool doubles,
                             const gpuk_aggregate_f32_args *args) {
    gpuk_aggregate_f64_args wide; /* It differs only in what its pointers point to. */
    memcpy(&wide, args, sizeof wide);
#ifdef WITH_CUDA
    if (backend == GPUK_CUDA) {
        context.workspace_bytes =
            doubles ? gpuk_aggregate_f64_workspace(&wide) : gpuk_aggregate_f32_workspace(args);
        context.workspace = new_on(backend, context.workspace_bytes);
    }
#endif
    return doubles ? ON(backend, gpuk_aggregate_f64)(&context, &wide)
                   : ON(backend, gpuk_aggregate_f32)(&context, args);
}

/* Lays a [steps][environments] table out as `args` says, with invalid trades in the gaps. */
static void lay_out(gpuk_backend backend, bool doubles, const environment *table,
                    gpuk_aggregate_f32_args *args) {
    const int64_t count = args->environments, steps = args->steps ? args->steps : 1;
    const int64_t stride = args->stride ? args->stride : steps;
    const int64_t step_stride = args->step_stride ? args->step_stride : 1;
    const int64_t span = count ? (count - 1) * stride + (steps - 1) * step_stride + 1 : 0;
    const size_t bytes = span * (doubles ? sizeof(double) : sizeof(float));
    int32_t *closed = NEW(int32_t, span), *actions = NEW(int32_t, span);
    void *gains = NEW(char, bytes), *times = NEW(char, bytes);
    for (int64_t i = 0; i < count * steps; i++) {
        const int64_t at = i % count * stride + i / count * step_stride;
        /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): it loses the table's length. */
        closed[at] = table[i].closed;
        actions[at] = table[i].action;
        if (doubles) {
            ((double *)gains)[at] = table[i].gain;
            ((double *)times)[at] = table[i].hold_time;
        } else {
            ((float *)gains)[at] = (float)table[i].gain;
            ((float *)times)[at] = (float)table[i].hold_time;
        }
    }
    args->closed = COPY_TO(backend, closed, span);
    args->actions = COPY_TO(backend, actions, span);
    args->returns = copy_to(backend, gains, bytes);
    args->hold_times = copy_to(backend, times, bytes);
    args->summaries = NEW_ON(backend, gpuk_summary, steps);
    args->invalid_counts = NEW_ON(backend, int64_t, steps);
}

/* Checks every step against the oracle, as floats and as doubles, and returns the first. */
static gpuk_summary check(gpuk_backend backend, const environment *table,
                          gpuk_aggregate_f32_args args) {
    const int64_t steps = args.steps ? args.steps : 1;
    const gpuk_summary *got = NULL;
    for (int doubles = 0; doubles < 2; doubles++) {
        lay_out(backend, doubles, table, &args);
        EXPECT_OK(aggregate(backend, (gpuk_context){0}, doubles, &args));
        got = FETCH(backend, args.summaries, steps);
        const int64_t *invalid = FETCH(backend, args.invalid_counts, steps);
        for (int64_t s = 0; s < steps; s++) {
            const verdict want = oracle_step(table + s * args.environments, args.environments,
                                             args.divisor ? args.divisor : 1, args.hold_id);
            const verdict made = {got[s].is_close, got[s].is_win, got[s].trade_duration,
                                  got[s].action_is_hold, invalid[s]};
            if (memcmp(&made, &want, sizeof want) != 0)
                cr_assert_fail(
                    "step %ld of %ld x %ld, stride %ld: %ld %ld %ld %ld %ld, not %ld %ld %ld %ld %ld",
                    s, args.environments, steps, args.stride, made.is_close, made.is_win,
                    made.trade_duration, made.action_is_hold, made.invalid, want.is_close,
                    want.is_win, want.trade_duration, want.action_is_hold, want.invalid);
        }
    }
    return *got;
}

static gpuk_aggregate_f32_args one_step(int64_t environments) {
    return (gpuk_aggregate_f32_args){
        .environments = environments, .divisor = DIVISOR, .hold_id = 1};
}

#define STEP(...)                                                                                  \
    check(backend, (environment[]){__VA_ARGS__}, one_step(COUNT(((environment[]){__VA_ARGS__}))))

#define EXPECT_SUMMARY(got, ...)                                                                   \
    expect_summary(got, (gpuk_summary){.is_close = __VA_ARGS__}, __LINE__)
static void expect_summary(gpuk_summary got, gpuk_summary want, int line) {
    const void *bytes = &got, *wanted_bytes = &want;
    cr_assert(memcmp(bytes, wanted_bytes, sizeof want) == 0, "line %d: %d %d %d %d, %g %g %g %g %g",
              line, got.is_close, got.is_win, got.trade_duration, got.action_is_hold, got.alpha,
              got.per_bar_hold_reward, got.logits_p50, got.logits_std, got.direction_accuracy);
}

static void set_statistics(gpuk_aggregate_f32_args *args, const float *three) {
    args->logits_p50 = three;
    args->logits_std = three + 1;
    args->direction_accuracy = three + 2;
}

BACKEND_TEST(aggregate, the_six_cases_of_foxhunt) {
    environment eight[8];
    gpuk_aggregate_f32_args args = one_step(8);
    set_statistics(&args, COPY_TO(backend, ((float[]){0.3F, 0.1F, 0.55F}), 3));
    for (int e = 0; e < 8; e++) eight[e] = (environment){.action = LONG};
    EXPECT_SUMMARY(check(backend, eight, args), 0, 0, 0, 0, 0, 0, 0.3F, 0.1F, 0.55F);

    EXPECT_SUMMARY(STEP({1, 0.5, 5, SHORT}, {1, 0.3, 6, SHORT}, {1, 0.2, 7, SHORT},
                        {1, 0.1, 8, SHORT}, {1, -0.5, 7, SHORT}, {1, -0.3, 8, SHORT},
                        {1, -0.2, 9, SHORT}, {1, -0.1, 10, SHORT}),
                   1, 1, 8, 0);

    for (int e = 0; e < 8; e++) eight[e].action = e < 5 ? HOLD : SHORT;
    EXPECT_SUMMARY(check(backend, eight, one_step(8)), 0, 0, 0, 1);
    for (int e = 0; e < 8; e++) eight[e].action = e < 4 ? HOLD : LONG;
    EXPECT_SUMMARY(check(backend, eight, one_step(8)), 0, 0, 0, 0);

    EXPECT_SUMMARY(STEP({1, -0.2, 3, SHORT}, {0}, {0}, {0}), 1, 0, 3, 0);

    const environment winners[] = {{1, 0.5, 10, HOLD}, {1, 0.4, 10, HOLD}, {1, 0.3, 10, HOLD}};
    args = one_step(3);
    set_statistics(&args, COPY_TO(backend, ((float[]){0.5F, 0.5F, 0.99F}), 3));
    EXPECT_SUMMARY(check(backend, winners, args), 1, 1, 10, 1, 0, 0, 0.5F, 0.5F, 0.99F);
}

BACKEND_TEST(aggregate, edges_of_each_rule) {
    cr_assert(sizeof(gpuk_summary) == 36);
    EXPECT_SUMMARY(STEP({1, 0, 1, SHORT}), 1, 0, 1, 0); /* A zero return is no win. */
    EXPECT_SUMMARY(STEP({-7, 1, 6, SHORT}, {2, -1, 7, SHORT}), 1, 1, 6, 0);
    EXPECT_SUMMARY(STEP({1, 1, 1e30, SHORT}), 1, 1, INT32_MAX, 0);
    EXPECT_SUMMARY(STEP({1, 1, -1e30, SHORT}), 1, 1, INT32_MIN, 0);
    EXPECT_SUMMARY(STEP({0, NAN, INFINITY, HOLD + 26}, {1, 1, 2, HOLD}), 1, 1, 2, 1);
    EXPECT_SUMMARY(STEP({1, NAN, 1, HOLD}, {1, 1, -INFINITY, HOLD}, {1, 1, 1, HOLD}), 1, -1, -1, 1);

    /* -1 / 27 is 0 in C, yet no negative action holds. */
    const environment negative = {.action = -1}, largest = {.action = INT32_MAX},
                      least = {.action = INT32_MIN};
    gpuk_aggregate_f32_args args = {.environments = 1, .divisor = DIVISOR};
    EXPECT_SUMMARY(check(backend, &negative, args), 0, 0, 0, 0);
    args.hold_id = INT32_MAX / DIVISOR;
    EXPECT_SUMMARY(check(backend, &largest, args), 0, 0, 0, 1);
    EXPECT_SUMMARY(check(backend, &least, args), 0, 0, 0, 0);
    args.hold_id = INT32_MAX;
    EXPECT_SUMMARY(check(backend, &largest, args), 0, 0, 0, 0);

    const float *two = COPY_TO(backend, ((float[]){0.25F, -2}), 2);
    args = (gpuk_aggregate_f32_args){.alpha = two, .per_bar_hold_reward = two + 1};
    EXPECT_SUMMARY(check(backend, &negative, args), 0, 0, 0, 0, 0.25F, -2);
}

/* Wins and holds are within one of their thresholds, and the hold times are large, so that a single
 * environment lost or counted twice changes the summary. */
static environment *close_calls(int64_t count, int64_t steps) {
    uint64_t state = count * 31 + steps;
    environment *table = NEW(environment, count * steps);
    for (int64_t s = 0; s < steps; s++) {
        int64_t closed = random_below(&state, 2), holds = random_below(&state, 2);
        for (environment *e = table + s * count; e < table + (s + 1) * count; e++) {
            *e = (environment){(int32_t)random_below(&state, 3), 1,
                               (double)random_below(&state, 1 << 20) * 1024,
                               holds++ % 2 ? HOLD + (int32_t)random_below(&state, DIVISOR)
                                           : (int32_t)random_below(&state, 54) - 27};
            if (e->closed && closed++ % 2) e->gain = -(double)random_below(&state, 2);
            if (s % 5 == 4 && random_below(&state, 20) == 0) e->gain = NAN;
        }
    }
    return table;
}

BACKEND_TEST(aggregate, matches_oracle_for_any_layout) {
    /* Environments, steps, stride, step_stride. */
    static const int64_t shapes[][4] = {{1},
                                        {33},
                                        {4096},
                                        {4097, 0, 3},
                                        {12288},
                                        {12289},
                                        {70001, 1, 2},
                                        {100, 5},
                                        {100, 5, 8},
                                        {50, 7, 1, 50},
                                        {3, 1000},
                                        {3000, 5},
                                        {2001, 19, 20},
                                        {700, 64},
                                        {600, 131},
                                        {2, 30000},
                                        {5000, 10, 1, 5001},
                                        {20, 900, 1, 20},
                                        {900, 30, 61, 2}};
    for (int64_t s = 0; s < COUNT(shapes); s++) {
        gpuk_aggregate_f32_args args = one_step(shapes[s][0]);
        args.steps = shapes[s][1];
        args.stride = shapes[s][2];
        args.step_stride = shapes[s][3];
        check(backend, close_calls(args.environments, args.steps ? args.steps : 1), args);
    }
}

BACKEND_TEST(aggregate, same_bits_however_it_runs_slow) {
    gpuk_aggregate_f32_args args = one_step(40000);
    args.steps = 16;
    environment *table = close_calls(args.environments, args.steps);
    uint64_t state = 3; /* Huge times that cancel leave a mean that shows the order of the sum. */
    for (int64_t i = 0; i < args.environments * args.steps; i += 2) {
        table[i].closed = table[i + 1].closed = 1;
        table[i].hold_time = 1e22 * random_normal(&state);
        table[i + 1].hold_time = -table[i].hold_time;
    }
    lay_out(backend, true, table, &args);
    const gpuk_summary *first = NULL;
    for (int run = 1; run <= 3; run++) {
        EXPECT_OK(aggregate(backend, (gpuk_context){.threads = run, .simd = (gpuk_simd)run}, true,
                            &args));
        const gpuk_summary *got = FETCH(backend, args.summaries, args.steps);
        if (!first) first = got;
        for (int64_t s = 0; s < args.steps; s++) expect_summary(got[s], first[s], __LINE__);
    }
}

#define EXPECT_REFUSED(call, good, field, value)                                                   \
    do {                                                                                           \
        __typeof__(good) bad = good;                                                               \
        bad.field = (value);                                                                       \
        EXPECT_ERROR(GPUK_BAD_ARGUMENT, #field, ON(backend, call)(NULL, &bad));                    \
    } while (0)

BACKEND_TEST(aggregate, bad_arguments) {
    gpuk_aggregate_f32_args args = one_step(2);
    lay_out(backend, false, close_calls(2, 1), &args);
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "args", ON(backend, gpuk_aggregate_f32)(NULL, NULL));
    EXPECT_REFUSED(gpuk_aggregate_f32, args, closed, NULL);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, returns, NULL);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, hold_times, NULL);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, actions, NULL);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, environments, -1);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, environments, INT64_MAX);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, steps, -1);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, stride, -1);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, stride, INT64_MAX);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, step_stride, -1);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, step_stride, 2);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, divisor, -1);
    EXPECT_REFUSED(gpuk_aggregate_f32, args, hold_id, -1);
    if (backend == GPUK_CUDA) {
        args.environments = 12289;
        EXPECT_ERROR(GPUK_NO_MEMORY, "workspace", ON(backend, gpuk_aggregate_f32)(NULL, &args));
    }
    cr_assert(FETCH(backend, args.summaries, 1)->is_close == -1, "a refused call wrote");

    const gpuk_moving_averages_args update = {.summaries = args.summaries,
                                              .averages = NEW_ON(backend, gpuk_averages, 1)};
    gpuk_moving_averages_args good = update;
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "args", ON(backend, gpuk_moving_averages)(NULL, NULL));
    EXPECT_REFUSED(gpuk_moving_averages, good, summaries, NULL);
    EXPECT_REFUSED(gpuk_moving_averages, good, averages, NULL);
    EXPECT_REFUSED(gpuk_moving_averages, good, steps, -1);
    EXPECT_REFUSED(gpuk_moving_averages, good, beta, 1);
    EXPECT_REFUSED(gpuk_moving_averages, good, beta, -0.5);
    EXPECT_REFUSED(gpuk_moving_averages, good, beta, NAN);
}

static gpuk_averages average(gpuk_backend backend, const gpuk_summary *summaries, int64_t steps,
                             int64_t at_once, double beta) {
    gpuk_moving_averages_args args = {COPY_TO(backend, summaries, steps), at_once, beta,
                                      COPY_TO(backend, &(gpuk_averages){.is_close = {0}}, 1)};
    for (int64_t s = 0; s < steps; s += at_once, args.summaries += at_once)
        EXPECT_OK(ON(backend, gpuk_moving_averages)(NULL, &args));
    return *FETCH(backend, args.averages, 1);
}

BACKEND_TEST(aggregate, moving_averages) {
    enum { STEPS = 60 };
    gpuk_summary summaries[STEPS];
    double values[9][STEPS];
    int64_t updates[9] = {0};
    uint64_t state = 11;
    for (int s = 0; s < STEPS; s++) {
        const bool closes = s % 3, invalid = closes && s % 7 == 1;
        double x[9] = {closes, invalid ? -1 : s % 2, invalid ? -1 : s, s % 4 == 0};
        for (int f = 4; f < 9; f++) x[f] = (float)random_normal(&state);
        summaries[s] =
            (gpuk_summary){(int32_t)x[0], (int32_t)x[1], (int32_t)x[2], (int32_t)x[3], (float)x[4],
                           (float)x[5],   (float)x[6],   (float)x[7],   (float)x[8]};
        for (int f = 0; f < 9; f++)
            if ((f != 1 && f != 2) || (closes && !invalid)) values[f][updates[f]++] = x[f];
    }
    for (int variant = 0; variant < 4; variant++) {
        const gpuk_averages a =
            average(backend, summaries, STEPS, variant % 2 ? 1 : 20, variant < 2 ? 0 : 0.5);
        const gpuk_average fields[9] = {a.is_close,       a.is_win,     a.trade_duration,
                                        a.action_is_hold, a.alpha,      a.per_bar_hold_reward,
                                        a.logits_p50,     a.logits_std, a.direction_accuracy};
        for (int f = 0; f < 9; f++) {
            const double want = oracle_average(values[f], updates[f], variant < 2 ? 0.99 : 0.5);
            EXPECT_CLOSE(&fields[f].value, &want, 1, 1e-12);
            cr_assert(fields[f].updates == updates[f]);
        }
    }
    const gpuk_averages early = average(backend, summaries, 1, 1, 0);
    cr_assert(early.is_win.value == 0 && early.is_win.updates == 0 &&
              early.action_is_hold.value == 1);
}

static gpuk_status call_f32(const gpuk_context *context, const void *args) {
    return aggregate(GPUK_CPU, *context, false, args);
}

static gpuk_status call_f64(const gpuk_context *context, const void *args) {
    return aggregate(GPUK_CPU, *context, true, args);
}

Test(aggregate, survives_failures_slow) {
    const void *any = NEW(double, 1 << 20);
    const gpuk_aggregate_f32_args args = {
        .closed = any, .returns = any, .hold_times = any, .actions = any, .environments = 1 << 20};
    expect_survives_failures((gpuk_context){.threads = 3}, call_f32, &args);
    expect_survives_failures((gpuk_context){.threads = 3}, call_f64, &args);
}

#ifdef WITH_CUDA
Test(aggregate, reads_and_writes_mapped_memory_cuda) {
    need_gpu();
    struct {
        int32_t closed[2], actions[2];
        float returns[2], hold_times[2], alpha;
        gpuk_summary summary;
        gpuk_averages averages;
    } * host;
    cr_assert(cudaHostAlloc((void **)&host, sizeof *host, cudaHostAllocMapped) == cudaSuccess);
    *host = (__typeof__(*host)){{1, 1}, {4, 4}, {1, -1}, {2, 3}, .alpha = 0.75F};
    EXPECT_OK(
        gpuk_aggregate_f32_cuda(NULL, &(gpuk_aggregate_f32_args){.closed = host->closed,
                                                                 .returns = host->returns,
                                                                 .hold_times = host->hold_times,
                                                                 .actions = host->actions,
                                                                 .environments = 2,
                                                                 .hold_id = 4,
                                                                 .alpha = &host->alpha,
                                                                 .summaries = &host->summary}));
    EXPECT_OK(
        gpuk_moving_averages_cuda(NULL, &(gpuk_moving_averages_args){.summaries = &host->summary,
                                                                     .averages = &host->averages}));
    cr_assert(cudaDeviceSynchronize() == cudaSuccess);
    EXPECT_SUMMARY(host->summary, 1, 1, 2, 1, 0.75F);
    cr_assert(host->averages.trade_duration.value == 2);
    cudaFreeHost(host);
}

/* All four arrays are the same 0xFF bytes, so every trade is invalid. It takes 9 GB. */
Test(aggregate, huge_count_cuda) {
    need_gpu_with(11);
    const int64_t count = (1LL << 31) + 5;
    const void *any = NEW_ON(GPUK_CUDA, float, count);
    const gpuk_aggregate_f32_args args = {.closed = any,
                                          .returns = any,
                                          .hold_times = any,
                                          .actions = any,
                                          .environments = count,
                                          .invalid_counts = NEW_ON(GPUK_CUDA, int64_t, 1)};
    EXPECT_OK(aggregate(GPUK_CUDA, (gpuk_context){0}, false, &args));
    cr_assert(*FETCH(GPUK_CUDA, args.invalid_counts, 1) == count);
}
#endif
