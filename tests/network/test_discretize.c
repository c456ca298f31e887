#include "support.h"

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

static gpuk_matrix one_gene(const double *row, int cells) {
    return (gpuk_matrix){.f64 = row, .genes = 1, .cells = cells};
}

/* The discretisers that give zeros a bin treat the other cells as a gene of their own. */
static int oracle_edges(const double *row, int cells, gpuk_discretizer discretizer, int bins,
                        double *edges) {
    if (discretizer == GPUK_BAYESIAN_BLOCKS) return oracle_blocks(row, cells, edges);
    if (discretizer == GPUK_UNIFORM_WIDTH) return oracle_uniform_width(row, cells, bins, edges);
    if (discretizer == GPUK_UNIFORM_COUNT) return oracle_uniform_count(row, cells, bins, edges);
    double *rest = NEW(double, cells);
    int count = 0;
    for (int cell = 0; cell < cells; cell++)
        if (row[cell] != 0) rest[count++] = row[cell];
    edges[0] = edges[1] = edges[2] = 0;
    if (count == 0) return 2;
    if (discretizer == GPUK_BINARIZE || count < bins - 1)
        return 1 + oracle_uniform_width(rest, count, 1, edges + 1);
    return 1 + oracle_uniform_count(rest, count, bins - 1, edges + 1);
}

static binning expect_oracle_bins(gpuk_backend backend, gpuk_matrix matrix,
                                  gpuk_discretizer discretizer, int bins) {
    const int cells = (int)matrix.cells, own_bin = discretizer >= GPUK_BINARIZE;
    const binning got = discretize(backend, matrix, discretizer, bins);
    double *edges = NEW(double, cells + bins + 3);
    uint16_t *ids = NEW(uint16_t, cells);
    const double *got_edges = got.edges;
    for (int64_t gene = 0; gene < matrix.genes; gene++) {
        const double *row = matrix.f64 + gene * cells;
        const int count = oracle_edges(row, cells, discretizer, bins, edges);
        cr_assert_eq(got.bins.bin_counts[gene], count,
                     "discretiser %d, gene %d of %d cells: %d bins, not %d", discretizer, (int)gene,
                     cells, got.bins.bin_counts[gene], count);
        EXPECT_CLOSE(got_edges, edges, count + 1, 0);
        got_edges += count + 1;
        for (int cell = 0; cell < cells; cell++)
            ids[cell] =
                (uint16_t)(own_bin && row[cell] == 0
                               ? 0
                               : own_bin + oracle_bin(row[cell], edges + own_bin, count - own_bin));
        EXPECT_SAME(got.bins.ids + gene * cells, ids, cells);
    }
    return got;
}

BACKEND_TEST(discretize, known_partitions) {
    double row[221] = {1, 1, 1, 1, 1, 1, 1, 1, 2};
    EXPECT_CLOSE(discretize(backend, one_gene(row, 9), 0, 0).edges, ((double[]){1, 1.5, 2}), 3, 0);
    EXPECT_CLOSE(discretize(backend, one_gene(row + 1, 8), 0, 0).edges, ((double[]){1, 2}), 2, 0);
    const binning constant = discretize(backend, one_gene(row, 8), 0, 0);
    cr_assert(constant.bins.bin_counts[0] == 1 && constant.flags[0] == GPUK_GENE_SET_ASIDE);
    cr_assert(discretize(backend, one_gene(row, 9), GPUK_UNIFORM_COUNT, 3).flags[0] ==
              GPUK_GENE_UNIFORM_WIDTH);
    for (int cell = 0; cell < 221; cell++) row[cell] = cell < 200 ? 0 : cell < 220 ? 1 : 30;
    EXPECT_CLOSE(discretize(backend, one_gene(row, 221), 0, 0).edges,
                 ((double[]){0, 0.5, 15.5, 30}), 4, 0);
}

BACKEND_TEST(discretize, matches_the_oracle) {
    const int sizes[] = {1, 2, 3, 16, 17, 31, 32, 33, 34, 65, 200, 1100};
    for (int i = 0; i < COUNT(sizes); i++)
        for (int discretizer = 0; discretizer <= GPUK_ZERO_AS_OWN_BIN; discretizer++)
            expect_oracle_bins(backend, simulate(14, sizes[i], (uint64_t)i), discretizer, 2 + i);
}

