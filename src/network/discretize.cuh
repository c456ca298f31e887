/* Discretising on the GPU: the entries of many genes are sorted together, then cut into bins. */
#ifndef GPUK_NETWORK_DISCRETIZE_CUH
#define GPUK_NETWORK_DISCRETIZE_CUH

#include "network/blocks.cuh"
#include "network/gather.cuh"

#include <cub/device/device_segmented_radix_sort.cuh>

/* A batch's scratch. A gene's edges end up in `lengths`, and where its bins start in `ends`. */
struct gpuk_impl_cutting {
    gpuk_discretizer discretizer;
    gpuk_impl_listed_gene *genes;
    int32_t *order; /* Longest first, so that no long gene starts last. */
    double *lengths, *best;
    int32_t *ends, *last;
    gpuk_impl_start *alive;
};

/* Writes the candidate edges of Bayesian blocks, and returns how many values lie between them. */
static __device__ __forceinline__ int32_t gpuk_impl_list_boundaries(gpuk_impl_sorted sorted,
                                                                    int32_t *ends,
                                                                    double *lengths) {
    const int lane = gpuk_impl_lane();
    const double high = gpuk_impl_entry(sorted, sorted.entries - 1);
    double previous = high - gpuk_impl_entry(sorted, 0);
    if (lane == 0) lengths[0] = previous;
    int32_t values = 0;
    for (int32_t first = 1; first < sorted.entries; first += 32) {
        const int32_t entry = GPUK_IMPL_MIN(first + lane, sorted.entries - 1);
        const double below = gpuk_impl_entry(sorted, entry - 1),
                     above = gpuk_impl_entry(sorted, entry);
        const double length = high - gpuk_impl_midpoint(below, above);
        const bool between = entry == first + lane && below != above;
        const unsigned all_between = __ballot_sync(GPUK_IMPL_WHOLE_WARP, between),
                       earlier = all_between & ((1U << lane) - 1);
        const double neighbour = gpuk_impl_from_lane(length, 31 - __clz(earlier | 1));
        const bool keep = between && length != 0 && length < (earlier ? neighbour : previous);
        const unsigned kept = __ballot_sync(GPUK_IMPL_WHOLE_WARP, keep);
        if (keep) {
            ends[values + gpuk_impl_lanes_before(kept)] = gpuk_impl_rank_of(sorted, entry);
            lengths[values + gpuk_impl_lanes_before(kept) + 1] = length;
        }
        values += __popc(kept);
        if (all_between) previous = gpuk_impl_from_lane(length, 31 - __clz(all_between));
    }
    if (lane == 0) {
        ends[values] = sorted.entries + sorted.hidden;
        lengths[values + 1] = 0;
    }
    __syncwarp();
    return values + 1;
}

/* A block of one warp for each gene, so that a short gene frees its place at once. */
template <class Key>
__global__ void __launch_bounds__(32) gpuk_impl_cut_kernel(gpuk_impl_cutting job, const Key *keys) {
    gpuk_impl_listed_gene &gene = job.genes[job.order[blockIdx.x]];
    const int32_t first = gene.first;
    const gpuk_impl_sorted sorted = {sizeof(Key) == 4 ? (const float *)(keys + first) : nullptr,
                                     sizeof(Key) == 8 ? (const double *)(keys + first) : nullptr,
                                     gene.entries, gene.hidden};
    double *edges = job.lengths + first;
    int32_t *ends = job.ends + first, *last = job.last + first;
    if (job.discretizer == GPUK_BAYESIAN_BLOCKS) {
        const int32_t values = gpuk_impl_list_boundaries(sorted, ends, edges);
        const gpuk_impl_device_partition<int32_t, int32_t> p = {
            values, ends, edges, nullptr, job.best + first, last};
        if (threadIdx.x == 0) last[0] = 0;
        if (values > 1) gpuk_impl_pruned_partition(p, job.alive + first, values + 1);
        __syncwarp();
        if (threadIdx.x == 0) gene.bins = gpuk_impl_block_edges(sorted, values, ends, last, edges);
    } else if (threadIdx.x == 0) {
        gene.bins = gpuk_impl_plain_edges(job.discretizer, sorted, gene.bins, edges, &gene.flags);
    }
    __syncwarp();
    for (int32_t bin = (int32_t)threadIdx.x; bin <= gene.bins; bin += 32)
        ends[bin] = gpuk_impl_bin_start(sorted, edges, gene.bins, bin);
}

