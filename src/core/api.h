/* What every call shares: the status it returns and the context it runs in. */
#ifndef GPUK_CORE_API_H
#define GPUK_CORE_API_H

#ifdef __CUDACC_RTC__ /* NVRTC has no C library. */
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned int uint32_t;
typedef unsigned long long uint64_t;
typedef int int32_t;
typedef long long int64_t;
#else
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#define GPUK_VERSION "0.2.0"

/* GPUK_API marks what GPUK_IMPLEMENTATION defines, GPUK_EXTERN what a file of cuda/ does. A user's
 * own GPUK_API, such as a visibility, goes on both. */
#ifdef __CUDACC_RTC__ /* NVRTC allows no host functions, even as declarations. */
#define GPUK_EXTERN extern "C" __device__
#elif defined(GPUK_API) && defined(__cplusplus)
#define GPUK_EXTERN extern "C" GPUK_API
#elif defined(GPUK_API)
#define GPUK_EXTERN GPUK_API
#elif defined(__cplusplus)
#define GPUK_EXTERN extern "C"
#else
#define GPUK_EXTERN extern
#endif

#ifndef GPUK_API
#if defined(GPUK_STATIC) && !defined(__CUDA_ARCH__)
#define GPUK_API static inline __attribute__((unused))
#else
#define GPUK_API GPUK_EXTERN
#endif
#endif

/* These keep the calls' C names in C++, whatever GPUK_API is. */
#ifdef __cplusplus
#define GPUK_IMPL_BEGIN_C extern "C" {
#define GPUK_IMPL_END_C }
#else
#define GPUK_IMPL_BEGIN_C
#define GPUK_IMPL_END_C
#endif

GPUK_IMPL_BEGIN_C
/* GPUK_VERSION of the library that is linked, which may be later than the header's. */
GPUK_API const char *gpuk_version(void);
GPUK_IMPL_END_C

typedef enum gpuk_code {
    GPUK_OK = 0,
    GPUK_BAD_ARGUMENT, /* A size, option or pointer is wrong. Nothing was written. */
    GPUK_BAD_VALUE,    /* The data holds a value that has no meaning here. */
    GPUK_NO_MEMORY,    /* An allocation failed, or the memory limit or a buffer is too small. */
    GPUK_NO_THREAD,    /* A thread could not be started. */
    GPUK_NO_DEVICE,    /* No usable GPU, driver or kernel set. */
    GPUK_DEVICE_ERROR, /* The GPU or its driver failed. */
    GPUK_CANCELLED     /* The progress callback asked to stop. */
} gpuk_code;

/* What every call returns. It owns nothing, so it can be copied or dropped. */
typedef struct gpuk_status {
    gpuk_code code;
    uint64_t bytes_needed; /* With GPUK_NO_MEMORY: the limit or buffer size to try next. */
    int64_t row, column;   /* With GPUK_BAD_VALUE: where, from 0; -1 if it does not apply. */
    char message[480];     /* The cause, as text; empty on success. */
} gpuk_status;

typedef enum gpuk_backend { GPUK_AUTO = 0, GPUK_CPU, GPUK_CUDA } gpuk_backend;

/* Where a call that takes host pointers ran, and why. */
typedef struct gpuk_choice {
    gpuk_backend backend; /* GPUK_CPU or GPUK_CUDA. */
    char reason[252];
} gpuk_choice;

/* CPU instruction sets. Every level gives the same bits. */
typedef enum gpuk_simd {
    GPUK_SIMD_BEST = 0,
    GPUK_SIMD_BASELINE,
    GPUK_SIMD_AVX2,  /* With FMA and POPCNT. */
    GPUK_SIMD_AVX512 /* F, BW, DQ, VL and VPOPCNTDQ. */
} gpuk_simd;

struct CUstream_st; /* What a cudaStream_t points to. */

/* How a call runs. Zero selects each default, and a NULL context all of them. */
typedef struct gpuk_context {
    int threads;           /* At most this many CPU threads; default: one a core. */
    gpuk_simd simd;        /* At most this instruction set. */
    uint64_t memory_limit; /* Bytes that a call may allocate on its back end; default: all. */

    gpuk_backend backend; /* For calls without a _cpu or _cuda suffix. Only auto falls back. */
    int device;           /* The GPU of those calls. A _cuda call uses the current device. */

    struct CUstream_st *stream; /* Where _cuda calls enqueue their work. */
    void *workspace; /* Device scratch, 8-byte aligned, for calls that have a _workspace. */
    size_t workspace_bytes;

    /* Host memory; set both or neither. They behave as malloc and free do, and one call never
     * enters them from two threads at once. */
    void *(*allocate)(void *user, size_t bytes);
    void (*release)(void *user, void *block);

    /* Long calls report the share of `stage` that is done, from the calling thread. Return false
     * to cancel. */
    bool (*progress)(void *user, const char *stage, double share);

    void *user; /* Passed to the three callbacks. */
} gpuk_context;

#endif
