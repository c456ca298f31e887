/* Number types: their names, the 16-bit floats that C lacks, and how kernels read those. */
#ifndef GPUK_CORE_TYPES_H
#define GPUK_CORE_TYPES_H

#include "core/api.h"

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
