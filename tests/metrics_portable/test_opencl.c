#include "metrics_portable/portable.h"

#ifdef GPUK_WITH_OPENCL
#include "../../examples/opencl_host.h"

static opencl_host host;
static gpuk_opencl opencl;

static void need_opencl(void) {
    const gpuk_status status = opencl_open(&host);
    if (status.code != GPUK_OK) absent(status.message);
    fprintf(stderr, "OpenCL device: %s\n", host.name);
    EXPECT_OK(gpuk_opencl_create(host.queue, NULL, &opencl));
}

static cl_mem upload(samples in, const float *array) {
    return array ? opencl_buffer(&host, array, sizeof *array * floats_in(in, array)) : NULL;
}

static const void *run(const gpuk_shader_plan *plan, samples in) {
    void *parts = NEW(char, plan->parts_bytes);
    const gpuk_opencl_buffers buffers = {upload(in, in.predictions), upload(in, in.labels),
                                         upload(in, in.weights),
                                         opencl_buffer(&host, parts, plan->parts_bytes)};
    EXPECT_OK(gpuk_opencl_enqueue(&opencl, host.queue, plan, buffers));
    opencl_read(&host, buffers.parts, parts, plan->parts_bytes);
    opencl_release(buffers);
    return parts;
}

Test(opencl, agrees_with_the_oracle) {
    need_opencl();
    check_portable(run, opencl.limits, 100);
    check_large(scorer_of(run, opencl.limits), thinning() > 1 ? 1 << 25 : 1 << 26);
    gpuk_opencl_destroy(&opencl);
    opencl_close(&host);
}

Test(opencl, failures_name_their_cause) {
    need_opencl();
    gpuk_opencl broken;
    EXPECT_ERROR(GPUK_DEVICE_ERROR, "error:", gpuk_opencl_create(host.queue, "-Dmoved=1", &broken));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "NULL", gpuk_opencl_create(NULL, NULL, &broken));

    gpuk_shader_plan plan;
    EXPECT_OK(gpuk_shader_make_plan(&(gpuk_shader_job){.count = 1000, .labels_offset = 1},
                                    opencl.limits, &plan));
    cl_mem buffer = opencl_buffer(&host, NULL, 4000);
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "labels buffer has 4000 bytes, but the job needs 4004",
                 gpuk_opencl_enqueue(&opencl, host.queue, &plan,
                                     (gpuk_opencl_buffers){buffer, buffer, NULL, buffer}));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "go together",
                 gpuk_opencl_enqueue(&opencl, host.queue, &plan,
                                     (gpuk_opencl_buffers){buffer, buffer, buffer, buffer}));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "missing",
                 gpuk_opencl_enqueue(&opencl, host.queue, &plan, (gpuk_opencl_buffers){0}));
    clReleaseMemObject(buffer);
    gpuk_opencl_destroy(&opencl);
    opencl_close(&host);
}

Test(opencl, a_missing_platform_is_a_status) {
    setenv("OCL_ICD_VENDORS", "/nonexistent", 1);
    unsetenv("OCL_ICD_FILENAMES");
    cl_device_id device;
    EXPECT_ERROR(GPUK_NO_DEVICE, "no OpenCL platform", gpuk_opencl_find_device(&device));
}
#else
Test(opencl, agrees_with_the_oracle) {
    absent("this build has no OpenCL");
}
#endif
