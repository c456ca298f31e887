/* Reading the input on the GPU: any layout becomes a dense tile of a few genes, and each gene of a
 * tile becomes a list of entries. */
#ifndef GPUK_NETWORK_GATHER_CUH
#define GPUK_NETWORK_GATHER_CUH

#include "network/run.cuh"

template <class Value>
struct gpuk_impl_tile {
    const Value *values;
    int64_t gene_step, cell_step;
    int32_t first_gene, genes, cells;

    __device__ Value at(int64_t gene, int64_t cell) const {
        return values[gene * gene_step + cell * cell_step];
    }
};

/* One gene of a batch. Its arrays in the batch all start at `first`. */
struct gpuk_impl_listed_gene {
    int32_t first, entries, hidden, bins;
    uint8_t flags;
};

/* The first fault by gene and then cell is the least of these numbers. */
static __device__ __forceinline__ void gpuk_impl_note_fault(unsigned long long *least, int fault,
                                                            int64_t gene, int64_t cell) {
    atomicMin(least, (unsigned long long)(gene << 34 | cell << 2 | fault));
}

static __device__ __forceinline__ bool gpuk_impl_was_empty(float *place, float value) {
    return atomicExch(place, value) == 0;
}

static __device__ __forceinline__ bool gpuk_impl_was_empty(double *place, double value) {
    return atomicExch((unsigned long long *)place, (unsigned long long)gpuk_impl_bits(value)) == 0;
}

static __device__ __forceinline__ bool gpuk_impl_was_empty(uint16_t *, uint16_t) {
    return true; /* Bin ids are never sparse. */
}

/* Scatters a sparse matrix into a zeroed gene-major tile, a block for each gene or cell. */
template <class Value>
__global__ void gpuk_impl_scatter_kernel(gpuk_matrix matrix, const Value *values,
                                         gpuk_impl_tile<Value> tile, unsigned long long *fault) {
    const bool by_cell = matrix.layout == GPUK_CSC;
    const int64_t row = blockIdx.x + (by_cell ? 0 : tile.first_gene);
    for (int64_t at = matrix.offsets[row] + threadIdx.x; at < matrix.offsets[row + 1];
         at += blockDim.x) {
        const int64_t index = matrix.indices[at], gene = by_cell ? index : row,
                      cell = by_cell ? row : index;
        if (index < 0 || index >= (by_cell ? matrix.genes : matrix.cells))
            gpuk_impl_note_fault(fault, GPUK_IMPL_BAD_INDEX, by_cell ? 0 : gene,
                                 by_cell ? cell : 0);
        else if (gene >= tile.first_gene && gene < tile.first_gene + tile.genes &&
                 values[at] != 0 &&
                 !gpuk_impl_was_empty((Value *)tile.values + (gene - tile.first_gene) * tile.cells +
                                          cell,
                                      values[at]))
            gpuk_impl_note_fault(fault, GPUK_IMPL_REPEATED_INDEX, gene, cell);
    }
}

/* Checks a gene's values and counts the nonzero ones. `id_limits` is NULL for a matrix. */
template <class Value>
__global__ void gpuk_impl_survey_kernel(gpuk_impl_tile<Value> tile, const int32_t *id_limits,
                                        int32_t *nonzeros, unsigned long long *fault) {
    const int64_t gene = tile.first_gene + blockIdx.x;
    const double largest = id_limits ? id_limits[gene] - 1 : GPUK_IMPL_LARGEST_VALUE;
    int32_t count = 0, bad = tile.cells;
#pragma unroll 4
    for (int32_t cell = (int32_t)threadIdx.x; cell < tile.cells; cell += (int32_t)blockDim.x) {
        const double value = tile.at(blockIdx.x, cell);
        count += value != 0;
        if (!(fabs(value) <= largest)) bad = GPUK_IMPL_MIN(bad, cell);
    }
    if (bad < tile.cells) gpuk_impl_note_fault(fault, GPUK_IMPL_BAD_NUMBER, gene, bad);
    count = gpuk_impl_block_reduce(count);
    if (threadIdx.x == 0) nonzeros[blockIdx.x] = count;
}

/* Lists a gene's entries, in any order, since they are sorted next. */
template <class Value, class Key>
__global__ void gpuk_impl_list_kernel(gpuk_impl_tile<Value> tile, int32_t skipped,
                                      const gpuk_impl_listed_gene *genes, Key zero, Key *keys,
                                      int32_t *cells) {
    __shared__ int32_t listed;
    const gpuk_impl_listed_gene gene = genes[blockIdx.x];
    if (threadIdx.x == 0) listed = 0;
    __syncthreads();
#pragma unroll 4
    for (int32_t first = 0; first < tile.cells; first += (int32_t)blockDim.x) {
        const int32_t cell = first + (int32_t)threadIdx.x;
        const Key value = cell < tile.cells ? (Key)tile.at(skipped + blockIdx.x, cell) : 0;
        const bool wanted = cell < tile.cells && (value != 0 || !gene.hidden);
        const unsigned all_wanted = __ballot_sync(GPUK_IMPL_WHOLE_WARP, wanted);
        int32_t place =
            gpuk_impl_lane() == 0 && all_wanted ? atomicAdd(&listed, __popc(all_wanted)) : 0;
        place = gene.first + gpuk_impl_from_lane(place, 0) + gpuk_impl_lanes_before(all_wanted);
        if (wanted) {
            keys[place] = value != 0 ? value : zero;
            cells[place] = cell;
        }
    }
    if (threadIdx.x == 0 &&
        gene.hidden) { /* It joins the fullest bin, whose cells are never read. */
        keys[gene.first + gene.entries - 1] = zero;
        cells[gene.first + gene.entries - 1] = 0;
    }
}