/* Rows that are hard on pruning, or on rounding. */
static double awkward_value(int kind, int cell, int cells, uint64_t *seed) {
    const double share = (cell + 0.5) / cells;
    switch (kind) {
    case 0: return cell;
    case 1: return log(share / (1 - share)); /* No noise, so that many starts stay alive. */
    case 2: return exp(200 * (random_uniform(seed) - 0.5));
    case 3: return 1 + (double)random_below(seed, 40) * 0x1p-52;
    case 4: return cell ? random_uniform(seed) * 3e-10 : 1e6;
    case 5: return -exp(-600 * random_uniform(seed));
    case 6: return exp(random_normal(seed)) * 1e-315;
    case 7: return random_normal(seed) * 1e299;
    default: return (double)random_below(seed, 30) + random_uniform(seed) * 1e-3;
    }
}

BACKEND_TEST(discretize, pruning_finds_the_partition_of_the_scan) {
    enum { KINDS = 9, CELLS = 1500 };
    uint64_t seed = 3;
    double *values = NEW(double, KINDS *CELLS);
    for (int at = 0; at < KINDS * CELLS; at++)
        values[at] = awkward_value(at / CELLS, at % CELLS, CELLS, &seed);
    expect_oracle_bins(backend, (gpuk_matrix){.f64 = values, .genes = KINDS, .cells = CELLS}, 0, 0);
}

/* Quantiles keep a crowd of starts alive. Ties, spikes and a noisy stretch then disturb them. */
static void fill_with_quantiles(double *row, int cells, uint64_t *seed) {
    const int shape = (int)random_below(seed, 4), noisy_from = (int)random_below(seed, 2 * cells);
    const double grain = random_below(seed, 3) ? 0 : pow(10, -2 - 3 * random_uniform(seed));
    const double scale = random_below(seed, 4) ? 1 : pow(10, 600 * random_uniform(seed) - 310);
    const int spike_every = 50 + (int)random_below(seed, 3 * cells);
    for (int cell = 0; cell < cells; cell++) {
        const double noise = cell > noisy_from ? 3 * random_normal(seed) : 0;
        const double share = fmin(fmax(cell + 0.5 + noise, 0.1), cells - 0.1) / cells;
        const double shapes[] = {log(share / (1 - share)), share, share + 0.02 * sin(9 * share),
                                 sqrt(share)};
        row[cell] = scale * (grain > 0 ? grain * round(shapes[shape] / grain) : shapes[shape]);
        if (cell > 0 && cell % spike_every < 4) row[cell] = row[cell - 1];
    }
}

/* GPUK_FUZZ_GENES sets how many are tried. */
BACKEND_TEST(discretize, sleeping_starts_keep_the_partition_of_the_scan) {
    const char *asked = getenv("GPUK_FUZZ_GENES");
    const int genes = asked ? atoi(asked) : 16 / thinning(), cells = 2100;
    uint64_t seed = 9;
    double *values = NEW(double, (int64_t)genes *cells);
    for (int64_t gene = 0; gene < genes; gene++)
        fill_with_quantiles(values + gene * cells, cells, &seed);
    for (int64_t at = 0; at < cells; at++)
        values[at] = 1 + (double)at * (1 + 1e-6 * (double)at); /* None is pruned. */
    expect_oracle_bins(backend, (gpuk_matrix){.f64 = values, .genes = genes, .cells = cells}, 0, 0);
}

static void expect_same_bins(binning got, binning want) {
    int64_t edges = want.bins.genes;
    for (int gene = 0; gene < want.bins.genes; gene++) edges += want.bins.bin_counts[gene];
    EXPECT_SAME(got.bins.bin_counts, want.bins.bin_counts, want.bins.genes);
    EXPECT_SAME(got.flags, want.flags, want.bins.genes);
    EXPECT_SAME(got.edges, want.edges, edges);
    EXPECT_SAME(got.bins.ids, want.bins.ids, (int64_t)want.bins.genes * want.bins.cells);
}

BACKEND_TEST(discretize, every_layout_gives_the_bins_of_the_cpu) {
    const gpuk_matrix dense = simulate(37, 2500 / thinning(), 4);
    const binning want = discretize(GPUK_CPU, dense, 0, 0);
    for (int form = 0; form < 8; form++) {
        expect_same_bins(discretize(backend, convert(backend, dense, form / 2, form % 2), 0, 0),
                         want);
        if (backend == GPUK_CUDA)
            expect_same_bins(
                discretize(backend, convert(GPUK_CPU, dense, form / 2, form % 2), 0, 0), want);
    }
}

/* Large enough for the copies to go in pieces. */
Test(discretize, huge_host_matrix_gives_the_bins_of_the_cpu) {
    need_gpu();
    const gpuk_matrix dense = simulate(700, 20011, 5);
    const binning want = discretize(GPUK_CPU, dense, 0, 0);
    for (int layout = 0; layout < 4; layout++)
        expect_same_bins(discretize(GPUK_CUDA, convert(GPUK_CPU, dense, layout, true), 0, 0), want);
}

