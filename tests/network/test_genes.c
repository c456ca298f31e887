/* The resident genes: blocks of any kind, subsets, memory limits, teams and faults. */
#include "resident.h"

#include <pthread.h>

static const gpuk_binning blocks = {.discretizer = GPUK_BAYESIAN_BLOCKS};

BACKEND_TEST(genes, every_kind_of_block_gives_the_network_of_the_matrix) {
    enum { GENES = 9, CELLS = 150 };
    for (gpuk_type type = 0; type <= GPUK_UINT64; type++) {
        const gpuk_matrix dense = simulate_counts(GENES, CELLS, 2, 0, 0.5, type).counts;
        const bool is_signed = type < GPUK_INT8 || type % 2 == 0;
        for (int at = 0; at < GENES * CELLS; at++) /* Whole numbers that every type holds. */
            ((double *)dense.f64)[at] =
                fmin(dense.f64[at], 100) * (is_signed && at % 7 == 0 ? -1 : 1);
        const double *want = network(backend, NULL, (gpuk_network_args){.matrix = dense});
        for (int turn = 0; turn < 4; turn++) {
            const feed source = {dense,
                                 turn,
                                 type,
                                 type % 2,
                                 type % 3 == 0,
                                 backend == GPUK_CUDA && (type + turn) % 2,
                                 .rows = turn % 2 ? 41 : 4};
            gpuk_genes *genes =
                load(backend, source, (gpuk_genes_args){.binning = type % 4 < 2 ? &blocks : NULL});
            EXPECT_SAME(weights_of(genes, GENES, (gpuk_infer_args){0}), want, GENES * GENES);
            gpuk_genes_free(genes);
        }
    }
}

BACKEND_TEST(genes, values_keep_every_digit) {
    /* Floats would merge the last two values of each: halves, large integers, and doubles. */
    const uint16_t halves[] = {0x0001, 0x0002, 0x03FF, 0x0400, 0x8001, 0x7BFF, 0x3C00, 0x3C01};
    const int32_t integers[] = {-5, 1, 2, 3, 0, 1, 16777216, 16777217};
    const double doubles[] = {-1e300, 1, 2, 3, 0, 1, 1 + 0x1p-52, 1 + 0x1p-51};
    const gpuk_block rows[] = {{.values = halves, .type = GPUK_FLOAT16, .rows = 2},
                               {.values = integers, .type = GPUK_INT32, .rows = 2},
                               {.values = doubles, .type = GPUK_FLOAT64, .rows = 2}};
    const double want[] = {0x1p-24, 0x1p-14,  -0x1p-24, 65504, -5, 3,
                           0,       16777217, -1e300,   3,     0,  1 + 0x1p-51};
    gpuk_genes *genes = NULL;
    EXPECT_OK(gpuk_genes_create(&(gpuk_context){.backend = backend},
                                &(gpuk_genes_args){.genes = 6, .cells = 4}, &genes));
    for (int i = 0; i < COUNT(rows); i++) EXPECT_OK(gpuk_genes_add(genes, &rows[i]));
    EXPECT_OK(gpuk_genes_finish(genes));
    gpuk_result result;
    const gpuk_infer_args args = {.binning = {.discretizer = GPUK_UNIFORM_WIDTH, .bins = 1},
                                  .method = GPUK_MI};
    EXPECT_OK(gpuk_infer(NULL, genes, &args, &result));
    EXPECT_CLOSE(result.bin_edges, want, COUNT(want), 0);
    gpuk_result_free(&result);
    gpuk_genes_free(genes);
}

BACKEND_TEST(genes, a_subset_is_the_matrix_cut_to_it) {
    enum { GENES = 30, CELLS = 700 };
    const gpuk_matrix dense = simulate(GENES, CELLS, 1);
    for (int turn = 0; turn < 4; turn++) {
        const uint8_t *kept_genes = random_marks(GENES, 0.7, turn),
                      *kept_cells = random_marks(CELLS, 0.8, turn);
        const gpuk_matrix kept = submatrix(dense, kept_genes, kept_cells);
        gpuk_genes *genes =
            load(backend, (feed){dense, turn, .rows = 13},
                 (gpuk_genes_args){.kept_genes = kept_genes, .kept_cells = kept_cells});
        for (int discretizer = 0; discretizer <= GPUK_ZERO_AS_OWN_BIN;
             discretizer += 1 + turn % 2) {
            const uint8_t *cells =
                discretizer == 1 ? NULL : random_marks(kept.cells, 0.1 + 0.2 * turn, discretizer);
            const gpuk_network_args whole = {.matrix = submatrix(kept, NULL, cells),
                                             .discretizer = discretizer};
            EXPECT_SAME(weights_of(genes, kept.genes,
                                   (gpuk_infer_args){.cells = cells,
                                                     .binning = {.discretizer = discretizer}}),
                        network(backend, NULL, whole), kept.genes * kept.genes);
        }
        gpuk_genes_free(genes);
    }
}

