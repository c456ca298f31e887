/* What the network's CUDA steps share. */
#ifndef GPUK_NETWORK_RUN_CUH
#define GPUK_NETWORK_RUN_CUH

#include "core/device.cuh"
#include "core/reduce.cuh"
#include "network/stages.h"

static inline gpuk_impl_cuda_call &gpuk_impl_cuda(gpuk_impl_run *run) {
    return *static_cast<gpuk_impl_cuda_call *>(run->call);
}

/* Blocks of 256 threads, with a thread for each item. */
static inline gpuk_impl_grid gpuk_impl_thread_each(int64_t items) {
    return {gpuk_impl_ceil_div(items, 256), 256};
}

/* Runs one of CUB's algorithms, which are called once for their scratch size and once to work. */
template <class Algorithm>
static bool gpuk_impl_run_cub(gpuk_impl_cuda_call &call, Algorithm algorithm) {
    size_t bytes = 0;
    if (!call.running() || !call.check(algorithm(nullptr, bytes))) return false;
    char *spare = call.allocate<char>((int64_t)bytes);
    if (spare && call.check(algorithm(spare, bytes)) && call.wait()) call.release(spare);
    return call.running();
}

/* Waits for the stage's kernels, and adds its time to `seconds`. */
static inline bool gpuk_impl_finish_stage(gpuk_impl_run *run, double *seconds) {
    const bool done = gpuk_impl_cuda(run).wait();
    gpuk_impl_lap(&run->clock, seconds);
    return done;
}

#endif