/* Brings the input to the device a tile at a time. */
template <class Value>
struct gpuk_impl_tile_reader {
    gpuk_impl_run *run;
    const gpuk_impl_input *input;
    const Value *values;
    gpuk_matrix matrix = input->matrix;
    int32_t most_genes = 0;
    Value *buffer = nullptr; /* NULL where the input can be read in place. */
    const int32_t *id_limits = nullptr;
    int32_t *nonzeros = nullptr, *host_nonzeros = nullptr;
    unsigned long long *fault = nullptr;

    bool begin() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        int64_t tile_bytes = 2LL << 30;
        if (gpuk_impl_is_sparse(&matrix)) {
            const int64_t rows = matrix.layout == GPUK_CSC ? matrix.cells : matrix.genes;
            const int64_t first = input->host_offsets[0],
                          stored = input->host_offsets[rows] - first;
            tile_bytes = 8 * stored + (1 << 20);
            matrix.offsets = call.upload(input->host_offsets, rows + 1);
            if (!call.on_device(matrix.indices))
                matrix.indices = call.upload(matrix.indices + first, stored) - first;
            if (!call.on_device(values)) values = call.upload(values + first, stored) - first;
        }
        /* Tiles are of equal size: enough genes to fill the card, or about the size of a sparse
         * input. */
        const int64_t bytes = gpuk_impl_clamp(gpuk_impl_available(&call.device) / 4, 0,
                                              GPUK_IMPL_MIN(tile_bytes, 2LL << 30));
        const int64_t fitting = GPUK_IMPL_MAX(bytes / (matrix.cells * (int64_t)sizeof(Value)), 1);
        most_genes =
            (int32_t)gpuk_impl_ceil_div(run->genes, gpuk_impl_ceil_div(run->genes, fitting));
        if (gpuk_impl_is_sparse(&matrix) || !call.on_device(values))
            buffer = call.allocate<Value>(most_genes * matrix.cells);
        host_nonzeros = GPUK_IMPL_NEW(&call, int32_t, run->genes);
        if (input->ids && host_nonzeros) {
            for (int32_t gene = 0; gene < run->genes; gene++)
                host_nonzeros[gene] = run->gene[gene].bins;
            id_limits = call.upload(host_nonzeros, run->genes);
        }
        nonzeros = call.allocate<int32_t>(most_genes);
        fault = call.allocate<unsigned long long>(1);
        return call.fill(fault, 0xFF, sizeof *fault);
    }

    void end() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        call.release(buffer);
        if (!gpuk_impl_is_sparse(&matrix)) return;
        call.release(matrix.offsets);
        if (matrix.indices != input->matrix.indices)
            call.release(matrix.indices + input->host_offsets[0]);
        if ((const void *)values != matrix.f32 && (const void *)values != matrix.f64)
            call.release(values + input->host_offsets[0]);
    }

    /* The kernels that read the tile before must have finished. */
    gpuk_impl_tile<Value> read(int32_t first) {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t genes = GPUK_IMPL_MIN(most_genes, run->genes - first), cells = run->cells;
        const bool by_cell = gpuk_impl_is_by_cell(&matrix);
        gpuk_impl_tile<Value> tile = {buffer, cells, 1, first, genes, cells};
        if (gpuk_impl_is_sparse(&matrix)) {
            call.fill(buffer, 0, GPUK_IMPL_BYTES(Value, (int64_t)genes * cells));
            call.launch(gpuk_impl_scatter_kernel<Value>, {by_cell ? cells : genes, 256}, matrix,
                        values, tile, fault);
            return tile;
        }
        const Value *corner = values + (by_cell ? first : first * matrix.stride);
        const int64_t width = by_cell ? genes : cells, pitch = buffer ? width : matrix.stride;
        if (buffer)
            call.upload_rows(buffer, corner, (uint64_t)(by_cell ? cells : genes),
                             GPUK_IMPL_BYTES(Value, width), GPUK_IMPL_BYTES(Value, matrix.stride));
        return {buffer ? buffer : corner,
                by_cell ? 1 : pitch,
                by_cell ? pitch : 1,
                first,
                genes,
                cells};
    }

    /* Checks a tile, and fills host_nonzeros for its genes. */
    bool survey(const gpuk_impl_tile<Value> &tile) {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        unsigned long long least = ~0ULL;
        call.launch(gpuk_impl_survey_kernel<Value>, {tile.genes, 512}, tile, id_limits, nonzeros,
                    fault);
        if (call.copy(&least, fault, sizeof least) && least != ~0ULL)
            gpuk_impl_bad_entry(run, input, (int)(least & 3), (int64_t)(least >> 34),
                                (uint32_t)(least >> 2));
        return call.copy(host_nonzeros + tile.first_gene, nonzeros,
                         GPUK_IMPL_BYTES(int32_t, tile.genes));
    }
};

#endif