BACKEND_TEST(genes, max_bins_cuts_a_gene_with_more_blocks_by_zero_as_own_bin) {
    enum { GENES = 12, MOST = 4 };
    const gpuk_matrix dense = simulate(GENES, 900, 2);
    const binning free = discretize(GPUK_CPU, dense, 0, 0),
                  capped = discretize(GPUK_CPU, dense, GPUK_ZERO_AS_OWN_BIN, MOST);
    uint16_t *ids = NEW(uint16_t, GENES * dense.cells);
    gpuk_genes *genes = load(backend, (feed){.dense = dense}, (gpuk_genes_args){0});
    gpuk_result result;
    const gpuk_infer_args args = {.binning = {.max_bins = MOST},
                                  .weights = NEW(double, GENES *GENES)};
    EXPECT_OK(gpuk_infer(NULL, genes, &args, &result));
    int over = 0;
    for (int64_t gene = 0; gene < GENES; gene++) {
        const bool is_over = free.bins.bin_counts[gene] > MOST;
        const oracle_bins *want = is_over ? &capped.bins : &free.bins;
        over += is_over;
        cr_assert(!!(result.gene_flags[gene] & GPUK_GENE_CAPPED) == is_over &&
                  result.bin_counts[gene] == want->bin_counts[gene]);
        memcpy(ids + gene * dense.cells, want->ids + gene * dense.cells,
               sizeof *ids * (size_t)dense.cells);
    }
    cr_assert(over > 2 && over < GENES);
    EXPECT_SAME(
        args.weights,
        network(backend, NULL,
                (gpuk_network_args){.binned = {ids, result.bin_counts, GENES, dense.cells}}),
        GENES * GENES);
    gpuk_result_free(&result);
    gpuk_genes_free(genes);
}

static gpuk_status infer_within(gpuk_context context, feed source, const gpuk_binning *only,
                                gpuk_result *result) {
    gpuk_genes *genes = NULL;
    gpuk_status status = try_loading(&context, source, (gpuk_genes_args){.binning = only}, &genes);
    *result = (gpuk_result){0};
    if (!status.code) status = gpuk_infer(NULL, genes, &(gpuk_infer_args){.stats = true}, result);
    gpuk_genes_free(genes);
    return status;
}

/* On a card these limits also park lists on the host, and bring the edges over in parts. */
BACKEND_TEST(genes, a_refusal_names_the_least_limit_that_works_slow) {
    const gpuk_matrix dense = simulate(60, 1600 / thinning(), 3);
    for (int turn = 0; turn < 4; turn++) {
        const feed source = {dense, turn % 2 ? GPUK_CSC : GPUK_GENE_MAJOR,
                             .rows = turn % 2 ? 100 : 0};
        const gpuk_binning *only = turn < 2 ? &blocks : NULL;
        gpuk_context context = {.backend = backend};
        gpuk_result want, got;
        EXPECT_OK(infer_within(context, source, only, &want));
        context.memory_limit = backend == GPUK_CPU ? 1 : 150 * (uint64_t)dense.cells + 100000;
        const uint64_t least =
            EXPECT_ERROR(GPUK_NO_MEMORY, "are needed", infer_within(context, source, only, &got))
                .bytes_needed;
        gpuk_result_free(&got);
        context.memory_limit = least * 2 / 3;
        EXPECT_ERROR(GPUK_NO_MEMORY, "are needed", infer_within(context, source, only, &got));
        gpuk_result_free(&got);
        context.memory_limit = least;
        EXPECT_OK(infer_within(context, source, only, &got));
        cr_assert(got.report.peak_bytes <= least && got.edge_count == want.edge_count);
        EXPECT_SAME(got.edges, want.edges, want.edge_count);
        EXPECT_SAME(got.p, want.p, want.edge_count);
        gpuk_result_free(&got);
        gpuk_result_free(&want);
    }
}

static bool count_scoring(void *calls, const char *stage, double share) {
    (void)share;
    *(int *)calls += strcmp(stage, "score") == 0;
    return true;
}

