/* Times the metrics on OpenCL and Vulkan, on the jobs that bench/metrics.c gives CUDA. As there,
 * the results stay on the device; "finished" adds a wait and the host's merge to each call. */
#include "metrics_data.h"

#if defined(GPUK_WITH_OPENCL) || defined(GPUK_WITH_VULKAN)
/* Runs `calls` of a plan, and waits. If `parts` is not NULL, it gets what they wrote. */
typedef void plan_runner(const gpuk_shader_plan *plan, int calls, void *parts);

typedef struct trial {
    plan_runner *run;
    gpuk_shader_plan plan;
    int calls;
    void *parts;
    const scored *data;
} trial;

static gpuk_status run_only(const gpuk_context *context, const void *args) {
    (void)context;
    const trial *t = args;
    t->run(&t->plan, t->calls, NULL);
    return (gpuk_status){.code = GPUK_OK};
}

static gpuk_status run_and_finish(const gpuk_context *context, const void *args) {
    (void)context;
    const trial *t = args;
    t->run(&t->plan, 1, t->parts);
    if (t->plan.job.kernel == GPUK_SHADER_CONFUSION) {
        gpuk_confusion_state state = {0};
        require_ok(gpuk_shader_finish_confusion(&t->plan, t->parts, &state));
        require_counts(t->data, &state);
    } else {
        gpuk_regression_state state = {0};
        require_ok(gpuk_shader_finish_regression(&t->plan, t->parts, &state));
        require_mse(t->data, &state, 1e-6);
    }
    return (gpuk_status){.code = GPUK_OK};
}

enum { GPU_BITS = 28, CPU_BITS = 22, PARTS_BYTES = 1 << 24 };

static void bench_jobs(const char *backend, const scored *data, gpuk_shader_limits limits,
                       plan_runner *run) {
    const int bits = ilogb((double)data->count);
    trial t = {.run = run,
               .calls = bits == GPU_BITS ? 20 : 1,
               .parts = host_array(PARTS_BYTES),
               .data = data};
    for (int classes = 0; classes < 2; classes++) {
        const gpuk_shader_job job = {.kernel =
                                         classes ? GPUK_SHADER_CONFUSION : GPUK_SHADER_REGRESSION,
                                     .count = data->count};
        require_ok(gpuk_shader_make_plan(&job, limits, &t.plan));
        require(t.plan.parts_bytes <= PARTS_BYTES, "the parts do not fit");
        /* Under Vulkan, a card takes a second of work to raise its clocks. */
        for (double spent = 0; spent < 1.5 && !classes;) spent += once_on_cpu(NULL, run_only, &t);
        const double alone = time_on_cpu(NULL, run_only, &t, 5) / t.calls;
        const double seconds[] = {alone, time_on_cpu(NULL, run_and_finish, &t, 11)};
        for (int i = 0; i < 2; i++)
            printf(
                "{\"job\": \"%s 2^%d%s\", \"backend\": \"%s\", \"seconds\": %.4g, \"bytes\": %lld}\n",
                classes ? "confusion" : "regression", bits, i ? ", finished" : "", backend,
                seconds[i], 8 * (long long)data->count);
        fflush(stdout);
    }
    free(t.parts);
}

/* Whether a device opened. Says which, or why not. */
static bool opened(const char *api, gpuk_status status, const char *device) {
    fprintf(stderr, status.code == GPUK_OK ? "%s device: %s\n" : "skipped %s: %s\n", api,
            status.code == GPUK_OK ? device : status.message);
    return status.code == GPUK_OK;
}
#endif

#ifdef GPUK_WITH_OPENCL
#include "../examples/opencl_host.h"

static opencl_host cl_host;
static gpuk_opencl opencl;
static gpuk_opencl_buffers cl_buffers;

