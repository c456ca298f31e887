/* The survival kernel set. */
#ifndef GPUK_SURVIVAL_KERNELS_CUH
#define GPUK_SURVIVAL_KERNELS_CUH

#include "survival/model.cuh"

#ifdef __CUDACC_RTC__
#define GPUK_IMPL_SURVIVAL_CALLS()
#else
#include "survival/fit.cuh"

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
