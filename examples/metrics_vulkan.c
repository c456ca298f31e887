/* The metrics example on Vulkan, in floats and without ranking.
 * cc -O2 -D_GNU_SOURCE -I. examples/metrics_vulkan.c -lvulkan -lm -pthread */
#define GPUK_IMPLEMENTATION
#define GPUK_WITH_VULKAN
#include "gpuk.h"

#include "metrics_io.h"
#include "vulkan_host.h"

static vulkan_buffer upload_column(const vulkan_host *host, const table *samples, int column) {
    float *values = float_column(samples, column);
    const vulkan_buffer buffer =
        vulkan_upload(host, values, (size_t)samples->rows * sizeof *values);
    free(values);
    return buffer;
}

int main(int argc, char **argv) {
    table samples;
    const bool classes = read_samples(argc, argv, &samples);
    vulkan_host host = {0};
    or_exit(vulkan_open(&host, (VkInstanceCreateInfo){0}));
    fprintf(stderr, "Vulkan device: %s\n", host.properties.deviceName);

    gpuk_vulkan vulkan;
    or_exit(gpuk_vulkan_create(host.physical, host.device, &vulkan));
    const gpuk_shader_plan plan = plan_for(&samples, classes, vulkan.limits);
    const vulkan_buffer predictions = upload_column(&host, &samples, PREDICTIONS);
    const vulkan_buffer labels = upload_column(&host, &samples, LABELS);
    const vulkan_buffer parts = vulkan_allocate(&host, plan.parts_bytes, true);
    const gpuk_vulkan_buffers buffers = {
        .predictions = predictions.buffer, .labels = labels.buffer, .parts = parts.buffer};
    VkDescriptorPool descriptors;
    vulkan_begin(&host);
    or_exit(gpuk_vulkan_record(&vulkan, host.commands, &plan, buffers, &descriptors));
    vulkan_run(&host);
    print_parts(&plan, parts.mapped);

    vkDestroyDescriptorPool(host.device, descriptors, NULL);
    vulkan_free(&host, parts);
    vulkan_free(&host, labels);
    vulkan_free(&host, predictions);
    gpuk_vulkan_destroy(&vulkan);
    vulkan_close(&host);
    table_free(&samples);
    return 0;
}
