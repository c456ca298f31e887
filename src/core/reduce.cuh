/* Warp shuffles, and the block's reduction and scan. Their order depends on the block size alone.
 */
#ifndef GPUK_CORE_REDUCE_CUH
#define GPUK_CORE_REDUCE_CUH

#include "core/base.h"

/* Nothing is compiled until a file of cuda/ uses it, so what has no type to vary is a template
 * too. */
#define GPUK_IMPL_ON_DEMAND template <int = 0>

#define GPUK_IMPL_WHOLE_WARP 0xFFFFFFFFU

static __device__ __forceinline__ int gpuk_impl_lane() {
    return (int)(threadIdx.x % 32);
}

static __device__ __forceinline__ int64_t gpuk_impl_thread_index() {
    return (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
}

/* The first statement of a kernel that is launched `early`. From sm_90 on, such a kernel starts
 * while the one before it ends, and waits here; that hides much of a small kernel's launch. */
static __device__ __forceinline__ void gpuk_impl_await_earlier_work() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/* How many lanes below this one are set in a ballot. */
static __device__ __forceinline__ int gpuk_impl_lanes_before(unsigned ballot) {
    return __popc(ballot & ((1U << gpuk_impl_lane()) - 1));
}

/* The value that another lane holds, for any plain struct of whole words. */
template <class T>
__device__ __forceinline__ T gpuk_impl_from_lane(T value, int lane) {
    static_assert(sizeof(T) % 4 == 0, "a shuffle moves whole words");
    int words[sizeof(T) / 4];
    memcpy(words, &value, sizeof value);
#pragma unroll
    for (int &word : words) word = __shfl_sync(GPUK_IMPL_WHOLE_WARP, word, lane);
    memcpy(&value, words, sizeof value);
    return value;
}

struct gpuk_impl_plus {
    template <class T>
    __device__ T operator()(T a, T b) const {
        return a + b;
    }
};

/* Combines a value from each lane. Every lane gets the result if `combine` commutes; otherwise lane
 * 0. */
template <class T, class Combine = gpuk_impl_plus>
__device__ __forceinline__ T gpuk_impl_warp_reduce(T value, Combine combine = {}) {
#pragma unroll
    for (int distance = 16; distance > 0; distance /= 2)
        value = combine(value, gpuk_impl_from_lane(value, gpuk_impl_lane() ^ distance));
    return value;
}

/* Combines a value from each thread of a block of whole warps. Every thread gets the result. */
template <class T, class Combine = gpuk_impl_plus>
__device__ __forceinline__ T gpuk_impl_block_reduce(T value, Combine combine = {}) {
    __shared__ T of_warp[32];
    const int warps = (int)blockDim.x / 32, lane = gpuk_impl_lane();
    value = gpuk_impl_warp_reduce(value, combine);
    if (lane == 0) of_warp[threadIdx.x / 32] = value;
    __syncthreads();
    if (lane < warps) value = of_warp[lane];
    for (int distance = 1; distance < warps; distance *= 2) {
        const T other = gpuk_impl_from_lane(value, (lane + distance) % 32);
        if (lane + distance < warps) value = combine(value, other);
    }
    __syncthreads(); /* The next reduction reuses the array. */
    return gpuk_impl_from_lane(value, 0);
}

/* The same for a struct of doubles, which are added one by one. */
template <class T>
__device__ __forceinline__ T gpuk_impl_block_add_doubles(T value) {
    double words[sizeof(T) / 8];
    memcpy(words, &value, sizeof value);
#pragma unroll 1
    for (double &word : words) word = gpuk_impl_block_reduce(word);
    memcpy(&value, words, sizeof value);
    return value;
}

/* `value` joined over the threads of the block before this one, in order. `all` gets that of the
 * whole block. T() must change nothing that it is joined to. */
template <class T, class Join>
__device__ __forceinline__ T gpuk_impl_join_before(T value, Join join, T &all) {
    __shared__ T of_warp[32];
    const int lane = gpuk_impl_lane();
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const T other = gpuk_impl_from_lane(value, (lane - distance) & 31);
        if (lane >= distance) value = join(other, value);
    }
    if (lane == 31) of_warp[threadIdx.x / 32] = value;
    value = gpuk_impl_from_lane(value, (lane - 1) & 31);
    __syncthreads();
    T before = all = T();
    for (unsigned warp = 0; warp < blockDim.x / 32; warp++) {
        if (warp == threadIdx.x / 32) before = all;
        all = join(all, of_warp[warp]);
    }
    __syncthreads();
    return lane ? join(before, value) : before;
}

/* The sum of `value` over the lanes up to this one. */
template <class T>
__device__ __forceinline__ T gpuk_impl_warp_scan(T value) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const T other = gpuk_impl_from_lane(value, (gpuk_impl_lane() - distance) & 31);
        if (gpuk_impl_lane() >= distance) value = value + other;
    }
    return value;
}

/* The sum of `value` over the threads of the block before this one. */
template <class T>
__device__ __forceinline__ T gpuk_impl_sum_before(T value) {
    __shared__ T of_warp[32];
    const int lane = gpuk_impl_lane(), warp = (int)threadIdx.x / 32;
    value = gpuk_impl_warp_scan(value);
    if (lane == 31) of_warp[warp] = value;
    __syncthreads();
    const T warps_before = gpuk_impl_warp_reduce(lane < warp ? of_warp[lane] : T());
    const T lanes_before = gpuk_impl_from_lane(value, (lane - 1) & 31);
    __syncthreads();
    return warps_before + (lane ? lanes_before : T());
}

#endif
