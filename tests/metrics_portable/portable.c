#include "metrics_portable/portable.h"

static plan_runner *runner;
static gpuk_shader_limits allowed;

static void expect_within_limits(const gpuk_shader_plan *plan) {
    bool within = !allowed.threads || plan->threads <= allowed.threads;
    for (int64_t index = 0; index < plan->launches; index++) {
        const gpuk_shader_launch launch = gpuk_shader_launch_at(plan, index);
        within &= !allowed.groups || launch.groups <= allowed.groups;
        for (int i = 0; i < 4; i++)
            within &= !allowed.range || launch.bytes[i] <= (uint64_t)allowed.range;
    }
    if (!within) cr_assert_fail("a launch is over a limit");
}

static void score(samples in, gpuk_regression_state *regression, gpuk_confusion_state *confusion) {
    const gpuk_shader_kernel kernel = confusion    ? GPUK_SHADER_CONFUSION
                                      : in.weights ? GPUK_SHADER_WEIGHTED_REGRESSION
                                                   : GPUK_SHADER_REGRESSION;
    const gpuk_shader_job job = {kernel,  in.count, in.columns, in.thresholds, in.threshold_count,
                                 in.skew, in.skew,  in.skew};
    gpuk_shader_plan plan;
    EXPECT_OK(gpuk_shader_make_plan(&job, allowed, &plan));
    expect_within_limits(&plan);
    const void *parts = runner(&plan, in);
    EXPECT_OK(confusion ? gpuk_shader_finish_confusion(&plan, parts, confusion)
                        : gpuk_shader_finish_regression(&plan, parts, regression));
}

scorer scorer_of(plan_runner *run, gpuk_shader_limits limits) {
    runner = run;
    allowed = limits;
    return (scorer){score, 1e-6};
}

void check_portable(plan_runner *run, gpuk_shader_limits limits, int64_t fewest_threads) {
    scorer with = scorer_of(run, limits);
    check_known_values(with);
    check_bad_values(with);
    check_random_regression(with, 10000);
    check_random_confusion(with, 50000, 100);
    with = scorer_of(run,
                     (gpuk_shader_limits){.threads = fewest_threads, .groups = 3, .range = 70000});
    check_random_regression(with, 25000);
    check_random_confusion(with, 50000, 40);
}

void absent(const char *what) {
    const char *ci = getenv("CI");
    cr_assert(!ci || strcmp(ci, "true") != 0, "%s; CI may not skip this", what);
    cr_skip_test("%s", what);
}

/* The drivers leak, from threads and modules that no suppression can name. */
int __lsan_is_turned_off(void) { /* NOLINT(*-reserved-identifier) */
    return 1;
}