BACKEND_TEST(genes, a_shortage_on_the_host_is_refused_before_scoring) {
    gpuk_genes *genes = load(backend, (feed){.dense = simulate(120, 40, 4)}, (gpuk_genes_args){0});
    int calls = 0;
    const gpuk_context context = {.progress = count_scoring, .user = &calls};
    gpuk_infer_args args = {.host_limit = 1000};
    gpuk_result result;
    args.host_limit =
        EXPECT_ERROR(GPUK_NO_MEMORY, "host", gpuk_infer(&context, genes, &args, &result))
            .bytes_needed;
    cr_assert(calls == 0 && args.host_limit > 16 * 120 * 119 / 2);
    gpuk_result_free(&result);
    EXPECT_OK(gpuk_infer(&context, genes, &args, &result));
    cr_assert(calls > 0 && result.edge_count == 120 * 119 / 2);
    gpuk_result_free(&result);
    gpuk_genes_free(genes);
}

Test(genes, bins_move_to_the_other_back_end_cuda) {
    need_gpu();
    enum { GENES = 20 };
    const gpuk_matrix dense = simulate(GENES, 300, 5);
    for (gpuk_backend from = GPUK_CPU; from <= GPUK_CUDA; from++) {
        const gpuk_backend to = from == GPUK_CPU ? GPUK_CUDA : GPUK_CPU;
        gpuk_genes *genes = load(from, (feed){.dense = dense}, (gpuk_genes_args){0});
        const gpuk_infer_args args = {.weights = NEW(double, GENES *GENES)};
        gpuk_result result;
        EXPECT_OK(gpuk_infer(&(gpuk_context){.backend = to}, genes, &args, &result));
        cr_assert(result.report.choice.backend == to);
        EXPECT_SAME(args.weights, network(to, NULL, (gpuk_network_args){.matrix = dense}),
                    GENES * GENES);
        gpuk_result_free(&result);
        gpuk_genes_free(genes);
    }
}

/* Members that are threads, and take turns at one lock so that they can share the test's memory. */
enum { MEMBERS = 3 };
static pthread_mutex_t turn_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t all_arrived = PTHREAD_COND_INITIALIZER;

static int arrivals;

static void meet(void) {
    const int wanted = (arrivals++ / MEMBERS + 1) * MEMBERS;
    pthread_cond_broadcast(&all_arrived);
    while (arrivals < wanted) pthread_cond_wait(&all_arrived, &turn_lock);
}

typedef struct member {
    int32_t index;
    gpuk_genes *genes;
    gpuk_infer_args args;
    gpuk_status status;
    gpuk_result result;
} member;

static bool send_between_threads(void *user, void *bytes, int64_t count, int32_t from,
                                 bool to_all) {
    static const void *sent;
    const int32_t own = ((const member *)user)->index;
    if (own == from) sent = bytes;
    meet();
    if (sent && own != from && (to_all || own == 0)) memcpy(bytes, sent, (size_t)count);
    meet();
    return true;
}

static void *take_part(void *argument) {
    member *own = argument;
    pthread_mutex_lock(&turn_lock);
    own->status = gpuk_infer(NULL, own->genes, &own->args, &own->result);
    pthread_mutex_unlock(&turn_lock);
    return NULL;
}

BACKEND_TEST(genes, a_team_gives_the_bits_of_one_member) {
    const sample data = simulate_counts(14, 400, 3, 0, 0.7, 6);
    const gpuk_infer_args args = {
        .cells = random_marks(400, 0.9, 6), .strata = data.groups, .stats = true};
    const feed source = {data.counts, GPUK_CSC, .rows = 150};
    member alone = {.genes = load(backend, source, (gpuk_genes_args){0}), .args = args},
           members[MEMBERS];
    pthread_t threads[MEMBERS];
    take_part(&alone);
    for (int i = 0; i < MEMBERS; i++) {
        const gpuk_team team = {
            .member = i, .members = MEMBERS, .send = send_between_threads, .user = &members[i]};
        members[i] = (member){.index = i,
                              .genes = load(backend, source, (gpuk_genes_args){.team = team}),
                              .args = args};
    }
    for (int i = 0; i < MEMBERS; i++)
        cr_assert(pthread_create(&threads[i], NULL, take_part, &members[i]) == 0);
    for (int i = 0; i < MEMBERS; i++) pthread_join(threads[i], NULL);
    cr_assert(members[0].result.edge_count == 14 * 13 / 2 && members[1].result.edge_count == 0);
    EXPECT_SAME(members[0].result.edges, alone.result.edges, alone.result.edge_count);
    EXPECT_SAME(members[0].result.p, alone.result.p, alone.result.edge_count);
    for (int i = 0; i <= MEMBERS; i++) {
        member *own = i < MEMBERS ? &members[i] : &alone;
        EXPECT_OK(own->status);
        gpuk_result_free(&own->result);
        gpuk_genes_free(own->genes);
    }
}

