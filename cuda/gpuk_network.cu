#include "gpuk_kernels.cuh"

GPUK_NETWORK_KERNELS()