/* Packs each gene's edges into `best` and its starts into `last`, from place `order[gene]` on. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_pack_edges_kernel(gpuk_impl_cutting job) {
    const gpuk_impl_listed_gene gene = job.genes[blockIdx.x];
    for (int32_t bin = (int32_t)threadIdx.x; bin <= gene.bins; bin += (int32_t)blockDim.x) {
        job.best[job.order[blockIdx.x] + bin] = job.lengths[gene.first + bin];
        job.last[job.order[blockIdx.x] + bin] = job.ends[gene.first + bin];
    }
}

/* Collects genes' entries until its scratch is full. The arrays of genes are for the whole input,
 * and the batch is the part from `first_gene` to `end_gene`. */
template <class Key>
struct gpuk_impl_batch {
    gpuk_impl_run *run;
    gpuk_impl_cutting cutting = {};
    int64_t most_capacity = 0, capacity = 0, used = 0;
    int32_t first_gene = 0, end_gene = 0;
    bool is_cut = false;
    static constexpr size_t sort_bytes =
        1024; /* Given both buffers, CUB asks for next to nothing. */
    char *memory = nullptr, *sort_spare = nullptr;
    Key *keys[2] = {};
    int32_t *cells = nullptr, *bounds = nullptr;
    gpuk_impl_listed_gene *host_genes = nullptr;
    int32_t *host_numbers = nullptr; /* [2][genes] */
    uint64_t *host_keys = nullptr;   /* [2][genes] */

    int64_t lay_out(char *buffer) {
        gpuk_impl_carver carver = {buffer, 0};
        for (Key *&array : keys) array = GPUK_IMPL_CARVE(&carver, Key, capacity);
        cells = GPUK_IMPL_CARVE(&carver, int32_t, capacity);
        cutting.lengths = GPUK_IMPL_CARVE(&carver, double, capacity);
        cutting.best = GPUK_IMPL_CARVE(&carver, double, capacity);
        cutting.ends = GPUK_IMPL_CARVE(&carver, int32_t, capacity);
        cutting.last = GPUK_IMPL_CARVE(&carver, int32_t, capacity);
        cutting.alive = GPUK_IMPL_CARVE(&carver, gpuk_impl_start, capacity);
        cutting.genes = GPUK_IMPL_CARVE(&carver, gpuk_impl_listed_gene, run->genes);
        cutting.order = GPUK_IMPL_CARVE(&carver, int32_t, run->genes);
        bounds = GPUK_IMPL_CARVE(&carver, int32_t, 2 * run->genes);
        sort_spare = GPUK_IMPL_CARVE(&carver, char, sort_bytes);
        return carver.bytes;
    }