BACKEND_TEST(genes, calls_out_of_turn_are_refused_and_change_nothing) {
    const float values[] = {1, 2, 3, 0, 1, 0, 5, 5, 1};
    const gpuk_context context = {.backend = backend};
    gpuk_genes *genes = NULL;
    gpuk_result result;
    EXPECT_ERROR(
        GPUK_BAD_ARGUMENT, "no cell is kept",
        gpuk_genes_create(&context,
                          &(gpuk_genes_args){.genes = 3, .cells = 1, .kept_cells = (uint8_t[]){0}},
                          &genes));
    EXPECT_OK(gpuk_genes_create(
        &context, &(gpuk_genes_args){.genes = 3, .cells = 3, .binning = &blocks}, &genes));
    EXPECT_OK(gpuk_genes_add(genes, &(gpuk_block){.values = values, .rows = 2}));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "2 of the 3 genes", gpuk_genes_finish(genes));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "finish",
                 gpuk_infer(NULL, genes, &(gpuk_infer_args){0}, &result));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "from 0 to 1",
                 gpuk_genes_add(genes, &(gpuk_block){.values = values, .rows = 2}));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "all of genes",
                 gpuk_genes_add(
                     genes, &(gpuk_block){.values = values, .layout = GPUK_CELL_MAJOR, .rows = 1}));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "gpuk_type",
                 gpuk_genes_add(genes, &(gpuk_block){.values = values, .type = 12, .rows = 1}));
    EXPECT_OK(gpuk_genes_add(genes, &(gpuk_block){.values = values + 6, .rows = 1}));
    EXPECT_OK(gpuk_genes_finish(genes));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "finished",
                 gpuk_genes_add(genes, &(gpuk_block){.values = values}));
    EXPECT_ERROR(
        GPUK_BAD_ARGUMENT, "only their bins",
        gpuk_infer(NULL, genes, &(gpuk_infer_args){.cells = (uint8_t[]){1, 1, 0}}, &result));
    EXPECT_ERROR(GPUK_BAD_ARGUMENT, "fdr",
                 gpuk_infer(NULL, genes, &(gpuk_infer_args){.filter.fdr = NAN}, &result));
    EXPECT_ERROR(
        GPUK_BAD_VALUE, "cell 1: its stratum",
        gpuk_infer(NULL, genes, &(gpuk_infer_args){.strata = (int32_t[]){0, -1, 0}}, &result));
    gpuk_result_free(&result);
    EXPECT_OK(gpuk_infer(NULL, genes, &(gpuk_infer_args){.method = GPUK_MI}, &result));
    cr_assert(result.edge_count == 3);
    gpuk_result_free(&result);
    gpuk_genes_free(genes);
}

BACKEND_TEST(genes, a_bad_value_counts_only_if_it_is_kept_and_then_stays) {
    const gpuk_matrix dense = simulate(6, 40, 7);
    ((double *)dense.f64)[4 * 40 + 33] = NAN;
    for (gpuk_layout layout = 0; layout <= GPUK_CSC; layout++) {
        const feed source = {dense, layout, .rows = 3};
        gpuk_genes *genes = NULL;
        gpuk_result result;
        const gpuk_genes_args without_first = {.kept_genes = (uint8_t[]){0, 1, 1, 1, 1, 1}};
        EXPECT_ERROR(
            GPUK_BAD_VALUE, "gene 4, cell 33",
            try_loading(&(gpuk_context){.backend = backend}, source, without_first, &genes));
        EXPECT_ERROR(GPUK_BAD_VALUE, "gene 4, cell 33",
                     gpuk_infer(NULL, genes, &(gpuk_infer_args){0}, &result));
        gpuk_genes_free(genes);
        gpuk_genes_free(
            load(backend, source, (gpuk_genes_args){.kept_genes = (uint8_t[]){1, 1, 1, 1, 0, 1}}));
    }
}

/* Three cells of three genes, of which only the last entry varies. */
static gpuk_status mi_with_last_entry(gpuk_backend backend, int32_t gene, float value, double *mi) {
    const gpuk_block block = {.values = (float[]){1, 2, 3, 4, 5, value},
                              .layout = GPUK_CSC,
                              .rows = 3,
                              .offsets = (int32_t[]){0, 2, 4, 6},
                              .indices = (int32_t[]){0, 2, 1, 2, 1, gene}};
    const gpuk_genes_args args = {3, 3, .binning = &(gpuk_binning){.discretizer = GPUK_BINARIZE}};
    gpuk_genes *genes = NULL;
    gpuk_status status = gpuk_genes_create(&(gpuk_context){.backend = backend}, &args, &genes);
    if (!status.code) status = gpuk_genes_add(genes, &block);
    if (!status.code) status = gpuk_genes_finish(genes);
    if (!status.code) *mi = weights_of(genes, 3, (gpuk_infer_args){.method = GPUK_MI})[1];
    gpuk_genes_free(genes);
    return status;
}

