/* A reduction over a whole grid in one launch, whose order depends on the launch shape alone.
 *
 * Each block stores its part and takes a ticket, and the block with the last ticket combines the
 * parts by index. The ticket must be 0 when the kernel starts, and is 0 again when it ends.
 * gpuk_impl_launch_reduction clears it first, so a workspace may hold anything, and calls on one
 * stream may share one. Whoever launches such a kernel by hand clears it once. A grid of one block
 * touches no workspace. */
#ifndef GPUK_CORE_GRID_CUH
#define GPUK_CORE_GRID_CUH

#include "core/reduce.cuh"

/* Blocks for `count` items, from 1 to `most`. The card has no say, or it would set the rounding. */
GPUK_IMPL_INLINE int64_t gpuk_impl_grid_blocks(int64_t count, int64_t per_block, int64_t most) {
    return gpuk_impl_clamp(gpuk_impl_ceil_div(count, per_block), 1, most);
}

template <class T>
struct gpuk_impl_grid_scratch {
    unsigned *ticket;
    T *parts;
};

/* Room for `per_block` parts from each block; none for a single block. */
template <class T>
__host__ __device__ gpuk_impl_grid_scratch<T>
gpuk_impl_carve_grid(gpuk_impl_carver *carver, int64_t blocks, int64_t per_block = 1) {
    if (blocks <= 1) return {nullptr, nullptr};
    unsigned *ticket = GPUK_IMPL_CARVE(carver, unsigned, 1);
    return {ticket, GPUK_IMPL_CARVE(carver, T, blocks * per_block)};
}

/* True in every thread of the last block to call it, which then sees all that the others wrote. */
static __device__ __forceinline__ bool gpuk_impl_is_last_block(unsigned *ticket) {
    __syncthreads();
    if (gridDim.x == 1) return true;
    bool last = false;
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(ticket, gridDim.x - 1) == gridDim.x - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}

/* Combines a value from each thread of the grid; `nothing` is the value that changes no other.
 * Returns true in every thread of one block, where `value` is then the result. */
template <class T, class Combine = gpuk_impl_plus>
__device__ __forceinline__ bool gpuk_impl_grid_reduce(T &value, T nothing,
                                                      gpuk_impl_grid_scratch<T> scratch,
                                                      Combine combine = {}) {
    value = gpuk_impl_block_reduce(value, combine);
    if (gridDim.x == 1) return true;
    if (threadIdx.x == 0) scratch.parts[blockIdx.x] = value;
    if (!gpuk_impl_is_last_block(scratch.ticket)) return false;
    value = nothing;
    for (unsigned block = threadIdx.x; block < gridDim.x; block += blockDim.x)
        value = combine(value, scratch.parts[block]);
    value = gpuk_impl_block_reduce(value, combine);
    return true;
}

#ifndef __CUDACC_RTC__
#include "core/launch.cuh"

/* Starts cutting up the context's workspace, or only measuring if there is none. */
static inline gpuk_impl_carver gpuk_impl_workspace_carver(const gpuk_context *context) {
    return {context ? (char *)context->workspace : nullptr, 0};
}

/* Enqueues zeros for the workspace from `first` to the end of the ticket. */
static inline gpuk_status gpuk_impl_clear_through_ticket(const gpuk_context *context, void *first,
                                                         unsigned *ticket) {
    const size_t bytes = (size_t)((char *)(ticket + 1) - (char *)first);
    return gpuk_impl_cuda_status(cudaMemsetAsync(first, 0, bytes, gpuk_impl_stream(context)));
}

/* gpuk_impl_launch for a kernel that takes tickets. Check the workspace's size first. */
template <class Kernel, class... Arguments>
static gpuk_status gpuk_impl_launch_reduction(const gpuk_context *context, Kernel *kernel,
                                              gpuk_impl_grid grid, unsigned *ticket,
                                              Arguments... arguments) {
    if (grid.blocks > 1) GPUK_IMPL_TRY(gpuk_impl_clear_through_ticket(context, ticket, ticket));
    return gpuk_impl_launch(context, kernel, grid, arguments...);
}
#endif

#endif