    bool begin() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        /* Half of the memory is left for the genes' cells. 2^27 entries fill any card. */
        const int64_t entry_bytes = 2 * sizeof(Key) + 48, one_gene = gpuk_impl_most_places(run);
        most_capacity =
            gpuk_impl_clamp(gpuk_impl_available(&call.device) / 2 / entry_bytes, 0, 1 << 27);
        most_capacity = GPUK_IMPL_MAX(most_capacity, one_gene);
        host_genes = GPUK_IMPL_NEW(&call, gpuk_impl_listed_gene, run->genes);
        host_numbers = GPUK_IMPL_NEW(&call, int32_t, 2 * run->genes);
        host_keys = GPUK_IMPL_NEW(&call, uint64_t, 2 * run->genes);
        return call.running();
    }

    /* Grows an empty batch towards holding the genes up to `end`, `times` over. */
    bool reserve(int32_t end, const int32_t *nonzeros, int64_t times) {
        int64_t places = 0;
        for (int32_t gene = end_gene; gene < end; gene++)
            places +=
                gpuk_impl_places(run->cells - gpuk_impl_hidden_zeros(nonzeros[gene], run->cells),
                                 run->gene[gene].bins);
        places *= times;
        if (used > 0 || GPUK_IMPL_MIN(places, most_capacity) <= capacity) return true;
        capacity = GPUK_IMPL_MIN(places + places / 8, most_capacity);
        gpuk_impl_cuda(run).release(memory);
        memory = gpuk_impl_cuda(run).allocate<char>(lay_out(nullptr));
        lay_out(memory);
        return memory != nullptr;
    }

    /* Adds as many of the tile's remaining genes as fit, and says whether all did. */
    template <class Value>
    bool add(const gpuk_impl_tile<Value> &tile, const int32_t *nonzeros) {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t first = end_gene;
        for (; end_gene < tile.first_gene + tile.genes; end_gene++) {
            const int32_t hidden = gpuk_impl_hidden_zeros(nonzeros[end_gene], run->cells),
                          bins = run->gene[end_gene].bins;
            const int64_t places = gpuk_impl_places(run->cells - hidden, bins);
            if (used + places > capacity) break;
            host_genes[end_gene] = {(int32_t)used, run->cells - hidden, hidden, bins, 0};
            used += places;
        }
        gpuk_impl_listed_gene *genes = cutting.genes + (first - first_gene);
        call.copy(genes, host_genes + first,
                  GPUK_IMPL_BYTES(gpuk_impl_listed_gene, end_gene - first));
        call.launch(gpuk_impl_list_kernel<Value, Key>, {end_gene - first, 512}, tile,
                    first - tile.first_gene, genes, (Key)gpuk_impl_zero_key(cutting.discretizer),
                    keys[0], cells);
        call.wait();
        return end_gene == tile.first_gene + tile.genes;
    }

    /* Enqueues the sort and the cut. */
    bool cut() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t genes = end_gene - first_gene;
        const gpuk_impl_listed_gene *listed = host_genes + first_gene;
        for (int32_t i = 0; i < genes; i++) {
            host_numbers[i] = listed[i].first;
            host_numbers[genes + i] = listed[i].first + listed[i].entries;
            host_keys[i] = (uint64_t)listed[i].hidden << 32 | (uint32_t)i;
        }
        call.copy(bounds, host_numbers, GPUK_IMPL_BYTES(int32_t, 2 * genes));
        const uint64_t *by_length =
            gpuk_impl_radix_sort(host_keys, host_keys + genes, genes, 1, 32);
        for (int32_t i = 0; i < genes; i++) host_numbers[i] = (int32_t)(uint32_t)by_length[i];
        call.copy(cutting.order, host_numbers, GPUK_IMPL_BYTES(int32_t, genes));

        int32_t *kept_cells = call.allocate<int32_t>(used);
        if (!kept_cells) return false;
        for (int32_t i = 0; i < genes; i++)
            run->gene[first_gene + i].cells = kept_cells + listed[i].first;
        cub::DoubleBuffer<Key> key_buffers(keys[0], keys[1]);
        cub::DoubleBuffer<int32_t> cell_buffers(cells, kept_cells);
        size_t spare_bytes = sort_bytes;
        call.check(cub::DeviceSegmentedRadixSort::SortPairs(
            sort_spare, spare_bytes, key_buffers, cell_buffers, (int)used, genes, bounds,
            bounds + genes, 0, 8 * sizeof(Key), call.context.stream));
        if (cell_buffers.Current() != kept_cells)
            call.check(cudaMemcpyAsync(kept_cells, cells, GPUK_IMPL_BYTES(int32_t, used),
                                       cudaMemcpyDefault, call.context.stream));
        is_cut = true;
        return call.launch(gpuk_impl_cut_kernel<Key>, {genes, 32}, cutting, key_buffers.Current());
    }

    /* Brings the bins of a batch that was cut to the host, and empties it. */
    bool finish() {
        gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
        const int32_t genes = end_gene - first_gene;
        if (!is_cut) return call.running();
        is_cut = false;
        gpuk_impl_listed_gene *listed = host_genes + first_gene;
        if (!call.copy(listed, cutting.genes, GPUK_IMPL_BYTES(gpuk_impl_listed_gene, genes)))
            return false;
        int32_t count = 0;
        for (int32_t i = 0; i < genes; count += listed[i++].bins + 1) host_numbers[i] = count;
        double *edges = GPUK_IMPL_NEW(&call, double, count);
        int32_t *starts = GPUK_IMPL_NEW(&call, int32_t, count);
        call.copy(cutting.order, host_numbers, GPUK_IMPL_BYTES(int32_t, genes));
        call.launch(gpuk_impl_pack_edges_kernel<>, {genes, 32}, cutting);
        call.copy(edges, cutting.best, GPUK_IMPL_BYTES(double, count));
        if (!call.copy(starts, cutting.last, GPUK_IMPL_BYTES(int32_t, count))) return false;
        for (int32_t i = 0; i < genes; i++) {
            gpuk_impl_gene &gene = run->gene[first_gene + i];
            gene = {listed[i].bins,          listed[i].hidden,         0,         listed[i].flags,
                    edges + host_numbers[i], starts + host_numbers[i], gene.cells};
        }
        first_gene = end_gene;
        used = 0;
        return gpuk_impl_progress(&call, "discretize", (double)end_gene / run->genes);
    }
};

