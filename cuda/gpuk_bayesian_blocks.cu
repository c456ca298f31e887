#include "gpuk_kernels.cuh"

GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u8_u8, unsigned char, unsigned char)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u16_u8, unsigned short, unsigned char)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u16_u16, unsigned short, unsigned short)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u32_u8, unsigned int, unsigned char)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u32_u16, unsigned int, unsigned short)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u32_u32, unsigned int, unsigned int)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u64_u8, unsigned long long, unsigned char)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u64_u16, unsigned long long, unsigned short)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u64_u32, unsigned long long, unsigned int)
GPUK_BAYESIAN_BLOCKS_KERNEL(bayesian_blocks_dp_u64_u64, unsigned long long, unsigned long long)
