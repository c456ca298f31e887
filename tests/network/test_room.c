/* Scoring takes what room there is to be faster, and that changes no bit. */
#include "resident.h"

typedef struct scored {
    double *weights, *rho;
    uint64_t peak_bytes;
} scored;

static scored score_within(const gpuk_genes *genes, int64_t count, gpuk_infer_args args,
                           uint64_t limit) {
    gpuk_result result;
    args.weights = NEW(double, count *count);
    args.rho = NEW(double, count *count);
    args.no_edges = true;
    EXPECT_OK(
        gpuk_infer(&(gpuk_context){.memory_limit = limit, .threads = 3}, genes, &args, &result));
    const scored made = {args.weights, args.rho, result.report.peak_bytes};
    gpuk_result_free(&result);
    return made;
}

static void expect_same_scores(scored got, scored want, int64_t genes) {
    EXPECT_SAME(got.weights, want.weights, genes * genes);
    EXPECT_SAME(got.rho, want.rho, genes * genes);
}

/* The least limit has no mirror, and scores each pair from both sides. */
static void try_mirrors(gpuk_backend backend, int count, int32_t bins) {
    enum { CELLS = 240 };
    const sample data = simulate_counts(count, CELLS, 3, 0, 0.9, 1);
    for (int cell = 0; cell < CELLS; cell++) { /* Two genes that are exactly independent. */
        ((double *)data.counts.f64)[(count - 1) * CELLS + cell] = cell % 2;
        ((double *)data.counts.f64)[cell] = cell / 2 % 12;
    }
    gpuk_genes *genes =
        load(backend, (feed){.dense = data.counts},
             (gpuk_genes_args){.binning = &(gpuk_binning){GPUK_UNIFORM_WIDTH, .bins = bins}});
    for (int adjusted = 0; adjusted < 2; adjusted++) {
        const gpuk_infer_args args = {.strata = adjusted ? data.groups : NULL,
                                      .counting = 1 + adjusted};
        const scored want = score_within(genes, count, args, 0);
        gpuk_infer_args refused = args;
        gpuk_result result;
        refused.weights = refused.rho = NEW(double, count *count);
        refused.no_edges = true;
        const uint64_t least =
            EXPECT_ERROR(
                GPUK_NO_MEMORY, "are needed",
                gpuk_infer(&(gpuk_context){.memory_limit = backend == GPUK_CPU ? 1 : 1500000},
                           genes, &refused, &result))
                .bytes_needed;
        gpuk_result_free(&result);
        for (uint64_t more = 0; more < 20000000; more = 2 * more + 6000000)
            expect_same_scores(score_within(genes, count, args, least + more), want, count);
    }
    gpuk_genes_free(genes);
}

BACKEND_TEST(room, a_mirror_of_any_size_changes_no_bit) {
    try_mirrors(backend, 400, 11);
}

/* With eleven panels of sources, the last ones take over what the first targets have fetched. */
BACKEND_TEST(room, a_mirror_that_reuses_its_memory_changes_no_bit_slow) {
    try_mirrors(backend, 1400, 2);
}

/* As when another process takes what was free. */
Test(room, spare_memory_that_is_gone_is_done_without_cuda) {
    need_gpu();
    enum { GENES = 400 };
    gpuk_genes *genes =
        load(GPUK_CUDA, (feed){.dense = simulate(GENES, 200, 2)}, (gpuk_genes_args){0});
    const gpuk_infer_args args = {.binning = {GPUK_UNIFORM_WIDTH, .bins = 10}};
    const scored want = score_within(genes, GENES, args, 0);
    gpuk_result all, cramped;
    EXPECT_OK(gpuk_infer(NULL, genes, &args, &all));
    setenv("GPUK_LARGEST_ALLOCATION", "1300000", 1); /* Just the scores. */
    const scored got = score_within(genes, GENES, args, 0);
    EXPECT_OK(gpuk_infer(NULL, genes, &args, &cramped));
    unsetenv("GPUK_LARGEST_ALLOCATION");
    expect_same_scores(got, want, GENES);
    EXPECT_SAME(cramped.edges, all.edges, all.edge_count);
    cr_assert(got.peak_bytes < want.peak_bytes / 2);
    gpuk_result_free(&all);
    gpuk_result_free(&cramped);
    gpuk_genes_free(genes);
}

/* Several chunks and slabs, and heavy columns. */
Test(room, huge_no_way_of_counting_changes_a_bit_cuda) {
    need_gpu();
    enum { GENES = 3000 };
    const sample data = simulate_counts(GENES, 6000, 40, -1, 0.9, 3);
    gpuk_genes *genes = load(GPUK_CUDA, (feed){.dense = data.counts}, (gpuk_genes_args){0});
    for (int adjusted = 0; adjusted < 2; adjusted++) {
        gpuk_infer_args args = {.strata = adjusted ? data.groups : NULL,
                                .binning = {GPUK_UNIFORM_WIDTH, .bins = 12}};
        const scored want = score_within(genes, GENES, args, 0);
        for (args.counting = GPUK_COUNT_SPARSE; args.counting <= GPUK_COUNT_DENSE_POPCOUNT;
             args.counting++)
            expect_same_scores(
                score_within(genes, GENES, args, 150000000ULL << (5 - args.counting)), want, GENES);
    }
    gpuk_genes_free(genes);
}

/* The cells' lists alone take 38 MB. */
Test(room, huge_lists_are_read_from_the_host_cuda) {
    need_gpu();
    enum { GENES = 60, CELLS = 160000, LIMIT = 24000000 };
    uint64_t seed = 4;
    double *values = NEW(double, GENES *CELLS);
    for (int at = 0; at < GENES * CELLS; at++) values[at] = (double)(1 + random_below(&seed, 3));
    const gpuk_matrix dense = {.f64 = values, .genes = GENES, .cells = CELLS};
    const gpuk_genes_args binned = {.binning = &(gpuk_binning){GPUK_UNIFORM_WIDTH, .bins = 3}};
    gpuk_genes *roomy = load(GPUK_CUDA, (feed){.dense = dense}, binned), *cramped = NULL;
    EXPECT_OK(try_loading(&(gpuk_context){.backend = GPUK_CUDA, .memory_limit = LIMIT},
                          (feed){.dense = dense}, binned, &cramped));
    const scored got = score_within(cramped, GENES, (gpuk_infer_args){0}, LIMIT);
    expect_same_scores(got, score_within(roomy, GENES, (gpuk_infer_args){0}, 0), GENES);
    cr_assert(got.peak_bytes <= LIMIT);
    gpuk_genes_free(roomy);
    gpuk_genes_free(cramped);
}
