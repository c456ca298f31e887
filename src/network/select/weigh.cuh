/* Weights, correlations and p-values on the GPU. */
#ifndef GPUK_NETWORK_SELECT_WEIGH_CUH
#define GPUK_NETWORK_SELECT_WEIGH_CUH

#include "network/run.cuh"

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_fit_kernel(gpuk_impl_weighing job) {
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
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_fit_on_cuda(gpuk_impl_run *run,
                                                      const gpuk_impl_weighing *job) {
    return gpuk_impl_cuda(run).launch(gpuk_impl_fit_kernel<>, {job->kept, 128}, *job);
}

static __device__ __forceinline__ double gpuk_impl_cdf_of(const gpuk_impl_fit *fit, double score) {
    const double gap = gpuk_impl_gamma_gap(score, fit->gamma_mean);
    gpuk_impl_series series = gpuk_impl_begin_series(fit, score, gap);
    while (gpuk_impl_series_goes_on(series)) series = gpuk_impl_add_terms(series);
    return gpuk_impl_gamma_cdf(fit, score, gap, series.sum / series.denominator);
}

/* Visits the pairs a <= b. A warp takes 4 x 8 at a time, so that it fills whole sectors on both
 * sides of the diagonal. A block takes 32 x 32. */
template <class Visit>
__device__ __forceinline__ void gpuk_impl_visit_pairs(int32_t genes, Visit visit) {
    const unsigned tiles = (genes + 31) / 32;
    const int64_t a = blockIdx.x / tiles * 32 + threadIdx.x / 8, left = blockIdx.x % tiles * 32;
    for (int64_t b = left + threadIdx.x % 8; b < left + 32; b += 8)
        if (a <= b && b < genes) visit(a, b);
}

template <class Job>
static bool gpuk_impl_for_pairs(gpuk_impl_run *run, void (*kernel)(Job), const Job *job) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t tiles = gpuk_impl_ceil_div(job->genes, 32);
    return call.launch(kernel, {tiles * tiles, 256}, *job) && call.wait();
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_weigh_kernel(gpuk_impl_weighing job) {
    gpuk_impl_visit_pairs(job.genes, [&](int64_t a, int64_t b) {
        double cdfs = 0;
        for (int side = 0; side < 2 && job.method == GPUK_PIDC; side++)
            cdfs += gpuk_impl_cdf_of(&job.fits[side ? b : a], job.scores[a * job.genes + b]);
        gpuk_impl_weigh_pair(&job, a, b, cdfs);
    });
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_weigh_on_cuda(gpuk_impl_run *run,
                                                        const gpuk_impl_weighing *job) {
    return gpuk_impl_for_pairs(run, gpuk_impl_weigh_kernel<>, job);
}

GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_correlate_kernel(gpuk_impl_confidence job) {
    gpuk_impl_visit_pairs(job.genes,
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

#endif
