#include "gpuk_kernels.cuh"

GPUK_SURVIVAL_KERNELS()
