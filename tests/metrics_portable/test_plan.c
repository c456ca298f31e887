/* Planning and finishing, which need no device. */
#include "metrics_portable/portable.h"

#define REFUSED(words, ...)                                                                        \
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, words,                                                         \
                 gpuk_shader_make_plan(&(gpuk_shader_job){__VA_ARGS__}, limits, &plan))

Test(plan, bad_jobs_are_named) {
    const gpuk_shader_limits limits = {.range = 1 << 27};
    const double half = 0.5;
    gpuk_shader_plan plan;
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "NULL", gpuk_shader_make_plan(NULL, limits, &plan));
    REFUSED("kernel", .kernel = GPUK_SHADER_CONFUSION + 1);
    REFUSED("count is -1", .count = -1);
    REFUSED("offset", .labels_offset = -1);
    REFUSED("thresholds for confusion", .thresholds = &half);
    REFUSED("columns are for regression", .kernel = GPUK_SHADER_CONFUSION, .columns = 2);
    REFUSED("too small", .count = 1, .columns = 1 << 26);
    REFUSED("launches", .count = 1LL << 47);

    EXPECT_OK(gpuk_shader_make_plan(&(gpuk_shader_job){.count = 1}, limits, &plan));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "for regression",
                 gpuk_shader_finish_confusion(&plan, "", &(gpuk_confusion_state){0}));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "NULL", gpuk_shader_finish_regression(&plan, "", NULL));
}

Test(plan, launches_tile_a_job_past_2_to_the_32) {
    const gpuk_shader_job job = {.count = (1LL << 33) + 5, .labels_offset = 3};
    gpuk_shader_plan plan;
    EXPECT_OK(gpuk_shader_make_plan(&job, (gpuk_shader_limits){0}, &plan));
    int64_t next = 0;
    for (int64_t index = 0; index < plan.launches; index++) {
        const gpuk_shader_launch launch = gpuk_shader_launch_at(&plan, index);
        cr_assert((int64_t)launch.offsets[1] / 4 + launch.constants.first[1] == next + 3);
        cr_assert(launch.bytes[1] <= 1ULL << 32 &&
                  launch.offsets[3] + launch.bytes[3] <= plan.parts_bytes);
        next += launch.constants.count;
    }
    cr_assert(next == job.count);
}
