/* What a model's kernels share: copies to shared memory, and products on the tensor cores. */
#ifndef GPUK_SURVIVAL_TILES_CUH
#define GPUK_SURVIVAL_TILES_CUH

#include "survival/jets.cuh"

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
