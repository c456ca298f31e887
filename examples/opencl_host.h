/* The OpenCL objects that a program brings to gpuk. Once one is open, a failure ends the program.
 */
#ifndef EXAMPLES_OPENCL_HOST_H
#define EXAMPLES_OPENCL_HOST_H

#include "gpuk.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct opencl_host {
    cl_context context;
    cl_command_queue queue;
    cl_device_type type;
    char name[256];
} opencl_host;

static inline void opencl_or_exit(cl_int error) {
    if (error == CL_SUCCESS) return;
    fprintf(stderr, "OpenCL failed with error %d\n", error);
    exit(1);
}

static inline gpuk_status opencl_open(opencl_host *host) {
    cl_device_id device;
    const gpuk_status status = gpuk_opencl_find_device(&device);
    if (status.code != GPUK_OK) return status;
    cl_int error;
    host->context = clCreateContext(NULL, 1, &device, NULL, NULL, &error);
    opencl_or_exit(error);
    host->queue = clCreateCommandQueue(host->context, device, 0, &error);
    opencl_or_exit(error);
    opencl_or_exit(clGetDeviceInfo(device, CL_DEVICE_TYPE, sizeof host->type, &host->type, NULL));
    opencl_or_exit(clGetDeviceInfo(device, CL_DEVICE_NAME, sizeof host->name, host->name, NULL));
    return status;
}

/* A copy of `data`, or uninitialised if that is NULL. */
static inline cl_mem opencl_buffer(const opencl_host *host, const void *data, size_t bytes) {
    cl_int error;
    cl_mem buffer = clCreateBuffer(host->context, CL_MEM_READ_WRITE, bytes + !bytes, NULL, &error);
    opencl_or_exit(error);
    if (data && bytes)
        opencl_or_exit(
            clEnqueueWriteBuffer(host->queue, buffer, CL_TRUE, 0, bytes, data, 0, NULL, NULL));
    return buffer;
}

/* Waits for the queue. */
static inline void opencl_read(const opencl_host *host, cl_mem buffer, void *to, size_t bytes) {
    opencl_or_exit(clEnqueueReadBuffer(host->queue, buffer, CL_TRUE, 0, bytes, to, 0, NULL, NULL));
}

static inline void opencl_release(gpuk_opencl_buffers buffers) {
    clReleaseMemObject(buffers.predictions);
    clReleaseMemObject(buffers.labels);
    if (buffers.weights) clReleaseMemObject(buffers.weights);
    clReleaseMemObject(buffers.parts);
}

static inline void opencl_close(const opencl_host *host) {
    clReleaseCommandQueue(host->queue);
    clReleaseContext(host->context);
}

#endif
