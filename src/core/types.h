/* The 16-bit number types, which C lacks, and how kernels read them. */
#ifndef GPUK_CORE_TYPES_H
#define GPUK_CORE_TYPES_H

#include "core/api.h"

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