BACKEND_TEST(genes, an_odd_cell_after_plain_ones_is_noticed) {
    const double entropy = log2(3) - 2.0 / 3; /* Of one cell in three. */
    double mi[3];
    EXPECT_OK(mi_with_last_entry(backend, 2, 6, &mi[0]));
    EXPECT_OK(mi_with_last_entry(backend, 0, 0, &mi[1]));
    EXPECT_OK(mi_with_last_entry(backend, 0, 6, &mi[2]));
    const double want[] = {entropy, entropy, entropy - 2.0 / 3};
    EXPECT_CLOSE(mi, want, 3, 1e-12);
    EXPECT_ERROR(GPUK_BAD_VALUE, "gene 2, cell 2", mi_with_last_entry(backend, 2, NAN, mi));
    EXPECT_ERROR(GPUK_BAD_VALUE, "two entries", mi_with_last_entry(backend, 1, 6, mi));
    EXPECT_ERROR(GPUK_BAD_VALUE, "cell 2: a sparse index", mi_with_last_entry(backend, 3, 6, mi));
}

/* Surveys, loads and infers, with every option that allocates. */
static gpuk_status whole_life(const gpuk_context *context, const void *argument) {
    enum { GENES = 5, CELLS = 60 };
    const sample *data = argument;
    feed source = {data->counts, GPUK_CSC, .rows = 40};
    uint8_t kept[GENES] = {1, 1, 1, 1, 1}, cells[CELLS];
    int32_t strata[CELLS];
    double depths[CELLS];
    for (int cell = 0; cell < CELLS; cell++) cells[cell] = cell > 0;
    gpuk_genes *genes = NULL;
    gpuk_result result = {0};
    gpuk_status status = gpuk_survey(
        context, &(gpuk_survey_args){GENES, CELLS, read_feed, &source, .kept_genes = kept,
                                     .top_variable = 5, .highly_variable = 4, .depths = depths});
    if (!status.code)
        status = gpuk_strata(
            context, &(gpuk_strata_args){.cells = CELLS, .depths = depths, .strata = strata});
    if (!status.code)
        status = try_loading(context, source, (gpuk_genes_args){.kept_genes = kept}, &genes);
    const gpuk_infer_args args = {.cells = cells,
                                  .strata = strata,
                                  .binning = {GPUK_UNIFORM_WIDTH, .bins = 3},
                                  .filter = {.fdr = 1, .top_per_gene = 1, .top = 2},
                                  .stats = true};
    if (!status.code) status = gpuk_infer(NULL, genes, &args, &result);
    gpuk_genes_free(genes);
    gpuk_result_free(&result);
    return status;
}

BACKEND_TEST(genes, every_failure_is_a_status_slow) {
    const sample data = simulate_counts(5, 60, 1, 1, 0.5, 8);
    expect_survives_failures((gpuk_context){.backend = backend}, whole_life, &data);
}

/* Large enough for the zeros to be left off the bus, and of a size that ends inside a run. */
Test(genes, dense_blocks_of_mostly_zeros_pinned_or_not_cuda) {
    need_gpu();
    enum { GENES = 7, CELLS = 1000003 };
    float *values = NEW(float, GENES *CELLS);
    uint64_t seed = 9;
    for (int at = 0; at < GENES * CELLS; at++) /* One stretch has no zeros at all. */
        values[at] = at / 300000 == 5 || at % CELLS > CELLS - 9 || random_below(&seed, 50) == 0
                         ? (float)(1 + random_below(&seed, 3))
                         : 0;
    const gpuk_matrix matrix = {.f32 = values, .genes = GENES, .cells = CELLS};
    const uint16_t *want = discretize(GPUK_CPU, matrix, 0, 0).bins.ids;
    EXPECT_SAME(discretize(GPUK_CUDA, matrix, 0, 0).bins.ids, want, GENES * CELLS);
    setenv("GPUK_NO_PINNING", "1", 1);
    EXPECT_SAME(discretize(GPUK_CUDA, matrix, 0, 0).bins.ids, want, GENES * CELLS);
}
