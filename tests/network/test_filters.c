/* Which pairs become edges, against a plain reading of each filter. */
#include "oracle/network_adjusted.h"
#include "resident.h"

enum { GENES = 40, SQUARE = GENES * GENES };

static int by_falling_weight(const void *first, const void *second) {
    const gpuk_edge *x = first, *y = second;
    if (x->weight != y->weight) return x->weight < y->weight ? 1 : -1;
    return x->a != y->a ? x->a - y->a : x->b - y->b;
}

static bool among_best(const bool *allowed, const double *weights, int genes, int a, int b,
                       int64_t count) {
    int64_t better = 0;
    for (int at = a * genes, own = at + b; at < (a + 1) * genes; at++)
        better += allowed[at] &&
                  (weights[at] > weights[own] || (weights[at] == weights[own] && at < own));
    return better < count;
}

static int64_t plain_edges(const gpuk_infer_args *args, int genes, const uint8_t *flags,
                           gpuk_edge *edges) {
    const gpuk_edge_filter *filter = &args->filter;
    bool *allowed = NEW(bool, genes *genes);
    double *tested = NEW(double, genes *genes);
    int tests = 0;
    for (int at = 0; at < genes * genes; at++) {
        const int a = at / genes, b = at % genes;
        const bool aside = (flags[a] | flags[b]) & GPUK_GENE_SET_ASIDE;
        allowed[at] = a != b && !(aside && (filter->fdr > 0 || filter->top_per_gene));
        if (a < b && !aside) tested[tests++] = args->p[at];
    }
    const double max_p = filter->fdr > 0 ? oracle_largest_passing(tested, tests, filter->fdr) : 1;
    for (int at = 0; at < genes * genes; at++)
        allowed[at] &= args->p[at] <= max_p &&
                       (!filter->min_weight || args->weights[at] >= *filter->min_weight) &&
                       (!filter->regulators || filter->regulators[at / genes] ||
                        filter->regulators[at % genes]);
    int64_t count = 0;
    for (int a = 0; a < genes; a++)
        for (int b = a + 1; b < genes; b++)
            if (allowed[a * genes + b] &&
                (!filter->top_per_gene ||
                 among_best(allowed, args->weights, genes, a, b, filter->top_per_gene) ||
                 among_best(allowed, args->weights, genes, b, a, filter->top_per_gene)))
                edges[count++] = (gpuk_edge){a, b, args->weights[a * genes + b]};
    qsort(edges, (size_t)count, sizeof *edges, by_falling_weight);
    return filter->top && filter->top < count ? filter->top : count;
}

/* With few cells and two bins most weights tie. */
BACKEND_TEST(filters, every_combination_matches_the_plain_rule) {
    uint64_t seed = 1;
    int nonempty = 0;
    for (int ties = 0; ties < 2; ties++) {
        gpuk_genes *genes = load(backend, (feed){.dense = simulate(GENES, ties ? 9 : 120, 1)},
                                 (gpuk_genes_args){0});
        for (int used = 0; used < 32; used++) {
            const double least = (used % 3) * random_uniform(&seed) * 0.2;
            const gpuk_infer_args args = {
                .binning = {ties ? GPUK_UNIFORM_WIDTH : GPUK_BAYESIAN_BLOCKS, .bins = 2},
                .method = ties ? GPUK_MI : used % 5,
                .filter = {.fdr = used & 1 ? (used % 3 ? random_uniform(&seed) : 1) : 0,
                           .regulators = used & 2 ? random_marks(GENES, 0.2, seed) : NULL,
                           .min_weight = used & 4 ? &least : NULL,
                           .top_per_gene =
                               used & 8 ? 1 + random_below(&seed, used == 8 ? 1000 : 12) : 0,
                           .top = used & 16 ? 1 + random_below(&seed, used % 3 ? 100 : 2000) : 0},
                .stats = true,
                .weights = NEW(double, SQUARE),
                .rho = NEW(double, SQUARE),
                .p = NEW(double, SQUARE)};
            gpuk_result result;
            gpuk_edge want[SQUARE];
            EXPECT_OK(gpuk_infer(NULL, genes, &args, &result));
            const int64_t count = plain_edges(&args, GENES, result.gene_flags, want);
            cr_assert_eq(result.edge_count, count, "filters %d: %d edges, not %d", used,
                         (int)result.edge_count, (int)count);
            if (count) EXPECT_SAME(result.edges, want, count);
            for (int64_t i = 0; i < count; i++) {
                const int at = want[i].a * GENES + want[i].b;
                if (result.rho[i] != args.rho[at] || result.p[i] != args.p[at])
                    cr_assert_fail("edge %d has another pair's rho or p", (int)i);
            }
            nonempty += count > 0;
            gpuk_result_free(&result);
        }
        gpuk_genes_free(genes);
    }
    cr_assert(nonempty > 48);
}

