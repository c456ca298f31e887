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

/* ======== src/core/array.h ======== */
/* Reading a gpuk_array on either back end, and the checks that the calls which take one share. */
#ifndef GPUK_CORE_ARRAY_H
#define GPUK_CORE_ARRAY_H

/* ======== src/core/array_api.h ======== */
/* An array whose type is known only at run time. */
#ifndef GPUK_CORE_ARRAY_API_H
#define GPUK_CORE_ARRAY_API_H

/* ======== src/core/types.h ======== */
/* Number types: their names, the 16-bit floats that C lacks, and how kernels read those. */
#ifndef GPUK_CORE_TYPES_H
#define GPUK_CORE_TYPES_H


/* For arrays whose type is known only at run time. A bool is GPUK_UINT8. */
typedef enum gpuk_type {
    GPUK_FLOAT32 = 0,
    GPUK_FLOAT64,
    GPUK_FLOAT16,
    GPUK_BFLOAT16,
    GPUK_INT8,
    GPUK_UINT8,
    GPUK_INT16,
    GPUK_UINT16,
    GPUK_INT32,
    GPUK_UINT32,
    GPUK_INT64,
    GPUK_UINT64
} gpuk_type;

/* IEEE binary16, for `_f16` calls. It is laid out as CUDA's __half is, so cast the pointer. */
typedef struct gpuk_half {
    uint16_t bits;
} gpuk_half;

/* The top half of a float, for `_bf16` calls. It is laid out as __nv_bfloat16 is. */
typedef struct gpuk_bfloat16 {
    uint16_t bits;
} gpuk_bfloat16;

#ifdef __CUDACC__
/* The same value in a type that has arithmetic: float for those two, and any other type itself. */
template <class T>
static __device__ __forceinline__ T gpuk_impl_widen(T value) {
    return value;
}

static __device__ __forceinline__ float gpuk_impl_widen(gpuk_half value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
}

static __device__ __forceinline__ float gpuk_impl_widen(gpuk_bfloat16 value) {
    return __uint_as_float((unsigned)value.bits << 16);
}
#endif

#endif

/* Packed values, aligned as their type needs. Each is read as the nearest double. */
typedef struct gpuk_array {
    const void *values;
    gpuk_type type; /* Default: GPUK_FLOAT32. */
} gpuk_array;

#endif
/* ======== src/core/math.h ======== */
/* Floating-point helpers that give the same bits on the CPU and the GPU. */
#ifndef GPUK_CORE_MATH_H
#define GPUK_CORE_MATH_H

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

/* For a short loop of known length, so that what it indexes stays in registers. */
#if defined(__CUDA_ARCH__) || (defined(__clang__) && !defined(__CUDACC__))
#define GPUK_IMPL_UNROLL _Pragma("unroll")
#elif defined(__CUDACC__) && !defined(GPUK_IMPL_IMPLEMENTED)
#define GPUK_IMPL_UNROLL
#else
#define GPUK_IMPL_UNROLL _Pragma("GCC unroll 32")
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

GPUK_IMPL_INLINE uint32_t gpuk_impl_bits_of_float(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

GPUK_IMPL_INLINE float gpuk_impl_float_of_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* `first ? a : b`. Where b is also what is overwritten, gcc would branch round a masked store. */
GPUK_IMPL_INLINE double gpuk_impl_either(bool first, double a, double b) {
    const uint64_t differ = gpuk_impl_bits(a) ^ gpuk_impl_bits(b);
    return gpuk_impl_from_bits(gpuk_impl_bits(b) ^ (differ & (0 - (uint64_t)first)));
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

/* Within 1e-5. sqrtf would stop a loop from vectorising, because it may set errno. */
GPUK_IMPL_INLINE float gpuk_impl_rough_rsqrt(float x) {
#ifdef __CUDA_ARCH__
    return rsqrtf(x);
#else
    float y = gpuk_impl_float_of_bits(0x5F375A86 - (gpuk_impl_bits_of_float(x) >> 1));
    y *= 1.5F - 0.5F * x * y * y;
    return y * (1.5F - 0.5F * x * y * y);
#endif
}

/* A ratio whose logarithm is exponent ln 2 + 2 atanh(s), with |s| < 0.21. */
typedef struct gpuk_impl_reduced_ratio {
    double exponent, s;
} gpuk_impl_reduced_ratio;

/* It scales b by the power of two that is nearest a / b. */
GPUK_IMPL_INLINE gpuk_impl_reduced_ratio gpuk_impl_reduce_ratio(double a, double b) {
    const uint64_t bias = 1ULL << 63, half = 1ULL << 51;
    const uint64_t biased = (gpuk_impl_bits(a) - gpuk_impl_bits(b) + bias + half) >> 52;
    const double exponent =
        gpuk_impl_from_bits(0x4330000000000000ULL | biased) - (4503599627370496.0 + 2048);
    const double scaled = gpuk_impl_from_bits(gpuk_impl_bits(b) + (biased << 52) - bias);
    const gpuk_impl_reduced_ratio reduced = {exponent, (a - scaled) / (a + scaled)};
    return reduced;
}

GPUK_IMPL_INLINE double gpuk_impl_log_reduced(gpuk_impl_reduced_ratio ratio) {
    const double s = ratio.s, z = gpuk_impl_mul(s, s);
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
    return gpuk_impl_mul(ratio.exponent, GPUK_IMPL_LN2) + gpuk_impl_mul(s, series);
}

/* ln(a / b) for positive normal numbers, to a few ulps even where a is close to b. It has no
 * branch or table, so loops over it vectorise. */
GPUK_IMPL_INLINE double gpuk_impl_log_ratio(double a, double b) {
    return gpuk_impl_log_reduced(gpuk_impl_reduce_ratio(a, b));
}

/* The same in floats, within 2^-21. */
GPUK_IMPL_INLINE double gpuk_impl_rough_log_ratio(float a, float b) {
    const uint32_t gap = gpuk_impl_bits_of_float(a) - gpuk_impl_bits_of_float(b) + (1U << 22);
    const float scaled = gpuk_impl_float_of_bits(gpuk_impl_bits_of_float(b) + (gap >> 23 << 23));
    const float s = (a - scaled) / (a + scaled), z = s * s;
    const float series = 2 + z * (2.0F / 3) + z * z * (2.0F / 5 + z * (2.0F / 7));
    return ((int32_t)gap >> 23) * GPUK_IMPL_LN2 + s * series;
}

#endif

/* A half's bits, moved to a float's places, are its value over 2^112, even if it is subnormal. */
GPUK_IMPL_INLINE float gpuk_impl_float_of_half(uint32_t bits) {
    const uint32_t moved = (bits & 0x8000) << 16 | (bits & 0x7FFF) << 13;
    if ((bits & 0x7C00) == 0x7C00) return gpuk_impl_float_of_bits(moved | 0x7F800000);
    return gpuk_impl_float_of_bits(moved) * gpuk_impl_float_of_bits((127U + 112) << 23);
}

/* Each call would otherwise carry its own copy of a switch over twelve types. */
#ifdef __CUDACC__
#define GPUK_IMPL_OUT_OF_LINE static inline __host__ __device__ __noinline__
#else
#define GPUK_IMPL_OUT_OF_LINE static __attribute__((noinline, unused))
#endif

GPUK_IMPL_OUT_OF_LINE double gpuk_impl_rarer_element(const void *values, gpuk_type type,
                                                     int64_t i) {
    switch (type) {
    case GPUK_FLOAT16: return gpuk_impl_float_of_half(((const uint16_t *)values)[i]);
    case GPUK_BFLOAT16:
        return gpuk_impl_float_of_bits((uint32_t)((const uint16_t *)values)[i] << 16);
    case GPUK_INT8: return ((const signed char *)values)[i];
    case GPUK_UINT8: return ((const uint8_t *)values)[i];
    case GPUK_INT16: return ((const short *)values)[i];
    case GPUK_UINT16: return ((const uint16_t *)values)[i];
    case GPUK_INT32: return ((const int32_t *)values)[i];
    case GPUK_UINT32: return ((const uint32_t *)values)[i];
    case GPUK_UINT64: return (double)((const uint64_t *)values)[i];
    default: return ((const double *)values)[i];
    }
}

GPUK_IMPL_INLINE double gpuk_impl_element(gpuk_array array, int64_t i) {
    if (array.type == GPUK_FLOAT32) return ((const float *)array.values)[i];
    if (array.type == GPUK_INT64) return (double)((const int64_t *)array.values)[i];
    return gpuk_impl_rarer_element(array.values, array.type, i);
}

/* A label, or NaN if it is the one to ignore. */
GPUK_IMPL_INLINE double gpuk_impl_unless_ignored(double label, bool ignore, int64_t index) {
    return ignore && label == (double)index ? gpuk_impl_nan() : label;
}

GPUK_IMPL_INLINE bool gpuk_impl_is_weight(double weight) {
    return weight >= 0 && weight < gpuk_impl_infinity();
}

#ifndef __CUDACC_RTC__
/* ======== src/core/status.h ======== */
/* Making a status. */
#ifndef GPUK_CORE_STATUS_H
#define GPUK_CORE_STATUS_H


static inline gpuk_status gpuk_impl_ok(void) {
    const gpuk_status status = {GPUK_OK, 0, -1, -1, "", GPUK_OTHER_CAUSE, 0};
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

static inline gpuk_status gpuk_impl_because(gpuk_cause cause, gpuk_status status) {
    status.cause = cause;
    return status;
}

/* A bad value of a gene, a cell or both; the other is -1. */
static inline gpuk_status gpuk_impl_bad_value(int64_t gene, int64_t cell, const char *fault) {
    char place[64];
    const int length = gene >= 0 && cell >= 0
                           ? snprintf(place, sizeof place, "gene %lld, cell %lld", (long long)gene,
                                      (long long)cell)
                           : snprintf(place, sizeof place, "%s %lld", gene >= 0 ? "gene" : "cell",
                                      (long long)GPUK_IMPL_MAX(gene, cell));
    gpuk_status status = gpuk_impl_error(GPUK_BAD_VALUE, "%s: %.400s", place, fault);
    status.row = gene;
    status.column = cell;
    status.place_length = length;
    return status;
}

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

static inline gpuk_status gpuk_impl_backend_full(uint64_t limit, uint64_t needed) {
    return gpuk_impl_because(GPUK_BACKEND_FULL,
                             gpuk_impl_too_small("the memory available", limit, needed));
}

static inline gpuk_status gpuk_impl_host_full(uint64_t room, uint64_t needed) {
    return gpuk_impl_because(GPUK_HOST_FULL,
                             gpuk_impl_too_small("the host's free memory", room, needed));
}

static inline gpuk_status gpuk_impl_cannot_allocate(uint64_t bytes, uint64_t needed) {
    gpuk_status status =
        gpuk_impl_error(GPUK_NO_MEMORY, "cannot allocate %llu bytes", (unsigned long long)bytes);
    status.bytes_needed = needed;
    return gpuk_impl_because(GPUK_HOST_FULL, status);
}

static inline void gpuk_impl_notify(const gpuk_context *context, gpuk_note_kind kind,
                                    int64_t number, const char *text) {
    const gpuk_note note = {kind, number, text};
    if (context && context->notify) context->notify(context->user, &note);
}

#endif

static inline gpuk_status gpuk_impl_check_array(gpuk_array array, const char *name, bool needed) {
    static const unsigned char bytes[] = {4, 8, 2, 2, 1, 1, 2, 2, 4, 4, 8, 8};
    GPUK_IMPL_REQUIRE((unsigned)array.type < sizeof bytes, "%s.type is not a gpuk_type", name);
    GPUK_IMPL_REQUIRE(array.values || !needed, "%s is NULL", name);
    GPUK_IMPL_REQUIRE((uintptr_t)array.values % bytes[array.type] == 0,
                      "%s is not aligned as its type needs", name);
    return gpuk_impl_ok();
}
#endif

#endif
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


#include <cuda_runtime.h>

/* CUDA has one error for a driver that is missing and for one that is too old. */
static inline gpuk_status gpuk_impl_driver_status(void) {
    int supported = 0; /* 12040 stands for CUDA 12.4. */
    cudaDriverGetVersion(&supported);
    if (!supported)
        return gpuk_impl_error(GPUK_NO_DEVICE, "no usable GPU: no NVIDIA driver is installed");
    /* Most often any driver of the toolkit's major version will do, though the launcher needs 11.8.
     * To compile the kernels for a later card, it must be as new as the toolkit. */
    const int least = GPUK_IMPL_MAX(CUDART_VERSION / 1000 * 1000, 11080);
    const int needed = supported < least ? least : CUDART_VERSION;
    return gpuk_impl_error(GPUK_NO_DEVICE,
                           "no usable GPU: the NVIDIA driver supports CUDA %d.%d, and this build "
                           "needs one for %d.%d or later",
                           supported / 1000, supported % 1000 / 10, needed / 1000,
                           needed % 1000 / 10);
}

static inline gpuk_status gpuk_impl_cuda_status(cudaError_t error) {
    if (error == cudaSuccess) return gpuk_impl_ok();
    cudaGetLastError(); /* Or the next launch would report it again. */
    gpuk_code code = GPUK_DEVICE_ERROR;
    switch (error) {
    case cudaErrorMemoryAllocation: code = GPUK_NO_MEMORY; break;
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorInsufficientDriver: return gpuk_impl_driver_status();
    case cudaErrorNoKernelImageForDevice:
        return gpuk_impl_error(GPUK_NO_DEVICE, "no usable GPU: the kernels were compiled for a "
                                               "later kind of card; see CUDA_ARCHS");
    case cudaErrorNoDevice:
    case cudaErrorInvalidDevice:
    case cudaErrorStubLibrary: code = GPUK_NO_DEVICE; break;
    default: break;
    }
    return gpuk_impl_because(
        code == GPUK_NO_MEMORY ? GPUK_BACKEND_FULL : GPUK_OTHER_CAUSE,
        gpuk_impl_error(code, "%s: %s", code == GPUK_NO_DEVICE ? "no usable GPU" : "CUDA failed",
                        cudaGetErrorString(error)));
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
 * starts at this row, past any table's end. */
#define GPUK_IMPL_NO_ROW (1LL << 62)
struct gpuk_impl_column_share {
    int64_t column, first, step;
    int width;
};

static __device__ __forceinline__ gpuk_impl_column_share
gpuk_impl_share_of(int64_t columns, int width, int64_t first_column, int64_t band, int64_t bands) {
    const int row = (int)threadIdx.x / width, rows = (int)blockDim.x / width;
    const int64_t column = first_column + ((int)threadIdx.x - row * width);
    if (row >= rows || column >= columns) return {0, GPUK_IMPL_NO_ROW, 1, width};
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

/* Whether the CPU might succeed where the GPU gave this status. */
static inline bool gpuk_impl_is_gpu_failure(gpuk_status status) {
    return status.code == GPUK_NO_DEVICE || status.code == GPUK_DEVICE_ERROR ||
           status.cause == GPUK_BACKEND_FULL;
}

static inline gpuk_choice gpuk_impl_fall_back(const gpuk_context *context, const char *why) {
    gpuk_choice choice;
    gpuk_impl_explain(&choice, GPUK_CPU, "fell back from the GPU: ", why);
    gpuk_impl_notify(context, GPUK_NOTE_FELL_BACK, 0, choice.reason);
    return choice;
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
        if (!gpuk_impl_is_gpu_failure(status)) return status;
        const gpuk_choice instead = gpuk_impl_fall_back(context, status.message);
        if (choice) *choice = instead;
    }
    return cpu(context, args);
}

#endif
/* ======== src/core/device.cuh ======== */
/* A call that owns device memory and may wait for the GPU. */
#ifndef GPUK_CORE_DEVICE_CUH
#define GPUK_CORE_DEVICE_CUH

/* ======== src/core/pinned.cuh ======== */
/* Host memory for the bus to read and write. For 64 MB, cudaMallocHost and cudaFreeHost took 39 ms
 * on a Xeon. Pinning huge pages, which several threads have touched, took 7. */
#ifndef GPUK_CORE_PINNED_CUH
#define GPUK_CORE_PINNED_CUH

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

/* ======== src/core/room.h ======== */
/* What this process may use of its machine. Linux tells it in small files; where those are absent,
 * only the machine's own size binds. */
#ifndef GPUK_CORE_ROOM_H
#define GPUK_CORE_ROOM_H


#define GPUK_IMPL_NO_LIMIT (1ULL << 62)

/* Where the kernel's files are; a test has its own. */
#define GPUK_IMPL_OWN_CGROUPS "/proc/self/cgroup"
#define GPUK_IMPL_ALL_CGROUPS "/sys/fs/cgroup"

/* Number `nth` (0 or 1) after `key`, on the first line of a file that has one. "max", "unlimited"
 * and -1 are no numbers, and give `otherwise`. */
static inline uint64_t gpuk_impl_number_in(const char *path, const char *key, int nth,
                                           uint64_t otherwise) {
    FILE *file = fopen(path, "r");
    if (!file) return otherwise;
    long long numbers[2] = {-1, -1};
    for (char line[256]; numbers[0] < 0 && fgets(line, sizeof line, file);)
        if (strncmp(line, key, strlen(key)) == 0)
            sscanf(line + strlen(key), "%lld %lld", &numbers[0], &numbers[1]);
    fclose(file);
    return numbers[nth] < 0 ? otherwise : (uint64_t)numbers[nth];
}

static inline uint64_t gpuk_impl_setting(const char *folder, const char *name, int nth) {
    char path[1200];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    return gpuk_impl_number_in(path, "", nth, GPUK_IMPL_NO_LIMIT);
}

/* One cgroup's limit in bytes, or for "cpu" in whole cores. */
static inline uint64_t gpuk_impl_limit_of(const char *folder, const char *controller, bool is_v1) {
    if (strcmp(controller, "memory") == 0)
        return gpuk_impl_setting(folder, is_v1 ? "memory.limit_in_bytes" : "memory.max", 0);
    const uint64_t quota = gpuk_impl_setting(folder, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
    if (quota == GPUK_IMPL_NO_LIMIT) return quota;
    const uint64_t period =
        gpuk_impl_setting(folder, is_v1 ? "cpu.cfs_period_us" : "cpu.max", !is_v1);
    return period ? (quota + period - 1) / period : GPUK_IMPL_NO_LIMIT;
}

/* The least limit of the cgroups in `list` and of their parents: Slurm sets it on a parent, and
 * Docker mounts the group as the root. */
static inline uint64_t gpuk_impl_cgroup_limit(const char *list, const char *root,
                                              const char *controller) {
    uint64_t least = GPUK_IMPL_NO_LIMIT;
    FILE *file = fopen(list, "r");
    if (!file) return least;
    for (char line[1024]; fgets(line, sizeof line, file);) { /* id:controllers:group */
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group) continue;
        *group++ = 0;
        const bool is_v1 = *controllers != 0;
        const char *named = strstr(controllers, controller);
        if (is_v1 && !(named && strchr(",", named[strlen(controller)]))) continue;
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            char folder[1100];
            *end = 0;
            snprintf(folder, sizeof folder, "%s/%s%s", root, is_v1 ? controller : "", group);
            const uint64_t limit = gpuk_impl_limit_of(folder, controller, is_v1);
            least = GPUK_IMPL_MIN(least, limit);
        }
    }
    fclose(file);
    return least;
}

/* The cores of one of `sharers` processes on this machine. */
static inline int gpuk_impl_cores(int sharers) {
#if defined(GPUK_NO_THREADS)
    (void)sharers;
    return 1;
#elif defined(_WIN32)
    return (int)gpuk_impl_ceil_div(pthread_num_processors_np(), sharers);
#else
    const uint64_t online = (uint64_t)sysconf(_SC_NPROCESSORS_ONLN);
    const uint64_t quota =
        gpuk_impl_cgroup_limit(GPUK_IMPL_OWN_CGROUPS, GPUK_IMPL_ALL_CGROUPS, "cpu");
    int64_t cores = gpuk_impl_ceil_div((int64_t)GPUK_IMPL_MIN(online, quota), sharers);
#ifdef CPU_COUNT /* A batch job may own only some of the cores. */
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        cores = GPUK_IMPL_MIN(cores, CPU_COUNT(&allowed));
#endif
    return (int)GPUK_IMPL_MAX(cores, 1);
#endif
}

static inline uint64_t gpuk_impl_less(uint64_t bytes, uint64_t taken) {
    return bytes - GPUK_IMPL_MIN(bytes, taken);
}

/* The memory of `sharers` processes that each hold as much as this one, of which it may take
 * `share` of what is left. */
static inline gpuk_room gpuk_impl_memory_room(int sharers, double share) {
    uint64_t bytes = gpuk_impl_cgroup_limit(GPUK_IMPL_OWN_CGROUPS, GPUK_IMPL_ALL_CGROUPS, "memory");
#ifdef _SC_PHYS_PAGES
    const uint64_t ram = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    bytes = GPUK_IMPL_MIN(bytes, ram);
#endif
    const uint64_t held = 1024 * gpuk_impl_number_in("/proc/self/status", "VmRSS:", 0, 0);
    const uint64_t left =
        (uint64_t)(share * (double)gpuk_impl_less(bytes, (uint64_t)sharers * held));
    gpuk_room room = {bytes, left, 0};
    /* `ulimit -v` also counts what is mapped and never touched, such as the stacks of threads. */
    const uint64_t addresses =
        gpuk_impl_number_in("/proc/self/limits", "Max address space", 0, GPUK_IMPL_NO_LIMIT);
    if (addresses == GPUK_IMPL_NO_LIMIT) return room;
    const uint64_t mapped = 1024 * gpuk_impl_number_in("/proc/self/status", "VmSize:", 0, 0);
    room.bytes = GPUK_IMPL_MIN(bytes, addresses);
    room.free_bytes = GPUK_IMPL_MIN(left, gpuk_impl_less(addresses, mapped));
    return room;
}

#endif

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
        return gpuk_impl_backend_full(budget->limit,
                                      GPUK_IMPL_MAX(budget->used + bytes, budget->expected));
    budget->used += bytes;
    budget->peak = GPUK_IMPL_MAX(budget->peak, budget->used);
    return gpuk_impl_ok();
}

static inline void gpuk_impl_link(gpuk_impl_call *call, gpuk_impl_block *block) {
    block->previous = NULL;
    block->next = call->blocks;
    if (call->blocks) call->blocks->previous = block;
    call->blocks = block;
}

static inline void gpuk_impl_unlink(gpuk_impl_call *call, const gpuk_impl_block *block) {
    if (block->next) block->next->previous = block->previous;
    *(block->previous ? &block->previous->next : &call->blocks) = block->next;
    call->host.used -= block->bytes;
}

static inline gpuk_status gpuk_impl_new_block(gpuk_impl_call *call, uint64_t bytes, void **array) {
    const gpuk_context *context = &call->context;
    const uint64_t total = bytes + sizeof(gpuk_impl_block) + 63;
    GPUK_IMPL_TRY(gpuk_impl_charge(&call->host, total));
    char *allocation =
        (char *)(context->allocate ? context->allocate(context->user, total) : GPUK_MALLOC(total));
    if (!allocation) return gpuk_impl_cannot_allocate(total, call->host.used);
    char *start = allocation + sizeof(gpuk_impl_block);
    *array = start + (0 - (uintptr_t)start) % 64;
    gpuk_impl_block *block = (gpuk_impl_block *)*array - 1;
    block->allocation = allocation;
    block->bytes = total;
    gpuk_impl_link(call, block);
    return gpuk_impl_ok();
}

/* Uninitialised host memory that lasts until the call ends. Any thread may ask for it. */
static inline void *gpuk_impl_allocate(gpuk_impl_call *call, uint64_t bytes) {
    if (!gpuk_impl_running(call)) return NULL;
    void *array = NULL;
    gpuk_impl_lock(call);
    const gpuk_status status = gpuk_impl_new_block(call, bytes, &array);
    gpuk_impl_unlock(call);
    gpuk_impl_record(call, status);
    return array;
}

#define GPUK_IMPL_BYTES(type, count) ((uint64_t)(count) * sizeof(type))
#define GPUK_IMPL_NEW(call, type, count)                                                           \
    ((type *)gpuk_impl_allocate(call, GPUK_IMPL_BYTES(type, count)))

static inline void *gpuk_impl_allocate_zeros(gpuk_impl_call *call, uint64_t bytes) {
    void *array = gpuk_impl_allocate(call, bytes);
    return array ? memset(array, 0, bytes) : NULL;
}

#define GPUK_IMPL_ZEROS(call, type, count)                                                         \
    ((type *)gpuk_impl_allocate_zeros(call, GPUK_IMPL_BYTES(type, count)))

/* Makes an array outlast its call: it is freed when `keeper` ends. */
static inline void gpuk_impl_hand_over(gpuk_impl_call *call, gpuk_impl_call *keeper, void *array) {
    if (!array || keeper == call) return;
    gpuk_impl_block *block = (gpuk_impl_block *)array - 1;
    gpuk_impl_unlink(call, block);
    gpuk_impl_link(keeper, block);
    keeper->host.used += block->bytes;
}

/* Frees an array before the call ends. */
static inline void gpuk_impl_release(gpuk_impl_call *call, void *array) {
    if (!array) return;
    const gpuk_impl_block *block = (gpuk_impl_block *)array - 1;
    gpuk_impl_lock(call);
    gpuk_impl_unlink(call, block);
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
    return context && context->threads ? context->threads : gpuk_impl_cores(1);
#endif
}

/* Whether all the cores need more than `seconds` for work that takes one `core_seconds`. Counting
 * them reads files, which a short call is spared. */
static inline int gpuk_impl_cores_take_longer(const gpuk_context *context, double core_seconds,
                                              double seconds) {
    return core_seconds > seconds && core_seconds > seconds * gpuk_impl_threads(context);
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

/* A job beside the calling thread's own. Without threads it is done at once. */
typedef struct gpuk_impl_helper {
    bool started;
#ifndef GPUK_NO_THREADS
    pthread_t thread;
#endif
} gpuk_impl_helper;

/* Always pair with gpuk_impl_await_helper. A NULL `body` does nothing. */
static inline gpuk_impl_helper gpuk_impl_start_helper(gpuk_impl_call *call, void *(*body)(void *),
                                                      void *argument) {
    gpuk_impl_helper helper;
    memset(&helper, 0, sizeof helper);
#ifdef GPUK_NO_THREADS
    if (body && gpuk_impl_running(call)) body(argument);
#else
    helper.started = body && gpuk_impl_start_thread(call, &helper.thread, body, argument);
#endif
    return helper;
}

static inline void gpuk_impl_await_helper(gpuk_impl_helper helper) {
#ifdef GPUK_NO_THREADS
    (void)helper;
#else
    if (helper.started) pthread_join(helper.thread, NULL);
#endif
}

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

#include <sys/mman.h>

struct gpuk_impl_pinned {
    static constexpr int64_t huge_page = 2 << 20;

    char *memory = nullptr;
    int64_t bytes = 0;
    bool registered = false;

    /* Where the driver cannot pin it, copies still work, only more slowly. */
    void make(gpuk_impl_call *call, int64_t wanted) {
        drop();
        void *mapped = mmap(nullptr, (size_t)wanted, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (mapped == MAP_FAILED) {
            gpuk_impl_record(call, gpuk_impl_cannot_allocate((uint64_t)wanted, call->host.used));
            return;
        }
        *this = {(char *)mapped, wanted};
        madvise(memory, (size_t)bytes, MADV_HUGEPAGE);
        const int64_t pages = bytes / huge_page;
        gpuk_impl_parallel(
            call, nullptr, gpuk_impl_workers(call, pages), pages,
            [](void *first, int64_t page, int) { ((char *)first)[page * huge_page] = 0; }, memory);
        registered = succeeds(cudaHostRegister(memory, (size_t)bytes, cudaHostRegisterDefault));
        /* After a fork, a write could move a page from under the card. */
        if (registered) madvise(memory, (size_t)bytes, MADV_DONTFORK);
    }

    /* Unpinning fails in a forked child, where the memory is not there to unmap. */
    void drop() {
        if (memory && (!registered || succeeds(cudaHostUnregister(memory))))
            munmap(memory, (size_t)bytes);
        *this = {};
    }

    static bool succeeds(cudaError_t error) { return gpuk_impl_cuda_status(error).code == GPUK_OK; }
};

#endif

/* As with gpuk_impl_call, every method does nothing once the call has failed. */
struct gpuk_impl_cuda_call : gpuk_impl_call {
    gpuk_impl_budget device = {};

    /* The driver moves pageable memory through one pinned buffer on one thread, at a fifth of the
     * bus's rate. Large copies go in pieces instead, each thread with a buffer of its own. */
    static constexpr uint64_t worth_staging = 24 << 20;

    /* Starts CUDA on the current device, or with `select` on the context's until the call ends. */
    bool begin(const gpuk_context *given, bool select) {
        if (!gpuk_impl_begin(this, given) || !check(cudaGetDevice(&ordinal))) return false;
        if (select) ordinal = context.device;
        size_t free_bytes = 0, total_bytes = 0;
        if (!enter() || !check(cudaMemGetInfo(&free_bytes, &total_bytes))) return false;
        /* The driver rounds allocations up, and needs room of its own. */
        device.limit = GPUK_IMPL_MIN(host.limit, free_bytes - free_bytes / 32);
        host.limit = GPUK_IMPL_NO_LIMIT;
        return wait(); /* The caller's work may still be filling an input. */
    }

    /* A call that lives in an object is left and entered again, from any thread. */
    bool enter() {
        int current = 0;
        if (!check(cudaGetDevice(&current)) || !check(cudaSetDevice(ordinal))) return false;
        ordinal_to_restore = current;
        return running();
    }

    void leave() {
        if (ordinal_to_restore >= 0 && ordinal_to_restore != ordinal)
            cudaSetDevice(ordinal_to_restore);
        ordinal_to_restore = -1;
    }

    gpuk_status end() {
        stop_touching();
        wait();
        release_since(nullptr);
        pinned.drop();
        for (cudaStream_t stream : copy_streams)
            if (stream) cudaStreamDestroy(stream);
        leave();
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

    /* How many blocks of a kernel one multiprocessor runs at once. */
    template <class Kernel>
    int resident_blocks(Kernel *kernel, int threads, int64_t shared_bytes) {
        int blocks = 0;
        check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel, threads,
                                                            (size_t)shared_bytes));
        return GPUK_IMPL_MAX(blocks, 1);
    }

    template <class Kernel, class... Arguments>
    bool launch(Kernel *kernel, gpuk_impl_grid grid, Arguments... arguments) {
        return running() &&
               gpuk_impl_record(this, gpuk_impl_launch(&context, kernel, grid, arguments...));
    }

    /* Uninitialised device memory that lasts until it is released or the call ends. */
    template <class T>
    T *allocate(int64_t count) {
        return (T *)allocate_bytes(count * (int64_t)sizeof(T), needed);
    }

    /* For memory that only makes the call faster. If the card has too little, as when another
     * process has taken what was free, it returns NULL and the call goes on. */
    template <class T>
    T *allocate_spare(int64_t count) {
        return (T *)allocate_bytes(count * (int64_t)sizeof(T), optional);
    }

    /* A copy of a host array in host memory that kernels can read, over the bus. */
    const void *pin(const void *array, uint64_t bytes) {
        void *copy = allocate_bytes((int64_t)bytes, on_host);
        return copy ? memcpy(copy, array, bytes) : nullptr;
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
            if (memory_type(from) == cudaMemoryTypeUnregistered)
                return wait() && upload_rows(to, from, 1, bytes, bytes);
            if (memory_type(to) == cudaMemoryTypeUnregistered)
                return wait() && download((char *)to, (const char *)from, bytes);
        }
        return running() &&
               check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, context.stream)) && wait();
    }

    /* Packs `rows` rows of host memory, `pitch` bytes apart, into device memory. It does not wait
     * for enqueued work, so it can overlap kernels that leave `to` alone. */
    bool upload_rows(void *to, const void *from, uint64_t rows, uint64_t width, uint64_t pitch) {
        if (rows * width >= worth_staging)
            return upload_staged((char *)to, (const char *)from, rows * width, width, pitch);
        return running() &&
               check(
                   width == pitch || rows == 1
                       ? cudaMemcpyAsync(to, from, rows * width, cudaMemcpyDefault, context.stream)
                       : cudaMemcpy2DAsync(to, width, from, pitch, width, rows, cudaMemcpyDefault,
                                           context.stream)) &&
               wait();
    }

    /* One thread's share of a large copy. */
    struct copier {
        int number;
        char *buffer; /* Pinned, and one piece long. */
        cudaStream_t stream;
    };

    int copiers() const { return gpuk_impl_workers(this, most_copiers); }

    /* Makes the buffers for a copy of that size, and returns the bytes of one piece. */
    uint64_t prepare_pieces(uint64_t bytes) {
        /* Larger pieces move faster, but take longer to pin. */
        const uint64_t wanted = bytes < 1 << 29 ? 1 << 19 : 1 << 22;
        if (piece_bytes >= wanted) return piece_bytes;
        if (running()) pinned.make(this, copiers() * (int64_t)wanted);
        return piece_bytes = wanted;
    }

    /* Deals `count` things out to the copiers, `step` at a time, as move(first, count, copier). */
    template <class Move>
    bool in_pieces(uint64_t count, uint64_t step, Move move) {
        auto take = [&](int64_t piece, int number) {
            const uint64_t first = (uint64_t)piece * step;
            cudaStream_t &stream = copy_streams[number];
            /* CUDA takes -99 for its highest priority. A piece's kernel must not wait long. */
            if (check(cudaSetDevice(ordinal)) &&
                (stream ||
                 check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -99))))
                move(first, GPUK_IMPL_MIN(count - first, step),
                     copier{number, pinned.memory + (uint64_t)number * piece_bytes, stream});
        };
        return gpuk_impl_parallel(
            this, nullptr, copiers(), gpuk_impl_ceil_div((int64_t)count, (int64_t)step),
            [](void *job, int64_t piece, int number) { (*(decltype(take) *)job)(piece, number); },
            &take);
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
    enum memory_kind { needed, optional, on_host };

    struct allocation {
        allocation *next;
        void *array;
        uint64_t bytes; /* On the card; 0 for pinned memory. */
    };

    static constexpr uint64_t huge_page = gpuk_impl_pinned::huge_page;
    enum { most_copiers = 16, most_touchers = 4 };

    allocation *allocations = nullptr;
    int ordinal = 0, ordinal_to_restore = -1;
    gpuk_impl_pinned pinned;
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

    void *allocate_bytes(int64_t wanted, memory_kind kind) {
        const uint64_t bytes = (uint64_t)gpuk_impl_round_up(GPUK_IMPL_MAX(wanted, 1), 512);
        allocation *made = GPUK_IMPL_NEW(this, allocation, 1);
        if (!made) return nullptr;
        *made = {allocations, nullptr, kind == on_host ? 0 : bytes};
        gpuk_impl_budget charged = device;
        gpuk_status result = gpuk_impl_charge(&charged, made->bytes);
        if (result.code == GPUK_OK) {
            result = gpuk_impl_cuda_status(kind == on_host ? cudaMallocHost(&made->array, bytes)
                                                           : cudaMalloc(&made->array, bytes));
            if (result.code == GPUK_NO_MEMORY)
                result.bytes_needed = GPUK_IMPL_MAX(charged.used, device.expected);
        }
        if (result.code != GPUK_OK) {
            gpuk_impl_release(this, made);
            if (kind != optional || result.code != GPUK_NO_MEMORY) gpuk_impl_record(this, result);
            return nullptr;
        }
        device = charged;
        allocations = made;
        return made->array;
    }

    void unlink(allocation **link) {
        allocation *gone = *link;
        *link = gone->next;
        check(gone->bytes ? cudaFree(gone->array) : cudaFreeHost(gone->array));
        device.used -= gone->bytes;
        gpuk_impl_release(this, gone);
    }

    cudaMemoryType memory_type(const void *pointer) {
        cudaPointerAttributes attributes = {};
        if (running() && pointer) check(cudaPointerGetAttributes(&attributes, pointer));
        return attributes.type;
    }

    bool copy_piece(void *to, const void *from, uint64_t bytes, cudaStream_t stream) {
        return check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream)) &&
               check(cudaStreamSynchronize(stream));
    }

    bool download(char *to, const char *from, uint64_t all) {
        return in_pieces(all, prepare_pieces(all), [&](uint64_t first, uint64_t bytes, copier own) {
            if (copy_piece(own.buffer, from + first, bytes, own.stream))
                memcpy(to + first, own.buffer, bytes);
        });
    }

    bool upload_staged(char *to, const char *from, uint64_t all, uint64_t width, uint64_t pitch) {
        return in_pieces(all, prepare_pieces(all), [&](uint64_t first, uint64_t bytes, copier own) {
            for (uint64_t done = 0, run; done < bytes; done += run) {
                const uint64_t row = (first + done) / width, column = (first + done) % width;
                run = GPUK_IMPL_MIN(bytes - done, width - column);
                memcpy(own.buffer + done, from + row * pitch + column, run);
            }
            copy_piece(to + first, own.buffer, bytes, own.stream);
        });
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

/* Moves each record to the next place of its digit. Single words go in fours, so that their loads
 * need not wait for each other's stores; on an EPYC, eights are no faster. */
static inline __attribute__((always_inline)) void
gpuk_impl_deal_records(const uint64_t *records, int64_t count, int words, int shift, uint64_t mask,
                       int64_t *place, uint64_t *dealt) {
    enum { AT_ONCE = 4 };
    int64_t i = 0;
    for (; words == 1 && i + AT_ONCE <= count; i += AT_ONCE) {
        uint64_t held[AT_ONCE];
        int64_t to[AT_ONCE];
        GPUK_IMPL_UNROLL
        for (int k = 0; k < AT_ONCE; k++) held[k] = records[i + k];
        GPUK_IMPL_UNROLL
        for (int k = 0; k < AT_ONCE; k++) to[k] = place[held[k] >> shift & mask]++;
        GPUK_IMPL_UNROLL
        for (int k = 0; k < AT_ONCE; k++) dealt[to[k]] = held[k];
    }
    for (; i < count; i++) {
        const uint64_t *record = records + i * words;
        uint64_t *moved = dealt + place[*record >> shift & mask]++ * words;
        for (int word = 0; word < words; word++) moved[word] = record[word];
    }
}

/* Sorts records of one or two words by the bits of their first from `low_bit` up. `spare` is as
 * large as `records`; the result is in whichever of the two is returned. */
static inline uint64_t *gpuk_impl_radix_sort(uint64_t *records, uint64_t *spare, int64_t count,
                                             int words, int low_bit) {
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
        if (words == 1) /* A constant, so that each loop moves one size of record. */
            gpuk_impl_deal_records(records, count, 1, shift, mask, place, spare);
        else
            gpuk_impl_deal_records(records, count, 2, shift, mask, place, spare);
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
    double hold_time, gain;
    int64_t closed, wins, holds, invalid;
} gpuk_impl_trades;

/* What one environment adds. */
GPUK_IMPL_INLINE gpuk_impl_trades gpuk_impl_trade(int32_t closed, bool gained, bool finite,
                                                  double gain, double hold_time, int32_t action,
                                                  gpuk_impl_holding holding) {
    const gpuk_impl_trades trade = {closed ? hold_time : 0,
                                    closed ? gain : 0,
                                    closed != 0,
                                    (closed != 0) & gained,
                                    (uint32_t)action - holding.first < holding.count,
                                    (closed != 0) & !finite};
    return trade;
}

/* The same from numbers of either width. Zero times infinity or NaN is NaN. */
#define GPUK_IMPL_TRADE(closed, gain, hold_time, action, holding)                                  \
    gpuk_impl_trade(closed, (gain) > 0, (gain)*0 + (hold_time)*0 == 0, gain, hold_time, action,    \
                    holding)

GPUK_IMPL_INLINE gpuk_impl_trades gpuk_impl_add_trades(gpuk_impl_trades a, gpuk_impl_trades b) {
    const gpuk_impl_trades sum = {a.hold_time + b.hold_time, a.gain + b.gain,
                                  a.closed + b.closed,       a.wins + b.wins,
                                  a.holds + b.holds,         a.invalid + b.invalid};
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

GPUK_IMPL_INLINE void gpuk_impl_write_summary(const gpuk_impl_aggregate_args *args,
                                              gpuk_trade_totals *totals, int64_t step,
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
    const double spoiler = trades.invalid ? gpuk_impl_nan() : 0;
    const gpuk_trade_totals total = {trades.closed,         trades.wins,
                                     trades.invalid,        trades.holds,
                                     spoiler + trades.gain, spoiler + trades.hold_time};
    if (totals) totals[step] = total;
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

template <class Real, bool with_gain>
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
            if (with_gain) sum.gain += trade.gain;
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

template <class Real, bool with_totals>
__device__ __forceinline__ void gpuk_impl_aggregate_in_block(const gpuk_impl_aggregate_args &args,
                                                             gpuk_trade_totals *totals) {
    const gpuk_summary scalars = gpuk_impl_read_scalars(&args); /* Early, to hide the wait. */
    gpuk_impl_block_columns(
        args.steps,
        [&](const gpuk_impl_column_share &share) {
            return gpuk_impl_trades_of_share<Real, with_totals>(args, share);
        },
        [&](int64_t step, gpuk_impl_trades trades) {
            gpuk_impl_write_summary(&args, totals, step, trades, scalars);
        });
}

template <class Real>
__device__ __forceinline__ void
gpuk_impl_aggregate_in_grid(const gpuk_impl_aggregate_args &args, gpuk_trade_totals *totals,
                            const gpuk_impl_column_plan &plan,
                            gpuk_impl_grid_scratch<gpuk_impl_trades> scratch) {
    gpuk_impl_grid_columns(
        plan, gpuk_impl_trades_of_share<Real, true>(args, gpuk_impl_share_of(plan)), scratch,
        [&](int64_t step, gpuk_impl_trades trades) {
            gpuk_impl_write_summary(&args, totals, step, trades, gpuk_impl_read_scalars(&args));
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

template <class BlockKernel, class TotalsKernel, class GridKernel>
static gpuk_status gpuk_impl_aggregate_on_cuda(const gpuk_context *context, const void *given,
                                               gpuk_trade_totals *totals, BlockKernel *block,
                                               TotalsKernel *block_with_totals, GridKernel *grid) {
    gpuk_impl_aggregate_args args;
    GPUK_IMPL_TRY(gpuk_impl_aggregate_check(given, &args));
    const gpuk_impl_column_plan plan = gpuk_impl_aggregate_plan(args);
    if (plan.blocks == 1)
        return totals
                   ? gpuk_impl_launch(context, block_with_totals, {1, plan.threads}, args, totals)
                   : gpuk_impl_launch(context, block, {1, plan.threads}, args);
    gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
    const auto scratch = gpuk_impl_carve_columns<gpuk_impl_trades>(&carver, plan);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));
    return gpuk_impl_launch_reduction(context, grid, {plan.blocks, plan.threads}, scratch.ticket,
                                      args, totals, plan, scratch);
}

#define GPUK_IMPL_AGGREGATE_CALLS(NAME)                                                            \
    extern "C" size_t gpuk_aggregate_##NAME##_workspace(                                           \
        const gpuk_aggregate_##NAME##_args *args) {                                                \
        return gpuk_impl_aggregate_workspace(args);                                                \
    }                                                                                              \
    extern "C" size_t gpuk_aggregate_##NAME##_totals_workspace(                                    \
        const gpuk_aggregate_##NAME##_totals_args *args) {                                         \
        return args ? gpuk_impl_aggregate_workspace(&args->aggregate) : 0;                         \
    }                                                                                              \
    extern "C" gpuk_status gpuk_aggregate_##NAME##_totals_cuda(                                    \
        const gpuk_context *context, const gpuk_aggregate_##NAME##_totals_args *args) {            \
        GPUK_IMPL_REQUIRE(args, "args is NULL");                                                   \
        return gpuk_impl_aggregate_on_cuda(                                                        \
            context, &args->aggregate, args->totals, gpuk_aggregate_##NAME##_block,                \
            gpuk_impl_aggregate_##NAME##_totals_block, gpuk_impl_aggregate_##NAME##_grid);         \
    }                                                                                              \
    extern "C" gpuk_status gpuk_aggregate_##NAME##_cuda(                                           \
        const gpuk_context *context, const gpuk_aggregate_##NAME##_args *args) {                   \
        GPUK_IMPL_REQUIRE(args, "args is NULL");                                                   \
        const gpuk_aggregate_##NAME##_totals_args without = {*args, nullptr};                      \
        return gpuk_aggregate_##NAME##_totals_cuda(context, &without);                             \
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
        gpuk_impl_aggregate_in_block<Real, false>(args, nullptr);                                  \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 1)                      \
        gpuk_impl_aggregate_##NAME##_totals_block(const gpuk_impl_aggregate_args args,             \
                                                  gpuk_trade_totals *totals) {                     \
        gpuk_impl_aggregate_in_block<Real, true>(args, totals);                                    \
    }                                                                                              \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, 1)                      \
        gpuk_impl_aggregate_##NAME##_grid(                                                         \
            const gpuk_impl_aggregate_args args, gpuk_trade_totals *totals,                        \
            const gpuk_impl_column_plan plan, gpuk_impl_grid_scratch<gpuk_impl_trades> scratch) {  \
        gpuk_impl_aggregate_in_grid<Real>(args, totals, plan, scratch);                            \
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
 * the soft labels again. In both, a thread loads its next batch before it works on this one. */
#ifndef GPUK_BCE_KERNELS_CUH
#define GPUK_BCE_KERNELS_CUH

/* ======== src/bce/batch.cuh ======== */
/* How a thread reads its share of a table: eight rows at a time, with a code for their labels. */
#ifndef GPUK_BCE_BATCH_CUH
#define GPUK_BCE_BATCH_CUH


/* The code of a batch has bit k for a label that is not masked, and bit 8 + k for a label of 1.
 * This one, which that cannot give, stands for any batch with other labels. */
#define GPUK_IMPL_BCE_SOFT 0xFF00U
static_assert(GPUK_IMPL_COLUMN_BATCH == 8, "a code describes eight labels");

/* Walks a thread's share of the table a batch at a time. */
struct gpuk_impl_bce_cursor {
    int64_t at, stride;
    int left; /* The thread's rows from here on. */

    template <class Args>
    __device__ gpuk_impl_bce_cursor(const Args &args, const gpuk_impl_column_share &share)
        : at(GPUK_IMPL_MIN(share.first, args.positions) * args.horizons + share.column),
          stride(share.step * args.horizons),
          left((int)gpuk_impl_ceil_div(GPUK_IMPL_MAX(args.positions - share.first, 0),
                                       share.step)) {}

    __device__ bool has(int k) const { return k < left; }

    __device__ void advance() {
        at += GPUK_IMPL_COLUMN_BATCH * stride;
        left -= GPUK_IMPL_COLUMN_BATCH;
    }

    __device__ gpuk_impl_bce_cursor next() const {
        gpuk_impl_bce_cursor later = *this;
        later.advance();
        return later;
    }

    /* Starts the batch on its way to L2. Eight neighbours share a sector of each row, so each asks
     * for one row. */
    template <class T>
    __device__ __forceinline__ void prefetch(const T *array) const {
        const int k = (int)(threadIdx.x % GPUK_IMPL_COLUMN_BATCH);
        if (has(k)) asm volatile("prefetch.global.L2 [%0];" ::"l"(array + at + k * stride));
    }

    /* `Streaming` lets the caches drop the values first. A short batch's pointer stops at its last
     * row: one that went on would have the compiler keep all eight offsets in registers. */
    template <bool Streaming = false, class T, class Real>
    __device__ __forceinline__ void load(const T *array, Real (&batch)[GPUK_IMPL_COLUMN_BATCH],
                                         double past_end) const {
        const T *from = array + at;
        if (has(GPUK_IMPL_COLUMN_BATCH - 1)) {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, from += stride)
                if constexpr (Streaming)
                    batch[k] = __ldcs(from);
                else
                    batch[k] = (Real)gpuk_impl_widen(*from);
        } else {
#pragma unroll
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, from += has(k) ? stride : 0)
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
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++, to += has(k) ? stride : 0)
                if (has(k)) *to = batch[k];
        }
    }
};

/* Also adds the batch's labels to `count`. */
template <class Real>
__device__ __forceinline__ unsigned gpuk_impl_bce_encode(const Real (&y)[GPUK_IMPL_COLUMN_BATCH],
                                                         int &count) {
    unsigned code = 0;
    Real soft = 0; /* Only a label of 0, 1 or NaN leaves it 0. */
#pragma unroll
    for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
        if (y[k] == y[k]) code |= 1U << k;
        if (y[k] == 1) code |= 256U << k;
        soft = fmax(soft, fabs(y[k] * (1 - y[k])));
    }
    count += __popc(code & 255);
    return soft > 0 ? GPUK_IMPL_BCE_SOFT : code;
}

template <class Real>
__device__ __forceinline__ unsigned gpuk_impl_bce_encode(const Real (&y)[GPUK_IMPL_COLUMN_BATCH]) {
    int count = 0;
    return gpuk_impl_bce_encode(y, count);
}

#endif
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

static __device__ __forceinline__ gpuk_impl_bce_sums operator+(gpuk_impl_bce_sums a,
                                                               gpuk_impl_bce_sums b) {
    return gpuk_impl_bce_add(a, b);
}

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

/* From the odds e^-|z| of a logit z: ln(1 + odds), and the probabilities of the two outcomes. */
struct gpuk_impl_bce_outcomes {
    float softplus, rare, common;
};

static __device__ __forceinline__ gpuk_impl_bce_outcomes gpuk_impl_bce_outcomes_of(float odds) {
    /* ln(1 + odds) = 2 atanh(s), by its series. */
    const float s = odds * gpuk_impl_bce_reciprocal(2 + odds),
                common = gpuk_impl_bce_reciprocal(1 + odds);
    float series = 2.0F / 13;
#pragma unroll
    for (int power = 11; power > 0; power -= 2) series = fmaf(series, s * s, 2.0F / power);
    return {s * series, odds * common, common};
}

/* 1 / 12! to 1 / 2!. As literals, each would take two instructions more wherever it is used. */
GPUK_IMPL_ON_DEMAND __constant__ double gpuk_impl_bce_exp_series[11] = {
    1.0 / 479001600, 1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
    1.0 / 720,       1.0 / 120,      1.0 / 24,      1.0 / 6,      1.0 / 2};

/* A soft label can cancel the probability, so the numerator of their difference is taken in double:
 * odds / (1 + odds) - y = (odds (1 - y) - y) / (1 + odds), for the rarer outcome. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ gpuk_impl_bce_term<float>
gpuk_impl_bce_soft_logit(float z, float y) {
    /* The odds are 2^-k e^r. Adding 1.5 * 2^52 rounds k and leaves it in the low bits. */
    const double size = fminf(fabsf(z), 120), shift = 6755399441055744.0;
    const double shifted = fma(size, 1 / GPUK_IMPL_LN2, shift);
    const double r = fma(shifted - shift, GPUK_IMPL_LN2, -size);
    double series = gpuk_impl_bce_exp_series<>[0];
#pragma unroll
    for (int i = 1; i < 11; i++) series = fma(series, r, gpuk_impl_bce_exp_series<>[i]);
    const double growth = fma(series, r * r, r); /* e^r - 1 */
    const double power = __hiloint2double((1023 - __double2loint(shifted)) << 20, 0);

    const bool high = z > 0;
    const double label = high ? 1 - (double)y : y, scaled = fma(-power, label, power);
    const float above = (float)fma(scaled, growth, scaled - label);
    const gpuk_impl_bce_outcomes of = gpuk_impl_bce_outcomes_of((float)fma(power, growth, power));
    const float y_rare = high ? 1 - y : y;
    return {y_rare > 0 ? fmaf(y_rare, fabsf(z), of.softplus) : of.softplus,
            (high ? -above : above) * of.common};
}

template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<float> gpuk_impl_bce_term_of(float p, float y) {
    if (Logits) return gpuk_impl_bce_soft_logit<>(p, y);
    const bool high = p > 0.5F;
    const float y_rare = high ? 1 - y : y;
    const float least = (float)GPUK_IMPL_BCE_FLOOR, rare = fmaxf(high ? 1 - p : p, least);
    const float common = 1 - rare, reciprocal = gpuk_impl_bce_reciprocal(rare * common);
    const float log_common =
        fmaf((1 - common) - rare, rare * reciprocal, gpuk_impl_bce_log(common));
    /* No float is the floor, so a clamped p - y adds what `least` lacks of it. */
    const float clamped_gap = (least - y_rare) + (float)(GPUK_IMPL_BCE_FLOOR - least);
    const float gap = rare > least ? p - y : high ? -clamped_gap : clamped_gap;
    return {-y_rare * gpuk_impl_bce_log(rare) - (high ? y : 1 - y) * log_common, gap * reciprocal};
}

/* A label of 0 or 1 leaves one logarithm, and nothing to cancel. */
template <bool Logits>
__device__ __forceinline__ gpuk_impl_bce_term<float> gpuk_impl_bce_hard_term(float p, bool one) {
    const float sign = one ? -1 : 1;
    if (Logits) {
        const gpuk_impl_bce_outcomes z = gpuk_impl_bce_outcomes_of(expf(-fabsf(p)));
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
/* ======== src/bce/weighted.cuh ======== */
/* gpuk_weighted_bce on the GPU: one kernel counts the labels, and a second does the rest. They read
 * arrays of any type an entry at a time, so they are slower than the kernels of one type. */
#ifndef GPUK_BCE_WEIGHTED_CUH
#define GPUK_BCE_WEIGHTED_CUH

/* ======== src/bce/weighted.h ======== */
/* The options of gpuk_weighted_bce, on either back end. */
#ifndef GPUK_BCE_WEIGHTED_H
#define GPUK_BCE_WEIGHTED_H


GPUK_IMPL_INLINE double gpuk_impl_bce_option(gpuk_array option, int64_t i, double otherwise) {
    return option.values ? gpuk_impl_element(option, i) : otherwise;
}

GPUK_IMPL_INLINE gpuk_impl_bce_weight gpuk_impl_bce_weight_in(const gpuk_weighted_bce_args *args,
                                                              int64_t h) {
    return gpuk_impl_bce_weigh(gpuk_impl_bce_option(args->weights, h, 1), args->kendall,
                               args->kendall ? gpuk_impl_element(args->log_sigma, h) : 0);
}

/* From the slope of an entry of horizon h, which has `count` labels, to its gradient. */
GPUK_IMPL_INLINE double gpuk_impl_bce_scale_in(const gpuk_weighted_bce_args *args, int64_t h,
                                               int64_t count) {
    if (args->unreduced_gradient) return 1;
    return gpuk_impl_bce_weight_in(args, h).factor / (double)GPUK_IMPL_MAX(count, 1);
}

/* An entry's loss is `factor` times the plain loss for `label`. */
typedef struct gpuk_impl_bce_target {
    double label, factor;
} gpuk_impl_bce_target;

/* The terms w y log p and (1 - y) log(1 - p) are those of the label w y / (w y + 1 - y), times that
 * divisor. A bad weight makes the label invalid. */
GPUK_IMPL_INLINE gpuk_impl_bce_target gpuk_impl_bce_target_of(const gpuk_weighted_bce_args *args,
                                                              double y, int64_t position,
                                                              int64_t h) {
    const int64_t at = args->weight_each_entry ? position * args->horizons + h : position;
    const double weight = gpuk_impl_bce_option(args->sample_weights, at, 1);
    const double pos_weight = gpuk_impl_bce_option(args->pos_weight, h, 1);
    gpuk_impl_bce_target target = {y, weight};
    if (!(y >= 0 && y <= 1)) return target;
    if (!gpuk_impl_is_weight(weight) || !gpuk_impl_is_weight(pos_weight)) {
        target.label = -1;
    } else if (y > 0 && pos_weight != 1) {
        const double whole = gpuk_impl_mul(pos_weight, y) + (1 - y);
        target.factor *= whole;
        if (y < 1) target.label = pos_weight * y / whole;
    }
    return target;
}

/* Results are doubles if the predictions are, and otherwise floats. */
GPUK_IMPL_INLINE void gpuk_impl_bce_put(const gpuk_weighted_bce_args *args, void *array, int64_t i,
                                        double value) {
    if (!array) return;
    if (args->predictions.type == GPUK_FLOAT64)
        ((double *)array)[i] = value;
    else
        ((float *)array)[i] = (float)value;
}

/* Writes a horizon's results, and returns what it adds to the totals. */
GPUK_IMPL_INLINE gpuk_impl_bce_sums gpuk_impl_bce_put_horizon(const gpuk_weighted_bce_args *args,
                                                              int64_t h, gpuk_impl_bce_sums sums) {
    const gpuk_impl_bce_horizon horizon =
        gpuk_impl_bce_of_horizon(sums, gpuk_impl_bce_weight_in(args, h), args->kendall);
    gpuk_impl_bce_put(args, args->means, h, horizon.mean);
    gpuk_impl_bce_put(args, args->log_sigma_gradient, h, horizon.log_sigma_slope);
    if (args->counts) args->counts[h] = sums.count;
    sums.loss = horizon.loss;
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_bce_put_totals(const gpuk_weighted_bce_args *args,
                                               gpuk_impl_bce_sums total) {
    gpuk_impl_bce_put(args, args->loss, 0, total.loss);
    if (args->total_count) *args->total_count = total.count;
    if (args->invalid_count) *args->invalid_count = total.invalid;
}

#endif

#ifdef __CUDACC_RTC__
#define GPUK_WEIGHTED_BCE_KERNELS()
#else
/* ======== src/bce/check.h ======== */
/* The checks that every type and back end makes. */
#ifndef GPUK_BCE_CHECK_H
#define GPUK_BCE_CHECK_H


typedef GPUK_IMPL_BCE_ARGS(void, void) gpuk_impl_bce_args;

static inline gpuk_status gpuk_impl_bce_check_sizes(int64_t positions, int64_t *horizons) {
    if (*horizons == 0) *horizons = 1;
    GPUK_IMPL_REQUIRE(*horizons > 0 && *horizons <= GPUK_MAX_HORIZONS,
                      "horizons is %lld, not 1 to 2^30", (long long)*horizons);
    GPUK_IMPL_REQUIRE(positions >= 0 && positions <= (1LL << 40) / *horizons,
                      "positions is %lld, which is negative or makes more than 2^40 entries",
                      (long long)positions);
    return gpuk_impl_ok();
}

/* Copies the arguments of any type into `args`, and checks the shape. */
static inline gpuk_status gpuk_impl_bce_check_shape(const void *given, gpuk_impl_bce_args *args) {
    memset(args, 0, sizeof *args);
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    memcpy(args, given, sizeof *args);
    return gpuk_impl_bce_check_sizes(args->positions, &args->horizons);
}

static inline gpuk_status gpuk_impl_bce_check(const void *given, gpuk_impl_bce_args *args) {
    GPUK_IMPL_TRY(gpuk_impl_bce_check_shape(given, args));
    GPUK_IMPL_REQUIRE(args->predictions || args->positions == 0, "predictions is NULL");
    GPUK_IMPL_REQUIRE(args->labels || args->positions == 0, "labels is NULL");
    GPUK_IMPL_REQUIRE(args->log_sigma || !args->kendall, "kendall needs log_sigma");
    return gpuk_impl_ok();
}

/* A workspace may be sized before the arrays exist, which `sizes_only` allows. */
static inline gpuk_status gpuk_impl_weighted_bce_check(const gpuk_weighted_bce_args *given,
                                                       bool sizes_only,
                                                       gpuk_weighted_bce_args *args) {
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    GPUK_IMPL_TRY(gpuk_impl_bce_check_sizes(args->positions, &args->horizons));
    if (sizes_only) return gpuk_impl_ok();
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->predictions, "predictions", args->positions));
    GPUK_IMPL_REQUIRE(args->predictions.type <= GPUK_BFLOAT16,
                      "predictions must be of a float type");
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->labels, "labels", args->positions));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->weights, "weights", false));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->log_sigma, "log_sigma", args->kendall));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->pos_weight, "pos_weight", false));
    return gpuk_impl_check_array(args->sample_weights, "sample_weights", false);
}

#endif

struct gpuk_impl_weighted_bce_job {
    gpuk_weighted_bce_args args;
    gpuk_impl_column_plan plan;
    unsigned long long *counts; /* [horizons] */
    gpuk_impl_grid_scratch<gpuk_impl_bce_sums> grid;

    __device__ double label_at(int64_t position, int64_t h) const {
        return gpuk_impl_unless_ignored(
            gpuk_impl_element(args.labels, position * args.horizons + h), args.ignore,
            args.ignore_index);
    }

    /* The number of labels in this block's part of the thread's horizon. */
    __device__ int64_t count_labels(const gpuk_impl_column_share &share) const {
        int64_t count = 0;
        for (int64_t position = share.first; position < args.positions; position += share.step) {
            const double y = label_at(position, share.column);
            count += y == y;
        }
        return gpuk_impl_column_sum(count, share.width);
    }

    template <bool Logits>
    __device__ gpuk_impl_bce_term<double> term_of(double p, double y) const {
        if (args.predictions.type == GPUK_FLOAT64 || (y != 0 && y != 1))
            return gpuk_impl_bce_term_of<Logits>(p, y);
        const gpuk_impl_bce_term<float> term = gpuk_impl_bce_hard_term<Logits>((float)p, y == 1);
        return {term.loss, term.slope};
    }

    __device__ gpuk_impl_bce_sums add_share(const gpuk_impl_column_share &share,
                                            int64_t count) const {
        const int64_t h = share.column;
        const double scale = gpuk_impl_bce_scale_in(&args, h, count);
        gpuk_impl_bce_sums sums = {0, 0, 0};
        for (int64_t position = share.first; position < args.positions; position += share.step) {
            const int64_t at = position * args.horizons + h;
            const double p = gpuk_impl_element(args.predictions, at);
            const auto target = gpuk_impl_bce_target_of(&args, label_at(position, h), position, h);
            const double y = target.label;
            gpuk_impl_bce_term<double> term = {0, 0};
            if (y == y && !GPUK_IMPL_BCE_VALID(p, y)) {
                term = {gpuk_impl_nan(), gpuk_impl_nan()};
                sums.invalid++;
            } else if (y == y && target.factor > 0) {
                term = args.logits ? term_of<true>(p, y) : term_of<false>(p, y);
                term = {target.factor * term.loss, target.factor * term.slope * scale};
            }
            sums.loss += term.loss;
            sums.count += y == y;
            gpuk_impl_bce_put(&args, args.losses, at, term.loss);
            gpuk_impl_bce_put(&args, args.gradient, at, term.slope);
        }
        return sums;
    }
};

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS)
    gpuk_impl_weighted_bce_count(const gpuk_impl_weighted_bce_job job) {
    const gpuk_impl_column_share share = gpuk_impl_share_of(job.plan);
    const int64_t count = job.count_labels(share);
    if ((int)threadIdx.x < job.plan.width && count > 0)
        atomicAdd(job.counts + share.column, (unsigned long long)count);
}

template <bool OneBlock>
__global__ void __launch_bounds__(GPUK_IMPL_COLUMN_THREADS, OneBlock ? 1 : 2)
    gpuk_impl_weighted_bce_loss(const gpuk_impl_weighted_bce_job job) {
    gpuk_impl_bce_sums total = {0, 0, 0};
    const auto finish = [&](int64_t h, gpuk_impl_bce_sums sums) {
        total = total + gpuk_impl_bce_put_horizon(&job.args, h, sums);
    };
    if constexpr (OneBlock) {
        const auto gather = [&](const gpuk_impl_column_share &share) {
            return job.add_share(share, job.count_labels(share));
        };
        gpuk_impl_block_columns(job.args.horizons, gather, finish);
    } else {
        const gpuk_impl_column_share share = gpuk_impl_share_of(job.plan);
        const gpuk_impl_bce_sums own = job.add_share(share, (int64_t)job.counts[share.column]);
        if (!gpuk_impl_grid_columns(job.plan, own, job.grid, finish)) return;
    }
    total = gpuk_impl_block_reduce(total);
    if (threadIdx.x == 0) gpuk_impl_bce_put_totals(&job.args, total);
}

/* Lays out the workspace of checked arguments. What must start as zeros ends with the ticket. */
static inline void gpuk_impl_weighted_bce_carve(gpuk_impl_weighted_bce_job &job,
                                                gpuk_impl_carver *carver) {
    job.plan = gpuk_impl_plan_columns(job.args.positions, job.args.horizons, false);
    if (job.plan.blocks == 1) return;
    job.counts = GPUK_IMPL_CARVE(carver, unsigned long long, job.args.horizons);
    job.grid = gpuk_impl_carve_columns<gpuk_impl_bce_sums>(carver, job.plan);
}

GPUK_IMPL_ON_DEMAND static gpuk_status
gpuk_impl_weighted_bce_on_cuda(const gpuk_context *context, const gpuk_weighted_bce_args *given) {
    gpuk_impl_weighted_bce_job job = {};
    GPUK_IMPL_TRY(gpuk_impl_weighted_bce_check(given, false, &job.args));
    gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);
    gpuk_impl_weighted_bce_carve(job, &carver);
    const gpuk_impl_grid grid = {job.plan.blocks, job.plan.threads};
    if (grid.blocks == 1)
        return gpuk_impl_launch(context, gpuk_impl_weighted_bce_loss<true>, grid, job);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));
    GPUK_IMPL_TRY(gpuk_impl_clear_through_ticket(context, job.counts, job.grid.ticket));
    if (job.args.gradient && !job.args.unreduced_gradient)
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_weighted_bce_count<>, grid, job));
    return gpuk_impl_launch(context, gpuk_impl_weighted_bce_loss<false>, grid, job);
}

/* Defines gpuk_weighted_bce_cuda and its _workspace; under NVRTC, nothing. */
#define GPUK_WEIGHTED_BCE_KERNELS()                                                                \
    extern "C" size_t gpuk_weighted_bce_workspace(const gpuk_weighted_bce_args *args) {            \
        gpuk_impl_weighted_bce_job job = {};                                                       \
        gpuk_impl_carver carver = {nullptr, 0};                                                    \
        if (gpuk_impl_weighted_bce_check(args, true, &job.args).code == GPUK_OK)                   \
            gpuk_impl_weighted_bce_carve(job, &carver);                                            \
        return (size_t)carver.bytes;                                                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_weighted_bce_cuda(const gpuk_context *context,                     \
                                                  const gpuk_weighted_bce_args *args) {            \
        return gpuk_impl_weighted_bce_on_cuda<>(context, args);                                    \
    }
#endif

#endif

struct gpuk_impl_bce_scratch {
    int64_t *counts; /* [bands][horizons] */
    gpuk_impl_grid_scratch<gpuk_impl_bce_sums> grid;
    uint16_t *codes; /* [turns][threads of the grid] */
};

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
        unsigned invalid = 0; /* A bit for each. Their horizon is NaN, whatever they add to it. */
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) {
            const bool labelled = y[k] == y[k];
            const auto term = gpuk_impl_bce_term_of<Logits>(p[k], y[k]);
            if (labelled & !GPUK_IMPL_BCE_VALID(p[k], y[k])) invalid |= 1U << k;
            sums.loss += labelled ? term.loss : 0;
            sums.count += labelled;
            p[k] = labelled ? scale * term.slope : 0;
        }
        if (!invalid) return;
        sums.invalid += __popc(invalid);
#pragma unroll
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++)
            if (invalid >> k & 1) p[k] = (Real)gpuk_impl_nan();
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
        gpuk_impl_bce_cursor cursor(args, share);
        Batch next;
        cursor.load(args.predictions, next, 0.5);
        for (unsigned code = Coded && cursor.has(0) ? *codes : 0; cursor.has(0); cursor.advance()) {
            const unsigned own = code;
            const bool read_labels = !Coded || own == GPUK_IMPL_BCE_SOFT;
            Batch p, y;
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) p[k] = next[k];
            cursor.next().load(args.predictions, next, 0.5);
            if (read_labels) load_labels(cursor, y);
            if (Coded && cursor.has(GPUK_IMPL_COLUMN_BATCH)) {
                codes += (int64_t)gridDim.x * blockDim.x;
                code = *codes;
            }
            add_batch(sums, p, y, Coded ? own : gpuk_impl_bce_encode(y), scale, [&] {
                if (!read_labels) load_labels(cursor, y);
            });
            if (args.gradient) cursor.store(args.gradient, p);
        }
        return {sums.loss, sums.count, sums.invalid};
    }

    /* The number of labels in this block's part of the thread's horizon. They stream past L2, so
     * that it still holds the codes when the loss reads them. */
    template <bool Coded>
    __device__ __forceinline__ int64_t count_labels(const gpuk_impl_column_share &share,
                                                    uint16_t *codes) const {
        int count = 0;
        gpuk_impl_bce_cursor cursor(args, share);
        const int turns = (int)gpuk_impl_ceil_div(cursor.left, GPUK_IMPL_COLUMN_BATCH);
        const int64_t threads = (int64_t)gridDim.x * blockDim.x;
        Batch next;
        if (turns > 0) cursor.template load<true>(args.labels, next, gpuk_impl_nan());
#pragma unroll 1
        for (int more = turns - 1; more >= 0; more--, cursor.advance()) {
            Batch y;
            for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++) y[k] = next[k];
            const gpuk_impl_bce_cursor later = cursor.next();
            if (more > 0) later.template load<true>(args.labels, next, gpuk_impl_nan());
            const unsigned code = gpuk_impl_bce_encode(y, count);
            if (!Coded) continue;
            *codes = (uint16_t)code;
            codes += threads;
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
        gpuk_impl_bce_cursor cursor(args, share);
        cursor.left = 0; /* Counting the rows is quicker than the cursor's division. */
        for (int k = 0; k < GPUK_IMPL_COLUMN_BATCH; k++)
            cursor.left += (int)GPUK_IMPL_MIN(share.first, args.positions) + k * (int)share.step <
                           (int)args.positions;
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
        gpuk_impl_await_earlier_work();
        const gpuk_impl_column_share share = gpuk_impl_share_of(plan);
        const int64_t count = count_labels<true>(share, scratch.codes + gpuk_impl_thread_index());
        const int64_t band = blockIdx.x / (gridDim.x / (unsigned)plan.bands);
        if ((int)threadIdx.x < plan.width && share.first != GPUK_IMPL_NO_ROW)
            scratch.counts[band * args.horizons + share.column] = count;
        if (gpuk_impl_thread_index() == 0)
            *scratch.grid.ticket = 0; /* It spares the call a fill. */
    }

    /* The labels of the thread's horizon, from what each band counted. */
    __device__ __forceinline__ int64_t count_of(const gpuk_impl_column_plan &plan,
                                                const gpuk_impl_column_share &share,
                                                const int64_t *counts) const {
        int64_t count = 0;
#pragma unroll 4
        for (int band = (int)threadIdx.x / plan.width; band < plan.bands;
             band += (int)blockDim.x / plan.width)
            count += counts[band * args.horizons + share.column];
        return gpuk_impl_column_sum(count, plan.width);
    }

    __device__ __forceinline__ void in_grid(const gpuk_impl_column_plan &plan,
                                            const gpuk_impl_bce_scratch &scratch) const {
        const gpuk_impl_column_share share = gpuk_impl_share_of(plan);
        gpuk_impl_bce_cursor(args, share).prefetch(args.predictions);
        gpuk_impl_await_earlier_work();
        const gpuk_impl_bce_sums own =
            args.gradient ? add_share<true>(share, weight_of(share.column).factor,
                                            count_of(plan, share, scratch.counts),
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

static inline gpuk_impl_column_plan gpuk_impl_bce_plan(const gpuk_impl_bce_args &args) {
    return gpuk_impl_plan_columns(args.positions, args.horizons, false);
}

static inline gpuk_impl_bce_scratch gpuk_impl_bce_carve(gpuk_impl_carver *carver,
                                                        const gpuk_impl_bce_args &args) {
    const gpuk_impl_column_plan plan = gpuk_impl_bce_plan(args);
    gpuk_impl_bce_scratch scratch = {};
    if (plan.blocks == 1) return scratch;
    const int64_t turns = gpuk_impl_ceil_div(
        args.positions, plan.bands * (plan.threads / plan.width) * GPUK_IMPL_COLUMN_BATCH);
    scratch.counts = GPUK_IMPL_CARVE(carver, int64_t, plan.bands * args.horizons);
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
    if (!args.gradient)
        return gpuk_impl_launch_reduction(context, loss, grid, scratch.grid.ticket, args, plan,
                                          scratch);
    GPUK_IMPL_TRY(gpuk_impl_launch(context, count, grid, args, plan, scratch));
    return gpuk_impl_launch(context, loss, {plan.blocks, plan.threads, 0, true}, args, plan,
                            scratch);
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

/* ======== src/network/bins/fastpidc.cuh ======== */
/* Bayesian-blocks kernels with the names and arguments of FastPIDC's. */
#ifndef GPUK_NETWORK_BINS_FASTPIDC_CUH
#define GPUK_NETWORK_BINS_FASTPIDC_CUH

/* ======== src/network/bins/blocks.cuh ======== */
/* Bayesian blocks on the GPU: a warp takes a gene and each lane one end, and the starts are pruned
 * once for each 32 ends. Loops are unrolled only twice: warps drift apart, and more code would
 * overflow the instruction cache. */
#ifndef GPUK_NETWORK_BINS_BLOCKS_CUH
#define GPUK_NETWORK_BINS_BLOCKS_CUH

/* ======== src/network/bins/blocks.h ======== */
/* The row math of Bayesian blocks: a block's fitness, and which starts can be forgotten.
 *
 * N ln(N / T) is the maximum over a rate r of N (1 + ln r) - r T. At any one rate, the difference
 * between two candidate starts does not depend on where the block ends. So each start keeps the
 * rates at which no later start beats it, and a hole of rates at which an earlier one does; when
 * the hole covers the rest, the start can never win (functional pruning; Maidstone et al. 2017).
 * Every bound errs towards keeping a start, so the partition is that of the full scan. */
#ifndef GPUK_NETWORK_BINS_BLOCKS_H
#define GPUK_NETWORK_BINS_BLOCKS_H


/* A candidate cut: the cells to its left, its distance from the maximum, and the best total of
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

GPUK_IMPL_INLINE gpuk_impl_reduced_ratio gpuk_impl_reduced_rate(gpuk_impl_boundary start,
                                                                gpuk_impl_boundary end) {
    const double width = fabs(start.length - end.length);
    const uint64_t subnormal = (gpuk_impl_bits(width) - (1ULL << 52)) >> 63;
    const double lift = gpuk_impl_from_bits((1023 + (subnormal << 6)) << 52);
    return gpuk_impl_reduce_ratio(gpuk_impl_mul(gpuk_impl_block_cells(start, end), lift),
                                  gpuk_impl_mul(width, lift));
}

GPUK_IMPL_INLINE double gpuk_impl_log_rate(gpuk_impl_boundary start, gpuk_impl_boundary end) {
    return gpuk_impl_log_reduced(gpuk_impl_reduced_rate(start, end));
}

/* The total of a partition whose last block runs from `start` to `end`. */
GPUK_IMPL_INLINE double gpuk_impl_total_at_rate(gpuk_impl_boundary start, gpuk_impl_boundary end,
                                                double log_rate, double prior) {
    return gpuk_impl_mul(gpuk_impl_block_cells(start, end), log_rate) - prior + start.best;
}

GPUK_IMPL_INLINE double gpuk_impl_block_total(gpuk_impl_boundary start, gpuk_impl_boundary end,
                                              double prior) {
    return gpuk_impl_total_at_rate(start, end, gpuk_impl_log_rate(start, end), prior);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_float_bits(float value) {
    return (int32_t)gpuk_impl_bits_of_float(value);
}

GPUK_IMPL_INLINE float gpuk_impl_float_from(int32_t bits) {
    return gpuk_impl_float_of_bits((uint32_t)bits);
}

/* To [low, high], both positive. gcc would make branches of the same comparisons on floats. */
GPUK_IMPL_INLINE float gpuk_impl_clamp_float(float value, float low, float high) {
    const int32_t bits = gpuk_impl_float_bits(value), least = gpuk_impl_float_bits(low),
                  most = gpuk_impl_float_bits(high);
    const int32_t raised = GPUK_IMPL_MAX(bits, least);
    return gpuk_impl_float_from(GPUK_IMPL_MIN(raised, most));
}

/* `first ? a : b`, without a branch. */
GPUK_IMPL_INLINE int32_t gpuk_impl_pick(bool first, int32_t a, int32_t b) {
    return b ^ ((a ^ b) & -(int32_t)first);
}

/* The rates at which an earlier start is ahead of a later one: all are in `outer`, and all of
 * `inner` are among them. If the later one is not later, it rules nothing out. */
typedef struct gpuk_impl_duel {
    gpuk_impl_rates outer, inner;
} gpuk_impl_duel;

GPUK_IMPL_INLINE gpuk_impl_duel gpuk_impl_duel_at_rate(gpuk_impl_boundary earlier,
                                                       gpuk_impl_boundary later, double log_rate,
                                                       double margin) {
    /* The lead at y = ln r - log_rate is lead - cells (e^y - 1 - y). With w^2 = 2 lead / cells, its
     * roots are -w^2 / 6 +- (w + e), where 0 <= e <= w^3 / 24. */
    const double cells = gpuk_impl_block_cells(earlier, later);
    const double lead = cells * log_rate + earlier.best - later.best;
    const float most = (float)(lead + margin), least = (float)(lead - margin), unit = 1048576;
    const float scale =
        2 * gpuk_impl_rough_rsqrt(2 * gpuk_impl_clamp_float(most * (float)cells, 1e-20F, 1e30F));
    const float widest = 20; /* Keeps the integers in range. */
    const float wide = gpuk_impl_clamp_float(most * scale * 1.0001F, 1e-8F, widest);
    const float narrow = gpuk_impl_clamp_float(least * scale * 0.9999F, 1e-8F, widest);
    const int32_t centre = (int32_t)(log_rate * unit),
                  rounding = 6; /* Three casts, and a rough log_rate. */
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

GPUK_IMPL_INLINE gpuk_impl_duel gpuk_impl_compare_starts(gpuk_impl_boundary earlier,
                                                         gpuk_impl_boundary later, double margin) {
    return gpuk_impl_duel_at_rate(earlier, later, gpuk_impl_log_rate(earlier, later), margin);
}

/* Grows a hole by rates that overlap it. */
GPUK_IMPL_INLINE gpuk_impl_rates gpuk_impl_widen_hole(gpuk_impl_rates hole, gpuk_impl_rates lost) {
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

/* Values without noise keep thousands of starts alive, nearly all far behind the winner. With more
 * than a crowd, the starts are narrowed only once in a stretch of ends, and those that cannot win
 * at any of the next ends sleep through them. Both numbers were tuned on normal scores. */
#define GPUK_IMPL_CROWD 96
#define GPUK_IMPL_STRETCH 256

/* A proof that a start loses at every end from `first` to `last`.
 *
 * A start's total is convex in the end's (before, length). So it lies above its tangent plane, and
 * over the ends it is at most its greatest value at the corners of a band round them. If those
 * values are below a leader's tangent, the start loses to that leader throughout. */
typedef struct gpuk_impl_screen {
    gpuk_impl_boundary first, last; /* Their `best` is the leader's tangent, less the margin. */
    double log_rate;                /* Where the tangent touches. */
    double wobble;                  /* The band's half width, in cells. */
} gpuk_impl_screen;

/* How many cells an end is off the line from `first` to `last`, which are not the same. */
GPUK_IMPL_INLINE double gpuk_impl_wobble(gpuk_impl_boundary first, gpuk_impl_boundary last,
                                         gpuk_impl_boundary end) {
    const double along = (first.length - end.length) / (first.length - last.length);
    return fabs(end.before - first.before - along * (last.before - first.before));
}

/* The leader is any boundary before `first`, and the wobble the greatest of the ends'. */
GPUK_IMPL_INLINE gpuk_impl_screen gpuk_impl_make_screen(gpuk_impl_boundary leader,
                                                        gpuk_impl_boundary first,
                                                        gpuk_impl_boundary last, double wobble,
                                                        double margin) {
    const gpuk_impl_boundary middle = {0.5 * (first.before + last.before),
                                       0.5 * (first.length + last.length), 0};
    const double rate = (middle.before - leader.before) / (leader.length - middle.length);
    gpuk_impl_screen screen = {first, last, gpuk_impl_log_rate(leader, middle), wobble + margin};
    const double slope = 1 + screen.log_rate, base = leader.best - margin;
    screen.first.best =
        base + (first.before - leader.before) * slope - rate * (leader.length - first.length);
    screen.last.best =
        base + (last.before - leader.before) * slope - rate * (leader.length - last.length);
    return screen;
}

/* Moving a corner by d cells adds at most |d| times the gap in ln r, and d^2 / N, to the lead. */
GPUK_IMPL_INLINE bool gpuk_impl_loses_at(const gpuk_impl_screen *screen, gpuk_impl_boundary start,
                                         gpuk_impl_boundary corner) {
    const double cells = corner.before - start.before, log_rate = gpuk_impl_log_rate(start, corner);
    const double lead = start.best + cells * log_rate - corner.best +
                        screen->wobble * fabs(log_rate - screen->log_rate);
    return (cells > screen->wobble) & (lead * cells + screen->wobble * screen->wobble < 0);
}

/* A rate that overflows makes a NaN or an infinity here, and then no start sleeps. */
GPUK_IMPL_INLINE bool gpuk_impl_sleeps(const gpuk_impl_screen *screen, gpuk_impl_boundary start) {
    const bool at_first = gpuk_impl_loses_at(screen, start, screen->first);
    const bool at_last = gpuk_impl_loses_at(screen, start, screen->last);
    return (int)at_first & (int)at_last;
}

/* In a crowd, the starts that may win in this stretch: from `first` to `end`, and the new ones. */
typedef struct gpuk_impl_awake {
    bool crowded;
    int32_t first, end, first_new;
} gpuk_impl_awake;

/* The place in the list of the i-th of those. */
GPUK_IMPL_INLINE int32_t gpuk_impl_awake_place(gpuk_impl_awake awake, int32_t i) {
    return awake.first + i < awake.end ? awake.first + i
                                       : awake.first + i - awake.end + awake.first_new;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_awake_count(gpuk_impl_awake awake, int32_t starts) {
    return awake.end - awake.first + starts - awake.first_new;
}

#endif

/* A start carries its boundary, so that no array of totals or lengths is needed. */
struct alignas(16) gpuk_impl_held_start {
    gpuk_impl_boundary at;
    gpuk_impl_start start;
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

/* gpuk_impl_log_rate within 2^-20, nearly without doubles. That is enough for the short blocks
 * between the ends of one warp, which seldom win. */
static __device__ __forceinline__ double gpuk_impl_rough_log_rate(gpuk_impl_boundary start,
                                                                  gpuk_impl_boundary end) {
    const uint64_t cells = gpuk_impl_bits(gpuk_impl_block_cells(start, end));
    const double gap = start.length - end.length;
    const int lift = gpuk_impl_bits(gap) << 1 >> 53 ? 0 : 64; /* For a subnormal width. */
    const uint64_t width = gpuk_impl_bits(fabs(gap) * gpuk_impl_from_bits((1023ULL + lift) << 52));
    const auto digits = [](uint64_t bits) {
        return gpuk_impl_float_of_bits(((uint32_t)(bits >> 29) & 0x7FFFFF) | 0x3F800000);
    };
    return ((int)(cells >> 52) - (int)(width >> 52) + lift) * GPUK_IMPL_LN2 +
           __logf(__fdividef(digits(cells), digits(width)));
}

/* The margin for such a block: its cells times twice that error. */
static __device__ __forceinline__ double
gpuk_impl_rough_margin(gpuk_impl_boundary start, gpuk_impl_boundary end, double margin) {
    return gpuk_impl_block_cells(start, end) / 524288 + margin;
}

/* The logarithm is most of the work, so a warp keeps those of its offers for pruning. */
struct gpuk_impl_log_rates {
    static constexpr int most_starts = 16;
    double of_start[most_starts][32]; /* From the first starts to each lane's end. */
    double of_lane[16]
                  [33]; /* [d - 1][lane]: rough, from its end to that d lanes on, round the warp. */

    __device__ __forceinline__ double between(int earlier, int later) const {
        const int distance = GPUK_IMPL_MAX(later - earlier, 1);
        return distance <= 16 ? of_lane[distance - 1][earlier] : of_lane[31 - distance][later];
    }
};

/* One lane's end, and the best start that it has been offered. */
struct gpuk_impl_lane_state {
    gpuk_impl_boundary end;
    double prior;
    int32_t from; /* Its place among the starts, or past them for one of the lanes. */
    gpuk_impl_rates hole;

    __device__ __forceinline__ void offer(gpuk_impl_boundary start, double log_rate,
                                          int32_t place) {
        const double total = gpuk_impl_total_at_rate(start, end, log_rate, prior);
        if (end.before > start.before && total > end.best) {
            end.best = total;
            from = place;
        }
    }

    /* The first `starts` lanes each hold a start. Narrows those by every lane's end, and widens
     * this lane's hole by them. The first `logged` have their logarithms in `logs`. */
    __device__ __forceinline__ gpuk_impl_rates challenge(gpuk_impl_boundary held,
                                                         gpuk_impl_rates rates, int starts,
                                                         const gpuk_impl_log_rates &logs,
                                                         int logged, double margin) {
#pragma unroll 2
        for (int lane = 0; lane < starts; lane++) {
            const gpuk_impl_boundary start = gpuk_impl_from_lane(held, lane);
            const double log_rate = lane < logged ? logs.of_start[lane][gpuk_impl_lane()]
                                                  : gpuk_impl_log_rate(start, end);
            const gpuk_impl_duel duel = gpuk_impl_duel_at_rate(start, end, log_rate, margin);
            const gpuk_impl_rates allowed = gpuk_impl_warp_intersect(duel.outer);
            if (lane == gpuk_impl_lane()) rates = gpuk_impl_intersect(rates, allowed);
            hole = gpuk_impl_widen_hole(hole, duel.inner);
        }
        return rates;
    }

    /* The same among the lanes' own ends. Each lane meets the 16 after it, round the warp, and
     * sends each its half of the result. */
    __device__ __forceinline__ gpuk_impl_rates challenge_neighbours(gpuk_impl_rates rates,
                                                                    const gpuk_impl_log_rates &logs,
                                                                    double margin) {
        const int lane = gpuk_impl_lane();
#pragma unroll 2
        for (int distance = 1; distance <= 16; distance++) {
            const gpuk_impl_boundary other = gpuk_impl_from_lane(end, (lane + distance) % 32);
            const bool earlier = lane + distance < 32;
            const gpuk_impl_duel duel = gpuk_impl_duel_at_rate(
                earlier ? end : other, earlier ? other : end, logs.of_lane[distance - 1][lane],
                gpuk_impl_rough_margin(end, other, margin));
            const gpuk_impl_rates sent =
                gpuk_impl_from_lane(earlier ? duel.inner : duel.outer, (lane + 32 - distance) % 32);
            if (earlier)
                rates = gpuk_impl_intersect(rates, duel.outer);
            else
                hole = gpuk_impl_widen_hole(hole, duel.inner);
            if (lane < distance)
                rates = gpuk_impl_intersect(rates, sent);
            else
                hole = gpuk_impl_widen_hole(hole, sent);
        }
        return rates;
    }
};

/* Appends the starts that can still win, and returns which lanes' those were. */
static __device__ __forceinline__ unsigned gpuk_impl_keep_starts(gpuk_impl_held_start *alive,
                                                                 int32_t &count,
                                                                 const gpuk_impl_held_start &own,
                                                                 bool held) {
    const bool keep = held && gpuk_impl_can_win(own.start);
    const unsigned kept = __ballot_sync(GPUK_IMPL_WHOLE_WARP, keep);
    __syncwarp(); /* Every lane has read the entries that these replace. */
    if (keep) alive[count + gpuk_impl_lanes_before(kept)] = own;
    count += __popc(kept);
    return kept;
}

/* One gene's search. A Partition has `values` boundaries after its origin(), gives each one's
 * open(k) and prior(k), and is told by close(k, best, from) what was found. */
template <class Partition>
struct gpuk_impl_warp_search {
    const Partition &p;
    gpuk_impl_held_start *alive;
    gpuk_impl_log_rates &logs; /* In shared memory. */
    double margin = gpuk_impl_prune_margin(p.open(p.values).before);
    int32_t starts = 1;
    gpuk_impl_awake awake = {};
    gpuk_impl_boundary winner = {}; /* The best start of this lane's last end. */

    __device__ __forceinline__ gpuk_impl_screen screen_ends(int32_t first, int32_t count) const {
        const int32_t last = GPUK_IMPL_MIN(first + count - 1, p.values);
        const gpuk_impl_boundary from = p.open(first), to = p.open(last);
        double wobble = 0;
#pragma unroll 1
        for (int32_t k = first + 1 + gpuk_impl_lane(); k < last; k += 32)
            wobble = fmax(wobble, gpuk_impl_wobble(from, to, p.open(k)));
        wobble = gpuk_impl_warp_reduce(wobble, [](double a, double b) { return fmax(a, b); });
        return gpuk_impl_make_screen(gpuk_impl_from_lane(winner, 31), from, to, wobble, margin);
    }

    /* Begins a crowded stretch at boundary `first`: narrows every start by the boundary before it,
     * drops those that can never win, and finds those that may win in the stretch. */
    __device__ __forceinline__ void sweep(int32_t first, gpuk_impl_boundary challenger) {
        const gpuk_impl_screen screen = screen_ends(first, GPUK_IMPL_STRETCH);
        awake = {true, 0, 0, 0};
#pragma unroll 1
        for (int32_t base = 0; base < starts; base += 32) {
            gpuk_impl_held_start own = alive[GPUK_IMPL_MIN(base + gpuk_impl_lane(), starts - 1)];
            own.start.rates = gpuk_impl_intersect(
                own.start.rates, gpuk_impl_compare_starts(own.at, challenger, margin).outer);
            const int32_t before = awake.first_new;
            const unsigned kept = gpuk_impl_keep_starts(alive, awake.first_new, own,
                                                        base + gpuk_impl_lane() < starts);
            if (!(kept & __ballot_sync(GPUK_IMPL_WHOLE_WARP, !gpuk_impl_sleeps(&screen, own.at))))
                continue;
            if (awake.end == 0) awake.first = before;
            awake.end = awake.first_new;
        }
        starts = awake.first_new;
        __syncwarp();
    }

    __device__ __forceinline__ void offer_crowd(int32_t first, gpuk_impl_lane_state &own) const {
        const gpuk_impl_screen screen = screen_ends(first, 32);
        const int32_t count = gpuk_impl_awake_count(awake, starts);
#pragma unroll 1
        for (int32_t base = 0; base < count; base += 32) {
            const int32_t i = base + gpuk_impl_lane();
            const gpuk_impl_boundary start =
                alive[gpuk_impl_awake_place(awake, GPUK_IMPL_MIN(i, count - 1))].at;
            unsigned rivals =
                __ballot_sync(GPUK_IMPL_WHOLE_WARP, i < count && !gpuk_impl_sleeps(&screen, start));
            for (; rivals; rivals &= rivals - 1) {
                const int lane = __ffs((int)rivals) - 1;
                const gpuk_impl_boundary rival = gpuk_impl_from_lane(start, lane);
                own.offer(rival, gpuk_impl_log_rate(rival, own.end),
                          gpuk_impl_awake_place(awake, base + lane));
            }
        }
    }

    __device__ __forceinline__ void offer_all(gpuk_impl_lane_state &own) const {
        for (int32_t base = 0; base < starts; base += 32) {
            const gpuk_impl_boundary start =
                alive[GPUK_IMPL_MIN(base + gpuk_impl_lane(), starts - 1)].at;
#pragma unroll 2
            for (int from = 0; from < GPUK_IMPL_MIN(32, starts - base); from++) {
                const gpuk_impl_boundary rival = gpuk_impl_from_lane(start, from);
                const double log_rate = gpuk_impl_log_rate(rival, own.end);
                if (base + from < logs.most_starts)
                    logs.of_start[from][gpuk_impl_lane()] = log_rate;
                own.offer(rival, log_rate, base + from);
            }
        }
    }

    /* Offers the lanes' ends to each other, and returns the boundary of this lane's winner. */
    __device__ __forceinline__ int32_t decide(int32_t first, gpuk_impl_lane_state &own) {
        const int lane = gpuk_impl_lane();
#pragma unroll 4
        for (int distance = 1; distance <= 16; distance++)
            logs.of_lane[distance - 1][lane] = gpuk_impl_rough_log_rate(
                own.end, gpuk_impl_from_lane(own.end, (lane + distance) % 32));
        __syncwarp();
#pragma unroll 2
        for (int from = 0; from < 31; from++) {
            const gpuk_impl_boundary start = gpuk_impl_from_lane(own.end, from);
            const double most = gpuk_impl_block_cells(start, own.end) * logs.between(from, lane) +
                                gpuk_impl_rough_margin(start, own.end, margin - own.prior) +
                                start.best;
            if (from < lane && !(most < own.end.best))
                own.offer(start, gpuk_impl_log_rate(start, own.end), starts + from);
        }
        winner = gpuk_impl_from_lane(own.end, GPUK_IMPL_MAX(own.from - starts, 0));
        if (own.from >= starts) return first + own.from - starts;
        winner = alive[own.from].at;
        return alive[own.from].start.boundary;
    }

    /* Adds the lanes' ends to the starts. A crowd is left to the next sweep. */
    __device__ __forceinline__ void prune(int32_t k, gpuk_impl_lane_state &own) {
        own.hole = gpuk_impl_compare_starts(winner, own.end, margin).inner;
        int32_t kept = awake.crowded ? starts : 0;
        for (int32_t base = kept; base < starts; base += 32) {
            gpuk_impl_held_start old = alive[GPUK_IMPL_MIN(base + gpuk_impl_lane(), starts - 1)];
            old.start.rates =
                own.challenge(old.at, old.start.rates, GPUK_IMPL_MIN(32, starts - base), logs,
                              base ? 0 : logs.most_starts, margin);
            gpuk_impl_keep_starts(alive, kept, old, base + gpuk_impl_lane() < starts);
        }
        gpuk_impl_held_start added = {own.end, gpuk_impl_new_start(k)};
        added.start.rates = own.challenge_neighbours(added.start.rates, logs, margin);
        added.start.hole = own.hole;
        gpuk_impl_keep_starts(alive, kept, added, true);
        starts = kept;
    }

    /* Returns false if more than `capacity` starts were alive at once. */
    __device__ __forceinline__ bool run(int32_t capacity) {
        if (gpuk_impl_lane() == 0) alive[0] = {p.origin(), gpuk_impl_new_start(0)};
        gpuk_impl_lane_state own = {};
        for (int32_t first = 1;; first += 32) {
            __syncwarp();
            if (first % GPUK_IMPL_STRETCH == 1) {
                awake.crowded = starts > GPUK_IMPL_CROWD;
                if (awake.crowded) sweep(first, gpuk_impl_from_lane(own.end, 31));
            }
            const int32_t k = first + GPUK_IMPL_MIN(gpuk_impl_lane(), p.values - first);
            own = {p.open(k), p.prior(k), 0, {}};
            if (awake.crowded)
                offer_crowd(first, own);
            else
                offer_all(own);
            const int32_t from = decide(first, own);
            if (k == first + gpuk_impl_lane()) p.close(k, own.end.best, from);
            if (p.values - first < 32) return true;
            if (starts + 32 > capacity) return false;
            prune(k, own);
        }
    }
};

#endif

/* Boundary k has lengths[k]; from k = 1, it has ends, priors, best and last at k - 1. */
template <class Count, class Index>
struct gpuk_impl_packed_gene {
    int32_t values;
    const Count *ends;
    const double *lengths;
    const double *priors; /* NULL for the usual ones. */
    double *best;
    Index *last;

    __device__ gpuk_impl_boundary at(int32_t k) const {
        return {k ? (double)ends[k - 1] : 0, lengths[k], k ? best[k - 1] : 0};
    }

    __device__ gpuk_impl_boundary origin() const { return at(0); }

    /* A boundary whose best total is still to be found. */
    __device__ gpuk_impl_boundary open(int32_t k) const {
        return {(double)ends[k - 1], lengths[k], -gpuk_impl_infinity()};
    }

    __device__ double prior(int32_t k) const {
        return priors ? priors[k - 1] : gpuk_impl_block_prior(k);
    }

    __device__ void close(int32_t k, double total, int64_t from) const {
        best[k - 1] = total;
        last[k - 1] = (Index)from;
    }
};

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
        if (threadIdx.x == 0) p.close(k, best.total, best.from);
        __syncthreads();
    }
}

template <class Count, class Index>
__device__ void gpuk_impl_packed_partition(gpuk_impl_packed_gene<Count, Index> p,
                                           double *objective) {
    /* These kernels are given no scratch memory, so a gene with more starts alive is scanned. */
    constexpr int32_t capacity = 256;
    __shared__ gpuk_impl_held_start alive[capacity];
    __shared__ gpuk_impl_log_rates logs;
    bool overflowed = false;
    if (p.values > 1 && threadIdx.x < 32)
        overflowed = !gpuk_impl_warp_search<decltype(p)>{p, alive, logs}.run(capacity);
    if (__syncthreads_or(overflowed)) gpuk_impl_scanned_partition(p);
    if (threadIdx.x != 0) return;
    if (p.values == 1) p.close(1, 0, 0);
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
/* ======== src/network/bins/cells.cuh ======== */
/* Listing the cells of the genes' bins on the GPU: those of a bin with zeros, or all as ids. */
#ifndef GPUK_NETWORK_BINS_CELLS_CUH
#define GPUK_NETWORK_BINS_CELLS_CUH

/* ======== src/network/run.cuh ======== */
/* What the network's CUDA steps share. */
#ifndef GPUK_NETWORK_RUN_CUH
#define GPUK_NETWORK_RUN_CUH

/* ======== src/network/genes/store.h ======== */
/* The life of the resident genes, for either back end: slices become pieces, and the pieces of a
 * range of genes *settle*: they are joined, sorted and, if only bins are kept, cut. */
#ifndef GPUK_NETWORK_GENES_STORE_H
#define GPUK_NETWORK_GENES_STORE_H

/* ======== src/network/bins/bins.h ======== */
/* The genes' bins, around the back end's own cut: completing them, and writing them out. */
#ifndef GPUK_NETWORK_BINS_BINS_H
#define GPUK_NETWORK_BINS_BINS_H

/* ======== src/network/genes/memory.h ======== */
/* Where lists are kept: in work memory, or parked on the host. */
#ifndef GPUK_NETWORK_GENES_MEMORY_H
#define GPUK_NETWORK_GENES_MEMORY_H

/* ======== src/network/run.h ======== */
/* One network call, and the steps that each back end supplies to it.
 *
 * "Work" memory is where the back end computes: on the host for the CPU, on the device for CUDA. */
#ifndef GPUK_NETWORK_RUN_H
#define GPUK_NETWORK_RUN_H

/* ======== src/network/bins/cuts.h ======== */
/* The row math of discretising: from a gene's sorted values to its cuts, the bounds of its bins. */
#ifndef GPUK_NETWORK_BINS_CUTS_H
#define GPUK_NETWORK_BINS_CUTS_H

/* ======== src/network/genes/lists.h ======== */
/* How values are kept: for a range of genes, each gene's nonzero values and their cells. */
#ifndef GPUK_NETWORK_GENES_LISTS_H
#define GPUK_NETWORK_GENES_LISTS_H


#define GPUK_IMPL_MOST_ENTRIES 0x7FE00000 /* In one range, so that its places fit 31 bits. */

/* A slice of the input becomes *pieces*, in no order. The pieces of a range of genes are then
 * joined and *sorted* by value, and after the cut only their cells are needed. Arrays that the card
 * has no room for are *parked* in host memory. */
typedef struct gpuk_impl_lists {
    struct gpuk_impl_lists *next;
    int32_t first_gene, genes;
    int32_t *starts; /* [genes + 1], on the host. */
    int32_t *cells;
    void *values;
    bool wide; /* Doubles, because a float would change one of them. */
} gpuk_impl_lists;

/* Lists with zeroed starts, and no entries yet. */
static inline gpuk_impl_lists *gpuk_impl_new_lists(gpuk_impl_call *call, int32_t first_gene,
                                                   int32_t genes) {
    gpuk_impl_lists *lists = (gpuk_impl_lists *)gpuk_impl_allocate_zeros(
        call, sizeof *lists + GPUK_IMPL_BYTES(int32_t, genes + 1));
    if (!lists) return NULL;
    lists->first_gene = first_gene;
    lists->genes = genes;
    lists->starts = (int32_t *)(lists + 1);
    return lists;
}

static inline void gpuk_impl_push_lists(gpuk_impl_lists **chain, gpuk_impl_lists *lists) {
    lists->next = *chain;
    *chain = lists;
}

static inline int32_t gpuk_impl_end_gene(const gpuk_impl_lists *lists) {
    return lists->first_gene + lists->genes;
}

static inline int32_t gpuk_impl_entries_of(const gpuk_impl_lists *lists) {
    return lists->starts[lists->genes];
}

static inline int32_t gpuk_impl_longest_list(const gpuk_impl_lists *lists) {
    int32_t longest = 0;
    for (int32_t i = 0; i < lists->genes; i++)
        longest = GPUK_IMPL_MAX(longest, lists->starts[i + 1] - lists->starts[i]);
    return longest;
}

/* Turns starts that hold each gene's length, one place late, into starts. */
static inline void gpuk_impl_sum_starts(gpuk_impl_lists *lists) {
    for (int32_t i = 0; i < lists->genes; i++) lists->starts[i + 1] += lists->starts[i];
}

static inline uint64_t gpuk_impl_cell_bytes(const gpuk_impl_lists *lists) {
    return GPUK_IMPL_BYTES(int32_t, gpuk_impl_entries_of(lists));
}

static inline uint64_t gpuk_impl_value_bytes(const gpuk_impl_lists *lists) {
    return gpuk_impl_cell_bytes(lists) << lists->wide;
}

GPUK_IMPL_INLINE double gpuk_impl_listed_value(const gpuk_impl_lists *lists, int64_t at) {
    return lists->wide ? ((const double *)lists->values)[at] : ((const float *)lists->values)[at];
}

GPUK_IMPL_INLINE void gpuk_impl_set_entry(const gpuk_impl_lists *lists, int64_t at, int32_t cell,
                                          double value) {
    lists->cells[at] = cell;
    if (lists->wide)
        ((double *)lists->values)[at] = value;
    else
        ((float *)lists->values)[at] = (float)value;
}

#endif

/* A discretised gene. Its cells are kept by bin and not as ids, so a sparse gene stays small. */
typedef struct gpuk_impl_gene {
    int32_t bins, fullest;
    int32_t zeros, zero_bin; /* The cells that are zero are in that bin, but are not listed. */
    uint8_t flags;
    double *cuts;         /* [bins + 1], on the host. */
    int32_t *starts;      /* [bins + 1], on the host: where each bin is in `cells`. */
    const int32_t *cells; /* In work memory. */
} gpuk_impl_gene;

/* The cut of one range of genes. */
typedef struct gpuk_impl_cutting {
    gpuk_impl_lists *lists;
    gpuk_binning binning;
    void *scratch; /* The GPU's, from the start of the cut to its finish. */
} gpuk_impl_cutting;

/* The caller's own bin ids go through the same steps as values do, under this discretiser. */
#define GPUK_IMPL_GIVEN_BINS ((gpuk_discretizer)(GPUK_ZERO_AS_OWN_BIN + 1))

/* Asks for all cells of the bin that holds a gene's zeros: those that no other bin lists. */
typedef struct gpuk_impl_zero_list {
    const int32_t *listed;
    int32_t count, own_first, own_end; /* Of `listed`, and the bin's part of it. */
    int32_t *cells;
} gpuk_impl_zero_list;

/* A gene's nonzero values in rising order. Its zeros stand between the two signs. */
typedef struct gpuk_impl_sorted {
    const void *values;
    bool wide; /* Doubles, and not floats. */
    int32_t nonzeros, negatives, zeros;
} gpuk_impl_sorted;

GPUK_IMPL_INLINE double gpuk_impl_nonzero(gpuk_impl_sorted sorted, int32_t at) {
    return sorted.wide ? ((const double *)sorted.values)[at] : ((const float *)sorted.values)[at];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_nonzeros_below(gpuk_impl_sorted sorted, double value) {
    int32_t low = 0, high = sorted.nonzeros;
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (gpuk_impl_nonzero(sorted, middle) < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* The `count` entries of sorted lists from `first` on, as one gene of `cells` cells. */
GPUK_IMPL_INLINE gpuk_impl_sorted gpuk_impl_sorted_gene(const gpuk_impl_lists *lists, int32_t first,
                                                        int32_t count, int32_t cells) {
    const char *values = (const char *)lists->values + ((int64_t)first << (2 + lists->wide));
    gpuk_impl_sorted sorted = {values, lists->wide, count, 0, cells - count};
    if (count > 0 && gpuk_impl_nonzero(sorted, 0) < 0)
        sorted.negatives = gpuk_impl_nonzeros_below(sorted, 0);
    return sorted;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_cells_of(gpuk_impl_sorted sorted) {
    return sorted.nonzeros + sorted.zeros;
}

/* The value of the cell that has `rank` cells before it. */
GPUK_IMPL_INLINE double gpuk_impl_value_at(gpuk_impl_sorted sorted, int32_t rank) {
    if (rank < sorted.negatives) return gpuk_impl_nonzero(sorted, rank);
    return rank - sorted.zeros < sorted.negatives ? 0
                                                  : gpuk_impl_nonzero(sorted, rank - sorted.zeros);
}

GPUK_IMPL_INLINE double gpuk_impl_highest(gpuk_impl_sorted sorted) {
    return gpuk_impl_value_at(sorted, gpuk_impl_cells_of(sorted) - 1);
}

/* To visit a gene's values, all its zeros count as one entry. */
GPUK_IMPL_INLINE int32_t gpuk_impl_entries(gpuk_impl_sorted sorted) {
    return sorted.nonzeros + (sorted.zeros > 0);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_rank_of(gpuk_impl_sorted sorted, int32_t entry) {
    return entry + (entry > sorted.negatives && sorted.zeros ? sorted.zeros - 1 : 0);
}

GPUK_IMPL_INLINE double gpuk_impl_midpoint(double a, double b) {
    return gpuk_impl_mul(0.5, a + b);
}

GPUK_IMPL_INLINE double gpuk_impl_cut_before(gpuk_impl_sorted sorted, int32_t rank) {
    return gpuk_impl_midpoint(gpuk_impl_value_at(sorted, rank - 1),
                              gpuk_impl_value_at(sorted, rank));
}

/* The next three write a gene's cuts and return its number of bins. */

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_width(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *cuts) {
    const double low = gpuk_impl_value_at(sorted, 0), high = gpuk_impl_highest(sorted);
    if (low == high) bins = 1;
    for (int32_t bin = 0; bin < bins; bin++) cuts[bin] = low + (high - low) * bin / bins;
    cuts[bins] = high;
    return bins;
}

GPUK_IMPL_INLINE int32_t gpuk_impl_uniform_count(gpuk_impl_sorted sorted, int32_t bins,
                                                 double *cuts, uint8_t *flags) {
    const int32_t cells = gpuk_impl_cells_of(sorted);
    bool distinct = cells >= bins;
    cuts[0] = gpuk_impl_value_at(sorted, 0);
    for (int32_t bin = 1; bin <= bins && distinct; bin++) {
        const int32_t rank = bin * (cells / bins) + GPUK_IMPL_MIN(bin, cells % bins);
        cuts[bin] = bin < bins ? gpuk_impl_cut_before(sorted, rank) : gpuk_impl_highest(sorted);
        distinct = cuts[bin] != cuts[bin - 1];
    }
    if (distinct) return bins;
    *flags |= GPUK_GENE_UNIFORM_WIDTH;
    return gpuk_impl_uniform_width(sorted, bins, cuts);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_zero_and_rest(gpuk_impl_sorted rest, int32_t bins, double *cuts,
                                                 uint8_t *flags) {
    rest.zeros = 0;
    cuts[0] = cuts[1] = cuts[2] = 0;
    if (rest.nonzeros == 0) return 2;
    if (bins == 2 || rest.nonzeros < bins - 1)
        return 1 + gpuk_impl_uniform_width(rest, 1, cuts + 1);
    return 1 + gpuk_impl_uniform_count(rest, bins - 1, cuts + 1, flags);
}

/* What Bayesian blocks found. Boundary k > 0 has ends[k - 1] cells to its left, and its best last
 * block starts at boundary last[k - 1]. Boundary `values` is the gene's maximum. */
typedef struct gpuk_impl_blocks {
    int32_t values;
    const int32_t *ends, *last;
} gpuk_impl_blocks;

GPUK_IMPL_INLINE int32_t gpuk_impl_count_blocks(gpuk_impl_blocks blocks) {
    int32_t count = 0;
    for (int32_t k = blocks.values; k > 0; k = blocks.last[k - 1]) count++;
    return count;
}

/* Sets the most bins that a gene can get, and so the room for its cuts. It has `blocks` Bayesian
 * blocks, if those were asked for. */
static inline void gpuk_impl_plan_bins(gpuk_impl_gene *gene, gpuk_binning binning, int32_t blocks) {
    if (binning.discretizer == GPUK_BAYESIAN_BLOCKS) {
        const bool capped = binning.max_bins && blocks > binning.max_bins;
        gene->bins = capped ? binning.max_bins : blocks;
        gene->flags = (uint8_t)(capped ? GPUK_GENE_CAPPED : 0);
    } else if (binning.discretizer != GPUK_IMPL_GIVEN_BINS) {
        gene->bins = binning.discretizer == GPUK_BINARIZE ? 2 : binning.bins ? binning.bins : 10;
    }
}

/* Fills in a gene whose bins are planned, all but its fullest bin and its cells. */
GPUK_IMPL_INLINE void gpuk_impl_cut_gene(gpuk_impl_gene *gene, gpuk_discretizer discretizer,
                                         gpuk_impl_sorted sorted, gpuk_impl_blocks blocks) {
    double *cuts = gene->cuts;
    int32_t bins = gene->bins;
    const bool zero_has_bin = discretizer == GPUK_BINARIZE || discretizer == GPUK_ZERO_AS_OWN_BIN ||
                              (gene->flags & GPUK_GENE_CAPPED);
    if (zero_has_bin) {
        bins = gpuk_impl_zero_and_rest(sorted, bins, cuts, &gene->flags);
    } else if (discretizer == GPUK_UNIFORM_WIDTH) {
        bins = gpuk_impl_uniform_width(sorted, bins, cuts);
    } else if (discretizer == GPUK_UNIFORM_COUNT) {
        bins = gpuk_impl_uniform_count(sorted, bins, cuts, &gene->flags);
    } else if (discretizer == GPUK_BAYESIAN_BLOCKS) {
        cuts[0] = gpuk_impl_value_at(sorted, 0);
        cuts[bins] = gpuk_impl_highest(sorted);
        for (int32_t k = blocks.last[blocks.values - 1], bin = bins; k > 0; k = blocks.last[k - 1])
            cuts[--bin] = gpuk_impl_cut_before(sorted, blocks.ends[k - 1]);
    } else {
        for (int32_t bin = 0; bin <= bins; bin++) cuts[bin] = bin;
    }
    gene->bins = bins;
    gene->zeros = sorted.zeros;
    gene->zero_bin = 0;
    while (!zero_has_bin && gene->zero_bin + 1 < bins && cuts[gene->zero_bin + 1] <= 0)
        gene->zero_bin++;
}

/* Where a bin starts among the nonzero values, or their end for bin = bins. */
GPUK_IMPL_INLINE int32_t gpuk_impl_bin_start(const gpuk_impl_gene *gene, gpuk_impl_sorted sorted,
                                             int32_t bin) {
    if (bin == 0) return 0;
    return bin == gene->bins ? sorted.nonzeros : gpuk_impl_nonzeros_below(sorted, gene->cuts[bin]);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_bin_size(const gpuk_impl_gene *gene, int32_t bin) {
    return gene->starts[bin + 1] - gene->starts[bin] + (bin == gene->zero_bin ? gene->zeros : 0);
}

#endif
/* ======== src/network/genes/slice.h ======== */
/* The row math of reading the input: a slice of a block, its values, and what can be wrong. */
#ifndef GPUK_NETWORK_GENES_SLICE_H
#define GPUK_NETWORK_GENES_SLICE_H


/* Beyond this, a width times a bin count could overflow. */
#define GPUK_IMPL_LARGEST_VALUE 1e300

/* What is kept of each entry. The arrays are in work memory. */
typedef struct gpuk_impl_intake {
    /* What each of the input's genes and cells is numbered once kept, or -1. NULL keeps all. */
    const int32_t *gene_place, *cell_place;
    gpuk_scale scale;
    const double *factors;     /* By the input's cells. NULL keeps the values as they are. */
    const int32_t *bin_counts; /* Only where the values are the caller's own bin ids. */
} gpuk_impl_intake;

/* Some rows of a block. `values` and `indices` begin with those of its first row. */
typedef struct gpuk_impl_slice {
    const void *values, *indices;
    const int64_t *offsets; /* Sparse: [rows + 1], of which only the differences count. */
    gpuk_type type;
    bool wide_indices, by_cell;
    int64_t first_row, rows, columns, stride;

    gpuk_impl_intake intake;
    int32_t first_gene, genes; /* The kept genes that it has values of. */
} gpuk_impl_slice;

GPUK_IMPL_INLINE int64_t gpuk_impl_type_bytes(gpuk_type type) {
    if (type >= GPUK_INT8) return (int64_t)1 << ((int)type - (int)GPUK_INT8) / 2;
    return type == GPUK_FLOAT32 ? 4 : type == GPUK_FLOAT64 ? 8 : 2;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_index_bytes(const gpuk_impl_slice *slice) {
    return !slice->offsets ? 0 : slice->wide_indices ? 8 : 4;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_row_start(const gpuk_impl_slice *slice, int64_t row) {
    return slice->offsets ? slice->offsets[row] - slice->offsets[0] : row * slice->stride;
}

/* How many values the rows from `first` to `end` store. */
GPUK_IMPL_INLINE int64_t gpuk_impl_stored(const gpuk_impl_slice *slice, int64_t first,
                                          int64_t end) {
    return slice->offsets ? slice->offsets[end] - slice->offsets[first]
                          : (end - first) * slice->columns;
}

/* The usual types are read in line, so that a loop over one of them can vectorise. */
GPUK_IMPL_INLINE double gpuk_impl_typed_value(const void *values, gpuk_type type, int64_t at) {
    if (type == GPUK_FLOAT32) return ((const float *)values)[at];
    if (type == GPUK_FLOAT64) return ((const double *)values)[at];
    if (type == GPUK_INT32) return ((const int32_t *)values)[at];
    if (type == GPUK_INT64) return (double)((const int64_t *)values)[at];
    return type == GPUK_UINT16 ? ((const uint16_t *)values)[at]
                               : gpuk_impl_rarer_element(values, type, at);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_sparse_index(const gpuk_impl_slice *slice, int64_t at) {
    return slice->wide_indices ? ((const int64_t *)slice->indices)[at]
                               : ((const int32_t *)slice->indices)[at];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_place_of(const int32_t *places, int64_t index) {
    return places ? places[index] : (int32_t)index;
}

/* Whether a value that is not zero has a meaning. */
GPUK_IMPL_INLINE bool gpuk_impl_is_allowed(const gpuk_impl_intake *intake, int64_t gene,
                                           double value) {
    return fabs(value) <=
           (intake->bin_counts ? intake->bin_counts[gene] - 1 : GPUK_IMPL_LARGEST_VALUE);
}

GPUK_IMPL_INLINE bool gpuk_impl_needs_double(double value) {
    return fabs(value) > 3.4e38 || (float)value != value;
}

/* A count over its cell's factor. */
GPUK_IMPL_INLINE double gpuk_impl_undo_log(gpuk_scale scale, double value) {
    if (scale == GPUK_SCALE_LOG) return expm1(value);
    return scale == GPUK_SCALE_LOG2 ? expm1(value * GPUK_IMPL_LN2) : value;
}

/* The count behind a value that is not zero. */
GPUK_IMPL_INLINE double gpuk_impl_recover_count(gpuk_scale scale, double value, double factor) {
    const double count = rint(gpuk_impl_undo_log(scale, value) * factor);
    return count < 1 ? 1 : count;
}

/* Faults are numbered so that the least is the first by gene, and then by cell. */
typedef enum gpuk_impl_fault {
    GPUK_IMPL_BAD_NUMBER,
    GPUK_IMPL_BAD_INDEX,
    GPUK_IMPL_REPEATED_INDEX
} gpuk_impl_fault;

#define GPUK_IMPL_NO_FAULT (~0ULL)

/* For a bad index, give the column as 0. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_fault_at(const gpuk_impl_slice *slice, gpuk_impl_fault fault,
                                             int64_t row, int64_t column) {
    const int64_t own = slice->first_row + row;
    const int64_t gene = slice->by_cell ? column : own, cell = slice->by_cell ? own : column;
    return (uint64_t)(gene << 34 | cell << 2 | (int64_t)fault);
}

#endif
/* ======== src/network/score/adjusted.h ======== */
/* The row math of scores within strata: a table is compared with the counts that its cells' strata
 * alone would give, E(u, v) = the sum over s of n_s(u) n_s(v) / n_s.
 *
 * E has the marginals of the counts. So it too is made for the counted slots only, as rows of the
 * same shape, and the last slots follow by subtraction. */
#ifndef GPUK_NETWORK_SCORE_ADJUSTED_H
#define GPUK_NETWORK_SCORE_ADJUSTED_H

/* ======== src/network/score/information.h ======== */
/* The row math of information: from a table of joint counts to specific information and MI. */
#ifndef GPUK_NETWORK_SCORE_INFORMATION_H
#define GPUK_NETWORK_SCORE_INFORMATION_H

/* ======== src/network/score/table.h ======== */
/* The table of joint counts: where each bin stands in it, and what is to be made of it. */
#ifndef GPUK_NETWORK_SCORE_TABLE_H
#define GPUK_NETWORK_SCORE_TABLE_H


/* The sources of a panel: a block of threads on the GPU, and what a core's first cache holds. */
#define GPUK_IMPL_PANEL 128

/* The genes that take part are the sources, numbered by falling bin count. A source's bins are its
 * slots, with the fullest moved to the end: that one is never counted, since the marginals give it.
 *
 * Each other slot is a column. The sources go in panels, and a panel's columns are slot 0 of each
 * of its sources, then slot 1 of those that have one, and so on: its diagonals. So neighbouring
 * sources are neighbours in memory, and no gene is padded to another's size. */
typedef struct gpuk_impl_table {
    int32_t genes, cells, sources, columns;
    int32_t diagonals;        /* Entries in `diagonal`: each panel's, and then where it ends. */
    bool narrow;              /* Whether the counts are uint16_t and not uint32_t. */
    int64_t stride;           /* From one row of counts to the next. */
    const int32_t *gene;      /* [sources] */
    const int32_t *bins;      /* [sources] */
    const int32_t *fullest;   /* [sources] */
    const int32_t *first_bin; /* [genes + 1]: the bins of the genes before. */
    const int32_t *panel;     /* [panels]: where its diagonals begin in `diagonal`. */
    const int32_t *diagonal;  /* What to add to a source's number to get its column. */
    const int32_t *size; /* [columns + sources]: cells in each column, then in each last slot. */
    const double *log_share;       /* [columns + sources]: ln(size / cells). */
    const double *c_log_c;         /* [largest column + 1] */
    const int32_t *const *members; /* [columns]: the cells themselves. */

    /* For scores within strata, and for correlations. With neither, `strata` is 0. */
    int32_t strata;
    const int32_t *stratum;      /* [cells] */
    const int32_t *stratum_size; /* [strata] */
    const int32_t *rank;         /* [columns]: twice its mid-rank, less its last slot's. */
    int32_t *by_stratum;         /* Each column's cells in each stratum; see adjusted.h. */
} gpuk_impl_table;

/* The sources that are targets, in order, and their rows of counts. */
typedef struct gpuk_impl_targets {
    int32_t count;
    const int32_t *source;    /* [count] */
    const int32_t *first_row; /* [count + 1] */
    const int32_t *column;    /* [rows]: the same slot, as a column. */
} gpuk_impl_targets;

typedef struct gpuk_impl_plan {
    gpuk_impl_table table; /* In host memory. */
    gpuk_impl_targets targets;
    int64_t members;      /* Cells in all columns. */
    int64_t zero_members; /* Of those, the ones in columns that hold a gene's zeros. */
    int32_t largest_column;
    gpuk_counting counting; /* What was asked for, and then what was chosen. */
    double counting_seconds;
    uint64_t spare_host_bytes; /* What the host's limit leaves beyond the least that is needed. */
} gpuk_impl_plan;

/* Whether every count fits 16 bits. */
static inline bool gpuk_impl_is_narrow(const gpuk_impl_plan *plan) {
    return plan->largest_column <= 0xFFFF;
}

/* What a back end would take to score a plan. It counts with one of two indices. */
typedef struct gpuk_impl_scoring_costs {
    int64_t other_bytes; /* The least that it needs besides: the table, and one target's scratch. */
    int64_t dense_bytes, sparse_bytes;
    double dense_seconds, sparse_seconds;
    gpuk_counting dense; /* The dense way that it would take. */
} gpuk_impl_scoring_costs;

/* What to make of a range of targets. Outputs are laid out as the public stages give them. */
typedef struct gpuk_impl_scores {
    int32_t first_target, end_target;
    gpuk_estimator estimator;
    double unit; /* From nats times cells to the base that was asked for. */
    uint32_t *counts;
    double *specific, *mi, *unique;
    double *products; /* T, the sum of the products of centred ranks: the targets' triangle rows. */
    double *moments, *spread; /* With `products`, as gpuk_impl_confidence has them. */
    float *rough_moments;
} gpuk_impl_scores;

/* A triangle has an entry for each pair of genes a < b, row after row. */
GPUK_IMPL_INLINE int64_t gpuk_impl_triangle_row(int64_t genes, int64_t a) {
    return a * (2 * genes - a - 1) / 2;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_in_triangle(int64_t genes, int64_t a, int64_t b) {
    return gpuk_impl_triangle_row(genes, GPUK_IMPL_MIN(a, b)) + (a < b ? b - a : a - b) - 1;
}

/* Whether the specific information of each slot is needed. */
GPUK_IMPL_INLINE bool gpuk_impl_needs_specific(const gpuk_impl_scores *out) {
    return !out->estimator && (out->specific || out->mi || out->unique);
}

/* Target z's rows of counts, one for each counted slot, as source x sees them. If it is mirrored,
 * the rows are x's and z sees them. */
typedef struct gpuk_impl_pair {
    const void *counts;
    int32_t x, z;
    bool mirrored;
} gpuk_impl_pair;

GPUK_IMPL_INLINE const int32_t *gpuk_impl_diagonals_of(const gpuk_impl_table *table, int32_t x) {
    return table->diagonal + table->panel[(uint32_t)x / GPUK_IMPL_PANEL];
}

GPUK_IMPL_INLINE int32_t gpuk_impl_column(const gpuk_impl_table *table, int32_t x, int32_t slot) {
    return gpuk_impl_diagonals_of(table, x)[slot] + x;
}

/* Where the columns of a source's panel end. */
GPUK_IMPL_INLINE int32_t gpuk_impl_end_column(const gpuk_impl_table *table, int32_t x) {
    const int32_t first = x & -GPUK_IMPL_PANEL;
    return gpuk_impl_column(table, first, table->bins[first] - 1);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_bin_of_slot(const gpuk_impl_table *table, int32_t x,
                                               int32_t slot) {
    const int32_t fullest = table->fullest[x];
    return slot == table->bins[x] - 1 ? fullest : slot + (slot >= fullest);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_slot_size(const gpuk_impl_table *table, int32_t x,
                                             int32_t slot) {
    return table
        ->size[slot == table->bins[x] - 1 ? table->columns + x : gpuk_impl_column(table, x, slot)];
}

GPUK_IMPL_INLINE uint32_t gpuk_impl_stored_count(const gpuk_impl_table *table, gpuk_impl_pair pair,
                                                 int32_t u, int32_t v) {
    const int64_t at = pair.mirrored ? u * table->stride + gpuk_impl_column(table, pair.z, v)
                                     : v * table->stride + gpuk_impl_column(table, pair.x, u);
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

#endif

#define GPUK_IMPL_MI_FLOOR 1e-12

/* Sums of information are kept in nats times cells until they are written out. */

/* c ln(c m / (a b)). The products are exact, so it stays accurate near independence. */
GPUK_IMPL_INLINE double gpuk_impl_exact_term(double count, double a, double b, double cells) {
    const double term =
        count * gpuk_impl_log_ratio(gpuk_impl_mul(count, cells), gpuk_impl_mul(a, b));
    return count > 0 ? term : 0;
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
    const int32_t slots = out->estimator ? 0 : table->bins[pair.z];
    for (int32_t v = 0; v < slots; v++) mi += specific[(int64_t)v * table->sources + pair.x];
    for (int32_t v = 0; v < slots && out->specific; v++)
        out->specific[gpuk_impl_output_row(table, out, pair.z, v) * table->genes +
                      table->gene[pair.x]] = specific[(int64_t)v * table->sources + pair.x] * unit;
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

#endif

#define GPUK_IMPL_STRATA_LANES 32 /* Neighbouring columns whose strata are interleaved. */

/* n_s(u), for a column. */
GPUK_IMPL_INLINE int32_t *gpuk_impl_in_stratum(const gpuk_impl_table *table, int64_t column,
                                               int64_t stratum) {
    const int64_t lane = column % GPUK_IMPL_STRATA_LANES;
    return table->by_stratum + (column - lane) * table->strata + stratum * GPUK_IMPL_STRATA_LANES +
           lane;
}

/* A gene's moments in floats, interleaved as the columns' strata are. Entries 2 s and 2 s + 1 are
 * those of stratum s for a spread of 1, and the last is the factor that scales its ranks so. */
GPUK_IMPL_INLINE int64_t gpuk_impl_rough_moment(int64_t strata, int64_t gene, int64_t entry) {
    const int64_t lane = gene % GPUK_IMPL_STRATA_LANES;
    return (gene - lane) * (2 * strata + 1) + entry * GPUK_IMPL_STRATA_LANES + lane;
}

/* Where a pair's T goes, or NULL if it is left to the turn of x as the target. */
GPUK_IMPL_INLINE double *gpuk_impl_product_of(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t x, int32_t z,
                                              bool mirrored) {
    const int32_t a = table->gene[z], b = table->gene[x];
    if (!mirrored && a >= b) return NULL;
    return out->products + (gpuk_impl_in_triangle(table->genes, a, b) -
                            gpuk_impl_triangle_row(table->genes, out->first_target));
}

/* Writes the moments of a source's ranks about their mean in each stratum. Each is scaled by the
 * root of its weight in V or K, so that those are plain products. */
GPUK_IMPL_INLINE void gpuk_impl_write_moments(const gpuk_impl_table *table,
                                              const gpuk_impl_scores *out, int32_t x) {
    const int32_t last = table->bins[x] - 1;
    double *moments = out->moments + 2 * (int64_t)table->gene[x] * table->strata, spread = 0;
    for (int32_t stratum = 0; stratum < table->strata; stratum++) {
        const double n = table->stratum_size[stratum];
        double sum = 0, rest = n;
        for (int32_t u = 0; u < last; u++) {
            const int32_t column = gpuk_impl_column(table, x, u);
            sum += *gpuk_impl_in_stratum(table, column, stratum) * (double)table->rank[column];
            rest -= *gpuk_impl_in_stratum(table, column, stratum);
        }
        const double mean = sum / n;
        double squares = rest * mean * mean, cubes = -squares * mean;
        for (int32_t u = 0; u < last; u++) {
            const int32_t column = gpuk_impl_column(table, x, u);
            const double gap = table->rank[column] - mean;
            const double square = *gpuk_impl_in_stratum(table, column, stratum) * gap * gap;
            squares += square;
            cubes += square * gap;
        }
        spread += squares;
        moments[2 * (int64_t)stratum] = squares / sqrt(GPUK_IMPL_MAX(n - 1, 1));
        moments[2 * (int64_t)stratum + 1] = cubes * sqrt(n / GPUK_IMPL_MAX((n - 1) * (n - 2), 1));
    }
    out->spread[table->gene[x]] = spread;
    const double scale = spread > 0 ? 1 / sqrt(spread) : 0;
    for (int32_t i = 0; out->rough_moments && i <= 2 * table->strata; i++)
        out->rough_moments[gpuk_impl_rough_moment(table->strata, table->gene[x], i)] =
            (float)(i == 2 * table->strata ? scale
                                           : moments[i] * scale * scale * (i % 2 ? scale : 1));
}

#endif
/* ======== src/network/select/grades.h ======== */
/* The row math of the false discovery rate. A pair's *grade* is its normal score, found in floats
 * and kept in 16 bits. That settles nearly every pair; only one whose grade is next to the bound
 * needs its p-value. So the pairs that pass are exactly those that the p-values would give. */
#ifndef GPUK_NETWORK_SELECT_GRADES_H
#define GPUK_NETWORK_SELECT_GRADES_H

/* ======== src/network/select/confidence.h ======== */
/* The row math of sign and confidence: a pair's rank correlation within strata, and its p-value. */
#ifndef GPUK_NETWORK_SELECT_CONFIDENCE_H
#define GPUK_NETWORK_SELECT_CONFIDENCE_H


/* Below this, rho is what rounding left of 0, and has no sign. */
#define GPUK_IMPL_RHO_FLOOR 1e-12

typedef struct gpuk_impl_confidence {
    int32_t genes, strata;
    /* [genes][strata][2]: the sums of the squares and cubes of a gene's centred ranks, weighted. */
    const double *moments;
    const double *spread;       /* [genes]: the plain sum of those squares. */
    const float *rough_moments; /* See gpuk_impl_rough_moment; only for a false discovery rate. */
    const double *products;     /* A triangle of T. */
    double *rho, *p, *weights;  /* [genes][genes] each, or NULL; a weight is |rho|. */
} gpuk_impl_confidence;

GPUK_IMPL_INLINE double gpuk_impl_rho(const gpuk_impl_confidence *job, int64_t a, int64_t b) {
    const double scale = sqrt(job->spread[a] * job->spread[b]);
    if (a == b || !(scale > 0)) return 0;
    const double rho = job->products[gpuk_impl_in_triangle(job->genes, a, b)] / scale;
    return fabs(rho) < GPUK_IMPL_RHO_FLOOR ? 0 : GPUK_IMPL_MIN(GPUK_IMPL_MAX(rho, -1), 1);
}

/* How unlikely so large a |T| is if cells are shuffled within strata, in standard deviations of a
 * normal distribution: Wilson and Hilferty's transform, from T's variance and third moment. */
GPUK_IMPL_INLINE double gpuk_impl_normal_score(const gpuk_impl_confidence *job, int64_t a,
                                               int64_t b, double rho) {
    if (rho == 0) return 0;
    const int64_t count = 2 * (int64_t)job->strata, whole = count - count % 8;
    const double *first = job->moments + a * count, *second = job->moments + b * count;
    double sums[8] = {0};
    for (int64_t i = 0; i < whole; i += 8) {
        GPUK_IMPL_UNROLL
        for (int lane = 0; lane < 8; lane++) sums[lane] += first[i + lane] * second[i + lane];
    }
    double variance = sums[0] + sums[2] + sums[4] + sums[6];
    double third = sums[1] + sums[3] + sums[5] + sums[7];
    for (int64_t i = whole; i < count; i += 2) {
        variance += first[i] * second[i];
        third += first[i + 1] * second[i + 1];
    }
    if (variance == 0) return 0;
    const double z = fabs(rho) * sqrt(job->spread[a] * job->spread[b] / variance);
    const double skew = (rho < 0 ? -third : third) / (variance * sqrt(variance));
    const double w = cbrt(1 + GPUK_IMPL_MAX(skew, 0) * z / 2);
    return 3 * z / (w * w + w + 1);
}

GPUK_IMPL_INLINE double gpuk_impl_both_tails(double normal_score) {
    return erfc(normal_score * 0.70710678118654752);
}

GPUK_IMPL_INLINE double gpuk_impl_p_value(const gpuk_impl_confidence *job, int64_t a, int64_t b,
                                          double rho) {
    return gpuk_impl_both_tails(gpuk_impl_normal_score(job, a, b, rho));
}

/* Writes both entries of the pair a <= b. */
GPUK_IMPL_INLINE void gpuk_impl_correlate_pair(const gpuk_impl_confidence *job, int64_t a,
                                               int64_t b) {
    const int64_t upper = a * job->genes + b, lower = b * job->genes + a;
    const double rho = gpuk_impl_rho(job, a, b);
    if (job->rho) job->rho[upper] = job->rho[lower] = rho;
    if (job->weights) job->weights[upper] = job->weights[lower] = fabs(rho);
    if (job->p) job->p[upper] = job->p[lower] = gpuk_impl_p_value(job, a, b, rho);
}

/* Gives some edges their rho and p. */
typedef struct gpuk_impl_edge_tests {
    gpuk_impl_confidence confidence;
    const gpuk_edge *edges;
    int64_t count;
    double *rho, *p;
} gpuk_impl_edge_tests;

GPUK_IMPL_INLINE void gpuk_impl_test_edge(const gpuk_impl_edge_tests *job, int64_t i) {
    const gpuk_impl_confidence *all = &job->confidence;
    const int64_t a = job->edges[i].a, b = job->edges[i].b;
    job->rho[i] = gpuk_impl_rho(all, a, b);
    job->p[i] = gpuk_impl_p_value(all, a, b, job->rho[i]);
}

#endif

#define GPUK_IMPL_GRADES_A_SIGMA 1024
#define GPUK_IMPL_TOP_GRADE (40 * GPUK_IMPL_GRADES_A_SIGMA) /* From 39 on, p is 0 in doubles. */

typedef struct gpuk_impl_grading {
    gpuk_impl_confidence confidence;
    const uint8_t *flags; /* [genes] */
    uint16_t *grades;     /* A triangle. 0 is for a pair that is not tested, or has failed. */

    /* To sift is to count the pairs whose p is at most this. Grades below `low` fail, and those
     * above `high` pass. */
    double max_p;
    int32_t low, high;
    uint64_t *passed;
} gpuk_impl_grading;

/* A step of Newton's method for cube^(-1/3). */
GPUK_IMPL_INLINE float gpuk_impl_nearer_root(float root, float cube) {
    return root * ((4 - cube * root * root * root) * (1.0F / 3));
}

/* gpuk_impl_normal_score for genes with a spread of 1, within 1e-5 of itself. It has no call or
 * branch, so loops over it vectorise. */
GPUK_IMPL_INLINE float gpuk_impl_rough_normal_score(float rho, float variance, float third) {
    const float scale = gpuk_impl_rough_rsqrt(variance + 1e-24F), z = fabsf(rho) * scale;
    const float skewed = third * scale * scale * scale * (rho * scale); /* g z, or negative. */
    const float cube = 1 + 0.25F * (skewed + fabsf(skewed));
    /* The first guess divides the exponent by -3. */
    float root = gpuk_impl_float_of_bits(0x54A21D2A - gpuk_impl_bits_of_float(cube) / 3);
    root =
        gpuk_impl_nearer_root(gpuk_impl_nearer_root(gpuk_impl_nearer_root(root, cube), cube), cube);
    const float w = cube * root * root;
    return 3 * z / (w * w + w + 1);
}

GPUK_IMPL_INLINE int32_t gpuk_impl_grade_of(float normal_score) {
    const float grade = normal_score * GPUK_IMPL_GRADES_A_SIGMA + 1, top = GPUK_IMPL_TOP_GRADE;
    return (int32_t)(grade < top ? grade : top);
}

/* Writes the grade of a < b. Floats cannot be trusted with genes that hardly vary in the same
 * strata, whose variance is tiny. */
GPUK_IMPL_INLINE void gpuk_impl_write_grade(const gpuk_impl_grading *job, int64_t a, int64_t b,
                                            float variance, int32_t grade) {
    const gpuk_impl_confidence *all = &job->confidence;
    if (variance < 1e-16F)
        grade =
            gpuk_impl_grade_of((float)gpuk_impl_normal_score(all, a, b, gpuk_impl_rho(all, a, b)));
    job->grades[gpuk_impl_triangle_row(all->genes, a) + b - a - 1] =
        (uint16_t)((job->flags[a] | job->flags[b]) & GPUK_GENE_SET_ASIDE ? 0 : grade);
}

static inline void gpuk_impl_set_max_p(gpuk_impl_grading *job, double max_p) {
    int32_t grade = 1; /* That of max_p. */
    for (int32_t step = 1 << 15; step > 0; step /= 2)
        if (gpuk_impl_both_tails((grade + step - 1.0) / GPUK_IMPL_GRADES_A_SIGMA) > max_p)
            grade += step;
    /* Each stratum's term may move a sum in floats by 2^-24. */
    const int32_t doubt = 2 + (int32_t)((int64_t)grade * job->confidence.strata >> 23);
    job->max_p = max_p;
    job->low = GPUK_IMPL_MAX(grade - doubt, 1);
    job->high = grade + doubt;
}

GPUK_IMPL_INLINE bool gpuk_impl_in_doubt(const gpuk_impl_grading *job, int32_t grade) {
    return (grade >= job->low) & (grade <= job->high);
}

/* Whether a pair that is in doubt passes. max_p only falls, so one that fails has failed for good.
 */
GPUK_IMPL_INLINE bool gpuk_impl_settle_doubt(const gpuk_impl_grading *job, int64_t a, int64_t b) {
    const gpuk_impl_confidence *all = &job->confidence;
    const bool passes = gpuk_impl_p_value(all, a, b, gpuk_impl_rho(all, a, b)) <= job->max_p;
    if (!passes) job->grades[gpuk_impl_in_triangle(all->genes, a, b)] = 0;
    return passes;
}

#endif
/* ======== src/network/select/weights.h ======== */
/* The row math of the context step: each gene's distribution of scores, and a pair's weight. */
#ifndef GPUK_NETWORK_SELECT_WEIGHTS_H
#define GPUK_NETWORK_SELECT_WEIGHTS_H

/* ======== src/network/select/filter.h ======== */
/* The row math of choosing edges: which pairs may be one, and how a pair stands to the threshold.
 *
 * Pairs are compared by key: an integer that sorts as the weight does, and is 0 for a pair that
 * the filters rule out. */
#ifndef GPUK_NETWORK_SELECT_FILTER_H
#define GPUK_NETWORK_SELECT_FILTER_H


#define GPUK_IMPL_SELECT_BITS 11 /* Of the threshold, that one histogram settles. */

#define GPUK_IMPL_PUC_FLOOR 1e-6

/* A gene's F at evenly spaced scores, in thousandths and rounded down. F only rises, so the rungs
 * on either side of a score bound it, at far less than the cost of the gamma CDF. */
#define GPUK_IMPL_RUNGS 64
#define GPUK_IMPL_MEAN_RUNG 16

typedef struct gpuk_impl_ladder {
    double mean, slope; /* The score at the mean rung, and the rungs to a unit of score. */
    uint16_t cdf[GPUK_IMPL_RUNGS];
} gpuk_impl_ladder;

/* One of a gene's partners. Of two with the same key, the earlier gene ranks higher. */
typedef struct gpuk_impl_partner {
    uint64_t key;
    int64_t gene;
} gpuk_impl_partner;

/* How a row's pairs with later genes stand to the threshold. */
typedef struct gpuk_impl_row_tally {
    int64_t first; /* Where the row's edges go. */
    int32_t above, equal, not_a_number;
} gpuk_impl_row_tally;

/* The arrays are in work memory, and a filter that is NULL lets every pair pass. */
typedef struct gpuk_impl_selection {
    const double *weights;
    int32_t genes;
    const gpuk_impl_ladder *ladders; /* [genes]. With them, the weights are still PUC scores. */

    uint16_t *grades; /* A triangle; see grades.h. */
    int32_t least_grade;
    double min_weight;
    const uint8_t *regulators;
    const uint8_t *flags;                   /* Rules out the genes that are set aside. */
    const gpuk_impl_partner *last_partners; /* [genes]: the lowest that each one keeps. */

    uint64_t threshold;  /* The key of the lightest edge that is taken, as far as it is known. */
    int32_t known_bits;  /* Of the threshold, from the top. */
    uint64_t *histogram; /* Of the bits after those, where the known ones match. */
    gpuk_impl_row_tally *tallies; /* [genes] */
} gpuk_impl_selection;

GPUK_IMPL_INLINE bool gpuk_impl_ranks_below(gpuk_impl_partner a, gpuk_impl_partner b) {
    return a.key < b.key || (a.key == b.key && a.gene > b.gene);
}

/* The filters that do not ask for the weight. */
GPUK_IMPL_INLINE bool gpuk_impl_is_allowed_pair(const gpuk_impl_selection *job, int64_t a,
                                                int64_t b) {
    return a != b &&
           !(job->grades &&
             job->grades[gpuk_impl_in_triangle(job->genes, a, b)] < job->least_grade) &&
           !(job->regulators && !job->regulators[a] && !job->regulators[b]) &&
           !(job->flags && (job->flags[a] | job->flags[b]) & GPUK_GENE_SET_ASIDE);
}

/* The rung at or below a score. */
GPUK_IMPL_INLINE const uint16_t *gpuk_impl_rung_below(const gpuk_impl_ladder *ladder,
                                                      double score) {
    const double rung = (score - ladder->mean) * ladder->slope + GPUK_IMPL_MEAN_RUNG;
    const double raised = GPUK_IMPL_MAX(rung, 0);
    return ladder->cdf + (int)GPUK_IMPL_MIN(raised, GPUK_IMPL_RUNGS - 2);
}

/* A pair's PIDC weight in thousandths, from the ladders: at least, or `above` at most. */
GPUK_IMPL_INLINE int gpuk_impl_weight_bound(const gpuk_impl_selection *job, int64_t a, int64_t b,
                                            bool above) {
    const double score = job->weights[a * job->genes + b];
    if (!(score > GPUK_IMPL_PUC_FLOOR)) return 0;
    return gpuk_impl_rung_below(&job->ladders[a], score)[above] +
           gpuk_impl_rung_below(&job->ladders[b], score)[above] + 3 * above;
}

GPUK_IMPL_INLINE bool gpuk_impl_may_be_edge(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    return !(job->ladders && gpuk_impl_weight_bound(job, a, b, true) < 1000 * job->min_weight) &&
           gpuk_impl_is_allowed_pair(job, a, b);
}

GPUK_IMPL_INLINE uint64_t gpuk_impl_pair_key(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    const double weight = job->weights[a * job->genes + b];
    if (weight < job->min_weight || !gpuk_impl_is_allowed_pair(job, a, b)) return 0;
    const uint64_t key = gpuk_impl_order_key(weight);
    const gpuk_impl_partner of_a = {key, b}, of_b = {key, a};
    return job->last_partners && gpuk_impl_ranks_below(of_a, job->last_partners[a]) &&
                   gpuk_impl_ranks_below(of_b, job->last_partners[b])
               ? 0
               : key;
}

GPUK_IMPL_INLINE int gpuk_impl_select_width(const gpuk_impl_selection *job) {
    return GPUK_IMPL_MIN(GPUK_IMPL_SELECT_BITS, 64 - job->known_bits);
}

/* A pair's place in the histogram; -1 if its key is 0, or differs from the threshold's known bits.
 * With ladders it is the least that the pair weighs. */
GPUK_IMPL_INLINE int gpuk_impl_select_digit(const gpuk_impl_selection *job, int64_t a, int64_t b) {
    if (job->ladders)
        return gpuk_impl_is_allowed_pair(job, a, b) ? gpuk_impl_weight_bound(job, a, b, false) : -1;
    const uint64_t key = gpuk_impl_pair_key(job, a, b);
    const int width = gpuk_impl_select_width(job);
    const uint64_t digit = (key ^ job->threshold) >> (64 - job->known_bits - width);
    return digit >> width || key == 0 ? -1 : (int)digit;
}

GPUK_IMPL_INLINE void gpuk_impl_tally_pair(const gpuk_impl_selection *job,
                                           gpuk_impl_row_tally *tally, int64_t a, int64_t b) {
    const uint64_t key = gpuk_impl_pair_key(job, a, b);
    const double weight = job->weights[a * job->genes + b];
    tally->above += key > job->threshold;
    tally->equal += key == job->threshold && key != 0;
    tally->not_a_number += weight != weight;
}

/* Where the edges of some rows are written, in order, each as two words that sort as edges do: the
 * complement of its key, and a << 32 | b. Edge i of all goes to (i - first_edge) * step. */
typedef struct gpuk_impl_collection {
    int32_t first_row, end_row, step;
    int64_t first_edge;
    uint64_t *keys, *pairs;
} gpuk_impl_collection;

GPUK_IMPL_INLINE void gpuk_impl_pack_edge(const gpuk_impl_collection *to, int64_t edge,
                                          uint64_t key, int64_t a, int64_t b) {
    to->keys[(edge - to->first_edge) * to->step] = ~key;
    to->pairs[(edge - to->first_edge) * to->step] = (uint64_t)(a << 32 | b);
}

GPUK_IMPL_INLINE gpuk_edge gpuk_impl_unpack_edge(uint64_t key, uint64_t pair) {
    const gpuk_edge edge = {(int32_t)(pair >> 32), (int32_t)(uint32_t)pair,
                            gpuk_impl_from_order_key(~key)};
    return edge;
}

#endif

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

typedef struct gpuk_impl_fitting {
    const double *scores; /* [genes][genes] */
    int32_t genes, kept;
    gpuk_method method;
    bool compat;
    const int32_t *kept_genes; /* [kept] */
    const uint8_t *flags;      /* [genes] */
    gpuk_impl_fit *fits;       /* [genes] */
    gpuk_impl_ladder *ladders; /* [genes], or NULL. */
} gpuk_impl_fitting;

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

GPUK_IMPL_INLINE bool gpuk_impl_is_fitted(const gpuk_impl_fitting *job, double score) {
    return job->method == GPUK_PIDC && (job->compat || score > GPUK_IMPL_PUC_FLOOR);
}

GPUK_IMPL_INLINE gpuk_impl_first_pass gpuk_impl_first_of(const gpuk_impl_fitting *job, double score,
                                                         bool counts) {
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

GPUK_IMPL_INLINE void gpuk_impl_add_second(const gpuk_impl_fitting *job,
                                           gpuk_impl_second_pass *pass, const gpuk_impl_fit *means,
                                           double score, double gap) {
    pass->squares += (score - means->mean) * (score - means->mean);
    if (gpuk_impl_is_fitted(job, score)) pass->gap += gap;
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

/* F: one gene's part of a pair's PIDC weight, given the sum of its series. */
GPUK_IMPL_INLINE double gpuk_impl_gamma_cdf(const gpuk_impl_fit *fit, double score, double gap,
                                            double series) {
    const double a = fit->shape;
    if (a == 0) return 0.5;
    if (gpuk_impl_in_gamma_tail(fit, score, gap)) return score > fit->gamma_mean;
    const double decay = exp(-a * gap), cdf = fit->front * decay * series;
    if (a < GPUK_IMPL_LARGE_SHAPE) return GPUK_IMPL_MIN(cdf, 1);
    return gpuk_impl_large_gamma_cdf(a, copysign(sqrt(2 * fabs(gap)), score - fit->gamma_mean),
                                     decay);
}

GPUK_IMPL_INLINE double gpuk_impl_cdf_of(const gpuk_impl_fit *fit, double score) {
    const double gap = gpuk_impl_gamma_gap(score, fit->gamma_mean);
    gpuk_impl_series series = gpuk_impl_begin_series(fit, score, gap);
    while (gpuk_impl_series_goes_on(series)) series = gpuk_impl_add_terms(series);
    return gpuk_impl_gamma_cdf(fit, score, gap, series.sum / series.denominator);
}

/* The rungs are an eighth of a standard deviation apart, from two below the mean on. The first and
 * the last stand for all scores beyond. */
GPUK_IMPL_INLINE void gpuk_impl_write_rung(const gpuk_impl_fit *fit, int rung,
                                           gpuk_impl_ladder *ladder) {
    const double slope = fit->shape > 0 ? 8 * sqrt(fit->shape) / fit->gamma_mean : 0;
    const double score = slope > 0 ? fit->gamma_mean + (rung - GPUK_IMPL_MEAN_RUNG) / slope : 1;
    double cdf = rung == GPUK_IMPL_RUNGS - 1;
    if (rung > 0 && rung < GPUK_IMPL_RUNGS - 1 && score > 0) cdf = gpuk_impl_cdf_of(fit, score);
    ladder->cdf[rung] = (uint16_t)(1000 * cdf);
    if (rung > 0) return;
    ladder->mean = fit->gamma_mean;
    ladder->slope = slope;
}

GPUK_IMPL_INLINE double gpuk_impl_clr_term(const gpuk_impl_fit *fit, double score) {
    const double excess = GPUK_IMPL_MAX(score - fit->mean, 0);
    return excess * excess * fit->precision;
}

/* Turns scores into weights. If `wanted` has weights, which are the same array, then a pair that
 * cannot be one of its edges gets -1 instead. */
typedef struct gpuk_impl_weighing {
    gpuk_impl_fitting fitted;
    gpuk_impl_selection wanted;
    double *weights;
    bool whole_rows; /* Otherwise, -1 is written only above the diagonal. */
} gpuk_impl_weighing;

GPUK_IMPL_INLINE void gpuk_impl_write_pair(double *square, int64_t genes, int64_t a, int64_t b,
                                           double value) {
    square[a * genes + b] = square[b * genes + a] = value;
}

/* Writes the weight of a <= b, unless that is the sum of its genes' F. Says whether it has. */
GPUK_IMPL_INLINE bool gpuk_impl_weigh_simply(const gpuk_impl_weighing *job, int64_t a, int64_t b) {
    const gpuk_impl_fitting *all = &job->fitted;
    const double score = all->scores[a * all->genes + b];
    double weight = 0;
    if (job->wanted.weights && !gpuk_impl_may_be_edge(&job->wanted, a, b)) {
        job->weights[a * all->genes + b] = -1;
        if (job->whole_rows) job->weights[b * all->genes + a] = -1;
        return true;
    }
    if (a != b && !((all->flags[a] | all->flags[b]) & GPUK_GENE_SET_ASIDE)) {
        const gpuk_impl_fit *first = &all->fits[a], *second = &all->fits[b];
        if (all->method == GPUK_CLR || (all->compat && !(first->shape > 0 && second->shape > 0)))
            weight = sqrt(gpuk_impl_clr_term(first, score) + gpuk_impl_clr_term(second, score));
        else if (gpuk_impl_is_fitted(all, score))
            return false;
    }
    gpuk_impl_write_pair(job->weights, all->genes, a, b, weight);
    return true;
}

/* Gives both entries of each pair `factor` times their sum. */
typedef struct gpuk_impl_folding {
    double *square, factor;
    int32_t genes;
} gpuk_impl_folding;

GPUK_IMPL_INLINE void gpuk_impl_fold_pair(const gpuk_impl_folding *job, int64_t a, int64_t b) {
    const double sum = job->square[a * job->genes + b] + job->square[b * job->genes + a];
    gpuk_impl_write_pair(job->square, job->genes, a, b, job->factor * sum);
}

#endif

typedef struct gpuk_impl_run gpuk_impl_run;

/* Steps return false once the call has failed. Those marked optional may be NULL. */
typedef struct gpuk_impl_steps {
    gpuk_backend backend;
    void (*begin)(gpuk_impl_run *, const gpuk_context *, bool select_device);
    gpuk_status (*end)(gpuk_impl_run *);
    bool (*enter)(gpuk_impl_run *); /* Optional: round each use of a run that lives in an object. */
    void (*leave)(gpuk_impl_run *);

    void *(*allocate)(gpuk_impl_run *, uint64_t bytes);
    void (*release)(gpuk_impl_run *, const void *);
    bool (*reaches)(gpuk_impl_run *, const void *); /* Whether a pointer is to work memory. */
    bool (*copy)(gpuk_impl_run *, void *to, const void *from, uint64_t bytes);
    bool (*clear)(gpuk_impl_run *, void *, uint64_t bytes);
    /* These three are optional. The first returns NULL, without failing, if there is no room. The
     * second makes a host array readable without taking work memory. */
    void *(*allocate_spare)(gpuk_impl_run *, uint64_t bytes);
    const void *(*pin)(gpuk_impl_run *, const void *, uint64_t bytes);
    void (*touch_ahead)(gpuk_impl_run *, void *result, uint64_t bytes);

    /* genes/ */
    bool (*upload)(gpuk_impl_run *, gpuk_impl_slice *); /* Optional; may overlap a cut. */
    bool (*add)(gpuk_impl_run *, const gpuk_impl_slice *, gpuk_impl_lists **pieces);
    bool (*sort)(gpuk_impl_run *, gpuk_impl_lists *pieces, gpuk_impl_lists *sorted);
    bool (*filter)(gpuk_impl_run *, const gpuk_impl_lists *, const int32_t *cell_place,
                   gpuk_impl_lists *kept);

    /* bins/ */
    bool (*start_cut)(gpuk_impl_run *, gpuk_impl_cutting *); /* Optional; does not wait. */
    bool (*finish_cut)(gpuk_impl_run *, gpuk_impl_cutting *);
    bool (*list_zeros)(gpuk_impl_run *, const gpuk_impl_zero_list *, int32_t count);
    bool (*write_ids)(gpuk_impl_run *, uint16_t *ids);

    /* score/ */
    gpuk_impl_scoring_costs (*measure)(gpuk_impl_run *, const gpuk_impl_plan *,
                                       const gpuk_impl_scores *);
    bool (*score)(gpuk_impl_run *, const gpuk_impl_plan *, const gpuk_impl_scores *);

    /* select/ */
    bool (*fold)(gpuk_impl_run *, const gpuk_impl_folding *);
    bool (*fit)(gpuk_impl_run *, const gpuk_impl_fitting *);
    bool (*weigh)(gpuk_impl_run *, const gpuk_impl_weighing *);
    bool (*correlate)(gpuk_impl_run *, const gpuk_impl_confidence *);
    bool (*grade)(gpuk_impl_run *, const gpuk_impl_grading *);
    bool (*sift)(gpuk_impl_run *, const gpuk_impl_grading *);
    bool (*test_edges)(gpuk_impl_run *, const gpuk_impl_edge_tests *);
    bool (*find_partners)(gpuk_impl_run *, const gpuk_impl_selection *, int32_t count,
                          gpuk_impl_partner *last_partners);
    bool (*histogram)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*tally)(gpuk_impl_run *, const gpuk_impl_selection *);
    bool (*collect)(gpuk_impl_run *, const gpuk_impl_selection *, const gpuk_impl_collection *);
    /* Optional. `words` holds the keys, the pairs, and room for as much again. */
    const gpuk_edge *(*sort_edges)(gpuk_impl_run *, uint64_t *words, int64_t count);
} gpuk_impl_steps;

struct gpuk_impl_run {
    gpuk_impl_steps steps;
    gpuk_impl_call *call;     /* In `room`. */
    gpuk_impl_budget *budget; /* Of work memory. */
    /* On the CPU, the memory limit bounds the scratch alone and not the budget. */
    uint64_t scratch_limit, least_scratch, peak_scratch;
    uint64_t stored_on_card, stored_on_host; /* Bytes of the sorted lists that a GPU run reads. */

    int32_t genes, cells;
    gpuk_impl_gene *gene;    /* [genes] */
    gpuk_impl_lists *binned; /* The cells that the genes' bins point into. */
    gpuk_network_report report;
    double clock; /* When the current stage began. */

    union {
        gpuk_impl_call plain;
        char cuda[sizeof(gpuk_impl_call) + 512];
    } room;
};

/* Always pair with steps.end. The run must not move afterwards. */
static inline bool gpuk_impl_begin_run(gpuk_impl_run *run, const gpuk_impl_steps *steps,
                                       const gpuk_context *context, bool select_device) {
    memset(run, 0, sizeof *run);
    run->steps = *steps;
    run->scratch_limit = GPUK_IMPL_NO_LIMIT;
    run->clock = gpuk_impl_now();
    steps->begin(run, context, select_device);
    run->call->context.threads = gpuk_impl_threads(&run->call->context); /* Found once. */
    if (steps->backend == GPUK_CUDA) {
        gpuk_impl_lap(&run->clock, &run->report.seconds.start_up);
    } else {
        run->scratch_limit = GPUK_IMPL_MIN(run->budget->limit, GPUK_IMPL_NO_LIMIT);
        run->budget->limit = GPUK_IMPL_NO_LIMIT;
    }
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_on_cpu(const gpuk_impl_run *run) {
    return run->steps.backend == GPUK_CPU;
}

#define GPUK_IMPL_WORK(run, type, count)                                                           \
    ((type *)(run)->steps.allocate(run, GPUK_IMPL_BYTES(type, count)))

/* Frees an array of either memory. After a failure that is left to the end of the call. */
static inline void gpuk_impl_discard(gpuk_impl_run *run, const void *array) {
    if (array && run->steps.reaches(run, array))
        run->steps.release(run, array);
    else if (gpuk_impl_running(run->call))
        gpuk_impl_release(run->call, (void *)array);
}

/* Work memory that stands for one of the caller's arrays: the array itself, where possible. */
static inline void *gpuk_impl_open(gpuk_impl_run *run, const void *array, uint64_t bytes) {
    if (!array || run->steps.reaches(run, array)) return (void *)array;
    return run->steps.allocate(run, bytes);
}

static inline void gpuk_impl_close(gpuk_impl_run *run, const void *opened, const void *array) {
    if (opened != array) gpuk_impl_discard(run, opened);
}

/* Copies between an array and what stands for it, unless they are the same. */
static inline bool gpuk_impl_pass(gpuk_impl_run *run, void *to, const void *from, uint64_t bytes) {
    if (!gpuk_impl_running(run->call)) return false;
    return !to || to == from || run->steps.copy(run, to, from, bytes);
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

#define GPUK_IMPL_INPUT(run, type, array, count)                                                   \
    ((const type *)gpuk_impl_open_input(run, array, GPUK_IMPL_BYTES(type, count)))

static inline void gpuk_impl_note_scratch(gpuk_impl_run *run, uint64_t least, uint64_t taken) {
    run->least_scratch = GPUK_IMPL_MAX(run->least_scratch, least);
    run->peak_scratch = GPUK_IMPL_MAX(run->peak_scratch, taken);
}

/* How many CPU workers to start if each takes `bytes`, with most of the memory left for lists. */
static inline int gpuk_impl_afford_workers(gpuk_impl_run *run, int64_t useful, int64_t bytes) {
    const int64_t room =
        GPUK_IMPL_MIN(gpuk_impl_available(run->budget) / 8, (int64_t)run->scratch_limit);
    const int workers = gpuk_impl_workers(run->call, GPUK_IMPL_MIN(useful, room / (bytes + 1)));
    gpuk_impl_note_scratch(run, (uint64_t)bytes, (uint64_t)(workers * bytes));
    return workers;
}

static inline uint64_t gpuk_impl_square_bytes(const gpuk_impl_run *run) {
    return GPUK_IMPL_BYTES(double, (int64_t)run->genes * run->genes);
}

static inline bool gpuk_impl_bad_gene(gpuk_impl_run *run, int64_t gene, const char *fault) {
    return gpuk_impl_record(run->call, gpuk_impl_bad_value(gene, -1, fault));
}

#endif

/* Allocates the entries of lists whose starts are known. */
static inline bool gpuk_impl_make_room(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    lists->cells = (int32_t *)run->steps.allocate(run, gpuk_impl_cell_bytes(lists));
    lists->values = run->steps.allocate(run, gpuk_impl_value_bytes(lists));
    return lists->values != NULL;
}

static inline bool gpuk_impl_overlap(const gpuk_impl_lists *a, const gpuk_impl_lists *b) {
    return a->first_gene < gpuk_impl_end_gene(b) && b->first_gene < gpuk_impl_end_gene(a);
}

static inline void gpuk_impl_drop_values(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    gpuk_impl_discard(run, lists->values);
    lists->values = NULL;
}

static inline void gpuk_impl_drop_lists(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    gpuk_impl_discard(run, lists->values);
    gpuk_impl_discard(run, lists->cells);
    gpuk_impl_release(run->call, lists);
}

static inline void *gpuk_impl_park_array(gpuk_impl_run *run, void *array, uint64_t bytes) {
    if (!array || gpuk_impl_on_cpu(run) || !run->steps.reaches(run, array)) return array;
    void *parked = gpuk_impl_host_copy(run, array, bytes);
    gpuk_impl_discard(run, array);
    return parked;
}

/* Moves the run's own lists off the card. */
static inline bool gpuk_impl_park(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    lists->cells = (int32_t *)gpuk_impl_park_array(run, lists->cells, gpuk_impl_cell_bytes(lists));
    lists->values = gpuk_impl_park_array(run, lists->values, gpuk_impl_value_bytes(lists));
    return gpuk_impl_running(run->call);
}

/* Parks them if less than `fraction` of the limit is free. */
static inline bool gpuk_impl_keep_free(gpuk_impl_run *run, gpuk_impl_lists *lists,
                                       double fraction) {
    return (double)gpuk_impl_available(run->budget) >= fraction * (double)run->budget->limit
               ? gpuk_impl_running(run->call)
               : gpuk_impl_park(run, lists);
}

static inline int64_t gpuk_impl_count_kept(const uint8_t *marks, int64_t count) {
    int64_t kept = marks ? 0 : count;
    for (int64_t i = 0; marks && i < count; i++) kept += marks[i] != 0;
    return kept;
}

/* Numbers the marked items from 0, and the others -1. Without marks it returns NULL. */
static inline int32_t *gpuk_impl_number_kept(gpuk_impl_call *call, const uint8_t *marks,
                                             int64_t count, int32_t *kept) {
    int32_t *places = marks ? GPUK_IMPL_NEW(call, int32_t, count) : NULL;
    *kept = places ? 0 : (int32_t)count;
    for (int64_t i = 0; places && i < count; i++) places[i] = marks[i] ? (*kept)++ : -1;
    return places;
}

#endif

/* The most that one entry takes while its range is sorted or cut: itself and a copy, or on the GPU
 * itself, two indices and a sixteenth of a start. */
static inline int64_t gpuk_impl_settling_bytes(bool wide) {
    return wide ? 24 : 19;
}

/* The starts that each gene has besides on the GPU, as a number of such entries. */
static inline int64_t gpuk_impl_settling_overhead(int64_t entries) {
    return GPUK_IMPL_MIN(3 * entries + 128, 1400);
}

static inline bool gpuk_impl_new_genes(gpuk_impl_run *run) {
    run->gene = GPUK_IMPL_ZEROS(run->call, gpuk_impl_gene, run->genes);
    return run->gene != NULL;
}

/* The cuts of some genes; each has one more than it has bins. */
static inline int64_t gpuk_impl_cuts_of(const gpuk_impl_gene *genes, int64_t count) {
    int64_t cuts = 0;
    for (int64_t i = 0; i < count; i++) cuts += genes[i].bins + 1;
    return cuts;
}

static inline int64_t gpuk_impl_bins_of(const gpuk_impl_run *run, int64_t first, int64_t end) {
    return gpuk_impl_cuts_of(run->gene + first, end - first) - (end - first);
}

/* Points some genes into arrays that hold their cuts and starts, gene after gene. */
static inline void gpuk_impl_place_cuts(gpuk_impl_gene *genes, int64_t count, double *cuts,
                                        int32_t *starts) {
    for (int64_t i = 0, place = 0; i < count; place += genes[i++].bins + 1) {
        genes[i].cuts = cuts + place;
        genes[i].starts = starts + place;
    }
}

/* Finds each gene's fullest bin, and sets those aside that have no other. */
static inline bool gpuk_impl_complete_bins(gpuk_impl_run *run, bool compat) {
    for (int32_t index = 0; index < run->genes; index++) {
        gpuk_impl_gene *gene = &run->gene[index];
        if (gene->bins > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, index, "it has more than 65535 bins");
        gene->fullest = 0;
        for (int32_t bin = 1; bin < gene->bins; bin++)
            if (gpuk_impl_bin_size(gene, bin) > gpuk_impl_bin_size(gene, gene->fullest))
                gene->fullest = bin;
        if (compat || gpuk_impl_bin_size(gene, gene->fullest) < run->cells) continue;
        gene->flags |= GPUK_GENE_SET_ASIDE;
        run->report.set_aside++;
    }
    return gpuk_impl_running(run->call);
}

static inline uint64_t gpuk_impl_parked_bytes(gpuk_impl_run *run) {
    uint64_t bytes = 0;
    for (const gpuk_impl_lists *lists = run->binned; lists; lists = lists->next)
        if (!run->steps.reaches(run, lists->cells)) bytes += gpuk_impl_cell_bytes(lists) + 512;
    return bytes;
}

/* How much of that may stay on the host, for the card to read over the bus. That is several times
 * slower, and not worth a few megabytes. */
static inline uint64_t gpuk_impl_pinnable_bytes(gpuk_impl_run *run) {
    const uint64_t bytes = gpuk_impl_parked_bytes(run);
    return bytes >= 1 << 24 ? bytes : 0;
}

/* Parks a range's binned cells, unless they leave room for a network: its scores, rank products and
 * grades, and a third of the card for its index. */
static inline bool gpuk_impl_keep_binned(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    const double pairs = 13.0 * run->genes * run->genes;
    return gpuk_impl_keep_free(run, lists, 1.0 / 3 + pairs / (double)run->budget->limit);
}

/* Points each gene at its cells. Those that are parked come to work memory, if that leaves
 * `reserved` bytes of it. */
static inline bool gpuk_impl_fetch_cells(gpuk_impl_run *run, uint64_t reserved) {
    const bool may_pin = gpuk_impl_pinnable_bytes(run) > 0;
    for (const gpuk_impl_lists *lists = run->binned; lists; lists = lists->next) {
        const uint64_t bytes = gpuk_impl_cell_bytes(lists);
        const bool pins = may_pin && !run->steps.reaches(run, lists->cells) &&
                          (int64_t)(bytes + reserved + 512) > gpuk_impl_available(run->budget);
        const int32_t *cells = (const int32_t *)(pins ? run->steps.pin : gpuk_impl_open_input)(
            run, lists->cells, bytes);
        for (int32_t i = 0; cells && i < lists->genes; i++)
            run->gene[lists->first_gene + i].cells = cells + lists->starts[i];
    }
    return gpuk_impl_running(run->call);
}

/* Fills the parts of a result that describe the genes. */
static inline bool gpuk_impl_describe_genes(gpuk_impl_run *run, gpuk_result *result) {
    uint8_t *flags = GPUK_IMPL_NEW(run->call, uint8_t, run->genes);
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    double *cuts = GPUK_IMPL_NEW(run->call, double, gpuk_impl_cuts_of(run->gene, run->genes));
    if (!flags || !bins || !cuts) return false;
    result->gene_flags = flags;
    result->bin_counts = bins;
    result->bin_edges = cuts;
    for (const gpuk_impl_gene *gene = run->gene; gene < run->gene + run->genes; gene++) {
        *flags++ = gene->flags;
        *bins++ = gene->bins;
        for (int32_t i = 0; i <= gene->bins; i++) *cuts++ = gene->cuts[i] + 0.0; /* Never -0. */
    }
    return true;
}

#endif
/* ======== src/network/genes/block.h ======== */
/* Checking a block, cutting it into slices, and naming a fault in one. */
#ifndef GPUK_NETWORK_GENES_BLOCK_H
#define GPUK_NETWORK_GENES_BLOCK_H

/* ======== src/network/check.h ======== */
/* The argument checks of the network calls. They read no values. */
#ifndef GPUK_NETWORK_CHECK_H
#define GPUK_NETWORK_CHECK_H


static inline bool gpuk_impl_is_by_cell(gpuk_layout layout) {
    return layout == GPUK_CELL_MAJOR || layout == GPUK_CSC;
}

static inline bool gpuk_impl_all_zero(const void *bytes, size_t count) {
    while (count > 0 && ((const char *)bytes)[count - 1] == 0) count--;
    return count == 0;
}

static inline gpuk_status gpuk_impl_check_size(const char *what, int64_t size, int64_t least,
                                               int64_t most) {
    GPUK_IMPL_REQUIRE(size >= least && size <= most,
                      "the number of %s is %lld, but must be from %lld to %lld", what,
                      (long long)size, (long long)least, (long long)most);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_shape(int64_t genes, int64_t cells) {
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", genes, 1, GPUK_MAX_GENES));
    return gpuk_impl_check_size("cells", cells, 1, GPUK_MAX_CELLS);
}

static inline gpuk_status gpuk_impl_check_layout(gpuk_layout layout, const void *offsets,
                                                 const void *indices, int64_t stride,
                                                 int64_t columns) {
    GPUK_IMPL_REQUIRE((unsigned)layout <= GPUK_CSC, "layout is not a gpuk_layout");
    if (layout == GPUK_CSR || layout == GPUK_CSC) {
        GPUK_IMPL_REQUIRE(offsets, "a sparse matrix needs offsets and indices");
        return gpuk_impl_ok();
    }
    GPUK_IMPL_REQUIRE(!offsets && !indices,
                      "a matrix with offsets or indices needs the layout GPUK_CSR or GPUK_CSC");
    GPUK_IMPL_REQUIRE(stride == 0 || stride >= columns, "the stride, %lld, is shorter than a row",
                      (long long)stride);
    return gpuk_impl_ok();
}

static inline gpuk_binning gpuk_impl_binning(gpuk_discretizer discretizer, int32_t bins) {
    const gpuk_binning binning = {discretizer, bins, 0};
    return binning;
}

static inline gpuk_status gpuk_impl_check_binning(gpuk_binning binning) {
    GPUK_IMPL_REQUIRE((unsigned)binning.discretizer <= GPUK_ZERO_AS_OWN_BIN,
                      "discretizer is not a gpuk_discretizer");
    GPUK_IMPL_REQUIRE(!binning.max_bins ||
                          (binning.max_bins >= 2 && binning.max_bins <= GPUK_MAX_BINS),
                      "max_bins is %d, but must be from 2 to 65535", binning.max_bins);
    const int least = binning.discretizer == GPUK_ZERO_AS_OWN_BIN ? 2 : 1;
    return binning.bins ? gpuk_impl_check_size("bins", binning.bins, least, GPUK_MAX_BINS)
                        : gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_matrix(const gpuk_matrix *matrix,
                                                 gpuk_discretizer discretizer, int32_t bins) {
    GPUK_IMPL_TRY(gpuk_impl_check_shape(matrix->genes, matrix->cells));
    GPUK_IMPL_REQUIRE(!matrix->f32 != !matrix->f64, "the matrix needs exactly one of f32 and f64");
    GPUK_IMPL_TRY(gpuk_impl_check_layout(
        matrix->layout, matrix->offsets, matrix->indices, matrix->stride,
        gpuk_impl_is_by_cell(matrix->layout) ? matrix->genes : matrix->cells));
    GPUK_IMPL_REQUIRE(!matrix->offsets || matrix->indices,
                      "a sparse matrix needs offsets and indices");
    return gpuk_impl_check_binning(gpuk_impl_binning(discretizer, bins));
}

static inline gpuk_status gpuk_impl_check_binned(const gpuk_binned *binned, int64_t first_target,
                                                 int64_t targets) {
    GPUK_IMPL_TRY(gpuk_impl_check_shape(binned->genes, binned->cells));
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

static inline bool gpuk_impl_is_from_puc(gpuk_method method) {
    return method == GPUK_PIDC || method == GPUK_PUC;
}

static inline bool gpuk_impl_needs_rho(const gpuk_infer_args *args) {
    return args->method == GPUK_CORRELATION || args->rho || args->p ||
           (!args->no_edges && (args->stats || args->filter.fdr > 0));
}

static inline gpuk_status gpuk_impl_check_filter(const gpuk_edge_filter *filter) {
    GPUK_IMPL_REQUIRE(filter->fdr >= 0 && filter->fdr <= 1, "fdr is %g, but must be from 0 to 1",
                      filter->fdr);
    GPUK_IMPL_REQUIRE(!filter->min_weight || !isnan(*filter->min_weight), "min_weight is NaN");
    GPUK_IMPL_REQUIRE(filter->top >= 0 && filter->top_per_gene >= 0,
                      "top and top_per_gene cannot be negative");
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_infer(const gpuk_infer_args *args, int64_t genes) {
    const bool needs_puc =
        gpuk_impl_is_from_puc(args->method) || args->puc || args->squares[GPUK_SQUARE_PUC];
    GPUK_IMPL_REQUIRE((unsigned)args->method <= GPUK_CORRELATION, "method is not a gpuk_method");
    const int least = needs_puc ? 3 : 2;
    if (genes < least)
        return gpuk_impl_because(
            GPUK_FEW_GENES,
            gpuk_impl_error(GPUK_BAD_ARGUMENT,
                            "too few genes: the method needs %d, and there are %lld", least,
                            (long long)genes));
    GPUK_IMPL_TRY(gpuk_impl_check_size("genes", genes, least, GPUK_MAX_GENES));
    GPUK_IMPL_TRY(gpuk_impl_check_binning(args->binning));
    GPUK_IMPL_TRY(gpuk_impl_check_scoring(args->estimator, args->base, args->counting, needs_puc));
    GPUK_IMPL_REQUIRE(!(args->strata || args->groups) || args->estimator == GPUK_MAXIMUM_LIKELIHOOD,
                      "strata need the maximum-likelihood estimator");
    return gpuk_impl_check_filter(&args->filter);
}

static inline gpuk_status gpuk_impl_check_kept(const char *what, const uint8_t *marks,
                                               int64_t count) {
    GPUK_IMPL_REQUIRE(!marks || !gpuk_impl_all_zero(marks, (size_t)count), "no %s is kept", what);
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_genes(const gpuk_genes_args *args) {
    const gpuk_team *team = &args->team;
    GPUK_IMPL_TRY(gpuk_impl_check_shape(args->genes, args->cells));
    GPUK_IMPL_TRY(gpuk_impl_check_kept("gene", args->kept_genes, args->genes));
    GPUK_IMPL_TRY(gpuk_impl_check_kept("cell", args->kept_cells, args->cells));
    GPUK_IMPL_REQUIRE((unsigned)args->scale <= GPUK_SCALE_LOG2, "scale is not a gpuk_scale");
    GPUK_IMPL_REQUIRE(args->scale <= GPUK_SCALE_COUNTS || args->factors,
                      "recovering counts needs the factors");
    GPUK_IMPL_REQUIRE(team->member >= 0 && team->member < GPUK_IMPL_MAX(team->members, 1) &&
                          (team->members <= 1 || team->send),
                      "a team needs send, and a member below the number of members");
    return args->binning ? gpuk_impl_check_binning(*args->binning) : gpuk_impl_ok();
}

#endif

/* How much of a matrix has come. */
typedef struct gpuk_impl_block_stream {
    int64_t genes, cells, rows_done;
    bool by_cell; /* Known from the first block on. */
} gpuk_impl_block_stream;

static inline int64_t gpuk_impl_all_rows(const gpuk_impl_block_stream *stream) {
    return stream->by_cell ? stream->cells : stream->genes;
}

static inline gpuk_status gpuk_impl_check_block(const gpuk_impl_block_stream *stream,
                                                const gpuk_block *block) {
    GPUK_IMPL_REQUIRE(block, "the block is NULL");
    GPUK_IMPL_REQUIRE((unsigned)block->type <= GPUK_UINT64, "type is not a gpuk_type");
    const bool by_cell = gpuk_impl_is_by_cell(block->layout);
    GPUK_IMPL_TRY(gpuk_impl_check_layout(block->layout, block->offsets, block->indices,
                                         block->stride, by_cell ? stream->genes : stream->cells));
    GPUK_IMPL_REQUIRE(stream->rows_done == 0 || by_cell == stream->by_cell,
                      "the blocks of a matrix must be all of genes or all of cells");
    return gpuk_impl_check_size("rows in this block", block->rows, 0,
                                (by_cell ? stream->cells : stream->genes) - stream->rows_done);
}

static inline gpuk_status gpuk_impl_check_complete(const gpuk_impl_block_stream *stream) {
    GPUK_IMPL_REQUIRE(stream->rows_done == gpuk_impl_all_rows(stream),
                      "the blocks hold %lld of the %lld %s", (long long)stream->rows_done,
                      (long long)gpuk_impl_all_rows(stream), stream->by_cell ? "cells" : "genes");
    return gpuk_impl_ok();
}

/* A checked copy of a sparse block's offsets, in host memory. */
static inline int64_t *gpuk_impl_read_offsets(gpuk_impl_run *run, const gpuk_block *block,
                                              int64_t first_row) {
    const int64_t count = block->rows + 1;
    int64_t *offsets = GPUK_IMPL_NEW(run->call, int64_t, count);
    if (!gpuk_impl_pass(run, offsets, block->offsets, (uint64_t)count << (2 + block->wide_offsets)))
        return NULL;
    for (int64_t row = count; !block->wide_offsets && row-- > 0;) { /* Widens them in place. */
        int32_t narrow;
        memcpy(&narrow, (const char *)offsets + 4 * row, sizeof narrow);
        offsets[row] = narrow;
    }
    for (int64_t row = 0; row < count; row++)
        if (offsets[row] < (row ? offsets[row - 1] : 0)) {
            gpuk_impl_record(
                run->call, gpuk_impl_error(GPUK_BAD_VALUE,
                                           "sparse offset %lld is negative or below the one before",
                                           (long long)first_row + row));
            return NULL;
        }
    return offsets;
}

static inline void gpuk_impl_skip_stored(gpuk_impl_slice *slice, int64_t count) {
    if (count == 0) return;
    slice->values = (const char *)slice->values + count * gpuk_impl_type_bytes(slice->type);
    if (slice->offsets)
        slice->indices = (const char *)slice->indices + count * gpuk_impl_index_bytes(slice);
}

/* Makes a checked block the next rows of the stream. The caller releases whole->offsets. */
static inline bool gpuk_impl_open_block(gpuk_impl_run *run, gpuk_impl_block_stream *stream,
                                        const gpuk_block *block, gpuk_impl_slice *whole) {
    memset(whole, 0, sizeof *whole);
    whole->values = block->values;
    whole->indices = block->indices;
    whole->type = block->type;
    whole->wide_indices = block->wide_indices;
    whole->by_cell = stream->by_cell = gpuk_impl_is_by_cell(block->layout);
    whole->first_row = stream->rows_done;
    whole->rows = block->rows;
    whole->columns = whole->by_cell ? stream->genes : stream->cells;
    whole->stride = block->stride ? block->stride : whole->columns;
    stream->rows_done += block->rows;
    if (block->offsets) whole->offsets = gpuk_impl_read_offsets(run, block, whole->first_row);
    if (!gpuk_impl_running(run->call)) return false;
    if (gpuk_impl_stored(whole, 0, whole->rows) > 0 &&
        (!block->values || (block->offsets && !block->indices)))
        return gpuk_impl_record(
            run->call, gpuk_impl_error(GPUK_BAD_VALUE, "the block's values or indices are NULL"));
    if (whole->offsets) gpuk_impl_skip_stored(whole, whole->offsets[0]);
    return true;
}

/* The last row, from `first` to `end`, before which at most `stored` values lie since `first`. */
static inline int64_t gpuk_impl_row_after(const gpuk_impl_slice *slice, int64_t first, int64_t end,
                                          int64_t stored) {
    int64_t low = first;
    while (low < end) {
        const int64_t middle = end - (end - low) / 2;
        if (gpuk_impl_stored(slice, first, middle) <= stored)
            low = middle;
        else
            end = middle - 1;
    }
    return low;
}

/* The rows from `first` on that store at most `most` values, or else one row. What is left of the
 * block goes in slices of about the same size. */
static inline gpuk_impl_slice gpuk_impl_next_slice(const gpuk_impl_slice *whole, int64_t first,
                                                   int64_t most) {
    const int64_t left = gpuk_impl_stored(whole, first, whole->rows);
    const int64_t even = left / (left / (most + 1) + 1) + whole->columns;
    const int64_t end = gpuk_impl_row_after(whole, first, whole->rows, GPUK_IMPL_MIN(even, most));
    gpuk_impl_slice slice = *whole;
    gpuk_impl_skip_stored(&slice, gpuk_impl_row_start(whole, first));
    if (slice.offsets) slice.offsets += first;
    slice.first_row += first;
    slice.rows = GPUK_IMPL_MAX(end - first, 1);
    return slice;
}

/* Fails the call with what gpuk_impl_fault_at made, unless that is GPUK_IMPL_NO_FAULT. */
static inline bool gpuk_impl_check_fault(gpuk_impl_call *call, const gpuk_impl_slice *slice,
                                         uint64_t fault) {
    if (fault == GPUK_IMPL_NO_FAULT) return gpuk_impl_running(call);
    const long long gene = (long long)(fault >> 34), cell = (uint32_t)(fault >> 2);
    if ((fault & 3) == GPUK_IMPL_BAD_INDEX) {
        const gpuk_status range =
            gpuk_impl_message("a sparse index is outside 0 to %lld", (long long)slice->columns - 1);
        return gpuk_impl_record(call,
                                gpuk_impl_bad_value(slice->by_cell ? -1 : gene,
                                                    slice->by_cell ? cell : -1, range.message));
    }
    const char *words =
        (fault & 3) == GPUK_IMPL_REPEATED_INDEX
            ? "the sparse matrix has two entries for it; add them up, as SciPy's sum_duplicates does"
        : slice->intake.bin_counts ? "the bin id is outside the gene's range"
                                   : "the value is NaN, infinite or beyond 1e300";
    return gpuk_impl_record(call, gpuk_impl_bad_value(gene, cell, words));
}

#endif

typedef struct gpuk_impl_store {
    gpuk_impl_run *run; /* Owns everything here. Its genes and cells are those that are kept. */
    gpuk_impl_block_stream stream;
    gpuk_impl_intake intake;
    const int32_t *gene_place; /* The intake's, on the host. */
    gpuk_team team;
    bool only_bins, finished;

    int32_t first_gene, end_gene; /* This member's. */
    int32_t added, settled;       /* The genes before these are whole, and have settled. */
    int64_t *lengths;             /* [genes]: entries so far. */
    int64_t waiting;              /* Entries in pieces. */
    bool wide;                    /* Whether any piece has been. */
    gpuk_impl_lists *pieces;
    gpuk_impl_lists *sorted;   /* With `only_bins` they are in run->binned instead. */
    gpuk_impl_cutting cutting; /* Its lists are NULL unless a cut is under way. */
} gpuk_impl_store;

static inline int32_t gpuk_impl_first_of_member(const gpuk_team *team, int32_t member,
                                                int32_t genes) {
    return (int32_t)((int64_t)genes * member / team->members);
}

/* Fills the intake. A member of a team drops the others' genes as well. */
static inline bool gpuk_impl_plan_intake(gpuk_impl_store *store, const gpuk_genes_args *args) {
    gpuk_impl_run *run = store->run;
    const gpuk_team *team = &store->team;
    int32_t *genes = gpuk_impl_number_kept(run->call, args->kept_genes, args->genes, &run->genes);
    int32_t *cells = gpuk_impl_number_kept(run->call, args->kept_cells, args->cells, &run->cells);
    store->first_gene = gpuk_impl_first_of_member(team, team->member, run->genes);
    store->end_gene = gpuk_impl_first_of_member(team, team->member + 1, run->genes);
    int32_t *own = team->members > 1 ? GPUK_IMPL_NEW(run->call, int32_t, args->genes) : NULL;
    for (int64_t gene = 0; own && gene < args->genes; gene++) {
        const int32_t place = gpuk_impl_place_of(genes, gene);
        own[gene] = place >= store->first_gene && place < store->end_gene ? place : -1;
    }
    store->gene_place = own ? own : genes;
    store->intake.gene_place = GPUK_IMPL_INPUT(run, int32_t, store->gene_place, args->genes);
    store->intake.cell_place = GPUK_IMPL_INPUT(run, int32_t, cells, args->cells);
    if (args->scale > GPUK_SCALE_COUNTS) {
        double *factors = GPUK_IMPL_WORK(run, double, args->cells);
        gpuk_impl_pass(run, factors, args->factors, GPUK_IMPL_BYTES(double, args->cells));
        store->intake.scale = args->scale;
        store->intake.factors = factors;
    }
    return gpuk_impl_running(run->call);
}

/* The arguments have been checked. */
static inline bool gpuk_impl_begin_store(gpuk_impl_store *store, gpuk_impl_run *run,
                                         const gpuk_genes_args *args) {
    memset(store, 0, sizeof *store);
    store->run = run;
    store->stream.genes = args->genes;
    store->stream.cells = args->cells;
    store->team = args->team;
    store->team.members = GPUK_IMPL_MAX(args->team.members, 1);
    store->only_bins = args->binning != NULL;
    if (args->binning) store->cutting.binning = *args->binning;
    if (!gpuk_impl_plan_intake(store, args)) return false;
    store->added = store->settled = store->first_gene;
    store->lengths = GPUK_IMPL_ZEROS(run->call, int64_t, run->genes);
    if (store->only_bins) gpuk_impl_new_genes(run);
    return gpuk_impl_running(run->call);
}

/* Completes the cut that is under way, if there is one. */
static inline bool gpuk_impl_await_cut(gpuk_impl_store *store) {
    gpuk_impl_run *run = store->run;
    gpuk_impl_lists *lists = store->cutting.lists;
    if (!lists || !run->steps.finish_cut(run, &store->cutting)) return gpuk_impl_running(run->call);
    store->cutting.lists = NULL;
    gpuk_impl_drop_values(run, lists);
    gpuk_impl_push_lists(&run->binned, lists);
    return gpuk_impl_keep_binned(run, lists);
}

/* The entries that the CPU takes at once: several genes for each thread, so that none idles. */
static inline int64_t gpuk_impl_cpu_range(const gpuk_impl_run *run) {
    return gpuk_impl_threads(&run->call->context) * GPUK_IMPL_MAX(8LL * run->cells, 1 << 19);
}

/* How much a range may take, in entries. A card wants them all, since a range waits for its
 * longest gene. It leaves room for the next slice, or for a network to cut it later. */
static inline int64_t gpuk_impl_range_room(const gpuk_impl_store *store) {
    const gpuk_impl_run *run = store->run;
    int64_t bytes = gpuk_impl_available(run->budget);
    if (!store->only_bins || !store->stream.by_cell)
        bytes = GPUK_IMPL_MIN(bytes, (int64_t)run->budget->limit / 2);
    const int64_t entries = (bytes - bytes / 64) / gpuk_impl_settling_bytes(store->wide);
    if (!gpuk_impl_on_cpu(run)) return GPUK_IMPL_MIN(entries, GPUK_IMPL_MOST_ENTRIES);
    return GPUK_IMPL_MIN(GPUK_IMPL_MIN(entries / 2, gpuk_impl_cpu_range(run)), 1 << 30);
}

/* Empty lists for the next genes that fit in `room`, or else for one. */
static inline gpuk_impl_lists *gpuk_impl_next_range(const gpuk_impl_store *store, int64_t room) {
    const int32_t first = store->settled;
    int32_t end = first;
    for (; end < store->added; end++) {
        room -= store->lengths[end];
        if (!gpuk_impl_on_cpu(store->run)) room -= gpuk_impl_settling_overhead(store->lengths[end]);
        if (room < 0 && end > first) break;
    }
    gpuk_impl_lists *range = gpuk_impl_new_lists(store->run->call, first, end - first);
    if (!range) return NULL;
    for (int32_t gene = first; gene < end; gene++)
        range->starts[gene - first + 1] = (int32_t)store->lengths[gene];
    gpuk_impl_sum_starts(range);
    for (const gpuk_impl_lists *piece = store->pieces; piece; piece = piece->next)
        range->wide |= piece->wide && gpuk_impl_overlap(piece, range);
    return range;
}

static inline void gpuk_impl_drop_settled_pieces(gpuk_impl_store *store) {
    for (gpuk_impl_lists **link = &store->pieces; *link;) {
        gpuk_impl_lists *piece = *link;
        if (gpuk_impl_end_gene(piece) > store->settled) {
            link = &piece->next;
            continue;
        }
        *link = piece->next;
        gpuk_impl_drop_lists(store->run, piece);
    }
}

/* Settles every gene that is whole, `most` entries at a time. The last cut is left under way. */
static inline bool gpuk_impl_settle(gpuk_impl_store *store, int64_t most) {
    gpuk_impl_run *run = store->run;
    while (store->settled < store->added && gpuk_impl_await_cut(store)) {
        const int64_t room = gpuk_impl_range_room(store);
        gpuk_impl_lists *range = gpuk_impl_next_range(store, GPUK_IMPL_MIN(room, most));
        if (!range || !run->steps.sort(run, store->pieces, range)) return false;
        store->settled += range->genes;
        store->waiting -= gpuk_impl_entries_of(range);
        gpuk_impl_drop_settled_pieces(store);
        if (store->only_bins) {
            store->cutting.lists = range;
            if (run->steps.start_cut) run->steps.start_cut(run, &store->cutting);
        } else {
            gpuk_impl_push_lists(&store->sorted, range);
            gpuk_impl_keep_free(run, range, 2.0 / 3);
        }
        gpuk_impl_progress(run->call, "discretize",
                           (double)(store->settled - store->first_gene) /
                               (store->end_gene - store->first_gene));
    }
    return gpuk_impl_running(run->call);
}

/* How many stored values a slice may have. On a GPU each one's cut waits for its longest gene, so
 * they are large. */
static inline int64_t gpuk_impl_slice_room(const gpuk_impl_store *store,
                                           const gpuk_impl_slice *whole) {
    const gpuk_impl_run *run = store->run;
    const int64_t bytes = gpuk_impl_type_bytes(whole->type) + gpuk_impl_index_bytes(whole);
    const int64_t wanted = !gpuk_impl_on_cpu(run) ? (4LL << 30) / GPUK_IMPL_MAX(bytes, 4)
                           : whole->by_cell       ? 1 << 28
                                                  : 4 * gpuk_impl_cpu_range(run);
    const int64_t piece_bytes = 12, affordable = gpuk_impl_available(run->budget) / 2;
    return GPUK_IMPL_MIN(GPUK_IMPL_MIN(wanted, 1 << 30), affordable / (bytes + piece_bytes));
}

static inline void gpuk_impl_find_slice_genes(gpuk_impl_store *store, gpuk_impl_slice *slice) {
    slice->first_gene = slice->by_cell ? store->first_gene : store->added;
    slice->genes = slice->by_cell ? store->end_gene - store->first_gene : 0;
    for (int64_t row = 0; !slice->by_cell && row < slice->rows; row++)
        slice->genes += gpuk_impl_place_of(store->gene_place, slice->first_row + row) >= 0;
    if (!slice->by_cell) store->added += slice->genes;
}

/* Parks the pieces of a matrix by cell as soon as they promise to take a third of the card. */
static inline void gpuk_impl_park_pieces(gpuk_impl_store *store, int64_t cells_done) {
    const double promised = (store->wide ? 12.0 : 8.0) * (double)store->waiting *
                            (double)store->stream.cells / (double)cells_done;
    if (gpuk_impl_on_cpu(store->run) || 3 * promised <= (double)store->run->budget->limit) return;
    for (gpuk_impl_lists *piece = store->pieces; piece; piece = piece->next)
        gpuk_impl_park(store->run, piece);
}

static inline bool gpuk_impl_add_slice(gpuk_impl_store *store, gpuk_impl_slice slice) {
    gpuk_impl_run *run = store->run;
    gpuk_impl_find_slice_genes(store, &slice);
    if (slice.genes == 0) return true;
    const gpuk_impl_slice given = slice;
    const gpuk_impl_lists *older = store->pieces;
    if ((run->steps.upload && !run->steps.upload(run, &slice)) || !gpuk_impl_await_cut(store) ||
        !run->steps.add(run, &slice, &store->pieces))
        return false;
    gpuk_impl_close(run, slice.values, given.values);
    for (const gpuk_impl_lists *piece = store->pieces; piece != older; piece = piece->next) {
        store->waiting += gpuk_impl_entries_of(piece);
        store->wide |= piece->wide;
        for (int32_t i = 0; i < piece->genes; i++)
            store->lengths[piece->first_gene + i] += piece->starts[i + 1] - piece->starts[i];
    }
    if (slice.by_cell) gpuk_impl_park_pieces(store, slice.first_row + slice.rows);
    return gpuk_impl_running(run->call);
}

/* Adds the stream's next rows, a slice at a time. */
static inline bool gpuk_impl_add_rows(gpuk_impl_store *store, gpuk_impl_slice whole) {
    whole.intake = store->intake;
    for (int64_t row = 0; row < whole.rows;) {
        const gpuk_impl_slice slice =
            gpuk_impl_next_slice(&whole, row, gpuk_impl_slice_room(store, &whole));
        row += slice.rows;
        if (!gpuk_impl_add_slice(store, slice)) return false;
        /* Whole genes settle while the next slice crosses the bus, or when they are many. */
        if (!whole.by_cell &&
            (row < whole.rows || 2 * store->waiting >= gpuk_impl_range_room(store)) &&
            !gpuk_impl_settle(store, GPUK_IMPL_MOST_ENTRIES))
            return false;
    }
    gpuk_impl_lap(&store->run->clock, &store->run->report.seconds.discretize);
    return true;
}

/* The block has been checked. */
static inline bool gpuk_impl_add_block(gpuk_impl_store *store, const gpuk_block *block) {
    gpuk_impl_slice whole;
    if (!gpuk_impl_open_block(store->run, &store->stream, block, &whole) ||
        !gpuk_impl_add_rows(store, whole))
        return false;
    gpuk_impl_release(store->run->call, (void *)whole.offsets);
    return true;
}

static inline bool gpuk_impl_finish_store(gpuk_impl_store *store) {
    gpuk_impl_run *run = store->run;
    /* The host holds a range twice while it settles, so keep that to a sixteenth of the matrix.
     * But if the values are kept, each network starts threads for each range, so have few. */
    const int64_t band = GPUK_IMPL_MAX(store->waiting / 16, store->only_bins ? 1 << 18 : 1 << 22);
    const bool in_bands = gpuk_impl_on_cpu(run) && store->stream.by_cell;
    store->added = store->end_gene;
    store->finished = gpuk_impl_settle(store, in_bands ? band : GPUK_IMPL_MOST_ENTRIES) &&
                      gpuk_impl_await_cut(store);
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    return store->finished;
}

#endif

static inline gpuk_impl_cuda_call &gpuk_impl_cuda(gpuk_impl_run *run) {
    return *static_cast<gpuk_impl_cuda_call *>(run->call);
}

/* The most shared memory that a block may use. */
static inline int64_t gpuk_impl_shared_bytes(gpuk_impl_cuda_call &call) {
    return call.attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin);
}

/* Blocks of 256 threads, with a thread for each item. */
static inline gpuk_impl_grid gpuk_impl_thread_each(int64_t items) {
    return {gpuk_impl_ceil_div(items, 256), 256};
}

/* How many blocks to give `items` that each need `bytes` of scratch while a block has them. */
static inline int64_t gpuk_impl_blocks_with_scratch(const gpuk_impl_cuda_call &call, int64_t items,
                                                    int64_t bytes) {
    const int64_t affordable = gpuk_impl_available(&call.device) / 4 / bytes;
    return gpuk_impl_clamp(GPUK_IMPL_MIN(affordable, items), 1, 1024);
}

/* Gives each lane that `wants` one the next place of a list. The whole warp must call it. */
static __device__ __forceinline__ int32_t gpuk_impl_claim_place(int32_t *cursor, bool wants) {
    const unsigned wanting = __ballot_sync(GPUK_IMPL_WHOLE_WARP, wants);
    const int32_t first = gpuk_impl_lane() == 0 && wanting ? atomicAdd(cursor, __popc(wanting)) : 0;
    return gpuk_impl_from_lane(first, 0) + gpuk_impl_lanes_before(wanting);
}

/* The block asks for an array to be brought into the second-level cache. */
static __device__ __forceinline__ void gpuk_impl_prefetch(const void *array, int64_t bytes) {
    for (int64_t at = 128 * threadIdx.x; at < bytes; at += 128 * blockDim.x)
        asm volatile("prefetch.global.L2 [%0];" ::"l"((const char *)array + at));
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

/* Each block goes through genes with a bit for each cell that another bin has. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_zero_bin_kernel(const gpuk_impl_zero_list *lists,
                                                              int32_t count, int32_t cells,
                                                              uint32_t *all_bits) {
    __shared__ int32_t listed;
    const int32_t words = cells / 32 + 1, own = (int32_t)threadIdx.x, step = (int32_t)blockDim.x;
    uint32_t *taken = all_bits + (int64_t)blockIdx.x * words;
    for (int64_t index = blockIdx.x; index < count; index += gridDim.x) {
        const gpuk_impl_zero_list list = lists[index];
        for (int32_t word = own; word < words; word += step) taken[word] = 0;
        if (own == 0) listed = 0;
        __syncthreads();
        for (int32_t i = own; i < list.count; i += step)
            if (i < list.own_first || i >= list.own_end)
                atomicOr(&taken[list.listed[i] / 32], 1U << list.listed[i] % 32);
        __syncthreads();
        for (int32_t cell = own; cell - own < cells; cell += step) {
            const bool mine = cell < cells && !(taken[cell / 32] >> cell % 32 & 1);
            const int32_t place = gpuk_impl_claim_place(&listed, mine);
            if (mine) list.cells[place] = cell;
        }
        __syncthreads();
    }
}

GPUK_IMPL_ON_DEMAND static bool
gpuk_impl_list_zeros_on_cuda(gpuk_impl_run *run, const gpuk_impl_zero_list *lists, int32_t count) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const void *before = call.mark();
    const int64_t words = run->cells / 32 + 1;
    const int64_t blocks = gpuk_impl_blocks_with_scratch(call, count, 4 * words);
    const gpuk_impl_zero_list *device_lists = call.upload(lists, count);
    call.launch(gpuk_impl_zero_bin_kernel<>, {blocks, 512}, device_lists, count, run->cells,
                call.allocate<uint32_t>(blocks * words));
    call.wait();
    call.release_since(before);
    return call.running();
}

/* A block for each gene, whose `starts` is on the device here. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_ids_kernel(const gpuk_impl_gene *genes, int32_t cells,
                                                         uint16_t *all_ids) {
    const gpuk_impl_gene gene = genes[blockIdx.x];
    uint16_t *ids = all_ids + (int64_t)blockIdx.x * cells;
    for (int32_t cell = (int32_t)threadIdx.x; cell < cells; cell += (int32_t)blockDim.x)
        ids[cell] = (uint16_t)gene.zero_bin;
    __syncthreads();
    for (int32_t bin = 0; bin < gene.bins; bin++)
        for (int32_t entry = gene.starts[bin] + (int32_t)threadIdx.x; entry < gene.starts[bin + 1];
             entry += (int32_t)blockDim.x)
            ids[gene.cells[entry]] = (uint16_t)bin;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_write_ids_on_cuda(gpuk_impl_run *run, uint16_t *ids) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t count = gpuk_impl_cuts_of(run->gene, run->genes);
    int32_t *host_starts = GPUK_IMPL_NEW(&call, int32_t, count);
    gpuk_impl_gene *host_genes = GPUK_IMPL_NEW(&call, gpuk_impl_gene, run->genes);
    int32_t *starts = call.allocate<int32_t>(count);
    if (!starts) return false;
    for (int64_t index = 0, place = 0; index < run->genes; place += run->gene[index++].bins + 1) {
        memcpy(host_starts + place, run->gene[index].starts,
               GPUK_IMPL_BYTES(int32_t, run->gene[index].bins + 1));
        host_genes[index] = run->gene[index];
        host_genes[index].starts = starts + place;
    }
    call.copy(starts, host_starts, GPUK_IMPL_BYTES(int32_t, count));
    const gpuk_impl_gene *genes = call.upload(host_genes, run->genes);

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
/* ======== src/network/bins/cut.cuh ======== */
/* Cutting sorted genes into bins on the GPU, a warp for each gene. */
#ifndef GPUK_NETWORK_BINS_CUT_CUH
#define GPUK_NETWORK_BINS_CUT_CUH


/* One gene's turn at Bayesian blocks. */
struct gpuk_impl_search_task {
    int32_t index, first, count; /* The gene in its range, and its entries. */
    int32_t capacity;
    int64_t first_start;
};

/* What a search found; no blocks if its starts overflowed. */
struct gpuk_impl_search_result {
    int32_t values, blocks;
};

/* The scratch of a range. A gene has one more place in `ends` and `last` than it has entries. */
struct gpuk_impl_cut_scratch {
    int32_t *starts, *ends, *last;
    gpuk_impl_search_result *results;
    gpuk_impl_search_task *tasks;
    gpuk_impl_held_start *alive;

    int64_t lay_out(const gpuk_impl_lists &lists, bool blocks, int64_t held, char *memory) {
        const int64_t genes = blocks ? lists.genes : 0;
        const int64_t places = blocks ? gpuk_impl_entries_of(&lists) + genes : 0;
        gpuk_impl_carver carver = {memory, 0};
        starts = GPUK_IMPL_CARVE(&carver, int32_t, lists.genes + 1);
        ends = GPUK_IMPL_CARVE(&carver, int32_t, places);
        last = GPUK_IMPL_CARVE(&carver, int32_t, places);
        results = GPUK_IMPL_CARVE(&carver, gpuk_impl_search_result, genes);
        tasks = GPUK_IMPL_CARVE(&carver, gpuk_impl_search_task, genes);
        alive = GPUK_IMPL_CARVE(&carver, gpuk_impl_held_start, held);
        return carver.bytes;
    }
};

/* A Partition whose lengths come from the gene's values when they are needed. */
struct gpuk_impl_sorted_partition {
    gpuk_impl_sorted sorted;
    int32_t *ends, *last;
    double high = gpuk_impl_highest(sorted);
    int32_t values = 0;

    __device__ gpuk_impl_boundary origin() const {
        return {0, high - gpuk_impl_value_at(sorted, 0), 0};
    }

    __device__ __forceinline__ gpuk_impl_boundary open(int32_t k) const {
        const int32_t rank = ends[k - 1];
        return {(double)rank, k < values ? high - gpuk_impl_cut_before(sorted, rank) : 0,
                -gpuk_impl_infinity()};
    }

    __device__ double prior(int32_t k) const { return gpuk_impl_block_prior(k); }
    __device__ void close(int32_t k, double, int32_t from) const { last[k - 1] = from; }

    /* Fills `ends` and `values` from the midpoints that leave no width of 0. */
    __device__ __forceinline__ void list_boundaries() {
        const int lane = gpuk_impl_lane();
        const int32_t entries = gpuk_impl_entries(sorted);
        double previous = origin().length;
        for (int32_t first = 1; first < entries; first += 32) {
            const int32_t rank =
                gpuk_impl_rank_of(sorted, GPUK_IMPL_MIN(first + lane, entries - 1));
            const double below = gpuk_impl_value_at(sorted, rank - 1);
            const double above = gpuk_impl_value_at(sorted, rank);
            const bool between = first + lane < entries && below != above;
            const unsigned all_between = __ballot_sync(GPUK_IMPL_WHOLE_WARP, between);
            if (!all_between) continue;
            const double length = high - gpuk_impl_midpoint(below, above);
            const unsigned earlier = all_between & ((1U << lane) - 1);
            const double neighbour = gpuk_impl_from_lane(length, 31 - __clz(earlier | 1));
            const bool keep = between && length != 0 && length < (earlier ? neighbour : previous);
            const unsigned kept = __ballot_sync(GPUK_IMPL_WHOLE_WARP, keep);
            if (keep) ends[values + gpuk_impl_lanes_before(kept)] = rank;
            values += __popc(kept);
            previous = gpuk_impl_from_lane(length, 31 - __clz(all_between));
        }
        if (lane == 0) {
            ends[values] = gpuk_impl_cells_of(sorted);
            last[0] = 0;
        }
        values++;
        __syncwarp();
    }
};

/* The searches that share a multiprocessor. These cards hold no more than 16 blocks. */
#if __CUDA_ARCH__ == 750 || __CUDA_ARCH__ == 860 || __CUDA_ARCH__ == 870
#define GPUK_IMPL_SEARCH_BLOCKS 16
#else
#define GPUK_IMPL_SEARCH_BLOCKS 20
#endif

/* A block of one warp for each gene, so that a short gene frees its place at once. */
template <bool wide>
__global__ void __launch_bounds__(32, GPUK_IMPL_SEARCH_BLOCKS)
    gpuk_impl_search_kernel(gpuk_impl_lists lists, int32_t cells, gpuk_impl_cut_scratch scratch) {
    __shared__ gpuk_impl_log_rates logs;
    const gpuk_impl_search_task task = scratch.tasks[blockIdx.x];
    const int64_t place = (int64_t)task.first + task.index;
    lists.wide = wide;
    gpuk_impl_sorted_partition p = {gpuk_impl_sorted_gene(&lists, task.first, task.count, cells),
                                    scratch.ends + place, scratch.last + place};
    p.list_boundaries();
    const bool done =
        p.values == 1 ||
        gpuk_impl_warp_search<decltype(p)>{p, scratch.alive + task.first_start, logs}.run(
            task.capacity);
    __syncwarp();
    if (threadIdx.x == 0)
        scratch.results[task.index] = {
            p.values, done ? gpuk_impl_count_blocks({p.values, p.ends, p.last}) : 0};
}

/* The genes' cuts and starts are on the device here. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_cut_kernel(gpuk_impl_lists lists, int32_t cells,
                                                         gpuk_discretizer discretizer,
                                                         gpuk_impl_cut_scratch scratch,
                                                         gpuk_impl_gene *genes) {
    gpuk_impl_gene *gene = &genes[blockIdx.x];
    const int32_t first = scratch.starts[blockIdx.x];
    const gpuk_impl_sorted sorted =
        gpuk_impl_sorted_gene(&lists, first, scratch.starts[blockIdx.x + 1] - first, cells);
    const int64_t place = (int64_t)first + blockIdx.x;
    gpuk_impl_blocks blocks = {};
    if (discretizer == GPUK_BAYESIAN_BLOCKS)
        blocks = {scratch.results[blockIdx.x].values, scratch.ends + place, scratch.last + place};
    if (threadIdx.x == 0) gpuk_impl_cut_gene(gene, discretizer, sorted, blocks);
    __syncwarp();
    for (int32_t bin = (int32_t)threadIdx.x; bin <= gene->bins; bin += 32)
        gene->starts[bin] = gpuk_impl_bin_start(gene, sorted, bin);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_cutter {
    gpuk_impl_run *run;
    gpuk_impl_cutting &cutting;
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const gpuk_impl_lists &lists = *cutting.lists;
    bool blocks = cutting.binning.discretizer == GPUK_BAYESIAN_BLOCKS;
    gpuk_impl_cut_scratch scratch = {};

    /* The first round has room for the starts of values without any noise. Each later one has
     * eight times as much, until every start fits. */
    gpuk_impl_search_task task(int32_t index, int round, int64_t first_start) const {
        const int32_t first = lists.starts[index], count = lists.starts[index + 1] - first;
        const int64_t capacity = GPUK_IMPL_MIN((512LL + count / 16) << 3 * round, count + 34LL);
        return {index, first, count, (int32_t)capacity, first_start};
    }

    /* A card with a display ends a launch after 2 s, so there each takes only some of the genes. A
     * T4's doubles should get through 2^23 distinct values in a quarter of a second. */
    bool search(const gpuk_impl_search_task *tasks, int32_t count) {
        const int64_t most = call.attribute(cudaDevAttrKernelExecTimeout) ? 1 << 23 : 1LL << 40;
        call.copy(scratch.tasks, tasks, GPUK_IMPL_BYTES(gpuk_impl_search_task, count));
        for (int32_t first = 0, end = 0; first < count; first = end) {
            for (int64_t entries = 0; end < count && entries < most;) entries += tasks[end++].count;
            gpuk_impl_cut_scratch some = scratch;
            some.tasks += first;
            call.launch(lists.wide ? gpuk_impl_search_kernel<true> : gpuk_impl_search_kernel<false>,
                        {end - first, 32}, lists, run->cells, some);
        }
        return call.running();
    }

    /* The longest genes go first, so that none of them is left to run alone. */
    bool start() {
        const int32_t genes = blocks ? lists.genes : 0;
        uint64_t *keys = GPUK_IMPL_NEW(&call, uint64_t, 2 * genes);
        gpuk_impl_search_task *tasks = GPUK_IMPL_NEW(&call, gpuk_impl_search_task, genes);
        if (!tasks) return false;
        for (int32_t i = 0; i < genes; i++)
            keys[i] = (uint64_t)(run->cells - task(i, 0, 0).count) << 32 | (uint32_t)i;
        const uint64_t *order = gpuk_impl_radix_sort(keys, keys + genes, genes, 1, 32);
        int64_t held = 0;
        for (int32_t i = 0; i < genes; held += tasks[i++].capacity)
            tasks[i] = task((int32_t)(uint32_t)order[i], 0, held);
        cutting.scratch = call.allocate<char>(scratch.lay_out(lists, blocks, held, nullptr));
        scratch.lay_out(lists, blocks, held, (char *)cutting.scratch);
        call.copy(scratch.starts, lists.starts, GPUK_IMPL_BYTES(int32_t, lists.genes + 1));
        search(tasks, genes);
        gpuk_impl_release(&call, keys);
        gpuk_impl_release(&call, tasks);
        return call.running();
    }

    /* Fetches the results, and searches again for the genes that overflowed. */
    bool complete_searches(gpuk_impl_search_result *results) {
        gpuk_impl_search_task *tasks = GPUK_IMPL_NEW(&call, gpuk_impl_search_task, lists.genes);
        const uint64_t bytes = GPUK_IMPL_BYTES(gpuk_impl_search_result, lists.genes);
        for (int32_t round = 1, next = 0; call.copy(results, scratch.results, bytes);) {
            const int64_t room = gpuk_impl_available(&call.device) / 2 / sizeof *scratch.alive;
            int32_t count = 0;
            int64_t held = 0;
            const bool from_first = next == 0;
            for (; next < lists.genes && held <= room; next++)
                if (!results[next].blocks)
                    held += (tasks[count++] = task(next, round, held)).capacity;
            if (count == 0 && from_first) break;
            scratch.alive = call.allocate<gpuk_impl_held_start>(held);
            search(tasks, count);
            call.wait();
            call.release(scratch.alive);
            if (next < lists.genes) continue;
            next = 0;
            round++;
        }
        gpuk_impl_release(&call, tasks);
        return call.running();
    }

    /* Writes the genes whose bins are planned, and brings their cuts to the host. */
    bool write_bins(gpuk_impl_gene *genes) {
        const int64_t count = gpuk_impl_cuts_of(genes, lists.genes);
        const uint64_t gene_bytes = GPUK_IMPL_BYTES(gpuk_impl_gene, lists.genes);
        const uint64_t cut_bytes = (sizeof(double) + sizeof(int32_t)) * (uint64_t)count;
        auto *device_genes = (gpuk_impl_gene *)call.allocate<char>(gene_bytes + cut_bytes);
        double *cuts = (double *)gpuk_impl_allocate(&call, cut_bytes);
        if (!cuts) return false;
        double *device_cuts = (double *)(device_genes + lists.genes);
        gpuk_impl_place_cuts(genes, lists.genes, device_cuts, (int32_t *)(device_cuts + count));
        call.copy(device_genes, genes, gene_bytes);
        call.launch(gpuk_impl_cut_kernel<>, {lists.genes, 32}, lists, run->cells,
                    cutting.binning.discretizer, scratch, device_genes);
        call.copy(genes, device_genes, gene_bytes);
        call.copy(cuts, device_cuts, cut_bytes);
        for (gpuk_impl_gene *gene = genes; gene < genes + lists.genes; gene++) {
            gene->starts = (int32_t *)(cuts + count) + (gene->cuts - device_cuts);
            gene->cuts = cuts + (gene->cuts - device_cuts);
        }
        call.release(device_genes);
        return call.running();
    }

    bool finish() {
        gpuk_impl_gene *genes = run->gene + lists.first_gene;
        auto *results = GPUK_IMPL_ZEROS(&call, gpuk_impl_search_result, lists.genes);
        scratch.lay_out(lists, blocks, 0, (char *)cutting.scratch);
        if (!results || (blocks && !complete_searches(results))) return false;
        for (int32_t i = 0; i < lists.genes; i++)
            gpuk_impl_plan_bins(&genes[i], cutting.binning, results[i].blocks);
        write_bins(genes);
        gpuk_impl_release(&call, results);
        call.release(cutting.scratch);
        return call.running();
    }
};

#endif
/* ======== src/network/genes/add.cuh ======== */
/* Adding a slice on the GPU: one kernel checks and counts each gene's entries, and then lists them.
 */
#ifndef GPUK_NETWORK_GENES_ADD_CUH
#define GPUK_NETWORK_GENES_ADD_CUH

/* ======== src/network/genes/squeeze.cuh ======== */
/* Sending a dense matrix that is mostly zeros: the host leaves those out, since it reads faster
 * than the bus carries, and the GPU puts them back. */
#ifndef GPUK_NETWORK_GENES_SQUEEZE_CUH
#define GPUK_NETWORK_GENES_SQUEEZE_CUH


/* The input goes in pieces of 32-bit words. A piece is a header for each run of 32 words, and then
 * its words that are not zero. */
struct gpuk_impl_squeezed {
    struct header {
        uint32_t present; /* A bit for each word. */
        uint32_t first;   /* Where the first of them is among the piece's. */
    };

    static constexpr uint64_t most_run_bytes = 128 + sizeof(header);

    /* The bits of a run's words that are not zero. */
    static uint32_t present_in(const char *run) {
        typedef uint32_t four __attribute__((vector_size(16)));
        const auto at = [&](int first) {
            four words;
            memcpy(&words, run + 4 * first, sizeof words);
            return four{1u << first, 2u << first, 4u << first, 8u << first} &
                   ~(four)(words == four{});
        };
        const four found = at(0) | at(4) | at(8) | at(12) | at(16) | at(20) | at(24) | at(28);
        return found[0] | found[1] | found[2] | found[3];
    }

    /* Makes a piece of that many runs in `buffer`, and returns its size. */
    static uint64_t pack(const char *next, uint64_t runs, char *buffer) {
        header *headers = (header *)buffer;
        uint32_t *words = (uint32_t *)(headers + runs), count = 0;
        for (uint64_t run = 0; run < runs; run++, next += 128) {
            __builtin_prefetch(next + 2048);
            __builtin_prefetch(next + 2048 + 64);
            uint32_t left = present_in(next);
            headers[run] = {left, count};
            /* Four at a time, since the processor cannot guess how many there are. A spare turn
             * copies the last word, and the next run writes over that. */
            const auto take = [&] {
                memcpy(&words[count], next + 4 * __builtin_ctz(left | 1U << 31), sizeof *words);
                count += left != 0;
                left &= left - 1;
            };
            do take(), take(), take(), take();
            while (left);
        }
        return (uint64_t)((char *)(words + count) - buffer);
    }

    /* Whether most of a sample of the words are zero. */
    static bool is_worth_it(const char *from, int64_t bytes) {
        constexpr int64_t samples = 512;
        int64_t zeros = 0;
        for (int64_t i = 0; i < samples; i++) {
            const int64_t word = (int64_t)((uint64_t)i * 0x9E3779B97F4A7C15ULL >> 16) % (bytes / 4);
            zeros += gpuk_impl_all_zero(from + 4 * word, 4);
        }
        return 3 * zeros > 2 * samples;
    }
};

/* A warp for each eight runs. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_unsqueeze_kernel(const gpuk_impl_squeezed::header *headers, uint32_t runs, uint32_t *to) {
    const uint32_t *words = (const uint32_t *)(headers + runs), lane = gpuk_impl_lane();
    const uint32_t first = (uint32_t)gpuk_impl_thread_index() / 32 * 8;
    for (uint32_t run = first; run < GPUK_IMPL_MIN(first + 8, runs); run++) {
        const uint32_t up_to_own = headers[run].present << (31 - lane);
        to[32 * run + lane] =
            up_to_own >> 31 ? words[headers[run].first + __popc(up_to_own) - 1] : 0;
    }
}

/* Copies from pageable host memory as upload_rows does. Returns false, with nothing done, where
 * that would be as fast or there is no room for the pieces. */
GPUK_IMPL_ON_DEMAND static bool gpuk_impl_upload_squeezed(gpuk_impl_cuda_call &call, char *to,
                                                          const char *from, uint64_t bytes) {
    using squeezed = gpuk_impl_squeezed;
    if (bytes < call.worth_staging || call.on_device(from) ||
        !squeezed::is_worth_it(from, (int64_t)bytes))
        return false;
    const uint64_t piece_bytes = call.prepare_pieces(bytes), whole = bytes - bytes % 128;
    char *pieces = call.allocate_spare<char>(call.copiers() * piece_bytes);
    if (!pieces) return false;
    const auto send = [&](uint64_t first, uint64_t runs, gpuk_impl_cuda_call::copier own) {
        char *piece = pieces + own.number * piece_bytes;
        const uint64_t size = squeezed::pack(from + 128 * first, runs, own.buffer);
        gpuk_context context = {};
        context.stream = own.stream;
        if (call.check(cudaMemcpyAsync(piece, own.buffer, size, cudaMemcpyDefault, own.stream)) &&
            gpuk_impl_record(&call, gpuk_impl_launch(&context, gpuk_impl_unsqueeze_kernel<>,
                                                     {gpuk_impl_ceil_div(runs, 32), 128},
                                                     (const squeezed::header *)piece,
                                                     (uint32_t)runs, (uint32_t *)to + 32 * first)))
            call.check(cudaStreamSynchronize(own.stream));
    };
    call.in_pieces(whole / 128, piece_bytes / squeezed::most_run_bytes, send);
    call.copy(to + whole, from + whole, bytes - whole);
    call.release(pieces);
    return true;
}

#endif

/* What the first pass finds. It lies just before the genes' counts. */
struct gpuk_impl_findings {
    unsigned long long fault;
    int32_t wide, unordered;
};

/* Stored value i of a row. It is kept if it is not zero and the intake wants its place. */
struct gpuk_impl_device_entry {
    int64_t column, gene;
    int32_t kept_gene, kept_cell;
    double value;
    bool outside = false, kept = false;

    __device__ __forceinline__ gpuk_impl_device_entry(const gpuk_impl_slice &slice, int64_t row,
                                                      int64_t i, int64_t start, int64_t stored) {
        if (i >= stored) return;
        const gpuk_impl_intake &intake = slice.intake;
        column = slice.offsets ? gpuk_impl_sparse_index(&slice, start + i) : i;
        value = gpuk_impl_typed_value(slice.values, slice.type, start + i);
        outside = column < 0 || column >= slice.columns;
        if (outside || value == 0) return;
        gene = slice.by_cell ? column : slice.first_row + row;
        const int64_t cell = slice.by_cell ? slice.first_row + row : column;
        kept_gene = gpuk_impl_place_of(intake.gene_place, gene) - slice.first_gene;
        kept_cell = gpuk_impl_place_of(intake.cell_place, cell);
        kept = kept_gene >= 0 && kept_cell >= 0;
        if (kept && intake.factors)
            value = gpuk_impl_recover_count(intake.scale, value, intake.factors[cell]);
    }
};

/* A block for each row. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_count_entries_kernel(gpuk_impl_slice slice, gpuk_impl_findings *found, int32_t *counts) {
    const int64_t row = blockIdx.x, start = gpuk_impl_row_start(&slice, row);
    const int64_t stored = gpuk_impl_stored(&slice, row, row + 1);
    int32_t own_gene = 0, own_count = 0;
    bool wide = false, unordered = false;
    for (int64_t i = threadIdx.x; i < stored; i += blockDim.x) {
        const gpuk_impl_device_entry entry(slice, row, i, start, stored);
        if (entry.outside)
            atomicMin(&found->fault, gpuk_impl_fault_at(&slice, GPUK_IMPL_BAD_INDEX, row, 0));
        unordered |=
            slice.offsets && i > 0 && gpuk_impl_sparse_index(&slice, start + i - 1) >= entry.column;
        if (!entry.kept) continue;
        if (!gpuk_impl_is_allowed(&slice.intake, entry.gene, entry.value))
            atomicMin(&found->fault,
                      gpuk_impl_fault_at(&slice, GPUK_IMPL_BAD_NUMBER, row, entry.column));
        wide |= gpuk_impl_needs_double(entry.value);
        own_gene = entry.kept_gene;
        if (slice.by_cell)
            atomicAdd(&counts[own_gene], 1);
        else
            own_count++;
    }
    if (own_count) atomicAdd(&counts[own_gene], own_count);
    if (wide) atomicOr(&found->wide, 1);
    if (unordered) atomicOr(&found->unordered, 1);
}

/* Each block goes through rows with a bit for each column, to find one that comes twice. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_repeats_kernel(gpuk_impl_slice slice, gpuk_impl_findings *found, uint32_t *all_bits) {
    const int64_t words = slice.columns / 32 + 1;
    uint32_t *seen = all_bits + blockIdx.x * words;
    for (int64_t row = blockIdx.x; row < slice.rows; row += gridDim.x) {
        const int64_t start = gpuk_impl_row_start(&slice, row);
        const int64_t stored = gpuk_impl_stored(&slice, row, row + 1);
        for (int64_t word = threadIdx.x; word < words; word += blockDim.x) seen[word] = 0;
        __syncthreads();
        for (int64_t i = threadIdx.x; i < stored; i += blockDim.x) {
            const gpuk_impl_device_entry entry(slice, row, i, start, stored);
            if (!entry.kept) continue;
            const uint32_t bit = 1U << entry.column % 32;
            if (atomicOr(&seen[entry.column / 32], bit) & bit)
                atomicMin(&found->fault,
                          gpuk_impl_fault_at(&slice, GPUK_IMPL_REPEATED_INDEX, row, entry.column));
        }
        __syncthreads();
    }
}

/* A gene's entries come in any order, since they are sorted next. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_list_entries_kernel(gpuk_impl_slice slice, gpuk_impl_lists piece, int32_t *cursors) {
    const int64_t row = blockIdx.x, start = gpuk_impl_row_start(&slice, row);
    const int64_t stored = gpuk_impl_stored(&slice, row, row + 1);
    __shared__ int32_t own_cursor; /* A gene's row has its cursor to itself. */
    const int32_t own_gene =
        slice.by_cell
            ? -1
            : gpuk_impl_place_of(slice.intake.gene_place, slice.first_row + row) - slice.first_gene;
    if (threadIdx.x == 0 && own_gene >= 0) own_cursor = cursors[own_gene];
    __syncthreads();
    for (int64_t first = 0; first < stored; first += blockDim.x) {
        const gpuk_impl_device_entry entry(slice, row, first + threadIdx.x, start, stored);
        int32_t place = 0;
        if (!slice.by_cell)
            place = gpuk_impl_claim_place(&own_cursor, entry.kept);
        else if (entry.kept)
            place = atomicAdd(&cursors[entry.kept_gene], 1);
        if (entry.kept) gpuk_impl_set_entry(&piece, place, entry.kept_cell, entry.value);
    }
}

/* Points a slice in host memory at a copy on the device, which begins with its values. */
GPUK_IMPL_ON_DEMAND static bool gpuk_impl_upload_on_cuda(gpuk_impl_run *run,
                                                         gpuk_impl_slice *slice) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t stored = gpuk_impl_stored(slice, 0, slice->rows);
    if (stored == 0 ||
        (call.on_device(slice->values) && (!slice->offsets || call.on_device(slice->indices))))
        return call.running();
    const int64_t size = gpuk_impl_type_bytes(slice->type);
    const int64_t value_bytes = gpuk_impl_round_up(stored * size, 256);
    const int64_t index_bytes = stored * gpuk_impl_index_bytes(slice);
    char *copy = call.allocate<char>(value_bytes + index_bytes);
    if (!copy) return false;
    if (slice->offsets) {
        call.upload_rows(copy, slice->values, 1, stored * size, stored * size);
        call.upload_rows(copy + value_bytes, slice->indices, 1, index_bytes, index_bytes);
        slice->indices = copy + value_bytes;
    } else if (slice->stride != slice->columns ||
               !gpuk_impl_upload_squeezed(call, copy, (const char *)slice->values, stored * size)) {
        call.upload_rows(copy, slice->values, slice->rows, slice->columns * size,
                         slice->stride * size);
        slice->stride = slice->columns;
    }
    slice->values = copy;
    return call.running();
}

GPUK_IMPL_ON_DEMAND static bool
gpuk_impl_add_on_cuda(gpuk_impl_run *run, const gpuk_impl_slice *given, gpuk_impl_lists **pieces) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    gpuk_impl_slice slice = *given;
    const gpuk_impl_grid rows = {slice.rows, slice.by_cell ? 128 : 512};
    const uint64_t count_bytes = GPUK_IMPL_BYTES(int32_t, slice.genes);
    gpuk_impl_findings found = {GPUK_IMPL_NO_FAULT, 0, 0};
    gpuk_impl_lists *piece = gpuk_impl_new_lists(&call, slice.first_gene, slice.genes);
    if (slice.offsets) slice.offsets = call.upload(slice.offsets, slice.rows + 1);
    auto *findings = (gpuk_impl_findings *)call.allocate<char>(sizeof found + count_bytes);
    if (!findings) return false;
    int32_t *cursors = (int32_t *)(findings + 1);
    call.fill(findings, 0, sizeof found + count_bytes);
    call.fill(findings, 0xFF, sizeof found.fault);
    call.launch(gpuk_impl_count_entries_kernel<>, rows, slice, findings, cursors);
    if (call.copy(&found, findings, sizeof found) && found.unordered) {
        const int64_t words = slice.columns / 32 + 1;
        const int64_t blocks = gpuk_impl_blocks_with_scratch(call, slice.rows, 4 * words);
        uint32_t *bits = call.allocate<uint32_t>(blocks * words);
        call.launch(gpuk_impl_repeats_kernel<>, {blocks, 256}, slice, findings, bits);
        call.copy(&found, findings, sizeof found);
        call.release(bits);
    }
    if (!gpuk_impl_check_fault(&call, &slice, found.fault) ||
        !call.copy(piece->starts + 1, cursors, count_bytes))
        return false;

    gpuk_impl_sum_starts(piece);
    piece->wide = found.wide;
    gpuk_impl_push_lists(pieces, piece);
    gpuk_impl_make_room(run, piece);
    call.copy(cursors, piece->starts, count_bytes);
    call.launch(gpuk_impl_list_entries_kernel<>, rows, slice, *piece, cursors);
    call.wait();
    call.release(findings);
    call.release(slice.offsets);
    return call.running();
}

#endif
/* ======== src/network/genes/sort.cuh ======== */
/* Joining and sorting each gene's entries on the GPU, and choosing cells from sorted lists. */
#ifndef GPUK_NETWORK_GENES_SORT_CUH
#define GPUK_NETWORK_GENES_SORT_CUH


#include <cub/device/device_segmented_radix_sort.cuh>

/* A block for each gene appends its entries in `part`, whose arrays begin at its first start. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_join_kernel(gpuk_impl_lists part, gpuk_impl_lists joined, int32_t *cursors) {
    const int32_t first = part.starts[blockIdx.x] - part.starts[0];
    const int32_t count = part.starts[blockIdx.x + 1] - part.starts[blockIdx.x];
    const int32_t cursor = cursors[blockIdx.x];
    for (int32_t i = (int32_t)threadIdx.x; i < count; i += (int32_t)blockDim.x)
        gpuk_impl_set_entry(&joined, cursor + i, part.cells[first + i],
                            gpuk_impl_listed_value(&part, first + i));
    __syncthreads();
    if (threadIdx.x == 0) cursors[blockIdx.x] = cursor + count;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_join(gpuk_impl_run *run, gpuk_impl_lists *pieces,
                                               gpuk_impl_lists *joined) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    if (pieces->first_gene == joined->first_gene && pieces->genes == joined->genes &&
        !pieces->next && call.on_device(pieces->cells)) { /* The one piece is the range. */
        joined->cells = pieces->cells;
        joined->values = pieces->values;
        pieces->values = pieces->cells = nullptr;
        return true;
    }
    gpuk_impl_make_room(run, joined);
    int32_t *cursors = call.upload(joined->starts, joined->genes);
    int32_t *starts = call.allocate<int32_t>(joined->genes + 1);
    for (const gpuk_impl_lists *piece = pieces; piece && call.running(); piece = piece->next) {
        if (!gpuk_impl_overlap(piece, joined)) continue;
        const int32_t first_gene = GPUK_IMPL_MAX(piece->first_gene, joined->first_gene);
        gpuk_impl_lists own = *piece;
        own.genes =
            GPUK_IMPL_MIN(gpuk_impl_end_gene(piece), gpuk_impl_end_gene(joined)) - first_gene;
        own.starts += first_gene - piece->first_gene;
        const int64_t first = own.starts[0], count = own.starts[own.genes] - first;
        if (count == 0) continue;
        own.cells += first;
        own.values = (char *)own.values + (first << (2 + own.wide));
        gpuk_impl_lists part = own;
        part.starts = starts;
        part.cells = (int32_t *)gpuk_impl_open_input(run, own.cells, 4 * count);
        part.values = (void *)gpuk_impl_open_input(run, own.values, count << (2 + own.wide));
        call.copy(starts, own.starts, GPUK_IMPL_BYTES(int32_t, own.genes + 1));
        call.launch(gpuk_impl_join_kernel<>, {own.genes, 256}, part, *joined,
                    cursors + (first_gene - joined->first_gene));
        gpuk_impl_close(run, part.cells, own.cells);
        gpuk_impl_close(run, part.values, own.values);
    }
    call.release(starts);
    call.release(cursors);
    return call.running();
}

template <class Value>
static bool gpuk_impl_sort_lists(gpuk_impl_run *run, gpuk_impl_lists *lists) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int32_t entries = gpuk_impl_entries_of(lists);
    if (entries == 0) return true;
    const int32_t *starts = call.upload(lists->starts, lists->genes + 1);
    cub::DoubleBuffer<Value> values((Value *)lists->values, call.allocate<Value>(entries));
    cub::DoubleBuffer<int32_t> cells(lists->cells, call.allocate<int32_t>(entries));
    gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
        return cub::DeviceSegmentedRadixSort::SortPairs(spare, bytes, values, cells, entries,
                                                        lists->genes, starts, starts + 1, 0,
                                                        8 * sizeof(Value), call.context.stream);
    });
    lists->values = values.Current();
    lists->cells = cells.Current();
    call.release(values.Alternate());
    call.release(cells.Alternate());
    call.release(starts);
    return call.running();
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_sort_on_cuda(gpuk_impl_run *run, gpuk_impl_lists *pieces,
                                                       gpuk_impl_lists *sorted) {
    return gpuk_impl_join(run, pieces, sorted) &&
           (sorted->wide ? gpuk_impl_sort_lists<double> : gpuk_impl_sort_lists<float>)(run, sorted);
}

/* A block for each gene counts its kept entries or, once there is room for them, copies them. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_filter_kernel(gpuk_impl_lists all, const int32_t *cell_place, gpuk_impl_lists kept) {
    __shared__ int32_t round_total;
    const int64_t end = all.starts[blockIdx.x + 1];
    int32_t count = 0;
    for (int64_t first = all.starts[blockIdx.x]; first < end; first += blockDim.x) {
        const int64_t at = first + threadIdx.x;
        const int32_t cell = at < end ? cell_place[all.cells[at]] : -1;
        if (!kept.cells) {
            count += cell >= 0;
            continue;
        }
        const int32_t before = gpuk_impl_sum_before((int32_t)(cell >= 0));
        if (cell >= 0)
            gpuk_impl_set_entry(&kept, kept.starts[blockIdx.x] + count + before, cell,
                                gpuk_impl_listed_value(&all, at));
        if (threadIdx.x == blockDim.x - 1) round_total = before + (cell >= 0);
        __syncthreads();
        count += round_total;
    }
    if (kept.cells) return;
    count = gpuk_impl_block_reduce(count);
    if (threadIdx.x == 0) kept.starts[blockIdx.x + 1] = count;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_filter_on_cuda(gpuk_impl_run *run,
                                                         const gpuk_impl_lists *all,
                                                         const int32_t *cell_place,
                                                         gpuk_impl_lists *kept) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const uint64_t bytes = GPUK_IMPL_BYTES(int32_t, all->genes);
    const gpuk_impl_grid genes = {all->genes, 256};
    gpuk_impl_lists from = *all, to = *kept; /* With their starts on the device. */
    from.starts = call.upload(all->starts, all->genes + 1);
    to.starts = call.upload(kept->starts, all->genes + 1);
    if (!call.launch(gpuk_impl_filter_kernel<>, genes, from, cell_place, to) ||
        !call.copy(kept->starts + 1, to.starts + 1, bytes))
        return false;
    gpuk_impl_sum_starts(kept);
    gpuk_impl_make_room(run, kept);
    to.cells = kept->cells;
    to.values = kept->values;
    call.copy(to.starts, kept->starts, bytes);
    call.launch(gpuk_impl_filter_kernel<>, genes, from, cell_place, to);
    call.wait();
    call.release(from.starts);
    call.release(to.starts);
    return call.running();
}

#endif
/* ======== src/network/score/scores.cuh ======== */
/* Scoring on the GPU: the targets go through counts, information and PUC in chunks that fit. */
#ifndef GPUK_NETWORK_SCORE_SCORES_CUH
#define GPUK_NETWORK_SCORE_SCORES_CUH

/* ======== src/network/score/counts_sparse.cuh ======== */
/* Sparse joint counts on the GPU: a block owns one row and one slab of columns, and adds the lists
 * of that row's cells into a histogram in shared memory. */
#ifndef GPUK_NETWORK_SCORE_COUNTS_SPARSE_CUH
#define GPUK_NETWORK_SCORE_COUNTS_SPARSE_CUH

/* ======== src/network/score/counts_heavy.cuh ======== */
/* The dense corner of sparse counting on the GPU. A few *heavy* columns hold most of the members,
 * and the increments among them would be most of the work. So their counts with each other are a
 * product of bits, which the sparse kernel copies into its rows. */
#ifndef GPUK_NETWORK_SCORE_COUNTS_HEAVY_CUH
#define GPUK_NETWORK_SCORE_COUNTS_HEAVY_CUH

/* ======== src/network/score/counts_dense.cuh ======== */
/* Dense joint counts on the GPU: each column is a row of bits, and the counts are their products.
 */
#ifndef GPUK_NETWORK_SCORE_COUNTS_DENSE_CUH
#define GPUK_NETWORK_SCORE_COUNTS_DENSE_CUH

/* ======== src/network/score/plan.h ======== */
/* The scoring stage, around the back end's own step: it lays out the table of joint counts. */
#ifndef GPUK_NETWORK_SCORE_PLAN_H
#define GPUK_NETWORK_SCORE_PLAN_H


static inline bool gpuk_impl_plan_sources(gpuk_impl_run *run, gpuk_impl_table *table) {
    const int32_t genes = run->genes;
    uint64_t *keys = GPUK_IMPL_NEW(run->call, uint64_t, 2 * genes);
    int32_t *gene_of = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *bins = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *fullest = GPUK_IMPL_NEW(run->call, int32_t, genes);
    int32_t *first_bin = GPUK_IMPL_ZEROS(run->call, int32_t, genes + 1);
    if (!keys || !gene_of || !bins || !fullest || !first_bin) return false;
    for (int32_t gene = 0; gene < genes; gene++) {
        first_bin[gene + 1] = first_bin[gene] + run->gene[gene].bins;
        if (!(run->gene[gene].flags & GPUK_GENE_SET_ASIDE))
            keys[table->sources++] =
                (uint64_t)(GPUK_MAX_BINS - run->gene[gene].bins) << 32 | (uint32_t)gene;
    }
    const uint64_t *sorted = gpuk_impl_radix_sort(keys, keys + genes, table->sources, 1, 32);
    for (int32_t x = 0; x < table->sources; x++) {
        gene_of[x] = (int32_t)(uint32_t)sorted[x];
        bins[x] = run->gene[gene_of[x]].bins;
        fullest[x] = run->gene[gene_of[x]].fullest;
        table->columns += bins[x] - 1;
        if (x % GPUK_IMPL_PANEL == 0) table->diagonals += bins[x];
    }
    table->gene = gene_of;
    table->bins = bins;
    table->fullest = fullest;
    table->first_bin = first_bin;
    table->stride = gpuk_impl_round_up(table->columns, 256);
    gpuk_impl_release(run->call, keys);
    return true;
}

static inline int64_t gpuk_impl_panels(const gpuk_impl_table *table) {
    return gpuk_impl_ceil_div(table->sources, GPUK_IMPL_PANEL);
}

static inline bool gpuk_impl_plan_panels(gpuk_impl_run *run, gpuk_impl_table *table) {
    int32_t *panel = GPUK_IMPL_NEW(run->call, int32_t, gpuk_impl_panels(table));
    int32_t *diagonal = GPUK_IMPL_NEW(run->call, int32_t, table->diagonals);
    if (!panel || !diagonal) return false;
    table->panel = panel;
    table->diagonal = diagonal;
    for (int32_t first = 0, column = 0, next = 0; first < table->sources;
         first += GPUK_IMPL_PANEL) {
        *panel++ = next;
        int32_t end = GPUK_IMPL_MIN(first + GPUK_IMPL_PANEL, table->sources);
        for (int32_t u = 0; u < table->bins[first]; u++) {
            while (end > first && u >= table->bins[end - 1] - 1) end--;
            diagonal[next++] = column - first;
            column += end - first;
        }
    }
    return true;
}

/* Whether a bin must be given a list of its own, because it holds zeros and is counted. */
static inline bool gpuk_impl_counts_zeros(const gpuk_impl_gene *gene) {
    return gene->zeros > 0 && gene->zero_bin != gene->fullest;
}

static inline bool gpuk_impl_plan_sizes(gpuk_impl_run *run, gpuk_impl_plan *plan) {
    gpuk_impl_table *table = &plan->table;
    const int32_t slots = table->columns + table->sources;
    int32_t *size = GPUK_IMPL_ZEROS(run->call, int32_t, slots);
    double *log_share = GPUK_IMPL_NEW(run->call, double, slots);
    if (!size || !log_share) return false;
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
        for (int32_t u = 0; u < gene->bins - 1; u++) {
            const int32_t cells = gpuk_impl_bin_size(gene, gpuk_impl_bin_of_slot(table, x, u));
            size[gpuk_impl_column(table, x, u)] = cells;
            plan->members += cells;
            plan->largest_column = GPUK_IMPL_MAX(plan->largest_column, cells);
        }
        size[table->columns + x] = gpuk_impl_bin_size(gene, gene->fullest);
        if (gpuk_impl_counts_zeros(gene))
            plan->zero_members += gpuk_impl_bin_size(gene, gene->zero_bin);
    }
    for (int32_t slot = 0; slot < slots; slot++)
        log_share[slot] = gpuk_impl_log_ratio(GPUK_IMPL_MAX(size[slot], 1), run->cells);

    double *c_log_c = GPUK_IMPL_NEW(run->call, double, plan->largest_column + 1);
    if (!c_log_c) return false;
    c_log_c[0] = 0;
    for (int32_t c = 1; c <= plan->largest_column; c++) c_log_c[c] = c * gpuk_impl_log_ratio(c, 1);
    table->size = size;
    table->log_share = log_share;
    table->c_log_c = c_log_c;
    return true;
}

static inline bool gpuk_impl_plan_targets(gpuk_impl_run *run, gpuk_impl_plan *plan, int32_t first,
                                          int32_t end) {
    const gpuk_impl_table *table = &plan->table;
    int32_t *source = GPUK_IMPL_NEW(run->call, int32_t, end - first);
    int32_t *first_row = GPUK_IMPL_NEW(run->call, int32_t, end - first + 1);
    int32_t *column = GPUK_IMPL_NEW(run->call, int32_t, gpuk_impl_bins_of(run, first, end));
    if (!source || !first_row || !column) return false;
    int32_t count = 0, rows = 0;
    for (int32_t z = 0; z < table->sources; z++) {
        if (table->gene[z] < first || table->gene[z] >= end) continue;
        source[count] = z;
        first_row[count++] = rows;
        for (int32_t v = 0; v < table->bins[z] - 1; v++)
            column[rows++] = gpuk_impl_column(table, z, v);
    }
    first_row[count] = rows;
    const gpuk_impl_targets targets = {count, source, first_row, column};
    plan->targets = targets;
    return true;
}

/* Adds `count` strata to a plan, from the stratum of each cell; none of them is empty. */
static inline bool gpuk_impl_plan_strata(gpuk_impl_run *run, gpuk_impl_table *table,
                                         const int32_t *stratum, int32_t count) {
    int32_t *size = GPUK_IMPL_ZEROS(run->call, int32_t, count);
    int32_t *rank = GPUK_IMPL_NEW(run->call, int32_t, table->columns);
    if (!size || !rank) return false;
    for (int32_t cell = 0; cell < run->cells; cell++) size[stratum[cell]]++;
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
        int64_t below = 0;
        for (int32_t bin = 0; bin < gene->fullest; bin++) below -= gpuk_impl_bin_size(gene, bin);
        for (int32_t bin = 0; bin < gene->bins; below += gpuk_impl_bin_size(gene, bin++))
            if (bin != gene->fullest)
                rank[gpuk_impl_column(table, x, bin - (bin > gene->fullest))] =
                    (int32_t)(2 * below + gpuk_impl_bin_size(gene, bin) -
                              gpuk_impl_bin_size(gene, gene->fullest));
    }
    table->strata = count;
    table->stratum = stratum;
    table->stratum_size = size;
    table->rank = rank;
    return true;
}

/* Plans the scores of `out`, of whose arrays it only asks whether they are there. */
static inline bool gpuk_impl_make_plan(gpuk_impl_run *run, const gpuk_impl_scores *out,
                                       gpuk_counting counting, gpuk_impl_plan *plan) {
    const int64_t kept = run->genes - run->report.set_aside;
    memset(plan, 0, sizeof *plan);
    plan->table.genes = run->genes;
    plan->table.cells = run->cells;
    plan->spare_host_bytes = GPUK_IMPL_NO_LIMIT;
    plan->counting = counting;
    if (out->unique && kept < 3)
        return gpuk_impl_record(
            run->call,
            gpuk_impl_because(
                GPUK_FEW_GENES,
                gpuk_impl_error(
                    GPUK_BAD_VALUE,
                    "PUC and PIDC need 3 genes with more than one bin, and %lld of the %d have that",
                    (long long)kept, run->genes)));
    return gpuk_impl_record(run->call, gpuk_impl_check_size("bins in all genes",
                                                            gpuk_impl_bins_of(run, 0, run->genes),
                                                            1, 1 << 30)) &&
           gpuk_impl_plan_sources(run, &plan->table) && gpuk_impl_plan_panels(run, &plan->table) &&
           gpuk_impl_plan_sizes(run, plan) &&
           gpuk_impl_plan_targets(run, plan, out->first_target, out->end_target);
}

/* Points the table at each column's cells. Returns the array that holds the bins with zeros. */
static inline int32_t *gpuk_impl_list_members(gpuk_impl_run *run, gpuk_impl_plan *plan) {
    gpuk_impl_table *table = &plan->table;
    const int32_t **members = GPUK_IMPL_NEW(run->call, const int32_t *, table->columns);
    gpuk_impl_zero_list *lists = GPUK_IMPL_NEW(run->call, gpuk_impl_zero_list, table->sources);
    int32_t *const zero_cells = GPUK_IMPL_WORK(run, int32_t, plan->zero_members);
    if (!members || !lists || !zero_cells) return NULL;
    int32_t count = 0, *next = zero_cells;
    for (int32_t x = 0; x < table->sources; x++) {
        const gpuk_impl_gene *gene = &run->gene[table->gene[x]];
        for (int32_t u = 0; u < gene->bins - 1; u++) {
            const int32_t bin = gpuk_impl_bin_of_slot(table, x, u), *start = gene->starts + bin;
            const bool has_zeros = bin == gene->zero_bin && gpuk_impl_counts_zeros(gene);
            members[gpuk_impl_column(table, x, u)] = has_zeros ? next : gene->cells + start[0];
            if (!has_zeros) continue;
            const gpuk_impl_zero_list list = {gene->cells, gene->starts[gene->bins], start[0],
                                              start[1], next};
            lists[count++] = list;
            next += gpuk_impl_bin_size(gene, bin);
        }
    }
    table->members = members;
    if (count > 0) run->steps.list_zeros(run, lists, count);
    gpuk_impl_release(run->call, lists);
    return zero_cells;
}

/* From a back end's seconds for one increment, and for visiting one cell's list in one slab. */
static inline double gpuk_impl_sparse_seconds(const gpuk_impl_plan *plan, int64_t slabs,
                                              double increment, double list) {
    const double members = (double)plan->members;
    return members * (members / plan->table.cells * increment + (double)slabs * list);
}

/* The least work memory that gpuk_impl_score would add to what the run has. */
static inline uint64_t gpuk_impl_scoring_bytes(gpuk_impl_run *run, const gpuk_impl_plan *plan,
                                               const gpuk_impl_scores *out) {
    const gpuk_impl_scoring_costs costs = run->steps.measure(run, plan, out);
    const int64_t index = plan->counting == GPUK_COUNT_SPARSE ? costs.sparse_bytes
                          : plan->counting                    ? costs.dense_bytes
                                           : GPUK_IMPL_MIN(costs.dense_bytes, costs.sparse_bytes);
    const int64_t lists = 4 * plan->zero_members + run->cells + 8 * plan->table.columns +
                          plan->table.sources * (int64_t)sizeof(gpuk_impl_zero_list);
    return gpuk_impl_parked_bytes(run) + (uint64_t)(index + costs.other_bytes + lists + 4096);
}

/* Takes the faster way of counting if its index fits, and otherwise the smaller. */
static inline void gpuk_impl_choose_counting(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                             const gpuk_impl_scores *out) {
    const gpuk_impl_scoring_costs costs = run->steps.measure(run, plan, out);
    bool dense = costs.dense_seconds < costs.sparse_seconds;
    if ((dense ? costs.dense_bytes : costs.sparse_bytes) + costs.other_bytes >
        gpuk_impl_available(run->budget))
        dense = costs.dense_bytes < costs.sparse_bytes;
    if (plan->counting != GPUK_COUNT_AUTO) dense = plan->counting != GPUK_COUNT_SPARSE;
    run->report.counting = plan->counting = dense ? costs.dense : GPUK_COUNT_SPARSE;
    plan->counting_seconds = dense ? costs.dense_seconds : costs.sparse_seconds;
}

static inline double gpuk_impl_unit(const gpuk_impl_run *run, double base) {
    return 1 / (run->cells * (base == 0 ? GPUK_IMPL_LN2 : log(base)));
}

/* The genes that are set aside are never written, and must read as 0. */
static inline void gpuk_impl_clear_scores(gpuk_impl_run *run, const gpuk_impl_scores *out) {
    const uint64_t row_bytes = GPUK_IMPL_BYTES(double, run->genes);
    const uint64_t targets = (uint64_t)(out->end_target - out->first_target);
    const uint64_t bins = (uint64_t)gpuk_impl_bins_of(run, out->first_target, out->end_target);
    if (out->mi) run->steps.clear(run, out->mi, targets * row_bytes);
    if (out->unique) run->steps.clear(run, out->unique, targets * row_bytes);
    if (out->specific) run->steps.clear(run, out->specific, bins * row_bytes);
    const int64_t pairs = gpuk_impl_triangle_row(run->genes, out->end_target) -
                          gpuk_impl_triangle_row(run->genes, out->first_target);
    if (out->products) run->steps.clear(run, out->products, GPUK_IMPL_BYTES(double, pairs));
}

/* Fills the outputs, which are in work memory. */
static inline bool gpuk_impl_score(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                   const gpuk_impl_scores *out) {
    if (!gpuk_impl_progress(run->call, "score", 0)) return false;
    if (run->report.set_aside > 0) gpuk_impl_clear_scores(run, out);
    if (plan->table.sources == 0) return gpuk_impl_running(run->call);
    const uint64_t least = gpuk_impl_scoring_bytes(run, plan, out) - gpuk_impl_parked_bytes(run);
    if (!gpuk_impl_fetch_cells(run, least)) return false;
    const int32_t *zero_cells = gpuk_impl_list_members(run, plan);
    if (!zero_cells || !gpuk_impl_running(run->call)) return false;
    gpuk_impl_choose_counting(run, plan, out);
    run->steps.score(run, plan, out);
    gpuk_impl_discard(run, zero_cells);
    return gpuk_impl_running(run->call);
}

#endif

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
    int32_t first_column; /* Those before it are not needed. */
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

/* A block for each of `columns`, or without them for each of the table's. */
GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_set_bits_kernel(gpuk_impl_table table, const int32_t *columns, gpuk_impl_bit_rows rows) {
    const int32_t column = columns ? columns[blockIdx.x] : (int32_t)blockIdx.x,
                  *cells = table.members[column];
    for (int32_t i = (int32_t)threadIdx.x; i < table.size[column]; i += (int32_t)blockDim.x)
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
                  left = ((int32_t)(blockIdx.x / tiles_down) + out.first_column / tile::columns) *
                         tile::columns;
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
    const int64_t column =
        (int64_t)(blockIdx.x / tiles_down + out.first_column / tile::columns) * tile::columns +
        threadIdx.x;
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
    bool tensor_cores;
    int32_t steps;
    gpuk_impl_bit_rows source = {};

    gpuk_impl_dense_counter(gpuk_impl_cuda_call &call, const gpuk_impl_plan &plan)
        : tensor_cores(plan.counting != GPUK_COUNT_DENSE_POPCOUNT && has_tensor_cores(call)),
          steps((int32_t)gpuk_impl_ceil_div(plan.table.cells, gpuk_impl_bit_rows::step_cells)) {}

    int64_t bytes(int64_t columns) const { return steps * gpuk_impl_round_up(columns, 256) * 64; }

    /* From the time of one bit's product on an H100. */
    double seconds(int64_t columns) const {
        return 8.0 * (double)bytes(columns) * (double)columns * (tensor_cores ? 0.33e-15 : 7.7e-15);
    }

    /* A new card may be running code that was compiled for an old one. From Blackwell on there is
     * no one-bit matrix instruction, and the compiler's stand-in is slower than popcounts. */
    static bool has_tensor_cores(gpuk_impl_cuda_call &call) {
        cudaFuncAttributes kernel = {};
        return call.check(cudaFuncGetAttributes(&kernel, gpuk_impl_mma_counts_kernel<>)) &&
               kernel.ptxVersion >= 80 && call.attribute(cudaDevAttrComputeCapabilityMajor) < 10 &&
               gpuk_impl_shared_bytes(call) >= gpuk_impl_mma_tile::shared_bytes;
    }

    /* Fills `memory` with the bits of `count` columns: those listed, or else the table's first. */
    bool build(gpuk_impl_cuda_call &call, const gpuk_impl_table &table, const int32_t *columns,
               int64_t count, char *memory) {
        source = {(uint4 *)memory, gpuk_impl_round_up(count, 256), steps};
        call.fill(memory, 0, (uint64_t)bytes(count));
        return call.launch(gpuk_impl_set_bits_kernel<>, {count, 256}, table, columns, source);
    }

    template <class Tile>
    int64_t tiles(const gpuk_impl_count_rows &out) const {
        return gpuk_impl_ceil_div(out.rows, Tile::rows) *
               (source.stride / Tile::columns - out.first_column / Tile::columns);
    }

    bool count_rows(gpuk_impl_cuda_call &call, const gpuk_impl_count_rows &out) const {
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

struct gpuk_impl_heavy_square {
    const int32_t *before;      /* [stride + 1]: the heavy columns before each; NULL if none is. */
    const int32_t *column;      /* [heavy columns] */
    const int32_t *rows_before; /* The same count for each row, from the chunk's first on. */
    uint32_t *counts;           /* [the chunk's heavy rows][stride] */
    int64_t stride;
    int32_t least_size = 0x7FFFFFFF; /* Of a heavy column. */

    /* The block writes a heavy row's counts with the heavy ones of `count` columns. */
    template <class Count>
    __device__ void copy_row(int64_t row, int32_t first, int32_t count, Count *to) const {
        const uint32_t *from = counts + (rows_before[row] - rows_before[0]) * stride;
        for (int32_t i = before[first] + (int32_t)threadIdx.x; i < before[first + count];
             i += (int32_t)blockDim.x)
            to[column[i] - first] = (Count)__ldcs(from + i);
    }
};

GPUK_IMPL_ON_DEMAND struct gpuk_impl_heavy_counter {
    const gpuk_impl_plan &plan;
    gpuk_impl_dense_counter<> dense;
    int64_t least_size = 1LL << 31, columns = 0;       /* Of the heavy columns. */
    int32_t *before = nullptr, *rows_before = nullptr; /* On the host, for all targets. */
    const int32_t *rows = nullptr;                     /* Each heavy row, as a heavy column. */
    gpuk_impl_heavy_square square = {};

    int64_t index_words(int64_t heavy) const {
        return plan.table.stride + plan.targets.first_row[plan.targets.count] + 2 * heavy + 2;
    }

    /* With room for one target's counts. */
    int64_t bytes(int64_t heavy) const {
        return dense.bytes(heavy) + 4 * index_words(heavy) + 4 * (heavy + 256) * plan.table.bins[0];
    }

    /* Chooses the power of two from which on a column is heavy, and returns the seconds that
     * counting then takes. The rates are an H100's. */
    double choose(int64_t slabs, int64_t room) {
        int64_t count[32] = {}, members[32] = {};
        for (int32_t column = 0; column < plan.table.columns; column++) {
            const int octave = 31 - __builtin_clz((unsigned)plan.table.size[column] | 1);
            count[octave]++;
            members[octave] += plan.table.size[column];
        }
        const double increment = 0.7e-12, list = 15e-12, copy = 3e-12;
        const double sparse = gpuk_impl_sparse_seconds(&plan, slabs, increment, list);
        double best = sparse;
        least_size = 1LL << 31;
        columns = 0;
        for (int octave = 30; octave > 0; octave--) {
            const int64_t heavy = count[octave] += count[octave + 1];
            const double held = (double)(members[octave] += members[octave + 1]);
            const double seconds = sparse - held * held / plan.table.cells * increment +
                                   dense.seconds(heavy) + (double)(heavy * heavy) * copy;
            if (seconds >= best || heavy == 0 || bytes(heavy) > room) continue;
            best = seconds;
            least_size = 1LL << octave;
            columns = heavy;
        }
        return best;
    }

    /* `memory` is for the chosen columns' bits. */
    bool build(gpuk_impl_cuda_call &call, const gpuk_impl_table &table, char *memory) {
        const int32_t all_rows = plan.targets.first_row[plan.targets.count];
        before = GPUK_IMPL_ZEROS(&call, int32_t, index_words(columns));
        if (!before) return false;
        rows_before = before + table.stride + 1;
        int32_t *column_of = rows_before + all_rows + 1, *row_list = column_of + columns;
        for (int32_t column = 0, count = 0; column < table.stride; before[++column] = count)
            if (column < table.columns && plan.table.size[column] >= least_size)
                column_of[count++] = column;
        for (int32_t row = 0, count = 0; row < all_rows; rows_before[++row] = count)
            if (plan.table.size[plan.targets.column[row]] >= least_size)
                row_list[count++] = before[plan.targets.column[row]];
        const int32_t *device = call.upload(before, index_words(columns));
        if (!device) return false;
        square = {device,  device + (column_of - before),    device + (rows_before - before),
                  nullptr, gpuk_impl_round_up(columns, 256), (int32_t)least_size};
        rows = device + (row_list - before);
        return dense.build(call, table, square.column, columns, memory);
    }

    int64_t words_of(int32_t first_row, int32_t end_row) const {
        return before ? (rows_before[end_row] - rows_before[first_row]) * square.stride : 0;
    }

    /* Counts the heavy ones among a chunk's rows into `counts`, and returns the chunk's square. */
    gpuk_impl_heavy_square count_rows(gpuk_impl_cuda_call &call, int32_t first_row,
                                      const gpuk_impl_count_rows &all, uint32_t *counts) const {
        if (!before) return square;
        const int32_t first = rows_before[first_row], end = rows_before[first_row + all.rows];
        dense.count_rows(call,
                         {rows + first, end - first, before[all.first_column], counts, false});
        gpuk_impl_heavy_square of_chunk = square;
        of_chunk.rows_before += first_row;
        of_chunk.counts = counts;
        return of_chunk;
    }
};

#endif

#include <cub/device/device_scan.cuh>

/* For each slab and cell, the slab's columns that hold the cell, in packs of eight. If there are
 * heavy columns, a list has two parts: the light ones, and then those. */
struct gpuk_impl_cell_lists {
    int32_t slab;   /* Columns. The 64 entries from this one on pad the packs. */
    int32_t narrow; /* 1 if two counts share a word of the histogram, which doubles the slab. */
    int32_t parts;
    uint32_t *starts; /* [slabs][cells][parts] + 1, in packs. */
    uint4 *packs;
    const int32_t *usual_packs; /* [slabs][2]: in a whole list, and in its light part. */
    gpuk_impl_heavy_square heavy;
};

/* A block for each column from `first` on. It counts the lists' entries, or with `packs` it also
 * writes them. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_list_cells_kernel(gpuk_impl_table table,
                                                                gpuk_impl_cell_lists lists,
                                                                int32_t first, uint32_t *lengths) {
    const int32_t column = first + (int32_t)blockIdx.x, *cells = table.members[column];
    const int64_t first_list = (int64_t)(column / lists.slab) * table.cells;
    const bool heavy = table.size[column] >= lists.heavy.least_size;
    for (int32_t i = (int32_t)threadIdx.x; i < table.size[column]; i += (int32_t)blockDim.x) {
        const int64_t list = (first_list + cells[i]) * lists.parts + heavy;
        if (lists.packs)
            ((uint16_t *)(lists.packs + lists.starts[list]))[atomicSub(&lengths[list], 1) - 1] =
                (uint16_t)(column % lists.slab);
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
            columns[entry] = GPUK_IMPL_MIN(gpuk_impl_pack_entry(pack, entry),
                                           (uint32_t)(lists.slab + (list + 9 * entry) % 64));
            places[entry] =
                held ? atomicAdd(&bank_sizes[warp][(columns[entry] >> lists.narrow) % 32], 1) : 0;
        }
        __syncwarp();
        const int size = bank_sizes[warp][lane], before = gpuk_impl_warp_scan(size) - size;
#pragma unroll
        for (int entry = 0; entry < 8; entry++) {
            const int place =
                places[entry] + gpuk_impl_from_lane(before, (columns[entry] >> lists.narrow) % 32);
            if (held) ((uint16_t *)ordered[warp])[place] = (uint16_t)columns[entry];
        }
        __syncwarp();
        if (held) lists.packs[first + lane] = ordered[warp][lane];
    }
}

/* Counts a pack's columns in the histogram at that address of shared memory. Every instruction
 * shows in the time, and one dot product with a constant picks an entry, scales it and adds. */
template <class Count>
__device__ __forceinline__ void gpuk_impl_count_pack(uint4 pack, uint32_t histogram) {
    const auto add = [](uint32_t address, uint32_t value) {
        asm volatile("red.shared.add.u32 [%0], %1;" ::"r"(address), "r"(value));
    };
    const uint32_t pairs[4] = {pack.x, pack.y, pack.z, pack.w}, size = sizeof(Count);
#pragma unroll
    for (const uint32_t pair : pairs) {
        /* A narrow count in an odd column is the upper half of the word before. */
        const uint32_t odd = size == 2 ? pair & 0x10001 : 0, words = pair ^ odd;
        add(__dp2a_lo(words, size, histogram), size == 2 ? __dp2a_lo(0xFFFFU, odd, 1U) : 1);
        add(__dp2a_lo(words, size << 8, histogram), size == 2 ? __dp2a_hi(0xFFFFU, odd, 1U) : 1);
    }
}

/* As many blocks of 1,024 threads as a multiprocessor can hold. */
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
#define GPUK_IMPL_SPARSE_BLOCKS 2
#else
#define GPUK_IMPL_SPARSE_BLOCKS 1
#endif

template <class Count>
__global__ void __launch_bounds__(1024, GPUK_IMPL_SPARSE_BLOCKS)
    gpuk_impl_sparse_counts_kernel(gpuk_impl_table table, gpuk_impl_cell_lists lists,
                                   gpuk_impl_count_rows out) {
    extern __shared__ uint4 gpuk_impl_histogram_words[];
    uint4 *histogram = gpuk_impl_histogram_words;
    constexpr int32_t in_word = sizeof(uint4) / sizeof(Count);
    /* Blocks that run together share a slab, whose lists then stay in the cache. */
    const int32_t row = (int32_t)(blockIdx.x % out.rows),
                  slab = (int32_t)(blockIdx.x / out.rows) + out.first_column / lists.slab;
    const int32_t words =
        GPUK_IMPL_MIN(lists.slab, (int32_t)table.stride - slab * lists.slab) / in_word;
    const int32_t *cells = table.members[out.column[row]], size = table.size[out.column[row]];
    const bool heavy = size >= lists.heavy.least_size;
    const uint32_t first_list = (uint32_t)slab * table.cells * lists.parts,
                   parts = lists.parts - heavy;

    /* About as many lanes share a list as this slab's lists have packs. */
    const uint32_t packs = lists.usual_packs[2 * slab + heavy];
    const int lane_bits = GPUK_IMPL_MIN(32 - __clz((int)(packs | 1)), 5);
    /* The shuffle only stops the compiler from working these out again for every list. */
    const auto kept = [](int32_t value) { return gpuk_impl_from_lane(value, gpuk_impl_lane()); };
    const int32_t lanes = kept(1 << lane_bits), step = kept(1024 >> lane_bits),
                  lane = kept((int32_t)threadIdx.x & (lanes - 1));
    const uint32_t address = kept((int32_t)__cvta_generic_to_shared(histogram));

    /* A list is three dependent loads away, so each turn starts one of each for later turns. */
    const auto cell_at = [&](int32_t i) { return __ldg(cells + GPUK_IMPL_MIN(i, size - 1)); };
    const auto range_of = [&](uint32_t cell) {
        const uint32_t list = first_list + cell * lists.parts;
        return uint2{__ldg(lists.starts + list), __ldg(lists.starts + (list + parts))};
    };
    int32_t i = (int32_t)threadIdx.x >> lane_bits, cell = 0;
    uint2 next = {}, later = {};
    if (i < size) {
        cell = cell_at(i + 2 * step);
        next = range_of(cell_at(i));
        later = range_of(cell_at(i + step));
    }
    for (int32_t word = (int32_t)threadIdx.x; word < words; word += (int32_t)blockDim.x)
        histogram[word] = {};
    __syncthreads();
    if (heavy) lists.heavy.copy_row(row, slab * lists.slab, in_word * words, (Count *)histogram);
    if (heavy && sizeof(Count) == 2) __syncthreads(); /* An addition rewrites the other half too. */
    for (; i < size; i += step) {
        const uint2 range = next;
        next = later;
        later = range_of(cell);
        cell = cell_at(i + 3 * step);
        const uint32_t ahead = next.x + 4 * lane; /* The lanes ask for every fourth pack. */
        if (ahead < next.y) asm volatile("prefetch.global.L2 [%0];" ::"l"(lists.packs + ahead));
#pragma unroll 1
        for (uint32_t at = range.x + lane; at < range.y; at += lanes)
            gpuk_impl_count_pack<Count>(__ldg(lists.packs + at), address);
    }
    __syncthreads();
    uint4 *to = (uint4 *)((Count *)out.counts + row * table.stride + slab * lists.slab);
    for (int32_t word = (int32_t)threadIdx.x; word < words; word += (int32_t)blockDim.x)
        __stcs(to + word, histogram[word]);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_sparse_counter {
    gpuk_impl_cell_lists lists = {};
    int64_t slabs, cells, members;

    /* Slabs are of equal size, and small enough for as many blocks to share a multiprocessor as its
     * threads and registers allow. */
    gpuk_impl_sparse_counter(gpuk_impl_cuda_call &call, const gpuk_impl_plan &plan) {
        const int64_t part =
            call.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) /
            call.resident_blocks(gpuk_impl_sparse_counts_kernel<uint32_t>, 1024, 0);
        const int64_t bytes = GPUK_IMPL_MIN(part, gpuk_impl_shared_bytes(call)) - 2048;
        lists.narrow = gpuk_impl_is_narrow(&plan);
        const int64_t widest = gpuk_impl_clamp(bytes / 1024 * 256 << lists.narrow, 256, 65280);
        const int64_t columns = GPUK_IMPL_MAX(plan.table.columns, 1);
        lists.slab = (int32_t)gpuk_impl_round_up(
            gpuk_impl_ceil_div(columns, gpuk_impl_ceil_div(columns, widest)), 256);
        slabs = gpuk_impl_ceil_div(columns, lists.slab);
        cells = plan.table.cells;
        members = plan.members;
    }

    int64_t most_packs(int parts) const {
        return members / 8 + GPUK_IMPL_MIN(slabs * parts * cells, members);
    }
    int64_t bytes(int parts) const { return most_packs(parts) * 16 + slabs * parts * cells * 8; }
    bool can_index() const { return GPUK_IMPL_MAX(most_packs(2), 2 * slabs * cells) < 0xFFFFFF00; }

    /* A few thousand columns at a time, so that no launch is long. */
    void list_cells(gpuk_impl_cuda_call &call, const gpuk_impl_table &table,
                    uint32_t *lengths) const {
        for (int32_t first = 0; first < table.columns; first += 8192)
            call.launch(gpuk_impl_list_cells_kernel<>,
                        {GPUK_IMPL_MIN(8192, table.columns - first), 512}, table, lists, first,
                        lengths);
    }

    const int32_t *find_usual_packs(gpuk_impl_cuda_call &call,
                                    const gpuk_impl_table &on_host) const {
        int32_t *packs = GPUK_IMPL_NEW(&call, int32_t, 2 * slabs);
        for (int64_t slab = 0, column = 0; packs && slab < slabs; slab++) {
            int64_t all = 0, light = 0;
            for (; column < GPUK_IMPL_MIN((slab + 1) * lists.slab, on_host.columns); column++) {
                all += on_host.size[column];
                if (on_host.size[column] < lists.heavy.least_size) light += on_host.size[column];
            }
            packs[2 * slab] = (int32_t)((all / cells + 4 * lists.parts) / 8);
            packs[2 * slab + 1] = (int32_t)((light / cells + 4) / 8);
        }
        const int32_t *device = call.upload(packs, 2 * slabs);
        gpuk_impl_release(&call, packs);
        return device;
    }

    bool build(gpuk_impl_cuda_call &call, const gpuk_impl_table &on_host,
               const gpuk_impl_table &table, gpuk_impl_heavy_square heavy) {
        lists.heavy = heavy;
        lists.parts = heavy.before ? 2 : 1;
        lists.usual_packs = find_usual_packs(call, on_host);
        const int64_t count = slabs * lists.parts * cells;
        lists.starts = call.allocate<uint32_t>(count + 1);
        uint32_t *lengths = call.allocate<uint32_t>(count + 1), packs = 0;
        call.fill(lengths, 0, GPUK_IMPL_BYTES(uint32_t, count + 1));
        list_cells(call, table, lengths);
        call.launch(gpuk_impl_count_packs_kernel<>, gpuk_impl_thread_each(count + 1), lengths,
                    count + 1, lists.starts);
        gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
            return cub::DeviceScan::ExclusiveSum(spare, bytes, lists.starts, lists.starts,
                                                 count + 1, call.context.stream);
        });
        if (!call.copy(&packs, lists.starts + count, sizeof packs)) return false;
        lists.packs = call.allocate<uint4>(packs);
        call.fill(lists.packs, 0xFF, GPUK_IMPL_BYTES(uint4, packs));
        list_cells(call, table, lengths);
        call.launch(gpuk_impl_order_lists_kernel<>, gpuk_impl_thread_each(32 * count), lists,
                    count);
        return call.running();
    }

    bool count_rows(gpuk_impl_cuda_call &call, const gpuk_impl_table &table,
                    const gpuk_impl_count_rows &out) const {
        return call.launch(lists.narrow ? gpuk_impl_sparse_counts_kernel<uint16_t>
                                        : gpuk_impl_sparse_counts_kernel<uint32_t>,
                           {(slabs - out.first_column / lists.slab) * out.rows, 1024,
                            (lists.slab + 64) * 4 >> lists.narrow},
                           table, lists, out);
    }
};

#endif
/* ======== src/network/score/excess.cuh ======== */
/* The heart of PUC on the GPU: each value of a row becomes the sum of max(0, it - another).
 *
 * In rising order that sum grows by the gap times the number of values below, so it takes a sort
 * and a scan. Both are done in shared memory. A row that does not fit there is first split into
 * ranges of value that do, and each range carries on from the one below it. */
#ifndef GPUK_NETWORK_SCORE_EXCESS_CUH
#define GPUK_NETWORK_SCORE_EXCESS_CUH

/* ======== src/network/score/chunk.cuh ======== */
/* A chunk of targets on the GPU: its scratch, and the kernels that move its values in and out. */
#ifndef GPUK_NETWORK_SCORE_CHUNK_CUH
#define GPUK_NETWORK_SCORE_CHUNK_CUH

/* ======== src/network/score/fixed.cuh ======== */
/* Information in fixed point, for the GPU. Most cards run doubles at a 32nd or a 64th of the speed
 * of integers, and integer sums are the same in any order. Sums may wrap on the way to a result. */
#ifndef GPUK_NETWORK_SCORE_FIXED_CUH
#define GPUK_NETWORK_SCORE_FIXED_CUH

/* ======== src/network/score/mirror.h ======== */
/* Scoring a pair only once. Its table tells both what x says of z and what z says of x. The earlier
 * source takes it as the target, and leaves the other half in the mirror until its target's turn.
 *
 * What a panel of targets has fetched is dead, so only the first sources get memory of their own,
 * and the later ones reuse it. The mirror covers as many sources as there is room for. The first
 * have the most bins, and so save the most. Every sum is the same from either side, so it changes
 * no bit. */
#ifndef GPUK_NETWORK_SCORE_MIRROR_H
#define GPUK_NETWORK_SCORE_MIRROR_H


/* What one panel of sources leaves for a later panel: a row of its slots from each source. */
typedef struct gpuk_impl_mirror_tile {
    int64_t origin; /* What to add to a slot's place to find it in the first row. */
    int64_t width;
} gpuk_impl_mirror_tile;

typedef struct gpuk_impl_mirror {
    int32_t sources; /* Those before this one have rows. */
    int32_t owners;  /* Those before this one reuse no memory. */
    int32_t panels;
    int32_t lead; /* How many panels may be scored from the first that is yet to fetch. */
    int64_t size; /* Of `specific`. */
    const gpuk_impl_mirror_tile *tiles; /* [panels][panels] */
    double *specific;
} gpuk_impl_mirror;

/* Numbers all slots, panel by panel: first a panel's columns, and then its last slots. */
GPUK_IMPL_INLINE int32_t gpuk_impl_slot_place(const gpuk_impl_table *table, int32_t x,
                                              int32_t slot) {
    return slot < table->bins[x] - 1 ? gpuk_impl_column(table, x, slot) + (x & -GPUK_IMPL_PANEL)
                                     : gpuk_impl_end_column(table, x) + x;
}

/* Target z finds the sources before this one in the mirror. It is the first of a panel. */
GPUK_IMPL_INLINE int32_t gpuk_impl_first_unmirrored(const gpuk_impl_mirror *mirror, int32_t z) {
    return GPUK_IMPL_MIN(z & -GPUK_IMPL_PANEL, mirror->sources);
}

/* Whether target z scores the pair for source x too. */
GPUK_IMPL_INLINE bool gpuk_impl_is_mirrored(const gpuk_impl_mirror *mirror, int32_t x, int32_t z) {
    return z < gpuk_impl_first_unmirrored(mirror, x);
}

/* Where target z leaves its sums for the slots of source x's panel, by their places. */
GPUK_IMPL_INLINE int64_t gpuk_impl_mirror_row(const gpuk_impl_mirror *mirror, int32_t z,
                                              int32_t x) {
    const gpuk_impl_mirror_tile tile =
        mirror->tiles[(int64_t)((uint32_t)z / GPUK_IMPL_PANEL) * mirror->panels +
                      (uint32_t)x / GPUK_IMPL_PANEL];
    return tile.origin + (uint32_t)z % GPUK_IMPL_PANEL * tile.width;
}

/* Whether the targets before `end` may be scored, once those before `fetched` have fetched. */
static inline bool gpuk_impl_mirror_allows(const gpuk_impl_mirror *mirror, int32_t fetched,
                                           int32_t end) {
    const int32_t reach = (fetched / GPUK_IMPL_PANEL + mirror->lead) * GPUK_IMPL_PANEL;
    return GPUK_IMPL_MIN(end, mirror->sources) <= GPUK_IMPL_MAX(reach, mirror->owners);
}

static inline int64_t gpuk_impl_mirror_tiles(const gpuk_impl_table *table) {
    return gpuk_impl_panels(table) * gpuk_impl_panels(table);
}

/* Puts a tile for a panel at `start`, and returns its end. */
static inline int64_t gpuk_impl_place_tile(const gpuk_impl_table *table, int64_t panel,
                                           int64_t start, gpuk_impl_mirror_tile *tile) {
    const int32_t x = (int32_t)panel * GPUK_IMPL_PANEL, column = gpuk_impl_column(table, x, 0);
    tile->origin = start - column - x;
    tile->width = gpuk_impl_end_column(table, x) - column + GPUK_IMPL_PANEL;
    return start + GPUK_IMPL_PANEL * tile->width;
}

/* The owners' tiles lie in the order in which they are fetched. The others' follow each other from
 * the start, for as long as they keep behind those that are alive. */
static inline gpuk_impl_mirror gpuk_impl_lay_out_mirror(const gpuk_impl_table *table,
                                                        int32_t owning, int32_t lead,
                                                        gpuk_impl_mirror_tile *tiles) {
    const int64_t panels = gpuk_impl_panels(table);
    gpuk_impl_mirror mirror = {
        owning * GPUK_IMPL_PANEL, owning * GPUK_IMPL_PANEL, (int32_t)panels, lead, 0, tiles, NULL};
    for (int64_t to = 1; to < panels; to++)
        for (int64_t from = 0; from < GPUK_IMPL_MIN(to, owning); from++)
            mirror.size = gpuk_impl_place_tile(table, to, mirror.size, &tiles[from * panels + to]);
    for (int64_t from = owning, end = 0; owning > 0 && from >= lead && from < panels - 1; from++) {
        for (int64_t to = from + 1; to < panels; to++)
            end = gpuk_impl_place_tile(table, to, end, &tiles[from * panels + to]);
        const int32_t alive = (int32_t)(from + 1 - lead) * GPUK_IMPL_PANEL;
        if (end > gpuk_impl_mirror_row(&mirror, 0, alive) + gpuk_impl_slot_place(table, alive, 0))
            break;
        mirror.sources += GPUK_IMPL_PANEL;
    }
    return mirror;
}

/* The mirror that covers the most within `bytes`, without its values. */
static inline gpuk_impl_mirror gpuk_impl_plan_mirror(const gpuk_impl_plan *plan,
                                                     const gpuk_impl_scores *out, int64_t bytes,
                                                     int32_t lead, gpuk_impl_mirror_tile *tiles) {
    const gpuk_impl_table *table = &plan->table;
    int32_t owning = 0;
    bool grows = plan->targets.count == table->sources && gpuk_impl_needs_specific(out) &&
                 table->sources > GPUK_IMPL_PANEL;
    while (grows) {
        const gpuk_impl_mirror next = gpuk_impl_lay_out_mirror(table, owning + 1, lead, tiles);
        owning += 8 * next.size <= bytes;
        grows = 8 * next.size <= bytes && next.sources + GPUK_IMPL_PANEL < table->sources;
    }
    return gpuk_impl_lay_out_mirror(table, owning, lead, tiles);
}

#endif

using gpuk_impl_uint128 = unsigned __int128;

/* A count, or information in nats times cells, is kept in units of 2^-bits. There are as many bits
 * as leave the number of cells below 2^62. A logarithm has 57 bits after the point. */
struct gpuk_impl_fixed {
    static constexpr int log_bits = 57, ratio_bits = 11, ratios = 1 << ratio_bits;
    int bits, chance_shift;
    uint64_t per_cell;        /* 2^(bits + chance_shift) / cells, which fills the word. */
    const int64_t *log_ratio; /* [ratios]: ln(1 + i / ratios). */
    const int64_t *log_size;  /* [columns + sources]: ln(sqrt(cells) / size); see quick_term. */
    const uint64_t *c_log_c;  /* [largest column + 1] */

    __device__ uint64_t whole(uint32_t count) const { return (uint64_t)count << bits; }

    /* What rounding leaves below 0 becomes 0. */
    __device__ double to_double(uint64_t sum) const {
        const uint64_t unscaled = gpuk_impl_bits((double)(int64_t)sum);
        return gpuk_impl_from_bits((int64_t)sum > 0 ? unscaled - ((uint64_t)bits << 52) : 0);
    }

    /* Whether a sum of terms from look-ups, over so many cells, is too small for their errors. */
    __device__ bool too_rough(uint64_t sum, uint32_t cells) const {
        return (int64_t)sum < (int64_t)cells << GPUK_IMPL_MAX(22, bits - 26);
    }

    /* a b / cells: E without strata. */
    __device__ uint64_t by_chance(uint32_t a, uint32_t b) const {
        return (uint64_t)((gpuk_impl_uint128)((uint64_t)a * b) * per_cell >> chance_shift);
    }

    __device__ uint64_t times_log(uint32_t count, int64_t log) const {
        const uint64_t low = (uint64_t)count * (uint32_t)log;
        const uint64_t high = (int64_t)(int32_t)count * (int32_t)(log >> 32) + (low >> 32);
        const uint32_t shift = log_bits - bits;
        return (uint64_t)__funnelshift_r((uint32_t)high, (uint32_t)(high >> 32), shift) << 32 |
               __funnelshift_r((uint32_t)low, (uint32_t)high, shift);
    }

    /* c ln(c m / (a b)), given c ln c and the sum of a's and b's log_size. With counts of 16 bits,
     * that sum is in the units of the result: no slot is then large enough for its rounding to
     * show. */
    template <class Count>
    __device__ uint64_t quick_term(uint32_t count, uint64_t looked_up, int64_t log) const {
        return looked_up + (sizeof(Count) == 2 ? count * (uint64_t)log : times_log(count, log));
    }

    /* Newton's method: within 7e-6 after two turns, and to rounding after three. A true division
     * branches, and the card's own reciprocal need not be the same on another. */
    static __device__ float reciprocal(float value, int turns) {
        float guess = gpuk_impl_float_of_bits(0x7EF311C7 - gpuk_impl_bits_of_float(value));
        for (int turn = 0; turn < turns; turn++) guess = fmaf(guess, fmaf(-value, guess, 1), guess);
        return guess;
    }

    /* Converting 64 bits at once takes the unit for doubles. */
    static __device__ float to_float(uint64_t value) {
        return fmaf((float)(uint32_t)(value >> 32), 0x1p32F, (float)(uint32_t)value);
    }

    /* For a value from 0 to 2^63, rounded down. */
    static __device__ uint64_t from_float(float value) {
        const uint32_t word = gpuk_impl_bits_of_float(value), shift = 127 + 63 - (word >> 23);
        return shift < 64 ? (uint64_t)(word << 8 | 1U << 31) << 32 >> shift : 0;
    }

    /* O ln(O / E), within 1e-14 O.
     *
     * With r the nearest ratio of the table, E r / O is 1 + t, and |t| is about 2^-12 at most. So
     * the term is O ln r - O t + O t (t / 2 - t^2 / 3). O t is the exact E r - O, and floats do for
     * the rest.
     */
    __device__ __forceinline__ uint64_t term(uint32_t observed, uint64_t expected) const {
        constexpr int64_t ln2 = 0x162E42FEFA39EF3;
        constexpr int dropped = 23 - ratio_bits;
        const float count = (float)observed * gpuk_impl_float_of_bits((uint32_t)(127 + bits) << 23);
        const uint32_t ratio =
            (gpuk_impl_bits_of_float(count * reciprocal(to_float(expected | 1), 2)) +
             (1 << (dropped - 1))) >>
            dropped;
        const int exponent = observed ? (int)(ratio >> ratio_bits) - 127 : 0;
        const uint32_t index = ratio % ratios;
        const uint64_t scaled = exponent >= 0 ? expected << exponent : expected >> -exponent;
        const int64_t gap =
            (int64_t)(scaled * (ratios + index) - (whole(observed) << ratio_bits)) >> ratio_bits;
        const float size = to_float((uint64_t)(gap < 0 ? -gap : gap)),
                    t = size * reciprocal(count, 3);
        const float tail = size * t * fmaf(t, gap < 0 ? 1.0F / 3 : -1.0F / 3, 0.5F);
        const uint64_t sum =
            times_log(observed, exponent * ln2 + __ldg(log_ratio + index)) - gap + from_float(tail);
        return observed ? sum : 0;
    }
};

/* A double in units of 2^-bits, modulo 2^64. */
static inline uint64_t gpuk_impl_to_fixed(double value, int bits) {
    const double scaled = value * gpuk_impl_from_bits((uint64_t)(1023 + bits - 32) << 52),
                 high = floor(scaled);
    return ((uint64_t)(int64_t)high << 32) + (uint64_t)((scaled - high) * 0x1p32 + 0.5);
}

static inline int64_t gpuk_impl_fixed_words(const gpuk_impl_plan &plan) {
    return gpuk_impl_fixed::ratios + plan.table.columns + plan.table.sources + plan.largest_column +
           1;
}

static inline gpuk_impl_fixed gpuk_impl_make_fixed(gpuk_impl_cuda_call &call,
                                                   const gpuk_impl_plan &plan) {
    using fixed = gpuk_impl_fixed;
    const gpuk_impl_table &table = plan.table;
    const int32_t slots = table.columns + table.sources;
    const int cell_bits = 32 - __builtin_clz((unsigned)table.cells);
    const int bits = GPUK_IMPL_MIN(62 - cell_bits, fixed::log_bits);
    uint64_t *const words = GPUK_IMPL_NEW(&call, uint64_t, gpuk_impl_fixed_words(plan)),
                    *next = words;
    if (!words) return {};
    for (int i = 0; i < fixed::ratios; i++)
        *next++ = gpuk_impl_to_fixed(gpuk_impl_log_ratio(fixed::ratios + i, fixed::ratios),
                                     fixed::log_bits);
    const double half_log = gpuk_impl_log_ratio(table.cells, 1) / 2;
    for (int32_t slot = 0; slot < slots; slot++)
        *next++ = gpuk_impl_to_fixed(-table.log_share[slot] - half_log,
                                     gpuk_impl_is_narrow(&plan) ? bits : fixed::log_bits);
    for (int32_t c = 0; c <= plan.largest_column; c++)
        *next++ = gpuk_impl_to_fixed(table.c_log_c[c], bits);
    const uint64_t *device = call.upload(words, next - words);
    gpuk_impl_release(&call, words);
    if (!device) return {};
    return {bits,
            62 + cell_bits - bits,
            (uint64_t)(((gpuk_impl_uint128)1 << (62 + cell_bits)) / (unsigned)table.cells),
            (const int64_t *)device,
            (const int64_t *)device + fixed::ratios,
            device + fixed::ratios + slots};
}

#endif

/* The targets that are scored together, and their scratch. */
struct gpuk_impl_chunk {
    const int32_t *source, *first_row; /* From the chunk's first target on. */
    int32_t targets, slots;
    gpuk_impl_fixed fixed;
    gpuk_impl_mirror mirror;
    char *counts;       /* [slots - targets][stride] */
    uint64_t *expected; /* The same shape, in fixed point; only within strata. */
    int32_t *rest; /* [targets][stride]: without strata, what the rows so far leave of a column. */
    double *specific; /* [slots][sources]; PUC turns each into that source's excess. */
    double *mi;       /* [targets][sources] */
    int32_t *owner;   /* [slots]: the target's number as a source. */

    __device__ int64_t row(int32_t target) const { return first_row[target] - first_row[0]; }
    __device__ int64_t slot(int32_t target) const { return row(target) + target; }

    __device__ gpuk_impl_pair pair(const gpuk_impl_table &table, int32_t target, int32_t x) const {
        return {counts + row(target) * table.stride * (table.narrow ? 2 : 4), x, source[target],
                false};
    }
};

/* A thread for each of a chunk's targets and each source. The panels before that of `first_source`
 * are left out. A target's blocks run together, so that its row of results, which they write in the
 * order of the genes, fills up in the cache. */
static inline gpuk_impl_grid gpuk_impl_pair_grid(const gpuk_impl_table &table,
                                                 const gpuk_impl_chunk &chunk,
                                                 int32_t first_source = 0) {
    return {(gpuk_impl_panels(&table) - first_source / GPUK_IMPL_PANEL) * chunk.targets,
            GPUK_IMPL_PANEL};
}

struct gpuk_impl_thread_pair : gpuk_impl_pair {
    int32_t target;

    __device__ gpuk_impl_thread_pair(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk) {
        const uint32_t panels = gridDim.x / chunk.targets;
        const int32_t panel =
            (table.sources - 1) / GPUK_IMPL_PANEL - (int32_t)(panels - 1 - blockIdx.x % panels);
        target = (int32_t)(blockIdx.x / panels);
        gpuk_impl_pair::operator=(
            chunk.pair(table, target, panel * GPUK_IMPL_PANEL + (int32_t)threadIdx.x));
    }

    /* Whether this thread has a table to score, and the mirror has not. */
    __device__ bool has_table(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk) const {
        return x < table.sources && !gpuk_impl_is_mirrored(&chunk.mirror, z, x);
    }
};

/* A thread for each target. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_describe_slots_kernel(gpuk_impl_table table,
                                                                    gpuk_impl_chunk chunk) {
    const int32_t target = (int32_t)gpuk_impl_thread_index();
    if (target >= chunk.targets) return;
    const int32_t z = chunk.source[target];
    for (int32_t v = 0; v < table.bins[z]; v++) chunk.owner[chunk.slot(target) + v] = z;
}

/* The mirror is in the order of the targets and the chunk in that of the sources. So a block takes
 * 32 targets by 16 sources, and a warp 4 by 8, which fills whole sectors of both. */
static inline gpuk_impl_grid gpuk_impl_gather_grid(const gpuk_impl_table &table,
                                                   const gpuk_impl_chunk &chunk) {
    return {gpuk_impl_ceil_div(chunk.targets, 32) * gpuk_impl_ceil_div(table.sources, 16), 512};
}

/* Brings in what an earlier source left for a pair, if it did, and writes the pair's outputs. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(512, 2)
    gpuk_impl_gather_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    const uint32_t across = (table.sources + 15) / 16;
    const int32_t target = (int32_t)(blockIdx.x / across * 32 + threadIdx.x / 8 % 32),
                  x = (int32_t)(blockIdx.x % across * 16 + threadIdx.x / 256 * 8 + threadIdx.x % 8);
    if (target >= chunk.targets || x >= table.sources) return;
    const gpuk_impl_pair pair = chunk.pair(table, target, x);
    if (out.counts) return gpuk_impl_write_counts(&table, &out, pair);
    double *specific = chunk.specific + chunk.slot(target) * table.sources;
    if (gpuk_impl_is_mirrored(&chunk.mirror, pair.z, x)) {
        const double *row = chunk.mirror.specific + gpuk_impl_mirror_row(&chunk.mirror, x, pair.z);
        const int32_t last = table.bins[pair.z] - 1;
        for (int32_t first = 0; first <= last; first += 8) {
            double parts[8]; /* All are asked for before the first is stored. */
#pragma unroll
            for (int32_t i = 0; i < 8; i++)
                parts[i] =
                    row[gpuk_impl_slot_place(&table, pair.z, GPUK_IMPL_MIN(first + i, last))];
#pragma unroll
            for (int32_t i = 0; i < 8; i++)
                if (first + i <= last)
                    specific[(int64_t)(first + i) * table.sources + x] = parts[i];
        }
    }
    chunk.mi[(int64_t)target * table.sources + x] =
        gpuk_impl_write_information(&table, &out, pair, specific);
}

GPUK_IMPL_ON_DEMAND __global__ void
gpuk_impl_write_unique_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (pair.x >= table.sources) return;
    double excess = 0;
    const double *parts = chunk.specific + chunk.slot(pair.target) * table.sources + pair.x;
#pragma unroll 8
    for (int32_t v = 0, slots = table.bins[pair.z]; v < slots; v++)
        excess += __ldcs(parts + (int64_t)v * table.sources);
    gpuk_impl_write_unique(&table, &out, pair, excess,
                           chunk.mi[(int64_t)pair.target * table.sources + pair.x]);
}

#endif
/* ======== src/network/score/ranking.cuh ======== */
/* A block sorts a row of information in shared memory, and learns where each value went. No value
 * is negative, so they are sorted as the bits of their doubles. */
#ifndef GPUK_NETWORK_SCORE_RANKING_CUH
#define GPUK_NETWORK_SCORE_RANKING_CUH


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
static __device__ __forceinline__ void gpuk_impl_bitonic_sort(uint64_t *values, int count) {
    for (int half = 1; half < count; half *= 2)
        for (int distance = half; distance > 0; distance /= 2) {
            for (int pair = (int)threadIdx.x;; pair += (int)blockDim.x) {
                const int low = 2 * pair - (pair & (distance - 1)),
                          high = low ^ (distance == half ? 2 * half - 1 : distance);
                if (low >= count) break;
                if (high >= count) continue;
                const uint64_t a = values[low], b = values[high];
                if (a > b) {
                    values[low] = b;
                    values[high] = a;
                }
            }
            __syncthreads();
        }
}

static __device__ __forceinline__ int gpuk_impl_count_below(const uint64_t *sorted, int count,
                                                            uint64_t value) {
    int below = 0;
    for (int step = 1 << (31 - __clz(count)); step > 0; step /= 2)
        if (below + step <= count && sorted[below + step - 1] < value) below += step;
    return below;
}

/* A coarse histogram of the values gives each its rank to within a few places, as a bucket; a look
 * at the bucket then makes it exact. That moves each value twice, where a radix sort would move it
 * ten times. */
struct gpuk_impl_row_ranking {
    static constexpr int items = 22, most_threads = 1024, coarse_bits = 10,
                         fine_bits = 32 - coarse_bits, groups = 1 << coarse_bits;

    /* 6 bits of exponent and 26 of fraction, from 2^-32 up. Smaller values are rare, and get 0. */
    static __device__ __forceinline__ unsigned key(uint64_t value) {
        constexpr uint64_t least = (1023 - 32ULL) << 52;
        return value < least ? 0 : (unsigned)((value - least) >> 26);
    }

    /* A double and a 16-bit bucket for each value. */
    static int64_t shared_bytes(int64_t values) { return 10 * values + 8; }

    /* How many values fit, beside that many coarse histograms. */
    static int64_t capacity(int64_t shared_bytes, int histograms) {
        const int64_t room =
            shared_bytes - histograms * 4 * groups - 1536; /* The scans take the rest. */
        return gpuk_impl_clamp(room / 10, 128, items * most_threads);
    }

    static gpuk_impl_grid grid(int64_t rows, int64_t values) {
        return {rows, (int)gpuk_impl_round_up(gpuk_impl_ceil_div(values, items), 128),
                shared_bytes(values)};
    }
};

/* A block's work on values that fit in shared memory. Each warp has a stretch of them, and each of
 * its threads every 32nd: its *items*, whose addresses then take no registers. */
struct gpuk_impl_row_ranker : gpuk_impl_row_ranking {
    uint64_t *row, *sorted;
    int *coarse; /* [groups + 1]: each group's size, and then its start. */
    int count;
    uint16_t *buckets = (uint16_t *)(sorted + count); /* [count + 1]: likewise. */
    int thread = (int)threadIdx.x, threads = (int)blockDim.x;
    int first_item = thread / 32 * 32 * items + thread % 32;
    unsigned states[items] = {}; /* What each step leaves the next. */

    __device__ __forceinline__ bool has(int item) const { return 32 * item < count - first_item; }
    __device__ __forceinline__ uint64_t &at(int item) const {
        return (row + first_item)[32 * item];
    }

    template <class Visit>
    __device__ __forceinline__ void each(Visit visit) {
#pragma unroll
        for (int item = 0; item < items; item++) visit(item, states[item]);
    }

    /* Half of the items are loaded at once, which is as many as the registers hold. */
    template <class Visit>
    __device__ __forceinline__ void each_value(Visit visit) {
#pragma unroll
        for (int first = 0; first < items; first += items / 2) {
            uint64_t values[items / 2];
#pragma unroll
            for (int i = 0; i < items / 2; i++) values[i] = has(first + i) ? at(first + i) : 0;
#pragma unroll
            for (int i = 0; i < items / 2; i++) visit(first + i, states[first + i], values[i]);
        }
    }

    __device__ __forceinline__ unsigned bucket_of(unsigned key) const {
        const int *group = &coarse[key >> fine_bits];
        return group[0] + __umulhi(key << coarse_bits, group[1] - group[0]);
    }

    /* Puts the values in the order of their buckets, and leaves each item its place. Returns
     * whether any bucket has more values than there are threads, as ties can. */
    __device__ __forceinline__ bool deal() {
        unsigned *bucket_pairs = (unsigned *)buckets;
        each_value([](int, unsigned &state, uint64_t value) { state = key(value); });
        for (int i = thread; i <= groups; i += threads) coarse[i] = 0;
        for (int i = thread; i <= count / 2; i += threads) bucket_pairs[i] = 0;
        __syncthreads();
        each([&](int item, unsigned key) {
            if (has(item)) atomicAdd(&coarse[key >> fine_bits], 1);
        });
        gpuk_impl_sizes_to_starts(coarse, groups + 1);
        __syncthreads();
        each([&](int, unsigned &state) { state = bucket_of(state); });
        /* The state gains a place in that bucket, in its upper 16 bits. */
        each([&](int item, unsigned &state) {
            if (!has(item)) return;
            const unsigned pair = atomicAdd(&bucket_pairs[state / 2], 1 + state % 2 * 0xFFFF);
            state |= state % 2 ? pair & 0xFFFF0000 : pair << 16;
        });
        const bool crowded =
            __syncthreads_or(gpuk_impl_sizes_to_starts(buckets, count + 1) > threads);
        each([&](int, unsigned &state) { state = buckets[state & 0xFFFF] + (state >> 16); });
        each_value([&](int item, unsigned place, uint64_t value) {
            if (has(item)) sorted[place] = value;
        });
        __syncthreads();
        return crowded;
    }

    /* For the value at place i: how many are smaller, and where it belongs, in 16 bits each. */
    __device__ __forceinline__ unsigned rank_at(int i) const {
        const uint64_t value = sorted[i];
        const uint16_t *bucket = &buckets[bucket_of(key(value))];
        unsigned rank = bucket[0] * 0x10001;
#pragma unroll 1
        for (int other = bucket[0], end = bucket[1]; other < end; other++)
            rank += sorted[other] < value ? 0x10001 : sorted[other] == value && other < i;
        return rank;
    }

    /* Sorts each bucket. The threads take neighbouring places in turns, so that all share the work
     * of a full one. */
    __device__ __forceinline__ void sort_buckets() {
        unsigned ranks[items] = {};
#pragma unroll
        for (int turn = 0; turn < items; turn++)
            if (turn * threads + thread < count) ranks[turn] = rank_at(turn * threads + thread);
        /* No value moves further than a turn's width, so the next turn's are taken out first. */
        uint64_t next = sorted[GPUK_IMPL_MIN(thread, count - 1)];
#pragma unroll
        for (int turn = 0; turn < items; turn++) {
            const int i = turn * threads + thread;
            const uint64_t value = next;
            if (i + threads < count) next = sorted[i + threads];
            __syncthreads();
            if (i >= count) continue;
            sorted[ranks[turn] & 0xFFFF] = value;
            buckets[i] = (uint16_t)(ranks[turn] >> 16);
        }
        __syncthreads();
        each([&](int, unsigned &place) { place = buckets[place]; });
    }

    /* Leaves each item the place of the first value that equals it, so that ties get the same bits.
     */
    __device__ __forceinline__ void sort() {
        if (!deal()) return sort_buckets();
        gpuk_impl_bitonic_sort(sorted, count);
        each([&](int item, unsigned &place) {
            if (has(item)) place = gpuk_impl_count_below(sorted, count, at(item));
        });
    }
};

#endif

/* The scan adds *runs* of ranks in doubles, and the runs' totals as integers with 64 bits after the
 * point. So no bit depends on where a range ends. An odd length keeps runs on different banks. */
#define GPUK_IMPL_RUN 23

/* Two words, since an integer of 128 bits would be shuffled through memory. */
struct gpuk_impl_runs_sum {
    uint64_t whole, fraction;

    static __device__ gpuk_impl_runs_sum of(double total) {
        const uint64_t whole = (uint64_t)total;
        return {whole, (uint64_t)((total - (double)whole) * 0x1p64)};
    }

    __device__ gpuk_impl_runs_sum operator+(gpuk_impl_runs_sum other) const {
        const uint64_t low = fraction + other.fraction;
        return {whole + other.whole + (low < fraction), low};
    }
};

/* How the values below a range end. */
struct gpuk_impl_carry {
    int rank;
    double value, in_run; /* The last of them, and the sum over its run so far, if that goes on. */
    gpuk_impl_runs_sum sum; /* Over the whole runs. */
};

/* Turns sorted values into their excess, a thread for each run, and moves the carry past them. The
 * carry is in shared memory. */
static __device__ __forceinline__ void gpuk_impl_scan_excess(double *sorted, int count,
                                                             gpuk_impl_carry &carry) {
    const gpuk_impl_carry below = carry;
    const int run_end = ((int)threadIdx.x + 1) * GPUK_IMPL_RUN - below.rank % GPUK_IMPL_RUN;
    const int end = GPUK_IMPL_MIN(run_end, count),
              first = GPUK_IMPL_MIN(GPUK_IMPL_MAX(run_end - GPUK_IMPL_RUN, 0), end);
    double value = first ? sorted[first - 1] : below.value, in_run = threadIdx.x ? 0 : below.in_run;
    double rank = below.rank + first;
    __syncthreads();
    for (int i = first; i < end; i++, rank++) {
        const double next = sorted[i];
        sorted[i] = in_run = fma(rank, next - value, in_run);
        value = next;
    }
    const gpuk_impl_runs_sum total = gpuk_impl_runs_sum::of(end == run_end ? in_run : 0);
    const gpuk_impl_runs_sum before = below.sum + gpuk_impl_sum_before(total);
    const double base = fma((double)before.fraction, 0x1p-64, (double)before.whole);
    for (int i = first; i < end; i++) sorted[i] += base;
    if (first < end && end == count)
        carry = {below.rank + count, value, end == run_end ? 0 : in_run, before + total};
    __syncthreads();
}

/* Replaces `count` values by their excess. Meanwhile it asks for as many at `coming`, if any. */
static __device__ __forceinline__ void
gpuk_impl_rank_values(uint64_t *row, int count, gpuk_impl_carry &carry, const uint64_t *coming) {
    extern __shared__ uint64_t gpuk_impl_row_values[];
    __shared__ int coarse[gpuk_impl_row_ranking::groups + 1];
    gpuk_impl_row_ranker ranker = {{}, row, gpuk_impl_row_values, coarse, count};
    ranker.sort();
    if (coming) gpuk_impl_prefetch(coming, 8LL * count);
    gpuk_impl_scan_excess((double *)ranker.sorted, count, carry);
    ranker.each([&](int item, unsigned place) {
        if (ranker.has(item)) ranker.at(item) = ranker.sorted[place];
    });
}

/* The row of a block. The target is no source of its own, so its value becomes 2^31. That is above
 * any information and so adds to no other's excess, and it still has a key. */
static __device__ __forceinline__ uint64_t *
gpuk_impl_begin_row(const gpuk_impl_chunk &chunk, int sources, gpuk_impl_carry &carry) {
    double *row = chunk.specific + (int64_t)blockIdx.x * sources;
    if (threadIdx.x == 0) {
        carry = {};
        row[chunk.owner[blockIdx.x]] = 0x1p31;
    }
    __syncthreads();
    return (uint64_t *)row;
}

/* A block for each row. Its multiprocessor is likely to get the one `ahead` of it next. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_row_ranking::most_threads)
    gpuk_impl_excess_kernel(gpuk_impl_chunk chunk, int sources, int ahead) {
    __shared__ gpuk_impl_carry carry;
    uint64_t *row = gpuk_impl_begin_row(chunk, sources, carry);
    gpuk_impl_rank_values(row, sources, carry,
                          blockIdx.x + ahead < gridDim.x ? row + (int64_t)ahead * sources
                                                         : nullptr);
}

/* Where long rows are put in the order of their coarse histogram. Both are [slots][sources]. */
struct gpuk_impl_long_rows {
    uint64_t *grouped;
    int32_t *places;
    int capacity;
};

/* Inlined in a loop, it would keep every item's address in a register, and spill. */
GPUK_IMPL_ON_DEMAND __device__ __noinline__ void gpuk_impl_rank_range(uint64_t *values, int count,
                                                                      gpuk_impl_carry &carry) {
    gpuk_impl_rank_values(values, count, carry, nullptr);
}

/* For one group of the histogram that alone outgrows shared memory, as a mass of ties can. */
GPUK_IMPL_ON_DEMAND __device__ __noinline__ void
gpuk_impl_rank_slowly(uint64_t *values, int count, uint64_t *spare, gpuk_impl_carry &carry) {
    const int own = (int)threadIdx.x, threads = (int)blockDim.x;
    for (int i = own; i < count; i += threads) spare[i] = values[i];
    __syncthreads();
    gpuk_impl_bitonic_sort(spare, count);
    for (int i = own; i < count; i += threads)
        values[i] = gpuk_impl_count_below(spare, count, values[i]);
    __syncthreads();
    for (int first = 0, most = threads * gpuk_impl_row_ranking::items; first < count; first += most)
        gpuk_impl_scan_excess((double *)spare + first, GPUK_IMPL_MIN(most, count - first), carry);
    for (int i = own; i < count; i += threads) values[i] = spare[values[i]];
}

GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(gpuk_impl_row_ranking::most_threads)
    gpuk_impl_long_excess_kernel(gpuk_impl_chunk chunk, int sources, gpuk_impl_long_rows scratch) {
    using shape = gpuk_impl_row_ranking;
    __shared__ int ends[shape::groups];
    __shared__ gpuk_impl_carry carry;
    const int64_t first = (int64_t)blockIdx.x * sources;
    uint64_t *row = gpuk_impl_begin_row(chunk, sources, carry), *grouped = scratch.grouped + first;
    int32_t *places = scratch.places + first;
    const int threads = (int)blockDim.x;
    const auto each = [&](auto visit) {
#pragma unroll 4
        for (int x = (int)threadIdx.x; x < sources; x += threads) visit(x);
    };
    const auto group_of = [&](int x) { return &ends[shape::key(row[x]) >> shape::fine_bits]; };

    /* Each group's size becomes its start, and filling it moves that to its end. */
    for (int i = (int)threadIdx.x; i < shape::groups; i += threads) ends[i] = 0;
    __syncthreads();
    each([&](int x) { atomicAdd(group_of(x), 1); });
    gpuk_impl_sizes_to_starts(ends, shape::groups);
    __syncthreads();
    each([&](int x) {
        const int place = atomicAdd(group_of(x), 1);
        places[x] = place;
        grouped[place] = row[x];
    });
    __syncthreads();

    while (carry.rank < sources) {
        int fitting = 0; /* The groups that end within the capacity. */
        for (int step = shape::groups; step > 0; step /= 2)
            if (fitting + step <= shape::groups &&
                ends[fitting + step - 1] <= carry.rank + scratch.capacity)
                fitting += step;
        const int count = (fitting ? ends[fitting - 1] : 0) - carry.rank;
        if (count > 0)
            gpuk_impl_rank_range<>(grouped + carry.rank, count, carry);
        else
            gpuk_impl_rank_slowly<>(grouped + carry.rank, ends[fitting] - carry.rank, row, carry);
        __syncthreads();
    }
    each([&](int x) { row[x] = grouped[places[x]]; });
}

#endif
/* ======== src/network/score/expected.cuh ======== */
/* Strata on the GPU: each column's cells in them, and the expected counts.
 *
 * With R_s = (2^64 - 1) / n_s rounded down, 2^64 E(u, v) is the sum over s of n_s(u) times n_s(v)
 * R_s. That is a product of two matrices of integers, which tensor cores take a byte of each at a
 * time. It is exact, and so the same from either side and on any card. */
#ifndef GPUK_NETWORK_SCORE_EXPECTED_CUH
#define GPUK_NETWORK_SCORE_EXPECTED_CUH


/* A block for each column counts as many strata at a time as shared memory holds. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_count_strata_kernel(gpuk_impl_table table) {
    constexpr int32_t window = 4096;
    __shared__ int32_t counts[window];
    const int32_t *cells = table.members[blockIdx.x], size = table.size[blockIdx.x];
    const int32_t own = (int32_t)threadIdx.x, step = (int32_t)blockDim.x;
    for (int32_t first = 0; first < table.strata; first += window) {
        const int32_t count = GPUK_IMPL_MIN(window, table.strata - first);
        for (int32_t i = own; i < count; i += step) counts[i] = 0;
        __syncthreads();
        for (int32_t i = own; i < size; i += step) {
            const uint32_t place = table.stratum[cells[i]] - first;
            if (place < window) atomicAdd(&counts[place], 1);
        }
        __syncthreads();
        for (int32_t i = own; i < count; i += step)
            *gpuk_impl_in_stratum(&table, blockIdx.x, first + i) = counts[i];
    }
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_moments_kernel(gpuk_impl_table table,
                                                             gpuk_impl_scores out) {
    const int64_t x = gpuk_impl_thread_index();
    if (x < table.sources) gpuk_impl_write_moments(&table, &out, (int32_t)x);
}

/* Both matrices are kept as a warp loads them. A *step* is 32 strata. In it, lane 4 i + j holds a
 * byte from each of strata 8 j to 8 j + 7, for the i-th of eight rows or columns. */
struct gpuk_impl_strata_bytes {
    int32_t steps, planes; /* A plane is one of the bytes of n_s(u). */
    uint2 *of_columns;     /* [stride / 8][planes][steps][lanes] */
    int32_t *planes_used;  /* [stride / 32]. Most columns have under 256 cells in any stratum. */
    uint2 *of_rows;        /* [rows / 8][steps][the 8 bytes of n_s(v) R_s][lanes] */

    static gpuk_impl_strata_bytes of(const gpuk_impl_plan &plan) {
        int32_t most = 1;
        for (int32_t s = 0; s < plan.table.strata; s++)
            most =
                GPUK_IMPL_MAX(most, GPUK_IMPL_MIN(plan.table.stratum_size[s], plan.largest_column));
        return {plan.table.strata > 1 ? (plan.table.strata + 31) / 32 : 0,
                4 - __builtin_clz((unsigned)most) / 8, nullptr, nullptr, nullptr};
    }

    int64_t column_words(int64_t stride) const { return stride / 8 * planes * steps * 32; }
    int64_t row_words(int64_t rows) const { return gpuk_impl_round_up(rows, 8) * steps * 32; }
};

/* A warp for each eight columns and step, or with `rows.column` for each eight rows and step. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_split_bytes_kernel(gpuk_impl_table table,
                                                                 gpuk_impl_strata_bytes bytes,
                                                                 gpuk_impl_count_rows rows) {
    const int lane = gpuk_impl_lane();
    const int64_t eight = blockIdx.x / bytes.steps, step = blockIdx.x % bytes.steps,
                  own = 8 * eight + lane / 4;
    const int64_t column = rows.column ? rows.column[GPUK_IMPL_MIN(own, rows.rows - 1)] : own;
    uint64_t numbers[8] = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int64_t stratum = 32 * step + 8 * (lane % 4) + i;
        if (stratum >= table.strata || column >= table.columns) continue;
        numbers[i] = *gpuk_impl_in_stratum(&table, column, stratum);
        if (rows.column) numbers[i] *= ~0ULL / (uint32_t)table.stratum_size[stratum];
    }
    for (int byte = 0; byte < (rows.column ? 8 : bytes.planes); byte++) {
        uint64_t packed = 0;
#pragma unroll
        for (int i = 0; i < 8; i++) packed |= (numbers[i] >> 8 * byte & 0xFF) << 8 * i;
        uint2 *to = rows.column ? bytes.of_rows + ((int64_t)blockIdx.x * 8 + byte) * 32
                                : bytes.of_columns +
                                      ((eight * bytes.planes + byte) * bytes.steps + step) * 32;
        to[lane] = {(uint32_t)packed, (uint32_t)(packed >> 32)};
        if (!rows.column && __ballot_sync(GPUK_IMPL_WHOLE_WARP, packed != 0) && lane == 0)
            atomicMax(&bytes.planes_used[eight / 4], byte + 1);
    }
}

/* Adds one step of two 8 x 8 products with the same columns. Lane 4 i + j gets, of row i, columns 2
 * j and 2 j + 1: in x and y for `upper`, and in z and w for `lower`. */
static __device__ __forceinline__ void gpuk_impl_multiply_bytes(uint2 upper, uint2 lower,
                                                                uint2 columns, uint4 &sums) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 "
        "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums.x), "+r"(sums.y), "+r"(sums.z), "+r"(sums.w)
        : "r"(upper.x), "r"(lower.x), "r"(upper.y), "r"(lower.y), "r"(columns.x), "r"(columns.y));
#else
    const auto add = [](uint32_t a, uint32_t b, uint32_t &even, uint32_t &odd) {
        asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.u8.s32 {%0, %1}, {%2}, {%3}, {%0, %1};"
            : "+r"(even), "+r"(odd)
            : "r"(a), "r"(b));
    };
    add(upper.x, columns.x, sums.x, sums.y);
    add(lower.x, columns.x, sums.z, sums.w);
    add(upper.y, columns.y, sums.x, sums.y);
    add(lower.y, columns.y, sums.z, sums.w);
#endif
}

/* A warp takes 8 rows by 32 columns, and a block 16 by 128. A sum of 65,536 products of bytes still
 * fits 32 bits. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(256, 2)
    gpuk_impl_expected_kernel(gpuk_impl_strata_bytes bytes, gpuk_impl_count_rows out,
                              int64_t stride, int fraction_bits, uint64_t *expected) {
    const int32_t tiles_down = (out.rows + 15) / 16, lane = gpuk_impl_lane(),
                  warp = (int)threadIdx.x / 32;
    const int64_t top = blockIdx.x % tiles_down * 16 + warp / 4 * 8;
    const int64_t left = (blockIdx.x / tiles_down + out.first_column / 128) * 128 + warp % 4 * 32;
    if (top >= out.rows) return;
    const int64_t plane_words = 32 * bytes.steps, eight_words = bytes.planes * plane_words;
    gpuk_impl_uint128 totals[4][2] = {};
    for (int plane = bytes.planes_used[left / 32] - 1; plane >= 0; plane--) {
        const uint2 *rows = bytes.of_rows + top * plane_words + lane;
        const uint2 *columns =
            bytes.of_columns + left / 8 * eight_words + plane * plane_words + lane;
        uint4 sums[4][4] = {}; /* By eight columns, and by two bytes of the rows. */
        for (int32_t step = 0; step < bytes.steps; step++, rows += 8 * 32, columns += 32) {
            uint2 a[8], b[4];
#pragma unroll
            for (int byte = 0; byte < 8; byte++) a[byte] = __ldg(rows + 32 * byte);
#pragma unroll
            for (int j = 0; j < 4; j++) b[j] = __ldg(columns + j * eight_words);
#pragma unroll
            for (int j = 0; j < 4; j++)
#pragma unroll
                for (int i = 0; i < 4; i++)
                    gpuk_impl_multiply_bytes(a[2 * i], a[2 * i + 1], b[j], sums[j][i]);
        }
#pragma unroll
        for (int j = 0; j < 4; j++)
#pragma unroll
            for (int odd = 0; odd < 2; odd++) {
                const auto two_bytes = [&](int i) {
                    const uint4 &s = sums[j][i];
                    return (odd ? s.y : s.x) + (uint64_t)(odd ? s.w : s.z) * 256;
                };
                totals[j][odd] = (totals[j][odd] << 8) + (two_bytes(0) + (two_bytes(1) << 16)) +
                                 ((gpuk_impl_uint128)(two_bytes(2) + (two_bytes(3) << 16)) << 32);
            }
    }
    const auto rounded = [&](gpuk_impl_uint128 total) {
        return ((uint64_t)(total >> 64) << fraction_bits) +
               ((((uint64_t)total >> (63 - fraction_bits)) + 1) >> 1);
    };
    if (top + lane / 4 >= out.rows) return;
    ulonglong2 *to = (ulonglong2 *)(expected + (top + lane / 4) * stride + left) + lane % 4;
#pragma unroll
    for (int j = 0; j < 4; j++) to[4 * j] = {rounded(totals[j][0]), rounded(totals[j][1])};
}

#endif
/* ======== src/network/score/information.cuh ======== */
/* From a chunk's joint counts to information and rank products, with a GPU thread for each pair.
 *
 * Each entry of a pair's table gives one term. Summed *across* the source's slots, the terms give
 * what it tells of a target slot. Summed *down* the target's, they give the mirror. The target's
 * slots go through registers a few at a time, and the sums down wait in the mirror meanwhile. */
#ifndef GPUK_NETWORK_SCORE_INFORMATION_CUH
#define GPUK_NETWORK_SCORE_INFORMATION_CUH


#include <type_traits>

struct gpuk_impl_thread_table : gpuk_impl_thread_pair {
    int32_t x_last, z_last;
    const int32_t *x_diagonal, *z_diagonal;
    double *across; /* [the target's slots], `sources` apart. */
    double *mirror; /* The target's row of it, if that is to get this pair. */

    __device__ gpuk_impl_thread_table(const gpuk_impl_table &table, const gpuk_impl_chunk &chunk,
                                      const gpuk_impl_thread_pair &pair)
        : gpuk_impl_thread_pair(pair), x_last(table.bins[x] - 1), z_last(table.bins[z] - 1),
          x_diagonal(gpuk_impl_diagonals_of(&table, x)),
          z_diagonal(gpuk_impl_diagonals_of(&table, z)),
          across(chunk.specific + chunk.slot(target) * table.sources + x),
          mirror(gpuk_impl_is_mirrored(&chunk.mirror, x, z)
                     ? chunk.mirror.specific + gpuk_impl_mirror_row(&chunk.mirror, z, x)
                     : nullptr) {}

    __device__ double &down(uint32_t column) const {
        return mirror[column + (x & -GPUK_IMPL_PANEL)];
    }
};

/* Sums again, from exact terms in doubles, those of a pair's target slots that are too rough, or
 * all. */
GPUK_IMPL_ON_DEMAND __device__ __noinline__ void
gpuk_impl_mend_sums(const gpuk_impl_table &table, gpuk_impl_pair pair, double *sums, bool all) {
    for (int32_t v = 0; v < table.bins[pair.z]; v++) {
        double &sum = sums[pair.mirrored ? gpuk_impl_slot_place(&table, pair.z, v)
                                         : (int64_t)v * table.sources];
        if (all || (int64_t)gpuk_impl_bits(sum) < 0)
            sum = gpuk_impl_exact_specific(&table, pair, v);
    }
}

/* Without strata, every term but the corner's is looked up. A sum that is too rough is written as
 * -1, and mended at the end. */
template <class Count>
__global__ void __launch_bounds__(GPUK_IMPL_PANEL, 5)
    gpuk_impl_plain_kernel(const __grid_constant__ gpuk_impl_table table, gpuk_impl_chunk chunk) {
    const gpuk_impl_thread_pair pair(table, chunk);
    if (!pair.has_table(table, chunk)) return;
    const gpuk_impl_thread_table own(table, chunk, pair);
    const gpuk_impl_fixed &fixed = chunk.fixed;
    const int32_t x = own.x, z = own.z, x_last = own.x_last, z_last = own.z_last;
    const uint32_t stride = (uint32_t)table.stride;
    const auto term_of = [&](uint32_t count, int64_t log) {
        return fixed.quick_term<Count>(count, __ldg(fixed.c_log_c + count), log);
    };
    bool rough = false;
    const auto finish = [&](uint64_t sum, uint32_t cells) {
        rough |= fixed.too_rough(sum, cells);
        return fixed.too_rough(sum, cells) ? -1 : fixed.to_double(sum);
    };
    uint32_t corner = table.size[table.columns + x];
    uint64_t across_last = 0, down_last = 0, mi = 0;
    const auto take_rows = [&](auto width, int32_t first, bool is_final) {
        constexpr int group = decltype(width)::value;
        const int32_t rows = is_final ? z_last - first : group;
        /* A gene with one bin has no rows, so it loads and masks something else. */
        const Count *counts = z_last ? (const Count *)own.counts + (uint64_t)first * stride
                                     : (const Count *)table.size;
        int32_t *rests = chunk.rest + (uint64_t)own.target * stride;
        uint64_t sums[group] = {};
        uint32_t taken[group] = {};
        /* Rows past the last repeat it and are masked, since a load with a condition costs far
         * more. */
        int64_t logs[group];
        uint32_t steps[group], masks[group];
#pragma unroll
        for (int v = 0; v < group; v++) {
            logs[v] = v < rows ? fixed.log_size[own.z_diagonal[first + v] + z] : 0;
            steps[v] = v + 1 < rows ? stride : 0;
            masks[v] = v < rows ? ~0U : 0;
        }
        const int64_t last_log = fixed.log_size[table.columns + z];
        const int32_t *rests_before = first ? rests : table.size;
        const bool has_down = first && own.mirror;
        struct loaded {
            uint64_t down;
            int64_t log;
            uint32_t column, size, rest, counts[group];
        };
        const auto load = [&](uint32_t column) {
            loaded made = {has_down ? gpuk_impl_bits(own.down(column)) : 0,
                           fixed.log_size[column],
                           column,
                           (uint32_t)table.size[column],
                           (uint32_t)rests_before[column],
                           {}};
            const Count *count = counts + column;
#pragma unroll
            for (int v = 0; v < group; count += steps[v++]) made.counts[v] = __ldcs(count);
            return made;
        };
        /* Each turn starts the loads of the next, or of itself again. */
        const auto column_at = [&](int32_t u) {
            return own.x_diagonal[GPUK_IMPL_MIN(u, x_last - 1)] + x;
        };
        loaded next = x_last ? load(column_at(0)) : loaded{};
#pragma unroll 1
        for (int32_t u = 0, coming = x_last ? column_at(1) : 0; u < x_last; u++) {
            loaded now = next;
#pragma unroll
            for (int v = 0; v < group; v++) now.counts[v] &= masks[v];
            next = load(coming);
            coming = column_at(u + 2);
#pragma unroll
            for (int v = 0; v < group; v++) now.rest -= now.counts[v];
            const uint64_t last_term = is_final ? term_of(now.rest, now.log + last_log) : 0;
#pragma unroll
            for (int v = 0; v < group; v++) {
                const uint64_t term = term_of(now.counts[v], now.log + logs[v]);
                sums[v] += term;
                now.down += term;
                taken[v] += now.counts[v];
            }
            across_last += last_term;
            if (!is_final) rests[now.column] = now.rest;
            if (own.mirror)
                own.down(now.column) = is_final ? finish(now.down + last_term, now.size)
                                                : gpuk_impl_from_bits(now.down);
        }
        uint32_t sizes[group];
#pragma unroll
        for (int v = 0; v < group; v++)
            sizes[v] = v < rows ? table.size[own.z_diagonal[first + v] + z] : 0;
#pragma unroll
        for (int v = 0; v < group; v++) {
            const uint64_t term =
                term_of(sizes[v] - taken[v], fixed.log_size[table.columns + x] + logs[v]);
            corner -= sizes[v] - taken[v];
            down_last += term;
            mi += sums[v] += term;
        }
#pragma unroll
        for (int v = 0; v < group; v++)
            if (v < rows)
                __stcs(own.across + (int64_t)(first + v) * table.sources,
                       finish(sums[v], sizes[v]));
    };
    int32_t first = 0;
    for (; z_last - first > 8; first += 8)
        take_rows(std::integral_constant<int, 8>(), first, false);
    if (z_last - first > 4)
        take_rows(std::integral_constant<int, 8>(), first, true);
    else
        take_rows(std::integral_constant<int, 4>(), first, true);

    const uint32_t x_fullest = table.size[table.columns + x],
                   z_fullest = table.size[table.columns + z];
    const uint64_t term = fixed.term(corner, fixed.by_chance(x_fullest, z_fullest));
    /* A last slot's look-ups cover the cells that are not in the other gene's last. */
    own.across[(int64_t)z_last * table.sources] =
        finish(across_last + term, table.cells - x_fullest);
    if (own.mirror)
        own.mirror[gpuk_impl_slot_place(&table, x, x_last)] =
            finish(down_last + term, table.cells - z_fullest);
    /* So close to independence, the floats of the corner's term would be most of the sum. */
    const bool tiny = (int64_t)(mi + across_last + term) < (int64_t)fixed.whole(table.cells) >> 26;
    if (!tiny && !rough) return;
    gpuk_impl_mend_sums<>(table, own, own.across, tiny);
    if (own.mirror) gpuk_impl_mend_sums<>(table, {own.counts, z, x, true}, own.mirror, tiny);
}

/* An entry of a pair's table within strata, or what is left of one of its margins. */
struct gpuk_impl_adjusted_entry {
    uint32_t observed;
    uint64_t expected;

    __device__ void take(gpuk_impl_adjusted_entry part) {
        observed -= part.observed;
        expected -= part.expected;
    }
};

/* It also finds T, the sum of rank(u) rank(v) (O - E), in which the last slots have rank 0. With
 * one stratum, or no use for information, it finds only that. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(GPUK_IMPL_PANEL, 5)
    gpuk_impl_adjusted_kernel(gpuk_impl_table table, gpuk_impl_chunk chunk, gpuk_impl_scores out) {
    using entry = gpuk_impl_adjusted_entry;
    constexpr int group = 4;
    const gpuk_impl_thread_pair pair(table, chunk);
    if (!pair.has_table(table, chunk)) return;
    const gpuk_impl_thread_table own(table, chunk, pair);
    const gpuk_impl_fixed &fixed = chunk.fixed;
    const int32_t x = own.x, z = own.z, x_last = own.x_last, z_last = own.z_last;
    const bool informs = table.strata > 1 && gpuk_impl_needs_specific(&out);
    const uint32_t stride = (uint32_t)table.stride;
    const uint64_t *expected =
        chunk.expected + (table.strata > 1 ? chunk.row(own.target) * stride : 0);
    /* Counts of either width are loaded as words, which spares a branch. */
    const auto entry_at = [&](uint32_t v, uint32_t column) {
        const uint32_t word = __ldg((const uint32_t *)own.counts + (column >> table.narrow) +
                                    (uint64_t)v * (stride >> table.narrow));
        const uint32_t bytes = !table.narrow ? 0x3210 : column % 2 ? 0x4432 : 0x4410;
        return entry{__byte_perm(word, 0, bytes),
                     table.strata > 1 ? __ldg(expected + column + (uint64_t)v * stride) : 0};
    };
    const auto margin = [&](int32_t slot) {
        return entry{(uint32_t)table.size[slot], fixed.whole(table.size[slot])};
    };
    const auto term_of = [&](entry e) { return fixed.term(e.observed, e.expected); };

    entry corner = margin(table.columns + x);
    uint64_t across_last = 0, down_last = 0;
    __int128 product = 0;
    for (int32_t first = 0; first == 0 || first < z_last; first += group) {
        const int32_t rows = GPUK_IMPL_MIN(group, z_last - first);
        uint64_t sums[group] = {};
        entry lefts[group] = {};
        int32_t ranks[group] = {};
#pragma unroll
        for (int v = 0; v < group; v++) {
            if (v < rows) lefts[v] = margin(own.z_diagonal[first + v] + z);
            if (v < rows) ranks[v] = table.rank[own.z_diagonal[first + v] + z];
        }
        for (int32_t u = 0; u < x_last; u++) {
            const int32_t column = own.x_diagonal[u] + x;
            uint64_t down = own.mirror && first && informs ? gpuk_impl_bits(own.down(column)) : 0;
            entry entries[group] = {}, rest = margin(column);
#pragma unroll
            for (int v = 0; v < group; v++)
                if (v < rows) entries[v] = entry_at(first + v, column);
            __int128 ranked = 0;
#pragma unroll
            for (int v = 0; v < group; v++) {
                if (v >= rows) break;
                if (table.strata == 1)
                    entries[v].expected = fixed.by_chance(table.size[column], lefts[v].observed);
                ranked +=
                    (__int128)(int64_t)(fixed.whole(entries[v].observed) - entries[v].expected) *
                    ranks[v];
                if (!informs) continue;
                const uint64_t term = term_of(entries[v]);
                sums[v] += term;
                down += term;
                lefts[v].take(entries[v]);
                rest.take(entries[v]);
            }
            product += ranked * table.rank[column];
            if (!informs) continue;
            if (first + rows < z_last) {
                if (own.mirror) own.down(column) = gpuk_impl_from_bits(down);
                continue;
            }
#pragma unroll 4
            for (int32_t v = 0; v < first; v++) rest.take(entry_at(v, column));
            const uint64_t term = term_of(rest);
            across_last += term;
            if (own.mirror) own.down(column) = fixed.to_double(down + term);
        }
#pragma unroll
        for (int v = 0; v < group; v++) {
            if (v >= rows || !informs) break;
            const uint64_t term = term_of(lefts[v]);
            corner.take(lefts[v]);
            down_last += term;
            own.across[(int64_t)(first + v) * table.sources] = fixed.to_double(sums[v] + term);
        }
    }
    double *to = out.products ? gpuk_impl_product_of(&table, &out, x, z, own.mirror) : nullptr;
    if (to) *to = (double)product * fixed.to_double(1);
    if (!informs) return;
    const uint64_t term = term_of(corner);
    own.across[(int64_t)z_last * table.sources] = fixed.to_double(across_last + term);
    if (own.mirror)
        own.mirror[gpuk_impl_slot_place(&table, x, x_last)] = fixed.to_double(down_last + term);
}

#endif

GPUK_IMPL_ON_DEMAND struct gpuk_impl_scorer {
    using ranking = gpuk_impl_row_ranking;

    gpuk_impl_run *run;
    const gpuk_impl_plan &plan;
    const gpuk_impl_scores &out;
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    gpuk_impl_table table = plan.table; /* These two point to the device once uploaded. */
    gpuk_impl_targets targets = plan.targets;
    const int32_t *first_row = plan.targets.first_row;
    gpuk_impl_dense_counter<> dense = {call, plan};
    gpuk_impl_sparse_counter<> sparse = {call, plan};
    gpuk_impl_heavy_counter<> heavy = {plan, dense};
    gpuk_impl_strata_bytes strata = gpuk_impl_strata_bytes::of(plan);
    gpuk_impl_chunk chunk = {};
    uint32_t *heavy_counts = nullptr;
    int64_t shared_bytes = gpuk_impl_shared_bytes(call);
    bool rows_are_long = out.unique && table.sources > ranking::capacity(shared_bytes, 1);
    gpuk_impl_long_rows long_rows = {};

    /* Room for what CUB asks for, and for rounding. */
    static constexpr int64_t slack = 1 << 16;

    /* Calls `place` with each array of the table and its length. */
    template <class Place>
    void each_array(Place place) {
        place(table.gene, table.sources);
        place(table.bins, table.sources);
        place(table.fullest, table.sources);
        place(table.first_bin, table.genes + 1);
        place(table.panel, gpuk_impl_panels(&table));
        place(table.diagonal, table.diagonals);
        place(table.size, table.columns + table.sources);
        place(table.members, table.columns);
        place(targets.column, first_row[targets.count]);
        place(targets.source, targets.count);
        place(targets.first_row, targets.count + 1);
        if (!table.strata) return;
        place(table.stratum, table.cells);
        place(table.stratum_size, table.strata);
        place(table.rank, table.columns);
    }

    int64_t table_bytes() {
        gpuk_impl_carver carver = {nullptr, 0};
        each_array(
            [&](auto *array, int64_t count) { gpuk_impl_carve(&carver, count * sizeof *array); });
        return carver.bytes;
    }

    /* In one copy, which a small network notices. */
    bool upload() {
        const int64_t bytes = table_bytes();
        char *device = call.allocate<char>(bytes), *host = GPUK_IMPL_NEW(&call, char, bytes);
        if (!host) return false;
        gpuk_impl_carver carver = {device, 0};
        each_array([&](auto *&array, int64_t count) {
            memcpy(host + carver.bytes, (const void *)array, count * sizeof *array);
            array = (decltype(+array))gpuk_impl_carve(&carver, count * sizeof *array);
        });
        call.copy(device, host, (uint64_t)bytes);
        gpuk_impl_release(&call, host);
        return call.running();
    }

    /* Lays out the chunk of targets from `first` to `end` in `memory`, and returns its size. */
    int64_t lay_out(int32_t first, int32_t end, char *memory) {
        const int64_t count = end - first, rows = first_row[end] - first_row[first];
        const int64_t values = (rows + count) * table.sources, entries = rows * table.stride;
        gpuk_impl_carver carver = {memory, 0};
        table.narrow = gpuk_impl_is_narrow(&plan);
        chunk.source = targets.source + first;
        chunk.first_row = targets.first_row + first;
        chunk.targets = (int32_t)count;
        chunk.slots = (int32_t)(rows + count);
        chunk.counts = GPUK_IMPL_CARVE(&carver, char, entries *(table.narrow ? 2 : 4));
        chunk.expected = GPUK_IMPL_CARVE(&carver, uint64_t, table.strata > 1 ? entries : 0);
        chunk.rest = GPUK_IMPL_CARVE(&carver, int32_t, table.strata > 1 ? 0 : count * table.stride);
        chunk.specific = GPUK_IMPL_CARVE(&carver, double, values);
        chunk.mi = GPUK_IMPL_CARVE(&carver, double, count *table.sources);
        chunk.owner = GPUK_IMPL_CARVE(&carver, int32_t, chunk.slots);
        heavy_counts =
            GPUK_IMPL_CARVE(&carver, uint32_t, heavy.words_of(first_row[first], first_row[end]));
        strata.of_rows = GPUK_IMPL_CARVE(&carver, uint2, strata.row_words(rows));
        long_rows.grouped = GPUK_IMPL_CARVE(&carver, uint64_t, rows_are_long ? values : 0);
        long_rows.places = GPUK_IMPL_CARVE(&carver, int32_t, rows_are_long ? values : 0);
        return carver.bytes;
    }

    /* The first target has the most bins, but any may have the most heavy rows. */
    int64_t least_chunk() {
        const int32_t end = GPUK_IMPL_MIN(targets.count, 1);
        return lay_out(0, end, nullptr) + 4 * heavy.square.stride * first_row[end];
    }

    gpuk_impl_scoring_costs measure() {
        gpuk_impl_scoring_costs costs = {};
        costs.other_bytes = table_bytes() + 8 * gpuk_impl_fixed_words(plan) + least_chunk() + slack;
        if (table.strata)
            costs.other_bytes +=
                4 * table.stride * (table.strata + 1) + 8 * strata.column_words(table.stride);
        costs.dense_bytes = dense.bytes(table.columns);
        costs.sparse_bytes = sparse.can_index() ? sparse.bytes(1) : 1LL << 60;
        costs.dense_seconds = dense.seconds(table.columns);
        costs.sparse_seconds =
            heavy.choose(sparse.slabs, (spare() - costs.other_bytes - sparse.bytes(2)) / 2);
        costs.dense = dense.tensor_cores ? GPUK_COUNT_DENSE : GPUK_COUNT_DENSE_POPCOUNT;
        return costs;
    }

    int64_t spare() const { return gpuk_impl_available(&call.device) - slack; }

    bool stratify() {
        table.by_stratum = call.allocate<int32_t>(table.stride * table.strata);
        call.launch(gpuk_impl_count_strata_kernel<>, {table.columns, 512}, table);
        const int64_t sources = out.moments ? table.sources : 0;
        call.launch(gpuk_impl_moments_kernel<>, {gpuk_impl_ceil_div(sources, 32), 32}, table, out);
        if (table.strata == 1) return call.running();
        strata.of_columns = call.allocate<uint2>(strata.column_words(table.stride));
        strata.planes_used = call.allocate<int32_t>(table.stride / 32);
        call.fill(strata.planes_used, 0, GPUK_IMPL_BYTES(int32_t, table.stride / 32));
        return call.launch(gpuk_impl_split_bytes_kernel<>, {table.stride / 8 * strata.steps, 32},
                           table, strata, gpuk_impl_count_rows{});
    }

    bool build_index() {
        if (plan.counting != GPUK_COUNT_SPARSE)
            return dense.build(call, table, nullptr, table.columns,
                               call.allocate<char>(dense.bytes(table.columns)));
        char *bits = nullptr;
        const int64_t to_come = 8 * gpuk_impl_fixed_words(plan) + least_chunk() + sparse.bytes(2);
        for (int64_t room = (spare() - to_come) / 2; !bits; room /= 2) {
            heavy.choose(sparse.slabs, room);
            if (heavy.columns == 0 || !call.running()) break;
            room = heavy.bytes(heavy.columns);
            bits = call.allocate_spare<char>(dense.bytes(heavy.columns));
        }
        if (bits) heavy.build(call, table, bits);
        return sparse.build(call, plan.table, table, heavy.square);
    }

    /* Takes the largest mirror that the card gives. */
    void make_mirror() {
        const int64_t count = gpuk_impl_mirror_tiles(&table);
        const int32_t lead = 2 + (int32_t)gpuk_impl_panels(&table) / 8; /* About a chunk. */
        gpuk_impl_mirror_tile *tiles = GPUK_IMPL_ZEROS(&call, gpuk_impl_mirror_tile, count);
        for (int64_t bytes = spare() - count * (int64_t)sizeof *tiles; call.running();) {
            gpuk_impl_mirror mirror = gpuk_impl_plan_mirror(&plan, &out, bytes, lead, tiles);
            if (mirror.size == 0) break;
            bytes = 4 * mirror.size;
            mirror.specific = call.allocate_spare<double>(mirror.size);
            if (!mirror.specific) continue;
            mirror.tiles = call.upload(tiles, count);
            chunk.mirror = mirror;
            break;
        }
        gpuk_impl_release(&call, tiles);
    }

    /* `first_source` begins a panel. */
    void count(int32_t first, int32_t first_source) {
        const gpuk_impl_count_rows rows = {
            targets.column + first_row[first], chunk.slots - chunk.targets,
            gpuk_impl_column(&plan.table, first_source, 0), chunk.counts, table.narrow};
        if (plan.counting == GPUK_COUNT_SPARSE) {
            sparse.lists.heavy = heavy.count_rows(call, first_row[first], rows, heavy_counts);
            sparse.count_rows(call, table, rows);
        } else {
            dense.count_rows(call, rows);
        }
        if (table.strata <= 1) return;
        call.launch(gpuk_impl_split_bytes_kernel<>,
                    {gpuk_impl_ceil_div(rows.rows, 8) * strata.steps, 32}, table, strata, rows);
        const int64_t tiles =
            gpuk_impl_ceil_div(rows.rows, 16) * (table.stride / 128 - rows.first_column / 128);
        call.launch(gpuk_impl_expected_kernel<>, {tiles, 256}, strata, rows, table.stride,
                    chunk.fixed.bits, chunk.expected);
    }

    void inform(int32_t first_source) {
        const gpuk_impl_grid pairs = gpuk_impl_pair_grid(table, chunk, first_source);
        if (table.strata > 1 || out.products)
            call.launch(gpuk_impl_adjusted_kernel<>, pairs, table, chunk, out);
        if (table.strata <= 1 && gpuk_impl_needs_specific(&out))
            call.launch(table.narrow ? gpuk_impl_plain_kernel<uint16_t>
                                     : gpuk_impl_plain_kernel<uint32_t>,
                        pairs, table, chunk);
        if (out.counts || out.mi || gpuk_impl_needs_specific(&out))
            call.launch(gpuk_impl_gather_kernel<>, gpuk_impl_gather_grid(table, chunk), table,
                        chunk, out);
    }

    void find_unique() {
        call.launch(gpuk_impl_describe_slots_kernel<>, gpuk_impl_thread_each(chunk.targets), table,
                    chunk);
        /* Two blocks to a multiprocessor, so that one sorts while the other waits for memory. */
        const int64_t half = call.attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor) / 2 - 1024;
        long_rows.capacity =
            (int)GPUK_IMPL_MIN(ranking::capacity(GPUK_IMPL_MIN(shared_bytes, half), 2),
                               ranking::items * ranking::most_threads / 2);
        if (rows_are_long)
            call.launch(gpuk_impl_long_excess_kernel<>,
                        ranking::grid(chunk.slots, long_rows.capacity), chunk, table.sources,
                        long_rows);
        else
            call.launch(gpuk_impl_excess_kernel<>, ranking::grid(chunk.slots, table.sources), chunk,
                        table.sources, call.attribute(cudaDevAttrMultiProcessorCount));
        call.launch(gpuk_impl_write_unique_kernel<>, gpuk_impl_pair_grid(table, chunk), table,
                    chunk, out);
    }

    bool score_chunk(int32_t first) {
        const int32_t first_source = gpuk_impl_first_unmirrored(&chunk.mirror, first);
        auto &seconds = run->report.seconds;
        count(first, first_source);
        gpuk_impl_finish_stage(run, &seconds.counts);
        inform(first_source);
        gpuk_impl_finish_stage(run, &seconds.information);
        if (out.unique) find_unique();
        return gpuk_impl_finish_stage(run, &seconds.puc);
    }

    /* About how long an H100 counts a target and finds its E, at 3 fs for a product of bytes. */
    double seconds_of(int32_t target) const {
        const int32_t members =
            table.cells - plan.table.size[table.columns + plan.targets.source[target]];
        const double rows = first_row[target + 1] - first_row[target];
        const double share = plan.counting == GPUK_COUNT_SPARSE ? members / (plan.members + 1.0)
                                                                : rows / (table.columns + 1.0);
        return plan.counting_seconds * share +
               rows * (double)strata.column_words(table.stride) * 64 * 3e-15;
    }

    bool score() {
        if (!upload() || (table.strata && !stratify()) || !build_index()) return false;
        chunk.fixed = gpuk_impl_make_fixed(call, plan); /* While the card fills the index. */
        /* Each launch ends with the card half idle, so a large job wants large chunks. But
         * allocating takes time, and past 1.5 GB the mirror makes better use of the room. */
        const int64_t all = lay_out(0, targets.count, nullptr), least = least_chunk();
        int64_t bytes = gpuk_impl_clamp(all / 16, GPUK_IMPL_MIN(all, 1LL << 28), 12LL << 30);
        bytes = GPUK_IMPL_MIN(bytes, GPUK_IMPL_MAX(spare() / 6, GPUK_IMPL_MIN(spare(), 3LL << 29)));
        char *memory = nullptr;
        while (bytes > least && !(memory = call.allocate_spare<char>(bytes))) bytes /= 2;
        if (!memory) memory = call.allocate<char>(bytes = least);
        make_mirror();
        for (int32_t first = 0, end = 1; memory && first < targets.count; first = end++) {
            /* A display's watchdog ends a launch after 2 s, and a small card is 30 times slower. */
            for (double seconds = seconds_of(first);
                 end < targets.count && seconds < 0.025 &&
                 gpuk_impl_mirror_allows(&chunk.mirror, first, end + 1) &&
                 lay_out(first, end + 1, nullptr) <= bytes;)
                seconds += seconds_of(end++);
            lay_out(first, end, memory);
            if (!score_chunk(first) || !gpuk_impl_progress(&call, "score", done_after(end))) break;
        }
        gpuk_impl_release(&call, heavy.before);
        return call.running();
    }

    /* By slots, so that the time left comes out about right. */
    double done_after(int32_t end) const {
        const double done =
            (double)(first_row[end] + end) / (first_row[targets.count] + targets.count);
        return chunk.mirror.sources ? 1 - (1 - done) * (1 - done) : done;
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
/* ======== src/network/select/confidence.cuh ======== */
/* Correlations, p-values and grades on the GPU. */
#ifndef GPUK_NETWORK_SELECT_CONFIDENCE_CUH
#define GPUK_NETWORK_SELECT_CONFIDENCE_CUH

/* ======== src/network/select/weigh.cuh ======== */
/* From scores to weights on the GPU. */
#ifndef GPUK_NETWORK_SELECT_WEIGH_CUH
#define GPUK_NETWORK_SELECT_WEIGH_CUH


GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_fit_kernel(gpuk_impl_fitting job) {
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
    for (int32_t i = (int32_t)threadIdx.x; i < job.kept; i += step) {
        const double score = row[job.kept_genes[i]];
        if (i != own)
            gpuk_impl_add_second(&job, &second, &means, score,
                                 gpuk_impl_gamma_gap(score, means.gamma_mean));
    }
    second = {gpuk_impl_block_reduce(second.squares), gpuk_impl_block_reduce(second.gap)};
    if (threadIdx.x == 0) job.fits[gene] = gpuk_impl_finish_fit(first, second);
    __syncthreads();
    if (job.ladders && threadIdx.x < GPUK_IMPL_RUNGS)
        gpuk_impl_write_rung(&job.fits[gene], (int)threadIdx.x, &job.ladders[gene]);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_fit_on_cuda(gpuk_impl_run *run,
                                                      const gpuk_impl_fitting *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_fit_kernel<>, {job->kept, 128}, *job);
}

/* A block's 32 x 32 pairs. The launch begins at row `first`. */
struct gpuk_impl_pair_tile {
    int64_t top, left;

    __device__ gpuk_impl_pair_tile(int32_t genes, int32_t first) {
        const unsigned tiles = (genes - first + 31) / 32;
        top = first + blockIdx.x / tiles * 32;
        left = first + blockIdx.x % tiles * 32;
    }
};

/* Visits a tile's pairs a <= b. A warp takes 4 x 8 at a time, so that it fills whole sectors on
 * both sides of the diagonal. */
template <class Visit>
__device__ __forceinline__ void gpuk_impl_visit_pairs(int32_t genes, int32_t first, Visit visit) {
    const gpuk_impl_pair_tile tile(genes, first);
    const int64_t a = tile.top + threadIdx.x / 8;
#pragma unroll 1
    for (int64_t b = tile.left + threadIdx.x % 8; b < tile.left + 32; b += 8)
        if (a <= b && b < genes) visit(a, b);
}

/* Launches a few million pairs at a time, to stay clear of a display's watchdog. */
template <class Job>
static bool gpuk_impl_for_pairs(gpuk_impl_run *run, void (*kernel)(Job, int32_t), const Job *job,
                                int threads = 256) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int32_t rows = (int32_t)gpuk_impl_round_up((1 << 23) / run->genes, 32);
    for (int32_t first = 0; first < run->genes; first += rows) {
        const int64_t across = gpuk_impl_ceil_div(run->genes - first, 32);
        call.launch(kernel, {across * GPUK_IMPL_MIN(across, rows / 32), threads}, *job, first);
    }
    return call.wait();
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_fold_kernel(gpuk_impl_folding job, int32_t first) {
    gpuk_impl_visit_pairs(job.genes, first,
                          [&](int64_t a, int64_t b) { gpuk_impl_fold_pair(&job, a, b); });
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_fold_on_cuda(gpuk_impl_run *run,
                                                       const gpuk_impl_folding *job) {
    return gpuk_impl_for_pairs(run, gpuk_impl_fold_kernel<>, job);
}

/* The pairs that need gamma CDFs are listed first, so that they fill whole warps. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_weigh_kernel(gpuk_impl_weighing job, int32_t first) {
    __shared__ int2 waiting[32 * 32];
    __shared__ int count;
    const gpuk_impl_fitting &all = job.fitted;
    if (threadIdx.x == 0) count = 0;
    __syncthreads();
    gpuk_impl_visit_pairs(all.genes, first, [&](int64_t a, int64_t b) {
        if (!gpuk_impl_weigh_simply(&job, a, b)) waiting[atomicAdd(&count, 1)] = {(int)a, (int)b};
    });
    __syncthreads();
    for (int i = (int)threadIdx.x; i < count; i += (int)blockDim.x) {
        const int64_t a = waiting[i].x, b = waiting[i].y;
        double weight = 0;
#pragma unroll 1
        for (int side = 0; side < 2; side++)
            weight += gpuk_impl_cdf_of(&all.fits[side ? b : a], all.scores[a * all.genes + b]);
        gpuk_impl_write_pair(job.weights, all.genes, a, b, weight);
    }
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_weigh_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_weighing *job) {
    return gpuk_impl_for_pairs(run, gpuk_impl_weigh_kernel<>, job);
}

#endif

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_correlate_kernel(gpuk_impl_confidence job,
                                                               int32_t first) {
    gpuk_impl_visit_pairs(job.genes, first,
                          [&](int64_t a, int64_t b) { gpuk_impl_correlate_pair(&job, a, b); });
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_correlate_on_cuda(gpuk_impl_run *run,
                                                            const gpuk_impl_confidence *job) {
    return gpuk_impl_for_pairs(run, gpuk_impl_correlate_kernel<>, job);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_test_edges_kernel(gpuk_impl_edge_tests job) {
    if (gpuk_impl_thread_index() < job.count) gpuk_impl_test_edge(&job, gpuk_impl_thread_index());
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_test_edges_on_cuda(gpuk_impl_run *run,
                                                             const gpuk_impl_edge_tests *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_test_edges_kernel<>,
                                      gpuk_impl_thread_each(job->count), *job);
}

/* A block takes 32 x 32 pairs, and each of its four warps eight genes a. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(128)
    gpuk_impl_grade_kernel(gpuk_impl_grading job, int32_t first) {
    constexpr int lanes = GPUK_IMPL_STRATA_LANES, rows = 8;
    const gpuk_impl_confidence &all = job.confidence;
    const gpuk_impl_pair_tile tile(all.genes, first);
    if (tile.top > tile.left) return;
    const int64_t top = tile.top + threadIdx.x / 32 * rows, b = tile.left + gpuk_impl_lane();
    const float *of_a = all.rough_moments + gpuk_impl_rough_moment(all.strata, top, 0);
    const float *of_b = all.rough_moments + gpuk_impl_rough_moment(all.strata, b, 0);
    float sums[2][rows] = {}; /* The variances, and the third moments. */
    for (int32_t stratum = 0; stratum < all.strata; stratum++)
#pragma unroll
        for (int moment = 0; moment < 2; moment++, of_a += lanes, of_b += lanes) {
            const float4 low = ((const float4 *)of_a)[0], high = ((const float4 *)of_a)[1];
            const float own[rows] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
            for (int i = 0; i < rows; i++) sums[moment][i] += own[i] * *of_b;
        }
#pragma unroll 1
    for (int i = 0; i < rows && top + i < b && b < all.genes; i++) {
        const float product = (float)all.products[gpuk_impl_in_triangle(all.genes, top + i, b)];
        const float score =
            gpuk_impl_rough_normal_score(product * of_a[i] * *of_b, sums[0][i], sums[1][i]);
        gpuk_impl_write_grade(&job, top + i, b, sums[0][i], gpuk_impl_grade_of(score));
    }
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_grade_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_grading *job) {
    return gpuk_impl_for_pairs(run, gpuk_impl_grade_kernel<>, job, 128);
}

/* A block for each row. The pairs in doubt are listed first, so that they share a warp. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_sift_kernel(gpuk_impl_grading job) {
    constexpr int stretch = 4096;
    __shared__ int32_t doubtful[stretch], count;
    const int32_t a = (int32_t)blockIdx.x, genes = job.confidence.genes, own = (int32_t)threadIdx.x;
    const uint16_t *grades = job.grades + gpuk_impl_triangle_row(genes, a);
    int32_t passed = 0;
    for (int32_t first = a + 1; first < genes; first += stretch) {
        if (own == 0) count = 0;
        __syncthreads();
        for (int32_t b = first + own; b < GPUK_IMPL_MIN(first + stretch, genes);
             b += (int32_t)blockDim.x) {
            const int32_t grade = grades[b - a - 1];
            passed += grade > job.high;
            if (gpuk_impl_in_doubt(&job, grade)) doubtful[atomicAdd(&count, 1)] = b;
        }
        __syncthreads();
        for (int32_t i = own; i < count; i += (int32_t)blockDim.x)
            passed += gpuk_impl_settle_doubt(&job, a, doubtful[i]);
        __syncthreads();
    }
    passed = gpuk_impl_block_reduce(passed);
    if (own == 0) atomicAdd((unsigned long long *)job.passed, (unsigned long long)passed);
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_sift_on_cuda(gpuk_impl_run *run,
                                                       const gpuk_impl_grading *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_sift_kernel<>, {run->genes, 128}, *job);
}

#endif
/* ======== src/network/select/edges.cuh ======== */
/* Choosing edges on the GPU, a block or a warp for each row. */
#ifndef GPUK_NETWORK_SELECT_EDGES_CUH
#define GPUK_NETWORK_SELECT_EDGES_CUH


#include <cub/device/device_radix_sort.cuh>

/* Finds a row's last partner a byte at a time, with a thread for each value of the byte: first
 * the eight of its key, then three of its gene's complement, which settle a tie. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(256)
    gpuk_impl_partners_kernel(gpuk_impl_selection job, int32_t wanted, gpuk_impl_partner *last) {
    constexpr uint64_t gene_mask = 0xFFFFFF;
    __shared__ int32_t histogram[256], found_byte, found_wanted;
    uint64_t key = 0, complement = 0;
    for (int byte = 0; byte < 11 && wanted > 0; byte++) {
        const bool in_key = byte < 8;
        const int shift = 8 * (in_key ? 7 - byte : 10 - byte);
        histogram[threadIdx.x] = 0;
        __syncthreads();
        for (int64_t b = threadIdx.x; b < job.genes; b += 256) {
            const uint64_t own = gpuk_impl_pair_key(&job, blockIdx.x, b);
            const uint64_t rest = (in_key ? own ^ key : (gene_mask - b) ^ complement) >> shift;
            if (rest < 256 && (in_key || own == key)) atomicAdd(&histogram[rest], 1);
        }
        __syncthreads();
        const int32_t value = 255 - (int32_t)threadIdx.x, size = histogram[value];
        const int32_t above = gpuk_impl_sum_before(size);
        if (above < wanted && wanted <= above + size) {
            found_byte = value;
            found_wanted = wanted == above + size ? 0 : wanted - above; /* 0: all from it up. */
        }
        __syncthreads();
        (in_key ? key : complement) |= (uint64_t)found_byte << shift;
        wanted = found_wanted;
    }
    if (threadIdx.x == 0) last[blockIdx.x] = {key, (int64_t)(gene_mask - complement)};
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_find_partners_on_cuda(gpuk_impl_run *run,
                                                                const gpuk_impl_selection *job,
                                                                int32_t count,
                                                                gpuk_impl_partner *last) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_partners_kernel<>, {job->genes, 256}, *job, count,
                                      last);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_histogram_kernel(gpuk_impl_selection job) {
    constexpr int digits = 1 << GPUK_IMPL_SELECT_BITS;
    __shared__ unsigned histogram[digits];
    const int64_t a = blockIdx.x;
    for (int digit = (int)threadIdx.x; digit < digits; digit += (int)blockDim.x)
        histogram[digit] = 0;
    __syncthreads();
    for (int64_t b = a + 1 + threadIdx.x; b < job.genes; b += blockDim.x) {
        const int digit = gpuk_impl_select_digit(&job, a, b);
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

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_tally_kernel(gpuk_impl_selection job) {
    const int64_t a = blockIdx.x;
    gpuk_impl_row_tally tally = {};
    for (int64_t b = a + 1 + threadIdx.x; b < job.genes; b += blockDim.x)
        gpuk_impl_tally_pair(&job, &tally, a, b);
    tally = {0, gpuk_impl_block_reduce(tally.above), gpuk_impl_block_reduce(tally.equal),
             gpuk_impl_block_reduce(tally.not_a_number)};
    if (threadIdx.x == 0) job.tallies[a] = tally;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_tally_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_selection *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_tally_kernel<>, {job->genes, 256}, *job);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_collect_kernel(gpuk_impl_selection job,
                                                             gpuk_impl_collection to) {
    const int64_t a = to.first_row + gpuk_impl_thread_index() / 32;
    if (a >= to.end_row) return;
    gpuk_impl_row_tally tally = job.tallies[a];
    for (int64_t first = a + 1; first < job.genes; first += 32) {
        const int64_t b = first + gpuk_impl_lane();
        const uint64_t key = b < job.genes ? gpuk_impl_pair_key(&job, a, b) : 0;
        const bool tied = key == job.threshold;
        const unsigned all_tied = __ballot_sync(GPUK_IMPL_WHOLE_WARP, tied);
        const bool take =
            key > job.threshold || (tied && gpuk_impl_lanes_before(all_tied) < tally.equal);
        const unsigned taken = __ballot_sync(GPUK_IMPL_WHOLE_WARP, take);
        if (take) gpuk_impl_pack_edge(&to, tally.first + gpuk_impl_lanes_before(taken), key, a, b);
        tally.first += __popc(taken);
        tally.equal -= __popc(all_tied);
    }
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_collect_on_cuda(gpuk_impl_run *run,
                                                          const gpuk_impl_selection *job,
                                                          const gpuk_impl_collection *to) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_collect_kernel<>,
                                      gpuk_impl_thread_each(32LL * (to->end_row - to->first_row)),
                                      *job, *to);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_edges_kernel(const uint64_t *keys, int64_t count,
                                                           gpuk_edge *edges) {
    const int64_t i = gpuk_impl_thread_index();
    if (i < count) edges[i] = gpuk_impl_unpack_edge(keys[i], keys[count + i]);
}

/* The edges end up in whichever half of the words the sort leaves free. */
GPUK_IMPL_ON_DEMAND static const gpuk_edge *
gpuk_impl_sort_edges_on_cuda(gpuk_impl_run *run, uint64_t *words, int64_t count) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    cub::DoubleBuffer<uint64_t> keys(words, words + 2 * count),
        pairs(words + count, words + 3 * count);
    gpuk_impl_run_cub(call, [&](void *spare, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(spare, bytes, keys, pairs, count, 0, 64,
                                               call.context.stream);
    });
    gpuk_edge *edges = (gpuk_edge *)keys.Alternate();
    call.launch(gpuk_impl_edges_kernel<>, gpuk_impl_thread_each(count), keys.Current(), count,
                edges);
    return edges;
}

#endif
/* ======== src/network/stages.h ======== */
/* The calls that take a whole matrix, or run one stage, for either back end. Each has
 * genes of its own, which keep only bins, and works in their run. */
#ifndef GPUK_NETWORK_STAGES_H
#define GPUK_NETWORK_STAGES_H

/* ======== src/network/genes/network.h ======== */
/* The object behind gpuk_genes, and one network of its bins: the defaults, the strata, the results'
 * memory and the modules, around infer.h. */
#ifndef GPUK_NETWORK_GENES_NETWORK_H
#define GPUK_NETWORK_GENES_NETWORK_H

/* ======== src/network/infer.h ======== */
/* The one path from binned genes to a network: plan, check the memory, score, weigh and select. */
#ifndef GPUK_NETWORK_INFER_H
#define GPUK_NETWORK_INFER_H

/* ======== src/network/needs.h ======== */
/* What a network will take of each memory, worked out before any of it is scored. */
#ifndef GPUK_NETWORK_NEEDS_H
#define GPUK_NETWORK_NEEDS_H

/* ======== src/network/select/edges.h ======== */
/* From weights to edges, around the back end's own steps. Only the edges leave work memory. */
#ifndef GPUK_NETWORK_SELECT_EDGES_H
#define GPUK_NETWORK_SELECT_EDGES_H


/* An edge and its copy while they are sorted, on the host; a card adds a little for the sort. */
#define GPUK_IMPL_EDGE_BYTES 32

#define GPUK_IMPL_HISTOGRAM_BYTES (sizeof(uint64_t) << GPUK_IMPL_SELECT_BITS)

typedef struct gpuk_impl_selector {
    gpuk_impl_run *run;
    gpuk_impl_selection job;
    gpuk_impl_row_tally *tallies; /* The job's, on the host. */
    uint64_t *histogram;          /* Likewise. */
    bool frees_weights;           /* Nothing else needs them, so the sort may have their memory. */
    uint64_t host_room;           /* For the edges; 0 for any. */
} gpuk_impl_selector;

static inline bool gpuk_impl_begin_selecting(gpuk_impl_selector *selector, gpuk_impl_run *run,
                                             const double *weights) {
    memset(selector, 0, sizeof *selector);
    selector->run = run;
    selector->job.weights = weights;
    selector->job.genes = run->genes;
    selector->job.min_weight = -gpuk_impl_infinity();
    selector->tallies = GPUK_IMPL_NEW(run->call, gpuk_impl_row_tally, run->genes);
    selector->job.tallies = (gpuk_impl_row_tally *)gpuk_impl_open(
        run, selector->tallies, GPUK_IMPL_BYTES(gpuk_impl_row_tally, run->genes));
    selector->histogram = (uint64_t *)gpuk_impl_allocate(run->call, GPUK_IMPL_HISTOGRAM_BYTES);
    selector->job.histogram =
        (uint64_t *)gpuk_impl_open(run, selector->histogram, GPUK_IMPL_HISTOGRAM_BYTES);
    return gpuk_impl_running(run->call);
}

/* Tallies every row, and returns how many pairs are above the threshold; -1 after a failure. */
static inline int64_t gpuk_impl_tally_rows(gpuk_impl_selector *selector) {
    gpuk_impl_run *run = selector->run;
    if (!run->steps.tally(run, &selector->job) ||
        !gpuk_impl_pass(run, selector->tallies, selector->job.tallies,
                        GPUK_IMPL_BYTES(gpuk_impl_row_tally, run->genes)))
        return -1;
    int64_t above = 0;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        above += selector->tallies[gene].above;
        if (!selector->tallies[gene].not_a_number) continue;
        gpuk_impl_bad_gene(run, gene, "one of its weights is NaN");
        return -1;
    }
    return above;
}

/* Benjamini and Hochberg keep the k least of M p-values, for the largest k whose p is at most
 * k q / M. Counting those under that bound, from k = M on, falls to it with no sort. */
static inline bool gpuk_impl_control_fdr(gpuk_impl_selector *selector,
                                         const gpuk_impl_confidence *confidence, double fdr,
                                         gpuk_result *result) {
    gpuk_impl_run *run = selector->run;
    const int64_t genes = run->genes - run->report.set_aside;
    const int64_t pairs = result->tested = result->passed = genes * (genes - 1) / 2;
    gpuk_impl_grading job = {*confidence, selector->job.flags,    NULL, 0, 0,
                             0,           selector->job.histogram};
    job.grades = GPUK_IMPL_WORK(run, uint16_t, gpuk_impl_triangle_row(run->genes, run->genes));
    if (!job.grades || !run->steps.grade(run, &job)) return false;
    for (int64_t before = pairs + 1; result->passed < before;) {
        before = result->passed;
        result->largest_p = before ? fdr * (double)before / (double)pairs : 0;
        gpuk_impl_set_max_p(&job, result->largest_p);
        if (!run->steps.clear(run, job.passed, sizeof *job.passed) || !run->steps.sift(run, &job) ||
            !run->steps.copy(run, &result->passed, job.passed, sizeof *job.passed))
            return false;
    }
    selector->job.grades = job.grades;
    selector->job.least_grade = job.low;
    return true;
}

/* Applies the filters that need no other pair's weight. */
static inline bool gpuk_impl_apply_filter(gpuk_impl_selector *selector,
                                          const gpuk_edge_filter *filter,
                                          const gpuk_impl_confidence *confidence,
                                          gpuk_result *result) {
    gpuk_impl_run *run = selector->run;
    gpuk_impl_selection *job = &selector->job;
    /* A gene that is set aside has no best partners: they would be the first genes of all. */
    if (filter->fdr > 0 || filter->top_per_gene)
        job->flags = GPUK_IMPL_INPUT(run, uint8_t, result->gene_flags, run->genes);
    job->regulators = GPUK_IMPL_INPUT(run, uint8_t, filter->regulators, run->genes);
    if (filter->min_weight) job->min_weight = *filter->min_weight;
    return filter->fdr > 0 ? gpuk_impl_control_fdr(selector, confidence, filter->fdr, result)
                           : gpuk_impl_running(run->call);
}

/* Keeps the pairs that are among the `count` heaviest of either gene; 0 for all. */
static inline bool gpuk_impl_keep_partners(gpuk_impl_selector *selector, int64_t count) {
    gpuk_impl_run *run = selector->run;
    if (!count || count >= run->genes - 1) return true;
    gpuk_impl_partner *last_partners = GPUK_IMPL_WORK(run, gpuk_impl_partner, run->genes);
    if (!last_partners ||
        !run->steps.find_partners(run, &selector->job, (int32_t)count, last_partners))
        return false;
    selector->job.last_partners = last_partners;
    return true;
}

/* Takes a histogram, and returns the digit of the pair that is `wanted` places from the top, or 0.
 * `wanted` becomes that pair's place among those with its digit. */
static inline int gpuk_impl_find_digit(gpuk_impl_selector *selector, int64_t *wanted) {
    gpuk_impl_run *run = selector->run;
    const gpuk_impl_selection *job = &selector->job;
    if (!run->steps.clear(run, job->histogram, GPUK_IMPL_HISTOGRAM_BYTES) ||
        !run->steps.histogram(run, job) ||
        !gpuk_impl_pass(run, selector->histogram, job->histogram, GPUK_IMPL_HISTOGRAM_BYTES))
        return 0;
    int digit = (1 << GPUK_IMPL_SELECT_BITS) - 1;
    while (digit > 0 && (int64_t)selector->histogram[digit] < *wanted)
        *wanted -= (int64_t)selector->histogram[digit--];
    return digit;
}

/* Finds the key of the lightest top edge, a digit at a time. It stays 0 if all are taken. */
static inline bool gpuk_impl_find_threshold(gpuk_impl_selector *selector, int64_t top) {
    gpuk_impl_selection *job = &selector->job;
    while (job->known_bits < 64) {
        const int digit = gpuk_impl_find_digit(selector, &top);
        if (!gpuk_impl_running(selector->run->call)) return false;
        job->known_bits += gpuk_impl_select_width(job);
        job->threshold |= (uint64_t)digit << (64 - job->known_bits);
        if ((int64_t)selector->histogram[digit] <= top)
            break; /* All from this digit up are taken. */
    }
    return true;
}

/* Gives each row its place among the edges, and returns how many those are, or -1. */
static inline int64_t gpuk_impl_place_rows(gpuk_impl_selector *selector, int64_t top) {
    gpuk_impl_run *run = selector->run;
    const int64_t above = gpuk_impl_tally_rows(selector);
    int64_t ties = top ? top - above : 0, count = 0;
    for (int32_t gene = 0; above >= 0 && gene < run->genes; gene++) {
        gpuk_impl_row_tally *tally = &selector->tallies[gene];
        tally->equal = (int32_t)GPUK_IMPL_MIN(tally->equal, ties); /* The first rows get them. */
        tally->first = count;
        ties -= tally->equal;
        count += tally->above + tally->equal;
    }
    return gpuk_impl_pass(run, selector->job.tallies, selector->tallies,
                          GPUK_IMPL_BYTES(gpuk_impl_row_tally, run->genes))
               ? count
               : -1;
}

static inline gpuk_edge *gpuk_impl_sort_on_device(gpuk_impl_selector *selector, uint64_t *words,
                                                  int64_t count) {
    gpuk_impl_run *run = selector->run;
    const gpuk_impl_collection all = {0, run->genes, 1, 0, words, words + count};
    run->steps.collect(run, &selector->job, &all);
    void *edges = gpuk_impl_host_copy(run, run->steps.sort_edges(run, words, count),
                                      GPUK_IMPL_BYTES(gpuk_edge, count));
    gpuk_impl_discard(run, words);
    return (gpuk_edge *)edges;
}

/* Fills `records` on the host, as many rows at a time as work memory has room for. */
static inline bool gpuk_impl_collect_records(gpuk_impl_selector *selector, uint64_t *records,
                                             int64_t count) {
    gpuk_impl_run *run = selector->run;
    const gpuk_impl_row_tally *tallies = selector->tallies;
    const int64_t room =
        gpuk_impl_on_cpu(run)
            ? count
            : GPUK_IMPL_MAX(GPUK_IMPL_MIN(gpuk_impl_available(run->budget) / 32, count),
                            run->genes);
    uint64_t *buffer = (uint64_t *)gpuk_impl_open(run, records, 16 * (uint64_t)room);
    for (int32_t first = 0, end = 1; buffer && first < run->genes; first = end++) {
        const int64_t done = tallies[first].first;
        while (end < run->genes &&
               tallies[end].first + tallies[end].above + tallies[end].equal - done <= room)
            end++;
        const gpuk_impl_collection rows = {first, end, 2, done, buffer, buffer + 1};
        const int64_t taken = (end < run->genes ? tallies[end].first : count) - done;
        if (run->steps.collect(run, &selector->job, &rows))
            gpuk_impl_pass(run, records + 2 * done, buffer, 16 * (uint64_t)taken);
    }
    gpuk_impl_close(run, buffer, records);
    return gpuk_impl_running(run->call);
}

/* The upper half of a key tells most weights apart, so only runs that share it need the rest. */
static inline uint64_t *gpuk_impl_sort_edge_records(uint64_t *records, uint64_t *spare,
                                                    int64_t count) {
    enum { LOW_BITS = 31, SHORT_RUN = 64 };
    uint64_t *const sorted = gpuk_impl_radix_sort(records, spare, count, 2, LOW_BITS);
    if (sorted == spare) spare = records;
    for (uint64_t *run = sorted, *end = run; run < sorted + 2 * count; run = end) {
        while (end < sorted + 2 * count && *end >> LOW_BITS == *run >> LOW_BITS) end += 2;
        const int64_t length = (end - run) / 2;
        if (length > SHORT_RUN)
            memmove(run, gpuk_impl_radix_sort(run, spare, length, 2, 0), 16 * (size_t)length);
        for (uint64_t *next = run + 2; next < end; next += 2) {
            const uint64_t key = next[0], pair = next[1];
            uint64_t *place = next;
            for (; place > run && place[-2] > key; place -= 2) memcpy(place, place - 2, 16);
            place[0] = key;
            place[1] = pair;
        }
    }
    return sorted;
}

static inline gpuk_edge *gpuk_impl_sort_on_host(gpuk_impl_selector *selector, int64_t count) {
    gpuk_impl_run *run = selector->run;
    uint64_t *records = GPUK_IMPL_NEW(run->call, uint64_t, 2 * count);
    if (!records || !gpuk_impl_collect_records(selector, records, count)) return NULL;
    if (selector->frees_weights) gpuk_impl_discard(run, selector->job.weights);
    uint64_t *spare = GPUK_IMPL_NEW(run->call, uint64_t, 2 * count);
    if (!spare) return NULL;
    uint64_t *sorted = gpuk_impl_sort_edge_records(records, spare, count);
    gpuk_impl_release(run->call, sorted == records ? spare : records);
    for (uint64_t *record = sorted; record < sorted + 2 * count; record += 2) {
        const gpuk_edge edge = gpuk_impl_unpack_edge(record[0], record[1]);
        memcpy(record, &edge, sizeof edge);
    }
    return (gpuk_edge *)(void *)sorted;
}

/* Gives the result the `top` heaviest pairs that pass, or for 0 all of them, in host memory. */
static inline bool gpuk_impl_select(gpuk_impl_selector *selector, int64_t top,
                                    gpuk_result *result) {
    gpuk_impl_run *run = selector->run;
    if (top && !gpuk_impl_find_threshold(selector, top)) return false;
    const int64_t count = gpuk_impl_place_rows(selector, top);
    if (count <= 0) return count == 0;
    const uint64_t bytes = (uint64_t)count * GPUK_IMPL_EDGE_BYTES;
    if (selector->host_room && bytes > selector->host_room)
        return gpuk_impl_record(run->call, gpuk_impl_host_full(selector->host_room, bytes));
    const bool on_device = run->steps.sort_edges && (int64_t)(bytes + bytes / 8) + (1 << 20) <=
                                                        gpuk_impl_available(run->budget);
    uint64_t *words = on_device ? (uint64_t *)run->steps.allocate_spare(run, bytes) : NULL;
    result->edges = words ? gpuk_impl_sort_on_device(selector, words, count)
                          : gpuk_impl_sort_on_host(selector, count);
    result->edge_count = result->edges ? count : 0;
    return result->edges != NULL;
}

/* Gives the result's edges their rho and p, as many at a time as work memory has room for. */
static inline bool gpuk_impl_test_edges(gpuk_impl_run *run, const gpuk_impl_confidence *confidence,
                                        gpuk_result *result) {
    const int64_t count = result->edge_count;
    const int64_t room = gpuk_impl_clamp(gpuk_impl_available(run->budget) / 64, 1, 1 << 20);
    result->rho = GPUK_IMPL_NEW(run->call, double, count);
    result->p = GPUK_IMPL_NEW(run->call, double, count);
    for (int64_t first = 0; first < count && gpuk_impl_running(run->call); first += room) {
        gpuk_impl_edge_tests job;
        job.confidence = *confidence;
        job.count = GPUK_IMPL_MIN(room, count - first);
        const uint64_t bytes = GPUK_IMPL_BYTES(double, job.count);
        job.edges = GPUK_IMPL_INPUT(run, gpuk_edge, result->edges + first, job.count);
        job.rho = (double *)gpuk_impl_open(run, result->rho + first, bytes);
        job.p = (double *)gpuk_impl_open(run, result->p + first, bytes);
        run->steps.test_edges(run, &job);
        gpuk_impl_pass(run, result->rho + first, job.rho, bytes);
        gpuk_impl_pass(run, result->p + first, job.p, bytes);
        gpuk_impl_close(run, job.edges, result->edges + first);
        gpuk_impl_close(run, job.rho, result->rho + first);
        gpuk_impl_close(run, job.p, result->p + first);
    }
    return gpuk_impl_running(run->call);
}

#endif

typedef struct gpuk_impl_needs {
    uint64_t squares;   /* Work memory for what there is of each pair, which last to the end. */
    uint64_t scoring;   /* The least that scoring adds for a while. */
    uint64_t selecting; /* Likewise for weighing and choosing, without the edges. */
    uint64_t edges;     /* Host memory for those, as far as the filters tell their number. */
    bool edges_replace_weights;
} gpuk_impl_needs;

/* The most edges that there can be; 0 if that depends on the weights alone. */
static inline int64_t gpuk_impl_foreseen_edges(const gpuk_infer_args *args, int64_t genes) {
    const gpuk_edge_filter *filter = &args->filter;
    int64_t others = 0;
    for (int64_t gene = 0; filter->regulators && gene < genes; gene++)
        others += !filter->regulators[gene];
    int64_t edges = (genes * (genes - 1) - others * (others - 1)) / 2;
    if (filter->top) edges = GPUK_IMPL_MIN(edges, filter->top);
    if (filter->top_per_gene)
        edges = GPUK_IMPL_MIN(edges, GPUK_IMPL_MIN(filter->top_per_gene, genes) * genes);
    return args->no_edges || filter->min_weight || filter->fdr > 0 ? 0 : edges;
}

/* Fits, ladders, flags, tallies, partners and one row of edges for each gene, and a histogram. */
static inline uint64_t gpuk_impl_selecting_bytes(int64_t genes) {
    return (uint64_t)((160 + (int64_t)sizeof(gpuk_impl_ladder)) * genes + (1 << 15));
}

/* `spare` gets what is left of the limit. */
static inline bool gpuk_impl_check_host(gpuk_impl_run *run, const gpuk_impl_needs *needs,
                                        uint64_t limit, uint64_t *spare) {
    const bool on_cpu = gpuk_impl_on_cpu(run);
    const uint64_t freed = on_cpu && needs->edges_replace_weights
                               ? GPUK_IMPL_MIN(needs->edges / 2, gpuk_impl_square_bytes(run))
                               : 0;
    const uint64_t bytes =
        run->call->host.used + needs->selecting +
        (on_cpu ? needs->squares + GPUK_IMPL_MAX(needs->scoring, needs->edges - freed)
                : needs->edges);
    *spare = gpuk_impl_less(limit, bytes);
    return bytes <= limit || gpuk_impl_record(run->call, gpuk_impl_host_full(limit, bytes));
}

/* `planned` is what the plan has taken of the host's memory. */
static inline bool gpuk_impl_check_limit(gpuk_impl_run *run, const gpuk_impl_needs *needs,
                                         uint64_t planned) {
    const bool on_cpu = gpuk_impl_on_cpu(run);
    const uint64_t limit = on_cpu ? run->scratch_limit : run->budget->limit;
    const uint64_t bytes =
        on_cpu ? GPUK_IMPL_MAX(planned + needs->scoring, run->least_scratch)
               : run->budget->used + needs->squares + needs->scoring + needs->selecting;
    run->budget->expected = GPUK_IMPL_MAX(run->budget->expected, bytes);
    if (bytes - gpuk_impl_pinnable_bytes(run) <= limit) return true;
    /* Under a higher limit a store keeps more of its values on the card, up to a third of it. */
    const int64_t unparked = gpuk_impl_clamp(
        ((int64_t)bytes - 3 * (int64_t)run->stored_on_card) / 2, 0, (int64_t)run->stored_on_host);
    return gpuk_impl_record(run->call, gpuk_impl_backend_full(limit, bytes + (uint64_t)unparked));
}

#endif
/* ======== src/network/select/weigh.h ======== */
/* From scores to weights, around the back end's own steps. */
#ifndef GPUK_NETWORK_SELECT_WEIGH_H
#define GPUK_NETWORK_SELECT_WEIGH_H


static inline bool gpuk_impl_fold(gpuk_impl_run *run, double *square, double factor) {
    const gpuk_impl_folding job = {square, factor, run->genes};
    return !square || run->steps.fold(run, &job);
}

/* Fits each gene's scores, which are in work memory, and marks those without a fit in `flags`. */
static inline bool gpuk_impl_fit_genes(gpuk_impl_run *run, const double *scores, gpuk_method method,
                                       bool compat, gpuk_impl_ladder *ladders, uint8_t *flags,
                                       gpuk_impl_fitting *made) {
    gpuk_impl_fitting job = {scores, run->genes, 0, method, compat, NULL, NULL, NULL, ladders};
    int32_t *kept = GPUK_IMPL_NEW(run->call, int32_t, run->genes);
    if (!kept) return false;
    for (int32_t gene = 0; gene < run->genes; gene++) {
        flags[gene] &= (uint8_t) ~(GPUK_GENE_NO_FIT | (compat ? GPUK_GENE_SET_ASIDE : 0));
        if (!(flags[gene] & GPUK_GENE_SET_ASIDE)) kept[job.kept++] = gene;
    }
    job.kept_genes = GPUK_IMPL_INPUT(run, int32_t, kept, job.kept);
    job.flags = GPUK_IMPL_INPUT(run, uint8_t, flags, run->genes);
    job.fits = GPUK_IMPL_WORK(run, gpuk_impl_fit, run->genes);
    if (!job.fits || !run->steps.clear(run, job.fits, GPUK_IMPL_BYTES(gpuk_impl_fit, run->genes)) ||
        !run->steps.fit(run, &job))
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
    *made = job;
    return true;
}

/* Turns all scores into weights, both in work memory. */
static inline bool gpuk_impl_weigh(gpuk_impl_run *run, const double *scores, double *weights,
                                   gpuk_method method, bool compat, uint8_t *flags) {
    gpuk_impl_weighing job;
    memset(&job, 0, sizeof job);
    job.weights = weights;
    return gpuk_impl_fit_genes(run, scores, method, compat, NULL, flags, &job.fitted) &&
           (!weights || run->steps.weigh(run, &job));
}

/* Turns the selector's PUC scores into PIDC weights, but only those that may pass the filter. A
 * gamma CDF costs more than all else of a pair. */
static inline bool gpuk_impl_weigh_candidates(gpuk_impl_selector *selector, double *scores,
                                              const gpuk_edge_filter *filter, uint8_t *flags) {
    int64_t top = filter->top_per_gene ? 0 : filter->top;
    gpuk_impl_run *run = selector->run;
    gpuk_impl_selection *wanted = &selector->job;
    const uint64_t bytes = GPUK_IMPL_BYTES(gpuk_impl_ladder, run->genes);
    gpuk_impl_ladder *ladders = NULL;
    /* The ladders pay once they spare more CDFs than they have rungs. */
    if (run->genes > 2 * GPUK_IMPL_RUNGS && (top || wanted->min_weight > 0) &&
        top < gpuk_impl_triangle_row(run->genes, run->genes) / 2) {
        ladders = (gpuk_impl_ladder *)run->steps.allocate(run, bytes);
        if (!ladders || !run->steps.clear(run, ladders, bytes)) return false;
    }
    gpuk_impl_weighing job;
    job.weights = scores;
    job.whole_rows = filter->top_per_gene != 0;
    if (!gpuk_impl_fit_genes(run, scores, GPUK_PIDC, false, ladders, flags, &job.fitted))
        return false;
    wanted->ladders = ladders;
    /* The top edges weigh at least as much as the last of as many lower bounds, less rounding. */
    const int least = ladders && top ? gpuk_impl_find_digit(selector, &top) - 1 : 0;
    wanted->min_weight = GPUK_IMPL_MAX(wanted->min_weight, GPUK_IMPL_MAX(least, 0) / 1000.0);
    job.wanted = *wanted;
    wanted->ladders = NULL;
    return gpuk_impl_running(run->call) && run->steps.weigh(run, &job);
}

#endif
/* ======== src/network/team.h ======== */
/* What the members of a team exchange: the sparse bins of their genes, and their rows of scores. */
#ifndef GPUK_NETWORK_TEAM_H
#define GPUK_NETWORK_TEAM_H


static inline bool gpuk_impl_send(gpuk_impl_run *run, const gpuk_team *team, void *bytes,
                                  uint64_t count, int32_t from, bool to_all) {
    if (gpuk_impl_running(run->call) &&
        !team->send(team->user, bytes, (int64_t)count, from, to_all))
        gpuk_impl_record(run->call, gpuk_impl_error(GPUK_CANCELLED, "cancelled by the team"));
    return gpuk_impl_running(run->call);
}

/* Gives every member the genes from `first` on, all but their cells. */
static inline bool gpuk_impl_share_cuts(gpuk_impl_run *run, const gpuk_team *team, int32_t from,
                                        int32_t first, int32_t count) {
    gpuk_impl_gene *genes = run->gene + first;
    if (!gpuk_impl_send(run, team, genes, GPUK_IMPL_BYTES(gpuk_impl_gene, count), from, true))
        return false;
    const int64_t total = gpuk_impl_cuts_of(genes, count);
    double *cuts = GPUK_IMPL_NEW(run->call, double, total);
    int32_t *starts = GPUK_IMPL_NEW(run->call, int32_t, total);
    if (!cuts || !starts) return false;
    for (int64_t i = 0, place = 0; team->member == from && i < count;
         place += genes[i++].bins + 1) {
        memcpy(cuts + place, genes[i].cuts, GPUK_IMPL_BYTES(double, genes[i].bins + 1));
        memcpy(starts + place, genes[i].starts, GPUK_IMPL_BYTES(int32_t, genes[i].bins + 1));
    }
    gpuk_impl_place_cuts(genes, count, cuts, starts);
    return gpuk_impl_send(run, team, cuts, GPUK_IMPL_BYTES(double, total), from, true) &&
           gpuk_impl_send(run, team, starts, GPUK_IMPL_BYTES(int32_t, total), from, true);
}

/* Gives every member the cells of the range that begins at `first`, and returns its genes. */
static inline int32_t gpuk_impl_share_range(gpuk_impl_run *run, const gpuk_team *team, int32_t from,
                                            int32_t first) {
    const gpuk_impl_lists *own = run->binned;
    while (own && own->first_gene != first) own = own->next;
    int32_t genes = own ? own->genes : 0;
    if (!gpuk_impl_send(run, team, &genes, sizeof genes, from, true)) return 0;
    if (own) {
        const uint64_t bytes = gpuk_impl_cell_bytes(own);
        void *cells =
            gpuk_impl_on_cpu(run) ? own->cells : gpuk_impl_host_copy(run, own->cells, bytes);
        gpuk_impl_send(run, team, cells, bytes, from, true);
        if (cells != own->cells) gpuk_impl_release(run->call, cells);
        return genes;
    }
    gpuk_impl_lists *lists = gpuk_impl_new_lists(run->call, first, genes);
    if (!lists) return 0;
    for (int32_t i = 0; i < genes; i++)
        lists->starts[i + 1] = run->cells - run->gene[first + i].zeros;
    gpuk_impl_sum_starts(lists);
    lists->cells = (int32_t *)gpuk_impl_allocate(run->call, gpuk_impl_cell_bytes(lists));
    gpuk_impl_push_lists(&run->binned, lists);
    gpuk_impl_send(run, team, lists->cells, gpuk_impl_cell_bytes(lists), from, true);
    return genes;
}

/* Each member has binned its own genes, and gets the others'. */
static inline bool gpuk_impl_share_bins(gpuk_impl_run *run, const gpuk_team *team) {
    for (int32_t from = 0; team->members > 1 && from < team->members; from++) {
        int32_t first = gpuk_impl_first_of_member(team, from, run->genes);
        const int32_t end = gpuk_impl_first_of_member(team, from + 1, run->genes);
        gpuk_impl_share_cuts(run, team, from, first, end - first);
        while (first < end && gpuk_impl_running(run->call))
            first += gpuk_impl_share_range(run, team, from, first);
    }
    return gpuk_impl_running(run->call);
}

/* Where a member's rows begin, in a square or a triangle. */
static inline int64_t gpuk_impl_rows_of_member(const gpuk_impl_run *run, const gpuk_team *team,
                                               int32_t member, bool triangle) {
    const int64_t row = gpuk_impl_first_of_member(team, member, run->genes);
    return triangle ? gpuk_impl_triangle_row(run->genes, row) : row * run->genes;
}

/* Member 0 has room for every row in work memory, and each other one has its own. */
static inline bool gpuk_impl_gather_rows(gpuk_impl_run *run, const gpuk_team *team, double *rows,
                                         bool triangle) {
    if (!rows || team->members == 1) return gpuk_impl_running(run->call);
    const int64_t piece = GPUK_IMPL_MIN((int64_t)run->genes * run->genes, 1 << 23);
    double *buffer = GPUK_IMPL_NEW(run->call, double, piece);
    for (int32_t from = 1; from < team->members; from++) {
        const int64_t first = gpuk_impl_rows_of_member(run, team, from, triangle);
        const int64_t end = gpuk_impl_rows_of_member(run, team, from + 1, triangle);
        const bool sends = team->member == from, receives = team->member == 0;
        for (int64_t at = first; at < end; at += piece) {
            const uint64_t bytes = GPUK_IMPL_BYTES(double, GPUK_IMPL_MIN(piece, end - at));
            if (sends) gpuk_impl_pass(run, buffer, rows + (at - first), bytes);
            gpuk_impl_send(run, team, sends || receives ? buffer : NULL, bytes, from, false);
            if (receives) gpuk_impl_pass(run, rows + at, buffer, bytes);
        }
    }
    gpuk_impl_release(run->call, buffer);
    return gpuk_impl_running(run->call);
}

#endif

/* The n x n arrays, in the order of gpuk_infer_args. */
enum {
    GPUK_IMPL_WEIGHTS,
    GPUK_IMPL_MI,
    GPUK_IMPL_PUC,
    GPUK_IMPL_RHO,
    GPUK_IMPL_P,
    GPUK_IMPL_SQUARES
};

typedef struct gpuk_impl_network {
    gpuk_impl_run *run;
    const gpuk_infer_args *args; /* With every default filled in, `host_limit` too. */
    gpuk_team team;
    gpuk_result *result;
    const int32_t *stratum; /* [the run's cells], from 0; NULL without strata. */
    int32_t strata;

    double *given[GPUK_IMPL_SQUARES]; /* The caller's arrays. */
    bool needed[GPUK_IMPL_SQUARES];
    /* In work memory. The method's own scores are made in the weights, and weighed in place. */
    double *square[GPUK_IMPL_SQUARES];
    int scored; /* The square that holds the method's own scores. */
    gpuk_impl_plan plan;
    gpuk_impl_scores out;
    gpuk_impl_confidence confidence;
} gpuk_impl_network;

static inline void gpuk_impl_begin_network(gpuk_impl_network *net, gpuk_impl_run *run,
                                           const gpuk_infer_args *args, const gpuk_team *team,
                                           gpuk_result *result) {
    memset(net, 0, sizeof *net);
    net->run = run;
    net->args = args;
    net->team = *team;
    net->result = result;
    double *const given[] = {args->weights, args->mi, args->puc, args->rho, args->p};
    for (int i = 0; i < GPUK_IMPL_SQUARES; i++) {
        net->given[i] = team->member == 0 ? given[i] : NULL;
        net->needed[i] = given[i] != NULL;
    }
    net->scored = args->method == GPUK_CORRELATION      ? GPUK_IMPL_WEIGHTS
                  : gpuk_impl_is_from_puc(args->method) ? GPUK_IMPL_PUC
                                                        : GPUK_IMPL_MI;
    net->needed[GPUK_IMPL_WEIGHTS] = net->needed[net->scored] = true;
    net->needed[GPUK_IMPL_RHO] &= team->member == 0;
    net->needed[GPUK_IMPL_P] &= team->member == 0;
}

/* Whether the run must allocate square i. */
static inline bool gpuk_impl_allocates(const gpuk_impl_network *net, int i) {
    return net->needed[i] && (i != net->scored || i == GPUK_IMPL_WEIGHTS) &&
           !(net->given[i] && net->run->steps.reaches(net->run, net->given[i]));
}

/* The bytes of a square or a triangle. A member other than the first has only its own rows. */
static inline int64_t gpuk_impl_rows_bytes(const gpuk_impl_network *net, bool triangle) {
    const gpuk_team *team = &net->team;
    const int32_t end = team->member ? team->member + 1 : team->members;
    return 8 * (gpuk_impl_rows_of_member(net->run, team, end, triangle) -
                gpuk_impl_rows_of_member(net->run, team, team->member, triangle));
}

static inline bool gpuk_impl_controls_fdr(const gpuk_impl_network *net) {
    return net->team.member == 0 && !net->args->no_edges && net->args->filter.fdr > 0;
}

/* Lays out from `memory` the genes' moments, which the first member needs for rho, and returns
 * their size. */
static inline uint64_t gpuk_impl_lay_out_moments(const gpuk_impl_network *net, char *memory,
                                                 gpuk_impl_scores *out) {
    if (net->team.member || !gpuk_impl_needs_rho(net->args)) return 0;
    const int64_t genes = net->run->genes, strata = net->plan.table.strata;
    const int64_t all_lanes = gpuk_impl_round_up(genes, GPUK_IMPL_STRATA_LANES);
    gpuk_impl_carver carver = {memory, 0};
    out->spread = GPUK_IMPL_CARVE(&carver, double, genes);
    out->moments = GPUK_IMPL_CARVE(&carver, double, 2 * strata * genes);
    if (gpuk_impl_controls_fdr(net))
        out->rough_moments =
            GPUK_IMPL_CARVE(&carver, float, gpuk_impl_rough_moment(strata, all_lanes, 0));
    return (uint64_t)carver.bytes;
}

static inline bool gpuk_impl_plan_network(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const gpuk_infer_args *args = net->args;
    gpuk_impl_scores *out = &net->out;
    out->first_target = gpuk_impl_first_of_member(&net->team, net->team.member, run->genes);
    out->end_target = gpuk_impl_first_of_member(&net->team, net->team.member + 1, run->genes);
    out->estimator = args->estimator;
    out->unit = gpuk_impl_unit(run, args->base);
    /* A plan only asks which outputs there are, so any address will do until they are allocated. */
    out->mi = net->needed[GPUK_IMPL_MI] ? &out->unit : NULL;
    out->unique = net->needed[GPUK_IMPL_PUC] ? &out->unit : NULL;
    if (!gpuk_impl_make_plan(run, out, args->counting, &net->plan)) return false;
    if (net->strata <= 1 && !gpuk_impl_needs_rho(args)) return true;
    const int32_t *stratum =
        net->stratum ? net->stratum : GPUK_IMPL_ZEROS(run->call, int32_t, run->cells);
    return stratum &&
           gpuk_impl_plan_strata(run, &net->plan.table, stratum, GPUK_IMPL_MAX(net->strata, 1));
}

static inline bool gpuk_impl_check_needs(gpuk_impl_network *net, uint64_t planned) {
    gpuk_impl_run *run = net->run;
    gpuk_impl_needs needs;
    const uint64_t triangle = (uint64_t)gpuk_impl_rows_bytes(net, true) + 2048;
    needs.squares = gpuk_impl_lay_out_moments(net, NULL, &net->out);
    if (gpuk_impl_needs_rho(net->args)) needs.squares += triangle + 512;
    if (gpuk_impl_controls_fdr(net)) needs.squares += triangle / 4; /* The grades. */
    for (int i = 0; i < GPUK_IMPL_SQUARES; i++)
        if (gpuk_impl_allocates(net, i))
            needs.squares += (uint64_t)gpuk_impl_rows_bytes(net, false) + 512;
    needs.scoring = gpuk_impl_scoring_bytes(run, &net->plan, &net->out);
    needs.selecting = gpuk_impl_selecting_bytes(run->genes);
    needs.edges = net->team.member ? 0
                                   : GPUK_IMPL_EDGE_BYTES *
                                         (uint64_t)gpuk_impl_foreseen_edges(net->args, run->genes);
    needs.edges_replace_weights = !net->args->weights;
    return gpuk_impl_check_limit(run, &needs, planned) &&
           gpuk_impl_check_host(run, &needs, net->args->host_limit, &net->plan.spare_host_bytes);
}

static inline bool gpuk_impl_allocate_squares(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    gpuk_impl_scores *out = &net->out;
    for (int i = 0; i < GPUK_IMPL_SQUARES; i++)
        net->square[i] =
            gpuk_impl_allocates(net, i)
                ? (double *)run->steps.allocate(run, (uint64_t)gpuk_impl_rows_bytes(net, false))
                : net->given[i];
    net->square[net->scored] = net->square[GPUK_IMPL_WEIGHTS];
    out->mi = net->square[GPUK_IMPL_MI];
    out->unique = net->square[GPUK_IMPL_PUC];
    if (gpuk_impl_needs_rho(net->args))
        out->products =
            (double *)run->steps.allocate(run, (uint64_t)gpuk_impl_rows_bytes(net, true));
    const uint64_t bytes = gpuk_impl_lay_out_moments(net, NULL, out);
    char *moments = bytes ? (char *)run->steps.allocate(run, bytes) : NULL;
    if (moments && run->steps.clear(run, moments, bytes))
        gpuk_impl_lay_out_moments(net, moments, out);
    return gpuk_impl_running(run->call);
}

/* On the CPU, the memory limit binds from here to the end of the scoring. `planned` is what the
 * plan has taken of it. */
static inline bool gpuk_impl_score_within_limit(gpuk_impl_run *run, gpuk_impl_plan *plan,
                                                const gpuk_impl_scores *out, uint64_t planned) {
    gpuk_impl_budget *budget = run->budget;
    const gpuk_impl_budget before = *budget;
    if (gpuk_impl_on_cpu(run)) budget->limit = budget->used - planned + run->scratch_limit;
    budget->peak = budget->used;
    gpuk_impl_score(run, plan, out);
    gpuk_impl_note_scratch(run, 0, budget->peak - before.used + planned);
    budget->limit = before.limit;
    budget->peak = GPUK_IMPL_MAX(budget->peak, before.peak);
    return gpuk_impl_running(run->call);
}

static inline bool gpuk_impl_pass_square(gpuk_impl_network *net, int i) {
    gpuk_impl_run *run = net->run;
    gpuk_impl_pass(run, net->given[i], net->square[i], gpuk_impl_square_bytes(run));
    gpuk_impl_lap(&run->clock, &run->report.seconds.copy_out);
    return gpuk_impl_running(run->call);
}

/* If only edges are wanted, most pairs need no PIDC weight. Compat's have no bounds to tell which.
 */
static inline bool gpuk_impl_weighs_late(const gpuk_infer_args *args) {
    return args->method == GPUK_PIDC && !args->compat && !args->weights && !args->no_edges;
}

/* Makes the weights, and every other square that is needed, from the scores of both sides. */
static inline bool gpuk_impl_finish_squares(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const gpuk_infer_args *args = net->args;
    double *weights = net->square[GPUK_IMPL_WEIGHTS];
    if (!gpuk_impl_fold(run, net->out.mi, 0.5) || !gpuk_impl_fold(run, net->out.unique, 1))
        return false;
    gpuk_impl_lap(&run->clock,
                  net->out.unique ? &run->report.seconds.puc : &run->report.seconds.information);
    if (!gpuk_impl_pass_square(net, GPUK_IMPL_MI) || !gpuk_impl_pass_square(net, GPUK_IMPL_PUC))
        return false;
    if (net->out.products) {
        gpuk_impl_confidence *confidence = &net->confidence;
        confidence->genes = run->genes;
        confidence->strata = net->plan.table.strata;
        confidence->moments = net->out.moments;
        confidence->spread = net->out.spread;
        confidence->rough_moments = net->out.rough_moments;
        confidence->products = net->out.products;
        confidence->rho = net->square[GPUK_IMPL_RHO];
        confidence->p = net->square[GPUK_IMPL_P];
        confidence->weights = args->method == GPUK_CORRELATION ? weights : NULL;
        if (confidence->rho || confidence->p || confidence->weights)
            run->steps.correlate(run, confidence);
    }
    if ((args->method == GPUK_PIDC || args->method == GPUK_CLR) && !gpuk_impl_weighs_late(args))
        gpuk_impl_weigh(run, weights, weights, args->method, args->compat, net->result->gene_flags);
    gpuk_impl_lap(&run->clock, &run->report.seconds.context);
    return gpuk_impl_pass_square(net, GPUK_IMPL_WEIGHTS) &&
           gpuk_impl_pass_square(net, GPUK_IMPL_RHO) && gpuk_impl_pass_square(net, GPUK_IMPL_P);
}

static inline bool gpuk_impl_find_edges(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const gpuk_infer_args *args = net->args;
    gpuk_impl_selector selector;
    if (!gpuk_impl_begin_selecting(&selector, run, net->square[GPUK_IMPL_WEIGHTS])) return false;
    selector.frees_weights = gpuk_impl_allocates(net, GPUK_IMPL_WEIGHTS);
    const uint64_t freed =
        gpuk_impl_on_cpu(run) && selector.frees_weights ? gpuk_impl_square_bytes(run) : 0;
    selector.host_room =
        1 + freed + args->host_limit - GPUK_IMPL_MIN(run->call->host.used, args->host_limit);
    const gpuk_edge_filter *filter = &args->filter;
    if (!gpuk_impl_apply_filter(&selector, filter, &net->confidence, net->result)) return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.top_edges);
    if (gpuk_impl_weighs_late(args) &&
        !gpuk_impl_weigh_candidates(&selector, net->square[GPUK_IMPL_WEIGHTS], filter,
                                    net->result->gene_flags))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.context);
    if (gpuk_impl_keep_partners(&selector, filter->top_per_gene) &&
        gpuk_impl_select(&selector, filter->top, net->result) && args->stats)
        gpuk_impl_test_edges(run, &net->confidence, net->result);
    gpuk_impl_lap(&run->clock, &run->report.seconds.top_edges);
    return gpuk_impl_running(run->call);
}

/* The run's genes are binned and described in the result, whose arrays stay the run's. */
static inline bool gpuk_impl_make_network(gpuk_impl_network *net) {
    gpuk_impl_run *run = net->run;
    const uint64_t before = run->call->host.used;
    if (!gpuk_impl_plan_network(net)) return false;
    const uint64_t planned = run->call->host.used - before;
    if (!gpuk_impl_check_needs(net, planned) || !gpuk_impl_allocate_squares(net) ||
        !gpuk_impl_score_within_limit(run, &net->plan, &net->out, planned) ||
        !gpuk_impl_gather_rows(run, &net->team, net->out.mi, false) ||
        !gpuk_impl_gather_rows(run, &net->team, net->out.unique, false) ||
        !gpuk_impl_gather_rows(run, &net->team, net->out.products, true))
        return false;
    return net->team.member != 0 ||
           (gpuk_impl_finish_squares(net) && (net->args->no_edges || gpuk_impl_find_edges(net)));
}

#endif
/* ======== src/network/modules/activity.h ======== */
/* Each module's activity in each cell: the sum of its genes' centred ranks, weighted by hub score.
 *
 * Ranks are taken from that of a zero, so only the listed cells are visited. Centring within strata
 * is linear, so it is done once, on the sum. */
#ifndef GPUK_NETWORK_MODULES_ACTIVITY_H
#define GPUK_NETWORK_MODULES_ACTIVITY_H

/* ======== src/network/modules/members.h ======== */
/* From communities to modules. Large communities are *cores*. Cores that are alike are joined, the
 * other genes join a core if they clearly follow it, and each member gets a hub score. */
#ifndef GPUK_NETWORK_MODULES_MEMBERS_H
#define GPUK_NETWORK_MODULES_MEMBERS_H

/* ======== src/network/modules/graph.h ======== */
/* The graph of each gene's best partners, and its communities by Louvain's method (Blondel et al.
 * 2008). All of that is in integers, and visits the genes in order, so nothing is random. */
#ifndef GPUK_NETWORK_MODULES_GRAPH_H
#define GPUK_NETWORK_MODULES_GRAPH_H


#define GPUK_IMPL_PICKS 10
#define GPUK_IMPL_MODULE_FDR 0.05

/* A network's rho and p, on the host. */
typedef struct gpuk_impl_pairs {
    int64_t genes;
    const double *rho, *p;
    double largest_p; /* That passes the false discovery rate. */
    int64_t passing;
    int32_t *picks; /* [genes][GPUK_IMPL_PICKS], ending with -1 if there are fewer. */
} gpuk_impl_pairs;

/* Each node's neighbours. Every link is there both ways, and a heavy one several times. */
typedef struct gpuk_impl_graph {
    int32_t nodes;
    int32_t *starts, *neighbours;
} gpuk_impl_graph;

typedef struct gpuk_impl_link_ends {
    int32_t a, b;
} gpuk_impl_link_ends;

static inline bool gpuk_impl_for_each_gene(gpuk_impl_call *call, int64_t genes,
                                           gpuk_impl_task *task, void *job) {
    return gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, genes * genes >> 18), genes, task,
                              job);
}

static inline void gpuk_impl_count_passing(void *argument, int64_t gene, int worker) {
    (void)worker;
    gpuk_impl_pairs *job = (gpuk_impl_pairs *)argument;
    const double *p = job->p + gene * job->genes, largest = job->largest_p;
    int64_t count = 0;
    for (int64_t other = 0; other < gene; other++) count += p[other] <= largest;
    __atomic_fetch_add(&job->passing, count, __ATOMIC_RELAXED);
}

static inline void gpuk_impl_pick_partners(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_pairs *job = (const gpuk_impl_pairs *)argument;
    const double *rho = job->rho + gene * job->genes, *p = job->p + gene * job->genes;
    int32_t *picks = job->picks + gene * GPUK_IMPL_PICKS;
    for (int i = 0; i < GPUK_IMPL_PICKS; i++) picks[i] = -1;
    double to_beat = 0;
    for (int32_t other = 0; other < job->genes; other++) {
        if (!((rho[other] > to_beat) & (p[other] <= job->largest_p))) continue;
        int place = GPUK_IMPL_PICKS;
        for (; place > 0 && (picks[place - 1] < 0 || rho[picks[place - 1]] < rho[other]); place--)
            if (place < GPUK_IMPL_PICKS) picks[place] = picks[place - 1];
        picks[place] = other;
        if (picks[GPUK_IMPL_PICKS - 1] >= 0) to_beat = rho[picks[GPUK_IMPL_PICKS - 1]];
    }
}

static inline bool gpuk_impl_has_picked(const gpuk_impl_pairs *pairs, int32_t gene, int32_t other) {
    bool picked = false;
    for (int i = 0; i < GPUK_IMPL_PICKS; i++)
        picked |= pairs->picks[(int64_t)gene * GPUK_IMPL_PICKS + i] == other;
    return picked;
}

/* Fills a graph, whose arrays are large enough, from links between genes and each gene's node. */
static inline void gpuk_impl_fill_graph(gpuk_impl_graph *graph, const gpuk_impl_link_ends *links,
                                        int64_t count, const int32_t *node_of) {
    int32_t *starts = graph->starts;
    memset(starts, 0, GPUK_IMPL_BYTES(int32_t, graph->nodes + 2));
    for (int64_t i = 0; i < count; i++) {
        starts[node_of[links[i].a] + 2]++;
        starts[node_of[links[i].b] + 2]++;
    }
    for (int32_t node = 0; node < graph->nodes; node++) starts[node + 2] += starts[node + 1];
    for (int64_t i = 0; i < count; i++) {
        const int32_t a = node_of[links[i].a], b = node_of[links[i].b];
        graph->neighbours[starts[a + 1]++] = b;
        graph->neighbours[starts[b + 1]++] = a;
    }
}

static inline bool gpuk_impl_is_in_triangle(const gpuk_impl_pairs *pairs,
                                            const gpuk_impl_graph *graph,
                                            gpuk_impl_link_ends link) {
    for (int32_t i = graph->starts[link.a]; i < graph->starts[link.a + 1]; i++)
        if (gpuk_impl_has_picked(pairs, link.b, graph->neighbours[i]) ||
            gpuk_impl_has_picked(pairs, graph->neighbours[i], link.b))
            return true;
    return false;
}

/* The links that either gene picked and that lie in a triangle. Each gene is its own node. */
static inline int64_t gpuk_impl_link_genes(const gpuk_impl_pairs *pairs, gpuk_impl_graph *graph,
                                           const int32_t *node_of, gpuk_impl_link_ends *links) {
    int64_t count = 0, kept = 0;
    for (int64_t i = 0; i < pairs->genes * GPUK_IMPL_PICKS; i++) {
        const gpuk_impl_link_ends link = {(int32_t)(i / GPUK_IMPL_PICKS), pairs->picks[i]};
        if (link.b > link.a || (link.b >= 0 && !gpuk_impl_has_picked(pairs, link.b, link.a)))
            links[count++] = link;
    }
    gpuk_impl_fill_graph(graph, links, count, node_of);
    for (int64_t i = 0; i < count; i++)
        if (gpuk_impl_is_in_triangle(pairs, graph, links[i])) links[kept++] = links[i];
    return kept;
}

typedef struct gpuk_impl_louvain {
    gpuk_impl_graph graph;
    int32_t *home; /* [nodes]: each one's community. */
    int64_t *mass; /* [communities]: the sum of their nodes' degrees. */
    int64_t *pull; /* [communities]: their links to the node at hand; zeros between nodes. */
} gpuk_impl_louvain;

/* Moves a node to where modularity gains most. A tie keeps it, or else takes the earliest. */
static inline bool gpuk_impl_move_node(const gpuk_impl_louvain *job, int32_t node) {
    const gpuk_impl_graph *graph = &job->graph;
    const int32_t *first = graph->neighbours + graph->starts[node],
                  *end = graph->neighbours + graph->starts[node + 1];
    const int64_t degree = end - first, total = graph->starts[graph->nodes];
    const int32_t old = job->home[node];
    for (const int32_t *other = first; other < end; other++)
        job->pull[job->home[*other]] += *other != node;
    job->mass[old] -= degree;
    int32_t best = old;
    int64_t most = job->pull[old] * total - degree * job->mass[old];
    for (const int32_t *other = first; other < end; other++) {
        const int32_t there = job->home[*other];
        const int64_t gain = job->pull[there] * total - degree * job->mass[there];
        if (gain < most || (gain == most && (best == old || best < there))) continue;
        best = there;
        most = gain;
    }
    for (const int32_t *other = first; other < end; other++) job->pull[job->home[*other]] = 0;
    job->mass[best] += degree;
    job->home[node] = best;
    return best != old;
}

/* One level: moves nodes until none moves, and numbers the communities as they first appear. */
static inline int32_t gpuk_impl_gather_nodes(const gpuk_impl_louvain *job) {
    const int32_t nodes = job->graph.nodes;
    for (int32_t node = 0; node < nodes; node++) {
        job->home[node] = node;
        job->mass[node] = job->graph.starts[node + 1] - job->graph.starts[node];
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (int32_t node = 0; node < nodes; node++) moved |= gpuk_impl_move_node(job, node);
    }
    int32_t count = 0;
    int64_t *number = job->pull;
    for (int32_t node = 0; node < nodes; node++) {
        if (!number[job->home[node]]) number[job->home[node]] = ++count;
        job->home[node] = (int32_t)number[job->home[node]] - 1;
    }
    memset(job->pull, 0, GPUK_IMPL_BYTES(int64_t, nodes));
    return count;
}

/* Gives each gene its community, of `tested` genes that are not set aside. */
static inline bool gpuk_impl_find_communities(gpuk_impl_call *call, gpuk_impl_pairs *pairs,
                                              int64_t tested, int32_t *community) {
    const int32_t genes = (int32_t)pairs->genes;
    gpuk_impl_louvain job = {{genes, GPUK_IMPL_NEW(call, int32_t, genes + 2),
                              GPUK_IMPL_NEW(call, int32_t, 2 * pairs->genes * GPUK_IMPL_PICKS)},
                             GPUK_IMPL_NEW(call, int32_t, genes),
                             GPUK_IMPL_NEW(call, int64_t, genes),
                             GPUK_IMPL_ZEROS(call, int64_t, genes)};
    gpuk_impl_link_ends *links =
        GPUK_IMPL_NEW(call, gpuk_impl_link_ends, pairs->genes * GPUK_IMPL_PICKS);
    pairs->picks = GPUK_IMPL_NEW(call, int32_t, pairs->genes * GPUK_IMPL_PICKS);
    /* Benjamini and Hochberg's rule, as for the edges. */
    const int64_t all = pairs->passing = tested * (tested - 1) / 2;
    for (int64_t before = all + 1; pairs->passing > 0 && pairs->passing < before;) {
        before = pairs->passing;
        pairs->largest_p = GPUK_IMPL_MODULE_FDR * (double)before / (double)all;
        pairs->passing = 0;
        gpuk_impl_for_each_gene(call, genes, gpuk_impl_count_passing, pairs);
    }
    if (!gpuk_impl_for_each_gene(call, genes, gpuk_impl_pick_partners, pairs)) return false;
    for (int32_t gene = 0; gene < genes; gene++) community[gene] = gene;
    const int64_t count = gpuk_impl_link_genes(pairs, &job.graph, community, links);
    for (int32_t before = genes + 1; job.graph.nodes < before;) {
        before = job.graph.nodes;
        gpuk_impl_fill_graph(&job.graph, links, count, community);
        job.graph.nodes = gpuk_impl_gather_nodes(&job);
        for (int32_t gene = 0; gene < genes; gene++) community[gene] = job.home[community[gene]];
    }
    return true;
}

#endif

#define GPUK_IMPL_LEAST_CORE 5 /* Genes. */
#define GPUK_IMPL_ALIKE 0.5

typedef struct gpuk_impl_cores_found {
    gpuk_impl_pairs pairs;
    int32_t count;
    int32_t *core;  /* [genes], or -1. */
    int32_t *sizes; /* [count]; 0 for a core that has joined another. */
    double *sums;   /* [count][count]: of rho between two cores' genes, without the diagonal. */

    double least_pull;
    double *pulls;   /* [workers][count] */
    int32_t *module; /* [genes]: the core that each gene belongs to or joins, or -1. */
    double *hubs;
} gpuk_impl_cores_found;

/* The z whose two tails hold p. Abramowitz and Stegun's 26.2.23 is within 5e-4, and one step of
 * Halley's method cubes that. */
static inline double gpuk_impl_z_of(double p) {
    const double tail = GPUK_IMPL_MAX(p, 1e-300) / 2, t = sqrt(-2 * log(tail));
    const double z = t - (2.515517 + t * (0.802853 + t * 0.010328)) /
                             (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)));
    const double step =
        (erfc(z * 0.70710678118654752) / 2 - tail) * 2.5066282746310005 * exp(z * z / 2);
    return z + step / (1 - z * step / 2);
}

static inline void gpuk_impl_sum_core(void *argument, int64_t core, int worker) {
    (void)worker;
    const gpuk_impl_cores_found *job = (const gpuk_impl_cores_found *)argument;
    const int64_t genes = job->pairs.genes;
    for (int64_t gene = 0; gene < genes; gene++)
        for (int64_t other = 0; job->core[gene] == core && other < genes; other++)
            if (job->core[other] >= 0)
                job->sums[core * job->count + job->core[other]] +=
                    job->pairs.rho[gene * genes + other];
}

/* Turns `core` from communities into cores. */
static inline bool gpuk_impl_make_cores(gpuk_impl_call *call, gpuk_impl_cores_found *job) {
    const int64_t genes = job->pairs.genes;
    int32_t *number = GPUK_IMPL_ZEROS(call, int32_t, genes);
    job->sizes = GPUK_IMPL_NEW(call, int32_t, genes);
    if (!number || !job->sizes) return false;
    for (int64_t gene = 0; gene < genes; gene++) number[job->core[gene]]++;
    for (int64_t community = 0; community < genes; community++) {
        job->sizes[job->count] = number[community];
        number[community] = number[community] >= GPUK_IMPL_LEAST_CORE ? job->count++ : -1;
    }
    for (int64_t gene = 0; gene < genes; gene++) job->core[gene] = number[job->core[gene]];
    job->sums = GPUK_IMPL_ZEROS(call, double, (int64_t)job->count * job->count);
    return gpuk_impl_parallel(call, NULL, gpuk_impl_workers(call, genes * genes >> 18), job->count,
                              gpuk_impl_sum_core, job);
}

static inline double gpuk_impl_mean_rho(const gpuk_impl_cores_found *job, int64_t a, int64_t b) {
    return job->sums[a * job->count + b] / ((double)job->sizes[a] * (job->sizes[b] - (a == b)));
}

/* Modularity cuts even a lone programme in pieces. This joins the likest two, if they are alike. */
static inline bool gpuk_impl_join_likest(gpuk_impl_cores_found *job) {
    const int64_t count = job->count;
    int64_t first = -1, second = -1;
    double most = GPUK_IMPL_ALIKE;
    for (int64_t a = 0; a < count; a++)
        for (int64_t b = a + 1; job->sizes[a] && b < count; b++) {
            if (!job->sizes[b] || job->sums[a * count + b] <= 0) continue;
            const double own = GPUK_IMPL_MAX(gpuk_impl_mean_rho(job, a, a), 0),
                         other = GPUK_IMPL_MAX(gpuk_impl_mean_rho(job, b, b), 0);
            const double likeness =
                gpuk_impl_mean_rho(job, a, b) / GPUK_IMPL_MAX(sqrt(own * other), 1e-300);
            if (likeness <= most) continue;
            most = likeness;
            first = a;
            second = b;
        }
    if (first < 0) return false;
    for (int64_t i = 0; i < count; i++)
        job->sums[first * count + i] += job->sums[second * count + i];
    for (int64_t i = 0; i < count; i++)
        job->sums[i * count + first] += job->sums[i * count + second];
    job->sizes[first] += job->sizes[second];
    job->sizes[second] = 0;
    for (int64_t gene = 0; gene < job->pairs.genes; gene++)
        if (job->core[gene] == second) job->core[gene] = (int32_t)first;
    return true;
}

/* A gene in no core joins the one to which the sum of its z is largest, if that is past chance. */
static inline void gpuk_impl_place_gene(void *argument, int64_t gene, int worker) {
    const gpuk_impl_cores_found *job = (const gpuk_impl_cores_found *)argument;
    const int64_t genes = job->pairs.genes;
    const double *rho = job->pairs.rho + gene * genes, *p = job->pairs.p + gene * genes;
    double *pulls = job->pulls + (int64_t)worker * job->count, most = job->least_pull;
    job->module[gene] = job->core[gene];
    if (job->core[gene] >= 0) return;
    memset(pulls, 0, GPUK_IMPL_BYTES(double, job->count));
    for (int64_t other = 0; other < genes; other++)
        if (job->core[other] >= 0 && rho[other] != 0)
            pulls[job->core[other]] += copysign(gpuk_impl_z_of(p[other]), rho[other]);
    for (int32_t core = 0; core < job->count; core++) {
        if (!job->sizes[core]) continue;
        const double pull =
            pulls[core] / sqrt(job->sums[(int64_t)core * job->count + core] + job->sizes[core]);
        if (!(pull > most)) continue;
        most = pull;
        job->module[gene] = core;
    }
}

/* Numbers the modules from 1 by falling size, then by first gene, and the other genes 0. */
static inline int32_t gpuk_impl_number_modules(const gpuk_impl_cores_found *job) {
    const int64_t genes = job->pairs.genes;
    int32_t *module = job->module, *sizes = job->sizes, *number = job->core, count = 0;
    memset(sizes, 0, GPUK_IMPL_BYTES(int32_t, job->count));
    for (int64_t gene = 0; gene < genes; gene++)
        if (module[gene] >= 0) sizes[module[gene]]++;
    for (;;) {
        int32_t largest = -1;
        for (int64_t gene = 0; gene < genes; gene++)
            if (module[gene] >= 0 && sizes[module[gene]] > (largest < 0 ? 0 : sizes[largest]))
                largest = module[gene];
        if (largest < 0) break;
        sizes[largest] = 0;
        number[largest] = ++count;
    }
    for (int64_t gene = 0; gene < genes; gene++)
        module[gene] = module[gene] < 0 ? 0 : number[module[gene]];
    return count;
}

/* The sum of a gene's rho with the rest of its module. */
static inline void gpuk_impl_sum_partners(void *argument, int64_t gene, int worker) {
    (void)worker;
    const gpuk_impl_cores_found *job = (const gpuk_impl_cores_found *)argument;
    const double *rho = job->pairs.rho + gene * job->pairs.genes;
    double sum = 0;
    for (int64_t other = 0; job->module[gene] && other < job->pairs.genes; other++)
        sum += job->module[other] == job->module[gene] ? rho[other] : 0;
    job->hubs[gene] = sum;
}

static inline bool gpuk_impl_score_hubs(gpuk_impl_call *call, gpuk_impl_cores_found *job) {
    const int64_t genes = job->pairs.genes;
    double *variances = GPUK_IMPL_ZEROS(call, double, job->count + 1); /* Of each module's sum. */
    if (!variances || !gpuk_impl_for_each_gene(call, genes, gpuk_impl_sum_partners, job))
        return false;
    for (int64_t gene = 0; gene < genes; gene++)
        variances[job->module[gene]] += job->hubs[gene] + 1;
    for (int64_t gene = 0; gene < genes; gene++)
        job->hubs[gene] =
            job->module[gene]
                ? job->hubs[gene] / sqrt(variances[job->module[gene]] - 2 * job->hubs[gene] - 1)
                : gpuk_impl_nan();
    return true;
}

/* Gives the result its modules and hub scores. Genes that are set aside have a rho of 0. */
static inline bool gpuk_impl_find_modules(gpuk_impl_run *run, const double *rho, const double *p,
                                          gpuk_result *result) {
    gpuk_impl_call *call = run->call;
    const int64_t genes = run->genes, tested = genes - run->report.set_aside;
    gpuk_impl_cores_found job;
    memset(&job, 0, sizeof job);
    job.pairs.genes = genes;
    job.pairs.rho = rho;
    job.pairs.p = p;
    job.core = GPUK_IMPL_NEW(call, int32_t, genes);
    job.module = result->modules = GPUK_IMPL_NEW(call, int32_t, genes);
    job.hubs = result->hubs = GPUK_IMPL_NEW(call, double, genes);
    if (!gpuk_impl_progress(call, "modules", 0) ||
        !gpuk_impl_find_communities(call, &job.pairs, tested, job.core) ||
        !gpuk_impl_make_cores(call, &job))
        return false;
    int64_t cores = job.count;
    while (gpuk_impl_join_likest(&job)) cores--;
    if (cores) job.least_pull = gpuk_impl_z_of(2 * GPUK_IMPL_MODULE_FDR / (double)(tested * cores));
    job.pulls = GPUK_IMPL_NEW(call, double, (int64_t)gpuk_impl_workers(call, genes) * job.count);
    if (!gpuk_impl_for_each_gene(call, genes, gpuk_impl_place_gene, &job)) return false;
    result->module_count = gpuk_impl_number_modules(&job);
    return gpuk_impl_score_hubs(call, &job);
}

#endif

#define GPUK_IMPL_USUAL_MODULES 32 /* Real cells have had up to half as many. */

typedef struct gpuk_impl_activities {
    const gpuk_impl_run *run;
    const gpuk_result *result;
    const int32_t *stratum; /* [cells] */
    const double *sizes;    /* [strata] */
    const int32_t **cells;  /* [genes]: their lists, on the host. */
    double *scores;         /* [modules][cells + strata]: the result turned round, and scratch. */
} gpuk_impl_activities;

/* What finding the modules should take of the host, besides rho and p. */
static inline uint64_t gpuk_impl_module_bytes(const gpuk_impl_run *run) {
    const int64_t cores = run->genes / GPUK_IMPL_LEAST_CORE,
                  modules = GPUK_IMPL_MIN(cores, GPUK_IMPL_USUAL_MODULES);
    uint64_t bytes =
        GPUK_IMPL_BYTES(double, 2 * modules * run->cells + cores * cores + 40LL * run->genes);
    for (const gpuk_impl_lists *lists = run->binned; lists && !gpuk_impl_on_cpu(run);
         lists = lists->next)
        bytes += gpuk_impl_cell_bytes(lists);
    return bytes;
}

/* Adds `weight` times each listed cell's rank to its sum, or with `stratum` to its stratum's.
 * Returns the sum of the ranks' squares. */
static inline double gpuk_impl_add_ranks(const gpuk_impl_gene *gene, const int32_t *cells,
                                         double weight, const int32_t *stratum, double *sums) {
    double before = 0, squares = 0;
    for (int32_t bin = 0; gene->zeros && bin <= gene->zero_bin; bin++)
        before -= gpuk_impl_bin_size(gene, bin) * (bin < gene->zero_bin ? 1 : 0.5);
    for (int32_t bin = 0; bin < gene->bins; before += gpuk_impl_bin_size(gene, bin++)) {
        const double rank = before + 0.5 * gpuk_impl_bin_size(gene, bin), term = weight * rank;
        for (int32_t i = gene->starts[bin]; rank != 0 && i < gene->starts[bin + 1]; i++)
            sums[gpuk_impl_place_of(stratum, cells[i])] += term;
        squares += rank * rank * (gene->starts[bin + 1] - gene->starts[bin]);
    }
    return squares;
}

static inline void gpuk_impl_score_cells(void *argument, int64_t index, int worker) {
    (void)worker;
    const gpuk_impl_activities *job = (const gpuk_impl_activities *)argument;
    const gpuk_result *result = job->result;
    const int64_t cells = result->cells, strata = result->strata;
    double *scores = job->scores + index * (cells + strata), *by_stratum = scores + cells;
    memset(scores, 0, GPUK_IMPL_BYTES(double, cells));
    for (int64_t gene = 0; gene < result->genes; gene++) {
        if (result->modules[gene] != index + 1 || !(result->hubs[gene] > 0)) continue;
        memset(by_stratum, 0, GPUK_IMPL_BYTES(double, strata));
        double squares = gpuk_impl_add_ranks(&job->run->gene[gene], job->cells[gene], 1,
                                             job->stratum, by_stratum);
        for (int64_t s = 0; s < strata; s++)
            squares -= by_stratum[s] * by_stratum[s] / job->sizes[s];
        gpuk_impl_add_ranks(&job->run->gene[gene], job->cells[gene],
                            result->hubs[gene] / sqrt(squares), NULL, scores);
    }
    memset(by_stratum, 0, GPUK_IMPL_BYTES(double, strata));
    for (int64_t cell = 0; cell < cells; cell++) by_stratum[job->stratum[cell]] += scores[cell];
    double squares = 0;
    for (int64_t cell = 0; cell < cells; cell++) {
        scores[cell] -= by_stratum[job->stratum[cell]] / job->sizes[job->stratum[cell]];
        squares += scores[cell] * scores[cell];
    }
    const double scale = squares > 0 ? sqrt((double)cells / squares) : 0;
    for (int64_t cell = 0; cell < cells; cell++) scores[cell] *= scale;
}

/* Writes the rows of 4,096 cells. Workers that each wrote a module would share every cache line. */
static inline void gpuk_impl_write_activity(void *argument, int64_t item, int worker) {
    (void)worker;
    const gpuk_impl_activities *job = (const gpuk_impl_activities *)argument;
    const int64_t cells = job->result->cells, modules = job->result->module_count;
    for (int64_t cell = item << 12; cell >> 12 == item && cell < cells; cell++)
        for (int64_t module = 0; module < modules; module++)
            job->result->activity[cell * modules + module] =
                job->scores[module * (cells + job->result->strata) + cell];
}

/* Points `cells` at each gene's list. A card's are copied whole, which is faster than the members'
 * one by one. */
static inline bool gpuk_impl_reach_lists(gpuk_impl_run *run, const int32_t **cells) {
    for (const gpuk_impl_lists *lists = run->binned; lists; lists = lists->next) {
        const int32_t *here = lists->cells;
        if (!gpuk_impl_on_cpu(run) && run->steps.reaches(run, here))
            here = (const int32_t *)gpuk_impl_host_copy(run, here, gpuk_impl_cell_bytes(lists));
        for (int32_t i = 0; here && i < lists->genes; i++)
            cells[lists->first_gene + i] = here + lists->starts[i];
    }
    return gpuk_impl_running(run->call);
}

/* `stratum` may be NULL. */
static inline bool gpuk_impl_find_activity(gpuk_impl_run *run, const int32_t *stratum,
                                           uint64_t host_limit, gpuk_result *result) {
    gpuk_impl_call *call = run->call;
    const int64_t cells = run->cells, modules = result->module_count;
    const int workers = gpuk_impl_workers(call, run->genes * cells >> 20);
    const uint64_t bytes = call->host.used + GPUK_IMPL_BYTES(double, 2 * modules * cells);
    if (bytes > host_limit) return gpuk_impl_record(call, gpuk_impl_host_full(host_limit, bytes));
    double *sizes = GPUK_IMPL_ZEROS(call, double, result->strata);
    gpuk_impl_activities job = {run,
                                result,
                                stratum ? stratum : GPUK_IMPL_ZEROS(call, int32_t, cells),
                                sizes,
                                GPUK_IMPL_NEW(call, const int32_t *, run->genes),
                                GPUK_IMPL_NEW(call, double, modules *(cells + result->strata))};
    result->activity = GPUK_IMPL_NEW(call, double, modules *cells);
    if (!result->activity || (modules && !gpuk_impl_reach_lists(run, job.cells))) return false;
    for (int64_t cell = 0; cell < cells; cell++) sizes[job.stratum[cell]]++;
    return gpuk_impl_parallel(call, "modules", workers, modules, gpuk_impl_score_cells, &job) &&
           gpuk_impl_parallel(call, NULL, workers, (cells >> 12) + 1, gpuk_impl_write_activity,
                              &job);
}

#endif
/* ======== src/network/survey/strata.h ======== */
/* Strata: each group of cells, cut into levels of depth.
 *
 * A depth that is summed over n genes holds their own noise, so within a fine level they are
 * opposed by a rho of about -1 / n, which enough cells make significant. A coarse level leaves some
 * depth in, which joins them. The two cancel where a level's variance is that of the noise. The
 * noise shows in a cell's *imbalance*: its even genes' sum of roots, less its odd genes'.
 *
 * A level is stretched to hold ten cells, unless groups are so many and small that this would leave
 * enough depth in to make false edges. */
#ifndef GPUK_NETWORK_SURVEY_STRATA_H
#define GPUK_NETWORK_SURVEY_STRATA_H

/* ======== src/network/genes/subset.h ======== */
/* The bins of one network: the store's own, or those of its sorted lists cut to some cells. */
#ifndef GPUK_NETWORK_GENES_SUBSET_H
#define GPUK_NETWORK_GENES_SUBSET_H


/* Lists of the run's own that stand for the store's: the same arrays, or copies in work memory. */
static inline gpuk_impl_lists *gpuk_impl_open_lists(gpuk_impl_run *run,
                                                    const gpuk_impl_lists *stored) {
    gpuk_impl_lists *lists = GPUK_IMPL_NEW(run->call, gpuk_impl_lists, 1);
    if (!lists) return NULL;
    *lists = *stored;
    lists->cells =
        (int32_t *)gpuk_impl_open_input(run, stored->cells, gpuk_impl_cell_bytes(stored));
    lists->values =
        (void *)gpuk_impl_open_input(run, stored->values, gpuk_impl_value_bytes(stored));
    return gpuk_impl_running(run->call) ? lists : NULL;
}

static inline gpuk_impl_lists *gpuk_impl_choose_cells(gpuk_impl_run *run,
                                                      const gpuk_impl_lists *stored,
                                                      const int32_t *cell_place) {
    gpuk_impl_lists *all = gpuk_impl_open_lists(run, stored);
    if (!all || !cell_place) return all;
    gpuk_impl_lists *kept = gpuk_impl_new_lists(run->call, all->first_gene, all->genes);
    if (!kept) return NULL;
    kept->wide = all->wide;
    run->steps.filter(run, all, cell_place, kept);
    gpuk_impl_close(run, all->cells, stored->cells);
    gpuk_impl_close(run, all->values, stored->values);
    return gpuk_impl_running(run->call) ? kept : NULL;
}

/* Gives a new run the bins of the store's genes. */
static inline bool gpuk_impl_bin_store(gpuk_impl_run *run, const gpuk_impl_store *store,
                                       const gpuk_infer_args *args) {
    const gpuk_impl_run *owner = store->run;
    const int32_t *places =
        gpuk_impl_number_kept(run->call, args->cells, owner->cells, &run->cells);
    const int32_t *cell_place = GPUK_IMPL_INPUT(run, int32_t, places, owner->cells);
    run->genes = owner->genes;
    if (!gpuk_impl_new_genes(run)) return false;
    if (store->only_bins) {
        memcpy(run->gene, owner->gene, GPUK_IMPL_BYTES(gpuk_impl_gene, run->genes));
        run->binned = owner->binned;
        return true;
    }
    double done = 0;
    for (const gpuk_impl_lists *stored = store->sorted; stored; stored = stored->next) {
        *(run->steps.reaches(run, stored->cells) ? &run->stored_on_card : &run->stored_on_host) +=
            gpuk_impl_cell_bytes(stored) + gpuk_impl_value_bytes(stored) + 1024;
        gpuk_impl_lists *lists = gpuk_impl_choose_cells(run, stored, cell_place);
        gpuk_impl_cutting cutting = {lists, args->binning, NULL};
        if (!lists || (run->steps.start_cut && !run->steps.start_cut(run, &cutting)) ||
            !run->steps.finish_cut(run, &cutting))
            return false;
        gpuk_impl_close(run, lists->values, stored->values);
        lists->values = NULL;
        if (lists->cells != stored->cells) gpuk_impl_keep_binned(run, lists);
        gpuk_impl_push_lists(&run->binned, lists);
        done += (double)lists->genes / (store->end_gene - store->first_gene);
        if (!gpuk_impl_progress(run->call, "discretize", GPUK_IMPL_MIN(done, 1))) return false;
    }
    gpuk_impl_close(run, cell_place, places);
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    return gpuk_impl_running(run->call);
}

/* A copy of the marked items, or of all without marks. NULL gives NULL. */
static inline const void *gpuk_impl_of_marked(gpuk_impl_call *call, const void *all, size_t size,
                                              const uint8_t *marks, int64_t count) {
    if (!all) return NULL;
    char *const kept =
        (char *)gpuk_impl_allocate(call, (uint64_t)gpuk_impl_count_kept(marks, count) * size);
    char *next = kept;
    for (int64_t i = 0; kept && i < count; i++)
        if (!marks || marks[i])
            next = (char *)memcpy(next, (const char *)all + (size_t)i * size, size) + size;
    return kept;
}

#define GPUK_IMPL_OF_MARKED(call, type, all, marks, count)                                         \
    ((const type *)gpuk_impl_of_marked(call, all, sizeof(type), marks, count))

#endif

#define GPUK_IMPL_LEAST_LEVEL 10 /* Cells. */

/* What is known of depths that were summed from counts. All is zero for given ones. */
typedef struct gpuk_impl_depth_origin {
    int64_t genes;
    const double *imbalances; /* [cells], if the noise may show. */
} gpuk_impl_depth_origin;

/* On nulls, small p-values are nearly twice too many at n^2 / 10 cells. */
static inline bool gpuk_impl_noise_shows(int64_t genes, int64_t cells) {
    return cells > GPUK_IMPL_MAX(genes * genes / 10, 10000);
}

static inline gpuk_status gpuk_impl_check_depths(const double *depths, const uint8_t *kept,
                                                 int64_t cells) {
    for (int64_t cell = 0; depths && cell < cells; cell++)
        if ((!kept || kept[cell]) && !(depths[cell] >= 0 && isfinite(depths[cell])))
            return gpuk_impl_bad_value(-1, cell, "its depth is negative, missing or infinite");
    return gpuk_impl_ok();
}

/* Sorts the kept cells by group and then by depth, as records of a group and a cell. `records` has
 * room for four words a cell. */
static inline const uint64_t *gpuk_impl_sort_cells(const gpuk_strata_args *args,
                                                   uint64_t *records) {
    int64_t count = 0;
    for (int64_t cell = 0; cell < args->cells; cell++) {
        if (args->kept_cells && !args->kept_cells[cell]) continue;
        records[2 * count] = args->depths ? gpuk_impl_order_key(args->depths[cell]) : 0;
        records[2 * count++ + 1] = (uint64_t)cell;
    }
    uint64_t *spare = records + 2 * count,
             *sorted = gpuk_impl_radix_sort(records, spare, count, 2, 0);
    for (int64_t i = 0; i < count; i++)
        sorted[2 * i] = args->groups ? (uint32_t)args->groups[sorted[2 * i + 1]] : 0;
    return gpuk_impl_radix_sort(sorted, sorted == records ? spare : records, count, 2, 0);
}

/* How many of a group's `left` shallowest cells make its next level. */
static inline int64_t gpuk_impl_level_size(const double *depths, const uint64_t *records,
                                           int64_t left, double ratio, int64_t least) {
    int64_t size = least;
    if (!depths || left <= size) return left;
    const double deepest = GPUK_IMPL_MAX(ratio * depths[records[1]], depths[records[2 * size - 1]]);
    while (size < left && depths[records[2 * size + 1]] <= deepest) size++;
    return left - size < least ? left : size;
}

/* The ratio of depths over which their logarithm, spread evenly, varies as much as its noise. */
static inline double gpuk_impl_noise_ratio(const double *depths, const double *imbalances,
                                           const uint64_t *records, int64_t cells) {
    double all = 0, shared = 0, squares = 0;
    for (const uint64_t *cell = records + 1; cell < records + 2 * cells; cell += 2) {
        all += depths[*cell];
        shared += imbalances[*cell] * sqrt(depths[*cell]);
        squares += imbalances[*cell] * imbalances[*cell];
    }
    const double variance = all > 0 ? 4 * (squares - shared * shared / all) / all : 0;
    return variance > 0 ? exp(sqrt(12 * variance)) : 1;
}

/* The depth that a level leaves in if it was stretched past `ratio`: the sum of its cells' squared
 * relative distances from its mean. Ranks feel an outlier little, so each counts 1 at most. */
static inline double gpuk_impl_depth_left_in(const double *depths, const uint64_t *records,
                                             int64_t size, double ratio) {
    if (!depths || depths[records[2 * size - 1]] <= ratio * depths[records[1]]) return 0;
    double mean = 0, sum = 0;
    for (int64_t i = 0; i < size; i++) mean += depths[records[2 * i + 1]] / (double)size;
    for (int64_t i = 0; i < size; i++) {
        const double distance = depths[records[2 * i + 1]] / mean - 1;
        sum += fmin(distance * distance, 1);
    }
    return sum;
}

/* The most that may be left in, for small p-values on nulls to stay within twice their share. It
 * is less where counts are high, since such genes follow depth more closely. */
static inline double gpuk_impl_harmless_depth(const double *depths, const uint64_t *records,
                                              int64_t cells, int64_t genes) {
    double count = 0; /* Of a typical gene in a cell. */
    for (int64_t i = 0; depths && genes && i < cells; i++)
        count += depths[records[2 * i + 1]] / ((double)cells * (double)genes * (double)genes);
    return sqrt((double)cells) / fmin(fmax(2 * count, 1), 8);
}

/* Cuts `count` sorted cells into levels of at least `least`, and returns how many there are. */
static inline int64_t gpuk_impl_cut_levels(const gpuk_strata_args *args, const double *imbalances,
                                           const uint64_t *sorted, int64_t count, int64_t least,
                                           double *left_in) {
    int64_t strata = 0;
    for (int64_t first = 0, end = 0; first < count;) {
        while (end < count && sorted[2 * end] == sorted[2 * first]) end++;
        double ratio = 1 + 1 / sqrt(sqrt((double)count));
        if (imbalances)
            ratio = fmax(ratio, gpuk_impl_noise_ratio(args->depths, imbalances, sorted + 2 * first,
                                                      end - first));
        for (; first < end; strata++) {
            const uint64_t *level = sorted + 2 * first;
            const int64_t size =
                gpuk_impl_level_size(args->depths, level, end - first, ratio, least);
            *left_in += gpuk_impl_depth_left_in(args->depths, level, size, ratio);
            for (int64_t i = 0; args->strata && i < size; i++)
                args->strata[level[2 * i + 1]] = (int32_t)strata;
            first += size;
        }
    }
    return strata;
}

/* Returns how many strata there are. The depths have been checked. */
static inline int64_t gpuk_impl_make_strata(gpuk_impl_call *call, const gpuk_strata_args *args,
                                            gpuk_impl_depth_origin origin) {
    const int64_t count = gpuk_impl_count_kept(args->kept_cells, args->cells);
    uint64_t *records = GPUK_IMPL_NEW(call, uint64_t, 4 * count);
    if (!records) return 0;
    const uint64_t *sorted = gpuk_impl_sort_cells(args, records);
    for (int64_t cell = 0; args->strata && cell < args->cells; cell++) args->strata[cell] = -1;
    double left_in = 0;
    int64_t strata = gpuk_impl_cut_levels(args, origin.imbalances, sorted, count,
                                          GPUK_IMPL_LEAST_LEVEL, &left_in);
    if (left_in > gpuk_impl_harmless_depth(args->depths, sorted, count, origin.genes))
        strata = gpuk_impl_cut_levels(args, origin.imbalances, sorted, count, 1, &left_in);
    gpuk_impl_release(call, records);
    if (strata > GPUK_MAX_STRATA)
        gpuk_impl_record(call,
                         gpuk_impl_because(GPUK_MANY_STRATA,
                                           gpuk_impl_error(GPUK_BAD_VALUE,
                                                           "%lld strata are past the limit of %d",
                                                           (long long)strata, GPUK_MAX_STRATA)));
    return strata;
}

/* The stratum of each cell that a network uses, or NULL if it has none. They are numbered as they
 * first appear, so that none is empty, and the bits do not depend on the caller's numbers. */
static inline int32_t *
gpuk_impl_strata_of_network(gpuk_impl_call *call, const gpuk_infer_args *args, const double *depths,
                            gpuk_impl_depth_origin origin, int32_t cells, int32_t *count) {
    if (!args->strata && !args->groups && !depths) return NULL;
    int32_t *stratum = GPUK_IMPL_NEW(call, int32_t, cells);
    const gpuk_strata_args levels = {cells, args->cells, args->groups, depths, stratum, NULL};
    const int64_t most =
        args->strata ? GPUK_MAX_STRATA : gpuk_impl_make_strata(call, &levels, origin);
    int32_t *number = GPUK_IMPL_ZEROS(call, int32_t, most);
    if (!stratum || !number) return NULL;
    for (int32_t cell = 0, used = 0; cell < cells; cell++) {
        if (args->cells && !args->cells[cell]) continue;
        const int32_t given = (args->strata ? args->strata : stratum)[cell];
        if (given < 0 || given >= most) {
            gpuk_impl_record(call,
                             gpuk_impl_bad_value(-1, cell, "its stratum is not from 0 to 65535"));
            return NULL;
        }
        if (!number[given]) number[given] = ++*count;
        stratum[used++] = number[given] - 1;
    }
    gpuk_impl_release(call, number);
    return stratum;
}

#endif

#define GPUK_IMPL_MANY_BINS 100 /* For the average gene. Scoring takes time by their square. */

typedef struct gpuk_impl_source {
    gpuk_reading (*read)(void *source, int64_t index, gpuk_block *block);
    void *source;
} gpuk_impl_source;

struct gpuk_genes {
    gpuk_impl_run run; /* Owns every array here. */
    gpuk_impl_store store;
    gpuk_context context;
    gpuk_loaded loaded;
    gpuk_impl_depth_origin origin;

    /* How to load the genes again on the CPU, if the GPU is lost and the source lasts. */
    gpuk_impl_source from;
    gpuk_genes_args shape;
    gpuk_genes *stand_in;
};

static inline bool gpuk_impl_implies_plain(const gpuk_infer_args *args) {
    return args->compat || args->estimator != GPUK_MAXIMUM_LIKELIHOOD;
}

static inline gpuk_status gpuk_impl_check_treatment(const gpuk_loaded *loaded,
                                                    const gpuk_infer_args *args) {
    const bool is_plain = gpuk_impl_implies_plain(args);
    if (loaded->treatment == GPUK_PANEL && (args->filter.fdr > 0 || args->modules) && !is_plain)
        return gpuk_impl_because(
            GPUK_DEPTH_LEFT_IN,
            gpuk_impl_error(
                GPUK_BAD_ARGUMENT,
                "a panel of 100 genes or fewer cannot tell its cells' depth, with which unrelated pairs pass any false discovery rate and form modules"));
    if (loaded->treatment == GPUK_SINGLE_CELLS && is_plain &&
        loaded->recovery.scale > GPUK_SCALE_COUNTS)
        return gpuk_impl_because(
            GPUK_NEEDS_PLAIN,
            gpuk_impl_error(
                GPUK_BAD_ARGUMENT,
                "compat and this estimator take the values as they are, and these genes keep recovered counts"));
    GPUK_IMPL_REQUIRE(loaded->treatment != GPUK_ADJUSTED ||
                          args->estimator == GPUK_MAXIMUM_LIKELIHOOD,
                      "adjusting needs the maximum-likelihood estimator");
    return gpuk_impl_ok();
}

static inline gpuk_edge_filter gpuk_impl_whole_filter(const gpuk_loaded *loaded,
                                                      const gpuk_infer_args *args) {
    gpuk_edge_filter filter = args->filter;
    if (gpuk_impl_implies_plain(args)) return filter;
    if (!filter.top && !filter.top_per_gene && !filter.min_weight && !filter.regulators &&
        filter.fdr != 1)
        filter.top = loaded->top;
    if (filter.fdr == 0) filter.fdr = loaded->fdr;
    return filter;
}

/* The host's free memory. Members on one machine divide it as they do the rows of scores, all of
 * which member 0 holds. */
static inline uint64_t gpuk_impl_free_bytes(const gpuk_team *team) {
    const int sharers = GPUK_IMPL_MAX(team->on_machine, 1);
    const double share =
        sharers == 1 ? 1 : (team->member ? 1.0 : team->members) / (team->members + sharers - 1.0);
    return gpuk_impl_memory_room(sharers, share).free_bytes;
}

/* Allocates the squares that the result, or the modules, need. Other members only need to know
 * which those are. */
static inline bool gpuk_impl_hold_squares(gpuk_impl_run *run, const gpuk_team *team,
                                          gpuk_infer_args *args, gpuk_result *result) {
    double **const given[GPUK_SQUARES] = {&args->weights, &args->mi, &args->puc, &args->rho,
                                          &args->p};
    for (int i = 0; i < GPUK_SQUARES; i++) {
        const bool for_modules = args->modules && i >= GPUK_SQUARE_RHO;
        if (*given[i] || !(args->squares[i] || for_modules)) continue;
        *given[i] =
            GPUK_IMPL_NEW(run->call, double, team->member ? 1 : (int64_t)run->genes * run->genes);
        if (args->squares[i] && team->member == 0) result->squares[i] = *given[i];
    }
    return gpuk_impl_running(run->call);
}

static inline void gpuk_impl_tell_of_bins(const gpuk_impl_run *run) {
    const int64_t bins = gpuk_impl_bins_of(run, 0, run->genes) / run->genes;
    if (bins > GPUK_IMPL_MANY_BINS)
        gpuk_impl_notify(&run->call->context, GPUK_NOTE_MANY_BINS, bins, "");
}

static inline gpuk_emptiness gpuk_impl_emptiness_of(const gpuk_impl_run *run,
                                                    const gpuk_result *result) {
    if (run->report.set_aside == run->genes) return GPUK_ALL_SET_ASIDE;
    if (result->fdr == 0 || result->edge_count > 0) return GPUK_NOT_EMPTY;
    return result->passed ? GPUK_NONE_KEPT : GPUK_NONE_PASSED;
}

/* `run` has this member's bins, and keeps the result's arrays. */
static inline bool gpuk_impl_network_of(gpuk_impl_run *run, const gpuk_genes *genes,
                                        const gpuk_infer_args *given, gpuk_result *result) {
    const gpuk_team *team = &genes->store.team;
    const bool is_plain =
        genes->loaded.treatment == GPUK_SINGLE_CELLS && gpuk_impl_implies_plain(given);
    gpuk_infer_args args = *given;
    args.filter = gpuk_impl_whole_filter(&genes->loaded, given);
    if (!args.host_limit) args.host_limit = gpuk_impl_free_bytes(team) + run->call->host.used;
    if (!gpuk_impl_hold_squares(run, team, &args, result)) return false;

    gpuk_impl_network net;
    gpuk_impl_begin_network(&net, run, &args, team, result);
    gpuk_impl_depth_origin origin = genes->origin;
    if (is_plain || !gpuk_impl_noise_shows(origin.genes, run->cells)) origin.imbalances = NULL;
    net.stratum =
        gpuk_impl_strata_of_network(run->call, &args, is_plain ? NULL : genes->loaded.depths,
                                    origin, genes->run.cells, &net.strata);
    result->genes = run->genes;
    result->cells = run->cells;
    result->strata = GPUK_IMPL_MAX(net.strata, 1);
    result->fdr = args.no_edges ? 0 : args.filter.fdr;
    if (run->steps.touch_ahead && team->member == 0)
        run->steps.touch_ahead(run, args.weights, gpuk_impl_square_bytes(run));
    if (!gpuk_impl_share_bins(run, team) || !gpuk_impl_complete_bins(run, args.compat) ||
        !gpuk_impl_describe_genes(run, result))
        return false;
    gpuk_impl_lap(&run->clock, &run->report.seconds.discretize);
    gpuk_impl_tell_of_bins(run);

    /* Never touched: it only puts the modules' memory into the check before scoring. */
    const bool finds_modules = args.modules && team->member == 0;
    void *promised =
        finds_modules ? gpuk_impl_allocate(run->call, gpuk_impl_module_bytes(run)) : NULL;
    if (!gpuk_impl_make_network(&net)) return false;
    gpuk_impl_release(run->call, promised);
    if (team->member == 0) result->emptiness = gpuk_impl_emptiness_of(run, result);
    if (!finds_modules) return true;
    const bool found = gpuk_impl_find_modules(run, args.rho, args.p, result) &&
                       gpuk_impl_find_activity(run, net.stratum, args.host_limit, result);
    gpuk_impl_lap(&run->clock, &run->report.seconds.modules);
    return found;
}

#endif

/* What the body of each of these calls looks like. */
typedef bool gpuk_impl_stage(gpuk_genes *own, const void *args);

/* A card may run out before the bins, and so the true need, are known. The status then gives this
 * generous guess, so that the caller's next limit works. */
static inline void gpuk_impl_guess_memory(gpuk_impl_run *run, const gpuk_block *block,
                                          int64_t bins) {
    const bool by_cell = gpuk_impl_is_by_cell(block->layout);
    int64_t ends[2] = {0, block->rows * (by_cell ? run->genes : run->cells)};
    for (int i = 0; block->offsets && i < 2; i++)
        gpuk_impl_pass(run, &ends[i], (const int64_t *)block->offsets + i * block->rows, 8);
    const int64_t stored = GPUK_IMPL_MAX(ends[1], 0) - GPUK_IMPL_MAX(ends[0], 0);
    const int64_t one_target = run->genes * bins * (bins + 32) * 4;
    run->budget->expected +=
        (uint64_t)stored * (block->offsets ? 36
                            : by_cell      ? 24
                                           : 12) +
        (uint64_t)(one_target + run->cells * 1024LL + run->genes * 32768LL + (4 << 20));
}

/* Bins a whole matrix as one block. With `bin_counts`, on the host, its values are bin ids. */
static inline bool gpuk_impl_load(gpuk_genes *own, gpuk_block block, int64_t genes, int64_t cells,
                                  gpuk_binning binning, const int32_t *bin_counts) {
    gpuk_impl_run *run = &own->run;
    gpuk_genes_args args;
    memset(&args, 0, sizeof args);
    run->genes = (int32_t)(args.genes = genes);
    run->cells = (int32_t)(args.cells = cells);
    args.binning = &binning;
    block.rows = gpuk_impl_is_by_cell(block.layout) ? cells : genes;
    int64_t most_bins = binning.bins ? binning.bins : 10;
    for (int64_t gene = 0; bin_counts && gene < genes; gene++)
        most_bins = GPUK_IMPL_MAX(most_bins, bin_counts[gene]);
    if (!gpuk_impl_on_cpu(run)) gpuk_impl_guess_memory(run, &block, most_bins);
    if (!gpuk_impl_begin_store(&own->store, run, &args)) return false;
    for (int64_t gene = 0; bin_counts && gene < genes; gene++)
        run->gene[gene].bins = bin_counts[gene];
    own->store.intake.bin_counts = GPUK_IMPL_INPUT(run, int32_t, bin_counts, genes);
    return gpuk_impl_add_block(&own->store, &block) && gpuk_impl_finish_store(&own->store);
}

static inline bool gpuk_impl_load_matrix(gpuk_genes *own, const gpuk_matrix *matrix,
                                         gpuk_discretizer discretizer, int32_t bins) {
    gpuk_block block;
    memset(&block, 0, sizeof block);
    block.values = matrix->f32 ? (const void *)matrix->f32 : matrix->f64;
    block.type = matrix->f32 ? GPUK_FLOAT32 : GPUK_FLOAT64;
    block.layout = matrix->layout;
    block.stride = matrix->stride;
    block.offsets = matrix->offsets;
    block.indices = matrix->indices;
    block.wide_offsets = true;
    return gpuk_impl_record(own->run.call, gpuk_impl_check_matrix(matrix, discretizer, bins)) &&
           gpuk_impl_load(own, block, matrix->genes, matrix->cells,
                          gpuk_impl_binning(discretizer, bins), NULL);
}

static inline bool gpuk_impl_load_binned(gpuk_genes *own, const gpuk_binned *binned,
                                         int64_t first_target, int64_t targets) {
    gpuk_impl_run *run = &own->run;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_binned(binned, first_target, targets)))
        return false;
    const int32_t *bins = (const int32_t *)gpuk_impl_host_copy(
        run, binned->bin_counts, GPUK_IMPL_BYTES(int32_t, binned->genes));
    if (!bins) return false;
    for (int32_t gene = 0; gene < binned->genes; gene++)
        if (bins[gene] < 1 || bins[gene] > GPUK_MAX_BINS)
            return gpuk_impl_bad_gene(run, gene, "its bin count is not from 1 to 65535");
    gpuk_block block;
    memset(&block, 0, sizeof block);
    block.values = binned->ids;
    block.type = GPUK_UINT16;
    return gpuk_impl_load(own, block, binned->genes, binned->cells,
                          gpuk_impl_binning(GPUK_IMPL_GIVEN_BINS, 0), bins);
}

static inline bool gpuk_impl_bin_edges_fit(gpuk_impl_run *run, const double *bin_edges,
                                           int64_t capacity) {
    const int64_t count = gpuk_impl_cuts_of(run->gene, run->genes);
    return !bin_edges || count <= capacity ||
           gpuk_impl_record(run->call,
                            gpuk_impl_too_small("bin_edges",
                                                GPUK_IMPL_BYTES(double, GPUK_IMPL_MAX(capacity, 0)),
                                                GPUK_IMPL_BYTES(double, count)));
}

static inline bool gpuk_impl_write_genes(gpuk_impl_run *run, const gpuk_result *result,
                                         uint8_t *flags, int32_t *bin_counts, double *bin_edges) {
    return gpuk_impl_pass(run, flags, result->gene_flags, (uint64_t)run->genes) &&
           gpuk_impl_pass(run, bin_counts, result->bin_counts,
                          GPUK_IMPL_BYTES(int32_t, run->genes)) &&
           gpuk_impl_pass(run, bin_edges, result->bin_edges,
                          GPUK_IMPL_BYTES(double, gpuk_impl_cuts_of(run->gene, run->genes)));
}

static inline gpuk_status gpuk_impl_translate_network(const gpuk_network_args *args, int64_t genes,
                                                      gpuk_infer_args *infer) {
    memset(infer, 0, sizeof *infer);
    infer->method = args->method;
    infer->estimator = args->estimator;
    infer->base = args->base;
    infer->compat = args->compat;
    infer->counting = args->counting;
    infer->weights = args->weights;
    infer->mi = args->mi;
    infer->puc = args->puc;
    GPUK_IMPL_TRY(gpuk_impl_check_infer(infer, genes));
    GPUK_IMPL_REQUIRE(!args->binned.ids || !(args->matrix.f32 || args->matrix.f64),
                      "give matrix or binned, not both");
    infer->filter.top = args->top_count;
    infer->no_edges = !args->top || !args->top_count;
    return gpuk_impl_check_top(args->top_count, genes);
}

static inline bool gpuk_impl_network_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_network_args *args = (const gpuk_network_args *)arguments;
    const int64_t genes = args->binned.ids ? args->binned.genes : args->matrix.genes;
    gpuk_impl_run *run = &own->run;
    gpuk_infer_args infer;
    gpuk_result result;
    if (!gpuk_impl_record(run->call, gpuk_impl_translate_network(args, genes, &infer)))
        return false;
    memset(&result, 0, sizeof result);
    const uint64_t square = GPUK_IMPL_BYTES(double, genes *genes);
    if (!gpuk_impl_on_cpu(run)) run->budget->expected = square * (1U + !!args->mi + !!args->puc);
    return (args->binned.ids
                ? gpuk_impl_load_binned(own, &args->binned, 0, 0)
                : gpuk_impl_load_matrix(own, &args->matrix, args->discretizer, args->bins)) &&
           gpuk_impl_bin_edges_fit(run, args->bin_edges, args->bin_edges_capacity) &&
           gpuk_impl_network_of(run, own, &infer, &result) &&
           gpuk_impl_write_genes(run, &result, args->gene_flags, args->bin_counts,
                                 args->bin_edges) &&
           (infer.no_edges || gpuk_impl_pass(run, args->top, result.edges,
                                             GPUK_IMPL_BYTES(gpuk_edge, result.edge_count)));
}

static inline bool gpuk_impl_discretize_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_discretize_args *args = (const gpuk_discretize_args *)arguments;
    gpuk_impl_run *run = &own->run;
    gpuk_result result;
    return gpuk_impl_load_matrix(own, &args->matrix, args->discretizer, args->bins) &&
           gpuk_impl_complete_bins(run, false) && gpuk_impl_describe_genes(run, &result) &&
           gpuk_impl_bin_edges_fit(run, args->bin_edges, args->bin_edges_capacity) &&
           gpuk_impl_write_genes(run, &result, args->gene_flags, args->bin_counts,
                                 args->bin_edges) &&
           (!args->ids || (gpuk_impl_fetch_cells(run, 4 * (uint64_t)run->cells) &&
                           run->steps.write_ids(run, args->ids)));
}

/* What the three stages that score a range of targets have in common. */
typedef struct gpuk_impl_range_args {
    const gpuk_binned *binned;
    int64_t first_target, targets;
    gpuk_counting counting;
    bool compat;
    double base;
    gpuk_impl_scores wanted; /* The estimator, and the caller's own arrays. */
} gpuk_impl_range_args;

static inline gpuk_impl_range_args gpuk_impl_range_of(const gpuk_binned *binned,
                                                      int64_t first_target, int64_t targets,
                                                      gpuk_counting counting) {
    gpuk_impl_range_args range;
    memset(&range, 0, sizeof range);
    range.binned = binned;
    range.first_target = first_target;
    range.targets = targets;
    range.counting = counting;
    return range;
}

static inline bool gpuk_impl_score_range(gpuk_genes *own, const gpuk_impl_range_args *args) {
    gpuk_impl_run *run = &own->run;
    const gpuk_impl_scores wanted = args->wanted;
    if (!gpuk_impl_record(run->call,
                          gpuk_impl_check_scoring(wanted.estimator, args->base, args->counting,
                                                  wanted.specific != NULL)) ||
        !gpuk_impl_load_binned(own, args->binned, args->first_target, args->targets) ||
        !gpuk_impl_complete_bins(run, args->compat))
        return false;
    const int64_t first = args->first_target,
                  end = args->targets ? first + args->targets : run->genes;
    const int64_t bins = gpuk_impl_bins_of(run, first, end);
    const uint64_t count_bytes =
        GPUK_IMPL_BYTES(uint32_t, bins * gpuk_impl_bins_of(run, 0, run->genes));
    const uint64_t specific_bytes = GPUK_IMPL_BYTES(double, bins * run->genes);
    const uint64_t pair_bytes = GPUK_IMPL_BYTES(double, (end - first) * run->genes);
    gpuk_impl_scores out = wanted;
    out.first_target = (int32_t)first;
    out.end_target = (int32_t)end;
    out.unit = gpuk_impl_unit(run, args->base);
    out.counts = (uint32_t *)gpuk_impl_open(run, wanted.counts, count_bytes);
    out.specific = (double *)gpuk_impl_open(run, wanted.specific, specific_bytes);
    out.mi = (double *)gpuk_impl_open(run, wanted.mi, pair_bytes);
    out.unique = (double *)gpuk_impl_open(run, wanted.unique, pair_bytes);
    const uint64_t before = run->call->host.used;
    gpuk_impl_plan plan;
    if (!gpuk_impl_running(run->call) || !gpuk_impl_make_plan(run, &out, args->counting, &plan))
        return false;
    const uint64_t planned = run->call->host.used - before;
    gpuk_impl_needs needs;
    memset(&needs, 0, sizeof needs);
    needs.scoring = gpuk_impl_scoring_bytes(run, &plan, &out);
    return gpuk_impl_check_limit(run, &needs, planned) &&
           gpuk_impl_score_within_limit(run, &plan, &out, planned) &&
           gpuk_impl_pass(run, wanted.counts, out.counts, count_bytes) &&
           gpuk_impl_pass(run, wanted.specific, out.specific, specific_bytes) &&
           gpuk_impl_pass(run, wanted.mi, out.mi, pair_bytes) &&
           gpuk_impl_pass(run, wanted.unique, out.unique, pair_bytes);
}

static inline bool gpuk_impl_joint_counts_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_joint_counts_args *args = (const gpuk_joint_counts_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = true;
    range.wanted.counts = args->counts;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_information_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_information_args *args = (const gpuk_information_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = args->compat;
    range.base = args->base;
    range.wanted.estimator = args->estimator;
    range.wanted.specific = args->specific;
    range.wanted.mi = args->mi;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_puc_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_puc_args *args = (const gpuk_puc_args *)arguments;
    gpuk_impl_range_args range =
        gpuk_impl_range_of(&args->binned, args->first_target, args->targets, args->counting);
    range.compat = args->compat;
    range.wanted.unique = args->unique;
    return gpuk_impl_score_range(own, &range);
}

static inline bool gpuk_impl_weigh_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_weigh_args *args = (const gpuk_weigh_args *)arguments;
    gpuk_impl_run *run = &own->run;
    if (args->method != GPUK_PIDC && args->method != GPUK_CLR)
        return gpuk_impl_record(
            run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "only PIDC and CLR have a context step"));
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->scores, args->genes)))
        return false;
    run->genes = (int32_t)args->genes;
    const uint64_t bytes = gpuk_impl_square_bytes(run), genes = (uint64_t)args->genes;
    uint8_t *flags = GPUK_IMPL_ZEROS(run->call, uint8_t, genes);
    const double *scores = (const double *)gpuk_impl_open_input(run, args->scores, bytes);
    /* A copy of the scores can become the weights. */
    double *weights = scores != args->scores && args->weights
                          ? (double *)scores
                          : (double *)gpuk_impl_open(run, args->weights, bytes);
    return flags &&
           gpuk_impl_pass(run, flags, args->gene_flags ? args->gene_flags : flags, genes) &&
           gpuk_impl_weigh(run, scores, weights, args->method, args->compat, flags) &&
           gpuk_impl_pass(run, args->gene_flags, flags, genes) &&
           gpuk_impl_pass(run, args->weights, weights, bytes);
}

static inline bool gpuk_impl_top_edges_stage(gpuk_genes *own, const void *arguments) {
    const gpuk_top_edges_args *args = (const gpuk_top_edges_args *)arguments;
    gpuk_impl_run *run = &own->run;
    if (!gpuk_impl_record(run->call, gpuk_impl_check_square(args->weights, args->genes)) ||
        !gpuk_impl_record(run->call, gpuk_impl_check_top(args->top_count, args->genes)))
        return false;
    if (!args->top || !args->top_count) return true;
    run->genes = (int32_t)args->genes;
    const double *weights =
        (const double *)gpuk_impl_open_input(run, args->weights, gpuk_impl_square_bytes(run));
    gpuk_impl_selector selector;
    gpuk_result result;
    memset(&result, 0, sizeof result);
    return weights && gpuk_impl_begin_selecting(&selector, run, weights) &&
           gpuk_impl_select(&selector, args->top_count, &result) &&
           gpuk_impl_pass(run, args->top, result.edges,
                          GPUK_IMPL_BYTES(gpuk_edge, args->top_count));
}

static inline gpuk_status gpuk_impl_run_stage(const gpuk_impl_steps *steps,
                                              const gpuk_context *context, bool select_device,
                                              gpuk_impl_stage *stage, const void *args,
                                              gpuk_network_report *report) {
    gpuk_genes own;
    gpuk_impl_run *run = &own.run;
    memset(&own, 0, sizeof own);
    gpuk_impl_begin_run(run, steps, context, select_device);
    double clock = run->clock;
    if (!args) gpuk_impl_record(run->call, gpuk_impl_error(GPUK_BAD_ARGUMENT, "args is NULL"));
    if (args && gpuk_impl_running(run->call)) stage(&own, args);
    run->report.peak_bytes = gpuk_impl_on_cpu(run) ? run->peak_scratch : run->budget->peak;
    const gpuk_status status = steps->end(run);
    gpuk_impl_lap(&clock, &run->report.seconds.compute);
    gpuk_impl_explain(&run->report.choice, steps->backend, "it was asked for", "");
    if (report) *report = run->report;
    return status;
}

#endif

#include <new>

GPUK_IMPL_ON_DEMAND static void gpuk_impl_cuda_memory_steps(gpuk_impl_steps *steps) {
    using run = gpuk_impl_run;
    static_assert(sizeof(gpuk_impl_cuda_call) <= sizeof(run::room), "a run must hold its call");
    steps->backend = GPUK_CUDA;
    steps->begin = [](run *r, const gpuk_context *context, bool select_device) {
        auto *call = new (&r->room) gpuk_impl_cuda_call;
        r->call = call;
        r->budget = &call->device;
        call->begin(context, select_device);
    };
    steps->end = [](run *r) { return gpuk_impl_cuda(r).end(); };
    steps->enter = [](run *r) { return gpuk_impl_cuda(r).enter(); };
    steps->leave = [](run *r) { gpuk_impl_cuda(r).leave(); };
    steps->allocate = [](run *r, uint64_t bytes) -> void * {
        return gpuk_impl_cuda(r).allocate<char>((int64_t)bytes);
    };
    steps->release = [](run *r, const void *array) { gpuk_impl_cuda(r).release(array); };
    steps->reaches = [](run *r, const void *array) { return gpuk_impl_cuda(r).on_device(array); };
    steps->copy = [](run *r, void *to, const void *from, uint64_t bytes) {
        return gpuk_impl_cuda(r).copy(to, from, bytes);
    };
    steps->clear = [](run *r, void *array, uint64_t bytes) {
        return gpuk_impl_cuda(r).fill(array, 0, bytes);
    };
    steps->allocate_spare = [](run *r, uint64_t bytes) -> void * {
        return gpuk_impl_cuda(r).allocate_spare<char>((int64_t)bytes);
    };
    steps->pin = [](run *r, const void *array, uint64_t bytes) {
        return gpuk_impl_cuda(r).pin(array, bytes);
    };
    steps->touch_ahead = [](run *r, void *result, uint64_t bytes) {
        gpuk_impl_cuda(r).touch_ahead(result, bytes);
    };
}

GPUK_IMPL_ON_DEMAND static void gpuk_impl_fill_cuda_steps(gpuk_impl_steps *steps) {
    gpuk_impl_cuda_memory_steps<>(steps);
    steps->upload = gpuk_impl_upload_on_cuda<>;
    steps->add = gpuk_impl_add_on_cuda<>;
    steps->sort = gpuk_impl_sort_on_cuda<>;
    steps->filter = gpuk_impl_filter_on_cuda<>;
    steps->start_cut = [](gpuk_impl_run *run, gpuk_impl_cutting *cutting) {
        return gpuk_impl_cutter<>{run, *cutting}.start();
    };
    steps->finish_cut = [](gpuk_impl_run *run, gpuk_impl_cutting *cutting) {
        return gpuk_impl_cutter<>{run, *cutting}.finish();
    };
    steps->list_zeros = gpuk_impl_list_zeros_on_cuda<>;
    steps->write_ids = gpuk_impl_write_ids_on_cuda<>;
    steps->measure = [](gpuk_impl_run *run, const gpuk_impl_plan *plan,
                        const gpuk_impl_scores *out) {
        return gpuk_impl_scorer<>{run, *plan, *out}.measure();
    };
    steps->score = gpuk_impl_score_on_cuda<>;
    steps->fold = gpuk_impl_fold_on_cuda<>;
    steps->fit = gpuk_impl_fit_on_cuda<>;
    steps->weigh = gpuk_impl_weigh_on_cuda<>;
    steps->correlate = gpuk_impl_correlate_on_cuda<>;
    steps->grade = gpuk_impl_grade_on_cuda<>;
    steps->sift = gpuk_impl_sift_on_cuda<>;
    steps->test_edges = gpuk_impl_test_edges_on_cuda<>;
    steps->find_partners = gpuk_impl_find_partners_on_cuda<>;
    steps->histogram = gpuk_impl_histogram_on_cuda<>;
    steps->tally = gpuk_impl_tally_on_cuda<>;
    steps->collect = gpuk_impl_collect_on_cuda<>;
    steps->sort_edges = gpuk_impl_sort_edges_on_cuda<>;
}

GPUK_IMPL_ON_DEMAND static gpuk_status
gpuk_impl_run_on_cuda(const gpuk_context *context, bool select_device, gpuk_impl_stage *stage,
                      const void *args, gpuk_network_report *report) {
    gpuk_impl_steps steps;
    gpuk_impl_fill_cuda_steps(&steps);
    return gpuk_impl_run_stage(&steps, context, select_device, stage, args, report);
}

#define GPUK_IMPL_STAGE_CALL(NAME)                                                                 \
    extern "C" gpuk_status gpuk_##NAME##_cuda(const gpuk_context *context,                         \
                                              const gpuk_##NAME##_args *args) {                    \
        return gpuk_impl_run_on_cuda(context, false, gpuk_impl_##NAME##_stage, args, nullptr);     \
    }

/* Defines every network call that ends in _cuda, and the resident genes' GPU steps. */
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
    extern "C" void gpuk_impl_cuda_steps(gpuk_impl_steps *steps) {                                 \
        gpuk_impl_fill_cuda_steps(steps);                                                          \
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
/* A model's loss, gradient and Hessian on the GPU, for designs of any width: one kernel finds each
 * row's weights, and that of products.cuh sums the weighted outer products. */
#ifndef GPUK_SURVIVAL_MODEL_CUH
#define GPUK_SURVIVAL_MODEL_CUH

/* ======== src/survival/model_narrow.cuh ======== */
/* A model whose designs have at most 8 columns each, in one kernel that reads them once. A warp
 * takes a slab, 32 rows at a time: a lane finds a row's weights, and then the warp adds the
 * weighted outer products of the rows. Meanwhile the next 32 are on their way to shared memory. */
#ifndef GPUK_SURVIVAL_MODEL_NARROW_CUH
#define GPUK_SURVIVAL_MODEL_NARROW_CUH

/* ======== src/survival/tiles.cuh ======== */
/* What a model's kernels share: copies to shared memory, and products on the tensor cores. */
#ifndef GPUK_SURVIVAL_TILES_CUH
#define GPUK_SURVIVAL_TILES_CUH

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
    GPUK_IMPL_UNROLL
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
    GPUK_IMPL_UNROLL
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
    GPUK_IMPL_UNROLL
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
    GPUK_IMPL_UNROLL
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
    GPUK_IMPL_UNROLL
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
    GPUK_IMPL_UNROLL
    for (int slot = GPUK_IMPL_SURVIVAL_VALUE; slot < GPUK_IMPL_SURVIVAL_SLOTS; slot++)
        if (slot < gpuk_impl_survival_slots(order)) jet[slot] = w == 0 ? 0 : fma(w, jet[slot], 0.0);
}

#endif

#define GPUK_IMPL_SURVIVAL_CHANNELS 5
#define GPUK_IMPL_SURVIVAL_TERMS 11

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
    GPUK_IMPL_UNROLL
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

/* The blocks of the survival kernels, unless they have a size of their own. */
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

/* Starts a copy to shared memory, which from sm_80 on needs no register and does not wait. */
static __device__ __forceinline__ void gpuk_impl_survival_stage(double *to, const double *from) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "cp.async.ca.shared.global [%0], [%1], 8;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
        "l"(from)
        : "memory");
#else
    *to = __ldg(from);
#endif
}

/* Ends this thread's group of copies, and waits for all but the latest `unfinished` groups. */
template <int unfinished>
__device__ __forceinline__ void gpuk_impl_survival_await_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group; cp.async.wait_group %0;" ::"n"(unfinished) : "memory");
#endif
}

/* The warp's number in its block. Through a shuffle, the compiler knows that its lanes agree. */
static __device__ __forceinline__ int gpuk_impl_survival_warp() {
    return gpuk_impl_from_lane((int)threadIdx.x / 32, 0);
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
#pragma unroll 1
    for (int k = 0; k < 4; k++) {
        const double left = gpuk_impl_from_lane(a, lane / 4 * 4 + k);
        sum[0] = fma(left, gpuk_impl_from_lane(b, lane % 4 * 8 + k), sum[0]);
        sum[1] = fma(left, gpuk_impl_from_lane(b, lane % 4 * 8 + 4 + k), sum[1]);
    }
#endif
}

/* Two of them with the same b. From sm_90 on that takes the time of one. */
static __device__ __forceinline__ void gpuk_impl_survival_multiply(const double (&a)[2], double b,
                                                                   double (&sums)[2][2]) {
#if __CUDA_ARCH__ >= 900
    asm volatile(
        "mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
        : "+d"(sums[0][0]), "+d"(sums[0][1]), "+d"(sums[1][0]), "+d"(sums[1][1])
        : "d"(a[0]), "d"(a[1]), "d"(b));
#else
    gpuk_impl_survival_multiply(a[0], b, sums[0]);
    gpuk_impl_survival_multiply(a[1], b, sums[1]);
#endif
}

/* Writes this lane's two entries of the 8 x 8 piece at (y, x) of a matrix. */
static __device__ __forceinline__ void gpuk_impl_survival_store_piece(const double (&sum)[2], int y,
                                                                      int x, int height, int width,
                                                                      double *matrix) {
    y += gpuk_impl_lane() / 4;
    x += gpuk_impl_lane() % 4 * 2;
#pragma unroll
    for (int k = 0; k < 2; k++)
        if (y < height && x + k < width) matrix[y * width + x + k] = sum[k];
}

#endif

#define GPUK_IMPL_SURVIVAL_NARROW 8

/* What a warp keeps of one design. Its sums are here too, since a row's jet needs the registers. */
struct gpuk_impl_survival_narrow_design {
    static constexpr int pitch = GPUK_IMPL_SURVIVAL_NARROW + 1; /* Odd, to spread over the banks. */
    double rows[2][32][pitch];                                  /* The two halves take turns. */
    double gradient[32], with_itself[2][32], with_g[2][32];     /* By lane. */

    /* Starts to copy `count` rows from `first` on. */
    __device__ __forceinline__ void stage(const gpuk_survival_design &design, int64_t first,
                                          int count, int half) {
        const int row = gpuk_impl_lane() / 8, column = gpuk_impl_lane() % 8;
        const double *from = design.matrix + (first + row) * design.stride + column;
        double *to = &rows[half][row][column];
        if (column >= (int)design.columns) return;
        if (count == 32) {
#pragma unroll
            for (int i = 0; i < 32; i += 4, from += 4 * design.stride)
                gpuk_impl_survival_stage(to + i * pitch, from);
        } else {
#pragma unroll 1
            for (int i = 0; row + i < count; i += 4, from += 4 * design.stride)
                gpuk_impl_survival_stage(to + i * pitch, from);
        }
    }

    /* The product of this lane's row with the coefficients, which are 0 past the last column. */
    __device__ __forceinline__ double product(const double *coefficients, int half) {
        double *row = rows[half][gpuk_impl_lane()], parts[2] = {};
#pragma unroll
        for (int j = 0; j < GPUK_IMPL_SURVIVAL_NARROW; j++)
            parts[j % 2] = fma(row[j], coefficients[j], parts[j % 2]);
        const double sum = parts[0] + parts[1];
        /* Such a row is weighted by NaN, or by a 0 that must give 0. */
        if (!(fabs(sum) < gpuk_impl_infinity()))
            for (int j = 0; j < GPUK_IMPL_SURVIVAL_NARROW; j++) row[j] = 0;
        return sum;
    }

    /* Which row this lane takes in a step of four: those that lie in different banks. */
    static __device__ __forceinline__ int row_in(int step) {
        return 4 * (gpuk_impl_lane() % 4) + step % 4 + step / 4 * 16;
    }

    __device__ __forceinline__ void read(int half, double (&entries)[8]) const {
#pragma unroll
        for (int step = 0; step < 8; step++)
            entries[step] = rows[half][row_in(step)][gpuk_impl_lane() / 4];
    }

    /* Each of these two runs two chains of sums, so that one need not wait for the other. */
    __device__ __forceinline__ void add_gradient(const double (&entries)[8],
                                                 const double *weights) {
        double sums[2] = {gradient[gpuk_impl_lane()], 0};
#pragma unroll
        for (int step = 0; step < 8; step++)
            sums[step % 2] = fma(entries[step], weights[row_in(step)], sums[step % 2]);
        gradient[gpuk_impl_lane()] = sums[0] + sums[1];
    }

    static __device__ __forceinline__ void add_products(const double (&left)[8],
                                                        const double (&right)[8],
                                                        const double *weights,
                                                        double (&to)[2][32]) {
        const int lane = gpuk_impl_lane();
        double sums[2][2] = {{to[0][lane], to[1][lane]}, {0, 0}};
#pragma unroll
        for (int step = 0; step < 8; step++)
            gpuk_impl_survival_multiply(left[step], right[step] * weights[row_in(step)],
                                        sums[step % 2]);
        for (int k = 0; k < 2; k++) to[k][lane] = sums[0][k] + sums[1][k];
    }
};

/* A warp's shared memory. It has room only for the designs that the model has. */
struct gpuk_impl_survival_narrow_warp {
    using Design = gpuk_impl_survival_narrow_design;
    double coefficients[4][GPUK_IMPL_SURVIVAL_NARROW];
    double scalars[GPUK_IMPL_SURVIVAL_SCALARS][32];
    double weights[GPUK_IMPL_SURVIVAL_TERMS - 1][32]; /* Of the terms after the loss. */

    /* Where design a starts, in bytes; for a = 4, the size of it all. */
    GPUK_IMPL_INLINE int place(const gpuk_impl_survival_plan &plan, int a) {
        int bytes = sizeof(gpuk_impl_survival_narrow_warp);
        for (int before = 0; before < a; before++)
            if (plan.designs[before].columns) bytes += (int)sizeof(Design);
        return bytes;
    }

    __device__ __forceinline__ Design &design(const gpuk_impl_survival_plan &plan, int a) {
        return *(Design *)((char *)this + place(plan, a));
    }

    __device__ __forceinline__ void start(const gpuk_impl_survival_plan &plan) {
        const int lane = gpuk_impl_lane();
        for (int i = lane; i < place(plan, 4) / 8; i += 32) ((double *)this)[i] = 0;
        __syncwarp();
#pragma unroll
        for (int a = 0; a < 4; a++)
            if (lane < plan.designs[a].columns)
                coefficients[a][lane] = plan.args.coefficients[plan.designs[a].first + lane];
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++)
            scalars[i][lane] = gpuk_impl_survival_offset(&plan, i).otherwise;
    }

    /* Starts to copy the rows from `first` on, up to 32 of them before `end`. */
    __device__ __forceinline__ void stage(const gpuk_impl_survival_plan &plan, int64_t first,
                                          int64_t end, int half) {
        const int lane = gpuk_impl_lane(), count = (int)GPUK_IMPL_MIN(end - first, 32);
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++) {
            const double *array = gpuk_impl_survival_column(&plan.args.rows, i);
            if (array && lane < count)
                gpuk_impl_survival_stage(&scalars[i][lane], array + first + lane);
        }
#pragma unroll
        for (int a = 0; a < 4; a++)
            if (plan.designs[a].columns) design(plan, a).stage(plan.designs[a], first, count, half);
    }

    /* The terms after the loss are each design's gradient, each design with itself, and then q0 and
     * q1 with g. */
    __device__ __forceinline__ void add_rows(const gpuk_impl_survival_plan &plan, int half) {
#pragma unroll
        for (int a = 0; a < 4; a++) {
            if (!plan.designs[a].columns) continue;
            Design &own = design(plan, a);
            double entries[8], of_g[8];
            own.read(half, entries);
            Design::add_products(entries, entries, weights[4 + a], own.with_itself);
            own.add_gradient(entries, weights[a]);
            if (a >= 2 || !plan.designs[3].columns) continue;
            design(plan, 3).read(half, of_g);
            Design::add_products(entries, of_g, weights[8 + a], own.with_g);
        }
    }

    __device__ __forceinline__ void store(const gpuk_impl_survival_plan &plan, double *partial) {
        const int lane = gpuk_impl_lane();
#pragma unroll
        for (int a = 0; a < 4; a++) {
            const int columns = (int)plan.designs[a].columns;
            if (!columns) continue;
            const Design &own = design(plan, a);
            const double *parts = own.gradient + 4 * (lane % 8);
            if (lane < columns)
                partial[plan.terms[1 + a].start + lane] =
                    (parts[0] + parts[1]) + (parts[2] + parts[3]);
            if (!plan.args.hessian) continue;
            gpuk_impl_survival_store_piece({own.with_itself[0][lane], own.with_itself[1][lane]}, 0,
                                           0, columns, columns, partial + plan.terms[5 + a].start);
            if (a < 2)
                gpuk_impl_survival_store_piece({own.with_g[0][lane], own.with_g[1][lane]}, 0, 0,
                                               columns, (int)plan.designs[3].columns,
                                               partial + plan.terms[9 + a].start);
        }
    }
};

/* Writes partial[slabs][plan.sums]. */
GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_narrow(const gpuk_impl_survival_plan &plan, double *partial) {
    using Warp = gpuk_impl_survival_narrow_warp;
    extern __shared__ double gpuk_impl_survival_staged[];
    const int lane = gpuk_impl_lane(), index = gpuk_impl_survival_warp();
    const int64_t slab = (int64_t)blockIdx.x * (blockDim.x / 32) + index;
    if (slab >= plan.slabs) return;
    Warp &warp = *(Warp *)((char *)gpuk_impl_survival_staged + index * Warp::place(plan, 4));
    int64_t first = slab * plan.slab_rows;
    const int64_t end = GPUK_IMPL_MIN(first + plan.slab_rows, plan.args.rows.count);
    warp.start(plan);
    warp.stage(plan, first, end, 0);

    double loss = 0;
    for (int half = 0; first < end; first += 32, half ^= 1) {
        double in[GPUK_IMPL_SURVIVAL_INPUTS] = {}, jet[GPUK_IMPL_SURVIVAL_SLOTS];
        gpuk_impl_survival_await_copies<0>();
        __syncwarp();
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_SURVIVAL_SCALARS; i++) in[i] = warp.scalars[i][lane];
        if (first + lane >= end) in[GPUK_IMPL_SURVIVAL_W] = 0;
#pragma unroll
        for (int a = 0; a < 4; a++)
            if (plan.designs[a].columns)
                in[a] = gpuk_impl_survival_primary(
                    in[a], warp.design(plan, a).product(warp.coefficients[a], half));
        __syncwarp();
        if (first + 32 < end) warp.stage(plan, first + 32, end, half ^ 1);
        gpuk_impl_survival_any_row<2>(in, gpuk_impl_survival_scale(&plan.args.rows), jet);
        gpuk_impl_survival_count(plan.args.invalid, jet, first + lane);
        loss += jet[GPUK_IMPL_SURVIVAL_VALUE];
#pragma unroll
        for (int t = 1; t < GPUK_IMPL_SURVIVAL_TERMS; t++)
            warp.weights[t - 1][lane] = jet[GPUK_IMPL_SURVIVAL_VALUE + t];
        __syncwarp();
        if (plan.term_count > 1) warp.add_rows(plan, half);
    }

    __syncwarp();
    loss = gpuk_impl_warp_reduce(loss);
    if (lane == 0) partial[slab * plan.sums] = loss;
    if (plan.term_count > 1) warp.store(plan, partial + slab * plan.sums);
}

#endif
/* ======== src/survival/products.cuh ======== */
/* Sums of weighted outer products of two designs' rows, on the tensor cores.
 *
 * The sums are cut into parts: triangles of 128 x 128 along a design's own diagonal, and rectangles
 * of 128 x 64 elsewhere. A block takes a part over one slab, whose rows pass through shared memory
 * in stages of eight. A warp keeps a tile of 32 x 32 sums in registers, and copies the rows of at
 * most one panel of 32 columns. */
#ifndef GPUK_SURVIVAL_PRODUCTS_CUH
#define GPUK_SURVIVAL_PRODUCTS_CUH


#define GPUK_IMPL_SURVIVAL_PRODUCT_THREADS 320 /* A triangle has ten tiles. */

/* A panel's stages in shared memory. The padding of a row puts four rows in different banks, and in
 * the first panel it holds the row's two weights. With three stages, six panels fit any card's
 * 48 KB. */
struct gpuk_impl_survival_panel {
    static constexpr int pitch = 36, stage_rows = 8, stages = 3;
    static constexpr int stage_size = stage_rows * pitch, size = stages * stage_size;
};

struct gpuk_impl_survival_products {
    static constexpr int height = 128, width = 64;

    gpuk_survival_design left, right;
    bool symmetric, triangles;
    int64_t count, slab_rows, sums;
    /* Either kind of weights may be absent. Only triangles sum a gradient. */
    const double *weights, *gradient_weights;
    double *partial, *gradient_partial; /* Of the first slab; the next is `sums` further on. */
    int parts_across, parts, left_panels, panels, tiles;

    /* Fills in those five. */
    __host__ __device__ void cut() {
        const int down = ((int)GPUK_IMPL_MIN(left.columns, +height) + 31) / 32;
        const int across = triangles ? 0 : ((int)GPUK_IMPL_MIN(right.columns, +width) + 31) / 32;
        parts_across = triangles ? 1 : ((int)right.columns + width - 1) / width;
        parts = ((int)left.columns + height - 1) / height * parts_across;
        left_panels = down;
        panels = down + across;
        tiles = !triangles ? down * across : weights ? down * (down + 1) / 2 : down;
    }

    __host__ __device__ int warps() const { return GPUK_IMPL_MAX(tiles, panels); }
};

/* The column of a design that a thread copies. */
struct gpuk_impl_survival_feed : gpuk_impl_survival_panel {
    const double *from; /* NULL if there is nothing. */
    int64_t stride;
    double *to;

    /* Starts the copies of a stage. The slab has `rows` more rows. */
    __device__ __forceinline__ void stage(int offset, int rows) {
        if (!from) return;
#pragma unroll
        for (int row = 0; row < stage_rows; row++, from += stride)
            if (row < rows) gpuk_impl_survival_stage(to + offset + row * pitch, from);
    }
};

/* A warp's sums, as pieces of 16 x 8. On a diagonal two of those lie below it, and hold the
 * gradient instead. */
struct gpuk_impl_survival_tile : gpuk_impl_survival_panel {
    double sums[2][4][2][2];

    /* Adds a stage's rows to the first `pieces` pieces of each row of them. `left` and `right`
     * point to this lane's first entries, and `weights` to those of its first row. */
    template <bool diagonal, int pieces>
    __device__ __forceinline__ void add(const double *left, const double *right,
                                        const double *weights) {
#pragma unroll
        for (int at = 0; at < stage_size; at += 4 * pitch) {
            const double weight = weights[at], gradient_weight = diagonal ? weights[at + 1] : 0;
            const bool counts = weight != 0 || gradient_weight != 0; /* Or it may hold anything. */
            double a[2][2];
#pragma unroll
            for (int i = 0; i < 4; i++) a[i / 2][i % 2] = counts ? left[at + 8 * i] : 0;
#pragma unroll
            for (int j = 0; j < pieces; j++) {
                const double b = weight * (diagonal ? a[j / 2][j % 2]
                                           : counts ? right[at + 8 * j]
                                                    : 0);
                gpuk_impl_survival_multiply(a[0], b, sums[0][j]);
                if (!diagonal || j >= 2) gpuk_impl_survival_multiply(a[1], b, sums[1][j]);
            }
            if (diagonal) gpuk_impl_survival_multiply(a[0], gradient_weight, sums[1][0]);
            if (diagonal && pieces > 2)
                gpuk_impl_survival_multiply(a[1], gradient_weight, sums[1][1]);
        }
    }

    __device__ __forceinline__ void store(const gpuk_impl_survival_products &job, int64_t slab,
                                          int y, int x, bool diagonal) const {
        const int height = (int)job.left.columns, width = (int)job.right.columns;
#pragma unroll
        for (int i = 0; i < 4; i++) {
#pragma unroll
            for (int j = 0; j < 4; j++)
                if (job.weights && (!diagonal || j >= i))
                    gpuk_impl_survival_store_piece(sums[i / 2][j][i % 2], y + 8 * i, x + 8 * j,
                                                   height, width, job.partial + slab * job.sums);
            if (diagonal)
                gpuk_impl_survival_store_piece(sums[1][i / 2][i % 2], y + 8 * i, 0, height, 1,
                                               job.gradient_partial + slab * job.sums);
        }
    }
};

/* The feed of a panel, in the part whose first columns are `top` and `side`. */
static __device__ __forceinline__ gpuk_impl_survival_feed
gpuk_impl_survival_feed_of(const gpuk_impl_survival_products &job, int panel, int top, int side,
                           int64_t first_row, double *staged) {
    const bool on_left = panel < job.left_panels;
    const gpuk_survival_design design = on_left ? job.left : job.right;
    const int column =
        (on_left ? top : side - 32 * job.left_panels) + 32 * panel + gpuk_impl_lane();
    gpuk_impl_survival_feed feed = {};
    if (panel < job.panels && column < design.columns)
        feed.from = design.matrix + first_row * design.stride + column;
    feed.stride = design.stride;
    feed.to = staged + panel * feed.size + gpuk_impl_lane();
    return feed;
}

GPUK_IMPL_ON_DEMAND __device__ __forceinline__ void
gpuk_impl_survival_sum_products(const gpuk_impl_survival_products &job) {
    using Panel = gpuk_impl_survival_panel;
    extern __shared__ double gpuk_impl_survival_staged[];
    double *const staged = gpuk_impl_survival_staged;
    const int lane = gpuk_impl_lane(), warp = gpuk_impl_survival_warp();
    const int part = (int)(blockIdx.x % (unsigned)job.parts);
    const int64_t slab = blockIdx.x / (unsigned)job.parts, first = slab * job.slab_rows;
    const int top = part / job.parts_across * job.height;
    const int side = job.triangles ? top : part % job.parts_across * job.width;
    if (job.symmetric && !job.triangles && side < top + job.height) return;
    for (int i = (int)threadIdx.x; i < job.panels * Panel::size; i += (int)blockDim.x)
        staged[i] = 0; /* An absent weight is 0. */
    __syncthreads();

    /* A triangle's tiles are numbered along its diagonal, then along the one above, and so on. */
    int down = warp, across = 0;
    while (down >= job.left_panels - (job.triangles ? across : 0))
        down -= job.left_panels - (job.triangles ? across : 0), across++;
    const bool diagonal = job.triangles && across == 0, idle = warp >= job.tiles;
    if (job.triangles) across += down;
    const bool thin = (int)job.right.columns - side - 32 * across <= 8;
    const double *own_row = staged + lane % 4 * Panel::pitch, *own = own_row + lane / 4;
    const double *left = own + down * Panel::size, *weights = own_row + 32;
    const double *right = own + (job.triangles ? across : job.left_panels + across) * Panel::size;

    gpuk_impl_survival_feed feed = gpuk_impl_survival_feed_of(job, warp, top, side, first, staged);
    const double *weight_source = lane < Panel::stage_rows ? job.weights : job.gradient_weights;
    const bool feeds_weight =
        warp == job.warps() - 1 && lane < 2 * Panel::stage_rows && weight_source;
    const int rows = (int)GPUK_IMPL_MIN(job.slab_rows, job.count - first);
    const int lead = (Panel::stages - 1) * Panel::stage_rows;

    /* Rows from `row` on are copied to one stage while the oldest, which is the next, is summed. */
    gpuk_impl_survival_tile tile = {};
    for (int row = 0, offset = 0; row < rows + lead; row += Panel::stage_rows) {
        feed.stage(offset, rows - row);
        if (feeds_weight && row < rows) /* The weights go on past the last row, as zeros. */
            gpuk_impl_survival_stage(staged + offset + lane % 8 * Panel::pitch + 32 + lane / 8,
                                     weight_source + first + row + lane % 8);
        offset = offset == Panel::size - Panel::stage_size ? 0 : offset + Panel::stage_size;
        if (row >= lead && !idle) {
            const double *a = left + offset, *b = right + offset, *w = weights + offset;
            if (diagonal)
                thin ? tile.add<true, 1>(a, b, w) : tile.add<true, 4>(a, b, w);
            else
                thin ? tile.add<false, 1>(a, b, w) : tile.add<false, 4>(a, b, w);
        }
        gpuk_impl_survival_await_copies<Panel::stages - 2>();
        __syncthreads();
    }
    if (!idle) tile.store(job, slab, top + 32 * down, side + 32 * across, diagonal);
}

#endif

/* The product of this lane's design row with the coefficients. Each half of the warp reads its 16
 * rows together, a cache line of each at a time. */
static __device__ __forceinline__ double
gpuk_impl_survival_product(const gpuk_survival_design &design, const double *coefficients,
                           int64_t row, int64_t count) {
    const int part = gpuk_impl_lane() % 16, rows = (int)GPUK_IMPL_MIN(count - (row - part), 16);
    double sums[16] = {};
#pragma unroll 2
    for (int j = part; j < (int)design.columns; j += 16) {
        const double coefficient = __ldg(coefficients + design.first + j);
        const double *from = design.matrix + (row - part) * design.stride + j;
#pragma unroll
        for (int k = 0; k < 16; k++, from += design.stride)
            sums[k] = fma(k < rows ? __ldg(from) : 0, coefficient, sums[k]);
    }
    /* In each round a lane keeps the half of its rows that its own is in, and sends the rest. */
#pragma unroll
    for (int kept = 8; kept > 0; kept /= 2)
#pragma unroll
        for (int k = 0; k < 8; k++) {
            if (k >= kept) continue;
            const bool upper = part & kept;
            const double low = sums[k], high = sums[k + kept];
            sums[k] = (upper ? high : low) +
                      gpuk_impl_from_lane(upper ? low : high, gpuk_impl_lane() ^ kept);
        }
    return sums[0];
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

/* The loss of each slab, with a warp for each. */
static __device__ __forceinline__ void
gpuk_impl_survival_sum_loss(const gpuk_impl_survival_plan &plan, const double *weights,
                            double *partial) {
    const int64_t slab = gpuk_impl_thread_index() / 32;
    if (slab >= plan.slabs) return;
    const int64_t end = GPUK_IMPL_MIN((slab + 1) * plan.slab_rows, plan.args.rows.count);
    double sum = 0;
#pragma unroll 8
    for (int64_t row = slab * plan.slab_rows + gpuk_impl_lane(); row < end; row += 32)
        sum += __ldg(weights + row);
    sum = gpuk_impl_warp_reduce(sum);
    if (gpuk_impl_lane() == 0) partial[slab * plan.sums] = sum;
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
/* ======== src/survival/fit.cuh ======== */
/* The fit with its data on the GPU. Only a point's coefficients go up, and its derivatives down. */
#ifndef GPUK_SURVIVAL_FIT_CUH
#define GPUK_SURVIVAL_FIT_CUH

/* ======== src/survival/fit.h ======== */
/* The damped Newton fit. It runs on the host, and asks a back end for each point's derivatives. */
#ifndef GPUK_SURVIVAL_FIT_H
#define GPUK_SURVIVAL_FIT_H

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

/* Cuts the rows into at most `most_slabs` slabs of at least 256, and fewer where each has more than
 * `sums_each` sums. The cut depends on the sizes alone, so the sums do not depend on the outputs
 * asked for. */
static inline gpuk_status gpuk_impl_survival_make_plan(const gpuk_survival_model_args *args,
                                                       int64_t most_slabs, int64_t sums_each,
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
    const int64_t slabs = gpuk_impl_clamp(most_slabs * sums_each / sums, 8, most_slabs);
    plan->slab_rows = gpuk_impl_round_up(GPUK_IMPL_MAX(gpuk_impl_ceil_div(rows, slabs), 1), 256);
    plan->slabs = gpuk_impl_ceil_div(rows, plan->slab_rows);
    return gpuk_impl_ok();
}

#endif

/* `values` is the p coefficients, the loss, the gradient and the Hessian, in a row, so that one
 * copy moves them. */
typedef struct gpuk_impl_survival_point {
    double *values;
    gpuk_survival_invalid invalid;
} gpuk_impl_survival_point;

static inline int64_t gpuk_impl_survival_point_size(int64_t p) {
    return p + 1 + p + p * p;
}

static inline gpuk_survival_model_args
gpuk_impl_survival_model_at(const gpuk_survival_model_args *model, double *values) {
    gpuk_survival_model_args args = *model;
    args.coefficients = values;
    args.loss = values + args.coefficient_count;
    args.gradient = args.loss + 1;
    args.hessian = args.gradient + args.coefficient_count;
    return args;
}

/* Fills in a point from its coefficients. Returns false if the call has failed. */
typedef bool gpuk_impl_survival_evaluator(gpuk_impl_call *call, void *data,
                                          gpuk_impl_survival_point *at);

/* Copies the arguments, with their defaults and each design's stride. */
static inline gpuk_status gpuk_impl_survival_check_fit(const gpuk_survival_fit_args *given,
                                                       gpuk_survival_fit_args *args) {
    GPUK_IMPL_REQUIRE(given, "args is NULL");
    *args = *given;
    gpuk_impl_survival_plan plan;
    GPUK_IMPL_TRY(gpuk_impl_survival_make_plan(&args->model, 8, 1, &plan));
    args->model.q0 = plan.designs[0];
    args->model.q1 = plan.designs[1];
    args->model.qd1 = plan.designs[2];
    args->model.g = plan.designs[3];
    GPUK_IMPL_REQUIRE(args->model.coefficients, "model.coefficients, the start, is NULL");
    GPUK_IMPL_REQUIRE(args->max_steps >= 0 && args->max_steps <= 1000000,
                      "max_steps is %lld, not from 0 to a million", (long long)args->max_steps);
    GPUK_IMPL_REQUIRE(args->tolerance >= 0 && args->tolerance < 1,
                      "tolerance is %g, not from 0 to below 1", args->tolerance);
    if (args->max_steps == 0) args->max_steps = 200;
    if (args->tolerance == 0) args->tolerance = 1e-8;
    return gpuk_impl_ok();
}

static inline double gpuk_impl_survival_dot(const double *a, const double *b, int64_t count) {
    double sums[4] = {0, 0, 0, 0};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int k = 0; k < 4; k++) sums[k] += a[i + k] * b[i + k];
    for (; i < count; i++) sums[0] += a[i] * b[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Cholesky's lower factor of the Hessian, with its diagonal raised by `damping` times its size.
 * Returns the first coefficient whose pivot is not clearly positive, or p. */
static inline int64_t gpuk_impl_survival_factorise(const double *hessian, int64_t p, double damping,
                                                   double *factor) {
    for (int64_t i = 0; i < p; i++) {
        double *row = factor + i * p;
        for (int64_t j = 0; j < i; j++)
            row[j] = (hessian[i * p + j] - gpuk_impl_survival_dot(row, factor + j * p, j)) /
                     factor[j * p + j];
        const double own = hessian[i * p + i], size = own == 0 ? 1 : fabs(own);
        const double pivot = own + damping * size - gpuk_impl_survival_dot(row, row, i);
        if (!(pivot > 1e-12 * size)) return i;
        row[i] = sqrt(pivot);
    }
    return p;
}

/* Turns v into hessian^-1 v, and returns their product. */
static inline double gpuk_impl_survival_solve(const double *factor, int64_t p, double *v) {
    for (int64_t i = 0; i < p; i++)
        v[i] = (v[i] - gpuk_impl_survival_dot(factor + i * p, v, i)) / factor[i * p + i];
    const double product = gpuk_impl_survival_dot(v, v, p);
    for (int64_t i = p - 1; i >= 0; i--) {
        v[i] /= factor[i * p + i];
        for (int64_t k = 0; k < i; k++) v[k] -= factor[i * p + k] * v[i];
    }
    return product;
}

/* The tolerances of the search suit weights of about 1. So it runs on weights divided by
 * 2^exponent, which rounds nothing. The exponent is even, for the root in a standard error. */
static inline int gpuk_impl_survival_rescale(const double *weights, int64_t count,
                                             double *rescaled) {
    double largest = 0, sum = 0, used = 0;
    for (int64_t i = 0; i < count; i++)
        if (gpuk_impl_is_weight(weights[i])) largest = GPUK_IMPL_MAX(largest, weights[i]);
    for (int64_t i = 0; i < count; i++)
        if (weights[i] > 0 && weights[i] <= largest) sum += weights[i] / largest, used++;
    const int exponent = largest > 0 ? (ilogb(largest) + ilogb(sum / used)) / 2 * 2 : 0;
    for (int64_t i = 0; i < count; i++)
        rescaled[i] = weights[i] > 0 ? ldexp(weights[i], -exponent) : weights[i];
    return exponent;
}

typedef struct gpuk_impl_survival_search {
    const gpuk_survival_fit_args *args;
    gpuk_impl_survival_evaluator *evaluate;
    void *data;
    gpuk_impl_survival_point best, trial;
    double *factor;
    int64_t flat; /* With GPUK_FIT_SINGULAR, a coefficient that depends on those before it. */
    int32_t steps;
} gpuk_impl_survival_search;

/* Moves `best` downhill. If that converges, `factor` is that of its Hessian. A step to where rows
 * are invalid has a NaN loss, and is refused like any other that does not help. */
static inline gpuk_survival_stop gpuk_impl_survival_descend(gpuk_impl_call *call,
                                                            gpuk_impl_survival_search *search) {
    const gpuk_survival_fit_args *args = search->args;
    const int64_t p = args->model.coefficient_count;
    for (double damping = 0; damping < 1e20;) {
        const double *best = search->best.values, *gradient = best + p + 1, *hessian = gradient + p;
        double *trial = search->trial.values;
        bool helps = gpuk_impl_survival_factorise(hessian, p, damping, search->factor) == p;
        if (helps) {
            memcpy(trial, gradient, GPUK_IMPL_BYTES(double, p));
            const double length = sqrt(gpuk_impl_survival_solve(search->factor, p, trial));
            if (length < args->tolerance && damping <= 1e-4) {
                if (damping == 0) return GPUK_FIT_CONVERGED;
                search->flat = gpuk_impl_survival_factorise(hessian, p, 0, search->factor);
                if (search->flat < p) return GPUK_FIT_SINGULAR;
                damping = 0;
                continue;
            }
            if (search->steps == args->max_steps) return GPUK_FIT_STEP_LIMIT;
            for (int64_t i = 0; i < p; i++) trial[i] = best[i] - trial[i];
            const double share = search->steps / (search->steps + 4.0); /* The end is unknown. */
            search->steps++;
            if (!gpuk_impl_progress(call, "survival fit", share) ||
                !search->evaluate(call, search->data, &search->trial))
                break;
            helps = trial[p] <= best[p] + 1e-13 * (1 + fabs(best[p]));
        }
        if (helps) {
            const gpuk_impl_survival_point left = search->best;
            search->best = search->trial;
            search->trial = left;
        }
        damping = !helps ? GPUK_IMPL_MAX(10 * damping, 1e-4) : damping > 1e-10 ? damping / 10 : 0;
    }
    return GPUK_FIT_STALLED;
}

static inline void gpuk_impl_survival_give_reason(gpuk_survival_fit_result *result) {
    char *text = result->reason;
    const size_t room = sizeof result->reason;
    if (result->stop == GPUK_FIT_INVALID_START && result->invalid.count)
        snprintf(text, room,
                 "at the start %lld rows are invalid, and row %lld (from 0) is the first",
                 (long long)result->invalid.count, (long long)result->invalid.first_row);
    else if (result->stop == GPUK_FIT_INVALID_START)
        snprintf(text, room, "at the start the loss is not finite");
    else if (result->stop == GPUK_FIT_SINGULAR)
        snprintf(
            text, room,
            "no single best fit: is the column of coefficient %lld (from 0) constant, or a combination of others?",
            (long long)result->flat_coefficient);
    else if (result->stop == GPUK_FIT_STALLED)
        snprintf(text, room, "no step lowers the loss: it may have no minimum");
    else if (result->stop == GPUK_FIT_STEP_LIMIT)
        snprintf(text, room, "no minimum was reached in %d steps: there may be none",
                 (int)result->steps);
}

static inline void gpuk_impl_survival_write_errors(const gpuk_impl_survival_search *search,
                                                   bool converged, int exponent) {
    const gpuk_survival_fit_args *args = search->args;
    const int64_t p = args->model.coefficient_count;
    double *column = search->trial.values;
    for (int64_t j = 0; j < p && (args->standard_errors || args->covariance); j++) {
        for (int64_t i = 0; i < p; i++) column[i] = converged ? i == j : gpuk_impl_nan();
        if (converged) gpuk_impl_survival_solve(search->factor, p, column);
        if (args->standard_errors) args->standard_errors[j] = ldexp(sqrt(column[j]), -exponent / 2);
        for (int64_t i = j; i < p && args->covariance; i++)
            args->covariance[i * p + j] = args->covariance[j * p + i] = ldexp(column[i], -exponent);
    }
}

/* Without a `result` to read, only the status can tell that a fit did not converge. */
static inline void gpuk_impl_survival_report(gpuk_impl_call *call,
                                             const gpuk_survival_fit_result *found,
                                             gpuk_survival_fit_result *result) {
    if (result)
        *result = *found;
    else if (found->stop != GPUK_FIT_CONVERGED)
        gpuk_impl_record(call, gpuk_impl_error(GPUK_BAD_VALUE, "%s", found->reason));
}

/* The model's weights have been divided by 2^exponent. */
static inline void gpuk_impl_survival_fit(gpuk_impl_call *call, const gpuk_survival_fit_args *args,
                                          gpuk_impl_survival_evaluator *evaluate, void *data,
                                          int exponent) {
    const int64_t p = args->model.coefficient_count, size = gpuk_impl_survival_point_size(p);
    double *memory = GPUK_IMPL_NEW(call, double, 2 * size + p * p);
    if (!memory) return;
    gpuk_impl_survival_search search = {
        args, evaluate, data, {memory, {0, -1}}, {memory + size, {0, -1}}, memory + 2 * size, 0, 0};
    memcpy(memory, args->model.coefficients, GPUK_IMPL_BYTES(double, p));
    if (!evaluate(call, data, &search.best)) return;
    gpuk_survival_fit_result result = {GPUK_FIT_INVALID_START, 0, 0, search.best.invalid, -1, ""};
    if (fabs(memory[p]) < gpuk_impl_infinity())
        result.stop = gpuk_impl_survival_descend(call, &search);
    if (!gpuk_impl_progress(call, "survival fit", 1)) return;

    result.steps = search.steps;
    result.loss = ldexp(search.best.values[p], exponent);
    if (result.stop == GPUK_FIT_SINGULAR) result.flat_coefficient = search.flat;
    gpuk_impl_survival_give_reason(&result);
    gpuk_impl_survival_write_errors(&search, result.stop == GPUK_FIT_CONVERGED, exponent);
    if (args->coefficients)
        memcpy(args->coefficients, search.best.values, GPUK_IMPL_BYTES(double, p));
    gpuk_impl_survival_report(call, &result, args->result);
}

#endif
/* ======== src/survival/launch.cuh ======== */
/* The survival launchers. Each takes its kernels, which GPUK_SURVIVAL_KERNELS defines. */
#ifndef GPUK_SURVIVAL_LAUNCH_CUH
#define GPUK_SURVIVAL_LAUNCH_CUH


/* Enough to fill any card. A constant, so that the rounding is the same on all. */
#define GPUK_IMPL_SURVIVAL_SUM_BLOCKS 4096

struct gpuk_impl_survival_kernels {
    void (*jets[3])(gpuk_survival_jets_args); /* By order, from 2. */
    void (*sums[3])(gpuk_survival_sums_args, double *);
    void (*add_partials)(const double *, int64_t, int64_t, double *);
    void (*write_sums)(gpuk_survival_sums_args, const double *);
    void (*weigh)(gpuk_impl_survival_plan, double *);
    void (*sum_narrow)(gpuk_impl_survival_plan, double *);
    void (*sum_loss)(gpuk_impl_survival_plan, const double *, double *);
    void (*products)(gpuk_impl_survival_products);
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

/* The slabs fill an H100 twice with the warps of a narrow model, and once with the blocks of two
 * designs of 128 columns. */
static inline gpuk_status gpuk_impl_survival_plan_for_cuda(const gpuk_survival_model_args *args,
                                                           gpuk_impl_survival_plan *plan) {
    return gpuk_impl_survival_make_plan(args, 3168, 2760, plan);
}

static inline bool gpuk_impl_survival_is_narrow(const gpuk_impl_survival_plan &plan) {
    for (const gpuk_survival_design &design : plan.designs)
        if (design.columns > GPUK_IMPL_SURVIVAL_NARROW) return false;
    return true;
}

static inline gpuk_impl_grid gpuk_impl_survival_narrow_grid(const gpuk_impl_survival_plan &plan) {
    const int bytes = gpuk_impl_survival_narrow_warp::place(plan, 4);
    const int warps = 2 * bytes <= 48 << 10 ? 2 : 1; /* Every card gives a block 48 KB. */
    return {gpuk_impl_ceil_div(plan.slabs, warps), 32 * warps, warps * bytes};
}

static inline gpuk_impl_survival_scratch
gpuk_impl_survival_model_scratch(const gpuk_context *context, const gpuk_impl_survival_plan &plan) {
    const int64_t stored_terms = gpuk_impl_survival_is_narrow(plan) ? 0 : plan.term_count;
    return {context, plan.slabs, plan.sums, stored_terms * gpuk_impl_survival_pitch(&plan)};
}

/* The products of a Hessian's term, and with a design's own term those of its gradient. */
static inline gpuk_status gpuk_impl_survival_launch_term(const gpuk_impl_survival_kernels &kernels,
                                                         const gpuk_context *context,
                                                         const gpuk_impl_survival_plan &plan,
                                                         const gpuk_impl_survival_scratch &scratch,
                                                         int t) {
    const gpuk_impl_survival_term &term = plan.terms[t];
    const int64_t pitch = gpuk_impl_survival_pitch(&plan);
    gpuk_impl_survival_products job = {};
    job.left = plan.designs[term.left], job.right = plan.designs[term.right];
    job.symmetric = term.left == term.right;
    job.count = plan.args.rows.count, job.slab_rows = plan.slab_rows, job.sums = plan.sums;
    if (!job.left.columns || !job.right.columns) return gpuk_impl_ok();
    if (plan.args.hessian) {
        job.weights = scratch.weights + t * pitch;
        job.partial = scratch.partial + term.start;
    }
    const auto launch = [&] {
        job.cut();
        return gpuk_impl_launch(context, kernels.products,
                                {plan.slabs * job.parts, 32 * job.warps(),
                                 8 * job.panels * gpuk_impl_survival_panel::size},
                                job);
    };
    if (job.weights && (!job.symmetric || job.left.columns > job.height)) GPUK_IMPL_TRY(launch());
    if (!job.symmetric) return gpuk_impl_ok();
    job.triangles = true;
    job.gradient_weights = scratch.weights + (1 + term.left) * pitch;
    job.gradient_partial = scratch.partial + plan.terms[1 + term.left].start;
    return launch();
}

static inline gpuk_status
gpuk_impl_survival_launch_wide(const gpuk_impl_survival_kernels &kernels,
                               const gpuk_context *context, const gpuk_impl_survival_plan &plan,
                               const gpuk_impl_survival_scratch &scratch) {
    /* No tile covers what lies below a diagonal. */
    GPUK_IMPL_TRY(gpuk_impl_survival_fill(context, scratch.partial, 0,
                                          GPUK_IMPL_BYTES(double, plan.slabs *plan.sums)));
    GPUK_IMPL_TRY(gpuk_impl_launch(context, kernels.weigh,
                                   gpuk_impl_survival_grid(plan.args.rows.count), plan,
                                   scratch.weights));
    for (int t = 5; plan.term_count > 1 && t < GPUK_IMPL_SURVIVAL_TERMS; t++)
        GPUK_IMPL_TRY(gpuk_impl_survival_launch_term(kernels, context, plan, scratch, t));
    return gpuk_impl_launch(context, kernels.sum_loss, gpuk_impl_survival_grid(32 * plan.slabs),
                            plan, scratch.weights, scratch.partial);
}

static inline size_t gpuk_impl_survival_model_bytes(const gpuk_survival_model_args *given) {
    if (!given) return 0;
    double any = 0;
    gpuk_survival_model_args args = *given;
    args.hessian = &any;
    gpuk_impl_survival_plan plan;
    if (gpuk_impl_survival_plan_for_cuda(&args, &plan).code != GPUK_OK) return 0;
    return gpuk_impl_survival_model_scratch(nullptr, plan).bytes;
}

static inline gpuk_status gpuk_impl_survival_launch_model(const gpuk_impl_survival_kernels &kernels,
                                                          const gpuk_context *context,
                                                          const gpuk_survival_model_args *args) {
    gpuk_impl_survival_plan plan;
    GPUK_IMPL_TRY(gpuk_impl_survival_plan_for_cuda(args, &plan));
    GPUK_IMPL_REQUIRE(args->coefficients, "coefficients is NULL");
    const auto scratch = gpuk_impl_survival_model_scratch(context, plan);
    GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, scratch.bytes));
    const int64_t p = args->coefficient_count;
    GPUK_IMPL_TRY(gpuk_impl_survival_reset(context, args->invalid));
    GPUK_IMPL_TRY(gpuk_impl_survival_is_narrow(plan)
                      ? gpuk_impl_launch(context, kernels.sum_narrow,
                                         gpuk_impl_survival_narrow_grid(plan), plan,
                                         scratch.partial)
                      : gpuk_impl_survival_launch_wide(kernels, context, plan, scratch));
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

/* All but the weights. */
static inline void gpuk_impl_survival_upload_model(gpuk_impl_cuda_call &call,
                                                   gpuk_survival_model_args &model) {
    gpuk_survival_rows &rows = model.rows;
    const double **scalars[] = {&rows.q0, &rows.q1, &rows.qd1, &rows.g,
                                &rows.d,  &rows.z,  &rows.cov};
    gpuk_survival_design *designs[] = {&model.q0, &model.q1, &model.qd1, &model.g};
    for (const double **array : scalars)
        if (*array) *array = call.upload(*array, rows.count);
    for (gpuk_survival_design *design : designs) {
        if (!design->columns || !rows.count) continue;
        double *packed = call.allocate<double>(rows.count * design->columns);
        call.upload_rows(packed, design->matrix, (uint64_t)rows.count,
                         GPUK_IMPL_BYTES(double, design->columns),
                         GPUK_IMPL_BYTES(double, design->stride));
        *design = {packed, design->columns, design->first, 0};
    }
}

/* Leaves rescaled weights on the device, wherever they were, and returns their exponent. */
static inline int gpuk_impl_survival_upload_weights(gpuk_impl_cuda_call &call,
                                                    gpuk_survival_rows &rows, bool from_host) {
    if (!rows.w || !rows.count) return 0;
    double *weights = GPUK_IMPL_NEW(&call, double, rows.count);
    if (!weights ||
        (!from_host && !call.copy(weights, rows.w, GPUK_IMPL_BYTES(double, rows.count))))
        return 0;
    const int exponent =
        gpuk_impl_survival_rescale(from_host ? rows.w : weights, rows.count, weights);
    rows.w = call.upload((const double *)weights, rows.count);
    return exponent;
}

/* `model` is on the device, and is that of a point there. */
static inline bool gpuk_impl_survival_evaluate_on_cuda(gpuk_impl_call *any_call, void *model,
                                                       gpuk_impl_survival_point *at) {
    gpuk_impl_cuda_call &call = *static_cast<gpuk_impl_cuda_call *>(any_call);
    const gpuk_survival_model_args &args = *(const gpuk_survival_model_args *)model;
    const int64_t p = args.coefficient_count, results = gpuk_impl_survival_point_size(p) - p;
    return call.copy(args.loss - p, at->values, GPUK_IMPL_BYTES(double, p)) &&
           gpuk_impl_record(&call, gpuk_survival_model_cuda(&call.context, &args)) &&
           call.copy(at->values + p, args.loss, GPUK_IMPL_BYTES(double, results)) &&
           call.copy(&at->invalid, args.invalid, sizeof at->invalid);
}

static inline gpuk_status gpuk_impl_survival_fit_on_cuda(const gpuk_context *context,
                                                         const gpuk_survival_fit_args *given,
                                                         bool from_host) {
    gpuk_survival_fit_args args;
    GPUK_IMPL_TRY(gpuk_impl_survival_check_fit(given, &args));
    gpuk_impl_cuda_call call;
    if (!call.begin(context, from_host)) return call.end();
    if (from_host) gpuk_impl_survival_upload_model(call, args.model);
    const int exponent = gpuk_impl_survival_upload_weights(call, args.model.rows, from_host);
    call.context.workspace_bytes = gpuk_survival_model_workspace(&args.model);
    call.context.workspace = call.allocate<char>((int64_t)call.context.workspace_bytes);
    auto *invalid = call.allocate<gpuk_survival_invalid>(1);
    double *point =
        call.allocate<double>(gpuk_impl_survival_point_size(args.model.coefficient_count));
    if (!point) return call.end();
    gpuk_survival_model_args model = gpuk_impl_survival_model_at(&args.model, point);
    model.invalid = invalid;
    gpuk_impl_survival_fit(&call, &args, gpuk_impl_survival_evaluate_on_cuda, &model, exponent);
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
        gpuk_impl_survival_sum_narrow_kernel,                                                      \
        gpuk_impl_survival_sum_loss_kernel,                                                        \
        gpuk_impl_survival_products_kernel,                                                        \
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
    }                                                                                              \
    extern "C" gpuk_status gpuk_survival_fit_cuda(const gpuk_context *context,                     \
                                                  const gpuk_survival_fit_args *args) {            \
        return gpuk_impl_survival_fit_on_cuda(context, args, false);                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_impl_survival_fit_on_device(const gpuk_context *context,           \
                                                            const void *args) {                    \
        return gpuk_impl_survival_fit_on_cuda(context, (const gpuk_survival_fit_args *)args,       \
                                              true);                                               \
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
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_sum_narrow_kernel(gpuk_impl_survival_plan plan,   \
                                                                   double *partial) {              \
        gpuk_impl_survival_sum_narrow(plan, partial);                                              \
    }                                                                                              \
    GPUK_IMPL_SURVIVAL_KERNEL gpuk_impl_survival_sum_loss_kernel(                                  \
        gpuk_impl_survival_plan plan, const double *weights, double *partial) {                    \
        gpuk_impl_survival_sum_loss(plan, weights, partial);                                       \
    }                                                                                              \
    extern "C" __global__ __launch_bounds__(GPUK_IMPL_SURVIVAL_PRODUCT_THREADS, 2) void            \
    gpuk_impl_survival_products_kernel(gpuk_impl_survival_products job) {                          \
        gpuk_impl_survival_sum_products(job);                                                      \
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

/* ======== src/metrics/counts/confusion.cuh ======== */
/* Confusion counts on the GPU. The sorted thresholds cut the scores into bins, and the samples
 * above a threshold are those of the bins after it. Integer atomics add up alike in any order. */
#ifndef GPUK_METRICS_COUNTS_CONFUSION_CUH
#define GPUK_METRICS_COUNTS_CONFUSION_CUH

/* ======== src/metrics/counts/confusion.h ======== */
/* Binary counts at a threshold, and their metrics, on every back end. */
#ifndef GPUK_METRICS_COUNTS_CONFUSION_H
#define GPUK_METRICS_COUNTS_CONFUSION_H

/* ======== src/metrics/binary.h ======== */
/* What counts and curves both need of a binary task, on every back end. */
#ifndef GPUK_METRICS_BINARY_H
#define GPUK_METRICS_BINARY_H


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

GPUK_IMPL_INLINE double gpuk_impl_ratio_or_zero(double numerator, double denominator) {
    return denominator == 0 ? 0 : numerator / denominator;
}

#endif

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

#endif
/* ======== src/metrics/runs.cuh ======== */
/* How the metrics kernels read samples: a run at a time into each thread's registers. Which thread
 * gets a sample depends on its index alone, so alignment changes the speed but not the bits. */
#ifndef GPUK_METRICS_RUNS_CUH
#define GPUK_METRICS_RUNS_CUH

#ifndef __CUDACC_RTC__
/* ======== src/metrics/check.h ======== */
/* Checks of the metrics' arguments, which also fill in the defaults. A workspace may be sized
 * before the arrays exist, which `sizes_only` allows. */
#ifndef GPUK_METRICS_CHECK_H
#define GPUK_METRICS_CHECK_H

/* ======== src/metrics/counts/classes.h ======== */
/* Predicted against true classes: what a sample adds to the tallies, and the metrics of those. */
#ifndef GPUK_METRICS_COUNTS_CLASSES_H
#define GPUK_METRICS_COUNTS_CLASSES_H

/* ======== src/metrics/counts/tally.h ======== */
/* Tables of sums that come out the same in whatever order threads add to them.
 *
 * Sums of doubles depend on their order, so these are integers. A first pass over the samples finds
 * the largest exponent that each cell will get. A second adds the terms as 128-bit multiples of
 * 2^-79 of that power of two, which loses less than a double's rounding would. Plain counts need
 * one pass. A table has several copies, so that threads seldom meet. */
#ifndef GPUK_METRICS_COUNTS_TALLY_H
#define GPUK_METRICS_COUNTS_TALLY_H

/* ======== src/metrics/sample.h ======== */
/* What one sample is, on either back end. */
#ifndef GPUK_METRICS_SAMPLE_H
#define GPUK_METRICS_SAMPLE_H


/* These stand where a class from 0 up would. */
enum { GPUK_IMPL_MASKED = -1, GPUK_IMPL_INVALID = -2 };

GPUK_IMPL_INLINE bool gpuk_impl_is_multiclass(const gpuk_samples *samples) {
    return samples->classes > 1 && !samples->multilabel;
}

/* How many labels a sample has, and how many values each can take. */
GPUK_IMPL_INLINE int64_t gpuk_impl_labels_each(const gpuk_samples *samples) {
    return samples->multilabel ? samples->classes : 1;
}

GPUK_IMPL_INLINE int gpuk_impl_label_values(const gpuk_samples *samples) {
    return gpuk_impl_is_multiclass(samples) ? (int)samples->classes : 2;
}

GPUK_IMPL_INLINE int gpuk_impl_as_class(double value, int classes) {
    return value >= 0 && value < classes && value == (int)value ? (int)value : GPUK_IMPL_INVALID;
}

GPUK_IMPL_INLINE double gpuk_impl_weight_at(const gpuk_samples *samples, int64_t row) {
    return samples->weights.values ? gpuk_impl_element(samples->weights, row) : 1;
}

/* Label `i` of the array, whose sample has this weight: a class, or masked, or invalid. */
GPUK_IMPL_INLINE int gpuk_impl_label_at(const gpuk_samples *samples, int64_t i, double weight) {
    const double label = gpuk_impl_unless_ignored(gpuk_impl_element(samples->labels, i),
                                                  samples->ignore, samples->ignore_index);
    if (label != label || weight == 0) return GPUK_IMPL_MASKED;
    if (!gpuk_impl_is_weight(weight)) return GPUK_IMPL_INVALID;
    return gpuk_impl_as_class(label, gpuk_impl_label_values(samples));
}

/* Whether the typed code, which is faster, can read these samples. */
GPUK_IMPL_INLINE bool gpuk_impl_is_plain_binary(const gpuk_samples *samples) {
    const gpuk_type label = samples->labels.type;
    return samples->classes == 1 && !samples->weights.values && !samples->ignore &&
           samples->scores.type <= GPUK_FLOAT64 &&
           (label <= GPUK_FLOAT64 || label == GPUK_UINT8 || label == GPUK_INT32 ||
            label == GPUK_INT64);
}

/* All that the metrics need of a multi-class sample's scores. */
typedef struct gpuk_impl_score_row {
    double best;       /* The highest score. */
    double squares;    /* The sum of the squares of all but the label's. */
    int32_t predicted; /* The first class with the best score, or invalid. */
    int32_t ahead;     /* Classes that rank before the label. */
} gpuk_impl_score_row;

GPUK_IMPL_INLINE gpuk_impl_score_row gpuk_impl_scan_scores(gpuk_array scores, int64_t first,
                                                           int classes, int label,
                                                           bool probabilities) {
    const double own = gpuk_impl_element(scores, first + label);
    gpuk_impl_score_row row = {-gpuk_impl_infinity(), 0, 0, 0};
    bool valid = true;
    for (int k = 0; k < classes; k++) {
        const double score = gpuk_impl_element(scores, first + k);
        valid &= probabilities ? score >= 0 && score <= 1 : score == score;
        row.ahead += k < label ? score >= own : score > own;
        if (probabilities && k != label) row.squares += score * score;
        if (score > row.best) {
            row.best = score;
            row.predicted = k;
        }
    }
    if (!valid) row.predicted = GPUK_IMPL_INVALID;
    return row;
}

/* `scanned`, unless it is NULL, has every row already: a GPU reads long rows a warp at a time. */
GPUK_IMPL_INLINE gpuk_impl_score_row gpuk_impl_scores_of(const gpuk_samples *samples,
                                                         const gpuk_impl_score_row *scanned,
                                                         int64_t row, int label,
                                                         bool probabilities) {
    if (scanned) return scanned[row];
    return gpuk_impl_scan_scores(samples->scores, row * samples->classes, (int)samples->classes,
                                 label, probabilities);
}

/* Counts a sample of this class, and returns whether it is used. */
GPUK_IMPL_INLINE bool gpuk_impl_count_sample(gpuk_sample_counts *counts, int label) {
    counts->used += label >= 0;
    counts->invalid += label == GPUK_IMPL_INVALID;
    return label >= 0;
}

/* What to add to a metric: 0, or NaN if these samples give it no value. */
GPUK_IMPL_INLINE double gpuk_impl_spoiler(gpuk_sample_counts counts) {
    return counts.used && !counts.invalid ? 0 : gpuk_impl_nan();
}

#endif

#define GPUK_IMPL_TALLY_GUARD_BITS 27 /* Kept below the last bit of a cell's largest term. */

typedef enum gpuk_impl_tally_pass {
    GPUK_IMPL_PASS_COUNT, /* Every term is 1. */
    GPUK_IMPL_PASS_SCALE,
    GPUK_IMPL_PASS_ADD
} gpuk_impl_tally_pass;

typedef struct gpuk_impl_tally_table {
    int64_t cells, pitch; /* The pitch keeps the copies off each other's cache lines. */
    int copies;
    bool doubles; /* `low` holds the bits of doubles, from a kernel that has its own way to sum. */
    uint64_t *low, *high; /* [copies][pitch]. Plain counts have only `low`. */
    uint32_t *exponents;  /* [cells] */
    double *sums;         /* [cells]: the result. */
} gpuk_impl_tally_table;

/* A thread's turn at a table. On the CPU no other thread has its copy. */
typedef struct gpuk_impl_turn {
    gpuk_impl_tally_pass pass;
    int thread;
} gpuk_impl_turn;

/* All of it must start as zeros. The caller says where the sums go. */
GPUK_IMPL_INLINE gpuk_impl_tally_table gpuk_impl_carve_tally(gpuk_impl_carver *carver,
                                                             int64_t cells, int copies,
                                                             bool plain) {
    gpuk_impl_tally_table tally = {
        cells, gpuk_impl_round_up(cells, 16), copies, false, NULL, NULL, NULL, NULL};
    tally.low = GPUK_IMPL_CARVE(carver, uint64_t, tally.pitch * copies);
    if (plain) return tally;
    tally.high = GPUK_IMPL_CARVE(carver, uint64_t, tally.pitch * copies);
    tally.exponents = GPUK_IMPL_CARVE(carver, uint32_t, cells);
    return tally;
}

/* Returns what the word held. */
GPUK_IMPL_INLINE uint64_t gpuk_impl_add_to_word(uint64_t *word, uint64_t term) {
#ifdef __CUDA_ARCH__
    return atomicAdd((unsigned long long *)word, (unsigned long long)term);
#else
    return (*word += term) - term;
#endif
}

GPUK_IMPL_INLINE void gpuk_impl_raise_word(uint32_t *word, uint32_t value) {
#ifdef __CUDA_ARCH__
    if (__ldcg(word) < value) atomicMax(word, value);
#else
    uint32_t seen = __atomic_load_n(word, __ATOMIC_RELAXED);
    while (seen < value && !__atomic_compare_exchange_n(word, &seen, value, true, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED)) {
    }
#endif
}

GPUK_IMPL_OUT_OF_LINE void gpuk_impl_tally_term(const gpuk_impl_tally_table *tally,
                                                gpuk_impl_tally_pass pass, int64_t cell, int64_t at,
                                                double term) {
    const uint64_t bits = gpuk_impl_bits(fabs(term));
    const uint32_t exponent = GPUK_IMPL_MAX((uint32_t)(bits >> 52), 1);
    if (pass == GPUK_IMPL_PASS_SCALE) {
        gpuk_impl_raise_word(tally->exponents + cell, exponent);
        return;
    }
    const uint64_t digits = bits - ((uint64_t)(exponent - 1) << 52);
    const int shift = GPUK_IMPL_TALLY_GUARD_BITS - (int)(tally->exponents[cell] - exponent);
    const uint64_t low = shift >= 0 ? digits << shift : digits >> GPUK_IMPL_MIN(-shift, 63);
    const bool carry = gpuk_impl_add_to_word(tally->low + at, low) + low < low;
    gpuk_impl_add_to_word(tally->high + at, (shift > 0 ? digits >> (64 - shift) : 0) + carry);
}

/* Adds a term that is not negative. `copies` is a power of two. */
GPUK_IMPL_INLINE void gpuk_impl_tally_add(const gpuk_impl_tally_table *tally, gpuk_impl_turn turn,
                                          int64_t cell, double term) {
    const int64_t at = (turn.thread & (tally->copies - 1)) * tally->pitch + cell;
    if (turn.pass == GPUK_IMPL_PASS_COUNT)
        gpuk_impl_add_to_word(tally->low + at, 1);
    else
        gpuk_impl_tally_term(tally, turn.pass, cell, at, term);
}

/* The sum of the copies of a cell. */
GPUK_IMPL_INLINE double gpuk_impl_tally_sum(const gpuk_impl_tally_table *tally, int64_t cell) {
    if (tally->doubles) {
        double sum = 0;
#ifdef __CUDA_ARCH__
#pragma unroll 16 /* So that many loads are in flight. */
#endif
        for (int copy = 0; copy < tally->copies; copy++)
            sum += gpuk_impl_from_bits(tally->low[copy * tally->pitch + cell]);
        return sum;
    }
    uint64_t low = 0, high = 0;
    for (int64_t at = cell; at < tally->copies * tally->pitch; at += tally->pitch) {
        low += tally->low[at];
        if (tally->high) high += tally->high[at] + (low < tally->low[at]);
    }
    const double whole = (double)high * 18446744073709551616.0 + (double)low;
    if (!tally->high) return whole;
    return ldexp(whole, (int)tally->exponents[cell] - 1075 - GPUK_IMPL_TALLY_GUARD_BITS);
}

/* What a call that tallies keeps. It is cut from one buffer of zeros. */
typedef struct gpuk_impl_tallies {
    gpuk_impl_tally_table table, matrix; /* Only a confusion matrix needs the second. */
    gpuk_sample_counts *counts;
    bool plain;
    const double *earlier[2]; /* States to add, or NULL. */
    double *state;            /* The state to write, or NULL. */
} gpuk_impl_tallies;

GPUK_IMPL_INLINE gpuk_impl_tallies gpuk_impl_carve_tallies(gpuk_impl_carver *carver, bool plain,
                                                           int64_t cells, int copies,
                                                           int64_t matrix_cells,
                                                           int matrix_copies) {
    gpuk_impl_tallies made;
    memset(&made, 0, sizeof made);
    made.table = gpuk_impl_carve_tally(carver, cells, copies, plain);
    made.table.sums = GPUK_IMPL_CARVE(carver, double, cells);
    made.matrix = gpuk_impl_carve_tally(carver, matrix_cells, matrix_copies, plain);
    made.counts = GPUK_IMPL_CARVE(carver, gpuk_sample_counts, 1);
    made.plain = plain;
    return made;
}

/* Gives the tallies the states of arguments that have GPUK_IMPL_STATE_FIELDS. */
#define GPUK_IMPL_USE_STATES(tallies, args)                                                        \
    do {                                                                                           \
        (tallies).earlier[0] = (args).accumulate ? (args).state : NULL;                            \
        (tallies).earlier[1] = (args).other_state;                                                 \
        (tallies).state = (args).state;                                                            \
    } while (0)

/* A state is the cells of the table, those of the matrix, and the samples used and invalid. */
GPUK_IMPL_INLINE int64_t gpuk_impl_state_size(int64_t cells, int64_t matrix_cells) {
    return cells + matrix_cells + 2;
}

/* Finishes entry `i` of the state: joins its copies, adds the earlier states, and stores it. */
GPUK_IMPL_INLINE void gpuk_impl_fold_entry(const gpuk_impl_tallies *tallies, int64_t i) {
    const bool in_table = i < tallies->table.cells;
    const gpuk_impl_tally_table *tally = in_table ? &tallies->table : &tallies->matrix;
    const int64_t cell = in_table ? i : i - tallies->table.cells;
    int64_t *count = cell == tally->cells ? &tallies->counts->used : &tallies->counts->invalid;
    double sum = cell < tally->cells ? gpuk_impl_tally_sum(tally, cell) : (double)*count;
    for (int k = 0; k < 2; k++)
        if (tallies->earlier[k]) sum += tallies->earlier[k][i];
    if (tallies->state) tallies->state[i] = sum;
    if (cell < tally->cells)
        tally->sums[cell] = sum;
    else
        *count = (int64_t)sum;
}

#endif

/* A class's cells. A multi-label task counts its true negatives in the place of the top k, and has
 * a last row for whole samples, with TP for those that are right and FN for the others. */
enum {
    GPUK_IMPL_CELL_TP,
    GPUK_IMPL_CELL_FP,
    GPUK_IMPL_CELL_FN,
    GPUK_IMPL_CELL_TOP_K,
    GPUK_IMPL_CELL_TN = GPUK_IMPL_CELL_TOP_K
};
#define GPUK_IMPL_CLASS_CELLS 4

typedef struct gpuk_impl_classes_job {
    gpuk_impl_tallies tallies;
    gpuk_classes_args args;
    const gpuk_impl_score_row *scanned;
} gpuk_impl_classes_job;

GPUK_IMPL_INLINE int64_t gpuk_impl_class_count(const gpuk_samples *samples) {
    return samples->multilabel ? samples->classes : gpuk_impl_label_values(samples);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_class_cells(const gpuk_classes_args *args) {
    return GPUK_IMPL_CLASS_CELLS * (gpuk_impl_class_count(&args->samples) + 1);
}

GPUK_IMPL_INLINE int64_t gpuk_impl_matrix_cells(const gpuk_classes_args *args) {
    const int64_t classes = gpuk_impl_class_count(&args->samples);
    return args->matrix ? classes * classes : 0;
}

GPUK_IMPL_INLINE int64_t gpuk_impl_classes_state_size(const gpuk_classes_args *args) {
    return gpuk_impl_state_size(gpuk_impl_class_cells(args), gpuk_impl_matrix_cells(args));
}

GPUK_IMPL_INLINE void gpuk_impl_tally_class(const gpuk_impl_classes_job *job, gpuk_impl_turn turn,
                                            int64_t class_index, int cell, double weight) {
    gpuk_impl_tally_add(&job->tallies.table, turn, GPUK_IMPL_CLASS_CELLS * class_index + cell,
                        weight);
}

/* Prediction `i`, where it is given or has a single score. */
GPUK_IMPL_INLINE int gpuk_impl_prediction_at(const gpuk_classes_args *args, int64_t i) {
    if (args->predictions.values)
        return gpuk_impl_as_class(gpuk_impl_element(args->predictions, i),
                                  gpuk_impl_label_values(&args->samples));
    const double score = gpuk_impl_element(args->samples.scores, i);
    return score == score ? (int)(score > args->threshold) : (int)GPUK_IMPL_INVALID;
}

GPUK_IMPL_INLINE void gpuk_impl_tally_labels(const gpuk_impl_classes_job *job, gpuk_impl_turn turn,
                                             int64_t row, gpuk_sample_counts *counts) {
    const gpuk_samples *samples = &job->args.samples;
    const double weight = gpuk_impl_weight_at(samples, row);
    bool any = false, right = true;
    for (int64_t column = 0, i = row * samples->classes; column < samples->classes; column++, i++) {
        const int label = gpuk_impl_label_at(samples, i, weight);
        const int predicted = label < 0 ? label : gpuk_impl_prediction_at(&job->args, i);
        if (!gpuk_impl_count_sample(counts, predicted)) continue;
        gpuk_impl_tally_class(job, turn, column,
                              predicted ? (label ? GPUK_IMPL_CELL_TP : GPUK_IMPL_CELL_FP)
                                        : (label ? GPUK_IMPL_CELL_FN : GPUK_IMPL_CELL_TN),
                              weight);
        any = true;
        right &= predicted == label;
    }
    if (any)
        gpuk_impl_tally_class(job, turn, samples->classes,
                              right ? GPUK_IMPL_CELL_TP : GPUK_IMPL_CELL_FN, weight);
}

GPUK_IMPL_INLINE void gpuk_impl_tally_classes(const gpuk_impl_classes_job *job, gpuk_impl_turn turn,
                                              int64_t row, gpuk_sample_counts *counts) {
    const gpuk_classes_args *args = &job->args;
    const gpuk_samples *samples = &args->samples;
    if (samples->multilabel) {
        gpuk_impl_tally_labels(job, turn, row, counts);
        return;
    }
    const double weight = gpuk_impl_weight_at(samples, row);
    const int label = gpuk_impl_label_at(samples, row, weight);
    gpuk_impl_score_row scores = {0, 0, label, 0};
    if (label >= 0 && samples->classes > 1 && !args->predictions.values)
        scores = gpuk_impl_scores_of(samples, job->scanned, row, label, false);
    else if (label >= 0)
        scores.predicted = gpuk_impl_prediction_at(args, row);
    if (!gpuk_impl_count_sample(counts, scores.predicted)) return;

    const bool right = scores.predicted == label;
    gpuk_impl_tally_class(job, turn, label, right ? GPUK_IMPL_CELL_TP : GPUK_IMPL_CELL_FN, weight);
    if (!right) gpuk_impl_tally_class(job, turn, scores.predicted, GPUK_IMPL_CELL_FP, weight);
    if (!right && args->top_k > 1 && scores.ahead < args->top_k) /* The right ones are in TP. */
        gpuk_impl_tally_class(job, turn, label, GPUK_IMPL_CELL_TOP_K, weight);
    if (args->matrix)
        gpuk_impl_tally_add(&job->tallies.matrix, turn,
                            label * gpuk_impl_class_count(samples) + scores.predicted, weight);
}

/* Whether the code of gpuk_confusion_NAME can count for this call. */
GPUK_IMPL_INLINE bool gpuk_impl_is_plain_confusion(const gpuk_classes_args *args) {
    return !args->predictions.values && !args->samples.multilabel &&
           gpuk_impl_is_plain_binary(&args->samples);
}

/* Adds what that code counted to the first copy of the tallies. */
GPUK_IMPL_INLINE void gpuk_impl_tally_confusion(const gpuk_impl_classes_job *job,
                                                gpuk_confusion_state counted) {
    const int64_t matrix[2][2] = {{counted.tn, counted.fp}, {counted.fn, counted.tp}};
    const gpuk_impl_tallies *tallies = &job->tallies;
    for (int64_t k = 0; k < 2; k++) {
        uint64_t *cells = tallies->table.low + GPUK_IMPL_CLASS_CELLS * k;
        gpuk_impl_add_to_word(cells + GPUK_IMPL_CELL_TP, (uint64_t)matrix[k][k]);
        gpuk_impl_add_to_word(cells + GPUK_IMPL_CELL_FP, (uint64_t)matrix[1 - k][k]);
        gpuk_impl_add_to_word(cells + GPUK_IMPL_CELL_FN, (uint64_t)matrix[k][1 - k]);
    }
    for (int i = 0; i < 4 && job->args.matrix; i++)
        gpuk_impl_add_to_word(tallies->matrix.low + i, (uint64_t)matrix[i / 2][i % 2]);
    gpuk_impl_add_to_word((uint64_t *)&tallies->counts->used,
                          (uint64_t)(counted.tp + counted.fp + counted.fn + counted.tn));
    gpuk_impl_add_to_word((uint64_t *)&tallies->counts->invalid, (uint64_t)counted.invalid_count);
}

/* The metrics take two rounds of sums over the classes. In each, a thread takes the classes
 * `first`, `first + step` and so on, and the threads' results are added word by word. */
typedef struct gpuk_impl_class_totals {
    double labelled, predicted, right, top_k;
} gpuk_impl_class_totals;

GPUK_IMPL_INLINE gpuk_impl_class_totals gpuk_impl_total_classes(const gpuk_impl_classes_job *job,
                                                                int64_t first, int64_t step) {
    gpuk_impl_class_totals totals = {0, 0, 0, 0};
    const int64_t classes = gpuk_impl_class_count(&job->args.samples);
    const bool multilabel = job->args.samples.multilabel;
    for (int64_t k = first + (multilabel ? classes : 0); k < classes + multilabel; k += step) {
        const double *cells = job->tallies.table.sums + GPUK_IMPL_CLASS_CELLS * k;
        const double tp = cells[GPUK_IMPL_CELL_TP];
        totals.labelled += tp + cells[GPUK_IMPL_CELL_FN];
        totals.predicted += tp + cells[GPUK_IMPL_CELL_FP];
        totals.right += tp;
        totals.top_k += tp + cells[GPUK_IMPL_CELL_TOP_K];
    }
    return totals;
}

typedef struct gpuk_impl_mean {
    double sum, weight;
} gpuk_impl_mean;

typedef struct gpuk_impl_class_sums {
    double tp, fp, fn;                    /* Of the averaged classes. */
    gpuk_impl_mean macro[3], weighted[3]; /* Precision, recall and F1. */
    double covariance, label_variance, prediction_variance;
} gpuk_impl_class_sums;

GPUK_IMPL_INLINE double gpuk_impl_ratio_or(double above, double below, double otherwise) {
    return below == 0 ? otherwise : above / below;
}

GPUK_IMPL_INLINE gpuk_class_rates gpuk_impl_rates_of(const gpuk_impl_classes_job *job, double tp,
                                                     double fp, double fn) {
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts), none = job->args.zero_division;
    const gpuk_class_rates rates = {spoiler + gpuk_impl_ratio_or(tp, tp + fp, none),
                                    spoiler + gpuk_impl_ratio_or(tp, tp + fn, none),
                                    spoiler + gpuk_impl_ratio_or(2 * tp, 2 * tp + fp + fn, none)};
    return rates;
}

GPUK_IMPL_INLINE void gpuk_impl_average_class(gpuk_impl_class_sums *sums,
                                              const gpuk_class_metrics *of) {
    const double rates[3] = {of->rates.precision, of->rates.recall, of->rates.f1};
    sums->tp += of->tp;
    sums->fp += of->fp;
    sums->fn += of->fn;
    for (int i = 0; i < 3; i++) {
        if (rates[i] != rates[i]) continue;
        sums->macro[i].sum += rates[i];
        sums->macro[i].weight += 1;
        sums->weighted[i].sum += (of->tp + of->fn) * rates[i];
        sums->weighted[i].weight += of->tp + of->fn;
    }
}

/* The second round also writes each class's metrics. */
GPUK_IMPL_INLINE gpuk_impl_class_sums gpuk_impl_sum_classes(const gpuk_impl_classes_job *job,
                                                            gpuk_impl_class_totals totals,
                                                            int64_t first, int64_t step) {
    const gpuk_classes_args *args = &job->args;
    const bool multilabel = args->samples.multilabel;
    const double all = totals.labelled;
    gpuk_impl_class_sums sums;
    memset(&sums, 0, sizeof sums);
    for (int64_t k = first; k < gpuk_impl_class_count(&args->samples); k += step) {
        const double *cells = job->tallies.table.sums + GPUK_IMPL_CLASS_CELLS * k;
        const double tp = cells[GPUK_IMPL_CELL_TP], fp = cells[GPUK_IMPL_CELL_FP];
        const double fn = cells[GPUK_IMPL_CELL_FN], others = all - (tp + fn);
        const double tn = multilabel ? cells[GPUK_IMPL_CELL_TN] : GPUK_IMPL_MAX(others - fp, 0.0);
        const gpuk_class_metrics of = {tp, fp, fn, tn, gpuk_impl_rates_of(job, tp, fp, fn)};
        if (args->of_class) args->of_class[k] = of;
        if (args->averaged ? args->averaged[k] != 0 : multilabel || tp + fp + fn > 0)
            gpuk_impl_average_class(&sums, &of);
        /* As shares of the whole, so that no product of weights overflows. */
        sums.covariance += tp / all * (tn / all) - fp / all * (fn / all);
        sums.label_variance += (tp + fn) / all * (others / all);
        sums.prediction_variance += (tp + fp) / all * ((totals.predicted - (tp + fp)) / all);
    }
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_write_classes(const gpuk_impl_classes_job *job,
                                              gpuk_impl_class_totals totals,
                                              const gpuk_impl_class_sums *sums) {
    if (!job->args.metrics) return;
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts);
    double macro[3], weighted[3];
    for (int i = 0; i < 3; i++) {
        macro[i] = sums->macro[i].sum / sums->macro[i].weight;
        weighted[i] = gpuk_impl_ratio_or(sums->weighted[i].sum, sums->weighted[i].weight, macro[i]);
    }
    const double mcc = gpuk_impl_ratio_or_zero(
        sums->covariance, sqrt(sums->label_variance * sums->prediction_variance));
    const gpuk_classes_metrics metrics = {*job->tallies.counts,
                                          totals.labelled,
                                          spoiler + totals.right / totals.labelled,
                                          spoiler + totals.top_k / totals.labelled,
                                          job->args.samples.multilabel ? gpuk_impl_nan()
                                                                       : spoiler + mcc,
                                          gpuk_impl_rates_of(job, sums->tp, sums->fp, sums->fn),
                                          {macro[0], macro[1], macro[2]},
                                          {weighted[0], weighted[1], weighted[2]}};
    *job->args.metrics = metrics;
}

#endif
/* ======== src/metrics/counts/probabilities.h ======== */
/* Log loss, Brier score and calibration: what a sample adds to its bin, and their metrics. */
#ifndef GPUK_METRICS_COUNTS_PROBABILITIES_H
#define GPUK_METRICS_COUNTS_PROBABILITIES_H


/* A bin's cells, each a weighted sum. */
typedef struct gpuk_impl_bin_sums {
    double weight, confidence, accuracy, log_loss, brier;
} gpuk_impl_bin_sums;
#define GPUK_IMPL_BIN_CELLS 5

typedef struct gpuk_impl_probabilities_job {
    gpuk_impl_tallies tallies;
    gpuk_probabilities_args args;
    const gpuk_impl_score_row *scanned;
} gpuk_impl_probabilities_job;

GPUK_IMPL_INLINE int64_t gpuk_impl_probabilities_state_size(const gpuk_probabilities_args *args) {
    return gpuk_impl_state_size(GPUK_IMPL_BIN_CELLS * args->bin_count, 0);
}

/* -ln p, or -ln(1 - p) for the `opposite` outcome. */
GPUK_IMPL_INLINE double gpuk_impl_surprise(double p, bool opposite) {
    const double least = 2.220446049250313e-16;
    p = p < least ? least : GPUK_IMPL_MIN(p, 1 - least);
    const double rounded = opposite ? 1 - p : p, lost = opposite ? (1 - rounded) - p : 0;
    return gpuk_impl_log_ratio(1, rounded) - lost / rounded;
}

/* Bin k starts at the double nearest k / bins, which the product can miss by one. */
GPUK_IMPL_INLINE int64_t gpuk_impl_confidence_bin(double confidence, int64_t bins) {
    const double count = (double)bins, guess = (double)(int64_t)(confidence * count);
    const int64_t bin =
        (int64_t)guess - (confidence < guess / count) + (confidence >= (guess + 1) / count);
    return GPUK_IMPL_MIN(bin, bins - 1);
}

/* Counts label `i`, of sample `row`. If it is used, this returns its bin and fills in what it adds
 * to that bin's cells. Otherwise it returns -1. */
GPUK_IMPL_INLINE int gpuk_impl_bin_label(const gpuk_impl_probabilities_job *job, int64_t row,
                                         int64_t i, gpuk_sample_counts *counts,
                                         gpuk_impl_bin_sums *terms) {
    const gpuk_samples *samples = &job->args.samples;
    const double weight = gpuk_impl_weight_at(samples, row);
    const bool multiclass = gpuk_impl_is_multiclass(samples);
    const int label = gpuk_impl_label_at(samples, i, weight);
    gpuk_impl_score_row scores = {0, 0, label, 0};
    double p = 0; /* Of the label's class, or in a binary task of class 1. */
    if (label >= 0 && multiclass) {
        scores = gpuk_impl_scores_of(samples, job->scanned, row, label, true);
        p = gpuk_impl_element(samples->scores, row * samples->classes + label);
    } else if (label >= 0) {
        p = scores.best = gpuk_impl_element(samples->scores, i);
        scores.predicted = p >= 0 && p <= 1 ? 1 : (int)GPUK_IMPL_INVALID;
    }
    if (!gpuk_impl_count_sample(counts, scores.predicted)) return -1;

    const bool opposite = !multiclass && label == 0;
    const double miss = opposite ? p : 1 - p, half = multiclass && samples->classes == 2 ? 0.5 : 1;
    const gpuk_impl_bin_sums added = {
        weight, weight * scores.best, scores.predicted == label ? weight : 0,
        weight * gpuk_impl_surprise(p, opposite), weight * ((miss * miss + scores.squares) * half)};
    *terms = added;
    return (int)gpuk_impl_confidence_bin(scores.best, job->args.bin_count);
}

GPUK_IMPL_INLINE void gpuk_impl_tally_probabilities(const gpuk_impl_probabilities_job *job,
                                                    gpuk_impl_turn turn, int64_t row,
                                                    gpuk_sample_counts *counts) {
    const int64_t each = gpuk_impl_labels_each(&job->args.samples);
    for (int64_t i = row * each; i < (row + 1) * each; i++) {
        gpuk_impl_bin_sums added;
        const int64_t bin = gpuk_impl_bin_label(job, row, i, counts, &added);
        if (bin < 0) continue;
        double terms[GPUK_IMPL_BIN_CELLS];
        memcpy(terms, &added, sizeof terms);
        for (int cell = 0; cell < GPUK_IMPL_BIN_CELLS; cell++)
            gpuk_impl_tally_add(&job->tallies.table, turn, GPUK_IMPL_BIN_CELLS * bin + cell,
                                terms[cell]);
    }
}

typedef struct gpuk_impl_probability_sums {
    double weight, log_loss, brier, gap;
} gpuk_impl_probability_sums;

/* Writes the bins `first`, `first + step` and so on, and sums them. */
GPUK_IMPL_INLINE gpuk_impl_probability_sums
gpuk_impl_sum_calibration(const gpuk_impl_probabilities_job *job, int64_t first, int64_t step) {
    gpuk_impl_probability_sums sums = {0, 0, 0, 0};
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts);
    for (int64_t k = first; k < job->args.bin_count; k += step) {
        gpuk_impl_bin_sums bin;
        memcpy(&bin, job->tallies.table.sums + GPUK_IMPL_BIN_CELLS * k, sizeof bin);
        const gpuk_calibration_bin means = {bin.weight, spoiler + bin.confidence / bin.weight,
                                            spoiler + bin.accuracy / bin.weight};
        if (job->args.bins) job->args.bins[k] = means;
        sums.weight += bin.weight;
        sums.log_loss += bin.log_loss;
        sums.brier += bin.brier;
        sums.gap += fabs(bin.accuracy - bin.confidence);
    }
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_write_probabilities(const gpuk_impl_probabilities_job *job,
                                                    gpuk_impl_probability_sums sums) {
    const double whole = sums.weight + gpuk_impl_spoiler(*job->tallies.counts);
    const gpuk_probabilities_metrics metrics = {*job->tallies.counts, sums.weight,
                                                sums.log_loss / whole, sums.brier / whole,
                                                sums.gap / whole};
    if (job->args.metrics) *job->args.metrics = metrics;
}

#endif

#define GPUK_IMPL_MOST_SAMPLES (1LL << 48) /* In a typed call. */
#define GPUK_IMPL_MOST_SCORES (1LL << 40)  /* In a general one. */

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

static inline gpuk_status gpuk_impl_check_range(const char *name, int64_t value, int64_t most) {
    GPUK_IMPL_REQUIRE(value >= 0 && value <= most, "%s is %lld, which is not from 0 to %lld", name,
                      (long long)value, (long long)most);
    return gpuk_impl_ok();
}

/* All but the scores, which not every call needs. */
static inline gpuk_status gpuk_impl_check_task(gpuk_samples *samples, int64_t most,
                                               bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_range("classes", samples->classes, GPUK_MAX_CLASSES));
    if (samples->classes == 0) samples->classes = 1;
    GPUK_IMPL_TRY(gpuk_impl_check_range("count", samples->count, most));
    GPUK_IMPL_TRY(gpuk_impl_check_array(samples->weights, "weights", false));
    return gpuk_impl_check_array(samples->labels, "labels", samples->count && !sizes_only);
}

static inline gpuk_status gpuk_impl_check_scored_task(gpuk_samples *samples, int64_t most,
                                                      bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_task(samples, most, sizes_only));
    GPUK_IMPL_REQUIRE(samples->count <= GPUK_IMPL_MOST_SCORES / samples->classes,
                      "count times classes is over 2^40");
    return gpuk_impl_check_array(samples->scores, "scores", samples->count && !sizes_only);
}

/* For arguments that have GPUK_IMPL_STATE_FIELDS. */
#define GPUK_IMPL_REQUIRE_STATE(args, needed)                                                      \
    do {                                                                                           \
        GPUK_IMPL_REQUIRE((args)->state || !(args)->accumulate, "accumulate needs a state");       \
        GPUK_IMPL_REQUIRE((args)->state_size == (needed) ||                                        \
                              !((args)->state || (args)->other_state),                             \
                          "state_size is %lld, but these arguments have a state of %lld doubles",  \
                          (long long)(args)->state_size, (long long)(needed));                     \
    } while (0)

static inline gpuk_status gpuk_impl_check_classes(gpuk_classes_args *args, bool sizes_only) {
    gpuk_samples *samples = &args->samples;
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->predictions, "predictions", false));
    if (args->predictions.values) {
        GPUK_IMPL_REQUIRE(!samples->scores.values, "give scores or predictions, not both");
        GPUK_IMPL_TRY(gpuk_impl_check_task(samples, GPUK_IMPL_MOST_SCORES, sizes_only));
    } else {
        GPUK_IMPL_TRY(gpuk_impl_check_scored_task(samples, GPUK_IMPL_MOST_SCORES, sizes_only));
    }
    GPUK_IMPL_REQUIRE(args->threshold == args->threshold, "threshold is NaN");
    if (args->threshold == 0 && !args->logits) args->threshold = 0.5;
    GPUK_IMPL_TRY(gpuk_impl_check_range("top_k", args->top_k, GPUK_MAX_CLASSES));
    if (args->top_k == 0) args->top_k = 1;
    GPUK_IMPL_REQUIRE(args->top_k == 1 || (samples->classes > 1 && !samples->multilabel &&
                                           !args->predictions.values),
                      "top_k needs the scores of a multi-class task");
    GPUK_IMPL_REQUIRE(!args->matrix || !samples->multilabel,
                      "a multi-label task has no matrix: of_class has each label's counts");
    GPUK_IMPL_REQUIRE(!args->matrix || samples->classes <= GPUK_MAX_MATRIX_CLASSES,
                      "a matrix can have %d classes, not %lld", GPUK_MAX_MATRIX_CLASSES,
                      (long long)samples->classes);
    if (!sizes_only) GPUK_IMPL_REQUIRE_STATE(args, gpuk_impl_classes_state_size(args));
    return gpuk_impl_ok();
}

static inline gpuk_status gpuk_impl_check_probabilities(gpuk_probabilities_args *args,
                                                        bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_range("bin_count", args->bin_count, GPUK_MAX_CALIBRATION_BINS));
    if (args->bin_count == 0) args->bin_count = 15;
    if (!sizes_only) GPUK_IMPL_REQUIRE_STATE(args, gpuk_impl_probabilities_state_size(args));
    return gpuk_impl_check_scored_task(&args->samples, GPUK_IMPL_MOST_SCORES, sizes_only);
}

static inline gpuk_status gpuk_impl_check_curves(gpuk_curves_args *args, bool sizes_only) {
    GPUK_IMPL_REQUIRE(!args->points == !args->point_counts || args->samples.count == 0,
                      "points and point_counts must be set together");
    return gpuk_impl_check_scored_task(&args->samples, GPUK_MAX_SORTED_SAMPLES, sizes_only);
}

static inline gpuk_status gpuk_impl_check_delong(gpuk_delong_args *args, bool sizes_only) {
    GPUK_IMPL_TRY(gpuk_impl_check_scored_task(&args->samples, GPUK_MAX_SORTED_SAMPLES, sizes_only));
    GPUK_IMPL_REQUIRE(args->samples.classes == 1, "DeLong's interval needs a binary task");
    GPUK_IMPL_REQUIRE(!args->samples.weights.values, "DeLong's interval takes no weights");
    if (args->confidence == 0) args->confidence = 0.95;
    GPUK_IMPL_REQUIRE(args->confidence > 0 && args->confidence < 1,
                      "confidence is %g, not between 0 and 1", args->confidence);
    return gpuk_impl_check_array(args->other_scores, "other_scores", false);
}

static inline gpuk_status gpuk_impl_check_concordance(gpuk_concordance_args *args,
                                                      bool sizes_only) {
    const bool needed = args->count && !sizes_only;
    GPUK_IMPL_TRY(gpuk_impl_check_range("count", args->count, GPUK_MAX_SORTED_SAMPLES));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->times, "times", needed));
    GPUK_IMPL_TRY(gpuk_impl_check_array(args->events, "events", needed));
    return gpuk_impl_check_array(args->risks, "risks", needed);
}

#endif
#endif

#define GPUK_IMPL_METRIC_THREADS 256
#define GPUK_IMPL_METRIC_BLOCKS 2048 /* At most: several waves, and few parts to merge. */

#define GPUK_IMPL_METRIC_KERNEL                                                                    \
    extern "C" __global__ void __launch_bounds__(GPUK_IMPL_METRIC_THREADS, 2)

/* For a kernel that is a template, and so is compiled once however many sets launch it. */
#define GPUK_IMPL_GENERAL_KERNEL __global__ void __launch_bounds__(GPUK_IMPL_METRIC_THREADS)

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
/* Calls `use` with a score and a label of the types of samples that gpuk_impl_is_plain_binary. */
template <class Use>
static gpuk_status gpuk_impl_with_binary_types(const gpuk_samples &samples, Use use) {
    const auto with_label = [&](auto score) {
        switch (samples.labels.type) {
        case GPUK_FLOAT32: return use(score, float());
        case GPUK_FLOAT64: return use(score, double());
        case GPUK_UINT8: return use(score, uint8_t());
        case GPUK_INT32: return use(score, int32_t());
        default: return use(score, int64_t());
        }
    };
    return samples.scores.type == GPUK_FLOAT32 ? with_label(float()) : with_label(double());
}

/* Defines CALL_workspace and CALL_cuda from a plan: a type whose constructor lays out the
 * workspace, and whose `enqueue` takes what follows: `context`, `args` and any kernels. */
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
        GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));                   \
        return plan.enqueue(__VA_ARGS__);                                                          \
    }
#else
#define GPUK_IMPL_METRIC_CALLS(...)
#endif

#endif

/* Up to this many edges, a block keeps them and their bins in shared memory: 40 KB. */
#define GPUK_IMPL_SHARED_EDGES 2047

/* A class label need only be told from 0 and 1, which a float does for any 32-bit integer. */
template <class Label>
using gpuk_impl_class_real = typename gpuk_impl_real_of<sizeof(Label) <= 4>::type;

static __device__ __forceinline__ void gpuk_impl_add_to_bin(gpuk_impl_census *bins, int slot,
                                                            int64_t samples) {
    if (samples)
        atomicAdd((unsigned long long *)&bins[slot / 3].of[slot % 3], (unsigned long long)samples);
}

/* A float exceeds a double just when it exceeds that double rounded down. */
template <class Real>
__device__ __forceinline__ Real gpuk_impl_as_edge(double threshold) {
    return sizeof(Real) == 4 ? __double2float_rd(threshold) : (Real)threshold;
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
    edges[place] = gpuk_impl_as_edge<Real>(threshold);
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
__device__ __forceinline__ gpuk_confusion_state gpuk_impl_confusion_of_block(
    const Score *scores, const Label *labels, int64_t count, gpuk_impl_real<Score> edge) {
    struct Counts {
        unsigned all[3], above[2];
    } counts = {};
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
    return {counts.above[1], counts.above[0], counts.all[1] - counts.above[1],
            counts.all[0] - counts.above[0], counts.all[GPUK_IMPL_CLASS_INVALID]};
}

template <class Score, class Label>
__device__ __forceinline__ void
gpuk_impl_split_scores(const Score *scores, const Label *labels, int64_t count,
                       const gpuk_impl_real<Score> *edges, gpuk_impl_census *bins) {
    const gpuk_confusion_state own = gpuk_impl_confusion_of_block(scores, labels, count, edges[0]);
    if (threadIdx.x > 0) return;
    const int64_t slots[] = {own.tn, own.fn, own.invalid_count, own.fp, own.tp};
#pragma unroll
    for (int slot = 0; slot < 5; slot++) gpuk_impl_add_to_bin(bins, slot, slots[slot]);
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
template <class Real>
GPUK_IMPL_GENERAL_KERNEL gpuk_impl_place_thresholds_kernel(const double *thresholds, int edge_count,
                                                           Real *edges, int *order,
                                                           gpuk_impl_census *bins) {
    gpuk_impl_place_thresholds(thresholds, edge_count, edges, order, bins);
}

GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL gpuk_impl_sum_bins_kernel(
    const gpuk_impl_census *bins, const double *thresholds, const int *order, int edge_count,
    bool accumulate, gpuk_confusion_state *states, gpuk_confusion_metrics *metrics) {
    gpuk_impl_sum_bins(bins, thresholds, order, edge_count, accumulate, states, metrics);
}

template <class Score, class Label>
struct gpuk_impl_confusion_plan {
    gpuk_impl_real<Score> *edges;
    int *order; /* Which threshold each edge is. */
    gpuk_impl_census *bins;

    gpuk_impl_confusion_plan(const gpuk_impl_confusion_args &args, gpuk_impl_carver *carver)
        : edges(GPUK_IMPL_CARVE(carver, gpuk_impl_real<Score>, args.threshold_count)),
          order(GPUK_IMPL_CARVE(carver, int, args.threshold_count)),
          bins(GPUK_IMPL_CARVE(carver, gpuk_impl_census, args.threshold_count + 1)) {}

    static int64_t blocks_for(int64_t count) {
        const int64_t step = gpuk_impl_scored_run<Score, Label>::length * GPUK_IMPL_METRIC_THREADS;
        return gpuk_impl_grid_blocks(count, step, GPUK_IMPL_METRIC_BLOCKS + (count >> 31));
    }

    template <class Split, class Bin>
    gpuk_status enqueue(const gpuk_context *context, const gpuk_impl_confusion_args &args,
                        Split split, Bin bin) const {
        const int threads = GPUK_IMPL_METRIC_THREADS, edge_count = (int)args.threshold_count;
        const int64_t blocks = blocks_for(args.count);
        const Score *scores = (const Score *)args.scores;
        const Label *labels = (const Label *)args.labels;
        GPUK_IMPL_TRY(gpuk_impl_launch(
            context, gpuk_impl_place_thresholds_kernel<gpuk_impl_real<Score>>,
            {edge_count / threads + 1, threads}, args.thresholds, edge_count, edges, order, bins));
        GPUK_IMPL_TRY(
            edge_count == 1
                ? gpuk_impl_launch(context, split, {blocks, threads}, scores, labels, args.count,
                                   edges, bins)
                : gpuk_impl_launch(context, bin,
                                   {blocks, threads, gpuk_impl_shared_bins_bytes(edge_count)},
                                   scores, labels, args.count, edges, edge_count, bins));
        return gpuk_impl_launch(context, gpuk_impl_sum_bins_kernel<>, {1, threads}, bins,
                                args.thresholds, order, edge_count, args.accumulate, args.state,
                                args.metrics);
    }
};
#endif

#endif
/* ======== src/metrics/regression/kernels.cuh ======== */
/* Regression metrics on the GPU: blocks write partial states, and a block a column merges them. */
#ifndef GPUK_METRICS_REGRESSION_KERNELS_CUH
#define GPUK_METRICS_REGRESSION_KERNELS_CUH

/* ======== src/metrics/regression/state.h ======== */
/* The regression math that every back end shares.
 *
 * A short run of samples is summed about an origin, its heaviest sample, so the variance cancels by
 * no more than the run's length, and constant labels give exactly 0. Runs then merge pairwise
 * (Chan, Golub and LeVeque), with each mean held in two doubles. */
#ifndef GPUK_METRICS_REGRESSION_STATE_H
#define GPUK_METRICS_REGRESSION_STATE_H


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
GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL gpuk_impl_merge_regression_kernel(
    const gpuk_regression_state *parts, int64_t part_count, bool accumulate,
    gpuk_regression_state *states, gpuk_regression_metrics *metrics) {
    gpuk_impl_merge_regression_parts(parts, part_count, accumulate, states, metrics);
}

GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL gpuk_impl_average_regression_kernel(
    const gpuk_regression_metrics *metrics, int64_t columns, gpuk_regression_metrics *average) {
    gpuk_impl_average_regression(metrics, columns, average);
}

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

    template <class Vector, class Table>
    gpuk_status enqueue(const gpuk_context *context, const gpuk_impl_regression_args &args,
                        Vector vector, Table table) const {
        const Prediction *predictions = (const Prediction *)args.predictions;
        const Label *labels = (const Label *)args.labels, *weights = (const Label *)args.weights;
        gpuk_regression_metrics *each = args.metrics ? args.metrics : metrics;
        GPUK_IMPL_TRY(args.columns == 1
                          ? gpuk_impl_launch(context, vector, {blocks, threads}, predictions,
                                             labels, weights, args.count, parts)
                          : gpuk_impl_launch(context, table, {blocks, threads}, predictions, labels,
                                             weights, args.count, args.columns, rows_at_once,
                                             parts));
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_merge_regression_kernel<>,
                                       {args.columns, part_count > 32 ? threads : 32}, parts,
                                       part_count, args.accumulate, args.state, each));
        return gpuk_impl_launch(context, gpuk_impl_average_regression_kernel<>,
                                {args.average ? 1 : 0, threads}, each, args.columns, args.average);
    }
};
#endif

#endif

/* GPUK_EVALUATION_KERNELS() defines the `_cuda` and `_workspace` of the general calls. They need
 * CUB and the host, so under NVRTC it defines nothing. */
#ifdef __CUDACC_RTC__
#define GPUK_EVALUATION_KERNELS()
#else
/* ======== src/metrics/counts/classes.cuh ======== */
/* gpuk_classes on the GPU: which kernels count, for which arguments. */
#ifndef GPUK_METRICS_COUNTS_CLASSES_CUH
#define GPUK_METRICS_COUNTS_CLASSES_CUH

/* ======== src/metrics/counts/pairs.cuh ======== */
/* The confusion matrix of labels and predictions of one integer type, at the speed of memory: each
 * block adds up a whole matrix in shared memory. */
#ifndef GPUK_METRICS_COUNTS_PAIRS_CUH
#define GPUK_METRICS_COUNTS_PAIRS_CUH

/* ======== src/metrics/counts/exact.cuh ======== */
/* Exact sums of doubles in one pass, for a table of some thousands of cells.
 *
 * Every double is a whole multiple of 2^-1075. So a cell is one long integer, in digits of 32 bits,
 * and a term touches three of them. A block keeps in shared memory the few digits that most terms
 * touch, and the rare piece outside them goes straight to global memory. Nothing is rounded before
 * the end, so neither the order of the terms nor the choice of digits can change the result. */
#ifndef GPUK_METRICS_COUNTS_EXACT_CUH
#define GPUK_METRICS_COUNTS_EXACT_CUH


#define GPUK_IMPL_DIGITS 68 /* 2^1075 times the sum of 2^31 of the largest doubles fits. */

struct gpuk_impl_exact_sums {
    uint64_t *digits; /* [GPUK_IMPL_DIGITS][cells], from zeros. The high halves hold carries. */
    int cells;
    int near_digits; /* How many a block keeps. */
    int copies;      /* Of those, so that lanes seldom meet in a small table. A power of two. */

    __host__ __device__ int near_words() const { return near_digits * cells * copies; }

    /* Five digits hold a double's bits over a range of 2^60, with room for carries. */
    void fit_into(int shared_bytes) {
        near_digits = GPUK_IMPL_MIN(shared_bytes / (4 * cells), 5);
        for (copies = 1; copies < 32 && 2 * 4 * near_words() <= shared_bytes;) copies *= 2;
    }

    __device__ double sum(int cell) const {
        double sum = 0;
        uint64_t rest = 0;
#pragma unroll 17
        for (int digit = 0; digit < GPUK_IMPL_DIGITS; digit++, rest >>= 32) {
            rest += digits[digit * cells + cell];
            sum += ldexp((double)(uint32_t)rest, 32 * digit - 1075);
        }
        return sum;
    }
};

/* A block's digits. All its threads make one, add their terms, and flush it. */
struct gpuk_impl_exact_adder {
    const gpuk_impl_exact_sums sums;
    unsigned *near; /* [near_digits][cells][copies] */
    int first;      /* The lowest of its digits. */

    /* The digits reach 2^8 times a `typical` large term, so that few carries leave them. */
    __device__ gpuk_impl_exact_adder(gpuk_impl_exact_sums sums, unsigned *shared, double typical)
        : sums(sums), near(shared),
          first(((int)(gpuk_impl_bits(typical) >> 52) + 52 + 8) / 32 + 1 - sums.near_digits) {
        for (int i = (int)threadIdx.x; i < sums.near_words(); i += (int)blockDim.x) near[i] = 0;
        __syncthreads();
    }

    /* The term is finite and above 0. */
    __device__ __forceinline__ void add(int cell, double term) const {
        const uint64_t bits = gpuk_impl_bits(term);
        const int exponent = max((int)(bits >> 52), 1), shift = exponent % 32;
        const uint64_t whole = bits - ((uint64_t)(exponent - 1) << 52);
        const int word = cell * sums.copies + ((int)threadIdx.x & (sums.copies - 1));
        unsigned piece = (unsigned)whole << shift;
        uint64_t rest = whole >> (32 - shift);
        int digit = exponent / 32;
        const auto next_digit = [&] { piece = (unsigned)rest, rest >>= 32, digit++; };
        if (!piece) next_digit(); /* As with most floats, whose low bits are zeros. */
        for (; piece || rest; next_digit())
            if ((unsigned)(digit - first) < (unsigned)sums.near_digits)
                rest += atomicAdd(near + (digit - first) * (sums.cells * sums.copies) + word,
                                  piece) > ~piece;
            else if (piece)
                gpuk_impl_add_to_word(sums.digits + digit * sums.cells + cell, piece);
    }

    __device__ void flush() const {
        __syncthreads();
        for (int i = (int)threadIdx.x; i < sums.near_words(); i += (int)blockDim.x)
            if (near[i])
                gpuk_impl_add_to_word(
                    sums.digits + (first * sums.cells + (i >> (31 - __clz(sums.copies)))), near[i]);
    }
};

#endif
/* ======== src/metrics/counts/tally.cuh ======== */
/* The calls that tally, on the GPU: a thread takes a sample, and one block finishes. */
#ifndef GPUK_METRICS_COUNTS_TALLY_CUH
#define GPUK_METRICS_COUNTS_TALLY_CUH


static inline gpuk_impl_grid gpuk_impl_thread_a_sample(int64_t count) {
    return {gpuk_impl_ceil_div(count, GPUK_IMPL_METRIC_THREADS), GPUK_IMPL_METRIC_THREADS};
}

/* Adds each thread's counts to `total`. The whole block calls it. */
static __device__ __forceinline__ void gpuk_impl_add_sample_counts(gpuk_sample_counts *total,
                                                                   gpuk_sample_counts own) {
    own = gpuk_impl_block_reduce(own, [](gpuk_sample_counts a, gpuk_sample_counts b) {
        return gpuk_sample_counts{a.used + b.used, a.invalid + b.invalid};
    });
    if (threadIdx.x != 0) return;
    gpuk_impl_add_to_word((uint64_t *)&total->used, (uint64_t)own.used);
    gpuk_impl_add_to_word((uint64_t *)&total->invalid, (uint64_t)own.invalid);
}

/* Each kind of job has these two: what a sample adds, and how a block finishes. */
template <class Job>
struct gpuk_impl_tallying;

template <class Job>
GPUK_IMPL_GENERAL_KERNEL gpuk_impl_tally_samples_kernel(const __grid_constant__ Job job,
                                                        gpuk_impl_tally_pass pass) {
    const gpuk_impl_turn turn = {pass, (int)gpuk_impl_thread_index()};
    gpuk_sample_counts counts = {0, 0};
    for (int64_t row = turn.thread; row < job.args.samples.count; row += gridDim.x * blockDim.x)
        gpuk_impl_tallying<Job>::add(job, turn, row, counts);
    if (pass != GPUK_IMPL_PASS_SCALE) gpuk_impl_add_sample_counts(job.tallies.counts, counts);
}

/* The last block to fold its cells finishes. */
template <class Job>
GPUK_IMPL_GENERAL_KERNEL gpuk_impl_finish_tally_kernel(const __grid_constant__ Job job,
                                                       unsigned *ticket) {
    const int64_t size = gpuk_impl_state_size(job.tallies.table.cells, job.tallies.matrix.cells);
    for (int64_t i = gpuk_impl_thread_index(); i < size; i += gridDim.x * blockDim.x)
        gpuk_impl_fold_entry(&job.tallies, i);
    if (gpuk_impl_is_last_block(ticket)) gpuk_impl_tallying<Job>::finish(job);
}

/* A job with its tallies laid out in the workspace. */
template <class Job>
struct gpuk_impl_tally_plan {
    Job job = {};
    unsigned *ticket;

    /* Enough copies that threads seldom meet, and few enough to fold quickly. */
    int copies_for(int64_t cells) const {
        int copies = 1;
        while (copies < 128 && copies * cells < 1 << 16 && copies * 1024 < job.args.samples.count)
            copies *= 2;
        return copies;
    }

    void carve(gpuk_impl_carver *carver, bool plain, int64_t cells, int64_t matrix_cells = 0) {
        job.tallies = gpuk_impl_carve_tallies(carver, plain, cells, copies_for(cells), matrix_cells,
                                              copies_for(matrix_cells));
        ticket = GPUK_IMPL_CARVE(carver, unsigned, 1);
    }

    /* The same for a faster kernel, which fills this many copies with counts or with doubles. */
    void carve_for_kernel(gpuk_impl_carver *carver, bool doubles, int copies, int64_t cells,
                          int64_t matrix_cells = 0) {
        job.tallies = gpuk_impl_carve_tallies(carver, true, cells, copies, matrix_cells, copies);
        job.tallies.table.doubles = job.tallies.matrix.doubles = doubles;
        ticket = GPUK_IMPL_CARVE(carver, unsigned, 1);
    }

    gpuk_status clear(const gpuk_context *context) const {
        return gpuk_impl_clear_through_ticket(context, job.tallies.table.low, ticket);
    }

    static gpuk_impl_grid grid_for(int64_t items) {
        return {gpuk_impl_grid_blocks(items, GPUK_IMPL_METRIC_THREADS, GPUK_IMPL_METRIC_BLOCKS),
                GPUK_IMPL_METRIC_THREADS};
    }

    gpuk_status finish(const gpuk_context *context) const {
        return gpuk_impl_launch(context, gpuk_impl_finish_tally_kernel<Job>,
                                grid_for(job.tallies.table.cells + job.tallies.matrix.cells), job,
                                ticket);
    }

    gpuk_status tally(const gpuk_context *context) const {
        const auto run = [&](gpuk_impl_tally_pass pass) {
            return gpuk_impl_launch(context, gpuk_impl_tally_samples_kernel<Job>,
                                    grid_for(job.args.samples.count), job, pass);
        };
        GPUK_IMPL_TRY(clear(context));
        if (!job.tallies.plain) GPUK_IMPL_TRY(run(GPUK_IMPL_PASS_SCALE));
        GPUK_IMPL_TRY(run(job.tallies.plain ? GPUK_IMPL_PASS_COUNT : GPUK_IMPL_PASS_ADD));
        return finish(context);
    }
};

#endif

#define GPUK_IMPL_PAIR_THREADS 512
#define GPUK_IMPL_WEIGHING_THREADS 1024 /* One block has all the shared memory there is. */
#define GPUK_IMPL_PAIR_CLASSES 110 /* Their matrix fits in the 48 KB that any kernel may have. */

template <class T>
struct alignas(16) gpuk_impl_sixteen_bytes {
    T of[16 / sizeof(T)];
};

/* Without weights. No block may get 2^32 samples. */
template <class T>
__global__ void __launch_bounds__(GPUK_IMPL_PAIR_THREADS, 2)
    gpuk_impl_count_pairs_kernel(const gpuk_impl_classes_job job) {
    using Pack = gpuk_impl_sixteen_bytes<T>;
    constexpr int each = 16 / sizeof(T), batch = sizeof(T) == 1 ? 2 : 4;
    extern __shared__ unsigned gpuk_impl_pair_counts[];
    const gpuk_samples &samples = job.args.samples;
    const int classes = gpuk_impl_label_values(&samples), cells = classes * classes;
    for (int cell = (int)threadIdx.x; cell < cells; cell += GPUK_IMPL_PAIR_THREADS)
        gpuk_impl_pair_counts[cell] = 0;
    __syncthreads();

    const T ignored = (T)samples.ignore_index;
    const bool ignore = samples.ignore && ignored == samples.ignore_index;
    gpuk_sample_counts counts = {0, 0};
    unsigned invalid = 0;
    const auto count = [&](T label, T predicted) {
        if (ignore && label == ignored) return;
        if ((uint64_t)label < (uint64_t)classes && (uint64_t)predicted < (uint64_t)classes)
            atomicAdd(&gpuk_impl_pair_counts[(int)label * classes + (int)predicted], 1);
        else
            invalid++;
    };
    const T *labels = (const T *)samples.labels.values;
    const T *predictions = (const T *)job.args.predictions.values;
    const bool aligned = ((uintptr_t)labels | (uintptr_t)predictions) % 16 == 0;
    const int64_t step = batch * GPUK_IMPL_PAIR_THREADS,
                  steps = aligned ? samples.count / (step * each) : 0;
    for (int64_t turn = blockIdx.x; turn < steps; turn += gridDim.x) {
        Pack label[batch], predicted[batch];
#pragma unroll
        for (int i = 0; i < batch; i++) {
            const int64_t at = turn * step + i * GPUK_IMPL_PAIR_THREADS + threadIdx.x;
            label[i] = ((const Pack *)labels)[at];
            predicted[i] = ((const Pack *)predictions)[at];
        }
#pragma unroll
        for (int i = 0; i < batch * each; i++)
            count(label[i / each].of[i % each], predicted[i / each].of[i % each]);
    }
    for (int64_t i = steps * step * each + gpuk_impl_thread_index(); i < samples.count;
         i += (int64_t)gridDim.x * GPUK_IMPL_PAIR_THREADS)
        count(labels[i], predictions[i]);
    __syncthreads();

    for (int cell = (int)threadIdx.x; job.args.matrix && cell < cells;
         cell += GPUK_IMPL_PAIR_THREADS)
        if (gpuk_impl_pair_counts[cell])
            gpuk_impl_add_to_word(job.tallies.matrix.low + cell, gpuk_impl_pair_counts[cell]);
    if (const int k = (int)threadIdx.x; k < classes) {
        unsigned labelled = 0, predicted = 0;
        for (int other = 0; other < classes; other++) {
            labelled += gpuk_impl_pair_counts[k * classes + other];
            predicted += gpuk_impl_pair_counts[other * classes + k];
        }
        const unsigned tp = gpuk_impl_pair_counts[k * classes + k];
        uint64_t *of_class = job.tallies.table.low + GPUK_IMPL_CLASS_CELLS * k;
        gpuk_impl_add_to_word(of_class + GPUK_IMPL_CELL_TP, tp);
        gpuk_impl_add_to_word(of_class + GPUK_IMPL_CELL_FP, predicted - tp);
        gpuk_impl_add_to_word(of_class + GPUK_IMPL_CELL_FN, labelled - tp);
        counts.used = labelled;
    }
    counts.invalid = invalid;
    gpuk_impl_add_sample_counts(job.tallies.counts, counts);
}

/* The largest of a block's worth of evenly spread weights. */
template <class Weight>
__device__ double gpuk_impl_typical_weight(const Weight *weights, int64_t count) {
    const double own = count ? weights[count * threadIdx.x / blockDim.x] : 0;
    return gpuk_impl_block_reduce(gpuk_impl_is_weight(own) ? fabs(own) : 0,
                                  [](double a, double b) { return fmax(a, b); });
}

/* With weights, and under 2^31 samples. */
template <class T, class Weight>
__global__ void __launch_bounds__(GPUK_IMPL_WEIGHING_THREADS, 1)
    gpuk_impl_weigh_pairs_kernel(const gpuk_impl_classes_job job, const gpuk_impl_exact_sums sums) {
    extern __shared__ unsigned gpuk_impl_pair_counts[];
    const gpuk_samples &samples = job.args.samples;
    const T *labels = (const T *)samples.labels.values;
    const T *predictions = (const T *)job.args.predictions.values;
    const Weight *weights = (const Weight *)samples.weights.values;
    const gpuk_impl_exact_adder adder(sums, gpuk_impl_pair_counts,
                                      gpuk_impl_typical_weight(weights, samples.count));

    const int classes = gpuk_impl_label_values(&samples);
    const T ignored = (T)samples.ignore_index;
    const bool ignore = samples.ignore && ignored == samples.ignore_index;
    unsigned used = 0, invalid = 0;
    const auto cell_of = [&](T label, T predicted, Weight weight) {
        const bool masked = (ignore & (label == ignored)) | (weight == 0);
        const bool valid = ((uint64_t)label < (uint64_t)classes) &
                           ((uint64_t)predicted < (uint64_t)classes) & (weight > 0) &
                           (weight < (Weight)gpuk_impl_infinity());
        used += valid & !masked;
        invalid += !valid & !masked;
        return valid & !masked ? (int)label * classes + (int)predicted : -1;
    };
    const int64_t threads = (int64_t)gridDim.x * GPUK_IMPL_WEIGHING_THREADS;
    const int64_t quads =
        gpuk_impl_holds_quads(labels, predictions, weights) ? samples.count / 4 : 0;
    gpuk_impl_quad<T> label, predicted;
    gpuk_impl_quad<Weight> next_weight;
    const auto load = [&](int64_t at) {
        if (at >= quads) return;
        label = ((const gpuk_impl_quad<T> *)labels)[at];
        predicted = ((const gpuk_impl_quad<T> *)predictions)[at];
        next_weight = ((const gpuk_impl_quad<Weight> *)weights)[at];
    };
    load(gpuk_impl_thread_index());
    for (int64_t at = gpuk_impl_thread_index(); at < quads; at += threads) {
        const gpuk_impl_quad<Weight> weight = next_weight;
        int cells[4];
#pragma unroll
        for (int i = 0; i < 4; i++) cells[i] = cell_of(label.of[i], predicted.of[i], weight.of[i]);
        load(at + threads); /* It arrives while these four are added. */
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (cells[i] >= 0) adder.add(cells[i], weight.of[i]);
    }
    for (int64_t i = 4 * quads + gpuk_impl_thread_index(); i < samples.count; i += threads)
        if (const int cell = cell_of(labels[i], predictions[i], weights[i]); cell >= 0)
            adder.add(cell, weights[i]);
    adder.flush();
    gpuk_impl_add_sample_counts(job.tallies.counts, {used, invalid});
}

static_assert(2 * GPUK_IMPL_PAIR_CLASSES <= GPUK_IMPL_METRIC_THREADS, "a thread rounds one cell");

/* A block rounds one class's row and column of those sums into the tallies. */
GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_round_pairs_kernel(const gpuk_impl_classes_job job, const gpuk_impl_exact_sums sums) {
    const int classes = (int)gridDim.x, k = (int)blockIdx.x, other = (int)threadIdx.x % classes;
    const bool in_row = (int)threadIdx.x < classes, in_either = (int)threadIdx.x < 2 * classes;
    const double sum = in_either ? sums.sum(in_row ? k * classes + other : other * classes + k) : 0;
    if (in_row && job.args.matrix)
        job.tallies.matrix.low[k * classes + other] = gpuk_impl_bits(sum);
    const double fn = gpuk_impl_block_reduce(in_row && other != k ? sum : 0);
    const double fp = gpuk_impl_block_reduce(!in_row && other != k ? sum : 0);
    if (!in_row || other != k) return;
    uint64_t *of_class = job.tallies.table.low + GPUK_IMPL_CLASS_CELLS * k;
    of_class[GPUK_IMPL_CELL_TP] = gpuk_impl_bits(sum);
    of_class[GPUK_IMPL_CELL_FP] = gpuk_impl_bits(fp);
    of_class[GPUK_IMPL_CELL_FN] = gpuk_impl_bits(fn);
}

/* Whether these kernels can take the arguments. */
static inline bool gpuk_impl_are_pairs(const gpuk_classes_args &args) {
    const gpuk_samples &samples = args.samples;
    const gpuk_type type = samples.labels.type;
    if (samples.weights.values && (samples.weights.type > GPUK_FLOAT64 || samples.count >> 31))
        return false;
    return args.predictions.values && !samples.multilabel &&
           samples.classes <= GPUK_IMPL_PAIR_CLASSES && args.predictions.type == type &&
           (type == GPUK_UINT8 || type == GPUK_INT32 || type == GPUK_INT64);
}

/* Fills in one copy of the tallies. With weights it needs `digits` for an exact sum of each pair.
 * Each block adds a whole matrix at its end, so the blocks fill a large card only once. */
template <class T>
static gpuk_status gpuk_impl_tally_pairs(const gpuk_context *context,
                                         const gpuk_impl_classes_job &job, uint64_t *digits) {
    const gpuk_samples &samples = job.args.samples;
    const int classes = gpuk_impl_label_values(&samples);
    if (!samples.weights.values)
        return gpuk_impl_launch(context, gpuk_impl_count_pairs_kernel<T>,
                                {gpuk_impl_grid_blocks(samples.count, 1 << 14, 264),
                                 GPUK_IMPL_PAIR_THREADS, 4 * classes * classes},
                                job);
    int device = 0, room = 0, processors = 0;
    cudaError_t error = cudaGetDevice(&device);
    if (!error)
        error = cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, device);
    if (!error) error = cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
    GPUK_IMPL_TRY(gpuk_impl_cuda_status(error));
    gpuk_impl_exact_sums sums = {digits, classes * classes, 0, 0};
    sums.fit_into(room - 1024); /* The block's reductions have the rest. */
    GPUK_IMPL_TRY(gpuk_impl_launch(context,
                                   samples.weights.type == GPUK_FLOAT32
                                       ? gpuk_impl_weigh_pairs_kernel<T, float>
                                       : gpuk_impl_weigh_pairs_kernel<T, double>,
                                   {gpuk_impl_grid_blocks(samples.count, 1 << 14, processors),
                                    GPUK_IMPL_WEIGHING_THREADS, 4 * sums.near_words()},
                                   job, sums));
    return gpuk_impl_launch(context, gpuk_impl_round_pairs_kernel<>,
                            {classes, GPUK_IMPL_METRIC_THREADS}, job, sums);
}

#endif
/* ======== src/metrics/counts/scan.cuh ======== */
/* Long rows of scores on the GPU. A warp reads each, so that its loads keep up with memory. */
#ifndef GPUK_METRICS_COUNTS_SCAN_CUH
#define GPUK_METRICS_COUNTS_SCAN_CUH


#define GPUK_IMPL_LONG_ROW 24 /* From here on a warp reads a row faster than a thread does. */

/* Four scores from class `k` on. Those past the row's end are `padding`. */
template <class T, class Real>
__device__ __forceinline__ void gpuk_impl_load_scores(const T *row, int k, int classes,
                                                      bool aligned, Real padding, Real *scores) {
    if (aligned && k < classes) {
        const gpuk_impl_quad<T> quad = *(const gpuk_impl_quad<T> *)(row + k);
#pragma unroll
        for (int j = 0; j < 4; j++) scores[j] = gpuk_impl_widen(quad.of[j]);
    } else {
#pragma unroll
        for (int j = 0; j < 4; j++)
            scores[j] = k + j < classes ? gpuk_impl_widen(row[k + j]) : padding;
    }
}

/* gpuk_impl_scan_scores, with a warp for each row. */
template <class T, bool probabilities>
__global__ void __launch_bounds__(GPUK_IMPL_METRIC_THREADS, 4)
    gpuk_impl_scan_scores_kernel(const gpuk_samples samples, gpuk_impl_score_row *scanned) {
    using Real = gpuk_impl_real<T>;
    constexpr int length = gpuk_impl_run_length<Real>;
    const int64_t row = gpuk_impl_thread_index() / 32;
    if (row >= samples.count) return;
    const int classes = (int)samples.classes, lane = gpuk_impl_lane();
    const T *scores = (const T *)samples.scores.values + row * classes;
    const bool aligned = classes % 4 == 0 && gpuk_impl_holds_quads(scores);
    const int label = gpuk_impl_as_class(gpuk_impl_element(samples.labels, row), classes);
    if (label < 0) return; /* Nothing reads this row's result. */

    const Real own = gpuk_impl_widen(scores[label]), lowest = -(Real)gpuk_impl_infinity();
    Real best = lowest;
    int predicted = 0, ahead = 0;
    double squares = 0;
    bool valid = true;
    for (int first = 4 * lane; first < classes; first += 32 * length) {
        Real run[length];
#pragma unroll
        for (int i = 0; i < length; i += 4)
            gpuk_impl_load_scores(scores, first + 32 * i, classes, aligned,
                                  probabilities ? 0 : lowest, run + i);
#pragma unroll
        for (int i = 0; i < length; i++) {
            const int k = first + i / 4 * 128 + i % 4;
            const Real score = run[i];
            valid &= probabilities ? score >= 0 && score <= 1 : score == score;
            if (!probabilities && (score > own || (score == own && k < label))) ahead++;
            if (probabilities && k != label) squares += (double)score * score;
            if (score > best) best = score, predicted = k;
        }
    }
    const Real top = gpuk_impl_warp_reduce(best, [](Real a, Real b) { return a > b ? a : b; });
    predicted = gpuk_impl_warp_reduce(!valid        ? (int)GPUK_IMPL_INVALID
                                      : best == top ? predicted
                                                    : classes,
                                      [](int a, int b) { return a < b ? a : b; });
    if (probabilities)
        squares = gpuk_impl_warp_reduce(squares);
    else
        ahead = gpuk_impl_warp_reduce(ahead);
    if (lane == 0) scanned[row] = {top, squares, predicted, ahead};
}

/* Room for the rows that gpuk_impl_scan_long_rows writes; none if threads should read them. */
static inline int64_t gpuk_impl_rows_to_scan(const gpuk_samples &samples) {
    const bool long_rows = !samples.multilabel && samples.classes >= GPUK_IMPL_LONG_ROW;
    return long_rows && samples.scores.type <= GPUK_BFLOAT16 ? samples.count : 0;
}

template <bool probabilities>
static gpuk_status gpuk_impl_scan_long_rows(const gpuk_context *context,
                                            const gpuk_samples &samples,
                                            gpuk_impl_score_row *scanned) {
    void (*const kernels[])(gpuk_samples, gpuk_impl_score_row *) = {
        gpuk_impl_scan_scores_kernel<float, probabilities>,
        gpuk_impl_scan_scores_kernel<double, probabilities>,
        gpuk_impl_scan_scores_kernel<gpuk_half, probabilities>,
        gpuk_impl_scan_scores_kernel<gpuk_bfloat16, probabilities>};
    const int threads = GPUK_IMPL_METRIC_THREADS;
    return gpuk_impl_launch(context, kernels[samples.scores.type],
                            {gpuk_impl_ceil_div(samples.count, threads / 32), threads}, samples,
                            scanned);
}

#endif

template <>
struct gpuk_impl_tallying<gpuk_impl_classes_job> {
    using Job = gpuk_impl_classes_job;

    static __device__ void add(const Job &job, gpuk_impl_turn turn, int64_t row,
                               gpuk_sample_counts &counts) {
        gpuk_impl_tally_classes(&job, turn, row, &counts);
    }

    static __device__ void finish(const Job &job) {
        if (!job.args.of_class && !job.args.metrics) return;
        const auto totals =
            gpuk_impl_block_add_doubles(gpuk_impl_total_classes(&job, threadIdx.x, blockDim.x));
        const auto sums = gpuk_impl_block_add_doubles(
            gpuk_impl_sum_classes(&job, totals, threadIdx.x, blockDim.x));
        if (threadIdx.x == 0) gpuk_impl_write_classes(&job, totals, &sums);
    }
};

template <class Score, class Label>
GPUK_IMPL_GENERAL_KERNEL gpuk_impl_tally_binary_kernel(const gpuk_impl_classes_job job) {
    const gpuk_samples &samples = job.args.samples;
    const gpuk_confusion_state own = gpuk_impl_confusion_of_block(
        (const Score *)samples.scores.values, (const Label *)samples.labels.values, samples.count,
        gpuk_impl_as_edge<Score>(job.args.threshold));
    if (threadIdx.x == 0) gpuk_impl_tally_confusion(&job, own);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_classes_plan {
    gpuk_impl_tally_plan<gpuk_impl_classes_job> plan;
    bool pairs, binary; /* Whether one of the two fast paths applies. */
    uint64_t *digits;
    int64_t long_rows;
    gpuk_impl_score_row *scanned;

    gpuk_impl_classes_plan(const gpuk_classes_args &args, gpuk_impl_carver *carver)
        : pairs(gpuk_impl_are_pairs(args)), binary(gpuk_impl_is_plain_confusion(&args)) {
        const bool weighted = args.samples.weights.values;
        const int64_t classes = gpuk_impl_class_count(&args.samples);
        const int64_t cells = gpuk_impl_class_cells(&args), matrix = gpuk_impl_matrix_cells(&args);
        plan.job.args = args;
        digits = GPUK_IMPL_CARVE(carver, uint64_t,
                                 pairs && weighted ? GPUK_IMPL_DIGITS * classes * classes : 0);
        if (pairs || binary)
            plan.carve_for_kernel(carver, weighted, 1, cells, matrix);
        else
            plan.carve(carver, !weighted, cells, matrix);
        plan.job.tallies.matrix.sums = args.matrix;
        GPUK_IMPL_USE_STATES(plan.job.tallies, args);
        long_rows = args.predictions.values ? 0 : gpuk_impl_rows_to_scan(args.samples);
        scanned = GPUK_IMPL_CARVE(carver, gpuk_impl_score_row, long_rows);
    }

    gpuk_status tally_fast(const gpuk_context *context) const {
        const gpuk_samples &samples = plan.job.args.samples;
        if (binary)
            return gpuk_impl_with_binary_types(samples, [&](auto score, auto label) {
                using Score = decltype(score);
                using Label = decltype(label);
                const int64_t blocks =
                    gpuk_impl_confusion_plan<Score, Label>::blocks_for(samples.count);
                return gpuk_impl_launch(context, gpuk_impl_tally_binary_kernel<Score, Label>,
                                        {blocks, GPUK_IMPL_METRIC_THREADS}, plan.job);
            });
        switch (samples.labels.type) {
        case GPUK_UINT8: return gpuk_impl_tally_pairs<uint8_t>(context, plan.job, digits);
        case GPUK_INT32: return gpuk_impl_tally_pairs<int32_t>(context, plan.job, digits);
        default: return gpuk_impl_tally_pairs<int64_t>(context, plan.job, digits);
        }
    }

    gpuk_status enqueue(const gpuk_context *context) {
        if (pairs || binary) {
            GPUK_IMPL_TRY(gpuk_impl_clear_through_ticket(context, digits, plan.ticket));
            GPUK_IMPL_TRY(tally_fast(context));
            return plan.finish(context);
        }
        if (long_rows) {
            GPUK_IMPL_TRY(gpuk_impl_scan_long_rows<false>(context, plan.job.args.samples, scanned));
            plan.job.scanned = scanned;
        }
        return plan.tally(context);
    }
};

#endif
/* ======== src/metrics/counts/probabilities.cuh ======== */
/* gpuk_probabilities on the GPU. */
#ifndef GPUK_METRICS_COUNTS_PROBABILITIES_CUH
#define GPUK_METRICS_COUNTS_PROBABILITIES_CUH


template <>
struct gpuk_impl_tallying<gpuk_impl_probabilities_job> {
    using Job = gpuk_impl_probabilities_job;

    static __device__ void add(const Job &job, gpuk_impl_turn turn, int64_t row,
                               gpuk_sample_counts &counts) {
        gpuk_impl_tally_probabilities(&job, turn, row, &counts);
    }

    static __device__ void finish(const Job &job) {
        if (!job.args.bins && !job.args.metrics) return;
        const auto sums =
            gpuk_impl_block_add_doubles(gpuk_impl_sum_calibration(&job, threadIdx.x, blockDim.x));
        if (threadIdx.x == 0) gpuk_impl_write_probabilities(&job, sums);
    }
};

static __device__ __forceinline__ gpuk_impl_bin_sums operator+(gpuk_impl_bin_sums a,
                                                               gpuk_impl_bin_sums b) {
    return {a.weight + b.weight, a.confidence + b.confidence, a.accuracy + b.accuracy,
            a.log_loss + b.log_loss, a.brier + b.brier};
}

/* One pass without atomics, for no more bins than a block has threads. Each thread puts a label's
 * terms in shared memory, and then collects some of those of one bin, always in the same order. A
 * block fills its own copy of the tallies. */
GPUK_IMPL_ON_DEMAND __global__ void __launch_bounds__(GPUK_IMPL_METRIC_THREADS, 4)
    gpuk_impl_sum_bins_of_labels_kernel(const __grid_constant__ gpuk_impl_probabilities_job job) {
    constexpr int threads = GPUK_IMPL_METRIC_THREADS;
    __shared__ gpuk_impl_bin_sums terms[threads];
    __shared__ int bin_of[threads];
    const int bins = (int)job.args.bin_count, me = (int)threadIdx.x, collectors = threads / bins;
    const int64_t each = gpuk_impl_labels_each(&job.args.samples),
                  labels = job.args.samples.count * each;
    gpuk_sample_counts counts = {0, 0};
    gpuk_impl_bin_sums sums = {};
    for (int64_t i = gpuk_impl_thread_index(); i - me < labels; i += (int64_t)gridDim.x * threads) {
        bin_of[me] =
            i < labels ? gpuk_impl_bin_label(&job, each == 1 ? i : i / each, i, &counts, terms + me)
                       : -1;
        __syncthreads();
        gpuk_impl_bin_sums part = {}; /* Short sums round less. */
        for (int other = me / bins; other < threads; other += collectors)
            if (bin_of[other] == me % bins) part = part + terms[other];
        sums = sums + part;
        __syncthreads();
    }
    sums =
        gpuk_impl_column_sum(sums, bins); /* It leaves out the threads past the last whole row. */
    const gpuk_impl_tally_table &table = job.tallies.table;
    if (me < bins) ((gpuk_impl_bin_sums *)(table.low + blockIdx.x * table.pitch))[me] = sums;
    gpuk_impl_add_sample_counts(job.tallies.counts, counts);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_probabilities_plan {
    static constexpr int threads = GPUK_IMPL_METRIC_THREADS;
    gpuk_impl_tally_plan<gpuk_impl_probabilities_job> plan;
    gpuk_impl_score_row *scanned;

    gpuk_impl_probabilities_plan(const gpuk_probabilities_args &args, gpuk_impl_carver *carver) {
        const int64_t labels = args.samples.count * gpuk_impl_labels_each(&args.samples);
        /* Enough to fill a large card once, and that no thread's sum gets long enough to drift. */
        const int64_t blocks = gpuk_impl_grid_blocks(labels, threads, 528 + (labels >> 20));
        plan.job.args = args;
        if (args.bin_count <= threads)
            plan.carve_for_kernel(carver, true, (int)blocks, GPUK_IMPL_BIN_CELLS * args.bin_count);
        else
            plan.carve(carver, false, GPUK_IMPL_BIN_CELLS * args.bin_count);
        GPUK_IMPL_USE_STATES(plan.job.tallies, args);
        scanned =
            GPUK_IMPL_CARVE(carver, gpuk_impl_score_row, gpuk_impl_rows_to_scan(args.samples));
    }

    gpuk_status enqueue(const gpuk_context *context) {
        const gpuk_impl_tally_table &table = plan.job.tallies.table;
        if (gpuk_impl_rows_to_scan(plan.job.args.samples)) {
            GPUK_IMPL_TRY(gpuk_impl_scan_long_rows<true>(context, plan.job.args.samples, scanned));
            plan.job.scanned = scanned;
        }
        if (!table.doubles) return plan.tally(context);
        GPUK_IMPL_TRY(plan.clear(context));
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_sum_bins_of_labels_kernel<>,
                                       {table.copies, threads}, plan.job));
        return plan.finish(context);
    }
};

#endif
/* ======== src/metrics/curves/concordance.cuh ======== */
/* Harrell's index on the GPU. Sorts put the samples in order of time, events first, and turn each
 * risk into its rank. An event is then comparable with a range: all that follow its own group.
 *
 * The lower ranks in every range are counted at once, as in a wavelet matrix. For each bit from the
 * top, the ranks are split stably into those with a 0 and those with a 1, and each range follows
 * the side that its own rank is on. What is left of it at the end is the ties. */
#ifndef GPUK_METRICS_CURVES_CONCORDANCE_CUH
#define GPUK_METRICS_CURVES_CONCORDANCE_CUH

/* ======== src/metrics/curves/concordance.h ======== */
/* What both back ends share of Harrell's index. */
#ifndef GPUK_METRICS_CURVES_CONCORDANCE_H
#define GPUK_METRICS_CURVES_CONCORDANCE_H


/* 1 for an event and 0 if censored; or masked, or invalid. */
GPUK_IMPL_INLINE int gpuk_impl_event_at(const gpuk_concordance_args *args, int64_t row) {
    const double time = gpuk_impl_element(args->times, row);
    const double event = gpuk_impl_element(args->events, row);
    const double risk = gpuk_impl_element(args->risks, row);
    if (time != time || event != event) return GPUK_IMPL_MASKED;
    return risk == risk ? gpuk_impl_as_class(event, 2) : (int)GPUK_IMPL_INVALID;
}

GPUK_IMPL_INLINE gpuk_concordance_metrics
gpuk_impl_finish_concordance(gpuk_concordance_metrics counted) {
    counted.index =
        gpuk_impl_spoiler(counted.counts) +
        (double)(2 * counted.concordant + counted.tied) / (double)(2 * counted.comparable);
    return counted;
}

#endif
/* ======== src/metrics/curves/curves.cuh ======== */
/* Curves on the GPU. One radix sort orders a batch of columns, by column and then by score. Blocks
 * then sum chunks of a column, a scan gives what comes before each, and the blocks go over their
 * chunks again to take the steps. */
#ifndef GPUK_METRICS_CURVES_CURVES_CUH
#define GPUK_METRICS_CURVES_CURVES_CUH

/* ======== src/metrics/curves/delong.h ======== */
/* DeLong's variance of an AUC. A sample's placement is the share of the other class that it is in
 * the right order with, and the AUC is the mean placement of either class. So its variance is that
 * of the positives' mean plus that of the negatives'. Placements are read off the ROC curve. */
#ifndef GPUK_METRICS_CURVES_DELONG_H
#define GPUK_METRICS_CURVES_DELONG_H

/* ======== src/metrics/curves/curves.h ======== */
/* ROC and precision-recall curves with weights. A column's samples are sorted from the highest
 * score down, with those that do not count last, and each distinct score is a step of the curves.
 */
#ifndef GPUK_METRICS_CURVES_CURVES_H
#define GPUK_METRICS_CURVES_CURVES_H

/* ======== src/metrics/curves/ranking.h ======== */
/* The areas under the curves of a binary task without weights, on every back end. */
#ifndef GPUK_METRICS_CURVES_RANKING_H
#define GPUK_METRICS_CURVES_RANKING_H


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

/* Whether a float holds every value of this type, so that keys of 32 bits can sort it. */
GPUK_IMPL_INLINE bool gpuk_impl_floats_suffice(gpuk_type type) {
    return type != GPUK_FLOAT64 && type < GPUK_INT32;
}

/* A sample in one column. Its tag is 4 times its row, plus one of the GPUK_IMPL_CLASS_ values. */
typedef struct gpuk_impl_ranked {
    uint64_t key;
    uint32_t tag;
} gpuk_impl_ranked;

/* The key has 32 bits if floats suffice, and all its bits are 1 if the sample does not count. */
GPUK_IMPL_INLINE gpuk_impl_ranked gpuk_impl_rank_sample(const gpuk_samples *samples, int64_t row,
                                                        int64_t column) {
    const int64_t i = row * samples->classes + column;
    const double score = gpuk_impl_element(samples->scores, i);
    const int label = gpuk_impl_label_at(samples, samples->multilabel ? i : row,
                                         gpuk_impl_weight_at(samples, row));
    const int kind = label == GPUK_IMPL_MASKED ? (int)GPUK_IMPL_CLASS_MASKED
                     : label < 0 || score != score
                         ? (int)GPUK_IMPL_CLASS_INVALID
                         : label == (gpuk_impl_is_multiclass(samples) ? column : 1);
    const bool counts = kind <= GPUK_IMPL_CLASS_1;
    gpuk_impl_ranked ranked = {~0ULL, (uint32_t)(4 * row + kind)};
    if (gpuk_impl_floats_suffice(samples->scores.type)) {
        const uint32_t sign = 1U << 31, bits = gpuk_impl_bits_of_float((float)score) ^ sign;
        ranked.key = !counts ? ~0U : bits & sign ? 0 - bits : bits | sign;
    } else if (counts) {
        ranked.key = gpuk_impl_order_key(-score);
    }
    return ranked;
}

/* A stretch of sorted samples. */
typedef struct gpuk_impl_stretch {
    double tp, fp;           /* The weight of its positives and its negatives. */
    double open_tp, open_fp; /* The same since its last whole step. */
    int32_t steps, used, invalid, padding;
} gpuk_impl_stretch;

GPUK_IMPL_INLINE gpuk_impl_stretch gpuk_impl_no_stretch(void) {
    const gpuk_impl_stretch none = {0, 0, 0, 0, 0, 0, 0, 0};
    return none;
}

GPUK_IMPL_INLINE gpuk_impl_stretch gpuk_impl_join_stretches(gpuk_impl_stretch a,
                                                            gpuk_impl_stretch b) {
    const gpuk_impl_stretch joined = {a.tp + b.tp,
                                      a.fp + b.fp,
                                      b.open_tp + (b.steps ? 0 : a.open_tp),
                                      b.open_fp + (b.steps ? 0 : a.open_fp),
                                      a.steps + b.steps,
                                      a.used + b.used,
                                      a.invalid + b.invalid,
                                      0};
    return joined;
}

GPUK_IMPL_INLINE void gpuk_impl_extend_stretch(gpuk_impl_stretch *stretch,
                                               const gpuk_samples *samples, uint32_t tag) {
    const uint32_t kind = tag % 4;
    const bool counts = kind <= GPUK_IMPL_CLASS_1;
    const double weight = counts ? gpuk_impl_weight_at(samples, tag / 4) : 0;
    const double tp = kind == GPUK_IMPL_CLASS_1 ? weight : 0, fp = weight - tp;
    stretch->tp += tp;
    stretch->fp += fp;
    stretch->open_tp += tp;
    stretch->open_fp += fp;
    stretch->used += counts;
    stretch->invalid += kind == GPUK_IMPL_CLASS_INVALID;
}

GPUK_IMPL_INLINE void gpuk_impl_close_step(gpuk_impl_stretch *stretch) {
    stretch->open_tp = stretch->open_fp = 0;
    stretch->steps++;
}

/* The open step of a stretch from the column's start, which ends with the sample `tag`: writes its
 * point, and returns its areas in units of the weights. `scale` is about 1 over their total, so
 * that no product of two overflows or vanishes. */
GPUK_IMPL_INLINE gpuk_impl_areas gpuk_impl_take_step(const gpuk_curves_args *args, int64_t column,
                                                     const gpuk_impl_stretch *to, uint32_t tag,
                                                     double scale) {
    const gpuk_samples *samples = &args->samples;
    if (args->points) {
        const double score =
            gpuk_impl_element(samples->scores, tag / 4 * samples->classes + column);
        const gpuk_curve_point point = {score + 0.0, to->tp, to->fp}; /* Never -0. */
        args->points[column * samples->count + to->steps] = point;
    }
    const gpuk_impl_areas areas = {to->open_fp * ((2 * to->tp - to->open_tp) * scale),
                                   to->open_tp > 0 ? to->open_tp * (to->tp / (to->tp + to->fp))
                                                   : 0};
    return areas;
}

/* A power of two, which rounds nothing. */
GPUK_IMPL_INLINE double gpuk_impl_area_scale(double weight) {
    const uint64_t exponent = gpuk_impl_bits(weight) >> 52;
    return gpuk_impl_from_bits((2046 - GPUK_IMPL_MIN(exponent, 2045)) << 52);
}

GPUK_IMPL_INLINE gpuk_curve_metrics gpuk_impl_finish_curve(gpuk_impl_stretch all,
                                                           gpuk_impl_areas areas, double scale) {
    const gpuk_sample_counts counts = {all.used, all.invalid};
    const double spoiler = gpuk_impl_spoiler(counts);
    const gpuk_curve_metrics metrics = {
        counts,
        all.tp,
        all.fp,
        {spoiler + areas.roc / (2 * (all.tp * scale) * all.fp),
         spoiler + gpuk_impl_ratio_or_zero(areas.precision, all.tp)}};
    return metrics;
}

/* Whether the code of gpuk_ranking_NAME, which is faster, can do this call. */
GPUK_IMPL_INLINE bool gpuk_impl_is_plain_ranking(const gpuk_curves_args *args) {
    return !args->point_counts && gpuk_impl_is_plain_binary(&args->samples);
}

GPUK_IMPL_INLINE gpuk_curve_metrics gpuk_impl_curve_of_ranking(gpuk_ranking_metrics ranking) {
    const gpuk_curve_metrics metrics = {
        {ranking.positives + ranking.negatives, ranking.invalid_count},
        (double)ranking.positives,
        (double)ranking.negatives,
        {ranking.roc_auc, ranking.average_precision}};
    return metrics;
}

typedef struct gpuk_impl_curve_sums {
    gpuk_curve_areas macro, weighted;
    double positives;
} gpuk_impl_curve_sums;

/* Writes the columns `first`, `first + step` and so on, and sums them. */
GPUK_IMPL_INLINE gpuk_impl_curve_sums gpuk_impl_sum_curves(const gpuk_curves_args *args,
                                                           const gpuk_curve_metrics *columns,
                                                           int64_t first, int64_t step) {
    gpuk_impl_curve_sums sums = {{0, 0}, {0, 0}, 0};
    for (int64_t k = first; k < args->samples.classes; k += step) {
        const gpuk_curve_metrics of = columns[k];
        if (args->of_class) args->of_class[k] = of;
        sums.macro.roc_auc += of.areas.roc_auc;
        sums.macro.average_precision += of.areas.average_precision;
        if (of.positives == 0 && !of.counts.invalid) continue;
        sums.weighted.roc_auc += of.positives * of.areas.roc_auc;
        sums.weighted.average_precision += of.positives * of.areas.average_precision;
        sums.positives += of.positives;
    }
    return sums;
}

GPUK_IMPL_INLINE void gpuk_impl_write_curves(const gpuk_curves_args *args,
                                             gpuk_impl_curve_sums sums) {
    const double columns = (double)args->samples.classes;
    const gpuk_curve_areas macro = {sums.macro.roc_auc / columns,
                                    sums.macro.average_precision / columns};
    const gpuk_curve_areas weighted = {sums.weighted.roc_auc / sums.positives,
                                       sums.weighted.average_precision / sums.positives};
    if (args->macro) *args->macro = macro;
    if (args->weighted) *args->weighted = sums.positives == 0 ? macro : weighted;
}

#endif

/* For each class, the squared deviations of the scores', the other scores' and their difference's
 * placements. */
#define GPUK_IMPL_DELONG_CELLS 6

typedef struct gpuk_impl_delong_curve {
    gpuk_curve_metrics metrics;
    int64_t point_count;
} gpuk_impl_delong_curve;

typedef struct gpuk_impl_delong_job {
    gpuk_impl_tallies tallies;
    gpuk_delong_args args;
    gpuk_impl_delong_curve *curves; /* [2] */
    gpuk_curve_point *points[2];
    double quantile; /* Standard errors to each side of an interval. */
} gpuk_impl_delong_job;

GPUK_IMPL_INLINE int gpuk_impl_delong_sides(const gpuk_delong_args *args) {
    return args->other_scores.values ? 2 : 1;
}

GPUK_IMPL_INLINE gpuk_array gpuk_impl_delong_scores(const gpuk_delong_args *args, int side) {
    return side ? args->other_scores : args->samples.scores;
}

/* The call that makes one side's curve. */
static inline gpuk_curves_args gpuk_impl_delong_curve_args(const gpuk_impl_delong_job *job,
                                                           int side) {
    gpuk_curves_args args;
    memset(&args, 0, sizeof args);
    args.samples = job->args.samples;
    args.samples.scores = gpuk_impl_delong_scores(&job->args, side);
    args.of_class = &job->curves[side].metrics;
    args.points = job->points[side];
    args.point_counts = &job->curves[side].point_count;
    return args;
}

/* The z with this chance that |Z| < z. Newton's steps rise to it, since erfc is convex. */
static inline double gpuk_impl_normal_quantile(double confidence) {
    double z = 0;
    for (int step = 0; step < 60; step++)
        z += (erfc(z / sqrt(2.0)) - (1 - confidence)) * sqrt(GPUK_IMPL_PI / 2) * exp(z * z / 2);
    return z;
}

/* A placement less the AUC. */
GPUK_IMPL_INLINE double gpuk_impl_deviation(const gpuk_impl_delong_job *job, int side, double score,
                                            int label) {
    const gpuk_curve_metrics *all = &job->curves[side].metrics;
    const gpuk_curve_point *points = job->points[side], none = {0, 0, 0};
    int64_t step = 0;
    for (int64_t left = job->curves[side].point_count; left > 1; left -= left / 2) {
#ifndef __CUDA_ARCH__
        /* A core would wait for each point in turn, so it fetches both next ones. */
        __builtin_prefetch(points + step + left / 4);
        __builtin_prefetch(points + step + left / 2 + left / 4);
#endif
        step += points[step + left / 2].threshold >= score ? left / 2 : 0;
    }
    const gpuk_curve_point through = points[step], before = step ? points[step - 1] : none;
    const double placement = label ? 1 - (before.fp + through.fp) / (2 * all->negatives)
                                   : (before.tp + through.tp) / (2 * all->positives);
    return placement - all->areas.roc_auc;
}

GPUK_IMPL_INLINE void gpuk_impl_tally_delong(const gpuk_impl_delong_job *job, gpuk_impl_turn turn,
                                             int64_t row, gpuk_sample_counts *counts) {
    const int sides = gpuk_impl_delong_sides(&job->args);
    int label = gpuk_impl_label_at(&job->args.samples, row, 1);
    double deviations[3] = {0, 0, 0};
    for (int side = 0; side < sides && label >= 0; side++) {
        const double score = gpuk_impl_element(gpuk_impl_delong_scores(&job->args, side), row);
        if (score == score)
            deviations[side] = gpuk_impl_deviation(job, side, score, label);
        else
            label = GPUK_IMPL_INVALID;
    }
    if (!gpuk_impl_count_sample(counts, label)) return;
    deviations[2] = deviations[0] - deviations[1];
    for (int i = 0; i < 2 * sides - 1; i++)
        gpuk_impl_tally_add(&job->tallies.table, turn, 3 * label + i,
                            deviations[i] * deviations[i]);
}

GPUK_IMPL_INLINE gpuk_interval gpuk_impl_delong_interval(const gpuk_impl_delong_job *job, int which,
                                                         double value, double least) {
    const double *squares = job->tallies.table.sums + which;
    const double p = job->curves[0].metrics.positives, n = job->curves[0].metrics.negatives;
    const double error = value == value && p > 1 && n > 1
                             ? sqrt(squares[0] / (n * (n - 1)) + squares[3] / (p * (p - 1)))
                             : gpuk_impl_nan();
    const double low = value - job->quantile * error, high = value + job->quantile * error;
    const gpuk_interval interval = {value, error, low < least ? least : low, high > 1 ? 1 : high};
    return interval;
}

GPUK_IMPL_INLINE void gpuk_impl_write_delong(const gpuk_impl_delong_job *job) {
    const double spoiler = gpuk_impl_spoiler(*job->tallies.counts);
    const double auc = spoiler + job->curves[0].metrics.areas.roc_auc;
    const double other = job->args.other_scores.values
                             ? spoiler + job->curves[1].metrics.areas.roc_auc
                             : gpuk_impl_nan();
    const gpuk_interval difference = gpuk_impl_delong_interval(job, 2, auc - other, -1);
    const bool same = difference.value == 0 && difference.standard_error == 0;
    const gpuk_delong_metrics metrics = {
        *job->tallies.counts, gpuk_impl_delong_interval(job, 0, auc, 0),
        gpuk_impl_delong_interval(job, 1, other, 0), difference,
        same ? 1 : erfc(fabs(difference.value) / (sqrt(2.0) * difference.standard_error))};
    if (job->args.metrics) *job->args.metrics = metrics;
}

#endif
/* ======== src/metrics/curves/ranking.cuh ======== */
/* ROC AUC and average precision on the GPU. One radix sort puts the highest score first and the
 * samples that do not count last. Each 32 sorted samples then shrink to a few bit masks, a scan
 * gives the counts before them, and a thread adds the steps of the curves that end among them. */
#ifndef GPUK_METRICS_CURVES_RANKING_CUH
#define GPUK_METRICS_CURVES_RANKING_CUH


#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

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
    int64_t step_end;       /* Where its last whole step ends, or 0. */
    int64_t step_positives; /* The positives until then. */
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
GPUK_IMPL_GENERAL_KERNEL gpuk_impl_rank_keys_kernel(const Score *scores, const Label *labels,
                                                    int64_t count, gpuk_impl_key_of<Score> *keys,
                                                    uint8_t *kinds) {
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
GPUK_IMPL_GENERAL_KERNEL gpuk_impl_rank_marks_kernel(const Key *__restrict__ keys,
                                                     const uint8_t *__restrict__ kinds,
                                                     int64_t count, gpuk_impl_rank_marks *all_marks,
                                                     gpuk_impl_rank_span *spans) {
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
GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL gpuk_impl_rank_steps_kernel(
    const gpuk_impl_rank_marks *all_marks, const gpuk_impl_rank_span *before, int64_t words,
    gpuk_impl_grid_scratch<gpuk_impl_rank_sums> scratch, gpuk_ranking_metrics *metrics) {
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

    gpuk_status enqueue(const gpuk_context *context, const gpuk_impl_ranking_args &args) {
        GPUK_IMPL_TRY(gpuk_impl_cuda_status(measured));
        if (!args.metrics) return gpuk_impl_ok();
        if (count > 0) {
            GPUK_IMPL_TRY(gpuk_impl_launch(
                context, gpuk_impl_rank_keys_kernel<Score, Label>,
                {gpuk_impl_ceil_div(count, GPUK_IMPL_KEYS_EACH * threads), threads},
                (const Score *)args.scores, (const Label *)args.labels, count, keys.Current(),
                kinds.Current()));
            GPUK_IMPL_TRY(gpuk_impl_cuda_status(sort(gpuk_impl_stream(context))));
            GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_rank_marks_kernel<Key>,
                                           {gpuk_impl_ceil_div(words, threads), threads},
                                           keys.Current(), kinds.Current(), count, marks, spans));
            GPUK_IMPL_TRY(gpuk_impl_cuda_status(scan(gpuk_impl_stream(context))));
        }
        return gpuk_impl_launch_reduction(context, gpuk_impl_rank_steps_kernel<>, {blocks, threads},
                                          scratch.ticket, marks, spans, words, scratch,
                                          args.metrics);
    }
};

#endif

#define GPUK_IMPL_CURVE_RUN 8 /* Sorted samples for each thread. */
#define GPUK_IMPL_CURVE_CHUNK (GPUK_IMPL_CURVE_RUN * GPUK_IMPL_METRIC_THREADS)

/* The one sort of all these calls: each kind that CUB compiles costs seconds. */
GPUK_IMPL_ON_DEMAND struct gpuk_impl_keyed_sort {
    cub::DoubleBuffer<uint64_t> keys;
    cub::DoubleBuffer<uint32_t> tags;
    void *spare = nullptr; /* While it is null, CUB only measures. */
    size_t spare_bytes = 0;
    gpuk_status measured;

    void carve(gpuk_impl_carver *carver, int64_t count) {
        for (uint64_t *&buffer : keys.d_buffers) buffer = GPUK_IMPL_CARVE(carver, uint64_t, count);
        for (uint32_t *&buffer : tags.d_buffers) buffer = GPUK_IMPL_CARVE(carver, uint32_t, count);
        measured = run(nullptr, count, 64);
        spare = gpuk_impl_carve(carver, (int64_t)spare_bytes);
    }

    gpuk_status run(const gpuk_context *context, int64_t count, int bits) {
        return gpuk_impl_cuda_status(cub::DeviceRadixSort::SortPairs(
            spare, spare_bytes, keys, tags, (int)count, 0, bits, gpuk_impl_stream(context)));
    }
};

/* The columns from `first` on, and their place in the workspace. */
struct gpuk_impl_curve_batch {
    gpuk_curves_args args;
    int64_t first, columns, chunks;
    uint64_t *keys;
    uint32_t *tags;
    gpuk_impl_stretch *stretches; /* [columns][chunks + 1] */
    gpuk_impl_areas *areas;       /* [columns][chunks] */
    gpuk_curve_metrics *of_class; /* [classes] */
};

GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_curve_keys_kernel(const gpuk_impl_curve_batch batch) {
    const unsigned i = (unsigned)gpuk_impl_thread_index(), columns = (unsigned)batch.columns;
    if (i >= batch.args.samples.count * columns) return;
    const gpuk_impl_ranked ranked =
        gpuk_impl_rank_sample(&batch.args.samples, i / columns, batch.first + i % columns);
    batch.keys[i] = (uint64_t)(i % columns) << 32 | ranked.key;
    batch.tags[i] = ranked.tag;
}

struct gpuk_impl_stretch_joiner {
    __device__ gpuk_impl_stretch operator()(gpuk_impl_stretch a, gpuk_impl_stretch b) const {
        return gpuk_impl_join_stretches(a, b);
    }
};

/* A block takes a chunk. At first it only writes its stretch; with `stepping` it starts from the
 * stretch before it. */
template <bool stepping>
GPUK_IMPL_GENERAL_KERNEL gpuk_impl_curve_chunk_kernel(const gpuk_impl_curve_batch batch) {
    const gpuk_samples &samples = batch.args.samples;
    const int64_t column = blockIdx.x / (unsigned)batch.chunks;
    const int64_t chunk = blockIdx.x % (unsigned)batch.chunks;
    const int64_t first = chunk * GPUK_IMPL_CURVE_CHUNK + threadIdx.x * GPUK_IMPL_CURVE_RUN;
    const int64_t at = column * samples.count + first, left = samples.count - first;
    uint64_t keys[GPUK_IMPL_CURVE_RUN + 1];
    uint32_t tags[GPUK_IMPL_CURVE_RUN];
#pragma unroll
    for (int i = 0; i <= GPUK_IMPL_CURVE_RUN; i++) {
        keys[i] = i < left ? __ldg(batch.keys + at + i) : ~0ULL;
        if (i < GPUK_IMPL_CURVE_RUN)
            tags[i] = i < left ? __ldg(batch.tags + at + i) : (uint32_t)GPUK_IMPL_CLASS_MASKED;
    }
    const auto walk = [&](gpuk_impl_stretch stretch, auto at_step) {
#pragma unroll
        for (int i = 0; i < GPUK_IMPL_CURVE_RUN; i++) {
            gpuk_impl_extend_stretch(&stretch, &samples, tags[i]);
            if (tags[i] % 4 > GPUK_IMPL_CLASS_1 || keys[i] == keys[i + 1]) continue;
            at_step(stretch, tags[i]);
            gpuk_impl_close_step(&stretch);
        }
        return stretch;
    };
    gpuk_impl_stretch whole, *stretches = batch.stretches + column * (batch.chunks + 1);
    const gpuk_impl_stretch before = gpuk_impl_join_before(
        walk({}, [](const gpuk_impl_stretch &, uint32_t) {}), gpuk_impl_stretch_joiner{}, whole);
    if (!stepping) {
        if (threadIdx.x == 0) stretches[chunk] = whole;
        return;
    }
    const double scale =
        gpuk_impl_area_scale(stretches[batch.chunks].tp + stretches[batch.chunks].fp);
    gpuk_impl_areas areas = {};
    walk(gpuk_impl_join_stretches(stretches[chunk], before),
         [&](const gpuk_impl_stretch &to, uint32_t tag) {
             areas = gpuk_impl_add_areas(
                 areas, gpuk_impl_take_step(&batch.args, batch.first + column, &to, tag, scale));
         });
    areas = gpuk_impl_block_reduce(
        areas, [](gpuk_impl_areas a, gpuk_impl_areas b) { return gpuk_impl_add_areas(a, b); });
    if (threadIdx.x == 0) batch.areas[blockIdx.x] = areas;
}

/* A block turns a column's stretches into those before each chunk, and then the whole. */
GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_curve_scan_kernel(const gpuk_impl_curve_batch batch) {
    gpuk_impl_stretch *stretches = batch.stretches + blockIdx.x * (batch.chunks + 1);
    const int64_t first = threadIdx.x * batch.chunks / blockDim.x;
    const int64_t end = (threadIdx.x + 1) * batch.chunks / blockDim.x;
    gpuk_impl_stretch own = {}, whole;
    for (int64_t i = first; i < end; i++) own = gpuk_impl_join_stretches(own, stretches[i]);
    gpuk_impl_stretch before = gpuk_impl_join_before(own, gpuk_impl_stretch_joiner{}, whole);
    for (int64_t i = first; i < end; i++) {
        own = stretches[i];
        stretches[i] = before;
        before = gpuk_impl_join_stretches(before, own);
    }
    if (threadIdx.x == 0) stretches[batch.chunks] = whole;
}

GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_curve_finish_kernel(const gpuk_impl_curve_batch batch) {
    gpuk_impl_areas areas = {};
    for (int64_t chunk = threadIdx.x; chunk < batch.chunks; chunk += blockDim.x)
        areas = gpuk_impl_add_areas(areas, batch.areas[blockIdx.x * batch.chunks + chunk]);
    areas = gpuk_impl_block_add_doubles(areas);
    if (threadIdx.x != 0) return;
    const gpuk_impl_stretch all = batch.stretches[blockIdx.x * (batch.chunks + 1) + batch.chunks];
    batch.of_class[batch.first + blockIdx.x] =
        gpuk_impl_finish_curve(all, areas, gpuk_impl_area_scale(all.tp + all.fp));
    if (batch.args.point_counts) batch.args.point_counts[batch.first + blockIdx.x] = all.steps;
}

/* With `ranking`, that is the one column. */
GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_average_curves_kernel(const gpuk_curves_args args, gpuk_curve_metrics *of_class,
                                const gpuk_ranking_metrics *ranking) {
    if (ranking && threadIdx.x == 0) *of_class = gpuk_impl_curve_of_ranking(*ranking);
    const gpuk_impl_curve_sums sums =
        gpuk_impl_block_add_doubles(gpuk_impl_sum_curves(&args, of_class, threadIdx.x, blockDim.x));
    if (threadIdx.x == 0) gpuk_impl_write_curves(&args, sums);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_curves_plan {
    static constexpr int threads = GPUK_IMPL_METRIC_THREADS;
    gpuk_impl_curve_batch batch = {};
    gpuk_impl_keyed_sort<> sort;
    gpuk_ranking_metrics *ranking;
    gpuk_impl_carver for_ranking;

    /* Lays out gpuk_ranking_NAME's workspace, and with a context runs it. */
    gpuk_status rank(gpuk_impl_carver *carver, const gpuk_context *context) const {
        const gpuk_samples &samples = batch.args.samples;
        const gpuk_impl_ranking_args args = {samples.scores.values, samples.labels.values,
                                             samples.count, ranking};
        return gpuk_impl_with_binary_types(samples, [&](auto score, auto label) {
            gpuk_impl_ranking_plan<decltype(score), decltype(label)> plan(args, carver);
            return context ? plan.enqueue(context, args) : gpuk_impl_ok();
        });
    }

    gpuk_impl_curves_plan(const gpuk_curves_args &args, gpuk_impl_carver *carver) {
        const gpuk_samples &samples = args.samples;
        batch.args = args;
        batch.of_class = GPUK_IMPL_CARVE(carver, gpuk_curve_metrics, samples.classes);
        ranking = GPUK_IMPL_CARVE(carver, gpuk_ranking_metrics, 1);
        for_ranking = *carver;
        if (gpuk_impl_is_plain_ranking(&args)) {
            rank(carver, nullptr);
            return;
        }
        /* A batch fills the card, in under a gigabyte. Wide keys have no room for a column. */
        batch.columns =
            gpuk_impl_floats_suffice(samples.scores.type)
                ? gpuk_impl_clamp((1 << 25) / GPUK_IMPL_MAX(samples.count, 1), 1, samples.classes)
                : 1;
        batch.chunks = gpuk_impl_ceil_div(samples.count, GPUK_IMPL_CURVE_CHUNK);
        batch.stretches =
            GPUK_IMPL_CARVE(carver, gpuk_impl_stretch, (batch.chunks + 1) * batch.columns);
        batch.areas = GPUK_IMPL_CARVE(carver, gpuk_impl_areas, batch.chunks * batch.columns);
        sort.carve(carver, batch.columns * samples.count);
    }

    gpuk_status run_batch(const gpuk_context *context, gpuk_impl_curve_batch part) {
        const gpuk_samples &samples = part.args.samples;
        const int64_t entries = part.columns * samples.count;
        const gpuk_impl_grid chunks = {part.columns * part.chunks, threads};
        const gpuk_impl_grid columns = {part.columns, threads};
        int bits = gpuk_impl_floats_suffice(samples.scores.type) ? 32 : 64;
        for (int64_t last = part.columns - 1; last; last /= 2) bits++;
        part.keys = sort.keys.Current(), part.tags = sort.tags.Current();
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_curve_keys_kernel<>,
                                       gpuk_impl_thread_a_sample(entries), part));
        GPUK_IMPL_TRY(sort.run(context, entries, bits));
        part.keys = sort.keys.Current(), part.tags = sort.tags.Current();
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_curve_chunk_kernel<false>, chunks, part));
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_curve_scan_kernel<>, columns, part));
        GPUK_IMPL_TRY(gpuk_impl_launch(context, gpuk_impl_curve_chunk_kernel<true>, chunks, part));
        return gpuk_impl_launch(context, gpuk_impl_curve_finish_kernel<>, columns, part);
    }

    gpuk_status enqueue(const gpuk_context *context) {
        const int64_t classes = batch.args.samples.classes;
        const bool plain = gpuk_impl_is_plain_ranking(&batch.args);
        GPUK_IMPL_TRY(plain ? rank(&for_ranking, context) : sort.measured);
        for (auto part = batch; !plain && part.first < classes; part.first += batch.columns) {
            part.columns = GPUK_IMPL_MIN(batch.columns, classes - part.first);
            GPUK_IMPL_TRY(run_batch(context, part));
        }
        return gpuk_impl_launch(context, gpuk_impl_average_curves_kernel<>, {1, threads},
                                batch.args, batch.of_class, plain ? ranking : nullptr);
    }
};

template <>
struct gpuk_impl_tallying<gpuk_impl_delong_job> {
    using Job = gpuk_impl_delong_job;

    static __device__ void add(const Job &job, gpuk_impl_turn turn, int64_t row,
                               gpuk_sample_counts &counts) {
        gpuk_impl_tally_delong(&job, turn, row, &counts);
    }

    static __device__ void finish(const Job &job) {
        if (threadIdx.x == 0) gpuk_impl_write_delong(&job);
    }
};

GPUK_IMPL_ON_DEMAND struct gpuk_impl_delong_plan {
    gpuk_impl_tally_plan<gpuk_impl_delong_job> plan;
    gpuk_impl_carver for_curves; /* The two sides use the same space in turn. */

    gpuk_impl_delong_plan(const gpuk_delong_args &args, gpuk_impl_carver *carver) {
        gpuk_impl_delong_job &job = plan.job;
        job.args = args;
        job.quantile = gpuk_impl_normal_quantile(args.confidence);
        job.curves = GPUK_IMPL_CARVE(carver, gpuk_impl_delong_curve, 2);
        for (int side = 0; side < gpuk_impl_delong_sides(&args); side++)
            job.points[side] = GPUK_IMPL_CARVE(carver, gpuk_curve_point, args.samples.count);
        plan.carve(carver, false, GPUK_IMPL_DELONG_CELLS);
        for_curves = *carver;
        int64_t wanted = 0;
        gpuk_curves_args sizes = {};
        sizes.samples = args.samples;
        sizes.point_counts = &wanted;
        gpuk_impl_curves_plan<>(sizes, carver);
    }

    gpuk_status enqueue(const gpuk_context *context) {
        for (int side = 0; side < gpuk_impl_delong_sides(&plan.job.args); side++) {
            gpuk_impl_carver carver = for_curves;
            gpuk_impl_curves_plan<> curve(gpuk_impl_delong_curve_args(&plan.job, side), &carver);
            GPUK_IMPL_TRY(curve.enqueue(context));
        }
        return plan.tally(context);
    }
};

#endif

/* The group of a sample is twice the rank of its time, plus 1 if it is censored. */
#define GPUK_IMPL_NO_GROUP 0xFFFFFFFFU

struct gpuk_impl_risk_range {
    uint32_t first, end, rank;
};

struct gpuk_impl_concordance_job {
    gpuk_concordance_args args;
    gpuk_concordance_metrics *counted;
    gpuk_impl_risk_range *ranges; /* [count] */
    uint32_t *ones;               /* [count + 1]: each rank's bit, and then the 1s before it. */
    /* A stage reads the first of each, and writes the second. */
    const uint64_t *keys;
    uint64_t *next_keys;
    const uint32_t *tags;
    uint32_t *next_tags;

    /* How many sorted keys are below this one. */
    __device__ uint32_t below(uint64_t key) const {
        uint32_t place = 0;
        for (uint32_t left = (uint32_t)args.count; left > 0; left /= 2) {
            const uint32_t step = left - left / 2;
            if (keys[place + step - 1] < key) place += step;
        }
        return place;
    }
};

/* Adds each thread's count to a total. The whole block calls it. */
static __device__ __forceinline__ void gpuk_impl_add_pairs(int64_t *total, int64_t own) {
    own = gpuk_impl_block_reduce(own);
    if (threadIdx.x == 0 && own) gpuk_impl_add_to_word((uint64_t *)total, (uint64_t)own);
}

/* What the next sort orders: times with their rows, risks with their groups, and groups with the
 * ranks of their risks. */
enum gpuk_impl_concordance_sort { GPUK_IMPL_BY_TIME, GPUK_IMPL_BY_RISK, GPUK_IMPL_BY_GROUP };

GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL gpuk_impl_concordance_keys_kernel(
    const gpuk_impl_concordance_job job, gpuk_impl_concordance_sort sort) {
    const int64_t i = gpuk_impl_thread_index();
    gpuk_sample_counts counts = {0, 0};
    if (i < job.args.count && sort == GPUK_IMPL_BY_GROUP) {
        job.next_keys[i] = job.tags[i];
        job.next_tags[i] = job.below(job.keys[i]);
    } else if (i < job.args.count) {
        const bool by_time = sort == GPUK_IMPL_BY_TIME;
        const uint32_t row = by_time ? (uint32_t)i : job.tags[i];
        const int event = gpuk_impl_event_at(&job.args, row);
        const bool used = gpuk_impl_count_sample(&counts, event);
        job.next_keys[i] =
            gpuk_impl_order_key(gpuk_impl_element(by_time ? job.args.times : job.args.risks, row));
        job.next_tags[i] = by_time ? row
                           : used  ? 2 * job.below(job.keys[i]) + (event == 0)
                                   : GPUK_IMPL_NO_GROUP;
    }
    if (sort == GPUK_IMPL_BY_TIME) gpuk_impl_add_sample_counts(&job.counted->counts, counts);
}

/* This kernel and the next have a thread for each entry of `ones`. */
GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_start_ranges_kernel(const gpuk_impl_concordance_job job, int top_bit) {
    const int64_t i = gpuk_impl_thread_index();
    gpuk_impl_risk_range range = {};
    if (i < job.args.count) {
        if (job.keys[i] % 2 == 0)
            range = {job.below(job.keys[i] + 1), (uint32_t)job.counted->counts.used, job.tags[i]};
        job.ranges[i] = range;
    }
    if (i <= job.args.count) job.ones[i] = i < job.args.count && job.tags[i] >> top_bit & 1;
    gpuk_impl_add_pairs(&job.counted->comparable, range.end - range.first);
}

/* `next_ones` gets the bit below, in the new order. */
GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_split_ranks_kernel(const gpuk_impl_concordance_job job, int bit, uint32_t *next_ones) {
    const int64_t i = gpuk_impl_thread_index(), count = job.args.count;
    const uint32_t zeros = (uint32_t)count - job.ones[count];
    const auto moved = [&](uint32_t place, bool one) {
        return one ? zeros + job.ones[place] : place - job.ones[place];
    };
    gpuk_impl_risk_range range = {};
    int64_t lower = 0;
    if (i < count) {
        const uint32_t rank = job.tags[i], place = moved((uint32_t)i, rank >> bit & 1);
        job.next_tags[place] = rank;
        next_ones[place] = rank << 1 >> bit & 1;
        range = job.ranges[i];
    }
    if (i == count) next_ones[i] = 0;
    if (range.first < range.end) {
        const bool one = range.rank >> bit & 1;
        const uint32_t size = range.end - range.first;
        job.ranges[i] = range = {moved(range.first, one), moved(range.end, one), range.rank};
        if (one) lower = size - (range.end - range.first);
    }
    gpuk_impl_add_pairs(&job.counted->concordant, lower);
    if (bit == 0) gpuk_impl_add_pairs(&job.counted->tied, range.end - range.first);
}

GPUK_IMPL_ON_DEMAND GPUK_IMPL_GENERAL_KERNEL
gpuk_impl_finish_concordance_kernel(const gpuk_impl_concordance_job job) {
    *job.args.metrics = gpuk_impl_finish_concordance(*job.counted);
}

GPUK_IMPL_ON_DEMAND struct gpuk_impl_concordance_plan {
    gpuk_impl_concordance_job job = {};
    gpuk_impl_keyed_sort<> sort;
    cub::DoubleBuffer<uint32_t> ones;
    void *spare = nullptr;
    size_t spare_bytes = 0;
    gpuk_status measured;

    gpuk_status scan(const gpuk_context *context) {
        return gpuk_impl_cuda_status(
            cub::DeviceScan::ExclusiveSum(spare, spare_bytes, ones.Current(), ones.Current(),
                                          (int)job.args.count + 1, gpuk_impl_stream(context)));
    }

    gpuk_impl_concordance_plan(const gpuk_concordance_args &args, gpuk_impl_carver *carver) {
        job.args = args;
        job.counted = GPUK_IMPL_CARVE(carver, gpuk_concordance_metrics, 1);
        job.ranges = GPUK_IMPL_CARVE(carver, gpuk_impl_risk_range, args.count);
        for (uint32_t *&buffer : ones.d_buffers)
            buffer = GPUK_IMPL_CARVE(carver, uint32_t, args.count + 1);
        sort.carve(carver, args.count);
        measured = sort.measured.code ? sort.measured : scan(nullptr);
        spare = gpuk_impl_carve(carver, (int64_t)spare_bytes);
    }

    template <class Kernel, class... Arguments>
    gpuk_status launch(const gpuk_context *context, Kernel *kernel, Arguments... arguments) {
        job.keys = sort.keys.Current(), job.next_keys = sort.keys.Alternate();
        job.tags = sort.tags.Current(), job.next_tags = sort.tags.Alternate();
        job.ones = ones.Current();
        return gpuk_impl_launch(context, kernel, gpuk_impl_thread_a_sample(job.args.count + 1), job,
                                arguments...);
    }

    gpuk_status enqueue(const gpuk_context *context) {
        GPUK_IMPL_TRY(measured);
        if (!job.args.metrics) return gpuk_impl_ok();
        GPUK_IMPL_TRY(gpuk_impl_cuda_status(
            cudaMemsetAsync(job.counted, 0, sizeof *job.counted, gpuk_impl_stream(context))));
        for (const auto by : {GPUK_IMPL_BY_TIME, GPUK_IMPL_BY_RISK, GPUK_IMPL_BY_GROUP}) {
            GPUK_IMPL_TRY(launch(context, gpuk_impl_concordance_keys_kernel<>, by));
            sort.keys.selector ^= 1, sort.tags.selector ^= 1;
            GPUK_IMPL_TRY(sort.run(context, job.args.count, by == GPUK_IMPL_BY_GROUP ? 32 : 64));
        }
        int bit = 0;
        while (2LL << bit < job.args.count) bit++;
        GPUK_IMPL_TRY(launch(context, gpuk_impl_start_ranges_kernel<>, bit));
        for (; bit >= 0; bit--) {
            GPUK_IMPL_TRY(scan(context));
            GPUK_IMPL_TRY(launch(context, gpuk_impl_split_ranks_kernel<>, bit, ones.Alternate()));
            sort.tags.selector ^= 1, ones.selector ^= 1;
        }
        return gpuk_impl_launch(context, gpuk_impl_finish_concordance_kernel<>, {1, 1}, job);
    }
};

#endif

#define GPUK_IMPL_GENERAL_ON_CUDA(NAME)                                                            \
    extern "C" size_t gpuk_##NAME##_workspace(const gpuk_##NAME##_args *given) {                   \
        if (!given) return 0;                                                                      \
        gpuk_##NAME##_args args = *given;                                                          \
        gpuk_impl_carver carver = {};                                                              \
        if (gpuk_impl_check_##NAME(&args, true).code == GPUK_OK)                                   \
            gpuk_impl_##NAME##_plan<>(args, &carver);                                              \
        return (size_t)carver.bytes;                                                               \
    }                                                                                              \
    extern "C" gpuk_status gpuk_##NAME##_cuda(const gpuk_context *context,                         \
                                              const gpuk_##NAME##_args *given) {                   \
        GPUK_IMPL_REQUIRE(given, "args is NULL");                                                  \
        gpuk_##NAME##_args args = *given;                                                          \
        GPUK_IMPL_TRY(gpuk_impl_check_##NAME(&args, false));                                       \
        gpuk_impl_carver carver = gpuk_impl_workspace_carver(context);                             \
        gpuk_impl_##NAME##_plan<> plan(args, &carver);                                             \
        GPUK_IMPL_TRY(gpuk_impl_check_workspace(context, (size_t)carver.bytes));                   \
        return plan.enqueue(context);                                                              \
    }

#define GPUK_EVALUATION_KERNELS()                                                                  \
    GPUK_IMPL_GENERAL_ON_CUDA(classes)                                                             \
    GPUK_IMPL_GENERAL_ON_CUDA(probabilities)                                                       \
    GPUK_IMPL_GENERAL_ON_CUDA(curves)                                                              \
    GPUK_IMPL_GENERAL_ON_CUDA(delong)                                                              \
    GPUK_IMPL_GENERAL_ON_CUDA(concordance)
#endif

/* Defines gpuk_regression_NAME_cuda and its _workspace. */
#define GPUK_REGRESSION_KERNELS(NAME, PREDICTION, LABEL)                                           \
    GPUK_IMPL_REGRESSION_SET(gpuk_regression_##NAME, PREDICTION, LABEL)

/* Defines gpuk_confusion_NAME_cuda, gpuk_ranking_NAME_cuda and their _workspace calls.
 * Ranking needs CUB, so NVRTC gets none of it. */
#define GPUK_CLASSIFICATION_KERNELS(NAME, SCORE, LABEL)                                            \
    GPUK_IMPL_CONFUSION_SET(gpuk_confusion_##NAME, SCORE, LABEL)                                   \
    GPUK_IMPL_METRIC_CALLS(ranking, gpuk_ranking_##NAME, SCORE, LABEL, context, args)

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
    GPUK_IMPL_REGRESSION_REST(CALL, PREDICTION, LABEL)

#define GPUK_IMPL_CONFUSION_SET(CALL, SCORE, LABEL)                                                \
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
    GPUK_IMPL_CONFUSION_REST(CALL, SCORE, LABEL)

/* A set's other kernels are the same for all types, so its calls share one copy of each. NVRTC has
 * no calls: there the user launches every kernel, and finds it by the set's name. */
#ifdef __CUDACC_RTC__
#define GPUK_IMPL_REGRESSION_REST(CALL, PREDICTION, LABEL)                                         \
    GPUK_IMPL_METRIC_KERNEL CALL##_merge(const gpuk_regression_state *parts, int64_t part_count,   \
                                         bool accumulate, gpuk_regression_state *states,           \
                                         gpuk_regression_metrics *metrics) {                       \
        gpuk_impl_merge_regression_parts(parts, part_count, accumulate, states, metrics);          \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_average(const gpuk_regression_metrics *metrics,                 \
                                           int64_t columns, gpuk_regression_metrics *average) {    \
        gpuk_impl_average_regression(metrics, columns, average);                                   \
    }
#define GPUK_IMPL_CONFUSION_REST(CALL, SCORE, LABEL)                                               \
    GPUK_IMPL_METRIC_KERNEL CALL##_place(const double *thresholds, int edge_count,                 \
                                         gpuk_impl_real<SCORE> *edges, int *order,                 \
                                         gpuk_impl_census *bins) {                                 \
        gpuk_impl_place_thresholds(thresholds, edge_count, edges, order, bins);                    \
    }                                                                                              \
    GPUK_IMPL_METRIC_KERNEL CALL##_sum(                                                            \
        const gpuk_impl_census *bins, const double *thresholds, const int *order, int edge_count,  \
        bool accumulate, gpuk_confusion_state *states, gpuk_confusion_metrics *metrics) {          \
        gpuk_impl_sum_bins(bins, thresholds, order, edge_count, accumulate, states, metrics);      \
    }
#else
#define GPUK_IMPL_REGRESSION_REST(CALL, PREDICTION, LABEL)                                         \
    GPUK_IMPL_METRIC_CALLS(regression, CALL, PREDICTION, LABEL, context, args, CALL##_vector,      \
                           CALL##_table)
#define GPUK_IMPL_CONFUSION_REST(CALL, SCORE, LABEL)                                               \
    GPUK_IMPL_METRIC_CALLS(confusion, CALL, SCORE, LABEL, context, args, CALL##_split, CALL##_bin)
#endif

#endif
#endif

#endif