#ifdef WITH_CUDA
/* Launches one of FastPIDC's kernels on a few genes, as its hosts do. */
static void expect_fastpidc_kernel(const void *kernel, size_t count_bytes, size_t index_bytes,
                                   unsigned threads) {
    const int most = count_bytes == 1 ? 60 : index_bytes == 1 ? 250 : 3000;
    const int sizes[] = {1, 2, 33, most, most, most}, genes = (int)COUNT(sizes),
              room = genes * (most + 1);
    long long states[COUNT(sizes)], blocks[COUNT(sizes)], state = 0;
    double *ends = NEW(double, room), *lengths = NEW(double, room), *priors = NEW(double, most),
           *best = NEW(double, room);
    char *counts = NEW(char, room *count_bytes);
    int *last = NEW(int, room);
    uint64_t seed = threads;
    for (int gene = 0; gene < genes; state += sizes[gene++]) {
        states[gene] = state;
        blocks[gene] = state + gene;
        double *length = lengths + blocks[gene];
        length[sizes[gene]] = 0;
        /* The last gene's density falls without noise, which overflows the list of starts. */
        for (int k = sizes[gene]; k-- > 0;)
            length[k] = length[k + 1] + (gene == genes - 1
                                             ? 1 + 1e-4 * k
                                             : -log(random_uniform(&seed)) * (1 + (k / 40) % 3));
        for (uint64_t k = 0, total = 0; k < (uint64_t)sizes[gene]; k++) {
            total += gene == genes - 2 ? 1 + (uint64_t)random_below(&seed, 4) : 1;
            ends[state + k] = (double)total;
            memcpy(counts + (state + k) * count_bytes, &total, count_bytes);
        }
        oracle_scan(sizes[gene], ends + state, length, best + state, last + state);
    }
    for (int k = 0; k < most; k++) priors[k] = 4 - log(73.53 * 0.05 * pow(k + 1, -0.478));
    void *arrays[] = {COPY_TO(GPUK_CUDA, counts, room * count_bytes),
                      COPY_TO(GPUK_CUDA, lengths, room),
                      COPY_TO(GPUK_CUDA, states, genes),
                      COPY_TO(GPUK_CUDA, blocks, genes),
                      (void *)COPY_TO(GPUK_CUDA, sizes, genes),
                      NEW_ON(GPUK_CUDA, double, room),
                      new_on(GPUK_CUDA, room * index_bytes),
                      NEW_ON(GPUK_CUDA, double, genes),
                      COPY_TO(GPUK_CUDA, priors, most)};
    void *arguments[COUNT(arrays)];
    for (int i = 0; i < COUNT(arrays); i++) arguments[i] = &arrays[i];
    cr_assert(cudaLaunchKernel(kernel, (dim3){(unsigned)genes, 1, 1}, (dim3){threads, 1, 1},
                               arguments, 0, NULL) == cudaSuccess);

    EXPECT_CLOSE(FETCH(GPUK_CUDA, (double *)arrays[5], room), best, state, 1e-9);
    const char *got_last = fetch(GPUK_CUDA, arrays[6], room * index_bytes);
    for (long long k = 0; k < state; k++) {
        uint64_t index = 0;
        memcpy(&index, got_last + k * index_bytes, index_bytes);
        if (index != (uint64_t)last[k])
            cr_assert_fail("back-pointer %lld is %d, not %d", k, (int)index, last[k]);
    }
    const double *objectives = FETCH(GPUK_CUDA, (double *)arrays[7], genes);
    for (int gene = 0; gene < genes; gene++)
        EXPECT_CLOSE(&objectives[gene], &best[states[gene] + sizes[gene] - 1], 1, 1e-9);
}

#define EXPECT_KERNEL(count, index, threads)                                                       \
    extern void bayesian_blocks_dp_u##count##_u##index(void);                                      \
    expect_fastpidc_kernel((const void *)bayesian_blocks_dp_u##count##_u##index, (count) / 8,      \
                           (index) / 8, threads)
#else
#define EXPECT_KERNEL(count, index, threads)
#endif

Test(discretize, fastpidc_kernels_cuda) {
    need_gpu();
    EXPECT_KERNEL(8, 8, 32);
    EXPECT_KERNEL(16, 8, 64);
    EXPECT_KERNEL(16, 16, 128);
    EXPECT_KERNEL(32, 8, 256);
    EXPECT_KERNEL(32, 16, 32);
    EXPECT_KERNEL(32, 32, 256);
    EXPECT_KERNEL(64, 8, 128);
    EXPECT_KERNEL(64, 16, 64);
    EXPECT_KERNEL(64, 32, 32);
    EXPECT_KERNEL(64, 64, 128);
}
