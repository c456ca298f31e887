/* Listing the cells of the genes' bins on the GPU: those of a bin with zeros, or all as ids. */
#ifndef GPUK_NETWORK_BINS_CELLS_CUH
#define GPUK_NETWORK_BINS_CELLS_CUH

#include "network/run.cuh"

/* Each block goes through genes with a bit for each cell that another bin has. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_zero_bin_kernel(const gpuk_impl_zero_list *lists,
                                                              int32_t count, int32_t cells,
                                                              uint32_t *all_bits) {
    __shared__ int32_t listed;
    const int32_t words = cells / 32 + 1, own = (int32_t)threadIdx.x, step = (int32_t)blockDim.x;
    uint32_t *taken = all_bits + (int64_t)blockIdx.x * words;
    for (int64_t index = blockIdx.x; index < count; index += gridDim.x) {
        const gpuk_impl_zero_list list = lists[index];
        for (int32_t word = own; word < words; word += step) taken[word] = 0;
        if (own == 0) listed = 0;
        __syncthreads();
        for (int32_t i = own; i < list.count; i += step)
            if (i < list.own_first || i >= list.own_end)
                atomicOr(&taken[list.listed[i] / 32], 1U << list.listed[i] % 32);
        __syncthreads();
        for (int32_t cell = own; cell - own < cells; cell += step) {
            const bool mine = cell < cells && !(taken[cell / 32] >> cell % 32 & 1);
            const int32_t place = gpuk_impl_claim_place(&listed, mine);
            if (mine) list.cells[place] = cell;
        }
        __syncthreads();
    }
}

GPUK_IMPL_ON_DEMAND static bool
gpuk_impl_list_zeros_on_cuda(gpuk_impl_run *run, const gpuk_impl_zero_list *lists, int32_t count) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const void *before = call.mark();
    const int64_t words = run->cells / 32 + 1;
    const int64_t blocks = gpuk_impl_blocks_with_scratch(call, count, 4 * words);
    const gpuk_impl_zero_list *device_lists = call.upload(lists, count);
    call.launch(gpuk_impl_zero_bin_kernel<>, {blocks, 512}, device_lists, count, run->cells,
                call.allocate<uint32_t>(blocks * words));
    call.wait();
    call.release_since(before);
    return call.running();
}

/* A block for each gene, whose `starts` is on the device here. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_ids_kernel(const gpuk_impl_gene *genes, int32_t cells,
                                                         uint16_t *all_ids) {
    const gpuk_impl_gene gene = genes[blockIdx.x];
    uint16_t *ids = all_ids + (int64_t)blockIdx.x * cells;
    for (int32_t cell = (int32_t)threadIdx.x; cell < cells; cell += (int32_t)blockDim.x)
        ids[cell] = (uint16_t)gene.zero_bin;
    __syncthreads();
    for (int32_t bin = 0; bin < gene.bins; bin++)
        for (int32_t entry = gene.starts[bin] + (int32_t)threadIdx.x; entry < gene.starts[bin + 1];
             entry += (int32_t)blockDim.x)
            ids[gene.cells[entry]] = (uint16_t)bin;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_write_ids_on_cuda(gpuk_impl_run *run, uint16_t *ids) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t count = gpuk_impl_cuts_of(run->gene, run->genes);
    int32_t *host_starts = GPUK_IMPL_NEW(&call, int32_t, count);
    gpuk_impl_gene *host_genes = GPUK_IMPL_NEW(&call, gpuk_impl_gene, run->genes);
    int32_t *starts = call.allocate<int32_t>(count);
    if (!starts) return false;
    for (int64_t index = 0, place = 0; index < run->genes; place += run->gene[index++].bins + 1) {
        memcpy(host_starts + place, run->gene[index].starts,
               GPUK_IMPL_BYTES(int32_t, run->gene[index].bins + 1));
        host_genes[index] = run->gene[index];
        host_genes[index].starts = starts + place;
    }
    call.copy(starts, host_starts, GPUK_IMPL_BYTES(int32_t, count));
    const gpuk_impl_gene *genes = call.upload(host_genes, run->genes);

    const int64_t row_bytes = 2 * (int64_t)run->cells,
                  bytes = GPUK_IMPL_MIN(gpuk_impl_available(&call.device) / 2, 1 << 30);
    const int64_t step =
        call.on_device(ids) ? run->genes : gpuk_impl_clamp(bytes / row_bytes, 1, run->genes);
    uint16_t *buffer = (uint16_t *)gpuk_impl_open(run, ids, (uint64_t)(step * row_bytes));
    for (int64_t first = 0; first < run->genes; first += step) {
        const int64_t rows = GPUK_IMPL_MIN(step, run->genes - first);
        call.launch(gpuk_impl_ids_kernel<>, {rows, 256}, genes + first, run->cells, buffer);
        gpuk_impl_pass(run, ids + first * run->cells, buffer, (uint64_t)(rows * row_bytes));
    }
    return call.running();
}

#endif
