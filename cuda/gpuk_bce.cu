#include "gpuk_kernels.cuh"

GPUK_BCE_KERNELS(f32, float)
GPUK_BCE_KERNELS(f64, double)
GPUK_BCE_KERNELS(f16, gpuk_half)
GPUK_BCE_KERNELS(bf16, gpuk_bfloat16)
GPUK_WEIGHTED_BCE_KERNELS()
