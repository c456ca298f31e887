/* The Metal source, compiled as C++ behind a stand-in for Apple's header and run on the CPU. That
 * checks its syntax, its indexing and its math, but is no run on Metal. */
#include "metrics_portable/portable.h"

void launch_metal_stand_in(int kernel, const void *const buffers[4], const void *constants,
                           uint32_t groups, uint32_t threads);

static const void *run(const gpuk_shader_plan *plan, samples in) {
    char *parts = NEW(char, plan->parts_bytes);
    const void *const whole[] = {in.predictions, in.labels, in.weights ? in.weights : in.labels,
                                 parts};
    for (int64_t index = 0; index < plan->launches; index++) {
        const gpuk_shader_launch launch = gpuk_shader_launch_at(plan, index);
        const void *buffers[4];
        for (int i = 0; i < 4; i++) buffers[i] = (const char *)whole[i] + launch.offsets[i];
        launch_metal_stand_in(plan->job.kernel, buffers, &launch.constants, launch.groups,
                              plan->threads);
    }
    return parts;
}

Test(metal, the_stand_in_agrees_with_the_oracle) {
    check_portable(run, (gpuk_shader_limits){.threads = 1}, 1);
}

Test(metal, the_source_is_whole) {
    const char *source = gpuk_metal_source();
    cr_assert(strstr(source, "#include <metal_stdlib>") && !strstr(source, "#include \""));
    for (int kernel = 0; kernel <= GPUK_SHADER_CONFUSION; kernel++)
        cr_assert(strstr(source, gpuk_shader_kernel_name(kernel)));
}