template <class Value, class Key>
static bool gpuk_impl_discretize_values(gpuk_impl_run *run, const gpuk_impl_input *input,
                                        const Value *values) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    gpuk_impl_tile_reader<Value> reader = {run, input, values};
    gpuk_impl_batch<Key> batch = {run};
    batch.cutting.discretizer = input->discretizer;
    if (!reader.begin() || !batch.begin()) return false;
    /* A dense tile crosses the bus while the one before is cut. Sparse tiles are small, and share a
     * batch until it is full. */
    const bool sparse = gpuk_impl_is_sparse(&input->matrix);
    while (batch.end_gene < run->genes) {
        const gpuk_impl_tile<Value> tile = reader.read(batch.end_gene);
        const int32_t end = tile.first_gene + tile.genes;
        const int64_t tiles =
            sparse ? gpuk_impl_ceil_div(run->genes - tile.first_gene, tile.genes) : 1;
        if (!batch.finish() || !reader.survey(tile)) return false;
        while (batch.reserve(end, reader.host_nonzeros, tiles) &&
               !batch.add(tile, reader.host_nonzeros))
            if (!batch.cut() || !batch.finish()) return false;
        if (!call.running() || ((!sparse || end == run->genes) && !batch.cut())) return false;
    }
    if (!batch.finish()) return false;
    reader.end();
    call.release(batch.memory);
    return call.running();
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_discretize_on_cuda(gpuk_impl_run *run,
                                                             const gpuk_impl_input *input) {
    if (input->ids) return gpuk_impl_discretize_values<uint16_t, float>(run, input, input->ids);
    if (input->matrix.f32)
        return gpuk_impl_discretize_values<float, float>(run, input, input->matrix.f32);
    return gpuk_impl_discretize_values<double, double>(run, input, input->matrix.f64);
}

/* A block for each gene, whose `starts` is on the device here. */
GPUK_IMPL_ON_DEMAND __global__ void gpuk_impl_ids_kernel(const gpuk_impl_gene *genes, int32_t cells,
                                                         uint16_t *all_ids) {
    const gpuk_impl_gene gene = genes[blockIdx.x];
    uint16_t *ids = all_ids + (int64_t)blockIdx.x * cells;
    for (int32_t cell = (int32_t)threadIdx.x; cell < cells; cell += (int32_t)blockDim.x)
        ids[cell] = (uint16_t)gene.fullest;
    __syncthreads();
    for (int32_t bin = 0; bin < gene.bins; bin++)
        for (int32_t entry = gene.starts[bin] + (int32_t)threadIdx.x;
             bin != gene.fullest && entry < gene.starts[bin + 1]; entry += (int32_t)blockDim.x)
            ids[gene.cells[entry]] = (uint16_t)bin;
}

GPUK_IMPL_ON_DEMAND static bool gpuk_impl_write_ids_on_cuda(gpuk_impl_run *run, uint16_t *ids) {
    gpuk_impl_cuda_call &call = gpuk_impl_cuda(run);
    const int64_t count = gpuk_impl_bins_of(run, 0, run->genes) + run->genes;
    int32_t *host_starts = GPUK_IMPL_NEW(&call, int32_t, count),
            *starts = call.allocate<int32_t>(count);
    if (!starts) return false;
    for (int64_t index = 0, place = 0; index < run->genes; place += run->gene[index++].bins + 1) {
        memcpy(host_starts + place, run->gene[index].starts,
               GPUK_IMPL_BYTES(int32_t, run->gene[index].bins + 1));
        run->gene[index].starts = starts + place;
    }
    call.copy(starts, host_starts, GPUK_IMPL_BYTES(int32_t, count));
    const gpuk_impl_gene *genes = call.upload(run->gene, run->genes);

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