/* Without the matrices, only candidates get a weight, and only pairs in doubt a p-value. */
BACKEND_TEST(filters, edges_alone_are_those_of_the_whole_matrices) {
    enum { MANY = 170, CELLS = 400 };
    uint64_t seed = 2;
    const sample data = simulate_counts(MANY, CELLS, 4, -0.5, 0.9, 3);
    double *counts = (double *)data.counts.f64, *tested = NEW(double, MANY *MANY);
    for (int at = 0; at < 20 * CELLS; at++) /* These genes vary in one stratum alone. */
        counts[at] *= data.groups[at % CELLS] == at / CELLS % 4;
    memset(counts + 30 * CELLS, 0, sizeof *counts * CELLS);
    gpuk_genes *genes = load(backend, (feed){.dense = data.counts}, (gpuk_genes_args){0});
    for (int used = 1; used < 32; used += thinning() == 1 ? 1 : 5) {
        const double least = 2.2 * random_uniform(&seed) - 0.2;
        gpuk_infer_args args = {
            .strata = used % 3 ? data.groups : NULL,
            .filter = {.fdr = used & 1 ? pow(random_uniform(&seed), used % 7) : 0,
                       .regulators = used & 2 ? random_marks(MANY, 0.2, seed) : NULL,
                       .min_weight = used & 4 ? &least : NULL,
                       .top_per_gene = used & 8 ? 1 + random_below(&seed, 12) : 0,
                       .top = used & 16 ? 1 + random_below(&seed, used % 5 ? 300 : 8000) : 0}};
        gpuk_result got, want;
        EXPECT_OK(gpuk_infer(NULL, genes, &args, &got));
        args.weights = NEW(double, MANY *MANY);
        args.p = NEW(double, MANY *MANY);
        EXPECT_OK(gpuk_infer(NULL, genes, &args, &want));
        cr_assert_eq(got.edge_count, want.edge_count, "filters %d", used);
        EXPECT_SAME(got.edges, want.edges, want.edge_count);
        int tests = 0, passed = 0;
        for (int a = 0; a < MANY && used & 1; a++)
            for (int b = 0; b < a; b++)
                if (!((got.gene_flags[a] | got.gene_flags[b]) & GPUK_GENE_SET_ASIDE))
                    tested[tests++] = args.p[a * MANY + b];
        const double max_p = oracle_largest_passing(tested, tests, args.filter.fdr);
        for (int i = 0; i < tests; i++) passed += tested[i] <= max_p;
        cr_assert(got.tested == tests && got.passed == passed, "filters %d", used);
        gpuk_result_free(&got);
        gpuk_result_free(&want);
    }
    gpuk_genes_free(genes);
}

/* The CPU goes through a row's pairs 1,024 at a time. */
BACKEND_TEST(filters, long_rows_lose_no_pair_slow) {
    enum { MANY = 1050 };
    gpuk_genes *genes = load(backend, (feed){.dense = simulate(MANY, 40, 1)}, (gpuk_genes_args){0});
    gpuk_infer_args whole = {.binning = {GPUK_UNIFORM_WIDTH, .bins = 2},
                             .no_edges = true,
                             .weights = NEW(double, MANY *MANY),
                             .p = NEW(double, MANY *MANY)};
    gpuk_result all, got;
    EXPECT_OK(gpuk_infer(NULL, genes, &whole, &all));
    gpuk_edge *want = NEW(gpuk_edge, MANY * MANY / 2);
    const double least = 1.5;
    for (int fdr = 0; fdr < 2; fdr++) {
        whole.filter = (gpuk_edge_filter){.fdr = 0.9 * fdr, .min_weight = &least, .top = 20000};
        const gpuk_infer_args alone = {.binning = whole.binning, .filter = whole.filter};
        EXPECT_OK(gpuk_infer(NULL, genes, &alone, &got));
        cr_assert_eq(plain_edges(&whole, MANY, all.gene_flags, want), 20000);
        cr_assert_eq(got.edge_count, 20000);
        EXPECT_SAME(got.edges, want, 20000);
        gpuk_result_free(&got);
    }
    gpuk_result_free(&all);
    gpuk_genes_free(genes);
}