static void run_opencl(const gpuk_shader_plan *plan, int calls, void *parts) {
    for (int i = 0; i < calls; i++)
        require_ok(gpuk_opencl_enqueue(&opencl, cl_host.queue, plan, cl_buffers));
    if (parts) opencl_read(&cl_host, cl_buffers.parts, parts, plan->parts_bytes);
    opencl_or_exit(clFinish(cl_host.queue));
}

static void bench_opencl(void) {
    if (!opened("OpenCL", opencl_open(&cl_host), cl_host.name)) return;
    require_ok(gpuk_opencl_create(cl_host.queue, NULL, &opencl));
    const scored data = make_scored(1 << (cl_host.type & CL_DEVICE_TYPE_GPU ? GPU_BITS : CPU_BITS));
    const size_t bytes = sizeof(float) * (size_t)data.count;
    cl_buffers = (gpuk_opencl_buffers){opencl_buffer(&cl_host, data.scores, bytes),
                                       opencl_buffer(&cl_host, data.labels, bytes), NULL,
                                       opencl_buffer(&cl_host, NULL, PARTS_BYTES)};
    bench_jobs("opencl", &data, opencl.limits, run_opencl);
    free(data.scores);
    free(data.labels);
    opencl_release(cl_buffers);
    gpuk_opencl_destroy(&opencl);
    opencl_close(&cl_host);
}
#endif

#ifdef GPUK_WITH_VULKAN
#include "../examples/vulkan_host.h"

#include <string.h>

static vulkan_host vk_host;
static gpuk_vulkan vulkan;
static vulkan_buffer vk_scores, vk_labels, vk_parts, vk_copied;

static void run_vulkan(const gpuk_shader_plan *plan, int calls, void *parts) {
    const gpuk_vulkan_buffers buffers = {vk_scores.buffer, vk_labels.buffer, VK_NULL_HANDLE,
                                         vk_parts.buffer};
    VkDescriptorPool pools[MOST_RUNS];
    vulkan_begin(&vk_host);
    for (int i = 0; i < calls; i++)
        require_ok(gpuk_vulkan_record(&vulkan, vk_host.commands, plan, buffers, &pools[i]));
    if (parts) vulkan_copy_for_host(&vk_host, vk_parts, vk_copied, plan->parts_bytes);
    vulkan_run(&vk_host);
    if (parts) memcpy(parts, vk_copied.mapped, plan->parts_bytes);
    for (int i = 0; i < calls; i++) vkDestroyDescriptorPool(vk_host.device, pools[i], NULL);
}

static void bench_vulkan(void) {
    if (!opened("Vulkan", vulkan_open(&vk_host, (VkInstanceCreateInfo){0}),
                vk_host.properties.deviceName))
        return;
    require_ok(gpuk_vulkan_create(vk_host.physical, vk_host.device, &vulkan));
    const scored data = make_scored(
        1 << (vk_host.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU ? CPU_BITS : GPU_BITS));
    const size_t bytes = sizeof(float) * (size_t)data.count;
    vk_scores = vulkan_upload(&vk_host, data.scores, bytes);
    vk_labels = vulkan_upload(&vk_host, data.labels, bytes);
    vk_parts = vulkan_allocate(&vk_host, PARTS_BYTES, false);
    vk_copied = vulkan_allocate(&vk_host, PARTS_BYTES, true);
    bench_jobs("vulkan", &data, vulkan.limits, run_vulkan);
    free(data.scores);
    free(data.labels);
    vulkan_free(&vk_host, vk_scores);
    vulkan_free(&vk_host, vk_labels);
    vulkan_free(&vk_host, vk_parts);
    vulkan_free(&vk_host, vk_copied);
    gpuk_vulkan_destroy(&vulkan);
    vulkan_close(&vk_host);
}
#endif

int main(void) {
#ifdef GPUK_WITH_OPENCL
    bench_opencl();
#else
    fprintf(stderr, "skipped OpenCL: this build has none\n");
#endif
#ifdef GPUK_WITH_VULKAN
    bench_vulkan();
#else
    fprintf(stderr, "skipped Vulkan: this build has none\n");
#endif
    return 0;
}
