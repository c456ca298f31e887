/* Joined from src/ by `make join`: edit it there. */
/* gpuk's CUDA kernels and their launchers. MIT licence.
 *
 * Including this file compiles nothing: each GPUK_..._KERNELS line, as in the files of cuda/, makes
 * one set of kernels and the `_cuda` calls that gpuk.h declares for it. NVRTC sees only the
 * kernels.
 */
#ifndef GPUK_KERNELS_CUH
#define GPUK_KERNELS_CUH

#include "gpuk.h"

/* ======== src/core/columns.cuh ======== */
/* Sums down each column of a row-major table in one launch, in an order set by its shape alone.
 *
 * A block is folded into rows of `width` threads. So its loads are contiguous, and yet each thread
 * stays in one column and needs one accumulator, however many columns there are. */
#ifndef GPUK_CORE_COLUMNS_CUH
#define GPUK_CORE_COLUMNS_CUH

/* ======== src/core/grid.cuh ======== */
/* A reduction over a whole grid in one launch, whose order depends on the launch shape alone.
 *
 * Each block stores its part and takes a ticket, and the block with the last ticket combines the
 * parts by index. The ticket must be 0 when the kernel starts, and is 0 again when it ends.
 * gpuk_impl_launch_reduction clears it first, so a workspace may hold anything, and calls on one
 * stream may share one. Whoever launches such a kernel by hand clears it once. A grid of one block
 * touches no workspace. */
#ifndef GPUK_CORE_GRID_CUH
#define GPUK_CORE_GRID_CUH

/* ======== src/core/reduce.cuh ======== */
/* Warp shuffles, and the block's reduction and scan. Their order depends on the block size alone.
 */
#ifndef GPUK_CORE_REDUCE_CUH
#define GPUK_CORE_REDUCE_CUH

/* ======== src/core/base.h ======== */
/* System headers, and the attributes that let the CPU and the GPU share code. */
#ifndef GPUK_CORE_BASE_H
#define GPUK_CORE_BASE_H


#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "gpuk needs NaN and infinity: compile this file without -ffast-math and -ffinite-math-only"
#endif

#ifndef __CUDACC_RTC__
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#ifndef GPUK_NO_THREADS
#include <pthread.h>
#include <sched.h>
#include <unistd.h>
#endif
#endif

/* Row math and inner loops. Forced inline, so that each SIMD level gets its own copy. */
#ifdef __CUDACC__
#define GPUK_IMPL_INLINE static __host__ __device__ __forceinline__
#else
#define GPUK_IMPL_INLINE static inline __attribute__((always_inline))
#endif

#define GPUK_IMPL_MIN(a, b) ((b) < (a) ? (b) : (a))
#define GPUK_IMPL_MAX(a, b) ((b) > (a) ? (b) : (a))

GPUK_IMPL_INLINE int64_t gpuk_impl_clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : GPUK_IMPL_MIN(value, high);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_ceil_div(int64_t count, int64_t step) {
    return (count + step - 1) / step;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_round_up(int64_t count, int64_t step) {
    return gpuk_impl_ceil_div(count, step) * step;
}

/* Cuts arrays out of one buffer. Without a buffer it only measures, so one function can both size
 * a workspace and lay it out. */
typedef struct gpuk_impl_carver {
    char *buffer;
    int64_t bytes;
} gpuk_impl_carver;

GPUK_IMPL_INLINE void *gpuk_impl_carve(gpuk_impl_carver *carver, int64_t bytes) {
    char *array = carver->buffer ? carver->buffer + carver->bytes : carver->buffer;
    carver->bytes += gpuk_impl_round_up(bytes, 256);
    return array;
}

#define GPUK_IMPL_CARVE(carver, type, count)                                                       \
    ((type *)gpuk_impl_carve(carver, (int64_t)(count) * (int64_t)sizeof(type)))

#endif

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

/* The sum of `value` over the lanes up to this one. */
template <class T>
__device__ __forceinline__ T gpuk_impl_warp_scan(T value) {
#pragma unroll
    for (int distance = 1; distance < 32; distance *= 2) {
        const T other = __shfl_up_sync(GPUK_IMPL_WHOLE_WARP, value, distance);
        if (gpuk_impl_lane() >= distance) value += other;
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
    const T warps_before = gpuk_impl_warp_reduce(lane < warp ? of_warp[lane] : 0);
    const T lanes_before = __shfl_up_sync(GPUK_IMPL_WHOLE_WARP, value, 1);
    __syncthreads();
    return warps_before + (lane ? lanes_before : 0);
}

#endif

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
/* ======== src/core/launch.cuh ======== */
/* Launching kernels, and turning CUDA's errors into a status. */
#ifndef GPUK_CORE_LAUNCH_CUH
#define GPUK_CORE_LAUNCH_CUH

/* ======== src/core/status.h ======== */
/* Making a status. */
#ifndef GPUK_CORE_STATUS_H
#define GPUK_CORE_STATUS_H


static inline gpuk_status gpuk_impl_ok(void) {
    const gpuk_status status = {GPUK_OK, 0, -1, -1, ""};
    return status;
}

__attribute__((format(printf, 1, 2))) static inline gpuk_status
gpuk_impl_message(const char *format, ...) {
    gpuk_status status = gpuk_impl_ok();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(status.message, sizeof status.message, format, arguments);
    va_end(arguments);
    return status;
}

static inline gpuk_status gpuk_impl_with_code(gpuk_code code, gpuk_status status) {
    status.code = code;
    return status;
}

/* In two steps, since compilers and analysers cannot follow the code through a variadic call. */
#define gpuk_impl_error(code, ...) gpuk_impl_with_code(code, gpuk_impl_message(__VA_ARGS__))

/* Returns GPUK_BAD_ARGUMENT from the enclosing function unless the condition holds. */
#define GPUK_IMPL_REQUIRE(condition, ...)                                                          \
    do {                                                                                           \
        if (!(condition)) return gpuk_impl_error(GPUK_BAD_ARGUMENT, __VA_ARGS__);                  \
    } while (0)

/* Returns a failed status from the enclosing function. */
#define GPUK_IMPL_TRY(expression)                                                                  \
    do {                                                                                           \
        const gpuk_status gpuk_impl_tried = (expression);                                          \
        if (gpuk_impl_tried.code != GPUK_OK) return gpuk_impl_tried;                               \
    } while (0)

/* Says that `what`, a limit or a buffer, must grow to `needed` bytes. */
static inline gpuk_status gpuk_impl_too_small(const char *what, uint64_t given, uint64_t needed) {
    gpuk_status status = gpuk_impl_error(
        GPUK_NO_MEMORY, "%s is %llu bytes, but %llu (%.1f MB) are needed", what,
        (unsigned long long)given, (unsigned long long)needed, (double)needed / 1e6);
    status.bytes_needed = needed;
    return status;
}

#endif

#include <cuda_runtime.h>

static inline gpuk_status gpuk_impl_cuda_status(cudaError_t error) {
    if (error == cudaSuccess) return gpuk_impl_ok();
    cudaGetLastError(); /* Or the next launch would report it again. */
    gpuk_code code = GPUK_DEVICE_ERROR;
    switch (error) {
    case cudaErrorMemoryAllocation: code = GPUK_NO_MEMORY; break;
    case cudaErrorNoDevice:
    case cudaErrorInvalidDevice:
    case cudaErrorInsufficientDriver:
    case cudaErrorStubLibrary:
    case cudaErrorNoKernelImageForDevice: code = GPUK_NO_DEVICE; break;
    default: break;
    }
    return gpuk_impl_error(code, "%s: %s", code == GPUK_NO_DEVICE ? "no usable GPU" : "CUDA failed",
                           cudaGetErrorString(error));
}

static inline cudaStream_t gpuk_impl_stream(const gpuk_context *context) {
    return context ? context->stream : nullptr;
}

struct gpuk_impl_grid {
    int64_t blocks;
    int threads;
    int64_t shared_bytes = 0;
    bool early = false; /* The kernel begins with gpuk_impl_await_earlier_work. */
};

template <class T>
struct gpuk_impl_exactly {
    using type = T;
};

/* Allows a kernel all the shared memory there is. The setting is shared by every thread that
 * launches it, so it must not depend on the launch. */
static inline cudaError_t gpuk_impl_allow_shared(const void *kernel, size_t own_bytes) {
    int device = 0, most = 0;
    cudaError_t error = cudaGetDevice(&device);
    if (!error)
        error = cudaDeviceGetAttribute(&most, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    return error ? error
                 : cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        most - (int)own_bytes);
}

/* Enqueues a kernel on the context's stream. An empty grid does nothing. */
template <class... Parameters>
static gpuk_status gpuk_impl_launch(const gpuk_context *context, void (*kernel)(Parameters...),
                                    gpuk_impl_grid grid,
                                    typename gpuk_impl_exactly<Parameters>::type... arguments) {
    if (grid.blocks == 0) return gpuk_impl_ok();
    GPUK_IMPL_REQUIRE(grid.blocks <= 0x7FFFFFFF, "%lld blocks are too many for one launch",
                      (long long)grid.blocks);
    cudaFuncAttributes compiled = {};
    if (grid.shared_bytes || grid.early)
        GPUK_IMPL_TRY(gpuk_impl_cuda_status(cudaFuncGetAttributes(&compiled, kernel)));
    if (grid.shared_bytes > compiled.maxDynamicSharedSizeBytes)
        GPUK_IMPL_TRY(gpuk_impl_cuda_status(
            gpuk_impl_allow_shared((const void *)kernel, compiled.sharedSizeBytes)));
    cudaLaunchAttribute early = {};
    early.id = cudaLaunchAttributeProgrammaticStreamSerialization;
    early.val.programmaticStreamSerializationAllowed = 1;
    const cudaLaunchConfig_t launch = {dim3((unsigned)grid.blocks),
                                       dim3((unsigned)grid.threads),
                                       (size_t)grid.shared_bytes,
                                       gpuk_impl_stream(context),
                                       &early,
                                       grid.early && compiled.ptxVersion >= 90};
    void *pointers[] = {(void *)&arguments...};
    return gpuk_impl_cuda_status(cudaLaunchKernelExC(&launch, (const void *)kernel, pointers));
}

/* Checks that the caller's workspace holds `needed` bytes. */
static inline gpuk_status gpuk_impl_check_workspace(const gpuk_context *context, size_t needed) {
    const size_t given = context && context->workspace ? context->workspace_bytes : 0;
    GPUK_IMPL_REQUIRE(!given || (uintptr_t)context->workspace % 8 == 0,
                      "the workspace must be aligned to 8 bytes");
    return given >= needed ? gpuk_impl_ok() : gpuk_impl_too_small("the workspace", given, needed);
}

#endif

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

#define GPUK_IMPL_COLUMN_THREADS 512 /* The most in a block. */
#define GPUK_IMPL_COLUMN_BATCH 8     /* Rows that a thread should load before it uses one. */

/* Each group of `width` columns gets `bands` blocks, which take turns at its rows. */
struct gpuk_impl_column_plan {
    int64_t columns, bands, blocks;
    int width, threads;
};

/* `apart` says that neighbours in a row are not neighbours in memory. */
GPUK_IMPL_INLINE gpuk_impl_column_plan gpuk_impl_plan_columns(int64_t rows, int64_t columns,
                                                              bool apart) {
    /* Up to here one block beats a grid, with its fill and its second round of sums. */
    if (rows * columns <= 12288) {
        const int64_t wanted =
            GPUK_IMPL_MAX(gpuk_impl_ceil_div(rows, GPUK_IMPL_COLUMN_BATCH), 1) * columns;
        const int64_t threads =
            GPUK_IMPL_MIN(gpuk_impl_round_up(wanted, 32), GPUK_IMPL_COLUMN_THREADS);
        return {columns, 1, 1, (int)GPUK_IMPL_MIN(columns, threads), (int)threads};
    }
    const int width = apart ? 1 : columns <= 64 ? (int)columns : 32;
    /* Where it can, a block starts on a cache line, or at least on a sector. */
    const int fit = GPUK_IMPL_COLUMN_THREADS / width, aligned = fit - fit % (fit >= 32 ? 32 : 8);
    const int threads = (int)gpuk_impl_round_up(aligned * width, 32);
    const int64_t groups = gpuk_impl_ceil_div(columns, width);
    /* A block's last sums leave memory idle, so there are only enough to fill a large card once. */
    const int64_t bands = gpuk_impl_grid_blocks(rows, threads / width * GPUK_IMPL_COLUMN_BATCH,
                                                GPUK_IMPL_MAX(264 / groups, 1));
    return {columns, bands, groups * bands, width, threads};
}

/* One thread's work: the rows `first`, `first + step` and so on of a column. A thread with no work
 * starts past any table's end. */
struct gpuk_impl_column_share {
    int64_t column, first, step;
    int width;
};

static __device__ __forceinline__ gpuk_impl_column_share
gpuk_impl_share_of(int64_t columns, int width, int64_t first_column, int64_t band, int64_t bands) {
    const int row = (int)threadIdx.x / width, rows = (int)blockDim.x / width;
    const int64_t column = first_column + ((int)threadIdx.x - row * width);
    if (row >= rows || column >= columns) return {0, 1LL << 62, 1, width};
    return {column, band * rows + row, bands * rows, width};
}

/* This thread's work in a grid of plan.blocks > 1 blocks. */
static __device__ __forceinline__ gpuk_impl_column_share
gpuk_impl_share_of(const gpuk_impl_column_plan &plan) {
    const unsigned groups = gridDim.x / (unsigned)plan.bands;
    return gpuk_impl_share_of(plan.columns, plan.width, (int64_t)(blockIdx.x % groups) * plan.width,
                              blockIdx.x / groups, plan.bands);
}

/* Adds a value from each of the block's threads that share a column. They all get the sum. */
template <class T>
__device__ __forceinline__ T gpuk_impl_column_sum(T value, int width) {
    constexpr int zero = GPUK_IMPL_COLUMN_THREADS; /* Reading it spares a branch a term. */
    __shared__ T cells[zero + 1];
    const int cell = (int)threadIdx.x;
    __syncthreads(); /* The last sum may still be being read. */
    cells[cell] = value;
    if (cell == 0) cells[zero] = T();
    __syncthreads();
    for (int rows = (int)blockDim.x / width; rows > 1;) {
        const int used = rows * width;
        rows = (rows + 7) / 8;
        const int kept = rows * width;
        if (cell < kept) {
#pragma unroll
            for (int k = 1; k < 8; k++)
                value = value + cells[cell + k * kept < used ? cell + k * kept : zero];
            cells[cell] = value;
        }
        __syncthreads();
    }
    return cells[cell % width];
}

/* Sums a table in one block. Every thread calls `gather(share)` for the sum of its share, and then
 * `finish(column, sum)` is called once a column, by one of the first `columns` threads. */
template <class Gather, class Finish>
__device__ __forceinline__ void gpuk_impl_block_columns(int64_t columns, Gather gather,
                                                        Finish finish) {
    const int width = (int)GPUK_IMPL_MIN(columns, (int64_t)blockDim.x);
    for (int64_t first = 0; first < columns; first += width) {
        const gpuk_impl_column_share share = gpuk_impl_share_of(columns, width, first, 0, 1);
        const auto sum = gpuk_impl_column_sum(gather(share), width);
        if (share.first == 0) finish(share.column, sum);
    }
}

template <class T>
__host__ __device__ gpuk_impl_grid_scratch<T>
gpuk_impl_carve_columns(gpuk_impl_carver *carver, const gpuk_impl_column_plan &plan) {
    return gpuk_impl_carve_grid<T>(carver, plan.blocks, plan.width);
}

/* The same in a grid, from the sum of each thread's share. Returns true in the block that called
 * `finish`. */
template <class T, class Finish>
__device__ __forceinline__ bool gpuk_impl_grid_columns(const gpuk_impl_column_plan &plan, T value,
                                                       gpuk_impl_grid_scratch<T> scratch,
                                                       Finish finish) {
    value = gpuk_impl_column_sum(value, plan.width);
    if ((int)threadIdx.x < plan.width)
        scratch.parts[(int64_t)blockIdx.x * plan.width + threadIdx.x] = value;
    if (!gpuk_impl_is_last_block(scratch.ticket)) return false;
    const int64_t pitch = (int64_t)(gridDim.x / (unsigned)plan.bands) * plan.width;
    const auto gather = [&](const gpuk_impl_column_share &share) {
        T sum = {};
#pragma unroll 4
        for (int64_t band = share.first; band < plan.bands; band += share.step)
            sum = sum + scratch.parts[band * pitch + share.column];
        return sum;
    };
    gpuk_impl_block_columns(plan.columns, gather, finish);
    return true;
}

#endif
/* ======== src/core/math.h ======== */
/* Floating-point helpers that give the same bits on the CPU and the GPU. */
#ifndef GPUK_CORE_MATH_H
#define GPUK_CORE_MATH_H


#define GPUK_IMPL_LN2 0.69314718055994531
#define GPUK_IMPL_PI 3.14159265358979324
#define GPUK_IMPL_SMALLEST_NORMAL 2.2250738585072014e-308

GPUK_IMPL_INLINE uint64_t gpuk_impl_bits(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GPUK_IMPL_INLINE double gpuk_impl_from_bits(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

GPUK_IMPL_INLINE double gpuk_impl_infinity(void) {
    return gpuk_impl_from_bits(0x7FF0000000000000ULL);
}

GPUK_IMPL_INLINE double gpuk_impl_nan(void) {
    return gpuk_impl_from_bits(0x7FF8000000000000ULL);
}

/* An integer that sorts as the value does, with -0 equal to 0. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_order_key(double value) {
    const uint64_t sign = 1ULL << 63, bits = gpuk_impl_bits(value);
    return bits & sign ? 0 - bits : bits | sign;
}

GPUK_IMPL_INLINE double gpuk_impl_from_order_key(uint64_t key) {
    const uint64_t sign = 1ULL << 63;
    return gpuk_impl_from_bits(key & sign ? key ^ sign : 0 - key);
}

/* A product that is never fused into a sum. On the CPU, the pragmas in gpuk.h see to that. */
GPUK_IMPL_INLINE double gpuk_impl_mul(double a, double b) {
#ifdef __CUDA_ARCH__
    return __dmul_rn(a, b);
#else
    return a * b;
#endif
}

/* ln(a / b) for positive normal numbers, to a few ulps even where a is close to b. It has no
 * branch or table, so loops over it vectorise. */
GPUK_IMPL_INLINE double gpuk_impl_log_ratio(double a, double b) {
    /* Scale b by the power of two that is nearest a / b; then ln(a / b) = 2 atanh(s), |s| < 0.21.
     */
    const uint64_t bias = 1ULL << 63, half = 1ULL << 51;
    const uint64_t biased = (gpuk_impl_bits(a) - gpuk_impl_bits(b) + bias + half) >> 52;
    const double exponent =
        gpuk_impl_from_bits(0x4330000000000000ULL | biased) - (4503599627370496.0 + 2048);
    const double scaled = gpuk_impl_from_bits(gpuk_impl_bits(b) + (biased << 52) - bias);
    const double s = (a - scaled) / (a + scaled), z = gpuk_impl_mul(s, s);
    const double zz = gpuk_impl_mul(z, z);
    double even = gpuk_impl_mul(zz, 2.0 / 19) + 2.0 / 15;
    double odd = gpuk_impl_mul(zz, 2.0 / 21) + 2.0 / 17;
    even = gpuk_impl_mul(zz, even) + 2.0 / 11;
    odd = gpuk_impl_mul(zz, odd) + 2.0 / 13;
    even = gpuk_impl_mul(zz, even) + 2.0 / 7;
    odd = gpuk_impl_mul(zz, odd) + 2.0 / 9;
    even = gpuk_impl_mul(zz, even) + 2.0 / 3;
    odd = gpuk_impl_mul(zz, odd) + 2.0 / 5;
    const double series = gpuk_impl_mul(z, even) + gpuk_impl_mul(zz, odd) + 2;
    return gpuk_impl_mul(exponent, GPUK_IMPL_LN2) + gpuk_impl_mul(s, series);
}

#endif
#ifndef __CUDACC_RTC__
/* ======== src/core/choose.h ======== */
/* Choosing between the CPU and the GPU, for calls that take host pointers. */
#ifndef GPUK_CORE_CHOOSE_H
#define GPUK_CORE_CHOOSE_H


typedef gpuk_status gpuk_impl_path(const gpuk_context *context, const void *args);

static inline void gpuk_impl_explain(gpuk_choice *choice, gpuk_backend backend, const char *reason,
                                     const char *detail) {
    if (!choice) return;
    choice->backend = backend;
    snprintf(choice->reason, sizeof choice->reason, "%s%.200s", reason, detail);
}

/* Runs one of two paths, and says which and why. `cuda` is NULL unless the program was built with
 * the macro named by `cuda_switch`. */
static inline gpuk_status gpuk_impl_choose(const gpuk_context *context, const void *args,
                                           gpuk_impl_path *cpu, gpuk_impl_path *cuda,
                                           const char *cuda_switch, bool cuda_is_faster,
                                           gpuk_choice *choice) {
    const gpuk_backend asked = context ? context->backend : GPUK_AUTO;
    GPUK_IMPL_REQUIRE((unsigned)asked <= GPUK_CUDA, "backend is not a gpuk_backend");
    if (asked == GPUK_CUDA) {
        gpuk_impl_explain(choice, GPUK_CUDA, "it was asked for", "");
        if (cuda) return cuda(context, args);
        return gpuk_impl_error(GPUK_NO_DEVICE, "built without CUDA (%s)", cuda_switch);
    }
    if (asked == GPUK_CPU) {
        gpuk_impl_explain(choice, GPUK_CPU, "it was asked for", "");
    } else if (!cuda) {
        gpuk_impl_explain(choice, GPUK_CPU, "built without CUDA", "");
    } else if (!cuda_is_faster) {
        gpuk_impl_explain(choice, GPUK_CPU, "the CPU is faster at this size", "");
    } else {
        gpuk_impl_explain(choice, GPUK_CUDA, "the GPU is faster at this size", "");
        const gpuk_status status = cuda(context, args);
        if (status.code != GPUK_NO_DEVICE && status.code != GPUK_DEVICE_ERROR &&
            status.code != GPUK_NO_MEMORY)
            return status;
        gpuk_impl_explain(choice, GPUK_CPU, "fell back from the GPU: ", status.message);
    }
    return cpu(context, args);
}

#endif
/* ======== src/core/device.cuh ======== */
/* A call that owns device memory and may wait for the GPU. */
#ifndef GPUK_CORE_DEVICE_CUH
#define GPUK_CORE_DEVICE_CUH

/* ======== src/core/threads.h ======== */
/* A parallel loop that leaves nothing running. */
#ifndef GPUK_CORE_THREADS_H
#define GPUK_CORE_THREADS_H

/* ======== src/core/call.h ======== */
/* The state of one call: its first failure, and the memory to free when it ends.
 *
 * Functions that take a call return false or NULL once it has failed, so a caller can allocate
 * several arrays, check once, and return early without cleaning up. */
#ifndef GPUK_CORE_CALL_H
#define GPUK_CORE_CALL_H


#ifndef GPUK_MALLOC
#define GPUK_MALLOC(bytes) malloc(bytes)
#define GPUK_FREE(block) free(block)
#endif

/* Sits just before each array, which starts on a cache line. */
typedef struct gpuk_impl_block {
    struct gpuk_impl_block *previous, *next;
    void *allocation;
    uint64_t bytes;
} gpuk_impl_block;

#define GPUK_IMPL_NO_LIMIT (1ULL << 62)

typedef struct gpuk_impl_budget {
    uint64_t limit, used, peak;
    uint64_t expected; /* What the whole call should need at least, for the error message. */
} gpuk_impl_budget;

typedef struct gpuk_impl_call {
    gpuk_context context;
    gpuk_status status;
    gpuk_impl_budget host;
    gpuk_impl_block *blocks;
    bool locked, failed;
} gpuk_impl_call;

static inline void gpuk_impl_lock(gpuk_impl_call *call) {
    while (__atomic_test_and_set(&call->locked, __ATOMIC_ACQUIRE)) {
#ifndef GPUK_NO_THREADS
        sched_yield();
#endif
    }
}

static inline void gpuk_impl_unlock(gpuk_impl_call *call) {
    __atomic_clear(&call->locked, __ATOMIC_RELEASE);
}

static inline bool gpuk_impl_running(const gpuk_impl_call *call) {
    return !__atomic_load_n(&call->failed, __ATOMIC_RELAXED);
}

/* Keeps the first failure; of two bad values, the one in the earlier row, so that the message does
 * not depend on the threads. Returns whether `status` is a success. */
static inline bool gpuk_impl_record(gpuk_impl_call *call, gpuk_status status) {
    if (status.code == GPUK_OK) return true;
    gpuk_impl_lock(call);
    if (call->status.code == GPUK_OK || (status.row >= 0 && status.row < call->status.row))
        call->status = status;
    __atomic_store_n(&call->failed, true, __ATOMIC_RELAXED);
    gpuk_impl_unlock(call);
    return false;
}

static inline gpuk_status gpuk_impl_check_context(const gpuk_context *context) {
    GPUK_IMPL_REQUIRE(context->threads >= 0, "threads is %d, which is negative", context->threads);
    GPUK_IMPL_REQUIRE((unsigned)context->simd <= GPUK_SIMD_AVX512, "simd is not a gpuk_simd");
    GPUK_IMPL_REQUIRE(!context->allocate == !context->release,
                      "allocate and release must be set together");
    return gpuk_impl_ok();
}

/* Always pair with gpuk_impl_end. Returns false if the context is wrong. */
static inline bool gpuk_impl_begin(gpuk_impl_call *call, const gpuk_context *context) {
    memset(call, 0, sizeof *call);
    if (context) call->context = *context;
    call->status = gpuk_impl_ok();
    call->host.limit =
        GPUK_IMPL_MIN(call->context.memory_limit - 1, GPUK_IMPL_NO_LIMIT) + 1; /* 0 wraps. */
    return gpuk_impl_record(call, gpuk_impl_check_context(&call->context));
}

static inline int64_t gpuk_impl_available(const gpuk_impl_budget *budget) {
    return (int64_t)(budget->limit - budget->used);
}

static inline gpuk_status gpuk_impl_charge(gpuk_impl_budget *budget, uint64_t bytes) {
    if (bytes > budget->limit - budget->used)
        return gpuk_impl_too_small("the memory available", budget->limit,
                                   GPUK_IMPL_MAX(budget->used + bytes, budget->expected));
    budget->used += bytes;
    budget->peak = GPUK_IMPL_MAX(budget->peak, budget->used);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_link_block(gpuk_impl_call *call, uint64_t bytes, void **array) {
    const gpuk_context *context = &call->context;
    const uint64_t total = bytes + sizeof(gpuk_impl_block) + 63;
    GPUK_IMPL_TRY(gpuk_impl_charge(&call->host, total));
    char *allocation =
        (char *)(context->allocate ? context->allocate(context->user, total) : GPUK_MALLOC(total));
    if (!allocation) {
        gpuk_status status = gpuk_impl_error(GPUK_NO_MEMORY, "cannot allocate %llu bytes",
                                             (unsigned long long)total);
        status.bytes_needed = GPUK_IMPL_MAX(call->host.used, call->host.expected);
        return status;
    }
    char *start = allocation + sizeof(gpuk_impl_block);
    *array = start + (0 - (uintptr_t)start) % 64;
    gpuk_impl_block *block = (gpuk_impl_block *)*array - 1;
    const gpuk_impl_block linked = {NULL, call->blocks, allocation, total};
    *block = linked;
    if (call->blocks) call->blocks->previous = block;
    call->blocks = block;
    return gpuk_impl_ok();
}

/* Uninitialised host memory that lasts until the call ends. Any thread may ask for it. */
static inline void *gpuk_impl_allocate(gpuk_impl_call *call, uint64_t bytes) {
    if (!gpuk_impl_running(call)) return NULL;
    void *array = NULL;
    gpuk_impl_lock(call);
    const gpuk_status status = gpuk_impl_link_block(call, bytes, &array);
    gpuk_impl_unlock(call);
    gpuk_impl_record(call, status);
    return array;
}

#define GPUK_IMPL_BYTES(type, count) ((uint64_t)(count) * sizeof(type))
#define GPUK_IMPL_NEW(call, type, count)                                                           \
    ((type *)gpuk_impl_allocate(call, GPUK_IMPL_BYTES(type, count)))

/* Frees an array before the call ends. */
static inline void gpuk_impl_release(gpuk_impl_call *call, void *array) {
    if (!array) return;
    const gpuk_impl_block *block = (gpuk_impl_block *)array - 1;
    gpuk_impl_lock(call);
    if (block->next) block->next->previous = block->previous;
    *(block->previous ? &block->previous->next : &call->blocks) = block->next;
    call->host.used -= block->bytes;
    if (call->context.release)
        call->context.release(call->context.user, block->allocation);
    else
        GPUK_FREE(block->allocation);
    gpuk_impl_unlock(call);
}

static inline gpuk_status gpuk_impl_end(gpuk_impl_call *call) {
    while (call->blocks) gpuk_impl_release(call, call->blocks + 1);
    return call->status;
}

/* Tells the user how far a stage is. Only the calling thread may. */
static inline bool gpuk_impl_progress(gpuk_impl_call *call, const char *stage, double share) {
    const gpuk_context *context = &call->context;
    if (gpuk_impl_running(call) && context->progress &&
        !context->progress(context->user, stage, share))
        gpuk_impl_record(call, gpuk_impl_error(GPUK_CANCELLED, "cancelled during %s", stage));
    return gpuk_impl_running(call);
}

/* Strict C99 hides clock_gettime unless the user defines a feature macro. */
static inline double gpuk_impl_now(void) {
    struct timeval now;
    gettimeofday(&now, NULL);
    return (double)(now.tv_sec % 100000000) + 1e-6 * (double)now.tv_usec;
}

/* Adds the time since `*since` to `*total`, and restarts the clock. */
static inline void gpuk_impl_lap(double *since, double *total) {
    const double now = gpuk_impl_now();
    *total += GPUK_IMPL_MAX(now - *since, 0);
    *since = now;
}

#endif

#define GPUK_IMPL_MAX_WORKERS 256

/* Handles one item. `worker` is below the loop's worker count, and picks that thread's scratch. */
typedef void gpuk_impl_task(void *job, int64_t item, int worker);

typedef struct gpuk_impl_loop {
    gpuk_impl_call *call;
    const char *stage;
    gpuk_impl_task *task;
    void *job;
    int64_t items, next_item;
    int next_worker;
} gpuk_impl_loop;

static inline int gpuk_impl_threads(const gpuk_context *context) {
#ifdef GPUK_NO_THREADS
    (void)context;
    return 1;
#else
    if (context && context->threads) return context->threads;
#ifdef CPU_COUNT /* A batch job may own only some of the cores. */
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
    return (int)sysconf(_SC_NPROCESSORS_ONLN);
#endif
}

/* How many workers to start for work that could keep `useful` of them busy. A start costs about
 * 40 us, so give each a few hundred. */
static inline int gpuk_impl_workers(const gpuk_impl_call *call, int64_t useful) {
    if (useful <= 1) return 1;
    const int threads = gpuk_impl_threads(&call->context);
    return (int)gpuk_impl_clamp(GPUK_IMPL_MIN(threads, useful), 1, GPUK_IMPL_MAX_WORKERS);
}

static inline void gpuk_impl_take_items(gpuk_impl_loop *loop, int worker) {
    while (gpuk_impl_running(loop->call)) {
        const int64_t item = __atomic_fetch_add(&loop->next_item, 1, __ATOMIC_RELAXED);
        if (item >= loop->items) break;
        loop->task(loop->job, item, worker);
        if (worker == 0 && loop->stage)
            gpuk_impl_progress(loop->call, loop->stage, (double)item / (double)loop->items);
    }
}

static inline void *gpuk_impl_thread_main(void *argument) {
    gpuk_impl_loop *loop = (gpuk_impl_loop *)argument;
    gpuk_impl_take_items(loop, __atomic_add_fetch(&loop->next_worker, 1, __ATOMIC_RELAXED));
    return NULL;
}

#ifndef GPUK_NO_THREADS
static inline bool gpuk_impl_start_thread(gpuk_impl_call *call, pthread_t *thread,
                                          void *(*body)(void *), void *argument) {
    if (!gpuk_impl_running(call)) return false;
    const int error = pthread_create(thread, NULL, body, argument);
    if (error)
        gpuk_impl_record(
            call, gpuk_impl_error(GPUK_NO_THREAD, "cannot start a thread (error %d)", error));
    return !error;
}
#endif

/* Hands out items in order until the call fails. With a `stage`, it reports progress. */
static inline bool gpuk_impl_parallel(gpuk_impl_call *call, const char *stage, int workers,
                                      int64_t items, gpuk_impl_task *task, void *job) {
    gpuk_impl_loop loop = {call, stage, task, job, items, 0, 0};
#ifdef GPUK_NO_THREADS
    (void)workers;
    gpuk_impl_take_items(&loop, 0);
#else
    pthread_t threads[GPUK_IMPL_MAX_WORKERS];
    int started = 0;
    while (started + 1 < GPUK_IMPL_MIN(workers, items) &&
           gpuk_impl_start_thread(call, &threads[started], gpuk_impl_thread_main, &loop))
        started++;
    gpuk_impl_take_items(&loop, 0);
    while (started > 0) pthread_join(threads[--started], NULL);
#endif
    return stage ? gpuk_impl_progress(call, stage, 1) : gpuk_impl_running(call);
}

#endif

/* As with gpuk_impl_call, every method does nothing once the call has failed. */
struct gpuk_impl_cuda_call : gpuk_impl_call {
    gpuk_impl_budget device = {};

    /* Starts CUDA on the current device, or with `select` on the context's until the call ends. */
    bool begin(const gpuk_context *given, bool select) {
        if (!gpuk_impl_begin(this, given) || !check(cudaGetDevice(&ordinal))) return false;
        if (select) {
            if (!check(cudaSetDevice(context.device))) return false;
            ordinal_to_restore = ordinal;
            ordinal = context.device;
        }
        size_t free_bytes = 0, total_bytes = 0;
        if (!check(cudaMemGetInfo(&free_bytes, &total_bytes))) return false;
        /* The driver rounds allocations up, and needs room of its own. */
        device.limit = GPUK_IMPL_MIN(host.limit, free_bytes - free_bytes / 32);
        host.limit = GPUK_IMPL_NO_LIMIT;
        return wait(); /* The caller's work may still be filling an input. */
    }

    gpuk_status end() {
        stop_touching();
        wait();
        release_since(nullptr);
        if (pinned) cudaFreeHost(pinned);
        for (cudaStream_t stream : copy_streams)
            if (stream) cudaStreamDestroy(stream);
        if (ordinal_to_restore >= 0 && ordinal_to_restore != ordinal)
            cudaSetDevice(ordinal_to_restore);
        return gpuk_impl_end(this);
    }

    bool running() const { return gpuk_impl_running(this); }

    bool check(cudaError_t error) {
        return error == cudaSuccess || gpuk_impl_record(this, gpuk_impl_cuda_status(error));
    }

    bool wait() { return running() && check(cudaStreamSynchronize(context.stream)); }

    int attribute(cudaDeviceAttr which) {
        int value = 0;
        check(cudaDeviceGetAttribute(&value, which, ordinal));
        return value;
    }

    template <class Kernel, class... Arguments>
    bool launch(Kernel *kernel, gpuk_impl_grid grid, Arguments... arguments) {
        return running() &&
               gpuk_impl_record(this, gpuk_impl_launch(&context, kernel, grid, arguments...));
    }

    /* Uninitialised device memory that lasts until it is released or the call ends. */
    template <class T>
    T *allocate(int64_t count) {
        const int64_t bytes = gpuk_impl_round_up(GPUK_IMPL_MAX(count, 1) * (int64_t)sizeof(T), 512);
        allocation *made = GPUK_IMPL_NEW(this, allocation, 1);
        if (!made || !gpuk_impl_record(this, gpuk_impl_charge(&device, (uint64_t)bytes)))
            return nullptr;
        *made = {allocations, nullptr, (uint64_t)bytes};
        gpuk_status result = gpuk_impl_cuda_status(cudaMalloc(&made->array, made->bytes));
        if (result.code == GPUK_NO_MEMORY)
            result.bytes_needed = GPUK_IMPL_MAX(device.used, device.expected);
        if (!gpuk_impl_record(this, result)) return nullptr;
        allocations = made;
        return (T *)made->array;
    }

    void release(const void *array) {
        for (allocation **link = &allocations; *link; link = &(*link)->next)
            if ((*link)->array == array) return unlink(link);
    }

    /* release_since(mark()) frees what was allocated between the two. */
    const void *mark() const { return allocations; }

    void release_since(const void *marked) {
        while (allocations != marked) unlink(&allocations);
    }

    bool fill(void *array, int byte, uint64_t bytes) {
        return running() && check(cudaMemsetAsync(array, byte, bytes, context.stream));
    }

    bool on_device(const void *pointer) {
        const cudaMemoryType type = memory_type(pointer);
        return type == cudaMemoryTypeDevice || type == cudaMemoryTypeManaged;
    }

    /* Copies between any two kinds of memory after the work enqueued so far, and waits. */
    bool copy(void *to, const void *from, uint64_t bytes) {
        if (bytes == 0) return running();
        if (to == untouched.array) stop_touching();
        if (bytes >= worth_staging && on_device(to) != on_device(from)) {
            const bool upload = on_device(to);
            if (memory_type(upload ? from : to) == cudaMemoryTypeUnregistered)
                return wait() &&
                       stage({this, (char *)to, (const char *)from, bytes, bytes, bytes, upload});
        }
        return running() &&
               check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, context.stream)) && wait();
    }

    /* Packs `rows` rows of host memory, `pitch` bytes apart, into device memory. It does not wait
     * for enqueued work, so it can overlap kernels that leave `to` alone. */
    bool upload_rows(void *to, const void *from, uint64_t rows, uint64_t width, uint64_t pitch) {
        if (rows * width >= worth_staging)
            return stage({this, (char *)to, (const char *)from, rows * width, width, pitch, true});
        return running() &&
               check(
                   width == pitch || rows == 1
                       ? cudaMemcpyAsync(to, from, rows * width, cudaMemcpyDefault, context.stream)
                       : cudaMemcpy2DAsync(to, width, from, pitch, width, rows, cudaMemcpyDefault,
                                           context.stream)) &&
               wait();
    }

    /* Has other threads touch the pages of a host array while the GPU works. Faulting them in would
     * otherwise take longer than the copy that fills them. */
    void touch_ahead(void *array, uint64_t bytes) {
#ifndef GPUK_NO_THREADS
        if (!array || bytes < 2 * huge_page || touchers ||
            memory_type(array) != cudaMemoryTypeUnregistered)
            return;
        untouched = {(char *)array, bytes, 0};
        const int wanted = gpuk_impl_workers(this, most_touchers + 1) - 1;
        while (touchers < wanted &&
               gpuk_impl_start_thread(this, &touch_threads[touchers], touch, &untouched))
            touchers++;
#endif
    }

    /* Must come before anything writes to that array. */
    void stop_touching() {
#ifndef GPUK_NO_THREADS
        __atomic_store_n(&untouched.done, untouched.bytes, __ATOMIC_RELAXED);
        while (touchers > 0) pthread_join(touch_threads[--touchers], nullptr);
#endif
    }

    /* A device copy of a host array. */
    template <class T>
    T *upload(const T *from, int64_t count) {
        T *to = allocate<T>(count);
        copy(to, from, GPUK_IMPL_BYTES(T, count));
        return to;
    }

  private:
    struct allocation {
        allocation *next;
        void *array;
        uint64_t bytes;
    };

    struct transfer {
        gpuk_impl_cuda_call *call;
        char *to;
        const char *from;
        uint64_t bytes, width, pitch;
        bool upload;
    };

    /* The driver moves pageable memory through one pinned buffer on one thread, at a fifth of the
     * bus's rate. Large copies go in pieces instead, each thread with a buffer of its own. */
    enum : uint64_t { worth_staging = 24 << 20, huge_page = 2 << 20 };
    enum { most_copiers = 12, most_touchers = 4 };

    allocation *allocations = nullptr;
    int ordinal = 0, ordinal_to_restore = -1;
    char *pinned = nullptr;
    uint64_t piece_bytes = 0;
    cudaStream_t copy_streams[most_copiers] = {};

    struct pages {
        char *array;
        uint64_t bytes, done;
    } untouched = {};
#ifndef GPUK_NO_THREADS
    pthread_t touch_threads[most_touchers];
    int touchers = 0;
#endif

    /* Adding 0 maps a page for writing, and leaves what it holds. */
    static void *touch(void *job) {
        pages &p = *(pages *)job;
        for (uint64_t first;
             (first = __atomic_fetch_add(&p.done, huge_page, __ATOMIC_RELAXED)) < p.bytes;)
            for (uint64_t at = first; at < GPUK_IMPL_MIN(first + huge_page, p.bytes); at += 4096)
                __atomic_fetch_add((volatile char *)p.array + at, 0, __ATOMIC_RELAXED);
        return nullptr;
    }

    void unlink(allocation **link) {
        allocation *gone = *link;
        *link = gone->next;
        check(cudaFree(gone->array));
        device.used -= gone->bytes;
        gpuk_impl_release(this, gone);
    }

    cudaMemoryType memory_type(const void *pointer) {
        cudaPointerAttributes attributes = {};
        if (running() && pointer) check(cudaPointerGetAttributes(&attributes, pointer));
        return attributes.type;
    }

    static void copy_piece(void *job, int64_t piece, int worker) {
        const transfer &t = *(const transfer *)job;
        gpuk_impl_cuda_call &call = *t.call;
        const uint64_t first = (uint64_t)piece * call.piece_bytes;
        const uint64_t bytes = GPUK_IMPL_MIN(t.bytes - first, call.piece_bytes);
        char *buffer = call.pinned + (uint64_t)worker * call.piece_bytes;
        cudaStream_t &stream = call.copy_streams[worker];
        if (!call.check(cudaSetDevice(call.ordinal))) return;
        if (!stream && !call.check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)))
            return;
        for (uint64_t done = 0, run; t.upload && done < bytes; done += run) {
            const uint64_t row = (first + done) / t.width, column = (first + done) % t.width;
            run = GPUK_IMPL_MIN(bytes - done, t.width - column);
            memcpy(buffer + done, t.from + row * t.pitch + column, run);
        }
        if (call.check(cudaMemcpyAsync(t.upload ? t.to + first : buffer,
                                       t.upload ? buffer : t.from + first, bytes, cudaMemcpyDefault,
                                       stream)) &&
            call.check(cudaStreamSynchronize(stream)) && !t.upload)
            memcpy(t.to + first, buffer, bytes);
    }

    bool stage(transfer job) {
        const int workers = gpuk_impl_workers(this, most_copiers);
        /* Larger pieces move faster, but take longer to pin. */
        const uint64_t wanted = job.bytes < 1 << 29 ? 1 << 19 : 1 << 22;
        if (running() && piece_bytes < wanted) {
            if (pinned) cudaFreeHost(pinned);
            pinned = nullptr;
            piece_bytes = wanted;
            check(cudaMallocHost(&pinned, (uint64_t)workers * piece_bytes));
        }
        const int64_t pieces =
            running() ? gpuk_impl_ceil_div((int64_t)job.bytes, (int64_t)piece_bytes) : 0;
        return gpuk_impl_parallel(this, nullptr, workers, pieces, copy_piece, &job);
    }
};

#endif
/* ======== src/core/sort.h ======== */
/* A stable radix sort for the host. */
#ifndef GPUK_CORE_SORT_H
#define GPUK_CORE_SORT_H


#define GPUK_IMPL_DIGIT_BITS 11

/* With few records, a pass would spend its time on the histogram. */
static inline int gpuk_impl_digit_bits(int64_t count) {
    return count < 2048 ? 8 : GPUK_IMPL_DIGIT_BITS;
}

/* Sorts records of `words` words by the bits of their first word from `low_bit` up. `spare` is as
 * large as `records`; the result is in whichever of the two is returned. */
static inline __attribute__((always_inline)) uint64_t *
gpuk_impl_radix_sort(uint64_t *records, uint64_t *spare, int64_t count, int words, int low_bit) {
    const uint64_t mask = (1U << gpuk_impl_digit_bits(count)) - 1;
    uint64_t varying = 0;
    for (int64_t i = 0; i < count; i++) varying |= records[i * words] ^ records[0];
    varying &= ~0ULL << low_bit;
    while (varying) {
        const int shift = __builtin_ctzll(varying);
        int64_t place[1 << GPUK_IMPL_DIGIT_BITS];
        memset(place, 0, (mask + 1) * sizeof *place);
        for (int64_t i = 0; i < count; i++) place[records[i * words] >> shift & mask]++;
        int64_t before = 0;
        for (uint64_t digit = 0; digit <= mask; digit++) {
            const int64_t size = place[digit];
            place[digit] = before;
            before += size;
        }
        for (int64_t i = 0; i < count; i++) {
            const uint64_t *record = records + i * words;
            uint64_t *moved = spare + place[*record >> shift & mask]++ * words;
            for (int word = 0; word < words; word++) moved[word] = record[word];
        }
        uint64_t *sorted = spare;
        spare = records;
        records = sorted;
        varying &= ~(mask << shift);
    }
    return records;
}

#endif
#endif

#ifndef GPUK_NO_AGGREGATE
/* ======== src/aggregate/kernels.cuh ======== */
/* Aggregation on the GPU: the environments are the rows of a table, and the steps its columns. */
#ifndef GPUK_AGGREGATE_KERNELS_CUH
#define GPUK_AGGREGATE_KERNELS_CUH

/* ======== src/aggregate/step.h ======== */
/* The rules for one step and for one moving average, which the CPU and the GPU share. */
#ifndef GPUK_AGGREGATE_STEP_H
#define GPUK_AGGREGATE_STEP_H


typedef GPUK_IMPL_AGGREGATE_ARGS(void) gpuk_impl_aggregate_args;

/* The actions that hold, as a range, which spares a division each. No negative one is in it. */
typedef struct gpuk_impl_holding {
    uint32_t first, count;
} gpuk_impl_holding;

GPUK_IMPL_INLINE gpuk_impl_holding gpuk_impl_holding_of(const gpuk_impl_aggregate_args *args) {
    const int64_t end = 1LL << 31;
    const int64_t first = GPUK_IMPL_MIN((int64_t)args->hold_id * args->divisor, end);
    const gpuk_impl_holding holding = {(uint32_t)first,
                                       (uint32_t)GPUK_IMPL_MIN(args->divisor, end - first)};
    return holding;
}

/* Sums over environments. */
typedef struct gpuk_impl_trades {
    double hold_time;
    int64_t closed, wins, holds, invalid;
} gpuk_impl_trades;

/* What one environment adds. */
GPUK_IMPL_INLINE gpuk_impl_trades gpuk_impl_trade(int32_t closed, bool gained, bool finite,
                                                  double hold_time, int32_t action,
                                                  gpuk_impl_holding holding) {
    const gpuk_impl_trades trade = {closed ? hold_time : 0, closed != 0, (closed != 0) & gained,
                                    (uint32_t)action - holding.first < holding.count,
                                    (closed != 0) & !finite};
    return trade;
}

/* The same from numbers of either width. Zero times infinity or NaN is NaN. */
#define GPUK_IMPL_TRADE(closed, gain, hold_time, action, holding)                                  \
    gpuk_impl_trade(closed, (gain) > 0, (gain)*0 + (hold_time)*0 == 0, hold_time, action, holding)

GPUK_IMPL_INLINE gpuk_impl_trades gpuk_impl_add_trades(gpuk_impl_trades a, gpuk_impl_trades b) {
    const gpuk_impl_trades sum = {a.hold_time + b.hold_time, a.closed + b.closed, a.wins + b.wins,
                                  a.holds + b.holds, a.invalid + b.invalid};
    return sum;
}

/* A summary with the copied fields alone. */
GPUK_IMPL_INLINE gpuk_summary gpuk_impl_read_scalars(const gpuk_impl_aggregate_args *args) {
    gpuk_summary summary = {0, 0, 0, 0, 0, 0, 0, 0, 0};
    if (args->alpha) summary.alpha = *args->alpha;
    if (args->per_bar_hold_reward) summary.per_bar_hold_reward = *args->per_bar_hold_reward;
    if (args->logits_p50) summary.logits_p50 = *args->logits_p50;
    if (args->logits_std) summary.logits_std = *args->logits_std;
    if (args->direction_accuracy) summary.direction_accuracy = *args->direction_accuracy;
    return summary;
}

GPUK_IMPL_INLINE void gpuk_impl_write_summary(const gpuk_impl_aggregate_args *args, int64_t step,
                                              gpuk_impl_trades trades, gpuk_summary summary) {
    summary.is_close = trades.closed > 0;
    summary.action_is_hold = 2 * trades.holds > args->environments;
    if (trades.invalid > 0) {
        summary.is_win = summary.trade_duration = -1;
    } else if (trades.closed > 0) {
        const double mean = rint(trades.hold_time / (double)trades.closed), most = 2147483647;
        summary.is_win = 2 * trades.wins >= trades.closed;
        summary.trade_duration = (int32_t)(mean < most ? GPUK_IMPL_MAX(mean, -most - 1) : most);
    }
    if (args->summaries) args->summaries[step] = summary;
    if (args->invalid_counts) args->invalid_counts[step] = trades.invalid;
}

#define GPUK_IMPL_SUMMARY_FIELDS 9

/* Updates the average of one field, by its place in the two structs. */
GPUK_IMPL_INLINE void gpuk_impl_update_average(const gpuk_moving_averages_args *args, int field) {
    gpuk_average *stored =
        (gpuk_average *)((char *)args->averages + sizeof *stored * (size_t)field);
    gpuk_average average = *stored;
    const bool is_integer = field < 4, is_of_trades = field == 1 || field == 2;
    const double beta = args->beta;
    for (int64_t step = 0; step < args->steps; step++) {
        const gpuk_summary *summary = args->summaries + step;
        const char *word = (const char *)summary + 4 * field;
        const double x = is_integer ? (double)*(const int32_t *)word : (double)*(const float *)word;
        if (is_of_trades & ((summary->is_close == 0) | (summary->is_win < 0))) continue;
        average.biased = gpuk_impl_mul(beta, average.biased) + gpuk_impl_mul(1 - beta, x);
        /* The same recurrence on ones gives 1 - beta^t with no cancellation. */
        average.weight = gpuk_impl_mul(beta, average.weight) + (1 - beta);
        average.updates++;
    }
    average.value = average.updates ? average.biased / average.weight : 0;
    *stored = average;
}

#endif

static __device__ __forceinline__ gpuk_impl_trades operator+(gpuk_impl_trades a,
                                                             gpuk_impl_trades b) {
    return gpuk_impl_add_trades(a, b);
}

template <class Real>
__device__ __forceinline__ gpuk_impl_trades gpuk_impl_trades_of_share(
    const gpuk_impl_aggregate_args &args, const gpuk_impl_column_share &share) {
    constexpr int batch = GPUK_IMPL_COLUMN_BATCH;
    const gpuk_impl_holding holding = gpuk_impl_holding_of(&args);
    const int64_t stride = share.step * args.stride;
    gpuk_impl_trades sum = {};
    for (int64_t e = share.first; e < args.environments; e += batch * share.step) {
        /* All loads are issued before any is used, so a batch waits for memory once. */
        int32_t closed[batch], actions[batch];
        Real gains[batch], times[batch];
        int64_t at = e * args.stride + share.column * args.step_stride;
        const int left = (int)GPUK_IMPL_MIN(args.environments - e, batch * share.step);
#pragma unroll
        for (int k = 0; k < batch; k++) {
            const bool inside = k * (int)share.step < left;
            if (k > 0 && inside) at += stride; /* Reading a row again is cheaper than skipping. */
            closed[k] = args.closed[at] & (inside ? -1 : 0);
            actions[k] = args.actions[at] | (inside ? 0 : -1);
            gains[k] = ((const Real *)args.returns)[at];
            times[k] = ((const Real *)args.hold_times)[at];
        }
        /* A batch's four counts share a word, a byte each: 64-bit sums would double the work. */
        unsigned counts = 0;
#pragma unroll
        for (int k = 0; k < batch; k++) {
            const gpuk_impl_trades trade =
                GPUK_IMPL_TRADE(closed[k], gpuk_impl_widen(gains[k]), gpuk_impl_widen(times[k]),
                                actions[k], holding);
            sum.hold_time += trade.hold_time;
            counts += (trade.closed ? 1U : 0) + (trade.wins ? 1U << 8 : 0) +
                      (trade.holds ? 1U << 16 : 0) + (trade.invalid ? 1U << 24 : 0);
        }
        sum.closed += counts & 255;
        sum.wins += counts >> 8 & 255;
        sum.holds += counts >> 16 & 255;
        sum.invalid += counts >> 24;
    }
    return sum;
}

template <class Real>
__device__ __forceinline__ void gpuk_impl_aggregate_in_block(const gpuk_impl_aggregate_args &args) {
    const gpuk_summary scalars = gpuk_impl_read_scalars(&args); /* Early, to hide the wait. */
    gpuk_impl_block_columns(
        args.steps,
        [&](const gpuk_impl_column_share &share) {
            return gpuk_impl_trades_of_share<Real>(args, share);
        },
        [&](int64_t step, gpuk_impl_trades trades) {
            gpuk_impl_write_summary(&args, step, trades, scalars);
        });
}

template <class Real>
__device__ __forceinline__ void
gpuk_impl_aggregate_in_grid(const gpuk_impl_aggregate_args &args, const gpuk_impl_column_plan &plan,
                            gpuk_impl_grid_scratch<gpuk_impl_trades> scratch) {
    gpuk_impl_grid_columns(plan, gpuk_impl_trades_of_share<Real>(args, gpuk_impl_share_of(plan)),
                           scratch, [&](int64_t step, gpuk_impl_trades trades) {
                               gpuk_impl_write_summary(&args, step, trades,
                                                       gpuk_impl_read_scalars(&args));
                           });
}

#ifdef __CUDACC_RTC__
#define GPUK_IMPL_AGGREGATE_CALLS(NAME)
#define GPUK_IMPL_AVERAGES_CALL()
#else
/* ======== src/aggregate/check.h ======== */
/* The checks and defaults that every type and back end shares. */
#ifndef GPUK_AGGREGATE_CHECK_H
#define GPUK_AGGREGATE_CHECK_H


/* Copies the arguments of any type into `args`, with their defaults, and checks the shape. */
static inline gpuk_status gpuk_impl_aggregate_check_shape(const void *given,
                                                          gpuk_impl_aggregate_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    memcpy(args, given, sizeof *args);
    if (args->steps == 0) args->steps = 1;
    GPUK_IMPL_REQUIRE(args->steps > 0 && args->steps <= 1 << 30, "steps is %lld, not 1 to 2^30",
                      (long long)args->steps);
    GPUK_IMPL_REQUIRE(args->environments >= 0 && args->environments <= (1LL << 40) / args->steps,
                      "environments is %lld, which is negative or makes more than 2^40 entries",
                      (long long)args->environments);
    GPUK_IMPL_REQUIRE(args->stride != 0 || args->step_stride <= 1, "step_stride needs a stride");
    if (args->stride == 0) args->stride = args->steps;
    if (args->step_stride == 0) args->step_stride = 1;
    GPUK_IMPL_REQUIRE(args->stride > 0 &&
                          args->stride <= (1LL << 48) / GPUK_IMPL_MAX(args->environments, 1),
                      "stride is %lld, which is negative or too large", (long long)args->stride);
    GPUK_IMPL_REQUIRE(args->step_stride > 0 && args->step_stride <= (1LL << 48) / args->steps,
                      "step_stride is %lld, which is negative or too large",
                      (long long)args->step_stride);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_aggregate_check(const void *given,
                                                    gpuk_impl_aggregate_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_aggregate_check_shape(given, args));
    if (args->divisor == 0) args->divisor = 1;
    GPUK_IMPL_REQUIRE(args->divisor > 0, "divisor is %d, which is negative", (int)args->divisor);
    GPUK_IMPL_REQUIRE(args->hold_id >= 0, "hold_id is %d, which is negative", (int)args->hold_id);
    if (args->environments == 0) return gpuk_impl_ok();
    GPUK_IMPL_REQUIRE(args->closed, "closed is NULL");
    GPUK_IMPL_REQUIRE(args->returns, "returns is NULL");
    GPUK_IMPL_REQUIRE(args->hold_times, "hold_times is NULL");
    GPUK_IMPL_REQUIRE(args->actions, "actions is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_averages_check(const gpuk_moving_averages_args *given,
                                                   gpuk_moving_averages_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    if (args->steps == 0) args->steps = 1;
    if (args->beta == 0) args->beta = 0.99;
    GPUK_IMPL_REQUIRE(args->steps > 0, "steps is %lld, which is negative", (long long)args->steps);
    GPUK_IMPL_REQUIRE(args->beta > 0 && args->beta < 1, "beta is %g, not between 0 and 1",
                      args->beta);
    GPUK_IMPL_REQUIRE(args->summaries, "summaries is NULL");
    GPUK_IMPL_REQUIRE(args->averages, "averages is NULL");
    return gpuk_impl_ok();
}

#endif

static inline gpuk_impl_column_plan gpuk_impl_aggregate_plan(const gpuk_impl_aggregate_args &args) {
    return gpuk_impl_plan_columns(args.environments, args.steps, args.step_stride > args.stride);
}

static inline size_t gpuk_impl_aggregate_workspace(const void *given) {
    gpuk_impl_aggregate_args args;
    gpuk_impl_carver carver = {nullptr, 0};
    if (gpuk_impl_aggregate_check_shape(given, &args).code == GPUK_OK)
        gpuk_impl_carve_columns<gpuk_impl_trades>(&carver, gpuk_impl_aggregate_plan(args));
    return (size_t)carver.bytes;
}

template <class BlockKernel, class GridKernel>
static gpuk_status gpuk_impl_aggregate_on_cuda(const gpuk_context *context, const void *given,
                                               BlockKernel *block, GridKernel *grid) {
    gpuk_impl_aggregate_args args;
    GPUK_IMPL_TRY(gpuk_impl_aggregate_check(given, &args));
    const gpuk_impl_column_plan plan = gpuk_impl_aggregate_plan(args);
    if (plan.blocks == 1) return gpuk_impl_launch(context, block, {1, plan.threads}, args);
    gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
    const auto scratch = gpuk_impl_carve_columns<gpuk_impl_trades>(&carver, plan);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));
    return gpuk_impl_launch_reduction(context, grid, {plan.blocks, plan.threads}, scratch.ticket,
                                      args, plan, scratch);
}

#define GPUK_IMPL_AGGREGATE_CALLS(NAME)                                                            \
    extern "C" size_t gpuk_aggregate_##NAME##_workspace(                                           \
        const gpuk_aggregate_##NAME##_args *args) {                                                \
        return gpuk_impl_aggregate_workspace(args);                                                \
    }                                                                                              \
    extern "C" gpuk_status gpuk_aggregate_##NAME##_cuda(                                           \
        const gpuk_context *context, const gpuk_aggregate_##NAME##_args *args) {                   \
        return gpuk_impl_aggregate_on_cuda(context, args, gpuk_aggregate_##NAME##_block,           \
                                           gpuk_impl_aggregate_##NAME##_grid);                     \
    }

#define GPUK_IMPL_AVERAGES_CALL()                                                                  \
    extern "C" gpuk_status gpuk_moving_averages_cuda(const gpuk_context *context,                  \
                                                     const gpuk_moving_averages_args *args) {      \
        gpuk_moving_averages_args checked;                                                         \
        GPUK_IMPL_TRY(gpuk_impl_averages_check(args, &checked));                                   \
        return gpuk_impl_launch(context, gpuk_moving_averages_block, {1, 32}, checked);            \
    }
#endif

/* Defines the calls of GPUK_DECLARE_AGGREGATE(NAME, Real). Of the kernels,
 * gpuk_aggregate_NAME_block does a whole call as one block of up to 512 threads, given arguments
 * that leave no default. */
#define GPUK_AGGREGATE_KERNELS(NAME, Real)                                                         \
    static_assert(sizeof(Real) == sizeof *gpuk_aggregate_##NAME##_args().returns,                  \
                  "GPUK_DECLARE_AGGREGATE gave " #NAME " another type");                           \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 1)                      \
        gpuk_aggregate_##NAME##_block(const gpuk_impl_aggregate_args args) {                       \
        gpuk_impl_aggregate_in_block<Real>(args);                                                  \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 1)                      \
        gpuk_impl_aggregate_##NAME##_grid(const gpuk_impl_aggregate_args args,                     \
                                          const gpuk_impl_column_plan plan,                        \
                                          gpuk_impl_grid_scratch<gpuk_impl_trades> scratch) {      \
        gpuk_impl_aggregate_in_grid<Real>(args, plan, scratch);                                    \
    }                                                                                              \
    GPUK_IMPL_AGGREGATE_CALLS(NAME)

/* Defines gpuk_moving_averages_cuda, whose kernel is one warp with a thread for each field. */
#define GPUK_MOVING_AVERAGES_KERNEL()                                                              \
    extern "C" __global__ void gpuk_moving_averages_block(const gpuk_moving_averages_args args) {  \
        if (threadIdx.x < GPUK_IMPL_SUMMARY_FIELDS)                                                \
            gpuk_impl_update_average(&args, (int)threadIdx.x);                                     \
    }                                                                                              \
    GPUK_IMPL_AVERAGES_CALL()

#endif
#endif
#ifndef GPUK_NO_BCE
/* ======== src/bce/kernels.cuh ======== */
/* Binary cross-entropy on the GPU.
 *
 * A gradient needs its horizon's count first. One block does both for a small table. A large one
 * takes two kernels, and the first leaves two bits for each label, so that the second reads only
 * the soft labels again. */
#ifndef GPUK_BCE_KERNELS_CUH
#define GPUK_BCE_KERNELS_CUH

/* ======== src/bce/entry.cuh ======== */
/* The loss of one entry on the GPU. In double it would take longer than the entry's loads, so
 * floats get the formulas of entry.h in float wherever that keeps the error under 1e-6. */
#ifndef GPUK_BCE_ENTRY_CUH
#define GPUK_BCE_ENTRY_CUH

/* ======== src/bce/entry.h ======== */
/* The loss of one entry and of one horizon, in double. An entry takes no branch, so loops over
 * entries vectorise. */
#ifndef GPUK_BCE_ENTRY_H
#define GPUK_BCE_ENTRY_H


#define GPUK_IMPL_BCE_FLOOR 1e-6

typedef struct gpuk_impl_bce_entry {
    double loss, slope;
} gpuk_impl_bce_entry;

/* For an entry that is not masked. */
#define GPUK_IMPL_BCE_VALID(prediction, label)                                                     \
    (((prediction) == (prediction)) & ((label) >= 0) & ((label) <= 1))

/* ln(1 + x), given about 1 / (1 + x) to put back what rounding the sum loses. */
GPUK_IMPL_INLINE double gpuk_impl_bce_log1p(double x, double reciprocal) {
    const double sum = 1 + x;
    return gpuk_impl_log_ratio(sum, 1) + (x - (sum - 1)) * reciprocal;
}

/* e^x - 1 for |x| < 0.35, by Taylor's series. */
GPUK_IMPL_INLINE double gpuk_impl_bce_expm1(double x) {
    const double xx = x * x;
    double even = xx * (1.0 / 479001600) + 1.0 / 3628800;
    double odd = xx * (1.0 / 6227020800) + 1.0 / 39916800;
    even = ((xx * even + 1.0 / 40320) * xx + 1.0 / 720) * xx + 1.0 / 24;
    odd = ((xx * odd + 1.0 / 362880) * xx + 1.0 / 5040) * xx + 1.0 / 120;
    return x + xx * (xx * even + 0.5 + x * (xx * odd + 1.0 / 6));
}

/* Both forms work from the less likely outcome, whose probability keeps its digits. */
GPUK_IMPL_INLINE gpuk_impl_bce_entry gpuk_impl_bce_of_probability(double p, double y) {
    const bool high = p > 0.5;
    const double unclamped = high ? 1 - p : p, rare = GPUK_IMPL_MAX(unclamped, GPUK_IMPL_BCE_FLOOR);
    const double y_rare = high ? 1 - y : y, y_common = high ? y : 1 - y;
    const double reciprocal = 1 / (rare * (1 - rare));
    const double clamped_gap = high ? y_rare - rare : rare - y_rare;
    const gpuk_impl_bce_entry entry = {0 - y_rare * gpuk_impl_log_ratio(rare, 1) -
                                           y_common * gpuk_impl_bce_log1p(-rare, rare * reciprocal),
                                       (unclamped < rare ? clamped_gap : p - y) * reciprocal};
    return entry;
}

GPUK_IMPL_INLINE gpuk_impl_bce_entry gpuk_impl_bce_of_logit(double z, double y) {
    /* The odds e^-|z| are 2^-k e^r. Adding 1.5 * 2^52 rounds k and leaves it in the low bits; ln 2
     * comes in two parts, and 2^-k in two factors so that it can be subnormal. */
    const double size = fabs(z), bounded = GPUK_IMPL_MIN(size, 800.0), shift = 6755399441055744.0;
    const double shifted = bounded * (1 / GPUK_IMPL_LN2) + shift, k = shifted - shift;
    const double growth =
        gpuk_impl_bce_expm1(k * 6.93147180369123816e-1 - bounded + k * 1.90821492927058770e-10);
    const double power = gpuk_impl_from_bits((1023 + 200 - gpuk_impl_bits(shifted)) << 52);
    const double odds = (1 + growth) * power * gpuk_impl_from_bits((1023ULL - 200) << 52);

    const bool high = z > 0;
    const double common = 1 / (1 + odds), y_rare = high ? 1 - y : y;
    /* Near z = 0 the digits are in the distance from one half. */
    const double gap =
        size < 0.25 ? 0.5 * growth * common + (high ? y - 0.5 : 0.5 - y) : odds * common - y_rare;
    const gpuk_impl_bce_entry entry = {
        gpuk_impl_bce_log1p(odds, common) + y_rare * (y_rare > 0 ? size : 0), high ? 0 - gap : gap};
    return entry;
}

/* Sums over the entries of a horizon, or over the horizons. */
typedef struct gpuk_impl_bce_sums {
    double loss;
    int64_t count, invalid;
} gpuk_impl_bce_sums;

GPUK_IMPL_INLINE gpuk_impl_bce_sums gpuk_impl_bce_add(gpuk_impl_bce_sums a, gpuk_impl_bce_sums b) {
    const gpuk_impl_bce_sums sums = {a.loss + b.loss, a.count + b.count, a.invalid + b.invalid};
    return sums;
}

/* A horizon adds `factor` times its mean, and `offset`, to the loss. */
typedef struct gpuk_impl_bce_weight {
    double factor, offset;
} gpuk_impl_bce_weight;

GPUK_IMPL_INLINE gpuk_impl_bce_weight gpuk_impl_bce_weigh(double weight, bool kendall,
                                                          double log_sigma) {
    const gpuk_impl_bce_weight made = {kendall ? weight * exp(-2 * log_sigma) / 2 : weight,
                                       kendall ? log_sigma : 0};
    return made;
}

typedef struct gpuk_impl_bce_horizon {
    double mean, loss, log_sigma_slope;
} gpuk_impl_bce_horizon;

GPUK_IMPL_INLINE gpuk_impl_bce_horizon gpuk_impl_bce_of_horizon(gpuk_impl_bce_sums sums,
                                                                gpuk_impl_bce_weight weight,
                                                                bool kendall) {
    gpuk_impl_bce_horizon horizon = {0, 0, 0};
    if (sums.count == 0) return horizon;
    horizon.mean = sums.invalid ? gpuk_impl_nan() : sums.loss / (double)sums.count;
    horizon.loss = weight.factor * horizon.mean + weight.offset;
    if (kendall) horizon.log_sigma_slope = 1 - 2 * weight.factor * horizon.mean;
    return horizon;
}

#endif

template <class Real>
struct gpuk_impl_bce_term {
    Real loss, slope;
};

template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<double> gpuk_impl_bce_term_of(double p, double y) {
    const gpuk_impl_bce_entry entry =
        Logits ? gpuk_impl_bce_of_logit(p, y) : gpuk_impl_bce_of_probability(p, y);
    return {entry.loss, entry.slope};
}

template <bool Logits>
__device__ __noinline__ float gpuk_impl_bce_careful_slope(float p, float y) {
    return (float)gpuk_impl_bce_term_of<Logits>((double)p, (double)y).slope;
}

/* To one ulp, for a normal number. */
static __device__ __forceinline__ float gpuk_impl_bce_reciprocal(float x) {
    float reciprocal;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(reciprocal) : "f"(x));
    return reciprocal;
}

/* ln x for a positive normal number, to 3e-7. It is half as long as logf, and --use_fast_math
 * cannot swap it for a version that fails near 1. */
static __device__ __forceinline__ float gpuk_impl_bce_log(float x) {
    /* x = 2^k m with m in [0.707, 1.414), and ln m = 2 atanh(s). */
    const int k = (__float_as_int(x) - 0x3F3504F3) & ~0x7FFFFF; /* Still in the exponent's place. */
    const float m = __int_as_float(__float_as_int(x) - k);
    const float s = (m - 1) * gpuk_impl_bce_reciprocal(m + 1), ss = s * s;
    const float series = fmaf(fmaf(fmaf(ss, 0.2987F, 0.39978F), ss, 0.6666677F), ss, 2);
    return fmaf(s, series, (float)k * (float)(GPUK_IMPL_LN2 / (1 << 23)));
}

/* ln(1 + e^-|z|), and the probabilities of the two outcomes of a logit z. */
struct gpuk_impl_bce_outcomes {
    float softplus, rare, common;
};

static __device__ __forceinline__ gpuk_impl_bce_outcomes gpuk_impl_bce_outcomes_of(float z) {
    const float odds = expf(-fabsf(z)), sum = 1 + odds, common = gpuk_impl_bce_reciprocal(sum);
    return {fmaf(odds - (sum - 1), common, gpuk_impl_bce_log(sum)), odds * common, common};
}

template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<float> gpuk_impl_bce_term_of(float p, float y) {
    const bool high = p > (Logits ? 0 : 0.5F);
    const float y_rare = high ? 1 - y : y;
    if (Logits) {
        const gpuk_impl_bce_outcomes z = gpuk_impl_bce_outcomes_of(p);
        const float gap = high ? y_rare - z.rare : z.rare - y_rare;
        const bool cancels = fabsf(gap) < 0.75F * z.rare;
        return {y_rare > 0 ? fmaf(y_rare, fabsf(p), z.softplus) : z.softplus,
                cancels ? gpuk_impl_bce_careful_slope<Logits>(p, y) : gap};
    }
    const float least = (float)GPUK_IMPL_BCE_FLOOR, rare = fmaxf(high ? 1 - p : p, least);
    const float common = 1 - rare, reciprocal = gpuk_impl_bce_reciprocal(rare * common);
    const float log_common =
        fmaf((1 - common) - rare, rare * reciprocal, gpuk_impl_bce_log(common));
    return {-y_rare * gpuk_impl_bce_log(rare) - (high ? y : 1 - y) * log_common,
            rare == least ? gpuk_impl_bce_careful_slope<Logits>(p, y) : (p - y) * reciprocal};
}

/* A label of 0 or 1 leaves one logarithm, and nothing to cancel. */
template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<float> gpuk_impl_bce_hard_term(float p, bool one) {
    const float sign = one ? -1 : 1;
    if (Logits) {
        const gpuk_impl_bce_outcomes z = gpuk_impl_bce_outcomes_of(p);
        return {z.softplus + fmaxf(sign * p, 0), sign * (sign * p > 0 ? z.common : z.rare)};
    }
    /* No float is 1 - 1e-6, so that bound goes on the results. */
    constexpr double least = GPUK_IMPL_BCE_FLOOR;
    const float base = fmaf(sign, 0.5F, 0.5F), bounded = __saturatef(p);
    const float rounded = fmaf(-sign, bounded, base), lost = fmaf(-sign, bounded, base - rounded);
    const float of_label = fmaxf(rounded, (float)least);
    const float reciprocal = gpuk_impl_bce_reciprocal(of_label);
    return {fmaxf(-fmaf(lost, reciprocal, gpuk_impl_bce_log(of_label)),
                  (float)(least + least * least / 2)),
            sign * fmaxf(reciprocal, (float)(1 + least))};
}

template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<double> gpuk_impl_bce_hard_term(double p, bool one) {
    return gpuk_impl_bce_term_of<Logits>(p, one ? 1.0 : 0.0);
}

#endif

static __device__ __forceinline__ gpuk_impl_bce_sums operator+(gpuk_impl_bce_sums a,
                                                               gpuk_impl_bce_sums b) {
    return gpuk_impl_bce_add(a, b);
}

struct gpuk_impl_bce_scratch {
    unsigned long long *counts; /* [horizons] */
    gpuk_impl_grid_scratch<gpuk_impl_bce_sums> grid;
    uint16_t *codes; /* [turns][threads of the grid] */
};

/* The code of a batch has bit k for a label that is not masked, and bit 8 + k for a label of 1.
 * This one, which that cannot give, stands for any batch with other labels. */
#define GPUK_IMPL_BCE_SOFT 0xFF00U
static_assert(GPUK_IMPL_COLUMN_BATCH == 8, "a code describes eight labels");

/* Walks a thread's share of the table a batch at a time. */
struct gpuk_impl_bce_cursor {
    int64_t at, stride, end;

    template <class Args>
    __device__ gpuk_impl_bce_cursor(const Args &args, const gpuk_impl_column_share &share)
        : at(GPUK_IMPL_MIN(share.first, args.positions) * args.horizons + share.column),
          stride(share.step * args.horizons), end(args.positions * args.horizons) {}

    __device__ bool has(int k) const { return at + k * stride < end; }
    __device__ void advance() { at += GPUK_IMPL_COLUMN_BATCH * stride; }

    template <class T, class Real>
    __device__ __forceinline__ void load(const T *array, Real (&batch)[GPUK_IMPL_COLUMN_BATCH],
                                         double past_end) const {
        const T *from = array + at;
        if (has(GPUK_IMPL_COLUMN_BATCH - 1)) {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, from += stride)
                batch[k] = (Real)gpuk_impl_widen(*from);
        } else {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, from += stride)
                batch[k] = has(k) ? (Real)gpuk_impl_widen(*from) : (Real)past_end;
        }
    }

    template <class Real>
    __device__ __forceinline__ void store(Real *array,
                                          const Real (&batch)[GPUK_IMPL_COLUMN_BATCH]) const {
        Real *to = array + at;
        if (has(GPUK_IMPL_COLUMN_BATCH - 1)) {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, to += stride) *to = batch[k];
        } else {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, to += stride)
                if (has(k)) *to = batch[k];
        }
    }
};

template <class Real>
__device__ __forceinline__ unsigned gpuk_impl_bce_encode(const Real (&y)[GPUK_IMPL_COLUMN_BATCH]) {
    unsigned code = 0;
    bool soft = false;
#pragma unroll
    for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
        if (y[k] == y[k]) code |= 1U << k;
        if (y[k] == 1) code |= 256U << k;
        soft |= y[k] == y[k] && y[k] != 0 && y[k] != 1;
    }
    return soft ? GPUK_IMPL_BCE_SOFT : code;
}

/* The kernels of one type. */
template <class Args>
struct gpuk_impl_bce {
    using Real = decltype(+*Args().labels);
    using Batch = Real[GPUK_IMPL_COLUMN_BATCH];
    const Args &args;

    /* One thread's sums. */
    struct tally {
        double loss;
        int count, invalid;
    };

    __device__ gpuk_impl_bce_weight weight_of(int64_t h) const {
        return gpuk_impl_bce_weigh(args.weights ? args.weights[h] : 1, args.kendall,
                                   args.kendall ? args.log_sigma[h] : 0);
    }

    /* These two add a batch of predictions to the sums, and leave its gradients in their place. */
    template <bool Logits>
    static __device__ __forceinline__ void add_hard(tally &sums, Batch &p, unsigned code,
                                                    Real scale) {
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
            const bool labelled = code & 1U << k;
            const auto term = gpuk_impl_bce_hard_term<Logits>(p[k], code & 256U << k);
            sums.loss += labelled ? term.loss : 0;
            p[k] = labelled ? scale * term.slope : 0;
        }
        sums.count += __popc(code & 255);
    }

    template <bool Logits>
    static __device__ __forceinline__ void add_any(tally &sums, Batch &p, const Batch &y,
                                                   Real scale) {
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
            const bool labelled = y[k] == y[k], valid = GPUK_IMPL_BCE_VALID(p[k], y[k]);
            const auto term = gpuk_impl_bce_term_of<Logits>(p[k], y[k]);
            sums.loss += valid ? term.loss : 0;
            sums.count += labelled;
            sums.invalid += labelled && !valid;
            p[k] = valid ? scale * term.slope : labelled ? (Real)gpuk_impl_nan() : 0;
        }
    }

    /* Rows past the end are masked. */
    __device__ __forceinline__ void load_labels(const gpuk_impl_bce_cursor &cursor,
                                                Batch &y) const {
        cursor.load(args.labels, y, gpuk_impl_nan());
    }

    /* `labels` fills in y, which is only needed where the code or a NaN says so. */
    template <class Labels>
    __device__ __forceinline__ void add_batch(tally &sums, Batch &p, const Batch &y, unsigned code,
                                              Real scale, Labels labels) const {
        Real size = 0; /* NaN if any prediction is. */
#pragma unroll
        for (Real prediction : p) size += fabs(prediction);
        if (code != GPUK_IMPL_BCE_SOFT && size == size) {
            args.logits ? add_hard<true>(sums, p, code, scale)
                        : add_hard<false>(sums, p, code, scale);
        } else {
            labels();
            args.logits ? add_any<true>(sums, p, y, scale) : add_any<false>(sums, p, y, scale);
        }
    }

    static __device__ __forceinline__ Real scale_of(double factor, int64_t count) {
        return (Real)(factor / (double)GPUK_IMPL_MAX(count, 1));
    }

    /* Sums a thread's share and writes its gradients. Without `Coded` it reads every label. */
    template <bool Coded>
    __device__ __forceinline__ gpuk_impl_bce_sums add_share(const gpuk_impl_column_share &share,
                                                            double factor, int64_t count,
                                                            const uint16_t *codes) const {
        const Real scale = scale_of(factor, count);
        tally sums = {0, 0, 0};
        for (gpuk_impl_bce_cursor cursor(args, share); cursor.has(0); cursor.advance()) {
            Batch p, y;
            cursor.load(args.predictions, p, 0.5);
            if (!Coded) load_labels(cursor, y);
            add_batch(sums, p, y, Coded ? *codes : gpuk_impl_bce_encode(y), scale, [&] {
                if (Coded) load_labels(cursor, y);
            });
            if (Coded) codes += (int64_t)gridDim.x * blockDim.x;
            if (args.gradient) cursor.store(args.gradient, p);
        }
        return {sums.loss, sums.count, sums.invalid};
    }

    /* The number of labels in this block's part of the thread's horizon. */
    template <bool Coded>
    __device__ __forceinline__ int64_t count_labels(const gpuk_impl_column_share &share,
                                                    uint16_t *codes) const {
        int count = 0;
        for (gpuk_impl_bce_cursor cursor(args, share); cursor.has(0); cursor.advance()) {
            Batch y;
            load_labels(cursor, y);
#pragma unroll
            for (Real label : y) count += label == label;
            if (!Coded) continue;
            *codes = (uint16_t)gpuk_impl_bce_encode(y);
            codes += (int64_t)gridDim.x * blockDim.x;
        }
        return gpuk_impl_column_sum((int64_t)count, share.width);
    }

    /* Writes a horizon's results, and returns what it adds to the totals. */
    __device__ gpuk_impl_bce_sums write_horizon(int64_t h, gpuk_impl_bce_sums sums,
                                                gpuk_impl_bce_weight weight) const {
        const gpuk_impl_bce_horizon horizon = gpuk_impl_bce_of_horizon(sums, weight, args.kendall);
        if (args.means) args.means[h] = (Real)horizon.mean;
        if (args.log_sigma_gradient) args.log_sigma_gradient[h] = (Real)horizon.log_sigma_slope;
        if (args.counts) args.counts[h] = sums.count;
        return {horizon.loss, sums.count, sums.invalid};
    }

    __device__ void store_totals(gpuk_impl_bce_sums total) const {
        if (args.loss) *args.loss = (Real)total.loss;
        if (args.total_count) *args.total_count = total.count;
        if (args.invalid_count) *args.invalid_count = total.invalid;
    }

    __device__ void write_totals(gpuk_impl_bce_sums total) const {
        if (args.horizons > 32)
            total = gpuk_impl_block_reduce(total);
        else if (threadIdx.x < 32) /* No other warp has a horizon. */
            total = gpuk_impl_warp_reduce(total);
        if (threadIdx.x == 0) store_totals(total);
    }

    /* Where each thread has one batch, it stays in registers until its horizon's count is known. So
     * the block waits for memory once and at two barriers. */
    __device__ __forceinline__ void in_one_batch(int horizons) const {
        __shared__ tally tallies[GPUK_IMPL_COLUMN_THREADS];
        __shared__ gpuk_impl_bce_sums of_horizon[32];
        __shared__ Real scales[32];
        const gpuk_impl_column_share share = gpuk_impl_share_of(horizons, horizons, 0, 0, 1);
        const gpuk_impl_bce_cursor cursor(args, share);
        const auto add = [](tally a, tally b) {
            return tally{a.loss + b.loss, a.count + b.count, a.invalid + b.invalid};
        };
        Batch p, y;
        cursor.load(args.predictions, p, 0.5);
        load_labels(cursor, y);
        tally sums = {0, 0, 0};
        add_batch(sums, p, y, gpuk_impl_bce_encode(y), 1, [] {});
        tallies[threadIdx.x] = sums;
        __syncthreads();
        for (int h = (int)threadIdx.x / 32; h < horizons; h += (int)blockDim.x / 32) {
            const gpuk_impl_bce_weight weight = weight_of(h);
            sums = {0, 0, 0};
            for (int at = h + gpuk_impl_lane() * horizons; at < (int)blockDim.x;
                 at += 32 * horizons)
                sums = add(sums, tallies[at]);
            sums = gpuk_impl_warp_reduce(sums, add);
            if (gpuk_impl_lane() == 0) {
                scales[h] = scale_of(weight.factor, sums.count);
                of_horizon[h] = write_horizon(h, {sums.loss, sums.count, sums.invalid}, weight);
            }
        }
        __syncthreads();
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++)
            p[k] = y[k] == y[k] ? p[k] * scales[share.column] : 0;
        if (args.gradient) cursor.store(args.gradient, p);
        if (threadIdx.x != 0) return;
        gpuk_impl_bce_sums total = of_horizon[0];
        for (int h = 1; h < horizons; h++) total = total + of_horizon[h];
        store_totals(total);
    }

    __device__ __forceinline__ void in_one_block() const {
        gpuk_impl_await_earlier_work();
        if (args.horizons <= 32 &&
            args.positions <= blockDim.x / (unsigned)args.horizons * GPUK_IMPL_COLUMN_BATCH)
            return in_one_batch((int)args.horizons);
        gpuk_impl_bce_sums total = {0, 0, 0};
        gpuk_impl_bce_weight weight = {0, 0};
        gpuk_impl_block_columns(
            args.horizons,
            [&](const gpuk_impl_column_share &share) {
                weight = weight_of(share.column);
                const int64_t count = args.gradient ? count_labels<false>(share, nullptr) : 1;
                return add_share<false>(share, weight.factor, count, nullptr);
            },
            [&](int64_t h, gpuk_impl_bce_sums sums) {
                total = total + write_horizon(h, sums, weight);
            });
        write_totals(total);
    }

    __device__ __forceinline__ void count_in_grid(const gpuk_impl_column_plan &plan,
                                                  const gpuk_impl_bce_scratch &scratch) const {
        const gpuk_impl_column_share share = gpuk_impl_share_of(plan);
        const int64_t count = count_labels<true>(share, scratch.codes + gpuk_impl_thread_index());
        if ((int)threadIdx.x < plan.width && count > 0)
            atomicAdd(scratch.counts + share.column, (unsigned long long)count);
    }

    __device__ __forceinline__ void in_grid(const gpuk_impl_column_plan &plan,
                                            const gpuk_impl_bce_scratch &scratch) const {
        const gpuk_impl_column_share share = gpuk_impl_share_of(plan);
        const gpuk_impl_bce_sums own =
            args.gradient ? add_share<true>(share, weight_of(share.column).factor,
                                            (int64_t)scratch.counts[share.column],
                                            scratch.codes + gpuk_impl_thread_index())
                          : add_share<false>(share, 0, 1, nullptr);
        gpuk_impl_bce_sums total = {0, 0, 0};
        const auto finish = [&](int64_t h, gpuk_impl_bce_sums sums) {
            total = total + write_horizon(h, sums, weight_of(h));
        };
        if (gpuk_impl_grid_columns(plan, own, scratch.grid, finish)) write_totals(total);
    }
};

#ifdef __CUDACC_RTC__
#define GPUK_IMPL_BCE_CALLS(NAME)
#else
/* ======== src/bce/check.h ======== */
/* The checks that every type and back end makes. */
#ifndef GPUK_BCE_CHECK_H
#define GPUK_BCE_CHECK_H


typedef GPUK_IMPL_BCE_ARGS(void, void) gpuk_impl_bce_args;

/* Copies the arguments of any type into `args`, and checks the shape. */
static inline gpuk_status gpuk_impl_bce_check_shape(const void *given, gpuk_impl_bce_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    memcpy(args, given, sizeof *args);
    if (args->horizons == 0) args->horizons = 1;
    GPUK_IMPL_REQUIRE(args->horizons > 0 && args->horizons <= GPUK_MAX_HORIZONS,
                      "horizons is %lld, not 1 to 2^30", (long long)args->horizons);
    GPUK_IMPL_REQUIRE(args->positions >= 0 && args->positions <= (1LL << 40) / args->horizons,
                      "positions is %lld, which is negative or makes more than 2^40 entries",
                      (long long)args->positions);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_bce_check(const void *given, gpuk_impl_bce_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_bce_check_shape(given, args));
    GPUK_IMPL_REQUIRE(args->predictions || args->positions == 0, "predictions is NULL");
    GPUK_IMPL_REQUIRE(args->labels || args->positions == 0, "labels is NULL");
    GPUK_IMPL_REQUIRE(args->log_sigma || !args->kendall, "kendall needs log_sigma");
    return gpuk_impl_ok();
}

#endif

static inline gpuk_impl_column_plan gpuk_impl_bce_plan(const gpuk_impl_bce_args &args) {
    return gpuk_impl_plan_columns(args.positions, args.horizons, false);
}

/* What must start as zeros comes first, and ends with the ticket. */
static inline gpuk_impl_bce_scratch gpuk_impl_bce_carve(gpuk_impl_carver *carver,
                                                        const gpuk_impl_bce_args &args) {
    const gpuk_impl_column_plan plan = gpuk_impl_bce_plan(args);
    gpuk_impl_bce_scratch scratch = {};
    if (plan.blocks == 1) return scratch;
    const int64_t turns = gpuk_impl_ceil_div(
        args.positions, plan.bands * (plan.threads / plan.width) * GPUK_IMPL_COLUMN_BATCH);
    scratch.counts = GPUK_IMPL_CARVE(carver, unsigned long long, args.horizons);
    scratch.grid = gpuk_impl_carve_columns<gpuk_impl_bce_sums>(carver, plan);
    if (args.gradient)
        scratch.codes = GPUK_IMPL_CARVE(carver, uint16_t, turns * plan.blocks * plan.threads);
    return scratch;
}

static inline size_t gpuk_impl_bce_workspace(const void *given) {
    gpuk_impl_bce_args args;
    gpuk_impl_carver carver = {nullptr, 0};
    if (gpuk_impl_bce_check_shape(given, &args).code == GPUK_OK) gpuk_impl_bce_carve(&carver, args);
    return (size_t)carver.bytes;
}

template <class Args, class GridKernel>
static gpuk_status gpuk_impl_bce_on_cuda(const gpuk_context *context, const Args *given,
                                         void (*block)(Args), GridKernel *count, GridKernel *loss) {
    gpuk_impl_bce_args checked;
    GPUK_IMPL_TRY(gpuk_impl_bce_check(given, &checked));
    Args args = *given;
    args.horizons = checked.horizons;
    const gpuk_impl_column_plan plan = gpuk_impl_bce_plan(checked);
    const gpuk_impl_grid grid = {plan.blocks, plan.threads};
    if (plan.blocks == 1) return gpuk_impl_launch(context, block, {1, plan.threads, 0, true}, args);

    gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
    const gpuk_impl_bce_scratch scratch = gpuk_impl_bce_carve(&carver, checked);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));
    GPUK_IMPL_TRY(gpuk_impl_clear_through_ticket(context, scratch.counts, scratch.grid.ticket));
    if (args.gradient) GPUK_IMPL_TRY(gpuk_impl_launch(context, count, grid, args, plan, scratch));
    return gpuk_impl_launch(context, loss, grid, args, plan, scratch);
}

#define GPUK_IMPL_BCE_CALLS(NAME)                                                                  \
    extern "C" size_t gpuk_bce_##NAME##_workspace(const gpuk_bce_##NAME##_args *args) {            \
        return gpuk_impl_bce_workspace(args);                                                      \
    }                                                                                              \
    extern "C" gpuk_status gpuk_bce_##NAME##_cuda(const gpuk_context *context,                     \
                                                  const gpuk_bce_##NAME##_args *args) {            \
        return gpuk_impl_bce_on_cuda(context, args, gpuk_bce_##NAME##_block,                       \
                                     gpuk_impl_bce_##NAME##_count, gpuk_impl_bce_##NAME##_loss);   \
    }
#endif

/* Defines the calls of GPUK_DECLARE_BCE(NAME, Prediction, ...). Of the kernels, gpuk_bce_NAME_block
 * does a whole call for any shape with horizons > 0, as one block of whole warps up to 512 threads.
 */
#define GPUK_BCE_KERNELS(NAME, Prediction)                                                         \
    static_assert(sizeof(Prediction) == sizeof *gpuk_bce_##NAME##_args().predictions,              \
                  "GPUK_DECLARE_BCE gave " #NAME " another type");                                 \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 1)                      \
        gpuk_bce_##NAME##_block(const gpuk_bce_##NAME##_args args) {                               \
        gpuk_impl_bce<gpuk_bce_##NAME##_args>{args}.in_one_block();                                \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 2)                      \
        gpuk_impl_bce_##NAME##_count(const gpuk_bce_##NAME##_args args,                            \
                                     const gpuk_impl_column_plan plan,                             \
                                     const gpuk_impl_bce_scratch scratch) {                        \
        gpuk_impl_bce<gpuk_bce_##NAME##_args>{args}.count_in_grid(plan, scratch);                  \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS,                         \
                                                 sizeof(Prediction) > 4 ? 1 : 2)                   \
        gpuk_impl_bce_##NAME##_loss(const gpuk_bce_##NAME##_args args,                             \
                                    const gpuk_impl_column_plan plan,                              \
                                    const gpuk_impl_bce_scratch scratch) {                         \
        gpuk_impl_bce<gpuk_bce_##NAME##_args>{args}.in_grid(plan, scratch);                        \
    }                                                                                              \
    GPUK_IMPL_BCE_CALLS(NAME)

#endif
#endif
#ifndef GPUK_NO_NETWORK
/* ======== src/network/kernels.cuh ======== */
/* The public network calls on the GPU. */
#ifndef GPUK_NETWORK_KERNELS_CUH
#define GPUK_NETWORK_KERNELS_CUH

/* ======== src/network/blocks.cuh ======== */
/* Bayesian blocks on the GPU: a warp takes a gene and each lane one end, and the starts are pruned
 * once for each 32 ends. Loops are unrolled only twice: warps drift apart, and more code would
 * overflow the instruction cache. */
#ifndef GPUK_NETWORK_BLOCKS_CUH
#define GPUK_NETWORK_BLOCKS_CUH

/* ======== src/network/blocks.h ======== */
/* The row math of Bayesian blocks: a block's fitness, and which starts can be forgotten.
 *
 * N ln(N / T) is the maximum over a rate r of N (1 + ln r) - r T. At any one rate, the difference
 * between two candidate starts does not depend on where the block ends. So each start keeps the
 * rates at which no later start beats it, and a hole of rates at which an earlier one does; when
 * the hole covers the rest, the start can never win (functional pruning; Maidstone et al. 2017).
 * Every bound errs towards keeping a start, so the partition is that of the full scan. */
#ifndef GPUK_NETWORK_BLOCKS_H
#define GPUK_NETWORK_BLOCKS_H


/* A candidate edge: the cells to its left, its distance from the maximum, and the best total of
 * the blocks to its left. */
typedef struct gpuk_impl_boundary {
    double before, length, best;
} gpuk_impl_boundary;

/* Values of ln r in units of 2^-20; empty if low > high. Integers make min and max cheap. */
typedef struct gpuk_impl_rates {
    int32_t low, high;
} gpuk_impl_rates;

typedef struct gpuk_impl_start {
    int32_t boundary;
    gpuk_impl_rates rates, hole;
} gpuk_impl_start;

#define GPUK_IMPL_ANY_RATE 0x7FFFFFFF

GPUK_IMPL_INLINE gpuk_impl_start gpuk_impl_new_start(int32_t boundary) {
    const gpuk_impl_start start = {boundary,
                                   {-GPUK_IMPL_ANY_RATE, GPUK_IMPL_ANY_RATE},
                                   {GPUK_IMPL_ANY_RATE, -GPUK_IMPL_ANY_RATE}};
    return start;
}

/* 4 - ln(73.53 * 0.05 * K^-0.478), for a block that ends with the K-th distinct value. */
GPUK_IMPL_INLINE double gpuk_impl_block_prior(int32_t k) {
    return 2.69803878734586 + gpuk_impl_mul(0.478, gpuk_impl_log_ratio(k, 1));
}

/* A start is dropped only if it loses by more than rounding could explain. */
GPUK_IMPL_INLINE double gpuk_impl_prune_margin(double cells) {
    return cells / 68719476736.0;
}

/* Vector lanes also pair a start with ends that are not after it. The next two functions keep the
 * numbers of those lanes finite without a branch. */
GPUK_IMPL_INLINE double gpuk_impl_block_cells(gpuk_impl_boundary start, gpuk_impl_boundary end) {
    return fabs(end.before - start.before) + 1e-30;
}

GPUK_IMPL_INLINE double gpuk_impl_log_rate(gpuk_impl_boundary start, gpuk_impl_boundary end) {
    const double width = fabs(start.length - end.length);
    const uint64_t subnormal = (gpuk_impl_bits(width) - (1ULL << 52)) >> 63;
    const double lift = gpuk_impl_from_bits((1023 + (subnormal << 6)) << 52);
    return gpuk_impl_log_ratio(gpuk_impl_mul(gpuk_impl_block_cells(start, end), lift),
                               gpuk_impl_mul(width, lift));
}

/* The total of a partition whose last block runs from `start` to `end`. */
GPUK_IMPL_INLINE double gpuk_impl_block_total(gpuk_impl_boundary start, gpuk_impl_boundary end,
                                              double prior) {
    return gpuk_impl_mul(gpuk_impl_block_cells(start, end), gpuk_impl_log_rate(start, end)) -
           prior + start.best;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_float_bits(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GPUK_IMPL_INLINE float gpuk_impl_float_from(int32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* To [low, high], both positive. gcc would make branches of the same comparisons on floats. */
GPUK_IMPL_INLINE float gpuk_impl_clamp_float(float value, float low, float high) {
    const int32_t bits = gpuk_impl_float_bits(value), least = gpuk_impl_float_bits(low),
                  most = gpuk_impl_float_bits(high);
    const int32_t raised = GPUK_IMPL_MAX(bits, least);
    return gpuk_impl_float_from(GPUK_IMPL_MIN(raised, most));
}

/* Within 1e-5. sqrtf would stop a loop from vectorising, because it may set errno. */
GPUK_IMPL_INLINE float gpuk_impl_rough_rsqrt(float x) {
#ifdef __CUDA_ARCH__
    return rsqrtf(x);
#else
    float y = gpuk_impl_float_from(0x5F375A86 - (gpuk_impl_float_bits(x) >> 1));
    y *= 1.5F - 0.5F * x * y * y;
    return y * (1.5F - 0.5F * x * y * y);
#endif
}

/* Also without a branch. */
GPUK_IMPL_INLINE int32_t gpuk_impl_pick(bool first, int32_t a, int32_t b) {
    return b ^ ((a ^ b) & -(int32_t)first);
}

/* The rates at which an earlier start is ahead of a later one: all are in `outer`, and all of
 * `inner` are among them. If the later one is not later, it rules nothing out. */
typedef struct gpuk_impl_duel {
    gpuk_impl_rates outer, inner;
} gpuk_impl_duel;

GPUK_IMPL_INLINE gpuk_impl_duel gpuk_impl_compare_starts(gpuk_impl_boundary earlier,
                                                         gpuk_impl_boundary later, double margin) {
    /* The lead at y = ln r - log_rate is lead - cells (e^y - 1 - y). With w^2 = 2 lead / cells, its
     * roots are -w^2 / 6 +- (w + e), where 0 <= e <= w^3 / 24. */
    const double cells = gpuk_impl_block_cells(earlier, later),
                 log_rate = gpuk_impl_log_rate(earlier, later);
    const double lead = cells * log_rate + earlier.best - later.best;
    const float most = (float)(lead + margin), least = (float)(lead - margin), unit = 1048576;
    const float scale =
        2 * gpuk_impl_rough_rsqrt(2 * gpuk_impl_clamp_float(most * (float)cells, 1e-20F, 1e30F));
    const float widest = 20; /* Keeps the integers in range. */
    const float wide = gpuk_impl_clamp_float(most * scale * 1.0001F, 1e-8F, widest);
    const float narrow = gpuk_impl_clamp_float(least * scale * 0.9999F, 1e-8F, widest);
    const int32_t centre = (int32_t)(log_rate * unit), rounding = 4;
    const int32_t outer_centre = centre - (int32_t)(wide * wide * (unit / 6));
    const int32_t inner_centre = centre - (int32_t)(narrow * narrow * (unit / 6));
    const int32_t outer_reach = (int32_t)(wide * (unit + wide * wide * (unit / 24))) + rounding;
    const int32_t inner_reach = (int32_t)(narrow * unit) - rounding;
    const bool ordered = later.before > earlier.before;
    const int32_t any = GPUK_IMPL_ANY_RATE;
    const gpuk_impl_duel duel = {
        {gpuk_impl_pick(ordered & (wide < widest), outer_centre - outer_reach, -any),
         gpuk_impl_pick(ordered, gpuk_impl_pick(most < 0, -any, outer_centre + outer_reach), any)},
        {gpuk_impl_pick(ordered, inner_centre - inner_reach, any), inner_centre + inner_reach}};
    return duel;
}

/* Grows a hole by rates that overlap it. */
GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_widen(gpuk_impl_rates hole, gpuk_impl_rates lost) {
    const bool overlap = GPUK_IMPL_MAX(hole.low, lost.low) <= GPUK_IMPL_MIN(hole.high, lost.high);
    const gpuk_impl_rates wider = {
        gpuk_impl_pick(overlap, GPUK_IMPL_MIN(hole.low, lost.low), hole.low),
        gpuk_impl_pick(overlap, GPUK_IMPL_MAX(hole.high, lost.high), hole.high)};
    return wider;
}

GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_intersect(gpuk_impl_rates a, gpuk_impl_rates b) {
    const gpuk_impl_rates both = {GPUK_IMPL_MAX(a.low, b.low), GPUK_IMPL_MIN(a.high, b.high)};
    return both;
}

GPUK_IMPL_INLINE bool gpuk_impl_can_win(gpuk_impl_start start) {
    return start.rates.low <= start.rates.high &&
           (start.rates.low < start.hole.low || start.rates.high > start.hole.high);
}

#endif

/* Boundary k has lengths[k]; from k = 1, it has ends, priors, best and last at k - 1. */
template <class Count, class Index>
struct gpuk_impl_device_partition {
    int32_t values;
    const Count *ends;
    const double *lengths;
    const double *priors; /* NULL for the usual ones. */
    double *best;
    Index *last;

    __device__ gpuk_impl_boundary at(int32_t k) const {
        return {k ? (double)ends[k - 1] : 0, lengths[k], k ? best[k - 1] : 0};
    }

    /* A boundary whose best total is still to be found. */
    __device__ gpuk_impl_boundary open(int32_t k) const {
        return {(double)ends[k - 1], lengths[k], -gpuk_impl_infinity()};
    }

    __device__ double prior(int32_t k) const {
        return priors ? priors[k - 1] : gpuk_impl_block_prior(k);
    }
};

/* The rates that every lane allows. */
static __device__ __forceinline__ gpuk_impl_rates gpuk_impl_warp_intersect(gpuk_impl_rates rates) {
#if __CUDA_ARCH__ >= 800
    return {__reduce_max_sync(GPUK_IMPL_WHOLE_WARP, rates.low),
            __reduce_min_sync(GPUK_IMPL_WHOLE_WARP, rates.high)};
#else
    return gpuk_impl_warp_reduce(
        rates, [](gpuk_impl_rates a, gpuk_impl_rates b) { return gpuk_impl_intersect(a, b); });
#endif
}

/* One lane's end, and the best start that it has been offered. */
struct gpuk_impl_lane_state {
    gpuk_impl_boundary end;
    double prior;
    int32_t from;
    gpuk_impl_rates hole;

    __device__ __forceinline__ void offer(gpuk_impl_boundary start, int32_t k) {
        const double total = gpuk_impl_block_total(start, end, prior);
        if (end.before > start.before && total > end.best) {
            end.best = total;
            from = k;
        }
    }

    /* The first `starts` lanes each hold a start. Narrows those by every lane's end, and widens
     * this lane's hole by them. */
    __device__ __forceinline__ gpuk_impl_rates challenge(gpuk_impl_boundary held,
                                                         gpuk_impl_rates rates, int starts,
                                                         double margin) {
#pragma unroll 2
        for (int lane = 0; lane < starts; lane++) {
            const gpuk_impl_boundary start = gpuk_impl_from_lane(held, lane);
            const gpuk_impl_duel duel = gpuk_impl_compare_starts(start, end, margin);
            const gpuk_impl_rates allowed = gpuk_impl_warp_intersect(duel.outer);
            if (lane == gpuk_impl_lane()) rates = gpuk_impl_intersect(rates, allowed);
            hole = gpuk_impl_widen(hole, duel.inner);
        }
        return rates;
    }

    /* The same among the lanes' own ends. Each lane meets the 16 after it, round the warp, and
     * sends each its half of the result. */
    __device__ __forceinline__ gpuk_impl_rates challenge_neighbours(gpuk_impl_rates rates,
                                                                    double margin) {
        const int lane = gpuk_impl_lane();
#pragma unroll 2
        for (int distance = 1; distance <= 16; distance++) {
            const gpuk_impl_boundary other = gpuk_impl_from_lane(end, (lane + distance) % 32);
            const bool earlier = lane + distance < 32;
            const gpuk_impl_duel duel =
                gpuk_impl_compare_starts(earlier ? end : other, earlier ? other : end, margin);
            const gpuk_impl_rates sent =
                gpuk_impl_from_lane(earlier ? duel.inner : duel.outer, (lane + 32 - distance) % 32);
            if (earlier)
                rates = gpuk_impl_intersect(rates, duel.outer);
            else
                hole = gpuk_impl_widen(hole, duel.inner);
            if (lane < distance)
                rates = gpuk_impl_intersect(rates, sent);
            else
                hole = gpuk_impl_widen(hole, sent);
        }
        return rates;
    }
};

/* Appends the starts that can still win, and returns the new count. */
static __device__ __forceinline__ int32_t gpuk_impl_keep_starts(gpuk_impl_start *alive,
                                                                int32_t count,
                                                                gpuk_impl_start start, bool held) {
    const bool keep = held && gpuk_impl_can_win(start);
    const unsigned kept = __ballot_sync(GPUK_IMPL_WHOLE_WARP, keep);
    __syncwarp(); /* Every lane has read the entries that these replace. */
    if (keep) alive[count + gpuk_impl_lanes_before(kept)] = start;
    return count + __popc(kept);
}

/* Fills best and last. Returns false if more than `capacity` starts were alive at once. */
template <class Partition>
__device__ bool gpuk_impl_pruned_partition(const Partition &p, gpuk_impl_start *alive,
                                           int32_t capacity) {
    const int lane = gpuk_impl_lane();
    const double margin = gpuk_impl_prune_margin((double)p.ends[p.values - 1]);
    int32_t starts = 1;
    if (lane == 0) alive[0] = gpuk_impl_new_start(0);
    for (int32_t first = 1;; first += 32) {
        __syncwarp();
        const int32_t k = first + GPUK_IMPL_MIN(lane, p.values - first);
        gpuk_impl_lane_state own = {p.open(k), p.prior(k), 0, {}};
        for (int32_t base = 0; base < starts; base += 32) {
            const int32_t held = alive[GPUK_IMPL_MIN(base + lane, starts - 1)].boundary;
            const gpuk_impl_boundary start = p.at(held);
#pragma unroll 2
            for (int from = 0; from < GPUK_IMPL_MIN(32, starts - base); from++)
                own.offer(gpuk_impl_from_lane(start, from), gpuk_impl_from_lane(held, from));
        }
#pragma unroll 2
        for (int from = 0; from < 31; from++)
            own.offer(gpuk_impl_from_lane(own.end, from), first + from);
        if (k == first + lane) {
            p.best[k - 1] = own.end.best;
            p.last[k - 1] = own.from;
        }
        if (p.values - first < 32) return true;
        if (starts + 32 > capacity) return false;

        __syncwarp();
        own.hole = gpuk_impl_compare_starts(p.at(own.from), own.end, margin).inner;
        int32_t kept = 0;
        for (int32_t base = 0; base < starts; base += 32) {
            gpuk_impl_start start = alive[GPUK_IMPL_MIN(base + lane, starts - 1)];
            start.rates = own.challenge(p.at(start.boundary), start.rates,
                                        GPUK_IMPL_MIN(32, starts - base), margin);
            kept = gpuk_impl_keep_starts(alive, kept, start, base + lane < starts);
        }
        gpuk_impl_start start = gpuk_impl_new_start(k);
        start.rates = own.challenge_neighbours(start.rates, margin);
        start.hole = own.hole;
        starts = gpuk_impl_keep_starts(alive, kept, start, true);
    }
}

/* The full scan, by a whole block. */
template <class Partition>
__device__ void gpuk_impl_scanned_partition(const Partition &p) {
    struct candidate {
        double total;
        int64_t from;
    };
    const auto better = [](candidate a, candidate b) {
        return b.total > a.total || (b.total == a.total && b.from < a.from) ? b : a;
    };
    for (int32_t k = 0; k++ < p.values;) {
        const gpuk_impl_boundary end = p.open(k);
        const double prior = p.prior(k);
        candidate best = {end.best, 0};
        for (int64_t from = threadIdx.x; from < k; from += blockDim.x)
            best = better(best, {gpuk_impl_block_total(p.at((int32_t)from), end, prior), from});
        best = gpuk_impl_block_reduce(best, better);
        if (threadIdx.x == 0) {
            p.best[k - 1] = best.total;
            p.last[k - 1] = best.from;
        }
        __syncthreads();
    }
}

template <class Count, class Index>
__device__ void gpuk_impl_packed_partition(gpuk_impl_device_partition<Count, Index> p,
                                           double *objective) {
    /* These kernels are given no scratch memory, so a gene with more starts alive is scanned. */
    constexpr int32_t capacity = 256;
    __shared__ gpuk_impl_start alive[capacity];
    bool overflowed = false;
    if (p.values > 1 && threadIdx.x < 32)
        overflowed = !gpuk_impl_pruned_partition(p, alive, capacity);
    if (__syncthreads_or(overflowed)) gpuk_impl_scanned_partition(p);
    if (threadIdx.x != 0) return;
    if (p.values == 1) {
        p.best[0] = 0;
        p.last[0] = 0;
    }
    *objective = p.best[p.values - 1];
}

/* Makes a kernel with the arguments of FastPIDC's. Launch a block of 32, 64, 128 or 256 threads for
 * each gene; 32 is the fastest. docs/network.md describes the arrays. */
#define GPUK_BAYESIAN_BLOCKS_KERNEL(NAME, COUNT_T, INDEX_T)                                        \
    extern "C" __global__ void NAME(                                                               \
        const COUNT_T *prefix_counts, const double *block_lengths, const long long *state_offsets, \
        const long long *block_offsets, const int *unique_counts, double *best, INDEX_T *last,     \
        double *final_scores, const double *priors) {                                              \
        const long long state = state_offsets[blockIdx.x];                                         \
        gpuk_impl_packed_partition<COUNT_T, INDEX_T>(                                              \
            {unique_counts[blockIdx.x], prefix_counts + state,                                     \
             block_lengths + block_offsets[blockIdx.x], priors, best + state, last + state},       \
            final_scores + blockIdx.x);                                                            \
    }

#endif

#ifndef __CUDACC_RTC__
/* ======== src/network/discretize.cuh ======== */
/* Discretising on the GPU: the entries of many genes are sorted together, then cut into bins. */
#ifndef GPUK_NETWORK_DISCRETIZE_CUH
#define GPUK_NETWORK_DISCRETIZE_CUH

/* ======== src/network/gather.cuh ======== */
/* Reading the input on the GPU: any layout becomes a dense tile of a few genes, and each gene of a
 * tile becomes a list of entries. */
#ifndef GPUK_NETWORK_GATHER_CUH
#define GPUK_NETWORK_GATHER_CUH

/* ======== src/network/run.cuh ======== */
/* What the network's CUDA steps share. */
#ifndef GPUK_NETWORK_RUN_CUH
#define GPUK_NETWORK_RUN_CUH

/* ======== src/network/stages.h ======== */
/* The bodies of the public calls, for either back end. */
#ifndef GPUK_NETWORK_STAGES_H
#define GPUK_NETWORK_STAGES_H

/* ======== src/network/finish.h ======== */
/* The stages on the n x n matrix, around the back end's own steps: context and top edges. */
#ifndef GPUK_NETWORK_FINISH_H
#define GPUK_NETWORK_FINISH_H

/* ======== src/network/run.h ======== */
/* One network call, and the steps that each back end supplies to it.
 *
 * "Work" memory is where the back end computes: on the host for the CPU, on the device for CUDA. */
#ifndef GPUK_NETWORK_RUN_H
#define GPUK_NETWORK_RUN_H

/* ======== src/network/edges.h ======== */
/* The row math of discretising: from a gene's sorted values to its bin edges. */
#ifndef GPUK_NETWORK_EDGES_H
#define GPUK_NETWORK_EDGES_H


/* Beyond this, a width times a bin count could overflow. */
#define GPUK_IMPL_LARGEST_VALUE 1e300

/* A gene's entries by rising value. Where most cells are zero, one entry stands for all of those,
 * and `hidden` counts the others. */
typedef struct gpuk_impl_sorted {
    const float *f32;
    const double *f64;
    int32_t entries, hidden;
} gpuk_impl_sorted;

GPUK_IMPL_INLINE int32_t gpuk_impl_hidden_zeros(int32_t nonzeros, int32_t cells) {
    return cells - nonzeros > nonzeros ? cells - nonzeros - 1 : 0;
}

GPUK_IMPL_INLINE bool gpuk_impl_zero_has_bin(gpuk_discretizer discretizer) {
    return discretizer == GPUK_BINARIZE || discretizer == GPUK_ZERO_AS_OWN_BIN;
}

/* What a zero is sorted as, so that the entries of every bin end up side by side. */
GPUK_IMPL_INLINE double gpuk_impl_zero_key(gpuk_discretizer discretizer) {
    return gpuk_impl_zero_has_bin(discretizer) ? -gpuk_impl_infinity() : 0;
}

GPUK_IMPL_INLINE double gpuk_impl_entry(gpuk_impl_sorted sorted, int32_t entry) {
    return sorted.f32 ? sorted.f32[entry] : sorted.f64[entry];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_entries_below(gpuk_impl_sorted sorted, double value) {
    int32_t low = 0, high = sorted.entries;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (gpuk_impl_entry(sorted, middle) < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Ranks count cells, hidden ones too. */
GPUK_IMPL_INLINE int32_t gpuk_impl_rank_of(gpuk_impl_sorted sorted, int32_t entry) {
    return entry + (gpuk_impl_entry(sorted, entry) > 0 ? sorted.hidden : 0);
}

GPUK_IMPL_INLINE double gpuk_impl_value_at(gpuk_impl_sorted sorted, int32_t rank) {
    if (rank < sorted.entries && gpuk_impl_entry(sorted, rank) < 0)
        return gpuk_impl_entry(sorted, rank);
    const double value = rank >= sorted.hidden ? gpuk_impl_entry(sorted, rank - sorted.hidden) : 0;
    return value > 0 ? value : 0;
}

GPUK_IMPL_INLINE double gpuk_impl_midpoint(double a, double b) {
    return gpuk_impl_mul(0.5, a + b);
}

GPUK_IMPL_INLINE double gpuk_impl_edge_before(gpuk_impl_sorted sorted, int32_t rank) {
    return gpuk_impl_midpoint(gpuk_impl_value_at(sorted, rank - 1),
                              gpuk_impl_value_at(sorted, rank));
}

/* The functions below write a gene's edges and return its number of bins. */

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_width(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *edges) {
    const double low = gpuk_impl_entry(sorted, 0),
                 high = gpuk_impl_entry(sorted, sorted.entries - 1);
    if (low == high) bins = 1;
    for (int32_t bin = 0; bin < bins; bin++) edges[bin] = low + (high - low) * bin / bins;
    edges[bins] = high;
    return bins;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_count(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *edges, uint8_t *flags) {
    const int32_t cells = sorted.entries + sorted.hidden;
    bool distinct = cells >= bins;
    edges[0] = gpuk_impl_entry(sorted, 0);
    for (int32_t bin = 1; bin <= bins && distinct; bin++) {
        const int32_t rank = bin * (cells / bins) + GPUK_IMPL_MIN(bin, cells % bins);
        edges[bin] =
            bin < bins ? gpuk_impl_edge_before(sorted, rank) : gpuk_impl_value_at(sorted, rank - 1);
        distinct = edges[bin] != edges[bin - 1];
    }
    if (distinct) return bins;
    *flags |= GPUK_GENE_UNIFORM_WIDTH;
    return gpuk_impl_uniform_width(sorted, bins, edges);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_zero_and_rest(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *edges, uint8_t *flags) {
    const int32_t zeros = gpuk_impl_entries_below(sorted, -GPUK_IMPL_LARGEST_VALUE);
    const gpuk_impl_sorted rest = {sorted.f32 ? sorted.f32 + zeros : sorted.f32,
                                   sorted.f64 ? sorted.f64 + zeros : sorted.f64,
                                   sorted.entries - zeros, 0};
    edges[0] = edges[1] = edges[2] = 0;
    if (rest.entries == 0) return 2;
    if (bins == 2 || rest.entries < bins - 1)
        return 1 + gpuk_impl_uniform_width(rest, 1, edges + 1);
    return 1 + gpuk_impl_uniform_count(rest, bins - 1, edges + 1, flags);
}

/* The caller's own bin ids go through the same steps as values do, under this discretiser. */
#define GPUK_IMPL_GIVEN_BINS ((gpuk_discretizer)(GPUK_ZERO_AS_OWN_BIN + 1))

/* Every discretiser but Bayesian blocks. */
GPUK_IMPL_INLINE int32_t gpuk_impl_plain_edges(gpuk_discretizer discretizer,
                                               gpuk_impl_sorted sorted, int32_t bins, double *edges,
                                               uint8_t *flags) {
    if (discretizer == GPUK_UNIFORM_WIDTH) return gpuk_impl_uniform_width(sorted, bins, edges);
    if (discretizer == GPUK_UNIFORM_COUNT)
        return gpuk_impl_uniform_count(sorted, bins, edges, flags);
    if (gpuk_impl_zero_has_bin(discretizer))
        return gpuk_impl_zero_and_rest(sorted, discretizer == GPUK_BINARIZE ? 2 : bins, edges,
                                       flags);
    for (int32_t bin = 0; bin <= bins; bin++) edges[bin] = bin;
    return bins;
}

/* Follows the back-pointers of Bayesian blocks. Boundary k > 0 has ends[k - 1] cells to its left,
 * and its best last block starts at boundary last[k - 1]. */
GPUK_IMPL_INLINE int32_t gpuk_impl_block_edges(gpuk_impl_sorted sorted, int32_t values,
                                               const int32_t *ends, const int32_t *last,
                                               double *edges) {
    int32_t bins = 0;
    for (int32_t k = values; k > 0; k = last[k - 1]) bins++;
    edges[0] = gpuk_impl_entry(sorted, 0);
    edges[bins] = gpuk_impl_entry(sorted, sorted.entries - 1);
    for (int32_t k = last[values - 1], bin = bins - 1; k > 0; k = last[k - 1], bin--)
        edges[bin] = gpuk_impl_edge_before(sorted, ends[k - 1]);
    return bins;
}

/* The first entry of a bin, or the end of the entries for bin = bins. */
GPUK_IMPL_INLINE int32_t gpuk_impl_bin_start(gpuk_impl_sorted sorted, const double *edges,
                                             int32_t bins, int32_t bin) {
    if (bin == 0) return 0;
    return bin == bins ? sorted.entries : gpuk_impl_entries_below(sorted, edges[bin]);
}

#endif
/* ======== src/network/weights.h ======== */
/* The row math of the context step: each gene's distribution of scores, and a pair's weight. */
#ifndef GPUK_NETWORK_WEIGHTS_H
#define GPUK_NETWORK_WEIGHTS_H

/* ======== src/network/information.h ======== */
/* The row math of information: from a table of joint counts to specific information and MI. */
#ifndef GPUK_NETWORK_INFORMATION_H
#define GPUK_NETWORK_INFORMATION_H


#define GPUK_IMPL_MI_FLOOR 1e-12

/* Where each bin stands in a row of joint counts.
 *
 * The genes that take part are the sources, numbered by falling bin count. A source's bins are its
 * slots, with the fullest moved to the end: that one is never counted, since the marginals give it.
 * Slot u of source x is column diagonal[u] + x, so neighbouring sources are neighbours in memory,
 * and no gene is padded to another's size. */
typedef struct gpuk_impl_table {
    int32_t genes, cells, sources, columns, diagonals;
    bool narrow;              /* Whether the counts are uint16_t and not uint32_t. */
    int64_t stride;           /* From one row of counts to the next. */
    const int32_t *gene;      /* [sources] */
    const int32_t *bins;      /* [sources] */
    const int32_t *fullest;   /* [sources] */
    const int32_t *first_bin; /* [genes + 1]: the bins of the genes before. */
    const int32_t *diagonal;  /* [diagonals + 1] */
    const int32_t *size; /* [columns + sources]: cells in each column, then in each last slot. */
    const double *log_share;       /* [columns + sources]: ln(size / cells). */
    const double *c_log_c;         /* [largest column + 1] */
    const int32_t *const *members; /* [columns]: the cells themselves. */
} gpuk_impl_table;

/* Target z's rows of counts, one for each counted slot, as source x sees them. */
typedef struct gpuk_impl_pair {
    const void *counts;
    int32_t x, z;
} gpuk_impl_pair;

GPUK_IMPL_INLINE int32_t gpuk_impl_bin_of_slot(const gpuk_impl_table *table, int32_t x,
                                               int32_t slot) {
    const int32_t fullest = table->fullest[x];
    return slot == table->bins[x] - 1 ? fullest : slot + (slot >= fullest);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_slot_size(const gpuk_impl_table *table, int32_t x,
                                             int32_t slot) {
    return table->size[(slot == table->bins[x] - 1 ? table->columns : table->diagonal[slot]) + x];
}

GPUK_IMPL_INLINE uint32_t gpuk_impl_stored_count(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t u, int32_t v) {
    const int64_t at = v * table->stride + table->diagonal[u] + pair.x;
    return table->narrow ? ((const uint16_t *)pair.counts)[at]
                         : ((const uint32_t *)pair.counts)[at];
}

GPUK_IMPL_INLINE uint32_t gpuk_impl_count_in_row(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t u, int32_t v) {
    if (u < table->bins[pair.x] - 1) return gpuk_impl_stored_count(table, pair, u, v);
    uint32_t rest = (uint32_t)gpuk_impl_slot_size(table, pair.z, v);
    for (int32_t other = 0; other < u; other++)
        rest -= gpuk_impl_stored_count(table, pair, other, v);
    return rest;
}

/* The cells in both slot u of the source and slot v of the target. */
GPUK_IMPL_INLINE uint32_t gpuk_impl_joint_count(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                int32_t u, int32_t v) {
    if (v < table->bins[pair.z] - 1) return gpuk_impl_count_in_row(table, pair, u, v);
    uint32_t rest = (uint32_t)gpuk_impl_slot_size(table, pair.x, u);
    for (int32_t other = 0; other < v; other++)
        rest -= gpuk_impl_count_in_row(table, pair, u, other);
    return rest;
}

/* Sums of information are kept in nats times cells until they are written out. */

/* c ln(c m / (a b)). The products are exact, so it stays accurate near independence. */
GPUK_IMPL_INLINE double gpuk_impl_exact_term(double count, double a, double b, double cells) {
    const double term =
        count * gpuk_impl_log_ratio(gpuk_impl_mul(count, cells), gpuk_impl_mul(a, b));
    return count > 0 ? term : 0;
}

/* c ln(c m / a), by look-up. Over the source's slots, less b ln b, it sums to the same. */
GPUK_IMPL_INLINE double gpuk_impl_quick_term(const double *c_log_c, int32_t count,
                                             double log_share) {
    return c_log_c[count] - count * log_share;
}

/* Quick terms cancel, and leave an error of about 1e-14 of the target slot's size. */
GPUK_IMPL_INLINE bool gpuk_impl_too_rough(double quick_sum, int32_t size) {
    return quick_sum < 1e-6 * size;
}

GPUK_IMPL_INLINE double gpuk_impl_exact_specific(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t v) {
    const int32_t size = gpuk_impl_slot_size(table, pair.z, v);
    double sum = 0;
    for (int32_t u = 0; u < table->bins[pair.x]; u++)
        sum += gpuk_impl_exact_term(gpuk_impl_joint_count(table, pair, u, v),
                                    gpuk_impl_slot_size(table, pair.x, u), size, table->cells);
    return GPUK_IMPL_MAX(sum, 0);
}

/* The weight that an estimator gives to the uniform table (Hausser and Strimmer 2009). */
GPUK_IMPL_INLINE double gpuk_impl_uniform_weight(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 gpuk_estimator estimator) {
    const double cells = table->cells, places = (double)table->bins[pair.x] * table->bins[pair.z];
    if (estimator == GPUK_DIRICHLET) return places / (cells + places);
    double spread = 0, distance = 0;
    for (int32_t v = 0; v < table->bins[pair.z]; v++)
        for (int32_t u = 0; u < table->bins[pair.x]; u++) {
            const double p = gpuk_impl_joint_count(table, pair, u, v) / cells;
            spread += p * (1 - p);
            distance += (p - 1 / places) * (p - 1 / places);
        }
    return spread < (cells - 1) * distance ? spread / ((cells - 1) * distance) : 1;
}

GPUK_IMPL_INLINE double gpuk_impl_smoothed_mi(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                              gpuk_estimator estimator) {
    const double weight = gpuk_impl_uniform_weight(table, pair, estimator);
    const double kept = 1 - weight, spread = weight * table->cells;
    const int32_t x_bins = table->bins[pair.x], z_bins = table->bins[pair.z];
    double sum = 0;
    for (int32_t v = 0; v < z_bins; v++)
        for (int32_t u = 0; u < x_bins; u++)
            sum += gpuk_impl_exact_term(
                kept * gpuk_impl_joint_count(table, pair, u, v) + spread / x_bins / z_bins,
                kept * gpuk_impl_slot_size(table, pair.x, u) + spread / x_bins,
                kept * gpuk_impl_slot_size(table, pair.z, v) + spread / z_bins, table->cells);
    return GPUK_IMPL_MAX(sum, 0);
}

/* What to make of a range of targets. Outputs are laid out as the public stages give them. */
typedef struct gpuk_impl_scores {
    int32_t first_target, end_target;
    gpuk_estimator estimator;
    double unit; /* From nats times cells to the base that was asked for. */
    uint32_t *counts;
    double *specific, *mi, *unique;
} gpuk_impl_scores;

GPUK_IMPL_INLINE int64_t gpuk_impl_pair_index(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, gpuk_impl_pair pair) {
    return (int64_t)(table->gene[pair.z] - out->first_target) * table->genes + table->gene[pair.x];
}

GPUK_IMPL_INLINE int64_t gpuk_impl_output_row(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t z, int32_t v) {
    return table->first_bin[table->gene[z]] - table->first_bin[out->first_target] +
           gpuk_impl_bin_of_slot(table, z, v);
}

GPUK_IMPL_INLINE void gpuk_impl_write_counts(const gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, gpuk_impl_pair pair) {
    for (int32_t v = 0; v < table->bins[pair.z]; v++) {
        uint32_t *row =
            out->counts +
            gpuk_impl_output_row(table, out, pair.z, v) * table->first_bin[table->genes] +
            table->first_bin[table->gene[pair.x]];
        for (int32_t u = 0; u < table->bins[pair.x]; u++)
            row[gpuk_impl_bin_of_slot(table, pair.x, u)] = gpuk_impl_joint_count(table, pair, u, v);
    }
}

/* Writes a pair's MI and specific information from `specific`, which is [slots][sources], and
 * returns the MI. */
GPUK_IMPL_INLINE double gpuk_impl_write_information(const gpuk_impl_table *table,
                                                    const gpuk_impl_scores *out,
                                                    gpuk_impl_pair pair, const double *specific) {
    const double unit = pair.x == pair.z ? 0 : out->unit;
    double mi = out->estimator ? gpuk_impl_smoothed_mi(table, pair, out->estimator) : 0;
    for (int32_t v = 0; v < table->bins[pair.z] && !out->estimator; v++) {
        const double part = specific[(int64_t)v * table->sources + pair.x];
        mi += part;
        if (out->specific)
            out->specific[gpuk_impl_output_row(table, out, pair.z, v) * table->genes +
                          table->gene[pair.x]] = part * unit;
    }
    if (out->mi) out->mi[gpuk_impl_pair_index(table, out, pair)] = mi * unit;
    return mi;
}

/* Writes D from a source's excess over the other sources, summed over the target's slots. */
GPUK_IMPL_INLINE void gpuk_impl_write_unique(const gpuk_impl_table *table,
                                             const gpuk_impl_scores *out, gpuk_impl_pair pair,
                                             double excess, double mi) {
    const bool informative =
        pair.x != pair.z && mi > GPUK_IMPL_MI_FLOOR * GPUK_IMPL_LN2 * table->cells;
    out->unique[gpuk_impl_pair_index(table, out, pair)] =
        informative && excess > 0 ? excess / mi : 0;
}

/* Sources are ordered by 7 bits of exponent and 25 of fraction, and the target itself comes last.
 * The sums use the whole doubles, so a pair that the key cannot tell apart moves D by 2^-25 at
 * most. */
GPUK_IMPL_INLINE uint32_t gpuk_impl_specific_key(double specific, bool is_target) {
    const int64_t key =
        (int64_t)(gpuk_impl_bits(specific) >> 27) - ((int64_t)(1023 + 31 - 127) << 25);
    return is_target ? 0xFFFFFFFFU : (uint32_t)GPUK_IMPL_MAX(key, 0);
}

#endif

#define GPUK_IMPL_PUC_FLOOR 1e-6
#define GPUK_IMPL_EQUAL_SPREAD 1e-6

typedef struct gpuk_impl_tally {
    double count, sum, low, high;
} gpuk_impl_tally;

/* A gene's scores take two passes. The first tallies all of them, and those that the gamma fits. */
typedef struct gpuk_impl_first_pass {
    gpuk_impl_tally all, fitted;
} gpuk_impl_first_pass;

typedef struct gpuk_impl_second_pass {
    double squares; /* About the mean. */
    double gap;     /* Of r - 1 - ln r, with r the fitted score over their mean. */
} gpuk_impl_second_pass;

typedef struct gpuk_impl_fit {
    double mean, precision;          /* CLR; precision is 0 if the scores are all equal. */
    double shape, gamma_mean, front; /* PIDC; shape is 0 if there is no fit. */
} gpuk_impl_fit;

/* A step over all pairs of an n x n matrix. Without `fits` it folds the matrix: each pair gets
 * `fold` times the sum of its two entries. */
typedef struct gpuk_impl_weighing {
    const double *scores;
    double *weights;
    int32_t genes, kept;
    double fold;
    gpuk_method method;
    bool compat;
    const int32_t *kept_genes; /* [kept] */
    const uint8_t *flags;      /* [genes] */
    gpuk_impl_fit *fits;       /* [genes] */
} gpuk_impl_weighing;

GPUK_IMPL_INLINE gpuk_impl_tally gpuk_impl_tally_of(double score, bool counts) {
    const double never = gpuk_impl_infinity();
    const gpuk_impl_tally one = {1, score, score, score}, none = {0, 0, never, -never};
    return counts ? one : none;
}

GPUK_IMPL_INLINE gpuk_impl_tally gpuk_impl_add_tallies(gpuk_impl_tally a, gpuk_impl_tally b) {
    const gpuk_impl_tally both = {a.count + b.count, a.sum + b.sum, GPUK_IMPL_MIN(a.low, b.low),
                                  GPUK_IMPL_MAX(a.high, b.high)};
    return both;
}

GPUK_IMPL_INLINE bool gpuk_impl_is_fitted(const gpuk_impl_weighing *job, double score) {
    return job->method == GPUK_PIDC && (job->compat || score > GPUK_IMPL_PUC_FLOOR);
}

GPUK_IMPL_INLINE gpuk_impl_first_pass gpuk_impl_first_of(const gpuk_impl_weighing *job,
                                                         double score, bool counts) {
    const gpuk_impl_first_pass pass = {
        gpuk_impl_tally_of(score, counts),
        gpuk_impl_tally_of(score, counts && gpuk_impl_is_fitted(job, score))};
    return pass;
}

GPUK_IMPL_INLINE gpuk_impl_first_pass gpuk_impl_add_first(gpuk_impl_first_pass a,
                                                          gpuk_impl_first_pass b) {
    const gpuk_impl_first_pass both = {gpuk_impl_add_tallies(a.all, b.all),
                                       gpuk_impl_add_tallies(a.fitted, b.fitted)};
    return both;
}

/* r - 1 - ln r for r = score / mean. A score that is not positive only needs to be harmless. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_gap(double score, double mean) {
    return (fabs(score) - mean) / mean -
           gpuk_impl_log_ratio(fabs(score) + GPUK_IMPL_SMALLEST_NORMAL, mean);
}

GPUK_IMPL_INLINE void gpuk_impl_add_second(const gpuk_impl_weighing *job,
                                           gpuk_impl_second_pass *pass, const gpuk_impl_fit *means,
                                           double score) {
    pass->squares += (score - means->mean) * (score - means->mean);
    if (gpuk_impl_is_fitted(job, score)) pass->gap += gpuk_impl_gamma_gap(score, means->gamma_mean);
}

GPUK_IMPL_INLINE gpuk_impl_fit gpuk_impl_fit_means(gpuk_impl_first_pass first) {
    const gpuk_impl_fit fit = {first.all.sum / GPUK_IMPL_MAX(first.all.count, 1), 0, 0,
                               first.fitted.sum / GPUK_IMPL_MAX(first.fitted.count, 1), 0};
    return fit;
}

GPUK_IMPL_INLINE bool gpuk_impl_varies(gpuk_impl_tally tally, double mean) {
    return tally.high - tally.low > GPUK_IMPL_EQUAL_SPREAD * fabs(mean) + GPUK_IMPL_MI_FLOOR;
}

/* ln a - digamma(a): the asymptotic series, after the recurrence has made a large. */
GPUK_IMPL_INLINE double gpuk_impl_log_minus_digamma(double a) {
    double b = a, sum = 0;
    while (b < 24) sum += 1 / b++;
    const double z = 1 / (b * b);
    return sum + log(a / b) + 0.5 / b +
           z * (1.0 / 12 - z * (1.0 / 120 - z * (1.0 / 252 - z * (1.0 / 240 - z / 132))));
}

/* Solves ln a - digamma(a) = gap by secants on the reciprocals, which are nearly linear in a. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_shape(double gap) {
    double a = 1 / gap, miss = 1 / gpuk_impl_log_minus_digamma(a) - 1 / gap, step = -0.5 * a;
    for (int turn = 0; turn < 32 && fabs(step) > 1e-13 * a; turn++) {
        a += step;
        const double before = miss;
        miss = 1 / gpuk_impl_log_minus_digamma(a) - 1 / gap;
        step = miss == before ? 0 : step * miss / (before - miss);
    }
    return a + step;
}

/* a^a e^-a / Gamma(a + 1). lgamma would write a global. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_front(double a) {
    if (a < 24) return pow(a, a) * exp(-a) / tgamma(a + 1);
    const double z = 1 / (a * a);
    return exp(-(1.0 / 12 - z * (1.0 / 360 - z * (1.0 / 1260 - z / 1680))) / a) /
           sqrt(2 * GPUK_IMPL_PI * a);
}

GPUK_IMPL_INLINE gpuk_impl_fit gpuk_impl_finish_fit(gpuk_impl_first_pass first,
                                                    gpuk_impl_second_pass second) {
    gpuk_impl_fit fit = gpuk_impl_fit_means(first);
    if (gpuk_impl_varies(first.all, fit.mean))
        fit.precision = (first.all.count - 1) / second.squares;
    if (first.fitted.low > 0 && gpuk_impl_varies(first.fitted, fit.gamma_mean)) {
        fit.shape = gpuk_impl_gamma_shape(second.gap / first.fitted.count);
        fit.front = gpuk_impl_gamma_front(fit.shape);
    }
    return fit;
}

/* Temme's uniform expansion (DLMF 8.12), within 1e-11 for shapes from 500 up. */
GPUK_IMPL_INLINE double gpuk_impl_large_gamma_cdf(double a, double eta, double decay) {
    const double c0 =
        -1.0 / 3 +
        eta * (1.0 / 12 +
               eta * (-2.0 / 135 + eta * (1.0 / 864 + eta * (1.0 / 2835 - eta * 139 / 777600))));
    const double c1 = -1.0 / 540 + eta * (-1.0 / 288 + eta / 378), c2 = 25.0 / 6048;
    const double cdf = 0.5 * erfc(-eta * sqrt(0.5 * a)) -
                       decay / sqrt(2 * GPUK_IMPL_PI * a) * (c0 + (c1 + c2 / a) / a);
    return GPUK_IMPL_MIN(GPUK_IMPL_MAX(cdf, 0), 1);
}

/* The gamma CDF comes in three steps, so that the CPU can take many series forward at once.
 *
 * The series is the sum of x^k / ((a + 1) ... (a + k)), kept over one denominator so that no term
 * divides. Each factor is scaled by `step`, which keeps it in range. */
typedef struct gpuk_impl_series {
    double x, step, factor, power, sum, denominator;
} gpuk_impl_series;

#define GPUK_IMPL_LARGE_SHAPE 500

/* Whether the CDF is 0 or 1 to the last digit that matters: its tail is below e^(-shape gap). */
GPUK_IMPL_INLINE bool gpuk_impl_in_gamma_tail(const gpuk_impl_fit *fit, double score, double gap) {
    return !(fit->shape * gap <= (score > fit->gamma_mean ? 37 : 700));
}

/* A series that is not needed is done from the start. */
GPUK_IMPL_INLINE gpuk_impl_series gpuk_impl_begin_series(const gpuk_impl_fit *fit, double score,
                                                         double gap) {
    const double a = fit->shape, step = 1 / (a + 16);
    const bool needed =
        (a > 0) & (a < GPUK_IMPL_LARGE_SHAPE) & !gpuk_impl_in_gamma_tail(fit, score, gap);
    const gpuk_impl_series series = {
        fabs(score) / fit->gamma_mean * a * step, step, a * step, needed ? 1.0 : 0.0, 1, 1};
    return series;
}

GPUK_IMPL_INLINE bool gpuk_impl_series_goes_on(gpuk_impl_series series) {
    return series.power > 1e-15 * series.sum;
}

/* Four terms, which shortens the chain through `sum`. */
GPUK_IMPL_INLINE gpuk_impl_series gpuk_impl_add_terms(gpuk_impl_series s) {
    const double x = s.x, xx = x * x, f1 = s.factor + s.step, f2 = f1 + s.step, f3 = f2 + s.step,
                 f4 = f3 + s.step;
    const double product = f1 * f2 * (f3 * f4),
                 terms = ((x * f2 + xx) * f3 + xx * x) * f4 + xx * xx;
    const gpuk_impl_series next = {x,
                                   s.step,
                                   f4,
                                   s.power * (xx * xx),
                                   s.sum * product + s.power * terms,
                                   s.denominator * product};
    return next;
}

/* F: one gene's share of a pair's PIDC weight, given the sum of its series. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_share(const gpuk_impl_fit *fit, double score, double gap,
                                              double series) {
    const double a = fit->shape;
    if (a == 0) return 0.5;
    if (gpuk_impl_in_gamma_tail(fit, score, gap)) return score > fit->gamma_mean;
    const double decay = exp(-a * gap), cdf = fit->front * decay * series;
    if (a < GPUK_IMPL_LARGE_SHAPE) return GPUK_IMPL_MIN(cdf, 1);
    return gpuk_impl_large_gamma_cdf(a, copysign(sqrt(2 * fabs(gap)), score - fit->gamma_mean),
                                     decay);
}

GPUK_IMPL_INLINE double gpuk_impl_clr_term(const gpuk_impl_fit *fit, double score) {
    const double excess = GPUK_IMPL_MAX(score - fit->mean, 0);
    return excess * excess * fit->precision;
}

/* Writes both entries of the pair a <= b. `shares` is the sum of its genes' F. */
GPUK_IMPL_INLINE void gpuk_impl_weigh_pair(const gpuk_impl_weighing *job, int64_t a, int64_t b,
                                           double shares) {
    const int64_t upper = a * job->genes + b, lower = b * job->genes + a;
    const double score = job->scores[upper];
    double weight = 0;
    if (!job->fits) {
        weight = job->fold * (score + job->scores[lower]);
    } else if (a != b && !((job->flags[a] | job->flags[b]) & GPUK_GENE_SET_ASIDE)) {
        const gpuk_impl_fit *first = &job->fits[a], *second = &job->fits[b];
        if (job->method == GPUK_CLR || (job->compat && !(first->shape > 0 && second->shape > 0)))
            weight = sqrt(gpuk_impl_clr_term(first, score) + gpuk_impl_clr_term(second, score));
        else if (gpuk_impl_is_fitted(job, score))
            weight = shares;
    }
    job->weights[upper] = job->weights[lower] = weight;
}

#endif

/* A matrix or the caller's bin ids, and how to cut it. */
typedef struct gpuk_impl_input {
    gpuk_matrix matrix;
    const uint16_t *ids;
    const int64_t *host_offsets;
    gpuk_discretizer discretizer;
} gpuk_impl_input;

/* A discretised gene. Its cells are kept by bin and not as ids, so a sparse gene stays small. */
typedef struct gpuk_impl_gene {
    int32_t bins; /* Before discretising: how many were asked for. */
    int32_t hidden, fullest;
    uint8_t flags;
    const double *edges;   /* [bins + 1] */
    const int32_t *starts; /* [bins + 1]: where each bin is in `cells`. */
    const int32_t *cells; /* In work memory. Hidden zeros are in the fullest bin, and not listed. */
} gpuk_impl_gene;

/* The sources that are targets, in gene order, and their rows of counts. */
typedef struct gpuk_impl_targets {
    int32_t count;
    const int32_t *source;    /* [count] */
    const int32_t *first_row; /* [count + 1] */
    const int32_t *column;    /* [rows]: the same slot, as a column. */
} gpuk_impl_targets;

typedef struct gpuk_impl_plan {
    gpuk_impl_table table; /* In host memory. */
    gpuk_impl_targets targets;
    int64_t members; /* Cells in all columns. */
    int32_t largest_column;
    gpuk_counting counting;
} gpuk_impl_plan;

/* Choosing the top edges by the order keys of their weights. */
#define GPUK_IMPL_SELECT_BITS 11

typedef struct gpuk_impl_share {
    int64_t first; /* Where the row's edges go. */
    int32_t above, equal, not_a_number;
} gpuk_impl_share;

typedef struct gpuk_impl_selection {
    const double *weights;
    int32_t genes, known_bits;
    uint64_t cut;            /* The lightest edge that is taken, as far as it is known. */
    uint64_t *histogram;     /* Of the bits after those, where the known ones match. */
    gpuk_impl_share *shares; /* [genes]: how each row stands to the cut. */
    gpuk_edge *top;
    int64_t count;
} gpuk_impl_selection;

typedef struct gpuk_impl_run gpuk_impl_run;

typedef struct gpuk_impl_steps {
    void *(*allocate)(gpuk_impl_run *, uint64_t bytes);
    bool (*reaches)(gpuk_impl_run *, const void *); /* Whether a pointer is to work memory. */
    bool (*copy)(gpuk_impl_run *, void *to, const void *from, uint64_t bytes);
    bool (*clear)(gpuk_impl_run *, void *, uint64_t bytes);
    void (*touch_ahead)(gpuk_impl_run *, void *result, uint64_t bytes); /* May be NULL. */

    bool (*discretize)(gpuk_impl_run *, const gpuk_impl_input *);
    bool (*write_ids)(gpuk_impl_run *, uint16_t *ids);
    bool (*score)(gpuk_impl_run *, const gpuk_impl_plan *, const gpuk_impl_scores *);
    bool (*fit)(gpuk_impl_run *, const gpuk_impl_weighing *);
    bool (*weigh)(gpuk_impl_run *, const gpuk_impl_weighing *);
    bool (*histogram)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*share)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*collect)(gpuk_impl_run *, const gpuk_impl_selection *);
} gpuk_impl_steps;

struct gpuk_impl_run {
    gpuk_impl_call *call;
    gpuk_impl_budget *budget; /* Of work memory. */
    const gpuk_impl_steps *steps;
    int32_t genes, cells;
    gpuk_impl_gene *gene;
    gpuk_network_report report;
    double clock; /* When the current stage began. */
};

/* What the body of each public call looks like. */
typedef bool gpuk_impl_stage(gpuk_impl_run *run, const void *args);

#define GPUK_IMPL_WORK(run, type, count)                                                           \
    ((type *)(run)->steps->allocate(run, GPUK_IMPL_BYTES(type, count)))

/* Notes that a limit below `bytes` will not do, in case the call has to name one that will. */
static inline void gpuk_impl_expect(gpuk_impl_run *run, uint64_t bytes) {
    run->budget->expected = GPUK_IMPL_MAX(run->budget->expected, bytes);
}

/* Work memory that stands for one of the caller's arrays: the array itself, where possible. */
static inline void *gpuk_impl_open(gpuk_impl_run *run, const void *array, uint64_t bytes) {
    if (!array || run->steps->reaches(run, array)) return (void *)array;
    return run->steps->allocate(run, bytes);
}

/* Copies between an array and what stands for it, unless they are the same. */
static inline bool gpuk_impl_pass(gpuk_impl_run *run, void *to, const void *from, uint64_t bytes) {
    if (!gpuk_impl_running(run->call)) return false;
    return !to || to == from || run->steps->copy(run, to, from, bytes);
}

static inline void *gpuk_impl_host_copy(gpuk_impl_run *run, const void *array, uint64_t bytes) {
    void *copy = gpuk_impl_allocate(run->call, bytes);
    return gpuk_impl_pass(run, copy, array, bytes) ? copy : NULL;
}

static inline const void *gpuk_impl_open_input(gpuk_impl_run *run, const void *array,
                                               uint64_t bytes) {
    void *view = gpuk_impl_open(run, array, bytes);
    return gpuk_impl_pass(run, view, array, bytes) ? view : NULL;
}

/* What can be wrong with one entry of the input. */
enum { GPUK_IMPL_BAD_NUMBER, GPUK_IMPL_BAD_INDEX, GPUK_IMPL_REPEATED_INDEX };

static inline bool gpuk_impl_bad_entry(gpuk_impl_run *run, const gpuk_impl_input *input, int fault,
                                       int64_t gene, int64_t cell) {
    const bool by_cell = input->matrix.layout == GPUK_CSC;
    const char *cause = fault == GPUK_IMPL_REPEATED_INDEX
                            ? "the sparse matrix has two entries for it"
                        : input->ids ? "the bin id is outside the gene's range"
                                     : "the value is NaN, infinite or beyond 1e300";
    gpuk_status status =
        fault == GPUK_IMPL_BAD_INDEX
            ? gpuk_impl_error(GPUK_BAD_VALUE, "%s %lld: a sparse index is outside 0 to %d",
                              by_cell ? "cell" : "gene", (long long)(by_cell ? cell : gene),
                              (by_cell ? run->genes : run->cells) - 1)
            : gpuk_impl_error(GPUK_BAD_VALUE, "gene %lld, cell %lld: %s", (long long)gene,
                              (long long)cell, cause);
    status.row = fault == GPUK_IMPL_BAD_INDEX && by_cell ? -1 : gene;
    status.column = fault == GPUK_IMPL_BAD_INDEX && !by_cell ? -1 : cell;
    return gpuk_impl_record(run->call, status);
}

static inline bool gpuk_impl_bad_gene(gpuk_impl_run *run, int64_t gene, const char *cause) {
    gpuk_status status = gpuk_impl_error(GPUK_BAD_VALUE, "gene %lld: %s", (long long)gene, cause);
    status.row = gene;
    return gpuk_impl_record(run->call, status);
}

#endif

static inline uint64_t gpuk_impl_square_bytes(const gpuk_impl_run *run) {
    return GPUK_IMPL_BYTES(double, (int64_t)run->genes * run->genes);
}

/* Gives both entries of each pair `factor` times their sum. */
static inline bool gpuk_impl_fold(gpuk_impl_run *run, double *matrix, double factor) {
    const gpuk_impl_weighing job = {matrix,   matrix, run->genes, 0,    factor,
                                    GPUK_PUC, false,  NULL,       NULL, NULL};
    return !matrix || run->steps->weigh(run, &job);
}

/* Turns scores into weights, both in work memory, and marks the genes without a fit in `flags`. */
static inline bool gpuk_impl_weigh(gpuk_impl_run *run, const double *scores, double *weights,
                                   gpuk_method method, bool compat, uint8_t *flags) {
    gpuk_impl_weighing job = {scores, weights, run->genes, 0, 0, method, compat, NULL, NULL, NULL};
    int32_t *kept = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    if (!kept) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        flags[gene] &= (uint8_t) ~(GPUK_GENE_NO_FIT | (compat ? GPUK_GENE_SET_ASIDE : 0));
        if (!(flags[gene] & GPUK_GENE_SET_ASIDE)) kept[job.kept++] = gene;
    }
    job.kept_genes =
        (const int32_t *)gpuk_impl_open_input(run, kept, GPUK_IMPL_BYTES(int32_t, job.kept));
    job.flags = (const uint8_t *)gpuk_impl_open_input(run, flags, (uint64_t)run->genes);
    job.fits = GPUK_IMPL_WORK(run, gpuk_impl_fit, run->genes);
    if (!job.fits ||
        !run->steps->clear(run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes)) ||
        !run->steps->fit(run, &job))
        return false;
    const gpuk_impl_fit *fits = (const gpuk_impl_fit *)gpuk_impl_host_copy(
        run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes));
    if (!fits) return false;
    int64_t fitted = job.kept;
    for (int32_t i = 0; i < job.kept; i++) {
        if (!isfinite(fits[kept[i]].mean))
            return gpuk_impl_bad_gene(run, kept[i], "one of its scores is not finite");
        if (method == GPUK_CLR || fits[kept[i]].shape > 0) continue;
        flags[kept[i]] |= GPUK_GENE_NO_FIT;
        fitted--;
    }
    if (compat)
        run->report.clr_pairs = ((int64_t)job.kept * (job.kept - 1) - fitted * (fitted - 1)) / 2;
    return !weights || run->steps->weigh(run, &job);
}

GPUK_IMPL_INLINE int gpuk_impl_select_width(const gpuk_impl_selection *job) {
    return GPUK_IMPL_MIN(GPUK_IMPL_SELECT_BITS, 64 - job->known_bits);
}

/* The histogram bin of a weight, or -1 if it differs from the cut in the bits that are known. */
GPUK_IMPL_INLINE int gpuk_impl_select_digit(const gpuk_impl_selection *job, double weight) {
    const int width = gpuk_impl_select_width(job);
    const uint64_t digit =
        (gpuk_impl_order_key(weight) ^ job->cut) >> (64 - job->known_bits - width);
    return digit >> width ? -1 : (int)digit;
}

GPUK_IMPL_INLINE void gpuk_impl_add_to_share(const gpuk_impl_selection *job, gpuk_impl_share *share,
                                             double weight) {
    share->above += gpuk_impl_order_key(weight) > job->cut;
    share->equal += gpuk_impl_order_key(weight) == job->cut;
    share->not_a_number += weight != weight;
}

/* Edges are sorted as the complement of their order key, and a << 32 | b. */
GPUK_IMPL_INLINE gpuk_edge gpuk_impl_unpack_edge(uint64_t key, uint64_t pair) {
    const gpuk_edge edge = {(int32_t)(pair >> 32), (int32_t)(uint32_t)pair,
                            gpuk_impl_from_order_key(~key)};
    return edge;
}

/* Finds the key of the lightest edge to take, a digit at a time. */
static inline bool gpuk_impl_find_cut(gpuk_impl_run *run, gpuk_impl_selection *job) {
    const uint64_t bytes = GPUK_IMPL_BYTES(uint64_t, 1 << GPUK_IMPL_SELECT_BITS);
    uint64_t *histogram = (uint64_t *)gpuk_impl_allocate(run->call, bytes);
    job->histogram = (uint64_t *)gpuk_impl_open(run, histogram, bytes);
    if (!job->histogram) return false;
    uint64_t wanted = (uint64_t)job->count;
    while (job->known_bits < 64) {
        if (!run->steps->clear(run, job->histogram, bytes) || !run->steps->histogram(run, job) ||
            !gpuk_impl_pass(run, histogram, job->histogram, bytes))
            return false;
        uint64_t digit = (1U << GPUK_IMPL_SELECT_BITS) - 1;
        while (histogram[digit] < wanted) wanted -= histogram[digit--];
        job->known_bits += gpuk_impl_select_width(job);
        job->cut |= digit << (64 - job->known_bits);
        if (histogram[digit] == wanted) break; /* All from this digit up are taken. */
    }
    return true;
}

/* Writes the heaviest edges of `weights`, which is in work memory, to the caller's array. */
static inline bool gpuk_impl_select(gpuk_impl_run *run, const double *weights, gpuk_edge *top,
                                    int64_t count) {
    if (!top || count == 0) return true;
    const uint64_t share_bytes = GPUK_IMPL_BYTES(gpuk_impl_share, run->genes);
    gpuk_impl_selection job = {weights, run->genes, 0, 0, NULL, NULL, NULL, count};
    gpuk_impl_share *shares = (gpuk_impl_share *)gpuk_impl_allocate(run->call, share_bytes);
    job.shares = (gpuk_impl_share *)gpuk_impl_open(run, shares, share_bytes);
    job.top = (gpuk_edge *)gpuk_impl_open(run, top, GPUK_IMPL_BYTES(gpuk_edge, count));
    if (!gpuk_impl_find_cut(run, &job) || !run->steps->share(run, &job) ||
        !gpuk_impl_pass(run, shares, job.shares, share_bytes))
        return false;
    int64_t ties = count, first = 0;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        if (shares[gene].not_a_number)
            return gpuk_impl_bad_gene(run, gene, "one of its weights is NaN");
        ties -= shares[gene].above;
    }
    for (int32_t gene = 0; gene < run->genes; gene++) { /* The first rows get the ties. */
        shares[gene].equal = (int32_t)GPUK_IMPL_MIN(shares[gene].equal, ties);
        shares[gene].first = first;
        ties -= shares[gene].equal;
        first += shares[gene].above + shares[gene].equal;
    }
    return gpuk_impl_pass(run, job.shares, shares, share_bytes) && run->steps->collect(run, &job) &&
           gpuk_impl_pass(run, top, job.top, GPUK_IMPL_BYTES(gpuk_edge, count));
}

#endif
/* ======== src/network/plan.h ======== */
/* The scoring stage, around the back end's own step: it lays out the table of joint counts. */
#ifndef GPUK_NETWORK_PLAN_H
#define GPUK_NETWORK_PLAN_H

/* ======== src/network/genes.h ======== */
/* The discretising stage, around the back end's own step. */
#ifndef GPUK_NETWORK_GENES_H
#define GPUK_NETWORK_GENES_H

/* ======== src/network/check.h ======== */
/* The argument checks of the network calls. They read no array. */
#ifndef GPUK_NETWORK_CHECK_H
#define GPUK_NETWORK_CHECK_H


static inline bool gpuk_impl_is_sparse(const gpuk_matrix *matrix) {
    return matrix->layout == GPUK_CSR || matrix->layout == GPUK_CSC;
}

static inline bool gpuk_impl_is_by_cell(const gpuk_matrix *matrix) {
    return matrix->layout == GPUK_CELL_MAJOR || matrix->layout == GPUK_CSC;
}

static inline gpuk_status gpuk_impl_check_size(const char *what, int64_t size, int64_t least,
                                               int64_t most) {
    GPUK_IMPL_REQUIRE(size >= least && size <= most,
                      "the number of %s is %lld, but must be from %lld to %lld", what,
                      (long long)size, (long long)least, (long long)most);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_matrix(const gpuk_matrix *matrix,
                                                 gpuk_discretizer discretizer, int32_t bins) {
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", matrix->genes, 1, GPUK_MAX_GENES));
    GPUK_IMPL_TRY(gpuk_impl_check_size("cells", matrix->cells, 1, GPUK_MAX_CELLS));
    GPUK_IMPL_REQUIRE(!matrix->f32 != !matrix->f64, "the matrix needs exactly one of f32 and f64");
    GPUK_IMPL_REQUIRE((unsigned)matrix->layout <= GPUK_CSC, "layout is not a gpuk_layout");
    if (gpuk_impl_is_sparse(matrix)) {
        GPUK_IMPL_REQUIRE(matrix->offsets && matrix->indices,
                          "a sparse matrix needs offsets and indices");
    } else {
        GPUK_IMPL_REQUIRE(!matrix->offsets && !matrix->indices,
                          "a matrix with offsets or indices needs the layout GPUK_CSR or GPUK_CSC");
        GPUK_IMPL_REQUIRE(matrix->stride == 0 ||
                              matrix->stride >=
                                  (gpuk_impl_is_by_cell(matrix) ? matrix->genes : matrix->cells),
                          "the stride, %lld, is shorter than a row", (long long)matrix->stride);
    }
    GPUK_IMPL_REQUIRE((unsigned)discretizer <= GPUK_ZERO_AS_OWN_BIN,
                      "discretizer is not a gpuk_discretizer");
    return bins == 0
               ? gpuk_impl_ok()
               : gpuk_impl_check_size("bins", bins, discretizer == GPUK_ZERO_AS_OWN_BIN ? 2 : 1,
                                      GPUK_MAX_BINS);
}

static inline gpuk_status gpuk_impl_check_binned(const gpuk_binned *binned, int64_t first_target,
                                                 int64_t targets) {
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", binned->genes, 1, GPUK_MAX_GENES));
    GPUK_IMPL_TRY(gpuk_impl_check_size("cells", binned->cells, 1, GPUK_MAX_CELLS));
    GPUK_IMPL_REQUIRE(binned->ids && binned->bin_counts, "binned needs ids and bin_counts");
    GPUK_IMPL_REQUIRE(first_target >= 0 && first_target < binned->genes,
                      "the first target, %lld, is not one of the %lld genes",
                      (long long)first_target, (long long)binned->genes);
    return gpuk_impl_check_size("targets", targets, 0, binned->genes - first_target);
}

static inline gpuk_status gpuk_impl_check_scoring(gpuk_estimator estimator, double base,
                                                  gpuk_counting counting, bool needs_marginals) {
    GPUK_IMPL_REQUIRE((unsigned)estimator <= GPUK_SHRINKAGE, "estimator is not a gpuk_estimator");
    GPUK_IMPL_REQUIRE((unsigned)counting <= GPUK_COUNT_DENSE_POPCOUNT,
                      "counting is not a gpuk_counting");
    GPUK_IMPL_REQUIRE(base == 0 || (base > 1 && base - base == 0),
                      "the base is %g, but must be above 1 and finite", base);
    GPUK_IMPL_REQUIRE(
        estimator == GPUK_MAXIMUM_LIKELIHOOD || !needs_marginals,
        "PUC, PIDC and specific information need one marginal for each gene, which only the maximum-likelihood estimator gives");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_square(const double *matrix, int64_t genes) {
    GPUK_IMPL_REQUIRE(matrix, "the n x n input is NULL");
    return gpuk_impl_check_size("genes", genes, 2, GPUK_MAX_GENES);
}

static inline gpuk_status gpuk_impl_check_top(int64_t top_count, int64_t genes) {
    return gpuk_impl_check_size("top edges", top_count, 0, genes * (genes - 1) / 2);
}

static inline bool gpuk_impl_needs_puc(const gpuk_network_args *args) {
    return args->method == GPUK_PIDC || args->method == GPUK_PUC || args->puc;
}

static inline gpuk_status gpuk_impl_check_network(const gpuk_network_args *args) {
    const int64_t genes = args->binned.ids ? args->binned.genes : args->matrix.genes;
    GPUK_IMPL_REQUIRE((unsigned)args->method <= GPUK_CLR, "method is not a gpuk_method");
    GPUK_IMPL_TRY(
        gpuk_impl_check_size("genes", genes, gpuk_impl_needs_puc(args) ? 3 : 2, GPUK_MAX_GENES));
    GPUK_IMPL_REQUIRE(!args->binned.ids || !(args->matrix.f32 || args->matrix.f64),
                      "give matrix or binned, not both");
    GPUK_IMPL_TRY(args->binned.ids
                      ? gpuk_impl_check_binned(&args->binned, 0, 0)
                      : gpuk_impl_check_matrix(&args->matrix, args->discretizer, args->bins));
    GPUK_IMPL_TRY(gpuk_impl_check_scoring(args->estimator, args->base, args->counting,
                                          gpuk_impl_needs_puc(args)));
    return gpuk_impl_check_top(args->top_count, genes);
}

#endif

static inline int32_t gpuk_impl_bin_size(const gpuk_impl_gene *gene, int32_t bin) {
    return gene->starts[bin + 1] - gene->starts[bin] + (bin == gene->fullest ? gene->hidden : 0);
}

static inline int32_t gpuk_impl_fullest_bin(const gpuk_impl_gene *gene,
                                            gpuk_discretizer discretizer) {
    const int32_t *starts = gene->starts;
    int32_t fullest = 0;
    for (int32_t bin = 1; bin < gene->bins; bin++)
        if (gene->hidden ? gene->edges[bin] <= gpuk_impl_zero_key(discretizer)
                         : starts[bin + 1] - starts[bin] > starts[fullest + 1] - starts[fullest])
            fullest = bin;
    return fullest;
}

static inline int64_t gpuk_impl_bins_of(const gpuk_impl_run *run, int64_t first, int64_t end) {
    int64_t bins = 0;
    for (int64_t gene = first; gene < end; gene++) bins += run->gene[gene].bins;
    return bins;
}

static inline int32_t gpuk_impl_most_bins(const gpuk_impl_run *run) {
    int32_t bins = 0;
    for (int32_t gene = 0; gene < run->genes; gene++)
        bins = GPUK_IMPL_MAX(bins, run->gene[gene].bins);
    return bins;
}

/* The length of the scratch arrays that hold a gene's entries, and then its edges. */
static inline int64_t gpuk_impl_places(int32_t entries, int32_t bins) {
    return (int64_t)GPUK_IMPL_MAX(entries, bins) + 2;
}

static inline int64_t gpuk_impl_most_places(const gpuk_impl_run *run) {
    return gpuk_impl_places(run->cells, gpuk_impl_most_bins(run));
}

static inline gpuk_status gpuk_impl_check_offsets(const int64_t *offsets, int64_t rows) {
    for (int64_t row = 0; row <= rows; row++)
        if (offsets[row] < (row ? offsets[row - 1] : 0))
            return gpuk_impl_error(GPUK_BAD_VALUE,
                                   "sparse offset %lld is negative or below the one before",
                                   (long long)row);
    return gpuk_impl_ok();
}

/* A generous guess at the memory that the entries and bins take, for the message if discretising
 * runs out. */
static inline uint64_t gpuk_impl_guess_memory(const gpuk_impl_run *run, int64_t stored,
                                              bool sparse) {
    const int64_t one_target =
        gpuk_impl_bins_of(run, 0, run->genes) * (gpuk_impl_most_bins(run) + 32) * 4;
    return (uint64_t)(stored * (sparse ? 36 : 12) + one_target);
}

/* Discretises every gene, given in run->gene how many bins each was asked to have. */
static inline bool gpuk_impl_discretize_genes(gpuk_impl_run *run, gpuk_impl_input input,
                                              bool compat) {
    gpuk_matrix *matrix = &input.matrix;
    const bool by_cell = gpuk_impl_is_by_cell(matrix), sparse = gpuk_impl_is_sparse(matrix);
    const int64_t rows = by_cell ? matrix->cells : matrix->genes;
    if (!matrix->stride) matrix->stride = by_cell ? matrix->genes : matrix->cells;
    if (sparse) {
        input.host_offsets = (const int64_t *)gpuk_impl_host_copy(
            run, matrix->offsets, GPUK_IMPL_BYTES(int64_t, rows + 1));
        if (!input.host_offsets ||
            !gpuk_impl_record(run->call, gpuk_impl_check_offsets(input.host_offsets, rows)))
            return false;
    }
    run->budget->expected += gpuk_impl_guess_memory(
        run,
        sparse ? input.host_offsets[rows] - input.host_offsets[0] : matrix->genes * matrix->cells,
        sparse);
    if (!run->steps->discretize(run, &input)) return false;
    for (int32_t index = 0; index < run->genes; index++) {
        gpuk_impl_gene *gene = &run->gene[index];
        if (gene->bins > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, index, "it has more than 65535 bins");
        gene->fullest = gpuk_impl_fullest_bin(gene, input.discretizer);
        if (!compat && gpuk_impl_bin_size(gene, gene->fullest) == run->cells) {
            gene->flags |= GPUK_GENE_SET_ASIDE;
            run->report.set_aside++;
        }
    }
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    return true;
}

static inline bool gpuk_impl_new_genes(gpuk_impl_run *run, int64_t genes, int64_t cells) {
    run->genes = (int32_t)genes;
    run->cells = (int32_t)cells;
    run->budget->expected += (uint64_t)(cells * 1024 + genes * 32768 + (4 << 20));
    run->gene = GPUK_IMPL_NEW(run->call, gpuk_impl_gene, genes);
    if (run->gene) memset(run->gene, 0, GPUK_IMPL_BYTES(gpuk_impl_gene, genes));
    return run->gene != NULL;
}

static inline bool gpuk_impl_load_matrix(gpuk_impl_run *run, const gpuk_matrix *matrix,
                                         gpuk_discretizer discretizer, int32_t bins, bool compat) {
    if (!gpuk_impl_new_genes(run, matrix->genes, matrix->cells)) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) run->gene[gene].bins = bins ? bins : 10;
    const gpuk_impl_input input = {*matrix, NULL, NULL, discretizer};
    return gpuk_impl_discretize_genes(run, input, compat);
}

static inline bool gpuk_impl_load_binned(gpuk_impl_run *run, const gpuk_binned *binned,
                                         bool compat) {
    if (!gpuk_impl_new_genes(run, binned->genes, binned->cells)) return false;
    const int32_t *bins = (const int32_t *)gpuk_impl_host_copy(
        run, binned->bin_counts, GPUK_IMPL_BYTES(int32_t, run->genes));
    if (!bins) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        if (bins[gene] < 1 || bins[gene] > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, gene, "its bin count is not from 1 to 65535");
        run->gene[gene].bins = bins[gene];
    }
    const gpuk_impl_input input = {
        {NULL, NULL, binned->genes, binned->cells, GPUK_GENE_MAJOR, 0, NULL, NULL},
        binned->ids,
        NULL,
        GPUK_IMPL_GIVEN_BINS};
    return gpuk_impl_discretize_genes(run, input, compat);
}

static inline bool gpuk_impl_write_bin_edges(gpuk_impl_run *run, double *bin_edges,
                                             int64_t capacity) {
    if (!bin_edges) return true;
    const int64_t count = gpuk_impl_bins_of(run, 0, run->genes) + run->genes;
    if (count > capacity)
        return gpuk_impl_record(
            run->call,
            gpuk_impl_too_small("bin_edges", GPUK_IMPL_BYTES(double, GPUK_IMPL_MAX(capacity, 0)),
                                GPUK_IMPL_BYTES(double, count)));
    double *packed = GPUK_IMPL_NEW(run->call, double, count), *next = packed;
    if (!packed) return false;
    for (int32_t gene = 0; gene < run->genes; gene++)
        for (int32_t edge = 0; edge <= run->gene[gene].bins; edge++)
            *next++ = run->gene[gene].edges[edge] + 0.0; /* Never -0. */
    return gpuk_impl_pass(run, bin_edges, packed, GPUK_IMPL_BYTES(double, count));
}

/* Writes the bin counts, and returns the flags in host memory. */
static inline uint8_t *gpuk_impl_describe_genes(gpuk_impl_run *run, int32_t *bin_counts) {
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    uint8_t *flags = GPUK_IMPL_NEW(run->call, uint8_t, run->genes);
    if (!bins || !flags) return NULL;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        bins[gene] = run->gene[gene].bins;
        flags[gene] = run->gene[gene].flags;
    }
    return gpuk_impl_pass(run, bin_counts, bins, GPUK_IMPL_BYTES(int32_t, run->genes)) ? flags
                                                                                       : NULL;
}

#endif

/* Numbers the sources, and gives each gene's number in `source_of`, or -1. */
static inline bool gpuk_impl_plan_sources(gpuk_impl_run *run, gpuk_impl_table *table,
                                          int32_t *source_of) {
    const int32_t genes = run->genes;
    uint64_t *keys = GPUK_IMPL_NEW(run->call, uint64_t, 2 * genes);
    int32_t *gene_of = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *fullest = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *first_bin = GPUK_IMPL_NEW(run->call, int32_t, genes + 1);
    if (!first_bin) return false;
    first_bin[0] = 0;
    for (int32_t gene = 0; gene < genes; gene++) {
        first_bin[gene + 1] = first_bin[gene] + run->gene[gene].bins;
        source_of[gene] = -1;
        if (!(run->gene[gene].flags & GPUK_GENE_SET_ASIDE))
            keys[table->sources++] =
                (uint64_t)(GPUK_MAX_BINS - run->gene[gene].bins) << 32 | (uint32_t)gene;
    }
    const uint64_t *sorted = gpuk_impl_radix_sort(keys, keys + genes, table->sources, 1, 32);
    for (int32_t x = 0; x < table->sources; x++) {
        gene_of[x] = (int32_t)(uint32_t)sorted[x];
        source_of[gene_of[x]] = x;
        bins[x] = run->gene[gene_of[x]].bins;
        fullest[x] = run->gene[gene_of[x]].fullest;
        table->columns += bins[x] - 1;
        table->diagonals = GPUK_IMPL_MAX(table->diagonals, bins[x] - 1);
    }
    table->gene = gene_of;
    table->bins = bins;
    table->fullest = fullest;
    table->first_bin = first_bin;
    table->stride = gpuk_impl_round_up(table->columns, 256);
    return true;
}

static inline bool gpuk_impl_plan_columns(gpuk_impl_run *run, gpuk_impl_plan *plan) {
    gpuk_impl_table *table = &plan->table;
    const int32_t slots = table->columns + table->sources;
    int32_t *diagonal = GPUK_IMPL_NEW(run->call, int32_t, table->diagonals + 1);
    int32_t *size = GPUK_IMPL_NEW(run->call, int32_t, slots);
    double *log_share = GPUK_IMPL_NEW(run->call, double, slots);
    const int32_t **members = GPUK_IMPL_NEW(run->call, const int32_t *, table->columns);
    if (!members) return false;
    int32_t column = 0;
    for (int32_t u = 0; u < table->diagonals; u++) {
        diagonal[u] = column;
        for (int32_t x = 0; x < table->sources && u < table->bins[x] - 1; x++, column++) {
            const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
            const int32_t bin = gpuk_impl_bin_of_slot(table, x, u);
            size[column] = gpuk_impl_bin_size(gene, bin);
            members[column] = gene->cells + gene->starts[bin];
            plan->members += size[column];
            plan->largest_column = GPUK_IMPL_MAX(plan->largest_column, size[column]);
        }
    }
    diagonal[table->diagonals] = column;
    for (int32_t x = 0; x < table->sources; x++)
        size[column + x] = gpuk_impl_bin_size(&run->gene[table->gene[x]], table->fullest[x]);
    for (int32_t slot = 0; slot < slots; slot++)
        log_share[slot] = gpuk_impl_log_ratio(GPUK_IMPL_MAX(size[slot], 1), run->cells);

    double *c_log_c = GPUK_IMPL_NEW(run->call, double, plan->largest_column + 1);
    if (!c_log_c) return false;
    c_log_c[0] = 0;
    for (int32_t c = 1; c <= plan->largest_column; c++) c_log_c[c] = c * gpuk_impl_log_ratio(c, 1);
    table->diagonal = diagonal;
    table->size = size;
    table->log_share = log_share;
    table->members = members;
    table->c_log_c = c_log_c;
    return true;
}

static inline bool gpuk_impl_plan_targets(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                          const int32_t *source_of, int32_t first, int32_t end) {
    int32_t *source = GPUK_IMPL_NEW(run->call, int32_t, end - first);
    int32_t *first_row = GPUK_IMPL_NEW(run->call, int32_t, end - first + 1);
    int32_t *column = GPUK_IMPL_NEW(run->call, int32_t, gpuk_impl_bins_of(run, first, end));
    if (!column) return false;
    int32_t count = 0, rows = 0;
    for (int32_t gene = first; gene < end; gene++) {
        const int32_t z = source_of[gene];
        if (z < 0) continue;
        source[count] = z;
        first_row[count++] = rows;
        for (int32_t v = 0; v < plan->table.bins[z] - 1; v++)
            column[rows++] = plan->table.diagonal[v] + z;
    }
    first_row[count] = rows;
    const gpuk_impl_targets targets = {count, source, first_row, column};
    plan->targets = targets;
    return true;
}

/* Seconds that a back end takes for each unit of counting. */
typedef struct gpuk_impl_counting_costs {
    double bit_product; /* Dense. */
    double increment;   /* Sparse. */
    double list;        /* Sparse: visiting one cell's list in one slab of columns. */
    int32_t slab_columns;
} gpuk_impl_counting_costs;

/* Whether to count densely, with bit rows padded to `padded_cells`: by speed if the index of either
 * way leaves `spare` bytes of the memory, and otherwise by size. */
static inline bool gpuk_impl_counts_densely(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                            gpuk_impl_counting_costs costs, int64_t padded_cells,
                                            int64_t dense_bytes, int64_t sparse_bytes,
                                            int64_t spare) {
    const double columns = plan->table.columns, members = (double)plan->members;
    const double slabs = (double)gpuk_impl_ceil_div(plan->table.columns, costs.slab_columns);
    bool dense = columns * columns * (double)padded_cells * costs.bit_product <
                 members * (members / plan->table.cells * costs.increment + slabs * costs.list);
    if ((dense ? dense_bytes : sparse_bytes) + spare > gpuk_impl_available(run->budget))
        dense = dense_bytes < sparse_bytes;
    if (plan->counting != GPUK_COUNT_AUTO) dense = plan->counting != GPUK_COUNT_SPARSE;
    gpuk_impl_expect(run,
                     run->budget->used + (uint64_t)((dense ? dense_bytes : sparse_bytes) + spare));
    return dense;
}

static inline double gpuk_impl_unit(const gpuk_impl_run *run, double base) {
    return 1 / (run->cells * (base == 0 ? GPUK_IMPL_LN2 : log(base)));
}

/* Fills the outputs, which are in work memory. */
static inline bool gpuk_impl_score(gpuk_impl_run *run, const gpuk_impl_scores *out,
                                   gpuk_counting counting) {
    const int64_t kept = run->genes - run->report.set_aside;
    if (out->unique && kept < 3)
        return gpuk_impl_record(
            run->call,
            gpuk_impl_error(
                GPUK_BAD_VALUE,
                "PUC and PIDC need 3 genes with more than one bin, and %lld of the %d have that",
                (long long)kept, run->genes));
    if (!gpuk_impl_record(run->call,
                          gpuk_impl_check_size("bins in all genes",
                                               gpuk_impl_bins_of(run, 0, run->genes), 1, 1 << 30)))
        return false;
    gpuk_impl_plan plan;
    memset(&plan, 0, sizeof plan);
    plan.table.genes = run->genes;
    plan.table.cells = run->cells;
    plan.counting = counting;
    int32_t *source_of = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    if (!source_of || !gpuk_impl_plan_sources(run, &plan.table, source_of) ||
        !gpuk_impl_plan_columns(run, &plan) ||
        !gpuk_impl_plan_targets(run, &plan, source_of, out->first_target, out->end_target))
        return false;
    if (kept < run->genes) {
        const uint64_t row_bytes = GPUK_IMPL_BYTES(double, run->genes);
        const uint64_t targets = (uint64_t)(out->end_target - out->first_target);
        const uint64_t bins = (uint64_t)gpuk_impl_bins_of(run, out->first_target, out->end_target);
        if (out->mi) run->steps->clear(run, out->mi, targets * row_bytes);
        if (out->unique) run->steps->clear(run, out->unique, targets * row_bytes);
        if (out->specific) run->steps->clear(run, out->specific, bins * row_bytes);
    }
    return plan.targets.count == 0 ? gpuk_impl_running(run->call)
                                   : run->steps->score(run, &plan, out);
}

#endif

/* Choosing the top edges takes the edges, their keys, and a second copy of each to sort into. */
#define GPUK_IMPL_BYTES_PER_TOP_EDGE 56

static inline uint64_t gpuk_impl_result_bytes(gpuk_impl_run *run, const gpuk_network_args *args) {
    const int squares = !(args->weights && run->steps->reaches(run, args->weights)) +
                        (args->mi && !run->steps->reaches(run, args->mi)) +
                        (args->puc && !run->steps->reaches(run, args->puc));
    return (uint64_t)squares * gpuk_impl_square_bytes(run);
}

static inline bool gpuk_impl_network_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_network_args *args = (const gpuk_network_args *)arguments;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_network(args))) return false;
    run->genes = (int32_t)(args->binned.ids ? args->binned.genes : args->matrix.genes);
    const uint64_t bytes = gpuk_impl_square_bytes(run);
    if (run->steps->touch_ahead) run->steps->touch_ahead(run, args->weights, bytes);
    run->budget->expected = gpuk_impl_result_bytes(run, args) +
                            (uint64_t)args->top_count * GPUK_IMPL_BYTES_PER_TOP_EDGE;
    if (!(args->binned.ids ? gpuk_impl_load_binned(run, &args->binned, args->compat)
                           : gpuk_impl_load_matrix(run, &args->matrix, args->discretizer,
                                                   args->bins, args->compat)) ||
        !gpuk_impl_write_bin_edges(run, args->bin_edges, args->bin_edges_capacity))
        return false;

    const bool from_puc = args->method == GPUK_PIDC || args->method == GPUK_PUC;
    double *weights = (double *)(args->weights ? gpuk_impl_open(run, args->weights, bytes)
                                               : run->steps->allocate(run, bytes));
    double *mi = from_puc ? (double *)gpuk_impl_open(run, args->mi, bytes) : weights;
    double *puc = from_puc ? weights : (double *)gpuk_impl_open(run, args->puc, bytes);
    const gpuk_impl_scores scores = {
        0, run->genes, args->estimator, gpuk_impl_unit(run, args->base), NULL, NULL, mi, puc};
    if (!gpuk_impl_running(run->call) || !gpuk_impl_score(run, &scores, args->counting) ||
        !gpuk_impl_fold(run, mi, 0.5) || !gpuk_impl_fold(run, puc, 1))
        return false;
    gpuk_impl_lap(&run->clock,
                  from_puc ? &run->report.seconds.puc : &run->report.seconds.information);
    if (!gpuk_impl_pass(run, args->mi, mi, bytes) || !gpuk_impl_pass(run, args->puc, puc, bytes))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.copy_out);

    uint8_t *flags = gpuk_impl_describe_genes(run, args->bin_counts);
    const bool has_context = args->method == GPUK_PIDC || args->method == GPUK_CLR;
    if (!flags ||
        (has_context && !gpuk_impl_weigh(run, weights, weights, args->method, args->compat, flags)))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.context);
    if (!gpuk_impl_select(run, weights, args->top, args->top_count)) return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.top_edges);
    gpuk_impl_pass(run, args->gene_flags, flags, (uint64_t)run->genes);
    gpuk_impl_pass(run, args->weights, weights, bytes);
    gpuk_impl_lap(&run->clock, &run->report.seconds.copy_out);
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_discretize_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_discretize_args *args = (const gpuk_discretize_args *)arguments;
    if (!gpuk_impl_record(run->call,
                          gpuk_impl_check_matrix(&args->matrix, args->discretizer, args->bins)) ||
        !gpuk_impl_load_matrix(run, &args->matrix, args->discretizer, args->bins, false) ||
        !gpuk_impl_write_bin_edges(run, args->bin_edges, args->bin_edges_capacity))
        return false;
    const uint8_t *flags = gpuk_impl_describe_genes(run, args->bin_counts);
    return gpuk_impl_pass(run, args->gene_flags, flags, (uint64_t)run->genes) &&
           (!args->ids || run->steps->write_ids(run, args->ids));
}

/* The three stages that score a range of targets. `wanted` holds the caller's own arrays. */
static inline bool gpuk_impl_score_range(gpuk_impl_run *run, const gpuk_binned *binned,
                                         int64_t first, int64_t targets, gpuk_impl_scores wanted,
                                         double base, bool compat, gpuk_counting counting) {
    if (!gpuk_impl_record(run->call, gpuk_impl_check_binned(binned, first, targets)) ||
        !gpuk_impl_record(run->call, gpuk_impl_check_scoring(wanted.estimator, base, counting,
                                                             wanted.specific != NULL)) ||
        !gpuk_impl_load_binned(run, binned, compat))
        return false;
    const int64_t end = targets ? first + targets : run->genes,
                  bins = gpuk_impl_bins_of(run, first, end);
    const uint64_t count_bytes =
        GPUK_IMPL_BYTES(uint32_t, bins * gpuk_impl_bins_of(run, 0, run->genes));
    const uint64_t specific_bytes = GPUK_IMPL_BYTES(double, bins * run->genes);
    const uint64_t pair_bytes = GPUK_IMPL_BYTES(double, (end - first) * run->genes);
    const gpuk_impl_scores out = {(int32_t)first,
                                  (int32_t)end,
                                  wanted.estimator,
                                  gpuk_impl_unit(run, base),
                                  (uint32_t *)gpuk_impl_open(run, wanted.counts, count_bytes),
                                  (double *)gpuk_impl_open(run, wanted.specific, specific_bytes),
                                  (double *)gpuk_impl_open(run, wanted.mi, pair_bytes),
                                  (double *)gpuk_impl_open(run, wanted.unique, pair_bytes)};
    return gpuk_impl_running(run->call) && gpuk_impl_score(run, &out, counting) &&
           gpuk_impl_pass(run, wanted.counts, out.counts, count_bytes) &&
           gpuk_impl_pass(run, wanted.specific, out.specific, specific_bytes) &&
           gpuk_impl_pass(run, wanted.mi, out.mi, pair_bytes) &&
           gpuk_impl_pass(run, wanted.unique, out.unique, pair_bytes);
}

static inline bool gpuk_impl_joint_counts_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_joint_counts_args *args = (const gpuk_joint_counts_args *)arguments;
    const gpuk_impl_scores wanted = {0,    0,   GPUK_MAXIMUM_LIKELIHOOD, 0, args->counts, NULL,
                                     NULL, NULL};
    return gpuk_impl_score_range(run, &args->binned, args->first_target, args->targets, wanted, 0,
                                 true, args->counting);
}

static inline bool gpuk_impl_information_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_information_args *args = (const gpuk_information_args *)arguments;
    const gpuk_impl_scores wanted = {0,        0,   args->estimator, 0, NULL, args->specific,
                                     args->mi, NULL};
    return gpuk_impl_score_range(run, &args->binned, args->first_target, args->targets, wanted,
                                 args->base, args->compat, args->counting);
}

static inline bool gpuk_impl_puc_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_puc_args *args = (const gpuk_puc_args *)arguments;
    const gpuk_impl_scores wanted = {0,    0,           GPUK_MAXIMUM_LIKELIHOOD, 0, NULL, NULL,
                                     NULL, args->unique};
    return gpuk_impl_score_range(run, &args->binned, args->first_target, args->targets, wanted, 0,
                                 args->compat, args->counting);
}

static inline bool gpuk_impl_weigh_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_weigh_args *args = (const gpuk_weigh_args *)arguments;
    if (args->method != GPUK_PIDC && args->method != GPUK_CLR)
        return gpuk_impl_record(
            run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "only PIDC and CLR have a context step"));
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->scores, args->genes)))
        return false;
    run->genes = (int32_t)args->genes;
    const uint64_t bytes = gpuk_impl_square_bytes(run), genes = (uint64_t)args->genes;
    uint8_t *flags = GPUK_IMPL_NEW(run->call, uint8_t, genes);
    const double *scores = (const double *)gpuk_impl_open_input(run, args->scores, bytes);
    /* A copy of the scores can become the weights. */
    double *weights = scores != args->scores && args->weights
                          ? (double *)scores
                          : (double *)gpuk_impl_open(run, args->weights, bytes);
    if (!flags) return false;
    memset(flags, 0, genes);
    return gpuk_impl_pass(run, flags, args->gene_flags ? args->gene_flags : flags, genes) &&
           gpuk_impl_weigh(run, scores, weights, args->method, args->compat, flags) &&
           gpuk_impl_pass(run, args->gene_flags, flags, genes) &&
           gpuk_impl_pass(run, args->weights, weights, bytes);
}

static inline bool gpuk_impl_top_edges_stage(gpuk_impl_run *run, const void *arguments) {
    const gpuk_top_edges_args *args = (const gpuk_top_edges_args *)arguments;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->weights, args->genes)) ||
        !gpuk_impl_record(run->call, gpuk_impl_check_top(args->top_count, args->genes)))
        return false;
    run->genes = (int32_t)args->genes;
    const double *weights =
        (const double *)gpuk_impl_open_input(run, args->weights, gpuk_impl_square_bytes(run));
    return weights && gpuk_impl_select(run, weights, args->top, args->top_count);
}

/* Runs a stage in a call that has begun, and returns what there is to report so far. */
static inline gpuk_network_report gpuk_impl_run_stage(gpuk_impl_call *call,
                                                      gpuk_impl_budget *budget,
                                                      const gpuk_impl_steps *steps,
                                                      gpuk_impl_stage *stage, const void *args) {
    gpuk_impl_run run;
    memset(&run, 0, sizeof run);
    run.call = call;
    run.budget = budget;
    run.steps = steps;
    run.clock = gpuk_impl_now();
    if (!args) gpuk_impl_record(call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "args is NULL"));
    if (args && gpuk_impl_running(call)) stage(&run, args);
    run.report.peak_bytes = budget->peak;
    return run.report;
}

#endif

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

template <class Value>
struct gpuk_impl_tile {
    const Value *values;
    int64_t gene_step, cell_step;
    int32_t first_gene, genes, cells;

    __device__ Value at(int64_t gene, int64_t cell) const {
        return values[gene * gene_step + cell * cell_step];
    }
};

/* One gene of a batch. Its arrays in the batch all start at `first`. */
struct gpuk_impl_listed_gene {
    int32_t first, entries, hidden, bins;
    uint8_t flags;
};

/* The first fault by gene and then cell is the least of these numbers. */
static __device__ __forceinline__ void gpuk_impl_note_fault(unsigned long long *least, int fault,
                                                            int64_t gene, int64_t cell) {
    atomicMin(least, (unsigned long long)(gene << 34 | cell << 2 | fault));
}

static __device__ __forceinline__ bool gpuk_impl_was_empty(float *place, float value) {
    return atomicExch(place, value) == 0;
}

static __device__ __forceinline__ bool gpuk_impl_was_empty(double *place, double value) {
    return atomicExch((unsigned long long *)place, (unsigned long long)gpuk_impl_bits(value)) == 0;
}

static __device__ __forceinline__ bool gpuk_impl_was_empty(uint16_t *, uint16_t) {
    return true; /* Bin ids are never sparse. */
}

/* Scatters a sparse matrix into a zeroed gene-major tile, a block for each gene or cell. */
template <class Value>
__global__ void gpuk_impl_scatter_kernel(gpuk_matrix matrix, const Value *values,
                                         gpuk_impl_tile<Value> tile, unsigned long long *fault) {
    const bool by_cell = matrix.layout == GPUK_CSC;
    const int64_t row = blockIdx.x + (by_cell ? 0 : tile.first_gene);
    for (int64_t at = matrix.offsets[row] + threadIdx.x; at < matrix.offsets[row + 1];
         at += blockDim.x) {
        const int64_t index = matrix.indices[at], gene = by_cell ? index : row,
                      cell = by_cell ? row : index;
        if (index < 0 || index >= (by_cell ? matrix.genes : matrix.cells))
            gpuk_impl_note_fault(fault, GPUK_IMPL_BAD_INDEX, by_cell ? 0 : gene,
                                 by_cell ? cell : 0);
        else if (gene >= tile.first_gene && gene < tile.first_gene + tile.genes &&
                 values[at] != 0 &&
                 !gpuk_impl_was_empty((Value *)tile.values + (gene - tile.first_gene) * tile.cells +
                                          cell,
                                      values[at]))
            gpuk_impl_note_fault(fault, GPUK_IMPL_REPEATED_INDEX, gene, cell);
    }
}

/* Checks a gene's values and counts the nonzero ones. `id_limits` is NULL for a matrix. */
template <class Value>
__global__ void gpuk_impl_survey_kernel(gpuk_impl_tile<Value> tile, const int32_t *id_limits,
                                        int32_t *nonzeros, unsigned long long *fault) {
    const int64_t gene = tile.first_gene + blockIdx.x;
    const double largest = id_limits ? id_limits[gene] - 1 : GPUK_IMPL_LARGEST_VALUE;
    int32_t count = 0, bad = tile.cells;
#pragma unroll 4
    for (int32_t cell = (int32_t)threadIdx.x; cell < tile.cells; cell += (int32_t)blockDim.x) {
        const double value = tile.at(blockIdx.x, cell);
        count += value != 0;
        if (!(fabs(value) <= largest)) bad = GPUK_IMPL_MIN(bad, cell);
    }
    if (bad < tile.cells) gpuk_impl_note_fault(fault, GPUK_IMPL_BAD_NUMBER, gene, bad);
    count = gpuk_impl_block_reduce(count);
    if (threadIdx.x == 0) nonzeros[blockIdx.x] = count;
}

/* Lists a gene's entries, in any order, since they are sorted next. */
template <class Value, class Key>
__global__ void gpuk_impl_list_kernel(gpuk_impl_tile<Value> tile, int32_t skipped,
                                      const gpuk_impl_listed_gene *genes, Key zero, Key *keys,
                                      int32_t *cells) {
    __shared__ int32_t listed;
    const gpuk_impl_listed_gene gene = genes[blockIdx.x];
    if (threadIdx.x == 0) listed = 0;
    __syncthreads();
#pragma unroll 4
    for (int32_t first = 0; first < tile.cells; first += (int32_t)blockDim.x) {
        const int32_t cell = first + (int32_t)threadIdx.x;
        const Key value = cell < tile.cells ? (Key)tile.at(skipped + blockIdx.x, cell) : 0;
        const bool wanted = cell < tile.cells && (value != 0 || !gene.hidden);
        const unsigned all_wanted = __ballot_sync(GPUK_IMPL_WHOLE_WARP, wanted);
        int32_t place =
            gpuk_impl_lane() == 0 && all_wanted ? atomicAdd(&listed, __popc(all_wanted)) : 0;
        place = gene.first + gpuk_impl_from_lane(place, 0) + gpuk_impl_lanes_before(all_wanted);
        if (wanted) {
            keys[place] = value != 0 ? value : zero;
            cells[place] = cell;
        }
    }
    if (threadIdx.x == 0 &&
        gene.hidden) { /* It joins the fullest bin, whose cells are never read. */
        keys[gene.first + gene.entries - 1] = zero;
        cells[gene.first + gene.entries - 1] = 0;
    }
}

/* Brings the input to the device a tile at a time. */
template <class Value>
struct gpuk_impl_tile_reader {
    gpuk_impl_run *run;
    const gpuk_impl_input *input;
    const Value *values;
    gpuk_matrix matrix = input->matrix;
    int32_t most_genes = 0;
    Value *buffer = nullptr; /* NULL where the input can be read in place. */
    const int32_t *id_limits = nullptr;
    int32_t *nonzeros = nullptr, *host_nonzeros = nullptr;
    unsigned long long *fault = nullptr;

    bool begin() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        int64_t tile_bytes = 2LL << 30;
        if (gpuk_impl_is_sparse(&matrix)) {
            const int64_t rows = matrix.layout == GPUK_CSC ? matrix.cells : matrix.genes;
            const int64_t first = input->host_offsets[0],
                          stored = input->host_offsets[rows] - first;
            tile_bytes = 8 * stored + (1 << 20);
            matrix.offsets = call.upload(input->host_offsets, rows + 1);
            if (!call.on_device(matrix.indices))
                matrix.indices = call.upload(matrix.indices + first, stored) - first;
            if (!call.on_device(values)) values = call.upload(values + first, stored) - first;
        }
        /* Tiles are of equal size: enough genes to fill the card, or about the size of a sparse
         * input. */
        const int64_t bytes = gpuk_impl_clamp(gpuk_impl_available(&call.device) / 4, 0,
                                              GPUK_IMPL_MIN(tile_bytes, 2LL << 30));
        const int64_t fitting = GPUK_IMPL_MAX(bytes / (matrix.cells * (int64_t)sizeof(Value)), 1);
        most_genes =
            (int32_t)gpuk_impl_ceil_div(run->genes, gpuk_impl_ceil_div(run->genes, fitting));
        if (gpuk_impl_is_sparse(&matrix) || !call.on_device(values))
            buffer = call.allocate<Value>(most_genes * matrix.cells);
        host_nonzeros = GPUK_IMPL_NEW(&call, int32_t, run->genes);
        if (input->ids && host_nonzeros) {
            for (int32_t gene = 0; gene < run->genes; gene++)
                host_nonzeros[gene] = run->gene[gene].bins;
            id_limits = call.upload(host_nonzeros, run->genes);
        }
        nonzeros = call.allocate<int32_t>(most_genes);
        fault = call.allocate<unsigned long long>(1);
        return call.fill(fault, 0xFF, sizeof *fault);
    }

    void end() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        call.release(buffer);
        if (!gpuk_impl_is_sparse(&matrix)) return;
        call.release(matrix.offsets);
        if (matrix.indices != input->matrix.indices)
            call.release(matrix.indices + input->host_offsets[0]);
        if ((const void *)values != matrix.f32 && (const void *)values != matrix.f64)
            call.release(values + input->host_offsets[0]);
    }

    /* The kernels that read the tile before must have finished. */
    gpuk_impl_tile<Value> read(int32_t first) {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t genes = GPUK_IMPL_MIN(most_genes, run->genes - first), cells = run->cells;
        const bool by_cell = gpuk_impl_is_by_cell(&matrix);
        gpuk_impl_tile<Value> tile = {buffer, cells, 1, first, genes, cells};
        if (gpuk_impl_is_sparse(&matrix)) {
            call.fill(buffer, 0, GPUK_IMPL_BYTES(Value, (int64_t)genes * cells));
            call.launch(gpuk_impl_scatter_kernel<Value>, {by_cell ? cells : genes, 256}, matrix,
                        values, tile, fault);
            return tile;
        }
        const Value *corner = values + (by_cell ? first : first * matrix.stride);
        const int64_t width = by_cell ? genes : cells, pitch = buffer ? width : matrix.stride;
        if (buffer)
            call.upload_rows(buffer, corner, (uint64_t)(by_cell ? cells : genes),
                             GPUK_IMPL_BYTES(Value, width), GPUK_IMPL_BYTES(Value, matrix.stride));
        return {buffer ? buffer : corner,
                by_cell ? 1 : pitch,
                by_cell ? pitch : 1,
                first,
                genes,
                cells};
    }

    /* Checks a tile, and fills host_nonzeros for its genes. */
    bool survey(const gpuk_impl_tile<Value> &tile) {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        unsigned long long least = ~0ULL;
        call.launch(gpuk_impl_survey_kernel<Value>, {tile.genes, 512}, tile, id_limits, nonzeros,
                    fault);
        if (call.copy(&least, fault, sizeof least) && least != ~0ULL)
            gpuk_impl_bad_entry(run, input, (int)(least & 3), (int64_t)(least >> 34),
                                (uint32_t)(least >> 2));
        return call.copy(host_nonzeros + tile.first_gene, nonzeros,
                         GPUK_IMPL_BYTES(int32_t, tile.genes));
    }
};

#endif

#include <cub/device/device_segmented_radix_sort.cuh>

/* A batch's scratch. A gene's edges end up in `lengths`, and where its bins start in `ends`. */
struct gpuk_impl_cutting {
    gpuk_discretizer discretizer;
    gpuk_impl_listed_gene *genes;
    int32_t *order; /* Longest first, so that no long gene starts last. */
    double *lengths, *best;
    int32_t *ends, *last;
    gpuk_impl_start *alive;
};

/* Writes the candidate edges of Bayesian blocks, and returns how many values lie between them. */
static __device__ __forceinline__ int32_t gpuk_impl_list_boundaries(gpuk_impl_sorted sorted,
                                                                    int32_t *ends,
                                                                    double *lengths) {
    const int lane = gpuk_impl_lane();
    const double high = gpuk_impl_entry(sorted, sorted.entries - 1);
    double previous = high - gpuk_impl_entry(sorted, 0);
    if (lane == 0) lengths[0] = previous;
    int32_t values = 0;
    for (int32_t first = 1; first < sorted.entries; first += 32) {
        const int32_t entry = GPUK_IMPL_MIN(first + lane, sorted.entries - 1);
        const double below = gpuk_impl_entry(sorted, entry - 1),
                     above = gpuk_impl_entry(sorted, entry);
        const double length = high - gpuk_impl_midpoint(below, above);
        const bool between = entry == first + lane && below != above;
        const unsigned all_between = __ballot_sync(GPUK_IMPL_WHOLE_WARP, between),
                       earlier = all_between & ((1U << lane) - 1);
        const double neighbour = gpuk_impl_from_lane(length, 31 - __clz(earlier | 1));
        const bool keep = between && length != 0 && length < (earlier ? neighbour : previous);
        const unsigned kept = __ballot_sync(GPUK_IMPL_WHOLE_WARP, keep);
        if (keep) {
            ends[values + gpuk_impl_lanes_before(kept)] = gpuk_impl_rank_of(sorted, entry);
            lengths[values + gpuk_impl_lanes_before(kept) + 1] = length;
        }
        values += __popc(kept);
        if (all_between) previous = gpuk_impl_from_lane(length, 31 - __clz(all_between));
    }
    if (lane == 0) {
        ends[values] = sorted.entries + sorted.hidden;
        lengths[values + 1] = 0;
    }
    __syncwarp();
    return values + 1;
}

/* A block of one warp for each gene, so that a short gene frees its place at once. */
template <class Key>
__global__ void __launch_bounds__(32) gpuk_impl_cut_kernel(gpuk_impl_cutting job, const Key *keys) {
    gpuk_impl_listed_gene &gene = job.genes[job.order[blockIdx.x]];
    const int32_t first = gene.first;
    const gpuk_impl_sorted sorted = {sizeof(Key) == 4 ? (const float *)(keys + first) : nullptr,
                                     sizeof(Key) == 8 ? (const double *)(keys + first) : nullptr,
                                     gene.entries, gene.hidden};
    double *edges = job.lengths + first;
    int32_t *ends = job.ends + first, *last = job.last + first;
    if (job.discretizer == GPUK_BAYESIAN_BLOCKS) {
        const int32_t values = gpuk_impl_list_boundaries(sorted, ends, edges);
        const gpuk_impl_device_partition<int32_t, int32_t> p = {
            values, ends, edges, nullptr, job.best + first, last};
        if (threadIdx.x == 0) last[0] = 0;
        if (values > 1) gpuk_impl_pruned_partition(p, job.alive + first, values + 1);
        __syncwarp();
        if (threadIdx.x == 0) gene.bins = gpuk_impl_block_edges(sorted, values, ends, last, edges);
    } else if (threadIdx.x == 0) {
        gene.bins = gpuk_impl_plain_edges(job.discretizer, sorted, gene.bins, edges, &gene.flags);
    }
    __syncwarp();
    for (int32_t bin = (int32_t)threadIdx.x; bin <= gene.bins; bin += 32)
        ends[bin] = gpuk_impl_bin_start(sorted, edges, gene.bins, bin);
}

/* Packs each gene's edges into `best` and its starts into `last`, from place `order[gene]` on. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_pack_edges_kernel(gpuk_impl_cutting job) {
    const gpuk_impl_listed_gene gene = job.genes[blockIdx.x];
    for (int32_t bin = (int32_t)threadIdx.x; bin <= gene.bins; bin += (int32_t)blockDim.x) {
        job.best[job.order[blockIdx.x] + bin] = job.lengths[gene.first + bin];
        job.last[job.order[blockIdx.x] + bin] = job.ends[gene.first + bin];
    }
}

/* Collects genes' entries until its scratch is full. The arrays of genes are for the whole input,
 * and the batch is the part from `first_gene` to `end_gene`. */
template <class Key>
struct gpuk_impl_batch {
    gpuk_impl_run *run;
    gpuk_impl_cutting cutting = {};
    int64_t most_capacity = 0, capacity = 0, used = 0;
    int32_t first_gene = 0, end_gene = 0;
    bool is_cut = false;
    static constexpr size_t sort_bytes =
        1024; /* Given both buffers, CUB asks for next to nothing. */
    char *memory = nullptr, *sort_spare = nullptr;
    Key *keys[2] = {};
    int32_t *cells = nullptr, *bounds = nullptr;
    gpuk_impl_listed_gene *host_genes = nullptr;
    int32_t *host_numbers = nullptr; /* [2][genes] */
    uint64_t *host_keys = nullptr;   /* [2][genes] */

    int64_t lay_out(char *buffer) {
        gpuk_impl_carver carver = {buffer, 0};
        for (Key *&array : keys) array = GPUK_IMPL_CARVE(&carver, Key, capacity);
        cells = GPUK_IMPL_CARVE(&carver, int32_t, capacity);
        cutting.lengths = GPUK_IMPL_CARVE(&carver, double, capacity);
        cutting.best = GPUK_IMPL_CARVE(&carver, double, capacity);
        cutting.ends = GPUK_IMPL_CARVE(&carver, int32_t, capacity);
        cutting.last = GPUK_IMPL_CARVE(&carver, int32_t, capacity);
        cutting.alive = GPUK_IMPL_CARVE(&carver, gpuk_impl_start, capacity);
        cutting.genes = GPUK_IMPL_CARVE(&carver, gpuk_impl_listed_gene, run->genes);
        cutting.order = GPUK_IMPL_CARVE(&carver, int32_t, run->genes);
        bounds = GPUK_IMPL_CARVE(&carver, int32_t, 2 * run->genes);
        sort_spare = GPUK_IMPL_CARVE(&carver, char, sort_bytes);
        return carver.bytes;
    }

    bool begin() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        /* Half of the memory is left for the genes' cells. 2^27 entries fill any card. */
        const int64_t entry_bytes = 2 * sizeof(Key) + 48, one_gene = gpuk_impl_most_places(run);
        most_capacity =
            gpuk_impl_clamp(gpuk_impl_available(&call.device) / 2 / entry_bytes, 0, 1 << 27);
        most_capacity = GPUK_IMPL_MAX(most_capacity, one_gene);
        host_genes = GPUK_IMPL_NEW(&call, gpuk_impl_listed_gene, run->genes);
        host_numbers = GPUK_IMPL_NEW(&call, int32_t, 2 * run->genes);
        host_keys = GPUK_IMPL_NEW(&call, uint64_t, 2 * run->genes);
        return call.running();
    }

    /* Grows an empty batch towards holding the genes up to `end`, `times` over. */
    bool reserve(int32_t end, const int32_t *nonzeros, int64_t times) {
        int64_t places = 0;
        for (int32_t gene = end_gene; gene < end; gene++)
            places +=
                gpuk_impl_places(run->cells - gpuk_impl_hidden_zeros(nonzeros[gene], run->cells),
                                 run->gene[gene].bins);
        places *= times;
        if (used > 0 || GPUK_IMPL_MIN(places, most_capacity) <= capacity) return true;
        capacity = GPUK_IMPL_MIN(places + places / 8, most_capacity);
        gpuk_impl_cuda(run).release(memory);
        memory = gpuk_impl_cuda(run).allocate<char>(lay_out(nullptr));
        lay_out(memory);
        return memory != nullptr;
    }

    /* Adds as many of the tile's remaining genes as fit, and says whether all did. */
    template <class Value>
    bool add(const gpuk_impl_tile<Value> &tile, const int32_t *nonzeros) {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t first = end_gene;
        for (; end_gene < tile.first_gene + tile.genes; end_gene++) {
            const int32_t hidden = gpuk_impl_hidden_zeros(nonzeros[end_gene], run->cells),
                          bins = run->gene[end_gene].bins;
            const int64_t places = gpuk_impl_places(run->cells - hidden, bins);
            if (used + places > capacity) break;
            host_genes[end_gene] = {(int32_t)used, run->cells - hidden, hidden, bins, 0};
            used += places;
        }
        gpuk_impl_listed_gene *genes = cutting.genes + (first - first_gene);
        call.copy(genes, host_genes + first,
                  GPUK_IMPL_BYTES(gpuk_impl_listed_gene, end_gene - first));
        call.launch(gpuk_impl_list_kernel<Value, Key>, {end_gene - first, 512}, tile,
                    first - tile.first_gene, genes, (Key)gpuk_impl_zero_key(cutting.discretizer),
                    keys[0], cells);
        call.wait();
        return end_gene == tile.first_gene + tile.genes;
    }

    /* Enqueues the sort and the cut. */
    bool cut() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t genes = end_gene - first_gene;
        const gpuk_impl_listed_gene *listed = host_genes + first_gene;
        for (int32_t i = 0; i < genes; i++) {
            host_numbers[i] = listed[i].first;
            host_numbers[genes + i] = listed[i].first + listed[i].entries;
            host_keys[i] = (uint64_t)listed[i].hidden << 32 | (uint32_t)i;
        }
        call.copy(bounds, host_numbers, GPUK_IMPL_BYTES(int32_t, 2 * genes));
        const uint64_t *by_length =
            gpuk_impl_radix_sort(host_keys, host_keys + genes, genes, 1, 32);
        for (int32_t i = 0; i < genes; i++) host_numbers[i] = (int32_t)(uint32_t)by_length[i];
        call.copy(cutting.order, host_numbers, GPUK_IMPL_BYTES(int32_t, genes));

        int32_t *kept_cells = call.allocate<int32_t>(used);
        if (!kept_cells) return false;
        for (int32_t i = 0; i < genes; i++)
            run->gene[first_gene + i].cells = kept_cells + listed[i].first;
        cub::DoubleBuffer<Key> key_buffers(keys[0], keys[1]);
        cub::DoubleBuffer<int32_t> cell_buffers(cells, kept_cells);
        size_t spare_bytes = sort_bytes;
        call.check(cub::DeviceSegmentedRadixSort::SortPairs(
            sort_spare, spare_bytes, key_buffers, cell_buffers, (int)used, genes, bounds,
            bounds + genes, 0, 8 * sizeof(Key), call.context.stream));
        if (cell_buffers.Current() != kept_cells)
            call.check(cudaMemcpyAsync(kept_cells, cells, GPUK_IMPL_BYTES(int32_t, used),
                                       cudaMemcpyDefault, call.context.stream));
        is_cut = true;
        return call.launch(gpuk_impl_cut_kernel<Key>, {genes, 32}, cutting, key_buffers.Current());
    }

    /* Brings the bins of a batch that was cut to the host, and empties it. */
    bool finish() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t genes = end_gene - first_gene;
        if (!is_cut) return call.running();
        is_cut = false;
        gpuk_impl_listed_gene *listed = host_genes + first_gene;
        if (!call.copy(listed, cutting.genes, GPUK_IMPL_BYTES(gpuk_impl_listed_gene, genes)))
            return false;
        int32_t count = 0;
        for (int32_t i = 0; i < genes; count += listed[i++].bins + 1) host_numbers[i] = count;
        double *edges = GPUK_IMPL_NEW(&call, double, count);
        int32_t *starts = GPUK_IMPL_NEW(&call, int32_t, count);
        call.copy(cutting.order, host_numbers, GPUK_IMPL_BYTES(int32_t, genes));
        call.launch(gpuk_impl_pack_edges_kernel<>, {genes, 32}, cutting);
        call.copy(edges, cutting.best, GPUK_IMPL_BYTES(double, count));
        if (!call.copy(starts, cutting.last, GPUK_IMPL_BYTES(int32_t, count))) return false;
        for (int32_t i = 0; i < genes; i++) {
            gpuk_impl_gene &gene = run->gene[first_gene + i];
            gene = {listed[i].bins,          listed[i].hidden,         0,         listed[i].flags,
                    edges + host_numbers[i], starts + host_numbers[i], gene.cells};
        }
        first_gene = end_gene;
        used = 0;
        return gpuk_impl_progress(&call, "discretize", (double)end_gene / run->genes);
    }
};

template <class Value, class Key>
static bool gpuk_impl_discretize_values(gpuk_impl_run *run, const gpuk_impl_input *input,
                                        const Value *values) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    gpuk_impl_tile_reader<Value> reader = {run, input, values};
    gpuk_impl_batch<Key> batch = {run};
    batch.cutting.discretizer = input->discretizer;
    if (!reader.begin() || !batch.begin()) return false;
    /* A dense tile crosses the bus while the one before is cut. Sparse tiles are small, and share a
     * batch until it is full. */
    const bool sparse = gpuk_impl_is_sparse(&input->matrix);
    while (batch.end_gene < run->genes) {
        const gpuk_impl_tile<Value> tile = reader.read(batch.end_gene);
        const int32_t end = tile.first_gene + tile.genes;
        const int64_t tiles =
            sparse ? gpuk_impl_ceil_div(run->genes - tile.first_gene, tile.genes) : 1;
        if (!batch.finish() || !reader.survey(tile)) return false;
        while (batch.reserve(end, reader.host_nonzeros, tiles) &&
               !batch.add(tile, reader.host_nonzeros))
            if (!batch.cut() || !batch.finish()) return false;
        if (!call.running() || ((!sparse || end == run->genes) && !batch.cut())) return false;
    }
    if (!batch.finish()) return false;
    reader.end();
    call.release(batch.memory);
    return call.running();
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_discretize_on_cuda(gpuk_impl_run *run,
                                                             const gpuk_impl_input *input) {
    if (input->ids) return gpuk_impl_discretize_values<uint16_t, float>(run, input, input->ids);
    if (input->matrix.f32)
        return gpuk_impl_discretize_values<float, float>(run, input, input->matrix.f32);
    return gpuk_impl_discretize_values<double, double>(run, input, input->matrix.f64);
}

/* A block for each gene, whose `starts` is on the device here. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_ids_kernel(const gpuk_impl_gene *genes, int32_t cells,
                                                         uint16_t *all_ids) {
    const gpuk_impl_gene gene = genes[blockIdx.x];
    uint16_t *ids = all_ids + (int64_t)blockIdx.x * cells;
    for (int32_t cell = (int32_t)threadIdx.x; cell < cells; cell += (int32_t)blockDim.x)
        ids[cell] = (uint16_t)gene.fullest;
    __syncthreads();
    for (int32_t bin = 0; bin < gene.bins; bin++)
        for (int32_t entry = gene.starts[bin] + (int32_t)threadIdx.x;
             bin != gene.fullest && entry < gene.starts[bin + 1]; entry += (int32_t)blockDim.x)
            ids[gene.cells[entry]] = (uint16_t)bin;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_write_ids_on_cuda(gpuk_impl_run *run, uint16_t *ids) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t count = gpuk_impl_bins_of(run, 0, run->genes) + run->genes;
    int32_t *host_starts = GPUK_IMPL_NEW(&call, int32_t, count),
            *starts = call.allocate<int32_t>(count);
    if (!starts) return false;
    for (int64_t index = 0, place = 0; index < run->genes; place += run->gene[index++].bins + 1) {
        memcpy(host_starts + place, run->gene[index].starts,
               GPUK_IMPL_BYTES(int32_t, run->gene[index].bins + 1));
        run->gene[index].starts = starts + place;
    }
    call.copy(starts, host_starts, GPUK_IMPL_BYTES(int32_t, count));
    const gpuk_impl_gene *genes = call.upload(run->gene, run->genes);

    const int64_t row_bytes = 2 * (int64_t)run->cells,
                  bytes = GPUK_IMPL_MIN(gpuk_impl_available(&call.device) / 2, 1 << 30);
    const int64_t step =
        call.on_device(ids) ? run->genes : gpuk_impl_clamp(bytes / row_bytes, 1, run->genes);
    uint16_t *buffer = (uint16_t *)gpuk_impl_open(run, ids, (uint64_t)(step * row_bytes));
    for (int64_t first = 0; first < run->genes; first += step) {
        const int64_t rows = GPUK_IMPL_MIN(step, run->genes - first);
        call.launch(gpuk_impl_ids_kernel<>, {rows, 256}, genes + first, run->cells, buffer);
        gpuk_impl_pass(run, ids + first * run->cells, buffer, (uint64_t)(rows * row_bytes));
    }
    return call.running();
}

#endif
/* ======== src/network/finish.cuh ======== */
/* The context step and the top edges on the GPU. */
#ifndef GPUK_NETWORK_FINISH_CUH
#define GPUK_NETWORK_FINISH_CUH


#include <cub/device/device_radix_sort.cuh>

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_fit_kernel(gpuk_impl_weighing job) {
    const int32_t own = (int32_t)blockIdx.x, step = (int32_t)blockDim.x;
    const int64_t gene = job.kept_genes[own];
    const double *row = job.scores + gene * job.genes;
    gpuk_impl_first_pass first = gpuk_impl_first_of(&job, 0, false);
    for (int32_t i = (int32_t)threadIdx.x; i < job.kept; i += step)
        first =
            gpuk_impl_add_first(first, gpuk_impl_first_of(&job, row[job.kept_genes[i]], i != own));
    first = gpuk_impl_block_reduce(first, [](gpuk_impl_first_pass a, gpuk_impl_first_pass b) {
        return gpuk_impl_add_first(a, b);
    });
    const gpuk_impl_fit means = gpuk_impl_fit_means(first);
    gpuk_impl_second_pass second = {0, 0};
    for (int32_t i = (int32_t)threadIdx.x; i < job.kept; i += step)
        if (i != own) gpuk_impl_add_second(&job, &second, &means, row[job.kept_genes[i]]);
    second = {gpuk_impl_block_reduce(second.squares), gpuk_impl_block_reduce(second.gap)};
    if (threadIdx.x == 0) job.fits[gene] = gpuk_impl_finish_fit(first, second);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_fit_on_cuda(gpuk_impl_run *run,
                                                      const gpuk_impl_weighing *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_fit_kernel<>, {job->kept, 128}, *job);
}

static __device__ __forceinline__ double gpuk_impl_share_of(const gpuk_impl_fit *fit,
                                                            double score) {
    const double gap = gpuk_impl_gamma_gap(score, fit->gamma_mean);
    gpuk_impl_series series = gpuk_impl_begin_series(fit, score, gap);
    while (gpuk_impl_series_goes_on(series)) series = gpuk_impl_add_terms(series);
    return gpuk_impl_gamma_share(fit, score, gap, series.sum / series.denominator);
}

/* A warp takes 4 x 8 pairs at a time, so that it fills whole sectors on both sides of the diagonal.
 * A block takes 32 x 32. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_weigh_kernel(gpuk_impl_weighing job, unsigned tiles) {
    const int64_t a = blockIdx.x / tiles * 32 + threadIdx.x / 8, left = blockIdx.x % tiles * 32;
    for (int64_t b = left + threadIdx.x % 8; b < left + 32; b += 8) {
        if (a > b || b >= job.genes) continue;
        double shares = 0;
        for (int side = 0; side < 2 && job.method == GPUK_PIDC; side++)
            shares += gpuk_impl_share_of(&job.fits[side ? b : a], job.scores[a * job.genes + b]);
        gpuk_impl_weigh_pair(&job, a, b, shares);
    }
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_weigh_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_weighing *job) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t tiles = gpuk_impl_ceil_div(job->genes, 32);
    return call.launch(gpuk_impl_weigh_kernel<>, {tiles * tiles, 256}, *job, (unsigned)tiles) &&
           call.wait();
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_histogram_kernel(gpuk_impl_selection job) {
    constexpr int digits = 1 << GPUK_IMPL_SELECT_BITS;
    __shared__ unsigned histogram[digits];
    const int64_t a = blockIdx.x;
    for (int digit = (int)threadIdx.x; digit < digits; digit += (int)blockDim.x)
        histogram[digit] = 0;
    __syncthreads();
    for (int64_t b = a + 1 + threadIdx.x; b < job.genes; b += blockDim.x) {
        const int digit = gpuk_impl_select_digit(&job, job.weights[a * job.genes + b]);
        if (digit >= 0) atomicAdd(&histogram[digit], 1);
    }
    __syncthreads();
    for (int digit = (int)threadIdx.x; digit < digits; digit += (int)blockDim.x)
        if (histogram[digit])
            atomicAdd((unsigned long long *)&job.histogram[digit],
                      (unsigned long long)histogram[digit]);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_histogram_on_cuda(gpuk_impl_run *run,
                                                            const gpuk_impl_selection *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_histogram_kernel<>, {job->genes, 256}, *job);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_share_kernel(gpuk_impl_selection job) {
    const int64_t a = blockIdx.x;
    gpuk_impl_share share = {};
    for (int64_t b = a + 1 + threadIdx.x; b < job.genes; b += blockDim.x)
        gpuk_impl_add_to_share(&job, &share, job.weights[a * job.genes + b]);
    share = {0, gpuk_impl_block_reduce(share.above), gpuk_impl_block_reduce(share.equal),
             gpuk_impl_block_reduce(share.not_a_number)};
    if (threadIdx.x == 0) job.shares[a] = share;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_share_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_selection *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_share_kernel<>, {job->genes, 256}, *job);
}

/* A warp for each row writes its edges in order, under keys that rise as the weight falls. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_collect_kernel(gpuk_impl_selection job,
                                                             uint64_t *keys, uint64_t *pairs) {
    const int64_t a = gpuk_impl_thread_index() / 32;
    if (a >= job.genes) return;
    gpuk_impl_share share = job.shares[a];
    for (int64_t first = a + 1; first < job.genes; first += 32) {
        const int64_t b = first + gpuk_impl_lane();
        const uint64_t key =
            b < job.genes ? gpuk_impl_order_key(job.weights[a * job.genes + b]) : 0;
        const bool tied = b < job.genes && key == job.cut;
        const unsigned all_tied = __ballot_sync(GPUK_IMPL_WHOLE_WARP, tied);
        const bool take = key > job.cut || (tied && gpuk_impl_lanes_before(all_tied) < share.equal);
        const unsigned taken = __ballot_sync(GPUK_IMPL_WHOLE_WARP, take);
        if (take) {
            keys[share.first + gpuk_impl_lanes_before(taken)] = ~key;
            pairs[share.first + gpuk_impl_lanes_before(taken)] = (uint64_t)(a << 32 | b);
        }
        share.first += __popc(taken);
        share.equal -= __popc(all_tied);
    }
}

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_edges_kernel(gpuk_impl_selection job, const uint64_t *keys, const uint64_t *pairs) {
    const int64_t i = gpuk_impl_thread_index();
    if (i < job.count) job.top[i] = gpuk_impl_unpack_edge(keys[i], pairs[i]);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_collect_on_cuda(gpuk_impl_run *run,
                                                          const gpuk_impl_selection *job) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t count = job->count;
    uint64_t *memory = call.allocate<uint64_t>(4 * count);
    if (!memory) return false;
    cub::DoubleBuffer<uint64_t> keys(memory, memory + count),
        pairs(memory + 2 * count, memory + 3 * count);
    call.launch(gpuk_impl_collect_kernel<>, gpuk_impl_thread_each(32 * job->genes), *job,
                keys.Current(), pairs.Current());
    gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(spare, bytes, keys, pairs, count, 0, 64,
                                               call.context.stream);
    });
    return call.launch(gpuk_impl_edges_kernel<>, gpuk_impl_thread_each(count), *job, keys.Current(),
                       pairs.Current()) &&
           call.wait();
}

#endif
/* ======== src/network/scores.cuh ======== */
/* Scoring on the GPU: the targets go through counts, information and PUC in chunks that fit. */
#ifndef GPUK_NETWORK_SCORES_CUH
#define GPUK_NETWORK_SCORES_CUH

/* ======== src/network/counts_sparse.cuh ======== */
/* Sparse joint counts on the GPU: a block owns one row and one slab of columns, and adds the lists
 * of that row's cells into a histogram in shared memory. */
#ifndef GPUK_NETWORK_COUNTS_SPARSE_CUH
#define GPUK_NETWORK_COUNTS_SPARSE_CUH

/* ======== src/network/counts_dense.cuh ======== */
/* Dense joint counts on the GPU: each column is a row of bits, and the counts are their products.
 */
#ifndef GPUK_NETWORK_COUNTS_DENSE_CUH
#define GPUK_NETWORK_COUNTS_DENSE_CUH


/* The bits are [steps][stride] pieces of 512 cells, so that a tile's pieces lie side by side. */
struct gpuk_impl_bit_rows {
    static constexpr int step_cells = 512;
    uint4 *bits;
    int64_t stride;
    int32_t steps;

    __device__ uint4 *piece(int64_t step, int64_t column) const {
        return bits + (step * stride + column) * 4;
    }
};

/* Some rows of the table of counts, each of which is also a column. */
struct gpuk_impl_count_rows {
    const int32_t *column;
    int32_t rows;
    void *counts;
    bool narrow; /* Sixteen bits a count halve the traffic, where they are enough. */

    /* Writes eight neighbours, from a multiple of eight on. The cache is not to keep them. */
    __device__ __forceinline__ void store(int64_t at, uint4 a, uint4 b) const {
        if (narrow)
            return __stcs((uint4 *)counts + at / 8,
                          {a.x | a.y << 16, a.z | a.w << 16, b.x | b.y << 16, b.z | b.w << 16});
        __stcs((uint4 *)counts + at / 4, a);
        __stcs((uint4 *)counts + at / 4 + 1, b);
    }
};

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_set_bits_kernel(gpuk_impl_table table,
                                                              gpuk_impl_bit_rows rows) {
    const int32_t *cells = table.members[blockIdx.x];
    for (int32_t i = (int32_t)threadIdx.x; i < table.size[blockIdx.x]; i += (int32_t)blockDim.x)
        atomicOr((unsigned *)rows.piece(cells[i] / rows.step_cells, blockIdx.x) +
                     cells[i] % rows.step_cells / 32,
                 1U << cells[i] % 32);
}

/* Eight warps, two by four, each with 64 x 64 counts in registers. A smaller tile would be held
 * back by the second-level cache. */
struct gpuk_impl_mma_tile {
    static constexpr int rows = 128, columns = 256, threads = 256, stages = 4;
    static constexpr int stage_bytes = (rows + columns) * 64, shared_bytes = stages * stage_bytes;

    /* Where a quarter of a row's piece goes, so that eight rows' quarters share no bank. */
    static __device__ __forceinline__ unsigned place(unsigned row, unsigned quarter) {
        return row * 64 + (quarter ^ (row >> 1 & 3)) * 16;
    }
};

static __device__ __forceinline__ void gpuk_impl_load_matrices(unsigned (&to)[4],
                                                               unsigned address) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
}

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_mma_tile::threads)
    gpuk_impl_mma_counts_kernel(gpuk_impl_bit_rows source, gpuk_impl_count_rows out) {
#if __CUDA_ARCH__ >= 800
    using tile = gpuk_impl_mma_tile;
    extern __shared__ uint4 gpuk_impl_mma_stages[];
    const unsigned shared = (unsigned)__cvta_generic_to_shared(gpuk_impl_mma_stages);
    /* Blocks that run together share their columns, and all rows stay in the cache. */
    const int32_t tiles_down = (out.rows + tile::rows - 1) / tile::rows;
    const int32_t top = (int32_t)(blockIdx.x % tiles_down) * tile::rows,
                  left = (int32_t)(blockIdx.x / tiles_down) * tile::columns;
    const unsigned lane = threadIdx.x % 32, warp_top = threadIdx.x / 128 * 64,
                   warp_left = threadIdx.x / 32 % 4 * 64;

    /* Each thread fetches one quarter of every 64th row: two of the tile's rows, then four columns.
     */
    const int32_t own = (int32_t)threadIdx.x / 4;
    /* Columns are dealt out so that each thread ends up with runs of eight. */
    const int32_t dealt = (own & 0x21) | (own & 0x06) << 2 | (own & 0x18) >> 2;
    const uint4 *from[6];
#pragma unroll
    for (int i = 0; i < 6; i++)
        from[i] =
            source.piece(0, i < 2 ? out.column[GPUK_IMPL_MIN(top + own + 64 * i, out.rows - 1)]
                                  : left + dealt + 64 * (i - 2)) +
            threadIdx.x % 4;
    const auto fetch = [&](int32_t step) {
        const unsigned to =
            shared + step % tile::stages * tile::stage_bytes + tile::place(own, threadIdx.x % 4);
#pragma unroll
        for (int i = 0; i < 6; i++)
            if (step < source.steps)
                asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + i * 64 * 64),
                             "l"(from[i] + step * source.stride * 4)
                             : "memory");
        asm volatile("cp.async.commit_group;" ::: "memory");
    };

    uint4 sums[4][8] = {};
    for (int step = 0; step < tile::stages - 1; step++) fetch(step);
    for (int32_t step = 0; step < source.steps; step++) {
        asm volatile("cp.async.wait_group %0;" ::"n"(tile::stages - 2) : "memory");
        __syncthreads();
        fetch(step + tile::stages - 1);
        const unsigned stage = shared + step % tile::stages * tile::stage_bytes;
#pragma unroll
        for (unsigned half = 0; half < 2; half++) {
            unsigned a[4][4], b[4][4];
#pragma unroll
            for (unsigned i = 0; i < 4; i++) {
                gpuk_impl_load_matrices(
                    a[i], stage + tile::place(warp_top + 16 * i + lane % 16, 2 * half + lane / 16));
                gpuk_impl_load_matrices(b[i], stage + tile::place(tile::rows + warp_left + 16 * i +
                                                                      lane / 16 * 8 + lane % 8,
                                                                  2 * half + lane / 8 % 2));
            }
#pragma unroll
            for (int i = 0; i < 4; i++)
#pragma unroll
                for (int j = 0; j < 8; j++)
                    asm("mma.sync.aligned.m16n8k256.row.col.s32.b1.b1.s32.and.popc "
                        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                        : "+r"(sums[i][j].x), "+r"(sums[i][j].y), "+r"(sums[i][j].z),
                          "+r"(sums[i][j].w)
                        : "r"(a[i][0]), "r"(a[i][1]), "r"(a[i][2]), "r"(a[i][3]),
                          "r"(b[j / 2][j % 2 * 2]), "r"(b[j / 2][j % 2 * 2 + 1]));
        }
    }

#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int64_t row = top + warp_top + 8 * i + lane / 4;
        if (row >= out.rows) return;
#pragma unroll
        for (int run = 0; run < 2; run++) {
            const uint4 *s = &sums[i / 2][4 * run];
            const auto two = [&](int j) {
                return i % 2 ? uint4{s[j].z, s[j].w, s[j + 1].z, s[j + 1].w}
                             : uint4{s[j].x, s[j].y, s[j + 1].x, s[j + 1].y};
            };
            out.store(row * source.stride + left + warp_left + 32 * run + lane % 4 * 8, two(0),
                      two(2));
        }
    }
#endif
}

/* For cards without the one-bit matrix instruction: a thread takes one column and 16 rows. */
struct gpuk_impl_popcount_tile {
    static constexpr int rows = 16, columns = 256, threads = 256;
};

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_popcount_counts_kernel(gpuk_impl_bit_rows source,
                                                                     gpuk_impl_count_rows out) {
    using tile = gpuk_impl_popcount_tile;
    __shared__ uint4 strip[tile::rows][4];
    const int32_t tiles_down = (out.rows + tile::rows - 1) / tile::rows,
                  top = (int32_t)(blockIdx.x % tiles_down) * tile::rows;
    const int64_t column = (int64_t)(blockIdx.x / tiles_down) * tile::columns + threadIdx.x;
    const int32_t own = (int32_t)threadIdx.x / 4;
    uint32_t sums[tile::rows] = {};
    for (int32_t step = 0; step < source.steps; step++) {
        if (own < tile::rows)
            strip[own][threadIdx.x % 4] = source.piece(
                step, out.column[GPUK_IMPL_MIN(top + own, out.rows - 1)])[threadIdx.x % 4];
        __syncthreads();
        for (int quarter = 0; quarter < 4; quarter++) {
            const uint4 b = source.piece(step, column)[quarter];
#pragma unroll
            for (int row = 0; row < tile::rows; row++) {
                const uint4 a = strip[row][quarter];
                sums[row] +=
                    __popc(a.x & b.x) + __popc(a.y & b.y) + __popc(a.z & b.z) + __popc(a.w & b.w);
            }
        }
        __syncthreads();
    }
#pragma unroll
    for (int row = 0; row < tile::rows; row++) {
        const int64_t at = (top + row) * source.stride + column;
        if (top + row >= out.rows) return;
        if (out.narrow)
            ((uint16_t *)out.counts)[at] = (uint16_t)sums[row];
        else
            ((uint32_t *)out.counts)[at] = sums[row];
    }
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_dense_counter {
    gpuk_impl_bit_rows source;

    static int64_t steps(const gpuk_impl_table &table) {
        return gpuk_impl_ceil_div(table.cells, gpuk_impl_bit_rows::step_cells);
    }
    static int64_t bytes(const gpuk_impl_table &table) { return steps(table) * table.stride * 64; }

    /* A new card may be running code that was compiled for an old one. */
    static bool has_tensor_cores(gpuk_impl_cuda_call &call) {
        cudaFuncAttributes kernel = {};
        return call.check(cudaFuncGetAttributes(&kernel, gpuk_impl_mma_counts_kernel<>)) &&
               kernel.ptxVersion >= 80;
    }

    bool build(gpuk_impl_cuda_call &call, const gpuk_impl_table &table) {
        source = {(uint4 *)call.allocate<char>(bytes(table)), table.stride, (int32_t)steps(table)};
        call.fill(source.bits, 0, (uint64_t)bytes(table));
        return call.launch(gpuk_impl_set_bits_kernel<>, {table.columns, 128}, table, source);
    }

    template <class Tile>
    int64_t tiles(const gpuk_impl_count_rows &out) const {
        return gpuk_impl_ceil_div(out.rows, Tile::rows) * (source.stride / Tile::columns);
    }

    bool count_rows(gpuk_impl_cuda_call &call, const gpuk_impl_count_rows &out,
                    bool tensor_cores) const {
        using mma = gpuk_impl_mma_tile;
        using popcount = gpuk_impl_popcount_tile;
        if (tensor_cores)
            return call.launch(gpuk_impl_mma_counts_kernel<>,
                               {tiles<mma>(out), mma::threads, mma::shared_bytes}, source, out);
        return call.launch(gpuk_impl_popcount_counts_kernel<>,
                           {tiles<popcount>(out), popcount::threads}, source, out);
    }
};

#endif

#include <cub/device/device_scan.cuh>

/* For each slab and cell, the slab's columns that hold the cell, in packs of eight. */
struct gpuk_impl_cell_lists {
    int32_t slab;     /* Columns; as an entry, it pads a pack. */
    int32_t lanes;    /* That share a list: about as many as it has packs. */
    uint32_t *starts; /* [slabs][cells] + 1, in packs. */
    uint4 *packs;
};

/* A block for each column. It counts the lists' entries, or with `packs` it also writes them. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_list_cells_kernel(gpuk_impl_table table, gpuk_impl_cell_lists lists, uint32_t *lengths) {
    const int32_t *cells = table.members[blockIdx.x];
    const int64_t first_list = (int64_t)(blockIdx.x / lists.slab) * table.cells;
    for (int32_t i = (int32_t)threadIdx.x; i < table.size[blockIdx.x]; i += (int32_t)blockDim.x) {
        const int64_t list = first_list + cells[i];
        if (lists.packs)
            ((uint16_t *)(lists.packs + lists.starts[list]))[atomicSub(&lengths[list], 1) - 1] =
                (uint16_t)(blockIdx.x % lists.slab);
        else
            atomicAdd(&lengths[list], 1);
    }
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_count_packs_kernel(const uint32_t *lengths,
                                                                 int64_t lists, uint32_t *packs) {
    const int64_t list = gpuk_impl_thread_index();
    if (list < lists) packs[list] = (lengths[list] + 7) / 8;
}

static __device__ __forceinline__ uint32_t gpuk_impl_pack_entry(const uint4 &pack, int entry) {
    const uint32_t pairs[4] = {pack.x, pack.y, pack.z, pack.w};
    return entry % 2 ? pairs[entry / 2] >> 16 : pairs[entry / 2] & 0xFFFF;
}

/* A warp for each list pads it, and orders each 32 packs by the bank of the histogram that an entry
 * falls in. Lanes that take one pack each then seldom meet in a bank. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_order_lists_kernel(gpuk_impl_cell_lists lists,
                                                                 int64_t count) {
    __shared__ uint4 ordered[8][32];
    __shared__ int bank_sizes[8][32];
    const int64_t list = gpuk_impl_thread_index() / 32;
    const int lane = gpuk_impl_lane(), warp = (int)threadIdx.x / 32;
    if (list >= count) return;
    const uint32_t end = lists.starts[list + 1];
    for (uint32_t first = lists.starts[list]; first < end; first += 32) {
        const bool held = first + lane < end;
        const uint4 pack = held ? lists.packs[first + lane] : uint4{};
        uint32_t columns[8];
        int places[8];
        bank_sizes[warp][lane] = 0;
        __syncwarp();
#pragma unroll
        for (int entry = 0; entry < 8; entry++) {
            columns[entry] = GPUK_IMPL_MIN(gpuk_impl_pack_entry(pack, entry), (uint32_t)lists.slab);
            places[entry] = held ? atomicAdd(&bank_sizes[warp][columns[entry] % 32], 1) : 0;
        }
        __syncwarp();
        const int size = bank_sizes[warp][lane], before = gpuk_impl_warp_scan(size) - size;
#pragma unroll
        for (int entry = 0; entry < 8; entry++) {
            const int place = places[entry] + gpuk_impl_from_lane(before, columns[entry] % 32);
            if (held) ((uint16_t *)ordered[warp])[place] = (uint16_t)columns[entry];
        }
        __syncwarp();
        if (held) lists.packs[first + lane] = ordered[warp][lane];
    }
}

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(1024)
    gpuk_impl_sparse_counts_kernel(gpuk_impl_table table, gpuk_impl_cell_lists lists,
                                   gpuk_impl_count_rows out) {
    extern __shared__ uint4 gpuk_impl_histogram_words[];
    uint4 *histogram = gpuk_impl_histogram_words;
    /* Blocks that run together share a slab, whose lists then stay in the cache. */
    const int64_t row = blockIdx.x % out.rows, slab = blockIdx.x / out.rows;
    const int32_t words = (int32_t)GPUK_IMPL_MIN(lists.slab, table.stride - slab * lists.slab) / 4;
    const int32_t *cells = table.members[out.column[row]], size = table.size[out.column[row]];
    const uint32_t *starts = lists.starts + slab * table.cells;

    /* A list is three dependent loads away, so each turn starts one of each for later turns. */
    const int32_t step = (int32_t)blockDim.x / lists.lanes,
                  lane = (int32_t)threadIdx.x % lists.lanes;
    const auto cell_at = [&](int32_t i) { return i < size ? __ldg(cells + i) : -1; };
    const auto range_of = [&](int32_t cell) {
        return cell < 0 ? uint2{} : uint2{__ldg(starts + cell) + lane, __ldg(starts + cell + 1)};
    };
    int32_t i = (int32_t)threadIdx.x / lists.lanes, cell = cell_at(i + step);
    uint2 next = range_of(cell_at(i));
    for (int32_t word = (int32_t)threadIdx.x; word < words; word += (int32_t)blockDim.x)
        histogram[word] = {};
    __syncthreads();
    for (; i < size; i += step) {
        const uint2 range = next;
        next = range_of(cell);
        cell = cell_at(i + 2 * step);
#pragma unroll 1
        for (uint32_t at = range.x; at < range.y; at += lists.lanes) {
            const uint4 pack = __ldg(lists.packs + at);
#pragma unroll
            for (int entry = 0; entry < 8; entry++)
                atomicAdd((uint32_t *)histogram + gpuk_impl_pack_entry(pack, entry), 1);
        }
    }
    __syncthreads();
    for (int32_t word = 2 * (int32_t)threadIdx.x; word < words; word += 2 * (int32_t)blockDim.x)
        out.store(row * table.stride + slab * lists.slab + 4 * word, histogram[word],
                  histogram[word + 1]);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_sparse_counter {
    gpuk_impl_cell_lists lists = {};
    int64_t slabs, count, most_packs;

    /* Slabs are of equal size, and small enough for two blocks to share a multiprocessor. */
    gpuk_impl_sparse_counter(gpuk_impl_cuda_call &call, const gpuk_impl_plan &plan) {
        const int64_t shared_bytes = call.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor);
        const int64_t widest = gpuk_impl_clamp((shared_bytes / 2 - 2048) / 1024 * 256, 256, 32768);
        const int64_t columns = GPUK_IMPL_MAX(plan.table.columns, 1);
        lists.slab = (int32_t)gpuk_impl_round_up(
            gpuk_impl_ceil_div(columns, gpuk_impl_ceil_div(columns, widest)), 256);
        slabs = gpuk_impl_ceil_div(columns, lists.slab);
        count = slabs * plan.table.cells;
        most_packs = plan.members / 8 + GPUK_IMPL_MIN(count, plan.members);
    }

    int64_t bytes() const { return most_packs * 16 + count * 8; }
    bool can_index() const { return most_packs < 0xFFFFFF00; }

    bool build(gpuk_impl_cuda_call &call, const gpuk_impl_table &table) {
        lists.starts = call.allocate<uint32_t>(count + 1);
        uint32_t *lengths = call.allocate<uint32_t>(count + 1), packs = 0;
        call.fill(lengths, 0, GPUK_IMPL_BYTES(uint32_t, count + 1));
        call.launch(gpuk_impl_list_cells_kernel<>, {table.columns, 128}, table, lists, lengths);
        call.launch(gpuk_impl_count_packs_kernel<>, gpuk_impl_thread_each(count + 1), lengths,
                    count + 1, lists.starts);
        gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
            return cub::DeviceScan::ExclusiveSum(spare, bytes, lists.starts, count + 1,
                                                 call.context.stream);
        });
        if (!call.copy(&packs, lists.starts + count, sizeof packs)) return false;
        lists.packs = call.allocate<uint4>(packs);
        for (lists.lanes = 2; lists.lanes < 32 && lists.lanes * count < packs;) lists.lanes *= 2;
        call.fill(lists.packs, 0xFF, GPUK_IMPL_BYTES(uint4, packs));
        call.launch(gpuk_impl_list_cells_kernel<>, {table.columns, 128}, table, lists, lengths);
        call.launch(gpuk_impl_order_lists_kernel<>, gpuk_impl_thread_each(32 * count), lists,
                    count);
        call.release(lengths);
        return call.running();
    }

    bool count_rows(gpuk_impl_cuda_call &call, const gpuk_impl_table &table,
                    const gpuk_impl_count_rows &out) const {
        return call.launch(gpuk_impl_sparse_counts_kernel<>,
                           {slabs * out.rows, 1024, 4 * lists.slab + 16}, table, lists, out);
    }
};

#endif
/* ======== src/network/excess_long.cuh ======== */
/* What excess.cuh does, for rows that do not fit in shared memory: CUB sorts them by key. */
#ifndef GPUK_NETWORK_EXCESS_LONG_CUH
#define GPUK_NETWORK_EXCESS_LONG_CUH

/* ======== src/network/excess.cuh ======== */
/* The heart of PUC on the GPU: each value of a row becomes the sum of max(0, it - another).
 *
 * In rising order that sum grows by the gap times the number of values below, so it takes a sort
 * and a scan. This file does both in shared memory; excess_long.cuh has the rows that do not fit.
 */
#ifndef GPUK_NETWORK_EXCESS_CUH
#define GPUK_NETWORK_EXCESS_CUH

/* ======== src/network/information.cuh ======== */
/* From a chunk's joint counts to its outputs on the GPU, a thread for each source and target. */
#ifndef GPUK_NETWORK_INFORMATION_CUH
#define GPUK_NETWORK_INFORMATION_CUH


/* The targets that are scored together, and their scratch. */
struct gpuk_impl_chunk {
    const int32_t *source, *first_row; /* From the chunk's first target on. */
    int32_t targets, slots;
    char *counts;     /* [slots - targets][stride] */
    int32_t *rest;    /* [targets][stride]: the cells of each column in no counted slot so far. */
    double *specific; /* [slots][sources]; then each source's excess. */
    double *mi;       /* [targets][sources] */
    int32_t *owner;   /* [slots]: the target's number as a source. */

    __device__ int64_t row(int32_t target) const { return first_row[target] - first_row[0]; }
    __device__ int64_t slot(int32_t target) const { return row(target) + target; }
};

/* Blocks take 128 sources of one target. */
static inline gpuk_impl_grid gpuk_impl_pair_grid(const gpuk_impl_table &table,
                                                 const gpuk_impl_chunk &chunk) {
    return {gpuk_impl_ceil_div(table.sources, 128) * chunk.targets, 128};
}

struct gpuk_impl_thread_pair : gpuk_impl_pair {
    int32_t target;

    __device__ gpuk_impl_thread_pair(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk)
        : target((int32_t)(blockIdx.x % chunk.targets)) {
        counts = chunk.counts + chunk.row(target) * table.stride * (table.narrow ? 2 : 4);
        x = (int32_t)(blockIdx.x / chunk.targets * blockDim.x + threadIdx.x);
        z = chunk.source[target];
    }
};

/* Each count is read once: the target's slots go through registers a few at a time, and what they
 * leave of a column is the count of its last slot. */
template <class Count>
__global__ void __launch_bounds__(128, 5)
    gpuk_impl_specific_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk) {
    constexpr int group = 8;
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    const int32_t x_last = table.bins[pair.x] - 1, z_last = table.bins[pair.z] - 1;
    const double fullest = gpuk_impl_slot_size(&table, pair.z, z_last);
    double *specific = chunk.specific + chunk.slot(pair.target) * table.sources + pair.x,
           last_sum = 0;
    int32_t *rest = chunk.rest + pair.target * table.stride,
            corner = table.size[table.columns + pair.x];
    for (int32_t first = 0; first < z_last; first += group) {
        const int32_t slots = GPUK_IMPL_MIN(group, z_last - first);
        const Count *rows = (const Count *)pair.counts + first * table.stride;
        double sums[group] = {};
        int32_t taken[group] = {};
        const int32_t *margin = first ? rest : table.size;
        struct loaded {
            double log_share;
            int32_t column, left, counts[group];
        };
        const auto load = [&](int32_t u, int32_t column) {
            loaded made = {0, column, 0, {}};
            if (u >= x_last) return made;
            const Count *row = rows + column;
#pragma unroll
            for (int v = 0; v < group; v++, row += table.stride)
                if (v < slots) made.counts[v] = (int32_t)__ldcs(row);
            made.log_share = table.log_share[column];
            made.left = margin[column];
            return made;
        };
        /* Each turn starts the loads of the next. */
        loaded next = load(0, pair.x);
        for (int32_t u = 0, diagonal = table.diagonal[1]; u < x_last; u++) {
            loaded now = next;
            next = load(u + 1, diagonal + pair.x);
            diagonal = table.diagonal[GPUK_IMPL_MIN(u + 2, x_last)];
#pragma unroll
            for (int v = 0; v < group; v++) {
                sums[v] += gpuk_impl_quick_term(table.c_log_c, now.counts[v], now.log_share);
                taken[v] += now.counts[v];
                now.left -= now.counts[v];
            }
            if (first + slots < z_last)
                rest[now.column] = now.left;
            else
                last_sum +=
                    gpuk_impl_exact_term(now.left, table.size[now.column], fullest, table.cells);
        }
        unsigned rough = 0;
#pragma unroll
        for (int v = 0; v < group; v++) {
            if (v >= slots) break;
            const int32_t size = table.size[table.diagonal[first + v] + pair.z],
                          left = size - taken[v];
            const double sum =
                sums[v] +
                gpuk_impl_quick_term(table.c_log_c, left, table.log_share[table.columns + pair.x]) -
                table.c_log_c[size];
            corner -= left;
            specific[(int64_t)(first + v) * table.sources] = sum;
            rough |= (unsigned)gpuk_impl_too_rough(sum, size) << v;
        }
        for (; rough; rough &= rough - 1) {
            const int32_t v = first + __ffs((int)rough) - 1;
            specific[(int64_t)v * table.sources] = gpuk_impl_exact_specific(&table, pair, v);
        }
    }
    last_sum +=
        gpuk_impl_exact_term(corner, table.size[table.columns + pair.x], fullest, table.cells);
    specific[(int64_t)z_last * table.sources] = z_last ? GPUK_IMPL_MAX(last_sum, 0) : 0;
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_write_information_kernel(gpuk_impl_table table,
                                                                       gpuk_impl_chunk chunk,
                                                                       gpuk_impl_scores out) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    if (out.counts) return gpuk_impl_write_counts(&table, &out, pair);
    chunk.mi[(int64_t)pair.target * table.sources + pair.x] = gpuk_impl_write_information(
        &table, &out, pair, chunk.specific + chunk.slot(pair.target) * table.sources);
    for (int32_t v = 0; pair.x == 0 && v < table.bins[pair.z]; v++)
        chunk.owner[chunk.slot(pair.target) + v] = pair.z;
}

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_write_unique_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    double excess = 0;
    for (int32_t v = 0; v < table.bins[pair.z]; v++)
        excess += chunk.specific[(chunk.slot(pair.target) + v) * table.sources + pair.x];
    gpuk_impl_write_unique(&table, &out, pair, excess,
                           chunk.mi[(int64_t)pair.target * table.sources + pair.x]);
}

#endif

/* Each thread's part of an array that is scanned. An odd length keeps them on different banks. */
struct gpuk_impl_thread_run {
    int first, end;

    __device__ explicit gpuk_impl_thread_run(int count) {
        const int length = (count + (int)blockDim.x - 1) / (int)blockDim.x | 1;
        first = GPUK_IMPL_MIN((int)threadIdx.x * length, count);
        end = GPUK_IMPL_MIN(first + length, count);
    }
};

/* Turns sizes into starts, and returns the largest size that this thread saw. */
template <class Size>
__device__ __forceinline__ int gpuk_impl_sizes_to_starts(Size *sizes, int count) {
    const gpuk_impl_thread_run run(count);
    int sum = 0, largest = 0;
    __syncthreads();
    for (int i = run.first; i < run.end; i++) sum += sizes[i];
    sum = gpuk_impl_sum_before(sum);
    for (int i = run.first; i < run.end; i++) {
        const int size = sizes[i];
        sizes[i] = (Size)sum;
        sum += size;
        largest = GPUK_IMPL_MAX(largest, size);
    }
    return largest;
}

/* A bitonic sort whose exchanges all point the same way, so the count need not be a power of two.
 */
static __device__ __forceinline__ void gpuk_impl_bitonic_sort(double *values, int count) {
    for (int half = 1; half < count; half *= 2)
        for (int distance = half; distance > 0; distance /= 2) {
            for (int pair = (int)threadIdx.x;; pair += (int)blockDim.x) {
                const int low = 2 * pair - (pair & (distance - 1)),
                          high = low ^ (distance == half ? 2 * half - 1 : distance);
                if (low >= count) break;
                if (high >= count) continue;
                const double a = values[low], b = values[high];
                if (a > b) {
                    values[low] = b;
                    values[high] = a;
                }
            }
            __syncthreads();
        }
}

/* A coarse histogram of the row gives each value its rank to within a few places, as a bucket; a
 * look at the bucket then makes it exact. That moves each value twice, where a radix sort would
 * move it ten times. */
struct gpuk_impl_row_ranking {
    static constexpr int items = 22, most_threads = 1024, coarse_bits = 10,
                         fine_bits = 32 - coarse_bits;
    static constexpr int crowded = 256; /* Ties fill a bucket; beyond this, sorting is cheaper. */

    static int64_t shared_bytes(int64_t sources) { return 10 * sources + 8; }

    static bool fits(gpuk_impl_cuda_call &call, int64_t sources) {
        const int64_t fixed_bytes = (4 << coarse_bits) + 1024;
        return sources <= items * most_threads &&
               shared_bytes(sources) + fixed_bytes <=
                   call.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    }
};

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_row_ranking::most_threads)
    gpuk_impl_excess_kernel(gpuk_impl_chunk chunk, int sources) {
    using shape = gpuk_impl_row_ranking;
    constexpr int groups = 1 << shape::coarse_bits;
    extern __shared__ double gpuk_impl_row_values[];
    __shared__ int coarse[groups + 1];
    double *sorted = gpuk_impl_row_values, *row = chunk.specific + (int64_t)blockIdx.x * sources;
    unsigned *bucket_pairs = (unsigned *)(sorted + sources);
    uint16_t *buckets = (uint16_t *)bucket_pairs;
    const int count = sources - 1, target = chunk.owner[blockIdx.x], threads = (int)blockDim.x;

    /* Visits this thread's values, the target's own left out, each with one word of state. */
    unsigned states[shape::items];
    const auto each = [&](auto visit) {
#pragma unroll
        for (int item = 0; item < shape::items; item++) {
            const int i = item * threads + (int)threadIdx.x;
            if (i < count) visit(row[i + (i >= target)], states[item]);
        }
    };

    /* The lower half of the keys is rare enough to share a bucket. */
    each([](double &value, unsigned &key) {
        key = gpuk_impl_specific_key(value, false);
        key = key >> 31 ? key << 1 : 0;
    });
    for (int i = (int)threadIdx.x; i <= groups; i += threads) coarse[i] = 0;
    for (int i = (int)threadIdx.x; i <= count / 2; i += threads) bucket_pairs[i] = 0;
    __syncthreads();
    each([](double &, unsigned &key) { atomicAdd(&coarse[key >> shape::fine_bits], 1); });
    gpuk_impl_sizes_to_starts(coarse, groups + 1);
    __syncthreads();

    /* The state becomes a bucket and a place in it, 16 bits each. */
    each([&](double &, unsigned &state) {
        const int *group = &coarse[state >> shape::fine_bits];
        const unsigned bucket =
                           group[0] + __umulhi(state << shape::coarse_bits, group[1] - group[0]),
                       shift = bucket % 2 * 16;
        state =
            bucket << 16 | (atomicAdd(&bucket_pairs[bucket / 2], 1U << shift) >> shift & 0xFFFF);
    });
    const bool crowded =
        __syncthreads_or(gpuk_impl_sizes_to_starts(buckets, count + 1) > shape::crowded);
    each([&](double &value, unsigned &state) {
        sorted[buckets[state >> 16] + (state & 0xFFFF)] = value;
    });
    __syncthreads();

    /* The state becomes the number of smaller values, and a place among the equal ones. */
    if (crowded) {
        gpuk_impl_bitonic_sort(sorted, count);
        each([&](double &value, unsigned &state) {
            state = gpuk_impl_entries_below({nullptr, sorted, count, 0}, value) << 16;
        });
    } else {
        each([&](double &, unsigned &state) {
            const unsigned first = buckets[state >> 16], end = buckets[(state >> 16) + 1],
                           own = first + (state & 0xFFFF);
            state = first << 16;
            if (end - first == 1) return;
            const double value = sorted[own];
#pragma unroll 1
            for (unsigned other = first; other < end; other++)
                state += sorted[other] < value ? 1 << 16 : sorted[other] == value && other < own;
        });
        __syncthreads();
        each([&](double &value, unsigned &state) {
            sorted[(state >> 16) + (state & 0xFFFF)] = value;
        });
    }
    __syncthreads();

    const gpuk_impl_thread_run run(count);
    const double before_run = run.first ? sorted[run.first - 1] : 0;
    double below = before_run, excess = 0;
    for (int rank = run.first; rank < run.end; below = sorted[rank++])
        excess += rank * (sorted[rank] - below);
    excess = gpuk_impl_sum_before(excess);
    below = before_run;
    for (int rank = run.first; rank < run.end; rank++) {
        excess += rank * (sorted[rank] - below);
        below = sorted[rank];
        sorted[rank] = excess;
    }
    __syncthreads();
    each([&](double &value, unsigned &state) { value = sorted[state >> 16]; });
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_excess(gpuk_impl_cuda_call &call,
                                                 const gpuk_impl_chunk &chunk, int32_t sources) {
    using shape = gpuk_impl_row_ranking;
    const int threads = (int)gpuk_impl_round_up(gpuk_impl_ceil_div(sources, shape::items), 128);
    return call.launch(gpuk_impl_excess_kernel<>,
                       {chunk.slots, threads, shape::shared_bytes(sources)}, chunk, sources);
}

#endif

#include <cub/device/device_segmented_radix_sort.cuh>

/* Where CUB sorts the rows of a chunk. */
struct gpuk_impl_row_sort {
    uint32_t *keys[2];
    int32_t *order[2];
    int32_t *bounds; /* [slots + 1] */
};

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_row_keys_kernel(gpuk_impl_chunk chunk, int32_t sources, gpuk_impl_row_sort sort) {
    const int32_t first = (int32_t)blockIdx.x * sources;
    for (int32_t x = (int32_t)threadIdx.x; x < sources; x += (int32_t)blockDim.x) {
        sort.keys[0][first + x] =
            gpuk_impl_specific_key(chunk.specific[first + x], x == chunk.owner[blockIdx.x]);
        sort.order[0][first + x] = x;
    }
    if (threadIdx.x == 0) sort.bounds[blockIdx.x + 1] = first + sources;
    if (gpuk_impl_thread_index() == 0) sort.bounds[0] = 0;
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_sorted_excess_kernel(double *rows, int32_t sources,
                                                                   const int32_t *orders) {
    constexpr int threads = 256;
    __shared__ double values[threads + 1], carried;
    double *row = rows + (int64_t)blockIdx.x * sources, value = 0;
    const int32_t *order = orders + (int64_t)blockIdx.x * sources;
    for (int32_t first = 0; first < sources; first += threads) {
        const int32_t rank = first + (int32_t)threadIdx.x;
        if (threadIdx.x == threads - 1) values[0] = value;
        if (rank < sources) value = values[threadIdx.x + 1] = row[order[rank]];
        __syncthreads();
        const double step = rank < sources ? rank * (value - values[threadIdx.x]) : 0;
        const double before = first ? carried : 0,
                     excess = before + gpuk_impl_sum_before(step) + step;
        if (rank < sources) row[order[rank]] = excess;
        if (threadIdx.x == threads - 1) carried = excess;
    }
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_long_excess(gpuk_impl_cuda_call &call,
                                                      const gpuk_impl_chunk &chunk, int32_t sources,
                                                      const gpuk_impl_row_sort &sort) {
    if (!call.launch(gpuk_impl_row_keys_kernel<>, {chunk.slots, 256}, chunk, sources, sort))
        return false;
    cub::DoubleBuffer<uint32_t> keys(sort.keys[0], sort.keys[1]);
    cub::DoubleBuffer<int32_t> order(sort.order[0], sort.order[1]);
    gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
        return cub::DeviceSegmentedRadixSort::SortPairs(
            spare, bytes, keys, order, chunk.slots * sources, chunk.slots, sort.bounds,
            sort.bounds + 1, 0, 32, call.context.stream);
    });
    return call.launch(gpuk_impl_sorted_excess_kernel<>, {chunk.slots, 256}, chunk.specific,
                       sources, order.Current());
}

#endif

GPUK_IMPL_ON_DEMAND struct gpuk_impl_scorer {
    gpuk_impl_run *run;
    const gpuk_impl_plan &plan;
    const gpuk_impl_scores &out;
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    gpuk_impl_table table = plan.table; /* These two point to the device once uploaded. */
    gpuk_impl_targets targets = plan.targets;
    gpuk_impl_dense_counter<> dense = {};
    gpuk_impl_sparse_counter<> sparse = {call, plan};
    gpuk_impl_chunk chunk = {};
    gpuk_impl_row_sort sort = {};
    bool long_rows = !gpuk_impl_row_ranking::fits(call, table.sources);

    /* Room for what CUB asks for, and for rounding. */
    static constexpr int64_t slack = 1 << 16;

    bool upload() {
        const int64_t slots = table.columns + table.sources;
        table.gene = call.upload(table.gene, table.sources);
        table.bins = call.upload(table.bins, table.sources);
        table.fullest = call.upload(table.fullest, table.sources);
        table.first_bin = call.upload(table.first_bin, table.genes + 1);
        table.diagonal = call.upload(table.diagonal, table.diagonals + 1);
        table.size = call.upload(table.size, slots);
        table.log_share = call.upload(table.log_share, slots);
        table.c_log_c = call.upload(table.c_log_c, plan.largest_column + 1);
        table.members = call.upload(table.members, table.columns);
        targets.column = call.upload(targets.column, targets.first_row[targets.count]);
        targets.source = call.upload(targets.source, targets.count);
        targets.first_row = call.upload(targets.first_row, targets.count + 1);
        return call.running();
    }

    /* Lays out the chunk of targets from `first` to `end` in `memory`, and returns its size. */
    int64_t lay_out(int32_t first, int32_t end, char *memory) {
        const int64_t count = end - first,
                      rows = plan.targets.first_row[end] - plan.targets.first_row[first];
        const int64_t values = (rows + count) * table.sources;
        gpuk_impl_carver carver = {memory, 0};
        chunk.source = targets.source + first;
        chunk.first_row = targets.first_row + first;
        chunk.targets = (int32_t)count;
        chunk.slots = (int32_t)(rows + count);
        chunk.counts = GPUK_IMPL_CARVE(&carver, char, rows *table.stride *(table.narrow ? 2 : 4));
        chunk.rest = GPUK_IMPL_CARVE(&carver, int32_t, count * table.stride);
        chunk.specific = GPUK_IMPL_CARVE(&carver, double, values);
        chunk.mi = GPUK_IMPL_CARVE(&carver, double, count *table.sources);
        chunk.owner = GPUK_IMPL_CARVE(&carver, int32_t, chunk.slots);
        if (out.unique && long_rows) {
            for (uint32_t *&keys : sort.keys) keys = GPUK_IMPL_CARVE(&carver, uint32_t, values);
            for (int32_t *&order : sort.order) order = GPUK_IMPL_CARVE(&carver, int32_t, values);
            sort.bounds = GPUK_IMPL_CARVE(&carver, int32_t, chunk.slots + 1);
        }
        return carver.bytes;
    }

    /* Chooses the way of counting, and builds its index so as to leave `spare` bytes if it can. */
    bool build_index(int64_t spare) {
        const bool tensor_cores =
            plan.counting != GPUK_COUNT_DENSE_POPCOUNT && dense.has_tensor_cores(call);
        const gpuk_impl_counting_costs costs = {tensor_cores ? 0.33e-15 : 7.7e-15, 0.7e-12, 15e-12,
                                                sparse.lists.slab};
        const int64_t dense_bytes = dense.bytes(table), sparse_bytes = sparse.bytes();
        const bool use_dense =
            !sparse.can_index() ||
            gpuk_impl_counts_densely(run, &plan, costs,
                                     dense.steps(table) * gpuk_impl_bit_rows::step_cells,
                                     dense_bytes, sparse_bytes, spare);
        run->report.counting = !use_dense     ? GPUK_COUNT_SPARSE
                               : tensor_cores ? GPUK_COUNT_DENSE
                                              : GPUK_COUNT_DENSE_POPCOUNT;
        return use_dense ? dense.build(call, table) : sparse.build(call, table);
    }

    bool score_chunk(int32_t first) {
        const gpuk_impl_count_rows rows = {targets.column + plan.targets.first_row[first],
                                           chunk.slots - chunk.targets, chunk.counts, table.narrow};
        const gpuk_impl_grid pairs = gpuk_impl_pair_grid(table, chunk);
        auto &seconds = run->report.seconds;
        if (run->report.counting == GPUK_COUNT_SPARSE)
            sparse.count_rows(call, table, rows);
        else
            dense.count_rows(call, rows, run->report.counting == GPUK_COUNT_DENSE);
        gpuk_impl_finish_stage(run, &seconds.counts);
        if (!out.estimator && !out.counts)
            call.launch(table.narrow ? gpuk_impl_specific_kernel<uint16_t>
                                     : gpuk_impl_specific_kernel<uint32_t>,
                        pairs, table, chunk);
        call.launch(gpuk_impl_write_information_kernel<>, pairs, table, chunk, out);
        if (!gpuk_impl_finish_stage(run, &seconds.information) || !out.unique)
            return call.running();
        if (long_rows)
            gpuk_impl_long_excess(call, chunk, table.sources, sort);
        else
            gpuk_impl_excess(call, chunk, table.sources);
        call.launch(gpuk_impl_write_unique_kernel<>, pairs, table, chunk, out);
        return gpuk_impl_finish_stage(run, &seconds.puc);
    }

    bool score() {
        table.narrow = plan.largest_column <= 0xFFFF;
        int64_t least = 0;
        for (int32_t target = 0; target < targets.count; target++) {
            const int64_t bytes = lay_out(target, target + 1, nullptr);
            least = GPUK_IMPL_MAX(least, bytes);
        }
        if (!upload() || !build_index(least + slack)) return false;
        /* A few gigabytes fill the card and reuse each cell's lists; allocating them takes time
         * too. */
        const int64_t all = lay_out(0, targets.count, nullptr);
        const int64_t wanted = gpuk_impl_clamp(all / 8, GPUK_IMPL_MIN(all, 1LL << 28), 8LL << 30);
        const int64_t bytes =
            GPUK_IMPL_MAX(GPUK_IMPL_MIN(wanted, gpuk_impl_available(&call.device) - slack), least);
        char *memory = call.allocate<char>(bytes);
        for (int32_t first = 0, end = 1; memory && first < targets.count; first = end++) {
            while (end < targets.count && lay_out(first, end + 1, nullptr) <= bytes) end++;
            lay_out(first, end, memory);
            if (!score_chunk(first) ||
                !gpuk_impl_progress(&call, "score", (double)end / targets.count))
                break;
        }
        return call.running();
    }
};

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_score_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_plan *plan,
                                                        const gpuk_impl_scores *out) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const void *before = call.mark();
    gpuk_impl_scorer<>{run, *plan, *out}.score();
    call.release_since(before);
    return call.running();
}

#endif

GPUK_IMPL_ON_DEMAND static gpuk_status
gpuk_impl_run_on_cuda(const gpuk_context *context, bool select_device, gpuk_impl_stage *stage,
                      const void *args, gpuk_network_report *report) {
    const gpuk_impl_steps steps = {
        [](gpuk_impl_run *run, uint64_t bytes) -> void * {
            return gpuk_impl_cuda(run).allocate<char>((int64_t)bytes);
        },
        [](gpuk_impl_run *run, const void *array) { return gpuk_impl_cuda(run).on_device(array); },
        [](gpuk_impl_run *run, void *to, const void *from, uint64_t bytes) {
            return gpuk_impl_cuda(run).copy(to, from, bytes);
        },
        [](gpuk_impl_run *run, void *array, uint64_t bytes) {
            return gpuk_impl_cuda(run).fill(array, 0, bytes);
        },
        [](gpuk_impl_run *run, void *result, uint64_t bytes) {
            gpuk_impl_cuda(run).touch_ahead(result, bytes);
        },
        gpuk_impl_discretize_on_cuda<>,
        gpuk_impl_write_ids_on_cuda<>,
        gpuk_impl_score_on_cuda<>,
        gpuk_impl_fit_on_cuda<>,
        gpuk_impl_weigh_on_cuda<>,
        gpuk_impl_histogram_on_cuda<>,
        gpuk_impl_share_on_cuda<>,
        gpuk_impl_collect_on_cuda<>};
    double clock = gpuk_impl_now(), start_up = 0;
    gpuk_impl_cuda_call call;
    call.begin(context, select_device);
    gpuk_impl_lap(&clock, &start_up);
    gpuk_network_report made = gpuk_impl_run_stage(&call, &call.device, &steps, stage, args);
    const gpuk_status status = call.end();
    gpuk_impl_lap(&clock, &made.seconds.compute);
    made.seconds.start_up = start_up;
    gpuk_impl_explain(&made.choice, GPUK_CUDA, "it was asked for", "");
    if (report) *report = made;
    return status;
}

#define GPUK_IMPL_STAGE_CALL(NAME)                                                                 \
    extern "C" gpuk_status gpuk_##NAME##_cuda(const gpuk_context *context,                         \
                                              const gpuk_##NAME##_args *args) {                    \
        return gpuk_impl_run_on_cuda(context, false, gpuk_impl_##NAME##_stage, args, nullptr);     \
    }

/* Defines every network call that ends in _cuda, for all input types. */
#define GPUK_NETWORK_KERNELS()                                                                     \
    extern "C" gpuk_status gpuk_network_cuda(const gpuk_context *context,                          \
                                             const gpuk_network_args *args) {                      \
        return gpuk_impl_run_on_cuda(context, false, gpuk_impl_network_stage, args,                \
                                     args ? args->report : nullptr);                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_impl_network_on_device(const gpuk_context *context,                \
                                                       const void *args) {                         \
        return gpuk_impl_run_on_cuda(context, true, gpuk_impl_network_stage, args,                 \
                                     ((const gpuk_network_args *)args)->report);                   \
    }                                                                                              \
    GPUK_IMPL_STAGE_CALL(discretize)                                                               \
    GPUK_IMPL_STAGE_CALL(joint_counts)                                                             \
    GPUK_IMPL_STAGE_CALL(information)                                                              \
    GPUK_IMPL_STAGE_CALL(puc)                                                                      \
    GPUK_IMPL_STAGE_CALL(weigh)                                                                    \
    GPUK_IMPL_STAGE_CALL(top_edges)

#endif
#endif
#endif
#ifndef GPUK_NO_SURVIVAL
/* ======== src/survival/kernels.cuh ======== */
/* The survival kernel set. */
#ifndef GPUK_SURVIVAL_KERNELS_CUH
#define GPUK_SURVIVAL_KERNELS_CUH

/* ======== src/survival/model.cuh ======== */
/* A model's loss, gradient and Hessian on the GPU: one kernel finds each row's weights, and a
 * second sums the weighted outer products on the tensor cores. */
#ifndef GPUK_SURVIVAL_MODEL_CUH
#define GPUK_SURVIVAL_MODEL_CUH

/* ======== src/survival/jets.cuh ======== */
/* Jets and their sums on the GPU: a thread a row. */
#ifndef GPUK_SURVIVAL_JETS_CUH
#define GPUK_SURVIVAL_JETS_CUH

/* ======== src/survival/plan.h ======== */
/* How arguments map to rows, slots and sums, on both back ends. */
#ifndef GPUK_SURVIVAL_PLAN_H
#define GPUK_SURVIVAL_PLAN_H

/* ======== src/survival/row.h ======== */
/* One row's loss and derivatives in closed form, for the CPU and the GPU.
 *
 * The loss is a function of (q0, g), plus one of (q1, g), plus -d log(qd1 c). Each of the first two
 * is a multiple of eta^2 / 2 plus a smooth rest. The square's derivatives are written out, because
 * the chain rule would find its high ones as tiny differences of huge terms. */
#ifndef GPUK_SURVIVAL_ROW_H
#define GPUK_SURVIVAL_ROW_H

/* ======== src/survival/normal.h ======== */
/* The normal distribution's cumulative hazard H(x) = -logPhi(-x), with five derivatives.
 *
 * Nothing here branches or calls libm, so that a loop over rows vectorises. Give fma only
 * doubles: with an integer, nvcc picks a host overload and drops the kernel with a mere warning. */
#ifndef GPUK_SURVIVAL_NORMAL_H
#define GPUK_SURVIVAL_NORMAL_H

/* ======== src/survival/wide.h ======== */
/* Double-double arithmetic: about 32 digits. */
#ifndef GPUK_SURVIVAL_WIDE_H
#define GPUK_SURVIVAL_WIDE_H


/* The unevaluated sum high + low. */
typedef struct gpuk_impl_survival_wide {
    double high, low;
} gpuk_impl_survival_wide;

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_widen(double value) {
    const gpuk_impl_survival_wide wide = {value, 0};
    return wide;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_times(gpuk_impl_survival_wide a,
                                                                  double b) {
    const double high = gpuk_impl_mul(a.high, b);
    const gpuk_impl_survival_wide product = {high, fma(a.low, b, fma(a.high, b, -high))};
    return product;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_square(gpuk_impl_survival_wide a) {
    a.low *= 2;
    return gpuk_impl_survival_times(a, a.high);
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_plus(gpuk_impl_survival_wide a,
                                                                 gpuk_impl_survival_wide b) {
    const double rough = a.high + b.high, from_b = rough - a.high;
    const double rest = (a.high - (rough - from_b)) + (b.high - from_b) + (a.low + b.low);
    const double high = rough + rest;
    const gpuk_impl_survival_wide sum = {high, rest - (high - rough)};
    return sum;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_plus_double(gpuk_impl_survival_wide a,
                                                                        double b) {
    return gpuk_impl_survival_plus(a, gpuk_impl_survival_widen(b));
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide
gpuk_impl_survival_wide_product(gpuk_impl_survival_wide a, gpuk_impl_survival_wide b) {
    gpuk_impl_survival_wide product = gpuk_impl_survival_times(a, b.high);
    product.low = fma(a.high, b.low, product.low);
    return product;
}

GPUK_IMPL_INLINE gpuk_impl_survival_wide gpuk_impl_survival_reciprocal(gpuk_impl_survival_wide a) {
    const double high = 1 / a.high;
    const gpuk_impl_survival_wide inverse = {high,
                                             -high * fma(a.low, high, fma(a.high, high, -1.0))};
    return inverse;
}

#endif

#if defined(__CUDA_ARCH__) || (defined(__clang__) && !defined(__CUDACC__))
#define GPUK_IMPL_SURVIVAL_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) && !defined(GPUK_IMPL_IMPLEMENTED)
#define GPUK_IMPL_SURVIVAL_UNROLL
#else
#define GPUK_IMPL_SURVIVAL_UNROLL _Pragma("GCC unroll 32")
#endif

#define GPUK_IMPL_SURVIVAL_LOG_ROOT_2PI 0.91893853320467274

/* 1 / x for a normal x. The GPU's division has a branch, across which nothing is reordered. */
GPUK_IMPL_INLINE double gpuk_impl_survival_inverse(double x) {
#ifdef __CUDA_ARCH__
    double inverse; /* 20 bits, then 60, then rounded well. */
    asm("rcp.approx.ftz.f64 %0, %1;" : "=d"(inverse) : "d"(x));
    const double error = fma(-x, inverse, 1.0);
    inverse = fma(inverse, fma(error, error, error), inverse);
    return fma(inverse, fma(-x, inverse, 1.0), inverse);
#else
    return 1 / x;
#endif
}

/* 1 / sqrt(x) for x >= 1. The CPU's sqrt may set errno, which stops vectorisation. */
GPUK_IMPL_INLINE double gpuk_impl_survival_inverse_root(double x) {
#ifdef __CUDA_ARCH__
    return rsqrt(x);
#else
    /* Halving and negating the exponent is within 9%, and each Newton step squares that. */
    double root = gpuk_impl_from_bits(0x5FE8000000000000ULL - (gpuk_impl_bits(x) >> 1));
    GPUK_IMPL_SURVIVAL_UNROLL
    for (int step = 0; step < 5; step++) root = fma(root, fma(-0.5 * x * root, root, 0.5), root);
    return root;
#endif
}

/* phi(x). Far out, the low part of x^2 is worth three digits. */
GPUK_IMPL_INLINE double gpuk_impl_survival_density(gpuk_impl_survival_wide x) {
    const double rounder = 6755399441055744.0, ln2_low = 2.3190468138462996e-17;
    const gpuk_impl_survival_wide square = gpuk_impl_survival_square(x);
    const bool vanishes = square.high > 1600;
    const double power = vanishes ? -800 : -0.5 * square.high;
    const double rounded = fma(power, 1 / GPUK_IMPL_LN2, rounder), twos = rounded - rounder;
    const double rest =
        fma(-twos, GPUK_IMPL_LN2, power) - fma(twos, ln2_low, vanishes ? 0 : 0.5 * square.low);
    double series = 0, inverse_factorial = 1.0 / 6227020800;
    GPUK_IMPL_SURVIVAL_UNROLL
    for (int k = 13; k > 1; k--) {
        series = fma(series, rest, inverse_factorial);
        inverse_factorial *= k;
    }
    series = fma(fma(series, rest, 1.0), rest, 1.0);
    /* Scaled by 2^(twos + 256), then by 2^-256 / sqrt(2 pi), to underflow gradually. */
    const double scale = gpuk_impl_from_bits((gpuk_impl_bits(rounded) + 1023 + 256) << 52);
    return series * scale * (0.39894228040143268 * 8.6361685550944446e-78);
}

/* (x + 6) * 5 / (x + 6 / (x + 7 / ...)) as above / below, fitted by tools/fit_survival_tail.py. */
GPUK_IMPL_INLINE void gpuk_impl_survival_tail(double x, double *above, double *below) {
    const double coefficients[][2] = {{1.036986981027633e-08, 2.073973962055266e-09},
                                      {5.104390047352135e-07, 8.964395717471088e-08},
                                      {1.221108955341531e-05, 1.916798011407351e-06},
                                      {0.0001892585733728211, 2.6963453411719986e-05},
                                      {0.0021141590461254997, 0.00027561728932793235},
                                      {0.0178846974829041, 0.0021460583593065088},
                                      {0.11709967995938045, 0.012979310266258943},
                                      {0.5953164355219067, 0.061123599611642786},
                                      {2.3155278422057326, 0.2206376015886803},
                                      {6.62067972526415, 0.5870255959297819},
                                      {12.707641227957478, 1.0510218288421984},
                                      {12.766152972845846, 1.0}};
    x = GPUK_IMPL_MIN(x, 1e18); /* The ratio has settled, and its parts must not overflow. */
    *above = coefficients[0][0];
    *below = coefficients[0][1];
    GPUK_IMPL_SURVIVAL_UNROLL
    for (size_t i = 1; i < sizeof coefficients / sizeof *coefficients; i++) {
        *above = fma(*above, x, coefficients[i][0]);
        *below = fma(*below, x, coefficients[i][1]);
    }
}

/* For x >= 0, the first five cumulants of Z - x given Z > x, with Z standard normal. Ratios of
 * its moments are the tails of the Mills ratio's continued fraction, so they follow from the fifth
 * tail by sums of positive terms. Moment k is held divided by r^k, to stay in range. */
GPUK_IMPL_INLINE void gpuk_impl_survival_cumulants(double x, double cumulant[5]) {
    const double r = gpuk_impl_survival_inverse(x + 6), rr = r * r, xr = x * r;
    double raw4, raw5;
    gpuk_impl_survival_tail(x, &raw5, &raw4);
    const double raw3 = 0.25 * fma(rr, raw5, xr * raw4);
    const double raw2 = fma(rr, raw4, xr * raw3) * (1.0 / 3), raw1 = 0.5 * fma(xr, raw2, rr * raw3);
    const double norm = gpuk_impl_survival_inverse(fma(xr, raw1, rr * raw2));
    const double mean = raw1 * norm, m2 = raw2 * norm, m3 = raw3 * norm, m4 = raw4 * norm;
    const double k2 = fma(-mean, mean, m2);
    const double k3 = fma(-mean, fma(2.0, k2, m2), m3);
    const double k4 = fma(-3 * k2, m2, fma(-mean, fma(3.0, k3, m3), m4));
    const double k5 = raw5 * norm - mean * (m4 + 4 * k4) - 4 * k2 * m3 - 6 * k3 * m2;
    cumulant[0] = mean * r;
    cumulant[1] = k2 * rr;
    cumulant[2] = k3 * rr * r;
    cumulant[3] = k4 * rr * rr;
    cumulant[4] = k5 * rr * rr * r;
}

/* H(x) is `rest` for x < 0. For x >= 0 it is -logphi(x) + rest, and rest is the log hazard, whose
 * high derivatives are tiny and would be lost in the sum. */
typedef struct gpuk_impl_survival_hazard {
    double x;
    double quadratic; /* 1 for x >= 0, else 0. */
    double rest[6];   /* The value and five derivatives. */
} gpuk_impl_survival_hazard;

GPUK_IMPL_INLINE gpuk_impl_survival_hazard gpuk_impl_survival_hazard_at(gpuk_impl_survival_wide x) {
    const bool upper = x.high >= 0;
    double cumulant[5];
    gpuk_impl_survival_cumulants(fabs(x.high), cumulant);
    const double mirrored = fabs(x.high) + cumulant[0]; /* The hazard at |x|. */

    /* Below 0, Phi(-x) = 1 - phi / mirrored; `lost` is what that difference rounds away. */
    const double phi = gpuk_impl_survival_density(x), kept = mirrored - phi;
    const double lost = (mirrored - kept) - phi, inverse_kept = gpuk_impl_survival_inverse(kept);
    const double h = phi * (mirrored * inverse_kept), excess = h - x.high;
    const double h1 = h * excess, h2 = fma(h1, excess, h * (h1 - 1));
    const double h3 = fma(h2, excess + h, 2 * h1 * (h1 - 1));
    const double h4 = fma(h3, excess + h, 3 * h2 * (2 * h1 - 1));

    const double logarithm = gpuk_impl_log_ratio(mirrored, upper ? 1 : kept);
    const gpuk_impl_survival_hazard hazard = {
        x.high,
        upper ? 1.0 : 0.0,
        {upper ? logarithm : fma(-lost, inverse_kept, logarithm), upper ? cumulant[0] : h,
         upper ? -cumulant[1] : h1, upper ? cumulant[2] : h2, upper ? -cumulant[3] : h3,
         upper ? cumulant[4] : h4}};
    return hazard;
}

/* For |x| < 4, replaces the derivatives, which are off by tens of ulps, with well rounded ones. */
GPUK_IMPL_INLINE void gpuk_impl_survival_polish(gpuk_impl_survival_hazard *hazard,
                                                gpuk_impl_survival_wide x) {
    if (!(fabs(x.high) < 4)) return;
    /* The Mills ratio M has M(0) = sqrt(pi / 2) and M' = x M - 1, which give its power series. */
    const gpuk_impl_survival_wide minus_x = {-x.high, -x.low},
                                  square = gpuk_impl_survival_square(x);
    gpuk_impl_survival_wide term = {1.2533141373155003, -9.164289990229583e-17}, next = minus_x,
                            mills = term;
    for (int k = 2; fabs(term.high) + fabs(next.high) > 1e-24; k++) {
        const gpuk_impl_survival_wide ratio = gpuk_impl_survival_wide_product(
            square, gpuk_impl_survival_reciprocal(gpuk_impl_survival_widen(k)));
        const gpuk_impl_survival_wide after = gpuk_impl_survival_wide_product(term, ratio);
        mills = gpuk_impl_survival_plus(mills, next);
        term = next;
        next = after;
    }

    /* The hazard h = 1 / M has h' = h (h - x), and Leibniz's rule gives the rest. */
    gpuk_impl_survival_wide h[5] = {gpuk_impl_survival_reciprocal(mills)}, excess[5];
    excess[0] = gpuk_impl_survival_plus(h[0], minus_x);
    for (int n = 1; n < 5; n++) {
        h[n] = gpuk_impl_survival_widen(0);
        for (int k = 0, ways = 1; k < n; k++, ways = ways * (n - k) / k)
            h[n] = gpuk_impl_survival_plus(
                h[n], gpuk_impl_survival_times(
                          gpuk_impl_survival_wide_product(h[k], excess[n - 1 - k]), ways));
        excess[n] = gpuk_impl_survival_plus_double(h[n], n == 1 ? -1 : 0);
    }
    for (int n = 0; n < 5; n++) hazard->rest[n + 1] = x.high >= 0 ? excess[n].high : h[n].high;
}

/* H(b) - H(a) for a short width b - a, by two-point Hermite quadrature of the hazard. */
GPUK_IMPL_INLINE double gpuk_impl_survival_integral(const gpuk_impl_survival_hazard *a,
                                                    const gpuk_impl_survival_hazard *b,
                                                    double width) {
    const double h = fma(a->quadratic, a->x, a->rest[1]) + fma(b->quadratic, b->x, b->rest[1]);
    const double h1 = (a->quadratic - b->quadratic) + (a->rest[2] - b->rest[2]);
    const double h2 = a->rest[3] + b->rest[3], h3 = a->rest[4] - b->rest[4];
    const double high_orders = fma(width, h3 * (1.0 / 1680), h2 * (1.0 / 84));
    return width * fma(width, fma(width, high_orders, h1 * (3.0 / 28)), 0.5 * h);
}

#endif

/* A row's inputs. */
enum {
    GPUK_IMPL_SURVIVAL_Q0,
    GPUK_IMPL_SURVIVAL_Q1,
    GPUK_IMPL_SURVIVAL_QD1,
    GPUK_IMPL_SURVIVAL_G,
    GPUK_IMPL_SURVIVAL_W,
    GPUK_IMPL_SURVIVAL_D,
    GPUK_IMPL_SURVIVAL_Z,
    GPUK_IMPL_SURVIVAL_COV,
    GPUK_IMPL_SURVIVAL_SCALARS,
    GPUK_IMPL_SURVIVAL_DIRECTION = GPUK_IMPL_SURVIVAL_SCALARS,
    GPUK_IMPL_SURVIVAL_U = GPUK_IMPL_SURVIVAL_DIRECTION + 4,
    GPUK_IMPL_SURVIVAL_V = GPUK_IMPL_SURVIVAL_U + 4,
    GPUK_IMPL_SURVIVAL_INPUTS = GPUK_IMPL_SURVIVAL_V + 4
};

/* The slots of its jet. Each matrix has six: the diagonal, then (q0, g) and (q1, g). */
enum {
    GPUK_IMPL_SURVIVAL_BLANK, /* Every other entry: 0, or NaN in an invalid row. */
    GPUK_IMPL_SURVIVAL_VALUE,
    GPUK_IMPL_SURVIVAL_GRADIENT,
    GPUK_IMPL_SURVIVAL_HESSIAN = GPUK_IMPL_SURVIVAL_GRADIENT + 4,
    GPUK_IMPL_SURVIVAL_THIRD = GPUK_IMPL_SURVIVAL_HESSIAN + 6,
    GPUK_IMPL_SURVIVAL_FOURTH = GPUK_IMPL_SURVIVAL_THIRD + 6,
    GPUK_IMPL_SURVIVAL_SLOTS = GPUK_IMPL_SURVIVAL_FOURTH + 6
};

/* What the two ends of a row share. */
typedef struct gpuk_impl_survival_slope {
    gpuk_impl_survival_wide c, shift; /* shift = s g z */
    double inverse_c;
    double c1, c2; /* c' / c and c'' / c, by g. */
    double drift;  /* s z / c^2 */
} gpuk_impl_survival_slope;

GPUK_IMPL_INLINE gpuk_impl_survival_slope gpuk_impl_survival_slope_of(double s, double g, double z,
                                                                      double cov) {
    /* q c may cancel s g z, so both are kept to twice the precision. */
    const gpuk_impl_survival_wide sg = gpuk_impl_survival_times(gpuk_impl_survival_widen(s), g);
    const gpuk_impl_survival_wide square = gpuk_impl_survival_plus(
        gpuk_impl_survival_widen(1), gpuk_impl_survival_times(gpuk_impl_survival_square(sg), cov));
    const double inverse = gpuk_impl_survival_inverse_root(square.high);
    const double c = gpuk_impl_mul(square.high, inverse),
                 inverse_square = gpuk_impl_survival_inverse(square.high);
    const double curvature = s * cov * inverse_square;
    const gpuk_impl_survival_slope slope = {
        {c, 0.5 * inverse * (fma(-c, c, square.high) + square.low)},
        gpuk_impl_survival_times(sg, z),
        inverse,
        curvature * sg.high,
        curvature * s * inverse_square,
        s * z * inverse_square};
    return slope;
}

/* The entry or the exit: `rest_weight` times the hazard's rest plus `square_weight` times
 * eta^2 / 2. */
typedef struct gpuk_impl_survival_end {
    gpuk_impl_survival_hazard hazard;
    double rest_weight, square_weight;
    double rest[5][5];   /* [i][j]: the derivative i times by q and j times by g, over c^i. */
    double square[3][5]; /* Likewise; higher derivatives by q are 0. */
} gpuk_impl_survival_end;

/* Fills in the hazard and the derivatives where q c has this value. */
GPUK_IMPL_INLINE void gpuk_impl_survival_differentiate(gpuk_impl_survival_end *end,
                                                       const gpuk_impl_survival_slope *slope,
                                                       gpuk_impl_survival_wide qc, bool polished) {
    const gpuk_impl_survival_wide x = gpuk_impl_survival_plus(qc, slope->shift);
    end->hazard = gpuk_impl_survival_hazard_at(x);
    if (polished) gpuk_impl_survival_polish(&end->hazard, x);

    /* eta's derivatives by g. The plain q c' + s z would cancel wherever eta does. */
    const double c1 = slope->c1, c2 = slope->c2, eta = end->hazard.x;
    const double e1 = fma(c1, eta, slope->drift), e2 = qc.high * c2, e3 = -3 * c1 * e2;
    const double e4 = 3 * e2 * (4 * c1 * c1 - c2), e11 = e1 * e1;

    /* r_ij is the rest's derivative i times by eta and j times by g. */
    const double *r = end->hazard.rest;
    const double r11 = r[2] * e1, r21 = r[3] * e1, r31 = r[4] * e1;
    const double r12 = r21 * e1 + r[2] * e2, r22 = r31 * e1 + r[3] * e2;
    const double r13 = r22 * e1 + 2 * r21 * e2 + r[2] * e3;
    const double r23 = (r[5] * e11 + 3 * r[4] * e2) * e1 + r[3] * e3;
    const double r14 = r23 * e1 + 3 * (r22 * e2 + r21 * e3) + r[2] * e4;
    double(*rest)[5] = end->rest, (*square)[5] = end->square;
    rest[0][1] = r[1] * e1;
    rest[0][2] = r11 * e1 + r[1] * e2;
    rest[0][3] = r12 * e1 + 2 * r11 * e2 + r[1] * e3;
    rest[0][4] = r13 * e1 + 3 * (r12 * e2 + r11 * e3) + r[1] * e4;
    rest[1][0] = r[1];
    rest[1][1] = r11 + c1 * r[1];
    rest[1][2] = r12 + 2 * c1 * r11 + c2 * r[1];
    rest[1][3] = r13 + 3 * (c1 * r12 + c2 * (r11 - c1 * r[1]));
    rest[1][4] = r14 + 4 * c1 * r13 + 3 * c2 * (2 * r12 - 4 * c1 * r11 + (4 * c1 * c1 - c2) * r[1]);
    rest[2][0] = r[2];
    rest[2][1] = r21 + 2 * c1 * r[2];
    rest[2][2] = r22 + 4 * c1 * r21 + 2 * (c1 * c1 + c2) * r[2];
    rest[3][0] = r[3];
    rest[3][1] = r31 + 3 * c1 * r[3];
    rest[4][0] = r[4];

    square[0][1] = eta * e1;
    square[0][2] = e11 + eta * e2;
    square[0][3] = 3 * e2 * slope->drift;
    square[0][4] = -5 * c1 * square[0][3];
    square[1][0] = eta;
    square[1][1] = e1 + c1 * eta;
    square[1][2] = e2 + 2 * c1 * e1 + c2 * eta;
    square[1][3] = 3 * c2 * slope->drift;
    square[1][4] = -5 * c1 * square[1][3];
    square[2][0] = 1;
    square[2][1] = 2 * c1;
    square[2][2] = 2 * (c1 * c1 + c2);
}

/* Makes the end for the term sign * ((1 - d) H(eta) - d logphi(eta)). */
GPUK_IMPL_INLINE void gpuk_impl_survival_expand(gpuk_impl_survival_end *end,
                                                const gpuk_impl_survival_slope *slope, double q,
                                                double d, double sign, bool polished) {
    /* Far below 0, H is 0 with all its derivatives, even where eta^2 would overflow. */
    const double lowest = d == 0 ? -100 : -gpuk_impl_infinity();
    const bool vanishes = fma(q, slope->c.high, slope->shift.high) < lowest;
    gpuk_impl_survival_differentiate(
        end, slope, gpuk_impl_survival_times(slope->c, vanishes ? 0 : q), polished);
    const double weight = vanishes ? 0 : sign;
    end->rest_weight = weight * (1 - d);
    end->square_weight = end->hazard.x >= 0 ? weight : weight * d;
}

/* The end's derivative i >= 1 times by q and j times by g. */
GPUK_IMPL_INLINE double gpuk_impl_survival_mixed(const gpuk_impl_survival_end *end, double c, int i,
                                                 int j) {
    const double rest = end->rest_weight * end->rest[i][j];
    const double sum = i > 2 ? rest : fma(end->square_weight, end->square[i][j], rest);
    return sum * (i % 2 ? c : 1) * (i > 1 ? c * c : 1) * (i > 3 ? c * c : 1);
}

/* Both ends' derivative j >= 1 times by g, where `width` is eta1 - eta0. */
GPUK_IMPL_INLINE double gpuk_impl_survival_by_slope(const gpuk_impl_survival_end ends[2],
                                                    double width, int j) {
    const gpuk_impl_survival_end *in = &ends[0], *out = &ends[1];
    /* A difference of two squares is the width times their mean derivative by q. */
    const double mean = 0.5 * (in->square[1][j] + out->square[1][j]);
    const double squares =
        out->square_weight - in->square_weight == 2
            ? width * mean
            : in->square_weight * in->square[0][j] + out->square_weight * out->square[0][j];
    return squares + (in->rest_weight * in->rest[0][j] + out->rest_weight * out->rest[0][j]);
}

/* Each derivative by g brings a factor s z. Where that is large, the entry by g alone outweighs the
 * rest of its channel, so it needs digits of its own even where the two ends nearly cancel. */
GPUK_IMPL_INLINE bool gpuk_impl_survival_needs_polish(const double *in, double scale) {
    return fabs(scale * in[GPUK_IMPL_SURVIVAL_Z]) > 64;
}

/* On a short interval they always do. */
GPUK_IMPL_INLINE bool gpuk_impl_survival_needs_quadrature(const double *in, double scale) {
    if (!(fabs(scale * in[GPUK_IMPL_SURVIVAL_Z]) > 8)) return false;
    const double sg = scale * in[GPUK_IMPL_SURVIVAL_G], q0 = in[GPUK_IMPL_SURVIVAL_Q0];
    const double square = 1 + sg * sg * fabs(in[GPUK_IMPL_SURVIVAL_COV]);
    const double c = square * gpuk_impl_survival_inverse_root(square);
    const double eta = q0 * c + sg * in[GPUK_IMPL_SURVIVAL_Z];
    const double smooth = eta < -1 ? -1 / eta : GPUK_IMPL_MAX(1, 0.25 * eta);
    return eta > -99 && fabs(in[GPUK_IMPL_SURVIVAL_Q1] - q0) * c < 0.5 * smooth;
}

/* Such rows take a slower path. They are rare, since z is a standardised score. */
GPUK_IMPL_INLINE bool gpuk_impl_survival_is_delicate(const double *in, double scale) {
    return gpuk_impl_survival_needs_polish(in, scale) ||
           gpuk_impl_survival_needs_quadrature(in, scale);
}

/* On a short interval, both ends' derivatives by g: those of H(eta1) - H(eta0) by six-point
 * Gauss-Legendre quadrature of the mixed derivatives, less d times those of the exit's log hazard.
 */
GPUK_IMPL_INLINE void gpuk_impl_survival_integrate(const gpuk_impl_survival_slope *slope,
                                                   const gpuk_impl_survival_end *out, double q0,
                                                   double width, double d, bool polished,
                                                   double by_slope[5]) {
    for (int j = 1; j <= 4; j++)
        by_slope[j] = d * ((1 - out->hazard.quadratic) * out->square[0][j] - out->rest[0][j]);
    const double nodes[] = {0.033765242898423986, 0.16939530676686774, 0.38069040695840155};
    const double weights[] = {0.085662246189585173, 0.18038078652406930, 0.23395696728634552};
    for (int k = 0; k < 6; k++) {
        const double node = nodes[k / 2], weight = weights[k / 2];
        const double step = width * (k % 2 ? 1 - node : node);
        gpuk_impl_survival_end at;
        gpuk_impl_survival_differentiate(
            &at, slope,
            gpuk_impl_survival_plus_double(gpuk_impl_survival_times(slope->c, q0), step), polished);
        for (int j = 1; j <= 4; j++)
            by_slope[j] += width * weight * (at.rest[1][j] + at.hazard.quadratic * at.square[1][j]);
    }
}

/* Both ends' value. */
GPUK_IMPL_INLINE double gpuk_impl_survival_value(const gpuk_impl_survival_end ends[2], double width,
                                                 double d) {
    const gpuk_impl_survival_end *in = &ends[0], *out = &ends[1];
    const gpuk_impl_survival_hazard *a = &in->hazard, *b = &out->hazard;
    const double square_a = fma(0.5 * a->x, a->x, GPUK_IMPL_SURVIVAL_LOG_ROOT_2PI);
    const double square_b = fma(0.5 * b->x, b->x, GPUK_IMPL_SURVIVAL_LOG_ROOT_2PI);
    const double squares = out->square_weight - in->square_weight == 2
                               ? 0.5 * width * (a->x + b->x)
                               : in->square_weight * square_a + out->square_weight * square_b;
    const double plain = squares + (in->rest_weight * a->rest[0] + out->rest_weight * b->rest[0]);

    const double log_hazard = b->x >= 0 ? b->rest[0] : b->rest[0] - square_b;
    const double integrated = gpuk_impl_survival_integral(a, b, width) - d * log_hazard;
    /* An end that vanished has a stand-in for eta, so it is never part of a short interval. */
    const double longest = a->x > -99 ? -0.1 * in->rest_weight : 0;
    return fabs(width) * GPUK_IMPL_MAX(1.5, -a->x) < longest ? integrated : plain;
}

#define GPUK_IMPL_SURVIVAL_AT(i, j) gpuk_impl_survival_mixed(end, c, i, j)

/* Adds one end, whose q is primary `k`, to the jet. The derivatives by g alone come separately. */
GPUK_IMPL_INLINE void gpuk_impl_survival_add_end(const gpuk_impl_survival_end *end, double c, int k,
                                                 const double *in, double *jet) {
    const double *t = in + GPUK_IMPL_SURVIVAL_DIRECTION;
    const double *u = in + GPUK_IMPL_SURVIVAL_U, *v = in + GPUK_IMPL_SURVIVAL_V;
    const double qq = u[k] * v[k], qg = u[k] * v[3] + u[3] * v[k], gg = u[3] * v[3];
    const double d21 = GPUK_IMPL_SURVIVAL_AT(2, 1), d12 = GPUK_IMPL_SURVIVAL_AT(1, 2);
    const double d31 = GPUK_IMPL_SURVIVAL_AT(3, 1), d22 = GPUK_IMPL_SURVIVAL_AT(2, 2);
    const double d13 = GPUK_IMPL_SURVIVAL_AT(1, 3);
    jet[GPUK_IMPL_SURVIVAL_GRADIENT + k] = GPUK_IMPL_SURVIVAL_AT(1, 0);
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + k] = GPUK_IMPL_SURVIVAL_AT(2, 0);
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + 4 + k] = GPUK_IMPL_SURVIVAL_AT(1, 1);
    jet[GPUK_IMPL_SURVIVAL_THIRD + k] = GPUK_IMPL_SURVIVAL_AT(3, 0) * t[k] + d21 * t[3];
    jet[GPUK_IMPL_SURVIVAL_THIRD + 4 + k] = d21 * t[k] + d12 * t[3];
    jet[GPUK_IMPL_SURVIVAL_THIRD + 3] += d12 * t[k];
    jet[GPUK_IMPL_SURVIVAL_FOURTH + k] = GPUK_IMPL_SURVIVAL_AT(4, 0) * qq + d31 * qg + d22 * gg;
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 4 + k] = d31 * qq + d22 * qg + d13 * gg;
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 3] += d22 * qq + d13 * qg;
}

#undef GPUK_IMPL_SURVIVAL_AT

/* A jet of order 2, 3 or 4 uses this many inputs, and this many slots. */
GPUK_IMPL_INLINE int gpuk_impl_survival_inputs(int order) {
    return order == 4 ? GPUK_IMPL_SURVIVAL_INPUTS : GPUK_IMPL_SURVIVAL_SCALARS + 4 * (order - 2);
}

GPUK_IMPL_INLINE int gpuk_impl_survival_slots(int order) {
    return GPUK_IMPL_SURVIVAL_HESSIAN + 6 * (order - 1);
}

/* The row's weight, or NaN if it is invalid. Compilers vectorise selections of doubles more
 * readily than logic on bools. */
GPUK_IMPL_INLINE double gpuk_impl_survival_weight(const double *in, int order) {
    const double w = in[GPUK_IMPL_SURVIVAL_W], d = in[GPUK_IMPL_SURVIVAL_D];
    const double q0 = in[GPUK_IMPL_SURVIVAL_Q0], qd1 = d == 0 ? 1 : in[GPUK_IMPL_SURVIVAL_QD1];
    double weight = fma(0.0, qd1, w); /* NaN after any value that is not finite. */
    GPUK_IMPL_SURVIVAL_UNROLL
    for (int i = GPUK_IMPL_SURVIVAL_Q1; i < GPUK_IMPL_SURVIVAL_INPUTS; i++)
        if (i != GPUK_IMPL_SURVIVAL_QD1 && i < gpuk_impl_survival_inputs(order))
            weight = fma(0.0, in[i], weight);
    const double least = GPUK_IMPL_MIN(GPUK_IMPL_MIN(w, in[GPUK_IMPL_SURVIVAL_COV]), d * (1 - d));
    weight += least >= 0 ? 0 : gpuk_impl_nan();
    weight += qd1 > 0 ? 0 : gpuk_impl_nan();
    weight += q0 < gpuk_impl_infinity() ? 0 : gpuk_impl_nan();
    return w == 0 ? 0 : weight;
}

/* From GPUK_IMPL_SURVIVAL_INPUTS values to GPUK_IMPL_SURVIVAL_SLOTS. The last two options are
 * constants, and the caller reads only its order's slots, so the compiler drops the work for the
 * others. */
GPUK_IMPL_INLINE void gpuk_impl_survival_row(const double *in, double scale, int order,
                                             bool delicate, double *jet) {
    const double q0 = in[GPUK_IMPL_SURVIVAL_Q0], q1 = in[GPUK_IMPL_SURVIVAL_Q1];
    const double w = gpuk_impl_survival_weight(in, order), d = in[GPUK_IMPL_SURVIVAL_D];
    const double *t = in + GPUK_IMPL_SURVIVAL_DIRECTION;
    const double *u = in + GPUK_IMPL_SURVIVAL_U, *v = in + GPUK_IMPL_SURVIVAL_V;
    const gpuk_impl_survival_slope slope = gpuk_impl_survival_slope_of(
        scale, in[GPUK_IMPL_SURVIVAL_G], in[GPUK_IMPL_SURVIVAL_Z], in[GPUK_IMPL_SURVIVAL_COV]);

    /* -d log(qd1 c). The logarithm takes normal numbers, so tiny rates are lifted. */
    const double qd1 = d == 0 ? 1 : in[GPUK_IMPL_SURVIVAL_QD1], inverse = 1 / qd1;
    const double lift = qd1 < 1e-300 ? 18446744073709551616.0 : 1, by_rate = d * inverse;
    const double log_rate = gpuk_impl_log_ratio(qd1 * lift, slope.inverse_c * lift);
    jet[GPUK_IMPL_SURVIVAL_GRADIENT + 2] = -by_rate;
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + 2] = by_rate * inverse;
    jet[GPUK_IMPL_SURVIVAL_THIRD + 2] = -2 * t[2] * by_rate * inverse * inverse;
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 2] = 6 * u[2] * v[2] * by_rate * inverse * inverse * inverse;

    gpuk_impl_survival_end ends[2];
    const bool polished = delicate && gpuk_impl_survival_needs_polish(in, scale);
    jet[GPUK_IMPL_SURVIVAL_THIRD + 3] = jet[GPUK_IMPL_SURVIVAL_FOURTH + 3] = 0;
    gpuk_impl_survival_expand(&ends[0], &slope, q0, 0, -1, polished);
    gpuk_impl_survival_add_end(&ends[0], slope.c.high, 0, in, jet);
    gpuk_impl_survival_expand(&ends[1], &slope, q1, d, 1, polished);
    gpuk_impl_survival_add_end(&ends[1], slope.c.high, 1, in, jet);

    const double c = slope.c.high, c1 = slope.c1, c2 = slope.c2, c11 = c1 * c1;
    const double width = (q1 - q0) * c;
    double by_slope[5];
    GPUK_IMPL_SURVIVAL_UNROLL
    for (int j = 1; j <= 4; j++) by_slope[j] = gpuk_impl_survival_by_slope(ends, width, j);
    if (delicate && gpuk_impl_survival_needs_quadrature(in, scale))
        gpuk_impl_survival_integrate(&slope, &ends[1], q0, width, d, polished, by_slope);
    const double log_c3 = 2 * c1 * (c11 - 3 * c2), log_c4 = 6 * (c2 * (6 * c11 - c2) - c11 * c11);
    jet[GPUK_IMPL_SURVIVAL_VALUE] = gpuk_impl_survival_value(ends, width, d) - d * log_rate;
    jet[GPUK_IMPL_SURVIVAL_GRADIENT + 3] = by_slope[1] - d * c1;
    jet[GPUK_IMPL_SURVIVAL_HESSIAN + 3] = by_slope[2] - d * (c2 - c11);
    jet[GPUK_IMPL_SURVIVAL_THIRD + 3] += (by_slope[3] - d * log_c3) * t[3];
    jet[GPUK_IMPL_SURVIVAL_FOURTH + 3] += (by_slope[4] - d * log_c4) * (u[3] * v[3]);

    /* Adding 0 turns -0 into 0. Without a fixed bound here, clang vectorises no loop over rows. */
    jet[GPUK_IMPL_SURVIVAL_BLANK] = fma(w, 0.0, 0.0);
    GPUK_IMPL_SURVIVAL_UNROLL
    for (int slot = GPUK_IMPL_SURVIVAL_VALUE; slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++)
        if (slot < gpuk_impl_survival_slots(order)) jet[slot] = w == 0 ? 0 : fma(w, jet[slot], 0.0);
}

#endif

enum { GPUK_IMPL_SURVIVAL_CHANNELS = 5, GPUK_IMPL_SURVIVAL_TERMS = 11 };

GPUK_IMPL_INLINE const double *gpuk_impl_survival_column(const gpuk_survival_rows *rows, int i) {
    const double *const columns[] = {rows->q0, rows->q1, rows->qd1, rows->g,
                                     rows->w,  rows->d,  rows->z,   rows->cov};
    return columns[i];
}

/* Input i of row r is array[r * step], or `otherwise` if there is no array. */
typedef struct gpuk_impl_survival_source {
    const double *array;
    int step;
    double otherwise;
} gpuk_impl_survival_source;

GPUK_IMPL_INLINE gpuk_impl_survival_source gpuk_impl_survival_scalar(const gpuk_survival_rows *rows,
                                                                     int i) {
    gpuk_impl_survival_source source = {gpuk_impl_survival_column(rows, i), 1, 0};
    if (i == GPUK_IMPL_SURVIVAL_Q0) source.otherwise = -gpuk_impl_infinity();
    if (i == GPUK_IMPL_SURVIVAL_W) source.otherwise = 1;
    return source;
}

GPUK_IMPL_INLINE gpuk_impl_survival_source
gpuk_impl_survival_input(const gpuk_survival_jets_args *args, int i) {
    if (i < GPUK_IMPL_SURVIVAL_SCALARS) return gpuk_impl_survival_scalar(&args->rows, i);
    const gpuk_survival_direction *from = i < GPUK_IMPL_SURVIVAL_U   ? &args->direction
                                          : i < GPUK_IMPL_SURVIVAL_V ? &args->u
                                                                     : &args->v;
    const gpuk_impl_survival_source source = {from->per_row ? from->per_row + i % 4 : from->per_row,
                                              4, from->shared[i % 4]};
    return source;
}

GPUK_IMPL_INLINE double gpuk_impl_survival_scale(const gpuk_survival_rows *rows) {
    return rows->probit_scale == 0 ? 1 : rows->probit_scale;
}

GPUK_IMPL_INLINE bool gpuk_impl_survival_is_zero(const gpuk_survival_direction *direction) {
    const double *x = direction->shared;
    return !direction->per_row && x[0] == 0 && x[1] == 0 && x[2] == 0 && x[3] == 0;
}

/* The highest order to compute. A channel above it is blank. */
GPUK_IMPL_INLINE int gpuk_impl_survival_order(const gpuk_survival_jets_args *args) {
    if (args->fourth && !gpuk_impl_survival_is_zero(&args->u) &&
        !gpuk_impl_survival_is_zero(&args->v))
        return 4;
    return args->third && !gpuk_impl_survival_is_zero(&args->direction) ? 3 : 2;
}

/* Channels are numbered by their order, from the value to the fourth. */
GPUK_IMPL_INLINE double *gpuk_impl_survival_output(const gpuk_survival_jets_args *args,
                                                   int channel) {
    double *const outputs[] = {args->value, args->gradient, args->hessian, args->third,
                               args->fourth};
    return outputs[channel];
}

GPUK_IMPL_INLINE int gpuk_impl_survival_entries(int channel) {
    return channel == 0 ? 1 : channel == 1 ? 4 : 16;
}

/* The slot that holds an entry of a channel, in a jet of this order. */
GPUK_IMPL_INLINE int gpuk_impl_survival_slot(int channel, int entry, int order) {
    if (channel < 2) return GPUK_IMPL_SURVIVAL_VALUE + channel + entry;
    const int first = gpuk_impl_survival_slots(channel - 1), a = entry / 4, b = entry % 4;
    if (channel > order) return GPUK_IMPL_SURVIVAL_BLANK;
    if (a == b) return first + a;
    if (GPUK_IMPL_MAX(a, b) == 3 && GPUK_IMPL_MIN(a, b) < 2) return first + 4 + GPUK_IMPL_MIN(a, b);
    return GPUK_IMPL_SURVIVAL_BLANK;
}

/* Writes entry `entry` of each channel that has one, from the sums of the slots. */
GPUK_IMPL_INLINE void gpuk_impl_survival_write_sums(const gpuk_survival_sums_args *args,
                                                    const double *sums, int entry) {
    GPUK_IMPL_SURVIVAL_UNROLL
    for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++) {
        double *output = gpuk_impl_survival_output(args, channel);
        if (output && entry < gpuk_impl_survival_entries(channel))
            output[entry] =
                sums[gpuk_impl_survival_slot(channel, entry, gpuk_impl_survival_order(args))];
    }
}

/* A model's results are sums of weighted outer products of design rows. Term t has slot
 * VALUE + t as its weight: one term for the loss, four for the gradient and six for the Hessian.
 * Design 4, a column of ones with no matrix, fills the missing sides of the first five. */
typedef struct gpuk_impl_survival_term {
    int left, right; /* Designs. Where they are the same, only the upper triangle is used. */
    int64_t start;   /* Of its [left columns][right columns] among the sums. */
} gpuk_impl_survival_term;

typedef struct gpuk_impl_survival_plan {
    gpuk_survival_model_args args;
    gpuk_survival_design designs[5];
    gpuk_impl_survival_term terms[GPUK_IMPL_SURVIVAL_TERMS];
    int term_count;
    int64_t sums;             /* Of all terms. */
    int64_t slabs, slab_rows; /* Each slab of rows has sums of its own. */
} gpuk_impl_survival_plan;

/* Where a primary starts, before its design is added. */
GPUK_IMPL_INLINE gpuk_impl_survival_source
gpuk_impl_survival_offset(const gpuk_impl_survival_plan *plan, int i) {
    gpuk_impl_survival_source source = gpuk_impl_survival_scalar(&plan->args.rows, i);
    if (i == GPUK_IMPL_SURVIVAL_Q0 && plan->designs[0].columns) source.otherwise = 0;
    return source;
}

GPUK_IMPL_INLINE double gpuk_impl_survival_primary(double offset, double product) {
    return offset == -gpuk_impl_infinity() ? offset : offset + product;
}

/* What a term adds for coefficient i on its left and j on its right. */
GPUK_IMPL_INLINE double gpuk_impl_survival_share(const gpuk_impl_survival_plan *plan,
                                                 const double *sums, int t, int64_t i, int64_t j) {
    const gpuk_impl_survival_term *term = &plan->terms[t];
    const gpuk_survival_design *left = &plan->designs[term->left];
    const gpuk_survival_design *right = &plan->designs[term->right];
    i -= left->first;
    j -= right->first;
    const bool reaches = i >= 0 && i < left->columns && j >= 0 && j < right->columns;
    return reaches ? sums[term->start + i * right->columns + j] : 0;
}

/* Writes the Hessian's entry (i, j), and with j = 0 the gradient's entry i. */
GPUK_IMPL_INLINE void gpuk_impl_survival_write_model(const gpuk_impl_survival_plan *plan,
                                                     const double *sums, int64_t i, int64_t j) {
    const int64_t low = GPUK_IMPL_MIN(i, j), high = GPUK_IMPL_MAX(i, j);
    double gradient = 0, hessian = 0;
    for (int t = 1; t < plan->term_count; t++) {
        const gpuk_impl_survival_term *term = &plan->terms[t];
        if (term->right == 4) {
            gradient += gpuk_impl_survival_share(plan, sums, t, i, 0);
            continue;
        }
        hessian += gpuk_impl_survival_share(plan, sums, t, low, high);
        if (term->left != term->right)
            hessian += gpuk_impl_survival_share(plan, sums, t, high, low);
    }
    if (plan->args.gradient && j == 0) plan->args.gradient[i] = gradient;
    if (plan->args.hessian) plan->args.hessian[i * plan->args.coefficient_count + j] = hessian;
}

#endif

/* Every survival kernel has blocks of this size. */
enum { GPUK_IMPL_SURVIVAL_THREADS = 128, GPUK_IMPL_SURVIVAL_WARPS = 4 };

static __device__ __forceinline__ double gpuk_impl_survival_read(gpuk_impl_survival_source source,
                                                                 int64_t row) {
    return source.array ? __ldg(source.array + row * source.step) : source.otherwise;
}

/* Counts the invalid rows of a whole warp, whose lanes hold rows in order. The first row starts
 * at -1, which is the largest unsigned value. */
static __device__ __forceinline__ void gpuk_impl_survival_count(gpuk_survival_invalid *invalid,
                                                                const double *jet, int64_t row) {
    const unsigned bad = __ballot_sync(GPUK_IMPL_WHOLE_WARP, jet[GPUK_IMPL_SURVIVAL_BLANK] != 0);
    if (!invalid || gpuk_impl_lane() != __ffs((int)bad) - 1) return;
    atomicAdd((unsigned long long *)&invalid->count, (unsigned long long)__popc(bad));
    atomicMin((unsigned long long *)&invalid->first_row, (unsigned long long)row);
}

struct gpuk_impl_survival_delicate {
    double in[GPUK_IMPL_SURVIVAL_INPUTS], jet[GPUK_IMPL_SURVIVAL_SLOTS];
};

/* Out of line and through the stack, so that the usual rows keep all the registers. */
GPUK_IMPL_ON_DEMAND static __device__ __noinline__ void
gpuk_impl_survival_take_care(gpuk_impl_survival_delicate *row, double scale) {
    gpuk_impl_survival_row(row->in, scale, 4, true, row->jet);
}

template <int order>
__device__ __forceinline__ void gpuk_impl_survival_any_row(const double *in, double scale,
                                                           double *jet) {
    if (!gpuk_impl_survival_is_delicate(in, scale))
        return gpuk_impl_survival_row(in, scale, order, false, jet);
    gpuk_impl_survival_delicate row;
#pragma unroll
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_INPUTS; i++) row.in[i] = in[i];
    gpuk_impl_survival_take_care(&row, scale);
#pragma unroll
    for (int slot = 0; slot < gpuk_impl_survival_slots(order); slot++) jet[slot] = row.jet[slot];
}

/* A whole warp calls this. A row past the end gets zeros. */
template <int order>
__device__ __forceinline__ void gpuk_impl_survival_jet_of(const gpuk_survival_jets_args &args,
                                                          int64_t row, double *jet) {
    double in[GPUK_IMPL_SURVIVAL_INPUTS] = {};
    const int64_t read = GPUK_IMPL_MIN(row, args.rows.count - 1);
#pragma unroll
    for (int i = 0; i < gpuk_impl_survival_inputs(order); i++)
        in[i] = gpuk_impl_survival_read(gpuk_impl_survival_input(&args, i), read);
    if (row != read) in[GPUK_IMPL_SURVIVAL_W] = 0;
    gpuk_impl_survival_any_row<order>(in, gpuk_impl_survival_scale(&args.rows), jet);
    gpuk_impl_survival_count(args.invalid, jet, row);
}

/* A warp's 32 rows of a channel are one run of memory, so it stages their slots in shared memory
 * and then writes whole cache lines. Warps never wait for each other. */
template <int order>
__device__ __forceinline__ void gpuk_impl_survival_write_jets(const gpuk_survival_jets_args &args) {
    /* An odd row length spreads the lanes over the banks. */
    __shared__ double of_warp[GPUK_IMPL_SURVIVAL_WARPS][32][GPUK_IMPL_SURVIVAL_SLOTS + 1];
    auto &staged = of_warp[threadIdx.x / 32];
    const int lane = gpuk_impl_lane();
    const int64_t first = gpuk_impl_thread_index() - lane;
    if (first >= args.rows.count) return;
    gpuk_impl_survival_jet_of<order>(args, first + lane, staged[lane]);
    __syncwarp();

    const int rows = (int)GPUK_IMPL_MIN(args.rows.count - first, 32);
#pragma unroll
    for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++) {
        double *output = gpuk_impl_survival_output(&args, channel);
        if (!output) continue;
        const int entries = gpuk_impl_survival_entries(channel);
        const int slot = gpuk_impl_survival_slot(channel, lane % entries, order);
        output += first * entries + lane;
#pragma unroll
        for (int step = 0; step < entries; step++) {
            const int row = step * (32 / entries) + lane / entries;
            const double entry = staged[row][slot];
            if (row < rows) __stcs(output + 32 * step, entry);
        }
    }
}

/* Writes one sum of each slot for each block, into partial[blocks][slots]. */
template <int order>
__device__ __forceinline__ void gpuk_impl_survival_sum_jets(const gpuk_survival_sums_args &args,
                                                            double *partial) {
    /* In registers, the running sums would halve the warps that fit. */
    __shared__ double sums[GPUK_IMPL_SURVIVAL_SLOTS][GPUK_IMPL_SURVIVAL_THREADS];
    for (auto &of_slot : sums) of_slot[threadIdx.x] = 0;
    for (int64_t row = gpuk_impl_thread_index(); row - gpuk_impl_lane() < args.rows.count;
         row += (int64_t)gridDim.x * GPUK_IMPL_SURVIVAL_THREADS) {
        double jet[GPUK_IMPL_SURVIVAL_SLOTS];
        gpuk_impl_survival_jet_of<order>(args, row, jet);
#pragma unroll
        for (int slot = 0; slot < gpuk_impl_survival_slots(order); slot++)
            sums[slot][threadIdx.x] += jet[slot];
    }
    for (int slot = 0; slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++) {
        const double sum = gpuk_impl_block_reduce(sums[slot][threadIdx.x]);
        if (threadIdx.x == 0) partial[blockIdx.x * GPUK_IMPL_SURVIVAL_SLOTS + slot] = sum;
    }
}

/* Adds up partial[count][width], with a warp for each of the `width` sums. */
static __device__ __forceinline__ void
gpuk_impl_survival_add_partials(const double *partial, int64_t count, int64_t width, double *sums) {
    const int64_t column = gpuk_impl_thread_index() / 32;
    if (column >= width) return;
    double sum = 0;
#pragma unroll 8
    for (int64_t row = gpuk_impl_lane(); row < count; row += 32)
        sum += __ldg(partial + row * width + column);
    sum = gpuk_impl_warp_reduce(sum);
    if (gpuk_impl_lane() == 0) sums[column] = sum;
}

#endif

/* The product of this lane's design row with the coefficients. Four lanes read each row, so that
 * a load uses whole sectors, and they take their four rows together. */
static __device__ __forceinline__ double
gpuk_impl_survival_product(const gpuk_survival_design &design, const double *coefficients,
                           int64_t row, int64_t count) {
    const int part = gpuk_impl_lane() % 4;
    const double *rows[4];
    double sums[4] = {}, own = 0;
#pragma unroll
    for (int k = 0; k < 4; k++)
        rows[k] = design.matrix + GPUK_IMPL_MIN(row - part + k, count - 1) * design.stride;
#pragma unroll 4
    for (int j = part; j < (int)design.columns; j += 4) {
        const double coefficient = __ldg(coefficients + design.first + j);
#pragma unroll
        for (int k = 0; k < 4; k++) sums[k] = fma(__ldg(rows[k] + j), coefficient, sums[k]);
    }
#pragma unroll
    for (int k = 0; k < 4; k++) {
        sums[k] += gpuk_impl_from_lane(sums[k], gpuk_impl_lane() ^ 1);
        sums[k] += gpuk_impl_from_lane(sums[k], gpuk_impl_lane() ^ 2);
        if (k == part) own = sums[k];
    }
    return own;
}

/* The weights of a term are padded with zeros to whole blocks. */
GPUK_IMPL_INLINE int64_t gpuk_impl_survival_pitch(const gpuk_impl_survival_plan *plan) {
    return gpuk_impl_round_up(plan->args.rows.count, GPUK_IMPL_SURVIVAL_THREADS);
}

/* Writes weights[terms][pitch]. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_weigh(const gpuk_impl_survival_plan &plan, double *weights) {
    const int64_t row = gpuk_impl_thread_index(), count = plan.args.rows.count;
    double in[GPUK_IMPL_SURVIVAL_INPUTS] = {}, jet[GPUK_IMPL_SURVIVAL_SLOTS];
#pragma unroll
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++)
        in[i] = gpuk_impl_survival_read(gpuk_impl_survival_offset(&plan, i),
                                        GPUK_IMPL_MIN(row, count - 1));
#pragma unroll
    for (int a = 0; a < 4; a++)
        if (plan.designs[a].columns)
            in[a] = gpuk_impl_survival_primary(
                in[a],
                gpuk_impl_survival_product(plan.designs[a], plan.args.coefficients, row, count));
    if (row >= count) in[GPUK_IMPL_SURVIVAL_W] = 0;
    gpuk_impl_survival_any_row<2>(in, gpuk_impl_survival_scale(&plan.args.rows), jet);
    gpuk_impl_survival_count(plan.args.invalid, jet, row);
#pragma unroll
    for (int t = 0; t < GPUK_IMPL_SURVIVAL_TERMS; t++)
        if (t < plan.term_count)
            weights[t * gpuk_impl_survival_pitch(&plan) + row] = jet[GPUK_IMPL_SURVIVAL_VALUE + t];
}

/* A warp adds an 8 x 4 by 4 x 8 product. Lane 4 i + k holds a[i][k] and b[k][i], and entries
 * [i][2 k] and [i][2 k + 1] of the sum. */
static __device__ __forceinline__ void gpuk_impl_survival_multiply(double a, double b,
                                                                   double (&sum)[2]) {
#if __CUDA_ARCH__ >= 800
    asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
                 : "+d"(sum[0]), "+d"(sum[1])
                 : "d"(a), "d"(b));
#else
    const int lane = gpuk_impl_lane();
    for (int k = 0; k < 4; k++) {
        const double left = gpuk_impl_from_lane(a, lane / 4 * 4 + k);
        sum[0] = fma(left, gpuk_impl_from_lane(b, lane % 4 * 8 + k), sum[0]);
        sum[1] = fma(left, gpuk_impl_from_lane(b, lane % 4 * 8 + 4 + k), sum[1]);
    }
#endif
}

/* A term is cut into tiles of up to 32 x 32 sums. */
GPUK_IMPL_INLINE int gpuk_impl_survival_tiles(const gpuk_impl_survival_plan *plan, int t) {
    const gpuk_impl_survival_term *term = &plan->terms[t];
    const int down = ((int)plan->designs[term->left].columns + 31) / 32;
    const int across = ((int)plan->designs[term->right].columns + 31) / 32;
    return term->left == term->right ? down * (down + 1) / 2 : down * across;
}

/* The columns of a design that one lane reads for a tile: every eighth from `column` on. */
struct gpuk_impl_survival_side {
    const double *matrix;
    int64_t stride;
    int column, columns;

    /* A row of weight 0 may hold anything, or lie past the end. Loads must not wait for the
     * weight, so they test the row and the result is cleared afterwards. */
    __device__ __forceinline__ double read(int64_t row, int piece, int64_t count) const {
        const int j = column + 8 * piece;
        return matrix && j < columns && row < count ? __ldg(matrix + row * stride + j) : 1;
    }
};

/* One warp sums a tile of `down` x `across` pieces of 8 x 8 over a slab. */
template <int down, int across>
__device__ __forceinline__ void
gpuk_impl_survival_sum_tile(gpuk_impl_survival_side left, gpuk_impl_survival_side right,
                            const double *weights, int64_t first, int64_t end, int64_t count,
                            double *partial) {
    constexpr int steps = down * across == 1 ? 8 : down * across == 4 ? 4 : 1; /* Loads in flight */
    const int lane = gpuk_impl_lane();
    double sums[down][across][2] = {};
    for (; first < end; first += 4 * steps) {
        double weight[steps], a[steps][down], b[steps][across];
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const int64_t row = first + 4 * step + lane % 4;
            weight[step] = __ldg(weights + row);
#pragma unroll
            for (int i = 0; i < down; i++) a[step][i] = left.read(row, i, count);
#pragma unroll
            for (int j = 0; j < across; j++) b[step][j] = right.read(row, j, count);
        }
#pragma unroll
        for (int step = 0; step < steps; step++) {
            const bool counts = weight[step] != 0;
#pragma unroll
            for (int i = 0; i < down; i++)
#pragma unroll
                for (int j = 0; j < across; j++)
                    gpuk_impl_survival_multiply(counts ? a[step][i] : 0,
                                                counts ? b[step][j] * weight[step] : 0, sums[i][j]);
        }
    }
#pragma unroll
    for (int i = 0; i < down; i++)
#pragma unroll
        for (int j = 0; j < 2 * across; j++) {
            const int y = left.column + 8 * i;
            const int x = right.column - lane / 4 + 8 * (j / 2) + 2 * (lane % 4) + j % 2;
            if (y < left.columns && x < right.columns)
                partial[y * right.columns + x] = sums[i][j / 2][j % 2];
        }
}

/* Writes partial[slabs][plan.sums]. A slab's `tiles` tiles go to neighbouring warps, which share
 * its rows through the caches. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_terms(const gpuk_impl_survival_plan &plan, int tiles, const double *weights,
                             double *partial) {
    const int64_t warp = gpuk_impl_thread_index() / 32, slab = warp / tiles;
    if (slab >= plan.slabs) return;
    int tile = (int)(warp % tiles), t = 0, down = 0;
    while (tile >= gpuk_impl_survival_tiles(&plan, t)) tile -= gpuk_impl_survival_tiles(&plan, t++);
    const gpuk_impl_survival_term &term = plan.terms[t];
    const gpuk_survival_design &a = plan.designs[term.left], &b = plan.designs[term.right];
    const int width = ((int)b.columns + 31) / 32;
    /* A triangle's row of tiles starts at the diagonal. */
    while (tile >= width) {
        down++;
        tile -= width - (term.left == term.right ? down : 0);
    }

    const int offset = gpuk_impl_lane() / 4;
    const gpuk_impl_survival_side left = {a.matrix, a.stride, 32 * down + offset, (int)a.columns};
    const gpuk_impl_survival_side right = {b.matrix, b.stride, 32 * tile + offset, (int)b.columns};
    const int64_t count = plan.args.rows.count, first = slab * plan.slab_rows;
    const int64_t end = GPUK_IMPL_MIN(first + plan.slab_rows, count);
    weights += t * gpuk_impl_survival_pitch(&plan);
    partial += slab * plan.sums + term.start;
    if (b.columns - 32 * tile > 8)
        gpuk_impl_survival_sum_tile<4, 4>(left, right, weights, first, end, count, partial);
    else if (a.columns - 32 * down > 8)
        gpuk_impl_survival_sum_tile<4, 1>(left, right, weights, first, end, count, partial);
    else
        gpuk_impl_survival_sum_tile<1, 1>(left, right, weights, first, end, count, partial);
}

/* A thread for each entry of the Hessian, or without one of the gradient. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_assemble(const gpuk_impl_survival_plan &plan, const double *sums) {
    const int64_t entry = gpuk_impl_thread_index(), p = plan.args.coefficient_count;
    const int64_t width = plan.args.hessian ? p : 1;
    if (entry == 0 && plan.args.loss) *plan.args.loss = sums[0];
    if (entry < p * width)
        gpuk_impl_survival_write_model(&plan, sums, entry / width, entry % width);
}

#endif

#ifdef __CUDACC_RTC__
#define GPUK_IMPL_SURVIVAL_CALLS()
#else
/* ======== src/survival/launch.cuh ======== */
/* The survival launchers. Each takes its kernels, which GPUK_SURVIVAL_KERNELS defines. */
#ifndef GPUK_SURVIVAL_LAUNCH_CUH
#define GPUK_SURVIVAL_LAUNCH_CUH

/* ======== src/survival/check.h ======== */
/* Checking arguments, and turning them into what the loops and kernels take. */
#ifndef GPUK_SURVIVAL_CHECK_H
#define GPUK_SURVIVAL_CHECK_H


static inline gpuk_status gpuk_impl_survival_check_rows(const gpuk_survival_rows *rows) {
    GPUK_IMPL_REQUIRE(rows->count >= 0 && rows->count <= GPUK_MAX_SURVIVAL_ROWS,
                      "rows.count is %lld, not from 0 to 2^36", (long long)rows->count);
    GPUK_IMPL_REQUIRE(rows->d || rows->count == 0, "rows.d is NULL");
    GPUK_IMPL_REQUIRE(isfinite(rows->probit_scale), "probit_scale is not finite");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_survival_check_direction(gpuk_survival_direction *direction,
                                                             const char *name, bool needed) {
    if (!needed) memset(direction, 0, sizeof *direction);
    for (int i = 0; i < 4; i++) {
        GPUK_IMPL_REQUIRE(isfinite(direction->shared[i]), "%s.shared[%d] is not finite", name, i);
        GPUK_IMPL_REQUIRE(!direction->per_row || direction->shared[i] == 0,
                          "%s has both shared and per_row values", name);
    }
    return gpuk_impl_ok();
}

/* Copies the arguments, without the directions that no output needs. */
static inline gpuk_status gpuk_impl_survival_check(const gpuk_survival_jets_args *given,
                                                   gpuk_survival_jets_args *args) {
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_rows(&args->rows));
    GPUK_IMPL_TRY(gpuk_impl_survival_check_direction(&args->direction, "direction", args->third));
    const bool fourth = gpuk_impl_survival_order(args) == 4;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_direction(&args->u, "u", fourth));
    return gpuk_impl_survival_check_direction(&args->v, "v", fourth);
}

/* What one row reads and writes. */
static inline int64_t gpuk_impl_survival_row_bytes(const gpuk_survival_jets_args *args) {
    int64_t doubles = 0;
    for (int i = 0; i < GPUK_IMPL_SURVIVAL_INPUTS; i++)
        if (gpuk_impl_survival_input(args, i).array) doubles++;
    for (int channel = 0; channel < GPUK_IMPL_SURVIVAL_CHANNELS; channel++)
        if (gpuk_impl_survival_output(args, channel))
            doubles += gpuk_impl_survival_entries(channel);
    return doubles * (int64_t)sizeof(double);
}

static inline gpuk_status gpuk_impl_survival_check_design(const gpuk_survival_model_args *args,
                                                          gpuk_survival_design *design,
                                                          const char *name) {
    const int64_t p = args->coefficient_count, columns = design->columns;
    GPUK_IMPL_REQUIRE(columns >= 0 && design->first >= 0 && design->first <= p - columns,
                      "%s has %lld columns from coefficient %lld on, but there are %lld", name,
                      (long long)columns, (long long)design->first, (long long)p);
    GPUK_IMPL_REQUIRE(design->matrix || columns == 0 || args->rows.count == 0, "%s.matrix is NULL",
                      name);
    GPUK_IMPL_REQUIRE(!design->matrix || columns > 0, "%s has a matrix but no columns", name);
    if (design->stride == 0) design->stride = columns;
    GPUK_IMPL_REQUIRE(design->stride >= columns, "%s.stride is %lld, less than its %lld columns",
                      name, (long long)design->stride, (long long)columns);
    return gpuk_impl_ok();
}

/* Cuts the rows into at most `most_slabs` slabs of at least 256, and fewer where the designs are
 * wide. The cut depends on the sizes alone, so the sums do not depend on the outputs asked for. */
static inline gpuk_status gpuk_impl_survival_make_plan(const gpuk_survival_model_args *args,
                                                       int64_t most_slabs,
                                                       gpuk_impl_survival_plan *plan) {
    static const int sides[GPUK_IMPL_SURVIVAL_TERMS][2] = {
        {4, 4}, {0, 4}, {1, 4}, {2, 4}, {3, 4}, {0, 0}, {1, 1}, {2, 2}, {3, 3}, {0, 3}, {1, 3}};
    static const char *const names[] = {"q0", "q1", "qd1", "g"};
    memset(plan, 0, sizeof *plan);
    GPUK_IMPL_REQUIRE(args, "args is NULL");
    GPUK_IMPL_TRY(gpuk_impl_survival_check_rows(&args->rows));
    const int64_t p = args->coefficient_count, rows = args->rows.count;
    GPUK_IMPL_REQUIRE(p >= 1 && p <= GPUK_MAX_SURVIVAL_COEFFICIENTS,
                      "coefficient_count is %lld, not from 1 to %d", (long long)p,
                      GPUK_MAX_SURVIVAL_COEFFICIENTS);
    const gpuk_survival_design designs[] = {
        args->q0, args->q1, args->qd1, args->g, {NULL, 1, 0, 0}};
    memcpy(plan->designs, designs, sizeof designs);
    for (int a = 0; a < 4; a++)
        GPUK_IMPL_TRY(gpuk_impl_survival_check_design(args, &plan->designs[a], names[a]));

    plan->args = *args;
    plan->term_count = args->hessian ? GPUK_IMPL_SURVIVAL_TERMS : args->gradient ? 5 : 1;
    int64_t sums = 0;
    for (int t = 0; t < GPUK_IMPL_SURVIVAL_TERMS; t++) {
        const gpuk_impl_survival_term term = {sides[t][0], sides[t][1], sums};
        plan->terms[t] = term;
        sums += designs[term.left].columns * designs[term.right].columns;
        if (t < plan->term_count) plan->sums = sums;
    }
    const int64_t slabs = gpuk_impl_clamp(most_slabs * 8192 / sums, 8, most_slabs);
    plan->slab_rows = gpuk_impl_round_up(GPUK_IMPL_MAX(gpuk_impl_ceil_div(rows, slabs), 1), 256);
    plan->slabs = gpuk_impl_ceil_div(rows, plan->slab_rows);
    return gpuk_impl_ok();
}

#endif

/* Enough to fill any card. Constants, so that the rounding is the same on all. */
enum { GPUK_IMPL_SURVIVAL_SUM_BLOCKS = 4096, GPUK_IMPL_SURVIVAL_CUDA_SLABS = 2048 };

struct gpuk_impl_survival_kernels {
    void (*jets[3])(gpuk_survival_jets_args); /* By order, from 2. */
    void (*sums[3])(gpuk_survival_sums_args, double *);
    void (*add_partials)(const double *, int64_t, int64_t, double *);
    void (*write_sums)(gpuk_survival_sums_args, const double *);
    void (*weigh)(gpuk_impl_survival_plan, double *);
    void (*sum_terms)(gpuk_impl_survival_plan, int, const double *, double *);
    void (*assemble)(gpuk_impl_survival_plan, const double *);
};

static inline gpuk_impl_grid gpuk_impl_survival_grid(int64_t threads) {
    return {gpuk_impl_ceil_div(threads, GPUK_IMPL_SURVIVAL_THREADS), GPUK_IMPL_SURVIVAL_THREADS};
}

static inline gpuk_status gpuk_impl_survival_fill(const gpuk_context *context, void *array,
                                                  int byte, size_t bytes) {
    if (bytes == 0) return gpuk_impl_ok();
    return gpuk_impl_cuda_status(cudaMemsetAsync(array, byte, bytes, gpuk_impl_stream(context)));
}

static inline gpuk_status gpuk_impl_survival_reset(const gpuk_context *context,
                                                   gpuk_survival_invalid *invalid) {
    if (!invalid) return gpuk_impl_ok();
    GPUK_IMPL_TRY(gpuk_impl_survival_fill(context, &invalid->count, 0, sizeof(int64_t)));
    return gpuk_impl_survival_fill(context, &invalid->first_row, 0xFF, sizeof(int64_t));
}

static inline gpuk_status gpuk_impl_survival_launch_jets(const gpuk_impl_survival_kernels &kernels,
                                                         const gpuk_context *context,
                                                         const gpuk_survival_jets_args *given) {
    gpuk_survival_jets_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check(given, &args));
    GPUK_IMPL_TRY(gpuk_impl_survival_reset(context, args.invalid));
    return gpuk_impl_launch(context, kernels.jets[gpuk_impl_survival_order(&args) - 2],
                            gpuk_impl_survival_grid(args.rows.count), args);
}

/* A reduction's workspace: `count` partial sums of `width` values, their totals, and any weights.
 */
struct gpuk_impl_survival_scratch {
    int64_t count, width;
    double *partial, *sums, *weights;
    size_t bytes;

    gpuk_impl_survival_scratch(const gpuk_context *context, int64_t partials, int64_t values,
                               int64_t weight_count)
        : count(partials), width(values) {
        gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
        partial = GPUK_IMPL_CARVE(&carver, double, count *width);
        sums = GPUK_IMPL_CARVE(&carver, double, width);
        weights = GPUK_IMPL_CARVE(&carver, double, weight_count);
        bytes = (size_t)carver.bytes;
    }

    gpuk_status add_up(const gpuk_impl_survival_kernels &kernels,
                       const gpuk_context *context) const {
        return gpuk_impl_launch(context, kernels.add_partials, gpuk_impl_survival_grid(32 * width),
                                partial, count, width, sums);
    }
};

static inline gpuk_impl_survival_scratch
gpuk_impl_survival_sums_scratch(const gpuk_context *context, int64_t rows) {
    const int64_t blocks = gpuk_impl_survival_grid(rows).blocks;
    return {context, gpuk_impl_clamp(blocks, 0, GPUK_IMPL_SURVIVAL_SUM_BLOCKS),
            GPUK_IMPL_SURVIVAL_SLOTS, 0};
}

static inline gpuk_status gpuk_impl_survival_launch_sums(const gpuk_impl_survival_kernels &kernels,
                                                         const gpuk_context *context,
                                                         const gpuk_survival_sums_args *given) {
    gpuk_survival_sums_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check(given, &args));
    const auto scratch = gpuk_impl_survival_sums_scratch(context, args.rows.count);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, scratch.bytes));
    GPUK_IMPL_TRY(gpuk_impl_survival_reset(context, args.invalid));
    GPUK_IMPL_TRY(gpuk_impl_launch(context, kernels.sums[gpuk_impl_survival_order(&args) - 2],
                                   {scratch.count, GPUK_IMPL_SURVIVAL_THREADS}, args,
                                   scratch.partial));
    GPUK_IMPL_TRY(scratch.add_up(kernels, context));
    return gpuk_impl_launch(context, kernels.write_sums, {1, 16}, args, scratch.sums);
}

static inline gpuk_impl_survival_scratch
gpuk_impl_survival_model_scratch(const gpuk_context *context, const gpuk_impl_survival_plan &plan) {
    return {context, plan.slabs, plan.sums, plan.term_count * gpuk_impl_survival_pitch(&plan)};
}

static inline size_t gpuk_impl_survival_model_bytes(const gpuk_survival_model_args *given) {
    if (!given) return 0;
    double any = 0;
    gpuk_survival_model_args args = *given;
    args.hessian = &any;
    gpuk_impl_survival_plan plan;
    if (gpuk_impl_survival_make_plan(&args, GPUK_IMPL_SURVIVAL_CUDA_SLABS, &plan).code != GPUK_OK)
        return 0;
    return gpuk_impl_survival_model_scratch(nullptr, plan).bytes;
}

static inline gpuk_status gpuk_impl_survival_launch_model(const gpuk_impl_survival_kernels &kernels,
                                                          const gpuk_context *context,
                                                          const gpuk_survival_model_args *args) {
    gpuk_impl_survival_plan plan;
    GPUK_IMPL_TRY(gpuk_impl_survival_make_plan(args, GPUK_IMPL_SURVIVAL_CUDA_SLABS, &plan));
    GPUK_IMPL_REQUIRE(args->coefficients, "coefficients is NULL");
    const auto scratch = gpuk_impl_survival_model_scratch(context, plan);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, scratch.bytes));
    int tiles = 0;
    for (int t = 0; t < plan.term_count; t++) tiles += gpuk_impl_survival_tiles(&plan, t);
    const int64_t p = args->coefficient_count;

    GPUK_IMPL_TRY(gpuk_impl_survival_reset(context, args->invalid));
    /* No tile covers what lies below a diagonal. */
    GPUK_IMPL_TRY(gpuk_impl_survival_fill(context, scratch.partial, 0,
                                          GPUK_IMPL_BYTES(double, plan.slabs *plan.sums)));
    GPUK_IMPL_TRY(gpuk_impl_launch(
        context, kernels.weigh, gpuk_impl_survival_grid(args->rows.count), plan, scratch.weights));
    GPUK_IMPL_TRY(gpuk_impl_launch(context, kernels.sum_terms,
                                   gpuk_impl_survival_grid(32 * plan.slabs * tiles), plan, tiles,
                                   scratch.weights, scratch.partial));
    GPUK_IMPL_TRY(scratch.add_up(kernels, context));
    return gpuk_impl_launch(context, kernels.assemble,
                            gpuk_impl_survival_grid(args->hessian ? p * p : p), plan, scratch.sums);
}

/* Runs `count` rows of host arrays from `first` on, and adds their invalid rows to `invalid`. */
static inline void gpuk_impl_survival_run_piece(gpuk_impl_cuda_call &call,
                                                const gpuk_survival_jets_args &host, int64_t first,
                                                int64_t count, char *buffer,
                                                gpuk_survival_invalid &invalid) {
    gpuk_survival_jets_args piece = host;
    gpuk_survival_rows &rows = piece.rows;
    gpuk_impl_carver carver = {buffer, 0};
    const auto upload = [&](const double *&array, int64_t width) {
        if (!array) return;
        double *copy = GPUK_IMPL_CARVE(&carver, double, count *width);
        call.copy(copy, array + first * width, GPUK_IMPL_BYTES(double, count *width));
        array = copy;
    };
    const double **scalars[] = {&rows.q0, &rows.q1, &rows.qd1, &rows.g,
                                &rows.w,  &rows.d,  &rows.z,   &rows.cov};
    gpuk_survival_direction *directions[] = {&piece.direction, &piece.u, &piece.v};
    double **outputs[] = {&piece.value, &piece.gradient, &piece.hessian, &piece.third,
                          &piece.fourth};
    for (const double **array : scalars) upload(*array, 1);
    for (gpuk_survival_direction *direction : directions) upload(direction->per_row, 4);
    for (int k = 0; k < GPUK_IMPL_SURVIVAL_CHANNELS; k++)
        if (*outputs[k])
            *outputs[k] = GPUK_IMPL_CARVE(&carver, double, count *gpuk_impl_survival_entries(k));
    piece.invalid = GPUK_IMPL_CARVE(&carver, gpuk_survival_invalid, 1);
    rows.count = count;

    gpuk_survival_invalid found = {0, -1};
    if (call.running()) gpuk_impl_record(&call, gpuk_survival_jets_cuda(&call.context, &piece));
    call.copy(&found, piece.invalid, sizeof found);
    if (found.count && !invalid.count) invalid.first_row = first + found.first_row;
    invalid.count += found.count;
    for (int k = 0; k < GPUK_IMPL_SURVIVAL_CHANNELS; k++) {
        const int64_t entries = gpuk_impl_survival_entries(k);
        if (*outputs[k])
            call.copy(gpuk_impl_survival_output(&host, k) + first * entries, *outputs[k],
                      GPUK_IMPL_BYTES(double, count *entries));
    }
}

/* The host-pointer call, in as many pieces as the memory limit needs. */
static inline gpuk_status gpuk_impl_survival_round_trip(const gpuk_context *context,
                                                        const gpuk_survival_jets_args *given) {
    gpuk_survival_jets_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check(given, &args));
    gpuk_impl_cuda_call call;
    if (!call.begin(context, true)) return call.end();
    const int64_t rows = args.rows.count, least_rows = 1024, most_rows = 1 << 22;
    const int64_t padding = 8192; /* Covers the rounding of 17 arrays and of the allocation. */
    const int64_t row_bytes = GPUK_IMPL_MAX(gpuk_impl_survival_row_bytes(&args), 1);
    const int64_t fit = (gpuk_impl_available(&call.device) - padding - 512) / row_bytes;
    const int64_t step = GPUK_IMPL_MIN(rows, gpuk_impl_clamp(fit, least_rows, most_rows));
    char *buffer = call.allocate<char>(step * row_bytes + padding);
    gpuk_survival_invalid invalid = {0, -1};
    for (int64_t first = 0;
         first < rows && gpuk_impl_progress(&call, "survival jets", (double)first / (double)rows);
         first += step)
        gpuk_impl_survival_run_piece(call, args, first, GPUK_IMPL_MIN(step, rows - first), buffer,
                                     invalid);
    if (gpuk_impl_progress(&call, "survival jets", 1) && args.invalid) *args.invalid = invalid;
    return call.end();
}

#endif

#define GPUK_IMPL_SURVIVAL_CALLS()                                                                 \
    static const gpuk_impl_survival_kernels gpuk_impl_survival_set = {                             \
        {gpuk_survival_jets2_kernel, gpuk_survival_jets3_kernel, gpuk_survival_jets4_kernel},      \
        {gpuk_impl_survival_sums2_kernel, gpuk_impl_survival_sums3_kernel,                         \
         gpuk_impl_survival_sums4_kernel},                                                         \
        gpuk_impl_survival_add_partials_kernel,                                                    \
        gpuk_impl_survival_write_sums_kernel,                                                      \
        gpuk_impl_survival_weigh_kernel,                                                           \
        gpuk_impl_survival_sum_terms_kernel,                                                       \
        gpuk_impl_survival_assemble_kernel};                                                       \
    GPUK_IMPL_SURVIVAL_CALL(jets)                                                                  \
    GPUK_IMPL_SURVIVAL_CALL(sums)                                                                  \
    GPUK_IMPL_SURVIVAL_CALL(model)                                                                 \
    extern "C" size_t gpuk_survival_sums_workspace(const gpuk_survival_sums_args *args) {          \
        return args ? gpuk_impl_survival_sums_scratch(nullptr, args->rows.count).bytes : 0;        \
    }                                                                                              \
    extern "C" size_t gpuk_survival_model_workspace(const gpuk_survival_model_args *args) {        \
        return gpuk_impl_survival_model_bytes(args);                                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_impl_survival_on_device(const gpuk_context *context,               \
                                                        const void *args) {                        \
        return gpuk_impl_survival_round_trip(context, (const gpuk_survival_jets_args *)args);      \
    }

#define GPUK_IMPL_SURVIVAL_CALL(NAME)                                                              \
    extern "C" gpuk_status gpuk_survival_##NAME##_cuda(const gpuk_context *context,                \
                                                       const gpuk_survival_##NAME##_args *args) {  \
        return gpuk_impl_survival_launch_##NAME(gpuk_impl_survival_set, context, args);            \
    }
#endif

/* Three blocks a multiprocessor leave each thread 168 registers, which a fourth-order jet needs. */
#define GPUK_IMPL_SURVIVAL_KERNEL                                                                  \
    extern "C" __global__ __launch_bounds__(GPUK_IMPL_SURVIVAL_THREADS, 3) void

#define GPUK_IMPL_SURVIVAL_ORDER(ORDER)                                                            \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_survival_jets##ORDER##_kernel(gpuk_survival_jets_args args) {   \
        gpuk_impl_survival_write_jets<ORDER>(args);                                                \
    }                                                                                              \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_sums##ORDER##_kernel(                             \
        gpuk_survival_sums_args args, double *partial) {                                           \
        gpuk_impl_survival_sum_jets<ORDER>(args, partial);                                         \
    }

/* Defines every survival call that ends in _cuda or _workspace. Under NVRTC, launch
 * gpuk_survival_jets4_kernel (or jets2 or jets3, up to that order) with a thread a row in blocks of
 * 128, and start `invalid` at {0, -1}. */
#define GPUK_SURVIVAL_KERNELS()                                                                    \
    GPUK_IMPL_SURVIVAL_ORDER(2)                                                                    \
    GPUK_IMPL_SURVIVAL_ORDER(3)                                                                    \
    GPUK_IMPL_SURVIVAL_ORDER(4)                                                                    \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_add_partials_kernel(                              \
        const double *partial, int64_t count, int64_t width, double *sums) {                       \
        gpuk_impl_survival_add_partials(partial, count, width, sums);                              \
    }                                                                                              \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_write_sums_kernel(gpuk_survival_sums_args args,   \
                                                                   const double *sums) {           \
        gpuk_impl_survival_write_sums(&args, sums, (int)threadIdx.x);                              \
    }                                                                                              \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_weigh_kernel(gpuk_impl_survival_plan plan,        \
                                                              double *weights) {                   \
        gpuk_impl_survival_weigh(plan, weights);                                                   \
    }                                                                                              \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_sum_terms_kernel(                                 \
        const __grid_constant__ gpuk_impl_survival_plan plan, int tiles, const double *weights,    \
        double *partial) {                                                                         \
        gpuk_impl_survival_sum_terms(plan, tiles, weights, partial);                               \
    }                                                                                              \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_assemble_kernel(                                  \
        const __grid_constant__ gpuk_impl_survival_plan plan, const double *sums) {                \
        gpuk_impl_survival_assemble(plan, sums);                                                   \
    }                                                                                              \
    GPUK_IMPL_SURVIVAL_CALLS()

#endif
#endif

#ifndef GPUK_NO_METRICS
/* ======== src/metrics/kernels.cuh ======== */
/* The instantiation macros of the metrics. Every kernel takes blocks of 256 threads. To call a set
 * that gpuk.h does not declare, put the matching GPUK_DECLARE_ line in your own header. */
#ifndef GPUK_METRICS_KERNELS_CUH
#define GPUK_METRICS_KERNELS_CUH

/* ======== src/metrics/confusion.cuh ======== */
/* Confusion counts on the GPU. The sorted thresholds cut the scores into bins, and the samples
 * above a threshold are those of the bins after it. Integer atomics add up alike in any order. */
#ifndef GPUK_METRICS_CONFUSION_CUH
#define GPUK_METRICS_CONFUSION_CUH

/* ======== src/metrics/classes.h ======== */
/* The classification and ranking math that every back end shares. */
#ifndef GPUK_METRICS_CLASSES_H
#define GPUK_METRICS_CLASSES_H


/* What a sample is. The first two are its label. */
enum { GPUK_IMPL_CLASS_0, GPUK_IMPL_CLASS_1, GPUK_IMPL_CLASS_INVALID, GPUK_IMPL_CLASS_MASKED };

/* A macro, so that the GPU compares floats as floats. It has no branch, so loops vectorise. */
#define GPUK_IMPL_CLASS_OF(score, label)                                                           \
    ((((label) == 1) & ((score) == (score))) + 3 * ((label) != (label)) +                          \
     2 * (((label) == (label)) & (((score) != (score)) | (((label) != 0) & ((label) != 1)))))

/* Samples by class. */
typedef struct gpuk_impl_census {
    int64_t of[3];
} gpuk_impl_census;

GPUK_IMPL_INLINE gpuk_impl_census gpuk_impl_add_censuses(gpuk_impl_census a, gpuk_impl_census b) {
    const gpuk_impl_census sum = {{a.of[0] + b.of[0], a.of[1] + b.of[1], a.of[2] + b.of[2]}};
    return sum;
}

GPUK_IMPL_INLINE double gpuk_impl_threshold_at(const double *thresholds, int64_t i) {
    return thresholds ? thresholds[i] : 0.5;
}

/* Thresholds sort by this, which puts NaN, that no score exceeds, last. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_threshold_key(double threshold) {
    return threshold == threshold ? gpuk_impl_order_key(threshold) : ~0ULL;
}

/* `above` are the samples over the threshold, out of `all`. */
GPUK_IMPL_INLINE gpuk_confusion_state gpuk_impl_confusion_at(double threshold,
                                                             gpuk_impl_census above,
                                                             gpuk_impl_census all) {
    const gpuk_confusion_state state = {above.of[1], above.of[0], all.of[1] - above.of[1],
                                        all.of[0] - above.of[0], all.of[2]};
    const gpuk_confusion_state invalid = {0, 0, 0, 0, all.of[0] + all.of[1] + all.of[2]};
    return threshold == threshold ? state : invalid;
}

GPUK_IMPL_INLINE gpuk_confusion_state gpuk_impl_merge_confusion(gpuk_confusion_state a,
                                                                gpuk_confusion_state b) {
    const gpuk_confusion_state sum = {a.tp + b.tp, a.fp + b.fp, a.fn + b.fn, a.tn + b.tn,
                                      a.invalid_count + b.invalid_count};
    return sum;
}

GPUK_IMPL_INLINE double gpuk_impl_ratio_or_zero(double numerator, double denominator) {
    return denominator == 0 ? 0 : numerator / denominator;
}

GPUK_IMPL_INLINE gpuk_confusion_metrics gpuk_impl_finish_confusion(gpuk_confusion_state state) {
    const double tp = (double)state.tp, fp = (double)state.fp, fn = (double)state.fn;
    const double tn = (double)state.tn, all = tp + fp + fn + tn, nan = gpuk_impl_nan();
    gpuk_confusion_metrics metrics = {nan, nan, nan, nan, nan};
    if (all == 0 || state.invalid_count) return metrics;
    metrics.precision = gpuk_impl_ratio_or_zero(tp, tp + fp);
    metrics.recall = gpuk_impl_ratio_or_zero(tp, tp + fn);
    metrics.f1 = gpuk_impl_ratio_or_zero(2 * tp, 2 * tp + fp + fn);
    metrics.accuracy = (tp + tn) / all;
    metrics.mcc = gpuk_impl_ratio_or_zero(gpuk_impl_mul(tp, tn) - gpuk_impl_mul(fp, fn),
                                          sqrt(((tp + fp) * (tn + fn)) * ((tp + fn) * (tn + fp))));
    return metrics;
}

/* Writes one threshold's outputs, given the counts of a call's own samples. */
GPUK_IMPL_INLINE void gpuk_impl_store_confusion(gpuk_confusion_state batch, int64_t index,
                                                bool accumulate, gpuk_confusion_state *states,
                                                gpuk_confusion_metrics *metrics) {
    if (accumulate) batch = gpuk_impl_merge_confusion(states[index], batch);
    if (states) states[index] = batch;
    if (metrics) metrics[index] = gpuk_impl_finish_confusion(batch);
}

/* The areas under the ROC and precision-recall curves, in counts. The first is doubled. */
typedef struct gpuk_impl_areas {
    double roc, precision;
} gpuk_impl_areas;

GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_add_areas(gpuk_impl_areas a, gpuk_impl_areas b) {
    const gpuk_impl_areas sum = {a.roc + b.roc, a.precision + b.precision};
    return sum;
}

/* One distinct score, going down, takes the counts from (tp, fp) to (next_tp, next_fp). */
GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_step_areas(double tp, double fp, double next_tp,
                                                      double next_fp) {
    const gpuk_impl_areas areas = {(next_fp - fp) * (tp + next_tp),
                                   (next_tp - tp) * (next_tp / (next_tp + next_fp))};
    return areas;
}

GPUK_IMPL_INLINE gpuk_ranking_metrics gpuk_impl_finish_ranking(gpuk_impl_areas areas,
                                                               gpuk_impl_census all) {
    const double positives = (double)all.of[1], negatives = (double)all.of[0];
    gpuk_ranking_metrics metrics = {gpuk_impl_nan(), gpuk_impl_nan(), all.of[1], all.of[0],
                                    all.of[2]};
    if (positives + negatives == 0 || metrics.invalid_count) return metrics;
    if (positives > 0 && negatives > 0) metrics.roc_auc = areas.roc / (2 * positives * negatives);
    metrics.average_precision = gpuk_impl_ratio_or_zero(areas.precision, positives);
    return metrics;
}

#endif
/* ======== src/metrics/samples.cuh ======== */
/* How the metrics kernels read samples: a run at a time into each thread's registers. Which thread
 * gets a sample depends on its index alone, so alignment changes the speed but not the bits. */
#ifndef GPUK_METRICS_SAMPLES_CUH
#define GPUK_METRICS_SAMPLES_CUH

#ifndef __CUDACC_RTC__
/* ======== src/metrics/check.h ======== */
/* The metrics' arguments without their types, checked and with the defaults filled in. A
 * workspace may be sized before the arrays exist, which `sizes_only` allows. */
#ifndef GPUK_METRICS_CHECK_H
#define GPUK_METRICS_CHECK_H


#define GPUK_IMPL_MOST_SAMPLES (1LL << 48)

/* Every typed `_args` is laid out as one of these. */
typedef struct gpuk_impl_regression_args {
    GPUK_IMPL_REGRESSION_FIELDS(void, void)
} gpuk_impl_regression_args;

typedef struct gpuk_impl_confusion_args {
    GPUK_IMPL_CONFUSION_FIELDS(void, void)
} gpuk_impl_confusion_args;

typedef struct gpuk_impl_ranking_args {
    GPUK_IMPL_RANKING_FIELDS(void, void)
} gpuk_impl_ranking_args;

static inline gpuk_status gpuk_impl_check_samples(const char *name, const void *predictions,
                                                  const void *labels, int64_t count,
                                                  bool sizes_only) {
    GPUK_IMPL_REQUIRE(count >= 0 && count <= GPUK_IMPL_MOST_SAMPLES,
                      "count is %lld, which is not from 0 to 2^48", (long long)count);
    GPUK_IMPL_REQUIRE(predictions || count == 0 || sizes_only, "%s is NULL", name);
    GPUK_IMPL_REQUIRE(labels || count == 0 || sizes_only, "labels is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_columns(int64_t count, int64_t *columns) {
    if (*columns == 0) *columns = 1;
    GPUK_IMPL_REQUIRE(*columns > 0 && *columns <= 1 << 30,
                      "columns is %lld, which is not from 1 to 2^30", (long long)*columns);
    GPUK_IMPL_REQUIRE(count <= GPUK_IMPL_MOST_SAMPLES / *columns,
                      "count times columns is over 2^48");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_thresholds(bool given, int64_t *count) {
    if (*count == 0) *count = 1;
    GPUK_IMPL_REQUIRE(*count > 0 && *count <= GPUK_MAX_THRESHOLDS,
                      "threshold_count is %lld, which is not from 1 to %d", (long long)*count,
                      GPUK_MAX_THRESHOLDS);
    GPUK_IMPL_REQUIRE(given || *count == 1, "thresholds is NULL");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_regression(const void *typed, bool sizes_only,
                                                    gpuk_impl_regression_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    GPUK_IMPL_TRY(gpuk_impl_check_samples("predictions", args->predictions, args->labels,
                                          args->count, sizes_only));
    GPUK_IMPL_TRY(gpuk_impl_read_columns(args->count, &args->columns));
    GPUK_IMPL_REQUIRE(args->state || !args->accumulate || sizes_only, "accumulate needs a state");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_confusion(const void *typed, bool sizes_only,
                                                   gpuk_impl_confusion_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    GPUK_IMPL_TRY(
        gpuk_impl_check_samples("scores", args->scores, args->labels, args->count, sizes_only));
    GPUK_IMPL_TRY(
        gpuk_impl_read_thresholds(args->thresholds || sizes_only, &args->threshold_count));
    GPUK_IMPL_REQUIRE(args->state || !args->accumulate || sizes_only, "accumulate needs a state");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_read_ranking(const void *typed, bool sizes_only,
                                                 gpuk_impl_ranking_args *args) {
    GPUK_IMPL_REQUIRE(typed, "args is NULL");
    memcpy(args, typed, sizeof *args);
    return gpuk_impl_check_samples("scores", args->scores, args->labels, args->count, sizes_only);
}

#endif
#endif

#define GPUK_IMPL_METRIC_THREADS 256
#define GPUK_IMPL_METRIC_BLOCKS 2048 /* At most: several waves, and few parts to merge. */

#define GPUK_IMPL_METRIC_KERNEL                                                                    \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_METRIC_THREADS, 2)

template <bool narrow>
struct gpuk_impl_real_of {
    using type = double;
};
template <>
struct gpuk_impl_real_of<true> {
    using type = float;
};

template <class T>
constexpr bool gpuk_impl_fits_float = sizeof(T) < 4;
template <>
constexpr bool gpuk_impl_fits_float<float> = true;

/* Float if it holds every value of these types, and otherwise double. */
template <class A, class B = A>
using gpuk_impl_real =
    typename gpuk_impl_real_of<gpuk_impl_fits_float<A> && gpuk_impl_fits_float<B>>::type;

/* Samples in a run: 64 bytes of each array in registers. */
template <class Real>
constexpr int gpuk_impl_run_length = 64 / sizeof(Real);

template <class T>
struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) gpuk_impl_quad {
    T of[4];
};

template <class... T>
__device__ __forceinline__ bool gpuk_impl_holds_quads(const T *...arrays) {
    return (((uint64_t)arrays % alignof(gpuk_impl_quad<T>) == 0) && ...);
}

/* In a block's step of one run a thread, a run is quads that lie a block's worth apart. */
static __device__ __forceinline__ int gpuk_impl_place_in_step(int i) {
    return i / 4 * 4 * GPUK_IMPL_METRIC_THREADS + 4 * (int)threadIdx.x + i % 4;
}

/* This thread's run of a whole step of an array that holds quads. */
template <class T, class Real, int length>
__device__ __forceinline__ void gpuk_impl_load_run(const T *__restrict__ step,
                                                   Real (&run)[length]) {
#pragma unroll
    for (int i = 0; i < length; i += 4) {
        const gpuk_impl_quad<T> quad =
            *(const gpuk_impl_quad<T> *)(step + gpuk_impl_place_in_step(i));
#pragma unroll
        for (int j = 0; j < 4; j++) run[i + j] = (Real)gpuk_impl_widen(quad.of[j]);
    }
}

/* Any run. Places from `end` on read as NaN, which as a label masks them. */
template <class T, class Place, class Real, int length>
__device__ __forceinline__ void gpuk_impl_gather_run(const T *__restrict__ array, int64_t end,
                                                     Place place, Real (&run)[length]) {
#pragma unroll
    for (int i = 0; i < length; i++) {
        const int64_t at = place(i);
        run[i] = at < end ? (Real)gpuk_impl_widen(array[at]) : (Real)gpuk_impl_nan();
    }
}

template <class T, class Real>
struct gpuk_impl_run_source {
    const T *array;
    Real &run;
};

template <class T, class Real>
__device__ __forceinline__ gpuk_impl_run_source<T, Real> gpuk_impl_into(Real &run, const T *array) {
    return {array, run};
}

/* Calls `visit` after loading each of this thread's runs of the sources. One branch covers all
 * their loads, so that all are in flight at once. */
template <int length, class Visit, class... Sources>
__device__ __forceinline__ void gpuk_impl_for_runs(int64_t count, Visit visit, Sources... sources) {
    const int64_t step = length * GPUK_IMPL_METRIC_THREADS;
    const bool aligned = gpuk_impl_holds_quads(sources.array...);
    for (int64_t first = blockIdx.x * step; first < count; first += gridDim.x * step) {
        if (aligned && first + step <= count)
            (gpuk_impl_load_run(sources.array + first, sources.run), ...);
        else
            (gpuk_impl_gather_run(sources.array + first, count - first, gpuk_impl_place_in_step,
                                  sources.run),
             ...);
        visit();
    }
}

#ifndef __CUDACC_RTC__
static inline gpuk_status gpuk_impl_check_metric_workspace(const gpuk_context *context,
                                                           gpuk_impl_carver used) {
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)used.bytes));
    GPUK_IMPL_REQUIRE((uintptr_t)used.buffer % 8 == 0, "the workspace must be aligned to 8 bytes");
    return gpuk_impl_ok();
}

/* Defines CALL_workspace and CALL_cuda from a plan: a type whose constructor lays out the
 * workspace, and whose `enqueue` takes the kernels that follow. */
#define GPUK_IMPL_METRIC_CALLS(METRIC, CALL, PREDICTION, LABEL, ...)                               \
    struct CALL##_args;                                                                            \
    extern "C" size_t CALL##_workspace(const CALL##_args *typed) {                                 \
        gpuk_impl_##METRIC##_args args;                                                            \
        gpuk_impl_carver carver = {};                                                              \
        if (gpuk_impl_read_##METRIC(typed, true, &args).code == GPUK_OK)                           \
            gpuk_impl_##METRIC##_plan<PREDICTION, LABEL>(args, &carver);                           \
        return (size_t)carver.bytes;                                                               \
    }                                                                                              \
    extern "C" gpuk_status CALL##_cuda(const gpuk_context *context, const CALL##_args *typed) {    \
        gpuk_impl_##METRIC##_args args;                                                            \
        GPUK_IMPL_TRY(gpuk_impl_read_##METRIC(typed, false, &args));                               \
        gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);                             \
        gpuk_impl_##METRIC##_plan<PREDICTION, LABEL> plan(args, &carver);                          \
        GPUK_IMPL_TRY(gpuk_impl_check_metric_workspace(context, carver));                          \
        return plan.enqueue(context, args, __VA_ARGS__);                                           \
    }
#else
#define GPUK_IMPL_METRIC_CALLS(...)
#endif

#endif

#define GPUK_IMPL_SHARED_EDGES                                                                     \
    2047 /* Up to this many, a block keeps its bins in shared memory.                              \
          */

/* A class label need only be told from 0 and 1, which a float does for any 32-bit integer. */
template <class Label>
using gpuk_impl_class_real = typename gpuk_impl_real_of<sizeof(Label) <= 4>::type;

static __device__ __forceinline__ void gpuk_impl_add_to_bin(gpuk_impl_census *bins, int slot,
                                                            int64_t samples) {
    if (samples)
        atomicAdd((unsigned long long *)&bins[slot / 3].of[slot % 3], (unsigned long long)samples);
}

/* A thread for each bin: clears it, and puts one threshold in its place among the edges. */
template <class Real>
__device__ __forceinline__ void gpuk_impl_place_thresholds(const double *thresholds, int edge_count,
                                                           Real *edges, int *order,
                                                           gpuk_impl_census *bins) {
    const int me = (int)gpuk_impl_thread_index();
    if (me <= edge_count) bins[me] = {};
    if (me >= edge_count) return;
    const double threshold = gpuk_impl_threshold_at(thresholds, me);
    const uint64_t key = gpuk_impl_threshold_key(threshold);
    int place = 0;
    for (int i = 0; i < edge_count; i++) {
        const uint64_t other = gpuk_impl_threshold_key(gpuk_impl_threshold_at(thresholds, i));
        place += other < key || (other == key && i < me);
    }
    /* A float exceeds a double just when it exceeds that double rounded down. */
    edges[place] = sizeof(Real) == 4 ? __double2float_rd(threshold) : (Real)threshold;
    order[place] = me;
}

template <class Score, class Label>
struct gpuk_impl_scored_run {
    static constexpr int length = gpuk_impl_run_length<gpuk_impl_real<Score>>;
    gpuk_impl_real<Score> scores[length];
    gpuk_impl_class_real<Label> labels[length];

    __device__ __forceinline__ int kind(int i) const {
        return GPUK_IMPL_CLASS_OF(scores[i], labels[i]);
    }

    template <class Visit>
    __device__ __forceinline__ void load_each(const Score *all_scores, const Label *all_labels,
                                              int64_t count, Visit visit) {
        gpuk_impl_for_runs<length>(count, visit, gpuk_impl_into(scores, all_scores),
                                   gpuk_impl_into(labels, all_labels));
    }
};

/* One threshold: counts stay in registers. A block sees under 2^32 samples. */
template <class Score, class Label>
__device__ __forceinline__ void
gpuk_impl_split_scores(const Score *scores, const Label *labels, int64_t count,
                       const gpuk_impl_real<Score> *edges, gpuk_impl_census *bins) {
    struct Counts {
        unsigned all[3], above[2];
    } counts = {};
    const auto edge = edges[0];
    gpuk_impl_scored_run<Score, Label> run;
    run.load_each(scores, labels, count, [&] {
#pragma unroll
        for (int i = 0; i < run.length; i++) {
            const int kind = run.kind(i);
            for (int k = 0; k < 3; k++) counts.all[k] += kind == k;
            for (int k = 0; k < 2; k++) counts.above[k] += (kind == k) & (run.scores[i] > edge);
        }
    });
    counts = gpuk_impl_block_reduce(counts, [](Counts a, Counts b) {
        for (int k = 0; k < 3; k++) a.all[k] += b.all[k];
        for (int k = 0; k < 2; k++) a.above[k] += b.above[k];
        return a;
    });
    if (threadIdx.x > 0) return;
    for (int k = 0; k < 2; k++) {
        gpuk_impl_add_to_bin(bins, k, counts.all[k] - counts.above[k]);
        gpuk_impl_add_to_bin(bins, 3 + k, counts.above[k]);
    }
    gpuk_impl_add_to_bin(bins, GPUK_IMPL_CLASS_INVALID, counts.all[GPUK_IMPL_CLASS_INVALID]);
}

/* Calls `add` with 3 * bin + class for each sample. A run's searches go in step, so none waits for
 * another's loads. */
template <class Score, class Label, class Add>
__device__ __forceinline__ void
gpuk_impl_search_scores(const Score *scores, const Label *labels, int64_t count,
                        const gpuk_impl_real<Score> *edges, int edge_count, Add add) {
    using Run = gpuk_impl_scored_run<Score, Label>;
    Run run;
    run.load_each(scores, labels, count, [&] {
        int bins[Run::length] = {};
        for (int left = edge_count; left > 0; left /= 2) {
            const int step = left - left / 2;
#pragma unroll
            for (int i = 0; i < Run::length; i++)
                bins[i] += edges[bins[i] + step - 1] < run.scores[i] ? step : 0;
        }
#pragma unroll
        for (int i = 0; i < Run::length; i++)
            if (run.kind(i) != GPUK_IMPL_CLASS_MASKED) add(3 * bins[i] + run.kind(i));
    });
}

/* Several thresholds. Needs gpuk_impl_shared_bins_bytes of shared memory. */
template <class Score, class Label>
__device__ __forceinline__ void
gpuk_impl_bin_scores(const Score *scores, const Label *labels, int64_t count,
                     const gpuk_impl_real<Score> *edges, int edge_count, gpuk_impl_census *bins) {
    if (edge_count > GPUK_IMPL_SHARED_EDGES)
        return gpuk_impl_search_scores(scores, labels, count, edges, edge_count,
                                       [&](int slot) { gpuk_impl_add_to_bin(bins, slot, 1); });
    extern __shared__ double gpuk_impl_shared_bins[];
    auto *near_edges = (gpuk_impl_real<Score> *)gpuk_impl_shared_bins;
    unsigned *slots = (unsigned *)(gpuk_impl_shared_bins + edge_count);
    const int me = (int)threadIdx.x, slot_count = 3 * (edge_count + 1);
    for (int i = me; i < edge_count; i += GPUK_IMPL_METRIC_THREADS) near_edges[i] = edges[i];
    for (int i = me; i < slot_count; i += GPUK_IMPL_METRIC_THREADS) slots[i] = 0;
    __syncthreads();
    gpuk_impl_search_scores(scores, labels, count, near_edges, edge_count,
                            [&](int slot) { atomicAdd(&slots[slot], 1); });
    __syncthreads();
    for (int i = me; i < slot_count; i += GPUK_IMPL_METRIC_THREADS)
        gpuk_impl_add_to_bin(bins, i, slots[i]);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_shared_bins_bytes(int64_t edge_count) {
    return edge_count > GPUK_IMPL_SHARED_EDGES ? 0 : 8 * edge_count + 4 * 3 * (edge_count + 1);
}

/* One block, in which each thread takes a stretch of the bins from the top down. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_sum_bins(const gpuk_impl_census *bins, const double *thresholds, const int *order,
                   int edge_count, bool accumulate, gpuk_confusion_state *states,
                   gpuk_confusion_metrics *metrics) {
    __shared__ gpuk_impl_census of_thread[GPUK_IMPL_METRIC_THREADS];
    const int me = (int)threadIdx.x, each = edge_count / GPUK_IMPL_METRIC_THREADS + 1;
    const int first = me * each, end = min(first + each, edge_count + 1);
    gpuk_impl_census mine = {}, above = {}, all = {};
    for (int bin = first; bin < end; bin++) mine = gpuk_impl_add_censuses(mine, bins[bin]);
    of_thread[me] = mine;
    __syncthreads();
    for (int thread = edge_count / each; thread >= 0; thread--) {
        if (thread == me) above = all;
        all = gpuk_impl_add_censuses(all, of_thread[thread]);
    }
    for (int bin = end - 1; bin >= max(first, 1); bin--) {
        above = gpuk_impl_add_censuses(above, bins[bin]);
        const int index = order[bin - 1];
        gpuk_impl_store_confusion(
            gpuk_impl_confusion_at(gpuk_impl_threshold_at(thresholds, index), above, all), index,
            accumulate, states, metrics);
    }
}

#ifndef __CUDACC_RTC__
template <class Score, class Label>
struct gpuk_impl_confusion_plan {
    gpuk_impl_real<Score> *edges;
    int *order; /* Which threshold each edge is. */
    gpuk_impl_census *bins;

    gpuk_impl_confusion_plan(const gpuk_impl_confusion_args &args, gpuk_impl_carver *carver)
        : edges(GPUK_IMPL_CARVE(carver, gpuk_impl_real<Score>, args.threshold_count)),
          order(GPUK_IMPL_CARVE(carver, int, args.threshold_count)),
          bins(GPUK_IMPL_CARVE(carver, gpuk_impl_census, args.threshold_count + 1)) {}

    template <class Place, class Split, class Bin, class Sum>
    gpuk_status enqueue(const gpuk_context *context, const gpuk_impl_confusion_args &args,
                        Place place, Split split, Bin bin, Sum sum) const {
        const int threads = GPUK_IMPL_METRIC_THREADS, edge_count = (int)args.threshold_count;
        const int64_t step = gpuk_impl_scored_run<Score, Label>::length * threads;
        const int64_t blocks =
            gpuk_impl_grid_blocks(args.count, step, GPUK_IMPL_METRIC_BLOCKS + (args.count >> 31));
        const Score *scores = (const Score *)args.scores;
        const Label *labels = (const Label *)args.labels;
        GPUK_IMPL_TRY(gpuk_impl_launch(context, place, {edge_count / threads + 1, threads},
                                       args.thresholds, edge_count, edges, order, bins));
        GPUK_IMPL_TRY(
            edge_count == 1
                ? gpuk_impl_launch(context, split, {blocks, threads}, scores, labels, args.count,
                                   edges, bins)
                : gpuk_impl_launch(context, bin,
                                   {blocks, threads, gpuk_impl_shared_bins_bytes(edge_count)},
                                   scores, labels, args.count, edges, edge_count, bins));
        return gpuk_impl_launch(context, sum, {1, threads}, bins, args.thresholds, order,
                                edge_count, args.accumulate, args.state, args.metrics);
    }
};
#endif

#endif
/* ======== src/metrics/ranking.cuh ======== */
/* ROC AUC and average precision on the GPU. One radix sort puts the highest score first and the
 * samples that do not count last. Each 32 sorted samples then shrink to a few bit masks, a scan
 * gives the counts before them, and a thread adds the steps of the curves that end among them. */
#ifndef GPUK_METRICS_RANKING_CUH
#define GPUK_METRICS_RANKING_CUH


#ifndef __CUDACC_RTC__
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>
#endif

#define GPUK_IMPL_KEYS_EACH 4 /* Keys that a thread makes. */

static __device__ __forceinline__ uint32_t gpuk_impl_rank_key(float score) {
    const uint32_t sign = 1U << 31, bits = __float_as_uint(score) ^ sign;
    return bits & sign ? 0 - bits : bits | sign;
}

static __device__ __forceinline__ uint64_t gpuk_impl_rank_key(double score) {
    return gpuk_impl_order_key(-score);
}

template <class Real>
struct gpuk_impl_rank_key_for {
    using type = uint64_t;
};
template <>
struct gpuk_impl_rank_key_for<float> {
    using type = uint32_t;
};

template <class Score>
using gpuk_impl_key_of = typename gpuk_impl_rank_key_for<gpuk_impl_real<Score>>::type;

/* Low bits that are 0 in every key, and need no sorting. */
template <class Score>
constexpr int gpuk_impl_idle_key_bits = 0;
template <>
constexpr int gpuk_impl_idle_key_bits<gpuk_half> = 13;
template <>
constexpr int gpuk_impl_idle_key_bits<gpuk_bfloat16> = 16;

/* A bit for each of 32 sorted samples. */
struct gpuk_impl_rank_marks {
    unsigned of[3]; /* By class. */
    unsigned last;  /* The last sample of its score. */
};

/* A stretch of sorted samples. */
struct gpuk_impl_rank_span {
    int64_t positives;
    int64_t step_end,
        step_positives; /* Where its last whole step ends, or 0; positives until then. */
};

struct gpuk_impl_rank_joiner {
    __device__ gpuk_impl_rank_span operator()(gpuk_impl_rank_span a, gpuk_impl_rank_span b) const {
        return {a.positives + b.positives, b.step_end ? b.step_end : a.step_end,
                b.step_end ? a.positives + b.step_positives : a.step_positives};
    }
};

struct gpuk_impl_rank_sums {
    gpuk_impl_areas areas;
    gpuk_impl_census census;
};

template <class Score, class Label>
__device__ __forceinline__ void
gpuk_impl_make_rank_keys(const Score *scores, const Label *labels, int64_t count,
                         gpuk_impl_key_of<Score> *keys, uint8_t *kinds) {
    const int64_t first =
        (int64_t)blockIdx.x * GPUK_IMPL_KEYS_EACH * GPUK_IMPL_METRIC_THREADS + threadIdx.x;
    const auto place = [&](int i) { return first + i * GPUK_IMPL_METRIC_THREADS; };
    gpuk_impl_real<Score> score[GPUK_IMPL_KEYS_EACH];
    gpuk_impl_class_real<Label> label[GPUK_IMPL_KEYS_EACH];
    gpuk_impl_gather_run(scores, count, place, score);
    gpuk_impl_gather_run(labels, count, place, label);
#pragma unroll
    for (int i = 0; i < GPUK_IMPL_KEYS_EACH; i++) {
        if (place(i) >= count) return;
        const int kind = GPUK_IMPL_CLASS_OF(score[i], label[i]);
        keys[place(i)] =
            kind <= GPUK_IMPL_CLASS_1 ? gpuk_impl_rank_key(score[i]) : ~gpuk_impl_key_of<Score>{};
        kinds[place(i)] = (uint8_t)kind;
    }
}

static __device__ __forceinline__ int gpuk_impl_marks_through(unsigned marks, int bit) {
    return __popc(marks << (31 - bit));
}

/* A thread for each 32 samples. Its warp reads them together, for coalesced loads. */
template <class Key>
__device__ __forceinline__ void
gpuk_impl_mark_ranks(const Key *__restrict__ keys, const uint8_t *__restrict__ kinds, int64_t count,
                     gpuk_impl_rank_marks *all_marks, gpuk_impl_rank_span *spans) {
    const int batch = 8, lane = gpuk_impl_lane();
    const int64_t word = gpuk_impl_thread_index(), first = 32 * (word - lane) + lane;
    gpuk_impl_rank_marks marks = {};
#pragma unroll 1
    for (int owners = 0; owners < 32; owners += batch) {
        Key key[batch], next[batch];
        int kind[batch];
#pragma unroll
        for (int i = 0; i < batch; i++) {
            const int64_t at = first + 32 * (owners + i);
            key[i] = at < count ? keys[at] : ~Key{};
            next[i] = at + 1 < count ? keys[at + 1] : ~Key{};
            kind[i] = at < count ? kinds[at] : (int)GPUK_IMPL_CLASS_MASKED;
        }
#pragma unroll
        for (int i = 0; i < batch; i++) {
            const gpuk_impl_rank_marks votes = {
                {__ballot_sync(GPUK_IMPL_WHOLE_WARP, kind[i] == 0),
                 __ballot_sync(GPUK_IMPL_WHOLE_WARP, kind[i] == 1),
                 __ballot_sync(GPUK_IMPL_WHOLE_WARP, kind[i] == 2)},
                __ballot_sync(GPUK_IMPL_WHOLE_WARP, key[i] != next[i])};
            if (lane == owners + i) marks = votes;
        }
    }
    if (32 * word >= count) return;
    const int bit = 31 - __clz((int)(marks.last | 1));
    all_marks[word] = marks;
    spans[word] = {__popc(marks.of[1]), marks.last ? 32 * word + bit + 1 : 0,
                   gpuk_impl_marks_through(marks.of[1], bit)};
}

/* `before[word]` spans all the samples before that word. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_sum_rank_steps(const gpuk_impl_rank_marks *all_marks, const gpuk_impl_rank_span *before,
                         int64_t words, gpuk_impl_grid_scratch<gpuk_impl_rank_sums> scratch,
                         gpuk_ranking_metrics *metrics) {
    const auto add = [](gpuk_impl_rank_sums a, gpuk_impl_rank_sums b) -> gpuk_impl_rank_sums {
        return {gpuk_impl_add_areas(a.areas, b.areas), gpuk_impl_add_censuses(a.census, b.census)};
    };
    gpuk_impl_rank_sums sums = {};
    for (int64_t word = gpuk_impl_thread_index(); word < words; word += gridDim.x * blockDim.x) {
        const gpuk_impl_rank_marks marks = all_marks[word];
        const gpuk_impl_rank_span span = before[word];
        const double word_tp = (double)span.positives,
                     word_fp = (double)(32 * word - span.positives);
        double tp = (double)span.step_positives, fp = (double)(span.step_end - span.step_positives);
        gpuk_impl_areas areas = {};
        for (unsigned left = marks.last; left; left &= left - 1) {
            const int bit = __ffs((int)left) - 1;
            const double next_tp = word_tp + gpuk_impl_marks_through(marks.of[1], bit);
            const double next_fp = word_fp + gpuk_impl_marks_through(marks.of[0], bit);
            areas = gpuk_impl_add_areas(areas, gpuk_impl_step_areas(tp, fp, next_tp, next_fp));
            tp = next_tp, fp = next_fp;
        }
        sums =
            add(sums, {areas, {{__popc(marks.of[0]), __popc(marks.of[1]), __popc(marks.of[2])}}});
    }
    if (gpuk_impl_grid_reduce(sums, {}, scratch, add) && threadIdx.x == 0)
        *metrics = gpuk_impl_finish_ranking(sums.areas, sums.census);
}

#ifndef __CUDACC_RTC__
template <class Score, class Label>
struct gpuk_impl_ranking_plan {
    using Key = gpuk_impl_key_of<Score>;
    static constexpr int threads = GPUK_IMPL_METRIC_THREADS;
    int64_t count, words, blocks;
    cub::DoubleBuffer<Key> keys;
    cub::DoubleBuffer<uint8_t> kinds;
    gpuk_impl_rank_marks *marks;
    gpuk_impl_rank_span *spans;
    gpuk_impl_grid_scratch<gpuk_impl_rank_sums> scratch;
    void *spare = nullptr; /* CUB's. While it is null, CUB only measures. */
    size_t sort_bytes = 0, scan_bytes = 0;
    cudaError_t measured;

    cudaError_t sort(cudaStream_t stream) {
        return cub::DeviceRadixSort::SortPairs(spare, sort_bytes, keys, kinds, count,
                                               gpuk_impl_idle_key_bits<Score>, 8 * (int)sizeof(Key),
                                               stream);
    }

    cudaError_t scan(cudaStream_t stream) {
        return cub::DeviceScan::ExclusiveScan(spare, scan_bytes, spans, spans,
                                              gpuk_impl_rank_joiner{}, gpuk_impl_rank_span{}, words,
                                              stream);
    }

    gpuk_impl_ranking_plan(const gpuk_impl_ranking_args &args, gpuk_impl_carver *carver)
        : count(args.count), words(gpuk_impl_ceil_div(count, 32)),
          blocks(gpuk_impl_grid_blocks(words, threads, GPUK_IMPL_METRIC_BLOCKS)) {
        for (Key *&buffer : keys.d_buffers) buffer = GPUK_IMPL_CARVE(carver, Key, count);
        for (uint8_t *&buffer : kinds.d_buffers) buffer = GPUK_IMPL_CARVE(carver, uint8_t, count);
        marks = GPUK_IMPL_CARVE(carver, gpuk_impl_rank_marks, words);
        spans = GPUK_IMPL_CARVE(carver, gpuk_impl_rank_span, words);
        scratch = gpuk_impl_carve_grid<gpuk_impl_rank_sums>(carver, blocks);
        measured = sort(nullptr);
        if (measured == cudaSuccess) measured = scan(nullptr);
        spare = gpuk_impl_carve(carver, (int64_t)GPUK_IMPL_MAX(sort_bytes, scan_bytes));
    }

    template <class MakeKeys, class Mark, class Sum>
    gpuk_status enqueue(const gpuk_context *context, const gpuk_impl_ranking_args &args,
                        MakeKeys make_keys, Mark mark, Sum sum) {
        GPUK_IMPL_TRY(gpuk_impl_cuda_status(measured));
        if (!args.metrics) return gpuk_impl_ok();
        if (count > 0) {
            GPUK_IMPL_TRY(gpuk_impl_launch(
                context, make_keys,
                {gpuk_impl_ceil_div(count, GPUK_IMPL_KEYS_EACH * threads), threads},
                (const Score *)args.scores, (const Label *)args.labels, count, keys.Current(),
                kinds.Current()));
            GPUK_IMPL_TRY(gpuk_impl_cuda_status(sort(gpuk_impl_stream(context))));
            GPUK_IMPL_TRY(gpuk_impl_launch(context, mark,
                                           {gpuk_impl_ceil_div(words, threads), threads},
                                           keys.Current(), kinds.Current(), count, marks, spans));
            GPUK_IMPL_TRY(gpuk_impl_cuda_status(scan(gpuk_impl_stream(context))));
        }
        return gpuk_impl_launch_reduction(context, sum, {blocks, threads}, scratch.ticket, marks,
                                          spans, words, scratch, args.metrics);
    }
};
#endif

#endif
/* ======== src/metrics/regression.cuh ======== */
/* Regression metrics on the GPU: blocks write partial states, and a block a column merges them. */
#ifndef GPUK_METRICS_REGRESSION_CUH
#define GPUK_METRICS_REGRESSION_CUH

/* ======== src/metrics/regression.h ======== */
/* The regression math that every back end shares.
 *
 * A short run of samples is summed about an origin, its heaviest sample, so the variance cancels by
 * no more than the run's length, and constant labels give exactly 0. Runs then merge pairwise
 * (Chan, Golub and LeVeque), with each mean held in two doubles. */
#ifndef GPUK_METRICS_REGRESSION_H
#define GPUK_METRICS_REGRESSION_H


/* The sums of a run. The last four are about its origin. */
enum {
    GPUK_IMPL_RUN_WEIGHT,
    GPUK_IMPL_RUN_SQUARED,
    GPUK_IMPL_RUN_ABSOLUTE,
    GPUK_IMPL_RUN_LABEL,
    GPUK_IMPL_RUN_LABEL_SQUARED,
    GPUK_IMPL_RUN_ERROR,
    GPUK_IMPL_RUN_ERROR_SQUARED,
    GPUK_IMPL_RUN_LARGEST, /* Not a sum. */
    GPUK_IMPL_RUN_SUMS
};

typedef struct gpuk_impl_run_origin {
    double label, error;
} gpuk_impl_run_origin;

GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_no_regression(void) {
    const gpuk_regression_state empty = {0, 0, 0, 0, 0, 0, {0, 0, 0}, {0, 0, 0}};
    return empty;
}

/* Adds a valid sample to sums that lie `stride` apart. */
GPUK_IMPL_INLINE void gpuk_impl_add_to_run(double *sums, int64_t stride,
                                           gpuk_impl_run_origin origin, double label, double error,
                                           double weight) {
    const double size = fabs(error), largest = sums[GPUK_IMPL_RUN_LARGEST * stride];
    const double label_step = label - origin.label, error_step = error - origin.error;
    sums[GPUK_IMPL_RUN_WEIGHT * stride] += weight;
    sums[GPUK_IMPL_RUN_SQUARED * stride] += weight * size * size;
    sums[GPUK_IMPL_RUN_ABSOLUTE * stride] += weight * size;
    sums[GPUK_IMPL_RUN_LABEL * stride] += weight * label_step;
    sums[GPUK_IMPL_RUN_LABEL_SQUARED * stride] += weight * label_step * label_step;
    sums[GPUK_IMPL_RUN_ERROR * stride] += weight * error_step;
    sums[GPUK_IMPL_RUN_ERROR_SQUARED * stride] += weight * error_step * error_step;
    sums[GPUK_IMPL_RUN_LARGEST * stride] = GPUK_IMPL_MAX(largest, size);
}

GPUK_IMPL_INLINE gpuk_moments gpuk_impl_moments_of_run(double origin, double sum, double squares,
                                                       double per_weight) {
    const double offset = sum * per_weight;
    const gpuk_moments moments = {
        origin, offset, squares < gpuk_impl_infinity() ? squares - sum * offset : squares};
    return moments;
}

GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_state_of_run(const double *sums,
                                                              gpuk_impl_run_origin origin,
                                                              int64_t count, int64_t invalid) {
    const double weight = sums[GPUK_IMPL_RUN_WEIGHT];
    const double per_weight = 1 / GPUK_IMPL_MAX(weight, GPUK_IMPL_SMALLEST_NORMAL);
    const gpuk_regression_state state = {
        count,
        invalid,
        weight,
        sums[GPUK_IMPL_RUN_SQUARED],
        sums[GPUK_IMPL_RUN_ABSOLUTE],
        sums[GPUK_IMPL_RUN_LARGEST],
        gpuk_impl_moments_of_run(origin.label, sums[GPUK_IMPL_RUN_LABEL],
                                 sums[GPUK_IMPL_RUN_LABEL_SQUARED], per_weight),
        gpuk_impl_moments_of_run(origin.error, sums[GPUK_IMPL_RUN_ERROR],
                                 sums[GPUK_IMPL_RUN_ERROR_SQUARED], per_weight)};
    return state;
}

/* `share` is the light side's part of the weight, and `cross` that times the heavy side's weight.
 */
GPUK_IMPL_INLINE gpuk_moments gpuk_impl_merge_moments(gpuk_moments heavy, gpuk_moments light,
                                                      double share, double cross) {
    const double gap = (light.mean - heavy.mean) + (light.mean_low - heavy.mean_low);
    const double low = heavy.mean_low + gap * share, mean = heavy.mean + low;
    const gpuk_moments merged = {mean, low - (mean - heavy.mean),
                                 heavy.spread + light.spread + cross * gap * gap};
    return merged;
}

GPUK_IMPL_INLINE gpuk_regression_state gpuk_impl_merge_regression(gpuk_regression_state a,
                                                                  gpuk_regression_state b) {
    const bool swap = b.weight > a.weight;
    const double weight = a.weight + b.weight, light = swap ? a.weight : b.weight;
    const double share = light > 0 ? light / weight : 0;
    const double cross = share * (swap ? b.weight : a.weight);
    const gpuk_regression_state merged = {
        a.count + b.count,
        a.invalid_count + b.invalid_count,
        weight,
        a.squared_error + b.squared_error,
        a.absolute_error + b.absolute_error,
        GPUK_IMPL_MAX(a.max_error, b.max_error),
        gpuk_impl_merge_moments(swap ? b.label : a.label, swap ? a.label : b.label, share, cross),
        gpuk_impl_merge_moments(swap ? b.error : a.error, swap ? a.error : b.error, share, cross)};
    return merged;
}

GPUK_IMPL_INLINE double gpuk_impl_share_explained(double unexplained, double spread) {
    if (unexplained == 0) return 1;
    return spread == 0 ? 0 : 1 - unexplained / spread;
}

GPUK_IMPL_INLINE gpuk_regression_metrics gpuk_impl_finish_regression(gpuk_regression_state state) {
    const double nan = gpuk_impl_nan();
    gpuk_regression_metrics metrics = {nan, nan, nan, nan, nan, nan};
    if (state.count == 0 || state.invalid_count) return metrics;
    metrics.mse = state.squared_error / state.weight;
    metrics.rmse = sqrt(metrics.mse);
    metrics.mae = state.absolute_error / state.weight;
    metrics.max_error = state.max_error;
    if (state.count > 1)
        metrics.r2 = gpuk_impl_share_explained(state.squared_error, state.label.spread);
    metrics.explained_variance = gpuk_impl_share_explained(state.error.spread, state.label.spread);
    return metrics;
}

/* Writes one column's outputs, given the state of a call's own samples. */
GPUK_IMPL_INLINE gpuk_regression_metrics
gpuk_impl_store_regression(gpuk_regression_state batch, int64_t column, bool accumulate,
                           gpuk_regression_state *states, gpuk_regression_metrics *metrics) {
    if (accumulate) batch = gpuk_impl_merge_regression(states[column], batch);
    const gpuk_regression_metrics finished = gpuk_impl_finish_regression(batch);
    if (states) states[column] = batch;
    if (metrics) metrics[column] = finished;
    return finished;
}

GPUK_IMPL_INLINE gpuk_regression_metrics gpuk_impl_add_columns(gpuk_regression_metrics a,
                                                               gpuk_regression_metrics b) {
    const bool keep = a.max_error > b.max_error || a.max_error != a.max_error;
    const gpuk_regression_metrics sum = {
        a.mse + b.mse, a.rmse + b.rmse,
        a.mae + b.mae, keep ? a.max_error : b.max_error,
        a.r2 + b.r2,   a.explained_variance + b.explained_variance};
    return sum;
}

GPUK_IMPL_INLINE gpuk_regression_metrics gpuk_impl_average_columns(gpuk_regression_metrics sum,
                                                                   int64_t columns) {
    const double n = (double)columns;
    const gpuk_regression_metrics average = {sum.mse / n, sum.rmse / n,
                                             sum.mae / n, sum.max_error,
                                             sum.r2 / n,  sum.explained_variance / n};
    return average;
}

#endif

struct gpuk_impl_regression_merger {
    __device__ gpuk_regression_state operator()(gpuk_regression_state a,
                                                gpuk_regression_state b) const {
        return gpuk_impl_merge_regression(a, b);
    }
};

template <class Real, bool weighted>
struct gpuk_impl_regression_run {
    static constexpr int length = gpuk_impl_run_length<Real>;
    Real predictions[length], labels[length], weights[length];

    __device__ __forceinline__ Real weight(int i) const { return weighted ? weights[i] : 1; }

    /* In the samples' own type, which saves conversions. */
    __device__ __forceinline__ bool valid(int i) const {
        const Real infinity = (Real)gpuk_impl_infinity();
        return (fabs(labels[i]) < infinity) & (fabs(predictions[i]) < infinity) & (weight(i) > 0) &
               (weight(i) < infinity);
    }

    __device__ __forceinline__ bool all_valid() const {
        bool all = true;
#pragma unroll
        for (int i = 0; i < length; i++) all &= valid(i);
        return all;
    }

    /* A run that is known to be `clean` needs no branches, so its samples overlap in time. */
    template <bool clean = false>
    __device__ __forceinline__ gpuk_regression_state state() const {
        Real heaviest = 0, label = 0, prediction = 0;
#pragma unroll
        for (int i = 0; i < length; i++)
            if ((clean || valid(i)) & (!weighted || weight(i) > heaviest))
                heaviest = weight(i), label = labels[i], prediction = predictions[i];
        const gpuk_impl_run_origin origin = {label, (double)label - prediction};
        double sums[GPUK_IMPL_RUN_SUMS] = {};
        int count = 0, unmasked = 0;
#pragma unroll
        for (int i = 0; i < length; i++) {
            unmasked += (labels[i] == labels[i]) & (weight(i) != 0);
            if (!clean && !valid(i)) continue;
            count++;
            gpuk_impl_add_to_run(sums, 1, origin, labels[i], (double)labels[i] - predictions[i],
                                 weight(i));
        }
        if (!weighted) sums[GPUK_IMPL_RUN_WEIGHT] = count; /* So its additions fall away. */
        return gpuk_impl_state_of_run(sums, origin, count, clean ? 0 : unmasked - count);
    }
};

template <bool weighted, class Prediction, class Label>
__device__ __forceinline__ gpuk_regression_state gpuk_impl_regress_runs(
    const Prediction *predictions, const Label *labels, const Label *weights, int64_t count) {
    using Run = gpuk_impl_regression_run<gpuk_impl_real<Prediction, Label>, weighted>;
    Run run;
    gpuk_regression_state state = {};
    const auto merge = [&] {
        const bool clean = __all_sync(GPUK_IMPL_WHOLE_WARP, run.all_valid());
        state = gpuk_impl_merge_regression(state, clean ? run.template state<true>() : run.state());
    };
    const auto first = gpuk_impl_into(run.predictions, predictions);
    const auto second = gpuk_impl_into(run.labels, labels);
    if constexpr (weighted)
        gpuk_impl_for_runs<Run::length>(count, merge, first, second,
                                        gpuk_impl_into(run.weights, weights));
    else
        gpuk_impl_for_runs<Run::length>(count, merge, first, second);
    return state;
}

/* One column. Writes parts[blocks]. */
template <class Prediction, class Label>
__device__ __forceinline__ void
gpuk_impl_regress_vector(const Prediction *predictions, const Label *labels, const Label *weights,
                         int64_t count, gpuk_regression_state *parts) {
    const gpuk_regression_state state = gpuk_impl_block_reduce(
        weights ? gpuk_impl_regress_runs<true>(predictions, labels, weights, count)
                : gpuk_impl_regress_runs<false>(predictions, labels, weights, count),
        gpuk_impl_regression_merger{});
    if (threadIdx.x == 0) parts[blockIdx.x] = state;
}

/* Several columns. The grid covers `rows_at_once` rows, a thread an element, so loads coalesce and
 * a thread keeps its column. Writes parts[blocks][columns] if a block spans all the columns, and
 * otherwise parts[rows_at_once][columns]. */
template <class Prediction, class Label>
__device__ __forceinline__ void
gpuk_impl_regress_table(const Prediction *predictions, const Label *labels, const Label *weights,
                        int64_t count, int64_t columns, int64_t rows_at_once,
                        gpuk_regression_state *parts) {
    const int64_t thread = gpuk_impl_thread_index(), column = thread % columns;
    const bool active = thread / columns < rows_at_once;
    gpuk_impl_regression_run<gpuk_impl_real<Prediction, Label>, true> run;
    gpuk_regression_state state = {};
    for (int64_t first = thread / columns; active && first < count;
         first += run.length * rows_at_once) {
        const auto row = [&](int i) { return first + i * rows_at_once; };
        const auto element = [&](int i) { return row(i) * columns + column; };
        gpuk_impl_gather_run(predictions, count * columns, element, run.predictions);
        gpuk_impl_gather_run(labels, count * columns, element, run.labels);
        if (weights)
            gpuk_impl_gather_run(weights, count, row, run.weights);
        else
            for (auto &weight : run.weights) weight = 1;
        state = gpuk_impl_merge_regression(state, run.state());
    }
    if (columns > GPUK_IMPL_METRIC_THREADS) {
        if (active) parts[thread] = state;
        return;
    }
    __shared__ gpuk_regression_state of_thread[GPUK_IMPL_METRIC_THREADS];
    const int me = (int)threadIdx.x;
    for (int apart = (int)columns; apart < GPUK_IMPL_METRIC_THREADS; apart *= 2) {
        of_thread[me] = state;
        __syncthreads();
        if (me + apart < GPUK_IMPL_METRIC_THREADS)
            state = gpuk_impl_merge_regression(state, of_thread[me + apart]);
        __syncthreads();
    }
    if (me < columns) parts[blockIdx.x * columns + column] = state;
}

/* A block for each column of parts[part_count][columns]. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_merge_regression_parts(const gpuk_regression_state *parts, int64_t part_count,
                                 bool accumulate, gpuk_regression_state *states,
                                 gpuk_regression_metrics *metrics) {
    gpuk_regression_state state = {};
    for (int64_t part = threadIdx.x; part < part_count; part += blockDim.x)
        state = gpuk_impl_merge_regression(state, parts[part * gridDim.x + blockIdx.x]);
    state = gpuk_impl_block_reduce(state, gpuk_impl_regression_merger{});
    if (threadIdx.x == 0)
        gpuk_impl_store_regression(state, blockIdx.x, accumulate, states, metrics);
}

/* One block. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_average_regression(const gpuk_regression_metrics *metrics, int64_t columns,
                             gpuk_regression_metrics *average) {
    gpuk_regression_metrics sum = {};
    for (int64_t column = threadIdx.x; column < columns; column += blockDim.x)
        sum = gpuk_impl_add_columns(sum, metrics[column]);
    sum = gpuk_impl_block_reduce(sum, [](gpuk_regression_metrics a, gpuk_regression_metrics b) {
        return gpuk_impl_add_columns(a, b);
    });
    if (threadIdx.x == 0) *average = gpuk_impl_average_columns(sum, columns);
}

#ifndef __CUDACC_RTC__
template <class Prediction, class Label>
struct gpuk_impl_regression_plan {
    static constexpr int threads = GPUK_IMPL_METRIC_THREADS;
    int64_t blocks, rows_at_once, part_count;
    gpuk_regression_state *parts;
    gpuk_regression_metrics *metrics; /* For the average, if the caller keeps none. */

    gpuk_impl_regression_plan(const gpuk_impl_regression_args &args, gpuk_impl_carver *carver) {
        const int64_t length = gpuk_impl_run_length<gpuk_impl_real<Prediction, Label>>;
        const int64_t most_threads = GPUK_IMPL_METRIC_BLOCKS * threads;
        rows_at_once = gpuk_impl_grid_blocks(args.count, length,
                                             gpuk_impl_ceil_div(most_threads, args.columns));
        blocks = gpuk_impl_ceil_div(rows_at_once * args.columns, threads);
        part_count = args.columns > threads ? rows_at_once : blocks;
        parts = GPUK_IMPL_CARVE(carver, gpuk_regression_state, part_count * args.columns);
        metrics = GPUK_IMPL_CARVE(carver, gpuk_regression_metrics, args.columns);
    }

    template <class Vector, class Table, class Merge, class Average>
    gpuk_status enqueue(const gpuk_context *context, const gpuk_impl_regression_args &args,
                        Vector vector, Table table, Merge merge, Average average) const {
        const Prediction *predictions = (const Prediction *)args.predictions;
        const Label *labels = (const Label *)args.labels, *weights = (const Label *)args.weights;
        gpuk_regression_metrics *each = args.metrics ? args.metrics : metrics;
        GPUK_IMPL_TRY(args.columns == 1
                          ? gpuk_impl_launch(context, vector, {blocks, threads}, predictions,
                                             labels, weights, args.count, parts)
                          : gpuk_impl_launch(context, table, {blocks, threads}, predictions, labels,
                                             weights, args.count, args.columns, rows_at_once,
                                             parts));
        GPUK_IMPL_TRY(gpuk_impl_launch(context, merge,
                                       {args.columns, part_count > 32 ? threads : 32}, parts,
                                       part_count, args.accumulate, args.state, each));
        return gpuk_impl_launch(context, average, {args.average ? 1 : 0, threads}, each,
                                args.columns, args.average);
    }
};
#endif

#endif

/* Defines gpuk_regression_NAME_cuda and its _workspace. */
#define GPUK_REGRESSION_KERNELS(NAME, PREDICTION, LABEL)                                           \
    GPUK_IMPL_REGRESSION_SET(gpuk_regression_##NAME, PREDICTION, LABEL)

/* Defines gpuk_confusion_NAME_cuda, gpuk_ranking_NAME_cuda and their _workspace calls. */
#define GPUK_CLASSIFICATION_KERNELS(NAME, SCORE, LABEL)                                            \
    GPUK_IMPL_CONFUSION_SET(gpuk_confusion_##NAME, SCORE, LABEL)                                   \
    GPUK_IMPL_RANKING_SET(gpuk_ranking_##NAME, SCORE, LABEL)

#define GPUK_IMPL_REGRESSION_SET(CALL, PREDICTION, LABEL)                                          \
    GPUK_IMPL_METRIC_KERNEL CALL##_vector(const PREDICTION *predictions, const LABEL *labels,      \
                                          const LABEL *weights, int64_t count,                     \
                                          gpuk_regression_state *parts) {                          \
        gpuk_impl_regress_vector(predictions, labels, weights, count, parts);                      \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_table(const PREDICTION *predictions, const LABEL *labels,       \
                                         const LABEL *weights, int64_t count, int64_t columns,     \
                                         int64_t rows_at_once, gpuk_regression_state *parts) {     \
        gpuk_impl_regress_table(predictions, labels, weights, count, columns, rows_at_once,        \
                                parts);                                                            \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_merge(const gpuk_regression_state *parts, int64_t part_count,   \
                                         bool accumulate, gpuk_regression_state *states,           \
                                         gpuk_regression_metrics *metrics) {                       \
        gpuk_impl_merge_regression_parts(parts, part_count, accumulate, states, metrics);          \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_average(const gpuk_regression_metrics *metrics,                 \
                                           int64_t columns, gpuk_regression_metrics *average) {    \
        gpuk_impl_average_regression(metrics, columns, average);                                   \
    }                                                                                              \
    GPUK_IMPL_METRIC_CALLS(regression, CALL, PREDICTION, LABEL, CALL##_vector, CALL##_table,       \
                           CALL##_merge, CALL##_average)

#define GPUK_IMPL_CONFUSION_SET(CALL, SCORE, LABEL)                                                \
    GPUK_IMPL_METRIC_KERNEL CALL##_place(const double *thresholds, int edge_count,                 \
                                         gpuk_impl_real<SCORE> *edges, int *order,                 \
                                         gpuk_impl_census *bins) {                                 \
        gpuk_impl_place_thresholds(thresholds, edge_count, edges, order, bins);                    \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_split(const SCORE *scores, const LABEL *labels, int64_t count,  \
                                         const gpuk_impl_real<SCORE> *edges,                       \
                                         gpuk_impl_census *bins) {                                 \
        gpuk_impl_split_scores(scores, labels, count, edges, bins);                                \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_bin(const SCORE *scores, const LABEL *labels, int64_t count,    \
                                       const gpuk_impl_real<SCORE> *edges, int edge_count,         \
                                       gpuk_impl_census *bins) {                                   \
        gpuk_impl_bin_scores(scores, labels, count, edges, edge_count, bins);                      \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_sum(                                                            \
        const gpuk_impl_census *bins, const double *thresholds, const int *order, int edge_count,  \
        bool accumulate, gpuk_confusion_state *states, gpuk_confusion_metrics *metrics) {          \
        gpuk_impl_sum_bins(bins, thresholds, order, edge_count, accumulate, states, metrics);      \
    }                                                                                              \
    GPUK_IMPL_METRIC_CALLS(confusion, CALL, SCORE, LABEL, CALL##_place, CALL##_split, CALL##_bin,  \
                           CALL##_sum)

#define GPUK_IMPL_RANKING_SET(CALL, SCORE, LABEL)                                                  \
    GPUK_IMPL_METRIC_KERNEL CALL##_keys(const SCORE *scores, const LABEL *labels, int64_t count,   \
                                        gpuk_impl_key_of<SCORE> *keys, uint8_t *kinds) {           \
        gpuk_impl_make_rank_keys(scores, labels, count, keys, kinds);                              \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_mark(const gpuk_impl_key_of<SCORE> *keys, const uint8_t *kinds, \
                                        int64_t count, gpuk_impl_rank_marks *marks,                \
                                        gpuk_impl_rank_span *spans) {                              \
        gpuk_impl_mark_ranks(keys, kinds, count, marks, spans);                                    \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_sum(                                                            \
        const gpuk_impl_rank_marks *marks, const gpuk_impl_rank_span *before, int64_t words,       \
        gpuk_impl_grid_scratch<gpuk_impl_rank_sums> scratch, gpuk_ranking_metrics *metrics) {      \
        gpuk_impl_sum_rank_steps(marks, before, words, scratch, metrics);                          \
    }                                                                                              \
    GPUK_IMPL_METRIC_CALLS(ranking, CALL, SCORE, LABEL, CALL##_keys, CALL##_mark, CALL##_sum)

#endif
#endif

#endif
