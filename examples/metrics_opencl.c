/* The metrics example on OpenCL, in floats and without ranking.
 * cc -O2 -D_GNU_SOURCE -I. examples/metrics_opencl.c -lOpenCL -lm -pthread */
#define GPUK_IMPLEMENTATION
#define GPUK_WITH_OPENCL
#include "gpuk.h"

#include "metrics_io.h"
#include "opencl_host.h"

static cl_mem upload_column(const opencl_host *host, const table *samples, int column) {
    float *values = float_column(samples, column);
    cl_mem buffer = opencl_buffer(host, values, (size_t)samples->rows * sizeof *values);
    free(values);
    return buffer;
}

int main(int argc, char **argv) {
    table samples;
    const bool classes = read_samples(argc, argv, &samples);
    opencl_host host = {0};
    or_exit(opencl_open(&host));
    fprintf(stderr, "OpenCL device: %s\n", host.name);

    gpuk_opencl opencl;
    or_exit(gpuk_opencl_create(host.queue, NULL, &opencl));
    const gpuk_shader_plan plan = plan_for(&samples, classes, opencl.limits);
    const gpuk_opencl_buffers buffers = {.predictions = upload_column(&host, &samples, PREDICTIONS),
                                         .labels = upload_column(&host, &samples, LABELS),
                                         .parts = opencl_buffer(&host, NULL, plan.parts_bytes)};
    or_exit(gpuk_opencl_enqueue(&opencl, host.queue, &plan, buffers));
    void *parts = table_resize(&samples, NULL, 1, plan.parts_bytes);
    opencl_read(&host, buffers.parts, parts, plan.parts_bytes);
    print_parts(&plan, parts);

    free(parts);
    opencl_release(buffers);
    gpuk_opencl_destroy(&opencl);
    opencl_close(&host);
    table_free(&samples);
    return 0;
}
